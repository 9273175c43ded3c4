//! Renders an exploration for a terminal (a summary table, then a section per target) and as JSON.

use std::fmt::{self, Formatter};

use super::wording::replace_control_characters;
use crate::tools::explore::{Candidate, Exploration, TargetReport};

impl Exploration {
    /// Returns the JSON report, which docs/explore.md describes.
    pub fn json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    fn write_summary_table(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n{:8}    cycles  latency  {:20} requires", "", "error")?;
        for report in &self.targets {
            let listed = self.list_labeled_candidates(report);
            if listed.is_empty() {
                writeln!(
                    f,
                    "{:8} no sequence with any flags or accuracy",
                    report.name
                )?;
            }
            for (index, (label, candidate)) in listed.iter().enumerate() {
                let name = if index == 0 { report.name.as_str() } else { "" };
                let (cycles, latency) = (candidate.timing.cycles, candidate.timing.latency);
                let mark = if candidate.as_written {
                    "  <- as written"
                } else {
                    ""
                };
                writeln!(
                    f,
                    "{name:8} {label:3}{cycles:6}  {latency:7}  {:20} {}{mark}",
                    candidate.format_error(),
                    candidate.format_requirements()
                )?;
            }
        }
        Ok(())
    }

    fn write_target_report(&self, f: &mut Formatter<'_>, report: &TargetReport) -> fmt::Result {
        writeln!(
            f,
            "\n== {}\n\n{}",
            report.name,
            self.format_source_cost(report)
        )?;
        let (gains, without_gain) = self.partition_relaxations(report);
        gains
            .iter()
            .try_for_each(|(allow, cost)| writeln!(f, "  with {allow}: {cost}"))?;
        if !without_gain.is_empty() {
            writeln!(f, "  no gain from {}", without_gain.join("; "))?;
        }
        for (label, candidate) in self.list_labeled_candidates(report) {
            writeln!(
                f,
                "\n{label}: {}, {}",
                self.format_cost(candidate.timing),
                candidate.format_error()
            )?;
            write_candidate_details(f, candidate, report.compiler)?;
        }
        if !report.refused.is_empty() {
            writeln!(f, "\nCheaper rewrites whose guards fail:")?;
        }
        for rewrite in &report.refused {
            writeln!(
                f,
                "  {}: {}  =>  {}",
                self.format_cost(rewrite.timing),
                replace_control_characters(&rewrite.of),
                replace_control_characters(&rewrite.sequence)
            )?;
            let mut lines = rewrite.format_failed_guards();
            lines.push(format!(
                "counterexample: {}",
                rewrite.format_counterexample()
            ));
            lines
                .into_iter()
                .try_for_each(|line| writeln!(f, "      {}", replace_control_characters(&line)))?;
        }
        Ok(())
    }
}

fn write_candidate_details(
    f: &mut Formatter<'_>,
    candidate: &Candidate,
    compiler: &str,
) -> fmt::Result {
    let mut field = |name: &str, lines: Vec<String>| {
        let names = [name].into_iter().chain(std::iter::repeat(""));
        names.zip(lines).try_for_each(|(name, line)| {
            writeln!(
                f,
                "{}",
                format!("  {name:10}{}", replace_control_characters(&line)).trim_end()
            )
        })
    };
    field("bound", vec![candidate.format_bound()])?;
    field("witness", candidate.format_witness().into_iter().collect())?;
    field("requires", vec![candidate.format_requirements()])?;
    field("clang", candidate.format_clang_options())?;
    field(
        "opt -e",
        Some(candidate.needs.options.clone())
            .filter(|options| !options.is_empty())
            .into_iter()
            .collect(),
    )?;
    let steps = candidate.derivation.iter().flat_map(|step| {
        [
            step.format_heading(compiler),
            format!("    {}  =>  {}", step.from, step.to),
        ]
    });
    field("rules", steps.collect())?;
    field(
        "code",
        candidate.sequence.lines().map(str::to_owned).collect(),
    )
}

/// The report for a terminal.
impl fmt::Display for Exploration {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", replace_control_characters(&self.subject))?;
        self.write_summary_table(f)?;
        self.targets
            .iter()
            .try_for_each(|report| self.write_target_report(f, report))
    }
}
