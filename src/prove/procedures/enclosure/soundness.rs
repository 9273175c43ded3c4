//! Tests proof by enclosure against full sweeps. It generates random division sequences (a
//! reciprocal, residual corrections, clamps and scaling) in formats of 9 to 13 bits, many of them
//! wrong, and evaluates every input of each one that is proved.

use fastrand::Rng;
use rayon::prelude::*;

use super::{build_strict_source, prove_by_enclosure};
use crate::float::{DenormalModes, Denormals, Format, Mode, ValueRange, power_of_two};
use crate::ir::{Input, Node, Op, Relation, TermId, Terms, Type};
use crate::prove::claim::{Goal, add_constant, add_input_conditions};
use crate::prove::procedures::reference::{InputOutcome, ReferenceEvaluator};
use crate::semantics::{Isa, Machine};

struct SequenceGenerator {
    random: Rng,
    terms: Terms,
    format: Format,
}

impl SequenceGenerator {
    fn add_operation(&mut self, op: Op, args: &[TermId]) -> TermId {
        let ty = self.terms[args[args.len() - 1]].ty;
        self.terms.add(Node::new(op, ty, args))
    }

    fn add_conversion(&mut self, id: TermId, format: Format) -> TermId {
        let from = self.terms[id].ty;
        self.terms
            .add(Node::new(Op::Convert, Type::Float(format), &[id]).with_source_type(from))
    }

    /// Adds a constant with the type of `typed_term`, which is one ulp off with probability 1/3.
    fn add_perturbed_constant(&mut self, typed_term: TermId, value: f64) -> TermId {
        let ty = self.terms[typed_term].ty;
        let step = [0, 0, 0, 0, 1, -1][self.random.usize(..6)];
        let bits = ty
            .format()
            .unwrap()
            .encode(value)
            .saturating_add_signed(step);
        self.terms.add(Node::constant(ty, bits & ty.mask()))
    }

    fn add_constant(&mut self, typed_term: TermId, value: f64) -> TermId {
        let ty = self.terms[typed_term].ty;
        add_constant(&mut self.terms, ty, value)
    }

    /// Adds an input whose range often excludes very small or very large magnitudes.
    fn add_input(&mut self) -> TermId {
        let (format, random) = (self.format, &mut self.random);
        let low = [0.0, power_of_two(random.i32(format.emin()..1))][random.usize(..2)];
        let high = [f64::MAX, power_of_two(random.i32(1..format.emax()))][random.usize(..2)];
        let all = [
            ValueRange::full(format),
            ValueRange::from_bounds(format, format.min_subnormal(), format.max_finite()),
        ];
        let range = Some(all[random.usize(..2)].with_magnitudes(low, high));
        self.terms
            .add_input(Type::Float(format), Input::new_argument(range))
    }

    fn get_constant_value(&self, id: TermId) -> Option<f64> {
        Some(
            self.terms[id]
                .ty
                .format()?
                .decode(self.terms[id].as_constant()?),
        )
    }

    fn generate_reciprocal(&mut self, b: TermId) -> TermId {
        if let Some(value) = self.get_constant_value(b) {
            return self.add_perturbed_constant(b, 1.0 / value);
        }
        let op = [Op::Rcp, Op::RcpRounded][self.random.usize(..2)];
        let mut y = self.add_operation(op, &[b]);
        for _ in 0..self.random.u8(..3) {
            let (negated, one) = (self.add_operation(Op::Neg, &[b]), self.add_constant(b, 1.0));
            let error = self.add_operation(Op::Fma, &[negated, y, one]);
            let error = self.generate_clamp(error);
            y = self.add_operation(Op::Fma, &[error, y, y]);
        }
        y
    }

    fn generate_clamp(&mut self, mut x: TermId) -> TermId {
        let limit = power_of_two(self.random.i32(-2..=self.format.emax()));
        for (op, limit) in [(Op::Max, -limit), (Op::Min, limit)]
            .into_iter()
            .skip(self.random.usize(..3))
        {
            let limit = self.add_constant(x, limit);
            x = self.add_operation(op, &[x, limit]);
        }
        x
    }

    fn generate_correction(&mut self, [a, b, y, q]: [TermId; 4]) -> TermId {
        let style = self.random.u8(..4);
        let scale = power_of_two(self.random.i32(3..=12));
        let (mut a, mut b, mut y) = (
            self.add_operation(Op::Neg, &[a]),
            b,
            self.add_operation(Op::Neg, &[y]),
        );
        if let Some(value) = self.get_constant_value(b).filter(|_| style == 0) {
            let factor = self.add_constant(a, scale);
            (a, b, y) = (
                self.add_operation(Op::Mul, &[a, factor]),
                self.add_constant(b, value * scale),
                self.add_perturbed_constant(b, -1.0 / (value * scale)),
            );
        }
        let residual = self.add_operation(Op::Fma, &[b, q, a]);
        let mut residual = self.generate_clamp(residual);
        if let Some(value) = self.get_constant_value(b).filter(|_| style == 1) {
            let factor = self.add_perturbed_constant(b, -scale / value);
            (residual, y) = (
                self.add_operation(Op::Mul, &[residual, factor]),
                self.add_constant(b, 1.0 / scale),
            );
        }
        self.add_operation(Op::Fma, &[residual, y, q])
    }

