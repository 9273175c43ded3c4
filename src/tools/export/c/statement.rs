//! Prints one operation as C statements: as inline PTX for NVIDIA, and otherwise as an operator or
//! a builtin. For example, an f32 reciprocal on AMDGPU is `float t1 = __builtin_amdgcn_rcpf(x);`.

use super::Language;
use super::function::CFunction;
use crate::backend::select_ptx_template;
use crate::float::Format;
use crate::ir::{Node, Op, Relation, Type};
use crate::semantics::Isa;

impl CFunction {
    /// Formats the statements that define the variable `name` as `node` applied to the C
    /// expressions `args`. Returns `None` if the operation has no C form on this target.
    pub fn format_statement(&self, node: &Node, name: &str, args: &[String]) -> Option<String> {
        let ty = self.get_type_name(node.ty, false);
        let is_c_operator = node.ty == Type::BOOL
            || matches!(
                node.op,
                Op::Neg | Op::Abs | Op::Select | Op::ZeroExtend | Op::Fence
            );
        if self.terms.machine.isa == Isa::Nvptx && !is_c_operator {
            return self.format_inline_ptx(node, name, args);
        } else if node.op == Op::Mad24 {
            // In a scalar register a constant factor is opaque to clang and still uniform. The
            // shifts state that both factors have 24 bits, and instruction selection drops them.
            let [value, factor, addend] = [&args[0], &args[1], &args[2]];
            let initializer = match self.terms[node.args()[1]].as_constant() {
                Some(_) => format!("; __asm__(\"\" : \"=s\"({name}) : \"0\"({factor}))"),
                None => format!(" = {factor}"),
            };
            return Some(format!(
                "{ty} {name}{initializer}; \
                 {name} = (unsigned)((int)({value} << 8) >> 8) * (unsigned)((int)({name} << 8) >> 8) + {addend};"
            ));
        }
        Some(format!(
            "{ty} {name} = {};",
            self.format_expression(node, args)?
        ))
    }

    /// Like `format_statement`, as inline PTX. A `half` is passed as its 16 bits, because the asm
    /// constraint `h` takes an integer.
    fn format_inline_ptx(&self, node: &Node, name: &str, args: &[String]) -> Option<String> {
        let constraint = |ty: Type| match ty {
            Type::F32 => 'f',
            Type::F64 => 'd',
            _ => ['h', 'r', 'l'][usize::from(ty.width() > 16) + usize::from(ty.width() > 32)],
        };
        let operands = args
            .iter()
            .enumerate()
            .map(|(index, arg)| match node.operand_type(index) {
                Type::F16 => format!("\"h\"({})", self.format_bitcast(Type::Int(16), arg)),
                ty @ Type::Int(..=8) => format!(
                    "\"h\"((unsigned short)({}){arg})",
                    self.get_type_name(ty, node.op == Op::FromSigned)
                ),
                ty => format!("\"{}\"({arg})", constraint(ty)),
            });
        let template = select_ptx_template(self.terms.machine, node)?;
        let placeholders = ["{d}", "{a}", "{b}", "{c}"].into_iter().enumerate();
        let instruction = placeholders.fold(template, |text, (index, placeholder)| {
            text.replace(placeholder, &format!("%{index}"))
        });
        let (ty, operands) = (
            self.get_type_name(node.ty, false),
            operands.collect::<Vec<_>>().join(", "),
        );
        let assembly = |result: &str| {
            format!(
                "__asm__(\"{instruction}\" : \"={}\"({result}) : {operands});",
                constraint(node.ty)
            )
        };
        Some(match node.ty {
            Type::F16 => format!(
                "unsigned short {name}_bits; {} {ty} {name} = {};",
                assembly(&format!("{name}_bits")),
                self.format_bitcast(Type::F16, &format!("{name}_bits"))
            ),
            _ => format!("{ty} {name}; {}", assembly(name)),
        })
    }

