//! Formats the labels, costs, bounds and counterexamples that the terminal report and the HTML page
//! both show, so that the two agree.

use crate::backend::{Cycles, Objective, Timing};
use crate::prove::FormattedValue;
use crate::tools::explore::{Candidate, Derivation, Exploration, RejectedRewrite, TargetReport};

impl Exploration {
    /// Returns a target's sequences with their labels: the front (`A`, `B`, ...), the alternatives
    /// (`+1`, `+2`, ...), and that of the unchanged source (`=`) if it is among neither.
    pub(super) fn list_labeled_candidates<'e>(
        &'e self,
        report: &'e TargetReport,
    ) -> Vec<(String, &'e Candidate)> {
        let filter_by_target = |all: &'e [Candidate]| {
            all.iter()
                .filter(|candidate| candidate.target == report.name)
        };
        let front = filter_by_target(&self.candidates)
            .enumerate()
            .map(|(index, candidate)| {
                (
                    char::from(b'A' + index.min(25) as u8).to_string(),
                    candidate,
                )
            });
        let others = filter_by_target(&self.alternatives)
            .enumerate()
            .map(|(index, candidate)| (format!("+{}", index + 1), candidate));
        let mut listed: Vec<_> = front.chain(others).collect();
        if listed.iter().all(|(_, candidate)| !candidate.as_written) {
            listed.extend(
                report
                    .as_written
                    .iter()
                    .map(|candidate| ("=".to_owned(), candidate)),
            );
        }
        listed
    }

    pub(super) fn get_cost(&self, timing: Timing) -> Cycles {
        self.objective.get_sort_key(timing).0
    }

    pub(super) fn get_cost_unit(&self) -> &'static str {
        match self.objective {
            Objective::Throughput => "cycles",
            Objective::Latency => "cycles of latency",
        }
    }

    /// Formats the cost of the unchanged source after optimization, and the baseline compiler's.
    pub(super) fn format_source_cost(&self, report: &TargetReport) -> String {
        let format_timing = |timing: Option<Timing>| {
            timing.map_or("no sequence".to_owned(), |timing| self.format_cost(timing))
        };
        let source_cost =
            format_timing(report.as_written.as_ref().map(|candidate| candidate.timing));
        format!(
            "As written: {source_cost} ({}: {}); f32 denormals {}",
            report.compiler,
            format_timing(report.baseline),
            report.denormals
        )
    }

    pub(super) fn format_cost(&self, timing: Timing) -> String {
        match self.get_cost(timing) {
            cost if cost == Cycles::new(1.0) => {
                format!("1 {}", self.get_cost_unit().replacen("cycles", "cycle", 1))
            }
            cost => format!("{cost} {}", self.get_cost_unit()),
        }
    }

    /// Splits the single relaxations of `report` into those that reduce the cost, each with the new
    /// cost, and those that do not. Of `!fpmath` bounds with equal cost, only the tightest is
    /// listed.
    pub(super) fn partition_relaxations<'e>(
        &self,
        report: &'e TargetReport,
    ) -> (Vec<(&'e str, String)>, Vec<&'e str>) {
        let source_cost = report
            .as_written
            .as_ref()
            .map(|candidate| self.get_cost(candidate.timing));
        let (mut gains, mut without_gain, mut last) = (Vec::new(), Vec::new(), source_cost);
        for relaxation in &report.offers {
            let (cost, is_accuracy) = (
                self.get_cost(relaxation.timing),
                relaxation.allow.starts_with("!fpmath"),
            );
            if (if is_accuracy { last } else { source_cost }).is_none_or(|known| cost < known) {
                gains.push((
                    relaxation.allow.as_str(),
                    self.format_cost(relaxation.timing),
                ));
                last = if is_accuracy { Some(cost) } else { last };
            } else if !is_accuracy {
                without_gain.push(relaxation.allow.as_str());
            }
        }
        if last == source_cost && !report.offers.is_empty() {
            without_gain.insert(0, "a larger !fpmath");
        }
        (gains, without_gain)
    }
}

impl Candidate {
    /// Formats its error bound for a table cell.
    pub(super) fn format_error(&self) -> String {
        match self.accuracy.bound {
            Some(ulps) if self.max_ulp.is_finite() => format!("{ulps} ulp"),
            Some(ulps) => format!("{ulps} ulp in a range"),
            None => "no proved bound".to_owned(),
        }
    }

    pub(crate) fn format_bound(&self) -> String {
        match (self.accuracy.bound, &self.accuracy.unbounded) {
            (Some(ulps), _) if self.accuracy.range.is_empty() => {
                format!("{ulps} ulp, proved for all inputs")
            }
            (Some(ulps), _) => format!(
                "{ulps} ulp, proved where {}",
                self.accuracy.range.join(", ")
            ),
            (None, reason) => format!("none: {}", reason.as_deref().unwrap_or_default()),
        }
    }

    pub(super) fn format_witness(&self) -> Option<String> {
        let (ulps, measured) = (self.accuracy.witness_ulp?, self.accuracy.measured.as_ref()?);
        // Truncate, so that an error below its bound is never printed as above it.
        let ulps = if ulps < 1e4 {
            format!("{:.3}", (ulps * 1000.0).floor() / 1000.0)
        } else {
            format!("{ulps:.1e}")
        };
        Some(format!(
            "{ulps} ulp in {measured} at {}",
            format_assignments(&self.accuracy.witness)
        ))
    }

    pub(super) fn format_requirements(&self) -> String {
        if self.needs.ir.is_empty() {
            "nothing".to_owned()
        } else {
            self.needs.ir.join(", ")
        }
    }

    /// Formats one line of clang options per language.
    pub(super) fn format_clang_options(&self) -> Vec<String> {
        let items = self
            .needs
            .clang
            .iter()
            .map(|(language, options)| match options.as_deref() {
                None => format!("{language}: no option allows it"),
                Some([]) => format!("{language}: the default"),
                Some(options) => format!("{language}: {}", options.join(" ")),
            });
        items.collect()
    }
}

impl Derivation {
    pub(super) fn format_heading(&self, compiler: &str) -> String {
        let name = if self.is_lowering {
            format!("{compiler}'s {}", self.rule)
        } else {
            self.rule.clone()
        };
        if self.guard.is_empty() {
            name
        } else {
            format!("{name} if {}", self.guard.join(", "))
        }
    }
}

impl RejectedRewrite {
    pub(super) fn format_failed_guards(&self) -> Vec<String> {
        let items = self
            .failed
            .iter()
            .map(|(rule, conditions)| match conditions.as_slice() {
                [only] if only == "verified" => {
                    format!("{rule} is not proved for these constants and ranges")
                }
                _ => format!("{rule} requires {}", conditions.join(", ")),
            });
        items.collect()
    }

    pub(super) fn format_counterexample(&self) -> String {
        let Some(found) = &self.protects else {
            return "none found".to_owned();
        };
        let allowed = match found.allowed.as_slice() {
            [first, ..] => format!(" instead of {first}"),
            [] => String::new(),
        };
        format!(
            "{} can give {}{allowed}",
            format_assignments(&found.inputs),
            found.result
        )
    }
}

fn format_assignments(inputs: &[FormattedValue]) -> String {
    let items: Vec<String> = inputs
        .iter()
        .map(|input| format!("{} = {input}", input.name))
        .collect();
    items.join(", ")
}

/// Replaces each control character of `text` with `?`, so that names from the input cannot inject
/// terminal escapes or line breaks.
pub fn replace_control_characters(text: &str) -> String {
    text.replace(char::is_control, "?")
}
