//! Writes terms as LLVM instructions.
//!
//! The writer records which IR value holds each term, and reuses a value that dominates the current
//! block. Terms are scalar, so it also vectorizes: where all lanes apply the same operation it
//! emits one vector instruction, which the back end can still select as a packed one. Otherwise it
//! computes the lanes separately and joins them with `insertelement`.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Dialect;
use super::constant::{ValueType, write_constant};
use super::spelling::{AMDGPU_FENCE, format_opcode};
use crate::ir::{
    Block, Body, ControlFlowGraph, Flags, Node, Op, OperandType, TermId, Terms, Type, Ulps,
};
use crate::semantics::Isa;

/// The prefix of every generated value name, as in `%uw.3`.
pub const NAME_PREFIX: &str = "uw.";

/// A named IR value: a statement of the original function, or a generated instruction.
#[derive(Clone, Debug, Default)]
pub struct Line {
    pub name: String,
    /// The instruction after `name =`; empty for a statement of the original function.
    pub text: String,
    /// The indices of the lines that it uses.
    pub uses: SmallVec<[usize; 3]>,
    /// The name and the declaration of the intrinsic that it calls.
    pub declaration: Option<(String, String)>,
    /// The term in each lane; `None` for a lane that is not needed.
    lanes: SmallVec<[Option<TermId>; 4]>,
    is_vector: bool,
}

/// An operand of a generated instruction: an index into `InstructionWriter::lines`, or a constant's text.
#[derive(Clone, Debug)]
pub enum Operand {
    Line(usize),
    Constant(String),
}

/// Where a term is available: a block, a line index and a lane.
type TermLocation = (Block, usize, usize);

/// Generates the instructions for one function.
pub struct InstructionWriter<'w> {
    /// The original statements, followed by the generated instructions.
    pub lines: Vec<Line>,
    /// The block into which instructions are being written.
    pub block: Block,
    terms: &'w Terms,
    flow: &'w ControlFlowGraph,
    dialect: Dialect,
    fpmath_spellings: &'w FxHashMap<Ulps, &'w str>,
    /// The locations of each term, in the order of their definitions.
    term_locations: FxHashMap<TermId, SmallVec<[TermLocation; 1]>>,
    next_name: usize,
}

impl<'w> InstructionWriter<'w> {
    /// `names` are the names of the original statements. Generated values are numbered from
    /// `next_name`. `fpmath_spellings` gives existing metadata to reuse for `!fpmath` bounds.
    pub fn new(
        body: &'w Body,
        dialect: Dialect,
        fpmath_spellings: &'w FxHashMap<Ulps, &'w str>,
        names: impl Iterator<Item = String>,
        next_name: usize,
    ) -> Self {
        let lines = names
            .map(|name| Line {
                name,
                ..Line::default()
            })
            .collect();
        InstructionWriter {
            lines,
            block: 0,
            terms: &body.terms,
            flow: &body.cfg,
            dialect,
            fpmath_spellings,
            term_locations: FxHashMap::default(),
            next_name,
        }
    }

    /// Records that `line` holds the terms in `lanes`, so that later instructions can reuse it.
    pub fn record_lanes(&mut self, line: usize, value_type: ValueType, lanes: &[Option<TermId>]) {
        (self.lines[line].lanes, self.lines[line].is_vector) =
            (lanes.into(), value_type.lanes.is_some());
        for (lane, term) in lanes
            .iter()
            .enumerate()
            .filter_map(|(lane, term)| Some((lane, (*term)?)))
        {
            // Blocks are written in dominator-tree preorder, so a block that does not dominate the
            // current one dominates no later one either.
            let locations = self.term_locations.entry(term).or_default();
            locations.retain(|(block, ..)| self.flow.dominates(*block, self.block));
            let is_new = |&(_, other, _): &TermLocation| {
                self.lines[other].is_vector && self.lines[other].lanes != self.lines[line].lanes
            };
            if locations.len() < 8
                && (value_type.lanes.is_some() || locations.iter().all(is_new))
                && self.terms[term].as_constant().is_none()
            {
                locations.push((self.block, line, lane));
            }
        }
    }

    /// Adds a line with the same name as `line` that can hold other terms. It is never emitted.
    pub fn add_alias(&mut self, line: usize) -> usize {
        self.lines.push(Line {
            name: self.lines[line].name.clone(),
            uses: SmallVec::from_elem(line, 1),
            ..Line::default()
        });
        self.lines.len() - 1
    }

