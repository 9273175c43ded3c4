//! `ulpwise export`: runs the exporter that `--to` selects. A single generated file can go to a
//! named file or to standard output, and several files need a directory.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ulpwise::{
    Error, ErrorKind, Export, Language, Result, Selection, export_alive2, export_c,
    export_llvm_pass,
};

use super::arguments::{Contract, Machine, Rewriting};
use super::files;

const EXAMPLES: &str = "\
Examples:
  ulpwise export --to llvm-pass -o plugin
  ulpwise export --to llvm-pass --target gfx942 --constant 3,255 -o plugin
  ulpwise export --to c -e 'x / 255' --target sm_80 --name unorm8
  ulpwise export --to alive2 --rule reciprocal-multiply --target gfx900";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Form {
    /// Rules as the source of an LLVM plugin
    LlvmPass,
    /// An expression as an inline function
    C,
    /// Rules as pairs of functions
    Alive2,
}

/// Write rules as an LLVM pass or as src/tgt pairs, or an expression as C
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// What to write
    #[arg(long, value_name = "FORM", ignore_case = true)]
    to: Form,

    /// A directory, or for one file its name [default: standard output]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// The rules to export [default: all]
    #[arg(
        long,
        value_name = "NAME",
        value_delimiter = ',',
        conflicts_with = "contract"
    )]
    rule: Vec<String>,

    /// The constants to specialize rules to, where each needs its own proof
    #[arg(
        long,
        value_name = "NUMBER",
        value_delimiter = ',',
        allow_hyphen_values = true,
        conflicts_with = "contract"
    )]
    constant: Vec<String>,

    /// For C: cuda, hip or opencl [default: the target's own]
    #[arg(long, value_name = "NAME", requires = "expression")]
    language: Option<Language>,

    /// For C: the function's name
    #[arg(
        long,
        value_name = "NAME",
        default_value = "ulpwise_expression",
        requires = "expression"
    )]
    name: String,

    #[command(flatten)]
    machine: Machine,

    #[command(flatten)]
    rewriting: Rewriting,

    #[command(flatten)]
    contract: Contract,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let mut options = arguments.machine.build_options()?;
    arguments.rewriting.apply(&mut options)?;
    let mut selection = Selection::default();
    (selection.rules, selection.constants) = (arguments.rule.clone(), arguments.constant.clone());
    let export: Export = match (arguments.to, arguments.contract.build_expression()) {
        (Form::C, Some(expression)) => {
            export_c(&expression, arguments.language, &arguments.name, &options)?
        }
        (Form::C, None) => {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                "`--to c` needs an expression; give it with `-e`",
            ));
        }
        _ if arguments.contract.is_given() => {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                "only `--to c` takes an expression and its contract; choose rules with `--rule`",
            ));
        }
        (Form::LlvmPass, _) => export_llvm_pass(&selection, &options)?,
        (Form::Alive2, _) => export_alive2(&selection, &options)?,
    };
    let inputs: Vec<PathBuf> = arguments
        .rewriting
        .rules
        .iter()
        .chain(&arguments.machine.cost_model)
        .cloned()
        .collect();
    let output = arguments.output.as_deref().unwrap_or(Path::new("-"));
    let is_directory = output.is_dir() || output.as_os_str().as_encoded_bytes().ends_with(b"/");
    match &export.files[..] {
        [(_, text)] if !is_directory => {
            files::check_outputs(&[output], &inputs)?;
            files::write_text(output, text)?;
        }
        generated if output == "-" => {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                format!(
                    "the export has {} files; name an output directory with `-o`",
                    generated.len()
                ),
            ));
        }
        generated => files::write_directory(output, generated, &inputs)?,
    }
    if arguments.to != Form::C {
        files::write_stderr(&export.to_string());
    }
    Ok(ExitCode::SUCCESS)
}
