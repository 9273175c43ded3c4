//! Inputs that LLVM can miscompile after a rewrite, each with the right value of the compiled code.

use super::{MachineCode, find_definition, ptx, rewrite_ir, run_llvm_optimizer, run_ulpwise};
use crate::common::{compile_device_ir, run_llc, run_tool};
use crate::number::Ty;

pub fn read_input(name: &str) -> String {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/faults");
    std::fs::read_to_string(format!("{directory}/{name}")).unwrap()
}

/// Rewrites `ir`, and checks one call of `function` with and without LLVM's optimizer after that.
#[track_caller]
pub fn check_result(
    ir: &str,
    target: &str,
    function: &str,
    arguments: &[u32],
    (ty, expected): (Ty, f64),
) {
    let rewritten = run_ulpwise(ir, &["--verify", "--target", target]);
    assert!(
        !find_definition(&rewritten, function).contains("fdiv"),
        "{rewritten}"
    );
    let [triple, _] = super::get_target_options(target);
    let inlined = run_tool(
        "opt-22",
        &["-S", "-passes=always-inline", &triple],
        &rewritten,
    );
    for ir in [run_llvm_optimizer(&rewritten, target), inlined] {
        let code = MachineCode::compile(&ir, target, &[]);
        let actual = code.call_each(function, &[arguments.to_vec()], &[ty])[0][0];
        assert_eq!(
            ty.encode(actual),
            ty.encode(expected),
            "{}",
            code.functions[function]
        );
    }
}

#[test]
fn a_conversion_keeps_its_bias_under_fast_math() {
    let ir = compile_device_ir(
        "cuda",
        "sm_80",
        &["-ffast-math"],
        &read_input("conversion-bias-reassociated.cu"),
    );
    let code = MachineCode::compile(&rewrite_ir(&ir, "sm_80"), "sm_80", &["-fp-contract=fast"]);
    let kernel = ptx::parse_function(&code.functions["offset_thread_index"]);
    assert_eq!(
        ptx::launch_kernel(&kernel, 4, &[0.0, 0.0, 0.0, 2.0]),
        [0.5, 3.5, 4.3, 2.0]
    );
}

#[test]
fn a_quotient_is_not_fused_into_a_fast_sum() {
    let ir = read_input("quotient-fused-into-fast-add.ll");
    check_result(
        &ir,
        "gfx900",
        "add_to_quotient",
        &[3, (-1_f32).to_bits()],
        (Ty::Float, 0.0),
    );
}

#[test]
fn a_numerator_is_not_folded_into_a_fast_product() {
    let ir = read_input("numerator-folded-into-fast-product.ll");
    check_result(
        &ir,
        "gfx900",
        "scale_quotient",
        &[90_f32.exp2().to_bits()],
        (Ty::Float, 110_f64.exp2()),
    );
}

#[test]
fn half_quotients_are_rounded_to_f32_first() {
    let ir = read_input("one-rounding.ll");
    let half = |bits: u64| (Ty::Half, Ty::Half.decode(bits));
    for target in ["gfx90a", "gfx1030"] {
        check_result(&ir, target, "by_ten", &[0x0005], half(0));
        check_result(
            &ir,
            target,
            "quotient",
            &[0x0015, Ty::Half.encode(14.0) as u32],
            half(0x0002),
        );
        check_result(
            &ir,
            target,
            "narrowed",
            &[1.166_809_1_f32.to_bits()],
            half(0x3156),
        );
    }
    assert!(!run_llc(&rewrite_ir(&ir, "gfx1100"), "gfx1100").contains("mixlo"));
    let assembly = run_ulpwise(&ir, &["--target", "gfx1100", "--emit", "asm"]);
    assert!(
        assembly.contains("v_cvt_f16_f32") && !assembly.contains("mixlo"),
        "{assembly}"
    );
}

