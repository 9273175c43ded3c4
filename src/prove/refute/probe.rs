//! Probing: tests a goal on pseudo-random inputs that are biased towards likely failures.
//!
//! Uniformly random floats almost never expose a wrong rewrite. The generator therefore favors
//! special values, values near the claim's constants and the limits of its formats, inputs computed
//! from one another so that a sum cancels, and operands whose quotient or root lies next to a
//! rounding midpoint. The sequence depends on the seed alone. Probes can only refute a claim.

use fastrand::Rng;

use super::counterexample::compute_error_ulps;
use crate::float::{Format, frexp, power_of_two};
use crate::ir::{Op, TermId, Type};
use crate::prove::procedures::Cancellation;
use crate::prove::procedures::reference::{InputOutcome, ReferenceEvaluator};

/// The work that a series of probes may do: a fixed part, and a part for each probe. It ends the
/// series early only if the claim has unusually many terms or executions.
const BASE_WORK: u64 = 2_000_000;
const WORK_PER_PROBE: u64 = 200;

/// When a series of probes stops.
#[derive(Clone, Copy)]
pub struct ProbeBudget<'c> {
    count: usize,
    max_work: u64,
    cancellation: &'c Cancellation,
}

impl<'c> ProbeBudget<'c> {
    pub fn new(count: usize, cancellation: &'c Cancellation) -> Self {
        ProbeBudget {
            count,
            max_work: BASE_WORK + WORK_PER_PROBE * count as u64,
            cancellation,
        }
    }

    /// One of `part_count` equal parts of the budget, with at least `min_count` probes.
    pub fn divide(self, part_count: usize, min_count: usize) -> Self {
        ProbeBudget {
            count: (self.count / part_count).max(min_count),
            max_work: self.max_work / part_count as u64,
            ..self
        }
    }
}

/// The result of [`run_probes`].
#[derive(Default)]
pub struct ProbeSummary {
    /// The number of inputs that satisfied the conditions.
    pub admitted_count: u64,
    pub max_error_ulps: Option<f64>,
    pub failing_input: Option<Vec<u64>>,
    /// The number of terms evaluated.
    pub work: u64,
}

/// Tests inputs generated from `seed` until one fails or `budget` is spent. With
/// `measure`, it also records the largest error.
pub fn run_probes(
    reference: &ReferenceEvaluator<'_>,
    budget: ProbeBudget<'_>,
    seed: u64,
    measure: bool,
) -> ProbeSummary {
    let (mut generator, mut summary) = (
        ProbeGenerator::new(reference, seed),
        ProbeSummary::default(),
    );
    for _ in 0..budget.count {
        if summary.work > budget.max_work || budget.cancellation.is_requested() {
            break;
        }
        let inputs = generator.generate_input();
        let outcome = reference.check_input_counting_work(&inputs, &mut summary.work);
        summary.admitted_count += u64::from(!matches!(outcome, InputOutcome::Excluded));
        match outcome {
            InputOutcome::Fails(..) => {
                return ProbeSummary {
                    failing_input: Some(inputs),
                    ..summary
                };
            }
            InputOutcome::Holds if measure => {
                summary.max_error_ulps = [
                    summary.max_error_ulps,
                    measure_max_error(reference, &inputs),
                ]
                .into_iter()
                .flatten()
                .reduce(f64::max)
            }
            _ => {}
        }
    }
    summary
}

/// The replacement's largest error in ulps on `inputs`, over its results that are normal numbers.
fn measure_max_error(reference: &ReferenceEvaluator<'_>, inputs: &[u64]) -> Option<f64> {
    let (source, replacement) = (&reference.sources[0], &reference.replacements[0]);
    let (nearest, mut max_error) = (reference.evaluate_nearest(source, inputs), None::<f64>);
    reference.enumerate_executions(
        replacement,
        0,
        &mut reference.start_execution(inputs),
        None,
        &mut |run| {
            for (&expected, &actual) in source.outputs.iter().zip(&replacement.outputs) {
                let is_normal = |bits: &u64| {
                    reference.terms[actual].ty.format().is_some_and(|format| {
                        crate::float::Classes::NORMAL.intersects(format.classify(*bits))
                    })
                };
                let error = run.values[usize::from(actual)]
                    .filter(is_normal)
                    .and_then(|bits| compute_error_ulps(reference, &nearest, expected, bits));
                max_error = [max_error, error].into_iter().flatten().reduce(f64::max);
            }
            false
        },
    );
    max_error
}

/// Generates the inputs to probe a goal with.
pub struct ProbeGenerator<'r, 't> {
    reference: &'r ReferenceEvaluator<'t>,
    random: Rng,
    /// The finite nonzero constants of the claim, and the limits of its formats.
    boundary_values: Vec<f64>,
    /// The integer constants of the claim, and integers that are significant as exponents.
    integers: Vec<u64>,
    /// The source's divisions and square roots whose first operand is an input, with its index.
    divisions: Vec<(TermId, usize)>,
}

