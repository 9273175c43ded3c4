//! Determines the chip and the denormal modes of each function of an input.
//!
//! What a function states takes precedence, and [`Options`] supply what it omits. A function whose
//! chip is unknown or differs from `--target` is skipped. That is an error only if the function may
//! have a division, and either states no chip or no function of the input is for a usable one.

use std::sync::Arc;

use super::Options;
use crate::backend::Target;
use crate::error::{Error, ErrorKind, Result};
use crate::frontend::{FunctionHeader, OutputDialect, Reader};
use crate::semantics::Machine;

/// The size of the largest function that is parsed. Parsing takes about 40 times as much memory.
const MAX_FUNCTION_MEBIBYTES: usize = 16;

/// A function, with the settings that are determined before its body is parsed.
pub struct FunctionJob<'r, R: Reader> {
    /// The function's index in the reader.
    pub index: usize,
    pub header: FunctionHeader<'r>,
    /// The line on which the function starts.
    pub line: usize,
    pub target: Arc<Target>,
    pub dialect: R::Dialect,
    /// Why the body is not parsed at all, if it is not.
    pub skip_reason: Option<String>,
}

/// Returns one job for each function of `reader`, in order.
pub fn create_jobs<'r, R: Reader>(
    reader: &'r R,
    options: &Options,
) -> Result<Vec<FunctionJob<'r, R>>> {
    let (source, headers) = (reader.get_source(), reader.list_headers());
    let targets = collect_targets(&headers, options);
    let architecture_error = reader
        .check_architecture(&targets.iter().map(Arc::as_ref).collect::<Vec<_>>())
        .err();
    if let Some(error) = &architecture_error
        && (0..headers.len()).any(|index| reader.may_divide(index))
    {
        return Err(error.clone());
    }
    let selections: Vec<_> = (headers.iter())
        .map(|header| select_target::<R>(header, options, &targets))
        .collect();
    let has_usable_function = selections.iter().any(|selection| selection.is_ok());

    let (mut jobs, mut line, mut counted_offset) = (Vec::new(), 1, 0);
    for (index, (header, selection)) in headers.into_iter().zip(selections).enumerate() {
        line += source.count_newlines(counted_offset..header.start_offset);
        counted_offset = header.start_offset;
        let locate = |error: Error| match header.name_offset {
            Some(offset) => source.locate_error(offset, error),
            None => error,
        };
        let is_fatal =
            || (!has_usable_function || header.chip.is_none()) && reader.may_divide(index);
        let (target, skip_reason) = match (selection, targets.first()) {
            (Ok(target), _) if header.body_size > MAX_FUNCTION_MEBIBYTES << 20 => {
                let name = header.quoted_name;
                let reason =
                    format!("{name} is longer than the limit of {MAX_FUNCTION_MEBIBYTES} MiB");
                (target, Some(reason))
            }
            (Ok(target), _) => (
                target,
                (architecture_error.as_ref()).map(|error| error.message.clone()),
            ),
            // A skipped function is still copied and reported, which needs some target.
            (Err(error), Some(other)) if !is_fatal() => (other, Some(error.message)),
            (Err(error), _) => return Err(locate(error)),
        };
        let machine = options.resolve_machine(target, header.modes);
        jobs.push(FunctionJob::<R> {
            index,
            line,
            target: Arc::clone(target),
            dialect: reader.create_dialect(index, machine.map_err(locate)?),
            skip_reason,
            header,
        });
    }

    let machines: Vec<Machine> = jobs.iter().map(|job| job.dialect.get_machine()).collect();
    for (index, reason) in reader.find_mode_mismatches(&machines) {
        jobs[index].header.frozen_reason.get_or_insert(reason);
    }
    Ok(jobs)
}

/// Returns `options.target`, or else the shipped target of each chip that `headers` state.
fn collect_targets(headers: &[FunctionHeader<'_>], options: &Options) -> Vec<Arc<Target>> {
    if let Some(target) = &options.target {
        return vec![Arc::new(target.clone())];
    }
    let mut targets: Vec<Arc<Target>> = Vec::new();
    for chip in headers.iter().filter_map(|header| header.chip) {
        if targets.iter().all(|target| !target.is_named(chip)) {
            targets.extend(Target::named(chip).map(Arc::new));
        }
    }
    targets
}

/// Returns the one of `targets` that the function with `header` is for.
fn select_target<'t, R: Reader>(
    header: &FunctionHeader<'_>,
    options: &Options,
    targets: &'t [Arc<Target>],
) -> Result<&'t Arc<Target>> {
    let name = header.quoted_name;
    let Some(chip) = header.chip else {
        return match targets {
            [only] => Ok(only),
            _ => Err(Error::new(
                ErrorKind::InvalidArgument,
                format!(
                    "{name} has no {}; give `--target`, one of {}",
                    R::CHIP_ATTRIBUTE,
                    Target::names().join(", ")
                ),
            )),
        };
    };
    let selected = targets.iter().find(|target| target.is_named(chip));
    selected.ok_or_else(|| match &options.target {
        Some(target) => Error::new(
            ErrorKind::InvalidArgument,
            format!(
                "the target {} contradicts {name}, which is compiled for {chip}",
                target.name()
            ),
        ),
        None => {
            let cause = Target::named(chip).err().map(|error| error.message);
            Error::new(
                ErrorKind::UnknownTarget,
                format!(
                    "{}; for another chip, give `--cost-model`",
                    cause.unwrap_or_default()
                ),
            )
        }
    })
}
