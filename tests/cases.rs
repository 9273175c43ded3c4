//! Tests of `opt` on LLVM IR: expected outputs, and what `llc` makes of the result.
//!
//! The first line of each `.ll` file in `tests/cases` gives the arguments to run it with. Its
//! remarks and output are in the `.expected` file beside it, which
//! `BLESS=1 cargo test --test cases` regenerates.

mod common;

use std::fs;

use common::{execute_program, optimize, run_llc, verify_ir};

#[test]
fn each_case_matches_its_expected_output() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap();
    let cases: Vec<_> = files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().unwrap() == "ll")
        .collect();
    assert!(!cases.is_empty());
    for path in cases {
        let input = fs::read_to_string(&path).unwrap();
        let arguments: Vec<&str> = input
            .lines()
            .next()
            .unwrap()
            .split_whitespace()
            .skip(1)
            .chain(["-", "--remarks"])
            .collect();
        let opt = |ir: &[u8]| execute_program(env!("CARGO_BIN_EXE_ulpwise"), &arguments, ir);
        let output = opt(input.as_bytes());
        let (ir, remarks) = (
            String::from_utf8(output.stdout).unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        );
        assert!(output.status.success(), "{remarks}");
        verify_ir(&ir);
        assert_eq!(
            opt(ir.as_bytes()).stdout,
            ir.as_bytes(),
            "a second run changes {}",
            path.display()
        );

        let (actual, expected) = (format!("{remarks}\n{ir}"), path.with_extension("expected"));
        if std::env::var_os("BLESS").is_some() {
            fs::write(&expected, &actual).unwrap();
        }
        assert_eq!(
            actual,
            fs::read_to_string(expected).unwrap(),
            "{}",
            path.display()
        );
    }
}

/// The name and the vector ALU cycles of each basic block of `function` in AMDGPU `assembly`.
fn count_block_cycles(assembly: &str, function: &str) -> Vec<(String, usize)> {
    let lines = assembly
        .lines()
        .skip_while(|line| !line.starts_with(&format!("{function}:")));
    let mut blocks: Vec<(String, usize)> = Vec::new();
    for line in lines.take_while(|line| !line.starts_with(".Lfunc_end")) {
        if line.starts_with(".LBB") || line.starts_with("; %bb.") {
            blocks.push((line.rsplit('%').next().unwrap().to_owned(), 0));
        } else if line.starts_with("\tv_") && !line.starts_with("\tv_mov") {
            blocks.last_mut().unwrap().1 += if line.starts_with("\tv_rcp") { 4 } else { 1 };
        }
    }
    blocks
}

#[test]
fn no_path_through_a_branch_or_a_loop_gets_slower() {
    let ir = include_str!("cases/blocks.ll");
    let optimized = optimize(ir, "gfx900");
    let (before, after) = (run_llc(ir, "gfx900"), run_llc(&optimized.text, "gfx900"));
    let mut gains = Vec::new();
    for function in optimized
        .report
        .functions
        .iter()
        .map(|function| function.name.as_str())
    {
        let mut max_gain = 0;
        for (then, trip_count) in [(0, 1), (1, 1), (0, 100), (1, 100)] {
            let get_execution_count = |block: &str| match block {
                "then" => then,
                "else" => 1 - then,
                "loop" => trip_count,
                _ => 1,
            };
            let path = |assembly: &str| {
                count_block_cycles(assembly, function)
                    .iter()
                    .map(|(block, cycles)| get_execution_count(block) * cycles)
                    .sum::<usize>()
            };
            assert!(
                path(&after) <= path(&before),
                "{function}, with then = {then} and {trip_count} turns"
            );
            max_gain = max_gain.max(path(&before) - path(&after));
        }
        gains.push(max_gain);
    }
    // `llc` hoists the reciprocal from the first loop by itself.
    assert_eq!(gains, [12, 0, 2, 0, 1300]);
}

#[test]
fn llc_does_not_merge_an_exact_reciprocal_into_rsqrt() {
    let mut options = common::make_options("sm_80");
    let others: Vec<String> = options
        .rules
        .names()
        .filter(|name| *name != "ptx-sqrt")
        .map(str::to_owned)
        .collect();
    options.rules.disable(&others).unwrap();
    let source = ulpwise::Source::new("attributes.ll", include_str!("cases/attributes.ll"));
    let ptx = run_llc(
        &ulpwise::optimize_ir(source, &options).unwrap().text,
        "sm_80",
    );
    assert!(
        ptx.contains("sqrt.approx.f32") && ptx.contains("rcp.rn.f32") && !ptx.contains("rsqrt"),
        "{ptx}"
    );
}

#[test]
fn f16_denormals_are_preserved_on_nvptx_when_only_f32_flushes() {
    let ir = "define half @f(half %x) \"denormal-fp-math-f32\"=\"preserve-sign\" {\n  %q = fdiv half %x, -5.0\n  ret half %q\n}\n";
    let ptx = run_llc(&optimize(ir, "sm_80").text, "sm_80");
    assert!(!ptx.contains("ftz.f16") && !ptx.contains("div."), "{ptx}");
}

#[test]
fn no_sequence_tests_for_a_nan_where_llc_assumes_there_is_none() {
    let ir = "define double @f(double %x) \"no-nans-fp-math\"=\"true\" {\n  %q = fdiv nnan double %x, 3.0\n  ret double %q\n}\n";
    let tests_nan = |ir: &str| {
        ["fcmp", "minnum"]
            .iter()
            .any(|name| optimize(ir, "sm_80").text.contains(name))
    };
    assert!(!tests_nan(ir) && tests_nan(&ir.replace("true", "false")));
}