#[test]
fn a_hidden_narrowing_keeps_the_sign_of_zero() {
    let mut ir = read_input("hidden-narrowing.ll");
    let paths = [
        (
            "by_cancellation",
            "%s = fadd reassoc nsz float %q, %b\n%w = fsub reassoc nsz float %s, %b",
        ),
        (
            "by_late_zero",
            "%z = freeze float -0.0\n%w = fadd float %q, %z",
        ),
        (
            "by_wide_vector",
            "%v = insertelement <128 x float> poison, float %q, i32 0\n%w = extractelement <128 x float> %v, i32 0",
        ),
    ];
    for (name, path) in paths {
        ir += &format!(
            "define half @{name}(float %a, float %b) {{\n%q = fdiv float %a, 3.0, !fpmath !0\n{path}\n\
             %h = fptrunc float %w to half\nret half %h\n}}\n"
        );
    }
    for function in [
        "by_intrinsic",
        "by_helper",
        "by_late_zero",
        "by_wide_vector",
    ] {
        check_result(
            &ir,
            "gfx90a",
            function,
            &[(-0_f32).to_bits(), 0],
            (Ty::Half, -0.0),
        );
    }
    let code = MachineCode::compile(
        &run_llvm_optimizer(&rewrite_ir(&ir, "gfx90a"), "gfx90a"),
        "gfx90a",
        &[],
    );
    assert!(!code.functions["by_cancellation"].contains("mixlo"));
}

#[test]
fn every_vector_width_compiles() {
    let mut ir = read_input("five-halves.ll").replace("target triple", "; target triple");
    for lane_count in [1, 2, 3, 4, 5, 6, 7, 8, 9, 12] {
        for (element, divisor, accuracy) in [
            ("half", "%b", ", !fpmath !0"),
            ("half", "splat (half 10.0)", ""),
            ("float", "%b", ""),
        ] {
            let ty = format!("<{lane_count} x {element}>");
            ir += &format!(
                "define void @f{}(ptr addrspace(1) %p, {ty} %b) {{\n%a = load {ty}, ptr addrspace(1) %p\n\
                 %q = fdiv {ty} %a, {divisor}{accuracy}\nstore {ty} %q, ptr addrspace(1) %p\nret void\n}}\n",
                ir.len()
            );
        }
    }
    for target in ["gfx942", "gfx1100", "sm_80"] {
        let rewritten = rewrite_ir(&ir, target);
        assert!(!find_definition(&rewritten, "f").contains("fdiv"));
        run_llc(&rewritten, target);
        run_llc(&run_llvm_optimizer(&rewritten, target), target);
    }
}

#[test]
fn a_division_does_not_change_which_product_is_fused() {
    let ir = "define float @f(float %c, float %d, float %e) {
        %cd = fmul contract float %c, %d
        %ccd = fmul contract float %c, %cd
        %q = fdiv contract float %ccd, 255.0
        %difference = fsub contract float %ccd, %cd
        %result = call float @llvm.copysign.f32(float %difference, float %q)
        ret float %result\n}\n";
    let arguments = [3.513_661_1_f32.to_bits(), 2.263_122_f32.to_bits()];
    for target in ["gfx900", "gfx1030", "sm_80"] {
        let code = MachineCode::compile(&rewrite_ir(ir, target), target, &[]);
        let actual = code.call_each("f", &[arguments.to_vec()], &[Ty::Float])[0][0];
        assert_eq!(actual, 19.988_241_195_678_71, "{target}");
    }
}

#[test]
fn the_reciprocal_of_an_approximate_root_stays_one_instruction() {
    for (root, mode) in [("approx", "ieee"), ("approx.ftz", "preserve-sign")] {
        let ir = format!(
            "define float @f(float %x) \"denormal-fp-math-f32\"=\"{mode}\" {{
            %root = call float @llvm.nvvm.sqrt.{root}.f(float %x)
            %q = fdiv contract float 1.0, %root
            ret float %q\n}}\n"
        );
        assert_eq!(rewrite_ir(&ir, "sm_80"), ir);
        assert!(run_llc(&ir, "sm_80").contains(&format!("rsqrt.{root}.f32")));
    }
}

#[test]
fn the_fourth_component_of_a_register_may_be_zero() {
    for register in ["ntid", "nctaid"] {
        let ir = read_input("fourth-register-component.ll")
            .replace("sreg.ntid", &format!("sreg.{register}"));
        check_result(
            &ir,
            "sm_80",
            "invert_ntid_w",
            &[],
            (Ty::Float, f64::INFINITY),
        );
    }
}

#[test]
fn unsafe_fp_math_means_nothing_from_llvm_22_on() {
    let ir = run_llvm_optimizer(&read_input("unsafe-attribute-after-inlining.ll"), "gfx900");
    assert_eq!(rewrite_ir(&ir, "gfx900"), ir);
    let older_ir = ir.replace("version 22.1.8", "version 21.1.0");
    assert!(rewrite_ir(&older_ir, "gfx900").contains("amdgcn.rcp"));
    assert_eq!(run_ulpwise(&older_ir, &["--llvm-version", "22"]), older_ir);
}

