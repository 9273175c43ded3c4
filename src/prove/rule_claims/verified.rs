//! Rules with the guard `verified`, which are proved one instance at a time.
//!
//! `x / C => x * round(1 / C) if verified` is correct for `C = 4` and wrong for `C = 3`. The
//! optimizer calls [`is_verified`] with the constants and ranges of each match before it applies
//! the rule. `check` has no matches, so it reports how many sample instances can be proved.

use rayon::prelude::*;
use serde::Serialize;

use super::enumeration::{enumerate_attributes, enumerate_machines};
use super::generation::RuleClaim;
use super::translation::{MatchContext, build_claim, build_reverse_claim};
use crate::analysis::{get_full_range, wrap_interval};
use crate::float::{DenormalModes, Format, Mode, ValueRange};
use crate::ir::{PatternId, Relation, Type};
use crate::prove::Prover;
use crate::prove::RuleScope;
use crate::rules::syntax::{Quantity, Step};
use crate::rules::{Atom, Rule, RuleInstance};
use crate::semantics::{Isa, Machine};

/// The constants of the sample instances, besides those that the guard names.
const SAMPLE_CONSTANTS: [f64; 5] = [3.0, -3.0, 255.0, 0.5, 4.0];
/// The least and the greatest value of a variable in a sample instance, where the guard allows
/// them.
const SAMPLE_RANGE: [i32; 2] = [1, 100];

/// How many sample instances of a `verified` rule were tried, and how many of them were proved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SampleCounts {
    /// The instances that meet the rest of the guard.
    pub tried: usize,
    /// Those that were proved.
    pub proved: usize,
}

/// Returns `machine` with `dynamic` for each denormal mode that the back end may not implement.
/// Back ends implement `ieee` and `preserve-sign`, the latter on NVPTX only for f32.
fn generalize_denormal_modes(mut machine: Machine) -> Machine {
    let DenormalModes { f32, other } = &mut machine.modes;
    for (mode, can_flush) in [(f32, true), (other, machine.isa != Isa::Nvptx)] {
        if *mode != Mode::IEEE && !(can_flush && *mode == Mode::FLUSH) {
            *mode = Mode::DYNAMIC;
        }
    }
    machine
}

/// Whether `instance` of `rule`, which has the `verified` guard, is proved. The result is cached.
pub fn is_verified(rule: &Rule, instance: RuleInstance, prover: &Prover) -> bool {
    let cache = || {
        rule.instance_cache
            .as_ref()
            .and_then(|cache| cache.lock().ok())
    };
    if let Some(is_valid) = cache().and_then(|cache| cache.get(&instance).copied()) {
        return is_valid;
    }
    // The guard is evaluated in the declared mode, but the proof must cover each mode that the
    // code may really run in.
    let is_valid = build_claim(&MatchContext::new(rule, &instance)).is_ok_and(|mut claim| {
        claim.terms = claim
            .terms
            .with_machine(generalize_denormal_modes(instance.machine));
        prover.is_proved(&claim.clone().with_poison_inputs())
            && (!rule.is_equality || prover.is_proved(&build_reverse_claim(&claim)))
    });
    if let Some(mut cache) = cache().filter(|_| !prover.is_cancelled()) {
        cache.insert(instance, is_valid);
    }
    is_valid
}

/// Returns the instances of `rule` that satisfy the rest of its guard, with `value` for each
/// constant and `ranges` for the steps of its source.
fn collect_instances(
    rule: &Rule,
    scope: &RuleScope,
    value: f64,
    ranges: &[Option<ValueRange>],
) -> Result<Vec<RuleInstance>, String> {
    let get_constant = |step: &Step| match step {
        Step::Variable {
            constant: true, ty, ..
        } => Some(
            ty.format()
                .map_or(value as i64 as u64 & ty.mask(), |format| {
                    format.encode(value)
                }),
        ),
        _ => None,
    };
    let source_steps = &rule.pattern.steps[..=usize::from(rule.source_root)];
    let mut instances = Vec::new();
    for machine in enumerate_machines(rule, scope) {
        for attributes in enumerate_attributes(rule, machine, scope, false)? {
            instances.push(RuleInstance {
                machine,
                attributes,
                constants: source_steps.iter().map(get_constant).collect(),
                ranges: ranges.to_vec(),
            });
        }
    }
    instances
        .retain(|instance| rule.guard.evaluate(&MatchContext::new(rule, instance)) == Some(true));
    Ok(instances)
}

