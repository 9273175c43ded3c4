//! Runs the optimizer on one function body, for one chip and denormal mode.
//!
//! [`Engine::optimize_body`] partitions the body into regions and optimizes them in parallel. A
//! region cannot see the instructions that it shares with the rest of the body, so the engine then
//! substitutes all solutions, computes the cost of the whole body again, and rolls back the regions
//! in blocks that became slower.

use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::TraceStep;
use super::block_costs::BlockCosts;
use super::fusion::FusionCandidates;
use super::lower::{compute_lowered_costs, lower_roots, lower_with_steps};
use super::region::{Region, RegionKey, partition_into_regions};
use super::solution::Solution;
use super::substitute::substitute_solutions;
use crate::backend::{Cycles, Objective, Target, Timing};
use crate::ir::{Block, Body, ControlFlowGraph, Node, Op, PatternId, Root, TermId, Terms};
use crate::prove::Prover;
use crate::rules::{LoweringPurpose, RuleIndex, Rules};
use crate::semantics::{Isa, Machine};

/// The number of partial rollbacks after which all of a body's regions are rolled back.
const MAX_ROLLBACKS: usize = 4;
/// The maximum number of entries in `Engine::solution_cache`.
const SOLUTION_CACHE_CAPACITY: usize = 4096;

/// The rules, lowerings and cost model for one machine.
pub struct Engine<'a> {
    pub(super) target: &'a Target,
    pub(super) objective: Objective,
    /// Whether each solution records a `Trace`.
    pub(super) tracing: bool,
    /// Whether each solution is proved by replaying its derivation.
    pub(super) is_verifying: bool,
    /// The rewrite rules whose right sides the chip supports and the output can express.
    pub rewrites: RuleIndex<'a>,
    /// Decides the guard `verified`.
    pub prover: &'a Prover,
    /// Which lowerings determine the cost of a rewrite: those that model the vendor's compiler
    /// (`Pricing`), or those of ulpwise's own assembly output (`Printing`).
    purpose: LoweringPurpose,
    pricing_lowerings: RuleIndex<'a>,
    printing_lowerings: RuleIndex<'a>,
    /// Vector lanes, unrolled loops and inlined functions repeat a few regions many times.
    solution_cache: Mutex<FxHashMap<RegionKey, Arc<Solution>>>,
}

/// A region of a body, and its solution.
#[derive(Clone, Debug)]
pub struct RegionOutcome {
    pub solution: Arc<Solution>,
    /// For each source term of the region, the corresponding term of the body.
    pub body_terms: Vec<TermId>,
    /// Whether the solution is applied. False if it changes nothing or was rolled back.
    pub accepted: bool,
    /// The blocks that use the region's results.
    blocks: Vec<Block>,
}

/// What happened to one division or square root.
#[derive(Clone, Debug)]
pub enum RewriteStatus {
    /// It was rewritten by the rules with these names.
    Rewritten(Arc<[Arc<str>]>),
    /// It was not rewritten, for this reason.
    Unchanged(Arc<str>),
}

/// The result of optimizing a body. Its ids refer to the body's terms, to which the new terms have
/// been appended.
#[derive(Clone, Debug)]
pub struct OptimizedBody {
    /// For each original term of the body, the term that replaces it, or itself.
    pub replacements: Vec<TermId>,
    /// The body's roots, with the replacements applied.
    pub roots: Vec<Root>,
    pub cycles_before: Cycles,
    pub cycles_after: Cycles,
    pub outcomes: Vec<RegionOutcome>,
}

impl RegionOutcome {
    /// The terms of the solution that compute the region's results.
    pub fn results(&self) -> Vec<TermId> {
        let results = self.solution.results.iter();
        results
            .map(|&(old, new)| if self.accepted { new } else { old })
            .collect()
    }

    /// The term of the solution that computes the region's source term `id`, or `None` if the
    /// rewrite made `id` dead.
    pub fn get_replacement(&self, id: TermId) -> Option<TermId> {
        if self.accepted {
            self.solution.replacements[usize::from(id)]
        } else {
            Some(id)
        }
    }
}

impl OptimizedBody {
    pub fn is_changed(&self) -> bool {
        self.outcomes.iter().any(|outcome| outcome.accepted)
    }

    /// Maps each live division and square root to the index of its outcome and to its status.
    pub fn collect_statuses(&self) -> FxHashMap<TermId, (usize, RewriteStatus)> {
        let rolled_back = RewriteStatus::Unchanged(
            "a rewrite would duplicate instructions that it shares with other operations".into(),
        );
        let mut statuses = FxHashMap::default();
        for (index, outcome) in self.outcomes.iter().enumerate() {
            for (local, status) in &outcome.solution.statuses {
                let status = if outcome.accepted || matches!(status, RewriteStatus::Unchanged(_)) {
                    status
                } else {
                    &rolled_back
                };
                statuses.insert(
                    outcome.body_terms[usize::from(*local)],
                    (index, status.clone()),
                );
            }
        }
        statuses
    }
}

