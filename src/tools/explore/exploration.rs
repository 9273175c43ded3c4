//! The public parameters ([`Inquiry`]) and results ([`Exploration`]) of `explore`.
//!
//! The results serialize to the JSON report, so their field names are a stable format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::backend::{Objective, Target, Timing};
use crate::optimize::Solution;
use crate::prove::{Counterexample, FormattedValue};
use crate::rules::syntax::printer::TermNames;

/// The parameters of an exploration, in addition to the [`Options`](crate::Options). Start from
/// [`Inquiry::default`] and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Inquiry {
    /// The chips to compare. By default the options' target, or else the function's.
    pub targets: Vec<Target>,
    /// For IR, the function's name. By default, the only function with a division or square root.
    pub function: Option<String>,
    /// For IR, conditions on the function's arguments and loaded values. `%b` is written `b`, and
    /// `%7` is written `_7`.
    pub assumptions: Vec<String>,
    /// The number of sequences to list for each target in addition to its Pareto front.
    pub top: usize,
    /// Instructions that no sequence may use, such as `rcp` or `v_fma_f64`.
    pub without: Vec<String>,
    /// Whether to sample the error against each input's exponent, which the page plots.
    pub profile: bool,
}

/// The result of exploring. Its JSON form is described in docs/explore.md.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Exploration {
    /// The version of the JSON form.
    pub format: u32,
    /// The expression and its contract, or the function.
    pub subject: String,
    /// The cost that is traded against error: throughput or latency.
    pub objective: Objective,
    /// Each target's Pareto front, the most accurate point first.
    pub candidates: Vec<Candidate>,
    /// The additional sequences requested by [`Inquiry::top`].
    pub alternatives: Vec<Candidate>,
    /// For each target, the result for the unchanged source and the rewrites that it forbids.
    pub targets: Vec<TargetReport>,
}

/// An optimized instruction sequence, with its cost, its error and the flags that it requires.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// The chip.
    pub target: String,
    /// Its cycles and latency.
    #[serde(flatten)]
    pub timing: Timing,
    /// The number of moves of constants into registers, which the cycles exclude.
    pub constant_loads: usize,
    /// Its proved error bound over all inputs, or infinity, which JSON shows as the largest double.
    #[serde(serialize_with = "serialize_finite")]
    pub max_ulp: f64,
    /// Its error bound, which may hold only in a range, and its largest sampled error.
    #[serde(flatten)]
    pub accuracy: Accuracy,
    /// The weakest flags, accuracy and denormal mode that produce it.
    pub needs: Requirements,
    /// Whether it is the result for the unchanged source.
    pub as_written: bool,
    /// Its instructions.
    pub sequence: String,
    /// The rules that produced it, from the result down to the inputs.
    pub derivation: Vec<Derivation>,
    #[serde(skip)]
    pub(crate) graphs: Vec<NamedSolution>,
    #[serde(skip)]
    pub(crate) profile: Vec<ErrorProfile>,
}

/// JSON has no infinity, so it is written as `f64::MAX`.
fn serialize_finite<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(value.min(f64::MAX))
}

/// The error of a sequence's least accurate division or square root, relative to the real result
/// on its computed operands.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Accuracy {
    /// The proved bound in ulps, wherever `range` holds.
    pub bound: Option<f64>,
    /// The conditions under which the bound holds; empty if it holds for all inputs.
    pub range: Vec<String>,
    /// Why there is no bound, if there is none.
    pub unbounded: Option<String>,
    /// The division or square root that `witness` is for.
    pub measured: Option<String>,
    /// The input with the largest error that was found within the range.
    pub witness: Vec<FormattedValue>,
    /// The error at `witness`, with the worst results that the hardware may return.
    pub witness_ulp: Option<f64>,
}

/// The flags, accuracy and denormal mode that a sequence requires of the source.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Requirements {
    /// As flags, metadata and attributes of LLVM IR. Empty if nothing is needed.
    pub ir: Vec<String>,
    /// For each language that clang compiles for the target, the options that grant them, or `None`
    /// if no option does.
    pub clang: BTreeMap<&'static str, Option<Vec<&'static str>>>,
    /// The options of `ulpwise opt -e` that give it.
    pub options: String,
}

/// One step of a derivation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Derivation {
    /// The name of the rule, or of the lowering.
    pub rule: String,
    /// Whether it is a lowering that the target's compiler performs by itself.
    pub is_lowering: bool,
    /// The rule as written.
    pub statement: String,
    /// The conditions of its guard.
    pub guard: Vec<String>,
    /// The matched expression.
    pub from: String,
    /// The replacement expression.
    pub to: String,
}

/// The results for the unchanged source on one target.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TargetReport {
    /// The chip.
    pub name: String,
    /// The denormal mode of f32.
    pub denormals: String,
    /// The compiler whose code is the baseline.
    pub compiler: &'static str,
    /// The cost of that compiler's code, if it can compile the source.
    pub baseline: Option<Timing>,
    /// The optimized sequence, if the target has one.
    pub as_written: Option<Candidate>,
    /// The cost with each single additional flag, error bound or flushing mode.
    pub offers: Vec<RelaxationCost>,
    /// Cheaper sequences whose guards fail.
    pub refused: Vec<RejectedRewrite>,
}

/// The cost of the source with one additional flag, error bound or flushing mode.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RelaxationCost {
    /// The addition, in the syntax of LLVM IR.
    pub allow: String,
    /// The cycles and latency with it.
    #[serde(flatten)]
    pub timing: Timing,
}

/// A cheaper sequence for one division or square root, which the source does not permit.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RejectedRewrite {
    /// The division or square root.
    pub of: String,
    /// The sequence.
    pub sequence: String,
    /// Its cycles and latency in isolation.
    #[serde(flatten)]
    pub timing: Timing,
    /// The rules that would produce it, each with the conditions of its guard that fail.
    pub failed: BTreeMap<String, Vec<String>>,
    /// A counterexample to the rewrite, if one was found.
    pub protects: Option<Counterexample>,
}

/// A region's e-graph, and the names of its inputs.
#[derive(Clone, Debug)]
pub struct NamedSolution {
    pub solution: Arc<Solution>,
    pub names: TermNames,
}

/// The largest sampled error, in ulps, at each exponent of one input.
#[derive(Clone, Debug)]
pub struct ErrorProfile {
    pub input: String,
    pub points: Vec<(i32, f64)>,
}
