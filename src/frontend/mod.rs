//! The input languages, one directory each.
//!
//! A front end implements two interfaces, and the optimizer's driver uses nothing else of it:
//!
//! - a [`Reader`] lists the functions of an input and lifts each one to terms;
//! - a [`Writer`] turns the rewritten terms into output text.
//!
//! They are defined in `reader.rs` and `writer.rs`.
//!
//! | Directory | Reads | Writes |
//! |---|---|---|
//! | `llvm` | a module of LLVM IR | the same module, edited in place |
//! | `expression` | `a / d, b / d` | a new LLVM function |
//!
//! To add a language, implement both traits in a new directory, and add an entry point that passes
//! them to the driver. Chip and mode selection, the fixed-point iteration, parallelism, reports,
//! `--verify` and assembly output then need no change.

pub mod expression;
pub mod llvm;
mod reader;
mod writer;

pub use reader::{DivisionSite, FunctionHeader, ParsedFunction, Reader, StatedModes};
pub use writer::{FunctionText, OutputDialect, Writer};
