//! The concrete interpreter: the correctly rounded result of one node for given operands.
//!
//! [`fold_constant`] works on bit patterns. It decodes and flushes the operands, evaluates the real
//! function in `f64`, then rounds, flushes and encodes the result. The other interpreters build on
//! the same functions: the result sets start from this result, the range analysis evaluates the
//! corners of a range with it, and the vector kernels inline it into their loops.

use std::cmp::Ordering;

use num_traits::Float;

use crate::float::{Denormals, Format, Mode, frexp, power_of_two, round_to_odd, two_sum};
use crate::ir::Signedness::{Signed, Unsigned};
use crate::ir::{
    BitFunction, FloatSemantics, IntegerFunction, Machine, NanRule, Node, NodeId, Op, RealFunction,
    Rounding, Semantics, Signedness, Type,
};

/// The result of `op` before its final rounding, or `None` if it does not round a real function.
/// See [`evaluate_function`] for its accuracy.
pub fn evaluate_real(op: Op, format: Format, operands: [f64; 3]) -> Option<f64> {
    Some(evaluate_float(op.as_float()?, format, operands))
}

/// Where the semantics allow a fused and an unfused result, this is the fused one.
#[inline(always)]
fn evaluate_float(float: FloatSemantics, format: Format, [a, b, c]: [f64; 3]) -> f64 {
    match float.rounding {
        Rounding::Unfused => format.round(a * b) + c,
        Rounding::Nearest | Rounding::OptionallyFused | Rounding::Approximate(_) => {
            evaluate_function(float.function, format, [a, b, c])
        }
    }
}

/// The value of `function` on operands of `format`, accurate enough that rounding it to `format`
/// gives the correctly rounded result. `T` must be that format, or have at least `2p + 2` bits for
/// a precision of `p`, which makes the double rounding harmless for `+ - * /` and `sqrt`.
///
/// `ReciprocalSqrt` is the exception: it is rounded twice in `T`.
#[inline(always)]
pub fn evaluate_function<T: Float>(function: RealFunction, format: Format, [a, b, c]: [T; 3]) -> T {
    use RealFunction::*;
    let widen = |value: T| value.to_f64().unwrap_or(f64::NAN);
    let narrow = |value: f64| T::from(value).unwrap_or(T::nan());
    let is_a_less = || a < b || a == b && a.is_sign_negative();
    match function {
        Identity => a,
        Add => a + b,
        Subtract => a - b,
        Multiply => a * b,
        MultiplyAdd if usize::from(format.width()) == 8 * size_of::<T>() => a.mul_add(b, c),
        // The product is exact in `T`.
        MultiplyAdd => narrow(add_round_to_odd(widen(a * b), widen(c))),
        Divide => a / b,
        Reciprocal => T::one() / a,
        Sqrt => a.sqrt(),
        ReciprocalSqrt => T::one() / a.sqrt(),
        Scale if format == Format::F64 => narrow(libm::scalbn(widen(a), widen(b) as i32)),
        // A factor of 2^400 takes any f32 out of range, and keeps the `f64` product exact.
        Scale => narrow(widen(a) * power_of_two(widen(b).clamp(-400.0, 400.0) as i32)),
        Significand => narrow(frexp(widen(a)).0),
        Minimum(NanRule::Propagate) | Maximum(NanRule::Propagate) if a.is_nan() || b.is_nan() => {
            T::nan()
        }
        Minimum(_) | Maximum(_) if a.is_nan() => b,
        Minimum(_) | Maximum(_) if b.is_nan() => a,
        Minimum(_) if is_a_less() => a,
        Minimum(_) => b,
        Maximum(_) if is_a_less() => b,
        Maximum(_) => a,
        Floor => a.floor(),
        Ceil => a.ceil(),
        Truncate => a.trunc(),
        DivFixup => evaluate_div_fixup(format, [a, b, c]),
        Exact(evaluate) => narrow(evaluate([widen(a), widen(b), widen(c)])),
    }
}

/// `v_div_fixup`, for a quotient that is not NaN.
#[inline(always)]
fn evaluate_div_fixup<T: Float>(format: Format, [quotient, divisor, numerator]: [T; 3]) -> T {
    // The instruction compares exponent fields, where a denormal is one below the smallest normal.
    let difference = get_exponent(numerator, format) - get_exponent(divisor, format);
    let underflows = (format != Format::F16) & (difference < format.emin() - format.precision());
    let ieee_quotient = numerator / divisor;
    // Both candidates are computed before the choice, so that a loop over lanes vectorizes.
    let fixed = (if underflows { T::zero() } else { quotient }).copysign(ieee_quotient);
    let is_special = !(is_finite_nonzero(divisor) & is_finite_nonzero(numerator));
    if is_special { ieee_quotient } else { fixed }
}

