//! Folds the operations whose only effect is to flush a denormal operand, such as `x * 1`.
//!
//! LLVM folds them in every denormal mode. A replacement that relies on `x * 1` to flush `x` is
//! therefore wrong once compiled, so the kernel requires a proof both with and without them.

use super::claim::{negate_if, rewrite_terms};
use super::forms::get_constant;
use crate::float::DenormalModes;
use crate::ir::{Flags, Node, Op, TermId, Terms};
use crate::semantics::fold_constant;

/// The source and the replacement with their identities folded, or `None` if that leaves the
/// replacement unchanged.
pub fn fold_identities(
    terms: &mut Terms,
    source: &[TermId],
    replacement: &[TermId],
) -> Option<[Vec<TermId>; 2]> {
    if terms.machine.modes == DenormalModes::default() {
        return None;
    }
    let mut fold_side =
        |side: &[TermId]| rewrite_terms(terms, side, |terms, _, node| fold_identity(terms, &node));
    let folded_replacement = fold_side(replacement);
    (folded_replacement != replacement).then(|| [fold_side(source), folded_replacement])
}

/// The term that LLVM folds `node` to, if `node` may flush and is an identity or a constant.
fn fold_identity(terms: &mut Terms, node: &Node) -> Option<TermId> {
    if !terms.machine.may_flush(node) || node.flags.contains(Flags::EXACT) {
        return None;
    }
    let operands = node.args();
    // A constant may be computed, as in `x * (2 * 0.5)`.
    let constants: Option<Vec<u64>> = operands.iter().map(|&id| terms[id].as_constant()).collect();
    if let Some(constants) = constants.filter(|_| node.op.is_arithmetic()) {
        let bits = fold_constant(node, &constants, terms.machine)?;
        return Some(terms.add(Node::constant(node.ty, bits)));
    }
    let equals = |index: usize, value: f64| {
        get_constant(terms, operands[index])
            .is_some_and(|constant| constant.to_bits() == value.to_bits())
    };
    // The other operand, and whether it is negated, if operand `index` is 1 or -1.
    let drop_unit = |index: usize| {
        let is_negated = equals(index, -1.0);
        (is_negated || equals(index, 1.0)).then_some((operands[1 - index], is_negated))
    };
    // Whether operand `index` is `zero`, or the other zero under `nsz`.
    let is_zero = |index: usize, zero: f64| {
        equals(index, zero) || node.all_flags().contains(Flags::NSZ) && equals(index, -zero)
    };
    let has_zero_product = || {
        let [a, b] = [0, 1].map(|index| get_constant(terms, operands[index]));
        let is_nsz = node.all_flags().contains(Flags::NSZ);
        let ignores_factor = is_nsz && node.all_flags().contains(Flags::NNAN);
        ignores_factor && [a, b].contains(&Some(0.0))
            || a.zip(b)
                .is_some_and(|(a, b)| a * b == 0.0 && (is_nsz || (a * b).is_sign_negative()))
    };
    // The other operand of a minimum or maximum, if one is a constant that is never selected.
    let drop_limit = |infinity: f64| {
        let ignores_nan = !matches!(node.op, Op::Minimum | Op::Maximum);
        // Under `ninf`, LLVM treats the largest finite value as infinity.
        let largest = node
            .ty
            .format()
            .filter(|_| node.all_flags().contains(Flags::NINF))
            .map(|format| format.max_finite().copysign(infinity));
        let is_limit = |&index: &usize| {
            let is_extreme =
                equals(index, infinity) || largest.is_some_and(|value| equals(index, value));
            ignores_nan && get_constant(terms, operands[index]).is_some_and(f64::is_nan)
                || is_extreme && (!ignores_nan || node.all_flags().contains(Flags::NNAN))
        };
        (0..2)
            .find(is_limit)
            .map(|index| (operands[1 - index], false))
    };
    let (operand, is_negated) = match node.op {
        Op::Mul => drop_unit(0).or(drop_unit(1))?,
        Op::Fma | Op::MulAdd if has_zero_product() => (operands[2], false),
        Op::Fma | Op::MulAdd if is_zero(2, -0.0) => drop_unit(0).or(drop_unit(1))?,
        Op::Div => drop_unit(1)?,
        Op::Add if is_zero(0, -0.0) => (operands[1], false),
        Op::Add if is_zero(1, -0.0) => (operands[0], false),
        Op::Sub if is_zero(0, -0.0) => (operands[1], true),
        Op::Sub if is_zero(1, 0.0) => (operands[0], false),
        Op::Ldexp if terms[operands[1]].as_constant() == Some(0) => (operands[0], false),
        Op::Min | Op::Max | Op::Minimum | Op::Maximum | Op::MinimumNumber | Op::MaximumNumber
            if operands[0] == operands[1] =>
        {
            (operands[0], false)
        }
        Op::Min | Op::Minimum | Op::MinimumNumber => drop_limit(f64::INFINITY)?,
        Op::Max | Op::Maximum | Op::MaximumNumber => drop_limit(f64::NEG_INFINITY)?,
        Op::Convert => {
            let inner = &terms[operands[0]];
            let undoes_extension = inner.op == Op::Convert
                && inner.source_type == node.ty
                && inner.ty.width() > node.ty.width();
            undoes_extension.then(|| (inner.args()[0], false))?
        }
        _ => return None,
    };
    Some(negate_if(terms, operand, is_negated))
}
