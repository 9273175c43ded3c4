//! The optimizer's public functions. Each creates the reader and the writer of one input language,
//! and passes them to the driver. `suggestions` extends the error for an expression that the chip
//! has no sequence for.

mod suggestions;

use self::suggestions::suggest_options;
use super::module::{ModuleResult, optimize_module};
use super::{Emit, Optimized, Options};
use crate::backend::Target;
use crate::error::{Error, ErrorKind, Result, Source};
use crate::frontend::expression::{Expression, ExpressionReader, ExpressionWriter};
use crate::frontend::llvm::{ModuleEditor, ModuleReader};

/// Optimizes a module of LLVM IR, given as text.
///
/// ```
/// use ulpwise::{Options, Source, Target, optimize_ir};
///
/// let ir = "define float @f(float %x) {\n  %q = fdiv float %x, 3.0, !fpmath !0\n  ret float %q\n}\n!0 = !{float 2.5}\n";
/// let mut options = Options::default();
/// options.target = Some(Target::named("sm_80")?);
/// let optimized = optimize_ir(Source::new("kernel.ll", ir), &options)?;
/// assert!(optimized.text.contains("%q = fmul float %x"));
/// # Ok::<(), ulpwise::Error>(())
/// ```
pub fn optimize_ir(source: Source<'_>, options: &Options) -> Result<Optimized> {
    let emit = options.resolve_emit(Emit::Llvm)?;
    let reader = ModuleReader::new(source, options.llvm_version)?;
    Ok(optimize_module(&reader, ModuleEditor::new(&reader), options, emit)?.optimized)
}

/// Optimized device IR in, faster IR out, with the shipped rules: all that a run-time compiler needs.
///
/// Call it after LLVM's optimizer and before its code generator. On an error, such as a chip that is
/// not known, compile the IR as it was.
///
/// ```
/// let ir = "define float @f(float %x) {\n  %q = fdiv float %x, 255.0\n  ret float %q\n}\n";
/// let faster = ulpwise::rewrite_ir(ir, "gfx942:xnack-")?;
/// assert!(!faster.contains("fdiv"));
/// # Ok::<(), ulpwise::Error>(())
/// ```
pub fn rewrite_ir(ir: &str, chip: &str) -> Result<String> {
    let options = Options {
        target: Some(Target::named(chip)?),
        emit: Some(Emit::Llvm),
        brief: true,
        ..Options::default()
    };
    Ok(optimize_ir(Source::new("<module>", ir), &options)?.text)
}

/// Optimizes an expression for `options.target`.
///
/// ```
/// use ulpwise::{Expression, Options, Target, optimize_expression};
///
/// let mut options = Options::default();
/// options.target = Some(Target::named("gfx900")?);
/// let mut expression = Expression::new("x / 255");
/// expression.ulps = "2.5".parse()?;
/// assert!(optimize_expression(&expression, &options)?.text.contains("v_mul_f32"));
/// # Ok::<(), ulpwise::Error>(())
/// ```
pub fn optimize_expression(expression: &Expression, options: &Options) -> Result<Optimized> {
    let result = run_on_expression(expression, options)?;
    let Some(failure) = result.print_failure else {
        return Ok(result.optimized);
    };
    let suggestions = suggest_options(expression, options, |expression, options| {
        run_on_expression(expression, options).is_ok_and(|result| result.print_failure.is_none())
    });
    Err(Error::new(ErrorKind::Unsupported, failure + &suggestions))
}

fn run_on_expression(expression: &Expression, options: &Options) -> Result<ModuleResult> {
    let writer = ExpressionWriter::new(expression, options.require_target()?);
    let emit = options.resolve_emit(Emit::Assembly)?;
    let reader = ExpressionReader {
        expression,
        llvm_version: options.llvm_version,
        has_unknown_users: emit == Emit::Llvm,
    };
    optimize_module(&reader, writer, options, emit)
}
