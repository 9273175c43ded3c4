//! Finds the [`Hazards`] of each value: the kinds of user that LLVM could fold into a rewritten
//! sequence, such as a `reassoc` instruction or an `fadd` that absorbs a product. The optimizer
//! fences a result that has one. The analysis is backward data flow from those users.
//!
//! Later passes may remove any instruction between a value and a hazard: they forward stores to
//! loads, fold `q + 0` and `(q + b) - b`, and inline calls. So hazards pass through every
//! instruction that can return its operand, and a value that leaves the function has them all.

use super::function::{Statement, StatementKind};
use super::token::{Token, TokenKind};
use super::{Function, LiftedFunction};
use crate::ir::{Flags, Hazards, Op};

/// The transfer function of one statement.
#[derive(Clone, Copy, Default)]
struct Transfer {
    /// The hazards that the statement itself poses to its operands.
    hazards: Hazards,
    /// Whether the hazards of its result also apply to its operands.
    propagates: bool,
    reads_memory: bool,
    writes_memory: bool,
    /// Whether it calls a function, which may be inlined and may read any memory.
    calls_function: bool,
}

impl Transfer {
    fn from_statement(statement: &Statement<'_>, tokens: &[Token<'_>]) -> Transfer {
        let tokens = match tokens {
            [name, _, rest @ ..] if name.kind == TokenKind::Local => rest,
            _ => tokens,
        };
        let Some(opcode) = tokens.first().map(|token| token.text) else {
            return Transfer::default();
        };
        if matches!(
            statement.kind,
            StatementKind::Debug | StatementKind::UseListOrder
        ) {
            return Transfer::default();
        }
        let outer_tokens = || tokens.iter().filter(|token| token.depth == 0);
        let has_word = |word: &str| outer_tokens().any(|token| token.text == word);
        let is_call = ["call", "invoke", "callbr"].into_iter().any(has_word) && !has_word("asm");
        let intrinsic = outer_tokens()
            .find(|token| is_call && token.kind == TokenKind::Global)
            .and_then(|callee| callee.name().strip_prefix("llvm."));
        let intrinsic_contains = |parts: &[&str]| {
            intrinsic.is_some_and(|name| parts.iter().any(|part| name.contains(part)))
        };
        let calls_function = is_call && intrinsic.is_none();
        let is_16_bit = |token: &Token<'_>| matches!(token.text, "half" | "bfloat");

        let mut hazards = Hazards::empty();
        hazards.set(
            Hazards::REASSOCIATION,
            has_word("reassoc") || has_word("fast"),
        );
        hazards.set(
            Hazards::NARROWING,
            opcode == "fptrunc" && tokens.iter().any(is_16_bit)
                || intrinsic_contains(&["convert.to.fp16", "fptrunc"]),
        );
        hazards.set(
            Hazards::FUSION,
            matches!(opcode, "fadd" | "fsub") || intrinsic_contains(&["fadd", "fma", "fmuladd"]),
        );
        hazards.set(Hazards::DIVISION, opcode == "fdiv");
        if calls_function || opcode == "ret" {
            hazards = Hazards::all();
        }
        Transfer {
            hazards,
            propagates: !matches!(opcode, "fcmp" | "icmp" | "fptosi" | "fptoui" | "load"),
            reads_memory: opcode == "load" || intrinsic_contains(&["masked."]),
            writes_memory: opcode == "store" || intrinsic_contains(&["masked."]),
            calls_function,
        }
    }
}

impl<'a> LiftedFunction<'a> {
    /// Records the hazards of each term in the body's context.
    pub(super) fn find_hazards(&mut self, function: &Function<'a>) {
        let (statements, terms) = (&function.statements, &self.body.terms);
        let mut transfers: Vec<Transfer> = statements
            .iter()
            .map(|statement| Transfer::from_statement(statement, function.get_tokens(statement)))
            .collect();
        for (transfer, value) in transfers.iter_mut().zip(&self.values) {
            let Some(node) = value.as_ref().map(|value| terms[value.lanes[0]]) else {
                continue;
            };
            if node.implied_flags.contains(Flags::REASSOC) {
                transfer.hazards |= Hazards::REASSOCIATION;
            }
            transfer.propagates &= node.op != Op::Fence;
        }

        // One extra node stands for all of memory. Stored values escape, and so have every hazard,
        // unless the function is a kernel without calls.
        let memory = statements.len();
        let mut hazards = vec![Hazards::empty(); memory + 1];
        let mut stored_values = Vec::new();
        if !function.is_kernel || transfers.iter().any(|transfer| transfer.calls_function) {
            hazards[memory] = Hazards::all();
        }
        for (statement, transfer) in statements.iter().zip(&transfers) {
            for &operand in &statement.uses {
                hazards[operand] |= transfer.hazards;
            }
            if transfer.writes_memory {
                stored_values.extend(&statement.uses);
            }
        }
        let mut worklist: Vec<usize> = (0..=memory).collect();
        while let Some(index) = worklist.pop() {
            let (operands, reads_memory) = match transfers.get(index) {
                None => (&stored_values[..], false),
                Some(transfer) if transfer.propagates => {
                    (&statements[index].uses[..], transfer.reads_memory)
                }
                Some(transfer) => (&[][..], transfer.reads_memory),
            };
            let inherited = hazards[index];
            for operand in operands
                .iter()
                .copied()
                .chain(reads_memory.then_some(memory))
            {
                if !hazards[operand].contains(inherited) {
                    hazards[operand] |= inherited;
                    worklist.push(operand);
                }
            }
        }

        for (value, hazards) in self.values.iter().zip(hazards) {
            let lanes = value.iter().flat_map(|value| &value.lanes);
            for &term in lanes.filter(|_| !hazards.is_empty()) {
                *self.body.context.hazards.entry(term).or_default() |= hazards;
            }
        }
    }
}
