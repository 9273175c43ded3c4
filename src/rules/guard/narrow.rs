//! Narrows the range of a value by assuming that a guard holds.
//!
//! This turns `--assume '1 <= b <= 255'` into the range of `b`. The result may be wider than the
//! guard allows: `b < 1 or b > 2` leaves every positive magnitude, since a range has one interval
//! for each sign.

use super::{Atom, Condition, Connective, Guard, Simplified};
use crate::float::{Real, ValueRange};
use crate::ir::{PatternId, Relation};

impl Guard {
    /// Returns a part of `range` that has every value of `step` for which the guard can hold.
    pub fn narrow_range(&self, step: PatternId, range: ValueRange) -> ValueRange {
        match self.simplify_with(&|_| None) {
            Simplified::Constant(_) => range,
            Simplified::Residual(condition) => assume_condition(&condition, step, range),
        }
    }
}

fn assume_condition(condition: &Condition<'_>, step: PatternId, range: ValueRange) -> ValueRange {
    match condition {
        Condition::Compound(Connective::And, operands) => {
            operands.iter().fold(range, |range, operand| {
                assume_condition(operand, step, range)
            })
        }
        Condition::Compound(Connective::Or, operands) => operands
            .iter()
            .map(|operand| assume_condition(operand, step, range))
            .reduce(ValueRange::join)
            .unwrap_or(range),
        Condition::Literal { atom, .. } if atom.get_tested_value() != Some(step) => range,
        Condition::Literal {
            atom,
            expected: true,
        } => assume_atom(atom, range).unwrap_or(range),
        Condition::Literal {
            atom,
            expected: false,
        } => atom
            .get_complement()
            .and_then(|complement| assume_atom(&complement, range))
            .unwrap_or(range),
    }
}

/// Returns the part of `range` for which `atom` can hold, or `None` if its bound is not a literal.
fn assume_atom(atom: &Atom, range: ValueRange) -> Option<ValueRange> {
    match atom {
        Atom::Class(_, classes) => Some(range.without(!*classes)),
        Atom::Value(_, relation, bound) => Some(restrict_to_relation(
            range,
            *relation,
            &bound.evaluate(&|_| None)?,
        )),
        Atom::Magnitude(_, relation, bound) => {
            let bound = bound.evaluate(&|_| None)?;
            let magnitudes = restrict_to_relation(range.abs(), *relation, &bound);
            // If no magnitude remains, an empty interval leaves only zero, infinity and NaN.
            let (low, high) = magnitudes.get_magnitude_bounds().unwrap_or((f64::MAX, 0.0));
            Some(range.with_magnitudes(low, high))
        }
        _ => None,
    }
}

/// Returns the part of `range` that may have `relation` to `bound`, or to `bound` rounded to the
/// format, which is what a comparison in the user's program would use.
fn restrict_to_relation(range: ValueRange, relation: Relation, bound: &Real) -> ValueRange {
    let format = range.format();
    let rounded_bound = bound.round(format);
    // A strict comparison keeps the bound itself, which is conservative, unless that is zero:
    // guards such as `not zero(b)` depend on excluding it.
    let (below, above) = if rounded_bound == 0.0 {
        (-format.min_subnormal(), format.min_subnormal())
    } else {
        (rounded_bound, rounded_bound)
    };
    let parts = [
        (
            Relation::LESS,
            ValueRange::from_bounds(format, f64::NEG_INFINITY, below),
        ),
        (
            Relation::EQUAL,
            if rounded_bound == 0.0 {
                ValueRange::from_bounds(format, -0.0, 0.0)
            } else {
                ValueRange::from_value(format, rounded_bound)
            },
        ),
        (
            Relation::GREATER,
            ValueRange::from_bounds(format, above, f64::INFINITY),
        ),
        (
            Relation::UNORDERED,
            ValueRange::from_value(format, f64::NAN),
        ),
    ];
    // A nonzero bound that underflows, as in `x < 1e-60`, does not exclude zero.
    let relation = if rounded_bound == 0.0 && bound.to_integer() != Some(0) {
        relation | Relation::EQUAL
    } else {
        relation
    };
    let allowed = parts
        .into_iter()
        .filter(|(outcome, _)| relation.contains(*outcome));
    range.meet(allowed.fold(ValueRange::empty(format), |all, (_, part)| all.join(part)))
}
