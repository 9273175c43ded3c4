//! Builds folds for specific constants, such as `x / 255`.
//!
//! A rule with the guard `verified` needs a proof for each constant that it is applied to, and the
//! plugin has no prover. So the optimizer is run here, on each constant of `--constant`, and its
//! result becomes a fold that matches that constant only and has no guard.

use rayon::prelude::*;

use super::codegen;
use super::fold::Fold;
use super::profitability::{MODES, ProfitableCase, TargetSet};
use crate::error::Result;
use crate::float::{Format, Mode};
use crate::ir::{Body, Flags, Input, Node, Op, TermId, Terms, Type};
use crate::optimize::driver::Options;
use crate::prove::collect_reachable_terms;
use crate::rules::syntax::printer::{TermNames, format_expression};
use crate::rules::{LoweringPurpose, Rule};
use crate::tools::export::Selection;

/// Optimizes the correctly rounded `x / C` and `C / x` for each constant `C` of `selection`, each
/// format, each target, and both the IEEE and the flushing denormal mode. Returns a fold for each
/// distinct result that uses one of the `verified` rules in `selected_rules`.
pub fn build_constant_folds(
    selected_rules: &[Vec<&Rule>],
    selection: &Selection,
    chips: &TargetSet<'_>,
    options: &Options,
) -> Result<Vec<Fold>> {
    let is_selected = |name: &str| {
        selected_rules
            .iter()
            .any(|variants| &*variants[0].name == name)
    };
    let mut options = options.clone();
    let unselected = options
        .rules
        .iter()
        .filter(|rule| rule.instance_cache.is_some() && !is_selected(&rule.name));
    let unselected: Vec<String> = unselected.map(|rule| rule.name.to_string()).collect();
    options.rules.disable(&unselected)?;
    let (restricted_chips, mut tasks) = (TargetSet::new(chips.targets, &options), Vec::new());
    for format in Format::ALL {
        for (value, is_divisor) in selection
            .parse_constants(format)?
            .into_iter()
            .flat_map(|value| [(value, true), (value, false)])
        {
            tasks.extend((0..restricted_chips.len()).flat_map(|chip| {
                MODES[..2]
                    .iter()
                    .map(move |&mode| (format, value, is_divisor, chip, mode))
            }));
        }
    }
    let specialized: Vec<Fold> = tasks
        .into_par_iter()
        .filter_map(|task| specialize_for_constant(task, &restricted_chips, &options))
        .collect();
    let mut folds: Vec<Fold> = Vec::new();
    for fold in specialized {
        match folds.iter_mut().find(|existing| {
            (existing.rule.format, &existing.rule.statement)
                == (fold.rule.format, &fold.rule.statement)
        }) {
            Some(existing) => existing.profitable_cases.extend(fold.profitable_cases),
            None => folds.push(fold),
        }
    }
    Ok(folds)
}

/// Optimizes `x / value` if `is_divisor` is set, and otherwise `value / x`. Returns `None` if the
/// result uses no `verified` rule, still has a division, or cannot be translated to C++.
fn specialize_for_constant(
    (format, value, is_divisor, chip, mode): (Format, f64, bool, usize, Mode),
    chips: &TargetSet<'_>,
    options: &Options,
) -> Option<Fold> {
    let (ty, engine) = (Type::Float(format), chips.get_engine(chip, format, mode));
    let mut terms = Terms::new(chips.get_machine(chip, format, mode));
    let mut args = [
        terms.add_input(ty, Input::new_argument(None)),
        terms.add(Node::constant(ty, format.encode(value))),
    ];
    let names: TermNames = [(args[0], "x".to_owned())].into_iter().collect();
    args.rotate_left(usize::from(!is_divisor));
    let root = terms.add(Node::new(Op::Div, ty, &args));
    let mut body = Body::from_results(terms, &[root]);
    let improved = engine.optimize_body(&mut body);
    let is_verified = |name: &std::sync::Arc<str>| {
        options
            .rules
            .iter()
            .any(|rule| rule.name == *name && rule.instance_cache.is_some())
    };
    let name = improved
        .outcomes
        .iter()
        .filter(|outcome| outcome.accepted)
        .flat_map(|outcome| outcome.solution.iter_rule_names())
        .find(is_verified)?;
    let (terms, replacement) = (&mut body.terms, improved.roots[0].term);
    (!collect_reachable_terms(terms, &[replacement])
        .iter()
        .any(|&id| terms[id].op.is_division()))
    .then_some(())?;

    // The sequence is correctly rounded, so it is valid under any `!fpmath`. But from some accuracy
    // on, LLVM's own lowering is as cheap, and the fold must not fire.
    let mut compute_baseline_cycles = |ulps: f32| {
        let mut relaxed = terms[root];
        relaxed.ulps = crate::ir::Ulps::new_unchecked(ulps);
        let relaxed: TermId = terms.add(relaxed);
        engine
            .lower_sequence(LoweringPurpose::Pricing, terms, &[relaxed])
            .1
    };
    let ulps_limit = super::profitability::SAMPLE_ULPS
        .into_iter()
        .find(|&ulps| compute_baseline_cycles(ulps) <= improved.cycles_after);
    let statement = format!(
        "{} => {}",
        format_expression(terms, root, &names),
        format_expression(terms, replacement, &names)
    );
    let rule = Rule::from_terms(name, statement, terms, [root, replacement]);
    codegen::check_translatable(&rule).ok()?;
    let cases = vec![ProfitableCase {
        chip,
        mode,
        ulps_limit,
        excluded_flags: Flags::ARCP | Flags::AFN,
    }];
    Some(Fold {
        rule,
        function_name: String::new(),
        conditions: Vec::new(),
        profitable_cases: cases,
        skips_unit_numerator: false,
        cycles: improved.cycles_after,
    })
}
