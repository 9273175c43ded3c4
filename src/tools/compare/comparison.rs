//! Attributes measured savings to the rules that caused them.
//!
//! The compiler's output gives one saving per function, and the optimizer's report gives an
//! estimate per division. The measured saving is split in proportion to the estimates: if a
//! function got 12 cycles cheaper and its two divisions were estimated to save 10 and 5, they are
//! credited with 8 and 4. Divisions with the same type and rules form one [`MissedOptimization`].

use std::collections::BTreeMap;

use super::Reproducer;
use crate::backend::{Cycles, Target};
use crate::frontend::expression::{Expression, format_heading};
use crate::optimize::driver::Report;

/// The compiler's output for one function.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The instructions in the compiler's assembly output, which for NVIDIA is PTX.
    pub assembly: Vec<String>,
    /// The instructions that are costed. For NVIDIA this is the fast path of the SASS, and for
    /// other targets it equals `assembly`.
    pub machine_code: Vec<String>,
    /// The total issue cycles of `machine_code`.
    pub cycles: Cycles,
}

/// A division or square root that the compiler could have made cheaper.
#[derive(Clone, Debug)]
pub struct Site {
    pub file: String,
    pub function: String,
    /// The name of the instruction in the IR.
    pub division: String,
    /// Its source location from debug information, or else its file and line in the IR.
    pub location: String,
}

/// One kind of missed optimization: all divisions of one scalar type that the same rules rewrite.
#[derive(Clone, Debug)]
pub struct MissedOptimization {
    pub(crate) rules: Vec<String>,
    pub(crate) ty: String,
    /// The measured saving of all `sites` together. It is zero or negative if the rewrite did not
    /// improve the compiler's output.
    pub(crate) lost_cycles: Cycles,
    pub(crate) sites: Vec<Site>,
    /// The reproducer, with the compiler's output for its `src` and its `tgt`.
    pub(crate) reproducer: Option<(Reproducer, [Listing; 2])>,
}

/// The accumulated measurements for one target and compiler. Its `Display` prints the ranking.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The missed optimizations, in order of first occurrence.
    pub misses: Vec<MissedOptimization>,
    pub(crate) target: Target,
    pub(crate) compiler: String,
    pub(crate) options: String,
    /// For each input: its name, and its cycles before and after optimization.
    pub(crate) totals: Vec<(String, [Cycles; 2])>,
}

impl MissedOptimization {
    /// Creates an entry with no sites, for divisions of the scalar type `ty` that `rules` rewrite.
    pub fn new(rules: Vec<String>, ty: String) -> MissedOptimization {
        MissedOptimization {
            rules,
            ty,
            lost_cycles: Cycles::ZERO,
            sites: Vec::new(),
            reproducer: None,
        }
    }

    /// Attaches `reproducer`, with the compiler's `listings` of its `src` and its `tgt`.
    pub fn with_reproducer(
        self,
        reproducer: Reproducer,
        listings: [Listing; 2],
    ) -> MissedOptimization {
        MissedOptimization {
            reproducer: Some((reproducer, listings)),
            ..self
        }
    }
}

impl Comparison {
    /// Creates an empty comparison. `compiler` is the compiler's name and version, and `options` is
    /// its command line, for the reports to quote.
    pub fn new(target: &Target, compiler: String, options: String) -> Comparison {
        Comparison {
            misses: Vec::new(),
            target: target.clone(),
            compiler,
            options,
            totals: Vec::new(),
        }
    }

    /// Adds the module `file`, given the optimizer's `report` and the compiler's listings, by
    /// function name, `before` and `after` optimization. Each function's measured saving is split
    /// among its rewritten divisions in proportion to their estimated savings.
    pub fn add_file(
        &mut self,
        file: &str,
        report: &Report,
        before: &BTreeMap<String, Listing>,
        after: &BTreeMap<String, Listing>,
    ) {
        self.totals.push((
            file.to_owned(),
            [before, after].map(|listings| listings.values().map(|listing| listing.cycles).sum()),
        ));
        for function in &report.functions {
            // The NVPTX back end replaces each character that PTX does not allow in a name by
            // `_$_`.
            let mangled = function.name.replace(
                |c: char| !c.is_ascii_alphanumeric() && !"_$".contains(c),
                "_$_",
            );
            let cycles = |listings: &BTreeMap<String, Listing>| {
                Some(
                    listings
                        .get(&function.name)
                        .or(listings.get(&mangled))?
                        .cycles
                        .0,
                )
            };
            let Some((before, after)) = cycles(before).zip(cycles(after)) else {
                continue;
            };
            let rewritten = || {
                function
                    .divisions
                    .iter()
                    .filter(|division| !division.rules.is_empty())
            };
            let (mut remaining_measured, mut remaining_modeled) = (
                before - after,
                rewritten()
                    .map(|division| division.cycles_saved.0)
                    .sum::<i64>(),
            );
            for division in rewritten() {
                let share = (remaining_measured * division.cycles_saved.0)
                    .checked_div(remaining_modeled)
                    .unwrap_or(0);
                (remaining_measured, remaining_modeled) = (
                    remaining_measured - share,
                    remaining_modeled - division.cycles_saved.0,
                );
                let ty = get_element_type(division.ty.as_deref().unwrap_or_default());
                let existing_index = self
                    .misses
                    .iter()
                    .position(|miss| miss.rules == division.rules && miss.ty == ty);
                self.misses.extend(
                    existing_index
                        .is_none()
                        .then(|| MissedOptimization::new(division.rules.clone(), ty.to_owned())),
                );
                let index = existing_index.unwrap_or(self.misses.len() - 1);
                self.misses[index].lost_cycles += Cycles(share);
                self.misses[index].sites.push(Site {
                    file: file.to_owned(),
                    function: function.name.clone(),
                    division: division.name.clone(),
                    location: division
                        .source
                        .as_ref()
                        .map_or_else(|| format!("{file}:{}", division.line), ToString::to_string),
                });
            }
        }
    }

    /// Adds `expression`, whose saving is the difference between the two listings of the reproducer
    /// attached to `miss`.
    pub fn add_expression(&mut self, expression: &Expression, mut miss: MissedOptimization) {
        let cycles = miss
            .reproducer
            .as_ref()
            .map(|(_, listings)| [listings[0].cycles, listings[1].cycles])
            .unwrap_or_default();
        self.totals.push((format_heading(expression), cycles));
        miss.lost_cycles = cycles[0] - cycles[1];
        self.misses.extend((!miss.rules.is_empty()).then_some(miss));
    }
}

/// Returns the element type of an LLVM vector type, such as `float` for `<4 x float>`. A scalar
/// type is returned unchanged.
pub fn get_element_type(ty: &str) -> &str {
    ty.trim_end_matches('>')
        .rsplit(' ')
        .next()
        .unwrap_or_default()
}
