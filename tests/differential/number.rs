//! Floating-point formats and ulps for the test oracle. They are written from docs/contract.md and
//! share no code with the library, so that a fault in one cannot hide in the other.

use rustc_apfloat::ieee::{Double, Half};
use rustc_apfloat::{Float, FloatConvert};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ty {
    Half,
    Float,
    Double,
}

/// `(high + low) * 2^exponent`, which is far more precise than any error bound here.
#[derive(Clone, Copy)]
pub struct Real {
    high: f64,
    low: f64,
    exponent: i32,
}

impl Real {
    pub fn from_quotient(a: f64, b: f64) -> Real {
        let ((a, numerator_exponent), (b, divisor_exponent)) = (libm::frexp(a), libm::frexp(b));
        Real {
            high: a / b,
            low: (a / b).mul_add(-b, a) / b,
            exponent: numerator_exponent - divisor_exponent,
        }
    }

    pub fn from_square_root(x: f64) -> Real {
        let (x, exponent) = libm::frexp(x);
        let x = if exponent % 2 == 0 { x } else { 2.0 * x };
        let high = x.sqrt();
        Real {
            high,
            low: high.mul_add(-high, x) / (2.0 * high),
            exponent: exponent.div_euclid(2),
        }
    }

    pub fn reciprocal(self) -> Real {
        let high = 1.0 / self.high;
        Real {
            high,
            low: (high.mul_add(-self.high, 1.0) - high * self.low) * high,
            exponent: -self.exponent,
        }
    }

    pub fn to_f64(self) -> f64 {
        libm::scalbn(self.high + self.low, self.exponent)
    }

    /// Whether the magnitude is below 2^`exponent`.
    pub fn is_below(self, exponent: i32) -> bool {
        let limit = libm::scalbn(1.0, exponent - self.exponent);
        (self.high.abs() - limit) + self.low * self.high.signum() < 0.0
    }
}

impl Ty {
    pub fn name(self) -> &'static str {
        ["half", "float", "double"][self as usize]
    }

    pub fn width(self) -> u32 {
        16 << self as u32
    }

    pub fn precision(self) -> i32 {
        [11, 24, 53][self as usize]
    }

    pub fn emax(self) -> i32 {
        [15, 127, 1023][self as usize]
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.width() - 1)
    }

    pub fn encode(self, x: f64) -> u64 {
        match self {
            Ty::Half => {
                FloatConvert::<Half>::convert(Double::from_bits(x.to_bits().into()), &mut false)
                    .value
                    .to_bits() as u64
            }
            Ty::Float => (x as f32).to_bits().into(),
            Ty::Double => x.to_bits(),
        }
    }

    pub fn decode(self, bits: u64) -> f64 {
        match self {
            Ty::Half => {
                let wide: Double = Half::from_bits((bits as u16).into())
                    .convert(&mut false)
                    .value;
                f64::from_bits(wide.to_bits() as u64)
            }
            Ty::Float => f32::from_bits(bits as u32).into(),
            Ty::Double => f64::from_bits(bits),
        }
    }

    pub fn round(self, x: f64) -> f64 {
        self.decode(self.encode(x))
    }

    pub fn fma(self, a: f64, b: f64, c: f64) -> f64 {
        if self == Ty::Float {
            (a as f32).mul_add(b as f32, c as f32).into()
        } else {
            self.round(a.mul_add(b, c))
        }
    }

    pub fn min_normal(self) -> f64 {
        libm::scalbn(1.0, 1 - self.emax())
    }

    pub fn is_denormal(self, x: f64) -> bool {
        x != 0.0 && x.abs() < self.min_normal()
    }

    pub fn flush(self, x: f64) -> f64 {
        if self.is_denormal(x) {
            0.0_f64.copysign(x)
        } else {
            x
        }
    }

    /// Returns the correctly rounded value of `real`, then the floats within `ulps` of `real` or
    /// within the `relative` error.
    pub fn list_floats_within(self, real: Real, ulps: f64, relative: f64) -> Vec<f64> {
        let rounded = self.round(real.to_f64());
        // The ulp of an exact power of two is the smaller of its two gaps.
        let mut binade = libm::ilogb(real.high) + real.exponent;
        let is_power = libm::frexp(real.high.abs()).0 == 0.5;
        binade -= i32::from(is_power && real.low * real.high.signum() <= 0.0);
        let ulp = binade.clamp(1 - self.emax(), self.emax()) + 1 - self.precision();
        let tolerance = libm::scalbn(ulps, ulp - real.exponent).max(relative * real.high.abs());
        let (centre, infinity) = (self.encode(rounded.abs()), self.encode(f64::INFINITY));
        let steps = (0..=2 * ulps as i64 + 5).flat_map(|step| [step, -step]);
        let others = steps.filter_map(|step| {
            centre
                .checked_add_signed(step)
                .filter(|bits| *bits <= infinity)
        });
        let within = |x: &f64| {
            let scaled = if x.is_infinite() {
                libm::scalbn(x.signum(), self.emax() + 1 - real.exponent)
            } else {
                libm::scalbn(*x, -real.exponent)
            };
            ((scaled - real.high) - real.low).abs() <= tolerance
        };
        [rounded]
            .into_iter()
            .chain(
                others
                    .map(|bits| self.decode(bits).copysign(real.high))
                    .filter(within),
            )
            .collect()
    }
}

pub fn is_finite_nonzero(x: f64) -> bool {
    x.is_finite() && x != 0.0
}
