//! Proves a bound on the error of one division or square root, for all inputs if possible and
//! otherwise for a range of them.
//!
//! "The sequence is within N ulp" is an ordinary refinement claim whose source is the operation
//! with `!fpmath N`. Sampling gives a lower bound on N, and the prover's fast methods are tried on
//! a few values above it. Two other sources give a bound without a new proof: the accuracy of the
//! source, where proved rules produced the sequence, and for `a / sqrt(x)` the composition of the
//! bounds of its two operations.

use super::operation::{MeasuredOperation, find_sqrt_divisor};
use super::sampler::{ErrorSampler, Witness};
use crate::float::{Direction, Format, narrow_directed, power_of_two};
use crate::ir::{Flags, Node, Op, TermId, Terms, Type, Ulps};
use crate::prove::{Claim, InputRanges, Prover, collect_reachable_terms, rewrite_terms};

/// The maximum number of candidate bounds for one operation.
const MAX_BOUND_ATTEMPTS: usize = 8;
/// The maximum number of those for which a range of inputs is searched.
const MAX_RANGED_ATTEMPTS: usize = 3;
/// The largest candidate bound, in ulps.
const MAX_BOUND_ULPS: u32 = 16;
/// An upper bound, in f32 ulps, on the rounding error of an f64 square root followed by an f64
/// division. Each adds at most 2^-53 relative error, which is at most 2^-29 f32 ulp.
const F64_ERROR_ULPS: f64 = 1e-6;

/// The proved error bound of one operation, and the largest error found by sampling.
pub struct ProvedBound {
    /// The bound, or `None` if none was proved.
    pub ulps: Option<f64>,
    /// The input ranges in which the bound holds; empty if it holds for all inputs. The index
    /// selects one of the operation's `parts`, and `None` the operation itself.
    limits: Vec<(Option<usize>, InputRanges)>,
    pub witness: Option<Witness>,
}

impl ProvedBound {
    pub fn is_limited(&self) -> bool {
        !self.limits.is_empty()
    }

    /// Returns the claim of `operation` restricted to the bound's ranges, or `None` if a range is
    /// stated on one of its parts.
    pub fn build_limited_claim(&self, operation: &MeasuredOperation) -> Option<Claim> {
        let mut limits = self.limits.iter();
        limits.try_fold(operation.claim.clone(), |claim, (part, limits)| {
            part.is_none().then(|| limits.apply_to_claim(&claim))
        })
    }

    /// Returns the input with a large error that the report shows, and the sampler that it belongs
    /// to. Unlike `self.witness`, it respects dependencies between the operands in the subject.
    pub fn find_shown_witness(
        &self,
        operation: &MeasuredOperation,
    ) -> Option<(ErrorSampler, Witness)> {
        let sampler = ErrorSampler::with_operands(&operation.claim, &operation.operands);
        if !sampler.samples_subject() {
            return Some((sampler, self.witness.clone()?));
        }
        let limited = self.build_limited_claim(operation).unwrap_or_else(|| {
            InputRanges::near_one(&operation.claim).apply_to_claim(&operation.claim)
        });
        let witness = ErrorSampler::with_operands(&limited, &operation.operands).find_witness()?;
        Some((sampler, witness))
    }

    /// Formats the bound's ranges as conditions on the operands of `operation`.
    pub fn format_range(&self, operation: &MeasuredOperation) -> Vec<String> {
        let per_item = self.limits.iter().map(|(part, limits)| {
            limits.format_conditions(&part.map_or(operation, |part| &operation.parts[part]).claim)
        });
        per_item.flatten().collect()
    }
}

