//! Parses the assembly listings of the vendors' tools, and estimates each function's cycles.
//!
//! A mnemonic is assigned to a coarse class (transcendental, f64 or ordinary), and costs what a
//! representative operation of that class does in the target's cost model. The count is static:
//! each instruction counts once, in a loop too. Moves, memory accesses and out-of-line slow paths
//! are free.

use ulpwise::{Cycles, Format, Listing, Target};

use super::backend::FunctionListings;

/// Returns the cycles of `operation` on `format`, or of an f32 addition if `target` has no such
/// entry.
fn get_operation_cycles(target: &Target, operation: &str, format: Format) -> Cycles {
    let cycles = target
        .get_operation_cycles(operation, format)
        .or(target.get_operation_cycles("add", Format::F32));
    cycles.unwrap_or_default()
}

fn normalize_whitespace(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}

/// Parses the output of `llc` for AMDGPU. Scalar instructions are free, except for mode switches.
pub fn parse_amdgpu(assembly: &str, target: &Target) -> FunctionListings {
    let cycles = |line: &String| {
        let name = line.split(' ').next().unwrap_or_default();
        let format = if name.contains("f64") {
            Format::F64
        } else {
            Format::F32
        };
        match name.strip_prefix("v_") {
            _ if starts_with_any(name, &["s_setreg", "s_denorm_mode"]) => {
                get_operation_cycles(target, "add", Format::F32)
            }
            Some(name)
                if starts_with_any(
                    name,
                    &["rcp_", "rsq_", "sqrt_", "exp_", "log_", "sin_", "cos_"],
                ) =>
            {
                get_operation_cycles(target, "rcp", format)
            }
            Some(name) if name.starts_with("cvt_") && format == Format::F64 => {
                get_operation_cycles(target, "convert", format)
            }
            Some(_) if line.matches("v_dual_mov_").count() == 2 => Cycles::ZERO,
            Some(name) if !starts_with_any(name, &["mov_b", "accvgpr"]) => {
                get_operation_cycles(target, "add", format)
            }
            _ => Cycles::ZERO,
        }
    };
    let functions = assembly.split("\t.type\t").skip(1).filter_map(|text| {
        let (name, body) = text
            .split_once(",@function")
            .filter(|(name, _)| !name.contains('\n'))?;
        let code = body.lines().filter(|line| {
            starts_with_any(line, &["\t"]) && !starts_with_any(line, &["\t.", "\t;"])
        });
        let lines: Vec<String> = code
            .map(|line| normalize_whitespace(line.split(';').next().unwrap_or_default()))
            .collect();
        Some((
            name.trim_matches('"').to_owned(),
            Listing {
                cycles: lines.iter().map(cycles).sum(),
                machine_code: lines.clone(),
                assembly: lines,
            },
        ))
    });
    functions.collect()
}

/// Parses `machine_code`, the SASS from `nvdisasm`, and pairs each function with its text in `ptx`.
/// The `__cuda_*` functions, which are the slow paths that `ptxas` links in, are omitted.
pub fn parse_nvptx(ptx: &str, machine_code: &str, target: &Target) -> FunctionListings {
    let cycles = |line: &String| {
        let instruction = if line.starts_with('@') {
            line.split_once(' ').map_or("", |(_, rest)| rest)
        } else {
            line
        };
        let free_prefixes = [
            "MOV",
            "UMOV",
            "BMOV",
            "IMAD.MOV",
            "HFMA2.MMA",
            "LD",
            "ULD",
            "ST",
            "CS2R",
            "NOP",
            "RET",
            "EXIT",
            "IADD3 R1,",
            "VIADD R1,",
        ];
        match instruction {
            _ if starts_with_any(instruction, &free_prefixes) => Cycles::ZERO,
            _ if starts_with_any(instruction, &["MUFU", "F2F.", "F2I", "I2F.", "I2F "]) => {
                get_operation_cycles(target, "rcp", Format::F32)
            }
            _ if starts_with_any(instruction, &["DADD", "DMUL", "DFMA", "DSETP"]) => {
                get_operation_cycles(target, "add", Format::F64)
            }
            _ => get_operation_cycles(target, "add", Format::F32),
        }
    };
    let functions = machine_code.split("\n.text.").skip(1).filter_map(|text| {
        let (name, body) = text
            .split_once(":\n")
            .filter(|(name, _)| !name.starts_with("__cuda_"))?;
        let lines = extract_fast_path(body);
        let source = ptx.split("// -- Begin function ").find_map(|text| {
            text.strip_prefix(name)
                .filter(|rest| rest.starts_with('\n'))
        });
        let statements = source.unwrap_or_default().lines().filter(|line| {
            line.starts_with('\t') && line.contains(';') && !line.starts_with("\t.")
        });
        Some((
            name.to_owned(),
            Listing {
                cycles: lines.iter().map(cycles).sum(),
                machine_code: lines,
                assembly: statements.map(normalize_whitespace).collect(),
            },
        ))
    });
    functions.collect()
}

