//! File I/O for the subcommands. The path `-` means standard input or standard output.
//!
//! A regular output file is replaced atomically, so a failed or killed run leaves the old contents,
//! and the output may be the input. Devices, pipes and paths such as `/dev/stdout` cannot be
//! replaced, and are written in place.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use ulpwise::{Error, ErrorKind, Result, Source};

/// The size limit for an input file: 1 GiB.
const MAX_INPUT_BYTES: u64 = 1 << 30;

/// The longest chain of symbolic links that is followed, as in Linux.
const MAX_LINK_DEPTH: usize = 40;

/// The contents of an input, with the name that error messages use for it.
pub struct InputFile {
    pub name: String,
    pub text: String,
}

impl InputFile {
    /// Reads `path`. Fails if it exceeds `MAX_INPUT_BYTES`, is LLVM bitcode, or is not UTF-8.
    pub fn read(path: &Path) -> Result<InputFile> {
        let name = if path == "-" {
            "<stdin>".to_owned()
        } else {
            path.display().to_string()
        };
        let fail =
            |kind, cause: &dyn std::fmt::Display| Error::new(kind, format!("{name}: {cause}"));
        let too_large = || fail(ErrorKind::LimitExceeded, &"larger than the limit of 1 GiB");
        if fs::metadata(path).is_ok_and(|metadata| metadata.len() > MAX_INPUT_BYTES) {
            return Err(too_large());
        }
        let reader: Box<dyn Read> = if path == "-" {
            Box::new(io::stdin())
        } else {
            Box::new(fs::File::open(path).map_err(|error| fail(ErrorKind::Io, &error))?)
        };
        let mut bytes = Vec::new();
        if reader
            .take(MAX_INPUT_BYTES + 1)
            .read_to_end(&mut bytes)
            .map_err(|error| fail(ErrorKind::Io, &error))? as u64
            > MAX_INPUT_BYTES
        {
            return Err(too_large());
        } else if bytes.starts_with(b"BC\xc0\xde") {
            return Err(fail(
                ErrorKind::InvalidInput,
                &"this is LLVM bitcode; turn it into text with `llvm-dis`",
            ));
        }
        let text = String::from_utf8(bytes).map_err(|error| {
            let line = error.as_bytes()[..error.utf8_error().valid_up_to()]
                .split(|&byte| byte == b'\n')
                .count();
            Error::new(
                ErrorKind::InvalidInput,
                format!("{name}:{line}: this is not UTF-8 text; save the file as UTF-8"),
            )
        })?;
        Ok(InputFile { name, text })
    }

    /// Whether a line starts with `define`, which distinguishes LLVM IR from a rule file.
    pub fn is_ir(&self) -> bool {
        self.text.split(['\n', '\r']).any(|line| {
            line.trim_start_matches(['\u{feff}', ' ', '\t'])
                .starts_with("define ")
        })
    }

    pub fn source(&self) -> Source<'_> {
        Source::new(&self.name, &self.text)
    }
}

/// Returns `path` itself unless it is a directory. For a directory, returns the files below it that
/// have one of `extensions`, sorted by name, with an error for each entry that cannot be read.
pub fn find_inputs(path: &Path, extensions: &[&str]) -> Vec<Result<PathBuf>> {
    if !path.is_dir() {
        return vec![Ok(path.to_owned())];
    }
    let has_listed_extension = |path: &PathBuf| {
        path.is_file()
            && path.extension().is_some_and(|actual| {
                extensions
                    .iter()
                    .any(|extension| actual.eq_ignore_ascii_case(extension))
            })
    };
    let entries = walkdir::WalkDir::new(path).sort_by_file_name().into_iter();
    let paths = entries.map(|entry| {
        entry
            .map(walkdir::DirEntry::into_path)
            .map_err(|error| Error::new(ErrorKind::Io, error.to_string()))
    });
    paths
        .filter(|found| found.as_ref().map_or(true, has_listed_extension))
        .collect()
}

/// Fails if one of `outputs` is a directory, has no parent directory, or is the same file as
/// another output or one of `inputs`. Call it before a long computation, whose result would be
/// lost.
pub fn check_outputs<'p>(
    outputs: &[&Path],
    inputs: impl IntoIterator<Item = &'p PathBuf>,
) -> Result<()> {
    let inputs: Vec<PathBuf> = inputs
        .into_iter()
        .filter_map(|path| path.canonicalize().ok())
        .collect();
    let mut earlier_outputs = Vec::new();
    for &path in outputs {
        let fail = |cause: &dyn std::fmt::Display| {
            Error::new(
                ErrorKind::Io,
                format!("cannot write {}: {cause}", path.display()),
            )
        };
        let destination = match resolve_links(path) {
            Ok(resolved) => resolved,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(fail(&"there is no such directory"));
            }
            Err(error) => return Err(fail(&error)),
        };
        let cause = if earlier_outputs.contains(&destination) {
            "two outputs would go there"
        } else if path == "-"
            || destination.exists() && !destination.is_file() && !destination.is_dir()
        {
            earlier_outputs.push(destination);
            continue;
        } else if path.is_dir() {
            "it is a directory"
        } else if !destination.parent().is_some_and(Path::is_dir) {
            "there is no such directory"
        } else if destination
            .canonicalize()
            .is_ok_and(|file| inputs.contains(&file))
        {
            "it is an input"
        } else {
            earlier_outputs.push(destination);
            continue;
        };
        return Err(fail(&cause));
    }
    Ok(())
}

