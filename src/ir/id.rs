//! Typed indices of graph nodes.
//!
//! Terms, the nodes of a rule's pattern and e-classes are three index spaces. Each has its own id
//! type, so that an index into one cannot be used in another.

use std::fmt::Debug;
use std::hash::Hash;

/// The type by which a [`Node`](super::Node) refers to its operands.
pub trait NodeId: Copy + Debug + Default + Ord + Hash + From<usize> + Into<usize> {}

impl<I: Copy + Debug + Default + Ord + Hash + From<usize> + Into<usize>> NodeId for I {}

/// Defines a 32-bit [`NodeId`].
macro_rules! define_id {
    ($(#[$attribute:meta])* $name:ident) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl From<usize> for $name {
            #[inline]
            fn from(index: usize) -> Self {
                $name(index as u32)
            }
        }

        impl From<$name> for usize {
            #[inline]
            fn from(id: $name) -> usize {
                id.0 as usize
            }
        }
    };
}

define_id! {
    /// The index of a term in [`Terms`](super::Terms). An operand's is less than its user's.
    TermId
}

define_id! {
    /// The index of a node in the pattern of a rule or an expression.
    PatternId
}
