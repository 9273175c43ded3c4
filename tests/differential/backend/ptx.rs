//! An interpreter of one thread of straight-line PTX. It fuses nothing that `llc` has not fused.

use std::collections::HashMap;

use super::{evaluate_arithmetic, evaluate_comparison, parse_float_type};
use crate::number::Ty;

pub struct Instruction<'a> {
    /// The opcode and its suffixes, without those that select a rounding or a denormal mode.
    parts: Vec<&'a str>,
    /// Each operand's elements. Only a vector in braces has several.
    operands: Vec<Vec<&'a str>>,
}

pub fn parse_function(body: &str) -> Vec<Instruction<'_>> {
    let lines = body.lines().map(|line| line.split("//").next().unwrap());
    let statements = lines.flat_map(|line| line.split(';'));
    let instructions = statements.filter_map(|statement| {
        let (opcode, rest) = statement.trim().split_once(char::is_whitespace)?;
        let mut operands: Vec<Vec<&str>> = Vec::new();
        let mut is_in_vector = false;
        for word in rest.split(',').map(str::trim) {
            operands.extend((!is_in_vector).then(Vec::new));
            is_in_vector = (is_in_vector || word.starts_with('{')) && !word.ends_with('}');
            operands
                .last_mut()?
                .push(word.trim_matches(['{', '}', '[', ']']));
        }
        let is_kept = |part: &&str| !["rn", "ftz", "approx"].contains(part);
        let parts = opcode.split('.').filter(is_kept).collect();
        // A brace opens the scope of a temporary's declaration.
        (opcode != "{").then_some(Instruction { parts, operands })
    });
    instructions.collect()
}

