//! The error messages of `opt` for invalid input: the location, the cause and the suggested fix.

mod common;

use common::{KERNEL, assert_opt_fails};
use ulpwise::{ErrorKind, Options, Source, Target, optimize_ir};

#[test]
fn malformed_ir_reports_location_and_cause() {
    let cases = [
        (
            "%x, 3.0",
            "%x 3.0",
            "<stdin>:2:22: expected `,`, found `3.0`",
        ),
        ("%x, 3.0", "%y, 3.0", ":2:19: `%y` is not defined"),
        (
            "%x, 3.0",
            "%q, 3.0",
            ":2:19: `%q` does not dominate this use",
        ),
        (
            "3.0, !fpmath !0",
            "",
            ":2:22: expected an operand, found nothing more",
        ),
        (
            "3.0,",
            "0.1,",
            ":2:23: `0.1` is not exactly representable as float",
        ),
        (
            "fdiv float",
            "fdiv flaot",
            ":2:13: expected a type, found `flaot`",
        ),
        (
            "fdiv float",
            "fdiv double",
            ":2:20: `%x` is a float, but is used as a double",
        ),
        (
            "fdiv float %x, 3.0",
            "fdiv i32 1, 3",
            ":2:8: `fdiv` is not defined for the operand type",
        ),
        (
            "!fpmath !0",
            "!fpmath !7",
            ":2:36: the metadata `!7` is not defined",
        ),
        ("2.5", "-1.0", "`!fpmath` needs one positive float"),
        ("%q =", "%x =", ":2:3: `%x` is defined twice"),
        (
            "ret float %q",
            "br label %nowhere",
            ":3:12: there is no block `%nowhere`",
        ),
        (
            "  ret float %q\n",
            "",
            ":3:1: the function's last block does not end in a terminator",
        ),
        ("\n}", "\n", ":1:27: this `{` is never closed"),
        ("%x) {", "%x {", ":1:16: this `(` is never closed"),
        ("define", "defin", ":1:1: expected LLVM IR"),
        ("ret", "\"ret", ":3:3: this string is never closed"),
        (
            ") {",
            ") \"denormal-fp-math\"=\"flush\" {",
            ":1:46: unknown denormal mode `flush`",
        ),
        (
            ") {",
            ") \"target-cpu\"=\"gfx1030\" {",
            ":1:14: the target gfx900 contradicts @f",
        ),
        (
            "define",
            "target triple = \"nvptx64-nvidia-cuda\"\ndefine",
            ":1:17: the target gfx900 contradicts the triple",
        ),
        (
            "define",
            "target triple = \"x86_64-pc-linux-gnu\"\ndefine",
            "is not a supported GPU triple",
        ),
    ];
    for (original, replacement, message) in cases {
        assert_opt_fails(
            &["-", "--target", "gfx900"],
            KERNEL.replace(original, replacement),
            message,
        );
    }
    assert_opt_fails(&["-", "--target", "gfx900"], b"BC\xc0\xde\x35", "llvm-dis");
    assert_opt_fails(
        &["-", "--target", "gfx900"],
        b"\n; caf\xe9",
        "<stdin>:2: this is not UTF-8",
    );
    assert_opt_fails(&["-"], KERNEL, "give `--target`");
    assert_opt_fails(&["missing.ll"], "", "missing.ll: No such file");
}

#[test]
fn malformed_rules_report_location_and_cause() {
    let cases = [
        ("x / 2 = x * 0.5", ":1:1: expected a rule"),
        (
            "format 2\nhalve: x / 2 = x * 0.5",
            ":1:8: expected `1`, the format that this ulpwise reads",
        ),
        (
            "\nhalve: x / 2 -> x * 0.5",
            ":2:15: expected a number, a name or `(`, found `>`",
        ),
        (
            "halve: x / 2 = y * 0.5",
            ":1:16: `y` does not appear on the left side",
        ),
        (
            "halve: x / 2 = x * 0.5\n  if arpc",
            ":2:6: unknown condition `arpc`; did you mean `arcp`?",
        ),
        (
            "halve: x / 2 = rpc(x)",
            ":1:16: unknown operation `rpc`; did you mean `rcp`?",
        ),
        (
            "halve: x / 2 = bits(x)",
            ":1:16: expected a value of type f16, found i16",
        ),
        (
            "halve: x / 2 = x * 2^96",
            ":1:20: this number does not fit in f16",
        ),
        (
            "halve: x / 2 = fma(x, 0.5)",
            "`fma` takes 3 operand(s), not 2",
        ),
        (
            "times-one: x * 1 = x",
            ":1:1: there is already a rule named `times-one`",
        ),
    ];
    for (rules, message) in cases {
        assert_opt_fails(
            &["-e", "x", "--target", "gfx900", "--rules", "-"],
            rules,
            message,
        );
    }
    assert_opt_fails(
        &[
            "-e",
            "x",
            "--target",
            "gfx900",
            "--disable-rule",
            "times-on",
        ],
        "",
        "did you mean `times-one`?",
    );
}

