//! Indexes the top level of a module: function definitions, attribute groups, metadata, named types
//! and global variables.
//!
//! One pass over the tokens records byte ranges. Function bodies and metadata nodes are parsed only
//! on demand, so a function without a division costs no more than lexing.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::token::{Cursor, Token, TokenKind, tokenize, unescape_name};
use crate::error::{Location, Result, Source};
use crate::ir::Flags;
use crate::semantics::Isa;

/// The keywords that start a top-level entity.
const KEYWORDS: [&str; 8] = [
    "define",
    "declare",
    "attributes",
    "target",
    "source_filename",
    "module",
    "uselistorder",
    "uselistorder_bb",
];

/// The clang version that every `libdevice.10.bc` states. It is not that of the linking LLVM.
const LIBDEVICE_VERSION: u32 = 3;

/// The index of a module's top-level entities.
pub struct Module<'a> {
    pub source: Source<'a>,
    pub definitions: Vec<Definition<'a>>,
    /// The string token of `target triple`.
    pub triple: Option<Token<'a>>,
    /// The names of the functions that are declared or defined.
    pub functions: FxHashSet<&'a str>,
    /// The names of the named types.
    pub types: FxHashSet<&'a str>,
    /// The span of each global variable's definition, except `@llvm.used` and the like.
    pub(super) initializers: Vec<Range<usize>>,
    /// The functions that a body refers to, which LLVM may inline later. It is empty unless some
    /// instruction has a fast-math flag or intrinsic that lets the back end combine it with a user.
    pub(super) fast_math_callees: FxHashSet<&'a str>,
    /// The offset of each `uselistorder` directive, at the top level or in a function.
    pub(super) use_list_orders: Vec<usize>,
    /// The tokens of each attribute group, by a name such as `#0`.
    attribute_groups: FxHashMap<&'a str, Vec<Token<'a>>>,
    /// The span of each metadata node's definition, by a name such as `!0`.
    metadata: FxHashMap<&'a str, Range<usize>>,
}

/// The position of a function definition in the source.
#[derive(Clone, Debug)]
pub struct Definition<'a> {
    pub name: Token<'a>,
    /// The offset of `define`.
    start: usize,
    /// The span between the braces.
    pub body: Range<usize>,
}

impl<'a> Definition<'a> {
    /// The span from `define` through the closing brace.
    pub fn span(&self) -> Range<usize> {
        self.start..self.body.end + 1
    }

    /// Whether its calling convention is that of an entry point.
    pub fn is_kernel(&self, source: Source<'a>) -> bool {
        let mut words = tokenize(source, self.start..self.name.start).flatten();
        words.any(|token| matches!(token.text, "amdgpu_kernel" | "ptx_kernel" | "spir_kernel"))
    }

    /// Whether its calling convention is `amdgpu_ps`, which has the number 89.
    pub fn is_pixel_shader(&self, source: Source<'a>) -> bool {
        let mut words = tokenize(source, self.start..self.name.start).flatten();
        words.any(|token| token.depth == 0 && matches!(token.text, "amdgpu_ps" | "cc89" | "89"))
    }

    /// Lexes the header. Headers are not stored, since their tokens would take more memory than the
    /// module's text.
    pub(super) fn read_header(&self, source: Source<'a>) -> Header<'a> {
        let tokenize_span = |span: Range<usize>| tokenize(source, span).flatten().collect();
        Header {
            source,
            before: tokenize_span(self.start..self.name.start),
            after: tokenize_span(self.name.end()..self.body.start - 1),
        }
    }
}

/// The tokens of a function's header, `before` and `after` its name.
pub struct Header<'a> {
    source: Source<'a>,
    pub before: Vec<Token<'a>>,
    pub after: Vec<Token<'a>>,
}

impl<'a> Header<'a> {
    /// Returns the tokens inside the parameter list, and a cursor after its closing parenthesis.
    pub fn split_parameters(&self) -> (&[Token<'a>], Cursor<'_, 'a>) {
        let mut cursor = Cursor::new(self.source, &self.after);
        (cursor.eat_group(), cursor)
    }
}

/// Whether `text` may contain a division or a square root. This substring search is much faster
/// than parsing.
pub fn may_divide(text: &str) -> bool {
    ["fdiv", "llvm.sqrt"]
        .iter()
        .any(|word| memchr::memmem::find(text.as_bytes(), word.as_bytes()).is_some())
}

impl<'a> Module<'a> {
    pub fn may_divide(&self, definition: &Definition<'_>) -> bool {
        may_divide(&self.source.text[definition.body.clone()])
    }

    /// Returns the definition of the metadata node `name`, such as `!0`; empty if it is undefined.
    pub(super) fn get_metadata_text(&self, name: &str) -> &'a str {
        self.metadata
            .get(name)
            .map_or("", |span| &self.source.text[span.clone()])
    }

