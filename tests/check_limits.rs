//! `ulpwise check`: the order and promptness of its output, and stopping an item early.

mod common;

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use common::{TestDirectory, run_tool, run_ulpwise};
use ulpwise::{Check, Options, Source, Verdict};

const BINARY: &str = env!("CARGO_BIN_EXE_ulpwise");

const PROVED_RULE: &str = "quarter: x / 4 = x * 0.25 for f32\n";
const REFUTED_RULE: &str = "third: x / 3 => x * round(1 / 3) for f32\n";

/// Returns a correct rule that only a sweep of all 2^32 inputs can prove.
fn create_slow_rule(factor: usize) -> String {
    format!(
        "slow-{factor}: float(bits(x * {factor}) + 1 - 1) + sqrt(x) => x * {factor} + sqrt(x) for f32\n"
    )
}

#[test]
fn output_is_in_input_order_on_any_number_of_threads() {
    let pairs = include_str!("data/pairs.ll");
    for format in [&[][..], &["--json"]] {
        let [sequential, parallel] = ["1", "7"].map(|thread_count| {
            let threads = format!("RAYON_NUM_THREADS={thread_count}");
            let arguments = [&[&threads, BINARY, "check", "-"], format].concat();
            common::execute_program("env", &arguments, pairs.as_bytes()).stdout
        });
        assert!(!sequential.is_empty() && sequential == parallel);
    }
}

#[test]
fn verdict_is_printed_before_later_items_finish() {
    let slow_rules: String = (3..40).map(create_slow_rule).collect();
    let directory =
        TestDirectory::with_files(&[("a.rules", &format!("{PROVED_RULE}{slow_rules}"))]);
    let mut child = Command::new(BINARY)
        .args(["check", &directory.get_path("a.rules")])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    let (mut first_line, mut rest) = (String::new(), String::new());
    stdout.read_line(&mut first_line).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    stdout.read_to_string(&mut rest).unwrap();
    assert!(
        first_line.starts_with("proved      quarter"),
        "{first_line}"
    );
    assert!(!rest.contains("slow-39"), "{rest}");
}

#[test]
fn timeout_reports_an_item_as_tested_and_continues() {
    let rules = create_slow_rule(3) + &create_slow_rule(5);
    let (status, stdout, stderr) = run_ulpwise(&["check", "-", "--timeout", "0.01"], &rules);
    assert_eq!(
        (status, stderr.as_str()),
        (3, "0 proved, 0 refuted, 2 tested, 0 unsupported\n")
    );
    assert_eq!(
        stdout.matches("stopped by the timeout of 0.01 s").count(),
        2,
        "{stdout}"
    );
}

#[test]
fn timeout_that_does_not_expire_changes_nothing() {
    assert_eq!(
        run_tool(BINARY, &["check", "-", "--timeout", "1e6"], PROVED_RULE),
        run_tool(BINARY, &["check", "-"], PROVED_RULE)
    );
}

#[test]
fn timeout_must_be_a_positive_number() {
    for option in [
        "--timeout=0",
        "--timeout=-1",
        "--timeout=nan",
        "--timeout=1e30",
        "--timeout=1s",
    ] {
        let (status, _, stderr) = run_ulpwise(&["check", "-", option], PROVED_RULE);
        assert!(
            status == 2 && stderr.contains("positive number of seconds"),
            "{option}: {stderr}"
        );
    }
}

#[test]
fn cancelled_item_is_never_successful_and_leaves_later_runs_unaffected() {
    let rules = format!(
        "{PROVED_RULE}{REFUTED_RULE}\
        by-structure: a + b => b + a for f32
        instances: x / C => x * round(1 / C) for f32 if verified
        never: x / 2 => x for f32 if ieee, flush"
    );
    let create_checks =
        || Check::rules(Source::new("test.rules", &rules), &Options::default()).unwrap();
    for (check, fresh_check) in create_checks().iter().zip(create_checks()) {
        let checked = check.run_cancellable(true, Arc::new(AtomicBool::new(true)), "the test");
        assert!(
            matches!(checked.verdict, Verdict::Tested | Verdict::Refuted),
            "{checked}"
        );
        assert!(
            !checked.is_success() && checked.guards.is_none(),
            "{checked}"
        );
        assert!(
            checked.to_string().contains("stopped by the test"),
            "{checked}"
        );
        assert_eq!(
            check.run(false).to_string(),
            fresh_check.run(false).to_string()
        );
    }
}
