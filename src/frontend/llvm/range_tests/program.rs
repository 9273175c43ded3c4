//! Generates random functions, each both as IR text and as a tree of steps to interpret.

use std::fmt::Write;

use rand::prelude::*;

const FLOATS: [f32; 16] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    2.0,
    3.0,
    1e-6,
    -1e-6,
    1e-40,
    -1e-40,
    1.2e-38,
    1e30,
    3e38,
    f32::INFINITY,
    f32::NAN,
];
const INTEGERS: [i32; 12] = [0, 1, 2, 3, 7, 23, 255, 1 << 30, -1, -8, i32::MAX, i32::MIN];
const TYPES: [&str; 3] = ["float", "i32", "i1"];
pub const FLOAT: usize = 0;
pub const INTEGER: usize = 1;
pub const BOOL: usize = 2;

/// The bits of a run-time value; `None` is poison.
pub type Bits = Option<u32>;

/// Evaluates an operation from its operands' bits, and the first two operands as floats after any
/// denormal flush.
type Evaluate = fn([u32; 3], [f32; 2]) -> Bits;

fn encode_float(value: f32) -> Bits {
    Some(value.to_bits())
}

fn encode_integer(value: Option<i32>) -> Bits {
    value.map(i32::cast_unsigned)
}

/// Each instruction's template, the types of its result and operands as indices into `TYPES`, and
/// its evaluator.
pub const OPERATIONS: &[(&str, &[usize], Evaluate)] = &[
    ("fadd float {}, {}", &[0, 0, 0], |_, [a, b]| {
        encode_float(a + b)
    }),
    ("fsub float {}, {}", &[0, 0, 0], |_, [a, b]| {
        encode_float(a - b)
    }),
    ("fmul float {}, {}", &[0, 0, 0], |_, [a, b]| {
        encode_float(a * b)
    }),
    ("fdiv float {}, {}", &[0, 0, 0], |_, [a, b]| {
        encode_float(a / b)
    }),
    ("fneg float {}", &[0, 0], |[a, ..], _| Some(a ^ 1 << 31)),
    (
        "call float @llvm.fabs.f32(float {})",
        &[0, 0],
        |[a, ..], _| Some(a << 1 >> 1),
    ),
    (
        "call float @llvm.floor.f32(float {})",
        &[0, 0],
        |_, [a, _]| encode_float(a.floor()),
    ),
    (
        "call float @llvm.maxnum.f32(float {}, float {})",
        &[0, 0, 0],
        |_, [a, b]| encode_float(a.max(b)),
    ),
    (
        "call float @llvm.minnum.f32(float {}, float {})",
        &[0, 0, 0],
        |_, [a, b]| encode_float(a.min(b)),
    ),
    (
        "call float @llvm.exp.f32(float {})",
        &[0, 0],
        |_, [a, _]| encode_float(a.exp()),
    ),
    (
        "call float @llvm.log2.f32(float {})",
        &[0, 0],
        |_, [a, _]| encode_float(a.log2()),
    ),
    (
        "call float @llvm.sin.f32(float {})",
        &[0, 0],
        |_, [a, _]| encode_float(a.sin()),
    ),
    (
        "call float @llvm.amdgcn.fmed3.f32(float {}, float {}, float 1.0)",
        &[0, 0, 0],
        |_, [a, b]| {
            let median = a.min(b).max(a.max(b).min(1.0));
            encode_float(if a.is_nan() || b.is_nan() {
                a.min(b).min(1.0)
            } else {
                median
            })
        },
    ),
    ("sitofp i32 {} to float", &[0, 1], |[a, ..], _| {
        encode_float(a as i32 as f32)
    }),
    ("uitofp i32 {} to float", &[0, 1], |[a, ..], _| {
        encode_float(a as f32)
    }),
    ("bitcast i32 {} to float", &[0, 1], |[a, ..], _| Some(a)),
    ("add i32 {}, {}", &[1, 1, 1], |[a, b, _], _| {
        Some(a.wrapping_add(b))
    }),
    ("add nsw i32 {}, {}", &[1, 1, 1], |[a, b, _], _| {
        encode_integer((a as i32).checked_add(b as i32))
    }),
    ("and i32 {}, {}", &[1, 1, 1], |[a, b, _], _| Some(a & b)),
    ("urem i32 {}, {}", &[1, 1, 1], |[a, b, _], _| {
        a.checked_rem(b)
    }),
    ("udiv i32 {}, {}", &[1, 1, 1], |[a, b, _], _| {
        a.checked_div(b)
    }),
    ("srem i32 {}, {}", &[1, 1, 1], |[a, b, _], _| {
        encode_integer((a as i32).checked_rem(b as i32))
    }),
    ("sdiv i32 {}, {}", &[1, 1, 1], |[a, b, _], _| {
        encode_integer((a as i32).checked_div(b as i32))
    }),
    (
        "call i32 @llvm.abs.i32(i32 {}, i1 false)",
        &[1, 1],
        |[a, ..], _| Some((a as i32).unsigned_abs()),
    ),
    (
        "call i32 @llvm.ctlz.i32(i32 {}, i1 false)",
        &[1, 1],
        |[a, ..], _| Some(a.leading_zeros()),
    ),
    ("fcmp ogt float {}, {}", &[2, 0, 0], |_, [a, b]| {
        Some((a > b).into())
    }),
    ("fcmp ole float {}, {}", &[2, 0, 0], |_, [a, b]| {
        Some((a <= b).into())
    }),
    ("fcmp oeq float {}, {}", &[2, 0, 0], |_, [a, b]| {
        Some((a == b).into())
    }),
    ("fcmp une float {}, {}", &[2, 0, 0], |_, [a, b]| {
        Some((a != b).into())
    }),
    ("fcmp ult float {}, {}", &[2, 0, 0], |_, [a, b]| {
        Some(a.partial_cmp(&b).is_none_or(|order| order.is_lt()).into())
    }),
    ("icmp slt i32 {}, {}", &[2, 1, 1], |[a, b, _], _| {
        Some(((a as i32) < b as i32).into())
    }),
    ("icmp uge i32 {}, {}", &[2, 1, 1], |[a, b, _], _| {
        Some((a >= b).into())
    }),
    ("icmp eq i32 {}, {}", &[2, 1, 1], |[a, b, _], _| {
        Some((a == b).into())
    }),
    (
        "call i1 @llvm.is.fpclass.f32(float {}, i32 264)",
        &[2, 0],
        |[a, ..], _| Some(f32::from_bits(a).is_normal().into()),
    ),
    ("and i1 {}, {}", &[2, 2, 2], |[a, b, _], _| Some(a & b)),
    ("or i1 {}, {}", &[2, 2, 2], |[a, b, _], _| Some(a | b)),
    ("xor i1 {}, {}", &[2, 2, 2], |[a, b, _], _| Some(a ^ b)),
];

