//! The result of deciding a claim: the verdict, the methods used, and any counterexample.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::kernel::{Kernel, Rejection, Theorem};
use super::{Claim, Counterexample};

/// The outcome of a check, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// It holds for all inputs, by a complete method.
    Proved,
    /// A rule with the guard `verified`: nothing is proved yet, and the optimizer proves each use.
    PerInstance,
    /// There is no proof, and no counterexample among the inputs tried.
    Tested,
    /// It has a construct that cannot be checked, or no input satisfies its guard.
    Unsupported,
    /// There is a counterexample.
    Refuted,
}

/// The technique behind a verdict, which reports name. docs/proofs.md describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    Probes,
    Replay,
    Structure,
    Algebra,
    Cases,
    Bounds,
    Sweep,
    HardCases,
    PerInstance,
}

/// A verdict with its evidence.
#[derive(Clone, Debug)]
pub struct Decision {
    /// Private, so that [`Decision::proved`] is the only source of [`Verdict::Proved`].
    verdict: Verdict,
    pub methods: BTreeSet<Method>,
    /// The number of sampled inputs that satisfied the conditions.
    pub probe_count: u64,
    /// The largest error of the replacement on a sampled input.
    pub max_error_ulps: Option<f64>,
    pub counterexample: Option<Counterexample>,
    /// What is unsupported, or why there is no proof.
    pub reason: Option<String>,
    /// For one claim that is not refuted, the work that the search for its proof counted.
    pub work: u64,
}

impl Decision {
    fn new(verdict: Verdict, methods: impl IntoIterator<Item = Method>) -> Decision {
        Decision {
            verdict,
            methods: methods.into_iter().collect(),
            probe_count: 0,
            max_error_ulps: None,
            counterexample: None,
            reason: None,
            work: 0,
        }
    }

    /// The decision that `claim` is proved, if `theorem` of `kernel` states exactly that claim.
    pub fn proved(
        claim: &Claim,
        kernel: &Kernel<'_>,
        theorem: &Theorem,
    ) -> Result<Decision, Rejection> {
        kernel.check_proof(claim, theorem)?;
        Ok(Decision::new(
            Verdict::Proved,
            theorem.methods().iter().copied(),
        ))
    }

    /// The decision for a claim with no proof and no counterexample.
    pub fn tested() -> Decision {
        Decision::new(Verdict::Tested, [Method::Probes])
    }

    pub fn refuted(method: Method, counterexample: Counterexample) -> Decision {
        Decision {
            max_error_ulps: counterexample.error_ulps,
            counterexample: Some(counterexample),
            ..Decision::new(Verdict::Refuted, [method])
        }
    }

    /// Records `probe_count` more probes, whose largest error was `max_error_ulps`.
    pub fn add_probes(&mut self, probe_count: u64, max_error_ulps: Option<f64>) {
        self.probe_count += probe_count;
        self.max_error_ulps = [self.max_error_ulps, max_error_ulps]
            .into_iter()
            .flatten()
            .reduce(f64::max);
    }

    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The decision for a rule with the guard `verified`.
    pub fn per_instance() -> Decision {
        Decision::new(Verdict::PerInstance, [Method::PerInstance])
    }

    /// Withdraws a proof that does not cover everything that was asked, for `reason`.
    pub fn downgrade_to_tested(&mut self, reason: &str) {
        self.verdict = self.verdict.max(Verdict::Tested);
        self.reason = Some(reason.to_owned());
    }

    pub fn unsupported(reason: impl Into<String>) -> Decision {
        Decision {
            reason: Some(reason.into()),
            ..Decision::new(Verdict::Unsupported, [])
        }
    }

    /// The names of the methods. `cases` is omitted before `bounds` or `sweep`, which imply it.
    pub fn format_methods(&self) -> String {
        let is_implied =
            |method: &Method| *method == Method::Cases && self.methods.last() != Some(method);
        self.methods
            .iter()
            .filter(|method| !is_implied(method))
            .map(|method| method.name())
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// The decision for the conjunction of two claims: the worse verdict, or `self` on a tie.
    pub fn merge(mut self, mut other: Decision) -> Decision {
        if other.verdict > self.verdict {
            std::mem::swap(&mut self, &mut other);
        }
        if self.verdict == other.verdict && self.verdict != Verdict::Refuted {
            self.methods.append(&mut other.methods);
        }
        self.add_probes(other.probe_count, other.max_error_ulps);
        self
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["proved", "per-instance", "tested", "unsupported", "refuted"][*self as usize])
    }
}

impl Method {
    pub fn name(self) -> &'static str {
        [
            "probes",
            "replay",
            "structure",
            "algebra",
            "cases",
            "bounds",
            "sweep",
            "hard cases",
            "per instance",
        ][self as usize]
    }
}
