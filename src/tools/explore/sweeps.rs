//! Tests that no sampled error exceeds a bound that `explore` proves, and that the bounds are not
//! all far above the sampled errors.

use rayon::prelude::*;

use super::bound::prove_error_bound;
use super::relaxation::{DivisionSummary, Relaxation, collect_ulp_thresholds};
use super::sampler::ErrorSampler;
use super::subject::Subject;
use super::trial::{RestrictedTarget, Trial};
use crate::backend::Target;
use crate::float::Classes;
use crate::float::Format;
use crate::frontend::expression::Expression;
use crate::optimize::driver::Options;
use crate::prove::ProbeGenerator;

/// Returns the number of significands, and of probes, per bound: 2^`ULPWISE_SWEEP`, or else 2^12.
fn get_sample_count() -> u64 {
    1 << std::env::var("ULPWISE_SWEEP").map_or(12, |bits| bits.parse().unwrap())
}

fn assert_errors_within_bounds(text: &str, format: Format, target: &str) {
    let (mut expression, options) = (Expression::new(text), Options::default());
    expression.format = format;
    let (subject, unrestricted) = (
        Subject::Expression(&expression),
        Target::named(target).unwrap(),
    );
    let restricted_target = RestrictedTarget {
        unrestricted: &unrestricted,
        allowed: unrestricted.clone(),
        forbidden: &[],
    };
    let dialect = subject.get_dialect(&unrestricted, &options).unwrap();
    let engine = options
        .create_engine(&unrestricted, dialect)
        .with_assembly_output();
    let divisions = DivisionSummary {
        has_operation: [true; 2],
        is_all_f32: true,
        can_flush: false,
    };
    let (mut keys, mut sequences, mut operations) = (Vec::new(), Vec::new(), Vec::new());
    for relaxation in Relaxation::list_all(divisions, &collect_ulp_thresholds(&options.rules)) {
        let trial =
            Trial::optimize_subject(&subject, &restricted_target, &engine, dialect, relaxation)
                .unwrap();
        for trial in trial.into_iter().filter(|trial| {
            !sequences.contains(&trial.sequence) && {
                sequences.push(trial.sequence.clone());
                true
            }
        }) {
            operations.extend(
                trial
                    .collect_operations(&engine)
                    .into_iter()
                    .flatten()
                    .filter(|operation| {
                        !keys.contains(&operation.compute_key()) && {
                            keys.push(operation.compute_key());
                            true
                        }
                    }),
            );
        }
    }
    let checked = operations.par_iter().filter_map(|operation| {
        let error_bound = prove_error_bound(operation, true, &options.prover);
        let (ulps, sampler) = (
            error_bound.ulps?,
            ErrorSampler::new(&error_bound.build_limited_claim(operation)?),
        );
        let reference = sampler.create_reference();
        let mut probes = ProbeGenerator::new(&reference, 7);
        let start = error_bound.witness.as_ref().unwrap().inputs.clone();
        let last = *reference.inputs.last().unwrap();
        let mask = reference.terms[last]
            .ty
            .format()
            .map_or(reference.terms[last].ty.mask(), |format| {
                (1 << format.precision()) - 1
            });
        let mut worst = 0.0_f64;
        for index in 0..get_sample_count() {
            // An odd multiplier permutes the masked bits, so a full sweep covers two binades.
            let mut swept = start.clone();
            *swept.last_mut().unwrap() ^= index.wrapping_mul(0x9e37_79b9_7f4a_7c15) & mask;
            for inputs in [swept, probes.generate_input()] {
                let error = sampler
                    .compute_error(&reference, &inputs, Classes::all())
                    .unwrap_or(0.0);
                assert!(
                    error <= ulps,
                    "{text} on {target}: {} is {error} off at {inputs:x?}, over {ulps}",
                    operation.format_term(&operation.claim.terms, operation.claim.replacement[0])
                );
                worst = worst.max(error);
            }
        }
        Some(worst / ulps)
    });
    let error_ratios: Vec<f64> = checked.collect();
    assert!(
        error_ratios.iter().any(|&ratio| ratio > 0.6),
        "{text} on {target}: {error_ratios:?}"
    );
}

#[test]
fn sampled_errors_never_exceed_proved_bounds() {
    let shapes = [
        "a / b",
        "x / 255",
        "x / 12.92",
        "3 / x",
        "-(0.5 / x)",
        "sqrt(x)",
        "1 / sqrt(x)",
        "a / -sqrt(x)",
        "u8(n) / 255",
        "c - a / max(b, 1)",
    ];
    let extra_shapes = [
        "x / 3",
        "x / 10",
        "2 / x",
        "1 / x",
        "u16(n) / 65535",
        "i32(n) / i32(m)",
        "x / i32(n)",
        "a / d, b / d",
        "a / min(max(b, 0.5), 8)",
        "1 / (1 + x * x)",
    ];
    let targets = if get_sample_count() > 1 << 12 {
        &["gfx900", "gfx942", "sm_80", "gen9"][..]
    } else {
        &["gfx942", "sm_80"]
    };
    for target in targets {
        for text in shapes
            .iter()
            .chain(extra_shapes.iter().filter(|_| get_sample_count() > 1 << 12))
        {
            assert_errors_within_bounds(text, Format::F32, target);
        }
        for text in ["a / b", "x / 3", "a / sqrt(x)"] {
            assert_errors_within_bounds(text, Format::F16, target);
        }
    }
}

#[test]
fn profile_samples_shared_input_of_both_operands() {
    let inquiry = super::Inquiry {
        targets: vec![Target::named("gfx942").unwrap()],
        profile: true,
        ..Default::default()
    };
    let expression = Expression::new("x/(1+abs(x))");
    let explored = super::explore_expression(&expression, &inquiry, &Options::default()).unwrap();
    // The cheapest sequence is `x * rcp(1 + abs(x))`, whose reciprocal flushes from 2^126 on.
    let [series] = &explored.candidates.last().unwrap().profile[..] else {
        panic!("expected one series, for `x`");
    };
    let get_error = |exponent: i32| {
        series
            .points
            .iter()
            .find(|point| point.0 == exponent)
            .unwrap()
            .1
    };
    assert!(
        get_error(0) <= 2.5 && get_error(126) > 1e6,
        "{:?}",
        series.points
    );
}
