//! Picks results for the source's inner choices.
//!
//! In `sqrt(x) + y` with a 3-ulp root, the source may use any result within 3 ulp. If the
//! replacement computes `x * rsq(x) + y`, the search proposes `x * rsq(x)` as the *witness* for the
//! root. Once that is proved to be allowed, the root is replaced by it, and the sides are equal.

use super::{ProofResult, Search, reject_by_probes};
use crate::ir::{Flags, Node, Op, TermId, Terms, Ulps};
use crate::prove::Probing;
use crate::prove::claim::{
    Goal, add_input_conditions, collect_reachable_terms, collect_run_time_machines,
};
use crate::prove::forms::enumerate_forms;
use crate::prove::kernel::{Refinement, Rejection, Theorem, collect_shared_choices};
use crate::prove::procedures::cases::Failure;
use crate::prove::procedures::reference::ReferenceEvaluator;

/// The maximum number of choices that are fixed for one goal.
const MAX_CHOICES: usize = 64;
/// The number of probes that a witness must pass before its proof is attempted.
const PROBES_PER_WITNESS: usize = 100;

impl Search<'_> {
    /// Fixes the source's inner choices, and then proves the outputs separately. Fails if the
    /// source has no such choice.
    pub(super) fn prove_with_witnesses(&mut self, goal: &Refinement) -> ProofResult {
        let mut chain = self.kernel.apply_reflexivity(&goal.source);
        let mut fixed_roots = goal.replacement.clone();
        for round in 0..MAX_CHOICES {
            let source = chain.refinement().replacement.clone();
            let mut rest = Refinement::new(&source, &goal.replacement, goal.scope);
            self.charge_passes(&rest, 4)?;
            if let Some(term) = find_inner_choice(self.kernel.terms(), &source, &fixed_roots) {
                let (witness, step) = self.find_witness(&rest, term)?;
                fixed_roots.push(witness);
                chain = self.kernel.apply_transitivity(&chain, &step)?;
                rest.source.clone_from(&step.refinement().replacement);
                // Stop as early as possible: a further choice could remove a flag that the
                // replacement relies on.
                if self.kernel.split_outputs(&rest).is_err() || self.prove_by_form(&rest).is_err() {
                    continue;
                }
            } else if round == 0 {
                break;
            }
            let theorem = self.prove_outputs_separately(&rest)?;
            return Ok(self.kernel.apply_transitivity(&chain, &theorem)?);
        }
        Err(Rejection::NotApplicable.into())
    }

    /// The first candidate that is proved to be allowed for `term`, and the theorem that replaces
    /// `term` by it in the source of `goal`.
    fn find_witness(
        &mut self,
        goal: &Refinement,
        term: TermId,
    ) -> Result<(TermId, Theorem), Failure> {
        let candidates = self.collect_witness_candidates(term, &goal.replacement);
        // The probes add terms, which the kernel's graph does not need.
        let mut probe_terms = (self.prover.resources.probing == Probing::Enabled)
            .then(|| self.kernel.terms().clone());
        self.work += self.kernel.terms().len() as u64;
        for witness in candidates {
            self.check_budget()?;
            if let Some(terms) = &mut probe_terms
                && !self.is_plausible_witness(terms, term, witness)
            {
                continue;
            }
            if let Ok(theorem) = self.substitute_witness(goal, term, witness) {
                return Ok((witness, theorem));
            }
        }
        Err(Rejection::NotApplicable.into())
    }

    /// Proves `source => source[term := witness]` for the source of `goal`.
    pub(super) fn substitute_witness(
        &mut self,
        goal: &Refinement,
        term: TermId,
        witness: TermId,
    ) -> ProofResult {
        self.charge_passes(goal, 4)?;
        let choice = self.kernel.propose_choice(&goal.source, term, witness)?;
        let premise = self.prove_goal(choice.premise())?;
        // The kernel now narrows the witness's range, with which a failed goal may be provable.
        self.outcomes.retain(|_, outcome| outcome.is_ok());
        Ok(self.kernel.fix_choice(choice, &premise)?)
    }

    /// The terms of `replacement`, the products that it fuses, their negations and reciprocals, and
    /// last `term` itself, correctly rounded.
    fn collect_witness_candidates(&mut self, term: TermId, replacement: &[TermId]) -> Vec<TermId> {
        let kernel = &mut self.kernel;
        let (node, terms) = (kernel.terms()[term], kernel.terms());
        let ty = node.ty;
        let replacement_terms = collect_reachable_terms(terms, replacement);
        let mut candidates: Vec<TermId> = (replacement_terms.iter().rev().copied())
            .filter(|&id| terms[id].ty == ty && !terms[id].op.is_leaf())
            .collect();
        for id in candidates.clone() {
            let fused = kernel.terms()[id];
            if fused.op == Op::Fma {
                candidates.push(kernel.add_term(Node::new(Op::Mul, ty, &fused.args()[..2])));
            }
        }
        if let Some(format) = ty.format() {
            let one = kernel.add_term(Node::constant(ty, format.encode(1.0)));
            for id in candidates.clone() {
                candidates.push(kernel.add_term(Node::new(Op::Neg, ty, &[id])));
                candidates.push(kernel.add_term(Node::new(Op::Div, ty, &[one, id])));
            }
        }
        let mut rounded = node;
        (rounded.flags, rounded.implied_flags) = (Flags::empty(), Flags::empty());
        rounded.ulps = Ulps::ROUNDED;
        candidates.push(kernel.add_term(rounded));
        candidates.retain(|&candidate| candidate != term);

        // A product that replaces a `contract` operation may still be fused into its user, which
        // is how the replacement can lack it.
        if matches!(node.op, Op::Div | Op::Mul) && node.all_flags().contains(Flags::CONTRACT) {
            for candidate in &mut candidates {
                let mut product = kernel.terms()[*candidate];
                if product.op == Op::Mul && replacement_terms.binary_search(candidate).is_err() {
                    product.flags |= Flags::CONTRACT;
                    *candidate = kernel.add_term(product);
                }
            }
        }
        candidates
    }

    /// Whether a few probes find no result of `witness` that `term` does not allow.
    fn is_plausible_witness(&mut self, terms: &mut Terms, term: TermId, witness: TermId) -> bool {
        let roots = [term, witness];
        let mut conditions = self.claim.conditions.clone();
        conditions.extend(add_input_conditions(terms, &roots));
        let goal = Goal {
            machine: collect_run_time_machines(terms, &roots)[0],
            conditions,
            sources: enumerate_forms(terms, &[term]).outputs,
            replacements: vec![vec![witness]],
        };
        let reference = ReferenceEvaluator::new(terms, &goal, true);
        reject_by_probes(self.prover, &reference, PROBES_PER_WITNESS, &mut self.work).is_ok()
    }
}

