//! Optimizes one function.
//!
//! A round reads the function into terms, runs the engine and writes the new text. One rewrite can
//! enable another, so rounds repeat on the new text until nothing changes. Running `opt` on its own
//! output therefore leaves it unchanged.

use rustc_hash::FxHashMap;

use super::assembly::LoweredSequence;
use super::jobs::FunctionJob;
use super::report::record_statuses;
use super::verify::Verifier;
use super::{Division, Emit, FunctionReport};
use crate::error::Result;
use crate::frontend::{FunctionText, ParsedFunction, Reader, Writer};
use crate::ir::TermId;
use crate::optimize::{Engine, OptimizedBody};
use crate::prove::Checked;
use crate::semantics::Isa;

/// The maximum number of rounds. Each round lowers the cost, so this only bounds the running time.
const MAX_ROUNDS: usize = 16;

/// What all rounds on one function share.
pub struct FunctionOptimizer<'a, R: Reader, W> {
    pub reader: &'a R,
    pub writer: &'a W,
    pub job: &'a FunctionJob<'a, R>,
    pub engine: &'a Engine<'a>,
    pub emit: Emit,
    pub verifier: Option<&'a Verifier>,
}

/// The output for one function, accumulated over its rounds.
pub struct FunctionResult {
    pub report: FunctionReport,
    /// The text from the last round that wrote one.
    pub rewritten: Option<FunctionText>,
    pub sequences: Vec<LoweredSequence>,
    pub verified: Vec<Checked>,
}

impl<R: Reader> FunctionJob<'_, R> {
    /// Whether the function can go through a writer. Gen has only assembly output.
    pub(super) fn is_writable(&self) -> bool {
        self.target.isa() != Isa::Gen
    }
}

