//! Evaluates instructions on a batch of sixteen examples at once, one example per SIMD lane.
//!
//! This is the inner loop of the search. Every computed result is one that the hardware may
//! produce, so a sequence that fails here is wrong. The converse does not hold: an approximate
//! instruction has several possible results, and only one of them is computed.

use super::examples::{Example, ExpectedResult};
use super::problem::Problem;
use crate::float::{Denormals, Format, Mode};
use crate::ir::{Node, Op, PatternId, Type};
use crate::semantics::simd::{Instruction, Kernel, RegisterFile, is_supported};
use crate::semantics::{Machine, compute_allowed_results, fold_constant};

/// The number of examples in a batch.
pub const LANES: usize = 16;

/// Marks an instruction that is evaluated one lane at a time by the scalar semantics. An
/// approximate instruction then returns an end of its error interval.
pub const SCALAR_KERNEL: Kernel = Kernel::Perturb(0);
/// The work units charged for one scalar evaluation of a batch. A SIMD kernel usually costs 1.
pub const SCALAR_KERNEL_WORK: u64 = 100;

/// A node, with the properties that the inner loop needs precomputed for one machine.
#[derive(Clone, Debug)]
pub struct PreparedOperation {
    pub node: Node<PatternId>,
    /// The denormal mode of each operand. `output_mode` is that of the result.
    pub input_modes: [Denormals; 3],
    pub output_mode: Denormals,
    pub is_approximate: bool,
    /// Whether a SIMD kernel exists whose result is among those that `node` allows.
    pub has_kernel: bool,
    /// The work units charged for that kernel: more than 1 if it takes many host instructions.
    pub work: u64,
}

impl PreparedOperation {
    pub fn new(node: Node<PatternId>, machine: Machine) -> PreparedOperation {
        let mode = |ty: Type| {
            ty.format().map_or(Mode::IEEE, |format| {
                machine.get_denormal_mode(&node, format)
            })
        };
        let mut reads = [Denormals::Ieee; 3];
        for (index, input_mode) in reads[..node.args().len()].iter_mut().enumerate() {
            *input_mode = mode(node.operand_type(index)).input;
        }
        PreparedOperation {
            node,
            input_modes: reads,
            output_mode: mode(node.ty).output,
            is_approximate: machine.get_error_bound(&node).is_some(),
            work: match (node.op, node.ty) {
                (Op::Fma, Type::F16) | (Op::Ldexp | Op::Significand | Op::Exponent, _) => 4,
                _ => 1,
            },
            // The `rsq` kernel rounds twice, so its result may be outside the allowed set.
            has_kernel: is_supported(&node) && !matches!(node.op, Op::Rsq | Op::RsqApprox),
        }
    }
}

/// Sixteen examples in structure-of-arrays layout: their operands and their allowed results.
pub struct ExampleBatch {
    operands: Vec<(Type, [u64; LANES])>,
    uses_largest_result: [bool; LANES],
    allowed_32: AllowedBits<u32>,
    allowed_64: Option<AllowedBits<u64>>,
}

/// The allowed results of each lane, as an interval of bit patterns. A result `bits` is allowed if
/// `(bits & mask) - low <= span` in unsigned arithmetic. `mask` omits the sign bit where either
/// sign is allowed.
struct AllowedBits<T> {
    mask: [T; LANES],
    low: [T; LANES],
    span: [T; LANES],
}

/// A register file in which each register holds one value per example.
pub struct BatchEvaluator {
    register_file: RegisterFile<LANES>,
    machine: Machine,
    arch: pulp::Arch,
}

impl ExampleBatch {
    /// Packs between 1 and `LANES` examples, repeating them to fill all lanes.
    pub fn new(problem: &Problem<'_>, examples: &[Example]) -> ExampleBatch {
        let examples: [&Example; LANES] =
            std::array::from_fn(|lane_index| &examples[lane_index % examples.len()]);
        let terms = problem.terms();
        let is_f64 = terms[problem.root].ty == Type::F64;
        let format = if is_f64 { Format::F64 } else { Format::F32 };
        let (sign, infinity) = (format.sign_bit(), format.encode(f64::INFINITY));
        let windows = examples.map(|example| match example.expected {
            ExpectedResult::Nan => [sign - 1, infinity + 1, sign - infinity - 2],
            ExpectedResult::Between(low, high, negative) => {
                let (low, high) = (format.encode(low), format.encode(high));
                let mask = (sign - 1) | negative.map_or(0, |_| sign);
                let sign = if negative == Some(true) { sign } else { 0 };
                [mask, sign | low, high - low]
            }
        });
        let [mask, low, span] = [0, 1, 2].map(|part| windows.map(|window| window[part]));
        let operands = problem.operands.iter().enumerate().map(|(index, &id)| {
            let ty = terms[id].ty;
            (ty, examples.map(|example| example.operands[index]))
        });
        ExampleBatch {
            operands: operands.collect(),
            uses_largest_result: examples.map(|example| example.uses_largest_result),
            allowed_32: AllowedBits {
                mask: mask.map(|lane| lane as u32),
                low: low.map(|lane| lane as u32),
                span: span.map(|lane| lane as u32),
            },
            allowed_64: is_f64.then_some(AllowedBits { mask, low, span }),
        }
    }
}

