//! Checks that `opt` reads the IR of each supported clang version, and that the same version's
//! verifier and `llc` accept its output. The default is the oldest and the newest version;
//! `ULPWISE_LLVM="15 16"` selects others.

mod common;

use common::{TestDirectory, optimize, verify_ir};

#[test]
fn output_of_each_clang_version_is_rewritten_and_compiles_with_matching_llc() {
    let directory = TestDirectory::with_files(&[("k.cl", include_str!("data/versions.cl"))]);
    let versions = std::env::var("ULPWISE_LLVM").unwrap_or("14 22".to_owned());
    let chips = [
        ("gfx900", "--target=amdgcn-amd-amdhsa -mcpu=gfx900"),
        (
            "sm_80",
            "--target=nvptx64-nvidia-cuda -march=sm_80 -Xclang -target-feature -Xclang +ptx70",
        ),
    ];
    let styles = [
        "-O3 -g -fdiscard-value-names",
        "-O2 -fno-discard-value-names -cl-fp32-correctly-rounded-divide-sqrt",
        "-O3 -g -Xclang -fdenormal-fp-math-f32=preserve-sign",
        "-O0 -g -Xclang -disable-O0-optnone",
    ];
    for version in versions.split(' ') {
        for ((chip, target), style) in chips
            .iter()
            .flat_map(|chip| styles.map(|style| (chip, style)))
        {
            let output = directory.run_shell(&format!(
                "clang-{version} -cl-std=CL1.2 {target} {style} -nogpulib -w -S -emit-llvm k.cl -o before.ll
                 ulpwise opt before.ll --verify -o after.ll
                 opt-{version} -passes=verify -disable-output after.ll
                 llc-{version} -mcpu={chip} after.ll -o after.s"
            ));
            let case = format!("clang {version} {chip} {style}: {output}");
            assert!(
                output.lines().count() == 1 && !output.starts_with("0 of"),
                "{case}"
            );
            // `llc` compiles an unknown intrinsic to an external call, which shows in the assembly.
            let assembly = directory.read_file("after.s");
            let calls = |name: &str| assembly.contains(name);
            assert!(
                ![
                    "llvm.nvvm",
                    "llvm_nvvm",
                    "llvm.amdgcn",
                    "llvm.ldexp",
                    "ldexpf"
                ]
                .into_iter()
                .any(calls),
                "{case}"
            );
        }
    }
}

#[test]
fn unsupported_instructions_are_preserved_beside_rewritten_ones() {
    let unsupported = [
        "%b = fdiv bfloat %brain, 0xR4040",
        "%v = fdiv <vscale x 4 x float> %scalable, splat (float 4.0)",
        "%r = call <vscale x 4 x float> @llvm.sqrt.nxv4f32(<vscale x 4 x float> %v), !fpmath !{float 3.0}",
        "%w = fdiv fp128 %quad, %quad",
        "%l = fdiv <128 x float> %long, splat (float 4.0)",
    ];
    let strict = "define float @strict(float %x) strictfp {
  %q = call float @llvm.experimental.constrained.fdiv.f32(float %x, float 4.0, metadata !\"round.dynamic\", metadata !\"fpexcept.strict\") strictfp
  ret float %q
}";
    let ir = format!(
        "define float @f(float %x, bfloat %brain, <vscale x 4 x float> %scalable, fp128 %quad, <128 x float> %long) {{
  {}
  %lane = extractelement <vscale x 4 x float> %r, i32 0
  %wide = fpext bfloat %b to float
  %sum = fadd float %lane, %wide
  %q = fdiv float %sum, 3.0, !fpmath !{{float 2.5}}
  ret float %q
}}
{strict}\n",
        unsupported.join("\n  ")
    );
    for target in ["gfx900", "sm_80"] {
        let after = optimize(&ir, target).text;
        verify_ir(&after);
        let fence = match target {
            "gfx900" => "@llvm.amdgcn.softwqm.f32(float %q)",
            _ => "@llvm.arithmetic.fence.f32(float %q)",
        };
        let expected = ir.replace(
            "%q = fdiv float %sum, 3.0, !fpmath !{float 2.5}\n  ret float %q",
            &format!("%q = fmul float %sum, 0x3FD5555560000000\n  %uw.1 = call float {fence}\n  ret float %uw.1"),
        );
        assert_eq!(after.split("\ndeclare").next().unwrap(), expected);
    }
}
