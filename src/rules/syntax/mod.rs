//! The syntax shared by expressions, guards and rules.
//!
//! | Module | Contents |
//! |---|---|
//! | `token` | the lexer |
//! | `parser` | tokens to syntax trees |
//! | `ast` | the untyped syntax trees |
//! | `checker` | the type checker, from a syntax tree to a pattern |
//! | `pattern` | [`Pattern`]: a DAG of typed operations over variables |
//! | `number` | exact compile-time arithmetic, in guards and in `round(...)` |
//! | `printer` | terms back to text |

mod ast;
mod checker;
mod number;
mod parser;
mod pattern;
pub mod printer;
mod token;

pub use ast::{Expr, ExprKind, RuleSyntax};
pub use checker::{TypeChecker, TypingContext};
pub use number::{Number, NumberFunction, Quantity};
pub use parser::{parse_list, parse_rule, parse_rules};
pub use pattern::{Pattern, Step};
pub use token::normalize_to_one_line;
