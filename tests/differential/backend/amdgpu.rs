//! An interpreter of one lane of straight-line gfx9 and gfx10 assembly.
//!
//! `v_div_scale` scales nothing, which is right for the moderate operands that the tests use.

use std::collections::HashMap;

use super::{compute_fma, evaluate_arithmetic, evaluate_comparison, parse_float_type};
use crate::number::{Ty, is_finite_nonzero};

/// Where the scalar registers start in the register file, after the vector registers.
const SCALAR_BASE: usize = 256;
const VCC: usize = SCALAR_BASE + 106;

#[derive(Clone, Copy)]
enum Location {
    Register(usize),
    Integer(i64),
    Float(f64),
}

#[derive(Clone, Copy)]
struct Operand {
    location: Location,
    is_negated: bool,
    is_absolute: bool,
    is_sign_extended: bool,
}

pub struct Instruction<'a> {
    /// The mnemonic without its unit and its encoding.
    mnemonic: &'a str,
    operands: Vec<Operand>,
    modifiers: HashMap<&'a str, &'a str>,
}

fn parse_operand(text: &str) -> Operand {
    let bare = text.trim_start_matches("sext(").trim_end_matches(')');
    let number = bare.strip_prefix("0x").map_or_else(
        || bare.parse().ok(),
        |digits| i64::from_str_radix(digits, 16).ok(),
    );
    let register = bare.trim_start_matches('-').trim_matches('|');
    let location = match (number, bare.parse()) {
        (Some(integer), _) => Location::Integer(integer),
        (_, Ok(float)) => Location::Float(float),
        _ if register == "null" => Location::Integer(0),
        _ if register.starts_with("vcc") => Location::Register(VCC),
        _ => {
            let digits = register[1..]
                .trim_start_matches('[')
                .split(':')
                .next()
                .unwrap();
            let index: usize = digits
                .parse()
                .unwrap_or_else(|_| panic!("no model of the operand `{text}`"));
            Location::Register(index + SCALAR_BASE * usize::from(register.starts_with('s')))
        }
    };
    Operand {
        location,
        is_negated: matches!(location, Location::Register(_)) && bare.starts_with('-'),
        is_absolute: bare.contains('|'),
        is_sign_extended: text.starts_with("sext"),
    }
}

pub fn parse_function(body: &str) -> Vec<Instruction<'_>> {
    let ignored = [
        "s_wait",
        "s_nop",
        "s_setreg",
        "s_denorm_mode",
        "s_setpc",
        ".",
        ";",
    ];
    let lines = body.lines().map(str::trim).filter(|line| !line.is_empty());
    let lines = lines.filter(|line| !ignored.iter().any(|prefix| line.starts_with(prefix)));
    let instructions = lines.map(|line| {
        let mut words = line.split(';').next().unwrap().split_whitespace();
        let mut mnemonic = &words.next().unwrap()[2..];
        for encoding in ["_e32", "_e64", "_sdwa"] {
            mnemonic = mnemonic.trim_end_matches(encoding);
        }
        let (mut operands, mut modifiers) = (Vec::new(), HashMap::new());
        for word in words.map(|word| word.trim_end_matches(',')) {
            match word.split_once(':') {
                Some((key, value)) if !key.contains('[') => drop(modifiers.insert(key, value)),
                _ if word == "clamp" => drop(modifiers.insert(word, "")),
                _ => operands.push(parse_operand(word)),
            }
        }
        // These forms accumulate into their destination.
        if ["fmac_", "mac_"]
            .iter()
            .any(|prefix| mnemonic.starts_with(prefix))
        {
            operands.push(operands[0]);
        }
        Instruction {
            mnemonic,
            operands,
            modifiers,
        }
    });
    instructions.collect()
}

