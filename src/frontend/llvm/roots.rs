//! Finds the roots of a lifted function: the terms whose values are needed outside the term graph.
//!
//! In `store float %q, ptr %p` the store is opaque, so the term of `%q` is a root. The optimizer
//! must keep computing every root in its block, and may delete any term that no root depends on.

use super::function::{Statement, StatementKind};
use super::{Function, LiftedFunction};
use crate::ir::{Body, Input, Root};

impl<'a> LiftedFunction<'a> {
    /// Sets the body's roots: the operands of opaque statements, and the terms that live carrying
    /// inputs stand for.
    pub(super) fn find_roots(&mut self, function: &Function<'a>) {
        let Body { terms, roots, .. } = &mut self.body;
        // A `noundef` vector makes poison in any lane undefined behavior, even in an unused one.
        let needs_every_lane = |statement: &Statement<'_>| {
            statement
                .instruction
                .as_ref()
                .is_some_and(|parsed| parsed.value_type.lanes.is_some())
                && function
                    .get_tokens(statement)
                    .iter()
                    .any(|token| token.text == "noundef")
        };
        let statements = function.statements.iter().zip(&self.is_lifted);
        for (statement, _) in
            statements.filter(|(statement, is_lifted)| !**is_lifted || needs_every_lane(statement))
        {
            for &used in statement.uses.iter().filter(|_| {
                !matches!(
                    statement.kind,
                    StatementKind::Debug | StatementKind::UseListOrder
                )
            }) {
                if let (Some(value), Some(block)) =
                    (&self.values[used], self.statement_blocks[used])
                {
                    let takes_modifiers = statement.kind != StatementKind::Other
                        && function.statements[used].block == statement.block;
                    let lanes = value.get_visible_lanes();
                    roots.extend(lanes.iter().map(|&term| Root {
                        term,
                        block,
                        takes_modifiers,
                    }));
                }
            }
        }
        let live = terms.mark_reachable_across_blocks(roots.iter().map(|root| root.term));
        for id in terms.ids().filter(|&id| live[usize::from(id)]) {
            if let Some(&Input {
                block,
                carried_term: Some(term),
                ..
            }) = terms.get_input(id)
            {
                // The back end sinks `fneg` and `fabs` to the users that fold them as modifiers.
                roots.push(Root {
                    term,
                    block,
                    takes_modifiers: true,
                });
            }
        }
        roots.sort_unstable();
        roots.dedup();
    }
}
