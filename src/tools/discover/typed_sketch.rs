//! Type-checks a sketch for one format, and matches its left side against a problem.
//!
//! Sketches use the parser and type checker of rules, which have no notion of a hole. Each
//! `hole(v, ...)` is therefore typed as `fence(v)`, an identity operation of the type of `v`, and
//! its other arguments are recorded in a [`HoleDeclaration`].

use super::problem::Problem;
use super::sketches::{SketchCatalog, SketchEntry};
use crate::error::Result;
use crate::float::Format;
use crate::ir::{Op, PatternId, TermId};
use crate::rules::syntax::{Expr, ExprKind, Pattern, Step, TypeChecker, TypingContext};
use crate::rules::{Guard, Substitution};

/// The maximum number of pattern steps in a sketch or in an instruction form.
pub const MAX_STEPS: usize = 64;

/// The maximum number of values that a hole may name. Each may expand to four operands, and with
/// twelve results those still fit the 64-bit masks of `enumerate`.
const MAX_HOLE_VALUES: usize = 12;

/// A sketch as a typed pattern, in which each hole is a `fence` of its first value.
pub struct TypedSketch {
    pub pattern: Pattern,
    pub left: PatternId,
    pub right: PatternId,
    /// One for each `fence` of `pattern`, in order.
    pub holes: Vec<HoleDeclaration>,
    /// Whether the search is pruned by dimensional analysis (see `degree`).
    pub homogeneous: bool,
    /// Whether skeletons are searched cheapest first, which raises the lower bound fastest.
    pub exhaustive: bool,
    guard: Guard,
}

/// The value that a hole's result must approximate on ordinary inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proximity {
    Unconstrained,
    /// `estimate(...)`: the result of the whole expression.
    Result,
    /// `refinement(...)`: the hole's first value.
    FirstValue,
}

const HOLE_KEYWORDS: [(&str, Proximity); 3] = [
    ("hole", Proximity::Unconstrained),
    ("estimate", Proximity::Result),
    ("refinement", Proximity::FirstValue),
];

/// The arguments of a hole, with their names resolved.
pub struct HoleDeclaration {
    pub proximity: Proximity,
    /// The pattern steps that its instructions may use as operands.
    pub values: Vec<PatternId>,
    /// The indices of the catalog entries that supply its instructions and constants.
    pub entries: Vec<usize>,
}

/// Whether the `for` clause of `entry` is absent or lists `format`.
pub fn applies_to_format(entry: &SketchEntry<'_>, format: Format) -> Result<bool> {
    let named = entry.text.types.iter().map(|name| {
        let word = name
            .as_application()
            .map(|(word, _)| word)
            .unwrap_or_default();
        (word.parse::<Format>())
            .map_err(|error| entry.source.make_error(name.offset, error.message))
    });
    let named: Vec<Format> = named.collect::<Result<_>>()?;
    Ok(named.is_empty() || named.contains(&format))
}

/// Rewrites each `hole(v, ...)` in `expr` to `fence(v)`, and appends the original arguments to
/// `holes` in the order in which the type checker visits them.
fn replace_holes_with_fences<'a>(expr: &mut Expr<'a>, holes: &mut Vec<(Proximity, Vec<Expr<'a>>)>) {
    match &mut expr.kind {
        ExprKind::Apply(function, operands)
            if let Some(&(_, proximity)) = HOLE_KEYWORDS.iter().find(|hole| hole.0 == function) =>
        {
            holes.push((proximity, operands.clone()));
            operands.truncate(1);
            "fence".clone_into(function);
        }
        ExprKind::Apply(_, operands) | ExprKind::Compare(_, operands) => {
            (operands.iter_mut()).for_each(|operand| replace_holes_with_fences(operand, holes));
        }
        ExprKind::Named(_, inner) => replace_holes_with_fences(inner, holes),
        ExprKind::Let(bindings, body) => {
            (bindings.iter_mut()).for_each(|(_, value)| replace_holes_with_fences(value, holes));
            replace_holes_with_fences(body, holes);
        }
        ExprKind::Number(_) | ExprKind::Name(_) => {}
    }
}

