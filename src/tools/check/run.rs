//! Runs one [`Check`]: decides its claims, infers guards on request, and builds the [`Checked`].
//!
//! The library never reads the clock. A caller that wants a timeout passes a flag to
//! [`Check::run_cancellable`], and sets it from another thread.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::Check;
use super::item::CheckKind;
use crate::prove::{
    Checked, Decision, Probing, Prover, SampleCounts, Verdict, collect_variant_claims,
    count_proved_samples, decide_rule_claims, infer_claim_guards, infer_rule_guards,
};

/// What the prover found out about an item.
enum Outcome {
    Decided(Box<Decision>),
    /// The item is a `verified` rule, and these many of its sample instances are proved.
    PerInstance(SampleCounts),
    /// No input satisfies the guard or the preconditions.
    Unsatisfiable,
    /// The item has this construct, which cannot be checked.
    Unsupported(String),
}

impl Check {
    /// Returns the same check without probes. Probes refute most wrong claims before any proof
    /// method sees them, so this is how to test the methods.
    pub fn without_probes(self) -> Check {
        Check {
            prover: self.prover.with_probing(Probing::Disabled),
            ..self
        }
    }

    /// Whether the item is a rule with the guard `verified`, of which the optimizer proves each
    /// use.
    pub fn is_per_instance(&self) -> bool {
        matches!(&self.kind, CheckKind::Rule(variants, _) if variants[0].instance_cache.is_some())
    }

    /// Proves or refutes the item. If `should_infer_guards` is set and the item is not proved,
    /// also searches for guards under which it is.
    pub fn run(&self, should_infer_guards: bool) -> Checked {
        self.run_cancellable(should_infer_guards, Arc::default(), "cancellation")
    }

    /// Like [`Check::run`], but returns soon after `cancellation` is set. The verdict is then
    /// `tested`, with the reason "stopped by `cause`", unless a counterexample was already found.
    /// If only the search for guards is stopped, the verdict stands and `guards` is `None`.
    pub fn run_cancellable(
        &self,
        should_infer_guards: bool,
        cancellation: Arc<AtomicBool>,
        cause: &str,
    ) -> Checked {
        let prover = self.prover.clone().with_cancellation(cancellation);
        let outcome = self.decide(&prover);
        // An interrupted search may have left claims undecided, so only a counterexample counts.
        let is_stopped = prover.is_cancelled() && !outcome.is_conclusive_after_cancellation();
        let mut checked = self.create_report(outcome);
        if is_stopped {
            return Checked {
                verdict: Verdict::Tested,
                reason: Some(format!("stopped by {cause}")),
                samples: None,
                is_unsatisfiable: false,
                ..checked
            };
        }
        if should_infer_guards && checked.verdict > Verdict::PerInstance {
            let guards = self.infer_guards(&prover.clone().with_probing(Probing::Enabled));
            if prover.is_cancelled() {
                // The guards found so far may not be the weakest.
                let prefix = checked.reason.map_or(String::new(), |reason| reason + "; ");
                checked.reason = Some(format!("{prefix}guard inference was stopped by {cause}"));
            } else {
                checked.guards = Some(guards);
            }
        }
        checked
    }

    fn decide(&self, prover: &Prover) -> Outcome {
        let decision = match &self.kind {
            CheckKind::Unsupported(construct) => Err(construct.clone()),
            CheckKind::Claim(claim) => Ok(prover.decide_claim(claim)),
            CheckKind::Rule(variants, scope) if self.is_per_instance() => {
                return count_proved_samples(variants, scope, prover)
                    .map_or_else(Outcome::Unsupported, Outcome::PerInstance);
            }
            CheckKind::Rule(variants, scope) => collect_variant_claims(variants, scope)
                .map(|rule_claims| decide_rule_claims(&rule_claims, prover)),
        };
        match decision {
            Ok(Some(decision)) => Outcome::Decided(Box::new(decision)),
            Ok(None) => Outcome::Unsatisfiable,
            Err(construct) => Outcome::Unsupported(construct),
        }
    }

    fn infer_guards(&self, prover: &Prover) -> Vec<String> {
        match &self.kind {
            CheckKind::Unsupported(_) => Vec::new(),
            CheckKind::Claim(claim) => infer_claim_guards(claim, prover),
            CheckKind::Rule(variants, scope) => infer_rule_guards(variants, scope, prover),
        }
    }

    fn create_report(&self, outcome: Outcome) -> Checked {
        let (decision, samples) = match outcome {
            Outcome::Decided(decision) => (Some(*decision), None),
            Outcome::PerInstance(samples) => (Some(Decision::per_instance()), Some(samples)),
            Outcome::Unsatisfiable => (None, None),
            Outcome::Unsupported(construct) => (Some(Decision::unsupported(construct)), None),
        };
        Checked {
            samples,
            ..Checked::new(self.name.clone(), self.file.clone(), self.line, decision)
        }
    }
}

impl Outcome {
    /// Whether the outcome is valid even if the prover was cancelled while computing it.
    fn is_conclusive_after_cancellation(&self) -> bool {
        match self {
            Outcome::Decided(decision) => decision.verdict() == Verdict::Refuted,
            Outcome::Unsupported(_) => true,
            Outcome::PerInstance(_) | Outcome::Unsatisfiable => false,
        }
    }
}
