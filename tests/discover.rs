//! End-to-end tests of `ulpwise discover`: the sequences and lower bounds that it reports, and that
//! `opt` accepts its rules and reaches the reported cycles with them.

mod common;

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use common::{make_options, run_ulpwise};
use serde_json::Value;
use ulpwise::{
    Check, Cycles, Discovery, Expression, Mode, Options, Rules, Search, Source, Verdict, Watcher,
    discover_expression, optimize_expression,
};

const KERNEL: &str = r#"
define float @f(float %a, i8 %n, i8 %m) {
  %x = uitofp i8 %n to float
  %y = uitofp i8 %m to float
  %p = fdiv float %x, 255.0
  %q = fdiv float %y, 255.0
  %r = fdiv float %a, 3.0, !fpmath !0
  %s = fadd float %p, %q
  %t = fadd float %s, %r
  ret float %t
}
!0 = !{float 2.5}
"#;

/// Returns options for `target` with no rules, so that a shipped rule cannot mask a discovered one.
fn create_options_without_rules(target: &str) -> Options {
    let mut options = make_options(target);
    options.rules = Rules::default();
    options
}

fn create_search(budget: u64) -> Search {
    let mut search = Search::default();
    search.budget = budget;
    search
}

fn create_expression_with_ulps(text: &str, ulps: &str) -> Expression {
    let mut expression = Expression::new(text);
    expression.ulps = ulps.parse().unwrap();
    expression
}

/// Checks the rule file of `found` as `opt --rules` does, and returns the cycles of `expression`
/// when it is optimized with that file.
fn compute_cycles_with_rule(found: &Discovery, expression: &Expression, options: &Options) -> f64 {
    let (text, mut options) = (found.to_string(), options.clone());
    let source = Source::new("found.rules", &text);
    let mut check_options = Options::default();
    check_options.target.clone_from(&options.target);
    for check in Check::rules(source, &check_options).unwrap() {
        assert!(
            check.is_per_instance() || check.run(false).verdict == Verdict::Proved,
            "{text}"
        );
    }
    Rules::builtin().add(source).unwrap();
    options.rules.add(source).unwrap();
    let report = optimize_expression(expression, &options).unwrap().report;
    report.functions[0].cycles_after.unwrap().get()
}

/// Asserts that the search finds a rule of at most `cycles`, and that `opt` reaches the reported
/// cycles with it.
fn assert_discovers(
    expression: &Expression,
    options: &Options,
    budget: u64,
    cycles: f64,
) -> Discovery {
    let found = discover_expression(
        expression,
        options,
        &create_search(budget),
        &Watcher::default(),
    );
    let found = found.unwrap();
    let reported_cycles = found.cycles.unwrap_or_else(|| panic!("{found}")).get();
    assert!(reported_cycles <= cycles, "{found}");
    assert_eq!(
        compute_cycles_with_rule(&found, expression, options),
        reported_cycles,
        "{found}"
    );
    found
}

/// Returns a watcher that stops the search once a sequence of at most `cycles` is proved.
fn create_watcher_stopping_at(cycles: f64) -> Watcher {
    let stop = Arc::new(AtomicBool::new(false));
    Watcher {
        stop: stop.clone(),
        progress: Box::new(move |progress| {
            let is_reached = progress.best.is_some_and(|best| best.get() <= cycles);
            stop.store(is_reached, Ordering::Relaxed);
        }),
    }
}

fn run_discover_json(arguments: &[&str], input: &str) -> Value {
    let arguments = [&["discover", "--emit", "json"], arguments].concat();
    let (status, stdout, stderr) = run_ulpwise(&arguments, input);
    assert_eq!((status, stderr.as_str()), (0, ""));
    serde_json::from_str(&stdout).unwrap()
}