#[test]
fn instcombine_accepts_the_optimized_suites() {
    for suite in [common::SUITE, include_str!("data/second.ll")] {
        for target in ["gfx900", "gfx942", "sm_80"] {
            common::run_tool(
                "opt-22",
                &["-passes=instcombine<no-verify-fixpoint>", "-disable-output"],
                &optimize(suite, target).text,
            );
        }
    }
}

#[test]
fn llc_does_not_lose_the_sign_of_a_zero_quotient_narrowed_to_half() {
    let adds_zero = regex::Regex::new(r"mix(lo|hi)_f16 .*, 0\b").unwrap();
    // Each path computes `%w` from `%q` by instructions that `llc` folds away.
    let paths = [
        "%w = fneg float %q",
        "%w = freeze float %q",
        "%w = call float @llvm.canonicalize.f32(float %q)",
        "%w = fmul float %q, -1.0",
        "%w = fsub float -0.0, %q",
        "%w = select i1 true, float %q, float 1.0",
        "%i = bitcast float %q to i32  %j = xor i32 %i, -2147483648  %w = bitcast i32 %j to float",
        "%d = fpext float %q to double  %w = fptrunc double %d to float",
        "store float %q, ptr %p  %w = load float, ptr %p",
        "br label %next  next: %w = phi float [%q, %entry]",
        "br label %next  next: %w = fneg float %q",
    ];
    let quotients = [
        "%a, 255.0, !fpmath !{float 2.5}",
        "%a, %b, !fpmath !{float 2.5}",
        "2.0, %b",
    ];
    let mut ir = include_str!("cases/narrowed.ll").to_owned();
    for mode in ["ieee", "preserve-sign"] {
        for (path, quotient) in paths
            .iter()
            .flat_map(|path| quotients.map(|quotient| (path, quotient)))
        {
            ir += &format!(
                "define half @f{}(float %a, float %b, ptr %p) \"denormal-fp-math-f32\"=\"{mode}\" {{
                 entry: %q = fdiv float {quotient}\n{path}\n%h = fptrunc float %w to half\nret half %h }}\n",
                ir.len()
            );
        }
    }
    for target in ["gfx900", "gfx942", "gfx1100"] {
        let optimized = optimize(&ir, target);
        let assembly = run_llc(&optimized.text, target);
        let listings = assembly.split("Begin function ").skip(1);
        // A division that is not rewritten still has LLVM's own miscompilation, so it is excluded.
        let rewritten: Vec<&str> = listings
            .zip(&optimized.report.functions)
            .filter_map(|(listing, function)| {
                function.divisions[0].reason.is_none().then_some(listing)
            })
            .collect();
        assert!(rewritten.len() > 3 * paths.len());
        assert_eq!(
            rewritten.iter().find(|listing| adds_zero.is_match(listing)),
            None
        );
    }
}

#[test]
fn the_suite_compiles_for_every_chip() {
    for target in ulpwise::Target::names()
        .into_iter()
        .filter(|name| !name.starts_with("gen"))
    {
        let assembly = run_llc(&optimize(common::SUITE, target).text, target);
        assert!(
            !assembly.contains("call.uni") && !assembly.contains("s_swappc"),
            "{target} calls an intrinsic that it lacks"
        );
    }
}

/// AMDGPU keeps uniform values in scalar registers, and selects different instructions for them.
#[test]
fn the_suites_compile_with_uniform_operands() {
    let header = regex::Regex::new(r"(?m)^define .*? (@\w+)\(").unwrap();
    let result = regex::Regex::new(r"(?m)^ +ret ([^v].*)$").unwrap();
    for suite in [common::SUITE, include_str!("data/second.ll")] {
        let kernels = header.replace_all(suite, "define amdgpu_kernel void $1(");
        let kernels = result.replace_all(
            &kernels,
            "  store volatile $1, ptr addrspace(1) null\n  ret void",
        );
        for target in ["gfx900", "gfx942", "gfx1100"] {
            let optimized = optimize(&kernels, target).text;
            assert!(optimized != kernels && run_llc(&optimized, target).contains("s_endpgm"));
        }
    }
}

#[test]
fn an_intrinsic_requires_its_minimum_llvm_version() {
    let optimize_for_version = |version: u32| {
        optimize(
            &format!(
                "{}\n!llvm.ident = !{{!9}}\n!9 = !{{!\"clang version {version}.0.6\"}}\n",
                common::SUITE
            ),
            "sm_80",
        )
        .text
    };
    assert!(
        !optimize_for_version(14).contains("nvvm.rcp.approx")
            && optimize_for_version(15).contains("nvvm.rcp.approx")
    );
}

#[test]
fn denormal_fpenv_attribute_sets_the_denormal_mode() {
    let get_cycles_saved = |attribute: &str| {
        let ir = format!(
            "define float @f(float %x) {attribute} {{\n%q = fdiv float 1.0, %x, !fpmath !{{float 1.0}}\nret float %q\n}}"
        );
        optimize(&ir, "sm_80").report.functions[0].divisions[0]
            .cycles_saved
            .get()
    };
    assert_eq!(get_cycles_saved("denormal_fpenv(preservesign)"), 9.0);
    assert_eq!(
        get_cycles_saved("denormal_fpenv(dynamic, float: preservesign|preservesign)"),
        9.0
    );
    assert_eq!(
        get_cycles_saved("denormal_fpenv(preservesign, float: ieee)"),
        5.0
    );
    assert_eq!(
        get_cycles_saved("denormal_fpenv(float: preservesign|ieee)"),
        0.0
    );
}
