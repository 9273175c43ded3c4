//! Tracks the sign and payload of NaN results.
//!
//! A NaN that arithmetic produces may have any bits, so the decision procedures treat all NaNs as
//! one value. But `fneg`, `fabs`, `copysign` and `select` preserve the payload of a NaN operand:
//! `-x` may not become `-0.0 - x`. Where the source specifies a NaN's bits in this way, the
//! procedures also compare each side's [`NanOrigin`].

use rustc_hash::FxHashSet;

use super::claim::collect_reachable_terms;
use crate::float::{Classes, Format};
use crate::ir::{Node, Op, TermId, Terms};
use crate::semantics::specifies_nan_bits;

/// Where the sign bit of a result comes from, before any negation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum SignSource {
    /// The sign of the NaN at the origin.
    Origin,
    /// Zero, after `fabs` or a `copysign` of a constant.
    Cleared,
    /// The sign operand of a `copysign`.
    CopiedFrom(TermId),
}

/// The term whose payload a result has, and how the result's sign is derived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NanOrigin {
    term: TermId,
    /// Whether `term` produces a new NaN, with arbitrary bits.
    is_computed: bool,
    /// The source of the sign bit, and whether it is then negated.
    sign: (SignSource, bool),
}

impl NanOrigin {
    /// Follows `output` through operations on bits. Returns `None` if `get_condition` has no value
    /// for the condition of a `select` on the path.
    pub fn trace(
        terms: &Terms,
        output: TermId,
        mut get_condition: impl FnMut(TermId) -> Option<bool>,
    ) -> Option<NanOrigin> {
        let (mut term, mut sign_source, mut is_negated) = (output, SignSource::Origin, false);
        loop {
            let node = &terms[term];
            let sets_sign = sign_source == SignSource::Origin;
            match node.op {
                Op::Select => {
                    term = node.args()[if get_condition(node.args()[0])? { 1 } else { 2 }];
                    continue;
                }
                Op::Neg if sets_sign => is_negated = !is_negated,
                Op::Abs if sets_sign => sign_source = SignSource::Cleared,
                Op::CopySign if sets_sign => match terms[node.args()[1]].as_constant() {
                    Some(bits) => {
                        sign_source = SignSource::Cleared;
                        is_negated ^= bits & node.format()?.sign_bit() != 0;
                    }
                    None => sign_source = SignSource::CopiedFrom(node.args()[1]),
                },
                Op::Neg | Op::Abs | Op::CopySign | Op::Fence => {}
                op => {
                    return Some(NanOrigin {
                        term,
                        is_computed: op.computes_nan(),
                        sign: (sign_source, is_negated),
                    });
                }
            }
            term = node.args()[0];
        }
    }

    /// Treats the NaN's bits as specified if its term is among `read_terms`. The code may then
    /// depend on them: `select(signbit(t), -t, t)` has a clear sign, although `t` is computed.
    pub fn with_read_terms(self, read_terms: &FxHashSet<TermId>) -> NanOrigin {
        NanOrigin {
            is_computed: self.is_computed && !read_terms.contains(&self.term),
            ..self
        }
    }

    /// Whether a source with this origin allows every NaN that `replacement` may be.
    pub fn allows(self, replacement: NanOrigin) -> bool {
        if self.is_computed {
            self.sign.0 == SignSource::Origin || self.sign == replacement.sign
        } else {
            self == replacement
        }
    }

    /// The mask of the bits that may have either value.
    pub fn get_arbitrary_bits(self, format: Format) -> u64 {
        let payload = (1 << (format.precision() - 1)) - 1;
        match self.sign.0 {
            _ if !self.is_computed => 0,
            SignSource::Origin => payload | format.sign_bit(),
            SignSource::Cleared | SignSource::CopiedFrom(_) => payload,
        }
    }
}

/// Whether `id` may be a NaN whose sign or payload is specified.
pub fn has_specified_nan(terms: &Terms, id: TermId) -> bool {
    specifies_nan_bits(id, |id| Some(terms[id])) && may_be_nan(terms, id)
}

/// Whether an operation's result may differ between a quiet and a signalling NaN operand.
pub fn reads_quiet_bit(node: &Node) -> bool {
    node.reads_nan_bits() || matches!(node.op, Op::Min | Op::Max)
}

/// `roots`, and the terms that reach one of them through operations on bits alone.
pub fn collect_moved_terms(terms: &Terms, roots: &[TermId]) -> FxHashSet<TermId> {
    let (mut moved, mut pending) = (FxHashSet::default(), roots.to_vec());
    while let Some(id) = pending.pop() {
        if moved.insert(id) && terms[id].op.is_bitwise() {
            pending.extend(terms[id].args());
        }
    }
    moved
}

/// The terms under `outputs` whose bits reach an operation for which `is_reader` holds.
pub fn collect_read_terms(
    terms: &Terms,
    outputs: &[TermId],
    is_reader: fn(&Node) -> bool,
) -> FxHashSet<TermId> {
    let operands: Vec<TermId> = collect_reachable_terms(terms, outputs)
        .into_iter()
        .filter(|&id| is_reader(&terms[id]))
        .flat_map(|id| terms[id].args().iter().copied())
        .collect();
    collect_moved_terms(terms, &operands)
}

/// Whether `id` is a float whose range includes NaN.
pub fn may_be_nan(terms: &Terms, id: TermId) -> bool {
    terms[id].ty.is_float() && terms.get_range(id).may_be(Classes::NAN)
}

/// Whether `id` may be a signalling NaN. Arithmetic quiets one, but `minnum` and `maxnum` may not.
pub fn may_be_signalling(terms: &Terms, id: TermId) -> bool {
    collect_moved_terms(terms, &[id]).into_iter().any(|moved| {
        let op = terms[moved].op;
        let may_supply_nan = matches!(
            op,
            Op::Input(_) | Op::Const(_) | Op::Bitcast | Op::Min | Op::Max
        );
        may_supply_nan && may_be_nan(terms, moved)
    })
}
