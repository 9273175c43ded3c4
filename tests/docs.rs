//! Runs the commands in the docs, and compares their output with what the docs show.

mod common;

use common::TestDirectory;

/// Runs each `sh` block of `page`, and asserts that its output contains each line of the `text`
/// blocks that follow it. Other blocks, such as a `bash` synopsis, are ignored.
fn run_page_commands(page: &str) {
    let (directory, mut output, mut compared_line_count) =
        (TestDirectory::with_files(&[]), String::new(), 0);
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => output = directory.run_shell(commands),
            ("text", expected) => {
                for line in expected
                    .lines()
                    .map(str::trim)
                    .filter(|&line| line != "...")
                {
                    let normalize_spaces =
                        |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
                    assert!(
                        output.lines().any(
                            |actual| normalize_spaces(actual).contains(&normalize_spaces(line))
                        ),
                        "`{line}` is not in:\n{output}"
                    );
                    compared_line_count += 1;
                }
            }
            _ => {}
        }
    }
    assert!(compared_line_count >= 5);
}

#[test]
fn tutorial_commands_print_the_documented_output() {
    run_page_commands(include_str!("../docs/tutorial.md"));
}

#[test]
fn findings_commands_print_the_documented_output() {
    run_page_commands(include_str!("../docs/findings.md"));
}

#[test]
fn discover_commands_print_the_documented_output() {
    run_page_commands(include_str!("../docs/discover.md"));
}

#[test]
fn explore_commands_print_the_documented_output() {
    run_page_commands(include_str!("../docs/explore.md"));
}

#[test]
fn rule_guide_commands_print_the_documented_output() {
    run_page_commands(include_str!("../docs/rules.md"));
}

#[test]
fn checking_guide_commands_print_the_documented_output() {
    run_page_commands(include_str!("../docs/checking.md"));
}

#[test]
fn architecture_commands_print_the_documented_output() {
    run_page_commands(include_str!("../docs/architecture.md"));
}
