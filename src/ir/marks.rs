//! What the optimizer records about a node. Unlike a flag, a mark changes no allowed result and
//! is never written to IR. Guards can test marks.

bitflags::bitflags! {
    /// The optimizer's annotations of one node.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub struct Marks: u8 {
        /// A `reassoc` division that no rule has moved across a product. Only such divisions are
        /// chained, so the divisors of independent quotients are never multiplied together.
        const UNMOVED = 1;
        /// An `arcp` division whose block has another with the same divisor. Only lowerings see it.
        const REPEATED = 1 << 1;
        /// A value with one user. Only lowerings see it.
        const SOLE = 1 << 2;
    }
}
