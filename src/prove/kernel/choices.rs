//! The inference rule that fixes one of the source's choices.
//!
//! A *choice* is a term with several allowed results, such as a 3-ulp square root. All its uses
//! see the same result: `q - q` is zero whichever result `q` has. The proof may pick that result,
//! by naming a *witness* term and proving that the choice allows every result of the witness.

use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Kernel, KernelId, Refinement, Rejection, Scope, Theorem, require};
use crate::float::Mode;
use crate::ir::{Flags, Node, Op, TermId, Terms, Type};
use crate::prove::claim::{collect_reachable_terms, rewrite_terms};
use crate::prove::forms::{
    can_absorb, can_reassociate, skip_signs_and_extensions, strip_negations,
};
use crate::prove::nan::{collect_read_terms, may_be_nan, may_be_signalling, reads_quiet_bit};
use crate::prove::poison::may_be_poison;

/// A proposal to replace one term of a source by a witness, whose side conditions hold.
#[derive(Debug)]
pub struct Choice {
    kernel_id: KernelId,
    source: Vec<TermId>,
    term: TermId,
    witness: TermId,
    premise: Refinement,
}

impl Choice {
    /// `term => witness`, with an input for each choice under `term` that is also used elsewhere.
    pub fn premise(&self) -> &Refinement {
        &self.premise
    }
}

impl Kernel<'_> {
    /// Checks the side conditions for replacing every use of `term` under `source` by `witness`.
    ///
    /// The premise shows that each result of the witness is allowed for the term in isolation.
    /// Three things could still let the new source allow more than the old one:
    ///
    /// - The proof of the premise could pick a result for a choice under `term` that differs from
    ///   the one that the rest of the source sees. Such choices are inputs in the premise.
    /// - A flag on the witness could combine it with a neighbor that the term could not be
    ///   combined with. That is rejected.
    /// - The premise lets any NaN refine one that arithmetic produces, but a user such as `minnum`
    ///   distinguishes a signalling NaN. A witness that may be one is rejected there.
    pub fn propose_choice(
        &mut self,
        source: &[TermId],
        term: TermId,
        witness: TermId,
    ) -> Result<Choice, Rejection> {
        let terms = &self.terms;
        require(terms[term].ty == terms[witness].ty, Rejection::TypeMismatch)?;
        let source_terms = collect_reachable_terms(terms, source);
        // The ranges of terms over a fresh input hold only in the goal that it was introduced for.
        let is_foreign_input = |&id: &TermId| {
            terms.get_input(id).is_some()
                && usize::from(id) >= self.claim.terms.len()
                && source_terms.binary_search(&id).is_err()
        };
        let witness_terms = collect_reachable_terms(terms, &[witness]);
        require(
            !witness_terms.iter().any(is_foreign_input),
            Rejection::ForeignInput,
        )?;
        let is_quiet_bit_read = collect_read_terms(terms, source, reads_quiet_bit).contains(&term);
        require(
            !(is_quiet_bit_read && may_be_signalling(terms, witness)),
            Rejection::SignallingNan,
        )?;

        // The terms that the source reaches on a path that avoids `term`.
        let mut outer_terms: FxHashSet<TermId> = source.iter().copied().collect();
        for &id in source_terms.iter().rev() {
            if id != term && outer_terms.contains(&id) {
                outer_terms.extend(terms[id].args());
            }
        }
        outer_terms.remove(&term);
        let mut shared_terms = collect_reachable_terms(terms, &[term]);
        let outer_instructions: FxHashSet<(Op, Type)> = (outer_terms.iter())
            .filter_map(|&id| get_approximate_instruction(terms, id))
            .collect();
        shared_terms.retain(|&id| {
            outer_terms.contains(&id)
                || get_approximate_instruction(terms, id)
                    .is_some_and(|instruction| outer_instructions.contains(&instruction))
        });
        let shared_choices = filter_choices(terms, source, shared_terms);

        // `contract` and `reassoc` need a neighbor with the same flag. `arcp` may also act on one
        // of several uses alone.
        let mut outer_flags: Flags = outer_terms
            .iter()
            .map(|&id| terms[id].all_flags())
            .collect();
        let operands = outer_terms.iter().flat_map(|&id| terms[id].args());
        let use_count = operands.chain(source).filter(|&&id| id == term).count();
        if use_count > 1 && terms[skip_signs_and_extensions(terms, witness)].op == Op::Div {
            outer_flags |= Flags::ARCP;
        }
        require(
            !get_gained_flags(terms, term, witness).intersects(outer_flags)
                && !combines_with_choice(terms, term, &witness_terms, &shared_choices),
            Rejection::GainedFlag,
        )?;
        Ok(Choice {
            kernel_id: self.id.clone(),
            source: source.to_vec(),
            term,
            witness,
            premise: self.abstract_terms([term, witness], &shared_choices, Scope::AllForms),
        })
    }

    /// Concludes `source => source[term := witness]` from the premise of `choice`. Every use is
    /// replaced at once, so no later step can pick another result for the term.
    pub fn fix_choice(&mut self, choice: Choice, premise: &Theorem) -> Result<Theorem, Rejection> {
        self.check_id(&choice.kernel_id)?;
        self.check_theorem(premise, &choice.premise)?;
        let Choice { term, witness, .. } = choice;
        let terms = &mut self.terms;
        // Each result of the witness is a result of the term, and so lies in the term's range,
        // unless the term is poison.
        if terms[term].ty.is_float() && !may_be_poison(terms, term) && !terms[witness].op.is_leaf()
        {
            terms.narrow_range(witness, terms.get_range(term));
        }
        let outputs = rewrite_terms(terms, &choice.source, |_, id, _| {
            (id == term).then_some(witness)
        });
        let conclusion = Refinement::new(&choice.source, &outputs, Scope::AllForms);
        Ok(self.create_theorem(conclusion, premise.methods.clone()))
    }
}

