//! Splices rewritten terms into the text of a function.
//!
//! 1. `write_replacements` writes new instructions for each statement whose term has changed.
//! 2. `mark_live_lines` finds the statements and new instructions that are still used.
//! 3. `splice_function` copies the source text, and edits only replaced or dead statements.
//!
//! The last new instruction takes the name of the statement that it replaces:
//!
//! ```text
//! %q = fdiv afn float %a, %b    =>    %uw.0 = call float @llvm.amdgcn.rcp.f32(float %b)
//!                                     %q = fmul float %a, %uw.0
//! ```

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;

use super::function::StatementKind;
use super::instruction::InstructionKind;
use super::instruction_writer::{InstructionWriter, NAME_PREFIX, Operand};
use super::module_reader::LlvmFunction;
use super::token::TokenKind;
use super::{Dialect, Function, LiftedFunction};
use crate::frontend::FunctionText;
use crate::ir::{Op, Root, TermId};

/// The first LLVM version in which numbered values (`%7`) need not be consecutive. For older
/// versions a deleted numbered statement is replaced by a dead instruction with the same number.
const FIRST_VERSION_WITH_NUMBER_GAPS: u32 = 19;

/// Returns the text of `parsed` with its rewritten statements replaced.
///
/// `new_terms` maps each lifted term, by index, to its replacement, and `roots` are the roots after
/// rewriting. Returns `None` if `dialect` cannot express one of the new operations.
pub fn splice_function(
    parsed: &LlvmFunction<'_>,
    dialect: Dialect,
    new_terms: &[TermId],
    roots: &[Root],
) -> Option<FunctionText> {
    let LlvmFunction {
        definition,
        function,
        lifted,
    } = parsed;
    let (statements, source) = (&function.statements, function.source.text);
    let used_numbers = function
        .values
        .keys()
        .chain(function.labels.keys())
        .filter_map(|name| name.strip_prefix(NAME_PREFIX)?.parse::<u32>().ok());
    let names = statements
        .iter()
        .map(|statement| statement.name.as_deref().unwrap_or_default().to_owned());
    let mut writer = InstructionWriter::new(
        &lifted.body,
        dialect,
        &lifted.fpmath_spellings,
        names,
        used_numbers.max().map_or(0, |last| last as usize + 1),
    );
    let replaced = write_replacements(&mut writer, function, lifted, new_terms, roots)?;
    let is_live = mark_live_lines(&writer, function, lifted, &replaced);

    let (mut text, mut copied_until) = (String::new(), definition.span().start);
    let mut edit = |span: Range<usize>, replacement: &str| {
        text.extend([&source[copied_until..span.start], replacement]);
        copied_until = span.end;
    };
    let newline = if source[definition.span()].contains("\r\n") {
        "\r\n"
    } else {
        "\n"
    };
    let mut declarations = BTreeMap::new();
    for (index, statement) in statements.iter().enumerate() {
        if statement.kind == StatementKind::Debug {
            let tokens = function
                .get_tokens(statement)
                .iter()
                .filter(|token| token.kind == TokenKind::Local);
            let dead_values = tokens.filter(|token| {
                function
                    .values
                    .get(&token.to_key())
                    .is_some_and(|&value| !is_live[value])
            });
            dead_values.for_each(|token| edit(token.start..token.end(), "poison"));
        }
        if is_live[index] && replaced[index].is_empty() {
            let is_renamed = |&value: &usize| {
                statements[value].name.as_deref() != Some(writer.lines[value].name.as_str())
            };
            if statement.kind != StatementKind::Debug && statement.uses.iter().any(is_renamed) {
                let tokens = function.get_tokens(statement).iter();
                for token in tokens.filter(|token| token.kind == TokenKind::Local) {
                    if let Some(value) = function
                        .values
                        .get(&token.to_key())
                        .copied()
                        .filter(is_renamed)
                    {
                        edit(token.start..token.end(), &writer.lines[value].name);
                    }
                }
            }
            continue;
        }
        let location = statement
            .debug_location
            .map(|node| format!(", !dbg {node}"))
            .unwrap_or_default();
        let lines = replaced[index]
            .clone()
            .filter(|&line| is_live[line])
            .map(|line| &writer.lines[line]);
        declarations.extend(lines.clone().filter_map(|line| line.declaration.clone()));
        let mut texts: Vec<String> = lines
            .map(|line| format!("{} = {}{location}", line.name, line.text))
            .collect();
        let name = statement.name.as_deref().unwrap_or_default();
        if !is_live[index]
            && dialect.version < FIRST_VERSION_WITH_NUMBER_GAPS
            && name
                .get(1..)
                .is_some_and(|name| name.parse::<u32>().is_ok())
        {
            texts.push(format!("{name} = freeze i1 false"));
        }
        let span = statement.span.clone();
        let before = source[..span.start].trim_end_matches([' ', '\t']);
        let after = source[span.end..].trim_start_matches([' ', '\t', '\r']);
        // The next token may directly follow a bracket, but must be separated from a number.
        let separator = if source[span.end..].starts_with(char::is_whitespace) {
            ""
        } else {
            " "
        };
        match texts.is_empty() && before.ends_with('\n') && after.starts_with('\n') {
            true => edit(before.len()..source.len() - after.len() + 1, ""),
            false => edit(
                span.clone(),
                &(texts.join(&format!("{newline}{}", &source[before.len()..span.start]))
                    + separator),
            ),
        }
    }
    text += &source[copied_until..definition.span().end];
    Some(FunctionText { text, declarations })
}

