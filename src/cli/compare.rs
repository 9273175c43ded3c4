//! `ulpwise compare`: compiles each input with and without ulpwise, using the installed toolchain,
//! and passes the listings to the library's `Comparison`. It then compiles a reproducer for each
//! missed optimization, and writes the reports.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rayon::prelude::*;
use ulpwise::{
    Comparison, Error, ErrorKind, Expression, Isa, MissedOptimization, Options, Reproducer, Result,
    Rules, optimize_ir,
};

use super::arguments::{Contract, Machine, Rewriting};
use super::files;
use super::files::InputFile;
use crate::cli::toolchain::backend::Backend;

const EXAMPLES: &str = "\
Examples:
  ulpwise compare kernels/ --target gfx942 -o reports
  ulpwise compare a.ll b.ll --target sm_80 --llc build/bin/llc -o reports
  ulpwise compare -e 'x / 3' --ulp 2.5 --target gen9 -o reports";

/// Compile with and without ulpwise, rank what the compiler misses, and write a report on each miss
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Files of LLVM IR, or directories of them
    #[arg(required_unless_present = "expression", conflicts_with = "contract")]
    inputs: Vec<PathBuf>,

    /// The directory for the reports
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// The llc to measure. ptxas, nvdisasm, ocloc and iga64 are taken from the path
    #[arg(long, value_name = "PROGRAM", default_value = "llc-22")]
    llc: PathBuf,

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
    let target = options.target.clone().ok_or_else(|| {
        Error::new(
            ErrorKind::InvalidArgument,
            "give `--target`: the chip to compile for",
        )
    })?;
    let backend = Backend {
        target: &target,
        llc: &arguments.llc,
    };
    let compiler = backend.query_version()?;
    options.llvm_version = compiler
        .strip_prefix("LLVM ")
        .and_then(|version| version.split('.').next()?.parse().ok());
    let mut comparison = Comparison::new(&target, compiler, backend.get_llc_options().join(" "));
    match arguments.contract.build_expression() {
        Some(expression) => compare_expression(&mut comparison, &expression, &backend, &options)?,
        None if target.isa() == Isa::Gen => {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!(
                    "LLVM has no back end for {}; give an expression with `-e`",
                    target.name()
                ),
            ));
        }
        None => compare_files(&mut comparison, &arguments.inputs, &backend, &options)?,
    }
    files::write_directory(
        &arguments.output,
        &comparison.render_files(&options.rules),
        &arguments.inputs,
    )?;
    files::write_text(Path::new("-"), &comparison.to_string())?;
    Ok(ExitCode::SUCCESS)
}

/// Adds `expression` to `comparison`. The expression is its own reproducer.
fn compare_expression(
    comparison: &mut Comparison,
    expression: &Expression,
    backend: &Backend<'_>,
    options: &Options,
) -> Result<()> {
    let reproducer = Reproducer::from_expression(expression, options)?;
    let miss = measure_reproducer(
        MissedOptimization::new(reproducer.rules.clone(), reproducer.ty.clone()),
        reproducer,
        backend,
    )?;
    comparison.add_expression(expression, miss);
    Ok(())
}

/// Adds the `.ll` files of `inputs` to `comparison`, and a reproducer to each missed optimization.
fn compare_files(
    comparison: &mut Comparison,
    inputs: &[PathBuf],
    backend: &Backend<'_>,
    options: &Options,
) -> Result<()> {
    let paths = inputs
        .iter()
        .flat_map(|input| files::find_inputs(input, &["ll"]));
    let texts: Vec<InputFile> = paths
        .map(|path| InputFile::read(&path?))
        .collect::<Result<_>>()?;
    if texts.is_empty() {
        return Err(Error::new(
            ErrorKind::InvalidArgument,
            "there is no `.ll` file to compare",
        ));
    }
    // The baseline also goes through `optimize_ir`, with no rules, so that both versions get the
    // denormal attributes of the command line.
    let mut baseline = options.clone();
    baseline.rules = Rules::default();
    let compile = |text: &InputFile| {
        let optimized = optimize_ir(text.source(), options)?;
        let add_file_name =
            |error: Error| Error::new(error.kind, format!("{}: {error}", text.name));
        let before = backend
            .compile(&optimize_ir(text.source(), &baseline)?.text)
            .map_err(add_file_name)?;
        Ok((
            before,
            backend.compile(&optimized.text).map_err(add_file_name)?,
            optimized.report,
        ))
    };
    let compiled: Vec<Result<_>> = texts.par_iter().map(compile).collect();
    for (text, compiled) in texts.iter().zip(compiled) {
        let (before, after, report) = compiled?;
        comparison.add_file(&text.name, &report, &before, &after);
    }
    let reproduce = |miss: MissedOptimization| {
        let source = |file: &str| {
            texts
                .iter()
                .find(|text| text.name == file)
                .map(InputFile::source)
        };
        match Reproducer::from_miss(&miss, source, options)? {
            Some(reproducer) => measure_reproducer(miss, reproducer, backend),
            None => Ok(miss),
        }
    };
    let misses: Vec<Result<MissedOptimization>> = std::mem::take(&mut comparison.misses)
        .into_par_iter()
        .map(reproduce)
        .collect();
    comparison.misses = misses.into_iter().collect::<Result<_>>()?;
    Ok(())
}

/// Compiles `reproducer`, and attaches it to `miss` with the listings of its two functions.
fn measure_reproducer(
    miss: MissedOptimization,
    reproducer: Reproducer,
    backend: &Backend<'_>,
) -> Result<MissedOptimization> {
    let mut compiled = match &reproducer.opencl_options {
        Some(options) => backend.compile_opencl(&reproducer.text, options, &["src", "tgt"])?,
        None => backend.compile(&reproducer.text)?,
    };
    let listings = ["src", "tgt"].map(|name| compiled.remove(name).unwrap_or_default());
    Ok(miss.with_reproducer(reproducer, listings))
}
