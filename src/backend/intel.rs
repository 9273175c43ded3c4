//! The printer for Intel Gen assembly at SIMD8, in the syntax of `iga64`.
//!
//! A Gen operand states its region (stride) and type, which differ between destinations, sources
//! and three-source instructions. Templates select these with forms such as `{d:to}` (destination)
//! and `{a:bits}` (as an unsigned integer).

use std::ops::Range;

use super::printer::{MachineOperand, Printer, Storage};
use crate::float::Format;
use crate::ir::{Node, Op, Relation, Type};
use crate::semantics::Machine;

pub struct GenPrinter {
    pub machine: Machine,
}

/// One of the vendor's macros for correctly rounded division and square root. In an operand such as
/// `t2.1`, the digit is the `mme` accumulator that holds the register's extra precision.
struct Macro {
    /// The temporaries that are initialized with constants, and their values.
    constants: &'static [(&'static str, &'static str)],
    /// The `math` function that gives the first approximation, with its operands.
    start: &'static str,
    /// The `madm` instructions, separated by `;`. Each lists its result, addend and two factors.
    steps: &'static str,
}

const DIVIDE_F32: Macro = Macro {
    constants: &[("t0", "0.0"), ("t1", "1.0")],
    start: "invm d.0 a b",
    steps: "t2.1 t0 a d.0; t3.2 t1 -b d.0; t4.3 d.0 t3.2 d.0; t3.4 a -b t2.1; t2.5 t2.1 t3.4 t4.3;
        t3.6 a -b t2.5; d t2.5 t3.6 t4.3",
};

const SQRT_F32: Macro = Macro {
    constants: &[("t0", "0.0"), ("t1", "0.5")],
    start: "rsqtm d.0 a",
    steps:
        "t2.1 t0 t1 d.0; t3.2 t0 a d.0; t4.3 t1 -t3.2 t2.1; t2.4 t2.1 t4.3 t2.1; d.5 t3.2 t4.3 t3.2;
        t4.6 a -d.5 d.5; d d.5 t2.4 t4.6",
};

const DIVIDE_F64: Macro = Macro {
    constants: &[("t0", "0.0"), ("t1", "1.0")],
    start: "invm d.0 a b",
    steps: "t2.1 t0 a d.0; t3.2 t1 -b d.0; t4.3 a -b t2.1; t5.4 d.0 t3.2 d.0; t6.5 t1 -b t5.4;
        d.6 d.0 t3.2 t5.4; t2.7 t2.1 t4.3 t5.4; t5.0 t5.4 d.6 t6.5; t4.1 a -b t2.7; d t2.7 t4.1 t5.0",
};

const SQRT_F64: Macro = Macro {
    constants: &[("t0", "0.0"), ("t1", "0.5"), ("t6", "1.0"), ("t7", "1.5")],
    start: "rsqtm d.0 a",
    steps:
        "t2.1 t0 t1 d.0; t3.2 t0 a d.0; t4.3 t1 -t3.2 t2.1; t5.5 t6 t7 t4.3; d.6 t0 t4.3 t3.2;
        t4.7 t0 t4.3 t2.1; d.6 t3.2 t5.5 d.6; t5.5 t2.1 t5.5 t4.7; t2.1 a -d.6 d.6; d d.6 t2.1 t5.5",
};

impl Macro {
    /// Expands the macro for `format`. An f64 macro runs twice, on four lanes each time.
    fn to_template(&self, format: Format) -> String {
        let suffix = get_type_suffix(Type::Float(format));
        let halves: &[(&str, &str)] = match format {
            Format::F64 => &[("(4|M0)", "first"), ("(4|M4)", "second")],
            _ => &[("(8|M0)", "first")],
        };
        let constants = self
            .constants
            .iter()
            .map(|(name, value)| format!("mov (8|M0) {{{name}:to}} {value}:{suffix}"));
        let mut lines: Vec<String> = constants.collect();
        for (lanes, half) in halves {
            let operands = |text: &str| {
                let operand = |word: &str| match word.split_once('.') {
                    Some((name, accumulator)) => {
                        format!("{{{name}:{half}}}.mme{accumulator}:{suffix}")
                    }
                    None => format!("{{{word}:{half}}}.nomme:{suffix}"),
                };
                text.split_whitespace()
                    .map(operand)
                    .collect::<Vec<_>>()
                    .join(" ")
            };
            let (function, start) = self.start.split_once(' ').unwrap_or_default();
            let (join, end) = (format!("{{label}}_{half}"), format!("{{label}}_{half}_end"));
            lines.push(format!(
                "math.{function} {lanes} (eo){{p0}} {}",
                operands(start)
            ));
            lines.push(format!("(~{{p0}}) if {lanes} {join} {join}"));
            lines.extend(
                self.steps
                    .split(';')
                    .map(|step| format!("madm {lanes} {}", operands(step))),
            );
            lines.push(format!("{join}:\nendif {lanes} {end}\n{end}:"));
        }
        lines.join("\n")
    }
}

