//! The order in which tactics are tried on a goal, and the tactics that call a decision procedure.
//!
//! The cheap, symbolic procedures (structure and algebra) come first. If they fail, each form of
//! the replacement is proved by its values: the source's inner choices are fixed, the goal is
//! decomposed, and the remaining small goals go to the numerical procedures.

use std::sync::PoisonError;

use super::{MAX_DEPTH, ProofResult, Search, reject_by_probes};
use crate::ir::{Op, TermId, Terms};
use crate::prove::claim::collect_reachable_terms;
use crate::prove::kernel::{Effort, ModeSplit, Refinement, Rejection, Scope};
use crate::prove::procedures::cases::Failure;
use crate::prove::procedures::reference::ReferenceEvaluator;

/// The maximum number of nested case splits on the condition of a `select`.
const MAX_CONDITION_SPLITS: usize = 4;
/// The number of probes before a numerical procedure, and after the enclosure procedure failed.
const PROBES_BEFORE_PROCEDURE: usize = 60;
const PROBES_AFTER_ENCLOSURE: usize = 10_000;
/// The maximum number of failed enclosures that a prover remembers.
const MAX_FAILED_ENCLOSURES: usize = 1 << 14;

const RELIES_ON_FLUSH: Failure = Failure::Undecided(
    "it is not proved once LLVM folds an operation such as `x * 1`, which then does not flush",
);

