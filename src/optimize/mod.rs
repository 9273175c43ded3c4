//! The optimizer: replaces the divisions and square roots of a function body by cheaper sequences.
//!
//! [`Engine::optimize_body`] runs this pipeline:
//!
//! 1. `region` partitions the body into regions, small groups of terms that rules can match
//!    together. `fusion` names the divisions that must not be rewritten at all.
//! 2. `egraph` applies the rules to each region until saturation. `match_filter` discards the
//!    matches that cannot be the cheapest.
//! 3. `extract` turns the e-graph into the combinatorial problem of `problem`, `search` solves it,
//!    and `extract` builds terms from the answer.
//! 4. `solution` accepts the new terms if they are cheaper. `lower` models the back end's
//!    instruction selection, and `block_costs` compares the cycles of each basic block.
//! 5. `substitute` copies the accepted terms into the body, with the fences of `llc_workarounds`.
//!
//! `engine` holds the rules and the cost model, and runs the pipeline. `trace` records a region's
//! e-graph for display, and `derivation` records its rule applications for `--verify`. `driver` has
//! the public entry points, which read input and write output.

mod block_costs;
mod derivation;
pub mod driver;
mod egraph;
mod engine;
mod extract;
mod fusion;
mod llc_workarounds;
mod lower;
mod match_filter;
mod problem;
mod region;
mod search;
mod solution;
mod substitute;
mod trace;

pub use engine::{Engine, OptimizedBody, RegionOutcome, RewriteStatus};
pub use llc_workarounds::{add_fence, add_zero_addend, get_applicable_hazards, is_ptx_reciprocal};
pub use solution::Solution;
pub use trace::{Trace, TraceStep};
