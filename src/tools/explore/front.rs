//! Explores one target: runs the optimizer under every relaxation, bounds the error of each
//! distinct sequence, and selects the Pareto front of cost against error.
//!
//! For `a / b` on gfx900 the front is 14 cycles at 0.5 ulp, 9 cycles at 2.5 ulp, and 5 cycles with
//! a bound only on a range of inputs. A bound of that last kind ranks as an infinite error.
//!
//! Proofs take most of the time. They are therefore cached per operation and run in increasing
//! order of cost, and a sequence whose sampled error exceeds a cheaper one's bound gets none.

use std::collections::VecDeque;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::bound::{ProvedBound, prove_error_bound};
use super::operation::MeasuredOperation;
use super::rejected;
use super::rejected::find_rejected_rewrites;
use super::relaxation::{DivisionSummary, Relaxation, collect_ulp_thresholds};
use super::sampler::ErrorSampler;
use super::subject::Subject;
use super::trial::{RestrictedTarget, Trial, collect_source_operations};
use super::{Accuracy, Candidate, Inquiry, RejectedRewrite, RelaxationCost, TargetReport};
use crate::backend::Target;
use crate::error::Result;
use crate::float::Mode;
use crate::frontend::llvm::Dialect;
use crate::ir::{Op, Type};
use crate::optimize::Engine;
use crate::optimize::driver::Options;
use crate::prove::ClaimKey;
use crate::rules::LoweringPurpose;

/// Rejected rewrites are listed for this many of the most expensive divisions and square roots.
const MAX_EXPLAINED_OPERATIONS: usize = 6;
/// The maximum number of optimizer runs per requested alternative.
const TRIALS_PER_ALTERNATIVE: usize = 8;

/// The optimizer engines and the cache of proved bounds for one subject on one target.
struct FrontBuilder<'a> {
    subject: &'a Subject<'a>,
    target: &'a RestrictedTarget<'a>,
    options: &'a Options,
    divisions: DivisionSummary,
    /// Index 0 is for the source's denormal mode, and index 1 for flushing if
    /// `divisions.can_flush`. `engines` has the same indices.
    dialects: Vec<Dialect>,
    engines: Vec<Engine<'a>>,
    /// The bound of each operation, and whether a range of inputs was allowed when proving it.
    bounds: FxHashMap<ClaimKey, (ProvedBound, bool)>,
}

/// A trial, the rules that were disabled for it, and its divisions and square roots (`None` for one
/// that reassociation has removed).
struct TradeoffPoint {
    trial: Trial,
    disabled: Vec<Arc<str>>,
    operations: Vec<Option<MeasuredOperation>>,
}

