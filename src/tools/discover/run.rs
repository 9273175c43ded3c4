//! The entry points of `discover`. They plan the sketches for an expression, run the search,
//! generalize the best sequence to a rule, and assemble the report.

use super::examples::Oracle;
use super::generalize::CandidateRule;
use super::plan::build_plans;
use super::problem::Problem;
use super::search::{Searcher, SketchState};
use super::shapes::{ShapeGroup, collect_shape_groups};
use super::{
    Discovery, ModuleDiscovery, Shape, Shard, SketchReport, Sketches, Watcher, compute_stable_hash,
};
use crate::backend::Cycles;
use crate::error::{Error, ErrorKind, Result, Source};
use crate::float::Mode;
use crate::frontend::expression::{Expression, format_heading};
use crate::ir::{Flags, Ulps};
use crate::optimize::driver::Options;
use crate::rules::Rules;
use crate::rules::syntax::normalize_to_one_line;

/// The cycle limit of a search when neither the compiler's sequence nor `max_cycles` is lower.
const MAX_CYCLES: f64 = 1000.0;

/// The parameters of a search. Start from [`Search::default`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Search {
    /// The work for each expression. One unit is one instruction run on sixteen inputs.
    pub budget: u64,
    /// The maximum cycles of a sequence. It must also be cheaper than the target's compiler's.
    pub max_cycles: Option<f64>,
    /// The shard of the skeletons to search.
    pub shard: Shard,
    /// The sketches to search; by default, the shipped ones.
    pub sketches: Sketches,
    /// How many of a module's shapes to search.
    pub top: usize,
    /// Extra arguments for [`Discovery::command`], such as the files that were loaded.
    pub arguments: Vec<String>,
}

impl Search {
    /// The default budget.
    pub const BUDGET: u64 = 1_000_000_000;
    /// How many shapes are searched by default.
    pub const TOP: usize = 3;
}

impl Default for Search {
    fn default() -> Search {
        Search {
            budget: Search::BUDGET,
            max_cycles: None,
            shard: Shard::default(),
            sketches: Sketches::builtin(),
            top: Search::TOP,
            arguments: Vec::new(),
        }
    }
}

/// Searches the instructions of `options.target` for a cheaper sequence that computes `expression`.
/// `options.rules` are not searched; they only give the cycles in [`Discovery::opt`].
///
/// ```
/// use ulpwise::{Expression, Options, Search, Target, Watcher, discover_expression};
///
/// let (mut options, mut search) = (Options::default(), Search::default());
/// options.target = Some(Target::named("gfx900")?);
/// search.budget = 1_000_000;
/// let found = discover_expression(&Expression::new("x / 8"), &options, &search, &Watcher::default())?;
/// assert_eq!(found.cycles, None, "LLVM already takes one cycle");
/// # Ok::<(), ulpwise::Error>(())
/// ```
pub fn discover_expression(
    expression: &Expression,
    options: &Options,
    search: &Search,
    watcher: &Watcher,
) -> Result<Discovery> {
    let problem = Problem::new(expression, options)?;
    let oracle = Oracle::new(&problem);
    let plans = build_plans(
        &search.sketches.parse_catalog()?,
        &problem,
        oracle.machine(),
    )?;
    let baseline = problem
        .compute_cycles(problem.terms(), &[problem.root])
        .if_feasible();
    let max_cycles = search.max_cycles.unwrap_or(MAX_CYCLES).min(MAX_CYCLES);
    // The limit is exclusive, and a solved constant adds 0.01 to a score, so add 0.02 cycles.
    let limit = (Cycles::new(max_cycles) + Cycles(2)).min(baseline.unwrap_or(Cycles::INFEASIBLE));
    let shape = describe_shape(expression, options);
    let opt = watcher.run_unless_stopped(problem.create_optimization_task(options.rules.clone()));

    let mut searcher = Searcher::new(&oracle, &plans, search, watcher, limit);
    if !searcher.has_examples() {
        return Err(Error::new(
            ErrorKind::Unsupported,
            "found no test input that meets the assumptions and has a defined result",
        ));
    }
    searcher.run_rounds(&shape);
    let finished = searcher.proved.iter().rev().find_map(|best| {
        let rule_candidate = best
            .rule
            .generalize_rule(&problem, best.has_long_proof, watcher)?;
        Some((best, format_named_rule(&rule_candidate, &options.rules)))
    });
    let (best, rule) = finished.unzip();
    // The search was cut off at the cheapest proved sequence, even if that gave no rule, so lower
    // bounds are valid only up to its cycles.
    let limits = [searcher.proved.last(), best].map(|best| best.map_or(limit, |best| best.cycles));
    let sketches: Vec<SketchReport> = (searcher.sketch_states.iter())
        .map(|state| build_sketch_report(state, limits))
        .collect();
    let exhaustive = sketches.iter().filter(|sketch| sketch.is_exhaustive);
    Ok(Discovery {
        format: 1,
        target: problem.target.name().to_owned(),
        command: format_command(expression, &problem, search),
        cycles: best.map(|best| best.cycles),
        sequence: best.map(|best| best.rule.right.clone()),
        constant: problem.format_constant(),
        assembly: best.and_then(|best| best.assembly.clone()),
        sketch: best.map(|best| best.sketch.clone()),
        rule,
        baseline,
        opt: opt.and_then(Cycles::if_feasible),
        bound: exhaustive.map(|sketch| sketch.nothing_under).min(),
        work: searcher.get_total_work(),
        shard: (search.shard != Shard::default()).then(|| search.shard.to_string()),
        interrupted: watcher.is_stopped(),
        shape,
        sketches,
    })
}

