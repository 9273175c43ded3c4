//! Proof search: decides which inference rules and decision procedures to try, and in what order.
//!
//! Nothing here is trusted. Every tactic returns a `Theorem` that the kernel constructed, so a
//! fault in a tactic can lose a proof or waste time, but cannot prove a false claim.
//!
//! | File | Its job |
//! |---|---|
//! | `decide.rs` | the verdict on a claim: probes, then a proof, then more probes |
//! | `strategy.rs` | the order of the tactics, and those that call a decision procedure |
//! | `decompose.rs` | splitting a goal by output and by operand |
//! | `witness.rs` | picking results for the source's inner choices |
//! | `differences.rs` | large claims whose sides differ in a few terms |
//! | `replay.rs` | a proof from the optimizer's derivation, in place of a search |
//! | `infer.rs`, `input_ranges.rs` | the guards under which a failing claim would hold |

mod decide;
mod decompose;
mod differences;
pub mod infer;
pub mod input_ranges;
mod replay;
mod strategy;
#[cfg(test)]
mod tests;
mod witness;

use rustc_hash::FxHashMap;

use super::claim::collect_reachable_terms;
use super::kernel::{Effort, Inference, Kernel, Refinement, Theorem};
use super::procedures::CANCELLED;
use super::procedures::cases::Failure;
use super::procedures::reference::ReferenceEvaluator;
use super::refute::probe::{ProbeBudget, run_probes};
use super::{Claim, Probing, Prover};

/// The maximum nesting of goals, which bounds the search's use of the stack.
const MAX_DEPTH: usize = 100;
/// The work that one pass of a tactic over one term counts as.
const WORK_PER_TERM: u64 = 8;

const WORK_LIMIT_REACHED: Failure = Failure::Undecided("the search reached its work limit");

/// A theorem for the goal, or the reason that none was found.
pub type ProofResult = Result<Theorem, Failure>;

/// The state of the search for the proof of one claim.
pub struct Search<'c> {
    pub kernel: Kernel<'c>,
    prover: &'c Prover,
    claim: &'c Claim,
    effort: Effort,
    /// The work done outside the numerical procedures, whose work the kernel counts.
    work: u64,
    depth: usize,
    /// The outcome of each goal tried so far. A term with several users is reached once for each.
    outcomes: FxHashMap<Refinement, ProofResult>,
}

impl Prover {
    /// Starts a search for a proof of `claim`.
    pub fn start_search<'c>(&'c self, claim: &'c Claim) -> Search<'c> {
        Search {
            kernel: Kernel::new(claim, &self.resources, &self.caches.proofs),
            prover: self,
            claim,
            effort: Effort::Full,
            work: 0,
            depth: 0,
            outcomes: FxHashMap::default(),
        }
    }
}

impl Search<'_> {
    /// Returns the work so far, in the tactics and in the numerical procedures.
    fn count_work(&self) -> u64 {
        self.work + self.kernel.procedure_work()
    }

    /// Fails if the work limit is reached or the prover is cancelled.
    fn check_budget(&self) -> Result<(), Failure> {
        if self.prover.is_cancelled() {
            Err(CANCELLED)
        } else if self.count_work() > self.prover.work_limit {
            Err(WORK_LIMIT_REACHED)
        } else {
            Ok(())
        }
    }

    /// Counts `pass_count` passes over the terms of `goal` as work, and checks the budget.
    fn charge_passes(&mut self, goal: &Refinement, pass_count: usize) -> Result<(), Failure> {
        self.check_budget()?;
        let term_count = collect_reachable_terms(self.kernel.terms(), &goal.collect_roots()).len();
        self.work += WORK_PER_TERM * (term_count * pass_count) as u64;
        self.check_budget()
    }

    /// Proves each premise of `inference` with `tactic`, and returns its conclusion.
    fn prove_premises(
        &mut self,
        inference: Inference,
        mut tactic: impl FnMut(&mut Self, &Refinement) -> ProofResult,
    ) -> ProofResult {
        let theorems: Vec<Theorem> = (inference.premises().iter())
            .map(|premise| tactic(self, premise))
            .collect::<Result<_, _>>()?;
        Ok(self.kernel.conclude(inference, &theorems)?)
    }
}

/// Fails with the first of `count` probes that refutes the goal of `reference`, and adds the work
/// to `work`. This spares the procedures goals that are false.
fn reject_by_probes(
    prover: &Prover,
    reference: &ReferenceEvaluator<'_>,
    count: usize,
    work: &mut u64,
) -> Result<(), Failure> {
    if prover.resources.probing == Probing::Disabled {
        return Ok(());
    }
    let budget = ProbeBudget::new(count, &prover.resources.cancellation);
    let summary = run_probes(reference, budget, 0, false);
    *work += summary.work;
    summary.failing_input.map_or(Ok(()), |bits| {
        let inputs = reference.inputs.iter().copied();
        Err(Failure::Counterexample(inputs.zip(bits).collect()))
    })
}
