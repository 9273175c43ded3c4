//! The result-set interpreter: all results that one instruction allows for concrete operands.
//!
//! This is the executable form of `docs/contract.md`, and the reference for every counterexample.
//! It starts from the correctly rounded result, then adds the floats within the error bound, a zero
//! if the result may flush, and the other zero under `nsz`:
//!
//! ```text
//! fdiv float 1.0, 3.0                   { 0x3eaaaaab }
//! fdiv float 1.0, 3.0, !fpmath 1.0      { 0x3eaaaaaa, 0x3eaaaaab }
//! ```
//!
//! The rewrite flags (`arcp`, `contract`, `reassoc`) concern groups of instructions, and the prover
//! handles them.

use smallvec::SmallVec;

use super::evaluate::{decode_integer, flush_denormal, fold_in_mode, read_operands};
use super::{ExactResult, Flushing};
use crate::float::{Classes, Denormals, Format, Mode};
use crate::ir::{
    Flags, FlushRule, IntegerFunction, Machine, NanRule, Node, Op, Properties, RealFunction,
    Rounding, Semantics, Signedness, Type,
};

/// [`ResultSet::enumerate`] returns only the endpoints of an interval with more results than this.
const MAX_ENUMERATED_RESULTS: u64 = 24;

/// A set of bit patterns. The canonical quiet NaN stands for every NaN that arithmetic produces.
#[derive(Clone, Debug, Default)]
pub struct ResultSet {
    /// Whether the operands make the result poison. See also [`Node::is_poison_result`].
    pub poison: bool,
    /// Inclusive intervals of bit patterns. The first is the correctly rounded result.
    intervals: SmallVec<[(u64, u64); 4]>,
    /// Whether the set may be incomplete, in which case it supports no proof or counterexample.
    pub uncertain: bool,
}

impl ResultSet {
    fn insert(&mut self, bits: u64) {
        if !self.contains(bits) {
            self.intervals.push((bits, bits));
        }
    }

    pub fn contains(&self, bits: u64) -> bool {
        self.intervals
            .iter()
            .any(|&(first, last)| (first..=last).contains(&bits))
    }

    /// Lists the results without duplicates, and returns whether the list is complete.
    pub fn enumerate(&self) -> (SmallVec<[u64; 8]>, bool) {
        let (mut results, mut is_complete) = (SmallVec::<[u64; 8]>::new(), true);
        for &(first, last) in &self.intervals {
            let step = if last - first < MAX_ENUMERATED_RESULTS {
                1
            } else {
                last - first
            };
            is_complete &= step == 1;
            for bits in (first..=last).step_by(step as usize) {
                results.extend((!results.contains(&bits)).then_some(bits));
            }
        }
        (results, is_complete)
    }
}

/// The results that `node` allows for the bit patterns `operands`. The modes of `machine` must be
/// those at run time, never `dynamic`.
pub fn compute_allowed_results(node: &Node, operands: &[u64], machine: Machine) -> ResultSet {
    let mut set = ResultSet::default();
    let flags = node.all_flags();
    if flags.is_empty() && node.nofpclass.is_empty() {
        add_results(&mut set, node, operands, machine);
        return set;
    }
    let floats = || {
        (0..operands.len()).filter_map(|index| Some((index, node.operand_type(index).format()?)))
    };
    let has_poison_operand = floats().any(|(index, format)| {
        flags
            .get_poison_classes()
            .intersects(format.classify(operands[index]))
    });
    set.poison =
        has_poison_operand && node.op != Op::Select || violates_integer_flags(node, operands);
    add_results(&mut set, node, operands, machine);
    if flags.contains(Flags::NSZ) {
        let reads_as_zero = |&(index, format): &(usize, Format)| {
            flush_denormal(
                format.decode(operands[index]),
                format,
                machine.get_denormal_mode(node, format).input,
            ) == Some(0.0)
        };
        let zeros: SmallVec<[(usize, Format); 3]> = floats().filter(reads_as_zero).collect();
        for flips in 1..1_usize << zeros.len() {
            let mut flipped: SmallVec<[u64; 3]> = operands.into();
            (0..zeros.len())
                .filter(|bit| flips >> bit & 1 == 1)
                .for_each(|bit| flipped[zeros[bit].0] ^= zeros[bit].1.sign_bit());
            add_results(&mut set, node, &flipped, machine);
        }
    }
    if let Type::Float(format) = node.ty
        && flags.contains(Flags::NSZ)
        && (set.contains(0) || set.contains(format.sign_bit()))
    {
        [0, format.sign_bit()]
            .into_iter()
            .for_each(|zero| set.insert(zero));
    }
    set
}

