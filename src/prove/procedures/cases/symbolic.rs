//! Symbolic execution of terms on all inputs of a cell at once.
//!
//! A *cell* is a set of inputs in which each finite input is `±m * 2^e`, with a fixed sign, a
//! significand `m` in an interval, and an exponent `e` under linear constraints. The goal is that
//! every result of the *replacement* is one that the *source* allows.
//!
//! A finite value is a sign, a significand expression and an exponent that is linear in the cell's
//! variables. When the cell does not determine the next step, execution stops with an
//! [`Interruption`] that lists subcells, and starts again on each. A decision that depends on a
//! significand, such as whether the significand of `a` is below that of `b`, is a branch: the cell
//! is executed once per outcome.
//!
//! The replacement must be correct for each of its nondeterministic choices, so all are explored.
//! The source needs only one suitable choice, so exploring all of them, or any one, is sound too.
//!
//! The comments below use these terms:
//!
//! - A rounding is *pending* until a user needs the rounded value. Equal pending roundings on both
//!   sides can be compared without splitting the cell on overflow and underflow.
//! - A significand is *unclassified* if it may be negative, zero, infinite or NaN, as after a
//!   subtraction that may cancel.
//! - A *sweep* evaluates all significands of a cell at one choice of exponents. Its outcome is
//!   reused for each cell with the same *signature*, which differs from it only in scale.

use rustc_hash::FxHashMap;

use super::cell::{Cell, InputKind, Interruption, LinearForm, StepResult};
use super::rounding::PendingRounding;
use super::significand::{HashableFloat, SignificandExpression, SignificandId, SignificandPool};
use crate::float::{Classes, Denormals, Mode, frexp};
use crate::ir::{Flags, Node, Op, TermId, Terms, Type};
use crate::semantics::Machine;

/// The value of a term throughout a cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Poison,
    /// A zero, an infinity, or a NaN of unknown sign.
    Special(f64),
    Number(Number),
    /// An integer of which the bits in `known` are those of `bits`.
    Bits {
        bits: u64,
        known: u64,
    },
    /// An `i32` that is linear in the cell's variables, such as the exponent from `frexp`.
    Exponent(LinearForm),
}

/// `±significand * 2^exponent`. It is finite and nonzero unless the significand is unclassified.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Number {
    pub negative: bool,
    pub significand: SignificandId,
    pub exponent: LinearForm,
    /// The rounding that has not been applied yet. If it is `None`, the value is representable.
    pub pending: Option<PendingRounding>,
}

/// A branch that the execution took. It implies that `significand` is within `bounds`, inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Branch {
    pub significand: SignificandId,
    pub bounds: [HashableFloat; 2],
    /// The index of the option that was taken.
    pub taken: u8,
}

/// The state of one execution of a cell.
pub struct Executor<'a> {
    pub terms: &'a Terms,
    pub machine: Machine,
    pub inputs: &'a [TermId],
    /// The terms of all forms of the source, sorted.
    pub source_terms: &'a [TermId],
    pub cell: &'a Cell,
    pub significands: &'a mut SignificandPool,
    /// The branches taken so far, in order.
    pub branches: Vec<Branch>,
    /// Whether the terms being executed belong to the source only.
    pub in_source: bool,
    /// Whether the source has a choice that the result expressions do not record. A sweep may use
    /// that choice, so its outcome then holds only for the exponents that were swept.
    pub has_unrecorded_choice: bool,
    /// Whether the replacement has branched on the sign or the quiet bit of a NaN.
    pub has_nan_branch: bool,
    /// The source's terms whose poison or `nsz` was not applied to their value.
    pub flagged_terms: Vec<(TermId, Number)>,
    /// The replacement's unclassified results that may have been flushed, each with its term.
    pub optionally_flushed: Vec<(TermId, SignificandId)>,
    /// The value of each term that has been executed, whose rounding may be pending.
    pub(super) values: FxHashMap<TermId, Value>,
    /// The result of each term whose rounding has been resolved.
    pub(super) rounded_values: FxHashMap<TermId, Value>,
}

fn apply_sign(negative: bool, magnitude: f64) -> f64 {
    if negative { -magnitude } else { magnitude }
}

impl Value {
    pub fn negated(self) -> Value {
        match self {
            Value::Special(value) => Value::Special(-value),
            Value::Number(number) => Value::Number(Number {
                negative: !number.negative,
                ..number
            }),
            other => other,
        }
    }

