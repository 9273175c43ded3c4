//! Option groups that several subcommands include with `#[command(flatten)]`, and their conversion
//! to the library's `Options` and `Expression`.
//!
//! `Machine` selects the target, `Modes` the denormal modes, `Rewriting` the rules and the
//! objective, and `Contract` an expression with its type, fast-math flags and accuracy.

use std::path::PathBuf;

use rayon::prelude::*;
use ulpwise::{
    Check, Checked, Error, ErrorKind, Expression, Flags, Format, Mode, Objective, Options, Result,
    Source, Target, Ulps, Verdict,
};

use super::files::InputFile;

#[derive(clap::Args)]
pub struct Machine {
    #[arg(long, value_name = "CHIP", help = format!("{} [default: what the input names]", Target::names().join(", ")))]
    target: Option<String>,

    /// A cost model to use as the target
    #[arg(long, value_name = "FILE")]
    pub cost_model: Option<PathBuf>,

    #[command(flatten)]
    modes: Modes,
}

#[derive(clap::Args)]
pub struct Modes {
    /// The denormal mode of functions that state none: ieee, preserve-sign, positive-zero or dynamic
    #[arg(long, value_name = "MODE")]
    denormal_fp_math: Option<Mode>,

    /// The same, for f32 alone
    #[arg(long, value_name = "MODE")]
    denormal_fp_math_f32: Option<Mode>,
}

/// What the optimizer may use, and what it aims at.
#[derive(clap::Args)]
pub struct Rewriting {
    /// throughput, or latency: the shortest chain that issues no more cycles than the source
    #[arg(long, value_name = "GOAL", default_value = "throughput")]
    optimize_for: Objective,

    /// Add the rules of a file. Each must be proved
    #[arg(long, value_name = "FILE")]
    pub rules: Vec<PathBuf>,

    /// Turn a rule off
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    disable_rule: Vec<String>,
}

#[derive(clap::Args)]
#[group(id = "contract", multiple = true)]
#[command(next_help_heading = "Expressions")]
pub struct Contract {
    /// In place of a file: expressions separated by commas; for check, a rule; for discover, one expression
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    expression: Option<String>,

    /// f16, f32 or f64 [default: f32]
    #[arg(long = "type", value_name = "TYPE")]
    format: Option<Format>,

    /// Fast-math flags: nnan, ninf, nsz, arcp, contract, afn, reassoc or fast
    #[arg(long, value_name = "LIST")]
    flags: Vec<Flags>,

    /// The error allowed to each division and square root [default: correctly rounded]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    ulp: Option<Ulps>,

    /// A condition that an input meets, such as '1 <= b <= 255'
    #[arg(long, value_name = "CONDITION", allow_hyphen_values = true)]
    pub assume: Vec<String>,
}

impl Machine {
    /// Returns default options with the target and the denormal modes set. Fails if `--target` and
    /// `--cost-model` name different chips.
    pub fn build_options(&self) -> Result<Options> {
        let mut options = self.modes.build_options();
        options.target = match (&self.cost_model, &self.target) {
            (Some(path), _) => Some(Target::from_json(InputFile::read(path)?.source())?),
            (None, name) => name.as_deref().map(Target::named).transpose()?,
        };
        if let (Some(target), Some(name)) = (&options.target, &self.target)
            && !target.is_named(name)
        {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                format!(
                    "`--target {name}` contradicts the cost model, which is for {}",
                    target.name()
                ),
            ));
        }
        Ok(options)
    }
}

impl Modes {
    /// Returns default options with the denormal modes set.
    pub fn build_options(&self) -> Options {
        let mut options = Options::default();
        options.denormals = self.denormal_fp_math;
        options.denormals_f32 = self.denormal_fp_math_f32;
        options
    }
}

impl Rewriting {
    /// Sets the objective and the rules in `options`. The optimizer trusts its rules, so those from
    /// `--rules` are proved first: for `options.target` if it is set, and otherwise for every
    /// built-in target. A rule that is not proved is an error.
    pub fn apply(&self, options: &mut Options) -> Result<()> {
        let mut disabled = self.disable_rule.clone();
        for path in &self.rules {
            let text = InputFile::read(path)?;
            options.rules.add(text.source())?;
            let is_enabled = |name: &str| {
                !disabled
                    .iter()
                    .any(|other| other.eq_ignore_ascii_case(name))
            };
            let unproved = find_unproved_rules(text.source(), options.target.as_ref(), is_enabled)?;
            // A rule whose guard never holds on this target is disabled and is no error, provided
            // that it is proved for the targets where the guard does hold.
            let (inapplicable, mut rejected): (Vec<Checked>, Vec<Checked>) = unproved
                .into_iter()
                .partition(|checked| options.target.is_some() && checked.has_unsatisfiable_guard());
            let is_inapplicable =
                |name: &str| inapplicable.iter().any(|checked| checked.name == name);
            rejected.extend(find_unproved_rules(text.source(), None, is_inapplicable)?);
            if let Some(unproved) = rejected.first() {
                return Err(Error::new(
                    ErrorKind::NotProved,
                    format!(
                        "{}:{}: the rule `{}` is not proved, so it is refused\n{unproved}",
                        unproved.file, unproved.line, unproved.name
                    ),
                ));
            }
            disabled.extend(inapplicable.into_iter().map(|checked| checked.name));
        }
        options.objective = self.optimize_for;
        options.rules.disable(&disabled)
    }
}

/// Checks the rules of `source` whose names `is_selected` accepts, and returns those that are not
/// proved on `target`, or on every built-in target if that is `None`. Rules with the guard
/// `verified` are skipped, because the optimizer proves each of their applications.
fn find_unproved_rules(
    source: Source<'_>,
    target: Option<&Target>,
    is_selected: impl Fn(&str) -> bool + Sync,
) -> Result<Vec<Checked>> {
    // A function's attributes may select any denormal mode, so the rules are checked in all.
    let mut options = Options::default();
    options.target = target.cloned();
    Ok(Check::rules(source, &options)?
        .par_iter()
        .filter(|check| is_selected(check.name()) && !check.is_per_instance())
        .map(|check| check.run(false))
        .filter(|checked| checked.verdict != Verdict::Proved)
        .collect())
}

impl Contract {
    /// Whether any option of this group is on the command line.
    pub fn is_given(&self) -> bool {
        self.expression.is_some()
            || self.format.is_some()
            || self.ulp.is_some()
            || !self.flags.is_empty()
            || !self.assume.is_empty()
    }

    /// Returns the expression of `-e`, if any, with its type, flags, accuracy and assumptions.
    pub fn build_expression(&self) -> Option<Expression> {
        let mut expression = Expression::new(self.expression.as_deref()?);
        expression.format = self.format.unwrap_or(expression.format);
        expression.flags = self.flags.iter().copied().collect();
        expression.ulps = self.ulp.unwrap_or_default();
        expression.assumptions.clone_from(&self.assume);
        Some(expression)
    }
}