    /// Returns the lines and lanes that hold `term` and dominate the current block.
    fn find_locations(&self, term: TermId) -> impl Iterator<Item = (usize, usize)> {
        let locations = self.term_locations.get(&term).into_iter().flatten();
        locations
            .filter(|(block, ..)| self.flow.dominates(*block, self.block))
            .map(|&(_, line, lane)| (line, lane))
    }

    pub fn format_operand<'o>(&'o self, operand: &'o Operand) -> &'o str {
        match operand {
            Operand::Line(line) => &self.lines[*line].name,
            Operand::Constant(text) => text,
        }
    }

    /// Appends an instruction and returns its index. Each `{}` in `template` is replaced by the
    /// next of `operands`.
    pub fn push_line(&mut self, template: &str, operands: &[Operand]) -> usize {
        let mut pieces = template.split("{}");
        let mut text = pieces.next().unwrap_or_default().to_owned();
        operands
            .iter()
            .zip(pieces)
            .for_each(|(operand, piece)| text.extend([self.format_operand(operand), piece]));
        let uses = operands.iter().filter_map(|operand| {
            if let Operand::Line(line) = operand {
                Some(*line)
            } else {
                None
            }
        });
        self.lines.push(Line {
            name: format!("%{NAME_PREFIX}{}", self.next_name),
            text,
            uses: uses.collect(),
            ..Line::default()
        });
        self.next_name += 1;
        self.lines.len() - 1
    }

    /// Gives `line` the `name` of the statement that it replaces, and returns the name by which users
    /// refer to it. If it is a fence on the line before, which starts at or after `first_line`, that
    /// line gets the name, so that a remark's name stays on the instruction that computes the value.
    pub fn assign_name(&mut self, line: usize, name: &str, first_line: usize) -> String {
        let is_fence = |term: &TermId| self.terms[*term].op == Op::Fence;
        let fence = &self.lines[line];
        let fences_previous_line = line > first_line
            && fence.uses[..] == [line - 1]
            && fence.lanes.iter().flatten().any(is_fence)
            && fence.lanes.len() == self.lines[line - 1].lanes.len()
            && fence.text.starts_with("call ");
        if fences_previous_line {
            let old_name = std::mem::replace(&mut self.lines[line - 1].name, name.to_owned());
            self.lines[line].text = self.lines[line].text.replace(&old_name, name);
        } else {
            self.lines[line].name = name.to_owned();
        }
        self.lines[line].name.clone()
    }

    /// Returns the text of `term` if it is a constant or poison. An unneeded lane is poison.
    fn format_constant(&self, term: Option<TermId>) -> Option<String> {
        match term.map(|term| self.terms[term]) {
            None | Some(Node { op: Op::Poison, .. }) => Some("poison".to_owned()),
            Some(node) => node.as_constant().map(|bits| write_constant(bits, node.ty)),
        }
    }

