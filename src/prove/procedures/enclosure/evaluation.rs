//! Evaluates the inputs that the enclosures leave open, with the reference evaluator: hard cases,
//! one binade per scale-invariant trace, and small cells.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::cache::TraceKey;
use super::midpoints::{Progression, enumerate_hard_numerators, find_hard_divisors};
use super::number::TraceStep;
use super::{Cell, ENCLOSURE_FAILED, EnclosureProver, strip_negations};
use crate::float::{Format, Mode, power_of_two};
use crate::ir::{Op, TermId};
use crate::prove::Method;
use crate::prove::procedures::cases::Failure;
use crate::prove::procedures::cases::cell::Span;
use crate::prove::procedures::reference::ReferenceEvaluator;
use crate::prove::procedures::sweep::Sweeper;

/// The number of inputs that are evaluated together.
const BATCH_SIZE: usize = 1 << 13;
/// The number of divisors of a constant numerator that one parallel task scans.
const DIVISORS_PER_TASK: usize = 1 << 18;
/// The maximum number of hard cases for a constant divisor.
const MAX_CASES: u64 = 1 << 26;
/// The maximum number of variable divisors whose hard cases are enumerated.
const MAX_DIVISORS: u128 = 1 << 26;
/// The maximum number of swept inputs: six binades of f32.
const MAX_SWEPT_INPUTS: u128 = 6 << 23;
/// Small cells lie at the ends of the exponent range. More than this many indicate that the
/// enclosures are too wide for the proof to finish.
const MAX_SMALL_CELLS: usize = 80;

/// The kinds of exact quotients for which the enclosure proves nothing.
#[derive(Clone, Copy, Debug)]
pub struct HardCases {
    pub distance: f64,
    /// Those within the relative `distance` of a midpoint between two floats, but not on it.
    pub near_midpoint: bool,
    /// Those that are exactly a midpoint.
    pub ties: bool,
    /// Those that are exactly the smallest normal.
    pub min_normal: bool,
}

impl HardCases {
    pub fn is_empty(self) -> bool {
        !(self.near_midpoint || self.ties || self.min_normal)
    }
}

/// A cell that is proved once some of its inputs, or of an equivalent cell, are evaluated.
pub struct OpenCell {
    pub cell: Cell,
    /// The trace of both sides, if their results depend only on the inputs' significands.
    pub trace: Option<Vec<TraceStep>>,
    /// If present, all inputs but these are proved.
    pub hard_cases: Option<HardCases>,
}

/// An operand of the source's division: an input's index, or the bits of a constant's magnitude.
#[derive(Clone, Copy)]
enum Operand {
    Input(usize),
    Constant(u64),
}

pub struct CaseEvaluator<'l, 't> {
    prover: &'l EnclosureProver<'l>,
    sweeper: Sweeper<'l, 't>,
    /// The goal with no conditions and with a correctly rounded source.
    unconditional: &'l ReferenceEvaluator<'t>,
    /// Cells that wait for the outcome of their trace, which a cell with a whole binade may supply.
    deferred: Vec<OpenCell>,
    batch: Vec<u64>,
    case_count: u64,
    small_cell_count: usize,
    divisor_count: u128,
    swept_input_count: u128,
    methods: BTreeSet<Method>,
}

/// Creates a sweeper with a small budget for scalar evaluation. Claims that need more are better
/// handled by case analysis.
fn create_sweeper<'r, 't>(
    prover: &EnclosureProver<'_>,
    reference: &'r ReferenceEvaluator<'t>,
) -> Sweeper<'r, 't> {
    let mut sweeper = Sweeper::new(reference, &prover.resources.cancellation);
    sweeper.max_reference_inputs = 1 << 17;
    sweeper
}

fn iter_progression(progression: Progression) -> impl Iterator<Item = u64> {
    (0..=(progression.last - progression.first) / progression.step)
        .map(move |index| progression.first + index * progression.step)
}

impl<'l, 't> CaseEvaluator<'l, 't> {
    pub fn new(
        prover: &'l EnclosureProver<'l>,
        reference: &'l ReferenceEvaluator<'t>,
        unconditional: &'l ReferenceEvaluator<'t>,
    ) -> Self {
        CaseEvaluator {
            prover,
            sweeper: create_sweeper(prover, reference),
            unconditional,
            deferred: Vec::new(),
            batch: Vec::new(),
            case_count: 0,
            small_cell_count: 0,
            divisor_count: 0,
            swept_input_count: 0,
            methods: [Method::HardCases].into(),
        }
    }

