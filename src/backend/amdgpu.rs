//! The printer for AMDGPU assembly, in the syntax of `llvm-mc`.
//!
//! It selects a template for each node and applies the encodings' limits on literals. Correctly
//! rounded division and square root are the multi-instruction expansions that LLVM emits. Wait
//! states are not inserted.

use std::ops::Range;

use super::printer::{MachineOperand, Printer, Storage};
use crate::float::{Format, Mode};
use crate::ir::{Node, Op, Type};
use crate::semantics::{Machine, WaveSize};

pub struct AmdgpuPrinter {
    pub machine: Machine,
    /// The multiply-add that has short encodings with a literal.
    pub literal_form: Option<Op>,
    pub wave_size: WaveSize,
}

/// `v_cmp` conditions, indexed by the bits of a `Relation`.
const CONDITIONS: [&str; 16] = [
    "f", "eq", "gt", "ge", "lt", "le", "lg", "o", "u", "nlg", "nle", "nlt", "nge", "ngt", "neq",
    "tru",
];

/// Correctly rounded f32 division. `ENTER` and `LEAVE` mark where f32 denormals are enabled and
/// restored, and `VCC` stands for the wave size's condition register.
const DIVIDE_F32: &str = "v_div_scale_f32 {t0}, {p0}, {b}, {b}, {a}
    v_div_scale_f32 {t1}, VCC, {a}, {b}, {a}
    v_rcp_f32 {t2}, {t0}
    ENTER
    v_fma_f32 {t3}, {-t0}, {t2}, 1.0
    v_fma_f32 {t2}, {t3}, {t2}, {t2}
    v_mul_f32 {d}, {t1}, {t2}
    v_fma_f32 {t3}, {-t0}, {d}, {t1}
    v_fma_f32 {d}, {t3}, {t2}, {d}
    v_fma_f32 {t3}, {-t0}, {d}, {t1}
    LEAVE
    v_div_fmas_f32 {d}, {t3}, {t2}, {d}
    v_div_fixup_f32 {d}, {d}, {b}, {a}";

const DIVIDE_F64: &str = "v_div_scale_f64 {t0}, {p0}, {b}, {b}, {a}
    v_div_scale_f64 {t1}, VCC, {a}, {b}, {a}
    v_rcp_f64 {t2}, {t0}
    v_fma_f64 {t3}, {-t0}, {t2}, 1.0
    v_fma_f64 {t2}, {t2}, {t3}, {t2}
    v_fma_f64 {t3}, {-t0}, {t2}, 1.0
    v_fma_f64 {t2}, {t2}, {t3}, {t2}
    v_mul_f64 {d}, {t1}, {t2}
    v_fma_f64 {t3}, {-t0}, {d}, {t1}
    v_div_fmas_f64 {d}, {t3}, {t2}, {d}
    v_div_fixup_f64 {d}, {d}, {b}, {a}";

const DIVIDE_F16: &str = "v_cvt_f32_f16 {w0}, {b}
    v_cvt_f32_f16 {w1}, {a}
    v_rcp_f32 {w2}, {w0}
    v_mul_f32 {w3}, {w1}, {w2}
    v_fma_f32 {w4}, {-w0}, {w3}, {w1}
    v_fma_f32 {w3}, {w4}, {w2}, {w3}
    v_fma_f32 {w4}, {-w0}, {w3}, {w1}
    v_mul_f32 {w4}, {w4}, {w2}
    v_and_b32 {w4}, 0xff800000, {w4}
    v_add_f32 {w3}, {w4}, {w3}
    v_cvt_f16_f32 {d}, {w3}
    v_div_fixup_f16 {d}, {d}, {b}, {a}";

/// The start of a correctly rounded f32 square root: scales an operand below 2^-96 by 2^32.
const SQRT_F32_SCALE: &str = "v_mov_b32 {t1}, 0x0f800000
    v_mov_b32 {t0}, 0x4f800000
    v_mul_f32 {t0}, {t0}, {a}
    v_cmp_gt_f32 {p0}, {t1}, {a}
    v_cndmask_b32 {t0}, {a}, {t0}, {p0}";

/// Corrects `v_sqrt_f32` by the signs of its two neighbours' residuals. It needs denormals.
const SQRT_F32_BY_NEIGHBOURS: &str = "v_sqrt_f32 {d}, {t0}
    v_add_u32 {t1}, -1, {d}
    v_add_u32 {t2}, 1, {d}
    v_fma_f32 {t3}, {-t1}, {d}, {t0}
    v_fma_f32 {t4}, {-t2}, {d}, {t0}
    v_cmp_ge_f32 {p1}, 0, {t3}
    v_cndmask_b32 {d}, {d}, {t1}, {p1}
    v_cmp_lt_f32 {p1}, 0, {t4}
    v_cndmask_b32 {d}, {d}, {t2}, {p1}";

