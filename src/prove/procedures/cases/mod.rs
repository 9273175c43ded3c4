//! Proof by case analysis on the signs, classes and exponents of the inputs.
//!
//! # Claim
//!
//! If [`CaseProver::prove`] returns `Ok`, then for every input that meets the goal's conditions,
//! every result of the replacement is a result that one of the source's forms allows.
//!
//! # Method
//!
//! The input space is covered by cells. In a cell each finite input is `±m * 2^e` with a fixed
//! sign, a significand `m` in an interval and an exponent `e` under linear constraints. Both sides
//! are executed symbolically on the cell. Where the execution depends on something that the cell
//! does not decide, the cell is replaced by subcells that cover it. A cell is proved by one of:
//!
//! 1. **Identity.** Both sides have the same sign, significand expression and exponent.
//! 2. **Bounds.** The replacement is within the source's error bound (`bounds`).
//! 3. **Sweep.** The reference evaluator accepts all significands, at one choice of the exponents.
//!
//! One choice of exponents suffices for a sweep because `round(x * 2^k) = round(x) * 2^k` while
//! neither value overflows or is denormal. The executor decides, at each rounding, whether that
//! condition holds in the whole cell, and otherwise fixes the exponent and records it in the
//! significand expression. `signature` has the derivation.
//!
//! The executor maintains this invariant: for every input of a cell and every choice of the
//! replacement, some sequence of branches gives each term of the replacement its actual value and
//! each term of the source a value that it allows. Other sequences may be infeasible. They are
//! checked as well, which can only lose a proof.
//!
//! # Example
//!
//! ```text
//! x / 4  =>  x * 0.25
//!
//! x is 0, infinite or NaN    both sides give the same special value
//! x = ±m * 2^e               both are ±m * 2^(e - 2) with a pending rounding: identity
//! ```
//!
//! The rounding is never resolved there, so underflow needs no case of its own.
//!
//! # Files
//!
//! | File | Contents |
//! |---|---|
//! | `cell` | cells, linear forms in the exponents, and splitting |
//! | `significand` | hash-consed significand expressions and their ranges |
//! | `symbolic` | symbolic values and the executor |
//! | `operations`, `integers` | the exact result of each operation |
//! | `predicates` | comparisons and class tests |
//! | `rounding` | rounding, overflow, underflow and flushing |
//! | `comparison` | comparing the two sides' results |
//! | `ratio`, `bounds` | the error analysis: relative errors, and errors in ulps |
//! | `signature` | which cells share one sweep |

mod bounds;
pub mod cell;
mod comparison;
pub mod integers;
mod operations;
mod predicates;
mod ratio;
mod rounding;
mod signature;
pub mod significand;
mod symbolic;

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cases::bounds::{BoundsChecker, Obligation};
use super::cases::cell::{Cell, InputKind, Interruption, MAX_INPUTS, Span, StepResult};
use super::cases::comparison::{compare_nan_origins, compare_results};
use super::cases::signature::{CellSignature, take_flagged_values};
use super::cases::significand::SignificandPool;
use super::cases::symbolic::{Executor, Value};
use super::reference::ReferenceEvaluator;
use super::sweep::Sweeper;
use super::{CANCELLED, Cancellation};
use crate::ir::{TermId, Terms};
use crate::prove::Method;
use crate::prove::claim::{Goal, collect_reachable_terms};

/// The maximum number of cells that are executed for one claim.
const MAX_CELLS: usize = 3_000_000;
/// The factor by which [`CaseProver::with_reduced_budget`] divides the cell and sweep budgets.
const REDUCED_BUDGET_DIVISOR: u32 = 128;
/// The maximum number of bisections of one cell's significand spans.
const MAX_BISECTIONS: usize = 4000;
/// Spans with at most this many input combinations are swept without further bisection.
const MAX_UNSPLIT_VOLUME: u128 = 64;

