//! The control-flow graph: dominance, natural loops, and relative execution counts of blocks.
//!
//! The optimizer may move work between blocks, but no path may get slower. It has no profile, so it
//! relies on [`ControlFlowGraph::runs_at_least_as_often`], which holds for every execution.
//!
//! Blocks are numbered in a preorder of the dominator tree. The blocks that `b` dominates are then
//! the interval `b..=last_dominated[b]`, and a dominance query is two comparisons.

use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashSet;

/// A reachable block, numbered in a preorder of the dominator tree.
pub type Block = u32;

/// The most blocks that one path query visits before it conservatively returns false.
const MAX_VISITED_BLOCKS: usize = 256;

/// The control-flow graph of a function.
#[derive(Clone, Debug)]
pub struct ControlFlowGraph {
    successors: Vec<Vec<Block>>,
    predecessors: Vec<Vec<Block>>,
    /// For each block, the highest-numbered block that it dominates.
    last_dominated: Vec<Block>,
    /// For each block, the header of the innermost loop that contains it.
    loop_header: Vec<Option<Block>>,
}

impl ControlFlowGraph {
    /// The graph of a function without branches.
    pub fn new_single_block() -> ControlFlowGraph {
        ControlFlowGraph::new(&[Vec::new()]).0
    }

    /// Builds the graph from each block's `successors`, where index 0 is the entry. Also returns
    /// the [`Block`] number of each index, or `None` if that block is unreachable.
    pub fn new(successors: &[Vec<usize>]) -> (ControlFlowGraph, Vec<Option<Block>>) {
        let mut graph = DiGraph::<(), ()>::new();
        let nodes: Vec<NodeIndex> = successors.iter().map(|_| graph.add_node(())).collect();
        for (from, targets) in successors.iter().enumerate() {
            graph.extend_with_edges(targets.iter().map(|&to| (nodes[from], nodes[to])));
        }
        let tree = dominators::simple_fast(&graph, nodes[0]);
        let parent = |index: usize| tree.immediate_dominator(nodes[index]).map(NodeIndex::index);
        let mut children = vec![Vec::new(); successors.len()];
        for index in (0..successors.len()).rev() {
            parent(index)
                .into_iter()
                .for_each(|parent| children[parent].push(index));
        }

        let (mut order, mut stack) = (Vec::new(), vec![0]);
        let mut numbers = vec![None; successors.len()];
        while let Some(index) = stack.pop() {
            numbers[index] = Some(order.len() as Block);
            order.push(index);
            stack.extend(&children[index]);
        }
        let mut cfg = ControlFlowGraph {
            successors: vec![Vec::new(); order.len()],
            predecessors: vec![Vec::new(); order.len()],
            last_dominated: (0..order.len() as Block).collect(),
            loop_header: vec![None; order.len()],
        };
        for (block, &index) in order.iter().enumerate().rev() {
            if let Some(parent) = parent(index).and_then(|parent| numbers[parent]) {
                cfg.last_dominated[parent as usize] =
                    cfg.last_dominated[parent as usize].max(cfg.last_dominated[block]);
            }
            for to in successors[index].iter().filter_map(|&to| numbers[to]) {
                cfg.successors[block].push(to);
                cfg.predecessors[to as usize].push(block as Block);
            }
        }
        cfg.find_loops();
        (cfg, numbers)
    }

    /// Fills `loop_header` by walking backward from the latches of each header. Inner loops are
    /// processed first, and a union-find collapses each finished loop into its header.
    fn find_loops(&mut self) {
        let mut outermost = petgraph::unionfind::UnionFind::<Block>::new(self.last_dominated.len());
        let mut header_of_set: Vec<Block> = (0..self.last_dominated.len() as Block).collect();
        for header in (0..self.last_dominated.len() as Block).rev() {
            let latches = self.predecessors[header as usize].iter().copied();
            let mut stack: Vec<Block> = latches
                .filter(|&from| self.dominates(header, from))
                .collect();
            if !stack.is_empty() {
                self.loop_header[header as usize] = Some(header);
            }
            while let Some(block) = stack.pop() {
                let block = header_of_set[outermost.find_mut(block) as usize];
                if outermost.union(header, block) {
                    header_of_set[outermost.find_mut(header) as usize] = header;
                    self.loop_header[block as usize].get_or_insert(header);
                    stack.extend(&self.predecessors[block as usize]);
                }
            }
        }
    }