#[derive(Clone, Copy)]
pub enum Operand {
    Value(usize),
    Constant(u32),
}

pub enum Step {
    /// The value to define, its index in `OPERATIONS` (`None` for a select), and its operands.
    Define(usize, Option<usize>, Vec<Operand>),
    Store(Operand),
    Assume(Operand),
    /// The condition, each arm with its incoming value for the phi that follows, and that phi.
    Branch(Operand, [(Vec<Step>, Operand); 2], usize),
    /// The phi, its initial and backedge values, the body, and the condition to continue.
    Loop(usize, [Operand; 2], Vec<Step>, Operand),
}

pub struct Generator {
    random: rand_chacha::ChaCha8Rng,
    pub text: String,
    pub types: Vec<usize>,
    visible: Vec<usize>,
    /// The current block and the number of blocks.
    blocks: [usize; 2],
}

impl Generator {
    /// Generates the function for `seed`. Its first four values are its parameters.
    pub fn generate_function(seed: u64) -> (Generator, Vec<Step>) {
        let mut generator = Generator {
            random: rand_chacha::ChaCha8Rng::seed_from_u64(seed),
            text: "define void @f(ptr %p, float %v0, float %v1, i32 %v2, i1 %v3) {\nb0:\n"
                .to_owned(),
            types: vec![FLOAT, FLOAT, INTEGER, BOOL],
            visible: vec![0, 1, 2, 3],
            blocks: [0, 1],
        };
        let steps = generator.generate_steps(2);
        generator.text += "ret void\n}\n";
        (generator, steps)
    }

    pub fn choose_constant(&mut self, ty: usize) -> u32 {
        match ty {
            FLOAT => FLOATS.choose(&mut self.random).unwrap().to_bits(),
            INTEGER => *INTEGERS.choose(&mut self.random).unwrap() as u32,
            _ => self.random.random_range(0..2),
        }
    }

    /// Returns a constant with `constant_probability`, and otherwise one of the three latest values
    /// of type `ty`, so that conditions and later uses often involve the same value.
    fn choose_operand(&mut self, ty: usize, constant_probability: f64) -> Operand {
        let candidates = self
            .visible
            .iter()
            .rev()
            .filter(|&&value| self.types[value] == ty);
        match candidates.take(3).choose(&mut self.random) {
            Some(&value) if !self.random.random_bool(constant_probability) => Operand::Value(value),
            _ => Operand::Constant(self.choose_constant(ty)),
        }
    }

    fn add_value(&mut self, ty: usize) -> usize {
        self.types.push(ty);
        self.visible.push(self.types.len() - 1);
        self.types.len() - 1
    }

    fn format_operand(&self, operand: Operand, ty: usize) -> String {
        match operand {
            Operand::Value(value) => format!("%v{value}"),
            Operand::Constant(bits) if ty == FLOAT => {
                format!("0x{:016X}", f64::from(f32::from_bits(bits)).to_bits())
            }
            Operand::Constant(bits) => (bits as i32).to_string(),
        }
    }

