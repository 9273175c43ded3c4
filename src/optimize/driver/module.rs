//! Optimizes all functions of an input, and assembles the output and the report.
//!
//! Functions are optimized in parallel, in batches of bounded size. Their results are consumed in
//! the order of the input, so the output does not depend on the number of threads.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::function::{FunctionOptimizer, FunctionResult};
use super::jobs::{FunctionJob, create_jobs};
use super::verify::Verifier;
use super::{Emit, Optimized, Options, Report};
use crate::backend::AssemblyWriter;
use crate::error::Result;
use crate::frontend::{OutputDialect, Reader, Writer};
use crate::optimize::Engine;

/// The maximum total size of the functions in one batch, which bounds memory on any thread count.
const BATCH_BYTES: usize = 4 << 20;

/// The result of [`optimize_module`].
pub struct ModuleResult {
    pub optimized: Optimized,
    /// What the chip lacks for the first sequence that could not be printed, if there is one.
    pub print_failure: Option<String>,
}

/// Optimizes each function of `reader`. `writer` produces the output unless `emit` is assembly or
/// JSON.
pub fn optimize_module<R: Reader, W: Writer<R>>(
    reader: &R,
    mut writer: W,
    options: &Options,
    emit: Emit,
) -> Result<ModuleResult> {
    let jobs = create_jobs(reader, options)?;
    let mut engines: FxHashMap<(&str, R::Dialect), Engine<'_>> = FxHashMap::default();
    for job in &jobs {
        engines
            .entry((job.target.name(), job.dialect))
            .or_insert_with(|| options.create_engine_for_output(emit, &job.target, job.dialect));
    }
    let verifier = options.verify.then(Verifier::default);
    let uses_writer = !matches!(emit, Emit::Assembly | Emit::Json);

    let mut results = Vec::new();
    for batch in split_into_batches(&jobs) {
        let batch_results = batch.par_iter().map(|job| {
            let optimizer = FunctionOptimizer {
                reader,
                writer: &writer,
                job,
                engine: &engines[&(job.target.name(), job.dialect)],
                emit,
                verifier: verifier.as_ref(),
            };
            optimizer.optimize_function()
        });
        for (job, result) in batch.iter().zip(batch_results.collect::<Vec<_>>()) {
            let mut result = result?;
            let rewritten = result.rewritten.take();
            if uses_writer && job.is_writable() {
                writer.append_function(job.index, job.dialect, rewritten);
            }
            let is_notable = result.report.skipped.is_some() || !result.verified.is_empty();
            if is_notable || !(options.brief && uses_writer) {
                results.push(result);
            }
        }
    }

    let (assembly, print_failure) = match uses_writer {
        true => Default::default(),
        false => print_assembly(reader, &jobs, &results),
    };
    let (mut functions, mut verified) = (Vec::new(), Vec::new());
    for result in results {
        functions.push(result.report);
        verified.extend(result.verified);
    }
    let report = Report::new(functions);
    let text = match emit {
        Emit::Assembly => assembly,
        Emit::Json => report.to_json(),
        _ => writer.finish(),
    };
    Ok(ModuleResult {
        optimized: Optimized {
            text,
            report,
            verified,
        },
        print_failure,
    })
}

/// Splits `jobs` into runs of at most `BATCH_BYTES`. A larger function is a batch by itself.
fn split_into_batches<'j, 'r, R: Reader>(
    jobs: &'j [FunctionJob<'r, R>],
) -> impl Iterator<Item = &'j [FunctionJob<'r, R>]> {
    let mut batch_size = 0;
    jobs.chunk_by(move |previous, next| {
        batch_size += previous.header.body_size;
        let is_same_batch = batch_size + next.header.body_size <= BATCH_BYTES;
        if !is_same_batch {
            batch_size = 0;
        }
        is_same_batch
    })
}

/// Prints the sequences in `results`, which has one entry per job. A sequence that the chip cannot
/// execute becomes a comment, so that the others are still printed; the first such failure is also
/// returned.
fn print_assembly<R: Reader>(
    reader: &R,
    jobs: &[FunctionJob<'_, R>],
    results: &[FunctionResult],
) -> (String, Option<String>) {
    let Some(first) = jobs.first() else {
        return Default::default();
    };
    let (mut assembly, mut first_failure) =
        (AssemblyWriter::new(first.dialect.get_machine()), None);
    for (job, result) in jobs.iter().zip(results) {
        assembly.wave_size = job.header.wave_size;
        let (name, count) = (&job.header.name, result.sequences.len());
        for (index, sequence) in result.sequences.iter().enumerate() {
            let mut heading = reader.format_heading(job.index);
            if count > 1 {
                heading += &format!(", part {} of {count}", index + 1);
            }
            if let Err(failure) =
                sequence.print_with_heading(&mut assembly, &job.target, name, heading)
            {
                assembly.add_comment(&format!("not printed: {failure}"));
                first_failure.get_or_insert(failure);
            }
        }
    }
    (assembly.finish(), first_failure)
}
