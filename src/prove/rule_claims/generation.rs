//! Collects all the claims of a rule.
//!
//! There is one claim for each machine and each combination of flags and accuracies under which the
//! guard can hold. An `=` rule adds the reverse claim. Each claim may also get a general version,
//! in which variables may be poison and reused operations have arbitrary values. The rule is proved
//! if all of these are.

use rustc_hash::FxHashSet;

use super::enumeration::{StepAttributes, enumerate_attributes, enumerate_machines};
use super::translation::{
    MatchContext, build_claim, build_claim_with_opaque_steps, build_reverse_claim,
};
use crate::backend::Target;
use crate::float::{DenormalModes, Format};
use crate::ir::{Flags, Node, PatternId, TermId, Ulps};
use crate::prove::Claim;
use crate::prove::claim::collect_reachable_terms;
use crate::prove::poison::collect_poisoned_terms;
use crate::rules::syntax::{Number, Quantity, Step};
use crate::rules::{Atom, Rule};

const UNSUPPORTED_ACCURACY: &str = "the rule computes with an accuracy or a generation; \
    a guard may only compare `ulp` with a number";
const UNSUPPORTED_POISON_TEST: &str = "the guard tests an operation that a `select` may discard, \
    where poison would pass any test; test its operands instead";

/// The roots of a claim's conditions and all the terms that they reach, for comparing two claims.
type Precondition = (Vec<TermId>, Vec<(TermId, Node)>);

/// The uses of a rule that are to be checked. A field that is `None` ranges over everything that
/// the guard admits.
#[derive(Clone, Debug, Default)]
pub struct RuleScope {
    pub targets: Vec<Target>,
    pub modes: Option<DenormalModes>,
    /// The flags of each matched operation, and the accuracy of each division and square root.
    pub fixed_attributes: Option<(Flags, Ulps)>,
}

/// One of the claims of a rule.
pub struct RuleClaim {
    pub claim: Claim,
    /// The format, flags and accuracies, as shown with a counterexample.
    pub description: String,
    /// Whether this is the right-to-left direction of an `=`.
    pub is_reversed: bool,
    /// For an instance of a `verified` rule, the value of its constants.
    pub constant: Option<f64>,
    /// Whether the replacement inherits an error bound from the source. The claim then stands for
    /// all bounds, which is valid only if its proof does not depend on the bound's value.
    pub(super) inherits_accuracy: bool,
}

impl RuleClaim {
    pub(crate) fn new(claim: Claim, matched: &MatchContext<'_>) -> RuleClaim {
        RuleClaim {
            claim,
            description: describe_attributes(matched),
            is_reversed: false,
            constant: None,
            inherits_accuracy: false,
        }
    }

    pub(crate) fn with_constant(self, value: f64) -> RuleClaim {
        RuleClaim {
            constant: Some(value),
            ..self
        }
    }
}

/// Returns the claims of all `variants` of one rule.
pub fn collect_variant_claims(
    variants: &[Rule],
    scope: &RuleScope,
) -> Result<Vec<RuleClaim>, String> {
    let mut variants: Vec<&Rule> = variants.iter().collect();
    // Put f32 first, so that a counterexample is shown in the most familiar format.
    variants.sort_by_key(|rule| rule.format != Format::F32);
    let mut rule_claims = Vec::new();
    for rule in variants {
        rule_claims.extend(collect_rule_claims(rule, scope)?);
    }
    Ok(rule_claims)
}

/// Returns the claims of `rule` within `scope`. The error names what cannot be translated. A claim
/// is omitted if an earlier one has the same conditions, a subset of its flags and no larger error
/// bounds, since that one implies it.
pub fn collect_rule_claims(rule: &Rule, scope: &RuleScope) -> Result<Vec<RuleClaim>, String> {
    if !has_enumerable_accuracies(rule) {
        return Err(UNSUPPORTED_ACCURACY.to_owned());
    }
    let atoms = rule.guard.collect_atoms();
    let mut tested_steps = atoms.into_iter().filter_map(Atom::get_tested_value);
    if tested_steps.any(|step| may_hide_poison(rule, step)) {
        return Err(UNSUPPORTED_POISON_TEST.to_owned());
    }
    let inherits = rule.get_replacement_operations().any(|node| {
        node.op.is_division() || node.op.is_arithmetic() && !rule.kept_flags.is_empty()
    });
    let mut rule_claims = Vec::new();
    let mut seen = FxHashSet::default();
    for machine in enumerate_machines(rule, scope) {
        let mut covered: Vec<(StepAttributes, Precondition)> = Vec::new();
        for attributes in enumerate_attributes(rule, machine, scope, inherits)? {
            let matched = MatchContext {
                rule,
                machine,
                attributes: &attributes,
                constants: &[],
                ranges: &[],
            };
            if rule.guard.evaluate(&matched) == Some(false) {
                continue;
            }
            let claim = build_claim(&matched)?;
            let condition_terms =
                collect_reachable_terms(&claim.terms, &claim.conditions).into_iter();
            let condition: Precondition = (
                claim.conditions.clone(),
                condition_terms.map(|id| (id, claim.terms[id])).collect(),
            );
            let covers = |(known, known_condition): &(StepAttributes, Precondition)| {
                *known_condition == condition
                    && known
                        .iter()
                        .zip(&attributes)
                        .all(|(a, b)| b.0.contains(a.0) && a.1 <= b.1)
            };
            let nodes: Vec<Node> = claim.terms.ids().map(|id| claim.terms[id]).collect();
            let depends_on_isa = |node: &Node| {
                node.flags.contains(Flags::AFN)
                    || node.format().is_some_and(|format| {
                        machine.isa.get_error_bound(node.op, format).is_some()
                    })
            };
            let isa = nodes.iter().any(depends_on_isa).then_some(machine.isa);
            if !inherits && covered.iter().any(covers)
                || !seen.insert((isa, machine.modes, nodes, claim.conditions.clone()))
            {
                continue;
            }
            let is_plain = attributes
                .iter()
                .all(|contract| *contract == Default::default());
            if rule.is_equality && is_plain {
                let mut reversed = RuleClaim::new(build_reverse_claim(&claim), &matched);
                reversed.description += ", right to left since it is an `=`";
                reversed.is_reversed = true;
                rule_claims.push(reversed);
            }
            let has_accuracy = attributes
                .iter()
                .any(|(flags, ulps)| flags.contains(Flags::AFN) || *ulps != Ulps::ROUNDED);
            let inherits = scope.fixed_attributes.is_none()
                && has_accuracy
                && rule
                    .get_replacement_operations()
                    .any(|node| node.op.is_division());
            let general = build_general_claim(&matched, scope, &claim)?;
            rule_claims.extend([claim].into_iter().chain(general).map(|claim| RuleClaim {
                inherits_accuracy: inherits,
                ..RuleClaim::new(claim, &matched)
            }));
            covered.push((attributes, condition));
        }
    }
    Ok(rule_claims)
}