impl<'r, 't> ProbeGenerator<'r, 't> {
    pub fn new(reference: &'r ReferenceEvaluator<'t>, seed: u64) -> Self {
        let terms = reference.terms;
        let sides = reference
            .sources
            .iter()
            .take(1)
            .chain(&reference.replacements)
            .chain([&reference.conditions]);
        let (mut boundary_values, mut integers) = (
            vec![1.0],
            vec![0, 1, 2, 127, 128, 149, 150, 255, 277, 1 << 24, 1 << 30],
        );
        for node in sides.flat_map(|side| &side.order).map(|&id| terms[id]) {
            match (node.ty, node.as_constant()) {
                (Type::Float(format), Some(bits)) => {
                    boundary_values.push(format.decode(bits).abs())
                }
                (Type::Float(format), None) => boundary_values.extend([
                    format.min_normal(),
                    format.min_subnormal(),
                    format.max_finite(),
                ]),
                (_, bits) => integers.extend(bits),
            }
        }
        integers.extend(solve_products(reference));
        boundary_values.retain(|value| value.is_finite() && *value != 0.0);
        boundary_values.sort_by(f64::total_cmp);
        boundary_values.dedup();
        let position = |id: TermId| {
            reference
                .inputs
                .iter()
                .position(|input| Some(input) == terms[id].args().first())
        };
        let divisions = reference.sources[0]
            .order
            .iter()
            .filter(|&&id| terms[id].op.is_division());
        let rounded = divisions
            .filter_map(|&id| Some((id, position(id)?)))
            .collect();
        ProbeGenerator {
            reference,
            random: Rng::with_seed(seed),
            boundary_values,
            integers,
            divisions: rounded,
        }
    }

    /// Generates one bit pattern for each input of the goal.
    pub fn generate_input(&mut self) -> Vec<u64> {
        let types: Vec<Type> = self
            .reference
            .inputs
            .iter()
            .map(|&id| self.reference.terms[id].ty)
            .collect();
        let strategy = self.random.u8(0..8);
        let mut inputs: Vec<u64> = types
            .iter()
            .map(|&ty| self.generate_value(ty, strategy))
            .collect();
        match strategy {
            4 | 5 if !inputs.is_empty() => self.correlate_inputs(&types, &mut inputs),
            6 if !self.divisions.is_empty() => self.aim_at_midpoint(&mut inputs),
            _ => {}
        }
        inputs
    }

    fn choose_item<T: Copy>(random: &mut Rng, items: &[T]) -> T {
        items[random.usize(..items.len())]
    }

    /// Generates a value of type `ty`. Strategy 0 gives special and boundary values only, and
    /// strategies 3, 4 and 6 give magnitudes from 1/4 to 16.
    fn generate_value(&mut self, ty: Type, strategy: u8) -> u64 {
        let random = &mut self.random;
        let Type::Float(format) = ty else {
            let near =
                Self::choose_item(random, &self.integers).wrapping_add_signed(random.i64(-1..=1));
            let bits = [
                near,
                near,
                random.u64(..),
                random.u64(..) >> random.u32(0..64),
                ty.mask() >> 1,
            ][random.usize(0..5)];
            return (if random.bool() {
                bits
            } else {
                bits.wrapping_neg()
            }) & ty.mask();
        };
        let [a, b] = [(); 2].map(|()| Self::choose_item(random, &self.boundary_values));
        let fraction = format.precision() - 1;
        let significand = match random.u8(0..6) {
            0 => random.u64(0..3),
            1 => (1 << fraction) - random.u64(1..4),
            2 | 3 => {
                random.u64(..1 << fraction) >> random.i32(0..fraction) << random.i32(0..fraction)
            }
            _ => random.u64(..1 << fraction),
        };
        let significand =
            1.0 + (significand & ((1 << fraction) - 1)) as f64 * power_of_two(-fraction);
        let magnitude = match if [3, 4, 6].contains(&strategy) {
            9
        } else {
            random.u8(0..if strategy == 0 { 3 } else { 10 })
        } {
            0 | 1 => Self::choose_item(random, &[0.0, 0.0, 1.0, f64::INFINITY, f64::NAN]),
            2 => a,
            3 => format.decode(
                format
                    .encode(Self::choose_item(random, &[a, 1.0 / a, a * b, a / b]))
                    .saturating_add_signed(random.i64(-2..=2)),
            ),
            4..7 => libm::scalbn(
                significand,
                libm::ilogb(a) * Self::choose_item(random, &[1, 1, -1])
                    + libm::ilogb(b) * random.i32(-1..=1)
                    + random.i32(-2..=2),
            ),
            7 | 8 => libm::scalbn(
                significand,
                random.i32(format.emin() - fraction..=format.emax()),
            ),
            _ => libm::scalbn(significand, random.i32(-2..=3)),
        };
        let signalling = format.encode(f64::INFINITY) + 1;
        let bits = if magnitude.is_nan() && random.bool() {
            signalling
        } else {
            format.encode(magnitude)
        };
        bits | if random.u8(0..3) == 0 {
            format.sign_bit()
        } else {
            0
        }
    }