#[test]
fn rule_for_division_by_seven_generalizes_to_verified_constants() {
    let options = create_options_without_rules("gfx900");
    let found = assert_discovers(&Expression::new("x / 7"), &options, 20_000_000, 4.0);
    assert_eq!(
        compute_cycles_with_rule(&found, &Expression::new("x / 3"), &options),
        4.0
    );
    // The sequence is wrong for 12.92, so the guard must prevent the rewrite.
    let other = Expression::new("x / 12.92");
    assert_eq!(compute_cycles_with_rule(&found, &other, &options), 14.0);
}

#[test]
fn u8_division_by_255_has_lower_bound_of_three_cycles() {
    let expression = Expression::new("u8(n) / 255");
    let found = assert_discovers(
        &expression,
        &create_options_without_rules("gfx900"),
        100_000_000,
        3.0,
    );
    assert_eq!(found.bound, found.cycles);
    assert!(found.sketches.iter().all(|sketch| sketch.exhausted));
    assert!(found.to_string().contains("Lower bound on cycles: 3, for"));
}

#[test]
fn approximate_division_rule_keeps_its_accuracy_guard() {
    let mut options = create_options_without_rules("gfx900");
    let found = assert_discovers(
        &create_expression_with_ulps("a / b", "2.5"),
        &options,
        60_000_000,
        10.0,
    );
    assert!(!found.sketches.iter().all(|sketch| sketch.exhausted));
    assert_eq!(
        compute_cycles_with_rule(&found, &Expression::new("a / b"), &options),
        14.0
    );
    options.denormals = Some(Mode::FLUSH);
    let flushing = compute_cycles_with_rule(
        &found,
        &create_expression_with_ulps("a / b", "2.5"),
        &options,
    );
    assert!(flushing <= found.cycles.unwrap().get());
}

#[test]
fn guard_is_weakened_to_widest_proved_range() {
    let mut expression = create_expression_with_ulps("1 / x", "2.5");
    expression.assumptions.push("1 <= x <= 1000".to_owned());
    let rule = assert_discovers(
        &expression,
        &create_options_without_rules("gfx900"),
        1_000_000,
        4.0,
    )
    .rule
    .unwrap();
    let guard = "magnitude(x) >= 2^-126, magnitude(x) <= 2^125, ulp >= 1\n";
    assert!(rule.contains("rcp(x)") && rule.ends_with(guard), "{rule}");
}

#[test]
fn negation_is_placed_on_cheaper_factor() {
    // With the negation on the reciprocal, LLVM would emit a second reciprocal.
    let mut expression = Expression::new("a / b");
    expression
        .assumptions
        .push("1 <= a <= 1000, 1 <= b <= 1000".to_owned());
    let (options, watcher) = (
        create_options_without_rules("gfx900"),
        create_watcher_stopping_at(9.0),
    );
    let found = discover_expression(&expression, &options, &create_search(100_000_000), &watcher);
    assert_eq!(found.unwrap().cycles.map(Cycles::get), Some(9.0));
}

#[test]
fn search_supports_each_instruction_set_and_type() {
    for (target, format, cycles) in [
        ("sm_80", "f64", 2.0),
        ("gen9", "f32", 2.0),
        ("sm_80", "f16", 1.0),
    ] {
        let mut expression = create_expression_with_ulps("x / 10", "2.5");
        expression.format = format.parse().unwrap();
        assert_discovers(
            &expression,
            &create_options_without_rules(target),
            1_000_000,
            cycles,
        );
    }
}

#[test]
fn constant_outside_pools_is_solved_for() {
    let mut expression = create_expression_with_ulps("(x / 3) / 5", "2.5");
    expression.format = "f16".parse().unwrap();
    let found = assert_discovers(
        &expression,
        &create_options_without_rules("sm_80"),
        1_000_000,
        1.0,
    );
    assert!(found.sequence.unwrap().starts_with("x * 0x1.11"));
}

