//! An e-graph superoptimizer for floating-point division, reciprocal and square root on GPUs.
//!
//! [`optimize_ir`] takes LLVM IR as text and [`optimize_expression`] takes an expression. Both
//! apply rules guarded by fast-math flags, accuracy, denormal mode and value range, and extract
//! the sequence that a [`Target`]'s cost model finds cheapest. The library does no I/O.
//!
//! The default feature `cli` builds the `ulpwise` command. The library does not need it, so depend
//! on this crate with `default-features = false`.

#![warn(missing_docs)]
#![forbid(unsafe_code)]

mod analysis;
mod backend;
mod error;
mod float;
mod frontend;
mod ir;
mod optimize;
mod prove;
mod rules;
mod semantics;
mod tools;

pub use backend::{Cycles, Objective, Target, Timing};
pub use error::{Error, ErrorKind, Location, Result, Source};
pub use float::{Denormals, Format, Mode};
pub use frontend::expression::Expression;
pub use ir::{Flags, Ulps};
pub use optimize::driver::{
    Division, Emit, FunctionReport, Optimized, Options, Report, optimize_expression, optimize_ir,
    rewrite_ir,
};
pub use prove::{Checked, Counterexample, FormattedValue, SampleCounts, Verdict};
pub use rules::{RuleSummary, Rules};
pub use semantics::Isa;
pub use tools::check::Check;
pub use tools::compare::{Comparison, Listing, MissedOptimization, Reproducer};
pub use tools::discover::{
    Discovery, ModuleDiscovery, Progress, Search, Shape, Shard, SketchReport, Sketches, Watcher,
    discover_expression, discover_ir,
};
pub use tools::explore::{
    Accuracy, Candidate, Derivation, Exploration, Inquiry, RejectedRewrite, RelaxationCost,
    Requirements, TargetReport, explore_expression, explore_ir,
};
pub use tools::export::{Export, Language, Selection, export_alive2, export_c, export_llvm_pass};

/// Runs the examples in the documentation of version 0.1.0, which must keep working.
#[cfg(doctest)]
#[doc = include_str!("../tests/data/released/examples.md")]
struct ReleasedExamples;
