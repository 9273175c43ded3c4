//! The results of `discover`. `Serialize` gives the JSON report, and `Display` gives a rule file
//! whose comments state the lower bounds that the search established.

use std::fmt;

use serde::Serialize;

use crate::backend::Cycles;

/// The column at which lists in comments are wrapped.
const COMMENT_WIDTH: usize = 100;

/// The result of a search for one expression. It displays as a rule file, and docs/discover.md
/// describes its JSON form.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Discovery {
    /// The version of the JSON form.
    pub format: u32,
    /// The expression and its contract.
    pub shape: String,
    /// The chip.
    pub target: String,
    /// The command that repeats the search.
    pub command: String,
    /// The cycles of the best proved sequence, if one beats the baseline.
    pub cycles: Option<Cycles>,
    /// That sequence as an expression, in which `C` is `constant`.
    pub sequence: Option<String>,
    /// The value of `C`.
    pub constant: Option<String>,
    /// The sequence in the target's assembly.
    pub assembly: Option<String>,
    /// The sketch that it came from.
    pub sketch: Option<String>,
    /// The rule that `opt --rules` loads.
    pub rule: Option<String>,
    /// The cycles of the target's own compiler, if it has a sequence.
    pub baseline: Option<Cycles>,
    /// The cycles that `opt` gets without the rule.
    pub opt: Option<Cycles>,
    /// The lower bound on cycles, over the sketches that are `exhaustive` and not `homogeneous`.
    pub bound: Option<Cycles>,
    /// The result for each sketch that matched the expression.
    pub sketches: Vec<SketchReport>,
    /// The work that was done, in the budget's units.
    pub work: u64,
    /// The part of the skeletons that was searched, unless it was all of them.
    pub shard: Option<String>,
    /// Whether the search was stopped before it had spent its budget.
    pub interrupted: bool,
}

/// The result of searching one sketch.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SketchReport {
    /// The sketch's name.
    pub name: String,
    /// The lower bound on cycles: every cheaper sequence of this sketch failed on some input.
    pub nothing_under: Cycles,
    /// Whether the lower bound excludes every sequence that would have been an improvement.
    pub exhausted: bool,
    /// The cycles of each sequence that passed every test, but gave no proved rule.
    pub unproved: Vec<Cycles>,
    /// Whether the search skipped sequences that add values of different degrees or square one.
    pub homogeneous: bool,
    /// The forms of its holes' instructions.
    pub instructions: Vec<String>,
    /// Its holes' pools, each by name and with its first values.
    pub constants: Vec<String>,
    /// The work spent on this sketch, in the budget's units.
    pub work: u64,
    #[serde(skip)]
    pub(super) is_exhaustive: bool,
}

/// The results for the most expensive shapes of an IR module. It displays as a rule file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ModuleDiscovery {
    /// The version of the JSON form.
    pub format: u32,
    /// Every shape, costliest first.
    pub shapes: Vec<Shape>,
    /// Whether the searches were stopped before their end.
    pub interrupted: bool,
}

/// A group of divisions or square roots with the same type, flags, constants and ranges.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Shape {
    /// The expression and its contract.
    pub shape: String,
    /// How many there are, counting each lane.
    pub count: u32,
    /// The cycles that `opt` gets for one alone.
    pub opt: Option<Cycles>,
    /// Its fraction of the total cycles of all shapes, from 0 to 1.
    pub share: f64,
    /// The result of its search, or `None` if it was not searched.
    pub discovery: Option<Discovery>,
}

fn format_cycles(cycles: Option<Cycles>) -> String {
    cycles.map_or("none".to_owned(), |cycles| cycles.to_string())
}

/// Writes `title` and `items` as a rule-file comment, wrapped at `COMMENT_WIDTH`.
fn write_list(f: &mut fmt::Formatter<'_>, title: &str, items: &[String]) -> fmt::Result {
    let mut line = format!("#   {title}:");
    for (index, item) in items.iter().enumerate() {
        if line.len() + item.len() + 2 > COMMENT_WIDTH && index > 0 {
            writeln!(f, "{}", std::mem::replace(&mut line, "#    ".to_owned()))?;
        }
        line += &format!(" {item}{}", if index + 1 < items.len() { ";" } else { "" });
    }
    writeln!(f, "{line}")
}

impl Discovery {
    /// Returns the result in one line.
    pub fn summary(&self) -> String {
        let found = match self.cycles {
            Some(cycles) => format!("{cycles} cycles, proved"),
            None => "no cheaper sequence found".to_owned(),
        };
        format!(
            "{} on {}: {found} (baseline: {}; opt with existing rules: {}){}",
            self.shape,
            self.target,
            format_cycles(self.baseline),
            format_cycles(self.opt),
            if self.interrupted {
                "; interrupted"
            } else {
                ""
            },
        )
    }

    fn write_comments(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# {}", self.summary())?;
        let shard_suffix =
            (self.shard.as_ref()).map_or(String::new(), |shard| format!(" in shard {shard}"));
        for sketch in self.sketches.iter().filter(|sketch| sketch.is_exhaustive) {
            writeln!(
                f,
                "# Lower bound on cycles{shard_suffix}: {}, for these instructions and constants \
                 (sketch {}):",
                sketch.nothing_under, sketch.name
            )?;
            write_list(f, "instructions", &sketch.instructions)?;
            write_list(f, "constants", &sketch.constants)?;
        }
        if self.sketches.is_empty() {
            writeln!(
                f,
                "# No sketch matches this expression, so nothing was searched; see `--sketches`."
            )?;
        }
        for (title, exhausted) in [("exhausted", true), ("not exhausted", false)] {
            let matching = self
                .sketches
                .iter()
                .filter(|sketch| sketch.exhausted == exhausted);
            let entries = matching.map(|sketch| match sketch.unproved.iter().min() {
                None => format!("{} {}", sketch.name, sketch.nothing_under),
                Some(cycles) => format!(
                    "{} {} (unproved sequence of {cycles} cycles)",
                    sketch.name, sketch.nothing_under
                ),
            });
            let entries: Vec<String> = entries.collect();
            if !entries.is_empty() {
                writeln!(f, "# Sketches {title}{shard_suffix}:")?;
                write_list(f, "lower bound on cycles", &entries)?;
            }
        }
        writeln!(f, "# {}", self.command)
    }
}

impl fmt::Display for Discovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_comments(f)?;
        f.write_str(self.rule.as_deref().unwrap_or_default())
    }
}

impl fmt::Display for ModuleDiscovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.shapes.is_empty() {
            return writeln!(f, "# There is no division or square root to search for.");
        }
        writeln!(f, "#  share  count    opt  found  shape")?;
        for shape in &self.shapes {
            let found = (shape.discovery.as_ref())
                .map_or("-".to_owned(), |found| format_cycles(found.cycles));
            writeln!(
                f,
                "# {:5.1}% {:6} {:>6} {found:>6}  {}",
                100.0 * shape.share,
                shape.count,
                format_cycles(shape.opt),
                shape.shape
            )?;
        }
        let mut written = Vec::new();
        for discovery in self.shapes.iter().flat_map(|shape| &shape.discovery) {
            writeln!(f)?;
            discovery.write_comments(f)?;
            match &discovery.rule {
                Some(rule) if written.contains(&rule) => {
                    writeln!(f, "# The rule for this shape is listed above.")?
                }
                Some(rule) => {
                    f.write_str(rule)?;
                    written.push(rule);
                }
                None => {}
            }
        }
        Ok(())
    }
}
