//! Inference rules that split a goal into smaller ones: by output, by operand, and by the value of
//! a condition.
//!
//! The proof of each premise may pick its own result for a choice of the source. Where several
//! premises depend on one choice, each rule must therefore prevent that.

use rustc_hash::{FxHashMap, FxHashSet};

use super::choices::{collect_shared_choices, filter_choices};
use super::{Inference, Kernel, Refinement, Rejection, Scope, require};
use crate::ir::{Input, Node, TermId, Terms, Type};
use crate::prove::Method;
use crate::prove::claim::{add_constant, collect_reachable_terms, rewrite_terms};
use crate::prove::nan::{may_be_signalling, reads_quiet_bit};
use crate::prove::poison::can_be_poison;
use crate::prove::procedures::structure::{refines_operation, separate_choices};

/// How congruence pairs the first two operands of the source with those of the replacement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandOrder {
    Same,
    Swapped,
}

impl Kernel<'_> {
    /// Proves a goal from one premise for each output.
    ///
    /// The executions of the source that the premises provide combine into one, because they agree
    /// on every choice that they share: see [`Kernel::pair_terms`].
    pub fn split_outputs(&mut self, goal: &Refinement) -> Result<Inference, Rejection> {
        self.check_goal(goal, Scope::AsWritten)?;
        let premises = self.pair_terms(&goal.source, &goal.replacement, Scope::AsWritten)?;
        Ok(self.create_inference(goal, premises))
    }

    /// Congruence: proves `op(a, b) => op(c, d)` from `a => c` and `b => d`. An operand that is the
    /// same on both sides has no premise.
    ///
    /// The source's operands can take the values of the replacement's, jointly as in
    /// [`Kernel::split_outputs`]. Its operation then allows every result of the replacement's,
    /// which may have no flag, error bound or poison that the source's lacks. A premise lets a
    /// signalling NaN refine a computed one, so an operation that distinguishes them is rejected
    /// if a new operand may be one.
    pub fn apply_congruence(
        &mut self,
        goal: &Refinement,
        order: OperandOrder,
    ) -> Result<Inference, Rejection> {
        self.check_goal(goal, Scope::AsWritten)?;
        let (&[source], &[replacement]) = (&goal.source[..], &goal.replacement[..]) else {
            return Err(Rejection::NotApplicable);
        };
        let (source, replacement) = (self.terms[source], self.terms[replacement]);
        require(
            (source.op, source.source_type) == (replacement.op, replacement.source_type),
            Rejection::NotApplicable,
        )?;
        require(
            refines_operation(&source, &replacement),
            Rejection::GainedFlag,
        )?;
        let mut operands = replacement.args().to_vec();
        if order == OperandOrder::Swapped {
            require(replacement.op.is_commutative(), Rejection::NotApplicable)?;
            operands.swap(0, 1);
        }
        let adds_signalling_nan = reads_quiet_bit(&replacement)
            && (source.args().iter().zip(&operands))
                .any(|(old, new)| old != new && may_be_signalling(&self.terms, *new));
        require(!adds_signalling_nan, Rejection::SignallingNan)?;
        let mut premises = self.pair_terms(source.args(), &operands, Scope::AllForms)?;
        premises.retain(|premise| premise.source != premise.replacement);
        Ok(self.create_inference(goal, premises))
    }

    /// One premise for each pair of `sources` and `replacements`.
    ///
    /// A choice that several of `sources` depend on must be a term of each of their replacements
    /// as well. It becomes an input in each premise, so in all of them the source takes the one
    /// result that the term has in the replacement.
    fn pair_terms(
        &mut self,
        sources: &[TermId],
        replacements: &[TermId],
        scope: Scope,
    ) -> Result<Vec<Refinement>, Rejection> {
        let shared_choices = collect_shared_choices(&self.terms, sources);
        let pairs = || sources.iter().zip(replacements).map(|(&a, &b)| [a, b]);
        let keeps_shared_choices = |pair: [TermId; 2]| {
            let [old_terms, new_terms] =
                pair.map(|root| collect_reachable_terms(&self.terms, &[root]));
            (shared_choices.iter()).all(|id| {
                old_terms.binary_search(id).is_err() || new_terms.binary_search(id).is_ok()
            })
        };
        require(
            shared_choices.is_empty() || pairs().all(keeps_shared_choices),
            Rejection::SplitChoice,
        )?;
        let premises = pairs().map(|pair| self.abstract_terms(pair, &shared_choices, scope));
        Ok(premises.collect())
    }

    /// Case split: proves a goal from the two goals in which `condition` is false and true.
    ///
    /// The cases cover the goal if the condition is never poison and has one value for both sides.
    /// It may still depend on optional flushing or on the bits of a NaN. The contract gives
    /// identical instructions without flags one result, so both sides then agree, provided that no
    /// premise picks another result for the source's other uses. Proof by structure picks none,
    /// and is therefore the only procedure accepted in that case. Each such choice becomes an input,
    /// since a premise no longer shows that the condition reads it.
    ///
    /// Substituting a constant could make two choices of the replacement one term, and hide that
    /// they may differ, so they are made distinct first.
    pub fn split_condition(
        &mut self,
        goal: &Refinement,
        condition: TermId,
    ) -> Result<Inference, Rejection> {
        self.check_goal(goal, Scope::AllForms)?;
        let terms = &mut self.terms;
        require(terms[condition].ty == Type::BOOL, Rejection::TypeMismatch)?;
        let (roots, condition_terms) = (
            goal.collect_roots(),
            collect_reachable_terms(terms, &[condition]),
        );
        require(
            (condition_terms.iter()).all(|&id| is_stable(terms, &terms[id]))
                && !has_distinct_copy(terms, &roots, &condition_terms),
            Rejection::UnstableCondition,
        )?;
        let mut choice_inputs = FxHashMap::default();
        for id in filter_choices(terms, &roots, condition_terms) {
            let input = Input::new_argument(Some(terms.get_range(id)));
            choice_inputs.insert(id, terms.add_input(terms[id].ty, input));
        }
        let depends_on_choice = !choice_inputs.is_empty();
        let replacement =
            separate_choices(terms, &goal.replacement).ok_or(Rejection::NotApplicable)?;
        let premises = [0.0, 1.0].map(|truth| {
            let truth = add_constant(terms, Type::BOOL, truth);
            let [source, replacement] = [&goal.source, &replacement].map(|outputs| {
                rewrite_terms(terms, outputs, |_, id, _| {
                    (id == condition)
                        .then_some(truth)
                        .or(choice_inputs.get(&id).copied())
                })
            });
            Refinement::new(&source, &replacement, goal.scope)
        });
        Ok(Inference {
            required_method: depends_on_choice.then_some(Method::Structure),
            ..self.create_inference(goal, premises.into())
        })
    }
}

/// Whether `node` creates no poison, and gives the same result wherever it occurs.
fn is_stable(terms: &Terms, node: &Node) -> bool {
    !node.has_relaxed_semantics()
        && !can_be_poison(node)
        && terms.machine.get_error_bound(node).is_none()
        && !node.op.has_several_results()
}

/// Whether a term under `roots` differs from one of `originals` in its copy index alone. The two
/// may be different NaNs.
fn has_distinct_copy(terms: &Terms, roots: &[TermId], originals: &[TermId]) -> bool {
    let without_copy_index = |id: TermId| {
        let mut node = terms[id];
        node.copy_index = 0;
        node
    };
    let nodes: FxHashSet<Node> = originals.iter().map(|&id| without_copy_index(id)).collect();
    (collect_reachable_terms(terms, roots).into_iter())
        .any(|id| originals.binary_search(&id).is_err() && nodes.contains(&without_copy_index(id)))
}
