//! Untyped syntax trees of expressions and rules.
//!
//! Operators and function calls share one form: `a / sqrt(x)` is
//! `Apply("/", [Name("a"), Apply("sqrt", [Name("x")])])`.

use crate::float::Real;
use crate::ir::Relation;

/// An expression, with the byte offset in its text that error messages refer to.
#[derive(Clone, Debug)]
pub struct Expr<'a> {
    pub offset: usize,
    pub kind: ExprKind<'a>,
}

#[derive(Clone, Debug)]
pub enum ExprKind<'a> {
    Number(Real),
    Name(&'a str),
    /// A function name in lower case or an operator symbol, and its operands.
    Apply(String, Vec<Expr<'a>>),
    /// A chain such as `a < b <= c`: relation `i` is between operands `i` and `i + 1`.
    Compare(Vec<Relation>, Vec<Expr<'a>>),
    /// A named subexpression, as in `(q: a / b)`.
    Named(&'a str, Box<Expr<'a>>),
    /// `let r = rcp(b) in a * r`: the bindings and the body.
    Let(Vec<(&'a str, Expr<'a>)>, Box<Expr<'a>>),
}

/// The syntax tree of one rule.
#[derive(Clone, Debug)]
pub struct RuleSyntax<'a> {
    pub name: &'a str,
    pub offset: usize,
    pub source: Expr<'a>,
    /// Whether the sides are joined by `=` rather than `=>`.
    pub is_equality: bool,
    pub replacement: Expr<'a>,
    /// The text of both sides.
    pub statement: &'a str,
    /// The items of the `for` clause.
    pub types: Vec<Expr<'a>>,
    /// The conditions of the `if` clause.
    pub guards: Vec<Expr<'a>>,
    /// The text of each element of `guards`.
    pub guard_texts: Vec<&'a str>,
    /// The items of the `keeping` clause.
    pub kept_flags: Vec<Expr<'a>>,
}

impl<'a> Expr<'a> {
    /// Returns the lower-case function name and the operands. A bare name has no operands.
    pub fn as_application(&self) -> Option<(String, &[Expr<'a>])> {
        match &self.kind {
            ExprKind::Name(name) => Some((name.to_lowercase(), &[])),
            ExprKind::Apply(function, operands) => Some((function.clone(), operands)),
            _ => None,
        }
    }
}
