//! The lexer for LLVM IR, and a cursor for parsers.
//!
//! Whitespace and comments are skipped. Each token records its byte offset, so that the source can
//! be edited in place, and its bracket depth, so that a parser can skip nested syntax that it does
//! not model.

use std::borrow::Cow;
use std::ops::Range;

use logos::Logos;

use crate::error::{Error, ErrorKind, Result, Source};

/// The deepest bracket nesting that is accepted.
const MAX_DEPTH: usize = 1024;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n]+")]
#[logos(skip(r";[^\r\n]*", allow_greedy = true))]
#[logos(skip r"/\*([^*]|\*+[^*/])*\*+/")]
pub enum TokenKind {
    /// `%x`: a value, a block or a named type.
    #[regex(r#"%([-a-zA-Z$._0-9]+|"[^"]*")"#)]
    Local,
    /// `@f`: a function or a global variable.
    #[regex(r#"@([-a-zA-Z$._0-9]+|"[^"]*")"#)]
    Global,
    /// `!0`, `!fpmath`, or the `!` that starts an inline node.
    #[regex(r"![-a-zA-Z$._0-9\\]*")]
    Metadata,
    /// `#0` or `#dbg_value`: an attribute group or a debug record.
    #[regex(r"#[a-z_0-9]+")]
    Hash,
    #[regex(r#"([-a-zA-Z$._0-9]+|"[^"]*"):"#)]
    Label,
    #[regex(r#""[^"]*""#)]
    String,
    /// A keyword, a type or a number.
    #[regex(r"[-+a-zA-Z$._0-9]+")]
    Word,
    #[regex(r"[(\[{<]")]
    Open,
    #[regex(r"[)\]}>]")]
    Close,
    #[regex(r"[,=*|^:]")]
    Punctuation,
    /// The token that a cursor returns after its last one.
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    /// The byte offset of `text` in the source.
    pub start: usize,
    /// The number of enclosing bracket pairs. A bracket is outside its own pair.
    pub depth: u32,
}

impl<'a> Token<'a> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Returns the name with its escapes decoded, so that all spellings of it compare equal.
    pub fn to_key(self) -> Cow<'a, str> {
        if self.text.contains('\\') {
            unescape_name(self.name()).into()
        } else {
            self.name().into()
        }
    }

    /// The name or string without its sigil, colon and quotes. A quoted number such as `%"5"` keeps
    /// its quotes, because it is not the numbered value `%5`.
    pub fn name(&self) -> &'a str {
        let name = match self.kind {
            TokenKind::Label => &self.text[..self.text.len() - 1],
            TokenKind::Local | TokenKind::Global | TokenKind::Metadata | TokenKind::Hash => {
                &self.text[1..]
            }
            _ => self.text,
        };
        let unquoted = name
            .strip_prefix('"')
            .and_then(|name| name.strip_suffix('"'));
        unquoted
            .filter(|name| self.kind == TokenKind::String || name.parse::<u32>().is_err())
            .unwrap_or(name)
    }
}

/// Returns `name` with its `\XX` escapes decoded.
pub fn unescape_name(name: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), name);
    while let Some((plain, escaped)) = rest.split_once('\\') {
        let code = escaped
            .get(..2)
            .and_then(|digits| u8::from_str_radix(digits, 16).ok());
        bytes.extend(plain.bytes().chain([code.unwrap_or(b'\\')]));
        rest = if code.is_some() {
            &escaped[2..]
        } else {
            escaped.strip_prefix('\\').unwrap_or(escaped)
        };
    }
    String::from_utf8_lossy(&bytes).into_owned() + rest
}