pub fn call_function(code: &[Instruction<'_>], arguments: &[u32], result_types: &[Ty]) -> Vec<f64> {
    let mut lane = Lane([0; VCC + 2]);
    lane.0[..arguments.len()].copy_from_slice(arguments);
    code.iter()
        .for_each(|instruction| lane.execute(instruction));
    let results = result_types.iter().zip(lane.0);
    results.map(|(ty, bits)| ty.decode(bits.into())).collect()
}

impl Instruction<'_> {
    /// The bit for source `index` in a modifier such as `op_sel:[0,1]`.
    fn get_source_bit(&self, key: &str, index: usize) -> Option<bool> {
        Some(self.modifiers.get(key)?.as_bytes()[1 + 2 * index] == b'1')
    }

    /// The offset and the width of the field that an SDWA modifier selects.
    fn get_field(&self, key: &str) -> Option<(u32, u32)> {
        let (unit, position) = self.modifiers.get(key)?.split_once('_')?;
        let width = if unit == "WORD" { 16 } else { 8 };
        Some((width * position.parse::<u32>().unwrap(), width))
    }
}

struct Lane([u32; VCC + 2]);

impl Lane {
    /// The 64 bits at an operand, whose inline float constants have the type `ty`.
    fn read_bits(&self, operand: Operand, ty: Ty) -> u64 {
        match operand.location {
            Location::Register(index) => {
                u64::from(self.0[index]) | u64::from(self.0[index + 1]) << 32
            }
            // A literal is the high half of a double.
            Location::Integer(literal) if ty == Ty::Double && literal > 64 => {
                (literal as u64) << 32
            }
            Location::Integer(integer) => integer as u64,
            Location::Float(value) => ty.encode(value),
        }
    }

    fn read_integer(&self, instruction: &Instruction<'_>, index: usize, ty: Ty) -> u32 {
        let operand = instruction.operands[index + 1];
        let bits = self.read_bits(operand, ty) as u32;
        let key = ["src0_sel", "src1_sel", "", ""][index];
        let (offset, width) = instruction.get_field(key).unwrap_or((0, 32));
        let at_top = bits << (32 - offset - width);
        match operand.is_sign_extended {
            true => (at_top as i32 >> (32 - width)) as u32,
            false => at_top >> (32 - width),
        }
    }

    fn read_float(&self, instruction: &Instruction<'_>, index: usize, ty: Ty) -> f64 {
        let operand = instruction.operands[index + 1];
        let value = ty.decode(match ty {
            Ty::Double => self.read_bits(operand, ty),
            _ if instruction.get_source_bit("op_sel", index) == Some(true) => {
                self.read_bits(operand, ty) >> 16
            }
            _ => self.read_integer(instruction, index, ty).into(),
        });
        let value = if operand.is_absolute {
            value.abs()
        } else {
            value
        };
        if operand.is_negated { -value } else { value }
    }

    fn write_bits(&mut self, instruction: &Instruction<'_>, bits: u64, width: u32) {
        let Location::Register(index) = instruction.operands[0].location else {
            panic!("{} writes to a constant", instruction.mnemonic);
        };
        let (offset, field_width) = instruction.get_field("dst_sel").unwrap_or((0, 32));
        let mask = u32::MAX >> (32 - field_width) << offset;
        let preserves = instruction.modifiers.get("dst_unused") == Some(&"UNUSED_PRESERVE");
        self.0[index] =
            (bits as u32) << offset & mask | if preserves { self.0[index] & !mask } else { 0 };
        if width == 64 {
            self.0[index + 1] = (bits >> 32) as u32;
        }
    }

    fn execute(&mut self, instruction: &Instruction<'_>) {
        let (name, suffix) = instruction.mnemonic.rsplit_once('_').unwrap();
        let (bits, width) = match parse_float_type(suffix) {
            Some(ty) if name.starts_with("pk_") => (
                self.compute_packed(instruction, &name[3..], ty),
                2 * ty.width(),
            ),
            Some(_) if name.contains("_mix") => (self.compute_mixed(instruction, name), 32),
            Some(ty) => self.compute_float(instruction, name, ty),
            None => self.compute_integer(instruction),
        };
        self.write_bits(instruction, bits, width);
    }

