//! Directed rounding on the host, for bounds that a proof relies on.
//!
//! An error analysis computes its bounds in `f64`, and an upper bound that was rounded to nearest
//! may be too small. Rust cannot change the processor's rounding mode, so each function here rounds
//! to nearest, computes the sign of the rounding error exactly, and moves to the adjacent float if
//! the exact result lies on that side:
//!
//! ```text
//! divide_directed(1.0, 3.0, Down) == 0x1.5555555555555p-2
//! divide_directed(1.0, 3.0, Up)   == 0x1.5555555555556p-2
//! ```
//!
//! The rounding error of a product, quotient or square root is representable only if it does not
//! underflow, and that of a sum only if the sum does not overflow. Callers therefore keep non-zero
//! finite operands and results between 2^-900 and 2^1000 in magnitude.

use std::cmp::Ordering;

use super::{Format, Real, power_of_two};

/// The side of the exact result on which the rounded result must lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Toward negative infinity, for a lower bound.
    Down,
    /// Toward positive infinity, for an upper bound.
    Up,
}

use Direction::{Down, Up};

/// Knuth's TwoSum: the rounded sum and its rounding error, which add up to `a + b` exactly unless
/// an intermediate overflows.
#[inline]
pub fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let (sum, part) = (a + b, (a + b) - a);
    (sum, (a - (sum - part)) + (b - part))
}

/// The rounded product and its rounding error, which add up to `a * b` exactly unless the product
/// overflows or the error underflows.
#[inline]
pub fn two_product(a: f64, b: f64) -> (f64, f64) {
    (a * b, a.mul_add(b, -(a * b)))
}

/// Corrects `nearest`, given a `residual` that has the sign of `exact - nearest`. A NaN `residual`
/// comes from an infinite operand or a zero divisor, for which `nearest` is exact.
#[inline]
fn adjust_nearest(nearest: f64, residual: f64, direction: Direction) -> f64 {
    match direction {
        Up if residual > 0.0 => nearest.next_up(),
        Down if residual < 0.0 => nearest.next_down(),
        Up | Down => nearest,
    }
}

/// `a + b`, rounded in `direction`.
#[inline]
pub fn add_directed(a: f64, b: f64, direction: Direction) -> f64 {
    let (sum, error) = two_sum(a, b);
    adjust_nearest(sum, error, direction)
}

/// `a * b`, rounded in `direction`.
#[inline]
pub fn multiply_directed(a: f64, b: f64, direction: Direction) -> f64 {
    let (product, error) = two_product(a, b);
    adjust_nearest(product, error, direction)
}

/// `a / b`, rounded in `direction`.
#[inline]
pub fn divide_directed(a: f64, b: f64, direction: Direction) -> f64 {
    // `a / b - quotient` is `(a - quotient * b) / b`.
    let quotient = a / b;
    let residual = quotient.mul_add(-b, a) * 1.0_f64.copysign(b);
    adjust_nearest(quotient, residual, direction)
}

/// The square root of `a`, rounded in `direction`.
#[inline]
pub fn sqrt_directed(a: f64, direction: Direction) -> f64 {
    let root = a.sqrt();
    adjust_nearest(root, root.mul_add(-root, a), direction)
}

/// A bound on `value * 2^exponent`, for a non-negative `value` of moderate magnitude. It is exact
/// for an `exponent` in `-600..=600`, and loose beyond, where the product could leave `f64`.
#[inline]
pub fn scale_directed(value: f64, exponent: i32, direction: Direction) -> f64 {
    match (exponent, direction) {
        _ if value == 0.0 => 0.0,
        (601.., Up) => f64::INFINITY,
        (..-600, Down) => 0.0,
        _ => value * power_of_two(exponent.clamp(-600, 600)),
    }
}

/// `value` as an `f32`, rounded in `direction`.
pub fn narrow_directed(value: f64, direction: Direction) -> f32 {
    let nearest = value as f32;
    match direction {
        Up if f64::from(nearest) < value => nearest.next_up(),
        Down if f64::from(nearest) > value => nearest.next_down(),
        Up | Down => nearest,
    }
}

