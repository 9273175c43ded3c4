//! Enumerates the forms that fast-math flags let a computation take.
//!
//! `semantics` gives the results of one instruction. The flags `arcp`, `contract` and `afn` also
//! let the compiler restructure instructions, and each restructured computation is a *form*:
//!
//! ```text
//! fadd contract (fmul contract a, b), c   has the forms   (a * b) + c   and   fma(a, b, c)
//! fdiv arcp a, b                          has the forms   a / b         and   a * (1 / b)
//! ```
//!
//! A source allows the results of all its forms, and a replacement must be correct in each of its
//! forms. A missing form of the source only loses proofs, but a missing form of the replacement
//! would be unsound, so the enumeration reports whether it is complete. `reassoc` allows
//! infinitely many forms; `procedures::algebra` handles it.

use rustc_hash::FxHashMap;

use super::claim::{add_constant, collect_reachable_terms, negate_if, rewrite_terms};
use crate::float::{Format, Mode};
use crate::ir::{Flags, Node, Op, TermId, Terms, Type};
use crate::semantics::{Isa, Machine};

/// The maximum number of forms that are listed for one computation.
const MAX_FORMS: usize = 96;
/// The maximum number of terms that are rebuilt to list the forms of one computation.
const MAX_REBUILT_TERMS: usize = 200_000;

/// The forms of one computation.
pub struct Forms {
    /// The outputs of each form; the first is the computation as written.
    pub outputs: Vec<Vec<TermId>>,
    /// Whether the flags allow no other form.
    pub is_complete: bool,
}

/// Lists the forms of `outputs`: every combination of one alternative for each node.
pub fn enumerate_forms(terms: &mut Terms, outputs: &[TermId]) -> Forms {
    let mut forms = Forms {
        outputs: Vec::new(),
        is_complete: !has_unlisted_forms(terms, outputs),
    };
    // A mixed-radix counter with one (index, alternative count) digit for each node that has
    // alternatives. A node's count depends on earlier digits, so digits are added when reached.
    let mut digits: Vec<(usize, usize)> = Vec::new();
    let mut rebuilt_count = 0;
    loop {
        let mut position = 0;
        let mut rebuilt_nodes = FxHashMap::default();
        let form = rewrite_terms(terms, outputs, |terms, id, node| {
            rebuilt_nodes.insert(id, node);
            let alternatives = collect_alternatives(terms, id, node, &rebuilt_nodes);
            (!alternatives.is_empty()).then(|| {
                digits.extend((position == digits.len()).then_some((0, alternatives.len() + 1)));
                position += 1;
                digits[position - 1]
                    .0
                    .checked_sub(1)
                    .map(|index| alternatives[index])
            })?
        });
        forms
            .outputs
            .extend((!forms.outputs.contains(&form)).then_some(form));
        rebuilt_count += rebuilt_nodes.len();
        while digits
            .last()
            .is_some_and(|(digit, count)| digit + 1 == *count)
        {
            digits.pop();
        }
        match digits.last_mut() {
            Some((digit, _))
                if forms.outputs.len() < MAX_FORMS && rebuilt_count < MAX_REBUILT_TERMS =>
            {
                *digit += 1
            }
            rest => {
                return Forms {
                    is_complete: forms.is_complete && rest.is_none(),
                    ..forms
                };
            }
        }
    }
}

/// The term under any negations, and whether there is an odd number of them.
pub fn strip_negations(terms: &Terms, id: TermId) -> (TermId, bool) {
    let (mut id, mut negated) = (id, false);
    while terms[id].op == Op::Neg {
        (id, negated) = (terms[id].args()[0], !negated);
    }
    (id, negated)
}

fn is_extension(node: &Node) -> bool {
    node.op == Op::Convert && node.ty.width() > node.source_type.width()
}

/// The term under any negations and extensions, neither of which keeps a product from being fused.
pub fn skip_signs_and_extensions(terms: &Terms, mut id: TermId) -> TermId {
    while terms[id].op == Op::Neg || is_extension(&terms[id]) {
        id = terms[id].args()[0];
    }
    id
}

