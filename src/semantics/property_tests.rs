//! Checks every entry of the table of operations, so that a new entry is tested without further
//! work: its properties against the concrete interpreter, and the interpreters against each other.

use rand::prelude::*;
use rand_chacha::ChaCha8Rng;

use super::simd::{Instruction, Kernel, RegisterFile, is_supported};
use super::{compute_allowed_results, fold_constant};
use crate::float::{DenormalModes, Format};
use crate::ir::{
    BitFunction, IntegerFunction, Isa, Machine, Node, Op, OperandType, Properties, Relation,
    Semantics, Type,
};

/// A machine that keeps denormals. On Gen no instruction flushes in spite of the mode.
fn create_machine() -> Machine {
    Machine {
        isa: Isa::Gen,
        generation: 9,
        modes: DenormalModes::default(),
    }
}

/// Every operation that has semantics, with every valid combination of common types.
pub fn list_nodes() -> Vec<Node> {
    let floats = Format::ALL.map(Type::Float);
    let integers = [8, 16, 32, 64].map(Type::Int);
    let relations = (0..16).map(Relation::from_bits_truncate);
    let comparisons = relations.flat_map(|relation| {
        [Op::Compare, Op::CompareSigned, Op::CompareUnsigned].map(|compare| compare(relation))
    });
    let types = [&floats[..], &integers, &[Type::BOOL]].concat();
    let mut nodes = Vec::new();
    for op in Op::NAMED.iter().copied().chain(comparisons) {
        let args = [0_usize, 1, 2].map(Into::into);
        for &ty in &types {
            let candidates = types.iter().map(|&source_type| {
                Node::new(op, ty, &args[..op.operands().len()]).with_source_type(source_type)
            });
            nodes.extend(candidates.filter(has_valid_types));
        }
    }
    nodes
}

fn has_valid_types(node: &Node) -> bool {
    let (to, from) = (node.ty, node.source_type);
    let kinds = (from.is_float(), to.is_float());
    if to != from && !node.op.operands().contains(&OperandType::From) {
        return false;
    }
    match node.op.semantics() {
        Semantics::Bits(BitFunction::Reinterpret) => to != from && to.width() == from.width(),
        Semantics::Bits(BitFunction::Choose) => true,
        Semantics::Bits(_) | Semantics::Float(_) => kinds == (true, true),
        Semantics::Compare(_) => from.is_float() && to == Type::BOOL,
        Semantics::Exponent => from.is_float() && to == Type::I32,
        Semantics::FromInteger(_) => kinds == (false, true),
        Semantics::ToInteger(_) => kinds == (true, false),
        Semantics::Integer(_) if kinds != (false, false) => false,
        Semantics::Integer(IntegerFunction::Extend(_)) => to.width() > from.width(),
        Semantics::Integer(IntegerFunction::Truncate) => to.width() < from.width(),
        Semantics::Integer(IntegerFunction::Compare(..)) => to == Type::BOOL,
        Semantics::Integer(_) => true,
        Semantics::Constant(_) | Semantics::Poison | Semantics::Input | Semantics::LoweringOnly => {
            false
        }
    }
}

/// A bit pattern: a special value, a small integer, a moderate value or random bits.
pub fn sample_bits(random: &mut impl Rng, ty: Type) -> u64 {
    let Type::Float(format) = ty else {
        return (random.random::<i64>() >> random.random_range(0..64)) as u64 & ty.mask();
    };
    let special = [
        0.0,
        0.5,
        format.min_subnormal(),
        format.min_normal(),
        format.max_finite(),
        f64::INFINITY,
        f64::NAN,
    ];
    let magnitude = match random.random_range(0..4) {
        0 => format.encode(*special.choose(random).unwrap()),
        1 => format.encode(random.random_range(1..20).into()),
        2 => format.encode(random.random_range(0.0..20.0)),
        _ => random.random(),
    };
    (magnitude | random.random::<u64>() & format.sign_bit()) & ty.mask()
}

fn sample_operands(random: &mut impl Rng, node: &Node) -> Vec<u64> {
    (0..node.args().len())
        .map(|index| sample_bits(random, node.operand_type(index)))
        .collect()
}

/// The result, with every NaN replaced by the canonical one.
fn evaluate(node: &Node, operands: &[u64]) -> Option<u64> {
    let bits = fold_constant(node, operands, create_machine())?;
    Some(canonicalize_nan(node.ty, bits))
}

