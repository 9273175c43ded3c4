//! Randomized soundness tests: with probes off, no claim that has a counterexample may be proved.
//!
//! The random claims use formats of 7 to 12 bits, so that the reference evaluator can try every
//! input. Shipped rules are also mutated, and the mutants that are false must not be proved.

use std::collections::BTreeMap;

use fastrand::Rng;
use rayon::prelude::*;

use super::claim::{Goal, add_constant, collect_run_time_machines, rewrite_terms};
use super::forms::enumerate_forms;
use super::procedures::cases::CaseProver;
use super::procedures::reference::{InputOutcome, ReferenceEvaluator};
use super::refute::probe::{ProbeBudget, run_probes};
use super::{Claim, Method, Probing, Prover};
use crate::float::{DenormalModes, Denormals, Format, Mode};
use crate::ir::{Flags, Input, Node, Op, Relation, TermId, Terms, Type, Ulps};
use crate::semantics::{Isa, Machine};

/// Generates random terms over one or two inputs of a small format, on a random machine.
struct ClaimGenerator {
    random: Rng,
    terms: Terms,
    format: Format,
    inputs: Vec<TermId>,
}

impl ClaimGenerator {
    fn new(seed: u64) -> ClaimGenerator {
        let mut random = Rng::with_seed(seed);
        let count = random.usize(1..=2);
        let (precision, exponent_bits) = if count == 1 {
            (random.u8(4..=7), random.u8(3..=5))
        } else {
            (4, 3)
        };
        let format = Format::new_custom(precision, exponent_bits);
        let kinds = [
            Denormals::Ieee,
            Denormals::PreserveSign,
            Denormals::PositiveZero,
        ];
        let [output, input] = [(); 2].map(|()| kinds[random.usize(..3)]);
        let mode = [Mode::IEEE, Mode::FLUSH, Mode { output, input }][random.usize(..3)];
        let (isa, modes) = (
            [Isa::Amdgpu, Isa::Gen, Isa::Nvptx][random.usize(..3)],
            DenormalModes {
                f32: mode,
                other: mode,
            },
        );
        let mut terms = Terms::new(Machine {
            isa,
            generation: 9,
            modes,
        });
        let input = Input::new_argument(None);
        let inputs = (0..count)
            .map(|_| terms.add_input(Type::Float(format), input))
            .collect();
        ClaimGenerator {
            random,
            terms,
            format,
            inputs,
        }
    }

    fn add(&mut self, op: Op, args: &[TermId]) -> TermId {
        self.terms
            .add(Node::new(op, Type::Float(self.format), args))
    }

    fn add_number(&mut self, value: f64) -> TermId {
        add_constant(&mut self.terms, Type::Float(self.format), value)
    }

    fn choose_power_of_two(&mut self) -> f64 {
        2.0_f64.powi(self.random.i32(-3..=3))
    }

    fn generate_term(&mut self, depth: u32) -> TermId {
        if depth == 0 {
            let value = match self.random.u8(..10) {
                0 => self.choose_power_of_two(),
                1 => [1.0, -1.0, 0.0, -0.0][self.random.usize(..4)],
                2 => self
                    .format
                    .decode(self.random.u64(..self.format.sign_bit())),
                _ => return self.inputs[self.random.usize(..self.inputs.len())],
            };
            return self.add_number(value);
        }
        let [a, b] = [(); 2].map(|()| {
            let depth = self.random.u32(..depth);
            self.generate_term(depth)
        });
        let ops = [
            Op::Div,
            Op::Div,
            Op::Div,
            Op::Sqrt,
            Op::Mul,
            Op::Add,
            Op::Sub,
            Op::Neg,
            Op::Abs,
            Op::Abs,
            Op::MinimumNumber,
            Op::CopySign,
            Op::Fence,
        ];
        let op = if depth == 1 && self.random.u8(..3) == 0 {
            Op::Sqrt
        } else {
            ops[self.random.usize(..ops.len())]
        };
        let is_unary = matches!(op, Op::Sqrt | Op::Neg | Op::Abs | Op::Fence);
        let mut node = Node::new(
            op,
            Type::Float(self.format),
            &[a, b][..2 - usize::from(is_unary)],
        );
        if op.is_division() && self.random.u8(..4) > 0 {
            node.ulps = Ulps::new_unchecked(self.random.u8(1..=7) as f32 / 2.0);
        }
        if op.is_arithmetic() && self.random.u8(..4) == 0 {
            node.flags = [
                Flags::NNAN,
                Flags::NINF,
                Flags::NSZ,
                Flags::ARCP,
                Flags::CONTRACT,
            ][self.random.usize(..5)];
        }
        self.terms.add(node)
    }

