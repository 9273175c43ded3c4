//! The reference evaluator, which decides a goal for one input directly from the definition.
//!
//! An instruction may have several results: a 2.5-ulp division has about five, and a denormal
//! result may or may not be flushed. An *execution* of one side picks one result for each term.
//! The goal holds for an input if, for every execution of every form of the replacement, some
//! execution of some form of the source has the same outputs or poison in their place.
//!
//! Both quantifiers are depth-first searches over the terms in operand order, with the results
//! that `semantics` lists for each instruction. A term is evaluated once per execution, so all its
//! users see one value. All NaNs compare equal, except at the outputs whose NaN bits the source
//! specifies.
//!
//! A search is incomplete if a result set is too large to list or the step limit is reached. The
//! goal *holds* only if the search of the replacement was complete, and *fails* only if that of
//! the source was; otherwise the outcome is unknown.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::ir::{Node, Op, TermId, Terms, Type};
use crate::prove::claim::{Goal, collect_reachable_terms};
use crate::prove::nan::{NanOrigin, collect_read_terms};
use crate::semantics::{Machine, compute_allowed_results};

/// The maximum number of terms that one search of one side evaluates after its first execution.
const MAX_STEPS: usize = 20_000;
/// The maximum number of steps in all searches of the source for one input.
const MAX_SOURCE_STEPS: u64 = 1_000_000;
/// The maximum number of terms with several results in one execution. The search recurses at each.
const MAX_BRANCH_DEPTH: usize = 1_000;

/// A bit pattern, or `None` for poison.
pub type Value = Option<u64>;

/// The outcome of a goal for one input.
pub enum InputOutcome {
    /// The input does not satisfy the conditions.
    Excluded,
    /// The source allows every result of the replacement.
    Holds,
    /// A search was incomplete, so this input neither confirms nor refutes the goal.
    Unknown,
    /// The index of the failing form of the replacement, and its values indexed by term id.
    Fails(usize, Vec<Value>),
}

/// One form of the source or of the replacement, or the conditions.
pub struct Side {
    /// The terms under `outputs`, operands first.
    pub order: Vec<TermId>,
    pub outputs: Vec<TermId>,
    /// The terms whose NaN sign or payload some operation of this side reads.
    nan_read_terms: FxHashSet<TermId>,
}

/// A goal prepared for evaluation.
pub struct ReferenceEvaluator<'t> {
    pub terms: &'t Terms,
    pub machine: Machine,
    /// The inputs, in the order in which the methods take their bit patterns.
    pub inputs: Vec<TermId>,
    pub conditions: Side,
    pub sources: Vec<Side>,
    pub replacements: Vec<Side>,
    /// See [`Goal::collect_nan_outputs`].
    pub nan_outputs: Vec<usize>,
    /// Whether an approximate instruction in the replacement gives equal results for equal
    /// operands. Refutation must assume so; a proof does not rely on it.
    pub is_hardware_deterministic: bool,
}

/// The state of the search through one side's executions.
pub struct Execution {
    /// The value of each term, indexed by term id.
    pub values: Vec<Value>,
    /// The (operation, type, operand, result) of each approximate instruction evaluated so far.
    approximate_results: SmallVec<[(Op, Type, u64, u64); 4]>,
    /// Whether the search has skipped no result.
    pub is_complete: bool,
    step_count: usize,
    branch_depth: usize,
}

impl Side {
    fn new(terms: &Terms, outputs: &[TermId]) -> Side {
        Side {
            nan_read_terms: collect_read_terms(terms, outputs, Node::reads_nan_bits),
            order: collect_reachable_terms(terms, outputs),
            outputs: outputs.to_vec(),
        }
    }

    /// If output `index` is a NaN under `values`: its bits, and the mask of those that are arbitrary.
    pub fn get_nan_bits(
        &self,
        terms: &Terms,
        index: usize,
        values: &[Value],
    ) -> Option<(u64, u64)> {
        let output = self.outputs[index];
        let format = terms[output].ty.format()?;
        let bits = values[usize::from(output)].filter(|&bits| format.decode(bits).is_nan())?;
        let origin = NanOrigin::trace(terms, output, |condition| {
            values[usize::from(condition)].map(|truth| truth == 1)
        })?;
        let origin = origin.with_read_terms(&self.nan_read_terms);
        Some((bits, origin.get_arbitrary_bits(format)))
    }
}

/// Whether the bit patterns `a` and `b` of type `ty` are equal or both NaN.
pub fn is_same_value(ty: Type, a: u64, b: u64) -> bool {
    a == b
        || ty
            .format()
            .is_some_and(|format| format.decode(a).is_nan() && format.decode(b).is_nan())
}

impl<'t> ReferenceEvaluator<'t> {
    pub fn new(terms: &'t Terms, goal: &Goal, is_hardware_deterministic: bool) -> Self {
        let sides = |all: &[Vec<TermId>]| {
            all.iter()
                .map(|outputs| Side::new(terms, outputs))
                .collect()
        };
        ReferenceEvaluator {
            terms,
            machine: goal.machine,
            inputs: goal.collect_inputs(terms),
            conditions: Side::new(terms, &goal.conditions),
            sources: sides(&goal.sources),
            replacements: sides(&goal.replacements),
            nan_outputs: goal.collect_nan_outputs(terms),
            is_hardware_deterministic,
        }
    }

