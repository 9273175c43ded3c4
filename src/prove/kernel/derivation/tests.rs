//! Each test has a derivation that the kernel accepts, and wrong variants of it that it rejects.

use rustc_hash::FxHashMap;

use super::{Definition, Derivation};
use crate::backend::Target;
use crate::error::Source;
use crate::float::{Format, Mode, ValueRange};
use crate::ir::{Flags, Input, Node, Op, TermId, Terms, Type, Ulps};
use crate::prove::claim::add_constant;
use crate::prove::kernel::{Binding, Rejection, RuleApplication};
use crate::prove::{Claim, Prover};
use crate::rules::{Guard, Rule, Rules};

/// A derivation under construction, over f32 terms on gfx900.
#[derive(Clone)]
struct Proof<'r> {
    terms: Terms,
    derivation: Derivation<'r>,
    /// For each term that a rewrite defines: the rewrite's index and its replacement.
    rewritten: FxHashMap<TermId, (usize, TermId)>,
}

impl<'r> Proof<'r> {
    fn new(mode: Mode) -> Self {
        let target = Target::named("gfx900").unwrap();
        Proof {
            terms: Terms::new(target.resolve_machine(None, Some(mode)).unwrap()),
            derivation: Derivation::default(),
            rewritten: FxHashMap::default(),
        }
    }

    fn add_inputs<const N: usize>(&mut self, range: Option<ValueRange>) -> [TermId; N] {
        [(); N].map(|()| self.terms.add_input(Type::F32, Input::new_argument(range)))
    }

    fn add(&mut self, op: Op, operands: &[TermId]) -> TermId {
        self.add_relaxed(op, operands, Flags::empty(), 0.0)
    }

    fn add_relaxed(&mut self, op: Op, operands: &[TermId], flags: Flags, ulps: f32) -> TermId {
        let mut node = Node::new(op, Type::F32, operands);
        (node.flags, node.ulps) = (flags, Ulps::new(ulps).unwrap());
        self.terms.add(node)
    }

    /// Adds `numerator * op(operand)`.
    fn add_product(&mut self, numerator: TermId, op: Op, operand: TermId) -> TermId {
        let factor = self.add(op, &[operand]);
        self.add(Op::Mul, &[numerator, factor])
    }

    /// Binds the steps of the source of `rule`, in order, to `terms` with all their flags.
    fn bind(&self, rule: &'r Rule, terms: &[TermId]) -> RuleApplication<'r> {
        let bind_term = |&term: &TermId| Binding {
            term,
            flags: self.terms[term].all_flags(),
            marks: self.terms[term].marks,
            path: Vec::new(),
        };
        RuleApplication {
            rule,
            bindings: terms.iter().map(bind_term).collect(),
        }
    }

    /// Defines the last of `terms` by `rule`, whose replacement must be `replacement`.
    fn rewrite(&mut self, rule: &'r Rule, terms: &[TermId], replacement: TermId) {
        let index = self.derivation.rewrites.len();
        self.derivation.rewrites.push(self.bind(rule, terms));
        self.rewritten
            .insert(*terms.last().unwrap(), (index, replacement));
    }

    /// Appends the definitions that `term` needs, and returns its result.
    fn define(&mut self, term: TermId) -> TermId {
        if let Some(&(index, replacement)) = self.rewritten.get(&term) {
            let result = self.define(replacement);
            self.derivation.definitions.push(Definition::Rewrite(index));
            return result;
        }
        let mut node = self.terms[term];
        for operand in node.args_mut() {
            *operand = self.define(*operand);
        }
        self.derivation
            .definitions
            .push(Definition::Instruction(term));
        self.terms.add(node)
    }

    /// Defines `source`, and replays the derivation as a proof that the result refines it.
    fn replay(mut self, source: &[TermId]) -> Result<(), Rejection> {
        let replacement: Vec<TermId> = source.iter().map(|&term| self.define(term)).collect();
        self.replay_as(source, &replacement)
    }

    fn replay_as(self, source: &[TermId], replacement: &[TermId]) -> Result<(), Rejection> {
        let claim = Claim {
            terms: self.terms,
            conditions: Vec::new(),
            source: source.to_vec(),
            replacement: replacement.to_vec(),
            names: Default::default(),
            inputs_are_free: true,
        };
        Prover::default()
            .prove_by_replay(&claim, &self.derivation)
            .map(drop)
    }
}

fn get_rule<'r>(rules: &'r Rules, name: &str) -> &'r Rule {
    let is_match = |rule: &&Rule| &*rule.name == name && rule.format == Format::F32;
    rules.iter().find(is_match).unwrap()
}

