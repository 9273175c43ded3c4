//! The interface through which the optimizer reads an input, whatever its language.
//!
//! Reading has two stages. A [`FunctionHeader`] is cheap, and has what the driver needs to select
//! the function's chip and denormal modes. With those the driver asks for a [`ParsedFunction`],
//! whose terms depend on them. Functions are identified by their index among the headers.

use rustc_hash::FxHashMap;

use super::OutputDialect;
use crate::backend::Target;
use crate::error::{Location, Result, Source};
use crate::float::Mode;
use crate::ir::{Body, TermId};
use crate::semantics::{Machine, WaveSize};

/// Reads the functions of one input. They are parsed on several threads at once.
pub trait Reader: Sync {
    /// The settings under which one function is read and written.
    type Dialect: OutputDialect;
    /// A function's terms, with whatever its writer needs to map them back to the text.
    type Function<'t>: ParsedFunction
    where
        Self: 't;

    /// How the language states a function's chip, for the error message if it states none.
    const CHIP_ATTRIBUTE: &'static str = "chip";

    /// Returns the input text, to which all offsets refer.
    fn get_source(&self) -> Source<'_>;

    /// Returns the header of each function that has a body, in textual order.
    fn list_headers(&self) -> Vec<FunctionHeader<'_>>;

    /// Whether function `index` may have a division or a square root. It must not parse the body.
    fn may_divide(&self, index: usize) -> bool;

    /// Returns the comment that introduces function `index` in assembly output.
    fn format_heading(&self, index: usize) -> String;

    /// Fails if the input as a whole is for another architecture than one of `targets`.
    fn check_architecture(&self, _targets: &[&Target]) -> Result<()> {
        Ok(())
    }

    /// Returns the functions that may run in another floating-point mode than that of their entry
    /// in `machines`, each with a reason that completes "the function is".
    fn find_mode_mismatches(&self, _machines: &[Machine]) -> Vec<(usize, &'static str)> {
        Vec::new()
    }

    /// Returns the dialect of function `index` when it runs on `machine`.
    fn create_dialect(&self, index: usize, machine: Machine) -> Self::Dialect;

    /// Parses function `index` and lifts it to terms.
    fn read_function(&self, index: usize, dialect: Self::Dialect) -> Result<Self::Function<'_>>;

    /// Parses `text`, which a writer has produced for function `index`, for another round of
    /// optimization. Returns `None` if no further round could change it.
    fn reread_function<'t>(
        &'t self,
        _index: usize,
        _dialect: Self::Dialect,
        _text: &'t str,
    ) -> Result<Option<Self::Function<'t>>> {
        Ok(None)
    }

    /// Returns the position in the program's source that a [`DivisionSite::debug_location`] names.
    fn resolve_debug_location(&self, _debug_location: &str) -> Option<Location> {
        None
    }
}

/// What is known of a function before its body is parsed.
#[derive(Clone, Debug, Default)]
pub struct FunctionHeader<'a> {
    /// The name in reports: no sigil, quotes or escapes.
    pub name: String,
    /// The name in error messages, as the input spells it.
    pub quoted_name: &'a str,
    /// The offset at which errors about the function are reported, if they have a location.
    pub name_offset: Option<usize>,
    /// The offset at which the function starts.
    pub start_offset: usize,
    /// The size of the body in bytes, which predicts the memory that parsing it takes.
    pub body_size: usize,
    /// The chip that the function states.
    pub chip: Option<&'a str>,
    pub modes: StatedModes,
    pub wave_size: WaveSize,
    /// Why the function must not be rewritten, as a phrase that completes "the function is".
    pub frozen_reason: Option<&'a str>,
}

/// The denormal modes that a function states. The options supply those that are `None`.
#[derive(Clone, Copy, Debug, Default)]
pub struct StatedModes {
    pub f32: Option<Mode>,
    /// The mode of the other formats.
    pub other: Option<Mode>,
}

/// A function that has been lifted to terms.
pub trait ParsedFunction {
    fn body(&self) -> &Body;

    /// The optimizer appends the rewritten terms to this body.
    fn body_mut(&mut self) -> &mut Body;

    /// Returns the input's name for each term that has one.
    fn collect_term_names(&self) -> FxHashMap<TermId, String>;

    /// Returns the divisions and square roots in textual order. A writer must preserve their names,
    /// which identify them from one round to the next.
    fn find_division_sites(&self) -> impl Iterator<Item = DivisionSite<'_>>;

    /// Returns the names and terms of the parameters, if the function does nothing but compute the
    /// body's roots from them. Assembly output prints such a function whole, and any other one
    /// region by region.
    fn get_parameters(&self) -> Option<&[(String, TermId)]> {
        None
    }
}

/// A division or square root in the input, for the report.
pub struct DivisionSite<'f> {
    /// `fdiv` or `sqrt`.
    pub operation: &'static str,
    /// The name of its result, such as `%q`.
    pub name: String,
    /// The offset of its instruction in the text that was parsed.
    pub offset: usize,
    /// A reference to its debug information, such as `!12`.
    pub debug_location: Option<&'f str>,
    /// Its type as text and the term of each lane, unless it is opaque or unreachable.
    pub value: Option<(String, &'f [TermId])>,
}
