//! Runs the ulpwise binary, and the LLVM tools that check its output.

// Each test binary uses only some of these functions.
#![allow(dead_code)]

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use ulpwise::{Optimized, Options, Source, Target, optimize_ir};

pub const SUITE: &str = include_str!("../data/division.ll");

pub const KERNEL: &str = "define float @f(float %x) {\n  %q = fdiv float %x, 3.0, !fpmath !0\n  ret float %q\n}\n!0 = !{float 2.5}\n";

pub fn make_options(target: &str) -> Options {
    let mut options = Options::default();
    options.target = Some(Target::named(target).unwrap());
    options
}

pub fn optimize(ir: &str, target: &str) -> Optimized {
    optimize_ir(Source::new("test.ll", ir), &make_options(target)).unwrap()
}

/// Returns `PATH`, preceded by the directories of ulpwise and of the tools from `scripts/test`.
fn build_search_path() -> std::ffi::OsString {
    let tool_directories = [
        Path::new(env!("CARGO_BIN_EXE_ulpwise")).with_file_name(""),
        Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools/bin"),
    ];
    std::env::join_paths(
        tool_directories
            .into_iter()
            .chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())),
    )
    .unwrap()
}

/// Runs `program` with `input` on its standard input, and waits for it to exit.
pub fn execute_program(program: &str, arguments: &[&str], input: &[u8]) -> Output {
    let mut child = Command::new(program)
        .env("PATH", build_search_path())
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap_or_else(|error| panic!("cannot run {program}: {error}; scripts/test installs it"));
    let mut stdin = child.stdin.take().unwrap();
    std::thread::scope(|scope| {
        // A write error is ignored, since a program that fails early closes its input.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap()
    })
}

/// Runs ulpwise, and returns its exit status, standard output and standard error.
pub fn run_ulpwise(
    arguments: &[&str],
    input: &(impl AsRef<[u8]> + ?Sized),
) -> (i32, String, String) {
    let output = execute_program(env!("CARGO_BIN_EXE_ulpwise"), arguments, input.as_ref());
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

pub fn run_opt(arguments: &[&str], input: impl AsRef<[u8]>) -> (i32, String, String) {
    run_ulpwise(&[&["opt"], arguments].concat(), &input)
}

/// Asserts that `ulpwise opt` succeeds with empty standard error, and returns its standard output.
#[track_caller]
pub fn assert_opt_succeeds(arguments: &[&str], input: &str) -> String {
    let (status, output, stderr) = run_opt(arguments, input);
    assert_eq!((status, stderr.as_str()), (0, ""));
    output
}

/// Asserts that `ulpwise opt` exits with status 2 and prints `message` on standard error.
#[track_caller]
pub fn assert_opt_fails(arguments: &[&str], input: impl AsRef<[u8]>, message: &str) {
    let (status, output, stderr) = run_opt(arguments, input);
    assert_eq!((status, output.as_str()), (2, ""), "{stderr}");
    assert!(
        stderr.contains(message),
        "expected `{message}` in: {stderr}"
    );
}

/// Runs `tool`, asserts that it succeeds, and returns its standard output.
pub fn run_tool(tool: &str, arguments: &[&str], input: &str) -> String {
    let output = execute_program(tool, arguments, input.as_bytes());
    let combined_output =
        String::from_utf8_lossy(&output.stderr) + String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success(),
        "{tool} {arguments:?} failed:\n{combined_output:.3000}"
    );
    String::from_utf8(output.stdout).unwrap()
}

pub fn verify_ir(ir: &str) {
    run_tool("opt-22", &["-passes=verify", "-disable-output"], ir);
}

pub fn run_llc(ir: &str, target: &str) -> String {
    let triple = if target.starts_with("sm_") {
        "nvptx64-nvidia-cuda"
    } else {
        "amdgcn-amd-amdhsa"
    };
    run_tool(
        "llc-22",
        &[
            "-O3",
            &format!("-mtriple={triple}"),
            &format!("-mcpu={target}"),
        ],
        ir,
    )
}

/// IR for the host, in which each of AMDGPU's fences is a copy of its operand.
pub fn remove_amdgpu_fences(ir: &str) -> String {
    let fence = regex::Regex::new(r"call (.*) @llvm.amdgcn.softwqm.\w+\((.*)\).*").unwrap();
    fence.replace_all(ir, "bitcast $2 to $1").into_owned()
}

