//! The vector kernels of the table's primitives: [`Kernel::Apply`].
//!
//! Each kernel is a loop around the concrete interpreter's own function, called with a constant
//! primitive. After inlining only that primitive's code remains, and the loop vectorizes.
//!
//! An f16 operation is computed in f32 and then rounded. That is correct because f32 has
//! `2 * 11 + 2` bits of precision; only `fma` needs f64.

use num_traits::Float;

use super::{
    Instruction, Kernel, Lane, Operands, Register, RegisterFile, map_lanes, split_registers,
};
use crate::float::{Format, frexp};
use crate::ir::Signedness::{Signed, Unsigned};
use crate::ir::{
    BitFunction, FloatSemantics, IntegerFunction, NanRule, Node, NodeId, RealFunction, Relation,
    Rounding, Semantics, Type,
};
use crate::semantics::evaluate::{evaluate_function, evaluate_integer_function};

/// Whether `node` has a vector kernel, or is a leaf that can be loaded into a register.
pub fn is_supported(node: &Node<impl NodeId>) -> bool {
    let types = [node.ty, node.source_type];
    let fits_lane = |ty: Type| match ty {
        Type::Float(format) => Format::ALL.contains(&format),
        Type::Int(width) => width <= 32,
    };
    let has_kernel = match node.op.semantics() {
        Semantics::Constant(_)
        | Semantics::Input
        | Semantics::Compare(_)
        | Semantics::FromInteger(_) => true,
        Semantics::Poison | Semantics::ToInteger(_) | Semantics::LoweringOnly => false,
        Semantics::Exponent => node.ty == Type::I32,
        Semantics::Float(float) => has_float_kernel(float, types),
        Semantics::Bits(function) => {
            use BitFunction::*;
            match function {
                Copy | FlipSign | ClearSign | CopySign | Choose => true,
                Reinterpret => types.contains(&Type::F32),
                TestClass(_) => false,
            }
        }
        Semantics::Integer(function) => {
            use IntegerFunction::*;
            match function {
                And | Or | Xor | Extend(Unsigned) => true,
                Add | Subtract | Multiply | ShiftLeft | ShiftRight(_) => node.ty == Type::I32,
                Minimum(_) | Maximum(_) | Extend(Signed) | Truncate | Compare(..) | Custom(_) => {
                    false
                }
            }
        }
    };
    has_kernel && types.into_iter().all(fits_lane)
}

fn has_float_kernel(float: FloatSemantics, types: [Type; 2]) -> bool {
    use RealFunction::*;
    let has_f16 = types.contains(&Type::F16);
    let is_approximate = match float.rounding {
        Rounding::Nearest => false,
        Rounding::Approximate(_) if !has_f16 => true,
        Rounding::Approximate(_) | Rounding::Unfused | Rounding::OptionallyFused => return false,
    };
    match float.function {
        // From f64 to f16 through f32 would round twice.
        Identity => !(has_f16 && types.contains(&Type::F64)),
        // The kernel rounds twice, which callers allow for only in an approximate instruction.
        ReciprocalSqrt => is_approximate,
        Divide => !is_approximate,
        Add | Subtract | Multiply | MultiplyAdd | Reciprocal | Sqrt | Scale | Significand
        | Minimum(_) | Maximum(_) | Floor | Ceil | Truncate | DivFixup => true,
        Exact(_) => false,
    }
}

impl Instruction {
    /// Whether executing the instruction may flag a lane.
    pub fn may_flag(&self) -> bool {
        match self.kernel {
            Kernel::Input(_) | Kernel::Constant(_) | Kernel::Flush(_) => false,
            Kernel::Apply => count_nan_sensitive_operands(self.node.op.semantics()) > 0,
            Kernel::Perturb(_)
            | Kernel::FlagUnderflow { .. }
            | Kernel::FlagNan
            | Kernel::FlagFrexp { .. } => true,
        }
    }
}

