//! Checks on random operands that the range of each operation contains its concrete result.

#![allow(clippy::wildcard_enum_match_arm)]

use super::*;
use crate::analysis::wrap_interval;
use crate::float::DenormalModes;
use crate::ir::TermId;
use crate::semantics::property_tests::list_nodes;
use crate::semantics::{Isa, fold_constant};
use rand::prelude::*;

/// A random bit pattern of type `ty`, and a random range that contains it.
fn sample_value_and_range(random: &mut impl Rng, ty: Type) -> (u64, ValueRange) {
    let Type::Float(format) = ty else {
        let bits = (random.random::<i64>() >> random.random_range(0..64)) as u64 & ty.mask();
        let mut radius = || i128::from(random.random::<u64>() >> random.random_range(0..64)) / 2;
        let value = i128::from(ty.sign_extend(bits));
        return (
            bits,
            wrap_interval([value - radius(), value + radius()], ty),
        );
    };
    let mut value = || match random.random_range(0..8) {
        0 => *[
            0.0,
            -0.0,
            1.0,
            f64::INFINITY,
            format.max_finite(),
            -format.min_normal(),
        ]
        .choose(random)
        .unwrap(),
        1 => format.decode(random.random_range(0..1 << format.precision())),
        _ => format.decode(random.random::<u64>() & ty.mask()),
    };
    let [a, b] = [value(), value()];
    let around = if a.is_nan() || b.is_nan() {
        ValueRange::empty(format)
    } else {
        ValueRange::from_bounds(format, a.min(b), a.max(b))
    };
    (
        format.encode(a),
        if random.random() {
            ValueRange::from_value(format, a)
        } else {
            ValueRange::from_value(format, a).join(around)
        },
    )
}

#[test]
fn range_of_cancelling_sum_contains_result() {
    let machine = Machine {
        isa: Isa::Amdgpu,
        generation: 9,
        modes: DenormalModes::default(),
    };
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(2);
    for _ in 0..50_000 {
        let format = *Format::ALL.choose(&mut random).unwrap();
        let ty = Type::Float(format);
        let node = |op: Op| Node::new(op, ty, &[0, 1, 2].map(TermId::from)[..op.operands().len()]);
        // Significands next to a power of two leave the smallest non-zero difference.
        let mut near = |value: f64| {
            format
                .encode(value)
                .wrapping_add_signed(random.random_range(-2..3))
                & ty.mask()
        };
        let [a, b] = [near(4.0), near(0.5)];
        let c = near(-format.round(format.decode(a) * format.decode(b)));
        let (any, addend) = (
            ValueRange::full(format),
            ValueRange::from_value(format, format.decode(c)),
        );
        let mut fusible = node(Op::Add);
        fusible.flags = Flags::CONTRACT;
        let fused = fold_constant(&node(Op::Fma), &[a, b, c], machine);
        for (result, range) in [
            (
                fused,
                compute_range(&node(Op::Fma), &[any, any, addend], machine),
            ),
            (fused, compute_range(&fusible, &[any, addend], machine)),
            (
                fold_constant(&node(Op::Add), &[near(2.0), c], machine),
                compute_range(&node(Op::Add), &[any, addend], machine),
            ),
        ] {
            let exact = ValueRange::from_value(format, format.decode(result.unwrap()));
            assert_eq!(range.meet(exact), exact, "{a:x} {b:x} {c:x}");
            assert!(format == Format::F16 || !range.may_be(Classes::SUBNORMAL));
        }
    }
}

#[test]
fn range_contains_result_for_operands_in_range() {
    use Op::*;
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    for mut node in list_nodes().into_iter().flat_map(|node| [node; 1000]) {
        let (op, ty, from) = (node.op, node.ty, node.source_type);
        let mode = *[Mode::IEEE, Mode::FLUSH].choose(&mut random).unwrap();
        let machine = Machine {
            isa: Isa::Amdgpu,
            generation: 9,
            modes: DenormalModes {
                f32: mode,
                other: mode,
            },
        };
        let (bits, ranges): (Vec<u64>, Vec<ValueRange>) = (0..node.args().len())
            .map(|index| sample_value_and_range(&mut random, node.operand_type(index)))
            .unzip();
        let Some(result) = fold_constant(&node, &bits, machine) else {
            continue;
        };
        // Randomly set each no-wrap flag that these operands satisfy.
        for (flag, signed) in [(Flags::NSW, true), (Flags::NUW, false)] {
            let read = |ty: Type, bits: u64| {
                if signed {
                    ty.sign_extend(bits).into()
                } else {
                    i128::from(bits)
                }
            };
            let [a, b] = [0, bits.len() - 1].map(|index| read(from, bits[index]));
            let exact = match op {
                IntAdd => Some(a + b),
                IntSub => Some(a - b),
                IntMul => a.checked_mul(b),
                ShiftLeft => Some(a << b),
                Truncate => Some(a),
                _ => None,
            };
            node.flags
                .set(flag, exact == Some(read(ty, result)) && random.random());
        }
        let (range, exact) = (
            compute_range(&node, &ranges, machine),
            compute_range(&<Node>::constant(ty, result), &[], machine),
        );
        assert_eq!(
            range.meet(exact),
            exact,
            "{node:?} of {bits:x?}, in {ranges:?}"
        );
    }
}
