//! [`Node`], one scalar instruction: an opcode, its types, its flags and its operands.
//!
//! ```text
//! %q = fdiv arcp float %a, %b, !fpmath !{float 2.5}
//! Node { op: Div, ty: f32, flags: ARCP, ulps: 2.5, args: [a, b] }
//! ```
//!
//! Nodes are hash-consed on all fields, so two divisions that differ only in a flag stay distinct.

use super::{Flags, Marks, NodeId, Op, OperandType, TermId, Type, Ulps};
use crate::float::{Classes, Format};

/// A node of a term DAG or of an e-graph. Every field takes part in equality and hashing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node<I = TermId> {
    pub op: Op,
    /// The result type.
    pub ty: Type,
    /// The operand type of a conversion or comparison; otherwise equal to `ty`.
    pub source_type: Type,
    /// The flags written on the instruction, which the back end sees.
    pub flags: Flags,
    /// The optimizer's annotations.
    pub marks: Marks,
    /// Flags that apply but are not printed: from a function attribute, or propagated by a rule.
    pub implied_flags: Flags,
    /// The `!fpmath` bound.
    pub ulps: Ulps,
    /// The classes that a `nofpclass` attribute on the result turns into poison.
    pub nofpclass: Classes,
    /// Distinguishes otherwise identical nodes that hash-consing must not merge.
    pub copy_index: u8,
    /// The operands. Entries beyond the opcode's operand count are 0.
    args: [I; 3],
}

impl<I: NodeId> Node<I> {
    /// A node with no flags, whose operands have its own type.
    pub fn new(op: Op, ty: Type, args: &[I]) -> Self {
        let node = Node {
            op,
            ty,
            source_type: ty,
            flags: Flags::empty(),
            marks: Marks::empty(),
            implied_flags: Flags::empty(),
            ulps: Ulps::ROUNDED,
            nofpclass: Classes::empty(),
            copy_index: 0,
            args: [I::default(); 3],
        };
        node.with_args(args)
    }

    pub fn constant(ty: Type, bits: u64) -> Self {
        Node::new(Op::Const(bits), ty, &[])
    }

    /// The same instruction on `args`, which may belong to another graph.
    pub fn with_args<J: NodeId>(self, args: &[J]) -> Node<J> {
        let mut padded = [J::default(); 3];
        padded[..args.len()].copy_from_slice(args);
        Node {
            op: self.op,
            ty: self.ty,
            source_type: self.source_type,
            flags: self.flags,
            marks: self.marks,
            implied_flags: self.implied_flags,
            ulps: self.ulps,
            nofpclass: self.nofpclass,
            copy_index: self.copy_index,
            args: padded,
        }
    }

    /// The instruction alone, with a placeholder for each operand.
    pub fn without_args(self) -> Node {
        self.with_args(&[])
    }

    pub fn args_mut(&mut self) -> &mut [I] {
        &mut self.args[..self.op.operands().len()]
    }

    pub fn with_source_type(self, from: Type) -> Self {
        Node {
            source_type: from,
            ..self
        }
    }

    pub fn args(&self) -> &[I] {
        &self.args[..self.op.operands().len()]
    }

    /// Sorts the operands of a commutative operation, so that `a + b` and `b + a` are one node.
    pub fn canonicalize(mut self) -> Self {
        if self.op.is_commutative() && self.args[0] > self.args[1] {
            self.args.swap(0, 1);
        }
        self
    }

    pub fn operand_type(&self, index: usize) -> Type {
        match self.op.operands()[index] {
            OperandType::Same => self.ty,
            OperandType::From => self.source_type,
            OperandType::Bool => Type::BOOL,
            OperandType::I32 => Type::I32,
            OperandType::F32 => Type::F32,
            OperandType::F64 => Type::F64,
        }
    }

    /// The format of the result if that is a float, or else the format of the operand.
    pub fn format(&self) -> Option<Format> {
        self.ty.format().or(self.source_type.format())
    }

    /// The bit pattern, if the node is a constant.
    pub fn as_constant(&self) -> Option<u64> {
        match self.op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// Whether the node is `fpext half to float`.
    pub fn is_f16_to_f32_extension(&self) -> bool {
        (self.op, self.ty, self.source_type) == (Op::Convert, Type::F32, Type::F16)
    }

    /// Removes what LLVM IR cannot state: the implied flags and the marks.
    pub fn clear_implicit_state(&mut self) {
        (self.implied_flags, self.marks) = (Flags::empty(), Marks::empty());
    }

    /// The written and the implied flags.
    pub fn all_flags(&self) -> Flags {
        self.flags | self.implied_flags
    }

    /// Whether the result depends on the sign or the payload of a NaN operand.
    pub fn reads_nan_bits(&self) -> bool {
        match self.op {
            Op::Class(classes) => (classes & Classes::NAN).bits().count_ones() == 1,
            op => op == Op::CopySign || op == Op::Bitcast && self.source_type.is_float(),
        }
    }

    /// Whether `nnan`, `ninf` or `nofpclass` turns the bit pattern `result` into poison.
    pub fn is_poison_result(&self, result: u64) -> bool {
        let excluded = self.all_flags().get_poison_classes() | self.nofpclass;
        !excluded.is_empty()
            && self
                .ty
                .format()
                .is_some_and(|format| excluded.intersects(format.classify(result)))
    }

    /// Whether the node has any flag, `!fpmath` or `nofpclass`. Such a node may have several
    /// results or be poison, so the e-graph never unions it with another.
    pub fn has_relaxed_semantics(&self) -> bool {
        !self.all_flags().is_empty() || self.ulps != Ulps::ROUNDED || !self.nofpclass.is_empty()
    }

    /// Whether it has an error bound, or a flag other than `contract` that allows another rounding.
    pub fn has_relaxed_accuracy(&self) -> bool {
        let flags = Flags::REASSOC | Flags::ARCP | Flags::AFN;
        self.ulps != Ulps::ROUNDED || self.all_flags().intersects(flags)
    }

    /// The error that `!fpmath` or `afn` allows, whichever is larger.
    pub fn get_allowed_error(&self) -> Ulps {
        if self.all_flags().contains(Flags::AFN)
            && let Some(float) = self.op.as_float()
        {
            self.ulps.max(float.afn_error)
        } else {
            self.ulps
        }
    }

    /// Adds the flags that the function's attributes imply for every arithmetic instruction, and
    /// marks a `reassoc` division as [`Marks::UNMOVED`].
    pub fn with_function_flags(mut self, implied: Flags) -> Self {
        if self.op.is_arithmetic() {
            self.implied_flags = implied - self.flags;
        }
        self.marks.set(
            Marks::UNMOVED,
            self.op == Op::Div && self.all_flags().contains(Flags::REASSOC),
        );
        self
    }
}
