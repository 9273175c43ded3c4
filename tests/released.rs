//! Compatibility with ulpwise 0.1.0. `tests/data/released` holds that release's rule files,
//! sketches and cost models, which stand in for files that users wrote by its documentation, and
//! the fields of its JSON reports. Its Rust examples run as doctests, from `examples.md`.
//!
//! Do not edit the data to make a test pass. A failure means that a change breaks existing users.

mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use common::TestDirectory;
use serde_json::Value;
use ulpwise::{
    Check, Expression, Options, Rules, Search, Sketches, Source, Target, Watcher,
    discover_expression, optimize_expression,
};

/// The released rules that were wrong, and that CHANGELOG.md tells users to fix.
const WITHDRAWN_RULES: [&str; 6] = [
    "cancel-divisor",
    "cancel-factor",
    "cancel-itself",
    "cancel-quotient",
    "cancel-root",
    "magnitude-of-quotient",
];

/// Returns the contents of each file in the data directory `directory`, by file name.
fn read_files(directory: &str) -> BTreeMap<String, String> {
    let data_path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/released");
    fs::read_dir(data_path.join(directory))
        .unwrap()
        .map(|entry| {
            let entry = entry.unwrap();
            let name = entry.file_name().into_string().unwrap();
            (name, fs::read_to_string(entry.path()).unwrap())
        })
        .collect()
}

fn load_rules() -> Rules {
    let mut rules = Rules::default();
    for (name, text) in read_files("rules") {
        rules.add(Source::new(&name, &text)).unwrap();
    }
    rules
}

#[test]
fn released_rules_optimize_under_each_released_cost_model() {
    let cost_models = read_files("cost-models");
    assert_eq!(cost_models.len(), 11);
    let mut expression = Expression::new("a / sqrt(x)");
    expression.ulps = "3".parse().unwrap();
    expression.flags = "arcp,contract".parse().unwrap();
    let mut options = Options::default();
    options.rules = load_rules();
    for (name, text) in cost_models {
        options.target = Some(Target::from_json(Source::new(&name, &text)).unwrap());
        let report = optimize_expression(&expression, &options).unwrap().report;
        let function = &report.functions[0];
        assert!(
            function.cycles_after.unwrap() < function.cycles_before.unwrap(),
            "{name}: {function:?}"
        );
    }
}

/// `tests/check.rs` proves the built-in rules, so only the rules that differ from those are
/// checked.
#[test]
fn released_rules_are_proved_unless_withdrawn() {
    let builtin: BTreeSet<String> = Rules::builtin()
        .summaries()
        .map(|rule| rule.to_string())
        .collect();
    let changed_names: BTreeSet<String> = load_rules()
        .summaries()
        .filter(|rule| !builtin.contains(&rule.to_string()))
        .map(|rule| rule.name)
        .collect();
    let mut unproved_names = Vec::new();
    for (name, text) in read_files("rules") {
        for check in Check::rules(Source::new(&name, &text), &Options::default()).unwrap() {
            if changed_names.contains(check.name()) && !check.run(false).is_success() {
                unproved_names.push(check.name().to_owned());
            }
        }
    }
    unproved_names.sort();
    assert_eq!(unproved_names, WITHDRAWN_RULES);
}

#[test]
fn released_sketches_find_a_sequence() {
    // The files refer to one another's entries, so they are loaded as one text.
    let text: String = read_files("sketches").into_values().collect();
    let mut search = Search::default();
    search.sketches = Sketches::default();
    search.sketches.add(Source::new("released", &text)).unwrap();
    search.budget = 3_000_000;
    let mut options = Options::default();
    options.target = Some(Target::named("gfx900").unwrap());
    let expression = Expression::new("u8(n) / 255");
    let discovery = discover_expression(&expression, &options, &search, &Watcher::default());
    assert_eq!(
        discovery.unwrap().cycles.map(|cycles| cycles.get()),
        Some(3.0)
    );
}

/// Adds the path of `value` and of each value inside it to `fields`, both alone and with its JSON
/// type, as in `.functions[].name` and `.functions[].name string`.
fn collect_fields(path: &str, value: &Value, fields: &mut BTreeSet<String>) {
    let json_type = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(elements) => {
            for element in elements {
                collect_fields(&format!("{path}[]"), element, fields);
            }
            "array"
        }
        Value::Object(members) => {
            for (key, member) in members {
                collect_fields(&format!("{path}.{key}"), member, fields);
            }
            "object"
        }
    };
    fields.extend([path.to_owned(), format!("{path} {json_type}")]);
}

/// A report may gain fields within format 1, but must not lose one or change its type.
#[test]
fn json_reports_keep_the_fields_of_format_1() {
    let kernel = include_str!("data/released/kernel.ll");
    let directory = TestDirectory::with_files(&[("kernel.ll", kernel)]);
    let sections = include_str!("data/released/json-fields.txt").split("\n\n");
    for section in sections.skip(1) {
        let (command, expected_fields) = section.split_once('\n').unwrap();
        // A refutation gives the exit status 1.
        directory.run_shell(&format!("{command} > report.json || test $? = 1"));
        let report: Value = serde_json::from_str(&directory.read_file("report.json")).unwrap();
        assert_eq!(report["format"], 1, "{command}");
        let mut actual_fields = BTreeSet::new();
        collect_fields("", &report, &mut actual_fields);
        let missing_fields: Vec<&str> = expected_fields
            .lines()
            .filter(|field| !actual_fields.contains(*field))
            .collect();
        assert!(missing_fields.is_empty(), "{command}: {missing_fields:#?}");
    }
}