/// The first term under `source` that needs a witness and is not under `fixed_roots`: a division,
/// root, conversion or approximation that feeds arithmetic, or a choice that several outputs share.
fn find_inner_choice(terms: &Terms, source: &[TermId], fixed_roots: &[TermId]) -> Option<TermId> {
    let fixed_terms = collect_reachable_terms(terms, fixed_roots);
    let source_terms = collect_reachable_terms(terms, source);
    let shared_choices = collect_shared_choices(terms, source);
    let collect_users = |id: TermId| -> Vec<TermId> {
        (source_terms.iter().copied())
            .filter(|&user| terms[user].args().contains(&id))
            .collect()
    };
    let feeds_arithmetic = |id: TermId| {
        (collect_users(id).iter())
            .any(|user| !(terms[*user].op.is_bitwise() && source.contains(user)))
    };
    // Under `contract` a root and its reciprocal are one choice, which is fixed at the reciprocal.
    let is_contracted_root = |id: TermId| {
        terms[id].op == Op::Sqrt
            && !source.contains(&id)
            && matches!(collect_users(id)[..], [user] if terms[user].op == Op::Div
                && terms[terms[user].args()[0]].as_constant().is_some()
                && (terms[user].all_flags() & terms[id].all_flags()).contains(Flags::CONTRACT)
                && feeds_arithmetic(user))
    };
    source_terms.iter().copied().find(|&id| {
        let node = &terms[id];
        let is_rewritable = terms.machine.get_error_bound(node).is_some()
            || node.op.is_division()
            || matches!(node.op, Op::FromSigned | Op::FromUnsigned);
        fixed_terms.binary_search(&id).is_err()
            && !is_contracted_root(id)
            && (is_rewritable && feeds_arithmetic(id) || shared_choices.binary_search(&id).is_ok())
    })
}
