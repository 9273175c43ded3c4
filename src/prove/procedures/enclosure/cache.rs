//! Remembers whether the two sides of a scale-invariant trace agree.
//!
//! # Claim
//!
//! If the sides agree on one whole binade of each input in a cell with some trace, they agree on
//! every cell with the same [`TraceKey`], also in another claim.
//!
//! # Derivation
//!
//! A trace lists each operation and rounding of both sides, without signs and powers of two. It
//! exists only if nothing overflows, is rounded as a denormal, is flushed or is clamped, and if
//! each sum has addends of equal degree in the inputs. Every value is then homogeneous: multiplying
//! an input by `2^k` multiplies it by a power of two, which commutes with rounding and with an
//! error bound. A square root halves `k`, so `k` must then be even, and the key has the exponent's
//! parity. The last step compares two values of equal degree, so it depends only on significands.
//!
//! # Example
//!
//! For `a / b` by a Newton sequence, the cell with both operands near 1 and the cell with `a` near
//! `2^40` and `b` negative have one trace, in the `ieee` mode and when flushing. The hard cases of
//! `2^23` divisors are evaluated once for all four.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::number::TraceStep;
use crate::float::Format;

/// A trace, the inputs' formats and, if the trace has a square root, the parity of the exponent.
pub type TraceKey = (Vec<TraceStep>, Vec<Format>, bool);

/// For each trace that has been evaluated, whether its two sides agree on all significands.
#[derive(Debug, Default)]
pub struct TraceCache(Mutex<FxHashMap<TraceKey, bool>>);

impl TraceCache {
    pub(super) fn get_outcome(&self, key: &TraceKey) -> Option<bool> {
        self.lock_entries().get(key).copied()
    }

    /// Records `sides_agree`, unless another thread has recorded `key`. Returns the stored outcome.
    pub(super) fn insert_outcome(&self, key: TraceKey, sides_agree: bool) -> bool {
        *self.lock_entries().entry(key).or_insert(sides_agree)
    }

    fn lock_entries(&self) -> MutexGuard<'_, FxHashMap<TraceKey, bool>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
