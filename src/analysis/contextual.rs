//! Range analysis of a whole function, through selects, phis, loops and opaque instructions.
//!
//! [`RangeAnalysis::new`] computes an unconditional range for each term that a division or a
//! condition depends on. For a loop it guesses an invariant for each header phi, starting from the
//! entry value, and widens it until the back edges preserve it.
//!
//! [`RangeAnalysis::get_range`] then narrows a term's range by the conditions of a scope. It
//! recomputes the term from its operands wherever a condition constrains one of them:
//!
//! ```text
//! in the scope [x > 1.0, x < 2.0]      x * 4.0 is in (4, 8)
//! ```

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::conditions::{RangeConstraints, derive_constraints, intersect_constraints};
use super::{compute_range, get_full_range};
use crate::float::ValueRange;
use crate::ir::{Body, Context, Flags, Incoming, Op, Origin, Properties, Scope, TermId, Terms};
use crate::ir::{Condition, Scopes};

/// How many operand levels below a term are searched for a constrained value.
const MAX_NARROWING_DEPTH: usize = 8;
/// How many terms that search visits in total.
const MAX_NARROWING_VISITS: usize = 96;
/// The most passes for finding loop invariants. If they do not suffice, no invariant is used.
const MAX_LOOP_PASSES: usize = 12;

/// The analysis result for one term.
#[derive(Clone, Copy, PartialEq)]
struct AbstractValue {
    range: ValueRange,
    /// Whether every finite value is an integer, and so is zero or at least 1 in magnitude.
    /// Intervals alone cannot show that of a sum.
    is_integral: bool,
}

impl AbstractValue {
    fn join(self, other: AbstractValue) -> AbstractValue {
        AbstractValue {
            range: self.range.join(other.range),
            is_integral: self.is_integral && other.is_integral,
        }
    }
}

/// The ranges of the terms of one function.
pub struct RangeAnalysis<'b> {
    terms: &'b Terms,
    context: &'b Context,
    scopes: Scopes,
    /// For each term, a scope that holds at all of its uses.
    use_scopes: Vec<Scope>,
    /// The unconditional result for each term that a division or a condition depends on.
    values: FxHashMap<TermId, AbstractValue>,
    /// The candidate invariant of each phi in a loop header.
    loop_invariants: FxHashMap<TermId, AbstractValue>,
    constraint_cache: RefCell<FxHashMap<Condition, RangeConstraints>>,
}

impl<'b> RangeAnalysis<'b> {
    pub fn new(body: &'b Body) -> RangeAnalysis<'b> {
        let (use_scopes, scopes) = body.context.compute_use_scopes(&body.terms);
        let mut analysis = RangeAnalysis {
            terms: &body.terms,
            context: &body.context,
            scopes,
            use_scopes,
            values: FxHashMap::default(),
            loop_invariants: FxHashMap::default(),
            constraint_cache: RefCell::default(),
        };
        let mut order = analysis.compute_postorder();
        analysis.run_pass(&order, true);
        analysis.retain_phi_dependents(&mut order);
        for _ in 0..MAX_LOOP_PASSES {
            if analysis.check_loop_invariants(&order) {
                return analysis;
            }
            analysis.run_pass(&order, true);
        }
        analysis.run_pass(&order, false);
        analysis
    }

    /// A scope that holds at every use of the term.
    pub fn get_use_scope(&self, id: TermId) -> Scope {
        self.use_scopes[usize::from(id)]
    }

    /// The range of the term `id` wherever the conditions of `scope` hold.
    pub fn get_range(&self, id: TermId, scope: Scope) -> ValueRange {
        let range = self.get_range_under(id, self.scopes.get_conditions(scope));
        // An empty range means unreachable code. It satisfies every guard, so ignore the scope.
        match range.get_classes().is_empty() {
            true => self.terms.get_range(id),
            false => range,
        }
    }

    fn get_incoming(&self, id: TermId) -> &'b [Incoming] {
        match self.context.origins.get(&id) {
            Some(Origin::Phi(incoming)) => incoming,
            _ => &[],
        }
    }

