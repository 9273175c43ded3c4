//! The type checker, which turns a syntax tree into a [`Pattern`]: a DAG of typed operations over
//! variables.
//!
//! Checking is bidirectional. The expected type is passed down from the user of an expression.
//! Where the user fixes none, as for the operand of a conversion, the expression's explicit type is
//! used, or else the default float format. So with the default f16, `f16(f32(a) * 3)` has an f16
//! variable `a`, and an f32 product and constant.

use super::{Expr, ExprKind, Number, Pattern, Step};
use crate::error::{Error, Result, Source, format_unknown_name};
use crate::float::{Classes, Format};
use crate::ir::{Node, Op, OperandType, PatternId, Type};

/// What is being checked, which decides the meaning of an unbound name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypingContext {
    /// An expression to optimize: an unbound name is an input.
    Expression,
    /// A rule's source: an unbound name is a variable to match.
    Source,
    /// A rule's replacement or guard: an unbound name is an error. Holds the source's root.
    Replacement(PatternId),
}

/// Builds a pattern from syntax trees.
pub struct TypeChecker<'a> {
    pub context: TypingContext,
    /// The type of every value that has no explicit type.
    pub format: Format,
    pub pattern: Pattern,
    /// The text that error messages refer to.
    pub source: Source<'a>,
    names: Vec<(&'a str, PatternId)>,
}

/// If `name` is a conversion function, returns its opcode, its operand type if the name fixes
/// that (as `u8` does), and its result type if the name fixes that (as `f32` does).
fn parse_conversion(name: &str) -> Option<(Op, Option<Type>, Option<Type>)> {
    let integer = |prefix: char| {
        name.strip_prefix(prefix)
            .and_then(|width| Type::from_name(&format!("i{width}")))
    };
    match (Type::from_name(name), integer('u')) {
        (Some(ty @ Type::Float(_)), _) => Some((Op::Convert, None, Some(ty))),
        (Some(ty), _) => Some((Op::FromSigned, Some(ty), None)),
        (_, Some(ty)) => Some((Op::FromUnsigned, Some(ty), None)),
        _ => (name == "frexp_exp").then_some((Op::Exponent, None, Some(Type::I32))),
    }
}

impl<'a> TypeChecker<'a> {
    pub fn new(source: Source<'a>, format: Format, context: TypingContext) -> Self {
        TypeChecker {
            context,
            format,
            pattern: Pattern::default(),
            source,
            names: Vec::new(),
        }
    }

    /// Creates a checker for a guard on the variables of `pattern`, whose source has root `root`.
    pub fn with_pattern(
        source: Source<'a>,
        format: Format,
        pattern: &'a Pattern,
        root: PatternId,
    ) -> Self {
        let get_name = |(index, step): (usize, &'a Step)| match step {
            Step::Variable { name, .. } => Some((name.as_str(), PatternId::from(index))),
            _ => None,
        };
        TypeChecker {
            pattern: pattern.clone(),
            names: pattern
                .steps
                .iter()
                .enumerate()
                .filter_map(get_name)
                .collect(),
            ..TypeChecker::new(source, format, TypingContext::Replacement(root))
        }
    }

    pub fn make_error(&self, expr: &Expr<'_>, message: impl Into<String>) -> Error {
        self.source.make_error(expr.offset, message)
    }

    fn lookup_name(&self, name: &str) -> Option<PatternId> {
        self.names
            .iter()
            .rev()
            .find(|(known, _)| *known == name)
            .map(|&(_, id)| id)
    }

    pub(super) fn lookup_constant(&self, name: &str) -> Option<PatternId> {
        self.lookup_name(name)
            .filter(|&id| matches!(self.pattern[id], Step::Variable { constant: true, .. }))
    }

    /// Returns the step of the variable or named node that `expr` refers to.
    pub fn resolve_value(&self, expr: &Expr<'_>) -> Result<PatternId> {
        let ExprKind::Name(name) = expr.kind else {
            return Err(self.make_error(expr, "expected the name of a variable"));
        };
        let root = match self.context {
            TypingContext::Replacement(root) => Some(root),
            _ => None,
        };
        let found = self.lookup_name(name).or(root.filter(|_| name == "root"));
        found.ok_or_else(|| {
            self.make_error(
                expr,
                format_unknown_name("name", name, self.names.iter().map(|(name, _)| *name)),
            )
        })
    }

