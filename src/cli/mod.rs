//! The `ulpwise` command. Only this directory accesses files, processes and the terminal: each
//! subcommand reads its inputs, calls the library's public API, and writes the result.
//!
//! - `opt`, `explore`, `check`, `discover`, `cc`, `compare`, `export`, `completions`: the
//!   subcommand of that name, with its clap `Arguments` and a function `run`.
//! - `list`: the subcommands `targets` and `rules`.
//! - `arguments`: option groups that several subcommands share.
//! - `files`: reading inputs and atomically writing outputs.
//! - `junit`: the report of `check --junit`.
//! - `toolchain`: running clang, `llc` and the vendors' tools.
//!
//! The doc comments on clap's types and fields are the text of `--help`.

mod arguments;
mod cc;
mod check;
mod compare;
mod completions;
mod discover;
mod explore;
mod export;
mod files;
mod junit;
mod list;
mod opt;
mod toolchain;

use std::process::ExitCode;

use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};
use ulpwise::{Checked, Verdict};

const EXAMPLES: &str = "\
Examples:
  ulpwise opt kernel.ll --target gfx900 -o fast.ll
  ulpwise explore -e 'x / 255' --target sm_80
  ulpwise check -e 'x / 4 => x * 0.25'
  ulpwise cc clang++ -x hip --offload-arch=gfx942 -O3 -c kernel.hip";

/// An e-graph superoptimizer for floating-point division, reciprocal and square root on GPUs.
#[derive(Parser)]
#[command(version, propagate_version = true, after_help = EXAMPLES)]
enum Command {
    Opt(opt::Arguments),
    Explore(explore::Arguments),
    Check(check::Arguments),
    Discover(discover::Arguments),
    Cc(cc::Arguments),
    Compare(compare::Arguments),
    Export(export::Arguments),
    Targets(list::Targets),
    Rules(list::Rules),
    Completions(completions::Arguments),
}

/// The exit status for invalid input. clap uses the same for an invalid command line.
const BAD_INPUT: u8 = 2;

/// Returns 0 if all `results` are successes, 1 if the worst failure is a refutation, and 3 if it
/// is any other verdict.
fn get_exit_code(results: &[Checked]) -> ExitCode {
    let failures = results.iter().filter(|checked| !checked.is_success());
    ExitCode::from(match failures.map(|checked| checked.verdict).max() {
        None => 0,
        Some(Verdict::Refuted) => 1,
        Some(_) => 3,
    })
}

/// Creates a progress bar on standard error, which is hidden unless that is a terminal.
/// `counter_template` is an indicatif template for the position, such as `{pos}/{len}`.
fn create_progress_bar(length: u64, counter_template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!(
        "{{bar:30}} {counter_template} {{elapsed}} {{wide_msg}}"
    ))
    .unwrap_or(ProgressStyle::default_bar());
    let progress = ProgressBar::new(length).with_style(style);
    if !progress.is_hidden() {
        progress.enable_steady_tick(std::time::Duration::from_millis(200));
    }
    progress
}

/// Parses the command line, runs the subcommand, and prints its error if it fails.
pub fn main() -> ExitCode {
    let command_line = cc::normalize_command_line(std::env::args_os().collect());
    if let Some(answer) = cc::answer_sccache_probe(&command_line) {
        return files::write_text("-".as_ref(), answer)
            .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let result = match Command::parse_from(&command_line) {
        Command::Opt(arguments) => opt::run(&arguments),
        Command::Explore(arguments) => explore::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Discover(arguments) => discover::run(&arguments),
        Command::Cc(arguments) => cc::run(&arguments, &command_line),
        Command::Compare(arguments) => compare::run(&arguments),
        Command::Export(arguments) => export::run(&arguments),
        Command::Targets(arguments) => list::list_targets(&arguments),
        Command::Rules(arguments) => list::list_rules(&arguments),
        Command::Completions(arguments) => completions::run(&arguments),
    };
    match result {
        Ok(status) => status,
        Err(error) => {
            files::write_stderr(&format!("error: {error}\n"));
            ExitCode::from(BAD_INPUT)
        }
    }
}
