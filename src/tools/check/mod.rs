//! `ulpwise check`: proves or refutes rules and pairs of functions.
//!
//! `item` reads the inputs into [`Check`]s, and `run` decides one. The result is a
//! [`Checked`](crate::Checked).

mod item;
mod run;

pub use item::Check;
