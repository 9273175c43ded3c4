//! The [`Reader`] for an expression: an input with one function, named `expression`, whose
//! parameters are the variables. Its divisions are named `#1`, `#2` and so on, operands first.

use rustc_hash::FxHashMap;

use super::{Expression, FUNCTION_NAME, format_heading};
use crate::error::{Result, Source};
use crate::frontend::llvm::{Dialect, NEWEST_VERSION};
use crate::frontend::{DivisionSite, FunctionHeader, ParsedFunction, Reader};
use crate::ir::{Body, Op, TermId};
use crate::semantics::Machine;

pub struct ExpressionReader<'a> {
    pub expression: &'a Expression,
    /// The LLVM version whose operations a rewrite may use. By default, the newest.
    pub llvm_version: Option<u32>,
    /// Whether the output will be compiled together with unknown code, whose flags must not affect
    /// the rewritten operations.
    pub has_unknown_users: bool,
}

/// An expression as terms.
pub struct ExpressionFunction {
    pub(super) body: Body,
    /// The name and the term of each variable.
    pub(super) parameters: Vec<(String, TermId)>,
    /// The divisions and square roots that were read. Rewriting appends others to `body`.
    divisions: Vec<TermId>,
}

impl Reader for ExpressionReader<'_> {
    type Dialect = Dialect;
    type Function<'t>
        = ExpressionFunction
    where
        Self: 't;

    fn get_source(&self) -> Source<'_> {
        self.expression.get_source()
    }

    fn list_headers(&self) -> Vec<FunctionHeader<'_>> {
        vec![FunctionHeader {
            name: FUNCTION_NAME.to_owned(),
            quoted_name: FUNCTION_NAME,
            ..FunctionHeader::default()
        }]
    }

    fn may_divide(&self, _index: usize) -> bool {
        true
    }

    fn format_heading(&self, _index: usize) -> String {
        format_heading(self.expression)
    }

    fn create_dialect(&self, _index: usize, machine: Machine) -> Dialect {
        Dialect::new(machine, self.llvm_version.unwrap_or(NEWEST_VERSION))
    }

    fn read_function(&self, _index: usize, dialect: Dialect) -> Result<ExpressionFunction> {
        let (mut body, parameters) = self.expression.build_body(dialect.machine)?;
        if self.has_unknown_users {
            body.expose_results();
        }
        let terms = &body.terms;
        let divisions = terms.ids().filter(|&id| terms[id].op.is_division());
        Ok(ExpressionFunction {
            divisions: divisions.collect(),
            body,
            parameters,
        })
    }
}

impl ParsedFunction for ExpressionFunction {
    fn body(&self) -> &Body {
        &self.body
    }

    fn body_mut(&mut self) -> &mut Body {
        &mut self.body
    }

    fn collect_term_names(&self) -> FxHashMap<TermId, String> {
        let parameters = self.parameters.iter();
        parameters.map(|(name, id)| (*id, name.clone())).collect()
    }

    fn find_division_sites(&self) -> impl Iterator<Item = DivisionSite<'_>> {
        self.divisions.chunks(1).enumerate().map(|(index, lanes)| {
            let node = &self.body.terms[lanes[0]];
            DivisionSite {
                operation: if node.op == Op::Div { "fdiv" } else { "sqrt" },
                name: format!("#{}", index + 1),
                offset: 0,
                debug_location: None,
                value: Some((node.ty.to_string(), lanes)),
            }
        })
    }

    fn get_parameters(&self) -> Option<&[(String, TermId)]> {
        Some(&self.parameters)
    }
}
