//! Denormal modes, as in LLVM's `"denormal-fp-math"` attribute.
//!
//! A [`Mode`] has one [`Denormals`] setting for results and one for operands: for example,
//! `preserve-sign,ieee` may flush results but reads operands unchanged. A function has one mode
//! for f32 and one for all other formats, which together are its [`DenormalModes`].

use std::fmt;
use std::str::FromStr;

use super::Format;
use crate::error::{Error, parse_keyword};

/// What happens to a denormal operand or result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Denormals {
    /// It is kept.
    #[default]
    Ieee,
    /// It becomes a zero of the same sign.
    PreserveSign,
    /// It becomes +0.
    PositiveZero,
    /// Any of the others, decided at run time.
    Dynamic,
}

/// LLVM's spellings, in the order of the variants, since `Display` indexes by discriminant.
const NAMES: [(&str, Denormals); 4] = [
    ("ieee", Denormals::Ieee),
    ("preserve-sign", Denormals::PreserveSign),
    ("positive-zero", Denormals::PositiveZero),
    ("dynamic", Denormals::Dynamic),
];

/// A denormal mode, written `output,input` or as one name for both, as in LLVM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mode {
    /// What may happen to a denormal result.
    pub output: Denormals,
    /// How a denormal operand is read.
    pub input: Denormals,
}

impl Mode {
    /// Denormals are kept.
    pub const IEEE: Mode = Mode {
        output: Denormals::Ieee,
        input: Denormals::Ieee,
    };
    /// Any mode, decided at run time.
    pub const DYNAMIC: Mode = Mode {
        output: Denormals::Dynamic,
        input: Denormals::Dynamic,
    };
    /// Denormals flush to a zero of the same sign.
    pub const FLUSH: Mode = Mode {
        output: Denormals::PreserveSign,
        input: Denormals::PreserveSign,
    };
}

/// The denormal modes of one function: `"denormal-fp-math-f32"` and `"denormal-fp-math"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DenormalModes {
    pub f32: Mode,
    pub other: Mode,
}

impl DenormalModes {
    /// The mode that applies to values of `format`.
    pub fn get_mode(self, format: Format) -> Mode {
        if format == Format::F32 {
            self.f32
        } else {
            self.other
        }
    }
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (output, input) = text.split_once(',').unwrap_or((text, text));
        Ok(Mode {
            output: parse_keyword("denormal mode", output, &NAMES)?,
            input: parse_keyword("denormal mode", input, &NAMES)?,
        })
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{},{}",
            NAMES[self.output as usize].0, NAMES[self.input as usize].0
        )
    }
}