/// Gen12 has no `math.fdiv`; its compiler scales a denormal or huge divisor by 2^±32.
const SCALED_DIVIDE: &str = "and (8|M0) (eq){p0} {w0:to_bits} {b:bits} 0x7F800000:ud
    cmp (8|M0) (ge){p1} null<1>:ud {w0:bits} 0x64000000:ud
    mov (8|M0) {w1:to} 0x4F800000:f
    ({p0}) sel (8|M0) {w1:to} {w1} 0x3F800000:f
    ({p1}) mov (8|M0) {w1:to} 0x2F800000:f
    mul (8|M0) {w0:to} {b} {w1}
    math.inv (8|M0) {w0:to} {w0}
    mul (8|M0) {w0:to} {w0} {a}
    mul (8|M0) {d:to} {w0} {w1}";

fn get_type_suffix(ty: Type) -> &'static str {
    match ty {
        Type::F16 => "hf",
        Type::F32 => "f",
        Type::F64 => "df",
        Type::Int(1 | 16) => "uw",
        _ => "d",
    }
}

/// Returns the condition modifier of `cmp` for `relation`, if Gen has one.
fn get_condition_modifier(relation: Relation, float: bool) -> Option<&'static str> {
    match relation.bits() {
        14 => Some("ne"),
        6 if !float => Some("ne"),
        bits => ["eq", "gt", "ge", "lt", "le"]
            .get(usize::from(bits).checked_sub(1)?)
            .copied(),
    }
}

