//! With `contract` everywhere and no other flag, results keep the bits that LLVM alone gives them.

use std::fmt::Write;

use rand::prelude::*;

use super::random_ir::{DIVISORS, Shape, create_generator};
use super::{MachineCode, find_definition, has_same_bits, rewrite_ir, run_llvm_optimizer};
use crate::number::Ty;

const FUNCTION_COUNT: usize = 160;
const CALL_COUNT: usize = 30;

struct RandomFunction {
    name: String,
    shape: Shape,
    result_types: Vec<Ty>,
    ir: String,
}

/// Products, then quotients and sums of those, so that sums have products to choose between.
fn choose_function(random: &mut impl Rng, name: String) -> RandomFunction {
    let shape = Shape::choose(random);
    let ty = shape.format_type(shape.ty.name());
    let mut values: Vec<String> = (0..3).map(|index| format!("%x{index}")).collect();
    let (mut body, mut results) = (String::new(), Vec::new());
    let divisor = *DIVISORS.choose(random).unwrap();
    let opcodes = [
        "fmul", "fmul", "fmul", "fdiv", "fsub", "fdiv", "fadd", "fadd",
    ];
    for (index, opcode) in opcodes.into_iter().enumerate() {
        let candidates = &values[if index < 3 { 0 } else { 2 }..];
        let mut operands: Vec<String> = candidates.choose_multiple(random, 2).cloned().collect();
        match (opcode, random.random_range(0..8)) {
            ("fdiv", 0..5) => operands[1] = shape.format_constant(divisor),
            ("fdiv", 5) => operands[0] = shape.format_constant(0.5),
            // The product that a rewritten division starts with.
            ("fmul", 0) => operands[1] = shape.format_constant(1.0 / divisor),
            _ => {}
        }
        let value = format!("%t{index}");
        writeln!(
            body,
            "{value} = {opcode} contract {ty} {}",
            operands.join(", ")
        )
        .unwrap();
        values.push(value);
    }
    // AMDGPU returns at most 32 registers.
    let unused_values = values[3..]
        .iter()
        .rev()
        .filter(|value| body.matches(*value).count() == 1);
    for value in unused_values.take(4).cloned().collect::<Vec<_>>() {
        if shape.ty == Ty::Float && random.random_bool(0.3) {
            writeln!(
                body,
                "{value}.half = fptrunc contract {ty} {value} to {}",
                shape.format_type("half")
            )
            .unwrap();
            results.push((format!("{value}.half"), Ty::Half));
        } else {
            results.push((value, shape.ty));
        }
    }
    RandomFunction {
        ir: shape.format_function(&name, "", &body, &results),
        result_types: results
            .iter()
            .flat_map(|&(_, ty)| vec![ty; shape.lane_count])
            .collect(),
        name,
        shape,
    }
}

fn check_same_bits(target: &str, llc_options: &[&str], salt: u64) {
    let mut random = create_generator(salt);
    let functions: Vec<RandomFunction> = (0..FUNCTION_COUNT)
        .map(|index| choose_function(&mut random, format!("f{index}")))
        .collect();
    let source: String = functions
        .iter()
        .map(|function| function.ir.as_str())
        .collect();
    let source = run_llvm_optimizer(&source, target);
    let rewritten = rewrite_ir(&source, target);
    let codes = [&source, &rewritten].map(|ir| MachineCode::compile(ir, target, llc_options));
    let (mut rewritten_count, mut failures) = (0, Vec::new());
    for RandomFunction {
        name,
        shape,
        result_types,
        ..
    } in &functions
    {
        let [before, after] = [&source, &rewritten].map(|ir| find_definition(ir, name));
        rewritten_count += usize::from(before != after);
        let calls: Vec<Vec<u32>> = (0..CALL_COUNT)
            .map(|_| shape.choose_arguments(&mut random))
            .collect();
        let [expected, actual] = codes
            .each_ref()
            .map(|code| code.call_each(name, &calls, result_types));
        let differs = |&index: &usize| {
            !expected[index]
                .iter()
                .zip(&actual[index])
                .all(|(&a, &b)| has_same_bits(a, b))
        };
        failures.extend((0..CALL_COUNT).find(differs).map(|index| {
            let [expected_code, actual_code] = codes.each_ref().map(|code| &code.functions[name]);
            format!("{:x?} gives {:?}, expected {:?}\n{before}\n{after}\n{expected_code}\n{actual_code}", calls[index], actual[index], expected[index])
        }));
    }
    assert!(
        failures.is_empty(),
        "{target}: {} functions differ, such as {}",
        failures.len(),
        failures[0]
    );
    assert!(
        rewritten_count > FUNCTION_COUNT / 2,
        "{target}: only {rewritten_count} functions were rewritten"
    );
}

#[test]
fn default_flags_keep_their_bits_on_gfx1030() {
    check_same_bits("gfx1030", &[], 1);
}

#[test]
fn default_flags_keep_their_bits_on_gfx90a() {
    check_same_bits("gfx90a", &[], 2);
}

/// CUDA passes fast fusion to the back end.
#[test]
fn default_flags_keep_their_bits_on_sm_80() {
    check_same_bits("sm_80", &["-fp-contract=fast"], 3);
}
