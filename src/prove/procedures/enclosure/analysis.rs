//! Executes both sides on one cell, and determines which of its inputs remain to be evaluated.

use super::evaluation::{HardCases, OpenCell};
use super::executor::{Executor, Value};
use super::midpoints::decompose_float;
use super::number::{Domain, Number, TraceStep};
use super::rounding::ExactResult;
use super::{Cell, EnclosureProver, strip_negations};
use crate::float::{Denormals, Format, Mode, power_of_two};
use crate::ir::{Flags, TermId, Type};
use crate::prove::claim::collect_reachable_terms;
use crate::prove::procedures::cases::cell::Span;

/// The enclosures of both sides on one cell.
struct CellExecution<'t> {
    executor: Executor<'t>,
    /// The operands of the source's division or square root.
    operands: Vec<Value>,
    /// The source's result before rounding.
    real: Value,
    source: Value,
    replacement: Value,
}

impl CellExecution<'_> {
    /// Returns the trace of both sides, if their results depend only on the inputs' significands.
    /// The last step is their difference, which records their relative sign and scale.
    fn into_trace(self) -> Option<Vec<TraceStep>> {
        let (Value::Number(source), Value::Number(replacement), mut domain) =
            (self.source, self.replacement, self.executor.domain)
        else {
            return None;
        };
        domain.record_step(TraceStep::Sum(
            source.step,
            replacement.step,
            replacement.shift - source.shift,
            replacement.negative != source.negative,
            false,
        ));
        (domain.is_scale_invariant
            && source.degree == replacement.degree
            && domain.is_signed_nonzero(&source)
            && domain.is_signed_nonzero(&replacement))
        .then_some(domain.trace)
    }
}

