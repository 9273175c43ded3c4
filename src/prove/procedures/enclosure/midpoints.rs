//! Enumerates the operands whose quotient is near a midpoint between two floats.
//!
//! # Derivation
//!
//! Let `x` be the numerator's integer significand, and `d` the odd part of the divisor's. Within
//! one binade of quotients, a midpoint is an odd multiple `m` of half an ulp, and the quotient is
//! `x * 2^s / d` half-ulps for a fixed `s`. Its relative distance from the midpoint is
//!
//! ```text
//! |k| / (x * 2^s),   where k = x * 2^s - d * m
//! ```
//!
//! If `s > 0`, `k` is an odd integer, and `x = k * 2^-s (mod d)`. So each odd `k` with
//! `|k| <= distance * x * 2^s` gives one arithmetic progression of numerators. If `s <= 0`, scale
//! by `2^-s`: with `h = d * 2^-s`, the integer `k = x - h * m` gives `x = h + k (mod 2h)`. Only
//! this case has `k = 0`, a tie. If `h >= 2^(p + 1)`, the quotient is below a quarter of the
//! denormal ulp, and so is not near a midpoint.
//!
//! Only the midpoints in the quotient's own binade are considered. Those of the neighboring
//! binades are at least a quarter of an ulp away, which exceeds the maximum `distance`.
//!
//! # Example
//!
//! With `p = 4`, divide `x` in `8..=12` by 13. The quotients are in `1/2..1`, so `s = 5`, and
//! `2^-5 = 11 (mod 13)`. `k = 1` gives `x = 11`: indeed `11 * 32 - 13 * 27 = 1`, and `11/13` is
//! within `1/352` of the midpoint `27/32`. `k = -1` gives `x = 2 (mod 13)`, which is out of range.

use crate::float::{Format, power_of_two};
use crate::prove::procedures::cases::cell::Span;

/// The bit patterns `first`, `first + step`, ..., up to `last`.
#[derive(Clone, Copy, Debug)]
pub struct Progression {
    pub first: u64,
    pub step: u64,
    pub last: u64,
}

/// Returns a positive float's integer significand, and the exponent of its ulp.
pub fn decompose_float(format: Format, bits: u64) -> (u64, i32) {
    let fraction = format.precision() - 1;
    let binade = (bits >> fraction).saturating_sub(1);
    (
        bits - (binade << fraction),
        binade as i32 + format.emin() - fraction,
    )
}

/// Returns `2^-power` modulo `odd`, by Montgomery reduction. `3 * odd ^ 2` is the inverse of `odd`
/// modulo `2^5`, and each of four Newton steps doubles the number of correct bits.
fn invert_power_of_two(mut power: i32, odd: u64) -> u64 {
    let inverse = (0..4).fold(odd.wrapping_mul(3) ^ 2, |inverse: u64, _| {
        inverse.wrapping_mul(2_u64.wrapping_sub(odd.wrapping_mul(inverse)))
    });
    let mut value = u64::from(odd > 1);
    while power > 0 {
        let bits = power.min(60);
        let multiple = value.wrapping_mul(inverse).wrapping_neg() & ((1 << bits) - 1);
        value = ((u128::from(value) + u128::from(multiple) * u128::from(odd)) >> bits) as u64;
        power -= bits;
    }
    value
}

/// Emits a superset of the positive numerators in `span` whose quotient by `divisor` is within the
/// relative `distance` of a midpoint. Exact midpoints need be included only with `ties`.
///
/// `distance` must be at most an eighth of an ulp, and at most `2^(9 - p)` ulps. Then `|k|` is at
/// most `2^10`, and its product with a residue below `2^53` fits in 64 bits.
pub fn enumerate_hard_numerators(
    format: Format,
    span: Span,
    divisor: u64,
    distance: f64,
    ties: bool,
    emit: &mut impl FnMut(Progression),
) {
    let (precision, (divisor_significand, divisor_exponent)) =
        (format.precision(), decompose_float(format, divisor));
    let (odd, divisor_exponent) = (
        divisor_significand >> divisor_significand.trailing_zeros(),
        divisor_exponent + divisor_significand.trailing_zeros() as i32,
    );
    let mut start = span.first;
    while start <= span.last {
        let (first, numerator_exponent) = decompose_float(format, start);
        let (base, last) = (
            start - first,
            (span.last - (start - first)).min((1 << precision) - 1),
        );
        let binade = |x: u64| {
            let shift = x.ilog2() as i32 - odd.ilog2() as i32;
            let is_less = x << x.leading_zeros() < odd << odd.leading_zeros();
            (shift - i32::from(is_less) + numerator_exponent - divisor_exponent).max(format.emin())
        };
        for exponent in binade(first)..=binade(last).min(format.emax()) {
            // The numerators whose quotient has this exponent.
            let get_boundary = |exponent: i32| {
                odd as f64
                    * power_of_two(
                        (exponent + divisor_exponent - numerator_exponent).clamp(-200, 200),
                    )
            };
            let low = if exponent == format.emin() {
                first
            } else {
                first.max(get_boundary(exponent) as u64)
            };
            let high = last.min(get_boundary(exponent + 1) as u64);
            let shift = numerator_exponent - divisor_exponent - exponent + precision;
            // The factor `1 + 1e-9` exceeds the rounding error of this product.
            let max_residue =
                (distance * high as f64 * power_of_two(shift.max(0)) * (1.0 + 1e-9)) as u64;
            let mut list = |offset: u64, step: u64| {
                if offset <= high - low {
                    emit(Progression {
                        first: base + low + offset,
                        step,
                        last: base + high,
                    });
                }
            };
            if shift > 0 && max_residue > 0 {
                let (inverse, largest) = (invert_power_of_two(shift, odd), (max_residue - 1) | 1);
                let below = (largest.min(odd) * inverse + low) % odd;
                let reduce = |value: u64| if value >= odd { value - odd } else { value };
                let (mut offset, double_inverse) = (reduce(odd - below), reduce(2 * inverse));
                for _ in 0..=largest.min(odd) {
                    list(offset, odd);
                    offset = reduce(offset + double_inverse);
                }
            } else if shift <= 0 && odd.ilog2() as i32 - shift <= precision {
                let half = (odd << -shift) as i64;
                for k in (-(max_residue as i64)..=max_residue as i64).filter(|&k| k != 0 || ties) {
                    list(
                        (half + k - low as i64).rem_euclid(2 * half) as u64,
                        2 * half as u64,
                    );
                }
            }
        }
        start = base + last + 1;
    }
}

