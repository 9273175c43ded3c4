//! Reuses theorems of the numerical procedures between claims.
//!
//! A GPU kernel repeats a few sequences many times, and a proof of one can take a second. Such a
//! proof depends only on what a [`ClaimKey`] records, so it holds for every goal with the same key.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::{Effort, Kernel, Refinement, Scope, Theorem};
use crate::float::ValueRange;
use crate::ir::{Node, Op, TermId, Terms};
use crate::prove::Method;
use crate::prove::claim::collect_reachable_terms;
use crate::prove::nan::has_specified_nan;
use crate::semantics::Machine;

/// The maximum number of cached proofs.
const MAX_ENTRIES: usize = 1 << 14;

/// A claim with its terms renumbered from zero, so that equal claims in different graphs compare
/// equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClaimKey {
    machine: Machine,
    /// Each term, with its range if it is an input.
    nodes: Vec<(Node, Option<ValueRange>)>,
    /// The conditions, the source and the replacement.
    roots: [Vec<TermId>; 3],
    /// For each output of the source, whether its NaN bits are compared. That depends on the ranges
    /// of inner terms.
    compares_nan: Vec<bool>,
}

impl ClaimKey {
    /// `roots` are the conditions, the source and the replacement.
    pub fn new(terms: &Terms, roots: [&[TermId]; 3]) -> ClaimKey {
        let order = collect_reachable_terms(terms, &roots.concat());
        let renumber = |ids: &[TermId]| -> Vec<TermId> {
            ids.iter()
                .map(|id| order.partition_point(|other| other < id).into())
                .collect()
        };
        let describe_term = |&id: &TermId| match terms.get_input(id) {
            Some(_) => (
                Node::new(Op::Input(0), terms[id].ty, &[]),
                Some(terms.get_range(id)),
            ),
            None => (terms[id].with_args(&renumber(terms[id].args())), None),
        };
        ClaimKey {
            machine: terms.machine,
            nodes: order.iter().map(describe_term).collect(),
            roots: roots.map(renumber),
            compares_nan: (roots[1].iter())
                .map(|&id| has_specified_nan(terms, id))
                .collect(),
        }
    }
}

#[derive(Clone, Debug)]
struct CachedProof {
    methods: BTreeSet<Method>,
    work: u64,
}

/// Proved goals. Only the kernel reads and writes the entries.
#[derive(Debug, Default)]
pub struct ProofCache(Mutex<FxHashMap<(ClaimKey, Effort), CachedProof>>);

impl Kernel<'_> {
    /// The theorem for `goal`, if the numerical procedures have proved it with `effort` before.
    pub fn recall_theorem(&mut self, goal: &Refinement, effort: Effort) -> Option<Theorem> {
        self.check_goal(goal, Scope::AsWritten).ok()?;
        let key = (self.create_key(goal), effort);
        let entries = self.cache.0.lock().unwrap_or_else(PoisonError::into_inner);
        let proof = entries.get(&key)?.clone();
        if self.charged_keys.insert(key) {
            self.procedure_work += proof.work;
        }
        Some(self.create_theorem(goal.clone(), proof.methods))
    }

    /// Caches a theorem that the numerical procedures proved in `work` units.
    pub(super) fn store_theorem(&mut self, theorem: &Theorem, effort: Effort, work: u64) {
        let key = (self.create_key(&theorem.refinement), effort);
        let mut entries = self.cache.0.lock().unwrap_or_else(PoisonError::into_inner);
        if entries.len() < MAX_ENTRIES {
            let methods = theorem.methods.clone();
            entries.insert(key.clone(), CachedProof { methods, work });
        }
        self.charged_keys.insert(key);
    }

    /// The key of `goal` under the claim's conditions.
    pub fn create_key(&self, goal: &Refinement) -> ClaimKey {
        let roots = [&self.claim.conditions, &goal.source, &goal.replacement];
        ClaimKey::new(&self.terms, roots.map(Vec::as_slice))
    }
}
