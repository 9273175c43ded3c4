//! Proves the guard `joint` of the shipped rules.
//!
//! `a / (s: sqrt(x)) => a * rsq(x)` is correct if for each `a` there is an allowed value of `s`
//! that explains the result. With `joint(s)`, the optimizer rewrites `a / s` and `b / s` together,
//! so one value of `s` must explain the results for *every* `a`. That is stronger than the rule's
//! own claims. It is proved by exhibiting the value: a witness `w` that depends only on the
//! operands of `s`, for which each claim of the rule splits into two.
//!
//! ```text
//! s        =>  w             the witness is an allowed result of `s`
//! a / w    =>  a * rsq(x)    with that result, the replacement is correct for every `a`
//! ```
//!
//! The witness is a function of the rule alone, so all its applications to one `s` agree. Its
//! approximate instructions are the replacement's own, so both sides see the same result of each.

use super::generation::{RuleScope, collect_rule_claims};
use crate::backend::Target;
use crate::error::Source;
use crate::ir::{Node, Op, PatternId, TermId, Terms, Type};
use crate::prove::claim::{add_constant, collect_reachable_terms, rewrite_terms};
use crate::prove::{Claim, Prover};
use crate::rules::syntax::{Step, parse_rules};
use crate::rules::{Rule, Rules};

/// The numerator of the witness `1 / r`, slightly below 1. For `x` just below 1, NVPTX may return
/// `r = 1 - 2^-24`. Its reciprocal lies just above a midpoint and would round to `1 + 2^-23`, which
/// is slightly more than 3 ulp from `sqrt(x)`. With this numerator it rounds to 1.
const BIASED_ONE: f64 = 1.0 - 1.0 / (1 << 30) as f64;

/// Adds the witness for `inner`, an operation of the source that `replacement` absorbs. If the
/// replacement is a product with a factor `r` that depends only on the inputs of `inner`, that is
/// `1 / r`. Otherwise it is the correctly rounded result of `inner`.
fn add_witness(terms: &mut Terms, inner: TermId, replacement: TermId) -> TermId {
    let (node, product) = (terms[inner], terms[replacement]);
    let inner_terms = collect_reachable_terms(terms, &[inner]);
    let is_shared = |&&factor: &&TermId| {
        (collect_reachable_terms(terms, &[factor]).into_iter())
            .all(|id| terms.get_input(id).is_none() || inner_terms.contains(&id))
    };
    let factor = product.args().iter().find(is_shared);
    let Some(&factor) = factor.filter(|_| product.op == Op::Mul) else {
        return terms.add(Node::new(node.op, node.ty, node.args()));
    };
    let extended =
        terms.add(Node::new(Op::Convert, Type::F64, &[factor]).with_source_type(node.ty));
    let numerator = add_constant(terms, Type::F64, BIASED_ONE);
    let reciprocal = terms.add(Node::new(Op::Div, Type::F64, &[numerator, extended]));
    terms.add(Node::new(Op::Convert, node.ty, &[reciprocal]).with_source_type(Type::F64))
}

/// Splits `claim` at its only operation `op` into the two claims about the witness.
fn split_claim(mut claim: Claim, op: Op) -> [Claim; 2] {
    let mut candidates = collect_reachable_terms(&claim.terms, &claim.source);
    candidates.retain(|&id| claim.terms[id].op == op);
    let [inner] = candidates[..] else {
        panic!("expected one `{}` in the source", op.name());
    };
    let witness = add_witness(&mut claim.terms, inner, claim.replacement[0]);
    let source = rewrite_terms(&mut claim.terms, &claim.source, |_, id, _| {
        (id == inner).then_some(witness)
    });
    let is_allowed = Claim {
        source: vec![inner],
        replacement: vec![witness],
        ..claim.clone()
    };
    [is_allowed, Claim { source, ..claim }]
}

/// Whether `joint(step)` is proved for `rule` on every shipped chip.
fn is_joint_proved(rule: &Rule, step: PatternId) -> bool {
    let Step::Node(node) = rule.pattern[step] else {
        panic!("`joint` names a variable in {}", rule.name);
    };
    let scope = RuleScope {
        targets: Target::names()
            .into_iter()
            .flat_map(Target::named)
            .collect(),
        ..RuleScope::default()
    };
    let (rule_claims, prover) = (
        collect_rule_claims(rule, &scope).unwrap(),
        Prover::default(),
    );
    assert!(!rule_claims.is_empty(), "{} has no claim", rule.name);
    (rule_claims.into_iter())
        .flat_map(|rule_claim| split_claim(rule_claim.claim, node.op))
        .all(|claim| prover.is_proved(&claim))
}

#[test]
fn joint_is_proved_for_each_shipped_rule() {
    let mut proof_count = 0;
    for rule in Rules::builtin().iter() {
        for &step in &rule.joint_steps {
            assert!(is_joint_proved(rule, step), "{}", rule.name);
            proof_count += 1;
        }
    }
    assert!(proof_count > 0);
}

#[test]
fn joint_is_not_proved_if_the_implied_value_depends_on_the_user() {
    // This rule is correct for one user, but users of opposite signs imply different roots.
    let text = "r: a * (s: sqrt(x)) => a * select(a < 0, sqrt(x), native_sqrt(x))
        for f32 if nvptx, flush, ulp(s) >= 3, joint(s)";
    let source = Source::new("test.rules", text);
    let rule = &Rule::build_variants(source, &parse_rules(source).unwrap()[0]).unwrap()[0];
    assert!(!is_joint_proved(rule, rule.joint_steps[0]));
}