    /// A random rewrite of `node`, which is often but not always a refinement of it.
    fn generate_rewrite(&mut self, node: Node) -> TermId {
        let (power, choice) = (self.choose_power_of_two(), self.random.u8(..9));
        let (scale, inverse, one) = (
            self.add_number(power),
            self.add_number(1.0 / power),
            self.add_number(1.0),
        );
        match (node.op, node.args(), choice) {
            (Op::Div, &[a, b], 0..=2) => {
                let reciprocal = match self.terms[b] {
                    root if root.op == Op::Sqrt => self.add(Op::Rsq, root.args()),
                    _ if choice == 0 => self.add(Op::Div, &[one, b]),
                    _ => self.add(Op::Rcp, &[b]),
                };
                if a == one {
                    reciprocal
                } else {
                    self.add(Op::Mul, &[a, reciprocal])
                }
            }
            (Op::Div, &[a, b], 3..=5) => {
                let (size, limit) = (self.add(Op::Abs, &[b]), self.choose_power_of_two());
                let limit = self.add_number(limit);
                let test = Node::new(Op::Compare(Relation::GREATER), Type::BOOL, &[size, limit])
                    .with_source_type(node.ty);
                let is_large = self.terms.add(test);
                let other = if self.random.bool() { one } else { inverse };
                let scale = self.add(Op::Select, &[is_large, scale, other]);
                let divisor = self.add(Op::Mul, &[b, scale]);
                let reciprocal = self.add(Op::Rcp, &[divisor]);
                let (first, last) = if choice == 3 {
                    (scale, reciprocal)
                } else {
                    (reciprocal, scale)
                };
                let product = self.add(Op::Mul, &[a, first]);
                self.add(Op::Mul, &[product, last])
            }
            (Op::Abs, &[x], 0..=4) if matches!(self.terms[x].op, Op::Mul | Op::Div) => {
                let inner = self.terms[x];
                let args = [0, 1].map(|index| self.add(Op::Abs, &[inner.args()[index]]));
                self.terms.add(inner.with_args(&args))
            }
            (Op::Neg | Op::Abs | Op::CopySign, &[x, ..], 5..=7) => {
                let mut flagged = node;
                flagged.flags = self.terms[x].flags & (Flags::NNAN | Flags::NINF | Flags::NSZ);
                self.terms.add(flagged)
            }
            (Op::Sqrt, &[x], 0..=3) => self.add(Op::NativeSqrt, &[x]),
            (Op::Add, &[a, b], 0..=3) => self.add(Op::Fma, &[a, one, b]),
            (Op::Div | Op::Mul | Op::Add | Op::Sub, &[a, b], 6) => {
                let (a, b) = (self.add(Op::Neg, &[a]), self.add(Op::Neg, &[b]));
                let both = self.terms.add(node.with_args(&[a, b]));
                if matches!(node.op, Op::Add | Op::Sub) {
                    self.add(Op::Neg, &[both])
                } else {
                    both
                }
            }
            (Op::Div | Op::Mul, &[a, b], 7) => {
                let scaled = self.add(Op::Mul, &[a, scale]);
                let result = self.add(node.op, &[scaled, b]);
                self.add(Op::Mul, &[result, inverse])
            }
            (op, args, 4 | 5) => {
                let result = self.add(op, args);
                self.add(Op::Mul, &[result, one])
            }
            (op, args, _) => {
                let mut tighter = Node::new(op, node.ty, args);
                if op.is_division() && self.random.bool() {
                    tighter.ulps = Ulps::new_unchecked(self.random.u8(1..=5) as f32 / 2.0);
                }
                self.terms.add(tighter)
            }
        }
    }
}

/// An input on which `replacement` has a result that `source` does not allow.
fn find_counterexample_by_sweep(
    generator: &mut ClaimGenerator,
    source: TermId,
    replacement: TermId,
) -> Option<Vec<u64>> {
    let goal = Goal {
        machine: generator.terms.machine,
        conditions: Vec::new(),
        sources: enumerate_forms(&mut generator.terms, &[source]).outputs,
        replacements: enumerate_forms(&mut generator.terms, &[replacement]).outputs,
    };
    let reference = ReferenceEvaluator::new(&generator.terms, &goal, true);
    let (width, count) = (
        usize::from(generator.format.width()),
        reference.inputs.len(),
    );
    let split = |all: u64| {
        (0..count)
            .map(|index| all >> (index * width) & ((1 << width) - 1))
            .collect::<Vec<_>>()
    };
    (0..1 << (width * count))
        .map(split)
        .find(|inputs| matches!(reference.check_input(inputs), InputOutcome::Fails(..)))
}

