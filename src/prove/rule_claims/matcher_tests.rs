//! Tests that the prover's claims cover the optimizer's matches.
//!
//! Each random rule is matched against random programs. Wherever it fires, one of its claims must
//! have that source and replacement, and its conditions must hold for the program's inputs.
//! Otherwise the optimizer would apply the rule in a case that no proof considered.

use fastrand::Rng;
use rustc_hash::FxHashMap;

use crate::backend::Target;
use crate::error::Source;
use crate::float::{DenormalModes, Denormals, Format, Mode, ValueRange};
use crate::ir::{Flags, Input, Node, Op, TermId, Terms, Ulps};
use crate::prove::{Claim, RuleScope, collect_rule_claims};
use crate::rules::syntax::Step;
use crate::rules::{Rule, RuleIndex, Rules};
use crate::semantics::{Machine, compute_allowed_results, fold_constant};

const RULE_COUNT: u64 = 600;
const MATCHES_PER_RULE: usize = 40;

/// The bits of each input.
type Assignment = FxHashMap<TermId, u64>;

/// `template` with each `{kind}` replaced by a random text of that kind.
fn expand_template(random: &mut Rng, template: &str) -> String {
    let Some((before, rest)) = template.split_once('{') else {
        return template.to_owned();
    };
    let (kind, after) = rest.split_once('}').unwrap();
    let options = match kind {
        "left" => "(q: a / b) / C; (q: a * C) + b; C / (q: sqrt(a)); (q: a / C) * b",
        "right" => "a * round({number}); a / round({number}); q + round({number})",
        "number" => "C; -C; abs(C); C * {literal}; {literal} / C; C / 4; C + {literal}; C - C",
        "literal" => "0; -0; 1; -3; 2^-126; 2^100",
        "guard" => {
            "{test}; {test}, {test}; {test} or {test}; {test} or {test}, {test} or {test}; not ({test} and {test})"
        }
        "test" => "{condition}; {condition}; not ({condition})",
        "condition" => {
            "{flag}; {flag}(q); unmoved; unmoved(q); ulp {relation} {ulps}; ulp(q) {relation} {ulps}; \
             ieee; flush; flush_results; amdgpu; {class}({value}); {class}(a); a {relation} {literal}; \
             magnitude({value}) {relation} {literal}; pow2(C); normal(C); normal(1 / C); \
             C {relation} {literal}; round({number}) {relation} {literal}"
        }
        "flag" => "reassoc; arcp; contract; afn; nnan; nsz",
        "relation" => "<; <=; ==; !=; >=; >",
        "ulps" => "0; 1; 2; 2.5; 2.7",
        "class" => "zero; nan; inf; finite; subnormal; negative",
        "value" => "a; C; q",
        "keeping" => "; ; keeping contract; keeping licences",
        _ => panic!("unknown kind `{kind}`"),
    };
    let option = random.choice(options.split(';').collect::<Vec<_>>());
    let chosen = expand_template(random, option.unwrap().trim());
    format!("{before}{chosen}{}", expand_template(random, after))
}

fn generate_value(random: &mut Rng) -> f64 {
    let magnitudes = [
        0.0,
        0.0,
        1.0,
        3.0,
        4.0,
        0.1,
        1e-40,
        2e-38,
        3e38,
        f64::INFINITY,
        f64::NAN,
    ];
    let magnitude = Format::F32.round(random.choice(magnitudes).unwrap());
    if random.bool() { magnitude } else { -magnitude }
}

fn generate_machine(random: &mut Rng, target: &Target) -> Machine {
    let flushes_results = Mode {
        output: Denormals::PreserveSign,
        input: Denormals::Ieee,
    };
    let mode = random.choice([Mode::IEEE, Mode::FLUSH, flushes_results]);
    target.create_machine(DenormalModes {
        f32: mode.unwrap(),
        other: Mode::IEEE,
    })
}

/// A program with the shape of a rule's source, and random flags, constants and ranges.
struct Program {
    terms: Terms,
    root: TermId,
    /// Values that are within the ranges.
    inputs: Assignment,
    /// The bits of each variable and constant of the rule, by name.
    variables: FxHashMap<String, u64>,
}

