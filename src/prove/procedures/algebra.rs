//! Proof by algebra: under `reassoc`, two sides that are the same rational function are
//! interchangeable.
//!
//! ```text
//! (a / d) + (b / d)  =>  (a + b) / d        with `reassoc` on all three source operations
//! ```
//!
//! # Derivation
//!
//! The contract lets a group of operations that all have `reassoc` be rewritten by any identity
//! of real algebra. For each output, the procedure checks that the replacement is such a rewrite:
//!
//! 1. The source is expanded from its output through negations and `reassoc` arithmetic. The terms
//!    at which that stops are the *atoms*, which are treated as independent variables. The
//!    replacement is expanded down to the same atoms and constants, so it uses no other value.
//! 2. Each new operation has only the flags that all expanded source operations have, none that
//!    creates poison, and no error bound above that of the most accurate source division. So the
//!    replacement allows nothing that the rewritten source would not.
//! 3. Each side is brought to a fraction of polynomials in the atoms with exact rational
//!    coefficients, `p / q` and `r / s`. No denominator may be the zero polynomial, and the sides
//!    are equal if `p * s - r * q` is. The only relation used between atoms is
//!    `sqrt(x) * sqrt(x) = x`, for a `reassoc` square root.
//! 4. An identity that cancels an operand, such as `(x * y) / y = x`, turns a NaN into a number.
//!    As in LLVM, it needs `nnan` on the last operation, which that NaN would have reached.

use std::collections::{BTreeMap, BTreeSet};

use num_rational::BigRational;
use num_traits::{One, Zero};
use rustc_hash::FxHashMap;

use self::FieldOperation::{Add, Divide, Multiply, MultiplyAdd, Negate, Reciprocal, Subtract};
use crate::ir::{BitFunction, Flags, Node, Op, RealFunction, Semantics, TermId, Terms};
use crate::prove::claim::collect_reachable_terms;
use crate::prove::forms::{get_approximate_op, strip_negations};

/// The maximum number of monomials in a product of polynomials. A larger one ends the attempt.
const MAX_MONOMIALS: usize = 2000;
/// The maximum size of a monomial that is multiplied further, as counted by [`is_small`]. Each
/// squaring doubles it.
const MAX_MONOMIAL_SIZE: u64 = 1 << 14;
/// The maximum number of expanded operations on one side, which bounds the depth of recursion.
const MAX_OPERATIONS: usize = 500;

/// Maps each monomial, a sorted list of atoms with repeats, to its nonzero coefficient.
type Polynomial = BTreeMap<Vec<TermId>, BigRational>;
/// A numerator and a denominator.
type Fraction = [Polynomial; 2];

fn add_polynomials(mut a: Polynomial, b: Polynomial) -> Polynomial {
    b.into_iter().for_each(|(atoms, coefficient)| {
        *a.entry(atoms).or_insert_with(BigRational::zero) += coefficient
    });
    a.retain(|_, coefficient| !coefficient.is_zero());
    a
}

/// Whether each monomial is within the size limit, counting the bits of its coefficient and 32 for
/// each atom.
fn is_small(polynomial: &Polynomial) -> bool {
    polynomial.iter().all(|(atoms, coefficient)| {
        32 * atoms.len() as u64 + coefficient.numer().bits() + coefficient.denom().bits()
            <= MAX_MONOMIAL_SIZE
    })
}

fn multiply_polynomials(a: &Polynomial, b: &Polynomial) -> Option<Polynomial> {
    let pairs = a
        .iter()
        .flat_map(|first| b.iter().map(move |second| (first, second)));
    let terms = pairs.map(|((x, c), (y, d))| {
        let mut atoms = [x.as_slice(), y].concat();
        atoms.sort_unstable();
        Polynomial::from([(atoms, c * d)])
    });
    (a.len() * b.len() <= MAX_MONOMIALS && is_small(a) && is_small(b))
        .then(|| terms.fold(Polynomial::new(), add_polynomials))
}

