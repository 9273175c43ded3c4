//! The optimizer's options, and the construction of an [`Engine`] from them.

use std::str::FromStr;

use crate::backend::{Objective, Target};
use crate::error::{Error, ErrorKind, Result, parse_keyword};
use crate::float::Mode;
use crate::frontend::{OutputDialect, StatedModes};
use crate::optimize::Engine;
use crate::prove::Prover;
use crate::rules::Rules;
use crate::semantics::{Isa, Machine};

/// The form of the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emit {
    /// LLVM IR.
    Llvm,
    /// The target's assembly.
    Assembly,
    /// The report, as JSON.
    Json,
}

impl FromStr for Emit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Emit> {
        parse_keyword(
            "output form",
            name,
            &[
                ("llvm", Emit::Llvm),
                ("asm", Emit::Assembly),
                ("json", Emit::Json),
            ],
        )
    }
}

/// Options for IR and for expressions. Start from [`Options::default`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The chip. By default, each function's `"target-cpu"`.
    pub target: Option<Target>,
    /// The rules. By default, the shipped ones.
    pub rules: Rules,
    /// By default IR gives IR, and an expression or a Gen target gives assembly.
    pub emit: Option<Emit>,
    /// The denormal mode of functions that state none.
    pub denormals: Option<Mode>,
    /// The same for f32 alone.
    pub denormals_f32: Option<Mode>,
    /// The LLVM that will read the output. By default the one in `llvm.ident`, or else the newest.
    pub llvm_version: Option<u32>,
    /// Whether to check each rewritten region against the original.
    pub verify: bool,
    /// Whether a report that accompanies IR output may omit the functions that were neither skipped
    /// nor verified, to save memory.
    pub brief: bool,
    /// Throughput by default.
    pub objective: Objective,
    /// Proves `verified` rules and checks. Clones of the options share its caches.
    pub(crate) prover: Prover,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            target: None,
            rules: Rules::builtin(),
            emit: None,
            denormals: None,
            denormals_f32: None,
            llvm_version: None,
            verify: false,
            brief: false,
            objective: Objective::Throughput,
            prover: Prover::default(),
        }
    }
}

impl Options {
    /// Returns `self.target`, which is required because an expression does not name a chip.
    pub(crate) fn require_target(&self) -> Result<&Target> {
        self.target.as_ref().ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidArgument,
                format!(
                    "an expression needs `--target`, one of {}",
                    Target::names().join(", ")
                ),
            )
        })
    }

    /// Returns the machine for a function on `target`. The options supply the denormal modes that
    /// the function has not `stated`. Fails if `target` cannot run in the resulting mode.
    pub(crate) fn resolve_machine(&self, target: &Target, stated: StatedModes) -> Result<Machine> {
        target.resolve_machine(
            stated.f32.or(self.denormals_f32),
            stated.other.or(self.denormals),
        )
    }

    /// Creates an engine for `target` that emits only operations that `dialect` can express.
    pub(crate) fn create_engine<'a>(
        &'a self,
        target: &'a Target,
        dialect: impl OutputDialect,
    ) -> Engine<'a> {
        let engine = Engine::new(
            target,
            dialect.get_machine(),
            &self.rules,
            &self.prover,
            |node| dialect.can_write(node),
        );
        let engine = engine.with_objective(self.objective);
        match dialect.clamps_nan_to_zero() {
            true => engine,
            false => engine.without_clamp(dialect.get_machine()),
        }
    }

    /// Creates the engine whose costs are those of the output form `emit`.
    pub(super) fn create_engine_for_output<'a>(
        &'a self,
        emit: Emit,
        target: &'a Target,
        dialect: impl OutputDialect,
    ) -> Engine<'a> {
        let mut engine = self.create_engine(target, dialect);
        if self.verify {
            engine = engine.with_verification();
        }
        if emit == Emit::Assembly {
            engine.with_assembly_output()
        } else {
            engine
        }
    }

    /// The output form: `self.emit`, or else assembly for Gen and `default` for other chips.
    pub(super) fn resolve_emit(&self, default: Emit) -> Result<Emit> {
        match (
            self.emit,
            self.target
                .as_ref()
                .filter(|target| target.isa() == Isa::Gen),
        ) {
            (Some(Emit::Llvm), Some(target)) => Err(Error::new(
                ErrorKind::Unsupported,
                format!(
                    "LLVM has no back end for {}; use `--emit asm` or `--emit json`",
                    target.name()
                ),
            )),
            (None, Some(_)) => Ok(Emit::Assembly),
            (emit, _) => Ok(emit.unwrap_or(default)),
        }
    }
}
