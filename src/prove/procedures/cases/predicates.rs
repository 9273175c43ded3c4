//! Comparisons and class tests of symbolic values.
//!
//! Each is decided from the exponents where that is possible. For `|a| < |b|`, with significands in
//! `1..2`, the cell is split three ways: `ea - eb <= -1` (true), `ea - eb >= 1` (false), and
//! `ea = eb`. Only the last needs a branch on the significands.

use std::cmp::Ordering;

use super::cell::{InputKind, Interruption, LinearForm, RangePosition, Span, StepResult};
use super::significand::SignificandExpression;
use super::symbolic::{Executor, Number, Value};
use crate::float::Direction::{Down, Up};
use crate::float::{Classes, Format, divide_directed, power_of_two};
use crate::ir::{Relation, Type};

impl Executor<'_> {
    /// Returns whether `value`, which must have no pending rounding, is in one of `classes`.
    pub fn is_in_classes(&mut self, value: Value, ty: Type, classes: Classes) -> StepResult<bool> {
        let format = ty.format().ok_or(Interruption::Unsupported)?;
        match value {
            Value::Special(nan)
                if nan.is_nan()
                    && classes.contains(Classes::NAN) != classes.intersects(Classes::NAN) =>
            {
                Err(Interruption::Unsupported)
            }
            Value::Special(special) => {
                Ok(classes.intersects(format.classify(format.encode(special))))
            }
            Value::Number(number) if !self.is_unclassified(value) => {
                let same_sign_classes = classes & Classes::from_sign(number.negative);
                let (normal, subnormal) = (
                    same_sign_classes.intersects(Classes::NORMAL),
                    same_sign_classes.intersects(Classes::SUBNORMAL),
                );
                Ok(if normal == subnormal {
                    normal
                } else {
                    self.is_subnormal(number, format)? == subnormal
                })
            }
            Value::Poison => Ok(false),
            _ => Err(Interruption::Unsupported),
        }
    }

    pub fn is_subnormal(&mut self, number: Number, format: Format) -> StepResult<bool> {
        let min_normal = Number {
            negative: false,
            significand: self.significands.intern_one(),
            exponent: LinearForm::from_constant(format.emin()),
            pending: None,
        };
        self.is_magnitude_less(number, min_normal)
    }

    /// Returns whether `|a| < |b|`. A two-way decision avoids a separate case for equality.
    fn is_magnitude_less(&mut self, a: Number, b: Number) -> StepResult<bool> {
        let (x, y) = (
            self.significands.get_range(a.significand),
            self.significands.get_range(b.significand),
        );
        let (min_ratio, max_ratio) = (
            divide_directed(x.low, y.high, Down),
            divide_directed(x.high, y.low, Up),
        );
        // `|a| / |b| < 1` if the exponent difference is at most the first threshold, and
        // `|a| / |b| >= 1` if it is at least the second.
        let shift = match self.cell.locate_form(
            a.exponent - b.exponent,
            -libm::ilogb(max_ratio) - 1,
            -libm::ilogb(min_ratio),
        )? {
            RangePosition::Below => return Ok(true),
            RangePosition::Above => return Ok(false),
            RangePosition::At(shift) => shift,
        };
        let split_span = |index: usize, first_above: u64| {
            let InputKind::Finite {
                negative,
                point,
                span,
                exponent,
            } = self.cell.kinds[index]
            else {
                return Interruption::Unsupported;
            };
            let parts = [
                Span {
                    last: first_above - 1,
                    ..span
                },
                Span {
                    first: first_above,
                    ..span
                },
            ];
            let kinds = parts.map(|span| InputKind::Finite {
                negative,
                point,
                span,
                exponent,
            });
            if span.first < first_above && first_above <= span.last {
                Interruption::Split(kinds.map(|kind| self.cell.with_kind(index, kind)).into())
            } else {
                Interruption::Unsupported
            }
        };
        match (
            self.significands.get_expression(a.significand),
            self.significands.get_expression(b.significand),
        ) {
            _ if a.significand == b.significand => Ok(shift < 0),
            (SignificandExpression::Constant(x), SignificandExpression::Constant(y)) => {
                Ok(libm::scalbn(x.0, shift) < y.0)
            }
            (
                SignificandExpression::Input { index, point, .. },
                SignificandExpression::Constant(y),
            ) => Err(split_span(
                index,
                libm::scalbn(y.0, i32::from(point) - shift).ceil() as u64,
            )),
            (
                SignificandExpression::Constant(x),
                SignificandExpression::Input { index, point, .. },
            ) => Err(split_span(
                index,
                libm::scalbn(x.0, i32::from(point) + shift).floor() as u64 + 1,
            )),
            _ => {
                let (ratio, limit) = (
                    self.add_expression(SignificandExpression::Quotient(
                        a.significand,
                        b.significand,
                    ))?,
                    power_of_two(-shift),
                );
                Ok(self.take_branch(ratio, &[[0.0, limit], [limit, f64::MAX]])? == 0)
            }
        }
    }

    /// Returns whether the outcome of comparing `a` with `b` is in `relation`.
    pub fn evaluate_comparison(
        &mut self,
        a: Value,
        b: Value,
        relation: Relation,
    ) -> StepResult<bool> {
        match (a, b) {
            _ if self.is_unclassified(a) || self.is_unclassified(b) => {
                Err(Interruption::Unsupported)
            }
            (Value::Number(x), Value::Number(y)) if x.negative == y.negative => {
                let (x, y) = if x.negative { (y, x) } else { (x, y) };
                let [less, equal, greater] = [Ordering::Less, Ordering::Equal, Ordering::Greater]
                    .map(|outcome| relation.holds(Some(outcome)));
                Ok(if less != equal && self.is_magnitude_less(x, y)? {
                    less
                } else if greater != equal && self.is_magnitude_less(y, x)? {
                    greater
                } else {
                    equal
                })
            }
            _ => Ok(relation.holds(
                a.get_class_representative()
                    .partial_cmp(&b.get_class_representative()),
            )),
        }
    }
}
