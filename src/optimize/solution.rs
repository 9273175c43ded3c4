//! Optimizes one region: saturates its e-graph, extracts terms, and checks that they are cheaper.
//!
//! Extraction estimates costs inside the e-graph. [`compute_saving`] then lowers the old and the
//! new terms and compares them exactly; unless that shows a gain, the region stays unchanged. For
//! each unchanged division, [`explain_unchanged`] names the guards that the closest rules lack.

use std::sync::Arc;

use super::block_costs::BlockCosts;
use super::derivation::build_derivation;
use super::egraph::RegionGraph;
use super::extract::{TermChange, extract_terms};
use super::{Engine, RewriteStatus, Trace};
use crate::backend::Cycles;
use crate::ir::{ControlFlowGraph, Root, TermId, Terms};
use crate::prove::{Claim, Decision};
use crate::rules::MatchGraph;

/// A rewrite must save more than `1 / MIN_GAIN_DIVISOR` of the region's cycles. A smaller saving is
/// within the error of the cost model.
const MIN_GAIN_DIVISOR: i64 = 50;

/// The result of optimizing a region.
#[derive(Debug)]
pub struct Solution {
    /// The region's source terms, followed by the new terms.
    pub terms: Terms,
    /// Each result of the region, as `(source, replacement)`.
    pub results: Vec<(TermId, TermId)>,
    pub cycles_saved: Cycles,
    /// For each source term, its replacement, or `None` if it is dead. Empty if nothing changes.
    pub(super) replacements: Vec<Option<TermId>>,
    /// The status of each division and square root.
    pub(super) statuses: Vec<(TermId, RewriteStatus)>,
    /// Present if the engine was created with `Engine::with_tracing`.
    pub trace: Option<Trace>,
    /// Present if the engine was created with `Engine::with_verification`, the region changed, and
    /// the proof kernel accepted its derivation.
    pub proof: Option<Decision>,
}

impl Solution {
    /// The names of the rules that rewrote its divisions.
    pub fn iter_rule_names(&self) -> impl Iterator<Item = Arc<str>> {
        self.statuses.iter().flat_map(|(_, status)| match status {
            RewriteStatus::Rewritten(rules) => rules.to_vec(),
            RewriteStatus::Unchanged(_) => Vec::new(),
        })
    }

    /// The claim that the region's new results refine its original ones.
    pub fn to_claim(&self) -> Claim {
        let (source, replacement) = self.results.iter().copied().unzip();
        Claim {
            terms: self.terms.clone(),
            conditions: Vec::new(),
            source,
            replacement,
            names: Default::default(),
            inputs_are_free: true,
        }
    }

    /// Whether both solutions have the same terms, input ranges and results.
    pub fn is_equivalent(&self, other: &Solution) -> bool {
        let (own_terms, other_terms) = (&self.terms, &other.terms);
        let is_same = |id: TermId| {
            own_terms[id] == other_terms[id]
                && (own_terms.get_input(id).is_none()
                    || own_terms.get_range(id) == other_terms.get_range(id))
        };
        self.results == other.results
            && own_terms.len() == other_terms.len()
            && own_terms.ids().all(is_same)
    }

    /// The terms that are the source's own instructions, over their old or their new operands.
    pub(super) fn get_retained_terms(&self) -> impl Iterator<Item = TermId> {
        let source_terms = (0..self.replacements.len()).map(TermId::from);
        let rebuilt_terms = source_terms.clone().filter_map(|id| {
            let (node, new) = (self.terms[id], self.replacements[usize::from(id)]?);
            let operands = node
                .args()
                .iter()
                .map(|&arg| self.replacements[usize::from(arg)]);
            let operands: Vec<TermId> = operands.collect::<Option<_>>()?;
            (self.terms[new] == node.with_args(&operands).canonicalize()).then_some(new)
        });
        source_terms.chain(rebuilt_terms)
    }

    /// The solution that leaves the region unchanged, and reports `reason` for its divisions.
    pub(super) fn unchanged(source: &Terms, roots: &[Root], reason: &str) -> Solution {
        let divisions = source.ids().filter(|&id| source[id].op.is_division());
        let mut results: Vec<(TermId, TermId)> =
            roots.iter().map(|root| (root.term, root.term)).collect();
        results.dedup();
        Solution {
            terms: source.clone(),
            results,
            cycles_saved: Cycles::ZERO,
            replacements: Vec::new(),
            statuses: divisions
                .map(|id| (id, RewriteStatus::Unchanged(reason.into())))
                .collect(),
            trace: None,
            proof: None,
        }
    }

