//! Translates a rule's guard and computed constants into the terms of its claim.
//!
//! The guard evaluator has already decided what the flags and the machine determine, and has moved
//! each `not` down to the atoms. This module writes the remaining literals as boolean terms.
//!
//! Soundness needs the preconditions to be true wherever the matcher applies the rule. They may
//! also be true elsewhere, which only makes the claim stronger. The matcher ignores the denormal
//! mode when it evaluates a guard, so these terms never flush.
//!
//! A number is undefined where a constant in it is infinite or NaN, and the rule is not applied
//! there. So each number comes with the conditions under which it is defined:
//!
//! ```text
//! not (C > 1)     finite(C) and not (C > 1)
//! round(1 / C)    the term 1 / C, with the preconditions finite(C) and finite(1 / C)
//! ```

use super::translation::MatchContext;
use crate::float::{Classes, Real};
use crate::ir::{Node, Op, PatternId, Relation, TermId, Terms, Type};
use crate::prove::claim::{
    add_class_test, add_comparison, add_constant, create_unflushed_node, join_conditions,
};
use crate::rules::syntax::{Number, Step};
use crate::rules::{Atom, Condition, Connective, FloatExpr, Guard, GuardContext, Simplified};

/// Collects the preconditions of one claim. A method returns `None` if it meets a construct that
/// has no translation.
pub struct PreconditionBuilder<'b> {
    context: &'b MatchContext<'b>,
    terms: &'b mut Terms,
    /// The term of each step of the rule's source.
    bindings: &'b [TermId],
    /// The conjuncts collected so far. While a literal is translated, these are only the conditions
    /// under which that literal is defined.
    conditions: Vec<TermId>,
}

impl<'b> PreconditionBuilder<'b> {
    pub fn new(
        context: &'b MatchContext<'b>,
        terms: &'b mut Terms,
        bindings: &'b [TermId],
    ) -> Self {
        PreconditionBuilder {
            context,
            terms,
            bindings,
            conditions: Vec::new(),
        }
    }

    pub fn into_conditions(self) -> Vec<TermId> {
        self.conditions
    }

    /// Adds a precondition for each conjunct of `guard` that the context does not already satisfy.
    pub fn assume_guard(&mut self, guard: &Guard) -> Option<()> {
        for conjunct in guard.collect_conjuncts() {
            let condition = match conjunct.simplify(self.context) {
                Simplified::Constant(true) => continue,
                Simplified::Constant(false) => add_constant(self.terms, Type::BOOL, 0.0),
                Simplified::Residual(condition) => self.add_condition(&condition)?,
            };
            self.conditions.push(condition);
        }
        Some(())
    }

    /// Returns the term for `number` rounded to `ty`, and adds the precondition that it is defined.
    pub fn add_computed_constant(&mut self, number: &Number, ty: Type) -> Option<TermId> {
        if let Some(real) = self.context.evaluate_number(number) {
            return Step::round_to_constant(&real, ty).map(|node| self.terms.add(node));
        }
        let get_quantity = |quantity| self.context.get_quantity(quantity);
        let expr = FloatExpr::from_rounded(number, ty.format()?, &get_quantity)?;
        self.add_float_expr(&expr, ty)
    }

    fn add_condition(&mut self, condition: &Condition<'_>) -> Option<TermId> {
        match condition {
            Condition::Compound(connective, operands) => {
                let operands = operands.iter().map(|operand| self.add_condition(operand));
                let operands: Vec<TermId> = operands.collect::<Option<_>>()?;
                let op = match connective {
                    Connective::And => Op::And,
                    Connective::Or => Op::Or,
                };
                Some(join_conditions(self.terms, op, &operands))
            }
            // A mark says nothing about values, so the claim assumes that the literal holds.
            Condition::Literal {
                atom: Atom::Mark(..),
                ..
            } => Some(add_constant(self.terms, Type::BOOL, 1.0)),
            Condition::Literal { atom, expected } => self.add_literal(atom, *expected),
        }
    }

    /// Returns the term for "`atom` is defined and has the value `expected`".
    fn add_literal(&mut self, atom: &Atom, expected: bool) -> Option<TermId> {
        // The literal may be under an `or`, so its definedness must not become a precondition.
        let outer_conditions = std::mem::take(&mut self.conditions);
        let mut test = self.add_atom(atom)?;
        let mut conjuncts = std::mem::replace(&mut self.conditions, outer_conditions);
        if !expected {
            let true_constant = add_constant(self.terms, Type::BOOL, 1.0);
            test = join_conditions(self.terms, Op::Xor, &[test, true_constant]);
        }
        conjuncts.push(test);
        Some(join_conditions(self.terms, Op::And, &conjuncts))
    }