/// The number of leading operands, at most 2, in which a NaN flags the lane. A lane does not track
/// the bits of a NaN, which `bitcast` and `copysign` read. For `minnum` and `div_fixup` a NaN
/// operand allows several results.
#[inline(always)]
fn count_nan_sensitive_operands(semantics: Semantics) -> usize {
    match semantics {
        Semantics::Bits(BitFunction::Reinterpret) => 1,
        Semantics::Bits(BitFunction::CopySign) => 2,
        Semantics::Float(float) if matches!(float.function, RealFunction::DivFixup) => 1,
        Semantics::Float(float) if float.function.get_nan_rule() == Some(NanRule::IgnoreQuiet) => 2,
        Semantics::Bits(_)
        | Semantics::Float(_)
        | Semantics::Constant(_)
        | Semantics::Poison
        | Semantics::Input
        | Semantics::Compare(_)
        | Semantics::Exponent
        | Semantics::FromInteger(_)
        | Semantics::ToInteger(_)
        | Semantics::Integer(_)
        | Semantics::LoweringOnly => 0,
    }
}

/// Flags each lane in which `a` or `b` is NaN.
#[inline(always)]
fn flag_nan_operands<L: Lane, const LANES: usize>(
    flagged: &mut Register<u32, LANES>,
    a: &Register<L, LANES>,
    b: &Register<L, LANES>,
) {
    for lane in 0..LANES {
        flagged.0[lane] |= u32::from(a.0[lane].to_float().is_nan() | b.0[lane].to_float().is_nan());
    }
}

#[cold]
fn reject_unsupported() -> ! {
    unreachable!("`is_supported` is false for a node that has no vector kernel")
}

impl<const LANES: usize> RegisterFile<LANES> {
    /// Computes the correctly rounded result of `instruction.node` into register `index`.
    #[inline(always)]
    pub(super) fn apply(&mut self, index: usize, instruction: &Instruction) {
        let (node, args) = (&instruction.node, instruction.args);
        let (is_wide, has_wide_operand) = (node.ty == Type::F64, node.source_type == Type::F64);
        let RegisterFile {
            narrow,
            wide,
            flagged,
        } = self;
        // Runs a kernel whose result and operands are in the given banks of registers.
        macro_rules! run {
            ($bank:ident, $kernel:ident($($extra:expr),*)) => {{
                let (result, operands) = split_registers($bank, index, args);
                $kernel(result, operands, $($extra),*)
            }};
            ($to:ident from $from:ident, $kernel:ident($($extra:expr),*)) => {{
                let operands = [&$from[args[0]], &$from[args[1]], &$from[args[2]]];
                $kernel(&mut $to[index], operands, $($extra),*)
            }};
        }
        let semantics = node.op.semantics();
        match semantics {
            Semantics::Constant(_) | Semantics::Input => {}
            Semantics::Poison | Semantics::ToInteger(_) | Semantics::LoweringOnly => {
                reject_unsupported()
            }
            Semantics::Bits(function) if is_wide => {
                run!(wide, apply_bit_function(function, &narrow[args[0]]))
            }
            Semantics::Bits(function) => {
                let (result, operands) = split_registers(narrow, index, args);
                apply_bit_function(result, operands, function, operands[0]);
            }
            Semantics::Integer(function) => run!(narrow, apply_integer_function(function)),
            Semantics::Compare(relation) if has_wide_operand => {
                run!(narrow from wide, compare_lanes(relation))
            }
            Semantics::Compare(relation) => run!(narrow, compare_lanes(relation)),
            Semantics::Exponent if has_wide_operand => {
                run!(narrow from wide, map_lanes(|[x, ..]| frexp(x.to_float()).1 as u32))
            }
            Semantics::Exponent => {
                run!(narrow, map_lanes(|[x, ..]| frexp(x.decode()).1 as u32))
            }
            Semantics::FromInteger(signedness) => {
                let shift = 32 - node.source_type.width().min(32);
                let sign_extend = |bits: u32| (bits << shift) as i32 >> shift;
                match (signedness, is_wide) {
                    (Signed, true) => {
                        let convert = |[x, ..]: [u32; 3]| f64::from(sign_extend(x)).to_bits();
                        run!(wide from narrow, map_lanes(convert))
                    }
                    (Unsigned, true) => {
                        run!(wide from narrow, map_lanes(|[x, ..]| f64::from(x).to_bits()))
                    }
                    (Signed, false) => {
                        run!(
                            narrow,
                            map_lanes(|[x, ..]| (sign_extend(x) as f32).to_bits())
                        )
                    }
                    (Unsigned, false) => run!(narrow, map_lanes(|[x, ..]| (x as f32).to_bits())),
                }
            }
            Semantics::Float(float) => {
                let is_conversion =
                    matches!(float.function, RealFunction::Identity) && has_wide_operand != is_wide;
                match (is_conversion, is_wide) {
                    (true, false) => {
                        run!(narrow from wide, map_lanes(|[x, ..]| u32::encode(x.decode())))
                    }
                    (true, true) => {
                        run!(wide from narrow, map_lanes(|[x, ..]| u64::encode(x.decode())))
                    }
                    (false, true) => {
                        let exponents = &narrow[args[1]];
                        run!(
                            wide,
                            apply_real_function(float.function, Format::F64, exponents)
                        )
                    }
                    (false, false) => {
                        let (result, operands) = split_registers(narrow, index, args);
                        let format = node.format().unwrap_or(Format::F32);
                        apply_real_function(result, operands, float.function, format, operands[1]);
                    }
                }
            }
        }
        if let count @ 1.. = count_nan_sensitive_operands(semantics) {
            let (first, last) = (args[0], args[count - 1]);
            match is_wide {
                true => flag_nan_operands(flagged, &wide[first], &wide[last]),
                false => flag_nan_operands(flagged, &narrow[first], &narrow[last]),
            }
        }
        if node.ty == Type::F16 {
            for lane in &mut narrow[index].0 {
                *lane = round_to_f16(*lane);
            }
        }
    }
}

