//! Builds the reproducer for a missed optimization: a function `src` that the compiler handles
//! badly, and a function `tgt` with the code that it could have generated.
//!
//! For a site in a module, the optimizer's region around the division is extracted and then reduced
//! for as long as the same rules rewrite it. `tgt` is the optimizer's output for the reduced
//! function, and is verified against `src`.

use super::MissedOptimization;
use super::comparison::get_element_type;
use super::reduce::TestCase;
use crate::error::{Error, ErrorKind, Result, Source};
use crate::frontend::expression::Expression;
use crate::frontend::llvm::{Dialect, ModuleReader, NEWEST_VERSION};
use crate::frontend::{ParsedFunction, Reader};
use crate::ir::TermId;
use crate::optimize::driver::{
    Emit, Optimized, Options, Report, create_jobs, optimize_expression, optimize_ir,
};
use crate::prove::Checked;
use crate::prove::Verdict;
use crate::semantics::Isa;
use crate::tools::export::format_opencl_kernels;

/// How many sites of a missed optimization are tried before giving up on a reproducer.
const MAX_SITES_TRIED: usize = 5;

/// A function `src` and its optimized version `tgt`, as source text for the compiler.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reproducer {
    /// Both functions, in LLVM IR, or in OpenCL C for an Intel Gen target.
    pub text: String,
    /// The compiler options if `text` is OpenCL C, and `None` if it is LLVM IR.
    pub opencl_options: Option<String>,
    /// The names of the rules that rewrite `src` to `tgt`.
    pub rules: Vec<String>,
    /// The scalar type of the rewritten division, such as `float`.
    pub ty: String,
    /// The worst verdict among the rewritten regions, and the proof methods that gave it.
    pub proof: Option<(Verdict, String)>,
}

fn get_worst_verdict(verified: &[Checked]) -> Option<(Verdict, String)> {
    let worst = verified.iter().max_by_key(|checked| checked.verdict)?;
    Some((worst.verdict, worst.method.clone()))
}

/// Returns the distinct rules that rewrote the divisions of `report`, in order of first use, and
/// the scalar type of the first such division.
fn collect_rules_and_type(report: &Report) -> (Vec<String>, String) {
    let rewritten = || {
        report
            .functions
            .iter()
            .flat_map(|function| &function.divisions)
            .filter(|division| !division.rules.is_empty())
    };
    let mut rules: Vec<String> = Vec::new();
    for rule in rewritten().flat_map(|division| &division.rules) {
        rules.extend((!rules.contains(rule)).then(|| rule.clone()));
    }
    (
        rules,
        rewritten()
            .find_map(|division| division.ty.as_deref())
            .map(get_element_type)
            .unwrap_or_default()
            .to_owned(),
    )
}

impl Reproducer {
    /// Builds a reproducer from `expression` as written, without reducing it.
    pub fn from_expression(expression: &Expression, options: &Options) -> Result<Reproducer> {
        let target = options.require_target()?;
        if target.isa() == Isa::Gen {
            let optimized = optimize_expression(
                expression,
                &Options {
                    verify: true,
                    ..options.clone()
                },
            )?;
            let ((text, opencl_options), (rules, ty)) = (
                format_opencl_kernels(expression, options)?,
                collect_rules_and_type(&optimized.report),
            );
            return Ok(Reproducer {
                text,
                opencl_options: Some(opencl_options),
                rules,
                ty,
                proof: get_worst_verdict(&optimized.verified),
            });
        }
        let machine = target.resolve_machine(options.denormals_f32, options.denormals)?;
        let (body, _) = expression.build_body(machine)?;
        let case = TestCase::new(
            &body.terms,
            &body.roots.iter().map(|root| root.term).collect::<Vec<_>>(),
        );
        let dialect = Dialect::new(machine, options.llvm_version.unwrap_or(NEWEST_VERSION));
        Reproducer::new(&case, dialect, options)?.ok_or_else(|| {
            Error::new(
                ErrorKind::Unsupported,
                "the expression has an operation that LLVM IR cannot express",
            )
        })
    }