impl BatchEvaluator {
    pub fn new(machine: Machine, register_count: usize) -> BatchEvaluator {
        BatchEvaluator {
            register_file: RegisterFile::new(register_count, true),
            machine,
            arch: pulp::Arch::new(),
        }
    }

    /// Returns the bits of `register` in `lane`, encoded as `ty`. Registers hold f16 values as f32.
    fn read_bits(&self, register: usize, ty: Type, lane: usize) -> u64 {
        let narrow = self.register_file.narrow[register].0[lane].into();
        match ty {
            Type::F16 => Format::F16.encode(Format::F32.decode(narrow)),
            Type::F64 => self.register_file.wide[register].0[lane],
            _ => narrow & ty.mask(),
        }
    }

    /// Returns the floating-point value of `register` in `lane`.
    #[inline]
    pub fn read_float(&self, register: usize, ty: Type, lane: usize) -> f64 {
        match ty == Type::F64 {
            true => f64::from_bits(self.register_file.wide[register].0[lane]),
            false => f32::from_bits(self.register_file.narrow[register].0[lane]).into(),
        }
    }

    /// Sets every lane of `register` to `bits`.
    pub fn fill_register(&mut self, register: usize, ty: Type, bits: u64) {
        self.register_file.load_patterns(register, ty, &[bits]);
    }

    /// Copies operand `i` of `batch` into register `i`.
    pub fn load_operands(&mut self, batch: &ExampleBatch) {
        for (register, (ty, lanes)) in batch.operands.iter().enumerate() {
            self.register_file.load_patterns(register, *ty, lanes);
        }
    }

    /// Evaluates `instruction` on all lanes and stores the result in `register`.
    #[inline]
    pub fn run_instruction(
        &mut self,
        register: usize,
        instruction: &Instruction,
        batch: &ExampleBatch,
    ) {
        match instruction.kernel {
            Kernel::Constant(bits) => self.fill_register(register, instruction.node.ty, bits),
            Kernel::Perturb(_) => self.run_scalar(register, instruction, batch),
            _ => self.arch.dispatch(SimdExecution(
                &mut self.register_file,
                register,
                instruction,
            )),
        }
    }

    /// Evaluates `instruction` with the scalar semantics. Of an approximate instruction's allowed
    /// results, each lane takes the largest or the smallest encoding, as its example specifies.
    #[inline(never)]
    fn run_scalar(&mut self, register: usize, instruction: &Instruction, batch: &ExampleBatch) {
        let (node, count) = (&instruction.node, instruction.node.args().len());
        let is_approximate = self.machine.get_error_bound(node).is_some();
        let lanes: [u64; LANES] = std::array::from_fn(|lane| {
            let mut operands = [0; 3];
            for (index, operand) in operands[..count].iter_mut().enumerate() {
                *operand = self.read_bits(instruction.args[index], node.operand_type(index), lane);
            }
            let results = || {
                compute_allowed_results(node, &operands[..count], self.machine)
                    .enumerate()
                    .0
            };
            let result = match (is_approximate, batch.uses_largest_result[lane]) {
                (true, true) => results().into_iter().max(),
                (true, false) => results().into_iter().min(),
                (false, _) => fold_constant(node, &operands[..count], self.machine),
            };
            result.unwrap_or(0)
        });
        self.register_file.load_patterns(register, node.ty, &lanes);
    }

    /// Returns the first lane in which the value of `register` is not a result that `batch` allows.
    #[inline]
    pub fn find_failing_lane(&self, register: usize, batch: &ExampleBatch) -> Option<usize> {
        macro_rules! first {
            ($registers:expr, $window:expr) => {{
                let (lanes, AllowedBits { mask, low, span }) = (&$registers[register].0, $window);
                (0..LANES)
                    .find(|&lane| (lanes[lane] & mask[lane]).wrapping_sub(low[lane]) > span[lane])
            }};
        }
        match &batch.allowed_64 {
            Some(window) => first!(self.register_file.wide, window),
            None => first!(self.register_file.narrow, &batch.allowed_32),
        }
    }
}

/// The arguments of one kernel call, in the form that `pulp` dispatches on the host's SIMD
/// features.
struct SimdExecution<'e>(&'e mut RegisterFile<LANES>, usize, &'e Instruction);

impl pulp::WithSimd for SimdExecution<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, _: S) {
        self.0.execute(self.1, self.2);
    }
}
