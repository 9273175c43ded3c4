//! Extraction as a combinatorial problem, independent of the e-graph.
//!
//! An *item* is a value (an e-class) and has one or more [`Choice`]s, each a way to compute it from
//! other items. A [`Selection`] picks one choice per item. Its cost is that of the DAG reachable
//! from the roots, so an item with several users is paid once.
//!
//! A choice has two operand lists. For `x / y` left to the back end, `ir_operands` is `[x, y]`,
//! which is what the emitted IR refers to, and `lowered_operands` is the item of the instruction
//! sequence that the back end makes of it, which is what costs cycles.

use smallvec::SmallVec;

use super::block_costs::{BlockCosts, Blocks, remove_dominated_blocks};
use crate::backend::{Cycles, Modifiers, Objective, Target};
use crate::ir::{Block, ControlFlowGraph, Node, NodeId, Root};
use crate::semantics::Machine;

/// A list of item indices.
pub type Items = SmallVec<[u32; 3]>;

/// For each item, the index of the selected choice among that item's choices.
pub type Selection = Vec<u32>;

/// One way to compute an item.
#[derive(Clone, Debug)]
pub struct Choice {
    pub cycles: Cycles,
    pub latency: Cycles,
    pub role: Role,
    /// The items that execute for it after the back end's lowering.
    pub lowered_operands: Items,
    /// The items that its IR refers to.
    pub ir_operands: Items,
    /// The items with several allowed results, of which this choice picks one. The number, if any,
    /// identifies a `joint` rule: choices with the same number pick the same result.
    pub absorbed: SmallVec<[(u32, Option<u32>); 1]>,
    /// Whether it differs from the source.
    pub is_rewrite: bool,
    /// Whether it creates a new division and relies on the back end to lower it as modeled.
    pub defers_lowering: bool,
}

/// How a choice interacts with source modifiers (`neg`, `abs` and conversions from f16).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// An instruction that accepts these modifiers on its operands.
    Instruction(Modifiers),
    /// A change of sign or width, which is free if all its users accept these modifiers.
    Modifier(Modifiers),
    /// The value of another item, at no cost.
    Alias,
}

impl Choice {
    /// The choice that takes the value of `item`.
    pub fn alias(item: u32) -> Choice {
        let operands = Items::from_elem(item, 1);
        Choice {
            cycles: Cycles::ZERO,
            latency: Cycles::ZERO,
            role: Role::Alias,
            ir_operands: operands.clone(),
            lowered_operands: operands,
            absorbed: SmallVec::new(),
            is_rewrite: false,
            defers_lowering: false,
        }
    }

    /// The tie-breaker between choices of equal cost. The source is best, and explicit instructions
    /// are better than a new division whose lowering is only predicted.
    pub fn distance(&self) -> usize {
        usize::from(self.is_rewrite) + 2 * usize::from(self.defers_lowering)
    }

    /// The choice that computes `node` as one instruction on `operands`. `by_constant` says that
    /// the last operand is a constant.
    pub fn instruction(
        target: &Target,
        machine: Machine,
        node: &Node<impl NodeId>,
        operands: Items,
        by_constant: bool,
    ) -> Choice {
        Choice {
            cycles: target.get_cycles(node, machine, by_constant),
            latency: target.get_latency(node),
            role: match Modifiers::required_for(node) {
                Some(needed) => Role::Modifier(needed),
                None => Role::Instruction(target.get_modifiers(node, machine)),
            },
            ir_operands: operands.clone(),
            lowered_operands: operands,
            absorbed: SmallVec::new(),
            is_rewrite: false,
            defers_lowering: false,
        }
    }
}

/// The items, their choices, and the roots whose cost is minimized.
pub struct ExtractionProblem<'f> {
    pub cfg: &'f ControlFlowGraph,
    /// Whether costs include latency.
    objective: Objective,
    /// The results. The `term` of each is an item index.
    pub roots: Vec<Root<usize>>,
    choices: Vec<Choice>,
    /// For each item: the start and end of its range in `choices`, and the latest block that
    /// defines one of its inputs.
    items: Vec<(u32, u32, Block)>,
}

impl<'f> ExtractionProblem<'f> {
    pub fn new(cfg: &'f ControlFlowGraph, roots: Vec<Root<usize>>, objective: Objective) -> Self {
        ExtractionProblem {
            cfg,
            objective,
            roots,
            choices: Vec::new(),
            items: Vec::new(),
        }
    }

