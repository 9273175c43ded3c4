//! The graphs that rules are applied to, and building a pattern in one.
//!
//! The matcher works on any [`MatchGraph`]. The optimizer's e-graph is one. So is [`Terms`], where
//! each term is a class of one node. The prover builds a rule's replacement in terms with the same
//! [`build_steps`] that the optimizer uses in its e-graph.

use smallvec::SmallVec;

use super::syntax::{Pattern, Step};
use crate::float::ValueRange;
use crate::ir::{Marks, Node, NodeId, Op, TermId, Terms};
use crate::semantics::{Machine, fold_constant};

/// A graph of equivalence classes. A class is one run-time value: it has nodes that compute that
/// value, and one-way edges to the classes that may replace it (its refinements).
pub trait MatchGraph {
    /// The id of a class.
    type Id: NodeId;

    /// Returns the instruction set and denormal modes that the graph's code runs under.
    fn get_machine(&self) -> Machine;
    /// Returns the nodes of `class`, of which there is at least one.
    fn get_nodes(&self, class: Self::Id) -> &[Node<Self::Id>];
    /// Returns the edges from `class` as (edge index, destination): those that lowerings added if
    /// `lowerings` is true, and those that rewrites added otherwise.
    fn get_edges(
        &self,
        class: Self::Id,
        lowerings: bool,
    ) -> impl Iterator<Item = (usize, Self::Id)>;
    /// Returns a range that contains every value of `class`.
    fn get_range(&self, class: Self::Id) -> ValueRange;
    /// Adds `node`, or finds an identical one, and returns its class.
    fn add_node(&mut self, node: Node<Self::Id>) -> Self::Id;

    /// Returns the marks that describe the uses of `class`, which a lowering's guard can test.
    fn get_use_marks(&self, _class: Self::Id) -> Marks {
        Marks::empty()
    }

    /// Whether `class` holds a term of the source, and not only nodes that rules created.
    fn is_in_source(&self, _class: Self::Id) -> bool {
        true
    }

    /// Whether a class is known to have several users.
    fn is_shared(&self, _class: Self::Id) -> bool {
        false
    }

    /// Returns the bit pattern of `class` if it is a constant.
    fn get_constant(&self, class: Self::Id) -> Option<u64> {
        self.get_nodes(class).iter().find_map(Node::as_constant)
    }
}

impl MatchGraph for Terms {
    type Id = TermId;

    fn get_machine(&self) -> Machine {
        self.machine
    }

    fn get_nodes(&self, class: TermId) -> &[Node] {
        std::slice::from_ref(&self[class])
    }

    fn get_edges(&self, _: TermId, _: bool) -> impl Iterator<Item = (usize, TermId)> {
        std::iter::empty()
    }

    fn get_range(&self, class: TermId) -> ValueRange {
        Terms::get_range(self, class)
    }

    fn add_node(&mut self, node: Node) -> TermId {
        self.add(node)
    }
}

/// Adds the steps of `pattern` from index `values.len()` on to `graph`, folding constants, and
/// appends their classes to `values`. `set_flags` gives each operation its flags and accuracy.
/// `build_leaf` creates variables and computed constants; if it fails, so does this function.
pub fn build_steps<G: MatchGraph>(
    graph: &mut G,
    pattern: &Pattern,
    values: &mut SmallVec<[G::Id; 24]>,
    set_flags: impl Fn(Node<G::Id>) -> Node<G::Id>,
    mut build_leaf: impl FnMut(&mut G, &Step) -> Option<G::Id>,
) -> Option<()> {
    for step in &pattern.steps[values.len()..] {
        let Step::Node(node) = step else {
            values.push(build_leaf(graph, step)?);
            continue;
        };
        let args: SmallVec<[G::Id; 3]> = node
            .args()
            .iter()
            .map(|&arg| values[usize::from(arg)])
            .collect();
        let node = set_flags(node.with_args(&args));
        values.push(graph.add_node(fold_constants(graph, node)));
    }
    Some(())
}

/// Returns the constant that `node` folds to, or `node` itself if it does not fold.
pub fn fold_constants<G: MatchGraph>(graph: &G, node: Node<G::Id>) -> Node<G::Id> {
    let operands: Option<SmallVec<[u64; 3]>> = node
        .args()
        .iter()
        .map(|&arg| graph.get_constant(arg))
        .collect();
    let bits = operands
        .filter(|_| !node.op.is_leaf() && node.op != Op::Fence)
        .and_then(|operands| fold_constant(&node, &operands, graph.get_machine()));
    bits.map_or(node, |bits| Node::constant(node.ty, bits))
}
