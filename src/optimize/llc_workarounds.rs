//! Inserts barriers that keep LLVM and ptxas from folding a new instruction into a neighbor.
//!
//! A sequence is proved only as written, and having no fast-math flags does not protect it. For
//! example, `llc` reassociates `(x * c) * y` if the outer product alone has `reassoc`. Each of the
//! [`Hazards`] is such a fold, which reads only the user's flags or none. The usual barrier is a
//! fence (`Op::Fence`), which is the identity and costs no cycles.

use crate::float::Mode;
use crate::ir::{Context, Flags, Hazards, Node, Op, TermId, Terms, Type};
use crate::semantics::Isa;

/// How a new term is protected from its users. A later variant prevents more folds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Barrier {
    /// An `Op::Fence` on the result.
    Fence,
    /// The product is written as an `fma`. Fences do not reach ptxas, which fuses any `mul` that
    /// has no rounding suffix.
    FusedProduct,
    /// -0 is added to the result. Fences do not reach ptxas, which replaces `rcp(rcp(x))` by `x`,
    /// also where the outer reciprocal is part of a division.
    ZeroAddend,
}

/// The barrier that `result` needs as the replacement of `source`, whose users cause `hazards`.
pub fn select_barrier(
    terms: &Terms,
    result: TermId,
    source: &Node,
    hazards: Hazards,
) -> Option<Barrier> {
    // A fold is harmless if the source's flags allow it, or if LLVM's own lowering meets it too.
    let flags = source.all_flags();
    let mut harmless = Hazards::empty();
    harmless.set(Hazards::REASSOCIATION, flags.contains(Flags::REASSOC));
    harmless.set(
        Hazards::NARROWING,
        flags.contains(Flags::AFN | Flags::NSZ | Flags::CONTRACT),
    );
    harmless.set(Hazards::FUSION, source.has_relaxed_accuracy());
    harmless.set(Hazards::DIVISION, flags.contains(Flags::AFN));

    if is_ptx_reciprocal(terms, result) && (hazards - harmless).contains(Hazards::DIVISION) {
        return Some(Barrier::ZeroAddend);
    }
    let active = (hazards - harmless) & get_applicable_hazards(terms, result);
    let is_ptx_product = (terms.machine.isa, terms[result].op) == (Isa::Nvptx, Op::Mul);
    if is_ptx_product && active.contains(Hazards::FUSION) {
        Some(Barrier::FusedProduct)
    } else {
        (!active.is_empty()).then_some(Barrier::Fence)
    }
}

/// The hazards whose folds match the operation that computes `id`.
pub fn get_applicable_hazards(terms: &Terms, id: TermId) -> Hazards {
    let (node, isa) = (&terms[id], terms.machine.isa);
    let of_operand = |index: usize| get_applicable_hazards(terms, node.args()[index]);
    match node.op {
        _ if isa == Isa::Gen => Hazards::empty(),
        Op::Neg | Op::Abs | Op::CopySign | Op::Canonicalize => of_operand(0),
        // LLVM may resolve the condition, which exposes either arm. A nested select is assumed to
        // have all hazards, which bounds the recursion.
        Op::Select
            if (node.args()[1..].iter())
                .any(|&arm| terms[strip_modifiers(terms, arm)].op == Op::Select) =>
        {
            Hazards::all()
        }
        Op::Select => of_operand(1) | of_operand(2),
        Op::NativeSqrt | Op::SqrtApprox if isa == Isa::Nvptx => Hazards::DIVISION,
        op if op.is_arithmetic() && op != Op::Sqrt => {
            let mut hazards = Hazards::REASSOCIATION;
            hazards.set(
                Hazards::NARROWING,
                (isa, node.ty) == (Isa::Amdgpu, Type::F32),
            );
            hazards.set(Hazards::FUSION, matches!(op, Op::Mul | Op::Div));
            hazards
        }
        _ => Hazards::empty(),
    }
}

/// Returns `id` without the sign modifiers around it.
pub fn strip_modifiers(terms: &Terms, mut id: TermId) -> TermId {
    while terms[id].op.is_source_modifier() {
        id = terms[id].args()[0];
    }
    id
}

