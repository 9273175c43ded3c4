//! A chip's cost model, read from JSON.
//!
//! A model lists rows of operations and types with their issue cycles, latency and free source
//! modifiers. The models in `cost-models/` are embedded in the binary, and users can supply their
//! own. An operation that has no row is not an instruction of the chip.

use include_dir::{Dir, include_dir};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::Cycles;
use super::printer::{collect_constant_templates, collect_templates, has_mnemonic};
use crate::error::{Error, ErrorKind, Location, Result, Source, format_unknown_name};
use crate::float::{Classes, DenormalModes, Format, Mode};
use crate::ir::{Node, NodeId, Op, Relation, Type};
use crate::semantics::{Isa, Machine};

static COST_MODELS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/cost-models");

/// Returns the rules that describe how the baseline compiler lowers division on `isa`.
pub fn get_lowerings_text(isa: Isa) -> &'static str {
    COST_MODELS
        .get_file(format!("{isa}.lowerings"))
        .and_then(|file| file.contents_utf8())
        .unwrap_or_default()
}

/// A chip and its cost model.
#[derive(Clone, Debug)]
pub struct Target {
    name: String,
    /// The architecture's version: 9 for gfx900, 80 for sm_80.
    isa: Isa,
    generation: u8,
    /// Whether the chip has no mode that preserves denormals.
    always_flushes: bool,
    /// The multiply-add that has short encodings with a literal, as `v_fmaak_f32` is for `fma`.
    pub(super) literal_form: Option<Op>,
    /// The cost of each instruction, by operation name, result type and operand type.
    pub(super) instructions: FxHashMap<(&'static str, Type, Type), InstructionCost>,
}

/// The source modifiers that an instruction folds for free. Each level includes the previous.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Modifiers {
    None,
    Negation,
    /// Negation and absolute value.
    #[default]
    All,
    /// Also the extension of an f16 operand, as in `v_fma_mix_f32`.
    Mixed,
}

impl Modifiers {
    /// Returns the lowest level at which a user folds `node` as a source modifier, if any does.
    pub fn required_for(node: &Node<impl NodeId>) -> Option<Modifiers> {
        match node.op {
            Op::Neg => Some(Modifiers::Negation),
            Op::Abs => Some(Modifiers::All),
            _ => node.is_f16_to_f32_extension().then_some(Modifiers::Mixed),
        }
    }
}

/// One instruction's entry in the cost model. The `_flushing` fields apply when it may flush
/// denormals, and `cycles_by_constant` when the caller prices it with a constant operand.
#[derive(Clone, Copy, Debug)]
pub(super) struct InstructionCost {
    node: Node,
    cycles: Cycles,
    cycles_flushing: Cycles,
    cycles_by_constant: Option<Cycles>,
    latency: Cycles,
    modifiers: Modifiers,
    modifiers_flushing: Modifiers,
}

/// The JSON schema of a cost model.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CostModelFile {
    #[serde(rename = "format")]
    _format: Version,
    name: Name,
    isa: Isa,
    generation: u8,
    #[serde(default)]
    always_flushes: bool,
    literal_form: Option<Operation>,
    /// Where the latencies come from.
    #[serde(default, rename = "latency_source")]
    _latency_source: String,
    instructions: Vec<CostModelRow>,
}

/// The cost of every combination of `operations` and `types`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CostModelRow {
    operations: Vec<Operation>,
    types: Vec<Types>,
    cycles: Figure,
    cycles_flushing: Option<Figure>,
    cycles_by_constant: Option<Figure>,
    latency: Option<Figure>,
    #[serde(default)]
    modifiers: Modifiers,
    modifiers_flushing: Option<Modifiers>,
    #[serde(rename = "source")]
    _source: String,
}

/// Declares a newtype that is validated during deserialization, so that serde reports the line of
/// an invalid value.
macro_rules! checked {
    ($name:ident($value:ty) from $raw:ty, $json:literal, $check:expr) => {
        #[derive(Deserialize)]
        #[serde(try_from = $json)]
        struct $name($value);

        impl TryFrom<$raw> for $name {
            type Error = String;

            fn try_from(raw: $raw) -> std::result::Result<Self, String> {
                $check(raw).map($name)
            }
        }
    };
}

