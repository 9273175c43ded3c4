//! Inference rules for what the compiler may do to either side: restructure it as its fast-math
//! flags permit, and fold identities.

use std::collections::BTreeSet;

use super::{Inference, Kernel, Refinement, Rejection, Scope, Theorem, require};
use crate::ir::TermId;
use crate::prove::forms::{enumerate_forms, gains_shared_arcp};
use crate::prove::identities::fold_identities;

impl Kernel<'_> {
    /// Returns `source => form` for each form of `source`, starting with `source` itself.
    ///
    /// The source allows the results of each of its forms by definition. `enumerate_forms` applies
    /// a flag only where every instruction involved has it, and gives the instructions that it
    /// creates only the flags that may still act, so the forms of a form are allowed as well.
    pub fn list_source_forms(&mut self, source: &[TermId]) -> Vec<Theorem> {
        let forms = enumerate_forms(&mut self.terms, source).outputs;
        let create_theorem = |form: &Vec<TermId>| {
            let refinement = Refinement::new(source, form, Scope::AllForms);
            self.create_theorem(refinement, BTreeSet::new())
        };
        forms.iter().map(create_theorem).collect()
    }

    /// Proves a goal for all forms of the replacement from one premise for each form as written.
    ///
    /// The premises cover the goal only if the list of forms is complete. It never lists `arcp`
    /// acting on a single use of a division, so the replacement may have such a division only
    /// where the source has one too.
    pub fn expand_replacement_forms(&mut self, goal: &Refinement) -> Result<Inference, Rejection> {
        self.check_goal(goal, Scope::AllForms)?;
        let forms = enumerate_forms(&mut self.terms, &goal.replacement);
        require(
            forms.is_complete && !gains_shared_arcp(&self.terms, &goal.source, &goal.replacement),
            Rejection::GainedFlag,
        )?;
        let premises = (forms.outputs.iter())
            .map(|form| Refinement::new(&goal.source, form, Scope::AsWritten))
            .collect();
        Ok(self.create_inference(goal, premises))
    }

    /// Proves a goal after folding. The last premise is the goal before folding. If LLVM can fold
    /// an identity in the replacement, the first premise is the goal with both sides folded.
    ///
    /// This is the definition of [`Scope::AfterFolding`]. The source may be folded in that premise
    /// because LLVM would have folded it too.
    pub fn fold_identities(&mut self, goal: &Refinement) -> Result<Inference, Rejection> {
        self.check_goal(goal, Scope::AfterFolding)?;
        let mut premises = Vec::new();
        if let Some([source, replacement]) =
            fold_identities(&mut self.terms, &goal.source, &goal.replacement)
        {
            premises.push(Refinement::new(&source, &replacement, Scope::AfterFolding));
        }
        premises.push(goal.with_scope(Scope::AllForms));
        Ok(self.create_inference(goal, premises))
    }
}
