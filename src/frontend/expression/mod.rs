//! The front end for expressions such as `a / d, b / d`, which `opt -e` takes.
//!
//! An expression is one function of its variables. It states no chip and no denormal mode, and all
//! its operations have the same flags and accuracy.
//!
//! | File | Contents |
//! |---|---|
//! | this one | [`Expression`], and its translation to terms with the grammar of rules |
//! | `reader` | the `Reader`, which presents it as an input with one function |
//! | `writer` | the `Writer`, which prints the optimized terms as a function of LLVM IR |

mod reader;
mod writer;

pub use reader::ExpressionReader;
pub use writer::ExpressionWriter;

use smallvec::SmallVec;

use crate::analysis::get_full_range;
use crate::error::{ErrorKind, Result, Source};
use crate::float::Format;
use crate::ir::{Body, Flags, Input, Node, TermId, Terms, Ulps};
use crate::rules::syntax::{Step, TypeChecker, TypingContext, parse_list};
use crate::rules::{Assumptions, build_steps};
use crate::semantics::Machine;

/// The name of an expression's function in reports and in output.
const FUNCTION_NAME: &str = "expression";

/// The maximum number of operations in one expression.
const MAX_OPERATIONS: usize = 10_000;

/// An expression and its contract. Start from [`Expression::new`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Expression {
    /// One or more results, separated by commas.
    pub text: String,
    /// The type of its inputs.
    pub format: Format,
    /// The fast-math flags on each arithmetic operation.
    pub flags: Flags,
    /// The error allowed to each division and square root.
    pub ulps: Ulps,
    /// Conditions that the inputs meet, such as `1 <= b <= 255`.
    pub assumptions: Vec<String>,
}

impl Expression {
    /// An f32 expression, correctly rounded and with no flags.
    pub fn new(text: &str) -> Expression {
        Expression {
            text: text.to_owned(),
            format: Format::F32,
            flags: Flags::empty(),
            ulps: Ulps::ROUNDED,
            assumptions: Vec::new(),
        }
    }

    fn get_source(&self) -> Source<'_> {
        Source::new("<expression>", &self.text)
    }

    /// Parses the expression into a body. Also returns the name and the term of each input.
    pub(crate) fn build_body(&self, machine: Machine) -> Result<(Body, Vec<(String, TermId)>)> {
        self.build_body_with(machine, |node| node)
    }

    /// As [`Self::build_body`], but passes each operation through `map_node`, which may change its
    /// flags and accuracy.
    pub(crate) fn build_body_with(
        &self,
        machine: Machine,
        map_node: impl Fn(Node) -> Node,
    ) -> Result<(Body, Vec<(String, TermId)>)> {
        let source = self.get_source();
        let mut typing = TypeChecker::new(source, self.format, TypingContext::Expression);
        let mut results = Vec::new();
        for expr in parse_list(source)? {
            results.push(typing.infer_term(&expr)?);
            if typing.pattern.steps.len() > MAX_OPERATIONS {
                let message = format!(
                    "the expression has more than {MAX_OPERATIONS} parts; give it as LLVM IR"
                );
                return Err(typing
                    .make_error(&expr, message)
                    .with_kind(ErrorKind::LimitExceeded));
            }
        }
        let assumptions = Assumptions::new(&mut typing, &self.assumptions)?;
        let (mut terms, mut inputs) = (Terms::new(machine), Vec::new());
        for (step, variable) in typing.pattern.steps.iter().enumerate() {
            let Step::Variable { name, ty, .. } = variable else {
                continue;
            };
            let range = assumptions.narrow_range(step.into(), name, get_full_range(*ty))?;
            inputs.push((
                name.clone(),
                terms.add_input(*ty, Input::new_argument(Some(range))),
            ));
        }
        let contract = |mut node: Node| {
            node.flags = if node.op.is_arithmetic() {
                self.flags & Flags::FAST
            } else {
                Flags::empty()
            };
            node.ulps = if node.op.is_division() {
                self.ulps
            } else {
                Ulps::ROUNDED
            };
            map_node(node.with_function_flags(Flags::empty()))
        };
        let (mut values, mut next_input) = (SmallVec::new(), inputs.iter());
        build_steps(
            &mut terms,
            &typing.pattern,
            &mut values,
            contract,
            |_, _| next_input.next().map(|&(_, id)| id),
        );
        let results: Vec<TermId> = results
            .iter()
            .map(|&step| values[usize::from(step)])
            .collect();
        Ok((Body::from_results(terms, &results), inputs))
    }
}

/// The expression with its contract, such as `a / b  [f32; 2.5 ulp; assuming 1 <= b <= 255]`.
pub fn format_heading(expression: &Expression) -> String {
    let mut parts = vec![expression.format.to_string()];
    parts.extend((!expression.flags.is_empty()).then(|| expression.flags.to_string()));
    parts.extend(
        (expression.ulps != Ulps::ROUNDED).then(|| format!("{} ulp", expression.ulps.get())),
    );
    parts.extend(
        expression
            .assumptions
            .iter()
            .map(|assumption| format!("assuming {assumption}")),
    );
    format!("{}  [{}]", expression.text.trim(), parts.join("; "))
}
