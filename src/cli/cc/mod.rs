//! `ulpwise cc`: a compiler launcher that rewrites device code during a normal clang build.
//!
//! It asks the driver for its jobs with `-###` and runs them itself, splitting each device job so
//! that the optimized IR can be rewritten before the back end. Output is buffered. If a job fails,
//! or the command uses an unsupported feature, the buffer is discarded and the user's command runs
//! unmodified. So compile errors and the exit status are always clang's own.
//!
//! - `device`: runs one device job.
//! - `session`: buffers the jobs' standard streams.
//! - `cache`: cooperation with ccache and sccache.

mod cache;
mod device;
mod session;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use ulpwise::{Options, Result, Target};

use super::arguments::Rewriting;
use super::files;
use super::files::InputFile;
use crate::cli::toolchain::create_temporary_directory;
use crate::cli::toolchain::driver::{JobKind, Plan, PlanError, find_driver_feature};
use cache::{Invocation, Launcher};
pub use cache::{answer_sccache_probe, normalize_command_line};
use session::{Session, Stream, classify_stream, list_response_files};

const EXAMPLES: &str = "\
Examples:
  ulpwise cc clang++ -x hip --offload-arch=gfx942 -O3 -c kernel.hip
  ulpwise cc --remarks clang++ -x cuda --offload-arch=sm_80 -O3 -c kernel.cu
  cmake -B build '-DCMAKE_HIP_COMPILER_LAUNCHER=ulpwise;cc' '-DCMAKE_CUDA_COMPILER_LAUNCHER=ulpwise;cc'";

/// Run clang, and optimize the device code of HIP, CUDA or OpenCL on the way
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The cost model of a chip that is not shipped, or one to use in a shipped one's place
    #[arg(long, value_name = "FILE")]
    cost_model: Vec<PathBuf>,

    /// Say what was done with each division and square root, or why nothing was
    #[arg(long)]
    remarks: bool,

    /// Check each rewritten region, and compile as usual unless all are proved
    #[arg(long)]
    verify: bool,

    #[command(flatten)]
    rewriting: Rewriting,

    /// Run as the compiler of a cache that another launcher has started
    #[arg(long = cache::SHIM_OPTION, hide = true)]
    is_cache_shim: bool,

    /// The compiler and its arguments, with ccache or sccache in front if they are to be cached
    #[arg(required = true, trailing_var_arg = true, value_name = "COMPILER")]
    command: Vec<OsString>,
}

/// Runs the launcher. `command_line` is what `arguments` were parsed from; the launcher's own
/// options are taken from it for the cache key.
pub fn run(arguments: &Arguments, command_line: &[OsString]) -> Result<ExitCode> {
    let launcher = Launcher {
        options: &command_line[2..command_line.len() - arguments.command.len()],
        input_files: [&arguments.rewriting.rules[..], &arguments.cost_model].concat(),
    };
    let mut session = Session::default();
    let status = match arguments.launch_compiler(&launcher, &mut session)? {
        Outcome::Exited(status) => return Ok(status),
        Outcome::Done => {
            session.flush_output()?;
            ExitCode::SUCCESS
        }
        Outcome::RunUnmodified => {
            let mut command = Command::new(&arguments.command[0]);
            let status = session.run_unbuffered(command.args(&arguments.command[1..]))?;
            // If the compiler reports an error, a notice about lost optimization is only noise.
            session.notices.retain(|_| status.success());
            to_exit_code(status)
        }
    };
    session.print_notices();
    Ok(status)
}

/// What remains to be done after `launch_compiler`.
enum Outcome {
    /// The jobs have succeeded, and the session holds their output.
    Done,
    /// The user's command must be run unchanged.
    RunUnmodified,
    /// Nothing remains to be run or printed.
    Exited(ExitCode),
}

/// Converts a child's status to an exit code. Death by a signal is 128 + its number, as in a shell.
fn to_exit_code(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    let signal = std::os::unix::process::ExitStatusExt::signal(&status);
    #[cfg(not(unix))]
    let signal = None::<i32>;
    ExitCode::from(
        status
            .code()
            .or(signal.map(|signal| 128 + signal))
            .unwrap_or(1) as u8,
    )
}

impl Arguments {
    /// Lists the driver's jobs and, if one of them can be optimized, runs them, through a compiler
    /// cache if there is one.
    fn launch_compiler(&self, launcher: &Launcher<'_>, session: &mut Session) -> Result<Outcome> {
        let invocation = Invocation::parse(&self.command);
        let directory = create_temporary_directory()?;
        let Some(plan) = query_plan(&invocation, directory.path(), session) else {
            return Ok(Outcome::RunUnmodified);
        };
        let targets = self.find_targets(&plan, session)?;
        if targets.iter().all(Option::is_none) {
            return Ok(Outcome::RunUnmodified);
        }
        if let Some(feature) =
            find_driver_feature(&invocation.compiler, invocation.arguments, directory.path())
        {
            let notice = format!("only the driver itself implements {feature}");
            session.notices.push(notice);
            return Ok(Outcome::RunUnmodified);
        }
        for input in plan.jobs.iter().flat_map(|job| job.list_possible_inputs()) {
            let value = input.split_once('=').map_or(input, |(_, value)| value);
            match classify_stream(input.as_ref()).or_else(|| classify_stream(value.as_ref())) {
                Some(Stream::Stdin) => session.buffer_stdin()?,
                Some(Stream::Pipe) => {
                    let notice = format!("{input} can be opened only once");
                    session.notices.push(notice);
                    return Ok(Outcome::RunUnmodified);
                }
                None => {}
            }
        }
        if plan
            .jobs
            .iter()
            .any(|job| job.get_source_file() == Some("-"))
        {
            session.buffer_stdin()?;
        }

        if !self.is_cache_shim {
            if let Some(status) =
                run_cached(&invocation, launcher, &plan, directory.path(), session)?
            {
                return Ok(Outcome::Exited(to_exit_code(status)));
            }
            let warning = cache::check_outer_ccache(launcher, &invocation.compiler);
            session.append_stderr(&warning.unwrap_or_default());
        }
        self.run_jobs(&plan, targets, directory.path(), session)
    }

