//! The test set of the search: example inputs, each with the results that the expression allows.
//!
//! [`Oracle`] computes the allowed results with the prover's reference evaluator. [`ExampleSet`]
//! starts from the prover's probe inputs and grows by each counterexample. Every sequence runs on
//! the first batch, so examples that reject many sequences are moved into it.

use fastrand::Rng;

use super::batch::{ExampleBatch, LANES};
use super::problem::Problem;
use crate::float::{Classes, Denormals, Format, ValueRange};
use crate::ir::{Terms, Type};
use crate::prove::{
    Claim, Goal, InputOutcome, ProbeGenerator, ReferenceEvaluator, add_input_conditions,
    collect_run_time_machines, enumerate_forms,
};
use crate::semantics::Machine;

/// The number of examples that a search starts with.
const INITIAL_EXAMPLE_COUNT: usize = 24 * LANES;
/// The maximum number of inputs drawn to find them, since assumptions may exclude most inputs.
const MAX_DRAWS: usize = 20 * INITIAL_EXAMPLE_COUNT;
/// The number of leading lanes reserved for ordinary inputs (positive and near 1). They reject most
/// sequences, and give `solve_constant` finite intervals.
pub const ORDINARY_LANE_COUNT: usize = 5;

/// A superset of the results that the expression allows on one example.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExpectedResult {
    Nan,
    /// The minimum magnitude, the maximum magnitude, and whether the result is negative (`None`
    /// if it may have either sign).
    Between(f64, f64, Option<bool>),
}

impl ExpectedResult {
    /// Returns one allowed result if all of them are finite, non-zero and of the same sign.
    pub fn get_ordinary_value(self) -> Option<f64> {
        match self {
            ExpectedResult::Between(low, high, Some(negative)) if low > 0.0 && high.is_finite() => {
                Some(if negative { -low } else { low })
            }
            _ => None,
        }
    }
}

/// One test case: the bits of each of the problem's operands, and the allowed results.
#[derive(Clone, Debug, PartialEq)]
pub struct Example {
    pub operands: Vec<u64>,
    pub expected: ExpectedResult,
    /// Whether approximate instructions return their largest allowed encoding, or their smallest.
    pub uses_largest_result: bool,
}

/// Computes examples from inputs. Where the denormal mode is dynamic, it uses the first of the
/// possible modes; the others are covered by `search_for_counterexample` and the prover.
pub struct Oracle<'p> {
    pub problem: &'p Problem<'p>,
    terms: Terms,
    goal: Goal,
}

/// The examples of a search, both individually and packed into batches.
#[derive(Default)]
pub struct ExampleSet {
    pub all: Vec<Example>,
    pub batches: Vec<ExampleBatch>,
    /// The inputs that refuted a sequence which had passed every example.
    pub counterexamples: Vec<Vec<u64>>,
    promotion_count: usize,
}

/// Translates `claim` into one goal for the reference evaluator per possible run-time denormal
/// mode.
pub fn build_goals(claim: &Claim) -> (Terms, Vec<Goal>) {
    let (mut terms, roots) = (
        claim.terms.clone(),
        [&claim.source[..], &claim.replacement].concat(),
    );
    let conditions = [
        claim.conditions.clone(),
        add_input_conditions(&mut terms, &roots),
    ]
    .concat();
    let sources = enumerate_forms(&mut terms, &claim.source).outputs;
    let goal = |machine: Machine| Goal {
        machine,
        conditions: conditions.clone(),
        sources: sources.clone(),
        replacements: vec![claim.replacement.clone()],
    };
    let machines = collect_run_time_machines(&terms, &roots);
    (terms, machines.into_iter().map(goal).collect())
}

impl<'p> Oracle<'p> {
    pub fn new(problem: &'p Problem<'p>) -> Self {
        let (terms, mut all) =
            build_goals(&problem.build_claim(&problem.create_identity_candidate()));
        let goal = all.swap_remove(0);
        Oracle {
            problem,
            terms,
            goal,
        }
    }

    pub fn machine(&self) -> Machine {
        self.goal.machine
    }

    /// Computes the example for `inputs`. Returns `None` if they violate an assumption, if the
    /// allowed results cannot be bounded (poison, or both NaN and a number), or if an operand would
    /// be flushed.
    pub fn create_example(&self, inputs: &[u64], uses_largest_result: bool) -> Option<Example> {
        let reference = ReferenceEvaluator::new(&self.terms, &self.goal, true);
        if matches!(reference.check_input(inputs), InputOutcome::Excluded) {
            return None;
        }
        let format = self.terms[self.problem.root].ty.format()?;
        let mut results = Vec::new();
        for source in &reference.sources {
            let mut run = reference.start_execution(inputs);
            reference.enumerate_executions(source, 0, &mut run, None, &mut |run| {
                results.push(run.values[usize::from(source.outputs[0])]);
                false
            });
            // The evaluator samples large result sets. For a single operation the sample includes
            // both ends of the interval; for a composition it may not.
            let operations = (source.order.iter()).filter(|&&id| !self.terms[id].op.is_leaf());
            if !run.is_complete && operations.count() > 1 {
                return None;
            }
        }
        let results = results.into_iter().map(|bits| Some(format.decode(bits?)));
        let nearest = reference.evaluate_nearest(&reference.sources[0], inputs);
        let operands = self.problem.operands.iter().map(|&id| {
            let bits = nearest[usize::from(id)]?;
            // The batch evaluator does not flush the problem's operands, which would double its
            // work.
            let flushes = |format: Format| {
                self.goal.machine.modes.get_mode(format).input != Denormals::Ieee
                    && format.is_subnormal(format.decode(bits))
            };
            (!self.terms[id].ty.format().is_some_and(flushes)).then_some(bits)
        });
        Some(Example {
            operands: operands.collect::<Option<_>>()?,
            expected: compute_hull(&results.collect::<Option<Vec<f64>>>()?)?,
            uses_largest_result,
        })
    }

