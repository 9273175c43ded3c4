//! The inference rule that replays a derivation: a list of rule applications that leads from the
//! source to the replacement. The optimizer records one, so `opt --verify` needs no proof search.
//!
//! ```text
//! source        t = (a / b) + c                    both with `contract`, the division with 2.5 ulp
//! rewrites      0:  a / b          => a * rcp(b)
//!               1:  a * rcp(b) + c => fma(a, rcp(b), c)       its product is reached through 0
//! definitions   a, b, c, rcp(b) and the fma are instructions;  t is defined by rewrite 1
//! ```
//!
//! The equalities of a derivation partition the terms into *values*. Each value that the result
//! needs then gets one definition, operands first: an instruction that computes it, or a rewrite to
//! a value that is already defined.
//!
//! To see that the result refines the source, take one execution of it. That assigns a result to
//! each defined value, which all its users see. The source's instruction for that value allows this
//! result: trivially if it is kept, and by the rule's theorem if it is rewritten. That theorem also
//! picks results for the rule's inner operations. Those are consistent with the rest, because an
//! inner operation has only one result, or has a flag that lets each use differ, or is *absorbed*:
//! it has no definition, and no rewrite picks another result for it.

use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::instance::{Rewrite, RuleApplication, check_application};
use super::{Kernel, Refinement, Rejection, Scope, Theorem, require};
use crate::ir::{Flags, Node, TermId, Terms};
use crate::prove::claim::collect_reachable_terms;
use crate::prove::forms::skip_signs_and_extensions;
use crate::prove::nan::{may_be_signalling, reads_quiet_bit};
use crate::prove::{Method, Prover};
use crate::semantics::specifies_nan_bits;

/// How the replacement computes one value.
#[derive(Clone, Copy, Debug)]
pub enum Definition {
    /// By the operation of this term, applied to the results of its operands.
    Instruction(TermId),
    /// As the replacement of the rewrite with this index.
    Rewrite(usize),
}

/// The steps from a claim's source to its replacement, over the claim's terms.
#[derive(Clone, Debug, Default)]
pub struct Derivation<'r> {
    /// Applications of `=` rules to operations without flags. They hold in both directions.
    pub equalities: Vec<RuleApplication<'r>>,
    pub rewrites: Vec<RuleApplication<'r>>,
    /// Each definition may use only the values that earlier ones define.
    pub definitions: Vec<Definition>,
}

impl Kernel<'_> {
    /// Checks `derivation`, and concludes that the terms it defines refine the claim's source.
    /// An *axiom* is a shipped rule that the test suite proves for this instruction set. `prover`
    /// proves the instances of all other rules.
    pub fn replay_derivation(
        &mut self,
        derivation: &Derivation<'_>,
        prover: &Prover,
    ) -> Result<Theorem, Rejection> {
        let (terms, source) = (&mut self.terms, &self.claim.source);
        let mut equal_pairs = Vec::new();
        for application in &derivation.equalities {
            let equality = check_application(terms, prover, &[], application)?;
            let is_plain = (equality.operations.iter().chain([&equality.replacement]))
                .all(|&id| !terms[id].has_relaxed_semantics());
            let is_symmetric = equality.rule.is_equality && equality.is_axiom && is_plain;
            require(is_symmetric, Rejection::NotAnEquality)?;
            equal_pairs.push((equality.root, equality.replacement));
        }
        let mut rewrites = Vec::new();
        for application in &derivation.rewrites {
            rewrites.push(check_application(terms, prover, &rewrites, application)?);
        }

        let mut values = Values::new(terms, &equal_pairs);
        let source_terms = collect_reachable_terms(terms, source);
        for &definition in &derivation.definitions {
            let (term, result) = match definition {
                Definition::Instruction(term) => {
                    let is_in_source = source_terms.binary_search(&term).is_ok();
                    let mut node = values.rebuild_node(terms, term)?;
                    if !is_in_source {
                        node.clear_implicit_state();
                    }
                    let original = is_in_source.then_some(term);
                    require(
                        !gains_rewrite_flag(terms, original, &node),
                        Rejection::GainedFlag,
                    )?;
                    (term, terms.add(node))
                }
                Definition::Rewrite(index) => {
                    let rewrite = rewrites.get(index).ok_or(Rejection::UndefinedValue)?;
                    (rewrite.root, values.get_result(rewrite.replacement)?)
                }
            };
            let previous = values.results.insert(values.find(term), result);
            require(
                previous.is_none_or(|previous| previous == result),
                Rejection::SplitChoice,
            )?;
        }
        values.check_rewrites(terms, &rewrites)?;
        // A rule may replace a computed NaN by a signalling one, as in `x * 1 => x`. That is no
        // refinement for a user that tells them apart, such as `minnum`.
        let readers =
            (source_terms.iter().map(|&id| &terms[id])).filter(|node| reads_quiet_bit(node));
        for &operand in readers.flat_map(Node::args) {
            let is_signalling =
                (values.get_result(operand)).is_ok_and(|result| may_be_signalling(terms, result));
            require(
                !is_signalling || may_be_signalling(terms, operand),
                Rejection::SignallingNan,
            )?;
        }

        let outputs: Vec<TermId> =
            (source.iter().map(|&output| values.get_result(output))).collect::<Result<_, _>>()?;
        let refinement = Refinement::new(source, &outputs, Scope::AllForms);
        Ok(self.create_theorem(refinement, [Method::Replay].into()))
    }
}

