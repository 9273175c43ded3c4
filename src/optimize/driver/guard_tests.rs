//! Tests that each shipped rule matches one case, and that each of its conditions can prevent that.
//!
//! Each line of `tests/data/guards.txt` has the form `rule: positive | negative | negative ...`.
//! The positive case gives an expression in brackets, assumptions in braces, and words for the
//! chip, type, flags, accuracy and denormal mode. Each negative case lists changes to the positive.

use std::collections::BTreeMap;

use crate::backend::Target;
use crate::float::{Format, Mode};
use crate::frontend::expression::Expression;
use crate::ir::{Flags, Marks, TermId, Terms, Ulps};
use crate::prove::{Prover, is_verified};
use crate::rules::{Rule, RuleIndex, Rules};

/// An expression, and the machine on which a rule is matched against its root.
#[derive(Clone)]
struct GuardCase {
    expression: Expression,
    target: String,
    mode: Mode,
    inner_ulps: Option<Ulps>,
    /// The flags to remove from `[inner nodes, the root]`.
    removed_flags: [Flags; 2],
    is_root_moved: bool,
}

impl GuardCase {
    /// Applies `changes`, which is written in the syntax of `guards.txt`.
    fn with_changes(mut self, changes: &str) -> GuardCase {
        let mut words = changes.to_owned();
        let mut take_bracketed = |open: char, close: char| {
            let range = words.find(open)?..=words.find(close)?;
            Some(
                words
                    .drain(range)
                    .collect::<String>()
                    .replace([open, close], ""),
            )
        };
        self.expression.text = take_bracketed('[', ']').unwrap_or(self.expression.text);
        self.expression.assumptions =
            take_bracketed('{', '}').map_or(self.expression.assumptions, |text| vec![text]);
        for word in words.split_whitespace() {
            match word.split_once(['=', '-']) {
                Some(("ulp", ulps)) => self.expression.ulps = ulps.parse().unwrap(),
                Some(("inner", rest)) if let Some(ulps) = rest.strip_prefix("ulp=") => {
                    self.inner_ulps = ulps.parse().ok()
                }
                Some(("inner", flag)) => self.removed_flags[0] |= flag.parse().unwrap(),
                Some(("root", "unmoved")) => self.is_root_moved = true,
                Some(("root", flag)) => self.removed_flags[1] |= flag.parse().unwrap(),
                Some((_, flag)) => self.expression.flags -= flag.parse().unwrap(),
                None if word == "flush" => self.mode = Mode::FLUSH,
                None if let Ok(mode) = word.parse() => self.mode = mode,
                None if let Ok(format) = word.parse::<Format>() => self.expression.format = format,
                None if let Ok(flag) = word.parse() => self.expression.flags |= flag,
                None => self.target = word.to_owned(),
            }
        }
        self
    }

    /// The conditions that fail at the root, or `None` if no pattern of `variants` matches there.
    fn find_failed_conditions<'r>(&self, variants: &[&'r Rule]) -> Option<Vec<&'r str>> {
        let machine = Target::named(&self.target)
            .unwrap()
            .resolve_machine(None, Some(self.mode))
            .unwrap();
        let (body, _) = self.expression.build_body(machine).unwrap();
        let (mut terms, root) = (Terms::new(machine), body.roots[0].term);
        let mut copies: Vec<TermId> = Vec::new();
        for id in body.terms.ids() {
            let args: Vec<TermId> = body.terms[id]
                .args()
                .iter()
                .map(|&arg| copies[usize::from(arg)])
                .collect();
            let (mut node, removed) = (
                body.terms[id].with_args(&args),
                self.removed_flags[usize::from(id == root)],
            );
            (node.flags, node.implied_flags) = (node.flags - removed, node.implied_flags - removed);
            if id == root && self.is_root_moved {
                node.marks -= Marks::UNMOVED;
            }
            node.ulps = self
                .inner_ulps
                .filter(|_| id != root && node.op.is_division())
                .unwrap_or(node.ulps);
            copies.push(match body.terms.get_input(id) {
                Some(&input) => terms.add_input(node.ty, input),
                None => terms.add(node),
            });
        }
        let root = copies[usize::from(root)];
        let node = terms[root];
        let (rule, unmet) = variants
            .iter()
            .find_map(|&rule| Some((rule, rule.diagnose_guard(&terms, root, node)?.1)))?;
        let rules = Rules::builtin();
        let rule_index = RuleIndex::for_rewrites(&rules, machine, |_| true);
        let is_proved = || {
            rule_index.find_matches(&terms, root, node).any(|found| {
                found.rule.name == rule.name
                    && is_verified(rule, found.to_instance(&terms), &Prover::default())
            })
        };
        Some(
            if unmet.is_empty() && rule.instance_cache.is_some() && !is_proved() {
                vec!["verified"]
            } else {
                unmet
            },
        )
    }
}

#[test]
fn each_rule_has_a_positive_test_and_a_negative_test_per_condition() {
    let text = include_str!("../../../tests/data/guards.txt").replace("\n    |", " |");
    let lines = text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    let cases: BTreeMap<&str, &str> = lines.map(|line| line.split_once(':').unwrap()).collect();
    let rules = Rules::builtin();
    assert_eq!(cases.len(), rules.names().count());
    let mut failures = Vec::new();
    for name in rules.names() {
        let variants: Vec<&Rule> = rules.iter().filter(|rule| &*rule.name == name).collect();
        let mut texts = cases
            .get(name)
            .unwrap_or_else(|| panic!("{name} has no case"))
            .split(" | ");
        let default_case = GuardCase {
            expression: Expression::new(""),
            target: "gfx900".to_owned(),
            mode: Mode::IEEE,
            inner_ulps: None,
            removed_flags: [Flags::empty(); 2],
            is_root_moved: false,
        };
        let positive_case = default_case.with_changes(texts.next().unwrap());
        let failed = positive_case.find_failed_conditions(&variants);
        failures.extend(
            (failed != Some(Vec::new())).then(|| format!("{name} does not fire: {failed:?}")),
        );
        // Extraction enforces `joint`, and `verified` may hold for every instance.
        let mut untested: Vec<&String> = variants[0]
            .conditions
            .iter()
            .filter(|text| !text.starts_with("joint") && *text != "verified")
            .collect();
        for negative_test in texts {
            let failed = positive_case
                .clone()
                .with_changes(negative_test)
                .find_failed_conditions(&variants);
            failures.extend(
                (failed == Some(Vec::new()))
                    .then(|| format!("{name} fires with `{negative_test}`")),
            );
            untested.retain(|condition| failed != Some(vec![condition.as_str()]));
        }
        failures.extend(
            (!untested.is_empty())
                .then(|| format!("no negative test of {name} breaks only {untested:?}")),
        );
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
