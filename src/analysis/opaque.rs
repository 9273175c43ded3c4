//! The result ranges of [`Opaque`] instructions, which are not in the table of operations.
//!
//! For `exp2(x)` with `x` in `[-3, 3]` the range is `[2^-4, 2^4]` or NaN, so a division by it needs
//! no scaling.

use super::get_full_range;
use super::integers::{
    IntegerInterval, compute_quotient_range, compute_remainder_range, split_into_intervals,
    wrap_interval,
};
use crate::float::{Classes, Format, ValueRange, power_of_two};
use crate::ir::Signedness::{Signed, Unsigned};
use crate::ir::{Opaque, Type};

impl Opaque {
    /// The range of a result of type `ty`. LLVM states no accuracy for the transcendental
    /// functions, so their bounds have a margin of a factor of two or more.
    pub fn compute_range(self, ty: Type, operands: &[ValueRange]) -> ValueRange {
        let get_signedness = |signed: bool| if signed { Signed } else { Unsigned };
        match (self, ty, operands) {
            (Opaque::Exponential(scale), Type::Float(format), [exponent]) => {
                compute_exponential_range(scale, format, *exponent)
            }
            (Opaque::Logarithm, Type::Float(format), _) => {
                ValueRange::full(format).with_magnitudes(0.0, f64::from(4 * format.emax()))
            }
            (Opaque::SineOrCosine, Type::Float(format), _) => {
                ValueRange::from_bounds(format, -2.0, 2.0).with_nan(true)
            }
            (Opaque::Median, Type::Float(format), &[a, b, c]) => {
                let bounds = [[a, b], [a, c], [b, c]].map(|pair| compute_median_hull(format, pair));
                bounds
                    .into_iter()
                    .fold(ValueRange::full(format), ValueRange::meet)
            }
            (Opaque::Quotient { signed }, Type::Int(_), &[a, b]) => {
                compute_quotient_range([a, b], ty, get_signedness(signed))
            }
            (Opaque::Remainder { signed }, Type::Int(_), &[a, b]) => {
                compute_remainder_range([a, b], ty, get_signedness(signed))
            }
            (Opaque::IntegerAbs, Type::Int(_), &[value]) => {
                let magnitudes = |[a, b]: IntegerInterval| {
                    wrap_interval([a.abs().min(b.abs()), a.abs().max(b.abs())], ty)
                };
                let ranges = split_into_intervals(value, ty, Signed)
                    .into_iter()
                    .map(magnitudes);
                ranges.fold(ValueRange::empty(Format::F64), ValueRange::join)
            }
            (Opaque::BitCount, Type::Int(width), _) => wrap_interval([0, width.into()], ty),
            _ => get_full_range(ty),
        }
    }
}

/// The range of `2^(scale * exponent)`, with one binade of margin on each side.
fn compute_exponential_range(scale: f64, format: Format, exponent: ValueRange) -> ValueRange {
    let (low, high) = exponent.get_bounds().unwrap_or_default();
    let power = |exponent: f64| power_of_two(exponent.clamp(-1000.0, 1000.0) as i32);
    let (low, high) = ((low * scale).floor() - 1.0, (high * scale).ceil() + 1.0);
    // A result near either end of the range may flush or overflow.
    let lower_bound = match low > f64::from(format.emin().max(-1000)) {
        true => power(low.min(f64::from(format.emax()))),
        false => 0.0,
    };
    let upper_bound = match high < f64::from(format.emax().min(1000)) {
        true => power(high.max(f64::from(format.emin()))),
        false => f64::INFINITY,
    };
    ValueRange::from_bounds(format, lower_bound, upper_bound).with_nan(true)
}

/// A range that contains the median of `a`, `b` and any third operand. The median lies between any
/// two operands that are not NaN, and equals one of them if the third is NaN.
fn compute_median_hull(format: Format, [a, b]: [ValueRange; 2]) -> ValueRange {
    let joined = a.join(b);
    let Some((low, high)) = joined.get_bounds().filter(|_| !joined.may_be(Classes::NAN)) else {
        return ValueRange::full(format);
    };
    let range = ValueRange::from_bounds(format, low, high).with_nan(true);
    match range.may_be(Classes::ZERO | Classes::SUBNORMAL) {
        true => range.join(ValueRange::from_bounds(format, -0.0, 0.0)),
        false => range,
    }
}
