//! Differential tests of the optimizer. They run the original and the emitted IR on the host, with
//! MXCSR set to the denormal mode and each inexact instruction biased to either end of its error
//! bound, and check every result with an oracle that shares no code with ulpwise. Requires x86-64.
//!
//! | Module | Contents |
//! |---|---|
//! | `program` | test programs: the suite, and a random generator |
//! | `host` | compiling and running IR on the host |
//! | `contract` | the oracle, which uses `hardware` and `number` |
//! | `backend` | tests of the machine code that `llc` generates from the emitted IR |

mod backend;
#[path = "../common/mod.rs"]
mod common;
mod contract;
mod hardware;
mod host;
mod number;
mod program;

use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use ulpwise::{Check, Options, Rules, Source, Verdict, optimize_ir};

use contract::Contract;
use hardware::Chip;
use host::{ErrorBias, HostLibrary};
use number::Ty;
use program::{Op, Program, generate_program, read_suite};

/// Generates a bit pattern, favoring special values, powers of two and the ends of the exponent
/// range. With `is_moderate`, the magnitude is between 1/4 and 4.
fn generate_input(random: &mut impl Rng, ty: Ty, is_moderate: bool) -> u64 {
    let (shift, top) = (ty.precision() - 1, 2 * ty.emax() as u64 + 1);
    let mask = (1 << shift) - 1;
    let exponent = match random.random_range(if is_moderate { 9..10 } else { 0..10 }) {
        0 => {
            return ty.encode(
                *[0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 1.0]
                    .choose(random)
                    .unwrap(),
            );
        }
        1 => 0,
        2 => random.random_range(0..6),
        3 | 4 => top - random.random_range(1..6),
        5 | 6 => random.random_range(0..top),
        _ => top / 2 + random.random_range(0..4) - 2,
    };
    let fraction = match random.random_range(0..6) {
        0 => random.random_range(0..3),
        1 => mask - random.random_range(0..3),
        2 => (random.random::<u64>() & mask) >> random.random_range(0..shift),
        _ => random.random::<u64>() & mask,
    };
    (if random.random_bool(0.3) {
        ty.sign_bit()
    } else {
        0
    }) | exponent << shift
        | fraction
}

/// Runs `trials` random inputs, and describes the first result that `program` does not allow.
fn find_violation(
    program: &Program,
    compiled: &HostLibrary,
    nvidia: bool,
    biases_errors: bool,
    trials: u64,
) -> Option<String> {
    let mut random = ChaCha8Rng::seed_from_u64(7);
    let has_reassoc = program
        .code
        .iter()
        .any(|instruction| instruction.has_flag("reassoc"));
    (0..trials).find_map(|trial| {
        let (flushes_operands, flushes_results) = match program.mode {
            "dynamic" => random.random(),
            mode => (mode != "ieee", mode != "ieee"),
        };
        let chip = Chip {
            nvidia,
            flushes_operands,
            flushes_results,
        };
        let bias = if biases_errors {
            [ErrorBias::Low, ErrorBias::High, ErrorBias::Mixed(trial)][trial as usize % 3]
        } else {
            ErrorBias::Nearest
        };
        let mut input = |&width: &u32| match width {
            0 => generate_input(&mut random, program.ty, has_reassoc),
            _ => (random.random::<i32>() >> random.random_range(0..32)) as u64,
        };
        let inputs: Vec<Vec<u64>> = (0..program.lanes)
            .map(|_| program.parameters.iter().map(&mut input).collect())
            .collect();
        let results = compiled.call(program, &inputs, chip, bias);
        let (inputs, results) = inputs
            .iter()
            .zip(&results)
            .find(|(inputs, results)| !Contract { program, chip }.allows(inputs, results))?;
        let results: Vec<u64> = results
            .iter()
            .map(|&result| program.ty.encode(result))
            .collect();
        Some(format!(
            "{chip:?}, {bias:?}: inputs {inputs:x?} give {results:x?}"
        ))
    })
}

