//! Proposes options for an expression that the chip has no sequence for, such as a correctly
//! rounded f32 division on Gen7.5. Each candidate is tested by running the optimizer with it.

use crate::float::{Format, Mode};
use crate::frontend::expression::Expression;
use crate::ir::{Flags, Ulps};
use crate::optimize::driver::Options;

/// Returns the suffix for the error message: the changes to `expression` or `options` for which
/// `has_sequence` holds. It is empty if there is none.
pub fn suggest_options(
    expression: &Expression,
    options: &Options,
    has_sequence: impl Fn(&Expression, &Options) -> bool,
) -> String {
    let mut suggestions = Vec::new();
    let is_sufficient = |&ulps: &Ulps| {
        let relaxed = Expression {
            ulps,
            ..expression.clone()
        };
        has_sequence(&relaxed, options)
    };
    let mut bounds = [1.0, 1.5, 2.5, 3.0].map(Ulps::new_unchecked).into_iter();
    if let Some(ulps) = bounds.find(is_sufficient) {
        suggestions.push(format!("`--ulp {}`", ulps.get()));
    }
    let with_afn = Expression {
        flags: expression.flags | Flags::AFN,
        ..expression.clone()
    };
    if has_sequence(&with_afn, options) {
        suggestions.push("`--flags afn`".to_owned());
    }
    let ieee_options = Options {
        denormals: Some(Mode::IEEE),
        denormals_f32: None,
        ..options.clone()
    };
    if has_sequence(expression, &ieee_options) {
        suggestions.push("the denormal mode `ieee`".to_owned());
    }
    let f32_with_afn = Expression {
        format: Format::F32,
        ..with_afn
    };
    if expression.format != Format::F32
        && suggestions.is_empty()
        && has_sequence(&f32_with_afn, options)
    {
        suggestions.push("`--type f32 --flags afn`".to_owned());
    }
    if suggestions.is_empty() {
        String::new()
    } else {
        format!("; there is one with {}", suggestions.join(" or "))
    }
}