    /// Indexes `source`. Fails on a lexical error or a malformed top-level entity.
    pub fn read(source: Source<'a>) -> Result<Module<'a>> {
        let mut module = Module {
            source,
            definitions: Vec::new(),
            triple: None,
            functions: FxHashSet::default(),
            types: FxHashSet::default(),
            initializers: Vec::new(),
            fast_math_callees: FxHashSet::default(),
            use_list_orders: Vec::new(),
            attribute_groups: FxHashMap::default(),
            metadata: FxHashMap::default(),
        };
        let mut stream = tokenize(source, 0..source.text.len());
        let mut entity: Vec<Token<'a>> = Vec::new();
        let (mut referenced, mut has_fast_math) = (FxHashSet::default(), false);
        while let Some(token) = stream.next().transpose()? {
            let is_in_definition = entity.first().is_some_and(|first| first.text == "define");
            if token.depth == 0 && starts_entity(source, &entity, token, is_in_definition) {
                module.record_entity(&entity)?;
                entity.clear();
            }
            if entity.is_empty() && !can_start_entity(token) {
                let cause = format!(
                    "expected LLVM IR such as `define` or `declare`, found `{}`",
                    token.text
                );
                return Err(source.make_error(token.start, cause));
            }
            if is_in_definition
                && token.text == "{"
                && token.depth == 0
                && let Some(name) = find_name_before_body(&entity)
            {
                let mut opcode = "";
                let close = stream
                    .by_ref()
                    .inspect(|next| match next {
                        Ok(global) if global.kind == TokenKind::Global => {
                            referenced.insert(global.name());
                        }
                        Ok(word) if word.text == "uselistorder" => {
                            module.use_list_orders.push(word.start)
                        }
                        Ok(word) if Flags::from_llvm_name(word.text).is_none() => {
                            opcode = word.text
                        }
                        // A reciprocal with `afn`, or `x + 1` with `ninf`.
                        Ok(flag) => {
                            has_fast_math |= matches!(
                                (opcode, flag.text),
                                ("fdiv", "fast" | "afn")
                                    | ("fadd" | "fsub" | "call", "fast" | "ninf")
                            );
                        }
                        Err(_) => {}
                    })
                    .find(|next| !next.as_ref().is_ok_and(|next| next.depth > 0))
                    .transpose()?;
                let body = token.end()..close.map_or(token.end(), |close| close.start);
                module.functions.insert(name.name());
                module.definitions.push(Definition {
                    name,
                    start: entity[0].start,
                    body,
                });
                entity.clear();
            } else if token.depth == 0
                || !matches!(entity[0].kind, TokenKind::Global | TokenKind::Metadata)
            {
                entity.push(token);
            }
        }
        module.record_entity(&entity)?;
        // The attribute implies `afn`, and the mnemonic is in an intrinsic or in inline assembly.
        has_fast_math |= ["\"unsafe-fp-math\"=\"true\"", "rcp.approx"]
            .iter()
            .any(|text| memchr::memmem::find(source.text.as_bytes(), text.as_bytes()).is_some());
        if has_fast_math {
            let names = module
                .definitions
                .iter()
                .map(|definition| definition.name.name());
            module.fast_math_callees = names.filter(|name| referenced.contains(name)).collect();
        }
        Ok(module)
    }

    /// Records one top-level `entity` other than a complete function definition.
    fn record_entity(&mut self, entity: &[Token<'a>]) -> Result<()> {
        let (Some(&first), Some(last)) = (entity.first(), entity.last()) else {
            return Ok(());
        };
        let malformed = |form: &str| {
            Err(self
                .source
                .make_error(first.start, format!("expected {form}")))
        };
        let text = |index: usize| entity.get(index).map_or("", |token| token.text);
        match (first.kind, first.text) {
            (_, "define") => {
                return malformed("a name, parameters and a body in braces after `define`");
            }
            (_, "uselistorder") => self.use_list_orders.push(first.start),
            (_, "declare") => self.functions.extend(
                entity
                    .iter()
                    .find(|token| token.kind == TokenKind::Global)
                    .map(Token::name),
            ),
            (_, "attributes") if (text(2), text(3), last.text) != ("=", "{", "}") => {
                return malformed("`attributes #N = { ... }`");
            }
            (_, "attributes") => self
                .attribute_groups
                .entry(text(1))
                .or_default()
                .extend(&entity[4..entity.len() - 1]),
            (_, "target") if text(2) != "=" || last.kind != TokenKind::String => {
                return malformed("`target triple = \"...\"` or `target datalayout = \"...\"`");
            }
            (_, "target") if text(1) == "triple" => self.triple = Some(*last),
            (TokenKind::Word, _) | (_, "^") => {}
            _ if text(1) != "=" || entity.len() < 3 => {
                return malformed(&format!("`=` and a definition after `{}`", first.text));
            }
            (TokenKind::Local, _) if text(2) != "type" => {
                return malformed("a type definition; an instruction belongs in a function");
            }
            (TokenKind::Local, _) => _ = self.types.insert(first.name()),
            (TokenKind::Global, name) if !name.starts_with("@llvm.") => {
                self.initializers.push(first.end()..last.end())
            }
            (TokenKind::Metadata, name) => {
                _ = self.metadata.insert(name, entity[2].start..last.end())
            }
            _ => {}
        }
        Ok(())
    }

    /// Returns the tokens of the attribute group `name`, such as `#0`; none if it is undefined.
    pub fn get_attribute_group(&self, name: &str) -> &[Token<'a>] {
        self.attribute_groups.get(name).map_or(&[], Vec::as_slice)
    }

    /// Returns the tokens that define the metadata node `name`, such as `!7`.
    pub fn get_metadata_tokens(&self, name: &str) -> Option<Vec<Token<'a>>> {
        tokenize(self.source, self.metadata.get(name)?.clone())
            .collect::<Result<_>>()
            .ok()
    }

    /// Returns the file, line and column of the `DILocation` node named `location`.
    pub fn get_source_location(&self, location: &str) -> Option<Location> {
        let field = |node: &[Token<'a>], name: &str| {
            node.windows(2)
                .find(|pair| pair[0].text == name)
                .map(|pair| pair[1])
        };
        let location = self.get_metadata_tokens(location)?;
        let number = |name: &str| field(&location, name).and_then(|token| token.text.parse().ok());
        let scope = self.get_metadata_tokens(field(&location, "scope:")?.text)?;
        let file = field(
            &self.get_metadata_tokens(field(&scope, "file:")?.text)?,
            "filename:",
        )?;
        Some(Location {
            file: unescape_name(file.name()),
            line: number("line:").filter(|&line| line > 0)?,
            column: number("column:").unwrap_or(0),
        })
    }

    /// Returns the major clang version in `llvm.ident`. For linked modules it is the newest one,
    /// since no older LLVM could have linked them.
    pub fn find_llvm_version(&self) -> Option<u32> {
        let idents = self
            .get_metadata_tokens("!llvm.ident")?
            .into_iter()
            .filter_map(|token| self.get_metadata_tokens(token.text))
            .flatten();
        let major = |token: Token<'_>| {
            token
                .text
                .split_once("clang version ")?
                .1
                .split('.')
                .next()?
                .parse()
                .ok()
        };
        idents
            .filter_map(major)
            .filter(|&version| version != LIBDEVICE_VERSION)
            .max()
    }

