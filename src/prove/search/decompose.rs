//! Tactics that split a goal by output, by operand, and at the terms that both sides share.
//!
//! The numerical procedures take at most four inputs and a few operations. For
//! `sqrt(u + v) / d => sqrt(u + v) * rcp(d)`, they are given only `x / d => x * rcp(d)`.

use super::{ProofResult, Search};
use crate::ir::{Flags, Op, TermId, Ulps};
use crate::prove::claim::collect_reachable_terms;
use crate::prove::kernel::{OperandOrder, Refinement, Rejection};
use crate::prove::poison::needs_poison_input;

impl Search<'_> {
    /// Proves each output on its own if the kernel permits that, and otherwise all together.
    pub(super) fn prove_outputs_separately(&mut self, goal: &Refinement) -> ProofResult {
        self.charge_passes(goal, goal.source.len())?;
        let Ok(inference) = self.kernel.split_outputs(goal) else {
            return self.prove_numerically(goal);
        };
        let mut theorems = Vec::new();
        for (premise, &output) in inference.premises().iter().zip(&goal.source) {
            match self.prove_output(premise) {
                Ok(theorem) => theorems.push(theorem),
                Err(failure) if premise.source == [output] => return Err(failure),
                // The inputs that replace shared choices have lost their relation to other terms.
                Err(_) => return self.prove_numerically(goal),
            }
        }
        Ok(self.kernel.conclude(inference, &theorems)?)
    }

    /// Proves a goal with one output.
    fn prove_output(&mut self, goal: &Refinement) -> ProofResult {
        // Case analysis is slow to find that a product is not a correctly rounded quotient.
        let is_rounded = self.kernel.terms()[goal.source[0]].get_allowed_error() == Ulps::ROUNDED;
        let try_product = |search: &mut Self, is_enabled: bool, failure| {
            if is_enabled {
                search.prove_as_product(goal).map_err(|_| failure)
            } else {
                Err(failure)
            }
        };
        self.prove_by_form(goal)
            .or_else(|_| self.prove_operands(goal, Flags::empty()))
            .or_else(|failure| try_product(self, is_rounded, failure))
            .or_else(|_| self.prove_generalized(goal))
            .or_else(|_| self.prove_numerically(goal))
            .or_else(|failure| try_product(self, !is_rounded, failure))
    }

    /// Proves a product operand by operand, from a form of the source's quotient that is a product.
    fn prove_as_product(&mut self, goal: &Refinement) -> ProofResult {
        let get_op = |outputs: &[TermId]| self.kernel.terms()[outputs[0]].op;
        if (get_op(&goal.source), get_op(&goal.replacement)) == (Op::Div, Op::Mul) {
            for form in self.kernel.list_source_forms(&goal.source) {
                let product = &form.refinement().replacement;
                let rest = Refinement::new(product, &goal.replacement, goal.scope);
                if let Ok(theorem) = self.prove_operands(&rest, Flags::CONTRACT) {
                    return Ok(self.kernel.apply_transitivity(&form, &theorem)?);
                }
            }
        }
        Err(Rejection::NotApplicable.into())
    }

    /// Proves a goal by congruence, if its last operations differ at most in that the replacement's
    /// lacks `droppable_flags`. With a greater difference, the operands seldom correspond.
    fn prove_operands(&mut self, goal: &Refinement, droppable_flags: Flags) -> ProofResult {
        let terms = self.kernel.terms();
        let (mut source, replacement) = (terms[goal.source[0]], terms[goal.replacement[0]]);
        source.flags -= droppable_flags - replacement.flags;
        if source.op != replacement.op || source.with_args(replacement.args()) != replacement {
            return Err(Rejection::NotApplicable.into());
        }
        let mut prove_in_order = |order: OperandOrder| {
            self.charge_passes(goal, 4)?;
            let inference = self.kernel.apply_congruence(goal, order)?;
            self.prove_premises(inference, Self::prove_goal)
        };
        prove_in_order(OperandOrder::Same).or_else(|_| prove_in_order(OperandOrder::Swapped))
    }

    /// Proves a goal numerically with an input for each float term that both sides share.
    fn prove_generalized(&mut self, goal: &Refinement) -> ProofResult {
        self.charge_passes(goal, 4)?;
        let (terms, source, replacement) =
            (self.kernel.terms(), goal.source[0], goal.replacement[0]);
        let [source_terms, replacement_terms] =
            [source, replacement].map(|root| collect_reachable_terms(terms, &[root]));
        let is_replaceable = |id: TermId| {
            let node = &terms[id];
            source_terms.binary_search(&id).is_ok()
                && replacement_terms.binary_search(&id).is_ok()
                && node.ty.is_float()
                && !node.op.is_leaf()
                && !node.op.is_source_modifier()
                && !needs_poison_input(terms, id, source, replacement)
        };
        // Only the outermost shared terms matter, since their inputs hide the rest.
        let mut pending = vec![source, replacement];
        let mut visited = rustc_hash::FxHashSet::default();
        let mut shared_terms = Vec::new();
        while let Some(id) = pending.pop() {
            if !visited.insert(id) {
                continue;
            } else if is_replaceable(id) {
                shared_terms.push(id);
            } else {
                pending.extend(terms[id].args());
            }
        }
        if shared_terms.is_empty() {
            return Err(Rejection::NotApplicable.into());
        }
        let inference = self.kernel.generalize_terms(goal, &shared_terms)?;
        self.prove_premises(inference, Self::prove_numerically)
    }
}
