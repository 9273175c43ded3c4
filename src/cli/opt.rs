//! `ulpwise opt`: optimizes an LLVM IR module or an expression, and writes the result. Remarks and
//! the verdicts of `--verify` go to standard error. Nothing is written if a rewrite is refuted.

use std::path::PathBuf;
use std::process::ExitCode;

use ulpwise::{Division, Emit, Options, Report, Result, Verdict, optimize_expression, optimize_ir};

use super::arguments::{Contract, Machine, Rewriting};
use super::files;
use super::files::InputFile;
use super::get_exit_code;

const EXAMPLES: &str = "\
Examples:
  ulpwise opt kernel.ll --target gfx900 -o fast.ll
  clang -O3 -S -emit-llvm ... -o - | ulpwise opt - --target sm_80 | llc
  ulpwise opt -e '2 / x' --target gen75 --flags afn
  ulpwise opt -e 'a / b' --target gfx942 --ulp 2.5 --assume '1 <= b <= 255'";

/// Rewrite the divisions and square roots of LLVM IR, or of an expression, to take fewer cycles
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// LLVM IR as text, or - for standard input
    #[arg(required_unless_present = "expression", conflicts_with = "contract")]
    input: Option<PathBuf>,

    /// Where to write the result; it may be the input
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,

    /// llvm, asm or json [default: llvm for a file, asm for -e and for Gen]
    #[arg(long, value_name = "FORM")]
    emit: Option<Emit>,

    #[command(flatten)]
    machine: Machine,

    /// Say on standard error what was done with each division and square root, or why nothing was
    #[arg(long)]
    remarks: bool,

    /// Check each rewritten region against the original, and write nothing if one is refuted
    #[arg(long)]
    verify: bool,

    #[command(flatten)]
    rewriting: Rewriting,

    /// The major version of the LLVM that will read the output [default: the IR's llvm.ident, or 22]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(14..))]
    llvm_version: Option<u32>,

    #[command(flatten)]
    contract: Contract,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let options = arguments.build_options()?;
    let (name, optimized) = match arguments.contract.build_expression() {
        Some(expression) => (
            "<expression>".to_owned(),
            optimize_expression(&expression, &options)?,
        ),
        None => {
            let input = InputFile::read(&arguments.input.clone().unwrap_or_default())?;
            let optimized = optimize_ir(input.source(), &options)?;
            (input.name, optimized)
        }
    };
    let regions = &optimized.verified;
    let unproved = regions
        .iter()
        .filter(|region| region.verdict != Verdict::Proved);
    files::write_stderr(
        &unproved
            .clone()
            .map(|region| format!("{region}\n"))
            .collect::<String>(),
    );
    if regions
        .iter()
        .all(|region| region.verdict != Verdict::Refuted)
    {
        files::write_text(&arguments.output, &optimized.text)?;
    }
    for cause in list_skip_reasons(&optimized.report) {
        files::write_stderr(&format!("{name}: function not optimized: {cause}\n"));
    }
    if arguments.remarks {
        files::write_stderr(&format_remarks(&optimized.report, |division| {
            format!("{name}:{}", division.line)
        }));
    }
    if arguments.verify {
        files::write_stderr(&format!(
            "{} of {} rewritten regions proved\n",
            regions.len() - unproved.count(),
            regions.len()
        ));
    }
    Ok(get_exit_code(regions))
}

impl Arguments {
    fn build_options(&self) -> Result<Options> {
        let mut options = self.machine.build_options()?;
        self.rewriting.apply(&mut options)?;
        options.emit = self.emit;
        options.verify = self.verify;
        options.brief = !self.remarks;
        options.llvm_version = self.llvm_version;
        Ok(options)
    }
}

/// Returns the reason for each function that the optimizer skipped. Control characters, which can
/// come from the input, are replaced so that they do not reach the terminal.
pub fn list_skip_reasons(report: &Report) -> impl Iterator<Item = String> {
    let causes = report
        .functions
        .iter()
        .filter_map(|function| function.skipped.as_ref());
    causes.map(|cause| cause.replace(char::is_control, "?"))
}

/// Formats one line for each division and square root of `report`. `location` gives the prefix for
/// one that has no debug location.
pub fn format_remarks(report: &Report, location: impl Fn(&Division) -> String) -> String {
    let divisions = report.functions.iter().flat_map(|function| {
        function
            .divisions
            .iter()
            .map(move |division| (function, division))
    });
    let remarks = divisions.map(|(function, division)| {
        let location = division
            .source
            .as_ref()
            .map_or_else(|| location(division), ToString::to_string);
        format!("{location}: in @{}: {division}", function.name).replace(char::is_control, "?")
            + "\n"
    });
    remarks.collect()
}
