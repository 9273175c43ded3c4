//! The forward transfer function: the range of a node's result from the ranges of its operands.
//!
//! Each operand's range is split into intervals of one sign. On each combination of intervals (a
//! box) an operation with the `MONOTONIC` property has its extremes at the corners, where the
//! concrete interpreter computes them. The bounds are then widened by the node's error bound, and
//! zeros are added for flushing, so that the range contains every allowed result.
//!
//! ```text
//! a in [1, 2], b in [-8, -4]      a / b in [-0.5, -0.125]
//! ```

use smallvec::SmallVec;

use super::integers::{compute_bitcast_range, compute_converted_range, compute_integer_range};
use crate::float::{Classes, Denormals, Format, Mode, ValueRange, power_of_two};
use crate::ir::{
    BitFunction, Flags, FloatSemantics, Machine, NanRule, Node, NodeId, Op, Properties,
    RealFunction, Rounding, Semantics, TermId, Type,
};
use crate::semantics::{Flushing, evaluate_function};

/// The range of `node`, given the ranges of its `operands`. `node` must not be an input.
pub fn compute_range(
    node: &Node<impl NodeId>,
    operands: &[ValueRange],
    machine: Machine,
) -> ValueRange {
    let Type::Float(format) = node.ty else {
        return compute_integer_range(node, operands);
    };
    let flags = node.all_flags();
    let relax = |range: ValueRange| match flags.contains(Flags::NSZ) {
        true => range.with_both_zeros(),
        false => range,
    };
    let operands: SmallVec<[ValueRange; 3]> = (operands.iter().enumerate())
        .map(|(index, range)| match node.operand_type(index) {
            // A select's flags do not constrain the operand that it does not choose.
            Type::Float(_) if node.op == Op::Select => *range,
            Type::Float(from) => {
                let read = include_flushed_zeros(
                    *range,
                    from,
                    machine.get_denormal_mode(node, from).input,
                );
                relax(read.without(flags.get_poison_classes()))
            }
            Type::Int(_) => *range,
        })
        .collect();
    let range = match node.op.semantics() {
        Semantics::Constant(bits) => ValueRange::from_value(format, format.decode(bits)),
        Semantics::Float(float) => compute_float_range(node, float, format, &operands, machine),
        Semantics::FromInteger(signedness) => {
            compute_converted_range(node, signedness, format, operands[0])
        }
        Semantics::Bits(function) => match function {
            BitFunction::Copy => operands[0],
            BitFunction::FlipSign => operands[0].negate(),
            BitFunction::ClearSign => operands[0].abs(),
            BitFunction::CopySign => operands[0].abs().join(operands[0].abs().negate()),
            BitFunction::Choose => operands[1].join(operands[2]),
            BitFunction::Reinterpret if node.source_type == Type::Int(format.width()) => {
                compute_bitcast_range(format, operands[0])
            }
            BitFunction::Reinterpret | BitFunction::TestClass(_) => ValueRange::full(format),
        },
        Semantics::Poison
        | Semantics::Input
        | Semantics::Compare(_)
        | Semantics::Exponent
        | Semantics::ToInteger(_)
        | Semantics::Integer(_)
        | Semantics::LoweringOnly => ValueRange::full(format),
    };
    relax(range).without(flags.get_poison_classes() | node.nofpclass)
}

/// The flags of `node` if it is an instruction to which the rewrite flags and `afn` apply.
fn get_arithmetic_flags(node: &Node<impl NodeId>) -> Flags {
    match node.op.is_arithmetic() {
        true => node.all_flags(),
        false => Flags::empty(),
    }
}

/// Whether `contract` lets a user be fused with `node`, and so see its unrounded result.
pub(super) fn may_stay_unrounded(node: &Node<impl NodeId>) -> bool {
    use RealFunction::{Divide, Multiply, Sqrt};
    get_arithmetic_flags(node).contains(Flags::CONTRACT)
        && matches!(node.op.as_real_function(), Some(Multiply | Divide | Sqrt))
}

/// The range of an operation that rounds a real function.
fn compute_float_range(
    node: &Node<impl NodeId>,
    float: FloatSemantics,
    format: Format,
    operands: &[ValueRange],
    machine: Machine,
) -> ValueRange {
    // These flags allow an intermediate to overflow or flush, which can give any result.
    let flags = get_arithmetic_flags(node);
    let is_unconstrained = flags.contains(Flags::REASSOC)
        || matches!(float.function, RealFunction::Divide)
            && flags.intersects(Flags::ARCP | Flags::AFN);
    if is_unconstrained
        || !node.op.has(Properties::MONOTONIC)
        || node.op.is_arithmetic() && is_trivially_unbounded(node, float.function, format, operands)
    {
        return ValueRange::full(format);
    }
    let rounded_once = compute_rounded_range(node, float.function, format, operands, machine);
    match float.rounding {
        Rounding::Nearest | Rounding::Approximate(_) => rounded_once,
        Rounding::Unfused | Rounding::OptionallyFused => {
            rounded_once.join(compute_unfused_range(node, operands, machine))
        }
    }
}