    /// Returns the instruction set of the target triple: `None` if the module states no
    /// architecture, and `Some(None)` if it states an unsupported one.
    pub fn get_isa(&self) -> Option<Option<Isa>> {
        match self.triple?.name().split('-').next()? {
            "" | "unknown" => None,
            "amdgcn" | "amdgpu" => Some(Some(Isa::Amdgpu)),
            "nvptx" | "nvptx64" => Some(Some(Isa::Nvptx)),
            architecture => Some(architecture.starts_with("spir").then_some(Isa::Gen)),
        }
    }
}

fn can_start_entity(token: Token<'_>) -> bool {
    match token.kind {
        TokenKind::Word => KEYWORDS.contains(&token.text) || token.text.starts_with('$'),
        kind => {
            matches!(
                kind,
                TokenKind::Global | TokenKind::Local | TokenKind::Metadata
            ) || token.text == "^"
        }
    }
}

/// Whether `token` ends the current `entity` and starts the next. An entity starts with its keyword
/// or with `name =`. Any other word in the first column of a line is taken as a mistyped keyword,
/// so that the error points at it.
fn starts_entity(
    source: Source<'_>,
    entity: &[Token<'_>],
    token: Token<'_>,
    is_in_definition: bool,
) -> bool {
    let after = || source.text[token.end()..].trim_start();
    match token.kind {
        TokenKind::Word if KEYWORDS.contains(&token.text) => !after().starts_with('('),
        TokenKind::Word if token.text.starts_with('$') => after().starts_with(['=', '"']),
        TokenKind::Word => {
            let continues = entity.last().is_some_and(|last| {
                last.kind != TokenKind::Close
                    && last.kind != TokenKind::String
                    && last.kind != TokenKind::Hash
            });
            !is_in_definition && !continues && source.text[..token.start].ends_with('\n')
        }
        TokenKind::Global | TokenKind::Local | TokenKind::Metadata => after().starts_with('='),
        _ => token.text == "^",
    }
}

/// Returns the function's name if a `{` after the tokens of `header` opens the body, and `None` if
/// it opens a struct type, `prefix` or `prologue` data, or a metadata node.
fn find_name_before_body<'a>(header: &[Token<'a>]) -> Option<Token<'a>> {
    let name = header
        .iter()
        .position(|token| token.kind == TokenKind::Global && token.depth == 0)?;
    let outer: Vec<&str> = header[name..]
        .iter()
        .filter(|token| token.depth == 0)
        .map(|token| token.text)
        .collect();
    let in_data = matches!(
        outer[..],
        [.., "prefix" | "prologue"] | [.., "prefix" | "prologue", "{", "}"] | [.., "!"]
    );
    (outer.get(1) == Some(&"(") && !in_data).then(|| header[name])
}
