//! The context-free range of a term: what holds at its definition, whatever guards its uses.
//!
//! [`Terms::get_range`] applies the forward transfer function from the inputs up, on demand, and
//! caches each result in the [`Terms`]. Rule guards and the prover read these ranges.

use smallvec::SmallVec;

use super::{compute_range, get_full_range};
use crate::float::ValueRange;
use crate::ir::{TermId, Terms};

impl Terms {
    /// The range of a term, regardless of where it is used. An explicit stack replaces recursion,
    /// since a chain of terms can be arbitrarily deep.
    pub fn get_range(&self, id: TermId) -> ValueRange {
        let cell = |id: TermId| self.get_range_cell(id);
        let mut pending: SmallVec<[TermId; 16]> = SmallVec::from_elem(id, 1);
        while let Some(&next) = pending.last().filter(|_| cell(id).get().is_none()) {
            let dependencies = self.get_dependencies(next);
            let operand_ranges: SmallVec<[ValueRange; 3]> = dependencies
                .iter()
                .filter_map(|&id| cell(id).get().map(|range| **range))
                .collect();
            if operand_ranges.len() < dependencies.len() {
                pending.extend(
                    dependencies
                        .iter()
                        .copied()
                        .filter(|&id| cell(id).get().is_none()),
                );
                continue;
            }
            cell(next).get_or_init(|| {
                Box::new(match self.get_input(next) {
                    Some(input) => input
                        .range
                        .or(operand_ranges.first().copied())
                        .unwrap_or(get_full_range(self[next].ty)),
                    None => compute_range(&self[next], &operand_ranges, self.machine),
                })
            });
            pending.pop();
        }
        cell(id)
            .get()
            .map_or_else(|| get_full_range(self[id].ty), |range| **range)
    }

    /// Intersects the cached range of `id` with `range`, which the caller must have proved.
    pub fn narrow_range(&mut self, id: TermId, range: ValueRange) {
        self.set_cached_range(id, self.get_range(id).meet(range));
    }
}
