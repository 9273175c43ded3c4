//! `ulpwise discover`: runs the superoptimizer's search on an expression, or on the costliest
//! expressions of a module, and writes the results as rules or JSON. This file adds the progress
//! bar, and the signal handling that stops the search early with its best result so far.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use ulpwise::{Discovery, Error, ErrorKind, Progress, Result, Search, Shard, Watcher};

use super::arguments::{Contract, Machine};
use super::create_progress_bar;
use super::files;
use super::files::InputFile;

const EXAMPLES: &str = "\
Examples:
  ulpwise discover -e 'x / 7' --target gfx900 -o found.rules
  ulpwise discover -e 'a / b' --ulp 2.5 --target gfx900 --max-cycles 10
  ulpwise discover kernel.ll --target gfx942

Ctrl-C writes the best result so far; a second one ends the run at once.
Exit status: 0 whether or not a sequence was found, 2 for bad input, 130 if interrupted.";

/// The exit status after Ctrl-C: 128 + SIGINT, as shells report it.
const EXIT_INTERRUPTED: u8 = 130;

/// Search a chip's instructions for cheaper sequences, and write them as proved rules
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// LLVM IR as text, whose costliest shapes are searched, or - for standard input
    #[arg(required_unless_present = "expression", conflicts_with = "contract")]
    input: Option<PathBuf>,

    /// Where to write the result
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,

    /// The form of the result
    #[arg(long, value_name = "FORM", default_value = "rules", ignore_case = true)]
    emit: Emit,

    /// Look only for sequences of at most this many cycles
    #[arg(long, value_name = "N", value_parser = parse_cycles, allow_negative_numbers = true)]
    max_cycles: Option<f64>,

    /// The work for each shape, such as 5e9; one unit is one instruction run on sixteen inputs
    #[arg(long, value_name = "WORK", value_parser = parse_budget, default_value_t = Search::BUDGET, allow_negative_numbers = true)]
    budget: u64,

    /// How many of a file's shapes to search; 0 only lists them
    #[arg(long, value_name = "N", default_value_t = Search::TOP, conflicts_with = "expression")]
    top: usize,

    /// Search only the i-th of n parts of the sequences; i counts from 1
    #[arg(long, value_name = "i/n", default_value = "1/1")]
    shard: Shard,

    /// Add the sketches, instructions and constants of a file
    #[arg(long, value_name = "FILE")]
    sketches: Vec<PathBuf>,

    #[command(flatten)]
    machine: Machine,

    #[command(flatten)]
    contract: Contract,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Emit {
    Rules,
    Json,
}

/// Parses the value of `--max-cycles`.
fn parse_cycles(text: &str) -> std::result::Result<f64, &'static str> {
    let cycles = text.parse::<f64>().ok();
    (cycles.filter(|cycles| cycles.is_finite() && *cycles >= 0.0))
        .ok_or("expected a number of cycles, such as 10")
}

/// Parses the value of `--budget`, as a float so that `5e9` is accepted.
fn parse_budget(text: &str) -> std::result::Result<u64, &'static str> {
    let work = text.parse::<f64>().ok();
    (work
        .filter(|work| (1.0..=1e18).contains(work))
        .map(|work| work as u64))
    .ok_or("expected an amount of work from 1 to 1e18, such as 5e9; it is not a time")
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let (options, search) = (
        arguments.machine.build_options()?,
        arguments.build_search()?,
    );
    let input = arguments
        .input
        .as_deref()
        .map(InputFile::read)
        .transpose()?;
    arguments.check_output()?;

    let bar = create_progress_bar(search.budget, "{percent}%");
    let bar_handle = bar.clone();
    let watcher = Watcher {
        progress: Box::new(move |progress: Progress<'_>| {
            let best = (progress.best).map_or(String::new(), |cycles| format!("{cycles} cycles: "));
            bar_handle.set_position(progress.work);
            bar_handle.set_message(format!("{best}{}", progress.shape));
        }),
        ..Watcher::default()
    };
    for signal in [SIGINT, SIGTERM] {
        // The handlers run in this order. So the first signal only sets `stop`, and a second one
        // finds it set and exits.
        flag::register_conditional_shutdown(signal, EXIT_INTERRUPTED.into(), watcher.stop.clone())
            .and_then(|_| flag::register(signal, watcher.stop.clone()))
            .map_err(|error| Error::new(ErrorKind::Io, format!("cannot catch Ctrl-C: {error}")))?;
    }

    let outcome = match (&input, arguments.contract.build_expression()) {
        (Some(input), _) => {
            ulpwise::discover_ir(input.source(), &options, &search, &watcher).map(|survey| {
                let searched = survey.shapes.iter().flat_map(|shape| &shape.discovery);
                (
                    arguments.render_result(&survey),
                    format_summary(searched),
                    survey.interrupted,
                )
            })
        }
        (None, expression) => {
            let expression = expression
                .ok_or_else(|| Error::new(ErrorKind::InvalidArgument, "give a file, or `-e`"))?;
            ulpwise::discover_expression(&expression, &options, &search, &watcher).map(
                |discovery| {
                    (
                        arguments.render_result(&discovery),
                        format_summary([&discovery]),
                        discovery.interrupted,
                    )
                },
            )
        }
    };
    bar.finish_and_clear();
    let (text, summary, interrupted) = outcome?;
    files::write_text(&arguments.output, &text)?;
    if arguments.output != Path::new("-") {
        files::write_stderr(&summary);
    }
    Ok(ExitCode::from(if interrupted {
        EXIT_INTERRUPTED
    } else {
        0
    }))
}

fn format_summary<'d>(discoveries: impl IntoIterator<Item = &'d Discovery>) -> String {
    let lines = discoveries
        .into_iter()
        .map(|discovery| discovery.summary() + "\n");
    lines.collect()
}

impl Arguments {
    /// Converts the options to a `Search`, and loads the files of `--sketches`.
    fn build_search(&self) -> Result<Search> {
        let mut search = Search::default();
        (search.budget, search.max_cycles) = (self.budget, self.max_cycles);
        (search.shard, search.top) = (self.shard, self.top);
        for path in &self.sketches {
            search.sketches.add(InputFile::read(path)?.source())?;
        }
        let files = (self.sketches.iter().map(|path| ("--sketches", path))).chain(
            self.machine
                .cost_model
                .iter()
                .map(|path| ("--cost-model", path)),
        );
        search.arguments = files
            .flat_map(|(option, path)| [option.to_owned(), path.display().to_string()])
            .collect();
        Ok(search)
    }

    /// Fails, before the long search, if the output cannot be written or would overwrite an input.
    fn check_output(&self) -> Result<()> {
        let path = &self.output;
        let inputs = (self.input.iter().chain(&self.sketches)).chain(&self.machine.cost_model);
        files::check_outputs(&[path], inputs)
    }

    fn render_result(&self, result: &(impl serde::Serialize + ToString)) -> String {
        match self.emit {
            Emit::Rules => result.to_string(),
            Emit::Json => serde_json::to_string_pretty(result).unwrap_or_default() + "\n",
        }
    }
}
