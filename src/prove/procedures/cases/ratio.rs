//! Bounds the relative error between two significand expressions.
//!
//! # Claim
//!
//! [`Ratio::bound_relative_error`] returns `ε` such that `|numerator / denominator - 1| <= ε` for
//! all significands in the given spans, for every choice of the roundings that are not free and for
//! some allowed choice of those that are. Neither expression may be unclassified.
//!
//! # Derivation
//!
//! Write each rounding as `round(v) = v * (1 + δ)`, where `bound_rounding_error` gives `|δ| <= d`.
//! An expression of products, quotients and square roots is then a product of powers of inputs,
//! sums, constants and factors `1 + δ`. Equal ids have equal values, so common factors cancel. If
//! only a constant `c` and factors `1 + δ` remain, three inequalities give the bound:
//!
//! ```text
//! |1 / (1 + δ) - 1|     <= d / (1 - d)             for d < 1; otherwise the bound is infinite
//! |sqrt(1 + δ) - 1|     =  |δ| / (1 + sqrt(1 + δ)) <= d
//! |(1 + x)(1 + y) - 1|  <= |x| + |y| + |x| |y|
//! ```
//!
//! # Example
//!
//! For `a * rcp(b)` against `a / b` in f32, the ratio is `ma * round(1 / mb) / (ma / mb) = 1 + δ`.
//! `rcp` is within 1 ulp, and an ulp is at most `2^-23` of the value, so `ε = 2^-23`.

use std::collections::BTreeMap;

use super::cell::{MAX_INPUTS, Span};
use super::significand::{
    SignificandExpression, SignificandId, SignificandPool, bound_rounding_error,
};
use crate::float::Direction::{Down, Up};
use crate::float::{Format, Real, add_directed, divide_directed, multiply_directed, power_of_two};
use crate::ir::TermId;

/// A factor of a significand expression.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Factor {
    Two,
    /// An input, a constant or a sum. It is not factorized further.
    Atom(SignificandId),
    /// The `1 + δ` of this rounding.
    Rounding(SignificandId),
}

/// Adds the factors of `id^(halves / 2)` to `factors`, which has exponents in units of 1/2. Returns
/// `None` for a root of a root.
fn factorize(
    significands: &SignificandPool,
    id: SignificandId,
    halves: i32,
    factors: &mut BTreeMap<Factor, i32>,
) -> Option<()> {
    match significands.get_expression(id) {
        SignificandExpression::Product(a, b) => [a, b]
            .into_iter()
            .try_for_each(|part| factorize(significands, part, halves, factors)),
        SignificandExpression::Quotient(a, b) => factorize(significands, a, halves, factors)
            .and(factorize(significands, b, -halves, factors)),
        SignificandExpression::Root(a, doubled) if halves % 2 == 0 => {
            *factors.entry(Factor::Two).or_default() += if doubled { halves / 2 } else { 0 };
            factorize(significands, a, halves / 2, factors)
        }
        SignificandExpression::Root(..) => None,
        SignificandExpression::Rounded { of, .. } => {
            *factors.entry(Factor::Rounding(id)).or_default() += halves;
            factorize(significands, of, halves, factors)
        }
        _ => {
            *factors.entry(Factor::Atom(id)).or_default() += halves;
            Some(())
        }
    }
}

/// The ratio of two significand expressions in which all inputs cancel.
pub struct Ratio {
    /// An upper bound on `|c - 1|`, where `c` is the product of the constant factors.
    constant_error: f64,
    /// Each rounding that does not cancel, with its exponent in units of 1/2.
    roundings: Vec<(SignificandId, i32)>,
}

impl Ratio {
    /// Returns `numerator * 2^shift / denominator`, unless an input or a sum remains in it or its
    /// constant is irrational.
    pub fn new(
        significands: &SignificandPool,
        numerator: SignificandId,
        shift: i32,
        denominator: SignificandId,
    ) -> Option<Ratio> {
        let mut factors = BTreeMap::from([(Factor::Two, 2 * shift)]);
        factorize(significands, numerator, 2, &mut factors)?;
        factorize(significands, denominator, -2, &mut factors)?;
        let (mut constant, mut roundings) = (Real::Float(1.0), Vec::new());
        for (factor, halves) in factors.into_iter().filter(|&(_, halves)| halves != 0) {
            let value = match factor {
                Factor::Rounding(id) => {
                    roundings.push((id, halves));
                    continue;
                }
                Factor::Atom(id)
                    if let SignificandExpression::Constant(value) =
                        significands.get_expression(id) =>
                {
                    value.0
                }
                Factor::Atom(_) => return None,
                Factor::Two => 2.0,
            };
            // The limit of 300 multiplications only bounds the work.
            if value != 1.0 && (halves % 2 != 0 || halves.abs() > 600) {
                return None;
            }
            for _ in 0..halves.abs() / 2 {
                constant = if halves > 0 {
                    constant.mul(&Real::Float(value))
                } else {
                    constant.div(&Real::Float(value))?
                };
            }
        }
        let distance = constant.add(&Real::Float(-1.0)).abs();
        let constant_error = distance.round_away_from_zero(Format::F64);
        constant_error.is_finite().then_some(Ratio {
            constant_error,
            roundings,
        })
    }