#[test]
fn the_ident_of_libdevice_selects_no_version() {
    let ir = read_input("libdevice-ident.ll");
    for ir in [ir.replace("!{!0, !1}", "!{!1}"), ir] {
        check_result(&ir, "sm_80", "invert_count", &[3], (Ty::Float, 0.25));
        assert!(rewrite_ir(&ir, "sm_80").contains("rcp.approx"));
    }
}

#[test]
fn printed_assembly_has_no_clamp_without_the_dx10_mode() {
    let ir = read_input("clamp-without-dx10-mode.ll");
    let assembly = run_ulpwise(&ir, &["--emit", "asm"]);
    assert!(
        !assembly.contains("clamp")
            && assembly.contains("v_max_f64")
            && assembly.contains("v_min_f64"),
        "{assembly}"
    );
    assert!(
        run_ulpwise(&ir.replace("\"false\"", "\"true\""), &["--emit", "asm"]).contains("clamp")
    );
    check_result(
        &ir,
        "gfx942",
        "compute_reciprocal",
        &[0],
        (Ty::Float, f64::INFINITY),
    );
}

#[test]
fn printed_assembly_follows_the_wavefront_size() {
    let suite = crate::common::SUITE.replace(
        "attributes #0 = {",
        "attributes #0 = { \"target-features\"=\"+wavefrontsize64\"",
    );
    let suite = suite.replace(
        "attributes #1 = {",
        "attributes #1 = { \"target-features\"=\"+wavefrontsize64\"",
    );
    for ir in [read_input("wave64-assembly.ll"), suite] {
        let assembly = run_ulpwise(&ir, &["--emit", "asm", "--target", "gfx1100"]);
        assert!(assembly.contains("v_div_scale_f32"), "{assembly}");
        run_tool(
            "llvm-mc-22",
            &["-triple=amdgcn", "-mcpu=gfx1100", "-mattr=+wavefrontsize64"],
            &assembly,
        );
    }
}

/// A function that divides by 3 after the instructions `prefix`.
fn format_divider(header: &str, attributes: &str, prefix: &str) -> String {
    format!(
        "define {header}(ptr addrspace(1) %p, float %x) {attributes} {{\n{prefix}\n\
         %q = fdiv float %x, 3.0\nstore float %q, ptr addrspace(1) %p\nret void\n}}\n"
    )
}

fn format_call(callee: &str) -> String {
    format!("call void @{callee}(ptr addrspace(1) %p, float %x)")
}

/// Whether each of the functions `names` still has its division.
fn find_kept_divisions<const N: usize>(ir: &str, names: [&str; N]) -> [bool; N] {
    let rewritten = rewrite_ir(ir, "gfx900");
    names.map(|name| find_definition(&rewritten, name).contains("fdiv"))
}

#[test]
fn functions_that_a_change_of_rounding_mode_reaches_are_left_alone() {
    let setters = [
        "call void @llvm.set.rounding(i32 0)",
        "call void @llvm.amdgcn.s.setreg(i32 6145, i32 15)",
        "call void asm sideeffect \"s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 4), 15\", \"\"()",
    ];
    for setter in setters {
        let ir = format_divider("void @setter", "", setter)
            + &format_divider(
                "void @caller",
                "",
                &format!("{}\n{}", format_call("setter"), format_call("sibling")),
            )
            + &format_divider("void @sibling", "", "")
            + &format_divider("void @unrelated", "", "");
        assert_eq!(
            find_kept_divisions(&ir, ["setter", "caller", "sibling", "unrelated"]),
            [true, true, true, false]
        );
    }
}

#[test]
fn an_ieee_callee_of_a_flushing_kernel_is_left_alone() {
    let flushing = "\"denormal-fp-math-f32\"=\"preserve-sign\"";
    let ir = format_divider(
        "amdgpu_kernel void @kernel",
        flushing,
        &format_call("flushing"),
    ) + &format_divider("void @flushing", flushing, &format_call("ieee"))
        + &format_divider("void @ieee", "", "")
        + &format_divider("void @unrelated", "", "");
    assert_eq!(
        find_kept_divisions(&ir, ["kernel", "flushing", "ieee", "unrelated"]),
        [false, false, true, false]
    );
}

