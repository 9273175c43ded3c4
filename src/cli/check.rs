//! `ulpwise check`: collects the rules and function pairs of its inputs, proves or refutes them in
//! parallel, and prints each verdict as soon as all earlier ones are printed. An unreadable input
//! file is reported, and does not stop the other checks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use rayon::prelude::*;
use ulpwise::{Check, Checked, Error, ErrorKind, Options, Result, Shard, Verdict};

use super::arguments::{Contract, Machine};
use super::files;
use super::files::InputFile;
use super::{BAD_INPUT, create_progress_bar, get_exit_code, junit};

const EXAMPLES: &str = "\
Examples:
  ulpwise check rules/
  ulpwise check fold.ll tests/
  ulpwise check --before a.ll --after b.ll
  ulpwise check -e '2 / x => 2 * rcp(x)' --target gen75 --ulp 2.5 --infer-guard

Exit status: 0 if all is proved, 1 if something is refuted, 2 for bad input, 3 if something is
only tested or is unsupported, or if a per-instance rule holds for no sample instance.";

/// The extensions of the files that are taken from a directory.
const EXTENSIONS: [&str; 2] = ["ll", "rules"];

/// Prove or refute rules, and rewrites of LLVM IR
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Rule files, IR files with @src and @tgt, and directories of .rules and .ll files
    #[arg(required_unless_present_any = ["expression", "before"], conflicts_with = "contract")]
    inputs: Vec<PathBuf>,

    /// IR before a pass; each function is compared with the one of its name in --after
    #[arg(
        long,
        value_name = "FILE",
        requires = "after",
        conflicts_with = "contract"
    )]
    before: Option<PathBuf>,

    /// IR after the pass
    #[arg(long, value_name = "FILE", requires = "before")]
    after: Option<PathBuf>,

    /// For what is not proved, find the weakest guards under which it is
    #[arg(long)]
    infer_guard: bool,

    /// Try no sampled inputs, so that only the proof methods decide
    #[arg(long)]
    no_probes: bool,

    /// Stop each item after this time, and report it as tested
    #[arg(long, value_name = "SECONDS", value_parser = parse_timeout)]
    timeout: Option<Duration>,

    /// Print one line of JSON for each item
    #[arg(long)]
    json: bool,

    /// Write a JUnit report to FILE, or in place of the usual output
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    junit: Option<PathBuf>,

    /// Check only every n-th item, starting from the i-th; i counts from 1
    #[arg(long, value_name = "i/n", default_value = "1/1")]
    shard: Shard,

    #[command(flatten)]
    machine: Machine,

    #[command(flatten)]
    contract: Contract,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    // `--junit` has an optional value, so in `check --junit a.ll b.ll` it would take `a.ll`.
    let looks_like_input = |path: &&PathBuf| {
        EXTENSIONS
            .iter()
            .any(|extension| has_extension(path, extension))
    };
    if let Some(path) = arguments.junit.as_ref().filter(looks_like_input) {
        return Err(Error::new(
            ErrorKind::InvalidArgument,
            format!(
                "--junit would write its report over {}; name another file, or put --junit last",
                path.display()
            ),
        ));
    }
    let (checks, errors) = arguments.collect_checks(&arguments.machine.build_options()?)?;
    // Every shard reads all files, but only the first reports those that cannot be read.
    let errors = if arguments.shard.contains_item(0) {
        errors
    } else {
        Vec::new()
    };
    errors
        .iter()
        .for_each(|error| files::write_stderr(&format!("error: {error}\n")));
    let checks: Vec<&Check> = (0..)
        .zip(&checks)
        .filter_map(|(index, check)| arguments.shard.contains_item(index).then_some(check))
        .collect();

    let results = arguments.run_checks(&checks)?;
    if let Some(path) = &arguments.junit {
        files::write_text(path, &junit::format_report(&results, &errors)?)?;
    }

    let verdicts = [
        Verdict::Proved,
        Verdict::Refuted,
        Verdict::Tested,
        Verdict::Unsupported,
    ];
    let count = |verdict: Verdict| {
        results
            .iter()
            .filter(|checked| checked.verdict == verdict)
            .count()
    };
    let counts: Vec<String> = verdicts
        .into_iter()
        .chain((count(Verdict::PerInstance) > 0).then_some(Verdict::PerInstance))
        .map(|verdict| format!("{} {verdict}", count(verdict)))
        .collect();
    files::write_stderr(&(counts.join(", ") + "\n"));
    Ok(if errors.is_empty() {
        get_exit_code(&results)
    } else {
        ExitCode::from(BAD_INPUT)
    })
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension()
        .is_some_and(|actual| actual.eq_ignore_ascii_case(extension))
}

