//! Hash-consed expressions for significands, with interval bounds on their values.
//!
//! A symbolic number is `±significand * 2^exponent`. The significand is an expression in the
//! inputs' significands alone, and is not normalized: `Quotient(ma, mb)` lies between 1/2 and 2.
//! Scaling by two commutes with rounding inside the normal range, so one expression describes many
//! binades. Equal ids denote equal values.

use ordered_float::OrderedFloat;
use rustc_hash::FxHashMap;

use super::cell::{MAX_INPUTS, Span};
use crate::float::Direction::{Down, Up};
use crate::float::{
    Mode, add_directed, divide_directed, multiply_directed, power_of_two, sqrt_directed,
};
use crate::ir::{Op, TermId};
use crate::semantics::ErrorBound;

/// An index into a [`SignificandPool`]. An expression's operands have smaller indices than it has.
pub type SignificandId = u32;
pub type HashableFloat = OrderedFloat<f64>;

/// The error bound of an approximate operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ApproximationError {
    /// The bound, as a relative error if `relative` is set, and otherwise in ulps.
    pub size: HashableFloat,
    pub relative: bool,
    /// The term that chooses the error. Different terms choose independently.
    pub term: TermId,
}

impl ApproximationError {
    /// Returns the bound in ulps for a normal result. An ulp is at least `2^-precision` of the
    /// value.
    pub fn to_ulps(self, precision: i32) -> f64 {
        libm::scalbn(self.size.0, if self.relative { precision } else { 0 })
    }

