//! Identifies cells that differ only in scale, so that one sweep decides all of them.
//!
//! # Claim
//!
//! If the reference evaluator accepts every significand of one cell at one choice of exponents,
//! then the claim holds on every cell with the same [`CellSignature`], at all its exponents.
//!
//! # Derivation
//!
//! Take an input of the other cell, and choices of the replacement that follow its branches. The
//! swept cell has an input with the same significands, since the spans are equal. The same choices
//! follow the same branches there, since a branch depends only on significands. So the conditions
//! hold, the replacement's result has the same expression, and the sweep found choices of the
//! source that allow it. Those choices carry back if the source's expression describes them. A
//! sweep can succeed for four reasons that the expression does not show:
//!
//! | Reason | How it is excluded |
//! |---|---|
//! | The source takes another branch than the execution did | A branch in any term of the source, also a shared one, leaves the cell without a signature |
//! | Two hardware approximations have equal operands, or several outputs share a choice | Likewise |
//! | The source is poison, or `nsz` flips a zero, after a rounding that was still pending | `flagged_values` |
//! | The execution's branch on a NaN's sign or quiet bit is infeasible for the swept NaN | `conditions` |
//!
//! A cell without a signature is swept at each of its exponents.
//!
//! # Example
//!
//! For `x / 3 => x * round(1 / 3)`, each cell with a positive normal quotient has the results
//! `Quotient(m, 1.5)` and `Product(m, 1.33..)`, with a constant difference of exponents. One sweep
//! of the `2^23` significands `m` decides about 250 binades.

use super::cell::{Interruption, LinearForm, MAX_INPUTS, RangePosition, Span, StepResult};
use super::symbolic::{Branch, Executor, Number, Value};
use crate::float::Denormals;
use crate::ir::TermId;

/// Everything that determines a cell's outcome.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CellSignature {
    /// The index of the source's form.
    source: usize,
    spans: [Span; MAX_INPUTS],
    /// The source's and the replacement's value, for each output where they are not identical.
    results: Vec<[UnscaledResult; 2]>,
    branches: Vec<Branch>,
    flagged_values: Vec<FlaggedValue>,
    /// After a branch on the bits of a NaN: the value of each Boolean term. They determine the
    /// operand that each `select` chose, and hence where that NaN came from.
    conditions: Vec<(TermId, u64)>,
}

/// A term of the source whose `nnan`, `ninf`, `nsz` or `nofpclass` the execution did not apply, and
/// its value if it has been rounded.
pub type FlaggedValue = (TermId, Option<UnscaledResult>);

/// A result with the scale that it shares with the other side's result removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnscaledResult {
    Special(u64),
    /// Near overflow or underflow the exponent is the absolute one. Elsewhere it is the offset
    /// from the source's exponent, plus `i32::MAX / 2` to keep the two cases distinct.
    Number(Number),
}

impl CellSignature {
    /// Returns the signature for form number `source`, whose outputs that differ from the
    /// replacement's have the values `differences`.
    pub fn new(
        executor: &Executor<'_>,
        source: usize,
        differences: Vec<[Value; 2]>,
        flagged_values: Vec<FlaggedValue>,
    ) -> StepResult<CellSignature> {
        let results = (differences.into_iter())
            .map(|values| remove_common_scale(executor, values))
            .collect::<StepResult<_>>()?;
        let mut conditions = Vec::new();
        if executor.has_nan_branch {
            conditions.extend(
                executor
                    .values
                    .iter()
                    .filter_map(|(&id, value)| match value {
                        &Value::Bits { bits, known: 1 } => Some((id, bits)),
                        _ => None,
                    }),
            );
            conditions.sort_unstable();
        }
        Ok(CellSignature {
            source,
            spans: executor.cell.get_spans(),
            results,
            branches: executor.branches.clone(),
            flagged_values,
            conditions,
        })
    }
}

