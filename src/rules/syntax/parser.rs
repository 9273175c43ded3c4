//! A recursive-descent parser for expressions and rules, with precedence climbing for operators.
//!
//! ```text
//! file       = ["format" "1"] {NAME ":" rule}
//! rule       = expression ("=" | "=>") expression ["for" list] ["if" list] ["keeping" list]
//! list       = expression {"," expression}
//! expression = "let" NAME "=" expression {"," NAME "=" expression} "in" expression
//!            | binary ["?" expression ":" expression]
//! binary     = unary {OPERATOR unary}
//! unary      = ("-" | "+" | "~") unary | "not" binary | atom ["^" unary]
//! atom       = NUMBER | NAME ["(" list ")"] | "(" [NAME ":"] expression ")"
//! ```
//!
//! Keywords and function names ignore case.

use std::ops::Range;

use logos::Logos;

use super::token::{LINE_ENDS, Token};
use super::{Expr, ExprKind, RuleSyntax};
use crate::error::{Error, ErrorKind, Result, Source};
use crate::float::Real;
use crate::ir::Relation;

/// The maximum nesting depth of an expression, which bounds the recursion of all later passes.
/// Each operator of a chain such as `a + b + c` counts as a level.
const MAX_DEPTH: usize = 256;

const KEYWORDS: [&str; 8] = ["let", "in", "for", "if", "keeping", "and", "or", "not"];

