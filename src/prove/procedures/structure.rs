//! Proof by structure: after normalization, the two sides are the same graph, and no operation of
//! the replacement allows more than its counterpart in the source.
//!
//! ```text
//! fneg (fdiv nnan a, b)  =>  fdiv (fneg a), b        both normalize to -(a / b)
//! ```
//!
//! # Derivation
//!
//! *Matching.* Suppose that each source term maps to one replacement term with the same operation,
//! whose operands correspond, and which has no flag, error bound or `nofpclass` that the source
//! term lacks. By induction from the inputs, the source can give each term the result that its
//! counterpart has, or poison. The map must be a function, since a source term is one value. Any
//! form that flags allow for the replacement is then allowed for the source too.
//!
//! *Normalization* rewrites each side by identities that preserve its set of results:
//!
//! - Rounding to nearest and error bounds are symmetric in sign, and so is flushing except in mode
//!   `positive-zero`. So a negation moves out of an operand in which the table of operations says
//!   that the operation is odd, and is dropped where it is even. `abs` moves into a product or
//!   quotient that has no other user, and `a - b` is `a + -b`. This may change the sign of a NaN
//!   that arithmetic produces, so it is not done on a side that reads NaN bits.
//! - `-0 - x` is `-x`, but with a `canonicalize` where the subtraction flushes or quiets `x`.
//! - A fence is its operand, and a `select` on a constant is the chosen operand.
//! - The source may lose flags on operations on bits, which only removes allowed results. The
//!   replacement loses them only if its operand has them already.
//!
//! Two things could still make the normalized sides match wrongly. Two choices of the replacement
//! could become one term, hiding that they may differ, so they get distinct copy indices. And
//! removing a fence or `select` from the source could bring together two flagged operations that it
//! kept apart, so such a source is not normalized.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::float::{Denormals, Mode};
use crate::ir::{Flags, Node, Op, Parity, TermId, Terms};
use crate::prove::claim::{collect_reachable_terms, negate_if, rewrite_terms};
use crate::prove::nan::{
    collect_moved_terms, collect_read_terms, has_specified_nan, may_be_nan, may_be_signalling,
    reads_quiet_bit,
};

/// The maximum number of matching steps for each term of the graph. Trying both orders of each
/// commutative operation would otherwise take exponential time on sides that do not match.
const MAX_STEPS_PER_TERM: usize = 32;

/// Whether `replacement` refines `source` by structure.
pub fn refines(terms: &mut Terms, source: &[TermId], replacement: &[TermId]) -> bool {
    if match_outputs(terms, source, replacement) {
        return true;
    } else if has_barrier(terms, source) {
        return false;
    }
    let Some(replacement) = separate_choices(terms, replacement) else {
        return false;
    };
    let normal_source = Normalizer::for_source(terms, source).normalize(terms, source);
    let normal_replacement =
        Normalizer::for_replacement(terms, &replacement).normalize(terms, &replacement);
    (normal_source.zip(normal_replacement))
        .is_some_and(|(source, replacement)| match_outputs(terms, &source, &replacement))
}

/// Whether the operation `replacement` allows nothing that `source` does not, on equal operands.
pub fn refines_operation(source: &Node, replacement: &Node) -> bool {
    // On a float operation `EXACT` disables flushing, so it restricts the results.
    let never_flushes = |node: &Node| node.format().is_some() && node.flags.contains(Flags::EXACT);
    (source.op, source.ty, source.source_type)
        == (replacement.op, replacement.ty, replacement.source_type)
        && source.all_flags().contains(replacement.all_flags())
        && replacement.get_allowed_error() <= source.get_allowed_error()
        && source.nofpclass.contains(replacement.nofpclass)
        && never_flushes(source) == never_flushes(replacement)
}

/// `outputs` with a distinct copy index on each operation that picks its result independently of
/// identical ones, so that no rewriting merges two. Returns `None` if the indices do not suffice.
pub fn separate_choices(terms: &mut Terms, outputs: &[TermId]) -> Option<Vec<TermId>> {
    let mut choice_count = 0_usize;
    let outputs = rewrite_terms(terms, outputs, |terms, _, mut node| {
        let is_choice = node.has_relaxed_semantics() || node.op.has_several_results();
        is_choice.then(|| {
            choice_count += 1;
            node.copy_index = choice_count as u8;
            terms.add(node)
        })
    });
    (choice_count <= u8::MAX.into()).then_some(outputs)
}

