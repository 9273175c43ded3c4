//! Where poison arises and how far it propagates.
//!
//! A source that is poison allows any result, so most operands can be assumed not to be poison:
//! if they were, the source would be too. A `select` is the exception, since it drops the operand
//! that it does not choose. `select(c, x, 0) => x * float(c)` exposes poison in `x` that the source
//! hides. An input in such a position is modeled as `select(is_poison, poison, x)`.

use rustc_hash::FxHashSet;

use crate::ir::{Flags, Input, Node, NodeId, Op, Properties, TermId, Terms, Type};
use crate::prove::Claim;
use crate::prove::claim::{collect_reachable_terms, rewrite_terms};

/// Whether an operation can be poison with no flag on it.
pub fn can_be_poison(node: &Node) -> bool {
    node.op.has(Properties::MAY_CREATE_POISON)
}

/// Whether an operation under `id` can create poison, by its flags or by its definition.
pub fn may_be_poison(terms: &Terms, id: TermId) -> bool {
    collect_reachable_terms(terms, &[id])
        .into_iter()
        .map(|id| &terms[id])
        .any(|node| {
            can_be_poison(node)
                || node.all_flags().intersects(!Flags::UNSAFE)
                || !node.nofpclass.is_empty()
        })
}

/// The terms that are poison whenever `term` is, where `nodes` has operands before their users.
/// A `select` drops the operand that it does not choose.
pub fn collect_poisoned_terms<I: NodeId>(
    nodes: impl Iterator<Item = (I, Node<I>)>,
    term: I,
) -> FxHashSet<I> {
    let mut poisoned = FxHashSet::from_iter([term]);
    for (id, node) in nodes {
        let is_poison = |operand: &I| poisoned.contains(operand);
        let propagates = match (node.op, node.args()) {
            (Op::Select, [condition, first, second]) => {
                is_poison(condition) || is_poison(first) && is_poison(second)
            }
            (_, operands) => operands.iter().any(is_poison),
        };
        poisoned.extend(propagates.then_some(id));
    }
    poisoned
}

/// Whether `output` is poison whenever `term` is.
fn propagates_poison(terms: &Terms, term: TermId, output: TermId) -> bool {
    let nodes = collect_reachable_terms(terms, &[output])
        .into_iter()
        .map(|id| (id, terms[id]));
    collect_poisoned_terms(nodes, term).contains(&output)
}

/// Whether poison in `term` may reach `replacement` while `source` has a result.
fn may_expose_poison(terms: &Terms, term: TermId, source: TermId, replacement: TermId) -> bool {
    source != replacement
        && collect_reachable_terms(terms, &[replacement])
            .binary_search(&term)
            .is_ok()
        && !propagates_poison(terms, term, source)
}

/// Whether an input that replaces `term` must be able to be poison.
pub fn needs_poison_input(
    terms: &Terms,
    term: TermId,
    source: TermId,
    replacement: TermId,
) -> bool {
    may_be_poison(terms, term) && may_expose_poison(terms, term, source, replacement)
}

/// Returns a new Boolean input, and a term that is poison if that is true and `value` otherwise.
pub fn add_optional_poison(terms: &mut Terms, value: TermId) -> (TermId, TermId) {
    let ty = terms[value].ty;
    let is_poison = terms.add_input(Type::BOOL, Input::new_argument(None));
    let poison = terms.add(Node::new(Op::Poison, ty, &[]));
    let selected = terms.add(Node::new(Op::Select, ty, &[is_poison, poison, value]));
    (is_poison, selected)
}

impl Claim {
    /// The claim with [`Claim::admit_poison`] applied to each input of the source.
    pub fn with_poison_inputs(mut self) -> Claim {
        for id in collect_reachable_terms(&self.terms, &self.source) {
            if self.terms.get_input(id).is_some() {
                self.admit_poison(id);
            }
        }
        self
    }

    /// Lets `input` be poison, if the source could then have a result and the replacement none.
    /// The conditions keep referring to the value that it has otherwise.
    pub fn admit_poison(&mut self, input: TermId) {
        let mut outputs = self.source.iter().zip(&self.replacement);
        if !outputs.any(|(&source, &replacement)| {
            may_expose_poison(&self.terms, input, source, replacement)
        }) {
            return;
        }
        let (is_poison, selected) = add_optional_poison(&mut self.terms, input);
        let sides = [&mut self.source, &mut self.replacement];
        for (outputs, names) in sides.into_iter().zip(&mut self.names) {
            if let Some(name) = names.get(&input) {
                names.insert(is_poison, format!("poison({name})"));
            }
            *outputs = rewrite_terms(&mut self.terms, outputs, |terms, id, node| {
                let new_id = if id == input {
                    selected
                } else {
                    terms.add(node)
                };
                if let Some(name) = names.get(&id) {
                    names.insert(new_id, name.clone());
                }
                Some(new_id)
            });
        }
    }
}
