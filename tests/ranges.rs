//! End-to-end tests of the range analysis.
//!
//! Each test bounds the divisor of a 2.5-ulp division by one source of ranges, and checks that
//! `opt` emits an unscaled reciprocal and product. Its negative tests each edit the IR so that the
//! bound no longer follows, and check that `opt` does not.

mod common;

use common::{make_options, optimize};
use ulpwise::{Source, optimize_ir};

/// Wraps `body` in a function. `;` separates statements, and the upper-case words are macros. `%q`
/// is the division under test.
fn build_function(body: &str, attributes: &str) -> String {
    let body = body
        .replace("QUOTIENT", "%q = fdiv float %a, %b, !fpmath !0")
        .replace("OF_D", "%q = fdiv float %a, %d, !fpmath !0; ret float %q")
        .replace("BRANCH", "br i1 %c, label %no, label %yes; no:; ret float 0.0; yes:")
        .replace("GUARD", "br i1 %c, label %yes, label %no; no:; ret float 0.0; yes:")
        .replace("SELECT", "%r = select i1 %c, float %q, float 0.0; ret float %r")
        .replace("BOUNDED", "%low = fcmp ogt float %b, 0.5; %high = fcmp olt float %b, 8.0; %c = and i1 %low, %high")
        .replace(';', "\n");
    format!(
        "define float @f(float %a, float %b, float %x, i32 %n, i32 range(i32 8388608, 1073741824) %k, i1 %t, ptr %p, <2 x float> %v) {attributes} {{\n\
         entry:\n{body}\n}}\n!0 = !{{float 2.5}}\n!1 = !{{i32 8388608, i32 1073741824}}\n!2 = !{{i32 1073741824, i32 8388608}}\n"
    )
}

/// Whether `%q` became an unscaled reciprocal and a product. Also asserts that the rewrite is
/// proved and that a second run changes nothing.
fn is_unscaled_quotient(body: &str, attributes: &str) -> bool {
    let ir = build_function(body, attributes);
    let mut options = make_options("gfx900");
    options.verify = true;
    let optimized = optimize_ir(Source::new("test.ll", &ir), &options).unwrap();
    for checked in &optimized.verified {
        assert_eq!(checked.verdict, ulpwise::Verdict::Proved, "{ir}");
    }
    assert_eq!(optimize(&optimized.text, "gfx900").text, optimized.text);
    let divisions = &optimized.report.functions[0].divisions;
    let quotient = divisions
        .iter()
        .find(|division| division.name == "%q")
        .unwrap();
    quotient
        .rules
        .iter()
        .any(|rule| &**rule == "reciprocal-multiply")
}

/// Asserts that `body` bounds the divisor, and that it does not after any one `(from, to)` text
/// replacement of `negative_tests`.
fn check_range_source(body: &str, negative_tests: &[(&str, &str)]) {
    assert!(is_unscaled_quotient(body, ""), "no range in: {body}");
    for (from, to) in negative_tests {
        assert!(body.contains(from), "`{from}` is not in: {body}");
        assert!(
            !is_unscaled_quotient(&body.replace(from, to), ""),
            "a range with `{to}` in: {body}"
        );
    }
}

#[test]
fn branch_condition_bounds_dominated_uses() {
    check_range_source(
        "%low = fcmp ogt float %b, 0.5; %high = fcmp ogt float 8.0, %b; %c = and i1 %low, %high; GUARD; QUOTIENT; ret float %q",
        &[
            ("GUARD", "BRANCH"),
            ("and i1", "or i1"),
            ("0.5", "0.0"),
            ("8.0, %b", "8.0, %x"),
        ],
    );
    check_range_source(
        "BOUNDED; br i1 %c, label %yes, label %no; no:; ret float 0.0; yes:; QUOTIENT; ret float %q",
        &[
            ("ret float 0.0", "br label %yes"),
            ("label %no", "label %yes"),
        ],
    );
    check_range_source(
        "%low = fcmp ult float %b, 0.5; br i1 %low, label %out, label %on; out:; ret float 0.0; on:; \
         %in = fcmp ule float %b, 8.0; %c = xor i1 %in, true; BRANCH; QUOTIENT; ret float %q",
        &[("%in, true", "%in, false"), ("ult", "ugt")],
    );
    check_range_source(
        "%m = call float @llvm.fabs.f32(float %b); %low = fcmp olt float %m, 0.5; %high = fcmp ogt float %m, 8.0; \
         %c = select i1 %low, i1 true, i1 %high; BRANCH; QUOTIENT; ret float %q",
        &[
            ("i1 true, i1 %high", "i1 %high, i1 false"),
            ("(float %b)", "(float %x)"),
        ],
    );
    check_range_source(
        "%w = fpext float %b to double; %low = fcmp ogt double %w, 0.1; %high = fcmp olt double %w, 9.9; \
         %c = and i1 %low, %high; GUARD; QUOTIENT; ret float %q",
        &[("0.1", "1.0e-40"), ("9.9", "1.0e40")],
    );
}