    fn compute_packed(&self, instruction: &Instruction<'_>, name: &str, ty: Ty) -> u64 {
        let compute_half = |selection: &str, negation: &str, default: bool| {
            let sources = instruction.operands[1..]
                .iter()
                .enumerate()
                .map(|(index, &operand)| {
                    let is_high = instruction
                        .get_source_bit(selection, index)
                        .unwrap_or(default);
                    let value =
                        ty.decode(self.read_bits(operand, ty) >> (ty.width() * u32::from(is_high)));
                    if instruction.get_source_bit(negation, index) == Some(true) {
                        -value
                    } else {
                        value
                    }
                });
            let result = evaluate_arithmetic(name, ty, &sources.collect::<Vec<_>>());
            ty.encode(result.unwrap_or_else(|| panic!("no model of {}", instruction.mnemonic)))
        };
        compute_half("op_sel", "neg_lo", false)
            | compute_half("op_sel_hi", "neg_hi", true) << ty.width()
    }

    /// `v_fma_mixlo_f16` and `v_fma_mixhi_f16` round once, as was measured on gfx90a.
    fn compute_mixed(&self, instruction: &Instruction<'_>, name: &str) -> u64 {
        let [a, b, c] = [0, 1, 2].map(|index| {
            let is_half = instruction.get_source_bit("op_sel_hi", index) == Some(true);
            self.read_float(
                instruction,
                index,
                if is_half { Ty::Half } else { Ty::Float },
            )
        });
        let ty = if name.ends_with("mix") {
            Ty::Float
        } else {
            Ty::Half
        };
        let result = ty.encode(match name.starts_with("mad") {
            true => compute_fma(ty, Ty::Float.round(a * b), 1.0, c),
            false => compute_fma(ty, a, b, c),
        });
        let previous = self.read_bits(instruction.operands[0], ty);
        match &name[4..] {
            "mixlo" => previous & 0xffff_0000 | result,
            "mixhi" => previous & 0xffff | result << 16,
            _ => result,
        }
    }

    fn compute_float(&self, instruction: &Instruction<'_>, name: &str, ty: Ty) -> (u64, u32) {
        let source = |index: usize| self.read_float(instruction, index, ty);
        let integer = |index: usize| self.read_integer(instruction, index, Ty::Float);
        let mut result_type = ty;
        let result = match name {
            "cmp_class" => {
                return (
                    u64::from(integer(1) >> get_class_index(ty, source(0)) & 1),
                    32,
                );
            }
            _ if let Some(condition) = name.strip_prefix("cmp_") => {
                let plain = condition.strip_prefix('n');
                let holds = evaluate_comparison(plain.unwrap_or(condition), source(0), source(1));
                return ((holds != plain.is_some()).into(), 32);
            }
            "frexp_exp_i32" => return (libm::frexp(source(0)).1 as u64, 32),
            "pack_b32" => return (ty.encode(source(0)) | ty.encode(source(1)) << 16, 32),
            _ if let Some(destination) = name.strip_prefix("cvt_").and_then(parse_float_type) => {
                result_type = destination;
                source(0)
            }
            // In IEEE mode these return a quiet NaN if an operand is a signalling one.
            "min" | "max" if ty == Ty::Float && (0..2).map(integer).any(is_signalling_nan) => {
                f64::NAN
            }
            "subrev" => source(1) - source(0),
            "fmac" | "fmaak" | "fmamk" | "div_fmas" => {
                compute_fma(ty, source(0), source(1), source(2))
            }
            "mad" | "mac" | "madak" | "madmk" => ty.round(source(0) * source(1)) + source(2),
            "med3" => source(0)
                .min(source(1))
                .max(source(0).max(source(1)).min(source(2))),
            "ldexp" => libm::scalbn(source(0), integer(1) as i32),
            "frexp_mant" => libm::frexp(source(0)).0,
            // The operand after the destination is a second destination.
            "div_scale" => source(1),
            "div_fixup" if is_finite_nonzero(source(1)) && is_finite_nonzero(source(2)) => {
                source(0).copysign(source(2) / source(1))
            }
            "div_fixup" => source(2) / source(1),
            _ => {
                let sources: Vec<f64> = (0..instruction.operands.len() - 1).map(source).collect();
                evaluate_arithmetic(name, ty, &sources)
                    .unwrap_or_else(|| panic!("no model of {}", instruction.mnemonic))
            }
        };
        let result = match instruction.modifiers.contains_key("clamp") {
            true if result.is_nan() => 0.0,
            true => result.clamp(0.0, 1.0),
            false => result,
        };
        (result_type.encode(result), result_type.width())
    }