/// Whether `reassoc` on such an operation takes part in identities of real algebra.
pub fn can_reassociate(op: Op) -> bool {
    op.is_arithmetic() || matches!(op, Op::Ldexp | Op::Convert)
}

/// Whether `contract` lets `user` absorb `operand` in a way that [`enumerate_forms`] does not list.
fn has_unlisted_contraction(terms: &Terms, user: &Node, operand: TermId) -> bool {
    let inner_id = skip_signs_and_extensions(terms, operand);
    let inner = &terms[inner_id];
    if !(user.all_flags() & inner.all_flags()).contains(Flags::CONTRACT) {
        return false;
    }
    let is_product = matches!(inner.op, Op::Mul | Op::Div | Op::Ldexp);
    match user.op {
        Op::Add | Op::Sub if inner.op == Op::Mul => inner_id != strip_negations(terms, operand).0,
        Op::Add | Op::Sub => is_product,
        Op::MulAdd => is_product && operand == user.args()[2],
        Op::Convert if !is_extension(user) => match inner.op {
            Op::Div => inner.all_flags().intersects(Flags::ARCP | Flags::AFN),
            op => is_product || matches!(op, Op::Fma | Op::MulAdd),
        },
        _ => false,
    }
}

/// Whether `arcp` or `contract` in `flags` gives an operation `user` a form that absorbs its operand
/// `inner`, listed or not.
pub fn can_absorb(user: Op, inner: Op, flags: Flags) -> bool {
    let is_product = matches!(inner, Op::Mul | Op::Div | Op::Ldexp);
    let can_contract = match user {
        Op::Add | Op::Sub | Op::MulAdd => is_product,
        Op::Convert => is_product || matches!(inner, Op::Fma | Op::MulAdd),
        _ => (user, inner) == (Op::Div, Op::Sqrt),
    };
    let can_invert = matches!(user, Op::Mul | Op::Div) && inner == Op::Div;
    flags.contains(Flags::CONTRACT) && can_contract || flags.contains(Flags::ARCP) && can_invert
}

/// Whether `reassoc` or `contract` allows forms that [`enumerate_forms`] does not list.
fn has_unlisted_forms(terms: &Terms, outputs: &[TermId]) -> bool {
    let reassociates =
        |node: &Node| can_reassociate(node.op) && node.all_flags().contains(Flags::REASSOC);
    collect_reachable_terms(terms, outputs)
        .into_iter()
        .any(|id| {
            let user = &terms[id];
            // A multiply-add is two operations by itself.
            reassociates(user) && matches!(user.op, Op::Fma | Op::MulAdd)
                || user.args().iter().any(|&operand| {
                    reassociates(user) && reassociates(&terms[strip_negations(terms, operand).0])
                        || has_unlisted_contraction(terms, user, operand)
                })
        })
}

/// Whether an output of `replacement` has `reassoc` that is not on all the operations that it
/// replaces. The flag allows other results even on one operation, such as `x` for `x + 0`.
pub fn gains_reassoc(terms: &Terms, source: &[TermId], replacement: &[TermId]) -> bool {
    let has_reassoc = |id: &TermId| terms[*id].all_flags().contains(Flags::REASSOC);
    source
        .iter()
        .zip(replacement)
        .any(|(&source, &replacement)| {
            let [source_terms, replacement_terms] =
                [source, replacement].map(|output| collect_reachable_terms(terms, &[output]));
            let (replaced, other_replaced): (Vec<TermId>, Vec<TermId>) = (source_terms.iter())
                .filter(|&id| {
                    replacement_terms.binary_search(id).is_err() && !terms[*id].op.is_leaf()
                })
                .partition(|&&id| can_reassociate(terms[id].op));
            // A new operation stands for all the replaced ones, and only a negation needs no flag.
            let grants_new_operations =
                !replaced.is_empty() && other_replaced.iter().all(|&id| terms[id].op == Op::Neg);
            let is_on_all_replaced = replaced.iter().all(has_reassoc);
            let is_granted = |id: &TermId| {
                is_on_all_replaced
                    && (source_terms.binary_search(id).is_ok() || grants_new_operations)
            };
            replacement_terms
                .iter()
                .any(|id| can_reassociate(terms[*id].op) && has_reassoc(id) && !is_granted(id))
        })
}

