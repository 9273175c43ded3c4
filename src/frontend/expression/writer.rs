//! The [`Writer`] for an expression: a module of LLVM IR with one function, `@expression`.
//!
//! The function is correct only for inputs that meet the expression's assumptions, so comments at
//! the top of the module state them.

use std::collections::BTreeMap;

use super::reader::{ExpressionFunction, ExpressionReader};
use super::{Expression, FUNCTION_NAME};
use crate::backend::Target;
use crate::error::{Error, ErrorKind, Result};
use crate::frontend::llvm::{Dialect, ModuleWriter, StandaloneFunction};
use crate::frontend::{FunctionText, Writer};
use crate::ir::{Root, TermId};

pub struct ExpressionWriter<'a> {
    chip: &'a str,
    text: String,
}

impl<'a> ExpressionWriter<'a> {
    /// Starts the module for `expression` on `target`.
    pub fn new(expression: &Expression, target: &'a Target) -> Self {
        let comments = (expression.assumptions.iter())
            .map(|assumption| format!("; Right only where {}\n", assumption.escape_debug()));
        ExpressionWriter {
            chip: target.name(),
            text: comments.collect(),
        }
    }
}

impl Writer<ExpressionReader<'_>> for ExpressionWriter<'_> {
    const EDITS_INPUT: bool = false;

    fn write_function(
        &self,
        function: &ExpressionFunction,
        dialect: Dialect,
        _replacements: &[TermId],
        roots: &[Root],
    ) -> Result<FunctionText> {
        let results: Vec<TermId> = roots.iter().map(|root| root.term).collect();
        let standalone = StandaloneFunction {
            name: FUNCTION_NAME,
            terms: &function.body.terms,
            inputs: &function.parameters,
            results: &results,
            assumptions: &[],
            has_range_attributes: false,
        };
        let mut module = ModuleWriter::new(dialect.machine.isa);
        if module
            .add_function(&standalone, dialect, self.chip)
            .is_none()
        {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!(
                    "the expression has an operation that LLVM {} cannot express for {}",
                    dialect.version, self.chip
                ),
            ));
        }
        Ok(FunctionText {
            text: module.finish(),
            declarations: BTreeMap::new(),
        })
    }

    fn append_function(&mut self, _index: usize, _: Dialect, rewritten: Option<FunctionText>) {
        self.text.extend(rewritten.map(|function| function.text));
    }

    fn finish(self) -> String {
        self.text
    }
}
