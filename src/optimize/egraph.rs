//! The e-graph of one region, and its saturation with rewrite rules.
//!
//! An e-class stands for one run-time value, so only bit-identical terms are unioned. Most rules
//! are refinements instead: the right side computes one of several results that the left side
//! allows. A union would let any user of the right side take the left side's approximate result.
//! A refinement is therefore a directed [`Edge`], in a table beside the e-graph:
//!
//! ```text
//! class 2: fdiv a, b, !fpmath 2.5   --edge-->   class 4: fmul a, (class 3: rcp b)
//! ```
//!
//! Extraction may follow the edge from class 2 to class 4, never the reverse. Value ranges are
//! computed from a class's oldest node and do not propagate along edges.

use std::cell::OnceCell;

use egg::{Analysis, DidMerge, EGraph, Language};
use smallvec::SmallVec;

use super::Engine;
use super::match_filter::filter_matches;
use crate::analysis::compute_range;
use crate::float::ValueRange;
use crate::ir::{Block, Flags, Node, Op, TermId, Terms};
use crate::rules::{EdgePath, Match, MatchGraph, Rule, RuleIndex};
use crate::semantics::Machine;

/// The index of an e-class.
pub type EClassId = egg::Id;

/// An instruction whose operands are e-classes.
pub type ENode = Node<EClassId>;

impl Language for ENode {
    type Discriminant = Op;

    fn discriminant(&self) -> Op {
        self.op
    }

    fn matches(&self, other: &ENode) -> bool {
        self.op == other.op && self.with_args(other.args()) == *other
    }

    fn children(&self) -> &[EClassId] {
        self.args()
    }

    fn children_mut(&mut self) -> &mut [EClassId] {
        self.args_mut()
    }
}

/// The maximum number of saturation iterations. Each can extend a derivation by one rule.
const MAX_ITERATIONS: usize = 7;
/// Saturation stops at `BASE_NODE_BUDGET` nodes plus this many for each term of the region.
const NODES_PER_TERM: usize = 40;
const BASE_NODE_BUDGET: usize = 200;

/// States that `replacement` may be used for `class`, by a rewrite rule or by a lowering. A
/// lowering is a rule that models what the back end emits for a node, and serves only for costs.
#[derive(Clone, Debug)]
pub struct Edge<'r> {
    pub class: EClassId,
    pub replacement: EClassId,
    /// For a lowering, the node of `class` that it lowers. `None` for a rewrite.
    pub lowered_node: Option<ENode>,
    /// The node of `class` that the root of the rule matched.
    pub matched: ENode,
    /// The indices of the edges that the match followed to reach its inner nodes.
    pub traversed_edges: EdgePath,
    /// The rules of `traversed_edges`, followed by this edge's own rule.
    pub rules: SmallVec<[&'r Rule; 2]>,
    /// The inner classes with several allowed results, of which this rewrite picks one. No other
    /// user may see a different result. The rule is given if its guard has `joint` for the class:
    /// all users may then absorb the class, provided that they use that same rule.
    pub absorbed: SmallVec<[(EClassId, Option<&'r Rule>); 1]>,
}

/// Records a union: `rule` matched the node `matched`, and its right side was the class `built`.
#[derive(Clone, Copy, Debug)]
pub struct Union<'r> {
    pub rule: &'r Rule,
    pub matched: ENode,
    pub built: EClassId,
}

/// The analysis data of an e-class.
#[derive(Debug)]
struct ClassData {
    /// The id and the node with which the class was created. The node's operands are older classes,
    /// so a recursion over these nodes terminates even if the e-graph has cycles.
    origin: (EClassId, ENode),
    /// The latest block that defines an input on which the class depends.
    available_block: Block,
    /// The value range, computed on first use.
    range: OnceCell<ValueRange>,
}

/// The egg analysis that maintains [`ClassData`]. A union keeps the data of the older class.
struct ClassAnalysis;

impl Analysis<ENode> for ClassAnalysis {
    type Data = ClassData;

    fn make(egraph: &mut EGraph<ENode, Self>, node: &ENode, id: EClassId) -> ClassData {
        let available_block = node
            .args()
            .iter()
            .map(|&arg| egraph[arg].data.available_block)
            .max()
            .unwrap_or(0);
        ClassData {
            origin: (id, *node),
            available_block,
            range: OnceCell::new(),
        }
    }

    fn merge(&mut self, kept: &mut ClassData, other: ClassData) -> DidMerge {
        if other.origin.0 < kept.origin.0 {
            *kept = other;
        }
        DidMerge(false, false)
    }
}

/// The saturated e-graph of a region, with its refinement edges.
pub struct RegionGraph<'t, 'r> {
    terms: &'t Terms,
    egraph: EGraph<ENode, ClassAnalysis>,
    pub edges: Vec<Edge<'r>>,
    /// For each class, the indices in `edges` of the edges that start at it.
    outgoing_edges: Vec<SmallVec<[usize; 4]>>,
    pub unions: Vec<Union<'r>>,
    /// For each source term, its class when it was added (not necessarily canonical).
    classes: Vec<EClassId>,
    /// The number of nodes before any lowering was added.
    saturated_node_count: usize,
    /// Present if the engine verifies its results.
    pub match_log: Option<MatchLog<'r>>,
}

/// The match, and so the substitution, behind each union and each edge of a rewrite rule.
#[derive(Default)]
pub struct MatchLog<'r> {
    /// In the order of `RegionGraph::unions`.
    pub unions: Vec<Match<'r, EClassId>>,
    /// In the order of `RegionGraph::edges`, in which the lowerings come last.
    pub edges: Vec<Match<'r, EClassId>>,
}

