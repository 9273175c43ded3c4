//! Finds the cases in which a rule is cheaper than LLVM's own lowering.
//!
//! The plugin has no cost model, so profitability is tabulated at export time. For each target and
//! denormal mode, the source pattern is instantiated with sample accuracies and constants, and both
//! it and the replacement are costed. The result is a list of `ProfitableCase`, which `codegen`
//! prints as a condition. Profitability never affects correctness, which is the guard's job.

use super::example::{PatternInstance, SampleOperand};
use super::fold::{get_root_operands, is_unconstrained_variable};
use crate::backend::{Cycles, Target};
use crate::float::{DenormalModes, Format, Mode, Real};
use crate::frontend::llvm::{Dialect, NEWEST_VERSION};
use crate::ir::{Flags, Marks, Op, PatternId, Ulps};
use crate::optimize::Engine;
use crate::optimize::driver::Options;
use crate::rules::syntax::{Quantity, Step};
use crate::rules::{
    Atom, Guard, GuardContext, LoweringPurpose, Rule, decode_constant, get_machine_quantity,
};
use crate::semantics::{Isa, Machine};

/// The denormal modes that the plugin distinguishes. `DYNAMIC` represents all but the first two.
pub const MODES: [Mode; 3] = [Mode::IEEE, Mode::FLUSH, Mode::DYNAMIC];
/// The `!fpmath` accuracies, in ascending order, at which LLVM or a rule changes its instruction
/// sequence. Zero means correctly rounded.
pub const SAMPLE_ULPS: [f32; 7] = [0.0, 1.0, 1.5, 2.0, 2.5, 3.0, 16.0];
/// A constant from each class that guards distinguish: powers of two and others, both signs, and
/// values near the top of each format's range.
pub const SAMPLE_CONSTANTS: [f64; 10] =
    [3.0, 4.0, 0.5, 2.0, -3.0, -4.0, 255.0, 40_000.0, 1e38, 1e308];

/// One situation in which a fold saves cycles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProfitableCase {
    /// An index into `TargetSet::targets`.
    pub chip: usize,
    /// The denormal mode of the fold's format.
    pub mode: Mode,
    /// The instruction's accuracy must be less than this many ulps. `None` if there is no limit.
    pub ulps_limit: Option<f32>,
    /// The instruction must have none of these fast-math flags.
    pub excluded_flags: Flags,
}

/// The targets that the plugin is exported for. A `chip` parameter is an index into `targets`.
pub struct TargetSet<'t> {
    pub targets: &'t [Target],
    /// An optimizer for each combination of target, format and mode; see `get_engine`.
    engines: Vec<Engine<'t>>,
}

/// Evaluates a guard for a `PatternInstance` from its flags, accuracy and constant alone. Value
/// ranges are reported as unknown, so a guard is false only if it is false for all operands.
struct ContractEvidence<'r> {
    rule: &'r Rule,
    machine: Machine,
    instance: &'r PatternInstance,
}

impl GuardContext for ContractEvidence<'_> {
    fn get_machine(&self) -> Machine {
        self.machine
    }

    fn get_flags(&self, _: PatternId) -> Option<Flags> {
        Some(self.instance.flags)
    }

    fn has_mark(&self, _: PatternId, _: Marks) -> Option<bool> {
        Some(false)
    }

    fn get_quantity(&self, quantity: Quantity) -> Option<Real> {
        match quantity {
            Quantity::Constant(step) => {
                let ty = self.rule.pattern[step].ty();
                decode_constant(ty, ty.format()?.encode(self.instance.constant))
            }
            Quantity::Ulps(_) | Quantity::Fpmath(_) => Real::new(self.instance.ulps.get()),
            _ => get_machine_quantity(self.machine, quantity),
        }
    }
}

