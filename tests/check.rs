//! `ulpwise check`, and the checks that `opt` makes.

mod common;

use common::{SUITE, run_ulpwise};
use serde_json::Value;

fn check_as_json(arguments: &[&str], input: &str) -> Vec<Value> {
    let (_, lines, _) = run_ulpwise(&[&["check", "--json"], arguments].concat(), input);
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn every_shipped_rule_is_proved() {
    let (status, stdout, _) = run_ulpwise(
        &["check", concat!(env!("CARGO_MANIFEST_DIR"), "/rules")],
        "",
    );
    assert_eq!(
        (status, stdout.lines().count()),
        (0, ulpwise::Rules::builtin().names().count()),
        "{stdout}"
    );
}

#[test]
fn pairs_get_the_verdicts_that_their_names_state() {
    let items = check_as_json(&["-"], include_str!("data/pairs.ll"));
    assert_eq!(
        items.len(),
        include_str!("data/pairs.ll").matches("@src_").count()
    );
    for item in items {
        assert_eq!(
            item["name"].as_str().unwrap().split('_').next(),
            item["verdict"].as_str(),
            "{item}"
        );
    }
}

#[test]
fn exit_status_reflects_the_worst_verdict() {
    let (good, bad, empty) = (
        "good: x / 4 = x * 0.25\n",
        "bad: x / 3 => x * round(1 / 3)\n",
        "empty: x / 2 => x if ieee, flush\n",
    );
    for (rules, status) in [
        (good.to_owned(), 0),
        (format!("{good}{empty}"), 3),
        (format!("{empty}{bad}{good}"), 1),
        ("x /".to_owned(), 2),
    ] {
        assert_eq!(run_ulpwise(&["check", "-"], &rules).0, status, "{rules}");
    }
    let (status, stdout, stderr) = run_ulpwise(&["check", "missing.rules", "-"], good);
    assert!(status == 2 && stdout.starts_with("proved") && stderr.contains("missing.rules"));
}

#[test]
fn union_of_shards_equals_the_full_report() {
    let pairs = include_str!("data/pairs.ll");
    let mut parts = ["1/3", "2/3", "3/3"]
        .map(|shard| check_as_json(&["-", "--shard", shard], pairs))
        .concat();
    parts.sort_by_key(|item| item["line"].as_u64());
    assert_eq!(parts, check_as_json(&["-"], pairs));
}

#[test]
fn a_junit_report_has_a_failure_for_a_refutation() {
    let (status, report, _) =
        run_ulpwise(&["check", "-e", "select(x < 1, x, 1) => x", "--junit"], "");
    assert!(
        status == 1 && report.contains("failures=\"1\"") && report.contains("x &lt; 1"),
        "{report}"
    );
}

#[test]
fn infer_guard_finds_guards_for_a_refuted_rule() {
    let options = "--target gen75 --ulp 2.5 --denormal-fp-math-f32 preserve-sign --infer-guard";
    let item = &check_as_json(
        &[
            vec!["-e", "2 / x => 2 * rcp(x)"],
            options.split(' ').collect(),
        ]
        .concat(),
        "",
    )[0];
    assert_eq!(item["verdict"], "refuted");
    assert_eq!(
        item["guards"],
        serde_json::json!(["arcp", "afn", "magnitude(x) <= 0x1.fffffep+125"])
    );
}

#[test]
fn llvms_division_is_within_two_and_a_half_ulps_and_not_one() {
    for (ulps, verdict) in [("2.5", "proved"), ("1.0", "refuted")] {
        let before = format!(
            "target triple = \"amdgcn-amd-amdhsa\"\ndefine float @f(float %a, float %b) {{\n  %q = fdiv float %a, %b, !fpmath !0\n  ret float %q\n}}\n!0 = !{{float {ulps}}}\n"
        );
        let after = common::run_tool(
            "opt-22",
            &["-S", "-mcpu=gfx900", "-passes=amdgpu-codegenprepare"],
            &before,
        );
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, after).unwrap();
        assert_eq!(
            check_as_json(
                &["--before", "-", "--after", file.path().to_str().unwrap()],
                &before
            )[0]["verdict"],
            verdict
        );
    }
}

