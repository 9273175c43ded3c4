//! Proof by error bounds: the replacement's result is within the ulps that the source allows.
//!
//! # Claim
//!
//! If [`BoundsChecker::holds_on`] returns `true`, the source allows the replacement's result for
//! all significands in the spans and all exponents of the [`Obligation`]. The source's last
//! operation must not be an approximate hardware instruction, and its result must have no other
//! use, so that it can be any float within its bound.
//!
//! # Notation
//!
//! `p` is the precision, `R` the magnitude of the source's exact result, and `N` the smallest
//! normal. `V = R * (1 + θ)` is the replacement's value before rounding, where `ratio` gives
//! `|θ| <= ε`. Distances are in ulps of `R`. As in OpenCL, a power of two belongs to the binade
//! below it, the ulp is constant below `N` and above the last binade, and infinity counts as
//! `M = 2^(emax + 1)`. The source always allows the correctly rounded result. Where it may flush,
//! it allows zero if `R < N` or if it allows a denormal.
//!
//! # Derivation
//!
//! Write `R = L * 2^e`, with `1 < L <= 2`, or with `2^e = N` if `R` is denormal. An ulp is then
//! `2^(e + 1 - p)`, so `|V - R| <= D = ε * L * 2^(p - 1)` ulps, and rounding adds 1/2. Four
//! situations add more, and each has a function below with its own derivation:
//!
//! | Situation | Function |
//! |---|---|
//! | `V` is in the binade above `R` | `bound_binade_crossing` |
//! | a denormal result is rounded twice | `bound_denormal_double_rounding` |
//! | `R` overflows and the result does not | `bound_missed_overflow` |
//! | the result is flushed and `R` is normal | `bound_flush` |
//!
//! Three of them use a **gap lemma**. If `R` is a quotient of p-bit floats, scale it to `A / B`
//! near 1, where `A` and `B` are floats. If `A < B`, they differ by at least `2^-p * B`, so
//! `R <= 1 - 2^-p`: a whole ulp below 1. By symmetry, `A > B` gives `R >= 1 / (1 - 2^-p)`: more
//! than half an ulp above 1.
//!
//! # Example
//!
//! For `a / b => a * rcp(b)` in f32, `ε = 2^-23` and `L <= 2`, so `D = 2` and the result is within
//! 2.5 ulps. `V` may cross a power of two, but the gap lemma limits that case to 2 ulps. The claim
//! therefore holds for OpenCL's 2.5 ulps wherever the reciprocal and the quotient are normal.

use super::cell::{MAX_INPUTS, Span};
use super::ratio::Ratio;
use super::significand::{
    HashableFloat, SignificandExpression, SignificandId, SignificandPool, SignificandRange,
    get_ulp_binade,
};
use super::symbolic::Branch;
use crate::float::Direction::{Down, Up};
use crate::float::{Denormals, Format, add_directed, multiply_directed, power_of_two};
use crate::ir::TermId;

/// The statement that the source allows `result` where its exact result is `real * 2^exponent`, for
/// every exponent in `exponents`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Obligation {
    pub real: SignificandId,
    pub exponents: [i32; 2],
    pub format: Format,
    /// The error that the source allows, or 0 for correct rounding.
    pub ulps: HashableFloat,
    /// Whether the source may flush, and to the same zero as the replacement.
    pub may_flush: bool,
    pub result: ReplacementResult,
    /// The branches under which the replacement has this result.
    pub branches: Vec<Branch>,
    /// The source's inner divisions and square roots whose results can still be chosen.
    pub free_terms: Vec<TermId>,
}

/// The replacement's result. Unless it is a zero, it has the sign of the source's exact result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReplacementResult {
    /// `signed` says whether it has the exact result's sign, which a flushed zero may not.
    Zero {
        signed: bool,
    },
    Infinity,
    /// `significand * 2^(exponent + shift)`, correctly rounded and then optionally flushed.
    Rounded {
        significand: SignificandId,
        shift: i32,
        flush: Denormals,
    },
}

