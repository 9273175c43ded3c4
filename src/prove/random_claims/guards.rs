//! Tests that no wrong rule with a random guard of `and`, `or` and `not` is proved.
//!
//! Rules exist only for real formats, so these have one f16 operand. Each rewrite is swept once to
//! find the operands for which it fails, and each atom is evaluated once on all operands, directly
//! from docs/rules.md. A rule is then wrong if the set where its guard is true meets the failing
//! set.

use fastrand::Rng;
use rayon::prelude::*;

use super::notation::parse_claim;
use super::{Outcome, assert_no_false_proof, build_goal, create_machine, create_prover};
use crate::backend::Target;
use crate::error::Source;
use crate::float::{Format, Mode};
use crate::prove::{
    InputOutcome, ReferenceEvaluator, RuleScope, Verdict, collect_variant_claims,
    decide_rule_claims,
};
use crate::rules::Rule;
use crate::rules::syntax::parse_rules;

const FORMAT: Format = Format::F16;

/// Each rewrite in the rule language, with `_` for its operand, and in the tests' notation.
const REWRITES: [(&str, &str); 8] = [
    ("_ / _ => 1", "(div x x) => 1"),
    ("_ * 0 => 0", "(mul x 0) => 0"),
    ("_ + 0 => _", "(add x 0) => x"),
    ("_ - _ => 0", "(sub x x) => 0"),
    ("abs(_) => _", "(abs x) => x"),
    ("min(_, 1) => _", "(min x 1) => x"),
    ("(_ * 4) / 4 => _", "(div (mul x 4) 4) => x"),
    ("(_ / 4) * 4 => _", "(mul (div x 4) 4) => x"),
];

/// A set of f16 bit patterns, 64 to a word.
type OperandSet = Vec<u64>;

fn collect_operands(is_member: impl Fn(u64) -> bool + Sync) -> OperandSet {
    let build_word = |index: u64| {
        (0..64)
            .map(|bit| u64::from(is_member(64 * index + bit)) << bit)
            .sum()
    };
    (0..1024).into_par_iter().map(build_word).collect()
}

/// A guard, and the operands for which it is true and false. For the others it is unknown, and then
/// so is its negation.
#[derive(Clone)]
struct Formula {
    text: String,
    true_set: OperandSet,
    false_set: OperandSet,
}

impl Formula {
    fn new(text: String, evaluate: impl Fn(f64) -> Option<bool> + Sync) -> Formula {
        let [true_set, false_set] = [true, false]
            .map(|truth| collect_operands(|bits| evaluate(FORMAT.decode(bits)) == Some(truth)));
        Formula {
            text,
            true_set,
            false_set,
        }
    }

    fn negate(self) -> Formula {
        Formula {
            text: format!("not ({})", self.text),
            true_set: self.false_set,
            false_set: self.true_set,
        }
    }

    fn conjoin(mut self, other: Formula) -> Formula {
        for index in 0..self.true_set.len() {
            self.true_set[index] &= other.true_set[index];
            self.false_set[index] |= other.false_set[index];
        }
        self.text = format!("({} and {})", self.text, other.text);
        self
    }

    fn disjoin(self, other: Formula) -> Formula {
        Formula {
            text: format!("({} or {})", self.text, other.text),
            ..self.negate().conjoin(other.negate()).negate()
        }
    }
}

