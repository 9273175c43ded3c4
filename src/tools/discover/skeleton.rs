//! Skeletons, the work items of the search, and the priority queue that generates them.
//!
//! A skeleton assigns a list of instructions to each hole of a sketch and leaves their operands
//! open: for example, "a multiply, then an `fma`". That determines its cycles, so a skeleton that
//! cannot beat the best sequence is dropped whole. Skeletons form a tree in which a child appends
//! one instruction, and the queue expands that tree best first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use super::plan::{InstructionForm, PlanStep, SearchPlan, is_reinterpretable};
use super::typed_sketch::Proximity;
use crate::backend::Cycles;

/// The maximum number of instructions in a skeleton, over all its holes.
pub const MAX_INSTRUCTIONS: usize = 12;

/// One instruction of a skeleton: `plan.holes[hole].choices[choice]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HoleAssignment {
    pub hole: u16,
    pub choice: u16,
}

/// The instructions of each hole, without operands. The derived `Ord` is the search order, so the
/// order of the fields matters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Skeleton {
    /// `cycles` in an `exhaustive` sketch, which is searched cheapest first; otherwise zero.
    cycle_priority: Cycles,
    /// The expected work per success: the number of sequences times `sibling_count`.
    work_priority: u64,
    /// The product, over its instructions, of one more than the number of choices for each. Its
    /// reciprocal serves as the prior probability that this skeleton is the right one.
    sibling_count: u64,
    /// The estimated number of operand assignments that reach the last hole.
    sequence_count: u64,
    /// The estimated number that an earlier `estimate` or `refinement` hole prunes.
    pruned_count: u64,
    pub cycles: Cycles,
    /// Sorted by hole, and in program order within a hole.
    pub assignments: SmallVec<[HoleAssignment; 6]>,
}

/// The unexplored skeletons of one plan. An entry also represents all of its extensions.
pub struct SkeletonQueue(BinaryHeap<Reverse<Skeleton>>);

impl Skeleton {
    /// Returns the skeleton with `assignment` appended and its estimates updated.
    fn with_assignment(&self, plan: &SearchPlan, assignment: HoleAssignment) -> Skeleton {
        let hole = &plan.holes[usize::from(assignment.hole)];
        let choice = &hole.choices[usize::from(assignment.choice)];
        let earlier = self
            .assignments
            .iter()
            .filter(|other| other.hole == assignment.hole);
        let values = (hole.values.len() + earlier.count()) as u64;
        let operand_choices = |form: &InstructionForm| {
            let step_choices = form.steps.iter().map(|step| match step {
                PlanStep::Constant { pool_range, .. } => pool_range.len() as u64,
                PlanStep::Value {
                    commutes_with: Some(_),
                    ..
                } => values.div_ceil(2),
                PlanStep::Value { .. } => values,
                _ => 1,
            });
            step_choices.fold(1, u64::saturating_mul)
        };
        let operand_choices = choice
            .forms
            .iter()
            .map(operand_choices)
            .fold(0, u64::saturating_add);
        let cycles = self.cycles + choice.cycles;
        let is_narrowed = (self.assignments.last()).is_some_and(|last| {
            last.hole != assignment.hole
                && plan.holes[usize::from(last.hole)].proximity != Proximity::Unconstrained
        });
        // Few results of an `estimate` or `refinement` hole pass its proximity test. The fourth
        // root of their number is a heuristic for how many do.
        let (reaching, pruned_count) = match is_narrowed {
            true => (
                self.sequence_count.isqrt().isqrt(),
                self.pruned_count.saturating_add(self.sequence_count),
            ),
            false => (self.sequence_count, self.pruned_count),
        };
        let sequence_count = reaching.saturating_mul(operand_choices);
        let sibling_count = self
            .sibling_count
            .saturating_mul(hole.choices.len() as u64 + 1);
        Skeleton {
            cycle_priority: if plan.exhaustive {
                cycles
            } else {
                self.cycle_priority
            },
            work_priority: sequence_count
                .saturating_add(pruned_count)
                .saturating_mul(sibling_count),
            sibling_count,
            sequence_count,
            pruned_count,
            cycles,
            assignments: self
                .assignments
                .iter()
                .copied()
                .chain([assignment])
                .collect(),
        }
    }

    /// Estimates the work of enumerating the skeleton. The shift accounts for the sequences that
    /// are pruned for unused results and, in a homogeneous sketch, for their degrees.
    pub fn estimate_work(&self, plan: &SearchPlan) -> u64 {
        self.sequence_count.saturating_add(self.pruned_count)
            >> (self.assignments.len() * (1 + usize::from(plan.degree.is_some())) / 2)
    }

    /// Whether the last instruction of each hole has a result that can be read as the hole's type.
    pub fn is_complete(&self, plan: &SearchPlan) -> bool {
        self.assignments
            .chunk_by(|a, b| a.hole == b.hole)
            .all(|assignments| {
                let last = assignments[assignments.len() - 1];
                let hole = &plan.holes[usize::from(last.hole)];
                is_reinterpretable(hole.choices[usize::from(last.choice)].ty, hole.ty)
            })
    }

    /// Returns the hash that assigns the skeleton to a shard. It depends only on the instructions,
    /// so all shards agree on it whatever each has found.
    pub fn compute_shard_key(&self) -> u64 {
        let numbers = self
            .assignments
            .iter()
            .flat_map(|assignment| [assignment.hole, assignment.choice]);
        super::compute_stable_hash(numbers.flat_map(u16::to_le_bytes))
    }
}

impl SkeletonQueue {
    pub fn new(plan: &SearchPlan) -> SkeletonQueue {
        let empty = Skeleton {
            cycle_priority: Cycles::ZERO,
            work_priority: 1,
            sibling_count: 1,
            sequence_count: 1,
            pruned_count: 0,
            cycles: plan.cycles,
            assignments: SmallVec::new(),
        };
        SkeletonQueue([Reverse(empty)].into())
    }

    /// Removes the first skeleton that costs less than `limit`, and enqueues its extensions.
    pub fn pop_skeleton(&mut self, plan: &SearchPlan, limit: Cycles) -> Option<Skeleton> {
        let mut all = std::iter::from_fn(|| self.0.pop());
        let Reverse(skeleton) = all.find(|Reverse(skeleton)| skeleton.cycles < limit)?;
        let first = skeleton
            .assignments
            .last()
            .map_or(0, |assignment| assignment.hole);
        for (hole, hole_plan) in (0..=u16::MAX).zip(&plan.holes).skip(first.into()) {
            let longer = (0..=u16::MAX)
                .take(hole_plan.choices.len())
                .map(|choice| skeleton.with_assignment(plan, HoleAssignment { hole, choice }))
                .filter(|longer| {
                    longer.cycles < limit && longer.assignments.len() <= MAX_INSTRUCTIONS
                });
            self.0.extend(longer.map(Reverse));
        }
        Some(skeleton)
    }

    /// Returns a lower bound on the cycles of all unexplored skeletons, or `None` if there are
    /// none.
    pub fn get_min_cycles(&self) -> Option<Cycles> {
        self.0.iter().map(|Reverse(skeleton)| skeleton.cycles).min()
    }
}
