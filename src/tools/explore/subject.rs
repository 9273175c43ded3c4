//! The entry points of `explore`, and the [`Subject`] that they share: an expression or one
//! function of an IR module.
//!
//! Flags and error bounds affect the value ranges that are inferred as terms are built, so the
//! subject is read again for each relaxation.

use rayon::prelude::*;

use super::front::explore_target;
use super::relaxation::Relaxation;
use super::{Exploration, Inquiry};
use crate::backend::Target;
use crate::error::{Error, ErrorKind, Result, Source, format_unknown_name};
use crate::float::Format;
use crate::frontend::expression::{Expression, format_heading};
use crate::frontend::llvm::{
    Definition, Dialect, Duplicates, Function, FunctionAttributes, LiftedFunction, Module,
    NEWEST_VERSION, unescape_name,
};
use crate::ir::{Body, Op, PatternId, TermId};
use crate::optimize::driver::Options;
use crate::rules::Assumptions;
use crate::rules::syntax;
use crate::rules::syntax::printer::TermNames;
use crate::rules::syntax::{Expr, ExprKind, TypeChecker};

/// The maximum value of `Inquiry::top`.
const MAX_TOP: usize = 100;

/// The code that is explored.
pub enum Subject<'a> {
    Expression(&'a Expression),
    Function {
        module: &'a Module<'a>,
        definition: &'a Definition<'a>,
        attributes: &'a FunctionAttributes<'a>,
        assumptions: &'a [String],
    },
}

/// Explores an expression.
///
/// ```
/// use ulpwise::{Expression, Inquiry, Options, Target, explore_expression};
///
/// let mut inquiry = Inquiry::default();
/// inquiry.targets = vec![Target::named("gfx900")?];
/// let explored = explore_expression(&Expression::new("x / 255"), &inquiry, &Options::default())?;
/// let [exact, fast] = &explored.candidates[..] else { panic!() };
/// assert_eq!((exact.max_ulp, fast.timing.cycles.get()), (0.5, 1.0));
/// # Ok::<(), ulpwise::Error>(())
/// ```
pub fn explore_expression(
    expression: &Expression,
    inquiry: &Inquiry,
    options: &Options,
) -> Result<Exploration> {
    let default = || options.require_target().cloned();
    explore_subject(
        &Subject::Expression(expression),
        format_heading(expression),
        default,
        inquiry,
        options,
    )
}

/// Explores one function of a module of LLVM IR, on any targets, whatever it was compiled for.
pub fn explore_ir(source: Source<'_>, inquiry: &Inquiry, options: &Options) -> Result<Exploration> {
    let module = Module::read(source)?;
    let definition = select_function(&module, inquiry.function.as_deref())?;
    let attributes =
        FunctionAttributes::read(&module, definition)?.for_version(options.llvm_version);
    let (name, offset) = (definition.name.text, definition.name.start);
    if let Some(attribute) = attributes.blocking_attribute {
        return Err(source
            .make_error(
                offset,
                format!("{name} is {attribute}, so it is never rewritten"),
            )
            .with_kind(ErrorKind::Unsupported));
    }
    let default = || match (&options.target, attributes.chip) {
        (Some(target), _) => Ok(target.clone()),
        (None, Some(chip)) => {
            Target::named(chip).map_err(|error| source.locate_error(offset, error))
        }
        (None, None) => Err(source
            .make_error(
                offset,
                format!(
                    "{name} has no \"target-cpu\"; give `--target`, one of {}",
                    Target::names().join(", ")
                ),
            )
            .with_kind(ErrorKind::InvalidArgument)),
    };
    let subject = Subject::Function {
        module: &module,
        definition,
        attributes: &attributes,
        assumptions: &inquiry.assumptions,
    };
    explore_subject(
        &subject,
        format!("@{}", unescape_name(definition.name.name())),
        default,
        inquiry,
        options,
    )
}

