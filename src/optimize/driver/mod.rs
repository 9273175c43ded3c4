//! The optimizer's driver: it reads an input, runs the engine on each function, and builds the
//! output and the report.
//!
//! The driver is written against the `Reader` and `Writer` traits of `frontend`. Only
//! `entry_points` names an input language.
//!
//! | File | Purpose |
//! |---|---|
//! | `entry_points` | the public functions, each of which selects a reader and a writer |
//! | `options` | what a caller can configure |
//! | `jobs` | each function's chip and denormal modes |
//! | `module` | all functions of an input, in parallel |
//! | `function` | one function, repeated until it no longer changes |
//! | `assembly` | lowered sequences for assembly output |
//! | `report` | what was done to each division |
//! | `verify` | `--verify`, which proves each rewritten region |
//! | `guard_tests` | a positive test per shipped rule, and a negative test per condition |

mod assembly;
mod entry_points;
mod function;
#[cfg(test)]
mod guard_tests;
mod jobs;
mod module;
mod options;
mod report;
mod verify;

pub use assembly::LoweredSequence;
pub use entry_points::{optimize_expression, optimize_ir, rewrite_ir};
pub use jobs::create_jobs;
pub use options::{Emit, Options};
pub use report::{Division, FunctionReport, Optimized, Report};