impl<'a> Engine<'a> {
    /// `writable` says which operations the output language can express.
    pub fn new(
        target: &'a Target,
        machine: Machine,
        rules: &'a Rules,
        prover: &'a Prover,
        writable: impl Fn(&Node<PatternId>) -> bool,
    ) -> Self {
        let is_supported = |node: &Node<PatternId>| target.supports_node(node);
        Engine {
            target,
            objective: Objective::Throughput,
            tracing: false,
            is_verifying: false,
            prover,
            purpose: LoweringPurpose::Pricing,
            rewrites: RuleIndex::for_rewrites(rules, machine, |node| {
                is_supported(node) && writable(node)
            }),
            pricing_lowerings: RuleIndex::for_lowerings(
                machine,
                LoweringPurpose::Pricing,
                is_supported,
            ),
            printing_lowerings: RuleIndex::for_lowerings(
                machine,
                LoweringPurpose::Printing,
                is_supported,
            ),
            solution_cache: Mutex::default(),
        }
    }

    pub fn with_objective(self, objective: Objective) -> Self {
        Engine { objective, ..self }
    }

    /// Removes the lowerings to a clamp. In a function with `dx10_clamp` off, AMDGPU's clamp bit
    /// propagates NaN and so does not implement `min(max(x, 0), 1)`.
    pub fn without_clamp(self, machine: Machine) -> Self {
        let is_supported = |node: &Node<PatternId>| {
            self.target.supports_node(node) && !matches!(node.op, Op::Clamp | Op::Saturate)
        };
        Engine {
            pricing_lowerings: RuleIndex::for_lowerings(
                machine,
                LoweringPurpose::Pricing,
                is_supported,
            ),
            printing_lowerings: RuleIndex::for_lowerings(
                machine,
                LoweringPurpose::Printing,
                is_supported,
            ),
            ..self
        }
    }

    /// Optimizes for ulpwise's own assembly output, in which a division that is not rewritten does
    /// not benefit from the special cases of the vendor's compiler.
    pub fn with_assembly_output(self) -> Self {
        Engine {
            purpose: LoweringPurpose::Printing,
            ..self
        }
    }