/// Builds the claim that the sequence of `operation` is within `ulps` of the real result, where 0.5
/// means correctly rounded.
///
/// No single operation computes `a / sqrt(x)`, so the source computes it in f64 and narrows it with
/// an error of `ulps - F64_ERROR_ULPS`. The real quotient is either a power of two or at a relative
/// distance of at least 2^-49 from one, so the f64 value lies in the same binade and has the same
/// ulp.
fn build_bound_claim(operation: &MeasuredOperation, ulps: f64) -> Claim {
    let mut claim = operation.claim.clone();
    let bounded = |mut node: Node, ulps: f64| {
        // Round the bound down to f32, so that the proved bound implies the reported one.
        let rounded_down = narrow_directed(ulps, Direction::Down);
        node.ulps = if ulps > 0.5 {
            Ulps::new_unchecked(rounded_down)
        } else {
            Ulps::ROUNDED
        };
        node
    };
    claim.source = rewrite_terms(&mut claim.terms, &claim.source, |terms, _, node| {
        let mut plain = Node::new(node.op, node.ty, node.args()).with_source_type(node.source_type);
        plain.flags = node.all_flags() & (Flags::NNAN | Flags::NINF | Flags::NSZ);
        let id = terms.add(if node.op.is_division() {
            bounded(plain, ulps)
        } else {
            plain
        });
        let Some(root) = find_sqrt_divisor(terms, id) else {
            return Some(id);
        };
        let ([a, divisor], x) = (
            [0, 1].map(|index| node.args()[index]),
            terms[root].args()[0],
        );
        if divisor == root
            && terms[a].as_constant() == node.format().map(|format| format.encode(1.0))
        {
            return Some(terms.add(bounded(Node::new(Op::InverseSqrt, node.ty, &[x]), ulps)));
        }
        let widen = |terms: &mut Terms, id: TermId| {
            terms.add(Node::new(Op::Convert, Type::F64, &[id]).with_source_type(node.ty))
        };
        let (a, x) = (widen(terms, a), widen(terms, x));
        let wide_root = terms.add(Node::new(Op::Sqrt, Type::F64, &[x]));
        let divisor = copy_sign_modifiers(terms, divisor, wide_root);
        let quotient = terms.add(Node::new(Op::Div, Type::F64, &[a, divisor]));
        Some(terms.add(bounded(
            Node::new(Op::Convert, node.ty, &[quotient]).with_source_type(Type::F64),
            ulps - F64_ERROR_ULPS,
        )))
    });
    claim
}

/// Wraps `inner` in the `fneg` and `fabs` operations at the top of `pattern`.
fn copy_sign_modifiers(terms: &mut Terms, pattern: TermId, inner: TermId) -> TermId {
    let node = terms[pattern];
    if !node.op.is_source_modifier() {
        return inner;
    }
    let operand = copy_sign_modifiers(terms, node.args()[0], inner);
    terms.add(Node::new(node.op, terms[inner].ty, &[operand]))
}

/// Bounds the error, in ulps, of a division with error `outer` whose divisor is a normal number
/// with error `inner`. The result is rounded up to a multiple of 0.01.
///
/// With precision p, an ulp is between 2^-p and 2^(1-p) of its value. The divisor thus has a
/// relative error of at most `e = inner * 2^(1-p)`, which moves the quotient by at most
/// `e / (1 - e)` of itself, or `2 * inner / (1 - e)` ulps. That may cross a power of two, above
/// which an ulp is twice as large, so `outer` also counts double. If both operations are correctly
/// rounded, the quotient crosses by at most one ulp and rounds back to the power of two, which
/// gives 1.5.
fn compose_errors(outer: f64, inner: f64, format: Format) -> f64 {
    if outer <= 0.5 && inner <= 0.5 {
        return 1.5;
    }
    let propagated = 2.0 * inner / (1.0 - inner * power_of_two(1 - format.precision()));
    (((propagated + 2.0 * outer) * 100.0).floor() + 1.0) / 100.0
}

/// Returns the bounds to try, in increasing order, given that an error of `sampled_ulps` occurs.
fn list_candidate_bounds(
    operation: &MeasuredOperation,
    format: Format,
    sampled_ulps: f64,
) -> Vec<f64> {
    let terms = &operation.claim.terms;
    let is_compound = operation
        .iter_divisions()
        .any(|id| find_sqrt_divisor(terms, id).is_some());
    if is_compound && format == Format::F64 {
        return Vec::new();
    }
    // The prover's analysis needs 0.01 ulp of slack, except for bounds up to 1 ulp, which are
    // those of single instructions.
    let has_slack = |&ulps: &f64| ulps >= sampled_ulps + if ulps <= 1.0 { 0.0 } else { 0.01 };
    let halves =
        (1 + u32::from(is_compound)..=2 * MAX_BOUND_ULPS).map(|halves| f64::from(halves) / 2.0);
    // With one input narrower than f64 the prover can sweep the significands, so also try the
    // next multiple of 0.05 ulp.
    let inputs = collect_reachable_terms(terms, &operation.claim.source)
        .into_iter()
        .filter(|&id| terms.get_input(id).is_some());
    let is_sweepable = inputs.count() == 1 && format != Format::F64;
    let fine_bound = (is_sweepable && sampled_ulps > 0.5 && sampled_ulps < MAX_BOUND_ULPS.into())
        .then(|| ((sampled_ulps + 0.01) * 20.0).ceil() / 20.0);
    let mut all: Vec<f64> = halves.chain(fine_bound).filter(has_slack).collect();
    all.sort_by(f64::total_cmp);
    all.dedup();
    all.truncate(MAX_BOUND_ATTEMPTS);
    all
}

