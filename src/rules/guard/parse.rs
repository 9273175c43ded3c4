//! Builds a [`Guard`] from the syntax trees of a rule's conditions.
//!
//! Some conditions are shorthand, and are expanded here so that every client sees the same atoms:
//!
//! ```text
//! reassoc(q, root)    reassoc(q) and reassoc(root)
//! 1 <= b <= 255       b >= 1 and b <= 255
//! abs(b) <= 8         b is positive and b <= 8, or b is negative and b >= -8
//! normal(1 / C)       1 / max_finite <= |C| <= 1 / min_normal
//! ```

use super::{Atom, Guard};
use crate::error::{Result, format_unknown_name};
use crate::float::{Classes, Format, Mode, Real};
use crate::ir::{Flags, Marks, PatternId, Relation};
use crate::rules::definition_predicate::DEFINITION_PREDICATES;
use crate::rules::syntax::{Expr, ExprKind, Number, NumberFunction, TypeChecker};
use crate::semantics::Isa;

const CLASS_PREDICATES: [(&str, Classes); 7] = [
    ("nan", Classes::NAN),
    ("inf", Classes::INF),
    ("zero", Classes::ZERO),
    ("subnormal", Classes::SUBNORMAL),
    ("finite", Classes::FINITE),
    ("negative", Classes::NEGATIVE),
    ("positive", Classes::POSITIVE),
];

const MARK_PREDICATES: [(&str, Marks); 3] = [
    ("sole", Marks::SOLE),
    ("unmoved", Marks::UNMOVED),
    ("repeated", Marks::REPEATED),
];

/// The other conditions that error messages know, for suggestions and for wrong operand counts.
const OTHER_PREDICATE_NAMES: [&str; 16] = [
    "verified",
    "ieee",
    "flush",
    "flush_results",
    "flushes",
    "pricing",
    "joint",
    "pow2",
    "normal",
    "unmoved",
    "reassoc",
    "arcp",
    "contract",
    "afn",
    "nsz",
    "magnitude",
];

impl Guard {
    /// Type-checks `conditions`, and returns their conjunction.
    pub fn from_conditions(checker: &TypeChecker<'_>, conditions: &[Expr<'_>]) -> Result<Guard> {
        check_conditions(checker, conditions).map(Guard::All)
    }
}

fn check_conditions(checker: &TypeChecker<'_>, conditions: &[Expr<'_>]) -> Result<Vec<Guard>> {
    conditions
        .iter()
        .map(|expr| check_condition(checker, expr))
        .collect()
}

fn check_condition(checker: &TypeChecker<'_>, expr: &Expr<'_>) -> Result<Guard> {
    if let ExprKind::Compare(relations, operands) = &expr.kind {
        let comparisons = relations
            .iter()
            .zip(operands.windows(2))
            .map(|(&relation, pair)| check_comparison(checker, &pair[0], relation, &pair[1]));
        return comparisons.collect::<Result<_>>().map(Guard::All);
    }
    let (name, operands) = expr
        .as_application()
        .ok_or_else(|| checker.make_error(expr, "expected a condition"))?;
    // A flag or a mark applies to each named operation, or else to the root.
    let require_on_operations = |create_atom: &dyn Fn(PatternId) -> Atom| {
        let require = |node| Ok(create_atom(checker.resolve_node(expr, node)?).into());
        if operands.is_empty() {
            return require(None);
        }
        let guards = operands.iter().map(Some).map(require);
        guards.collect::<Result<_>>().map(Guard::All)
    };
    let flag = Flags::from_llvm_name(&name).filter(|&flag| Flags::FAST.contains(flag));
    match (name.as_str(), operands) {
        ("and", _) => check_conditions(checker, operands).map(Guard::All),
        ("or", _) => check_conditions(checker, operands).map(Guard::Any),
        ("not", [operand]) => Ok(Guard::Not(Box::new(check_condition(checker, operand)?))),
        _ if let Some(flag) = flag => require_on_operations(&|step| Atom::Flag(flag, step)),
        _ if let Some(mark) = find_predicate(&MARK_PREDICATES, &name) => {
            require_on_operations(&|step| Atom::Mark(mark, step))
        }
        _ => check_predicate(checker, expr, &name, operands).map(Guard::Atom),
    }
}

fn find_predicate<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    let entry = table.iter().find(|(known, _)| *known == name);
    entry.map(|&(_, predicate)| predicate)
}

