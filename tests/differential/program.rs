//! Straight-line test programs: parsed from the suite or generated at random, and printed as IR.

use std::collections::HashMap;
use std::fmt::Write;

use rand::prelude::*;
use regex::Regex;

use crate::number::Ty;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// A float parameter.
    Argument(usize),
    /// An integer parameter converted to float: its index, its width, and whether it is signed.
    Integer(usize, u32, bool),
    Constant(f64),
    Add,
    Sub,
    Mul,
    Div,
    Sqrt,
    Fma,
    Neg,
    Abs,
    Min,
    Max,
    /// `a < 1 ? b : c`.
    Select,
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub op: Op,
    pub args: Vec<usize>,
    pub flags: String,
    pub ulps: f64,
}

impl Instruction {
    pub fn has_flag(&self, flag: &str) -> bool {
        self.flags.contains(flag) || self.flags.contains("fast")
    }
}

#[derive(Clone, Debug)]
pub struct Program {
    pub name: String,
    pub ty: Ty,
    pub mode: &'static str,
    /// For each parameter: 0 for a float, or the width of an integer.
    pub parameters: Vec<u32>,
    pub code: Vec<Instruction>,
    pub results: Vec<usize>,
    /// The number of vector lanes of every value; 1 for scalars.
    pub lanes: usize,
    /// The return type, if the results are returned and not stored.
    pub returns: Option<String>,
}

impl Program {
    pub fn new(name: String, ty: Ty, mode: &'static str) -> Program {
        Program {
            name,
            ty,
            mode,
            parameters: Vec::new(),
            code: Vec::new(),
            results: Vec::new(),
            lanes: 1,
            returns: None,
        }
    }

    pub fn push(&mut self, op: Op, args: &[usize], flags: &str, ulps: f64) -> usize {
        self.code.push(Instruction {
            op,
            args: args.to_vec(),
            flags: flags.to_owned(),
            ulps,
        });
        self.code.len() - 1
    }

    pub fn push_strict(&mut self, op: Op, args: &[usize]) -> usize {
        self.push(op, args, "", 0.0)
    }

    pub fn push_argument(&mut self) -> usize {
        self.parameters.push(0);
        self.push_strict(Op::Argument(self.parameters.len() - 1), &[])
    }

    pub fn push_constant(&mut self, value: f64) -> usize {
        self.push_strict(Op::Constant(self.ty.round(value)), &[])
    }

    pub fn format_type(&self, scalar: &str) -> String {
        if self.lanes == 1 {
            scalar.to_owned()
        } else {
            format!("<{} x {scalar}>", self.lanes)
        }
    }

    pub fn parameter_type(&self, index: usize) -> String {
        match self.parameters[index] {
            0 => self.format_type(self.ty.name()),
            width => self.format_type(&format!("i{width}")),
        }
    }

    /// Prints the function, with a new basic block before instruction `split`. Result `n` is stored
    /// at byte `32 * n` of `%out`.
    pub fn to_ir(&self, split: usize) -> String {
        let ty = self.format_type(self.ty.name());
        let suffix = format!(
            "{}f{}",
            if self.lanes == 1 {
                String::new()
            } else {
                format!("v{}", self.lanes)
            },
            self.ty.width()
        );
        let constant = |value: f64| {
            let scalar = format!("0x{:016X}", value.to_bits());
            if self.lanes == 1 {
                scalar
            } else {
                format!("splat ({} {scalar})", self.ty.name())
            }
        };
        let value = |index: usize| match self.code[index].op {
            Op::Argument(number) => format!("%a{number}"),
            Op::Constant(value) => constant(value),
            _ => format!("%t{index}"),
        };
        let parameters: String = (0..self.parameters.len())
            .map(|index| format!("{} %a{index}, ", self.parameter_type(index)))
            .collect();
        let mut text = format!(
            "define void @{}({parameters}ptr %out) \"denormal-fp-math\"=\"{}\" {{\n",
            self.name, self.mode
        );
        for (
            index,
            Instruction {
                op,
                args,
                flags,
                ulps,
            },
        ) in self.code.iter().enumerate()
        {
            if index == split {
                text += "  br label %next\nnext:\n";
            }
            let args: Vec<String> = args.iter().map(|&arg| value(arg)).collect();
            let call = |name: &str| {
                format!(
                    "call {flags} {ty} @llvm.{name}.{suffix}({ty} {})",
                    args.join(&format!(", {ty} "))
                )
            };
            let plain = |name: &str| format!("{name} {flags} {ty} {}", args.join(", "));
            let mut line = match op {
                Op::Argument(_) | Op::Constant(_) => continue,
                Op::Integer(number, _, signed) => format!(
                    "{}itofp {} %a{number} to {ty}",
                    if *signed { 's' } else { 'u' },
                    self.parameter_type(*number)
                ),
                Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Neg => {
                    plain(&format!("f{op:?}").to_lowercase())
                }
                Op::Sqrt => call("sqrt"),
                Op::Fma => call("fma"),
                Op::Abs => call("fabs"),
                Op::Min => call("minnum"),
                Op::Max => call("maxnum"),
                Op::Select => {
                    writeln!(
                        text,
                        "  %c{index} = fcmp olt {ty} {}, {}",
                        args[0],
                        constant(1.0)
                    )
                    .unwrap();
                    format!(
                        "select {} %c{index}, {ty} {}, {ty} {}",
                        self.format_type("i1"),
                        args[1],
                        args[2]
                    )
                }
            };
            if *ulps > 0.0 {
                write!(line, ", !fpmath !{{float {ulps:?}}}").unwrap();
            }
            writeln!(text, "  %t{index} = {line}").unwrap();
        }
        for (slot, &result) in self.results.iter().enumerate() {
            writeln!(
                text,
                "  %p{slot} = getelementptr i8, ptr %out, i64 {}",
                32 * slot
            )
            .unwrap();
            writeln!(
                text,
                "  store {ty} {}, ptr %p{slot}, align 1",
                value(result)
            )
            .unwrap();
        }
        text + "  ret void\n}\n"
    }
}