    /// Evaluates the deferred cells whose trace has not been proved, and the last batch.
    pub fn finish(mut self) -> Result<BTreeSet<Method>, Failure> {
        for open_cell in std::mem::take(&mut self.deferred) {
            let trace = open_cell.trace.unwrap_or_default();
            let is_known = [false, true]
                .into_iter()
                .all(|odd| self.get_cached_outcome(&self.make_key(&trace, odd)) == Some(true));
            if !is_known {
                self.evaluate_cell(&open_cell.cell, open_cell.hard_cases, false)?;
            }
        }
        self.evaluate_batch()?;
        Ok(self.methods)
    }

    pub fn sweep_if_small(&mut self, cell: &Cell) -> Result<bool, Failure> {
        // The SIMD evaluator cannot accept a result that may flush, so those inputs cost more.
        let max_volume = match self.prover.formats[..] {
            _ if !self.sweeper.has_simd_program() => 4,
            [Format::F16] => 1 << 15,
            [format, ..] if self.prover.goal.machine.modes.get_mode(format) == Mode::IEEE => 2048,
            _ => 32,
        };
        let is_small = Span::count_combinations(cell) <= max_volume;
        if is_small {
            self.small_cell_count += 1;
            if self.small_cell_count > MAX_SMALL_CELLS {
                return Err(ENCLOSURE_FAILED);
            }
            self.sweeper.sweep_parts(
                &[cell[..self.prover.inputs.len()].to_vec()],
                &mut self.swept_input_count,
            )?;
        }
        Ok(is_small)
    }

    fn get_source_operand(&self, index: usize) -> Option<Operand> {
        let terms = self.prover.terms;
        let mut id: TermId = *terms[strip_negations(terms, self.prover.source)]
            .args()
            .get(index)?;
        while terms[id].op.is_source_modifier() {
            id = terms[id].args()[0];
        }
        match terms[id].op {
            Op::Const(bits) => Some(Operand::Constant(bits & terms[id].ty.mask() >> 1)),
            _ => self
                .prover
                .inputs
                .iter()
                .position(|&input| input == id)
                .map(Operand::Input),
        }
    }

    /// Returns the divisor's magnitude, if the source divides its only input by a constant.
    fn get_constant_divisor(&self) -> Option<u64> {
        match (
            self.get_source_operand(0)?,
            self.get_source_operand(1)?,
            self.prover.inputs,
        ) {
            (Operand::Input(0), Operand::Constant(divisor), [_]) => Some(divisor),
            _ => None,
        }
    }

    /// Evaluates the quotients by a constant that refute most wrong sequences: those around the
    /// smallest normal. This only finds failures early, and no proof depends on it.
    pub fn probe_near_underflow(&mut self, cells: &[Cell]) -> Result<(), Failure> {
        let format = self.prover.formats[0];
        let Some(divisor) = self
            .get_constant_divisor()
            .filter(|&bits| format.decode(bits).is_normal())
        else {
            return Ok(());
        };
        let underflow_threshold = format.decode(divisor) * format.min_normal();
        let [first, last] =
            [0.6, 4.0].map(|factor| format.encode(underflow_threshold * factor).max(1));
        let mut cases: Vec<u64> = (first..last).take(16).collect();
        enumerate_hard_numerators(
            format,
            Span { first, last },
            divisor,
            power_of_two(3 - 2 * format.precision()),
            true,
            &mut |progression| cases.extend(iter_progression(progression).take(4)),
        );
        let is_possible = |bits: &u64| {
            cells
                .iter()
                .any(|[span, _]| (span.first..=span.last).contains(bits))
        };
        self.batch.extend(cases.into_iter().filter(is_possible));
        self.evaluate_batch()
    }

    fn make_key(&self, trace: &[TraceStep], odd: bool) -> TraceKey {
        let has_root = trace.iter().any(|step| matches!(step, TraceStep::Root(_)));
        (trace.to_vec(), self.prover.formats.clone(), odd && has_root)
    }

    fn get_cached_outcome(&self, key: &TraceKey) -> Option<bool> {
        self.prover.resources.trace_cache.get_outcome(key)
    }

    /// Returns a subcell that is one whole binade of each input. If `odd` is given, it selects the
    /// parity of the biased exponent.
    fn find_whole_binade(&self, cell: &Cell, odd: Option<bool>) -> Option<Cell> {
        let mut binade = *cell;
        for (span, format) in binade.iter_mut().zip(&self.prover.formats) {
            let size = 1 << (format.precision() - 1);
            let first = span.first.next_multiple_of(size);
            let first = first + size * u64::from(odd.is_some_and(|odd| odd != (first & size != 0)));
            *span = Some(Span {
                first,
                last: first + size - 1,
            })
            .filter(|whole| whole.last <= span.last)?;
        }
        Some(binade)
    }

