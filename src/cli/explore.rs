//! `ulpwise explore`: shows the trade-off between cycles and accuracy for an expression or a
//! function, as text or JSON, and optionally as an HTML page and a Graphviz graph.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ulpwise::{Inquiry, Result, Target, explore_expression, explore_ir};

use super::arguments::{Contract, Modes, Rewriting};
use super::files;
use super::files::InputFile;

const EXAMPLES: &str = "\
Examples:
  ulpwise explore -e 'a / b' --target gfx900
  ulpwise explore -e 'x / 255' --target gfx942,sm_90 --top 3 --without fma
  ulpwise explore kernel.ll --function blur --target gfx942,sm_90,gen12 --html blur.html
  ulpwise explore -e '1 / sqrt(x)' --target gfx1100 --ulp 3 --dot | dot -Tsvg > graph.svg";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Form {
    Text,
    Json,
}

/// Show what an expression or a function costs at each accuracy, what would buy more, and why
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// LLVM IR as text, or - for standard input
    #[arg(required_unless_present = "expression", conflicts_with_all = ["expression", "format", "flags", "ulp"])]
    input: Option<PathBuf>,

    /// The function of the file [default: the only one that divides]
    #[arg(long, value_name = "NAME", conflicts_with = "expression")]
    function: Option<String>,

    #[arg(long, value_name = "CHIPS", value_delimiter = ',', help = format!("Any of {} [default: what the function names]", Target::names().join(", ")))]
    target: Vec<String>,

    /// A cost model to use as one more target
    #[arg(long, value_name = "FILE")]
    cost_model: Vec<PathBuf>,

    #[command(flatten)]
    modes: Modes,

    /// List this many more sequences beside each front
    #[arg(long, value_name = "K", default_value_t = 0)]
    top: usize,

    /// Forbid an instruction, such as rcp, fma or v_rcp_f64
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    without: Vec<String>,

    #[command(flatten)]
    rewriting: Rewriting,

    /// The form of the result
    #[arg(long, value_name = "FORM", default_value = "text", ignore_case = true)]
    emit: Form,

    /// Where to write the result [default: standard output, unless the page or the graph goes there]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Also write one self-contained page, with plots and the e-graph
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Write the e-graph for Graphviz, to standard output if no file is named
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    dot: Option<PathBuf>,

    #[command(flatten)]
    contract: Contract,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let (html, dot) = (arguments.html.as_deref(), arguments.dot.as_deref());
    // The report goes to standard output by default, unless `--html` or `--dot` writes there.
    let stdout_path =
        Some(Path::new("-")).filter(|&stdout_path| ![html, dot].contains(&Some(stdout_path)));
    let output = arguments.output.as_deref().or(stdout_path);
    let inputs = arguments
        .input
        .iter()
        .chain(&arguments.cost_model)
        .chain(&arguments.rewriting.rules);
    files::check_outputs(
        &[html, dot, output]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>(),
        inputs,
    )?;

    let mut inquiry = Inquiry::default();
    let user_targets = arguments
        .cost_model
        .iter()
        .map(|path| Target::from_json(InputFile::read(path)?.source()));
    inquiry.targets = user_targets.collect::<Result<_>>()?;
    for name in &arguments.target {
        if !inquiry.targets.iter().any(|target| target.is_named(name)) {
            inquiry.targets.push(Target::named(name)?);
        }
    }
    inquiry.function.clone_from(&arguments.function);
    inquiry.assumptions.clone_from(&arguments.contract.assume);
    inquiry.without.clone_from(&arguments.without);
    (inquiry.top, inquiry.profile) = (arguments.top, html.is_some());
    // `apply` proves the user's rules for one target, so it runs for each, custom cost models too.
    let mut options = arguments.modes.build_options();
    for target in inquiry
        .targets
        .iter()
        .cloned()
        .map(Some)
        .chain(inquiry.targets.is_empty().then_some(None))
    {
        options = arguments.modes.build_options();
        options.target = target;
        arguments.rewriting.apply(&mut options)?;
    }

    let explored = match arguments.contract.build_expression() {
        Some(expression) => explore_expression(&expression, &inquiry, &options)?,
        None => explore_ir(
            InputFile::read(&arguments.input.clone().unwrap_or_default())?.source(),
            &inquiry,
            &options,
        )?,
    };
    if let Some(path) = html {
        files::write_text(path, &explored.html())?;
    }
    if let Some(path) = dot {
        files::write_text(path, &explored.dot())?;
    }
    if let Some(path) = output {
        files::write_text(
            path,
            &if arguments.emit == Form::Json {
                explored.json()
            } else {
                explored.to_string()
            },
        )?;
    }
    Ok(ExitCode::SUCCESS)
}
