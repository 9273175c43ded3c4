//! Which terms have a NaN whose sign and payload are specified.
//!
//! As in LLVM, arithmetic may return any NaN, while an operation on bits passes on the payload of
//! its operand. So `x * 1.0` may be replaced by anything that is also NaN when `x` is, but the
//! replacement of `fneg x` must produce the same bits.

use rustc_hash::FxHashSet;

use crate::ir::{Node, NodeId, Op, Semantics};

impl Op {
    /// Whether a NaN result has an arbitrary sign and payload.
    pub fn computes_nan(self) -> bool {
        !self.is_leaf() && !self.is_bitwise()
    }
}

/// Whether the term `root` may be a NaN whose sign or payload is specified: one that is only moved,
/// or whose sign is set. `get_node` returns `None` for a pattern variable, which may be any NaN.
pub fn specifies_nan_bits<I: NodeId>(root: I, get_node: impl Fn(I) -> Option<Node<I>>) -> bool {
    use crate::ir::BitFunction::*;
    let (mut pending, mut visited) = (vec![root], FxHashSet::default());
    while let Some(id) = pending.pop() {
        let Some(node) = get_node(id) else {
            return true;
        };
        let Some(format) = node.ty.format() else {
            continue;
        };
        let operands = match node.op.semantics() {
            Semantics::Bits(FlipSign | Copy) => node.args(),
            Semantics::Bits(Choose) => &node.args()[1..],
            Semantics::Constant(bits) if !format.decode(bits).is_nan() => continue,
            Semantics::Constant(_)
            | Semantics::Input
            | Semantics::Bits(Reinterpret | ClearSign | CopySign | TestClass(_)) => return true,
            Semantics::Poison
            | Semantics::Float(_)
            | Semantics::Compare(_)
            | Semantics::Exponent
            | Semantics::FromInteger(_)
            | Semantics::ToInteger(_)
            | Semantics::Integer(_)
            | Semantics::LoweringOnly => continue,
        };
        pending.extend(operands.iter().filter(|&&operand| visited.insert(operand)));
    }
    false
}