/// Parses the suite, in which every function is one basic block with a single `ret`.
pub fn read_suite(suite: &str) -> Vec<Program> {
    let function = Regex::new(r"(?s)define ([^@]+) @(\w+)\((.*?)\) #(\d) \{(.*?)\}").unwrap();
    let operand = Regex::new(r"%\w+|0x\w+").unwrap();
    let read = |captures: regex::Captures| {
        let ty = [Ty::Half, Ty::Float, Ty::Double]
            .into_iter()
            .find(|ty| captures[1].contains(ty.name()))
            .unwrap();
        let mut program = Program::new(
            captures[2].to_owned(),
            ty,
            if &captures[4] == "1" {
                "preserve-sign"
            } else {
                "ieee"
            },
        );
        program.returns = Some(captures[1].to_owned());
        let mut names = HashMap::new();
        for (number, parameter) in captures[3].split(", ").enumerate() {
            program.parameters.push(
                parameter
                    .strip_prefix('i')
                    .map_or(0, |rest| rest.split(' ').next().unwrap().parse().unwrap()),
            );
            names.insert(
                format!("%a{number}"),
                program.push_strict(Op::Argument(number), &[]),
            );
        }
        for line in captures[5].lines().filter(|line| !line.trim().is_empty()) {
            let (name, rest) = line.trim().split_once(" = ").unwrap_or(("", line));
            let args: Vec<usize> = (operand.find_iter(rest))
                .map(|word| {
                    match (
                        word.as_str().strip_prefix("0xH"),
                        word.as_str().strip_prefix("0x"),
                    ) {
                        (Some(digits), _) => program
                            .push_constant(ty.decode(u64::from_str_radix(digits, 16).unwrap())),
                        (_, Some(digits)) => program.push_constant(f64::from_bits(
                            u64::from_str_radix(digits, 16).unwrap(),
                        )),
                        _ => names[word.as_str()],
                    }
                })
                .collect();
            let operations = [
                ("fdiv", Op::Div),
                ("fmul", Op::Mul),
                ("fadd", Op::Add),
                ("sqrt", Op::Sqrt),
                ("fabs", Op::Abs),
                ("fma", Op::Fma),
                ("minnum", Op::Min),
                ("maxnum", Op::Max),
            ];
            let value =
                if let Some(&(_, op)) = operations.iter().find(|(word, _)| rest.contains(word)) {
                    let ulps = [("!0", 2.5), ("!1", 3.0)]
                        .into_iter()
                        .find(|(node, _)| rest.ends_with(node))
                        .map_or(0.0, |(_, ulps)| ulps);
                    program.push(
                        op,
                        &args,
                        if rest.contains("fast") { "fast" } else { "" },
                        ulps,
                    )
                } else if rest.contains("itofp") {
                    program.push_strict(
                        Op::Integer(args[0], program.parameters[args[0]], rest.starts_with('s')),
                        &[],
                    )
                } else {
                    assert!(
                        rest.contains("insertelement") || rest.contains("ret"),
                        "{line}"
                    );
                    program
                        .results
                        .extend(args.last().filter(|_| !rest.contains("ret <")));
                    0
                };
            names.insert(name.to_owned(), value);
        }
        program
    };
    function.captures_iter(suite).map(read).collect()
}

/// Generates a constant that exercises the rules' guards: often 1, a power of two, or extreme.
fn generate_constant(random: &mut impl Rng, ty: Ty) -> f64 {
    let exponent = match random.random_range(0..6) {
        0 => ty.emax() - random.random_range(0..4),
        1 => 1 - ty.emax() + random.random_range(-6..5),
        2 => random.random_range(-ty.emax()..ty.emax()),
        _ => random.random_range(-2..8),
    };
    let significand = if random.random_bool(0.5) {
        1.0
    } else {
        random.random_range(1.0..1.999)
    };
    let magnitude = if random.random_bool(0.25) {
        1.0
    } else {
        libm::scalbn(significand, exponent)
    };
    if random.random_bool(0.25) {
        -magnitude
    } else {
        magnitude
    }
}

