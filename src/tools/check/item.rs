//! Reads rules, `@src`/`@tgt` pairs, or a module before and after a pass into items to check.
//!
//! Reading reports all syntax errors and proves nothing. Each [`Check`] can then be run on its own,
//! in any order and on any thread.

use crate::backend::Target;
use crate::error::{Error, ErrorKind, Result, Source};
use crate::float::DenormalModes;
use crate::frontend::expression::Expression;
use crate::frontend::llvm::{
    Definition, Dialect, FunctionAttributes, Module, NEWEST_VERSION, PairSide,
    find_redefined_symbol, read_pair, unescape_name,
};
use crate::optimize::driver::Options;
use crate::prove::{Claim, Prover, RuleScope};
use crate::rules::Rule;
use crate::rules::syntax::{parse_rule, parse_rules};
use crate::semantics::Isa;

/// One rule or one pair of functions to prove or refute.
///
/// ```
/// use ulpwise::{Check, Options, Source, Verdict};
///
/// let rules = "quarter: x / 4 = x * 0.25\nthird: x / 3 => x * round(1 / 3)";
/// let checks = Check::rules(Source::new("mine.rules", rules), &Options::default())?;
/// assert_eq!(checks[0].run(false).verdict, Verdict::Proved);
/// assert_eq!(checks[1].run(false).verdict, Verdict::Refuted);
/// # Ok::<(), ulpwise::Error>(())
/// ```
pub struct Check {
    pub(super) name: String,
    pub(super) file: String,
    pub(super) line: usize,
    pub(super) kind: CheckKind,
    pub(super) prover: Prover,
}

pub(super) enum CheckKind {
    /// The variants of one rule, one for each format, and the uses to check.
    Rule(Vec<Rule>, RuleScope),
    /// A pair of functions.
    Claim(Box<Claim>),
    /// The description of a construct that cannot be checked.
    Unsupported(String),
}

impl Check {
    /// A check for each rule of a file, on `options.target` or else on every shipped target.
    pub fn rules(source: Source<'_>, options: &Options) -> Result<Vec<Check>> {
        let modes = (options.denormals.or(options.denormals_f32))
            .map(|_| resolve_modes(options, None, None));
        let scope = RuleScope {
            targets: select_targets(options)?,
            modes,
            fixed_attributes: None,
        };
        let checks = parse_rules(source)?.into_iter().map(|text| {
            let kind = CheckKind::Rule(Rule::build_variants(source, &text)?, scope.clone());
            Ok(Check {
                name: text.name.to_owned(),
                file: source.name.to_owned(),
                line: source.get_location(text.offset).line,
                kind,
                prover: options.prover.clone(),
            })
        });
        checks.collect()
    }

    /// A check of one rule without a name, such as `2 / x => 2 * rcp(x)`, under the expression's
    /// type, flags, accuracy and assumptions and the options' mode.
    pub fn expression(expression: &Expression, options: &Options) -> Result<Check> {
        let source = Source::new("<expression>", &expression.text);
        let assumptions: Vec<Source<'_>> = expression
            .assumptions
            .iter()
            .map(|text| Source::new("<assumption>", text))
            .collect();
        let rule = Rule::with_assumptions(
            source,
            &parse_rule(source)?,
            expression.format,
            &assumptions,
        )?;
        let modes = match &options.target {
            Some(target) => {
                target
                    .resolve_machine(options.denormals_f32, options.denormals)?
                    .modes
            }
            None => resolve_modes(options, None, None),
        };
        let scope = RuleScope {
            targets: select_targets(options)?,
            modes: Some(modes),
            fixed_attributes: Some((expression.flags, expression.ulps)),
        };
        Ok(Check {
            name: expression.text.trim().to_owned(),
            file: source.name.to_owned(),
            line: 1,
            kind: CheckKind::Rule(vec![rule], scope),
            prover: options.prover.clone(),
        })
    }

    /// A check for each pair of functions named `@src` and `@tgt`, or `@src_x` and `@tgt_x`.
    pub fn pairs(source: Source<'_>, options: &Options) -> Result<Vec<Check>> {
        let module = Module::read(source)?;
        let find_definition = |name: String| {
            module
                .definitions
                .iter()
                .find(|definition| definition.name.name() == name)
        };
        let mut checks = Vec::new();
        for definition in &module.definitions {
            for (prefix, other_prefix) in [("src", "tgt"), ("tgt", "src")] {
                let Some(suffix) = definition.name.name().strip_prefix(prefix) else {
                    continue;
                };
                let missing = || {
                    source.make_error(
                        definition.name.start,
                        format!(
                            "{} has no matching function `@{other_prefix}{suffix}`",
                            definition.name.text
                        ),
                    )
                };
                let counterpart =
                    find_definition(format!("{other_prefix}{suffix}")).ok_or_else(missing)?;
                if prefix == "src" {
                    let stem = std::path::Path::new(source.name)
                        .file_stem()
                        .unwrap_or_default()
                        .to_string_lossy();
                    let name = if suffix.is_empty() {
                        stem.into_owned()
                    } else {
                        unescape_name(suffix.trim_start_matches(['_', '.']))
                    };
                    checks.push(Check::from_function_pair(
                        name,
                        [(&module, definition), (&module, counterpart)],
                        options,
                    )?);
                }
            }
        }
        if checks.is_empty() {
            Err(source.make_error(
                0,
                "there is no pair of functions named `@src` and `@tgt`, or `@src_x` and `@tgt_x`",
            ))
        } else {
            Ok(checks)
        }
    }

