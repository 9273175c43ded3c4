//! The input and the output that the exporters share: a [`Selection`] names the rules to export,
//! and an [`Export`] holds the generated files and the reason why each other rule was skipped.

use std::fmt;

use crate::backend::Target;
use crate::error::{Error, ErrorKind, Result, format_unknown_name};
use crate::float::{Format, Real};
use crate::optimize::driver::Options;
use crate::rules::Rule;
use crate::semantics::Isa;

/// The rules to export. Start from [`Selection::default`], which selects all, and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// The names of the rules, in any letter case. An empty list selects every rule.
    pub rules: Vec<String>,
    /// Literals such as `255` or `0x1.8p3`. A rule with the guard `verified` holds only for some
    /// constants and is proved for each separately, so it is exported only for the ones listed
    /// here.
    pub constants: Vec<String>,
}

/// The result of an export. Its `Display` lists the skipped rules and gives the totals.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Export {
    /// The generated files, as (file name, contents).
    pub files: Vec<(String, String)>,
    /// The names of the rules that `files` implement.
    pub exported_rules: Vec<String>,
    /// The selected rules that could not be exported, as (rule name, reason).
    pub skipped_rules: Vec<(String, String)>,
}

impl Selection {
    /// Returns the selected rules of `options.rules`, grouped by name. A group has one variant for
    /// each floating-point format of the rule. Fails if `self.rules` has an unknown name.
    pub(super) fn select_rules<'o>(&self, options: &'o Options) -> Result<Vec<Vec<&'o Rule>>> {
        let is_known = |name: &&String| {
            options
                .rules
                .names()
                .any(|known| known.eq_ignore_ascii_case(name))
        };
        if let Some(name) = self.rules.iter().find(|name| !is_known(name)) {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                format_unknown_name("rule", name, options.rules.names()),
            ));
        }
        let is_selected = |rule: &&Rule| {
            self.rules.is_empty()
                || self
                    .rules
                    .iter()
                    .any(|name| rule.name.eq_ignore_ascii_case(name))
        };
        let selected: Vec<&Rule> = options.rules.iter().filter(is_selected).collect();
        Ok(selected
            .chunk_by(|a, b| a.name == b.name)
            .map(<[_]>::to_vec)
            .collect())
    }

    /// Parses `self.constants` and rounds each to `format`. Duplicates, and values that round to
    /// zero or infinity, are omitted.
    pub(super) fn parse_constants(&self, format: Format) -> Result<Vec<f64>> {
        let mut values = Vec::new();
        for text in self.constants.iter().map(|text| text.trim()) {
            let magnitude = text.strip_prefix('-').unwrap_or(text);
            let real = Real::parse(magnitude).ok_or_else(|| {
                Error::new(
                    ErrorKind::InvalidArgument,
                    format!("`{text}` is not a number, such as 255 or 0x1.8p3"),
                )
            })?;
            let value = if magnitude == text { real } else { real.neg() }.round(format);
            values.extend(
                (value.is_finite() && value != 0.0 && !values.contains(&value)).then_some(value),
            );
        }
        Ok(values)
    }
}

/// Returns `options.target` if it is set, and otherwise every built-in target that LLVM has a back
/// end for. Fails for an Intel Gen target, which has none.
pub fn get_llvm_targets(options: &Options) -> Result<Vec<Target>> {
    match &options.target {
        Some(target) if target.isa() == Isa::Gen => Err(Error::new(
            ErrorKind::Unsupported,
            format!("LLVM has no back end for {}; use `--to c`", target.name()),
        )),
        Some(target) => Ok(vec![target.clone()]),
        None => {
            let targets: Vec<Target> = Target::names()
                .into_iter()
                .map(Target::named)
                .collect::<Result<_>>()?;
            Ok(targets
                .into_iter()
                .filter(|target| target.isa() != Isa::Gen)
                .collect())
        }
    }
}

impl Export {
    /// Fails, with the reasons for the skipped rules, if no rule was exported.
    pub(super) fn require_nonempty(self) -> Result<Export> {
        match self.exported_rules.is_empty() {
            true => Err(Error::new(
                ErrorKind::Unsupported,
                format!(
                    "there is nothing to export\n{}",
                    self.to_string().trim_end()
                ),
            )),
            false => Ok(self),
        }
    }
}

impl fmt::Display for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.skipped_rules
            .iter()
            .try_for_each(|(rule, reason)| writeln!(f, "skipped {rule}: {reason}"))?;
        writeln!(
            f,
            "{} rules exported, {} skipped",
            self.exported_rules.len(),
            self.skipped_rules.len()
        )
    }
}
