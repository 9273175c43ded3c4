//! Wrong pairs and rules are never proved, and the optimizer applies what was proved.

mod common;

use common::{assert_opt_fails, assert_opt_succeeds, run_ulpwise};
use serde_json::Value;

const WRONG_PAIRS: [&str; 12] = [
    "contract-added-across-fpext.ll",
    "contract-gained-beside-a-store.ll",
    "double-rounding-of-a-denormal-sum.ll",
    "error-bound-below-half-an-ulp.ll",
    "error-bound-with-a-zero-operand.ll",
    "one-reciprocal-per-operand.ll",
    "one-value-becomes-two.ll",
    "poison-in-one-binade-only.ll",
    "poison-past-a-select.ll",
    "reassoc-added-to-fma.ll",
    "select-as-fabs-nan-sign.ll",
    "signalling-nan-behind-a-select.ll",
];
const WRONG_RULES: [&str; 2] = [
    "unmoved-guard-false-proof.rules",
    "unproved-rule-fires.rules",
];

fn get_data_path(name: &str) -> String {
    format!("{}/tests/data/proofs/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The exit status of `ulpwise check`, and its items, of which there must be some.
fn run_check(arguments: &[&str], input: &str) -> (i32, Vec<Value>) {
    let (status, output, errors) = run_ulpwise(&[&["check", "--json"], arguments].concat(), input);
    assert!(!output.is_empty(), "{errors}");
    let items = output
        .lines()
        .map(|line| serde_json::from_str(line).unwrap());
    (status, items.collect())
}

#[test]
fn wrong_pairs_and_rules_are_refuted() {
    for name in WRONG_PAIRS.into_iter().chain(WRONG_RULES) {
        for item in run_check(&[&get_data_path(name)], "").1 {
            assert_eq!(item["verdict"], "refuted", "{item}");
        }
    }
}

#[test]
fn wrong_pairs_and_rules_are_not_proved_without_probes() {
    for name in WRONG_PAIRS.into_iter().chain(WRONG_RULES) {
        for item in run_check(&["--no-probes", &get_data_path(name)], "").1 {
            assert_eq!(item["inputs_probed"], 0, "{item}");
            assert_ne!(item["verdict"], "proved", "{item}");
        }
    }
}

#[test]
fn only_valid_variations_are_proved_without_probes() {
    for name in ["variations.ll", "variations.rules"] {
        for item in run_check(&["--no-probes", &get_data_path(name)], "").1 {
            let is_valid = item["name"].as_str().unwrap().starts_with("valid");
            assert_eq!(item["verdict"] == "proved", is_valid, "{item}");
            assert_ne!(item["verdict"], "unsupported", "{item}");
        }
    }
}

#[test]
fn disabling_probes_does_not_change_which_pairs_are_proved() {
    for item in run_check(&["--no-probes", "-"], include_str!("data/pairs.ll")).1 {
        let is_valid = item["name"].as_str().unwrap().starts_with("proved");
        assert_eq!(item["verdict"] == "proved", is_valid, "{item}");
    }
}

#[test]
fn a_counterexample_shows_nan_bits_that_are_not_allowed() {
    let (_, items) = run_check(&["-e", "-x => -0 - x"], "");
    let counterexample = &items[0]["counterexample"];
    assert_eq!(counterexample["result"]["hex"], "nan");
    let allowed = counterexample["allowed"].as_array().unwrap();
    assert_eq!(allowed.len(), 1);
    assert_ne!(allowed[0]["bits"], counterexample["result"]["bits"]);
}

#[test]
fn opt_rejects_wrong_rules_and_unsatisfiable_guards() {
    let arguments = [
        "-e",
        "a / b / c",
        "--flags",
        "fast",
        "--target",
        "gfx900",
        "--rules",
    ];
    for name in WRONG_RULES {
        let path = get_data_path(name);
        assert_opt_fails(&[&arguments[..], &[&path]].concat(), "", "is not proved");
    }
    assert_opt_fails(
        &[&arguments[..], &["-"]].concat(),
        "empty: x / 2 => x if ieee, flush",
        "its guard is never true",
    );
}

#[test]
fn opt_ignores_a_rule_that_is_proved_for_another_target() {
    let arguments = ["-e", "x / 3", "--target", "gfx900"];
    let rule = "quarter: x / 4 => x * 0.25 for f32 if nvptx";
    let actual = assert_opt_succeeds(&[&arguments[..], &["--rules", "-"]].concat(), rule);
    assert_eq!(actual, assert_opt_succeeds(&arguments, ""));
}

#[test]
fn opt_rounds_to_the_signed_zero_that_was_proved() {
    let path = get_data_path("round-loses-sign-of-zero.rules");
    assert_eq!(run_check(&[&path], "").0, 0);
    let arguments = [
        "--target", "gfx900", "--verify", "--emit", "llvm", "--rules", &path, "-e",
    ];
    for (expression, expected) in [
        (&["a / -0"][..], "0xFFF0000000000000"),
        (&["x / -3", "--assume", "zero(x), positive(x)"], "-0.0"),
    ] {
        let (status, output, errors) = common::run_opt(&[&arguments[..], expression].concat(), "");
        assert_eq!(status, 0, "{errors}");
        assert!(
            output.contains(expected) && !output.contains("fdiv"),
            "{output}"
        );
    }
}

#[test]
fn a_verified_rule_must_hold_for_a_sample_instance() {
    for (rule, expected_status) in [
        ("nonsense: x / C => x + C if verified", 3),
        ("plain: x / C => x * round(1 / C) for f32 if verified", 0),
        ("one: x / C => x * 0.125 for f32 if C == 8, verified", 0),
    ] {
        let (status, items) = run_check(&["-"], rule);
        assert_eq!(status, expected_status, "{rule}");
        assert_eq!(items[0]["verdict"], "per-instance");
        assert_ne!(items[0]["samples"]["tried"], 0);
        assert_eq!(items[0]["samples"]["proved"] == 0, expected_status != 0);
    }
}

#[test]
fn a_verified_rule_is_not_proved_by_a_guard_that_excludes_its_mode() {
    let arguments = [
        "-e",
        "x / 3",
        "--type",
        "f64",
        "--target",
        "sm_80",
        "--denormal-fp-math",
        "preserve-sign",
    ];
    let rule = "nonsense: x / C => x + C for f64 if flush, verified";
    let actual = assert_opt_succeeds(&[&arguments[..], &["--rules", "-"]].concat(), rule);
    assert_eq!(actual, assert_opt_succeeds(&arguments, ""));
}

#[test]
fn inferred_flags_prove_the_rule_when_they_are_written() {
    let mut guard_count = 0;
    for rule in [
        "x / sqrt(x) => sqrt(x)",
        "(x * y) / y => x",
        "x / y => x * (1 / y)",
    ] {
        let arguments = ["-e", rule, "--target", "gfx942"];
        let (_, items) = run_check(&[&arguments[..], &["--infer-guard"]].concat(), "");
        for guard in items[0]["guards"].as_array().unwrap() {
            let flags = guard.as_str().unwrap().replace(" on every operation", "");
            if flags.parse::<ulpwise::Flags>().is_ok() {
                let (status, _) = run_check(&[&arguments[..], &["--flags", &flags]].concat(), "");
                assert_eq!(status, 0, "{rule} if {flags}");
                guard_count += 1;
            }
        }
    }
    assert!(guard_count >= 2, "{guard_count}");
}

#[test]
fn a_guard_may_not_test_an_operation_that_a_select_drops() {
    let rule = "inner: select(c, (q: x / 3), min(x, 65504)) => select(c, x * round(1 / 3), x)
        for f16 if ieee, finite(q), ulp(q) >= 2.5";
    let (status, items) = run_check(&["-"], rule);
    assert_eq!(
        (status, items[0]["verdict"].as_str()),
        (3, Some("unsupported"))
    );
}

#[test]
fn a_flag_in_a_guard_does_not_let_a_user_rule_split_a_value() {
    let rule = "split: (q: x / 3) - x * 0x1.558p-2 => 0
        for f16 if ieee, finite(x), ulp(q) >= 2.5, contract(q)";
    let expression = "let q = x / 3 in q - x * 0x1.558p-2";
    let rewrite = |expression: &str| {
        let options = "--target gfx942 --type f16 --ulp 2.5 --flags contract --assume finite(x) --rules - --remarks -e";
        let arguments: Vec<&str> = options.split(' ').chain([expression]).collect();
        let (status, _, remarks) = common::run_opt(&arguments, rule);
        assert_eq!(status, 0, "{remarks}");
        remarks.contains("split")
    };
    assert!(rewrite(expression));
    assert!(!rewrite(&format!("{expression}, x / 3")));
}

#[test]
fn a_result_that_a_flag_allows_beyond_the_listed_forms_is_not_refuted() {
    for (rule, flag) in [
        ("1 / (x + 0) => 1 / x", "reassoc"),
        ("a * (1 / b) => a / b", "arcp"),
    ] {
        let (_, items) = run_check(&["-e", rule, "--type", "f16", "--flags", flag], "");
        assert_ne!(items[0]["verdict"], "refuted", "{rule}");
    }
}

#[test]
fn duplicates_beyond_the_copy_limit_are_not_proved_equal() {
    let format_function = |name: &str, count: usize| {
        let quotients: String = (0..count)
            .map(|index| format!("  %q{index} = fdiv afn half %a, %b\n"))
            .collect();
        let (first, second) = (count.saturating_sub(2), count - 1);
        format!(
            "define i1 @{name}(half noundef %a, half noundef %b) {{\n{quotients}  \
             %r = fcmp olt half %q{first}, %q{second}\n  ret i1 %r\n}}\n"
        )
    };
    let pair = format_function("src", 1) + &format_function("tgt", 257);
    let (_, items) = run_check(&["--no-probes", "-"], &pair);
    assert_eq!(items[0]["verdict"], "unsupported", "{}", items[0]);
}

/// The bits of a computed NaN cannot all be listed, so these are tested rather than refuted.
#[test]
fn computed_nan_whose_sign_is_read_is_not_arbitrary() {
    let (_, items) = run_check(&[&get_data_path("sign-of-a-computed-nan.ll")], "");
    assert_eq!(items.len(), 2);
    for item in items {
        assert_eq!(item["verdict"], "tested", "{item}");
    }
}
