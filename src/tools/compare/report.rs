//! Formats a [`Comparison`]: the ranking for the terminal, and the files of the output directory.
//! Those are an index (template `ranking.md`), and for each missed optimization a report (template
//! `miss.md`) and its reproducer, which for LLVM is a `lit` test.

use std::fmt;

use serde_json::json;

use crate::backend::Cycles;
use crate::rules::Rules;
use crate::semantics::Isa;
use crate::tools::compare::{Comparison, Listing, MissedOptimization, Reproducer};
use crate::tools::template::render_template;

/// How many sites a report lists. The rest are only counted.
const MAX_SITES_LISTED: usize = 8;

/// Replaces the characters of `text`, which comes from the user's input, that are control
/// characters or would end a Markdown code span or table cell.
fn escape_code_span(text: &str) -> String {
    text.replace(|c: char| c.is_control() || c == '`' || c == '|', "?")
}

impl Comparison {
    /// Returns the missed optimizations with a positive measured saving, the largest first. Each
    /// comes with the stem of its file names: its rank and last rule, as in
    /// `01-reciprocal-multiply`.
    fn rank_misses(&self) -> Vec<(String, &MissedOptimization)> {
        let mut confirmed: Vec<&MissedOptimization> = self
            .misses
            .iter()
            .filter(|miss| miss.lost_cycles > Cycles::ZERO)
            .collect();
        confirmed.sort_by_key(|miss| std::cmp::Reverse(miss.lost_cycles));
        let stem = |(index, miss): (usize, &MissedOptimization)| {
            format!(
                "{:02}-{}",
                index + 1,
                miss.rules.last().map_or("", String::as_str)
            )
        };
        confirmed
            .iter()
            .enumerate()
            .map(|(index, &miss)| (stem((index, miss)), miss))
            .collect()
    }

    /// Returns (file name, contents) for `README.md`, which has the ranking, and for each missed
    /// optimization's report and reproducer. `rules` supplies the statements and guards to quote.
    pub fn render_files(&self, rules: &Rules) -> Vec<(String, String)> {
        let (ranked, mut files) = (self.rank_misses(), Vec::new());
        for (stem, miss) in &ranked {
            let reproducer = miss.reproducer.as_ref().map(|(reproducer, listings)| {
                let (extension, text) = match reproducer.opencl_options {
                    Some(_) => ("cl", reproducer.text.clone()),
                    None => ("ll", self.format_lit_test(reproducer, listings)),
                };
                files.push((format!("{stem}.{extension}"), text));
                let sides = listings.each_ref().map(|listing| json!({ "cycles": listing.cycles, "assembly": listing.assembly, "machine_code": listing.machine_code }));
                let proof = reproducer.proof.as_ref().map(|(verdict, method)| json!({ "verdict": verdict, "method": method }));
                json!({ "file": format!("{stem}.{extension}"), "text": reproducer.text.trim(), "opencl_options": reproducer.opencl_options, "sides": sides, "proof": proof })
            });
            let names = miss
                .reproducer
                .as_ref()
                .map_or(&miss.rules, |(reproducer, _)| &reproducer.rules);
            let sites = miss.sites.iter().take(MAX_SITES_LISTED).map(|site| {
                escape_code_span(&format!(
                    "{}: {} in @{}",
                    site.location, site.division, site.function
                ))
            });
            let values = json!({
                "target": self.target.name(),
                "compiler": self.compiler,
                "options": self.options,
                "type": miss.ty,
                "lost": miss.lost_cycles.get().round() as i64,
                "count": miss.sites.len(),
                "sites": sites.collect::<Vec<_>>(),
                "rules": rules.summaries().filter(|rule| names.contains(&rule.name)).collect::<Vec<_>>(),
                "reproducer": reproducer,
            });
            files.push((
                format!("{stem}.md"),
                render_template("miss.md", include_str!("miss.md"), values),
            ));
        }
        let rows = ranked.iter().map(|(stem, miss)| json!({ "stem": stem, "lost": miss.lost_cycles.get().round() as i64, "count": miss.sites.len().max(1), "type": miss.ty, "rules": miss.rules.join(", ") }));
        let totals = self
            .totals
            .iter()
            .map(|(name, [before, after])| json!([escape_code_span(name), before, after]));
        let values = json!({ "target": self.target.name(), "compiler": self.compiler, "rows": rows.collect::<Vec<_>>(), "totals": totals.collect::<Vec<_>>() });
        files.push((
            "README.md".to_owned(),
            render_template("ranking.md", include_str!("ranking.md"), values),
        ));
        files
    }

    /// Adds a `RUN` line to `reproducer`, and `CHECK` lines for the current output of `llc`. By
    /// LLVM's convention such a test is committed first, so that the fix shows as a change to it.
    fn format_lit_test(&self, reproducer: &Reproducer, listings: &[Listing; 2]) -> String {
        let mut text = reproducer.text.clone();
        for (name, listing) in ["src", "tgt"].into_iter().zip(listings) {
            let label = if self.target.isa() == Isa::Nvptx {
                format!(" {name}(")
            } else {
                format!("{name}:")
            };
            let checks: String = listing
                .assembly
                .iter()
                .map(|line| format!("; CHECK:       {line}\n"))
                .collect();
            if let Some(header) = text
                .find(&format!(" @{name}("))
                .and_then(|offset| Some(offset + text[offset..].find('\n')? + 1))
            {
                text.insert_str(
                    header,
                    &format!("; CHECK-LABEL: {}\n{checks}", label.trim_start()),
                );
            }
        }
        format!(
            "; RUN: llc {} < %s | FileCheck %s\n\n; TODO: @src should compile as @tgt does.\n\n{text}",
            self.options
        )
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, after] = [0, 1].map(|side| {
            self.totals
                .iter()
                .map(|(_, cycles)| cycles[side])
                .sum::<Cycles>()
        });
        writeln!(
            f,
            "{} on {}: {before} cycles, and {after} after ulpwise",
            self.compiler,
            self.target.name()
        )?;
        let ranked = self.rank_misses();
        if !ranked.is_empty() {
            writeln!(f, "\n  lost  sites  report")?;
        }
        for (stem, miss) in &ranked {
            writeln!(
                f,
                "{:6}  {:5}  {stem}.md",
                miss.lost_cycles.get().round(),
                miss.sites.len().max(1)
            )?;
        }
        match self.misses.len() - ranked.len() {
            0 => Ok(()),
            count => writeln!(
                f,
                "\n{count} more kind(s) of rewrite gained nothing in the compiler's output"
            ),
        }
    }
}
