//! Finds *pinned* values: those that must not be rewritten, because a rewrite would change how
//! `llc` compiles other instructions.
//!
//! On NVPTX the length of a conditional block decides whether `llc` hoists an `fadd` out of it and
//! fuses it with an earlier `fmul`. A correctly rounded division in such a block is pinned.

use super::{Function, LiftedFunction};
use crate::ir::Op;
use crate::semantics::Isa;

/// The longest block that NVPTX's speculative execution pass may hoist from. The pass hoists a
/// total cost of at most 7, past at most 5 instructions; the rest is a margin for instructions
/// whose cost is zero.
const MAX_SPECULATED_STATEMENTS: usize = 32;

impl<'a> LiftedFunction<'a> {
    /// Records the pinned terms of `function` in the body's context, each with the reason that the
    /// optimization remark gives.
    pub(super) fn find_pinned_values(&mut self, function: &Function<'a>) {
        if self.body.terms.machine.isa != Isa::Nvptx {
            return;
        }
        let reason =
            "a change in the size of its block could change which product the back end fuses";
        let statements = self.find_divisions_beside_speculated_sums(function);
        let values = statements
            .into_iter()
            .filter_map(|index| self.values[index].as_ref());
        let terms = values.flat_map(|value| &value.lanes);
        self.body
            .context
            .pinned_terms
            .extend(terms.map(|&term| (term, reason)));
    }

    /// Returns the statement indices of the correctly rounded divisions in each short conditional
    /// block that adds a product from an earlier block. `llc` fuses that product and sum only if
    /// the block is cheap enough to hoist the sum from, which a rewritten division could change.
    fn find_divisions_beside_speculated_sums(&self, function: &Function<'a>) -> Vec<usize> {
        let get_node = |index: usize| Some(self.body.terms[self.values[index].as_ref()?.lanes[0]]);
        let has_op =
            |index: usize, ops: &[Op]| get_node(index).is_some_and(|node| ops.contains(&node.op));
        let mut divisions = Vec::new();
        for block in self.order.chunk_by(|first, second| first.1 == second.1) {
            let indices = || block.iter().map(|&(index, _)| index);
            let sums_earlier_product = |index: usize| {
                let statement = &function.statements[index];
                let is_earlier_product = |&operand: &usize| {
                    function.statements[operand].block != statement.block
                        && has_op(operand, &[Op::Mul, Op::Neg])
                };
                has_op(index, &[Op::Add, Op::Sub, Op::Neg])
                    && statement.uses.iter().any(is_earlier_product)
            };
            if block.len() <= MAX_SPECULATED_STATEMENTS
                && self
                    .body
                    .cfg
                    .get_unique_forward_predecessor(block[0].1)
                    .is_some()
                && indices().any(sums_earlier_product)
            {
                divisions.extend(indices().filter(|&index| {
                    get_node(index)
                        .is_some_and(|node| node.op.is_division() && !node.has_relaxed_accuracy())
                }));
            }
        }
        divisions
    }
}