    /// Returns `true` if the cell is proved or deferred, and `false` if it must be bisected.
    pub fn discharge_cell(&mut self, open_cell: OpenCell) -> Result<bool, Failure> {
        let OpenCell {
            cell, hard_cases, ..
        } = open_cell;
        if let Some((hard_cases, divisor)) = hard_cases.zip(self.get_constant_divisor()) {
            // One binade has the hard cases of all. It is evaluated against the goal itself, so no
            // condition or other form of the source, which the trace lacks, may help it pass.
            let is_scale_invariant = open_cell.trace.is_some()
                && !hard_cases.min_normal
                && self.prover.goal.conditions.is_empty()
                && self.prover.goal.sources.len() == 1;
            let span = self
                .find_whole_binade(&cell, None)
                .filter(|_| is_scale_invariant)
                .unwrap_or(cell)[0];
            return self
                .evaluate_constant_divisor(span, divisor, hard_cases)
                .map(|()| true);
        }
        let is_single_input = self.prover.inputs.len() == 1;
        let Some(trace) = open_cell
            .trace
            .as_ref()
            .filter(|_| hard_cases.is_some() || is_single_input)
        else {
            // Bisection within a binade seldom makes a cell scale invariant, so sweep it.
            let should_sweep = is_single_input
                && self.sweeper.has_simd_program()
                && self.prover.is_single_binade(&cell)
                && cell[0].count() <= 1 << 24
                && !self.has_scale_invariant_half(&cell);
            return if should_sweep {
                self.evaluate_cell(&cell, None, false).map(|()| true)
            } else {
                Ok(false)
            };
        };
        let has_root = self.make_key(trace, true).2;
        if has_root && !is_single_input {
            // A key records the parity of one exponent only.
            return Ok(false);
        }
        for odd in [false, true].into_iter().take(1 + usize::from(has_root)) {
            let key = self.make_key(trace, odd);
            let sides_agree = match (
                self.get_cached_outcome(&key),
                self.find_whole_binade(&cell, has_root.then_some(odd)),
            ) {
                (Some(sides_agree), _) => sides_agree,
                (None, Some(binade)) => match self.evaluate_cell(&binade, hard_cases, true) {
                    Err(undecided @ Failure::Undecided(_)) => return Err(undecided),
                    outcome => {
                        let cache = &self.prover.resources.trace_cache;
                        cache.insert_outcome(key, outcome.is_ok())
                    }
                },
                (None, None) => true,
            };
            if !sides_agree {
                // The conditions may exclude the failing input, so evaluate again with them.
                return match self.find_whole_binade(&cell, has_root.then_some(odd)) {
                    Some(binade) => self
                        .evaluate_cell(&binade, hard_cases, false)
                        .map(|()| binade == cell),
                    None => self.evaluate_cell(&cell, hard_cases, false).map(|()| true),
                };
            }
        }
        self.methods
            .extend(hard_cases.is_none().then_some(Method::Sweep));
        self.deferred.push(open_cell);
        Ok(true)
    }

    /// Returns whether `cell` is large, and one of its halves is proved or scale invariant.
    fn has_scale_invariant_half(&self, cell: &Cell) -> bool {
        let is_ordinary = |half: &Cell| {
            let open_cell = self.prover.analyze_cell(half);
            open_cell.is_some_and(|open_cell| {
                open_cell.is_none_or(|open_cell| open_cell.trace.is_some())
            })
        };
        cell[0].count() > BATCH_SIZE as u128
            && self
                .prover
                .bisect_cell(cell)
                .is_ok_and(|halves| halves.iter().any(is_ordinary))
    }

    /// Evaluates the hard numerators in `span` for the constant `divisor`.
    fn evaluate_constant_divisor(
        &mut self,
        span: Span,
        divisor: u64,
        hard_cases: HardCases,
    ) -> Result<(), Failure> {
        let format = self.prover.formats[0];
        let sign = span.first & format.sign_bit();
        let magnitudes = Span {
            first: span.first - sign,
            last: span.last - sign,
        };
        let mut progressions = Vec::new();
        enumerate_hard_numerators(
            format,
            magnitudes,
            divisor,
            hard_cases.distance,
            hard_cases.ties,
            &mut |progression| progressions.push(progression),
        );
        let min_normal_numerator = format.encode(format.decode(divisor) * format.min_normal());
        if hard_cases.min_normal
            && (magnitudes.first..=magnitudes.last).contains(&min_normal_numerator)
        {
            self.batch.push(sign | min_normal_numerator);
        }
        for progression in progressions {
            self.case_count += (progression.last - progression.first) / progression.step + 1;
            if self.case_count > MAX_CASES {
                return Err(ENCLOSURE_FAILED);
            }
            for bits in iter_progression(progression) {
                self.batch.push(sign | bits);
                if self.batch.len() >= BATCH_SIZE {
                    self.evaluate_batch()?;
                }
            }
        }
        Ok(())
    }

