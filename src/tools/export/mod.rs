//! `ulpwise export`: translates rules and optimized expressions into code for other tools, so that
//! they can be used without ulpwise. docs/export.md describes each output for users.
//!
//! - `selection`: which rules to export ([`Selection`]), and the generated files ([`Export`]).
//! - `pass`: rules as the C++ source of an LLVM pass plugin.
//! - `alive2`: rules as `@src` and `@tgt` function pairs in LLVM IR.
//! - `c`: one optimized expression as an inline function in CUDA, HIP or OpenCL C.

mod alive2;
mod c;
mod pass;
mod selection;

pub use alive2::export_alive2;
pub use c::{Language, export_c, format_opencl_kernels};
pub use pass::export_llvm_pass;
pub use selection::{Export, Selection};
