//! Exports rules in Alive2's input format: pairs of LLVM IR functions `@src_LABEL` and
//! `@tgt_LABEL`, of which the second must refine the first.
//!
//! The pairs are the claims that the prover derives from the rule. So a guard's flags and accuracy
//! become fast-math flags and `!fpmath` on the source, and its conditions on values become calls of
//! `llvm.assume`. A label names the format, the denormal mode and any constant, as in
//! `f32_ieee_255`.

use super::selection::{Export, Selection, get_llvm_targets};
use crate::backend::Target;
use crate::error::Result;
use crate::float::Mode;
use crate::frontend::llvm::{Dialect, ModuleWriter, NEWEST_VERSION, StandaloneFunction};
use crate::ir::{Flags, Op, TermId};
use crate::optimize::driver::Options;
use crate::prove::{
    Claim, RuleScope, collect_reachable_terms, collect_rule_claims, collect_verified_claims,
    rewrite_terms,
};
use crate::rules::Rule;

/// Generates one `.ll` file per selected rule, for the first target that the rule applies to. The
/// file has a function pair for each format and denormal mode, with the fewest fast-math flags and
/// the tightest accuracy that the guard accepts.
pub fn export_alive2(selection: &Selection, options: &Options) -> Result<Export> {
    let (targets, mut export) = (get_llvm_targets(options)?, Export::default());
    for variants in selection.select_rules(options)? {
        let name = variants[0].name.to_string();
        let mut reason = "it applies to no target that LLVM has a back end for".to_owned();
        let mut file_text = None;
        for target in &targets {
            match format_rule_file(&variants, target, selection, options)? {
                Ok(text) => {
                    file_text = Some(text);
                    break;
                }
                Err(cause) => reason = cause.unwrap_or(reason),
            }
        }
        match file_text {
            Some(text) => {
                export.files.push((format!("{name}.ll"), text));
                export.exported_rules.push(name);
            }
            None => export.skipped_rules.push((name, reason)),
        }
    }
    export.require_nonempty()
}

/// Formats the file for one rule on `target`. `variants` holds the rule at each of its formats.
///
/// The inner error means that there is no pair to write. It holds the reason, or `None` if the rule
/// does not apply to `target` at all. The outer error is an invalid `selection.constants`.
fn format_rule_file(
    variants: &[&Rule],
    target: &Target,
    selection: &Selection,
    options: &Options,
) -> Result<std::result::Result<String, Option<String>>> {
    let setting = RuleScope {
        targets: vec![target.clone()],
        modes: None,
        fixed_attributes: None,
    };
    let (mut functions, mut pair_count, mut reason) = (ModuleWriter::new(target.isa()), 0, None);
    for &rule in variants {
        let instances = match rule.instance_cache {
            Some(_) => {
                reason = Some(
                    "it needs a proof for each constant, and holds for no constant of `--constant`"
                        .to_owned(),
                );
                collect_verified_claims(
                    rule,
                    &setting,
                    &selection.parse_constants(rule.format)?,
                    &options.prover,
                )
            }
            None => collect_rule_claims(rule, &setting),
        };
        let mut labels = Vec::new();
        for instance in match instances {
            Ok(instances) => instances,
            Err(construct) => return Ok(Err(Some(construct))),
        } {
            let claim = &instance.claim;
            let mode = claim.terms.machine.modes.get_mode(rule.format);
            let mode_name = match mode {
                Mode::IEEE => "ieee",
                Mode::FLUSH => "flush",
                _ => "dynamic",
            };
            let constant = instance.constant.map_or(String::new(), |value| {
                format!("_{}", value.to_string().replace('-', "minus_"))
            });
            let label = format!("{}_{mode_name}{constant}", rule.format);
            let requested_mode = options.denormals_f32.or(options.denormals);
            if instance.is_reversed
                || labels.contains(&label)
                || requested_mode.is_some_and(|requested_mode| requested_mode != mode)
            {
                continue;
            }
            match add_function_pair(&mut functions, claim, &label, target) {
                Some(()) => pair_count += 1,
                None => reason = Some("it has an operation that LLVM IR cannot express".to_owned()),
            }
            labels.push(label);
        }
    }
    let rule = variants[0];
    let guard = if rule.conditions.is_empty() {
        String::new()
    } else {
        format!("; if {}\n", rule.conditions.join(", "))
    };
    let heading = format!(
        "; {}: {}\n{guard};\n; `ulpwise check` proves these. Alive2 itself models neither !fpmath nor a GPU's intrinsics.\n\n",
        rule.name, rule.statement
    );
    Ok(if pair_count > 0 {
        Ok(heading + &functions.finish())
    } else {
        Err(reason)
    })
}

/// Appends `@src_{label}` and `@tgt_{label}` for `claim` to `functions`. Returns `None`, and
/// appends neither, if one of them has an operation that LLVM IR cannot express.
fn add_function_pair(
    functions: &mut ModuleWriter,
    claim: &Claim,
    label: &str,
    target: &Target,
) -> Option<()> {
    let mut terms = claim.terms.clone();
    // A guard's comparisons are marked `EXACT`: they ignore the denormal mode. No IR instruction
    // does, so the mark is dropped from floating-point operations, which changes them only outside
    // the normal range. Flags that the function's attributes imply become explicit flags.
    let [conditions, source, replacement] = [&claim.conditions, &claim.source, &claim.replacement]
        .map(|roots| {
            rewrite_terms(&mut terms, roots, |terms, _, mut node| {
                node.flags.set(
                    Flags::EXACT,
                    node.flags.contains(Flags::EXACT)
                        && (node.op.is_integer() || node.op == Op::Significand),
                );
                node.flags |= node.implied_flags;
                node.clear_implicit_state();
                Some(terms.add(node))
            })
        });
    let reachable_terms =
        collect_reachable_terms(&terms, &[&conditions[..], &source, &replacement].concat())
            .into_iter();
    let inputs: Vec<(String, TermId)> = reachable_terms
        .filter_map(|id| Some((claim.names[0].get(&id)?.clone(), id)))
        .collect();
    let dialect = Dialect::new(terms.machine, NEWEST_VERSION);
    let mut extended_functions = functions.clone();
    for (prefix, results, assumptions) in [
        ("src", &source, &conditions[..]),
        ("tgt", &replacement, &[]),
    ] {
        let name = format!("{prefix}_{label}");
        extended_functions.add_function(
            &StandaloneFunction {
                name: &name,
                terms: &terms,
                inputs: &inputs,
                results,
                assumptions,
                has_range_attributes: true,
            },
            dialect,
            target.name(),
        )?;
    }
    *functions = extended_functions;
    Some(())
}