/// Whether the compiler could combine `node` with one of its operands under `arcp`, `contract` or
/// `reassoc`, where the source does not permit that. `original` is the source's term that `node`
/// retains, with its operands in the same order; a new instruction may have none of these flags.
fn gains_rewrite_flag(terms: &Terms, original: Option<TermId>, node: &Node) -> bool {
    let flags = node.all_flags() & Flags::REWRITE_FLAGS;
    let Some(original) = original else {
        return !flags.is_empty();
    };
    let get_flags = |&id: &TermId| terms[skip_signs_and_extensions(terms, id)].all_flags() & flags;
    (terms[original].args().iter().zip(node.args()))
        .any(|(old, new)| !get_flags(old).contains(get_flags(new)))
}

/// The classes of equal terms, and the result of each that has been defined.
struct Values {
    classes: UnionFind<usize>,
    /// The classes with a member that may be a NaN with a specified sign or payload.
    nan_classes: FxHashSet<usize>,
    results: FxHashMap<usize, TermId>,
}

impl Values {
    /// Computes the congruence closure of `equal_pairs` over `terms`.
    fn new(terms: &Terms, equal_pairs: &[(TermId, TermId)]) -> Values {
        let mut classes = UnionFind::new(terms.len());
        let mut has_merged = false;
        for &(first, second) in equal_pairs {
            has_merged |= classes.union(first.into(), second.into());
        }
        while std::mem::take(&mut has_merged) {
            let mut signatures: FxHashMap<Node, TermId> = FxHashMap::default();
            for id in terms.ids() {
                let mut signature = terms[id];
                for operand in signature.args_mut() {
                    *operand = TermId::from(classes.find_mut(usize::from(*operand)));
                }
                let first = *signatures.entry(signature.canonicalize()).or_insert(id);
                has_merged |= classes.union(first.into(), id.into());
            }
        }
        let nan_classes = (terms.ids())
            .filter(|&id| !terms[id].op.computes_nan())
            .filter(|&id| specifies_nan_bits(id, |id| Some(terms[id])))
            .map(|id| classes.find(id.into()))
            .collect();
        Values {
            classes,
            nan_classes,
            results: FxHashMap::default(),
        }
    }

    fn find(&self, term: TermId) -> usize {
        self.classes.find(term.into())
    }

    fn get_result(&self, term: TermId) -> Result<TermId, Rejection> {
        (self.results.get(&self.find(term)).copied()).ok_or(Rejection::UndefinedValue)
    }

    /// The node of `term` over the results of its operands.
    fn rebuild_node(&self, terms: &Terms, term: TermId) -> Result<Node, Rejection> {
        self.check_nan_bits(terms, term)?;
        let operands: SmallVec<[TermId; 3]> = (terms[term].args().iter())
            .map(|&operand| self.get_result(operand))
            .collect::<Result<_, _>>()?;
        Ok(terms[term].with_args(&operands))
    }

    /// Checks that `term` may stand for its class. `x * 1 = x` holds only up to the bits of a NaN,
    /// so `x` may stand for `x * 1`, but not the reverse.
    fn check_nan_bits(&self, terms: &Terms, term: TermId) -> Result<(), Rejection> {
        let loses_bits =
            terms[term].op.computes_nan() && self.nan_classes.contains(&self.find(term));
        require(!loses_bits, Rejection::NotAnEquality)
    }

    /// Checks the conditions of `rewrites` that depend on the classes and on the definitions.
    fn check_rewrites(&self, terms: &Terms, rewrites: &[Rewrite<'_>]) -> Result<(), Rejection> {
        let mut absorbing_rules = FxHashMap::default();
        for rewrite in rewrites {
            for &operation in &rewrite.operations {
                self.check_nan_bits(terms, operation)?;
            }
            for &(first, second) in &rewrite.links {
                require(
                    self.find(first) == self.find(second),
                    Rejection::PatternMismatch,
                )?;
            }
            for &(term, is_joint) in &rewrite.absorbed {
                // An approximate instruction's result is tied to that of any other with an equal
                // operand, so a rewrite cannot pick it alone.
                let node = &terms[term];
                require(
                    node.op.is_arithmetic() || terms.machine.get_error_bound(node).is_none(),
                    Rejection::SplitChoice,
                )?;
                let class = self.find(term);
                let joint_rule = is_joint.then_some(std::ptr::from_ref(rewrite.rule));
                let is_consistent = (absorbing_rules.insert(class, joint_rule))
                    .is_none_or(|previous| is_joint && previous == joint_rule);
                require(
                    is_consistent && !self.results.contains_key(&class),
                    Rejection::SplitChoice,
                )?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
