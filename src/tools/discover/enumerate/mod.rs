//! Enumerates the operands and constants of one skeleton, depth first.
//!
//! Each instruction is evaluated on the first batch of examples as soon as its operands are chosen,
//! so sequences with a common prefix share its evaluation. Registers are allocated as a stack: the
//! problem's operands, the plan's constants, and then one register per evaluated instruction.
//! Backtracking only resets `next_register`. The methods are mutually recursive:
//!
//! ```text
//! continue_sketch          evaluates fixed steps up to the next hole, or tests the result
//!   enter_hole
//!     enumerate_forms      for each form of the next instruction, such as `fma(-u, v, w)`
//!       continue_form      for each operand (enumerate_values, enumerate_constants)
//!         enumerate_forms  if the hole has another instruction
//!         exit_hole        otherwise; it calls continue_sketch
//! ```
//!
//! Three kinds of redundant sequence are skipped: those with an unused result, those that differ
//! by commuting operands, and those that differ by swapping adjacent independent instructions.
//!
//! `execute` evaluates each chosen operation.

mod execute;

use std::ops::Range;

use smallvec::SmallVec;

use self::execute::{create_constant_instruction, reinterpret_as};
use super::batch::BatchEvaluator;
use super::degree::Degree;
use super::examples::Example;
use super::filter::CandidateFilter;
use super::plan::{Hole, InstructionForm, PlanStep, SearchPlan, is_reinterpretable};
use super::skeleton::Skeleton;
use super::solve::solve_constant;
use super::typed_sketch::{MAX_STEPS, Proximity};
use crate::float::Denormals;
use crate::ir::{Node, PatternId, Type};
use crate::semantics::simd::Instruction;

/// The register number of a constant whose value `enumerate_solved_constants` has yet to compute.
const UNSOLVED_REGISTER: u32 = u32::MAX;

/// The relative error that the result of an `estimate(...)` or `refinement(...)` hole may have.
const MAX_ESTIMATE_ERROR: f64 = 1.0 / 64.0;

/// A register, and what is statically known of its value.
#[derive(Clone, Copy)]
struct RegisterValue {
    register: u32,
    ty: Type,
    degree: Degree,
    /// Whether the value is known to need no flush before it is used as an operand.
    is_flushed: bool,
}

/// The instruction form whose operands are being chosen, and its position in the skeleton.
#[derive(Clone, Copy)]
struct FormContext<'p> {
    form: &'p InstructionForm,
    /// The index of the instruction in `Skeleton::assignments`.
    assignment_index: usize,
    /// The index of its hole in `SearchPlan::steps`.
    sketch_step: usize,
    /// The index of its hole in `SearchPlan::holes`.
    hole: usize,
    /// The maximum number of values that the hole's later instructions can consume, less the number
    /// that they define.
    spare_uses: usize,
    /// Whether the instruction is the last of its hole.
    is_last: bool,
    /// The mask of the previous instruction's result if this one must use it, or else 0. Two
    /// independent instructions are enumerated only in increasing order of their choice index.
    required_operand: u64,
}

/// The backtracking state within a form. Bit `i` of a mask stands for `hole_values[hole][i]`.
#[derive(Clone, Copy)]
struct FormState {
    next_register: usize,
    /// The values that no instruction has used yet, and that one must use before the hole ends.
    unused_values: u64,
    /// The values that the current form has used.
    used_values: u64,
    /// The number of value operands of the current form that are yet to be chosen.
    remaining_operands: usize,
}

