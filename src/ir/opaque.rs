//! Instructions that are modelled only by the range of their result.
//!
//! A call such as `llvm.exp2` is never rewritten and has no semantics in the prover: its result is
//! an input of the terms. A division by that result still benefits from knowing its range.

use crate::float::Classes;

/// The function that an opaque instruction computes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Opaque {
    /// `base^x`. The field is `log2(base)`.
    Exponential(f64),
    /// A logarithm to a base of at least 2.
    Logarithm,
    /// `sin` or `cos`.
    SineOrCosine,
    /// The median of three floats: `llvm.amdgcn.fmed3`.
    Median,
    /// Whether the operand is in one of the classes.
    Class(Classes),
    /// `sdiv` or `udiv`.
    Quotient { signed: bool },
    /// `srem` or `urem`.
    Remainder { signed: bool },
    /// `llvm.abs`.
    IntegerAbs,
    /// `llvm.ctpop`, `llvm.ctlz` or `llvm.cttz`.
    BitCount,
}

impl Opaque {
    pub fn operand_count(self) -> usize {
        match self {
            Opaque::Median => 3,
            Opaque::Quotient { .. } | Opaque::Remainder { .. } => 2,
            _ => 1,
        }
    }
}