#[test]
fn a_quotient_that_is_passed_in_a_scalar_register_compiles() {
    for name in ["uniform-argument.ll", "uniform-parameter.ll"] {
        let rewritten = rewrite_ir(&read_input(name), "gfx942");
        assert!(run_llc(&rewritten, "gfx942").contains("s_swappc"), "{name}");
    }
}

#[test]
fn a_branch_around_a_matrix_instruction_stays_uniform_after_inlining() {
    let rewritten = rewrite_ir(&read_input("matrix-after-inlining.ll"), "gfx942");
    let code = run_llc(&run_llvm_optimizer(&rewritten, "gfx942"), "gfx942");
    assert!(
        code.contains("s_cbranch_vcc") && !code.contains("saveexec"),
        "{code}"
    );
}

/// A `uselistorder` directive must have one index per use of its value. LLVM 14 checks that for
/// constants too, whose use lists LLVM 22 no longer has.
#[test]
fn stale_use_list_orders_are_removed_and_valid_ones_are_kept() {
    let ir = read_input("use-list-order.ll");
    let rewritten = run_ulpwise(&ir, &["--target", "gfx900", "--llvm-version", "14"]);
    assert!(!find_definition(&rewritten, "rewritten").contains("fdiv"));
    let verifier = ["-passes=verify", "-disable-output", "-opaque-pointers"];
    for text in [&ir, &rewritten] {
        run_tool("opt-22", &verifier[..2], text);
        run_tool("opt-14", &verifier, text);
    }
    let directives = rewritten
        .lines()
        .filter(|line| line.contains("uselistorder"));
    assert_eq!(
        directives.collect::<Vec<_>>(),
        [
            "  uselistorder float %x, { 1, 0 }",
            "uselistorder ptr @counter, { 1, 0 }"
        ]
    );

    let without_divisions = ir.replace("fdiv", "fsub");
    assert_eq!(rewrite_ir(&without_divisions, "gfx900"), without_divisions);
}

/// LLVM folds the rewritten `a * -1` to `fneg a`, as it does the source's `a / -1`, so a signalling
/// NaN reaches `minnum`. The code must still return the other operand.
#[test]
fn a_signalling_nan_divided_by_minus_one_does_not_reach_v_min() {
    let arguments = [0x7f80_0001, 2_f32.to_bits()];
    let ir = "define float @f(float %a, float %c) {
        %q = fdiv float %a, -1.0, !fpmath !{float 2.5}
        %r = call float @llvm.minnum.f32(float %q, float %c)
        ret float %r\n}\n";
    check_result(ir, "gfx900", "f", &arguments, (Ty::Float, 2.0));

    // The control: with `nnan` nothing quiets the operand, and the interpreter shows it.
    let control = ir
        .replace("fdiv float %a, -1.0, !fpmath !{float 2.5}", "fneg float %a")
        .replace("call float", "call nnan float");
    let code = MachineCode::compile(&control, "gfx900", &[]);
    assert!(code.call_each("f", &[arguments.to_vec()], &[Ty::Float])[0][0].is_nan());
}

#[test]
fn pixel_shaders_and_their_callees_are_left_alone() {
    let ir = format_divider("amdgpu_ps void @shader", "", &format_call("callee"))
        + &format_divider("cc 89 void @numbered", "", "")
        + &format_divider("void @callee", "", "")
        + &format_divider(
            "void @quad",
            "",
            "call float @llvm.amdgcn.wqm.f32(float 1.0)",
        )
        + &format_divider("void @unrelated", "", "");
    assert_eq!(
        find_kept_divisions(&ir, ["shader", "numbered", "callee", "quad", "unrelated"]),
        [true, true, true, true, false]
    );
}

#[test]
fn a_product_without_contract_is_not_fused_after_its_divisor_cancels() {
    let ir = "define float @f(float %a, float %b, float %c, float %y) {
        %product = fmul float %a, %b
        %quotient = fdiv fast float %product, %y
        %restored = fmul fast float %quotient, %y
        %sum = fadd contract float %restored, %c
        ret float %sum\n}\n";
    let rewritten = run_ulpwise(ir, &["--verify", "--target", "gfx942"]);
    assert!(
        rewritten.contains("fmul float %a, %b") && !rewritten.contains("fdiv"),
        "{rewritten}"
    );
}