pub fn generate_program(random: &mut impl Rng, name: String) -> Program {
    let ty = *[
        Ty::Half,
        Ty::Float,
        Ty::Float,
        Ty::Float,
        Ty::Float,
        Ty::Float,
        Ty::Double,
    ]
    .choose(random)
    .unwrap();
    // The host's flush bits do not reach f16.
    let mode = if ty == Ty::Half {
        "ieee"
    } else {
        ["ieee", "ieee", "preserve-sign", "preserve-sign", "dynamic"]
            .choose(random)
            .unwrap()
    };
    let mut program = Program::new(name, ty, mode);
    program.lanes = if random.random_bool(0.2) { 2 } else { 1 };
    let common_flags: Vec<&str> = ["nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc"]
        .into_iter()
        .filter(|_| random.random_bool(0.18))
        .collect();
    let common_ulps = *[0.0, 1.0, 1.5, 2.5, 2.5, 2.5, 2.5].choose(random).unwrap();
    let mut values: Vec<usize> = (0..3).map(|_| program.push_argument()).collect();
    let (mut divisions, mut divisor) = (0, values[1]);
    for _ in 0..random.random_range(2..9) {
        let mut pick = || {
            if random.random_bool(0.5) {
                values[values.len() - 1]
            } else {
                *values.choose(random).unwrap()
            }
        };
        let [x, y, z] = [pick(), pick(), pick()];
        let flags = common_flags
            .iter()
            .copied()
            .filter(|_| random.random_bool(0.9))
            .collect::<Vec<_>>()
            .join(" ");
        let ulps = if random.random_bool(0.85) {
            common_ulps
        } else {
            *[0.0, 1.0, 2.0, 2.5].choose(random).unwrap()
        };
        let constant = program.push_constant(generate_constant(random, ty));
        let value = match random.random_range(0..22) {
            kind @ 0..10 if divisions < 4 => {
                divisions += 1;
                divisor = if random.random_bool(0.4) { divisor } else { y };
                match kind {
                    0 | 1 => {
                        program.push(Op::Sqrt, &[x], &flags, if ulps == 2.5 { 3.0 } else { ulps })
                    }
                    2 => program.push(Op::Div, &[x, constant], &flags, ulps),
                    3..6 => program.push(Op::Div, &[constant, divisor], &flags, ulps),
                    _ => program.push(
                        Op::Div,
                        &[
                            if random.random_bool(0.7) {
                                values[random.random_range(0..3)]
                            } else {
                                x
                            },
                            divisor,
                        ],
                        &flags,
                        ulps,
                    ),
                }
            }
            10 | 11 => program.push(
                Op::Mul,
                &[x, if random.random_bool(0.3) { constant } else { y }],
                &flags,
                0.0,
            ),
            12 | 13 => {
                let sum = program.push(
                    if random.random() { Op::Add } else { Op::Sub },
                    &[x, y],
                    &flags,
                    0.0,
                );
                // A fused sum has too many allowed results for the oracle to search through its
                // users.
                if flags.contains("contract") {
                    program.results.push(sum);
                    continue;
                }
                sum
            }
            14 => program.push_strict(Op::Neg, &[x]),
            15 => program.push_strict(Op::Abs, &[x]),
            16 => {
                let magnitude = program.push_strict(Op::Abs, &[x]);
                let low = program.push_strict(Op::Max, &[magnitude, constant]);
                let high = program.push_constant(generate_constant(random, ty).abs());
                if random.random() {
                    low
                } else {
                    program.push_strict(Op::Min, &[low, high])
                }
            }
            17 => program.push_strict(Op::Fma, &[x, x, constant]),
            18 => {
                program
                    .parameters
                    .push(*[8, 16, 32].choose(random).unwrap());
                let number = program.parameters.len() - 1;
                program.push_strict(
                    Op::Integer(number, program.parameters[number], random.random()),
                    &[],
                )
            }
            19 => {
                let zero = program.push_constant(-0.0);
                program.push_strict(Op::Sub, &[zero, x])
            }
            _ => program.push_strict(
                Op::Select,
                &[
                    values[0],
                    values[values.len() - 1],
                    if random.random() {
                        z
                    } else {
                        values[values.len() - 2]
                    },
                ],
            ),
        };
        values.push(value);
    }
    let is_used = |value: &usize| {
        program
            .code
            .iter()
            .any(|instruction| instruction.args.contains(value))
    };
    let results: Vec<usize> = values[3..]
        .iter()
        .copied()
        .filter(|value| !is_used(value) || random.random_bool(0.15))
        .collect();
    program.results.extend(results);
    program
}