    fn format_bitcast(&self, ty: Type, value: &str) -> String {
        let name = self.get_type_name(ty, false);
        match self.language {
            Language::OpenCl if ty == Type::I32 => format!("as_uint({value})"),
            Language::OpenCl => format!("as_{}({value})", name.replace("unsigned ", "u")),
            _ => format!("__builtin_bit_cast({name}, {value})"),
        }
    }

    /// Formats `node` applied to `args` as one C expression, or returns `None` if there is none.
    fn format_expression(&self, node: &Node, args: &[String]) -> Option<String> {
        use Op::*;
        let (isa, format) = (self.terms.machine.isa, node.format());
        let signed = |index: usize| {
            format!(
                "({}){}",
                self.get_type_name(node.operand_type(index), true),
                args[index]
            )
        };
        let infix = |symbol: &str| format!("{} {symbol} {}", args[0], args[1]);
        let suffix = |half: &'static str| match format {
            Some(Format::F16) => half,
            Some(Format::F32) => "f",
            _ => "",
        };
        let call = |function: String| format!("{function}({})", args.join(", "));
        // Use `__builtin_*`, so that the header also compiles without a device library.
        let library = |name: &str| {
            call(if isa == Isa::Gen {
                name.to_owned()
            } else {
                format!("__builtin_{name}{}", suffix("f16"))
            })
        };
        let hardware = |name: &str, native: &str| match isa {
            Isa::Amdgpu => Some(call(format!("__builtin_amdgcn_{name}{}", suffix("h")))),
            _ => {
                (!native.is_empty() && format == Some(Format::F32)).then(|| call(native.to_owned()))
            }
        };
        let relation = |relation: Relation| {
            ["", "==", ">", ">=", "<", "<=", "!="]
                .get(usize::from(relation.bits() & 7))
                .copied()
        };
        Some(match node.op {
            Fence if isa == Isa::Amdgpu => call(format!("ulpwise_fence_{}", node.ty)),
            Fence => args[0].clone(),
            Neg => format!("-({})", args[0]),
            Add | IntAdd => infix("+"),
            Sub | IntSub => infix("-"),
            Mul | IntMul => infix("*"),
            Div | DivRounded | NativeDiv => infix("/"),
            And | Or | Xor => {
                infix(["&", "|", "^"][usize::from(node.op != And) + usize::from(node.op == Xor)])
            }
            ShiftLeft => infix("<<"),
            ShiftRight => infix(">>"),
            ShiftRightSigned => format!("{} >> {}", signed(0), args[1]),
            Compare(predicate) => infix(relation(predicate)?),
            CompareSigned(predicate) => {
                format!("{} {} {}", signed(0), relation(predicate)?, signed(1))
            }
            Select => format!("{} ? {} : {}", args[0], args[1], args[2]),
            Bitcast => self.format_bitcast(node.ty, &args[0]),
            Convert | FromUnsigned | ZeroExtend => {
                format!("({}){}", self.get_type_name(node.ty, false), args[0])
            }
            FromSigned => format!("({}){}", self.get_type_name(node.ty, false), signed(0)),
            Abs => library("fabs"),
            CopySign => library("copysign"),
            Fma | MulAdd => library("fma"),
            Min => library("fmin"),
            Max => library("fmax"),
            Floor | Ceil => library(node.op.name()),
            Trunc => library("trunc"),
            RoundEven => library("rint"),
            Sqrt | SqrtRounded => library("sqrt"),
            Canonicalize if isa == Isa::Amdgpu => library("canonicalize"),
            Canonicalize => format!("fmax({0}, {0})", args[0]),
            Ldexp => library("ldexp"),
            Rcp => hardware("rcp", "native_recip")?,
            Rsq => hardware("rsq", "native_rsqrt")?,
            NativeSqrt => hardware("sqrt", "native_sqrt")?,
            DivFixup => hardware("div_fixup", "")?,
            Significand => hardware("frexp_mant", "")?,
            Exponent => hardware("frexp_exp", "")?,
            _ => return None,
        })
    }
}