    /// An execution in which only the inputs have values.
    pub fn start_execution(&self, inputs: &[u64]) -> Execution {
        let mut values = vec![None; self.terms.len()];
        self.inputs
            .iter()
            .zip(inputs)
            .for_each(|(&id, &bits)| values[usize::from(id)] = Some(bits));
        Execution {
            values,
            approximate_results: SmallVec::new(),
            is_complete: true,
            step_count: 0,
            branch_depth: 0,
        }
    }

    /// The values of the execution of `side` in which every result is correctly rounded.
    pub fn evaluate_nearest(&self, side: &Side, inputs: &[u64]) -> Vec<Value> {
        let mut execution = self.start_execution(inputs);
        self.enumerate_executions(side, 0, &mut execution, None, &mut |_| true);
        execution.values
    }

    /// Decides the goal for the bit patterns `inputs`.
    pub fn check_input(&self, inputs: &[u64]) -> InputOutcome {
        self.check_input_counting_work(inputs, &mut 0)
    }

    /// [`Self::check_input`], which adds the number of terms that it evaluates to `work`.
    pub fn check_input_counting_work(&self, inputs: &[u64], work: &mut u64) -> InputOutcome {
        let (mut replacement_execution, mut source_execution) =
            (self.start_execution(inputs), self.start_execution(inputs));
        let holds = &mut |execution: &Execution| {
            self.conditions
                .outputs
                .iter()
                .all(|&id| execution.values[usize::from(id)] == Some(1))
        };
        let is_admitted =
            self.enumerate_executions(&self.conditions, 0, &mut source_execution, None, holds);
        // Clearing the values of 32 terms takes about as long as evaluating one.
        *work += (source_execution.step_count + self.terms.len() / 32) as u64;
        if !is_admitted && source_execution.step_count > MAX_STEPS {
            return InputOutcome::Unknown;
        } else if !is_admitted {
            return InputOutcome::Excluded;
        }
        let (mut is_conclusive, mut source_step_count) = (true, 0);
        for (index, replacement) in self.replacements.iter().enumerate() {
            replacement_execution.approximate_results.clear();
            let fails = self.enumerate_executions(
                replacement,
                0,
                &mut replacement_execution,
                None,
                &mut |execution| {
                    let required_outputs: SmallVec<[Value; 4]> = replacement
                        .outputs
                        .iter()
                        .map(|&id| execution.values[usize::from(id)])
                        .collect();
                    if source_step_count > MAX_SOURCE_STEPS {
                        is_conclusive = false;
                        return false;
                    }
                    (source_execution.is_complete, source_execution.step_count) = (true, 0);
                    let allowed = self.sources.iter().any(|source| {
                        source_execution.approximate_results.clear();
                        self.enumerate_executions(
                            source,
                            0,
                            &mut source_execution,
                            Some(&required_outputs),
                            &mut |source_execution| {
                                self.find_nan_mismatch(
                                    (source, &source_execution.values),
                                    (replacement, &execution.values),
                                )
                                .is_none()
                            },
                        )
                    });
                    source_step_count += source_execution.step_count as u64;
                    is_conclusive &= allowed;
                    !allowed && source_execution.is_complete
                },
            );
            if fails {
                *work += source_step_count + replacement_execution.step_count as u64;
                return InputOutcome::Fails(index, replacement_execution.values);
            }
        }
        *work += source_step_count + replacement_execution.step_count as u64;
        if is_conclusive && replacement_execution.is_complete {
            InputOutcome::Holds
        } else {
            InputOutcome::Unknown
        }
    }

    /// The index of an output that is a NaN on both sides, where the replacement may have bits that
    /// the source does not allow. Each side comes with the values of its terms.
    pub fn find_nan_mismatch(
        &self,
        (source, source_values): (&Side, &[Value]),
        (replacement, replacement_values): (&Side, &[Value]),
    ) -> Option<usize> {
        self.nan_outputs.iter().copied().find(|&index| {
            let source_nan = source.get_nan_bits(self.terms, index, source_values);
            let replacement_nan = replacement.get_nan_bits(self.terms, index, replacement_values);
            source_nan.zip(replacement_nan).is_some_and(
                |((source_bits, source_mask), (replacement_bits, replacement_mask))| {
                    ((source_bits ^ replacement_bits) | replacement_mask) & !source_mask != 0
                },
            )
        })
    }

