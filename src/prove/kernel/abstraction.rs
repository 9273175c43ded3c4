//! Inference rules that replace terms by fresh inputs.
//!
//! A premise that holds for every value of a fresh input holds for the value of the term that the
//! input stands for. The proof of the premise also cannot pick a result for that term, so the
//! other rules use this to keep one value from becoming two.

use rustc_hash::FxHashSet;

use super::choices::{filter_choices, get_approximate_instruction};
use super::{Inference, Kernel, Refinement, Rejection, Scope};
use crate::analysis::get_full_range;
use crate::ir::{Input, TermId, Terms};
use crate::prove::claim::{collect_reachable_terms, rewrite_terms};
use crate::prove::poison::{add_optional_poison, needs_poison_input};

impl Kernel<'_> {
    /// Proves a goal with one output from the same goal with each of `replaced` as an input.
    ///
    /// An input hides the flags of its term, and so the forms that combine the term with its
    /// users. The rule therefore covers the replacement only as written.
    pub fn generalize_terms(
        &mut self,
        goal: &Refinement,
        replaced: &[TermId],
    ) -> Result<Inference, Rejection> {
        self.check_goal(goal, Scope::AsWritten)?;
        let (&[source], &[replacement]) = (&goal.source[..], &goal.replacement[..]) else {
            return Err(Rejection::NotApplicable);
        };
        let premise = self.abstract_terms([source, replacement], replaced, goal.scope);
        Ok(self.create_inference(goal, vec![premise]))
    }

    /// Proves a goal from the same goal over float inputs of unknown range, which include the
    /// values of the original inputs. That premise is the same for many claims, so it is cached.
    pub fn forget_input_ranges(&mut self, goal: &Refinement) -> Result<Inference, Rejection> {
        self.check_goal(goal, Scope::AsWritten)?;
        let roots = rewrite_terms(&mut self.terms, &goal.collect_roots(), |terms, id, node| {
            let has_range = terms.get_input(id).is_some()
                && node.ty.is_float()
                && terms.get_range(id) != get_full_range(node.ty);
            has_range.then(|| terms.add_input(node.ty, Input::new_argument(None)))
        });
        let (source, replacement) = roots.split_at(goal.source.len());
        let premise = Refinement::new(source, replacement, goal.scope);
        Ok(self.create_inference(goal, vec![premise]))
    }

    /// The refinement `source => replacement` with a fresh input for each of `replaced` that the
    /// source uses.
    ///
    /// The input can take every value of its term: it has the term's range, and any NaN if that
    /// includes one. If the term may be poison, there are three cases. If the source is then
    /// poison too, it allows anything. If the replacement does not use the term, any value of the
    /// input refines the poison. Otherwise the input is made optionally poison as well.
    ///
    /// A choice that the value of a replaced term depends on becomes an input too, where it is
    /// still used. Otherwise the premise could pick another result for it there.
    pub(super) fn abstract_terms(
        &mut self,
        [source, replacement]: [TermId; 2],
        replaced: &[TermId],
        scope: Scope,
    ) -> Refinement {
        if replaced.is_empty() || source == replacement {
            return Refinement::new(&[source], &[replacement], scope);
        }
        let [source_terms, replacement_terms] =
            [source, replacement].map(|root| collect_reachable_terms(&self.terms, &[root]));
        let mut replaced: FxHashSet<TermId> = (replaced.iter().copied())
            .filter(|id| source_terms.binary_search(id).is_ok())
            .collect();
        let used = loop {
            // A term that occurs only under other replaced terms needs no input.
            let used = collect_used_terms(&self.terms, &[source, replacement], &replaced);
            let choices = collect_dependent_choices(&self.terms, source, &replaced, &used);
            if choices.is_empty() {
                break used;
            }
            replaced.extend(choices);
        };
        let roots = rewrite_terms(
            &mut self.terms,
            &[source, replacement],
            |terms, id, node| {
                if !used.contains(&id) {
                    return Some(id);
                }
                source_terms.binary_search(&id).ok()?;
                if !replaced.contains(&id) {
                    // The rebuilt term has the value of the original, so it has its range, which the
                    // ranges of the fresh inputs under it may not imply.
                    let is_rebuilt =
                        node != terms[id] && replacement_terms.binary_search(&id).is_ok();
                    let new_id = terms.add(node);
                    if is_rebuilt && node.ty.is_float() {
                        terms.narrow_range(new_id, terms.get_range(id));
                    }
                    return Some(new_id);
                }
                // A term that is always poison has an empty range, in which any premise would hold.
                let range =
                    Some(terms.get_range(id)).filter(|range| !range.get_classes().is_empty());
                let input = terms.add_input(terms[id].ty, Input::new_argument(range));
                if needs_poison_input(terms, id, source, replacement) {
                    Some(add_optional_poison(terms, input).1)
                } else {
                    Some(input)
                }
            },
        );
        Refinement::new(&roots[..1], &roots[1..], scope)
    }
}

/// The terms that `roots` reach without passing through one of `replaced`.
fn collect_used_terms(
    terms: &Terms,
    roots: &[TermId],
    replaced: &FxHashSet<TermId>,
) -> FxHashSet<TermId> {
    let (mut used, mut pending) = (FxHashSet::default(), roots.to_vec());
    while let Some(id) = pending.pop() {
        if used.insert(id) && !replaced.contains(&id) {
            pending.extend(terms[id].args());
        }
    }
    used
}

/// The choices of `source` in `used` but not in `replaced` that are not independent of `replaced`:
/// those under one of its terms, and those that are the same approximate instruction as one there.
fn collect_dependent_choices(
    terms: &Terms,
    source: TermId,
    replaced: &FxHashSet<TermId>,
    used: &FxHashSet<TermId>,
) -> Vec<TermId> {
    let hidden = collect_reachable_terms(terms, &Vec::from_iter(replaced.iter().copied()));
    let instructions: FxHashSet<_> = (hidden.iter())
        .filter_map(|&id| get_approximate_instruction(terms, id))
        .collect();
    let mut candidates = collect_reachable_terms(terms, &[source]);
    candidates.retain(|id| {
        let is_dependent = hidden.binary_search(id).is_ok()
            || get_approximate_instruction(terms, *id)
                .is_some_and(|instruction| instructions.contains(&instruction));
        used.contains(id) && !replaced.contains(id) && is_dependent
    });
    filter_choices(terms, &[source], candidates)
}