/// Optimizes `ir`. Returns the number of rewritten programs, and the first violation among them.
fn optimize_and_compare(
    ir: &str,
    programs: &[Program],
    options: &Options,
    trials: u64,
) -> (usize, Option<String>) {
    let optimized = optimize_ir(Source::new("test.ll", ir), options).unwrap();
    let again = optimize_ir(Source::new("again.ll", &optimized.text), options).unwrap();
    assert!(
        again.text == optimized.text,
        "a second run changes the output"
    );
    let changed = programs
        .iter()
        .zip(&optimized.report.functions)
        .filter(|(_, report)| report.cycles_after != report.cycles_before);
    let changed: Vec<&Program> = changed.map(|(program, _)| program).collect();
    let nvidia = options.target.as_ref().unwrap().name().starts_with("sm_");
    let (original, emitted) = (
        HostLibrary::new(ir, &changed),
        HostLibrary::new(&optimized.text, &changed),
    );
    let show = |ir: &str, name: &str| {
        ir.split("define ")
            .find(|function| function.contains(&format!("@{name}(")))
            .unwrap()
            .to_owned()
    };
    let violation = changed.iter().find_map(|program| {
        if let Some(violation) = find_violation(program, &original, nvidia, false, trials / 10) {
            panic!(
                "the contract's model refuses the original itself: {violation}\n{}",
                show(ir, &program.name)
            );
        }
        let violation = find_violation(program, &emitted, nvidia, true, trials)?;
        Some(format!(
            "{violation}\n{}\n{}",
            show(ir, &program.name),
            show(&optimized.text, &program.name)
        ))
    });
    (changed.len(), violation)
}

fn check_programs(ir: &str, programs: &[Program], target: &str, trials: u64, min_changed: usize) {
    let (changed, violation) =
        optimize_and_compare(ir, programs, &common::make_options(target), trials);
    assert!(violation.is_none(), "{target}: {}", violation.unwrap());
    assert!(
        changed >= min_changed,
        "{target}: only {changed} programs were rewritten"
    );
}

#[test]
fn the_suite_stays_within_its_contract() {
    let programs = read_suite(common::SUITE);
    assert_eq!(programs.len(), 90);
    check_programs(common::SUITE, &programs, "gfx900", 6000, 50);
    check_programs(common::SUITE, &programs, "gfx942", 6000, 65);
    check_programs(common::SUITE, &programs, "sm_80", 6000, 60);
}