fn get_moderate_range() -> Option<ValueRange> {
    Some(ValueRange::from_bounds(Format::F32, 1.0, 255.0))
}

/// Rewrites `a / b` to `a * rcp(b)` by `rule`. Returns the proof and `[a, b, a / b]`.
fn rewrite_quotient(
    rule: &Rule,
    range: Option<ValueRange>,
    flags: Flags,
    ulps: f32,
) -> (Proof<'_>, [TermId; 3]) {
    let mut proof = Proof::new(Mode::FLUSH);
    let [a, b] = proof.add_inputs(range);
    let quotient = proof.add_relaxed(Op::Div, &[a, b], flags, ulps);
    let product = proof.add_product(a, Op::Rcp, b);
    proof.rewrite(rule, &[a, b, quotient], product);
    (proof, [a, b, quotient])
}

#[test]
fn a_guard_must_hold_under_the_substitution() {
    let rules = Rules::builtin();
    let rule = get_rule(&rules, "reciprocal-multiply");
    for (range, ulps, expected) in [
        (get_moderate_range(), 2.5, Ok(())),
        (get_moderate_range(), 2.0, Err(Rejection::GuardNotSatisfied)),
        (None, 2.5, Err(Rejection::GuardNotSatisfied)),
    ] {
        let (proof, [.., quotient]) = rewrite_quotient(rule, range, Flags::empty(), ulps);
        assert_eq!(proof.replay(&[quotient]), expected);
    }
}

#[test]
fn a_substitution_must_match_the_pattern() {
    let rules = Rules::builtin();
    let rule = get_rule(&rules, "reciprocal-multiply");
    let (mut proof, [a, b, quotient]) =
        rewrite_quotient(rule, get_moderate_range(), Flags::empty(), 2.5);
    let sum = proof.add_relaxed(Op::Add, &[a, b], Flags::empty(), 2.5);
    for terms in [
        &[b, a, quotient][..],
        &[a, a, quotient],
        &[a, b, sum],
        &[a, quotient],
    ] {
        let mut proof = proof.clone();
        proof.derivation.rewrites[0] = proof.bind(rule, terms);
        assert_eq!(proof.replay(&[quotient]), Err(Rejection::PatternMismatch));
    }
    // `C` matches only a constant.
    proof.derivation.rewrites[0].rule = get_rule(&rules, "multiply-by-reciprocal");
    assert_eq!(proof.replay(&[quotient]), Err(Rejection::PatternMismatch));
}

#[test]
fn a_flag_must_be_on_the_matched_term() {
    let rules = Rules::builtin();
    let rule = get_rule(&rules, "afn-division");
    for (actual_flags, claimed_flags, expected) in [
        (Flags::AFN, Flags::AFN, Ok(())),
        (Flags::ARCP, Flags::ARCP, Err(Rejection::GuardNotSatisfied)),
        (Flags::ARCP, Flags::AFN, Err(Rejection::GainedFlag)),
    ] {
        let (mut proof, [.., quotient]) = rewrite_quotient(rule, None, actual_flags, 0.0);
        proof.derivation.rewrites[0].bindings[2].flags = claimed_flags;
        assert_eq!(proof.replay(&[quotient]), expected);
    }
}

