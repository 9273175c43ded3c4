//! Buffers the standard streams of the jobs that replace one compiler command, and detects inputs
//! that can be read only once. Both are needed because the launcher may run a job twice, or abandon
//! the jobs and run the original command.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, ExitStatus};

use ulpwise::{Error, ErrorKind, Result};

use crate::cli::files;
use crate::cli::toolchain::{capture_output, run_command};

/// The buffered streams of one launch. Output is held until the last job has succeeded, so that the
/// original command can still be run instead without printing anything twice.
#[derive(Default)]
pub struct Session {
    /// Standard input, if the command reads it. Each job gets a copy.
    stdin: Option<Vec<u8>>,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    /// The reasons why some device code was not optimized.
    pub notices: Vec<String>,
}

/// A position in the buffered output, to which it can be rolled back.
#[derive(Clone, Copy)]
pub struct Checkpoint {
    stdout_length: usize,
    stderr_length: usize,
}

impl Session {
    /// Reads all of standard input into the buffer. Later calls do nothing.
    pub fn buffer_stdin(&mut self) -> Result<()> {
        if self.stdin.is_none() {
            io::stdin()
                .read_to_end(self.stdin.insert(Vec::new()))
                .map_err(|error| Error::new(ErrorKind::Io, format!("<stdin>: {error}")))?;
        }
        Ok(())
    }

    pub fn uses_stdin(&self) -> bool {
        self.stdin.is_some()
    }

    /// Runs a job, and buffers its output. If it fails, the error quotes its first diagnostic line.
    pub fn run_job(&mut self, mut command: Command) -> Result<()> {
        let program = command.get_program().display().to_string();
        let output = capture_output(&mut command, self.stdin.as_deref().unwrap_or_default())
            .map_err(|error| {
                Error::new(
                    ErrorKind::Toolchain,
                    format!("cannot run `{program}`: {error}"),
                )
            })?;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            let message = stderr.lines().next().unwrap_or_default();
            return Err(Error::new(
                ErrorKind::Toolchain,
                format!("`{program}` failed: {message}"),
            ));
        }
        self.stdout.extend(output.stdout);
        self.stderr.extend(output.stderr);
        Ok(())
    }

    /// Runs a command whose output is not buffered.
    pub fn run_unbuffered(&self, command: &mut Command) -> Result<ExitStatus> {
        run_command(command, self.stdin.as_deref()).map_err(|error| {
            let program = command.get_program().display();
            Error::new(
                ErrorKind::Toolchain,
                format!("cannot run `{program}`: {error}"),
            )
        })
    }

    pub fn append_stderr(&mut self, text: &str) {
        self.stderr.extend(text.bytes());
    }

    pub fn create_checkpoint(&self) -> Checkpoint {
        Checkpoint {
            stdout_length: self.stdout.len(),
            stderr_length: self.stderr.len(),
        }
    }

    pub fn discard_output_since(&mut self, checkpoint: Checkpoint) {
        self.stdout.truncate(checkpoint.stdout_length);
        self.stderr.truncate(checkpoint.stderr_length);
    }

    pub fn has_warning_since(&self, checkpoint: Checkpoint) -> bool {
        String::from_utf8_lossy(&self.stderr[checkpoint.stderr_length..]).contains("warning")
    }

    pub fn flush_output(&self) -> Result<()> {
        let _ = io::stderr().write_all(&self.stderr);
        files::write_bytes(Path::new("-"), &self.stdout)
    }

    pub fn print_notices(&mut self) {
        self.notices.sort();
        self.notices.dedup();
        if !self.notices.is_empty() {
            files::write_stderr(&format!(
                "ulpwise: compiled as usual: {}\n",
                self.notices.join("; ")
            ));
        }
    }
}

/// A file whose contents are consumed by reading it.
pub enum Stream {
    /// Standard input, by a name such as `/dev/stdin`.
    Stdin,
    /// Any other pipe, such as that of `<(...)`.
    Pipe,
}

/// Returns the kind of stream that `path` is, or `None` if it can be read more than once.
pub fn classify_stream(path: &Path) -> Option<Stream> {
    let is_pipe = |metadata: std::fs::Metadata| {
        #[cfg(unix)]
        return std::os::unix::fs::FileTypeExt::is_fifo(&metadata.file_type());
        #[cfg(not(unix))]
        return !metadata.is_file() && !metadata.is_dir();
    };
    let metadata = path.metadata().ok()?;
    match files::find_descriptor(path) {
        Some(0) => Some(Stream::Stdin),
        Some(1 | 2) => None,
        _ => (is_pipe(metadata) || path == "/dev/tty").then_some(Stream::Pipe),
    }
}

/// The response files that `arguments` name with `@`.
pub fn list_response_files(arguments: &[OsString]) -> impl Iterator<Item = &Path> {
    arguments
        .iter()
        .filter_map(|argument| argument.to_str()?.strip_prefix('@'))
        .map(Path::new)
}