fn parse_timeout(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.parse::<f64>().ok().filter(|&seconds| seconds > 0.0);
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a positive number of seconds, such as 10 or 0.5")
}

/// Collects results that arrive in any order, and releases them in input order.
#[derive(Default)]
struct ReorderBuffer {
    released: Vec<Checked>,
    /// The results that wait for an earlier one, by input index.
    pending: BTreeMap<usize, Checked>,
}

impl ReorderBuffer {
    /// Adds the result of item `index`, and returns the results that this releases.
    fn insert(&mut self, index: usize, checked: Checked) -> &[Checked] {
        let first_index = self.released.len();
        self.pending.insert(index, checked);
        while let Some(next) = self.pending.remove(&self.released.len()) {
            self.released.push(next);
        }
        &self.released[first_index..]
    }
}

impl Arguments {
    /// Runs `checks` in parallel, prints their results in input order, and returns them.
    fn run_checks(&self, checks: &[&Check]) -> Result<Vec<Checked>> {
        let progress = create_progress_bar(checks.len() as u64, "{pos}/{len}");
        let buffer = Mutex::new(ReorderBuffer::default());
        // `par_bridge` starts the items in input order, and never starts one on a thread that is
        // waiting inside another, whose verdict would then be held up until the new one ends.
        let items = checks.iter().enumerate().par_bridge();
        items.try_for_each(|(index, check)| {
            progress.set_message(check.name().replace(char::is_control, "?"));
            let checked = self.run_check(check);
            progress.inc(1);
            let mut buffer = buffer.lock().unwrap_or_else(PoisonError::into_inner);
            let released = buffer.insert(index, checked);
            progress.suspend(|| {
                released
                    .iter()
                    .try_for_each(|checked| self.print_result(checked))
            })
        })?;
        progress.finish_and_clear();
        Ok(buffer
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
            .released)
    }

    /// Runs `check`, with a timer thread that cancels it after `--timeout`, if that is given.
    fn run_check(&self, check: &Check) -> Checked {
        let Some(timeout) = self.timeout else {
            return check.run(self.infer_guard);
        };
        let cause = format!("the timeout of {} s", timeout.as_secs_f64());
        let cancellation = &Arc::new(AtomicBool::new(false));
        thread::scope(|scope| {
            // Dropping the sender, when the check returns, wakes the timer thread.
            let (_sender, receiver) = mpsc::channel::<()>();
            scope.spawn(move || {
                if receiver.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
                    cancellation.store(true, Ordering::Relaxed);
                }
            });
            check.run_cancellable(self.infer_guard, Arc::clone(cancellation), &cause)
        })
    }

    /// Prints `checked` as text or JSON, unless standard output is for the JUnit report.
    fn print_result(&self, checked: &Checked) -> Result<()> {
        let stdout = Path::new("-");
        if self.junit.as_deref() == Some(stdout) {
            return Ok(());
        }
        let text = if self.json {
            serde_json::to_string(checked).unwrap_or_default()
        } else {
            checked.to_string()
        };
        files::write_text(stdout, &(text + "\n"))
    }

    /// Returns the checks of all inputs, and an error for each file that cannot be read or parsed.
    fn collect_checks(&self, options: &Options) -> Result<(Vec<Check>, Vec<Error>)> {
        let (mut checks, mut errors) = (Vec::new(), Vec::new());
        if let Some(expression) = self.contract.build_expression() {
            checks.push(Check::expression(&expression, options)?);
        }
        if let (Some(before), Some(after)) = (&self.before, &self.after) {
            checks.extend(Check::before_and_after(
                InputFile::read(before)?.source(),
                InputFile::read(after)?.source(),
                options,
            )?);
        }
        let read = |path: &Path| {
            let text = InputFile::read(path)?;
            let has = |extension: &str| has_extension(path, extension);
            if has("ll") || !has("rules") && text.is_ir() {
                Check::pairs(text.source(), options)
            } else {
                Check::rules(text.source(), options)
            }
        };
        for found in self
            .inputs
            .iter()
            .flat_map(|path| files::find_inputs(path, &EXTENSIONS))
        {
            match found.and_then(|path| read(&path)) {
                Ok(found) => checks.extend(found),
                Err(error) => errors.push(error),
            }
        }
        if self.no_probes {
            checks = checks.into_iter().map(Check::without_probes).collect();
        }
        if checks.is_empty() && errors.is_empty() {
            Err(Error::new(
                ErrorKind::InvalidArgument,
                "there is no rule or function to check",
            ))
        } else {
            Ok((checks, errors))
        }
    }
}