/// `v_div_fixup` as IR for the host, named `@fixup.f32` or the like. A NaN quotient of ordinary
/// operands becomes infinite, which is the worse of the two readings.
pub fn build_fixup_ir(ty: &str, width: u32) -> String {
    format!(
        "define internal {ty} @fixup.f{width}({ty} %q, {ty} %b, {ty} %a) alwaysinline {{
          %plain = fdiv {ty} %a, %b
          %size_a = call {ty} @llvm.fabs({ty} %a)
          %size_b = call {ty} @llvm.fabs({ty} %b)
          %infinity = fdiv {ty} 1.0, 0.0
          %above_a = fcmp ogt {ty} %size_a, 0.0
          %above_b = fcmp ogt {ty} %size_b, 0.0
          %below_a = fcmp olt {ty} %size_a, %infinity
          %below_b = fcmp olt {ty} %size_b, %infinity
          %above = and i1 %above_a, %above_b
          %below = and i1 %below_a, %below_b
          %ordinary = and i1 %above, %below
          %read = call {ty} @llvm.canonicalize({ty} %q)
          %is_nan = fcmp uno {ty} %q, 0.0
          %number = select i1 %is_nan, {ty} %infinity, {ty} %read
          %signed = call {ty} @llvm.copysign({ty} %number, {ty} %plain)
          %result = select i1 %ordinary, {ty} %signed, {ty} %plain
          ret {ty} %result
        }}\n"
    )
}

/// Returns clang's options to compile `language` for `target` only, without headers or libraries.
pub fn get_device_options(language: &str, target: &str) -> Vec<String> {
    let triple = if target.starts_with("sm_") {
        "nvptx64-nvidia-cuda"
    } else {
        "amdgcn-amd-amdhsa"
    };
    let options = match language {
        "opencl" => format!(
            "-x cl -cl-std=CL2.0 --target={triple} {}={target}",
            if target.starts_with("sm_") {
                "-march"
            } else {
                "-mcpu"
            }
        ),
        _ => format!(
            "-x {language} --offload-device-only --offload-arch={target} -nogpuinc -Wno-unknown-cuda-version"
        ),
    };
    let version = if target.starts_with("sm_") {
        " --cuda-feature=+ptx80"
    } else {
        ""
    };
    format!("{options} -O3 -nogpulib{version}")
        .split(' ')
        .map(str::to_owned)
        .collect()
}

/// Compiles the device code `source` with clang, and returns the optimized IR.
pub fn compile_device_ir(language: &str, target: &str, options: &[&str], source: &str) -> String {
    let base_options = get_device_options(language, target);
    let arguments: Vec<&str> = base_options
        .iter()
        .map(String::as_str)
        .chain(options.iter().copied())
        .chain(["-S", "-emit-llvm", "-o", "-", "-"])
        .collect();
    run_tool("clang-22", &arguments, source)
}

/// A temporary directory, removed on drop.
pub struct TestDirectory(tempfile::TempDir);

impl TestDirectory {
    pub fn with_files(files: &[(&str, &str)]) -> TestDirectory {
        let directory = TestDirectory(tempfile::tempdir().unwrap());
        files
            .iter()
            .for_each(|(name, text)| std::fs::write(directory.get_path(name), text).unwrap());
        directory
    }

    pub fn get_path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    pub fn read_file(&self, name: &str) -> String {
        std::fs::read_to_string(self.get_path(name)).unwrap()
    }

    /// Runs `commands` in bash in this directory. Returns whether all succeeded, and their combined
    /// standard output and standard error.
    pub fn try_run_shell(&self, commands: &str) -> (bool, String) {
        let script = format!("set -euo pipefail; cd \"$1\"; exec 2>&1\n{commands}");
        let output = execute_program("bash", &["-c", &script, "bash", &self.get_path("")], b"");
        (
            output.status.success(),
            String::from_utf8_lossy(&output.stdout).into_owned(),
        )
    }

    /// Runs `commands`, asserts that they succeed, and returns their combined output.
    pub fn run_shell(&self, commands: &str) -> String {
        let (succeeded, combined_output) = self.try_run_shell(commands);
        assert!(succeeded, "{commands}\n{combined_output:.4000}");
        combined_output
    }
}

/// Returns the cycles of the code that the real back end generates for `ir`.
pub fn measure_cycles(ir: &str, target: &str) -> f64 {
    let report = TestDirectory::with_files(&[("in.ll", ir)])
        .run_shell(&format!("ulpwise compare in.ll --target {target} -o out"));
    report
        .split(": ")
        .nth(1)
        .unwrap()
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}