/// The reason why a decision procedure has no proof.
#[derive(Clone, Debug)]
pub enum Failure {
    /// The goal fails for these bit patterns of the inputs.
    Counterexample(Vec<(TermId, u64)>),
    /// The goal is outside the procedure's scope or budget. The text is shown to the user.
    Undecided(&'static str),
}

/// The state of one claim's proof. It is reused for each denormal mode of that claim, and must not
/// be reused for another claim: `outcome_cache` refers to the claim's terms by id.
#[derive(Default)]
pub struct CaseProver {
    significands: SignificandPool,
    outcome_cache: FxHashMap<CellSignature, Result<(), Failure>>,
    cell_count: usize,
    swept_input_count: u128,
    has_reduced_budget: bool,
    cancellation: Cancellation,
    /// The methods that the proof has used.
    pub methods: BTreeSet<Method>,
    /// Whether some cell met the goal's conditions. If none did, the proof is vacuous.
    pub has_feasible_cell: bool,
}

/// One way to prove a cell: its signature (`None` if the outcome may depend on the scale), the
/// index of a form of the source, and the obligations (`None` if only a sweep can decide).
type ProofAttempt = (Option<CellSignature>, usize, Option<Vec<Obligation>>);

/// The result of executing a cell symbolically.
enum CellStatus {
    /// The cell is proved, or no input in it meets the conditions.
    Proved,
    /// The cell is proved if one of these attempts succeeds.
    Open(Vec<ProofAttempt>),
}

/// The terms of the source's forms, collected once per goal.
struct SourceTerms {
    all_terms: Vec<TermId>,
    /// For each form: the terms that the replacement does not contain, and whether one of them is
    /// an approximate hardware instruction and the form has another.
    exclusive_terms: Vec<(Vec<TermId>, bool)>,
    nan_outputs: Vec<usize>,
}

impl SourceTerms {
    fn new(terms: &Terms, goal: &Goal) -> SourceTerms {
        let shared = collect_reachable_terms(terms, &goal.replacements[0]);
        let is_hardware = |&&id: &&TermId| {
            !terms[id].op.is_division() && goal.machine.get_error_bound(&terms[id]).is_some()
        };
        let exclusive_terms = goal.sources.iter().map(|source| {
            let mut exclusive_terms = collect_reachable_terms(terms, source);
            let hardware_count = exclusive_terms.iter().filter(is_hardware).count();
            exclusive_terms.retain(|id| shared.binary_search(id).is_err());
            let has_several_approximations =
                hardware_count > 1 && exclusive_terms.iter().any(|id| is_hardware(&id));
            (exclusive_terms, has_several_approximations)
        });
        SourceTerms {
            all_terms: collect_reachable_terms(terms, &goal.sources.concat()),
            exclusive_terms: exclusive_terms.collect(),
            nan_outputs: goal.collect_nan_outputs(terms),
        }
    }
}

impl CaseProver {
    /// Creates a prover whose budget in work is exhausted within some tens of milliseconds.
    pub fn with_reduced_budget() -> CaseProver {
        CaseProver {
            has_reduced_budget: true,
            ..CaseProver::default()
        }
    }

    pub fn with_cancellation(self, cancellation: Cancellation) -> CaseProver {
        CaseProver {
            cancellation,
            ..self
        }
    }

    /// The work done so far, in steps of the reference evaluator. A cell takes about as long as 16
    /// of those, and 128 swept inputs as long as one.
    pub fn count_work(&self) -> u64 {
        16 * self.cell_count as u64 + (self.swept_input_count / 128) as u64
    }

    /// Proves `goal`, which must have exactly one form of the replacement.
    pub fn prove(&mut self, terms: &Terms, goal: &Goal) -> Result<(), Failure> {
        let inputs = goal.collect_inputs(terms);
        if inputs.len() > MAX_INPUTS {
            return Err(Failure::Undecided(
                "it has too many inputs to split into cases",
            ));
        }
        let sources = SourceTerms::new(terms, goal);
        let references: Vec<ReferenceEvaluator<'_>> = (goal.sources.iter())
            .map(|source| ReferenceEvaluator {
                inputs: inputs.clone(),
                nan_outputs: sources.nan_outputs.clone(),
                ..ReferenceEvaluator::new(
                    terms,
                    &Goal {
                        sources: vec![source.clone()],
                        ..goal.clone()
                    },
                    false,
                )
            })
            .collect();
        let budget_divisor = if self.has_reduced_budget {
            REDUCED_BUDGET_DIVISOR
        } else {
            1
        };
        let sweepers: Vec<Sweeper<'_, '_>> = references
            .iter()
            .map(|reference| {
                Sweeper::new(reference, &self.cancellation).with_budget_divisor(budget_divisor)
            })
            .collect();
        self.methods.insert(Method::Cases);
        let (mut stack, mut seen) = (vec![Cell::unconstrained()], FxHashSet::default());
        while let Some(cell) = stack.pop() {
            self.cell_count += 1;
            if self.cell_count > MAX_CELLS / budget_divisor as usize {
                return Err(Failure::Undecided("it has too many cases"));
            } else if self.cancellation.is_requested() {
                return Err(CANCELLED);
            }
            let sweep_every_source = || {
                CellStatus::Open(
                    (0..sweepers.len())
                        .map(|source| (None, source, None))
                        .collect(),
                )
            };
            let status = match self.execute_cell(terms, goal, &sources, &inputs, &cell) {
                Err(Interruption::Unsupported) => {
                    require_concrete_inputs(terms, &inputs, &cell).map(|()| sweep_every_source())
                }
                other => other,
            };
            match status {
                Ok(CellStatus::Proved) => {}
                Ok(CellStatus::Open(open)) => self.discharge_cell(&cell, &open, &sweepers)?,
                // A split discards the branches taken, so sibling branches can produce the same
                // subcells. `seen` removes those duplicates.
                Err(Interruption::Split(cells)) if cell.branches.is_empty() => stack.extend(cells),
                Err(Interruption::Split(cells)) => {
                    stack.extend(cells.into_iter().filter(|cell| seen.insert(cell.clone())))
                }
                Err(Interruption::Unsupported) => {
                    return Err(Failure::Undecided("it has a case that cannot be split"));
                }
            }
        }
        Ok(())
    }