impl EnclosureProver<'_> {
    /// Returns `Some(true)` if the conditions hold in all of `cell`, `Some(false)` if they hold
    /// nowhere in it, and `None` if the enclosures show neither.
    pub fn evaluate_conditions(&self, cell: &Cell) -> Option<bool> {
        if self.goal.conditions.is_empty() {
            return Some(true);
        }
        let (mut executor, mut verdict) = (
            self.create_executor(cell, self.get_input_ranges(cell)),
            Some(true),
        );
        for &condition in &self.goal.conditions {
            match executor.evaluate_term(condition) {
                Value::Bits(0, 1) if !executor.domain.is_out_of_symbols => return Some(false),
                Value::Bits(1, 1) => {}
                _ => verdict = None,
            }
        }
        verdict
    }

    /// Returns the minimum and maximum magnitude of each input, or `[1, 1]` for a special value.
    fn get_input_ranges(&self, cell: &Cell) -> [[f64; 2]; 2] {
        let ends = |index: usize| {
            let format = self.formats.get(index)?;
            let ends = [cell[index].first, cell[index].last].map(|bits| format.decode(bits).abs());
            (ends[0].is_finite() && ends[0] != 0.0).then_some(ends)
        };
        [0, 1].map(|index| ends(index).unwrap_or([1.0; 2]))
    }

    /// Creates an executor in which each input is a special value or the variable of its index.
    fn create_executor(&self, cell: &Cell, ranges: [[f64; 2]; 2]) -> Executor<'_> {
        let mut executor = Executor {
            terms: self.terms,
            machine: self.goal.machine,
            domain: Domain::new(ranges),
            values: Vec::with_capacity(32),
            exact_result: None,
            clamped_values: Vec::new(),
        };
        for (index, (&id, &format)) in self.inputs.iter().zip(&self.formats).enumerate() {
            let Span { first, last } = cell[index];
            let value = match format.decode(first) {
                nan if nan.is_nan() => Value::AnyNan,
                special if special == 0.0 || special.is_infinite() => Value::Special(special),
                value => Value::Number(Number {
                    negative: value < 0.0,
                    quantum: decompose_float(format, first & !format.sign_bit()).1,
                    bits: format.precision(),
                    denormal: Some(format.is_subnormal(value)),
                    ..executor.domain.make_variable(index)
                }),
            };
            let known = (first ^ last)
                .checked_ilog2()
                .map_or(u64::MAX, |bit| u64::MAX << bit << 1)
                & Type::Float(format).mask();
            executor
                .values
                .push((id, value, Some((first & known, known))));
        }
        executor
    }

    /// Returns `Some(None)` if `cell` is proved, `Some(Some(_))` with what remains to be evaluated,
    /// or `None` if the enclosures are too wide.
    pub fn analyze_cell(&self, cell: &Cell) -> Option<Option<OpenCell>> {
        if self.evaluate_conditions(cell) == Some(false) {
            return Some(None);
        }
        let execution = self.execute_cell(cell, true)?;
        let hard_cases = self.find_remaining_cases(cell, &execution);
        if hard_cases.is_some_and(HardCases::is_empty) {
            return Some(None);
        }
        if hard_cases.is_some()
            && self.inputs.len() == 1
            && self.is_single_binade(cell)
            && matches!(&execution.operands[..], [_, Value::Number(divisor)] if divisor.degree == [0; 2])
        {
            return Some(Some(OpenCell {
                cell: *cell,
                trace: None,
                hard_cases,
            }));
        }
        // A conclusion about every input or every scale must not assume away the hard cases.
        let excludes_hard_cases = execution
            .executor
            .exact_result
            .as_ref()
            .is_some_and(|exact_result| exact_result.recognized_count > 0);
        let execution = if excludes_hard_cases {
            self.execute_cell(cell, false)
        } else {
            Some(execution)
        };
        if execution
            .as_ref()
            .is_some_and(|execution| self.is_proved_by_special_value(execution))
        {
            return Some(None);
        }
        let trace = execution.and_then(CellExecution::into_trace);
        (hard_cases.is_some() || trace.is_some()).then_some(Some(OpenCell {
            cell: *cell,
            trace,
            hard_cases,
        }))
    }

    /// Executes both sides. With `recognizes_result`, a value near enough to the exact result is
    /// assumed to round as the source does, which excludes the hard cases from the conclusion.
    fn execute_cell(&self, cell: &Cell, recognizes_result: bool) -> Option<CellExecution<'_>> {
        let mut executor = self.create_executor(cell, self.get_input_ranges(cell));
        let root = strip_negations(self.terms, self.source);
        let node = &self.terms[root];
        let operands: Vec<Value> = (0..node.args().len())
            .map(|index| executor.read_operand(node, index))
            .collect();
        let real = executor.compute_exact_result(root, &operands)?;
        let source = executor
            .round_value(node, real.clone())
            .unwrap_or(Value::Unknown);
        let is_leaf = |&id: &TermId| match &self.terms[id] {
            node if node.op.is_source_modifier() => self.terms[node.args()[0]].op.is_leaf(),
            node => node.op.is_leaf(),
        };
        if let Value::Number(real) = &real
            && recognizes_result
            && node.args().iter().all(is_leaf)
        {
            executor.exact_result = Some(ExactResult {
                real: real.clone(),
                format: node.ty.format()?,
                operands: node.args().to_vec(),
                distance: 0.0,
                may_undershoot: false,
                recognized_count: 0,
                rounds_up: None,
            });
        }
        let replacement = executor.evaluate_term(self.goal.replacements[0][0]);
        let negations = collect_reachable_terms(self.terms, &[self.source])
            .into_iter()
            .filter(|&id| id > root)
            .count();
        let [real, source] = [real, source].map(|value| {
            if negations % 2 == 1 {
                value.negated()
            } else {
                value
            }
        });
        (!executor.domain.is_out_of_symbols).then_some(CellExecution {
            executor,
            operands,
            real,
            source,
            replacement,
        })
    }

    /// Returns the denormal mode of the result's format.
    fn get_result_mode(&self) -> Mode {
        self.terms[self.source]
            .format()
            .map_or(Mode::IEEE, |format| {
                self.goal.machine.modes.get_mode(format)
            })
    }

    /// Returns whether poison, a NaN, an infinity or a zero proves the cell.
    fn is_proved_by_special_value(&self, execution: &CellExecution<'_>) -> bool {
        let flags = self.terms[strip_negations(self.terms, self.goal.sources[0][0])].all_flags();
        let is_poison = |value: &Value| match value {
            Value::Special(special) if special.is_infinite() => flags.contains(Flags::NINF),
            _ => value.is_nan() && flags.contains(Flags::NNAN),
        };
        match (&execution.source, &execution.replacement, &execution.real) {
            _ if execution
                .operands
                .iter()
                .chain([&execution.source])
                .any(is_poison) =>
            {
                true
            }
            (source, replacement, _) if source.is_nan() => replacement.is_nan(),
            (Value::Special(source), Value::Special(replacement), _) => {
                source.to_bits() == replacement.to_bits()
                    || source == replacement && flags.contains(Flags::NSZ)
            }
            (_, Value::Special(replacement), Value::Number(real)) => {
                let min_normal_exponent = self.terms[self.source].format().map_or(0, Format::emin);
                let flushes = self.get_result_mode().output == Denormals::PreserveSign
                    && execution
                        .executor
                        .domain
                        .bound_magnitudes_relative_to(real, min_normal_exponent)[1]
                        < 1.0;
                flushes
                    && real.has_known_sign
                    && *replacement == 0.0
                    && replacement.is_sign_negative() == real.negative
            }
            _ => false,
        }
    }

    /// Returns the hard cases, if the replacement gives the source's result for all other inputs.
    fn find_remaining_cases(
        &self,
        cell: &Cell,
        execution: &CellExecution<'_>,
    ) -> Option<HardCases> {
        let (Value::Number(replacement), Value::Number(real)) =
            (&execution.replacement, &execution.real)
        else {
            return None;
        };
        // A flushed result may be +0 whatever its sign, which a later negation would make -0.
        let keeps_sign = self.get_result_mode().output != Denormals::PositiveZero
            || replacement.denormal == Some(false);
        let exact_result = execution.executor.exact_result.as_ref().filter(|_| {
            replacement.is_source_result
                && replacement.has_known_sign
                && replacement.negative == real.negative
                && keeps_sign
        })?;
        self.classify_hard_cases(
            cell,
            &execution.executor,
            replacement,
            exact_result,
            &execution.operands,
        )
    }

    /// Returns the kinds of inputs that an execution which recognized the result has excluded.
    ///
    /// **Near a midpoint.** Scale the operands to integers `A, B < 2^p`, and a midpoint to an odd
    /// `M < 2^(p + 1)`. The relative distance is `|A * 2^s - B * M| / (A * 2^s)` for some `s`. If
    /// it is not zero, it exceeds `2^-(2p + 1)`. Likewise `|A * 2^s - M^2| >= 1` puts a square root
    /// at least `2^-(2p + 3)` from `M`. Below those distances there is no such case.
    ///
    /// **Ties.** A normal midpoint has `p + 1` significant bits, and so would the numerator. So a
    /// tie is denormal: an odd multiple of `2^(emin - p)`. The numerator's lowest set bit is then
    /// the divisor's times that power, which the numerator's `quantum` may rule out. A tie does not
    /// matter if only one rounding was recognized and its result is then flushed: either neighbor
    /// is within the enclosure, and becomes zero or is the correct result.
    ///
    /// **The smallest normal.** Hardware may flush a value below it that rounds to it, and the
    /// source allows that zero only if the exact quotient is below it too. A larger quotient
    /// exceeds it by more than half an ulp (the gap lemma in `cases::bounds`), so only equality
    /// remains.
    fn classify_hard_cases(
        &self,
        cell: &Cell,
        executor: &Executor<'_>,
        replacement: &Number,
        exact_result: &ExactResult,
        operands: &[Value],
    ) -> Option<HardCases> {
        let (format, precision) = (exact_result.format, exact_result.format.precision());
        let [low, high] = executor
            .domain
            .bound_magnitudes_relative_to(&exact_result.real, format.emin());
        let mut hard_cases = HardCases {
            distance: exact_result.distance,
            near_midpoint: false,
            ties: false,
            min_normal: false,
        };
        let [Value::Number(numerator), Value::Number(divisor)] = operands else {
            // A square root has no hard cases at this distance, unless it is near underflow.
            return (low >= 2.0 && exact_result.distance < power_of_two(-2 * precision - 3))
                .then_some(hard_cases);
        };
        hard_cases.near_midpoint = exact_result.distance >= power_of_two(-2 * precision - 1);
        // The lowest set bit of the divisor, or an upper bound on it.
        let (size, exponent) = executor.domain.bound_magnitudes(divisor)[1];
        let last_bit = if divisor.degree == [0; 2] {
            divisor.quantum
        } else {
            exponent + libm::ilogb(size)
        };
        hard_cases.ties = low < 1.0
            && high >= power_of_two(-precision)
            && numerator.quantum <= last_bit + format.emin() - precision;
        let mode = self.goal.machine.modes.get_mode(format);
        hard_cases.ties &= !(mode == Mode::FLUSH
            && exact_result.recognized_count == 1
            && replacement.denormal == Some(false));
        hard_cases.min_normal = mode.output != Denormals::Ieee
            && exact_result.may_undershoot
            && (low..=high).contains(&1.0);
        let is_correct_on_ties = |rounds_up: Option<bool>| {
            self.execute_on_ties(
                cell,
                ExactResult {
                    rounds_up,
                    ..exact_result.clone()
                },
                divisor,
                [low, high],
            )
            .is_some_and(|tied| {
                tied.is_source_result
                    && tied.has_known_sign
                    && tied.negative == replacement.negative
            })
        };
        if (hard_cases.ties || hard_cases.min_normal) && is_correct_on_ties(None) {
            (hard_cases.ties, hard_cases.min_normal) = (false, false);
        }
        hard_cases.ties &= !(hard_cases.ties
            && divisor.degree == [0; 2]
            && is_correct_on_ties(Some(false))
            && is_correct_on_ties(Some(true)));
        Some(hard_cases)
    }

    /// Executes the replacement with the quotient itself as the first variable, so that the
    /// numerator is exactly its product with the divisor. `range` bounds the quotient, in units of
    /// the smallest normal.
    ///
    /// A tie, like the smallest normal, has at most `p` significant bits. So a correction step that
    /// comes near it may be shown to give it exactly, and the last rounding is then the source's.
    fn execute_on_ties(
        &self,
        cell: &Cell,
        exact_result: ExactResult,
        divisor: &Number,
        range: [f64; 2],
    ) -> Option<Number> {
        let format = exact_result.format;
        let [numerator_id, divisor_id] =
            [0, 1].map(|index| strip_negations(self.terms, exact_result.operands[index]));
        let position = self.inputs.iter().position(|&id| id == divisor_id);
        if numerator_id == divisor_id
            || position.is_none() && divisor.degree != [0; 2]
            || !self.terms[numerator_id].op.is_leaf()
        {
            return None;
        }
        let range = range.map(|end| end.clamp(power_of_two(-format.precision()), 1.0));
        let mut executor = self.create_executor(
            cell,
            [
                range,
                position.map_or([1.0; 2], |index| self.get_input_ranges(cell)[index]),
            ],
        );
        let (quotient, second) = (
            executor.domain.make_variable(0).shifted(format.emin()),
            executor.domain.make_variable(1),
        );
        let product = executor
            .domain
            .multiply(&quotient, position.map_or(divisor, |_| &second))?;
        // A constant numerator may also occur in another format.
        let size = |id: TermId| {
            Some(
                self.terms[id]
                    .ty
                    .format()?
                    .decode(self.terms[id].as_constant()?)
                    .abs(),
            )
        };
        let is_numerator =
            |id: TermId| id == numerator_id || size(id).is_some() && size(id) == size(numerator_id);
        for id in collect_reachable_terms(self.terms, &self.goal.replacements[0])
            .into_iter()
            .filter(|&id| is_numerator(id))
        {
            executor.evaluate_term(id);
        }
        for (id, value, _) in &mut executor.values {
            let Value::Number(number) = value else {
                continue;
            };
            let template = if is_numerator(*id) { &product } else { &second };
            (number.degree, number.shift, number.factor, number.step) = (
                template.degree,
                template.shift,
                template.factor.clone(),
                template.step,
            );
            if !is_numerator(*id) && *id != divisor_id {
                *value = Value::Unknown;
            }
        }
        executor.domain.tie = Some(libm::ilogb(range[0]));
        executor.exact_result = Some(ExactResult {
            real: quotient,
            ..exact_result
        });
        match executor.evaluate_term(self.goal.replacements[0][0]) {
            Value::Number(replacement) if !executor.domain.is_out_of_symbols => Some(replacement),
            _ => None,
        }
    }
}