/// Whether an operation that normalization may remove separates two with the same rewrite flag.
fn has_barrier(terms: &Terms, outputs: &[TermId]) -> bool {
    // For each term: the rewrite flags of the nearest arithmetic under it, and those of them that
    // are behind a barrier.
    let mut flags_under: FxHashMap<TermId, [Flags; 2]> = FxHashMap::default();
    collect_reachable_terms(terms, outputs)
        .into_iter()
        .any(|id| {
            let node = &terms[id];
            let [below, hidden] = [0, 1].map(|which| {
                node.args()
                    .iter()
                    .map(|arg| flags_under[arg][which])
                    .collect::<Flags>()
            });
            let own = node.all_flags() & Flags::REWRITE_FLAGS;
            let negates = node.op == Op::Sub && terms[node.args()[0]].as_constant().is_some();
            flags_under.insert(
                id,
                match node.op {
                    Op::Neg => [below, hidden],
                    Op::Abs | Op::Select | Op::Fence | Op::Canonicalize => [below; 2],
                    Op::Convert => [below | own, hidden],
                    _ if negates => [below | own, below - own],
                    _ => [own, Flags::empty()],
                },
            );
            (node.op.is_arithmetic() || matches!(node.op, Op::Convert | Op::Ldexp))
                && own.intersects(hidden)
        })
}

/// A pair of terms whose operands are being matched.
struct PendingMatch {
    source: TermId,
    replacement: TermId,
    is_swapped: bool,
    next_operand: usize,
    /// The number of terms that were matched before this pair's operands.
    earlier_match_count: usize,
}

/// Whether the terms under `source` map to those under `replacement`. The depth-first search has
/// an explicit stack, since a chain of operations may be longer than the call stack allows.
fn match_outputs(terms: &Terms, source: &[TermId], replacement: &[TermId]) -> bool {
    let mut counterparts: FxHashMap<TermId, TermId> = FxHashMap::default();
    let (mut matched_terms, mut stack) = (Vec::new(), Vec::<PendingMatch>::new());
    let mut outputs = source.iter().copied().zip(replacement.iter().copied());
    for _ in 0..MAX_STEPS_PER_TERM * (terms.len() + source.len()) {
        let (source, replacement) = match stack.last_mut() {
            None => match outputs.next() {
                Some(pair) => pair,
                None => return true,
            },
            Some(pending) if pending.next_operand == terms[pending.source].args().len() => {
                counterparts.insert(pending.source, pending.replacement);
                matched_terms.push(pending.source);
                stack.pop();
                continue;
            }
            Some(pending) => {
                let index = pending.next_operand;
                let other_index = if pending.is_swapped && index < 2 {
                    1 - index
                } else {
                    index
                };
                pending.next_operand += 1;
                (
                    terms[pending.source].args()[index],
                    terms[pending.replacement].args()[other_index],
                )
            }
        };
        match counterparts.get(&source) {
            Some(&counterpart) if counterpart == replacement => continue,
            None if terms[source].op == Op::Poison => continue,
            None if refines_operation(&terms[source], &terms[replacement]) => {
                stack.push(PendingMatch {
                    source,
                    replacement,
                    is_swapped: false,
                    next_operand: 0,
                    earlier_match_count: matched_terms.len(),
                });
                continue;
            }
            _ => {}
        }
        // Backtrack to the innermost pair whose operands can still be swapped.
        let Some(index) = stack.iter().rposition(|pending| {
            let node = &terms[pending.replacement];
            !pending.is_swapped && node.op.is_commutative() && node.args()[0] != node.args()[1]
        }) else {
            return false;
        };
        stack.truncate(index + 1);
        (stack[index].is_swapped, stack[index].next_operand) = (true, 0);
        for id in matched_terms.drain(stack[index].earlier_match_count..) {
            counterparts.remove(&id);
        }
    }
    false
}

/// What normalizing one term needs to know about its side.
struct Normalizer {
    is_source: bool,
    reads_nan_bits: bool,
    /// The terms that reach an output through operations on bits alone.
    returned_terms: FxHashSet<TermId>,
    /// The terms whose quiet bit some operation reads.
    quiet_bit_terms: FxHashSet<TermId>,
    use_counts: FxHashMap<TermId, usize>,
}

impl Normalizer {
    fn for_source(terms: &Terms, outputs: &[TermId]) -> Normalizer {
        Normalizer {
            is_source: true,
            ..Normalizer::for_replacement(terms, outputs)
        }
    }

