//! Tests that random wrong claims are never proved, with probes off.
//!
//! Probes refute most wrong claims before a proof is tried, and so hide faults of the prover. Each
//! test here generates thousands of claims that are aimed at one kind of side condition, sweeps all
//! their inputs with the reference evaluator, and gives them to the prover through its public entry
//! point. The formats have 5 to 8 bits, so a sweep takes at most 1024 inputs.
//!
//! A generator of only correct claims, or a prover that proves nothing, would pass trivially. So
//! each test also requires a minimum number of claims that are wrong, and of claims that are
//! proved. Set `ULPWISE_SEED` to generate other claims.
//!
//! | File | Contents |
//! |---|---|
//! | `grammar.txt`, `grammar` | the claims of each kind, and their random expansion |
//! | `notation` | the syntax of a claim |
//! | `guards` | rules with random guards, which also pass through the translation to claims |

mod grammar;
mod guards;
mod notation;

use fastrand::Rng;
use rayon::prelude::*;

use self::grammar::generate_claim_text;
use self::notation::parse_claim;
use super::forms::{add_unlisted_form, allows_unlisted_results, enumerate_forms};
use super::procedures::cases::{CaseProver, Failure};
use super::{Claim, Decision, Goal, InputOutcome, Probing, Prover, ReferenceEvaluator, Verdict};
use crate::float::{DenormalModes, Denormals, Format, Mode};
use crate::semantics::{Isa, Machine};

/// The minimum number of wrong claims of each kind.
const MIN_WRONG_COUNT: usize = 2000;
/// The minimum number of correct claims of each kind that are proved.
const MIN_PROVED_COUNT: usize = 300;

/// What the prover and the sweep found for one claim.
enum Outcome {
    /// It is proved, and no input refutes it.
    Proved,
    /// It is not proved, and some input refutes it.
    Wrong,
    /// It is neither proved nor refuted, or the reference evaluator cannot decide it.
    Inconclusive,
    /// It is proved, and some input refutes it. The text describes both.
    FalseProof(String),
}

fn create_prover() -> Prover {
    Prover::default().with_probing(Probing::Disabled)
}

fn create_machine(mode: Mode) -> Machine {
    Machine {
        isa: Isa::Amdgpu,
        generation: 9,
        modes: DenormalModes {
            f32: mode,
            other: mode,
        },
    }
}

fn generate_mode(random: &mut Rng) -> Mode {
    use Denormals::*;
    let kinds = [Ieee, PreserveSign, PositiveZero];
    let [output, input] = [(); 2].map(|()| random.choice(kinds).unwrap());
    let modes = [Mode::IEEE, Mode::IEEE, Mode::FLUSH, Mode { output, input }];
    random.choice(modes).unwrap()
}

/// Returns the goal that the reference evaluator checks for `claim`, or `None` if the source allows
/// results that cannot be listed.
fn build_goal(claim: &mut Claim) -> Option<Goal> {
    let terms = &mut claim.terms;
    let sources = enumerate_forms(terms, &claim.source);
    let mut replacements = enumerate_forms(terms, &claim.replacement).outputs;
    replacements.extend(add_unlisted_form(terms, &claim.replacement));
    (sources.is_complete && !allows_unlisted_results(terms, &claim.source)).then(|| Goal {
        machine: terms.machine,
        conditions: claim.conditions.clone(),
        sources: sources.outputs,
        replacements,
    })
}

/// Sweeps all inputs of `claim`. Returns `None` if it stays undecided, and otherwise a failing
/// input if there is one.
fn find_failing_input(claim: &Claim, format: Format) -> Option<Option<Vec<u64>>> {
    let mut claim = claim.clone();
    let goal = build_goal(&mut claim)?;
    let reference = ReferenceEvaluator::new(&claim.terms, &goal, true);
    let (width, input_count) = (usize::from(format.width()), reference.inputs.len());
    let split_bits = |index: u64| {
        // An odd multiplier permutes the inputs, so that a failing region is reached early.
        let bits = index.wrapping_mul(0x9e37_79b9);
        (0..input_count)
            .map(|input| bits >> (input * width) & ((1 << width) - 1))
            .collect::<Vec<_>>()
    };
    let mut all_inputs = (0..1 << (width * input_count)).map(split_bits);
    Some(all_inputs.find(|inputs| matches!(reference.check_input(inputs), InputOutcome::Fails(..))))
}