    /// Returns an operand of `value_type` that holds the terms in `lanes`, and writes the
    /// instructions that are missing for it. A lane that is `None` is not needed. Returns `None` if
    /// the dialect cannot express an operation.
    pub fn write_value(
        &mut self,
        value_type: ValueType,
        lanes: &[Option<TermId>],
    ) -> Option<Operand> {
        let needed: SmallVec<[(usize, TermId); 4]> = lanes
            .iter()
            .enumerate()
            .filter_map(|(lane, term)| Some((lane, (*term)?)))
            .collect();
        let constants: SmallVec<[Option<String>; 4]> = lanes
            .iter()
            .map(|&term| self.format_constant(term))
            .collect();
        let element = ValueType::scalar(value_type.ty);
        let literal = || {
            let items = constants
                .iter()
                .map(|constant| format!("{element} {}", constant.as_deref().unwrap_or("poison")));
            match value_type.lanes {
                Some(_)
                    if constants.iter().any(|constant| {
                        constant.as_deref().is_some_and(|text| text != "poison")
                    }) =>
                {
                    format!("<{}>", items.collect::<Vec<_>>().join(", "))
                }
                _ => constants[0].clone().unwrap_or("poison".to_owned()),
            }
        };
        let Some(&(_, first)) = needed.iter().find(|(lane, _)| constants[*lane].is_none()) else {
            return Some(Operand::Constant(literal()));
        };
        let has_needed_lanes = |line: &Line| {
            (line.is_vector, line.lanes.len()) == (value_type.lanes.is_some(), lanes.len())
                && needed
                    .iter()
                    .all(|&(lane, term)| line.lanes[lane] == Some(term))
        };
        if let Some((line, _)) = self
            .find_locations(first)
            .find(|&(line, _)| has_needed_lanes(&self.lines[line]))
        {
            return Some(Operand::Line(line));
        }
        let uniform = self.is_uniform(&needed);
        let location = self.find_locations(first).next();
        let line = match (value_type.lanes, location) {
            (None, Some((line, _))) if !self.lines[line].is_vector => {
                return Some(Operand::Line(line));
            }
            (None, Some((line, lane))) => {
                let vector = ValueType {
                    lanes: Some(self.lines[line].lanes.len()),
                    ..value_type
                };
                self.push_line(
                    &format!("extractelement {vector} {{}}, i64 {lane}"),
                    &[Operand::Line(line)],
                )
            }
            (None, None) if self.terms[first].op.is_leaf() => {
                return Some(Operand::Constant("undef".to_owned()));
            }
            (None, None) => self.write_operation(value_type, lanes, first)?,
            _ if uniform && self.has_vector_form(first, value_type) => {
                self.write_operation(value_type, lanes, first)?
            }
            (Some(count), _)
                if needed.len() > 1 && needed.iter().all(|&(_, term)| term == first) =>
            {
                let scalar = self.write_value(element, &[Some(first)])?;
                let one = self.push_line(
                    &format!("insertelement {value_type} poison, {element} {{}}, i64 0"),
                    &[scalar],
                );
                self.push_line(&format!("shufflevector {value_type} {{}}, {value_type} poison, <{count} x i32> zeroinitializer"), &[Operand::Line(one)])
            }
            _ => {
                // Even if this operation must be scalarized, its operands can be vectorized.
                if uniform {
                    self.write_operands(value_type, lanes, first)?;
                }
                let mut vector = Operand::Constant(literal());
                for &(lane, term) in needed.iter().filter(|(lane, _)| constants[*lane].is_none()) {
                    let scalar = self.write_value(element, &[Some(term)])?;
                    vector = Operand::Line(self.push_line(
                        &format!("insertelement {value_type} {{}}, {element} {{}}, i64 {lane}"),
                        &[vector, scalar],
                    ));
                }
                self.lines.len() - 1
            }
        };
        self.record_lanes(line, value_type, lanes);
        Some(Operand::Line(line))
    }

    /// Whether the `needed` lanes are distinct applications of one operation, none yet written.
    fn is_uniform(&self, needed: &[(usize, TermId)]) -> bool {
        let first = self.terms[needed[0].1];
        let is_same_operation = |index: usize, term: TermId| {
            let node = self.terms[term];
            node.op == first.op
                && node.with_args(first.args()) == first
                && self.find_locations(term).next().is_none()
                && needed[..index].iter().all(|&(_, other)| other != term)
        };
        !first.op.is_leaf()
            && needed.len() > 1
            && needed
                .iter()
                .enumerate()
                .all(|(index, &(_, term))| is_same_operation(index, term))
    }

    /// Whether the operation of `term` has one instruction for the vector `value_type`.
    fn has_vector_form(&self, term: TermId, value_type: ValueType) -> bool {
        let node = &self.terms[term];
        if self.dialect.machine.isa == Isa::Amdgpu {
            let count = value_type.lane_count();
            // `llc` cannot select a conversion of five or seven lanes beside a load or a store, and
            // the optimizer would make one again from the conversions around other vector instructions.
            if count > 4 && !count.is_power_of_two() {
                return false;
            } else if node.op == Op::Fence {
                // A vector fence needs consecutive registers, which only packed arithmetic has anyway.
                return matches!((count, node.ty), (2 | 4, Type::F16) | (2, Type::F32));
            }
        }
        format_opcode(node).is_some()
            || self
                .dialect
                .find_intrinsic_name(node.op, value_type.with_element_type(node.source_type))
                .is_some()
    }

