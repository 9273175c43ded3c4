//! Models the intrinsics that LLVM's own expansions of division use, so that `check` can validate
//! those expansions. The optimizer leaves these calls opaque.

use crate::float::Classes;
use crate::frontend::llvm::function::StatementKind;
use crate::frontend::llvm::instruction::{Instruction, InstructionKind};
use crate::frontend::llvm::operand::{Lane, OperandValue, read_call};
use crate::frontend::llvm::token::{Cursor, TokenKind};
use crate::frontend::llvm::{Dialect, Function, Module};
use crate::ir::{Node, Op, Relation, TermId, Terms, Type};

/// Turns the opaque calls of `llvm.is.fpclass` and `llvm.amdgcn.fdiv.fast` in `function`, and each
/// `extractvalue` of an `llvm.frexp`, into modelled instructions.
pub fn read_expansion_intrinsics<'a>(
    function: &mut Function<'a>,
    module: &Module<'_>,
    dialect: Dialect,
) {
    for index in 0..function.statements.len() {
        let statement = &function.statements[index];
        let tokens = function.get_tokens(statement);
        let call = |statement: usize| {
            read_call(
                Cursor::new(
                    function.source,
                    function.get_tokens(&function.statements[statement]),
                ),
                module,
                dialect,
            )
        };
        let field = tokens
            .iter()
            .any(|token| token.text == "extractvalue")
            .then(|| statement.uses.first().copied())
            .flatten();
        let Some((callee, flags, mut operands)) =
            call(field.unwrap_or(index)).filter(|_| statement.instruction.is_none())
        else {
            continue;
        };
        let from = operands[0].value_type;
        let last = tokens
            .iter()
            .take_while(|token| token.kind != TokenKind::Metadata)
            .filter(|token| token.kind == TokenKind::Word)
            .last();
        let (op, ty) = match (field, operands.get(1).map(|mask| &mask.value)) {
            (Some(_), _) if callee.starts_with("llvm.frexp.") && callee.ends_with("i32") => {
                if last.is_some_and(|last| last.text == "0") {
                    (Op::Significand, from.ty)
                } else {
                    (Op::Exponent, Type::I32)
                }
            }
            (None, Some(OperandValue::Constant(mask))) if callee.starts_with("llvm.is.fpclass") => {
                let [Lane::Bits(mask)] = mask[..] else {
                    continue;
                };
                operands.pop();
                (
                    Op::Class(Classes::from_bits_truncate(mask as u16)),
                    Type::BOOL,
                )
            }
            (None, Some(_)) if callee == "llvm.amdgcn.fdiv.fast" => (Op::NativeDiv, from.ty),
            (None, None) if callee.starts_with("llvm.frexp.") => {
                let is_field = |user: &crate::frontend::llvm::function::Statement<'_>| {
                    !user.uses.contains(&index)
                        || function
                            .get_tokens(user)
                            .iter()
                            .any(|token| token.text == "extractvalue")
                };
                if callee.ends_with("i32") && function.statements.iter().all(is_field) {
                    function.statements[index].kind = StatementKind::Debug;
                }
                continue;
            }
            _ => continue,
        };
        let mut node = Node::new(op, ty, &[]).with_source_type(from.ty);
        node.flags = flags;
        let uses = function.statements[field.unwrap_or(index)].uses.clone();
        let statement = &mut function.statements[index];
        (statement.uses, statement.instruction) = (
            uses,
            Some(Instruction {
                kind: InstructionKind::Operation { node, fpmath: None },
                value_type: from.with_element_type(ty),
                operands,
            }),
        );
    }
}

/// Returns the expansion of `llvm.amdgcn.fdiv.fast(a, b)`: `s * (a * rcp(b * s))`, where `s` is
/// 2^-32 if `|b| > 2^96` and 1 otherwise.
pub fn expand_fast_division(terms: &mut Terms, a: TermId, b: TermId) -> TermId {
    let [threshold, scale_down, one] = [96, -32, 0].map(|exponent| {
        terms.add(Node::constant(
            Type::F32,
            (127 + exponent as i64) as u64 * (1 << 23),
        ))
    });
    let magnitude = terms.add(Node::new(Op::Abs, Type::F32, &[b]));
    let exceeds_threshold = terms.add(
        Node::new(
            Op::Compare(Relation::GREATER),
            Type::BOOL,
            &[magnitude, threshold],
        )
        .with_source_type(Type::F32),
    );
    let mut add = |op: Op, args: &[TermId]| terms.add(Node::new(op, Type::F32, args));
    let scale = add(Op::Select, &[exceeds_threshold, scale_down, one]);
    let scaled = add(Op::Mul, &[b, scale]);
    let reciprocal = add(Op::Rcp, &[scaled]);
    let product = add(Op::Mul, &[a, reciprocal]);
    add(Op::Mul, &[scale, product])
}
