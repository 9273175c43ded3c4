//! Measures the error of a sequence on concrete inputs, in ulps of the exact real result.
//!
//! The reference evaluator enumerates the results that the hardware may return, and the worst one
//! counts. A sampled error is only a lower bound on the maximum. It is used to choose which bounds
//! to prove, to show a *witness* (an input whose error is near the bound), and to plot the error
//! against the exponent of each input.

use fastrand::Rng;

use super::ErrorProfile;
use super::operands::OperandDefinitions;
use super::operation::{find_sqrt_divisor, strip_sign_modifiers};
use crate::float::{Classes, DenormalModes, Denormals, Format, Mode, frexp};
use crate::ir::{Op, Parity, RealFunction, TermId, Terms};
use crate::prove::{
    Claim, FormattedValue, Goal, ProbeGenerator, ReferenceEvaluator, add_input_conditions,
    collect_run_time_machines,
};
use crate::semantics::{ExactResult, Machine, fold_constant};

/// The number of probe inputs from which the search for a witness starts.
const START_COUNT: usize = 600;
/// The number of those with the largest errors that hill climbing then improves.
const HILL_CLIMB_COUNT: usize = 3;
/// The number of random perturbations tried on each.
const HILL_CLIMB_STEPS: usize = 800;
/// A profile skips exponents so that it has at most this many.
const MAX_PROFILE_EXPONENTS: i32 = 280;
const SAMPLES_PER_EXPONENT: usize = 16;

/// Evaluates the error of a claim's replacement against the exact value of its source.
pub struct ErrorSampler {
    claim: Claim,
    goal: Goal,
    /// Set if the subject's inputs are sampled instead of the claim's. It is a sampler whose source
    /// terms compute the claim's inputs from the subject's.
    definitions: Option<Box<ErrorSampler>>,
}

/// The reference evaluators for the claim, and for the terms whose inputs are sampled.
struct Evaluators<'t> {
    operation: ReferenceEvaluator<'t>,
    sampled: ReferenceEvaluator<'t>,
}

/// The bits of each sampled input, and the error there.
#[derive(Clone)]
pub struct Witness {
    pub inputs: Vec<u64>,
    pub ulps: f64,
}

impl ErrorSampler {
    pub fn new(claim: &Claim) -> ErrorSampler {
        let mut claim = claim.clone();
        let roots = [&claim.source[..], &claim.replacement].concat();
        let conditions = [
            add_input_conditions(&mut claim.terms, &roots),
            claim.conditions.clone(),
        ]
        .concat();
        let machine = collect_run_time_machines(&claim.terms, &roots)[0];
        let goal = Goal {
            machine,
            conditions,
            sources: vec![claim.source.clone()],
            replacements: vec![claim.replacement.clone()],
        };
        ErrorSampler {
            claim,
            goal,
            definitions: None,
        }
    }

    /// Creates a sampler of the inputs from which the subject computes the operands of `claim`.
    pub fn with_operands(claim: &Claim, operands: &OperandDefinitions) -> ErrorSampler {
        let mut sampler = ErrorSampler::new(claim);
        let mut definitions = claim.clone();
        if let Some(terms) = operands.add_definitions(&mut definitions) {
            let inputs = sampler.create_reference().inputs;
            definitions.source = inputs.iter().map(|input| terms[input]).collect();
            definitions.replacement.clear();
            definitions.conditions.clear();
            sampler.definitions = Some(Box::new(ErrorSampler::new(&definitions)));
        }
        sampler
    }

    /// Returns the sampler whose inputs are sampled: `definitions` if set, or else `self`.
    fn get_sampled(&self) -> &ErrorSampler {
        self.definitions.as_deref().unwrap_or(self)
    }

