//! Rewrite rules: their syntax, their guards, and matching them against a graph.
//!
//! A rule has a source (its left side), a replacement (its right side) and a guard:
//!
//! ```text
//! reciprocal: a / C => a * round(1 / C)  if arcp, normal(1 / C)
//! ```
//!
//! Shipped rules, users' rules and the models of the compilers' lowerings are all written in this
//! language, which `docs/rules.md` describes.
//!
//! | Module | Contents |
//! |---|---|
//! | `syntax` | the parser, the type checker that builds a `Pattern`, and the printer |
//! | `rule` | [`Rule`]: one rule, typed for one float format |
//! | `set` | [`Rules`]: an ordered set of rules, loaded from files |
//! | `index` | [`RuleIndex`]: the rules that can apply on one machine, by root opcode |
//! | `graph` | [`MatchGraph`]: the interface to an e-graph or to plain terms |
//! | `matcher` | matches a source and builds the replacement |
//! | `guard` | [`Guard`]: the conditions of a rule, and their one evaluator |
//! | `float_expr` | [`FloatExpr`]: `round(...)` as IEEE 754 operations, for unknown constants |
//! | `definition_predicate` | the conditions that only lowerings use |
//! | `inheritance` | the flags and accuracy that a replacement takes from its source |
//! | `assumptions` | `--assume`: conditions that narrow the ranges of inputs |

mod assumptions;
mod definition_predicate;
mod float_expr;
mod graph;
mod guard;
mod index;
mod inheritance;
mod matcher;
mod rule;
mod set;
pub mod syntax;

pub use assumptions::Assumptions;
pub use float_expr::FloatExpr;
pub use graph::{MatchGraph, build_steps, fold_constants};
pub use guard::{
    Atom, Condition, Connective, Guard, GuardContext, LoweringPurpose, Simplified, Substitution,
    decode_constant, get_machine_quantity,
};
pub use index::RuleIndex;
pub use matcher::{EdgePath, Match};
pub use rule::{Rule, RuleInstance};
pub use set::{RuleSummary, Rules};