#[test]
fn the_definitions_must_build_the_claimed_replacement() {
    let rules = Rules::builtin();
    let (mut proof, [a, b, quotient]) =
        rewrite_quotient(get_rule(&rules, "afn-division"), None, Flags::AFN, 0.0);
    let inverted = proof.add_product(b, Op::Rcp, a);
    let mut unordered = proof.clone();
    let result = unordered.define(quotient);
    unordered.derivation.definitions.reverse();
    assert_eq!(
        unordered.replay_as(&[quotient], &[result]),
        Err(Rejection::UndefinedValue)
    );
    proof.define(quotient);
    assert_eq!(
        proof.replay_as(&[quotient], &[inverted]),
        Err(Rejection::PremiseMismatch)
    );
}

#[test]
fn a_relaxed_term_has_one_definition() {
    let rules = Rules::builtin();
    let (mut proof, [.., quotient]) =
        rewrite_quotient(get_rule(&rules, "afn-division"), None, Flags::AFN, 0.0);
    let difference = proof.add(Op::Sub, &[quotient, quotient]);
    assert_eq!(proof.clone().replay(&[quotient, difference]), Ok(()));

    // The first output would be rewritten, and the second would keep the division.
    let product = proof.define(quotient);
    proof.rewritten.clear();
    proof.define(difference);
    let outcome = proof.replay_as(&[quotient, difference], &[product, difference]);
    assert_eq!(outcome, Err(Rejection::SplitChoice));
}

#[test]
fn an_absorbed_term_has_no_other_result() {
    let rules = Rules::builtin();
    let rule = get_rule(&rules, "rsq-multiply");
    let mut proof = Proof::new(Mode::FLUSH);
    let [a, b, x] = proof.add_inputs(get_moderate_range());
    let root = proof.add_relaxed(Op::Sqrt, &[x], Flags::empty(), 3.0);
    let quotients = [a, b].map(|numerator| {
        let quotient = proof.add_relaxed(Op::Div, &[numerator, root], Flags::empty(), 2.5);
        let product = proof.add_product(numerator, Op::Rsq, x);
        proof.rewrite(rule, &[numerator, x, root, quotient], product);
        quotient
    });
    assert_eq!(proof.clone().replay(&quotients), Ok(()));
    let outcome = proof.clone().replay(&[quotients[0], quotients[1], root]);
    assert_eq!(outcome, Err(Rejection::SplitChoice));

    // `joint` holds between applications of one rule, and is not proved for a copy of it.
    let copy = rule.clone();
    let mut with_two_rules = proof.clone();
    with_two_rules.derivation.rewrites[1].rule = get_rule(&rules, "scaled-rsq-multiply");
    assert_eq!(
        with_two_rules.replay(&quotients[..1]),
        Err(Rejection::SplitChoice)
    );
    proof
        .derivation
        .rewrites
        .iter_mut()
        .for_each(|rewrite| rewrite.rule = &copy);
    assert_eq!(
        proof.clone().replay(&quotients),
        Err(Rejection::SplitChoice)
    );
    proof.derivation.rewrites.pop();
    assert_eq!(proof.replay(&quotients[..1]), Ok(()));
}

/// Rewrites `a / b + c` to `fma(a, rcp(b), c)` by `fusion_rule`, where the division has `flags`
/// and `afn`. Returns the proof and the sum.
fn fuse_quotient<'r>(rules: &'r Rules, fusion_rule: &'r Rule, flags: Flags) -> (Proof<'r>, TermId) {
    let rule = get_rule(rules, "afn-division");
    let (mut proof, [a, b, quotient]) = rewrite_quotient(rule, None, flags | Flags::AFN, 0.0);
    let [c] = proof.add_inputs(None);
    let sum = proof.add_relaxed(Op::Add, &[quotient, c], Flags::CONTRACT, 0.0);
    let reciprocal = proof.add(Op::Rcp, &[b]);
    let product = proof.add(Op::Mul, &[a, reciprocal]);
    let fused = proof.add(Op::Fma, &[a, reciprocal, c]);
    proof.rewrite(fusion_rule, &[a, reciprocal, product, c, sum], fused);
    let binding = &mut proof.derivation.rewrites[1].bindings[2];
    (binding.flags, binding.path) = (Flags::CONTRACT, vec![0]);
    (proof, sum)
}