    /// A check for each function of `before`, against the one of its name in `after`.
    pub fn before_and_after(
        before: Source<'_>,
        after: Source<'_>,
        options: &Options,
    ) -> Result<Vec<Check>> {
        let (old, new) = (Module::read(before)?, Module::read(after)?);
        let changed = find_redefined_symbol(before.text, after.text);
        let checks = old.definitions.iter().map(|definition| {
            let name = unescape_name(definition.name.name());
            match new
                .definitions
                .iter()
                .find(|other| other.name.to_key() == definition.name.to_key())
            {
                Some(_) if let Some(changed) = changed => Ok(Check::from_definition(
                    name,
                    &old,
                    definition,
                    CheckKind::Unsupported(format!(
                        "the two modules define `{changed}` differently"
                    )),
                    options,
                )),
                Some(counterpart) => Check::from_function_pair(
                    name,
                    [(&old, definition), (&new, counterpart)],
                    options,
                ),
                None => Ok(Check::from_definition(
                    name,
                    &old,
                    definition,
                    CheckKind::Unsupported(format!("{} has no function of this name", after.name)),
                    options,
                )),
            }
        });
        checks.collect()
    }

    fn from_definition(
        name: String,
        module: &Module<'_>,
        definition: &Definition<'_>,
        kind: CheckKind,
        options: &Options,
    ) -> Check {
        Check {
            name,
            file: module.source.name.to_owned(),
            line: module.source.get_location(definition.name.start).line,
            kind,
            prover: options.prover.clone(),
        }
    }

    fn from_function_pair(
        name: String,
        functions: [(&Module<'_>, &Definition<'_>); 2],
        options: &Options,
    ) -> Result<Check> {
        let (module, definition) = functions[0];
        let [source, replacement] = functions.map(|(module, definition)| {
            FunctionAttributes::read(module, definition).map(|read| {
                resolve_modes(options, read.mode_f32.or(read.nvptx_ftz_mode), read.mode)
            })
        });
        let (source, replacement) = (source?, replacement?);
        if source != replacement {
            return Ok(Check::from_definition(
                name,
                module,
                definition,
                CheckKind::Unsupported(
                    "the two functions have different denormal modes".to_owned(),
                ),
                options,
            ));
        }
        let uses = |prefix: &str| {
            functions
                .iter()
                .any(|(module, _)| module.source.text.contains(prefix))
        };
        let isa = module
            .get_isa()
            .flatten()
            .unwrap_or(if uses("@llvm.nvvm.") {
                Isa::Nvptx
            } else {
                Isa::Amdgpu
            });
        let chip = options.target.clone().map_or_else(
            || {
                select_targets(options)
                    .map(|all| all.into_iter().find(|replacement| replacement.isa() == isa))
            },
            |replacement| Ok(Some(replacement)),
        )?;
        let chip = chip.ok_or_else(|| {
            Error::new(
                ErrorKind::UnknownTarget,
                format!("no target is shipped for {isa}"),
            )
        })?;
        let dialect = Dialect::new(chip.create_machine(source), NEWEST_VERSION);
        let kind = match read_pair(
            functions.map(|(module, definition)| PairSide { module, definition }),
            dialect,
        )? {
            Ok(pair) => {
                let [source, replacement] = pair.results;
                let mut claim = Claim {
                    terms: pair.terms,
                    conditions: pair.conditions,
                    source,
                    replacement,
                    names: pair.names,
                    inputs_are_free: pair.inputs_are_free,
                };
                for input in pair.poison_inputs {
                    claim.admit_poison(input);
                }
                CheckKind::Claim(Box::new(claim))
            }
            Err(construct) => CheckKind::Unsupported(construct),
        };
        Ok(Check::from_definition(
            name, module, definition, kind, options,
        ))
    }

    /// Returns the name of the rule or function.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// Returns `options.target`, or every shipped target if that is `None`.
fn select_targets(options: &Options) -> Result<Vec<Target>> {
    options.target.clone().map_or_else(
        || Target::names().into_iter().map(Target::named).collect(),
        |target| Ok(vec![target]),
    )
}

/// Returns the denormal modes: `f32` and `other` where a function states them, else the options'.
fn resolve_modes(
    options: &Options,
    f32: Option<crate::float::Mode>,
    other: Option<crate::float::Mode>,
) -> DenormalModes {
    let f32 = f32
        .or(other)
        .or(options.denormals_f32)
        .or(options.denormals);
    DenormalModes {
        f32: f32.unwrap_or_default(),
        other: other.or(options.denormals).unwrap_or_default(),
    }
}
