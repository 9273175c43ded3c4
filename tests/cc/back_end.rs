//! Tests that splitting a device job does not affect the back end: code that is not rewritten must
//! compile to the same assembly with and without the launcher.

use crate::common::{TestDirectory, get_device_options};

const PRELUDE: &str = "#define KERNEL extern \"C\" __attribute__((global)) void\n";

const DIVISION: &str = "KERNEL scale_value(float *p) { p[0] = p[1] / 255.0f; }\n";

/// The back end fuses `unflagged` only in its fast fusion mode, and lays out `branches` by use
/// order.
const WITHOUT_DIVISION: &str = "
KERNEL unflagged(float *p) {
  #pragma clang fp contract(off)
  p[0] = p[1] * p[2] + p[3];
}
KERNEL branches(float *p, int n) {
  __attribute__((shared)) float tile[64];
  for (int i = 0; i < n; i++) {
    if (p[i] > 0) tile[i] = p[i] * p[i + 1] - tile[i + 1];
    else if (p[i] < -4) break;
    else for (int j = 0; j < i && p[j] != 3; j++) p[i] += tile[j] * p[j];
  }
  p[n] = __builtin_fmaf(tile[n], tile[2], p[1]);
}
";

const LIBDEVICE: &str = concat!(
    "-Xclang -mlink-builtin-bitcode -Xclang '",
    env!("CARGO_MANIFEST_DIR"),
    "/.tools/libdevice.10.bc'"
);

/// Returns the assembly of `source` without and with the launcher. Neither may print a diagnostic.
fn compile_with_and_without_launcher(
    language: &str,
    chip: &str,
    options: &str,
    source: &str,
) -> [String; 2] {
    let directory = TestDirectory::with_files(&[("source", &format!("{PRELUDE}{source}"))]);
    let device = get_device_options(language, chip).join(" ");
    ["", "ulpwise cc"].map(|launcher| {
        let command = format!("{launcher} clang++-22 {device} -cuid=1 {options} -S source -o k.s");
        assert_eq!(directory.run_shell(&command), "", "{command}");
        directory.read_file("k.s")
    })
}

/// Returns the part of `assembly` that defines the function `name`, including its comments.
fn extract_function<'a>(assembly: &'a str, name: &str) -> &'a str {
    let (_, rest) = assembly
        .split_once(&format!("-- Begin function {name}\n"))
        .unwrap();
    rest.split_once("-- End function").unwrap().0
}

#[test]
fn unrewritten_functions_compile_identically() {
    for (language, chip, options) in [
        ("cuda", "sm_80", ""),
        ("cuda", "sm_80", "-ffp-contract=off"),
        ("cuda", "sm_80", "-mllvm -nvptx-fma-level=0"),
        ("cuda", "sm_90", "-fcuda-short-ptr -gline-tables-only"),
        ("hip", "gfx942", ""),
        ("hip", "gfx942", "-ffp-contract=fast"),
        ("hip", "gfx1030", "-O1 -g"),
        ("hip", "gfx1100", "-mllvm -amdgpu-enable-delay-alu=0"),
    ] {
        let source = format!("{WITHOUT_DIVISION}{DIVISION}");
        let [expected, actual] =
            compile_with_and_without_launcher(language, chip, options, &source);
        for name in ["unflagged", "branches", "scale_value"] {
            let [before, after] = [&expected, &actual].map(|text| extract_function(text, name));
            assert_eq!(
                before == after,
                name != "scale_value",
                "{chip} {options}\n{before}\n{after}"
            );
        }
        let count_symbols = |assembly: &str| assembly.matches("__hip_cuid_").count();
        assert_eq!(count_symbols(&actual), count_symbols(&expected));
    }
}

#[test]
fn variables_keep_their_order() {
    let source = format!(
        "__attribute__((shared)) float tile[64];
        __attribute__((device)) float total = 3;
        __attribute__((constant)) float first[2] = {{1, 2}}, second[2] = {{3, 4}}, third[2] = {{5, 6}};
        static __attribute__((device, used)) float unreferenced = 7;
        KERNEL read_all(float *p, int i) {{ p[0] = third[i] + first[i] + second[i] + total + tile[i]; }}
        {DIVISION}"
    );
    for (language, chip, marker) in [("cuda", "sm_80", " .align "), ("hip", "gfx942", ",@object")] {
        let assemblies = compile_with_and_without_launcher(language, chip, "", &source);
        assert_ne!(assemblies[0], assemblies[1]);
        let [expected, actual] = assemblies.each_ref().map(|assembly| {
            let definitions = assembly.lines().filter(|line| line.contains(marker));
            definitions.collect::<Vec<_>>()
        });
        assert!(expected.iter().any(|line| line.contains("unreferenced")));
        assert_eq!(actual, expected);
    }
}

