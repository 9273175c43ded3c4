//! Proof by enclosure, for sequences that correct their own rounding errors, such as a Newton
//! iteration followed by a residual correction. Reports call this method "hard cases".
//!
//! # Claim
//!
//! If [`prove_by_enclosure`] returns `Ok`, then for every input that meets the goal's conditions,
//! every result of the replacement is allowed by the source, which is a division or a square root.
//!
//! # Method
//!
//! Each value is enclosed as a product of powers of the inputs and a polynomial in the unknown
//! rounding errors, so a residual cancels the error that it measures. The input space is bisected
//! until each cell is proved by one of:
//!
//! 1. **Special values.** A NaN, an infinity, a zero or poison decides both sides.
//! 2. **Hard cases.** The operand of the last rounding is within a relative distance `ε` of the
//!    exact result. Both then round identically unless a midpoint between two floats lies between
//!    them. The few inputs whose exact result is that near a midpoint are evaluated.
//! 3. **Scale invariance.** Nothing overflows, underflows or is clamped, so the outcome on one
//!    binade holds for every cell that has the same trace of operations.
//! 4. **Sweep.** The cell is small enough to evaluate completely.
//!
//! # Example
//!
//! For `x / 3` in f32, with `u = 2^-24`, `y = (1 + c) / 3` and `|c| = u / 2`:
//!
//! ```text
//! q = x * y           = x/3 * (1 + c + e1)                |e1| <= u (1 + c)
//! r = fma(-3, q, x)   = x   * (-(c + e1) + e2)            |e2| <= 1.5 u^2, to first order
//! fma(r, y, q)        = x/3 * (1 - c (c + e1) + e2 (1 + c)),  before rounding
//! ```
//!
//! The first-order term `c + e1` has cancelled, and `ε` is about `2.25 u^2`. `midpoints` lists the
//! numerators with `|x * 2^s - 3 * m| <= ε * x * 2^s` for an odd `m`, and there are none.
//!
//! # Files
//!
//! | File | Contents |
//! |---|---|
//! | `polynomial` | polynomials in error symbols |
//! | `number` | enclosures of finite values, and exact arithmetic on them |
//! | `executor`, `arithmetic` | the enclosure of each operation |
//! | `rounding` | rounding, flushing, and recognizing the correctly rounded result |
//! | `analysis` | executing both sides on a cell, and what remains to be evaluated |
//! | `midpoints` | enumerating the inputs whose quotient is near a midpoint |
//! | `evaluation` | evaluating hard cases, representative binades and small cells |
//! | `cache` | the outcomes of scale-invariant traces |
//! | `soundness` | a randomized test against full sweeps |

mod analysis;
mod arithmetic;
mod cache;
mod evaluation;
mod executor;
mod midpoints;
mod number;
mod polynomial;
mod rounding;
#[cfg(test)]
mod soundness;

use std::collections::BTreeSet;

pub use self::cache::TraceCache;
use self::evaluation::CaseEvaluator;
use super::cases::Failure;
use super::cases::cell::Span;
use super::reference::ReferenceEvaluator;
use super::{CANCELLED, Resources};
use crate::prove::claim::{Goal, collect_reachable_terms, rewrite_terms};
use crate::prove::{Method, Probing};

use crate::float::{Format, ValueRange};
use crate::ir::{Flags, Node, Op, Properties, TermId, Terms, Ulps};

/// The maximum number of cells that are executed for one claim.
const MAX_CELLS: usize = 40_000;
/// The maximum number of terms in a claim.
const MAX_TERMS: usize = 200;

const ENCLOSURE_FAILED: Failure = Failure::Undecided("its errors cannot be enclosed");

/// A span of bit patterns for each input. A span has one sign, and is all normal, all denormal, all
/// NaN, or a single zero or infinity.
type Cell = [Span; 2];

