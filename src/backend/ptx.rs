//! The printer for PTX, in the syntax of `ptxas`.
//!
//! Each sequence becomes a kernel that loads its inputs from parameters and stores its results, so
//! that `ptxas` does not delete it. Arithmetic has an explicit `.rn`, which forbids contraction.

use std::ops::Range;

use super::printer::{MachineOperand, Printer, Storage};
use crate::float::{Denormals, Format};
use crate::ir::{Node, Op, Type};
use crate::semantics::Machine;

pub struct PtxPrinter {
    pub machine: Machine,
}

/// `setp` conditions, indexed by the bits of a `Relation`.
const CONDITIONS: [&str; 16] = [
    "", "eq", "gt", "ge", "lt", "le", "ne", "num", "nan", "equ", "gtu", "geu", "ltu", "leu", "neu",
    "",
];

/// The name prefix and PTX type of each register class.
const REGISTER_CLASSES: [(&str, &str); 4] =
    [("%p", "pred"), ("%h", "b16"), ("%r", "b32"), ("%rd", "b64")];

fn get_register_names(ty: Type) -> (&'static str, &'static str) {
    REGISTER_CLASSES[match ty.width() {
        1 => 0,
        2..=16 => 1,
        17..=32 => 2,
        _ => 3,
    }]
}

/// Returns the PTX for `node`, with `{d}` for its result and `{a}`, `{b}`, `{c}` for its operands.
pub fn select_ptx_template(machine: Machine, node: &Node) -> Option<String> {
    PtxPrinter { machine }.select_template(node, &mut [], false)
}

impl PtxPrinter {
    fn format_mnemonic(&self, node: &Node) -> Option<String> {
        use Op::*;
        let flushes = self.machine.modes.f32.output == Denormals::PreserveSign;
        let ftz = if flushes && [node.ty, node.source_type].contains(&Type::F32) {
            ".ftz"
        } else {
            ""
        };
        let (ty, from, bits) = (node.ty, node.source_type, get_register_names(node.ty).1);
        Some(match node.op {
            Neg | Abs => format!("{}.{ty}", node.op.name()),
            Add | Sub | Mul | Fma => format!("{}.rn{ftz}.{ty}", node.op.name()),
            Min | MinimumNumber => format!("min{ftz}.{ty}"),
            Max | MaximumNumber => format!("max{ftz}.{ty}"),
            DivRounded => format!("div.rn{ftz}.{ty}"),
            RcpRounded => format!("rcp.rn{ftz}.{ty}"),
            SqrtRounded => format!("sqrt.rn{ftz}.{ty}"),
            Rcp => "rcp.approx.ftz.f32".to_owned(),
            Rsq => "rsqrt.approx.ftz.f32".to_owned(),
            NativeSqrt => "sqrt.approx.ftz.f32".to_owned(),
            DivApprox | RcpApprox | SqrtApprox | RsqApprox => {
                format!("{}.f32", node.op.name().replace('_', "."))
            }
            Compare(relation) => format!(
                "setp.{}{ftz}.{from}",
                Some(CONDITIONS[usize::from(relation.bits())]).filter(|name| !name.is_empty())?
            ),
            CompareSigned(relation) => format!(
                "setp.{}.s{}",
                CONDITIONS[usize::from(relation.bits() & 7)],
                from.width()
            ),
            Convert if ty.width() < from.width() => format!("cvt.rn{ftz}.{ty}.{from}"),
            Convert => format!("cvt{ftz}.{ty}.{from}"),
            FromSigned => format!("cvt.rn.{ty}.s{}", from.width()),
            FromUnsigned => format!("cvt.rn.{ty}.u{}", from.width()),
            Bitcast => format!("mov.{bits}"),
            And | Or | Xor | ShiftLeft => format!("{}.{bits}", node.op.name()),
            ShiftRight => "shr.u32".to_owned(),
            ShiftRightSigned => "shr.s32".to_owned(),
            IntAdd => "add.s32".to_owned(),
            IntSub => "sub.s32".to_owned(),
            IntMul => "mul.lo.s32".to_owned(),
            _ => return None,
        })
    }
}

