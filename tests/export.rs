//! Passes the output of `export` to the tools that it is meant for: the plugin is built and run,
//! the C is compiled, and the pairs are proved.

mod common;

use common::{SUITE, TestDirectory, compile_device_ir, measure_cycles, run_ulpwise};

const USER_RULE: &str = "eighth-of-third: x / 24 => x * round(1 / 24) for f32 if ulp >= 1.5\n";

/// Divisions that the plugin must skip or that need special handling. Its output for them is
/// checked with `ulpwise check`.
const EDGE_CASES: &str = "target triple = \"amdgcn-amd-amdhsa\"
define float @exact(float %a, float %b) { %q = fdiv float %a, %b
  ret float %q }
define float @dynamic(float %a, float %b) \"denormal-fp-math-f32\"=\"dynamic\" { %q = fdiv float %a, %b, !fpmath !0
  ret float %q }
define <2 x float> @shared_root(float %a, float %x) { %s = call float @llvm.sqrt.f32(float %x), !fpmath !1
  %q = fdiv float %a, %s, !fpmath !0
  %v = insertelement <2 x float> poison, float %s, i32 0
  %w = insertelement <2 x float> %v, float %q, i32 1
  ret <2 x float> %w }
define <3 x float> @lanes(<3 x float> %x) { %q = fdiv <3 x float> %x, <float 3.0, float 4.0, float 0.0>, !fpmath !0
  ret <3 x float> %q }
define <2 x float> @roots(<2 x float> %a, <2 x float> %x) { %s = call <2 x float> @llvm.sqrt.v2f32(<2 x float> %x), !fpmath !1
  %q = fdiv <2 x float> %a, %s, !fpmath !0
  ret <2 x float> %q }
define half @narrowed(float %x) { %q = fdiv float %x, 3.0, !fpmath !0
  %h = fptrunc float %q to half
  ret half %h }
define float @denormal(float %a) \"denormal-fp-math-f32\"=\"dynamic\" { %s = call float @llvm.sqrt.f32(float 0x37D0000000000000)
  %q = fdiv float %a, %s, !fpmath !0
  ret float %q }
!0 = !{float 2.5}
!1 = !{float 3.0}\n";

/// Two modules. The first has a chip before gfx9, and unreachable code in which a value depends on
/// itself. The second has the reciprocal of a square root that is also stored.
const MISCOMPILATION_HAZARDS: [&str; 2] = [
    "target triple = \"amdgcn-amd-amdhsa\"
    define float @old(float %x) \"target-cpu\"=\"gfx600\" { %q = fdiv float 2.0, %x, !fpmath !{float 1.0}
      ret float %q }
    define float @cycle(float %x) \"target-cpu\"=\"gfx900\" { ret float %x
      never: %m = fmul reassoc float %q, %x
      %q = fdiv reassoc float %m, %x
      ret float %q }",
    "target triple = \"nvptx64-nvidia-cuda\"
    define float @f(float %x, ptr %p) { %s = call float @llvm.sqrt.f32(float %x), !fpmath !{float 3.0}
      store float %s, ptr %p
      %t = fmul float %s, 1.0
      %q = fdiv float 1.0, %t
      ret float %q }",
];

/// Divisions that must not be rewritten: of a product that competes with another for fusion, after
/// a change of rounding mode, and in an `ieee` function that a flushing kernel calls.
const KEPT_DIVISIONS: &str = "target triple = \"amdgcn-amd-amdhsa\"
define float @competing(float %c, float %d, ptr %p) #0 { %cd = fmul contract float %c, %d
  %ccd = fmul contract float %c, %cd
  %q = fdiv contract float %ccd, 255.0
  store float %q, ptr %p
  %difference = fsub contract float %ccd, %cd
  ret float %difference }
define float @rounding(float %x) #0 { call void @llvm.set.rounding(i32 0)
  %q = fdiv float %x, 255.0
  ret float %q }
define float @callee(float %x) #0 { %q = fdiv float %x, 255.0
  ret float %q }
define amdgpu_kernel void @kernel(float %x) #0 \"denormal-fp-math-f32\"=\"preserve-sign\" {
  %q = call float @callee(float %x)
  ret void }
attributes #0 = { \"target-cpu\"=\"gfx900\" }\n";

/// Users that LLVM would combine with the last instruction of a sequence.
const FAST_NEIGHBORS: &str = "target triple = \"amdgcn-amd-amdhsa\"
define float @sum(float %x) { %q = fdiv float %x, 3.0, !fpmath !{float 2.5}
  %sum = fadd fast float %q, %x
  ret float %sum }
