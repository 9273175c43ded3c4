//! Appends one operation to the sequence that is being enumerated, and evaluates it on the first
//! batch of examples.
//!
//! SIMD kernels preserve denormals, so a flushing mode needs explicit flush instructions. Under
//! `preserve-sign`, `u * v` is evaluated as `flush(flush(u) * flush(v))`, except that an operand
//! which is known to be flushed is not flushed again.

use super::{OperandEnumerator, RegisterValue};
use crate::float::Denormals;
use crate::ir::{Node, Op, Type};
use crate::semantics::simd::{Instruction, Kernel};
use crate::tools::discover::batch::{PreparedOperation, SCALAR_KERNEL, SCALAR_KERNEL_WORK};
use crate::tools::discover::degree::Degree;
use crate::tools::discover::plan::is_reinterpretable;

impl OperandEnumerator<'_> {
    /// Evaluates `operation` on `args`, with the flushes that the denormal mode requires. Returns
    /// `None` if dimensional analysis rejects it, or its degree is not `expected_degree`.
    ///
    /// `use_error_extremes` evaluates an approximate instruction at the ends of its error interval.
    /// That rejects more sequences but is not vectorized, so callers set it only where two or more
    /// instructions remain to be chosen and share the cost.
    #[inline]
    pub(super) fn apply_operation(
        &mut self,
        operation: &PreparedOperation,
        args: [RegisterValue; 3],
        expected_degree: Option<Degree>,
        use_error_extremes: bool,
        next_register: &mut usize,
    ) -> Option<RegisterValue> {
        let node = operation.node;
        self.filter.work += 1;
        if node.op == Op::Bitcast && is_reinterpretable(node.source_type, node.ty) {
            return Some(reinterpret_as(args[0], node.ty));
        }
        let degree = match self.plan.degree {
            Some(_) => Degree::of_result(node.op, args.map(|value| value.degree))?,
            None => Degree::ANY,
        };
        expected_degree.map_or(Some(degree), |expected_degree| {
            degree.unify_with(expected_degree)
        })?;
        let mut registers = args.map(|value| value.register as usize);
        for (index, &input_mode) in operation.input_modes.iter().enumerate() {
            if input_mode != Denormals::Ieee && !args[index].is_flushed {
                registers[index] = self.push_instruction(
                    create_flush_instruction(args[index].ty, input_mode, registers[index]),
                    next_register,
                );
            }
        }
        let is_vectorized =
            operation.has_kernel && !(operation.is_approximate && use_error_extremes);
        self.filter.work += if is_vectorized {
            operation.work
        } else {
            SCALAR_KERNEL_WORK
        } - 1;
        let instruction = Instruction {
            kernel: if is_vectorized {
                Kernel::Apply
            } else {
                SCALAR_KERNEL
            },
            node: node.without_args(),
            args: registers,
        };
        let mut register = self.push_instruction(instruction, next_register);
        if operation.is_approximate {
            // When a sequence passes the first batch, it is replayed with the extreme results.
            self.trace[register].kernel = SCALAR_KERNEL;
        }
        let flushes = operation.output_mode != Denormals::Ieee;
        if flushes {
            register = self.push_instruction(
                create_flush_instruction(node.ty, operation.output_mode, register),
                next_register,
            );
        }
        Some(RegisterValue {
            register: register as u32,
            ty: node.ty,
            degree,
            is_flushed: flushes || node.op.is_source_modifier() && args[0].is_flushed,
        })
    }

    /// Records and evaluates `instruction` in the next free register, and returns that register.
    #[inline]
    pub(super) fn push_instruction(
        &mut self,
        instruction: Instruction,
        next_register: &mut usize,
    ) -> usize {
        let register = std::mem::replace(next_register, *next_register + 1);
        self.trace[register] = instruction;
        (self.evaluator).run_instruction(
            register,
            &self.trace[register],
            self.filter.get_first_batch(),
        );
        register
    }
}

/// Reinterprets the bits of `value` as `ty`. A change of type discards the degree and flush state.
#[inline]
pub(super) fn reinterpret_as(value: RegisterValue, ty: Type) -> RegisterValue {
    match value.ty == ty {
        true => value,
        false => RegisterValue {
            register: value.register,
            ty,
            degree: Degree::ANY,
            is_flushed: false,
        },
    }
}

pub(super) fn create_constant_instruction(ty: Type, bits: u64) -> Instruction {
    Instruction {
        kernel: Kernel::Constant(bits),
        node: Node::constant(ty, bits),
        args: [0; 3],
    }
}

#[inline]
fn create_flush_instruction(ty: Type, mode: Denormals, register: usize) -> Instruction {
    Instruction {
        kernel: Kernel::Flush(mode),
        node: Node::new(Op::Canonicalize, ty, &[]),
        args: [register; 3],
    }
}