/// The `arcp` divisions under `outputs` that have several uses. The flag may act on each use alone,
/// which [`enumerate_forms`] does not list.
fn collect_shared_arcp_divisions(terms: &Terms, outputs: &[TermId]) -> Vec<TermId> {
    let mut divisions = collect_reachable_terms(terms, outputs);
    let operands = divisions.iter().flat_map(|&id| terms[id].args());
    let mut use_counts: FxHashMap<TermId, usize> = FxHashMap::default();
    for &id in operands.chain(outputs) {
        *use_counts.entry(id).or_default() += 1;
    }
    divisions.retain(|&id| {
        terms[id].op == Op::Div
            && terms[id].all_flags().contains(Flags::ARCP)
            && use_counts[&id] > 1
    });
    divisions
}

/// Whether `replacement` has a new `arcp` division with several uses, unless all the divisions that
/// it replaces have the flag and one of them has several uses too.
pub fn gains_shared_arcp(terms: &Terms, source: &[TermId], replacement: &[TermId]) -> bool {
    let [source_terms, replacement_terms] =
        [source, replacement].map(|outputs| collect_reachable_terms(terms, outputs));
    let has_new_division = |outputs: &[TermId], other_terms: &[TermId]| {
        let mut divisions = collect_shared_arcp_divisions(terms, outputs).into_iter();
        divisions.any(|id| other_terms.binary_search(&id).is_err())
    };
    let lacks_flag = |id: &TermId| {
        terms[*id].op == Op::Div
            && !terms[*id].all_flags().contains(Flags::ARCP)
            && replacement_terms.binary_search(id).is_err()
    };
    has_new_division(replacement, &source_terms)
        && (source_terms.iter().any(lacks_flag) || !has_new_division(source, &replacement_terms))
}

/// Whether the flags allow results outside even a complete list of forms, so that a result
/// outside it refutes nothing: `arcp` on one use alone, or `reassoc` dropping an addend of zero.
pub fn allows_unlisted_results(terms: &Terms, outputs: &[TermId]) -> bool {
    let is_zero = |&id: &TermId| get_constant(terms, id) == Some(0.0);
    let adds_zero = |id: TermId| {
        let node = &terms[id];
        matches!(node.op, Op::Add | Op::Sub)
            && node.all_flags().contains(Flags::REASSOC)
            && node.args().iter().any(is_zero)
    };
    collect_reachable_terms(terms, outputs)
        .into_iter()
        .any(adds_zero)
        || !collect_shared_arcp_divisions(terms, outputs).is_empty()
}

/// The value of `id`, if it is a float constant.
pub fn get_constant(terms: &Terms, id: TermId) -> Option<f64> {
    Some(terms[id].ty.format()?.decode(terms[id].as_constant()?))
}

/// Adds one form that [`enumerate_forms`] does not list, if there is one, to refute a replacement
/// with: each `reassoc` multiply-add is split, and each extended `contract` product is fused.
pub fn add_unlisted_form(terms: &mut Terms, outputs: &[TermId]) -> Option<Vec<TermId>> {
    let form = rewrite_terms(terms, outputs, |terms, _, node| match node.op {
        Op::Fma | Op::MulAdd if node.all_flags().contains(Flags::REASSOC) => {
            let product = terms.add(Node::new(Op::Mul, node.ty, &node.args()[..2]));
            Some(terms.add(Node::new(Op::Add, node.ty, &[product, node.args()[2]])))
        }
        Op::Add | Op::Sub => (0..2).find_map(|index| {
            let operand = node.args()[index];
            let (extension, negated) = strip_negations(terms, operand);
            let product = terms[*terms[extension].args().first()?];
            if product.op != Op::Mul
                || !is_extension(&terms[extension])
                || !has_unlisted_contraction(terms, &node, operand)
            {
                return None;
            }
            let factors = [0, 1].map(|position| {
                let factor = product.args()[position];
                terms.add(Node::new(Op::Convert, node.ty, &[factor]).with_source_type(product.ty))
            });
            let fused = fuse_product(terms, &node, index, &factors, negated);
            Some(terms.add(fused))
        }),
        _ => None,
    });
    (form != outputs).then_some(form)
}

