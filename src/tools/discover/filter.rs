//! Tests the sequences that pass the first batch of examples, before any reaches the prover.
//!
//! The stages are in order of cost: the remaining batches; the cost model; and the reference
//! evaluator, which considers every result that the hardware may return, on known counterexamples
//! and new probes. A sequence that passes all three is a [`TestedCandidate`].

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use super::batch::{BatchEvaluator, ExampleBatch, LANES, SCALAR_KERNEL_WORK};
use super::examples::{Example, ExampleSet, Oracle, build_goals};
use super::plan::SearchPlan;
use super::problem::{Candidate, Problem};
use crate::backend::Cycles;
use crate::float::Format;
use crate::ir::{Node, Op, TermId, Terms, Type};
use crate::prove::{Claim, InputOutcome, ProbeGenerator, ReferenceEvaluator};
use crate::semantics::simd::{Instruction, Kernel};

/// Enumeration of a skeleton stops at this many candidates, and is retried if all are refuted.
const MAX_TESTED_CANDIDATES: usize = 2;
/// The number of probe inputs on which the reference evaluator tests a sequence.
const PROBE_COUNT: usize = 3000;
/// The work units charged for running the reference evaluator on one input.
const EVALUATION_WORK: u64 = 400;
/// The work units charged for building and pricing the terms of a sequence.
const CLAIM_SETUP_WORK: u64 = 10_000;

/// The read-only state that all skeletons of one round share.
#[derive(Clone, Copy)]
pub struct RoundContext<'r> {
    pub oracle: &'r Oracle<'r>,
    pub examples: &'r ExampleSet,
    /// The exclusive upper bound on a candidate's `score`.
    pub cycle_limit: Cycles,
    /// The maximum work for one skeleton.
    pub work_limit: u64,
    pub stop: &'r AtomicBool,
}

/// A sequence that has passed every test and is yet to be proved.
pub struct TestedCandidate {
    pub candidate: Candidate,
    pub cycles: Cycles,
    /// `cycles`, plus 0.01 if the sequence has a solved constant. Such a constant does not
    /// generalize to another `C`, so an equally fast sequence over pool constants is preferred.
    pub score: Cycles,
}

/// Tests the sequences of one skeleton, and accumulates the results.
pub struct CandidateFilter<'f> {
    pub oracle: &'f Oracle<'f>,
    round: RoundContext<'f>,
    /// The format of the result.
    pub format: Format,
    replay_evaluator: Option<BatchEvaluator>,
    pub work: u64,
    /// The counterexamples found for this skeleton, which are merged after the round.
    pub new_examples: ExampleSet,
    /// For each index into the round's examples, the number of sequences that it rejected.
    pub rejection_counts: BTreeMap<usize, u64>,
    pub tested_candidates: Vec<TestedCandidate>,
}

impl<'f> CandidateFilter<'f> {
    pub fn new(round: RoundContext<'f>) -> Self {
        let problem = round.oracle.problem;
        let format = problem.terms()[problem.root].ty.format();
        CandidateFilter {
            oracle: round.oracle,
            round,
            format: format.unwrap_or(problem.format),
            replay_evaluator: None,
            work: 0,
            new_examples: ExampleSet::default(),
            rejection_counts: BTreeMap::new(),
            tested_candidates: Vec::new(),
        }
    }