impl Search<'_> {
    /// Searches for a proof of `goal` with every tactic.
    pub fn prove_goal(&mut self, goal: &Refinement) -> ProofResult {
        if let Some(outcome) = self.outcomes.get(goal) {
            return outcome.clone();
        } else if self.depth == MAX_DEPTH {
            return Err(Failure::Undecided("its terms are nested too deeply"));
        }
        self.depth += 1;
        let outcome = self
            .prove_by_form(goal)
            .or_else(|_| self.prove_by_values(goal));
        self.depth -= 1;
        self.outcomes.insert(goal.clone(), outcome.clone());
        outcome
    }

    /// Proves `goal` by structure from some form of its source, or by algebra.
    pub(super) fn prove_by_form(&mut self, goal: &Refinement) -> ProofResult {
        self.charge_passes(goal, 1)?;
        if goal.scope == Scope::AfterFolding {
            let inference = self.kernel.fold_identities(goal)?;
            return self.prove_premises(inference, Self::prove_by_form);
        }
        for form in self.kernel.list_source_forms(&goal.source) {
            let form_outputs = &form.refinement().replacement;
            let rest = Refinement::new(form_outputs, &goal.replacement, goal.scope);
            if let Ok(theorem) = self.prove_by_structure(&rest, MAX_CONDITION_SPLITS) {
                return Ok(self.kernel.apply_transitivity(&form, &theorem)?);
            }
        }
        Ok(self.kernel.prove_by_algebra(goal)?)
    }

    /// Proves `goal` by structure, after at most `max_splits` nested case splits.
    fn prove_by_structure(&mut self, goal: &Refinement, max_splits: usize) -> ProofResult {
        self.charge_passes(goal, 4)?;
        let rejection = match self.kernel.prove_by_structure(goal) {
            Ok(theorem) => return Ok(theorem),
            Err(rejection) if max_splits == 0 => return Err(rejection.into()),
            Err(rejection) => rejection,
        };
        for condition in collect_select_conditions(self.kernel.terms(), goal) {
            self.charge_passes(goal, 1)?;
            if let Ok(inference) = self.kernel.split_condition(goal, condition) {
                return self.prove_premises(inference, |search, case| {
                    search.prove_by_structure(case, max_splits - 1)
                });
            }
        }
        Err(rejection.into())
    }

    /// Proves a goal that [`Search::prove_by_form`] does not.
    pub(super) fn prove_by_values(&mut self, goal: &Refinement) -> ProofResult {
        self.check_budget()?;
        match goal.scope {
            Scope::AfterFolding => {
                let inference = self.kernel.fold_identities(goal)?;
                let is_folded = inference.premises().len() > 1;
                self.prove_premises(inference, |search, premise| match premise.scope {
                    Scope::AfterFolding => search.prove_goal(premise).map_err(|_| RELIES_ON_FLUSH),
                    // Only the folded premise may have made `prove_by_form` fail.
                    _ if is_folded => (search.prove_by_form(premise))
                        .or_else(|_| search.prove_whole_claim(premise)),
                    _ => search.prove_whole_claim(premise),
                })
            }
            Scope::AllForms => {
                let inference = self.kernel.expand_replacement_forms(goal)?;
                self.prove_premises(inference, Self::prove_by_values)
            }
            Scope::AsWritten if self.effort == Effort::Reduced => self.prove_in_each_mode(goal),
            // Fixing the inner choices first leaves smaller goals, but error bounds pick a square
            // root under a quotient faster.
            Scope::AsWritten if is_quotient_by_root(self.kernel.terms(), goal) => self
                .prove_outputs_separately(goal)
                .or_else(|failure| self.prove_with_witnesses(goal).map_err(|_| failure)),
            Scope::AsWritten => self
                .prove_with_witnesses(goal)
                .or_else(|_| self.prove_outputs_separately(goal)),
        }
    }

    /// Proves `goal` by the numerical procedures. It is tried without the ranges of its inputs
    /// first, since that proof is cached for all ranges.
    pub(super) fn prove_numerically(&mut self, goal: &Refinement) -> ProofResult {
        self.charge_passes(goal, 4)?;
        if self.claim.conditions.is_empty() {
            let inference = self.kernel.forget_input_ranges(goal)?;
            if inference.premises()[0] != *goal
                && let Ok(theorem) = self.prove_premises(inference, Self::recall_or_prove)
            {
                return Ok(theorem);
            }
        }
        self.recall_or_prove(goal)
    }

    fn recall_or_prove(&mut self, goal: &Refinement) -> ProofResult {
        let cached = [Effort::Full, Effort::Unconditional]
            .into_iter()
            .find_map(|effort| self.kernel.recall_theorem(goal, effort));
        cached.map_or_else(|| self.prove_in_each_mode(goal), Ok)
    }

    fn prove_in_each_mode(&mut self, goal: &Refinement) -> ProofResult {
        let mut split = self.kernel.split_modes(goal, self.effort)?;
        while let Some(mode_goal) = split.get_pending_goal().cloned() {
            let run_probes = |search: &mut Self, split: &mut ModeSplit, count: usize| {
                search.check_budget()?;
                let reference = ReferenceEvaluator::new(search.kernel.terms(), &mode_goal, true);
                let mut work = 0;
                let outcome = reject_by_probes(search.prover, &reference, count, &mut work);
                search.kernel.charge_mode_work(split, work);
                outcome
            };
            run_probes(self, &mut split, PROBES_BEFORE_PROCEDURE)?;
            if split.suits_enclosure() {
                match self.kernel.prove_mode_by_enclosure(&mut split) {
                    Ok(()) => continue,
                    Err(failure @ Failure::Counterexample(_)) => return Err(failure),
                    // Such a sequence is most likely wrong, which case analysis is slow to find.
                    Err(Failure::Undecided(_)) => {
                        run_probes(self, &mut split, PROBES_AFTER_ENCLOSURE)?
                    }
                }
            }
            self.kernel.prove_mode_by_cases(&mut split)?;
        }
        Ok(self.kernel.join_modes(split)?)
    }

    /// Proves `goal` by the enclosure procedure alone, and remembers a failure too. The optimizer
    /// asks this of many sequences for each constant divisor.
    pub(super) fn prove_by_enclosure(&mut self, goal: &Refinement) -> ProofResult {
        if let Some(theorem) = self.kernel.recall_theorem(goal, Effort::Unconditional) {
            return Ok(theorem);
        }
        let (prover, key) = (self.prover, self.kernel.create_key(goal));
        let lock_failures =
            || (prover.caches.failed_enclosures.lock()).unwrap_or_else(PoisonError::into_inner);
        if lock_failures().contains(&key) {
            return Err(Rejection::NotApplicable.into());
        }
        let mut split = self.kernel.split_modes(goal, Effort::Unconditional)?;
        while split.get_pending_goal().is_some() {
            if let Err(failure) = self.kernel.prove_mode_by_enclosure(&mut split) {
                let mut failures = lock_failures();
                if !prover.is_cancelled() && failures.len() < MAX_FAILED_ENCLOSURES {
                    failures.insert(key);
                }
                return Err(failure);
            }
        }
        Ok(self.kernel.join_modes(split)?)
    }
}

/// The conditions of the selects in `goal` that are not constant. The outermost comes first, since
/// deciding it removes the most.
fn collect_select_conditions(terms: &Terms, goal: &Refinement) -> Vec<TermId> {
    (collect_reachable_terms(terms, &goal.collect_roots())
        .into_iter()
        .rev())
    .filter(|&id| terms[id].op == Op::Select)
    .map(|id| terms[id].args()[0])
    .filter(|&condition| terms[condition].as_constant().is_none())
    .collect()
}

/// Whether the source is `a / sqrt(b)` with no other division or root, and the replacement has no
/// reciprocal, so that it computes both operations together.
fn is_quotient_by_root(terms: &Terms, goal: &Refinement) -> bool {
    let count_ops = |roots: &[TermId], is_counted: fn(Op) -> bool| {
        (collect_reachable_terms(terms, roots).into_iter())
            .filter(|&id| is_counted(terms[id].op))
            .count()
    };
    let is_reciprocal = |op| matches!(op, Op::Div | Op::Rcp | Op::RcpRounded);
    let [output] = goal.source[..] else {
        return false;
    };
    terms[output].op == Op::Div
        && terms[terms[output].args()[1]].op == Op::Sqrt
        && count_ops(&goal.source, Op::is_division) == 2
        && count_ops(&goal.replacement, is_reciprocal) == 0
}