/// Lists the shapes of a module's divisions and square roots, and searches the costliest.
pub fn discover_ir(
    source: Source<'_>,
    options: &Options,
    search: &Search,
    watcher: &Watcher,
) -> Result<ModuleDiscovery> {
    let groups = collect_shape_groups(source, options)?;
    let total: f64 = groups.iter().map(ShapeGroup::get_total_cycles).sum();

    let shapes = groups.iter().enumerate().map(|(rank, group)| {
        let discovery = (rank < search.top && !watcher.is_stopped())
            .then(|| discover_expression(&group.expression, &group.options, search, watcher));
        Ok(Shape {
            shape: describe_shape(&group.expression, &group.options),
            count: group.count,
            opt: group.cycles,
            share: if total > 0.0 {
                group.get_total_cycles() / total
            } else {
                0.0
            },
            discovery: discovery.transpose()?,
        })
    });
    Ok(ModuleDiscovery {
        format: 1,
        shapes: shapes.collect::<Result<_>>()?,
        interrupted: watcher.is_stopped(),
    })
}

fn flatten_whitespace(expression: &Expression) -> Expression {
    Expression {
        text: normalize_to_one_line(&expression.text),
        assumptions: expression
            .assumptions
            .iter()
            .map(|text| normalize_to_one_line(text))
            .collect(),
        ..expression.clone()
    }
}

/// Formats `mode`, with one name if its output and input modes are equal.
fn format_mode(mode: Mode) -> String {
    let mut names: Vec<String> = mode.to_string().split(',').map(str::to_owned).collect();
    names.dedup();
    names.join(",")
}

/// Formats an expression with its contract, such as `x / 7  [f32; ieee]`.
fn describe_shape(expression: &Expression, options: &Options) -> String {
    let machine = (options.target.as_ref()).and_then(|target| {
        target
            .resolve_machine(options.denormals_f32, options.denormals)
            .ok()
    });
    let mode = machine.map(|machine| machine.modes.get_mode(expression.format));
    let heading = format_heading(&flatten_whitespace(expression));
    format!(
        "{}; {}]",
        heading.trim_end_matches(']'),
        format_mode(mode.unwrap_or_default())
    )
}

/// Formats a rule under a name derived from a hash of its text, so that the results of separate
/// searches can be concatenated. The name differs from all in `existing_rules`.
fn format_named_rule(rule_candidate: &CandidateRule, existing_rules: &Rules) -> String {
    let mut name = format!(
        "found-{:08x}",
        compute_stable_hash(rule_candidate.format_rule("").bytes()) as u32
    );
    while existing_rules
        .names()
        .any(|existing| existing.eq_ignore_ascii_case(&name))
    {
        name += "-again";
    }
    rule_candidate.format_rule(&name)
}

