//! The unrounded result of each arithmetic operation on enclosed values.
//!
//! Finite operands go to the polynomial arithmetic in `number`. If one operand is a zero, an
//! infinity or a NaN, the result depends only on the other's sign and class, so it is computed on
//! the host with ±1 in place of a finite value: `inf * x` is `inf * -1` if `x` is negative and
//! never zero.

use super::executor::{Executor, Value};
use super::number::{Number, UNBOUNDED};
use super::polynomial::Polynomial;
use crate::float::Direction::Down;
use crate::float::{Format, Mode, scale_directed};
use crate::ir::{NanRule, Node, Op, RealFunction, Relation, Rounding, TermId, Type};
use crate::semantics::evaluate_real;

impl Executor<'_> {
    /// Returns the result of an arithmetic operation before rounding.
    pub fn compute_exact_result(&mut self, id: TermId, args: &[Value]) -> Option<Value> {
        use RealFunction::*;
        let node = &self.terms[id];
        let float = node.op.as_float()?;
        match float.rounding {
            Rounding::Nearest | Rounding::Approximate(_) => {}
            Rounding::Unfused | Rounding::OptionallyFused => return None,
        }
        let a = &args[0];
        match float.function {
            Add => self.add(a, &args[1]),
            Subtract => self.add(a, &args[1].clone().negated()),
            Multiply => self.multiply(a, &args[1]),
            MultiplyAdd if args[2].is_nan() => Some(Value::Special(f64::NAN)),
            MultiplyAdd => {
                let product = self.multiply(a, &args[1])?;
                self.add(&product, &args[2])
            }
            Divide => {
                let reciprocal = self.compute_reciprocal(&args[1])?;
                self.multiply(a, &reciprocal)
            }
            Reciprocal => self.compute_reciprocal(a),
            Sqrt => self.compute_square_root(a),
            ReciprocalSqrt => {
                let root = self.compute_square_root(a)?;
                self.compute_reciprocal(&root)
            }
            Identity | Scale if a.is_nan() => Some(Value::Special(f64::NAN)),
            Identity => Some(a.clone()),
            Scale => match a {
                Value::Special(_) => Some(a.clone()),
                Value::Number(x) => {
                    let shift = Type::I32.sign_extend(args[1].as_bit_pattern(Type::I32)?);
                    (shift.abs() < i64::from(UNBOUNDED / 4))
                        .then(|| Value::Number(x.shifted(shift as i32)))
                }
                _ => None,
            },
            Minimum(NanRule::Ignore | NanRule::IgnoreQuiet)
            | Maximum(NanRule::Ignore | NanRule::IgnoreQuiet) => {
                let (b, is_min) = (&args[1], matches!(float.function, Minimum(_)));
                self.compute_min_or_max(a, b, is_min, [id, node.args()[0]])
                    .or_else(|| self.compute_min_or_max(b, a, is_min, [id, node.args()[1]]))
            }
            Minimum(NanRule::Propagate)
            | Maximum(NanRule::Propagate)
            | Significand
            | Floor
            | Ceil
            | Truncate
            | DivFixup
            | Exact(_) => None,
        }
    }

    fn multiply(&mut self, a: &Value, b: &Value) -> Option<Value> {
        Some(match (a, b) {
            _ if a.is_nan() || b.is_nan() => Value::Special(f64::NAN),
            (Value::Number(x), Value::Number(y)) => Value::Number(self.domain.multiply(x, y)?),
            (Value::Special(zero), Value::Number(x)) | (Value::Number(x), Value::Special(zero))
                if *zero == 0.0 && x.has_known_sign =>
            {
                Value::Special(if x.negative { -zero } else { *zero })
            }
            _ => Value::Special(
                self.get_class_representative(a)? * self.get_class_representative(b)?,
            ),
        })
    }

    fn add(&mut self, a: &Value, b: &Value) -> Option<Value> {
        Some(match (a, b) {
            _ if a.is_nan() || b.is_nan() => Value::Special(f64::NAN),
            (Value::Special(x), Value::Special(y)) => Value::Special(x + y),
            (Value::Number(x), Value::Number(y)) => Value::Number(self.domain.add(x, y)?),
            (&Value::Special(special), Value::Number(x))
            | (Value::Number(x), &Value::Special(special)) => {
                let signed = self.domain.is_signed_nonzero(x)
                    || x.has_known_sign && special.is_sign_negative() == x.negative;
                if special == 0.0 {
                    Value::Number(Number {
                        has_known_sign: signed,
                        ..x.shifted(0)
                    })
                } else {
                    Value::Special(special)
                }
            }
            _ => return None,
        })
    }

    fn compute_reciprocal(&mut self, x: &Value) -> Option<Value> {
        Some(match x {
            Value::Number(number) => Value::Number(self.domain.compute_reciprocal(number)?),
            _ => Value::Special(1.0 / self.get_class_representative(x)?),
        })
    }

    fn compute_square_root(&mut self, x: &Value) -> Option<Value> {
        Some(match (x, self.get_class_representative(x)?) {
            (Value::Number(number), 1.0) => Value::Number(self.domain.compute_square_root(number)?),
            (_, other) => Value::Special(other.sqrt()),
        })
    }

    /// Returns the minimum or maximum of `a` and `b`, if it is always `a`, or if `b` is a constant
    /// that clamps `a` toward zero. `id` is the operation's term, and `first` is the term of `a`.
    fn compute_min_or_max(
        &mut self,
        a: &Value,
        b: &Value,
        is_min: bool,
        [id, first]: [TermId; 2],
    ) -> Option<Value> {
        let selecting_relation = if is_min {
            Relation::LESS
        } else {
            Relation::GREATER
        };
        match (a, b) {
            (Value::AnyNan, _) | (_, Value::AnyNan) => None,
            _ if b.is_nan() || self.get_possible_relations(a, b)? == selecting_relation => {
                Some(a.clone())
            }
            (Value::Number(x), Value::Number(limit))
                if limit.negative != is_min
                    && limit.as_constant().is_some()
                    && self
                        .get_possible_relations(a, b)?
                        .contains(selecting_relation) =>
            {
                // A clamp toward zero multiplies by a factor in `0..=1`, and so do two in sequence.
                self.domain.is_scale_invariant = false;
                let known = self.clamped_values.iter().find(|(id, _)| *id == first);
                let original = known.map_or(x, |(_, original)| original).shifted(0);
                self.clamped_values.push((id, original.clone()));
                Some(Value::Number(Number {
                    factor: original.factor.multiply(
                        &Polynomial::constant(0.5).with_error(self.domain.allocate_symbol(), 0.5),
                    ),
                    has_known_sign: x.has_known_sign && original.has_known_sign,
                    quantum: x.quantum.min(limit.quantum),
                    bits: x.bits.max(limit.bits),
                    step: usize::MAX,
                    ..original
                }))
            }
            _ => None,
        }
    }

    /// Applies AMDGPU's `div_fixup(quotient, divisor, numerator)`. For finite nonzero operands it
    /// gives `quotient` the correct sign, or returns zero if their exponents imply underflow.
    ///
    /// It forces a zero only if the operands' exponents differ by less than `emin - p`. The exact
    /// quotient is then below `2^(emin - p)`, half the denormal ulp, and correctly rounds to zero.
    pub fn apply_div_fixup(&mut self, node: &Node, args: &[Value]) -> Option<Value> {
        let format = node.format()?;
        let is_finite = |value: &Value| !matches!(value, Value::Number(number) if number.is_opaque);
        if args[1].is_nan() || args[2].is_nan() {
            return Some(Value::Special(f64::NAN));
        } else if !args[1..].iter().all(is_finite) {
            return None;
        }
        let class_quotient = evaluate_real(
            Op::Div,
            format,
            [
                self.get_class_representative(&args[2])?,
                self.get_class_representative(&args[1])?,
                0.0,
            ],
        )?;
        let (Value::Number(divisor), Value::Number(numerator)) = (&args[1], &args[2]) else {
            return Some(Value::Special(class_quotient));
        };
        let ((low, first), (high, last)) = (
            self.domain.bound_magnitudes(numerator)[0],
            self.domain.bound_magnitudes(divisor)[1],
        );
        // Rounding is monotonic, so a rounded ratio above a power of two implies an exact one.
        let never_underflows = format == Format::F16
            || scale_directed(
                low / high,
                first - last + format.precision() - format.emin(),
                Down,
            ) > 1.0;
        // The source's quotient rounds to zero wherever the instruction forces a zero.
        let has_source_operands = self
            .exact_result
            .as_ref()
            .is_some_and(|exact_result| exact_result.operands == [node.args()[2], node.args()[1]]);
        let mode = self.machine.get_denormal_mode(node, format);
        match &args[0] {
            Value::Special(quotient)
                if *quotient == 0.0 || never_underflows && quotient.is_infinite() =>
            {
                Some(Value::Special(quotient.copysign(class_quotient)))
            }
            Value::Number(quotient)
                if quotient.has_known_sign
                    && (mode == Mode::IEEE || quotient.denormal == Some(false)) =>
            {
                let result = Number {
                    negative: class_quotient < 0.0,
                    ..quotient.clone()
                };
                if never_underflows {
                    return Some(Value::Number(result));
                }
                self.domain.is_scale_invariant = false;
                (result.is_source_result && has_source_operands).then(|| {
                    Value::Number(Number {
                        is_opaque: true,
                        ..result
                    })
                })
            }
            _ => None,
        }
    }
}
