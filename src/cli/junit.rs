//! The JUnit XML report of `ulpwise check --junit`, for CI systems.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use ulpwise::{Checked, Error, ErrorKind, Result, Verdict};

/// Formats one test case for each of `results`, and one for each input file in `errors`. A test
/// case passes if it alone would give exit status 0. A refutation is a JUnit failure, and any other
/// unsuccessful result is a JUnit error.
pub fn format_report(results: &[Checked], errors: &[Error]) -> Result<String> {
    let make_failure = |kind: NonSuccessKind, message: String, description: String| {
        let mut status = TestCaseStatus::non_success(kind);
        status.set_message(message).set_description(description);
        status
    };
    let mut suite = TestSuite::new("ulpwise check");
    for checked in results {
        let status = match checked.verdict {
            _ if checked.is_success() => TestCaseStatus::success(),
            Verdict::Refuted => make_failure(
                NonSuccessKind::Failure,
                checked.verdict.to_string(),
                checked.to_string(),
            ),
            _ => make_failure(
                NonSuccessKind::Error,
                checked.verdict.to_string(),
                checked.to_string(),
            ),
        };
        let mut case = TestCase::new(&checked.name, status);
        case.set_classname(&checked.file);
        suite.add_test_case(case);
    }
    for error in errors {
        let name = error
            .location
            .as_ref()
            .map_or(&error.message, |location| &location.file);
        suite.add_test_case(TestCase::new(
            name,
            make_failure(
                NonSuccessKind::Error,
                "bad input".to_owned(),
                error.to_string(),
            ),
        ));
    }
    let mut report = Report::new("ulpwise");
    report.add_test_suite(suite);
    report.to_string().map_err(|error| {
        Error::new(
            ErrorKind::Io,
            format!("cannot make the JUnit report: {error}"),
        )
    })
}
