//! Polynomials in unknown rounding errors, with a rigorous remainder (Taylor models).
//!
//! Unlike intervals, they keep the identity of each error: `(1 + 0.01 s) - (1 + 0.01 s)` is exactly
//! zero. The invariant is that, for the actual values of the symbols, the represented quantity is
//! within `remainder` of the polynomial. Each operation maintains it by computing the rounding
//! error of every coefficient exactly and adding its magnitude to `remainder`.

use smallvec::SmallVec;

use crate::float::Direction::{Down, Up};
use crate::float::{
    add_directed, bound_accumulated_rounding, divide_directed, power_of_two, two_product, two_sum,
};

/// An unknown real number in `-1..=1`. Symbols are numbered from 1.
pub type Symbol = u8;
/// The symbols of a product, in descending order, with 0 for none.
type Monomial = [Symbol; 4];

/// A coefficient below this magnitude moves into the remainder, so that no product of two
/// coefficients underflows. It is far below `2^-107`, the smallest distance that matters in f64.
const MIN_COEFFICIENT: f64 = 1e-40;

/// `high + low + terms ± remainder`. The constant term is the double-word number `high + low`.
#[derive(Clone, Debug, Default)]
pub struct Polynomial {
    high: f64,
    low: f64,
    terms: SmallVec<[(Monomial, f64); 6]>,
    remainder: f64,
}

/// Returns an upper bound on a non-negative number that was computed as `value` with at most six
/// roundings to nearest. A non-zero bound is at least `MIN_COEFFICIENT`.
pub fn inflate_bound(value: f64) -> f64 {
    if value == 0.0 {
        0.0
    } else {
        bound_accumulated_rounding(value.max(MIN_COEFFICIENT))
    }
}

impl Polynomial {
    pub fn constant(value: f64) -> Polynomial {
        Polynomial {
            high: value,
            ..Polynomial::default()
        }
    }

    /// Returns an enclosure of `low..=high`. `symbol` must not be in use.
    pub fn from_interval(low: f64, high: f64, symbol: Symbol) -> Polynomial {
        let middle = low.midpoint(high);
        Polynomial::constant(middle)
            .with_error(symbol, inflate_bound((high - middle).max(middle - low)))
    }

    pub fn with_error(mut self, symbol: Symbol, size: f64) -> Polynomial {
        self.add_term([symbol, 0, 0, 0], size);
        self
    }

    pub fn with_remainder(mut self, size: f64) -> Polynomial {
        self.add_to_remainder(size);
        self
    }

    fn add_to_remainder(&mut self, part: f64) {
        if part != 0.0 {
            self.remainder = inflate_bound(self.remainder + part.abs());
        }
    }

    fn add_term(&mut self, monomial: Monomial, coefficient: f64) {
        if coefficient.abs() < MIN_COEFFICIENT {
            self.add_to_remainder(coefficient);
        } else if monomial[0] == 0 {
            let (high, carry) = two_sum(self.high, coefficient);
            let (low, rounding_error) = two_sum(self.low, carry);
            (self.high, self.low) = two_sum(high, low);
            self.add_to_remainder(rounding_error);
        } else if let Some(index) = self
            .terms
            .iter()
            .position(|(existing, _)| *existing == monomial)
        {
            let (sum, rounding_error) = two_sum(self.terms.swap_remove(index).1, coefficient);
            self.add_to_remainder(rounding_error);
            self.add_term(monomial, sum);
        } else {
            self.terms.push((monomial, coefficient));
        }
    }

    fn iter_terms(&self) -> impl Iterator<Item = (Monomial, f64)> {
        let constant = [self.high, self.low]
            .into_iter()
            .filter(|&part| part != 0.0);
        constant
            .map(|part| ([0; 4], part))
            .chain(self.terms.iter().copied())
    }