/// A shortcut for the common case that an operand is unbounded and the others cannot bound the
/// result. Either answer is sound.
fn is_trivially_unbounded(
    node: &Node<impl NodeId>,
    function: RealFunction,
    format: Format,
    operands: &[ValueRange],
) -> bool {
    use RealFunction::*;
    let unbounded = ValueRange::full(format).without(Classes::NAN | Classes::INF);
    let is_unbounded = |index: usize| operands[index].meet(unbounded) == unbounded;
    let may_be_tiny = |index: usize| operands[index].may_be(Classes::ZERO | Classes::SUBNORMAL);
    let is_unbounded_product =
        || is_unbounded(0) && is_unbounded(1) && node.args()[0] != node.args()[1];
    match function {
        Add | Subtract => is_unbounded(0) && may_be_tiny(1) || is_unbounded(1) && may_be_tiny(0),
        Multiply | Divide => is_unbounded_product(),
        MultiplyAdd => {
            is_unbounded(2) && (may_be_tiny(0) || may_be_tiny(1))
                || is_unbounded_product() && may_be_tiny(2)
        }
        Identity | Reciprocal | Sqrt | ReciprocalSqrt | Scale | Significand | Minimum(_)
        | Maximum(_) | Floor | Ceil | Truncate | DivFixup | Exact(_) => false,
    }
}

/// Adds the zeros that the denormals in `range` may flush to. The denormals are kept, since LLVM
/// may fold the flushing operation away.
fn include_flushed_zeros(range: ValueRange, format: Format, denormals: Denormals) -> ValueRange {
    let mut result = range;
    for (class, zero) in [
        (Classes::POSITIVE_SUBNORMAL, 0.0),
        (Classes::NEGATIVE_SUBNORMAL, -0.0),
    ] {
        if denormals != Denormals::Ieee && range.may_be(class) {
            let other = if denormals == Denormals::PreserveSign {
                zero
            } else {
                0.0
            };
            result = result.join(ValueRange::from_bounds(format, zero, other));
        }
    }
    result
}

/// The range of a multiply-add that is a separate multiplication and addition.
fn compute_unfused_range(
    node: &Node<impl NodeId>,
    operands: &[ValueRange],
    machine: Machine,
) -> ValueRange {
    let (mut product, mut sum) = (*node, *node);
    (product.op, sum.op) = (Op::Mul, Op::Add);
    let product = compute_range(&product, &operands[..2], machine);
    // Two distinct placeholder operands, so that the sum is not treated as `x + x`.
    let sum = sum.with_args(&[TermId::from(0), TermId::from(1)]);
    compute_range(&sum, &[product, operands[2]], machine)
}

/// The range of `node` if it rounds `function` once, as the union over all operand boxes.
fn compute_rounded_range(
    node: &Node<impl NodeId>,
    function: RealFunction,
    format: Format,
    operands: &[ValueRange],
    machine: Machine,
) -> ValueRange {
    let flags = get_arithmetic_flags(node);
    let fusible = flags.contains(Flags::CONTRACT);
    let mut operands: SmallVec<[ValueRange; 3]> = operands.into();
    if matches!(function, RealFunction::Sqrt) && flags.contains(Flags::AFN) {
        // `afn` allows the hardware instruction, which flushes.
        operands[0] = include_flushed_zeros(operands[0], format, Denormals::PreserveSign);
    }
    let mut intervals: SmallVec<[_; 3]> =
        operands.iter().map(|range| range.to_intervals()).collect();
    if fusible && matches!(function, RealFunction::Add | RealFunction::Subtract) {
        // A fused operand is not rounded, so it may lie beyond the largest or the smallest float.
        for endpoint in intervals.iter_mut().flatten().flatten() {
            if endpoint.abs() == format.max_finite() {
                *endpoint *= f64::INFINITY;
            } else if endpoint.abs() == format.min_subnormal() {
                *endpoint *= 0.0;
            }
        }
        intervals
            .iter_mut()
            .zip(&operands)
            .for_each(|(wide, range)| wide.extend(range.to_intervals()));
    }
    let error = machine.get_max_ulp_error(node);
    // The extra ulp covers the rounding of the corners, and of the widening itself.
    let error_ulps = if error > 0.0 || may_stay_unrounded(node) {
        error + 1.0
    } else {
        0.0
    };

    // In `x * x` both operands come from the same interval.
    let square = node.op.is_commutative() && node.args()[0] == node.args()[1];
    let count = |index: usize| intervals.get(index).map_or(1, SmallVec::len);
    let mut range = ValueRange::empty(format);
    for choice in 0..count(0) * count(1) * count(2) {
        let indices = [
            choice % count(0),
            choice / count(0) % count(1),
            choice / (count(0) * count(1)),
        ];
        if !square || indices[0] == indices[1] {
            let operand_box: SmallVec<[_; 3]> = intervals
                .iter()
                .zip(indices)
                .map(|(all, interval_index)| all[interval_index])
                .collect();
            let least = if error > 0.0 {
                0.0
            } else {
                compute_min_sum_magnitude(function, fusible, format, &operand_box)
            };
            let results = compute_box_range(function, format, &operand_box, error_ulps);
            range = range.join(results.with_magnitudes(least, f64::MAX));
        }
    }
    let nan_rule = function.get_nan_rule();
    if nan_rule == Some(NanRule::IgnoreQuiet) {
        range = range.with_nan(operands.iter().any(|operand| operand.may_be(Classes::NAN)));
    }
    // Back ends do not always order -0 below +0 for these.
    let may_return_either_zero = nan_rule.is_some_and(|rule| rule != NanRule::Propagate);
    if may_return_either_zero && operands.iter().all(|operand| operand.may_be(Classes::ZERO)) {
        range = range.join(ValueRange::from_bounds(format, -0.0, 0.0));
    }
    let mode = machine.get_denormal_mode(node, format);
    if mode.output != Denormals::Ieee
        && range
            .get_magnitude_bounds()
            .is_some_and(|(low, _)| low == format.min_normal())
    {
        // Hardware may flush before rounding up to the smallest normal.
        range = range.join(ValueRange::from_bounds(format, -0.0, 0.0));
    }
    let range = include_flushed_zeros(range, format, mode.output);
    let always_flushes =
        mode == Mode::FLUSH && machine.isa.get_flushing(node.op, format) == Flushing::Always;
    if always_flushes {
        range.without(Classes::SUBNORMAL)
    } else {
        range
    }
}