/// Returns the Pareto front of `subject` on `target` (most accurate first), the `inquiry.top`
/// alternatives, and the report on the unchanged source.
pub fn explore_target(
    subject: &Subject<'_>,
    target: &Target,
    inquiry: &Inquiry,
    options: &Options,
) -> Result<(Vec<Candidate>, Vec<Candidate>, TargetReport)> {
    let dialect = subject.get_dialect(target, options)?;
    let (mut body, _) = subject.build_body(dialect, Relaxation::AS_WRITTEN)?;
    let divisions: Vec<_> = body
        .terms
        .ids()
        .map(|id| body.terms[id])
        .filter(|node| node.op.is_division())
        .collect();
    let is_mode_unspecified = options.denormals.or(options.denormals_f32).is_none()
        && dialect.machine.modes.f32 == Mode::IEEE;
    let summary = DivisionSummary {
        has_operation: [Op::Div, Op::Sqrt].map(|op| divisions.iter().any(|node| node.op == op)),
        is_all_f32: divisions.iter().all(|node| node.ty == Type::F32),
        can_flush: is_mode_unspecified && divisions.iter().any(|node| node.ty == Type::F32),
    };
    let mut flushing = dialect;
    flushing.machine.modes.f32 = Mode::FLUSH;
    let dialects: Vec<Dialect> = [dialect]
        .into_iter()
        .chain(summary.can_flush.then_some(flushing))
        .collect();
    let restricted_target = RestrictedTarget {
        unrestricted: target,
        allowed: target.without_instructions(&inquiry.without),
        forbidden: &inquiry.without,
    };
    let engines = dialects
        .iter()
        .map(|&dialect| {
            options
                .create_engine(&restricted_target.allowed, dialect)
                .with_assembly_output()
        })
        .collect();
    let mut builder = FrontBuilder {
        subject,
        target: &restricted_target,
        options,
        divisions: summary,
        dialects,
        engines,
        bounds: FxHashMap::default(),
    };

    let thresholds = collect_ulp_thresholds(&options.rules);
    let written = builder
        .run_trial(Relaxation::AS_WRITTEN)?
        .map(|trial| builder.create_point(trial, Vec::new()));
    let mut trials = builder.run_trials(&Relaxation::list_all(summary, &thresholds))?;
    let mut seen = FxHashSet::default();
    trials.retain(|trial| seen.insert(trial.sequence.clone()));
    let mut points: Vec<TradeoffPoint> = trials
        .into_par_iter()
        .map(|trial| builder.create_point(trial, Vec::new()))
        .collect();
    let sequence = written.as_ref().map(|point| point.trial.sequence.clone());
    points.extend(written.filter(|point| seen.insert(point.trial.sequence.clone())));
    let is_written = |point: &TradeoffPoint| Some(&point.trial.sequence) == sequence.as_ref();
    let alternative_points = builder.find_alternatives(
        points.iter().find(|point| is_written(point)),
        inquiry.top,
        &mut seen,
    )?;
    points.extend(alternative_points);
    // A sequence with no bound over all inputs can be on the front only if it is the cheapest, so
    // ranges are searched only for the cheapest points and for the unchanged source.
    let get_cost = |point: &TradeoffPoint| options.objective.get_sort_key(point.trial.timing).0;
    let cheapest = points.iter().map(get_cost).min();
    let is_ranged = |point: &TradeoffPoint| Some(get_cost(point)) == cheapest || is_written(point);
    // Prove the other points in increasing order of cost, skipping those already dominated.
    let next_cost = points
        .iter()
        .filter(|point| !is_ranged(point))
        .map(get_cost)
        .min();
    let (mut points, mut others): (Vec<TradeoffPoint>, Vec<TradeoffPoint>) = points
        .into_iter()
        .partition(|point| is_ranged(point) || Some(get_cost(point)) == next_cost);
    builder.prove_bounds(&points, is_ranged);
    others.sort_by_key(get_cost);
    while let Some(cost) = others.first().map(get_cost) {
        let count = others.partition_point(|point| inquiry.top > 0 || get_cost(point) == cost);
        let batch: Vec<TradeoffPoint> = others
            .par_drain(..count)
            .filter(|point| inquiry.top > 0 || !builder.is_dominated(point, &points))
            .collect();
        builder.prove_bounds(&batch, |_| false);
        points.extend(batch);
    }

    // The sort is stable, so among equal points the one with the weakest relaxation comes first.
    let mut ranked: Vec<(&TradeoffPoint, f64)> = points
        .iter()
        .map(|point| (point, builder.get_global_bound(point)))
        .collect();
    let get_tiebreak_bound = |point: &TradeoffPoint| {
        (Some(get_cost(point)) == cheapest)
            .then(|| builder.get_ranged_bound(point))
            .flatten()
            .unwrap_or(f64::INFINITY)
    };
    ranked.sort_by(|(a, a_ulps), (b, b_ulps)| {
        get_cost(a)
            .cmp(&get_cost(b))
            .then(a_ulps.total_cmp(b_ulps))
            .then(get_tiebreak_bound(a).total_cmp(&get_tiebreak_bound(b)))
            .then(is_written(b).cmp(&is_written(a)))
    });
    let (mut front, mut rest, mut min_ulps) = (Vec::new(), Vec::new(), None::<f64>);
    for (point, ulps) in ranked {
        if min_ulps.is_none_or(|min_ulps| ulps < min_ulps) {
            min_ulps = Some(ulps);
            front.insert(0, point);
        } else {
            rest.push(point);
        }
    }
    rest.sort_by_key(|point| point.disabled.is_empty());
    let alternatives: Vec<&TradeoffPoint> = rest.into_iter().take(inquiry.top).collect();
    builder.prove_bounds(alternatives.iter().copied(), |_| true);

    let describe = |points: &[&TradeoffPoint], profile: bool| -> Result<Vec<Candidate>> {
        points
            .par_iter()
            .map(|point| builder.build_candidate(point, is_written(point), profile))
            .collect()
    };
    let front = describe(&front, inquiry.profile)?;
    let as_written = match front.iter().find(|candidate| candidate.as_written) {
        Some(candidate) => Some(candidate.clone()),
        None => describe(
            &points
                .iter()
                .filter(|point| is_written(point))
                .collect::<Vec<_>>(),
            false,
        )?
        .pop(),
    };
    let addition_trials = builder
        .run_trials(&Relaxation::list_single_additions(summary, &thresholds))?
        .into_iter();
    let report = TargetReport {
        name: target.name().to_owned(),
        denormals: dialect.machine.modes.f32.to_string(),
        compiler: target.get_baseline_name(),
        baseline: options.create_engine(target, dialect).compute_timing(
            LoweringPurpose::Pricing,
            &mut body.terms,
            &body.roots,
            &body.cfg,
        ),
        as_written,
        offers: addition_trials
            .map(|trial| RelaxationCost {
                allow: trial.relaxation.format_as_ir().join(", "),
                timing: trial.timing,
            })
            .collect(),
        refused: builder.collect_rejected_rewrites()?,
    };
    Ok((front, describe(&alternatives, false)?, report))
}