    /// Returns, for each job of `plan`, its target if its IR can be rewritten. A device job that
    /// cannot be rewritten adds a notice to `session`.
    fn find_targets(&self, plan: &Plan, session: &mut Session) -> Result<Vec<Option<Target>>> {
        let user_targets: Vec<Target> = self
            .cost_model
            .iter()
            .map(|path| Target::from_json(InputFile::read(path)?.source()))
            .collect::<Result<_>>()?;
        let mut targets = Vec::new();
        for job in &plan.jobs {
            targets.push(match plan.classify_job(job) {
                JobKind::Other => None,
                JobKind::Unsupported(reason) => {
                    session.notices.push(reason);
                    None
                }
                JobKind::Device { chip } => {
                    let user_target = user_targets.iter().find(|target| target.is_named(chip));
                    let target = user_target.cloned().or_else(|| Target::named(chip).ok());
                    if target.is_none() {
                        let notice = format!("there is no cost model for {chip}");
                        session.notices.push(notice);
                    }
                    target
                }
            });
        }
        Ok(targets)
    }

    /// Runs the jobs of `plan` in order. `targets` is the result of `find_targets`.
    fn run_jobs(
        &self,
        plan: &Plan,
        targets: Vec<Option<Target>>,
        directory: &Path,
        session: &mut Session,
    ) -> Result<Outcome> {
        session.append_stderr(&plan.diagnostics);
        for (job, target) in plan.jobs.iter().zip(targets) {
            let result = if target.is_some() {
                let mut options = Options::default();
                options.target = target;
                options.llvm_version = Some(plan.version);
                options.verify = self.verify;
                options.brief = !self.remarks;
                self.rewriting.apply(&mut options)?;
                device::run_device_job(job, &options, directory, session)
            } else {
                session.run_job(job.to_command())
            };
            if let Err(cause) = result {
                // The failure may be transient, so the cache must not store an unoptimized object.
                if self.is_cache_shim {
                    return Ok(Outcome::Exited(cache::RETRY_UNCACHED.into()));
                }
                session.notices = vec![cause.message];
                return Ok(Outcome::RunUnmodified);
            }
        }
        Ok(Outcome::Done)
    }
}

/// Returns the driver's jobs, or `None` if the command must be run unmodified.
fn query_plan(
    invocation: &Invocation<'_>,
    directory: &Path,
    session: &mut Session,
) -> Option<Plan> {
    let is_query = |argument: &OsString| {
        ["-###", "--version", "--help"]
            .iter()
            .any(|query| argument == query)
    };
    if invocation.arguments.iter().any(is_query) {
        return None;
    }
    // If a response file is a pipe, `-###` would consume it and leave nothing for the compilation.
    let is_stream = |path: &&Path| classify_stream(path).is_some();
    let notice = if let Some(path) = list_response_files(invocation.arguments).find(is_stream) {
        format!("{} can be opened only once", path.display())
    } else {
        match Plan::query(&invocation.compiler, invocation.arguments, directory) {
            Ok(plan) => return Some(plan),
            Err(PlanError::InvalidCommandLine) => return None,
            Err(PlanError::NotClang) => format!(
                "`{}` does not list its jobs as clang does",
                invocation.compiler.display()
            ),
        }
    };
    session.notices.push(notice);
    None
}

/// Compiles through the invocation's cache, and returns its exit status. Returns `None` if there is
/// no usable cache, or if the shim asks for a retry without it.
fn run_cached(
    invocation: &Invocation<'_>,
    launcher: &Launcher<'_>,
    plan: &Plan,
    directory: &Path,
    session: &mut Session,
) -> Result<Option<ExitStatus>> {
    let Some(cache) = invocation.cache.as_ref().filter(|_| !session.uses_stdin()) else {
        return Ok(None);
    };
    match invocation.build_cached_command(cache, launcher, plan, directory) {
        Ok(mut command) => {
            let status = session.run_unbuffered(&mut command)?;
            Ok((status.code() != Some(cache::RETRY_UNCACHED.into())).then_some(status))
        }
        Err(error) => {
            files::write_stderr(&format!(
                "ulpwise: compiling without the cache: {error}
"
            ));
            Ok(None)
        }
    }
}
