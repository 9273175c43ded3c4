//! Keeps a rewrite from changing which products the back end fuses into an `fma`.
//!
//! Code with default flags must keep the bits that the compiler alone gives it, and fusion changes
//! bits. Of the two products in `a * b + c * d`, `llc` fuses the one with fewer uses. A division
//! uses its operands once and its replacement uses them several times, so rewriting
//! `(a * b) / 255` could reverse that choice. Such a division is pinned: it is not rewritten.

use rustc_hash::FxHashSet;

use super::llc_workarounds::{find_definition, is_plus_or_minus_one, merges_into_rsqrt};
use crate::ir::{Body, Flags, Hazards, Node, Op, TermId, Terms, Type};
use crate::semantics::Isa;

/// The products of a function's source that the back end may fuse with a sum.
pub struct FusionCandidates {
    /// The products that are added to another product, so that only one of the two can be fused.
    competing: FxHashSet<TermId>,
    /// Every product that is an operand of a sum, without its flags.
    summands: FxHashSet<Node>,
    /// The operands of those products.
    factors: FxHashSet<TermId>,
}

impl FusionCandidates {
    /// Collects the candidates among `terms`.
    pub fn find(terms: &Terms) -> FusionCandidates {
        let (mut competing, mut summands) = (FxHashSet::default(), FxHashSet::default());
        let sums = terms.ids().map(|id| &terms[id]);
        for sum in sums.filter(|node| matches!(node.op, Op::Add | Op::Sub)) {
            let operands = [0, 1].map(|index| find_definition(terms, sum.args()[index]));
            let is_product = |id: TermId| terms[id].op == Op::Mul || is_exact_scaling(terms, id);
            if operands.into_iter().all(is_product) {
                competing.extend(operands);
            }
            // With `reassoc` the bits of the sum are the compiler's choice anyway.
            let products = operands.into_iter().map(|id| &terms[id]);
            summands.extend(
                products
                    .filter(|node| node.op == Op::Mul && !node.flags.contains(Flags::REASSOC))
                    .map(|node| Node::new(Op::Mul, node.ty, node.args())),
            );
        }
        let factors = summands.iter().flat_map(|product: &Node| product.args());
        FusionCandidates {
            factors: factors.copied().collect(),
            competing,
            summands,
        }
    }

    /// Whether `llc` would CSE the new node `product` with a candidate, which would then lose its
    /// `contract` flag and gain a use. `llc` also merges products through a phi, which is an input
    /// in `terms`.
    pub fn has_duplicate(&self, terms: &Terms, product: &Node) -> bool {
        let may_merge_through_phi = |index: usize| {
            let [factor, other] = [index, 1 - index].map(|index| product.args()[index]);
            self.factors.contains(&factor)
                && terms[factor].as_constant().is_some()
                && terms.get_input(other).is_some()
        };
        self.summands.contains(&product.canonicalize())
            || product.op == Op::Mul && (0..2).any(may_merge_through_phi)
    }

    /// The reason why the division or square root `id` must not be rewritten, if there is one.
    pub fn get_pin_reason(&self, body: &Body, id: TermId) -> Option<&'static str> {
        let (terms, node) = (&body.terms, &body.terms[id]);
        let is_competing =
            |&operand: &TermId| self.competing.contains(&find_definition(terms, operand));
        let reaches_sum = || {
            let hazards = body.context.hazards.get(&id);
            hazards.is_some_and(|hazards| hazards.contains(Hazards::FUSION))
        };
        if let Some(&reason) = body.context.pinned_terms.get(&id) {
            Some(reason)
        } else if merges_into_rsqrt(terms, node) {
            Some("the back end merges it with its approximate square root")
        } else if !node.op.is_division() || node.has_relaxed_accuracy() {
            None
        } else if contracts_into_rsq(terms, node) {
            Some("the back end contracts it with its square root")
        } else if node.args().iter().any(is_competing) {
            Some("another use of its operand could change which product the back end fuses")
        } else if is_exact_scaling(terms, id) && reaches_sum() {
            Some("the back end makes it one product, which it may fuse")
        } else {
            None
        }
    }
}

/// Whether the AMDGPU back end contracts `node`, as `1 / sqrt(x)`, into a reciprocal square root,
/// whose bits differ from those of two rounded operations.
fn contracts_into_rsq(terms: &Terms, node: &Node) -> bool {
    let is_contracted_root = |id: TermId| {
        let root = &terms[find_definition(terms, id)];
        root.op == Op::Sqrt && (root.flags & node.flags).contains(Flags::CONTRACT)
    };
    (terms.machine.isa, node.op) == (Isa::Amdgpu, Op::Div)
        && node.ty != Type::F32
        && is_plus_or_minus_one(terms, node.args()[0])
        && is_contracted_root(node.args()[1])
}

/// Whether `id` is a division by a power of two that `llc` turns into a product.
fn is_exact_scaling(terms: &Terms, id: TermId) -> bool {
    let node = &terms[id];
    let divisor = (node.op == Op::Div).then(|| terms[node.args()[1]].as_constant());
    divisor
        .flatten()
        .zip(node.format())
        .is_some_and(|(bits, format)| {
            let value = format.decode(bits);
            let reciprocal = format.classify(format.encode(1.0 / value));
            libm::frexp(value).0.abs() == 0.5 && crate::float::Classes::NORMAL.contains(reciprocal)
        })
}