/// The state of the depth-first enumeration of one skeleton.
pub struct OperandEnumerator<'e> {
    plan: &'e SearchPlan,
    skeleton: &'e Skeleton,
    filter: CandidateFilter<'e>,
    /// The sketch step of the hole that contains the second-to-last instruction.
    penultimate_hole_step: usize,
    evaluator: BatchEvaluator,
    /// The instruction that defined each register.
    trace: Vec<Instruction>,
    constants: Vec<RegisterValue>,
    /// The value of each step of the sketch. The problem's operands follow from index `MAX_STEPS`.
    sketch_values: Vec<RegisterValue>,
    /// For each instruction, the value of each step of its form. A value operand also has its index
    /// in `hole_values`.
    form_values: Vec<[(RegisterValue, usize); MAX_STEPS]>,
    /// For each hole, its declared values followed by the results of its instructions so far.
    hole_values: Vec<Vec<RegisterValue>>,
}

impl<'e> OperandEnumerator<'e> {
    /// Passes each sequence of `skeleton` that is correct on the first batch to `filter`, until
    /// `filter.should_stop()`. Returns `filter`, which holds the results.
    pub fn enumerate_skeleton(
        plan: &'e SearchPlan,
        skeleton: &'e Skeleton,
        filter: CandidateFilter<'e>,
    ) -> CandidateFilter<'e> {
        let (terms, operands) = (
            filter.oracle.problem.terms(),
            &filter.oracle.problem.operands,
        );
        let modes = filter.oracle.machine().modes;
        let first_free = filter.get_first_free_register(plan);
        let steps = (skeleton.assignments.iter())
            .map(|assignment| {
                &plan.holes[usize::from(assignment.hole)].choices[usize::from(assignment.choice)]
            })
            .flat_map(|choice| choice.forms.iter().map(|form| form.steps.len()).max());
        // A step needs up to five registers: three flushed operands, the result and its flush.
        let registers = first_free + 5 * (plan.steps.len() + steps.sum::<usize>());
        let create_value =
            |register: usize, ty: Type, degree: Degree, is_flushed: bool| RegisterValue {
                register: register as u32,
                ty,
                degree,
                is_flushed,
            };
        let placeholder = create_value(0, Type::BOOL, Degree::ANY, true);
        // Under a flushing mode no example has a denormal operand, so operands need no flush.
        let operands = operands.iter().enumerate().map(|(index, &id)| {
            let ty = terms[id].ty;
            let flushes = ty
                .format()
                .is_some_and(|format| modes.get_mode(format).input != Denormals::Ieee);
            create_value(index, ty, Degree::of_operand(index), flushes)
        });
        let constants =
            (operands.len()..)
                .zip(&plan.constants)
                .map(|(register_index, constant)| {
                    let format = constant.ty.format();
                    let is_subnormal = format
                        .is_some_and(|format| format.is_subnormal(format.decode(constant.bits)));
                    create_value(register_index, constant.ty, constant.degree, !is_subnormal)
                });
        let penultimate_hole = skeleton
            .assignments
            .iter()
            .nth_back(1)
            .map(|assignment| usize::from(assignment.hole));
        let is_penultimate_hole = |step: &PlanStep| matches!(step, PlanStep::Hole(hole) if Some(*hole) == penultimate_hole);
        let mut enumerator = OperandEnumerator {
            plan,
            skeleton,
            penultimate_hole_step: plan.steps.iter().position(is_penultimate_hole).unwrap_or(0),
            evaluator: filter.create_evaluator(plan, registers),
            trace: vec![create_constant_instruction(Type::BOOL, 0); registers],
            constants: constants.collect(),
            sketch_values: [placeholder; MAX_STEPS]
                .into_iter()
                .chain(operands)
                .collect(),
            form_values: vec![[(placeholder, 0); MAX_STEPS]; skeleton.assignments.len()],
            hole_values: vec![Vec::new(); plan.holes.len()],
            filter,
        };
        enumerator.continue_sketch(0, first_free);
        enumerator.filter
    }

    /// Evaluates the sketch from `step` up to its next hole. After the last step, tests the result.
    fn continue_sketch(&mut self, mut step: usize, mut next_register: usize) {
        let plan = self.plan;
        while let Some(next) = plan.steps.get(step) {
            self.sketch_values[step] = match next {
                PlanStep::Operand(index) => self.sketch_values[MAX_STEPS + index],
                PlanStep::Constant { pool_range, .. } => self.constants[pool_range.start],
                PlanStep::Hole(hole) => return self.enter_hole(*hole, step, next_register),
                PlanStep::Value { .. } => return,
                PlanStep::Apply(operation) => {
                    let args = gather_operands(&operation.node, |step| self.sketch_values[step]);
                    match self.apply_operation(
                        operation,
                        args,
                        None,
                        step < self.penultimate_hole_step,
                        &mut next_register,
                    ) {
                        Some(value) => value,
                        None => return,
                    }
                }
            };
            step += 1;
        }
        let result = self.sketch_values[plan.result].register as usize;
        if self
            .evaluator
            .find_failing_lane(result, self.filter.get_first_batch())
            .is_none()
        {
            self.filter
                .test_sequence(plan, &self.trace[..next_register], self.trace.len(), result);
        }
    }

    /// Enumerates the contents of `hole`, which is at sketch step `step`. If the skeleton assigns
    /// it no instruction, its result is each of its values and constants in turn.
    fn enter_hole(&mut self, hole: usize, step: usize, next_register: usize) {
        let (plan, assignments) = (self.plan, &self.skeleton.assignments);
        let hole_plan = &plan.holes[hole];
        let mut unused = 0;
        self.hole_values[hole].clear();
        for (index, &(step, is_only_user)) in hole_plan.values.iter().enumerate() {
            let value = self.sketch_values[step];
            self.hole_values[hole].push(value);
            unused |= u64::from(is_only_user && !value.degree.is_constant()) << index;
        }
        match assignments
            .iter()
            .position(|assignment| usize::from(assignment.hole) == hole)
        {
            Some(assignment) => self.enumerate_forms(assignment, step, unused, next_register),
            None => {
                let values = hole_plan
                    .values
                    .iter()
                    .map(|&(step, _)| self.sketch_values[step]);
                let constants = self.constants[hole_plan.constants.clone()].iter().copied();
                let all: SmallVec<[RegisterValue; 16]> = values.chain(constants).collect();
                for value in all.into_iter().filter(|value| value.ty == hole_plan.ty) {
                    self.exit_hole(hole, step, value, next_register);
                    if self.filter.should_stop() {
                        return;
                    }
                }
            }
        }
    }

    /// Binds the result of `hole` to `value` and continues the sketch, unless `value` violates the
    /// hole's `Proximity` on one of the first two examples.
    #[inline]
    fn exit_hole(&mut self, hole: usize, step: usize, value: RegisterValue, next_register: usize) {
        let Hole { ty, proximity, .. } = self.plan.holes[hole];
        let read_lane = |value: RegisterValue, lane: usize| {
            self.evaluator.read_float(value.register as usize, ty, lane)
        };
        let is_far = |(lane, example): (usize, &Example)| {
            let expected = match proximity {
                Proximity::Result => example.expected.get_ordinary_value(),
                _ => Some(read_lane(self.hole_values[hole][0], lane))
                    .filter(|first| first.is_normal()),
            };
            expected.is_some_and(|expected| {
                !(read_lane(value, lane) / expected - 1.0)
                    .abs()
                    .lt(&MAX_ESTIMATE_ERROR)
            })
        };
        let mut ordinary = self.filter.get_first_examples().iter().take(2).enumerate();
        if proximity == Proximity::Unconstrained || !ordinary.any(is_far) {
            self.sketch_values[step] = reinterpret_as(value, ty);
            self.continue_sketch(step + 1, next_register);
        }
    }

    /// Enumerates the forms of the instruction at `assignment_index`. `unused` is the mask of the
    /// hole's values that still need a use.
    fn enumerate_forms(
        &mut self,
        assignment_index: usize,
        step: usize,
        unused: u64,
        next_register: usize,
    ) {
        let (plan, assignments) = (self.plan, &self.skeleton.assignments);
        let (assignment, hole) = (
            assignments[assignment_index],
            usize::from(assignments[assignment_index].hole),
        );
        let forms = |choice: u16| &plan.holes[hole].choices[usize::from(choice)].forms;
        let later = || {
            assignments[assignment_index + 1..]
                .iter()
                .filter(|next| next.hole == assignment.hole)
        };
        let arities =
            later().flat_map(|next| forms(next.choice).iter().map(|form| form.arity).max());
        let spare_uses = arities.map(|arity| arity - 1).sum();
        let is_out_of_order = (assignments[..assignment_index].last()).is_some_and(|before| {
            before.hole == assignment.hole && before.choice > assignment.choice
        });
        for form in forms(assignment.choice) {
            let context = FormContext {
                form,
                assignment_index,
                sketch_step: step,
                hole,
                spare_uses,
                is_last: later().next().is_none(),
                required_operand: u64::from(is_out_of_order) << (self.hole_values[hole].len() - 1),
            };
            let state = FormState {
                next_register,
                unused_values: unused,
                used_values: 0,
                remaining_operands: form.arity,
            };
            self.continue_form(&context, 0, state);
        }
    }

    /// Evaluates a form from `form_step`, branching at each value or constant. After the last step,
    /// continues with the hole's next instruction or exits the hole.
    fn continue_form(
        &mut self,
        context: &FormContext<'e>,
        mut form_step: usize,
        mut state: FormState,
    ) {
        let steps = &context.form.steps;
        while let Some(next) = steps.get(form_step) {
            let operation = match next {
                PlanStep::Value { ty, commutes_with } => {
                    return self.enumerate_values(context, form_step, state, *ty, *commutes_with);
                }
                PlanStep::Constant {
                    pool_range,
                    is_solvable,
                } => {
                    return self.enumerate_constants(
                        context,
                        form_step,
                        state,
                        pool_range.clone(),
                        *is_solvable,
                    );
                }
                PlanStep::Apply(operation) => operation,
                PlanStep::Operand(_) | PlanStep::Hole(_) => return,
            };
            let args = gather_operands(&operation.node, |step| {
                self.form_values[context.assignment_index][step].0
            });
            if let Some(unknown) = args
                .iter()
                .position(|value| value.register == UNSOLVED_REGISTER)
            {
                return self.enumerate_solved_constants(
                    context,
                    form_step,
                    state,
                    &operation.node,
                    unknown,
                );
            }
            let is_result = form_step + 1 == steps.len() && self.is_result(context);
            let expected_degree = self.plan.degree.filter(|_| is_result);
            let use_error_extremes = context.assignment_index + 2 < self.skeleton.assignments.len();
            match self.apply_operation(
                operation,
                args,
                expected_degree,
                use_error_extremes,
                &mut state.next_register,
            ) {
                Some(value) => self.form_values[context.assignment_index][form_step].0 = value,
                None => return,
            }
            form_step += 1;
        }
        let value = self.form_values[context.assignment_index][form_step - 1].0;
        if context.is_last {
            self.exit_hole(
                context.hole,
                context.sketch_step,
                value,
                state.next_register,
            );
        } else if !self.filter.should_stop() {
            let unused = state.unused_values | 1 << self.hole_values[context.hole].len();
            self.hole_values[context.hole].push(value);
            self.enumerate_forms(
                context.assignment_index + 1,
                context.sketch_step,
                unused,
                state.next_register,
            );
            self.hole_values[context.hole].pop();
        }
    }

    /// Whether the instruction computes the sketch's result, up to a final conversion or fix-up.
    fn is_result(&self, context: &FormContext<'_>) -> bool {
        context.is_last && self.plan.holes[context.hole].is_result
    }

    /// Enumerates the value operand at `form_step`, skipping choices that would leave a value of
    /// the hole unused. `commutes_with` is the form step of an operand that commutes with this one;
    /// only values at or after that operand's index are tried.
    fn enumerate_values(
        &mut self,
        context: &FormContext<'e>,
        form_step: usize,
        state: FormState,
        ty: Type,
        commutes_with: Option<usize>,
    ) {
        let first =
            commutes_with.map_or(0, |step| self.form_values[context.assignment_index][step].1);
        let mut indices = (1 << self.hole_values[context.hole].len()) - (1_u64 << first);
        let (unused, available_uses) = (
            state.unused_values.count_ones() as usize,
            state.remaining_operands + context.spare_uses,
        );
        if unused >= available_uses {
            indices &= if unused == available_uses {
                state.unused_values
            } else {
                0
            };
        }
        if state.remaining_operands == 1 && context.required_operand & !state.used_values != 0 {
            indices &= context.required_operand;
        }
        while indices != 0 {
            let index = indices.trailing_zeros() as usize;
            indices &= indices - 1;
            let value = self.hole_values[context.hole][index];
            if is_reinterpretable(value.ty, ty) {
                let next = FormState {
                    unused_values: state.unused_values & !(1 << index),
                    used_values: state.used_values | 1 << index,
                    remaining_operands: state.remaining_operands - 1,
                    next_register: state.next_register,
                };
                self.form_values[context.assignment_index][form_step] =
                    (reinterpret_as(value, ty), index);
                self.continue_form(context, form_step + 1, next);
            }
        }
    }

    /// Enumerates the constant operand at `form_step` over `pool_range`, and then, if `is_solvable`
    /// and the instruction computes the result, over values solved from the examples.
    fn enumerate_constants(
        &mut self,
        context: &FormContext<'e>,
        form_step: usize,
        state: FormState,
        pool_range: Range<usize>,
        is_solvable: bool,
    ) {
        let ty = self.constants[pool_range.start].ty;
        for index in pool_range {
            self.form_values[context.assignment_index][form_step].0 = self.constants[index];
            self.continue_form(context, form_step + 1, state);
            if self.filter.should_stop() {
                return;
            }
        }
        if is_solvable && self.is_result(context) {
            // `continue_form` solves for the constant once the other operands are chosen.
            self.form_values[context.assignment_index][form_step].0 = RegisterValue {
                register: UNSOLVED_REGISTER,
                ty,
                degree: Degree::ANY,
                is_flushed: true,
            };
            self.continue_form(context, form_step + 1, state);
        }
    }

    /// Enumerates the values of operand `unknown` of `node` that the first examples admit.
    fn enumerate_solved_constants(
        &mut self,
        context: &FormContext<'e>,
        form_step: usize,
        state: FormState,
        node: &Node<PatternId>,
        unknown: usize,
    ) {
        let args = gather_operands(node, |step| {
            self.form_values[context.assignment_index][step].0
        });
        let Some(format) = node.ty.format() else {
            return;
        };
        self.filter.work += 2;
        let step = usize::from(node.args()[unknown]);
        let operand = |position: usize, lane| {
            self.evaluator
                .read_float(args[position].register as usize, node.ty, lane)
        };
        let (formats, examples) = (
            [format, self.filter.format],
            self.filter.get_first_examples(),
        );
        for bits in solve_constant(node.op, unknown, formats, examples, operand) {
            let mut next = state;
            self.form_values[context.assignment_index][step].0.register = self.push_instruction(
                create_constant_instruction(node.ty, bits),
                &mut next.next_register,
            ) as u32;
            self.continue_form(context, form_step, next);
        }
        self.form_values[context.assignment_index][step].0.register = UNSOLVED_REGISTER;
    }
}

/// Looks up the operands of `node` with `get_value`, and pads them to three with the first operand.
#[inline]
fn gather_operands(
    node: &Node<PatternId>,
    get_value: impl Fn(usize) -> RegisterValue,
) -> [RegisterValue; 3] {
    let args = node.args();
    std::array::from_fn(|index| get_value(usize::from(*args.get(index).unwrap_or(&args[0]))))
}
