//! The main loop of the search, which schedules skeletons in rounds under a budget of work units.
//!
//! A round takes skeletons from the sketches that have had the least work, and enumerates them in
//! parallel against a fixed set of examples. It then merges their counterexamples and proves their
//! candidates sequentially, so the result does not depend on the number of threads. Each proved
//! sequence lowers the cycle limit for the rest of the search.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::enumerate::OperandEnumerator;
use super::examples::{ExampleSet, Oracle};
use super::filter::{CandidateFilter, RoundContext, TestedCandidate, search_for_counterexample};
use super::generalize::CandidateRule;
use super::plan::SearchPlan;

use super::skeleton::{MAX_INSTRUCTIONS, Skeleton, SkeletonQueue};
use super::{Progress, Search, Watcher};
use crate::backend::Cycles;
use crate::float::Format;
use crate::prove::{Method, Verdict};

/// The maximum size of a round. Early rounds are smaller, since they find most counterexamples.
const MAX_SKELETONS_PER_ROUND: usize = 512;
/// The estimated work of a round is limited to the budget divided by this.
const MIN_ROUND_COUNT: u64 = 40;
/// The maximum number of counterexamples kept from one skeleton, and from one round.
const MAX_NEW_COUNTEREXAMPLES: [usize; 2] = [4, 24];
/// The work units charged for scheduling a skeleton.
const SKELETON_SETUP_WORK: u64 = 1500;
/// The work units charged for each call of the prover, however long it runs.
const PROOF_WORK: u64 = 10_000_000;
/// The additional work units charged when that call gives neither a rule nor a counterexample.
const FAILED_PROOF_WORK: u64 = 50_000_000;

/// The state of the search in one sketch.
pub struct SketchState<'p> {
    pub plan: &'p SearchPlan,
    queue: SkeletonQueue,
    /// Skeletons whose enumeration stopped early at candidates that have since been decided.
    retries: Vec<Skeleton>,
    is_queue_empty: bool,
    /// The work spent on enumeration, which the scheduler balances between sketches.
    search_work: u64,
    proof_work: u64,
    /// The cycles of the cheapest skeleton that was dequeued but not ruled out. It caps the lower
    /// bound.
    min_undecided_cycles: Option<Cycles>,
    /// The cycles of each sequence that was neither proved nor refuted.
    pub unproved: Vec<Cycles>,
}

/// A sequence that was the cheapest so far when it was proved.
pub struct ProvedSequence {
    pub cycles: Cycles,
    pub assembly: Option<String>,
    pub sketch: String,
    pub rule: CandidateRule,
    /// Whether its proof needed a sweep, other than over a single f16 input.
    pub has_long_proof: bool,
}

/// The state of the search for one problem.
pub struct Searcher<'s> {
    oracle: &'s Oracle<'s>,
    search: &'s Search,
    watcher: &'s Watcher,
    examples: ExampleSet,
    pub sketch_states: Vec<SketchState<'s>>,
    /// The exclusive upper bound on the score of a new candidate.
    pub cycle_limit: Cycles,
    /// The proved sequences, in decreasing order of score.
    pub proved: Vec<ProvedSequence>,
}

impl SketchState<'_> {
    pub fn get_total_work(&self) -> u64 {
        self.search_work + self.proof_work
    }

    /// Records that a sequence of `cycles` cycles may exist in this sketch.
    fn record_undecided(&mut self, cycles: Cycles) {
        self.min_undecided_cycles = Some(
            self.min_undecided_cycles
                .map_or(cycles, |known| known.min(cycles)),
        );
    }

    /// Returns the lower bound on cycles, at most `limit`: every cheaper sequence was rejected.
    pub fn get_lower_bound(&self, limit: Cycles) -> Cycles {
        let retries = self.retries.iter().map(|skeleton| skeleton.cycles);
        (retries
            .chain(self.min_undecided_cycles)
            .chain(self.queue.get_min_cycles()))
        .fold(limit, Cycles::min)
    }
}

