//! The front end for textual LLVM IR. It reads functions into terms and splices rewritten terms
//! back into the original text.
//!
//! It does not link LLVM, so one binary accepts the IR of many LLVM versions. It models only the
//! instructions that have an `Op`. Every other statement is *opaque*: its result is an input of the
//! term graph, its operands are roots, and its text is copied to the output byte for byte.
//!
//! | Stage | Files |
//! |---|---|
//! | The interfaces to the optimizer | `module_reader`, `module_editor` |
//! | Lexing | `token` |
//! | Module level | `module`, `attributes`, `call_graph`, `mode_mismatch` |
//! | Function bodies | `function`, `instruction`, `operand`, `hint` |
//! | Names of types, constants and operations | `constant`, `spelling` |
//! | Statements to terms | `lift`, then `roots`, `context`, `hazards` and `pinned_values` |
//! | Terms to instructions | `instruction_writer`, for `splice` (in place) and `standalone` |
//! | Two functions as one graph, for `check` | `pair` |
//! | Randomized test of the range analysis | `range_tests` |

mod attributes;
mod call_graph;
mod constant;
mod context;
mod function;
mod hazards;
mod hint;
mod instruction;
mod instruction_writer;
mod lift;
mod mode_mismatch;
mod module;
mod module_editor;
mod module_reader;
mod operand;
mod pair;
mod pinned_values;
#[cfg(test)]
mod range_tests;
mod roots;
mod spelling;
mod splice;
mod standalone;
mod token;

pub use attributes::FunctionAttributes;
pub use function::Function;
pub use lift::{Duplicates, LiftedFunction};
pub use module::{Definition, Module};
pub use module_editor::ModuleEditor;
pub use module_reader::ModuleReader;
pub use pair::{PairSide, find_redefined_symbol, read_pair};
pub use spelling::{AMDGPU_FENCE, Dialect, FLOAT_PREDICATES, NEWEST_VERSION};
pub use standalone::{ModuleWriter, StandaloneFunction};
pub use token::unescape_name;
