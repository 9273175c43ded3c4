//! The result of each operation on symbolic values, before rounding.
//!
//! Signs and exponents are computed here, and the significand becomes an expression. For example,
//! `(-ma * 2^ea) / (mb * 2^eb)` is `-Quotient(ma, mb) * 2^(ea - eb)`, with a pending rounding. An
//! operation that has no symbolic form returns [`Interruption::Unsupported`], which is always
//! sound: the cell is then swept by the reference evaluator.

use super::cell::{Interruption, LinearForm, RangePosition, StepResult};
use super::integers::{apply_integer_operation, to_linear_form};
use super::significand::SignificandExpression;
use super::symbolic::{Executor, Number, Value};
use crate::float::Format;
use crate::ir::{
    BitFunction, FloatSemantics, FlushRule, NanRule, Node, Op, RealFunction, Relation, Rounding,
    Semantics, TermId, Type,
};
use crate::semantics::evaluate_real;

fn make_boolean(holds: bool) -> Value {
    Value::Bits {
        bits: holds.into(),
        known: 1,
    }
}

impl Executor<'_> {
    /// Returns the value of term `id`, before its own `nnan`, `ninf` and `nsz` act on the result.
    pub fn apply_operation(&mut self, id: TermId, node: &Node) -> StepResult<Value> {
        match node.op.semantics() {
            Semantics::Constant(bits) => self.decode_constant(node.ty, bits),
            Semantics::Input => self.read_input(id),
            Semantics::Poison => Ok(Value::Poison),
            Semantics::Bits(function) => self.apply_bit_function(node, function),
            Semantics::Float(float) => self.apply_to_operands(node, |executor, args| {
                let exact = executor.compute_exact_result(node, float, args)?;
                Ok(executor.defer_rounding(id, node, &args[..node.args().len()], exact))
            }),
            Semantics::Compare(relation) => self.apply_to_operands(node, |executor, [a, b, _]| {
                executor
                    .evaluate_comparison(a, b, relation)
                    .map(make_boolean)
            }),
            Semantics::Exponent => self.apply_to_operands(node, |executor, [x, ..]| match x {
                Value::Number(x) => executor.get_frexp_exponent(x).map(Value::Exponent),
                // The exponent of an infinity or a NaN is arbitrary.
                _ => Ok(Value::Bits {
                    bits: 0,
                    known: if x == Value::Special(0.0) {
                        node.ty.mask()
                    } else {
                        0
                    },
                }),
            }),
            Semantics::Integer(_) => {
                self.apply_to_operands(node, |_, args| apply_integer_operation(node, args))
            }
            Semantics::FromInteger(_) | Semantics::ToInteger(_) => {
                self.apply_to_operands(node, |_, _| Err(Interruption::Unsupported))
            }
            Semantics::LoweringOnly => Err(Interruption::Unsupported),
        }
    }

    /// Reads the operands of `node`. Returns poison if one is poison, and otherwise calls `apply`.
    fn apply_to_operands(
        &mut self,
        node: &Node,
        apply: impl FnOnce(&mut Self, [Value; 3]) -> StepResult<Value>,
    ) -> StepResult<Value> {
        let mut args = [Value::Special(0.0); 3];
        for (index, arg) in args.iter_mut().enumerate().take(node.args().len()) {
            *arg = if node.op.get_flush_rule() == FlushRule::Optional {
                self.read_optionally_flushed_operand(node, index)?
            } else {
                self.read_operand(node, index)?
            };
        }
        if args.contains(&Value::Poison) {
            Ok(Value::Poison)
        } else {
            apply(self, args)
        }
    }

    /// Applies an operation on bits. A move or a change of sign keeps a rounding pending.
    fn apply_bit_function(&mut self, node: &Node, function: BitFunction) -> StepResult<Value> {
        let is_negative = |value: Value| value.get_class_representative().is_sign_negative();
        let is_nan = |value: Value| value.get_class_representative().is_nan();
        let first = node.args()[0];
        match function {
            BitFunction::Copy => self.evaluate_term(first),
            // The operand that is not chosen is not evaluated, so it may be poison.
            BitFunction::Choose => match self.evaluate_term(first)? {
                Value::Bits { bits, known: 1 } => {
                    self.evaluate_term(node.args()[2 - bits as usize])
                }
                Value::Poison => Ok(Value::Poison),
                _ => Err(Interruption::Unsupported),
            },
            BitFunction::FlipSign | BitFunction::ClearSign => {
                let value = self.evaluate_term(first)?;
                let value = self.resolve_before_sign_change(value)?;
                if function == BitFunction::ClearSign && self.is_unclassified(value) {
                    Err(Interruption::Unsupported)
                } else if function == BitFunction::FlipSign || is_negative(value) {
                    Ok(value.negated())
                } else {
                    Ok(value)
                }
            }
            BitFunction::CopySign => self.apply_to_operands(node, |executor, [x, y, _]| {
                let has_unknown_sign = executor.is_unclassified(x)
                    || executor.is_unclassified(y)
                    || is_nan(y) && !is_nan(x);
                if has_unknown_sign {
                    Err(Interruption::Unsupported)
                } else if is_negative(x) == is_negative(y) {
                    Ok(x)
                } else {
                    Ok(x.negated())
                }
            }),
            BitFunction::Reinterpret => {
                self.apply_to_operands(node, |executor, [x, ..]| executor.apply_bitcast(node, x))
            }
            BitFunction::TestClass(classes) => self.apply_to_operands(node, |executor, [x, ..]| {
                executor
                    .is_in_classes(x, node.source_type, classes)
                    .map(make_boolean)
            }),
        }
    }

    /// Reads an operand that may or may not be flushed, as that of `frexp`. Both are explored.
    fn read_optionally_flushed_operand(&mut self, node: &Node, index: usize) -> StepResult<Value> {
        let (read, value) = (
            self.read_operand(node, index)?,
            self.evaluate_term(node.args()[index])?,
        );
        let unflushed = self.resolve_rounding(value)?;
        Ok(
            if read != unflushed
                && read != Value::Poison
                && read.get_class_representative() == 0.0
                && self.choose_boolean()?
            {
                unflushed
            } else {
                read
            },
        )
    }

    /// Returns the exponent that `frexp` gives, if the significand of `x` stays in one binade.
    fn get_frexp_exponent(&mut self, x: Number) -> StepResult<LinearForm> {
        let range = self.significands.get_range(x.significand);
        let binade = libm::ilogb(range.low);
        if range.is_unclassified || binade != libm::ilogb(range.high) {
            Err(Interruption::Unsupported)
        } else {
            Ok(x.exponent + LinearForm::from_constant(binade + 1))
        }
    }

    /// Applies a `bitcast`. Of a finite float, only the sign and exponent fields are known. The
    /// sign of a NaN is unknown in the source, and takes both values in the replacement.
    fn apply_bitcast(&mut self, node: &Node, x: Value) -> StepResult<Value> {
        let Type::Float(format) = node.source_type else {
            return match x {
                Value::Bits { bits, known } if known == node.source_type.mask() => {
                    self.decode_constant(node.ty, bits)
                }
                _ => Err(Interruption::Unsupported),
            };
        };
        let (fraction, infinity) = (format.precision() - 1, format.encode(f64::INFINITY));
        match x {
            Value::Special(nan) if nan.is_nan() && self.in_source => Ok(Value::Bits {
                bits: infinity,
                known: infinity,
            }),
            Value::Special(nan) if nan.is_nan() => Ok(Value::Bits {
                bits: infinity
                    | if self.choose_nan_bit()? {
                        format.sign_bit()
                    } else {
                        0
                    },
                known: infinity | format.sign_bit(),
            }),
            Value::Special(special) => Ok(Value::Bits {
                bits: format.encode(special),
                known: node.ty.mask(),
            }),
            Value::Number(number) => {
                let exponent = self.get_frexp_exponent(number)?;
                let field = (self.cell.require_constant(exponent)? - format.emin()).max(0) as u64;
                Ok(Value::Bits {
                    bits: field << fraction
                        | if number.negative {
                            format.sign_bit()
                        } else {
                            0
                        },
                    known: infinity | format.sign_bit(),
                })
            }
            _ => Err(Interruption::Unsupported),
        }
    }

    /// Branches on the sign or the quiet bit of a NaN in the replacement.
    fn choose_nan_bit(&mut self) -> StepResult<bool> {
        self.has_nan_branch = true;
        self.choose_boolean()
    }

    /// Returns the infinitely precise result of an operation that rounds once.
    fn compute_exact_result(
        &mut self,
        node: &Node,
        float: FloatSemantics,
        [a, b, c]: [Value; 3],
    ) -> StepResult<Value> {
        use RealFunction::*;
        match float.rounding {
            Rounding::Nearest | Rounding::Approximate(_) => {}
            Rounding::Unfused | Rounding::OptionallyFused => return Err(Interruption::Unsupported),
        }
        let one = self.decode_constant(Type::F64, 1.0_f64.to_bits())?;
        match float.function {
            Identity => Ok(a),
            Add => self.compute_sum(node, a, b),
            Subtract => self.compute_sum(node, a, b.negated()),
            Multiply => self.multiply_or_divide(Op::Mul, a, b),
            Divide => self.multiply_or_divide(Op::Div, a, b),
            Reciprocal => self.multiply_or_divide(Op::Div, one, a),
            Sqrt => self.compute_square_root(a),
            ReciprocalSqrt => {
                let root = self.compute_square_root(a)?;
                self.multiply_or_divide(Op::Div, one, root)
            }
            MultiplyAdd => {
                let product = self.multiply_or_divide(Op::Mul, a, b)?;
                self.compute_sum(node, product, c)
            }
            // An error bound does not apply to `frexp`, nor to `ldexp` by zero.
            Scale | Significand if self.machine.get_error_bound(node).is_some() => {
                Err(Interruption::Unsupported)
            }
            Scale | Significand => {
                let Value::Number(x) = a else {
                    return Ok(a);
                };
                let shift = if matches!(float.function, Scale) {
                    to_linear_form(b, Type::I32)?
                } else {
                    -self.get_frexp_exponent(x)?
                };
                Ok(Value::Number(Number {
                    exponent: x.exponent + shift,
                    ..x
                }))
            }
            Minimum(nan_rule) => self.select_extremum(a, b, Relation::LESS, nan_rule),
            Maximum(nan_rule) => self.select_extremum(a, b, Relation::GREATER, nan_rule),
            Floor | Ceil | Truncate | DivFixup | Exact(_) => Err(Interruption::Unsupported),
        }
    }

    /// Returns whichever of `a` and `b` has `relation` to the other, with -0 below +0.
    fn select_extremum(
        &mut self,
        a: Value,
        b: Value,
        relation: Relation,
        nan_rule: NanRule,
    ) -> StepResult<Value> {
        let [x, y] = [a, b].map(Value::get_class_representative);
        let selects_first = if x.is_nan() || y.is_nan() {
            let propagates_nan = match nan_rule {
                NanRule::Propagate => true,
                NanRule::Ignore => false,
                // The NaN may be signalling. The source is still allowed to ignore it.
                NanRule::IgnoreQuiet => !self.in_source && self.choose_nan_bit()?,
            };
            self.has_unrecorded_choice |= self.in_source;
            x.is_nan() == propagates_nan
        } else {
            let is_less = self.evaluate_comparison(a, b, Relation::LESS)?
                || x == 0.0 && y == 0.0 && x.is_sign_negative();
            is_less == (relation == Relation::LESS)
        };
        Ok(if selects_first { a } else { b })
    }

    /// Applies `op` where at least one operand is a zero, an infinity or a NaN.
    fn apply_to_special(&mut self, op: Op, a: Value, b: Value) -> StepResult<Value> {
        match (a, b) {
            (Value::Number(x), Value::Special(special))
            | (Value::Special(special), Value::Number(x))
                if self.is_unclassified(Value::Number(x)) =>
            {
                let first = matches!(a, Value::Number(_));
                let significand = self.add_expression(SignificandExpression::WithSpecial {
                    op,
                    of: x.significand,
                    negative: x.negative,
                    special: special.to_bits(),
                    first,
                })?;
                Ok(Value::Number(Number {
                    negative: false,
                    significand,
                    ..x
                }))
            }
            (Value::Number(_), zero) if op == Op::Add && zero.get_class_representative() == 0.0 => {
                Ok(a)
            }
            (zero, Value::Number(_)) if op == Op::Add && zero.get_class_representative() == 0.0 => {
                Ok(b)
            }
            _ => evaluate_real(
                op,
                Format::F64,
                [
                    a.get_class_representative(),
                    b.get_class_representative(),
                    0.0,
                ],
            )
            .map(Value::Special)
            .ok_or(Interruption::Unsupported),
        }
    }

    fn multiply_or_divide(&mut self, op: Op, a: Value, b: Value) -> StepResult<Value> {
        let (Value::Number(x), Value::Number(y)) = (a, b) else {
            return self.apply_to_special(op, a, b);
        };
        let (form, exponent) = match op {
            Op::Mul => (
                SignificandExpression::Product(x.significand, y.significand),
                x.exponent + y.exponent,
            ),
            _ => (
                SignificandExpression::Quotient(x.significand, y.significand),
                x.exponent - y.exponent,
            ),
        };
        // These limits keep every later exponent far from overflowing an `i32`.
        let is_in_supported_range = exponent.coefficients.iter().all(|factor| factor.abs() < 64)
            && exponent.constant.abs() < 1 << 20;
        let significand = Some(self.add_expression(form)?)
            .filter(|_| is_in_supported_range)
            .ok_or(Interruption::Unsupported)?;
        Ok(Value::Number(Number {
            negative: x.negative != y.negative,
            significand,
            exponent,
            pending: None,
        }))
    }

    fn compute_square_root(&mut self, a: Value) -> StepResult<Value> {
        match a {
            _ if self.is_unclassified(a) => Err(Interruption::Unsupported),
            Value::Number(x) if !x.negative => {
                let (exponent, odd) = self.cell.halve_form(x.exponent)?;
                Ok(Value::Number(Number {
                    significand: self
                        .add_expression(SignificandExpression::Root(x.significand, odd))?,
                    exponent,
                    ..x
                }))
            }
            _ => Ok(Value::Special(a.get_class_representative().sqrt())),
        }
    }

    /// Returns the exact sum of `a` and `b`, or a value that `node` rounds identically.
    ///
    /// Let the larger addend be a multiple of `2^q`, and at least `2^e`. The floats and midpoints
    /// near it are multiples of `2^(e - p - 1)`, so it is either one of them or at least
    /// `2^min(q, e - p - 1)` from each. Any smaller addend below that distance gives the same
    /// rounding, as a sticky bit does. The threshold used is `2^(min(q, e - 2p) - 3)`, which is
    /// lower than necessary. All shifts below it are replaced by one, and so form a single case.
    fn compute_sum(&mut self, node: &Node, a: Value, b: Value) -> StepResult<Value> {
        let (Value::Number(x), Value::Number(y)) = (a, b) else {
            return self.apply_to_special(Op::Add, a, b);
        };
        let precision = node.format().ok_or(Interruption::Unsupported)?.precision();
        let get_sticky_shift = |big: Number, small: Number| {
            let (big, small) = (
                self.significands.get_range(big.significand),
                self.significands.get_range(small.significand),
            );
            big.quantum
                .filter(|_| !big.is_unclassified && self.machine.get_error_bound(node).is_none())
                .map_or(i32::MIN / 4, |unit| {
                    unit.min(libm::ilogb(big.low) - 2 * precision) - 4 - libm::ilogb(small.high)
                })
        };
        let (below, above) = (get_sticky_shift(x, y), -get_sticky_shift(y, x));
        let (x, y, shift) = match self
            .cell
            .locate_form(y.exponent - x.exponent, below, above)?
        {
            RangePosition::Below => (x, y, below),
            RangePosition::Above => (y, x, -above),
            // Beyond this the sum would leave the range of a significand.
            RangePosition::At(shift) if shift.abs() > 300 => return Err(Interruption::Unsupported),
            RangePosition::At(shift) if (shift, x.significand) > (0, y.significand) => {
                (y, x, -shift)
            }
            RangePosition::At(shift) => (x, y, shift),
        };
        // A sum that cannot cancel has the sign of its larger addend. Otherwise the expression
        // contains both signs, and its range is unclassified.
        let form = |negative: [bool; 2]| SignificandExpression::Sum {
            a: x.significand,
            b: y.significand,
            shift,
            negative,
        };
        let magnitude = self.add_expression(form([false, x.negative != y.negative]))?;
        Ok(Value::Number(
            match self.significands.get_range(magnitude).is_unclassified {
                true => Number {
                    negative: false,
                    significand: self.add_expression(form([x.negative, y.negative]))?,
                    ..x
                },
                false => Number {
                    significand: magnitude,
                    ..x
                },
            },
        ))
    }
}
