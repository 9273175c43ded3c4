//! Emits assembly for one straight-line sequence of lowered terms, for any instruction set.
//!
//! The emitter orders the terms depth first, folds `fneg` and `fabs` into source modifiers,
//! allocates the lowest free register to each result, and expands the `Printer`'s template for each
//! node. It does not spill: a sequence that needs too many registers is an error.

use rustc_hash::FxHashMap;

use super::printer::{MachineOperand, Printer, Storage, format_comment};
use super::{Modifiers, Target};
use crate::float::format_hexadecimal;
use crate::ir::{Node, Op, TermId, Terms, Type};
use crate::semantics::Isa;

/// Lowered terms to print, with names for their inputs and results.
pub struct Sequence<'a> {
    pub name: &'a str,
    pub terms: &'a Terms,
    pub inputs: &'a [(String, TermId)],
    pub outputs: &'a [(String, TermId)],
}

/// The state for emitting one sequence.
pub struct SequenceEmitter<'a> {
    printer: &'a dyn Printer,
    target: &'a Target,
    terms: &'a Terms,
    label: &'a str,
    /// The register of each live term, and its number of remaining uses.
    live_values: FxHashMap<TermId, (MachineOperand, usize)>,
    /// Which registers are in use: the general registers, then the predicates.
    is_allocated: [Vec<bool>; 2],
    body: Vec<String>,
    pub constant_load_count: usize,
}

/// An operand: the term in the register, whether it is negated, and whether its absolute value is
/// taken first.
type OperandUse = (TermId, bool, bool);

impl<'a> SequenceEmitter<'a> {
    pub fn new(
        printer: &'a dyn Printer,
        target: &'a Target,
        terms: &'a Terms,
        label: &'a str,
    ) -> Self {
        SequenceEmitter {
            printer,
            target,
            terms,
            label,
            live_values: FxHashMap::default(),
            is_allocated: [Vec::new(), Vec::new()],
            body: Vec::new(),
            constant_load_count: 0,
        }
    }

    /// Returns comments that name the input and output registers, followed by the instructions.
    pub fn emit_sequence(
        &mut self,
        sequence: &Sequence<'_>,
        has_wrappers: bool,
    ) -> Result<Vec<String>, String> {
        let (order, uses) = self.schedule_terms(sequence.outputs);
        let mut legend = Vec::new();
        let mut inputs = Vec::new();
        for (name, id) in sequence.inputs {
            let value = self.allocate_register(self.terms[*id].ty)?;
            self.live_values
                .insert(*id, (value, uses.get(id).copied().unwrap_or(0)));
            legend.push(format!(
                "in  {} = {name}",
                self.printer.format_operand(value, "name")
            ));
            inputs.push(value);
        }
        for id in order.into_iter().filter(|&id| !self.terms[id].op.is_leaf()) {
            let value = self.emit_instruction(id)?;
            self.live_values.insert(id, (value, uses[&id]));
        }
        let mut outputs = Vec::new();
        for (name, id) in sequence.outputs {
            let value = self.get_operand((*id, false, false));
            let value = if value.as_constant().is_some() {
                self.load_constant(value)?
            } else {
                value
            };
            legend.push(format!(
                "out {} = {name}",
                self.printer.format_operand(value, "name")
            ));
            outputs.push(value);
        }
        let legend = legend.iter().map(|line| format_comment(self.printer, line));
        let body = std::mem::take(&mut self.body);
        let code = if has_wrappers {
            self.printer
                .wrap_sequence(self.label, &inputs, &outputs, body)
        } else {
            body
        };
        Ok(legend.chain(code).collect())
    }

    /// Returns the node that is emitted for `id`, and whether its output clamp bit is set.
    fn get_emitted_node(&self, id: TermId) -> (Node, bool) {
        match self.terms[id] {
            node if node.op == Op::Saturate => (self.terms[node.args()[0]], true),
            node => (node, false),
        }
    }

    /// Returns the operands of `node`, with the source modifiers that it supports folded in.
    fn resolve_operands(&self, node: &Node) -> Vec<OperandUse> {
        let free_modifiers = if self.printer.has_modifiers() {
            self.target.get_modifiers(node, self.terms.machine)
        } else {
            Modifiers::None
        };
        let resolve = |&arg: &TermId| {
            let (mut id, mut negated, mut absolute) = (arg, false, false);
            while Modifiers::required_for(&self.terms[id])
                .is_some_and(|needed| free_modifiers >= needed)
            {
                negated ^= !absolute && self.terms[id].op == Op::Neg;
                absolute |= self.terms[id].op == Op::Abs;
                id = self.terms[id].args()[0];
            }
            (id, negated, absolute)
        };
        node.args().iter().map(resolve).collect()
    }