#[test]
fn class_tests_and_bounded_comparands_give_ranges() {
    check_range_source(
        "%normal = call i1 @llvm.is.fpclass.f32(float %b, i32 256); %high = fcmp olt float %b, 8.0; \
         %c = and i1 %normal, %high; GUARD; QUOTIENT; ret float %q",
        &[("i32 256", "i32 384"), ("i32 256", "i32 264")],
    );
    // An unordered test passes whatever `%b` is, if the bound is NaN.
    check_range_source(
        "%y = call float @llvm.minimum.f32(float %x, float 8.0); %high = fcmp olt float %b, %y; \
         %low = fcmp ogt float %b, 0.5; %c = and i1 %low, %high; GUARD; QUOTIENT; ret float %q",
        &[("olt", "ult"), ("minimum", "maximum")],
    );
}

#[test]
fn flushing_comparison_reads_denormal_as_zero() {
    let root = |mode: &str| {
        let body = "%c = fcmp oeq float %b, 0.0; GUARD; %q = call float @llvm.sqrt.f32(float %b), !fpmath !0; ret float %q";
        let ir = build_function(body, &format!("\"denormal-fp-math-f32\"=\"{mode}\""));
        optimize(&ir, "gfx900").text.contains("amdgcn.sqrt")
    };
    assert!(root("ieee,ieee") && !root("ieee,dynamic"));
}

#[test]
fn select_condition_bounds_values_used_by_one_arm() {
    check_range_source(
        "BOUNDED; QUOTIENT; SELECT",
        &[
            (
                "SELECT",
                "%r = select i1 %c, float 0.0, float %q; ret float %r",
            ),
            ("SELECT", "store float %q, ptr %p; SELECT"),
            (
                "SELECT",
                "%duplicate = fdiv float %a, %b, !fpmath !0; store float %duplicate, ptr %p; SELECT",
            ),
        ],
    );
    // Outside its range the quotient may become NaN, which must not be undefined behaviour.
    check_range_source(
        "BOUNDED; QUOTIENT; %s = fadd nnan float %q, %x; %m = call float @llvm.fabs.f32(float %s); \
         %r = select i1 %c, float %m, float %x; ret float %r",
        &[
            ("float %m, float %x", "float %m, float %s"),
            ("call float", "call noundef float"),
        ],
    );
    check_range_source(
        "BOUNDED; QUOTIENT; %m = call noundef float @llvm.fabs.f32(float %q); GUARD; ret float %m",
        &[(
            "GUARD; ret",
            "br i1 %c, label %yes, label %no; no:; ret float %q; yes:; ret",
        )],
    );
    check_range_source(
        "%low = fcmp ogt float %b, 0.5; %e = select i1 %low, float %b, float 0.5; \
         %high = fcmp ult float %e, 8.0; %d = select i1 %high, float %e, float 8.0; OF_D",
        &[
            ("float %b, float 0.5", "float 0.5, float %b"),
            ("float %e, float 8.0", "float %e, float %x"),
        ],
    );
}

#[test]
fn conditions_are_per_lane() {
    check_range_source(
        "%low = fcmp ogt <2 x float> %v, splat (float 0.5); %high = fcmp olt <2 x float> %v, splat (float 8.0); \
         %c = and <2 x i1> %low, %high; %s = shufflevector <2 x i1> %c, <2 x i1> poison, <2 x i32> <i32 0, i32 1>; \
         %q = fdiv <2 x float> splat (float 3.0), %v, !fpmath !0; \
         %r = select <2 x i1> %s, <2 x float> %q, <2 x float> %v; store <2 x float> %r, ptr %p; ret float 0.0",
        &[("i32 0, i32 1", "i32 1, i32 0")],
    );
}

