//! A test-case reducer in the manner of `llvm-reduce`, which works on terms.
//!
//! It repeatedly takes the first simplification that the caller still finds interesting, until
//! there is none. A simplification drops a result, replaces a term by a parameter, removes a
//! fast-math flag or `!fpmath`, or widens a parameter's range. For example, if the rewrite of
//! `fadd(fdiv nnan (fneg x), 5.0), y` needs only the division, it reduces to `fdiv a, 5.0`.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::get_full_range;
use crate::float::{Classes, ValueRange};
use crate::frontend::llvm::{Dialect, ModuleWriter, StandaloneFunction};
use crate::ir::{Flags, Input, Node, Op, Relation, TermId, Terms, Type, Ulps};
use crate::prove::collect_reachable_terms;

/// A straight-line function: its terms, and those of them that it returns.
#[derive(Clone)]
pub struct TestCase {
    terms: Terms,
    results: Vec<TermId>,
}

/// What a term is replaced with when a test case is copied.
enum Edit {
    /// This operation, applied to the copies of its operands.
    Node(Node),
    /// A new parameter with this range.
    Input(ValueRange),
}

/// Returns the range with `classes` whose `magnitudes` are rounded outward to powers of two, which
/// keeps the reproducer's assumptions short. `None` if `ty` is not a floating-point type.
fn round_range_for_ir(
    ty: Type,
    classes: Classes,
    magnitudes: Option<(f64, f64)>,
) -> Option<ValueRange> {
    let (low, high) = magnitudes.unwrap_or((0.0, f64::MAX));
    let floor_to_power_of_two = |value: f64| libm::scalbn(1.0, libm::ilogb(value));
    let [low, high] = [
        if low > 0.0 {
            floor_to_power_of_two(low)
        } else {
            0.0
        },
        if floor_to_power_of_two(high) == high {
            high
        } else {
            2.0 * floor_to_power_of_two(high)
        },
    ];
    Some(
        ValueRange::full(ty.format()?)
            .with_magnitudes(low, high)
            .without(!classes),
    )
}

impl TestCase {
    /// Extracts the terms that `results` depend on. Flags that the enclosing function's attributes
    /// imply become explicit, since the reproducer will not have those attributes.
    pub fn new(terms: &Terms, results: &[TermId]) -> TestCase {
        let original = TestCase {
            terms: terms.clone(),
            results: results.to_vec(),
        };
        original.copy_with_edits(results, |_, mut node| {
            node.flags |= node.implied_flags;
            node.clear_implicit_state();
            Edit::Node(node)
        })
    }

    /// Copies the terms that `results` depend on, with `edit` applied to each. The operands of a
    /// term that becomes a parameter are dropped, unless another term uses them.
    fn copy_with_edits(&self, results: &[TermId], edit: impl Fn(TermId, Node) -> Edit) -> TestCase {
        let edited = |id: TermId| match edit(id, self.terms[id]) {
            Edit::Node(_) if self.terms.get_input(id).is_some() => {
                Edit::Input(self.terms.get_range(id))
            }
            other => other,
        };
        let mut needed = results.to_vec();
        for id in collect_reachable_terms(&self.terms, results)
            .into_iter()
            .rev()
        {
            if needed.contains(&id) && matches!(edited(id), Edit::Node(_)) {
                needed.extend(self.terms[id].args());
            }
        }
        let (mut terms, mut copies) = (Terms::new(self.terms.machine), FxHashMap::default());
        for id in self.terms.ids().filter(|id| needed.contains(id)) {
            let copy = match edited(id) {
                Edit::Node(node) => terms.add(
                    node.with_args(
                        &node
                            .args()
                            .iter()
                            .map(|arg| copies[arg])
                            .collect::<SmallVec<[TermId; 3]>>(),
                    ),
                ),
                Edit::Input(range) => {
                    let range = round_range_for_ir(
                        self.terms[id].ty,
                        range.get_classes(),
                        range.get_magnitude_bounds(),
                    )
                    .unwrap_or(range);
                    terms.add_input(self.terms[id].ty, Input::new_argument(Some(range)))
                }
            };
            copies.insert(id, copy);
        }
        let mut results: Vec<TermId> = results.iter().map(|result| copies[result]).collect();
        results.sort_unstable();
        results.dedup();
        TestCase { terms, results }
    }