    /// Returns the terms that `outputs` need in depth-first order, which keeps register pressure
    /// low, and the use count of each.
    fn schedule_terms(
        &self,
        outputs: &[(String, TermId)],
    ) -> (Vec<TermId>, FxHashMap<TermId, usize>) {
        let (mut order, mut uses) = (Vec::new(), FxHashMap::<TermId, usize>::default());
        let mut stack: Vec<(TermId, bool)> =
            outputs.iter().rev().map(|(_, id)| (*id, false)).collect();
        while let Some((id, ready)) = stack.pop() {
            if ready {
                order.push(id);
            } else if *uses.entry(id).and_modify(|count| *count += 1).or_insert(1) == 1 {
                stack.push((id, true));
                let mut operands = self.resolve_operands(&self.get_emitted_node(id).0);
                // Predicate registers are scarce, so a predicate operand is computed last.
                operands.sort_by_key(|(operand, ..)| self.terms[*operand].ty == Type::BOOL);
                stack.extend(
                    operands
                        .into_iter()
                        .rev()
                        .map(|(operand, ..)| (operand, false)),
                );
            }
        }
        (order, uses)
    }

    fn allocate_register(&mut self, ty: Type) -> Result<MachineOperand, String> {
        let (range, size) = self.printer.get_register_class(ty);
        let is_allocated = &mut self.is_allocated[usize::from(ty == Type::BOOL)];
        let free = range.step_by(size).find(|&first| {
            (first..first + size).all(|index| is_allocated.get(index) != Some(&true))
        });
        let first =
            free.ok_or_else(|| format!("it needs more registers than {} has", self.target.name()))?;
        is_allocated.resize(is_allocated.len().max(first + size), false);
        is_allocated[first..first + size].fill(true);
        Ok(MachineOperand::new(Storage::Register(first), ty))
    }

    fn release_register(&mut self, value: MachineOperand) {
        if let Storage::Register(first) = value.storage {
            let (_, size) = self.printer.get_register_class(value.ty);
            self.is_allocated[usize::from(value.ty == Type::BOOL)][first..first + size].fill(false);
        }
    }

    /// Returns the register or the immediate for an operand. An immediate absorbs its modifiers.
    fn get_operand(&self, (id, negated, absolute): OperandUse) -> MachineOperand {
        let node = &self.terms[id];
        let Some(&(value, _)) = self.live_values.get(&id) else {
            let bits = node.as_constant().unwrap_or(0)
                & if absolute {
                    node.ty.mask() >> 1
                } else {
                    u64::MAX
                };
            let constant = MachineOperand::new(Storage::Constant(bits), node.ty);
            return if negated { constant.negate() } else { constant };
        };
        MachineOperand {
            negated,
            absolute,
            ..value
        }
    }

    fn load_constant(&mut self, constant: MachineOperand) -> Result<MachineOperand, String> {
        let register = self.allocate_register(constant.ty)?;
        self.constant_load_count += 1;
        self.expand_template(
            self.printer.get_load_template(constant.ty),
            register,
            &[constant],
        )?;
        Ok(register)
    }

    /// Emits the instructions for `id`, releases the registers of dead operands, and returns the
    /// result's register.
    fn emit_instruction(&mut self, id: TermId) -> Result<MachineOperand, String> {
        let (node, clamped) = &self.get_emitted_node(id);
        let uses = self.resolve_operands(node);
        let mut operands: Vec<MachineOperand> = uses
            .iter()
            .map(|&operand| self.get_operand(operand))
            .collect();
        let template = self
            .printer
            .select_template(node, &mut operands, *clamped)
            .filter(|_| self.target.supports_node(node));
        let mut template = template.ok_or_else(|| self.describe_unsupported_node(node))?;
        let mut loaded = Vec::new();
        for index in 0..operands.len() {
            if operands[index].as_constant().is_some()
                && !self
                    .printer
                    .accepts_immediate(node, &operands, index, *clamped)
            {
                operands[index] = self.load_constant(operands[index])?;
                loaded.push(operands[index]);
            }
        }
        // Once one constant is in a register, the other may fit a shorter encoding.
        if !loaded.is_empty() && node.op.is_commutative() {
            template = self
                .printer
                .select_template(node, &mut operands, *clamped)
                .unwrap_or(template);
        }
        // A bit cast needs no instruction where one register holds either type.
        let result = match operands.first() {
            Some(&operand) if template.is_empty() => {
                return Ok(self.alias_register(uses[0].0, operand, node.ty));
            }
            _ => self.allocate_register(node.ty)?,
        };
        if matches!(node.op, Op::DivRounded | Op::RcpRounded | Op::SqrtRounded) {
            self.body.push(format_comment(
                self.printer,
                "the vendor's correctly rounded sequence",
            ));
        }
        self.expand_template(&template, result, &operands)?;
        for (id, ..) in uses {
            let Some((value, remaining_uses)) = self.live_values.get_mut(&id) else {
                continue;
            };
            *remaining_uses -= 1;
            let value = *value;
            let shares = |(other, remaining_uses): &(MachineOperand, usize)| {
                *remaining_uses > 0
                    && other.storage == value.storage
                    && (other.ty == Type::BOOL) == (value.ty == Type::BOOL)
            };
            if !self.live_values.values().any(shares) {
                loaded.push(value);
            }
            self.live_values
                .retain(|_, (_, remaining_uses)| *remaining_uses > 0);
        }
        loaded
            .into_iter()
            .for_each(|value| self.release_register(value));
        Ok(result)
    }