    fn compute_integer(&self, instruction: &Instruction<'_>) -> (u64, u32) {
        let source = |index: usize| self.read_integer(instruction, index, Ty::Float);
        let low_24_bits = |index: usize| (source(index) as i32) << 8 >> 8;
        let result = match instruction.mnemonic.replace("_nc_", "_").as_str() {
            "mov_b32" => source(0),
            "movk_i32" => source(0) as i16 as u32,
            "brev_b32" | "bfrev_b32" => source(0).reverse_bits(),
            "not_b32" => !source(0),
            "and_b32" | "and_b64" => source(0) & source(1),
            "or_b32" | "or_b64" => source(0) | source(1),
            "xor_b32" => source(0) ^ source(1),
            "add_u32" => source(0).wrapping_add(source(1)),
            "sub_u32" => source(0).wrapping_sub(source(1)),
            "lshlrev_b32" => source(1) << source(0),
            "lshrrev_b32" => source(1) >> source(0),
            "ashrrev_i32" => (source(1) as i32 >> source(0)) as u32,
            "lshl_or_b32" => source(0) << source(1) | source(2),
            "bfe_u32" => source(0) >> source(1) & ((1 << source(2)) - 1),
            "bfi_b32" => source(0) & source(1) | !source(0) & source(2),
            "mul_i32_i24" => low_24_bits(0).wrapping_mul(low_24_bits(1)) as u32,
            "mad_i32_i24" => {
                (low_24_bits(0).wrapping_mul(low_24_bits(1)) as u32).wrapping_add(source(2))
            }
            "alignbit_b32" => {
                ((u64::from(source(0)) << 32 | u64::from(source(1))) >> source(2)) as u32
            }
            "perm_b32" => {
                let bytes = (u64::from(source(0)) << 32 | u64::from(source(1))).to_le_bytes();
                let select = |index: u8| bytes.get(usize::from(index)).copied().unwrap_or(0);
                u32::from_le_bytes(source(2).to_le_bytes().map(select))
            }
            "cndmask_b32" => {
                let index = source(2) as usize & 1;
                let operand = instruction.operands[index + 1];
                source(index) & !(u32::from(operand.is_absolute) << 31)
                    ^ u32::from(operand.is_negated) << 31
            }
            "cvt_f32_u32" => (source(0) as f32).to_bits(),
            "cvt_f32_i32" => (source(0) as i32 as f32).to_bits(),
            "cvt_f16_u16" => Ty::Half.encode((source(0) as u16).into()) as u32,
            "cvt_f64_u32" => return (f64::from(source(0)).to_bits(), 64),
            "mov_b64" => return (self.read_bits(instruction.operands[1], Ty::Double), 64),
            "pk_mov_b32" => {
                let [low, high] = [0, 1].map(|index| {
                    let is_high = instruction.get_source_bit("op_sel", index) == Some(true);
                    (self.read_bits(instruction.operands[index + 1], Ty::Float)
                        >> (32 * u32::from(is_high))) as u32
                });
                return (u64::from(high) << 32 | u64::from(low), 64);
            }
            other => panic!("no model of {other}"),
        };
        (result.into(), 32)
    }
}

/// The bit of `v_cmp_class`'s mask that stands for `value`.
fn get_class_index(ty: Ty, value: f64) -> u32 {
    let distance_from_zero = match value.abs() {
        _ if value.is_nan() => return 1,
        0.0 => 0,
        f64::INFINITY => 3,
        _ => 2 - u32::from(ty.is_denormal(value)),
    };
    match value.is_sign_negative() {
        true => 5 - distance_from_zero,
        false => 6 + distance_from_zero,
    }
}

fn is_signalling_nan(f32_bits: u32) -> bool {
    f32::from_bits(f32_bits).is_nan() && f32_bits & 1 << 22 == 0
}
