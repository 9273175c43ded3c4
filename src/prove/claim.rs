//! The statement that the prover decides, and helpers that build its terms.
//!
//! A [`Claim`] says that a replacement refines a source: for every input that satisfies the
//! conditions, each result that the replacement may give is a result that the source allows.
//!
//! ```text
//! conditions:   finite(x)
//! source:       fdiv x, 3.0, !fpmath 2.5
//! replacement:  fmul x, 0x1.555556p-2
//! ```
//!
//! The code may run in several denormal modes, and fast-math flags let either side take several
//! forms. A [`Goal`] is a claim in one run-time mode with those forms listed; it is what the
//! evaluators and the numerical decision procedures work on.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::nan::{collect_moved_terms, collect_read_terms, has_specified_nan};
use crate::analysis::get_full_range;
use crate::float::{Classes, DenormalModes, Denormals, Mode, ValueRange};
use crate::ir::{Flags, Node, Op, Relation, TermId, Terms, Type};
use crate::semantics::Machine;

/// A source and its replacement over one term graph. `terms.machine` has the declared denormal
/// modes, which may be `dynamic`.
#[derive(Clone, Debug)]
pub struct Claim {
    pub terms: Terms,
    /// Boolean terms that are assumed true. The declared ranges of the inputs are assumed as well.
    pub conditions: Vec<TermId>,
    /// The outputs of the original code.
    pub source: Vec<TermId>,
    /// The outputs of the new code, in the order of `source`.
    pub replacement: Vec<TermId>,
    /// The names that a counterexample shows for terms of the source and of the replacement.
    pub names: [FxHashMap<TermId, String>; 2],
    /// Whether every combination of input values can occur. If not, an input on which the sides
    /// differ may be unreachable, and does not refute the claim.
    pub inputs_are_free: bool,
}

impl Claim {
    /// The claim with the source and the replacement exchanged.
    pub fn to_reversed(&self) -> Claim {
        let [source, replacement] = self.names.clone();
        Claim {
            source: self.replacement.clone(),
            replacement: self.source.clone(),
            names: [replacement, source],
            ..self.clone()
        }
    }
}

/// A claim in one run-time denormal mode. Each result of each replacement must be allowed by at
/// least one source.
#[derive(Clone, Debug)]
pub struct Goal {
    /// The machine, with no `dynamic` mode left.
    pub machine: Machine,
    pub conditions: Vec<TermId>,
    /// The outputs of each form of the source. The first is the source as written.
    pub sources: Vec<Vec<TermId>>,
    /// The outputs of each form of the replacement.
    pub replacements: Vec<Vec<TermId>>,
}

/// `roots` and their transitive operands in ascending order, so operands precede their users and
/// the result can be binary searched.
pub fn collect_reachable_terms(terms: &Terms, roots: &[TermId]) -> Vec<TermId> {
    let (mut reachable, mut stack) = (rustc_hash::FxHashSet::default(), roots.to_vec());
    while let Some(id) = stack.pop() {
        if reachable.insert(id) {
            stack.extend(terms[id].args());
        }
    }
    let mut reachable: Vec<TermId> = reachable.into_iter().collect();
    reachable.sort_unstable();
    reachable
}

/// Rebuilds the terms under `roots` bottom-up, and returns the new roots. `replace` receives each
/// old id and its node over the rebuilt operands, and returns a substitute, or `None` to keep it.
pub fn rewrite_terms(
    terms: &mut Terms,
    roots: &[TermId],
    mut replace: impl FnMut(&mut Terms, TermId, Node) -> Option<TermId>,
) -> Vec<TermId> {
    let mut new_ids: FxHashMap<TermId, TermId> = FxHashMap::default();
    for id in collect_reachable_terms(terms, roots) {
        let args: SmallVec<[TermId; 3]> = terms[id].args().iter().map(|arg| new_ids[arg]).collect();
        let node = terms[id].with_args(&args);
        let term = replace(terms, id, node).unwrap_or_else(|| terms.add(node));
        new_ids.insert(id, term);
    }
    roots.iter().map(|root| new_ids[root]).collect()
}