checked!(Version(()) from u32, "u32", |version| match version {
    1 => Ok(()),
    _ => Err(format!("format {version} is unknown; this ulpwise reads format 1")),
});
checked!(Name(String) from String, "String", |name: String| {
    let plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    plain.then(|| name.to_lowercase()).ok_or("a name has only letters, digits, `_`, `-` and `.`".to_owned())
});
checked!(Figure(Cycles) from f64, "f64", |cycles: f64| {
    (0.0..=10_000.0).contains(&cycles).then(|| Cycles::new(cycles)).ok_or(format!("{cycles} cycles is not between 0 and 10000"))
});
checked!(Operation(Op) from String, "String", |name: String| {
    let instructions = || Op::NAMED.iter().filter(|op| !op.is_division()).chain(&[Op::Compare(Relation::LESS), Op::Class(Classes::NAN)]);
    let found = instructions().find(|op| op.name().eq_ignore_ascii_case(&name));
    found.copied().ok_or_else(|| format_unknown_name("instruction", &name, instructions().map(|op| op.name())))

});
checked!(Types((Type, Type)) from String, "String", |text: String| {
    let lower = text.to_lowercase();
    let (result, operand) = lower.split_once('.').unwrap_or((&lower, &lower));
    Type::from_name(result).zip(Type::from_name(operand)).ok_or(format!("`{text}` is not a type such as `f32`, or `f32.i32` for a conversion"))
});

