//! Copies the solutions of regions back into the body that the regions came from.
//!
//! Terms are immutable, so every user of a rewritten term is rebuilt too. Each new instruction
//! gets the barriers of `llc_workarounds` here, because only the body shows what its users are.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::engine::RegionOutcome;
use super::fusion::FusionCandidates;
use super::llc_workarounds::{
    Barrier, HiddenDefinitions, add_fence, add_zero_addend, fence_operands, fuse_product,
    select_barrier, strip_modifiers,
};
use crate::ir::{Context, Node, Op, TermId, Terms};

/// Applies the accepted `outcomes`, and returns the replacement of each of the first
/// `source_term_count` terms. `context` and `fusion` describe those terms.
pub fn substitute_solutions(
    terms: &mut Terms,
    source_term_count: usize,
    outcomes: &[RegionOutcome],
    context: &Context,
    fusion: &FusionCandidates,
) -> Vec<TermId> {
    let mut importer = Importer {
        outcomes,
        fusion,
        hidden: HiddenDefinitions::new(terms, source_term_count, context),
        retained: FxHashSet::default(),
        barriers: FxHashMap::default(),
        imported: FxHashMap::default(),
        originals: FxHashMap::default(),
    };
    let mut changed: FxHashMap<TermId, SolutionTerm> = FxHashMap::default();
    for (index, outcome) in outcomes
        .iter()
        .enumerate()
        .filter(|(_, outcome)| outcome.accepted)
    {
        let solution = &outcome.solution;
        (importer.retained).extend(solution.get_retained_terms().map(|term| (index, term)));
        for (local, (&new, &body_term)) in solution
            .replacements
            .iter()
            .zip(&outcome.body_terms)
            .enumerate()
        {
            let Some(new) = new.filter(|&new| new != local.into()) else {
                continue;
            };
            changed.insert(body_term, (index, new));
            // A sign modifier stays outside the barrier, where the user can still fold it.
            let result = strip_modifiers(&solution.terms, new);
            let hazards = context.hazards.get(&body_term).copied().unwrap_or_default();
            if let Some(barrier) =
                select_barrier(&solution.terms, result, &terms[body_term], hazards)
            {
                let existing = importer.barriers.entry((index, result)).or_insert(barrier);
                *existing = barrier.max(*existing);
            }
        }
    }
    let mut new: Vec<TermId> = Vec::with_capacity(source_term_count);
    for id in (0..source_term_count).map(TermId::from) {
        let args: SmallVec<[TermId; 3]> = terms[id]
            .args()
            .iter()
            .map(|&arg| new[usize::from(arg)])
            .collect();
        new.push(match changed.get(&id) {
            Some(&key) => importer.import_term(terms, key, &new),
            None if terms[id].args() == &args[..] => id,
            None => terms.add(terms[id].with_args(&args)),
        });
        let replacement = new[usize::from(id)];
        importer
            .originals
            .extend((replacement != id).then_some((replacement, id)));
    }
    new
}

/// A term of a solution: the index of the outcome, and the id in that solution's terms.
type SolutionTerm = (usize, TermId);

/// Copies terms from solutions into the body, each at most once.
struct Importer<'o> {
    outcomes: &'o [RegionOutcome],
    fusion: &'o FusionCandidates,
    hidden: HiddenDefinitions,
    /// The source's own instructions. They get no barrier, so that they compile as they did before.
    retained: FxHashSet<SolutionTerm>,
    barriers: FxHashMap<SolutionTerm, Barrier>,
    imported: FxHashMap<SolutionTerm, TermId>,
    /// The source term that each new term replaces.
    originals: FxHashMap<TermId, TermId>,
}

impl Importer<'_> {
    /// Whether `llc` would CSE the new `node` with a product that it may fuse.
    fn duplicates_summand(&self, terms: &Terms, node: Node) -> bool {
        let get_original = |id: &TermId| *self.originals.get(id).unwrap_or(id);
        let operands: SmallVec<[TermId; 3]> = node.args().iter().map(get_original).collect();
        self.fusion.has_duplicate(terms, &node.with_args(&operands))
    }

    /// Copies the term `key` and its operands into `terms`. `new` maps the body's terms that have
    /// been processed so far to their replacements.
    fn import_term(&mut self, terms: &mut Terms, key: SolutionTerm, new: &[TermId]) -> TermId {
        let outcome = &self.outcomes[key.0];
        let node = outcome.solution.terms[key.1];
        if let Some(&existing) = self.imported.get(&key) {
            return existing;
        } else if matches!(node.op, Op::Input(_)) {
            return new[usize::from(outcome.body_terms[usize::from(key.1)])];
        }
        let args: SmallVec<[TermId; 3]> = node
            .args()
            .iter()
            .map(|&arg| self.import_term(terms, (key.0, arg), new))
            .collect();
        let mut node = node.with_args(&args);
        let mut barrier = None;
        if !self.retained.contains(&key) {
            barrier = self.barriers.get(&key).copied();
            node = match barrier == Some(Barrier::FusedProduct)
                || self.duplicates_summand(terms, node)
            {
                true => fuse_product(terms, node),
                false => fence_operands(terms, node, self.hidden),
            };
        }
        let unprotected = terms.add(node);
        let id = match barrier {
            Some(Barrier::Fence) => add_fence(terms, unprotected),
            Some(Barrier::ZeroAddend) => add_zero_addend(terms, unprotected),
            Some(Barrier::FusedProduct) | None => unprotected,
        };
        self.imported.insert(key, id);
        id
    }
}
