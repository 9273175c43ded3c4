//! Explains why the source gets no cheaper code, by listing the rules whose patterns match an
//! operation but whose guards fail.
//!
//! For example, `a / b => a * rcp(b)` is rejected at 2.5 ulp unless the magnitude of `b` is
//! bounded. The report names that condition, and gives a value of `b` for which the rewrite is
//! wrong.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::RejectedRewrite;
use super::operation::MeasuredOperation;
use crate::backend::{Objective, Timing};
use crate::ir::{ControlFlowGraph, Root, TermId, Terms};
use crate::optimize::Engine;
use crate::prove::{Claim, is_verified};
use crate::rules::LoweringPurpose;

/// The maximum number of rejected rewrites listed for one operation.
const MAX_LISTED_REWRITES: usize = 8;

/// For each rule's name, the conditions of its guard that fail.
type FailedConditions = BTreeMap<String, Vec<String>>;

/// Returns the rejected rewrites of `operation` that cost less than `current_timing`, cheapest
/// first. `engines[0]` is for the source's denormal mode; any others supply the rules of other
/// modes.
pub fn find_rejected_rewrites(
    operation: &MeasuredOperation,
    current_timing: Option<Timing>,
    engines: &[Engine<'_>],
    objective: Objective,
) -> Vec<RejectedRewrite> {
    let (mut terms, output) = (operation.claim.terms.clone(), operation.get_source());
    let node = terms[output];
    let is_cheaper = |timing: &Timing| {
        current_timing.is_none_or(|current_timing| {
            objective.get_sort_key(*timing).0 < objective.get_sort_key(current_timing).0
        })
    };
    let mut cheaper: Vec<(Timing, TermId, FailedConditions)> = Vec::new();
    for engine in engines {
        for (found, mut failed) in engine.rewrites.diagnose_guards(&terms, output, node) {
            let replacement = found.instantiate(&mut terms);
            let Some((timing, replacement)) = replacement.and_then(|replacement| {
                Some((
                    compute_timing(&engines[0], &mut terms, replacement).filter(is_cheaper)?,
                    replacement,
                ))
            }) else {
                continue;
            };
            if failed.is_empty()
                && found.rule.instance_cache.is_some()
                && !is_verified(found.rule, found.to_instance(&terms), engine.prover)
            {
                failed.push("verified");
            }
            if !failed.is_empty() {
                let known = cheaper
                    .iter()
                    .position(|&(_, known, _)| known == replacement);
                cheaper.extend(
                    known
                        .is_none()
                        .then(|| (timing, replacement, FailedConditions::new())),
                );
                let index = known.unwrap_or(cheaper.len() - 1);
                cheaper[index].2.insert(
                    found.rule.name.to_string(),
                    failed.into_iter().map(str::to_owned).collect(),
                );
            }
        }
    }
    cheaper.sort_by_key(|(timing, ..)| objective.get_sort_key(*timing));
    // Omit a rule if another that costs no more fails on only a subset of its failed conditions.
    let mut earlier_failures: Vec<Vec<String>> = Vec::new();
    for (_, _, failed) in &mut cheaper {
        let current_failures: Vec<Vec<String>> = failed.values().cloned().collect();
        failed.retain(|_, conditions| {
            let is_subset =
                |other: &Vec<String>| other.iter().all(|condition| conditions.contains(condition));
            conditions == &["verified"]
                || !earlier_failures
                    .iter()
                    .chain(
                        current_failures
                            .iter()
                            .filter(|other| other.len() < conditions.len()),
                    )
                    .any(is_subset)
        });
        earlier_failures.extend(current_failures);
    }
    cheaper.retain(|(.., failed)| !failed.is_empty());
    cheaper.truncate(MAX_LISTED_REWRITES);
    let describe_rewrite = |(timing, replacement, failed): (Timing, TermId, FailedConditions)| {
        let claim = Claim {
            terms: terms.clone(),
            replacement: vec![replacement],
            ..operation.claim.clone()
        };
        RejectedRewrite {
            of: operation.format_source(),
            sequence: operation.format_term(&terms, replacement),
            timing,
            failed,
            protects: engines[0]
                .prover
                .find_counterexample(&operation.operands.substitute_definitions(claim)),
        }
    };
    cheaper.into_par_iter().map(describe_rewrite).collect()
}

/// Returns the cycles and latency of the term `id` in isolation, if the target supports it.
pub fn compute_timing(engine: &Engine<'_>, terms: &mut Terms, id: TermId) -> Option<Timing> {
    engine.compute_timing(
        LoweringPurpose::Printing,
        terms,
        &Root::from_results(&[id]),
        &ControlFlowGraph::new_single_block(),
    )
}
