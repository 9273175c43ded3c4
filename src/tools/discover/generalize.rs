//! Turns a proved sequence into a rewrite rule with the weakest guard that can be proved.
//!
//! The search proves a sequence for one expression, such as `1 / x` with `1 <= x <= 1000`. The rule
//! starts with all of that expression's conditions as its guard. Each is then dropped or weakened
//! while probes find no counterexample, here to `2^-126 <= magnitude(x) <= 2^125`, and the prover
//! checks the result. The rule must also let `opt` reach the reported cycles on the expression.

use super::Watcher;
use super::condition::GuardCondition;
use super::filter::search_for_counterexample;
use super::problem::{Candidate, Problem};
use crate::backend::{Cycles, Target};
use crate::error::Source;
use crate::float::Format;
use crate::prove::{Claim, RuleScope, Verdict, collect_rule_claims};
use crate::rules::Rules;
use crate::rules::syntax::printer::format_expression;

/// The guard keyword that makes `opt` prove each instance of a rule before using it.
const VERIFIED: &str = "verified";
/// The conditions on `C` under which a rule may be provable for all constants at once.
const NORMAL_CONSTANT_GUARD: [&str; 2] = ["normal(C)", "normal(1 / C)"];
/// The number of probe inputs per claim with which a weakened guard is tested.
const PROBE_COUNT: usize = 5000;

/// A rule under construction. Its two sides are text in the syntax of rule files.
#[derive(Clone, Debug)]
pub struct CandidateRule {
    left: String,
    pub right: String,
    format: Format,
    conditions: Vec<GuardCondition>,
    /// Whether the guard is `verified`, so that each instance is proved in place of the rule.
    per_instance: bool,
    cycles: Cycles,
}

/// Replaces each identifier `C` in `text` with `value`.
fn substitute_constant(text: &str, value: &str) -> String {
    let is_break = |c: char| !c.is_ascii_alphanumeric();
    let words = text
        .split_inclusive(is_break)
        .map(|word| match word.trim_end_matches(is_break) {
            "C" => word.replace('C', value),
            _ => word.to_owned(),
        });
    words.collect()
}

fn mentions_constant(text: &str) -> bool {
    substitute_constant(text, "") != text
}

impl CandidateRule {
    /// Creates the rule from `problem` to `candidate`, guarded by all of the problem's conditions.
    /// Returns `None` if `opt` does not reach `cycles` with that rule alone.
    pub fn new(
        problem: &Problem<'_>,
        candidate: &Candidate,
        cycles: Cycles,
    ) -> Option<CandidateRule> {
        let right = format_expression(&candidate.terms, candidate.result, &candidate.names);
        let (left, conditions) = problem.build_left_side(mentions_constant(&right));
        let rule = CandidateRule {
            left,
            right,
            format: problem.format,
            conditions,
            per_instance: false,
            cycles,
        };
        (problem.create_optimization_task(rule.parse_rule()?)() <= cycles).then_some(rule)
    }

