//! Partitions a function body into regions, each small enough for its own e-graph.
//!
//! A region starts from a division or square root and grows along def-use edges that some rule or
//! lowering could match across. Divisions by the same divisor join one region, so that they can
//! share a reciprocal. For example, `a / d + c` and `b / d` form one region with the inputs `a`,
//! `b`, `c` and `d`. Each input carries the value range that the analysis found for it.

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::lower::compute_placements;
use crate::analysis::RangeAnalysis;
use crate::backend::{Modifiers, Target};
use crate::float::ValueRange;
use crate::ir::{Block, Body, ControlFlowGraph, Input, Node, Op, Root, Scope, TermId, Terms};

/// The maximum number of def-use edges between a division and another member of its region.
const MAX_DISTANCE: usize = 3;
/// The maximum numbers of divisions and of members in one region.
const MAX_DIVISIONS: usize = 24;
const MAX_MEMBERS: usize = 96;

/// A copy of part of a body. Operands from outside that part are inputs.
#[derive(Clone, Debug)]
pub struct Region {
    pub terms: Terms,
    /// The members that are used outside the region, with the blocks of those uses.
    pub roots: Vec<Root>,
    /// For each of `terms`, the corresponding term of the body.
    pub body_terms: Vec<TermId>,
    /// The reason why the region must not be rewritten, if there is one. It then has one member.
    pub pin_reason: Option<&'static str>,
}

/// The cache key of a region whose roots are all in one block: all that its solution depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RegionKey {
    nodes: Vec<Node>,
    /// For each input, its range and whether it is loop-invariant.
    inputs: Vec<(ValueRange, bool)>,
    /// For each root, its term and whether its users accept source modifiers.
    roots: Vec<(TermId, bool)>,
    in_loop: bool,
}

