//! Transfer functions for integer operations, and for conversions from integers to floats.
//!
//! An integer's [`ValueRange`] holds its signed value as an `f64`. Each function splits the range
//! into intervals of one sign, on which the signed and unsigned interpretations differ by a
//! constant. It computes in `i128` without overflow, then wraps the result to the type:
//!
//! ```text
//! i8 [100, 120] + [10, 10] = [110, 130], which wraps to [110, 127] and [-128, -126]
//! ```

use smallvec::SmallVec;

use crate::float::{Classes, Direction, Format, ValueRange, bound_rounded_integer};
use crate::ir::Signedness::{self, Signed, Unsigned};
use crate::ir::{BitFunction, Flags, IntegerFunction, Node, NodeId, Relation, Semantics, Type};
use crate::semantics::convert_integer;

/// Inclusive bounds `[low, high]`. The interval is empty if `low > high`.
pub type IntegerInterval = [i128; 2];

/// The range that contains every value of `ty`.
pub fn get_full_range(ty: Type) -> ValueRange {
    match ty {
        Type::Float(format) => ValueRange::full(format),
        Type::Int(_) => interval_to_range(get_type_limits(ty, Signed)),
    }
}

fn get_type_limits(ty: Type, signedness: Signedness) -> IntegerInterval {
    let count = 1_i128 << ty.width();
    let minimum = if signedness == Signed { -count / 2 } else { 0 };
    [minimum, minimum + count - 1]
}

/// The range of the integers in `low..=high`, which may be empty.
fn interval_to_range([low, high]: IntegerInterval) -> ValueRange {
    match low <= high {
        true => ValueRange::from_bounds(Format::F64, low as f64, high as f64)
            .with_magnitudes(1.0, f64::MAX)
            .without(Classes::NEGATIVE_ZERO),
        false => ValueRange::empty(Format::F64),
    }
}

fn intersect_intervals([a, b]: IntegerInterval, [c, d]: IntegerInterval) -> IntegerInterval {
    [a.max(c), b.min(d)]
}

/// The range of the integers in `low..=high`, each wrapped to `ty`.
pub fn wrap_interval([low, high]: IntegerInterval, ty: Type) -> ValueRange {
    let (all, count) = (get_type_limits(ty, Signed), 1_i128 << ty.width());
    let length = high.saturating_sub(low);
    if length < 0 {
        return ValueRange::empty(Format::F64);
    } else if length >= count {
        return interval_to_range(all);
    }
    let start = i128::from(ty.sign_extend(low as u64));
    let parts = [start, start - count]
        .map(|start| interval_to_range(intersect_intervals([start, start + length], all)));
    parts[0].join(parts[1])
}

/// The integers in `range` as intervals of one sign, interpreted by `signedness`.
pub fn split_into_intervals(
    range: ValueRange,
    ty: Type,
    signedness: Signedness,
) -> SmallVec<[IntegerInterval; 3]> {
    let intervals = range.to_intervals().into_iter().map(|[a, b]| {
        let low = bound_rounded_integer(a.min(b), Direction::Down);
        let high = bound_rounded_integer(a.max(b), Direction::Up);
        let interval = intersect_intervals([low, high], get_type_limits(ty, Signed));
        interval.map(|end| end + (i128::from(signedness == Unsigned && end < 0) << ty.width()))
    });
    intervals.filter(|[low, high]| low <= high).collect()
}

fn join_all(ranges: impl IntoIterator<Item = ValueRange>) -> ValueRange {
    ranges
        .into_iter()
        .fold(ValueRange::empty(Format::F64), ValueRange::join)
}

/// The integers `x` for which `x relation y` is true for some `y` in `other`.
pub fn compute_satisfying_integers(
    relation: Relation,
    signedness: Signedness,
    other: ValueRange,
    ty: Type,
) -> ValueRange {
    let [minimum, maximum] = get_type_limits(ty, signedness);
    let parts = split_into_intervals(other, ty, signedness)
        .into_iter()
        .flat_map(|[low, high]| {
            [
                (Relation::LESS, [minimum, high - 1]),
                (Relation::EQUAL, [low, high]),
                (Relation::GREATER, [low + 1, maximum]),
            ]
        });
    let allowed = parts.filter(|(outcome, _)| relation.contains(*outcome));
    join_all(allowed.map(|(_, interval)| wrap_interval(interval, ty)))
}

/// The range of an integer quotient. A zero divisor is undefined behavior.
pub fn compute_quotient_range(
    operands: [ValueRange; 2],
    ty: Type,
    signedness: Signedness,
) -> ValueRange {
    compute_division_range(operands, ty, signedness, |a, b| {
        evaluate_at_corners(a, b, |a, b| a.checked_div(b).unwrap_or(0))
    })
}

