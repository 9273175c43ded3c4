//! The queries that a [`Prover`] answers about a claim.
//!
//! A verdict takes three steps. A few hundred probes refute most wrong claims. Then the search
//! looks for a proof. If it finds none, many more probes either refute the claim or leave it
//! `tested`.

use super::{ProofResult, Search};
use crate::float::Mode;
use crate::ir::{TermId, Terms};
use crate::prove::claim::collect_reachable_terms;
use crate::prove::kernel::{Effort, Refinement, Scope, find_unsupported_op};
use crate::prove::procedures::cases::Failure;
use crate::prove::procedures::enclosure::build_strict_source;
use crate::prove::refute::Refuter;
use crate::prove::{Claim, Counterexample, Decision, Prover};

/// The number of probes before a proof is attempted, and after none was found.
const PROBES_BEFORE_PROOF: usize = 300;
const PROBES_AFTER_FAILURE: usize = 400_000;
/// The number of probes in [`Prover::find_counterexample`].
const PROBES_FOR_COUNTEREXAMPLE: usize = 2_500;
/// The number of probes of a claim that is proved by its form. They only measure its error.
const PROBES_FOR_MEASUREMENT: usize = 40;
/// The minimum number of probes in each denormal mode, when refuting and when only measuring.
const MIN_PROBES_PER_MODE: usize = 40;
const MIN_MEASUREMENTS_PER_MODE: usize = 8;

/// Whether a query may spend time on more than structure and algebra.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Proving {
    Enabled,
    Disabled,
}

impl Prover {
    /// The verdict on `claim`, or `None` if no input satisfies its conditions.
    pub fn decide_claim(&self, claim: &Claim) -> Option<Decision> {
        self.run_steps(claim, Proving::Enabled, PROBES_AFTER_FAILURE)
    }

    /// A counterexample, if one is found quickly. For a claim with one input a proof is attempted
    /// too, since its failure finds even a rare counterexample.
    pub fn find_counterexample(&self, claim: &Claim) -> Option<Counterexample> {
        let input_count = (collect_reachable_terms(&claim.terms, &claim.source).into_iter())
            .filter(|&id| claim.terms.get_input(id).is_some())
            .count();
        let proving = match input_count {
            1 => Proving::Enabled,
            _ => Proving::Disabled,
        };
        (self.run_steps(claim, proving, PROBES_FOR_COUNTEREXAMPLE)?).counterexample
    }

    /// Whether a few probes find no counterexample, which is a cheap estimate of what is provable.
    pub fn is_plausible(&self, claim: &Claim) -> bool {
        (self.run_steps(claim, Proving::Disabled, PROBES_BEFORE_PROOF)).is_none()
    }

    /// Whether `claim` is proved. No counterexample is searched for.
    pub fn is_proved(&self, claim: &Claim) -> bool {
        let mut search = self.start_search(claim);
        let goal = search.kernel.get_goal();
        if find_unsupported_op(&claim.terms, &goal.collect_roots()).is_some() {
            return false;
        }
        let outcome = match find_constant_division(claim) {
            Some(strict_source) => search.prove_constant_division(&strict_source),
            None => search.prove_goal(&goal),
        };
        search.is_proof_of_claim(outcome)
    }

    /// Whether `claim` is proved by the tactics that take some tens of milliseconds.
    pub fn is_proved_with_reduced_budget(&self, claim: &Claim) -> bool {
        if find_unsupported_op(&claim.terms, &claim.replacement).is_some() {
            return false;
        }
        let mut search = self.start_search(claim);
        search.effort = Effort::Reduced;
        let outcome = search.prove_goal(&search.kernel.get_goal());
        search.is_proof_of_claim(outcome)
    }

