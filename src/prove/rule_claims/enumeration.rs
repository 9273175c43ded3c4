//! Enumerates the machines, flags and accuracies that a rule distinguishes.
//!
//! A rule can match under infinitely many error bounds, but its guard splits them into a few
//! intervals. For `if ulp >= 2.5 or arcp`, the division is enumerated with the bounds 0, 2.5 and
//! the next float above 2.5, each with and without `arcp` and `afn`. More flags or a larger bound
//! only add to the source's allowed results, so the smallest member of each interval stands for it.

use rustc_hash::FxHashSet;

use crate::float::{DenormalModes, Denormals, Format, Mode};
use crate::ir::{Flags, Marks, Op, PatternId, Ulps};
use crate::prove::RuleScope;
use crate::rules::syntax::{Number, Quantity, Step};
use crate::rules::{Atom, Rule, get_machine_quantity};
use crate::semantics::Machine;

/// The maximum number of combinations of flags and accuracies for one rule.
const MAX_ATTRIBUTE_COMBINATIONS: usize = 4096;

/// The flags and the `!fpmath` bound of each step of a rule's source.
pub type StepAttributes = Vec<(Flags, Ulps)>;

/// Returns one machine for each instruction set and denormal mode in `scope` that `rule` can apply
/// on, and for each generation if its guard tests that.
pub fn enumerate_machines(rule: &Rule, scope: &RuleScope) -> Vec<Machine> {
    let dynamic = Mode::DYNAMIC;
    let atoms = rule.guard.collect_atoms();
    let tests_result_flushing = atoms
        .iter()
        .any(|atom| matches!(atom, Atom::FlushesResults(_)));
    let format_modes =
        [Mode::IEEE, Mode::FLUSH, dynamic]
            .into_iter()
            .chain(tests_result_flushing.then_some(Mode {
                output: Denormals::PreserveSign,
                ..dynamic
            }));
    // A guard tests only the mode of the rule's own format, so the other mode is left dynamic.
    let modes = format_modes.map(|mode| {
        if rule.format == Format::F32 {
            DenormalModes {
                f32: mode,
                other: dynamic,
            }
        } else {
            DenormalModes {
                f32: dynamic,
                other: mode,
            }
        }
    });
    let modes: Vec<DenormalModes> = scope
        .modes
        .map_or_else(|| modes.collect(), |modes| vec![modes]);
    let targets = scope.targets.iter().filter(|target| {
        rule.get_replacement_operations().all(|node| {
            target.supports_node(node) || node.op == Op::MulAdd || scope.fixed_attributes.is_some()
        })
    });
    let mut machines: Vec<Machine> = targets
        .flat_map(|target| modes.iter().map(|&modes| target.create_machine(modes)))
        .collect();
    let is_generation = |quantity| matches!(quantity, Quantity::Generation);
    let tests_generation = atoms
        .iter()
        .any(|atom| atom.contains_quantity(&is_generation));
    let mut seen = FxHashSet::default();
    machines.retain(|machine| {
        seen.insert((
            machine.isa,
            machine.modes,
            tests_generation.then_some(machine.generation),
        ))
    });
    machines
}

/// Returns each combination of flags and accuracies that the guard of `rule` distinguishes, in
/// increasing order. If `inherits_attributes` is set, adds those that give the replacement
/// different flags or a different accuracy.
pub fn enumerate_attributes(
    rule: &Rule,
    machine: Machine,
    scope: &RuleScope,
    inherits_attributes: bool,
) -> Result<Vec<StepAttributes>, String> {
    let atoms = rule.guard.collect_atoms();
    let mut combinations: Vec<StepAttributes> = vec![Vec::new()];
    for step in (0..=usize::from(rule.source_root)).map(PatternId::from) {
        let op = if let Step::Node(node) = &rule.pattern[step] {
            node.op
        } else {
            Op::Poison
        };
        let (mut flags, mut ulps) = (vec![Flags::empty()], vec![Ulps::ROUNDED]);
        let mut add_optional_flag =
            |flag: Flags| flags.extend(flags.clone().into_iter().map(|known| known | flag));
        for atom in &atoms {
            match atom {
                // Only a `reassoc` division can be unmoved, but not every such division is.
                Atom::Mark(Marks::UNMOVED, node) if *node == step && op == Op::Div => {
                    add_optional_flag(Flags::REASSOC);
                }
                Atom::Flag(flag, node) if *node == step => add_optional_flag(*flag),
                Atom::Compare(left, _, right) => {
                    let is_step_accuracy = |number: &Number| match number {
                        Number::Quantity(Quantity::Ulps(node) | Quantity::Fpmath(node)) => {
                            *node == step
                        }
                        _ => false,
                    };
                    for (_, bound) in [(left, right), (right, left)]
                        .into_iter()
                        .filter(|(number, _)| is_step_accuracy(number))
                    {
                        let bound = bound
                            .evaluate(&|quantity| get_machine_quantity(machine, quantity))
                            .map(|bound| bound.round(Format::F32) as f32);
                        ulps.extend(
                            bound
                                .into_iter()
                                .flat_map(|bound| [bound, bound.next_up()])
                                .filter_map(Ulps::new),
                        );
                        add_optional_flag(Flags::AFN);
                    }
                }
                _ => {}
            }
        }
        if inherits_attributes && op.is_arithmetic() {
            add_optional_flag(if op.is_division() {
                Flags::AFN
            } else {
                Flags::empty()
            });
            if op.is_division() {
                // A guard such as `ulp < 2` admits error bounds below all that it names.
                ulps.extend((ulps.len() > 1).then_some(Ulps::new_unchecked(0.5)));
                ulps.push(Ulps::new_unchecked(2.5));
            }
        }
        let mut options: Vec<(Flags, Ulps)> = match scope.fixed_attributes {
            Some((flags, ulps)) => vec![(
                if op.is_arithmetic() {
                    flags
                } else {
                    Flags::empty()
                },
                if op.is_division() {
                    ulps
                } else {
                    Ulps::ROUNDED
                },
            )],
            None => flags
                .iter()
                .flat_map(|&flags| ulps.iter().map(move |&ulps| (flags, ulps)))
                .collect(),
        };
        options.sort_unstable();
        options.dedup();
        if combinations.len() * options.len() > MAX_ATTRIBUTE_COMBINATIONS {
            return Err(format!(
                "the guard distinguishes more than {MAX_ATTRIBUTE_COMBINATIONS} combinations of flags and accuracies"
            ));
        }
        combinations = combinations
            .iter()
            .flat_map(|prefix| {
                options
                    .iter()
                    .map(move |option| [&prefix[..], &[*option]].concat())
            })
            .collect();
    }
    if inherits_attributes && scope.fixed_attributes.is_none() {
        combinations = add_kept_flags(rule, combinations);
    }
    Ok(combinations)
}

/// Extends `combinations` with each subset of the kept flags of `rule`, set on all matched
/// arithmetic at once. That suffices, since the replacement inherits only the common flags.
fn add_kept_flags(rule: &Rule, mut combinations: Vec<StepAttributes>) -> Vec<StepAttributes> {
    for flag in (rule.kept_flags & Flags::REWRITE_FLAGS).iter() {
        for mut attributes in combinations.clone() {
            for ((flags, _), step) in attributes.iter_mut().zip(&rule.pattern.steps) {
                if matches!(step, Step::Node(node) if node.op.is_arithmetic()) {
                    *flags |= flag;
                }
            }
            combinations.push(attributes);
        }
    }
    combinations.sort_unstable();
    combinations.dedup();
    combinations
}
