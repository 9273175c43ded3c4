//! Guards: the conditions under which a rule applies.
//!
//! A [`Guard`] is a boolean formula over [`Atom`]s. It is data, so the optimizer, the prover and
//! the exporters can all read it, and they do so through one evaluator.
//!
//! | Module | Contents |
//! |---|---|
//! | `parse` | builds a guard from its syntax tree |
//! | `evaluate` | the meaning of each connective and each atom |
//! | `context` | what a client knows about a match |
//! | `narrow` | the range of a value, given that a guard holds |

mod context;
mod evaluate;
mod narrow;
mod parse;
#[cfg(test)]
mod tests;

pub use context::{
    GuardContext, LoweringPurpose, MachineContext, Substitution, decode_constant,
    get_machine_quantity,
};
pub use evaluate::{Condition, Connective, Simplified};

use super::definition_predicate::DefinitionPredicate;
use super::syntax::{Number, Quantity};
use crate::float::{Classes, Format, Mode, Real};
use crate::ir::{Flags, Marks, Op, PatternId, Relation};
use crate::semantics::Isa;

/// A condition on a match of a rule.
#[derive(Clone, Debug)]
pub enum Guard {
    All(Vec<Guard>),
    Any(Vec<Guard>),
    Not(Box<Guard>),
    Atom(Atom),
}

/// A condition without `and`, `or` or `not`. Each `PatternId` is a step of the rule's source.
#[derive(Clone, Debug)]
pub enum Atom {
    /// `arcp(q)`: the operation has all of these flags.
    Flag(Flags, PatternId),
    /// `unmoved(q)`: the optimizer has given the operation this mark.
    Mark(Marks, PatternId),
    /// `ieee`, `flush`: the function's denormal mode for the format is this one.
    Mode(Format, Mode),
    /// `flush_results`: denormal results of the format become a zero of the same sign, whatever
    /// happens to denormal operands.
    FlushesResults(Format),
    /// `flushes(rcp)`: the machine's instruction flushes denormals in every mode.
    Flushes(Op, Format),
    /// `amdgpu`: the machine has this instruction set.
    Isa(Isa),
    /// `pricing`: a lowering is computed for its cost, and not to be printed.
    Pricing,
    /// `canonical(x)`: the instruction that defines the value has this property.
    Definition(PatternId, DefinitionPredicate),
    /// `joint(s)`: all users of the operation may apply this rule together, since they then observe
    /// one value.
    Joint(PatternId),
    /// `verified`: the prover has proved this instance, with its constants and ranges.
    Verified,
    /// `ulp >= 2.5`: a comparison of two compile-time numbers.
    Compare(Number, Relation, Number),
    /// `pow2(C)`: the number's magnitude is a power of two.
    PowerOfTwo(Number),
    /// `normal(C)`, `normal(1 / C)`: the number's magnitude is in this closed interval.
    MagnitudeBetween(Number, Box<[Real; 2]>),
    /// `finite(x)`: the run-time value is in one of these classes.
    Class(PatternId, Classes),
    /// `magnitude(x) <= 8`: the run-time value is zero, infinite or NaN, or its magnitude has this
    /// relation to the number.
    Magnitude(PatternId, Relation, Number),
    /// `x <= 8`: the run-time value has this relation to the number.
    Value(PatternId, Relation, Number),
}

impl From<Atom> for Guard {
    fn from(atom: Atom) -> Guard {
        Guard::Atom(atom)
    }
}

impl Guard {
    /// Returns every atom of the guard, under any connectives.
    pub fn collect_atoms(&self) -> Vec<&Atom> {
        match self {
            Guard::All(guards) | Guard::Any(guards) => {
                guards.iter().flat_map(Guard::collect_atoms).collect()
            }
            Guard::Not(guard) => guard.collect_atoms(),
            Guard::Atom(atom) => vec![atom],
        }
    }

    /// Returns the operands of the guard's outermost conjunctions, each of which must hold.
    pub fn collect_conjuncts(&self) -> Vec<&Guard> {
        match self {
            Guard::All(guards) => guards.iter().flat_map(Guard::collect_conjuncts).collect(),
            other => vec![other],
        }
    }

    /// Returns the conjuncts that are atoms.
    pub fn collect_required_atoms(&self) -> Vec<&Atom> {
        let conjuncts = self.collect_conjuncts().into_iter();
        conjuncts
            .filter_map(|conjunct| match conjunct {
                Guard::Atom(atom) => Some(atom),
                _ => None,
            })
            .collect()
    }
}

impl Atom {
    /// Returns the step whose run-time value the atom tests, if it tests one.
    pub fn get_tested_value(&self) -> Option<PatternId> {
        match *self {
            Atom::Class(step, _) | Atom::Magnitude(step, ..) | Atom::Value(step, ..) => Some(step),
            _ => None,
        }
    }

    /// Whether a number in the atom contains a quantity that satisfies `predicate`.
    pub fn contains_quantity(&self, predicate: &impl Fn(Quantity) -> bool) -> bool {
        match self {
            Atom::Compare(left, _, right) => {
                left.contains_quantity(predicate) || right.contains_quantity(predicate)
            }
            Atom::PowerOfTwo(number)
            | Atom::MagnitudeBetween(number, _)
            | Atom::Magnitude(_, _, number)
            | Atom::Value(_, _, number) => number.contains_quantity(predicate),
            Atom::Flag(..)
            | Atom::Mark(..)
            | Atom::Mode(..)
            | Atom::FlushesResults(_)
            | Atom::Flushes(..)
            | Atom::Isa(_)
            | Atom::Pricing
            | Atom::Definition(..)
            | Atom::Joint(_)
            | Atom::Verified
            | Atom::Class(..) => false,
        }
    }
}
