//! Runs what LLVM's optimizer and code generator make of `opt`'s output, with every flag kept, on
//! interpreters of straight-line AMDGPU assembly and PTX. They round every approximate instruction
//! correctly and flush nothing: the other differential tests cover both.
//!
//! | Module | Contents |
//! |---|---|
//! | `amdgpu`, `ptx` | the interpreters |
//! | `random_ir` | the parameters and results that the random functions share |
//! | `neighbors` | a quotient keeps an allowed value, whatever flags its neighbors have |
//! | `same_bits` | under `contract` alone, results keep the bits that LLVM gives them |
//! | `faults` | inputs that LLVM can miscompile after a rewrite |

mod amdgpu;
mod faults;
mod neighbors;
mod operands;
mod ptx;
mod random_ir;
mod same_bits;

use std::collections::HashMap;

use crate::common::run_tool;
use crate::number::Ty;

/// The output of `ulpwise opt`. `ULPWISE_BINARY` names another build to test.
fn run_ulpwise(ir: &str, arguments: &[&str]) -> String {
    let binary = std::env::var("ULPWISE_BINARY");
    let binary = binary.as_deref().unwrap_or(env!("CARGO_BIN_EXE_ulpwise"));
    run_tool(binary, &[&["opt", "-"], arguments].concat(), ir)
}

/// The rewritten IR, which a second run must not change.
fn rewrite_ir(ir: &str, target: &str) -> String {
    let rewritten = run_ulpwise(ir, &["--target", target]);
    assert!(
        run_ulpwise(&rewritten, &["--target", target]) == rewritten,
        "a second run changes the output for {target}"
    );
    rewritten
}

fn get_target_options(target: &str) -> [String; 2] {
    let triple = match target.starts_with("sm_") {
        true => "nvptx64-nvidia-cuda",
        false => "amdgcn-amd-amdhsa",
    };
    [format!("-mtriple={triple}"), format!("-mcpu={target}")]
}

fn run_llvm_optimizer(ir: &str, target: &str) -> String {
    let [triple, chip] = get_target_options(target);
    run_tool("opt-22", &["-O2", "-S", &triple, &chip], ir)
}

/// The definition of the function `name` in `ir`.
fn find_definition<'a>(ir: &'a str, name: &str) -> &'a str {
    let header = format!(" @{name}(");
    let is_match = |text: &&str| {
        text.lines()
            .next()
            .is_some_and(|line| line.contains(&header))
    };
    let definition = ir.split("define").skip(1).find(is_match).unwrap();
    definition.split_once("\n}").unwrap().0
}

/// The assembly of each function of a module.
struct MachineCode {
    is_ptx: bool,
    functions: HashMap<String, String>,
}

impl MachineCode {
    fn compile(ir: &str, target: &str, llc_options: &[&str]) -> MachineCode {
        let [triple, chip] = get_target_options(target);
        let assembly = run_tool(
            "llc-22",
            &[&["-O3", &triple, &chip], llc_options].concat(),
            ir,
        );
        let functions = assembly.split("Begin function ").skip(1).map(|text| {
            let name = text.split_whitespace().next().unwrap();
            let body = text.split_once("%bb.0:").map_or("", |(_, body)| body);
            let body = body.split("End function").next().unwrap();
            (name.to_owned(), body.to_owned())
        });
        MachineCode {
            is_ptx: target.starts_with("sm_"),
            functions: functions.collect(),
        }
    }

    /// Calls a function with the bits of its scalar parameters, once for each list in `calls`.
    fn call_each(&self, name: &str, calls: &[Vec<u32>], result_types: &[Ty]) -> Vec<Vec<f64>> {
        let body = &self.functions[name];
        if self.is_ptx {
            let code = ptx::parse_function(body);
            let call = |arguments: &Vec<u32>| ptx::call_function(&code, arguments, result_types);
            calls.iter().map(call).collect()
        } else {
            let code = amdgpu::parse_function(body);
            let call = |arguments: &Vec<u32>| amdgpu::call_function(&code, arguments, result_types);
            calls.iter().map(call).collect()
        }
    }
}

fn has_same_bits(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

/// `a * b + c` rounded once to `ty`. Below f64 the operands are at most f32, so the product is exact,
/// and rounding the sum to odd keeps the second rounding from differing.
fn compute_fma(ty: Ty, a: f64, b: f64, c: f64) -> f64 {
    let (product, sum) = (a * b, a.mul_add(b, c));
    if ty == Ty::Double || !sum.is_finite() {
        return sum;
    }
    let rounded_addend = sum - product;
    let error = (product - (sum - rounded_addend)) + (c - rounded_addend);
    ty.round(match error {
        _ if error == 0.0 || sum.to_bits() % 2 == 1 => sum,
        _ if error > 0.0 => sum.next_up(),
        _ => sum.next_down(),
    })
}

/// The float operation that both instruction sets call `name`, before its rounding to `ty`.
fn evaluate_arithmetic(name: &str, ty: Ty, operands: &[f64]) -> Option<f64> {
    Some(match (name, operands) {
        ("add", &[a, b]) => a + b,
        ("sub", &[a, b]) => a - b,
        ("mul", &[a, b]) => a * b,
        ("div", &[a, b]) => a / b,
        ("min", &[a, b]) => a.min(b),
        ("max", &[a, b]) => a.max(b),
        ("fma", &[a, b, c]) => compute_fma(ty, a, b, c),
        ("neg", &[a]) => -a,
        ("abs", &[a]) => a.abs(),
        ("rcp" | "rcp_iflag", &[a]) => 1.0 / a,
        ("sqrt", &[a]) => a.sqrt(),
        ("rsq" | "rsqrt", &[a]) => 1.0 / a.sqrt(),
        _ => return None,
    })
}

/// An ordered comparison, by the name that both instruction sets give it.
fn evaluate_comparison(name: &str, a: f64, b: f64) -> bool {
    match name {
        "eq" => a == b,
        "ne" | "lg" => a.partial_cmp(&b).is_some_and(|order| order.is_ne()),
        "lt" => a < b,
        "le" => a <= b,
        "gt" => a > b,
        "ge" => a >= b,
        "o" | "num" => !a.is_nan() && !b.is_nan(),
        "u" | "nan" => a.is_nan() || b.is_nan(),
        _ => panic!("no model of the comparison `{name}`"),
    }
}

/// The float type that a suffix such as `f32` names.
fn parse_float_type(suffix: &str) -> Option<Ty> {
    let types = [("f16", Ty::Half), ("f32", Ty::Float), ("f64", Ty::Double)];
    types
        .into_iter()
        .find_map(|(name, ty)| (name == suffix).then_some(ty))
}
