//! `ulpwise compare`: finds the optimizations that a vendor's compiler misses, ranks them by the
//! cycles lost in its real output, and reduces each to a small reproducer for a bug report.
//!
//! The library runs no compiler. The caller compiles each module before and after optimization,
//! and passes the results in as [`Listing`]s. docs/compare.md describes the reports for users.
//!
//! - `comparison`: groups the measured savings into missed optimizations.
//! - `reproducer`: turns a missed optimization into a pair of functions, `src` and `tgt`.
//! - `reduce`: the test-case reducer that makes those functions minimal.
//! - `report`: the ranking, the Markdown reports and the `lit` tests.

mod comparison;
mod reduce;
mod report;
mod reproducer;

pub use comparison::{Comparison, Listing, MissedOptimization};
pub use reproducer::Reproducer;
