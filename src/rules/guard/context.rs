//! What a client of the guard evaluator knows about a match.
//!
//! Clients know different things. The matcher knows flags, constants and ranges. The prover knows
//! the flags, but no value, since its claim is about all values. The exporter knows only the chip.
//! Each implements [`GuardContext`] and returns `None` for what it does not know.

use crate::float::{Format, Mode, Real, ValueRange};
use crate::ir::{Flags, Marks, Node, PatternId, TermId, Terms, Type};
use crate::rules::definition_predicate::DefinitionPredicate;
use crate::rules::syntax::{Number, Quantity};
use crate::semantics::Machine;

/// Why a lowering is being computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoweringPurpose {
    /// To estimate the cost of what the compiler would emit, even where that is inaccurate.
    Pricing,
    /// To print a sequence, which must be correct.
    Printing,
}

/// The information that a guard is evaluated against. By default only the machine is known.
pub trait GuardContext {
    fn get_machine(&self) -> Machine;

    fn get_purpose(&self) -> LoweringPurpose {
        LoweringPurpose::Printing
    }

    /// Returns the function's denormal mode for `format`.
    fn get_mode(&self, format: Format) -> Option<Mode> {
        Some(self.get_machine().modes.get_mode(format))
    }

    /// Returns the flags of the operation at `step`.
    fn get_flags(&self, _step: PatternId) -> Option<Flags> {
        None
    }

    /// Returns whether the operation at `step` has `mark`.
    fn has_mark(&self, _step: PatternId, _mark: Marks) -> Option<bool> {
        None
    }

    /// Returns the value of `quantity`. An infinite or NaN constant has none.
    fn get_quantity(&self, quantity: Quantity) -> Option<Real> {
        get_machine_quantity(self.get_machine(), quantity)
    }

    /// Returns a range that contains every run-time value of `step`.
    fn get_range(&self, _step: PatternId) -> Option<ValueRange> {
        None
    }

    /// Returns whether the instruction that defines `step` satisfies `predicate`.
    fn test_definition(&self, _step: PatternId, _predicate: DefinitionPredicate) -> Option<bool> {
        None
    }

    /// Returns the exact value of `number`, if it is defined and all its quantities are known.
    fn evaluate_number(&self, number: &Number) -> Option<Real> {
        number.evaluate(&|quantity| self.get_quantity(quantity))
    }
}

/// Returns the value of `quantity` if it depends on `machine` alone.
pub fn get_machine_quantity(machine: Machine, quantity: Quantity) -> Option<Real> {
    match quantity {
        Quantity::Error(op, format) => machine
            .isa
            .get_max_ulp_error(op, format)
            .and_then(Real::new),
        Quantity::Generation => Real::new(machine.generation.into()),
        Quantity::Constant(_) | Quantity::Ulps(_) | Quantity::Fpmath(_) => None,
    }
}

/// Returns the number that `bits` encodes in type `ty`, or `None` for an infinity or a NaN.
pub fn decode_constant(ty: Type, bits: u64) -> Option<Real> {
    match ty {
        Type::Float(format) => Real::new(format.decode(bits)),
        integer => Some(Real::from_integer(integer.sign_extend(bits))),
    }
}

/// The context before any match.
pub struct MachineContext {
    pub machine: Machine,
    pub purpose: LoweringPurpose,
}

impl GuardContext for MachineContext {
    fn get_machine(&self) -> Machine {
        self.machine
    }

    fn get_purpose(&self) -> LoweringPurpose {
        self.purpose
    }
}

/// The context in which each step of a rule's source stands for a term.
pub struct Substitution<'t> {
    pub terms: &'t Terms,
    /// The term of each step, in the order of the steps.
    pub bindings: &'t [TermId],
}

impl Substitution<'_> {
    fn get_term(&self, step: PatternId) -> Option<TermId> {
        self.bindings.get(usize::from(step)).copied()
    }

    fn get_node(&self, step: PatternId) -> Option<&Node> {
        Some(&self.terms[self.get_term(step)?])
    }
}

impl GuardContext for Substitution<'_> {
    fn get_machine(&self) -> Machine {
        self.terms.machine
    }

    fn get_flags(&self, step: PatternId) -> Option<Flags> {
        Some(self.get_node(step)?.all_flags())
    }

    fn has_mark(&self, step: PatternId, mark: Marks) -> Option<bool> {
        Some(self.get_node(step)?.marks.contains(mark))
    }

    fn get_quantity(&self, quantity: Quantity) -> Option<Real> {
        match quantity {
            Quantity::Constant(step) => {
                let node = self.get_node(step)?;
                decode_constant(node.ty, node.as_constant()?)
            }
            Quantity::Ulps(step) => Real::new(self.get_node(step)?.get_allowed_error().get()),
            Quantity::Fpmath(step) => Real::new(self.get_node(step)?.ulps.get()),
            Quantity::Error(..) | Quantity::Generation => {
                get_machine_quantity(self.terms.machine, quantity)
            }
        }
    }

    fn get_range(&self, step: PatternId) -> Option<ValueRange> {
        Some(self.terms.get_range(self.get_term(step)?))
    }
}