/// Returns the function named `requested`, or by default the only one that may divide.
fn select_function<'m, 'a>(
    module: &'m Module<'a>,
    requested: Option<&str>,
) -> Result<&'m Definition<'a>> {
    let name = |definition: &Definition<'_>| unescape_name(definition.name.name());
    let fail = |cause: String| {
        Error::new(
            ErrorKind::InvalidArgument,
            format!("{}: {cause}", module.source.name),
        )
    };
    if let Some(requested) = requested {
        let is_requested = |definition: &&Definition<'_>| {
            [requested, requested.trim_start_matches('@')].contains(&name(definition).as_str())
        };
        return module.definitions.iter().find(is_requested).ok_or_else(|| {
            let names: Vec<String> = module.definitions.iter().map(name).collect();
            let partial_match = names.iter().find(|name| name.contains(requested));
            fail(match partial_match {
                Some(partial_match) => {
                    format!("unknown function `{requested}`; did you mean `{partial_match}`?")
                }
                None => {
                    format_unknown_name("function", requested, names.iter().map(String::as_str))
                }
            })
        });
    }
    let divides = |definition: &&Definition<'_>| module.may_divide(definition);
    // clang emits a second copy of each OpenCL kernel under this prefix.
    let is_original =
        |definition: &&Definition<'_>| !definition.name.name().starts_with("__clang_ocl_kern_imp_");
    match module
        .definitions
        .iter()
        .filter(divides)
        .filter(is_original)
        .collect::<Vec<_>>()[..]
    {
        [only] => Ok(only),
        [] => Err(fail(
            "no function has a division or a square root".to_owned(),
        )),
        ref several => {
            let names: Vec<String> = several
                .iter()
                .take(12)
                .map(|definition| name(definition))
                .collect();
            Err(fail(format!(
                "{} functions have a division or square root; choose one with `--function`, \
                 such as {}",
                several.len(),
                names.join(", ")
            )))
        }
    }
}

/// Validates `inquiry` and explores each of its targets in parallel. `default` supplies the target
/// if it names none.
fn explore_subject(
    subject: &Subject<'_>,
    title: String,
    default: impl Fn() -> Result<Target>,
    inquiry: &Inquiry,
    options: &Options,
) -> Result<Exploration> {
    let mut targets: Vec<Target> = Vec::new();
    for target in &inquiry.targets {
        targets.extend(
            targets
                .iter()
                .all(|known| known.name() != target.name())
                .then(|| target.clone()),
        );
    }
    if targets.is_empty() {
        targets.push(default()?);
    }
    if inquiry.top > MAX_TOP {
        return Err(Error::new(
            ErrorKind::LimitExceeded,
            format!("at most {MAX_TOP} alternatives can be listed"),
        ));
    }
    let is_known = |name: &&String| {
        Op::from_name(&name.trim().to_lowercase()).is_some_and(|op| !op.is_division())
            || targets
                .iter()
                .any(|target| target.has_instruction_named(name))
    };
    if let Some(name) = inquiry.without.iter().find(|name| !is_known(name)) {
        return Err(Error::new(
            ErrorKind::InvalidArgument,
            format_unknown_name(
                "instruction",
                name,
                Op::NAMED
                    .iter()
                    .filter(|op| !op.is_division())
                    .map(|op| op.name()),
            ),
        ));
    }
    let results: Vec<_> = targets
        .par_iter()
        .map(|target| explore_target(subject, target, inquiry, options))
        .collect();
    let mut exploration = Exploration {
        format: 1,
        subject: title,
        objective: options.objective,
        candidates: Vec::new(),
        alternatives: Vec::new(),
        targets: Vec::new(),
    };
    for found in results {
        let (front, alternatives, report) = found?;
        exploration.candidates.extend(front);
        exploration.alternatives.extend(alternatives);
        exploration.targets.push(report);
    }
    Ok(exploration)
}