    /// Calls `visit` on each execution of the terms of `side` from `position` on, until it returns
    /// true, and returns whether it did. With `required_outputs`, only executions whose outputs are
    /// those values or poison are visited.
    pub fn enumerate_executions(
        &self,
        side: &Side,
        position: usize,
        execution: &mut Execution,
        required_outputs: Option<&[Value]>,
        visit: &mut dyn FnMut(&Execution) -> bool,
    ) -> bool {
        for (position, &id) in side.order.iter().enumerate().skip(position) {
            execution.step_count += 1;
            if execution.step_count > MAX_STEPS + side.order.len()
                || execution.branch_depth > MAX_BRANCH_DEPTH
            {
                execution.is_complete = false;
                return false;
            }
            let (operand, results) =
                self.collect_consistent_results(side, id, execution, required_outputs);
            let Some((&last_result, other_results)) = results.split_last() else {
                return false;
            };
            let (node, approximate_count) = (&self.terms[id], execution.approximate_results.len());
            let assign = |execution: &mut Execution, result: Value| {
                execution.values[usize::from(id)] =
                    result.filter(|&bits| !node.is_poison_result(bits));
                execution.approximate_results.truncate(approximate_count);
                if let Some((operand, result)) = operand.zip(result) {
                    execution
                        .approximate_results
                        .push((node.op, node.ty, operand, result));
                }
            };
            // The last result continues this loop, so only a term with several results recurses.
            for &result in other_results {
                assign(execution, result);
                execution.branch_depth += 1;
                let is_done = self.enumerate_executions(
                    side,
                    position + 1,
                    execution,
                    required_outputs,
                    visit,
                );
                execution.branch_depth -= 1;
                if is_done {
                    return true;
                }
            }
            assign(execution, last_result);
        }
        visit(execution)
    }

    /// The results of the term `id` that agree with `required_outputs`, and with what the same
    /// approximate instruction gave earlier for the same operand. Also returns that operand, if the
    /// result must be recorded for later instructions.
    #[inline]
    fn collect_consistent_results(
        &self,
        side: &Side,
        id: TermId,
        execution: &mut Execution,
        required_outputs: Option<&[Value]>,
    ) -> (Option<u64>, SmallVec<[Value; 8]>) {
        let node = &self.terms[id];
        let required = || {
            side.outputs
                .iter()
                .zip(required_outputs.unwrap_or_default())
                .filter(|(output, _)| **output == id)
                .map(|(_, value)| *value)
        };
        let is_hardware = (self.is_hardware_deterministic || required_outputs.is_some())
            && node
                .format()
                .is_some_and(|format| self.machine.isa.get_error_bound(node.op, format).is_some());
        let operand = node
            .args()
            .first()
            .and_then(|&arg| execution.values[usize::from(arg)])
            .filter(|_| is_hardware && node.args().len() == 1);
        let earlier_result = execution
            .approximate_results
            .iter()
            .find(|&&(op, ty, seen, _)| (op, ty, Some(seen)) == (node.op, node.ty, operand))
            .map(|entry| entry.3);
        let mut results = self.collect_results(side, id, execution, required().next().flatten());
        results.retain(|&mut result| {
            let value = result.filter(|&bits| !node.is_poison_result(bits));
            let satisfies = |required: Value| {
                value.is_none_or(|bits| {
                    required.is_some_and(|required| is_same_value(node.ty, bits, required))
                })
            };
            required().all(satisfies)
                && earlier_result.is_none_or(|earlier| Some(earlier) == result)
        });
        (operand, results)
    }

    /// The results of the term `id` for the operand values in `execution`. A large set is sampled,
    /// and `hint` is added to the sample if the set contains it.
    fn collect_results(
        &self,
        side: &Side,
        id: TermId,
        execution: &mut Execution,
        hint: Value,
    ) -> SmallVec<[Value; 8]> {
        let (node, one) = (&self.terms[id], |value: Value| {
            SmallVec::from_elem(value, 1)
        });
        let mut args: SmallVec<[Value; 3]> = node
            .args()
            .iter()
            .map(|&arg| execution.values[usize::from(arg)])
            .collect();
        match node.op {
            Op::Input(_) => return one(execution.values[usize::from(id)]),
            Op::Const(bits) => return one(Some(bits)),
            Op::Poison => return one(None),
            // The operand that is not chosen may be poison.
            Op::Select => {
                let chosen = args[if args[0] == Some(1) { 1 } else { 2 }];
                args[1..].fill(chosen);
            }
            _ => {}
        }
        let Some(args) = args.into_iter().collect::<Option<SmallVec<[u64; 3]>>>() else {
            return one(None);
        };
        let set = compute_allowed_results(node, &args, self.machine);
        if set.poison {
            return one(None);
        }
        let (mut results, is_exhaustive) = set.enumerate();
        results.extend(hint.filter(|&bits| !is_exhaustive && set.contains(bits)));
        execution.is_complete &= (is_exhaustive || hint.is_some()) && !set.uncertain;
        if let Some(format) = node
            .ty
            .format()
            .filter(|_| side.nan_read_terms.contains(&id) && !node.op.is_bitwise())
            && let Some(&nan) = results.iter().find(|&&bits| format.decode(bits).is_nan())
        {
            // Arithmetic may give a NaN of any sign and payload.
            results.extend([
                nan | format.sign_bit(),
                format.sign_bit() - 1,
                node.ty.mask(),
            ]);
            execution.is_complete = false;
        }
        results.into_iter().map(Some).collect()
    }
}
