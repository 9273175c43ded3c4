//! Matches a rule's source against a graph, and builds its replacement there.
//!
//! The graph is any [`MatchGraph`]: the optimizer's e-graph, or plain terms with one node per
//! class. A pattern lists its steps with operands first, so the matcher visits them backward:
//!
//! ```text
//! a / sqrt(x)    step 0: a    step 1: x    step 2: sqrt(step 1)    step 3: step 0 / step 2
//! ```
//!
//! Matching step 3 against a node binds steps 0 and 2 to that node's operand classes. Step 2 is
//! then tried against each `sqrt` node of its class, with backtracking, and in both operand
//! orders if the opcode commutes. Once all steps are bound, the guard is evaluated, and a [`Match`]
//! is recorded if it is known to be true. [`Match::instantiate`] then builds the replacement.

use smallvec::{SmallVec, smallvec};

use super::definition_predicate::DefinitionPredicate;
use super::graph::{MatchGraph, build_steps};
use super::guard::{GuardContext, decode_constant, get_machine_quantity};
use super::inheritance::{MatchedOperation, inherit_flags};
use super::{Guard, LoweringPurpose, Rule, RuleInstance};
use crate::float::{Real, ValueRange};
use crate::ir::{Flags, Marks, Node, NodeId, Op, PatternId};
use crate::rules::syntax::{Quantity, Step};
use crate::semantics::Machine;

/// The maximum number of consecutive refinement edges that are followed to match one step.
const MAX_EDGE_DEPTH: usize = 3;

/// The indices of the refinement edges that a match followed.
pub type EdgePath = SmallVec<[usize; 2]>;

/// What one step of a pattern matched.
#[derive(Clone, Copy, Debug, Default)]
struct Binding<I> {
    class: Option<I>,
    operation: Option<MatchedOperation>,
}

/// A substitution under which a rule's source matches and its guard holds.
#[derive(Clone, Debug)]
pub struct Match<'r, I> {
    pub rule: &'r Rule,
    pub edge_path: EdgePath,
    /// Whether any matched node has flags or an error bound, or was reached through an edge.
    pub has_relaxed_semantics: bool,
    /// The inner classes that have several allowed results, of which the replacement implicitly
    /// chooses one, as `a * rsq(x)` does for the square root in `a / sqrt(x)`. Another user could
    /// observe a different result, so extraction must check for other users. The boolean is true
    /// if the guard has `joint` for the class, which lets all its users apply this rule together.
    pub absorbed_classes: SmallVec<[(I, bool); 2]>,
    /// One binding for each step of the source.
    bindings: SmallVec<[Binding<I>; 8]>,
    /// Whether the rule models a compiler's lowering. A lowering sees only the flags that are
    /// written in the IR, matches what its operands were lowered to, and writes its kept flags.
    is_lowering: bool,
    /// The value of `Node::copy_index` for the nodes that a lowering creates. The compiler expands
    /// a division after its last CSE pass, so the expansion shares no node with code that we emit.
    copy_index: u8,
}

/// The state of a backtracking search for the matches of one rule at one node.
pub(super) struct Matcher<'a, 'r, G: MatchGraph> {
    graph: &'a G,
    purpose: LoweringPurpose,
    state: Match<'r, G::Id>,
    matches: Vec<Match<'r, G::Id>>,
    /// `None` unless a diagnosis is requested. Then it holds the last structural match whose guard
    /// failed, if any, with the conditions that failed.
    last_failure: Option<Option<GuardDiagnosis<'r, G::Id>>>,
}

/// A structural match of a source, and the text of each condition that is not known to hold there.
pub type GuardDiagnosis<'r, I> = (Match<'r, I>, Vec<&'r str>);

impl<'a, 'r, G: MatchGraph> Matcher<'a, 'r, G> {
    pub fn new(graph: &'a G, rule: &'r Rule, purpose: LoweringPurpose, is_lowering: bool) -> Self {
        let bindings = smallvec![Binding::default(); usize::from(rule.source_root) + 1];
        let state = Match {
            rule,
            edge_path: EdgePath::new(),
            has_relaxed_semantics: false,
            absorbed_classes: SmallVec::new(),
            bindings,
            is_lowering,
            copy_index: 0,
        };
        Matcher {
            graph,
            purpose,
            state,
            matches: Vec::new(),
            last_failure: None,
        }
    }

