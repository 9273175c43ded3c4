//! Guard conditions on the instruction that defines a value, such as `canonical(x)`.
//!
//! Only lowerings use these. They mirror the queries on which the back end's own folds depend: for
//! example, AMDGPU folds a clamp into the defining instruction only if that has a clamp bit and
//! one user.

use super::MatchGraph;
use crate::float::Classes;
use crate::ir::{Node, NodeId, Op};

/// How many levels of sign operations and selects are searched, as in LLVM.
const MAX_SEARCH_DEPTH: usize = 5;

/// A property of the instruction that defines a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefinitionPredicate {
    /// The value is canonical: the instruction quiets NaNs and flushes denormals as the mode says.
    Canonical,
    /// The value is never a signalling NaN.
    Quiet,
    /// The value has at most one user.
    Unshared,
    /// The instruction has a clamp bit, and its value has at most one user.
    Saturable,
    /// The value is an f16 extended to f32, possibly under `fneg` or `fabs`.
    Widened,
}

/// The name of each predicate in the rule language.
pub const DEFINITION_PREDICATES: [(&str, DefinitionPredicate); 5] = [
    ("canonical", DefinitionPredicate::Canonical),
    ("quiet", DefinitionPredicate::Quiet),
    ("unshared", DefinitionPredicate::Unshared),
    ("saturable", DefinitionPredicate::Saturable),
    ("widened", DefinitionPredicate::Widened),
];

impl DefinitionPredicate {
    /// Whether the predicate holds for the definition of `class`.
    pub fn is_satisfied<G: MatchGraph>(self, graph: &G, class: G::Id) -> bool {
        match self {
            DefinitionPredicate::Canonical => is_canonical(graph, class, MAX_SEARCH_DEPTH),
            DefinitionPredicate::Quiet => {
                graph.get_constant(class).is_some()
                    || is_canonical(graph, class, MAX_SEARCH_DEPTH)
                    || !graph.get_range(class).may_be(Classes::NAN)
            }
            DefinitionPredicate::Unshared => !graph.is_shared(class),
            DefinitionPredicate::Saturable => {
                let last = graph
                    .get_edges(class, true)
                    .next()
                    .map_or(class, |(_, lowered)| lowered);
                !graph.is_shared(class) && has_clamp_bit(&graph.get_nodes(last)[0])
            }
            DefinitionPredicate::Widened => {
                let get_modified_operand = |node: &Node<G::Id>| {
                    node.op
                        .is_source_modifier()
                        .then(|| graph.get_nodes(node.args()[0])[0])
                };
                let nodes =
                    std::iter::successors(Some(graph.get_nodes(class)[0]), get_modified_operand);
                nodes
                    .take(MAX_SEARCH_DEPTH)
                    .any(|node| node.is_f16_to_f32_extension())
            }
        }
    }
}

fn is_canonical<G: MatchGraph>(graph: &G, class: G::Id, depth: usize) -> bool {
    let node = &graph.get_nodes(class)[0];
    let are_canonical =
        |args: &[G::Id]| depth > 0 && args.iter().all(|&arg| is_canonical(graph, arg, depth - 1));
    match node.op {
        Op::Const(bits) => node.ty.format().is_some_and(|format| {
            !(Classes::NAN | Classes::SUBNORMAL).intersects(format.classify(bits))
        }),
        Op::Neg | Op::Abs | Op::CopySign | Op::CopySignWide => are_canonical(&node.args()[..1]),
        Op::Select => are_canonical(&node.args()[1..]),
        op => !op.is_leaf() && !op.is_bitwise(),
    }
}

fn has_clamp_bit(node: &Node<impl NodeId>) -> bool {
    use Op::*;
    matches!(
        node.op,
        Add | Sub
            | Mul
            | Fma
            | Mad
            | Min
            | Max
            | Min3
            | Max3
            | Median
            | Ldexp
            | Rcp
            | RcpInteger
            | Rsq
            | NativeSqrt
            | Floor
            | Ceil
            | Trunc
            | RoundEven
            | DivFixup
            | FmaMix
            | MadMix
    )
}
