//! The tables that map each `Op` to its LLVM opcode, predicate or intrinsic name.
//!
//! The parser and the writer share them. Which intrinsics exist depends on the instruction set and
//! the LLVM version, which a `Dialect` holds.

use super::constant::ValueType;
use crate::float::{Denormals, Format, Mode};
use crate::frontend::OutputDialect;
use crate::ir::{Flags, Node, NodeId, Op, Relation, Type};
use crate::semantics::{Isa, Machine};

/// The LLVM version that is assumed when neither the input nor an option states one.
pub const NEWEST_VERSION: u32 = 22;

/// What determines the IR that may be read and written for a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dialect {
    pub machine: Machine,
    /// The major version of LLVM.
    pub version: u32,
    /// Whether `"no-nans-fp-math"` lets the back end assume that no value is NaN.
    pub assumes_no_nan: bool,
    /// Whether AMDGPU's clamp bit turns NaN into 0, as it does unless `"amdgpu-dx10-clamp"` is false.
    pub has_dx10_clamp: bool,
}

/// The stem of AMDGPU's fence on a computed value. `llvm.arithmetic.fence` does not compile there
/// if the value is the same in all lanes. This intrinsic is a copy that instruction selection cannot
/// see through. Unlike inline assembly, it keeps a uniform value uniform, on which a branch around
/// a matrix instruction or an `inreg` argument may rely.
pub const AMDGPU_FENCE: &str = "llvm.amdgcn.softwqm";

/// The opcodes of the modelled instructions, other than comparisons, shuffles and calls.
pub const INSTRUCTIONS: [(&str, Op); 26] = [
    ("fptosi", Op::ToSigned),
    ("fptoui", Op::ToUnsigned),
    ("fneg", Op::Neg),
    ("fadd", Op::Add),
    ("fsub", Op::Sub),
    ("fmul", Op::Mul),
    ("fdiv", Op::Div),
    ("frem", Op::Rem),
    ("select", Op::Select),
    ("bitcast", Op::Bitcast),
    ("fpext", Op::Convert),
    ("fptrunc", Op::Convert),
    ("sitofp", Op::FromSigned),
    ("uitofp", Op::FromUnsigned),
    ("zext", Op::ZeroExtend),
    ("sext", Op::SignExtend),
    ("trunc", Op::Truncate),
    ("add", Op::IntAdd),
    ("sub", Op::IntSub),
    ("mul", Op::IntMul),
    ("and", Op::And),
    ("or", Op::Or),
    ("xor", Op::Xor),
    ("shl", Op::ShiftLeft),
    ("lshr", Op::ShiftRight),
    ("ashr", Op::ShiftRightSigned),
];

/// `fcmp` predicates, indexed by the bits of a `Relation`.
pub const FLOAT_PREDICATES: [&str; 16] = [
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "uno", "ueq", "ugt", "uge", "ult",
    "ule", "une", "true",
];
const SIGNED_PREDICATES: [&str; 7] = ["", "eq", "sgt", "sge", "slt", "sle", "ne"];
const UNSIGNED_PREDICATES: [&str; 7] = ["", "eq", "ugt", "uge", "ult", "ule", "ne"];

/// Returns the operation of the `fcmp` or `icmp` `opcode` with `predicate`.
pub fn read_comparison(opcode: &str, predicate: &str) -> Option<Op> {
    let find_relation = |names: &[&str]| {
        names
            .iter()
            .position(|name| *name == predicate)
            .map(|bits| Relation::from_bits_truncate(bits as u8))
    };
    match opcode {
        "fcmp" => find_relation(&FLOAT_PREDICATES).map(Op::Compare),
        _ => find_relation(&SIGNED_PREDICATES)
            .map(Op::CompareSigned)
            .or(find_relation(&UNSIGNED_PREDICATES).map(Op::CompareUnsigned)),
    }
}

/// Returns the opcode, flags and predicate of `node`, such as `fcmp nnan olt`, or `None` if it is
/// not a plain instruction.
pub fn format_opcode(node: &Node<impl NodeId>) -> Option<String> {
    let (opcode, predicate) = match node.op {
        Op::Compare(relation) => ("fcmp", FLOAT_PREDICATES[usize::from(relation.bits())]),
        Op::CompareSigned(relation) => (
            "icmp",
            *SIGNED_PREDICATES.get(usize::from(relation.bits() & 7))?,
        ),
        Op::CompareUnsigned(relation) => (
            "icmp",
            *UNSIGNED_PREDICATES.get(usize::from(relation.bits() & 7))?,
        ),
        Op::Convert if node.ty.width() < node.source_type.width() => ("fptrunc", ""),
        op => (
            INSTRUCTIONS.iter().find(|(_, table_op)| *table_op == op)?.0,
            "",
        ),
    };
    // Older LLVM versions reject fast-math flags on `fpext` and `fptrunc`.
    let flags = if node.op == Op::Convert {
        Flags::empty()
    } else {
        node.flags
    }
    .to_string();
    Some(
        [opcode, &flags, predicate]
            .into_iter()
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" "),
    )
}

