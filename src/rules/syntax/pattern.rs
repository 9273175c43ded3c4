//! Patterns: the typed form of expressions and rules.
//!
//! A pattern is a list of steps, each of which refers to earlier ones by index. `a / sqrt(x)` has
//! the steps `a`, `x`, `sqrt(step 1)` and `step 0 / step 2`.

use std::ops::Index;

use super::Number;
use crate::float::Real;
use crate::ir::{Node, NodeId, PatternId, Type};

/// A DAG in topological order, operands first. The arguments of a node are indices into `steps`.
#[derive(Clone, Debug, Default)]
pub struct Pattern {
    pub steps: Vec<Step>,
}

/// One value in a pattern.
#[derive(Clone, Debug)]
pub enum Step {
    /// Matches any value, or any constant if `constant` is set. In a rule, that is the case for a
    /// name that starts with a capital letter.
    Variable {
        name: String,
        ty: Type,
        constant: bool,
    },
    /// A constant that is computed exactly from a match and rounded once, as in `round(1 / C)`.
    Computed(Number, Type),
    /// An operation or a literal constant.
    Node(Node<PatternId>),
}

impl Step {
    pub fn ty(&self) -> Type {
        match self {
            Step::Variable { ty, .. } | Step::Computed(_, ty) => *ty,
            Step::Node(node) => node.ty,
        }
    }

    /// Rounds `real` to the nearest constant of type `ty`. Returns `None` if a float overflows, or
    /// if `ty` is an integer type and `real` is not an integer in its signed or unsigned range.
    pub fn round_to_constant<I: NodeId>(real: &Real, ty: Type) -> Option<Node<I>> {
        let bits = match ty {
            Type::Float(format) => Some(real.round(format))
                .filter(|value| value.is_finite())
                .map(|value| format.encode(value)),
            Type::Int(width) => {
                let fits = |value: &i128| (-(1 << (width - 1))..1 << width).contains(value);
                real.to_integer()
                    .filter(fits)
                    .map(|value| value as u64 & ty.mask())
            }
        };
        bits.map(|bits| Node::constant(ty, bits))
    }
}

impl Index<PatternId> for Pattern {
    type Output = Step;

    fn index(&self, id: PatternId) -> &Step {
        &self.steps[usize::from(id)]
    }
}
