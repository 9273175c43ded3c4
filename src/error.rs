//! The library's error type, and the named input texts that errors point into.
//!
//! A parser wraps its input in a [`Source`] and reports a fault by byte offset, with
//! `Source::make_error`. That converts the offset to a [`Location`], so the [`Error`] prints as
//! `kernel.ll:3:14: message`.

use std::fmt;

/// Why a call failed. Programs should test `kind`; the wording of `message` is not stable.
///
/// ```
/// let error = ulpwise::rewrite_ir("", "gfx9999").unwrap_err();
/// assert_eq!(error.kind, ulpwise::ErrorKind::UnknownTarget);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The category of the failure.
    pub kind: ErrorKind,
    /// The position in the input text. `None` if the error is not about a text.
    pub location: Option<Location>,
    /// The cause and, where there is one, how to fix it. It does not include `location`.
    pub message: String,
}

/// The category of an [`Error`].
///
/// The library does no I/O and runs no tool, so it never returns the last three. They are for a
/// caller that reports its own failures with the same type, as the `ulpwise` command does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An input text is malformed: IR, an expression, a rule file, a sketch or a cost model.
    InvalidInput,
    /// An option or argument is missing, has an invalid value, or contradicts another one or the
    /// input. An example is a target that differs from the module's triple.
    InvalidArgument,
    /// There is no cost model for the chip or triple that an option or the input names.
    UnknownTarget,
    /// The request is valid, but the target or ulpwise cannot do it. An example is IEEE denormals
    /// on a chip that always flushes them.
    Unsupported,
    /// The input exceeds a fixed limit on size or nesting depth.
    LimitExceeded,
    /// A rule or a rewrite that must be proved before it is used was not proved.
    NotProved,
    /// A file or stream could not be read or written, or another system call failed.
    Io,
    /// An external program, such as `llc`, could not be run or has failed.
    Toolchain,
}

/// A position in a named text. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Location {
    /// The name that was passed to [`Source::new`], usually a file path.
    pub file: String,
    /// The line number.
    pub line: usize,
    /// The column number, in characters and not in bytes.
    pub column: usize,
}

/// A result whose failure is an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// An input text, with the name under which errors and reports refer to it.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    pub(crate) name: &'a str,
    pub(crate) text: &'a str,
}

impl<'a> Source<'a> {
    /// Pairs `text` with `name`, usually its file path. A leading byte-order mark is dropped.
    pub fn new(name: &'a str, text: &'a str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        Source { name, text }
    }

    /// Counts the line feeds in the byte range `range` of the text.
    pub(crate) fn count_newlines(&self, range: std::ops::Range<usize>) -> usize {
        memchr::memchr_iter(b'\n', self.text[range].as_bytes()).count()
    }

    /// Converts a byte `offset`, which must be on a character boundary, to a line and column.
    pub(crate) fn get_location(&self, offset: usize) -> Location {
        let before = &self.text[..offset];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        Location {
            file: self.name.to_owned(),
            line: self.count_newlines(0..offset) + 1,
            column: before[line_start..].chars().count() + 1,
        }
    }

    /// Creates an [`ErrorKind::InvalidInput`] error that points at the byte `offset` of the text.
    pub(crate) fn make_error(&self, offset: usize, message: impl Into<String>) -> Error {
        self.locate_error(offset, Error::new(ErrorKind::InvalidInput, message))
    }

    /// Sets the location of `error` to the byte `offset` of the text, and keeps its kind.
    pub(crate) fn locate_error(&self, offset: usize, error: Error) -> Error {
        Error {
            location: Some(self.get_location(offset)),
            ..error
        }
    }
}

impl Error {
    /// Creates an error with no location.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Error {
            kind,
            location: None,
            message: message.into(),
        }
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        Error { kind, ..self }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Formats the message for a `name` that is not in `known_names`. `category` says what the name
/// should denote, such as "rule" or "target".
///
/// The message suggests the closest known name if its edit distance is small for the length of
/// `name`, and lists all known names if there are at most 16.
pub(crate) fn format_unknown_name<'a>(
    category: &str,
    name: &str,
    known_names: impl IntoIterator<Item = &'a str>,
) -> String {
    let known_names: Vec<&str> = known_names.into_iter().collect();
    let lowercase_name = name.to_lowercase();
    let nearest = known_names
        .iter()
        .map(|candidate| {
            (
                strsim::damerau_levenshtein(&lowercase_name, candidate),
                *candidate,
            )
        })
        .filter(|(distance, _)| *distance <= 1 + name.len() / 4)
        .min();
    let mut message = format!("unknown {category} `{name}`");
    if let Some((_, candidate)) = nearest {
        message += &format!("; did you mean `{candidate}`?");
    }
    if (1..=16).contains(&known_names.len()) {
        message += &format!(" (known: {})", known_names.join(", "));
    }
    message
}

/// Returns the value of `name` in `table`, ignoring ASCII case and surrounding whitespace.
/// `category` is used in the error message, as in `format_unknown_name`.
pub(crate) fn parse_keyword<T: Copy>(category: &str, name: &str, table: &[(&str, T)]) -> Result<T> {
    let entry = table
        .iter()
        .find(|(keyword, _)| keyword.eq_ignore_ascii_case(name.trim()));
    entry.map(|&(_, value)| value).ok_or_else(|| {
        Error::new(
            ErrorKind::InvalidArgument,
            format_unknown_name(category, name, table.iter().map(|(keyword, _)| *keyword)),
        )
    })
}
