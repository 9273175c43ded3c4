//! Builds the `Context` of a lifted function: what control flow and opaque statements imply about
//! its terms. The range analysis consumes it.
//!
//! - A *scope* is the list of branch and `llvm.assume` conditions that hold at a statement. Each
//!   use of a term by an opaque statement is recorded with its scope.
//! - An *origin* says how an input is computed: by a phi, or by a known call such as `llvm.exp`.
//!
//! ```text
//!   %c = fcmp ogt float %x, 1.0
//!   br i1 %c, label %then, label %else
//! then:
//!   store float %q, ptr %p        ; a use of %q in the scope [%c is true]
//! ```

use smallvec::SmallVec;

use super::function::StatementKind;
use super::hint::Hint;
use super::lift::Lanes;
use super::operand::{Operand, OperandValue};
use super::token::Token;
use super::{Function, LiftedFunction};
use crate::ir::{Block, Incoming, Opaque, Origin, Scope, TermId, Type};

/// The state at the end of a basic block.
#[derive(Clone, Copy, Default)]
struct BlockExit {
    /// The index of the block's terminator.
    statement: usize,
    /// The conditions that hold at the terminator.
    scope: Scope,
    /// The condition of the terminator, if it is a conditional branch.
    condition: Option<TermId>,
}

impl<'a> LiftedFunction<'a> {
    /// Fills in the scopes, uses and origins of `self.body.context`.
    pub(super) fn find_context(&mut self, function: &Function<'a>) {
        let exits = self.find_scopes(function);
        // Lifting an origin's operands can create inputs for more opaque statements, which have
        // origins of their own, hence the worklist.
        let mut is_visited = vec![false; function.statements.len()];
        let mut worklist: Vec<usize> = self.order.iter().map(|&(index, _)| index).collect();
        while let Some(index) = worklist.pop() {
            let statement = &function.statements[index];
            let (Some(hint), Some(value)) = (&statement.hint, self.values[index].clone()) else {
                continue;
            };
            if std::mem::replace(&mut is_visited[index], true) {
                continue;
            }
            let origins = match &**hint {
                Hint::Phi(values)
                    if values
                        .iter()
                        .all(|(operand, _)| operand.value_type == value.value_type) =>
                {
                    self.lift_phi_origins(function, index, values, &exits)
                }
                Hint::Call(opaque, operands) => {
                    let value_type = operands[0].value_type;
                    let is_class_test = matches!(opaque, Opaque::Class(_));
                    let has_expected_type = value.value_type
                        == if is_class_test {
                            value_type.with_element_type(Type::BOOL)
                        } else {
                            value_type
                        };
                    self.lift_call_origins(function, index, *opaque, operands)
                        .filter(|_| has_expected_type)
                }
                _ => None,
            };
            let origins = value.lanes.iter().copied().zip(origins.unwrap_or_default());
            self.body.context.origins.extend(origins);
            worklist.extend(&statement.uses);
        }
    }

    /// Records each use by an opaque statement with the conditions that dominate it. Returns the
    /// exit of each block, indexed by block number.
    fn find_scopes(&mut self, function: &Function<'a>) -> Vec<BlockExit> {
        let mut exits: Vec<BlockExit> = Vec::new();
        let (mut dominators, mut phis): (Vec<Block>, Vec<_>) = Default::default();
        for position in 0..self.order.len() {
            let (index, block) = self.order[position];
            let statement = &function.statements[index];
            if exits.len() == block as usize {
                while dominators
                    .pop_if(|last| !self.body.cfg.dominates(*last, block))
                    .is_some()
                {}
                let scope = match (
                    self.body.cfg.get_unique_forward_predecessor(block),
                    dominators.last(),
                ) {
                    (Some(from), _) => {
                        self.get_edge_scope(function, exits[from as usize], statement.block)
                    }
                    (None, Some(&parent)) => exits[parent as usize].scope,
                    (None, None) => Scope::default(),
                };
                exits.push(BlockExit {
                    scope,
                    ..BlockExit::default()
                });
                dominators.push(block);
            }
            let exit = &mut exits[block as usize];
            exit.statement = index;
            if self.is_lifted(index) {
                if function
                    .get_tokens(statement)
                    .iter()
                    .any(|token| token.text == "noundef")
                {
                    let lanes = self
                        .get_visible_lanes(index)
                        .into_iter()
                        .map(|lane| (lane, exit.scope));
                    self.body.context.noundef_uses.extend(lanes);
                }
                continue;
            }
            match statement.hint.as_deref() {
                Some(Hint::Phi(values)) => phis.push((statement.block, values)),
                _ if matches!(
                    statement.kind,
                    StatementKind::Debug | StatementKind::UseListOrder
                ) => {}
                _ => statement
                    .uses
                    .iter()
                    .for_each(|&used| self.record_use(used, exit.scope)),
            }
            match statement.hint.as_deref() {
                Some(Hint::Branch(tested)) => {
                    exit.condition = self.lift_condition(function, index, tested)
                }
                Some(Hint::Assume(tested))
                    if let Some(condition) = self.lift_condition(function, index, tested) =>
                {
                    exit.scope = self
                        .body
                        .context
                        .scopes
                        .add_condition(exit.scope, (condition, true));
                }
                _ => {}
            }
        }
        // A phi uses each incoming value on the edge from its predecessor, not in its own block.
        for (block, values) in phis {
            for (operand, label) in values {
                let exit = self.find_block_exit(function, label, &exits);
                let scope = exit.map(|(_, exit)| self.get_edge_scope(function, exit, block));
                if let OperandValue::Local(name) = &operand.value
                    && let Some(&used) = function.values.get(&name.to_key())
                {
                    self.record_use(used, scope.unwrap_or_default());
                }
            }
        }
        exits
    }

