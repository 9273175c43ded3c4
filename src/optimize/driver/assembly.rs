//! Prepares a region or a whole function for assembly output.
//!
//! A [`LoweredSequence`] holds machine instructions as terms. It is printed by the chip's printer
//! in `backend`, under a comment that compares its cycles with those of the vendor's compiler.

use rustc_hash::FxHashMap;

use crate::backend::{AssemblyWriter, Cycles, Sequence, Target};
use crate::ir::{Body, TermId, Terms};
use crate::optimize::{Engine, RegionOutcome};
use crate::rules::LoweringPurpose;
use crate::semantics::Machine;

/// Lowered terms, with names for their inputs and results.
pub struct LoweredSequence {
    pub terms: Terms,
    pub inputs: Vec<(String, TermId)>,
    pub outputs: Vec<(String, TermId)>,
    pub cycles: Cycles,
    /// The cycles of the source as the vendor's compiler lowers it.
    pub baseline_cycles: Cycles,
}

impl LoweredSequence {
    /// Lowers `outputs` to the instructions that are printed.
    pub fn new(
        engine: &Engine<'_>,
        mut terms: Terms,
        inputs: Vec<(String, TermId)>,
        outputs: Vec<(String, TermId)>,
        baseline_cycles: Cycles,
    ) -> Self {
        let results: Vec<TermId> = outputs.iter().map(|&(_, term)| term).collect();
        let (results, cycles) =
            engine.lower_sequence(LoweringPurpose::Printing, &mut terms, &results);
        let outputs = outputs
            .into_iter()
            .map(|(name, _)| name)
            .zip(results)
            .collect();
        LoweredSequence {
            terms,
            inputs,
            outputs,
            cycles,
            baseline_cycles,
        }
    }

    /// The sequence for one region. `names` maps the body's terms to their names in the input.
    pub fn from_region(
        engine: &Engine<'_>,
        names: &FxHashMap<TermId, String>,
        outcome: &RegionOutcome,
    ) -> Self {
        let (solution, mut terms) = (&outcome.solution, outcome.solution.terms.clone());
        let name = |local: TermId| {
            names
                .get(&outcome.body_terms[usize::from(local)])
                .cloned()
                .unwrap_or_else(|| "undef".to_owned())
        };
        let inputs = terms
            .ids()
            .filter(|&id| terms.get_input(id).is_some())
            .map(|id| (name(id), id))
            .collect();
        let outputs = solution
            .results
            .iter()
            .map(|&(old, new)| (name(old), if outcome.accepted { new } else { old }))
            .collect();
        let old: Vec<TermId> = solution.results.iter().map(|&(old, _)| old).collect();
        let (_, baseline_cycles) =
            engine.lower_sequence(LoweringPurpose::Pricing, &mut terms, &old);
        LoweredSequence::new(engine, terms, inputs, outputs, baseline_cycles)
    }

    /// The sequence for all of `body`, whose roots are named `result 1`, `result 2` and so on.
    pub fn from_body(
        engine: &Engine<'_>,
        body: &Body,
        inputs: Vec<(String, TermId)>,
        baseline_cycles: Cycles,
    ) -> Self {
        let results = body.roots.iter().enumerate();
        let outputs = results.map(|(index, root)| (format!("result {}", index + 1), root.term));
        LoweredSequence::new(
            engine,
            body.terms.clone(),
            inputs,
            outputs.collect(),
            baseline_cycles,
        )
    }

    /// Appends `heading`, the cost and the instructions. The error names what the chip lacks.
    pub fn print_with_heading(
        &self,
        assembly: &mut AssemblyWriter,
        target: &Target,
        name: &str,
        heading: String,
    ) -> Result<(), String> {
        assembly.start_paragraph();
        assembly.add_comment(&heading);
        if let Some(cycles) = self.cycles.if_feasible() {
            assembly.add_comment(&format_cost_comparison(
                target,
                self.terms.machine,
                cycles,
                self.baseline_cycles,
            ));
        }
        self.print_instructions(assembly, target, name)
    }

    /// Appends the instructions, without the heading and the cost.
    pub fn print_instructions(
        &self,
        assembly: &mut AssemblyWriter,
        target: &Target,
        name: &str,
    ) -> Result<(), String> {
        assembly.add_sequence(
            target,
            &Sequence {
                name,
                terms: &self.terms,
                inputs: &self.inputs,
                outputs: &self.outputs,
            },
        )
    }
}

/// A comment such as `5 cycles on gfx942 (LLVM: 11); denormals ieee,ieee`.
fn format_cost_comparison(
    target: &Target,
    machine: Machine,
    cycles: Cycles,
    baseline_cycles: Cycles,
) -> String {
    let (chip, baseline) = (target.name(), target.get_baseline_name());
    let baseline_text = match baseline_cycles.if_feasible() {
        Some(baseline_cycles) if baseline_cycles < cycles => {
            format!("{baseline}: {baseline_cycles}, with a sequence that can miss the contract")
        }
        Some(baseline_cycles) => format!("{baseline}: {baseline_cycles}"),
        None => format!("{baseline}: no sequence"),
    };
    let modes = machine.modes;
    let denormals = if modes.f32 == modes.other {
        modes.f32.to_string()
    } else {
        format!("{} for f32, else {}", modes.f32, modes.other)
    };
    format!("{cycles} cycles on {chip} ({baseline_text}); denormals {denormals}")
}
