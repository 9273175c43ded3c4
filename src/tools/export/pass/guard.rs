//! Translates a rule's guard to C++ expressions over LLVM's own queries: fast-math flags,
//! `!fpmath`, the denormal mode and `computeKnownFPClass`.
//!
//! The guard evaluator decides what the target determines, and moves each `not` down to the atoms.
//! This module prints the remaining literals. The translation is conservative: an expression is
//! true only where its literal is known to hold. So `not zero(b)` asks LLVM whether `b` is never
//! zero, and does not negate the answer to whether it is always zero.
//!
//! `S` is the `FoldContext` of pass.cpp. For example, the guard `ulp >= 2.5` becomes
//! `getAllowedUlps(I) >= 2.5`.

use super::codegen::{format_double, get_variable_name};
use crate::float::{Classes, Format, Mode};
use crate::ir::{Flags, Op, PatternId, Relation};
use crate::rules::syntax::{Number, Step};
use crate::rules::{Atom, Condition, Connective, FloatExpr, Guard, GuardContext, Rule, Simplified};
use crate::semantics::Machine;

/// The method of `llvm::Instruction` that tests each flag.
const FLAG_QUERIES: [(Flags, &str); 8] = [
    (Flags::REASSOC, "hasAllowReassoc"),
    (Flags::NNAN, "hasNoNaNs"),
    (Flags::NINF, "hasNoInfs"),
    (Flags::NSZ, "hasNoSignedZeros"),
    (Flags::ARCP, "hasAllowReciprocal"),
    (Flags::CONTRACT, "hasAllowContract"),
    (Flags::AFN, "hasApproxFunc"),
    (Flags::FAST, "isFast"),
];

/// Translates each top-level condition of `rule`'s guard that `machine` does not decide, and
/// returns them as (rule syntax, C++ expression). Returns `Ok(None)` if the guard is always false
/// on `machine`. The error is the text of a condition that has no translation.
///
/// `joint` counts as true, which is correct because the plugin matches an inner operation only if
/// it has one use. `verified` does too, so the caller must reject a rule that has it.
pub fn translate_conditions(
    rule: &Rule,
    machine: Machine,
) -> Result<Option<Vec<(String, String)>>, String> {
    let translator = GuardTranslator { rule, machine };
    if rule.guard.evaluate(&translator) == Some(false) {
        return Ok(None);
    }
    let guards = match &rule.guard {
        Guard::All(guards) => guards.as_slice(),
        other => std::slice::from_ref(other),
    };
    let mut conditions = Vec::new();
    for (guard, text) in guards.iter().zip(&rule.conditions) {
        if let Simplified::Residual(condition) = guard.simplify(&translator) {
            let code = translator.translate_condition(&condition);
            conditions.push((text.clone(), code.ok_or_else(|| text.clone())?));
        }
    }
    Ok(Some(conditions))
}

/// Each method returns `None` if LLVM has no query for its argument.
struct GuardTranslator<'r> {
    rule: &'r Rule,
    machine: Machine,
}

/// At export time, only the target is known.
impl GuardContext for GuardTranslator<'_> {
    fn get_machine(&self) -> Machine {
        self.machine
    }

    fn get_mode(&self, _: Format) -> Option<Mode> {
        None
    }
}