    /// Returns every match whose root is `node`, a member of `class`.
    pub fn find_matches(mut self, class: G::Id, node: Node<G::Id>) -> Vec<Match<'r, G::Id>> {
        self.match_root(class, node);
        self.matches
    }

    fn match_root(&mut self, class: G::Id, node: Node<G::Id>) {
        let root = usize::from(self.state.rule.source_root);
        self.state.bindings[root].class = Some(class);
        self.state.copy_index = node.copy_index
            | u8::from(node.op.is_division() && self.purpose == LoweringPurpose::Pricing);
        self.match_node(root, node, Flags::all());
    }

    /// Matches the steps before `index`, last first. The users of a step come later in the
    /// pattern, so they have already bound it to a class.
    fn match_steps_before(&mut self, index: usize) {
        let Some(index) = index.checked_sub(1) else {
            return self.check_guard_and_record();
        };
        let Some(class) = self.state.bindings[index].class else {
            return self.match_steps_before(index);
        };
        let rule = self.state.rule;
        let is_match = match &rule.pattern.steps[index] {
            Step::Node(node) if !node.op.is_leaf() => {
                let follows_edges =
                    self.state.is_lowering || rule.flag_permitted_steps.contains(&index.into());
                return self.match_class(
                    index,
                    class,
                    Flags::all(),
                    Marks::all(),
                    if follows_edges { MAX_EDGE_DEPTH } else { 0 },
                );
            }
            Step::Node(node) => self.graph.get_constant(class) == node.as_constant(),
            Step::Variable { constant, .. } => {
                !constant || self.graph.get_constant(class).is_some()
            }
            Step::Computed(..) => false,
        };
        if is_match {
            self.match_steps_before(index);
        }
    }

    /// Returns the flags of `node` that this kind of rule can see.
    fn get_visible_flags(&self, node: &Node<G::Id>) -> Flags {
        if self.state.is_lowering {
            node.flags
        } else {
            node.all_flags()
        }
    }

    /// Matches step `index` against the nodes of `class`, and of its refinements up to
    /// `remaining_depth` edges away. `path_flags` and `path_marks` are common to the nodes that
    /// those edges replaced: a node reached through an edge keeps only these. The exception is the
    /// product that replaces a `contract` division, which may be fused without having the flag.
    fn match_class(
        &mut self,
        index: usize,
        class: G::Id,
        path_flags: Flags,
        path_marks: Marks,
        remaining_depth: usize,
    ) {
        let graph = self.graph;
        let nodes = graph.get_nodes(class);
        let expected = match &self.state.rule.pattern.steps[index] {
            Step::Node(expected) => expected.op,
            _ => return,
        };
        for mut node in nodes.iter().copied().filter(|node| node.op == expected) {
            // A product of the source keeps its rounding, even if a rule reduces a division to it.
            if path_flags != Flags::all()
                && path_flags.contains(Flags::CONTRACT)
                && node.op == Op::Mul
                && !node.has_relaxed_semantics()
                && (self.state.is_lowering || !graph.is_in_source(class))
            {
                node.flags |= Flags::CONTRACT;
            }
            node.marks &= path_marks;
            self.match_node(index, node, path_flags);
        }
        if remaining_depth > 0 {
            let path_flags = path_flags & self.get_visible_flags(&nodes[0]);
            for (edge, refinement) in graph.get_edges(class, self.state.is_lowering) {
                if self.state.is_lowering || path_flags.intersects(Flags::REWRITE_FLAGS) {
                    self.state.edge_path.push(edge);
                    self.match_class(
                        index,
                        refinement,
                        path_flags,
                        path_marks & nodes[0].marks,
                        remaining_depth - 1,
                    );
                    self.state.edge_path.pop();
                }
            }
        }
    }

    /// Matches step `index` against `node`, binds its operands, and continues with earlier steps.
    fn match_node(&mut self, index: usize, mut node: Node<G::Id>, path_flags: Flags) {
        let Step::Node(expected) = &self.state.rule.pattern.steps[index] else {
            return;
        };
        if (expected.op, expected.ty, expected.source_type) != (node.op, node.ty, node.source_type)
        {
            return;
        }
        // `afn` describes the accuracy of the node itself, so `path_flags` does not mask it.
        let use_marks = self
            .get_bound_class(index.into())
            .map_or(Marks::empty(), |class| self.graph.get_use_marks(class));
        (node.flags, node.implied_flags) = (
            self.get_visible_flags(&node) & (path_flags | Flags::AFN),
            Flags::empty(),
        );
        if self.state.is_lowering {
            node.marks = use_marks;
        }
        self.state.bindings[index].operation = Some(MatchedOperation::from_node(&node));
        let mut args: SmallVec<[G::Id; 3]> = SmallVec::from_slice(node.args());
        for _ in 0..1 + usize::from(node.op.is_commutative() && args[0] != args[1]) {
            let saved: SmallVec<[Option<G::Id>; 3]> = expected
                .args()
                .iter()
                .map(|&step| self.get_bound_class(step))
                .collect();
            let mut pairs = expected.args().iter().zip(&args);
            if pairs.all(|(&step, &arg)| {
                *self.state.bindings[usize::from(step)]
                    .class
                    .get_or_insert(arg)
                    == arg
            }) {
                self.match_steps_before(index);
            }
            for (&step, class) in expected.args().iter().zip(saved) {
                self.state.bindings[usize::from(step)].class = class;
            }
            if node.op.is_commutative() {
                args.swap(0, 1);
            }
        }
    }

    fn get_bound_class(&self, step: PatternId) -> Option<G::Id> {
        self.state.bindings[usize::from(step)].class
    }

    /// Called when all steps are bound. Records a match if the guard is known to be true.
    fn check_guard_and_record(&mut self) {
        let rule = self.state.rule;
        if rule.guard.evaluate(self) != Some(true) {
            if let (Some(_), Guard::All(guards)) = (&self.last_failure, &rule.guard) {
                let failed = guards
                    .iter()
                    .zip(&rule.conditions)
                    .filter(|(guard, _)| guard.evaluate(self) != Some(true));
                let failed = failed.map(|(_, text)| text.as_str()).collect();
                self.last_failure = Some(Some((self.state.clone(), failed)));
            }
            return;
        }
        let mut new_match = self.state.clone();
        new_match.has_relaxed_semantics = !new_match.edge_path.is_empty();
        for (index, binding) in new_match.bindings.iter().enumerate() {
            let (Some(class), Some(node)) = (binding.class, binding.operation) else {
                continue;
            };
            let step = PatternId::from(index);
            new_match.has_relaxed_semantics |= node.has_relaxed_semantics;
            let has_several_results = !node.has_unique_result();
            if has_several_results
                && step != rule.source_root
                && !rule.flag_permitted_steps.contains(&step)
            {
                new_match
                    .absorbed_classes
                    .push((class, rule.joint_steps.contains(&step)));
            }
        }
        self.matches.push(new_match);
    }
}

