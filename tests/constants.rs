//! Checks the sequences that `opt` emits for `x / C` against the host's division on all 2^32
//! inputs, independently of the prover that accepted them. Requires x86-64.

mod common;

use common::{build_fixup_ir, optimize, run_tool};
use rand::prelude::*;
use rand_chacha::ChaCha8Rng;

/// A C program that calls `@f` on every input, and prints the first block in which a result is
/// neither the IEEE quotient nor a zero that flushing allows.
const SWEEP: &str = r#"
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <xmmintrin.h>
float f(float);
enum { BLOCK = 4096 };
static unsigned get_bits(float x) { unsigned b; memcpy(&b, &x, 4); return b; }
static float from_bits(unsigned b) { float x; memcpy(&x, &b, 4); return x; }
__attribute__((noinline)) static void evaluate_block(unsigned first, float *out) { for (unsigned i = 0; i < BLOCK; i++) out[i] = f(from_bits(first + i)); }
__attribute__((noinline)) static int count_mismatches(unsigned first, const float *out) {
    int count = 0;
    for (unsigned i = 0; i < BLOCK; i++) {
        unsigned b = first + i;
        float x = from_bits(CONTROL && !(b & 0x7f800000) ? b & 0x80000000 : b), expected = x / C;
        int flushed = (CONTROL != 0) & (get_bits(out[i]) == (get_bits(expected) & 0x80000000)) & (fabs((double)x) < fabs((double)C) * 0x1p-126);
        count += !((get_bits(out[i]) == get_bits(expected)) | (isnan(expected) & isnan(out[i])) | flushed);
    }
    return count;
}
int main(void) {
    static float out[BLOCK];
    unsigned first = 0;
    do {
        _mm_setcsr(0x1f80 | CONTROL);
        evaluate_block(first, out);
        _mm_setcsr(0x1f80);
        if (count_mismatches(first, out)) return printf("wrong from %#x", first), 0;
    } while (first += BLOCK);
}
"#;

const SIGNIFICAND: &str = "define internal float @significand(float %x) alwaysinline {
  %bits = bitcast float %x to i32
  %kept = and i32 %bits, u0x807fffff
  %half = or i32 %kept, u0x3f000000
  %scaled = bitcast i32 %half to float
  %is_normal = call i1 @llvm.is.fpclass(float %x, i32 264)
  %result = select i1 %is_normal, float %scaled, float %x
  ret float %result
}";

/// MXCSR bits: no flushing; DAZ (operands flush); DAZ and FTZ (results flush too).
const CONTROLS: [u32; 3] = [0, 0x40, 0x8040];

fn build_division(constant: f32, control: u32) -> String {
    let mode = if control == 0 {
        "ieee"
    } else {
        "preserve-sign"
    };
    let constant = f64::from(constant).to_bits();
    format!("define float @f(float %x) \"denormal-fp-math-f32\"=\"{mode}\" {{\n  %q = fdiv float %x, {constant:#018X}\n  ret float %q\n}}\n").replace("0X", "0x")
}

/// Compiles `ir` into the sweep and returns its output, which is empty if `ir` divides correctly
/// by `constant`.
fn run_sweep(ir: &str, constant: f32, control: u32) -> String {
    let directory = tempfile::tempdir().unwrap();
    let [source, module, program] = ["sweep.c", "f.ll", "sweep"]
        .map(|name| directory.path().join(name).to_str().unwrap().to_owned());
    let lines = ir
        .lines()
        .filter(|line| !line.starts_with("declare"))
        .collect::<Vec<_>>()
        .join("\n");
    let ir = common::remove_amdgpu_fences(&lines)
        .replace("llvm.amdgcn.div.fixup", "fixup")
        .replace("llvm.amdgcn.frexp.mant.f32", "significand");
    let ir = [
        &ir.replace("(float %x) \"", "(float %x) alwaysinline \""),
        SIGNIFICAND,
        &build_fixup_ir("float", 32),
    ]
    .join("\n");
    std::fs::write(&module, ir).unwrap();
    std::fs::write(&source, SWEEP).unwrap();
    let bitcode = format!("{module}.bc");
    run_tool("llvm-as-22", &[&module, "-o", &bitcode], "");
    let definitions = [
        format!("-DC=(float){:e}", f64::from(constant)),
        format!("-DCONTROL={control}"),
    ];
    let mode = format!(
        "-fdenormal-fp-math={}",
        if control == 0 { "ieee" } else { "dynamic" }
    );
    let options = [
        "-O3",
        "-march=native",
        "-ffp-contract=off",
        &mode,
        "-Xclang",
        "-mlink-builtin-bitcode",
        "-Xclang",
        &bitcode,
    ];
    run_tool(
        "clang-22",
        &[
            &options[..],
            &[
                &definitions[0],
                &definitions[1],
                &source,
                "-o",
                &program,
                "-lm",
            ],
        ]
        .concat(),
        "",
    );
    run_tool(&program, &[], "")
}

/// Set `ULPWISE_SEED` to test other constants.
#[test]
fn accepted_sequences_are_correct_for_all_inputs() {
    let seed = std::env::var("ULPWISE_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut rewritten = 0;
    for (target, control) in ["gfx900", "gfx942", "sm_80"]
        .into_iter()
        .flat_map(|target| CONTROLS.map(|control| (target, control)))
    {
        let magnitude = [
            random.random_range(3..2000) as f32,
            10_f32.powf(random.random_range(-9.0..9.0)),
        ][random.random_range(0..2)];
        let constant = if random.random_bool(0.2) {
            -magnitude
        } else {
            magnitude
        };
        let ir = optimize(&build_division(constant, control), target).text;
        if !ir.contains("fdiv") {
            assert_eq!(
                run_sweep(&ir, constant, control),
                "",
                "{target}, control {control:#x}:\n{ir}"
            );
            rewritten += 1;
        }
    }
    assert!(rewritten >= 6);
}

#[test]
fn sweep_detects_sequence_for_adjacent_constant() {
    let ir = optimize(&build_division(7.0, 0), "gfx900").text;
    assert!(run_sweep(&ir, 7_f32.next_up(), 0).starts_with("wrong"));
}