define half @narrowed(float %x) { %q = fdiv float %x, 255.0, !fpmath !{float 2.5}
  %h = call half @narrow(float %q)
  ret half %h }
define internal half @narrow(float %x) alwaysinline { %h = fptrunc float %x to half
  ret half %h }
define half @halves(half %a, half %b) { %q = fdiv half %a, %b
  ret half %q }\n";

#[test]
fn the_plugin_builds_and_each_rule_fires_and_is_proved() {
    let directory = TestDirectory::with_files(&[
        ("mine.rules", USER_RULE),
        ("traps.ll", EDGE_CASES),
        ("left.ll", MISCOMPILATION_HAZARDS[0]),
        ("root.ll", MISCOMPILATION_HAZARDS[1]),
        ("kept.ll", KEPT_DIVISIONS),
        ("neighbors.ll", FAST_NEIGHBORS),
        ("suite.ll", SUITE),
        (
            "k.cl",
            "kernel void k(global float4 *p) { p[0] = p[1] / p[2]; }",
        ),
    ]);
    let output = directory.run_shell("ulpwise export --to llvm-pass --constant 255,-0.3 -o . && cmake -B build && cmake --build build");
    assert!(
        !output.contains("warning") && output.contains("skipped arcp-reciprocal: "),
        "{output}"
    );
    let exported: usize = output
        .split(" rules exported")
        .next()
        .unwrap()
        .rsplit('\n')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    let opt = "opt-22 -load-pass-plugin=build/UlpwisePass.so -passes=ulpwise -S";
    let fired = directory.run_shell(&format!(
        "for isa in amdgpu nvptx; do
            {opt} -pass-remarks=ulpwise $isa.ll -o after.ll 2> $isa.remarks
            FileCheck-22 $isa.ll < $isa.remarks
            ulpwise check --before $isa.ll --after after.ll &> verdicts || {{ cat verdicts; false; }}
        done
        sed 's/.*applied //' *.remarks | sort -u"
    ));
    assert!(
        exported > 50 && fired.lines().count() == exported,
        "{exported} {fired}"
    );

    directory.run_shell(&format!(
        "{opt} -mcpu=gfx900 traps.ll -o after.ll; ulpwise check --target gfx900 --before traps.ll --after after.ll"
    ));
    let after = directory.read_file("after.ll");
    assert_eq!(
        (
            after.matches("fdiv float %a, %b").count(),
            after.contains("fptrunc float %q")
                && after.contains("%q = call float @llvm.amdgcn.softwqm")
        ),
        (2, true),
        "{after}"
    );

    // The plugin would rewrite each of these divisions in a different context.
    assert_eq!(
        directory.run_shell(&format!("{opt} kept.ll | grep -c fdiv")),
        "3\n"
    );
    let assembly = directory.run_shell(&format!(
        "{opt} -mcpu=gfx942 neighbors.ll | opt-22 -O2 | llc-22 -mcpu=gfx942"
    ));
    assert!(
        assembly.contains("v_add_f32")
            && !assembly.contains("mixlo")
            && !assembly.contains("v_div_scale"),
        "{assembly}"
    );

    let faults = format!("{}/tests/data/faults", env!("CARGO_MANIFEST_DIR"));
    let assembly = directory.run_shell(&format!(
        "{opt} -mcpu=gfx942 '{faults}/matrix-after-inlining.ll' | opt-22 -O2 | llc-22 -mcpu=gfx942"
    ));
    assert!(
        assembly.contains("s_cbranch_vcc") && !assembly.contains("saveexec"),
        "{assembly}"
    );
    for name in [
        "reciprocal-through-memory.ll",
        "reciprocal-after-inlining.ll",
    ] {
        let reciprocal_count = directory.run_shell(&format!(
            "{opt} -mcpu=sm_80 '{faults}/{name}' | opt-22 -O2 | llc-22 -mcpu=sm_80 -o k.ptx
            ptxas -arch=sm_80 k.ptx -o k.cubin; nvdisasm -c k.cubin | grep -c MUFU.RCP"
        ));
        assert_eq!(reciprocal_count, "2\n", "{name}");
    }

    // A rewrite of these sources would keep the back end from fusing or contracting.
    for (language, chip, name, mnemonic) in [
        ("cuda", "sm_80", "speculated-sum.cu", "fma.rn.f32"),
        (
            "hip",
            "gfx942",
            "selected-inverse-root.hip",
            "v_div_fixup_f64",
        ),
    ] {
        let options = common::get_device_options(language, chip).join(" ");
        let source = format!("{}/tests/data/faults/{name}", env!("CARGO_MANIFEST_DIR"));
        let [expected, actual] = ["", "-fpass-plugin=build/UlpwisePass.so"].map(|plugin| {
            directory.run_shell(&format!(
                "clang++-22 {options} {plugin} -S '{source}' -o - | grep -c {mnemonic}"
            ))
        });
        assert_eq!(actual, expected, "{name}");
    }

    assert_eq!(
        directory.run_shell(&format!("{opt} left.ll | grep -c fdiv")),
        "2\n"
    );
    let ptx = directory.run_shell(&format!("{opt} -mcpu=sm_80 root.ll | llc-22"));
    assert!(
        ptx.contains("sqrt.approx") && !ptx.contains("rsqrt"),
        "{ptx}"
    );

    for target in ["gfx900", "sm_80"] {
        let triple = if target == "sm_80" {
            "nvptx64-nvidia-cuda"
        } else {
            "amdgcn-amd-amdhsa"
        };
        directory.run_shell(&format!(
            "{opt} -mtriple={triple} -mcpu={target} suite.ll -o after.ll"
        ));
        assert!(
            measure_cycles(&directory.read_file("after.ll"), target)
                < 0.9 * measure_cycles(SUITE, target)
        );
    }
    let output = directory.run_shell("clang-22 -O3 -fpass-plugin=build/UlpwisePass.so -Rpass=ulpwise --target=amdgcn-amd-amdhsa -mcpu=gfx906 -nogpulib -S k.cl -o -");
    assert!(
        output.contains("applied halve-exponent-amdgpu") && !output.contains("frexp"),
        "{output}"
    );

    let output = directory.run_shell("ulpwise export --to llvm-pass --rules mine.rules --rule eighth-of-third,negated-divisor -o mine; grep -c foldEighthOfThirdF32 mine/UlpwisePass.cpp");
    assert!(
        output.contains("1 rules exported, 1 skipped") && output.ends_with("2\n"),
        "{output}"
    );
}

