//! Integer operations on partially known bits, and on exponents.
//!
//! Division sequences use integers to test a float's sign and exponent fields, and to add the
//! exponents from `frexp`. Known bits suffice for the first, as in LLVM's `KnownBits`:
//! `bits & 0x7f80` is known wherever the exponent is. The second is a linear form in the cell's
//! variables.

use super::cell::{Interruption, LinearForm, StepResult};
use super::symbolic::Value;
use crate::ir::{IntegerFunction, Node, Op, Semantics, Type};
use crate::semantics::evaluate_bits;

/// Returns the integer `value` of type `ty` as a linear form, if it is one of moderate size.
pub(super) fn to_linear_form(value: Value, ty: Type) -> StepResult<LinearForm> {
    match value {
        Value::Exponent(form) => Ok(form),
        Value::Bits { bits, known }
            if known == ty.mask() && ty.sign_extend(bits).abs() < 1 << 16 =>
        {
            Ok(LinearForm::from_constant(ty.sign_extend(bits) as i32))
        }
        _ => Err(Interruption::Unsupported),
    }
}

/// Applies a binary integer operation to partially known bits or to exponents.
pub(super) fn apply_integer_operation(node: &Node, [a, b, _]: [Value; 3]) -> StepResult<Value> {
    let unknown = Value::Bits { bits: 0, known: 0 };
    if node.has_relaxed_semantics() || node.args().len() != 2 {
        return Err(Interruption::Unsupported);
    }
    let (
        Value::Bits {
            bits: x,
            known: x_known,
        },
        Value::Bits {
            bits: y,
            known: y_known,
        },
    ) = (a, b)
    else {
        let forms = to_linear_form(a, node.source_type)
            .and_then(|a| Ok((a, to_linear_form(b, node.source_type)?)));
        if !matches!(node.op, Op::IntAdd | Op::IntSub) {
            return Err(Interruption::Unsupported);
        }
        return Ok(match forms {
            Ok((a, b)) if node.ty == Type::I32 => {
                Value::Exponent(if node.op == Op::IntAdd { a + b } else { a - b })
            }
            _ => unknown,
        });
    };
    let result =
        compute_known_bits(node, (x, x_known), (y, y_known)).ok_or(Interruption::Unsupported)?;
    Ok(result.map_or(Value::Poison, |(bits, known)| Value::Bits { bits, known }))
}

/// A bit pattern, and the mask of its bits that are known.
pub type KnownBits = (u64, u64);

/// Returns the known bits of an integer operation's result. The outer `None` means that the
/// operation is unsupported for these operands, and the inner `None` that the result is poison.
pub fn compute_known_bits(
    node: &Node,
    (x, x_known): KnownBits,
    (y, y_known): KnownBits,
) -> Option<Option<KnownBits>> {
    use IntegerFunction::*;
    let (mask, operand_mask, evaluate) = (node.ty.mask(), node.source_type.mask(), |x: u64| {
        evaluate_bits(node, [x, y, 0])
    });
    let Semantics::Integer(function) = node.op.semantics() else {
        return None;
    };
    let known = match function {
        _ if x_known & y_known == operand_mask => mask,
        And => x_known & y_known | x_known & !x | y_known & !y,
        Or => x_known & y_known | x_known & x | y_known & y,
        Xor => x_known & y_known,
        // The mask of unknown bits shifts as the value does.
        ShiftLeft | ShiftRight(_) if y_known == operand_mask => {
            !evaluate(!x_known & mask).unwrap_or(0) & mask
        }
        Add | Subtract | Multiply => 0,
        ShiftLeft | ShiftRight(_) | Minimum(_) | Maximum(_) | Extend(_) | Truncate
        | Compare(..) | Custom(_) => return None,
    };
    Some(evaluate(x).map(|bits| (bits & known, known)))
}
