//! Exact rational numbers, for literals and for the arithmetic in rule guards.
//!
//! A rule such as `x / C => x * round(1 / C)` must compute `1 / C` exactly and round it once.
//! [`Real`] stores a number that fits an `f64` as that `f64`, and any other number as a fraction
//! of big integers. A fraction caches its nearest `f64`, so rounding and most comparisons need no
//! big-integer arithmetic.

use std::cmp::Ordering;

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{One, Signed, ToPrimitive, Zero};

use super::{Format, frexp, power_of_two, round_to_odd};

/// The largest exponent magnitude in a literal or a power. It limits the size of the big integers.
const MAX_EXPONENT: i32 = 5000;

/// An exact rational number.
#[derive(Clone, Debug)]
pub enum Real {
    /// A number that is exactly this finite `f64`.
    Float(f64),
    /// A number that no `f64` equals: the fraction, its nearest `f64`, and how the fraction
    /// compares with that `f64`. The fraction is not reduced, since the GCD would dominate the
    /// run time.
    Ratio(BigRational, f64, Ordering),
}

impl Real {
    /// Returns `None` if `value` is infinite or NaN.
    pub fn new(value: f64) -> Option<Real> {
        value.is_finite().then_some(Real::Float(value))
    }

    pub fn from_integer(integer: i64) -> Real {
        Real::from_fraction(integer.into(), BigInt::one())
    }

