//! Range analysis: the floating-point classes and magnitudes that a term can take.
//!
//! Most fast division sequences are correct only if the divisor is neither tiny nor huge, and rule
//! guards test that against these ranges. A range must contain every result that the instruction
//! allows, not only the correctly rounded one. Proofs assume the ranges, so this code is trusted.
//! `docs/ranges.md` describes it for users.
//!
//! | File | Contents |
//! |---|---|
//! | `forward/` | [`compute_range`]: the transfer function of float operations |
//! | `integers.rs` | the transfer functions of integer operations |
//! | `opaque.rs` | the transfer functions of calls such as `exp2`, which are not terms |
//! | `terms.rs` | the cached, context-free range of each term |
//! | `conditions.rs` | backward propagation from a condition to the values that it tests |
//! | `contextual.rs` | [`RangeAnalysis`]: whole functions, with phis, loops and conditions |

#![deny(clippy::wildcard_enum_match_arm)]

mod conditions;
mod contextual;
mod forward;
pub mod integers;
mod opaque;
mod terms;

pub use contextual::RangeAnalysis;
pub use forward::compute_range;
pub use integers::{get_full_range, wrap_interval};
