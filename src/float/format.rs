//! IEEE 754 binary formats: their parameters, and conversions between bit patterns and values.
//!
//! Every value of every supported format is exactly representable as an `f64`, so values are
//! passed as `f64` and only NaN payloads need the bit pattern:
//!
//! ```text
//! Format::F16.decode(0x3c00) == 1.0
//! Format::F16.round(0.1)     == 0.0999755859375
//! Format::F16.encode(0.1)    == 0x2e66
//! ```

use std::fmt;
use std::str::FromStr;

use super::Classes;
use crate::error::{Error, parse_keyword};

/// A binary floating-point format: `f16`, `f32` or `f64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Format {
    precision: u8,
    exponent_bits: u8,
}

impl Format {
    /// IEEE binary16.
    pub const F16: Format = Format {
        precision: 11,
        exponent_bits: 5,
    };
    /// IEEE binary32.
    pub const F32: Format = Format {
        precision: 24,
        exponent_bits: 8,
    };
    /// IEEE binary64.
    pub const F64: Format = Format {
        precision: 53,
        exponent_bits: 11,
    };
    pub(crate) const ALL: [Format; 3] = [Format::F16, Format::F32, Format::F64];

    /// The number of significand bits, including the implicit bit.
    #[inline]
    pub(crate) fn precision(self) -> i32 {
        self.precision.into()
    }

    /// The size of the encoding in bits. The sign bit takes the place of the implicit bit.
    #[inline]
    pub(crate) fn width(self) -> u8 {
        self.precision + self.exponent_bits
    }

