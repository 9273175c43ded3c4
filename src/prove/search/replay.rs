//! Proves a claim from a derivation that the optimizer recorded, in place of a search.
//!
//! The kernel's replay covers the replacement as written. A claim also covers what remains after
//! LLVM folds an identity, and a substitution can create one that no rule's proof has seen:
//! `a / (b / c) => (a * c) / b` with `a = 1` contains `1 * c`, which no longer flushes `c` once it
//! is folded. Only that premise, which is rare, is left to the search.

use super::{ProofResult, Search};
use crate::prove::kernel::{Derivation, Refinement, Rejection, Scope, Theorem};
use crate::prove::{Claim, Decision, Prover};

impl Prover {
    /// The decision that `claim` is proved, or the side condition that `derivation` violates.
    pub fn prove_by_replay(
        &self,
        claim: &Claim,
        derivation: &Derivation<'_>,
    ) -> Result<Decision, Rejection> {
        let mut search = self.start_search(claim);
        let replayed = search.kernel.replay_derivation(derivation, self)?;
        let inference = search.kernel.fold_identities(&search.kernel.get_goal())?;
        let mut theorems = Vec::new();
        if let [folded, _] = inference.premises() {
            let theorem = (search.prove_folding_is_harmless(folded, &replayed))
                .or_else(|_| search.prove_goal(folded));
            theorems.push(theorem.map_err(|_| Rejection::ScopeTooWide)?);
        }
        theorems.push(replayed);
        let theorem = search.kernel.conclude(inference, &theorems)?;
        Decision::proved(claim, &search.kernel, &theorem)
    }
}

impl Search<'_> {
    /// Proves `folded` from the theorem `replayed`, by showing that the folded replacement refines
    /// the unfolded one. It does if the users of each identity flush their operands anyway.
    fn prove_folding_is_harmless(
        &mut self,
        folded: &Refinement,
        replayed: &Theorem,
    ) -> ProofResult {
        let unfolded = replayed.refinement();
        if unfolded.source != folded.source {
            return Err(Rejection::NotApplicable.into());
        }
        let step = Refinement::new(&unfolded.replacement, &folded.replacement, Scope::AllForms);
        let step = self.prove_goal(&step)?;
        let theorem = self.kernel.apply_transitivity(replayed, &step)?;
        let inference = self.kernel.fold_identities(folded)?;
        Ok(self.kernel.conclude(inference, &[theorem])?)
    }
}