    /// Returns the terms that the users of `statement` see, or none if it has no lifted value.
    fn get_visible_lanes(&self, statement: usize) -> Lanes {
        self.values[statement]
            .as_ref()
            .map(|value| value.get_visible_lanes().clone())
            .unwrap_or_default()
    }

    fn record_use(&mut self, statement: usize, scope: Scope) {
        let lanes = self
            .get_visible_lanes(statement)
            .into_iter()
            .map(|lane| (lane, scope));
        self.body.context.uses.extend(lanes);
    }

    /// Returns the term of `operand` as statement `user` sees it, if it is a scalar `i1`.
    fn lift_condition(
        &mut self,
        function: &Function<'a>,
        user: usize,
        operand: &Operand<'a>,
    ) -> Option<TermId> {
        match self.lift_operand(function, user, operand).ok()?[..] {
            [id] if operand.value_type.ty == Type::BOOL => Some(id),
            _ => None,
        }
    }

    /// Returns the scope on the edge from `exit` to block `to`, an index in textual order.
    fn get_edge_scope(&mut self, function: &Function<'a>, exit: BlockExit, to: usize) -> Scope {
        let successors = &function.successors[function.statements[exit.statement].block];
        match (exit.condition, &successors[..]) {
            (Some(condition), &[then, otherwise]) if (then == to) != (otherwise == to) => self
                .body
                .context
                .scopes
                .add_condition(exit.scope, (condition, then == to)),
            _ => exit.scope,
        }
    }

    /// Returns the number and the exit of the block named `label`, if it is reachable.
    fn find_block_exit(
        &self,
        function: &Function<'a>,
        label: &Token<'a>,
        exits: &[BlockExit],
    ) -> Option<(Block, BlockExit)> {
        let block = self.block_numbers[*function.labels.get(&label.to_key())?]?;
        Some((block, *exits.get(block as usize)?))
    }

    /// Returns one origin per lane for the phi at statement `index`. Incoming `values` from
    /// unreachable blocks are skipped.
    fn lift_phi_origins(
        &mut self,
        function: &Function<'a>,
        index: usize,
        values: &[(Operand<'a>, Token<'a>)],
        exits: &[BlockExit],
    ) -> Option<Vec<Origin>> {
        let mut lanes = vec![Vec::new(); values.first()?.0.value_type.lane_count()];
        for (operand, label) in values {
            let Some((from, exit)) = self.find_block_exit(function, label, exits) else {
                continue;
            };
            let scope = self.get_edge_scope(function, exit, function.statements[index].block);
            let is_back = self
                .body
                .cfg
                .dominates(self.block_numbers[function.statements[index].block]?, from);
            for (lane, term) in lanes
                .iter_mut()
                .zip(self.lift_operand(function, exit.statement, operand).ok()?)
            {
                lane.push(Incoming {
                    term,
                    scope,
                    is_back_edge: is_back,
                });
            }
        }
        Some(lanes.into_iter().map(Origin::Phi).collect())
    }

    /// Returns one origin per lane for statement `index`, which applies `opaque` to `operands`.
    fn lift_call_origins(
        &mut self,
        function: &Function<'a>,
        index: usize,
        opaque: Opaque,
        operands: &[Operand<'a>],
    ) -> Option<Vec<Origin>> {
        let lifted_operands = operands
            .iter()
            .map(|operand| self.lift_operand(function, index, operand).ok());
        let operands: SmallVec<[Lanes; 3]> = lifted_operands.collect::<Option<_>>()?;
        let call =
            |lane: usize| Origin::Call(opaque, operands.iter().map(|lanes| lanes[lane]).collect());
        Some((0..operands[0].len()).map(call).collect())
    }
}
