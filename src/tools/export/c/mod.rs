//! Exports one optimized expression as an inline function in CUDA, HIP or OpenCL C.
//!
//! The sequence is correct only if the compiler neither fuses nor reassociates its operations. For
//! NVIDIA each operation is therefore inline PTX, since nvcc and clang ignore the pragmas there.
//! For other targets a pragma disables contraction. This file adds the header comment with the
//! error bound and the preconditions, and an `#error` for fast-math builds.
//!
//! - `function`: optimizes the expression, and prints the signature and the operands.
//! - `statement`: prints one operation.
//! - `kernels`: wraps the function in OpenCL kernels, for `ulpwise compare`.

mod function;
mod kernels;
mod statement;

use std::str::FromStr;

use self::function::CFunction;
use super::Export;
use crate::backend::Target;
use crate::error::{Error, ErrorKind, Result, parse_keyword};
use crate::float::{Format, Mode};
use crate::frontend::expression::{Expression, format_heading};
use crate::ir::{Flags, Node, Op, Type};
use crate::optimize::driver::Options;
use crate::semantics::Isa;
use crate::tools::explore::{Inquiry, explore_expression};

pub use kernels::format_opencl_kernels;

/// A dialect of C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// CUDA, for NVIDIA targets.
    Cuda,
    /// HIP, for AMD and NVIDIA targets.
    Hip,
    /// OpenCL C, for any target.
    OpenCl,
}

impl FromStr for Language {
    type Err = Error;

    fn from_str(name: &str) -> Result<Language> {
        parse_keyword(
            "language",
            name,
            &[
                ("cuda", Language::Cuda),
                ("hip", Language::Hip),
                ("opencl", Language::OpenCl),
            ],
        )
    }
}

impl CFunction {
    /// Whether the function has a plain f32 `/` or `sqrt` that the compiler must round correctly.
    fn needs_correctly_rounded_option(&self) -> bool {
        let is_compiler_lowered = |node: Node| {
            node.ty == Type::F32 && matches!(node.op, Op::DivRounded | Op::SqrtRounded)
        };
        self.terms.machine.isa != Isa::Nvptx
            && self
                .list_operations()
                .into_iter()
                .any(|id| is_compiler_lowered(self.terms[id]))
    }

    /// Returns the conditions on the operands and the compiler options that the sequence relies on.
    fn list_preconditions(&self, expression: &Expression) -> Vec<String> {
        let (is_opencl, machine) = (self.language == Language::OpenCl, self.terms.machine);
        let flush = if is_opencl {
            "-cl-denorms-are-zero"
        } else {
            "-fgpu-flush-denormals-to-zero"
        };
        let rounding = if is_opencl {
            "-cl-fp32-correctly-rounded-divide-sqrt"
        } else {
            "no -fno-hip-fp32-correctly-rounded-divide-sqrt"
        };
        let excluded = [(Flags::NNAN, "NaN"), (Flags::NINF, "infinite")]
            .into_iter()
            .filter(|(flag, _)| expression.flags.contains(*flag));
        let build = [
            (machine.modes.f32 == Mode::IEEE)
                .then(|| format!("f32 denormals are kept: no {flush}")),
            (machine.modes.f32 == Mode::FLUSH)
                .then(|| format!("f32 denormals are flushed: {flush}")),
            (machine.modes.other == Mode::FLUSH && expression.format != Format::F32)
                .then(|| "f16 and f64 denormals are flushed".to_owned()),
            self.needs_correctly_rounded_option()
                .then(|| format!("f32 division and square root are correctly rounded: {rounding}")),
            Some(
                if machine.isa == Isa::Amdgpu {
                    "no fast, unsafe or approximate math option, and no explicit -ffp-contract=fast"
                } else {
                    "no fast, unsafe or approximate math option"
                }
                .to_owned(),
            ),
        ];
        let finite = excluded.map(|(_, class)| format!("no operand or result is {class}"));
        expression
            .assumptions
            .iter()
            .cloned()
            .chain(finite)
            .chain(build.into_iter().flatten())
            .collect()
    }
}

/// Generates the header `{name}.h`, which defines the optimized `expression` as the inline function
/// `name`. A comment gives its error bound and preconditions. If `language` is `None`, it is CUDA
/// for NVIDIA, HIP for AMD and OpenCL C for Intel.
///
/// ```
/// use ulpwise::{Expression, Options, Target, export_c};
///
/// let mut options = Options::default();
/// options.target = Some(Target::named("gfx942")?);
/// let export = export_c(&Expression::new("x / 255"), None, "normalized", &options)?;
/// let (name, code) = &export.files[0];
/// assert!(name == "normalized.h" && code.contains("float normalized(float x)"));
/// # Ok::<(), ulpwise::Error>(())
/// ```
pub fn export_c(
    expression: &Expression,
    language: Option<Language>,
    name: &str,
    options: &Options,
) -> Result<Export> {
    let target: &Target = options.require_target()?;
    let language = match (language, target.isa()) {
        (None, Isa::Amdgpu) => Language::Hip,
        (None, Isa::Nvptx) => Language::Cuda,
        (None, Isa::Gen) => Language::OpenCl,
        (Some(Language::Cuda), Isa::Amdgpu) | (Some(Language::Cuda | Language::Hip), Isa::Gen) => {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!(
                    "`--language` names a language that cannot be compiled for {}",
                    target.name()
                ),
            ));
        }
        (Some(language), _) => language,
    };
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        return Err(Error::new(
            ErrorKind::InvalidArgument,
            format!("`{name}` is not a valid C identifier"),
        ));
    }
    let ([_, function], [before, after]) =
        CFunction::build_source_and_replacement(expression, language, options)?;
    let explored = explore_expression(
        expression,
        &Inquiry {
            targets: vec![target.clone()],
            ..Inquiry::default()
        },
        options,
    )?;
    let bound = explored.targets[0]
        .as_written
        .as_ref()
        .map(|candidate| candidate.format_bound());
    let baseline = before
        .if_feasible()
        .map_or("has no sequence".to_owned(), |before| {
            format!("takes {before}")
        });
    let lines = [
        format_heading(expression),
        format!(
            "{after} cycles on {}, where {} {baseline}.",
            target.name(),
            if target.isa() == Isa::Gen {
                "the vendor"
            } else {
                "LLVM"
            }
        ),
        format!(
            "Bound on the error of each quotient or root: {}.",
            bound.unwrap_or_default()
        ),
        "Preconditions:".to_owned(),
    ];
    let lines = lines.into_iter().chain(
        function
            .list_preconditions(expression)
            .into_iter()
            .map(|line| format!("- {line}")),
    );
    // The lines quote user input. A final backslash, or the trigraph `??/`, would continue the `//`
    // comment onto the next line.
    let comment: String = lines
        .map(|line| {
            format!(
                "// {}\n",
                line.replace(|c: char| c.is_control() || c == '\\', " ")
                    .replace("??", "? ?")
            )
        })
        .collect();
    let fast_math_guard = "#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__\n#error \"fast math would change this sequence\"\n#endif\n";
    let code = function.format_definition(name, true)?;
    let words = code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    if words.filter(|word| *word == name).count() > 1 {
        return Err(Error::new(
            ErrorKind::InvalidArgument,
            format!(
                "the generated code already uses the identifier `{name}`; choose another `--name`"
            ),
        ));
    }
    let text = format!(
        "{comment}{fast_math_guard}{}{code}",
        function.format_extension_pragmas()
    );
    Ok(Export {
        files: vec![(format!("{name}.h"), text)],
        ..Export::default()
    })
}