impl<'t, 'r> RegionGraph<'t, 'r> {
    /// Adds all of `terms` and applies the rules of `engine` until saturation or a budget ends.
    pub fn new(terms: &'t Terms, engine: &Engine<'r>) -> Self {
        let mut graph = RegionGraph {
            terms,
            egraph: EGraph::new(ClassAnalysis),
            edges: Vec::new(),
            outgoing_edges: Vec::new(),
            unions: Vec::new(),
            classes: Vec::new(),
            saturated_node_count: 0,
            match_log: engine.is_verifying.then(MatchLog::default),
        };
        for id in terms.ids() {
            let class = graph.add_node(graph.get_source_node(id));
            if let Some(input) = terms.get_input(id) {
                graph.egraph[class].data.available_block = input.block;
                graph.egraph[class].data.range = OnceCell::from(terms.get_range(id));
            }
            graph.classes.push(class);
        }
        let budget = BASE_NODE_BUDGET + NODES_PER_TERM * terms.len();
        // Code with default flags must keep the bits that the compiler alone gives it. Unless the
        // region has a relaxed node, rules are therefore not shown the root's `contract` flag.
        let ignored_flags = match terms.ids().any(|id| terms[id].has_relaxed_accuracy()) {
            true => Flags::empty(),
            false => Flags::CONTRACT,
        };
        for _ in 0..MAX_ITERATIONS {
            let found: Vec<(EClassId, ENode, Match<'r, EClassId>)> = graph
                .iter_nodes()
                .flat_map(|(class, node)| {
                    let mut root = node;
                    root.flags -= ignored_flags;
                    let found = engine.rewrites.find_matches(&graph, class, root).collect();
                    filter_matches(&graph, engine, &node, found)
                        .into_iter()
                        .map(move |found| (class, node, found))
                })
                .collect();
            let before = (graph.edges.len(), graph.unions.len());
            for (class, node, found) in found {
                if graph.class_count() < budget {
                    graph.apply_match(class, node, &found, false);
                }
            }
            if graph.unions.len() > before.1 {
                graph.rebuild();
            } else if graph.edges.len() == before.0 {
                break;
            }
        }
        graph.saturated_node_count = graph.class_count();
        graph
    }

    /// Adds to each node the edge of the first lowering that matches it. Operands are visited
    /// before their users, so that a user's lowering can match what its operands were lowered to.
    pub fn add_lowerings(&mut self, lowerings: &RuleIndex<'r>) {
        let mut next = 0;
        while next < self.class_count() {
            let class = EClassId::from(next);
            let nodes: SmallVec<[ENode; 2]> = if self.find(class) == class {
                self.get_nodes(class).into()
            } else {
                SmallVec::new()
            };
            for node in nodes {
                let found = lowerings.find_matches(self, class, node).next();
                found
                    .into_iter()
                    .for_each(|found| self.apply_match(class, node, &found, true));
            }
            next += 1;
        }
    }

    /// One more than the greatest class id.
    pub fn class_count(&self) -> usize {
        self.outgoing_edges.len()
    }

    /// The number of terms in the region's source.
    pub fn source_term_count(&self) -> usize {
        self.classes.len()
    }

    /// The canonical id of `class`.
    pub fn find(&self, class: EClassId) -> EClassId {
        self.egraph.find(class)
    }

    /// The canonical class of the source term `term`.
    pub fn get_term_class(&self, term: TermId) -> EClassId {
        self.find(self.classes[usize::from(term)])
    }

    /// The node of the source term `term`, with classes as its operands.
    pub fn get_source_node(&self, term: TermId) -> ENode {
        let args: SmallVec<[EClassId; 3]> = self.terms[term]
            .args()
            .iter()
            .map(|&arg| self.get_term_class(arg))
            .collect();
        self.terms[term].with_args(&args).canonicalize()
    }

    /// `node` with canonical class ids as its operands.
    pub fn canonicalize_node(&self, node: &ENode) -> ENode {
        let args: SmallVec<[EClassId; 3]> = node.args().iter().map(|&arg| self.find(arg)).collect();
        node.with_args(&args).canonicalize()
    }

    /// The oldest node of `class`. Its operands are older classes.
    pub fn get_oldest_node(&self, class: EClassId) -> ENode {
        self.canonicalize_node(&self.egraph[class].data.origin.1)
    }

    /// The node whose insertion created `id`, whichever class it has been merged into since.
    pub fn get_initial_node(&self, id: EClassId) -> ENode {
        self.canonicalize_node(&self.egraph.nodes()[usize::from(id)])
    }

    /// The nodes of the source and of all rewrites, by the id that each created, with the operand
    /// ids that each was inserted with.
    pub fn get_saturated_nodes(&self) -> &[ENode] {
        &self.egraph.nodes()[..self.saturated_node_count]
    }

    /// The union that added `node` to `class`, unless `node` is the oldest node of `class`.
    pub fn find_union(&self, class: EClassId, node: &ENode) -> Option<Union<'r>> {
        let node = self.canonicalize_node(node);
        let producer = self.unions.iter().find(|union| {
            self.find(union.built) == class && self.get_initial_node(union.built) == node
        });
        producer
            .filter(|_| self.get_oldest_node(class) != node)
            .copied()
    }