/// Returns the instructions of the SASS function `body`, without the basic blocks that call a slow
/// path, and without the `NOP`s and the infinite loop that pad its end.
fn extract_fast_path(body: &str) -> Vec<String> {
    let is_branch_target = |label: &str| {
        body.lines()
            .any(|line| line.contains(" BRA") && line.contains(&format!("({label})")))
    };
    let mut blocks: Vec<Vec<String>> = vec![Vec::new()];
    for line in body.lines() {
        let (last, label) = (
            blocks.len() - 1,
            line.strip_suffix(':')
                .filter(|label| label.starts_with(".L")),
        );
        let instruction = line
            .trim_start()
            .strip_prefix("/*")
            .and_then(|rest| rest.split_once("*/"))
            .map(|(_, rest)| normalize_whitespace(rest));
        let ends_block = match (label, instruction) {
            // A call's return label starts no new block, unless a branch also targets it.
            (Some(label), _) => {
                !blocks[last]
                    .last()
                    .is_some_and(|call| call.contains("CALL"))
                    || is_branch_target(label)
            }
            (_, Some(instruction)) if instruction.ends_with(';') => {
                let branches = instruction.starts_with('@') && instruction.contains(" BRA");
                blocks[last].push(instruction.trim_end_matches([' ', ';']).to_owned());
                branches
            }
            _ => false,
        };
        blocks.extend(ends_block.then(Vec::new));
    }
    blocks.retain(|block| {
        !block
            .iter()
            .any(|line| line.contains("CALL") && line.contains("__cuda_"))
    });
    let mut lines: Vec<String> = blocks
        .into_iter()
        .flatten()
        .filter(|line| line != "NOP")
        .collect();
    lines.pop_if(|last| last.starts_with("BRA"));
    lines
}

/// Parses the output of `iga64` for one SIMD8 kernel. Only the instructions between the first and
/// the last memory access count, which excludes the kernel's prologue and epilogue.
pub fn parse_gen(assembly: &str, target: &Target) -> Listing {
    let instructions = assembly
        .lines()
        .map(|line| normalize_whitespace(line.split("//").next().unwrap_or_default()));
    let instructions: Vec<String> = instructions.filter(|line| line.contains("|M")).collect();
    let mnemonic = |line: &str| {
        line.split(' ')
            .find(|word| !word.starts_with('('))
            .unwrap_or_default()
            .to_owned()
    };
    let is_memory = |line: &String| mnemonic(line).starts_with("send");
    let [first, last] = [
        instructions.iter().position(is_memory),
        instructions.iter().rposition(is_memory),
    ]
    .map(Option::unwrap_or_default);
    let lines: Vec<String> = instructions[first..last]
        .iter()
        .filter(|line| !is_memory(line) && !mnemonic(line).starts_with("sync"))
        .cloned()
        .collect();
    let cycles = |line: &String| match mnemonic(line).as_str() {
        "math.fdiv" => get_operation_cycles(target, "native_div", Format::F32),
        name if name.starts_with("math") => get_operation_cycles(target, "rcp", Format::F32),
        "mov" => Cycles::ZERO,
        _ => get_operation_cycles(
            target,
            "add",
            if line.contains(":df") {
                Format::F64
            } else {
                Format::F32
            },
        ),
    };
    Listing {
        cycles: lines.iter().map(cycles).sum(),
        machine_code: lines.clone(),
        assembly: lines,
    }
}