impl Rule {
    /// Matches the source at `node` and reports the conditions that fail there, which are none if
    /// the rule fires. Returns `None` if the source does not match structurally.
    pub fn diagnose_guard<G: MatchGraph>(
        &self,
        graph: &G,
        class: G::Id,
        node: Node<G::Id>,
    ) -> Option<GuardDiagnosis<'_, G::Id>> {
        let mut matcher = Matcher::new(graph, self, LoweringPurpose::Printing, false);
        matcher.last_failure = Some(None);
        matcher.match_root(class, node);
        let successful = matcher.matches.pop().map(|found| (found, Vec::new()));
        successful.or(matcher.last_failure?)
    }
}

impl<I: NodeId> Match<'_, I> {
    fn get_quantity(&self, graph: &impl MatchGraph<Id = I>, quantity: Quantity) -> Option<Real> {
        let binding = |step: PatternId| self.bindings[usize::from(step)];
        match quantity {
            Quantity::Constant(step) => {
                let bits = graph.get_constant(binding(step).class?)?;
                decode_constant(self.rule.pattern[step].ty(), bits)
            }
            Quantity::Ulps(step) => Real::new(binding(step).operation?.accuracy.get()),
            Quantity::Fpmath(step) => Real::new(binding(step).operation?.ulps.get()),
            Quantity::Error(..) | Quantity::Generation => {
                get_machine_quantity(graph.get_machine(), quantity)
            }
        }
    }

    /// Returns what each step of the rule's source matched: its class, and for an operation the
    /// attributes that the guard saw.
    pub fn iter_bindings(&self) -> impl Iterator<Item = (Option<I>, Option<MatchedOperation>)> {
        (self.bindings.iter()).map(|binding| (binding.class, binding.operation))
    }

    /// Returns the flags, constants and ranges of this match, from which the prover builds a claim.
    pub fn to_instance(&self, graph: &impl MatchGraph<Id = I>) -> RuleInstance {
        let get_attributes = |binding: &Binding<I>| {
            binding
                .operation
                .map_or_else(Default::default, |operation| {
                    (operation.flags, operation.ulps)
                })
        };
        let get_constant = |binding: &Binding<I>| graph.get_constant(binding.class?);
        let get_range = |(binding, step): (&Binding<I>, &Step)| {
            let is_variable = matches!(step, Step::Variable { .. });
            binding
                .class
                .filter(|_| is_variable)
                .map(|class| graph.get_range(class))
        };
        RuleInstance {
            machine: graph.get_machine(),
            attributes: self.bindings.iter().map(get_attributes).collect(),
            constants: self.bindings.iter().map(get_constant).collect(),
            ranges: self
                .bindings
                .iter()
                .zip(&self.rule.pattern.steps)
                .map(get_range)
                .collect(),
        }
    }

    /// Builds the replacement in `graph` and returns its class. Returns `None` if a computed
    /// constant is undefined or overflows its type, or if a constant operation cannot be folded.
    pub fn instantiate(&self, graph: &mut impl MatchGraph<Id = I>) -> Option<I> {
        let matched: SmallVec<[MatchedOperation; 4]> = self
            .bindings
            .iter()
            .filter_map(|binding| binding.operation)
            .collect();
        let set_flags = |node: Node<I>| {
            let mut node = inherit_flags(self.rule, &matched, node);
            if self.is_lowering {
                node.flags |= std::mem::take(&mut node.implied_flags);
                node.copy_index = self.copy_index * u8::from(!node.op.is_leaf());
            }
            node
        };
        let mut values: SmallVec<[I; 24]> = self
            .bindings
            .iter()
            .map(|binding| binding.class.unwrap_or_default())
            .collect();
        build_steps(
            graph,
            &self.rule.pattern,
            &mut values,
            set_flags,
            |graph, step| match step {
                Step::Computed(number, ty) => {
                    let constant = Step::round_to_constant(
                        &number.evaluate(&|quantity| self.get_quantity(graph, quantity))?,
                        *ty,
                    )?;
                    Some(graph.add_node(constant))
                }
                _ => None,
            },
        )?;
        // An operation on constants that we cannot fold has several possible results, as with a
        // denormal in dynamic mode. LLVM would fold it anyway, possibly to the wrong one.
        let is_unfolded_constant = |&class: &I| {
            graph.get_constant(class).is_none()
                && graph.get_nodes(class).iter().any(|node| {
                    !node.op.is_leaf()
                        && node.op != Op::Fence
                        && node
                            .args()
                            .iter()
                            .all(|&arg| graph.get_constant(arg).is_some())
                })
        };
        (self.is_lowering
            || !values[self.bindings.len()..]
                .iter()
                .any(is_unfolded_constant))
        .then(|| values[usize::from(self.rule.replacement_root)])
    }
}