/// Returns the tokens in `range` of `source`. Unbalanced brackets are reported as errors.
pub fn tokenize(
    source: Source<'_>,
    range: Range<usize>,
) -> impl Iterator<Item = Result<Token<'_>>> {
    let mut lexer = TokenKind::lexer(&source.text[range.clone()]);
    let mut open: Vec<Token<'_>> = Vec::new();
    std::iter::from_fn(move || {
        let Some(kind) = lexer.next() else {
            let unclosed = open.drain(..).next_back()?;
            return Some(Err(source.make_error(
                unclosed.start,
                format!("this `{}` is never closed", unclosed.text),
            )));
        };
        let (text, start) = (lexer.slice(), range.start + lexer.span().start);
        let Ok(kind) = kind else {
            let character = source.text[start..].chars().next().unwrap_or(' ');
            let cause = if text.contains('"') {
                "this string is never closed".to_owned()
            } else {
                format!("unexpected character {character:?}")
            };
            return Some(Err(source.make_error(start, cause)));
        };
        if kind == TokenKind::Close {
            let opening = open.pop();
            if !matches!(
                (opening.map(|token| token.text), text),
                (Some("("), ")") | (Some("["), "]") | (Some("{"), "}") | (Some("<"), ">")
            ) {
                return Some(Err(match opening {
                    Some(opening) => source.make_error(
                        opening.start,
                        format!(
                            "this `{}` is closed by the `{text}` on line {}",
                            opening.text,
                            source.get_location(start).line
                        ),
                    ),
                    None => {
                        source.make_error(start, format!("this `{text}` has no opening bracket"))
                    }
                }));
            }
        }
        if open.len() == MAX_DEPTH && kind == TokenKind::Open {
            return Some(Err(source
                .make_error(
                    start,
                    format!("brackets nest deeper than {MAX_DEPTH} levels"),
                )
                .with_kind(ErrorKind::LimitExceeded)));
        }
        let token = Token {
            kind,
            text,
            start,
            depth: open.len() as u32,
        };
        open.extend((kind == TokenKind::Open).then_some(token));
        Some(Ok(token))
    })
}

/// A parser's position in a slice of tokens.
#[derive(Clone, Copy)]
pub struct Cursor<'t, 'a> {
    pub source: Source<'a>,
    /// The tokens that have not been consumed.
    pub remaining: &'t [Token<'a>],
    /// The offset after the last token, at which errors about missing tokens are reported.
    end: usize,
}

impl<'t, 'a> Cursor<'t, 'a> {
    pub fn new(source: Source<'a>, tokens: &'t [Token<'a>]) -> Self {
        Cursor {
            source,
            remaining: tokens,
            end: tokens.last().map_or(0, Token::end),
        }
    }

    pub fn peek(&self) -> Token<'a> {
        self.remaining.first().copied().unwrap_or(Token {
            kind: TokenKind::End,
            text: "",
            start: self.end,
            depth: 0,
        })
    }

    pub fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        self.remaining = self.remaining.get(1..).unwrap_or_default();
        token
    }

    /// Consumes the next token if it is `text`, and returns whether it did.
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        if found {
            self.advance();
        }
        found
    }

    /// Consumes the next token, which must be `text`.
    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) {
            Ok(())
        } else {
            Err(self.create_expected_error(&format!("`{text}`")))
        }
    }

    /// Returns the error "expected `description`, found ...", located at the next token.
    pub fn create_expected_error(&self, description: &str) -> Error {
        let found = match self.peek() {
            Token {
                kind: TokenKind::End,
                ..
            } => "nothing more".to_owned(),
            token => format!("`{}`", token.text),
        };
        self.source.make_error(
            self.peek().start,
            format!("expected {description}, found {found}"),
        )
    }

    /// If the next token opens a bracket pair, consumes the pair and returns the tokens inside it.
    pub fn eat_group(&mut self) -> &'t [Token<'a>] {
        let open = self.peek();
        if open.kind != TokenKind::Open {
            return &[];
        }
        let inside = &self.remaining[1..];
        let length = inside
            .iter()
            .position(|token| token.depth == open.depth)
            .unwrap_or(inside.len());
        self.remaining = inside.get(length + 1..).unwrap_or_default();
        &inside[..length]
    }
}