#[test]
fn a_path_needs_a_flag_on_each_operation_and_must_be_connected() {
    let rules = Rules::builtin();
    let rule = get_rule(&rules, "fuse-add");
    let (proof, sum) = fuse_quotient(&rules, rule, Flags::CONTRACT);
    assert_eq!(proof.clone().replay(&[sum]), Ok(()));

    let (without_flag, plain_sum) = fuse_quotient(&rules, rule, Flags::empty());
    assert_eq!(
        without_flag.replay(&[plain_sum]),
        Err(Rejection::GainedFlag)
    );
    let copy = rule.clone();
    let (with_copy, _) = fuse_quotient(&rules, &copy, Flags::CONTRACT);
    assert_eq!(with_copy.replay(&[sum]), Err(Rejection::SplitChoice));

    // The path leads to `a * rcp(b)`, but the rule is applied to `a * a`.
    let mut disconnected = proof;
    let [a, c] = [0, 3].map(|step| disconnected.derivation.rewrites[1].bindings[step].term);
    let square = disconnected.add(Op::Mul, &[a, a]);
    let fused = disconnected.add(Op::Fma, &[a, a, c]);
    let bindings = &mut disconnected.derivation.rewrites[1].bindings;
    (bindings[1].term, bindings[2].term) = (a, square);
    disconnected.rewritten.insert(sum, (1, fused));
    assert_eq!(disconnected.replay(&[sum]), Err(Rejection::PatternMismatch));
}

#[test]
fn only_an_equality_of_plain_terms_is_used_in_reverse() {
    let rules = Rules::builtin();
    // Derives `-(a / b)` from `-a / b`, which is the reverse of the rule.
    let replay_reversed = |ulps: f32| {
        let mut proof = Proof::new(Mode::IEEE);
        let [a, b] = proof.add_inputs(None);
        let negated = proof.add(Op::Neg, &[a]);
        let [source, quotient] = [negated, a]
            .map(|numerator| proof.add_relaxed(Op::Div, &[numerator, b], Flags::empty(), ulps));
        let replacement = proof.add(Op::Neg, &[quotient]);
        let equality = proof.bind(
            get_rule(&rules, "negated-quotient"),
            &[a, b, quotient, replacement],
        );
        proof.derivation.equalities.push(equality);
        proof.define(replacement);
        proof.replay_as(&[source], &[replacement])
    };
    assert_eq!(replay_reversed(0.0), Ok(()));
    assert_eq!(replay_reversed(2.5), Err(Rejection::NotAnEquality));

    let mut proof = Proof::new(Mode::IEEE);
    let [x] = proof.add_inputs(None);
    let root = proof.add(Op::Sqrt, &[x]);
    let refinement = proof.bind(get_rule(&rules, "double-sqrt"), &[x, root]);
    proof.derivation.equalities.push(refinement);
    assert_eq!(proof.replay(&[root]), Err(Rejection::NotAnEquality));
}

#[test]
fn arithmetic_does_not_replace_a_nan_with_specified_bits() {
    let rules = Rules::builtin();
    let mut proof = Proof::new(Mode::IEEE);
    let [x] = proof.add_inputs(None);
    let one = add_constant(&mut proof.terms, Type::F32, 1.0);
    let product = proof.add(Op::Mul, &[x, one]);
    let equality = proof.bind(get_rule(&rules, "times-one"), &[x, one, product]);
    proof.derivation.equalities.push(equality);
    let mut forward = proof.clone();
    forward.define(x);
    assert_eq!(forward.replay_as(&[product], &[x]), Ok(()));
    proof.define(product);
    assert_eq!(
        proof.replay_as(&[x], &[product]),
        Err(Rejection::NotAnEquality)
    );
}