/// Returns `source` with the flags and error bounds removed from the terms that `replacement` does
/// not contain, or `None` if the method is not applicable. `source` allows all of its results.
pub fn build_strict_source(
    terms: &mut Terms,
    source: &[TermId],
    replacement: &[TermId],
) -> Option<TermId> {
    let shared = collect_reachable_terms(terms, replacement);
    is_applicable(terms, source, replacement).then(|| {
        rewrite_terms(terms, source, |terms, id, node| {
            let strict_source =
                Node::new(node.op, node.ty, node.args()).with_source_type(node.source_type);
            shared
                .binary_search(&id)
                .is_err()
                .then(|| terms.add(strict_source))
        })[0]
    })
}

/// Returns whether the method supports the claim, and is more likely to prove it than the others.
///
/// Soundness depends on these conditions: there is one output, every input is a float, and no term
/// of `replacement` can be poison or has `nsz`, since enclosures represent neither. Only arithmetic
/// may have `!fpmath`: clamps, `canonicalize`, `frexp` and `div_fixup` are enclosed as exact.
fn is_applicable(terms: &Terms, source: &[TermId], replacement: &[TermId]) -> bool {
    let ([source], [replacement]) = (source, replacement) else {
        return false;
    };
    let (all_terms, replacement_terms) = (
        collect_reachable_terms(terms, &[*source, *replacement]),
        collect_reachable_terms(terms, &[*replacement]),
    );
    let inputs = || {
        all_terms
            .iter()
            .filter(|&&id| terms.get_input(id).is_some())
    };
    let is_supported = |&id: &TermId| {
        let node = &terms[id];
        let amount = node
            .args()
            .get(1)
            .and_then(|&amount| terms[amount].as_constant());
        let shifts = matches!(
            node.op,
            Op::ShiftLeft | Op::ShiftRight | Op::ShiftRightSigned | Op::BitField | Op::ShiftAdd
        );
        (Flags::REWRITE_FLAGS | Flags::AFN).contains(node.all_flags())
            && node.nofpclass.is_empty()
            && (node.ulps == Ulps::ROUNDED || node.op.is_arithmetic() || node.op == Op::InverseSqrt)
            && (!node.op.has(Properties::MAY_CREATE_POISON)
                || shifts && amount.is_some_and(|amount| amount < node.ty.width().into()))
    };
    let is_correction_step = |&id: &TermId| {
        matches!(terms[id].op, Op::Fma | Op::DivFixup)
            || terms[id].op == Op::Convert
                && terms[strip_negations(terms, *source)].get_allowed_error() == Ulps::ROUNDED
    };
    all_terms.len() <= MAX_TERMS
        && (1..=2).contains(&inputs().count())
        && inputs().all(|&id| terms[id].ty.is_float())
        && terms[strip_negations(terms, *source)].op.is_division()
        && replacement_terms.iter().all(is_supported)
        && replacement_terms.iter().any(is_correction_step)
        && !replacement_terms.contains(&strip_negations(terms, *source))
}

fn strip_negations(terms: &Terms, id: TermId) -> TermId {
    crate::prove::forms::strip_negations(terms, id).0
}

/// Proves `goal`. `strict_source` must be the result of [`build_strict_source`] for it.
pub fn prove_by_enclosure(
    terms: &Terms,
    strict_source: TermId,
    goal: &Goal,
    resources: &Resources,
) -> Result<BTreeSet<Method>, Failure> {
    let reference = ReferenceEvaluator::new(terms, goal, false);
    let unconditional = Goal {
        conditions: Vec::new(),
        sources: vec![vec![strict_source]],
        ..goal.clone()
    };
    let unconditional = ReferenceEvaluator::new(terms, &unconditional, false);
    if unconditional.inputs != reference.inputs {
        return Err(ENCLOSURE_FAILED);
    }
    let formats = reference
        .inputs
        .iter()
        .filter_map(|&id| terms[id].ty.format());
    let prover = EnclosureProver {
        terms,
        goal,
        source: strict_source,
        inputs: &reference.inputs,
        formats: formats.collect(),
        resources,
    };
    let mut evaluator = CaseEvaluator::new(&prover, &reference, &unconditional);
    let mut stack = prover.get_initial_cells();
    if resources.probing == Probing::Enabled {
        evaluator.probe_near_underflow(&stack)?;
    }
    for _ in 0..MAX_CELLS {
        let Some(cell) = stack.pop() else {
            return evaluator.finish();
        };
        if resources.cancellation.is_requested() {
            return Err(CANCELLED);
        }
        let is_proved = match prover.analyze_cell(&cell) {
            Some(None) => true,
            Some(Some(pending)) => evaluator.discharge_cell(pending)?,
            None => false,
        };
        if !is_proved && prover.is_irreducible(&cell) {
            return Err(ENCLOSURE_FAILED);
        } else if !is_proved && !evaluator.sweep_if_small(&cell)? {
            stack.extend(prover.bisect_cell(&cell)?);
        }
    }
    Err(ENCLOSURE_FAILED)
}

