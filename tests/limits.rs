//! Tests of resource limits and I/O failures: oversized or deeply nested input, a full disk, a
//! killed process, a closed pipe, and outputs that are symbolic links or file descriptors.

mod common;

use common::{KERNEL, SUITE, TestDirectory};

/// Runs ulpwise with 1 GB of address space and a 60 s timeout. It gets one worker thread, because
/// each further thread reserves address space.
const LIMITED_ULPWISE: &str = "ulimit -v 1000000; RAYON_NUM_THREADS=1 timeout 60 ulpwise";

#[test]
fn oversized_input_is_rejected_under_a_memory_limit() {
    let nested = |open: &str| {
        format!(
            "define void @f() {{\n  %p = alloca {}",
            open.repeat(1_000_000)
        )
    };
    let directory = TestDirectory::with_files(&[
        ("array.ll", &nested("[1 x ")),
        ("struct.ll", &nested("{ ")),
        (
            "deep.rules",
            &format!("deep: x / 2 = {}", "(".repeat(1_000_000)),
        ),
        (
            "deep.json",
            &format!("{{\"name\": {}", "[".repeat(1_000_000)),
        ),
    ]);
    directory.run_shell("truncate -s 1100M huge.ll");
    for (arguments, message) in [
        (
            "opt huge.ll --target gfx900",
            "huge.ll: larger than the limit of 1 GiB",
        ),
        ("check huge.ll", "huge.ll: larger than the limit of 1 GiB"),
        ("opt array.ll --target gfx900", "1024"),
        ("opt struct.ll --target gfx900", "1024"),
        (
            "opt -e x --target gfx900 --rules deep.rules",
            "nests deeper than 256 levels",
        ),
        ("opt -e x --cost-model deep.json", "deep.json:1:"),
    ] {
        let output =
            directory.run_shell(&format!("{LIMITED_ULPWISE} {arguments} || echo status $?"));
        assert!(
            output.contains(message) && output.ends_with("status 2\n"),
            "{arguments}: {output}"
        );
    }
}

#[test]
fn oversized_function_is_skipped_and_others_are_optimized() {
    let function = |name: &str, padding: &str| {
        format!(
            "define float @{name}(float %x) {{\n{padding}  %q = fdiv float %x, 3.0, !fpmath !{{float 2.5}}\n  ret float %q\n}}\n"
        )
    };
    let long = function("long", &"  call void @llvm.donothing()\n".repeat(600_000));
    let directory =
        TestDirectory::with_files(&[("in.ll", &(long.clone() + &function("short", "")))]);
    let output = directory.run_shell(&format!(
        "{LIMITED_ULPWISE} opt in.ll --target gfx900 -o out.ll"
    ));
    assert_eq!(
        output,
        "in.ll: function not optimized: @long is longer than the limit of 16 MiB\n"
    );
    let rest = directory
        .read_file("out.ll")
        .strip_prefix(&long)
        .map(str::to_owned);
    assert!(rest.unwrap().contains("fmul float %x, 0x3FD5555560000000"));
}

#[test]
fn region_exceeding_the_node_budget_is_optimized_and_proved() {
    // With `reassoc`, each ordering of these operations is a distinct term, so saturation must stop
    // at its budget.
    let chain = (2..22).fold("x".to_owned(), |chain, n| format!("{chain} / {n}.5 * y{n}"));
    let (status, assembly, errors) = common::run_ulpwise(
        &[
            "opt", "-e", &chain, "--flags", "reassoc", "--target", "gfx900", "--emit", "json",
            "--verify",
        ],
        "",
    );
    assert_eq!(status, 0, "{errors}");
    let report: serde_json::Value = serde_json::from_str(&assembly).unwrap();
    let cycles = |field: &str| report["functions"][0][field].as_f64().unwrap();
    assert!(cycles("cycles_after") < cycles("cycles_before"));
}

#[test]
fn failed_or_killed_write_preserves_the_existing_file() {
    let directory = TestDirectory::with_files(&[("in.ll", SUITE), ("out.ll", "old")]);
    // A write past `ulimit -f` raises SIGXFSZ. If that is ignored, the write fails as on a full
    // disk. Otherwise it kills the process, with status 128 + 25.
    for (signal, message) in [("''", "cannot write out.ll"), ("-", "status 153")] {
        let output = directory.run_shell(&format!(
            "(trap {signal} XFSZ; ulimit -f 4 -c 0; ulpwise opt in.ll --target gfx900 -o out.ll) || echo status $?"
        ));
        assert!(output.contains(message), "{output}");
        assert_eq!(directory.read_file("out.ll"), "old");
        assert_eq!(directory.run_shell("ls"), "in.ll\nout.ll\n");
    }
}

#[test]
fn enospc_is_an_error_and_epipe_is_not() {
    let directory = TestDirectory::with_files(&[("in.ll", SUITE)]);
    for command in [
        "opt in.ll --target gfx900",
        "explore -e x/3 --target gfx900",
        "check -e x/4=x*0.25",
        "export --to c -e x/3 --target gfx900",
        "rules",
        "completions bash",
    ] {
        let command = format!("set -f; ulpwise {command}");
        let output = directory.run_shell(&format!("{command} > /dev/full || echo status $?"));
        assert!(
            output.contains("No space left") && output.ends_with("status 2\n"),
            "{command}: {output}"
        );
        let output = directory.run_shell(&format!("exec 3> >(:); wait $!; {command} >&3"));
        assert!(!output.contains("error"), "{command}: {output}");
    }
}

#[test]
fn output_through_dangling_symlink_has_default_permissions() {
    let directory = TestDirectory::with_files(&[("in.ll", KERNEL)]);
    let command = "ulpwise opt in.ll --target gfx900 -o";
    let listing = directory.run_shell(&format!(
        "umask 027; mkdir links; ln -s second links/first; ln -s ../out.ll links/second
        {command} links/first; stat -c '%a %F' out.ll; readlink links/first links/second"
    ));
    assert_eq!(listing, "640 regular file\nsecond\n../out.ll\n");
    assert!(directory.read_file("out.ll").contains("fmul"));

    for (target, message) in [
        ("missing/out.ll", "No such file"),
        ("link", "too many levels"),
    ] {
        let output = directory.run_shell(&format!(
            "ln -sfT {target} link; {command} link || echo status $?; test -L link"
        ));
        assert!(
            output.contains(message) && output.ends_with("status 2\n"),
            "{output}"
        );
    }

    let output = directory.run_shell(
        "ln -s page graph
        ulpwise explore -e x/3 --target gfx900 --html page --dot graph || echo status $?",
    );
    assert!(output.contains("two outputs would go there"), "{output}");
}

#[test]
fn a_named_descriptor_is_written_at_its_offset() {
    let directory = TestDirectory::with_files(&[("in.ll", KERNEL)]);
    let command = "ulpwise opt in.ll --target gfx900";
    let expected = format!("before\n{}after\n", directory.run_shell(command));
    directory.run_shell("ln -s /dev/stdout link");
    for (path, descriptor) in [
        ("/dev/stdout", 1),
        ("link", 1),
        ("/proc/self/fd/1", 1),
        ("/dev/stderr", 2),
        ("/dev/fd/7", 7),
    ] {
        for redirection in [">", ">>"] {
            directory.run_shell(&format!(
                "rm -f log
                {{ echo before >&{descriptor}; {command} -o {path}; echo after >&{descriptor}; }} {descriptor}{redirection} log"
            ));
            assert_eq!(directory.read_file("log"), expected, "{path} {redirection}");
        }
    }
}