#[inline(always)]
fn is_finite_nonzero<T: Float>(value: T) -> bool {
    value.is_finite() & !value.is_zero()
}

/// The unbiased exponent field of `value` in `format`.
#[inline(always)]
fn get_exponent<T: Float>(value: T, format: Format) -> i32 {
    let biased = value.to_f64().unwrap_or(0.0).to_bits() >> 52 & 0x7ff;
    (biased as i32 - 1023).max(format.emin() - 1)
}

fn add_round_to_odd(a: f64, b: f64) -> f64 {
    let (sum, error) = two_sum(a, b);
    round_to_odd(sum, error.partial_cmp(&0.0).unwrap_or(Ordering::Equal))
}

/// The result of `function`, of type `ty`. The operands of a class test have `source_type`.
#[inline(always)]
pub(super) fn evaluate_bit_function(
    function: BitFunction,
    [ty, source_type]: [Type; 2],
    [a, b, c]: [u64; 3],
) -> Option<u64> {
    let sign = 1 << (ty.width() - 1);
    let bits = match function {
        BitFunction::Copy | BitFunction::Reinterpret => a,
        BitFunction::FlipSign => a ^ sign,
        BitFunction::ClearSign => a & !sign,
        BitFunction::CopySign => a & !sign | b & sign,
        BitFunction::Choose if a == 1 => b,
        BitFunction::Choose => c,
        BitFunction::TestClass(classes) => {
            classes.intersects(source_type.format()?.classify(a)).into()
        }
    };
    Some(bits & ty.mask())
}

/// The result of `function`, of type `ty`, or `None` for poison. The operands of a cast or a
/// comparison have `source_type`.
#[inline(always)]
pub(super) fn evaluate_integer_function(
    function: IntegerFunction,
    [ty, source_type]: [Type; 2],
    [a, b, c]: [u64; 3],
) -> Option<u64> {
    use IntegerFunction::*;
    let get_amount = || (b < ty.width().into()).then_some(b);
    let bits = match function {
        Add => a.wrapping_add(b),
        Subtract => a.wrapping_sub(b),
        Multiply => a.wrapping_mul(b),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        ShiftLeft => a << get_amount()?,
        ShiftRight(Unsigned) => a >> get_amount()?,
        ShiftRight(Signed) => (ty.sign_extend(a) >> get_amount()?) as u64,
        Minimum(Unsigned) => a.min(b),
        Maximum(Unsigned) => a.max(b),
        Minimum(Signed) => ty.sign_extend(a).min(ty.sign_extend(b)) as u64,
        Maximum(Signed) => ty.sign_extend(a).max(ty.sign_extend(b)) as u64,
        Extend(Unsigned) | Truncate => a,
        Extend(Signed) => source_type.sign_extend(a) as u64,
        Compare(signedness, relation) => {
            let [a, b] = [a, b].map(|bits| decode_integer(bits, source_type, signedness));
            relation.holds(Some(a.cmp(&b))).into()
        }
        Custom(evaluate) => evaluate(ty, [a, b, c])?,
    };
    Some(bits & ty.mask())
}

/// The value of the bit pattern `bits` of the integer type `ty`.
#[inline]
pub(super) fn decode_integer(bits: u64, ty: Type, signedness: Signedness) -> i128 {
    match signedness {
        Signed => ty.sign_extend(bits).into(),
        Unsigned => bits.into(),
    }
}

/// The result of a bit or integer operation, or `None` for poison or any other operation.
pub fn evaluate_bits(node: &Node<impl NodeId>, operands: [u64; 3]) -> Option<u64> {
    let is_on_bits = node.op.is_bitwise() || node.op.is_integer();
    is_on_bits.then(|| fold_in_mode(node, &operands, |_| Mode::IEEE))?
}

/// `integer` as an `f64` that rounds to `format` as `integer` itself does.
pub fn convert_integer(integer: i128, format: Format) -> f64 {
    let nearest = integer as f64;
    if format == Format::F64 {
        nearest
    } else {
        round_to_odd(nearest, integer.cmp(&(nearest as i128)))
    }
}

/// `value` truncated to the integer type `ty`, or `None` if it does not fit.
fn truncate_to_integer(value: f64, ty: Type, signedness: Signedness) -> Option<u64> {
    let (truncated, count) = (value.trunc() as i128, 1_i128 << ty.width());
    let minimum = if signedness == Signed { -count / 2 } else { 0 };
    let fits = value.is_finite() && (minimum..minimum + count).contains(&truncated);
    fits.then_some(truncated as u64 & ty.mask())
}