/// Binary operators by increasing precedence. The empty level is that of the comparisons.
const PRECEDENCE_LEVELS: [&[&str]; 8] = [
    &["or"],
    &["and"],
    &[],
    &["|"],
    &["&"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/"],
];
const COMPARISON_LEVEL: usize = 2;

const RELATIONS: [(&str, Relation); 6] = [
    ("<", Relation::LESS),
    ("<=", Relation::LESS.union(Relation::EQUAL)),
    (">", Relation::GREATER),
    (">=", Relation::GREATER.union(Relation::EQUAL)),
    ("==", Relation::EQUAL),
    ("!=", Relation::EQUAL.complement()),
];

/// Parses a comma-separated list of expressions.
pub fn parse_list(source: Source<'_>) -> Result<Vec<Expr<'_>>> {
    let mut parser = Parser::new(source, 0..source.text.len())?;
    let list = parser.parse_list()?;
    parser.expect_end("an operator or `,`")?;
    Ok(list)
}

/// Parses one rule without a name.
pub fn parse_rule(source: Source<'_>) -> Result<RuleSyntax<'_>> {
    Parser::new(source, 0..source.text.len())?.parse_rule("expression", 0)
}

/// Parses a file of rules. Each rule starts on a line that begins with `name:`.
pub fn parse_rules(source: Source<'_>) -> Result<Vec<RuleSyntax<'_>>> {
    let mut starts = Vec::new();
    let mut offset = 0;
    for line in source.text.split_inclusive(LINE_ENDS) {
        let text = line.trim_start();
        let length = text.find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
        if let Some(length) = length.filter(|&length| length > 0 && text[length..].starts_with(':'))
        {
            starts.push((offset + line.len() - text.len(), &text[..length]));
        }
        offset += line.len();
    }
    let start = |index: usize| {
        starts
            .get(index)
            .map_or(source.text.len(), |(start, _)| *start)
    };
    let mut header = Parser::new(source, 0..start(0))?;
    if header.consume_if("format") && !header.consume_if("1") {
        return Err(header.make_expected_error("`1`, the format that this ulpwise reads"));
    }
    header.expect_end("a rule, which starts with its name and a colon")?;
    let rules = starts.iter().enumerate().map(|(index, &(offset, name))| {
        Parser::new(source, offset + name.len() + 1..start(index + 1))?.parse_rule(name, offset)
    });
    rules.collect()
}

struct Parser<'a> {
    source: Source<'a>,
    tokens: Vec<(Token, Range<usize>)>,
    token_index: usize,
    /// The byte offset of the end of the last token.
    end_offset: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn new(source: Source<'a>, range: Range<usize>) -> Result<Self> {
        let tokens = Token::lexer(&source.text[range.clone()])
            .spanned()
            .map(|(token, span)| {
                let span = range.start + span.start..range.start + span.end;
                let character = source.text[span.start..].chars().next().unwrap_or(' ');
                let make_lexer_error = |()| {
                    source.make_error(span.start, format!("unexpected character {character:?}"))
                };
                Ok((token.map_err(make_lexer_error)?, span))
            });
        let tokens: Vec<(Token, Range<usize>)> = tokens.collect::<Result<_>>()?;
        let end = tokens.last().map_or(range.start, |(_, span)| span.end);
        Ok(Parser {
            source,
            tokens,
            token_index: 0,
            end_offset: end,
            depth: 0,
        })
    }

    /// Returns the text of the token `lookahead` positions after the next, or `""` past the end.
    fn peek(&self, lookahead: usize) -> &'a str {
        self.tokens
            .get(self.token_index + lookahead)
            .map_or("", |(_, span)| &self.source.text[span.clone()])
    }

    fn get_offset(&self) -> usize {
        self.tokens
            .get(self.token_index)
            .map_or(self.end_offset, |(_, span)| span.start)
    }

    /// Consumes the next token if it is `text`, ignoring case, and returns whether it did.
    fn consume_if(&mut self, text: &str) -> bool {
        let found = self.peek(0).eq_ignore_ascii_case(text);
        self.token_index += usize::from(found);
        found
    }

    fn make_expected_error(&self, description: &str) -> Error {
        let found = match self.peek(0) {
            "" => "nothing more".to_owned(),
            text => format!("`{text}`"),
        };
        self.source.make_error(
            self.get_offset(),
            format!("expected {description}, found {found}"),
        )
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.consume_if(text) {
            Ok(())
        } else {
            Err(self.make_expected_error(&format!("`{text}`")))
        }
    }

    fn expect_end(&self, description: &str) -> Result<()> {
        if self.token_index == self.tokens.len() {
            Ok(())
        } else {
            Err(self.make_expected_error(description))
        }
    }

    fn increase_depth(&mut self) -> Result<()> {
        self.depth += 1;
        match self.depth > MAX_DEPTH {
            true => Err(self
                .source
                .make_error(
                    self.get_offset(),
                    format!("the expression nests deeper than {MAX_DEPTH} levels"),
                )
                .with_kind(ErrorKind::LimitExceeded)),
            false => Ok(()),
        }
    }

    fn parse_name(&mut self, description: &str) -> Result<&'a str> {
        let text = self.peek(0);
        let is_name = self
            .tokens
            .get(self.token_index)
            .is_some_and(|(token, _)| *token == Token::Name);
        if !is_name
            || KEYWORDS
                .iter()
                .any(|keyword| keyword.eq_ignore_ascii_case(text))
        {
            return Err(self.make_expected_error(description));
        }
        self.token_index += 1;
        Ok(text)
    }

    fn parse_rule(&mut self, name: &'a str, offset: usize) -> Result<RuleSyntax<'a>> {
        let start = self.get_offset();
        let source = self.parse_expression()?;
        let is_equality = self.consume_if("=");
        if !is_equality && !self.consume_if("=>") {
            return Err(self.make_expected_error("`=` or `=>`"));
        }
        let replacement = self.parse_expression()?;
        let statement = self.get_text_since(start);
        let (types, _) = self.parse_clause("for")?;
        let (guards, guard_texts) = self.parse_clause("if")?;
        let (kept_flags, _) = self.parse_clause("keeping")?;
        self.expect_end("`for`, `if` or `keeping`, in that order, or the next rule")?;
        Ok(RuleSyntax {
            name,
            offset,
            source,
            is_equality,
            replacement,
            statement,
            types,
            guards,
            guard_texts,
            kept_flags,
        })
    }

    /// Returns the text from the offset `start` to the end of the last consumed token.
    fn get_text_since(&self, start: usize) -> &'a str {
        &self.source.text[start..self.tokens[self.token_index - 1].1.end]
    }

    /// Parses `keyword` and the list after it, if present. Returns the items and the text of each.
    fn parse_clause(&mut self, keyword: &str) -> Result<(Vec<Expr<'a>>, Vec<&'a str>)> {
        let (mut items, mut texts) = (Vec::new(), Vec::new());
        while self.consume_if(if items.is_empty() { keyword } else { "," }) {
            let start = self.get_offset();
            items.push(self.parse_expression()?);
            texts.push(self.get_text_since(start));
        }
        Ok((items, texts))
    }

    fn parse_list(&mut self) -> Result<Vec<Expr<'a>>> {
        let mut list = vec![self.parse_expression()?];
        while self.consume_if(",") {
            list.push(self.parse_expression()?);
        }
        Ok(list)
    }

    fn parse_expression(&mut self) -> Result<Expr<'a>> {
        let (offset, depth) = (self.get_offset(), self.depth);
        self.increase_depth()?;
        let expr = if self.consume_if("let") {
            let mut bindings = Vec::new();
            while bindings.is_empty() || self.consume_if(",") {
                let name = self.parse_name("a name")?;
                self.expect("=")?;
                bindings.push((name, self.parse_expression()?));
            }
            self.expect("in")?;
            Expr {
                offset,
                kind: ExprKind::Let(bindings, Box::new(self.parse_expression()?)),
            }
        } else {
            let condition = self.parse_binary(0)?;
            if self.consume_if("?") {
                let true_value = self.parse_expression()?;
                self.expect(":")?;
                build_application(
                    offset,
                    "select",
                    vec![condition, true_value, self.parse_expression()?],
                )
            } else {
                condition
            }
        };
        self.depth = depth;
        Ok(expr)
    }

    /// Parses an expression whose operators all have a precedence of at least `level`.
    fn parse_binary(&mut self, level: usize) -> Result<Expr<'a>> {
        let depth = self.depth;
        let mut left = self.parse_unary()?;
        loop {
            let (offset, symbol) = (self.get_offset(), self.peek(0).to_lowercase());
            if let Some(found) = (level..PRECEDENCE_LEVELS.len())
                .find(|&level| PRECEDENCE_LEVELS[level].contains(&symbol.as_str()))
            {
                self.token_index += 1;
                self.increase_depth()?;
                left =
                    build_application(offset, &symbol, vec![left, self.parse_binary(found + 1)?]);
            } else if level <= COMPARISON_LEVEL && self.peek_relation().is_some() {
                let (mut relations, mut operands) = (Vec::new(), vec![left]);
                while let Some(relation) = self.peek_relation() {
                    self.token_index += 1;
                    relations.push(relation);
                    operands.push(self.parse_binary(COMPARISON_LEVEL + 1)?);
                }
                left = Expr {
                    offset,
                    kind: ExprKind::Compare(relations, operands),
                };
            } else {
                self.depth = depth;
                return Ok(left);
            }
        }
    }

    fn peek_relation(&self) -> Option<Relation> {
        RELATIONS
            .iter()
            .find(|(symbol, _)| *symbol == self.peek(0))
            .map(|&(_, relation)| relation)
    }

    fn parse_unary(&mut self) -> Result<Expr<'a>> {
        let offset = self.get_offset();
        let prefix = ["-", "+", "~", "not"]
            .into_iter()
            .find(|symbol| self.consume_if(symbol));
        let mut operands = Vec::new();
        if prefix.is_none() {
            let base = self.parse_atom()?;
            if !self.consume_if("^") {
                return Ok(base);
            }
            operands.push(base);
        }
        self.increase_depth()?;
        let operand = if prefix == Some("not") {
            self.parse_binary(COMPARISON_LEVEL)?
        } else {
            self.parse_unary()?
        };
        self.depth -= 1;
        Ok(match prefix {
            Some("+") => operand,
            _ => build_application(
                offset,
                prefix.unwrap_or("^"),
                operands.into_iter().chain([operand]).collect(),
            ),
        })
    }

    fn parse_atom(&mut self) -> Result<Expr<'a>> {
        let (offset, text) = (self.get_offset(), self.peek(0));
        if self
            .tokens
            .get(self.token_index)
            .is_some_and(|(token, _)| *token == Token::Number)
        {
            self.token_index += 1;
            let too_large = || {
                self.source
                    .make_error(offset, format!("the exponent of `{text}` is out of range"))
            };
            return Ok(Expr {
                offset,
                kind: ExprKind::Number(Real::parse(text).ok_or_else(too_large)?),
            });
        }
        if self.consume_if("(") {
            let inner = if self.peek(1) == ":" {
                let name = self.parse_name("a name")?;
                self.token_index += 1;
                Expr {
                    offset,
                    kind: ExprKind::Named(name, Box::new(self.parse_expression()?)),
                }
            } else {
                self.parse_expression()?
            };
            self.expect(")")?;
            return Ok(inner);
        }
        let name = self.parse_name("a number, a name or `(`")?;
        if !self.consume_if("(") {
            return Ok(Expr {
                offset,
                kind: ExprKind::Name(name),
            });
        }
        let operands = self.parse_list()?;
        self.expect(")")?;
        Ok(build_application(offset, &name.to_lowercase(), operands))
    }
}

fn build_application<'a>(offset: usize, function: &str, operands: Vec<Expr<'a>>) -> Expr<'a> {
    Expr {
        offset,
        kind: ExprKind::Apply(function.to_owned(), operands),
    }
}