/// The rewrite flags on the last operation of `witness` that it does not inherit from `term`.
///
/// A user that absorbs the operation sees its unrounded result, of which the premise says nothing.
/// So all flags are inherited only by the same operation on the same operands up to sign, by the
/// same operation under `reassoc`, and by a product that replaces a division, which the contract
/// lets a user fuse. Any other operation inherits only `reassoc`, and not from a fence or a
/// `select`, through which no user reassociates.
fn get_gained_flags(terms: &Terms, term: TermId, witness: TermId) -> Flags {
    let (node, last) = (
        &terms[term],
        &terms[skip_signs_and_extensions(terms, witness)],
    );
    let [old_operands, new_operands] = [node, last].map(|node| {
        let mut operands = node.args().to_vec();
        for operand in &mut operands {
            *operand = strip_negations(terms, *operand).0;
        }
        node.with_args(&operands).canonicalize().args().to_vec()
    });
    let is_same_operation = node.op == last.op
        && (old_operands == new_operands || node.all_flags().contains(Flags::REASSOC));
    let is_product_for_division =
        (node.op, last.op) == (Op::Div, Op::Mul) && !unrounds_numerator(terms, node, witness);
    let core = &terms[skip_signs_and_extensions(terms, term)];
    let inheritable = if is_same_operation || is_product_for_division {
        Flags::REWRITE_FLAGS
    } else if can_reassociate(core.op) {
        core.all_flags() & Flags::REASSOC
    } else {
        Flags::empty()
    };
    (last.all_flags() & Flags::REWRITE_FLAGS) - (node.all_flags() & inheritable)
}

/// Whether `witness` may stand for a product in the numerator of `division` that has no `contract`.
/// For `(a * b) / 1`, a user that fused the witness `a * b` would skip that product's rounding.
fn unrounds_numerator(terms: &Terms, division: &Node, witness: TermId) -> bool {
    let witness_terms = collect_reachable_terms(terms, &[witness]);
    (collect_reachable_terms(terms, &division.args()[..1]).into_iter()).any(|id| {
        matches!(terms[id].op, Op::Mul | Op::Div | Op::Ldexp)
            && !terms[id].all_flags().contains(Flags::CONTRACT)
            && witness_terms.binary_search(&id).is_err()
    })
}

