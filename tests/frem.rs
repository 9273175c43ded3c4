//! `frem`, the worked example of docs/adding-an-operation.md, through `check` and `opt`.

mod common;

use common::{optimize, run_ulpwise};
use serde_json::Value;

/// The verdict on replacing `source` by `replacement`. Each computes `%r` from `%a` and `%b`, with
/// `;` between its instructions.
fn check_pair(source: &str, replacement: &str) -> Value {
    let define = |name: &str, body: &str| {
        let body = body.replace(';', "\n");
        format!("define half @{name}(half %a, half %b) {{\n{body}\nret half %r\n}}\n")
    };
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("pair.ll");
    std::fs::write(&path, define("src", source) + &define("tgt", replacement)).unwrap();
    let (_, output, errors) = run_ulpwise(&["check", "--json", path.to_str().unwrap()], "");
    let item: Value = serde_json::from_str(&output).expect(&errors);
    item["verdict"].clone()
}

#[test]
fn check_proves_sign_symmetries() {
    let negated_divisor = "%n = fneg half %b; %r = frem half %a, %n";
    assert_eq!(
        check_pair(negated_divisor, "%r = frem half %a, %b"),
        "proved"
    );
    let negated_result = "%m = frem half %a, %b; %r = fneg half %m";
    let negated_dividend = "%n = fneg half %a; %r = frem half %n, %b";
    assert_eq!(check_pair(negated_dividend, negated_result), "proved");
    assert_eq!(check_pair(negated_divisor, negated_result), "refuted");
}

#[test]
fn check_decides_fractional_part() {
    let difference = "%t = call half @llvm.trunc.f16(half %a); %r = fsub half %a, %t";
    assert_eq!(
        check_pair("%r = frem nsz half %a, 1.0", difference),
        "proved"
    );
    // `frem(-1, 1)` is -0, and `-1 - -1` is +0.
    assert_eq!(check_pair("%r = frem half %a, 1.0", difference), "refuted");
}

#[test]
fn check_does_not_model_afn() {
    let verdict = check_pair("%r = frem half %a, 1.0", "%r = frem afn half %a, 1.0");
    assert_eq!(verdict, "unsupported");
}

#[test]
fn opt_keeps_frem_between_rewritten_divisions() {
    let ir = "define float @f(float %a, float %b) {
  %q = fdiv float %a, 3.0, !fpmath !0
  %m = frem nnan float %q, %b
  %r = fdiv float %m, 5.0, !fpmath !0
  ret float %r
}
!0 = !{float 2.5}
";
    let text = optimize(ir, "gfx900").text;
    assert!(!text.contains("fdiv"), "{text}");
    assert_eq!(text.matches("frem nnan float").count(), 1, "{text}");
}