/// The range of an integer remainder, which has the dividend's sign and is below the divisor.
pub fn compute_remainder_range(
    operands: [ValueRange; 2],
    ty: Type,
    signedness: Signedness,
) -> ValueRange {
    compute_division_range(operands, ty, signedness, |a, b| {
        let maximum = b[0].abs().max(b[1].abs()) - 1;
        intersect_intervals([a[0].min(0), a[1].max(0)], [-maximum, maximum])
    })
}

/// Joins `bound` over all pairs of operand intervals whose divisor is not zero.
fn compute_division_range(
    operands: [ValueRange; 2],
    ty: Type,
    signedness: Signedness,
    bound: impl Fn(IntegerInterval, IntegerInterval) -> IntegerInterval,
) -> ValueRange {
    const EMPTY: IntegerInterval = [1, 0];
    let intervals = map_interval_pairs(operands, ty, signedness, |a, b| {
        if b == [0, 0] { EMPTY } else { bound(a, b) }
    });
    join_all(
        intervals
            .into_iter()
            .map(|interval| wrap_interval(interval, ty)),
    )
}

/// Applies `result` to each combination of one interval from each operand.
fn map_interval_pairs(
    operands: [ValueRange; 2],
    ty: Type,
    signedness: Signedness,
    result: impl Fn(IntegerInterval, IntegerInterval) -> IntegerInterval,
) -> SmallVec<[IntegerInterval; 9]> {
    let [first, second] = operands.map(|range| split_into_intervals(range, ty, signedness));
    let pairs = first
        .iter()
        .flat_map(|a| second.iter().map(move |b| (*a, *b)));
    pairs.map(|(a, b)| result(a, b)).collect()
}

/// The bounds of `result`, which must be monotonic in each operand.
fn evaluate_at_corners(
    [a, b]: IntegerInterval,
    [c, d]: IntegerInterval,
    result: impl Fn(i128, i128) -> i128,
) -> IntegerInterval {
    let all = [result(a, c), result(a, d), result(b, c), result(b, d)];
    all.iter()
        .fold([i128::MAX, i128::MIN], |[low, high], &end| {
            [low.min(end), high.max(end)]
        })
}

/// The bits that are set in every value of an unsigned interval, and those that may be set.
fn compute_known_bits([low, high]: IntegerInterval) -> IntegerInterval {
    let varying = (1 << (128 - (low ^ high).leading_zeros())) - 1;
    [low & !varying, low | varying]
}

/// The range of a node whose result is an integer.
pub fn compute_integer_range(node: &Node<impl NodeId>, operands: &[ValueRange]) -> ValueRange {
    use BitFunction::*;
    let ty = node.ty;
    match node.op.semantics() {
        Semantics::Constant(bits) => {
            ValueRange::from_value(Format::F64, ty.sign_extend(bits) as f64)
        }
        Semantics::Integer(function) => compute_function_range(node, function, operands),
        Semantics::Bits(Choose) => operands[1].join(operands[2]),
        // A float that does not fit gives poison.
        Semantics::ToInteger(signedness) => match operands[0].get_bounds() {
            Some((low, high)) => {
                let limits = get_type_limits(ty, signedness);
                wrap_interval(intersect_intervals([low as i128, high as i128], limits), ty)
            }
            None => get_full_range(ty),
        },
        Semantics::Bits(Copy | Reinterpret | FlipSign | ClearSign | CopySign | TestClass(_))
        | Semantics::Poison
        | Semantics::Input
        | Semantics::Float(_)
        | Semantics::Compare(_)
        | Semantics::Exponent
        | Semantics::FromInteger(_)
        | Semantics::LoweringOnly => get_full_range(ty),
    }
}

