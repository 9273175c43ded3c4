//! Parses the tokens of one instruction.
//!
//! A modelled instruction is either an operation that applies to each lane, such as `fdiv` or a
//! call of `llvm.sqrt`, or a permutation of lanes with constant indices. Anything else is opaque.
//! Operand types are checked here, so later stages can rely on them.

use smallvec::SmallVec;

use super::attributes::read_excluded_classes;
use super::constant::{ValueType, read_constant};
use super::operand::{Lane, Operand, OperandValue, ParseError, ParseResult, Parser};
use super::spelling::{INSTRUCTIONS, read_comparison};
use super::token::{Cursor, Token, TokenKind};
use super::{Dialect, Module};
use crate::error::Result;
use crate::ir::{Flags, Node, Op, OperandType, Type, Ulps};

#[derive(Clone, Debug)]
pub enum InstructionKind<'a> {
    /// Applies `node` to each lane; a scalar operand is broadcast. `fpmath` is the source text of
    /// the `!fpmath` operand.
    Operation { node: Node, fpmath: Option<&'a str> },
    /// Selects each result lane by its index into the concatenated lanes of the operands.
    Shuffle(SmallVec<[Lane; 1]>),
}

/// A modelled instruction, with the type of its result.
#[derive(Clone, Debug)]
pub struct Instruction<'a> {
    pub kind: InstructionKind<'a>,
    pub value_type: ValueType,
    pub operands: SmallVec<[Operand<'a>; 2]>,
}

/// Parses the instruction at `cursor`, which is after any `%name =`. Returns `None` if it is
/// opaque.
pub fn read_instruction<'a>(
    cursor: Cursor<'_, 'a>,
    module: &Module<'_>,
    dialect: Dialect,
) -> Result<Option<Instruction<'a>>> {
    match (Parser {
        cursor,
        module,
        dialect,
    })
    .parse_instruction()
    {
        Ok(instruction) => Ok(Some(instruction)),
        Err(ParseError::Opaque) => Ok(None),
        Err(ParseError::Malformed(error)) => Err(error),
    }
}