    fn get_operands(&self, id: TermId) -> &'b [TermId] {
        match self.context.origins.get(&id) {
            Some(Origin::Call(_, operands)) => operands,
            _ => self.terms.get_dependencies(id),
        }
    }

    /// The terms that the divisions and conditions depend on. Operands come before their users,
    /// except across back edges.
    fn compute_postorder(&self) -> Vec<TermId> {
        let divisions = self
            .terms
            .ids()
            .filter(|&id| self.terms[id].op.is_division());
        let conditions = self.context.scopes.get_all_conditions().map(|(id, _)| id);
        let mut starts: Vec<TermId> = conditions.chain(divisions).collect();
        starts.reverse();
        let (mut order, mut visited) = (Vec::new(), vec![false; self.terms.len()]);
        let mut stack: Vec<(TermId, bool)> = Vec::new();
        while let Some((id, finished)) = stack.pop().or_else(|| Some((starts.pop()?, false))) {
            if finished {
                order.push(id);
            } else if !std::mem::replace(&mut visited[usize::from(id)], true) {
                stack.push((id, true));
                stack.extend(
                    self.get_operands(id)
                        .iter()
                        .map(|&operand| (operand, false)),
                );
                for incoming in self.get_incoming(id) {
                    match incoming.is_back_edge {
                        true => starts.push(incoming.term),
                        false => stack.push((incoming.term, false)),
                    }
                }
            }
        }
        order
    }

    /// Removes from `order` the terms that depend on no phi, which no loop invariant can change.
    fn retain_phi_dependents(&self, order: &mut Vec<TermId>) {
        let mut reached = vec![true; self.terms.len()];
        order.retain(|&id| {
            let is_reached = !self.get_incoming(id).is_empty()
                || self
                    .get_operands(id)
                    .iter()
                    .any(|&operand| reached[usize::from(operand)]);
            reached[usize::from(id)] = is_reached;
            is_reached
        });
    }

    /// Recomputes the terms in `order`. If `use_invariants`, a header phi takes its candidate
    /// invariant, initially the value on entry; otherwise it takes its context-free range.
    fn run_pass(&mut self, order: &[TermId], use_invariants: bool) {
        self.constraint_cache.get_mut().clear();
        for id in order {
            self.values.remove(id);
        }
        for &id in order {
            let incoming = self.get_incoming(id);
            let heads_loop = incoming.iter().any(|value| value.is_back_edge);
            let abstract_value = match self.loop_invariants.get(&id) {
                _ if heads_loop && !use_invariants => self.get_value(id),
                Some(&assumed) => assumed,
                None if incoming.is_empty() => self.derive_value(id),
                None => self.join_incoming(id, false),
            };
            self.loop_invariants
                .extend(heads_loop.then_some((id, abstract_value)));
            self.values
                .insert(id, self.refine_value(id, abstract_value));
        }
    }

    /// Whether the back edges preserve every candidate invariant. Widens those that they do not.
    fn check_loop_invariants(&mut self, order: &[TermId]) -> bool {
        let mut holds = true;
        for &id in order {
            let Some(&assumed) = self.loop_invariants.get(&id) else {
                continue;
            };
            let next = self.join_incoming(id, true);
            if assumed.join(next) != assumed {
                let range = assumed.range.widen(next.range);
                self.loop_invariants.insert(
                    id,
                    AbstractValue {
                        range,
                        ..assumed.join(next)
                    },
                );
                holds = false;
            }
        }
        holds
    }

    /// The unconditional result for `id`, or its context-free range if it has not been computed.
    fn get_value(&self, id: TermId) -> AbstractValue {
        self.values
            .get(&id)
            .copied()
            .unwrap_or_else(|| AbstractValue {
                range: self.terms.get_range(id),
                is_integral: false,
            })
    }

    /// Applies an input's declared range, and removes magnitudes below 1 from an integral value.
    fn refine_value(&self, id: TermId, abstract_value: AbstractValue) -> AbstractValue {
        let declared = self
            .terms
            .get_input(id)
            .map(|input| input.range.unwrap_or(get_full_range(self.terms[id].ty)));
        let range = declared.map_or(abstract_value.range, |declared| {
            declared.meet(abstract_value.range)
        });
        let min_magnitude = if abstract_value.is_integral { 1.0 } else { 0.0 };
        AbstractValue {
            range: range.with_magnitudes(min_magnitude, f64::MAX),
            ..abstract_value
        }
    }

    /// The union of the incoming values of the phi `id`, each under the conditions of its edge.
    fn join_incoming(&self, id: TermId, include_back_edges: bool) -> AbstractValue {
        let values = self
            .get_incoming(id)
            .iter()
            .filter(|value| include_back_edges || !value.is_back_edge);
        let each = values.map(|value| {
            let range = self.get_range_under(value.term, self.scopes.get_conditions(value.scope));
            AbstractValue {
                // The phi may have `nsz`.
                range: if self.terms[id].ty.is_float() {
                    range.with_both_zeros()
                } else {
                    range
                },
                ..self.get_value(value.term)
            }
        });
        each.reduce(AbstractValue::join)
            .unwrap_or_else(|| self.get_value(id))
    }

    /// The result for a term other than a phi, from the results for its operands.
    fn derive_value(&self, id: TermId) -> AbstractValue {
        use Op::Select;
        let (node, operands) = (&self.terms[id], self.get_operands(id));
        let range = |(index, &operand): (usize, &TermId)| match node.op == Select && index > 0 {
            true => self.get_range_under(operand, [(operands[0], index == 1)]),
            false => self.get_value(operand).range,
        };
        let operand_ranges: SmallVec<[ValueRange; 3]> =
            operands.iter().enumerate().map(range).collect();
        let are_integral =
            |operands: &[TermId]| operands.iter().all(|&id| self.get_value(id).is_integral);
        let is_rounded = self.terms.machine.get_max_ulp_error(node) == 0.0
            && !node.all_flags().contains(Flags::REASSOC);
        let is_integral = if let Some(bits) = node.as_constant() {
            let format = node.ty.format();
            format.is_some_and(|format| format.decode(bits).fract() == 0.0)
        } else if node.op == Select {
            are_integral(&operands[1..])
        } else if let Some(input) = self.terms.get_input(id) {
            input.carried_term.is_some() && are_integral(operands)
        } else {
            node.op.has(Properties::INTEGRAL)
                || node.op.has(Properties::PRESERVES_INTEGRAL) && are_integral(operands)
        };
        AbstractValue {
            range: self.apply_transfer_function(id, &operand_ranges),
            is_integral: is_integral && is_rounded,
        }
    }

    /// The range of a term other than a phi, from the ranges of its `operands`.
    fn apply_transfer_function(&self, id: TermId, operands: &[ValueRange]) -> ValueRange {
        let node = &self.terms[id];
        match (node.op, self.context.origins.get(&id)) {
            (_, Some(Origin::Call(opaque, _))) => opaque.compute_range(node.ty, operands),
            (Op::Input(_), _) => operands
                .first()
                .copied()
                .unwrap_or_else(|| get_full_range(node.ty)),
            _ => compute_range(node, operands, self.terms.machine),
        }
    }

    fn get_range_under(
        &self,
        id: TermId,
        conditions: impl IntoIterator<Item = Condition>,
    ) -> ValueRange {
        let mut constraints = Vec::new();
        for condition in conditions {
            self.add_constraints(condition, &mut constraints);
        }
        let visits = &mut if constraints.is_empty() {
            0
        } else {
            MAX_NARROWING_VISITS
        };
        self.narrow_range(id, &mut constraints, MAX_NARROWING_DEPTH, visits)
            .unwrap_or_else(|| self.get_value(id).range)
    }

    /// Appends to `constraints` those that follow from `condition`.
    fn add_constraints(&self, condition: Condition, constraints: &mut Vec<(TermId, ValueRange)>) {
        let range = |id: TermId| self.get_value(id).range;
        let find = || derive_constraints(self.terms, self.context, &range, condition);
        constraints.extend_from_slice(
            self.constraint_cache
                .borrow_mut()
                .entry(condition)
                .or_insert_with(find),
        );
    }

    /// The range of `id` under `constraints`, or `None` if they do not narrow it within `depth`
    /// levels and the remaining `visits`.
    fn narrow_range(
        &self,
        id: TermId,
        constraints: &mut Vec<(TermId, ValueRange)>,
        depth: usize,
        visits: &mut usize,
    ) -> Option<ValueRange> {
        *visits = visits.checked_sub(1)?;
        let (operands, outer) = (self.get_operands(id), constraints.len());
        let mut operand_ranges: SmallVec<[Option<ValueRange>; 3]> = SmallVec::new();
        for (index, &operand) in operands.iter().enumerate().filter(|_| depth > 0) {
            let is_select = self.terms[id].op == Op::Select;
            if is_select && index > 0 {
                self.add_constraints((operands[0], index == 1), constraints);
            }
            let matters = !is_select || index > 0;
            operand_ranges.push(
                matters
                    .then(|| self.narrow_range(operand, constraints, depth - 1, visits))
                    .flatten(),
            );
            constraints.truncate(outer);
        }
        let derived = operand_ranges.iter().any(Option::is_some).then(|| {
            let each = operand_ranges.iter().zip(operands);
            let each = each
                .map(|(range, &operand)| range.unwrap_or_else(|| self.get_value(operand).range));
            self.apply_transfer_function(id, &each.collect::<SmallVec<[ValueRange; 3]>>())
        });
        let range = derived
            .into_iter()
            .chain(intersect_constraints(constraints, id))
            .reduce(ValueRange::meet)?;
        let unconditional = self.get_value(id).range;
        Some(unconditional.meet(range)).filter(|range| *range != unconditional)
    }
}
