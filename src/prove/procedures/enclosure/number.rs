//! Enclosures of finite values, and exact (unrounded) arithmetic on them.
//!
//! A [`Number`] is `±2^shift * a^(i/2) * b^(j/2) * factor`, where `a` and `b` are the inputs'
//! magnitudes and `factor` is a polynomial in rounding errors. The inputs stay symbolic, so
//! `b * rcp(b)` is `1 + e` on a cell of any width, and `1 - b * rcp(b)` is `-e`.

use super::polynomial::{Polynomial, Symbol, inflate_bound};
use crate::float::Direction::{Down, Up};
use crate::float::{
    Direction, Format, add_directed, divide_directed, frexp, multiply_directed, scale_directed,
    sqrt_directed,
};
use crate::ir::Op;

/// The symbol for the relative rounding error of the correctly rounded result.
pub const RESULT_ERROR: Symbol = 1;
/// The symbol for half the denormal spacing divided by the exact result, when that is a tie.
pub const TIE_OFFSET: Symbol = 2;
/// A bit count, or a negated exponent, that is large enough to carry no information.
pub const UNBOUNDED: i32 = 1 << 20;

/// The exponents of the two variables, in units of 1/2.
pub type Degree = [i32; 2];

/// `±2^shift * variables^degree * factor`.
#[derive(Clone, Debug)]
pub struct Number {
    pub negative: bool,
    /// Whether `negative` is the sign bit of every value, including zeros.
    pub has_known_sign: bool,
    pub shift: i32,
    pub degree: Degree,
    pub factor: Polynomial,
    /// Every value is a multiple of `2^quantum`.
    pub quantum: i32,
    /// The maximum number of significant bits.
    pub bits: i32,
    /// `Some(true)` if every nonzero value is denormal, and `Some(false)` if none is.
    pub denormal: Option<bool>,
    /// Whether the magnitude is one that the source allows, for inputs that are not hard cases.
    pub is_source_result: bool,
    /// Whether the value may have overflowed or been forced to zero, so that `factor` is invalid.
    pub is_opaque: bool,
    /// The 1-based index of the trace step that computed it, or 0 for a power of two.
    pub step: usize,
}

/// An operation on the results of earlier steps, with signs and powers of two removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TraceStep {
    Variable(usize),
    Constant(u64),
    Product(usize, usize),
    Reciprocal(usize),
    Root(usize),
    /// Two operands, the second's shift relative to the first, whether it is subtracted, and
    /// whether the sum is negated.
    Sum(usize, usize, i32, bool, bool),
    /// A rounding. An approximate instruction has its operation and its relative error, as bits.
    Round(usize, Format, Option<(Op, u64)>),
}

/// A positive number as a significand and an exponent, so that it cannot overflow.
type ScaledFloat = (f64, i32);

/// The ranges of the two variables, and the state that arithmetic on [`Number`]s shares.
pub struct Domain {
    variables: [[ScaledFloat; 2]; 2],
    last_symbol: Symbol,
    /// Whether a symbol had to be reused, which invalidates every result.
    pub is_out_of_symbols: bool,
    pub trace: Vec<TraceStep>,
    /// Whether the trace determines all values: nothing has depended on the variables' exponents.
    pub is_scale_invariant: bool,
    /// If the first variable is a tie `t`: the exponent `e` such that `TIE_OFFSET = 2^e / t`, where
    /// `t` is in units of the smallest normal.
    pub tie: Option<i32>,
}

fn normalize_float(value: f64) -> ScaledFloat {
    let (half, exponent) = frexp(value);
    (2.0 * half, exponent - 1)
}

impl Number {
    /// Returns the value, if it is exactly one `f64`.
    pub fn as_constant(&self) -> Option<f64> {
        let factor = self
            .factor
            .as_constant()
            .filter(|_| self.degree == [0; 2] && self.has_known_sign)?;
        let value = libm::scalbn(factor, self.shift);
        (libm::scalbn(value, -self.shift) == factor).then_some(if self.negative {
            -value
        } else {
            value
        })
    }

