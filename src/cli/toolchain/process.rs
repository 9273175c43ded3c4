//! Child processes and temporary directories that are cleaned up on SIGHUP, SIGINT and SIGTERM.
//!
//! A fatal signal runs no destructors, so both are registered in a global list. Creating the first
//! temporary directory starts a thread that waits for a signal, terminates the children, removes
//! the directories, and then ends the process with the same signal.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Output, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use shared_child::SharedChild;
use ulpwise::{Error, ErrorKind, Result};

/// What the signal handler must clean up. The handler holds this lock until the process ends, so no
/// child or directory can be created after a signal.
static RESOURCES: Mutex<Resources> = Mutex::new(Resources {
    has_signal_handler: false,
    children: Vec::new(),
    directories: Vec::new(),
});

struct Resources {
    has_signal_handler: bool,
    children: Vec<Weak<SharedChild>>,
    directories: Vec<PathBuf>,
}

fn lock_resources() -> MutexGuard<'static, Resources> {
    RESOURCES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `command` with `input` on its standard input, and collects its output and exit status. The
/// three pipes are served concurrently, so that a full one cannot cause a deadlock.
pub fn capture_output(command: &mut Command, input: &[u8]) -> io::Result<Output> {
    let child = spawn_child(
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped()),
    )?;
    std::thread::scope(|scope| {
        scope.spawn(|| write_input(&child, input));
        let stderr = scope.spawn(|| read_pipe(child.take_stderr()));
        let stdout = read_pipe(child.take_stdout());
        Ok(Output {
            status: child.wait()?,
            stdout: stdout?,
            stderr: stderr
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?,
        })
    })
}

/// Runs `command` on this process's standard streams. `input`, if given, replaces standard input.
pub fn run_command(command: &mut Command, input: Option<&[u8]>) -> io::Result<ExitStatus> {
    if input.is_some() {
        command.stdin(Stdio::piped());
    }
    let child = spawn_child(command)?;
    write_input(&child, input.unwrap_or_default());
    child.wait()
}

fn spawn_child(command: &mut Command) -> io::Result<Arc<SharedChild>> {
    let mut resources = lock_resources();
    let child = Arc::new(SharedChild::spawn(command)?);
    resources.children.retain(|child| child.strong_count() > 0);
    resources.children.push(Arc::downgrade(&child));
    Ok(child)
}

fn write_input(child: &SharedChild, input: &[u8]) {
    if let Some(mut pipe) = child.take_stdin() {
        // A child that fails early closes the pipe. Its exit status reports that failure.
        let _ = pipe.write_all(input);
    }
}

fn read_pipe(pipe: Option<impl Read>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        pipe.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// Creates a directory that is removed with its contents on drop, or on a fatal signal.
pub fn create_temporary_directory() -> Result<tempfile::TempDir> {
    let fail = |error| {
        Error::new(
            ErrorKind::Io,
            format!("cannot create a temporary directory: {error}"),
        )
    };
    let mut resources = lock_resources();
    if !std::mem::replace(&mut resources.has_signal_handler, true) {
        #[cfg(unix)]
        signals::install_handler().map_err(fail)?;
    }
    let directory = tempfile::Builder::new()
        .prefix("ulpwise")
        .tempdir()
        .map_err(fail)?;
    resources.directories.retain(|path| path.exists());
    resources.directories.push(directory.path().to_owned());
    Ok(directory)
}

#[cfg(unix)]
mod signals {
    use std::{fs, io};

    use shared_child::unix::SharedChildExt;
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
    use signal_hook::iterator::Signals;

    pub fn install_handler() -> io::Result<()> {
        // A signal that the parent process set to be ignored, as `nohup` does, stays ignored.
        let ignored_mask = read_ignored_mask().unwrap_or(0);
        let handled = [SIGHUP, SIGINT, SIGTERM]
            .into_iter()
            .filter(|signal| ignored_mask & (1 << (signal - 1)) == 0);
        let mut signals = Signals::new(handled)?;
        std::thread::Builder::new().spawn(move || signals.forever().for_each(handle_signal))?;
        Ok(())
    }

    /// Reads the mask of ignored signals on Linux. Bit `n - 1` is set if signal `n` is ignored.
    fn read_ignored_mask() -> Option<u128> {
        let status = fs::read_to_string("/proc/self/status").ok()?;
        let mask = status
            .lines()
            .find_map(|line| line.strip_prefix("SigIgn:"))?;
        u128::from_str_radix(mask.trim(), 16).ok()
    }

    /// Stops the children, removes the directories, and ends the process by `signal`.
    fn handle_signal(signal: i32) {
        let resources = super::lock_resources();
        for child in resources.children.iter().filter_map(|weak| weak.upgrade()) {
            let _ = child.send_signal(SIGTERM);
            let _ = child.wait();
        }
        for directory in &resources.directories {
            // Another thread may still create a file there.
            while fs::remove_dir_all(directory)
                .is_err_and(|error| error.kind() == io::ErrorKind::DirectoryNotEmpty)
            {}
        }
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}