    /// Returns the register of `id` reinterpreted as `ty`, and consumes one use of `id`.
    fn alias_register(&mut self, id: TermId, operand: MachineOperand, ty: Type) -> MachineOperand {
        self.live_values
            .entry(id)
            .and_modify(|(_, remaining_uses)| *remaining_uses -= 1);
        MachineOperand { ty, ..operand }
    }

    fn describe_unsupported_node(&self, node: &Node) -> String {
        let name = self.target.name();
        let operation = if node.op == Op::Div {
            "division"
        } else {
            "square root"
        };
        match node.op.is_division() {
            true if node.get_allowed_error().get() == 0.0 => format!(
                "{name} has no sequence for a correctly rounded {} {operation} in this denormal mode",
                node.ty
            ),
            true => format!(
                "{name} has no sequence for an {} {operation} within {} ulp",
                node.ty,
                node.get_allowed_error().get()
            ),
            false if node.source_type == node.ty => format!(
                "{name} has no instruction for `{}` on {}",
                node.op.name(),
                node.ty
            ),
            false => format!(
                "{name} has no instruction for `{}` from {} to {}",
                node.op.name(),
                node.source_type,
                node.ty
            ),
        }
    }

    /// Appends `template` with its placeholders filled in. A line with an encoded floating-point
    /// constant gets a comment that shows its value.
    fn expand_template(
        &mut self,
        template: &str,
        result: MachineOperand,
        operands: &[MachineOperand],
    ) -> Result<(), String> {
        let mut temporaries: Vec<(&str, MachineOperand)> = Vec::new();
        let unique = format!("{}_{}", self.label, self.body.len());
        for line in template.lines() {
            let mut pieces = line.trim().split(['{', '}']);
            let mut text = pieces.next().unwrap_or_default().to_owned();
            let mut constants = Vec::new();
            while let Some(placeholder) = pieces.next() {
                let (name, form) = placeholder.split_once(':').unwrap_or((placeholder, ""));
                let bare = name.trim_start_matches('-');
                let value = match bare {
                    "label" => None,
                    "d" => Some(result),
                    "a" | "b" | "c" => Some(operands[usize::from(bare.as_bytes()[0] - b'a')]),
                    _ => Some(self.get_temporary(bare, result.ty, &mut temporaries)?),
                };
                let value = value.map(|value| if bare == name { value } else { value.negate() });
                text += &value.map_or_else(
                    || unique.clone(),
                    |value| self.printer.format_operand(value, form),
                );
                constants.extend(
                    value.and_then(|value| Some(value.ty.format()?.decode(value.as_constant()?))),
                );
                text += pieces.next().unwrap_or_default();
            }
            if !constants.is_empty()
                && (text.contains("0x") || self.terms.machine.isa == Isa::Nvptx)
            {
                constants.dedup();
                let readable: Vec<String> = constants.into_iter().map(format_hexadecimal).collect();
                text = format!(
                    "{text:48} {}",
                    format_comment(self.printer, &readable.join(", "))
                );
            }
            self.body.push(text);
        }
        temporaries
            .into_iter()
            .for_each(|(_, value)| self.release_register(value));
        Ok(())
    }

    /// Returns the register of the temporary `name`, and allocates it on first use.
    fn get_temporary<'n>(
        &mut self,
        name: &'n str,
        ty: Type,
        temporaries: &mut Vec<(&'n str, MachineOperand)>,
    ) -> Result<MachineOperand, String> {
        if let Some(&(_, value)) = temporaries.iter().find(|(other, _)| *other == name) {
            return Ok(value);
        }
        let value = self.allocate_register(match name.as_bytes()[0] {
            b'p' => Type::BOOL,
            b'w' => Type::F32,
            b'x' => Type::F64,
            _ => ty,
        })?;
        temporaries.push((name, value));
        Ok(value)
    }
}
