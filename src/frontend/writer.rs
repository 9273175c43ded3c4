//! The interface through which the optimizer writes its output, whatever its language.
//!
//! Functions are rendered in parallel by [`Writer::write_function`], possibly once per round. The
//! final text of each is then passed to [`Writer::append_function`] in the order of the input, so
//! that only one batch of functions is in memory at a time.

use std::collections::BTreeMap;
use std::hash::Hash;

use super::Reader;
use crate::error::Result;
use crate::ir::{Node, NodeId, Root, TermId};
use crate::semantics::Machine;

/// What determines the code that may be emitted for a function. Functions with equal dialects on
/// one chip share their rule index and their cache of optimized regions.
pub trait OutputDialect: Copy + Eq + Hash + Sync {
    fn get_machine(self) -> Machine;

    /// Whether a rewrite may emit `node`.
    fn can_write(self, node: &Node<impl NodeId>) -> bool;

    /// Whether the chip's output clamp, if it has one, turns NaN into 0 in this function.
    fn clamps_nan_to_zero(self) -> bool;
}

/// The new text of one function.
pub struct FunctionText {
    pub text: String,
    /// The declarations that `text` needs at the top level, keyed by name.
    pub declarations: BTreeMap<String, String>,
}

/// Writes the output for the functions that `R` has read.
pub trait Writer<R: Reader>: Sync {
    /// Whether the output is the input with its changed functions edited. If so, a function that
    /// did not change is not written, and one that did is read again for another round. Otherwise
    /// each function is written once, changed or not.
    const EDITS_INPUT: bool;

    /// Renders `function` after rewriting. `replacements` maps each term that was read, by index,
    /// to its replacement, and `roots` are the new roots. The error says what `dialect` cannot
    /// express; the function then keeps its previous text, if it has one.
    fn write_function(
        &self,
        function: &R::Function<'_>,
        dialect: R::Dialect,
        replacements: &[TermId],
        roots: &[Root],
    ) -> Result<FunctionText>;

    /// Appends function `index` to the output. `rewritten` is `None` if it did not change or was
    /// skipped.
    fn append_function(
        &mut self,
        index: usize,
        dialect: R::Dialect,
        rewritten: Option<FunctionText>,
    );

    /// Returns the whole output.
    fn finish(self) -> String;
}
