//! Tests of the guard evaluator, on the rule `a / C => a` in f32.

use super::{Atom, Condition, Connective, Guard, MachineContext, Simplified, Substitution};
use crate::backend::Target;
use crate::error::Source;
use crate::float::{DenormalModes, Format, Mode, ValueRange};
use crate::ir::{Input, Node, Op, Terms, Type};
use crate::rules::syntax::parse_rule;
use crate::rules::{LoweringPurpose, Rule};
use crate::semantics::Machine;

fn create_machine() -> Machine {
    let modes = DenormalModes {
        f32: Mode::IEEE,
        other: Mode::IEEE,
    };
    Target::named("gfx900").unwrap().create_machine(modes)
}

fn parse_guard(conditions: &str) -> Guard {
    let text = format!("a / C => a if {conditions}");
    let source = Source::new("test", &text);
    let syntax = parse_rule(source).unwrap();
    Rule::with_assumptions(source, &syntax, Format::F32, &[])
        .unwrap()
        .guard
}

/// Evaluates `conditions` with `a` from `low` to `high`, and `constant` for `C`.
fn evaluate_guard(conditions: &str, [low, high]: [f64; 2], constant: f64) -> Option<bool> {
    let mut terms = Terms::new(create_machine());
    let range = ValueRange::from_bounds(Format::F32, low, high);
    let a = terms.add_input(Type::F32, Input::new_argument(Some(range)));
    let c = terms.add(Node::constant(Type::F32, Format::F32.encode(constant)));
    let root = terms.add(Node::new(Op::Div, Type::F32, &[a, c]));
    parse_guard(conditions).evaluate(&Substitution {
        terms: &terms,
        bindings: &[a, c, root],
    })
}

/// Formats `condition`, with each atom as the kind of test that it is.
fn format_condition(condition: &Condition<'_>) -> String {
    match condition {
        Condition::Compound(connective, operands) => {
            let operands: Vec<String> = operands.iter().map(format_condition).collect();
            let separator = if *connective == Connective::And {
                " and "
            } else {
                " or "
            };
            format!("({})", operands.join(separator))
        }
        Condition::Literal { atom, expected } => {
            let name = match atom {
                Atom::Flag(..) => "flag",
                Atom::Class(..) => "class",
                Atom::PowerOfTwo(_) => "pow2",
                other => panic!("unexpected atom {other:?}"),
            };
            format!("{}{name}", if *expected { "" } else { "not " })
        }
    }
}

#[test]
fn connectives_follow_three_valued_logic() {
    // For `a` from 0 to 2, the atoms are false, unknown and true. In that order, Kleene's `and` is
    // the minimum, `or` is the maximum, and `not` reverses the order.
    let atoms = ["a > 3", "a > 1", "a < 3"];
    let values = [Some(false), None, Some(true)];
    for (left, right) in (0..3).flat_map(|left| (0..3).map(move |right| (left, right))) {
        for (connective, index) in [("and", left.min(right)), ("or", left.max(right))] {
            let text = format!("{} {connective} {}", atoms[left], atoms[right]);
            for (text, expected) in [
                (format!("not ({text})"), values[2 - index]),
                (format!("not (not ({text}))"), values[index]),
                (text, values[index]),
            ] {
                assert_eq!(evaluate_guard(&text, [0.0, 2.0], 3.0), expected, "{text}");
            }
        }
    }
}

#[test]
fn atoms_have_their_documented_values() {
    for (conditions, constant, expected) in [
        ("C > 1", f64::NAN, None),
        ("not (C > 1)", f64::NAN, None),
        ("not (C > 1)", f64::INFINITY, None),
        ("C > 1 or inf(C)", f64::INFINITY, Some(true)),
        ("not (1 / C > 1)", 0.0, None),
        ("normal(1 / C)", 2_f64.powi(126), Some(true)),
        ("normal(1 / C)", -(2_f64.powi(127)), Some(false)),
        ("normal(1 / C)", 2_f64.powi(-127), Some(true)),
        ("normal(1 / C)", 2_f64.powi(-128), Some(false)),
        ("normal(1 / C)", 0.0, Some(false)),
        ("normal(0 / C)", 0.0, None),
        ("magnitude(a) <= 2", 3.0, Some(true)),
        ("not (magnitude(a) >= 4)", 3.0, None),
        ("abs(a) <= 2", 3.0, Some(true)),
        ("not (abs(a) >= 4)", 3.0, Some(true)),
    ] {
        let actual = evaluate_guard(conditions, [0.0, 2.0], constant);
        assert_eq!(actual, expected, "{conditions} with C = {constant}");
    }
}

#[test]
fn residual_conditions_are_in_negation_normal_form() {
    let context = MachineContext {
        machine: create_machine(),
        purpose: LoweringPurpose::Printing,
    };
    for (conditions, expected) in [
        ("ieee or arcp", "true"),
        ("arcp, not amdgpu", "false"),
        ("nvptx or arcp, ieee", "flag"),
        ("not (nvptx or zero(a) or arcp)", "(not class and not flag)"),
        (
            "not (arcp and not (pow2(C) and zero(a)))",
            "(not flag or (pow2 and class))",
        ),
    ] {
        let actual = match parse_guard(conditions).simplify(&context) {
            Simplified::Constant(value) => value.to_string(),
            Simplified::Residual(condition) => format_condition(&condition),
        };
        assert_eq!(actual, expected, "{conditions}");
    }
}

#[test]
fn narrowing_keeps_the_values_that_satisfy_the_guard() {
    let range = ValueRange::from_bounds(Format::F32, 1.0, 100.0);
    for (conditions, [low, high]) in [
        ("2 <= a <= 8", [2.0, 8.0]),
        ("not (a < 2 or a > 8)", [2.0, 8.0]),
        ("a >= 4, a <= 2 or a >= 8", [8.0, 100.0]),
        ("a <= 8 or ieee", [1.0, 100.0]),
        ("magnitude(a) <= 8, C <= 4", [1.0, 8.0]),
    ] {
        let actual = parse_guard(conditions).narrow_range(0.into(), range);
        assert_eq!(
            actual,
            ValueRange::from_bounds(Format::F32, low, high),
            "{conditions}"
        );
    }
}