impl TypedSketch {
    pub fn new<'a>(
        catalog: &SketchCatalog<'_>,
        entry: &SketchEntry<'a>,
        format: Format,
    ) -> Result<TypedSketch> {
        let mut typing = TypeChecker::new(entry.source, format, TypingContext::Source);
        let left = typing.infer_term(&entry.text.source)?;
        typing.context = TypingContext::Replacement(left);
        let is_keyword = |guard: &Expr<'_>, word: &str| matches!(guard.kind, ExprKind::Name(name) if name == word);
        let (words, guards): (Vec<Expr<'a>>, Vec<Expr<'a>>) = (entry.text.guards.iter().cloned())
            .partition(|guard| is_keyword(guard, "homogeneous") || is_keyword(guard, "exhaustive"));
        let guard = Guard::from_conditions(&typing, &guards)?;

        let (mut marked, mut hole_operands) = (entry.text.replacement.clone(), Vec::new());
        replace_holes_with_fences(&mut marked, &mut hole_operands);
        let right = typing.check_term(&marked, typing.pattern[left].ty())?;
        let steps = &typing.pattern.steps;
        let fences: Vec<usize> = (0..steps.len())
            .filter(|&step| matches!(&steps[step], Step::Node(node) if node.op == Op::Fence))
            .collect();
        let is_computed = |step: &Step| matches!(step, Step::Computed(..));
        if hole_operands.is_empty()
            || fences.len() != hole_operands.len()
            || steps.len() > MAX_STEPS
        {
            let message =
                format!("a sketch must have a `hole`, no `fence`, and at most {MAX_STEPS} nodes");
            return Err(typing.make_error(&marked, message));
        } else if steps.iter().any(is_computed) {
            let message =
                "a sketch cannot compute a constant; put it in a pool, and pass that to a hole";
            return Err(typing.make_error(&marked, message));
        }
        let mut holes = Vec::new();
        for ((proximity, operands), fence) in hole_operands.iter().zip(fences) {
            let (mut values, mut entries) = (Vec::new(), Vec::new());
            for operand in operands {
                match typing.resolve_value(operand) {
                    Ok(value) if usize::from(value) < fence => values.push(value),
                    Ok(_) => {
                        return Err(typing.make_error(
                            operand,
                            "a hole can use only values that are defined before it",
                        ));
                    }
                    Err(error) if values.is_empty() => return Err(error),
                    Err(_) => catalog.expand_entry(entry.source, operand, &mut entries)?,
                }
            }
            if values.len() > MAX_HOLE_VALUES {
                return Err(typing.make_error(
                    &operands[0],
                    format!("a hole can use at most {MAX_HOLE_VALUES} values"),
                ));
            }
            holes.push(HoleDeclaration {
                proximity: *proximity,
                values,
                entries,
            });
        }
        Ok(TypedSketch {
            pattern: typing.pattern,
            left,
            right,
            holes,
            homogeneous: words.iter().any(|word| is_keyword(word, "homogeneous")),
            exhaustive: words.iter().any(|word| is_keyword(word, "exhaustive")),
            guard,
        })
    }

    /// Whether the left side is a single name, which stands for all the operands of any expression.
    pub fn matches_any_expression(&self) -> bool {
        matches!(self.pattern[self.left], Step::Variable { .. })
    }

    /// Returns the term of `problem` bound to each step of the left side, or `None` if the left
    /// side does not match or the guard does not hold.
    pub fn match_problem(&self, problem: &Problem<'_>) -> Option<Vec<TermId>> {
        let terms = problem.terms();
        let mut bindings = vec![None; usize::from(self.left) + 1];
        bindings[usize::from(self.left)] = Some(problem.root);
        let mut numerators = Vec::new();
        for step in (0..bindings.len()).rev() {
            let (id, pattern_step) = (bindings[step]?, &self.pattern.steps[step]);
            let node = &terms[id];
            let is_match = match pattern_step {
                _ if self.matches_any_expression() => true,
                Step::Variable { constant: true, .. } => Some(id) == problem.constant,
                Step::Variable { .. } => {
                    problem.operands.contains(&id)
                        || node.as_constant().is_some() && numerators.contains(&id)
                }
                Step::Node(pattern_step) => {
                    numerators.extend((node.op == Op::Div).then(|| node.args()[0]));
                    (pattern_step.op, pattern_step.source_type) == (node.op, node.source_type)
                        && (pattern_step.args().iter().zip(node.args())).all(|(&step, &arg)| {
                            *bindings[usize::from(step)].get_or_insert(arg) == arg
                        })
                }
                Step::Computed(..) => false,
            };
            if !is_match || pattern_step.ty() != node.ty {
                return None;
            }
        }
        let bindings: Vec<TermId> = bindings.into_iter().flatten().collect();
        let substitution = Substitution {
            terms,
            bindings: &bindings,
        };
        (self.guard.evaluate(&substitution) == Some(true)).then_some(bindings)
    }
}