/// The operation that computes `id`, looking through sign modifiers and across basic blocks.
pub fn find_definition(terms: &Terms, id: TermId) -> TermId {
    let mut id = strip_modifiers(terms, id);
    while let Some(carried) = terms.get_input(id).and_then(|input| input.carried_term) {
        id = strip_modifiers(terms, carried);
    }
    id
}

/// Returns `id` wrapped in a fence.
pub fn add_fence(terms: &mut Terms, id: TermId) -> TermId {
    match terms[id].op {
        Op::Fence => id,
        _ => terms.add(Node::new(Op::Fence, terms[id].ty, &[id])),
    }
}

/// The addend -0, which changes no value. The fence keeps LLVM from dropping it.
fn add_fenced_zero(terms: &mut Terms, ty: Type) -> TermId {
    let zero = terms.add(Node::constant(ty, 1 << (ty.width() - 1)));
    add_fence(terms, zero)
}

/// The value `id` as `id + -0`.
pub fn add_zero_addend(terms: &mut Terms, id: TermId) -> TermId {
    let ty = terms[id].ty;
    let addend = add_fenced_zero(terms, ty);
    terms.add(Node::new(Op::Add, ty, &[id, addend]))
}

/// Whether `id` compiles to a lone `rcp.approx.ftz`.
pub fn is_ptx_reciprocal(terms: &Terms, id: TermId) -> bool {
    let (node, machine) = (&terms[id], terms.machine);
    let is_approximate_division = node.op == Op::Div
        && node.ty == Type::F32
        && node.all_flags().contains(Flags::AFN)
        && machine.may_flush(node)
        && is_plus_or_minus_one(terms, node.args()[0]);
    machine.isa == Isa::Nvptx && (node.op == Op::Rcp || is_approximate_division)
}

/// The instructions that any operand may turn out to be. Later passes inline calls, forward stores,
/// resolve selects and fold `x * 1` or `x + -0`, so the operand's present definition says little.
#[derive(Clone, Copy)]
pub struct HiddenDefinitions {
    /// A lone `rcp.approx.ftz`.
    reciprocal: bool,
    /// `x + 1` or `x - 1` with `ninf`.
    unit_sum: bool,
}

impl HiddenDefinitions {
    /// Scans the source, which is the first `count` of `terms`. A definition is ignored if every
    /// division and square root has the flag that allows its fold.
    pub fn new(terms: &Terms, count: usize, context: &Context) -> HiddenDefinitions {
        let source = || terms.ids().take(count);
        let is_forbidden = |flag: Flags| {
            let mut nodes = source().map(|id| &terms[id]);
            nodes.any(|node| node.op.is_division() && !node.all_flags().contains(flag))
        };
        let is_finite_sum = |id: TermId| {
            matches!(terms[id].op, Op::Add | Op::Sub | Op::MulAdd)
                && terms[id].flags.contains(Flags::NINF)
        };
        let has_reciprocal =
            context.may_inline_fast_math || source().any(|id| is_ptx_reciprocal(terms, id));
        let has_sum = context.may_inline_fast_math || source().any(is_finite_sum);
        HiddenDefinitions {
            reciprocal: has_reciprocal && is_forbidden(Flags::AFN),
            unit_sum: has_sum && is_forbidden(Flags::REASSOC),
        }
    }
}

/// Whether LLVM may replace `node` by another instruction's result.
fn may_be_forwarded(node: &Node) -> bool {
    !matches!(
        node.op,
        Op::Const(_) | Op::FromSigned | Op::FromUnsigned | Op::Rcp | Op::Rsq | Op::NativeSqrt
    )
}

fn is_unit_sum(terms: &Terms, node: &Node) -> bool {
    matches!(node.op, Op::Add | Op::Sub | Op::MulAdd)
        && node
            .args()
            .iter()
            .any(|&operand| is_plus_or_minus_one(terms, operand))
}