    /// The latest block that defines an input on which `class` depends.
    pub fn get_available_block(&self, class: EClassId) -> Block {
        self.egraph[class].data.available_block
    }

    /// The indices in `edges` of the edges that start at `class`.
    pub fn get_outgoing_edges(&self, class: EClassId) -> &[usize] {
        &self.outgoing_edges[usize::from(class)]
    }

    /// Every node, with its canonical class.
    fn iter_nodes(&self) -> impl Iterator<Item = (EClassId, ENode)> {
        let classes = (0..self.class_count())
            .map(EClassId::from)
            .filter(|&class| self.find(class) == class);
        classes.flat_map(|class| self.get_nodes(class).iter().map(move |&node| (class, node)))
    }

    /// Builds the right side of `found`, which matched the node `matched` of `class`. Unions the
    /// sides if they are bit-identical, and otherwise adds an edge unless an equivalent one exists.
    fn apply_match(
        &mut self,
        class: EClassId,
        matched: ENode,
        found: &Match<'r, EClassId>,
        is_lowering: bool,
    ) {
        let lowered_node = is_lowering.then_some(matched);
        let Some(replacement) = found.instantiate(self) else {
            return;
        };
        let (class, replacement) = (self.find(class), self.find(replacement));
        let identical = found.rule.is_equality
            && !found.has_relaxed_semantics
            && !matched.has_relaxed_semantics()
            && !self
                .get_nodes(replacement)
                .iter()
                .any(Node::has_relaxed_semantics);
        if class == replacement {
            return;
        } else if identical && lowered_node.is_none() {
            self.egraph.union(class, replacement);
            if let Some(log) = &mut self.match_log {
                log.unions.push(found.clone());
            }
            return self.unions.push(Union {
                rule: found.rule,
                matched,
                built: replacement,
            });
        }
        let mut edge = Edge {
            class,
            replacement,
            lowered_node,
            matched,
            traversed_edges: found.edge_path.clone(),
            rules: SmallVec::new(),
            absorbed: SmallVec::new(),
        };
        if lowered_node.is_none() {
            for &traversed in &found.edge_path {
                edge.rules.extend_from_slice(&self.edges[traversed].rules);
                edge.absorbed
                    .extend_from_slice(&self.edges[traversed].absorbed);
            }
            edge.rules.push(found.rule);
            edge.absorbed.extend(
                found
                    .absorbed_classes
                    .iter()
                    .map(|&(class, joint)| (class, joint.then_some(found.rule))),
            );
        }
        let existing = self
            .get_outgoing_edges(class)
            .iter()
            .map(|&index| &self.edges[index]);
        if !existing.into_iter().any(|other| {
            other.replacement == replacement
                && other.lowered_node == lowered_node
                && other.absorbed.len() <= edge.absorbed.len()
        }) {
            self.outgoing_edges[usize::from(class)].push(self.edges.len());
            self.edges.push(edge);
            if let Some(log) = self.match_log.as_mut().filter(|_| !is_lowering) {
                log.edges.push(found.clone());
            }
        }
    }