#[test]
fn condition_does_not_bound_nondeterministic_duplicate() {
    check_range_source(
        "%e = call float @llvm.fma.f32(float %a, float %b, float %x); %d = call float @llvm.fma.f32(float %a, float %b, float %x); \
         %low = fcmp ogt float %e, 0.5; %high = fcmp olt float %e, 8.0; %c = and i1 %low, %high; \
         %q = fdiv float %a, %d, !fpmath !0; SELECT",
        &[("llvm.fma", "llvm.fmuladd")],
    );
    check_range_source(
        "%u = shufflevector <2 x float> %v, <2 x float> poison, <2 x i32> <i32 0, i32 1>; %d = extractelement <2 x float> %u, i64 0; \
         %low = fcmp ogt float %d, 0.5; %high = fcmp olt float %d, 8.0; %c = and i1 %low, %high; \
         %q = fdiv float %a, %d, !fpmath !0; SELECT",
        &[("<2 x float> %v", "<2 x float> undef")],
    );
}

#[test]
fn range_includes_unrounded_contract_result() {
    let test = |operation: &str, least: &str| {
        format!(
            "%d = {operation} float %b, %x; %low = fcmp oge float %d, {least}; %high = fcmp olt float %d, 8.0; \
            %c = and i1 %low, %high; GUARD; OF_D"
        )
    };
    check_range_source(
        &test("fmul", "0x3810000000000000"),
        &[("fmul", "fmul contract")],
    );
    check_range_source(
        &test("fdiv contract", "0.5"),
        &[("contract", "contract arcp")],
    );
}

#[test]
fn assume_bounds_later_uses() {
    let assume = "call void @llvm.assume(i1 %c)";
    check_range_source(
        &format!("BOUNDED; QUOTIENT; {assume}; ret float %q"),
        &[
            (assume, &format!("call void @may_exit(float %q); {assume}")),
            (
                assume,
                &format!("br i1 %t, label %yes, label %on; yes:; {assume}; br label %on; on:"),
            ),
        ],
    );
}

#[test]
fn integers_have_ranges() {
    let as_bits = "%d = bitcast i32 %i to float; OF_D";
    let cases: [(&str, &[(&str, &str)]); 8] = [
        ("%i = add i32 %k, 0", &[("%k", "%n")]),
        ("%i = load i32, ptr %p, !range !1", &[("!1", "!2")]),
        (
            "%i = call range(i32 8388608, 1073741824) i32 @g(i32 %n)",
            &[("8388608", "1")],
        ),
        (
            "%j = and i32 %n, 8388607; %i = or i32 %j, 1065353216",
            &[("8388607", "1073741824")],
        ),
        (
            "%j = urem i32 %n, 200; %i = shl i32 %j, 23",
            &[("200", "255")],
        ),
        (
            "%j = call i32 @llvm.smax.i32(i32 %n, i32 0); %l = add nsw i32 %j, 8388608; %i = call i32 @llvm.smin.i32(i32 %l, i32 1073741824)",
            &[("nsw", "nuw"), ("smax", "umax")],
        ),
        (
            "%j = call i32 @llvm.amdgcn.workitem.id.x(); %i = add i32 %j, 1065353216",
            &[("workitem", "workgroup")],
        ),
        (
            "%j = add i32 %n, -8388608; %c = icmp ult i32 %j, 1000; GUARD; %i = add i32 %n, 0",
            &[("ult", "slt")],
        ),
    ];
    for (start, negative_tests) in cases {
        check_range_source(&format!("{start}; {as_bits}"), negative_tests);
    }
}

