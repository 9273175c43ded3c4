//! The interpreters of the table of operations, which is in `ir/table.rs`.
//!
//! An instruction allows a *set* of results, as `docs/contract.md` defines. Each interpreter
//! implements the table's primitives, and none has a wildcard arm over them: a new primitive does
//! not compile until all handle it. The range interpreter is `analysis/forward/`.
//!
//! | File | Contents |
//! |---|---|
//! | `evaluate.rs` | [`fold_constant`]: the correctly rounded result |
//! | `allowed.rs` | [`compute_allowed_results`]: every allowed result |
//! | `simd/` | the correctly rounded result for many inputs at once |
//! | `exact.rs` | [`ExactResult`]: the unrounded result, for errors in ulps |
//! | `accuracy.rs` | the error bound and the denormal mode of a node on a [`Machine`] |
//! | `nan.rs` | which results have a specified NaN payload |
//! | `property_tests.rs` | tests of every entry of the table against the interpreters |

#![deny(clippy::wildcard_enum_match_arm)]

mod accuracy;
mod allowed;
mod evaluate;
mod exact;
mod nan;
#[cfg(test)]
pub mod property_tests;
pub mod simd;

pub use crate::ir::{ErrorBound, Isa, Machine, WaveSize};
pub use accuracy::Flushing;
pub use allowed::compute_allowed_results;
pub use evaluate::{
    convert_integer, evaluate_bits, evaluate_function, evaluate_real, fold_constant,
};
pub use exact::ExactResult;
pub use nan::specifies_nan_bits;