    fn write_line(&mut self, line: String) {
        writeln!(self.text, "{line}").unwrap();
    }

    fn allocate_labels<const N: usize>(&mut self) -> [usize; N] {
        self.blocks[1] += N;
        std::array::from_fn(|index| self.blocks[1] - N + index)
    }

    fn start_block(&mut self, block: usize) {
        self.blocks[0] = block;
        self.write_line(format!("b{block}:"));
    }

    fn generate_instruction(&mut self, operation: Option<usize>, ty: usize) -> Step {
        let select = format!("select i1 {{}}, {0} {{}}, {0} {{}}", TYPES[ty]);
        let selected = [ty, BOOL, ty, ty];
        let (form, types) = operation.map_or((&*select, &selected[..]), |index| {
            (OPERATIONS[index].0, OPERATIONS[index].1)
        });
        let (mut text, mut operands) = (form.to_owned(), Vec::new());
        for (index, &ty) in types[1..].iter().enumerate() {
            operands.push(self.choose_operand(ty, if index == 0 { 0.0 } else { 0.5 }));
            text = text.replacen("{}", &self.format_operand(operands[index], ty), 1);
        }
        let value = self.add_value(types[0]);
        self.write_line(format!("%v{value} = {text}"));
        Step::Define(value, operation, operands)
    }

    fn generate_steps(&mut self, depth: usize) -> Vec<Step> {
        let mut steps = Vec::new();
        for _ in 0..self.random.random_range(2..6 + 3 * depth) {
            let (ty, condition) = (
                self.random.random_range(0..3),
                self.choose_operand(BOOL, 0.0),
            );
            let tested = self.format_operand(condition, BOOL);
            let step = match self.random.random_range(0..24) {
                0..4 => self.generate_instruction(None, ty),
                4..7 => {
                    steps.push(self.generate_instruction(Some(3), FLOAT));
                    steps.extend(
                        self.random
                            .random_bool(0.5)
                            .then(|| self.generate_instruction(None, FLOAT)),
                    );
                    let stored = self.choose_operand(FLOAT, 0.0);
                    self.write_line(format!(
                        "store float {}, ptr %p",
                        self.format_operand(stored, FLOAT)
                    ));
                    Step::Store(stored)
                }
                7 if depth < 2 => {
                    self.write_line(format!("call void @llvm.assume(i1 {tested})"));
                    Step::Assume(condition)
                }
                8..10 if depth > 0 => self.generate_branch(condition, ty, depth),
                10 if depth > 0 => self.generate_loop(ty, depth),
                _ => {
                    let operation = self.random.random_range(0..OPERATIONS.len());
                    self.generate_instruction(Some(operation), ty)
                }
            };
            steps.push(step);
        }
        steps
    }

    fn generate_branch(&mut self, condition: Operand, ty: usize, depth: usize) -> Step {
        let ([then, otherwise, join], outer) = (self.allocate_labels(), self.visible.len());
        self.write_line(format!(
            "br i1 {}, label %b{then}, label %b{otherwise}",
            self.format_operand(condition, BOOL)
        ));
        let mut incoming = Vec::new();
        let arms = [then, otherwise].map(|block| {
            self.start_block(block);
            let arm = (self.generate_steps(depth - 1), self.choose_operand(ty, 0.2));
            incoming.push(format!(
                "[ {}, %b{} ]",
                self.format_operand(arm.1, ty),
                self.blocks[0]
            ));
            self.write_line(format!("br label %b{join}"));
            self.visible.truncate(outer);
            arm
        });
        self.start_block(join);
        let phi = self.add_value(ty);
        self.write_line(format!(
            "%v{phi} = phi {} {}",
            TYPES[ty],
            incoming.join(", ")
        ));
        Step::Branch(condition, arms, phi)
    }

    fn generate_loop(&mut self, ty: usize, depth: usize) -> Step {
        let ([header, after], before) = (self.allocate_labels(), self.blocks[0]);
        self.write_line(format!("br label %b{header}"));
        self.start_block(header);
        let (first, phi, phi_offset) = (
            self.choose_operand(ty, 0.7),
            self.add_value(ty),
            self.text.len(),
        );
        let (body, next, continue_condition) = (
            self.generate_steps(depth - 1),
            self.choose_operand(ty, 0.0),
            self.choose_operand(BOOL, 0.0),
        );
        let [start, backedge_value] = [first, next].map(|operand| self.format_operand(operand, ty));
        let line = format!(
            "%v{phi} = phi {} [ {start}, %b{before} ], [ {backedge_value}, %b{} ]\n",
            TYPES[ty], self.blocks[0]
        );
        self.text.insert_str(phi_offset, &line);
        self.write_line(format!(
            "br i1 {}, label %b{header}, label %b{after}",
            self.format_operand(continue_condition, BOOL)
        ));
        self.start_block(after);
        Step::Loop(phi, [first, next], body, continue_condition)
    }
}
