//! Times each subcommand and the library entry point against a reference command of LLVM's, and
//! measures how `opt` scales to ten times the input. Each ratio compares two measurements of the
//! same run, so it depends little on the machine.
//!
//! `cargo bench` runs all of that. `cargo bench -- TARGET DIRECTORY` instead times `opt` against
//! `llc` on the `.ll` files of a directory. `modules` generates the synthetic inputs.

mod modules;

use std::io::Result;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use wait4::Wait4;

const RUN_COUNT: usize = 3;
const TARGETS: [&str; 2] = ["gfx900", "sm_80"];
const SUITE: &str = include_str!("../../tests/data/division.ll");
const HIP: &str =
    "clang++-22 -x hip -O3 -nogpuinc -nogpulib --cuda-device-only --offload-arch=gfx900 -S -o -";

/// The minimum wall time and the maximum resident memory over `RUN_COUNT` runs.
#[derive(Clone, Copy)]
struct ResourceUsage {
    time: Duration,
    megabytes: f64,
}

/// Runs `work` `RUN_COUNT` times, and returns the shortest wall time.
fn measure_best_time(mut work: impl FnMut() -> Result<()>) -> Result<Duration> {
    let mut best_time = Duration::MAX;
    for _ in 0..RUN_COUNT {
        let start = Instant::now();
        work()?;
        best_time = best_time.min(start.elapsed());
    }
    Ok(best_time)
}

/// Measures running all `commands` in sequence. Each is split at spaces, without a shell.
fn measure_commands(commands: &[String]) -> Result<ResourceUsage> {
    let mut peak_bytes = 0;
    let time = measure_best_time(|| {
        for command in commands {
            let mut words = command.split(' ').map(|word| {
                if word == "ulpwise" {
                    env!("CARGO_BIN_EXE_ulpwise")
                } else {
                    word
                }
            });
            let mut program = Command::new(words.next().unwrap_or_default());
            let usage = program
                .args(words)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?
                .wait4()?;
            assert!(usage.status.success(), "`{command}` failed");
            peak_bytes = peak_bytes.max(usage.rusage.maxrss);
        }
        Ok(())
    })?;
    Ok(ResourceUsage {
        time,
        megabytes: peak_bytes as f64 / 1e6,
    })
}

fn format_llc_command(target: &str, file: &str) -> String {
    let triple = if target.starts_with("sm_") {
        "nvptx64-nvidia-cuda"
    } else {
        "amdgcn-amd-amdhsa"
    };
    format!("llc-22 -O3 -mtriple={triple} -mcpu={target} -o - {file}")
}

fn format_opt_command(target: &str, file: &str) -> String {
    format!("ulpwise opt {file} --target {target}")
}

/// Measures the `reference` commands, and prints `time`, their time, and the ratio of the two.
fn print_row(label: &str, time: Duration, reference: &[String]) -> Result<()> {
    let (name, reference_time) = (
        reference[0].split(' ').next().unwrap_or_default(),
        measure_commands(reference)?.time,
    );
    println!(
        "{label:62} {time:>9.1?}  {name:>10} {reference_time:>9.1?}  ratio {:6.2}",
        time.div_duration_f64(reference_time)
    );
    Ok(())
}

/// Measures `command` and `reference`, and prints their row.
fn compare_with_reference(command: &str, reference: String) -> Result<()> {
    let label: Vec<&str> = command
        .split(' ')
        .skip(1)
        .filter(|word| !HIP.split(' ').any(|hip_word| hip_word == *word))
        .collect();
    print_row(
        &label.join(" "),
        measure_commands(&[command.to_owned()])?.time,
        &[reference],
    )
}