impl Program {
    fn generate(random: &mut Rng, rule: &Rule, machine: Machine) -> Program {
        let (mut terms, mut inputs) = (Terms::new(machine), Assignment::default());
        let mut variables = FxHashMap::default();
        let mut ids: Vec<TermId> = Vec::new();
        for step in &rule.pattern.steps[..=usize::from(rule.source_root)] {
            let value = generate_value(random);
            let bits = Format::F32.encode(value);
            if let Step::Variable { name, .. } = step {
                variables.insert(name.clone(), bits);
            }
            ids.push(match step {
                Step::Node(node) => {
                    let args: Vec<TermId> = node
                        .args()
                        .iter()
                        .map(|&arg| ids[usize::from(arg)])
                        .collect();
                    let mut node = node.with_args(&args);
                    node.flags =
                        Flags::from_bits_truncate(random.u16(..) & random.u16(..)) & Flags::FAST;
                    node.ulps =
                        Ulps::new_unchecked(random.choice([0.0, 0.0, 1.0, 2.5, 3.0]).unwrap());
                    // Leave half of the divisions unmarked, as if a rule had already moved them.
                    terms.add(if random.bool() {
                        node.with_function_flags(Flags::empty())
                    } else {
                        node
                    })
                }
                Step::Variable {
                    constant: true, ty, ..
                } => terms.add(Node::constant(*ty, bits)),
                _ => {
                    let other = if random.bool() {
                        value
                    } else {
                        generate_value(random)
                    };
                    let [first, second] =
                        [value, other].map(|end| ValueRange::from_value(Format::F32, end));
                    let id =
                        terms.add_input(step.ty(), Input::new_argument(Some(first.join(second))));
                    inputs.insert(id, bits);
                    id
                }
            });
        }
        let root = ids[usize::from(rule.source_root)];
        Program {
            terms,
            root,
            inputs,
            variables,
        }
    }
}

/// The correctly rounded value of `id` on `machine`, or `None` for poison.
fn evaluate(terms: &Terms, id: TermId, inputs: &Assignment, machine: Machine) -> Option<u64> {
    let node = &terms[id];
    if node.op.is_leaf() {
        return node.as_constant().or_else(|| inputs.get(&id).copied());
    }
    let operands = node
        .args()
        .iter()
        .map(|&arg| evaluate(terms, arg, inputs, machine));
    let operands: Vec<u64> = operands.collect::<Option<_>>()?;
    fold_constant(node, &operands, machine).filter(|&bits| {
        !compute_allowed_results(node, &operands, machine).poison && !node.is_poison_result(bits)
    })
}

/// Binds the inputs under `claim_id` to the program's values, if the program's term `program_id`
/// allows all that the claim's does.
fn bind_inputs(
    claim: &Claim,
    claim_id: TermId,
    program: &Program,
    program_id: TermId,
    inputs: &mut Assignment,
) -> Option<()> {
    let (claimed, actual) = (&claim.terms[claim_id], &program.terms[program_id]);
    if matches!(claimed.op, Op::Input(_)) {
        let value = evaluate(
            &program.terms,
            program_id,
            &program.inputs,
            program.terms.machine,
        )?;
        inputs.insert(claim_id, value);
        return Some(());
    }
    // A claim whose target inherits an error bound is proved by structure, and so for every bound.
    let has_any_bound = claim.terms[claim.replacement[0]].get_allowed_error() != Ulps::ROUNDED
        && actual.get_allowed_error() != Ulps::ROUNDED;
    let is_covered = claimed.op == actual.op
        && actual.all_flags().contains(claimed.all_flags())
        && (claimed.get_allowed_error() <= actual.get_allowed_error() || has_any_bound);
    is_covered.then_some(())?;
    let mut operands = claimed.args().iter().zip(actual.args());
    operands
        .try_for_each(|(&claimed, &actual)| bind_inputs(claim, claimed, program, actual, inputs))
}