    /// Draws the initial examples: ordinary values first, then the prover's probes. A probe that
    /// gives no example is replaced by random values from the inputs' ranges.
    pub fn create_initial_examples(&self) -> ExampleSet {
        let reference = ReferenceEvaluator::new(&self.terms, &self.goal, true);
        let (mut probes, mut random) = (ProbeGenerator::new(&reference, 0), Rng::with_seed(0));
        let drawn = (0..MAX_DRAWS).filter_map(|draw| {
            let (uses_largest_result, is_ordinary) = (random.bool(), draw < ORDINARY_LANE_COUNT);
            let probed = (!is_ordinary)
                .then(|| self.create_example(&probes.generate_input(), uses_largest_result));
            probed.flatten().or_else(|| {
                let inputs = self
                    .problem
                    .inputs
                    .iter()
                    .map(|&id| match self.terms[id].ty {
                        Type::Float(_) => {
                            sample_range(self.terms.get_range(id), is_ordinary, &mut random)
                        }
                        integer => random.u64(..) & integer.mask(),
                    });
                self.create_example(&inputs.collect::<Vec<_>>(), uses_largest_result)
            })
        });
        let mut examples = ExampleSet::default();
        examples.add_examples(self.problem, drawn.take(INITIAL_EXAMPLE_COUNT));
        examples
    }
}

/// Draws a random value from `range`. If `ordinary`, prefers positive values in [0.25, 16].
fn sample_range(range: ValueRange, ordinary: bool, random: &mut Rng) -> u64 {
    let format = range.format();
    let near = [Classes::NEGATIVE, Classes::empty()]
        .map(|signs| range.without(signs).with_magnitudes(0.25, 16.0));
    let ranges = near
        .iter()
        .filter(|_| ordinary)
        .chain([&range])
        .map(|range| {
            let mut pieces = range.to_intervals();
            pieces.retain(|[low, high]| low.abs() < high.abs());
            pieces
        });
    let pieces =
        (ranges.into_iter().find(|pieces| !pieces.is_empty())).unwrap_or(range.to_intervals());
    let [low, high] = random.choice(pieces).unwrap_or_default();
    random.u64(format.encode(low)..=format.encode(high))
}

/// Returns the smallest `ExpectedResult` that covers `results`, or `None` if they mix NaN and
/// numbers.
fn compute_hull(results: &[f64]) -> Option<ExpectedResult> {
    if results.iter().any(|result| result.is_nan()) {
        return (results.iter().all(|result| result.is_nan())).then_some(ExpectedResult::Nan);
    }
    let magnitudes = || results.iter().map(|result| result.abs());
    let negative = results.first()?.is_sign_negative();
    let has_one_sign = (results.iter()).all(|result| result.is_sign_negative() == negative);
    Some(ExpectedResult::Between(
        magnitudes().reduce(f64::min)?,
        magnitudes().reduce(f64::max)?,
        has_one_sign.then_some(negative),
    ))
}

impl ExampleSet {
    /// Appends the new ones among `examples`, and repacks the batches that change.
    pub fn add_examples(
        &mut self,
        problem: &Problem<'_>,
        examples: impl IntoIterator<Item = Example>,
    ) {
        let full_batch_count = self.all.len() / LANES;
        for example in examples {
            if !self.all.contains(&example) {
                self.all.push(example);
            }
        }
        self.batches.truncate(full_batch_count);
        let rest = self.all[full_batch_count * LANES..].chunks(LANES);
        self.batches
            .extend(rest.map(|chunk| ExampleBatch::new(problem, chunk)));
    }

    /// Records `inputs` as a counterexample, and adds one example for each end of the hardware's
    /// error interval.
    pub fn add_counterexample(&mut self, oracle: &Oracle<'_>, inputs: &[u64]) {
        if self
            .counterexamples
            .iter()
            .all(|existing| existing != inputs)
        {
            self.counterexamples.push(inputs.to_vec());
            let both = [false, true]
                .map(|uses_largest_result| oracle.create_example(inputs, uses_largest_result));
            self.add_examples(oracle.problem, both.into_iter().flatten());
        }
    }

    /// Swaps the example at `index` into the first batch. The lanes after the ordinary ones are
    /// replaced in rotation.
    pub fn promote_example(&mut self, problem: &Problem<'_>, index: usize) {
        if (LANES..self.all.len()).contains(&index) {
            self.all.swap(
                index,
                ORDINARY_LANE_COUNT + self.promotion_count % (LANES - ORDINARY_LANE_COUNT),
            );
            self.promotion_count += 1;
            for (batch_index, chunk) in self.all.chunks(LANES).enumerate() {
                if batch_index == 0 || batch_index == index / LANES {
                    self.batches[batch_index] = ExampleBatch::new(problem, chunk);
                }
            }
        }
    }
}