/// Checks `expr`, which is the predicate `name` applied to `operands`.
fn check_predicate(
    checker: &TypeChecker<'_>,
    expr: &Expr<'_>,
    name: &str,
    operands: &[Expr<'_>],
) -> Result<Atom> {
    let (format, classes) = (checker.format, find_predicate(&CLASS_PREDICATES, name));
    Ok(match (name, operands) {
        ("ieee", []) => Atom::Mode(format, Mode::IEEE),
        ("flush", []) => Atom::Mode(format, Mode::FLUSH),
        ("flush_results", []) => Atom::FlushesResults(format),
        ("flushes", [op]) => Atom::Flushes(checker.resolve_op(op)?, format),
        ("verified", []) => Atom::Verified,
        ("pricing", []) => Atom::Pricing,
        ("joint", [node]) => Atom::Joint(checker.resolve_node(expr, Some(node))?),
        ("pow2", [number]) => Atom::PowerOfTwo(checker.check_number(number)?),
        ("normal", [operand]) => match checker.check_number(operand) {
            Err(_) if matches!(operand.kind, ExprKind::Name(_)) => {
                Atom::Class(checker.resolve_value(operand)?, Classes::NORMAL)
            }
            number => create_normal_test(number?, format),
        },
        (_, []) if let Some(isa) = Isa::ALL.into_iter().find(|isa| isa.name() == name) => {
            Atom::Isa(isa)
        }
        (_, [value]) if let Some(classes) = classes => {
            Atom::Class(checker.resolve_value(value)?, classes)
        }
        (_, [value]) if let Some(predicate) = find_predicate(&DEFINITION_PREDICATES, name) => {
            Atom::Definition(checker.resolve_value(value)?, predicate)
        }
        _ if classes.is_some() || OTHER_PREDICATE_NAMES.contains(&name) => {
            let count = operands.len();
            let message = format!("the condition `{name}` does not take {count} operand(s)");
            return Err(checker.make_error(expr, message));
        }
        _ => {
            let names = OTHER_PREDICATE_NAMES
                .into_iter()
                .chain(CLASS_PREDICATES.map(|(name, _)| name))
                .chain(Isa::ALL.map(Isa::name));
            return Err(checker.make_error(expr, format_unknown_name("condition", name, names)));
        }
    })
}

/// Returns the test that `number` is in the normal range of `format`.
///
/// The quotient `k / C` is in general not a float, so neither a claim nor exported code could
/// compute it. For a nonzero literal `k`, the test is solved for `C`: `min <= |k / C| <= max` holds
/// exactly if `|k| / max <= |C| <= |k| / min`.
fn create_normal_test(number: Number, format: Format) -> Atom {
    let [min, max] = [format.min_normal(), format.max_finite()].map(Real::Float);
    if let Number::Apply(NumberFunction::Div, operands) = &number
        && let [Number::Literal(numerator), divisor] = operands.as_slice()
        && numerator.to_integer() != Some(0)
        && let (Some(low), Some(high)) = (numerator.abs().div(&max), numerator.abs().div(&min))
    {
        return Atom::MagnitudeBetween(divisor.clone(), Box::new([low, high]));
    }
    Atom::MagnitudeBetween(number, Box::new([min, max]))
}

/// Checks a comparison of two compile-time numbers, or of a run-time value with such a number.
fn check_comparison(
    checker: &TypeChecker<'_>,
    left: &Expr<'_>,
    relation: Relation,
    right: &Expr<'_>,
) -> Result<Guard> {
    let (subject, relation, bound, number_error) =
        match (checker.check_number(left), checker.check_number(right)) {
            (Ok(left), Ok(right)) => return Ok(Atom::Compare(left, relation, right).into()),
            (Err(error), Ok(bound)) => (left, relation, bound, error),
            (Ok(bound), Err(error)) => (right, relation.swap_operands(), bound, error),
            (Err(_), Err(error)) => return Err(error),
        };
    match subject.as_application() {
        Some((_, [])) => Ok(Atom::Value(checker.resolve_value(subject)?, relation, bound).into()),
        Some((name, [value])) if name == "magnitude" => {
            Ok(Atom::Magnitude(checker.resolve_value(value)?, relation, bound).into())
        }
        Some((name, [value])) if name == "abs" || name == "fabs" => {
            let value = checker.resolve_value(value)?;
            let Number::Literal(bound) = bound else {
                return Err(checker.make_error(subject, "compare `abs(x)` with a literal"));
            };
            // A NaN is in both cases, where `relation` decides whether it passes.
            let create_case = |sign: Classes, relation: Relation, bound: Real| {
                Guard::All(vec![
                    Atom::Class(value, sign | Classes::NAN).into(),
                    Atom::Value(value, relation, Number::Literal(bound)).into(),
                ])
            };
            Ok(Guard::Any(vec![
                create_case(Classes::POSITIVE, relation, bound.clone()),
                create_case(Classes::NEGATIVE, relation.swap_operands(), bound.neg()),
            ]))
        }
        _ => Err(number_error),
    }
}