/// A view of a result that was already rounded to `p` bits before its last rounding, as in
/// `(a * rcp(b * s)) * s`. Treating that rounding in ulps is tighter than as a factor `1 + δ`.
struct DoubleRounding {
    /// The ratio of the inner rounding's operand to the source's exact result.
    ratio: Ratio,
    /// The inner rounding's error bound, which is at least 1/2, or `None` if it is correct.
    ulps: Option<f64>,
    /// The inner result is a multiple of `2^grid`, on the scale of [`Obligation::real`].
    grid: Option<i32>,
}

/// How the replacement's result derives from `R`.
#[derive(Clone, Copy)]
enum ErrorModel {
    /// `V`, with this `ε`, is correctly rounded to the format.
    RoundedOnce(f64),
    /// `V`, with this `ε`, is correctly rounded to `p` bits and then to the format.
    RoundedTwice(f64),
    /// A p-bit value `W` within `ulps` of `R` is rounded to the format. If `is_representable`, that
    /// changes nothing. Otherwise `ulps` refers to `p` bits with an unbounded exponent range.
    WithinUlps { ulps: f64, is_representable: bool },
}

use ErrorModel::{RoundedOnce, RoundedTwice, WithinUlps};

/// An obligation, with the parts of its analysis that do not depend on the significands' spans.
pub struct BoundsChecker<'a> {
    significands: &'a SignificandPool,
    obligation: &'a Obligation,
    /// `V / R`, if the inputs cancel in it.
    ratio: Option<Ratio>,
    double_rounding: Option<DoubleRounding>,
    /// Whether the gap lemma applies: `R` is a p-bit float or a quotient of two.
    has_gap: bool,
}

/// Returns `value * 2^exponent`. Significands lie within `2^-400..2^400`, so clamping the exponent
/// to ±600 avoids overflow without moving the result to the other side of any bound used here.
fn scale_clamped(value: f64, exponent: i32) -> f64 {
    libm::scalbn(value, exponent.clamp(-600, 600))
}

impl DoubleRounding {
    /// Returns the view of `significand * 2^shift`, if it is a rounding to `p` bits.
    fn new(
        significands: &SignificandPool,
        obligation: &Obligation,
        significand: SignificandId,
        shift: i32,
    ) -> Option<DoubleRounding> {
        let SignificandExpression::Rounded {
            of,
            precision,
            grid,
            error,
        } = significands.get_expression(significand)
        else {
            return None;
        };
        let (format, [first, last]) = (obligation.format, obligation.exponents);
        let grid = grid.map(|grid| grid + shift);
        // `RoundedTwice` does not cover a correct rounding to a grid other than the format's own.
        let is_format_grid =
            |grid: i32| first == last && grid + first == format.emin() + 1 - precision;
        if precision != format.precision() || error.is_none() && !grid.is_none_or(is_format_grid) {
            return None;
        }
        Some(DoubleRounding {
            ratio: Ratio::new(significands, of, shift, obligation.real)?,
            // The correctly rounded result is allowed even under a bound below half an ulp.
            ulps: error.map(|error| error.to_ulps(precision).max(0.5)),
            grid,
        })
    }
}

impl<'a> BoundsChecker<'a> {
    pub fn new(significands: &'a SignificandPool, obligation: &'a Obligation) -> Self {
        let (real, precision) = (obligation.real, obligation.format.precision());
        let is_float = |id: SignificandId| significands.is_exact(id, precision, None);
        let has_gap = match significands.get_expression(real) {
            SignificandExpression::Quotient(a, b) => is_float(a) && is_float(b),
            _ => is_float(real),
        };
        let (ratio, double_rounding) = match obligation.result {
            ReplacementResult::Rounded {
                significand, shift, ..
            } => (
                Ratio::new(significands, significand, shift, real),
                DoubleRounding::new(significands, obligation, significand, shift),
            ),
            ReplacementResult::Zero { .. } | ReplacementResult::Infinity => (None, None),
        };
        BoundsChecker {
            significands,
            obligation,
            ratio,
            double_rounding,
            has_gap,
        }
    }