#[test]
fn opt_refuses_a_rule_that_is_not_proved() {
    let (status, stdout, stderr) = run_ulpwise(
        &["opt", "-e", "x / 3", "--target", "gfx900", "--rules", "-"],
        "third: x / 3 => x * round(1 / 3)",
    );
    assert!(
        status == 2 && stdout.is_empty() && stderr.contains("`third` is not proved"),
        "{stderr}"
    );
}

#[test]
fn a_verified_rule_fires_only_where_its_instance_is_proved() {
    let rule = "plain: x / C => x * round(1 / C) for f32 if verified";
    assert_eq!(check_as_json(&["-"], rule)[0]["method"], "per instance");
    for (divisor, fires) in [("4", true), ("3", false)] {
        let expression = format!("x / {divisor}");
        let arguments = [
            "opt",
            "-e",
            &expression,
            "--target",
            "gfx900",
            "--rules",
            "-",
            "--disable-rule",
            "divide-by-power-of-two",
        ];
        let (status, assembly, stderr) = run_ulpwise(&arguments, rule);
        assert_eq!(
            (status, assembly.contains("; 1 cycles")),
            (0, fires),
            "{assembly}{stderr}"
        );
    }
}

#[test]
fn opt_verify_proves_the_division_suite() {
    for target in ["gfx900", "sm_80"] {
        let (status, _, stderr) = run_ulpwise(&["opt", "-", "--target", target, "--verify"], SUITE);
        assert_eq!(status, 0, "{stderr}");
    }
}

#[test]
fn opt_verify_proves_rewrites_that_flags_permit() {
    for arguments in [
        "a/b --flags arcp --target gfx942",
        "255/b --flags arcp,contract --target gfx900 --denormal-fp-math-f32 preserve-sign",
        "a/d,b/d --flags arcp --target gfx900 --denormal-fp-math-f32 preserve-sign",
        "1/sqrt(x)+y --flags contract --ulp 1 --target gfx900",
    ] {
        let arguments: Vec<&str> = ["opt", "--verify", "-e"]
            .into_iter()
            .chain(arguments.split(' '))
            .collect();
        let (status, _, stderr) = run_ulpwise(&arguments, "");
        assert_eq!(
            (status, stderr.as_str()),
            (0, "1 of 1 rewritten regions proved\n")
        );
    }
}

#[test]
fn guard_disjunctions_and_negations_are_checked_in_full() {
    for (rule, verdict) in [
        ("r: x / C => x for f32 if ieee, C == 1", "proved"),
        ("r: x / C => x for f32 if ieee, C == 1 or inf(C)", "refuted"),
        (
            "r: x / C => x for f32 if ieee, not (C != 1 and finite(C))",
            "refuted",
        ),
        (
            "r: x / C => x for f32 if 2 * ulp >= 5 or C == 1 and ieee",
            "unsupported",
        ),
    ] {
        assert_eq!(check_as_json(&["-"], rule)[0]["verdict"], verdict, "{rule}");
    }
}

#[test]
fn junit_report_does_not_overwrite_an_input() {
    let (status, _, stderr) = run_ulpwise(
        &["check", "--junit", "first.ll", "-"],
        "good: x / 4 = x * 0.25",
    );
    assert!(
        status == 2 && stderr.contains("would write its report over first.ll"),
        "{stderr}"
    );
}

#[test]
fn select_that_differs_only_at_a_hard_case_is_refuted() {
    let rule = "x / 12041039 => let p = fma(x, round(1 / 12041039), x * round(1 / 12041039 - round(1 / 12041039))),
        q = f32(f64(x) * round(1 / 12041039)) in select(q - p > 1, 0, f32(f64(q) * 0x1.00000004p0))";
    let arguments = [
        "check",
        "-e",
        rule,
        "--target",
        "gfx942",
        "--assume",
        "1 <= x <= 2^60",
    ];
    assert_eq!(run_ulpwise(&arguments, "").0, 1);
}
