//! The optimizer's report: the cycles of each function, and what happened to each division.
//!
//! It is serialized for `--emit json`, and each [`Division`] is displayed as one of `--remarks`.

use std::fmt;

use serde::Serialize;

use crate::backend::Cycles;
use crate::error::Location;
use crate::ir::TermId;
use crate::optimize::{OptimizedBody, RewriteStatus};

/// The result of optimizing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Optimized {
    /// The IR, assembly or JSON, according to `Options::emit`.
    pub text: String,
    /// What happened to each function and division.
    pub report: Report,
    /// With `Options::verify`, the verdict on each rewritten region.
    pub verified: Vec<crate::prove::Checked>,
}

/// The report. Its JSON form is described in docs/usage.md.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of the JSON form.
    pub format: u32,
    /// Every function with a body, in order, unless `Options::brief` is set.
    pub functions: Vec<FunctionReport>,
}

/// One function.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FunctionReport {
    /// Its name, without the `@`.
    pub name: String,
    /// The chip that it was optimized for.
    pub target: String,
    /// The modelled cycles of its floating-point instructions, each counted once, as the target's
    /// compiler lowers them. `None` if the target has no sequence for one of them.
    pub cycles_before: Option<Cycles>,
    /// The same after rewriting.
    pub cycles_after: Option<Cycles>,
    /// Its divisions and square roots.
    pub divisions: Vec<Division>,
    /// Why the function was not parsed, if it has divisions or square roots and was skipped.
    pub skipped: Option<String>,
}

/// One division or square root of the input.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Division {
    /// The name of its value.
    pub name: String,
    /// `fdiv` or `sqrt`.
    pub operation: &'static str,
    /// Its type, unless that is one that is passed through.
    #[serde(rename = "type")]
    pub ty: Option<String>,
    /// Its line in the input.
    pub line: usize,
    /// Its location in the program's source, if the IR has debug information.
    pub source: Option<Location>,
    /// The rules that rewrote it. Empty if it is unchanged.
    pub rules: Vec<String>,
    /// Its share of the cycles saved. Divisions that are rewritten together share equally.
    pub cycles_saved: Cycles,
    /// Why it is unchanged, if it is.
    pub reason: Option<String>,
}

impl Report {
    pub(super) fn new(functions: Vec<FunctionReport>) -> Report {
        Report {
            format: 1,
            functions,
        }
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }
}

impl Division {
    pub(super) fn new(
        name: String,
        operation: &'static str,
        ty: Option<String>,
        line: usize,
    ) -> Division {
        Division {
            name,
            operation,
            ty,
            line,
            source: None,
            rules: Vec::new(),
            cycles_saved: Cycles::ZERO,
            reason: None,
        }
    }
}

/// Adds the statuses in `optimized` to `divisions`, each given with the terms of its vector lanes.
/// A region's saving is divided equally among its rewritten lanes.
pub(super) fn record_statuses(
    divisions: &mut [(&mut Division, &[TermId])],
    optimized: &OptimizedBody,
) {
    let statuses = optimized.collect_statuses();
    let mut lane_counts = vec![0_i64; optimized.outcomes.len()];
    for lane in divisions.iter().flat_map(|(_, lanes)| *lanes) {
        if let Some((outcome, RewriteStatus::Rewritten(_))) = statuses.get(lane) {
            lane_counts[*outcome] += 1;
        }
    }
    let mut remaining_cycles: Vec<Cycles> = optimized
        .outcomes
        .iter()
        .map(|outcome| {
            outcome
                .solution
                .cycles_saved
                .if_feasible()
                .unwrap_or_default()
        })
        .collect();
    for (division, lanes) in divisions {
        let mut reason = "its result is constant or unused";
        for (outcome, status) in lanes.iter().filter_map(|lane| statuses.get(lane)) {
            match status {
                RewriteStatus::Unchanged(explanation) => reason = explanation,
                RewriteStatus::Rewritten(rules) => {
                    let share = Cycles(remaining_cycles[*outcome].0 / lane_counts[*outcome]);
                    (remaining_cycles[*outcome], lane_counts[*outcome]) = (
                        remaining_cycles[*outcome] - share,
                        lane_counts[*outcome] - 1,
                    );
                    division.cycles_saved += share;
                    for rule in rules.iter().map(|rule| rule.to_string()) {
                        division
                            .rules
                            .extend((!division.rules.contains(&rule)).then_some(rule));
                    }
                }
            }
        }
        division.reason = division
            .rules
            .is_empty()
            .then(|| division.reason.take().unwrap_or_else(|| reason.to_owned()));
    }
}

/// The remark on a division, without its location.
impl fmt::Display for Division {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: ", self.operation, self.name)?;
        match &self.reason {
            Some(reason) => write!(f, "left alone: {reason}"),
            None => {
                let unit = if self.cycles_saved == Cycles::new(1.0) {
                    "cycle"
                } else {
                    "cycles"
                };
                write!(
                    f,
                    "saved {} {unit} by {}",
                    self.cycles_saved,
                    self.rules.join(", ")
                )
            }
        }
    }
}