    pub fn dominates(&self, a: Block, b: Block) -> bool {
        a <= b && b <= self.last_dominated[a as usize]
    }

    /// The predecessor of `block`, if there is exactly one apart from back edges.
    pub fn get_unique_forward_predecessor(&self, block: Block) -> Option<Block> {
        let all = self.predecessors[block as usize].iter().copied();
        let mut outside = all.filter(|&from| !self.dominates(block, from));
        outside.next().filter(|_| outside.next().is_none())
    }

    pub fn is_in_loop(&self, block: Block) -> bool {
        self.loop_header[block as usize].is_some()
    }

    /// Whether `block` is in a loop that does not contain the definition of a value that becomes
    /// available in `available_block`. `available_block` must dominate `block`.
    pub fn is_loop_invariant(&self, available_block: Block, block: Block) -> bool {
        self.loop_header[block as usize].is_some_and(|header| available_block < header)
    }

    /// Whether `candidate` executes at least as often as `block` on every path through the
    /// function. That holds if every path from `block` meets `candidate` before it reaches an exit
    /// or `block` again, or if the same is true of every backward path.
    pub fn runs_at_least_as_often(&self, candidate: Block, block: Block) -> bool {
        let always_reaches_candidate = |edges: &[Vec<Block>]| {
            let (mut visited, mut stack) = (FxHashSet::default(), vec![block]);
            while let Some(from) = stack.pop() {
                let next = &edges[from as usize];
                if next.is_empty() || next.contains(&block) || visited.len() > MAX_VISITED_BLOCKS {
                    return false;
                }
                stack.extend(
                    next.iter()
                        .filter(|&&to| to != candidate && visited.insert(to)),
                );
            }
            true
        };
        candidate == block
            || always_reaches_candidate(&self.predecessors)
            || always_reaches_candidate(&self.successors)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs_at_least_as_often(successors: &[&[usize]], candidate: usize, block: usize) -> bool {
        let (cfg, numbers) =
            ControlFlowGraph::new(&successors.iter().map(|to| to.to_vec()).collect::<Vec<_>>());
        cfg.runs_at_least_as_often(numbers[candidate].unwrap(), numbers[block].unwrap())
    }

    #[test]
    fn join_block_runs_as_often_as_branch_but_arm_does_not() {
        let diamond: &[&[usize]] = &[&[1, 2], &[3], &[3], &[]];
        assert!(
            runs_at_least_as_often(diamond, 3, 0)
                && runs_at_least_as_often(diamond, 0, 3)
                && runs_at_least_as_often(diamond, 0, 1)
        );
        assert!(!runs_at_least_as_often(diamond, 1, 0) && !runs_at_least_as_often(diamond, 1, 2));
    }

    #[test]
    fn no_block_outside_loop_runs_as_often_as_its_body() {
        let do_while: &[&[usize]] = &[&[1], &[1, 2], &[]];
        assert!(runs_at_least_as_often(do_while, 1, 0) && runs_at_least_as_often(do_while, 1, 2));
        assert!(!runs_at_least_as_often(do_while, 0, 1) && !runs_at_least_as_often(do_while, 2, 1));
    }

    #[test]
    fn loop_header_is_that_of_innermost_loop() {
        let (cfg, _) =
            ControlFlowGraph::new(&[vec![1], vec![2], vec![3], vec![2, 4], vec![1, 5], vec![]]);
        assert_eq!(
            cfg.loop_header,
            [None, Some(1), Some(2), Some(2), Some(1), None]
        );
    }
}
