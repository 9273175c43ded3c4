//! The vocabulary of the table of operations: [`Semantics`] and [`Properties`].
//!
//! The interpreters never match on an opcode. They implement these primitives, so all opcodes that
//! the table builds from one primitive share its code. For example `fdiv`, PTX's `div.rn` and Gen's
//! `math.fdiv` are all [`RealFunction::Divide`], and differ only in their [`Rounding`].

use std::cmp::Ordering;

use super::{Isa, Type, Ulps};
use crate::float::{Classes, Format};

bitflags::bitflags! {
    /// The outcomes for which a comparison is true, numbered as LLVM's `fcmp` predicates are.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub struct Relation: u8 {
        const EQUAL = 1;
        const GREATER = 2;
        const LESS = 4;
        const UNORDERED = 8;
    }
}

impl Relation {
    /// Whether the comparison is true for `outcome`, where `None` means unordered.
    pub fn holds(self, outcome: Option<Ordering>) -> bool {
        self.contains(match outcome {
            Some(Ordering::Equal) => Relation::EQUAL,
            Some(Ordering::Greater) => Relation::GREATER,
            Some(Ordering::Less) => Relation::LESS,
            None => Relation::UNORDERED,
        })
    }

    /// The same comparison with its operands exchanged.
    pub fn swap_operands(self) -> Relation {
        let mut swapped = self;
        swapped.set(Relation::LESS, self.contains(Relation::GREATER));
        swapped.set(Relation::GREATER, self.contains(Relation::LESS));
        swapped
    }
}

/// How an operation computes its result.
#[derive(Clone, Copy, Debug)]
pub enum Semantics {
    /// A bit pattern.
    Constant(u64),
    Poison,
    /// A value that the terms do not compute.
    Input,
    /// Moves or tests bits. It never flushes, and keeps the payload of a NaN.
    Bits(BitFunction),
    /// Flushes the operands, applies a real function, rounds, and flushes the result.
    Float(FloatSemantics),
    /// `fcmp`. It flushes its operands.
    Compare(Relation),
    /// The exponent of `frexp`, which is arbitrary for infinity and NaN. It may or may not flush.
    Exponent,
    /// `sitofp` or `uitofp`.
    FromInteger(Signedness),
    /// `fptosi` or `fptoui`: truncates, and is poison if the result does not fit.
    ToInteger(Signedness),
    /// Two's-complement arithmetic, which wraps to the result type.
    Integer(IntegerFunction),
    /// A machine instruction that a back end selects for several operations. Only lowering rules
    /// create one, to cost and print it. It is never evaluated, and nothing is proved about it.
    LoweringOnly,
}

/// How the bits of an integer are interpreted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signedness {
    Signed,
    Unsigned,
}

/// A function of bit patterns that does not interpret them as numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BitFunction {
    /// The operand, with its type unchanged.
    Copy,
    /// The operand's bits, as another type of the same width.
    Reinterpret,
    FlipSign,
    ClearSign,
    /// The first operand with the sign of the second.
    CopySign,
    /// The second operand if the first is 1, or else the third.
    Choose,
    /// Whether the operand is in one of the classes.
    TestClass(Classes),
}

/// A function of integers.
#[derive(Clone, Copy, Debug)]
pub enum IntegerFunction {
    Add,
    Subtract,
    Multiply,
    And,
    Or,
    Xor,
    /// Both shifts are poison if the amount is not less than the width.
    ShiftLeft,
    ShiftRight(Signedness),
    Minimum(Signedness),
    Maximum(Signedness),
    Extend(Signedness),
    Truncate,
    Compare(Signedness, Relation),
    /// Any other function, from the result type and the operands to the result or, for poison,
    /// `None`. It has no vector kernel, and the range of its result is unknown.
    Custom(fn(Type, [u64; 3]) -> Option<u64>),
}