impl<G: MatchGraph> GuardContext for Matcher<'_, '_, G> {
    fn get_machine(&self) -> Machine {
        self.graph.get_machine()
    }

    fn get_purpose(&self) -> LoweringPurpose {
        self.purpose
    }

    fn get_flags(&self, node: PatternId) -> Option<Flags> {
        self.state.bindings[usize::from(node)]
            .operation
            .map(|node| node.flags)
    }

    fn has_mark(&self, node: PatternId, mark: Marks) -> Option<bool> {
        Some(
            self.state.bindings[usize::from(node)]
                .operation?
                .marks
                .contains(mark),
        )
    }

    fn get_quantity(&self, quantity: Quantity) -> Option<Real> {
        self.state.get_quantity(self.graph, quantity)
    }

    fn test_definition(&self, value: PatternId, predicate: DefinitionPredicate) -> Option<bool> {
        let class = self
            .get_bound_class(value)
            .filter(|_| self.state.is_lowering)?;
        Some(predicate.is_satisfied(self.graph, class))
    }

    /// An operand of the root excludes the classes for which the root's `nnan` or `ninf` gives
    /// poison, since any replacement is correct for those.
    fn get_range(&self, value: PatternId) -> Option<ValueRange> {
        let class = self.get_bound_class(value)?;
        let (rule, range) = (self.state.rule, self.graph.get_range(class));
        let root = self.state.bindings.last()?.operation?;
        let is_operand = matches!(&rule.pattern[rule.source_root], Step::Node(node) if node.args().contains(&value));
        Some(if root.op.is_arithmetic() && is_operand {
            range.without(root.flags.get_poison_classes())
        } else {
            range
        })
    }
}
