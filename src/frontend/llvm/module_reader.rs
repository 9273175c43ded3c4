//! The [`Reader`] for a module of LLVM IR.
//!
//! It indexes the module and reads every function's attributes up front. A body is parsed
//! (`function`) and lifted to terms (`lift`) only when the driver asks for it.

use rustc_hash::FxHashMap;

use super::mode_mismatch::find_mode_mismatches;
use super::module::may_divide;
use super::{
    Definition, Dialect, Duplicates, Function, FunctionAttributes, LiftedFunction, Module,
    NEWEST_VERSION, unescape_name,
};
use crate::backend::Target;
use crate::error::{Error, ErrorKind, Location, Result, Source};
use crate::frontend::{DivisionSite, FunctionHeader, ParsedFunction, Reader};
use crate::ir::{Body, TermId};
use crate::semantics::Machine;

/// A module, with the attributes of each of its definitions.
pub struct ModuleReader<'a> {
    pub(super) module: Module<'a>,
    pub(super) attributes: Vec<FunctionAttributes<'a>>,
    /// The LLVM version that will read the output.
    version: u32,
}

/// A function as statements and as terms.
pub struct LlvmFunction<'a> {
    pub(super) definition: Definition<'a>,
    pub(super) function: Function<'a>,
    pub(super) lifted: LiftedFunction<'a>,
}

impl<'a> ModuleReader<'a> {
    /// Indexes `source`. `llvm_version` overrides the version in its `llvm.ident`.
    pub fn new(source: Source<'a>, llvm_version: Option<u32>) -> Result<Self> {
        let module = Module::read(source)?;
        let attributes = module.definitions.iter().map(|definition| {
            Ok(FunctionAttributes::read(&module, definition)?.for_version(llvm_version))
        });
        Ok(ModuleReader {
            attributes: attributes.collect::<Result<_>>()?,
            version: llvm_version
                .or_else(|| module.find_llvm_version())
                .unwrap_or(NEWEST_VERSION),
            module,
        })
    }

    /// Parses `definition`, which lies in `source` and is some version of function `index`.
    fn parse_definition<'t>(
        &'t self,
        index: usize,
        dialect: Dialect,
        source: Source<'t>,
        definition: &Definition<'t>,
    ) -> Result<LlvmFunction<'t>> {
        let function = Function::read(source, definition, &self.module, dialect)?;
        let implied_flags = self.attributes[index].get_implied_flags();
        Ok(LlvmFunction {
            definition: definition.clone(),
            lifted: LiftedFunction::new(
                &function,
                dialect.machine,
                implied_flags,
                Duplicates::Merged,
            )?,
            function,
        })
    }
}

impl Reader for ModuleReader<'_> {
    type Dialect = Dialect;
    type Function<'t>
        = LlvmFunction<'t>
    where
        Self: 't;

    const CHIP_ATTRIBUTE: &'static str = "\"target-cpu\"";

    fn get_source(&self) -> Source<'_> {
        self.module.source
    }

    fn list_headers(&self) -> Vec<FunctionHeader<'_>> {
        let definitions = self.module.definitions.iter().zip(&self.attributes);
        let headers = definitions.map(|(definition, attributes)| FunctionHeader {
            name: unescape_name(definition.name.name()),
            quoted_name: definition.name.text,
            name_offset: Some(definition.name.start),
            start_offset: definition.span().start,
            body_size: definition.body.len(),
            chip: attributes.chip,
            modes: attributes.get_stated_modes(),
            wave_size: attributes.wave_size,
            frozen_reason: attributes.blocking_attribute,
        });
        headers.collect()
    }

    fn may_divide(&self, index: usize) -> bool {
        self.module.may_divide(&self.module.definitions[index])
    }

    fn format_heading(&self, index: usize) -> String {
        let name = self.module.definitions[index].name.name();
        format!("@{}", unescape_name(name))
    }

    fn check_architecture(&self, targets: &[&Target]) -> Result<()> {
        let (Some(token), Some(isa)) = (self.module.triple, self.module.get_isa()) else {
            return Ok(());
        };
        let triple = token.name();
        let error = match targets.iter().find(|target| isa != Some(target.isa())) {
            _ if isa.is_none() => Error::new(
                ErrorKind::UnknownTarget,
                format!("`{triple}` is not a supported GPU triple; pass the device's IR"),
            ),
            Some(target) => Error::new(
                ErrorKind::InvalidArgument,
                format!(
                    "the target {} contradicts the triple `{triple}`",
                    target.name()
                ),
            ),
            None => return Ok(()),
        };
        Err(self.module.source.locate_error(token.start, error))
    }

    fn find_mode_mismatches(&self, machines: &[Machine]) -> Vec<(usize, &'static str)> {
        find_mode_mismatches(&self.module, machines)
    }

    fn create_dialect(&self, index: usize, machine: Machine) -> Dialect {
        self.attributes[index].create_dialect(machine, self.version)
    }

    fn read_function(&self, index: usize, dialect: Dialect) -> Result<LlvmFunction<'_>> {
        let definition = &self.module.definitions[index];
        self.parse_definition(index, dialect, self.module.source, definition)
    }

    fn reread_function<'t>(
        &'t self,
        index: usize,
        dialect: Dialect,
        text: &'t str,
    ) -> Result<Option<LlvmFunction<'t>>> {
        // Every region starts from a division or a square root.
        if !may_divide(text) {
            return Ok(None);
        }
        let source = Source::new(self.module.source.name, text);
        let definition = &Module::read(source)?.definitions[0];
        self.parse_definition(index, dialect, source, definition)
            .map(Some)
    }

    fn resolve_debug_location(&self, debug_location: &str) -> Option<Location> {
        self.module.get_source_location(debug_location)
    }
}

impl ParsedFunction for LlvmFunction<'_> {
    fn body(&self) -> &Body {
        &self.lifted.body
    }

    fn body_mut(&mut self) -> &mut Body {
        &mut self.lifted.body
    }

    fn collect_term_names(&self) -> FxHashMap<TermId, String> {
        self.lifted.collect_term_names(&self.function)
    }

    fn find_division_sites(&self) -> impl Iterator<Item = DivisionSite<'_>> {
        self.lifted.find_division_sites(&self.function)
    }
}