/// Partitions `body`. `is_linked(user, operand)` says whether a rule could match both nodes
/// together, and `get_pin_reason` identifies the divisions that must not be rewritten.
pub fn partition_into_regions(
    body: &Body,
    target: &Target,
    is_linked: impl Fn(&Node, &Node) -> bool,
    get_pin_reason: impl Fn(TermId) -> Option<&'static str>,
) -> Vec<Region> {
    let terms = &body.terms;
    let placements = compute_placements(terms, &body.roots, &body.cfg);
    let live = || {
        terms
            .ids()
            .filter(|&id| !placements[usize::from(id)].is_empty())
    };
    let mut users: Vec<SmallVec<[TermId; 2]>> = vec![SmallVec::new(); terms.len()];
    for id in live() {
        terms[id]
            .args()
            .iter()
            .for_each(|&arg| users[usize::from(arg)].push(id));
    }

    // LLVM constant-folds a term that depends on no input, so such a term needs no region.
    let mut depends_on_input: Vec<bool> = Vec::with_capacity(terms.len());
    for id in terms.ids() {
        depends_on_input.push(
            terms.get_input(id).is_some()
                || terms[id]
                    .args()
                    .iter()
                    .any(|&arg| depends_on_input[usize::from(arg)]),
        );
    }
    let mut members: Vec<(TermId, usize)> = live()
        .filter(|&id| terms[id].op.is_division() && depends_on_input[usize::from(id)])
        .map(|id| (id, 0))
        .collect();
    if members.is_empty() {
        return Vec::new();
    }
    let ranges = RangeAnalysis::new(body);
    let is_pinned = |id: TermId| get_pin_reason(id).is_some();
    let is_linked = |user: TermId, operand: TermId| {
        is_linked(&terms[user], &terms[operand])
            && !is_pinned(user)
            && !is_pinned(operand)
            && !would_lose_range(terms, &ranges, user, operand)
    };
    let mut is_member = vec![false; terms.len()];
    members
        .iter()
        .for_each(|&(id, _)| is_member[usize::from(id)] = true);
    let mut next = 0;
    while let Some(&(id, distance)) = members.get(next) {
        // A sum is included at any distance: the back end may fuse it with a rewritten product.
        let is_within_distance =
            |user: TermId| distance < MAX_DISTANCE || matches!(terms[user].op, Op::Add | Op::Sub);
        let linked_users = users[usize::from(id)]
            .iter()
            .filter(|&&user| is_within_distance(user) && is_linked(user, id));
        let linked_operands = terms[id]
            .args()
            .iter()
            .filter(|&&arg| distance < MAX_DISTANCE && is_linked(id, arg));
        for &neighbour in linked_users.chain(linked_operands) {
            if depends_on_input[usize::from(neighbour)]
                && !std::mem::replace(&mut is_member[usize::from(neighbour)], true)
            {
                members.push((neighbour, distance + 1));
            }
        }
        next += 1;
    }

    let mut components = UnionFind::<usize>::new(terms.len());
    let mut quotients: Vec<(TermId, Block, TermId)> = Vec::new();
    for &(id, _) in &members {
        for &arg in terms[id]
            .args()
            .iter()
            .filter(|&&arg| is_member[usize::from(arg)] && is_linked(id, arg))
        {
            components.union(id.into(), arg.into());
        }
        if let Some(divisor) = find_shared_divisor(terms, id).filter(|_| !is_pinned(id)) {
            quotients.extend(
                placements[usize::from(id)]
                    .iter()
                    .map(|&block| (divisor, block, id)),
            );
        }
    }
    // A quotient can reuse a reciprocal only from a block that dominates its own.
    quotients.sort_unstable();
    quotients.dedup_by(
        |(divisor, block, id), (first_divisor, first_block, first)| {
            let shares = divisor == first_divisor && body.cfg.dominates(*first_block, *block);
            if shares {
                components.union((*id).into(), (*first).into());
            }
            shares
        },
    );
    let mut groups: Vec<Vec<TermId>> = Vec::new();
    let mut group_of: FxHashMap<usize, usize> = FxHashMap::default();
    for id in live().filter(|&id| is_member[usize::from(id)]) {
        let group = *group_of
            .entry(components.find_mut(id.into()))
            .or_insert(groups.len());
        groups.resize_with(groups.len().max(group + 1), Vec::new);
        groups[group].push(id);
    }

    let mut roots: FxHashMap<TermId, SmallVec<[Root; 1]>> = FxHashMap::default();
    for root in body
        .roots
        .iter()
        .filter(|root| is_member[usize::from(root.term)])
    {
        roots.entry(root.term).or_default().push(*root);
    }
    let collect_external_uses = |chunk: &[TermId], id: TermId| {
        let outside = users[usize::from(id)]
            .iter()
            .filter(|user| chunk.binary_search(user).is_err());
        let mut uses: Vec<Root> = roots.get(&id).into_iter().flatten().copied().collect();
        for &user in outside {
            let takes_modifiers =
                target.get_modifiers(&terms[user], terms.machine) >= Modifiers::All;
            uses.extend(placements[usize::from(user)].iter().map(|&block| Root {
                term: id,
                block,
                takes_modifiers,
            }));
        }
        uses.sort_unstable();
        uses.dedup_by(|use_site, kept| {
            body.cfg.dominates(kept.block, use_site.block)
                && use_site.takes_modifiers >= kept.takes_modifiers
        });
        uses
    };
    let chunks = groups.iter().flat_map(|group| split_group(terms, group));
    chunks
        .map(|chunk| Region {
            pin_reason: get_pin_reason(chunk[0]),
            ..Region::new(terms, &ranges, chunk, |id| collect_external_uses(chunk, id))
        })
        .collect()
}

/// Whether a division would lose range information if `user` and `operand` were in one region.
/// That happens if they are used under different conditions, since the range of a region's input
/// must hold for all members.
fn would_lose_range(
    terms: &Terms,
    ranges: &RangeAnalysis<'_>,
    user: TermId,
    operand: TermId,
) -> bool {
    let is_division = |&id: &TermId| terms[id].op.is_division();
    let scopes = [user, operand].map(|id| ranges.get_use_scope(id));
    if scopes[0] == scopes[1] {
        return false;
    } else if terms[user].op == Op::Select {
        // A select between two quotients is better rewritten as one quotient, even without ranges.
        let differs =
            |&arg: &TermId| ranges.get_range(arg, scopes[0]) != ranges.get_range(arg, scopes[1]);
        return !terms[user].args()[1..].iter().all(is_division)
            && terms[operand].args().iter().any(differs);
    }
    let magnitudes =
        |arg: TermId, side: usize| ranges.get_range(arg, scopes[side]).get_magnitude_bounds();
    is_division(&user)
        && terms[user]
            .args()
            .iter()
            .any(|&arg| magnitudes(arg, 0) != magnitudes(arg, 1))
}