/// Whether `step` is a matched operation that can be poison while the source's root is not.
fn may_hide_poison(rule: &Rule, step: PatternId) -> bool {
    let get_operation = |step: PatternId| match rule.pattern[step] {
        Step::Node(node) if !node.op.is_leaf() => Some((step, node)),
        _ => None,
    };
    let operations = (0..=usize::from(rule.source_root))
        .map(PatternId::from)
        .filter_map(get_operation);
    get_operation(step).is_some()
        && !collect_poisoned_terms(operations, step).contains(&rule.source_root)
}

/// Returns the claim that covers the matches that `claim` does not, if there are any. First, a
/// variable may be poison. Second, a matched operation that the replacement reuses may have any
/// flags and accuracy, so it becomes an arbitrary input. The exception is an operation with
/// `reassoc` whose poison reaches the root: the rule may rely on its real value.
fn build_general_claim(
    matched: &MatchContext<'_>,
    scope: &RuleScope,
    claim: &Claim,
) -> Result<Option<Claim>, String> {
    let mut opaque_steps = matched.rule.collect_reused_steps();
    opaque_steps.retain(|&step| {
        let (flags, _) = matched.attributes[usize::from(step)];
        scope.fixed_attributes.is_none()
            && (!flags.contains(Flags::REASSOC) || may_hide_poison(matched.rule, step))
    });
    let general = build_claim_with_opaque_steps(matched, &opaque_steps)?.with_poison_inputs();
    Ok((!opaque_steps.is_empty() || general.source != claim.source).then_some(general))
}

/// Whether `rule` uses accuracies only in comparisons of `ulp` with a number that the machine
/// fixes, and computes constants only from constants. Only then is the enumeration complete.
fn has_enumerable_accuracies(rule: &Rule) -> bool {
    let is_accuracy = |quantity| matches!(quantity, Quantity::Ulps(_) | Quantity::Fpmath(_));
    let is_constant = |quantity| matches!(quantity, Quantity::Constant(_));
    let is_enumerable_side = |number: &Number, bound: &Number| {
        let is_fixed_bound =
            !bound.contains_quantity(&|quantity| is_accuracy(quantity) || is_constant(quantity));
        !number.contains_quantity(&is_accuracy)
            || matches!(number, Number::Quantity(_)) && is_fixed_bound
    };
    let is_enumerable_atom = |atom: &Atom| match atom {
        Atom::Compare(left, _, right) => {
            is_enumerable_side(left, right) && is_enumerable_side(right, left)
        }
        other => !other.contains_quantity(&is_accuracy),
    };
    let is_enumerable_step = |step: &Step| match step {
        Step::Computed(number, _) => !number.contains_quantity(&|quantity| !is_constant(quantity)),
        _ => true,
    };
    rule.guard
        .collect_atoms()
        .into_iter()
        .all(is_enumerable_atom)
        && rule.pattern.steps.iter().all(is_enumerable_step)
}

/// Formats the type, flags and accuracies of `matched`, as in `f32, arcp 2.5 ulp on div`.
fn describe_attributes(matched: &MatchContext<'_>) -> String {
    let nodes = (0..matched.attributes.len())
        .filter_map(|step| matched.get_node(step.into()))
        .filter(Node::has_relaxed_semantics);
    let descriptions = nodes.map(|node| {
        let ulps = (node.ulps != Ulps::ROUNDED).then(|| format!("{} ulp", node.ulps.get()));
        let parts: Vec<String> = [node.flags.to_string()]
            .into_iter()
            .chain(ulps)
            .filter(|part| !part.is_empty())
            .collect();
        format!(", {} on {}", parts.join(" "), node.op.name())
    });
    format!(
        "{}{}",
        matched.rule.format,
        descriptions.collect::<String>()
    )
}