/// Removes and returns the terms of the source whose flags were not applied. A term that has been
/// rounded to a finite, nonzero value is omitted, since the flags have no effect on it.
pub fn take_flagged_values(executor: &mut Executor<'_>) -> Vec<FlaggedValue> {
    let flagged_terms = std::mem::take(&mut executor.flagged_terms);
    let describe_term = |(id, number): (TermId, Number)| {
        let result = match executor.get_resolved_value(number) {
            Some(Value::Special(special)) => Some(UnscaledResult::Special(special.to_bits())),
            Some(value @ Value::Number(number)) if executor.is_unclassified(value) => {
                let exponent = LinearForm::default();
                Some(UnscaledResult::Number(Number { exponent, ..number }))
            }
            Some(_) => return None,
            None => None,
        };
        Some((id, result))
    };
    flagged_terms
        .into_iter()
        .filter_map(describe_term)
        .collect()
}

/// Removes the common power of two from the source's and the replacement's result. Where a pending
/// rounding may overflow or underflow, the scale affects the outcome, so the cell is split until
/// the exponents are constants, and they are kept.
///
/// A pending rounding commutes with scaling if its exact value is a binade away from both ends of
/// the normal range (a margin of 1), since a bound below `2^(p - 2)` ulps is less than half of the
/// value. A larger bound gets a margin of 1000 or more, so its exponent is kept.
fn remove_common_scale(
    executor: &Executor<'_>,
    values: [Value; 2],
) -> StepResult<[UnscaledResult; 2]> {
    let cell = executor.cell;
    let numbers = values.map(|value| {
        if let Value::Number(number) = value {
            Some(number)
        } else {
            None
        }
    });
    let mut is_in_normal_range = true;
    for (number, pending) in numbers
        .iter()
        .flatten()
        .filter_map(|number| Some((number, number.pending?)))
    {
        let range = executor.significands.get_range(number.significand);
        let margin = 1 + pending.error.map_or(0, |error| {
            (libm::ilogb(error.size.0.max(1.0)) + 3 - pending.format.precision()).max(0) * 1000
        });
        let (min_exponent, max_exponent) = (
            pending.format.emin() + margin - libm::ilogb(range.low),
            pending.format.emax() - margin - libm::ilogb(range.high),
        );
        // A multiple of the denormal ulp is rounded to `p` bits only, as it is at any other scale.
        let exact = range
            .quantum
            .filter(|_| pending.error.is_none() && pending.flush == Denormals::Ieee);
        let min_exponent = exact.map_or(min_exponent, |quantum| {
            min_exponent.min(pending.format.emin() + 1 - pending.format.precision() - quantum)
        });
        let is_above_min = matches!(
            cell.locate_form(number.exponent, i32::MIN / 4, min_exponent)?,
            RangePosition::Above
        );
        is_in_normal_range &= is_above_min
            && matches!(
                cell.locate_form(number.exponent, max_exponent, i32::MAX / 4)?,
                RangePosition::Below
            );
    }
    let origin = numbers
        .iter()
        .flatten()
        .next()
        .filter(|_| is_in_normal_range)
        .map_or(LinearForm::from_constant(0), |number| number.exponent);
    let result = |value: Value| match value {
        Value::Number(number) => {
            // Inside the normal range nothing flushes. The offset marks the exponent as relative.
            let exponent = LinearForm::from_constant(
                cell.require_constant(number.exponent - origin)?
                    + if is_in_normal_range { i32::MAX / 2 } else { 0 },
            );
            let pending = number.pending.map(|pending| {
                if is_in_normal_range {
                    pending.without_flush()
                } else {
                    pending
                }
            });
            Ok(UnscaledResult::Number(Number {
                exponent,
                pending,
                ..number
            }))
        }
        Value::Special(special) => Ok(UnscaledResult::Special(special.to_bits())),
        _ => Err(Interruption::Unsupported),
    };
    Ok([result(values[0])?, result(values[1])?])
}
