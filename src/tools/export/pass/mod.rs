//! Exports rules as the C++ source of an LLVM pass plugin.
//!
//! Each rule becomes one or more *folds*: C++ functions in the style of InstCombine, which match a
//! pattern, test the guard and the profitability, and build the replacement. The plugin has no
//! e-graph, and applies the first fold that succeeds. So the folds are sorted here, by descending
//! pattern size and then by ascending cost. A fold is omitted if no sample input reaches it past
//! the earlier folds.
//!
//! - `fold`: the `Fold` type, and which rules can be folds.
//! - `specialize`: folds for the constants given with `--constant`.
//! - `guard`: translates a guard to C++.
//! - `profitability`: finds the targets, modes and accuracies on which a fold saves cycles.
//! - `example`: searches for an input on which a fold fires, which becomes its FileCheck test.
//! - `codegen`: prints a fold as a C++ function.
//! - `pass.cpp`: the template for the rest of the plugin.

mod codegen;
mod example;
mod fold;
mod guard;
mod profitability;
mod specialize;

use rayon::prelude::*;
use serde_json::json;

use super::selection::{Export, Selection, get_llvm_targets};
use crate::error::Result;
use crate::frontend::llvm::ModuleWriter;
use crate::optimize::driver::Options;
use crate::semantics::Isa;
use crate::tools::template::render_template;
use fold::Fold;
use profitability::TargetSet;

/// Generates `UlpwisePass.cpp`, its `CMakeLists.txt`, and for each instruction set a FileCheck test
/// in which every fold fires. The plugin covers `options.target` if that is set, and otherwise
/// every built-in target that LLVM has a back end for.
pub fn export_llvm_pass(selection: &Selection, options: &Options) -> Result<Export> {
    let (targets, rule_variants) = (get_llvm_targets(options)?, selection.select_rules(options)?);
    let chips = TargetSet::new(&targets, options);
    let generic_folds: Vec<_> = rule_variants
        .par_iter()
        .flatten()
        .map(|&rule| (rule, Fold::from_rule(rule, &chips)))
        .collect();
    let mut folds = specialize::build_constant_folds(&rule_variants, selection, &chips, options)?;
    folds.extend(
        generic_folds
            .iter()
            .flat_map(|(_, folds)| folds.iter().flatten().cloned()),
    );
    folds.sort_by_key(|fold| {
        (
            std::cmp::Reverse(fold.rule.get_source_operations().count()),
            fold.cycles,
        )
    });

    let mut examples = [Isa::Amdgpu, Isa::Nvptx].map(|isa| (isa, ModuleWriter::new(isa), 0));
    let mut reachable_folds: Vec<Fold> = Vec::new();
    for mut fold in folds {
        if let Some(example) = example::find_example(&fold, &reachable_folds, &chips) {
            fold.assign_function_name(&reachable_folds);
            let (_, functions, count) = &mut examples[usize::from(example.isa() == Isa::Nvptx)];
            example.append_function(functions, &fold, &chips);
            *count += 1;
            reachable_folds.push(fold);
        }
    }

    let mut export = Export::default();
    for name in rule_variants.iter().map(|variants| &variants[0].name) {
        let mut rule_folds = generic_folds
            .iter()
            .filter(|(rule, _)| rule.name == *name)
            .map(|(_, folds)| folds);
        if reachable_folds.iter().any(|fold| fold.rule.name == *name) {
            export.exported_rules.push(name.to_string());
        } else if rule_folds.clone().any(|folds| folds.is_ok()) {
            let reason =
                "LLVM's queries cannot establish its guard, or only where a cheaper rule applies";
            export
                .skipped_rules
                .push((name.to_string(), reason.to_owned()));
        } else {
            let reason = rule_folds
                .find_map(|folds| folds.as_ref().err())
                .cloned()
                .unwrap_or_default();
            export.skipped_rules.push((name.to_string(), reason));
        }
    }
    let values = json!({
        "chips": targets.iter().enumerate().map(|(index, target)| json!({ "name": target.name(), "symbol": chips.get_cpp_symbol(index) })).collect::<Vec<_>>(),
        "folds": reachable_folds.iter().map(|fold| json!({ "function": fold.function_name, "rule": &*fold.rule.name, "type": fold.rule.format.to_string(), "code": codegen::format_fold_function(fold, &chips) })).collect::<Vec<_>>(),
        "depth": reachable_folds.iter().map(|fold| fold.rule.get_source_operations().count()).max(),
        "skipped_rules": export.skipped_rules,
    });
    export.files = vec![
        (
            "UlpwisePass.cpp".to_owned(),
            render_template("pass.cpp", include_str!("pass.cpp"), values),
        ),
        (
            "CMakeLists.txt".to_owned(),
            include_str!("CMakeLists.txt").to_owned(),
        ),
    ];
    for (isa, functions, _) in examples.into_iter().filter(|(.., count)| *count > 0) {
        let command = "; RUN: opt -load-pass-plugin=%plugin -passes=ulpwise -pass-remarks=ulpwise -disable-output %s 2>&1 | FileCheck %s\n\n";
        export.files.push((
            format!("{isa}.ll"),
            command.to_owned() + &functions.finish(),
        ));
    }
    export.require_nonempty()
}
