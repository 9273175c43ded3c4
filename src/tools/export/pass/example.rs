//! Searches for an input on which a fold fires and no earlier fold does.
//!
//! Such an example shows that the fold is reachable in the plugin, and it becomes the fold's
//! FileCheck test. The search instantiates the source pattern with sample operands, accuracies and
//! constants. The operands are limited to those whose class or range the plugin can derive from the
//! IR, since it lacks the optimizer's range analysis.

use smallvec::SmallVec;

use super::fold::{Fold, get_root_operands, is_unconstrained_variable};
use super::profitability::{SAMPLE_CONSTANTS, SAMPLE_ULPS, TargetSet, get_required_flags};
use crate::float::{Classes, Format, Mode, ValueRange};
use crate::frontend::llvm::{ModuleWriter, StandaloneFunction};
use crate::ir::{Flags, Input, Node, Op, PatternId, TermId, Terms, Type, Ulps};
use crate::rules::syntax::{Pattern, Step};
use crate::rules::{Rule, build_steps};
use crate::semantics::Isa;

/// A value to substitute for a pattern variable.
#[derive(Clone, Copy, Debug)]
pub enum SampleOperand {
    /// A function parameter with these classes in its `nofpclass` attribute.
    ExcludingClasses(Classes),
    /// `uitofp(n | 1)`: a converted integer that is known to be nonzero.
    OddInteger,
    Constant(f64),
}

const SAMPLE_OPERANDS: [SampleOperand; 7] = [
    SampleOperand::ExcludingClasses(Classes::empty()),
    SampleOperand::ExcludingClasses(Classes::SUBNORMAL),
    SampleOperand::ExcludingClasses(Classes::NEGATIVE),
    SampleOperand::OddInteger,
    SampleOperand::Constant(0.75),
    SampleOperand::Constant(255.0),
    SampleOperand::Constant(-3.0),
];

/// The choices that turn a rule's source pattern into concrete terms.
#[derive(Clone, Debug)]
pub struct PatternInstance {
    pub chip: usize,
    pub mode: Mode,
    pub flags: Flags,
    pub ulps: Ulps,
    /// The value of every constant variable of the pattern, such as `C`.
    pub constant: f64,
    /// Operands by pattern position. Any other variable becomes an unconstrained parameter.
    pub operands: Vec<(PatternId, SampleOperand)>,
}

/// An instance of a source pattern, with the index of the target on which its fold fires.
pub struct Example {
    terms: Terms,
    root: TermId,
    chip: usize,
}

impl PatternInstance {
    /// Builds `rule`'s source pattern with these choices, and returns the terms and their root.
    /// Returns `None` if a constant overflows the format, or if the root is not a division or a
    /// square root.
    pub fn build_terms(&self, rule: &Rule, chips: &TargetSet<'_>) -> Option<(Terms, TermId)> {
        let mut terms = Terms::new(chips.get_machine(self.chip, rule.format, self.mode));
        let mut leaves = Vec::new();
        for (index, step) in rule.pattern.steps[..=usize::from(rule.source_root)]
            .iter()
            .enumerate()
        {
            let Step::Variable { ty, constant, .. } = *step else {
                continue;
            };
            let mut input = |ty: Type, range: Option<ValueRange>| {
                terms.add_input(ty, Input::new_argument(range))
            };
            let sample = self
                .operands
                .iter()
                .find(|(step, _)| *step == index.into())
                .map(|&(_, operand)| operand);
            leaves.push(
                match (
                    sample.or(constant.then_some(SampleOperand::Constant(self.constant))),
                    ty.format(),
                ) {
                    (Some(SampleOperand::Constant(value)), Some(format)) => {
                        Some(format.round(value)).filter(|value| value.is_finite())?;
                        terms.add(Node::constant(ty, format.encode(value)))
                    }
                    (Some(SampleOperand::ExcludingClasses(classes)), Some(format)) => {
                        input(ty, Some(ValueRange::full(format).without(classes)))
                    }
                    (Some(SampleOperand::OddInteger), Some(format)) => {
                        let integer_type = if format == Format::F16 {
                            Type::Int(8)
                        } else {
                            Type::I32
                        };
                        let args = [
                            input(integer_type, None),
                            terms.add(Node::constant(integer_type, 1)),
                        ];
                        let odd = terms.add(Node::new(Op::Or, integer_type, &args));
                        terms.add(
                            Node::new(Op::FromUnsigned, ty, &[odd]).with_source_type(integer_type),
                        )
                    }
                    _ => input(ty, None),
                },
            );
        }
        let apply_contract = |mut node: Node| {
            node.flags = if node.op.is_arithmetic() {
                self.flags
            } else {
                Flags::empty()
            };
            node.ulps = if node.op.is_division() {
                self.ulps
            } else {
                Ulps::ROUNDED
            };
            node
        };
        let source_pattern = Pattern {
            steps: rule.pattern.steps[..=usize::from(rule.source_root)].to_vec(),
        };
        let (mut values, mut leaves) = (SmallVec::new(), leaves.into_iter());
        build_steps(
            &mut terms,
            &source_pattern,
            &mut values,
            apply_contract,
            |_, _| leaves.next(),
        )?;
        let root = values[usize::from(rule.source_root)];
        terms[root].op.is_division().then_some((terms, root))
    }
}

