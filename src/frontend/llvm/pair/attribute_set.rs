//! Compares the attributes and metadata of the two functions of a pair.
//!
//! Most attributes (`noalias`, `align`, `!range`) add undefined behavior that terms do not model.
//! So the replacement may have only attributes that the source has at the same position, and must
//! keep those that affect the calling convention.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::frontend::llvm::token::{Cursor, Token, TokenKind};
use crate::frontend::llvm::{Definition, Module};

/// Each attribute's position, and its text with arguments. The position is the index of the opaque
/// statement or parameter, or `usize::MAX` for the function itself and modelled instructions.
pub type AttributeSet = BTreeSet<(usize, String)>;

/// Attributes that do not constrain any value, or that `FunctionAttributes` models.
const IGNORED_ATTRIBUTES: &str = "dso_local internal local_unnamed_addr unnamed_addr target-cpu target-features \
    uniform-work-group-size denormal-fp-math denormal-fp-math-f32 denormal_fpenv nvptx-f32ftz !dbg";
/// Attributes that hold for every function whose only opaque statement is `ret`.
const PURE_FUNCTION_ATTRIBUTES: &str =
    "nounwind nofree nosync norecurse willreturn mustprogress nocallback memory";
/// Attributes that change how an argument is passed, and so may be neither added nor dropped.
const ABI_ATTRIBUTES: &str = "byval byref sret inalloca preallocated inreg signext zeroext";

/// Returns an attribute that `replacement` adds or drops although it must not. `is_pure` says that
/// the functions have no opaque statement other than parameters and `ret`.
pub fn find_unmatched_attribute<'p>(
    source: &'p AttributeSet,
    replacement: &'p AttributeSet,
    is_pure: bool,
) -> Option<&'p str> {
    let is_in = |list: &str, text: &str| {
        list.split(' ')
            .any(|word| text.split(' ').next() == Some(word))
    };
    let added = replacement
        .difference(source)
        .filter(|(_, text)| !(is_pure && is_in(PURE_FUNCTION_ATTRIBUTES, text)));
    let dropped = source
        .difference(replacement)
        .filter(|(_, text)| is_in(ABI_ATTRIBUTES, text));
    added.chain(dropped).map(|(_, text)| text.as_str()).next()
}

/// Adds the attributes and metadata in `tokens` at `position`, and expands attribute groups.
pub fn add_attributes(
    attributes: &mut AttributeSet,
    position: usize,
    module: &Module<'_>,
    tokens: &[Token<'_>],
) {
    let mut cursor = Cursor::new(module.source, tokens);
    while !cursor.remaining.is_empty() {
        let key = cursor.advance();
        let mut text = key.text.trim_matches('"').to_owned();
        let is_ignored = IGNORED_ATTRIBUTES.split(' ').any(|known| known == text);
        match key.kind {
            TokenKind::Hash => add_attributes(
                attributes,
                position,
                module,
                module.get_attribute_group(key.text),
            ),
            TokenKind::Local | TokenKind::Global => {}
            _ if !text.contains(char::is_alphabetic) => {}
            _ => {
                if key.kind == TokenKind::Metadata {
                    text = format!("{text} {}", module.get_metadata_text(cursor.advance().text));
                } else if cursor.eat("=") || text == "align" {
                    text = format!("{text} {}", cursor.advance().text);
                } else if cursor.peek().text == "(" {
                    text.extend(
                        cursor
                            .eat_group()
                            .iter()
                            .map(|token| format!(" {}", token.text)),
                    );
                }
                attributes.extend((!is_ignored).then_some((position, text)));
            }
        }
    }
}

/// Returns the name of a type or global that the modules `before` and `after` define differently.
pub fn find_redefined_symbol<'a>(before: &'a str, after: &'a str) -> Option<&'a str> {
    let definitions = |text: &'a str| {
        let all = text
            .split(['\n', '\r'])
            .filter_map(|line| line.trim().split_once('='));
        all.map(|(name, rest)| (name.trim(), rest.trim()))
            .filter(|(name, rest)| name.starts_with('@') || rest.starts_with("type "))
    };
    let known: FxHashMap<&str, &str> = definitions(before).collect();
    let strip_debug_location = |text: &'a str| text.split(", !dbg").next();
    definitions(after)
        .find(|(name, rest)| {
            known
                .get(name)
                .is_some_and(|old| strip_debug_location(old) != strip_debug_location(rest))
        })
        .map(|(name, _)| name)
}

/// Returns the attributes in the header of `definition`. `nofpclass` on a scalar or fixed vector of
/// floats is omitted, because it is modelled.
pub fn read_header_attributes(module: &Module<'_>, definition: &Definition<'_>) -> AttributeSet {
    let header = definition.read_header(module.source);
    let ((parameters, after), before) = (header.split_parameters(), &header.before[..]);
    let depth = parameters.first().map_or(0, |token| token.depth);
    let parameter_tokens = parameters
        .split(|token| token.text == "," && token.depth == depth)
        .enumerate();
    let mut attributes = AttributeSet::new();
    for (position, tokens) in
        parameter_tokens.chain([(usize::MAX, before), (usize::MAX, after.remaining)])
    {
        add_attributes(&mut attributes, position, module, tokens);
        let has_word = |words: &[&str]| tokens.iter().any(|token| words.contains(&token.text));
        if has_word(&["half", "float", "double"]) && !has_word(&["{", "[", "vscale"]) {
            attributes.retain(|(other_position, text)| {
                *other_position != position || !text.starts_with("nofpclass")
            });
        }
    }
    attributes
}