/// Adds the constant `value` of type `ty`, which may be a float or an integer type.
pub fn add_constant(terms: &mut Terms, ty: Type, value: f64) -> TermId {
    terms.add(Node::constant(
        ty,
        ty.format()
            .map_or(value as u64, |format| format.encode(value)),
    ))
}

/// The negation of `id` if `negated` is set, and otherwise `id`.
pub fn negate_if(terms: &mut Terms, id: TermId, negated: bool) -> TermId {
    if negated {
        terms.add(Node::new(Op::Neg, terms[id].ty, &[id]))
    } else {
        id
    }
}

/// A node that never flushes its operands, whatever the denormal mode. Guards compare this way.
pub fn create_unflushed_node(op: Op, ty: Type, args: &[TermId]) -> Node {
    let mut node = Node::new(op, ty, args);
    node.flags = Flags::EXACT;
    node
}

/// Adds the condition that `value` is in one of `classes`.
pub fn add_class_test(terms: &mut Terms, value: TermId, classes: Classes) -> TermId {
    terms.add(Node::new(Op::Class(classes), Type::BOOL, &[value]).with_source_type(terms[value].ty))
}

/// Adds the condition `value relation bound`, which does not flush a denormal `value`.
pub fn add_comparison(terms: &mut Terms, value: TermId, relation: Relation, bound: f64) -> TermId {
    let ty = terms[value].ty;
    let bound = add_constant(terms, ty, bound);
    terms.add(
        create_unflushed_node(Op::Compare(relation), Type::BOOL, &[value, bound])
            .with_source_type(ty),
    )
}

/// Combines `parts` with `op`, which is `And` or `Or`. No parts give the identity of `op`.
pub fn join_conditions(terms: &mut Terms, op: Op, parts: &[TermId]) -> TermId {
    let all = parts
        .iter()
        .copied()
        .reduce(|a, b| terms.add(Node::new(op, Type::BOOL, &[a, b])));
    all.unwrap_or_else(|| add_constant(terms, Type::BOOL, f64::from(op == Op::And)))
}

/// Adds the condition that the float `value` is in `range`.
pub fn add_range_test(terms: &mut Terms, value: TermId, range: ValueRange) -> TermId {
    let special = add_class_test(
        terms,
        value,
        range.get_classes() - Classes::NORMAL - Classes::SUBNORMAL,
    );
    let ranges = range
        .to_intervals()
        .into_iter()
        .filter(|[end, _]| end.is_finite() && *end != 0.0)
        .map(|[a, b]| {
            let above = add_comparison(terms, value, Relation::GREATER | Relation::EQUAL, a.min(b));
            let below = add_comparison(terms, value, Relation::LESS | Relation::EQUAL, a.max(b));
            join_conditions(terms, Op::And, &[above, below])
        });
    let parts: Vec<TermId> = [special].into_iter().chain(ranges).collect();
    join_conditions(terms, Op::Or, &parts)
}

/// Adds the condition that the integer `value` is within the bounds of `range`. A bound beyond
/// 32 bits is omitted, since the `f64` that stores it may be inexact.
fn add_integer_range_test(terms: &mut Terms, value: TermId, range: ValueRange) -> TermId {
    let ty = terms[value].ty;
    let (low, high) = range.get_bounds().unwrap_or((f64::MIN, f64::MAX));
    let ends = [(Relation::GREATER, low), (Relation::LESS, high)]
        .into_iter()
        .filter(|(_, end)| end.abs() <= f64::from(u32::MAX));
    let parts: Vec<TermId> = ends
        .map(|(side, end)| {
            let end = terms.add(Node::constant(ty, end as i64 as u64 & ty.mask()));
            terms.add(
                Node::new(
                    Op::CompareSigned(side | Relation::EQUAL),
                    Type::BOOL,
                    &[value, end],
                )
                .with_source_type(ty),
            )
        })
        .collect();
    join_conditions(terms, Op::And, &parts)
}

