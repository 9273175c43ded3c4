//! The conditions in the guard of a discovered rule, in a form that `generalize` can weaken.
//!
//! For example, `magnitude(x) <= 1000` weakens to `magnitude(x) <= 2^10`, then to `2^11`, and so
//! on.

use std::fmt;

use crate::float::{Classes, Format, ValueRange, power_of_two};
use crate::ir::Ulps;
use crate::rules::syntax::printer::format_float;

/// One conjunct of a guard. It prints in the syntax of rule files.
#[derive(Clone, Debug, PartialEq)]
pub enum GuardCondition {
    /// A denormal mode, flag, instruction set or excluded class, such as `arcp` or `not nan(x)`.
    Verbatim(String),
    /// `ulp >= N` or `ulp(s) >= N`: the matched node tolerates an error of N ulps.
    Accuracy(String, Ulps),
    /// A lower bound on the magnitude of the named input, where that is finite and non-zero.
    MinMagnitude(String, f64),
    /// The corresponding upper bound.
    MaxMagnitude(String, f64),
}

/// The guard language's class predicates, which a condition can negate.
const CLASS_PREDICATES: [(&str, Classes); 5] = [
    ("nan", Classes::NAN),
    ("inf", Classes::INF),
    ("zero", Classes::ZERO),
    ("negative", Classes::NEGATIVE),
    ("positive", Classes::POSITIVE),
];

/// The error bounds, in ulps, that source languages and compilers commonly state.
const COMMON_ULP_BOUNDS: [f32; 5] = [1.0, 1.5, 2.0, 2.5, 3.0];

impl GuardCondition {
    /// Translates the `range` of the input `name` into conditions: first the excluded classes, then
    /// the bounds on its magnitude.
    pub fn from_range(name: &str, range: ValueRange) -> Vec<GuardCondition> {
        let format = range.format();
        let excluded = CLASS_PREDICATES
            .into_iter()
            .filter(|&(_, classes)| !range.may_be(classes))
            .map(|(class, _)| GuardCondition::Verbatim(format!("not {class}({name})")));
        let (low, high) = range
            .get_magnitude_bounds()
            .unwrap_or((format.max_finite(), 0.0));
        let bounds = [
            (low > format.min_subnormal())
                .then(|| GuardCondition::MinMagnitude(name.to_owned(), low)),
            (high < format.max_finite())
                .then(|| GuardCondition::MaxMagnitude(name.to_owned(), high)),
        ];
        excluded.chain(bounds.into_iter().flatten()).collect()
    }

    /// Returns the conditions of the same kind that `self` implies, from strongest to weakest.
    pub fn list_weaker_conditions(&self, format: Format) -> Vec<GuardCondition> {
        let powers = (format.emin() + 2 - format.precision()..=format.emax()).map(power_of_two);
        match self {
            GuardCondition::Verbatim(mode) if mode == "ieee" || mode == "flush" => {
                vec![GuardCondition::Verbatim("ieee or flush".to_owned())]
            }
            GuardCondition::Verbatim(_) => Vec::new(),
            GuardCondition::Accuracy(node, ulps) => {
                (COMMON_ULP_BOUNDS.map(Ulps::new_unchecked).into_iter().rev())
                    .filter(|tighter| tighter < ulps)
                    .map(|tighter| GuardCondition::Accuracy(node.clone(), tighter))
                    .collect()
            }
            GuardCondition::MinMagnitude(name, low) => (powers.rev().filter(|power| power < low))
                .map(|power| GuardCondition::MinMagnitude(name.clone(), power))
                .collect(),
            GuardCondition::MaxMagnitude(name, high) => (powers.filter(|power| power > high))
                .map(|power| GuardCondition::MaxMagnitude(name.clone(), power))
                .collect(),
        }
    }
}

impl fmt::Display for GuardCondition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            GuardCondition::Verbatim(text) => f.write_str(text),
            GuardCondition::Accuracy(node, ulps) => write!(f, "{node} >= {}", ulps.get()),
            GuardCondition::MinMagnitude(name, low) => {
                write!(f, "magnitude({name}) >= {}", format_float(*low))
            }
            GuardCondition::MaxMagnitude(name, high) => {
                write!(f, "magnitude({name}) <= {}", format_float(*high))
            }
        }
    }
}
