//! Builds the claim for a rule under fixed flags, accuracies and machine.
//!
//! The source and the replacement become terms, in which each variable and each unknown constant is
//! an input. The conditions of the guard that depend on those inputs become the preconditions:
//!
//! ```text
//! rule:   x / C => x * round(1 / C)  if ieee, pow2(C)
//! claim:  where C and 1 / C are finite and the significand of |C| is 0.5,
//!         x * (1 / C) refines x / C
//! ```

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::precondition::PreconditionBuilder;
use crate::float::{Classes, Real, ValueRange};
use crate::ir::{Flags, Input, Marks, Node, Op, PatternId, TermId, Terms, Ulps};
use crate::prove::Claim;
use crate::prove::claim::add_class_test;
use crate::rules::syntax::{Quantity, Step};
use crate::rules::{
    GuardContext, Rule, RuleInstance, build_steps, decode_constant, get_machine_quantity,
};
use crate::semantics::Machine;

/// A rule's source with the flags and accuracy of each step, on one machine.
pub struct MatchContext<'r> {
    pub rule: &'r Rule,
    pub machine: Machine,
    pub attributes: &'r [(Flags, Ulps)],
    /// The bit pattern of each step that is a known constant. Empty to quantify over all constants.
    pub constants: &'r [Option<u64>],
    /// The range of each step. Empty to quantify over all values.
    pub ranges: &'r [Option<ValueRange>],
}

impl<'r> MatchContext<'r> {
    pub fn new(rule: &'r Rule, instance: &'r RuleInstance) -> Self {
        MatchContext {
            rule,
            machine: instance.machine,
            attributes: &instance.attributes,
            constants: &instance.constants,
            ranges: &instance.ranges,
        }
    }

    fn get_constant(&self, step: PatternId) -> Option<u64> {
        *self.constants.get(usize::from(step))?
    }

    /// Returns the node at `step` with its flags and accuracy, or `None` for a variable.
    pub fn get_node(&self, step: PatternId) -> Option<Node<PatternId>> {
        let Step::Node(mut node) = self.rule.pattern[step] else {
            return None;
        };
        let (flags, ulps) = *self.attributes.get(usize::from(step))?;
        (node.flags, node.ulps) = (flags, ulps);
        Some(node)
    }
}

impl GuardContext for MatchContext<'_> {
    fn get_machine(&self) -> Machine {
        self.machine
    }

    fn get_flags(&self, node: PatternId) -> Option<Flags> {
        self.get_node(node).map(|node| node.all_flags())
    }

    fn has_mark(&self, node: PatternId, mark: Marks) -> Option<bool> {
        // A `reassoc` division may or may not be unmoved. A rewrite rule sees no other mark.
        let node = self.get_node(node)?;
        let may_have =
            mark == Marks::UNMOVED && node.op == Op::Div && node.flags.contains(Flags::REASSOC);
        (!may_have).then_some(false)
    }

    fn get_quantity(&self, quantity: Quantity) -> Option<Real> {
        match quantity {
            Quantity::Constant(step) => {
                decode_constant(self.rule.pattern[step].ty(), self.get_constant(step)?)
            }
            Quantity::Ulps(step) => Real::new(self.get_node(step)?.get_allowed_error().get()),
            Quantity::Fpmath(step) => Real::new(self.get_node(step)?.ulps.get()),
            _ => get_machine_quantity(self.machine, quantity),
        }
    }

    fn get_range(&self, value: PatternId) -> Option<ValueRange> {
        *self.ranges.get(usize::from(value))?
    }
}

const UNSUPPORTED_GUARD: &str = "the guard cannot be stated for all constants; \
    it may test float values, `C`, `abs(C)` and `normal(k / C)`";
const UNSUPPORTED_CONSTANT: &str = "a computed constant cannot be stated for all constants; \
    `round` may enclose only one operation on floats";

/// Builds the claim that the replacement refines the source wherever the guard holds. The error
/// names what cannot be translated.
pub fn build_claim(matched: &MatchContext<'_>) -> Result<Claim, String> {
    build_claim_with_opaque_steps(matched, &[])
}

/// Like [`build_claim`], with an unconstrained input in place of each operation in `opaque_steps`.
pub fn build_claim_with_opaque_steps(
    matched: &MatchContext<'_>,
    opaque_steps: &[PatternId],
) -> Result<Claim, String> {
    let rule = matched.rule;
    let (mut terms, mut names) = (Terms::new(matched.machine), FxHashMap::default());
    let mut values: SmallVec<[TermId; 24]> = SmallVec::new();
    let mut nodes = Vec::new();
    for (index, step) in rule.pattern.steps[..=usize::from(rule.source_root)]
        .iter()
        .enumerate()
    {
        values.push(match (step, matched.get_node(index.into())) {
            (Step::Variable { ty, .. }, _)
                if let Some(bits) = matched.get_constant(index.into()) =>
            {
                terms.add(Node::constant(*ty, bits))
            }
            (Step::Variable { name, ty, .. }, _) => {
                let id = terms.add_input(*ty, Input::new_argument(matched.get_range(index.into())));
                names.insert(id, name.clone());
                id
            }
            (_, Some(node)) if opaque_steps.contains(&index.into()) => {
                nodes.push(node);
                terms.add_input(node.ty, Input::new_argument(None))
            }
            (_, Some(node)) => {
                nodes.push(node);
                terms.add(
                    node.with_args(
                        &node
                            .args()
                            .iter()
                            .map(|&arg| values[usize::from(arg)])
                            .collect::<Vec<_>>(),
                    ),
                )
            }
            _ => return Err(UNSUPPORTED_CONSTANT.to_owned()),
        });
    }
    let mut builder = PreconditionBuilder::new(matched, &mut terms, &values);
    builder.assume_guard(&rule.guard).ok_or(UNSUPPORTED_GUARD)?;
    let mut computed_constants = Vec::new();
    for step in &rule.pattern.steps {
        if let Step::Computed(number, ty) = step {
            let constant = builder.add_computed_constant(number, *ty);
            computed_constants.push(constant.ok_or(UNSUPPORTED_CONSTANT)?);
        }
    }
    let conditions = builder.into_conditions();
    let mut computed_constants = computed_constants.into_iter();
    build_steps(
        &mut terms,
        &rule.pattern,
        &mut values,
        |node| rule.inherit_flags(&nodes, node),
        |_, _| computed_constants.next(),
    );
    let [source, replacement] =
        [rule.source_root, rule.replacement_root].map(|step| vec![values[usize::from(step)]]);
    Ok(Claim {
        terms,
        conditions,
        source,
        replacement,
        names: [names.clone(), names],
        inputs_are_free: opaque_steps.is_empty(),
    })
}

/// Given the forward `claim` of an `=` rule, builds the claim that the source refines the
/// replacement. If the replacement is a variable, it is assumed not to be NaN: the optimizer never
/// replaces a variable by the source, so the bits of that NaN do not matter.
pub fn build_reverse_claim(claim: &Claim) -> Claim {
    let mut reversed = claim.to_reversed();
    let right = reversed.source[0];
    if reversed.terms.get_input(right).is_some() && reversed.terms[right].ty.is_float() {
        let is_number = add_class_test(&mut reversed.terms, right, !Classes::NAN);
        reversed.conditions.push(is_number);
    }
    reversed
}
