//! Filters the rule matches at one node before they enter the e-graph.
//!
//! Two kinds of match are discarded. One is a sequence for a division that costs more per quotient
//! than the vendor's correctly rounded division. The other is a match of a rule with the guard
//! `verified`, which needs a proof for each instance (such as each constant divisor). Proofs are
//! slow, so such matches are tried in order of cost, and skipped once a cheaper match is known.

use super::Engine;
use crate::backend::{Cycles, Objective, Target};
use crate::ir::{Node, Op, PatternId};
use crate::prove::is_verified;
use crate::rules::syntax::Step;
use crate::rules::{Match, MatchGraph, Rule};

/// Returns the matches of `found`, all at `node`, that are proved and may be the cheapest.
pub fn filter_matches<'r, G: MatchGraph>(
    graph: &G,
    engine: &Engine<'_>,
    node: &Node<G::Id>,
    mut found: Vec<Match<'r, G::Id>>,
) -> Vec<Match<'r, G::Id>> {
    let Engine {
        target,
        objective,
        prover,
        ..
    } = *engine;
    // Sign modifiers and selects often fold into a neighboring instruction, so they count as free.
    let sum_cycles = |nodes: &mut dyn Iterator<Item = &Node<PatternId>>| -> Cycles {
        nodes
            .filter(|node| !node.op.is_source_modifier() && node.op != Op::Select)
            .map(|node| target.get_cycles(node, graph.get_machine(), false))
            .sum()
    };
    let cost = |rule: &Rule| sum_cycles(&mut rule.get_replacement_operations());
    let vendor_division = Node::new(Op::DivRounded, node.ty, node.args());
    if node.op == Op::Div && target.supports_node(&vendor_division) {
        // Work on the divisor alone may be shared by many quotients. The work that depends on the
        // dividend is paid by each, so a rule cannot win if that work exceeds the baseline.
        let baseline = target.get_cycles(&vendor_division, graph.get_machine(), false);
        found.retain(|found| {
            sum_cycles(
                &mut found
                    .rule
                    .collect_numerator_dependent_operations()
                    .into_iter(),
            )
            .if_feasible()
            .is_none_or(|unshared_cycles| unshared_cycles <= baseline)
        });
    }
    if found
        .iter()
        .any(|found| found.rule.instance_cache.is_some())
    {
        // A match that needs no proof and replaces only `node` bounds the cost to beat.
        let is_alternative = |found: &&Match<'_, G::Id>| {
            found.rule.instance_cache.is_none()
                && found.absorbed_classes.is_empty()
                && found.rule.get_source_operations().count() == 1
        };
        // Latency counts only where it is the objective.
        let timing = |rule: &Rule| {
            (
                cost(rule),
                if objective == Objective::Latency {
                    compute_replacement_latency(target, rule)
                } else {
                    Cycles::ZERO
                },
            )
        };
        let mut alternatives: Vec<(Cycles, Cycles)> = found
            .iter()
            .filter(is_alternative)
            .map(|found| timing(found.rule))
            .collect();
        found.sort_by_cached_key(|found| {
            found.rule.instance_cache.as_ref().map(|_| cost(found.rule))
        });
        found.retain(|found| {
            if found.rule.instance_cache.is_none() {
                return true;
            }
            let (cycles, latency) = timing(found.rule);
            // A rule that also matches operands of `node` may make those operands dead.
            let saved = sum_cycles(&mut found.rule.get_source_operations().rev().skip(1))
                .if_feasible()
                .unwrap_or(Cycles::ZERO);
            let is_dominated = alternatives.iter().any(|&(other_cycles, other_latency)| {
                other_cycles < cycles - saved && other_latency <= latency
            });
            let is_kept =
                !is_dominated && is_verified(found.rule, found.to_instance(graph), prover);
            alternatives.extend(is_kept.then_some((cycles, latency)));
            is_kept
        });
    }
    found
}

/// The latency of the critical path through the right side of `rule`.
fn compute_replacement_latency(target: &Target, rule: &Rule) -> Cycles {
    let mut ready_cycles = vec![Cycles::ZERO; rule.pattern.steps.len()];
    for (index, step) in rule
        .pattern
        .steps
        .iter()
        .enumerate()
        .skip(usize::from(rule.source_root) + 1)
    {
        if let Step::Node(node) = step {
            let node_latency = if node.op.is_source_modifier() {
                Cycles::ZERO
            } else {
                target.get_latency(node)
            };
            ready_cycles[index] = node_latency
                + node
                    .args()
                    .iter()
                    .map(|&arg| ready_cycles[usize::from(arg)])
                    .max()
                    .unwrap_or_default();
        }
    }
    ready_cycles[usize::from(rule.replacement_root)]
}