/// The range of `node`, which computes `function`.
fn compute_function_range(
    node: &Node<impl NodeId>,
    function: IntegerFunction,
    operands: &[ValueRange],
) -> ValueRange {
    use IntegerFunction::*;
    type Bounds<'f> = &'f dyn Fn(IntegerInterval, IntegerInterval) -> IntegerInterval;
    let (ty, flags) = (node.ty, node.flags);
    // Wraps the results of one interpretation. With its no-wrap flag, overflow is poison instead.
    let wrap = |signedness: Signedness, intervals: &[IntegerInterval]| {
        let no_wrap_flag = if signedness == Signed {
            Flags::NSW
        } else {
            Flags::NUW
        };
        let limits = match flags.contains(no_wrap_flag) {
            true => get_type_limits(ty, signedness),
            false => [i128::MIN, i128::MAX],
        };
        let defined = intervals
            .iter()
            .map(|&interval| intersect_intervals(interval, limits));
        join_all(defined.map(|interval| wrap_interval(interval, ty)))
    };
    let cast = |signedness: Signedness| {
        wrap(
            signedness,
            &split_into_intervals(operands[0], node.source_type, signedness),
        )
    };
    let binary = |signedness: Signedness, bound: Bounds<'_>| {
        wrap(
            signedness,
            &map_interval_pairs([operands[0], operands[1]], ty, signedness, bound),
        )
    };
    // The bits of these results are the same in both interpretations.
    let wrapping = |bound: Bounds<'_>| match flags.contains(Flags::NUW) {
        true => binary(Signed, bound).meet(binary(Unsigned, bound)),
        false => binary(Signed, bound),
    };
    // A shift by the width or more is poison.
    let clamp_amounts = |amounts: IntegerInterval| {
        amounts.map(|amount| amount.clamp(0, i128::from(ty.width()) - 1))
    };
    match function {
        Add => wrapping(&|a, b| evaluate_at_corners(a, b, |a, b| a + b)),
        Subtract => wrapping(&|a, b| evaluate_at_corners(a, b, |a, b| a - b)),
        // Only an unsigned 64-bit product can saturate, and it then has no exact low bits.
        Multiply => wrapping(
            &|a, b| match evaluate_at_corners(a, b, i128::saturating_mul) {
                [_, i128::MAX] => [0, i128::MAX],
                interval => interval,
            },
        ),
        ShiftLeft => wrapping(&|a, b| evaluate_at_corners(a, clamp_amounts(b), |a, b| a << b)),
        ShiftRight(signedness) => binary(signedness, &|a, b| {
            evaluate_at_corners(a, clamp_amounts(b), |a, b| a >> b)
        }),
        Minimum(signedness) => binary(signedness, &|a, b| evaluate_at_corners(a, b, i128::min)),
        Maximum(signedness) => binary(signedness, &|a, b| evaluate_at_corners(a, b, i128::max)),
        And => binary(Unsigned, &|a, b| {
            let [x, y] = [a, b].map(compute_known_bits);
            intersect_intervals([x[0] & y[0], x[1] & y[1]], [0, a[1].min(b[1])])
        }),
        Or => binary(Unsigned, &|a, b| {
            let [x, y] = [a, b].map(compute_known_bits);
            intersect_intervals([x[0] | y[0], x[1] | y[1]], [a[0].max(b[0]), a[1] + b[1]])
        }),
        Xor => binary(Unsigned, &|a, b| {
            let [x, y] = [a, b].map(compute_known_bits);
            let varying = (x[0] ^ x[1]) | (y[0] ^ y[1]);
            [(x[0] ^ y[0]) & !varying, (x[0] ^ y[0]) | varying]
        }),
        Extend(Signed) => operands[0],
        Extend(Unsigned) if flags.contains(Flags::NNEG) => operands[0].without(Classes::NEGATIVE),
        Extend(Unsigned) => cast(Unsigned),
        Truncate => cast(Signed).meet(cast(Unsigned)),
        Compare(..) | Custom(_) => get_full_range(ty),
    }
}

/// The range of `sitofp` or `uitofp` to `format`, given the range of its `integer` operand.
pub fn compute_converted_range(
    node: &Node<impl NodeId>,
    signedness: Signedness,
    format: Format,
    integer: ValueRange,
) -> ValueRange {
    let integer = match node.flags.contains(Flags::NNEG) {
        true => integer.without(Classes::NEGATIVE),
        false => integer,
    };
    let intervals = split_into_intervals(integer, node.source_type, signedness);
    let ranges = intervals.into_iter().map(|interval| {
        let [low, high] = interval.map(|bound| format.round(convert_integer(bound, format)));
        ValueRange::from_bounds(format, low, high)
    });
    ranges.fold(ValueRange::empty(format), ValueRange::join)
}

/// The range of a `bitcast` to `format`, given the range of its `integer` operand.
pub fn compute_bitcast_range(format: Format, integer: ValueRange) -> ValueRange {
    let intervals = split_into_intervals(integer, Type::Int(format.width()), Unsigned);
    let ranges = intervals.into_iter().map(|interval| {
        // Within one sign, the encodings are ordered by magnitude, and the NaNs come last.
        let [low, high] = interval.map(|bits| format.decode(bits as u64).abs());
        let magnitudes = match low.is_nan() {
            true => ValueRange::empty(format),
            false => ValueRange::from_bounds(format, low, high.min(f64::INFINITY)),
        };
        let is_negative = interval[0] as u64 & format.sign_bit() != 0;
        let range = if is_negative {
            magnitudes.negate()
        } else {
            magnitudes
        };
        range.with_nan(high.is_nan())
    });
    ranges.fold(ValueRange::empty(format), ValueRange::join)
}