/// The fraction `coefficient * atoms / 1`.
fn create_monomial(atoms: Vec<TermId>, coefficient: BigRational) -> Fraction {
    [
        add_polynomials(Polynomial::new(), Polynomial::from([(atoms, coefficient)])),
        Polynomial::from([(Vec::new(), BigRational::one())]),
    ]
}

fn multiply_fractions([a, b]: &Fraction, [c, d]: &Fraction) -> Option<Fraction> {
    Some([multiply_polynomials(a, c)?, multiply_polynomials(b, d)?])
}

fn add_fractions([a, b]: &Fraction, [c, d]: &Fraction) -> Option<Fraction> {
    Some([
        add_polynomials(multiply_polynomials(a, d)?, multiply_polynomials(c, b)?),
        multiply_polynomials(b, d)?,
    ])
}

/// An operation of the field of rational functions.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FieldOperation {
    Negate,
    Add,
    Subtract,
    Multiply,
    MultiplyAdd,
    Divide,
    Reciprocal,
}

impl FieldOperation {
    /// What `op` computes over the reals, if that is a rational function.
    fn from_op(op: Op) -> Option<FieldOperation> {
        use RealFunction::*;
        if matches!(op.semantics(), Semantics::Bits(BitFunction::FlipSign)) {
            return Some(FieldOperation::Negate);
        }
        Some(match op.as_real_function()? {
            Add => FieldOperation::Add,
            Subtract => FieldOperation::Subtract,
            Multiply => FieldOperation::Multiply,
            MultiplyAdd => FieldOperation::MultiplyAdd,
            Divide => FieldOperation::Divide,
            Reciprocal => FieldOperation::Reciprocal,
            Identity | Sqrt | ReciprocalSqrt | Scale | Significand | Minimum(_) | Maximum(_)
            | Floor | Ceil | Truncate | DivFixup | Exact(_) => return None,
        })
    }
}

/// Whether `node` is a negation, or a field operation to which `reassoc` can apply.
fn is_algebraic(node: &Node) -> bool {
    FieldOperation::from_op(node.op)
        .is_some_and(|operation| operation == FieldOperation::Negate || node.op.is_arithmetic())
}

/// Expands `outputs` through the terms for which `is_expanded` holds. Returns those terms, and the
/// terms at which the expansion stops, each in ascending order.
fn partition_expanded_terms(
    terms: &Terms,
    outputs: &[TermId],
    is_expanded: impl Fn(TermId) -> bool,
) -> (Vec<TermId>, Vec<TermId>) {
    let mut reached: BTreeSet<TermId> = outputs.iter().copied().collect();
    for id in collect_reachable_terms(terms, outputs).into_iter().rev() {
        if reached.contains(&id) && is_expanded(id) {
            reached.extend(terms[id].args());
        }
    }
    reached.into_iter().partition(|&id| is_expanded(id))
}

/// Whether each output of `replacement` equals that of `source` or is a reassociation of it, and at
/// least one differs.
pub fn is_identity(terms: &Terms, source: &[TermId], replacement: &[TermId]) -> bool {
    let mut changed = source
        .iter()
        .zip(replacement)
        .filter(|(source, replacement)| source != replacement)
        .peekable();
    changed.peek().is_some()
        && changed.all(|(&source, &replacement)| is_reassociation(terms, source, replacement))
}

