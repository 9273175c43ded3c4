//! [`ValueRange`], the abstract domain of the range analysis.
//!
//! It combines LLVM's `KnownFPClass` and `ConstantFPRange`. For each sign it records whether zero
//! and infinity are possible, and one interval of finite non-zero magnitudes. One more bit records
//! whether NaN is possible. Separating the special values lets it express what a division needs to
//! know about its divisor, which a single interval cannot:
//!
//! ```text
//! sitofp i16 %n to float      +0, or a magnitude in [1, 32768]: never denormal
//! ```
//!
//! Ranges form a lattice under [`ValueRange::join`] and [`ValueRange::meet`].

use smallvec::SmallVec;

use super::{Classes, Format, power_of_two};

/// A superset of the values that a term can take, poison aside. An integer term's range holds its
/// signed value, converted to `f64`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValueRange {
    format: Format,
    nan: bool,
    /// Index 0 describes the positive values, and index 1 the negative ones.
    by_sign: [MagnitudeRange; 2],
}

/// The possible magnitudes of the values of one sign.
#[derive(Clone, Copy, Debug, PartialEq)]
struct MagnitudeRange {
    zero: bool,
    inf: bool,
    /// Inclusive bounds on the finite non-zero magnitudes. There are none if `low > high`.
    low: f64,
    high: f64,
}

// No bound is NaN or -0, so `==` is an equivalence relation that agrees with `Hash`.
impl Eq for ValueRange {}

impl std::hash::Hash for ValueRange {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.by_sign
            .map(|magnitudes| (magnitudes.low.to_bits(), magnitudes.high.to_bits()))
            .hash(state);
    }
}

impl MagnitudeRange {
    const EMPTY: MagnitudeRange = MagnitudeRange {
        zero: false,
        inf: false,
        low: f64::INFINITY,
        high: 0.0,
    };

    fn has_finite_nonzero(&self) -> bool {
        self.low <= self.high
    }

    fn join(self, other: MagnitudeRange) -> MagnitudeRange {
        MagnitudeRange {
            zero: self.zero | other.zero,
            inf: self.inf | other.inf,
            low: self.low.min(other.low),
            high: self.high.max(other.high),
        }
    }

    /// Intersects the finite non-zero magnitudes with `low..=high`. An empty result is normalized,
    /// so that equal sets compare equal.
    fn clip(mut self, low: f64, high: f64) -> MagnitudeRange {
        (self.low, self.high) = (self.low.max(low), self.high.min(high));
        if !self.has_finite_nonzero() {
            (self.low, self.high) = (MagnitudeRange::EMPTY.low, MagnitudeRange::EMPTY.high);
        }
        self
    }
}

impl ValueRange {
    /// The empty set, which is the range of a term that is always poison.
    pub fn empty(format: Format) -> ValueRange {
        ValueRange {
            format,
            nan: false,
            by_sign: [MagnitudeRange::EMPTY; 2],
        }
    }

    /// Every value of `format`, NaN included.
    pub fn full(format: Format) -> ValueRange {
        ValueRange::from_bounds(format, f64::NEG_INFINITY, f64::INFINITY).with_nan(true)
    }

    /// The set that contains only `value`.
    pub fn from_value(format: Format, value: f64) -> ValueRange {
        match value.is_nan() {
            true => ValueRange::empty(format).with_nan(true),
            false => ValueRange::from_bounds(format, value, value),
        }
    }