/// `conditions` is the first operand as an integer register, which only a select reads.
#[inline(always)]
fn apply_bit_function<L: Lane, const LANES: usize>(
    result: &mut Register<L, LANES>,
    operands: Operands<'_, L, LANES>,
    function: BitFunction,
    conditions: &Register<u32, LANES>,
) {
    use BitFunction::*;
    match function {
        Copy | Reinterpret => map_lanes(result, operands, |[x, ..]| x),
        FlipSign => map_lanes(result, operands, |[x, ..]| x ^ L::SIGN),
        ClearSign => map_lanes(result, operands, |[x, ..]| x & !L::SIGN),
        CopySign => map_lanes(result, operands, |[x, y, _]| x & !L::SIGN | y & L::SIGN),
        // A mask, since an `if` becomes a choice between addresses, which does not vectorize.
        Choose => {
            for lane in 0..LANES {
                let is_true = conditions.0[lane] == 1;
                let mask = if is_true { !L::zero() } else { L::zero() };
                result.0[lane] = operands[1].0[lane] & mask | operands[2].0[lane] & !mask;
            }
        }
        TestClass(_) => reject_unsupported(),
    }
}

/// A shift by 32 or more, which is poison, gives 0.
#[inline(always)]
fn apply_integer_function<const LANES: usize>(
    result: &mut Register<u32, LANES>,
    operands: Operands<'_, u32, LANES>,
    function: IntegerFunction,
) {
    use IntegerFunction::*;
    macro_rules! specialize {
        ($function:expr) => {
            map_lanes(
                result,
                operands,
                #[inline(always)]
                |[a, b, _]| {
                    let bits = [a.into(), b.into(), 0];
                    evaluate_integer_function($function, [Type::I32; 2], bits).unwrap_or(0) as u32
                },
            )
        };
    }
    match function {
        Add => specialize!(Add),
        Subtract => specialize!(Subtract),
        Multiply => specialize!(Multiply),
        And => specialize!(And),
        Or => specialize!(Or),
        Xor => specialize!(Xor),
        ShiftLeft => specialize!(ShiftLeft),
        ShiftRight(Signed) => specialize!(ShiftRight(Signed)),
        ShiftRight(Unsigned) => specialize!(ShiftRight(Unsigned)),
        Extend(Unsigned) => specialize!(Extend(Unsigned)),
        Minimum(_) | Maximum(_) | Extend(Signed) | Truncate | Compare(..) | Custom(_) => {
            reject_unsupported()
        }
    }
}

