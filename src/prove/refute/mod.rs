//! Counterexample search. Nothing here can prove a claim, and every counterexample is replayed on
//! the reference evaluator before it is reported.
//!
//! | File | Its job |
//! |---|---|
//! | `mod.rs` | probes a claim in each denormal mode, and decides whether a failing input refutes it |
//! | `probe.rs` | generates inputs that are likely to expose a fault |
//! | `real.rs` | compares the sides in real arithmetic, where the source's forms cannot be listed |
//! | `counterexample.rs` | minimizes and formats a failing input |

pub mod counterexample;
pub mod probe;
mod real;

use self::probe::{ProbeBudget, run_probes};
use self::real::find_real_counterexample;
use super::claim::{Goal, add_input_conditions, collect_run_time_machines};
use super::forms::{add_unlisted_form, allows_unlisted_results, enumerate_forms};
use super::procedures::cases::CaseProver;
use super::procedures::reference::ReferenceEvaluator;
use super::procedures::{Resources, algebra};
use super::{Claim, Counterexample, Decision, Method, Probing};
use crate::ir::{TermId, Terms};

/// A claim prepared for counterexample search.
pub struct Refuter<'c> {
    claim: &'c Claim,
    resources: &'c Resources,
    /// The claim's terms, with those of the forms of both sides.
    terms: Terms,
    /// The claim in each run-time denormal mode.
    goals: Vec<Goal>,
    /// Whether `goals` list every result that the source allows, on inputs that can all occur. Only
    /// then does an input that fails one of them refute the claim.
    is_failure_conclusive: bool,
}

impl<'c> Refuter<'c> {
    pub fn new(claim: &'c Claim, resources: &'c Resources) -> Refuter<'c> {
        let mut terms = claim.terms.clone();
        let roots = [&claim.source[..], &claim.replacement, &claim.conditions].concat();
        let mut conditions = claim.conditions.clone();
        conditions.extend(add_input_conditions(&mut terms, &roots));
        let sources = enumerate_forms(&mut terms, &claim.source);
        let mut replacements = enumerate_forms(&mut terms, &claim.replacement).outputs;
        if sources.is_complete {
            replacements.extend(add_unlisted_form(&mut terms, &claim.replacement));
        }
        let goals = (collect_run_time_machines(&terms, &roots).into_iter())
            .map(|machine| Goal {
                machine,
                conditions: conditions.clone(),
                sources: sources.outputs.clone(),
                replacements: replacements.clone(),
            })
            .collect();
        let is_failure_conclusive = sources.is_complete
            && claim.inputs_are_free
            && !algebra::is_identity(&terms, &claim.source, &claim.replacement)
            && !allows_unlisted_results(&terms, &claim.source);
        Refuter {
            claim,
            resources,
            terms,
            goals,
            is_failure_conclusive,
        }
    }

    /// Runs `count` probes, divided among the modes with at least `min_count_per_mode` in each.
    /// Adds their number to `decision`, and with `measure` the largest error as well. Returns the
    /// refutation, if they find one.
    pub fn run_probes(
        &self,
        decision: &mut Decision,
        count: usize,
        min_count_per_mode: usize,
        measure: bool,
    ) -> Option<Decision> {
        if self.resources.probing == Probing::Disabled {
            return None;
        }
        let budget = ProbeBudget::new(count, &self.resources.cancellation)
            .divide(self.goals.len(), min_count_per_mode);
        self.goals.iter().enumerate().find_map(|(index, goal)| {
            let reference = ReferenceEvaluator::new(&self.terms, goal, true);
            let summary = run_probes(&reference, budget, (index + count) as u64, measure);
            decision.add_probes(summary.admitted_count, summary.max_error_ulps);
            let inputs = if self.is_failure_conclusive {
                summary.failing_input?
            } else if self.claim.inputs_are_free {
                find_real_counterexample(&reference)?
            } else {
                return None;
            };
            let counterexample = Counterexample::new(self.claim, &reference, inputs)?;
            Some(Decision::refuted(Method::Probes, counterexample))
        })
    }

    /// The refutation, if the claim fails on `inputs`, on which a decision procedure failed. Inputs
    /// of the claim that are not listed are zero.
    pub fn replay_inputs(&self, inputs: &[(TermId, u64)]) -> Option<Decision> {
        if !self.is_failure_conclusive {
            return None;
        }
        self.goals.iter().find_map(|goal| {
            let reference = ReferenceEvaluator::new(&self.terms, goal, true);
            let get_bits = |id: &TermId| {
                let listed = inputs.iter().find(|(input, _)| input == id);
                listed.map_or(0, |&(_, bits)| bits)
            };
            let bits = reference.inputs.iter().map(get_bits).collect();
            let counterexample = Counterexample::new(self.claim, &reference, bits)?;
            Some(Decision::refuted(Method::Cases, counterexample))
        })
    }

    /// Whether case analysis shows that no input satisfies the claim's conditions.
    pub fn is_unsatisfiable(&self) -> bool {
        let goal = Goal {
            sources: vec![Vec::new()],
            replacements: vec![Vec::new()],
            ..self.goals[0].clone()
        };
        let cancellation = self.resources.cancellation.clone();
        let mut case_prover = CaseProver::default().with_cancellation(cancellation);
        case_prover.prove(&self.terms, &goal).is_ok() && !case_prover.has_feasible_cell
    }
}
