//! Decides the claims of one rule, and combines their verdicts into the rule's.
//!
//! The result is defined by a sequential scan. It takes the claims in order, and stops at the first
//! refutation, or once the claims so far have used up the rule's budget of work. The claims are in
//! fact decided in parallel, and a thread skips a claim only if the finished ones show that the
//! scan stops before it. So the result is the same on any number of threads.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::generation::RuleClaim;
use crate::prove::{Decision, Method, Prover, Verdict};

/// The budget of a rule, as a multiple of the prover's budget for one claim.
const CLAIM_BUDGETS_PER_RULE: u64 = 10;

/// Returns the worst verdict among `rule_claims`, or `None` if no claim's conditions admit an
/// input.
pub fn decide_rule_claims(rule_claims: &[RuleClaim], prover: &Prover) -> Option<Decision> {
    let work_limit = prover.work_limit.saturating_mul(CLAIM_BUDGETS_PER_RULE);
    decide_within_limit(rule_claims, prover, work_limit)
}

/// Like [`decide_rule_claims`], but starts no claim after the earlier ones exceed `work_limit`.
fn decide_within_limit(
    rule_claims: &[RuleClaim],
    prover: &Prover,
    work_limit: u64,
) -> Option<Decision> {
    // The result of each claim that is finished, which is `None` if the claim admits no input.
    let results: Vec<OnceLock<Option<Decision>>> = vec![OnceLock::new(); rule_claims.len()];
    // `par_bridge` starts the claims in order, so that few are started in vain.
    rule_claims
        .iter()
        .enumerate()
        .par_bridge()
        .for_each(|(index, rule_claim)| {
            let mut earlier = results[..index].iter().filter_map(OnceLock::get).flatten();
            let work: u64 = earlier.clone().map(|decision| decision.work).sum();
            if work <= work_limit && earlier.all(|decision| decision.verdict() != Verdict::Refuted)
            {
                results[index].get_or_init(|| decide_rule_claim(rule_claim, prover));
            }
        });

    let (mut combined, mut work): (Option<Decision>, u64) = (None, 0);
    for result in results {
        let Some(result) = result.into_inner().filter(|_| work <= work_limit) else {
            let mut incomplete = combined.unwrap_or_else(Decision::tested);
            incomplete.downgrade_to_tested("the rule's claims together reached its work limit");
            return Some(incomplete);
        };
        let Some(decision) = result else {
            continue;
        };
        if decision.verdict() == Verdict::Refuted {
            return Some(decision);
        }
        work += decision.work;
        combined = Some(match combined {
            Some(earlier) => earlier.merge(decision),
            None => decision,
        });
    }
    combined
}

/// Returns the verdict on one claim, or `None` if its conditions admit no input.
fn decide_rule_claim(rule_claim: &RuleClaim, prover: &Prover) -> Option<Decision> {
    let mut decision = prover.decide_claim(&rule_claim.claim)?;
    if let Some(counterexample) = &mut decision.counterexample {
        counterexample.setting = format!("{}, {}", rule_claim.description, counterexample.setting);
    }
    // The methods after `Algebra` are numerical, so their proofs hold for one error bound only.
    if rule_claim.inherits_accuracy
        && decision.verdict() == Verdict::Proved
        && decision
            .methods
            .iter()
            .any(|method| *method > Method::Algebra)
    {
        decision.downgrade_to_tested(
            "the replacement inherits an error bound, and the proof covers only some bounds",
        );
    }
    Some(decision)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Target;
    use crate::error::Source;
    use crate::prove::{RuleScope, collect_variant_claims};
    use crate::rules::Rule;
    use crate::rules::syntax::parse_rule;

    #[test]
    fn rule_is_proved_only_if_its_budget_reaches_every_claim() {
        let source = Source::new("test", "x / 4 => x * 0.25 for f16");
        let variants = Rule::build_variants(source, &parse_rule(source).unwrap()).unwrap();
        let scope = RuleScope {
            targets: vec![Target::named("gfx900").unwrap()],
            ..RuleScope::default()
        };
        let (claims, prover) = (
            collect_variant_claims(&variants, &scope).unwrap(),
            Prover::default(),
        );
        let work_before_last: u64 = claims[..claims.len() - 1]
            .iter()
            .map(|claim| decide_rule_claim(claim, &prover).unwrap().work)
            .sum();
        for thread_count in [1, 4] {
            let pool = rayon::ThreadPoolBuilder::new()
                .num_threads(thread_count)
                .build()
                .unwrap();
            for (work_limit, expected) in [
                (0, Verdict::Tested),
                (work_before_last - 1, Verdict::Tested),
                (work_before_last, Verdict::Proved),
            ] {
                let decision = pool.install(|| decide_within_limit(&claims, &prover, work_limit));
                assert_eq!(decision.unwrap().verdict(), expected, "limit {work_limit}");
            }
        }
    }
}