    /// Adds `other * 2^shift`, or subtracts it. `shift` must be at most 300.
    pub fn add_scaled(mut self, other: &Polynomial, shift: i32, subtract: bool) -> Polynomial {
        if shift < -300 {
            return self.with_remainder(other.bound_magnitude() * power_of_two(-300));
        }
        let factor = if subtract {
            -power_of_two(shift)
        } else {
            power_of_two(shift)
        };
        other
            .iter_terms()
            .for_each(|(monomial, coefficient)| self.add_term(monomial, coefficient * factor));
        self.with_remainder(other.remainder * factor)
    }

    pub fn negated(&self) -> Polynomial {
        Polynomial::default().add_scaled(self, 0, true)
    }

    pub fn multiply(&self, other: &Polynomial) -> Polynomial {
        let mut product = Polynomial::default();
        for (first, x) in self.iter_terms() {
            for (second, y) in other.iter_terms() {
                let (nearest, rest) = two_product(x, y);
                let mut symbols = [0; 8];
                symbols[..4].copy_from_slice(if second[0] == 0 { &first } else { &second });
                if first[0] != 0 && second[0] != 0 {
                    symbols[4..].copy_from_slice(&first);
                    symbols.sort_unstable_by(|a, b| b.cmp(a));
                }
                match symbols {
                    [0, ..] => [nearest, rest]
                        .into_iter()
                        .for_each(|part| product.add_term([0; 4], part)),
                    [a, b, c, d, 0, ..] => {
                        product.add_term([a, b, c, d], nearest);
                        product.add_to_remainder(rest);
                    }
                    _ => product.add_to_remainder(nearest),
                }
            }
        }
        if self.remainder + other.remainder != 0.0 {
            product.add_to_remainder(
                self.remainder * other.bound_magnitude() + other.remainder * self.bound_magnitude(),
            );
        }
        product
    }

    /// Returns the reciprocal of a positive polynomial: to double-word precision for a constant,
    /// and otherwise as an interval in the unused `symbol`.
    pub fn reciprocal(&self, symbol: Symbol) -> Polynomial {
        let Some(value) = self.as_constant() else {
            let [low, high] = self.get_range();
            return Polynomial::from_interval(
                divide_directed(1.0, high, Down),
                divide_directed(1.0, low, Up),
                symbol,
            );
        };
        let residual = (1.0 / value).mul_add(-value, 1.0);
        let mut reciprocal = Polynomial::constant(1.0 / value);
        reciprocal.add_term([0; 4], residual / value);
        reciprocal.with_remainder(residual / value * f64::EPSILON)
    }

    /// Returns the value, if it is exactly one `f64`.
    pub fn as_constant(&self) -> Option<f64> {
        (self.low == 0.0 && self.remainder == 0.0 && self.terms.is_empty()).then_some(self.high)
    }

    pub fn get_range(&self) -> [f64; 2] {
        let sizes = self.terms.iter().map(|(_, coefficient)| coefficient.abs());
        let radius = sizes.fold(self.remainder, |sum, size| add_directed(sum, size, Up));
        [
            add_directed(self.high, add_directed(self.low, -radius, Down), Down),
            add_directed(self.high, add_directed(self.low, radius, Up), Up),
        ]
    }

    /// Returns an upper bound on the magnitude. It is NaN if a coefficient has overflowed.
    pub fn bound_magnitude(&self) -> f64 {
        let [low, high] = self.get_range();
        if -low > high { -low } else { high }
    }

    /// Returns `(factor, rest)` such that `self = factor * symbol + rest`.
    pub fn factor_out(&self, symbol: Symbol) -> (Polynomial, Polynomial) {
        let mut factor = Polynomial::default();
        let mut rest = Polynomial {
            terms: SmallVec::new(),
            ..*self
        };
        for &(mut monomial, coefficient) in &self.terms {
            match monomial
                .iter()
                .position(|&other_symbol| other_symbol == symbol)
            {
                Some(index) => {
                    monomial[index..].rotate_left(1);
                    monomial[3] = 0;
                    factor.add_term(monomial, coefficient);
                }
                None => rest.terms.push((monomial, coefficient)),
            }
        }
        (factor, rest)
    }
}
