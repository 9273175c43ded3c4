//! The lexer of expressions and rules. Whitespace and `#` comments are skipped, and keywords are
//! lexed as names.

use logos::Logos;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\u{a0}]+")]
#[logos(skip(r"#[^\r\n]*", allow_greedy = true))]
pub enum Token {
    #[regex(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")]
    #[regex(r"0[xX][0-9a-fA-F]+(\.[0-9a-fA-F]*)?([pP][+-]?[0-9]+)?")]
    Number,
    #[regex(r"[A-Za-z_][A-Za-z0-9_]*")]
    Name,
    #[regex(r"[-+*/^~&|<>=(),:?]|<=|>=|==|!=|<<|>>|=>")]
    Symbol,
}

pub const LINE_ENDS: [char; 2] = ['\n', '\r'];

/// Returns `text` without comments, and with each run of whitespace replaced by one space.
pub fn normalize_to_one_line(text: &str) -> String {
    let code = text
        .split(LINE_ENDS)
        .filter_map(|line| line.split('#').next());
    let words: Vec<&str> = code.flat_map(str::split_whitespace).collect();
    words.join(" ")
}
