//! Lifts the statements of a function to a `Body` of hash-consed scalar terms.
//!
//! - A vector instruction becomes one term per lane. `extractelement`, `insertelement` and
//!   `shufflevector` with constant indices only permute terms.
//! - The result of an opaque statement (a parameter, load or phi) becomes an input, and each
//!   operand of one becomes a root.
//! - A value that is used in another block reaches all its users through a *carrying input*, so
//!   that no pattern matches across a block boundary.
//!
//! ```text
//! %v = load <2 x float>, ptr %p                   inputs v0, v1
//! %q = fdiv <2 x float> %v, splat (float 3.0)     terms  v0 / 3, v1 / 3
//! %e = extractelement <2 x float> %q, i32 1       the term v1 / 3
//! ret float %e                                    root   v1 / 3
//! ```

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Function;
use super::constant::ValueType;
use super::function::{Statement, StatementKind};
use super::hint::Hint;
use super::instruction::{Instruction, InstructionKind};
use super::operand::{Lane, Operand, OperandValue};
use super::token::unescape_name;
use crate::error::Result;
use crate::float::ValueRange;
use crate::frontend::DivisionSite;
use crate::ir::{
    Block, Body, Context, ControlFlowGraph, Flags, FlushRule, Input, Node, Op, TermId, Terms, Type,
    Ulps,
};
use crate::semantics::Machine;

/// The term of each lane of a value. A scalar has one.
pub type Lanes = SmallVec<[TermId; 4]>;

/// The value of one statement, as terms.
#[derive(Clone, Debug)]
pub struct LiftedValue {
    pub value_type: ValueType,
    /// The terms that the statement computes.
    pub lanes: Lanes,
    /// The inputs that carry `lanes` to the statement's users, if one is in another block.
    pub carried: Option<Lanes>,
}

impl LiftedValue {
    /// Returns the terms that the statement's users take as operands.
    pub fn get_visible_lanes(&self) -> &Lanes {
        self.carried.as_ref().unwrap_or(&self.lanes)
    }
}

/// How to lift identical instructions that may give different results, such as two `afn` divisions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Duplicates {
    /// They share one term, as after common subexpression elimination. This refines the function,
    /// so the optimizer may do it.
    Merged,
    /// Each has its own term, so that a proof covers all their results. The body gets no context.
    Separate,
    /// As `Separate`, but those that differ only by flushing or as `minnum` or `maxnum` share a term.
    SeparateIfRelaxed,
}

/// A function as a `Body`, with the mapping from statements to terms that splicing needs.
pub struct LiftedFunction<'a> {
    pub body: Body,
    /// The index and block of each reachable statement. Dominators come first.
    pub(super) order: Vec<(usize, Block)>,
    /// The value of each statement. An opaque statement has one only once a term uses it.
    pub(super) values: Vec<Option<LiftedValue>>,
    /// The metadata operand, such as `!0`, that the function uses for each `!fpmath` bound.
    pub(super) fpmath_spellings: FxHashMap<Ulps, &'a str>,
    /// The control-flow graph's number for each block, in textual order; `None` if unreachable.
    pub(super) block_numbers: Vec<Option<Block>>,
    /// The block number of each statement; `None` if it is unreachable.
    pub(super) statement_blocks: Vec<Option<Block>>,
    /// Whether each statement is a modelled instruction in a reachable block.
    pub(super) is_lifted: Vec<bool>,
    duplicates: Duplicates,
    /// Whether `Node::copy_index` overflowed, so that some terms are merged that should be separate.
    pub(super) exceeds_copy_limit: bool,
    /// Whether `Duplicates::SeparateIfRelaxed` would merge terms that are separate here.
    pub(super) has_exact_duplicates: bool,
    /// Whether some instruction observes a NaN's sign or payload, in which two identical
    /// arithmetic instructions may differ.
    reads_nan_bits: bool,
}