impl Target {
    /// The names of the shipped targets.
    pub fn names() -> Vec<&'static str> {
        let mut names: Vec<&str> = COST_MODELS
            .files()
            .filter_map(|file| file.path().to_str()?.strip_suffix(".json"))
            .collect();
        names.sort_by_key(|name| (&name[..2], name.len(), *name));
        names
    }

    /// A shipped target, by a name such as `gfx900`, `sm_80` or `gen9`.
    pub fn named(name: &str) -> Result<Target> {
        Target::from_json(Source::new(name, Target::get_shipped_json(name)?))
    }

    /// The JSON of a shipped target's cost model.
    pub fn get_shipped_json(name: &str) -> Result<&'static str> {
        let file = COST_MODELS.get_file(format!("{}.json", Target::normalize_chip_name(name)));
        file.and_then(|file| file.contents_utf8()).ok_or_else(|| {
            Error::new(
                ErrorKind::UnknownTarget,
                format_unknown_name("target", name, Target::names()),
            )
        })
    }

    /// Returns `name` in lower case without feature suffixes, as in `gfx90a:xnack+` and `sm_90a`.
    fn normalize_chip_name(name: &str) -> String {
        let name = name
            .trim()
            .split(':')
            .next()
            .unwrap_or_default()
            .to_lowercase();
        if name.starts_with("sm_") {
            name.trim_end_matches(['a', 'f']).to_owned()
        } else {
            name
        }
    }

    /// Reads a cost model. If two rows describe the same instruction, the later one is used.
    pub fn from_json(source: Source<'_>) -> Result<Target> {
        let file: CostModelFile = serde_json::from_str(source.text).map_err(|error| {
            let location = Location {
                file: source.name.to_owned(),
                line: error.line(),
                column: error.column().max(1),
            };
            let suffix = format!(" at line {} column {}", error.line(), error.column());
            Error {
                kind: ErrorKind::InvalidInput,
                location: Some(location),
                message: error.to_string().replace(&suffix, ""),
            }
        })?;
        let mut instructions = FxHashMap::default();
        for row in &file.instructions {
            let cost = |node: Node| InstructionCost {
                node,
                cycles: row.cycles.0,
                cycles_flushing: row.cycles_flushing.as_ref().unwrap_or(&row.cycles).0,
                cycles_by_constant: row.cycles_by_constant.as_ref().map(|figure| figure.0),
                latency: row.latency.as_ref().unwrap_or(&row.cycles).0,
                modifiers: row.modifiers,
                modifiers_flushing: row.modifiers_flushing.unwrap_or(row.modifiers),
            };
            for operation in &row.operations {
                instructions.extend(row.types.iter().map(|Types((ty, from))| {
                    (
                        (operation.0.name(), *ty, *from),
                        cost(Node::new(operation.0, *ty, &[]).with_source_type(*from)),
                    )
                }));
            }
        }
        let CostModelFile {
            name,
            isa,
            generation,
            always_flushes,
            literal_form,
            ..
        } = file;
        Ok(Target {
            name: name.0,
            isa,
            generation,
            always_flushes,
            literal_form: literal_form.map(|operation| operation.0),
            instructions,
        })
    }

    /// The chip's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether `name` is this chip's, in any letter case and with any suffix for features.
    pub fn is_named(&self, name: &str) -> bool {
        Target::normalize_chip_name(&self.name) == Target::normalize_chip_name(name)
    }

    /// Its instruction set.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The compiler whose code is the baseline.
    pub fn get_baseline_name(&self) -> &'static str {
        if self.isa == Isa::Gen {
            "vendor"
        } else {
            "LLVM"
        }
    }

    /// Returns the issue cycles of `operation`, such as `add` or `rcp`, in `format`, if the model
    /// lists it. For `convert` it is the conversion from `format` to f32.
    pub fn get_operation_cycles(&self, operation: &str, format: Format) -> Option<Cycles> {
        let (op, ty) = (Op::from_name(operation)?, Type::Float(format));
        let node = <Node>::new(op, if op == Op::Convert { Type::F32 } else { ty }, &[])
            .with_source_type(ty);
        self.find_cost(&node).map(|cost| cost.cycles)
    }

    /// Returns the machine for code that states the denormal modes `f32` and `other`. An unstated
    /// mode is the chip's default. Fails if the chip cannot run in the f32 mode.
    pub(crate) fn resolve_machine(
        &self,
        f32: Option<Mode>,
        other: Option<Mode>,
    ) -> Result<Machine> {
        let default = if self.always_flushes {
            Mode::FLUSH
        } else {
            Mode::IEEE
        };
        let modes = DenormalModes {
            f32: f32.or(other).unwrap_or(default),
            other: other.unwrap_or(default),
        };
        if self.always_flushes && modes.f32 != Mode::FLUSH {
            let message = format!(
                "{} always flushes denormals, so it cannot run in mode `{}`; use `preserve-sign`",
                self.name, modes.f32
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(self.create_machine(modes))
    }

    pub(crate) fn create_machine(&self, modes: DenormalModes) -> Machine {
        Machine {
            isa: self.isa,
            generation: self.generation,
            modes,
        }
    }

    fn find_cost(&self, node: &Node<impl NodeId>) -> Option<&InstructionCost> {
        self.instructions
            .get(&(node.op.name(), node.ty, node.source_type))
    }

    /// Whether `node` is an instruction of this chip, or a division that a lowering may expand.
    pub(crate) fn supports_node(&self, node: &Node<impl NodeId>) -> bool {
        self.find_cost(node).is_some() || node.op.is_division()
    }

    /// Returns the issue cycles of `node` without lowering it. An operation that the model lacks
    /// costs as much as an f32 addition, except that a division or square root is infeasible.
    pub(crate) fn get_cycles(
        &self,
        node: &Node<impl NodeId>,
        machine: Machine,
        by_constant: bool,
    ) -> Cycles {
        match self.find_cost(node) {
            _ if node.op.is_leaf() || node.op == Op::Fence => Cycles::ZERO,
            Some(InstructionCost {
                cycles_by_constant: Some(cycles),
                ..
            }) if by_constant => *cycles,
            Some(cost) => {
                if machine.may_flush(node) {
                    cost.cycles_flushing
                } else {
                    cost.cycles
                }
            }
            None if node.op.is_division() => Cycles::INFEASIBLE,
            None => self
                .find_cost(&<Node>::new(Op::Add, Type::F32, &[]))
                .map_or(Cycles::new(1.0), |cost| cost.cycles),
        }
    }

    /// Returns the cycles from the operands of `node` to its result. An operation that the model
    /// lacks is treated as in [`Target::get_cycles`].
    pub(crate) fn get_latency(&self, node: &Node<impl NodeId>) -> Cycles {
        match self.find_cost(node) {
            _ if node.op.is_leaf() || node.op == Op::Fence => Cycles::ZERO,
            Some(cost) => cost.latency,
            None if node.op.is_division() => Cycles::INFEASIBLE,
            None => self
                .find_cost(&<Node>::new(Op::Add, Type::F32, &[]))
                .map_or(Cycles::new(1.0), |cost| cost.latency),
        }
    }

    /// Returns the target without the instructions that match one of `names`, such as `rcp` or
    /// `v_fma_f64`. A vendor's sequence is removed if any of its instructions matches.
    pub(crate) fn without_instructions(&self, names: &[String]) -> Target {
        let mut target = self.clone();
        target.instructions.retain(|_, cost| {
            !names
                .iter()
                .any(|name| self.uses_instruction(&cost.node, name))
        });
        target
    }

    /// Whether `name` matches an operation or a mnemonic of this chip.
    pub(crate) fn has_instruction_named(&self, name: &str) -> bool {
        has_mnemonic(&collect_constant_templates(self), name)
            || self
                .instructions
                .values()
                .any(|cost| self.uses_instruction(&cost.node, name))
    }

    /// Whether `name` is the operation of `node`, or part of a mnemonic that it is printed with.
    fn uses_instruction(&self, node: &Node<impl NodeId>, name: &str) -> bool {
        node.op.name().eq_ignore_ascii_case(name.trim())
            || has_mnemonic(&collect_templates(self, &node.without_args()), name)
    }

    /// Returns the source modifiers that `node` folds on `machine`.
    pub(crate) fn get_modifiers(&self, node: &Node<impl NodeId>, machine: Machine) -> Modifiers {
        self.find_cost(node).map_or(Modifiers::All, |cost| {
            if machine.may_flush(node) {
                cost.modifiers_flushing
            } else {
                cost.modifiers
            }
        })
    }
}
