//! Tests that the AMDGPU assembly that `opt -e` prints has the instructions that `llc` selects for
//! the same IR. The expressions are in `tests/data/folds.txt`.

mod common;

use common::{run_llc, run_ulpwise};
use regex::Regex;

/// The sorted mnemonics of the vector instructions, without moves and encoding suffixes.
fn collect_mnemonics(assembly: &str) -> Vec<String> {
    let instruction =
        Regex::new(r"(?m)(?:^\s+|:: )v_(?:dual_)?(\w+)((?:[^:\n]|:[^:\n])*)").unwrap();
    let spellings = [
        (r"_e32|_e64", ""),
        (r"^fma(c|ak|mk)", "fma"),
        (r"^ma(c|dak|dmk)", "mad"),
        // `llc` may invert a comparison and swap the arms of its select.
        (r"^cmp_[a-z]{1,3}_", "cmp_"),
    ]
    .map(|(pattern, canonical)| (Regex::new(pattern).unwrap(), canonical));
    let mut all: Vec<String> = instruction
        .captures_iter(assembly)
        .filter(|captures| !captures[1].starts_with("mov_"))
        .map(|captures| {
            let name = spellings
                .iter()
                .fold(captures[1].to_owned(), |name, (pattern, canonical)| {
                    pattern.replace(&name, *canonical).into_owned()
                });
            name + if captures[2].contains(" clamp") {
                " clamp"
            } else {
                ""
            }
        })
        .collect();
    all.sort();
    all
}

/// Compares each case with `llc` on `target`, and assembles the printed code with `llvm-mc`.
fn assert_matches_llc(target: &str) {
    let cases = include_str!("data/folds.txt")
        .lines()
        .filter(|line| !line.starts_with('#'));
    let (mut module, mut printed, mut declarations) =
        (String::new(), Vec::new(), std::collections::BTreeSet::new());
    for (index, case) in cases.enumerate() {
        let (expression, options) = case.split_once("  |  ").unwrap_or((case, ""));
        let command: Vec<&str> = ["opt", "-e", expression, "--target", target]
            .into_iter()
            .chain(options.split_whitespace())
            .collect();
        let (status, assembly, errors) = run_ulpwise(&command, "");
        assert_eq!(status, 0, "{case}: {errors}");
        printed.push((case, assembly));
        let ir = run_ulpwise(&[&command[..], &["--emit", "llvm"]].concat(), "")
            .1
            .replace("@expression", &format!("@case{index}"));
        for line in ir.lines().filter(|line| !line.starts_with("target triple")) {
            if !line.starts_with("declare") || declarations.insert(line.to_owned()) {
                module += &format!("{line}\n");
            }
        }
    }
    let compiled = run_llc(&module, target);
    let functions: Vec<&str> = compiled.split("; -- End function").collect();
    assert_eq!(functions.len(), printed.len() + 1);
    for ((case, assembly), function) in printed.iter().zip(functions) {
        assert_eq!(
            collect_mnemonics(assembly),
            collect_mnemonics(function),
            "{case} on {target}"
        );
    }
    let all: String = printed
        .iter()
        .enumerate()
        .map(|(index, (_, assembly))| assembly.replace("ulpwise_0", &format!("case_{index}")))
        .collect();
    common::run_tool(
        "llvm-mc-22",
        &["-triple=amdgcn-amd-amdhsa", &format!("-mcpu={target}")],
        &all,
    );
}

#[test]
fn gcn_and_cdna_assembly_matches_llc() {
    ["gfx900", "gfx90a", "gfx942"]
        .into_iter()
        .for_each(assert_matches_llc);
}

#[test]
fn rdna_assembly_matches_llc() {
    ["gfx1030", "gfx1100"]
        .into_iter()
        .for_each(assert_matches_llc);
}

#[test]
fn a_literal_is_moved_only_if_the_encoding_cannot_hold_it() {
    let count_moves = |expression: &str, target: &str| {
        run_ulpwise(&["opt", "-e", expression, "--target", target], "")
            .1
            .matches("v_mov_b32")
            .count()
    };
    let cases = [
        ("fma(a, b, 3)", [1, 0, 0]),
        ("fma(a, 3, b)", [1, 0, 0]),
        ("fma(-a, b, 3)", [1, 1, 0]),
        ("fma(a, 3, 5)", [2, 1, 1]),
        ("a * 3", [0, 0, 0]),
        ("abs(a) * 3", [1, 1, 0]),
        ("abs(a) * 4 + 0x1.45f306p-3", [0, 0, 0]),
    ];
    for (expression, expected) in cases {
        assert_eq!(
            ["gfx900", "gfx942", "gfx1030"].map(|target| count_moves(expression, target)),
            expected,
            "{expression}"
        );
    }
}
