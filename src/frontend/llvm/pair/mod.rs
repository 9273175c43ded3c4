//! Reads a source function and its replacement into one term graph, so that the prover can check
//! that the replacement refines the source.
//!
//! The opaque statements of the two functions (parameters, loads, stores, branches, `ret`) must
//! match one for one. Their results become inputs that both sides share, and their operands become
//! the results that are compared. If they do not match, the pair is unsupported.
//!
//! `reader` adds one side to the graph, `attribute_set` compares attributes and metadata, and
//! `expansions` models the intrinsics that occur in LLVM's own expansions of division.

mod attribute_set;
mod expansions;
mod reader;

use rustc_hash::FxHashMap;

use self::expansions::read_expansion_intrinsics;
use self::reader::SideReader;
use super::{
    Definition, Dialect, Duplicates, Function, FunctionAttributes, LiftedFunction, Module,
};
use crate::error::Result;
use crate::ir::{TermId, Terms};

pub use attribute_set::find_redefined_symbol;

/// The source and the replacement over shared inputs. Index 0 of each array is the source.
pub struct FunctionPair {
    pub terms: Terms,
    /// The values to compare, position by position.
    pub results: [Vec<TermId>; 2],
    /// The conditions of the `llvm.assume` calls at the start of the source.
    pub conditions: Vec<TermId>,
    /// The IR name of each term, for counterexamples.
    pub names: [FxHashMap<TermId, String>; 2],
    /// Whether every combination of input values can occur, so that a counterexample is real. It is
    /// false if there is a branch, an opaque computation or a load that may alias.
    pub inputs_are_free: bool,
    /// The inputs that may be poison.
    pub poison_inputs: Vec<TermId>,
    /// The positions in `results` that are compared bit for bit, NaN payloads included.
    bitwise_results: Vec<usize>,
    /// Whether the only opaque statements are the parameters and `ret`.
    is_pure: bool,
}

/// One function of a pair, with its module.
pub struct PairSide<'m, 'a> {
    pub module: &'m Module<'a>,
    pub definition: &'m Definition<'a>,
}

/// Reads the source and the replacement, in that order. The outer error is invalid IR. The inner
/// error names a construct that makes the pair unsupported.
pub fn read_pair(
    sides: [PairSide<'_, '_>; 2],
    dialect: Dialect,
) -> Result<std::result::Result<FunctionPair, String>> {
    read_sides(&sides, dialect, Duplicates::Separate)
}

/// [`read_pair`], with the source lifted under `source_duplicates`.
fn read_sides(
    sides: &[PairSide<'_, '_>; 2],
    dialect: Dialect,
    source_duplicates: Duplicates,
) -> Result<std::result::Result<FunctionPair, String>> {
    let mut source_has_exact_duplicates = false;
    let mut pair = FunctionPair {
        terms: Terms::new(dialect.machine),
        results: Default::default(),
        conditions: Vec::new(),
        names: Default::default(),
        inputs_are_free: true,
        poison_inputs: Vec::new(),
        bitwise_results: Vec::new(),
        is_pure: true,
    };
    let (mut inputs, mut outlines, mut attribute_sets) =
        (FxHashMap::default(), Vec::new(), Vec::new());
    for (side, pair_side) in sides.iter().enumerate() {
        let attributes = FunctionAttributes::read(pair_side.module, pair_side.definition)?;
        let mut function = Function::read(
            pair_side.module.source,
            pair_side.definition,
            pair_side.module,
            dialect,
        )?;
        read_expansion_intrinsics(&mut function, pair_side.module, dialect);
        let implied = attributes.get_implied_flags();
        let duplicates = [source_duplicates, Duplicates::Separate][side];
        let lifted = LiftedFunction::new(&function, dialect.machine, implied, duplicates)?;
        if side == 0 {
            source_has_exact_duplicates = lifted.has_exact_duplicates;
        } else if source_has_exact_duplicates && !lifted.has_exact_duplicates {
            // The replacement merged them. Doing so in the source refines it, and aligns the sides.
            return read_sides(sides, dialect, Duplicates::SeparateIfRelaxed);
        }
        let mut reader = SideReader {
            lifted,
            function: &function,
            side: pair_side,
            dialect,
            attributes: attribute_set::read_header_attributes(
                pair_side.module,
                pair_side.definition,
            ),
        };
        match reader.add_to_pair(&mut pair, side, &mut inputs)? {
            _ if attributes.blocking_attribute == Some("strictfp") => {
                return Ok(Err("a `strictfp` function".to_owned()));
            }
            // Merging two values only restricts the source, but hides behaviors of the replacement.
            _ if side == 1 && reader.lifted.exceeds_copy_limit => {
                return Ok(Err(
                    "more than 256 identical operations that may give different results".to_owned(),
                ));
            }
            Ok(outline) => {
                outlines.push(outline);
                attribute_sets.push(reader.attributes);
            }
            Err(construct) => return Ok(Err(construct)),
        }
    }
    let (source, replacement) = (&outlines[0], &outlines[1]);
    let first_difference = (0..source.len().max(replacement.len())).find(|&index| {
        source.get(index).map(|(text, _)| text) != replacement.get(index).map(|(text, _)| text)
    });
    Ok(match first_difference {
        None => match attribute_set::find_unmatched_attribute(
            &attribute_sets[0],
            &attribute_sets[1],
            pair.is_pure,
        ) {
            Some(attribute) => Err(format!(
                "`{attribute}`, which only one of the functions has"
            )),
            None => {
                let limits_input = |(_, text): &(usize, String)| {
                    ["range", "!nofpclass"]
                        .iter()
                        .any(|word| text.contains(word))
                };
                pair.inputs_are_free &= !attribute_sets[0].iter().any(limits_input);
                let is_defined = |number: usize| {
                    ["noundef", "!noundef"].iter().any(|word| {
                        attribute_sets[0]
                            .iter()
                            .any(|(position, text)| *position == number && text.starts_with(word))
                    })
                };
                // `llvm.assume` of poison is undefined behavior, so its inputs are not poison.
                let is_assumed = pair.terms.mark_reachable(pair.conditions.iter().copied());
                pair.poison_inputs = inputs
                    .iter()
                    .filter(|&(&(number, _), &id)| {
                        !is_defined(number) && !is_assumed[usize::from(id)]
                    })
                    .map(|(_, &id)| id)
                    .collect();
                pair.poison_inputs.sort_unstable();
                Ok(pair)
            }
        },
        Some(index) => {
            let mut description = [source.get(index), replacement.get(index)]
                .into_iter()
                .flatten()
                .map(|(_, description)| description);
            let description = description
                .clone()
                .find(|description| !description.starts_with("`ret"))
                .or(description.next());
            Err(format!(
                "{}, which differs in the other function",
                description.map_or("", String::as_str)
            ))
        }
    })
}