/// The `fma` for the sum or difference `sum`, whose operand `index` is the product of `factors`, or
/// its negation if `negated`.
fn fuse_product(
    terms: &mut Terms,
    sum: &Node,
    index: usize,
    factors: &[TermId],
    negated: bool,
) -> Node {
    let subtracts = sum.op == Op::Sub;
    let factor = negate_if(terms, factors[0], negated != (subtracts && index == 1));
    let addend = negate_if(terms, sum.args()[1 - index], subtracts && index == 0);
    Node::new(Op::Fma, sum.ty, &[factor, factors[1], addend])
}

/// The terms that the flags of `id` allow in its place. `node` is `id` over the chosen forms of its
/// operands, and `rebuilt_nodes` has the same for each earlier term.
fn collect_alternatives(
    terms: &mut Terms,
    id: TermId,
    node: Node,
    rebuilt_nodes: &FxHashMap<TermId, Node>,
) -> Vec<TermId> {
    let flags = node.all_flags();
    let original = terms[id];
    let match_flagged_operand = |terms: &Terms, index: usize, op: Op, flag: Flags| {
        let (operand, negated) = strip_negations(terms, original.args()[index]);
        let inner = rebuilt_nodes[&operand];
        (inner.op == op && (flags & inner.all_flags()).contains(flag)).then_some((inner, negated))
    };
    let mut forms = Vec::new();
    match (node.op, node.args()) {
        (Op::Sqrt, &[x]) if flags.contains(Flags::AFN) => {
            forms.extend(add_approximate_op(terms, Op::NativeSqrt, x))
        }
        (Op::Add | Op::Sub, _) => {
            for index in 0..2 {
                if let Some((product, negated)) =
                    match_flagged_operand(terms, index, Op::Mul, Flags::CONTRACT)
                {
                    let mut fused = fuse_product(terms, &node, index, product.args(), negated);
                    fused.flags = flags & product.all_flags();
                    forms.push(terms.add(fused));
                }
            }
        }
        // `arcp` also turns `a * (c / b)` into `a / (b / c)`. Under `reassoc` the list is incomplete
        // anyway.
        (Op::Mul, _) => {
            for index in 0..2 {
                let Some((inner, negated)) =
                    match_flagged_operand(terms, index, Op::Div, Flags::ARCP)
                        .filter(|(inner, _)| !(flags & inner.all_flags()).contains(Flags::REASSOC))
                else {
                    continue;
                };
                let [c, b] = [inner.args()[0], inner.args()[1]];
                let divisor = match get_constant(terms, c) {
                    Some(1.0) => b,
                    _ => terms.add(Node::new(Op::Div, node.ty, &[b, c])),
                };
                let numerator = negate_if(terms, node.args()[1 - index], negated);
                let mut quotient = Node::new(Op::Div, node.ty, &[numerator, divisor]);
                (quotient.flags, quotient.ulps) =
                    (flags & inner.all_flags() & Flags::AFN, inner.ulps);
                forms.push(terms.add(quotient));
            }
        }
        (Op::Div, &[a, b]) => {
            let one = add_constant(terms, node.ty, 1.0);
            let unit = terms[a]
                .as_constant()
                .zip(node.format())
                .map(|(bits, format)| format.decode(bits))
                .filter(|value| value.abs() == 1.0);
            let mut reciprocals: Vec<(TermId, bool)> = Vec::new();
            if let Some((root, negated)) =
                match_flagged_operand(terms, 1, Op::Sqrt, Flags::CONTRACT)
                    .filter(|_| unit.is_some() || flags.contains(Flags::ARCP))
            {
                let mut inverse = Node::new(Op::InverseSqrt, node.ty, root.args());
                inverse.ulps = node.get_allowed_error();
                reciprocals.push((terms.add(inverse), negated));
                let approximate = (flags & root.all_flags()).contains(Flags::AFN);
                reciprocals.extend(
                    add_approximate_op(terms, Op::Rsq, root.args()[0])
                        .filter(|_| approximate)
                        .map(|rsq| (rsq, negated)),
                );
            }
            let mut quotients = Vec::new();
            if flags.contains(Flags::ARCP) {
                quotients.push(([one, b], false));
                quotients.extend(
                    match_flagged_operand(terms, 1, Op::Div, Flags::ARCP)
                        .map(|(inner, negated)| ([inner.args()[1], inner.args()[0]], negated)),
                );
            }
            for (args, negated) in quotients {
                let mut quotient = Node::new(Op::Div, node.ty, &args);
                (quotient.flags, quotient.ulps) =
                    (flags & (Flags::AFN | Flags::CONTRACT), node.ulps);
                reciprocals.push((terms.add(quotient), negated));
                reciprocals.extend(
                    collect_afn_expansions(terms, quotient)
                        .into_iter()
                        .map(|form| (form, negated)),
                );
            }
            for (reciprocal, negated) in reciprocals {
                let numerator = negate_if(terms, a, negated);
                let mut product = Node::new(Op::Mul, node.ty, &[numerator, reciprocal]);
                product.flags = flags & Flags::CONTRACT;
                forms.push(terms.add(product));
                forms
                    .extend(unit.map(|unit| negate_if(terms, reciprocal, negated != (unit < 0.0))));
            }
            forms.extend(collect_afn_expansions(terms, node));
        }
        _ => {}
    }
    forms
}