impl<'a> LiftedFunction<'a> {
    /// Lifts `function` and adds the `implied` flags to every instruction.
    pub fn new(
        function: &Function<'a>,
        machine: Machine,
        implied: Flags,
        duplicates: Duplicates,
    ) -> Result<LiftedFunction<'a>> {
        LiftedFunction::with_contract(
            function,
            machine,
            &|node| node.with_function_flags(implied),
            duplicates,
        )
    }

    /// Like `new`, but maps each instruction's node through `contract`, which sets its flags and
    /// error bound.
    pub fn with_contract(
        function: &Function<'a>,
        machine: Machine,
        contract: &dyn Fn(Node) -> Node,
        duplicates: Duplicates,
    ) -> Result<LiftedFunction<'a>> {
        let statements = &function.statements;
        let (cfg, block_numbers) = ControlFlowGraph::new(&function.successors);
        let statement_blocks: Vec<Option<Block>> = statements
            .iter()
            .map(|statement| block_numbers[statement.block])
            .collect();
        let mut order: Vec<(usize, Block)> = statement_blocks
            .iter()
            .enumerate()
            .filter_map(|(index, block)| Some((index, (*block)?)))
            .collect();
        order.sort_by_key(|&(_, block)| block);
        let is_lifted = statements
            .iter()
            .zip(&statement_blocks)
            .map(|(statement, block)| statement.instruction.is_some() && block.is_some())
            .collect();
        let body = Body {
            terms: Terms::new(machine),
            roots: Vec::new(),
            cfg,
            context: Context::default(),
        };
        let mut lifted = LiftedFunction {
            body,
            order,
            values: vec![None; statements.len()],
            fpmath_spellings: FxHashMap::default(),
            block_numbers,
            statement_blocks,
            is_lifted,
            duplicates,
            exceeds_copy_limit: false,
            has_exact_duplicates: false,
            reads_nan_bits: duplicates != Duplicates::Merged
                && statements.iter().any(reads_nan_bits),
        };

        // Instruction selection folds nothing across blocks, so a value that is live out of its
        // block is an input to all its users.
        let mut is_live_out = vec![false; statements.len()];
        for &(index, block) in lifted.order.iter().rev() {
            let Some(instruction) = &statements[index].instruction else {
                continue;
            };
            let forwards_operands =
                is_live_out[index] && matches!(instruction.kind, InstructionKind::Shuffle(_));
            statements[index].uses.iter().for_each(|&used| {
                is_live_out[used] |=
                    forwards_operands || lifted.statement_blocks[used] != Some(block)
            });
        }
        for position in 0..lifted.order.len() {
            let (index, block) = lifted.order[position];
            if let Some(instruction) = &statements[index].instruction {
                let lanes = lifted.lift_instruction(function, index, instruction, contract)?;
                let carried =
                    is_live_out[index].then(|| lifted.create_carrying_inputs(&lanes, block));
                lifted.values[index] = Some(LiftedValue {
                    value_type: instruction.value_type,
                    lanes,
                    carried,
                });
            }
        }
        lifted.find_roots(function);
        if duplicates == Duplicates::Merged {
            lifted.find_context(function);
            lifted.find_hazards(function);
            lifted.find_pinned_values(function);
            lifted.body.context.may_inline_fast_math = function.may_inline_fast_math;
        }
        Ok(lifted)
    }

    /// Returns the inputs that carry `lanes` out of `block`. Equal lanes share one. A leaf, or
    /// the negation or absolute value of one, is passed on directly, so that quotients in different
    /// blocks still share their divisor's term.
    fn create_carrying_inputs(&mut self, lanes: &[TermId], block: Block) -> Lanes {
        let Body { terms, context, .. } = &mut self.body;
        let mut carried = Lanes::new();
        for (index, &lane) in lanes.iter().enumerate() {
            let node = terms[lane];
            let input = Input {
                block,
                range: None,
                carried_term: Some(lane),
            };
            carried.push(
                match lanes[..index].iter().position(|&other| other == lane) {
                    Some(first) => {
                        if context.nondeterministic_terms.contains(&lane) {
                            context.nondeterministic_terms.insert(carried[first]);
                        }
                        carried[first]
                    }
                    None if node.op.is_leaf() => lane,
                    None if node.op.is_source_modifier() && terms[node.args()[0]].op.is_leaf() => {
                        lane
                    }
                    None => terms.add_input(node.ty, input),
                },
            );
        }
        carried
    }

    /// Whether `statement` is a phi whose incoming values are all splats, and so is a splat itself.
    fn is_broadcast(&self, function: &Function<'a>, statement: usize) -> bool {
        let Some(Hint::Phi(values)) = function.statements[statement].hint.as_deref() else {
            return false;
        };
        values.iter().all(|(operand, _)| match &operand.value {
            OperandValue::Constant(lanes) => lanes
                .iter()
                .all(|lane| matches!((lane, lanes[0]), (&Lane::Bits(a), Lane::Bits(b)) if a == b)),
            OperandValue::Local(name) => {
                let value = function
                    .values
                    .get(&name.to_key())
                    .and_then(|&index| self.values[index].as_ref());
                value.is_some_and(|value| {
                    value.lanes.iter().all(|&lane| {
                        lane == value.lanes[0]
                            && !self.body.context.nondeterministic_terms.contains(&lane)
                    })
                })
            }
        })
    }

    /// Returns the term of each lane of `instruction`, which is statement `index`.
    fn lift_instruction(
        &mut self,
        function: &Function<'a>,
        index: usize,
        instruction: &Instruction<'a>,
        contract: &dyn Fn(Node) -> Node,
    ) -> Result<Lanes> {
        let operands = instruction
            .operands
            .iter()
            .map(|operand| self.lift_operand(function, index, operand));
        let operands: SmallVec<[Lanes; 3]> = operands.collect::<Result<_>>()?;
        let ty = instruction.value_type.ty;
        Ok(match &instruction.kind {
            InstructionKind::Shuffle(indices) => {
                let all: SmallVec<[TermId; 8]> = operands.iter().flatten().copied().collect();
                indices
                    .iter()
                    .map(|&pick| {
                        if let Lane::Bits(source_lane) = pick {
                            all[source_lane as usize]
                        } else {
                            self.lift_constant(ty, pick)
                        }
                    })
                    .collect()
            }
            InstructionKind::Operation { node, fpmath } => {
                self.fpmath_spellings
                    .extend(fpmath.map(|text| (node.ulps, text)));
                let Body { terms, context, .. } = &mut self.body;
                let lanes = (0..instruction.value_type.lane_count()).map(|lane| {
                    let args: SmallVec<[TermId; 3]> = operands
                        .iter()
                        .map(|lanes| lanes[lane % lanes.len()])
                        .collect();
                    let is_poison = node.op != Op::Select
                        && args.iter().any(|&arg| terms[arg].op == Op::Poison);
                    let mut node = contract(node.with_args(&args));
                    // A denormal result may or may not be flushed.
                    let may_flush_result = node.ty.is_float()
                        && (node.op.is_arithmetic() || node.op == Op::Convert)
                        && terms.machine.may_flush(&node);
                    let is_relaxed = node.op == Op::MulAdd
                        || self.reads_nan_bits && node.ty.is_float() && node.op.computes_nan()
                        || node.op.is_arithmetic()
                            && (node.ulps != Ulps::ROUNDED
                                || node.all_flags().intersects(Flags::UNSAFE));
                    let is_exact_choice =
                        !is_relaxed && (may_flush_result || node.op.has_several_results());
                    let is_separate = match self.duplicates {
                        Duplicates::Merged => false,
                        Duplicates::SeparateIfRelaxed => is_relaxed,
                        Duplicates::Separate => is_relaxed || is_exact_choice,
                    };
                    while is_separate && terms.contains(node) {
                        self.has_exact_duplicates |= is_exact_choice;
                        let Some(next_index) = node.copy_index.checked_add(1) else {
                            self.exceeds_copy_limit = true;
                            break;
                        };
                        node.copy_index = next_index;
                    }
                    let count = terms.len();
                    let id = terms.add(if is_poison {
                        Node::new(Op::Poison, ty, &[])
                    } else {
                        node
                    });
                    let may_differ = || {
                        !is_deterministic(&node, terms.machine)
                            || args
                                .iter()
                                .any(|arg| context.nondeterministic_terms.contains(arg))
                    };
                    if usize::from(id) < count && may_differ() {
                        context.nondeterministic_terms.insert(id);
                    }
                    id
                });
                lanes.collect()
            }
        })
    }

    /// Returns the term for one constant lane. Each `undef` becomes a fresh input.
    fn lift_constant(&mut self, ty: Type, lane: Lane) -> TermId {
        match lane {
            Lane::Bits(bits) => self.body.terms.add(Node::constant(ty, bits)),
            Lane::Poison => self.body.terms.add(Node::new(Op::Poison, ty, &[])),
            Lane::Undef => {
                let input = Input::new_argument(None);
                let id = self.body.terms.add_input(ty, input);
                self.body.context.nondeterministic_terms.insert(id);
                id
            }
        }
    }

    pub(super) fn is_lifted(&self, statement: usize) -> bool {
        self.is_lifted[statement]
    }

    /// Returns the terms of `operand` as statement `user` sees them, and creates inputs for an
    /// opaque definition on its first use. Fails if the definition does not dominate `user` or has
    /// another type.
    pub(super) fn lift_operand(
        &mut self,
        function: &Function<'a>,
        user: usize,
        operand: &Operand<'a>,
    ) -> Result<Lanes> {
        let value_type = operand.value_type;
        let token = match &operand.value {
            OperandValue::Constant(lanes) => {
                return Ok(lanes
                    .iter()
                    .map(|&lane| self.lift_constant(value_type.ty, lane))
                    .collect());
            }
            OperandValue::Local(token) => token,
        };
        let create_error = |cause: &str| {
            function
                .source
                .make_error(token.start, format!("`{}` {cause}", token.text))
        };
        let index = *function
            .values
            .get(&token.to_key())
            .ok_or_else(|| create_error("is not a value"))?;
        let dominates = |(from, to): &(Block, Block)| {
            self.body.cfg.dominates(*from, *to) && (from != to || index < user)
        };
        let (block, _) = self.statement_blocks[index]
            .zip(self.statement_blocks[user])
            .filter(dominates)
            .ok_or_else(|| create_error("does not dominate this use"))?;
        let is_broadcast = self.values[index].is_none()
            && self.duplicates == Duplicates::Merged
            && self.is_broadcast(function, index);
        let (statement, terms) = (&function.statements[index], &mut self.body.terms);
        let value = self.values[index].get_or_insert_with(|| {
            let range = match (value_type.ty, statement.hint.as_deref()) {
                (Type::Float(format), _) => {
                    Some(ValueRange::full(format).without(statement.excluded_classes))
                }
                (ty, Some(&Hint::Range(range_type, range))) if range_type == ty => Some(range),
                _ => None,
            };
            let mut input = || {
                terms.add_input(
                    value_type.ty,
                    Input {
                        block,
                        range,
                        carried_term: None,
                    },
                )
            };
            LiftedValue {
                value_type: statement.value_type.unwrap_or(value_type),
                lanes: match is_broadcast {
                    true => Lanes::from_elem(input(), value_type.lane_count()),
                    false => (0..value_type.lane_count()).map(|_| input()).collect(),
                },
                carried: None,
            }
        });
        if value.value_type != value_type {
            return Err(create_error(&format!(
                "is a {}, but is used as a {value_type}",
                value.value_type
            )));
        }
        Ok(value.get_visible_lanes().clone())
    }

    /// Returns the divisions and square roots of `function`, in textual order.
    pub fn find_division_sites<'f>(
        &'f self,
        function: &'f Function<'_>,
    ) -> impl Iterator<Item = DivisionSite<'f>> {
        function
            .statements
            .iter()
            .enumerate()
            .filter_map(|(index, statement)| {
                let StatementKind::Division(operation) = statement.kind else {
                    return None;
                };
                let value = self.values[index]
                    .as_ref()
                    .filter(|_| self.is_lifted[index]);
                Some(DivisionSite {
                    operation,
                    name: unescape_name(statement.name.as_deref().unwrap_or_default()),
                    offset: statement.span.start,
                    debug_location: statement.debug_location,
                    value: value
                        .map(|value| (value.value_type.to_string(), value.lanes.as_slice())),
                })
            })
    }

    /// Returns the IR name of each term that a statement defines, such as `%v[2]` for a lane.
    pub fn collect_term_names(&self, function: &Function<'_>) -> FxHashMap<TermId, String> {
        let mut names = FxHashMap::default();
        for &(index, _) in &self.order {
            let (Some(value), Some(name)) = (&self.values[index], &function.statements[index].name)
            else {
                continue;
            };
            for (lane, &term) in value
                .lanes
                .iter()
                .enumerate()
                .chain(value.carried.iter().flatten().enumerate())
            {
                names.entry(term).or_insert_with(|| {
                    if value.value_type.lanes.is_some() {
                        format!("{name}[{lane}]")
                    } else {
                        name.to_string()
                    }
                });
            }
        }
        names
    }
}

fn reads_nan_bits(statement: &Statement<'_>) -> bool {
    let kind = statement.instruction.as_ref().map(|parsed| &parsed.kind);
    matches!(kind, Some(InstructionKind::Operation { node, .. }) if node.reads_nan_bits())
}

/// Whether two instructions with this `node` and the same operands always give the same bits.
fn is_deterministic(node: &Node, machine: Machine) -> bool {
    let is_nondeterministic =
        node.op.has_several_results() || node.op.get_flush_rule() == FlushRule::Optional;
    let flushes = machine.may_flush(node) && !node.op.is_bitwise();
    !(node.ty.is_float() && (node.has_relaxed_semantics() || flushes)
        || is_nondeterministic
        || node.reads_nan_bits())
}
