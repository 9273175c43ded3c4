//! The command-line options of `opt`, and how it reads and writes files.

mod common;

use std::fs;

use common::{KERNEL, SUITE, assert_opt_fails, assert_opt_succeeds, run_opt};

fn get_cycles_before_and_after(expression: &str, options: &str) -> [f64; 2] {
    let arguments: Vec<&str> = ["-e", expression, "--emit", "json"]
        .into_iter()
        .chain(options.split(' '))
        .collect();
    let report: serde_json::Value =
        serde_json::from_str(&assert_opt_succeeds(&arguments, "")).unwrap();
    ["cycles_before", "cycles_after"].map(|field| report["functions"][0][field].as_f64().unwrap())
}

#[test]
fn expressions_have_the_expected_cycle_counts() {
    let cases = [
        ("x / 255", "--target gfx900 --ulp 2.5", [5, 1]),
        (
            "a / b",
            "--target gfx900 --ulp 2.5 --disable-rule halve-exponent-amdgpu",
            [11, 11],
        ),
        ("x / 255", "--target gfx900", [14, 4]),
        ("a / b", "--target GFX900 --ulp 2.5", [11, 9]),
        (
            "a / b",
            "--target gfx900 --ulp 2.5 --assume 1<=b<=255",
            [11, 5],
        ),
        (
            "a / b",
            "--target gfx900 --ulp 2.5 --assume 0<b<=255",
            [11, 8],
        ),
        (
            "a / b",
            "--target gfx900 --ulp 2.5 --assume b==0 --assume a>1",
            [11, 5],
        ),
        ("a / i32(n)", "--target sm_80 --ulp 2.5", [17, 9]),
        ("a / d, b / d, c / d", "--target sm_80 --ulp 2.5", [39, 13]),
        (
            "a / sqrt(x)",
            "--target sm_80 --ulp 3 --denormal-fp-math-f32 preserve-sign",
            [26, 5],
        ),
        ("x < 0 ? a / b : c / d", "--target gfx900", [30, 17]),
        (
            "a / b + c",
            "--target sm_80 --ulp 2.5 --flags contract",
            [14, 9],
        ),
        ("-(a / b)", "--target gfx900", [15, 14]),
        ("a / b / c", "--target gfx900 --flags reassoc", [28, 15]),
        ("a / b / c", "--target gfx900 --flags arcp", [28, 28]),
        ("(x / 7) * 3", "--target gfx900 --flags reassoc", [15, 1]),
        ("(x / 7) * 3", "--target gfx900 --flags arcp", [2, 2]),
        // Independent divisors are multiplied only within known ranges.
        (
            "(a / b) * (c / d)",
            "--target gfx900 --flags reassoc",
            [29, 29],
        ),
        ("a / b + c / d", "--target gfx900 --flags reassoc", [29, 29]),
        (
            "a / b + c / d",
            "--target gfx900 --flags reassoc --assume 1<a<9,1<b<9,1<c<9,1<d<9",
            [29, 18],
        ),
        // A power of two over x on Gen.
        ("2 / x", "--target gen75 --flags afn", [8, 6]),
        ("2 / x", "--target gen75 --ulp 2.5", [8, 8]),
        (
            "2 / x",
            "--target gen75 --ulp 2.5 --assume abs(x)<1e30",
            [8, 6],
        ),
        ("0.5 / x", "--target gen75 --ulp 2.5", [8, 6]),
        ("0.5 / x", "--target gen9 --ulp 2.5", [8, 8]),
        ("-1 / x", "--target gen75 --ulp 2.5", [8, 6]),
        ("-1 / x", "--target gen9 --ulp 2.5", [8, 4]),
    ];
    for (expression, options, expected) in cases {
        assert_eq!(
            get_cycles_before_and_after(expression, options),
            expected.map(f64::from),
            "{expression} {options}"
        );
    }
}

#[test]
fn an_expression_can_be_emitted_as_ir() {
    for target in ["gfx900", "sm_80"] {
        let ir = assert_opt_succeeds(
            &[
                "-e",
                "a / d, u8(n) / sqrt(d), 2",
                "--ulp",
                "3",
                "--target",
                target,
                "--emit",
                "llvm",
            ],
            "",
        );
        assert!(!ir.contains("fdiv") && common::run_llc(&ir, target).contains("rcp"));
    }
}

