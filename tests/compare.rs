//! Runs `compare` against the real compilers, and the tests that it writes.

mod common;

use common::{SUITE, TestDirectory, measure_cycles};

#[test]
fn compare_ranks_measured_savings_and_its_lit_tests_pass() {
    let is_selected = |part: &&str| {
        !part.starts_with("define")
            || ["by_255", "a_by_b", "clamped", "shared_ulp", "rsqrt"]
                .iter()
                .any(|name| part.contains(name))
    };
    let suite = &SUITE
        .split_inclusive("\n\n")
        .filter(is_selected)
        .collect::<String>();
    let directory = TestDirectory::with_files(&[("suite.ll", suite)]);
    for target in ["gfx942", "sm_80"] {
        let output = directory.run_shell(&format!(
            "ulpwise compare suite.ll --target {target} -o {target}"
        ));
        let lost_cycles: Vec<f64> = output
            .lines()
            .skip(3)
            .filter_map(|line| line.split_whitespace().next()?.parse().ok())
            .collect();
        assert!(
            lost_cycles.len() > 8 && lost_cycles.is_sorted_by(|a, b| a >= b),
            "{output}"
        );
        let saved = measure_cycles(suite, target)
            - measure_cycles(&common::optimize(suite, target).text, target);
        assert!(
            (lost_cycles.iter().sum::<f64>() - saved).abs() < 5.0,
            "{output}"
        );
        let count = directory.run_shell(&format!(
            "for test in {target}/*.ll; do
                llc-22 $(sed -nE '1s/; RUN: llc (.*) < %s .*/\\1/p' $test) < $test | FileCheck-22 $test
                for part in Reproducer Today Better Guard Proof; do grep -q \"^## $part\" ${{test%.ll}}.md; done
            done
            ulpwise check {target} &> verdicts || {{ grep -v ^proved verdicts; false; }}
            ls {target}/*.ll | wc -l"
        ));
        assert_eq!(count.trim(), lost_cycles.len().to_string());
    }
    // The reproducer must drop the operations and flags that the rewrite does not need.
    let ir = "define float @f(float %x, float %y) {\n%n = fneg float %x\n%q = fdiv nnan contract float %n, 5.0, !fpmath !{float 2.5}\n%s = fadd contract float %q, %y\nret float %s\n}\n";
    let directory = TestDirectory::with_files(&[("f.ll", ir)]);
    let source = directory.run_shell("ulpwise compare f.ll --target sm_90 -o out > /dev/null; sed -n '/^define float @src/,/^}/p' out/01-*.ll | grep '^  %'");
    assert!(
        source.lines().count() <= 2 && !source.contains("fneg") && !source.contains("nnan"),
        "{source}"
    );
}

#[test]
fn gen_is_compared_through_ocloc() {
    let directory = TestDirectory::with_files(&[]);
    let report = directory.run_shell(
        "ulpwise compare -e 'x / 3, y / 7' --ulp 2.5 --target gen9 -o out; cat out/01-*.md",
    );
    assert!(
        report.contains("16 cycles, and 4 after") && report.contains("math.fdiv"),
        "{report}"
    );
    let (succeeded, output) = directory
        .try_run_shell("ulpwise compare -e 'x / 3' --target gfx900 --llc no-such-llc -o out");
    assert!(
        !succeeded && output.contains("cannot run `no-such-llc`"),
        "{output}"
    );
}