    fn create_evaluators(&self) -> Evaluators<'_> {
        Evaluators {
            operation: self.create_reference(),
            sampled: self.get_sampled().create_reference(),
        }
    }

    /// Whether it samples the subject's inputs, and not the claim's.
    pub fn samples_subject(&self) -> bool {
        self.definitions.is_some()
    }

    /// Computes the operands from the sampled `inputs`, and returns [`Self::compute_error`] on
    /// them.
    fn measure_error(
        &self,
        evaluators: &Evaluators<'_>,
        inputs: &[u64],
        classes: Classes,
    ) -> Option<f64> {
        let Evaluators { operation, sampled } = evaluators;
        if self.definitions.is_none() {
            return self.compute_error(operation, inputs, classes);
        } else if !meets_conditions(sampled, inputs) {
            return None;
        }
        let values = sampled.evaluate_nearest(&sampled.sources[0], inputs);
        let operands = sampled.sources[0].outputs.iter();
        let operands: Option<Vec<u64>> = operands.map(|&id| values[usize::from(id)]).collect();
        self.compute_error(operation, &operands?, classes)
    }

    /// Searches for a witness with moderate exponents, and failing that for any witness.
    pub fn find_witness(&self) -> Option<Witness> {
        self.search_for_witness(true)
            .or_else(|| self.search_for_witness(false))
    }

    pub fn create_reference(&self) -> ReferenceEvaluator<'_> {
        ReferenceEvaluator::new(&self.claim.terms, &self.goal, true)
    }

    /// Returns the largest error, in ulps, that the sequence may have on `inputs`. Returns `None`
    /// if they violate the claim's conditions, or if an operand or the result is outside `classes`.
    pub fn compute_error(
        &self,
        reference: &ReferenceEvaluator<'_>,
        inputs: &[u64],
        classes: Classes,
    ) -> Option<f64> {
        let terms = reference.terms;
        if !meets_conditions(reference, inputs) {
            return None;
        }
        let (mut values, ieee) = (
            reference.start_execution(inputs).values,
            Machine {
                modes: DenormalModes::default(),
                ..reference.machine
            },
        );
        for &id in reference.sources[0]
            .order
            .iter()
            .filter(|&&id| terms.get_input(id).is_none())
        {
            let args: Option<smallvec::SmallVec<[u64; 3]>> = terms[id]
                .args()
                .iter()
                .map(|&arg| values[usize::from(arg)])
                .collect();
            values[usize::from(id)] = terms[id]
                .as_constant()
                .or_else(|| fold_constant(&terms[id], &args?, ieee));
        }
        // A denormal constant that the mode flushes makes the error meaningless.
        for &id in reference.sources[0]
            .order
            .iter()
            .filter(|_| classes != Classes::all())
        {
            let reads_as_zero = |format: &Format| {
                reference.machine.modes.get_mode(*format).input != Denormals::Ieee
                    && terms[id]
                        .as_constant()
                        .is_some_and(|bits| format.is_subnormal(format.decode(bits)))
            };
            if terms[id].ty.format().filter(reads_as_zero).is_some() {
                return None;
            }
        }
        let (output, result) = (self.claim.source[0], self.claim.replacement[0]);
        let format = terms[output].ty.format()?;
        let value = |id: TermId| Some(terms[id].ty.format()?.decode(values[usize::from(id)]?));
        let is_excluded = |&id: &TermId| {
            terms[id].as_constant().is_none()
                && terms[id]
                    .ty
                    .format()
                    .zip(values[usize::from(id)])
                    .is_some_and(|(format, bits)| !classes.intersects(format.classify(bits)))
        };
        if reference.sources[0].order.iter().any(is_excluded) {
            return None;
        }
        let (nearest, real) = (value(output)?, compute_exact_result(terms, &values, output));
        let mut worst = None::<f64>;
        reference.enumerate_executions(
            &reference.replacements[0],
            0,
            &mut reference.start_execution(inputs),
            None,
            &mut |run| {
                let actual =
                    run.values[usize::from(result)].map_or(f64::NAN, |bits| format.decode(bits));
                // Ignore a zero result near the smallest normal, which a flushing mode permits.
                if !(classes == Classes::NORMAL
                    && actual == 0.0
                    && nearest.abs() < 2.0 * format.min_normal())
                {
                    let error = match real {
                        Some(real) => real.measure_ulp_error(actual * nearest.signum(), format),
                        None if actual == nearest || actual.is_nan() && nearest.is_nan() => 0.0,
                        None => f64::INFINITY,
                    };
                    worst = Some(worst.map_or(error, |worst| worst.max(error)));
                }
                false
            },
        );
        worst
    }

    /// Returns the classes of finite, non-zero values that the denormal mode preserves.
    fn get_unflushed_classes(reference: &ReferenceEvaluator<'_>) -> Classes {
        let terms = reference.terms;
        let mut formats = reference
            .inputs
            .iter()
            .filter_map(|&id| terms[id].ty.format());
        match formats.all(|format| terms.machine.modes.get_mode(format) == Mode::IEEE) {
            true => Classes::NORMAL | Classes::SUBNORMAL,
            false => Classes::NORMAL,
        }
    }

    /// Whether the error exceeds `ulps` on one of a fixed number of probe inputs.
    pub fn finds_error_above(&self, ulps: f64) -> bool {
        let reference = self.create_reference();
        let (mut probes, classes) = (
            ProbeGenerator::new(&reference, 0),
            ErrorSampler::get_unflushed_classes(&reference),
        );
        (0..4 * START_COUNT).any(|_| {
            self.compute_error(&reference, &probes.generate_input(), classes)
                .is_some_and(|error| error > ulps)
        })
    }

    /// Returns the input with the largest error that probes and hill climbing find. If `moderate`,
    /// exponents are limited to a quarter of the format's range. Otherwise they are unlimited, and
    /// include denormals where the mode preserves them.
    pub fn search_for_witness(&self, moderate: bool) -> Option<Witness> {
        let evaluators = self.create_evaluators();
        let reference = &evaluators.sampled;
        let formats: Vec<Option<Format>> = reference
            .inputs
            .iter()
            .map(|&id| reference.terms[id].ty.format())
            .collect();
        let is_moderate = |(&bits, format): (&u64, &Option<Format>)| {
            format.is_none_or(|format| {
                libm::ilogb(format.decode(bits)).saturating_abs() <= format.emax() / 4
            })
        };
        let classes = if moderate {
            Classes::NORMAL
        } else {
            ErrorSampler::get_unflushed_classes(&evaluators.operation)
        };
        let measure = |inputs: Vec<u64>| {
            let admitted = !moderate || inputs.iter().zip(&formats).all(is_moderate);
            Some(Witness {
                ulps: self
                    .measure_error(&evaluators, &inputs, classes)
                    .filter(|_| admitted)?,
                inputs,
            })
        };
        let (mut probes, mut random) = (ProbeGenerator::new(reference, 0), Rng::with_seed(0));
        let mut starts: Vec<Witness> = (0..20 * START_COUNT)
            .filter_map(|_| measure(probes.generate_input()))
            .take(START_COUNT)
            .collect();
        starts.sort_by(|a, b| b.ulps.total_cmp(&a.ulps));
        starts.truncate(HILL_CLIMB_COUNT);
        for best in starts.iter_mut().filter(|best| !best.inputs.is_empty()) {
            for _ in 0..HILL_CLIMB_STEPS {
                let mut inputs = best.inputs.clone();
                for (bits, &id) in inputs.iter_mut().zip(&reference.inputs) {
                    let ty = reference.terms[id].ty;
                    let max_step = 1
                        << random.i32(
                            0..ty
                                .format()
                                .map_or(ty.width().min(32).into(), Format::precision),
                        );
                    *bits = bits.wrapping_add_signed(
                        random.i64(-max_step..=max_step) * i64::from(random.u8(..4) > 0),
                    ) & ty.mask();
                }
                if let Some(worse) = measure(inputs).filter(|found| found.ulps > best.ulps) {
                    *best = worse;
                }
            }
        }
        starts
            .into_iter()
            .reduce(|best, other| if other.ulps > best.ulps { other } else { best })
    }

    /// Returns the name and value of each input of `witness`.
    pub fn describe_witness(&self, witness: &Witness) -> Vec<FormattedValue> {
        let sampled = self.get_sampled();
        let inputs = sampled
            .create_reference()
            .inputs
            .into_iter()
            .zip(&witness.inputs);
        inputs
            .map(|(id, &bits)| {
                FormattedValue::new(
                    sampled.claim.names[0][&id].clone(),
                    sampled.claim.terms[id].ty,
                    Some(bits),
                )
            })
            .collect()
    }

    /// Samples the error at each exponent of each floating-point input. The other inputs have
    /// exponent 0 or half of the sampled one; if their ranges forbid that, they keep the exponents
    /// of `witness`.
    pub fn sample_profiles(&self, witness: &Witness) -> Vec<ErrorProfile> {
        let (evaluators, mut random) = (self.create_evaluators(), Rng::with_seed(0));
        let reference = &evaluators.sampled;
        let formats: Vec<Option<Format>> = reference
            .inputs
            .iter()
            .map(|&id| reference.terms[id].ty.format())
            .collect();
        let mut all = Vec::new();
        for (index, format) in formats
            .iter()
            .enumerate()
            .filter_map(|(index, format)| Some((index, (*format)?)))
        {
            let min_exponent = format.emin() + 1 - format.precision();
            let stride = ((format.emax() - min_exponent) / MAX_PROFILE_EXPONENTS + 1) as usize;
            let mut sample_exponent = |exponent: i32| {
                let samples = (0..SAMPLES_PER_EXPONENT).filter_map(|sample| {
                    let mut scaled = |near_one: bool| -> Vec<u64> {
                        let values = witness.inputs.iter().zip(&formats).enumerate().map(
                            |(position, (&bits, format))| {
                                let Some(format) = format else { return bits };
                                let (significand, witness_exponent) = frexp(format.decode(bits));
                                let significand = if sample < 2 {
                                    significand
                                } else {
                                    significand.signum() * (0.5 + random.f64() / 2.0)
                                };
                                let power = if position == index {
                                    exponent + 1
                                } else if near_one {
                                    1 + exponent / 2 * (sample as i32 % 2)
                                } else {
                                    witness_exponent
                                };
                                format.encode(libm::scalbn(significand, power))
                            },
                        );
                        values.collect()
                    };
                    self.measure_error(&evaluators, &scaled(true), Classes::all())
                        .or_else(|| self.measure_error(&evaluators, &scaled(false), Classes::all()))
                });
                Some((exponent, samples.reduce(f64::max)?))
            };
            let points = (min_exponent..=format.emax())
                .step_by(stride)
                .filter_map(&mut sample_exponent)
                .collect();
            all.push(ErrorProfile {
                input: self.get_sampled().claim.names[0][&reference.inputs[index]].clone(),
                points,
            });
        }
        all
    }
}