impl<R: Reader, W: Writer<R>> FunctionOptimizer<'_, R, W> {
    /// Runs rounds until the function no longer changes.
    pub fn optimize_function(&self) -> Result<FunctionResult> {
        let (reader, job) = (self.reader, self.job);
        let mut result = FunctionResult {
            report: FunctionReport {
                name: job.header.name.clone(),
                target: job.target.name().to_owned(),
                cycles_before: None,
                cycles_after: None,
                divisions: Vec::new(),
                skipped: (job.skip_reason.clone()).filter(|_| reader.may_divide(job.index)),
            },
            rewritten: None,
            sequences: Vec::new(),
            verified: Vec::new(),
        };
        if job.skip_reason.is_some() {
            return Ok(result);
        }

        let mut new_text = self.run_first_round(&mut result)?;
        for _ in 1..MAX_ROUNDS {
            let Some(text) = new_text.take() else {
                break;
            };
            if let Some(mut function) =
                reader.reread_function(job.index, job.dialect, &text.text)?
            {
                let optimized = self.optimize_body(&mut function, &mut result);
                if optimized.is_changed() {
                    new_text = self.write_function(&function, &optimized, &mut result)?;
                }
            }
            result.replace_text(text);
        }
        if let Some(text) = new_text {
            result.replace_text(text);
        }
        Ok(result)
    }

    /// Optimizes the function as the input has it. Returns its new text, if one is written.
    fn run_first_round(&self, result: &mut FunctionResult) -> Result<Option<FunctionText>> {
        let mut function = self
            .reader
            .read_function(self.job.index, self.job.dialect)?;
        let optimized = self.optimize_body(&mut function, result);
        result.report.cycles_before = optimized.cycles_before.if_feasible();
        result.report.divisions = self.describe_divisions(&function);

        let needs_text = match self.emit {
            _ if !self.job.is_writable() => false,
            Emit::Assembly => false,
            // The report covers the later rounds too, which start from the text.
            Emit::Json => W::EDITS_INPUT && optimized.is_changed(),
            _ => !W::EDITS_INPUT || optimized.is_changed(),
        };
        if needs_text {
            return self.write_function(&function, &optimized, result);
        }
        result.record_round(&function, &optimized);
        // Printing a function that has no feasible cost reveals the instruction that is missing.
        let is_infeasible =
            function.get_parameters().is_some() && result.report.cycles_after.is_none();
        if self.emit == Emit::Assembly || is_infeasible {
            result.sequences = self.lower_sequences(&mut function, &optimized);
        }
        Ok(None)
    }

    /// Runs the engine on `function`, and adds the verdicts of `--verify` to `result`.
    fn optimize_body(
        &self,
        function: &mut R::Function<'_>,
        result: &mut FunctionResult,
    ) -> OptimizedBody {
        let header = &self.job.header;
        let optimized = match header.frozen_reason {
            Some(_) => self.engine.compute_baseline_cost(function.body_mut()),
            None => self.engine.optimize_body(function.body_mut()),
        };
        if let Some(verifier) = self.verifier {
            result.verified.extend(verifier.verify_regions(
                self.engine.prover,
                &optimized,
                &function.collect_term_names(),
                &header.name,
                self.reader.get_source().name,
                self.job.line,
            ));
        }
        optimized
    }

    /// Returns the text of `function` with the changes in `optimized`, and adds those to the
    /// report. If the writer cannot express them, the round is dropped and the report says why.
    fn write_function(
        &self,
        function: &R::Function<'_>,
        optimized: &OptimizedBody,
        result: &mut FunctionResult,
    ) -> Result<Option<FunctionText>> {
        let (replacements, roots) = (&optimized.replacements, &optimized.roots);
        match (self.writer).write_function(function, self.job.dialect, replacements, roots) {
            Ok(text) => {
                result.record_round(function, optimized);
                Ok(Some(text))
            }
            Err(error) if W::EDITS_INPUT => {
                result.report.cycles_after = optimized.cycles_before.if_feasible();
                for division in &mut result.report.divisions {
                    if division.rules.is_empty() {
                        division.reason.get_or_insert(error.message.clone());
                    }
                }
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Returns the machine code for assembly output: one sequence if `function` is printed whole,
    /// and otherwise one per region.
    fn lower_sequences(
        &self,
        function: &mut R::Function<'_>,
        optimized: &OptimizedBody,
    ) -> Vec<LoweredSequence> {
        let Some(parameters) = function.get_parameters().map(<[_]>::to_vec) else {
            let (names, outcomes) = (function.collect_term_names(), optimized.outcomes.iter());
            return outcomes
                .map(|outcome| LoweredSequence::from_region(self.engine, &names, outcome))
                .collect();
        };
        let (body, baseline_cycles) = (function.body_mut(), optimized.cycles_before);
        body.roots.clone_from(&optimized.roots);
        vec![LoweredSequence::from_body(
            self.engine,
            body,
            parameters,
            baseline_cycles,
        )]
    }

    /// Returns the initial report entry of each division and square root in `function`.
    fn describe_divisions(&self, function: &R::Function<'_>) -> Vec<Division> {
        let (header, source) = (&self.job.header, self.reader.get_source());
        let (mut line, mut counted_offset) = (self.job.line, header.start_offset);
        let divisions = function.find_division_sites().map(|site| {
            line += source.count_newlines(counted_offset..site.offset);
            counted_offset = site.offset;
            let frozen_reason =
                (header.frozen_reason).map(|reason| format!("the function is {reason}"));
            let opaque_reason = site.value.is_none().then(|| {
                "it is unreachable, or has a type or an operand that is passed through".to_owned()
            });
            let ty = site.value.map(|(ty, _)| ty);
            Division {
                source: (site.debug_location)
                    .and_then(|location| self.reader.resolve_debug_location(location)),
                reason: frozen_reason.or(opaque_reason),
                ..Division::new(site.name, site.operation, ty, line)
            }
        });
        divisions.collect()
    }
}

impl FunctionResult {
    /// Makes `text` the function's text. It keeps the instructions of earlier rounds, and so needs
    /// their declarations too.
    fn replace_text(&mut self, mut text: FunctionText) {
        if let Some(previous) = self.rewritten.take() {
            text.declarations.extend(previous.declarations);
        }
        self.rewritten = Some(text);
    }

    /// Adds a round to the report. Divisions are identified by name, which rounds preserve.
    fn record_round(&mut self, function: &impl ParsedFunction, optimized: &OptimizedBody) {
        let lanes: FxHashMap<String, &[TermId]> = function
            .find_division_sites()
            .filter_map(|site| Some((site.name, site.value?.1)))
            .collect();
        let reported = self.report.divisions.iter_mut().filter_map(|division| {
            let lanes = *lanes.get(&division.name)?;
            Some((division, lanes))
        });
        record_statuses(&mut reported.collect::<Vec<_>>(), optimized);
        self.report.cycles_after = optimized.cycles_after.if_feasible();
    }
}