#[test]
fn function_for_another_target_is_unchanged() {
    let other = KERNEL
        .replace("@f(float %x)", "@g(float %x) \"target-cpu\"=\"gfx803\"")
        .replace("!0 = !{float 2.5}\n", "");
    let (status, output, stderr) = run_opt(&["-", "--target", "gfx900"], other.clone() + KERNEL);
    assert_eq!(
        (status, stderr.as_str()),
        (
            0,
            "<stdin>: function not optimized: the target gfx900 contradicts @g, which is compiled for gfx803\n"
        )
    );
    assert_eq!(
        output,
        other + &assert_opt_succeeds(&["-", "--target", "gfx900"], KERNEL)
    );

    let host = "target triple = \"x86_64-pc-linux-gnu\"\ndefine void @f() {\n  ret void\n}\n";
    assert_eq!(
        assert_opt_succeeds(&["-", "--target", "gfx900"], host),
        host
    );
}

#[test]
fn a_users_rule_and_cost_model_take_effect() {
    let rule =
        "\u{feff}# Mine.\r\nsquare-of-root: (s: sqrt(x)) * s\r\n\t=> x IF reassoc(s, root), nnan";
    let assembly = assert_opt_succeeds(
        &[
            "-e",
            "sqrt(x) * sqrt(x)",
            "--flags",
            "reassoc,nnan",
            "--target",
            "sm_80",
            "--rules",
            "-",
        ],
        rule,
    );
    assert!(
        assembly.contains("0 cycles on sm_80 (LLVM: 14)"),
        "{assembly}"
    );

    let model = include_str!("../cost-models/gfx900.json")
        .replace("gfx900", "gfx906")
        .replace("\"cycles\": 4,", "\"cycles\": 2.5,");
    let assembly = assert_opt_succeeds(
        &["-e", "a / b", "--ulp", "2.5", "--cost-model", "-"],
        &model,
    );
    assert!(
        assembly.contains("7.5 cycles on gfx906 (LLVM: 9.5)"),
        "{assembly}"
    );
}

#[test]
fn bom_crlf_and_whitespace_do_not_change_the_result() {
    let arguments = ["-", "--target", "gfx900"];
    let clean = assert_opt_succeeds(&arguments, SUITE);
    assert_eq!(
        assert_opt_succeeds(&arguments, &format!("\u{feff}{SUITE}")),
        clean
    );
    assert_eq!(
        assert_opt_succeeds(&arguments, &SUITE.replace('\n', "\r\n")),
        clean.replace('\n', "\r\n")
    );
    assert_eq!(
        assert_opt_succeeds(&arguments, &SUITE.replace("\n  ", "\n\t")),
        clean.replace("\n  ", "\n\t")
    );
    common::verify_ir(&assert_opt_succeeds(&arguments, SUITE.trim_end()));
    common::verify_ir(&assert_opt_succeeds(&arguments, &KERNEL.replace('\n', " ")));
    common::verify_ir(&assert_opt_succeeds(
        &arguments,
        &KERNEL.replace("!0\n  ret", "!{float 2.5}ret"),
    ));
}

#[test]
fn in_place_output_preserves_the_input_on_error() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("kernel.ll");
    let file = path.to_str().unwrap();
    fs::write(file, KERNEL).unwrap();
    assert_opt_fails(
        &[file, "--target", "gfx1", "-o", file],
        "",
        "unknown target",
    );
    assert_eq!(fs::read_to_string(file).unwrap(), KERNEL);
    assert_opt_succeeds(&[file, "--target", "gfx900", "-o", file], "");
    let expected = common::optimize(KERNEL, "gfx900").text;
    assert!(expected.contains("%q = fmul float %x, 0x3FD5555560000000"));
    assert_eq!(fs::read_to_string(file).unwrap(), expected);
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    assert_opt_fails(
        &[file, "--target", "gfx900", "-o", &format!("{file}/inside")],
        "",
        "cannot write",
    );
}

#[test]
fn the_output_is_the_same_on_any_number_of_threads() {
    let run_with_threads = |threads: &str| {
        common::run_tool(
            "env",
            &[
                &format!("RAYON_NUM_THREADS={threads}"),
                env!("CARGO_BIN_EXE_ulpwise"),
                "opt",
                "-",
                "--target",
                "sm_80",
            ],
            SUITE,
        )
    };
    assert_eq!(run_with_threads("1"), run_with_threads("7"));
}
