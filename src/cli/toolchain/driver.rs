//! Asks clang's driver, with `-###`, which jobs it would run for a command line, and classifies
//! them. `ulpwise cc` then runs the jobs itself, and rewrites the IR of those that compile device
//! code. This file also detects the command lines for which that would change the result.

use std::ffi::{OsStr, OsString};
use std::io::IsTerminal;
use std::path::Path;
use std::process::Command;

use super::job::Job;

/// Prefixes of the lines that `-###` always prints before the jobs. They are not diagnostics.
const BANNER: [&str; 7] = [
    "Target: ",
    "Thread model: ",
    "InstalledDir: ",
    "Build config: ",
    "Configuration file: ",
    "System configuration file directory: ",
    "User configuration file directory: ",
];

/// Prefixes of the options that the driver implements itself. Their effect is lost if another
/// program runs the jobs.
const DRIVER_OPTIONS: [&str; 6] = [
    "-fdriver-only",
    "-MJ",
    "-gen-cdb-fragment-path",
    "-fproc-stat-report",
    "-gen-reproducer",
    "-time",
];

/// Environment variables that, like `DRIVER_OPTIONS`, only the driver acts on.
const DRIVER_VARIABLES: [&str; 3] = [
    "CC_PRINT_OPTIONS",
    "CC_PRINT_PROC_STAT",
    "FORCE_CLANG_DIAGNOSTICS_CRASH",
];

/// `-mllvm` options that change how division and square root are lowered. The IR does not show
/// them, and the cost models assume their defaults.
const LOWERING_OPTIONS: [&str; 7] = [
    "nvptx-prec-divf32",
    "nvptx-prec-sqrtf32",
    "nvptx-rsqrt-approx-opt",
    "nvptx-no-f16-math",
    "amdgpu-codegenprepare-disable-fdiv-expansion",
    "combiner-disabled",
    "global-isel",
];

/// The parsed output of `clang -###`.
pub struct Plan {
    /// clang's major version.
    pub version: u32,
    /// The line that identifies the compiler's build.
    pub version_line: String,
    pub jobs: Vec<Job>,
    /// What the driver itself would print: its warnings, or with `-v` the whole output of `-###`.
    pub diagnostics: String,
}

/// Why the driver's jobs could not be listed.
pub enum PlanError {
    /// The compiler could not be run, or its output for `-###` is not clang's.
    NotClang,
    /// The driver reports an error in the command line.
    InvalidCommandLine,
}

/// How `ulpwise cc` must treat a job.
pub enum JobKind<'j> {
    /// A job that generates no optimized device code, such as a host compilation or a link.
    Other,
    /// A job that optimizes and compiles device code for `chip`. Its IR can be rewritten.
    Device { chip: &'j str },
    /// A job whose device code cannot be rewritten, with the reason to show to the user.
    Unsupported(String),
}

impl Plan {
    /// Runs `compiler -### arguments`. The jobs' temporary files will be in `directory`.
    pub fn query(
        compiler: &OsStr,
        arguments: &[OsString],
        directory: &Path,
    ) -> Result<Plan, PlanError> {
        // The driver's standard error is a pipe here, so it would disable colors. An option of the
        // user's comes later on the command line, and overrides this one.
        let has_colors = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let added_options = &["-###", "-fcolor-diagnostics"][..=usize::from(has_colors)];
        let mut command = Command::new(compiler);
        // Behind a wrapper script, ccache would replay a job list whose temporary files are gone.
        command
            .args(added_options)
            .args(arguments)
            .env("TMPDIR", directory)
            .env("CCACHE_DISABLE", "1");
        let output = super::capture_output(&mut command, b"").map_err(|_| PlanError::NotClang)?;
        let plan = String::from_utf8(output.stderr)
            .ok()
            .and_then(|transcript| Plan::parse(&transcript, added_options))
            .ok_or(PlanError::NotClang)?;
        let has_error = |line: &str| !line.starts_with(" \"") && line.contains("error: ");
        if !output.status.success() || plan.diagnostics.lines().any(has_error) {
            return Err(PlanError::InvalidCommandLine);
        }
        Ok(plan)
    }

