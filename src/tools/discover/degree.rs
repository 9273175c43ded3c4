//! Dimensional analysis, which prunes the search in sketches marked `homogeneous`.
//!
//! Scaling `a` by `s` and `b` by `t` scales `a / b` by `s / t`, so the quotient has degree 1 in `a`
//! and -1 in `b`. A homogeneous sequence adds only values of equal degree, and its result has the
//! degree of the expression. With `q = a * rcp(b)`, the residual `fma(-b, q, a)` is accepted, since
//! both addends have the degree of `a`, and `q + b` is rejected without being evaluated.
//!
//! This is a heuristic: it may prune a correct sequence, and reports say where it was used.

use super::problem::Problem;
use crate::ir::{Op, Properties, RealFunction};

/// The exponent of each of the four operands and of `C` in a value. The five exponents are signed
/// fixed-point fields of one integer, so one integer addition gives the degree of a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Degree(i64);

/// The width of each exponent's field.
const FIELD_BITS: usize = 12;
/// The encoding of exponent 1. The four fraction bits hold the exponents of square roots.
const POWER_ONE: i64 = 16;
/// The lowest bit of each of the five fields.
const FIELD_LOW_BITS: i64 =
    1 | 1 << FIELD_BITS | 1 << (2 * FIELD_BITS) | 1 << (3 * FIELD_BITS) | 1 << (4 * FIELD_BITS);

impl Degree {
    pub const CONSTANT: Degree = Degree(0);
    /// The degree of a value computed by bit operations, which is compatible with every degree.
    pub const ANY: Degree = Degree(i64::MIN);

    pub fn of_operand(index: usize) -> Degree {
        Degree(POWER_ONE << (FIELD_BITS * index))
    }

    /// The degree of a constant proportional to `C^power`.
    pub fn of_constant(power: i32) -> Degree {
        Degree((POWER_ONE * i64::from(power.clamp(-4, 4))) << (4 * FIELD_BITS))
    }

    /// Whether the exponent of every operand is zero.
    pub fn is_constant(self) -> bool {
        self != Degree::ANY && self.0.trailing_zeros() as usize >= 4 * FIELD_BITS
    }

    /// Computes the degree of the expression of `problem`.
    pub fn of_problem(problem: &Problem<'_>) -> Degree {
        let (terms, mut degrees) = (problem.terms(), Vec::<Degree>::new());
        for id in terms.ids() {
            let mut args = [Degree::CONSTANT; 3];
            (args.iter_mut().zip(terms[id].args()))
                .for_each(|(degree, &arg)| *degree = degrees[usize::from(arg)]);
            let operand = problem.operands.iter().position(|&operand| operand == id);
            degrees.push(match operand {
                Some(index) => Degree::of_operand(index),
                None if problem.constant == Some(id) => Degree::of_constant(1),
                None if terms[id].op.is_leaf() => Degree::CONSTANT,
                None => Degree::of_result(terms[id].op, args).unwrap_or(Degree::ANY),
            });
        }
        degrees[usize::from(problem.root)]
    }

    /// Returns `self` if every exponent is in [-1, 1]. A product outside that interval, such as
    /// `b * b`, would need another instruction to cancel the extra factor.
    #[inline]
    fn check_unit_powers(self) -> Option<Degree> {
        // For an exponent e outside [-1, 1], the field of 1 + e or of 1 - e is negative and so has
        // its top bit set.
        let outside = (POWER_ONE * FIELD_LOW_BITS).wrapping_add(self.0)
            | (POWER_ONE * FIELD_LOW_BITS).wrapping_sub(self.0);
        (self == Degree::ANY || outside & FIELD_LOW_BITS << (FIELD_BITS - 1) == 0).then_some(self)
    }

    /// Returns the degree of a sum of `self` and `other`, or `None` if their degrees differ.
    #[inline]
    pub fn unify_with(self, other: Degree) -> Option<Degree> {
        match (self, other) {
            (Degree::ANY, _) | (_, Degree::ANY) => Some(Degree::ANY),
            _ => (self == other).then_some(self),
        }
    }

    #[inline]
    fn combine_with(self, other: Degree, combine: impl Fn(i64, i64) -> i64) -> Degree {
        match (self, other) {
            (Degree::ANY, _) | (_, Degree::ANY) => Degree::ANY,
            _ => Degree(combine(self.0, other.0)),
        }
    }

    /// Returns the degree of `op` applied to operands of degrees `a`, `b` and `c`, or `None` if it
    /// adds values of different degrees or multiplies to an exponent outside [-1, 1].
    #[inline]
    pub fn of_result(op: Op, [a, b, c]: [Degree; 3]) -> Option<Degree> {
        use RealFunction::*;
        let Some(function) = op.as_real_function() else {
            return Some(Degree::from_properties(op, a));
        };
        let multiply = || a.combine_with(b, i64::wrapping_add).check_unit_powers();
        Some(match function {
            Multiply => multiply()?,
            MultiplyAdd => multiply()?.unify_with(c)?,
            Add | Subtract => a.unify_with(b)?,
            Divide => a.combine_with(b, i64::wrapping_sub),
            Reciprocal => Degree::CONSTANT.combine_with(a, i64::wrapping_sub),
            Sqrt => a.combine_with(a, |a, _| a / 2),
            ReciprocalSqrt => a.combine_with(a, |a, _| a / -2),
            Identity | Scale | Significand | Minimum(_) | Maximum(_) | Floor | Ceil | Truncate
            | DivFixup | Exact(_) => Degree::from_properties(op, a),
        })
    }

    /// The degree of an operation that is not algebraic, given that of its `first` operand.
    #[inline]
    fn from_properties(op: Op, first: Degree) -> Degree {
        match op.has(Properties::PRESERVES_DEGREE) {
            true => first,
            false => Degree::ANY,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn residual_has_numerator_degree_and_square_is_rejected() {
        let result_degree = |op: Op, a, b, c| Degree::of_result(op, [a, b, c]);
        let (a, b) = (Degree::of_operand(0), Degree::of_operand(3));
        let r = result_degree(Op::Rcp, b, b, b).unwrap();
        let q = result_degree(Op::Mul, a, r, r).unwrap();
        assert_eq!(result_degree(Op::Fma, b, q, a), Some(a));
        assert_eq!(result_degree(Op::Fma, b, q, q), None);
        for value in [a, b, r, q] {
            assert_eq!(result_degree(Op::Mul, value, value, value), None);
        }
        let half = result_degree(Op::Rsq, a, a, a).unwrap();
        assert_eq!(
            result_degree(Op::Mul, half, half, half),
            result_degree(Op::Rcp, a, a, a)
        );
    }
}
