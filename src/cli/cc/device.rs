//! Runs one device job in three steps: clang's front end and optimizer, ulpwise, and clang's back
//! end. If ulpwise changes nothing, the original job runs instead, so its output is identical to
//! that of a build without the launcher.

use std::path::Path;

use ulpwise::{Error, ErrorKind, Optimized, Options, Result, Target, Verdict, optimize_ir};

use super::session::Session;
use crate::cli::files;
use crate::cli::files::InputFile;
use crate::cli::opt::{format_remarks, list_skip_reasons};
use crate::cli::toolchain::job::Job;

/// Runs `job` with its IR rewritten under `options`. Intermediate files go in `directory`, and
/// diagnostics in `session`.
pub fn run_device_job(
    job: &Job,
    options: &Options,
    directory: &Path,
    session: &mut Session,
) -> Result<()> {
    let [original_path, rewritten_path, bitcode_path, records_path] =
        ["original.ll", "rewritten.ll", "rewritten.bc", "records"].map(|name| directory.join(name));
    let quiet_job = job.without_diagnostics();
    let mut needs_original_job = job.writes_reports();
    let start = session.create_checkpoint();
    let front_end = if needs_original_job { &quiet_job } else { job };
    session.run_job(front_end.build_front_end_command(&original_path))?;
    let original = InputFile::read(&original_path)?;
    let optimized = rewrite_module(&original, options)?;

    if optimized.text == original.text {
        session.discard_output_since(start);
        session.run_job(job.to_command())?;
    } else {
        files::write_text(&rewritten_path, &prepare_for_back_end(&optimized.text, job))?;
        session.run_job(quiet_job.build_assembler_command(&rewritten_path, &bitcode_path))?;
        // A back end that starts from IR knows neither the source's locations nor its pragmas. So
        // if it warns, the warnings are taken from the original job.
        if !needs_original_job {
            let back_end_start = session.create_checkpoint();
            let back_end = job.build_back_end_command(&bitcode_path, &records_path);
            needs_original_job =
                session.run_job(back_end).is_err() || session.has_warning_since(back_end_start);
            if needs_original_job {
                // The optimizer's remarks are printed again, without the front end's warnings.
                session.discard_output_since(start);
                session.run_job(quiet_job.build_front_end_command(&original_path))?;
            }
        }
        if needs_original_job {
            session.run_job(job.build_diagnostics_command(&directory.join("unused")))?;
            let back_end = quiet_job.build_back_end_command(&bitcode_path, &records_path);
            session.run_job(back_end)?;
        }
        if let Some(path) = job.get_records_path() {
            let records = InputFile::read(path)?.text + &InputFile::read(&records_path)?.text;
            files::write_text(path, &records)?;
        }
    }

    session.notices.extend(list_skip_reasons(&optimized.report));
    if !options.brief {
        let source = job.get_source_file().unwrap_or_default();
        let chip = options.target.as_ref().map_or("", Target::name);
        session.append_stderr(&format_remarks(&optimized.report, |_| {
            format!("{source} for {chip}")
        }));
    }
    Ok(())
}

/// Optimizes `module`. Fails if `options.verify` is set and a rewritten region is not proved.
fn rewrite_module(module: &InputFile, options: &Options) -> Result<Optimized> {
    let optimized = optimize_ir(module.source(), options)?;
    let mut regions = optimized.verified.iter();
    if let Some(region) = regions.find(|region| region.verdict != Verdict::Proved) {
        return Err(Error::new(
            ErrorKind::NotProved,
            format!(
                "the rewrite of {} is {}, not proved",
                region.name, region.verdict
            ),
        ));
    }
    Ok(optimized)
}

/// Adapts rewritten IR to `Job::build_back_end_command`.
fn prepare_for_back_end(ir: &str, job: &Job) -> String {
    let emits_ptx = job.emits_ptx();
    let mut prepared = String::with_capacity(ir.len());
    for line in ir.split_inclusive('\n') {
        // The IR linker moves an appending array before all other variables. NVPTX would then emit
        // its members first, which changes their addresses. An ordinary `llvm.*` array keeps its
        // position and its members, and is not emitted either.
        match line.strip_prefix("@llvm.compiler.used = appending ") {
            Some(rest) if emits_ptx => prepared.extend(["@llvm.compiler.used.ordered = ", rest]),
            _ => prepared.push_str(line),
        }
    }
    prepared
}
