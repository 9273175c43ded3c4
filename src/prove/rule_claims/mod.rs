//! Translates a rule into the claims that must be proved for it to be correct wherever it matches.
//!
//! A claim is about fixed terms on a fixed machine, while a rule applies to many flags, accuracies
//! and denormal modes. So one rule becomes several claims.
//!
//! | Module | Contents |
//! |---|---|
//! | `enumeration` | the machines, flags and accuracies that a rule distinguishes |
//! | `translation` | the claim for one such combination, with the guard as its precondition |
//! | `precondition` | the guard and the computed constants as terms |
//! | `generation` | all the claims of a rule |
//! | `verdict` | their combined verdict, within the rule's budget of work |
//! | `verified` | rules with the `verified` guard, which are proved one instance at a time |
//! | `joint` | the test that proves the guard `joint` of the shipped rules |
//! | `matcher_tests` | tests that these claims cover every match of the optimizer |

pub mod enumeration;
pub mod generation;
#[cfg(test)]
mod joint;
#[cfg(test)]
mod matcher_tests;
mod precondition;
pub mod translation;
pub mod verdict;
pub mod verified;