/// Whether `id` is a lone `rcp.approx.ftz`, or may turn out to be one.
fn may_be_ptx_reciprocal(terms: &Terms, id: TermId, hidden: HiddenDefinitions) -> bool {
    let definition = find_definition(terms, id);
    let may_be_hidden = terms.machine.isa == Isa::Nvptx && hidden.reciprocal;
    is_ptx_reciprocal(terms, definition) || may_be_hidden && may_be_forwarded(&terms[definition])
}

/// `a * b` as `fma(a, b, -0)`, which has the same value.
pub fn fuse_product(terms: &mut Terms, product: Node) -> Node {
    let addend = add_fenced_zero(terms, product.ty);
    let [a, b] = [product.args()[0], product.args()[1]];
    Node::new(Op::Fma, product.ty, &[a, b, addend])
}

/// Whether NVPTX would merge `node` and its divisor into `rsqrt.approx`.
pub fn merges_into_rsqrt(terms: &Terms, node: &Node) -> bool {
    node.op == Op::Div
        && terms.machine.isa == Isa::Nvptx
        && is_plus_or_minus_one(terms, node.args()[0])
        && matches!(
            terms[find_definition(terms, node.args()[1])].op,
            Op::NativeSqrt | Op::SqrtApprox
        )
}

/// Whether `id` is the constant 1 or -1.
pub fn is_plus_or_minus_one(terms: &Terms, id: TermId) -> bool {
    let constant = terms[id].as_constant().zip(terms[id].format());
    constant.is_some_and(|(bits, format)| format.decode(bits).abs() == 1.0)
}

/// Whether `llc` would turn the product `(x + 1) * y` into `x * y + y`, where `factor` is the sum.
/// It does so if either factor has `ninf`, wherever it may fuse without `contract` on the product:
/// into AMDGPU's `v_mad` when flushing, or under `-ffp-contract=fast`.
fn distributes_over(
    terms: &Terms,
    product: &Node,
    factor: TermId,
    hidden: HiddenDefinitions,
) -> bool {
    let definition = |id: TermId| &terms[find_definition(terms, id)];
    let (sum, machine) = (definition(factor), terms.machine);
    let is_hidden = |node: &Node| hidden.unit_sum && may_be_forwarded(node);
    let may_have_ninf = |node: &Node| node.flags.contains(Flags::NINF) || is_hidden(node);
    let may_fuse = machine.isa == Isa::Nvptx
        || is_hidden(sum)
        || sum.flags.contains(Flags::CONTRACT)
        || product
            .format()
            .is_some_and(|format| machine.modes.get_mode(format) == Mode::FLUSH);
    machine.isa != Isa::Gen
        && may_fuse
        && (is_unit_sum(terms, sum) || is_hidden(sum))
        && (product.args().iter()).any(|&id| may_have_ninf(definition(id)))
}

/// Fences `id` below its `fneg` and `fabs`, which the user can then still absorb as modifiers.
fn add_fence_under_sign(terms: &mut Terms, id: TermId) -> TermId {
    let node = terms[id];
    if !matches!(node.op, Op::Neg | Op::Abs) {
        return add_fence(terms, id);
    }
    let operand = add_fence_under_sign(terms, node.args()[0]);
    terms.add(node.with_args(&[operand]))
}

/// Returns the new `node` with a barrier on each operand that the back end would fold into it.
pub fn fence_operands(terms: &mut Terms, node: Node, hidden: HiddenDefinitions) -> Node {
    let mut operands = node.args().to_vec();
    for (index, operand) in operands.iter_mut().enumerate() {
        let needs_fence = match node.op {
            Op::Convert if node.ty == Type::F16 => {
                get_applicable_hazards(terms, *operand).contains(Hazards::NARROWING)
            }
            Op::Div => index == 1 && merges_into_rsqrt(terms, &node),
            Op::Mul => distributes_over(terms, &node, *operand, hidden),
            _ => false,
        };
        if needs_fence {
            *operand = add_fence_under_sign(terms, *operand);
        } else if node.op == Op::Rcp && may_be_ptx_reciprocal(terms, *operand, hidden) {
            *operand = add_zero_addend(terms, *operand);
        }
    }
    node.with_args(&operands)
}
