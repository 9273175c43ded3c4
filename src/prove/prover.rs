//! The prover's settings and caches, which its caller owns.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashSet;

use super::Probing;
use super::kernel::{ClaimKey, ProofCache};
use super::procedures::{Cancellation, Resources};

/// The default budget for one claim. A unit of work is about the time that the reference evaluator
/// takes for one term, so this is some tens of seconds on one core.
const DEFAULT_WORK_LIMIT: u64 = 300_000_000;

/// Decides claims. Clones share their caches, and may be used from several threads.
///
/// The budget is counted in work and not in time, so a verdict does not depend on the machine, on
/// the thread count or on the claims decided earlier. Only cancellation does.
#[derive(Clone, Debug)]
pub struct Prover {
    pub(super) resources: Resources,
    pub(super) caches: Arc<Caches>,
    pub(super) work_limit: u64,
}

#[derive(Debug, Default)]
pub(super) struct Caches {
    pub proofs: ProofCache,
    /// The goals that the enclosure procedure alone has failed to prove.
    pub failed_enclosures: Mutex<FxHashSet<ClaimKey>>,
}

impl Default for Prover {
    fn default() -> Prover {
        Prover {
            resources: Resources::default(),
            caches: Arc::default(),
            work_limit: DEFAULT_WORK_LIMIT,
        }
    }
}

impl Prover {
    pub fn with_probing(mut self, probing: Probing) -> Prover {
        self.resources.probing = probing;
        self
    }

    /// Sets the work after which the search for the proof of one claim starts no further step.
    #[cfg(test)]
    pub fn with_work_limit(mut self, work_limit: u64) -> Prover {
        self.work_limit = work_limit;
        self
    }

    /// Once `flag` is set, every query returns soon, and leaves an undecided claim `tested`.
    pub fn with_cancellation(mut self, flag: Arc<AtomicBool>) -> Prover {
        self.resources.cancellation = Cancellation::new(flag);
        self
    }

    pub fn is_cancelled(&self) -> bool {
        self.resources.cancellation.is_requested()
    }
}