    /// Returns the step of the matched operation called `name`, or the root if `name` is `None`.
    pub fn resolve_node(&self, user: &Expr<'_>, name: Option<&Expr<'_>>) -> Result<PatternId> {
        let root = Expr {
            offset: user.offset,
            kind: ExprKind::Name("root"),
        };
        let name = name.unwrap_or(&root);
        let id = self.resolve_value(name)?;
        match self.pattern[id] {
            Step::Node(_) => Ok(id),
            _ => Err(self.make_error(
                name,
                "expected `root` or a node named on the left, as in `(q: a / b)`",
            )),
        }
    }

    fn push_step(&mut self, step: Step) -> PatternId {
        self.pattern.steps.push(step);
        PatternId::from(self.pattern.steps.len() - 1)
    }

    /// Checks `expr` against its explicit type, or else the default float type.
    pub fn infer_term(&mut self, expr: &Expr<'a>) -> Result<PatternId> {
        self.check_term(
            expr,
            self.find_explicit_type([expr])
                .unwrap_or(Type::Float(self.format)),
        )
    }

    /// Returns the type of the first of `exprs` whose type does not depend on its context.
    fn find_explicit_type<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr<'a>>) -> Option<Type>
    where
        'a: 'e,
    {
        let float = Type::Float(self.format);
        exprs.into_iter().find_map(|expr| match &expr.kind {
            ExprKind::Number(_) => None,
            ExprKind::Name(name) => self.lookup_name(name).map(|id| self.pattern[id].ty()),
            ExprKind::Compare(..) => Some(Type::BOOL),
            ExprKind::Named(_, inner) | ExprKind::Let(_, inner) => {
                self.find_explicit_type([&**inner])
            }
            ExprKind::Apply(name, operands) => match (name.as_str(), operands.as_slice()) {
                _ if let Some((_, _, result)) = parse_conversion(name) => result,
                ("bits", _) => Some(Type::Int(
                    self.find_explicit_type(operands).unwrap_or(float).width(),
                )),
                ("float" | "round" | "toward_zero" | "away_from_zero" | "^", _) => None,
                ("zext8" | "zext16", _) => Some(Type::I32),
                ("select" | "predicated", [_, values @ ..]) => self.find_explicit_type(values),
                ("ldexp" | "ldexp_short" | "copysign_wide", [first, ..]) => {
                    self.find_explicit_type([first])
                }
                ("fma_mixlo", _) => Some(Type::F16),
                ("from_byte", _) => Some(Type::F32),
                ("class", _) => Some(Type::BOOL),
                ("&" | "|" | "~" | "<<" | ">>" | "xor", _) => self
                    .find_explicit_type(operands)
                    .or(Some(Type::Int(float.width()))),
                _ => self.find_explicit_type(operands),
            },
        })
    }

    /// Checks that `expr` has type `ty`, adds its steps to the pattern, and returns the last.
    pub fn check_term(&mut self, expr: &Expr<'a>, ty: Type) -> Result<PatternId> {
        let id = match &expr.kind {
            _ if self.is_number(expr) => self.check_literal(expr, ty)?,
            ExprKind::Name(name) => self.check_variable(expr, name, ty)?,
            ExprKind::Apply(name, operands) => self.check_application(expr, name, operands, ty)?,
            ExprKind::Compare(relations, operands) if relations.len() == 1 => {
                let from = self
                    .find_explicit_type(operands)
                    .unwrap_or(Type::Float(self.format));
                let op = if from.is_float() {
                    Op::Compare(relations[0])
                } else {
                    Op::CompareSigned(relations[0])
                };
                self.check_operands(
                    expr,
                    Node::new(op, Type::BOOL, &[]).with_source_type(from),
                    operands,
                )?
            }
            ExprKind::Number(_) | ExprKind::Compare(..) => {
                return Err(self.make_error(expr, "join two comparisons with `and`"));
            }
            ExprKind::Named(name, inner) => {
                let id = self.check_term(inner, ty)?;
                if self.lookup_name(name).is_some() {
                    return Err(
                        self.make_error(expr, format!("the name `{name}` is already defined"))
                    );
                }
                self.names.push((name, id));
                id
            }
            ExprKind::Let(..) if self.context == TypingContext::Source => {
                return Err(self.make_error(
                    expr,
                    "`let` belongs on the right side; name a node as `(q: a / b)`",
                ));
            }
            ExprKind::Let(bindings, body) => {
                for (name, value) in bindings {
                    let id = self.infer_term(value)?;
                    if self.lookup_name(name).is_some() {
                        return Err(
                            self.make_error(value, format!("the name `{name}` is already defined"))
                        );
                    }
                    self.names.push((name, id));
                }
                self.check_term(body, ty)?
            }
        };
        match self.pattern[id].ty() {
            found if found == ty => Ok(id),
            found => Err(self.make_error(
                expr,
                format!("expected a value of type {ty}, found {found}"),
            )),
        }
    }

