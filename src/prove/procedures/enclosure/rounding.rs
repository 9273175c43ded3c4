//! Rounding and flushing of enclosures, and recognition of the correctly rounded result.
//!
//! # Rounding
//!
//! Rounding `v` adds `s * E` to its enclosure, where `s` is a new symbol in `-1..=1` and `E` bounds
//! the error. For a normal result, `E = r * |v|`, where `r = 2^-p` for a correct rounding and
//! `r = k * 2^(1 - p)` for a bound of `k` ulps. If the result may be denormal, `E` is at least `k`
//! denormal ulps. A correct rounding has `E <= |v|`, since zero is a float, and has no error at all
//! if `v` is a multiple of the denormal ulp with at most `p` significant bits.
//!
//! # Recognition
//!
//! An independent symbol would lose the fact that matters most: that a rounding gives the source's
//! result `F = R * (1 + ρ * A)`. Here `R` is the exact result, `ρ` bounds its relative rounding
//! error, and `A` is the symbol `RESULT_ERROR`.
//!
//! **Claim.** Let `v = R * (1 + c * A + θ)` with `0 <= c <= ρ` and `|θ| <= ε`, where `ε * R` is at
//! most 1/16 ulp. If no midpoint is within `ε * R` of `R`, then `v` rounds to `F`.
//!
//! **Proof.** `R * (1 + c * A)` lies between `R` and `F`. No midpoint lies between those two, none
//! is within `ε * R` of `R` by assumption, and none is within a quarter of an ulp of `F`. So none
//! lies between `v` and `F`.
//!
//! The term `c * A` lets a correction step follow one that was already correct. If `q = F`, then
//! `q + (a - b * q) * y` is `R * (1 + ρ * A * (1 - b * y))`, up to the residual's rounding.
//!
//! The largest `ε` is recorded in [`ExactResult::distance`], and `analysis` accounts for the inputs
//! that the assumption excludes.

use super::executor::{Executor, Value};
use super::number::{Domain, Number, RESULT_ERROR, TIE_OFFSET, TraceStep};
use super::polynomial::{Polynomial, inflate_bound};
use crate::float::Direction::{Down, Up};
use crate::float::{Denormals, Format, Mode, power_of_two, scale_directed};
use crate::ir::{Node, TermId};
use crate::semantics::{ErrorBound, Flushing};

/// The source's quotient or square root before rounding. An execution assumes that it is farther
/// than `distance` from every midpoint between two floats. An execution on ties assumes instead
/// that it is a midpoint between two denormals, or the smallest normal.
#[derive(Clone, Debug)]
pub struct ExactResult {
    pub real: Number,
    pub format: Format,
    /// The numerator and the divisor.
    pub operands: Vec<TermId>,
    /// The largest relative distance from `real` of a value that was assumed to round as it does.
    pub distance: f64,
    /// Whether such a value may be below `real`.
    pub may_undershoot: bool,
    /// The number of such values.
    pub recognized_count: usize,
    /// In an execution on ties: whether the next value that is near the tie rounds away from zero.
    pub rounds_up: Option<bool>,
}

fn make_zero(negative: bool) -> Value {
    Value::Special(if negative { -0.0 } else { 0.0 })
}

