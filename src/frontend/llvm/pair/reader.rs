//! Adds one function of a pair to the shared term graph.
//!
//! The function is lifted by itself first. Its opaque statements are then summarized in an
//! *outline*, which must equal the other side's, and its terms are copied into the graph with
//! the result of the n-th opaque statement as the same input on both sides.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::attribute_set;
use super::attribute_set::AttributeSet;
use super::expansions::expand_fast_division;
use super::{FunctionPair, PairSide};
use crate::error::Result;
use crate::float::{Classes, ValueRange};
use crate::frontend::llvm::attributes::read_excluded_classes;
use crate::frontend::llvm::function::StatementKind;
use crate::frontend::llvm::hint::Hint;
use crate::frontend::llvm::operand::read_operand;
use crate::frontend::llvm::token::{Cursor, Token, TokenKind};
use crate::frontend::llvm::{Dialect, Function, LiftedFunction};
use crate::ir::{Input, Node, Op, TermId, Terms, Type};

/// The state for reading one side of a pair.
pub struct SideReader<'r, 'm, 'a> {
    pub function: &'r Function<'a>,
    pub lifted: LiftedFunction<'a>,
    pub side: &'r PairSide<'m, 'a>,
    pub dialect: Dialect,
    pub attributes: AttributeSet,
}

/// For each opaque statement, its text with value names replaced by positions, and its description
/// for error messages.
type Outline = Vec<(String, String)>;

/// The operands of the opaque statements, each with the classes that make it poison.
type Results = Vec<(TermId, Classes)>;