    fn is_number(&self, expr: &Expr<'_>) -> bool {
        match &expr.kind {
            ExprKind::Number(_) => true,
            ExprKind::Name(name) => self.lookup_format_constant(name).is_some(),
            ExprKind::Apply(name, operands) => match (name.as_str(), operands.as_slice()) {
                ("-", [operand]) => self.is_number(operand),
                ("round" | "toward_zero" | "away_from_zero", _) => {
                    self.context != TypingContext::Expression
                }
                (name, _) => name == "^",
            },
            _ => false,
        }
    }

    fn check_literal(&mut self, expr: &Expr<'_>, ty: Type) -> Result<PatternId> {
        let number = match &expr.kind {
            // The step itself rounds to `ty`. Keeping `round` would round twice if `ty` is not the
            // default format.
            ExprKind::Apply(name, operands) if name == "round" && operands.len() == 1 => {
                self.check_number(&operands[0])?
            }
            _ => self.check_number(expr)?,
        };
        let Number::Literal(real) = &number else {
            return match self.context {
                TypingContext::Replacement(_) => Ok(self.push_step(Step::Computed(number, ty))),
                _ => {
                    Err(self.make_error(expr, "a computed constant cannot be matched; use a guard"))
                }
            };
        };
        let underflows_to_zero = ty
            .format()
            .is_some_and(|format| real.round(format) == 0.0 && real.to_integer() != Some(0));
        let node = Step::round_to_constant(real, ty).filter(|_| !underflows_to_zero);
        let node =
            node.ok_or_else(|| self.make_error(expr, format!("this number does not fit in {ty}")))?;
        Ok(self.push_step(Step::Node(node)))
    }