impl Executor<'_> {
    /// Returns `number` as an operation reads it under the input denormal mode `input`.
    pub fn flush_operand(&mut self, number: Number, format: Format, input: Denormals) -> Value {
        match number.denormal {
            _ if input == Denormals::Ieee => Value::Number(number),
            Some(false) => Value::Number(number),
            Some(true)
                if number.has_known_sign
                    && (input == Denormals::PreserveSign || !number.negative) =>
            {
                make_zero(number.negative)
            }
            Some(true) if self.domain.is_signed_nonzero(&number) => make_zero(false),
            _ => {
                let is_source_result =
                    number.is_source_result && self.machine.modes.get_mode(format) == Mode::FLUSH;
                Value::Number(Number {
                    denormal: Some(false),
                    is_source_result,
                    ..self.add_flush_error(number, format.emin(), input)
                })
            }
        }
    }

    /// Widens `number` to allow a magnitude below `2^limit` to have become zero.
    fn add_flush_error(&mut self, number: Number, limit: i32, denormals: Denormals) -> Number {
        self.domain.is_scale_invariant = false;
        let flush_error = self
            .domain
            .bound_in_factor_units(&number, limit)
            .min(number.factor.bound_magnitude());
        Number {
            has_known_sign: number.has_known_sign
                && (denormals == Denormals::PreserveSign || !number.negative),
            factor: number
                .factor
                .clone()
                .with_error(self.domain.allocate_symbol(), flush_error),
            step: usize::MAX,
            ..number
        }
    }

    /// Encloses the results of `node`, given its exact result `real`.
    pub fn round_value(&mut self, node: &Node, real: Value) -> Option<Value> {
        let Value::Number(real) = real else {
            return Some(real);
        };
        let format = node.ty.format()?;
        let (precision, denormal_ulp_exponent) =
            (format.precision(), format.emin() + 1 - format.precision());
        let (bound, output) = (
            self.machine.get_error_bound(node),
            self.machine.get_denormal_mode(node, format).output,
        );
        let unit = power_of_two(1 - precision);
        // The error bound in ulps for a denormal result, and relative to a normal result.
        let (denormal_ulps, relative) = match bound {
            None => (0.5, unit / 2.0),
            Some(ErrorBound::Ulps(ulps)) => (ulps.max(0.5), inflate_bound(ulps.max(0.5) * unit)),
            Some(ErrorBound::Relative(error)) => (0.5, error.max(unit / 2.0)),
        };
        // This keeps a result within a binade of the exact value, and gives it the same sign.
        if relative > 0.125 {
            return None;
        }
        // A correct rounding never crosses a float. An approximation may, by `relative`. The factor
        // of 2 also covers the roundings of the two products below.
        let overshoot = if bound.is_some() { 2.0 * relative } else { 0.0 };
        let [(low, first), (high, last)] = self.domain.bound_magnitudes(&real);
        let (low, high) = (low * (1.0 - overshoot), high * (1.0 + overshoot));
        let (at_least, at_most) = (
            |unit: i32| scale_directed(low, first - unit, Down),
            |unit: i32| scale_directed(high, last - unit, Up),
        );

        let keeps_sign =
            real.has_known_sign && (output != Denormals::PositiveZero || !real.negative);
        let is_normal =
            at_least(format.emin()) >= 1.0 || bound.is_none() && real.quantum >= format.emin();
        // The largest denormal is `1 - unit` times the smallest normal.
        let is_denormal = at_most(format.emin()) <= 1.0 - unit - overshoot;
        let always_flushes = self.machine.isa.get_flushing(node.op, format) == Flushing::Always;
        if real.has_known_sign && at_least(format.emax() + 1) >= 1.0 {
            return Some(Value::Special(if real.negative {
                f64::NEG_INFINITY
            } else {
                f64::INFINITY
            }));
        } else if keeps_sign
            && (always_flushes && is_denormal
                || bound.is_none() && at_most(denormal_ulp_exponent) <= 0.5)
        {
            return Some(make_zero(real.negative));
        }
        let on_grid = bound.is_none() && real.quantum >= denormal_ulp_exponent;
        let is_exact =
            on_grid && (real.bits <= precision || at_most(real.quantum + precision) <= 1.0);
        // The largest finite value is `1 - unit / 2` times `2^(emax + 1)`.
        let may_overflow = at_most(format.emax() + 1) > 1.0 - unit / 2.0;
        self.domain.is_scale_invariant &= (is_normal || on_grid) && !may_overflow;

        let mut result = real.shifted(0);
        match bound
            .is_none()
            .then(|| self.recognize_result(&real, format, is_normal))
            .flatten()
        {
            Some((factor, shift, is_source_result)) => {
                (result.factor, result.shift, result.is_source_result) =
                    (factor, shift, is_source_result)
            }
            None if is_exact => {}
            None => {
                let size = real.factor.bound_magnitude();
                let denormal_error = if is_normal || on_grid {
                    0.0
                } else {
                    denormal_ulps
                        * self
                            .domain
                            .bound_in_factor_units(&real, denormal_ulp_exponent)
                };
                let error = inflate_bound((relative * size).max(if bound.is_none() {
                    denormal_error.min(size)
                } else {
                    denormal_error
                }));
                result.factor = result
                    .factor
                    .with_error(self.domain.allocate_symbol(), error);
            }
        }
        if may_overflow && !result.is_source_result {
            return None;
        }
        if bound.is_some()
            || real.bits > precision
            || real.step == 0 && !is_exact
            || result.is_source_result
        {
            let approximation = bound.map(|_| (node.op, relative.to_bits()));
            result.step =
                self.domain
                    .record_step(TraceStep::Round(real.step, format, approximation));
        }
        let spacing = if low > 0.0 {
            libm::ilogb(low) + first + 1 - precision
        } else {
            denormal_ulp_exponent
        };
        result.quantum = spacing.max(denormal_ulp_exponent).max(if bound.is_none() {
            real.quantum
        } else {
            denormal_ulp_exponent
        });
        result.bits = if is_exact {
            real.bits.min(precision)
        } else {
            precision
        };
        result.denormal = (is_normal || is_denormal).then_some(!is_normal);
        result.is_opaque = may_overflow;
        if !is_normal && output != Denormals::Ieee {
            // An approximation may flush if any allowed result is denormal. The others are then
            // below twice the smallest normal.
            result =
                self.add_flush_error(result, format.emin() + i32::from(bound.is_some()), output);
        }
        Domain::check_limits(result).map(Value::Number)
    }

    /// If `value` is so near the exact result that its correct rounding is known, returns the
    /// rounded value's factor and shift, and whether it is the source's result.
    fn recognize_result(
        &mut self,
        value: &Number,
        format: Format,
        is_normal: bool,
    ) -> Option<(Polynomial, i32, bool)> {
        let exact_result = self
            .exact_result
            .as_mut()
            .filter(|exact_result| exact_result.real.degree == value.degree)?;
        let (real, precision) = (&exact_result.real, exact_result.format.precision());
        let denormal_ulp_exponent = exact_result.format.emin() + 1 - precision;
        // `ρ`: half an ulp is at most `2^-p` of a normal value, and the error never exceeds `R`.
        let rounding = inflate_bound(
            0.5 / self
                .domain
                .bound_magnitudes_relative_to(real, denormal_ulp_exponent)[0],
        )
        .clamp(power_of_two(-precision), 1.0);
        // Inside the normal range, the exact result times a power of two rounds as the result does.
        let is_in_normal_range = is_normal
            && self.domain.tie.is_none()
            && self
                .domain
                .bound_magnitudes_relative_to(real, exact_result.format.emin())[0]
                >= 1.0
            && self
                .domain
                .bound_magnitudes_relative_to(real, exact_result.format.emax() + 1)[1]
                <= 1.0 - power_of_two(-precision);
        // A guess at the power of two between the two values. `bound_distance` verifies it.
        let ratio =
            libm::ilogb(1.5 * value.factor.bound_magnitude() / real.factor.bound_magnitude())
                .clamp(-300, 300);
        let scale = if is_in_normal_range {
            value.shift - real.shift + ratio
        } else {
            0
        };
        let (distance, undershoot) =
            Domain::bound_distance(&value.shifted(-scale), real, rounding)?;
        let ulps = distance
            * self
                .domain
                .bound_magnitudes_relative_to(real, denormal_ulp_exponent)[1]
                .min(power_of_two(precision));
        let rounded = || {
            real.factor
                .multiply(&Polynomial::constant(1.0).with_error(RESULT_ERROR, rounding))
        };
        let Some(unit) = self.domain.tie else {
            // The claim needs 1/16 ulp. `2^(7 - p)` ulps limits the hard cases to some hundreds for
            // each divisor and binade, and keeps the arithmetic of `midpoints` within 64 bits.
            let is_near =
                format == exact_result.format && ulps <= power_of_two((7 - precision).min(-4));
            return is_near
                .then(|| (rounded(), real.shift + scale, scale == 0))
                .inspect(|_| {
                    exact_result.distance = exact_result.distance.max(distance);
                    exact_result.may_undershoot |= undershoot > 0.0;
                    exact_result.recognized_count += 1;
                });
        };
        // A tie has no more bits than the format's precision, and is half an ulp from each
        // neighbor.
        let is_tie = value.factor.factor_out(RESULT_ERROR).0.as_constant() == Some(0.0);
        match () {
            () if !is_tie => None,
            () if format == exact_result.format && distance == 0.0 => {
                Some((rounded(), real.shift, true))
            }
            // Less than an ulp from the tie, the value rounds to one of its two neighbors.
            () if format == exact_result.format && ulps < 0.99 => {
                let half = libm::scalbn(1.0, -precision - unit);
                let error = if exact_result.rounds_up.take()? {
                    half
                } else {
                    -half
                };
                Some((
                    real.factor.clone().with_error(TIE_OFFSET, error),
                    real.shift,
                    false,
                ))
            }
            // In a wider format of `P` bits the tie is a float, and a value within `2^-(P + 1)` of
            // it rounds to it.
            () => (format.precision() > precision
                && is_normal
                && distance <= power_of_two(-format.precision() - 1))
            .then(|| (real.factor.clone(), real.shift, false)),
        }
    }
}
