//! Models the back end's instruction selection, and computes the cost of its result.
//!
//! A *lowering* is a rule that states what the vendor's compiler emits for a pattern, such as the
//! expansion of `fdiv` or the fusion of `fmul` and `fadd`. [`lower_roots`] applies the first
//! matching lowering to each term, operands first. Every cycle count that ulpwise reports, and
//! every decision to accept a rewrite, comes from [`compute_lowered_costs`] on the result.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::TraceStep;
use super::block_costs::{BlockCosts, Blocks, remove_dominated_blocks};
use super::problem::{Choice, ExtractionProblem};
use crate::backend::{Cycles, Objective, Target};
use crate::float::ValueRange;
use crate::ir::{Block, ControlFlowGraph, Flags, Marks, Node, Op, Root, TermId, Terms};
use crate::rules::{MatchGraph, RuleIndex, fold_constants};
use crate::semantics::Machine;

/// For each term, the blocks in which it is computed. Empty if `roots` do not need the term.
pub fn compute_placements(terms: &Terms, roots: &[Root], cfg: &ControlFlowGraph) -> Vec<Blocks> {
    let mut blocks = vec![Blocks::new(); terms.len()];
    roots
        .iter()
        .for_each(|root| blocks[usize::from(root.term)].push(root.block));
    for id in terms.ids().rev() {
        let (earlier, rest) = blocks.split_at_mut(id.into());
        remove_dominated_blocks(&mut rest[0], cfg);
        for &arg in terms[id].args() {
            if earlier[usize::from(arg)] != rest[0] {
                earlier[usize::from(arg)].extend_from_slice(&rest[0]);
            }
        }
    }
    blocks
}

/// Appends the lowered form of `roots` to `terms`, and returns the lowered roots.
pub fn lower_roots(
    lowerings: &RuleIndex<'_>,
    terms: &mut Terms,
    roots: &[Root],
    cfg: &ControlFlowGraph,
) -> Vec<Root> {
    let lowering = run_lowering(lowerings, terms, roots, cfg, None);
    roots
        .iter()
        .map(|root| Root {
            term: lowering.get_lowered_term(root.term),
            ..*root
        })
        .collect()
}

/// Lowers `roots` as one basic block. Returns the lowered term for each of `terms`, and the
/// lowerings that were applied.
pub fn lower_with_steps(
    lowerings: &RuleIndex<'_>,
    terms: &mut Terms,
    roots: &[Root],
) -> (Vec<TermId>, Vec<TraceStep>) {
    let ids = terms.ids();
    let lowering = run_lowering(
        lowerings,
        terms,
        roots,
        &ControlFlowGraph::new_single_block(),
        Some(Vec::new()),
    );
    (
        ids.map(|id| lowering.get_lowered_term(id)).collect(),
        lowering.steps.unwrap_or_default(),
    )
}

/// Lowers every term that `roots` need, recording the applied lowerings if `steps` is `Some`.
fn run_lowering<'t>(
    lowerings: &RuleIndex<'_>,
    terms: &'t mut Terms,
    roots: &[Root],
    cfg: &ControlFlowGraph,
    steps: Option<Vec<TraceStep>>,
) -> LoweringGraph<'t> {
    let placements = compute_placements(terms, roots, cfg);
    let live = || {
        terms
            .ids()
            .zip(&placements)
            .filter(|(_, blocks)| !blocks.is_empty())
    };
    let divisor = |id: TermId, blocks: &Blocks| {
        (terms[id].op == Op::Div && terms[id].flags.contains(Flags::ARCP))
            .then(|| (terms[id].args()[1], blocks[0]))
    };
    let mut quotient_counts: FxHashMap<(TermId, Block), usize> = FxHashMap::default();
    live()
        .filter_map(|(id, blocks)| divisor(id, blocks))
        .for_each(|key| *quotient_counts.entry(key).or_default() += 1);
    let mut users = vec![0_usize; terms.len()];
    let uses = live()
        .flat_map(|(id, _)| terms[id].args())
        .chain(roots.iter().map(|root| &root.term));
    uses.for_each(|&id| users[usize::from(id)] += 1);
    let marks = terms
        .ids()
        .zip(&placements)
        .zip(&users)
        .map(|((id, blocks), &users)| {
            let mut marks = Marks::empty();
            marks.set(Marks::SOLE, users == 1);
            marks.set(
                Marks::REPEATED,
                users > 0 && divisor(id, blocks).is_some_and(|key| quotient_counts[&key] > 1),
            );
            marks
        });
    let (marks, worklist): (Vec<Marks>, Vec<TermId>) =
        (marks.collect(), live().map(|(id, _)| id).collect());

    let mut lowering = LoweringGraph {
        lowered: vec![None; terms.len()],
        marks,
        use_counts: users,
        steps,
        terms,
    };
    for id in worklist {
        lowering.lower_term(lowerings, id);
    }
    lowering
}

