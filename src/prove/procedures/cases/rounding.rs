//! Rounding and flushing of symbolic values, including overflow and underflow.
//!
//! A rounding is deferred until the value is used as an operand, since resolving it splits the cell
//! by exponent. Most final roundings are never resolved, because both sides end in the same one.

use super::cell::{Interruption, RangePosition, StepResult};
use super::significand::{ApproximationError, SignificandExpression, SignificandId};
use super::symbolic::{Executor, Number, Value};
use crate::float::{Denormals, Format, Mode, power_of_two};
use crate::ir::{Node, Op, TermId};
use crate::semantics::Flushing;

/// A rounding that has not been resolved yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PendingRounding {
    pub format: Format,
    /// The operation's error bound, or `None` if it is correctly rounded.
    pub error: Option<ApproximationError>,
    /// The output denormal mode.
    pub flush: Denormals,
    /// Whether a denormal result must be flushed. Otherwise flushing is optional.
    pub always_flushes: bool,
    /// The term whose result is rounded.
    pub term: TermId,
    /// The sign of the term's own result, before any negation of it.
    negative: bool,
    /// Whether only the source contains the term.
    in_source: bool,
}

impl PendingRounding {
    /// Returns whether `self` allows every result that `other` allows for the same real value.
    pub fn covers(self, other: PendingRounding) -> bool {
        let ulps = |pending: PendingRounding| {
            pending
                .error
                .map_or(Some(0.0), |error| (!error.relative).then_some(error.size.0))
        };
        self.format == other.format
            && !self.always_flushes
            && [self.flush, Denormals::Ieee].contains(&other.flush)
            && ulps(self)
                .zip(ulps(other))
                .is_some_and(|(self_ulps, other)| self_ulps >= other)
    }

    pub fn without_flush(self) -> PendingRounding {
        PendingRounding {
            flush: Denormals::Ieee,
            always_flushes: false,
            ..self
        }
    }
}

fn make_zero(negative: bool) -> Value {
    Value::Special(if negative { -0.0 } else { 0.0 })
}