/// Summarizes the search of one sketch. `searched` is the cycle limit at the end of the search, and
/// `limit` is the cycles of the reported sequence, or the initial limit if there is none.
fn build_sketch_report(state: &SketchState<'_>, [searched, limit]: [Cycles; 2]) -> SketchReport {
    let (plan, cycles) = (state.plan, state.get_lower_bound(searched));
    let distinct = |all: &mut dyn Iterator<Item = &String>| {
        all.fold(Vec::new(), |mut seen: Vec<String>, text| {
            seen.extend((!seen.contains(text)).then(|| text.clone()));
            seen
        })
    };
    let choices = plan.holes.iter().flat_map(|hole| &hole.choices);
    let mut prices = choices
        .clone()
        .map(|choice| choice.cycles)
        .chain([plan.cycles]);
    let has_integer_cycles = prices.all(|price| price.get().fract() == 0.0);
    let mut forms = choices
        .flat_map(|choice| &choice.forms)
        .map(|form| &form.text);
    SketchReport {
        name: plan.name.clone(),
        // Where all costs are integers, a limit such as 2.02 (from `max_cycles`) implies 3.
        nothing_under: if has_integer_cycles {
            Cycles::new(cycles.get().ceil())
        } else {
            cycles
        },
        exhausted: cycles == limit,
        unproved: (state.unproved.iter().copied())
            .filter(|&cycles| cycles < limit)
            .collect(),
        homogeneous: plan.degree.is_some(),
        instructions: distinct(&mut forms),
        constants: distinct(&mut plan.holes.iter().flat_map(|hole| &hole.pool_descriptions)),
        work: state.get_total_work(),
        is_exhaustive: plan.exhaustive && plan.degree.is_none(),
    }
}

/// Quotes `word` for a POSIX shell, replacing control characters so that it stays on one line.
fn quote_shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.,/".contains(c);
    match word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!(
            "'{}'",
            word.replace(char::is_control, "?").replace('\'', r"'\''")
        ),
    }
}

/// Formats the command line that repeats the search.
fn format_command(expression: &Expression, problem: &Problem<'_>, search: &Search) -> String {
    let (expression, modes) = (flatten_whitespace(expression), problem.machine().modes);
    let default_modes = problem
        .target
        .resolve_machine(None, None)
        .unwrap_or(problem.machine())
        .modes;
    let option =
        |name: &str, is_given: bool, value: String| is_given.then(|| [name.to_owned(), value]);
    let flags = expression.flags.to_string().replace(' ', ",");
    let max_cycles = search.max_cycles.unwrap_or_default();
    let assumptions =
        (expression.assumptions.iter()).map(|text| option("--assume", true, text.clone()));
    let options = [
        option("-e", true, expression.text.clone()),
        option("--target", true, problem.target.name().to_owned()),
        option(
            "--type",
            expression.format != Expression::new("").format,
            expression.format.to_string(),
        ),
        option("--flags", expression.flags != Flags::empty(), flags),
        option(
            "--ulp",
            expression.ulps != Ulps::ROUNDED,
            (expression.ulps.get() as f32).to_string(),
        ),
        option(
            "--denormal-fp-math",
            modes.other != default_modes.other,
            format_mode(modes.other),
        ),
        option(
            "--denormal-fp-math-f32",
            modes.f32 != modes.other,
            format_mode(modes.f32),
        ),
        option(
            "--max-cycles",
            search.max_cycles.is_some(),
            max_cycles.to_string(),
        ),
        option(
            "--budget",
            search.budget != Search::BUDGET,
            search.budget.to_string(),
        ),
        option(
            "--shard",
            search.shard != Shard::default(),
            search.shard.to_string(),
        ),
    ];
    let words = (options.into_iter().chain(assumptions).flatten().flatten())
        .chain(search.arguments.iter().cloned())
        .map(|word| quote_shell_word(&word));
    format!("ulpwise discover {}", words.collect::<Vec<_>>().join(" "))
}