impl Printer for PtxPrinter {
    fn get_comment_prefix(&self) -> &'static str {
        "//"
    }

    fn get_header(&self) -> Vec<String> {
        vec![
            ".version 8.0".to_owned(),
            format!(".target sm_{}", self.machine.generation),
            ".address_size 64".to_owned(),
        ]
    }

    fn has_modifiers(&self) -> bool {
        false
    }

    fn get_register_class(&self, _: Type) -> (Range<usize>, usize) {
        (0..1 << 16, 1)
    }

    fn select_template(&self, node: &Node, _: &mut [MachineOperand], _: bool) -> Option<String> {
        let arguments = ["{d}", "{a}", "{b}", "{c}"][..=node.args().len()].join(", ");
        Some(match node.op {
            Op::Select | Op::Predicated => {
                format!(
                    "selp.{} {{d}}, {{b}}, {{c}}, {{a}};",
                    get_register_names(node.ty).1
                )
            }
            Op::CopySign => format!("copysign.{} {{d}}, {{b}}, {{a}};", node.ty),
            Op::Canonicalize if node.ty == Type::F32 => format!(
                "{} {{d}}, {{a}}, 0f80000000;",
                self.format_mnemonic(&Node::new(Op::Add, node.ty, &[]))?
            ),
            Op::ZeroExtend if node.ty == Type::I32 && node.source_type != Type::BOOL => {
                format!("cvt.u32.u{} {{d}}, {{a}};", node.source_type.width())
            }
            Op::AndNot => "not.b32 {d}, {a};\nand.b32 {d}, {d}, {b};".to_owned(),
            Op::ShiftAdd => "shr.u32 {d}, {a}, {b};\nadd.s32 {d}, {d}, {c};".to_owned(),
            _ => format!("{} {arguments};", self.format_mnemonic(node)?),
        })
    }

    fn get_load_template(&self, ty: Type) -> &'static str {
        match get_register_names(ty).1 {
            "pred" => "setp.ne.s32 {d}, {a}, 0;",
            "b16" => "mov.b16 {d}, {a};",
            "b32" => "mov.b32 {d}, {a};",
            _ => "mov.b64 {d}, {a};",
        }
    }

    fn accepts_immediate(
        &self,
        _: &Node,
        operands: &[MachineOperand],
        index: usize,
        _: bool,
    ) -> bool {
        operands[index].ty.width() >= 32
    }

    fn format_operand(&self, value: MachineOperand, _: &str) -> String {
        match (value.storage, value.ty.format()) {
            (Storage::Register(index), _) => format!("{}{index}", get_register_names(value.ty).0),
            (Storage::Constant(bits), Some(Format::F32)) => format!("0f{bits:08X}"),
            (Storage::Constant(bits), Some(Format::F64)) => format!("0d{bits:016X}"),
            (Storage::Constant(bits), _) => format!("{bits:#x}"),
        }
    }

    fn wrap_sequence(
        &self,
        label: &str,
        inputs: &[MachineOperand],
        outputs: &[MachineOperand],
        body: Vec<String>,
    ) -> Vec<String> {
        let memory = |value: &MachineOperand| {
            if value.ty == Type::BOOL {
                "b32"
            } else {
                get_register_names(value.ty).1
            }
        };
        let mut parameters = ".param .b64 results".to_owned();
        let mut code = Vec::new();
        for (index, input) in inputs.iter().enumerate() {
            let (ty, register) = (memory(input), self.format_operand(*input, ""));
            parameters += &format!(", .param .{ty} in{index}");
            code.push(match input.ty {
                Type::BOOL => {
                    format!("ld.param.b32 %word, [in{index}]; setp.ne.s32 {register}, %word, 0;")
                }
                _ => format!("ld.param.{ty} {register}, [in{index}];"),
            });
        }
        code.extend(body);
        code.push("ld.param.b64 %out, [results];".to_owned());
        for (index, output) in outputs.iter().enumerate() {
            let (slot, register) = (
                format!("[%out+{}]", 8 * index),
                self.format_operand(*output, ""),
            );
            code.push(match output.ty {
                Type::BOOL => format!("selp.b32 %word, 1, 0, {register}; st.b32 {slot}, %word;"),
                _ => format!("st.{} {slot}, {register};", memory(output)),
            });
        }
        let declarations = REGISTER_CLASSES.iter().filter_map(|(prefix, ty)| {
            let words = code.iter().flat_map(|line| line.split([' ', ',', ';']));
            let last = words
                .filter_map(|word| word.strip_prefix(prefix)?.parse::<usize>().ok())
                .max()?;
            Some(format!(".reg .{ty} {prefix}<{}>;", last + 1))
        });
        let word = code
            .iter()
            .any(|line| line.contains("%word"))
            .then(|| ".reg .b32 %word;".to_owned());
        let declarations: Vec<String> = declarations
            .chain(word)
            .chain([".reg .b64 %out;".to_owned()])
            .collect();
        let inside = declarations
            .into_iter()
            .chain(code)
            .chain(["ret;".to_owned()])
            .map(|line| format!("    {line}"));
        let opening = [
            format!(".visible .entry {label}({parameters})"),
            "{".to_owned(),
        ];
        opening
            .into_iter()
            .chain(inside)
            .chain(["}".to_owned()])
            .collect()
    }
}