/// The goal, and the data about it that all cells share.
struct EnclosureProver<'p> {
    terms: &'p Terms,
    goal: &'p Goal,
    /// The source with no flag and no error bound.
    source: TermId,
    inputs: &'p [TermId],
    formats: Vec<Format>,
    resources: &'p Resources,
}

/// Splits `range` into spans that are valid in a [`Cell`]. Special values come last, so they are
/// taken from the stack first: they are the most likely to fail.
fn split_range_by_class(range: ValueRange) -> Vec<Span> {
    let format = range.format();
    let (sign, normal) = (format.sign_bit(), format.encode(format.min_normal()));
    let (mut ordinary, mut special) = (Vec::new(), Vec::new());
    for ends in range.to_intervals() {
        let [first, last] = ends.map(|end| format.encode(end));
        if ends[0].is_nan() {
            special.extend([0, sign].map(|sign| Span {
                first: sign | (format.encode(f64::INFINITY) + 1),
                last: sign | (format.sign_bit() - 1),
            }));
        } else if ends[0] == 0.0 || ends[0].is_infinite() {
            special.push(Span { first, last });
        } else {
            let min_normal_bits = first & sign | normal;
            let parts = [
                Span {
                    first: first.max(min_normal_bits),
                    last,
                },
                Span {
                    first,
                    last: last.min(min_normal_bits - 1),
                },
            ];
            ordinary.extend(parts.into_iter().filter(|span| span.first <= span.last));
        }
    }
    [ordinary, special].concat()
}

impl EnclosureProver<'_> {
    fn get_initial_cells(&self) -> Vec<Cell> {
        let [first, second] = [0, 1].map(|index| match self.inputs.get(index) {
            Some(&id) => split_range_by_class(self.terms.get_range(id)),
            None => vec![Span::default()],
        });
        first
            .iter()
            .flat_map(|&a| second.iter().map(move |&b| [a, b]))
            .collect()
    }

    /// Returns whether `cell` is one binade of each of two inputs and meets the conditions. It is
    /// then too large to sweep, and bisection would not tighten its enclosures.
    fn is_irreducible(&self, cell: &Cell) -> bool {
        cell.iter().all(|span| span.count() > 1)
            && self.is_single_binade(cell)
            && self.evaluate_conditions(cell) == Some(true)
    }

    fn is_single_binade(&self, cell: &Cell) -> bool {
        cell.iter()
            .zip(&self.formats)
            .all(|(span, format)| (span.first ^ span.last) >> (format.precision() - 1) == 0)
    }

    /// Bisects the longer span: denormals between binades, others at the highest differing bit.
    fn bisect_cell(&self, cell: &Cell) -> Result<[Cell; 2], Failure> {
        let index = usize::from(cell[1].count() > cell[0].count());
        let (Span { first, last }, format) = (cell[index], self.formats[index]);
        let sign = first & format.sign_bit();
        let (low, high) = ((first - sign).max(1).ilog2(), (last - sign).max(1).ilog2());
        let is_denormal = high < format.precision() as u32 - 1;
        let bit = (first ^ last).checked_ilog2().ok_or(ENCLOSURE_FAILED)?;
        let split_point = if is_denormal && low < high {
            sign | 1 << (low + high).div_ceil(2)
        } else {
            last >> bit << bit
        };
        Ok([
            Span {
                first: split_point,
                last,
            },
            Span {
                first,
                last: split_point - 1,
            },
        ]
        .map(|span| {
            let mut half = *cell;
            half[index] = span;
            half
        }))
    }
}
