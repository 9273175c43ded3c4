//! A trial: one run of the optimizer on the subject under one relaxation.
//!
//! The printed assembly identifies a trial's result, so trials with equal text are one sequence.
//! For a function, the text has each distinct region (a group of divisions optimized together)
//! once.

use std::sync::Arc;

use super::operands::NamedTerms;
use super::operation::MeasuredOperation;
use super::relaxation::Relaxation;
use super::subject::Subject;
use super::{Derivation, NamedSolution};
use crate::backend::{AssemblyWriter, Cycles, Target, Timing, has_mnemonic};
use crate::error::Result;
use crate::frontend::llvm::Dialect;
use crate::ir::{TermId, Terms};
use crate::optimize::driver::LoweredSequence;
use crate::optimize::{Engine, RegionOutcome, TraceStep};
use crate::rules::LoweringPurpose;
use crate::rules::syntax::printer::{TermNames, format_expression};

/// The result of optimizing the subject under `relaxation`.
pub struct Trial {
    pub relaxation: Relaxation,
    pub timing: Timing,
    pub sequence: String,
    pub constant_loads: usize,
    /// Each region, and the names of its inputs.
    regions: Vec<(RegionOutcome, TermNames)>,
    /// The indices into `regions` of one representative of each set of equivalent regions.
    distinct_regions: Vec<usize>,
    subject_terms: Arc<NamedTerms>,
}

/// A target, with and without the instructions that `--without` forbids.
pub struct RestrictedTarget<'a> {
    pub unrestricted: &'a Target,
    pub allowed: Target,
    pub forbidden: &'a [String],
}

/// Names the inputs of a region. In an expression, an unnamed input is printed as its definition.
fn name_region_inputs(
    subject: &Subject<'_>,
    terms: &Terms,
    names: &TermNames,
    outcome: &RegionOutcome,
) -> TermNames {
    let inputs = outcome
        .body_terms
        .iter()
        .enumerate()
        .filter(|&(local, _)| outcome.solution.terms.get_input(local.into()).is_some());
    let name = |outer: TermId| match (names.get(&outer), subject) {
        (Some(name), _) => name.clone(),
        (None, Subject::Expression(_)) => format!("({})", format_expression(terms, outer, names)),
        (None, Subject::Function { .. }) => "undef".to_owned(),
    };
    inputs
        .map(|(local, &outer)| (local.into(), name(outer)))
        .collect()
}

/// Returns the divisions and square roots of the unchanged source, even if the target has no
/// sequence for them.
pub fn collect_source_operations(
    subject: &Subject<'_>,
    engine: &Engine<'_>,
    dialect: Dialect,
) -> Result<Vec<MeasuredOperation>> {
    let (mut body, names) = subject.build_body(dialect, Relaxation::AS_WRITTEN)?;
    let outcomes = engine.optimize_body(&mut body).outcomes.into_iter();
    let subject_terms = Arc::new(NamedTerms {
        terms: body.terms,
        names,
    });
    let operations = outcomes.flat_map(|outcome| {
        let names = name_region_inputs(
            subject,
            &subject_terms.terms,
            &subject_terms.names,
            &outcome,
        );
        MeasuredOperation::collect_from_region(engine, &outcome, &names, &subject_terms)
    });
    Ok(operations.flatten().collect())
}

