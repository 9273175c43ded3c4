//! [`ExactResult`], the real result of an operation, for measuring errors in ulps.
//!
//! An error bound such as 2.5 ulp is relative to the real result, not to the correctly rounded one.
//! The real result is held as a double-double with a separate exponent. The low part comes from a
//! residual, which `fma` computes exactly:
//!
//! ```text
//! a / b = high + low, where high = round(a / b) and low = fma(-high, b, a) / b
//! ```

use super::evaluate::{evaluate_function, evaluate_real};
use crate::float::{Format, frexp, two_product, two_sum};
use crate::ir::{ErrorBound, Op, RealFunction, Rounding};

/// An unrounded result `(high + low) * 2^exponent`, accurate to about 100 bits. The separate
/// exponent keeps f64 results from overflowing or underflowing.
#[derive(Clone, Copy, Debug)]
pub struct ExactResult {
    high: f64,
    low: f64,
    exponent: i32,
}

impl ExactResult {
    /// The result of `op` before its final rounding. See [`ExactResult::from_function`].
    pub fn from_operation(op: Op, format: Format, values: [f64; 3]) -> Option<ExactResult> {
        let float = op.as_float()?;
        match float.rounding {
            Rounding::Unfused => {
                ExactResult::from_f64(evaluate_real(op, format, values)?).filter_finite_nonzero()
            }
            Rounding::Nearest | Rounding::OptionallyFused | Rounding::Approximate(_) => {
                ExactResult::from_function(float.function, format, values)
            }
        }
    }

    /// The value of `function` on `values` of `format`. Returns `None` if it is zero, infinite or
    /// NaN, and for a multiply-add in f64, which needs more than two `f64`s.
    pub fn from_function(
        function: RealFunction,
        format: Format,
        values: [f64; 3],
    ) -> Option<ExactResult> {
        use RealFunction::*;
        let [(a, a_exponent), (b, b_exponent), _] = values.map(frexp);
        let exact = match function {
            Add => ExactResult::from_sum(values[0], values[1]),
            Subtract => ExactResult::from_sum(values[0], -values[1]),
            Multiply => {
                let (high, low) = two_product(a, b);
                ExactResult {
                    high,
                    low,
                    exponent: a_exponent + b_exponent,
                }
            }
            Divide => ExactResult::from_quotient(a, b, a_exponent - b_exponent),
            Reciprocal => ExactResult::from_quotient(1.0, a, -a_exponent),
            Sqrt => ExactResult::from_sqrt(a, a_exponent),
            ReciprocalSqrt => {
                // To first order, `1 / (high + low)` is `1 / high - low / high^2`.
                let root = ExactResult::from_sqrt(a, a_exponent);
                let inverse = ExactResult::from_quotient(1.0, root.high, -root.exponent);
                ExactResult {
                    low: inverse.low - root.low * inverse.high * inverse.high,
                    ..inverse
                }
            }
            Scale => ExactResult {
                high: a,
                low: 0.0,
                exponent: a_exponent + values[1].clamp(-1e4, 1e4) as i32,
            },
            MultiplyAdd if format == Format::F64 => return None,
            // A narrower multiply-add is rounded to odd in `f64`, and the others are exact.
            MultiplyAdd | Identity | Significand | Minimum(_) | Maximum(_) | Floor | Ceil
            | Truncate | DivFixup | Exact(_) => {
                ExactResult::from_f64(evaluate_function(function, format, values))
            }
        };
        exact.filter_finite_nonzero()
    }

    fn filter_finite_nonzero(self) -> Option<ExactResult> {
        (self.high.is_finite() && self.high != 0.0).then_some(self)
    }

    fn from_f64(value: f64) -> ExactResult {
        let (high, exponent) = frexp(value);
        ExactResult {
            high,
            low: 0.0,
            exponent,
        }
    }

    fn from_sum(a: f64, b: f64) -> ExactResult {
        let (sum, error) = two_sum(a, b);
        let rounded = ExactResult::from_f64(sum);
        ExactResult {
            low: libm::scalbn(error, -rounded.exponent),
            ..rounded
        }
    }

