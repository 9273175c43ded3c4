//! Evaluates the constant pools of a sketch file for one problem.
//!
//! A pool such as `K = any(round(1 / C), 0.5, powers(-4, -1))` lists expressions over `C`, the
//! constant of the problem. Each item is evaluated to a bit pattern for the search, and keeps its
//! source text so that the discovered rule can be written for any `C`.

use smallvec::SmallVec;

use super::degree::Degree;
use super::sketches::SketchEntry;
use crate::error::Result;
use crate::float::{Format, Real, frexp, power_of_two};
use crate::ir::{Input, Node, TermId, Terms, Type};
use crate::rules::syntax::printer;
use crate::rules::syntax::{Expr, ExprKind, Number, Quantity, Step, TypeChecker, TypingContext};
use crate::rules::{build_steps, decode_constant};
use crate::semantics::Machine;

/// The maximum number of constants that one `powers(...)` or `multiples(...)` may expand to.
const MAX_RANGE_LENGTH: i128 = 4096;

/// One evaluated item of a constant pool.
#[derive(Clone, Debug)]
pub struct PoolConstant {
    pub ty: Type,
    pub bits: u64,
    /// Its spelling in a rule, which may refer to `C`.
    pub text: String,
    pub degree: Degree,
}

/// The context in which the items of a pool are evaluated.
#[derive(Clone, Copy)]
pub struct ConstantEvaluator {
    pub machine: Machine,
    /// The format of `C` and of the rule's `for` clause.
    pub format: Format,
    /// The bits of `C`, if the problem has one.
    pub constant: Option<u64>,
}

impl PoolConstant {
    pub fn from_literal(ty: Type, bits: u64) -> PoolConstant {
        let text = printer::format_constant(ty, bits);
        PoolConstant {
            ty,
            bits,
            text,
            degree: Degree::CONSTANT,
        }
    }

    pub fn to_node(&self) -> Node {
        Node::constant(self.ty, self.bits)
    }
}

impl ConstantEvaluator {
    /// Evaluates the items of the pool `entry` in type `ty`. An item is skipped if it has no value
    /// in `ty`, or if it refers to `C` and the problem has no constant.
    pub fn evaluate_pool(self, entry: &SketchEntry<'_>, ty: Type) -> Result<Vec<PoolConstant>> {
        let mut typing = TypeChecker::new(entry.source, self.format, TypingContext::Source);
        let name = Expr {
            offset: entry.text.offset,
            kind: ExprKind::Name("C"),
        };
        typing.context = TypingContext::Replacement(typing.infer_term(&name)?);
        let mut pool = Vec::new();
        for (item, text) in entry.list_items() {
            if let Some(range) = expand_range(&typing, item)? {
                let exact = range.iter().filter_map(|real| {
                    let bits = Step::round_to_constant::<TermId>(real, ty)?.as_constant()?;
                    let rounded = ty.format().map(|format| Real::Float(format.decode(bits)));
                    (rounded.is_none_or(|rounded| rounded.compare(real).is_eq())).then_some(bits)
                });
                pool.extend(exact.map(|bits| PoolConstant::from_literal(ty, bits)));
                continue;
            }
            let number = match item.as_application() {
                Some((function, [number])) if function == "bits" => number,
                _ => item,
            };
            typing.check_number(number)?;
            // Try the item as written, then wrapped in `round(...)`, which arithmetic on `C` and
            // conversion to another type both require.
            let rounded = Expr {
                offset: item.offset,
                kind: ExprKind::Apply("round".to_owned(), vec![item.clone()]),
            };
            let is_infix =
                matches!(item.as_application(), Some((function, [_, _])) if function != "^");
            let spellings = [
                (!is_infix).then(|| (item, text.clone())),
                Some((&rounded, format!("round({text})"))),
            ];
            pool.extend(spellings.into_iter().flatten().find_map(|(item, text)| {
                let bits = self.evaluate_item(&mut typing, item, ty)?;
                let degree = self
                    .infer_degree(&mut typing, item, ty)
                    .unwrap_or(Degree::ANY);
                Some(PoolConstant {
                    ty,
                    bits,
                    text,
                    degree,
                })
            }));
        }
        Ok(pool)
    }