    fn generate_quotient(&mut self, a: TermId, b: TermId) -> TermId {
        let y = self.generate_reciprocal(b);
        let mut q = self.add_operation(Op::Mul, &[a, y]);
        if let Some(value) = self.get_constant_value(b).filter(|_| self.random.bool()) {
            let low =
                self.add_perturbed_constant(b, 1.0 / value - self.get_constant_value(y).unwrap());
            let small = self.add_operation(Op::Mul, &[a, low]);
            q = self.add_operation(Op::Fma, &[a, y, small]);
        }
        let first = q;
        for _ in 0..self.random.u8(..3) {
            q = self.generate_correction([a, b, y, q]);
        }
        if self.random.u8(..5) == 0 {
            let size = self.add_operation(Op::Abs, &[q]);
            let limit = [0.0, power_of_two(self.random.i32(-6..6))][self.random.usize(..2)];
            let limit = self.add_constant(q, limit);
            let test = Node::new(Op::Compare(Relation::GREATER), Type::BOOL, &[size, limit])
                .with_source_type(self.terms[q].ty);
            let holds = self.terms.add(test);
            q = self.add_operation(Op::Select, &[holds, q, first]);
        }
        q
    }

    fn generate_replacement(&mut self, a: TermId, b: TermId) -> TermId {
        let style = self.random.u8(..7);
        let q = if style == 6 {
            let scale = power_of_two(self.random.i32(-3..=9));
            let [up, down] = [scale, 1.0 / scale].map(|factor| self.add_constant(a, factor));
            let scaled = self.add_operation(Op::Mul, &[a, up]);
            let q = self.generate_quotient(scaled, b);
            self.add_operation(Op::Mul, &[q, down])
        } else if style < 2 {
            let wide =
                Format::new_custom(self.format.precision() as u8 * 2 + self.random.u8(..5), 7);
            let [n, d] = [a, b].map(|id| match self.get_constant_value(id) {
                Some(value) => add_constant(&mut self.terms, Type::Float(wide), value),
                None => self.add_conversion(id, wide),
            });
            let q = self.generate_quotient(n, d);
            self.add_conversion(q, self.format)
        } else {
            self.generate_quotient(a, b)
        };
        match self.random.u8(..4) {
            0 | 1 => self.add_operation(Op::DivFixup, &[q, b, a]),
            2 => self.add_operation(Op::Canonicalize, &[q]),
            _ => q,
        }
    }
}

/// Returns whether the random claim for `seed` is proved, and panics if it is proved but a sweep
/// refutes it. `variables` says whether the numerator and the divisor are inputs or constants.
fn prove_and_sweep(seed: u64, variables: [bool; 2]) -> bool {
    let mut random = Rng::with_seed(seed);
    let format = if variables == [true; 2] {
        Format::new_custom(6, 3)
    } else {
        Format::new_custom(random.u8(7..=8), random.u8(4..=5))
    };
    let kinds = [
        Denormals::Ieee,
        Denormals::PreserveSign,
        Denormals::PositiveZero,
    ];
    let [output, input] = [(); 2].map(|()| kinds[random.usize(..3)]);
    let mode = [
        Mode::IEEE,
        Mode::IEEE,
        Mode::FLUSH,
        Mode::FLUSH,
        Mode { output, input },
    ][random.usize(..5)];
    let machine = Machine {
        isa: Isa::Amdgpu,
        generation: 9,
        modes: DenormalModes {
            f32: mode,
            other: mode,
        },
    };
    let mut generator = SequenceGenerator {
        random,
        terms: Terms::new(machine),
        format,
    };
    let [a, b] = variables.map(|is_variable| {
        let values = [
            f64::from(generator.random.u8(3..100)),
            (generator.random.f64() * 8.0 - 3.0).exp2(),
            -3.0,
        ];
        let value = values[generator.random.usize(..5) / 2];
        if is_variable {
            generator.add_input()
        } else {
            add_constant(&mut generator.terms, Type::Float(format), value)
        }
    });
    let (source, replacement) = (
        generator.add_operation(Op::Div, &[a, b]),
        generator.generate_replacement(a, b),
    );
    let terms = &mut generator.terms;
    let goal = Goal {
        machine,
        conditions: add_input_conditions(terms, &[source]),
        sources: vec![vec![source]],
        replacements: vec![vec![replacement]],
    };
    let direct = Goal {
        conditions: Vec::new(),
        ..goal.clone()
    };
    if build_strict_source(terms, &[source], &[replacement]).is_none_or(|strict_source| {
        prove_by_enclosure(
            terms,
            strict_source,
            &direct,
            &crate::prove::Prover::default()
                .with_probing(super::Probing::Disabled)
                .resources,
        )
        .is_err()
    }) {
        return false;
    }
    let reference = ReferenceEvaluator::new(terms, &goal, true);
    let (width, count) = (usize::from(format.width()), reference.inputs.len());
    for all in 0..1 << (width * count) {
        let inputs: Vec<u64> = (0..count)
            .map(|index| all >> (index * width) & ((1 << width) - 1))
            .collect();
        assert!(
            !matches!(reference.check_input(&inputs), InputOutcome::Fails(..)),
            "seed {seed} is proved, but fails at {inputs:x?} in {format:?}, {mode}"
        );
    }
    true
}

/// Set `ULPWISE_SEED` to generate other claims.
#[test]
fn no_claim_is_proved_that_a_sweep_refutes() {
    let first = std::env::var("ULPWISE_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap() << 20);
    for (variables, claims, min_proved) in [
        ([true, false], 3000, 300),
        ([false, true], 1000, 30),
        ([true, true], 200, 8),
    ] {
        let proved = (first..first + claims)
            .into_par_iter()
            .filter(|&seed| prove_and_sweep(seed, variables))
            .count();
        assert!(proved >= min_proved, "{variables:?}: {proved}");
    }
}
