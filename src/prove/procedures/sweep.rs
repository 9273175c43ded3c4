//! Proof by sweep: evaluates a goal on every input of a finite set, on all cores.
//!
//! # Derivation
//!
//! A goal holds on a set of inputs if it holds for each. The set is a list of *parts*, each the
//! Cartesian product of one span of bit patterns per input; the caller is responsible for the parts
//! covering what it needs. A part is laid out as rows along its longest span, and each row is cut
//! into tasks, so every input belongs to exactly one task.
//!
//! A task first runs the SIMD evaluator in `batch`, which confirms most inputs and never refutes
//! one. Every input that it leaves unconfirmed goes to the reference evaluator. The sweep succeeds
//! only if each of those holds or violates the conditions: an unknown outcome or an exhausted
//! budget is a failure.

use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

use super::batch::{BatchProgram, InputColumn, LANES};
use super::cases::Failure;
use super::cases::cell::Span;
use super::reference::{InputOutcome, ReferenceEvaluator};
use super::{CANCELLED, Cancellation};

/// The maximum number of inputs for one claim, in the SIMD and in the reference evaluator.
const MAX_SIMD_INPUTS: u128 = 3 << 32;
const MAX_REFERENCE_INPUTS: u64 = 1 << 25;
/// The number of inputs in one parallel task.
const INPUTS_PER_TASK: u64 = 256 * LANES as u64;

const TOO_MANY_INPUTS: Failure =
    Failure::Undecided("no error bound decides it, and it has too many inputs to sweep");

/// Sweeps inputs for one goal.
pub struct Sweeper<'r, 't> {
    pub reference: &'r ReferenceEvaluator<'t>,
    /// The SIMD evaluator, if it supports the goal's operations.
    program: Option<BatchProgram>,
    reference_input_count: AtomicU64,
    /// The maximum of `reference_input_count`.
    pub max_reference_inputs: u64,
    max_simd_inputs: u128,
    cancellation: Cancellation,
}

impl<'r, 't> Sweeper<'r, 't> {
    pub fn new(reference: &'r ReferenceEvaluator<'t>, cancellation: &Cancellation) -> Self {
        Sweeper {
            reference,
            program: BatchProgram::new(reference),
            reference_input_count: AtomicU64::new(0),
            max_reference_inputs: MAX_REFERENCE_INPUTS,
            max_simd_inputs: MAX_SIMD_INPUTS,
            cancellation: cancellation.clone(),
        }
    }

    /// Divides the SIMD budget by `divisor`, and that of the slower reference evaluator by up to
    /// four times as much.
    pub fn with_budget_divisor(mut self, divisor: u32) -> Self {
        self.max_simd_inputs /= u128::from(divisor);
        self.max_reference_inputs /= u64::from(divisor * divisor.min(4));
        self
    }

    /// Sweeps `parts`, each of which has one span of bit patterns per input, and adds their size to
    /// `swept_count`. Fails at once if that would exceed the budget.
    pub fn sweep_parts(&self, parts: &[Vec<Span>], swept_count: &mut u128) -> Result<(), Failure> {
        let total = parts
            .iter()
            .map(|spans| Span::count_combinations(spans))
            .fold(*swept_count, u128::saturating_add);
        if total
            > if self.program.is_some() {
                self.max_simd_inputs
            } else {
                self.max_reference_inputs.into()
            }
        {
            return Err(TOO_MANY_INPUTS);
        }
        *swept_count = total;
        parts
            .iter()
            .find_map(|spans| self.sweep_part(spans))
            .map_or(Ok(()), Err)
    }

    fn sweep_part(&self, spans: &[Span]) -> Option<Failure> {
        let size = Span::count_combinations(spans);
        // The longest span varies across the SIMD lanes; the other inputs are fixed within a task.
        let inner = (0..spans.len()).max_by_key(|&index| spans[index].count());
        let length = inner.map_or(1, |inner| spans[inner].count() as u64);
        let (tasks_per_row, row_count) = (length.div_ceil(INPUTS_PER_TASK), size as u64 / length);
        let task = |task_index: u64| {
            let (mut row, start) = (
                task_index / tasks_per_row,
                task_index % tasks_per_row * INPUTS_PER_TASK,
            );
            let first = |(index, span): (usize, &Span)| match Some(index) == inner {
                true => InputColumn::CountingFrom(span.first + start),
                false => {
                    let offset = row % span.count() as u64;
                    row /= span.count() as u64;
                    InputColumn::Fixed(span.first + offset)
                }
            };
            let inputs: Vec<InputColumn<'_>> = spans.iter().enumerate().map(first).collect();
            self.check_columns(&inputs, INPUTS_PER_TASK.min(length - start))
        };
        if size < 4096 {
            (0..tasks_per_row * row_count).find_map(task)
        } else {
            (0..tasks_per_row * row_count)
                .into_par_iter()
                .find_map_first(task)
        }
    }

    pub fn has_simd_program(&self) -> bool {
        self.program.is_some()
    }

    /// Checks the inputs in `columns`, which has one list of bit patterns per input of the goal.
    pub fn check_listed_inputs(&self, columns: &[&[u64]]) -> Option<Failure> {
        let inputs: Vec<InputColumn<'_>> = columns
            .iter()
            .map(|column| InputColumn::Listed(column))
            .collect();
        self.check_columns(&inputs, columns[0].len() as u64)
    }

    /// Checks the first `count` rows of `columns`, and returns the first failure.
    fn check_columns(&self, columns: &[InputColumn<'_>], count: u64) -> Option<Failure> {
        if self.cancellation.is_requested() {
            return Some(CANCELLED);
        }
        let unconfirmed = match &self.program {
            Some(program) if count >= 8 => program.find_unconfirmed_lanes(columns, count),
            _ => (0..count).collect(),
        };
        let count = unconfirmed.len() as u64;
        if self
            .reference_input_count
            .fetch_add(count, Ordering::Relaxed)
            + count
            > self.max_reference_inputs
        {
            return Some(TOO_MANY_INPUTS);
        }
        unconfirmed.into_iter().find_map(|offset| {
            let inputs: Vec<u64> = columns
                .iter()
                .map(|column| column.get_bits(offset))
                .collect();
            match self.reference.check_input(&inputs) {
                InputOutcome::Excluded | InputOutcome::Holds => None,
                InputOutcome::Unknown => Some(Failure::Undecided(
                    "some results cannot be listed, such as the bits of a NaN",
                )),
                InputOutcome::Fails(..) => Some(Failure::Counterexample(
                    self.reference.inputs.iter().copied().zip(inputs).collect(),
                )),
            }
        })
    }
}
