//! Proves or refutes that a replacement refines a source. docs/proofs.md is the manual.
//!
//! A [`Prover`] takes a [`Claim`] and returns a [`Decision`]. Untrusted search proposes proof
//! steps, the kernel checks them, and only a theorem of the kernel yields the verdict `proved`.
//!
//! | Module | Its job | Trusted |
//! |---|---|---|
//! | `claim` | the statement to prove | yes |
//! | `forms`, `identities` | what flags and LLVM's folds may turn a computation into | yes |
//! | `nan`, `poison` | where NaN bits and poison come from and where they reach | yes |
//! | `rule_claims` | the claims that a rule makes | yes |
//! | `kernel` | the inference rules, which alone construct theorems | yes |
//! | `procedures` | the decision procedures that the kernel calls | yes |
//! | `verdict`, `report`, `prover` | the result; its printed form; the settings and caches | yes |
//! | `search` | which rule to apply when | no |
//! | `refute` | counterexample search | no |
//! | `soundness`, `random_claims` | tests that no false claim is proved | no |

mod claim;
mod forms;
mod identities;
mod kernel;
mod nan;
mod poison;
mod procedures;
mod prover;
#[cfg(test)]
mod random_claims;
mod refute;
mod report;
mod rule_claims;
mod search;
#[cfg(test)]
mod soundness;
mod verdict;

pub use claim::{
    Claim, Goal, add_input_conditions, collect_reachable_terms, collect_run_time_machines,
    rewrite_terms,
};
pub use forms::enumerate_forms;
pub use kernel::{Binding, ClaimKey, Definition, Derivation, RuleApplication};
pub use procedures::Probing;
pub use procedures::reference::{InputOutcome, ReferenceEvaluator};
pub use prover::Prover;
pub use refute::counterexample::{Counterexample, FormattedValue};
pub use refute::probe::ProbeGenerator;
pub use report::Checked;
pub use rule_claims::generation::{RuleScope, collect_rule_claims, collect_variant_claims};
pub use rule_claims::verdict::decide_rule_claims;
pub use rule_claims::verified::{
    SampleCounts, collect_verified_claims, count_proved_samples, is_verified,
};
pub use search::infer::{infer_claim_guards, infer_rule_guards};
pub use search::input_ranges::InputRanges;
pub use verdict::{Decision, Method, Verdict};