/// Returns the atoms about `operand`, which is the variable `x` or the constant `C`.
fn build_atoms(operand: &str) -> Vec<Formula> {
    type Test = fn(f64) -> bool;
    type Comparison = fn(&f64, &f64) -> bool;
    let classes: [(&str, Test); 7] = [
        ("nan", f64::is_nan),
        ("inf", f64::is_infinite),
        ("finite", f64::is_finite),
        ("zero", |value| value == 0.0),
        ("subnormal", |value| FORMAT.is_subnormal(value)),
        ("negative", |value| {
            !value.is_nan() && value.is_sign_negative()
        }),
        ("positive", |value| {
            !value.is_nan() && value.is_sign_positive()
        }),
    ];
    let comparisons: [(&str, Comparison); 4] = [
        ("<", f64::lt),
        ("<=", f64::le),
        (">", f64::gt),
        (">=", f64::ge),
    ];
    let mut atoms = Vec::new();
    for (name, test) in classes {
        atoms.push(Formula::new(format!("{name}({operand})"), |value| {
            Some(test(value))
        }));
    }
    for (symbol, compare) in comparisons {
        // 1.0001 and 16380 are not f16 values. 16380 and 2^-12 are where two rewrites start to
        // fail.
        for bound in [0.0, 1.0, 1.0001, 16380.0, 0.000244140625] {
            // A constant is compared as an exact number, which an infinity or a NaN is not.
            atoms.push(Formula::new(
                format!("{operand} {symbol} {bound}"),
                |value| (operand == "x" || value.is_finite()).then_some(compare(&value, &bound)),
            ));
        }
        // A test of a magnitude ignores special values, and is never known to be false.
        atoms.push(Formula::new(
            format!("magnitude({operand}) {symbol} 1"),
            |value| {
                (value == 0.0 || !value.is_finite() || compare(&value.abs(), &1.0)).then_some(true)
            },
        ));
    }
    atoms
}

fn generate_formula(random: &mut Rng, atoms: &[Formula], depth: u32) -> Formula {
    let formula = if depth == 0 || random.u8(..3) == 0 {
        random.choice(atoms).unwrap().clone()
    } else {
        let [first, second] = [(); 2].map(|()| generate_formula(random, atoms, depth - 1));
        if random.bool() {
            first.conjoin(second)
        } else {
            first.disjoin(second)
        }
    };
    if random.u8(..3) == 0 {
        formula.negate()
    } else {
        formula
    }
}

fn collect_failing_operands(rewrite: &str) -> OperandSet {
    let mut claim = parse_claim(rewrite, FORMAT, create_machine(Mode::IEEE));
    let goal = build_goal(&mut claim).unwrap();
    let reference = ReferenceEvaluator::new(&claim.terms, &goal, true);
    collect_operands(|bits| matches!(reference.check_input(&[bits]), InputOutcome::Fails(..)))
}

/// Returns the verdict on the rule `text`, or `None` if the prover finds its guard unsatisfiable.
fn decide_rule(text: &str, scope: &RuleScope) -> Option<Verdict> {
    let source = Source::new("random.rules", text);
    let variants = Rule::build_variants(source, &parse_rules(source).unwrap()[0]).unwrap();
    let claims = collect_variant_claims(&variants, scope).unwrap();
    decide_rule_claims(&claims, &create_prover()).map(|decision| decision.verdict())
}

#[test]
fn no_rule_with_a_compound_guard_is_falsely_proved() {
    let scope = RuleScope {
        targets: vec![Target::named("gfx900").unwrap()],
        modes: Some(create_machine(Mode::IEEE).modes),
        ..RuleScope::default()
    };
    let failing_sets = REWRITES.map(|(_, rewrite)| collect_failing_operands(rewrite));
    let operands = ["x", "C"].map(|operand| (operand, build_atoms(operand)));
    assert_no_false_proof(6500, |random| {
        let (operand, atoms) = random.choice(&operands).unwrap();
        let [first, second] = [(); 2].map(|()| generate_formula(random, atoms, 2));
        let guard = first.conjoin(second);
        let index = random.usize(..REWRITES.len());
        let rewrite = REWRITES[index].0.replace('_', operand);
        let text = format!("random: {rewrite} for f16 if {}", guard.text);
        let mut words = guard.true_set.iter().zip(&failing_sets[index]);
        let is_wrong = words.any(|(admitted, failing)| admitted & failing != 0);
        match (decide_rule(&text, &scope), is_wrong) {
            (Some(Verdict::Proved) | None, true) => Outcome::FalseProof(text),
            (Some(Verdict::Proved), false) => Outcome::Proved,
            (_, true) => Outcome::Wrong,
            (_, false) => Outcome::Inconclusive,
        }
    });
}