    /// Returns whether the obligation could hold on smaller spans where it fails on larger ones.
    pub fn can_benefit_from_bisection(&self) -> bool {
        let is_rounded = matches!(self.obligation.result, ReplacementResult::Rounded { .. });
        !is_rounded || self.ratio.is_some() && self.obligation.ulps.0 > 0.0
    }

    /// Returns whether the obligation is proved for all significands in `spans`.
    pub fn holds_on(&self, spans: &[Span; MAX_INPUTS]) -> bool {
        let is_infeasible = |branch: &Branch| {
            let range = self.significands.get_range_on(branch.significand, spans);
            !range.is_unclassified
                && (range.high < branch.bounds[0].0 || range.low > branch.bounds[1].0)
        };
        if self.obligation.branches.iter().any(is_infeasible) {
            return true;
        }
        let real = self.significands.get_range_on(self.obligation.real, spans);
        match self.obligation.result {
            ReplacementResult::Zero { signed } => self.allows_zero(&real, signed),
            // `R >= M` rounds to infinity.
            ReplacementResult::Infinity => {
                self.scale_lower_bound(real.low, self.obligation.format.emax() + 1) >= 1.0
            }
            ReplacementResult::Rounded { flush, .. } => {
                let bound_error = |ratio: &Ratio| {
                    let free_terms = &self.obligation.free_terms;
                    ratio.bound_relative_error(self.significands, spans, free_terms)
                };
                let holds = |model: ErrorModel| self.is_within_allowed_ulps(&real, model, flush);
                (self.ratio.as_ref()).is_some_and(|ratio| holds(RoundedOnce(bound_error(ratio))))
                    || (self.double_rounding.as_ref()).is_some_and(|inner| {
                        match (inner.ulps, bound_error(&inner.ratio)) {
                            (None, error) => holds(RoundedTwice(error)),
                            (Some(ulps), 0.0) => holds(self.convert_ulps(&real, ulps, inner.grid)),
                            (Some(_), _) => false,
                        }
                    })
            }
        }
    }

    /// Returns `significand * 2^exponent / 2^unit` for the obligation's least exponent.
    fn scale_lower_bound(&self, significand: f64, unit: i32) -> f64 {
        scale_clamped(significand, self.obligation.exponents[0] - unit)
    }

    /// Returns `significand * 2^exponent / 2^unit` for the obligation's greatest exponent.
    fn scale_upper_bound(&self, significand: f64, unit: i32) -> f64 {
        scale_clamped(significand, self.obligation.exponents[1] - unit)
    }

    /// Returns whether the source allows a zero, which has the sign of `R` if `signed`.
    ///
    /// A signed zero is `R` ulps away, and is the correctly rounded result up to the tie at 1/2.
    /// Flushing needs `R < N`, or the largest denormal `N - 1 ulp` to be within the bound `k`,
    /// which holds if `R <= N + floor(k - 1)` ulps.
    fn allows_zero(&self, real: &SignificandRange, signed: bool) -> bool {
        let (format, ulps) = (self.obligation.format, self.obligation.ulps.0);
        let high = self.scale_upper_bound(real.high, format.emin());
        let margin = (ulps - 1.0).floor() * power_of_two(1 - format.precision());
        let allows_denormal = high < 1.0 || ulps >= 1.0 && high <= add_directed(1.0, margin, Down);
        self.obligation.may_flush && allows_denormal
            || signed && scale_clamped(high, format.precision() - 1) <= ulps.max(0.5)
    }

    /// Converts an inner rounding of `R` within `ulps` of its own to the units of [`WithinUlps`].
    ///
    /// If that rounding is denormal, its ulp is `2^grid`, which may be several ulps of `R`. If the
    /// grid is at least as coarse as the format's denormals, the value is representable.
    fn convert_ulps(&self, real: &SignificandRange, ulps: f64, grid: Option<i32>) -> ErrorModel {
        let (format, [first, last]) = (self.obligation.format, self.obligation.exponents);
        let fraction_bits = format.precision() - 1;
        let is_representable =
            grid.is_some_and(|grid| grid + first >= format.emin() - fraction_bits);
        let mut min_binade = get_ulp_binade(real.low);
        if is_representable {
            min_binade = min_binade.max(format.emin() - last);
        }
        let coarseness = grid.map_or(0, |grid| (grid - (min_binade - fraction_bits)).max(0));
        WithinUlps {
            ulps: scale_clamped(ulps, coarseness),
            is_representable,
        }
    }

