//! Searches for the cheapest selection of an [`ExtractionProblem`].
//!
//! Extraction with shared subterms is NP-hard, so four phases each improve the best selection:
//!
//! 1. Greedy: each item takes the choice that is cheapest for that item alone.
//! 2. Local search: the choice of one item is changed at a time.
//! 3. Sharing: an item with several potential users is assumed to be free, and the greedy phase is
//!    repeated. This finds that `a / d` and `b / d` together can afford one refined reciprocal.
//! 4. Branch and bound, under a budget of steps, so that the result does not depend on time.

use super::block_costs::{BlockCosts, Weight};
use super::problem::{Choice, ExtractionProblem, Role, Selection};
use crate::backend::Modifiers;

/// The steps of branch and bound per problem. If it finishes within them, the result is optimal.
const BRANCH_BUDGET: usize = 1500;
/// The number of steps that scoring one complete selection is charged.
const SCORE_STEPS: usize = 25;

/// The sharing phase tries this many items, plus one for each root.
const SHARING_TRIALS: usize = 6;

/// The number of violated constraints, the weight, and the distance from the source. Compared
/// lexicographically; lower is better.
type Score = (usize, Weight, usize);

/// Returns the best selection found, with which no path is slower than with the source's choices.
/// Returns `None` if the source's choices do not form a valid selection.
pub fn find_cheapest_selection(problem: &ExtractionProblem<'_>) -> Option<Selection> {
    search_within_budget(problem, BRANCH_BUDGET)
}

fn search_within_budget(problem: &ExtractionProblem<'_>, budget: usize) -> Option<Selection> {
    let order = compute_postorder(problem);
    let source = GreedySelection::run(problem, &order, &[], |choice| !choice.is_rewrite).selection;
    let mut search = Search {
        problem,
        baseline: problem.compute_costs(&source)?,
        best: source.clone(),
        score: (usize::MAX, (0, 0), 0),
    };
    let greedy = GreedySelection::run(problem, &order, &[], |_| true);
    search.try_selection(&greedy.selection);
    search.run_local_search();
    if search.try_selection(&source) {
        // The source beats the greedy selection, so restart from it. Items that the source does not
        // use keep their greedy choice, which applies as soon as a change makes them live.
        let used = [
            problem.collect_reachable_items(&source, |choice| &choice.lowered_operands)?,
            problem.collect_reachable_items(&source, |choice| &choice.ir_operands)?,
        ];
        search.best.clone_from(&greedy.selection);
        used.iter()
            .flatten()
            .for_each(|&item| search.best[item as usize] = source[item as usize]);
        search.run_local_search();
    }
    if search.try_shared_items(&order, &greedy) {
        search.run_local_search();
    }
    let mut branch = BranchAndBound {
        selection: source,
        needed: Vec::new(),
        is_enqueued: vec![false; problem.len()],
        steps_left: budget,
    };
    branch.enqueue_items(problem.root_items());
    branch.search_subtree(&mut search, 0, 0);
    Some(search.best)
}

/// The best selection so far, and its score.
struct Search<'p, 'f> {
    problem: &'p ExtractionProblem<'f>,
    /// The cost of the source's choices.
    baseline: BlockCosts,
    best: Selection,
    score: Score,
}

impl Search<'_, '_> {
    /// The score of `selection`, or `None` if it has a cycle or weighs more than a valid best.
    fn compute_score(&self, selection: &[u32]) -> Option<Score> {
        let (costs, cfg) = (self.problem.compute_costs(selection)?, self.problem.cfg);
        let weight = costs.compute_weight(cfg);
        if self.score.0 == 0 && weight > self.score.1 {
            return None;
        }
        let (conflicts, distance) = self.problem.count_conflicts_and_distance(selection)?;
        Some((
            conflicts + costs.find_slower_blocks(&self.baseline, cfg).len(),
            weight,
            distance,
        ))
    }

    /// Makes `selection` the best if its score is lower, and returns whether it was.
    fn try_selection(&mut self, selection: &[u32]) -> bool {
        let better = self
            .compute_score(selection)
            .filter(|score| *score < self.score);
        if let Some(score) = better {
            self.score = score;
            self.best.copy_from_slice(selection);
        }
        better.is_some()
    }

    /// The items that the best selection executes, operands first.
    fn collect_live_items(&self) -> Vec<u32> {
        self.problem
            .collect_reachable_items(&self.best, |choice| &choice.lowered_operands)
            .unwrap_or_default()
    }

