//! Runs the installed compilers and parses their output. No argument goes through a shell.
//!
//! - `process`: child processes and temporary directories, with cleanup on signals.
//! - `driver`: asks clang's driver for its jobs, and finds those that compile device code (`cc`).
//! - `job`: one such job, and the commands that split it around its optimized IR (`cc`).
//! - `backend`: compiles IR or OpenCL C to machine code (`compare`).
//! - `listing`: parses and costs the resulting assembly (`compare`).

pub mod backend;
pub mod driver;
pub mod job;
mod listing;
mod process;

use std::process::Command;

use ulpwise::{Error, ErrorKind, Result};

pub use process::{capture_output, create_temporary_directory, run_command};

/// Runs `command` with `input` on its standard input, and returns its standard output. If it fails,
/// the error quotes the first 2000 characters of its diagnostics.
fn run_for_stdout(command: &mut Command, input: &str) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = capture_output(command, input.as_bytes()).map_err(|error| {
        Error::new(
            ErrorKind::Toolchain,
            format!("cannot run `{name}`: {error}; install it and put it on the path"),
        )
    })?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let diagnostics = String::from_utf8_lossy(if output.stderr.is_empty() {
        &output.stdout
    } else {
        &output.stderr
    });
    Err(Error::new(
        ErrorKind::Toolchain,
        format!(
            "`{name}` failed ({}):\n{:.2000}",
            output.status,
            diagnostics.trim_end()
        ),
    ))
}
