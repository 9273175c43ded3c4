//! Tests of `ulpwise cc` with inputs that can be read only once, with files that clang's driver
//! writes itself, and with signals.

use crate::{OPENCL, create_source_directory};

#[test]
fn standard_input_is_compiled_under_any_name() {
    let directory = create_source_directory();
    directory
        .run_shell("ln -s /dev/stdin link.cl; : > empty.cl; echo '-x cl /dev/stdin' > options.rsp");
    for input in [
        "-x cl /dev/stdin",
        "-x cl /dev/fd/0",
        "link.cl",
        "@options.rsp",
        "-include /dev/stdin empty.cl",
        // The time trace makes the launcher run the front end twice.
        "-ftime-trace=trace.json -x cl /dev/stdin",
    ] {
        let command = format!("ulpwise cc {OPENCL} -S {input} -o -");
        for script in [format!("{command} < k.cl"), format!("cat k.cl | {command}")] {
            let assembly = directory.run_shell(&script);
            assert!(
                assembly.contains("scale_value:") && !assembly.contains("v_rcp_f32"),
                "{script}\n{assembly}"
            );
        }
    }
}

#[test]
fn pipe_input_runs_the_compiler_unmodified() {
    let directory = create_source_directory();
    for input in ["-x cl <(cat k.cl)", "@<(echo k.cl)", "@/dev/stdin <<< k.cl"] {
        let notice =
            directory.run_shell(&format!("rm -f k.s; ulpwise cc {OPENCL} -S -o k.s {input}"));
        assert!(
            notice.contains("can be opened only once"),
            "{input}: {notice}"
        );
        assert!(
            directory.read_file("k.s").contains("scale_value:"),
            "{input}"
        );
    }
}

#[test]
fn files_of_the_driver_are_written() {
    for (environment, options, feature, check) in [
        ("", "-MJ entry.json", "-MJ", "grep k.cl entry.json"),
        ("", "@options.rsp", "-MJ", "grep k.cl entry.json"),
        ("", "--config ./options.rsp", "-MJ", "grep k.cl entry.json"),
        (
            "CCC_OVERRIDE_OPTIONS='#+-MJentry.json'",
            "",
            "-MJ",
            "grep k.cl entry.json",
        ),
        (
            "",
            "-gen-cdb-fragment-path fragments",
            "-gen-cdb-fragment-path",
            "grep k.cl fragments/*",
        ),
        (
            "",
            "-fproc-stat-report=statistics.csv",
            "-fproc-stat-report",
            "grep k.o statistics.csv",
        ),
        (
            "CC_PRINT_PROC_STAT=1 CC_PRINT_PROC_STAT_FILE=statistics.csv",
            "",
            "CC_PRINT_PROC_STAT",
            "grep k.o statistics.csv",
        ),
    ] {
        let directory = create_source_directory();
        let notice = directory.run_shell(&format!(
            "echo '-MJ entry.json' > options.rsp
            {environment} ulpwise cc {OPENCL} {options} -c k.cl -o k.o"
        ));
        assert_eq!(
            notice,
            format!("ulpwise: compiled as usual: only the driver itself implements {feature}\n")
        );
        directory.run_shell(check);
    }
}

#[test]
fn jobs_that_the_driver_only_lists_are_not_run() {
    let output = create_source_directory().run_shell(&format!(
        "ulpwise cc {OPENCL} -fdriver-only -v -c k.cl; test ! -e k.o"
    ));
    assert!(output.contains("-cc1"), "{output}");
}

#[test]
fn reports_cover_the_whole_job_once() {
    for (environment, options, query) in [
        (
            "",
            "-ftime-trace",
            "grep -oE 'Total (Frontend|Optimizer|CodeGenPasses)' k.json | sort",
        ),
        (
            "CC_PRINT_HEADERS=1 CC_PRINT_HEADERS_FILE=log",
            "-include scale.h",
            "cat log",
        ),
    ] {
        let [(expected, _), (actual, assembly)] = ["", "ulpwise cc"].map(|launcher| {
            let directory = create_source_directory();
            let report = directory.run_shell(&format!(
                "{environment} {launcher} {OPENCL} {options} -S k.cl -o k.s; {query}"
            ));
            (report, directory.read_file("k.s"))
        });
        assert!(!expected.is_empty());
        assert_eq!(actual, expected, "{options}");
        assert!(!assembly.contains("v_rcp_f32"), "{options}");
    }
}

/// Formats a script that starts a launcher whose job blocks on reading the named pipe `gate`, and
/// opens that pipe as descriptor 3. `signal_option` is an option of `env` that sets dispositions.
fn format_blocked_launcher(signal_option: &str) -> String {
    format!(
        "mkdir tmp; mkfifo gate; echo '#include \"gate\"' >> k.cl
        TMPDIR=$PWD/tmp env {signal_option} ulpwise cc {OPENCL} -S k.cl &
        exec 3> gate; test -n \"$(ls tmp)\""
    )
}

#[test]
fn a_signal_stops_the_job_and_removes_the_temporary_directory() {
    for (signal, expected_status) in [("HUP", 129), ("INT", 130), ("TERM", 143)] {
        // Writing to the pipe fails only if the job that read it is gone.
        let output = create_source_directory().run_shell(&format!(
            "{}
            {{ kill -{signal} $!; wait $! || echo status $?; }} 2> /dev/null
            rmdir tmp; test ! -e k.s
            trap '' PIPE; echo 2> /dev/null >&3 || echo no reader",
            format_blocked_launcher("--default-signal")
        ));
        assert!(
            output.ends_with(&format!("status {expected_status}\nno reader\n")),
            "{signal}: {output}"
        );
    }
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let directory = create_source_directory();
    directory.run_shell(&format!(
        "{}
        kill -HUP $!; exec 3>&-; wait $!; rmdir tmp",
        format_blocked_launcher("--ignore-signal=HUP")
    ));
    assert!(directory.read_file("k.s").contains("scale_value:"));
}
