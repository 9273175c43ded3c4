//! A fold: one rule at one floating-point format, prepared for the plugin. Its guard is translated
//! to C++, and the cases in which it saves cycles are precomputed from the cost models.
//!
//! A guard may depend on the target, for example on whether its reciprocal flushes denormals. A
//! rule therefore gives one fold for each distinct translation of its guard.

use super::profitability::{ProfitableCase, TargetSet};
use super::{codegen, guard};
use crate::backend::Cycles;
use crate::ir::{Op, PatternId};
use crate::rules::Rule;
use crate::rules::syntax::Step;

/// Everything that is needed to print one C++ function of the plugin.
#[derive(Clone, Debug)]
pub struct Fold {
    pub rule: Rule,
    /// The name of the C++ function. Empty until `assign_function_name` is called.
    pub function_name: String,
    /// The guard's conditions that the plugin must test, as (rule syntax, C++ expression). Those
    /// that the target alone decides are omitted.
    pub conditions: Vec<(String, String)>,
    /// The cases in which the replacement is cheaper than LLVM's own lowering.
    pub profitable_cases: Vec<ProfitableCase>,
    /// Whether the fold must not fire on a numerator of 1 or -1, which LLVM lowers more cheaply.
    pub skips_unit_numerator: bool,
    /// The cost of the replacement on the first target that the fold is profitable on.
    pub cycles: Cycles,
}

impl Fold {
    /// Builds one fold for each distinct translation of `rule`'s guard on `chips`. The error is the
    /// reason, for the user, why the rule cannot be exported.
    pub fn from_rule(rule: &Rule, chips: &TargetSet<'_>) -> Result<Vec<Fold>, String> {
        if !rule
            .get_source_operations()
            .next_back()
            .is_some_and(|root| root.op.is_division())
        {
            return Err(
                "the root of its source pattern is not a division or a square root".to_owned(),
            );
        } else if rule
            .get_replacement_operations()
            .any(|node| node.op.is_division())
            || matches!(&rule.pattern[rule.replacement_root], Step::Node(node) if node.op.is_division())
        {
            return Err(
                "its replacement still divides, so it only enables other rules in an e-graph"
                    .to_owned(),
            );
        } else if rule.instance_cache.is_some() {
            return Err(
                "it needs a proof for each constant, and no constant of `--constant` uses it"
                    .to_owned(),
            );
        }
        codegen::check_translatable(rule)?;
        let (mut folds, mut reason) = (
            Vec::<Fold>::new(),
            "it applies to none of the targets".to_owned(),
        );
        for chip in (0..chips.len()).filter(|&chip| chips.supports_rule(chip, rule)) {
            let conditions = match guard::translate_conditions(
                rule,
                chips.get_machine(chip, rule.format, crate::float::Mode::IEEE),
            ) {
                Ok(Some(conditions)) => conditions,
                Ok(None) => continue,
                Err(condition) => return Err(format!("LLVM has no query for `{condition}`")),
            };
            reason = "it is no cheaper than LLVM's own lowering".to_owned();
            let Some((cases, skips_unit_numerator, cycles)) =
                chips.find_profitable_cases(chip, rule)
            else {
                continue;
            };
            match folds.iter_mut().find(|fold| fold.conditions == conditions) {
                Some(fold) => {
                    fold.profitable_cases.extend(cases);
                    fold.skips_unit_numerator |= skips_unit_numerator;
                }
                None => folds.push(Fold {
                    rule: rule.clone(),
                    function_name: String::new(),
                    conditions,
                    profitable_cases: cases,
                    skips_unit_numerator,
                    cycles,
                }),
            }
        }
        if folds.is_empty() {
            Err(reason)
        } else {
            Ok(folds)
        }
    }

    /// Derives `function_name` from the rule's name and format, such as
    /// `foldReciprocalMultiplyF32`. A numeric suffix distinguishes it from the names in
    /// `existing_folds`.
    pub fn assign_function_name(&mut self, existing_folds: &[Fold]) {
        let capitalize = |word: &str| word[..1].to_uppercase() + &word[1..];
        let words = self
            .rule
            .name
            .split(['-', '_', '.'])
            .filter(|word| !word.is_empty());
        let stem = format!(
            "fold{}{}",
            words.map(capitalize).collect::<String>(),
            self.rule.format.to_string().to_uppercase()
        );
        let mut names = (1..).map(|number| {
            if number == 1 {
                stem.clone()
            } else {
                format!("{stem}_{number}")
            }
        });
        self.function_name = names
            .find(|name| {
                existing_folds
                    .iter()
                    .all(|other| other.function_name != *name)
            })
            .unwrap_or_default();
    }
}

/// Returns the pattern positions of the operands of the source pattern's root: the numerator and
/// the divisor of a division, or `None` and the operand of a square root.
pub fn get_root_operands(rule: &Rule) -> (Option<PatternId>, PatternId) {
    match &rule.pattern[rule.source_root] {
        Step::Node(node) if node.op == Op::Div => (Some(node.args()[0]), node.args()[1]),
        Step::Node(node) => (None, node.args()[0]),
        _ => (None, rule.source_root),
    }
}

/// Whether the pattern position `step` is a variable that matches any value, not only constants.
pub fn is_unconstrained_variable(rule: &Rule, step: PatternId) -> bool {
    matches!(
        rule.pattern[step],
        Step::Variable {
            constant: false,
            ..
        }
    )
}