    /// Changes the choice of one item at a time until no such change improves the score.
    fn run_local_search(&mut self) {
        let mut improved = true;
        while std::mem::take(&mut improved) {
            let mut trial = self.best.clone();
            for item in self.collect_live_items().into_iter().rev() {
                for choice in 0..self.problem.choices(item).len() as u32 {
                    trial[item as usize] = choice;
                    improved |= choice != self.best[item as usize] && self.try_selection(&trial);
                }
                trial[item as usize] = self.best[item as usize];
            }
        }
    }

    /// Tries selections in which several users share an item that the best selection does not use:
    /// a reciprocal may be too expensive for one quotient and still pay off for several. Returns
    /// whether the best selection improved.
    fn try_shared_items(&mut self, order: &[u32], greedy: &GreedySelection) -> bool {
        // For each item: the last user that was counted, and the number of distinct users.
        let mut users = vec![(u32::MAX, 0); self.problem.len()];
        for &item in order {
            for &need in self
                .problem
                .choices(item)
                .iter()
                .flat_map(|choice| &choice.lowered_operands)
            {
                let (last, count) = &mut users[need as usize];
                *count += usize::from(std::mem::replace(last, item) != item);
            }
        }
        let mut improved = false;
        let live = self.collect_live_items();
        let is_candidate = |item: &u32| users[*item as usize].1 > 1 && !live.contains(item);
        let mut candidates: Vec<u32> = order.iter().copied().filter(is_candidate).collect();
        let potential_saving = |item: u32| {
            greedy.costs[item as usize].saturating_mul(users[item as usize].1 as i64 - 1)
        };
        candidates.sort_by_key(|&item| std::cmp::Reverse(potential_saving(item)));
        for &shared in candidates
            .iter()
            .take(SHARING_TRIALS + self.problem.roots.len())
        {
            let free_items: Vec<u32> = greedy.iter_dependencies(shared).collect();
            let assumed = GreedySelection::run(self.problem, order, &free_items, |_| true);
            let mut trial = self.best.clone();
            for item in self
                .collect_live_items()
                .into_iter()
                .filter(|&item| assumed.depends_on(item, shared))
            {
                assumed.iter_dependencies(item).for_each(|dependency| {
                    trial[dependency as usize] = assumed.selection[dependency as usize]
                });
            }
            improved |= trial != self.best && self.try_selection(&trial);
        }
        improved
    }
}

/// Every item that some selection could use, with operands before users except along cycles.
fn compute_postorder(problem: &ExtractionProblem<'_>) -> Vec<u32> {
    let (mut order, mut visited) = (Vec::new(), vec![false; problem.len()]);
    let mut stack: Vec<(u32, bool)> = problem.root_items().map(|item| (item, false)).collect();
    while let Some((item, finished)) = stack.pop() {
        if finished {
            order.push(item);
        } else if !std::mem::replace(&mut visited[item as usize], true) {
            stack.push((item, true));
            let next = problem
                .choices(item)
                .iter()
                .flat_map(|choice| choice.lowered_operands.iter().chain(&choice.ir_operands));
            stack.extend(next.map(|&next| (next, false)));
        }
    }
    order
}

/// For each item, the choice that minimizes the cost of the item and its transitive operands.
struct GreedySelection {
    selection: Selection,
    costs: Vec<i64>,
    /// For each item, a bitset of itself and its transitive operands, so that an operand that is
    /// reached twice is counted once.
    dependency_bitsets: Vec<u64>,
    words_per_bitset: usize,
}

impl GreedySelection {
    const UNSOLVED: i64 = i64::MAX;
    /// The maximum number of passes over the items. Only cycles need more than one.
    const PASSES: usize = 4;

