//! Type-checks the forms of an `instruction` entry, and finds the properties of their operands that
//! shorten the search.
//!
//! In `fma(-u, v, K)`, the values `u` and `v` commute, so only one order of them is enumerated. The
//! result is linear in `K`, so `K` can be solved for as well as taken from a pool.

use super::sketches::{SketchEntry, get_pool_letter};
use super::typed_sketch::MAX_STEPS;
use crate::error::Result;
use crate::float::Format;
use crate::ir::{Node, Op, PatternId};
use crate::rules::syntax::{Expr, Pattern, Step, TypeChecker, TypingContext};

/// Type-checks `item`, one form of the `instruction` entry `entry`.
pub fn type_form<'a>(entry: &SketchEntry<'a>, item: &Expr<'a>, format: Format) -> Result<Pattern> {
    let mut typing = TypeChecker::new(entry.source, format, TypingContext::Source);
    let result = typing.infer_term(item)?;
    let steps = &typing.pattern.steps;
    let is_value = |step: &Step| {
        matches!(
            step,
            Step::Variable {
                constant: false,
                ..
            }
        )
    };
    let is_misnamed = |step: &Step| matches!(step, Step::Variable { name, constant: true, .. } if get_pool_letter(name).is_none());
    let is_operation = matches!(&typing.pattern[result], Step::Node(node) if !node.op.is_leaf());
    if !is_operation || !steps.iter().any(is_value) || steps.len() > MAX_STEPS {
        let message = format!(
            "expected operations on a value, as in `u * K`, with at most {MAX_STEPS} nodes"
        );
        Err(typing.make_error(item, message))
    } else if steps.iter().any(is_misnamed) {
        Err(typing.make_error(
            item,
            "the name of a constant must be one capital letter, as in `K` or `K2`",
        ))
    } else {
        Ok(typing.pattern)
    }
}

fn iter_nodes(pattern: &Pattern) -> impl DoubleEndedIterator<Item = &Node<PatternId>> {
    pattern.steps.iter().filter_map(|step| match step {
        Step::Node(node) => Some(node),
        _ => None,
    })
}

fn is_used_once(pattern: &Pattern, step: PatternId) -> bool {
    let uses = iter_nodes(pattern).flat_map(Node::args);
    uses.filter(|&&arg| arg == step).count() == 1
}

/// Whether the constant at step `position` is the last constant of `pattern` and is used once, by a
/// final multiply, add or `fma`, so that the result is linear in it.
pub fn is_solvable(pattern: &Pattern, position: usize) -> bool {
    let is_constant = |step: &Step| matches!(step, Step::Variable { constant: true, .. });
    is_used_once(pattern, position.into())
        && !pattern.steps[position + 1..].iter().any(is_constant)
        && iter_nodes(pattern).next_back().is_some_and(|last| {
            matches!(last.op, Op::Mul | Op::Add | Op::Fma) && last.args().contains(&position.into())
        })
}

/// Returns the earlier value step that commutes with the one at `position`: in `fma(-u, v, w)`,
/// `u` for `v`.
pub fn find_commuting_value(pattern: &Pattern, position: usize) -> Option<usize> {
    let commutes =
        |node: &&Node<PatternId>| node.op.is_commutative() || matches!(node.op, Op::Min | Op::Max);
    let user =
        (iter_nodes(pattern).filter(commutes)).find(|node| node.args()[1] == position.into())?;
    let first = match &pattern[user.args()[0]] {
        Step::Node(node) if node.op == Op::Neg && matches!(user.op, Op::Mul | Op::Fma) => {
            node.args()[0]
        }
        _ => user.args()[0],
    };
    let is_value = matches!(
        pattern[first],
        Step::Variable {
            constant: false,
            ..
        }
    );
    let is_interchangeable = is_used_once(pattern, first) && is_used_once(pattern, position.into());
    (is_value && is_interchangeable && usize::from(first) < position).then_some(first.into())
}