/// The overload suffix that follows the stem of an intrinsic's name.
#[derive(Clone, Copy)]
enum Suffix {
    /// `.f32`, or `.v4f32` for a target-independent intrinsic on a vector.
    Type,
    /// `.f32.i32`.
    TypeThenI32,
    /// `.i32.f32`.
    I32ThenType,
    /// No suffix: the intrinsic exists only for f32.
    None,
    /// `.f`, `.ftz.f` or `.d`, by type and denormal mode.
    Ptx,
}

/// Each intrinsic's operation, stem, suffix, and the first LLVM version that has it. The writer
/// uses the first entry that the dialect supports.
const INTRINSICS: [(Op, &str, Suffix, u32); 42] = [
    (Op::Canonicalize, "llvm.canonicalize", Suffix::Type, 0),
    (Op::Floor, "llvm.floor", Suffix::Type, 0),
    (Op::Ceil, "llvm.ceil", Suffix::Type, 0),
    (Op::Trunc, "llvm.trunc", Suffix::Type, 0),
    (Op::RoundEven, "llvm.rint", Suffix::Type, 0),
    (Op::RoundEven, "llvm.nearbyint", Suffix::Type, 0),
    (Op::RoundEven, "llvm.roundeven", Suffix::Type, 0),
    (Op::RoundAway, "llvm.round", Suffix::Type, 0),
    (Op::MinSigned, "llvm.smin", Suffix::Type, 0),
    (Op::MaxSigned, "llvm.smax", Suffix::Type, 0),
    (Op::MinUnsigned, "llvm.umin", Suffix::Type, 0),
    (Op::MaxUnsigned, "llvm.umax", Suffix::Type, 0),
    (Op::SqrtRounded, "llvm.nvvm.sqrt.rn", Suffix::Ptx, 0),
    (Op::Fence, "llvm.arithmetic.fence", Suffix::Type, 0),
    (Op::Fence, AMDGPU_FENCE, Suffix::Type, 0),
    (Op::Abs, "llvm.fabs", Suffix::Type, 0),
    (Op::CopySign, "llvm.copysign", Suffix::Type, 0),
    (Op::Sqrt, "llvm.sqrt", Suffix::Type, 0),
    (Op::Fma, "llvm.fma", Suffix::Type, 0),
    (Op::MulAdd, "llvm.fmuladd", Suffix::Type, 0),
    (Op::Min, "llvm.minnum", Suffix::Type, 0),
    (Op::Max, "llvm.maxnum", Suffix::Type, 0),
    (Op::MinimumNumber, "llvm.minimumnum", Suffix::Type, 20),
    (Op::MaximumNumber, "llvm.maximumnum", Suffix::Type, 20),
    (Op::Minimum, "llvm.minimum", Suffix::Type, 0),
    (Op::Maximum, "llvm.maximum", Suffix::Type, 0),
    (Op::Ldexp, "llvm.ldexp", Suffix::TypeThenI32, 17),
    (Op::Ldexp, "llvm.amdgcn.ldexp", Suffix::Type, 0),
    (Op::Significand, "llvm.amdgcn.frexp.mant", Suffix::Type, 0),
    (
        Op::Exponent,
        "llvm.amdgcn.frexp.exp",
        Suffix::I32ThenType,
        0,
    ),
    (Op::DivFixup, "llvm.amdgcn.div.fixup", Suffix::Type, 0),
    (Op::Rcp, "llvm.amdgcn.rcp", Suffix::Type, 0),
    (Op::Rsq, "llvm.amdgcn.rsq", Suffix::Type, 0),
    (Op::NativeSqrt, "llvm.amdgcn.sqrt", Suffix::Type, 0),
    (Op::Rcp, "llvm.nvvm.rcp.approx.ftz.f", Suffix::None, 15),
    (Op::Rsq, "llvm.nvvm.rsqrt.approx.ftz.f", Suffix::None, 0),
    (
        Op::NativeSqrt,
        "llvm.nvvm.sqrt.approx.ftz.f",
        Suffix::None,
        0,
    ),
    (Op::RsqApprox, "llvm.nvvm.rsqrt.approx.f", Suffix::None, 0),
    (Op::SqrtApprox, "llvm.nvvm.sqrt.approx.f", Suffix::None, 0),
    (Op::DivApprox, "llvm.nvvm.div.approx.f", Suffix::None, 0),
    (Op::RcpRounded, "llvm.nvvm.rcp.rn", Suffix::Ptx, 0),
    (Op::DivRounded, "llvm.nvvm.div.rn", Suffix::Ptx, 0),
];

impl Dialect {
    pub fn new(machine: Machine, version: u32) -> Dialect {
        Dialect {
            machine,
            version,
            assumes_no_nan: false,
            has_dx10_clamp: true,
        }
    }