#[test]
fn exported_pairs_are_valid_ir_and_proved() {
    let directory = TestDirectory::with_files(&[]);
    let output = directory.run_shell("ulpwise export --to alive2 --constant 255 -o pairs; for file in pairs/*; do llvm-as-22 $file -o /dev/null; done; ulpwise check pairs > /dev/null");
    assert!(
        output.contains("skipped two-part-reciprocal: ")
            && output.contains(" proved, 0 refuted, 0 tested, 0 unsupported\n"),
        "{output}"
    );
    assert!(
        std::fs::read_dir(directory.get_path("pairs"))
            .unwrap()
            .count()
            > 110
    );

    // The pair must be refuted without its assumptions, and with its two functions swapped.
    let pair = run_ulpwise(
        &["export", "--to", "alive2", "--rule", "newton-reciprocal"],
        "",
    )
    .1;
    let without_assumptions: String = pair
        .lines()
        .filter(|line| !line.contains("call void @llvm.assume"))
        .map(|line| format!("{line}\n"))
        .collect();
    let swapped = pair
        .replace("@src", "@was")
        .replace("@tgt", "@src")
        .replace("@was", "@tgt");
    for wrong in [without_assumptions, swapped] {
        assert_eq!(run_ulpwise(&["check", "-"], &wrong).0, 1);
    }
}

#[test]
fn generated_c_compiles_to_reported_cycles_without_contraction() {
    let shapes = [
        ("x / 255", "0", "a", "ieee"),
        ("x / 0.3", "0", "a", "preserve-sign"),
        ("a / b", "2.5", "a, b", "ieee"),
        ("a / b", "0", "a, b", "ieee"),
        ("a / b", "2.5", "a, b", "preserve-sign"),
        ("a / sqrt(b)", "3", "a, b", "ieee"),
        ("1 / sqrt(x)", "0", "a", "ieee"),
        ("sqrt(x)", "3", "a", "ieee"),
    ];
    for (language, target) in [
        ("hip", "gfx900"),
        ("hip", "gfx942"),
        ("opencl", "gfx1100"),
        ("cuda", "sm_80"),
        ("opencl", "sm_90"),
    ] {
        for (text, ulps, args, mode) in shapes {
            let command = [
                "export",
                "--to",
                "c",
                "-e",
                text,
                "--ulp",
                ulps,
                "--target",
                target,
                "--language",
                language,
                "--name",
                "inner",
                "--denormal-fp-math-f32",
                mode,
            ];
            let (status, header, errors) = run_ulpwise(&command, "");
            assert_eq!(status, 0, "{errors}");
            let reported_cycles: f64 = header
                .lines()
                .nth(1)
                .unwrap()
                .split(' ')
                .nth(1)
                .unwrap()
                .parse()
                .unwrap();
            let required_options = header
                .lines()
                .filter(|line| line.starts_with("// - f32"))
                .filter_map(|line| {
                    line.split(": ")
                        .nth(1)
                        .filter(|option| option.starts_with('-'))
                });
            let qualifier = if language == "opencl" {
                ""
            } else {
                "__attribute__((device, used))"
            };
            let source = format!(
                "{header}{qualifier} float outer(float a, float b, float c) {{ return inner({args}) + c; }}"
            );
            let ir = compile_device_ir(
                language,
                target,
                &required_options.collect::<Vec<_>>(),
                &source,
            );
            // gfx900's `v_mad_f32` rounds twice, so it may absorb the caller's addition at no cost.
            let sum =
                if common::run_llc(&ir, target).contains("v_ma") && mode != "ieee" && ulps != "0" {
                    0.0
                } else {
                    1.0
                };
            assert_eq!(
                measure_cycles(&ir, target),
                reported_cycles + sum,
                "{language} {target}\n{header}"
            );
        }
    }
}

