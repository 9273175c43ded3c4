//! Compiles GPU IR for the host and runs it. Each inexact operation is replaced by a call to
//! `inexact_hook`, which returns the lowest, the highest or the nearest of its allowed results.

use std::cell::Cell;
use std::fmt::Write;

use regex::{Captures, Regex};

use crate::common::{self, run_tool};
use crate::contract::Contract;
use crate::hardware::{Chip, Function};
use crate::number::Ty;
use crate::program::{Instruction, Op, Program};

/// The intrinsics that call the hook. Operation 0 is `fdiv`, 1 is `sqrt`, and these follow from 2.
const INTRINSICS: [&str; 12] = [
    "amdgcn.rcp",
    "amdgcn.rsq",
    "amdgcn.sqrt",
    "amdgcn.frexp.mant",
    "amdgcn.frexp.exp",
    "nvvm.rcp.approx.ftz",
    "nvvm.rsqrt.approx.ftz",
    "nvvm.sqrt.approx.ftz",
    "nvvm.rsqrt.approx",
    "nvvm.sqrt.approx",
    "nvvm.rcp.rn.ftz",
    "nvvm.rcp.rn",
];
const TYPES: [Ty; 3] = [Ty::Half, Ty::Float, Ty::Double];

/// Which of its allowed results an inexact operation gives.
#[derive(Clone, Copy, Debug)]
pub enum ErrorBias {
    /// The correctly rounded one.
    Nearest,
    Low,
    High,
    /// `Low` or `High`, by a hash of this seed, the operation and the operand.
    Mixed(u64),
}

thread_local! {
    static STATE: Cell<Option<(Chip, ErrorBias, &'static str)>> = const { Cell::new(None) };
}

/// Sets the host's flush-to-zero and denormals-are-zero bits.
fn set_flush_bits(results: bool, operands: bool) {
    let control: u32 = 0x1f80 | u32::from(results) << 15 | u32::from(operands) << 6;
    // SAFETY: the value is a valid MXCSR, and only the compiled IR runs until it is reset.
    unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &control) };
}

extern "C" fn inexact_hook(number: u32, ty: u32, a: u64, b: u64, half_ulps: u32, afn: u32) -> u64 {
    set_flush_bits(false, false);
    let (chip, lean, mode) = STATE.get().unwrap();
    let result = std::hint::black_box(compute_inexact_result(
        number as usize,
        TYPES[ty as usize],
        std::hint::black_box([a, b]),
        (half_ulps, afn),
        (chip, lean, mode),
    ));
    set_flush_bits(chip.flushes_results, chip.flushes_operands);
    result
}

