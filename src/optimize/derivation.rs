//! Turns the result of extraction into a [`Derivation`] that the proof kernel can replay.
//!
//! Under `--verify` the e-graph keeps the match behind each union and each edge. A match binds the
//! steps of a rule to e-classes, while the kernel knows only terms, so this module picks a term for
//! each. The derivation has all the unions, the selected edges and those that their matches
//! traversed, and one definition for each selected class.
//!
//! Nothing here is trusted: if it is wrong, the kernel rejects the derivation.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::egraph::{EClassId, ENode, RegionGraph};
use super::extract::{ChoiceKind, SelectedClasses};
use crate::ir::{Flags, Marks, Node, Op, TermId, Terms};
use crate::prove::{Binding, Definition, Derivation, RuleApplication};
use crate::rules::syntax::Step;
use crate::rules::{Match, MatchGraph};

/// Returns the derivation of `selection`, and adds the terms that it mentions to `terms`, which
/// must start with the source of `graph`. `graph` must have recorded its matches.
pub fn build_derivation<'r>(
    graph: &RegionGraph<'_, 'r>,
    selection: &SelectedClasses,
    terms: &mut Terms,
) -> Option<Derivation<'r>> {
    // Every node becomes a term, so that the kernel's congruence closure sees the same nodes.
    let mut initial_terms: Vec<TermId> = terms.ids().take(graph.source_term_count()).collect();
    for node in &graph.get_saturated_nodes()[initial_terms.len()..] {
        let operands: SmallVec<[TermId; 3]> =
            (node.args().iter().map(|&id| initial_terms[usize::from(id)])).collect();
        initial_terms.push(terms.add(node.with_args(&operands)));
    }
    let source_terms: FxHashMap<ENode, TermId> = (terms.ids().take(graph.source_term_count()))
        .map(|term| (graph.get_source_node(term), term))
        .collect();
    let mut builder = DerivationBuilder {
        graph,
        terms,
        class_terms: FxHashMap::default(),
        rewrite_indices: FxHashMap::default(),
        derivation: Derivation::default(),
    };

    // A union uses the terms that existed at its time: their later equals may depend on it.
    for found in &graph.match_log.as_ref()?.unions {
        let equality = builder.build_application(found, |_, id| initial_terms[usize::from(id)])?;
        builder.derivation.equalities.push(equality);
    }
    for &(_, choice) in selection {
        let definition = match choice {
            ChoiceKind::Edge(index) => Definition::Rewrite(builder.add_rewrite(index)?),
            ChoiceKind::Node(node) => {
                let source_term = source_terms.get(&graph.canonicalize_node(&node)).copied();
                Definition::Instruction(source_term.unwrap_or_else(|| builder.add_node_term(&node)))
            }
        };
        builder.derivation.definitions.push(definition);
    }
    Some(builder.derivation)
}

struct DerivationBuilder<'a, 't, 'r> {
    graph: &'a RegionGraph<'t, 'r>,
    terms: &'a mut Terms,
    /// The results of `add_class_term`, by canonical class.
    class_terms: FxHashMap<EClassId, TermId>,
    /// For each edge that has been added, its index in `derivation.rewrites`.
    rewrite_indices: FxHashMap<usize, usize>,
    derivation: Derivation<'r>,
}

impl<'r> DerivationBuilder<'_, '_, 'r> {
    /// Returns a term for `class` that is built from the oldest node of each class. The e-graph
    /// computes ranges from those nodes, so the kernel finds the ranges that the guards saw.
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
        let operands: SmallVec<[TermId; 3]> =
            (node.args().iter().map(|&class| self.add_class_term(class))).collect();
        self.terms.add(node.with_args(&operands))
    }

    /// Adds the rewrite of the edge `edge_index`, after those that it traverses, and returns its
    /// index in the derivation.
    fn add_rewrite(&mut self, edge_index: usize) -> Option<usize> {
        if let Some(&index) = self.rewrite_indices.get(&edge_index) {
            return Some(index);
        }
        let found = self.graph.match_log.as_ref()?.edges.get(edge_index)?;
        let rewrite = self.build_application(found, Self::add_class_term)?;
        let index = self.derivation.rewrites.len();
        self.derivation.rewrites.push(rewrite);
        self.rewrite_indices.insert(edge_index, index);
        Some(index)
    }

    /// Restates `found` over terms. `get_variable_term` returns the term for a variable's class.
    fn build_application(
        &mut self,
        found: &Match<'r, EClassId>,
        get_variable_term: impl Fn(&mut Self, EClassId) -> TermId,
    ) -> Option<RuleApplication<'r>> {
        let graph = self.graph;
        // For each step: its class, and the term that its user has as an operand.
        let (mut classes, mut values) = (Vec::new(), Vec::new());
        let mut bindings = Vec::new();
        for (step, (class, operation)) in found.rule.pattern.steps.iter().zip(found.iter_bindings())
        {
            let class = class?;
            let binding = if let (Step::Node(pattern), Some(operation)) = (step, operation) {
                let operand_steps = || pattern.args().iter().map(|&step| usize::from(step));
                let operand_classes: Vec<EClassId> =
                    operand_steps().map(|step| classes[step]).collect();
                let operands: Vec<TermId> = operand_steps().map(|step| values[step]).collect();
                let mut expected = graph.canonicalize_node(&pattern.with_args(&operand_classes));
                (expected.flags, expected.ulps) = (operation.flags, operation.ulps);
                let (node, edges) = find_matched_node(graph, class, &expected, &found.edge_path)?;
                Binding {
                    term: self.terms.add(node.with_args(&operands)),
                    flags: operation.flags,
                    marks: operation.marks,
                    path: (edges.into_iter().map(|edge| self.add_rewrite(edge)))
                        .collect::<Option<_>>()?,
                }
            } else {
                Binding {
                    term: match graph.get_constant(class) {
                        Some(bits) => self.terms.add(Node::constant(step.ty(), bits)),
                        None => get_variable_term(self, class),
                    },
                    flags: Flags::empty(),
                    marks: Marks::empty(),
                    path: Vec::new(),
                }
            };
            values.push(match binding.path.first() {
                Some(&first) => self.derivation.rewrites[first].bindings.last()?.term,
                None => binding.term,
            });
            classes.push(class);
            bindings.push(binding);
        }
        Some(RuleApplication {
            rule: found.rule,
            bindings,
        })
    }
}

/// Finds the node that a match bound as `expected`, in `class` or along some of `edges`, which are
/// all those that the match traversed. Returns the node and the edges that lead to it.
fn find_matched_node(
    graph: &RegionGraph<'_, '_>,
    class: EClassId,
    expected: &ENode,
    edges: &[usize],
) -> Option<(ENode, Vec<usize>)> {
    let is_match = |node: &&ENode| {
        (node.op, node.ulps) == (expected.op, expected.ulps)
            && graph.canonicalize_node(node).args() == expected.args()
            && node.all_flags().contains(expected.flags)
    };
    if let Some(&node) = graph.get_nodes(class).iter().find(is_match) {
        return Some((node, Vec::new()));
    }
    // Behind an edge, a product counts as `contract` without having the flag.
    let mut expected = *expected;
    if expected.op == Op::Mul {
        expected.flags -= Flags::CONTRACT;
    }
    edges.iter().enumerate().find_map(|(position, &index)| {
        let edge =
            Some(&graph.edges[index]).filter(|edge| graph.find(edge.class) == graph.find(class))?;
        let (node, mut path) =
            find_matched_node(graph, edge.replacement, &expected, &edges[position + 1..])?;
        path.insert(0, index);
        Some((node, path))
    })
}