/// Checks steps 1 to 4 of the derivation for one output.
fn is_reassociation(terms: &Terms, source: TermId, replacement: TermId) -> bool {
    let reassociates = |id: TermId| {
        is_algebraic(&terms[id])
            && (terms[id].op == Op::Neg || terms[id].all_flags().contains(Flags::REASSOC))
    };
    let (source_operations, atoms) = partition_expanded_terms(terms, &[source], reassociates);
    if source_operations.len() > MAX_OPERATIONS {
        return false;
    }
    let arithmetic = || {
        source_operations
            .iter()
            .map(|&id| &terms[id])
            .filter(|node| node.op != Op::Neg)
    };
    let Some(common) = arithmetic().map(Node::all_flags).reduce(|a, b| a & b) else {
        return false;
    };
    let divisions = || arithmetic().filter(|node| node.op == Op::Div);
    // `nnan` and `ninf` are not inherited: a new intermediate value may overflow where none did.
    let permitted_flags = common & Flags::REWRITE_FLAGS | common & Flags::NSZ;
    let approximate = divisions().all(|node| node.all_flags().contains(Flags::AFN))
        && (divisions().next().is_some() || common.contains(Flags::AFN));
    let is_permitted = |node: &Node| {
        let accuracy = if node.op == Op::Div {
            divisions()
                .map(Node::get_allowed_error)
                .min()
                .unwrap_or_default()
        } else {
            Default::default()
        };
        (permitted_flags
            | if approximate {
                Flags::AFN
            } else {
                Flags::empty()
            })
        .contains(node.all_flags())
            && node.get_allowed_error() <= accuracy
            && node.nofpclass.is_empty()
    };
    let is_root_of = |atom: TermId, id: TermId| {
        terms[atom].op == Op::Sqrt
            && terms[atom].all_flags().contains(Flags::REASSOC)
            && terms[atom].args() == [id]
    };
    let is_atom = |id: TermId| atoms.iter().any(|&atom| atom == id || is_root_of(atom, id));
    let (replacement_operations, leaves) = partition_expanded_terms(terms, &[replacement], |id| {
        let node = &terms[id];
        let is_reciprocal =
            approximate && get_approximate_op(terms.machine, Op::Rcp, node.ty) == Some(node.op);
        !is_atom(id) && (is_algebraic(node) || is_reciprocal)
    });
    let is_known = |id: &TermId| is_atom(*id) || terms[*id].as_constant().is_some();
    if replacement_operations.len() > MAX_OPERATIONS
        || !replacement_operations
            .iter()
            .all(|id| source_operations.contains(id) || is_permitted(&terms[*id]))
        || !leaves.iter().all(is_known)
    {
        return false;
    }
    let mut nodes = [source_operations, replacement_operations].concat();
    nodes.sort_unstable();
    // Cancellation changes the result only where the source is NaN, and `nnan` makes that poison.
    let may_cancel = terms[strip_negations(terms, source).0]
        .all_flags()
        .contains(Flags::NNAN);
    are_equal(terms, &nodes, source, replacement) == Some(true)
        && (may_cancel || cancels_operand(terms, &nodes, source, replacement) == Some(false))
}

/// For each atom, its degree in a term's numerator and in its denominator, with nothing cancelled.
type Degrees = BTreeMap<TermId, [u64; 2]>;

fn combine_degrees(
    first: &Degrees,
    second: &Degrees,
    combine: fn([u64; 2], [u64; 2]) -> [u64; 2],
) -> Degrees {
    let get = |degrees: &Degrees, atom: TermId| degrees.get(&atom).copied().unwrap_or_default();
    let atoms = first.keys().chain(second.keys());
    atoms
        .map(|&atom| (atom, combine(get(first, atom), get(second, atom))))
        .collect()
}