/// A matrix instruction ignores the execution mask, so the branch around it must stay scalar.
#[test]
fn generated_c_keeps_a_uniform_branch_uniform() {
    let kernel = include_str!("data/faults/matrix-under-uniform-branch.hip")
        .replace("n / 3.0f", "first(n) + second(n)");
    for (expression, ulps) in [("x / 3", "0"), ("sqrt(x)", "3"), ("3 / x", "2.5")] {
        let headers = ["first", "second"].map(|name| {
            let arguments = ["export", "--to", "c", "--target", "gfx942", "--name", name];
            run_ulpwise(
                &[&arguments[..], &["-e", expression, "--ulp", ulps]].concat(),
                "",
            )
            .1
        });
        let [first, second] = headers;
        let source = format!("{first}extern \"C\" {{\n{second}}}\n{kernel}");
        let unoptimized = compile_device_ir("hip", "gfx942", &["-O0"], &source);
        common::run_tool("llc-22", &["-O0", "-mcpu=gfx942"], &unoptimized);
        let ir = compile_device_ir("hip", "gfx942", &[], &source);
        let assembly = common::run_llc(&ir, "gfx942");
        assert!(
            assembly.contains("s_cbranch_vcc") && !assembly.contains("saveexec"),
            "{assembly}"
        );
    }
}

#[test]
fn generated_c_refines_the_expression() {
    let cases = [
        ("f32", "a / 3", "3"),
        ("f32", "a / b", "0"),
        ("f32", "a / 10", "0"),
        ("f32", "sqrt(a)", "0"),
        ("f16", "a / b", "0"),
        ("f16", "a / 3", "0"),
        ("f64", "a / 7", "0"),
    ];
    for (ty, text, ulps) in cases {
        let common = [
            "-e", text, "--type", ty, "--ulp", ulps, "--target", "gfx942",
        ];
        let header = run_ulpwise(
            &[&["export", "--to", "c", "--name", "inner"], &common[..]].concat(),
            "",
        )
        .1;
        let (c_type, ir_type) = [
            ("_Float16", "half"),
            ("float", "float"),
            ("double", "double"),
        ][["f16", "f32", "f64"]
            .iter()
            .position(|known| *known == ty)
            .unwrap()];
        let (args, operation) = match text.split_once(" / ") {
            Some((_, "b")) => ("a, b", format!("fdiv {ir_type} %a, %b")),
            Some((_, constant)) => ("a", format!("fdiv {ir_type} %a, {constant}.0")),
            None => ("a", "call float @llvm.sqrt.f32(float %a)".to_owned()),
        };
        let ir = compile_device_ir(
            "hip",
            "gfx942",
            &[],
            &format!(
                "{header}extern \"C\" __attribute__((device, used)) {c_type} tgt({c_type} a, {c_type} b) {{ return inner({args}); }}"
            ),
        );
        let body = ir
            .split("@tgt(")
            .find_map(|rest| rest.split_once(" {\n"))
            .unwrap()
            .1
            .split("\n}")
            .next()
            .unwrap();
        let body = body.replace(" noundef", "");
        let bound = if ulps == "0" {
            ""
        } else {
            ", !fpmath !{float 2.5}"
        };
        let pair = format!(
            "define {ir_type} @src({ir_type} %a, {ir_type} %b) {{\n%q = {operation}{bound}\nret {ir_type} %q\n}}\ndefine {ir_type} @tgt({ir_type} %0, {ir_type} %1) {{\n{body}\n}}\n"
        );
        let (status, output, errors) = run_ulpwise(&["check", "-", "--target", "gfx942"], &pair);
        assert_eq!(status, 0, "{output}{errors}{pair}");
    }
}