    /// Builds a minimal reproducer from one of the sites of `miss`. `source` returns the text of an
    /// input file, given its name. Returns `None` if the rules fire at none of the sites tried once
    /// it is taken out of its function.
    pub fn from_miss<'s>(
        miss: &MissedOptimization,
        source: impl Fn(&str) -> Option<Source<'s>>,
        options: &Options,
    ) -> Result<Option<Reproducer>> {
        // A vector's lanes, or successive optimizer iterations, may together use more rules than
        // any one region does. So after the whole list, try the last rule alone and then the first.
        let attempts = [
            &miss.rules[..],
            &miss.rules[miss.rules.len().saturating_sub(1)..],
            &miss.rules[..miss.rules.len().min(1)],
        ];
        for (expected_rules, site) in attempts.into_iter().flat_map(|expected_rules| {
            miss.sites
                .iter()
                .take(MAX_SITES_TRIED)
                .map(move |site| (expected_rules, site))
        }) {
            let Some((case, dialect)) = source(&site.file)
                .map(|source| extract_region(source, &site.function, &site.division, options))
                .transpose()?
                .flatten()
            else {
                continue;
            };
            let is_interesting = |case: &TestCase| {
                let optimized = optimize_case(case, dialect, options, false).ok().flatten();
                optimized.is_some_and(|optimized| {
                    optimized.report.functions[0]
                        .divisions
                        .iter()
                        .any(|division| division.rules == expected_rules)
                })
            };
            if is_interesting(&case) {
                return Reproducer::new(&case.reduce(is_interesting), dialect, options);
            }
        }
        Ok(None)
    }

    /// Joins `case` and its optimized version into one module. `None` if IR cannot express `case`.
    fn new(case: &TestCase, dialect: Dialect, options: &Options) -> Result<Option<Reproducer>> {
        let source = case.format_module("src", dialect, options.require_target()?.name());
        let Some((source, optimized)) = source.zip(optimize_case(case, dialect, options, true)?)
        else {
            return Ok(None);
        };
        let source_definition = source.split("\ndeclare ").next().unwrap_or_default();
        let (rules, ty) = collect_rules_and_type(&optimized.report);
        let text = format!(
            "{source_definition}{}",
            optimized.text.split_once('\n').unwrap_or_default().1
        );
        Ok(Some(Reproducer {
            text,
            opencl_options: None,
            rules,
            ty,
            proof: get_worst_verdict(&optimized.verified),
        }))
    }
}

/// Runs the optimizer on `case`, printed as a function `tgt`. `None` if IR cannot express it.
fn optimize_case(
    case: &TestCase,
    dialect: Dialect,
    options: &Options,
    verify: bool,
) -> Result<Option<Optimized>> {
    // The printed function has its own denormal attributes, so the options must not set a mode.
    let options = Options {
        emit: Some(Emit::Llvm),
        verify,
        denormals: None,
        denormals_f32: None,
        ..options.clone()
    };
    let text = case.format_module("tgt", dialect, options.require_target()?.name());
    text.map(|text| optimize_ir(Source::new("<reproducer>", &text), &options))
        .transpose()
}

/// Optimizes `function` of the module `source`, and returns the original terms of the region that
/// contains the instruction named `division`. `None` if no such region was rewritten.
fn extract_region(
    source: Source<'_>,
    function: &str,
    division: &str,
    options: &Options,
) -> Result<Option<(TestCase, Dialect)>> {
    let reader = ModuleReader::new(source, options.llvm_version)?;
    let jobs = create_jobs(&reader, options)?;
    let Some(job) = jobs.iter().find(|job| job.header.name == function) else {
        return Ok(None);
    };
    let mut function = reader.read_function(job.index, job.dialect)?;
    let improved = options
        .create_engine(&job.target, job.dialect)
        .optimize_body(function.body_mut());
    let statuses = improved.collect_statuses();
    let site = function
        .find_division_sites()
        .find(|site| site.name == division);
    let lanes = site
        .and_then(|site| site.value)
        .map_or(&[][..], |(_, lanes)| lanes);
    let mut outcomes = lanes
        .iter()
        .filter_map(|lane| Some(&improved.outcomes[statuses.get(lane)?.0]));
    Ok(outcomes.find(|outcome| outcome.accepted).map(|outcome| {
        let results: Vec<TermId> = outcome
            .solution
            .results
            .iter()
            .map(|&(old, _)| old)
            .collect();
        (
            TestCase::new(&outcome.solution.terms, &results),
            job.dialect,
        )
    }))
}
