//! Renders an exploration as a self-contained HTML page with no scripts. This file builds the
//! values, and the template `page.html` lays them out.

use serde_json::{Value, json};

use super::drawing::Drawing;
use super::plot::{Curve, Mark, Plot};
use crate::tools::explore::{Candidate, Exploration, TargetReport};
use crate::tools::template::render_template;

/// The maximum number of e-graphs drawn for one sequence.
const MAX_DRAWN_GRAPHS: usize = 4;

impl Exploration {
    /// Returns the HTML page. It plots error against exponent if
    /// [`Inquiry::profile`](crate::Inquiry::profile) was set.
    pub fn html(&self) -> String {
        let targets: Vec<Value> = self
            .targets
            .iter()
            .map(|report| self.build_target_section(report))
            .collect();
        let values = json!({ "subject": self.subject, "front": self.plot_front(), "targets": targets, "version": env!("CARGO_PKG_VERSION") });
        render_template("page.html", include_str!("page.html"), values)
    }

    /// Returns the labeled sequence whose e-graph represents a target: that of the unchanged
    /// source, or else the most accurate.
    pub(super) fn select_drawn_candidate<'e>(
        &'e self,
        report: &'e TargetReport,
    ) -> Option<(String, &'e Candidate)> {
        let listed = self.list_labeled_candidates(report);
        listed
            .iter()
            .find(|(_, candidate)| candidate.as_written)
            .or(listed.first())
            .cloned()
    }

    fn list_front_candidates<'e>(
        &'e self,
        report: &'e TargetReport,
    ) -> Vec<(String, &'e Candidate)> {
        let count = self
            .candidates
            .iter()
            .filter(|candidate| candidate.target == report.name)
            .count();
        self.list_labeled_candidates(report)
            .into_iter()
            .take(count)
            .collect()
    }

    /// Plots the proved error against the cost of every listed sequence, with one curve per target.
    fn plot_front(&self) -> Plot {
        let all = || {
            self.targets
                .iter()
                .flat_map(|report| self.list_labeled_candidates(report))
                .map(|(_, candidate)| candidate)
        };
        let cost = |candidate: &Candidate| self.get_cost(candidate.timing).get();
        let (min_cost, max_cost) = all()
            .map(cost)
            .fold((f64::MAX, 1.0_f64), |(min_cost, max_cost), cost| {
                (min_cost.min(cost), max_cost.max(cost))
            });
        let start = if min_cost > max_cost / 2.0 && max_cost > 40.0 {
            min_cost - (max_cost - min_cost) * 0.1 - 1.0
        } else {
            0.0
        };
        let max_ulps = all()
            .map(|candidate| candidate.max_ulp)
            .filter(|ulps| ulps.is_finite())
            .fold(1.0, f64::max);
        let step = (max_ulps / 3.0).ceil() / 2.0;
        let levels = (0..=(max_ulps / step).ceil() as u32)
            .map(|index| f64::from(index) * step)
            .collect();
        let mut plot = Plot::new(
            "Pareto front: proved error over all inputs, in ulps".to_owned(),
            self.get_cost_unit().to_owned(),
            [start, max_cost + (max_cost - start) * 0.08],
            levels,
            "unbounded",
        );
        for (colour, report) in self.targets.iter().enumerate() {
            let front = self.list_front_candidates(report);
            let marks = self
                .list_labeled_candidates(report)
                .into_iter()
                .enumerate()
                .map(|(index, (label, candidate))| Mark {
                    x: plot.scale_x(cost(candidate)),
                    y: plot.scale_y(candidate.max_ulp),
                    tip: format!(
                        "{} {label}: {}, {}; requires {}",
                        report.name,
                        self.format_cost(candidate.timing),
                        candidate.format_error(),
                        candidate.format_requirements()
                    ),
                    label,
                    is_hollow: index >= front.len(),
                    is_ringed: candidate.as_written,
                });
            let path = plot.format_path(
                front
                    .iter()
                    .map(|(_, candidate)| (cost(candidate), candidate.max_ulp)),
            );
            plot.curves.push(Curve {
                name: report.name.clone(),
                colour,
                path,
                marks: marks.collect(),
            });
        }
        plot
    }

    /// Plots the sampled error against the exponent of each input, with one curve per front point.
    fn plot_profiles(&self, report: &TargetReport) -> Vec<Plot> {
        let front = self.list_front_candidates(report);
        let all = || {
            front
                .iter()
                .enumerate()
                .flat_map(|(colour, (label, candidate))| {
                    candidate
                        .profile
                        .iter()
                        .map(move |series| (colour, label, *candidate, series))
                })
        };
        let mut inputs: Vec<&str> = Vec::new();
        for (.., series) in all().filter(|(.., series)| !series.points.is_empty()) {
            inputs.extend(
                (!inputs.contains(&series.input.as_str())).then_some(series.input.as_str()),
            );
        }
        let plots = inputs.into_iter().map(|input| {
            let input_profiles = || all().filter(|(.., series)| series.input == input);
            let exponents = || {
                input_profiles()
                    .flat_map(|(.., series)| &series.points)
                    .map(|&(exponent, _)| f64::from(exponent))
            };
            let domain = [
                exponents().fold(0.0, f64::min) - 1.0,
                exponents().fold(0.0, f64::max) + 1.0,
            ];
            let levels = vec![0.0, 0.5, 1.0, 2.0, 4.0, 1024.0, f64::from(1 << 22)];
            let mut plot = Plot::new(
                format!("Sampled error against the exponent of {input}, in ulps"),
                format!("exponent of {input}"),
                domain,
                levels,
                "unbounded",
            );
            for (colour, label, candidate, series) in input_profiles() {
                let path = plot.format_path(
                    series
                        .points
                        .iter()
                        .map(|&(exponent, ulps)| (exponent.into(), ulps)),
                );
                plot.curves.push(Curve {
                    name: format!("{label}: {}", self.format_cost(candidate.timing)),
                    colour,
                    path,
                    marks: Vec::new(),
                });
            }
            plot
        });
        plots.collect()
    }

    fn build_target_section(&self, report: &TargetReport) -> Value {
        let drawn_label = self.select_drawn_candidate(report).map(|(label, _)| label);
        let candidates = self.list_labeled_candidates(report).into_iter().map(|(label, candidate)| {
            let steps = candidate.derivation.iter().map(|step| json!({ "heading": step.format_heading(report.compiler), "from": step.from, "to": step.to }));
            json!({
                "is_expanded": Some(&label) == drawn_label.as_ref(),
                "label": label,
                "cycles": candidate.timing.cycles,
                "latency": candidate.timing.latency,
                "cost": self.format_cost(candidate.timing),
                "constant_loads": candidate.constant_loads,
                "error": candidate.format_error(),
                "bound": candidate.format_bound(),
                "witness": candidate.format_witness(),
                "requirements": candidate.format_requirements(),
                "clang": candidate.format_clang_options(),
                "as_written": candidate.as_written,
                "sequence": candidate.sequence.lines().map(remove_comment_padding).collect::<Vec<_>>().join("\n"),
                "steps": steps.collect::<Vec<_>>(),
                "drawings": candidate.graphs.iter().filter_map(Drawing::new).take(MAX_DRAWN_GRAPHS).collect::<Vec<_>>(),
                "omitted_count": candidate.graphs.len().saturating_sub(MAX_DRAWN_GRAPHS),
            })
        });
        let refused = report.refused.iter().map(|rewrite| {
            json!({ "cost": self.format_cost(rewrite.timing), "of": rewrite.of, "sequence": rewrite.sequence, "guards": rewrite.format_failed_guards(), "counterexample": rewrite.format_counterexample() })
        });
        let (gains, without_gain) = self.partition_relaxations(report);
        json!({
            "name": report.name,
            "source_cost": self.format_source_cost(report),
            "gains": gains,
            "without_gain": without_gain,
            "profiles": self.plot_profiles(report),
            "candidates": candidates.collect::<Vec<_>>(),
            "rejected": refused.collect::<Vec<_>>(),
        })
    }
}

/// Shortens the padding between an assembly instruction and its comment to two spaces.
fn remove_comment_padding(line: &str) -> String {
    match line.split_once("   ") {
        Some((code, comment)) => format!("{code}  {}", comment.trim_start()),
        None => line.to_owned(),
    }
}