    /// Infers the power of `C` that `item` is proportional to, by evaluating it again with `C`
    /// doubled. Returns `None` unless the two values differ by a power of two.
    fn infer_degree<'a>(
        self,
        typing: &mut TypeChecker<'a>,
        item: &Expr<'a>,
        ty: Type,
    ) -> Option<Degree> {
        let double_bits = |bits: u64| self.format.encode(2.0 * self.format.decode(bits));
        let doubled = ConstantEvaluator {
            constant: self.constant.map(double_bits),
            ..self
        };
        let (before, after) = (
            self.evaluate_item(typing, item, ty)?,
            doubled.evaluate_item(typing, item, ty)?,
        );
        let ratio = match ty.format() {
            _ if before == after => 1.0,
            format => format?.decode(after) / format?.decode(before),
        };
        let (significand, exponent) = frexp(ratio);
        (significand == 0.5).then(|| Degree::of_constant(exponent - 1))
    }

    /// Instantiates `item` as the right side of a rule and returns the bits that it folds to.
    fn evaluate_item<'a>(
        self,
        typing: &mut TypeChecker<'a>,
        item: &Expr<'a>,
        ty: Type,
    ) -> Option<u64> {
        typing.pattern.steps.truncate(1);
        let result = typing.check_term(item, ty).ok()?;
        let (mut terms, mut values) = (Terms::new(self.machine), SmallVec::<[TermId; 24]>::new());
        let rule_type = Type::Float(self.format);
        values.push(match self.constant {
            Some(bits) => terms.add(Node::constant(rule_type, bits)),
            None => add_unconstrained_input(&mut terms, rule_type),
        });
        build_steps(
            &mut terms,
            &typing.pattern,
            &mut values,
            |node| node,
            |graph, step| {
                let Step::Computed(number, ty) = step else {
                    return None;
                };
                Some(crate::rules::MatchGraph::add_node(
                    graph,
                    self.evaluate_number(number, *ty)?,
                ))
            },
        )?;
        terms[values[usize::from(result)]].as_constant()
    }

    /// Evaluates the compile-time expression `number` to a constant of type `ty`.
    pub fn evaluate_number(self, number: &Number, ty: Type) -> Option<Node> {
        let measure = |quantity: Quantity| match quantity {
            Quantity::Constant(_) => decode_constant(Type::Float(self.format), self.constant?),
            _ => None,
        };
        Step::round_to_constant(&number.evaluate(&measure)?, ty)
    }
}

/// Adds an input of type `ty` with no known range.
pub fn add_unconstrained_input(terms: &mut Terms, ty: Type) -> TermId {
    terms.add_input(ty, Input::new_argument(None))
}

/// Expands `powers(FIRST, LAST)` or `multiples(STEP, FIRST, LAST)`. Returns `Ok(None)` for any
/// other `item`.
fn expand_range(typing: &TypeChecker<'_>, item: &Expr<'_>) -> Result<Option<Vec<Real>>> {
    let Some((function, operands)) = item.as_application() else {
        return Ok(None);
    };
    if function != "powers" && function != "multiples" {
        return Ok(None);
    }
    let parse_integer = |operand: &Expr<'_>| {
        let value = typing.check_number(operand)?.evaluate(&|_| None);
        let value = value.and_then(|real| i32::try_from(real.to_integer()?).ok());
        value.ok_or_else(|| typing.make_error(operand, "expected a 32-bit integer"))
    };
    let operands: Vec<i32> = operands.iter().map(parse_integer).collect::<Result<_>>()?;
    let is_short = |first: i32, last: i32| i128::from(last) - i128::from(first) < MAX_RANGE_LENGTH;
    match (function.as_str(), &operands[..]) {
        ("powers", &[first, last]) if is_short(first, last) => Ok(Some(
            ((first..=last).map(power_of_two))
                .filter(|&power| power != 0.0)
                .filter_map(Real::new)
                .collect(),
        )),
        ("multiples", &[step, first, last]) if is_short(first, last) => Ok(Some(
            (first..=last)
                .map(|count| Real::from_integer(i64::from(step) * i64::from(count)))
                .collect(),
        )),
        _ => Err(typing.make_error(
            item,
            format!("expected `powers(FIRST, LAST)` or `multiples(STEP, FIRST, LAST)`, of at most {MAX_RANGE_LENGTH} numbers"),
        )),
    }
}