/// Refines `v_rsq_f32` by a Newton iteration, for functions that flush denormals.
const SQRT_F32_BY_ITERATION: &str = "v_rsq_f32 {t1}, {t0}
    v_mul_f32 {d}, {t0}, {t1}
    v_mul_f32 {t1}, 0.5, {t1}
    v_fma_f32 {t2}, {-t1}, {d}, 0.5
    v_fma_f32 {d}, {d}, {t2}, {d}
    v_fma_f32 {t1}, {t1}, {t2}, {t1}
    v_fma_f32 {t2}, {-d}, {d}, {t0}
    v_fma_f32 {d}, {t2}, {t1}, {d}";

/// Undoes the scaling, and returns the operand itself if it is zero or +infinity.
const SQRT_F32_UNSCALE: &str = "v_mul_f32 {t1}, 0x37800000, {d}
    v_cndmask_b32 {d}, {d}, {t1}, {p0}
    v_mov_b32 {t1}, 0x260
    v_cmp_class_f32 {p0}, {t0}, {t1}
    v_cndmask_b32 {d}, {d}, {t0}, {p0}";

const SQRT_F64: &str = "v_mov_b32 {t0:low}, 0
    v_mov_b32 {t0:high}, 0x10000000
    v_cmp_gt_f64 {p0}, {t0}, {a}
    v_mov_b32 {w0}, 0x100
    v_cndmask_b32 {w0}, 0, {w0}, {p0}
    v_ldexp_f64 {t0}, {a}, {w0}
    v_rsq_f64 {t1}, {t0}
    v_mul_f64 {d}, {t0}, {t1}
    v_mul_f64 {t1}, {t1}, 0.5
    v_fma_f64 {t2}, {-t1}, {d}, 0.5
    v_fma_f64 {d}, {d}, {t2}, {d}
    v_fma_f64 {t1}, {t1}, {t2}, {t1}
    v_fma_f64 {t2}, {-d}, {d}, {t0}
    v_fma_f64 {d}, {t2}, {t1}, {d}
    v_fma_f64 {t2}, {-d}, {d}, {t0}
    v_fma_f64 {d}, {t2}, {t1}, {d}
    v_mov_b32 {w0}, 0xffffff80
    v_cndmask_b32 {w0}, 0, {w0}, {p0}
    v_ldexp_f64 {d}, {d}, {w0}
    v_mov_b32 {w0}, 0x260
    v_cmp_class_f64 {p0}, {t0}, {w0}
    v_cndmask_b32 {d:low}, {d:low}, {t0:low}, {p0}
    v_cndmask_b32 {d:high}, {d:high}, {t0:high}, {p0}";

impl AmdgpuPrinter {
    fn is_rdna(&self) -> bool {
        self.machine.generation >= 10
    }

    /// Whether a wave has 32 lanes, so that a predicate takes one scalar register and not two.
    fn is_wave32(&self) -> bool {
        self.is_rdna() && self.wave_size == WaveSize::Native
    }

    /// Returns the index of the literal operand if `node` can use a short encoding of multiply-add,
    /// such as `v_fmaak_f32`.
    fn find_short_form_literal(
        &self,
        node: &Node,
        operands: &[MachineOperand],
        clamped: bool,
    ) -> Option<usize> {
        let mut constants =
            (0..operands.len()).filter(|&index| operands[index].as_constant().is_some());
        let has_short_form = Some(node.op) == self.literal_form
            && node.ty == Type::F32
            && !clamped
            && operands.iter().all(MachineOperand::is_unmodified);
        let only = constants
            .next()
            .filter(|_| has_short_form && constants.next().is_none())?;
        is_literal(&operands[only]).then_some(only)
    }

    /// Returns the template of correctly rounded division in `format`.
    fn select_division_template(&self, format: Format) -> String {
        const FIELD: &str = "hwreg(HW_REG_MODE, 4, 2)";
        let enable_denormals = format!("s_setreg_imm32_b32 {FIELD}, 3\n");
        let (enter, leave) = match self.machine.modes.f32 {
            Mode::IEEE => (String::new(), String::new()),
            Mode::FLUSH => (enable_denormals, format!("s_setreg_imm32_b32 {FIELD}, 0\n")),
            _ => (
                format!("s_getreg_b32 {{p0:low}}, {FIELD}\n{enable_denormals}"),
                format!("s_setreg_b32 {FIELD}, {{p0:low}}\n"),
            ),
        };
        match format {
            Format::F16 => DIVIDE_F16.to_owned(),
            Format::F32 => DIVIDE_F32
                .replace("ENTER\n", &enter)
                .replace("LEAVE\n", &leave),
            _ => DIVIDE_F64.to_owned(),
        }
    }