fn canonicalize_nan(ty: Type, bits: u64) -> u64 {
    ty.format()
        .map_or(bits, |format| format.encode(format.decode(bits)))
}

#[test]
fn properties_hold_for_random_operands() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let is_integral = |ty: Type, bits: u64| {
        let value = ty.format().map_or(0.0, |format| format.decode(bits));
        !value.is_finite() || value.fract() == 0.0
    };
    for node in list_nodes() {
        for _ in 0..500 {
            let operands = sample_operands(&mut random, &node);
            let check = |property: Properties, holds: &dyn Fn() -> bool| {
                let is_valid = !node.op.has(property) || holds();
                assert!(is_valid, "{property:?} of {node:?} on {operands:x?}");
            };
            let Some(result) = evaluate(&node, &operands) else {
                assert!(node.op.has(Properties::MAY_CREATE_POISON), "{node:?}");
                continue;
            };
            let sign = 1 << (node.ty.width() - 1);
            let negated = canonicalize_nan(node.ty, result ^ sign);
            let negate_operand = |index: usize| {
                let mut changed = operands.clone();
                changed[index] ^= sign;
                evaluate(&node, &changed)
            };
            check(Properties::ODD_IN_FIRST, &|| {
                negate_operand(0) == Some(negated)
            });
            check(Properties::ODD_IN_SECOND, &|| {
                negate_operand(1) == Some(negated)
            });
            check(Properties::EVEN_IN_SECOND, &|| {
                negate_operand(1) == Some(result)
            });
            check(Properties::COMMUTATIVE, &|| {
                let mut swapped = operands.clone();
                swapped.swap(0, 1);
                evaluate(&node, &swapped) == Some(result)
            });
            check(Properties::INTEGRAL, &|| is_integral(node.ty, result));
            check(Properties::PRESERVES_INTEGRAL, &|| {
                let mut typed = operands.iter().enumerate();
                is_integral(node.ty, result)
                    || typed.any(|(index, &bits)| !is_integral(node.operand_type(index), bits))
            });
        }
    }
}

#[test]
fn result_set_contains_correctly_rounded_result() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    for node in list_nodes() {
        for _ in 0..200 {
            let operands = sample_operands(&mut random, &node);
            let set = compute_allowed_results(&node, &operands, create_machine());
            let is_consistent = match fold_constant(&node, &operands, create_machine()) {
                Some(result) => !set.poison && set.contains(result),
                None => set.poison,
            };
            assert!(is_consistent, "{node:?} on {operands:x?}: {set:x?}");
        }
    }
}

#[test]
fn unflagged_vector_lanes_match_concrete_interpreter() {
    const LANES: usize = 512;
    let mut random = ChaCha8Rng::seed_from_u64(3);
    for node in list_nodes().into_iter().filter(is_supported) {
        let mut registers = RegisterFile::<LANES>::new(4, true);
        let inputs: Vec<_> = (0..LANES)
            .map(|_| sample_operands(&mut random, &node))
            .collect();
        for index in 0..node.args().len() {
            let column: Vec<u64> = inputs.iter().map(|operands| operands[index]).collect();
            registers.load_patterns(index, node.operand_type(index), &column);
        }
        let instruction = Instruction {
            kernel: Kernel::Apply,
            node,
            args: [0, 1, 2],
        };
        registers.execute(3, &instruction);
        for (lane, operands) in inputs.iter().enumerate() {
            if registers.flagged.0[lane] != 0 {
                assert!(instruction.may_flag(), "{node:?}");
                continue;
            }
            let narrow = u64::from(registers.narrow[3].0[lane]);
            let actual = if node.ty == Type::F64 {
                registers.wide[3].0[lane]
            } else if node.ty == Type::F16 {
                Format::F16.encode(Format::F32.decode(narrow))
            } else {
                narrow
            };
            let Some(expected) = evaluate(&node, operands) else {
                continue;
            };
            // The reciprocal square root is rounded twice.
            let tolerance = u64::from(matches!(node.op, Op::Rsq | Op::RsqApprox));
            let distance = canonicalize_nan(node.ty, actual).abs_diff(expected);
            assert!(distance <= tolerance, "{node:?} on {operands:x?}");
        }
    }
}