    /// Returns an upper bound on `|ratio - 1|`, which may be infinite or NaN. The roundings of
    /// `free_terms` belong to the source alone, and take whichever allowed result suits the proof.
    pub fn bound_relative_error(
        &self,
        significands: &SignificandPool,
        spans: &[Span; MAX_INPUTS],
        free_terms: &[TermId],
    ) -> f64 {
        let bound_delta = |id: SignificandId| match significands.get_expression(id) {
            SignificandExpression::Rounded {
                of,
                precision,
                grid,
                error,
            } => bound_rounding_error(
                &significands.get_range_on(of, spans),
                precision,
                grid,
                error,
            ),
            _ => f64::INFINITY,
        };
        if let Some((other, ulps, precision)) = self.find_free_rounding(significands, free_terms) {
            return bound_compensated_error(bound_delta(other), ulps, precision);
        }
        let mut total = self.constant_error;
        for &(id, halves) in &self.roundings {
            let delta = if halves > 0 {
                bound_delta(id)
            } else {
                bound_reciprocal_error(bound_delta(id))
            };
            for _ in 0..halves.unsigned_abs().div_ceil(2) {
                let product = multiply_directed(total, delta, Up);
                total = add_directed(add_directed(total, delta, Up), product, Up);
            }
        }
        total
    }

    /// Matches a ratio of exactly two factors `(1 + δ)^±1`, one of which is a free rounding of at
    /// least 2 ulps in the normal range. The other must not be computed from it, so that it can be
    /// chosen last. Returns the other rounding, and the free one's ulps and precision.
    fn find_free_rounding(
        &self,
        significands: &SignificandPool,
        free_terms: &[TermId],
    ) -> Option<(SignificandId, f64, i32)> {
        let [(a, -2 | 2), (b, -2 | 2)] = self.roundings[..] else {
            return None;
        };
        [(a, b), (b, a)].into_iter().find_map(|(other, free)| {
            let SignificandExpression::Rounded {
                precision,
                grid: None,
                error: Some(error),
                ..
            } = significands.get_expression(free)
            else {
                return None;
            };
            let is_usable = self.constant_error == 0.0
                && free_terms.contains(&error.term)
                && !error.relative
                && error.size.0 >= 2.0
                && !significands.contains_subexpression(other, free);
            is_usable.then_some((other, error.size.0, precision))
        })
    }
}

/// Bounds `|1 / (1 + δ) - 1|`, given `|δ| <= delta`. The result is also a bound on `|δ|`.
fn bound_reciprocal_error(delta: f64) -> f64 {
    divide_directed(delta, add_directed(1.0, -delta, Down).max(0.0), Up)
}

/// Bounds the error that remains when a rounding within `ulps` is chosen to cancel a relative error
/// of at most `delta`.
///
/// Let `x` be the free rounding's exact value and `u = 2^-precision`, so that `ulp(x) >= u * x`.
/// The ratio would be 1 for the result `t`, where `|t / x - 1| <= n = delta / (1 - delta)`. Choose
/// the allowed float `c` that is nearest to `t`.
///
/// - If `t` lies between two allowed floats, `|c - t| <= u * t`, as for a correct rounding.
/// - Otherwise `c` is the last allowed float toward `t`. Floats near `x` are at most `2 * ulp(x)`
///   apart (in the next binade), so `|c - x| >= (ulps - 2) * u * x`, and so
///   `|c - t| <= (n - (ulps - 2) * u) * x`.
///
/// Since `t >= (1 - n) * x`, both give `|c / t - 1| <= max(n - (ulps - 2) * u, u) / (1 - n)`. The
/// ratio is `c / t` or its reciprocal.
///
/// For example, in `a / sqrt(b) => a * rsq(b)` with a 3-ulp square root and a 1-ulp `rsq`, `n` is
/// about `2u`, and the source's root cancels half of it. Without the choice the error would be
/// `8u`.
fn bound_compensated_error(delta: f64, ulps: f64, precision: i32) -> f64 {
    let (offset, unit) = (bound_reciprocal_error(delta), power_of_two(-precision));
    let compensation = multiply_directed(add_directed(ulps, -2.0, Down), unit, Down);
    let residual = add_directed(offset, -compensation, Up).max(unit);
    let min_ratio = add_directed(1.0, -offset, Down).max(0.0);
    bound_reciprocal_error(divide_directed(residual, min_ratio, Up))
}
