//! The side conditions that an application of an inference rule can violate.

use crate::prove::procedures::cases::Failure;

/// Why the kernel rejected a proof step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    OtherKernel,
    PremiseMismatch,
    TypeMismatch,
    ScopeTooWide,
    NotApplicable,
    GainedFlag,
    SplitChoice,
    SignallingNan,
    ForeignInput,
    UnstableCondition,
    UncoveredMode,
    UnsupportedOp,
    PatternMismatch,
    GuardNotSatisfied,
    UnprovedRule,
    NotAnEquality,
    UndefinedValue,
}

impl Rejection {
    pub fn get_message(self) -> &'static str {
        match self {
            Self::OtherKernel => "a theorem belongs to the proof of another claim",
            Self::PremiseMismatch => "a theorem does not state the premise that it is used for",
            Self::TypeMismatch => "the outputs of the two sides differ in number or type",
            Self::ScopeTooWide => "an inference rule does not cover every form of the replacement",
            Self::NotApplicable => "no inference rule applies",
            Self::GainedFlag => {
                "the replacement has fast-math flags that the source's flags do not justify"
            }
            Self::SplitChoice => "a value with several allowed results could differ between uses",
            Self::SignallingNan => "a signalling NaN could replace a quiet one",
            Self::ForeignInput => "a witness uses an input that was introduced for another goal",
            Self::UnstableCondition => "a condition may be poison or have several values",
            Self::UncoveredMode => "a denormal mode is not proved",
            Self::PatternMismatch => "a substitution does not match the source of its rule",
            Self::GuardNotSatisfied => "a rule's guard is not known to hold under its substitution",
            Self::UnprovedRule => "an instance of a rule is neither an axiom nor proved",
            Self::NotAnEquality => "a refinement is used as an equality",
            Self::UndefinedValue => "a derivation uses a value before defining it",
            Self::UnsupportedOp => "an operation has no semantics on this target",
        }
    }
}

impl From<Rejection> for Failure {
    fn from(rejection: Rejection) -> Failure {
        Failure::Undecided(rejection.get_message())
    }
}