/// The cost of `roots`, which must be lowered already. An integer operation counts only if it
/// depends on a float or builds a float's bits; other integer work is not the optimizer's concern.
pub fn compute_lowered_costs(
    target: &Target,
    objective: Objective,
    terms: &Terms,
    roots: &[Root],
    cfg: &ControlFlowGraph,
) -> BlockCosts {
    let live = terms.mark_reachable(roots.iter().map(|root| root.term));
    let root_items = roots.iter().map(|root| root.with_index(root.term));
    let mut problem = ExtractionProblem::new(cfg, root_items.collect(), objective);
    let mut builds_float = vec![false; terms.len()];
    for node in terms
        .ids()
        .rev()
        .filter(|&id| live[usize::from(id)])
        .map(|id| &terms[id])
        .filter(|node| node.op == Op::Bitcast && node.ty.is_float())
    {
        let bits = node.args()[0];
        builds_float[usize::from(bits)] = true;
        terms[bits]
            .args()
            .iter()
            .filter(|&&arg| terms[arg].op == Op::ZeroExtend)
            .for_each(|&arg| builds_float[usize::from(arg)] = true);
    }
    let mut counted: Vec<bool> = Vec::with_capacity(terms.len());
    for (id, live) in terms.ids().zip(live) {
        let node = &terms[id];
        let is_counted = !node.op.is_leaf()
            && (node.format().is_some()
                || builds_float[usize::from(id)]
                || node.args().iter().any(|&arg| counted[usize::from(arg)]));
        counted.push(is_counted);
        let choice = live.then(|| {
            let operands = node
                .args()
                .iter()
                .map(|&arg| usize::from(arg) as u32)
                .collect();
            let by_constant = node
                .args()
                .last()
                .is_some_and(|&arg| terms[arg].as_constant().is_some());
            let choice = Choice::instruction(target, terms.machine, node, operands, by_constant);
            if is_counted {
                choice
            } else {
                Choice {
                    cycles: Cycles::ZERO,
                    ..choice
                }
            }
        });
        problem.push_item(terms.get_available_block(id), choice);
    }
    problem
        .compute_costs(&vec![0; terms.len()])
        .unwrap_or_default()
}

/// Presents terms as a [`MatchGraph`] for the rule matcher. Each term is a class of one node, with
/// at most one edge, to its lowered form.
struct LoweringGraph<'t> {
    terms: &'t mut Terms,
    lowered: Vec<Option<TermId>>,
    /// For each source term, what lowerings may know about its users.
    marks: Vec<Marks>,
    use_counts: Vec<usize>,
    steps: Option<Vec<TraceStep>>,
}

impl<'t> LoweringGraph<'t> {
    fn get_lowered_term(&self, id: TermId) -> TermId {
        self.lowered
            .get(usize::from(id))
            .copied()
            .flatten()
            .unwrap_or(id)
    }

    /// Lowers `id` and returns the result. The caller visits operands first, so the recursion only
    /// descends into the terms that a lowering has just created.
    fn lower_term(&mut self, lowerings: &RuleIndex<'_>, id: TermId) -> TermId {
        if let Some(&Some(result)) = self.lowered.get(usize::from(id)) {
            return result;
        }
        let node = self.terms[id];
        let args: SmallVec<[TermId; 3]> = node
            .args()
            .iter()
            .map(|&arg| self.lower_term(lowerings, arg))
            .collect();
        let folded_node = fold_constants(self, node.with_args(&args));

        let found = if folded_node.op.is_leaf() {
            None
        } else {
            lowerings.find_matches(self, id, node).next()
        };
        let replacement = found.and_then(|found| Some((found.rule, found.instantiate(self)?)));
        let result = match replacement.filter(|&(_, replacement)| replacement != id) {
            Some((rule, replacement)) => {
                if let Some(steps) = &mut self.steps {
                    steps.push(TraceStep {
                        rule: rule.clone(),
                        from: id,
                        to: replacement,
                    });
                }
                self.lower_term(lowerings, replacement)
            }
            None if folded_node == self.terms[id] => id,
            None => {
                let rebuilt = self.terms.add(folded_node);
                self.lower_term(lowerings, rebuilt)
            }
        };
        self.lowered.resize(self.terms.len(), None);
        self.lowered[usize::from(id)] = Some(result);
        result
    }
}

impl MatchGraph for LoweringGraph<'_> {
    type Id = TermId;

    fn get_machine(&self) -> Machine {
        self.terms.machine
    }

    fn get_nodes(&self, class: TermId) -> &[Node] {
        std::slice::from_ref(&self.terms[class])
    }

    fn get_edges(&self, class: TermId, _: bool) -> impl Iterator<Item = (usize, TermId)> {
        let result = self.get_lowered_term(class);
        (self.terms[result].op != self.terms[class].op)
            .then_some((0, result))
            .into_iter()
    }

    fn get_range(&self, class: TermId) -> ValueRange {
        self.terms.get_range(class)
    }

    fn add_node(&mut self, node: Node) -> TermId {
        self.terms.add(node)
    }

    fn get_use_marks(&self, class: TermId) -> Marks {
        self.marks
            .get(usize::from(class))
            .copied()
            .unwrap_or_default()
    }

    fn is_shared(&self, class: TermId) -> bool {
        self.use_counts
            .get(usize::from(class))
            .is_some_and(|&users| users > 1)
    }

    fn get_constant(&self, class: TermId) -> Option<u64> {
        self.terms[self.get_lowered_term(class)].as_constant()
    }
}