/// Returns the bound implied by the source's own accuracy. It applies only if proved rules produced
/// the whole sequence, and no flag (`arcp`, `afn`, `reassoc`) permits a larger error.
fn get_contract_bound(operation: &MeasuredOperation, format: Format) -> Option<f64> {
    let terms = &operation.claim.terms;
    let get_ulps = |id: TermId| terms[id].ulps.get().max(0.5);
    let per_item = operation.iter_divisions().map(|id| {
        find_sqrt_divisor(terms, id).map_or(get_ulps(id), |root| {
            compose_errors(get_ulps(id), get_ulps(root), format)
        })
    });
    let is_bounded = |id: TermId| {
        !terms[id]
            .all_flags()
            .intersects(Flags::ARCP | Flags::AFN | Flags::REASSOC)
    };
    per_item
        .reduce(f64::max)
        .filter(|_| operation.is_by_rules && operation.iter_divisions().all(is_bounded))
}

/// For `a / sqrt(x)`, replaces the instructions that compute `sqrt(x)` or `1 / sqrt(x)` by a single
/// operation with their proved error. Their scaling code, combined with the cases of `a`, would
/// otherwise give the prover too many cases. `root_ulps` is the bound of the square root, if known.
fn abstract_square_root(
    operation: &MeasuredOperation,
    root_ulps: Option<f64>,
    prover: &Prover,
) -> Option<MeasuredOperation> {
    let (mut abstracted, output) = (operation.clone(), operation.get_source());
    let (terms, replacement) = (&mut abstracted.claim.terms, operation.claim.replacement[0]);
    let (root, numerator) = (find_sqrt_divisor(terms, output)?, terms[output].args()[0]);
    let (ty, x) = (terms[root].ty, terms[root].args()[0]);
    let (inner, op, ulps) = match operation.square_root {
        Some(inner) => (inner, Op::Sqrt, root_ulps?),
        None => {
            let factors = Some(terms[replacement])
                .filter(|node| node.op == Op::Mul && node.args().contains(&numerator))?;
            let inner = *factors.args().iter().find(|&&factor| factor != numerator)?;
            let one = terms.add(Node::constant(ty, ty.format()?.encode(1.0)));
            let source = vec![terms.add(Node::new(Op::Div, ty, &[one, root]))];
            let claim = Claim {
                terms: terms.clone(),
                source,
                replacement: vec![inner],
                ..operation.claim.clone()
            };
            (
                inner,
                Op::InverseSqrt,
                prove_error_bound(
                    &MeasuredOperation {
                        claim,
                        is_by_rules: false,
                        parts: Vec::new(),
                        square_root: None,
                        operands: operation.operands.clone(),
                    },
                    false,
                    prover,
                )
                .ulps?,
            )
        }
    };
    let mut abstraction = Node::new(op, ty, &[x]);
    abstraction.ulps = if ulps > 0.5 {
        Ulps::new_unchecked((ulps as f32).next_up())
    } else {
        Ulps::ROUNDED
    };
    abstracted.claim.replacement = rewrite_terms(terms, &[replacement], |terms, id, _| {
        (id == inner).then(|| terms.add(abstraction))
    });
    Some(abstracted)
}

/// Whether the sequence has more than one `fma`, which indicates Newton or residual corrections.
/// The prover's fast methods cannot bound those.
fn has_correction_steps(operation: &MeasuredOperation) -> bool {
    let steps =
        collect_reachable_terms(&operation.claim.terms, &operation.claim.replacement).into_iter();
    steps
        .filter(|&id| operation.claim.terms[id].op == Op::Fma)
        .count()
        > 1
}

/// Returns the claim to prove for the bound `ulps`. A sequence produced by proved rules refines its
/// source, so if it has correction steps the bound is proved for the source instead.
fn choose_bound_claim(operation: &MeasuredOperation, ulps: f64) -> Claim {
    match build_bound_claim(operation, ulps) {
        claim if operation.is_by_rules && has_correction_steps(operation) => Claim {
            replacement: operation.claim.source.clone(),
            ..claim
        },
        claim => claim,
    }
}