    #[inline]
    pub fn get_first_batch(&self) -> &'f ExampleBatch {
        &self.round.examples.batches[0]
    }

    pub fn get_first_examples(&self) -> &'f [Example] {
        let all = &self.round.examples.all;
        &all[..all.len().min(LANES)]
    }

    /// Whether enumeration must end: enough candidates, no work left, or an interrupt.
    #[inline]
    pub fn should_stop(&self) -> bool {
        self.tested_candidates.len() >= MAX_TESTED_CANDIDATES
            || self.work >= self.round.work_limit
            || self.round.stop.load(Ordering::Relaxed)
    }

    /// Returns the first register after the problem's operands and the constants of `plan`.
    pub fn get_first_free_register(&self, plan: &SearchPlan) -> usize {
        self.oracle.problem.operands.len() + plan.constants.len()
    }

    /// Creates an evaluator loaded with the first batch's operands and the constants of `plan`.
    pub fn create_evaluator(&self, plan: &SearchPlan, register_count: usize) -> BatchEvaluator {
        let mut evaluator = BatchEvaluator::new(self.oracle.machine(), register_count);
        evaluator.load_operands(self.get_first_batch());
        for (register, constant) in (self.oracle.problem.operands.len()..).zip(&plan.constants) {
            evaluator.fill_register(register, constant.ty, constant.bits);
        }
        evaluator
    }

    /// Tests the sequence whose instructions are `trace`, indexed by register, and whose value is
    /// in register `result`. Records it as a candidate, or records the input that refutes it.
    #[inline(never)]
    pub fn test_sequence(
        &mut self,
        plan: &SearchPlan,
        trace: &[Instruction],
        register_count: usize,
        result: usize,
    ) {
        if self.should_stop() || !self.passes_examples(plan, trace, register_count, result) {
            return;
        }
        let problem = self.oracle.problem;
        let candidate = build_candidate(problem, plan, trace, result);
        let cycles = problem.compute_cycles(&candidate.terms, &[candidate.result]);
        self.work += CLAIM_SETUP_WORK;
        let is_solved = |step: &Instruction| matches!(step.kernel, Kernel::Constant(_));
        let score = cycles
            + Cycles(
                trace[self.get_first_free_register(plan)..]
                    .iter()
                    .any(is_solved)
                    .into(),
            );
        if score >= self.round.cycle_limit {
            return;
        }
        let known_inputs = self
            .round
            .examples
            .counterexamples
            .iter()
            .chain(&self.new_examples.counterexamples);
        match search_for_counterexample(
            &problem.build_claim(&candidate),
            known_inputs.rev(),
            PROBE_COUNT,
            &mut self.work,
        ) {
            Some(inputs) => self.new_examples.add_counterexample(self.oracle, &inputs),
            None => self.tested_candidates.push(TestedCandidate {
                candidate,
                cycles,
                score,
            }),
        }
    }

    /// Replays `trace` on every batch, and counts the rejection for the example that fails.
    fn passes_examples(
        &mut self,
        plan: &SearchPlan,
        trace: &[Instruction],
        register_count: usize,
        result: usize,
    ) -> bool {
        let mut evaluator = (self.replay_evaluator.take())
            .unwrap_or_else(|| self.create_evaluator(plan, register_count));
        let first = self.get_first_free_register(plan);
        let weight = |step: &Instruction| match step.kernel {
            Kernel::Perturb(_) => SCALAR_KERNEL_WORK,
            _ => 1,
        };
        let weight: u64 = trace[first..].iter().map(weight).sum();
        // Newest batches first: they hold the counterexamples to similar sequences.
        let new_batches = self
            .new_examples
            .batches
            .iter()
            .rev()
            .map(|batch| (None, batch));
        let shared = self.round.examples.batches.iter().enumerate().rev();
        let mut batches = new_batches.chain(shared.map(|(index, batch)| (Some(index), batch)));
        let failure = batches.find_map(|(index, batch)| {
            self.work += 1 + weight;
            evaluator.load_operands(batch);
            for (register, instruction) in trace.iter().enumerate().skip(first) {
                evaluator.run_instruction(register, instruction, batch);
            }
            let lane = evaluator.find_failing_lane(result, batch)?;
            Some(index.map(|index| index * LANES + lane))
        });
        if let Some(Some(example)) = failure {
            *self.rejection_counts.entry(example).or_default() += 1;
        }
        self.replay_evaluator = Some(evaluator);
        failure.is_none()
    }
}