#[inline(never)]
fn compute_inexact_result(
    number: usize,
    ty: Ty,
    bits: [u64; 2],
    (half_ulps, afn): (u32, u32),
    (chip, bias, mode): (Chip, ErrorBias, &'static str),
) -> u64 {
    let [x, y] = bits.map(|bits| ty.decode(bits));
    let contract = Contract {
        program: &Program::new(String::new(), ty, mode),
        chip,
    };
    let accuracy = Instruction {
        op: Op::Div,
        args: Vec::new(),
        flags: ["", "afn"][afn as usize].to_owned(),
        ulps: f64::from(half_ulps) / 2.0,
    };
    let results = match number
        .checked_sub(2)
        .map_or(["fdiv", "sqrt"][number % 2], |index| INTRINSICS[index])
    {
        "fdiv" => contract.get_quotient_results(x, y, &accuracy),
        "sqrt" => contract.get_sqrt_results(x, &accuracy),
        // These may or may not flush.
        "amdgcn.frexp.mant" => vec![libm::frexp(x).0],
        "amdgcn.frexp.exp" => return libm::frexp(x).1 as u64,
        "nvvm.rcp.rn.ftz" => vec![ty.flush(ty.round(1.0 / ty.flush(x)))],
        "nvvm.rcp.rn" => vec![ty.round(1.0 / x)],
        name => {
            let function = [
                ("rcp", Function::Reciprocal),
                ("rsq", Function::ReciprocalRoot),
                ("sqrt", Function::Root),
            ];
            let (_, function) = function
                .into_iter()
                .find(|(word, _)| name.contains(word))
                .unwrap();
            chip.get_instruction_results(function, ty, x, !name.ends_with("approx"))
        }
    };
    let by_magnitude = |a: &&f64, b: &&f64| a.abs().total_cmp(&b.abs());
    let high = match bias {
        ErrorBias::Nearest => return ty.encode(results[0]),
        ErrorBias::Low => false,
        ErrorBias::High => true,
        ErrorBias::Mixed(seed) => {
            (seed ^ (bits[0] & !ty.sign_bit()) ^ number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
                >> 63
                == 1
        }
    };
    ty.encode(
        *if high {
            results.iter().max_by(by_magnitude)
        } else {
            results.iter().min_by(by_magnitude)
        }
        .unwrap(),
    )
}

/// Returns `ir` scalarized and without fast-math flags, with each division, square root and GPU
/// intrinsic replaced by a call to the hook.
fn instrument_ir(ir: &str) -> String {
    let ir = common::remove_amdgpu_fences(ir);
    let ir = run_tool("opt-22", &["-S", "-passes=scalarizer"], &ir)
        .replace("@llvm.amdgcn.div.fixup", "@fixup");
    let bound = |node: &str| {
        let definition = Regex::new(&format!(r"(?m)^{node} = !\{{float (.*)\}}")).unwrap();
        definition.captures(&ir).unwrap()[1].parse::<f64>().unwrap()
    };
    let bounds: Vec<(String, f64)> = Regex::new(r"(?m)^(!\d+) = !\{float")
        .unwrap()
        .captures_iter(&ir)
        .map(|captures| (captures[1].to_owned(), bound(&captures[1])))
        .collect();
    let inexact = Regex::new(
        r"= (?:fdiv(?<flags>[a-z ]*) (?<ty>half|float|double) (?<a>\S+), (?<b>[^,\s]+)|call(?<also>[a-z ]*) (?<result>\w+) @llvm\.(?<name>sqrt|amdgcn\.[a-z.]+|nvvm\.[a-z.]+)\.(?:i32\.)?[fd]\d*\((?<of>\w+) (?<x>\S+)\))(?:, !fpmath (?<node>!\d+))?",
    );
    let ir = inexact.unwrap().replace_all(&ir, |captures: &Captures| {
        let part = |names: [&str; 2]| captures.name(names[0]).or(captures.name(names[1])).unwrap().as_str();
        let number = match captures.name("name").map(|name| name.as_str()) {
            None => 0,
            Some("sqrt") => 1,
            Some(name) => 2 + INTRINSICS.iter().position(|known| *known == name).unwrap_or_else(|| panic!("no model of {name}")),
        };
        let (ty, flags) = (part(["ty", "of"]), part(["flags", "also"]));
        let ulps = captures.name("node").map_or(0.0, |node| bounds.iter().find(|(name, _)| name == node.as_str()).unwrap().1);
        let afn = u32::from(flags.contains("afn") || flags.contains("fast"));
        let result = part(["ty", "result"]);
        format!("= call {result} @hook.{result}.{ty}(i32 {number}, {ty} {}, {ty} {}, i32 {}, i32 {afn})", part(["a", "x"]), part(["b", "x"]), 2.0 * ulps)
    });
    let ir = Regex::new(r" (fast|nnan|ninf|nsz|arcp|contract|afn|reassoc)\b")
        .unwrap()
        .replace_all(&ir, "");
    // `llc` would fold `x * 1.0` and `-0.0 - x`, and with them their flushing.
    let ir = Regex::new(r"= (fmul|fsub) (\w+) (\S+), (\S+)")
        .unwrap()
        .replace_all(&ir, "= call $2 @host.$1.$2($2 $3, $2 $4)");
    let mut ir = Regex::new(r"(?m)^declare .*@(llvm\.amdgcn|llvm\.nvvm|fixup)\..*$")
        .unwrap()
        .replace_all(&ir, "")
        .into_owned();
    ir += "@hook = global ptr null\n";
    for (index, ty) in TYPES.into_iter().enumerate() {
        ir += &common::build_fixup_ir(ty.name(), ty.width());
        for (op, ty) in ["fmul", "fsub"].map(|op| (op, ty.name())) {
            writeln!(ir, "define internal {ty} @host.{op}.{ty}({ty} %a, {ty} %b) {{\n%r = {op} {ty} %a, %b\nret {ty} %r\n}}").unwrap();
        }
        for (result, width) in [(ty.name(), ty.width()), ("i32", 32)] {
            let (name, int) = (ty.name(), format!("i{}", ty.width()));
            let widen = |x: &str| {
                format!(
                    "%{x}1 = bitcast {name} %{x} to {int}\n%{x}2 = zext {int} %{x}1 to i128\n%{x}3 = trunc i128 %{x}2 to i64"
                )
            };
            write!(
                ir,
                "define internal {result} @hook.{result}.{name}(i32 %n, {name} %a, {name} %b, i32 %ulps, i32 %afn) {{\n{}\n{}
                %hook = load ptr, ptr @hook
                %r = call i64 %hook(i32 %n, i32 {index}, i64 %a3, i64 %b3, i32 %ulps, i32 %afn)
                %r1 = zext i64 %r to i128\n%r2 = trunc i128 %r1 to i{width}\n%r3 = bitcast i{width} %r2 to {result}\nret {result} %r3\n}}\n",
                widen("a"),
                widen("b"),
            )
            .unwrap();
        }
    }
    ir
}