/// The approximate instruction that `afn` allows for `op` (`Rcp`, `Rsq` or `NativeSqrt`), if the
/// target has one. On NVPTX the flushing `.ftz` variants are allowed only in a flushing function.
pub fn get_approximate_op(machine: Machine, op: Op, ty: Type) -> Option<Op> {
    let op = match op {
        _ if machine.isa != Isa::Nvptx || machine.modes.f32 == Mode::FLUSH => op,
        Op::Rcp => Op::RcpApprox,
        Op::Rsq => Op::RsqApprox,
        _ => Op::SqrtApprox,
    };
    let format = ty.format().filter(|&format| format != Format::F64)?;
    machine.isa.get_error_bound(op, format).map(|_| op)
}

fn add_approximate_op(terms: &mut Terms, op: Op, operand: TermId) -> Option<TermId> {
    let ty = terms[operand].ty;
    get_approximate_op(terms.machine, op, ty).map(|op| terms.add(Node::new(op, ty, &[operand])))
}

/// The sequences that `afn` allows for a division, beyond its error bound.
fn collect_afn_expansions(terms: &mut Terms, division: Node) -> Vec<TermId> {
    let (&[a, b], ty) = (division.args(), division.ty) else {
        return Vec::new();
    };
    let one = add_constant(terms, ty, 1.0);
    if !division.all_flags().contains(Flags::AFN) {
        return Vec::new();
    } else if let Some(reciprocal) = add_approximate_op(terms, Op::Rcp, b) {
        let product = terms.add(Node::new(Op::Mul, ty, &[a, reciprocal]));
        return [product]
            .into_iter()
            .chain((a == one).then_some(reciprocal))
            .collect();
    } else if terms.machine.isa != Isa::Amdgpu {
        return Vec::new();
    }
    // LLVM's unscaled Newton sequence.
    let mut add = |op: Op, args: &[TermId]| terms.add(Node::new(op, ty, args));
    let (negated, mut reciprocal) = (add(Op::Neg, &[b]), add(Op::Rcp, &[b]));
    for _ in 0..2 {
        let error = add(Op::Fma, &[negated, reciprocal, one]);
        reciprocal = add(Op::Fma, &[error, reciprocal, reciprocal]);
    }
    let quotient = add(Op::Mul, &[a, reciprocal]);
    let residual = add(Op::Fma, &[negated, quotient, a]);
    vec![add(Op::Fma, &[residual, reciprocal, quotient])]
}