impl SideReader<'_, '_, '_> {
    /// Adds the function to `pair` as `side` (0 for the source) and returns its outline. `inputs`
    /// holds the shared inputs, by opaque statement position and lane. The inner error names an
    /// unsupported construct.
    pub fn add_to_pair(
        &mut self,
        pair: &mut FunctionPair,
        side: usize,
        inputs: &mut FxHashMap<(usize, usize), TermId>,
    ) -> Result<std::result::Result<Outline, String>> {
        let function = self.function;
        let is_opaque = |index: &usize| {
            !self.lifted.is_lifted(*index)
                && !matches!(
                    function.statements[*index].kind,
                    StatementKind::Debug | StatementKind::UseListOrder
                )
        };
        let mut opaque: Vec<usize> = (0..function.statements.len()).filter(is_opaque).collect();
        let assumed = self.extract_preconditions(&mut opaque)?;
        self.record_instruction_attributes();
        let (outline, results) = self.build_outline(pair, side, &opaque)?;
        let mut copies = self.share_inputs(&mut pair.terms, side, &opaque, inputs);
        let roots = results
            .iter()
            .map(|&(id, _)| id)
            .chain(assumed.iter().copied());
        if let Err(construct) = self.copy_terms(&mut pair.terms, roots, &mut copies) {
            return Ok(Err(construct));
        }
        for (id, name) in self.lifted.collect_term_names(function) {
            if let Some(copy) = copies[usize::from(id)] {
                pair.names[side]
                    .entry(copy)
                    .and_modify(|existing| *existing = name.clone().min(existing.clone()))
                    .or_insert(name);
            }
        }
        let result = |(position, (id, excluded)): (usize, (TermId, Classes))| {
            let value = poison_on_classes(&mut pair.terms, copies[usize::from(id)]?, excluded);
            let ty = pair.terms[value].ty;
            let bits = Node::new(Op::Bitcast, Type::Int(ty.width()), &[value]).with_source_type(ty);
            Some(
                if ty.is_float() && pair.bitwise_results.binary_search(&position).is_ok() {
                    pair.terms.add(bits)
                } else {
                    value
                },
            )
        };
        pair.results[side] = results.into_iter().enumerate().filter_map(result).collect();
        for condition in assumed.iter().filter_map(|&id| copies[usize::from(id)]) {
            if side == 0 {
                pair.conditions.push(condition);
            } else if !pair.conditions.contains(&condition) {
                // An assumption that only the replacement makes is an obligation: it must be true.
                pair.results[0].push(pair.terms.add(Node::constant(Type::BOOL, 1)));
                pair.results[1].push(condition);
            }
        }
        Ok(Ok(outline))
    }

    /// Records each modelled instruction that has `range` or `noundef`. Terms do not represent
    /// those, so the replacement may have such an instruction only if the source has the same one.
    fn record_instruction_attributes(&mut self) {
        let function = self.function;
        for (index, statement) in function.statements.iter().enumerate() {
            let is_unmodelled_attribute = |token: &Token<'_>| {
                ["range", "noundef"].contains(&token.text.trim_start_matches('!'))
            };
            if self.lifted.is_lifted(index)
                && function
                    .get_tokens(statement)
                    .iter()
                    .any(is_unmodelled_attribute)
            {
                let words = function
                    .get_tokens(statement)
                    .iter()
                    .take_while(|token| token.text != "!dbg")
                    .filter(|token| token.kind != TokenKind::Hash);
                let text: Vec<&str> = words
                    .map(|token| {
                        if token.kind == TokenKind::Metadata
                            && token.text[1..].parse::<u32>().is_ok()
                        {
                            self.side.module.get_metadata_text(token.text)
                        } else {
                            token.text
                        }
                    })
                    .collect();
                self.attributes.insert((usize::MAX, text.join(" ")));
            }
        }
    }

    /// Returns the outline of the statements in `opaque` and the terms that they use. Also updates
    /// `pair`'s `bitwise_results`, `is_pure` and `inputs_are_free`.
    fn build_outline(
        &mut self,
        pair: &mut FunctionPair,
        side: usize,
        opaque: &[usize],
    ) -> Result<(Outline, Results)> {
        let (function, source) = (self.function, self.function.source);
        let (mut outline, mut results): (Outline, Results) = Default::default();
        let has_token = |index: usize, words: &[&str]| {
            function
                .get_tokens(&function.statements[index])
                .iter()
                .any(|token| words.iter().any(|word| token.text.starts_with(word)))
        };
        let has_bit_reader = (0..function.statements.len())
            .any(|index| has_token(index, &["bitcast", "@llvm.copysign", "@llvm.is.fpclass"]));
        let integer_loads: Vec<usize> = opaque
            .iter()
            .copied()
            .filter(|&index| {
                has_token(index, &["load"]) && !has_token(index, &["half", "float", "double"])
            })
            .collect();
        let returned =
            read_excluded_classes(source, &self.side.definition.read_header(source).before);
        for &index in opaque {
            let statement = &function.statements[index];
            let mut cursor = Cursor::new(source, function.get_tokens(statement));
            if cursor.peek().kind == TokenKind::Local {
                cursor.remaining = &cursor.remaining[2..];
            }
            let (opcode, first_result) = (cursor.peek().text, results.len());
            // Attribute groups and metadata go to the attribute set; the rest is compared as text.
            let depth = cursor.peek().depth;
            let is_attached = |token: &Token<'_>| {
                matches!(token.kind, TokenKind::Hash | TokenKind::Metadata) && token.depth == depth
            };
            let attached = cursor
                .remaining
                .iter()
                .position(is_attached)
                .unwrap_or(cursor.remaining.len());
            if !statement.span.is_empty() {
                attribute_set::add_attributes(
                    &mut self.attributes,
                    outline.len(),
                    self.side.module,
                    &cursor.remaining[attached..],
                );
            }
            let mut words = vec![format!("{} {:?}", statement.block, statement.value_type)];
            let has_value_operand =
                cursor.eat("ret") || cursor.eat("store") && (cursor.eat("volatile"), true).1;
            if let Some(operand) = has_value_operand
                .then(|| read_operand(&mut cursor, self.side.module, self.dialect))
                .flatten()
            {
                words.push(format!("{opcode} {}", operand.value_type));
                let excluded = if opcode == "ret" {
                    returned
                } else {
                    Classes::empty()
                };
                results.extend(
                    self.lifted
                        .lift_operand(function, index, &operand)?
                        .into_iter()
                        .map(|lane| (lane, excluded)),
                );
            }
            for token in cursor
                .remaining
                .iter()
                .take_while(|token| token.kind != TokenKind::Metadata || token.depth > depth)
                .filter(|token| token.kind != TokenKind::Hash && token.text != ",")
            {
                let value = (token.kind == TokenKind::Local)
                    .then(|| function.values.get(&token.to_key()).copied())
                    .flatten();
                words.push(
                    match (
                        value,
                        value.and_then(|value| opaque.binary_search(&value).ok()),
                    ) {
                        (_, Some(number)) => format!("%{number}"),
                        (Some(value), _) => {
                            results.extend(
                                self.lifted.values[value]
                                    .iter()
                                    .flat_map(|value| &value.lanes)
                                    .map(|&lane| (lane, Classes::empty())),
                            );
                            "%".to_owned()
                        }
                        _ if token.kind == TokenKind::Metadata => {
                            format!(
                                "{}{}",
                                token.text,
                                self.side.module.get_metadata_text(token.text)
                            )
                        }
                        _ => function
                            .labels
                            .get(&token.to_key())
                            .filter(|_| token.kind == TokenKind::Local)
                            .map_or(token.text.to_owned(), |block| format!("label {block}")),
                    },
                );
            }
            // If the source can read a value back as bits, its NaN payloads must match too.
            let follows = |&load: &usize| load > index || function.statements[load].block > 0;
            let is_read_back =
                has_bit_reader || opcode == "store" && integer_loads.iter().any(follows);
            if side == 0 && opcode != "ret" && is_read_back {
                pair.bitwise_results.extend(first_result..results.len());
            }
            pair.is_pure &= ["", "ret"].contains(&opcode);
            let words = words.join(" ");
            // A load is not a free input if it may alias a global, a store or another load.
            let occurs_earlier = |word: &str| outline.iter().any(|(text, _)| text.contains(word));
            let may_alias = || {
                occurs_earlier("@")
                    || words.contains('@')
                    || occurs_earlier(" store ")
                    || occurs_earlier(" load ")
                        && (occurs_earlier(" getelementptr ") || occurs_earlier(&words))
            };
            pair.inputs_are_free = pair.inputs_are_free
                && !(opcode == "load" && may_alias())
                && statement.block == 0
                && ["", "ret", "store", "load", "getelementptr", "insertvalue"].contains(&opcode);
            let description = match statement.span.is_empty() {
                true => format!(
                    "the parameter {}",
                    statement.name.as_deref().unwrap_or_default()
                ),
                false => format!(
                    "`{}`",
                    source.text[statement.span.clone()]
                        .lines()
                        .next()
                        .unwrap_or_default()
                ),
            };
            outline.push((words, description));
        }
        Ok((outline, results))
    }

    /// Returns, for each of this side's terms that is an input, the shared input in `terms`. Inputs
    /// are identified by their statement's position in `opaque` and their lane.
    fn share_inputs(
        &self,
        terms: &mut Terms,
        side: usize,
        opaque: &[usize],
        inputs: &mut FxHashMap<(usize, usize), TermId>,
    ) -> Vec<Option<TermId>> {
        let side_terms = &self.lifted.body.terms;
        let mut copies: Vec<Option<TermId>> = vec![None; side_terms.len()];
        for (number, &index) in opaque.iter().enumerate() {
            for (lane, &id) in self.lifted.values[index]
                .iter()
                .flat_map(|value| &value.lanes)
                .enumerate()
            {
                let (ty, excluded) = (
                    side_terms[id].ty,
                    self.function.statements[index].excluded_classes,
                );
                let range = ty
                    .format()
                    .filter(|_| side == 0)
                    .map(|format| ValueRange::full(format).without(excluded));
                let input = *inputs
                    .entry((number, lane))
                    .or_insert_with(|| terms.add_input(ty, Input::new_argument(range)));
                let additional_classes = if ty.is_float() {
                    excluded & terms.get_range(input).get_classes()
                } else {
                    Classes::empty()
                };
                copies[usize::from(id)] = Some(poison_on_classes(terms, input, additional_classes));
            }
        }
        copies
    }

    /// Copies the terms reachable from `roots` into `terms`, and records each in `copies`. The
    /// error names an unsupported construct.
    fn copy_terms(
        &self,
        terms: &mut Terms,
        roots: impl Iterator<Item = TermId>,
        copies: &mut [Option<TermId>],
    ) -> std::result::Result<(), String> {
        let side_terms = &self.lifted.body.terms;
        let needed = side_terms.mark_reachable_across_blocks(roots);
        for id in side_terms
            .ids()
            .filter(|&id| needed[usize::from(id)] && copies[usize::from(id)].is_none())
            .collect::<Vec<_>>()
        {
            let Some(args) = side_terms
                .get_dependencies(id)
                .iter()
                .map(|&arg| copies[usize::from(arg)])
                .collect::<Option<SmallVec<[TermId; 3]>>>()
            else {
                continue;
            };
            copies[usize::from(id)] = Some(match side_terms[id].op {
                Op::Input(_) if args.is_empty() => return Err("`undef`".to_owned()),
                Op::Input(_) => args[0],
                Op::NativeDiv => expand_fast_division(terms, args[0], args[1]),
                _ => terms.add(side_terms[id].with_args(&args)),
            });
        }
        Ok(())
    }

    /// Removes from `opaque` the `llvm.assume` calls that directly follow the parameters, and
    /// returns their conditions. It stops at a condition that is not deterministic, or that could
    /// be defined although one of its inputs is poison.
    fn extract_preconditions(&mut self, opaque: &mut Vec<usize>) -> Result<Vec<TermId>> {
        let function = self.function;
        let first = opaque.partition_point(|&index| function.statements[index].span.is_empty());
        let mut conditions = Vec::new();
        while let Some(&index) = opaque.get(first) {
            let statement = &function.statements[index];
            let is_plain = statement.block == 0
                && function
                    .get_tokens(statement)
                    .iter()
                    .all(|token| token.text != "[");
            let Some(Hint::Assume(operand)) = statement.hint.as_deref().filter(|_| is_plain) else {
                break;
            };
            let condition = self.lifted.lift_operand(function, index, operand)?[0];
            let terms = &self.lifted.body.terms;
            let is_reachable = terms.mark_reachable_across_blocks([condition]);
            let is_deterministic = |node: Node| {
                let may_round = !matches!(node.op, Op::Compare(_) | Op::Significand)
                    && !node.op.is_bitwise()
                    && node.format().is_some();
                !node.has_relaxed_semantics()
                    && !matches!(node.op, Op::Select | Op::Poison)
                    && (node.op.is_leaf()
                        || !may_round
                        || node.op.is_arithmetic() && node.op != Op::MulAdd)
            };
            if terms
                .ids()
                .any(|id| is_reachable[usize::from(id)] && !is_deterministic(terms[id]))
            {
                break;
            }
            conditions.push(condition);
            opaque.remove(first);
        }
        Ok(conditions)
    }
}

/// Returns a term that equals `id`, except that it is poison when `id` is in one of `classes`.
fn poison_on_classes(terms: &mut Terms, id: TermId, classes: Classes) -> TermId {
    let mut node = Node::new(Op::Fence, terms[id].ty, &[id]);
    node.nofpclass = classes;
    if classes.is_empty() {
        id
    } else {
        terms.add(node)
    }
}