/// Whether `nsw`, `nuw`, `exact`, `disjoint`, `nneg` or `samesign` makes the result poison.
fn violates_integer_flags(node: &Node, operands: &[u64]) -> bool {
    use IntegerFunction::*;
    let (flags, ty, source_type) = (node.flags, node.ty, node.source_type);
    let [a, b] = [0, 1].map(|index| operands.get(index).copied().unwrap_or(0));
    let wraps = |signedness: Signedness| {
        let Semantics::Integer(function) = node.op.semantics() else {
            return false;
        };
        let [x, y] = [a, b].map(|bits| decode_integer(bits, source_type, signedness));
        let unwrapped = match function {
            Add => Some(x + y),
            Subtract => Some(x - y),
            Multiply => x.checked_mul(y),
            ShiftLeft => x.checked_mul(1 << (b & 63)),
            Truncate => Some(x),
            And | Or | Xor | ShiftRight(_) | Minimum(_) | Maximum(_) | Extend(_) | Compare(..)
            | Custom(_) => return false,
        };
        unwrapped
            .is_none_or(|value| decode_integer(value as u64 & ty.mask(), ty, signedness) != value)
    };
    let is_negative = |bits: u64| source_type.sign_extend(bits) < 0;
    flags.contains(Flags::NSW) && wraps(Signedness::Signed)
        || flags.contains(Flags::NUW) && wraps(Signedness::Unsigned)
        || flags.contains(Flags::EXACT) && node.op.is_integer() && a & !(u64::MAX << (b & 63)) != 0
        || flags.contains(Flags::DISJOINT) && a & b != 0
        || flags.contains(Flags::NNEG) && is_negative(a)
        || flags.contains(Flags::SAMESIGN) && is_negative(a) != is_negative(b)
}

/// The mode in which `node` reads its operands, with output flushing turned off.
fn get_input_mode(node: &Node, machine: Machine, format: Format) -> Mode {
    Mode {
        output: Denormals::Ieee,
        ..machine.get_denormal_mode(node, format)
    }
}

/// Adds to `set` the results of `node`, ignoring `nsz` and the flags that create poison.
fn add_results(set: &mut ResultSet, node: &Node, operands: &[u64], machine: Machine) {
    let semantics = node.op.semantics();
    if let Semantics::Float(float) = semantics {
        match float.rounding {
            Rounding::Unfused => return add_unfused_results(set, node, operands, machine),
            Rounding::OptionallyFused => add_unfused_results(set, node, operands, machine),
            Rounding::Nearest | Rounding::Approximate(_) => {}
        }
    }
    let get_mode = |format: Format| get_input_mode(node, machine, format);
    let Some(nearest) = fold_in_mode(node, operands, get_mode) else {
        set.poison = true;
        return;
    };
    let add_unflushed_result = |set: &mut ResultSet| {
        if let Some(unflushed) = fold_in_mode(node, operands, |_| Mode::IEEE) {
            set.insert(unflushed);
        }
    };
    match (semantics, node.format()) {
        (Semantics::Float(float), _) if float.flush == FlushRule::Optional => {
            add_unflushed_result(set);
            set.insert(nearest);
        }
        (Semantics::Float(float), Some(format)) => {
            add_rounded_results(set, node, operands, machine, format, nearest);
            add_nan_special_cases(set, node, operands, machine, float.function, nearest);
        }
        (Semantics::FromInteger(_), Some(format)) => {
            add_rounded_results(set, node, operands, machine, format, nearest);
        }
        (Semantics::Exponent, Some(format)) => {
            add_unflushed_result(set);
            if !format.decode(operands[0]).is_finite() {
                // Any integer is allowed. These samples help to find counterexamples.
                for arbitrary in [1, 1000, node.ty.mask() - 1000] {
                    set.insert(arbitrary);
                }
                set.uncertain = true;
            }
            set.insert(nearest);
        }
        (Semantics::Float(_) | Semantics::FromInteger(_) | Semantics::Exponent, None)
        | (
            Semantics::Constant(_)
            | Semantics::Poison
            | Semantics::Input
            | Semantics::Bits(_)
            | Semantics::Compare(_)
            | Semantics::ToInteger(_)
            | Semantics::Integer(_)
            | Semantics::LoweringOnly,
            _,
        ) => set.insert(nearest),
    }
}