    /// Returns whether the source allows every result of `model`, optionally flushed by `flush`.
    fn is_within_allowed_ulps(
        &self,
        real: &SignificandRange,
        model: ErrorModel,
        flush: Denormals,
    ) -> bool {
        let (format, allowed_ulps) = (self.obligation.format, self.obligation.ulps.0);
        let (precision, emin) = (format.precision(), format.emin());
        let (error, rounding_ulps) = match model {
            RoundedOnce(error) | RoundedTwice(error) => (error, 1.0),
            WithinUlps { ulps, .. } => (0.0, ulps.max(1.0)),
        };
        if error.is_nan() {
            return false;
        }
        let is_exact = error == 0.0 && !matches!(model, WithinUlps { .. });

        // A lower bound on `R`, `V` and the result. An ulp is at most `2^(1 - p)` of a normal
        // value, and the further factor of 2 covers a rounding in the binade above.
        let rounding_error = multiply_directed(rounding_ulps, power_of_two(2 - precision), Up);
        let deviation = add_directed(error, rounding_error, Up);
        let min_value = multiply_directed(real.low, add_directed(1.0, -deviation, Down), Down);
        if self.scale_lower_bound(min_value, format.emax() + 1) >= 1.0 {
            // Both sides overflow.
            return true;
        }
        let min_value = if is_exact { real.low } else { min_value };
        let may_be_denormal = self.scale_lower_bound(min_value, emin) < 1.0;
        let is_always_denormal = self.scale_upper_bound(real.high, emin) < 1.0;
        let may_flush = flush != Denormals::Ieee && may_be_denormal;
        if may_flush && !self.obligation.may_flush {
            return false;
        } else if is_exact && (matches!(model, RoundedOnce(_)) || !may_be_denormal) {
            // The result is correctly rounded.
            return true;
        } else if allowed_ulps < 0.5 || error > 0.25 && !is_always_denormal {
            // `ε <= 1/4` is a precondition of `bound_error_at_power_of_two`.
            return false;
        }

        // `L` and `D` of the derivation.
        let max_significand = if is_always_denormal {
            self.scale_upper_bound(real.high, emin)
        } else if get_ulp_binade(real.low) == get_ulp_binade(real.high) {
            scale_clamped(real.high, -get_ulp_binade(real.high))
        } else {
            2.0
        };
        let distance = multiply_directed(error, max_significand, Up) * power_of_two(precision - 1);

        let mut max_ulps = match model {
            WithinUlps { ulps, .. } => ulps,
            RoundedOnce(_) | RoundedTwice(_) => {
                let max_value =
                    multiply_directed(max_significand, add_directed(1.0, error, Up), Up);
                add_directed(distance, 0.5, Up).max(self.bound_binade_crossing(max_value, distance))
            }
        };
        if may_be_denormal {
            let ulps = self.bound_denormal_double_rounding(model, distance, is_always_denormal);
            max_ulps = max_ulps.max(ulps);
        }
        if self.scale_upper_bound(real.high, format.emax() + 1) > 1.0 {
            max_ulps = max_ulps.max(self.bound_missed_overflow(model));
        }
        if may_flush && !is_always_denormal {
            max_ulps = max_ulps.max(self.bound_flush(model));
        }
        max_ulps <= allowed_ulps
    }

    /// Bounds `|V - R|` where `V` is below a power of two `P`, in ulps of the binade above `P`.
    /// For `ε <= 1/2`, `R <= P / (1 - ε) <= P * (1 + 2ε)`, and `P` is `2^(p - 1)` ulps.
    fn bound_error_at_power_of_two(&self, error: f64) -> f64 {
        let ulps = error * power_of_two(self.obligation.format.precision() - 1);
        multiply_directed(ulps, add_directed(1.0, 2.0 * error, Up), Up)
    }