/// `expanded_terms` must be in ascending order. A sum is taken over the least common denominator,
/// so that `a / d + b / d` has the degrees of `(a + b) / d`.
fn compute_degrees(terms: &Terms, expanded_terms: &[TermId], root: TermId) -> Degrees {
    let multiply = |[a, b]: [u64; 2], [c, d]: [u64; 2]| [a.saturating_add(c), b.saturating_add(d)];
    let divide = |[a, b]: [u64; 2], [c, d]: [u64; 2]| [a.saturating_add(d), b.saturating_add(c)];
    let add = |[a, b]: [u64; 2], [c, d]: [u64; 2]| {
        let common = b.max(d);
        let numerator = a
            .saturating_add(common - b)
            .max(c.saturating_add(common - d));
        [numerator, common]
    };
    let mut degrees: FxHashMap<TermId, Degrees> = FxHashMap::default();
    for id in collect_reachable_terms(terms, &[root]) {
        let node = &terms[id];
        let operand = |index: usize| &degrees[&node.args()[index]];
        let operation =
            FieldOperation::from_op(node.op).filter(|_| expanded_terms.binary_search(&id).is_ok());
        let result = match operation {
            None if node.as_constant().is_some() => Degrees::new(),
            None => Degrees::from([(id, [1, 0])]),
            Some(Negate) => operand(0).clone(),
            Some(Add | Subtract) => combine_degrees(operand(0), operand(1), add),
            Some(Multiply) => combine_degrees(operand(0), operand(1), multiply),
            Some(Divide) => combine_degrees(operand(0), operand(1), divide),
            Some(Reciprocal) => combine_degrees(&Degrees::new(), operand(0), divide),
            Some(MultiplyAdd) => {
                let product = combine_degrees(operand(0), operand(1), multiply);
                combine_degrees(&product, operand(2), add)
            }
        };
        degrees.insert(id, result);
    }
    degrees.remove(&root).unwrap_or_default()
}

/// The number of sums under `root` in which a monomial of one addend cancels one of the other.
fn count_cancelling_sums(terms: &Terms, expanded_terms: &[TermId], root: TermId) -> Option<usize> {
    let mut fraction_cache = FxHashMap::default();
    let mut get_fraction =
        |id: TermId| compute_fraction(terms, expanded_terms, id, &mut fraction_cache);
    let mut count = 0;
    for id in partition_expanded_terms(terms, &[root], |id| {
        expanded_terms.binary_search(&id).is_ok()
    })
    .0
    {
        let ([a, b], [c, d]) = match (FieldOperation::from_op(terms[id].op)?, terms[id].args()) {
            (Add | Subtract, &[x, y]) => (get_fraction(x)?, get_fraction(y)?),
            (MultiplyAdd, &[x, y, z]) => (
                multiply_fractions(&get_fraction(x)?, &get_fraction(y)?)?,
                get_fraction(z)?,
            ),
            _ => continue,
        };
        let [numerator, _] = get_fraction(id)?;
        let addends = [multiply_polynomials(&a, &d)?, multiply_polynomials(&c, &b)?];
        let mut monomials = addends.iter().flat_map(Polynomial::keys);
        count +=
            usize::from(monomials.any(|atoms| !atoms.is_empty() && !numerator.contains_key(atoms)));
    }
    Some(count)
}

/// Whether `replacement` lost an operand of `source` by cancellation, as in `(x * y) / y` or `x - x`.
fn cancels_operand(
    terms: &Terms,
    expanded_terms: &[TermId],
    source: TermId,
    replacement: TermId,
) -> Option<bool> {
    let [source_degrees, replacement_degrees] =
        [source, replacement].map(|root| compute_degrees(terms, expanded_terms, root));
    let lowers_degree = source_degrees.iter().any(|(atom, before)| {
        let after = replacement_degrees.get(atom).copied().unwrap_or_default();
        after[0] < before[0] || after[1] < before[1]
    });
    Some(
        lowers_degree
            || count_cancelling_sums(terms, expanded_terms, replacement)?
                < count_cancelling_sums(terms, expanded_terms, source)?,
    )
}

