//! The flags and accuracy that a replacement's operations inherit from the matched operations.
//!
//! A rule's text puts no flags on its replacement. With `keeping reassoc`, the rule
//! `(a / b) / c => a / (b * c)` gives the new operations `reassoc` if both matched divisions have
//! it. If those allow 1 and 2.5 ulp, the new division allows 1 ulp. The matcher and the prover both
//! call [`inherit_flags`], so the replacement that is proved is the one that is built.

use super::Rule;
use crate::ir::{Flags, Marks, Node, NodeId, Op, Ulps};

/// The opcode, flags and accuracy of a matched node.
#[derive(Clone, Copy, Debug)]
pub struct MatchedOperation {
    pub op: Op,
    pub flags: Flags,
    pub marks: Marks,
    /// The error that `!fpmath` allows.
    pub ulps: Ulps,
    /// The error that `!fpmath` and `afn` allow together.
    pub accuracy: Ulps,
    pub has_relaxed_semantics: bool,
}

impl MatchedOperation {
    pub fn from_node(node: &Node<impl NodeId>) -> MatchedOperation {
        MatchedOperation {
            op: node.op,
            flags: node.all_flags(),
            marks: node.marks,
            ulps: node.ulps,
            accuracy: node.get_allowed_error(),
            has_relaxed_semantics: node.has_relaxed_semantics(),
        }
    }

    /// Whether the operation has exactly one allowed result wherever it is not poison.
    pub fn has_unique_result(self) -> bool {
        let value_preserving_flags = if self.op.is_source_modifier() {
            Flags::all() - Flags::NSZ
        } else {
            Flags::NNAN | Flags::NINF
        };
        self.ulps == Ulps::ROUNDED && value_preserving_flags.contains(self.flags)
    }
}

/// Returns `node` with those of `kept_flags` that all arithmetic in `matched` has. A division or
/// square root also gets the smallest error bound among the matched operations of its opcode, and
/// `afn` if they all have it.
pub fn inherit_flags<I: NodeId>(
    rule: &Rule,
    matched: &[MatchedOperation],
    mut node: Node<I>,
) -> Node<I> {
    if node.op.is_arithmetic() {
        let arithmetic = matched.iter().filter(|other| other.op.is_arithmetic());
        node.implied_flags = arithmetic
            .clone()
            .map(|other| other.flags & rule.kept_flags)
            .reduce(|a, b| a & b)
            .unwrap_or_default();
        let is_unmoved = arithmetic
            .map(|other| other.marks.contains(Marks::UNMOVED))
            .reduce(|a, b| a && b);
        node.marks.set(
            Marks::UNMOVED,
            rule.keeps_marks && node.op == Op::Div && is_unmoved == Some(true),
        );
    }
    if node.op.is_division() {
        let same_opcode = || matched.iter().filter(|other| other.op == node.op);
        let approximate = same_opcode().next().is_some()
            && same_opcode().all(|other| other.flags.contains(Flags::AFN));
        let ulps = same_opcode()
            .map(|other| {
                if approximate {
                    other.ulps
                } else {
                    other.accuracy
                }
            })
            .min();
        (node.flags, node.ulps) = (
            if approximate {
                Flags::AFN
            } else {
                Flags::empty()
            },
            ulps.unwrap_or_default(),
        );
    }
    node
}

impl Rule {
    /// Returns the replacement's `node` with what it inherits from the source's nodes `matched`.
    pub fn inherit_flags(&self, matched: &[Node<impl NodeId>], node: Node) -> Node {
        inherit_flags(
            self,
            &matched
                .iter()
                .map(MatchedOperation::from_node)
                .collect::<Vec<_>>(),
            node,
        )
    }
}
