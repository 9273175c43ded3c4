//! Backward range propagation: what a known condition implies about the values that it tests.
//!
//! The analysis splits the condition at `and`, `or`, `not` and `select`, turns each comparison
//! into a range for both of its operands, and continues through invertible operations:
//!
//! ```text
//! fabs(b) > 0.5 && fabs(b) < 8.0 is true      b is in (-8, -0.5) or (0.5, 8), and not NaN
//! ```

use smallvec::SmallVec;

use super::compute_range;
use super::forward::may_stay_unrounded;
use super::integers::compute_satisfying_integers;
use crate::float::{Classes, DenormalModes, Denormals, ValueRange};
use crate::ir::BitFunction::{Choose, ClearSign, FlipSign};
use crate::ir::IntegerFunction::{self, And, Or, Xor};
use crate::ir::Semantics::{self, Bits, Integer};
use crate::ir::{
    Condition, Context, Flags, Node, Op, Opaque, Origin, RealFunction, Relation, TermId, Terms,
    Type,
};

/// The most terms that are visited for one condition. Stopping early only loses precision.
const MAX_VISITED_TERMS: usize = 48;

/// Pairs of a term and a range that contains its value. A term may be listed more than once.
pub type RangeConstraints = SmallVec<[(TermId, ValueRange); 2]>;

/// The constraints that hold wherever `condition` does. `get_range` returns the unconditional
/// range of a term.
pub fn derive_constraints(
    terms: &Terms,
    context: &Context,
    get_range: &dyn Fn(TermId) -> ValueRange,
    condition: Condition,
) -> RangeConstraints {
    let mut analyzer = ConditionAnalyzer {
        terms,
        context,
        get_range,
        steps_left: MAX_VISITED_TERMS,
    };
    analyzer.analyze_condition(condition)
}

struct ConditionAnalyzer<'a> {
    terms: &'a Terms,
    context: &'a Context,
    get_range: &'a dyn Fn(TermId) -> ValueRange,
    steps_left: usize,
}