fn benchmark_commands() -> Result<()> {
    fs::write("kernel.ll", include_str!("../../examples/kernel.ll"))?;
    fs::write("suite.ll", SUITE)?;
    fs::write("functions.ll", modules::generate_functions(500))?;
    for target in TARGETS {
        let small = || format_llc_command(target, "kernel.ll");
        compare_with_reference(
            &format!("ulpwise opt -e a/sqrt(x) --ulp 3 --target {target}"),
            small(),
        )?;
        for file in ["kernel.ll", "suite.ll", "functions.ll"] {
            compare_with_reference(
                &format_opt_command(target, file),
                format_llc_command(target, file),
            )?;
            let text = fs::read_to_string(file)?;
            let call = measure_best_time(|| {
                ulpwise::rewrite_ir(&text, target)
                    .map(drop)
                    .map_err(std::io::Error::other)
            })?;
            print_row(
                &format!("rewrite_ir({file}, {target})"),
                call,
                &[format_llc_command(target, file)],
            )?;
        }
        compare_with_reference(
            &format!("ulpwise explore -e x/255 --target {target}"),
            small(),
        )?;
        compare_with_reference(
            &format!("ulpwise explore kernel.ll --target {target}"),
            small(),
        )?;
        for file in ["kernel.ll", "suite.ll"] {
            measure_commands(&[format!("{} -o after.ll", format_opt_command(target, file))])?;
            compare_with_reference(
                &format!("ulpwise check --before {file} --after after.ll --target {target}"),
                format_llc_command(target, file),
            )?;
        }
    }
    let [small, large] =
        ["kernel.ll", "suite.ll"].map(|file| move || format_llc_command("gfx900", file));
    compare_with_reference("ulpwise check -e x/4=>x*0.25", small())?;
    compare_with_reference("ulpwise discover -e u8(n)/255 --target gfx900", small())?;
    compare_with_reference("ulpwise discover -e x/7 --target gfx900", small())?;
    compare_with_reference(
        "ulpwise compare kernel.ll --target gfx900 -o reports",
        small(),
    )?;
    compare_with_reference(
        "ulpwise compare suite.ll --target gfx900 -o reports",
        large(),
    )?;
    compare_with_reference("ulpwise export --to c -e x/255 --target gfx900", small())?;
    compare_with_reference("ulpwise export --to alive2 -o pairs", large())?;
    compare_with_reference("ulpwise export --to llvm-pass -o plugin", large())?;
    for command in ["targets", "rules", "completions bash"] {
        compare_with_reference(&format!("ulpwise {command}"), small())?;
    }
    for (file, count) in [("one.hip", 1), ("many.hip", 500)] {
        let function = |n: usize| {
            format!(
                "__attribute__((device, used)) float f{n}(float a, float b) {{ return a / b + a / {}; }}\n",
                n % 16 + 3
            )
        };
        fs::write(file, (0..count).map(function).collect::<String>())?;
        compare_with_reference(&format!("ulpwise cc {HIP} {file}"), format!("{HIP} {file}"))?;
    }
    Ok(())
}

/// Prints the factor by which `opt`'s time and memory grow when a workload is ten times as large.
fn benchmark_scaling() -> Result<()> {
    let measure = |target: &str, text: String| {
        fs::write("grown.ll", text)?;
        measure_commands(&[format_opt_command(target, "grown.ll")])
    };
    println!("\nopt on ten times the input");
    for (label, count, module) in modules::WORKLOADS {
        for target in TARGETS {
            let (small, large) = (
                measure(target, module(count))?,
                measure(target, module(10 * count))?,
            );
            println!(
                "{:>6} {label:28} {target:7} {:>9.1?} {:5.1} times  {:5.0} MB {:5.1} times",
                10 * count,
                large.time,
                large.time.div_duration_f64(small.time),
                large.megabytes,
                large.megabytes / small.megabytes
            );
        }
    }
    let text = modules::generate_functions(207_000);
    let (size, huge) = (text.len() / 1_000_000, measure("gfx900", text)?);
    println!(
        "a module of {size} MB takes {:.1?} and {:.0} MB",
        huge.time, huge.megabytes
    );
    Ok(())
}

fn benchmark_directory(target: &str, path: &Path) -> Result<()> {
    env::set_current_dir(path)?;
    let names = fs::read_dir(".")?.map(|entry| Ok(entry?.file_name().display().to_string()));
    let mut files: Vec<String> = names.collect::<Result<_>>()?;
    files.retain(|name| name.ends_with(".ll"));
    let build_commands = |command: fn(&str, &str) -> String| {
        files
            .iter()
            .map(|file| command(target, file))
            .collect::<Vec<_>>()
    };
    print_row(
        &format_opt_command(target, &path.display().to_string()),
        measure_commands(&build_commands(format_opt_command))?.time,
        &build_commands(format_llc_command),
    )
}

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    if let [target, path] = arguments.as_slice() {
        return benchmark_directory(target, Path::new(path));
    }
    let directory = tempfile::tempdir()?;
    env::set_current_dir(&directory)?;
    benchmark_commands()?;
    benchmark_scaling()
}