    fn evaluate_batch(&mut self) -> Result<(), Failure> {
        let failure = self.sweeper.check_listed_inputs(&[&self.batch]);
        self.batch.clear();
        failure.map_or(Ok(()), Err)
    }

    /// Evaluates the hard cases of `cell` if they can be enumerated, and otherwise all its inputs.
    /// With `unconditional`, the conditions are ignored and the source is correctly rounded.
    fn evaluate_cell(
        &mut self,
        cell: &Cell,
        hard_cases: Option<HardCases>,
        unconditional: bool,
    ) -> Result<(), Failure> {
        let unconditional_sweeper =
            unconditional.then(|| create_sweeper(self.prover, self.unconditional));
        let sweeper = unconditional_sweeper.as_ref().unwrap_or(&self.sweeper);
        if let (
            Some(hard_cases),
            Some(Operand::Constant(numerator)),
            Some(Operand::Input(0)),
            &[format],
        ) = (
            hard_cases,
            self.get_source_operand(0),
            self.get_source_operand(1),
            &self.prover.formats[..],
        ) && unconditional
            && !hard_cases.ties
            && !hard_cases.min_normal
            && format != Format::F64
        {
            let (Span { first, last }, sign) = (cell[0], cell[0].first & format.sign_bit());
            let starts: Vec<u64> = (first..=last).step_by(DIVISORS_PER_TASK).collect();
            let task = |start: u64| {
                let span = Span {
                    first: start - sign,
                    last: last.min(start + DIVISORS_PER_TASK as u64 - 1) - sign,
                };
                find_hard_divisors(format, numerator, span, hard_cases.distance)
                    .into_iter()
                    .map(|bits| sign | bits)
            };
            let divisors: Vec<u64> = starts.into_par_iter().flat_map_iter(task).collect();
            return sweeper
                .check_listed_inputs(&[&divisors])
                .map_or(Ok(()), Err);
        }
        let (
            Some(hard_cases),
            Some(Operand::Input(numerator_index)),
            Some(Operand::Input(divisor_index)),
            [format, _],
        ) = (
            hard_cases,
            self.get_source_operand(0),
            self.get_source_operand(1),
            &self.prover.formats[..],
        )
        else {
            return match self.swept_input_count + Span::count_combinations(cell) > MAX_SWEPT_INPUTS
            {
                true => Err(ENCLOSURE_FAILED),
                false => sweeper.sweep_parts(
                    &[cell[..self.prover.inputs.len()].to_vec()],
                    &mut self.swept_input_count,
                ),
            };
        };
        self.divisor_count += cell[divisor_index].count();
        if self.divisor_count > MAX_DIVISORS
            || numerator_index == divisor_index
            || hard_cases.min_normal
            || hard_cases.ties
        {
            return Err(ENCLOSURE_FAILED);
        }
        let signs = cell.map(|span| span.first & format.sign_bit());
        let numerators = Span {
            first: cell[numerator_index].first - signs[numerator_index],
            last: cell[numerator_index].last - signs[numerator_index],
        };
        let task = |start: u64| {
            let mut columns = [Vec::new(), Vec::new()];
            for divisor in start
                ..=cell[divisor_index]
                    .last
                    .min(start + BATCH_SIZE as u64 / 4 - 1)
            {
                enumerate_hard_numerators(
                    *format,
                    numerators,
                    divisor - signs[divisor_index],
                    hard_cases.distance,
                    false,
                    &mut |progression| {
                        let mut bits = progression.first;
                        while bits <= progression.last {
                            columns[numerator_index].push(signs[numerator_index] | bits);
                            bits += progression.step;
                        }
                    },
                );
                let count = columns[numerator_index].len();
                columns[divisor_index].resize(count, divisor);
            }
            sweeper.check_listed_inputs(&[&columns[0], &columns[1]])
        };
        let starts: Vec<u64> = (cell[divisor_index].first..=cell[divisor_index].last)
            .step_by(BATCH_SIZE / 4)
            .collect();
        starts
            .into_par_iter()
            .find_map_first(task)
            .map_or(Ok(()), Err)
    }
}