impl<'a> Parser<'_, 'a, '_> {
    fn parse_instruction(&mut self) -> ParseResult<Instruction<'a>> {
        let _ = ["tail", "notail"]
            .iter()
            .any(|marker| self.cursor.eat(marker));
        let opcode = self.cursor.advance();
        let mut flags = Flags::empty();
        while let Some(flag) = Flags::from_llvm_name(self.cursor.peek().text) {
            flags |= flag;
            self.cursor.advance();
        }
        let mut instruction = match opcode.text {
            "call" => self.parse_call(flags)?,
            // Back ends expand this to `a - trunc(a / b) * b`, which has no error bound.
            "frem" if flags.contains(Flags::AFN) => return Err(ParseError::Opaque),
            "extractelement" | "insertelement" | "shufflevector" => self.parse_shuffle(opcode)?,
            "fcmp" | "icmp" => {
                let op = read_comparison(opcode.text, self.cursor.peek().text)
                    .filter(|_| !self.cursor.remaining.is_empty());
                let op = op.ok_or_else(|| {
                    self.cursor
                        .create_expected_error("a comparison's predicate")
                })?;
                self.cursor.advance();
                self.parse_operation(opcode, op)?
            }
            name => self.parse_operation(
                opcode,
                INSTRUCTIONS
                    .iter()
                    .find(|(name_in_table, _)| *name_in_table == name)
                    .ok_or(ParseError::Opaque)?
                    .1,
            )?,
        };
        let accuracy = self.parse_metadata_attachments()?;
        if let InstructionKind::Operation { node, fpmath } = &mut instruction.kind {
            node.flags = flags;
            if let Some((ulps, text)) = accuracy.filter(|_| !node.op.is_source_modifier()) {
                (node.ulps, *fpmath) = (ulps, Some(text));
            }
        }
        Ok(instruction)
    }

    /// Parses the operands of an arithmetic, comparison, `select` or cast instruction.
    fn parse_operation(&mut self, opcode: Token<'_>, op: Op) -> ParseResult<Instruction<'a>> {
        let mut operands = self.parse_typed_operands(if op == Op::Select { 3 } else { 1 })?;
        let from = operands[operands.len() - 1].value_type;
        let value_type = match op.operands() {
            [OperandType::From] => {
                self.cursor.expect("to")?;
                self.parse_type()?
            }
            [first, _] => {
                self.cursor.expect(",")?;
                operands.push(self.parse_operand(from)?);
                if *first == OperandType::From {
                    from.with_element_type(Type::BOOL)
                } else {
                    from
                }
            }
            _ => from,
        };
        let kinds = (from.ty.is_float(), value_type.ty.is_float());
        let has_valid_types = match op {
            Op::Bitcast if value_type.lanes != from.lanes || value_type == from => {
                return self.build_identity_cast(from, value_type, operands);
            }
            Op::Bitcast | Op::Select => true,
            Op::FromSigned | Op::FromUnsigned => kinds == (false, true),
            Op::ToSigned | Op::ToUnsigned => kinds == (true, false),
            Op::Compare(_) => kinds.0,
            _ => kinds == (!op.is_integer(), !op.is_integer()),
        };
        if !has_valid_types {
            return self.fail(
                opcode,
                format!("`{}` is not defined for the operand type {from} and the result type {value_type}", opcode.text),
            );
        }
        self.build_operation(
            opcode,
            Node::new(op, value_type.ty, &[]).with_source_type(from.ty),
            value_type,
            operands,
        )
    }

    /// Models a `bitcast` to the operand's own type as the identity shuffle. A `bitcast` that
    /// changes the number of lanes is opaque.
    fn build_identity_cast(
        &self,
        from: ValueType,
        value_type: ValueType,
        operands: SmallVec<[Operand<'a>; 2]>,
    ) -> ParseResult<Instruction<'a>> {
        let kind = InstructionKind::Shuffle(
            (0..value_type.lane_count() as u64)
                .map(Lane::Bits)
                .collect(),
        );
        if value_type == from {
            Ok(Instruction {
                kind,
                value_type,
                operands,
            })
        } else {
            Err(ParseError::Opaque)
        }
    }

    /// Checks the types of `operands` against `node` and builds the instruction.
    fn build_operation(
        &self,
        opcode: Token<'_>,
        node: Node,
        value_type: ValueType,
        operands: SmallVec<[Operand<'a>; 2]>,
    ) -> ParseResult<Instruction<'a>> {
        for (index, operand) in operands.iter().enumerate() {
            let expected = value_type.with_element_type(node.operand_type(index));
            if operand.value_type != expected
                && (node.op, index, operand.value_type)
                    != (Op::Select, 0, ValueType::scalar(Type::BOOL))
            {
                return self.fail(
                    opcode,
                    format!(
                        "operand {} of `{}` must be {expected}, not {}",
                        index + 1,
                        opcode.text,
                        operand.value_type
                    ),
                );
            }
        }
        // A constant condition may be `undef`. A rewrite can duplicate the test, and each use of
        // `undef` may see a different value.
        if node.op == Op::Select && matches!(&operands[0].value, OperandValue::Constant(_)) {
            return Err(ParseError::Opaque);
        }
        Ok(Instruction {
            kind: InstructionKind::Operation { node, fpmath: None },
            value_type,
            operands,
        })
    }

    /// Parses `extractelement`, `insertelement` or `shufflevector`. A variable index is opaque.
    fn parse_shuffle(&mut self, opcode: Token<'_>) -> ParseResult<Instruction<'a>> {
        let mut operands = self.parse_typed_operands(if opcode.text == "extractelement" {
            2
        } else {
            3
        })?;
        let Some(Operand {
            value_type: index_type,
            value: OperandValue::Constant(indices),
        }) = operands.pop()
        else {
            return Err(ParseError::Opaque);
        };
        let vector = operands[0].value_type;
        let count = vector.lane_count() as u64;
        let (value_type, lane_indices, second) = match (opcode.text, indices.as_slice()) {
            ("shufflevector", _) => (index_type.with_element_type(vector.ty), indices, vector),
            ("extractelement", &[Lane::Bits(index)]) if index < count => {
                (ValueType::scalar(vector.ty), indices, vector)
            }
            ("insertelement", &[Lane::Bits(index)]) if index < count => (
                vector,
                (0..count)
                    .map(|lane| Lane::Bits(if lane == index { count } else { lane }))
                    .collect(),
                ValueType::scalar(vector.ty),
            ),
            _ => return Err(ParseError::Opaque),
        };
        let in_range = lane_indices
            .iter()
            .all(|pick| !matches!(pick, Lane::Bits(index) if *index >= 2 * count));
        if vector.lanes.is_none()
            || !in_range
            || operands
                .get(1)
                .is_some_and(|operand| operand.value_type != second)
        {
            return self.fail(
                opcode,
                format!(
                    "this `{}` has mismatched operand types or an index out of range",
                    opcode.text
                ),
            );
        }
        Ok(Instruction {
            kind: InstructionKind::Shuffle(lane_indices),
            value_type,
            operands,
        })
    }

    /// Parses a call of a modelled intrinsic, or the inline-assembly fence.
    fn parse_call(&mut self, flags: Flags) -> ParseResult<Instruction<'a>> {
        let tokens = self.cursor.remaining;
        let is_callee = |token: &Token<'_>| token.kind == TokenKind::Global && token.depth == 0;
        let callee_index = tokens
            .iter()
            .position(is_callee)
            .ok_or(ParseError::Opaque)?;
        let callee = tokens[callee_index];
        self.cursor.remaining = &tokens[callee_index + 1..];
        if !Dialect::has_known_stem(callee.name()) || !self.cursor.eat("(") {
            return Err(ParseError::Opaque);
        }
        let operands = self.parse_arguments(flags)?;
        while matches!(self.cursor.peek().kind, TokenKind::Hash | TokenKind::Word) {
            self.cursor.advance();
            self.cursor.eat_group();
        }
        let from = operands[0].value_type;
        let op = self.dialect.read_intrinsic(callee.name(), from);
        let op = op.ok_or(ParseError::Opaque)?;
        if self.cursor.peek().kind == TokenKind::Open
            || op == Op::Ldexp
                && operands
                    .last()
                    .is_some_and(|last| last.value_type.ty != Type::I32)
        {
            return Err(ParseError::Opaque);
        } else if operands.len() != op.operands().len() {
            return self.fail(
                callee,
                format!(
                    "`{}` takes {} operand(s), not {}",
                    callee.text,
                    op.operands().len(),
                    operands.len()
                ),
            );
        }
        let value_type = if op == Op::Exponent {
            from.with_element_type(Type::I32)
        } else {
            from
        };
        let mut node = Node::new(op, value_type.ty, &[]).with_source_type(from.ty);
        node.nofpclass = read_excluded_classes(self.cursor.source, &tokens[..callee_index])
            - flags.get_poison_classes();
        self.build_operation(callee, node, value_type, operands)
    }

    /// Parses the trailing metadata attachments. Returns the `!fpmath` bound and its source text.
    fn parse_metadata_attachments(&mut self) -> ParseResult<Option<(Ulps, &'a str)>> {
        let mut accuracy = None;
        while !self.cursor.remaining.is_empty() {
            if !self.cursor.eat(",") || self.cursor.peek().kind != TokenKind::Metadata {
                return Err(self
                    .cursor
                    .create_expected_error(
                        "metadata such as `, !fpmath !0`, or the next instruction",
                    )
                    .into());
            }
            let (name, node) = (self.cursor.advance(), self.cursor.advance());
            let inline = self.cursor.eat_group();
            if node.kind != TokenKind::Metadata {
                return self.fail(
                    name,
                    format!("expected a metadata node after `{}`", name.text),
                );
            } else if name.text != "!fpmath" {
                continue;
            }
            let definition = self.module.get_metadata_tokens(node.text);
            let end = self.cursor.peek().start;
            let words = match &definition {
                Some(tokens) => tokens
                    .iter()
                    .filter(|token| token.depth > 0)
                    .map(|token| token.text)
                    .collect(),
                None if node.text == "!" => {
                    inline.iter().map(|token| token.text).collect::<Vec<_>>()
                }
                None => {
                    return self.fail(node, format!("the metadata `{}` is not defined", node.text));
                }
            };
            let bound = match words[..] {
                // LLVM leaves an empty node when it merges an instruction that has a bound with one
                // that has none.
                [] => continue,
                ["float", word] => read_constant(word, Type::F64)
                    .ok()
                    .and_then(|bits| Ulps::new(f64::from_bits(bits) as f32)),
                _ => None,
            };
            let Some(ulps) = bound.filter(|&ulps| ulps != Ulps::ROUNDED) else {
                return self.fail(
                    node,
                    "`!fpmath` needs one positive float, as in `!{float 2.5}`".to_owned(),
                );
            };
            accuracy = Some((
                ulps,
                if definition.is_some() {
                    node.text
                } else {
                    &self.cursor.source.text[node.start..end]
                },
            ));
        }
        Ok(accuracy)
    }
}
