//! A record of how a region was optimized, which `explore` displays.
//!
//! A [`Trace`] holds a copy of the region's e-graph, with the selected nodes and edges marked, and
//! the rule applications that lead from the source to the result. It is an explanation for
//! readers; nothing is proved from it.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::egraph::{EClassId, ENode, RegionGraph, Union};
use super::extract::{ChoiceKind, SelectedClasses};
use crate::ir::{Root, TermId, Terms};
use crate::rules::{MatchGraph, Rule};

/// One application of a rule or a lowering, which turned the term `from` into the term `to`.
#[derive(Clone, Debug)]
pub struct TraceStep {
    pub rule: Rule,
    pub from: TermId,
    pub to: TermId,
}

/// An e-class that is reachable from the region's results.
#[derive(Debug)]
pub struct TraceClass {
    /// A term of `Trace::terms` that computes the class.
    pub term: TermId,
    /// Each node and whether it was selected. Operands are indices into `Trace::classes`.
    pub nodes: Vec<(ENode, bool)>,
    /// Each refinement edge: the index of its replacement class, the name of its rule, and whether
    /// it was selected.
    pub edges: Vec<(usize, String, bool)>,
    pub is_result: bool,
}

/// The e-graph of a region and the rule applications behind its result.
#[derive(Debug)]
pub struct Trace {
    /// The region's source, and a term for each class.
    pub terms: Terms,
    pub classes: Vec<TraceClass>,
    /// The rule applications, ordered from the results towards the inputs.
    pub steps: Vec<TraceStep>,
}

/// Builds terms for e-classes and collects the steps of a [`Trace`].
struct Tracer<'g, 't, 'r> {
    graph: &'g RegionGraph<'t, 'r>,
    terms: Terms,
    class_terms: FxHashMap<EClassId, TermId>,
    steps: Vec<TraceStep>,
}

impl Trace {
    /// `chosen` is the selection that extraction made, or `None` if the region is unchanged.
    pub(super) fn new(
        graph: &RegionGraph<'_, '_>,
        source: &Terms,
        roots: &[Root],
        chosen: Option<&SelectedClasses>,
    ) -> Trace {
        let mut tracer = Tracer {
            graph,
            terms: source.clone(),
            class_terms: FxHashMap::default(),
            steps: Vec::new(),
        };
        let source_choices: Vec<(EClassId, ChoiceKind)> = source
            .ids()
            .map(|id| {
                (
                    graph.get_term_class(id),
                    ChoiceKind::Node(graph.get_source_node(id)),
                )
            })
            .collect();
        for &(class, meaning) in chosen.into_iter().flatten().rev() {
            match meaning {
                ChoiceKind::Edge(index) => tracer.record_edge(index),
                ChoiceKind::Node(node) => tracer.record_unions(class, &node),
            }
        }
        let choices: FxHashMap<EClassId, ChoiceKind> =
            chosen.unwrap_or(&source_choices).iter().copied().collect();

        let (mut order, mut positions) = (Vec::new(), FxHashMap::default());
        let mut position = |order: &mut Vec<EClassId>, class: EClassId| {
            *positions.entry(graph.find(class)).or_insert_with(|| {
                order.push(graph.find(class));
                order.len() - 1
            })
        };
        let results: Vec<usize> = roots
            .iter()
            .map(|root| position(&mut order, graph.get_term_class(root.term)))
            .collect();
        let mut classes = Vec::new();
        while let Some(&class) = order.get(classes.len()) {
            let choice = choices.get(&class);
            let nodes = graph.get_nodes(class).iter().map(|node| {
                let args: SmallVec<[EClassId; 3]> = node.args().iter().map(|&arg| position(&mut order, arg).into()).collect();
                (node.with_args(&args), matches!(choice, Some(ChoiceKind::Node(selected)) if graph.canonicalize_node(selected) == graph.canonicalize_node(node)))
            });
            let nodes = nodes.collect();
            let edges = graph.get_edges(class, false).map(|(index, replacement)| {
                let name = graph.edges[index]
                    .rules
                    .last()
                    .map(|rule| rule.name.to_string());
                (
                    position(&mut order, replacement),
                    name.unwrap_or_default(),
                    matches!(choice, Some(ChoiceKind::Edge(selected)) if *selected == index),
                )
            });
            let edges = edges.collect();
            classes.push(TraceClass {
                term: tracer.add_class_term(class),
                nodes,
                edges,
                is_result: results.contains(&classes.len()),
            });
        }
        Trace {
            terms: tracer.terms,
            classes,
            steps: tracer.steps,
        }
    }
}

impl Tracer<'_, '_, '_> {
    /// Returns a term for `class`, built from the oldest node of each class.
    fn add_class_term(&mut self, class: EClassId) -> TermId {
        let class = self.graph.find(class);
        if let Some(&term) = self.class_terms.get(&class) {
            return term;
        }
        let term = self.add_node_term(&self.graph.get_oldest_node(class));
        self.class_terms.insert(class, term);
        term
    }

    fn add_node_term(&mut self, node: &ENode) -> TermId {
        let args: SmallVec<[TermId; 3]> = node
            .args()
            .iter()
            .map(|&arg| self.add_class_term(arg))
            .collect();
        self.terms.add(node.with_args(&args))
    }

    fn record_step(&mut self, rule: &Rule, matched: &ENode, to: TermId) {
        let from = self.add_node_term(matched);
        if self
            .steps
            .iter()
            .all(|step| (step.from, step.to) != (from, to))
        {
            self.steps.push(TraceStep {
                rule: rule.clone(),
                from,
                to,
            });
        }
    }

    /// Records the steps behind the edge `index`, and then the edge's own rule.
    fn record_edge(&mut self, index: usize) {
        let edge = &self.graph.edges[index];
        self.record_unions(edge.class, &edge.matched);
        edge.traversed_edges
            .iter()
            .for_each(|&traversed| self.record_edge(traversed));
        if let Some(rule) = edge.rules.last() {
            let to = self.add_class_term(edge.replacement);
            self.record_step(rule, &edge.matched, to);
        }
    }

    /// Records the unions that lead to `node` from the oldest node of `class`. If `node` is the
    /// oldest, records the union that leads to it from a source node, if there is one.
    fn record_unions(&mut self, class: EClassId, node: &ENode) {
        let graph = self.graph;
        let predecessors = std::iter::successors(graph.find_union(class, node), |union| {
            graph.find_union(class, &union.matched)
        });
        let mut chain: Vec<_> = predecessors.take(graph.unions.len()).collect();
        if chain.is_empty() {
            let builds_node = |union: &&Union<'_>| {
                graph.find(union.built) == class
                    && graph.get_initial_node(union.built) == graph.canonicalize_node(node)
            };
            let matches_source_node = |union: &&Union<'_>| {
                self.terms
                    .ids()
                    .take(graph.source_term_count())
                    .any(|id| graph.get_source_node(id) == graph.canonicalize_node(&union.matched))
            };
            chain.extend(
                graph
                    .unions
                    .iter()
                    .filter(builds_node)
                    .find(matches_source_node),
            );
        }
        for union in chain.iter().rev() {
            let to = self.add_node_term(&graph.get_initial_node(union.built));
            self.record_step(union.rule, &union.matched, to);
        }
    }
}