#[test]
fn phis_and_intrinsics_have_ranges() {
    check_range_source(
        "BOUNDED; br i1 %c, label %on, label %no; no:; br label %on; on:; %d = phi float [ %b, %entry ], [ 1.0, %no ]; OF_D",
        &[
            ("[ %b, %entry ], [ 1.0,", "[ 1.0, %entry ], [ %b,"),
            ("1.0", "undef"),
        ],
    );
    check_range_source(
        "br label %loop; loop:; %count = phi float [ 0.0, %entry ], [ %d, %loop ]; %d = fadd float %count, 1.0; \
         br i1 %t, label %loop, label %on; on:; OF_D",
        &[
            ("%count, 1.0", "%count, %x"),
            ("[ 0.0", "[ %x"),
            (
                "fadd float %count, 1.0",
                "call float @llvm.fma.f32(float %count, float 2.0, float 1.0)",
            ),
        ],
    );
    check_range_source(
        "%s = call float @llvm.sin.f32(float %x); %d = call float @llvm.exp2.f32(float %s); OF_D",
        &[
            ("llvm.sin", "llvm.tan"),
            ("%d = call", "%d = call afn"),
            ("llvm.sin", "llvm.log2"),
        ],
    );
    check_range_source(
        "%d = call float @llvm.amdgcn.fmed3.f32(float %b, float 0.5, float 8.0); OF_D",
        &[("0.5", "0.0"), ("8.0", "%x")],
    );
    check_range_source(
        "%s = call float @llvm.sin.f32(float %x); %d = fsub float %s, 0.5; OF_D",
        &[("0.5", "0.0"), ("0.5", "0x3810000000000000")],
    );
}

#[test]
fn quotients_of_one_divisor_share_one_reciprocal() {
    let count_reciprocals = |body: &str| {
        let text = optimize(&build_function(body, ""), "gfx900").text;
        assert!(!text.contains("fdiv"), "{text}");
        text.matches("call float @llvm.amdgcn.rcp").count()
    };
    let other = "%o = fdiv float %x, %b, !fpmath !0; store float %o, ptr %p";
    assert_eq!(
        count_reciprocals(&format!("BOUNDED; {other}; QUOTIENT; SELECT")),
        1
    );
    assert_eq!(
        count_reciprocals(&format!("BOUNDED; {other}; GUARD; QUOTIENT; ret float %q")),
        1
    );
    assert_eq!(
        count_reciprocals(&format!(
            "BOUNDED; GUARD; {other}; br label %on; on:; QUOTIENT; ret float %q"
        )),
        1
    );
    let splat = "%i = insertelement <2 x float> poison, float %b, i64 0; \
        %s = shufflevector <2 x float> %i, <2 x float> poison, <2 x i32> zeroinitializer";
    let divide =
        "%w = fdiv <2 x float> %v, %d, !fpmath !0; store <2 x float> %w, ptr %p; ret float 0.0";
    assert_eq!(
        count_reciprocals(&format!(
            "{splat}; QUOTIENT; store float %q, ptr %p; br label %on; on:; %d = fneg <2 x float> %s; {divide}"
        )),
        1
    );
    assert_eq!(
        count_reciprocals(&format!(
            "{splat}; %d = fmul <2 x float> %s, %s; br label %on; on:; {divide}"
        )),
        1
    );
    for (other, count) in [
        ("splat (float 3.0)", 1),
        ("<float 3.0, float 5.0>", 2),
        ("%v", 2),
    ] {
        let phi = format!("%d = phi <2 x float> [ %s, %entry ], [ {other}, %no ]");
        assert_eq!(
            count_reciprocals(&format!(
                "{splat}; br i1 %t, label %on, label %no; no:; br label %on; on:; {phi}; {divide}"
            )),
            count
        );
    }
    assert_eq!(
        count_reciprocals(&format!(
            "%d = fneg float %b; {other}; br label %on; on:; OF_D"
        )),
        1
    );
    let looping = "br label %loop; loop:; %l = load float, ptr %p; %q = fdiv float %l, %b, !fpmath !0; \
        store float %q, ptr %p; br i1 %t, label %loop, label %on; on:; ret float 0.0";
    assert_eq!(count_reciprocals(&format!("{other}; {looping}")), 1);

    // Neither block dominates the other, so the unguarded division does not affect `%q`.
    let arms = format!(
        "BOUNDED; br i1 %c, label %yes, label %no; no:; {other}; ret float 0.0; yes:; QUOTIENT; ret float %q"
    );
    assert!(is_unscaled_quotient(&arms, ""));
}