/// `format` is that of the node, which may be narrower than the lanes. `exponents` is the second
/// operand as an integer register, which only `Scale` reads.
#[inline(always)]
fn apply_real_function<L: Lane, const LANES: usize>(
    result: &mut Register<L, LANES>,
    operands: Operands<'_, L, LANES>,
    function: RealFunction,
    format: Format,
    exponents: &Register<u32, LANES>,
) {
    use NanRule::{Ignore, IgnoreQuiet, Propagate};
    use RealFunction::*;
    macro_rules! specialize {
        ($function:expr) => {
            specialize!($function, L::FORMAT)
        };
        ($function:expr, $format:expr) => {
            map_lanes(
                result,
                operands,
                #[inline(always)]
                |[a, b, c]| {
                    let values = [a.to_float(), b.to_float(), c.to_float()];
                    L::from_float(evaluate_function($function, $format, values))
                },
            )
        };
    }
    match function {
        Identity => specialize!(Identity),
        Add => specialize!(Add),
        Subtract => specialize!(Subtract),
        Multiply => specialize!(Multiply),
        MultiplyAdd if format == Format::F16 => map_lanes(
            result,
            operands,
            #[inline(always)]
            |[a, b, c]| {
                let values = [a.decode(), b.decode(), c.decode()];
                L::encode(Format::F16.round(evaluate_function(MultiplyAdd, Format::F16, values)))
            },
        ),
        MultiplyAdd => specialize!(MultiplyAdd),
        Divide => specialize!(Divide),
        Reciprocal => specialize!(Reciprocal),
        Sqrt => specialize!(Sqrt),
        ReciprocalSqrt => specialize!(ReciprocalSqrt),
        Scale => {
            for lane in 0..LANES {
                let exponent = L::encode((exponents.0[lane] as i32).into()).to_float();
                let values = [operands[0].0[lane].to_float(), exponent, exponent];
                result.0[lane] = L::from_float(evaluate_function(Scale, L::FORMAT, values));
            }
        }
        Significand => specialize!(Significand),
        // The two rules differ only in the lanes that are flagged.
        Minimum(Ignore | IgnoreQuiet) => specialize!(Minimum(Ignore)),
        Maximum(Ignore | IgnoreQuiet) => specialize!(Maximum(Ignore)),
        Minimum(Propagate) => specialize!(Minimum(Propagate)),
        Maximum(Propagate) => specialize!(Maximum(Propagate)),
        Floor => specialize!(Floor),
        Ceil => specialize!(Ceil),
        Truncate => specialize!(Truncate),
        DivFixup => specialize!(DivFixup, format),
        Exact(_) => reject_unsupported(),
    }
}

/// Evaluates `relation` with one host comparison. An unordered relation is the negation of an
/// ordered one.
#[inline(always)]
fn compare_lanes<L: Lane, const LANES: usize>(
    result: &mut Register<u32, LANES>,
    operands: Operands<'_, L, LANES>,
    relation: Relation,
) {
    let is_negated = relation.contains(Relation::UNORDERED);
    let ordered = if is_negated { !relation } else { relation };
    macro_rules! specialize {
        ($test:expr) => {
            map_lanes(result, operands, |[a, b, _]| {
                u32::from($test(&a.to_float(), &b.to_float()) != is_negated)
            })
        };
    }
    let (lt, le, gt) = (L::Float::lt, L::Float::le, L::Float::gt);
    match [Relation::LESS, Relation::EQUAL, Relation::GREATER]
        .map(|outcome| ordered.contains(outcome))
    {
        [false, false, false] => specialize!(|_, _| false),
        [true, false, false] => specialize!(lt),
        [true, true, false] => specialize!(le),
        [false, true, false] => specialize!(L::Float::eq),
        [false, true, true] => specialize!(L::Float::ge),
        [false, false, true] => specialize!(gt),
        [true, false, true] => specialize!(|a, b| lt(a, b) | gt(a, b)),
        [true, true, true] => specialize!(|a, b| le(a, b) | gt(a, b)),
    }
}

/// Rounds an f32 to the nearest f16, without branches. Adding 2^13 times the magnitude's binade
/// leaves 11 significant bits of it. The binade is clamped to 2^-14..=2^16, so that f16 denormals
/// round at their fixed spacing.
#[inline(always)]
fn round_to_f16(bits: u32) -> u32 {
    let (magnitude, sign) = (f32::from_bits(bits).abs(), bits & 1 << 31);
    let shifter = f32::from_bits((bits & 0x7f80_0000).clamp(113 << 23, 143 << 23) + (13 << 23));
    let rounded = (magnitude + shifter) - shifter;
    let rounded = if rounded > 65504.0 {
        f32::INFINITY
    } else {
        rounded
    };
    rounded.to_bits() | sign
}