    /// Selects among the `allowed` choices, visiting the items in `order`. The `free_items` cost
    /// their users nothing. Neither do the roots, which are computed in any case.
    fn run(
        problem: &ExtractionProblem<'_>,
        order: &[u32],
        free_items: &[u32],
        allowed: impl Fn(&Choice) -> bool,
    ) -> GreedySelection {
        let (count, words) = (problem.len(), problem.len().div_ceil(64));
        let mut greedy = GreedySelection {
            selection: vec![0; count],
            costs: vec![GreedySelection::UNSOLVED; count],
            dependency_bitsets: vec![0; count * words],
            words_per_bitset: words,
        };
        let (mut own_costs, mut is_free, mut union) =
            (vec![0; count], vec![false; count], vec![0; words]);
        free_items
            .iter()
            .for_each(|&item| is_free[item as usize] = true);
        let mut is_root = vec![false; count];
        problem
            .root_items()
            .for_each(|item| is_root[item as usize] = true);
        // Cycles are scaled so that modifiers and the distance from the source only break ties.
        let compute_choice_weight = |choice: &Choice| match choice.role {
            Role::Modifier(needed) if needed <= Modifiers::All => 2,
            _ => choice.cycles.0 * 16 + choice.distance() as i64,
        };
        for _ in 0..GreedySelection::PASSES {
            let mut incomplete = false;
            let mut changed = false;
            for &item in order {
                let item_index = item as usize;
                let before =
                    std::mem::replace(&mut greedy.costs[item_index], GreedySelection::UNSOLVED);
                for (index, choice) in problem
                    .choices(item)
                    .iter()
                    .enumerate()
                    .filter(|(_, choice)| allowed(choice))
                {
                    if choice.lowered_operands.iter().any(|&need| {
                        greedy.costs[need as usize] == GreedySelection::UNSOLVED
                            || greedy.depends_on(need, item)
                    }) {
                        incomplete = true;
                        continue;
                    }
                    union.fill(0);
                    let mut cost = compute_choice_weight(choice);
                    for &need in choice
                        .lowered_operands
                        .iter()
                        .filter(|&&need| !is_root[need as usize])
                    {
                        for (word, (all, &bits)) in
                            union.iter_mut().zip(greedy.get_bitset(need)).enumerate()
                        {
                            cost += iter_set_bits(bits & !*all)
                                .map(|bit| own_costs[word * 64 + bit])
                                .sum::<i64>();
                            *all |= bits;
                        }
                    }
                    if cost < greedy.costs[item_index] {
                        union[item_index / 64] |= 1 << (item_index % 64);
                        greedy.dependency_bitsets[item_index * words..][..words]
                            .copy_from_slice(&union);
                        (greedy.selection[item_index], greedy.costs[item_index]) =
                            (index as u32, cost);
                        own_costs[item_index] = if is_free[item_index] {
                            0
                        } else {
                            compute_choice_weight(choice)
                        };
                    }
                }
                changed |= greedy.costs[item_index] != before;
            }
            if !(incomplete && changed) {
                break;
            }
        }
        greedy
    }

    fn get_bitset(&self, item: u32) -> &[u64] {
        &self.dependency_bitsets[item as usize * self.words_per_bitset..][..self.words_per_bitset]
    }

    fn depends_on(&self, item: u32, dependency: u32) -> bool {
        self.get_bitset(item)[dependency as usize / 64] >> (dependency % 64) & 1 == 1
    }

    fn iter_dependencies(&self, item: u32) -> impl Iterator<Item = u32> {
        let words = self.get_bitset(item).iter().enumerate();
        words.flat_map(|(word, &bits)| iter_set_bits(bits).map(move |bit| (word * 64 + bit) as u32))
    }
}

fn iter_set_bits(bits: u64) -> impl Iterator<Item = usize> {
    let nonzero = |bits: u64| (bits != 0).then_some(bits);
    std::iter::successors(nonzero(bits), move |bits| nonzero(bits & (bits - 1)))
        .map(|bits| bits.trailing_zeros() as usize)
}

/// Branch and bound: selects a choice for each needed item in turn, and prunes a subtree once the
/// cycles of the choices made so far exceed those of the best selection.
struct BranchAndBound {
    selection: Selection,
    /// The items that the choices made so far need, in the order in which they are decided.
    needed: Vec<u32>,
    is_enqueued: Vec<bool>,
    steps_left: usize,
}

impl BranchAndBound {
    fn enqueue_items(&mut self, items: impl Iterator<Item = u32>) {
        self.needed.extend(
            items.filter(|&item| !std::mem::replace(&mut self.is_enqueued[item as usize], true)),
        );
    }

