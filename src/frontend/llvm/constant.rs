//! Reads and writes LLVM's syntax for first-class types and scalar constants.
//!
//! A constant is a bit pattern. LLVM writes a `float` constant as the `double` of the same value
//! (`0x3FD5555560000000`) and a `half` as its own bits (`0xH3C00`). Conversion in both directions
//! is exact, NaN payloads included.

use std::fmt;

use crate::float::Format;
use crate::ir::Type;

/// The type of an IR value: a scalar `ty`, or a vector of `lanes` elements of type `ty`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueType {
    pub ty: Type,
    pub lanes: Option<usize>,
}

impl ValueType {
    pub fn scalar(ty: Type) -> ValueType {
        ValueType { ty, lanes: None }
    }

    /// The number of lanes, which is 1 for a scalar.
    pub fn lane_count(self) -> usize {
        self.lanes.unwrap_or(1)
    }

    /// The type with the same number of lanes and the element type `ty`.
    pub fn with_element_type(self, ty: Type) -> ValueType {
        ValueType { ty, ..self }
    }

    /// The type as it appears in the name of an overloaded intrinsic, such as `v4f32`.
    pub fn to_mangled_name(self) -> String {
        self.lanes.map_or_else(
            || self.ty.to_string(),
            |lanes| format!("v{lanes}{}", self.ty),
        )
    }
}

const FLOAT_TYPES: [(&str, Type); 3] = [
    ("half", Type::F16),
    ("float", Type::F32),
    ("double", Type::F64),
];

/// Returns the scalar type that `word` names, such as `float` or `i32`, if it is modelled.
pub fn read_type(word: &str) -> Option<Type> {
    match FLOAT_TYPES.iter().find(|(name, _)| *name == word) {
        Some(&(_, ty)) => Some(ty),
        None => word
            .starts_with('i')
            .then(|| Type::from_name(word))
            .flatten(),
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let float = FLOAT_TYPES.iter().find(|(_, ty)| *ty == self.ty);
        let name: &dyn fmt::Display = float.map_or(&self.ty, |(name, _)| name);
        match self.lanes {
            Some(lanes) => write!(f, "<{lanes} x {name}>"),
            None => name.fmt(f),
        }
    }
}

/// Why a word could not be read as a constant.
pub enum ConstantError {
    /// The word is not in a known syntax. It may be valid in a newer LLVM.
    UnknownSyntax,
    /// The word is a number that the type cannot represent exactly.
    Inexact,
}

/// Returns the bit pattern of the constant `word` of type `ty`.
pub fn read_constant(word: &str, ty: Type) -> Result<u64, ConstantError> {
    let parse_hexadecimal =
        |digits: &str| u64::from_str_radix(digits, 16).map_err(|_| ConstantError::UnknownSyntax);
    let Type::Float(format) = ty else {
        return match word {
            "true" => Ok(1),
            "false" => Ok(0),
            _ => word
                .parse::<i128>()
                .map(|value| value as u64 & ty.mask())
                .map_err(|_| ConstantError::UnknownSyntax),
        };
    };
    let double = if let Some(digits) = word.strip_prefix("0xH").filter(|_| format == Format::F16) {
        return Ok(parse_hexadecimal(digits)? & ty.mask());
    } else if let Some(digits) = word.strip_prefix("f0x") {
        return Ok(parse_hexadecimal(digits)? & ty.mask());
    } else if let Some(digits) = word.strip_prefix("0x") {
        f64::from_bits(parse_hexadecimal(digits)?)
    } else {
        let value = word.parse::<f64>().ok().filter(|value| !value.is_nan());
        value.ok_or(ConstantError::UnknownSyntax)?
    };
    if double.is_nan() {
        // A narrower NaN's payload is the most significant bits of the double's payload.
        let (bits, fraction_bits) = (double.to_bits(), format.precision() - 1);
        Ok(format.encode(f64::INFINITY.copysign(double))
            | (bits >> (52 - fraction_bits)) & ((1 << fraction_bits) - 1))
    } else if format.round(double) == double {
        Ok(format.encode(double))
    } else {
        Err(ConstantError::Inexact)
    }
}

/// Formats the bit pattern `bits` of type `ty` so that every supported LLVM reads it exactly.
/// Floats are decimal if that is short and exact, and hexadecimal otherwise.
pub fn write_constant(bits: u64, ty: Type) -> String {
    match ty {
        Type::BOOL => (bits == 1).to_string(),
        Type::Int(_) => ty.sign_extend(bits).to_string(),
        Type::F16 => format!("0xH{bits:04X}"),
        Type::Float(format) => {
            let value = format.decode(bits);
            let fraction_bits = format.precision() - 1;
            let payload = (bits & ((1 << fraction_bits) - 1)) << (52 - fraction_bits);
            match value {
                _ if value.is_nan() => format!(
                    "0x{:016X}",
                    f64::INFINITY.copysign(value).to_bits() | payload
                ),
                _ if value.abs() < 1e6 && (value * 256.0).fract() == 0.0 => format!("{value:?}"),
                _ => format!("0x{:016X}", value.to_bits()),
            }
        }
    }
}
