//! The intermediate representation: scalar terms in a hash-consed DAG.
//!
//! A front end translates each floating-point or integer instruction that it understands into a
//! [`Node`]. Every other value (argument, load, phi, call) becomes an [`Input`].
//!
//! | File | Contents |
//! |---|---|
//! | `types.rs` | [`Type`]: scalar float and integer types |
//! | `table.rs` | [`Op`]: the table of operations: types, semantics and properties |
//! | `primitives.rs` | [`Semantics`] and [`Properties`]: what the table's entries are built from |
//! | `op.rs` | the macro that expands the table, and queries derived from it |
//! | `flags.rs` | [`Flags`] and [`Ulps`]: fast-math flags, integer flags and `!fpmath` |
//! | `marks.rs` | the optimizer's annotations on a node, which guards can test |
//! | `id.rs` | typed indices of terms, pattern steps and e-classes |
//! | `node.rs` | [`Node`]: an opcode with its types, flags and operands |
//! | `machine.rs` | [`Machine`]: the instruction set and the denormal modes |
//! | `terms.rs` | [`Terms`]: the DAG of nodes |
//! | `control_flow.rs` | [`ControlFlowGraph`]: dominance, loops and relative block frequency |
//! | `context.rs` | [`Context`]: the conditions at each use, and the origin of each input |
//! | `opaque.rs` | [`Opaque`]: instructions that are modelled only by the range of their result |
//! | `hazard.rs` | [`Hazards`]: LLVM folds that may combine a term with its users |
//! | `body.rs` | [`Body`]: all of the above for one function |

mod body;
mod context;
mod control_flow;
mod flags;
mod hazard;
mod id;
mod machine;
mod marks;
mod node;
mod op;
mod opaque;
mod primitives;
mod table;
mod terms;
mod types;

pub use body::{Body, Root};
pub use context::{Condition, Context, Incoming, Origin, Scope, Scopes};
pub use control_flow::{Block, ControlFlowGraph};
pub use flags::{Flags, Ulps};
pub use hazard::Hazards;
pub use id::{NodeId, PatternId, TermId};
pub use machine::{Isa, Machine, WaveSize};
pub use marks::Marks;
pub use node::Node;
pub use op::{OperandType, Parity};
pub use opaque::Opaque;
pub use primitives::{
    BitFunction, ErrorBound, FloatSemantics, FlushRule, IntegerFunction, NanRule, Properties,
    RealFunction, Relation, Rounding, Semantics, Signedness,
};
pub use table::Op;
pub use terms::{Input, Terms};
pub use types::Type;