    /// Returns the full name of the intrinsic `stem` whose first operand has `value_type`, if the
    /// machine has that overload.
    fn format_intrinsic_name(
        self,
        stem: &str,
        suffix: Suffix,
        value_type: ValueType,
    ) -> Option<String> {
        let required_isa = [("llvm.amdgcn.", Isa::Amdgpu), ("llvm.nvvm.", Isa::Nvptx)]
            .into_iter()
            .find(|(prefix, _)| stem.starts_with(prefix));
        let is_scalar_only = value_type.lanes.is_some() && stem != AMDGPU_FENCE;
        if required_isa.is_some_and(|(_, isa)| isa != self.machine.isa || is_scalar_only) {
            return None;
        }
        let flushes = self.machine.modes.f32.output == Denormals::PreserveSign;
        Some(match (suffix, value_type.ty) {
            (Suffix::Type, _) => format!("{stem}.{}", value_type.to_mangled_name()),
            (Suffix::TypeThenI32, _) => format!(
                "{stem}.{}.{}",
                value_type.to_mangled_name(),
                value_type.with_element_type(Type::I32).to_mangled_name()
            ),
            (Suffix::I32ThenType, Type::F32 | Type::F64) => {
                format!("{stem}.i32.{}", value_type.to_mangled_name())
            }
            (Suffix::None, Type::F32) => stem.to_owned(),
            (Suffix::Ptx, Type::F32) => format!("{stem}{}.f", if flushes { ".ftz" } else { "" }),
            (Suffix::Ptx, Type::F64) => format!("{stem}.d"),
            _ => return None,
        })
    }

    /// Returns the name of the intrinsic that computes `op` on `value_type` in this dialect.
    pub(super) fn find_intrinsic_name(self, op: Op, value_type: ValueType) -> Option<String> {
        let mut known = INTRINSICS
            .iter()
            .filter(|&&(known, _, _, since)| known == op && since <= self.version);
        known
            .find_map(|&(_, stem, suffix, _)| self.format_intrinsic_name(stem, suffix, value_type))
            .filter(|_| op.is_integer() != value_type.ty.is_float())
    }

    /// Whether `callee` starts with the stem of a modelled intrinsic. It is a filter that runs
    /// before the arguments are parsed.
    pub(super) fn has_known_stem(callee: &str) -> bool {
        INTRINSICS.iter().any(|(_, stem, ..)| {
            callee
                .strip_prefix(stem)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        })
    }

    /// Returns the operation of the intrinsic `callee`, whose first operand has `value_type`.
    pub(super) fn read_intrinsic(self, callee: &str, value_type: ValueType) -> Option<Op> {
        let mut candidates = INTRINSICS
            .iter()
            .filter(|(_, stem, ..)| callee.starts_with(stem));
        let matches_callee = |stem: &str, suffix: Suffix| {
            self.format_intrinsic_name(stem, suffix, value_type)
                .is_some_and(|name| name == callee || stem == callee)
        };
        candidates
            .find(|&&(op, stem, suffix, _)| {
                op.is_integer() != value_type.ty.is_float() && matches_callee(stem, suffix)
            })
            .map(|&(op, ..)| op)
    }

    /// Whether a rewrite may emit `node`: the dialect has a spelling for it that the back end
    /// compiles with the node's semantics. Gen output is assembly and needs no IR spelling.
    pub fn can_write(self, node: &Node<impl NodeId>) -> bool {
        let (is_ptx, modes) = (self.machine.isa == Isa::Nvptx, self.machine.modes);
        // When f32 flushes, NVPTX also flushes in f16 arithmetic and `fneg`, whatever f16's mode.
        let preserves_half_denormals = node.op.is_division()
            || matches!(
                node.op,
                Op::Convert | Op::Select | Op::Bitcast | Op::FromSigned | Op::FromUnsigned
            );
        if is_ptx
            && node.format() == Some(Format::F16)
            && !preserves_half_denormals
            && modes.f32.output == Denormals::PreserveSign
            && modes.other != Mode::FLUSH
        {
            return false;
        }
        // Sequences use these operations to discard a NaN that they compute themselves, which the
        // back end would optimize away under `"no-nans-fp-math"`.
        if self.assumes_no_nan && matches!(node.op, Op::Compare(_) | Op::Min | Op::Max) {
            return false;
        }
        // Before LLVM 22 the NVPTX back end cannot select `llvm.canonicalize`.
        if is_ptx && node.op == Op::Canonicalize && self.version < 22 {
            return false;
        }
        self.machine.isa == Isa::Gen
            || format_opcode(node).is_some()
            || self
                .find_intrinsic_name(node.op, ValueType::scalar(node.source_type))
                .is_some()
    }
}

impl OutputDialect for Dialect {
    fn get_machine(self) -> Machine {
        self.machine
    }

    fn can_write(self, node: &Node<impl NodeId>) -> bool {
        Dialect::can_write(self, node)
    }

    fn clamps_nan_to_zero(self) -> bool {
        self.has_dx10_clamp
    }
}