impl ConditionAnalyzer<'_> {
    /// Counts one visited term, and returns whether the budget allows it.
    fn consume_step(&mut self) -> bool {
        self.steps_left = self.steps_left.saturating_sub(1);
        self.steps_left > 0
    }

    /// The constraints that follow from the `i1` term `id` having the value `truth`.
    fn analyze_condition(&mut self, (id, truth): Condition) -> RangeConstraints {
        let (terms, mut constraints) = (self.terms, RangeConstraints::new());
        let (node, args) = (&terms[id], terms.get_dependencies(id));
        let is_constant =
            |index: usize, value: bool| terms[args[index]].as_constant() == Some(value.into());
        if !self.consume_step() {
            return constraints;
        }
        if let Some(Origin::Call(Opaque::Class(classes), operands)) = self.context.origins.get(&id)
        {
            let removed = if truth { !*classes } else { *classes };
            let range = (self.get_range)(operands[0]).without(removed);
            self.propagate_backward(operands[0], range, &mut constraints);
            return constraints;
        }
        let get_outcomes = |relation: Relation| if truth { relation } else { !relation };
        // Two subconditions, and whether both hold or only at least one.
        let (parts, is_conjunction) = match node.op.semantics() {
            Integer(And) => ([(args[0], truth), (args[1], truth)], truth),
            Integer(Or) => ([(args[0], truth), (args[1], truth)], !truth),
            Integer(Xor) if is_constant(0, true) => {
                return self.analyze_condition((args[1], !truth));
            }
            Integer(Xor) if is_constant(1, true) => {
                return self.analyze_condition((args[0], !truth));
            }
            Bits(Choose) if is_constant(2, !truth) => ([(args[0], true), (args[1], truth)], true),
            Bits(Choose) if is_constant(1, !truth) => ([(args[0], false), (args[2], truth)], true),
            Bits(Choose) if is_constant(2, truth) => ([(args[0], false), (args[1], truth)], false),
            Bits(Choose) if is_constant(1, truth) => ([(args[0], true), (args[2], truth)], false),
            Semantics::Input if !args.is_empty() => {
                return self.analyze_condition((args[0], truth));
            }
            Semantics::Compare(relation) => {
                let modes = terms.machine.modes;
                return self.analyze_comparison(args, get_outcomes(relation), |relation, other| {
                    let flushes = modes.get_mode(other.format()).input != Denormals::Ieee;
                    compute_satisfying_floats(relation, other, flushes)
                });
            }
            Integer(IntegerFunction::Compare(signedness, relation)) => {
                return self.analyze_comparison(args, get_outcomes(relation), |relation, other| {
                    compute_satisfying_integers(relation, signedness, other, node.source_type)
                });
            }
            Integer(_)
            | Bits(_)
            | Semantics::Input
            | Semantics::Constant(_)
            | Semantics::Poison
            | Semantics::Float(_)
            | Semantics::Exponent
            | Semantics::FromInteger(_)
            | Semantics::ToInteger(_)
            | Semantics::LoweringOnly => return constraints,
        };
        let [first, second] = parts.map(|part| self.analyze_condition(part));
        if is_conjunction {
            return first.into_iter().chain(second).collect();
        }
        // A disjunction constrains only the terms that both of its sides constrain.
        let either = |&(id, _): &(TermId, ValueRange)| {
            Some((
                id,
                intersect_constraints(&first, id)?.join(intersect_constraints(&second, id)?),
            ))
        };
        first.iter().filter_map(either).collect()
    }

    /// The constraints that follow from `operands[0] relation operands[1]`. `solve` returns the
    /// values that stand in a given relation to some value of a given range.
    fn analyze_comparison(
        &mut self,
        operands: &[TermId],
        relation: Relation,
        solve: impl Fn(Relation, ValueRange) -> ValueRange,
    ) -> RangeConstraints {
        let mut constraints = RangeConstraints::new();
        for (index, relation) in [(0, relation), (1, relation.swap_operands())] {
            let range = solve(relation, (self.get_range)(operands[1 - index]));
            self.propagate_backward(operands[index], range, &mut constraints);
        }
        constraints
    }

    /// Appends the constraint that `id` is in `range` and, if the operation of `id` can be
    /// inverted, the constraints that follow for its operand.
    fn propagate_backward(
        &mut self,
        id: TermId,
        range: ValueRange,
        constraints: &mut RangeConstraints,
    ) {
        let (terms, node) = (self.terms, self.terms[id]);
        if node.as_constant().is_some()
            || self.context.nondeterministic_terms.contains(&id)
            || !self.consume_step()
        {
            return;
        }
        let range = range.meet((self.get_range)(id));
        constraints.push((id, self.include_unrounded_value(id, range)));

        let args = terms.get_dependencies(id);
        let apply_inverse = |op: Op, operands: &[ValueRange]| {
            let inverse = Node::new(op, node.source_type, &[id, args[0]][..operands.len()]);
            compute_range(&inverse.with_source_type(node.ty), operands, terms.machine)
        };
        let constant = args
            .iter()
            .position(|&arg| terms[arg].as_constant().is_some());
        let (operand, range) = match node.op.semantics() {
            Semantics::Input if !args.is_empty() => (0, range),
            Bits(FlipSign) => (0, range.negate().with_both_zeros()),
            Bits(ClearSign) => (0, range.join(range.negate()).with_both_zeros()),
            // An extension is exact, so truncation inverts it.
            Semantics::Float(float)
                if matches!(float.function, RealFunction::Identity)
                    && node.ty.width() > node.source_type.width() =>
            {
                let flushes = terms.machine.modes != DenormalModes::default();
                let truncated = apply_inverse(Op::Convert, &[range]).with_both_zeros();
                (0, include_flushed_denormals(truncated, flushes))
            }
            Integer(IntegerFunction::Extend(_)) => (0, apply_inverse(Op::Truncate, &[range])),
            // LLVM tests `low <= n < high` as `n - low < high - low`.
            Integer(IntegerFunction::Add) if let Some(index) = constant => {
                let addend = (self.get_range)(args[index]);
                (1 - index, apply_inverse(Op::IntSub, &[range, addend]))
            }
            Integer(_)
            | Bits(_)
            | Semantics::Input
            | Semantics::Constant(_)
            | Semantics::Poison
            | Semantics::Float(_)
            | Semantics::Compare(_)
            | Semantics::Exponent
            | Semantics::FromInteger(_)
            | Semantics::ToInteger(_)
            | Semantics::LoweringOnly => return,
        };
        self.propagate_backward(args[operand], range, constraints);
    }

    /// Widens the `range` that a comparison establishes for `id`. The comparison sees the rounded
    /// result of a `contract` operation, but a user that is fused with it sees the unrounded one.
    fn include_unrounded_value(&self, id: TermId, range: ValueRange) -> ValueRange {
        let (mut node, mut id) = (self.terms[id], id);
        for _ in 0..MAX_VISITED_TERMS {
            if may_stay_unrounded(&node) {
                let ulps = 2.0 * self.terms.machine.get_max_ulp_error(&node) + 1.0;
                // With these flags too, the fused form may be arbitrarily far from the compared
                // value.
                let has_other_rewrite_flags = node
                    .all_flags()
                    .intersects(Flags::ARCP | Flags::AFN | Flags::REASSOC);
                return match node.ty == Type::Float(range.format()) && !has_other_rewrite_flags {
                    true => range.with_ulp_error(ulps),
                    false => ValueRange::full(range.format()),
                };
            }
            // Fusion looks through these operations.
            let is_transparent =
                node.op.is_source_modifier() || matches!(node.op, Op::Input(_) | Op::Convert);
            match self.terms.get_dependencies(id) {
                &[operand] if is_transparent => (node, id) = (self.terms[operand], operand),
                _ => return range,
            }
        }
        ValueRange::full(range.format())
    }
}

