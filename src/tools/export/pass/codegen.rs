//! Prints a fold as a C++ function, which returns the replacement value or `nullptr`:
//!
//! ```text
//! Value *foldExampleF32(Instruction *I, FoldContext &S) {
//!   Value *Va = nullptr;                                        // the pattern's variables
//!   if (!match(I, m_FDiv(m_Value(Va), ...)))                    // the source pattern
//!     return nullptr;
//!   if (!(getAllowedUlps(I) >= 2.5))                            // each condition of the guard
//!     return nullptr;
//!   bool IsProfitable = (S.isTarget(AMDGPU) && S.IsFlushMode);  // the profitable cases
//!   if (!IsProfitable)
//!     return nullptr;
//!   Value *T1 = S.createRcp(Vb);                                // the replacement
//!   ...
//! }
//! ```
//!
//! A rule's pattern is one list of steps in topological order. The steps up to `rule.source_root`
//! are the source pattern, and the later ones build the replacement. pass.cpp defines
//! `FoldContext`.

use std::fmt::Write;

use super::fold::{Fold, get_root_operands, is_unconstrained_variable};
use super::profitability::{MODES, ProfitableCase, TargetSet};
use crate::float::{Format, Mode, format_hexadecimal};
use crate::frontend::llvm::FLOAT_PREDICATES;
use crate::ir::{Flags, Node, Op, PatternId, Type};
use crate::rules::syntax::{Number, Step};
use crate::rules::{FloatExpr, Rule};
use crate::semantics::Isa;

/// Formats `value` as an exact C++ `double`: in decimal if it is a small multiple of 1/16, and
/// otherwise in hexadecimal.
pub fn format_double(value: f64) -> String {
    match value {
        _ if value.is_nan() => "NAN".to_owned(),
        _ if value.is_infinite() => if value < 0.0 { "-HUGE_VAL" } else { "HUGE_VAL" }.to_owned(),
        _ if value.abs() < 1e6 && (value * 16.0).fract() == 0.0 => format!("{value:?}"),
        _ => format_hexadecimal(value),
    }
}

/// Formats the C++ expression that gives the `ConstantFP` for `value` in `format`.
fn format_constant(format: Format, value: f64) -> String {
    format!(
        "S.get{}({})",
        format.to_string().to_uppercase(),
        format_double(value)
    )
}

/// Returns the C++ variable for the pattern position `step`: `I` for the root, `Va` for the
/// pattern variable `a`, `N3` for a matched instruction and `T3` for a new one.
pub fn get_variable_name(rule: &Rule, step: PatternId) -> String {
    match &rule.pattern[step] {
        _ if step == rule.source_root => "I".to_owned(),
        Step::Variable { name, .. } => format!("V{name}"),
        _ if step < rule.source_root => format!("N{}", usize::from(step)),
        _ => {
            let built = rule.pattern.steps[usize::from(rule.source_root)..usize::from(step)].iter();
            format!(
                "T{}",
                built
                    .filter(|step| !matches!(step, Step::Node(node) if node.op.is_leaf()))
                    .count()
            )
        }
    }
}

/// Formats the C++ expression that gives the `llvm::Type` for `ty`.
fn format_type(ty: Type) -> String {
    match ty {
        Type::F16 => "B.getHalfTy()".to_owned(),
        Type::F64 => "B.getDoubleTy()".to_owned(),
        Type::Float(_) => "B.getFloatTy()".to_owned(),
        Type::Int(width) => format!("B.getIntNTy({width})"),
    }
}

/// Formats `step` as an operand of a new instruction: a constant, or a C++ variable.
fn format_operand(rule: &Rule, step: PatternId) -> String {
    match rule.pattern[step] {
        Step::Node(Node {
            op: Op::Const(bits),
            ty,
            ..
        }) => match ty {
            Type::Float(format) => format_constant(format, format.decode(bits)),
            Type::I32 if ty.sign_extend(bits).abs() < 1024 => {
                format!("B.getInt32({})", ty.sign_extend(bits))
            }
            Type::I32 => format!("B.getInt32({bits:#x})"),
            Type::Int(width) => format!("B.getIntN({width}, {bits:#x})"),
        },
        _ => get_variable_name(rule, step),
    }
}

