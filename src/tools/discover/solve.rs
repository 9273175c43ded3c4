//! Solves for the constant operand of a final multiply, add or `fma`, so that the search can find
//! constants that are in no pool.
//!
//! The result is `slope * K + offset`, rounded. An example whose result must be in `[low, high]`
//! confines `K` to that interval, widened by half an ulp, less `offset` and divided by `slope`. The
//! midpoint of the intersection over all examples and its two neighbors are then tested like any
//! other constant, so rounding errors here cannot make a result wrong.

use smallvec::SmallVec;

use super::examples::{Example, ExpectedResult};
use crate::float::Format;
use crate::ir::Op;

/// Returns up to three normal values, encoded in `format`, for operand `unknown` of `op` (`Mul`,
/// `Add` or `Fma`). `rounded` is the format of the examples' results, and `operand(position, lane)`
/// is the value of another operand on one example.
pub fn solve_constant(
    op: Op,
    unknown: usize,
    [format, rounded]: [Format; 2],
    examples: &[Example],
    operand: impl Fn(usize, usize) -> f64,
) -> SmallVec<[u64; 3]> {
    let (mut low, mut high) = (f64::NEG_INFINITY, f64::INFINITY);
    for (lane, example) in examples.iter().enumerate() {
        let ExpectedResult::Between(min_magnitude, max_magnitude, Some(negative)) =
            example.expected
        else {
            continue;
        };
        let value = |position: usize| operand(position, lane);
        let (slope, offset) = match (op, unknown) {
            (Op::Mul, _) => (value(1 - unknown), 0.0),
            (Op::Add, _) => (1.0, value(1 - unknown)),
            (_, 2) => (1.0, value(0) * value(1)),
            _ => (value(1 - unknown), value(2)),
        };
        let sign = if negative { -1.0 } else { 1.0 };
        // Subtract the offset before adding the half ulp, which in f64 would otherwise round away.
        let [a, b] = [(min_magnitude, -0.5), (max_magnitude, 0.5)].map(|(end, half)| {
            (sign * end - offset + sign * half * rounded.get_spacing(end)) / slope
        });
        if a.is_finite() && b.is_finite() && min_magnitude >= rounded.min_normal() {
            (low, high) = (low.max(a.min(b)), high.min(a.max(b)));
            if low - high > high.abs() * 4.0 * f64::EPSILON {
                return SmallVec::new();
            }
        }
    }
    let middle = format.encode(low.midpoint(high));
    let is_ordinary = |bits: &u64| format.decode(*bits).is_normal();
    let neighbors = [middle, middle.wrapping_sub(1), middle.wrapping_add(1)];
    (neighbors.into_iter().filter(|_| is_ordinary(&middle)))
        .filter(is_ordinary)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recovers_the_low_part_of_a_reciprocal() {
        let (bytes, high) = ((1..=255_u8).map(f32::from), 1.0_f32 / 255.0);
        let example = |quotient: f64| Example {
            operands: Vec::new(),
            expected: ExpectedResult::Between(quotient, quotient, Some(false)),
            uses_largest_result: false,
        };
        let examples: Vec<Example> = bytes.map(|n| example((n / 255.0).into())).collect();
        let identity = |_, lane: usize| (lane + 1) as f64;
        let formats = [Format::F64, Format::F32];
        let wide = f64::from_bits(solve_constant(Op::Mul, 1, formats, &examples, identity)[0]);
        assert!((1..=255).all(|n| (f64::from(n) * wide) as f32 == n as f32 / 255.0));

        // No f32 factor is right for every byte.
        let is_right = |factor: f32| (1..=255).all(|n| n as f32 * factor == n as f32 / 255.0);
        let narrow = solve_constant(Op::Mul, 1, [Format::F32; 2], &examples, identity);
        assert!(narrow.contains(&high.to_bits().into()));
        assert!(
            !narrow
                .iter()
                .any(|&bits| is_right(f32::from_bits(bits as u32)))
        );
    }
}
