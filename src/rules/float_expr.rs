//! Translates exact compile-time arithmetic into IEEE 754 operations.
//!
//! The optimizer knows the constants of a match, so it computes `round(1 / C)` over the reals. The
//! prover and the exported LLVM pass must compute the same value for a `C` that they do not know.
//! They can if each rounding encloses one operation on floats, since IEEE 754 defines that
//! operation as the exact result rounded once:
//!
//! ```text
//! round(1 / C)        Finite(1.0 / C)
//! round(-abs(C))      -abs(C)
//! round(C - 1)        Finite((C - 1.0) + 0.0)
//! round(1 / C - 1)    no translation: 1 / C is not a float
//! ```

use super::syntax::{Number, NumberFunction, Quantity};
use crate::float::{Format, Real};
use crate::ir::{Op, PatternId};

/// A computation in one float format, which keeps denormals in every mode.
#[derive(Clone, Debug, PartialEq)]
pub enum FloatExpr {
    /// A finite value of the format.
    Literal(f64),
    /// The constant that a step matched, which is undefined if it is infinite or NaN. The client
    /// must check that the format can represent every value of the step's type.
    Constant(PatternId),
    /// The error in ulps that the operation at a step allows.
    Ulps(PatternId),
    Neg(Box<FloatExpr>),
    Abs(Box<FloatExpr>),
    /// A correctly rounded `Add`, `Sub`, `Mul` or `Div`.
    Arithmetic(Op, Box<[FloatExpr; 2]>),
    /// The operand, which is undefined if it is infinite or NaN.
    Finite(Box<FloatExpr>),
}

impl FloatExpr {
    /// Returns a computation in `format` whose result is exactly `number`, if there is one. What
    /// `get_quantity` knows becomes a literal.
    pub fn from_exact(
        number: &Number,
        format: Format,
        get_quantity: &impl Fn(Quantity) -> Option<Real>,
    ) -> Option<FloatExpr> {
        if let Some(real) = number.evaluate(get_quantity) {
            let value = real.round(format);
            let is_exact = Real::new(value)?.compare(&real).is_eq();
            return is_exact.then_some(FloatExpr::Literal(value));
        }
        let translate =
            |operand| FloatExpr::from_exact(operand, format, get_quantity).map(Box::new);
        match number {
            Number::Quantity(Quantity::Constant(step)) => Some(FloatExpr::Constant(*step)),
            Number::Quantity(Quantity::Ulps(step)) => Some(FloatExpr::Ulps(*step)),
            Number::Apply(NumberFunction::Neg, operands) => {
                translate(&operands[0]).map(FloatExpr::Neg)
            }
            Number::Apply(NumberFunction::Abs, operands) => {
                translate(&operands[0]).map(FloatExpr::Abs)
            }
            Number::Apply(NumberFunction::Round(rounded_to), operands) if *rounded_to == format => {
                FloatExpr::from_rounded(&operands[0], format, get_quantity)
            }
            _ => None,
        }
    }

    /// Returns a computation whose result is `number` rounded to `format`, if there is one.
    pub fn from_rounded(
        number: &Number,
        format: Format,
        get_quantity: &impl Fn(Quantity) -> Option<Real>,
    ) -> Option<FloatExpr> {
        let (op, operands) = match number {
            Number::Apply(NumberFunction::Add, operands) => (Op::Add, operands),
            Number::Apply(NumberFunction::Sub, operands) => (Op::Sub, operands),
            Number::Apply(NumberFunction::Mul, operands) => (Op::Mul, operands),
            Number::Apply(NumberFunction::Div, operands) => (Op::Div, operands),
            _ => return FloatExpr::from_exact(number, format, get_quantity),
        };
        let left = FloatExpr::from_exact(&operands[0], format, get_quantity)?;
        let right = FloatExpr::from_exact(&operands[1], format, get_quantity)?;
        let mut result = FloatExpr::Arithmetic(op, Box::new([left, right]));
        if matches!(op, Op::Add | Op::Sub) {
            // An exact sum of zero is +0, but IEEE 754 gives -0 for `-0 + -0`. Adding +0 corrects
            // that case and changes no other.
            result = FloatExpr::Arithmetic(Op::Add, Box::new([result, FloatExpr::Literal(0.0)]));
        }
        // An overflow or a division by zero makes the exact number undefined.
        Some(FloatExpr::Finite(Box::new(result)))
    }
}