/// Searches `known_inputs` and then `probe_count` probes for an input on which the reference
/// evaluator refutes `claim`. Adds the work done to `work`.
pub fn search_for_counterexample<'k>(
    claim: &Claim,
    known_inputs: impl Iterator<Item = &'k Vec<u64>> + Clone,
    probe_count: usize,
    work: &mut u64,
) -> Option<Vec<u64>> {
    let (terms, goals) = build_goals(claim);
    goals.iter().find_map(|goal| {
        let reference = ReferenceEvaluator::new(&terms, goal, true);
        let mut source = ProbeGenerator::new(&reference, 1);
        let fresh =
            std::iter::repeat_with(|| source.generate_input()).take(probe_count / goals.len());
        known_inputs.clone().cloned().chain(fresh).find(|inputs| {
            *work += EVALUATION_WORK;
            matches!(reference.check_input(inputs), InputOutcome::Fails(..))
        })
    })
}

/// Converts the sequence that computes register `result` from `trace` into terms.
fn build_candidate(
    problem: &Problem<'_>,
    plan: &SearchPlan,
    trace: &[Instruction],
    result: usize,
) -> Candidate {
    let mut candidate = problem.create_identity_candidate();
    let term = build_term(problem, plan, trace, result, &mut candidate);
    candidate.result =
        add_bitcast_if_needed(&mut candidate.terms, term, problem.terms()[problem.root].ty);
    candidate
}

/// Adds the term for `register` to `candidate`. Flush instructions are dropped, since in terms a
/// flush is part of the semantics of the operation.
fn build_term(
    problem: &Problem<'_>,
    plan: &SearchPlan,
    trace: &[Instruction],
    register: usize,
    candidate: &mut Candidate,
) -> TermId {
    let Some(index) = register.checked_sub(problem.operands.len()) else {
        return problem.operands[register];
    };
    if let Some(constant) = plan.constants.get(index) {
        let id = candidate.terms.add(constant.to_node());
        (candidate.names.entry(id)).or_insert_with(|| constant.text.clone());
        return id;
    }
    let Instruction { kernel, node, args } = trace[register];
    if matches!(kernel, Kernel::Flush(_)) {
        return build_term(problem, plan, trace, args[0], candidate);
    }
    let operand = |index: usize| {
        let id = build_term(problem, plan, trace, args[index], candidate);
        add_bitcast_if_needed(&mut candidate.terms, id, node.operand_type(index))
    };
    let operands: Vec<TermId> = (0..node.args().len()).map(operand).collect();
    let original = node.with_args(&operands);
    add_with_cheaper_negation(problem, &mut candidate.terms, original)
}

/// Adds `node`, choosing the cheaper of `-u * v` and `u * -v` (likewise for `fma`).
///
/// The search enumerates only the first form, but their costs can differ: LLVM folds `-rcp(b)` to
/// `rcp(-b)`, which is a second reciprocal if `rcp(b)` has another use.
fn add_with_cheaper_negation(problem: &Problem<'_>, terms: &mut Terms, node: Node) -> TermId {
    let (original, mut args) = (terms.add(node), node.args().to_vec());
    if !matches!(node.op, Op::Mul | Op::Fma) || terms[args[0]].op != Op::Neg {
        return original;
    }
    let (negation, other) = (terms[args[0]], args[1]);
    args[0] = negation.args()[0];
    args[1] = terms.add(negation.with_args(&[other]));
    let moved = terms.add(node.with_args(&args));
    let get_cycles = |product: TermId| problem.compute_cycles(terms, &[product, args[0], other]);
    if get_cycles(moved) < get_cycles(original) {
        moved
    } else {
        original
    }
}

fn add_bitcast_if_needed(terms: &mut Terms, id: TermId, ty: Type) -> TermId {
    match terms[id].ty {
        from_type if from_type == ty => id,
        from_type => terms.add(Node::new(Op::Bitcast, ty, &[id]).with_source_type(from_type)),
    }
}
