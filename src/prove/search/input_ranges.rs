//! Searches for the widest input ranges on which a claim holds.
//!
//! `a * rcp(b)` is a valid 2.5-ulp quotient only while the reciprocal neither overflows nor
//! flushes. [`InputRanges::find_widest`] starts with every input in `[1, 2]` and widens one bound
//! at a time by binary search, which yields conditions such as `magnitude(b) <= 0x1p126`.

use crate::float::{Classes, Format, ValueRange, format_hexadecimal};
use crate::ir::TermId;
use crate::prove::Claim;
use crate::prove::claim::{add_range_test, collect_reachable_terms};

/// The classes that a range may exclude, with their names in a guard.
const SPECIAL_CLASSES: [(&str, Classes); 4] = [
    ("zero", Classes::ZERO),
    ("inf", Classes::INF),
    ("nan", Classes::NAN),
    ("negative", Classes::NEGATIVE),
];

/// The restriction on one float input.
#[derive(Clone, Debug)]
struct InputRange {
    /// The index among the inputs of the claim's source.
    input_index: usize,
    format: Format,
    /// The minimum and maximum magnitude, as bit patterns.
    magnitude_bounds: [u64; 2],
    /// For each of `SPECIAL_CLASSES`, whether it is excluded.
    excluded: [bool; 4],
}

/// A restriction on each float input of a claim.
#[derive(Clone, Debug, Default)]
pub struct InputRanges(Vec<InputRange>);

/// The bit patterns of the smallest denormal and of the largest finite value.
fn get_extreme_magnitudes(format: Format) -> [u64; 2] {
    [1, format.encode(format.max_finite())]
}

fn iter_source_inputs(claim: &Claim) -> impl Iterator<Item = TermId> {
    let source_terms = collect_reachable_terms(&claim.terms, &claim.source).into_iter();
    source_terms.filter(|&id| claim.terms.get_input(id).is_some())
}

impl InputRanges {
    /// Restricts every input to `[1, 2]`.
    pub fn near_one(claim: &Claim) -> InputRanges {
        let input_range = |(position, id): (usize, TermId)| {
            let format = claim.terms[id].ty.format()?;
            Some(InputRange {
                input_index: position,
                format,
                magnitude_bounds: [1.0, 2.0].map(|end| format.encode(end)),
                excluded: [true; 4],
            })
        };
        InputRanges(
            iter_source_inputs(claim)
                .enumerate()
                .filter_map(input_range)
                .collect(),
        )
    }

    /// Whether some input's magnitudes span at most four binades.
    pub fn is_narrow(&self) -> bool {
        self.0.iter().any(|input_range| {
            input_range.format.decode(input_range.magnitude_bounds[1])
                <= 16.0 * input_range.format.decode(input_range.magnitude_bounds[0])
        })
    }

    /// Widens the ranges from `[1, 2]` for as long as `holds` accepts them: in whole binades if
    /// `by_binades`, and otherwise to the exact float. Returns `None` if it rejects `[1, 2]`.
    pub fn find_widest(
        claim: &Claim,
        by_binades: bool,
        holds: impl Fn(&InputRanges) -> bool,
    ) -> Option<InputRanges> {
        let mut ranges = InputRanges::near_one(claim);
        if ranges.0.is_empty() || !holds(&ranges) {
            return None;
        }
        let try_change =
            |ranges: &mut InputRanges, index: usize, change: &dyn Fn(&mut InputRange)| {
                let mut wider = ranges.clone();
                change(&mut wider.0[index]);
                holds(&wider) && (*ranges = wider, true).1
            };
        // Try removing each bound entirely first. Otherwise one input would stay bounded only so
        // that an earlier one can include a few more floats.
        for (index, side) in (0..ranges.0.len()).flat_map(|index| [(index, 0), (index, 1)]) {
            try_change(&mut ranges, index, &|input_range| {
                input_range.magnitude_bounds[side] =
                    get_extreme_magnitudes(input_range.format)[side]
            });
        }
        for index in 0..ranges.0.len() {
            let format = ranges.0[index].format;
            let shift = if by_binades {
                format.precision() - 1
            } else {
                0
            };
            for side in (0..2)
                .filter(|&side| {
                    ranges.0[index].magnitude_bounds[side] != get_extreme_magnitudes(format)[side]
                })
                .collect::<Vec<_>>()
            {
                let out_of_range = [0, format.encode(f64::INFINITY)][side];
                let (mut last_proved, mut first_unproved) = (
                    ranges.0[index].magnitude_bounds[side] >> shift,
                    out_of_range >> shift,
                );
                while last_proved.abs_diff(first_unproved) > 1 {
                    let middle = last_proved.midpoint(first_unproved);
                    match try_change(&mut ranges, index, &|input_range| {
                        input_range.magnitude_bounds[side] = middle << shift
                    }) {
                        true => last_proved = middle,
                        false => first_unproved = middle,
                    }
                }
            }
            if !try_change(&mut ranges, index, &|input_range| {
                input_range.excluded = [false; 4]
            }) {
                for special in (0..SPECIAL_CLASSES.len()).rev() {
                    try_change(&mut ranges, index, &|input_range| {
                        input_range.excluded[special] = false
                    });
                }
            }
        }
        Some(ranges)
    }

    /// `claim` with these ranges added to its conditions.
    pub fn apply_to_claim(&self, claim: &Claim) -> Claim {
        let mut restricted = claim.clone();
        for input_range in &self.0 {
            let [low, high] = input_range
                .magnitude_bounds
                .map(|end| input_range.format.decode(end));
            let range = input_range.iter_excluded_classes().fold(
                ValueRange::full(input_range.format).with_magnitudes(low, high),
                |range, (_, classes)| range.without(classes),
            );
            if let Some(id) = iter_source_inputs(claim).nth(input_range.input_index) {
                restricted
                    .conditions
                    .push(add_range_test(&mut restricted.terms, id, range));
            }
        }
        restricted
    }

    /// The ranges in the syntax of a rule's guard, one condition per element.
    pub fn format_conditions(&self, claim: &Claim) -> Vec<String> {
        let conditions = self.0.iter().flat_map(|input_range| {
            let name = iter_source_inputs(claim)
                .nth(input_range.input_index)
                .and_then(|id| claim.names[0].get(&id))
                .map_or("an input", String::as_str);
            let [low, high] = [0, 1].map(|side| {
                (input_range.magnitude_bounds[side]
                    != get_extreme_magnitudes(input_range.format)[side])
                    .then(|| {
                        format_hexadecimal(
                            input_range
                                .format
                                .decode(input_range.magnitude_bounds[side]),
                        )
                    })
            });
            let range = match (low, high) {
                (Some(low), Some(high)) => Some(format!("{low} <= magnitude({name}) <= {high}")),
                (Some(low), None) => Some(format!("magnitude({name}) >= {low}")),
                (None, high) => high.map(|high| format!("magnitude({name}) <= {high}")),
            };
            range.into_iter().chain(
                input_range
                    .iter_excluded_classes()
                    .map(move |(class, _)| format!("not {class}({name})")),
            )
        });
        conditions.collect()
    }
}

impl InputRange {
    fn iter_excluded_classes(&self) -> impl Iterator<Item = (&'static str, Classes)> {
        let pairs = SPECIAL_CLASSES.into_iter().zip(self.excluded);
        pairs.filter_map(|(special, excluded)| excluded.then_some(special))
    }
}
