//! What a front end knows about a function beyond its terms: the conditions that hold at each use,
//! and the phi or call that defines each input. A *term* is a node of the function's hash-consed
//! DAG, and an *input* is a term whose computation is not modeled, such as an argument or a load.
//!
//! The range analysis uses it to bound a value by the branches and selects that guard its uses:
//!
//! ```text
//! %c = fcmp ogt float %b, 0.5
//! %q = fdiv float %a, %b
//! %r = select i1 %c, float %q, float 0.0
//! ```
//!
//! `%q` is used only in the [`Scope`] `[%c is true]`, so its replacement may assume `%b > 0.5`.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Hazards, Node, Op, Opaque, TermId, Terms};

/// Only this many of a scope's conditions, innermost first, are used. Dropping conditions is sound.
const MAX_SCOPE_CONDITIONS: usize = 48;

/// An `i1` term, and the value that it is known to have.
pub type Condition = (TermId, bool);

/// A conjunction of conditions, as an index into [`Scopes`]. The default is the empty conjunction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope(u32);

/// Interned scopes. They form a tree: each adds one condition to a parent that has a lower index.
#[derive(Clone, Debug, Default)]
pub struct Scopes {
    /// Entry `i` has the parent and the added condition of `Scope(i + 1)`.
    links: Vec<(Scope, Condition)>,
    interned: FxHashMap<(Scope, Condition), Scope>,
}

impl Scopes {
    /// The scope in which `condition` and all conditions of `parent` hold.
    pub fn add_condition(&mut self, parent: Scope, condition: Condition) -> Scope {
        *self.interned.entry((parent, condition)).or_insert_with(|| {
            self.links.push((parent, condition));
            Scope(self.links.len() as u32)
        })
    }

    fn get_link(&self, scope: Scope) -> Option<(Scope, Condition)> {
        self.links.get((scope.0 as usize).checked_sub(1)?).copied()
    }

    /// The conditions of `scope`, innermost first, up to `MAX_SCOPE_CONDITIONS`.
    pub fn get_conditions(&self, scope: Scope) -> impl Iterator<Item = Condition> {
        std::iter::successors(self.get_link(scope), |&(parent, _)| self.get_link(parent))
            .map(|(_, condition)| condition)
            .take(MAX_SCOPE_CONDITIONS)
    }

    /// Every condition of every scope.
    pub fn get_all_conditions(&self) -> impl Iterator<Item = Condition> {
        self.links.iter().map(|&(_, condition)| condition)
    }

    /// A scope whose conditions hold in both given scopes: their lowest common ancestor, plus the
    /// conditions that both add below it.
    fn intersect(&mut self, mut ancestors: [Scope; 2]) -> Scope {
        let mut exclusive_conditions: [SmallVec<[Condition; 8]>; 2] = Default::default();
        while ancestors[0] != ancestors[1] {
            let deeper = usize::from(ancestors[1] > ancestors[0]);
            match self
                .get_link(ancestors[deeper])
                .filter(|_| exclusive_conditions[deeper].len() < MAX_SCOPE_CONDITIONS)
            {
                Some((parent, condition)) => {
                    ancestors[deeper] = parent;
                    exclusive_conditions[deeper].push(condition);
                }
                None => ancestors = Default::default(),
            }
        }
        let shared = exclusive_conditions[0]
            .iter()
            .rev()
            .filter(|&first| exclusive_conditions[1].contains(first));
        shared.fold(ancestors[0], |scope, &condition| {
            self.add_condition(scope, condition)
        })
    }
}

/// One incoming value of a phi.
#[derive(Clone, Copy, Debug)]
pub struct Incoming {
    pub term: TermId,
    /// The conditions that hold on the incoming edge.
    pub scope: Scope,
    /// Whether the edge is the back edge of a loop.
    pub is_back_edge: bool,
}

/// The instruction that defines an input, where the range analysis can use it.
#[derive(Clone, Debug)]
pub enum Origin {
    Phi(Vec<Incoming>),
    /// An instruction of which only the result's range is modeled, with its operands.
    Call(Opaque, SmallVec<[TermId; 3]>),
}

/// The per-function information that is not part of any node's identity.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub scopes: Scopes,
    /// Each use of a term by an instruction that is not a term, with the scope of the use.
    pub uses: Vec<(TermId, Scope)>,
    /// The uses at which poison is undefined behavior (`noundef`), even if the value is unused.
    pub noundef_uses: Vec<(TermId, Scope)>,
    /// The defining instruction of each input that has an [`Origin`].
    pub origins: FxHashMap<TermId, Origin>,
    /// The terms whose uses may see different values at run time, so that a comparison of one use
    /// does not constrain the others: `undef`, and identical instructions that were hash-consed
    /// into one term but may each choose a different allowed result.
    pub nondeterministic_terms: FxHashSet<TermId>,
    /// For each term that has any, the kinds of user with which LLVM could fold its replacement.
    pub hazards: FxHashMap<TermId, Hazards>,
    /// The terms that must not be rewritten because other instructions would compile differently,
    /// each with the reason that `opt --remarks` prints.
    pub pinned_terms: FxHashMap<TermId, &'static str>,
    /// Whether later inlining may reveal that an input is computed with fast-math flags.
    pub may_inline_fast_math: bool,
}

impl Context {
    /// Returns, indexed by term, a scope that holds at every use of that term, and `self.scopes`
    /// extended with the scopes that this creates.
    ///
    /// Scopes propagate from users to operands. A select adds its condition for each arm. A node
    /// that may create poison for a `noundef` use counts as used in the scope of that use.
    pub fn compute_use_scopes(&self, terms: &Terms) -> (Vec<Scope>, Scopes) {
        let mut scopes = self.scopes.clone();
        let add = |scopes: &mut Scopes, current: &mut Option<Scope>, scope: Scope| {
            *current = Some(current.map_or(scope, |current| scopes.intersect([current, scope])));
        };
        let [mut used, mut noundef] = [&self.uses, &self.noundef_uses].map(|uses| {
            let mut term_scopes = vec![None; terms.len()];
            for &(id, scope) in uses {
                add(&mut scopes, &mut term_scopes[usize::from(id)], scope);
            }
            term_scopes
        });
        for id in terms.ids().rev() {
            let (node, term_index) = (&terms[id], usize::from(id));
            if let Some(scope) = noundef[term_index].filter(|_| may_create_poison(node)) {
                add(&mut scopes, &mut used[term_index], scope);
            }
            for (index, &source) in terms.get_dependencies(id).iter().enumerate() {
                if let Some(scope) = noundef[term_index] {
                    add(&mut scopes, &mut noundef[usize::from(source)], scope);
                }
                if let Some(scope) = used[term_index] {
                    let scope = match node.op == Op::Select && index > 0 {
                        true => scopes.add_condition(scope, (node.args()[0], index == 1)),
                        false => scope,
                    };
                    add(&mut scopes, &mut used[usize::from(source)], scope);
                }
            }
        }
        let used = used.into_iter().map(Option::unwrap_or_default);
        (used.collect(), scopes)
    }
}

/// Whether the values of `node`'s operands can cause poison. This is assumed of every integer node,
/// since it may be the condition of a select or have a `range` attribute.
fn may_create_poison(node: &Node) -> bool {
    !node.ty.is_float() || !(node.all_flags().get_poison_classes() | node.nofpclass).is_empty()
}
