//! Parses types and operands.
//!
//! An operand is a local value or a constant with one entry per lane. The parser distinguishes
//! valid IR that is not modelled (`ParseError::Opaque`, for example a `bfloat` operand), which
//! makes the statement opaque, from invalid IR (`ParseError::Malformed`), which is reported.

use smallvec::{SmallVec, smallvec};

use super::attributes::read_excluded_classes;
use super::constant::{ConstantError, ValueType, read_constant, read_type};
use super::token::{Cursor, Token, TokenKind};
use super::{Dialect, Module};
use crate::error::Error;
use crate::ir::{Flags, Type};

/// The most lanes of a modelled vector. An instruction on a longer vector is opaque.
pub const MAX_LANES: usize = 64;

/// Valid LLVM types that are not modelled. An instruction on one of them is opaque.
const OPAQUE_TYPES: [&str; 8] = [
    "bfloat",
    "fp128",
    "x86_fp80",
    "ppc_fp128",
    "ptr",
    "x86_mmx",
    "target",
    "token",
];

/// One lane of a constant.
#[derive(Clone, Copy, Debug)]
pub enum Lane {
    Bits(u64),
    Poison,
    Undef,
}

/// An operand without its type.
#[derive(Clone, Debug)]
pub enum OperandValue<'a> {
    Local(Token<'a>),
    Constant(SmallVec<[Lane; 1]>),
}

#[derive(Clone, Debug)]
pub struct Operand<'a> {
    pub value_type: ValueType,
    pub value: OperandValue<'a>,
}

/// Why a statement was not parsed as a modelled instruction.
pub enum ParseError {
    /// The statement may be valid, but uses something that is not modelled.
    Opaque,
    /// The statement is not valid IR.
    Malformed(Error),
}

impl From<Error> for ParseError {
    fn from(error: Error) -> ParseError {
        ParseError::Malformed(error)
    }
}

pub type ParseResult<T> = std::result::Result<T, ParseError>;

/// Returns the type at `cursor`, if it is a modelled one.
pub fn read_leading_type(
    cursor: Cursor<'_, '_>,
    module: &Module<'_>,
    dialect: Dialect,
) -> Option<ValueType> {
    Parser {
        cursor,
        module,
        dialect,
    }
    .parse_type()
    .ok()
}

/// Reads a typed operand such as `float %x` at `cursor`, and advances past it on success.
pub fn read_operand<'a>(
    cursor: &mut Cursor<'_, 'a>,
    module: &Module<'_>,
    dialect: Dialect,
) -> Option<Operand<'a>> {
    let mut reader = Parser {
        cursor: *cursor,
        module,
        dialect,
    };
    let operand = reader.parse_typed_operands(1).ok()?.pop();
    *cursor = reader.cursor;
    operand
}

/// Returns the callee name, fast-math flags and arguments of the direct call at `cursor`, if all
/// its arguments have modelled types.
pub fn read_call<'a>(
    mut cursor: Cursor<'_, 'a>,
    module: &Module<'_>,
    dialect: Dialect,
) -> Option<(&'a str, Flags, SmallVec<[Operand<'a>; 2]>)> {
    let callee_index = cursor
        .remaining
        .iter()
        .position(|token| token.kind == TokenKind::Global && token.depth == 0)?;
    let (callee, flags) = (
        cursor.remaining[callee_index].name(),
        cursor.remaining[..callee_index]
            .iter()
            .filter_map(|token| Flags::from_llvm_name(token.text))
            .collect(),
    );
    cursor.remaining = cursor.remaining.get(callee_index + 2..)?;
    Some((
        callee,
        flags,
        Parser {
            cursor,
            module,
            dialect,
        }
        .parse_arguments(flags)
        .ok()?,
    ))
}

/// A recursive-descent parser over the tokens of one statement.
pub struct Parser<'t, 'a, 'm> {
    pub cursor: Cursor<'t, 'a>,
    pub module: &'m Module<'m>,
    pub dialect: Dialect,
}

impl<'a> Parser<'_, 'a, '_> {
    /// Returns a `Malformed` error with the message `cause`, located at the given token.
    pub fn fail<T>(&self, token: Token<'_>, cause: String) -> ParseResult<T> {
        Err(self.cursor.source.make_error(token.start, cause).into())
    }

