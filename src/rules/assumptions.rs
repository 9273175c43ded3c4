//! Assumptions on the inputs of an expression, as in `--assume '1 <= b <= 255'`.
//!
//! They are written as guard conditions, and are applied by narrowing each input's range.

use super::Guard;
use crate::error::{Error, ErrorKind, Result, Source};
use crate::float::ValueRange;
use crate::ir::PatternId;
use crate::rules::syntax::{TypeChecker, parse_list};

/// The parsed assumptions, all of which hold.
pub struct Assumptions(Vec<Guard>);

impl Assumptions {
    /// Parses `texts` as conditions on the variables that `checker` has seen.
    pub fn new<'a>(checker: &mut TypeChecker<'a>, texts: &'a [String]) -> Result<Assumptions> {
        let mut guards = Vec::new();
        for source in texts.iter().map(|text| Source::new("<assumption>", text)) {
            checker.source = source;
            let guard = Guard::from_conditions(checker, &parse_list(source)?)?;
            let atoms = guard.collect_atoms();
            if atoms.iter().any(|atom| atom.get_tested_value().is_none()) {
                return Err(source.make_error(
                    0,
                    "an assumption must test the value of an input, as in `1 <= b <= 255` or `not subnormal(x)`",
                ));
            }
            guards.push(guard);
        }
        Ok(Assumptions(guards))
    }

    /// Returns the part of `range` that the assumptions allow for the variable at `step`. Fails,
    /// naming the variable as `name`, if that part is empty.
    pub fn narrow_range(
        &self,
        step: PatternId,
        name: &str,
        range: ValueRange,
    ) -> Result<ValueRange> {
        let range = self
            .0
            .iter()
            .fold(range, |range, guard| guard.narrow_range(step, range));
        match range.get_classes().is_empty() {
            true => Err(Error::new(
                ErrorKind::InvalidArgument,
                format!("no value of `{name}` meets the assumptions"),
            )),
            false => Ok(range),
        }
    }
}
