//! Parses sketch files into a catalog of named entries. docs/discover.md specifies the format.
//!
//! The files have the syntax of rule files. An entry with `=>` is a sketch, and the left side of
//! an entry with `=` gives its kind:
//!
//! ```text
//! halving:    instruction = any(u * K, fma(u, K, v))
//! tenths:     K = any(round(1 / C), 0.5)
//! mine:       set = any(halving, tenths)
//! my-sketch:  x / C  => hole(x, mine)
//! ```

use include_dir::{Dir, include_dir};

use crate::error::{Result, Source, format_unknown_name};
use crate::rules::syntax::{Expr, ExprKind, RuleSyntax, normalize_to_one_line, parse_rules};

static BUILTIN_SKETCHES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/sketches");

/// The sketches that a search completes, with the instructions and constants for their holes.
/// The default has no entries; [`Sketches::builtin`] has those that ship with ulpwise.
#[derive(Clone, Debug, Default)]
pub struct Sketches {
    /// Each file's name and text.
    files: Vec<(String, String)>,
}

/// What an entry of a sketch file defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind<'a> {
    /// The forms of one instruction.
    Instruction,
    /// A constant pool, for the constants named by this capital letter.
    Constants(&'a str),
    /// A list of the names of other entries.
    Set,
    Sketch,
}

/// A parsed entry, with its file for error messages.
pub struct SketchEntry<'a> {
    pub source: Source<'a>,
    pub text: RuleSyntax<'a>,
    pub kind: EntryKind<'a>,
}

/// The entries of all loaded files, which share one case-insensitive namespace.
pub struct SketchCatalog<'a> {
    pub entries: Vec<SketchEntry<'a>>,
}

impl Sketches {
    /// Returns the sketches that ship with ulpwise.
    pub fn builtin() -> Sketches {
        let mut files: Vec<(String, String)> = (BUILTIN_SKETCHES.files())
            .map(|file| {
                let text = file.contents_utf8().unwrap_or_default();
                (file.path().display().to_string(), text.to_owned())
            })
            .collect();
        files.sort();
        Sketches { files }
    }

    /// Validates the file `source` and adds its entries. On an error, nothing is added.
    pub fn add(&mut self, source: Source<'_>) -> Result<()> {
        let mut all = self.clone();
        all.files
            .push((source.name.to_owned(), source.text.to_owned()));
        super::plan::validate_catalog(&all.parse_catalog()?)?;
        *self = all;
        Ok(())
    }

    pub(super) fn parse_catalog(&self) -> Result<SketchCatalog<'_>> {
        let mut catalog = SketchCatalog {
            entries: Vec::new(),
        };
        for (name, text) in &self.files {
            let source = Source::new(name, text);
            for text in parse_rules(source)? {
                if catalog.find_entry(text.name).is_some() {
                    let message = format!("there is already an entry named `{}`", text.name);
                    return Err(source.make_error(text.offset, message));
                }
                let kind = classify_entry(source, &text)?;
                catalog.entries.push(SketchEntry { source, text, kind });
            }
        }
        Ok(catalog)
    }
}

fn classify_entry<'a>(source: Source<'a>, text: &RuleSyntax<'a>) -> Result<EntryKind<'a>> {
    let is_list =
        matches!(&text.replacement.kind, ExprKind::Apply(function, _) if function == "any");
    match text.source.kind {
        _ if !text.is_equality => Ok(EntryKind::Sketch),
        _ if text.name.contains(['-', '.']) => Err(source.make_error(
            text.offset,
            "only the name of a sketch may contain `-` or `.`; use `_`",
        )),
        _ if !is_list => Err(source.make_error(
            text.replacement.offset,
            "expected a list, `any(...)`; a sketch is written with `=>`",
        )),
        ExprKind::Name("instruction") => Ok(EntryKind::Instruction),
        ExprKind::Name("set") => Ok(EntryKind::Set),
        ExprKind::Name(name) if get_pool_letter(name) == Some(name) => {
            Ok(EntryKind::Constants(name))
        }
        _ => Err(source.make_error(
            text.source.offset,
            "expected `instruction`, `set`, or the capital letter of a constant pool",
        )),
    }
}

/// Returns the pool letter of a constant's `name`: `K` for both `K` and `K2`.
pub fn get_pool_letter(name: &str) -> Option<&str> {
    Some(name.trim_end_matches(|c: char| c.is_ascii_digit()))
        .filter(|letter| letter.len() == 1 && letter.starts_with(|c: char| c.is_ascii_uppercase()))
}

impl<'a> SketchEntry<'a> {
    /// Returns each argument of the entry's `any(...)` with its source text.
    pub fn list_items(&self) -> Vec<(&Expr<'a>, String)> {
        let ExprKind::Apply(_, items) = &self.text.replacement.kind else {
            return Vec::new();
        };
        let code = normalize_to_one_line(&self.source.text[self.text.replacement.offset..]);
        let (mut texts, mut depth) = (Vec::<String>::new(), 0);
        for character in code.chars() {
            depth += i32::from(character == '(') - i32::from(character == ')');
            match (character, depth, texts.last_mut()) {
                (')', 0, _) => break,
                ('(', 1, _) | (',', 1, _) => texts.push(String::new()),
                (_, _, Some(text)) => text.push(character),
                _ => {}
            }
        }
        let normalize_whitespace =
            |text: &String| text.split_whitespace().collect::<Vec<_>>().join(" ");
        items
            .iter()
            .zip(texts.iter().map(normalize_whitespace))
            .collect()
    }
}

impl<'a> SketchCatalog<'a> {
    pub fn find_entry(&self, name: &str) -> Option<usize> {
        (self.entries.iter()).position(|entry| entry.text.name.eq_ignore_ascii_case(name))
    }

    /// Appends the index of the entry `name` to `entry_indices` and, if it is a set, those of its
    /// members, recursively. `source` is the file in which `name` occurs.
    pub fn expand_entry(
        &self,
        source: Source<'_>,
        name: &Expr<'_>,
        entry_indices: &mut Vec<usize>,
    ) -> Result<()> {
        let word = name
            .as_application()
            .map(|(word, _)| word)
            .unwrap_or_default();
        let is_referenceable = |entry: &&SketchEntry<'_>| entry.kind != EntryKind::Sketch;
        let index = self.find_entry(&word);
        let Some(index) = index.filter(|&index| is_referenceable(&&self.entries[index])) else {
            let known = self.entries.iter().filter(is_referenceable);
            let message =
                format_unknown_name("value or set", &word, known.map(|entry| entry.text.name));
            return Err(source.make_error(name.offset, message));
        };
        let entry = &self.entries[index];
        if !entry_indices.contains(&index) {
            entry_indices.push(index);
            for (member, _) in entry
                .list_items()
                .iter()
                .filter(|_| entry.kind == EntryKind::Set)
            {
                self.expand_entry(entry.source, member, entry_indices)?;
            }
        }
        Ok(())
    }
}