    /// Restores congruence after unions, and makes the class ids in the edges canonical.
    fn rebuild(&mut self) {
        self.egraph.rebuild();
        self.outgoing_edges.iter_mut().for_each(SmallVec::clear);
        for (index, edge) in self.edges.iter_mut().enumerate() {
            (edge.class, edge.replacement) = (
                self.egraph.find(edge.class),
                self.egraph.find(edge.replacement),
            );
            edge.absorbed
                .iter_mut()
                .for_each(|(class, _)| *class = self.egraph.find(*class));
            if edge.class != edge.replacement {
                self.outgoing_edges[usize::from(edge.class)].push(index);
            }
        }
    }
}

impl MatchGraph for RegionGraph<'_, '_> {
    type Id = EClassId;

    fn get_machine(&self) -> Machine {
        self.terms.machine
    }

    fn is_in_source(&self, class: EClassId) -> bool {
        (self.classes.iter()).any(|&source| self.find(source) == self.find(class))
    }

    fn get_nodes(&self, class: EClassId) -> &[ENode] {
        &self.egraph[class].nodes
    }

    fn get_edges(
        &self,
        class: EClassId,
        lowerings: bool,
    ) -> impl Iterator<Item = (usize, EClassId)> {
        let edges = self
            .get_outgoing_edges(class)
            .iter()
            .map(|&index| (index, &self.edges[index]));
        edges
            .filter(move |(_, edge)| edge.lowered_node.is_some() == lowerings)
            .map(|(index, edge)| (index, edge.replacement))
    }

    fn get_range(&self, class: EClassId) -> ValueRange {
        let data = &self.egraph[class].data;
        *data.range.get_or_init(|| {
            let node = &data.origin.1;
            debug_assert!(!matches!(node.op, Op::Input(_)));
            let operands: SmallVec<[ValueRange; 3]> =
                node.args().iter().map(|&arg| self.get_range(arg)).collect();
            compute_range(node, &operands, self.get_machine())
        })
    }

    fn add_node(&mut self, node: ENode) -> EClassId {
        let class = self.egraph.add(self.canonicalize_node(&node));
        self.outgoing_edges
            .resize_with(self.egraph.nodes().len(), SmallVec::new);
        class
    }
}