impl<'s> Searcher<'s> {
    pub fn new(
        oracle: &'s Oracle<'s>,
        plans: &'s [SearchPlan],
        search: &'s Search,
        watcher: &'s Watcher,
        limit: Cycles,
    ) -> Self {
        let state = |plan: &'s SearchPlan| SketchState {
            plan,
            queue: SkeletonQueue::new(plan),
            retries: Vec::new(),
            is_queue_empty: false,
            search_work: 0,
            proof_work: 0,
            min_undecided_cycles: None,
            unproved: Vec::new(),
        };
        Searcher {
            oracle,
            search,
            watcher,
            examples: oracle.create_initial_examples(),
            sketch_states: plans.iter().map(state).collect(),
            cycle_limit: limit,
            proved: Vec::new(),
        }
    }

    pub fn has_examples(&self) -> bool {
        !self.examples.all.is_empty()
    }

    pub fn get_total_work(&self) -> u64 {
        self.sketch_states
            .iter()
            .map(SketchState::get_total_work)
            .sum()
    }

    /// Runs rounds until the budget is spent, no skeleton remains, or the watcher stops the search.
    pub fn run_rounds(&mut self, shape: &str) {
        for number in 1.. {
            (self.watcher.progress)(Progress {
                shape,
                work: self.get_total_work(),
                best: self.proved.last().map(|best| best.cycles),
            });
            let remaining_work = self.search.budget.saturating_sub(self.get_total_work());
            if remaining_work == 0 || self.watcher.is_stopped() {
                break;
            }
            let tasks =
                self.schedule_skeletons(MAX_SKELETONS_PER_ROUND.min(16 * number), remaining_work);
            if self.sketch_states.iter().all(|state| state.is_queue_empty) && tasks.is_empty() {
                break;
            }
            self.run_round(tasks, remaining_work);
        }
    }

    /// Selects about `count` skeletons for a round, each with the index of its sketch. Each comes
    /// from the sketch with the least work, counting the estimates for those already selected.
    fn schedule_skeletons(&mut self, count: usize, remaining_work: u64) -> Vec<(usize, Skeleton)> {
        let mut tasks = Vec::new();
        let mut expected: Vec<u64> = self
            .sketch_states
            .iter()
            .map(|state| state.search_work)
            .collect();
        let mut round_work = (self.search.budget / MIN_ROUND_COUNT).clamp(1, remaining_work);
        // An odd count is rounded up, so that two threads have work even when skeletons are large.
        while tasks.len() < count && (round_work > 0 || tasks.len() % 2 == 1) {
            let live =
                (0..expected.len()).filter(|&index| !self.sketch_states[index].is_queue_empty);
            let Some(index) = live.min_by_key(|&index| expected[index]) else {
                break;
            };
            let state = &mut self.sketch_states[index];
            let next = (state.retries.pop())
                .or_else(|| state.queue.pop_skeleton(state.plan, self.cycle_limit));
            let Some(skeleton) = next else {
                state.is_queue_empty = true;
                continue;
            };
            if skeleton.assignments.len() == MAX_INSTRUCTIONS {
                state.record_undecided(skeleton.cycles);
            }
            state.search_work += SKELETON_SETUP_WORK;
            let is_in_shard = self
                .search
                .shard
                .contains_item(skeleton.compute_shard_key());
            let runs = is_in_shard
                && skeleton.cycles < self.cycle_limit
                && skeleton.is_complete(state.plan);
            let work = SKELETON_SETUP_WORK.saturating_add(if runs {
                skeleton.estimate_work(state.plan)
            } else {
                0
            });
            expected[index] = expected[index].saturating_add(work);
            round_work = round_work.saturating_sub(work);
            tasks.extend(runs.then_some((index, skeleton)));
        }
        tasks
    }

    /// Enumerates `tasks` in parallel, merges their counterexamples, and decides their candidates.
    fn run_round(&mut self, tasks: Vec<(usize, Skeleton)>, remaining_work: u64) {
        let round = RoundContext {
            oracle: self.oracle,
            examples: &self.examples,
            cycle_limit: self.cycle_limit,
            work_limit: remaining_work.min(self.search.budget.div_ceil(8)),
            stop: &self.watcher.stop,
        };
        let run = |(index, skeleton): &(usize, Skeleton)| {
            let filter = OperandEnumerator::enumerate_skeleton(
                self.sketch_states[*index].plan,
                skeleton,
                CandidateFilter::new(round),
            );
            let is_fully_enumerated = !filter.should_stop();
            (
                filter.work,
                is_fully_enumerated,
                filter.new_examples.counterexamples,
                filter.rejection_counts,
                filter.tested_candidates,
            )
        };
        let outcomes: Vec<_> = tasks.par_iter().with_max_len(1).map(run).collect();

        let (mut rejections, mut counterexamples) = (BTreeMap::<usize, u64>::new(), Vec::new());
        let mut with_candidates = Vec::new();
        for ((index, skeleton), outcome) in tasks.into_iter().zip(outcomes) {
            let (work, is_fully_enumerated, new_counterexamples, rejected, candidates) = outcome;
            self.sketch_states[index].search_work += work;
            counterexamples.extend(
                new_counterexamples
                    .into_iter()
                    .take(MAX_NEW_COUNTEREXAMPLES[0]),
            );
            for (example, count) in rejected {
                *rejections.entry(example).or_default() += count;
            }
            match (candidates.is_empty(), is_fully_enumerated) {
                (true, true) => {}
                (true, false) => self.sketch_states[index].record_undecided(skeleton.cycles),
                (false, _) => {
                    with_candidates.push((index, skeleton, is_fully_enumerated, candidates))
                }
            }
        }
        if let Some((&example, _)) = rejections.iter().max_by_key(|&(_, count)| count) {
            self.examples.promote_example(self.oracle.problem, example);
        }
        for inputs in counterexamples.iter().take(MAX_NEW_COUNTEREXAMPLES[1]) {
            self.examples.add_counterexample(self.oracle, inputs);
        }
        with_candidates.sort_by_key(|(_, skeleton, ..)| skeleton.cycles);
        for (index, skeleton, is_fully_enumerated, candidates) in with_candidates {
            let mut is_decided = true;
            for tested in candidates {
                is_decided &=
                    tested.score >= self.cycle_limit || self.decide_candidate(index, tested);
            }
            let state = &mut self.sketch_states[index];
            if !is_decided {
                state.record_undecided(skeleton.cycles);
            } else if !is_fully_enumerated && skeleton.cycles < self.cycle_limit {
                state.retries.push(skeleton);
                state.is_queue_empty = false;
            }
        }
    }

    /// Tries to prove a candidate of the sketch at `index`. Returns whether it was decided:
    /// refuted, or proved and turned into a rule.
    fn decide_candidate(&mut self, index: usize, tested: TestedCandidate) -> bool {
        let TestedCandidate {
            candidate,
            cycles,
            score,
        } = tested;
        let problem = self.oracle.problem;
        // Failed proofs may take half of the budget in all, and an eighth in one sketch. Beyond
        // that, a candidate is tried only if it is cheaper than every unproved one of its sketch.
        let failed_proof_work = |states: &[SketchState<'_>]| {
            let count: usize = states.iter().map(|state| state.unproved.len()).sum();
            count as u64 * FAILED_PROOF_WORK
        };
        let is_over_budget = (failed_proof_work(&self.sketch_states) > self.search.budget / 2
            || failed_proof_work(&self.sketch_states[index..=index]) > self.search.budget / 8)
            && self.sketch_states[index]
                .unproved
                .iter()
                .any(|&failed| failed <= cycles);
        if self.watcher.is_stopped() {
            return false;
        }
        let (state, known) = (
            &mut self.sketch_states[index],
            self.examples.counterexamples.iter(),
        );
        let claim = problem.build_claim(&candidate);
        if search_for_counterexample(&claim, known, 0, &mut state.proof_work).is_some() {
            return true;
        } else if is_over_budget {
            return false;
        }
        state.proof_work += PROOF_WORK;
        let prover = problem.prover.clone();
        let Some(finding) = self
            .watcher
            .run_unless_stopped(move || prover.decide_claim(&claim))
        else {
            return false;
        };
        let has_swept = (finding.iter()).any(|found| found.methods.contains(&Method::Sweep));
        let is_proved = (finding.as_ref()).is_some_and(|found| found.verdict() == Verdict::Proved);
        let failing = finding.and_then(|found| {
            let inputs = found.counterexample?.inputs.into_iter();
            let bits = inputs.map(|input| u64::from_str_radix(input.bits?.get(2..)?, 16).ok());
            bits.collect::<Option<Vec<u64>>>()
        });
        if let Some(inputs) = failing {
            self.examples.add_counterexample(self.oracle, &inputs);
            return true;
        }
        let Some(rule) = is_proved
            .then(|| CandidateRule::new(problem, &candidate, cycles))
            .flatten()
        else {
            state.proof_work += FAILED_PROOF_WORK;
            state.unproved.push(cycles);
            return false;
        };
        self.cycle_limit = score;
        self.proved.push(ProvedSequence {
            cycles,
            assembly: problem.print_assembly(&candidate),
            sketch: state.plan.name.clone(),
            rule,
            has_long_proof: has_swept
                && (problem.inputs.len() > 1 || problem.format != Format::F16),
        });
        true
    }
}