impl Executor<'_> {
    /// Attaches the rounding of `node` to its `exact` result. An error bound applies only if no
    /// operand among `operands` is a zero, an infinity or a NaN.
    pub(super) fn defer_rounding(
        &mut self,
        term: TermId,
        node: &Node,
        operands: &[Value],
        exact: Value,
    ) -> Value {
        let (Value::Number(mut number), Some(format)) = (exact, node.ty.format()) else {
            return exact;
        };
        let is_special = |operand: &Value| matches!(operand, Value::Special(_));
        let error = (self.machine.get_error_bound(node))
            .filter(|_| !operands.iter().any(is_special))
            .map(|bound| ApproximationError::new(bound, term));
        if node.op == Op::Convert && error.is_none() {
            number.significand = self.remove_innocuous_rounding(number, format);
        }
        number.pending = Some(PendingRounding {
            format,
            error,
            flush: self.machine.get_denormal_mode(node, format).output,
            always_flushes: self.machine.isa.get_flushing(node.op, format) == Flushing::Always,
            term,
            negative: number.negative,
            in_source: self.in_source,
        });
        Value::Number(number)
    }

    /// Returns the significand of `number` without an inner rounding that cannot affect its
    /// rounding to `format`, which has `p` bits.
    ///
    /// A quotient, square root or sum of p-bit floats rounds to the same p-bit value whether or not
    /// it is first rounded to 2p + 2 bits (Figueroa, "When is double rounding innocuous?", 1995).
    /// The reason is that it is either a midpoint or farther from every midpoint than the wide
    /// rounding can move it.
    ///
    /// A denormal result has fewer bits, so its midpoints are p-bit numbers. A quotient or a root
    /// keeps its distance from those too. A sum does so only if both addends are multiples of the
    /// denormal ulp, as they are in Roux's theorem ("Innocuous double rounding of basic arithmetic
    /// operations", 2014). In f16, `2^-25 + 2^-55` rounds to `2^-24`, but through f32 to zero.
    fn remove_innocuous_rounding(&self, number: Number, format: Format) -> SignificandId {
        let SignificandExpression::Rounded {
            of,
            precision: wide_precision,
            grid: None,
            error: None,
        } = self.significands.get_expression(number.significand)
        else {
            return number.significand;
        };
        let precision = format.precision();
        let is_narrow = |id: SignificandId| self.significands.is_exact(id, precision, None);
        let is_innocuous = match self.significands.get_expression(of) {
            SignificandExpression::Quotient(a, b) => is_narrow(a) && is_narrow(b),
            SignificandExpression::Root(a, _) => is_narrow(a),
            SignificandExpression::Sum { a, b, .. } => {
                let range = self.significands.get_range(of);
                let min_normal = format.emin() - self.cell.bound_form(number.exponent)[0];
                let is_normal = libm::ilogb(range.low) >= min_normal;
                let is_on_grid = range.quantum >= Some(min_normal + 1 - precision);
                is_narrow(a) && is_narrow(b) && (is_normal || is_on_grid)
            }
            _ => false,
        };
        if is_innocuous && wide_precision >= 2 * precision + 2 {
            of
        } else {
            number.significand
        }
    }

    /// Resolves a rounding that does not commute with negation: one that may flush to +0.
    pub(super) fn resolve_before_sign_change(&mut self, value: Value) -> StepResult<Value> {
        match value {
            Value::Number(Number {
                pending:
                    Some(PendingRounding {
                        flush: Denormals::PositiveZero,
                        ..
                    }),
                ..
            }) => self.resolve_rounding(value),
            _ => Ok(value),
        }
    }

    /// Returns the float that `value` rounds to. The result is cached by term, so that all users of
    /// a term see the same choice.
    pub fn resolve_rounding(&mut self, value: Value) -> StepResult<Value> {
        let Value::Number(number) = value else {
            return Ok(value);
        };
        if let Some(pending) = number.pending
            && !self.rounded_values.contains_key(&pending.term)
        {
            let exact = Number {
                negative: pending.negative,
                pending: None,
                ..number
            };
            let branch_count = self.branches.len();
            let rounded = self.round_number(exact, pending)?;
            self.attribute_branches(pending.term, branch_count);
            self.rounded_values.insert(pending.term, rounded);
        }
        self.get_resolved_value(number)
            .ok_or(Interruption::Unsupported)
    }

    /// Returns the float that `number` rounds to, if that has been decided.
    pub fn get_resolved_value(&self, number: Number) -> Option<Value> {
        let Some(pending) = number.pending else {
            return Some(Value::Number(number));
        };
        let rounded = *self.rounded_values.get(&pending.term)?;
        Some(if number.negative == pending.negative {
            rounded
        } else {
            rounded.negated()
        })
    }

    /// Applies `pending` to `number`.
    ///
    /// Let `w` in `low..=high` be the significand rounded with an unbounded exponent range, and `e`
    /// the exponent. The result is infinite exactly if `w * 2^e >= 2^(emax + 1)`. That is false if
    /// `e <= emax - ilogb(high)`, true if `e >= emax + 1 - ilogb(low)`, and otherwise a branch.
    fn round_number(&mut self, number: Number, pending: PendingRounding) -> StepResult<Value> {
        let unbounded = self.add_expression(SignificandExpression::Rounded {
            of: number.significand,
            precision: pending.format.precision(),
            grid: None,
            error: pending.error,
        })?;
        let range = self.significands.get_range(unbounded);
        let overflow_exponent = pending.format.emax() + 1;
        let min_infinite_exponent = if range.is_unclassified {
            i32::MAX / 4
        } else {
            overflow_exponent - libm::ilogb(range.low)
        };
        let max_finite_exponent = overflow_exponent - 1 - libm::ilogb(range.high);
        let position =
            (self.cell).locate_form(number.exponent, max_finite_exponent, min_infinite_exponent)?;
        let overflows = match position {
            RangePosition::Below => false,
            RangePosition::Above => true,
            RangePosition::At(exponent) if range.is_unclassified => {
                return self.round_unclassified(number, pending, exponent);
            }
            RangePosition::At(exponent) => {
                let limit = power_of_two(overflow_exponent - exponent);
                self.take_branch(unbounded, &[[0.0, limit], [limit, f64::MAX]])? == 1
            }
        };
        if overflows {
            let sign = Value::Number(number).get_class_representative();
            return Ok(Value::Special(f64::INFINITY.copysign(sign)));
        }
        self.round_finite(number, pending, unbounded)
    }

    /// Applies `pending` to `number`, which does not overflow. `unbounded` is its significand
    /// rounded with an unbounded exponent range.
    ///
    /// That is the result if both it and the exact value are normal. It also is for a correct
    /// rounding, without flushing, of a multiple of the denormal ulp: if denormal, that is exact.
    ///
    /// The result is zero in two cases. A correctly rounded value is below a quarter of the
    /// denormal ulp. Or flushing is mandatory, the value is below half the smallest normal, and its
    /// error is below `2^(p - 3)` denormal ulps, which is a quarter of the smallest normal.
    fn round_finite(
        &mut self,
        number: Number,
        pending: PendingRounding,
        unbounded: SignificandId,
    ) -> StepResult<Value> {
        let PendingRounding { format, error, .. } = pending;
        let precision = format.precision();
        let exact = self.significands.get_range(number.significand);
        let rounded = self.significands.get_range(unbounded);
        let denormal_ulp_exponent = format.emin() + 1 - precision;
        let ulps = error.map_or(0.0, |error| error.to_ulps(precision));
        let min_normal_exponent = format.emin() - libm::ilogb(exact.low.min(rounded.low));
        let min_unaffected_exponent = (exact.quantum)
            .filter(|_| error.is_none() && pending.flush == Denormals::Ieee)
            .map_or(min_normal_exponent, |quantum| {
                min_normal_exponent.min(denormal_ulp_exponent - quantum)
            });
        let max_zero_exponent = if rounded.is_unclassified {
            i32::MIN / 4
        } else if pending.always_flushes && ulps < power_of_two(precision - 3) {
            format.emin() - 2 - libm::ilogb(rounded.high)
        } else if error.is_none() {
            denormal_ulp_exponent - 3 - libm::ilogb(rounded.high)
        } else {
            i32::MIN / 4
        };
        match self.cell.locate_form(
            number.exponent,
            max_zero_exponent.min(min_unaffected_exponent - 1),
            min_unaffected_exponent,
        )? {
            RangePosition::Above => Ok(Value::Number(Number {
                significand: unbounded,
                ..number
            })),
            RangePosition::Below => {
                let is_flushed_to_positive = pending.flush == Denormals::PositiveZero
                    && number.negative
                    && self.take_branch(number.significand, &[[0.0, f64::MAX]; 2])? == 1;
                Ok(make_zero(number.negative && !is_flushed_to_positive))
            }
            RangePosition::At(exponent) if rounded.is_unclassified => {
                self.round_unclassified(number, pending, exponent)
            }
            // Beyond this the grid would leave the range of a significand.
            RangePosition::At(exponent) if (denormal_ulp_exponent - exponent).abs() > 300 => {
                Err(Interruption::Unsupported)
            }
            RangePosition::At(exponent) => self.round_near_underflow(number, pending, exponent),
        }
    }

    /// Applies `pending` to `number` at a fixed `exponent` where the result may be denormal.
    ///
    /// There are three options. With the smallest normal `N`, and a bound of `k` ulps (1/2 for a
    /// correct rounding), each is possible only for these exact values `x`, in denormal ulps:
    ///
    /// | Result | Condition |
    /// |---|---|
    /// | nonzero | `x >= 1/2` if correctly rounded; `x >= N - k` if flushing is mandatory |
    /// | rounded to zero | `x <= k` |
    /// | flushed | `x <= N`, or the largest denormal is allowed: `x <= N - 1 + k` |
    ///
    /// The last two assume that `x` is below `2N`, where its ulp is the denormal one. That holds
    /// because `compute_rounded_range` gives up for `k >= 2^(p - 3)`.
    fn round_near_underflow(
        &mut self,
        number: Number,
        pending: PendingRounding,
        exponent: i32,
    ) -> StepResult<Value> {
        let PendingRounding { format, error, .. } = pending;
        let precision = format.precision();
        let grid = format.emin() + 1 - precision - exponent;
        let significand = self.add_expression(SignificandExpression::Rounded {
            of: number.significand,
            precision,
            grid: Some(grid),
            error,
        })?;
        let (ulp, min_normal) = (power_of_two(grid), power_of_two(format.emin() - exponent));
        let ulps = error.map_or(0.0, |error| error.to_ulps(precision));
        let min_nonzero = if pending.always_flushes {
            (min_normal - ulps.max(0.5) * ulp).next_down()
        } else if error.is_none() {
            ulp / 2.0
        } else {
            0.0
        };
        // A significand is never zero, so the range `0..=0` disables the option.
        let max_flushed = if pending.flush == Denormals::Ieee {
            0.0
        } else if ulps > 0.0 {
            (min_normal + (ulps - 1.0).max(0.0) * ulp).next_up()
        } else {
            min_normal
        };
        let nonzero = Value::Number(Number {
            significand,
            ..number
        });
        let flushed = make_zero(number.negative && pending.flush != Denormals::PositiveZero);
        let options = [
            (nonzero, [min_nonzero, f64::MAX]),
            (make_zero(number.negative), [0.0, ulps.max(0.5) * ulp]),
            (flushed, [0.0, max_flushed]),
        ];
        let exact = self.significands.get_range(number.significand);
        let (results, ranges): (Vec<Value>, Vec<[f64; 2]>) = (options.into_iter())
            .filter(|(_, [low, high])| *low <= exact.high && exact.low <= *high)
            .unzip();
        Ok(match results[..] {
            [only] => only,
            _ => results[self.take_branch(number.significand, &ranges)?],
        })
    }

    /// Rounds a value of unknown class at the fixed `exponent`.
    ///
    /// Equal expressions must have equal values, but optional flushing is a separate choice for
    /// each term. The source may copy one of the replacement's choices, so only a second term of
    /// the replacement with the same expression is unsupported.
    fn round_unclassified(
        &mut self,
        number: Number,
        pending: PendingRounding,
        exponent: i32,
    ) -> StepResult<Value> {
        let PendingRounding {
            format,
            error,
            flush,
            always_flushes,
            ..
        } = pending;
        let mode = Mode {
            output: flush,
            input: if always_flushes {
                flush
            } else {
                Denormals::Ieee
            },
        };
        let value = self.make_boundary_value(number, format, exponent, mode, error)?;
        if let Value::Number(Number { significand, .. }) = value
            && flush != Denormals::Ieee
            && !always_flushes
            && !pending.in_source
        {
            let is_other_term = |&(term, flushed): &(TermId, SignificandId)| {
                flushed == significand && term != pending.term
            };
            if self.optionally_flushed.iter().any(is_other_term) {
                return Err(Interruption::Unsupported);
            }
            self.optionally_flushed.push((pending.term, significand));
        }
        Ok(value)
    }

    /// Wraps `number` in an uninterpreted expression that records how it is rounded or flushed.
    fn make_boundary_value(
        &mut self,
        number: Number,
        format: Format,
        exponent: i32,
        mode: Mode,
        error: Option<ApproximationError>,
    ) -> StepResult<Value> {
        let (precision, negative) = (format.precision(), number.negative);
        let grid = (format.emin() + 1 - precision - exponent).clamp(-1000, 1000);
        let significand = self.add_expression(SignificandExpression::Boundary {
            of: number.significand,
            negative,
            exponent,
            precision,
            grid,
            mode,
            error,
        })?;
        Ok(Value::Number(Number {
            negative: false,
            significand,
            ..number
        }))
    }

    /// Returns `value` as an operation reads it under the input denormal mode `input`.
    pub(super) fn flush_operand(
        &mut self,
        value: Value,
        format: Format,
        input: Denormals,
    ) -> StepResult<Value> {
        let Value::Number(number) = value else {
            return Ok(value);
        };
        if input == Denormals::Ieee {
            return Ok(value);
        } else if !self.is_unclassified(value) {
            return Ok(if self.is_subnormal(number, format)? {
                make_zero(number.negative && input == Denormals::PreserveSign)
            } else {
                value
            });
        }
        let normal =
            format.emin() - libm::ilogb(self.significands.get_range(number.significand).low);
        match self
            .cell
            .locate_form(number.exponent, i32::MIN / 4, normal)?
        {
            RangePosition::At(exponent) => self.make_boundary_value(
                number,
                format,
                exponent,
                Mode {
                    output: Denormals::Ieee,
                    input,
                },
                None,
            ),
            _ => Ok(value),
        }
    }
}