    /// Lazily lists the test cases that are one step simpler, the largest simplifications first.
    fn list_reductions(&self) -> impl Iterator<Item = TestCase> {
        let (terms, results) = (&self.terms, &self.results);
        let keep_node = |_: TermId, node: Node| Edit::Node(node);
        let divisions = terms
            .ids()
            .filter(|&id| terms[id].op.is_division() && results[..] != [id]);
        let single_divisions = divisions.map(move |id| self.copy_with_edits(&[id], keep_node));
        let without_root = (0..results.len()).map(move |index| {
            let floor_to_power_of_two = terms[results[index]]
                .args()
                .iter()
                .filter(|&&arg| !terms[arg].op.is_leaf());
            let others = results.iter().filter(|&&other| other != results[index]);
            self.copy_with_edits(
                &others
                    .chain(floor_to_power_of_two)
                    .copied()
                    .collect::<Vec<_>>(),
                keep_node,
            )
        });
        let inner = terms
            .ids()
            .rev()
            .filter(|id| !terms[*id].op.is_leaf() && !results.contains(id));
        let cut_term = inner.map(move |cut_term| {
            self.copy_with_edits(results, |id, node| {
                if id == cut_term {
                    Edit::Input(terms.get_range(id))
                } else {
                    Edit::Node(node)
                }
            })
        });
        let flags = Flags::FAST
            .iter()
            .filter(|&flag| terms.ids().any(|id| terms[id].flags.contains(flag)));
        let without_flag = flags.map(move |flag| {
            self.copy_with_edits(results, |_, mut node| {
                node.flags -= flag;
                Edit::Node(node)
            })
        });
        let rounded = terms
            .ids()
            .any(|id| terms[id].ulps != Ulps::ROUNDED)
            .then(|| {
                self.copy_with_edits(results, |_, mut node| {
                    node.ulps = Ulps::ROUNDED;
                    Edit::Node(node)
                })
            });
        let wider = terms
            .ids()
            .filter(|&id| terms.get_input(id).is_some())
            .flat_map(move |input| {
                let (ty, range) = (terms[input].ty, terms.get_range(input));
                let (classes, (low, high)) = (
                    range.get_classes(),
                    range.get_magnitude_bounds().unwrap_or((0.0, f64::MAX)),
                );
                let groups = [Classes::NAN, Classes::INF, Classes::ZERO, Classes::NEGATIVE]
                    .map(|group| round_range_for_ir(ty, classes | group, Some((low, high))));
                let bounds = [
                    (classes | Classes::SUBNORMAL, 0.0, high),
                    (classes, 0.0, high),
                    (classes, low, f64::MAX),
                ];
                let ranges = [Some(get_full_range(ty))]
                    .into_iter()
                    .chain(bounds.map(|(classes, low, high)| {
                        round_range_for_ir(ty, classes, Some((low, high)))
                    }))
                    .chain(groups);
                let wider = ranges
                    .flatten()
                    .filter(move |wider| *wider != range && wider.meet(range) == range);
                wider.map(move |range| {
                    self.copy_with_edits(results, |id, node| {
                        if id == input {
                            Edit::Input(range)
                        } else {
                            Edit::Node(node)
                        }
                    })
                })
            });
        single_divisions
            .chain(without_root)
            .filter(|case| !case.results.is_empty())
            .chain(cut_term)
            .chain(without_flag)
            .chain(rounded)
            .chain(wider)
    }

    /// Simplifies the test case until `is_interesting` accepts no simpler one.
    pub fn reduce(mut self, is_interesting: impl Fn(&TestCase) -> bool) -> TestCase {
        loop {
            let Some(reduced) = self.list_reductions().find(&is_interesting) else {
                return self;
            };
            self = reduced;
        }
    }

    /// Formats an LLVM IR module that defines the test case as the function `name`, for the
    /// processor `chip`. Bounds on a parameter's magnitude become calls of `llvm.assume`. Returns
    /// `None` if an operation cannot be expressed in IR.
    pub fn format_module(&self, name: &str, dialect: Dialect, chip: &str) -> Option<String> {
        let mut terms = self.terms.clone();
        let inputs = self.terms.ids().filter(|&id| terms.get_input(id).is_some());
        let input_name = |index: usize| {
            if index < 26 {
                char::from(b'a' + index as u8).to_string()
            } else {
                format!("x{index}")
            }
        };
        let inputs: Vec<(String, TermId)> = inputs
            .enumerate()
            .map(|(index, id)| (input_name(index), id))
            .collect();
        let mut assumptions = Vec::new();
        for &(_, input) in &inputs {
            let (ty, range) = (terms[input].ty, terms.get_range(input));
            let (Some(format), Some((low, high))) = (ty.format(), range.get_magnitude_bounds())
            else {
                continue;
            };
            let bounds = [
                (
                    low > format.min_normal(),
                    Relation::GREATER,
                    low,
                    Classes::ZERO,
                    0.0,
                ),
                (
                    high < format.max_finite(),
                    Relation::LESS,
                    high,
                    Classes::INF,
                    f64::INFINITY,
                ),
            ];
            for (_, side, bound, class, special) in
                bounds.into_iter().filter(|(is_bounded, ..)| *is_bounded)
            {
                let magnitude = terms.add(Node::new(Op::Abs, ty, &[input]));
                let mut test = |relation: Relation, value: f64| {
                    let value = terms.add(Node::constant(ty, format.encode(value)));
                    terms.add(
                        Node::new(Op::Compare(relation), Type::BOOL, &[magnitude, value])
                            .with_source_type(ty),
                    )
                };
                let within = test(side | Relation::EQUAL | Relation::UNORDERED, bound);
                let is_special = range.may_be(class).then(|| test(Relation::EQUAL, special));
                assumptions.push(is_special.map_or(within, |is_special| {
                    terms.add(Node::new(Op::Or, Type::BOOL, &[within, is_special]))
                }));
            }
        }
        let mut functions = ModuleWriter::new(dialect.machine.isa);
        functions.add_function(
            &StandaloneFunction {
                name,
                terms: &terms,
                inputs: &inputs,
                results: &self.results,
                assumptions: &assumptions,
                has_range_attributes: true,
            },
            dialect,
            chip,
        )?;
        Some(functions.finish())
    }
}