    /// Enumerates the choices of `needed[decided..]`. The earlier items cost `partial_cycles`.
    fn search_subtree(&mut self, search: &mut Search<'_, '_>, decided: usize, partial_cycles: i64) {
        self.steps_left = self.steps_left.saturating_sub(1);
        // A selection with lower latency may take more cycles than the best one, but never more
        // than the source.
        let (latency_sum, cycles) = search.score.1;
        let cycle_limit = if latency_sum > 0 {
            search.baseline.total_cycles().0
        } else {
            cycles
        };
        if self.steps_left == 0 || partial_cycles > cycle_limit {
            return;
        }
        let Some(&item) = self.needed.get(decided) else {
            self.steps_left = self.steps_left.saturating_sub(SCORE_STEPS);
            search.try_selection(&self.selection);
            return;
        };
        let (queue_length, original) = (self.needed.len(), self.selection[item as usize]);
        for (index, choice) in search.problem.choices(item).iter().enumerate() {
            self.selection[item as usize] = index as u32;
            self.enqueue_items(choice.lowered_operands.iter().copied());
            let cycles = if matches!(choice.role, Role::Modifier(_)) {
                0
            } else {
                choice.cycles.0
            };
            self.search_subtree(search, decided + 1, partial_cycles + cycles);
            self.needed
                .drain(queue_length..)
                .for_each(|item| self.is_enqueued[item as usize] = false);
        }
        self.selection[item as usize] = original;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::{Cycles, Objective};
    use crate::ir::{ControlFlowGraph, Root};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    const ITEMS: u32 = 7;

    /// Builds a problem from `(cycles, kind, operands)` per choice. An item's first choice stands
    /// for the source and uses only earlier items; the other choices may form cycles.
    fn build_problem<'f>(
        cfg: &'f ControlFlowGraph,
        items: &[Vec<(i64, u8, Vec<u32>)>],
        blocks: [u32; 2],
        objective: Objective,
    ) -> ExtractionProblem<'f> {
        let root = |index: u32| Root {
            term: (ITEMS - 1 - index) as usize,
            block: blocks[index as usize],
            takes_modifiers: false,
        };
        let mut problem = ExtractionProblem::new(cfg, vec![root(0), root(1)], objective);
        for (item, choices) in items.iter().enumerate() {
            let choices = choices
                .iter()
                .enumerate()
                .map(|(index, (cycles, kind, needs))| {
                    let needs: crate::optimize::problem::Items = needs
                        .iter()
                        .copied()
                        .filter(|&need| index > 0 || need < item as u32)
                        .collect();
                    let role = if *kind == 0 {
                        Role::Modifier(Modifiers::Negation)
                    } else {
                        Role::Instruction(Modifiers::All)
                    };
                    let absorbs = (*kind == 1 && index > 0)
                        .then_some((*cycles as u32 % ITEMS, None))
                        .into_iter()
                        .collect();
                    Choice {
                        cycles: Cycles(cycles * 100),
                        latency: Cycles(i64::from(*kind) * 100),
                        role,
                        ir_operands: needs.clone(),
                        lowered_operands: needs,
                        absorbed: absorbs,
                        is_rewrite: index > 0,
                        defers_lowering: false,
                    }
                });
            problem.push_item(0, choices);
        }
        problem
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn search_matches_brute_force_optimum(
            items in prop::collection::vec(prop::collection::vec((0..12_i64, 0..6_u8, prop::collection::vec(0..ITEMS, 0..3)), 1..4), ITEMS as usize),
            blocks in [0..4_u32, 0..4_u32],
            objective in prop::sample::select(vec![Objective::Throughput, Objective::Latency]),
        ) {
            let (cfg, _) = ControlFlowGraph::new(&[vec![1, 2], vec![3], vec![2, 3], vec![]]);
            let problem = build_problem(&cfg, &items, blocks, objective);
            let baseline = problem.compute_costs(&[0; ITEMS as usize]).unwrap();
            let weight_if_valid = |selection: &[u32]| {
                let costs = problem.compute_costs(selection)?;
                let valid = problem.count_conflicts_and_distance(selection)?.0 == 0 && costs.find_slower_blocks(&baseline, &cfg).is_empty();
                valid.then(|| costs.compute_weight(&cfg))
            };
            let all = (0..items.iter().map(Vec::len).product()).map(|mut code: usize| {
                items.iter().map(|choices| { let pick = code % choices.len(); code /= choices.len(); pick as u32 }).collect::<Vec<_>>()
            });
            let optimum = all.filter_map(|selection| weight_if_valid(&selection)).min();
            prop_assert_eq!(weight_if_valid(&search_within_budget(&problem, usize::MAX).unwrap()), optimum);
            let unfinished = weight_if_valid(&search_within_budget(&problem, 0).unwrap());
            prop_assert!(unfinished.is_some_and(|weight| weight <= baseline.compute_weight(&cfg)));
        }
    }
}