#[test]
fn computed_operand_is_shared_in_rule() {
    let mut expression = create_expression_with_ulps("let d = x + 1 in d / 3 + d", "2.5");
    expression.format = "f16".parse().unwrap();
    let rule = assert_discovers(
        &expression,
        &create_options_without_rules("sm_80"),
        3_000_000,
        2.0,
    )
    .rule
    .unwrap();
    assert_eq!(rule.matches("x + 1").count(), 1, "{rule}");
}

#[test]
fn output_is_independent_of_thread_count() {
    let [one, five] = ["1", "5"].map(|threads| {
        let arguments = [
            "discover",
            "-e",
            "u8(n) / 255",
            "--target",
            "sm_80",
            "--budget",
            "3e7",
        ];
        let mut command = Command::new(env!("CARGO_BIN_EXE_ulpwise"));
        let command = command.args(arguments).args(["--emit", "json"]);
        command
            .env("RAYON_NUM_THREADS", threads)
            .output()
            .unwrap()
            .stdout
    });
    assert!(String::from_utf8_lossy(&one).contains("\"cycles\": 6"));
    assert_eq!(one, five);
}

#[test]
fn best_shard_matches_unsharded_search() {
    let shard_results = ["1/3", "2/3", "3/3"].map(|shard| {
        let arguments = [
            "-e",
            "u8(n) / 255",
            "--target",
            "gfx900",
            "--max-cycles",
            "3",
        ];
        let found = run_discover_json(&[&arguments[..], &["--shard", shard]].concat(), "");
        assert_eq!(found["shard"], shard);
        (found["cycles"].as_u64(), found["work"].as_u64())
    });
    assert_eq!(
        shard_results.iter().flat_map(|(cycles, _)| *cycles).min(),
        Some(3)
    );
    assert_ne!(shard_results[0].1, shard_results[1].1);
}

#[test]
fn unsuccessful_search_reports_lower_bound() {
    let arguments = ["-e", "x / 7", "--target", "gfx900", "--max-cycles", "2"];
    let full_search = run_discover_json(&arguments, "");
    assert_eq!(
        (&full_search["cycles"], &full_search["bound"]),
        (&Value::Null, &3.into())
    );
    let truncated_search = run_discover_json(&[&arguments[..], &["--budget", "100"]].concat(), "");
    assert!(
        truncated_search["bound"].as_u64().unwrap() < 3,
        "{truncated_search}"
    );
}

#[test]
fn interrupted_search_returns_best_sequence() {
    let (expression, options) = (
        Expression::new("u8(n) / 255"),
        create_options_without_rules("sm_80"),
    );
    let watcher = create_watcher_stopping_at(9.0);
    let found =
        discover_expression(&expression, &options, &create_search(1 << 50), &watcher).unwrap();
    assert!(found.interrupted);
    let cycles = compute_cycles_with_rule(&found, &expression, &options);
    assert_eq!(cycles, found.cycles.unwrap().get());
}

#[cfg(target_os = "linux")]
#[test]
fn sigint_writes_result_and_exits_with_130() {
    let mut child = Command::new(env!("CARGO_BIN_EXE_ulpwise"))
        .args([
            "discover", "-e", "a / b", "--target", "sm_80", "--budget", "1e15",
        ])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let has_signal_handlers = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:"));
        // The SIGTERM handler (bit 14) is installed after the SIGINT handler.
        u64::from_str_radix(mask.unwrap().trim(), 16).unwrap() & 1 << 14 != 0
    };
    while !has_signal_handlers() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    common::run_tool("sh", &["-c", &format!("kill -INT {}", child.id())], "");
    let mut stdout = String::new();
    child
        .stdout
        .take()
        .unwrap()
        .read_to_string(&mut stdout)
        .unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(stdout.contains("interrupted"), "{stdout}");
}