    /// Appends an item whose inputs are all defined by `available_block`.
    pub fn push_item(&mut self, available_block: Block, choices: impl IntoIterator<Item = Choice>) {
        let start = self.choices.len() as u32;
        self.choices.extend(choices);
        self.items
            .push((start, self.choices.len() as u32, available_block));
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn choices(&self, item: u32) -> &[Choice] {
        let (start, end, _) = self.items[item as usize];
        &self.choices[start as usize..end as usize]
    }

    pub fn get_selected_choice(&self, selection: &[u32], item: u32) -> &Choice {
        &self.choices[(self.items[item as usize].0 + selection[item as usize]) as usize]
    }

    pub fn root_items(&self) -> impl Iterator<Item = u32> {
        self.roots.iter().map(|root| root.term as u32)
    }

    /// The items reachable from the roots through the operand list that `edges` returns for each
    /// selected choice, operands first. Returns `None` if they form a cycle.
    pub fn collect_reachable_items(
        &self,
        selection: &[u32],
        edges: impl Fn(&Choice) -> &Items,
    ) -> Option<Vec<u32>> {
        const OPEN: u8 = 1;
        const CLOSED: u8 = 2;
        let (mut order, mut state) = (Vec::with_capacity(64), vec![0_u8; self.len()]);
        let mut stack: SmallVec<[(u32, bool); 64]> =
            self.root_items().map(|item| (item, false)).collect();
        while let Some((item, finished)) = stack.pop() {
            match state[item as usize] {
                OPEN if finished => {
                    state[item as usize] = CLOSED;
                    order.push(item);
                }
                OPEN => return None,
                CLOSED => {}
                _ => {
                    state[item as usize] = OPEN;
                    stack.push((item, true));
                    stack.extend(
                        edges(self.get_selected_choice(selection, item))
                            .iter()
                            .map(|&next| (next, false)),
                    );
                }
            }
        }
        Some(order)
    }

    /// The cost of `selection`, or `None` if it has a cycle. An item is charged to each block that
    /// needs it, except those dominated by another such block.
    pub fn compute_costs(&self, selection: &[u32]) -> Option<BlockCosts> {
        let order = self.collect_reachable_items(selection, |choice| &choice.lowered_operands)?;
        let mut position = vec![0_u32; self.len()];
        order
            .iter()
            .enumerate()
            .for_each(|(index, &item)| position[item as usize] = index as u32);
        // For each item: the blocks that need it, and the modifiers that all its users accept.
        let mut demands: Vec<(Blocks, Modifiers)> =
            vec![(Blocks::new(), Modifiers::Mixed); order.len()];
        let add_demand = |demands: &mut [(Blocks, Modifiers)],
                          item: u32,
                          blocks: &[Block],
                          accepted_modifiers: Modifiers| {
            let (demanding_blocks, common) = &mut demands[position[item as usize] as usize];
            if demanding_blocks.as_slice() != blocks {
                demanding_blocks.extend_from_slice(blocks);
            }
            *common = accepted_modifiers.min(*common);
        };
        for (root, item) in self.roots.iter().zip(self.root_items()) {
            add_demand(
                &mut demands,
                item,
                &[root.block],
                if root.takes_modifiers {
                    Modifiers::All
                } else {
                    Modifiers::None
                },
            );
        }
        let (mut costs, mut latencies) = (BlockCosts::default(), Vec::new());
        for (index, &item) in order.iter().enumerate().rev() {
            let choice = self.get_selected_choice(selection, item);
            let (mut blocks, accepted_modifiers) = std::mem::take(&mut demands[index]);
            remove_dominated_blocks(&mut blocks, self.cfg);
            let (cycles, operand_modifiers) = match choice.role {
                Role::Modifier(needed) if accepted_modifiers >= needed => {
                    (Cycles::ZERO, accepted_modifiers)
                }
                Role::Modifier(_) => (choice.cycles, Modifiers::All),
                Role::Instruction(modifiers) => (choice.cycles, modifiers),
                Role::Alias => (Cycles::ZERO, accepted_modifiers),
            };
            if self.objective == Objective::Latency {
                latencies.push(if cycles > Cycles::ZERO {
                    choice.latency
                } else {
                    Cycles::ZERO
                });
            }
            for &block in blocks.iter().filter(|_| cycles > Cycles::ZERO) {
                costs.add_cycles(
                    block,
                    cycles,
                    self.cfg
                        .is_loop_invariant(self.items[item as usize].2, block),
                );
            }
            choice
                .lowered_operands
                .iter()
                .for_each(|&next| add_demand(&mut demands, next, &blocks, operand_modifiers));
        }
        if self.objective == Objective::Latency {
            let mut ready_cycles: Vec<Cycles> = Vec::with_capacity(order.len());
            let get_ready_cycle =
                |ready_cycles: &[Cycles], item: u32| ready_cycles[position[item as usize] as usize];
            for (&item, &latency) in order.iter().zip(latencies.iter().rev()) {
                let operands = self
                    .get_selected_choice(selection, item)
                    .lowered_operands
                    .iter();
                ready_cycles.push(
                    latency
                        + operands
                            .map(|&operand| get_ready_cycle(&ready_cycles, operand))
                            .max()
                            .unwrap_or_default(),
                );
            }
            self.root_items()
                .for_each(|item| costs.add_result_latency(get_ready_cycle(&ready_cycles, item)));
        }
        Some(costs)
    }

    /// Returns the number of conflicts in `selection` and its distance from the source.
    ///
    /// A conflict would give one value two results: an absorbed item is also emitted, or it is
    /// absorbed twice, other than by the same `joint` rule.
    pub fn count_conflicts_and_distance(&self, selection: &[u32]) -> Option<(usize, usize)> {
        let emitted = self.collect_reachable_items(selection, |choice| &choice.ir_operands)?;
        let choices = || {
            emitted
                .iter()
                .map(|&item| self.get_selected_choice(selection, item))
        };
        let absorbed: SmallVec<[(u32, Option<u32>); 8]> = choices()
            .flat_map(|choice| choice.absorbed.iter().copied())
            .collect();
        let conflicts = absorbed
            .iter()
            .enumerate()
            .filter(|&(index, &(item, rule))| {
                let differs = |&(other, other_rule): &(u32, Option<u32>)| {
                    other == item && (rule.is_none() || rule != other_rule)
                };
                emitted.contains(&item) || absorbed[..index].iter().any(differs)
            });
        Some((conflicts.count(), choices().map(Choice::distance).sum()))
    }
}
