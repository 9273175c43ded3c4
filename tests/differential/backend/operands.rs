//! Folds of a new instruction with its operand: ptxas's of two reciprocals, and `llc`'s of a product
//! with `x + 1`.

use super::faults::{check_result, read_input};
use super::{rewrite_ir, run_llvm_optimizer};
use crate::common::{run_llc, run_tool};
use crate::number::Ty;

#[test]
fn a_product_is_not_distributed_over_an_operand_with_ninf() {
    let ir = "define float @f(float %x, i16 %n) \"denormal-fp-math-f32\"=\"preserve-sign\" {
        %sum = fadd ninf float %x, 1.0
        %b = uitofp i16 %n to float
        %q = fdiv float %sum, %b, !fpmath !{float 2.5}
        ret float %q\n}\n";
    let x = (-1_f32).next_up();
    check_result(
        ir,
        "gfx900",
        "f",
        &[x.to_bits(), 3],
        (Ty::Float, ((x + 1.0) / 3.0).into()),
    );
}

/// The instructions of `ptx` that ptxas compiles to the hardware's reciprocal.
fn count_hardware_reciprocals(ptx: &str) -> usize {
    let directory = tempfile::tempdir().unwrap();
    let object = directory.path().join("code.cubin");
    let object = object.to_str().unwrap();
    run_tool("ptxas", &["-c", "-arch=sm_80", "-", "-o", object], ptx);
    run_tool("nvdisasm", &["-c", object], "")
        .matches("MUFU.RCP")
        .count()
}

/// For x = 2^127 the inner reciprocal flushes and the outer one is infinite, but ptxas folds
/// `rcp(rcp(x))` to `x`.
#[test]
fn ptxas_keeps_both_reciprocals_of_a_reciprocal() {
    let (accurate, approximate) = ("fdiv float 1.0, {}, !fpmath !0", "fdiv afn float 1.0, {}");
    let intrinsic = "call float @llvm.nvvm.rcp.approx.ftz.f(float {})";
    for (inner, outer) in [
        (accurate, accurate),
        (approximate, accurate),
        (intrinsic, accurate),
        (accurate, intrinsic),
        (accurate, "fdiv afn float %y, {}"),
    ] {
        let ir = format!(
            "define float @f(float %x, float %y) \"denormal-fp-math-f32\"=\"preserve-sign\" {{\n\
             %inner = {}\n%outer = {}\nret float %outer\n}}\n\
             declare float @llvm.nvvm.rcp.approx.ftz.f(float)\n!0 = !{{float 2.5}}\n",
            inner.replace("{}", "%x"),
            outer.replace("{}", "%inner"),
        );
        let rewritten = run_llvm_optimizer(&rewrite_ir(&ir, "sm_80"), "sm_80");
        let ptx = run_llc(&rewritten, "sm_80");
        assert!(!ptx.contains("rcp.rn"), "{ptx}");
        assert_eq!(count_hardware_reciprocals(&ptx), 2, "{ptx}");
    }
    let arguments = "opt -e 1/(1/x) --ulp 2.5 --target sm_80 --denormal-fp-math-f32 preserve-sign";
    let printed = run_tool("ulpwise", &arguments.split(' ').collect::<Vec<_>>(), "");
    assert_eq!(count_hardware_reciprocals(&printed), 2, "{printed}");
}

#[test]
fn ptxas_keeps_the_reciprocal_of_a_stored_or_inlined_reciprocal() {
    for name in [
        "reciprocal-through-memory.ll",
        "reciprocal-after-inlining.ll",
    ] {
        let rewritten = run_llvm_optimizer(&rewrite_ir(&read_input(name), "sm_80"), "sm_80");
        assert_eq!(
            count_hardware_reciprocals(&run_llc(&rewritten, "sm_80")),
            2,
            "{name}"
        );
    }
}

/// With `ninf` on `x + 1`, `llc` would turn `(x + 1) * C` into `fma(x, C, C)`.
#[test]
fn a_product_is_not_distributed_over_a_sum_that_inlining_reveals() {
    let rewritten = rewrite_ir(&read_input("unit-sum-after-inlining.ll"), "gfx900");
    let code = run_llc(&run_llvm_optimizer(&rewritten, "gfx900"), "gfx900");
    assert!(
        code.contains("v_mul_f32") && !code.contains("v_mac_f32"),
        "{code}"
    );
}

/// Instructions that compute `%hidden` from `%x`, and that LLVM removes once the call is inlined.
const FORWARDERS: [&str; 6] = [
    "%hidden = select i1 %true, float %x, float 2.0",
    "%hidden = fadd float %x, -0.0",
    "%hidden = fsub float -0.0, %x",
    "%hidden = fmul float %x, %one",
    "%hidden = fmul float %x, 1.0",
    "%bits = bitcast float %x to i32\n%hidden = bitcast i32 %bits to float",
];

#[test]
fn an_operand_is_protected_behind_any_instruction_that_llvm_removes() {
    for forwarder in FORWARDERS {
        let compile = |chip: &str, definition: &str, division: &str| {
            let ir = format!(
                "define internal float @callee(float %x, i1 %true, float %one) #0 {{\n\
                 {forwarder}\n%q = {division}\nret float %q\n}}\n\
                 define float @f(float %x) #0 {{\n%operand = {definition}\n\
                 %q = call float @callee(float %operand, i1 true, float 1.0)\nret float %q\n}}\n\
                 attributes #0 = {{ \"denormal-fp-math-f32\"=\"preserve-sign\" }}\n"
            );
            run_llc(&run_llvm_optimizer(&rewrite_ir(&ir, chip), chip), chip)
        };
        let reciprocal = "fdiv float 1.0, %hidden, !fpmath !{float 2.5}";
        let ptx = compile("sm_80", "fdiv afn float 1.0, %x", reciprocal);
        assert_eq!(count_hardware_reciprocals(&ptx), 2, "{ptx}");
        let code = compile(
            "gfx900",
            "fadd ninf float %x, 1.0",
            "fdiv float %hidden, 255.0",
        );
        assert!(
            !code.contains("v_mac_f32") && !code.contains("v_mad_f32"),
            "{code}"
        );
    }
}

#[test]
fn a_reciprocal_by_attribute_or_in_assembly_is_not_cancelled() {
    let assembly = "call float asm \"rcp.approx.ftz.f32 $0, $1;\", \"=f,f\"(float %x)";
    for (attribute, inner) in [
        ("\"unsafe-fp-math\"=\"true\"", "fdiv float 1.0, %x"),
        ("", assembly),
    ] {
        let ir = read_input("reciprocal-after-inlining.ll")
            .replace("fdiv afn float 1.0, %x", inner)
            .replace("ptr %p) ", &format!("ptr %p) {attribute} "));
        let rewritten = run_llvm_optimizer(&rewrite_ir(&ir, "sm_80"), "sm_80");
        let ptx = run_llc(&rewritten, "sm_80");
        assert_eq!(count_hardware_reciprocals(&ptx), 2, "{ptx}");
    }
}
