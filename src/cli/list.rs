//! `ulpwise targets` and `ulpwise rules`: list the built-in cost models and rewrite rules, as text
//! or as JSON.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::{Value, json};
use ulpwise::{Format, Result, RuleSummary, Target};

use super::files;
use super::files::InputFile;

const TARGETS_EXAMPLES: &str = "\
Examples:
  ulpwise targets
  ulpwise targets gfx900 > mine.json    # a start for --cost-model";

const RULES_EXAMPLES: &str = "\
Examples:
  ulpwise rules
  ulpwise rules reciprocal-multiply
  ulpwise rules --rules mine.rules --json";

/// List the shipped targets, or print the cost model of one
#[derive(clap::Args)]
#[command(after_help = TARGETS_EXAMPLES)]
pub struct Targets {
    /// The target whose cost model to print
    #[arg(value_name = "CHIP")]
    target: Option<String>,

    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

/// List the rules with their guards, as a file of rules has them
#[derive(clap::Args)]
#[command(after_help = RULES_EXAMPLES)]
pub struct Rules {
    /// The rules to show [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,

    /// Add the rules of a file, unchecked
    #[arg(long, value_name = "FILE")]
    rules: Vec<PathBuf>,

    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

/// The operations whose cycles `ulpwise targets` shows, chosen because they differ between chips.
const SUMMARY_OPERATIONS: [(&str, Format); 3] = [
    ("fma", Format::F32),
    ("rcp", Format::F32),
    ("fma", Format::F64),
];

pub fn list_targets(arguments: &Targets) -> Result<ExitCode> {
    if let Some(name) = &arguments.target {
        return print_text(Target::get_shipped_json(name)?);
    }
    let targets: Vec<Target> = Target::names()
        .into_iter()
        .map(Target::named)
        .collect::<Result<_>>()?;
    if arguments.json {
        let row = |target: &Target| json!({ "name": target.name(), "isa": target.isa().to_string(), "baseline": target.get_baseline_name() });
        return print_json("targets", targets.iter().map(row).collect());
    }
    let row = |name: &str, isa: &str, baseline: &str, [fma, rcp, fma_f64]: [String; 3]| {
        format!("{name:9}{isa:8}{baseline:10}{fma:>7}{rcp:>9}{fma_f64:>9}\n")
    };
    let heading = row(
        "target",
        "isa",
        "baseline",
        SUMMARY_OPERATIONS.map(|(operation, format)| format!("{format} {operation}")),
    );
    let rows = targets.iter().map(|target| {
        let costs = SUMMARY_OPERATIONS.map(|(operation, format)| {
            target
                .get_operation_cycles(operation, format)
                .map_or("-".to_owned(), |cycles| cycles.to_string())
        });
        row(
            target.name(),
            &target.isa().to_string(),
            target.get_baseline_name(),
            costs,
        )
    });
    print_text(&(heading + &rows.collect::<String>()))
}

pub fn list_rules(arguments: &Rules) -> Result<ExitCode> {
    let mut loaded_rules = ulpwise::Rules::builtin();
    for path in &arguments.rules {
        loaded_rules.add(InputFile::read(path)?.source())?;
    }
    // `disable` validates the names and ignores letter case, so select the rules that it removes.
    let mut unselected = loaded_rules.clone();
    unselected.disable(&arguments.names)?;
    let is_selected = |rule: &RuleSummary| {
        arguments.names.is_empty() || unselected.names().all(|name| name != rule.name)
    };
    let rules = loaded_rules.summaries().filter(is_selected);
    if arguments.json {
        return print_json("rules", rules.map(|rule| json!(rule)).collect());
    }
    print_text(&rules.map(|rule| format!("{rule}\n")).collect::<String>())
}

/// Prints `items` under the key `name`, with the version of the JSON format.
fn print_json(name: &str, items: Value) -> Result<ExitCode> {
    print_text(&format!("{:#}\n", json!({ "format": 1, name: items })))
}

fn print_text(text: &str) -> Result<ExitCode> {
    files::write_text(Path::new("-"), text).map(|()| ExitCode::SUCCESS)
}