    fn select_float_template(
        &self,
        node: &Node,
        format: Format,
        operands: &mut [MachineOperand],
    ) -> Option<String> {
        use Op::*;
        let arguments = ["{d}", "{a}", "{b}", "{c}"][..=node.args().len()].join(", ");
        let simple = |name: &str| format!("v_{name}_{format} {arguments}");
        let sign = 1_u32 << (format.width().min(32) - 1);
        let on_sign_word = |instruction: String| match format {
            Format::F64 => format!("v_mov_b32 {{d:low}}, {{a:low}}\n{instruction}"),
            _ => instruction,
        };
        Some(match node.op {
            Neg | Abs => {
                // Bitwise instructions have no source modifiers, so the operand's modifiers are
                // folded into the choice of opcode and mask.
                let (negated, absolute) = (
                    std::mem::take(&mut operands[0].negated),
                    std::mem::take(&mut operands[0].absolute),
                );
                let (name, mask) = match (node.op == Neg && !negated, node.op == Abs || absolute) {
                    (true, true) => ("or", sign),
                    (false, true) => ("and", sign - 1),
                    (flips, false) => ("xor", if flips { sign } else { 0 }),
                };
                on_sign_word(format!("v_{name}_b32 {{d:high}}, {mask:#x}, {{a:high}}"))
            }
            CopySign | CopySignWide => on_sign_word(format!(
                "v_mov_b32 {{w0}}, {:#x}\nv_bfi_b32 {{d:high}}, {{w0}}, {{a:high}}, {{b:high}}",
                sign - 1
            )),
            Sub if format == Format::F64 => "v_add_f64 {d}, {a}, {-b}".to_owned(),
            Add | Sub | Mul | Fma | Mad | Min | Max | Min3 | Max3 | MinMax | MaxMin | Median
            | Rcp | RcpInteger | Rsq | Floor | Ceil | Significand | DivFixup => {
                simple(node.op.name())
            }
            Trunc => simple("trunc"),
            RoundEven => simple("rndne"),
            LdexpShort => "v_ldexp_f16 {d}, {a}, {b:half}".to_owned(),
            Ldexp if format != Format::F16 => simple("ldexp"),
            NativeSqrt => simple("sqrt"),
            FmaMix | MadMix | FmaMixLow => {
                let halves = operands
                    .iter()
                    .map(|operand| u8::from(operand.ty == Type::F16).to_string());
                let halves = halves.collect::<Vec<_>>().join(",");
                format!(
                    "v_{}_{format} {{d:low}}, {{a:low}}, {{b:low}}, {{c:low}} op_sel_hi:[{halves}]",
                    node.op.name()
                )
            }
            Clamp => format!("v_max_{format} {{d}}, {{a}}, {{a}} clamp"),
            Class(classes) => format!(
                "v_mov_b32 {{w0}}, {:#x}\nv_cmp_class_{format} {{d}}, {{a}}, {{w0:{}}}",
                classes.bits(),
                if format == Format::F16 { "half" } else { "" }
            ),
            FromByte => format!(
                "v_cvt_f32_ubyte{} {{d}}, {{a}}",
                operands[1].as_constant().unwrap_or(0) / 8
            ),
            Canonicalize => format!("v_max_{format} {{d}}, {{a}}, {{a}}"),
            Exponent if format != Format::F16 => simple("frexp_exp_i32"),
            Compare(relation) => {
                simple(&format!("cmp_{}", CONDITIONS[usize::from(relation.bits())]))
            }
            Convert => format!("v_cvt_{}_{} {{d}}, {{a}}", node.ty, node.source_type),
            FromSigned | FromUnsigned => {
                let (kind, width) = (
                    if node.op == FromSigned { 'i' } else { 'u' },
                    node.source_type.width(),
                );
                let (extend, word) = match width {
                    8 if kind == 'u' && format == Format::F32 => {
                        return Some("v_cvt_f32_ubyte0 {d}, {a}".to_owned());
                    }
                    16 if format == Format::F32
                        && self.machine.generation < 11
                        && operands[0].as_constant().is_none() =>
                    {
                        let operand = if kind == 'i' { "sext({a})" } else { "{a}" };
                        return Some(format!(
                            "v_cvt_f32_{kind}32_sdwa {{d}}, {operand} src0_sel:WORD_0"
                        ));
                    }
                    32 => (String::new(), "{a}"),
                    _ => (
                        format!("v_bfe_{kind}32 {{w0}}, {{a}}, 0, {width}\n"),
                        "{w0}",
                    ),
                };
                match format {
                    Format::F16 => format!(
                        "{extend}v_cvt_f32_{kind}32 {{w0}}, {word}\nv_cvt_f16_f32 {{d}}, {{w0}}"
                    ),
                    _ => format!("{extend}v_cvt_{format}_{kind}32 {{d}}, {word}"),
                }
            }
            DivRounded => self.select_division_template(format),
            SqrtRounded if format == Format::F64 => SQRT_F64.to_owned(),
            SqrtRounded if format == Format::F32 => {
                let core = if self.machine.modes.f32 == Mode::FLUSH {
                    SQRT_F32_BY_ITERATION
                } else {
                    SQRT_F32_BY_NEIGHBOURS
                };
                [SQRT_F32_SCALE, core, SQRT_F32_UNSCALE].join("\n")
            }
            _ => return None,
        })
    }