    /// Runs the three steps, with `last_probe_count` probes in the last. Without `proving`, it
    /// returns `None` for a claim that the probes do not refute.
    fn run_steps(
        &self,
        claim: &Claim,
        proving: Proving,
        last_probe_count: usize,
    ) -> Option<Decision> {
        let roots = [&claim.source[..], &claim.replacement, &claim.conditions].concat();
        if let Some(op) = find_unsupported_op(&claim.terms, &roots) {
            let (name, isa) = (op.name(), claim.terms.machine.isa);
            return Some(Decision::unsupported(format!(
                "`{name}` has no model on {isa}"
            )));
        }
        let mut search = self.start_search(claim);
        let goal = search.kernel.get_goal();
        let by_form = search.prove_by_form(&goal);
        let (first_probe_count, min_count_per_mode) = match by_form {
            Ok(_) => (PROBES_FOR_MEASUREMENT, MIN_MEASUREMENTS_PER_MODE),
            Err(_) => (PROBES_BEFORE_PROOF, MIN_PROBES_PER_MODE),
        };
        let refuter = Refuter::new(claim, &self.resources);
        let mut decision = Decision::tested();
        let run_probes = |decision: &mut Decision, count: usize| {
            refuter.run_probes(
                decision,
                count,
                min_count_per_mode,
                count < last_probe_count,
            )
        };
        if let Some(refutation) = run_probes(&mut decision, first_probe_count) {
            return Some(refutation);
        } else if decision.probe_count == 0 && refuter.is_unsatisfiable() {
            return None;
        } else if proving == Proving::Disabled {
            return run_probes(&mut decision, last_probe_count);
        }

        let outcome = by_form
            .or_else(|_| search.prove_by_values(&goal))
            .and_then(|theorem| Ok(Decision::proved(claim, &search.kernel, &theorem)?));
        decision.work = search.count_work();
        let reason = match outcome {
            Ok(mut proved) => {
                proved.work = decision.work;
                proved.add_probes(decision.probe_count, decision.max_error_ulps);
                return Some(proved);
            }
            Err(Failure::Counterexample(inputs)) => {
                if let Some(refutation) = refuter.replay_inputs(&inputs) {
                    return Some(refutation);
                }
                "it depends on a fast-math flag, or on related inputs, in a way that no method covers"
            }
            Err(Failure::Undecided(reason)) => reason,
        };
        let refutation = run_probes(&mut decision, last_probe_count);
        // A tactic reports the failure of its last alternative, which may not name the budget.
        decision.reason = Some(match search.check_budget() {
            Err(Failure::Undecided(limit)) => limit.to_owned(),
            _ => reason.to_owned(),
        });
        Some(refutation.unwrap_or(decision))
    }
}

impl Search<'_> {
    fn is_proof_of_claim(&self, outcome: ProofResult) -> bool {
        outcome.is_ok_and(|theorem| self.kernel.check_proof(self.claim, &theorem).is_ok())
    }

    /// Proves a division with a constant operand by enclosure alone. Constants are too many to
    /// spend the slower procedures on. The argument is the result of [`find_constant_division`].
    fn prove_constant_division(&mut self, (terms, strict_source): &(Terms, TermId)) -> ProofResult {
        let has_dynamic_mode = (terms[*strict_source].format())
            .is_some_and(|format| terms.machine.modes.get_mode(format) == Mode::DYNAMIC);
        if has_dynamic_mode {
            return Err(Failure::Undecided("its denormal mode is dynamic"));
        }
        for id in terms.ids().skip(self.kernel.terms().len()) {
            self.kernel.add_term(terms[id]);
        }
        let inference = self.kernel.fold_identities(&self.kernel.get_goal())?;
        self.prove_premises(inference, |search, premise| {
            if premise.scope == Scope::AfterFolding {
                return search.prove_goal(premise);
            }
            let inference = search.kernel.expand_replacement_forms(premise)?;
            search.prove_premises(inference, |search, form| {
                // A proof of correct rounding is cached for every error bound and set of flags.
                search
                    .prove_correctly_rounded(form, *strict_source)
                    .or_else(|_| search.prove_by_enclosure(form))
            })
        })
    }

    /// Proves `goal` by way of `strict_source`, which is its source without flags or error bounds.
    fn prove_correctly_rounded(&mut self, goal: &Refinement, strict_source: TermId) -> ProofResult {
        let weakening = Refinement::new(&goal.source, &[strict_source], Scope::AllForms);
        let first = self.kernel.prove_by_structure(&weakening)?;
        let rest = Refinement::new(&[strict_source], &goal.replacement, goal.scope);
        let second = self.prove_by_enclosure(&rest)?;
        Ok(self.kernel.apply_transitivity(&first, &second)?)
    }
}

/// If `claim` is an unconditional division with a constant operand that suits the enclosure
/// procedure: its terms extended by its source without flags or error bounds, and that source.
fn find_constant_division(claim: &Claim) -> Option<(Terms, TermId)> {
    let terms = &claim.terms;
    let has_constant_operand = (terms[*claim.source.first()?].args().iter())
        .any(|&operand| terms[operand].as_constant().is_some());
    let is_replacement_strict = (collect_reachable_terms(terms, &claim.replacement).iter())
        .all(|&id| !terms[id].has_relaxed_semantics());
    if !claim.conditions.is_empty() || !has_constant_operand || !is_replacement_strict {
        return None;
    }
    let mut terms = terms.clone();
    let strict_source = build_strict_source(&mut terms, &claim.source, &claim.replacement)?;
    Some((terms, strict_source))
}
