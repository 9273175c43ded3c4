//! Checks that the vendors' assemblers (`llvm-mc`, `ptxas`, `iga64`) accept the assembly that is
//! printed for every shipped target.

mod common;

use common::{SUITE, make_options, run_tool};
use ulpwise::{Emit, ErrorKind, Expression, Isa, Source, Target, optimize_expression, optimize_ir};

fn assert_assembles(assembly: &str, target: &Target) {
    let directory = tempfile::tempdir().unwrap();
    let [input, output] =
        ["in.asm", "out.o"].map(|name| directory.path().join(name).to_str().unwrap().to_owned());
    std::fs::write(&input, assembly).unwrap();
    let name = target.name();
    let (tool, chip) = match target.isa() {
        Isa::Amdgpu => (
            "llvm-mc-22",
            vec![
                "-triple=amdgcn-amd-amdhsa".to_owned(),
                "-filetype=obj".to_owned(),
                format!("-mcpu={name}"),
            ],
        ),
        Isa::Nvptx => ("ptxas", vec![format!("-arch={name}"), "-O0".to_owned()]),
        Isa::Gen => (
            "iga64",
            vec![
                "-a".to_owned(),
                format!(
                    "-p={}",
                    &name.replace("75", "7p5").replace("12", "12p1")[3..]
                ),
            ],
        ),
    };
    let arguments: Vec<&str> = chip
        .iter()
        .map(String::as_str)
        .chain([&input, "-o", &output])
        .collect();
    run_tool(tool, &arguments, "");
    assert!(std::fs::metadata(output).unwrap().len() > 0);
}

const EXPRESSIONS: [&str; 20] = [
    "a / b",
    "1 / x, -1 / y, 2 / -z, 100 / abs(w)",
    "x / 3, x / 4, -(y / 3e4)",
    "a / d, b / d, -c / d",
    "sqrt(x), 1 / sqrt(y), a / sqrt(-z)",
    "a / b + c, c - x / y, a * b - 7",
    "-a, abs(b), -abs(c), 1.5, a",
    "fma(a, 3, 5), fma(-a, abs(b), 0.1), fmuladd(a, b, c)",
    "min(a, 100) / max(abs(b), 0.01)",
    "a < b ? a / c : b / d",
    "a != 0 and b >= 0.3 or not c == 7 ? 0.7 : -a",
    "u8(n) / 255, i8(m) / 3, u16(k) / i16(j), i32(i) / u32(h)",
    "copysign(a, b), copysign(3, b), 3 - a, a - 3",
    "f32(x) / 3, f64(y)",
    "f16(x)",
    "ldexp(frexp_mant(x), frexp_exp(y) + 1000)",
    "float((bits(x) << 1 | 7777) - (bits(y) >> 3 & ~bits(z)))",
    "float(xor(bits(x), 1000) * bits(y))",
    "bits(x) > 1000 ? x : y",
    "a / b / c, a / (b / d)",
];

/// Returns one assembly file with each distinct sequence that `target` has for `EXPRESSIONS`, over
/// all formats, denormal modes and several sets of flags, and the number of sequences.
fn print_expressions(target: &Target) -> (String, usize) {
    let (mut assembly, mut count) = (String::new(), 0);
    let mut seen = std::collections::HashSet::new();
    let contracts = [
        ("", "0"),
        ("", "1"),
        ("contract", "3"),
        ("arcp", "2.5"),
        ("fast", "0"),
    ];
    for (text, ty) in EXPRESSIONS
        .into_iter()
        .flat_map(|text| ["f16", "f32", "f64"].map(|ty| (text, ty)))
    {
        for (mode, (flags, ulps)) in ["ieee", "preserve-sign", "dynamic"]
            .into_iter()
            .flat_map(|mode| contracts.map(|contract| (mode, contract)))
        {
            let (mut expression, mut options) =
                (Expression::new(text), make_options(target.name()));
            (expression.format, expression.flags, expression.ulps) = (
                ty.parse().unwrap(),
                flags.parse().unwrap(),
                ulps.parse().unwrap(),
            );
            options.denormals = mode.parse().ok();
            let text = match optimize_expression(&expression, &options) {
                Ok(optimized) => optimized.text,
                Err(error) => {
                    assert_eq!(error.kind, ErrorKind::Unsupported, "{text}: {error}");
                    continue;
                }
            };
            if seen.insert(text[text.find("ulpwise_0").unwrap()..].to_owned()) {
                let header = if count == 0 {
                    0
                } else {
                    text.find("\n\n").unwrap_or(0)
                };
                assembly += &text[header..].replace("ulpwise_0", &format!("case_{count}"));
                count += 1;
            }
        }
    }
    (assembly, count)
}

fn assert_all_targets_assemble(isa: Isa) {
    for target in Target::names()
        .into_iter()
        .map(|name| Target::named(name).unwrap())
        .filter(|target| target.isa() == isa)
    {
        let (assembly, count) = print_expressions(&target);
        assert!(
            count >= 25,
            "{} printed only {count} sequences",
            target.name()
        );
        assert_assembles(&assembly, &target);

        let mut options = make_options(target.name());
        options.emit = Some(Emit::Assembly);
        let optimized = optimize_ir(Source::new("division.ll", SUITE), &options).unwrap();
        let suite = optimized.text;
        assert!(
            optimized
                .report
                .functions
                .iter()
                .all(|function| suite.contains(&format!("@{}", function.name)))
        );
        assert!(isa == Isa::Gen || !suite.contains("not printed"));
        assert_assembles(&suite, &target);
    }
}

#[test]
fn llvm_mc_accepts_amdgpu() {
    assert_all_targets_assemble(Isa::Amdgpu);
}

#[test]
fn ptxas_accepts_ptx() {
    assert_all_targets_assemble(Isa::Nvptx);
}

#[test]
fn iga_accepts_gen() {
    assert_all_targets_assemble(Isa::Gen);
}

#[test]
fn input_names_are_escaped_in_assembly() {
    let ir = "define float @\"x\\0A.error \\22é\"(float %\"a\n}b\") {\n  %q = fdiv afn float 1.0, %\"a\n}b\"\n  ret float %q\n}\n";
    for name in ["gfx900", "sm_80", "gen12"] {
        let mut options = make_options(name);
        options.emit = Some(Emit::Assembly);
        assert_assembles(
            &optimize_ir(Source::new("names.ll", ir), &options)
                .unwrap()
                .text,
            &Target::named(name).unwrap(),
        );
    }
}

#[test]
fn reported_cycles_match_the_printed_sequence() {
    let arguments = [
        "opt",
        "-e",
        "x / 3",
        "--target",
        "gfx900",
        "--ulp",
        "2.5",
        "--denormal-fp-math",
        "preserve-sign",
    ];
    let printed = common::run_ulpwise(&arguments, "").1;
    assert!(
        printed.contains("; 1 cycles on gfx900 (LLVM: 1)"),
        "{printed}"
    );
}

#[test]
fn lowering_that_violates_the_error_bound_is_not_printed() {
    let mut expression = Expression::new("a / b");
    expression.ulps = "1".parse().unwrap();
    let text = optimize_expression(&expression, &make_options("gfx900"))
        .unwrap()
        .text;
    assert!(
        text.contains("v_div_fixup_f32")
            && text.contains("14 cycles on gfx900 (LLVM: 11, with a sequence"),
        "{text}"
    );
}