/// Formats `step` as an `llvm::PatternMatch` expression, or returns `None` if it has an unsupported
/// operation or type. `bound` collects the steps that are already matched, so that a second
/// occurrence of a variable becomes `m_Deferred`.
fn format_matcher(rule: &Rule, step: PatternId, bound: &mut Vec<PatternId>) -> Option<String> {
    let name = get_variable_name(rule, step);
    if bound.contains(&step) {
        return matches!(
            rule.pattern[step],
            Step::Variable {
                constant: false,
                ..
            }
        )
        .then(|| format!("m_Deferred({name})"));
    }
    bound.push(step);
    let node = match &rule.pattern[step] {
        Step::Variable { ty, constant, .. } if *ty == Type::Float(rule.format) => {
            return Some(format!(
                "m_{}({name})",
                if *constant { "ConstantFP" } else { "Value" }
            ));
        }
        Step::Node(node) if node.ty == Type::Float(rule.format) => node,
        _ => return None,
    };
    let matcher = match node.op {
        Op::Const(bits) => {
            return Some(format!(
                "m_SpecificFP({})",
                format_double(rule.format.decode(bits))
            ));
        }
        Op::Div => "m_FDiv",
        Op::Sqrt => "m_Sqrt",
        Op::Mul => "m_c_FMul",
        Op::Add => "m_c_FAdd",
        Op::Sub => "m_FSub",
        Op::Abs => "m_FAbs",
        _ => return None,
    };
    let args: Vec<String> = node
        .args()
        .iter()
        .map(|&arg| format_matcher(rule, arg, bound))
        .collect::<Option<_>>()?;
    let expression = format!("{matcher}({})", args.join(", "));
    Some(if step == rule.source_root {
        expression
    } else {
        format!("m_OneUse(m_CombineAnd(m_Instruction({name}), {expression}))")
    })
}

/// Formats the C++ that computes a replacement's constant `round(number)` of type `ty`. Only one
/// multiplication, division or negation of exact operands is supported: with a single rounding,
/// `APFloat` gives the value that the rule was proved for.
fn format_computed_constant(rule: &Rule, number: &Number, ty: Type) -> Option<String> {
    let format = ty.format()?;
    let format_operand = |operand: &FloatExpr| match operand {
        FloatExpr::Literal(value) => Some(format_constant(format, *value)),
        FloatExpr::Constant(step) if rule.pattern[*step].ty() == ty => {
            Some(get_variable_name(rule, *step))
        }
        _ => None,
    };
    // Both C++ functions return null for a result that is not finite.
    let (function, [left, right]) = match FloatExpr::from_rounded(number, format, &|_| None)? {
        FloatExpr::Neg(operand) => ("multiplyConstants", [FloatExpr::Literal(-1.0), *operand]),
        FloatExpr::Finite(operation) => match *operation {
            FloatExpr::Arithmetic(Op::Mul, operands) => ("multiplyConstants", *operands),
            FloatExpr::Arithmetic(Op::Div, operands) => ("divideConstants", *operands),
            _ => return None,
        },
        _ => return None,
    };
    Some(format!(
        "{function}({}, {})",
        format_operand(&left)?,
        format_operand(&right)?
    ))
}

/// Formats the C++ that creates the instruction `node`, or returns `None` if it is unsupported.
fn format_builder_call(rule: &Rule, node: &Node<PatternId>) -> Option<String> {
    use Op::*;
    let args = node
        .args()
        .iter()
        .map(|&arg| format_operand(rule, arg))
        .collect::<Vec<_>>()
        .join(", ");
    let builder_call = |name: &str| format!("B.Create{name}({args})");
    let cast = |name: &str| format!("B.Create{name}({args}, {})", format_type(node.ty));
    let intrinsic_call = |name: &str| format!("S.createIntrinsic(Intrinsic::{name}, {{{args}}})");
    let ptx = |name: &str| {
        format!("B.CreateIntrinsic(Intrinsic::nvvm_{name}_approx_f, {{}}, {{{args}}})")
    };
    Some(match node.op {
        Neg => builder_call("FNeg"),
        Mul => format!("S.createFMul({args})"),
        Add | Sub => builder_call(&format!("F{:?}", node.op)),
        IntAdd | IntSub | IntMul => builder_call(&format!("{:?}", node.op)[3..]),
        And | Or | Xor | Select => builder_call(&format!("{:?}", node.op)),
        ShiftLeft => builder_call("Shl"),
        ShiftRight => builder_call("LShr"),
        ShiftRightSigned => builder_call("AShr"),
        Compare(relation) => format!(
            "B.CreateFCmp(CmpInst::FCMP_{}, {args})",
            FLOAT_PREDICATES[usize::from(relation.bits())].to_uppercase()
        ),
        Bitcast => cast("BitCast"),
        Convert if node.ty == Type::F16 && node.source_type == Type::F32 => {
            format!("S.createTruncToHalf({args})")
        }
        Convert => cast("FPCast"),
        Abs => intrinsic_call("fabs"),
        CopySign | Fma | Canonicalize => intrinsic_call(node.op.name()),
        Min | Max => intrinsic_call(&format!("{}num", node.op.name())),
        Fence => format!("S.createFence({args})"),
        Significand | DivFixup => intrinsic_call(&format!("amdgcn_{}", node.op.name())),
        Exponent => {
            format!("B.CreateIntrinsic(B.getInt32Ty(), Intrinsic::amdgcn_frexp_exp, {{{args}}})")
        }
        Ldexp => builder_call("Ldexp"),
        Rcp | Rsq => format!("S.create{:?}({args})", node.op),
        NativeSqrt => format!("S.createSqrt({args})"),
        SqrtApprox => format!("S.createFence({})", ptx("sqrt")),
        RsqApprox => ptx("rsqrt"),
        _ => return None,
    })
}

