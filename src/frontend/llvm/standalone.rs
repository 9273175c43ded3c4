//! Writes terms as a new LLVM module, for output that has no source function to splice into:
//! optimized expressions, exported rules and reproducers.
//!
//! Each function takes the inputs as parameters and returns the result, or a struct of several
//! results. Its header states the chip and the denormal modes.

use std::collections::BTreeSet;
use std::fmt::Write;

use rustc_hash::FxHashMap;

use super::constant::ValueType;
use super::instruction_writer::{InstructionWriter, Operand};
use super::{Dialect, FunctionAttributes};
use crate::analysis::get_full_range;
use crate::float::Classes;
use crate::ir::{Body, TermId, Terms, Type};
use crate::semantics::Isa;

/// A straight-line function that computes `results` from the named `inputs`.
pub struct StandaloneFunction<'s> {
    pub name: &'s str,
    pub terms: &'s Terms,
    pub inputs: &'s [(String, TermId)],
    pub results: &'s [TermId],
    /// Boolean terms that are passed to `llvm.assume` before the results are computed.
    pub assumptions: &'s [TermId],
    /// Whether the parameters get `noundef` and the `nofpclass` or `range` of their value ranges.
    pub has_range_attributes: bool,
}

/// Accumulates functions and the intrinsic declarations that they need.
#[derive(Clone)]
pub struct ModuleWriter {
    isa: Isa,
    text: String,
    declarations: BTreeSet<String>,
}

impl ModuleWriter {
    pub fn new(isa: Isa) -> ModuleWriter {
        ModuleWriter {
            isa,
            text: String::new(),
            declarations: BTreeSet::new(),
        }
    }

    /// Adds a comment above the next function.
    pub fn add_comment(&mut self, text: &str) {
        self.text += &format!("\n; {}", text.replace(char::is_control, "?"));
    }

    /// Appends `function` for `chip`. Returns `None`, and appends nothing, if `dialect` cannot
    /// express one of its operations.
    pub fn add_function(
        &mut self,
        function: &StandaloneFunction<'_>,
        dialect: Dialect,
        chip: &str,
    ) -> Option<()> {
        let StandaloneFunction { terms, inputs, .. } = *function;
        let (body, fpmath_spellings) = (
            Body::from_results(terms.clone(), function.results),
            FxHashMap::default(),
        );
        let get_type = |term: TermId| ValueType::scalar(terms[term].ty);
        let mut writer = InstructionWriter::new(
            &body,
            dialect,
            &fpmath_spellings,
            inputs.iter().map(|(name, _)| format!("%{name}")),
            0,
        );
        for (line, &(_, term)) in inputs.iter().enumerate() {
            writer.record_lanes(line, get_type(term), &[Some(term)]);
        }
        // Writing terms in topological order keeps the writer's recursion shallow.
        let write =
            |writer: &mut InstructionWriter<'_>, roots: &[TermId]| -> Option<Vec<Operand>> {
                let live = terms.mark_reachable(roots.iter().copied());
                for term in terms.ids().filter(|&term| live[usize::from(term)]) {
                    writer.write_value(get_type(term), &[Some(term)])?;
                }
                roots
                    .iter()
                    .map(|&root| writer.write_value(get_type(root), &[Some(root)]))
                    .collect()
            };
        let assumed = write(&mut writer, function.assumptions)?;
        let (preamble, results) = (writer.lines.len(), write(&mut writer, function.results)?);
        let types: Vec<String> = function
            .results
            .iter()
            .map(|&term| get_type(term).to_string())
            .collect();
        let (ty, result) = match results.as_slice() {
            [only] => (types[0].clone(), only.clone()),
            _ => {
                let ty = format!("{{ {} }}", types.join(", "));
                let insert = |aggregate: Operand, (index, result): (usize, &Operand)| {
                    Operand::Line(writer.push_line(
                        &format!("insertvalue {ty} {{}}, {} {{}}, {index}", types[index]),
                        &[aggregate, result.clone()],
                    ))
                };
                let aggregate = results
                    .iter()
                    .enumerate()
                    .fold(Operand::Constant("poison".to_owned()), insert);
                (ty, aggregate)
            }
        };

        let parameter = |(name, term): &(String, TermId)| {
            let attribute_text = if function.has_range_attributes {
                format_parameter_attributes(terms, *term)
            } else {
                String::new()
            };
            format!("{}{attribute_text} %{name}", get_type(*term))
        };
        let parameters: Vec<String> = inputs.iter().map(parameter).collect();
        let mut text = format!(
            "\ndefine {ty} @{}({}) \"target-cpu\"=\"{chip}\"",
            function.name,
            parameters.join(", ")
        );
        text += &FunctionAttributes::default().format_missing_modes(dialect.machine);
        text += " {\n";
        for index in inputs.len()..=writer.lines.len() {
            for condition in assumed.iter().filter(|_| index == preamble) {
                writeln!(
                    text,
                    "  call void @llvm.assume(i1 {})",
                    writer.format_operand(condition)
                )
                .ok()?;
            }
            text.extend(
                writer
                    .lines
                    .get(index)
                    .map(|line| format!("  {} = {}\n", line.name, line.text)),
            );
        }
        writeln!(text, "  ret {ty} {}\n}}", writer.format_operand(&result)).ok()?;
        self.text += &text;
        self.declarations.extend(
            writer
                .lines
                .into_iter()
                .filter_map(|line| Some(line.declaration?.1)),
        );
        self.declarations
            .extend((!assumed.is_empty()).then(|| "declare void @llvm.assume(i1)".to_owned()));
        Some(())
    }

    /// Returns the module's text: the target triple, the functions and the declarations.
    pub fn finish(self) -> String {
        let triple = if self.isa == Isa::Amdgpu {
            "amdgcn-amd-amdhsa"
        } else {
            "nvptx64-nvidia-cuda"
        };
        let declarations: String = self
            .declarations
            .iter()
            .map(|declaration| format!("\n{declaration}\n"))
            .collect();
        format!("target triple = \"{triple}\"\n{}{declarations}", self.text)
    }
}

/// Returns `noundef`, and the `nofpclass` or `range` attribute that `input`'s range implies.
fn format_parameter_attributes(terms: &Terms, input: TermId) -> String {
    let (ty, range) = (terms[input].ty, terms.get_range(input));
    let mut excluded = !range.get_classes();
    let attribute_text = match (ty, range.get_bounds()) {
        (Type::Float(_), _) if !excluded.is_empty() => {
            let groups = [
                ("nan", Classes::NAN),
                ("inf", Classes::INF),
                ("zero", Classes::ZERO),
                ("sub", Classes::SUBNORMAL),
                ("norm", Classes::NORMAL),
            ];
            let signed = groups.into_iter().flat_map(|(name, classes)| {
                [
                    ("", classes),
                    ("n", classes & Classes::NEGATIVE),
                    ("p", classes & Classes::POSITIVE),
                ]
                .map(|(sign, classes)| (format!("{sign}{name}"), classes))
            });
            let covered = signed.filter(|&(_, classes)| {
                !classes.is_empty() && excluded.contains(classes) && (excluded -= classes, true).1
            });
            format!(
                " nofpclass({})",
                covered.map(|(name, _)| name).collect::<Vec<_>>().join(" ")
            )
        }
        (Type::Int(2..=32), Some((low, high)))
            if Some((low, high)) != get_full_range(ty).get_bounds() =>
        {
            format!(
                " range({ty} {low}, {})",
                ty.sign_extend((high + 1.0) as i64 as u64 & ty.mask())
            )
        }
        _ => String::new(),
    };
    format!(" noundef{attribute_text}")
}