    /// Executes the conditions, the replacement and each form of the source on `cell`.
    ///
    /// The replacement runs first, so a term that both sides contain makes the replacement's
    /// (universally quantified) choice, and the source then reuses it.
    fn execute_cell(
        &mut self,
        terms: &Terms,
        goal: &Goal,
        sources: &SourceTerms,
        inputs: &[TermId],
        cell: &Cell,
    ) -> StepResult<CellStatus> {
        let mut executor = Executor::new(
            terms,
            goal.machine,
            inputs,
            &sources.all_terms,
            cell,
            &mut self.significands,
        );
        for &condition in &goal.conditions {
            match executor.evaluate_term(condition)? {
                Value::Bits { bits: 1, known: 1 } => {}
                Value::Bits { bits: 0, known: 1 } | Value::Poison => return Ok(CellStatus::Proved),
                _ => return Err(Interruption::Unsupported),
            }
        }
        self.has_feasible_cell = true;
        let replacement = &goal.replacements[0];
        let replacement_values: Vec<Value> = match replacement[..] {
            [only] => vec![executor.evaluate_single_output(only)?],
            _ => replacement
                .iter()
                .map(|&id| executor.evaluate_term(id))
                .collect::<StepResult<_>>()?,
        };

        let mut open = Vec::new();
        let state_after_replacement = (goal.sources.len() > 1)
            .then(|| (executor.values.clone(), executor.rounded_values.clone()));
        for (index, source) in goal.sources.iter().enumerate() {
            // Each form of the source makes its own choices.
            if let Some(state) = state_after_replacement.as_ref().filter(|_| index > 0) {
                (executor.values, executor.rounded_values) = state.clone();
            }

            // Two hardware approximations must agree when their operands are equal, and whether
            // they are equal depends on the scale.
            let (exclusive_terms, has_several_approximations) = &sources.exclusive_terms[index];
            executor.has_unrecorded_choice |= has_several_approximations;
            executor.in_source = true;
            let source_values: Vec<Value> = source
                .iter()
                .map(|&id| executor.evaluate_term(id))
                .collect::<StepResult<_>>()?;
            executor.in_source = false;
            let (mut obligations, mut results) = (Some(Vec::new()), Vec::new());
            for &output in &sources.nan_outputs {
                if matches!(source_values[output], Value::Special(special) if special.is_nan()) {
                    compare_nan_origins(&executor, source[output], replacement[output])?;
                }
            }
            for ((&id, &source_value), &replacement_value) in
                source.iter().zip(&source_values).zip(&replacement_values)
            {
                let is_single_output = source.len() == 1;
                if let Some(difference) = compare_results(
                    &mut executor,
                    &terms[id],
                    is_single_output.then_some(exclusive_terms),
                    source_value,
                    replacement_value,
                )? {
                    obligations = obligations
                        .zip(difference.obligation)
                        .map(|(all, next)| [all, vec![next]].concat());
                    results.push(difference.values);
                }
            }
            let holds = |obligation: &Obligation| {
                BoundsChecker::new(executor.significands, obligation).holds_on(&cell.get_spans())
            };
            if obligations
                .as_ref()
                .is_some_and(|all| all.iter().all(holds))
            {
                self.methods
                    .extend((!results.is_empty()).then_some(Method::Bounds));
                return Ok(CellStatus::Proved);
            }
            let flagged_values = take_flagged_values(&mut executor);
            open.push((index, results, flagged_values, obligations));
        }
        let mut attempts: Vec<ProofAttempt> = Vec::new();
        for (source, results, flagged_values, obligations) in open {
            let signature = CellSignature::new(&executor, source, results, flagged_values)?;
            let is_scale_invariant =
                !executor.has_unrecorded_choice && goal.sources[source].len() == 1;
            if !is_scale_invariant {
                require_concrete_inputs(terms, inputs, cell)?;
            }
            attempts.push((is_scale_invariant.then_some(signature), source, obligations));
        }
        // Try forms with an error bound first: they are the most likely to need no sweep.
        attempts.sort_by_key(|(_, _, obligations)| {
            !obligations
                .iter()
                .flatten()
                .any(|obligation| obligation.ulps.0 > 0.0)
        });
        Ok(CellStatus::Open(attempts))
    }

