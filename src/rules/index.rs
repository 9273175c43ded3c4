//! The rules that can apply on one machine, indexed by the opcode and type of their root.
//!
//! Building the index drops each rule whose guard is false on the machine, such as `if nvptx` on
//! AMDGPU, or whose replacement needs an operation that the target lacks. A lookup then runs the
//! matcher only on the rules with the node's opcode and type.

use rustc_hash::FxHashMap;

use super::guard::MachineContext;
use super::matcher::{GuardDiagnosis, Match, Matcher};
use super::rule::OperandPair;
use super::{LoweringPurpose, MatchGraph, Rule, Rules};
use crate::ir::{Flags, Node, NodeId, Op, PatternId, Type};
use crate::rules::syntax::Step;
use crate::semantics::Machine;

/// The rewrites or the lowerings that can apply on one machine.
#[derive(Clone)]
pub struct RuleIndex<'r> {
    by_root: FxHashMap<(Op, Type), Vec<&'r Rule>>,
    /// The (user, operand) pairs that occur in the source of some rule, sorted.
    operand_pairs: Vec<OperandPair>,
    purpose: LoweringPurpose,
    is_lowering: bool,
}

impl<'r> RuleIndex<'r> {
    /// Indexes those of `rules` whose replacement has only operations that `is_available` accepts.
    pub fn for_rewrites(
        rules: &'r Rules,
        machine: Machine,
        is_available: impl Fn(&Node<PatternId>) -> bool,
    ) -> Self {
        RuleIndex::new(
            rules,
            machine,
            LoweringPurpose::Printing,
            false,
            is_available,
        )
    }

    /// Indexes the machine's lowerings whose result has only operations that `is_available`
    /// accepts.
    pub fn for_lowerings(
        machine: Machine,
        purpose: LoweringPurpose,
        is_available: impl Fn(&Node<PatternId>) -> bool,
    ) -> Self {
        RuleIndex::new(
            Rules::get_lowerings(machine.isa),
            machine,
            purpose,
            true,
            is_available,
        )
    }

    fn new(
        rules: &'r Rules,
        machine: Machine,
        purpose: LoweringPurpose,
        is_lowering: bool,
        is_available: impl Fn(&Node<PatternId>) -> bool,
    ) -> Self {
        let mut by_root: FxHashMap<(Op, Type), Vec<&Rule>> = FxHashMap::default();
        for rule in rules.iter() {
            let possible = rule.guard.evaluate(&MachineContext { machine, purpose }) != Some(false);
            if let Some(root) = rule
                .get_source_operations()
                .next_back()
                .filter(|_| possible && rule.get_replacement_operations().all(&is_available))
            {
                by_root.entry((root.op, root.ty)).or_default().push(rule);
            }
        }
        let mut operand_pairs: Vec<OperandPair> = by_root
            .values()
            .flatten()
            .flat_map(|rule| rule.collect_operand_pairs())
            .collect();
        operand_pairs.sort_unstable();
        operand_pairs.dedup();
        RuleIndex {
            by_root,
            operand_pairs,
            purpose,
            is_lowering,
        }
    }

    /// Whether the source of some rule could contain both `user` and its operand `operand`.
    pub fn may_match_pair(&self, user: &Node, operand: &Node) -> bool {
        let is_match = |(op, flags): (Op, Flags), node: &Node| {
            op == node.op && node.all_flags().contains(flags)
        };
        self.operand_pairs
            .iter()
            .any(|&[user_pattern, operand_pattern]| {
                is_match(user_pattern, user) && is_match(operand_pattern, operand)
            })
    }

    fn get_rules_for_root<I: NodeId>(
        &self,
        node: &Node<I>,
    ) -> impl Iterator<Item = &'r Rule> + use<'_, 'r, I> {
        self.by_root
            .get(&(node.op, node.ty))
            .into_iter()
            .flatten()
            .copied()
    }

    /// Returns each rule whose source matches at `node`, with the conditions that fail there.
    pub fn diagnose_guards<G: MatchGraph>(
        &self,
        graph: &G,
        class: G::Id,
        node: Node<G::Id>,
    ) -> Vec<GuardDiagnosis<'r, G::Id>> {
        self.get_rules_for_root(&node)
            .filter_map(|rule| rule.diagnose_guard(graph, class, node))
            .collect()
    }

    /// Drops all rules but those whose root is a division or a square root.
    pub fn retain_division_rules(mut self) -> Self {
        self.by_root.retain(|(op, _), _| op.is_division());
        self
    }

    /// Returns the matches at `node`, a member of `class`, whose guards hold, in rule order.
    pub fn find_matches<'a, G: MatchGraph>(
        &'a self,
        graph: &'a G,
        class: G::Id,
        node: Node<G::Id>,
    ) -> impl Iterator<Item = Match<'r, G::Id>> + 'a {
        self.get_rules_for_root(&node)
            .filter(move |rule| may_match_root(graph, rule, &node, self.is_lowering))
            .flat_map(move |rule| {
                Matcher::new(graph, rule, self.purpose, self.is_lowering).find_matches(class, node)
            })
    }
}

/// A cheap necessary condition for `rule` to match at `node`: the node has the required flags, and
/// has a constant operand if the rule's root does.
fn may_match_root<G: MatchGraph>(
    graph: &G,
    rule: &Rule,
    node: &Node<G::Id>,
    is_lowering: bool,
) -> bool {
    let is_constant = |&step: &PatternId| match &rule.pattern[step] {
        Step::Variable { constant, .. } => *constant,
        other => matches!(other, Step::Node(node) if node.op.is_leaf()),
    };
    let needs_constant = rule
        .get_source_operations()
        .next_back()
        .is_some_and(|root| root.args().iter().any(is_constant));
    let flags = if is_lowering {
        node.flags
    } else {
        node.all_flags()
    };
    flags.contains(rule.required_root_flags)
        && (!needs_constant
            || node
                .args()
                .iter()
                .any(|&arg| graph.get_constant(arg).is_some()))
}
