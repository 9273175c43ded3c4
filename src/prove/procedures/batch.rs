//! Evaluates a goal on 1,024 inputs at a time, with the host's widest SIMD instructions.
//!
//! This is the fast filter of a sweep. It may *confirm* an input, and leaves every other input to
//! the reference evaluator, so it must only never confirm one on which the goal fails.
//!
//! # Derivation
//!
//! Both sides are compiled to one straight-line program that computes correctly rounded results.
//! For the source, that is one allowed execution, which suffices. For the replacement, every
//! execution must be covered:
//!
//! - An approximate instruction with an error of `e` ulps is at most `e + 0.5` floats from the
//!   correctly rounded result, and one more for a reciprocal root, which the host rounds twice.
//!   The program is run for every combination of such offsets. Near a power of two or the end of
//!   the range, where the spacing changes, the input is left unconfirmed.
//! - An input is left unconfirmed if a result may be flushed observably, if `frexp` has several
//!   results, or if an output is a NaN whose bits are specified.
//! - A replacement that can create poison, or that has `nsz`, is not compiled at all.
//!
//! The outputs must then be equal or both NaN. If the only output of the source is a division or
//! square root with a bound of `n` ulps, they may be `floor(n - 0.5)` floats apart within a binade,
//! since the correctly rounded result is itself at most half an ulp from the real one.

use rustc_hash::FxHashMap;

use super::reference::ReferenceEvaluator;
use crate::float::{Denormals, Mode};
use crate::ir::{Flags, Node, Op, TermId, Type};
use crate::semantics::Flushing;
use crate::semantics::simd::{Instruction, Kernel, RegisterFile, is_supported};

/// The number of inputs per block, chosen so that a program's registers fit in the L1 cache.
pub const LANES: usize = 1024;
/// The maximum number of combinations of offsets: five each for three approximate instructions.
const MAX_CHOICES: usize = 125;

/// A goal compiled for SIMD evaluation. Instruction `i` writes register `i`.
pub struct BatchProgram {
    code: Vec<Instruction>,
    /// The registers of the goal's conditions.
    conditions: Vec<usize>,
    /// For each output: the source's and the replacement's register, their maximum distance in
    /// floats, and their type.
    results: Vec<(usize, usize, u32, Type)>,
}

