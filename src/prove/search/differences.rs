//! Proves a claim whose sides are equal except in a few terms, however large the rest is.
//!
//! ```text
//! source:       v0 = a / 2      v1 = v0 + b   ...   v50000 = v49999 + b
//! replacement:  v0 = a * 0.5    v1 = v0 + b   ...   v50000 = v49999 + b
//! ```
//!
//! The innermost term that only the source has is replaced by the term that the replacement has in
//! the same position. Hash-consing then makes everything above it identical up to the next
//! difference, so each difference costs one small proof and one pass over the terms. The forms of
//! the unchanged terms are never listed, so they may have any flags.

use super::{ProofResult, Search};
use crate::ir::{TermId, Terms};
use crate::prove::claim::collect_reachable_terms;
use crate::prove::kernel::{Effort, Refinement, Rejection};

/// For a source with more terms than this, the differences are tried before the other tactics.
const MAX_SMALL_TERM_COUNT: usize = 24;
/// The maximum number of witnesses that are tried for one differing term.
const MAX_CANDIDATES: usize = 4;

impl Search<'_> {
    /// Proves all forms of the claim's replacement, where [`Search::prove_by_form`] does not.
    pub(super) fn prove_whole_claim(&mut self, goal: &Refinement) -> ProofResult {
        let inference = self.kernel.expand_replacement_forms(goal);
        let term_count = collect_reachable_terms(self.kernel.terms(), &goal.source).len();
        if self.effort == Effort::Full
            && (inference.is_err() || term_count > MAX_SMALL_TERM_COUNT)
            && let Ok(theorem) = self.prove_differences(goal)
        {
            return Ok(theorem);
        }
        self.prove_premises(inference?, Self::prove_by_values)
    }

    fn prove_differences(&mut self, goal: &Refinement) -> ProofResult {
        let mut chain = self.kernel.apply_reflexivity(&goal.source);
        let mut rest = goal.clone();
        loop {
            let (term, candidates) =
                find_difference(self.kernel.terms(), &rest).ok_or(Rejection::NotApplicable)?;
            if goal.source == [term] {
                // The only difference is the whole claim.
                return Err(Rejection::NotApplicable.into());
            }
            let step = (candidates.into_iter())
                .find_map(|witness| self.substitute_witness(&rest, term, witness).ok())
                .ok_or(Rejection::NotApplicable)?;
            chain = self.kernel.apply_transitivity(&chain, &step)?;
            rest.source.clone_from(&step.refinement().replacement);
            if rest.source == rest.replacement {
                return Ok(chain);
            } else if let Ok(theorem) = self.prove_by_form(&rest) {
                return Ok(self.kernel.apply_transitivity(&chain, &theorem)?);
            }
        }
    }
}

/// The first operation that only the source of `goal` has, and the terms of the replacement that
/// may be in its position: at the same output, or under a user like one of its own.
fn find_difference(terms: &Terms, goal: &Refinement) -> Option<(TermId, Vec<TermId>)> {
    let source_terms = collect_reachable_terms(terms, &goal.source);
    let replacement_terms = collect_reachable_terms(terms, &goal.replacement);
    let is_in_replacement = |id: &TermId| replacement_terms.binary_search(id).is_ok();
    let term =
        *(source_terms.iter()).find(|id| !terms[**id].op.is_leaf() && !is_in_replacement(id))?;
    if let Some(index) = goal.source.iter().position(|&output| output == term) {
        return Some((term, vec![goal.replacement[index]]));
    }
    let user =
        (source_terms.iter().map(|&id| &terms[id])).find(|user| user.args().contains(&term))?;
    let common_operands: Vec<TermId> = user
        .args()
        .iter()
        .copied()
        .filter(is_in_replacement)
        .collect();
    let mut candidates = Vec::new();
    for id in &replacement_terms {
        let node = &terms[*id];
        let is_like_user = (node.op, node.ty) == (user.op, user.ty)
            && source_terms.binary_search(id).is_err()
            && (common_operands.iter()).all(|operand| node.args().contains(operand));
        if !is_like_user {
            continue;
        }
        for &operand in node.args() {
            if terms[operand].ty == terms[term].ty
                && !common_operands.contains(&operand)
                && !candidates.contains(&operand)
                && candidates.len() < MAX_CANDIDATES
            {
                candidates.push(operand);
            }
        }
    }
    Some((term, candidates))
}
