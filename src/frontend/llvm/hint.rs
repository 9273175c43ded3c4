//! Extracts from an opaque statement what the range analysis can use: a branch condition, an
//! assumption, a phi's incoming values, an integer range, or a call with a known result range.
//!
//! Hints only narrow ranges, so a statement that cannot be parsed gives no hint and no error.

use smallvec::SmallVec;

use super::constant::{ValueType, read_constant, read_type};
use super::operand::{Lane, Operand, OperandValue, Parser, read_call};
use super::token::{Cursor, Token, TokenKind};
use super::{Dialect, Module};
use crate::analysis::wrap_interval;
use crate::float::{Classes, ValueRange};
use crate::ir::{Flags, Opaque, Type};

/// What an opaque statement implies about values.
#[derive(Clone, Debug)]
pub enum Hint<'a> {
    /// The condition of a conditional `br`.
    Branch(Operand<'a>),
    /// The argument of `llvm.assume`.
    Assume(Operand<'a>),
    /// Each incoming value of a phi, with the label of its predecessor.
    Phi(Vec<(Operand<'a>, Token<'a>)>),
    /// An operation that is not rewritten, but whose result can be bounded from its operands.
    Call(Opaque, SmallVec<[Operand<'a>; 2]>),
    /// The range of an integer result of the given type.
    Range(Type, ValueRange),
}

/// The intrinsics whose results can be bounded, by the prefix of their names after `llvm.`.
const OPAQUE_INTRINSICS: [(&str, Opaque); 18] = [
    ("exp2.", Opaque::Exponential(1.0)),
    ("amdgcn.exp2.", Opaque::Exponential(1.0)),
    ("nvvm.ex2.approx.", Opaque::Exponential(1.0)),
    ("exp.", Opaque::Exponential(std::f64::consts::LOG2_E)),
    ("exp10.", Opaque::Exponential(std::f64::consts::LOG2_10)),
    ("log.", Opaque::Logarithm),
    ("log2.", Opaque::Logarithm),
    ("log10.", Opaque::Logarithm),
    ("amdgcn.log.f", Opaque::Logarithm),
    ("nvvm.lg2.approx.", Opaque::Logarithm),
    ("sin.", Opaque::SineOrCosine),
    ("cos.", Opaque::SineOrCosine),
    ("amdgcn.fmed3.", Opaque::Median),
    ("abs.", Opaque::IntegerAbs),
    ("ctlz.", Opaque::BitCount),
    ("cttz.", Opaque::BitCount),
    ("ctpop.", Opaque::BitCount),
    ("is.fpclass.", Opaque::Class(Classes::empty())),
];

/// The intrinsics that read a work-item's position, with their minimum and maximum values.
const SPECIAL_REGISTERS: [(&str, [i128; 2]); 6] = [
    ("amdgcn.workitem.id.", [0, 1023]),
    ("nvvm.read.ptx.sreg.tid.", [0, 1023]),
    ("nvvm.read.ptx.sreg.ntid.", [1, 1024]),
    ("nvvm.read.ptx.sreg.ctaid.", [0, i32::MAX as i128]),
    ("nvvm.read.ptx.sreg.nctaid.", [1, i32::MAX as i128]),
    ("nvvm.read.ptx.sreg.laneid", [0, 31]),
];

/// Returns the hint of the statement at `cursor`, which is after any `%name =`.
pub fn read_hint<'a>(
    cursor: Cursor<'_, 'a>,
    module: &Module<'_>,
    dialect: Dialect,
) -> Option<Hint<'a>> {
    let mut parser = Parser {
        cursor,
        module,
        dialect,
    };
    let opcode = parser.cursor.advance().text;
    while Flags::from_llvm_name(parser.cursor.peek().text).is_some() {
        parser.cursor.advance();
    }
    match opcode {
        "br" if parser.cursor.peek().text == "i1" => {
            parser.parse_typed_operands(1).ok()?.pop().map(Hint::Branch)
        }
        "phi" => read_phi(parser),
        "load" => read_range_metadata(cursor, module),
        "udiv" | "sdiv" | "urem" | "srem" => {
            let mut operands = parser.parse_typed_operands(1).ok()?;
            parser.cursor.expect(",").ok()?;
            operands.push(parser.parse_operand(operands[0].value_type).ok()?);
            let signed = opcode.starts_with('s');
            let opaque = match opcode.ends_with("div") {
                true => Opaque::Quotient { signed },
                false => Opaque::Remainder { signed },
            };
            Some(Hint::Call(opaque, operands))
        }
        "call" | "tail" | "notail" | "musttail" => read_range_attribute(cursor)
            .or_else(|| read_range_metadata(cursor, module))
            .or_else(|| read_intrinsic_hint(cursor, module, dialect)),
        _ => None,
    }
}

fn read_phi<'a>(mut parser: Parser<'_, 'a, '_>) -> Option<Hint<'a>> {
    let (value_type, mut values) = (parser.parse_type().ok()?, Vec::new());
    while parser.cursor.eat("[") {
        let value = parser.parse_operand(value_type).ok()?;
        parser.cursor.expect(",").ok()?;
        values.push((value, parser.cursor.advance()));
        parser.cursor.expect("]").ok()?;
        parser.cursor.eat(",");
    }
    Some(Hint::Phi(values))
}