    pub fn new(bound: ErrorBound, term: TermId) -> ApproximationError {
        match bound {
            ErrorBound::Ulps(ulps) => ApproximationError {
                size: ulps.into(),
                relative: false,
                term,
            },
            ErrorBound::Relative(error) => ApproximationError {
                size: error.into(),
                relative: true,
                term,
            },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SignificandExpression {
    /// `n / 2^point`, where `n` in `span` is the integer significand of input `index`.
    Input {
        index: usize,
        point: u8,
        span: Span,
    },
    /// A constant in `1..2`.
    Constant(HashableFloat),
    Product(SignificandId, SignificandId),
    Quotient(SignificandId, SignificandId),
    /// The square root of the operand, which is first doubled if the flag is set.
    Root(SignificandId, bool),
    /// `±a ± b * 2^shift`, exactly.
    Sum {
        a: SignificandId,
        b: SignificandId,
        shift: i32,
        negative: [bool; 2],
    },
    /// `of` rounded to `precision` bits, correctly or within `error`. With a `grid`, the result is
    /// also a nonzero multiple of `2^grid`, which models a denormal result.
    Rounded {
        of: SignificandId,
        precision: i32,
        grid: Option<i32>,
        error: Option<ApproximationError>,
    },
    /// An unclassified value (one that may be negative, zero, infinite or NaN), rounded or flushed
    /// at an `exponent` where it may overflow or underflow. The fields record everything that
    /// determines the result.
    Boundary {
        of: SignificandId,
        negative: bool,
        exponent: i32,
        precision: i32,
        grid: i32,
        mode: Mode,
        error: Option<ApproximationError>,
    },
    /// `op` on an unclassified value and a zero, infinity or NaN, given by its bits as an `f64`.
    /// `first` says whether the unclassified value is the first operand.
    WithSpecial {
        op: Op,
        of: SignificandId,
        negative: bool,
        special: u64,
        first: bool,
    },
}

/// Properties of every value of an expression.
#[derive(Clone, Copy, Debug)]
pub struct SignificandRange {
    /// Inclusive bounds on the finite, nonzero magnitudes.
    pub low: f64,
    pub high: f64,
    /// Whether the value may be negative, zero, infinite or NaN.
    pub is_unclassified: bool,
    /// The maximum number of significant bits, if it is bounded.
    pub precision: Option<i32>,
    /// An exponent `q` such that every value is a multiple of `2^q`, if one is known.
    pub quantum: Option<i32>,
}

/// The interned expressions, each with its range over the inputs' full spans.
#[derive(Default)]
pub struct SignificandPool {
    expressions: Vec<(SignificandExpression, SignificandRange)>,
    ids: FxHashMap<SignificandExpression, SignificandId>,
}

/// Returns `e` such that `2^e < value <= 2^(e + 1)`. A power of two belongs to the lower binade, as
/// in OpenCL's definition of the ulp.
pub fn get_ulp_binade(value: f64) -> i32 {
    libm::ilogb(value.next_down())
}

/// Bounds `|rounded / value - 1|` for a value in the range `of`.
///
/// An ulp is at most `2^(1 - precision)` of a normal value, and also at most the ulp of `of.high`
/// divided by `of.low`. On a grid it is at least `2^grid`. An approximation may always return the
/// correctly rounded result, so its bound is at least half an ulp.
pub fn bound_rounding_error(
    of: &SignificandRange,
    precision: i32,
    grid: Option<i32>,
    error: Option<ApproximationError>,
) -> f64 {
    let normal_ulp = divide_directed(
        power_of_two(get_ulp_binade(of.high) + 1 - precision),
        of.low,
        Up,
    )
    .min(power_of_two(1 - precision));
    let ulp = grid.map_or(normal_ulp, |grid| {
        normal_ulp.max(divide_directed(power_of_two(grid), of.low, Up))
    });
    match error {
        Some(error) if error.relative => error.size.0.max(ulp / 2.0),
        Some(error) => multiply_directed(error.size.0.max(0.5), ulp, Up),
        None => ulp / 2.0,
    }
}

impl SignificandPool {
    pub fn get_expression(&self, id: SignificandId) -> SignificandExpression {
        self.expressions[id as usize].0
    }

    pub fn get_range(&self, id: SignificandId) -> SignificandRange {
        self.expressions[id as usize].1
    }

    pub fn intern_one(&mut self) -> SignificandId {
        self.intern(SignificandExpression::Constant(1.0.into()))
    }

    /// Simplifies and interns `expression`. Returns `None` if its range leaves `1e-120..1e120`, so
    /// that a product or quotient of two bounds never overflows or underflows an `f64`.
    pub fn add_expression(&mut self, expression: SignificandExpression) -> Option<SignificandId> {
        let one = self.intern_one();
        let id = match expression {
            SignificandExpression::Input { point, span, .. } if span.first == span.last => self
                .intern(SignificandExpression::Constant(
                    libm::scalbn(span.first as f64, -i32::from(point)).into(),
                )),
            SignificandExpression::Product(a, b) | SignificandExpression::Quotient(a, b)
                if b == one =>
            {
                a
            }
            SignificandExpression::Product(a, b) if a == one => b,
            SignificandExpression::Product(a, b) => {
                self.intern(SignificandExpression::Product(a.min(b), a.max(b)))
            }
            SignificandExpression::Quotient(a, b)
                if a == b && !self.get_range(a).is_unclassified =>
            {
                one
            }
            SignificandExpression::Root(a, false) if a == one => one,
            SignificandExpression::Rounded {
                of,
                precision,
                grid,
                error: None,
            } if self.is_exact(of, precision, grid) => of,
            expression => self.intern(expression),
        };
        let range = self.get_range(id);
        (range.low > 1e-120 && range.high < 1e120).then_some(id)
    }

    /// Returns whether rounding `id` to `precision` bits and to `grid` never changes it.
    pub fn is_exact(&self, id: SignificandId, precision: i32, grid: Option<i32>) -> bool {
        let range = self.get_range(id);
        range.precision.is_some_and(|bits| bits <= precision)
            && grid.is_none_or(|grid| range.quantum.is_some_and(|quantum| quantum >= grid))
    }

    /// Returns whether `part` occurs in the expression `id`.
    pub fn contains_subexpression(&self, id: SignificandId, part: SignificandId) -> bool {
        id == part
            || id > part
                && match self.get_expression(id) {
                    SignificandExpression::Input { .. } | SignificandExpression::Constant(_) => {
                        false
                    }
                    SignificandExpression::Product(a, b)
                    | SignificandExpression::Quotient(a, b)
                    | SignificandExpression::Sum { a, b, .. } => {
                        self.contains_subexpression(a, part) || self.contains_subexpression(b, part)
                    }
                    SignificandExpression::Root(of, _)
                    | SignificandExpression::Rounded { of, .. }
                    | SignificandExpression::Boundary { of, .. }
                    | SignificandExpression::WithSpecial { of, .. } => {
                        self.contains_subexpression(of, part)
                    }
                }
    }

    fn intern(&mut self, expression: SignificandExpression) -> SignificandId {
        if let Some(&id) = self.ids.get(&expression) {
            return id;
        }
        self.expressions.push((
            expression,
            compute_range(expression, None, &|id| self.get_range(id)),
        ));
        self.ids
            .insert(expression, self.expressions.len() as SignificandId - 1);
        self.expressions.len() as SignificandId - 1
    }

    /// Returns the range of `id` when each input is restricted to its entry in `spans`.
    pub fn get_range_on(&self, id: SignificandId, spans: &[Span; MAX_INPUTS]) -> SignificandRange {
        match self.get_range(id) {
            whole if whole.is_unclassified => whole,
            _ => compute_range(self.get_expression(id), Some(spans), &|id| {
                self.get_range_on(id, spans)
            }),
        }
    }
}

/// Computes the range of `expression` by interval arithmetic. `of` gives each operand's range.
fn compute_range(
    expression: SignificandExpression,
    spans: Option<&[Span; MAX_INPUTS]>,
    of: &dyn Fn(SignificandId) -> SignificandRange,
) -> SignificandRange {
    let real = |low: f64, high: f64, is_unclassified: bool| SignificandRange {
        low,
        high,
        is_unclassified,
        precision: None,
        quantum: None,
    };
    let add_options = |a: Option<i32>, b: Option<i32>| Some(a? + b?);
    match expression {
        SignificandExpression::Input { index, point, span } => {
            let (span, point) = (spans.map_or(span, |spans| spans[index]), i32::from(point));
            let [low, high] = [span.first, span.last].map(|end| libm::scalbn(end as f64, -point));
            SignificandRange {
                precision: Some(point + 1),
                quantum: Some(-point),
                ..real(low, high, false)
            }
        }
        SignificandExpression::Constant(value) => {
            let point = 52 - (value.0.to_bits().trailing_zeros() as i32).min(52);
            SignificandRange {
                precision: Some(point + 1),
                quantum: Some(-point),
                ..real(value.0, value.0, false)
            }
        }
        SignificandExpression::Product(a, b) => {
            let (a, b) = (of(a), of(b));
            let range = real(
                multiply_directed(a.low, b.low, Down),
                multiply_directed(a.high, b.high, Up),
                a.is_unclassified || b.is_unclassified,
            );
            SignificandRange {
                precision: add_options(a.precision, b.precision),
                quantum: add_options(a.quantum, b.quantum),
                ..range
            }
        }
        SignificandExpression::Quotient(a, b) => {
            let (a, b) = (of(a), of(b));
            real(
                divide_directed(a.low, b.high, Down),
                divide_directed(a.high, b.low, Up),
                a.is_unclassified || b.is_unclassified,
            )
        }
        SignificandExpression::Root(a, doubled) => {
            let (a, factor) = (of(a), if doubled { 2.0 } else { 1.0 });
            real(
                sqrt_directed(a.low * factor, Down),
                sqrt_directed(a.high * factor, Up),
                a.is_unclassified,
            )
        }
        SignificandExpression::Sum {
            a,
            b,
            shift,
            negative,
        } => {
            let (a, b, scale) = (of(a), of(b), power_of_two(shift));
            let quantum = a.quantum.zip(b.quantum).map(|(a, b)| a.min(b + shift));
            let (opposite, max_sum) = (
                negative[0] != negative[1],
                add_directed(a.high, b.high * scale, Up),
            );
            let min_sum = add_directed(
                a.low,
                if opposite {
                    -b.high * scale
                } else {
                    b.low * scale
                },
                Down,
            );
            let is_unclassified =
                a.is_unclassified || b.is_unclassified || negative[0] || min_sum <= 0.0;
            let high = if opposite && !is_unclassified {
                add_directed(a.high, -b.low * scale, Up)
            } else {
                max_sum
            };
            SignificandRange {
                quantum,
                ..real(
                    if is_unclassified {
                        quantum.map_or(0.0, power_of_two)
                    } else {
                        min_sum
                    },
                    high,
                    is_unclassified,
                )
            }
        }
        SignificandExpression::Rounded {
            of: inner,
            precision,
            grid,
            error,
        } => compute_rounded_range(of(inner), precision, grid, error),
        SignificandExpression::Boundary {
            of: inner,
            precision,
            grid,
            error,
            ..
        } => SignificandRange {
            is_unclassified: true,
            ..compute_rounded_range(of(inner), precision, Some(grid), error)
        },
        SignificandExpression::WithSpecial { of: inner, .. } => SignificandRange {
            is_unclassified: true,
            ..of(inner)
        },
    }
}

/// Returns the range of the nonzero results of rounding a value in the range `of`.
///
/// Let `r` be the maximum error at `of.low`. A value `j >= 1` binades higher is at least
/// `2^(j - 1) * of.low` and has an error of at most `2^j * r`, so every result is at least
/// `of.low - 2r` if that is positive. If `8r > of.low` the lower bound is zero instead, which makes
/// the expression unsupported unless it has a grid. Other derivations rely on that limit.
fn compute_rounded_range(
    of: SignificandRange,
    precision: i32,
    grid: Option<i32>,
    error: Option<ApproximationError>,
) -> SignificandRange {
    let spacing = |value: f64| (libm::ilogb(value) + 1 - precision).max(grid.unwrap_or(i32::MIN));
    let (mut low, mut high) = (of.low, of.high);
    if let Some(error) = error {
        let get_max_error = |value: f64| {
            multiply_directed(
                error.size.0,
                if error.relative {
                    value
                } else {
                    power_of_two(spacing(value))
                },
                Up,
            )
        };
        // A value in the next binade has twice the maximum error, so it can give a lower result.
        (low, high) = (
            add_directed(
                low,
                -get_max_error(high).min(2.0 * get_max_error(low)),
                Down,
            ),
            add_directed(high, get_max_error(high), Up),
        );
        low = if get_max_error(of.low) * 8.0 > of.low {
            0.0
        } else {
            low
        };
    }
    // The ends are bounds that need not be representable, so they are rounded outward.
    let round_to_grid = |value: f64, round: fn(f64) -> f64| {
        round(value / power_of_two(spacing(value))) * power_of_two(spacing(value))
    };
    let low = (if low > 0.0 {
        round_to_grid(low, f64::floor)
    } else {
        0.0
    })
    .max(grid.map_or(0.0, power_of_two));
    let min_spacing = (low > 0.0).then(|| spacing(low));
    SignificandRange {
        low,
        high: round_to_grid(high, f64::ceil),
        is_unclassified: of.is_unclassified,
        precision: Some(precision),
        quantum: if error.is_none() {
            min_spacing.max(of.quantum)
        } else {
            min_spacing
        },
    }
}