    /// Writes the operands of the operation that `first` and the other `lanes` share.
    fn write_operands(
        &mut self,
        value_type: ValueType,
        lanes: &[Option<TermId>],
        first: TermId,
    ) -> Option<SmallVec<[Operand; 3]>> {
        let (terms, node) = (self.terms, self.terms[first]);
        let argument = |term: TermId, index: usize| {
            // LLVM's canonical form has the constant as the second operand.
            let is_swapped = node.op.is_commutative()
                && index < 2
                && terms[terms[term].args()[0]].as_constant().is_some();
            terms[term].args()[if is_swapped { 1 - index } else { index }]
        };
        let operands = (0..node.args().len()).map(|index| {
            let lanes: SmallVec<[_; 4]> = lanes
                .iter()
                .map(|term| term.map(|term| argument(term, index)))
                .collect();
            self.write_value(
                value_type.with_element_type(node.operand_type(index)),
                &lanes,
            )
        });
        operands.collect()
    }

    /// Writes one instruction for the operation that `first` and the other `lanes` share, and
    /// returns its line index.
    fn write_operation(
        &mut self,
        value_type: ValueType,
        lanes: &[Option<TermId>],
        first: TermId,
    ) -> Option<usize> {
        let (node, operands) = (
            self.terms[first],
            self.write_operands(value_type, lanes, first)?,
        );
        let operand_types: SmallVec<[ValueType; 3]> = (0..operands.len())
            .map(|index| value_type.with_element_type(node.operand_type(index)))
            .collect();
        let list = |after: &str| {
            operand_types
                .iter()
                .map(|value_type| format!("{value_type}{after}"))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let mut declaration = None;
        let template = match (format_opcode(&node), node.op.operands()) {
            _ if let Op::Class(classes) = node.op => {
                let name = format!("llvm.is.fpclass.{}", operand_types[0].to_mangled_name());
                declaration = Some((
                    name.clone(),
                    format!("declare {value_type} @{name}({}, i32)", operand_types[0]),
                ));
                format!(
                    "call {value_type} @{name}({} {{}}, i32 {})",
                    operand_types[0],
                    classes.bits()
                )
            }
            _ if (node.op, self.dialect.machine.isa) == (Op::Fence, Isa::Amdgpu)
                && self.terms[node.args()[0]].as_constant().is_none() =>
            {
                let name = format!("{AMDGPU_FENCE}.{}", value_type.to_mangled_name());
                declaration = Some((
                    name.clone(),
                    format!("declare {value_type} @{name}({value_type})"),
                ));
                format!("call {value_type} @{name}({value_type} {{}})")
            }
            // The exact significand in rule guards is `llvm.frexp`, not a hardware instruction.
            _ if node.op == Op::Significand && node.flags.contains(Flags::EXACT) => {
                let (name, pair) = (
                    format!("llvm.frexp.{}.i32", value_type.to_mangled_name()),
                    format!("{{ {value_type}, i32 }}"),
                );
                let frexp_call = self.push_line(
                    &format!("call {pair} @{name}({value_type} {{}})"),
                    &operands,
                );
                self.lines[frexp_call].declaration = Some((
                    name.clone(),
                    format!("declare {pair} @{name}({value_type})"),
                ));
                return Some(self.push_line(
                    &format!("extractvalue {pair} {{}}, 0"),
                    &[Operand::Line(frexp_call)],
                ));
            }
            (Some(opcode), [OperandType::From]) => {
                format!("{opcode} {} to {value_type}", list(" {}"))
            }
            (Some(opcode), [_, _]) => format!("{opcode} {} {{}}, {{}}", operand_types[0]),
            (Some(opcode), _) => format!("{opcode} {}", list(" {}")),
            (None, _) => {
                let name = self
                    .dialect
                    .find_intrinsic_name(node.op, operand_types[0])?;
                let flags = if node.flags.is_empty() {
                    String::new()
                } else {
                    format!(" {}", node.flags)
                };
                let template = format!("call{flags} {value_type} @{name}({})", list(" {}"));
                declaration = Some((
                    name.clone(),
                    format!("declare {value_type} @{name}({})", list("")),
                ));
                template
            }
        };
        let line = self.push_line(&template, &operands);
        if node.ulps != Ulps::ROUNDED {
            let inline = || {
                format!(
                    "!{{float {}}}",
                    write_constant(crate::float::Format::F32.encode(node.ulps.get()), Type::F32)
                )
            };
            self.lines[line].text += &format!(
                ", !fpmath {}",
                self.fpmath_spellings
                    .get(&node.ulps)
                    .map_or_else(inline, |text| (*text).to_owned())
            );
        }
        self.lines[line].declaration = declaration;
        Some(line)
    }
}