/// Whether flags could combine a new operation in `witness_terms` with one of `shared_choices`
/// under it. The premise sees the choice as an input, and would miss that form. Under `reassoc` on
/// `term` as well, any such form is an identity that the source allows.
fn combines_with_choice(
    terms: &Terms,
    term: TermId,
    witness_terms: &[TermId],
    shared_choices: &[TermId],
) -> bool {
    let old_terms = collect_reachable_terms(terms, &[term]);
    let combines = |user: &Node, operand: TermId| {
        let operand = skip_signs_and_extensions(terms, operand);
        let flags = user.all_flags() & terms[operand].all_flags() & Flags::REWRITE_FLAGS;
        shared_choices.binary_search(&operand).is_ok()
            && (!terms[term].all_flags().contains(flags)
                || !flags.contains(Flags::REASSOC) && can_absorb(user.op, terms[operand].op, flags))
    };
    (witness_terms.iter())
        .filter(|id| old_terms.binary_search(id).is_err())
        .any(|&id| (terms[id].args().iter()).any(|&operand| combines(&terms[id], operand)))
}

/// Whether the term `id` has several results for given operands: by a flag, an error bound,
/// optional flushing, or the definition of its operation.
fn has_several_results(terms: &Terms, id: TermId) -> bool {
    let (node, machine) = (&terms[id], terms.machine);
    let is_never_denormal = || {
        node.ty.format().is_some_and(|format| {
            let bounds = terms.get_range(id).get_magnitude_bounds();
            node.op.is_arithmetic()
                && machine.modes.get_mode(format) == Mode::FLUSH
                && bounds.is_some_and(|(low, _)| low > format.min_normal())
        })
    };
    let rounds = !node.op.is_leaf() && !node.op.is_bitwise();
    node.has_relaxed_semantics()
        || rounds
            && (machine.get_error_bound(node).is_some()
                || machine.may_flush(node) && !is_never_denormal()
                || matches!(
                    node.op,
                    Op::MulAdd | Op::Min | Op::Max | Op::Exponent | Op::DivFixup
                ))
}

/// The operation and type of `id`, if it is an approximate hardware instruction. Two such terms are
/// not independent choices: the hardware gives one result for equal operands, so
/// `rcp(x) - rcp(fence(x))` is zero. They are therefore treated as one shared choice.
pub(super) fn get_approximate_instruction(terms: &Terms, id: TermId) -> Option<(Op, Type)> {
    let node = &terms[id];
    terms.machine.isa.get_error_bound(node.op, node.format()?)?;
    Some((node.op, node.ty))
}

/// The terms of `candidates` that are choices of `source`. The bits of a NaN that arithmetic
/// produces are a choice too, where the source reads them.
pub(super) fn filter_choices(
    terms: &Terms,
    source: &[TermId],
    mut candidates: Vec<TermId>,
) -> Vec<TermId> {
    let read_terms = collect_read_terms(terms, source, Node::reads_nan_bits);
    candidates.retain(|&id| {
        has_several_results(terms, id)
            || read_terms.contains(&id) && terms[id].op.computes_nan() && may_be_nan(terms, id)
    });
    candidates
}

/// Records that the output `owner` depends on `key`. The entry becomes `None` if several do.
fn merge_owner<K: Eq + Hash>(
    owners: &mut FxHashMap<K, Option<usize>>,
    key: K,
    owner: Option<usize>,
) {
    let known = owners.entry(key).or_insert(owner);
    if *known != owner {
        *known = None;
    }
}

/// The choices that more than one of `outputs` depends on, in ascending order.
pub fn collect_shared_choices(terms: &Terms, outputs: &[TermId]) -> Vec<TermId> {
    // Maps each term to the index of the only output that depends on it, or `None` for several.
    let mut owners: FxHashMap<TermId, Option<usize>> = FxHashMap::default();
    for (index, &output) in outputs.iter().enumerate() {
        merge_owner(&mut owners, output, Some(index));
    }
    let mut shared_terms = collect_reachable_terms(terms, outputs);
    for id in shared_terms.iter().rev() {
        let owner = owners[id];
        for &operand in terms[*id].args() {
            merge_owner(&mut owners, operand, owner);
        }
    }
    let mut instruction_owners = FxHashMap::default();
    for &id in &shared_terms {
        if let Some(instruction) = get_approximate_instruction(terms, id) {
            merge_owner(&mut instruction_owners, instruction, owners[&id]);
        }
    }
    shared_terms.retain(|&id| match get_approximate_instruction(terms, id) {
        Some(instruction) => instruction_owners[&instruction].is_none(),
        None => owners[&id].is_none(),
    });
    filter_choices(terms, outputs, shared_terms)
}