pub fn call_function(code: &[Instruction<'_>], arguments: &[u32], result_types: &[Ty]) -> Vec<f64> {
    let mut thread = Thread::default();
    thread.run(code, arguments);
    let mut offset = 0_usize;
    let results = result_types.iter().map(|ty| {
        let size = ty.width() as usize / 8;
        offset = offset.next_multiple_of(size) + size;
        ty.decode(load_bits(&thread.return_value, offset - size, size))
    });
    results.collect()
}

/// Runs a kernel whose one parameter points to `buffer`, as the thread `thread_index`.
pub fn launch_kernel(code: &[Instruction<'_>], thread_index: u64, buffer: &[f32]) -> Vec<f32> {
    let mut thread = Thread::default();
    thread.registers.insert("%tid.x", thread_index);
    thread.global_memory = buffer
        .iter()
        .flat_map(|value| value.to_le_bytes())
        .collect();
    thread.run(code, &[0]);
    let words = thread.global_memory.chunks(4);
    words
        .map(|word| f32::from_le_bytes(word.try_into().unwrap()))
        .collect()
}

fn load_bits(memory: &[u8], offset: usize, size: usize) -> u64 {
    let bytes = memory[offset..offset + size].iter().rev();
    bytes.fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

fn get_mask(width: u32) -> u64 {
    u64::MAX >> (64 - width)
}

/// The width of a type such as `b32`, `f16x2` or `pred`.
fn get_width(suffix: &str) -> u32 {
    match suffix {
        "f16x2" => 32,
        "pred" => 1,
        _ => suffix[1..].parse().unwrap(),
    }
}

#[derive(Default)]
struct Thread<'a> {
    registers: HashMap<&'a str, u64>,
    return_value: Vec<u8>,
    global_memory: Vec<u8>,
}

impl<'a> Thread<'a> {
    /// A register that was never written is padding, and reads as 0.
    fn read_bits(&self, operand: &str) -> u64 {
        match operand.split_at_checked(2) {
            _ if operand.starts_with('%') => self.registers.get(operand).copied().unwrap_or(0),
            Some(("0f" | "0d" | "0x", digits)) => u64::from_str_radix(digits, 16).unwrap(),
            _ => operand.trim_end_matches('U').parse::<i64>().unwrap() as u64,
        }
    }

    fn run(&mut self, code: &[Instruction<'a>], arguments: &[u32]) {
        for instruction @ Instruction { parts, operands } in code {
            let width = get_width(parts[parts.len() - 1]);
            match parts[0] {
                "ld" | "st" => self.access_memory(instruction, width as usize / 8, arguments),
                "mov" | "cvta" => {
                    let element_width = |index: usize| width / operands[index].len() as u32;
                    let sources = operands[1].iter().zip(0..).map(|(source, index)| {
                        (self.read_bits(source) & get_mask(element_width(1)))
                            << (index * element_width(1))
                    });
                    let bits: u64 = sources.sum();
                    for (destination, index) in operands[0].iter().zip(0..) {
                        let element =
                            bits >> (index * element_width(0)) & get_mask(element_width(0));
                        self.registers.insert(destination, element);
                    }
                }
                _ => {
                    let sources = operands[1..]
                        .iter()
                        .map(|operand| self.read_bits(operand[0]));
                    let result = compute_result(parts, &sources.collect::<Vec<_>>());
                    self.registers.insert(operands[0][0], result);
                }
            }
        }
    }

    fn access_memory(&mut self, instruction: &Instruction<'a>, size: usize, arguments: &[u32]) {
        let is_load = instruction.parts[0] == "ld";
        let address = instruction.operands[usize::from(is_load)][0];
        let (base, offset) = address.split_once('+').unwrap_or((address, "0"));
        let is_global = base.starts_with('%');
        let start = offset.parse::<usize>().unwrap()
            + if is_global {
                self.read_bits(base) as usize
            } else {
                0
            };
        for (index, element) in instruction.operands[usize::from(!is_load)]
            .iter()
            .enumerate()
        {
            let offset = start + index * size;
            if is_load && is_global {
                self.registers
                    .insert(element, load_bits(&self.global_memory, offset, size));
            } else if is_load {
                let number: usize = base.rsplit('_').next().unwrap().parse().unwrap();
                let bytes = u64::from(arguments[number]).to_le_bytes();
                self.registers
                    .insert(element, load_bits(&bytes, offset, size));
            } else {
                let bytes = self.read_bits(element).to_le_bytes();
                let memory = if is_global {
                    &mut self.global_memory
                } else {
                    &mut self.return_value
                };
                memory.resize(memory.len().max(offset + size), 0);
                memory[offset..offset + size].copy_from_slice(&bytes[..size]);
            }
        }
    }
}

fn compute_result(parts: &[&str], sources: &[u64]) -> u64 {
    let suffix = parts[parts.len() - 1];
    let width = get_width(suffix);
    let signed = |bits: u64| (bits as i64) << (64 - width) >> (64 - width);
    let number = |bits: u64| match parse_float_type(suffix) {
        Some(ty) => ty.decode(bits),
        None if suffix.starts_with('s') => signed(bits) as f64,
        None => (bits & get_mask(width)) as f64,
    };
    let compute_float = |ty: Ty, shift: u32| {
        let operands: Vec<f64> = sources
            .iter()
            .map(|bits| ty.decode(bits >> shift))
            .collect();
        let result = evaluate_arithmetic(parts[0], ty, &operands);
        ty.encode(result.unwrap_or_else(|| panic!("no model of {parts:?}"))) << shift
    };
    let result = match (parts[0], sources) {
        ("cvt", &[high, low]) => Ty::Half.encode(number(high)) << 16 | Ty::Half.encode(number(low)),
        ("cvt", &[source]) => {
            return match parse_float_type(parts[1]) {
                Some(ty) => ty.encode(number(source)),
                None => number(source) as i64 as u64 & get_mask(get_width(parts[1])),
            };
        }
        ("setp", &[a, b]) => {
            let (a, b) = (number(a), number(b));
            let ordered = parts[1].strip_suffix('u');
            let holds = evaluate_comparison(ordered.unwrap_or(parts[1]), a, b);
            (holds || ordered.is_some() && evaluate_comparison("nan", a, b)).into()
        }
        ("selp", &[a, b, condition]) => [b, a][condition as usize & 1],
        ("copysign", &[sign, magnitude]) => {
            magnitude & get_mask(width - 1) | sign & !get_mask(width - 1)
        }
        _ if suffix == "f16x2" => compute_float(Ty::Half, 0) | compute_float(Ty::Half, 16),
        _ if let Some(ty) = parse_float_type(suffix) => compute_float(ty, 0),
        ("not", &[a]) => !a,
        ("and", &[a, b]) => a & b,
        ("or", &[a, b]) => a | b,
        ("xor", &[a, b]) => a ^ b,
        ("add", &[a, b]) => a.wrapping_add(b),
        ("sub", &[a, b]) => a.wrapping_sub(b),
        ("shl", &[a, b]) => a << b,
        ("shr", &[a, b]) if suffix.starts_with('s') => (signed(a) >> b) as u64,
        ("shr", &[a, b]) => a >> b,
        ("prmt", &[a, b, selector]) => {
            let byte = |index: u64| (b << 32 | a) >> (8 * (selector >> (4 * index) & 7)) & 0xff;
            (0..4).map(|index| byte(index) << (8 * index)).sum()
        }
        _ => panic!("no model of {parts:?}"),
    };
    result & get_mask(width)
}