    /// Returns a term that equals `atom` wherever that is defined.
    fn add_atom(&mut self, atom: &Atom) -> Option<TermId> {
        match atom {
            Atom::Class(step, classes) => {
                let value = self.get_float_binding(*step)?;
                Some(add_class_test(self.terms, value, *classes))
            }
            Atom::Value(step, relation, bound) => {
                let bound = self.context.evaluate_number(bound)?;
                self.add_real_comparison(self.get_float_binding(*step)?, *relation, &bound)
            }
            Atom::Magnitude(step, relation, bound) => {
                let value = self.get_float_binding(*step)?;
                let bound = self.context.evaluate_number(bound)?;
                let magnitude = self.add_unary(Op::Abs, value);
                let exempt_classes = Classes::NAN | Classes::INF | Classes::ZERO;
                let cases = [
                    add_class_test(self.terms, value, exempt_classes),
                    self.add_real_comparison(magnitude, *relation, &bound)?,
                ];
                Some(join_conditions(self.terms, Op::Or, &cases))
            }
            Atom::Compare(left, relation, right) => {
                let (number, relation, bound) = match self.context.evaluate_number(right) {
                    Some(bound) => (left, *relation, bound),
                    None => (
                        right,
                        relation.swap_operands(),
                        self.context.evaluate_number(left)?,
                    ),
                };
                let value = self.add_exact_number(number)?;
                self.add_real_comparison(value, relation, &bound)
            }
            Atom::PowerOfTwo(number) => {
                let value = self.add_exact_number(number)?;
                let magnitude = self.add_unary(Op::Abs, value);
                let node =
                    create_unflushed_node(Op::Significand, self.terms[value].ty, &[magnitude]);
                let significand = self.terms.add(node);
                Some(add_comparison(
                    self.terms,
                    significand,
                    Relation::EQUAL,
                    0.5,
                ))
            }
            Atom::MagnitudeBetween(number, interval) => {
                let [low, high] = &**interval;
                let value = self.add_exact_number(number)?;
                let magnitude = self.add_unary(Op::Abs, value);
                let bounds = [
                    self.add_real_comparison(magnitude, Relation::GREATER | Relation::EQUAL, low)?,
                    self.add_real_comparison(magnitude, Relation::LESS | Relation::EQUAL, high)?,
                ];
                Some(join_conditions(self.terms, Op::And, &bounds))
            }
            // These are not about values, so no term can express one that the context leaves open.
            Atom::Flag(..)
            | Atom::Mark(..)
            | Atom::Mode(..)
            | Atom::FlushesResults(_)
            | Atom::Flushes(..)
            | Atom::Isa(_)
            | Atom::Pricing
            | Atom::Definition(..)
            | Atom::Joint(_)
            | Atom::Verified => None,
        }
    }

    /// Returns the term for "the float `value` has `relation` to the real number `bound`".
    ///
    /// No float lies strictly between `bound` and its rounding, so comparing with the rounding
    /// gives the same answer for every value but the rounding itself. For that value, the answer is
    /// how the rounding compares with `bound`. For example, 0.1 rounds up in f32, so `x <= 0.1`
    /// becomes `x < 0.1f`.
    fn add_real_comparison(
        &mut self,
        value: TermId,
        mut relation: Relation,
        bound: &Real,
    ) -> Option<TermId> {
        let rounded = bound.round(self.terms[value].ty.format()?);
        let ordering =
            Real::new(rounded).map_or(rounded.total_cmp(&0.0), |real| real.compare(bound));
        relation.set(Relation::EQUAL, relation.holds(Some(ordering)));
        Some(add_comparison(self.terms, value, relation, rounded))
    }

    /// Returns a term in the rule's format whose value is exactly `number`.
    fn add_exact_number(&mut self, number: &Number) -> Option<TermId> {
        let format = self.context.rule.format;
        let get_quantity = |quantity| self.context.get_quantity(quantity);
        let expr = FloatExpr::from_exact(number, format, &get_quantity)?;
        self.add_float_expr(&expr, Type::Float(format))
    }

    fn add_float_expr(&mut self, expr: &FloatExpr, ty: Type) -> Option<TermId> {
        match expr {
            FloatExpr::Literal(value) => Some(add_constant(self.terms, ty, *value)),
            FloatExpr::Constant(step) => {
                let constant = self.bindings[usize::from(*step)];
                (self.terms[constant].ty == ty).then(|| self.require_finite(constant))
            }
            // The context knows every accuracy, so an accuracy is always a literal here.
            FloatExpr::Ulps(_) => None,
            FloatExpr::Neg(operand) => {
                let operand = self.add_float_expr(operand, ty)?;
                Some(self.add_unary(Op::Neg, operand))
            }
            FloatExpr::Abs(operand) => {
                let operand = self.add_float_expr(operand, ty)?;
                Some(self.add_unary(Op::Abs, operand))
            }
            FloatExpr::Arithmetic(op, operands) => {
                let left = self.add_float_expr(&operands[0], ty)?;
                let right = self.add_float_expr(&operands[1], ty)?;
                Some(
                    self.terms
                        .add(create_unflushed_node(*op, ty, &[left, right])),
                )
            }
            FloatExpr::Finite(operand) => {
                let operand = self.add_float_expr(operand, ty)?;
                Some(self.require_finite(operand))
            }
        }
    }

    /// Adds the condition that `value` is finite, and returns `value`.
    fn require_finite(&mut self, value: TermId) -> TermId {
        let is_finite = add_class_test(self.terms, value, Classes::FINITE);
        if !self.conditions.contains(&is_finite) {
            self.conditions.push(is_finite);
        }
        value
    }

    fn add_unary(&mut self, op: Op, operand: TermId) -> TermId {
        self.terms
            .add(Node::new(op, self.terms[operand].ty, &[operand]))
    }

    fn get_float_binding(&self, step: PatternId) -> Option<TermId> {
        let value = self.bindings[usize::from(step)];
        self.terms[value].ty.is_float().then_some(value)
    }
}