    fn select_integer_template(&self, node: &Node) -> Option<String> {
        use Op::*;
        let lanes = if self.is_wave32() { 32 } else { 64 };
        let instruction = match node.op {
            And | Or | Xor if node.ty == Type::BOOL => {
                return Some(format!("s_{}_b{lanes} {{d}}, {{a}}, {{b}}", node.op.name()));
            }
            And | Or | Xor => return Some(format!("v_{}_b32 {{d}}, {{a}}, {{b}}", node.op.name())),
            CompareSigned(relation) => {
                let condition = CONDITIONS[usize::from(relation.bits() & 7)].replace("lg", "ne");
                return Some(format!("v_cmp_{condition}_i32 {{d}}, {{a}}, {{b}}"));
            }
            IntAdd => "v_add_u32 {d}, {a}, {b}",
            IntSub => "v_sub_u32 {d}, {a}, {b}",
            IntMul => "v_mul_lo_u32 {d}, {a}, {b}",
            ShiftLeft => "v_lshlrev_b32 {d}, {b}, {a}",
            ShiftRight => "v_lshrrev_b32 {d}, {b}, {a}",
            ShiftRightSigned => "v_ashrrev_i32 {d}, {b}, {a}",
            BitField => "v_bfe_u32 {d}, {a}, {b}, {c}",
            Mad24 => "v_mad_i32_i24 {d}, {a}, {b}, {c}",
            SubtractByte => "v_sub_u32_sdwa {d}, {a}, sext({b}) src1_sel:BYTE_3",
            AddByte => "v_add_u32_sdwa {d}, sext({a}), {b} src0_sel:BYTE_3",
            AndNot => "v_bfi_b32 {d}, {a}, 0, {b}",
            _ => return None,
        };
        Some(instruction.to_owned())
    }
}

/// Whether `value` is a constant that needs a 32-bit literal in the encoding.
fn is_literal(value: &MachineOperand) -> bool {
    value
        .as_constant()
        .is_some_and(|bits| format_inline_constant(bits, value.ty).is_none())
}

/// Formats `bits` as an inline constant, if it is one of those that need no literal.
fn format_inline_constant(bits: u64, ty: Type) -> Option<String> {
    match ty {
        _ if bits == 0 => Some("0".to_owned()),
        Type::F32 if bits == 0x3e22_f983 => Some("0.15915494".to_owned()),
        Type::Float(format) => {
            let value = format.decode(bits);
            [0.5, 1.0, 2.0, 4.0]
                .contains(&value.abs())
                .then(|| format!("{value:?}"))
        }
        Type::Int(_) => (-16..=64)
            .contains(&ty.sign_extend(bits))
            .then(|| ty.sign_extend(bits).to_string()),
    }
}