impl Trial {
    /// Optimizes `subject` under `relaxation`. Returns `Ok(None)` if the target has no sequence for
    /// it, or only one with a forbidden instruction.
    pub fn optimize_subject(
        subject: &Subject<'_>,
        target: &RestrictedTarget<'_>,
        engine: &Engine<'_>,
        dialect: Dialect,
        relaxation: Relaxation,
    ) -> Result<Option<Trial>> {
        let (mut body, names) = subject.build_body(dialect, relaxation)?;
        let improved = engine.optimize_body(&mut body);
        body.roots = improved.roots;
        let Some(timing) = engine.compute_timing(
            LoweringPurpose::Printing,
            &mut body.terms,
            &body.roots,
            &body.cfg,
        ) else {
            return Ok(None);
        };
        let outcomes = improved.outcomes;
        let mut distinct: Vec<(usize, usize)> = Vec::new();
        for (index, outcome) in outcomes.iter().enumerate() {
            let is_equivalent = |known: &RegionOutcome| {
                known.accepted == outcome.accepted
                    && known.solution.is_equivalent(&outcome.solution)
            };
            match distinct
                .iter_mut()
                .find(|(known, _)| is_equivalent(&outcomes[*known]))
            {
                Some((_, count)) => *count += 1,
                None => distinct.push((index, 1)),
            }
        }

        let (mut assembly, mut constant_loads) =
            (AssemblyWriter::without_wrappers(dialect.machine), 0);
        if let Subject::Expression(_) = subject {
            let inputs = body
                .terms
                .ids()
                .filter_map(|id| Some((names.get(&id)?.clone(), id)));
            let printable =
                LoweredSequence::from_body(engine, &body, inputs.collect(), Cycles::ZERO);
            if printable
                .print_instructions(&mut assembly, &target.allowed, "")
                .is_err()
            {
                return Ok(None);
            }
            constant_loads = assembly.constant_load_count;
        } else {
            for (index, count) in &distinct {
                let (printable, before) = (
                    LoweredSequence::from_region(engine, &names, &outcomes[*index]),
                    assembly.constant_load_count,
                );
                assembly.start_paragraph();
                if *count > 1 {
                    assembly.add_comment(&format!("{count} times"));
                }
                match printable.print_instructions(&mut assembly, &target.allowed, "") {
                    Ok(()) => constant_loads += (assembly.constant_load_count - before) * count,
                    Err(_)
                        if printable
                            .print_instructions(
                                &mut AssemblyWriter::without_wrappers(dialect.machine),
                                target.unrestricted,
                                "",
                            )
                            .is_ok() =>
                    {
                        return Ok(None);
                    }
                    Err(missing) => assembly.add_comment(&format!("not printed: {missing}")),
                }
            }
        }

        // The printer chooses moves and short encodings, which are not in the cost model, so
        // forbidden mnemonics must also be checked in the text.
        let sequence = assembly.finish();
        if target
            .forbidden
            .iter()
            .any(|name| has_mnemonic(&sequence, name))
        {
            return Ok(None);
        }
        let regions = outcomes.into_iter().map(|outcome| {
            let names = name_region_inputs(subject, &body.terms, &names, &outcome);
            (outcome, names)
        });
        Ok(Some(Trial {
            relaxation,
            timing,
            sequence,
            constant_loads,
            regions: regions.collect(),
            distinct_regions: distinct.into_iter().map(|(index, _)| index).collect(),
            subject_terms: Arc::new(NamedTerms {
                terms: body.terms,
                names,
            }),
        }))
    }

    /// Returns its divisions and square roots, with `None` for one that reassociation has removed.
    pub fn collect_operations(&self, engine: &Engine<'_>) -> Vec<Option<MeasuredOperation>> {
        let regions = self.regions.iter();
        regions
            .flat_map(|(outcome, names)| {
                MeasuredOperation::collect_from_region(engine, outcome, names, &self.subject_terms)
            })
            .collect()
    }

    /// Returns the names of the rules that it applied.
    pub fn collect_rule_names(&self) -> Vec<Arc<str>> {
        let accepted = self.regions.iter().filter(|(outcome, _)| outcome.accepted);
        accepted
            .flat_map(|(outcome, _)| outcome.solution.iter_rule_names())
            .collect()
    }

    /// Returns the solution of each distinct region, which has an e-graph if the engine was
    /// tracing.
    pub fn collect_graphs(&self) -> Vec<NamedSolution> {
        let graph = |(outcome, names): &(RegionOutcome, TermNames)| NamedSolution {
            solution: outcome.solution.clone(),
            names: names.clone(),
        };
        self.iter_distinct_regions().map(graph).collect()
    }

    fn iter_distinct_regions(&self) -> impl Iterator<Item = &(RegionOutcome, TermNames)> {
        self.distinct_regions
            .iter()
            .map(|&index| &self.regions[index])
    }

    /// Lists the rules applied in each region, then the compiler's lowerings of the remaining
    /// divisions.
    pub fn build_derivation(&self, engine: &Engine<'_>) -> Vec<Derivation> {
        let mut all = Vec::new();
        for (outcome, names) in self.iter_distinct_regions() {
            let mut describe = |terms: &Terms, steps: &[TraceStep], is_lowering: bool| {
                all.extend(steps.iter().map(|step| {
                    Derivation {
                        rule: step.rule.name.to_string(),
                        is_lowering,
                        statement: step.rule.statement.clone(),
                        guard: step
                            .rule
                            .conditions
                            .iter()
                            .map(|condition| {
                                condition
                                    .replace(" or pricing", "")
                                    .replace("pricing or ", "")
                            })
                            .collect(),
                        from: format_expression(terms, step.from, names),
                        to: format_expression(terms, step.to, names),
                    }
                }));
            };
            if let Some(trace) = outcome.solution.trace.as_ref().filter(|_| outcome.accepted) {
                describe(&trace.terms, &trace.steps, false);
            }
            let mut terms = outcome.solution.terms.clone();
            let (_, steps) = engine.expand_divisions(&mut terms, &outcome.results());
            describe(&terms, &steps, true);
        }
        all
    }
}
