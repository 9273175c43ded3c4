//! Floating-point numbers, independent of any program.
//!
//! A value of any format is held either as its bit pattern (`u64`) or, exactly, as an `f64`.
//!
//! | File | Contents |
//! |---|---|
//! | `format.rs` | [`Format`]: parameters, encoding, decoding and rounding to nearest |
//! | `class.rs` | [`Classes`]: the masks of `llvm.is.fpclass` |
//! | `denormal.rs` | [`Mode`]: the values of LLVM's `"denormal-fp-math"` attribute |
//! | `directed.rs` | directed rounding on the host, for bounds that proofs rely on |
//! | `value_range.rs` | [`ValueRange`]: the abstract domain of the range analysis |
//! | `real.rs` | [`Real`]: exact rational numbers, for literals and rule guards |

mod class;
mod denormal;
mod directed;
mod format;
mod real;
mod value_range;

pub use class::Classes;
pub use denormal::{DenormalModes, Denormals, Mode};
pub use directed::{
    Direction, add_directed, bound_accumulated_rounding, bound_rounded_integer, divide_directed,
    multiply_directed, narrow_directed, round_to_odd, scale_directed, sqrt_directed, two_product,
    two_sum,
};
pub use format::{Format, format_hexadecimal, frexp, power_of_two};
pub use real::Real;
pub use value_range::ValueRange;
