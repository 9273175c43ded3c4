//! A prefix notation for claims over any format, which the user-facing syntaxes cannot express.
//!
//! ```text
//! (div:2.5:nnan y x) (neg x) => (mul y (rcp x)) (neg x) if (isnormal x)
//! ```
//!
//! Each side is a list of outputs, and the conditions are a list of Boolean terms. An operation has
//! its name in rules, followed by flags, an `!fpmath` bound or a `nofpclass`. Its arity is fixed,
//! so parentheses are only for the reader. `x` and `y` are the inputs.

use crate::float::{Classes, Format};
use crate::ir::{Flags, Input, Node, Op, Relation, TermId, Terms, Type};
use crate::prove::Claim;
use crate::prove::claim::add_constant;
use crate::semantics::Machine;

/// Parses `text` as a claim whose floats have `format`.
pub fn parse_claim(text: &str, format: Format, machine: Machine) -> Claim {
    let (mut terms, ty) = (Terms::new(machine), Type::Float(format));
    let inputs = [(); 2].map(|()| terms.add_input(ty, Input::new_argument(None)));
    let (rewrite, conditions) = text.split_once(" if ").unwrap_or((text, ""));
    let (source, replacement) = rewrite.split_once(" => ").unwrap();
    let [source, replacement, conditions] = [source, replacement, conditions].map(|list| {
        let list = list.replace(['(', ')'], "");
        let mut tokens = list.split_whitespace();
        std::iter::from_fn(|| parse_term(&mut tokens, &mut terms, inputs)).collect()
    });
    Claim {
        terms,
        conditions,
        source,
        replacement,
        names: Default::default(),
        inputs_are_free: true,
    }
}

/// Parses one term, or returns `None` at the end of `tokens`.
fn parse_term(
    tokens: &mut std::str::SplitWhitespace<'_>,
    terms: &mut Terms,
    inputs: [TermId; 2],
) -> Option<TermId> {
    let float = terms[inputs[0]].ty;
    let mut parts = tokens.next()?.split(':');
    let name = parts.next()?;
    if let Ok(value) = name.parse() {
        return Some(add_constant(terms, float, value));
    }
    let (op, ty, operand_type) = match name {
        "x" => return Some(inputs[0]),
        "y" => return Some(inputs[1]),
        "not" => {
            let operand = parse_term(tokens, terms, inputs)?;
            let operands = [operand, add_constant(terms, Type::BOOL, 1.0)];
            return Some(terms.add(Node::new(Op::Xor, Type::BOOL, &operands)));
        }
        "poison" => (Op::Poison, float, float),
        "and" => (Op::And, Type::BOOL, Type::BOOL),
        "or" => (Op::Or, Type::BOOL, Type::BOOL),
        _ => match parse_test(name) {
            Some(test) => (test, Type::BOOL, float),
            None => (Op::from_name(name).expect(name), float, float),
        },
    };
    let operands: Vec<TermId> = (op.operands().iter())
        .map(|_| parse_term(tokens, terms, inputs).unwrap())
        .collect();
    let mut node = Node::new(op, ty, &operands).with_source_type(operand_type);
    parts.for_each(|attribute| apply_attribute(&mut node, attribute));
    Some(terms.add(node))
}

fn parse_test(name: &str) -> Option<Op> {
    Some(match name {
        "lt" => Op::Compare(Relation::LESS),
        "eq" => Op::Compare(Relation::EQUAL),
        "ge" => Op::Compare(Relation::GREATER | Relation::EQUAL),
        "isnan" => Op::Class(Classes::NAN),
        "issnan" => Op::Class(Classes::SIGNALLING_NAN),
        "isfinite" => Op::Class(Classes::FINITE),
        "isnormal" => Op::Class(Classes::NORMAL),
        "isnegative" => Op::Class(Classes::NEGATIVE),
        _ => return None,
    })
}

/// Adds `attribute`, whose parentheses have been removed, to `node`.
fn apply_attribute(node: &mut Node, attribute: &str) {
    match attribute {
        "none" => {}
        "nofpclassnan" | "nofpclasszero" if !node.ty.is_float() => {}
        "nofpclassnan" => node.nofpclass |= Classes::NAN,
        "nofpclasszero" => node.nofpclass |= Classes::ZERO,
        _ => match attribute.parse::<Flags>() {
            Ok(flags) => node.flags |= flags,
            Err(_) => node.ulps = attribute.parse().unwrap(),
        },
    }
}
