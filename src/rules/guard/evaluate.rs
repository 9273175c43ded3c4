//! The one evaluator of guards, shared by the optimizer, the prover and the exporters.
//!
//! It is a partial evaluator. It decides each atom that the client's [`GuardContext`] can decide,
//! moves each `not` down to the remaining atoms, and folds the constants away. For example:
//!
//! ```text
//! guard:     not (nvptx or zero(b)), flush or magnitude(b) >= 2^-126
//!
//! client     knows                          result
//! matcher    AMDGPU, ieee, 1 <= b <= 255    true
//! prover     AMDGPU, ieee                   not zero(b) and magnitude(b) >= 2^-126
//! exporter   AMDGPU                         not zero(b) and (flush or magnitude(b) >= 2^-126)
//! ```
//!
//! The matcher applies a rule only if the result is the constant `true`. The prover assumes the
//! residual [`Condition`] in its claim, and the exporter prints it as C++.
//!
//! # Literals
//!
//! The leaves of a condition are literals: an atom and the truth value that it must have. An atom
//! can have neither value. A range may be too wide to decide it, or one of its numbers may be
//! undefined, as an infinite `C` or a quotient by zero is. Both literals of such an atom fail, so
//! neither `C > 1` nor `not (C > 1)` lets a rule fire on a NaN.
//!
//! Since no `not` remains above the literals, a condition is monotone in them. A client that cannot
//! translate a literal exactly may therefore err on its safe side: the prover may assume less than
//! the literal says, and the exporter may test more.

use super::{Atom, Guard, GuardContext, LoweringPurpose};
use crate::float::{Denormals, Real};
use crate::ir::Relation;
use crate::semantics::Flushing;

/// The result of partial evaluation.
#[derive(Clone, Debug)]
pub enum Simplified<R> {
    Constant(bool),
    /// The part that depends on what the context does not know.
    Residual(R),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Connective {
    And,
    Or,
}

/// A formula in negation normal form, without constants.
#[derive(Clone, Debug)]
pub enum Condition<'g> {
    /// The conjunction or disjunction of at least two conditions.
    Compound(Connective, Vec<Condition<'g>>),
    /// `atom` is defined and has the value `expected`.
    Literal { atom: &'g Atom, expected: bool },
}

impl Guard {
    /// Returns `Some(true)` if the guard holds for every match that `context` describes,
    /// `Some(false)` if it holds for none, and `None` if neither is known.
    ///
    /// `joint` and `verified` count as true: the caller must enforce them.
    pub fn evaluate(&self, context: &impl GuardContext) -> Option<bool> {
        // The residual is `()`, so the matcher's hot path does not allocate.
        match self.reduce(true, &|atom| atom.evaluate(context), &|_, _| (), &|_, _| ()) {
            Simplified::Constant(value) => Some(value),
            Simplified::Residual(()) => None,
        }
    }

    /// Like [`Guard::evaluate`], but returns the condition that remains if the value is not known.
    pub fn simplify(&self, context: &impl GuardContext) -> Simplified<Condition<'_>> {
        self.simplify_with(&|atom| atom.evaluate(context))
    }

    /// Like [`Guard::simplify`], with `evaluate_atom` in place of a context.
    pub(super) fn simplify_with(
        &self,
        evaluate_atom: &impl Fn(&Atom) -> Option<bool>,
    ) -> Simplified<Condition<'_>> {
        let build_literal = |atom, expected| Condition::Literal { atom, expected };
        self.reduce(true, evaluate_atom, &build_literal, &Condition::Compound)
    }

    /// Partially evaluates the statement "this guard has the value `expected`". The residual is
    /// built with `build_literal` and `build_compound`.
    fn reduce<'g, R>(
        &'g self,
        expected: bool,
        evaluate_atom: &impl Fn(&Atom) -> Option<bool>,
        build_literal: &impl Fn(&'g Atom, bool) -> R,
        build_compound: &impl Fn(Connective, Vec<R>) -> R,
    ) -> Simplified<R> {
        // By De Morgan's laws, a negation exchanges the two connectives.
        let (connective, operands) = match (self, expected) {
            (Guard::All(operands), true) | (Guard::Any(operands), false) => {
                (Connective::And, operands)
            }
            (Guard::All(operands), false) | (Guard::Any(operands), true) => {
                (Connective::Or, operands)
            }
            (Guard::Not(operand), _) => {
                return operand.reduce(!expected, evaluate_atom, build_literal, build_compound);
            }
            (Guard::Atom(atom), _) => {
                return match evaluate_atom(atom) {
                    Some(value) => Simplified::Constant(value == expected),
                    None => Simplified::Residual(build_literal(atom, expected)),
                };
            }
        };
        let identity = connective == Connective::And;
        let mut residuals = Vec::new();
        for operand in operands {
            match operand.reduce(expected, evaluate_atom, build_literal, build_compound) {
                Simplified::Constant(value) if value == identity => {}
                Simplified::Constant(value) => return Simplified::Constant(value),
                Simplified::Residual(residual) => residuals.push(residual),
            }
        }
        match residuals.len() {
            0 => Simplified::Constant(identity),
            1 => Simplified::Residual(residuals.remove(0)),
            _ => Simplified::Residual(build_compound(connective, residuals)),
        }
    }
}