    /// Parses `transcript`, the standard error of `-###`, or returns `None` if it is not clang's.
    /// `added_options` are the options that `query` added to the user's.
    fn parse(transcript: &str, added_options: &[&str]) -> Option<Plan> {
        let version_line = transcript
            .lines()
            .find(|line| line.contains("clang version "))?;
        let version = version_line
            .split_once("clang version ")?
            .1
            .split('.')
            .next()?
            .parse()
            .ok()?;
        let (mut jobs, mut warnings, mut rest) = (Vec::new(), String::new(), transcript);
        while !rest.is_empty() {
            if rest.starts_with(" \"") {
                jobs.push(Job::parse(&mut rest)?.without_recorded_options(added_options));
                continue;
            }
            let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
            let is_banner = line.contains("clang version ")
                || line == " (in-process)"
                || BANNER.iter().any(|start| line.starts_with(start));
            warnings.extend([line, "\n"].into_iter().filter(|_| !is_banner));
            rest = after;
        }
        let is_verbose = jobs
            .iter()
            .any(|job| job.get_source_file().is_some() && job.has_flag("-v"));
        Some(Plan {
            version,
            version_line: version_line.to_owned(),
            jobs,
            diagnostics: if is_verbose {
                transcript.to_owned()
            } else {
                warnings
            },
        })
    }

    /// Decides whether the IR of `job`, one of `self.jobs`, can be rewritten.
    pub fn classify_job<'j>(&self, job: &'j Job) -> JobKind<'j> {
        let triple = job.get_value("-triple").unwrap_or_default();
        let is_supported = ["amdgcn", "nvptx"]
            .iter()
            .any(|start| triple.starts_with(start));
        let is_device =
            is_supported || job.has_flag("-fcuda-is-device") || triple.starts_with("spir");
        let skips_optimizer =
            job.has_flag("-disable-llvm-passes") || job.has_flag("-disable-llvm-optzns");
        // With `-save-temps` or `-fembed-bitcode`, another job runs the optimizer on the same code.
        let is_stage = self.jobs.iter().any(|other| {
            job.produces_input_of(other)
                || other.produces_input_of(job) && job.get_value("-x") == Some("ir")
        });
        if !is_device || !job.generates_code() || skips_optimizer && is_stage {
            return JobKind::Other;
        }
        let link_time_option = job
            .words()
            .find(|word| *word == "-fgpu-rdc" || word.starts_with("-flto"));
        let lowering_option = job.find_values("-mllvm").find(|option| {
            let name = option.trim_start_matches('-').split('=').next();
            name.is_some_and(|name| LOWERING_OPTIONS.contains(&name))
        });
        JobKind::Unsupported(if !is_supported {
            format!("the target {triple} is not supported")
        } else if let Some(option) = link_time_option {
            format!("with {option} the device code is finished at link time")
        } else if skips_optimizer {
            "the device code is optimized at link time, or not at all".to_owned()
        } else if let Some(option) = lowering_option {
            format!("the cost models do not describe the back end with -mllvm {option}")
        } else if job.get_records_path().is_some()
            && job.get_value("-opt-record-format") != Some("yaml")
        {
            "optimization records can be joined only as YAML".to_owned()
        } else if let Some(chip) = job.get_value("-target-cpu") {
            return JobKind::Device { chip };
        } else {
            format!("no chip is named for {triple}")
        })
    }
}

/// Returns an option or environment variable, if there is one, that takes effect only when the
/// driver itself runs the jobs.
///
/// Options also come from response files, configuration files and the environment. To see those,
/// the driver is asked to record its expanded command line, with `-grecord-command-line`.
pub fn find_driver_feature(
    compiler: &OsStr,
    arguments: &[OsString],
    directory: &Path,
) -> Option<&'static str> {
    let is_set = |name: &&str| std::env::var_os(name).is_some();
    if let Some(variable) = DRIVER_VARIABLES.into_iter().find(is_set) {
        return Some(variable);
    }
    let mut recording = arguments.to_vec();
    let options_end = arguments.iter().position(|argument| argument == "--");
    recording.insert(
        options_end.unwrap_or(arguments.len()),
        "-grecord-command-line".into(),
    );
    let plan = Plan::query(compiler, &recording, directory).ok();
    let given = arguments.iter().filter_map(|argument| argument.to_str());
    let recorded = plan
        .iter()
        .flat_map(|plan| &plan.jobs)
        .filter_map(|job| job.get_value("-dwarf-debug-flags"))
        .flat_map(|command_line| command_line.split(' '));
    given.chain(recorded).find_map(|word| {
        DRIVER_OPTIONS
            .into_iter()
            .find(|option| word.starts_with(option))
    })
}