/// Adds one condition for each input under `roots` that has a declared range.
pub fn add_input_conditions(terms: &mut Terms, roots: &[TermId]) -> Vec<TermId> {
    let get_declared_range = |id: TermId| {
        terms
            .get_input(id)?
            .range
            .filter(|range| terms[id].ty != Type::BOOL && *range != get_full_range(terms[id].ty))
    };
    let ranges: Vec<(TermId, ValueRange)> = collect_reachable_terms(terms, roots)
        .into_iter()
        .filter_map(|id| Some((id, get_declared_range(id)?)))
        .collect();
    ranges
        .into_iter()
        .map(|(id, range)| {
            if terms[id].ty.is_float() {
                add_range_test(terms, id, range)
            } else {
                add_integer_range_test(terms, id, range)
            }
        })
        .collect()
}

impl Goal {
    /// The conditions and the outputs of every form of both sides.
    pub fn collect_roots(&self) -> Vec<TermId> {
        self.conditions
            .iter()
            .chain(self.sources.iter().chain(&self.replacements).flatten())
            .copied()
            .collect()
    }

    /// The indices of the outputs that may be a NaN with a specified sign or payload. The source as
    /// written decides that, since its other forms lack the `nnan` that makes a NaN poison.
    pub fn collect_nan_outputs(&self, terms: &Terms) -> Vec<usize> {
        let outputs = &self.sources[0];
        // The bits of a computed NaN matter too, if the source both returns and reads them.
        let mut read_terms = collect_read_terms(terms, outputs, Node::reads_nan_bits);
        read_terms.retain(|&id| terms[id].ty.is_float() && terms[id].op.computes_nan());
        let returns_read_term = |output: TermId| {
            terms[output].ty.is_float()
                && !read_terms.is_empty()
                && !read_terms.is_disjoint(&collect_moved_terms(terms, &[output]))
        };
        (0..outputs.len())
            .filter(|&index| {
                has_specified_nan(terms, outputs[index]) || returns_read_term(outputs[index])
            })
            .collect()
    }

    /// The inputs that the conditions and both sides use, in ascending order.
    pub fn collect_inputs(&self, terms: &Terms) -> Vec<TermId> {
        collect_reachable_terms(terms, &self.collect_roots())
            .into_iter()
            .filter(|&id| terms.get_input(id).is_some())
            .collect()
    }
}

/// Expands each `dynamic` denormal mode of `terms.machine` into the three modes that it may be at
/// run time. A mode that applies to no type under `roots` is expanded to `ieee` alone.
pub fn collect_run_time_machines(terms: &Terms, roots: &[TermId]) -> Vec<Machine> {
    use Denormals::*;
    let nodes = collect_reachable_terms(terms, roots);
    let expand_mode = |mode: Mode, for_f32: bool| -> Vec<Mode> {
        let is_type_used = nodes
            .iter()
            .any(|&id| terms[id].ty.is_float() && (terms[id].ty == Type::F32) == for_f32);
        let expand_denormals = |denormals: Denormals| match denormals {
            Dynamic => {
                [Ieee, PreserveSign, PositiveZero][..if is_type_used { 3 } else { 1 }].to_vec()
            }
            fixed => vec![fixed],
        };
        expand_denormals(mode.output)
            .into_iter()
            .flat_map(|output| {
                expand_denormals(mode.input)
                    .into_iter()
                    .map(move |input| Mode { output, input })
            })
            .collect()
    };
    let (machine, declared) = (terms.machine, terms.machine.modes);
    let with_f32_mode = |f32: Mode| {
        expand_mode(declared.other, false)
            .into_iter()
            .map(move |other| Machine {
                modes: DenormalModes { f32, other },
                ..machine
            })
    };
    expand_mode(declared.f32, true)
        .into_iter()
        .flat_map(with_f32_mode)
        .collect()
}