#[test]
fn module_shapes_are_counted_and_rules_load() {
    let listed = run_discover_json(&["-", "--target", "sm_80", "--top", "0"], KERNEL);
    let shapes = listed["shapes"].as_array().unwrap();
    assert_eq!(shapes.len(), 2);
    assert!(
        shapes[0]["shape"]
            .as_str()
            .unwrap()
            .starts_with("u8(a) / 255")
    );
    assert_eq!(shapes[0]["count"], 2);
    let shares = shapes.iter().map(|shape| shape["share"].as_f64().unwrap());
    assert!((shares.sum::<f64>() - 1.0).abs() < 1e-9);

    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("found.rules");
    let path = path.to_str().unwrap();
    let arguments = [
        "discover", "-", "--target", "sm_80", "--top", "1", "--budget", "3e7", "-o", path,
    ];
    let (status, stdout, summary) = run_ulpwise(&arguments, KERNEL);
    assert_eq!((status, stdout.as_str()), (0, ""));
    assert!(summary.contains("6 cycles, proved"), "{summary}");
    let (status, _, stderr) =
        run_ulpwise(&["opt", "-", "--target", "sm_80", "--rules", path], KERNEL);
    assert_eq!((status, stderr.as_str()), (0, ""));
}

#[test]
fn user_sketch_is_searched_and_errors_have_locations() {
    let arguments = [
        "-e", "x / 3", "--type", "f16", "--target", "sm_80", "--budget", "1e5",
    ];
    let arguments = [&arguments[..], &["--sketches", "-"]].concat();
    let user_sketches = "triple: instruction = any(u * Z)\nthirds: Z = any(3, 1 / C)\n\
                mine: x / C => hole(x, triple, thirds)";
    let found = run_discover_json(&arguments, user_sketches);
    let last = found["sketches"].as_array().unwrap().last().unwrap();
    assert_eq!(last["name"], "mine");
    assert_eq!(last["constants"][0], "Z = 3, round(1 / C)");

    for (text, message) in [
        (
            "s: x / C => x * C",
            "<stdin>:1:15: a sketch must have a `hole`",
        ),
        (
            "s: x / C => hole(x, arithmetik)",
            "did you mean `arithmetic`?",
        ),
        ("s: x / C => hole(y, arithmetic)", "`y` does not appear"),
        (
            "product: instruction = any(u * v)",
            "already an entry named `product`",
        ),
        ("p: K = any(x)", "expected a number"),
        ("p: K = any(powers(0, 100000))", "at most 4096"),
        ("i: instruction = any(u)", "expected operations on a value"),
        (
            "i: instructions = any(u * v)",
            "expected `instruction`, `set`",
        ),
    ] {
        let (status, _, stderr) = run_ulpwise(&[&["discover"], &arguments[..]].concat(), text);
        assert!(status == 2 && stderr.contains(message), "{text}: {stderr}");
    }
}

#[test]
fn invalid_input_is_rejected_before_search() {
    let directory = tempfile::tempdir().unwrap();
    let missing_path = directory.path().join("missing/found.rules");
    for (arguments, message) in [
        (&["-e", "x + 1"][..], "divide or take the square root"),
        (&["-e", "a / b, c / b"], "one expression at a time"),
        (&["-e", "a / b / c / d / e"], "at most 4 inputs"),
        (&["-e", "x / 7", "--budget", "10s"], "it is not a time"),
        (&["-e", "x / 7", "--shard", "0/2"], "1 <= i <= n"),
        (&["-e", "x / 7", "--max-cycles", "-1"], "a number of cycles"),
        (
            &["-e", "x / 7", "-o", missing_path.to_str().unwrap()],
            "no such directory",
        ),
    ] {
        let arguments = [&["discover", "--target", "gfx900"], arguments].concat();
        let (status, stdout, stderr) = run_ulpwise(&arguments, "");
        assert!(
            status == 2 && stdout.is_empty() && stderr.contains(message),
            "{arguments:?}: {stderr}"
        );
    }
    assert!(!Path::new(&missing_path).exists());
}
