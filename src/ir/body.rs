//! [`Body`], the part of one function that the optimizer sees.
//!
//! A front end builds it, whatever the input language. For `store (fdiv %a, %b), %p` it has the
//! inputs `a` and `b`, the term `a / b`, and one [`Root`] for the store's use of that term.

use super::{Block, Context, ControlFlowGraph, Hazards, Scope, TermId, Terms};

/// A use of a term by an instruction that is not itself a term, such as a store or a return.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Root<I = TermId> {
    pub term: I,
    /// The block in which the value must be available.
    pub block: Block,
    /// Whether the user can apply `fneg` and `fabs` at no cost, as source modifiers.
    pub takes_modifiers: bool,
}

/// The terms of one function, their external uses, and the function's control flow.
#[derive(Clone, Debug)]
pub struct Body {
    pub terms: Terms,
    pub roots: Vec<Root>,
    pub cfg: ControlFlowGraph,
    pub context: Context,
}

impl Root {
    /// The same root, for an `index` into something else than the terms.
    pub fn with_index(self, index: impl Into<usize>) -> Root<usize> {
        Root {
            term: index.into(),
            block: self.block,
            takes_modifiers: self.takes_modifiers,
        }
    }

    /// One root in the entry block for each of `results`.
    pub fn from_results(results: &[TermId]) -> Vec<Root> {
        let root = |&term: &TermId| Root {
            term,
            block: 0,
            takes_modifiers: false,
        };
        results.iter().map(root).collect()
    }
}

impl Body {
    /// A function with a single block, which returns `results`.
    pub fn from_results(terms: Terms, results: &[TermId]) -> Body {
        Body {
            terms,
            roots: Root::from_results(results),
            cfg: ControlFlowGraph::new_single_block(),
            context: Context {
                uses: results.iter().map(|&id| (id, Scope::default())).collect(),
                ..Context::default()
            },
        }
    }

    /// Gives every term all hazards. Use it when the results go to unknown code, which LLVM may
    /// combine with any of the terms.
    pub fn expose_results(&mut self) {
        let terms = self.terms.ids();
        self.context.hazards = terms.map(|id| (id, Hazards::all())).collect();
    }
}