#[test]
fn a_signalling_nan_does_not_reach_minnum() {
    let rules = Rules::builtin();
    for (user, expected) in [(Op::Add, Ok(())), (Op::Min, Err(Rejection::SignallingNan))] {
        let mut proof = Proof::new(Mode::IEEE);
        let [x, y] = proof.add_inputs(None);
        let one = add_constant(&mut proof.terms, Type::F32, 1.0);
        let product = proof.add(Op::Mul, &[x, one]);
        let output = proof.add(user, &[product, y]);
        proof.rewrite(get_rule(&rules, "times-one"), &[x, one, product], x);
        assert_eq!(proof.replay(&[output]), expected);
    }
}

#[test]
fn a_rewrite_does_not_expose_a_product_to_fusion() {
    let rules = Rules::builtin();
    // Removing the middle operation of `(a * b) * 1 + c` lets the compiler fuse the other two.
    for (flags, expected) in [
        (Flags::CONTRACT, Ok(())),
        (Flags::empty(), Err(Rejection::GainedFlag)),
    ] {
        let mut proof = Proof::new(Mode::IEEE);
        let [a, b, c] = proof.add_inputs(None);
        let one = add_constant(&mut proof.terms, Type::F32, 1.0);
        let product = proof.add_relaxed(Op::Mul, &[a, b], Flags::CONTRACT, 0.0);
        let identity = proof.add_relaxed(Op::Mul, &[product, one], flags, 0.0);
        let sum = proof.add_relaxed(Op::Add, &[identity, c], Flags::CONTRACT, 0.0);
        proof.rewrite(
            get_rule(&rules, "times-one"),
            &[product, one, identity],
            product,
        );
        assert_eq!(proof.replay(&[sum]), expected);
    }
}

#[test]
fn a_rule_that_is_no_axiom_needs_a_proof_of_the_instance() {
    let mut user_rules = Rules::default();
    let text = "reciprocal-multiply: a / b => a * rcp(b) for f32 if ulp >= 2.5";
    user_rules.add(Source::new("test.rules", text)).unwrap();
    let rules = Rules::builtin();
    let mut unguarded = get_rule(&rules, "reciprocal-multiply").clone();
    unguarded.guard = Guard::All(Vec::new());
    for rule in [get_rule(&user_rules, "reciprocal-multiply"), &unguarded] {
        for (range, expected) in [
            (get_moderate_range(), Ok(())),
            (None, Err(Rejection::UnprovedRule)),
        ] {
            let (proof, [.., quotient]) = rewrite_quotient(rule, range, Flags::empty(), 2.5);
            assert_eq!(proof.replay(&[quotient]), expected);
        }
    }
}

#[test]
fn a_verified_rule_needs_a_proof_of_the_instance() {
    let rules = Rules::builtin();
    let rule = get_rule(&rules, "near-reciprocal");
    // `x * round(1 / 3)` is within 1 ulp of `x / 3`, but not within 0.6 ulp.
    for (ulps, expected) in [(1.0, Ok(())), (0.6, Err(Rejection::UnprovedRule))] {
        let mut proof = Proof::new(Mode::IEEE);
        let [x] = proof.add_inputs(get_moderate_range());
        let [divisor, reciprocal] =
            [3.0, 1.0 / 3.0].map(|value| add_constant(&mut proof.terms, Type::F32, value));
        let quotient = proof.add_relaxed(Op::Div, &[x, divisor], Flags::empty(), ulps);
        let product = proof.add(Op::Mul, &[x, reciprocal]);
        proof.rewrite(rule, &[x, divisor, quotient], product);
        assert_eq!(proof.replay(&[quotient]), expected);
    }
}