impl Printer for AmdgpuPrinter {
    fn get_comment_prefix(&self) -> &'static str {
        ";"
    }

    fn get_register_class(&self, ty: Type) -> (Range<usize>, usize) {
        match ty {
            Type::BOOL => (4..100, if self.is_wave32() { 1 } else { 2 }),
            // On gfx11 the short encodings address 16-bit halves only in the first 128 registers.
            Type::F16 => (0..128, 1),
            _ => (0..256, if ty.width() == 64 { 2 } else { 1 }),
        }
    }

    fn select_template(
        &self,
        node: &Node,
        operands: &mut [MachineOperand],
        clamped: bool,
    ) -> Option<String> {
        if node.op.is_commutative() && operands[1].as_constant().is_some() {
            operands.swap(0, 1);
        }
        let template = match (node.op, node.format()) {
            _ if let Some(literal) = self.find_short_form_literal(node, operands, clamped) => match literal {
    2 => format!("v_{}ak_f32 {{d}}, {{a}}, {{b}}, {{c}}", node.op.name()),
    _ => format!("v_{}mk_f32 {{d}}, {{b}}, {{a}}, {{c}}", node.op.name()),
},
(Op::Bitcast, _) => String::new(),
            (Op::Select, _) if node.ty.width() == 64 => {
                "v_cndmask_b32 {d:low}, {c:low}, {b:low}, {a}\nv_cndmask_b32 {d:high}, {c:high}, {b:high}, {a}".to_owned()
            }
            (Op::Select, _) => "v_cndmask_b32 {d:low}, {c:low}, {b:low}, {a}".to_owned(),
            (_, Some(format)) => self.select_float_template(node, format, operands)?,
            (_, None) => self.select_integer_template(node)?,
        };
        let template = template + if clamped { " clamp" } else { "" };
        let template = template.replace("VCC", if self.is_wave32() { "vcc_lo" } else { "vcc" });
        Some(match self.is_rdna() {
            true => template
                .replace("v_add_u32", "v_add_nc_u32")
                .replace("v_sub_u32", "v_sub_nc_u32"),
            false => template,
        })
    }

    fn get_load_template(&self, ty: Type) -> &'static str {
        match ty.width() {
            1 if self.is_wave32() => "s_mov_b32 {d}, {a}",
            1 => "s_mov_b64 {d}, {a}",
            64 => "v_mov_b32 {d:low}, {a:low}\nv_mov_b32 {d:high}, {a:high}",
            _ => "v_mov_b32 {d:low}, {a:low}",
        }
    }

    fn accepts_immediate(
        &self,
        node: &Node,
        operands: &[MachineOperand],
        index: usize,
        clamped: bool,
    ) -> bool {
        use Op::*;
        let short_form = matches!(
            node.op,
            Add | Sub | Mul | Min | Max | And | Or | Xor | IntAdd | IntSub
        );
        match node.op {
            _ if self
                .find_short_form_literal(node, operands, clamped)
                .is_some() =>
            {
                true
            }
            Neg | Abs | CopySign | CopySignWide | SqrtRounded | Bitcast | Class(_) => false,
            Select if node.ty.width() != 32 || index == 0 => false,
            _ if !is_literal(&operands[index]) => true,
            _ if operands[index].ty.width() > 32
                || matches!(
                    node.op,
                    DivRounded | FmaMix | MadMix | FmaMixLow | SubtractByte | AddByte
                ) =>
            {
                false
            }
            _ if self.is_rdna() => !operands[..index].iter().any(is_literal),
            // Before RDNA only the short encoding has room for a literal.
            _ => {
                short_form
                    && !clamped
                    && index == 0
                    && operands[1].is_unmodified()
                    && operands[1].as_constant().is_none()
            }
        }
    }

    fn format_operand(&self, value: MachineOperand, form: &str) -> String {
        let wide = self.get_register_class(value.ty).1 == 2;
        let word = usize::from(form == "high" && wide);
        let whole = form != "low" && form != "high";
        let bank = if value.ty == Type::BOOL { 's' } else { 'v' };
        let text = match value.storage {
            Storage::Constant(bits) => {
                let inline = format_inline_constant(bits, value.ty)
                    .filter(|_| whole || value.ty.width() == 32);
                inline.unwrap_or_else(|| format!("{:#x}", (bits >> (32 * word)) as u32))
            }
            Storage::Register(first) if whole && wide => format!("{bank}[{first}:{}]", first + 1),
            Storage::Register(first)
                if whole
                    && (value.ty == Type::F16 || form == "half")
                    && self.machine.generation >= 11 =>
            {
                format!("v{first}.l")
            }
            Storage::Register(first) => format!("{bank}{}", first + word),
        };
        let text = if value.absolute {
            format!("|{text}|")
        } else {
            text
        };
        if value.negated {
            format!("-{text}")
        } else {
            text
        }
    }

    fn wrap_sequence(
        &self,
        label: &str,
        _: &[MachineOperand],
        _: &[MachineOperand],
        body: Vec<String>,
    ) -> Vec<String> {
        [format!("{label}:")]
            .into_iter()
            .chain(body.iter().map(|line| format!("    {line}")))
            .collect()
    }
}