/// Adds the results of a multiply-add that is a separate multiplication and addition.
fn add_unfused_results(set: &mut ResultSet, node: &Node, operands: &[u64], machine: Machine) {
    let (mut product, mut sum) = (*node, *node);
    (product.op, sum.op) = (Op::Mul, Op::Add);
    let products = compute_allowed_results(&product, &operands[..2], machine);
    for product in products.enumerate().0 {
        add_results(set, &sum, &[product, operands[2]], machine);
    }
}

/// Adds the correctly rounded result `nearest`, the floats within the error bound of `node`, and
/// the zero that any of them may flush to.
fn add_rounded_results(
    set: &mut ResultSet,
    node: &Node,
    operands: &[u64],
    machine: Machine,
    format: Format,
    nearest: u64,
) {
    let output = machine.get_denormal_mode(node, format).output;
    let bound = machine.get_error_bound(node);
    // These are bit patterns, of which all but `sign` are magnitudes.
    let (sign, min_normal) = (nearest & format.sign_bit(), 1 << (format.precision() - 1));
    let magnitude = nearest - sign;
    let (mut low, mut high) = (magnitude, magnitude);
    let mut may_underflow = (1..min_normal).contains(&magnitude);
    // Hardware may flush before rounding, so here the unrounded result decides.
    let is_at_underflow_threshold =
        output != Denormals::Ieee && [0, min_normal].contains(&magnitude);
    if (bound.is_some() || is_at_underflow_threshold)
        && !format.decode(nearest).is_nan()
        && let Some(values) = read_operands(node, operands, |format| {
            get_input_mode(node, machine, format)
        })
    {
        let are_finite_nonzero = values[..operands.len()]
            .iter()
            .all(|value| value.is_finite() && *value != 0.0);
        let is_assumed_exact = node.op.has(Properties::EXACT_AT_ALL_ONES)
            && format == Format::F32
            && !operands[0] & (min_normal - 1) == 0
            && Classes::NORMAL.intersects(format.classify(operands[0]));
        if let Some(exact) = ExactResult::from_operation(node.op, format, values) {
            if let Some(bound) = bound.filter(|_| are_finite_nonzero && !is_assumed_exact) {
                (low, high) = exact.find_magnitudes_within(bound, magnitude, format);
            }
            may_underflow =
                low < min_normal || exact.get_distance(format.min_normal(), format) > 0.0;
        } else if matches!(node.op.as_real_function(), Some(RealFunction::MultiplyAdd)) {
            // There is no exact result for an f64 multiply-add.
            set.uncertain |= are_finite_nonzero && magnitude != 0;
        }
    }
    let always_flushes = machine.isa.get_flushing(node.op, format) == Flushing::Always;
    let is_flushed = always_flushes && magnitude < min_normal;
    set.insert(if is_flushed { sign } else { nearest });
    if always_flushes && may_underflow {
        low = min_normal;
    }
    if low < high || always_flushes && low == high {
        set.intervals.push((sign | low, sign | high));
    }
    if may_underflow && output != Denormals::Ieee {
        set.insert(if output == Denormals::PositiveZero {
            0
        } else {
            sign
        });
    }
}

/// Adds the second result that two functions allow for a NaN operand.
fn add_nan_special_cases(
    set: &mut ResultSet,
    node: &Node,
    operands: &[u64],
    machine: Machine,
    function: RealFunction,
    nearest: u64,
) {
    let Some(format) = node.format() else { return };
    let is_signalling = |&bits: &u64| format.classify(bits) == Classes::SIGNALLING_NAN;
    if function.get_nan_rule() == Some(NanRule::IgnoreQuiet) && operands.iter().any(is_signalling) {
        set.insert(format.encode(f64::NAN));
    }
    let is_finite_nonzero = |&bits: &u64| {
        let input = machine.get_denormal_mode(node, format).input;
        flush_denormal(format.decode(bits), format, input)
            .is_some_and(|value| value.is_finite() && value != 0.0)
    };
    if matches!(function, RealFunction::DivFixup)
        && format.decode(nearest).is_nan()
        && operands[1..].iter().all(is_finite_nonzero)
    {
        // The manuals pass on a NaN quotient of finite operands, and an emulator makes it infinite.
        set.insert(format.encode(f64::INFINITY) | (operands[1] ^ operands[2]) & format.sign_bit());
    }
}