    pub fn negated(mut self) -> Number {
        self.negative ^= true;
        self
    }

    /// Returns the exact product with `2^shift`.
    pub fn shifted(&self, shift: i32) -> Number {
        Number {
            shift: self.shift + shift,
            quantum: self.quantum + shift,
            denormal: None,
            is_source_result: false,
            ..self.clone()
        }
    }
}

impl Domain {
    /// `ranges` has the minimum and maximum value of each variable.
    pub fn new(ranges: [[f64; 2]; 2]) -> Domain {
        Domain {
            variables: ranges.map(|range| range.map(normalize_float)),
            last_symbol: TIE_OFFSET,
            is_out_of_symbols: false,
            trace: Vec::with_capacity(32),
            is_scale_invariant: true,
            tie: None,
        }
    }

    pub fn allocate_symbol(&mut self) -> Symbol {
        self.is_out_of_symbols |= self.last_symbol == Symbol::MAX;
        self.last_symbol = self.last_symbol.saturating_add(1);
        self.last_symbol
    }

    pub fn record_step(&mut self, step: TraceStep) -> usize {
        self.trace.push(step);
        self.trace.len()
    }

    /// Encloses `value`, which must be finite and nonzero.
    pub fn make_constant(&mut self, value: f64) -> Number {
        let (significand, shift) = normalize_float(value.abs());
        let bits = 53 - (significand.to_bits().trailing_zeros() as i32).min(52);
        Number {
            negative: value < 0.0,
            has_known_sign: true,
            shift,
            degree: [0; 2],
            factor: Polynomial::constant(significand),
            quantum: shift + 1 - bits,
            bits,
            denormal: None,
            is_source_result: false,
            is_opaque: false,
            step: if bits == 1 {
                0
            } else {
                self.record_step(TraceStep::Constant(significand.to_bits()))
            },
        }
    }

    /// Encloses variable `index`, with no information about its significant bits.
    pub fn make_variable(&mut self, index: usize) -> Number {
        Number {
            degree: std::array::from_fn(|other| 2 * i32::from(other == index)),
            quantum: -UNBOUNDED,
            bits: UNBOUNDED,
            step: self.record_step(TraceStep::Variable(index)),
            ..self.make_constant(1.0)
        }
    }

    /// Returns `2^shift * variables^degree`, rounded in `direction`.
    pub fn bound_scale(&self, number: &Number, direction: Direction) -> ScaledFloat {
        let (mut value, mut exponent) = (1.0, number.shift);
        for (ends, halves) in self.variables.iter().zip(number.degree) {
            let outward = if (direction == Up) == (halves > 0) {
                Up
            } else {
                Down
            };
            let (significand, variable_exponent) = ends[usize::from(outward == Up)];
            let half = || {
                (
                    sqrt_directed(
                        significand * f64::from(1 + variable_exponent.rem_euclid(2)),
                        outward,
                    ),
                    variable_exponent.div_euclid(2),
                )
            };
            let whole_powers = std::iter::repeat_n(
                (significand, variable_exponent),
                halves.unsigned_abs() as usize / 2,
            );
            for (part, part_exponent) in whole_powers.chain((halves % 2 != 0).then(half)) {
                value = if halves > 0 {
                    multiply_directed(value, part, direction)
                } else {
                    divide_directed(value, part, direction)
                };
                exponent += part_exponent * halves.signum();
            }
        }
        (value, exponent)
    }

    /// Returns lower and upper bounds on the magnitude. The lower bound may be zero.
    pub fn bound_magnitudes(&self, number: &Number) -> [ScaledFloat; 2] {
        let [low, high] = number.factor.get_range();
        [(low.max(-high).max(0.0), Down), (high.max(-low), Up)].map(|(factor, direction)| {
            let (value, exponent) = self.bound_scale(number, direction);
            (multiply_directed(value, factor, direction), exponent)
        })
    }