/// A function of the operands `a`, `b` and `c` over the reals, with IEEE 754's special values.
#[derive(Clone, Copy, Debug)]
pub enum RealFunction {
    /// `a`
    Identity,
    Add,
    Subtract,
    Multiply,
    /// `a * b + c`
    MultiplyAdd,
    Divide,
    /// `1 / a`
    Reciprocal,
    Sqrt,
    /// `1 / sqrt(a)`
    ReciprocalSqrt,
    /// `a * 2^b`
    Scale,
    /// The significand of `frexp`, with a magnitude in `[0.5, 1)`.
    Significand,
    /// The lesser operand, with -0 below +0.
    Minimum(NanRule),
    Maximum(NanRule),
    Floor,
    Ceil,
    Truncate,
    /// `a` with the sign of `c / b`, or `c / b` itself if that is a special case of division.
    DivFixup,
    /// Any other function whose exact result is representable in the format of its operands, so
    /// that the host can compute it in `f64` with no rounding. It has no vector kernel.
    Exact(fn([f64; 3]) -> f64),
}

/// What a minimum or maximum returns if one operand is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NanRule {
    /// NaN.
    Propagate,
    /// The other operand.
    Ignore,
    /// The other operand. If the NaN is signalling, NaN is allowed too.
    IgnoreQuiet,
}

/// How the real result becomes a float.
#[derive(Clone, Copy, Debug)]
pub enum Rounding {
    /// Once, to nearest, unless `!fpmath` or `afn` allows more.
    Nearest,
    /// For [`RealFunction::MultiplyAdd`]: the product is rounded, and then the sum.
    Unfused,
    /// Either `Nearest` or `Unfused`.
    OptionallyFused,
    /// Any float within the bound that the vendor documents for the instruction set and format.
    /// The operation does not exist where no bound is listed. docs/contract.md has the sources.
    Approximate(&'static [(Isa, Format, ErrorBound)]),
}

/// A bound on the distance from the real result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorBound {
    Ulps(f64),
    /// A fraction of the real result's magnitude.
    Relative(f64),
}

/// When denormal operands and results are flushed to zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlushRule {
    /// As the function's denormal mode says.
    ByMode,
    /// Either as the mode says, or not at all.
    Optional,
    Never,
    /// In f32 on AMDGPU and NVPTX whatever the mode is; elsewhere as the mode says.
    AlwaysInF32,
}

/// The semantics of an operation from floats to a float.
#[derive(Clone, Copy, Debug)]
pub struct FloatSemantics {
    pub function: RealFunction,
    pub rounding: Rounding,
    pub flush: FlushRule,
    /// The error that the `afn` flag allows.
    pub afn_error: Ulps,
}

bitflags::bitflags! {
    /// What analyses and proofs may assume about an operation without evaluating it. The tests in
    /// `semantics/property_tests.rs` check the mathematical ones against the interpreter.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Properties: u16 {
        /// The first two operands may be exchanged.
        const COMMUTATIVE = 1;
        /// Negating the first operand negates the result.
        const ODD_IN_FIRST = 1 << 1;
        /// Negating the second operand negates the result.
        const ODD_IN_SECOND = 1 << 2;
        /// Negating the second operand leaves the result unchanged.
        const EVEN_IN_SECOND = 1 << 3;
        /// While no operand changes its sign, the result is monotonic in each operand. The range
        /// analysis then evaluates the corners of the operands' ranges.
        const MONOTONIC = 1 << 4;
        /// Every finite result is an integer.
        const INTEGRAL = 1 << 5;
        /// Every finite result of integral operands is an integer.
        const PRESERVES_INTEGRAL = 1 << 6;
        /// For dimensional analysis in `discover`: the result has the degree of the first operand.
        const PRESERVES_DEGREE = 1 << 7;
        /// The result may be poison although no operand is and the node has no flag.
        const MAY_CREATE_POISON = 1 << 8;
        /// Special case: in f32, the result is correctly rounded if the operand is normal and its
        /// significand is all ones. This is assumption 2 of docs/contract.md.
        const EXACT_AT_ALL_ONES = 1 << 9;
        /// One of LLVM's arithmetic instructions, to which `reassoc`, `contract`, `arcp` and the
        /// function's fast-math attributes apply.
        const ARITHMETIC = 1 << 10;
        /// Division or square root: what the optimizer replaces, and the back end expands.
        const DIVISION = 1 << 11;
        /// It changes only the sign bit, which most GPU instructions do to an operand at no cost.
        const SOURCE_MODIFIER = 1 << 12;
    }
}