    /// Computes one input from two others, so that a sum cancels or a quotient is a boundary value.
    fn correlate_inputs(&mut self, types: &[Type], inputs: &mut [u64]) {
        let random = &mut self.random;
        let [index, first, second] = [(); 3].map(|()| random.usize(..inputs.len()));
        let Type::Float(format) = types[index] else {
            return inputs[index] = inputs[first] & types[index].mask();
        };
        let read = |at: usize| {
            types[at]
                .format()
                .map_or(1.0, |format| format.decode(inputs[at]))
        };
        let (a, b, boundary_value) = (
            read(first),
            read(second),
            Self::choose_item(random, &self.boundary_values),
        );
        let tiny = power_of_two(-random.i32(1..3 * format.precision()));
        let value = Self::choose_item(
            random,
            &[
                a,
                a * b,
                a * b,
                a / b,
                a + b,
                a * boundary_value,
                boundary_value / a,
                a / boundary_value,
                a * tiny,
            ],
        );
        let bits = format.encode(if random.bool() { value } else { -value });
        inputs[index] = if random.bool() {
            bits
        } else {
            bits.wrapping_add_signed(random.i64(-2..=2)) & types[index].mask()
        };
    }

    /// Sets a numerator or a radicand so that the real result is next to a midpoint.
    fn aim_at_midpoint(&mut self, inputs: &mut [u64]) {
        let (id, position) = Self::choose_item(&mut self.random, &self.divisions);
        let node = &self.reference.terms[id];
        let Some(format) = node.ty.format() else {
            return;
        };
        let Some(&divisor) = node.args().get(1) else {
            let root = format.decode(inputs[position]);
            return inputs[position] =
                format.encode(root.mul_add(root, root * format.get_spacing(root)));
        };
        let divisor = self
            .reference
            .evaluate_nearest(&self.reference.sources[0], inputs)[usize::from(divisor)];
        if let Some(divisor) = divisor
            .map(|bits| format.decode(bits).abs())
            .filter(|value| value.is_finite() && *value != 0.0)
        {
            let significand = find_midpoint_numerator(format, divisor, &mut self.random);
            inputs[position] = format.encode(libm::scalbn(
                significand as f64,
                libm::ilogb(divisor) + 1 - format.precision(),
            ));
        }
    }
}

/// The integers that a product by an odd constant maps to another constant of the claim. A test for
/// equality with a product singles out one of those.
fn solve_products(reference: &ReferenceEvaluator<'_>) -> Vec<u64> {
    let terms = reference.terms;
    let sides = reference
        .sources
        .iter()
        .take(1)
        .chain(&reference.replacements);
    let nodes = sides.flat_map(|side| &side.order).map(|&id| &terms[id]);
    let mut solutions = Vec::new();
    for product in nodes.clone().filter(|node| node.op == Op::IntMul) {
        let factors = product
            .args()
            .iter()
            .filter_map(|&arg| terms[arg].as_constant());
        for factor in factors.filter(|factor| factor % 2 == 1) {
            // An odd number is its own inverse modulo 2^3, and each Newton step doubles that exponent.
            let inverse = (0..5).fold(factor, |inverse, _| {
                inverse.wrapping_mul(2_u64.wrapping_sub(factor.wrapping_mul(inverse)))
            });
            let constants = nodes.clone().filter(|node| node.ty == product.ty);
            solutions.extend(
                constants.filter_map(|node| Some(node.as_constant()?.wrapping_mul(inverse))),
            );
        }
    }
    solutions
}

/// A significand `a` with `a * 2^k = r (mod b)` for a small `r`, which puts `a / b` next to a midpoint.
fn find_midpoint_numerator(format: Format, divisor: f64, random: &mut Rng) -> u64 {
    let precision = format.precision();
    let integer_significand = libm::scalbn(frexp(divisor).0, precision) as u64;
    let (odd, zeros) = (
        integer_significand >> integer_significand.trailing_zeros(),
        integer_significand.trailing_zeros() as i32,
    );
    let residue = (2 * random.i64(-2..2) * random.i64(0..8) + [-1, 1][random.usize(0..2)])
        .rem_euclid(odd as i64) as u64;
    let halve = |value: u64, _| (value + (value & 1) * odd) / 2;
    let solution = (0..precision + random.i32(0..2) - zeros).fold(residue, halve);
    let start = random.u64(1 << (precision - 1)..1 << precision);
    let near = start - start % odd + solution;
    if near >> precision == 0 {
        near
    } else {
        near - odd
    }
}