/// A bound on every integer whose nearest `f64` is `nearest`. Integers below 2^53 convert exactly.
pub fn bound_rounded_integer(nearest: f64, direction: Direction) -> i128 {
    let bound = match direction {
        _ if nearest.abs() < power_of_two(53) => nearest,
        Down => nearest.next_down(),
        Up => nearest.next_up(),
    };
    bound as i128
}

/// An upper bound on a non-negative number that was computed as `value` with at most six roundings
/// to nearest and no underflow. It is cheaper than directing each of those roundings.
///
/// With `u = 2^-53`, each rounding lowers the result by a factor of at most `1 + u`, and the
/// product here is a seventh rounding. The factor `1 + 8u` exceeds `(1 + u)^7`.
#[inline]
pub fn bound_accumulated_rounding(value: f64) -> f64 {
    value * (1.0 + 4.0 * f64::EPSILON)
}

/// Rounds a real number to odd, given its `nearest` `f64` and how the `exact` number compares with
/// `nearest`. Rounding the result to a format at least two bits narrower has no double-rounding
/// error.
pub fn round_to_odd(nearest: f64, exact: Ordering) -> f64 {
    match exact {
        _ if nearest.to_bits() & 1 == 1 || !nearest.is_finite() => nearest,
        Ordering::Less => nearest.next_down(),
        Ordering::Equal => nearest,
        Ordering::Greater => nearest.next_up(),
    }
}

impl Real {
    /// Rounds to `format`, toward zero.
    pub fn round_toward_zero(&self, format: Format) -> f64 {
        let nearest = self.round(format);
        let is_rounded_away =
            Real::new(nearest.abs()).is_none_or(|magnitude| magnitude.compare(&self.abs()).is_gt());
        format.decode(format.encode(nearest) - u64::from(is_rounded_away))
    }

    /// Rounds to `format`, away from zero. The result may be infinite.
    pub fn round_away_from_zero(&self, format: Format) -> f64 {
        let truncated = self.round_toward_zero(format);
        let is_inexact = Real::Float(truncated).compare(self).is_ne();
        format.decode(format.encode(truncated) + u64::from(is_inexact))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::prelude::*;
    use rustc_apfloat::ieee::{Double, Single};
    use rustc_apfloat::{Float, FloatConvert, Round};

    /// A float of either sign. Short significands make exact results common.
    fn sample_float(random: &mut impl Rng) -> f64 {
        let significand = random.random::<i64>() >> random.random_range(0..62) | 1;
        significand as f64 * power_of_two(random.random_range(-200..100))
    }

    #[test]
    fn directed_operations_match_apfloat() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for _ in 0..50_000 {
            let [a, b] = [(); 2].map(|()| sample_float(&mut random));
            let [x, y] = [a, b].map(|value| Double::from_bits(value.to_bits().into()));
            for (direction, round) in [(Down, Round::TowardNegative), (Up, Round::TowardPositive)] {
                for (actual, expected) in [
                    (add_directed(a, b, direction), x.add_r(y, round)),
                    (multiply_directed(a, b, direction), x.mul_r(y, round)),
                    (divide_directed(a, b, direction), x.div_r(y, round)),
                ] {
                    let expected = f64::from_bits(expected.value.to_bits() as u64);
                    assert_eq!(actual, expected, "{a:e}, {b:e}, {direction:?}");
                }
                let narrowed: Single = x.convert_r(round, &mut false).value;
                let expected = f32::from_bits(narrowed.to_bits() as u32);
                assert_eq!(narrow_directed(a, direction), expected, "{a:e}");
            }
        }
    }

    #[test]
    fn directed_square_roots_are_adjacent_and_enclose_the_root() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(2);
        for _ in 0..5_000 {
            let a = sample_float(&mut random).abs();
            let [low, high] = [Down, Up].map(|direction| sqrt_directed(a, direction));
            let compare_square = |root: f64| {
                let square = Real::Float(root).mul(&Real::Float(root));
                square.compare(&Real::Float(a))
            };
            assert!(compare_square(low).is_le() && compare_square(high).is_ge());
            assert!(high <= low.next_up());
        }
    }
}