impl Subject<'_> {
    /// Returns the denormal modes and LLVM version of the unchanged subject on `target`.
    pub fn get_dialect(&self, target: &Target, options: &Options) -> Result<Dialect> {
        match self {
            Subject::Expression(_) => Ok(Dialect::new(
                target.resolve_machine(options.denormals_f32, options.denormals)?,
                options.llvm_version.unwrap_or(NEWEST_VERSION),
            )),
            Subject::Function {
                module,
                definition,
                attributes,
                ..
            } => {
                let version = options
                    .llvm_version
                    .or(module.find_llvm_version())
                    .unwrap_or(NEWEST_VERSION);
                let machine = options
                    .resolve_machine(target, attributes.get_stated_modes())
                    .map_err(|error| module.source.locate_error(definition.name.start, error))?;
                Ok(attributes.create_dialect(machine, version))
            }
        }
    }

    /// Builds the subject's terms with `relaxation` applied, and returns them with their names.
    pub fn build_body(
        &self,
        dialect: Dialect,
        relaxation: Relaxation,
    ) -> Result<(Body, TermNames)> {
        match self {
            Subject::Expression(expression) => {
                let (body, inputs) = expression
                    .build_body_with(dialect.machine, |node| relaxation.apply_to_node(node))?;
                Ok((
                    body,
                    inputs.into_iter().map(|(name, id)| (id, name)).collect(),
                ))
            }
            Subject::Function {
                module,
                definition,
                attributes,
                assumptions,
            } => {
                let function = Function::read(module.source, definition, module, dialect)?;
                let lifted = LiftedFunction::with_contract(
                    &function,
                    dialect.machine,
                    &|node| {
                        relaxation
                            .apply_to_node(node.with_function_flags(attributes.get_implied_flags()))
                    },
                    Duplicates::Merged,
                )?;
                let (names, mut body) = (lifted.collect_term_names(&function), lifted.body);
                apply_assumptions(&mut body, &names, assumptions)?;
                Ok((body, names))
            }
        }
    }
}

/// Narrows the ranges of the inputs of `body` by the `--assume` conditions in `texts`. An IR name
/// becomes an identifier as follows: `%b` is `b`, `%x.1` is `x_1`, and `%7` is `_7`.
fn apply_assumptions(body: &mut Body, names: &TermNames, texts: &[String]) -> Result<()> {
    if texts.is_empty() {
        return Ok(());
    }
    let get_identifier = |id: TermId| {
        let name = names.get(&id).filter(|_| {
            body.terms
                .get_input(id)
                .is_some_and(|input| input.carried_term.is_none())
        })?;
        let plain: String = name
            .trim_start_matches('%')
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        Some((
            id,
            if plain.starts_with(|c: char| c.is_ascii_digit()) {
                format!("_{plain}")
            } else {
                plain
            },
        ))
    };
    let mut inputs: Vec<(TermId, String)> = body.terms.ids().filter_map(get_identifier).collect();
    // Drop identifiers that two values share, so that using one is an error.
    let all = inputs.clone();
    inputs.retain(|(_, name)| {
        texts.iter().any(|text| text.contains(name.as_str()))
            && all.iter().filter(|(_, other)| other == name).count() == 1
    });
    let mut typing = TypeChecker::new(
        Source::new("<assumption>", ""),
        Format::F32,
        syntax::TypingContext::Expression,
    );
    let steps = inputs.iter().map(|(id, name)| {
        typing.check_term(
            &Expr {
                offset: 0,
                kind: ExprKind::Name(name),
            },
            body.terms[*id].ty,
        )
    });
    let steps: Vec<PatternId> = steps.collect::<Result<_>>()?;
    let assumptions = Assumptions::new(&mut typing, texts)?;
    for ((id, name), step) in inputs.iter().zip(steps) {
        let range = assumptions.narrow_range(step, name, body.terms.get_range(*id))?;
        body.terms.set_input_range(*id, range);
    }
    Ok(())
}