    /// Every value in `low..=high`, where -0 is ordered below +0. Excludes NaN.
    pub fn from_bounds(format: Format, low: f64, high: f64) -> ValueRange {
        let magnitudes = |from: f64, to: f64| {
            if to.is_sign_negative() || from > to {
                return MagnitudeRange::EMPTY;
            }
            let magnitudes = MagnitudeRange {
                zero: from <= 0.0,
                inf: to == f64::INFINITY,
                low: from,
                high: to,
            };
            magnitudes.clip(format.min_subnormal(), format.max_finite())
        };
        ValueRange {
            format,
            nan: false,
            by_sign: [magnitudes(low, high), magnitudes(-high, -low)],
        }
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// Adds NaN if `nan` is true. Never removes it.
    pub fn with_nan(mut self, nan: bool) -> ValueRange {
        self.nan |= nan;
        self
    }

    /// The smallest range that contains the union.
    pub fn join(self, other: ValueRange) -> ValueRange {
        let by_sign = [0, 1].map(|sign| self.by_sign[sign].join(other.by_sign[sign]));
        ValueRange { by_sign, ..self }.with_nan(other.nan)
    }

    /// The intersection.
    pub fn meet(self, other: ValueRange) -> ValueRange {
        let by_sign = [0, 1].map(|sign| {
            let (a, b) = (self.by_sign[sign], other.by_sign[sign]);
            MagnitudeRange {
                zero: a.zero & b.zero,
                inf: a.inf & b.inf,
                ..a
            }
            .clip(b.low, b.high)
        });
        ValueRange {
            by_sign,
            nan: self.nan & other.nan,
            ..self
        }
    }

    pub fn negate(mut self) -> ValueRange {
        self.by_sign.swap(0, 1);
        self
    }

    pub fn abs(self) -> ValueRange {
        ValueRange {
            by_sign: [self.by_sign[0].join(self.by_sign[1]), MagnitudeRange::EMPTY],
            ..self
        }
    }

    /// Adds both +0 and -0 if the range contains either, as `nsz` requires.
    pub fn with_both_zeros(mut self) -> ValueRange {
        let zero = self.by_sign[0].zero | self.by_sign[1].zero;
        self.by_sign
            .iter_mut()
            .for_each(|magnitudes| magnitudes.zero = zero);
        self
    }

    /// Adds every value within `ulps` of a value in the range. An interval that reaches the
    /// denormals is extended to zero, and zero to the smallest normal, to cover flushing.
    /// Infinity is extended to the largest finite values, to cover overflow.
    pub fn with_ulp_error(self, ulps: f64) -> ValueRange {
        let format = self.format;
        // One ulp of a normal value is at most 2^(1 - precision) of its magnitude.
        let relative = ulps * power_of_two(1 - format.precision());
        let expanded_intervals = self
            .to_intervals()
            .into_iter()
            .filter(|[endpoint, _]| !endpoint.is_nan())
            .map(|[a, b]| {
                let low = a.abs().min(format.max_finite()) * (1.0 - relative);
                let low = if low < format.min_normal() { 0.0 } else { low };
                let high = b.abs().max(format.min_normal()) * (1.0 + relative);
                let expanded =
                    ValueRange::from_bounds(format, format.round(low), format.round(high));
                if a.is_sign_negative() {
                    expanded.negate()
                } else {
                    expanded
                }
            });
        expanded_intervals.fold(self, ValueRange::join)
    }

    /// The widening operator for loops: a superset of `self` and `next`, chosen so that repeated
    /// application reaches a fixed point in a few steps.
    ///
    /// A decreasing lower bound drops to the smallest denormal. An increasing upper bound stops
    /// first at 2^64: adding a small increment no longer changes a float there, so a loop counter
    /// stays bounded.
    pub fn widen(self, next: ValueRange) -> ValueRange {
        let mut joined = self.join(next);
        for (magnitudes, old) in joined.by_sign.iter_mut().zip(self.by_sign) {
            if magnitudes.high > old.high {
                let threshold = power_of_two(64);
                magnitudes.high = if magnitudes.high <= threshold {
                    threshold
                } else {
                    f64::MAX
                };
            }
            if old.has_finite_nonzero() && magnitudes.low < old.low {
                magnitudes.low = 0.0;
            }
        }
        joined.with_magnitudes(self.format.min_subnormal(), self.format.max_finite())
    }

    /// Drops the finite non-zero values whose magnitude is outside `low..=high`.
    pub fn with_magnitudes(self, low: f64, high: f64) -> ValueRange {
        ValueRange {
            by_sign: self.by_sign.map(|magnitudes| magnitudes.clip(low, high)),
            ..self
        }
    }

    /// Removes the values in `classes`. NaN is removed only if both NaN classes are listed.
    pub fn without(mut self, classes: Classes) -> ValueRange {
        self.nan &= !classes.contains(Classes::NAN);
        let min_normal = self.format.min_normal();
        for (sign, magnitudes) in self.by_sign.iter_mut().enumerate() {
            let removed = classes & Classes::from_sign(sign == 1);
            magnitudes.zero &= !removed.intersects(Classes::ZERO);
            magnitudes.inf &= !removed.intersects(Classes::INF);
            if removed.intersects(Classes::SUBNORMAL) {
                *magnitudes = magnitudes.clip(min_normal, f64::MAX);
            }
            if removed.intersects(Classes::NORMAL) {
                *magnitudes = magnitudes.clip(0.0, min_normal - self.format.min_subnormal());
            }
        }
        self
    }

    /// The classes of which the range contains a value.
    pub fn get_classes(&self) -> Classes {
        let mut classes = if self.nan {
            Classes::NAN
        } else {
            Classes::empty()
        };
        let min_normal = self.format.min_normal();
        for (sign, magnitudes) in self.by_sign.iter().enumerate() {
            let present = [
                (magnitudes.zero, Classes::ZERO),
                (magnitudes.inf, Classes::INF),
                (magnitudes.low < min_normal, Classes::SUBNORMAL),
                (magnitudes.high >= min_normal, Classes::NORMAL),
            ];
            for (_, class) in present.into_iter().filter(|(present, _)| *present) {
                classes |= class & Classes::from_sign(sign == 1);
            }
        }
        classes
    }

    /// Whether the range contains a value in any of `classes`.
    pub fn may_be(&self, classes: Classes) -> bool {
        self.get_classes().intersects(classes)
    }

    /// The least and greatest finite non-zero magnitude, if there is any.
    pub fn get_magnitude_bounds(&self) -> Option<(f64, f64)> {
        let joined = self.by_sign[0].join(self.by_sign[1]);
        joined
            .has_finite_nonzero()
            .then_some((joined.low, joined.high))
    }

    /// The least and greatest value that is not NaN, if there is any.
    pub fn get_bounds(&self) -> Option<(f64, f64)> {
        let endpoints = || {
            self.to_intervals()
                .into_iter()
                .flatten()
                .filter(|endpoint| !endpoint.is_nan())
        };
        endpoints()
            .min_by(f64::total_cmp)
            .zip(endpoints().max_by(f64::total_cmp))
    }

    /// Splits the range into intervals of one sign each, as `[nearest to zero, furthest]`. Each
    /// zero, each infinity and NaN is a separate one-point interval.
    pub fn to_intervals(self) -> SmallVec<[[f64; 2]; 7]> {
        let mut intervals = SmallVec::new();
        for (magnitudes, sign) in self.by_sign.iter().zip([1.0, -1.0]) {
            let candidates = [
                (magnitudes.zero, [0.0; 2]),
                (
                    magnitudes.has_finite_nonzero(),
                    [magnitudes.low, magnitudes.high],
                ),
                (magnitudes.inf, [f64::INFINITY; 2]),
            ];
            let present = candidates.into_iter().filter(|(present, _)| *present);
            intervals.extend(
                present.map(|(_, endpoints)| endpoints.map(|endpoint: f64| endpoint * sign)),
            );
        }
        intervals.extend(self.nan.then_some([f64::NAN; 2]));
        intervals
    }
}