/// Returns the fast-math flags that `rule`'s guard requires at its top level. Of a disjunction that
/// starts with a flag, that flag is taken.
pub fn get_required_flags(rule: &Rule) -> Flags {
    let flags = rule
        .guard
        .collect_conjuncts()
        .into_iter()
        .map(|guard| match guard {
            Guard::Atom(Atom::Flag(flag, _)) => *flag,
            Guard::Any(guards) if let [Guard::Atom(Atom::Flag(flag, _)), ..] = guards[..] => flag,
            _ => Flags::empty(),
        });
    flags.collect()
}

impl<'t> TargetSet<'t> {
    pub fn new(targets: &'t [Target], options: &'t Options) -> Self {
        let mut chips = TargetSet {
            targets,
            engines: Vec::new(),
        };
        for (chip, target) in targets.iter().enumerate() {
            for (format, mode) in Format::ALL
                .into_iter()
                .flat_map(|format| MODES.map(|mode| (format, mode)))
            {
                chips
                    .engines
                    .push(options.create_engine(target, chips.get_dialect(chip, format, mode)));
            }
        }
        chips
    }

    pub fn len(&self) -> usize {
        self.targets.len()
    }

    /// Returns the C++ enumerator for `chip`, such as `Chip_gfx900`.
    pub fn get_cpp_symbol(&self, chip: usize) -> String {
        format!(
            "Chip_{}",
            self.targets[chip].name().replace(['-', '.'], "_")
        )
    }

    /// Returns the indices of the targets that have the instruction set `isa`.
    pub fn list_chips(&self, isa: Isa) -> Vec<usize> {
        (0..self.len())
            .filter(|&chip| self.targets[chip].isa() == isa)
            .collect()
    }

    /// Returns `chip` with the denormal mode `mode` for `format`. The mode of the other formats is
    /// dynamic, because the generated guard does not test it.
    pub fn get_machine(&self, chip: usize, format: Format, mode: Mode) -> Machine {
        let (f32, other) = if format == Format::F32 {
            (mode, Mode::DYNAMIC)
        } else {
            (Mode::DYNAMIC, mode)
        };
        self.targets[chip].create_machine(DenormalModes { f32, other })
    }

    pub fn get_dialect(&self, chip: usize, format: Format, mode: Mode) -> Dialect {
        Dialect::new(self.get_machine(chip, format, mode), NEWEST_VERSION)
    }

