//! Extracts the cheapest terms from a saturated e-graph.
//!
//! Each e-class becomes an item of an [`ExtractionProblem`], with one choice for each of its nodes
//! and one for each refinement edge that starts at it. `search` selects a choice per item. The
//! selected choices are then built as terms, operands first.
//!
//! An e-class holds only bit-identical nodes. A one-way rewrite, such as a 2.5-ulp `a / b` to
//! `a * rcp(b)`, is a *refinement edge* to another class. So is a *lowering*, the sequence that the
//! back end itself emits for a node: selecting it keeps the node in the IR, at the sequence's cost.
//!
//! An edge *absorbs* an inner class with several allowed results if it fixes one of them, as
//! `a / sqrt(x) => a * rsq(x)` does for the square root. No other user may then read that class,
//! unless the rule's guard has `joint` and the same rule rewrites that user too.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Engine;
use super::egraph::{EClassId, ENode, RegionGraph};
use super::problem::{Choice, ExtractionProblem, Items};
use super::search::find_cheapest_selection;
use crate::backend::Target;
use crate::ir::{ControlFlowGraph, Root, TermId, Terms};
use crate::rules::{MatchGraph, Rule};

/// The part of the e-graph that a [`Choice`] stands for.
#[derive(Clone, Copy)]
pub enum ChoiceKind {
    /// A node of the class. Its cost is that of one instruction, or that of its lowering.
    Node(ENode),
    /// The refinement edge with this index.
    Edge(usize),
}

/// The classes that the extracted terms consist of, operands first, each with its choice.
pub type SelectedClasses = Vec<(EClassId, ChoiceKind)>;

/// What extraction did with one source term.
#[derive(Clone, Debug, Default)]
pub struct TermChange {
    /// The term that replaces it, or `None` if it is dead.
    pub term: Option<TermId>,
    /// The names of the rules that rewrote it, or one of its transitive users. Empty if none did.
    pub rules: Vec<Arc<str>>,
}

fn to_item_index(class: EClassId) -> u32 {
    usize::from(class) as u32
}

/// Appends the cheapest form of `roots` to `terms`, a copy of the terms that `graph` was built
/// from. Returns the change to each of those source terms, indexed by term, and the selected
/// classes. Returns `None` if the search finds no valid selection.
pub fn extract_terms(
    graph: &RegionGraph<'_, '_>,
    engine: &Engine<'_>,
    cfg: &ControlFlowGraph,
    roots: &[Root],
    terms: &mut Terms,
) -> Option<(Vec<TermChange>, SelectedClasses)> {
    let source_term_count = terms.len();
    let mut source_nodes: Vec<SmallVec<[ENode; 1]>> = vec![SmallVec::new(); graph.class_count()];
    terms.ids().for_each(|term| {
        source_nodes[usize::from(graph.get_term_class(term))].push(graph.get_source_node(term))
    });

    let roots = roots
        .iter()
        .map(|root| root.with_index(graph.get_term_class(root.term)));
    let mut problem = ExtractionProblem::new(cfg, roots.collect(), engine.objective);
    let mut choice_kinds: Vec<SmallVec<[ChoiceKind; 2]>> = Vec::new();
    let mut joint_rules: Vec<&Rule> = Vec::new();
    for class in (0..graph.class_count()).map(EClassId::from) {
        let options = if graph.find(class) == class {
            collect_choices(graph, engine.target, class, &mut joint_rules)
        } else {
            SmallVec::new()
        };
        let written = &source_nodes[usize::from(class)];
        choice_kinds.push(options.iter().map(|(kind, _)| *kind).collect());
        let choices = options.into_iter().map(|(kind, choice)| match kind {
            ChoiceKind::Node(node) => Choice {
                is_rewrite: !written.is_empty() && !written.contains(&node.canonicalize()),
                defers_lowering: written.is_empty() && node.op.is_division(),
                ..choice
            },
            ChoiceKind::Edge(_) => choice,
        });
        problem.push_item(graph.get_available_block(class), choices);
    }
    let selection = find_cheapest_selection(&problem)?;
    let kind = |item: u32| choice_kinds[item as usize][selection[item as usize] as usize];

    let mut values: Vec<Option<TermId>> = vec![None; graph.class_count()];
    let written = problem.collect_reachable_items(&selection, |choice| &choice.ir_operands)?;
    for &class in &written {
        let reads = problem
            .get_selected_choice(&selection, class)
            .ir_operands
            .iter();
        let args: SmallVec<[TermId; 3]> = reads
            .map(|&operand| values[operand as usize])
            .collect::<Option<_>>()?;
        values[class as usize] = Some(match kind(class) {
            ChoiceKind::Edge(_) => args[0],
            ChoiceKind::Node(mut node) => {
                // The function's attributes imply flags only for the source's own instructions.
                if !source_nodes[class as usize].contains(&node.canonicalize()) {
                    node.clear_implicit_state();
                }
                terms.add(node.with_args(&args))
            }
        });
    }

    // The rules behind the new nodes that compute the class `start`, for the report.
    let collect_rule_names = |start: u32| {
        let (mut rules, mut stack, mut visited) =
            (Vec::<Arc<str>>::new(), vec![start], vec![start]);
        while let Some(class) = stack.pop() {
            let choice = problem.get_selected_choice(&selection, class);
            let used: SmallVec<[&Rule; 2]> = match kind(class) {
                ChoiceKind::Edge(index) => graph.edges[index].rules.clone(),
                ChoiceKind::Node(_) if class == start && !choice.is_rewrite => break,
                ChoiceKind::Node(node) => graph
                    .find_union((class as usize).into(), &node)
                    .map(|union| union.rule)
                    .into_iter()
                    .collect(),
            };
            for rule in used {
                rules.extend((!rules.contains(&rule.name)).then(|| rule.name.clone()));
            }
            for &operand in choice
                .ir_operands
                .iter()
                .filter(|&&operand| source_nodes[operand as usize].is_empty())
            {
                if !visited.contains(&operand) {
                    visited.push(operand);
                    stack.push(operand);
                }
            }
        }
        if rules.is_empty() && problem.get_selected_choice(&selection, start).is_rewrite {
            // The class was unioned with an older one, and the older class's node was selected.
            let unions = graph
                .unions
                .iter()
                .filter(|union| to_item_index(graph.find(union.built)) == start);
            rules.extend(unions.map(|union| union.rule.name.clone()).take(1));
        }
        rules
    };
    let mut changes = vec![TermChange::default(); source_term_count];
    for term in (0..source_term_count).rev().map(TermId::from) {
        let class = to_item_index(graph.get_term_class(term));
        if let Some(value) = values[class as usize] {
            changes[usize::from(term)] = TermChange {
                term: Some(value),
                rules: collect_rule_names(class),
            };
        }
        let rules = changes[usize::from(term)].rules.clone();
        for &arg in terms[term].args().iter().filter(|_| !rules.is_empty()) {
            changes[usize::from(arg)].rules.clone_from(&rules);
        }
    }
    let chosen = written
        .into_iter()
        .map(|class| ((class as usize).into(), kind(class)));
    Some((changes, chosen.collect()))
}