fn read_intrinsic_hint<'a>(
    cursor: Cursor<'_, 'a>,
    module: &Module<'_>,
    dialect: Dialect,
) -> Option<Hint<'a>> {
    // In an indirect call any global is an argument, and so lies inside the parentheses.
    let is_callee = |token: &&Token<'_>| token.kind == TokenKind::Global && token.depth == 0;
    let name = cursor
        .remaining
        .iter()
        .find(is_callee)?
        .name()
        .strip_prefix("llvm.")?;
    // PTX's `.w` component is always 0, even in `ntid` and `nctaid`, whose minimum is otherwise 1.
    let register = SPECIAL_REGISTERS
        .iter()
        .find(|(stem, _)| name.starts_with(stem));
    if let Some((_, span)) = register.filter(|_| !name.ends_with(".w")) {
        return Some(Hint::Range(Type::I32, wrap_interval(*span, Type::I32)));
    } else if name == "assume" {
        return read_call(cursor, module, dialect)?
            .2
            .pop()
            .map(Hint::Assume);
    }
    let &(_, opaque) = OPAQUE_INTRINSICS
        .iter()
        .find(|(stem, _)| name.starts_with(stem))?;
    let (_, flags, mut operands) = read_call(cursor, module, dialect)?;
    let opaque = match (opaque, operands.get(1).map(|mask| &mask.value)) {
        // These flags allow any approximation or reassociation, so no bound holds.
        _ if flags.intersects(Flags::AFN | Flags::REASSOC) => return None,
        (Opaque::Class(_), Some(OperandValue::Constant(mask))) => match mask[..] {
            [Lane::Bits(mask)] => Opaque::Class(Classes::from_bits_truncate(mask as u16)),
            _ => return None,
        },
        (Opaque::Class(_), _) => return None,
        _ => opaque,
    };
    operands.truncate(opaque.operand_count());
    let operand_types: SmallVec<[ValueType; 3]> =
        operands.iter().map(|operand| operand.value_type).collect();
    (operand_types
        == SmallVec::<[ValueType; 3]>::from_elem(operand_types[0], opaque.operand_count()))
    .then_some(Hint::Call(opaque, operands))
}

/// Reads an attribute such as `range(i32 1, 256)`. Those nested in brackets are skipped.
pub fn read_range_attribute<'a>(mut cursor: Cursor<'_, 'a>) -> Option<Hint<'a>> {
    let depth = cursor.peek().depth;
    let is_range = |token: &Token<'_>| token.text == "range" && token.depth == depth;
    cursor.remaining = &cursor.remaining[cursor.remaining.iter().position(is_range)? + 1..];
    read_ranges(cursor.eat_group())
}

/// Reads an attachment such as `!range !7`, where `!7 = !{i32 1, i32 256}`.
fn read_range_metadata<'a>(cursor: Cursor<'_, 'a>, module: &Module<'_>) -> Option<Hint<'a>> {
    let is_range = |pair: &&[Token<'_>]| pair[0].text == "!range" && pair[0].depth == 0;
    read_ranges(&module.get_metadata_tokens(cursor.remaining.windows(2).find(is_range)?[1].text)?)
}

/// Reads half-open intervals `[first, end)`, which may wrap around, and returns their union.
fn read_ranges<'a>(tokens: &[Token<'_>]) -> Option<Hint<'a>> {
    let words = tokens.iter().filter(|token| token.kind == TokenKind::Word);
    let (types, numbers): (Vec<&str>, Vec<&str>) = words
        .map(|token| token.text)
        .partition(|word| word.starts_with('i'));
    let ty = read_type(types.first()?)?;
    let pairs = numbers.chunks(2).map(|pair| {
        let [first, end] = [pair.first()?, pair.get(1)?].map(|word| read_constant(word, ty).ok());
        let last = end?.wrapping_sub(first?).wrapping_sub(1) & ty.mask();
        Some(wrap_interval(
            [first?.into(), i128::from(first?) + i128::from(last)],
            ty,
        ))
    });
    let ranges: Vec<ValueRange> = pairs.collect::<Option<_>>()?;
    Some(Hint::Range(
        ty,
        ranges.into_iter().reduce(ValueRange::join)?,
    ))
}