impl BatchProgram {
    /// Compiles the first source and the only replacement of a goal, unless either is unsupported.
    pub fn new(reference: &ReferenceEvaluator<'_>) -> Option<BatchProgram> {
        let (terms, machine) = (reference.terms, reference.machine);
        let (source, [replacement]) = (&reference.sources[0], reference.replacements.as_slice())
        else {
            return None;
        };
        // Unsupported conditions are dropped, which only leaves more inputs unconfirmed.
        let conditions = Some(&reference.conditions)
            .filter(|side| side.order.iter().all(|&id| is_supported(&terms[id])));
        let mut order = [
            conditions.map_or(&[][..], |side| &side.order),
            &source.order,
            &replacement.order,
        ]
        .concat();
        order.sort_unstable();
        order.dedup();
        let mut program = BatchProgram {
            code: Vec::new(),
            conditions: Vec::new(),
            results: Vec::new(),
        };
        let mut registers: FxHashMap<TermId, usize> = FxHashMap::default();
        let mut flushed: FxHashMap<(TermId, Denormals), usize> = FxHashMap::default();
        for &id in &order {
            let node = terms[id];
            let (in_replacement, error) = (
                replacement.order.contains(&id),
                machine.get_max_ulp_error(&node),
            );
            let adds_poison = !(node.all_flags() - Flags::REWRITE_FLAGS - Flags::AFN).is_empty()
                || !node.nofpclass.is_empty();
            let may_overshift = matches!(
                node.op,
                Op::ShiftLeft | Op::ShiftRight | Op::ShiftRightSigned
            ) && terms[node.args()[1]]
                .as_constant()
                .is_none_or(|amount| amount >= 32);
            let is_rounded_twice = matches!(node.op, Op::Rsq | Op::RsqApprox);
            let inexact = in_replacement && machine.get_error_bound(&node).is_some();
            if !is_supported(&node)
                || may_overshift
                || in_replacement && adds_poison
                || is_rounded_twice && !in_replacement
                || inexact && (node.ty != Type::F32 || error > 4.0)
            {
                return None;
            }
            let mut args = [0; 3];
            for (index, arg) in node.args().iter().enumerate() {
                let input_mode = node
                    .operand_type(index)
                    .format()
                    .map_or(Denormals::Ieee, |format| {
                        machine.get_denormal_mode(&node, format).input
                    });
                if in_replacement && matches!(node.op, Op::Significand | Op::Exponent) {
                    let flushes = input_mode != Denormals::Ieee;
                    program.push(
                        Kernel::FlagFrexp {
                            flushes,
                            of_exponent: node.op == Op::Exponent,
                        },
                        terms[*arg],
                        [registers[arg]; 3],
                    );
                }
                args[index] = match input_mode {
                    Denormals::Ieee => registers[arg],
                    input_mode => *flushed.entry((*arg, input_mode)).or_insert_with(|| {
                        program.push(Kernel::Flush(input_mode), terms[*arg], [registers[arg]; 3])
                    }),
                };
            }
            let kernel = match node.op {
                Op::Input(_) => {
                    Kernel::Input(reference.inputs.iter().position(|&input| input == id)?)
                }
                Op::Const(bits) => Kernel::Constant(bits),
                _ => Kernel::Apply,
            };
            let mut register = if node.op == Op::Bitcast && !node.source_type.is_float() {
                args[0]
            } else {
                program.push(kernel, node, args)
            };
            if let Some(format) = node
                .ty
                .format()
                .filter(|_| !node.op.is_leaf() && !node.op.is_bitwise())
            {
                let mode = machine.get_denormal_mode(&node, format);
                if inexact {
                    let max_offset = (error + 0.5) as i32 + i32::from(is_rounded_twice);
                    register = program.push(
                        Kernel::Perturb(max_offset),
                        node,
                        [register, args[0], args[node.args().len() - 1]],
                    );
                } else if mode.output != Denormals::Ieee
                    && (in_replacement
                        || machine.isa.get_flushing(node.op, format) == Flushing::Always)
                {
                    // A denormal result needs no check if all its users flush it in the same way.
                    let reads_it = |user: &&TermId| terms[**user].args().contains(&id);
                    let flushes_alike = |&user: &TermId| {
                        machine.get_denormal_mode(&terms[user], format) == Mode::FLUSH
                            && mode == Mode::FLUSH
                    };
                    let is_arithmetic = |output: TermId| {
                        !terms[output].op.is_leaf()
                            && !terms[output].op.is_bitwise()
                            && machine.get_denormal_mode(&terms[output], format) == Mode::FLUSH
                    };
                    let is_observable = replacement.outputs.iter().zip(&source.outputs).any(
                        |(&actual, &expected)| {
                            actual == id && (source.outputs.len() > 1 || !is_arithmetic(expected))
                        },
                    );
                    let tiny = !in_replacement
                        || is_observable
                        || mode != Mode::FLUSH
                        || !order.iter().filter(reads_it).all(flushes_alike);
                    let from = match mode.output {
                        _ if !tiny => format.min_normal(),
                        Denormals::PreserveSign => format.min_subnormal(),
                        _ => 0.0,
                    };
                    program.push(Kernel::FlagUnderflow { from }, node, [register; 3]);
                }
            }
            registers.insert(id, register);
        }
        program.conditions = conditions
            .iter()
            .flat_map(|side| &side.outputs)
            .map(|id| registers[id])
            .collect();
        for &index in &reference.nan_outputs {
            let output = source.outputs[index];
            program.push(Kernel::FlagNan, terms[output], [registers[&output]; 3]);
        }
        for (expected, actual) in source.outputs.iter().zip(&replacement.outputs) {
            let has_tolerance = source.outputs.len() == 1
                && terms[*expected].ty == Type::F32
                && !replacement.order.contains(expected)
                && terms[*expected].op.is_division();
            let steps = if has_tolerance {
                (terms[*expected].get_allowed_error().get() - 0.5).clamp(0.0, 64.0) as u32
            } else {
                0
            };
            program.results.push((
                registers[expected],
                registers[actual],
                steps,
                terms[*actual].ty,
            ));
        }
        (program.count_choices() <= MAX_CHOICES).then_some(program)
    }

    fn push(&mut self, kernel: Kernel, node: Node, args: [usize; 3]) -> usize {
        self.code.push(Instruction { kernel, node, args });
        self.code.len() - 1
    }

    /// The number of combinations of offsets of the approximate instructions.
    fn count_choices(&self) -> usize {
        let each = self.code.iter().map(|instruction| {
            if let Kernel::Perturb(max_offset) = instruction.kernel {
                2 * max_offset as usize + 1
            } else {
                1
            }
        });
        each.fold(1, usize::saturating_mul)
    }

    /// What each instruction's result depends on, which decides how often it must be executed.
    fn compute_dependences(&self) -> Vec<Dependence> {
        let mut dependences: Vec<Dependence> = Vec::new();
        for Instruction { kernel, node, args } in &self.code {
            let operands = |count: usize| args[..count].iter().map(|&arg| dependences[arg]).max();
            dependences.push(match kernel {
                Kernel::Constant(_) => Dependence::Constant,
                Kernel::Input(_) => Dependence::Inputs,
                Kernel::Perturb(_) => Dependence::Choices,
                Kernel::Flush(_) => dependences[args[0]],
                // These may mark lanes as unconfirmed, and the marks are reset for each block.
                Kernel::Apply => operands(node.args().len())
                    .map_or(Dependence::Inputs, |dependence| {
                        dependence.max(Dependence::Inputs)
                    }),
                Kernel::FlagUnderflow { .. } | Kernel::FlagNan | Kernel::FlagFrexp { .. } => {
                    dependences[args[0]].max(Dependence::Inputs)
                }
            });
        }
        dependences
    }