    /// Returns a float with the same sign and class (zero, finite, infinite or NaN).
    pub fn get_class_representative(self) -> f64 {
        match self {
            Value::Special(value) => value,
            Value::Number(number) => apply_sign(number.negative, 1.0),
            _ => f64::NAN,
        }
    }
}

impl<'a> Executor<'a> {
    pub fn new(
        terms: &'a Terms,
        machine: Machine,
        inputs: &'a [TermId],
        source_terms: &'a [TermId],
        cell: &'a Cell,
        significands: &'a mut SignificandPool,
    ) -> Self {
        Executor {
            terms,
            machine,
            inputs,
            source_terms,
            cell,
            significands,
            branches: Vec::new(),
            in_source: false,
            has_unrecorded_choice: false,
            has_nan_branch: false,
            flagged_terms: Vec::new(),
            optionally_flushed: Vec::new(),
            values: FxHashMap::default(),
            rounded_values: FxHashMap::default(),
        }
    }

    pub fn add_expression(
        &mut self,
        expression: SignificandExpression,
    ) -> StepResult<SignificandId> {
        self.significands
            .add_expression(expression)
            .ok_or(Interruption::Unsupported)
    }

    pub fn is_unclassified(&self, value: Value) -> bool {
        matches!(value, Value::Number(number) if self.significands.get_range(number.significand).is_unclassified)
    }

    /// Returns the index of the option that this cell takes, and requests one subcell per option if
    /// it has taken none yet. Each option is the range that `significand` must then be in.
    pub fn take_branch(
        &mut self,
        significand: SignificandId,
        options: &[[f64; 2]],
    ) -> StepResult<usize> {
        let Some(&taken) = self.cell.branches.get(self.branches.len()) else {
            let with_branch = |option: usize| {
                let mut cell = self.cell.clone();
                cell.branches.push(option as u8);
                cell
            };
            return Err(Interruption::Split(
                (0..options.len()).map(with_branch).collect(),
            ));
        };
        self.branches.push(Branch {
            significand,
            bounds: options[usize::from(taken)].map(HashableFloat::from),
            taken,
        });
        Ok(taken.into())
    }

    /// Records any branches after the first `branch_count` as branches of term `id`. If the source
    /// contains that term, a sweep may let it take the other option.
    pub fn attribute_branches(&mut self, id: TermId, branch_count: usize) {
        self.has_unrecorded_choice |=
            self.branches.len() > branch_count && self.source_terms.binary_search(&id).is_ok();
    }

    /// Branches on a nondeterministic choice that does not constrain any significand.
    pub fn choose_boolean(&mut self) -> StepResult<bool> {
        let one = self.significands.intern_one();
        Ok(self.take_branch(one, &[[1.0; 2]; 2])? == 1)
    }

    pub fn decode_constant(&mut self, ty: Type, bits: u64) -> StepResult<Value> {
        let Type::Float(format) = ty else {
            return Ok(Value::Bits {
                bits,
                known: ty.mask(),
            });
        };
        let value = format.decode(bits);
        if !value.is_finite() || value == 0.0 {
            return Ok(Value::Special(value));
        }
        let (half, exponent) = frexp(value.abs());
        let significand =
            self.add_expression(SignificandExpression::Constant((2.0 * half).into()))?;
        Ok(Value::Number(Number {
            negative: value < 0.0,
            significand,
            exponent: LinearForm::from_constant(exponent - 1),
            pending: None,
        }))
    }

    pub fn read_input(&mut self, id: TermId) -> StepResult<Value> {
        let (ty, index) = (
            self.terms[id].ty,
            self.inputs
                .iter()
                .position(|&input| input == id)
                .ok_or(Interruption::Unsupported)?,
        );
        match self.cell.kinds[index] {
            InputKind::Unconstrained => Err(self.cell.split_by_kind(index, self.terms, id)),
            InputKind::Bits(span) if span.first == span.last || ty.is_float() => {
                self.decode_constant(ty, span.first)
            }
            InputKind::Bits(_) => Err(Interruption::Unsupported),
            InputKind::Finite {
                negative,
                point,
                span,
                exponent,
            } => Ok(Value::Number(Number {
                negative,
                significand: self.add_expression(SignificandExpression::Input {
                    index,
                    point,
                    span,
                })?,
                exponent,
                pending: None,
            })),
        }
    }

