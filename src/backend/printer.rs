//! The interface between the emitter, which is independent of the instruction set, and each
//! instruction set's printer.
//!
//! A printer gives a *template* for each node: one or more lines of assembly with placeholders,
//! such as `v_add_f64 {d}, {a}, {-b}`. The emitter allocates registers and fills them in.
//!
//! | Placeholder | Meaning |
//! |---|---|
//! | `{d}` | the result |
//! | `{a}`, `{b}`, `{c}` | the operands |
//! | `{t0}`, `{w0}`, `{x0}`, `{p0}` | a temporary: of the result's type, f32, f64, a predicate |
//! | `{label}` | a unique label |
//! | `{-a}` | the negated operand |
//! | `{a:form}` | the operand in a form that the printer defines, such as `low` or `high` |

use super::Target;
use super::amdgpu::AmdgpuPrinter;
use super::intel::GenPrinter;
use super::ptx::PtxPrinter;
use crate::float::{DenormalModes, Mode};
use crate::ir::{Node, Op, Type};
use crate::semantics::{Isa, Machine, WaveSize};

/// A register or an immediate, with its type and source modifiers.
#[derive(Clone, Copy, Debug)]
pub struct MachineOperand {
    pub storage: Storage,
    pub ty: Type,
    pub negated: bool,
    pub absolute: bool,
}

/// Where an operand is: in the register with this index, or in the instruction as these bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Register(usize),
    Constant(u64),
}

impl MachineOperand {
    pub fn new(storage: Storage, ty: Type) -> MachineOperand {
        MachineOperand {
            storage,
            ty,
            negated: false,
            absolute: false,
        }
    }

    pub fn as_constant(&self) -> Option<u64> {
        match self.storage {
            Storage::Constant(bits) => Some(bits),
            Storage::Register(_) => None,
        }
    }

    pub fn is_unmodified(&self) -> bool {
        !self.negated && !self.absolute
    }

    pub fn negate(mut self) -> MachineOperand {
        match &mut self.storage {
            Storage::Constant(bits) => *bits ^= 1 << (self.ty.width() - 1),
            Storage::Register(_) => self.negated ^= true,
        }
        self
    }
}

/// The assembly syntax and encoding constraints of one instruction set.
pub trait Printer {
    fn get_comment_prefix(&self) -> &'static str;
    /// Returns the lines that start an assembly file.
    fn get_header(&self) -> Vec<String> {
        Vec::new()
    }
    /// Whether negation and absolute value can be written as source modifiers.
    fn has_modifiers(&self) -> bool {
        true
    }
    /// Returns the register indices that can hold `ty`, and the number of consecutive registers
    /// that one value takes. Predicates are in a separate register file.
    fn get_register_class(&self, ty: Type) -> (std::ops::Range<usize>, usize);
    /// Returns the template for `node`, or `None` if it has no instruction. It may swap commutative
    /// `operands`. `clamped` requests the output clamp, which only AMDGPU has.
    fn select_template(
        &self,
        node: &Node,
        operands: &mut [MachineOperand],
        clamped: bool,
    ) -> Option<String>;
    /// Returns the template that copies the constant `{a}` to the register `{d}`.
    fn get_load_template(&self, ty: Type) -> &'static str;
    /// Whether the constant `operands[index]` can be encoded in the instruction for `node`.
    fn accepts_immediate(
        &self,
        node: &Node,
        operands: &[MachineOperand],
        index: usize,
        clamped: bool,
    ) -> bool;
    /// Formats `value` for a placeholder with the given `form`, which is empty by default.
    fn format_operand(&self, value: MachineOperand, form: &str) -> String;
    /// Surrounds the instructions in `body` with what the assembler needs, such as a label or a
    /// kernel's prologue and epilogue.
    fn wrap_sequence(
        &self,
        label: &str,
        inputs: &[MachineOperand],
        outputs: &[MachineOperand],
        body: Vec<String>,
    ) -> Vec<String>;
}

/// Returns the templates of `node` for both the IEEE and the flushing denormal mode.
pub fn collect_templates(target: &Target, node: &Node) -> String {
    let templates = [Mode::IEEE, Mode::FLUSH].into_iter().filter_map(|mode| {
        let operand =
            |index: usize| MachineOperand::new(Storage::Register(0), node.operand_type(index));
        let mut operands: Vec<MachineOperand> = (0..node.args().len()).map(operand).collect();
        create_printer(
            target.create_machine(DenormalModes {
                f32: mode,
                other: mode,
            }),
            None,
            WaveSize::Native,
        )
        .select_template(node, &mut operands, false)
    });
    templates.map(|template| template + "\n").collect()
}

/// Returns the templates of the instructions that are emitted only for constant operands.
pub fn collect_constant_templates(target: &Target) -> String {
    let load = create_printer(
        target.create_machine(DenormalModes::default()),
        None,
        WaveSize::Native,
    )
    .get_load_template(Type::F32);
    let short = target
        .literal_form
        .iter()
        .flat_map(|op| ["ak", "mk"].map(|form| format!("\nv_{}{form}_f32", op.name())));
    [load.to_owned()].into_iter().chain(short).collect()
}

/// Whether a mnemonic in `assembly` contains `name` as whole words, as `v_rcp_f32` contains `rcp`.
pub fn has_mnemonic(assembly: &str, name: &str) -> bool {
    let words = |text: &str| format!("_{}_", text.trim().to_lowercase().replace('.', "_"));
    let code = assembly
        .lines()
        .filter(|line| !line.trim_start().starts_with([';', '/']));
    let mut mnemonics = code.filter_map(|line| {
        line.split_whitespace()
            .find(|word| word.starts_with(char::is_alphabetic))
    });
    mnemonics.any(|mnemonic| words(mnemonic).contains(&words(name)))
}

/// Returns the printer for `machine`. Only AMDGPU uses `literal_form` and `wave_size`.
pub fn create_printer(
    machine: Machine,
    literal_form: Option<Op>,
    wave_size: WaveSize,
) -> Box<dyn Printer> {
    match machine.isa {
        Isa::Amdgpu => Box::new(AmdgpuPrinter {
            machine,
            literal_form,
            wave_size,
        }),
        Isa::Nvptx => Box::new(PtxPrinter { machine }),
        Isa::Gen => Box::new(GenPrinter { machine }),
    }
}

/// Formats `text` as a one-line comment. Anything but printable ASCII is escaped, so that a name
/// from the input cannot end the comment.
pub fn format_comment(printer: &dyn Printer, text: &str) -> String {
    let escape = |c: char| {
        if (' '..='~').contains(&c) {
            c.to_string()
        } else {
            c.escape_default().to_string()
        }
    };
    format!(
        "{} {}",
        printer.get_comment_prefix(),
        text.chars().map(escape).collect::<String>()
    )
}