    /// Parses an unsigned decimal or hexadecimal literal: `255`, `1e-6`, `0xff` or `0x1.8p-3`.
    pub fn parse(literal: &str) -> Option<Real> {
        let literal = literal.to_ascii_lowercase();
        let (body, radix, marker, base, step) = match literal.strip_prefix("0x") {
            Some(body) => (body, 16, 'p', 2.0, 4),
            None => (literal.as_str(), 10, 'e', 10.0, 1),
        };
        let (digits, exponent) = body.split_once(marker).unwrap_or((body, "0"));
        let (integer_digits, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let shift = i32::try_from(fraction.len()).ok()?.checked_mul(step)?;
        let exponent = exponent.parse::<i32>().ok()?.checked_sub(shift)?;
        let digits = BigInt::parse_bytes(format!("{integer_digits}{fraction}").as_bytes(), radix)?;
        let scale = Real::Float(base).pow(&Real::Float(exponent.into()))?;
        Some(Real::from_fraction(digits, BigInt::one()).mul(&scale))
    }

    fn from_fraction(numerator: BigInt, denominator: BigInt) -> Real {
        let ratio = match denominator.is_negative() {
            true => BigRational::new_raw(-numerator, -denominator),
            false => BigRational::new_raw(numerator, denominator),
        };
        let nearest = ratio.to_f64().unwrap_or(f64::NAN);
        let ordering = Real::new(nearest).map_or(0.0_f64.total_cmp(&nearest), |float| {
            compare_fractions(&ratio.clone().into_raw(), &float.to_fraction())
        });
        if ordering.is_eq() {
            Real::Float(nearest)
        } else {
            Real::Ratio(ratio, nearest, ordering)
        }
    }

    /// The nearest `f64`, and how `self` compares with it.
    fn get_nearest_f64(&self) -> (f64, Ordering) {
        match *self {
            Real::Float(value) => (value, Ordering::Equal),
            Real::Ratio(_, nearest, ordering) => (nearest, ordering),
        }
    }

    /// The numerator and the denominator, which is positive.
    fn to_fraction(&self) -> (BigInt, BigInt) {
        match self {
            Real::Float(value) => {
                let (significand, exponent) = frexp(*value);
                let digits = (significand * power_of_two(53)) as i64;
                let zeros = digits.trailing_zeros() % 64;
                let (digits, exponent) = (BigInt::from(digits >> zeros), exponent + zeros as i32);
                (
                    digits << (exponent - 53).max(0),
                    BigInt::one() << (53 - exponent).max(0),
                )
            }
            Real::Ratio(ratio, ..) => ratio.clone().into_raw(),
        }
    }

    pub fn neg(&self) -> Real {
        match self {
            Real::Float(value) => Real::Float(-value),
            Real::Ratio(ratio, nearest, ordering) => {
                Real::Ratio(-ratio, -nearest, ordering.reverse())
            }
        }
    }

    pub fn abs(&self) -> Real {
        if self.get_nearest_f64().0.is_sign_negative() {
            self.neg()
        } else {
            self.clone()
        }
    }

    pub fn add(&self, other: &Real) -> Real {
        let ((a, b), (c, d)) = (self.to_fraction(), other.to_fraction());
        Real::from_fraction(a * &d + c * &b, b * d)
    }

    pub fn mul(&self, other: &Real) -> Real {
        let ((a, b), (c, d)) = (self.to_fraction(), other.to_fraction());
        Real::from_fraction(a * c, b * d)
    }

    /// Returns `None` if `other` is zero.
    pub fn div(&self, other: &Real) -> Option<Real> {
        let ((a, b), (c, d)) = (self.to_fraction(), other.to_fraction());
        if let (&Real::Float(x), &Real::Float(y)) = (self, other)
            && [x, x / y]
                .iter()
                .all(|value| (1e-200..1e200).contains(&value.abs()))
        {
            // Fast path: far from underflow and overflow, the residual `x - (x / y) * y` is exact,
            // so its sign orders the exact quotient against the rounded one.
            let ordering = ((x / y).mul_add(-y, x) * y.signum() + 0.0).total_cmp(&0.0);
            let ratio = || BigRational::new_raw(a * d * c.signum(), b * c.abs());
            return Some(if ordering.is_eq() {
                Real::Float(x / y)
            } else {
                Real::Ratio(ratio(), x / y, ordering)
            });
        }
        (!c.is_zero()).then(|| Real::from_fraction(a * d, b * c))
    }

    /// `self` to the power `exponent`. Returns `None` unless `self` is 2 or 10 and `exponent` is an
    /// integer of magnitude at most `MAX_EXPONENT`.
    pub fn pow(&self, exponent: &Real) -> Option<Real> {
        let exponent = i32::try_from(exponent.to_integer()?).ok()?;
        let base = self.to_integer().filter(|base| [2, 10].contains(base))?;
        if base == 2 && (-1074..=1023).contains(&exponent) {
            return Some(Real::Float(power_of_two(exponent)));
        }
        let power = (-MAX_EXPONENT..=MAX_EXPONENT)
            .contains(&exponent)
            .then(|| BigInt::from(base).pow(exponent.unsigned_abs()))?;
        Some(match exponent < 0 {
            true => Real::from_fraction(BigInt::one(), power),
            false => Real::from_fraction(power, BigInt::one()),
        })
    }

    /// Compares exactly. Big integers are needed only if both numbers lie on the same side of the
    /// same nearest `f64`.
    pub fn compare(&self, other: &Real) -> Ordering {
        let ((a, self_ordering), (b, other_ordering)) =
            (self.get_nearest_f64(), other.get_nearest_f64());
        let approximate_ordering = (a + 0.0)
            .total_cmp(&(b + 0.0))
            .then(self_ordering.cmp(&other_ordering));
        if approximate_ordering.is_eq() && self_ordering.is_ne() {
            compare_fractions(&self.to_fraction(), &other.to_fraction())
        } else {
            approximate_ordering
        }
    }

    /// Rounds to `format`, to nearest, without double rounding. The result may be infinite.
    pub fn round(&self, format: Format) -> f64 {
        let (nearest, ordering) = self.get_nearest_f64();
        if format == Format::F64 {
            nearest
        } else {
            format.round(round_to_odd(nearest, ordering))
        }
    }

    /// The value, if it is an integer that fits in an `i128`.
    pub fn to_integer(&self) -> Option<i128> {
        match self {
            Real::Float(value) => (value.fract() == 0.0).then(|| value.to_i128()).flatten(),
            Real::Ratio(ratio, ..) => {
                let (numerator, denominator) = (ratio.numer(), ratio.denom());
                (numerator % denominator)
                    .is_zero()
                    .then(|| (numerator / denominator).to_i128())
                    .flatten()
            }
        }
    }

    /// Whether the magnitude is a power of two that an `f64` can hold.
    pub fn is_power_of_two(&self) -> bool {
        matches!(self, Real::Float(value) if frexp(value.abs()).0 == 0.5)
    }
}

/// Compares `a / b` with `c / d`. Both denominators must be positive.
fn compare_fractions((a, b): &(BigInt, BigInt), (c, d): &(BigInt, BigInt)) -> Ordering {
    (a * d).cmp(&(c * b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimal_literals_round_like_host_parser() {
        let literals = [
            "0.1",
            "12.92",
            "1e-45",
            "7e-46",
            "3.4028235677973366e38",
            "1e39",
            "4.9e-324",
            "2.4e-324",
            "2.2250738585072011e-308",
            "1.00000005960464477539062500000001",
            "1e400",
            "16777217",
        ];
        for literal in literals {
            let real = Real::parse(literal).unwrap();
            assert_eq!(
                real.round(Format::F32),
                f64::from(literal.parse::<f32>().unwrap()),
                "{literal}"
            );
            assert_eq!(
                real.round(Format::F64),
                literal.parse::<f64>().unwrap(),
                "{literal}"
            );
        }
    }

    #[test]
    fn reciprocals_round_like_host_division() {
        for bits in (1..0x7ff0_0000_0000_0000_u64).step_by(0x0003_1f35_9a77_1c6b) {
            let value = f64::from_bits(bits);
            let reciprocal = Real::Float(1.0).div(&Real::Float(value)).unwrap();
            assert_eq!(reciprocal.round(Format::F64), 1.0 / value);
        }
    }

    #[test]
    fn hexadecimal_literals_are_exact() {
        assert_eq!(Real::parse("0x1.8p-3").unwrap().round(Format::F64), 0.1875);
        assert_eq!(
            Real::parse("0xFFFFFFFFFFFFFFFF").unwrap().to_integer(),
            Some(u64::MAX.into())
        );
        assert!(Real::parse("1e999999").is_none());
    }
}