/// The intersection of all constraints on `id`, if there are any.
pub fn intersect_constraints(
    constraints: &[(TermId, ValueRange)],
    id: TermId,
) -> Option<ValueRange> {
    let ranges = constraints.iter().filter(|(other, _)| *other == id);
    ranges.map(|(_, range)| *range).reduce(ValueRange::meet)
}

/// The values that an instruction may read as a value in `read`: if it `flushes` its operands, any
/// denormal may be read as zero.
fn include_flushed_denormals(read: ValueRange, flushes: bool) -> ValueRange {
    let subnormals = ValueRange::full(read.format()).without(!Classes::SUBNORMAL);
    match flushes && read.may_be(Classes::ZERO) {
        true => read.join(subnormals),
        false => read,
    }
}

/// The floats `x` for which `x relation y` is true for some `y` in `other`.
fn compute_satisfying_floats(relation: Relation, other: ValueRange, flushes: bool) -> ValueRange {
    let format = other.format();
    let other = match flushes && other.may_be(Classes::SUBNORMAL) {
        true => other.join(ValueRange::from_bounds(format, -0.0, 0.0)),
        false => other,
    };
    let unordered = match other.may_be(Classes::NAN) {
        true => ValueRange::full(format),
        false => ValueRange::from_value(format, f64::NAN),
    };
    let parts = [
        (
            Relation::LESS,
            compute_greater_values(other.negate()).negate(),
        ),
        (
            Relation::EQUAL,
            other.with_both_zeros().without(Classes::NAN),
        ),
        (Relation::GREATER, compute_greater_values(other)),
        (Relation::UNORDERED, unordered),
    ];
    let allowed = parts
        .into_iter()
        .filter(|(outcome, _)| relation.contains(*outcome));
    include_flushed_denormals(
        allowed.fold(ValueRange::empty(format), |all, (_, part)| all.join(part)),
        flushes,
    )
}

/// The floats that are greater than some value in `range`.
fn compute_greater_values(range: ValueRange) -> ValueRange {
    let format = range.format();
    let Some((low, _)) = range.get_bounds().filter(|(low, _)| *low < f64::INFINITY) else {
        return ValueRange::empty(format);
    };
    let bits = format.encode(low + 0.0);
    let next = format.decode(if low < 0.0 { bits - 1 } else { bits + 1 });
    ValueRange::from_bounds(format, next, f64::INFINITY)
}