/// Predicts whether the plugin applies `fold` to `root`. It must agree with the function that
/// `codegen::format_fold_function` prints.
fn would_fire(fold: &Fold, instance: &PatternInstance, terms: &mut Terms, root: TermId) -> bool {
    let (node, rule) = (terms[root], &fold.rule);
    let is_profitable = fold.profitable_cases.iter().any(|case| {
        (case.chip, case.mode) == (instance.chip, instance.mode)
            && case
                .ulps_limit
                .is_none_or(|below| node.get_allowed_error().get() < below.into())
            && !node.flags.intersects(case.excluded_flags)
    });
    if !is_profitable || node.ty != Type::Float(rule.format) {
        return false;
    }
    let (numerator, last_operand) = get_root_operands(rule);
    let constant = |id: TermId| terms[id].as_constant().map(|bits| rule.format.decode(bits));
    let is_skipped = numerator.is_some()
        && fold.skips_unit_numerator
        && constant(node.args()[0]).is_some_and(|value| value.abs() == 1.0)
        || is_unconstrained_variable(rule, last_operand)
            && node.args().last().is_some_and(|&id| constant(id).is_some());
    !is_skipped
        && rule
            .diagnose_guard(terms, root, terms[root])
            .is_some_and(|(_, failed)| failed.is_empty())
}

/// Returns the first sample input on which `fold` fires and none of `earlier_folds` does. Only the
/// first two pattern variables are varied, which bounds the search.
pub fn find_example(fold: &Fold, earlier_folds: &[Fold], chips: &TargetSet<'_>) -> Option<Example> {
    let rule = &fold.rule;
    let mut choices: Vec<Vec<(PatternId, SampleOperand)>> = vec![Vec::new()];
    for step in (0..usize::from(rule.source_root))
        .map(PatternId::from)
        .filter(|&step| is_unconstrained_variable(rule, step))
        .take(2)
    {
        choices = choices
            .iter()
            .flat_map(|prefix| {
                SAMPLE_OPERANDS.map(|operand| [&prefix[..], &[(step, operand)]].concat())
            })
            .collect();
    }
    let has_constant = rule
        .pattern
        .steps
        .iter()
        .any(|step| matches!(step, Step::Variable { constant: true, .. }));
    let constants = &SAMPLE_CONSTANTS[..if has_constant {
        SAMPLE_CONSTANTS.len()
    } else {
        1
    }];
    for (operands, case) in choices.iter().flat_map(|operands| {
        fold.profitable_cases
            .iter()
            .map(move |case| (operands, case))
    }) {
        for (ulps, &constant) in SAMPLE_ULPS
            .into_iter()
            .flat_map(|ulps| constants.iter().map(move |constant| (ulps, constant)))
        {
            let instance = PatternInstance {
                chip: case.chip,
                mode: case.mode,
                flags: get_required_flags(rule),
                ulps: Ulps::new_unchecked(ulps),
                constant,
                operands: operands.clone(),
            };
            if let Some((mut terms, root)) = instance.build_terms(rule, chips)
                && would_fire(fold, &instance, &mut terms, root)
                && !earlier_folds
                    .iter()
                    .any(|other| would_fire(other, &instance, &mut terms, root))
            {
                return Some(Example {
                    terms,
                    root,
                    chip: case.chip,
                });
            }
        }
    }
    None
}

impl Example {
    pub fn isa(&self) -> Isa {
        self.terms.machine.isa
    }

    /// Appends the example to `functions`, named after `fold`, with a `CHECK` line for its remark.
    pub fn append_function(
        &self,
        functions: &mut ModuleWriter,
        fold: &Fold,
        chips: &TargetSet<'_>,
    ) {
        let inputs = self
            .terms
            .ids()
            .filter(|&id| self.terms.get_input(id).is_some());
        let inputs: Vec<(String, TermId)> = inputs
            .enumerate()
            .map(|(index, id)| (format!("x{index}"), id))
            .collect();
        let mut dialect = chips.get_dialect(
            self.chip,
            fold.rule.format,
            self.terms.machine.modes.get_mode(fold.rule.format),
        );
        // Only the mode of the fold's format matters, so the other is left at LLVM's default.
        *(if fold.rule.format == Format::F32 {
            &mut dialect.machine.modes.other
        } else {
            &mut dialect.machine.modes.f32
        }) = Mode::IEEE;
        functions.add_comment(&format!(
            "CHECK: in {}: applied {}{{{{$}}}}",
            fold.function_name, fold.rule.name
        ));
        let function = StandaloneFunction {
            name: &fold.function_name,
            terms: &self.terms,
            inputs: &inputs,
            results: &[self.root],
            assumptions: &[],
            has_range_attributes: true,
        };
        functions.add_function(&function, dialect, chips.targets[self.chip].name());
    }
}