    /// The lowerings that determine the cost of a rewrite.
    pub(super) fn get_active_lowerings(&self) -> &RuleIndex<'a> {
        self.get_lowerings(self.purpose)
    }

    /// Lowers `roots` with the active lowerings, which appends to `terms`, and returns their cost.
    pub(super) fn compute_costs(
        &self,
        terms: &mut Terms,
        roots: &[Root],
        cfg: &ControlFlowGraph,
    ) -> BlockCosts {
        self.compute_costs_with(self.get_active_lowerings(), terms, roots, cfg)
    }

    fn compute_costs_with(
        &self,
        lowerings: &RuleIndex<'_>,
        terms: &mut Terms,
        roots: &[Root],
        cfg: &ControlFlowGraph,
    ) -> BlockCosts {
        let lowered = lower_roots(lowerings, terms, roots, cfg);
        compute_lowered_costs(self.target, self.objective, terms, &lowered, cfg)
    }

    /// Makes each solution record its derivation, and has the proof kernel replay it.
    pub fn with_verification(self) -> Self {
        Engine {
            is_verifying: true,
            ..self
        }
    }

    /// Makes each solution record a `Trace`.
    pub fn with_tracing(self) -> Self {
        Engine {
            tracing: true,
            ..self
        }
    }

    fn get_lowerings(&self, purpose: LoweringPurpose) -> &RuleIndex<'a> {
        match purpose {
            LoweringPurpose::Pricing => &self.pricing_lowerings,
            LoweringPurpose::Printing => &self.printing_lowerings,
        }
    }

    /// Lowers `results` as one basic block. Returns the lowered results and their total cycles.
    pub fn lower_sequence(
        &self,
        purpose: LoweringPurpose,
        terms: &mut Terms,
        results: &[TermId],
    ) -> (Vec<TermId>, Cycles) {
        let cfg = ControlFlowGraph::new_single_block();
        let lowered = lower_roots(
            self.get_lowerings(purpose),
            terms,
            &Root::from_results(results),
            &cfg,
        );
        let cycles =
            compute_lowered_costs(self.target, Objective::Throughput, terms, &lowered, &cfg)
                .total_cycles();
        (lowered.into_iter().map(|root| root.term).collect(), cycles)
    }

    /// The cycles and the latency of `roots`, unless the target has no sequence for them.
    pub fn compute_timing(
        &self,
        purpose: LoweringPurpose,
        terms: &mut Terms,
        roots: &[Root],
        cfg: &ControlFlowGraph,
    ) -> Option<Timing> {
        let lowered = lower_roots(self.get_lowerings(purpose), terms, roots, cfg);
        let costs = compute_lowered_costs(self.target, Objective::Latency, terms, &lowered, cfg);
        Some(Timing {
            cycles: costs.total_cycles().if_feasible()?,
            latency: costs.latency,
        })
    }

    /// Lowers only the divisions and square roots that `results` depend on. Returns the lowered
    /// term for each of `terms`, and the lowerings that were applied.
    pub fn expand_divisions(
        &self,
        terms: &mut Terms,
        results: &[TermId],
    ) -> (Vec<TermId>, Vec<TraceStep>) {
        lower_with_steps(
            &self.printing_lowerings.clone().retain_division_rules(),
            terms,
            &Root::from_results(results),
        )
    }

    /// Computes the cost of a body that must not be rewritten.
    pub fn compute_baseline_cost(&self, body: &mut Body) -> OptimizedBody {
        let fusion = FusionCandidates::find(&body.terms);
        self.apply_outcomes(body, Vec::new(), &fusion)
    }

    /// Optimizes each region of `body`, and appends the new terms to `body.terms`.
    pub fn optimize_body(&self, body: &mut Body) -> OptimizedBody {
        let can_match_together = |user: &Node, operand: &Node| {
            self.rewrites.may_match_pair(user, operand)
                || self.get_active_lowerings().may_match_pair(user, operand)
        };
        let fusion = FusionCandidates::find(&body.terms);
        // Pins work around LLVM's back ends, which never see assembly output or code for Gen.
        let is_compiled = self.purpose == LoweringPurpose::Pricing && self.target.isa() != Isa::Gen;
        let get_pin_reason = |id: TermId| fusion.get_pin_reason(body, id).filter(|_| is_compiled);
        let outcomes =
            partition_into_regions(body, self.target, can_match_together, get_pin_reason)
                .into_par_iter()
                .map(|region| self.solve_region(region, &body.cfg))
                .collect();
        self.apply_outcomes(body, outcomes, &fusion)
    }

    /// Optimizes `region`, or takes the solution of an identical region from the cache.
    fn solve_region(&self, region: Region, cfg: &ControlFlowGraph) -> RegionOutcome {
        let lock_cache = || {
            self.solution_cache
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        let blocks = region.roots.iter().map(|root| root.block).collect();
        let solution = match region.compute_cache_key(cfg) {
            _ if let Some(reason) = region.pin_reason => {
                Arc::new(Solution::unchanged(&region.terms, &region.roots, reason))
            }
            None => Arc::new(Solution::optimize_region(
                self,
                &region.terms,
                &region.roots,
                cfg,
            )),
            Some(shape) => {
                let cached = lock_cache().get(&shape).cloned();
                cached.unwrap_or_else(|| {
                    let solution = Arc::new(Solution::optimize_region(
                        self,
                        &region.terms,
                        &region.roots,
                        cfg,
                    ));
                    if lock_cache().len() < SOLUTION_CACHE_CAPACITY {
                        lock_cache().insert(shape, solution.clone());
                    }
                    solution
                })
            }
        };
        RegionOutcome {
            accepted: !solution.replacements.is_empty(),
            solution,
            body_terms: region.body_terms,
            blocks,
        }
    }

    /// Substitutes the accepted `outcomes` into `body` and compares the cost of the whole body with
    /// the original. While it is no gain, rolls back the regions in the slower blocks and retries.
    fn apply_outcomes(
        &self,
        body: &mut Body,
        mut outcomes: Vec<RegionOutcome>,
        fusion: &FusionCandidates,
    ) -> OptimizedBody {
        let (source_term_count, cfg) = (body.terms.len(), &body.cfg);
        let before = self.compute_costs(&mut body.terms, &body.roots, cfg);
        let mut rollback_count = 0;
        loop {
            let terms = substitute_solutions(
                &mut body.terms,
                source_term_count,
                &outcomes,
                &body.context,
                fusion,
            );
            let roots: Vec<Root> = body
                .roots
                .iter()
                .map(|root| Root {
                    term: terms[usize::from(root.term)],
                    ..*root
                })
                .collect();
            let unchanged = outcomes.iter().all(|outcome| !outcome.accepted);
            let after = if unchanged {
                before.clone()
            } else {
                self.compute_costs(&mut body.terms, &roots, cfg)
            };
            let mut slower = after.find_slower_blocks(&before, cfg);
            if unchanged
                || slower.is_empty() && after.compute_weight(cfg) < before.compute_weight(cfg)
            {
                let baseline = match self.purpose {
                    LoweringPurpose::Pricing => before,
                    LoweringPurpose::Printing => self.compute_costs_with(
                        &self.pricing_lowerings,
                        &mut body.terms,
                        &body.roots,
                        cfg,
                    ),
                };
                return OptimizedBody {
                    replacements: terms,
                    roots,
                    cycles_before: baseline.total_cycles(),
                    cycles_after: after.total_cycles(),
                    outcomes,
                };
            }
            slower.sort_unstable();
            rollback_count += 1;
            let rolls_back_all = slower.is_empty() || rollback_count > MAX_ROLLBACKS;
            for outcome in &mut outcomes {
                outcome.accepted &= !rolls_back_all
                    && outcome
                        .blocks
                        .iter()
                        .all(|block| slower.binary_search(block).is_err());
            }
        }
    }
}