    pub fn get_engine(&self, chip: usize, format: Format, mode: Mode) -> &Engine<'t> {
        let format = Format::ALL
            .iter()
            .position(|&known| known == format)
            .unwrap_or(0);
        &self.engines[(chip * Format::ALL.len() + format) * MODES.len()
            + MODES.iter().position(|&known| known == mode).unwrap_or(0)]
    }

    /// Whether `chip` has, and LLVM IR can express, every operation of `rule`'s replacement.
    pub fn supports_rule(&self, chip: usize, rule: &Rule) -> bool {
        let dialect = self.get_dialect(chip, rule.format, Mode::IEEE);
        rule.get_replacement_operations()
            .all(|node| self.targets[chip].supports_node(node) && dialect.can_write(node))
    }

    /// Returns the cycles of LLVM's lowering of `instance` and those of `rule`'s replacement.
    /// Returns `None` if the rule does not match, or if its guard is false for all operand values.
    fn compute_cycles(&self, rule: &Rule, instance: &PatternInstance) -> Option<[Cycles; 2]> {
        let machine = self.get_machine(instance.chip, rule.format, instance.mode);
        (rule.guard.evaluate(&ContractEvidence {
            rule,
            machine,
            instance,
        }) != Some(false))
        .then_some(())?;
        let (mut terms, root) = instance.build_terms(rule, self)?;
        let replacement = rule
            .diagnose_guard(&terms, root, terms[root])?
            .0
            .instantiate(&mut terms)?;
        let engine = self.get_engine(instance.chip, rule.format, instance.mode);
        Some([root, replacement].map(|id| {
            engine
                .lower_sequence(LoweringPurpose::Pricing, &mut terms, &[id])
                .1
        }))
    }

    /// Returns the cases in which `rule` is profitable on `chip`, whether it is slower than LLVM
    /// for a numerator of 1, and the cycles of its replacement. `None` if it is never profitable.
    pub fn find_profitable_cases(
        &self,
        chip: usize,
        rule: &Rule,
    ) -> Option<(Vec<ProfitableCase>, bool, Cycles)> {
        let has_constant = rule
            .pattern
            .steps
            .iter()
            .any(|step| matches!(step, Step::Variable { constant: true, .. }));
        let (required_flags, (numerator, divisor)) =
            (get_required_flags(rule), get_root_operands(rule));
        let (mut cases, mut skips_unit_numerator, mut first_cycles) = (Vec::new(), false, None);
        for mode in MODES {
            let instance = |flags: Flags, ulps: f32, constant: f64| PatternInstance {
                chip,
                mode,
                flags,
                ulps: Ulps::new_unchecked(ulps),
                constant,
                operands: Vec::new(),
            };
            // The rule must be no slower for any sample constant, and faster for at least one.
            let is_profitable = |flags: Flags, ulps: f32| {
                let constants = SAMPLE_CONSTANTS.into_iter().take(if has_constant {
                    SAMPLE_CONSTANTS.len()
                } else {
                    1
                });
                let costs: Vec<[Cycles; 2]> = constants
                    .filter_map(|constant| {
                        self.compute_cycles(rule, &instance(flags, ulps, constant))
                    })
                    .collect();
                let cycles = costs.first()?[1];
                Some((
                    costs
                        .iter()
                        .all(|[baseline, rewritten]| rewritten <= baseline)
                        && costs
                            .iter()
                            .any(|[baseline, rewritten]| rewritten < baseline),
                    cycles,
                ))
            };
            let admitted: Vec<(f32, (bool, Cycles))> = SAMPLE_ULPS
                .into_iter()
                .filter_map(|ulps| Some((ulps, is_profitable(required_flags, ulps)?)))
                .collect();
            let profitable = &admitted[..admitted
                .iter()
                .take_while(|(_, (is_profitable, _))| *is_profitable)
                .count()];
            let Some(&(_, (_, cycles))) = profitable.first() else {
                continue;
            };
            let is_unprofitable_with = |flag: Flags| {
                profitable.iter().any(|&(ulps, _)| {
                    is_profitable(required_flags | flag, ulps)
                        .is_some_and(|(is_profitable, _)| !is_profitable)
                })
            };
            // LLVM shares one reciprocal among `arcp` divisions by the same divisor. Costing a
            // single division does not show that saving, so such divisions are left to LLVM.
            let may_share = numerator.is_some()
                && is_unconstrained_variable(rule, divisor)
                && rule
                    .get_replacement_operations()
                    .any(|node| node.op == Op::Rcp);
            let excluded_flags = [Flags::ARCP, Flags::AFN].into_iter().filter(|&flag| {
                !required_flags.contains(flag)
                    && (is_unprofitable_with(flag) || flag == Flags::ARCP && may_share)
            });
            cases.push(ProfitableCase {
                chip,
                mode,
                ulps_limit: admitted.get(profitable.len()).map(|&(ulps, _)| ulps),
                excluded_flags: excluded_flags.collect(),
            });
            first_cycles.get_or_insert(cycles);
            for (step, &(ulps, _)) in numerator
                .into_iter()
                .flat_map(|step| profitable.iter().map(move |profitable| (step, profitable)))
            {
                let operands = if is_unconstrained_variable(rule, step) {
                    vec![(step, SampleOperand::Constant(1.0))]
                } else {
                    Vec::new()
                };
                let unit_numerator = PatternInstance {
                    operands,
                    ..instance(required_flags, ulps, 1.0)
                };
                skips_unit_numerator |= matches!(rule.pattern[step], Step::Variable { .. })
                    && self
                        .compute_cycles(rule, &unit_numerator)
                        .is_some_and(|[baseline, rewritten]| rewritten > baseline);
            }
        }
        Some((cases, skips_unit_numerator, first_cycles?))
    }
}
