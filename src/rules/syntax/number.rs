//! Exact compile-time arithmetic, in guards and in `round(...)`.
//!
//! A [`Number`] is an expression over literals and the quantities of a match, such as `1 / C` or
//! `2^(EMAX - 2)`. It is evaluated over the reals, and rounds only where it names a rounding. The
//! type checker folds each part that depends on no match to a literal.

use super::{Expr, ExprKind, TypeChecker};
use crate::error::{Result, format_unknown_name};
use crate::float::{Format, Real};
use crate::ir::{Op, PatternId};

/// An expression whose value is known once a rule has matched.
#[derive(Clone, Debug)]
pub enum Number {
    Literal(Real),
    Quantity(Quantity),
    Apply(NumberFunction, Vec<Number>),
}

/// A numeric property of a match or of its machine.
#[derive(Clone, Copy, Debug)]
pub enum Quantity {
    /// The value of a constant such as `C`.
    Constant(PatternId),
    /// `ulp(q)`: the error in ulps that a matched node allows, by `!fpmath` or `afn`.
    Ulps(PatternId),
    /// `fpmath(q)`: the error in ulps that a matched node allows by `!fpmath` alone.
    Fpmath(PatternId),
    /// `error(rcp)`: the documented error of a hardware instruction, in ulps.
    Error(Op, Format),
    /// The chip's generation.
    Generation,
}

/// An exact operation on real numbers.
#[derive(Clone, Copy, Debug)]
pub enum NumberFunction {
    Neg,
    Abs,
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    /// The exponent of a power of two, of either sign.
    Log2,
    /// Rounds to the nearest value of the format, with ties to even.
    Round(Format),
    TowardZero(Format),
    AwayFromZero(Format),
}

impl Number {
    /// Whether the expression contains a quantity that satisfies `predicate`.
    pub fn contains_quantity(&self, predicate: &impl Fn(Quantity) -> bool) -> bool {
        match self {
            Number::Literal(_) => false,
            Number::Quantity(quantity) => predicate(*quantity),
            Number::Apply(_, operands) => operands
                .iter()
                .any(|operand| operand.contains_quantity(predicate)),
        }
    }

    /// Returns the exact value, or `None` if `get_quantity` does not know a quantity or an
    /// operation is undefined, as with a division by zero or a rounding that overflows.
    pub fn evaluate(&self, get_quantity: &impl Fn(Quantity) -> Option<Real>) -> Option<Real> {
        let (function, operands) = match self {
            Number::Literal(real) => return Some(real.clone()),
            Number::Quantity(quantity) => return get_quantity(*quantity),
            Number::Apply(function, operands) => (function, operands),
        };
        let (first, second) = (operands[0].evaluate(get_quantity)?, || {
            operands[1].evaluate(get_quantity)
        });
        match function {
            NumberFunction::Neg => Some(first.neg()),
            NumberFunction::Abs => Some(first.abs()),
            NumberFunction::Add => Some(first.add(&second()?)),
            NumberFunction::Sub => Some(first.add(&second()?.neg())),
            NumberFunction::Mul => apply_to_magnitudes(&first, &second()?, |a, b| Some(a.mul(b))),
            NumberFunction::Div => apply_to_magnitudes(&first, &second()?, Real::div),
            NumberFunction::Pow => first.pow(&second()?),
            NumberFunction::Log2 => first
                .is_power_of_two()
                .then(|| Real::from_integer(libm::ilogb(first.round(Format::F64)).into())),
            NumberFunction::Round(format) => Real::new(first.round(*format)),
            NumberFunction::AwayFromZero(format) => Real::new(first.round_away_from_zero(*format)),
            NumberFunction::TowardZero(format) => Real::new(first.round_toward_zero(*format)),
        }
    }
}

/// Applies `operation`, a product or a quotient, to the magnitudes, and gives the result the sign
/// that IEEE 754 specifies, even if it is zero.
fn apply_to_magnitudes(
    first: &Real,
    second: &Real,
    operation: fn(&Real, &Real) -> Option<Real>,
) -> Option<Real> {
    let is_negative = |real: &Real| real.round(Format::F64).is_sign_negative();
    let magnitude = operation(&first.abs(), &second.abs())?;
    if is_negative(first) == is_negative(second) {
        Some(magnitude)
    } else {
        Some(magnitude.neg())
    }
}