/// Returns a superset of the positive divisors in `span` for which the quotient of `numerator` is
/// within the relative `distance` of a midpoint. `format` must be at most f32, `span` within one
/// binade, and every quotient normal.
///
/// No congruence gives these, so each quotient is computed in `f64`. At a midpoint, the `53 - p`
/// bits that `format` drops are `100..0`. A relative distance is less than `distance * 2^53` ulps
/// of an `f64`, to which the division's rounding and the truncation to an integer each add less
/// than 1.
pub fn find_hard_divisors(format: Format, numerator: u64, span: Span, distance: f64) -> Vec<u64> {
    const BLOCK: u32 = 256;
    let (numerator, first) = (
        decompose_float(format, numerator).0 as f64,
        decompose_float(format, span.first).0 as u32,
    );
    let half = 1_u64 << (52 - format.precision());
    let max_residue = ((distance * power_of_two(53)) as u64 + 2).min(half);
    let count = span.count() as u32;
    pulp::Arch::new().dispatch(
        #[inline(always)]
        || {
            let is_near = |offset: &u32| {
                let quotient = numerator / f64::from((first + offset) as i32);
                (quotient.to_bits() + half + max_residue) & (2 * half - 1) <= 2 * max_residue
            };
            let mut emit = Vec::new();
            for start in (0..count).step_by(BLOCK as usize) {
                if (start..start + BLOCK).fold(false, |any, offset| any | is_near(&offset)) {
                    let near = (start..count.min(start + BLOCK)).filter(is_near);
                    emit.extend(near.map(|offset| span.first + u64::from(offset)));
                }
            }
            emit
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_near_midpoint(format: Format, numerator: u64, divisor: u64, distance: f64) -> bool {
        let quotient = format.decode(numerator) / format.decode(divisor);
        let [low, high] = [-distance, distance].map(|error| format.round(quotient * (1.0 + error)));
        low != high
    }

    #[test]
    fn hard_divisors_are_complete_and_within_a_factor_of_two() {
        for (format, distance) in [(Format::F16, 1e-5), (Format::F32, 1e-13)] {
            for numerator in [1.0, 3.0, 100.0, 0.3].map(|value| format.encode(value)) {
                let span = Span {
                    first: format.encode(4.0),
                    last: format.encode(8.0) - 1,
                };
                let listed = find_hard_divisors(format, numerator, span, distance);
                let near: Vec<u64> = (span.first..=span.last)
                    .filter(|&divisor| {
                        is_near_midpoint(format, numerator, divisor, 1e-15 + distance * 0.98)
                    })
                    .collect();
                assert!(near.iter().all(|divisor| listed.contains(divisor)));
                assert!(!near.is_empty() && listed.len() < 2 * near.len());
            }
        }
    }

    #[test]
    fn hard_numerators_are_complete_and_within_a_factor_of_two() {
        let format = Format::new_custom(7, 4);
        let span = Span {
            first: 1,
            last: format.encode(format.max_finite()),
        };
        let (mut near, mut listed) = (0, 0);
        for (divisor, distance) in (span.first..=span.last)
            .flat_map(|divisor| [0.0, 1e-4, 9e-4].map(|distance| (divisor, distance)))
        {
            let mut cases = std::collections::BTreeSet::new();
            enumerate_hard_numerators(format, span, divisor, distance, true, &mut |run| {
                cases.extend((run.first..=run.last).step_by(run.step as usize))
            });
            listed += cases.len();
            for numerator in span.first..=span.last {
                let is_near = is_near_midpoint(format, numerator, divisor, 1e-12 + distance);
                assert!(
                    !is_near || cases.contains(&numerator),
                    "{numerator:#x} / {divisor:#x}"
                );
                near += usize::from(is_near);
            }
        }
        assert!(near > 10_000 && listed < 2 * near, "{near} of {listed}");
    }
}