/// Writes `text` to `path`. A regular file is either replaced completely or left unchanged.
pub fn write_text(path: &Path, text: &str) -> Result<()> {
    write_bytes(path, text.as_bytes())
}

/// Writes each (file name, contents) of `files` into `directory`, which is created if necessary.
/// Other files there are kept. Fails before the first write if one would overwrite one of `inputs`.
pub fn write_directory(
    directory: &Path,
    files: &[(String, String)],
    inputs: &[PathBuf],
) -> Result<()> {
    fs::create_dir_all(directory).map_err(|error| {
        Error::new(
            ErrorKind::Io,
            format!(
                "cannot create the directory {}: {error}",
                directory.display()
            ),
        )
    })?;
    let paths: Vec<PathBuf> = files.iter().map(|(name, _)| directory.join(name)).collect();
    check_outputs(
        &paths.iter().map(PathBuf::as_path).collect::<Vec<_>>(),
        inputs,
    )?;
    paths
        .iter()
        .zip(files)
        .try_for_each(|(path, (_, text))| write_text(path, text))
}

/// Like `write_text`, for output that need not be UTF-8.
pub fn write_bytes(path: &Path, text: &[u8]) -> Result<()> {
    let written = if path == "-" {
        io::stdout()
            .write_all(text)
            .and_then(|()| io::stdout().flush())
    } else {
        replace_file(path, text)
    };
    match written {
        // The reader closed the pipe, as `head` does. That is not an error.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.map_err(|error| {
            Error::new(
                ErrorKind::Io,
                format!("cannot write {}: {error}", path.display()),
            )
        }),
    }
}

/// Replaces a regular file atomically, and writes to any other kind of file in place.
fn replace_file(path: &Path, text: &[u8]) -> io::Result<()> {
    // If `path` is a symbolic link, replace the file that it points to and keep the link.
    let destination = resolve_links(path)?;
    if let Some(descriptor) = parse_descriptor(&destination) {
        return write_to_descriptor(descriptor, text);
    }
    // A device, a pipe or another process's open file must be written to, not replaced.
    let is_special = fs::metadata(&destination).is_ok_and(|metadata| !metadata.is_file());
    if is_special || is_descriptor_entry(&destination) {
        return fs::File::options()
            .append(true)
            .open(destination)?
            .write_all(text);
    }
    let mut file = AtomicWriteFile::open(destination)?;
    file.write_all(text)?;
    file.commit()
}

/// Writes through a duplicate of `descriptor`, which shares its file offset. Reopening
/// `/dev/stdout` would instead start at offset 0 if the shell redirected it to a file.
#[cfg(unix)]
fn write_to_descriptor(descriptor: i32, text: &[u8]) -> io::Result<()> {
    filedescriptor::FileDescriptor::dup(&descriptor)
        .map_err(io::Error::other)?
        .write_all(text)
}

#[cfg(not(unix))]
fn write_to_descriptor(_descriptor: i32, _text: &[u8]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Returns the absolute path that `path` leads to through symbolic links. The file need not exist,
/// but its directory must. A descriptor entry, such as `/proc/1/fd/2`, is not followed.
fn resolve_links(path: &Path) -> io::Result<PathBuf> {
    let mut current = std::path::absolute(path)?;
    for _ in 0..MAX_LINK_DEPTH {
        let names_directory = current.as_os_str().as_encoded_bytes().ends_with(b"/");
        let (Some(parent), Some(name), false) =
            (current.parent(), current.file_name(), names_directory)
        else {
            return current.canonicalize();
        };
        let directory = parent.canonicalize()?;
        let resolved = directory.join(name);
        if is_descriptor_entry(&resolved) || !resolved.is_symlink() {
            return Ok(resolved);
        }
        current = directory.join(resolved.read_link()?);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

/// Whether `resolved` is in `/dev/fd` or `/proc/PID/fd`, and so names a process's open file.
fn is_descriptor_entry(resolved: &Path) -> bool {
    resolved.parent().is_some_and(|directory| {
        directory == "/dev/fd" || directory.starts_with("/proc") && directory.ends_with("fd")
    })
}

/// Returns the file descriptor of this process that `resolved`, a result of `resolve_links`, names.
fn parse_descriptor(resolved: &Path) -> Option<i32> {
    let is_own = resolved.starts_with("/dev/fd")
        || resolved.starts_with(format!("/proc/{}", std::process::id()));
    if !is_own || !is_descriptor_entry(resolved) {
        return None;
    }
    resolved.file_name()?.to_str()?.parse().ok()
}

/// Returns the file descriptor of this process that `path` names: 0 for `/dev/stdin`, or 5 for
/// `/dev/fd/5`.
pub fn find_descriptor(path: &Path) -> Option<i32> {
    parse_descriptor(&resolve_links(path).ok()?)
}

/// Writes to standard error. Unlike `eprint!`, it ignores a failure instead of panicking.
pub fn write_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
