//! `ulpwise discover`: synthesizes instruction sequences for a division or square root, proves
//! them, and prints them as rewrite rules. docs/discover.md is the user's manual.
//!
//! The method is counterexample-guided inductive synthesis (CEGIS) over sketches. A *sketch* is an
//! expression with holes, such as `div_fixup(hole(x, arithmetic), C, x)`. A *skeleton* assigns a
//! list of instructions to each hole. The search enumerates each skeleton's operands, tests every
//! resulting sequence on example inputs, and passes the few that remain to the prover. Each
//! counterexample becomes a new example. The search is untrusted: it returns only proved sequences.
//!
//! | Stage | Files |
//! |---|---|
//! | Entry points | `run`; `watcher` (progress and cancellation); `shard` |
//! | The specification | `problem` (one expression); `shapes` (the expressions of an IR module) |
//! | Sketches | `sketches` (parsing); `typed_sketch` (typing, matching); `form_pattern` |
//! | Specialization | `plan` (a sketch on one target); `constants` (its constant pools) |
//! | Enumeration | `search` (scheduling); `skeleton`; `enumerate`; `degree` (pruning); `solve` |
//! | Testing | `examples`; `batch` (SIMD evaluation); `filter` |
//! | Output | `generalize` (sequence to rule); `condition` (guard conditions); `report` |

mod batch;
mod condition;
mod constants;
mod degree;
mod enumerate;
mod examples;
mod filter;
mod form_pattern;
mod generalize;
mod plan;
mod problem;
mod report;
mod run;
mod search;
mod shapes;
mod shard;
mod skeleton;
mod sketches;
mod solve;
mod typed_sketch;
mod watcher;

pub use report::{Discovery, ModuleDiscovery, Shape, SketchReport};
pub use run::{Search, discover_expression, discover_ir};
pub use shard::Shard;
pub use sketches::Sketches;
pub use watcher::{Progress, Watcher};

/// Hashes `bytes` with FNV-1a and folds the high half into the low half. Rule names and shard
/// assignments derive from the hash, so it must be the same on every machine.
fn compute_stable_hash(bytes: impl IntoIterator<Item = u8>) -> u64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, step);
    hash ^ hash >> 32
}