impl FrontBuilder<'_> {
    fn run_trial(&self, relaxation: Relaxation) -> Result<Option<Trial>> {
        let mode = usize::from(relaxation.flush);
        Trial::optimize_subject(
            self.subject,
            self.target,
            &self.engines[mode],
            self.dialects[mode],
            relaxation,
        )
    }

    fn run_trials(&self, relaxations: &[Relaxation]) -> Result<Vec<Trial>> {
        let trials: Vec<_> = relaxations
            .par_iter()
            .map(|&relaxation| self.run_trial(relaxation))
            .collect();
        trials.into_iter().filter_map(Result::transpose).collect()
    }

    /// Runs a trial with the rules `disabled` and with derivation tracing, and passes the trial and
    /// its engine to `callback`. Returns `Ok(None)` if the target has no sequence.
    fn run_traced_trial<T>(
        &self,
        relaxation: Relaxation,
        disabled: &[Arc<str>],
        callback: impl FnOnce(Trial, &Engine<'_>) -> T,
    ) -> Result<Option<T>> {
        let (mut options, dialect) = (
            self.options.clone(),
            self.dialects[usize::from(relaxation.flush)],
        );
        options.rules.disable(disabled)?;
        let engine = options
            .create_engine(&self.target.allowed, dialect)
            .with_assembly_output()
            .with_tracing();
        let trial =
            Trial::optimize_subject(self.subject, self.target, &engine, dialect, relaxation)?;
        Ok(trial.map(|trial| callback(trial, &engine)))
    }

    fn create_point(&self, trial: Trial, disabled: Vec<Arc<str>>) -> TradeoffPoint {
        TradeoffPoint {
            operations: trial
                .collect_operations(&self.engines[usize::from(trial.relaxation.flush)]),
            trial,
            disabled,
        }
    }

    /// Finds up to `count` other sequences that the unchanged source permits, by a breadth-first
    /// search that disables one more of the applied rules at each level. `seen` has the sequences
    /// that are already known.
    fn find_alternatives(
        &self,
        written: Option<&TradeoffPoint>,
        count: usize,
        seen: &mut FxHashSet<String>,
    ) -> Result<Vec<TradeoffPoint>> {
        let extend_disabled = |trial: &Trial, disabled: &[Arc<str>]| -> Vec<Vec<Arc<str>>> {
            trial
                .collect_rule_names()
                .into_iter()
                .map(|rule| [disabled, &[rule]].concat())
                .collect()
        };
        let mut pending: VecDeque<_> = written
            .iter()
            .flat_map(|point| extend_disabled(&point.trial, &[]))
            .collect();
        let (mut found, mut tried) = (Vec::new(), FxHashSet::default());
        while let Some(mut disabled) = pending
            .pop_front()
            .filter(|_| found.len() < count && tried.len() < count * TRIALS_PER_ALTERNATIVE)
        {
            disabled.sort_unstable();
            if tried.insert(disabled.clone())
                && let Some(trial) =
                    self.run_traced_trial(Relaxation::AS_WRITTEN, &disabled, |trial, _| trial)?
            {
                pending.extend(extend_disabled(&trial, &disabled));
                found.extend(
                    seen.insert(trial.sequence.clone())
                        .then(|| self.create_point(trial, disabled)),
                );
            }
        }

        Ok(found)
    }

    /// Proves and caches a bound for each operation of `points` that has none. Where `is_ranged`
    /// accepts a point, the bound may be limited to a range. Other points are skipped if they need
    /// flushing, since they have no bound over all inputs.
    fn prove_bounds<'p>(
        &mut self,
        points: impl IntoIterator<Item = &'p TradeoffPoint>,
        is_ranged: impl Fn(&TradeoffPoint) -> bool,
    ) {
        let mut pending: Vec<(&MeasuredOperation, bool)> = Vec::new();
        for point in points
            .into_iter()
            .filter(|point| is_ranged(point) || !point.trial.relaxation.flush)
        {
            pending.extend(
                point
                    .operations
                    .iter()
                    .flatten()
                    .map(|operation| (operation, is_ranged(point))),
            );
        }
        pending.sort_by_key(|&(_, ranged)| !ranged);
        let mut keys = FxHashSet::default();
        pending.retain(|&(operation, ranged)| {
            let known = self.bounds.get(&operation.compute_key());
            known.is_none_or(|(known, was_ranged)| known.ulps.is_none() && ranged && !was_ranged)
                && keys.insert(operation.compute_key())
        });
        let prover = &self.options.prover;
        let found: Vec<_> = pending
            .into_par_iter()
            .with_max_len(1)
            .map(|(operation, ranged)| {
                (
                    operation.compute_key(),
                    (prove_error_bound(operation, ranged, prover), ranged),
                )
            })
            .collect();
        self.bounds.extend(found);
    }

    fn iter_bounds<'p>(
        &'p self,
        point: &'p TradeoffPoint,
    ) -> impl Iterator<Item = (&'p MeasuredOperation, &'p ProvedBound)> {
        point
            .operations
            .iter()
            .flatten()
            .map(|operation| (operation, &self.bounds[&operation.compute_key()].0))
    }

    /// Returns the largest bound among the operations of `point`, each on its own range, or `None`
    /// if one has no bound.
    fn get_ranged_bound(&self, point: &TradeoffPoint) -> Option<f64> {
        let bounds: Option<Vec<f64>> = self
            .iter_bounds(point)
            .map(|(_, error_bound)| error_bound.ulps)
            .collect();
        bounds
            .filter(|_| point.operations.iter().all(Option::is_some))?
            .into_iter()
            .reduce(f64::max)
    }

    /// Returns the bound of `point` over all inputs, or infinity.
    fn get_global_bound(&self, point: &TradeoffPoint) -> f64 {
        let is_limited = point.trial.relaxation.flush
            || self
                .iter_bounds(point)
                .any(|(_, error_bound)| error_bound.is_limited());
        (!is_limited)
            .then(|| self.get_ranged_bound(point))
            .flatten()
            .unwrap_or(f64::INFINITY)
    }

    /// Whether a sampled error of `point` exceeds the bound of a proved point that costs no more.
    /// It then cannot be on the front, and needs no proof.
    fn is_dominated(&self, point: &TradeoffPoint, proved_points: &[TradeoffPoint]) -> bool {
        let cost =
            |point: &TradeoffPoint| self.options.objective.get_sort_key(point.trial.timing).0;
        let cheaper_points = proved_points
            .iter()
            .filter(|other_point| cost(other_point) <= cost(point));
        let min_ulps = cheaper_points
            .map(|other_point| self.get_global_bound(other_point))
            .fold(f64::INFINITY, f64::min);
        min_ulps.is_finite()
            && point
                .operations
                .iter()
                .flatten()
                .any(|operation| ErrorSampler::new(&operation.claim).finds_error_above(min_ulps))
    }

    /// Builds the public description of `point`. `profile` requests its errors per exponent.
    fn build_candidate(
        &self,
        point: &TradeoffPoint,
        as_written: bool,
        profile: bool,
    ) -> Result<Candidate> {
        let TradeoffPoint {
            trial,
            disabled,
            operations,
        } = point;
        let mut range: Vec<String> = Vec::new();
        for condition in self
            .iter_bounds(point)
            .flat_map(|(operation, error_bound)| error_bound.format_range(operation))
        {
            range.extend((!range.contains(&condition)).then_some(condition));
        }
        range.extend(
            trial
                .relaxation
                .flush
                .then(|| "no operand is denormal and the result is 2^-125 or more".to_owned()),
        );
        let bound = self.get_ranged_bound(point);
        let unbounded = match operations.iter().all(Option::is_some) {
            _ if operations.is_empty() => "there is no division or square root to measure",
            true => "no bound could be proved",
            false => "reassociation removes a quotient, so its error is undefined",
        };
        let witnessed = self
            .iter_bounds(point)
            .filter_map(|(operation, error_bound)| {
                Some((operation, error_bound, error_bound.witness.as_ref()?.ulps))
            });
        let worst = witnessed.reduce(|worst, other| if other.2 > worst.2 { other } else { worst });
        let sampled =
            worst.and_then(|(operation, error_bound, _)| error_bound.find_shown_witness(operation));
        let accuracy = Accuracy {
            bound,
            range: if bound.is_some() { range } else { Vec::new() },
            unbounded: bound.is_none().then(|| unbounded.to_owned()),
            measured: worst.map(|(operation, ..)| operation.format_source()),
            witness: sampled
                .iter()
                .flat_map(|(sampler, witness)| sampler.describe_witness(witness))
                .collect(),
            witness_ulp: sampled
                .as_ref()
                .map(|(_, witness)| witness.ulps)
                .filter(|ulps| ulps.is_finite()),
        };
        let traced = self.run_traced_trial(trial.relaxation, disabled, |trial, engine| {
            (trial.build_derivation(engine), trial.collect_graphs())
        })?;
        let (derivation, graphs) = traced.unwrap_or_default();
        let mut needs = trial
            .relaxation
            .build_requirements(self.target.unrestricted.isa(), self.divisions);
        if !disabled.is_empty() {
            needs.options = format!("--disable-rule {}", disabled.join(","));
        }
        Ok(Candidate {
            target: self.target.unrestricted.name().to_owned(),
            timing: trial.timing,
            constant_loads: trial.constant_loads,
            max_ulp: self.get_global_bound(point),
            accuracy,
            needs,
            as_written,
            sequence: trial.sequence.clone(),
            derivation,
            graphs,
            profile: sampled
                .iter()
                .filter(|_| profile)
                .flat_map(|(sampler, witness)| sampler.sample_profiles(witness))
                .collect(),
        })
    }

    /// Lists the rejected rewrites of the most expensive operations of the unchanged source.
    fn collect_rejected_rewrites(&self) -> Result<Vec<RejectedRewrite>> {
        let engine = &self.engines[0];
        let mut keys = FxHashSet::default();
        let operations = collect_source_operations(self.subject, engine, self.dialects[0])?
            .into_iter()
            .filter(|operation| keys.insert(operation.compute_key()));
        let mut timed: Vec<_> = operations
            .map(|operation| {
                (
                    rejected::compute_timing(
                        engine,
                        &mut operation.claim.terms.clone(),
                        operation.claim.replacement[0],
                    ),
                    operation,
                )
            })
            .collect();
        timed.sort_by_key(|(timing, _)| timing.map(|timing| std::cmp::Reverse(timing.cycles)));
        timed.truncate(MAX_EXPLAINED_OPERATIONS);
        Ok(timed
            .par_iter()
            .flat_map(|(current_timing, operation)| {
                find_rejected_rewrites(
                    operation,
                    *current_timing,
                    &self.engines,
                    self.options.objective,
                )
            })
            .collect())
    }
}