/// One result that `node` allows for `operands` in every run-time state of `machine`. Returns
/// `None` for poison, for a denormal under a `dynamic` mode, and for a node that is not evaluated.
pub fn fold_constant(node: &Node<impl NodeId>, operands: &[u64], machine: Machine) -> Option<u64> {
    fold_in_mode(node, operands, |format| {
        machine.get_denormal_mode(node, format)
    })
}

/// The correctly rounded result of `node`, where `get_mode` gives each format's denormal mode.
pub(super) fn fold_in_mode(
    node: &Node<impl NodeId>,
    operands: &[u64],
    get_mode: impl Fn(Format) -> Mode,
) -> Option<u64> {
    let mut bits = [0; 3];
    bits[..operands.len()].copy_from_slice(operands);
    let types = [node.ty, node.source_type];
    let read = || read_operands(node, operands, &get_mode);
    let real = match node.op.semantics() {
        Semantics::Constant(_) | Semantics::Poison | Semantics::Input | Semantics::LoweringOnly => {
            return None;
        }
        Semantics::Bits(function) => return evaluate_bit_function(function, types, bits),
        Semantics::Integer(function) => return evaluate_integer_function(function, types, bits),
        Semantics::Compare(relation) => {
            let [a, b, _] = read()?;
            return Some(relation.holds(a.partial_cmp(&b)).into());
        }
        Semantics::Exponent => return Some(frexp(read()?[0]).1 as u64 & node.ty.mask()),
        Semantics::ToInteger(signedness) => {
            return truncate_to_integer(read()?[0], node.ty, signedness);
        }
        Semantics::FromInteger(signedness) => {
            let integer = decode_integer(bits[0], node.source_type, signedness);
            convert_integer(integer, node.format()?)
        }
        Semantics::Float(float) => evaluate_float(float, node.format()?, read()?),
    };
    let format = node.format()?;
    let result = flush_denormal(format.round(real), format, get_mode(format).output)?;
    Some(format.encode(result))
}

/// The values of `operands` after input flushing. An integer operand is read as signed.
#[inline(always)]
pub(super) fn read_operands(
    node: &Node<impl NodeId>,
    operands: &[u64],
    get_mode: impl Fn(Format) -> Mode,
) -> Option<[f64; 3]> {
    let mut values = [0.0; 3];
    for (index, &bits) in operands.iter().enumerate() {
        values[index] = match node.operand_type(index) {
            Type::Float(format) => {
                flush_denormal(format.decode(bits), format, get_mode(format).input)?
            }
            integer @ Type::Int(_) => integer.sign_extend(bits) as f64,
        };
    }
    Some(values)
}

/// Flushes `value` if it is denormal in `format`. Returns `None` if the outcome is only known at
/// run time.
pub(super) fn flush_denormal(value: f64, format: Format, denormals: Denormals) -> Option<f64> {
    match denormals {
        _ if !format.is_subnormal(value) => Some(value),
        Denormals::Ieee => Some(value),
        Denormals::PreserveSign => Some(0.0_f64.copysign(value)),
        Denormals::PositiveZero => Some(0.0),
        Denormals::Dynamic => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::TermId;
    use crate::semantics::Isa;
    use rand::{Rng, SeedableRng};
    use rustc_apfloat::ieee;

    fn assert_matches_apfloat<F: rustc_apfloat::Float>(format: Format) {
        let machine = Machine {
            isa: Isa::Amdgpu,
            generation: 9,
            modes: Default::default(),
        };
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let ty = Type::Float(format);
        for _ in 0..50_000 {
            // Sparse significands make ties and exact cancellation common.
            let sparse = !(random.random::<u64>() & ty.mask() >> random.random_range(1..14));
            let bits = [(); 3].map(|()| random.random::<u64>() & sparse & ty.mask());
            let [a, b, c] = bits.map(|bits| F::from_bits(bits.into()));
            let cases = [
                (Op::Add, a + b),
                (Op::Sub, a - b),
                (Op::Mul, a * b),
                (Op::Div, a / b),
                (Op::Fma, a.mul_add(b, c)),
            ];
            for (op, expected) in cases {
                let count = op.operands().len();
                let node = Node::new(op, ty, &[TermId::from(0); 3][..count]);
                let result = F::from_bits(
                    fold_constant(&node, &bits[..count], machine)
                        .unwrap()
                        .into(),
                );
                let same =
                    result.bitwise_eq(expected.value) || result.is_nan() && expected.value.is_nan();
                assert!(same, "{op:?} {bits:x?}");
            }
        }
    }

    #[test]
    fn arithmetic_matches_apfloat() {
        assert_matches_apfloat::<ieee::Half>(Format::F16);
        assert_matches_apfloat::<ieee::Single>(Format::F32);
        assert_matches_apfloat::<ieee::Double>(Format::F64);
    }
}