    /// Proves `cell` by the first of the `open` attempts that succeeds, using cached outcomes.
    fn discharge_cell(
        &mut self,
        cell: &Cell,
        open: &[ProofAttempt],
        sweepers: &[Sweeper<'_, '_>],
    ) -> Result<(), Failure> {
        if open.iter().any(|(signature, ..)| {
            signature
                .as_ref()
                .is_some_and(|signature| matches!(self.outcome_cache.get(signature), Some(Ok(()))))
        }) {
            return Ok(());
        }
        let Some(representative) = cell.find_representative() else {
            return Ok(());
        };
        let mut failure = None;
        for (signature, source, obligations) in open {
            let cached_outcome = signature
                .as_ref()
                .and_then(|signature| self.outcome_cache.get(signature))
                .cloned();
            let outcome = cached_outcome.unwrap_or_else(|| {
                self.bisect_and_sweep(&representative, obligations.as_deref(), &sweepers[*source])
            });
            self.outcome_cache.extend(
                signature
                    .clone()
                    .map(|signature| (signature, outcome.clone())),
            );
            match outcome {
                Ok(()) => return Ok(()),
                Err(error) => drop(failure.get_or_insert(error)),
            }
        }
        Err(failure.unwrap_or(Failure::Undecided("it has no source")))
    }

    /// Bisects the significand spans until `obligations` hold on each part, and sweeps the parts
    /// where they still do not. Every exponent of `cell` must be fixed.
    fn bisect_and_sweep(
        &mut self,
        cell: &Cell,
        obligations: Option<&[Obligation]>,
        sweeper: &Sweeper<'_, '_>,
    ) -> Result<(), Failure> {
        let bounds: Vec<BoundsChecker<'_>> = obligations
            .into_iter()
            .flatten()
            .map(|obligation| BoundsChecker::new(&self.significands, obligation))
            .collect();
        let mut remaining_bisections = if obligations.is_some()
            && bounds.iter().all(BoundsChecker::can_benefit_from_bisection)
        {
            MAX_BISECTIONS
        } else {
            0
        };
        let (mut stack, mut parts) = (vec![cell.get_spans()], Vec::new());
        while let Some(spans) = stack.pop() {
            if obligations.is_some() && bounds.iter().all(|bounds| bounds.holds_on(&spans)) {
                self.methods.insert(Method::Bounds);
                continue;
            }
            let size = Span::count_combinations(&spans);
            let width = |&index: &usize| {
                ((spans[index].last - spans[index].first) as f64 / (spans[index].last + 1) as f64)
                    .to_bits()
            };
            if let Some(index) = (0..MAX_INPUTS)
                .max_by_key(width)
                .filter(|_| size > MAX_UNSPLIT_VOLUME && remaining_bisections > 0)
            {
                let (mut lower, mut upper) = (spans, spans);
                lower[index].last = spans[index].first.midpoint(spans[index].last);
                upper[index].first = lower[index].last + 1;
                stack.extend([lower, upper]);
                remaining_bisections -= 1;
                continue;
            }
            self.methods
                .extend((size > MAX_UNSPLIT_VOLUME).then_some(Method::Sweep));
            let reference = sweeper.reference;
            let patterns = reference.inputs.iter().enumerate().map(|(index, &id)| {
                cell.get_bit_patterns(index, reference.terms[id].ty.format(), spans[index])
            });
            parts.push(patterns.collect());
        }
        sweeper.sweep_parts(&parts, &mut self.swept_input_count)
    }
}

/// Requests splits until every input has one kind and one exponent in `cell`.
fn require_concrete_inputs(terms: &Terms, inputs: &[TermId], cell: &Cell) -> StepResult<()> {
    for (index, &id) in inputs.iter().enumerate() {
        match cell.kinds[index] {
            InputKind::Unconstrained => return Err(cell.split_by_kind(index, terms, id)),
            InputKind::Finite { exponent, .. } => drop(cell.require_constant(exponent)?),
            InputKind::Bits(_) => {}
        }
    }
    Ok(())
}