    /// Returns lower and upper bounds on the magnitude divided by `2^unit`.
    pub fn bound_magnitudes_relative_to(&self, number: &Number, unit: i32) -> [f64; 2] {
        let [(low, first), (high, last)] = self.bound_magnitudes(number);
        [
            scale_directed(low, first - unit, Down),
            scale_directed(high, last - unit, Up),
        ]
    }

    /// Returns whether `number` has a known sign and is never zero.
    pub fn is_signed_nonzero(&self, number: &Number) -> bool {
        number.has_known_sign && number.factor.get_range()[0] > 0.0
    }

    /// Bounds the change in `number.factor` that changes the value by `2^exponent`.
    pub fn bound_in_factor_units(&self, number: &Number, exponent: i32) -> f64 {
        let (value, variable_exponent) = self.bound_scale(number, Down);
        inflate_bound(scale_directed(
            1.0 / value,
            exponent - variable_exponent,
            Up,
        ))
    }

    /// Returns `number`, unless its degree, shift or factor could overflow later arithmetic.
    pub fn check_limits(number: Number) -> Option<Number> {
        let is_in_supported_range = number.degree.iter().all(|halves| halves.abs() <= 16)
            && number.shift.abs() < UNBOUNDED / 4;
        (is_in_supported_range && number.factor.bound_magnitude() < 1e60).then_some(number)
    }

    pub fn multiply(&mut self, a: &Number, b: &Number) -> Option<Number> {
        let (step, bits) = match (a.step, b.step) {
            (0, step) => (step, b.bits),
            (step, 0) => (step, a.bits),
            (x, y) => (
                self.record_step(TraceStep::Product(x, y)),
                (a.bits + b.bits).min(UNBOUNDED),
            ),
        };
        Domain::check_limits(Number {
            negative: a.negative != b.negative,
            has_known_sign: a.has_known_sign && b.has_known_sign,
            shift: a.shift + b.shift,
            degree: std::array::from_fn(|index| a.degree[index] + b.degree[index]),
            factor: a.factor.multiply(&b.factor),
            quantum: (a.quantum + b.quantum).max(-UNBOUNDED),
            bits,
            denormal: None,
            is_source_result: false,
            is_opaque: false,
            step,
        })
    }

    pub fn compute_reciprocal(&mut self, of: &Number) -> Option<Number> {
        if !self.is_signed_nonzero(of) {
            return None;
        } else if of.step == 0 {
            return Some(of.shifted(-2 * of.shift));
        }
        Domain::check_limits(Number {
            shift: -of.shift,
            degree: of.degree.map(|halves| -halves),
            factor: of.factor.reciprocal(self.allocate_symbol()),
            quantum: -UNBOUNDED,
            bits: UNBOUNDED,
            step: self.record_step(TraceStep::Reciprocal(of.step)),
            ..of.shifted(0)
        })
    }

    /// Returns the square root of a positive number.
    pub fn compute_square_root(&mut self, of: &Number) -> Option<Number> {
        if of.shift % 2 != 0 || of.degree.iter().any(|halves| halves % 2 != 0) {
            return None;
        }
        let [low, high] = of.factor.get_range();
        Some(Number {
            shift: of.shift / 2,
            degree: of.degree.map(|halves| halves / 2),
            factor: Polynomial::from_interval(
                sqrt_directed(low, Down),
                sqrt_directed(high, Up),
                self.allocate_symbol(),
            ),
            quantum: -UNBOUNDED,
            bits: UNBOUNDED,
            step: self.record_step(TraceStep::Root(of.step)),
            ..of.shifted(0)
        })
    }

