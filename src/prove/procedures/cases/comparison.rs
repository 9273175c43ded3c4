//! Compares a symbolic result of the source with the corresponding result of the replacement.
//!
//! The comparison either accepts the pair for the whole cell, or returns a [`Difference`] that
//! error bounds or a sweep must decide. For `a / b` with 2.5 ulps against `a * rcp(b)`, the
//! difference has an [`Obligation`]: `ma * round(1 / mb)` must round to within 2.5 ulps of
//! `ma / mb`, where `ma` and `mb` are the significands.

use super::bounds::{Obligation, ReplacementResult};
use super::cell::{Interruption, StepResult};
use super::rounding::PendingRounding;
use super::symbolic::{Executor, Number, Value};
use crate::float::Denormals;
use crate::ir::{Flags, Node, TermId};
use crate::prove::nan::{NanOrigin, collect_read_terms};

/// A pair of results that are not identical expressions.
pub struct Difference {
    /// The source's result, then the replacement's.
    pub values: [Value; 2],
    /// A sufficient condition for the source to allow the replacement's result, if there is one.
    pub obligation: Option<Obligation>,
}

/// Returns `None` if the result `source` allows the result `replacement` throughout the cell.
///
/// `output` is the source's node. `exclusive_terms` is `Some` only if the source has a single
/// output, and then lists the terms that the replacement lacks. With several outputs no choice of
/// the source is made to fit one output, since another output may depend on the same choice.
pub fn compare_results(
    executor: &mut Executor<'_>,
    output: &Node,
    exclusive_terms: Option<&[TermId]>,
    mut source: Value,
    mut replacement: Value,
) -> StepResult<Option<Difference>> {
    let pending = |value: Value| {
        if let Value::Number(number) = value {
            number.pending
        } else {
            None
        }
    };
    let cell = executor.cell;
    let is_same = |a: Number, b: Number| {
        (a.negative, a.significand) == (b.negative, b.significand)
            && cell.bound_form(a.exponent - b.exponent) == [0, 0]
    };
    if let (Value::Number(a), Value::Number(b)) = (source, replacement)
        && is_same(a, b)
        && a.pending.map(|pending| pending.term) == b.pending.map(|pending| pending.term)
    {
        return Ok(None);
    }
    let is_free = |executor: &Executor<'_>, rounding: &PendingRounding| {
        exclusive_terms.is_some()
            && executor
                .machine
                .isa
                .get_error_bound(executor.terms[rounding.term].op, rounding.format)
                .is_none()
            && !executor.rounded_values.contains_key(&rounding.term)
    };
    if let (Value::Number(a), Value::Number(b)) = (source, replacement)
        && let Some((wider, narrower)) = a.pending.zip(b.pending)
        && is_same(a, b)
        && is_free(executor, &wider)
        && wider.covers(narrower)
    {
        return Ok(None);
    }
    // An obligation describes only a correct final rounding with optional flushing. Resolve any
    // other final rounding of the replacement, and one that another use has already resolved.
    if pending(replacement).is_some_and(|rounding| {
        rounding.error.is_some()
            || rounding.always_flushes
            || executor.rounded_values.contains_key(&rounding.term)
    }) {
        replacement = executor.resolve_rounding(replacement)?;
    }
    let Some(rounding) = pending(source).filter(|rounding| is_free(executor, rounding)) else {
        (source, replacement) = (
            executor.resolve_rounding(source)?,
            executor.resolve_rounding(replacement)?,
        );
        return match (source, replacement) {
            (Value::Poison, _) => Ok(None),
            (Value::Number(a), Value::Number(b)) if is_same(a, b) => Ok(None),
            (Value::Special(a), Value::Special(b))
                if a.to_bits() == b.to_bits()
                    || a.is_nan() && b.is_nan()
                    || a == b
                        && exclusive_terms.is_some()
                        && output.all_flags().contains(Flags::NSZ) =>
            {
                Ok(None)
            }
            (
                Value::Bits { bits: a, known },
                Value::Bits {
                    bits: b,
                    known: replacement_known,
                },
            ) if (a, known) == (b, replacement_known) && known == output.ty.mask() => Ok(None),
            (Value::Exponent(a), Value::Exponent(b)) if cell.bound_form(a - b) == [0, 0] => {
                Ok(None)
            }
            (Value::Special(_) | Value::Number(_), Value::Special(_) | Value::Number(_)) => {
                Ok(Some(Difference {
                    values: [source, replacement],
                    obligation: None,
                }))
            }
            _ => Err(Interruption::Unsupported),
        };
    };
    let Value::Number(real) = source else {
        return Err(Interruption::Unsupported);
    };
    let flush = pending(replacement).map_or(Denormals::Ieee, |pending| pending.flush);
    // The sign of the zero that a mode flushes this result to, if it flushes.
    let get_flushed_sign = |flush: Denormals| {
        (flush != Denormals::Ieee).then_some(real.negative && flush == Denormals::PreserveSign)
    };
    let (result, may_flush) = match replacement {
        Value::Number(number)
            if is_same(real, number)
                && pending(replacement).is_some()
                && (flush == rounding.flush || flush == Denormals::Ieee) =>
        {
            return Ok(None);
        }
        _ if executor.is_unclassified(source) || executor.is_unclassified(replacement) => {
            (None, false)
        }
        Value::Number(number) if number.negative == real.negative => {
            let shift = cell.require_constant(number.exponent - real.exponent)?;
            (
                Some(ReplacementResult::Rounded {
                    significand: number.significand,
                    shift,
                    flush,
                }),
                get_flushed_sign(flush) == get_flushed_sign(rounding.flush),
            )
        }
        Value::Special(value) if value == 0.0 => (
            Some(ReplacementResult::Zero {
                signed: value.is_sign_negative() == real.negative,
            }),
            get_flushed_sign(rounding.flush) == Some(value.is_sign_negative()),
        ),
        Value::Special(value)
            if value.is_infinite() && value.is_sign_negative() == real.negative =>
        {
            (Some(ReplacementResult::Infinity), false)
        }
        Value::Special(_) | Value::Number(_) => (None, false),
        _ => return Err(Interruption::Unsupported),
    };
    let free = exclusive_terms
        .unwrap_or_default()
        .iter()
        .copied()
        .filter(|&id| !executor.has_unrecorded_choice && executor.terms[id].op.is_division());
    let obligation = result.map(|result| Obligation {
        real: real.significand,
        exponents: cell.bound_form(real.exponent),
        format: rounding.format,
        ulps: rounding.error.map_or(0.0.into(), |error| error.size),
        may_flush,
        result,
        branches: executor.branches.clone(),
        free_terms: free.collect(),
    });
    Ok(Some(Difference {
        values: [source, replacement],
        obligation,
    }))
}

/// For an output `source` that is a NaN in this cell: succeeds only if it allows the sign and
/// payload of `replacement`.
pub fn compare_nan_origins(
    executor: &Executor<'_>,
    source: TermId,
    replacement: TermId,
) -> StepResult<()> {
    // The execution follows a NaN's sign only by a branch. Without one, no decision depended on it.
    let read_terms = if executor.has_nan_branch {
        collect_read_terms(executor.terms, executor.source_terms, Node::reads_nan_bits)
    } else {
        Default::default()
    };
    let trace = |output: TermId| {
        let origin = NanOrigin::trace(executor.terms, output, |condition| {
            match executor.values.get(&condition)? {
                Value::Bits { bits, known: 1 } => Some(*bits == 1),
                _ => None,
            }
        })?;
        Some(origin.with_read_terms(&read_terms))
    };
    match (trace(source), trace(replacement)) {
        (Some(source), Some(replacement)) if source.allows(replacement) => Ok(()),
        _ => Err(Interruption::Unsupported),
    }
}