    /// Parses a scalar type or a fixed-length vector type.
    pub fn parse_type(&mut self) -> ParseResult<ValueType> {
        let is_vector = self.cursor.eat("<");
        let lanes = match is_vector {
            true => Some(
                self.cursor
                    .advance()
                    .text
                    .parse()
                    .ok()
                    .filter(|lanes| (1..=MAX_LANES).contains(lanes))
                    .ok_or(ParseError::Opaque)?,
            ),
            false => None,
        };
        if is_vector {
            self.cursor.expect("x")?;
        }
        let word = self.cursor.peek();
        let Some(ty) = read_type(word.text) else {
            // An unknown word that precedes a type may be a flag of a newer LLVM.
            let type_follows = self.cursor.remaining.get(1).is_some_and(|next| {
                next.kind != TokenKind::Local
                    && !next
                        .text
                        .starts_with(|c: char| c == '-' || c.is_ascii_digit())
            });
            let is_integer = word
                .text
                .strip_prefix(['i', 'b'])
                .is_some_and(|width| width.parse::<u32>().is_ok());
            let is_named_type =
                word.kind == TokenKind::Local && self.module.types.contains(word.name());
            let may_be_type = word.kind == TokenKind::Open
                || is_named_type
                || word.kind == TokenKind::Word
                    && (is_integer || type_follows || OPAQUE_TYPES.contains(&word.text));
            return Err(if may_be_type {
                ParseError::Opaque
            } else {
                self.cursor.create_expected_error("a type").into()
            });
        };
        self.cursor.advance();
        if ["*", "addrspace", "("].contains(&self.cursor.peek().text) {
            return Err(ParseError::Opaque);
        } else if is_vector {
            self.cursor.expect(">")?;
        }
        Ok(ValueType { ty, lanes })
    }

    /// Parses one scalar constant of type `ty`.
    fn parse_lane(&mut self, ty: Type) -> ParseResult<Lane> {
        let token = self.cursor.peek();
        if token.kind != TokenKind::Word {
            return Err(self.cursor.create_expected_error("an operand").into());
        }
        self.cursor.advance();
        match token.text {
            "poison" => Ok(Lane::Poison),
            "undef" => Ok(Lane::Undef),
            "zeroinitializer" => Ok(Lane::Bits(0)),
            word => match read_constant(word, ty) {
                Ok(bits) => Ok(Lane::Bits(bits)),
                // A newer LLVM rounds an inexact decimal, where older ones reject it.
                Err(ConstantError::Inexact) if self.dialect.version > super::NEWEST_VERSION => {
                    Err(ParseError::Opaque)
                }
                Err(ConstantError::Inexact) => self.fail(
                    token,
                    format!(
                        "`{word}` is not exactly representable as {}; write it in hexadecimal, as LLVM does",
                        ValueType::scalar(ty)
                    ),
                ),
                Err(ConstantError::UnknownSyntax) => Err(ParseError::Opaque),
            },
        }
    }

    /// Parses an operand whose type has already been read.
    pub fn parse_operand(&mut self, value_type: ValueType) -> ParseResult<Operand<'a>> {
        let first = self.cursor.peek();
        let value = if first.kind == TokenKind::Local {
            OperandValue::Local(self.cursor.advance())
        } else if value_type.lanes.is_some() && self.cursor.eat("<") {
            let mut lanes = SmallVec::new();
            while lanes.is_empty() || self.cursor.eat(",") {
                self.parse_type()?;
                lanes.push(self.parse_lane(value_type.ty)?);
            }
            self.cursor.expect(">")?;
            if lanes.len() != value_type.lane_count() {
                return self.fail(
                    first,
                    format!(
                        "this constant has {} lanes, but its type is {value_type}",
                        lanes.len()
                    ),
                );
            }
            OperandValue::Constant(lanes)
        } else if self.cursor.eat("splat") {
            self.cursor.expect("(")?;
            self.parse_type()?;
            let lane = self.parse_lane(value_type.ty)?;
            self.cursor.expect(")")?;
            OperandValue::Constant(smallvec![lane; value_type.lane_count()])
        } else {
            OperandValue::Constant(
                smallvec![self.parse_lane(value_type.ty)?; value_type.lane_count()],
            )
        };
        Ok(Operand { value_type, value })
    }

    /// Parses `count` comma-separated operands, each preceded by its type.
    pub fn parse_typed_operands(
        &mut self,
        count: usize,
    ) -> ParseResult<SmallVec<[Operand<'a>; 2]>> {
        let operands = (0..count).map(|index| {
            if index > 0 {
                self.cursor.expect(",")?;
            }
            let value_type = self.parse_type()?;
            self.parse_operand(value_type)
        });
        operands.collect()
    }

    /// Parses the arguments of a call with the fast-math `flags`, through the closing parenthesis.
    pub fn parse_arguments(&mut self, flags: Flags) -> ParseResult<SmallVec<[Operand<'a>; 2]>> {
        let mut operands: SmallVec<[Operand<'a>; 2]> = SmallVec::new();
        while operands.is_empty() || self.cursor.eat(",") {
            let value_type = self.parse_type()?;
            let start = self.cursor.remaining;
            while let Some(attribute) = ["noundef", "nofpclass"]
                .into_iter()
                .find(|attribute| self.cursor.eat(attribute))
            {
                if attribute == "nofpclass" {
                    self.cursor.eat_group();
                }
            }
            // A `nofpclass` beyond what `flags` exclude adds poison that the node does not record.
            // Hash-consing would merge the call with an equal one that lacks it, so it is opaque.
            if !flags.get_poison_classes().contains(read_excluded_classes(
                self.cursor.source,
                &start[..start.len() - self.cursor.remaining.len()],
            )) {
                return Err(ParseError::Opaque);
            }
            operands.push(self.parse_operand(value_type)?);
        }
        self.cursor.expect(")")?;
        Ok(operands)
    }
}