    /// The row indices below `count` at which the goal is not confirmed.
    pub fn find_unconfirmed_lanes(&self, inputs: &[InputColumn<'_>], count: u64) -> Vec<u64> {
        pulp::Arch::new().dispatch(BatchJob {
            program: self,
            inputs,
            count,
        })
    }
}

/// What an instruction's result varies with: nothing, the inputs, or also the offsets chosen for
/// approximate instructions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Dependence {
    Constant,
    Inputs,
    Choices,
}

/// The bit patterns of one input in consecutive rows.
#[derive(Clone, Copy)]
pub enum InputColumn<'a> {
    Fixed(u64),
    CountingFrom(u64),
    Listed(&'a [u64]),
}

impl InputColumn<'_> {
    pub fn get_bits(self, offset: u64) -> u64 {
        match self {
            InputColumn::Fixed(bits) => bits,
            InputColumn::CountingFrom(first) => first + offset,
            InputColumn::Listed(all) => all[offset as usize],
        }
    }
}

/// The arguments of one evaluation, which `pulp` compiles once per instruction set.
struct BatchJob<'a> {
    program: &'a BatchProgram,
    inputs: &'a [InputColumn<'a>],
    count: u64,
}

impl pulp::WithSimd for BatchJob<'_> {
    type Output = Vec<u64>;

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, _: S) -> Vec<u64> {
        let BatchJob {
            program,
            inputs,
            count,
        } = self;
        let has_wide = program
            .code
            .iter()
            .any(|instruction| instruction.node.ty == Type::F64);
        let mut registers = RegisterFile::<LANES>::new(program.code.len(), has_wide);
        let (mut unconfirmed, choices, dependences) = (
            Vec::new(),
            program.count_choices(),
            program.compute_dependences(),
        );
        // If the outputs are a quotient and a product with no other user, one fused loop computes
        // and compares them without storing either.
        let is_last = |position: usize, ops: &[Op]| {
            let Instruction { kernel, node, .. } = program.code[position];
            matches!(kernel, Kernel::Apply)
                && node.ty == Type::F32
                && ops.contains(&node.op)
                && !program
                    .code
                    .iter()
                    .any(|user| user.args.contains(&position))
        };
        let deferred = match program.results[..] {
            [(expected, actual, ..)]
                if is_last(expected, &[Op::Div]) && is_last(actual, &[Op::Mul, Op::Fma]) =>
            {
                Some([expected, actual])
            }
            _ => None,
        };
        let has_checks = program.code.iter().any(Instruction::may_flag);
        for start in (0..count).step_by(LANES) {
            let mut differs = false;
            for mut choice in 0..choices {
                let changed = match (start, choice) {
                    (0, 0) => Dependence::Constant,
                    (_, 0) => Dependence::Inputs,
                    _ => Dependence::Choices,
                };
                for (position, instruction) in program.code.iter().enumerate() {
                    match instruction.kernel {
                        _ if dependences[position] < changed => {}
                        Kernel::Input(index) => match inputs[index] {
                            InputColumn::CountingFrom(first) => registers.load_sequence(
                                position,
                                instruction.node.ty,
                                first + start,
                                1,
                            ),
                            InputColumn::Listed(all) => registers.load_patterns(
                                position,
                                instruction.node.ty,
                                &all[start as usize..],
                            ),
                            InputColumn::Fixed(bits) if start == 0 => {
                                registers.load_sequence(position, instruction.node.ty, bits, 0)
                            }
                            InputColumn::Fixed(_) => {}
                        },
                        Kernel::Constant(bits) => {
                            registers.load_sequence(position, instruction.node.ty, bits, 0)
                        }
                        _ if deferred.is_some_and(|both| both.contains(&position)) => {}
                        Kernel::Perturb(max_offset) => {
                            let options = 2 * max_offset as usize + 1;
                            registers.perturb(
                                position,
                                instruction,
                                max_offset,
                                (choice % options) as i32 - max_offset,
                            );
                            choice /= options;
                        }
                        _ => registers.execute(position, instruction),
                    }
                }
                for &(expected, actual, steps, ty) in &program.results {
                    if let Some(both) = deferred {
                        if registers
                            .matches_quotient(&program.code[actual], program.code[expected].args)
                        {
                            continue;
                        }
                        for position in both {
                            registers.execute(position, &program.code[position]);
                        }
                    }
                    differs |= registers.compare_registers(ty, expected, actual, steps);
                }
            }
            if (has_checks || differs)
                && registers.flagged.0.iter().fold(0, |any, lane| any | lane) != 0
            {
                let admitted = |lane: usize| {
                    program
                        .conditions
                        .iter()
                        .all(|&condition| registers.narrow[condition].0[lane] == 1)
                };
                let lanes = (0..LANES.min((count - start) as usize))
                    .filter(|&lane| registers.flagged.0[lane] != 0 && admitted(lane));
                unconfirmed.extend(lanes.map(|lane| start + lane as u64));
                registers.flagged.0.fill(0);
            }
        }
        unconfirmed
    }
}
