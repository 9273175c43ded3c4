//! The table of operations: the one place that says what each opcode means.
//!
//! ```text
//! Mul "mul" [Same, Same] => rounded(Multiply), ARITHMETIC | COMMUTATIVE | MONOTONIC;
//! ```
//!
//! defines `Op::Mul`, which rules and cost models call `mul`. Both operands have the type of the
//! result, which is their real product, correctly rounded. Its [`Properties`] come last. The
//! primitives are defined in `primitives.rs`, and docs/adding-an-operation.md is the guide.

use super::BitFunction::{Choose, ClearSign, FlipSign, Reinterpret, TestClass};
use super::ErrorBound::{Relative, Ulps};
use super::Isa::{Amdgpu, Gen, Nvptx};
use super::RealFunction::*;
use super::Semantics::{Bits, FromInteger, Integer, LoweringOnly, ToInteger};
use super::Signedness::{Signed, Unsigned};
use super::op::define_operations;
use super::{
    BitFunction, ErrorBound, FloatSemantics, FlushRule, IntegerFunction as Int, Isa, NanRule,
    OperandType, Properties, RealFunction, Relation, Rounding, Semantics, Type,
};
use crate::float::{Classes, Format};

define_operations! {
    unnamed {
        /// A bit pattern.
        Const(bits: u64) "constant" [] => Semantics::Constant(bits);
        Poison "poison" [] => Semantics::Poison, MAY_CREATE_POISON;
        /// A value from outside the terms, by its index among their inputs.
        Input(_: u32) "input" [] => Semantics::Input;
        Compare(relation: Relation) "compare" [From, From] => Semantics::Compare(relation);
        CompareSigned(relation: Relation) "compare" [From, From]
            => Integer(Int::Compare(Signed, relation));
        CompareUnsigned(relation: Relation) "compare" [From, From]
            => Integer(Int::Compare(Unsigned, relation));
        /// `llvm.is.fpclass`.
        Class(classes: Classes) "class" [From] => Bits(TestClass(classes));
    }
    named {
        // Operations on bits.
        Neg "neg" [Same] => Bits(FlipSign),
            SOURCE_MODIFIER | PRESERVES_INTEGRAL | PRESERVES_DEGREE;
        Abs "abs" [Same] => Bits(ClearSign),
            SOURCE_MODIFIER | PRESERVES_INTEGRAL | PRESERVES_DEGREE;
        CopySign "copysign" [Same, Same] => Bits(BitFunction::CopySign), PRESERVES_DEGREE;
        Select "select" [Bool, Same, Same] => Bits(Choose);
        Bitcast "bitcast" [From] => Bits(Reinterpret);
        /// Returns its operand, which the compiler may not combine with the fence's users.
        Fence "fence" [Same] => Bits(BitFunction::Copy);

        // LLVM's floating-point instructions and intrinsics.
        Add "add" [Same, Same] => rounded(Add),
            ARITHMETIC | COMMUTATIVE | MONOTONIC | PRESERVES_INTEGRAL;
        Sub "sub" [Same, Same] => rounded(Subtract), ARITHMETIC | MONOTONIC | PRESERVES_INTEGRAL;
        Mul "mul" [Same, Same] => rounded(Multiply),
            ARITHMETIC | COMMUTATIVE | MONOTONIC | PRESERVES_INTEGRAL
            | ODD_IN_FIRST | ODD_IN_SECOND;
        Div "div" [Same, Same] => rounded(Divide).with_afn_error(2.5),
            ARITHMETIC | DIVISION | MONOTONIC | ODD_IN_FIRST | ODD_IN_SECOND;
        Sqrt "sqrt" [Same] => rounded(Sqrt).with_afn_error(3.0), ARITHMETIC | DIVISION | MONOTONIC;
        /// C's `fmod`, which is also Rust's `%`.
        Rem "frem" [Same, Same] => rounded(Exact(|[a, b, _]| a % b)),
            ODD_IN_FIRST | EVEN_IN_SECOND | PRESERVES_INTEGRAL;
        Fma "fma" [Same, Same, Same] => rounded(MultiplyAdd),
            ARITHMETIC | COMMUTATIVE | MONOTONIC | PRESERVES_INTEGRAL;
        MulAdd "fmuladd" [Same, Same, Same] => float(MultiplyAdd, Rounding::OptionallyFused),
            ARITHMETIC | COMMUTATIVE | MONOTONIC | PRESERVES_INTEGRAL;
        /// `llvm.minnum`. Usually a clamp to a constant, which does not change the degree.
        Min "min" [Same, Same] => rounded(Minimum(NanRule::IgnoreQuiet)),
            MONOTONIC | PRESERVES_INTEGRAL | PRESERVES_DEGREE;
        Max "max" [Same, Same] => rounded(Maximum(NanRule::IgnoreQuiet)),
            MONOTONIC | PRESERVES_INTEGRAL | PRESERVES_DEGREE;
        MinimumNumber "minimumnum" [Same, Same] => rounded(Minimum(NanRule::Ignore)),
            MONOTONIC | PRESERVES_INTEGRAL;
        MaximumNumber "maximumnum" [Same, Same] => rounded(Maximum(NanRule::Ignore)),
            MONOTONIC | PRESERVES_INTEGRAL;
        Minimum "minimum" [Same, Same] => rounded(Minimum(NanRule::Propagate)),
            MONOTONIC | PRESERVES_INTEGRAL;
        Maximum "maximum" [Same, Same] => rounded(Maximum(NanRule::Propagate)),
            MONOTONIC | PRESERVES_INTEGRAL;
        /// A multiplication by one that is never folded away.
        Canonicalize "canonicalize" [Same] => rounded(Identity),
            MONOTONIC | PRESERVES_DEGREE | ODD_IN_FIRST;
        Floor "floor" [Same] => rounded(Floor), MONOTONIC | INTEGRAL;
        Ceil "ceil" [Same] => rounded(Ceil), MONOTONIC | INTEGRAL;
        Trunc "ftrunc" [Same] => rounded(Truncate), MONOTONIC | INTEGRAL;
        RoundEven "rint" [Same] => rounded(Exact(|[a, ..]| a.round_ties_even())),
            MONOTONIC | INTEGRAL;
        RoundAway "round_away" [Same] => rounded(Exact(|[a, ..]| a.round())), MONOTONIC | INTEGRAL;
        /// `1 / sqrt(x)` as one operation, which `contract` allows.
        InverseSqrt "inverse_sqrt" [Same] => rounded(ReciprocalSqrt), MONOTONIC;
        Ldexp "ldexp" [Same, I32] => rounded(Scale), MONOTONIC;
        Significand "frexp_mant" [Same] => rounded(Significand).with_flush(FlushRule::Optional);
        Exponent "frexp_exp" [From] => Semantics::Exponent;
        /// `fpext` or `fptrunc`.
        Convert "convert" [From] => rounded(Identity),
            MONOTONIC | PRESERVES_INTEGRAL | PRESERVES_DEGREE;
        FromSigned "from_signed" [From] => FromInteger(Signed), INTEGRAL;
        FromUnsigned "from_unsigned" [From] => FromInteger(Unsigned), INTEGRAL;
        ToSigned "to_signed" [From] => ToInteger(Signed), MAY_CREATE_POISON;
        ToUnsigned "to_unsigned" [From] => ToInteger(Unsigned), MAY_CREATE_POISON;

        // LLVM's integer instructions and intrinsics.
        IntAdd "iadd" [Same, Same] => Integer(Int::Add), COMMUTATIVE;
        IntSub "isub" [Same, Same] => Integer(Int::Subtract);
        IntMul "imul" [Same, Same] => Integer(Int::Multiply), COMMUTATIVE;
        And "and" [Same, Same] => Integer(Int::And), COMMUTATIVE;
        Or "or" [Same, Same] => Integer(Int::Or), COMMUTATIVE;
        Xor "xor" [Same, Same] => Integer(Int::Xor), COMMUTATIVE;
        ShiftLeft "shl" [Same, Same] => Integer(Int::ShiftLeft), MAY_CREATE_POISON;
        ShiftRight "shr" [Same, Same] => Integer(Int::ShiftRight(Unsigned)), MAY_CREATE_POISON;
        ShiftRightSigned "ashr" [Same, Same] => Integer(Int::ShiftRight(Signed)), MAY_CREATE_POISON;
        MinSigned "smin" [Same, Same] => Integer(Int::Minimum(Signed));
        MaxSigned "smax" [Same, Same] => Integer(Int::Maximum(Signed));
        MinUnsigned "umin" [Same, Same] => Integer(Int::Minimum(Unsigned));
        MaxUnsigned "umax" [Same, Same] => Integer(Int::Maximum(Unsigned));
        ZeroExtend "zext" [From] => Integer(Int::Extend(Unsigned));
        SignExtend "sext" [From] => Integer(Int::Extend(Signed));
        Truncate "trunc" [From] => Integer(Int::Truncate);

        // The targets' approximate instructions.
        /// `v_rcp`, `rcp.approx.ftz` or `math.inv`.
        Rcp "rcp" [Same] => approximate(Reciprocal, FlushRule::AlwaysInF32, &[
            (Amdgpu, F32, Ulps(1.0)), (Amdgpu, F16, Ulps(1.0)), (Amdgpu, F64, AMDGPU_F64_ERROR),
            (Nvptx, F32, Ulps(1.0)),
            (Gen, F32, Ulps(1.0)), (Gen, F16, Ulps(1.0)),
        ]), MONOTONIC | EXACT_AT_ALL_ONES;
        Rsq "rsq" [Same] => approximate(ReciprocalSqrt, FlushRule::AlwaysInF32, &[
            (Amdgpu, F32, Ulps(1.0)), (Amdgpu, F16, Ulps(1.0)), (Amdgpu, F64, AMDGPU_F64_ERROR),
            (Nvptx, F32, PTX_RSQRT_ERROR),
            (Gen, F32, Ulps(2.0)), (Gen, F16, Ulps(1.0)),
        ]), MONOTONIC;
        NativeSqrt "native_sqrt" [Same] => approximate(Sqrt, FlushRule::AlwaysInF32, &[
            (Amdgpu, F32, Ulps(1.0)), (Amdgpu, F16, Ulps(1.0)), (Amdgpu, F64, AMDGPU_F64_ERROR),
            (Nvptx, F32, PTX_SQRT_ERROR),
            (Gen, F32, Ulps(3.0)), (Gen, F16, Ulps(1.5)),
        ]), MONOTONIC;
        /// Gen's `math.fdiv`, or the vendor's scaled sequence on chips without it.
        NativeDiv "native_div" [Same, Same] => approximate(Divide, FlushRule::ByMode, &[
            (Gen, F32, Ulps(2.5)), (Gen, F16, Ulps(1.0)),
        ]), MONOTONIC;
        /// PTX's `div.approx`. This and the next three are the forms without `.ftz`. Its bound does
        /// not hold for a divisor above 2^126, so it has no range and the prover rejects it.
        DivApprox "div_approx" [Same, Same]
            => approximate(Divide, FlushRule::Never, &[(Nvptx, F32, Ulps(2.0))]);
        RcpApprox "rcp_approx" [Same]
            => approximate(Reciprocal, FlushRule::Never, &[(Nvptx, F32, Ulps(1.0))]),
            MONOTONIC | EXACT_AT_ALL_ONES;
        SqrtApprox "sqrt_approx" [Same]
            => approximate(Sqrt, FlushRule::Never, &[(Nvptx, F32, PTX_SQRT_ERROR)]), MONOTONIC;
        RsqApprox "rsqrt_approx" [Same]
            => approximate(ReciprocalSqrt, FlushRule::Never, &[(Nvptx, F32, PTX_RSQRT_ERROR)]),
            MONOTONIC;

        // The vendors' correctly rounded expansions, each trusted as one unit.
        DivRounded "div_rn" [Same, Same] => rounded(Divide), MONOTONIC;
        RcpRounded "rcp_rn" [Same] => rounded(Reciprocal), MONOTONIC;
        SqrtRounded "sqrt_rn" [Same] => rounded(Sqrt), MONOTONIC;

        // Other machine instructions.
        /// AMDGPU's `v_div_fixup(quotient, divisor, numerator)`.
        DivFixup "div_fixup" [Same, Same, Same] => rounded(DivFixup), PRESERVES_DEGREE;
        Mad "mad" [Same, Same, Same] => float(MultiplyAdd, Rounding::Unfused),
            COMMUTATIVE | MONOTONIC;
        /// The `c` bits of `a` that start at bit `b`.
        BitField "bit_field" [Same, Same, Same] => Integer(Int::Custom(|ty, [a, b, c]| {
            (b < ty.width().into()).then(|| a >> b & !(u64::MAX << (c & 31)))
        })), MAY_CREATE_POISON;
        /// `a * b + c`, where the factors are the low 24 bits of `a` and `b`, signed.
        Mad24 "mad24" [Same, Same, Same] => Integer(Int::Custom(|_, [a, b, c]| {
            let product = Type::Int(24).sign_extend(a) * Type::Int(24).sign_extend(b);
            Some(c.wrapping_add_signed(product))
        }));
        SubtractByte "sub_byte" [Same, Same] => Integer(Int::Custom(|ty, [a, b, _]| {
            Some(a.wrapping_sub((ty.sign_extend(b) >> 24) as u64))
        }));
        AddByte "add_byte" [Same, Same] => Integer(Int::Custom(|ty, [a, b, _]| {
            Some(b.wrapping_add_signed(ty.sign_extend(a) >> 24))
        }));
        AndNot "and_not" [Same, Same] => Integer(Int::Custom(|_, [a, b, _]| Some(!a & b)));
        ShiftAdd "shift_add" [Same, Same, Same] => Integer(Int::Custom(|ty, [a, b, c]| {
            (b < ty.width().into()).then(|| (a >> b).wrapping_add(c))
        })), MAY_CREATE_POISON;

        // Instructions that only lowering rules create.
        /// A select that costs nothing, since the preceding instruction runs under its predicate.
        Predicated "predicated" [Bool, Same, Same] => LoweringOnly;
        /// `a * b` under a predicate, else `a`.
        MulIf "mul_if" [Bool, Same, Same] => LoweringOnly;
        /// `rcp`, raising only the integer division exception.
        RcpInteger "rcp_iflag" [Same] => LoweringOnly;
        /// `ldexp` by an exponent that fits in 16 bits.
        LdexpShort "ldexp_short" [Same, I32] => LoweringOnly;
        /// `fma` and `mad` whose operands may be extended from f16.
        FmaMix "fma_mix" [Same, Same, Same] => LoweringOnly;
        MadMix "mad_mix" [Same, Same, Same] => LoweringOnly;
        /// `fma_mix`, then rounded to f16.
        FmaMixLow "fma_mixlo" [F32, F32, F32] => LoweringOnly;
        Min3 "min3" [Same, Same, Same] => LoweringOnly;
        Max3 "max3" [Same, Same, Same] => LoweringOnly;
        /// `max(min(a, b), c)` and `min(max(a, b), c)`.
        MinMax "minmax" [Same, Same, Same] => LoweringOnly;
        MaxMin "maxmin" [Same, Same, Same] => LoweringOnly;
        /// The first operand, clamped to the range of the other two.
        Median "med3" [Same, Same, Same] => LoweringOnly;
        /// The operand clamped to `0..=1`, with 0 for NaN, as a separate instruction.
        Clamp "clamp" [Same] => LoweringOnly;
        /// The same, as an output modifier of the instruction that computes the operand.
        Saturate "saturate" [Same] => LoweringOnly;
        /// `copysign` from the high word of an f64.
        CopySignWide "copysign_wide" [Same, F64] => LoweringOnly;
        /// The byte of `a` that starts at bit `b`, converted to a float.
        FromByte "from_byte" [I32, I32] => LoweringOnly;
    }
}