    /// Finds the cheapest replacement for the `roots` of the region `source`.
    pub(super) fn optimize_region(
        engine: &Engine<'_>,
        source: &Terms,
        roots: &[Root],
        cfg: &ControlFlowGraph,
    ) -> Solution {
        let mut graph = RegionGraph::new(source, engine);
        let is_rewritable = |id: TermId| {
            !graph
                .get_outgoing_edges(graph.get_term_class(id))
                .is_empty()
                || graph.get_nodes(graph.get_term_class(id)).len() > 1
        };
        let rewritable: Vec<bool> = source.ids().map(is_rewritable).collect();
        let mut terms = source.clone();
        let extracted = (rewritable.contains(&true) || engine.tracing).then(|| {
            graph.add_lowerings(engine.get_active_lowerings());
            extract_terms(&graph, engine, cfg, roots, &mut terms)
        });
        let (changes, chosen) = extracted.flatten().unwrap_or_default();
        let accepted = Some(changes).and_then(|changes| {
            Some((
                compute_saving(engine, &mut terms, &changes, roots, cfg)?,
                changes,
            ))
        });
        let trace = engine
            .tracing
            .then(|| Trace::new(&graph, source, roots, accepted.is_some().then_some(&chosen)));
        let (saved, changes) = accepted.unwrap_or_default();

        let status = |id: TermId| match changes
            .get(usize::from(id))
            .filter(|change| !change.rules.is_empty())
        {
            Some(change) => (id, RewriteStatus::Rewritten(change.rules.as_slice().into())),
            None => (
                id,
                RewriteStatus::Unchanged(explain_unchanged(
                    engine,
                    &mut terms,
                    id,
                    rewritable[usize::from(id)],
                )),
            ),
        };
        let statuses = source
            .ids()
            .filter(|&id| source[id].op.is_division())
            .map(status)
            .collect();
        let new: Vec<Option<TermId>> = changes.iter().map(|change| change.term).collect();
        let result = |root: &Root| {
            (
                root.term,
                new.get(usize::from(root.term))
                    .copied()
                    .flatten()
                    .unwrap_or(root.term),
            )
        };
        let mut results: Vec<(TermId, TermId)> = roots.iter().map(result).collect();
        results.dedup();
        let mut solution = Solution {
            terms,
            results,
            cycles_saved: saved,
            replacements: new,
            statuses,
            trace,
            proof: None,
        };
        if engine.is_verifying && !solution.replacements.is_empty() {
            let mut claim = solution.to_claim();
            solution.proof = build_derivation(&graph, &chosen, &mut claim.terms)
                .and_then(|derivation| engine.prover.prove_by_replay(&claim, &derivation).ok());
        }
        solution
    }
}

/// The cycles that `changes` save, or `None` unless they are a gain and no path gets slower.
fn compute_saving(
    engine: &Engine<'_>,
    terms: &mut Terms,
    changes: &[TermChange],
    roots: &[Root],
    cfg: &ControlFlowGraph,
) -> Option<Cycles> {
    if changes.iter().all(|change| change.rules.is_empty()) {
        return None;
    }
    let mut latest_inputs: Vec<TermId> = Vec::new();
    for id in terms.ids() {
        let inputs = terms[id]
            .args()
            .iter()
            .map(|&arg| latest_inputs[usize::from(arg)]);
        latest_inputs.push(
            inputs
                .chain(terms.get_input(id).map(|_| id))
                .max()
                .unwrap_or(0.into()),
        );
    }
    for (index, change) in changes.iter().enumerate() {
        // `substitute_solutions` processes the body in order, so a replacement may use only the
        // inputs that precede the term that it replaces.
        if change
            .term
            .is_some_and(|term| latest_inputs[usize::from(term)] > index.into())
        {
            return None;
        }
    }
    let new = roots.iter().map(|root| {
        Some(Root {
            term: changes[usize::from(root.term)].term?,
            ..*root
        })
    });
    let new: Vec<Root> = new.collect::<Option<_>>()?;
    let (before, after): (BlockCosts, BlockCosts) = (
        engine.compute_costs(terms, roots, cfg),
        engine.compute_costs(terms, &new, cfg),
    );
    let (latency_sum, cycles) = before.compute_weight(cfg);
    let threshold = (
        latency_sum,
        cycles
            - before
                .total_cycles()
                .if_feasible()
                .map_or(0, |total| total.0 / MIN_GAIN_DIVISOR),
    );
    (after.compute_weight(cfg) < threshold && after.find_slower_blocks(&before, cfg).is_empty())
        .then(|| before.total_cycles() - after.total_cycles())
}

/// The reason why the division `id` is unchanged, with the failed conditions of up to three rules
/// that came closest to matching. `rewritable` says that some rule did match.
fn explain_unchanged(
    engine: &Engine<'_>,
    terms: &mut Terms,
    id: TermId,
    rewritable: bool,
) -> Arc<str> {
    let node = terms[id];
    let mut failed_matches = engine.rewrites.diagnose_guards(terms, id, node);
    failed_matches.retain(|(_, failed)| !failed.is_empty());
    failed_matches.sort_by_key(|(_, failed)| failed.len());
    let mut reported_conditions: Vec<&[&str]> = Vec::new();
    let mut nearest = Vec::new();
    for (found, failed) in &failed_matches {
        if nearest.len() < 3
            && !reported_conditions
                .iter()
                .any(|reported| reported.iter().all(|condition| failed.contains(condition)))
        {
            reported_conditions.push(failed);
            nearest.push(format!("{} needs `{}`", found.rule.name, failed.join(", ")));
        }
    }
    let summary = if rewritable {
        "no allowed sequence is cheaper on every path"
    } else {
        "no rule applies"
    };
    if nearest.is_empty() {
        summary.into()
    } else {
        format!("{summary} ({})", nearest.join("; ")).into()
    }
}
