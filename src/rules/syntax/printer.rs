//! Prints terms in the rule language, for reports and for the rules that `discover` finds.
//!
//! Nested infix operations are always parenthesized, and shared values are bound by `let`:
//!
//! ```text
//! let t1 = rcp(b) in (a * t1) + t1
//! ```

use rustc_hash::FxHashMap;

use crate::float::{format_hexadecimal, frexp};
use crate::ir::{Node, Op, Relation, TermId, Terms, Type};

/// Text to print in place of certain terms: the names of inputs, or `round(1 / C)` for a constant.
pub type TermNames = FxHashMap<TermId, String>;

/// Formats `value` exactly: as a short decimal, as a power of two, or else in hexadecimal.
pub fn format_float(value: f64) -> String {
    let (significand, exponent) = frexp(value);
    let sign = if value < 0.0 { "-" } else { "" };
    if (value * 16.0).fract() == 0.0 && value.abs() <= 65535.0 {
        value.to_string()
    } else if significand.abs() == 0.5 {
        format!("{sign}2^{}", exponent - 1)
    } else {
        format_hexadecimal(value).replace('+', "")
    }
}

/// Formats the constant of type `ty` with the bit pattern `bits`.
pub fn format_constant(ty: Type, bits: u64) -> String {
    match ty {
        Type::Float(format) => format_float(format.decode(bits)),
        _ if ty.sign_extend(bits).unsigned_abs() < 1024 => ty.sign_extend(bits).to_string(),
        _ => format!("{bits:#x}"),
    }
}

/// Formats the term `root` as one expression, with a `let` for each value that has several users.
pub fn format_expression(terms: &Terms, root: TermId, names: &TermNames) -> String {
    let mut use_counts = vec![0; terms.len()];
    use_counts[usize::from(root)] = 1;
    for id in terms.ids().rev() {
        if use_counts[usize::from(id)] > 0 && !names.contains_key(&id) {
            (terms[id].args().iter()).for_each(|&arg| use_counts[usize::from(arg)] += 1);
        }
    }
    let (mut names, mut bindings) = (names.clone(), Vec::new());
    for id in terms.ids().filter(|&id| use_counts[usize::from(id)] > 1) {
        let op = terms[id].op;
        if !op.is_leaf() && !op.is_source_modifier() && !names.contains_key(&id) {
            let name = format!("t{}", bindings.len() + 1);
            bindings.push(format!("{name} = {}", format_inline(terms, id, &names)));
            names.insert(id, name);
        }
    }
    match format_inline(terms, root, &names) {
        body if bindings.is_empty() => body,
        body => format!("let {} in {body}", bindings.join(", ")),
    }
}

/// Formats the term `id` without `let`, repeating each shared value that is not in `names`.
pub fn format_inline(terms: &Terms, id: TermId, names: &TermNames) -> String {
    let node = terms[id];
    if let Some(name) = names.get(&id) {
        return name.clone();
    } else if let Some(bits) = node.as_constant() {
        return format_constant(node.ty, bits);
    }
    let mut args = node.args().to_vec();
    if node.op.is_commutative() && terms[args[0]].as_constant().is_some() {
        args.swap(0, 1);
    }
    let operand = |arg: TermId| match format_inline(terms, arg, names) {
        text if !names.contains_key(&arg) && is_infix(terms, arg) => format!("({text})"),
        text => text,
    };
    match get_infix_symbol(&node) {
        _ if node.op == Op::Neg => format!("-{}", operand(args[0])),
        _ if is_complement(terms, id) => format!("~{}", operand(args[0])),
        Some(symbol) => format!("{} {symbol} {}", operand(args[0]), operand(args[1])),
        None => {
            let args: Vec<String> = args
                .iter()
                .map(|&arg| format_inline(terms, arg, names))
                .collect();
            format!("{}({})", get_function_name(&node), args.join(", "))
        }
    }
}

fn is_complement(terms: &Terms, id: TermId) -> bool {
    let (node, ones) = (&terms[id], Some(terms[id].ty.mask()));
    node.op == Op::Xor
        && node
            .args()
            .iter()
            .any(|&arg| terms[arg].as_constant() == ones)
}

fn is_infix(terms: &Terms, id: TermId) -> bool {
    get_infix_symbol(&terms[id]).is_some()
}

fn get_infix_symbol(node: &Node) -> Option<&'static str> {
    Some(match node.op {
        Op::Add | Op::IntAdd => "+",
        Op::Sub | Op::IntSub => "-",
        Op::Mul | Op::IntMul => "*",
        Op::Div => "/",
        Op::And => "&",
        Op::Or => "|",
        Op::ShiftLeft => "<<",
        Op::ShiftRight => ">>",
        Op::Compare(relation) | Op::CompareSigned(relation) => {
            let outcomes = [Relation::LESS, Relation::EQUAL, Relation::GREATER];
            match outcomes.map(|outcome| relation.contains(outcome)) {
                [true, false, false] => "<",
                [true, true, false] => "<=",
                [false, false, true] => ">",
                [false, true, true] => ">=",
                [false, true, false] => "==",
                _ => "!=",
            }
        }
        _ => return None,
    })
}

fn get_function_name(node: &Node) -> String {
    match node.op {
        Op::Convert => node.ty.to_string(),
        Op::FromSigned => node.source_type.to_string(),
        Op::FromUnsigned => format!("u{}", node.source_type.width()),
        Op::Bitcast if node.ty.is_float() => "float".to_owned(),
        Op::Bitcast => "bits".to_owned(),
        op => op.name().to_owned(),
    }
}
