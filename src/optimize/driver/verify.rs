//! `opt --verify`: reports a verdict on each rewritten region.
//!
//! The engine has normally proved a region already, by having the kernel replay its derivation. If
//! the kernel rejected the derivation, the region is decided here like any pair of functions, by
//! proof search and probes. That finds a counterexample if the rewrite is wrong.

use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use crate::ir::TermId;
use crate::optimize::{OptimizedBody, Solution};
use crate::prove::{Checked, Decision, Prover};

/// A solution and its decision. Holding the solution keeps its address, the cache key, unique.
type CacheEntry = (Arc<Solution>, Option<Decision>);

/// Searches for the proof of each solution once, however many regions share it.
#[derive(Default)]
pub struct Verifier(Mutex<FxHashMap<usize, CacheEntry>>);

impl Verifier {
    /// Returns a verdict for each accepted region. `names` maps the body's terms to their names.
    pub fn verify_regions(
        &self,
        prover: &Prover,
        optimized: &OptimizedBody,
        names: &FxHashMap<TermId, String>,
        function: &str,
        file: &str,
        line: usize,
    ) -> Vec<Checked> {
        let outcomes = optimized.outcomes.iter().filter(|outcome| outcome.accepted);
        let verdicts = outcomes.map(|outcome| {
            let solution = &outcome.solution;
            let get_name = |id: TermId| names.get(&outcome.body_terms[usize::from(id)]);
            let mut region_name = format!("@{function}");
            for name in solution.results.iter().filter_map(|&(id, _)| get_name(id)) {
                region_name.extend([" ", name]);
            }
            let decision = solution.proof.clone().or_else(|| {
                let ids = (0..outcome.body_terms.len()).map(TermId::from);
                let names = ids.filter_map(|id| Some((id, get_name(id)?.clone())));
                self.decide_by_search(prover, solution, names.collect())
            });
            Checked::new(region_name, file.to_owned(), line, decision)
        });
        verdicts.collect()
    }

    /// Decides the claim of `solution`, whose source terms have `names`.
    fn decide_by_search(
        &self,
        prover: &Prover,
        solution: &Arc<Solution>,
        names: FxHashMap<TermId, String>,
    ) -> Option<Decision> {
        let lock_cache = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = Arc::as_ptr(solution).addr();
        if let Some((_, decision)) = lock_cache().get(&key) {
            return decision.clone();
        }
        let mut claim = solution.to_claim();
        claim.names[0] = names;
        let decision = prover.decide_claim(&claim);
        // A counterexample contains this region's value names, so it is not cached.
        if decision
            .as_ref()
            .is_none_or(|decision| decision.counterexample.is_none())
        {
            lock_cache().insert(key, (solution.clone(), decision.clone()));
        }
        decision
    }
}