impl GuardTranslator<'_> {
    /// Returns an expression that is true only where `condition` holds.
    fn translate_condition(&self, condition: &Condition<'_>) -> Option<String> {
        let (connective, operands) = match condition {
            Condition::Literal { atom, expected } => {
                return self.translate_literal(atom, *expected);
            }
            Condition::Compound(connective, operands) => (connective, operands),
        };
        let operands = operands
            .iter()
            .map(|operand| self.translate_condition(operand));
        // Omitting an operand makes a disjunction stricter, but would make a conjunction weaker.
        let (operands, separator): (Vec<String>, _) = match connective {
            Connective::And => (operands.collect::<Option<_>>()?, " && "),
            Connective::Or => (operands.flatten().collect(), " || "),
        };
        match operands.as_slice() {
            [] => None,
            [operand] => Some(operand.clone()),
            _ => Some(format!("({})", operands.join(separator))),
        }
    }

    /// Returns an expression that is true only where `atom` has the value `expected`.
    fn translate_literal(&self, atom: &Atom, expected: bool) -> Option<String> {
        if !expected && let Some(complement) = atom.get_complement() {
            return self.translate_literal(&complement, true);
        }
        // Only a query that decides its atom exactly may be negated.
        let negation = if expected { "" } else { "!" };
        match atom {
            Atom::Mode(_, Mode::IEEE) => Some(format!("{negation}S.IsIEEEMode")),
            Atom::Mode(_, Mode::FLUSH) => Some(format!("{negation}S.IsFlushMode")),
            Atom::Flag(flags, step) => {
                let (_, query) = FLAG_QUERIES.iter().find(|(known, _)| known == flags)?;
                let instruction = get_variable_name(self.rule, *step);
                Some(format!("{negation}{instruction}->{query}()"))
            }
            Atom::PowerOfTwo(number) => Some(format!(
                "{negation}isPowerOfTwo({})",
                self.translate_number(number)?
            )),
            Atom::MagnitudeBetween(number, interval) => {
                let [low, high] = &**interval;
                // Rounding the bounds inward leaves the same doubles between them.
                let low = format_double(low.round_away_from_zero(Format::F64));
                let high = format_double(high.round_toward_zero(Format::F64).min(f64::MAX));
                let value = self.translate_number(number)?;
                Some(format!(
                    "{negation}isBetween(std::abs({value}), {low}, {high})"
                ))
            }
            Atom::Compare(left, relation, right) => {
                let (left, right) = (self.translate_number(left)?, self.translate_number(right)?);
                Some(format!(
                    "{left} {} {right}",
                    get_relation_operator(*relation)
                ))
            }
            Atom::Class(step, classes) => {
                let value = self.get_float_name(*step)?;
                Some(format!(
                    "S.isKnownNever({value}, {})",
                    format_class_mask(!*classes)
                ))
            }
            Atom::Magnitude(step, relation, bound) if expected => {
                let query = match (
                    relation.contains(Relation::LESS),
                    relation.contains(Relation::GREATER),
                ) {
                    (true, false) => "getMaxMagnitude",
                    (false, true) => "getMinMagnitude",
                    _ => return None,
                };
                let (value, bound) = (self.get_float_name(*step)?, self.translate_number(bound)?);
                let operator = get_relation_operator(*relation);
                Some(format!("S.{query}({value}) {operator} {bound}"))
            }
            _ => None,
        }
    }

    /// Returns an expression of type `double` that has exactly the value of `number`.
    fn translate_number(&self, number: &Number) -> Option<String> {
        let get_quantity = |quantity| self.get_quantity(quantity);
        self.translate_float_expr(&FloatExpr::from_exact(number, Format::F64, &get_quantity)?)
    }

    fn translate_float_expr(&self, expr: &FloatExpr) -> Option<String> {
        match expr {
            FloatExpr::Literal(value) => Some(format_double(*value)),
            // A fold returns before its guard if a matched constant is infinite or NaN.
            FloatExpr::Constant(step) => {
                Some(format!("getDoubleValue({})", self.get_float_name(*step)?))
            }
            FloatExpr::Ulps(step) => match &self.rule.pattern[*step] {
                Step::Node(node) if matches!(node.op, Op::Div | Op::Sqrt) => Some(format!(
                    "getAllowedUlps({})",
                    get_variable_name(self.rule, *step)
                )),
                _ => None,
            },
            FloatExpr::Neg(operand) => Some(format!("-({})", self.translate_float_expr(operand)?)),
            FloatExpr::Abs(operand) => {
                Some(format!("std::abs({})", self.translate_float_expr(operand)?))
            }
            FloatExpr::Arithmetic(..) | FloatExpr::Finite(_) => None,
        }
    }

    /// Returns the C++ variable of `step`, if its type is a float.
    fn get_float_name(&self, step: PatternId) -> Option<String> {
        let is_float = self.rule.pattern[step].ty().is_float();
        is_float.then(|| get_variable_name(self.rule, step))
    }
}

/// Returns the C++ operator for `relation`, ignoring its unordered bit.
fn get_relation_operator(relation: Relation) -> &'static str {
    ["", "==", ">", ">=", "<", "<=", "!=", ""][usize::from(relation.bits() & 7)]
}

/// Formats `classes` as an `llvm::FPClassTest` expression.
fn format_class_mask(classes: Classes) -> String {
    let names = [
        (Classes::NAN, "fcNan"),
        (Classes::INF, "fcInf"),
        (Classes::ZERO, "fcZero"),
        (Classes::SUBNORMAL, "fcSubnormal"),
        (Classes::NORMAL, "fcNormal"),
        (Classes::FINITE, "fcFinite"),
        (Classes::NEGATIVE, "fcNegative"),
        (Classes::POSITIVE, "fcPositive"),
    ];
    let find_name = |classes: Classes| {
        names
            .iter()
            .find(|(known, _)| *known == classes)
            .map(|(_, name)| *name)
    };
    find_name(classes)
        .map(str::to_owned)
        .or_else(|| Some(format!("~{}", find_name(!classes)?)))
        .unwrap_or_else(|| format!("FPClassTest({})", classes.bits()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Target;
    use crate::error::Source;
    use crate::rules::syntax::parse_rule;

    #[test]
    fn negations_and_missing_queries_are_translated_conservatively() {
        let target = Target::named("gfx900").unwrap();
        let machine = target.resolve_machine(None, None).unwrap();
        for (conditions, expected) in [
            (
                "not (ieee and zero(b))",
                "(!S.IsIEEEMode || S.isKnownNever(Vb, fcZero))",
            ),
            ("not (nvptx or ulp < 2.5)", "getAllowedUlps(I) >= 2.5"),
            ("arcp or b > 1", "I->hasAllowReciprocal()"),
            ("arcp and b > 1", "no query"),
            ("not (arcp or b > 1)", "no query"),
            ("not (magnitude(b) <= 1)", "no query"),
            ("b > 1, not amdgpu", "never"),
        ] {
            let text = format!("a / b => a * rcp(b) if {conditions}");
            let source = Source::new("test", &text);
            let syntax = parse_rule(source).unwrap();
            let rule = Rule::with_assumptions(source, &syntax, Format::F32, &[]).unwrap();
            let actual = match translate_conditions(&rule, machine) {
                Ok(Some(translated)) => translated[0].1.clone(),
                Ok(None) => "never".to_owned(),
                Err(_) => "no query".to_owned(),
            };
            assert_eq!(actual, expected, "{conditions}");
        }
    }
}