/// Generates a claim from `seed` and returns the methods that prove it. Panics if it is proved
/// although it has a counterexample.
fn prove_random_claim(seed: u64) -> Vec<Method> {
    let mut generator = ClaimGenerator::new(seed);
    let depth = generator.random.u32(1..=2);
    let source = generator.generate_term(depth);
    let mut terms = generator.terms.clone();
    let replacement = rewrite_terms(&mut terms, &[source], |terms, id, node| {
        std::mem::swap(terms, &mut generator.terms);
        let changed = (id == source || !node.op.is_leaf() && generator.random.u8(..4) == 0)
            .then(|| generator.generate_rewrite(node));
        std::mem::swap(terms, &mut generator.terms);
        changed
    })[0];
    generator.terms = terms;
    let claim = Claim {
        terms: generator.terms.clone(),
        conditions: Vec::new(),
        source: vec![source],
        replacement: vec![replacement],
        names: Default::default(),
        inputs_are_free: true,
    };
    let prover = Prover::default().with_probing(Probing::Disabled);
    let mut search = prover.start_search(&claim);
    let theorem = search.prove_goal(&search.kernel.get_goal());
    let mut methods: Vec<Method> = theorem
        .iter()
        .flat_map(|theorem| theorem.methods())
        .copied()
        .collect();
    // Also run the case analysis directly: proof search gives it only what no other method proves.
    let (sources, replacements) = (
        enumerate_forms(&mut generator.terms, &[source]).outputs,
        enumerate_forms(&mut generator.terms, &[replacement]).outputs,
    );
    let (machine, mut cases) = (
        collect_run_time_machines(&generator.terms, &[source])[0],
        CaseProver::default(),
    );
    let mut is_proved = |replacement: &Vec<TermId>| {
        let goal = Goal {
            machine,
            conditions: Vec::new(),
            sources: sources.clone(),
            replacements: vec![replacement.clone()],
        };
        cases.prove(&generator.terms, &goal).is_ok()
    };
    if replacements.iter().all(&mut is_proved) {
        methods.extend(cases.methods);
    }
    if !methods.is_empty()
        && let Some(inputs) = find_counterexample_by_sweep(&mut generator, source, replacement)
    {
        let nodes: Vec<String> =
            super::claim::collect_reachable_terms(&generator.terms, &[source, replacement])
                .into_iter()
                .map(|id| (id, generator.terms[id]))
                .map(|(id, node)| {
                    format!(
                        "{id:?} = {:?}{:?} {} {}",
                        node.op,
                        node.args(),
                        node.flags,
                        node.ulps.get()
                    )
                })
                .collect();
        panic!(
            "seed {seed}: {methods:?} prove {source:?} => {replacement:?}, false at {inputs:x?} in {:?} on {machine:?}: {nodes:?}",
            generator.format
        );
    }
    methods.sort_unstable();
    methods.dedup();
    methods
}

#[test]
fn no_method_proves_what_a_sweep_refutes() {
    let mut counts: BTreeMap<Method, usize> = BTreeMap::new();
    let proofs: Vec<Method> = (0..3000)
        .into_par_iter()
        .flat_map_iter(prove_random_claim)
        .collect();
    proofs
        .into_iter()
        .for_each(|method| *counts.entry(method).or_default() += 1);
    for method in [
        Method::Structure,
        Method::Cases,
        Method::Bounds,
        Method::Sweep,
    ] {
        assert!(counts.get(&method) >= Some(&3), "{counts:?}");
    }
}

/// Compares random pairs of `reassoc` expressions at two real points.
#[test]
fn algebra_proves_only_what_holds_over_the_reals() {
    let mut proved = 0;
    for seed in 0..4000 {
        let mut generator = ClaimGenerator::new(seed);
        let side = |generator: &mut ClaimGenerator| {
            let mut values: Vec<(TermId, [f64; 2])> = generator
                .inputs
                .iter()
                .copied()
                .zip([[1.37, -0.61], [2.93, 1.13]])
                .collect();
            for _ in 0..generator.random.usize(1..=3) {
                let [(a, x), (b, y)] = [
                    values[values.len() - 1],
                    values[generator.random.usize(..values.len())],
                ];
                let op = [Op::Add, Op::Sub, Op::Mul, Op::Div][generator.random.usize(..4)];
                let mut node = Node::new(op, Type::Float(generator.format), &[a, b]);
                node.flags = Flags::REASSOC;
                let at = |point: usize| {
                    crate::semantics::evaluate_real(op, Format::F64, [x[point], y[point], 0.0])
                        .unwrap()
                };
                values.push((generator.terms.add(node), [at(0), at(1)]));
            }
            values[values.len() - 1]
        };
        let ((source, expected), (target, actual)) = (side(&mut generator), side(&mut generator));
        if super::procedures::algebra::is_identity(&generator.terms, &[source], &[target]) {
            assert!(
                expected
                    .iter()
                    .zip(actual)
                    .all(|(expected, actual)| (expected - actual).abs() < 1e-9),
                "seed {seed}"
            );
            proved += 1;
        }
    }
    assert!(proved > 50, "{proved}");
}

