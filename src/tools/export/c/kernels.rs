//! Wraps an expression in two OpenCL kernels, for `ulpwise compare` on Intel Gen. LLVM has no back
//! end for Gen, so the reproducer must be OpenCL C for Intel's compiler and cannot be IR.

use std::fmt::Write;

use super::Language;
use super::function::CFunction;
use crate::error::Result;
use crate::float::Mode;
use crate::frontend::expression::Expression;
use crate::ir::Flags;
use crate::optimize::driver::Options;

/// Returns the source of the SIMD8 kernels `src` and `tgt`, which compute `expression` as written
/// and as optimized, and the build options that select its accuracy and denormal mode.
pub fn format_opencl_kernels(
    expression: &Expression,
    options: &Options,
) -> Result<(String, String)> {
    let (functions, _) =
        CFunction::build_source_and_replacement(expression, Language::OpenCl, options)?;
    let mut text =
        functions[0].format_extension_pragmas() + &functions[1].format_extension_pragmas();
    for (function, name) in functions.iter().zip(["src", "tgt"]) {
        let results = function.results.iter().enumerate().map(|(index, &id)| {
            (
                function.get_type_name(function.terms[id].ty, false),
                format!("result{}", index + 1),
            )
        });
        let (inputs, results): (Vec<_>, Vec<_>) =
            (function.list_parameters().collect(), results.collect());
        let parameters: Vec<String> = inputs
            .iter()
            .chain(&results)
            .map(|(ty, name)| format!("global {ty} *{name}"))
            .collect();
        let mut args: Vec<String> = inputs
            .iter()
            .map(|(_, name)| format!("{name}[lane]"))
            .collect();
        let (mut prologue, mut epilogue) = ("result1[lane] = ".to_owned(), String::new());
        if results.len() > 1 {
            args.extend(results.iter().map(|(_, name)| format!("&own_{name}")));
            prologue = results
                .iter()
                .map(|(ty, name)| format!("{ty} own_{name};\n    "))
                .collect();
            epilogue = results
                .iter()
                .map(|(_, name)| format!("    {name}[lane] = own_{name};\n"))
                .collect();
        }
        let _ = write!(
            text,
            "\n{}\n__attribute__((intel_reqd_sub_group_size(8)))\nkernel void {name}({}) {{\n    uint lane = get_sub_group_local_id();\n    {prologue}{name}_lane({});\n{epilogue}}}\n",
            function.format_definition(&format!("{name}_lane"), name == "tgt")?,
            parameters.join(", "),
            args.join(", ")
        );
    }
    let is_approximate = expression.flags.contains(Flags::AFN);
    let compiler_options = [
        (is_approximate, "-cl-fast-relaxed-math"),
        (
            !is_approximate && expression.ulps.get() < 2.5,
            "-cl-fp32-correctly-rounded-divide-sqrt",
        ),
        (
            functions[0].terms.machine.modes.f32 == Mode::FLUSH,
            "-cl-denorms-are-zero",
        ),
    ];
    let compiler_options: Vec<&str> = compiler_options
        .into_iter()
        .filter_map(|(is_enabled, option)| is_enabled.then_some(option))
        .collect();
    Ok((text, compiler_options.join(" ")))
}