/// Formats the replacement as two groups of statements: those that compute its constants, and those
/// that create its instructions. The first group may return `nullptr`, so it must run before any
/// instruction is inserted. The error names what has no translation.
fn format_replacement(rule: &Rule) -> Result<[String; 2], String> {
    let [mut constants, mut operations] = [String::new(), String::new()];
    for (index, step) in rule
        .pattern
        .steps
        .iter()
        .enumerate()
        .skip(usize::from(rule.source_root) + 1)
    {
        let name = get_variable_name(rule, index.into());
        match step {
            Step::Computed(number, ty) => {
                let value = format_computed_constant(rule, number, *ty)
                    .ok_or("the plugin cannot compute a constant of its replacement")?;
                let _ = write!(
                    constants,
                    "  Value *{name} = {value};\n  if (!{name})\n    return nullptr;\n"
                );
            }
            Step::Node(node) if !node.op.is_leaf() => {
                let value = format_builder_call(rule, node).ok_or_else(|| {
                    format!(
                        "the plugin cannot create the operation `{}`",
                        node.op.name()
                    )
                })?;
                let _ = writeln!(operations, "  Value *{name} = {value};");
            }
            _ => {}
        }
    }
    Ok([constants, operations])
}

/// Checks that both sides of `rule` can be printed. The error is the reason why one cannot.
pub fn check_translatable(rule: &Rule) -> Result<(), String> {
    format_matcher(rule, rule.source_root, &mut Vec::new())
        .ok_or("the plugin cannot match an operation or type of its source pattern")?;
    format_replacement(rule).map(drop)
}