    fn for_replacement(terms: &Terms, outputs: &[TermId]) -> Normalizer {
        let order = collect_reachable_terms(terms, outputs);
        let mut use_counts = FxHashMap::default();
        for &id in order
            .iter()
            .flat_map(|&user| terms[user].args())
            .chain(outputs)
        {
            *use_counts.entry(id).or_default() += 1;
        }
        Normalizer {
            is_source: false,
            reads_nan_bits: order.iter().any(|&id| terms[id].reads_nan_bits()),
            returned_terms: collect_moved_terms(terms, outputs),
            quiet_bit_terms: collect_read_terms(terms, outputs, reads_quiet_bit),
            use_counts,
        }
    }

    /// The normalized `outputs`, or `None` if too many operations have the same normal form.
    ///
    /// `x - y` and `x + -y` have one normal form, but as different instructions they may flush
    /// differently, or give different NaNs. In a replacement the second gets another copy index.
    fn normalize(&self, terms: &mut Terms, outputs: &[TermId]) -> Option<Vec<TermId>> {
        let (mut used_forms, mut has_overflowed) = (FxHashSet::default(), false);
        let outputs = rewrite_terms(terms, outputs, |terms, id, node| {
            let normal = self
                .normalize_term(terms, id, node)
                .unwrap_or_else(|| terms.add(node));
            let (mut core, negated) = strip_negation(terms, normal);
            let mut core_node = terms[core];
            let may_flush_result = core_node.ty.format().is_some_and(|format| {
                terms.machine.get_denormal_mode(&core_node, format).output != Denormals::Ieee
            });
            let is_new_choice = (node.op.computes_nan() || node.op == Op::Abs)
                && core_node.op.computes_nan()
                && (may_flush_result || self.reads_nan_bits && core_node.ty.is_float());
            if self.is_source || !is_new_choice {
                return Some(normal);
            }
            while !used_forms.insert(core) && !has_overflowed {
                (core_node.copy_index, has_overflowed) = core_node.copy_index.overflowing_add(1);
                core = terms.add(core_node);
            }
            Some(negate_if(terms, core, negated))
        });
        (!has_overflowed).then_some(outputs)
    }