    /// The exponent of the largest finite value: 127 for f32.
    #[inline(always)]
    pub(crate) fn emax(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// The exponent of the smallest normal value: -126 for f32.
    #[inline(always)]
    pub(crate) fn emin(self) -> i32 {
        1 - self.emax()
    }

    pub(crate) fn sign_bit(self) -> u64 {
        1 << (self.width() - 1)
    }

    pub(crate) fn max_finite(self) -> f64 {
        (2.0 - power_of_two(1 - self.precision())) * power_of_two(self.emax())
    }

    pub(crate) fn min_normal(self) -> f64 {
        power_of_two(self.emin())
    }

    pub(crate) fn min_subnormal(self) -> f64 {
        power_of_two(self.emin() + 1 - self.precision())
    }

    pub(crate) fn is_subnormal(self, value: f64) -> bool {
        value != 0.0 && value.abs() < self.min_normal()
    }

    /// The distance between consecutive values of the format in the binade that contains `value`.
    pub(crate) fn get_spacing(self, value: f64) -> f64 {
        let exponent = (value.to_bits() >> 52 & 0x7ff) as i32 - 1023;
        power_of_two(exponent.clamp(self.emin(), self.emax()) + 1 - self.precision())
    }

    /// Rounds `value` to this format: to nearest, ties to even, with overflow to infinity.
    pub(crate) fn round(self, value: f64) -> f64 {
        match self {
            Format::F64 => value,
            Format::F32 => f64::from(value as f32),
            _ => {
                let spacing = self.get_spacing(value);
                let rounded = (value / spacing).round_ties_even() * spacing;
                if rounded.abs() > self.max_finite() {
                    f64::INFINITY.copysign(value)
                } else {
                    rounded
                }
            }
        }
    }

    /// The class of a bit pattern.
    pub(crate) fn classify(self, bits: u64) -> Classes {
        let (magnitude, implicit_bit) = (bits & (self.sign_bit() - 1), 1 << (self.precision - 1));
        let infinity = self.sign_bit() - implicit_bit;
        let kind = match magnitude {
            0 => Classes::ZERO,
            _ if magnitude < implicit_bit => Classes::SUBNORMAL,
            _ if magnitude < infinity => Classes::NORMAL,
            _ if magnitude == infinity => Classes::INF,
            _ if magnitude & implicit_bit >> 1 == 0 => return Classes::SIGNALLING_NAN,
            _ => return Classes::QUIET_NAN,
        };
        kind & Classes::from_sign(bits & self.sign_bit() != 0)
    }

    /// A non-standard format, for tests that enumerate every combination of several inputs.
    #[cfg(test)]
    pub(crate) const fn new_custom(precision: u8, exponent_bits: u8) -> Format {
        Format {
            precision,
            exponent_bits,
        }
    }

    /// The value of a bit pattern.
    pub(crate) fn decode(self, bits: u64) -> f64 {
        if self == Format::F64 {
            return f64::from_bits(bits);
        }
        if self == Format::F32 {
            return f32::from_bits(bits as u32).into();
        }
        let implicit_bit = 1_u64 << (self.precision - 1);
        let fraction = bits & (implicit_bit - 1);
        let exponent_field = ((bits & (self.sign_bit() - 1)) >> (self.precision - 1)) as i32;
        let magnitude = match exponent_field {
            0 => fraction as f64 * self.min_subnormal(),
            _ if exponent_field <= 2 * self.emax() => {
                (implicit_bit | fraction) as f64
                    * self.min_subnormal()
                    * power_of_two(exponent_field - 1)
            }
            _ if fraction == 0 => f64::INFINITY,
            _ => f64::NAN,
        };
        if bits & self.sign_bit() == 0 {
            magnitude
        } else {
            -magnitude
        }
    }

    /// Rounds `value` and returns its bit pattern. Every NaN becomes the positive quiet NaN.
    pub(crate) fn encode(self, value: f64) -> u64 {
        let shift = self.precision - 1;
        let infinity = ((1_u64 << self.exponent_bits) - 1) << shift;
        if value.is_nan() {
            return infinity | 1 << (shift - 1);
        }
        if self == Format::F64 {
            return value.to_bits();
        }
        if self == Format::F32 {
            return (value as f32).to_bits().into();
        }
        let magnitude = self.round(value).abs();
        let unsigned = if magnitude.is_infinite() {
            infinity
        } else {
            let spacing = self.get_spacing(magnitude);
            let binade = libm::ilogb(spacing / self.min_subnormal()) as u64;
            (binade << shift) + (magnitude / spacing) as u64
        };
        unsigned
            | if value.is_sign_negative() {
                self.sign_bit()
            } else {
                0
            }
    }
}

/// 2^`exponent`, for any exponent that an `f64` can hold.
#[inline]
pub fn power_of_two(exponent: i32) -> f64 {
    match exponent {
        -1022..=1023 => f64::from_bits(((exponent + 1023) as u64) << 52),
        _ => libm::scalbn(1.0, exponent),
    }
}

/// C's `frexp`: a significand with magnitude in `[0.5, 1)`, and an exponent. Zero, infinity and NaN
/// are returned with exponent 0. It compiles to branch-free code, so that loops over it vectorize.
#[inline(always)]
pub fn frexp(value: f64) -> (f64, i32) {
    let shift = if value.abs() < f64::MIN_POSITIVE {
        64
    } else {
        0
    };
    let bits = (value * power_of_two(shift)).to_bits();
    let significand = f64::from_bits(bits & !(0x7ff << 52) | 1022 << 52);
    match value.is_finite() & (value != 0.0) {
        true => (significand, (bits >> 52 & 0x7ff) as i32 - 1022 - shift),
        false => (value, 0),
    }
}

/// Formats `value` exactly, like C's `%a`.
pub fn format_hexadecimal(value: f64) -> String {
    let sign = if value.is_sign_negative() { "-" } else { "" };
    if value.is_nan() {
        return "nan".to_owned();
    } else if value.is_infinite() {
        return format!("{sign}inf");
    } else if value == 0.0 {
        return format!("{sign}0x0p+0");
    }
    let (significand, exponent) = frexp(value);
    let digits = format!(".{:013x}", significand.to_bits() & ((1 << 52) - 1));
    format!(
        "{sign}0x1{}p{:+}",
        digits.trim_end_matches('0').trim_end_matches('.'),
        exponent - 1
    )
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "f{}", self.width())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        parse_keyword(
            "type",
            name,
            &[
                ("f16", Format::F16),
                ("f32", Format::F32),
                ("f64", Format::F64),
            ],
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustc_apfloat::{Float, FloatConvert, ieee};

    #[test]
    fn f16_round_trips_and_midpoints_round_like_apfloat() {
        for bits in (0..0x7c00).chain(0x8000..0xfc00) {
            let value = Format::F16.decode(bits);
            assert_eq!(Format::F16.encode(value), bits);
            let midpoint = value + Format::F16.get_spacing(value).copysign(value) / 2.0;
            for input in [midpoint.next_down(), midpoint, midpoint.next_up()] {
                let wide = ieee::Double::from_bits(input.to_bits().into());
                let expected: ieee::Half = wide.convert(&mut false).value;
                assert_eq!(u128::from(Format::F16.encode(input)), expected.to_bits());
            }
        }
    }

    #[test]
    fn f32_encoding_matches_host() {
        for bits in (0..=u32::MAX)
            .step_by(65_521)
            .filter(|b| !f32::from_bits(*b).is_nan())
        {
            let value = f64::from(f32::from_bits(bits));
            assert_eq!(Format::F32.decode(bits.into()).to_bits(), value.to_bits());
            assert_eq!(Format::F32.encode(value), u64::from(bits));
        }
    }

    #[test]
    fn hexadecimal_format_is_exact() {
        assert_eq!(format_hexadecimal(-3.0), "-0x1.8p+1");
        assert_eq!(format_hexadecimal(f64::from_bits(1)), "0x1p-1074");
    }
}