    /// Bounds the result's error where `V` exceeds the power of two `P` that ends the binade of
    /// `R`. `max_value` bounds `V` on the scale where `P = 2`, and `distance` is `D`.
    ///
    /// Between `P` and `2P` floats are 2 ulps apart, so the error is at most `D + 1`. But up to the
    /// tie at `P + 1`, `V` rounds to `P`, which is nearer to `R` than `V` is. That covers `D <= 1`.
    /// With the gap lemma and `D <= 2`, either `R <= P - 1` and again `V <= P + 1`, or `R = P` and
    /// the result is at most `P + 2`.
    fn bound_binade_crossing(&self, max_value: f64, distance: f64) -> f64 {
        if max_value > 4.0 {
            f64::INFINITY
        } else if max_value <= 2.0 || distance <= 1.0 {
            0.0
        } else if self.has_gap && distance <= 2.0 {
            2.0
        } else {
            add_directed(distance, 1.0, Up)
        }
    }

    /// Bounds the result's error where a p-bit value below `N` is rounded again, which adds 1/2.
    ///
    /// Below `N`, p-bit values are at most half an ulp apart. So a correct inner rounding adds 1/4
    /// to `|V - R|`, and an inner bound of `k` is at most `k / 2` if `R <= N`. If `R > N` it is
    /// `k`, except that for `k <= 1` the only `W < N` is `N - 1/2`, a tie that rounds back to `N`.
    fn bound_denormal_double_rounding(
        &self,
        model: ErrorModel,
        distance: f64,
        is_always_denormal: bool,
    ) -> f64 {
        let inner_ulps = match model {
            RoundedOnce(_)
            | WithinUlps {
                is_representable: true,
                ..
            } => return 0.0,
            // If `ε > 1/4` then `R < N`, and the second bound holds trivially.
            RoundedTwice(error) => add_directed(
                distance.min(self.bound_error_at_power_of_two(error)),
                0.25,
                Up,
            ),
            WithinUlps { ulps, .. } if ulps <= 1.0 || is_always_denormal => ulps.max(1.0) / 2.0,
            WithinUlps { ulps, .. } => ulps,
        };
        add_directed(inner_ulps, 0.5, Up)
    }

    /// Bounds the error of a finite result where `R > M`.
    ///
    /// The ulp does not grow above `M`, so errors count twice as many ulps as they would in that
    /// binade. With the gap lemma `R > M + 1`, so an error of at most 3/2 leaves `V > M - 1/2`,
    /// which overflows as `R` does. A bound of `k <= 2^(p - 3)` ulps is at most `R / 4`, so a
    /// finite `W` implies `R < 2M`, and the factor is no more than 2.
    fn bound_missed_overflow(&self, model: ErrorModel) -> f64 {
        let max_inner_ulps = power_of_two(self.obligation.format.precision() - 3);
        match model {
            WithinUlps { ulps, .. } if ulps <= max_inner_ulps => 2.0 * ulps,
            WithinUlps { .. } => f64::INFINITY,
            RoundedOnce(error) | RoundedTwice(error) => {
                let distance = 2.0 * self.bound_error_at_power_of_two(error);
                if self.has_gap && distance <= 1.5 {
                    0.0
                } else {
                    add_directed(distance, 0.5, Up)
                }
            }
        }
    }

    /// Returns the bound that the source needs in order to allow zero where `R >= N` and the
    /// replacement flushes. It must allow the largest denormal, which is `R - N + 1` ulps away.
    ///
    /// The replacement flushes only if `V < N`, or if `W < N` and hence `W <= N - 1/2`. With the
    /// gap lemma and `ε <= 2^-p`, `R > N` implies `V >= N`, so only `R = N` remains.
    fn bound_flush(&self, model: ErrorModel) -> f64 {
        match model {
            WithinUlps { ulps, .. } => add_directed(ulps, 0.5, Up),
            RoundedOnce(error) | RoundedTwice(error) => {
                if self.has_gap && error <= power_of_two(-self.obligation.format.precision()) {
                    1.0
                } else {
                    add_directed(self.bound_error_at_power_of_two(error), 1.0, Up)
                }
            }
        }
    }
}
