//! The cycles of a computation per basic block, and the test that no execution path gets slower.
//!
//! There is no profile, so a total over all blocks cannot justify a rewrite: saving 10 cycles in a
//! cold block does not pay for 1 cycle in a hot one. [`BlockCosts::find_slower_blocks`] lets a
//! block cost more only if blocks that provably execute at least as often save the difference.

use smallvec::SmallVec;

use crate::backend::Cycles;
use crate::ir::{Block, ControlFlowGraph};

/// The assumed trip count: a cycle inside a loop weighs this many cycles outside of loops.
const LOOP_WEIGHT: i64 = 4;

/// The blocks in which a value is computed.
pub type Blocks = SmallVec<[Block; 2]>;

/// Removes each block that another of `blocks` dominates, since it can reuse that block's value.
/// Blocks are numbered in preorder of the dominator tree, so one pass in sorted order suffices.
pub fn remove_dominated_blocks(blocks: &mut Blocks, cfg: &ControlFlowGraph) {
    if blocks.len() > 1 {
        blocks.sort_unstable();
        blocks.dedup_by(|block, kept| cfg.dominates(*kept, *block));
    }
}

/// The cycles that a computation spends in each basic block.
#[derive(Clone, Debug, Default)]
pub struct BlockCosts {
    /// For each block, `[all cycles, cycles that are not loop-invariant]`. A block may repeat.
    blocks: SmallVec<[(Block, [Cycles; 2]); 2]>,
    /// The cycle at which the last result is ready. Zero unless the objective is latency.
    pub latency: Cycles,
    /// The sum over all results of the cycle at which each is ready.
    latency_sum: Cycles,
}

/// What extraction minimizes, in lexicographic order: the sum of the results' latencies (zero
/// unless the objective is latency), then the loop-weighted cycles.
pub type Weight = (i64, i64);

impl BlockCosts {
    /// Adds `cycles` to `block`. `is_invariant` says that the work can be hoisted out of its loop.
    pub fn add_cycles(&mut self, block: Block, cycles: Cycles, is_invariant: bool) {
        if self.blocks.last().is_none_or(|(last, _)| *last != block) {
            self.blocks.push((block, [Cycles::ZERO; 2]));
        }
        if let Some((_, [total, varying])) = self.blocks.last_mut() {
            *total += cycles;
            *varying += if is_invariant { Cycles::ZERO } else { cycles };
        }
    }

    pub fn total_cycles(&self) -> Cycles {
        self.blocks.iter().map(|(_, [total, _])| *total).sum()
    }

    /// Records that one result is ready at `ready_cycle`.
    pub fn add_result_latency(&mut self, ready_cycle: Cycles) {
        self.latency = self.latency.max(ready_cycle);
        self.latency_sum += ready_cycle;
    }

    /// The value to minimize. Cycles that cannot be hoisted from a loop count `LOOP_WEIGHT` times.
    pub fn compute_weight(&self, cfg: &ControlFlowGraph) -> Weight {
        let loop_blocks = self
            .blocks
            .iter()
            .filter(|(block, _)| cfg.is_in_loop(*block));
        let loop_cycles = loop_blocks.map(|(_, [_, varying])| varying.0).sum::<i64>();
        (
            self.latency_sum.0,
            self.total_cycles().0 + (LOOP_WEIGHT - 1) * loop_cycles,
        )
    }

    /// Returns the blocks that cost more than in `before` by more than can be offset by savings in
    /// blocks that execute at least as often. An empty result means that no path is slower.
    ///
    /// The test runs twice, on all cycles and on those that are not loop-invariant, because the
    /// back end may or may not hoist invariant work.
    pub fn find_slower_blocks(&self, before: &BlockCosts, cfg: &ControlFlowGraph) -> Vec<Block> {
        let mut slower = Vec::new();
        for measure in 0..2 {
            let negated_costs = self
                .blocks
                .iter()
                .map(|(block, cycles)| (*block, -cycles[measure]));
            let mut saved: SmallVec<[(Block, Cycles); 8]> = before
                .blocks
                .iter()
                .map(|(block, cycles)| (*block, cycles[measure]))
                .chain(negated_costs)
                .collect();
            saved.sort_unstable_by_key(|(block, _)| *block);
            saved.dedup_by(|(block, cycles), (kept, sum)| {
                *sum += if block == kept { *cycles } else { Cycles::ZERO };
                block == kept
            });
            for index in 0..saved.len() {
                let (block, mut balance) = saved[index];
                for (covering_block, surplus) in saved
                    .iter_mut()
                    .filter(|(_, surplus)| *surplus > Cycles::ZERO)
                {
                    if balance >= Cycles::ZERO {
                        break;
                    } else if cfg.runs_at_least_as_often(*covering_block, block) {
                        let transferred = (*surplus).min(-balance);
                        (*surplus, balance) = (*surplus - transferred, balance + transferred);
                    }
                }
                slower.extend((balance < Cycles::ZERO).then_some(block));
            }
        }
        slower
    }
}