/// The divisor or radicand of `id` without its sign modifiers, unless that is a constant.
fn find_shared_divisor(terms: &Terms, id: TermId) -> Option<TermId> {
    let mut divisor = *terms[id]
        .args()
        .last()
        .filter(|_| terms[id].op.is_division())?;
    for _ in 0..MAX_DISTANCE {
        divisor = if terms[divisor].op.is_source_modifier() {
            terms[divisor].args()[0]
        } else {
            divisor
        };
    }
    terms[divisor].as_constant().is_none().then_some(divisor)
}

/// Splits `group` into chunks within the size limits. They have equal sizes, so that no chunk is
/// left with too few quotients to share a reciprocal.
fn split_group<'g>(terms: &Terms, group: &'g [TermId]) -> impl Iterator<Item = &'g [TermId]> {
    let divisions = |ids: &[TermId]| ids.iter().filter(|&&id| terms[id].op.is_division()).count();
    let count = divisions(group)
        .div_ceil(MAX_DIVISIONS)
        .max(group.len().div_ceil(MAX_MEMBERS));
    let chunks = (0..count)
        .map(move |index| &group[group.len() * index / count..group.len() * (index + 1) / count]);
    chunks.filter(move |chunk| divisions(chunk) > 0)
}

impl Region {
    /// The key for the solution cache, or `None` if the roots are in several blocks.
    pub fn compute_cache_key(&self, cfg: &ControlFlowGraph) -> Option<RegionKey> {
        let block = self.roots.first()?.block;
        let inputs = self
            .terms
            .ids()
            .filter(|&id| self.terms.get_input(id).is_some());
        self.roots
            .iter()
            .all(|root| root.block == block)
            .then(|| RegionKey {
                nodes: self.terms.ids().map(|id| self.terms[id]).collect(),
                inputs: inputs
                    .map(|id| {
                        (
                            self.terms.get_range(id),
                            cfg.is_loop_invariant(self.terms.get_available_block(id), block),
                        )
                    })
                    .collect(),
                roots: self
                    .roots
                    .iter()
                    .map(|root| (root.term, root.takes_modifiers))
                    .collect(),
                in_loop: cfg.is_in_loop(block),
            })
    }

    /// Copies `members` from `body`. `uses` returns the uses of a member outside the region.
    ///
    /// An input's range is the join of its ranges under the conditions in which the members are
    /// used. Where none of these conditions holds, a rewritten member may have a wrong value, but
    /// nothing observes it.
    fn new(
        body: &Terms,
        ranges: &RangeAnalysis<'_>,
        members: &[TermId],
        uses: impl Fn(TermId) -> Vec<Root>,
    ) -> Region {
        let mut scopes: Vec<Scope> = members.iter().map(|&id| ranges.get_use_scope(id)).collect();
        scopes.sort_unstable();
        scopes.dedup();
        let get_range = |id: TermId| {
            scopes
                .iter()
                .map(|&scope| ranges.get_range(id, scope))
                .reduce(ValueRange::join)
        };
        let mut region = Region {
            terms: Terms::new(body.machine),
            roots: Vec::new(),
            body_terms: Vec::new(),
            pin_reason: None,
        };
        for &id in members {
            let args: SmallVec<[TermId; 3]> = body[id]
                .args()
                .iter()
                .map(|&arg| region.import_operand(body, arg, get_range))
                .collect();
            let term = region.terms.add(body[id].with_args(&args));
            region.body_terms.push(id);
            region
                .roots
                .extend(uses(id).into_iter().map(|root| Root { term, ..root }));
        }
        region
    }

    /// Returns the region's term for the body's term `id`, adding a constant or an input if needed.
    fn import_operand(
        &mut self,
        body: &Terms,
        id: TermId,
        get_range: impl Fn(TermId) -> Option<ValueRange>,
    ) -> TermId {
        if let Some(index) = self
            .body_terms
            .iter()
            .position(|&body_term| body_term == id)
        {
            return index.into();
        }
        self.body_terms.push(id);
        match body[id].as_constant() {
            Some(_) => self.terms.add(body[id]),
            None => self.terms.add_input(
                body[id].ty,
                Input {
                    block: body.get_available_block(id),
                    range: get_range(id),
                    carried_term: None,
                },
            ),
        }
    }
}