impl TypeChecker<'_> {
    /// Checks that `expr` is a compile-time number, and folds what does not depend on a match.
    pub fn check_number(&self, expr: &Expr<'_>) -> Result<Number> {
        if let ExprKind::Number(real) = &expr.kind {
            return Ok(Number::Literal(real.clone()));
        }
        if let ExprKind::Name(name) = expr.kind {
            if let Some(value) = self.lookup_format_constant(name) {
                return Ok(Number::Literal(Real::Float(value.into())));
            } else if let Some(constant) = self.lookup_constant(name) {
                return Ok(Number::Quantity(Quantity::Constant(constant)));
            }
        }
        let not_a_number = || {
            self.make_error(
                expr,
                "expected a number known at compile time, such as `1 / C` or `2^EMAX`",
            )
        };
        let (name, operands) = expr.as_application().ok_or_else(not_a_number)?;
        let function = match (name.as_str(), operands) {
            ("ulp", [] | [_]) => {
                return Ok(Number::Quantity(Quantity::Ulps(
                    self.resolve_node(expr, operands.first())?,
                )));
            }
            ("fpmath", [] | [_]) => {
                return Ok(Number::Quantity(Quantity::Fpmath(
                    self.resolve_node(expr, operands.first())?,
                )));
            }
            ("error", [op]) => {
                return Ok(Number::Quantity(Quantity::Error(
                    self.resolve_op(op)?,
                    self.format,
                )));
            }
            ("generation", []) => return Ok(Number::Quantity(Quantity::Generation)),
            ("-", [_]) => NumberFunction::Neg,
            ("abs", [_]) => NumberFunction::Abs,
            ("log2", [_]) => NumberFunction::Log2,
            ("round", [_]) => NumberFunction::Round(self.format),
            ("away_from_zero", [_]) => NumberFunction::AwayFromZero(self.format),
            ("toward_zero", [_]) => NumberFunction::TowardZero(self.format),
            (_, [_]) if let Ok(format) = name.parse() => NumberFunction::Round(format),
            ("+", [_, _]) => NumberFunction::Add,
            ("-", [_, _]) => NumberFunction::Sub,
            ("*", [_, _]) => NumberFunction::Mul,
            ("/", [_, _]) => NumberFunction::Div,
            ("^", [_, _]) => NumberFunction::Pow,
            _ => return Err(not_a_number()),
        };
        let operands: Vec<Number> = operands
            .iter()
            .map(|operand| self.check_number(operand))
            .collect::<Result<_>>()?;
        let is_literal = operands
            .iter()
            .all(|operand| matches!(operand, Number::Literal(_)));
        let number = Number::Apply(function, operands);
        if !is_literal {
            return Ok(number);
        }
        let undefined =
            "this number is undefined or out of range; `^` takes a whole power of 2 or 10";
        number
            .evaluate(&|_| None)
            .map(Number::Literal)
            .ok_or_else(|| self.make_error(expr, undefined))
    }

    /// Returns the value of `name` if it is `EMAX`, `EMIN` or `PRECISION`.
    pub(super) fn lookup_format_constant(&self, name: &str) -> Option<i32> {
        match name {
            "EMAX" => Some(self.format.emax()),
            "EMIN" => Some(self.format.emin()),
            "PRECISION" => Some(self.format.precision()),
            _ => None,
        }
    }

    /// Returns the opcode that `expr` names.
    pub fn resolve_op(&self, expr: &Expr<'_>) -> Result<Op> {
        let name = expr
            .as_application()
            .map(|(name, _)| name)
            .unwrap_or_default();
        let names = Op::NAMED.iter().map(|op| op.name());
        Op::from_name(&name)
            .ok_or_else(|| self.make_error(expr, format_unknown_name("operation", &name, names)))
    }
}