/// Whether `claim` says that the term `result` refines the program, at the program's inputs.
fn covers_match(claim: &Claim, program: &Program, result: TermId) -> bool {
    let machine = program.terms.machine;
    let (claimed_mode, mode) = (claim.terms.machine.modes.f32, machine.modes.f32);
    let has_mode = [
        (claimed_mode.input, mode.input),
        (claimed_mode.output, mode.output),
    ]
    .into_iter()
    .all(|(claimed, actual)| claimed == actual || claimed == Denormals::Dynamic);
    let names = claim.names[0].iter();
    let mut inputs: Assignment = names
        .map(|(&id, name)| (id, program.variables[name]))
        .collect();
    if !has_mode
        || bind_inputs(claim, claim.source[0], program, program.root, &mut inputs).is_none()
    {
        return false;
    }
    let get_value = |id: TermId| evaluate(&claim.terms, id, &inputs, machine);
    let (claimed, actual) = (&claim.terms[claim.replacement[0]], &program.terms[result]);
    let has_operand = |&actual_id: &TermId| {
        let operand = &program.terms[actual_id];
        let expected = evaluate(&program.terms, actual_id, &program.inputs, machine);
        claimed.args().iter().any(|&claimed_id| {
            // A reused operation with several results needs a claim about all of them.
            let is_general = !operand.has_relaxed_semantics()
                || claim.terms.get_input(claimed_id).is_some()
                || claim.terms[claimed_id].all_flags().contains(Flags::REASSOC);
            is_general && get_value(claimed_id) == expected
        })
    };
    claim.conditions.iter().all(|&id| get_value(id) == Some(1))
        && claimed.op == actual.op
        && claimed
            .all_flags()
            .contains(actual.all_flags() & Flags::FAST)
        && (actual.get_allowed_error() == Ulps::ROUNDED
            || claimed.get_allowed_error() != Ulps::ROUNDED)
        && actual.args().iter().all(has_operand)
}

/// Checks the matches of one random rule, and returns how many there were.
fn check_random_rule(seed: u64, targets: &[Target]) -> usize {
    let mut random = Rng::with_seed(seed);
    let text = expand_template(
        &mut random,
        "random: {left} => {right} for f32 if {guard} {keeping}",
    );
    let mut rules = Rules::default();
    rules.add(Source::new("random.rules", &text)).unwrap();
    let (rule, target) = (
        rules.iter().next().unwrap(),
        random.choice(targets).unwrap(),
    );
    let scope = RuleScope {
        targets: vec![target.clone()],
        ..RuleScope::default()
    };
    // The optimizer refuses a rule that cannot be stated.
    let Ok(rule_claims) = collect_rule_claims(rule, &scope) else {
        return 0;
    };
    let mut match_count = 0;
    for _ in 0..MATCHES_PER_RULE {
        let machine = generate_machine(&mut random, target);
        let mut program = Program::generate(&mut random, rule, machine);
        if evaluate(&program.terms, program.root, &program.inputs, machine).is_none() {
            continue;
        }
        let index = RuleIndex::for_rewrites(&rules, machine, |node| target.supports_node(node));
        let node = program.terms[program.root];
        let found = index
            .find_matches(&program.terms, program.root, node)
            .next();
        let Some(result) = found.and_then(|found| found.instantiate(&mut program.terms)) else {
            continue;
        };
        let nodes: Vec<Node> = program.terms.ids().map(|id| program.terms[id]).collect();
        assert!(
            rule_claims
                .iter()
                .any(|rule_claim| covers_match(&rule_claim.claim, &program, result)),
            "seed {seed}: no claim of `{text}` covers {nodes:?} at {:x?} on {machine:?}",
            program.inputs
        );
        match_count += 1;
    }
    match_count
}

#[test]
fn every_match_of_a_random_rule_is_covered_by_a_claim() {
    let targets = ["gfx900", "sm_80"].map(|name| Target::named(name).unwrap());
    let match_count: usize = (0..RULE_COUNT)
        .map(|seed| check_random_rule(seed, &targets))
        .sum();
    assert!(match_count > 2000, "only {match_count} matches");
}