impl Atom {
    /// Returns the atom's value, or `None` if it is undefined or `context` does not determine it.
    fn evaluate(&self, context: &impl GuardContext) -> Option<bool> {
        match self {
            Atom::Flag(flags, step) => Some(context.get_flags(*step)?.contains(*flags)),
            Atom::Mark(mark, step) => context.has_mark(*step, *mark),
            Atom::Mode(format, mode) => Some(context.get_mode(*format)? == *mode),
            Atom::FlushesResults(format) => {
                Some(context.get_mode(*format)?.output == Denormals::PreserveSign)
            }
            Atom::Flushes(op, format) => {
                Some(context.get_machine().isa.get_flushing(*op, *format) == Flushing::Always)
            }
            Atom::Isa(isa) => Some(context.get_machine().isa == *isa),
            Atom::Pricing => Some(context.get_purpose() == LoweringPurpose::Pricing),
            Atom::Definition(step, predicate) => context.test_definition(*step, *predicate),
            // Extraction enforces `joint`, and the prover enforces `verified`, after the match.
            Atom::Joint(_) | Atom::Verified => Some(true),
            Atom::Compare(left, relation, right) => {
                let left = context.evaluate_number(left)?;
                Some(relation.holds(Some(left.compare(&context.evaluate_number(right)?))))
            }
            Atom::PowerOfTwo(number) => Some(context.evaluate_number(number)?.is_power_of_two()),
            Atom::MagnitudeBetween(number, interval) => {
                let [low, high] = &**interval;
                let magnitude = context.evaluate_number(number)?.abs();
                Some(magnitude.compare(low).is_ge() && magnitude.compare(high).is_le())
            }
            Atom::Class(step, classes) => {
                evaluate_membership(context.get_range(*step)?.get_classes(), *classes)
            }
            Atom::Magnitude(step, relation, bound) => {
                let magnitudes = context.get_range(*step)?.get_magnitude_bounds();
                let bound = context.evaluate_number(bound)?;
                let possible = magnitudes.map_or(Relation::empty(), |(low, high)| {
                    compare_interval(low, high, &bound)
                });
                // The atom is never known to be false, since it holds for zero, infinity and NaN.
                relation.contains(possible).then_some(true)
            }
            Atom::Value(step, relation, bound) => {
                let range = context.get_range(*step)?;
                let bound = context.evaluate_number(bound)?;
                let intervals = range.to_intervals().into_iter();
                let possible = intervals
                    .map(|[a, b]| compare_interval(a.min(b), a.max(b), &bound))
                    .collect();
                evaluate_membership(possible, *relation)
            }
        }
    }

    /// Returns the atom that is true exactly where this one is false, if the language has one.
    /// The complement of `x < 1` is "greater, equal or unordered".
    pub fn get_complement(&self) -> Option<Atom> {
        match self {
            Atom::Class(step, classes) => Some(Atom::Class(*step, !*classes)),
            Atom::Value(step, relation, bound) => {
                Some(Atom::Value(*step, !*relation, bound.clone()))
            }
            Atom::Compare(left, relation, right) => {
                Some(Atom::Compare(left.clone(), !*relation, right.clone()))
            }
            _ => None,
        }
    }
}

/// Returns whether an unknown member of the set `possible` is in the set `accepted`, if the answer
/// is the same for every member.
fn evaluate_membership<S: bitflags::Flags + Copy>(possible: S, accepted: S) -> Option<bool> {
    if accepted.contains(possible) {
        Some(true)
    } else if accepted.intersects(possible) {
        None
    } else {
        Some(false)
    }
}

/// Returns the possible results of comparing a value from `low` to `high` with `bound`. The ends
/// may be infinite, or both NaN.
fn compare_interval(low: f64, high: f64, bound: &Real) -> Relation {
    if low.is_nan() {
        return Relation::UNORDERED;
    }
    let compare = |end: f64| Real::new(end).map_or(end.total_cmp(&0.0), |end| end.compare(bound));
    let (low, high) = (compare(low), compare(high));
    let mut results = Relation::empty();
    results.set(Relation::LESS, low.is_lt());
    results.set(Relation::EQUAL, low.is_le() && high.is_ge());
    results.set(Relation::GREATER, high.is_gt());
    results
}