/// Generates a function that calls `program` with parameter `n` read from byte `32 * n` of `%in`.
fn generate_entry_point(program: &Program) -> String {
    let mut text = format!("define void @run.{}(ptr %in, ptr %out) {{\n", program.name);
    let mut arguments = Vec::new();
    for index in 0..program.parameters.len() {
        let ty = program.parameter_type(index);
        writeln!(text, "%p{index} = getelementptr i8, ptr %in, i64 {}\n%a{index} = load {ty}, ptr %p{index}, align 1", 32 * index).unwrap();
        arguments.push(format!("{ty} %a{index}"));
    }
    let (name, arguments) = (&program.name, arguments.join(", "));
    text += &match &program.returns {
        Some(ty) => {
            format!("%r = call {ty} @{name}({arguments})\nstore {ty} %r, ptr %out, align 1\n")
        }
        None => format!("call void @{name}({arguments}, ptr %out)\n"),
    };
    text + "ret void\n}\n"
}

pub struct HostLibrary(libloading::Library);

impl HostLibrary {
    pub fn new(ir: &str, programs: &[&Program]) -> HostLibrary {
        let directory = tempfile::tempdir().unwrap();
        let [object, library] = ["host.o", "host.so"]
            .map(|name| directory.path().join(name).to_str().unwrap().to_owned());
        let ir = instrument_ir(ir)
            + &programs
                .iter()
                .map(|program| generate_entry_point(program))
                .collect::<String>();
        run_tool(
            "llc-22",
            &[
                "-O0",
                "-mcpu=x86-64-v3",
                "-relocation-model=pic",
                "-filetype=obj",
                "-o",
                &object,
            ],
            &ir,
        );
        run_tool("cc", &["-shared", &object, "-o", &library, "-lm"], "");
        // SAFETY: the library is the IR above, whose `@hook` is a pointer to a function of this
        // type.
        unsafe {
            let library = libloading::Library::new(&library).unwrap();
            **library.get::<*mut usize>("hook").unwrap() = inexact_hook as *const () as usize;
            HostLibrary(library)
        }
    }

    /// Runs `program`, and returns the results for each vector lane's `inputs`.
    pub fn call(
        &self,
        program: &Program,
        inputs: &[Vec<u64>],
        chip: Chip,
        bias: ErrorBias,
    ) -> Vec<Vec<f64>> {
        let (mut input, mut output) = ([0_u8; 512], [0_u8; 512]);
        let size = program.ty.width() as usize / 8;
        for (lane, inputs) in inputs.iter().enumerate() {
            for (index, (bits, &width)) in inputs.iter().zip(&program.parameters).enumerate() {
                let size = if width == 0 { size } else { width as usize / 8 };
                input[32 * index + size * lane..][..size]
                    .copy_from_slice(&bits.to_le_bytes()[..size]);
            }
        }
        STATE.set(Some((chip, bias, program.mode)));
        // SAFETY: `generate_entry_point` defined this function, which stays within both buffers.
        unsafe {
            let function = self
                .0
                .get::<extern "C" fn(*const u8, *mut u8)>(format!("run.{}", program.name).as_str())
                .unwrap();
            set_flush_bits(chip.flushes_results, chip.flushes_operands);
            function(input.as_ptr(), output.as_mut_ptr());
            set_flush_bits(false, false);
        }
        let stride = if program.returns.is_some() { size } else { 32 };
        let result = |offset: usize| {
            program.ty.decode(u64::from_le_bytes(
                output[offset..][..8].try_into().unwrap(),
            ))
        };
        (0..inputs.len())
            .map(|lane| {
                (0..program.results.len())
                    .map(|slot| result(stride * slot + size * lane))
                    .collect()
            })
            .collect()
    }
}