/// The term `id` as a fraction in the atoms. Returns `None` if it has a constant that is not
/// finite, a denominator that is identically zero, or too many monomials.
fn compute_fraction(
    terms: &Terms,
    expanded_terms: &[TermId],
    id: TermId,
    fraction_cache: &mut FxHashMap<TermId, Fraction>,
) -> Option<Fraction> {
    let node = &terms[id];
    if let Some(fraction) = fraction_cache.get(&id) {
        return Some(fraction.clone());
    } else if let Some(bits) = node.as_constant() {
        return Some(create_monomial(
            Vec::new(),
            BigRational::from_float(node.format()?.decode(bits))?,
        ));
    } else if expanded_terms.binary_search(&id).is_err() {
        return Some(create_monomial(vec![id], BigRational::one()));
    }
    let args: Vec<Fraction> = node
        .args()
        .iter()
        .map(|&arg| compute_fraction(terms, expanded_terms, arg, fraction_cache))
        .collect::<Option<_>>()?;
    let negated = |fraction: &Fraction| {
        multiply_fractions(fraction, &create_monomial(Vec::new(), -BigRational::one()))
    };
    let result = match FieldOperation::from_op(node.op)? {
        Negate => negated(&args[0]),
        Add => add_fractions(&args[0], &args[1]),
        Subtract => add_fractions(&args[0], &negated(&args[1])?),
        Multiply => multiply_fractions(&args[0], &args[1]),
        Reciprocal => Some([args[0][1].clone(), args[0][0].clone()]),
        Divide => multiply_fractions(&args[0], &[args[1][1].clone(), args[1][0].clone()]),
        MultiplyAdd => add_fractions(&multiply_fractions(&args[0], &args[1])?, &args[2]),
    }?;
    if is_zero_polynomial(terms, expanded_terms, result[1].clone(), fraction_cache)? {
        return None;
    }
    fraction_cache.insert(id, result.clone());
    Some(result)
}

/// Whether `a` and `b` are the same rational function, or `None` if either has no fraction.
fn are_equal(terms: &Terms, expanded_terms: &[TermId], a: TermId, b: TermId) -> Option<bool> {
    let mut fraction_cache = FxHashMap::default();
    let ([p, q], [r, s]) = (
        compute_fraction(terms, expanded_terms, a, &mut fraction_cache)?,
        compute_fraction(terms, expanded_terms, b, &mut fraction_cache)?,
    );
    let negated: Polynomial = multiply_polynomials(&r, &q)?
        .into_iter()
        .map(|(atoms, coefficient)| (atoms, -coefficient))
        .collect();
    is_zero_polynomial(
        terms,
        expanded_terms,
        add_polynomials(multiply_polynomials(&p, &s)?, negated),
        &mut fraction_cache,
    )
}

/// Whether a polynomial is zero, given that the square of a `reassoc` square root is its operand.
fn is_zero_polynomial(
    terms: &Terms,
    expanded_terms: &[TermId],
    polynomial: Polynomial,
    fraction_cache: &mut FxHashMap<TermId, Fraction>,
) -> Option<bool> {
    let is_root = |atom: TermId| {
        terms[atom].op == Op::Sqrt && terms[atom].all_flags().contains(Flags::REASSOC)
    };
    if !polynomial.keys().any(|atoms| {
        atoms
            .windows(2)
            .any(|pair| pair[0] == pair[1] && is_root(pair[0]))
    }) {
        return Some(polynomial.is_empty());
    }
    let mut total = create_monomial(Vec::new(), BigRational::zero());
    for (atoms, coefficient) in polynomial {
        let (mut term, mut rest) = (create_monomial(Vec::new(), coefficient), atoms.as_slice());
        while let [atom, others @ ..] = rest {
            let is_square = is_root(*atom) && others.first() == Some(atom);
            let factor = if is_square {
                compute_fraction(
                    terms,
                    expanded_terms,
                    terms[*atom].args()[0],
                    fraction_cache,
                )?
            } else {
                create_monomial(vec![*atom], BigRational::one())
            };
            (term, rest) = (
                multiply_fractions(&term, &factor)?,
                &others[usize::from(is_square)..],
            );
        }
        total = add_fractions(&total, &term)?;
    }
    let [numerator, _] = total;
    is_zero_polynomial(terms, expanded_terms, numerator, fraction_cache)
}