#[test]
fn malformed_cost_model_reports_location_and_cause() {
    let cases = [
        (
            "\"format\": 1",
            "\"format\": 2",
            ":2:13: format 2 is unknown",
        ),
        ("\"amdgpu\",", "\"amdgpu\"", ":5:3: expected `,` or `}`"),
        ("\"add\"", "\"ad\"", ":10:27: unknown instruction `ad`"),
        ("\"f16\"", "\"f8\"", ":11:22: `f8` is not a type"),
        (
            "\"cycles\": 1",
            "\"cycles\": -1",
            "-1 cycles is not between",
        ),
        ("\"cycles\"", "\"cycle\"", ":12:13: unknown field `cycle`"),
    ];
    for (original, replacement, message) in cases {
        assert_opt_fails(
            &["-e", "x", "--cost-model", "-"],
            include_str!("../cost-models/gfx900.json").replacen(original, replacement, 1),
            message,
        );
    }
}

#[test]
fn invalid_options_report_cause_and_suggestion() {
    assert_opt_fails(
        &["-e", "a / b", "--target", "gfx9000"],
        "",
        "did you mean `gfx900`?",
    );
    assert_opt_fails(
        &["-e", "a / b", "--target", "gen75"],
        "",
        "there is one with `--ulp 2.5` or `--flags afn`",
    );
    assert_opt_fails(
        &[
            "-e",
            "a / b",
            "--target",
            "gen75",
            "--denormal-fp-math-f32",
            "ieee",
        ],
        "",
        "gen75 always flushes",
    );
    assert_opt_fails(
        &["-e", "a / b", "--target", "gen9", "--emit", "llvm"],
        "",
        "LLVM has no back end for gen9",
    );
    assert_opt_fails(
        &["-e", "a /", "--target", "gen9"],
        "",
        "<expression>:1:4: expected a number",
    );
    assert_opt_fails(
        &["-e", "a / b", "--target", "gen9", "--assume", "c > 1"],
        "",
        "<assumption>:1:1: unknown name `c`",
    );
    assert_opt_fails(
        &["-e", "a / b", "--target", "gen9", "--assume", "2 < b < 1"],
        "",
        "no value of `b` meets the assumptions",
    );
    assert_opt_fails(&["-", "--ulp", "2"], "", "cannot be used with");
    for deep in [
        "(".repeat(50_000),
        "-".repeat(50_000) + "x",
        "x + ".repeat(20_000) + "x",
    ] {
        assert_opt_fails(
            &["-e", &deep, "--target", "gfx900"],
            "",
            "nests deeper than 256 levels",
        );
    }
}

#[test]
fn library_errors_have_a_kind() {
    let for_chip = |chip: &str| KERNEL.replace(") {", &format!(") \"target-cpu\"=\"{chip}\" {{"));
    let for_triple = |triple: &str| format!("target triple = \"{triple}\"\n{KERNEL}");
    let nested = format!("define void @f() {{ %p = alloca {}", "{ ".repeat(2000));
    let in_ieee_mode = KERNEL.replace(") {", ") \"denormal-fp-math\"=\"ieee\" {");
    for (ir, chip, expected) in [
        (
            KERNEL.replace("%x, 3.0", "%x 3.0"),
            Some("gfx900"),
            ErrorKind::InvalidInput,
        ),
        (KERNEL.to_owned(), None, ErrorKind::InvalidArgument),
        (
            for_chip("gfx942"),
            Some("gfx900"),
            ErrorKind::InvalidArgument,
        ),
        (
            for_triple("nvptx64-nvidia-cuda"),
            Some("gfx900"),
            ErrorKind::InvalidArgument,
        ),
        (for_chip("gfx9999"), None, ErrorKind::UnknownTarget),
        (
            for_triple("x86_64-linux-gnu"),
            Some("gfx900"),
            ErrorKind::UnknownTarget,
        ),
        (in_ieee_mode, Some("gen75"), ErrorKind::Unsupported),
        (nested, Some("gfx900"), ErrorKind::LimitExceeded),
    ] {
        let mut options = Options::default();
        options.target = chip.map(|chip| Target::named(chip).unwrap());
        let error = optimize_ir(Source::new("test.ll", &ir), &options).unwrap_err();
        assert_eq!(error.kind, expected, "{error}");
        assert!(error.location.is_some(), "{error}");
    }
}
