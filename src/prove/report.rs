//! The result of one check, which serializes to JSON and displays as text.

use std::fmt;

use serde::Serialize;

use crate::prove::{Counterexample, Decision, SampleCounts, Verdict};

/// The outcome of a check. Its JSON form is described in docs/checking.md.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Checked {
    /// The version of the JSON form.
    pub format: u32,
    /// The rule's or the function's name.
    pub name: String,
    /// The name of the file that defines it.
    pub file: String,
    /// The line of its definition, counting from 1.
    pub line: usize,
    /// The verdict.
    pub verdict: Verdict,
    /// The methods that gave the verdict.
    pub method: String,
    /// The largest error among the probes that gave a normal result, or the counterexample's.
    pub worst_ulps: Option<f64>,
    /// How many inputs were probed.
    pub inputs_probed: u64,
    /// An input that refutes the item.
    pub counterexample: Option<Counterexample>,
    /// What is unsupported, or why there is no proof.
    pub reason: Option<String>,
    /// For the verdict `per-instance`: how many sample instances are proved.
    pub samples: Option<SampleCounts>,
    /// If guard inference was requested: guards under each of which the item is proved.
    pub guards: Option<Vec<String>>,
    /// Whether no input satisfies the guard or the preconditions.
    #[serde(skip)]
    pub(crate) is_unsatisfiable: bool,
}

impl Checked {
    /// The report of `decision` on the item `name`. `None` says that no input satisfies its guard.
    pub(crate) fn new(
        name: String,
        file: String,
        line: usize,
        decision: Option<Decision>,
    ) -> Checked {
        let is_unsatisfiable = decision.is_none();
        let decision = decision.unwrap_or_else(|| Decision::unsupported("its guard is never true"));
        Checked {
            format: 1,
            name,
            file,
            line,
            verdict: decision.verdict(),
            method: decision.format_methods(),
            worst_ulps: decision.max_error_ulps,
            inputs_probed: decision.probe_count,
            counterexample: decision.counterexample,
            reason: decision.reason,
            samples: None,
            guards: None,
            is_unsatisfiable,
        }
    }

    /// Whether the item is proved, or is a `per-instance` rule that holds for some sample instance.
    pub fn is_success(&self) -> bool {
        self.verdict == Verdict::Proved || self.samples.is_some_and(|samples| samples.proved > 0)
    }

    /// Whether the item is a rule whose guard is never true.
    pub fn has_unsatisfiable_guard(&self) -> bool {
        self.is_unsatisfiable
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape_controls = |text: &str| text.replace(char::is_control, "?");
        write!(
            f,
            "{:11} {}  ({}:{})",
            self.verdict,
            escape_controls(&self.name),
            escape_controls(&self.file),
            self.line
        )?;
        match (self.verdict, self.reason.as_deref().map(escape_controls)) {
            (Verdict::Proved, _) => write!(f, "  by {}", self.method)?,
            _ if let Some(samples) = self.samples => write!(
                f,
                "  holds for {} of {} sample instances",
                samples.proved, samples.tried
            )?,
            (Verdict::Tested, reason) => write!(
                f,
                "\n    no counterexample in {} inputs, and no proof: {}",
                self.inputs_probed,
                reason.unwrap_or_default()
            )?,
            (_, Some(reason)) => write!(f, "\n    {reason}")?,
            _ => {}
        }
        let counterexample = self.counterexample.iter().flat_map(|found| {
            found
                .to_string()
                .lines()
                .map(escape_controls)
                .collect::<Vec<_>>()
        });
        let guards = self
            .guards
            .iter()
            .flatten()
            .map(|guard| format!("proved if {}", escape_controls(guard)));
        let no_guard_line = self
            .guards
            .iter()
            .filter(|guards| guards.is_empty())
            .map(|_| "no guard was found under which it is proved".to_owned());
        counterexample
            .chain(guards)
            .chain(no_guard_line)
            .try_for_each(|line| write!(f, "\n    {line}"))
    }
}
