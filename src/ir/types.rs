//! Scalar types. The front ends split vectors into one term per lane.
//!
//! A value of any type is held as a bit pattern in the low bits of a `u64`.

use std::fmt;

use crate::float::Format;

/// The type of a term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Type {
    Float(Format),
    /// An integer of this many bits, at most 64.
    Int(u8),
}

impl Type {
    pub const BOOL: Type = Type::Int(1);
    pub const I32: Type = Type::Int(32);
    pub const F16: Type = Type::Float(Format::F16);
    pub const F32: Type = Type::Float(Format::F32);
    pub const F64: Type = Type::Float(Format::F64);

    #[inline]
    pub fn format(self) -> Option<Format> {
        match self {
            Type::Float(format) => Some(format),
            Type::Int(_) => None,
        }
    }

    pub fn is_float(self) -> bool {
        self.format().is_some()
    }

    #[inline]
    pub fn width(self) -> u8 {
        match self {
            Type::Float(format) => format.width(),
            Type::Int(width) => width,
        }
    }

    /// All ones, in the type's width.
    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.width())
    }

    /// Interprets `bits` as a two's-complement integer of this type's width.
    #[inline]
    pub fn sign_extend(self, bits: u64) -> i64 {
        let shift = 64 - self.width();
        (bits << shift) as i64 >> shift
    }

    /// Parses a name such as `f32` or `i16`.
    pub fn from_name(name: &str) -> Option<Type> {
        match name.strip_prefix('i') {
            Some(width) => width
                .parse()
                .ok()
                .filter(|width| (1..=64).contains(width))
                .map(Type::Int),
            None => Format::ALL
                .into_iter()
                .find(|format| format.to_string() == name)
                .map(Type::Float),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Type::Float(format) => format.fmt(f),
            Type::Int(width) => write!(f, "i{width}"),
        }
    }
}
