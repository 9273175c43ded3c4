//! `ulpwise explore`: reports the trade-off between cycles and accuracy for an expression or a
//! function, the *subject*. docs/explore.md is the user's manual.
//!
//! The optimizer runs on the subject once for each *relaxation*: a combination of fast-math flags,
//! `!fpmath` bounds and denormal flushing. Each division and square root of each distinct result
//! gets a proved error bound, and the sequences that no other beats in both cycles and error form
//! the Pareto front.
//!
//! | File | Purpose |
//! |---|---|
//! | `subject` | entry points; reads the subject under a relaxation |
//! | `exploration` | the public parameters and results |
//! | `front` | runs the trials for one target and selects the Pareto front |
//! | `relaxation` | the relaxations, and their spelling in IR and as clang options |
//! | `trial` | one run of the optimizer |
//! | `operation` | extracts each division or square root with the sequence that replaces it |
//! | `bound` | proves an error bound for one such operation |
//! | `sampler` | measures errors on concrete inputs |
//! | `operands` | expresses an operation's operands in the subject's inputs |
//! | `rejected` | cheaper rewrites whose guards fail, with counterexamples |
//! | `report` | text, HTML and Graphviz output |
//! | `sweeps` | tests of the proved bounds against sampled errors |

mod bound;
mod exploration;
mod front;
mod operands;
mod operation;
mod rejected;
mod relaxation;
mod report;
mod sampler;
mod subject;
#[cfg(test)]
mod sweeps;
mod trial;

pub use exploration::{
    Accuracy, Candidate, Derivation, ErrorProfile, Exploration, Inquiry, NamedSolution,
    RejectedRewrite, RelaxationCost, Requirements, TargetReport,
};
pub use subject::{explore_expression, explore_ir};