/// Set `ULPWISE_SEED` to generate other programs.
fn check_random_programs(target: &str, salt: u64) {
    let seed: u64 = std::env::var("ULPWISE_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut random = ChaCha8Rng::seed_from_u64(seed << 8 | salt);
    let programs: Vec<Program> = (0..1200)
        .map(|index| generate_program(&mut random, format!("f{index}")))
        .collect();
    let ir: String = programs
        .iter()
        .map(|program| program.to_ir(random.random_range(0..60)))
        .collect();
    check_programs(&ir, &programs, target, 900, 300);
}

#[test]
fn random_programs_stay_within_their_contracts_on_amdgpu() {
    check_random_programs("gfx900", 1);
    check_random_programs("gfx942", 3);
}

#[test]
fn random_programs_stay_within_their_contracts_on_nvptx() {
    check_random_programs("sm_80", 2);
}

/// Builds the division patterns that the shipped rules match, in each denormal mode and accuracy.
fn build_basic_programs() -> Vec<Program> {
    let mut programs = Vec::new();
    for (mode, ulps) in ["ieee", "preserve-sign", "dynamic"]
        .into_iter()
        .flat_map(|mode| [0.0, 1.0, 1.5, 2.5].map(|ulps| (mode, ulps)))
    {
        for shape in 0..17 {
            let mut program = Program::new(format!("f{}", programs.len()), Ty::Float, mode);
            let (a, b) = (program.push_argument(), program.push_argument());
            let magnitude = program.push_strict(Op::Abs, &[b]);
            let [one, large] = [1.0, 1000.0].map(|value| program.push_constant(value));
            let [above, below] =
                [Op::Max, Op::Min].map(|op| program.push_strict(op, &[magnitude, one]));
            let clamped = program.push_strict(Op::Min, &[above, large]);
            let root = program.push(
                Op::Sqrt,
                &[b],
                if shape == 15 { "contract" } else { "" },
                if shape == 16 { 0.0 } else { 3.0 },
            );
            let constants = [2.0, 0.5, 3.0, 1.99 * 127_f64.exp2(), (-140_f64).exp2()]
                .map(|value| program.push_constant(value));
            let [two, half, three, huge, tiny] = constants;
            let shapes = [
                [a, b],
                [one, b],
                [two, b],
                [half, b],
                [large, b],
                [a, three],
                [a, huge],
                [a, tiny],
                [a, above],
                [a, below],
                [one, above],
                [one, below],
                [a, clamped],
                [a, root],
                [one, root],
                [one, root],
                [a, root],
            ];
            let quotient = program.push(
                Op::Div,
                &shapes[shape],
                if shape == 15 { "contract" } else { "" },
                ulps,
            );
            program.results.push(quotient);
            programs.push(program);
        }
    }
    programs
}

#[test]
fn removing_a_range_mode_or_accuracy_guard_is_caught() {
    let mutants = [
        // Range.
        ("reciprocal-multiply", "magnitude(b) <= 2^(EMAX - 2), "),
        ("reciprocal-multiply", ", flush or magnitude(b) >= 2^EMIN"),
        ("bare-reciprocal", " <= 2^(EMAX - 2)"),
        ("small-numerator", "magnitude(a) <= 1, "),
        ("multiply-by-reciprocal", ", normal(1 / C)"),
        ("scale-down", "magnitude(a) >= 2^-123, "),
        ("scale-down", ", magnitude(b) >= 2^-123"),
        ("scale-up", "magnitude(a) <= 2^103, "),
        ("power-of-two-over", " and abs(C) <= 1"),
        // Mode.
        ("small-numerator", "flush, "),
        ("halve-exponent", ", ieee or flush"),
        ("scale-huge-divisor", ", flush"),
        (
            "bare-sqrt",
            ", flush or not flushes(native_sqrt) or not subnormal(x)",
        ),
        (
            "contract-rsq",
            ", flush or not flushes(rsq) or not subnormal(x)",
        ),
        ("ptx-sqrt", ", ieee"),
        ("divide-by-huge", ", ieee or flush"),
        // Accuracy.
        ("reciprocal-multiply", "ulp >= 2.5, "),
        ("halve-exponent", "ulp >= 2.5, "),
        ("multiply-by-reciprocal", "ulp >= 1.5, "),
        ("bare-reciprocal", "ulp >= error(rcp), "),
        ("bare-sqrt", "ulp >= error(native_sqrt), "),
        ("rsq-multiply", "ulp(s) >= 3, "),
        ("rsq-multiply", "ulp >= 2.5, "),
    ];
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/rules")).unwrap();
    let shipped: String = files
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap())
        .collect();
    let programs = build_basic_programs();
    let ir: String = programs
        .iter()
        .map(|program| program.to_ir(usize::MAX))
        .collect();
    for (name, guard) in mutants {
        let rule = regex::Regex::new(&format!(r"(?m)^{name}:.*(\n +.*)*"))
            .unwrap()
            .find(&shipped)
            .unwrap()
            .as_str();
        assert!(rule.contains(guard), "{name} has no guard `{guard}`");
        let (mut options, mutant) = (common::make_options("sm_80"), rule.replacen(guard, "", 1));
        options.rules = Rules::default();
        options.rules.add(Source::new(name, &mutant)).unwrap();
        assert!(
            optimize_and_compare(&ir, &programs, &options, 1500)
                .1
                .is_some(),
            "{name} without `{guard}` goes unnoticed"
        );
        let checks = Check::rules(Source::new(name, &mutant), &options).unwrap();
        assert_ne!(checks[0].run(false).verdict, Verdict::Proved, "{mutant}");
    }
    check_programs(&ir, &programs, "sm_80", 1500, 80);
}