/// A lower bound on the non-zero magnitudes of a sum, or 0 for other operations.
///
/// Let `m` be a lower bound on the larger addend's magnitude. Either the sum is at least `m / 2`,
/// or both addends are at least `m / 2`. Each is then a multiple of a power of two that exceeds
/// `m * 2^(-digits - 1)`, and so is their sum. One more factor of two covers the rounding of `m`.
fn compute_min_sum_magnitude(
    function: RealFunction,
    fusible: bool,
    format: Format,
    operand_box: &[[f64; 2]],
) -> f64 {
    let least = |index: usize| operand_box[index][0].abs().min(operand_box[index][1].abs());
    let (larger, fused) = if matches!(function, RealFunction::Add | RealFunction::Subtract) {
        (least(0).max(least(1)), fusible)
    } else if matches!(function, RealFunction::MultiplyAdd) {
        ((least(0) * least(1)).max(least(2)), true)
    } else {
        return 0.0;
    };
    // An unrounded product has twice the digits.
    let digits = format.precision() * if fused { 2 } else { 1 };
    let bound = larger.min(format.max_finite()) * power_of_two(-digits - 2);
    if larger.is_nan() {
        0.0
    } else {
        format.round(bound)
    }
}

/// The range of `function` over the intervals of `operand_box`, widened by `error_ulps`.
fn compute_box_range(
    function: RealFunction,
    format: Format,
    operand_box: &[[f64; 2]],
    error_ulps: f64,
) -> ValueRange {
    let (mut low, mut high, mut nan) = (f64::INFINITY, f64::NEG_INFINITY, false);
    for corner in 0..1 << operand_box.len() {
        let at = |index: usize| {
            operand_box
                .get(index)
                .map_or(0.0, |endpoints| endpoints[corner >> index & 1])
        };
        let value = evaluate_function(function, format, [at(0), at(1), at(2)]);
        if value.is_nan() {
            nan = true;
        } else {
            low = std::cmp::min_by(low, value, f64::total_cmp);
            high = std::cmp::max_by(high, value, f64::total_cmp);
        }
    }
    if low > high {
        return ValueRange::empty(format).with_nan(nan);
    }
    let is_finite_nonzero = |[endpoint, _]: &[f64; 2]| endpoint.is_finite() && *endpoint != 0.0;
    let is_sum = matches!(
        function,
        RealFunction::Add | RealFunction::Subtract | RealFunction::MultiplyAdd
    );
    if error_ulps > 0.0 && (is_sum || operand_box.iter().all(is_finite_nonzero)) {
        let relative = error_ulps * power_of_two(1 - format.precision());
        let absolute = error_ulps * format.min_subnormal();
        let step = |value: f64, outward: bool| {
            let magnitude = match outward {
                true => value.abs() * (1.0 + relative) + absolute,
                false => {
                    (value.abs().min(format.max_finite()) * (1.0 - relative) - absolute).max(0.0)
                }
            };
            magnitude.copysign(value)
        };
        (low, high) = (
            step(low, low.is_sign_negative()),
            step(high, high.is_sign_positive()),
        );
    }
    ValueRange::from_bounds(format, format.round(low), format.round(high)).with_nan(nan)
}

#[cfg(test)]
mod tests;