/// Formats `fold.profitable_cases` as C++ conditions, of which one must hold. Cases that differ
/// only in their target or denormal mode are merged into one condition.
fn format_profitability_conditions(fold: &Fold, chips: &TargetSet<'_>) -> Vec<String> {
    let chips_of = |reference: &ProfitableCase| -> Vec<usize> {
        let matching = fold.profitable_cases.iter().filter(|case| {
            ProfitableCase {
                chip: reference.chip,
                ..**case
            } == *reference
        });
        matching.map(|case| case.chip).collect()
    };
    let mut groups: Vec<(Vec<usize>, ProfitableCase, Vec<Mode>)> = Vec::new();
    for case in &fold.profitable_cases {
        let case_chips = chips_of(case);
        match groups.iter_mut().find(|(chips, known, _)| {
            (chips, known.ulps_limit, known.excluded_flags)
                == (&case_chips, case.ulps_limit, case.excluded_flags)
        }) {
            Some((.., modes)) => modes.extend((!modes.contains(&case.mode)).then_some(case.mode)),
            None => groups.push((case_chips, *case, vec![case.mode])),
        }
    }
    // An f32-only fold that is profitable on every exported target of an instruction set is enabled
    // for the whole instruction set, which includes chips that the plugin does not know by name.
    let is_f32_only = fold
        .rule
        .get_source_operations()
        .chain(fold.rule.get_replacement_operations())
        .all(|node| node.format().is_none_or(|format| format == Format::F32));
    let conditions = groups.into_iter().map(|(case_chips, case, modes)| {
        let names =
            [Isa::Amdgpu, Isa::Nvptx]
                .into_iter()
                .flat_map(|isa| match chips.list_chips(isa) {
                    isa_chips
                        if is_f32_only
                            && !isa_chips.is_empty()
                            && isa_chips.iter().all(|chip| case_chips.contains(chip)) =>
                    {
                        vec![isa.name().to_uppercase()]
                    }
                    isa_chips => isa_chips
                        .into_iter()
                        .filter(|chip| case_chips.contains(chip))
                        .map(|chip| chips.get_cpp_symbol(chip))
                        .collect(),
                });
        let mode = match MODES.map(|mode| modes.contains(&mode)) {
            [true, true, true] => "",
            [true, true, false] => "(S.IsIEEEMode || S.IsFlushMode)",
            [true, false, false] => "S.IsIEEEMode",
            [false, true, false] => "S.IsFlushMode",
            [false, true, true] => "!S.IsIEEEMode",
            [true, false, true] => "!S.IsFlushMode",
            [false, false, _] => "!S.IsIEEEMode && !S.IsFlushMode",
        };
        let parts = [
            Some(format!(
                "S.isTarget({})",
                names.collect::<Vec<_>>().join(" | ")
            )),
            Some(mode.to_owned()).filter(|mode| !mode.is_empty()),
            case.ulps_limit
                .map(|ulps| format!("getAllowedUlps(I) < {ulps:?}")),
            case.excluded_flags
                .contains(Flags::ARCP)
                .then(|| "!I->hasAllowReciprocal()".to_owned()),
            case.excluded_flags
                .contains(Flags::AFN)
                .then(|| "!I->hasApproxFunc()".to_owned()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" && ")
    });
    conditions.collect()
}

/// Formats the C++ function for `fold`, whose rule must have passed `check_translatable`.
pub fn format_fold_function(fold: &Fold, chips: &TargetSet<'_>) -> String {
    let rule = &fold.rule;
    let mut text = format!(
        "// {}: {}\nValue *{}(Instruction *I, FoldContext &S) {{\n",
        rule.name, rule.statement, fold.function_name
    );
    let (mut bailout_conditions, (numerator, last_operand)) = (Vec::new(), get_root_operands(rule));
    for step in (0..usize::from(rule.source_root)).map(PatternId::from) {
        let name = get_variable_name(rule, step);
        let _ = match &rule.pattern[step] {
            Step::Variable { constant: true, .. } => {
                bailout_conditions.push(format!("!{name}->getValueAPF().isFinite()"));
                writeln!(text, "  ConstantFP *{name} = nullptr;")
            }
            Step::Variable { .. } => writeln!(text, "  Value *{name} = nullptr;"),
            Step::Node(node) if !node.op.is_leaf() => {
                writeln!(text, "  Instruction *{name} = nullptr;")
            }
            _ => Ok(()),
        };
    }
    bailout_conditions.insert(
        0,
        format!(
            "!match(I, {})",
            format_matcher(rule, rule.source_root, &mut Vec::new()).unwrap_or_default()
        ),
    );
    bailout_conditions.extend(
        is_unconstrained_variable(rule, last_operand)
            .then(|| format!("isa<Constant>({})", get_variable_name(rule, last_operand))),
    );
    bailout_conditions.extend(
        numerator
            .filter(|_| fold.skips_unit_numerator)
            .map(|step| format!("isPlusOrMinusOne({})", get_variable_name(rule, step))),
    );
    bailout_conditions.extend(
        rule.get_replacement_operations()
            .any(|node| matches!(node.op, Op::Compare(_) | Op::Min | Op::Max))
            .then(|| "S.AssumesNoNaN".to_owned()),
    );
    let has_half_arithmetic = rule.get_replacement_operations().any(|node| {
        node.format() == Some(Format::F16) && !matches!(node.op, Op::Convert | Op::Select)
    });
    bailout_conditions.extend(has_half_arithmetic.then(|| "S.AlwaysFlushesHalf".to_owned()));
    let _ = write!(
        text,
        "  if ({})\n    return nullptr;\n",
        bailout_conditions.join(" ||\n      ")
    );
    for (source_text, code) in &fold.conditions {
        let is_atom = code.ends_with(')')
            && (code.starts_with('(') || !code.contains(['<', '=']) && !code.contains(" > "));
        let negated = if is_atom {
            format!("!{code}")
        } else {
            format!("!({code})")
        };
        let _ = write!(
            text,
            "  // {source_text}\n  if ({negated})\n    return nullptr;\n"
        );
    }
    let cases: Vec<String> = format_profitability_conditions(fold, chips)
        .into_iter()
        .map(|case| format!("({case})"))
        .collect();
    let [constants, operations] = format_replacement(rule).unwrap_or_default();
    let _ = write!(
        text,
        "  bool IsProfitable = {};\n  if (!IsProfitable)\n    return nullptr;\n{constants}",
        cases.join(" ||\n                      ")
    );
    if operations.contains("B.") {
        text += "  IRBuilder<> &B = S.Builder;\n";
    }
    text + &operations
        + &format!(
            "  return {};\n}}\n",
            format_operand(rule, rule.replacement_root)
        )
}