/// Sweeps the claim `text` and gives it to the prover, unless the sweep accepts it and
/// `should_prove_if_correct` is false.
fn check_claim(text: &str, format: Format, mode: Mode, should_prove_if_correct: bool) -> Outcome {
    let claim = parse_claim(text, format, create_machine(mode));
    let failing_input = match find_failing_input(&claim, format) {
        Some(failing_input) if failing_input.is_some() || should_prove_if_correct => failing_input,
        _ => return Outcome::Inconclusive,
    };
    let decision = create_prover().decide_claim(&claim);
    match (decision.as_ref().map(Decision::verdict), failing_input) {
        // Unsatisfiable conditions are a proof too: `check` ignores such a claim of a rule.
        (Some(Verdict::Proved) | None, Some(inputs)) => Outcome::FalseProof(format!(
            "`{text}` is proved by {:?}, but fails at {inputs:x?} in {format:?}, {mode}",
            decision.map(|decision| decision.methods)
        )),
        (Some(Verdict::Proved), None) => Outcome::Proved,
        (_, Some(_)) => Outcome::Wrong,
        (_, None) => Outcome::Inconclusive,
    }
}

fn check_random_claim(kind: &str, random: &mut Rng) -> Outcome {
    let text = generate_claim_text(random, kind);
    let (precision, exponent_bits) = if text.split([' ', '(', ')']).any(|token| token == "y") {
        (3, 2)
    } else {
        random.choice([(3, 3), (4, 3), (4, 3), (4, 4)]).unwrap()
    };
    let format = Format::new_custom(precision, exponent_bits);
    // Proofs of correct claims take most of the time, and a sample of them is enough.
    check_claim(&text, format, generate_mode(random), random.u8(..3) == 0)
}

/// Calls `check` with `claim_count` seeds, and asserts that no wrong claim is proved, and that the
/// counts reach [`MIN_WRONG_COUNT`] and [`MIN_PROVED_COUNT`].
fn assert_no_false_proof(claim_count: u64, check: impl Fn(&mut Rng) -> Outcome + Sync) {
    let first_seed =
        std::env::var("ULPWISE_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap() << 20);
    let outcomes: Vec<Outcome> = (first_seed..first_seed + claim_count)
        .into_par_iter()
        .map(|seed| check(&mut Rng::with_seed(seed)))
        .collect();
    let (mut proved_count, mut wrong_count, mut false_proofs) = (0, 0, Vec::new());
    for outcome in outcomes {
        match outcome {
            Outcome::Proved => proved_count += 1,
            Outcome::Wrong => wrong_count += 1,
            Outcome::Inconclusive => {}
            Outcome::FalseProof(description) => false_proofs.push(description),
        }
    }
    println!("of {claim_count} claims, {wrong_count} are wrong and {proved_count} are proved");
    false_proofs.sort_by_key(String::len);
    assert!(
        false_proofs.is_empty(),
        "{} false proofs, of which the shortest are:\n{}",
        false_proofs.len(),
        false_proofs[..false_proofs.len().min(10)].join("\n")
    );
    assert!(wrong_count >= MIN_WRONG_COUNT, "too few claims are wrong");
    assert!(
        proved_count >= MIN_PROVED_COUNT,
        "too few claims are proved"
    );
}

#[test]
fn no_replacement_that_gains_a_flag_is_falsely_proved() {
    assert_no_false_proof(8000, |random| check_random_claim("flags", random));
}

#[test]
fn no_replacement_that_splits_a_shared_value_is_falsely_proved() {
    assert_no_false_proof(6000, |random| check_random_claim("sharing", random));
}

#[test]
fn no_replacement_that_adds_poison_is_falsely_proved() {
    assert_no_false_proof(5000, |random| check_random_claim("poison", random));
}

#[test]
fn no_replacement_that_changes_nan_bits_is_falsely_proved() {
    assert_no_false_proof(12000, |random| check_random_claim("nan", random));
}

#[test]
fn no_claim_with_a_compound_condition_is_falsely_proved() {
    assert_no_false_proof(5500, |random| check_random_claim("condition", random));
}

/// In the first claim, the sweep of one binade passes only because the source may give the shared
/// zero its other sign. In the second, two instructions have one expression but flush separately.
#[test]
fn case_analysis_refutes_claims_that_rest_on_unrecorded_choices() {
    let flushes_results = Mode {
        output: Denormals::PreserveSign,
        input: Denormals::Ieee,
    };
    for text in [
        "(select (isnegative (mul:nsz x 0)) (select (lt x 1) 3 2) 1) \
         => (select (isnegative (mul:nsz x 0)) (select (lt x 1) 3 2) 2) \
         if (isnormal x) (not (isnegative x))",
        "(sub (sub x y) (sub x y)) => (sub (sub x y) (fma y -1 x)) \
         if (ge x 0.25) (lt x 0.5) (ge y 0.25) (lt y 0.5)",
    ] {
        let mut claim = parse_claim(
            text,
            Format::new_custom(4, 3),
            create_machine(flushes_results),
        );
        let goal = build_goal(&mut claim).unwrap();
        let outcome = CaseProver::default().prove(&claim.terms, &goal);
        assert!(matches!(outcome, Err(Failure::Counterexample(_))), "{text}");
    }
}