/// The choices for `class`: its edges, then its nodes. A division that has a lowering is offered
/// only through that lowering. Each rule that absorbs a class under `joint` is added to
/// `joint_rules`, and its index there identifies it in `Choice::absorbed`.
fn collect_choices<'r>(
    graph: &RegionGraph<'_, 'r>,
    target: &Target,
    class: EClassId,
    joint_rules: &mut Vec<&'r Rule>,
) -> SmallVec<[(ChoiceKind, Choice); 2]> {
    let operands = |node: &ENode| {
        node.args()
            .iter()
            .map(|&arg| to_item_index(graph.find(arg)))
            .collect::<Items>()
    };
    let edges = || {
        graph
            .get_outgoing_edges(class)
            .iter()
            .map(|&index| (index, &graph.edges[index]))
    };
    let mut options = SmallVec::new();
    for (index, edge) in edges() {
        let mut choice = Choice::alias(to_item_index(edge.replacement));
        if let Some(node) = edge.lowered_node {
            options.push((
                ChoiceKind::Node(node),
                Choice {
                    ir_operands: operands(&node),
                    ..choice
                },
            ));
            continue;
        }
        choice.is_rewrite = true;
        for &(absorbed, rule) in &edge.absorbed {
            let rule_index = rule.map(|rule| {
                let existing = joint_rules
                    .iter()
                    .position(|existing| std::ptr::eq(*existing, rule));
                joint_rules.extend(existing.is_none().then_some(rule));
                existing.unwrap_or(joint_rules.len() - 1) as u32
            });
            choice.absorbed.push((to_item_index(absorbed), rule_index));
        }
        options.push((ChoiceKind::Edge(index), choice));
    }
    for node in graph.get_nodes(class) {
        if !node.op.is_division() || edges().all(|(_, edge)| edge.lowered_node != Some(*node)) {
            let by_constant = node
                .args()
                .last()
                .is_some_and(|&arg| graph.get_constant(arg).is_some());
            options.push((
                ChoiceKind::Node(*node),
                Choice::instruction(
                    target,
                    graph.get_machine(),
                    node,
                    operands(node),
                    by_constant,
                ),
            ));
        }
    }
    options
}