    /// Returns the value of term `id`, whose rounding may still be pending.
    pub fn evaluate_term(&mut self, id: TermId) -> StepResult<Value> {
        if let Some(&value) = self.values.get(&id) {
            return Ok(value);
        }
        let (node, branch_count) = (self.terms[id], self.branches.len());
        let mut value = self.apply_operation(id, &node)?;
        if node.ty.is_float() {
            value = self.apply_result_flags(id, &node, value)?;
        }
        self.attribute_branches(id, branch_count);
        self.values.insert(id, value);
        Ok(value)
    }

    /// Applies the `nnan`, `ninf`, `nofpclass` and `nsz` of term `id` to its result `value`.
    fn apply_result_flags(&mut self, id: TermId, node: &Node, value: Value) -> StepResult<Value> {
        let poison_classes = node.all_flags().get_poison_classes() | node.nofpclass;
        let has_nsz = node.all_flags().contains(Flags::NSZ);
        if poison_classes.is_empty() && !has_nsz {
            return Ok(value);
        }
        let value = match value {
            // Ignoring the source's flags only makes the goal stronger, and keeps the rounding
            // pending. A sweep does apply them, so the cell's signature records the term.
            Value::Number(number) if self.in_source => {
                self.flagged_terms.push((id, number));
                self.has_unrecorded_choice |=
                    poison_classes.intersects(Classes::NORMAL | Classes::SUBNORMAL);
                value
            }
            _ => {
                let value = self.resolve_rounding(value)?;
                if !poison_classes.is_empty()
                    && self.is_in_classes(value, node.ty, poison_classes)?
                {
                    return Ok(Value::Poison);
                }
                value
            }
        };
        if has_nsz {
            self.apply_nsz(value)
        } else {
            Ok(value)
        }
    }

    /// Returns a value that covers every result of the replacement's only output `id`.
    ///
    /// A final multiplication by one can only flush a denormal, which the preceding operation may
    /// also have done. So that operation's value is returned with its rounding still pending.
    pub fn evaluate_single_output(&mut self, id: TermId) -> StepResult<Value> {
        let node = self.terms[id];
        let is_plain = Flags::REWRITE_FLAGS.contains(node.all_flags())
            && node.nofpclass.is_empty()
            && self.machine.get_error_bound(&node).is_none();
        if let (Op::Mul, &[a, b], true) = (node.op, node.args(), is_plain) {
            let one = self.decode_constant(Type::F64, 1.0_f64.to_bits())?;
            for (unit, other) in [(a, b), (b, a)] {
                if self.evaluate_term(unit)? == one
                    && let value @ Value::Number(Number {
                        pending: Some(rounding),
                        ..
                    }) = self.evaluate_term(other)?
                    && rounding.term == other
                    && !self.rounded_values.contains_key(&other)
                    && self.source_terms.binary_search(&other).is_err()
                    && rounding.flush != Denormals::PositiveZero
                    && self.machine.get_denormal_mode(&node, rounding.format)
                        == (Mode {
                            input: rounding.flush,
                            output: rounding.flush,
                        })
                {
                    return Ok(value);
                }
            }
        }
        self.evaluate_term(id)
    }

    /// Gives a zero in the replacement either sign. The source keeps the sign that it has.
    fn apply_nsz(&mut self, value: Value) -> StepResult<Value> {
        if self.is_unclassified(value) {
            return Err(Interruption::Unsupported);
        }
        let is_zero = value == Value::Special(0.0);
        self.has_unrecorded_choice |= is_zero && self.in_source;
        Ok(if is_zero && !self.in_source && self.choose_boolean()? {
            value.negated()
        } else {
            value
        })
    }

    /// Returns operand `index` as `node` reads it: rounded, checked for poison, and flushed.
    pub fn read_operand(&mut self, node: &Node, index: usize) -> StepResult<Value> {
        let value = self.evaluate_term(node.args()[index])?;
        let Type::Float(format) = node.operand_type(index) else {
            return Ok(value);
        };
        let value = self.resolve_rounding(value)?;
        let flags = node.all_flags();
        if !flags.get_poison_classes().is_empty()
            && self.is_in_classes(value, Type::Float(format), flags.get_poison_classes())?
        {
            return Ok(Value::Poison);
        }
        let value = self.flush_operand(
            value,
            format,
            self.machine.get_denormal_mode(node, format).input,
        )?;
        if flags.contains(Flags::NSZ) {
            self.apply_nsz(value)
        } else {
            Ok(value)
        }
    }
}