/// Writes new instructions for each statement that has a live lane whose term has changed.
/// Returns, for each statement, the range of `writer.lines` that replaces it. The range is empty
/// for an unchanged statement; otherwise its last line defines the statement's value.
fn write_replacements(
    writer: &mut InstructionWriter<'_>,
    function: &Function<'_>,
    lifted: &LiftedFunction<'_>,
    new_terms: &[TermId],
    roots: &[Root],
) -> Option<Vec<Range<usize>>> {
    let terms = &lifted.body.terms;
    let live = terms.mark_reachable(roots.iter().map(|root| root.term));
    let get_needed_term = |&term: &TermId| {
        Some(new_terms[usize::from(term)])
            .filter(|&term| live[usize::from(term)] && terms[term].op != Op::Poison)
    };
    let is_unchanged = |&term: &TermId| {
        let args: SmallVec<[TermId; 3]> = terms[term]
            .args()
            .iter()
            .map(|&arg| new_terms[usize::from(arg)])
            .collect();
        get_needed_term(&term)
            .is_none_or(|new_term| terms[new_term] == terms[term].with_args(&args).canonicalize())
    };
    let mut replaced = vec![0..0; function.statements.len()];
    for &(index, block) in &lifted.order {
        let Some(value) = &lifted.values[index] else {
            continue;
        };
        writer.block = block;
        let lanes: SmallVec<[Option<TermId>; 4]> =
            value.lanes.iter().map(get_needed_term).collect();
        let is_operation = function.statements[index]
            .instruction
            .as_ref()
            .is_some_and(|parsed| matches!(parsed.kind, InstructionKind::Operation { .. }));
        if is_operation && !value.lanes.iter().all(is_unchanged) {
            let start = writer.lines.len();
            let last = match writer.write_value(value.value_type, &lanes)? {
                Operand::Line(line) if line >= start && line + 1 == writer.lines.len() => line,
                existing => writer.push_line(
                    &format!("bitcast {0} {{}} to {0}", value.value_type),
                    &[existing],
                ),
            };
            // A user's operand can be renamed only if no type has the same name as a value.
            let first_line = if function.shadows_type { last } else { start };
            let name = writer.lines[index].name.clone();
            writer.lines[index].name = writer.assign_name(last, &name, first_line);
            replaced[index] = start..last + 1;
        } else if value.carried.is_some() {
            // The statement's own line will hold the carrying inputs that its users see, so the
            // computed lanes are recorded on an alias.
            let alias = writer.add_alias(index);
            writer.record_lanes(alias, value.value_type, &lanes);
        }
        let carried_lanes = value
            .carried
            .as_ref()
            .map(|carried| carried.iter().map(get_needed_term).collect());
        writer.record_lanes(index, value.value_type, &carried_lanes.unwrap_or(lanes));
    }
    Some(replaced)
}

/// Returns, for each of `writer.lines`, whether it belongs in the output. Only statements that the
/// rewrite made dead are dropped: one that was already unused in the source is kept.
fn mark_live_lines(
    writer: &InstructionWriter<'_>,
    function: &Function<'_>,
    lifted: &LiftedFunction<'_>,
    replaced: &[Range<usize>],
) -> Vec<bool> {
    let statements = &function.statements;
    let is_real_use = |index: &usize| {
        !matches!(
            statements[*index].kind,
            StatementKind::Debug | StatementKind::UseListOrder
        )
    };
    let mut is_used = vec![false; statements.len()];
    (0..statements.len())
        .filter(is_real_use)
        .flat_map(|index| &statements[index].uses)
        .for_each(|&value| is_used[value] = true);
    let is_removable = |index: usize| {
        is_used[index] && statements[index].instruction.is_some() && lifted.values[index].is_some()
    };
    let mut stack: Vec<usize> = (0..statements.len())
        .filter(|&index| {
            !is_removable(index) && statements[index].kind != StatementKind::UseListOrder
        })
        .collect();
    let mut replaced_statement: Vec<Option<usize>> = vec![None; writer.lines.len()];
    replaced
        .iter()
        .enumerate()
        .filter(|(_, lines)| !lines.is_empty())
        .for_each(|(index, lines)| replaced_statement[lines.end - 1] = Some(index));
    let mut is_live = vec![false; writer.lines.len()];
    while let Some(line) = stack.pop() {
        if !std::mem::replace(&mut is_live[line], true) {
            stack.extend(replaced_statement[line]);
            match replaced.get(line) {
                Some(lines) if !lines.is_empty() => stack.push(lines.end - 1),
                Some(_) => {
                    stack.extend(statements[line].uses.iter().filter(|_| is_real_use(&line)))
                }
                None => stack.extend(&writer.lines[line].uses),
            }
        }
    }
    is_live
}