    /// `a / b * 2^exponent`
    fn from_quotient(a: f64, b: f64, exponent: i32) -> ExactResult {
        ExactResult {
            high: a / b,
            low: (a / b).mul_add(-b, a) / b,
            exponent,
        }
    }

    /// `sqrt(a * 2^exponent)`. The low part is one Newton step.
    fn from_sqrt(a: f64, exponent: i32) -> ExactResult {
        let radicand = if exponent % 2 == 0 { a } else { 2.0 * a };
        let high = radicand.sqrt();
        ExactResult {
            high,
            low: high.mul_add(-high, radicand) / (2.0 * high),
            exponent: exponent.div_euclid(2),
        }
    }

    /// The product with a float, if that is finite and not zero.
    pub fn multiply(self, factor: f64) -> Option<ExactResult> {
        let (factor, exponent) = frexp(factor);
        let high = self.high * factor;
        let low = self.high.mul_add(factor, -high) + self.low * factor;
        (high.is_finite() && high != 0.0).then_some(ExactResult {
            high,
            low,
            exponent: self.exponent + exponent,
        })
    }

    /// `magnitude - |self|`, in units of 2^`exponent`. Infinity counts as 2^(emax + 1).
    pub(super) fn get_distance(&self, magnitude: f64, format: Format) -> f64 {
        let scaled = match magnitude.is_infinite() {
            true => libm::scalbn(1.0, format.emax() + 1 - self.exponent),
            false => libm::scalbn(magnitude, -self.exponent),
        };
        (scaled - self.high.abs()) - self.low * self.high.signum()
    }

    /// OpenCL's ulp of `self`, in units of 2^`exponent`. At a power of two it is the smaller gap.
    fn get_ulp(&self, format: Format) -> f64 {
        let at_or_below_power =
            frexp(self.high.abs()).0 == 0.5 && self.low * self.high.signum() <= 0.0;
        let binade = libm::ilogb(self.high) + self.exponent - i32::from(at_or_below_power);
        libm::scalbn(
            1.0,
            binade.clamp(format.emin(), format.emax()) + 1 - format.precision() - self.exponent,
        )
    }

    /// The error of `value` in ulps. Infinity has no error if `self` is beyond 2^(emax + 1).
    pub fn measure_ulp_error(&self, value: f64, format: Format) -> f64 {
        let distance = self.get_distance(value.abs(), format);
        match value.is_sign_negative() == self.high.is_sign_negative() {
            _ if value.is_nan() => f64::INFINITY,
            true if value.is_infinite() && distance < 0.0 => 0.0,
            true => distance.abs() / self.get_ulp(format),
            false => (distance + 2.0 * self.high.abs()) / self.get_ulp(format),
        }
    }

    /// The bit patterns of the smallest and largest magnitude within `bound` of `self`, by binary
    /// search outward from the correctly rounded magnitude `nearest`, which is always included.
    pub(super) fn find_magnitudes_within(
        &self,
        bound: ErrorBound,
        nearest: u64,
        format: Format,
    ) -> (u64, u64) {
        let tolerance = match bound {
            ErrorBound::Ulps(ulps) => ulps * self.get_ulp(format),
            ErrorBound::Relative(error) => error * self.high.abs(),
        };
        let is_near = |bits: u64| self.get_distance(format.decode(bits), format).abs() <= tolerance;
        let max_steps = ((2.0 * tolerance / self.get_ulp(format)).min(1e17) as u64) + 2;
        let search_furthest = |limit: u64, at: &dyn Fn(u64) -> u64| {
            let (mut inside, mut outside) = (0, limit.min(max_steps) + 1);
            while outside - inside > 1 {
                let middle = inside.midpoint(outside);
                (inside, outside) = if is_near(at(middle)) {
                    (middle, outside)
                } else {
                    (inside, middle)
                };
            }
            at(inside)
        };
        (
            search_furthest(nearest, &|steps| nearest - steps),
            search_furthest(format.encode(f64::INFINITY) - nearest, &|steps| {
                nearest + steps
            }),
        )
    }
}