/// The variants of `rule` with one condition dropped, one bound relaxed, or one constant changed.
fn generate_mutants(rule: &str) -> Vec<String> {
    let changes = [
        (r"(?: if|,) ((?:[^,(]|\([^)]*\))+,)", ""),
        (r"((?: if|,) (?:[^,(]|\([^)]*\))+?)(?: keeping.*)?$", ""),
        (r"ulp\S* >= ()", "-0.5 + "),
        (r"<= ()2\^", "2 * "),
        (r">= ()2\^", "0.5 * "),
        (r"round\((1) / C", "(1 + 2^-23)"),
        (r"(2\^-3)\)", "0x1.000002p-3"),
        (r"(2\^-32)", "0x1.000002p-32"),
        (r"(2\^24)", "0x1.000002p24"),
        (r"(2\^12),", "0x1.000002p12"),
        (r"(0x5f000000)", "0x5f000001"),
        (r"(0x1f800000)", "0x1f800001"),
        (r"(0x1.8000000000005p-1)", "0.75"),
        (r"fma\(u, (5), 2", "4"),
        (r"(canonicalize)", "fence"),
        (r"(0x1.fffffcp-1)", "1"),
    ];
    let each = |(pattern, new): (&str, &str)| {
        let pattern = regex::Regex::new(pattern).unwrap();
        let spans = pattern
            .captures_iter(rule)
            .map(|found| found.get(1).unwrap().range());
        spans
            .map(|span| format!("{}{new}{}", &rule[..span.start], &rule[span.end..]))
            .collect::<Vec<_>>()
    };
    changes.into_iter().flat_map(each).collect()
}

/// Whether some input refutes `claim`. One `half` input is swept; other claims are probed.
fn has_counterexample(claim: &Claim) -> bool {
    let mut terms = claim.terms.clone();
    let (sources, replacements) = (
        enumerate_forms(&mut terms, &claim.source),
        enumerate_forms(&mut terms, &claim.replacement).outputs,
    );
    let machines =
        collect_run_time_machines(&terms, &[&claim.source[..], &claim.replacement].concat());
    sources.is_complete
        && machines.iter().any(|&machine| {
            let goal = Goal {
                machine,
                conditions: claim.conditions.clone(),
                sources: sources.outputs.clone(),
                replacements: replacements.clone(),
            };
            let reference = ReferenceEvaluator::new(&terms, &goal, true);
            match reference.inputs[..] {
                [only] if terms[only].ty == Type::F16 => (0..1 << 16)
                    .any(|bits| matches!(reference.check_input(&[bits]), InputOutcome::Fails(..))),
                _ => run_probes(
                    &reference,
                    ProbeBudget::new(3000 / machines.len(), &Default::default()),
                    7,
                    false,
                )
                .failing_input
                .is_some(),
            }
        })
}

#[test]
fn no_false_mutant_of_a_shipped_rule_is_proved() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/rules")).unwrap();
    let shipped: String = files
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap())
        .collect();
    let rules = regex::Regex::new(r"(?m)^[a-z].*(\n +.*)*").unwrap();
    let all: Vec<String> = rules
        .find_iter(&shipped)
        .flat_map(|rule| {
            generate_mutants(
                &rule
                    .as_str()
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .join(" "),
            )
        })
        // Under `verified` a rule claims nothing.
        .filter(|mutant| !mutant.contains("verified"))
        .collect();
    let targets = ["gfx900", "sm_80", "gen9"]
        .map(|name| crate::backend::Target::named(name).unwrap())
        .into();
    let setting = super::RuleScope {
        targets,
        ..Default::default()
    };
    let is_refuted = |mutant: &&String| {
        let source = crate::error::Source::new("mutant", mutant);
        let variants = crate::rules::syntax::parse_rules(source)
            .and_then(|texts| crate::rules::Rule::build_variants(source, &texts[0]));
        let instances = variants
            .iter()
            .flatten()
            .flat_map(|rule| super::collect_rule_claims(rule, &setting))
            .flatten();
        let refuted = instances
            .take(12)
            .find(|instance| has_counterexample(&instance.claim));
        refuted
            .inspect(|instance| assert!(!Prover::default().is_proved(&instance.claim), "{mutant}"))
            .is_some()
    };
    let refuted_count = all.par_iter().filter(is_refuted).count();
    assert!(refuted_count >= 100, "{refuted_count} of {}", all.len());
}