const F16: Format = Format::F16;
const F32: Format = Format::F32;
const F64: Format = Format::F64;

const AMDGPU_F64_ERROR: ErrorBound = Ulps((1 << 29) as f64);
/// 2^-23.
const PTX_SQRT_ERROR: ErrorBound = Relative(f32::EPSILON as f64);
/// 2^-22.9, rounded up.
const PTX_RSQRT_ERROR: ErrorBound = Relative(1.277_654e-7);

/// A float operation that flushes as the function's mode says, and ignores `afn`.
const fn float(function: RealFunction, rounding: Rounding) -> Semantics {
    Semantics::Float(FloatSemantics {
        function,
        rounding,
        flush: FlushRule::ByMode,
        afn_error: super::Ulps::ROUNDED,
    })
}

/// A correctly rounded float operation.
const fn rounded(function: RealFunction) -> Semantics {
    float(function, Rounding::Nearest)
}

/// An approximate hardware instruction.
const fn approximate(
    function: RealFunction,
    flush: FlushRule,
    bounds: &'static [(Isa, Format, ErrorBound)],
) -> Semantics {
    float(function, Rounding::Approximate(bounds)).with_flush(flush)
}

// The table is evaluated at compile time, so these panics are compile errors.
impl Semantics {
    const fn with_flush(self, flush: FlushRule) -> Semantics {
        let Semantics::Float(float) = self else {
            panic!("only a float operation has a flush rule")
        };
        Semantics::Float(FloatSemantics { flush, ..float })
    }

    const fn with_afn_error(self, ulps: f32) -> Semantics {
        let Semantics::Float(float) = self else {
            panic!("only a float operation has an `afn` error")
        };
        let afn_error = super::Ulps::new_unchecked(ulps);
        Semantics::Float(FloatSemantics { afn_error, ..float })
    }
}
