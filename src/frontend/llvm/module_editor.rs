//! The [`Writer`] for a module of LLVM IR.
//!
//! The output is the input text with four kinds of edit; everything else is copied byte for byte.
//!
//! - A rewritten function is replaced by the text that `splice` gives.
//! - A function whose denormal mode came from an option gets an attribute that states it.
//! - A `uselistorder` directive that a rewrite may have invalidated is removed.
//! - The declarations of new intrinsics are appended.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Dialect;
use super::module_reader::{LlvmFunction, ModuleReader};
use super::splice::splice_function;
use super::token::{TokenKind, tokenize};
use crate::error::{Error, ErrorKind, Result, Source};
use crate::frontend::{FunctionText, Writer};
use crate::ir::{Root, TermId};

/// Builds the output module from the front.
pub struct ModuleEditor<'r, 'a> {
    reader: &'r ModuleReader<'a>,
    /// The output that corresponds to the input before `copied_offset`.
    text: String,
    copied_offset: usize,
    /// Whether `text` has a rewritten function. A directive counts only the uses that precede it,
    /// so those before the first rewritten function stay valid.
    has_rewritten_function: bool,
    declarations: BTreeMap<String, String>,
}

impl<'r, 'a> ModuleEditor<'r, 'a> {
    pub fn new(reader: &'r ModuleReader<'a>) -> Self {
        ModuleEditor {
            reader,
            text: String::new(),
            copied_offset: 0,
            has_rewritten_function: false,
            declarations: BTreeMap::new(),
        }
    }

    /// Copies the input from `copied_offset` to `end`, without its stale `uselistorder` directives.
    fn copy_until(&mut self, end: usize) {
        let module = &self.reader.module;
        if self.has_rewritten_function {
            let directives = &module.use_list_orders;
            let [first, last] = [self.copied_offset, end]
                .map(|offset| directives.partition_point(|&start| start < offset));
            for &start in &directives[first..last] {
                if let Some(span) = find_stale_directive(module.source, start..end)
                    && span.start >= self.copied_offset
                {
                    self.text += &module.source.text[self.copied_offset..span.start];
                    self.copied_offset = span.end;
                }
            }
        }
        self.text += &module.source.text[self.copied_offset..end];
        self.copied_offset = end;
    }
}

impl<'a> Writer<ModuleReader<'a>> for ModuleEditor<'_, 'a> {
    const EDITS_INPUT: bool = true;

    fn write_function(
        &self,
        function: &LlvmFunction<'_>,
        dialect: Dialect,
        replacements: &[TermId],
        roots: &[Root],
    ) -> Result<FunctionText> {
        splice_function(function, dialect, replacements, roots).ok_or_else(|| {
            Error::new(
                ErrorKind::Unsupported,
                format!("LLVM {} cannot express the result", dialect.version),
            )
        })
    }

    fn append_function(&mut self, index: usize, dialect: Dialect, rewritten: Option<FunctionText>) {
        let module = &self.reader.module;
        // These are written even if nothing else changes: a kernel sets the mode for all its
        // callees, so their attributes must agree.
        let mode_attributes = self.reader.attributes[index].format_missing_modes(dialect.machine);
        if mode_attributes.is_empty() && rewritten.is_none() {
            return;
        }
        let definition = &module.definitions[index];
        let attribute_offset = definition.find_attribute_offset(module.source);
        self.copy_until(attribute_offset);
        self.text += &mode_attributes;
        if let Some(FunctionText { text, declarations }) = rewritten {
            // Splicing does not change the header, so offsets into it are still valid.
            self.text += &text[attribute_offset - definition.span().start..];
            self.copied_offset = definition.span().end;
            self.has_rewritten_function = true;
            let is_missing =
                |(name, _): &(String, String)| !module.functions.contains(name.as_str());
            self.declarations
                .extend(declarations.into_iter().filter(is_missing));
        }
    }

    fn finish(mut self) -> String {
        let input = self.reader.module.source.text;
        self.copy_until(input.len());
        let first_line = input.split_inclusive('\n').next().unwrap_or_default();
        let newline = if first_line.ends_with("\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        if !self.declarations.is_empty() {
            self.text += newline;
            for declaration in self.declarations.values() {
                self.text.extend([declaration, newline]);
            }
        }
        self.text
    }
}

/// Returns the text to delete if the `uselistorder` directive at the start of `range` may be stale.
///
/// A directive such as `uselistorder ptr @llvm.fabs.f32, { 1, 0 }` is invalid IR unless it has one
/// index per use of its value. A rewrite can add or remove uses of intrinsics and of plain
/// constants. It cannot change those of another function's local values, of other globals, or of
/// constant expressions on them, because only opaque statements use those.
fn find_stale_directive(source: Source<'_>, range: Range<usize>) -> Option<Range<usize>> {
    let mut tokens = tokenize(source, range.clone()).map_while(Result::ok);
    let (mut value, mut previous) = (tokens.next()?, tokens.next()?);
    for token in tokens.by_ref() {
        if token.depth == 0 && (previous.text, token.text) == (",", "{") {
            break;
        } else if token.kind == TokenKind::Global && !token.name().starts_with("llvm.") {
            return None;
        }
        (value, previous) = (previous, token);
    }
    if value.kind == TokenKind::Local {
        return None;
    }
    let end = tokens.find(|token| token.depth == 0)?.end();
    // A directive that is alone on its line is deleted with the line.
    let before = source.text[..range.start].trim_end_matches([' ', '\t']);
    let after = source.text[end..range.end].trim_start_matches([' ', '\t', '\r']);
    Some(match before.ends_with('\n') && after.starts_with('\n') {
        true => before.len()..range.end - after.len() + 1,
        false => range.start..end,
    })
}
