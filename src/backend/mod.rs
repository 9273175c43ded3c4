//! The cost model of each chip, and the printers that turn lowered terms into assembly.
//!
//! | File | Contents |
//! |---|---|
//! | `model` | `Target`: a chip's instructions and their costs, read from `cost-models/*.json` |
//! | `cycles` | exact cycle counts, and the choice between throughput and latency |
//! | `assembly` | an assembly file: sequences and comments |
//! | `emitter` | scheduling, register allocation and template expansion for one sequence |
//! | `printer` | the `Printer` trait and the template syntax |
//! | `amdgpu`, `ptx`, `intel` | its implementation for each instruction set |

mod amdgpu;
mod assembly;
mod cycles;
mod emitter;
mod intel;
mod model;
mod printer;
mod ptx;

pub use assembly::AssemblyWriter;
pub use cycles::{Cycles, Objective, Timing};
pub use emitter::Sequence;
pub use model::{Modifiers, Target, get_lowerings_text};
pub use printer::has_mnemonic;
pub use ptx::select_ptx_template;