    pub fn format_rule(&self, name: &str) -> String {
        let conditions = (self.conditions.iter().map(ToString::to_string))
            .chain(self.per_instance.then(|| VERIFIED.to_owned()));
        let guard = match conditions.collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => none,
            some => format!(" if {some}"),
        };
        let (left, right, format) = (&self.left, &self.right, self.format);
        format!("{name}:  {left}  =>\n        {right}\n    for {format}{guard}\n")
    }

    fn parse_rule(&self) -> Option<Rules> {
        let mut rules = Rules::default();
        rules
            .add(Source::new("", &self.format_rule("draft")))
            .ok()?;
        Some(rules)
    }

    /// Whether `opt`, with this rule alone, reaches `self.cycles` on `problem`.
    fn reaches_cycles(&self, problem: &Problem<'_>, watcher: &Watcher) -> bool {
        let cycles = (self.parse_rule())
            .and_then(|rules| watcher.run_unless_stopped(problem.create_optimization_task(rules)));
        cycles.is_some_and(|cycles| cycles <= self.cycles)
    }

    /// Returns the claims that `check` would decide for the rule, on every shipped target and on
    /// the problem's.
    fn build_claims(&self, problem: &Problem<'_>) -> Option<Vec<Claim>> {
        let shipped = Target::names().into_iter().flat_map(Target::named);
        let setting = RuleScope {
            targets: shipped.chain([problem.target.clone()]).collect(),
            ..RuleScope::default()
        };
        let rule_claims = collect_rule_claims(self.parse_rule()?.iter().next()?, &setting).ok()?;
        Some(rule_claims.into_iter().map(|one| one.claim).collect())
    }

    fn passes_probes(&self, problem: &Problem<'_>) -> bool {
        let passes = |claim: &Claim| {
            search_for_counterexample(claim, [].iter(), PROBE_COUNT, &mut 0).is_none()
        };
        self.build_claims(problem)
            .is_some_and(|rule_claims| rule_claims.iter().all(passes))
    }

    fn is_proved(&self, problem: &Problem<'_>, watcher: &Watcher) -> bool {
        let prover = problem.prover.clone();
        let prove = move |rule_claims: Vec<Claim>| {
            let mut findings = rule_claims
                .iter()
                .filter_map(|claim| prover.decide_claim(claim))
                .peekable();
            findings.peek().is_some() && findings.all(|found| found.verdict() == Verdict::Proved)
        };
        let rule_claims = self.build_claims(problem);
        rule_claims.and_then(|rule_claims| watcher.run_unless_stopped(move || prove(rule_claims)))
            == Some(true)
    }

    /// Returns the most general rule that can be justified: one proved for all constants, else one
    /// guarded by `verified`, else one proved for the problem's constant.
    ///
    /// `has_long_proof` means that the proof needs a long sweep. The guard then keeps the
    /// instruction set, so that the sweep is not repeated for the others.
    pub fn generalize_rule(
        &self,
        problem: &Problem<'_>,
        has_long_proof: bool,
        watcher: &Watcher,
    ) -> Option<CandidateRule> {
        let is_symbolic = mentions_constant(&self.left);
        // A proof for every constant needs an error analysis with slack, not a sweep.
        let is_approximate =
            (problem.terms().ids()).any(|id| problem.terms()[id].get_allowed_error().get() > 0.0);
        let mut general = self.clone();
        let ordinary = NORMAL_CONSTANT_GUARD.map(|text| GuardCondition::Verbatim(text.to_owned()));
        (general.conditions).extend(ordinary.into_iter().filter(|_| is_symbolic));
        let general = Some(general).filter(|_| !is_symbolic || is_approximate && !has_long_proof);
        // `opt` proves each instance under its own flags, modes and ranges, so this rule needs no
        // other condition, and is sound to return after an interrupt.
        let per_instance = CandidateRule {
            conditions: Vec::new(),
            per_instance: true,
            ..self.clone()
        };
        let prove_for_constant = || {
            let value = problem.format_constant().filter(|_| is_symbolic)?;
            let [left, right] =
                [&self.left, &self.right].map(|side| substitute_constant(side, &value));
            let conditions = self.conditions.clone();
            CandidateRule {
                left,
                right,
                conditions,
                ..*self
            }
            .prove_weakest_guard(problem, has_long_proof, watcher)
        };
        (general.and_then(|rule| rule.prove_weakest_guard(problem, has_long_proof, watcher)))
            .or_else(|| {
                per_instance
                    .reaches_cycles(problem, watcher)
                    .then(|| per_instance.clone())
            })
            .or_else(prove_for_constant)
            .or_else(|| watcher.is_stopped().then_some(per_instance))
    }

    /// Returns the rule under the first of three guards that is proved: the weakest that probes
    /// accept, one whose magnitude bounds are widened half as far, and the original.
    fn prove_weakest_guard(
        mut self,
        problem: &Problem<'_>,
        has_long_proof: bool,
        watcher: &Watcher,
    ) -> Option<CandidateRule> {
        let isa = GuardCondition::Verbatim(problem.target.isa().name().to_owned());
        self.conditions.insert(0, isa);
        let is_plausible =
            |rule: &CandidateRule| !watcher.is_stopped() && rule.passes_probes(problem);
        if !self.reaches_cycles(problem, watcher) || !is_plausible(&self) {
            return None;
        }
        let mut tried = Vec::new();
        let weaker = [false, true].into_iter().map(|widens_halfway| {
            self.clone()
                .weaken_guard(has_long_proof.into(), widens_halfway, is_plausible)
        });
        weaker.chain([self.clone()]).find(|rule| {
            let is_new = !tried.contains(&rule.conditions);
            tried.push(rule.conditions.clone());
            is_new && rule.is_proved(problem, watcher)
        })
    }

    /// Drops or weakens each condition after the first `fixed_count`, as far as `holds` accepts.
    /// If `widens_halfway`, a magnitude bound moves by only half of the accepted binades.
    fn weaken_guard(
        mut self,
        fixed_count: usize,
        widens_halfway: bool,
        holds: impl Fn(&CandidateRule) -> bool,
    ) -> CandidateRule {
        for index in (fixed_count..self.conditions.len()).rev() {
            let replace_condition = |condition: Option<&GuardCondition>| {
                let mut rule = self.clone();
                rule.conditions.splice(index..=index, condition.cloned());
                rule
            };
            let condition = &self.conditions[index];
            let halves = widens_halfway
                && matches!(
                    condition,
                    GuardCondition::MinMagnitude(..) | GuardCondition::MaxMagnitude(..)
                );
            if !halves && holds(&replace_condition(None)) {
                self = replace_condition(None);
                continue;
            }
            let mut weaker = condition.list_weaker_conditions(self.format);
            let passing_count =
                weaker.partition_point(|weaker| holds(&replace_condition(Some(weaker))));
            weaker.truncate(if halves {
                passing_count / 2
            } else {
                passing_count
            });
            if let Some(weakest) = weaker
                .last()
                .map(|last| replace_condition(Some(last)))
                .filter(&holds)
            {
                self = weakest;
            }
        }
        self
    }
}