    /// The normal form of the term `id`, given its `node` over normalized operands. Returns `None`
    /// to keep `node`.
    fn normalize_term(&self, terms: &mut Terms, id: TermId, mut node: Node) -> Option<TermId> {
        let Some(format) = node.ty.format() else {
            let chosen = (node.op == Op::Select)
                .then(|| terms[node.args()[0]].as_constant())
                .flatten();
            return chosen.map(|truth| node.args()[2 - truth as usize]);
        };
        let mode = terms.machine.get_denormal_mode(&node, format);
        let is_symmetric = [mode.input, mode.output]
            .iter()
            .all(|kind| matches!(kind, Denormals::Ieee | Denormals::PreserveSign));
        if node.op.is_bitwise() {
            // Flags matter here only as poison, or as a zero's sign.
            let operand_flags = node.args().first().map_or(Flags::empty(), |&arg| {
                terms[strip_negation(terms, arg).0].flags
            });
            let added = node.flags & (Flags::NNAN | Flags::NINF | Flags::NSZ);
            let is_redundant = match node.op {
                Op::Neg => {
                    let operand = terms[id].args()[0];
                    !added.contains(Flags::NSZ)
                        || terms[operand].op.is_arithmetic()
                            && terms[operand].flags.contains(Flags::NSZ)
                            && self.use_counts[&operand] == 1
                }
                op => op == Op::Abs && !added.contains(Flags::NSZ),
            };
            if !self.is_source
                && (!node.nofpclass.is_empty()
                    || !added.is_empty() && (!is_redundant || !operand_flags.contains(added)))
            {
                return None;
            }
            node = Node::new(node.op, node.ty, node.args()).with_source_type(node.source_type);
        } else if !node.nofpclass.is_empty() || !is_symmetric || self.reads_nan_bits {
            return None;
        }
        let mut parts: Vec<(TermId, bool)> = node
            .args()
            .iter()
            .map(|&arg| strip_negation(terms, arg))
            .collect();
        if node.op.is_arithmetic() && mode == Mode::FLUSH {
            // The operation flushes its operands itself, so a `canonicalize` before it has no effect.
            parts
                .iter_mut()
                .filter(|(core, _)| {
                    terms[*core].op == Op::Canonicalize && !terms[*core].has_relaxed_semantics()
                })
                .for_each(|part| part.0 = terms[part.0].args()[0]);
        }
        let add_as = |terms: &mut Terms, op: Op, args: &[TermId]| {
            let mut changed = node.with_args(args);
            changed.op = op;
            terms.add(changed)
        };
        let (core, negated) = match (node.op, parts.as_slice()) {
            (Op::Const(bits), _) if !format.decode(bits).is_nan() => (
                terms.add(Node::constant(node.ty, bits & !format.sign_bit())),
                bits & format.sign_bit() != 0,
            ),
            (Op::Neg, &[(x, negated)]) => (x, !negated),
            (Op::Fence, &[part]) => part,
            (Op::Select, &[(condition, _), a, b]) => terms[condition]
                .as_constant()
                .map(|truth| if truth == 1 { a } else { b })?,
            (Op::Abs, &[(x, _)]) => {
                let operand = terms[id].args()[0];
                let is_only_use = matches!(terms[operand].op, Op::Mul | Op::Div)
                    && terms[x].op == terms[operand].op
                    && !terms[x].all_flags().contains(Flags::NSZ)
                    && self.use_counts[&operand] == 1;
                // A product of magnitudes may be a NaN of either sign.
                let clears_nan_sign = self.returned_terms.contains(&id) && may_be_nan(terms, id);
                (
                    add_magnitude(
                        terms,
                        x,
                        is_only_use
                            && !clears_nan_sign
                            && is_symmetric
                            && !self.reads_nan_bits
                            && terms[x].nofpclass.is_empty(),
                    ),
                    false,
                )
            }
            (op, parts) if (0..parts.len()).any(|index| op.get_parity(index).is_some()) => {
                let (mut args, mut negates_result) = (node.args().to_vec(), false);
                for (index, &(core, negated)) in parts.iter().enumerate() {
                    if let Some(parity) = op.get_parity(index) {
                        args[index] = core;
                        negates_result ^= negated && parity == Parity::Odd;
                    }
                }
                (add_as(terms, op, &args), negates_result)
            }
            (Op::Fma | Op::MulAdd, &[(a, first), (b, second), _]) => {
                let (a, b) = (a.min(b), a.max(b));
                let factor = negate_if(terms, a, first != second);
                (add_as(terms, node.op, &[factor, b, node.args()[2]]), false)
            }
            (Op::Sub, &[(zero, true), (x, negated)])
                if terms[zero].as_constant() == Some(0)
                    && (self.is_source || !node.has_relaxed_semantics()) =>
            {
                // Unlike a negation, the subtraction quiets a NaN and may change its other bits.
                let changes_nan = self.quiet_bit_terms.contains(&id) && may_be_signalling(terms, x)
                    || !self.is_source
                        && self.returned_terms.contains(&id)
                        && has_specified_nan(terms, x);
                (
                    if mode == Mode::IEEE && !changes_nan {
                        x
                    } else {
                        terms.add(Node::new(Op::Canonicalize, node.ty, &[x]))
                    },
                    !negated,
                )
            }
            (Op::Sub, &[_, (b, negated)]) => {
                let b = negate_if(terms, b, !negated);
                (add_as(terms, Op::Add, &[node.args()[0], b]), false)
            }
            _ => return Some(terms.add(node)),
        };
        Some(negate_if(terms, core, negated))
    }
}

/// The operand of a negation without flags and `true`, or else `id` and `false`.
fn strip_negation(terms: &Terms, id: TermId) -> (TermId, bool) {
    if terms[id].op == Op::Neg && !terms[id].has_relaxed_semantics() {
        (terms[id].args()[0], true)
    } else {
        (id, false)
    }
}

/// `abs(x)`, moved onto the operands of a product or quotient if `inward`.
fn add_magnitude(terms: &mut Terms, x: TermId, inward: bool) -> TermId {
    let node = terms[x];
    match node.op {
        Op::Abs => x,
        Op::Const(bits)
            if node
                .format()
                .is_some_and(|format| bits & format.sign_bit() == 0) =>
        {
            x
        }
        _ if inward => {
            let args = [0, 1].map(|index| add_magnitude(terms, node.args()[index], false));
            terms.add(node.with_args(&args))
        }
        _ => terms.add(Node::new(Op::Abs, node.ty, &[x])),
    }
}
