//! The decision procedures. The kernel calls them and trusts their answers, so each module starts
//! with the derivation of why its answer is sound.
//!
//! | Module | What it proves |
//! |---|---|
//! | `structure` | the sides are the same graph, up to signs and weaker flags |
//! | `algebra` | under `reassoc`, the sides are the same rational function |
//! | `cases` | by splitting the inputs by sign, class and exponent, and bounding the error |
//! | `enclosure` | a sequence that corrects its own rounding errors rounds correctly |
//! | `sweep` | by evaluating a finite set of inputs; `cases` and `enclosure` call it |
//! | `batch`, `reference` | the SIMD and the reference evaluator, which `sweep` runs |

pub mod algebra;
pub mod batch;
pub mod cases;
pub mod enclosure;
pub mod reference;
pub mod structure;
pub mod sweep;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use self::cases::Failure;
use self::enclosure::TraceCache;

pub const CANCELLED: Failure = Failure::Undecided("the search was cancelled");

/// Whether sampled inputs are tried before a proof. They refute most wrong claims, and so would
/// hide a fault in a proof method from a test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Probing {
    #[default]
    Enabled,
    Disabled,
}

/// A flag that another thread sets to stop the prover. The default is never set.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Option<Arc<AtomicBool>>);

impl Cancellation {
    pub fn new(flag: Arc<AtomicBool>) -> Cancellation {
        Cancellation(Some(flag))
    }

    pub fn is_requested(&self) -> bool {
        (self.0.as_ref()).is_some_and(|flag| flag.load(Ordering::Relaxed))
    }
}

/// The settings and the cache that a prover passes to the procedures.
#[derive(Clone, Debug, Default)]
pub struct Resources {
    pub probing: Probing,
    pub cancellation: Cancellation,
    pub trace_cache: Arc<TraceCache>,
}