    fn check_variable(&mut self, expr: &Expr<'_>, name: &'a str, ty: Type) -> Result<PatternId> {
        let special = [("inf", f64::INFINITY), ("nan", f64::NAN)]
            .into_iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name));
        if let (Some((_, value)), Type::Float(format)) = (special, ty) {
            return Ok(self.push_step(Step::Node(Node::constant(ty, format.encode(value)))));
        }
        if let Some(id) = self.lookup_name(name) {
            return Ok(id);
        } else if matches!(self.context, TypingContext::Replacement(_)) {
            return Err(self.make_error(expr, format!("`{name}` does not appear on the left side")));
        }
        let constant = self.context == TypingContext::Source
            && name.starts_with(|c: char| c.is_ascii_uppercase());
        let id = self.push_step(Step::Variable {
            name: name.to_owned(),
            ty,
            constant,
        });
        self.names.push((name, id));
        Ok(id)
    }

    /// Checks the function or operator `name` applied to `operands`, with result type `ty`.
    fn check_application(
        &mut self,
        expr: &Expr<'_>,
        name: &str,
        operands: &[Expr<'a>],
        ty: Type,
    ) -> Result<PatternId> {
        let float = Type::Float(self.format);
        let operand = self.find_explicit_type(operands);
        let float_operand = operand.filter(|ty| ty.is_float()).unwrap_or(float);
        let float_result = if ty.is_float() { ty } else { float };
        let convert = |op: Op, from: Type, to: Type| Node::new(op, to, &[]).with_source_type(from);
        let select_by_type = |for_float: Op, for_integer: Op| {
            if ty.is_float() {
                for_float
            } else {
                for_integer
            }
        };
        let op = match (name, operands.len()) {
            _ if let Some((op, from, to)) = parse_conversion(name) => {
                let node = convert(
                    op,
                    from.unwrap_or(float_operand),
                    to.unwrap_or(float_result),
                );
                return match operands {
                    [operand] if node.source_type == node.ty => self.check_term(operand, node.ty),
                    _ => self.check_operands(expr, node, operands),
                };
            }
            ("bits", _) => {
                return self.check_operands(
                    expr,
                    convert(Op::Bitcast, float_operand, Type::Int(float_operand.width())),
                    operands,
                );
            }
            ("class", 2) => {
                let mask = match self.check_number(&operands[1])? {
                    Number::Literal(real) => real
                        .to_integer()
                        .and_then(|mask| Classes::from_bits(mask.try_into().ok()?)),
                    _ => None,
                };
                let mask = mask.ok_or_else(|| {
                    self.make_error(
                        &operands[1],
                        "expected a mask of classes from 0 to 1023, as for `llvm.is.fpclass`",
                    )
                })?;
                return self.check_operands(
                    expr,
                    convert(Op::Class(mask), float_operand, Type::BOOL),
                    &operands[..1],
                );
            }
            ("zext8" | "zext16", _) => {
                let from = Type::Int(if name == "zext8" { 8 } else { 16 });
                return self.check_operands(
                    expr,
                    convert(Op::ZeroExtend, from, Type::I32),
                    operands,
                );
            }
            ("float", _) => {
                return self.check_operands(
                    expr,
                    convert(Op::Bitcast, Type::Int(float_result.width()), float_result),
                    operands,
                );
            }
            ("~" | "not", _) | ("-", 1) if !ty.is_float() => {
                let (op, bits) = if name == "-" {
                    (Op::IntSub, 0)
                } else {
                    (Op::Xor, ty.mask())
                };
                let args = [
                    self.push_step(Step::Node(Node::constant(ty, bits))),
                    self.check_term(&operands[0], ty)?,
                ];
                return Ok(self.push_step(Step::Node(Node::new(op, ty, &args))));
            }
            ("-", 1) => Op::Neg,
            ("+", _) => select_by_type(Op::Add, Op::IntAdd),
            ("-", _) => select_by_type(Op::Sub, Op::IntSub),
            ("*", _) => select_by_type(Op::Mul, Op::IntMul),
            ("/", _) => Op::Div,
            ("&", _) => Op::And,
            ("|", _) => Op::Or,
            ("~" | "not", _) => Op::Xor,
            ("<<", _) => Op::ShiftLeft,
            (">>", _) => Op::ShiftRight,
            ("fabs", _) => Op::Abs,
            ("fmin", _) => Op::Min,
            ("fmax", _) => Op::Max,
            _ => self.resolve_op(expr)?,
        };
        if op.operands().contains(&OperandType::From) {
            return Err(self.make_error(
                expr,
                "write a conversion as `f32(x)`, `u8(n)`, `i32(n)`, `bits(x)` or `float(n)`",
            ));
        } else if op != Op::Select && op.is_integer() == ty.is_float() {
            let kind = if op.is_integer() {
                "an integer"
            } else {
                "a float"
            };
            return Err(self.make_error(
                expr,
                format!("expected a value of type {ty}, but `{name}` gives {kind}"),
            ));
        }
        self.check_operands(expr, Node::new(op, ty, &[]), operands)
    }

    /// Checks `operands` against the operand types of `node`, and adds `node` with them as
    /// arguments.
    fn check_operands(
        &mut self,
        expr: &Expr<'_>,
        node: Node<PatternId>,
        operands: &[Expr<'a>],
    ) -> Result<PatternId> {
        let operand_count = node.op.operands().len();
        if operands.len() != operand_count {
            let name = expr
                .as_application()
                .map(|(name, _)| name)
                .unwrap_or_default();
            return Err(self.make_error(
                expr,
                format!(
                    "`{name}` takes {operand_count} operand(s), not {}",
                    operands.len()
                ),
            ));
        }
        let args = operands
            .iter()
            .enumerate()
            .map(|(index, operand)| self.check_term(operand, node.operand_type(index)));
        let args: Vec<PatternId> = args.collect::<Result<_>>()?;
        Ok(self.push_step(Step::Node(node.with_args(&args))))
    }
}