fn meets_conditions(reference: &ReferenceEvaluator<'_>, inputs: &[u64]) -> bool {
    let values = reference.evaluate_nearest(&reference.conditions, inputs);
    let mut conditions = reference.conditions.outputs.iter();
    conditions.all(|&id| values[usize::from(id)] == Some(1))
}

/// Returns the exact magnitude of the operation `output` given the `values` of its operands, or
/// `None` if that is zero or not finite.
fn compute_exact_result(
    terms: &Terms,
    values: &[Option<u64>],
    output: TermId,
) -> Option<ExactResult> {
    let (id, format) = (
        strip_sign_modifiers(terms, output),
        terms[output].ty.format()?,
    );
    let args = terms[id].args();
    let value = |id: TermId| values[usize::from(id)].map(|bits| format.decode(bits));
    if terms[id].op == Op::Select {
        let is_true = values[usize::from(args[0])]? == 1;
        return compute_exact_result(terms, values, args[if is_true { 1 } else { 2 }]);
    } else if let Some(root) = find_sqrt_divisor(terms, id) {
        let radicand = value(terms[root].args()[0])?;
        return ExactResult::from_function(RealFunction::ReciprocalSqrt, format, [radicand; 3])?
            .multiply(value(args[0])?.abs());
    }
    // Clearing the sign of an operand in which the operation is odd gives the result's magnitude.
    let (op, mut operands) = (terms[id].op, [0.0; 3]);
    for (index, &arg) in args.iter().enumerate() {
        let operand = value(arg)?;
        let is_odd = op.get_parity(index) == Some(Parity::Odd);
        operands[index] = if is_odd { operand.abs() } else { operand };
    }
    ExactResult::from_operation(op, format, operands)
}