impl Printer for GenPrinter {
    fn get_comment_prefix(&self) -> &'static str {
        "//"
    }

    fn get_register_class(&self, ty: Type) -> (Range<usize>, usize) {
        match ty {
            Type::BOOL => (0..4, 1),
            _ => (2..128, if ty.width() == 64 { 2 } else { 1 }),
        }
    }

    fn select_template(
        &self,
        node: &Node,
        operands: &mut [MachineOperand],
        _: bool,
    ) -> Option<String> {
        use Op::*;
        if node.op.is_commutative() && operands[0].as_constant().is_some() {
            operands.swap(0, 1);
        }
        let unary = |name: &str| format!("{name} (8|M0) {{d:to}} {{a}}");
        let binary = |name: &str| format!("{name} (8|M0) {{d:to}} {{a}} {{b}}");
        let wide = node.ty == Type::F64;
        Some(match node.op {
            Bitcast => String::new(),
            Neg => "mov (8|M0) {d:to} {-a}".to_owned(),
            Abs => "mov (8|M0) {d:to} {a:magnitude}".to_owned(),
            CopySign => "and (8|M0) {w0:to_bits} {b:bits} 0x80000000:ud
                and (8|M0) {d:to_bits} {a:bits} 0x7FFFFFFF:ud
                or (8|M0) {d:to_bits} {d:bits} {w0:bits}"
                .to_owned(),
            Select => "({a}) sel (8|M0) {d:to} {b} {c}".to_owned(),
            Add | IntAdd => binary("add"),
            Sub => "add (8|M0) {d:to} {a} {-b}".to_owned(),
            IntSub => "add (8|M0) {d:to} {a} -{b}".to_owned(),
            Mul => binary("mul"),
            Canonicalize if node.ty == Type::F32 => "mul (8|M0) {d:to} {a} 0x3F800000:f".to_owned(),
            Fma => "mad (8|M0) {d:to} {c:third} {a:third} {b:last}".to_owned(),
            Min | MinimumNumber => "sel (8|M0) (lt)f0.0 {d:to} {a} {b}".to_owned(),
            Max | MaximumNumber => "sel (8|M0) (ge)f0.0 {d:to} {a} {b}".to_owned(),
            Compare(relation) | CompareSigned(relation) => {
                let condition = get_condition_modifier(relation, node.source_type.is_float())?;
                format!(
                    "cmp (8|M0) ({condition}){{d}} null<1>:{} {{a}} {{b}}",
                    get_type_suffix(node.source_type)
                )
            }
            // In a conversion to or from f64, the 32-bit operand must have a 64-bit stride.
            Convert if wide || node.source_type == Type::F64 => {
                "mov (8|M0) {x0:to_spread} {a}\nmov (8|M0) {d:to} {x0:spread}".to_owned()
            }
            Convert => unary("mov"),
            FromSigned | FromUnsigned => {
                let form = if node.op == FromSigned {
                    "signed"
                } else {
                    "unsigned"
                };
                match node.ty {
                    Type::F16 => {
                        format!("mov (8|M0) {{w0:to}} {{a:{form}}}\nmov (8|M0) {{d:to}} {{w0}}")
                    }
                    _ => format!("mov (8|M0) {{d:to}} {{a:{form}}}"),
                }
            }
            And | Or | Xor if node.ty == Type::BOOL => {
                format!(
                    "(W) mov (1|M0) {{w0:name}}.0<1>:uw {{b}}<0;1,0>:uw
                    (W) {} (1|M0) {{d}}<1>:uw {{a}}<0;1,0>:uw {{w0:name}}.0<0;1,0>:uw",
                    node.op.name()
                )
            }
            And | Or | Xor | ShiftLeft => binary(node.op.name()),
            ShiftRight => "shr (8|M0) {d:to_bits} {a:bits} {b}".to_owned(),
            ShiftRightSigned => binary("asr"),
            AndNot => "and (8|M0) {d:to} ~{a} {b}".to_owned(),
            Rcp => unary("math.inv"),
            Rsq => unary("math.rsqt"),
            NativeSqrt => unary("math.sqt"),
            NativeDiv if self.machine.generation >= 12 => SCALED_DIVIDE.to_owned(),
            NativeDiv => binary("math.fdiv"),
            DivRounded => (if wide { DIVIDE_F64 } else { DIVIDE_F32 }).to_template(node.format()?),
            SqrtRounded => (if wide { SQRT_F64 } else { SQRT_F32 }).to_template(node.format()?),
            _ => return None,
        })
    }

    fn get_load_template(&self, ty: Type) -> &'static str {
        match ty {
            Type::BOOL => "(W) mov (1|M0) {d}<1>:uw {a}",
            Type::F64 if self.machine.generation < 9 => {
                "mov (8|M0) {d:to_low} {a:low}\nmov (8|M0) {d:to_high} {a:high}"
            }
            _ => "mov (8|M0) {d:to} {a}",
        }
    }

    /// Only the last source of a plain two-source instruction can be an immediate.
    fn accepts_immediate(
        &self,
        node: &Node,
        operands: &[MachineOperand],
        index: usize,
        _: bool,
    ) -> bool {
        use Op::*;
        let plain = !matches!(node.op, Fma | NativeDiv | DivRounded | CopySign | IntSub);
        plain
            && index > 0
            && index + 1 == operands.len()
            && !matches!(operands[index].ty.width(), 1 | 64)
    }

    fn format_operand(&self, value: MachineOperand, form: &str) -> String {
        let ty = get_type_suffix(value.ty);
        let register = match value.storage {
            Storage::Constant(bits) => {
                return match form {
                    "low" => format!("{:#X}:ud", bits as u32),
                    "high" => format!("{:#X}:ud", bits >> 32),
                    _ if value.ty == Type::BOOL => format!("{:#X}:uw", bits * 0xffff),
                    _ => format!("{bits:#X}:{ty}"),
                };
            }
            Storage::Register(index) if value.ty == Type::BOOL => {
                return format!("f{}.{}", index / 2, index % 2);
            }
            Storage::Register(index) => index,
        };
        let magnitude = value.absolute || form == "magnitude";
        let sign = if value.negated && form != "magnitude" {
            "-"
        } else {
            ""
        };
        let name = format!(
            "{sign}{}r{}",
            if magnitude { "(abs)" } else { "" },
            register + usize::from(form == "second")
        );
        let region = match form {
            "name" | "first" | "second" => return name,
            "to_bits" => return format!("{name}.0<1>:ud"),
            "bits" => return format!("r{register}.0<8;8,1>:ud"),
            "to_low" | "to_high" => {
                return format!("{name}.{}<2>:ud", usize::from(form == "to_high"));
            }
            "to_spread" => return format!("{name}.0<2>:f"),
            "spread" => return format!("{name}.0<8;4,2>:f"),
            "signed" | "unsigned" => {
                let (region, size) = [("<32;8,4>", 'b'), ("<16;8,2>", 'w'), ("<8;8,1>", 'd')]
                    [usize::from(value.ty.width() / 16)];
                return format!(
                    "{name}.0{region}:{}{size}",
                    if form == "signed" { "" } else { "u" }
                );
            }
            "to" | "last" => "<1>",
            "third" => "<8;1>",
            _ if value.ty.width() == 64 => "<4;4,1>",
            _ => "<8;8,1>",
        };
        format!("{name}.0{region}:{ty}")
    }

    /// Gen12 has no hardware scoreboard, so each instruction is annotated to wait for the previous.
    fn wrap_sequence(
        &self,
        label: &str,
        _: &[MachineOperand],
        _: &[MachineOperand],
        body: Vec<String>,
    ) -> Vec<String> {
        let mut lines = vec![format!("{label}:")];
        for line in body {
            let (code, remark) = line.split_at(line.find("//").unwrap_or(line.len()));
            let waits = self.machine.generation >= 12 && !code.is_empty();
            if waits && code.starts_with("math") {
                lines.extend([
                    format!("    {code} {{@1,$0}}"),
                    "    sync.nop null {$0.dst}".to_owned(),
                ]);
            } else if waits {
                lines.push(
                    format!("    {} {{@1}} {remark}", code.trim_end())
                        .trim_end()
                        .to_owned(),
                );
            } else {
                lines.push(format!("    {line}"));
            }
        }
        lines
    }
}