#[test]
fn a_module_with_nothing_to_rewrite_is_identical() {
    for (language, chip) in [("cuda", "sm_80"), ("hip", "gfx900")] {
        let [expected, actual] =
            compile_with_and_without_launcher(language, chip, "-g", WITHOUT_DIVISION);
        assert_eq!(actual, expected);
    }
}

#[test]
fn libdevice_keeps_its_fused_operations() {
    let source = format!(
        "#define LANE __nvvm_read_ptx_sreg_tid_x()
        extern \"C\" __attribute__((device)) float __nv_expf(float);
        KERNEL shifted_exp(float *p) {{ p[LANE] = __nv_expf(p[LANE]) + p[LANE + 32]; }}
        {DIVISION}"
    );
    let [expected, actual] = compile_with_and_without_launcher("cuda", "sm_80", LIBDEVICE, &source);
    assert!(expected.contains("div.rn") && !actual.contains("div.rn"));
    assert_eq!(
        extract_function(&actual, "shifted_exp"),
        extract_function(&expected, "shifted_exp")
    );
}

#[test]
fn an_approximate_inverse_root_stays_one_instruction() {
    let source = format!(
        "extern \"C\" __attribute__((device)) float __nv_sqrtf(float);
        KERNEL inverse_root(float *p) {{ p[0] = 1.0f / __nv_sqrtf(p[0]); }}
        {DIVISION}"
    );
    let assemblies = compile_with_and_without_launcher("cuda", "sm_80", LIBDEVICE, &source);
    let [expected, actual] = assemblies
        .each_ref()
        .map(|text| extract_function(text, "inverse_root"));
    assert!(expected.contains("rsqrt.approx"), "{expected}");
    assert_eq!(actual, expected);
}

#[test]
fn a_division_does_not_change_which_product_is_fused() {
    let source = "KERNEL scale_difference(float *p) {
        float c = p[0], d = p[1];
        float cd = c * d, ccd = c * cd;
        p[2] = ccd / 255.0f;
        p[3] = ccd - cd;
    }";
    for (language, chip) in [
        ("hip", "gfx900"),
        ("hip", "gfx1030"),
        ("hip", "gfx1100"),
        ("cuda", "sm_80"),
    ] {
        // Rewriting the division would give `ccd` another use, so the back end would fuse `cd`.
        let [expected, actual] = compile_with_and_without_launcher(language, chip, "", source);
        assert_eq!(actual, expected, "{chip}");
    }
}

#[test]
fn an_option_that_changes_the_lowering_of_division_turns_rewriting_off() {
    let directory = TestDirectory::with_files(&[("k.cu", &format!("{PRELUDE}{DIVISION}"))]);
    let device = get_device_options("cuda", "sm_80").join(" ");
    for option in [
        "-nvptx-prec-divf32=0",
        "--nvptx-prec-divf32=1",
        "-nvptx-prec-sqrtf32=0",
    ] {
        let command = format!("clang++-22 {device} -mllvm {option} -c k.cu");
        let notice = directory.run_shell(&format!(
            "{command} -o expected; ulpwise cc --remarks {command} -o actual; cmp expected actual"
        ));
        assert!(
            notice.lines().count() == 1 && notice.contains(option),
            "{notice}"
        );
    }
}

#[test]
fn a_rewrite_changes_neither_fusion_nor_uniformity_elsewhere() {
    let cases = [
        ("matrix-under-uniform-branch.hip", "s_cbranch_vcc"),
        ("selected-inverse-root.hip", "v_div_fixup_f64"),
        ("speculated-sum.cu", "fma.rn.f32"),
    ];
    for (name, mnemonic) in cases {
        let [expected, actual] = compile_fault(name).map(|code| code.matches(mnemonic).count());
        assert!(expected > 0, "{name}");
        assert_eq!(actual, expected, "{name}");
    }
    // The loop's sum stays fused with its product.
    let [_, actual] = compile_fault("product-through-phi.cu");
    assert!(!actual.contains("div.rn"), "{actual}");
    assert!(
        !actual.contains("add.f32") && !actual.contains("add.rn.f32"),
        "{actual}"
    );
}

/// Compiles the file `name` of `tests/data/faults` without and with the launcher.
fn compile_fault(name: &str) -> [String; 2] {
    let path = format!("{}/tests/data/faults/{name}", env!("CARGO_MANIFEST_DIR"));
    let source = std::fs::read_to_string(path).unwrap();
    match name.ends_with(".hip") {
        true => compile_with_and_without_launcher("hip", "gfx942", "", &source),
        false => compile_with_and_without_launcher("cuda", "sm_80", "", &source),
    }
}