    /// Expresses `part` in the degree of `template`, so that they can be added. A constant becomes
    /// an exact multiple of `TIE_OFFSET` in an execution on ties. Otherwise only a bound is kept.
    fn convert_degree(&mut self, part: &Number, template: &Number) -> Number {
        self.is_scale_invariant = false;
        let (factor, shift) = match (self.tie, part.factor.as_constant()) {
            (Some(unit), Some(value)) if (part.degree, template.degree) == ([0; 2], [2, 0]) => (
                Polynomial::default().with_error(TIE_OFFSET, value),
                part.shift - unit,
            ),
            _ => {
                let (size, exponent) = self.bound_magnitudes(part)[1];
                (
                    Polynomial::default()
                        .with_remainder(size * self.bound_in_factor_units(template, exponent)),
                    template.shift,
                )
            }
        };
        Number {
            degree: template.degree,
            factor,
            shift,
            ..part.clone()
        }
    }

    pub fn add(&mut self, a: &Number, b: &Number) -> Option<Number> {
        if a.degree != b.degree {
            let unit = self.bound_scale(a, Up).1;
            let is_first = b.degree == [0; 2] && self.tie.is_some()
                || !(a.degree == [0; 2] && self.tie.is_some())
                    && self.bound_magnitudes_relative_to(a, unit)[1]
                        > self.bound_magnitudes_relative_to(b, unit)[1];
            let (large, small) = if is_first { (a, b) } else { (b, a) };
            let small = self.convert_degree(small, large);
            return self.add(large, &small);
        }
        let (a, b) = if a.shift >= b.shift { (a, b) } else { (b, a) };
        let (shift, opposite) = (b.shift - a.shift, a.negative != b.negative);
        let factor = a.factor.clone().add_scaled(&b.factor, shift, opposite);
        let [low, high] = factor.get_range();
        let sum = Number {
            negative: a.negative != (high < 0.0),
            has_known_sign: low > 0.0
                || high < 0.0
                || a.has_known_sign && b.has_known_sign && !opposite,
            factor: if high < 0.0 { factor.negated() } else { factor },
            quantum: a.quantum.min(b.quantum),
            bits: UNBOUNDED,
            step: self.record_step(TraceStep::Sum(a.step, b.step, shift, opposite, high < 0.0)),
            ..a.shifted(0)
        };
        Domain::check_limits(self.fold_tie_offset(&sum).unwrap_or(sum))
    }

    /// Returns `number` as a constant, if its factor is exactly a multiple of `TIE_OFFSET`.
    fn fold_tie_offset(&mut self, number: &Number) -> Option<Number> {
        let unit = self.tie.filter(|_| number.degree == [2, 0])?;
        let (factor, rest) = number.factor.factor_out(TIE_OFFSET);
        let value = factor
            .as_constant()
            .filter(|&value| value != 0.0 && rest.as_constant() == Some(0.0))?;
        Some(
            self.make_constant(if number.negative { -value } else { value })
                .shifted(number.shift + unit),
        )
    }

    /// Returns a bound on the relative distance of `number` from `real`, and a number that is
    /// positive if `number` may be the smaller. A displacement toward the correctly rounded result,
    /// whose relative error is `rounding * RESULT_ERROR`, is not counted.
    pub fn bound_distance(number: &Number, real: &Number, rounding: f64) -> Option<(f64, f64)> {
        let shift = number.shift - real.shift;
        if number.degree != real.degree || !number.has_known_sign || shift.abs() > 300 {
            return None;
        }
        let difference = real
            .factor
            .negated()
            .add_scaled(&number.factor, shift, false);
        let (result_error_coefficient, rest) = difference.factor_out(RESULT_ERROR);
        let min_real_factor = real.factor.get_range()[0];
        let [low, high] = result_error_coefficient.get_range();
        let excess = (-low)
            .max(add_directed(
                high,
                -multiply_directed(rounding, min_real_factor, Down),
                Up,
            ))
            .max(0.0);
        Some((
            divide_directed(
                add_directed(rest.bound_magnitude(), excess, Up),
                min_real_factor,
                Up,
            ),
            -difference.get_range()[0],
        ))
    }
}