/// Returns the claims of a `verified` rule that are proved with one of `values` for its constants.
pub fn collect_verified_claims(
    rule: &Rule,
    scope: &RuleScope,
    values: &[f64],
    prover: &Prover,
) -> Result<Vec<RuleClaim>, String> {
    let ranges = vec![None; usize::from(rule.source_root) + 1];
    let mut rule_claims = Vec::new();
    for &value in values {
        for instance in collect_instances(rule, scope, value, &ranges)? {
            if is_verified(rule, instance.clone(), prover) {
                let matched = MatchContext::new(rule, &instance);
                rule_claims
                    .push(RuleClaim::new(build_claim(&matched)?, &matched).with_constant(value));
            }
        }
    }
    Ok(rule_claims)
}

/// Returns the sample constants, and each number that the guard of `rule` lets a constant equal.
fn collect_sample_constants(rule: &Rule) -> Vec<f64> {
    let mut constants = SAMPLE_CONSTANTS.to_vec();
    for atom in rule.guard.collect_atoms() {
        if let Atom::Compare(left, relation, right) = atom
            && relation.contains(Relation::EQUAL)
        {
            for (subject, bound) in [(left, right), (right, left)] {
                if subject.contains_quantity(&|quantity| matches!(quantity, Quantity::Constant(_)))
                {
                    constants.extend(
                        bound
                            .evaluate(&|_| None)
                            .map(|real| real.round(Format::F64)),
                    );
                }
            }
        }
    }
    constants
}

/// Returns the range of each variable of the source in the sample instances: the part of
/// `SAMPLE_RANGE` that the guard allows or, if that is empty, everything that the guard allows.
fn compute_sample_ranges(rule: &Rule, constant: f64) -> Vec<Option<ValueRange>> {
    let get_range = |(index, step): (usize, &Step)| {
        let &Step::Variable {
            ty,
            constant: is_constant,
            ..
        } = step
        else {
            return None;
        };
        let sample = match ty {
            Type::Float(format) if is_constant => {
                return Some(ValueRange::from_value(format, format.round(constant)));
            }
            Type::Float(format) => {
                ValueRange::from_bounds(format, SAMPLE_RANGE[0].into(), SAMPLE_RANGE[1].into())
            }
            Type::Int(_) => wrap_interval(SAMPLE_RANGE.map(i128::from), ty),
        };
        [sample, get_full_range(ty)]
            .into_iter()
            .map(|range| rule.guard.narrow_range(PatternId::from(index), range))
            .find(|range| !range.get_classes().is_empty())
    };
    let source_steps = &rule.pattern.steps[..=usize::from(rule.source_root)];
    source_steps.iter().enumerate().map(get_range).collect()
}

/// Tries to prove sample instances of a `verified` rule, at each of its types.
pub fn count_proved_samples(
    variants: &[Rule],
    scope: &RuleScope,
    prover: &Prover,
) -> Result<SampleCounts, String> {
    let mut samples: Vec<(&Rule, RuleInstance)> = Vec::new();
    for rule in variants {
        let first = samples.len();
        for constant in collect_sample_constants(rule) {
            let ranges = compute_sample_ranges(rule, constant);
            for instance in collect_instances(rule, scope, constant, &ranges)? {
                if samples[first..].iter().all(|(_, known)| *known != instance) {
                    samples.push((rule, instance));
                }
            }
        }
    }
    Ok(SampleCounts {
        tried: samples.len(),
        proved: samples
            .into_par_iter()
            .filter(|(rule, instance)| is_verified(rule, instance.clone(), prover))
            .count(),
    })
}