/// Finds wide input ranges on which `claim` is proved. The search takes about twenty steps, so it
/// first runs with probes and proves only the result; if that fails, it proves every step.
fn find_proved_range(claim: &Claim, prover: &Prover) -> Option<InputRanges> {
    let is_proved =
        |limits: &InputRanges| prover.is_proved_with_reduced_budget(&limits.apply_to_claim(claim));
    let guess = InputRanges::find_widest(claim, true, |limits| {
        prover.is_plausible(&limits.apply_to_claim(claim))
    })?;
    Some(guess)
        .filter(is_proved)
        .or_else(|| InputRanges::find_widest(claim, true, is_proved))
}

/// Proves the tightest bound that it can for `operation`. If none holds for all inputs and
/// `allows_range` is set, searches for a range of inputs on which one does.
pub fn prove_error_bound(
    operation: &MeasuredOperation,
    allows_range: bool,
    prover: &Prover,
) -> ProvedBound {
    let terms = &operation.claim.terms;
    let format = terms[operation.get_source()]
        .format()
        .unwrap_or(Format::F32);
    let search = |claim: &Claim| ErrorSampler::new(claim).find_witness();
    let mut result = ProvedBound {
        ulps: get_contract_bound(operation, format),
        limits: Vec::new(),
        witness: search(&operation.claim),
    };
    let mut root_ulps = None;
    if let [quotient, root] = &operation.parts[..] {
        let (quotient, root) = rayon::join(
            || prove_error_bound(quotient, allows_range, prover),
            || prove_error_bound(root, allows_range, prover),
        );
        result.ulps = quotient
            .ulps
            .zip(root.ulps)
            .map(|(outer, inner)| compose_errors(outer, inner, format));
        root_ulps = root.ulps.filter(|_| !root.is_limited());
        for (part, limits) in [quotient.limits, root.limits].into_iter().enumerate() {
            result
                .limits
                .extend(limits.into_iter().map(|(_, limits)| (Some(part), limits)));
        }
    }

    if result.is_limited() {
        result.witness =
            search(&InputRanges::near_one(&operation.claim).apply_to_claim(&operation.claim));
        return result;
    }
    let sampled_ulps = result.witness.as_ref().map_or(0.0, |witness| witness.ulps);
    let mut candidate_bounds = list_candidate_bounds(operation, format, sampled_ulps);
    candidate_bounds.retain(|&ulps| result.ulps.is_none_or(|result| ulps < result));
    let tightest = |operation: &MeasuredOperation| {
        let (&loosest, tighter) = candidate_bounds
            .split_last()
            .filter(|_| result.ulps.is_none() || !has_correction_steps(operation))?;
        let fails = |&ulps: &f64| {
            !prover.is_proved_with_reduced_budget(&choose_bound_claim(operation, ulps))
        };
        // Try the loosest bound first: if it fails, the tighter ones would fail more slowly. If it
        // holds, the tightest usually does too, and otherwise a binary search finds the least.
        match tighter {
            _ if fails(&loosest) => None,
            [first, ..] if !fails(first) => Some(*first),
            [] => Some(loosest),
            [_, rest @ ..] => Some(candidate_bounds[1 + rest.partition_point(fails)]),
        }
    };
    result.ulps = tightest(operation)
        .or_else(|| tightest(&abstract_square_root(operation, root_ulps, prover)?))
        .or(result.ulps);
    // If the witness is far below the bound, the worst error may be at an extreme exponent.
    if result
        .ulps
        .is_some_and(|ulps| ulps > 0.5 && sampled_ulps < 0.9 * ulps)
    {
        let extreme = ErrorSampler::new(&operation.claim)
            .search_for_witness(false)
            .filter(|extreme| extreme.ulps > sampled_ulps);
        result.witness = extreme.or(result.witness);
    }
    let needs_range = allows_range && result.ulps.is_none();
    for &ulps in candidate_bounds
        .iter()
        .take(MAX_RANGED_ATTEMPTS)
        .filter(|_| needs_range)
    {
        let claim = choose_bound_claim(operation, ulps);
        if let Some(limits) = find_proved_range(&claim, prover) {
            // If the range covers only a few binades, go on to a looser bound with a wider range.
            let (is_narrow, witness) = (
                limits.is_narrow(),
                search(&limits.apply_to_claim(&operation.claim)),
            );
            result = ProvedBound {
                ulps: Some(ulps),
                limits: vec![(None, limits)],
                witness,
            };
            if !is_narrow {
                break;
            }
        }
    }
    result
}
