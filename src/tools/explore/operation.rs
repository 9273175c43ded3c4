//! Extracts each division or square root from an optimized region, paired with the instructions
//! that now compute it, so that its error can be measured in isolation.
//!
//! The operands become independent inputs. From `(x + 1) / y + z` optimized with `afn`, the result
//! is the source `a / b` and the replacement `a * rcp(b)`, where `a` stands for `x + 1`. A division
//! by a square root is one operation, since a single `rsq` instruction may replace both.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::operands::{NamedTerms, OperandDefinitions};
use crate::float::Classes;
use crate::ir::{Flags, Input, Node, Op, Relation, TermId, Terms, Type, Ulps};
use crate::optimize::{Engine, RegionOutcome};
use crate::prove::{Claim, ClaimKey, collect_reachable_terms, rewrite_terms};
use crate::rules::syntax::printer::{TermNames, format_expression};

/// One division or square root of the source, and the sequence that replaces it.
#[derive(Clone, Debug)]
pub struct MeasuredOperation {
    /// The source has the original flags, and the replacement is fully lowered to instructions.
    pub claim: Claim,
    /// Whether proved rules produced the whole replacement, with no lowering by the compiler, so
    /// that it is known to refine the source.
    pub is_by_rules: bool,
    /// For `a / sqrt(x)` where the replacement still computes the square root: the division and the
    /// square root as separate operations. Otherwise empty.
    pub parts: Vec<MeasuredOperation>,
    /// In that case, the term of the replacement that computes the square root.
    pub square_root: Option<TermId>,
    pub operands: OperandDefinitions,
}

/// Returns the operand of the `fneg` and `fabs` operations at the top of `id`.
pub fn strip_sign_modifiers(terms: &Terms, mut id: TermId) -> TermId {
    while terms[id].op.is_source_modifier() {
        id = terms[id].args()[0];
    }
    id
}

/// Returns the `sqrt` term if `id` is a division by a square root, ignoring `fneg` and `fabs`.
pub fn find_sqrt_divisor(terms: &Terms, id: TermId) -> Option<TermId> {
    let divisor = strip_sign_modifiers(terms, *terms[id].args().get(1)?);
    (terms[id].op == Op::Div && terms[divisor].op == Op::Sqrt).then_some(divisor)
}

impl MeasuredOperation {
    /// Returns the operations of the optimized region `outcome`. `None` stands for a quotient that
    /// the optimized code never computes, as after reassociation.
    pub fn collect_from_region(
        engine: &Engine<'_>,
        outcome: &RegionOutcome,
        names: &TermNames,
        subject: &Arc<NamedTerms>,
    ) -> Vec<Option<MeasuredOperation>> {
        let mut terms = outcome.solution.terms.clone();
        let (mut lowered, _) = engine.expand_divisions(&mut terms, &outcome.results());
        let source = || (0..outcome.body_terms.len()).map(TermId::from);
        let products = source().map(|id| {
            outcome
                .get_replacement(id)
                .or_else(|| recover_fused_product(&mut terms, &mut lowered, outcome, id))
        });
        let new: Vec<Option<TermId>> = products.collect();
        let (terms, mut operations, new_term) =
            (&terms, Vec::new(), |id: TermId| new[usize::from(id)]);
        let is_absorbed_root = |id: TermId| {
            new_term(id).is_none()
                && source().any(|user| find_sqrt_divisor(terms, user) == Some(id))
        };
        let mut pending: Vec<TermId> = source()
            .rev()
            .filter(|&id| terms[id].op.is_division() && !is_absorbed_root(id))
            .collect();
        let mut seen = Vec::new();
        while let Some(output) = pending.pop() {
            if seen.contains(&output) {
                continue;
            }
            seen.push(output);
            if new_term(output).is_some() {
                let extract = |output: TermId, includes_sqrt: bool, root: Option<TermId>| {
                    OperationExtractor {
                        region_terms: terms,
                        replacements: &new,
                        lowered: &lowered,
                        region_names: names,
                        terms: Terms::new(terms.machine),
                        names: TermNames::default(),
                        copies: FxHashMap::default(),
                        includes_sqrt,
                        subject_ids: &outcome.body_terms,
                        operands: OperandDefinitions {
                            subject: subject.clone(),
                            inputs: Vec::new(),
                        },
                    }
                    .extract_operation(output, root)
                };
                let get_lowered = |id: TermId| new_term(id).map(|new| lowered[usize::from(new)]);
                let used = collect_reachable_terms(terms, get_lowered(output).as_slice());
                let root = find_sqrt_divisor(terms, output)
                    .filter(|&root| get_lowered(root).is_some_and(|root| used.contains(&root)));
                let parts = root.and_then(|root| {
                    Some(vec![
                        extract(output, false, None)?,
                        extract(root, true, None)?,
                    ])
                });
                operations.push(extract(output, true, root.and_then(get_lowered)).map(
                    |operation| MeasuredOperation {
                        parts: parts.unwrap_or_default(),
                        ..operation
                    },
                ));
                continue;
            }
            // The quotient has no replacement of its own. A rule may have absorbed it into a sign
            // modifier or a `select`, in which case that user is measured.
            for user in source().filter(|&user| terms[user].args().contains(&output)) {
                match terms[user].op.is_source_modifier() || terms[user].op == Op::Select {
                    true => pending.push(user),
                    false => operations.push(None),
                }
            }
        }
        operations
    }

    pub fn get_source(&self) -> TermId {
        self.claim.source[0]
    }

    pub fn format_term(&self, terms: &Terms, id: TermId) -> String {
        format_expression(terms, id, &self.claim.names[0])
    }

    pub fn format_source(&self) -> String {
        self.format_term(&self.claim.terms, self.get_source())
    }

    /// Returns a cache key that is equal for operations that differ only in their names.
    pub fn compute_key(&self) -> ClaimKey {
        ClaimKey::new(
            &self.claim.terms,
            [&[], &self.claim.source, &self.claim.replacement],
        )
    }

    pub fn iter_divisions(&self) -> impl Iterator<Item = TermId> {
        let reachable = collect_reachable_terms(&self.claim.terms, &self.claim.source).into_iter();
        reachable.filter(|&id| self.claim.terms[id].op.is_division())
    }
}

/// If the final multiply of the quotient `id` was fused into an `fma`, adds that multiply as a
/// rounded operation and returns it, so that the quotient can be measured. Updates `lowered` to
/// cover it.
fn recover_fused_product(
    terms: &mut Terms,
    lowered: &mut Vec<TermId>,
    outcome: &RegionOutcome,
    id: TermId,
) -> Option<TermId> {
    let flags = terms[id].all_flags();
    if terms[id].op != Op::Div || !flags.contains(Flags::CONTRACT) || flags.contains(Flags::REASSOC)
    {
        return None;
    }
    let mut users = (0..outcome.body_terms.len())
        .map(TermId::from)
        .filter(|&user| terms[user].args().contains(&id));
    let user = users
        .next()
        .filter(|&user| users.next().is_none() && matches!(terms[user].op, Op::Add | Op::Sub))?;
    let (sum, fused) = (terms[user], terms[outcome.get_replacement(user)?]);
    let other = outcome.get_replacement(*sum.args().iter().find(|&&arg| arg != id)?)?;
    let is_addend = |addend: TermId| {
        strip_sign_modifiers(terms, addend) == strip_sign_modifiers(terms, other)
            || terms[other].as_constant().is_some()
    };
    let (&[a, b, addend], Op::Fma) = (fused.args(), fused.op) else {
        return None;
    };
    is_addend(addend).then_some(())?;
    let mut product = |factors: [TermId; 2]| {
        let product = terms.add(Node::new(Op::Mul, sum.ty, &factors));
        if sum.op == Op::Sub && sum.args()[1] == id {
            terms.add(Node::new(Op::Neg, sum.ty, &[product]))
        } else {
            product
        }
    };
    let (new, expanded) = (
        product([a, b]),
        product([a, b].map(|factor| lowered[usize::from(factor)])),
    );
    lowered.extend((lowered.len()..terms.len()).map(TermId::from));
    lowered[usize::from(new)] = expanded;
    Some(new)
}

/// Copies one operation from the terms of its region into terms of its own.
struct OperationExtractor<'c> {
    region_terms: &'c Terms,
    /// For each term of the region's source, the optimized term that computes it, if any.
    replacements: &'c [Option<TermId>],
    /// For each term of the region, the equivalent term with all divisions lowered.
    lowered: &'c [TermId],
    region_names: &'c TermNames,
    terms: Terms,
    names: TermNames,
    /// The copy in `terms` of each region term that the replacement uses.
    copies: FxHashMap<TermId, TermId>,
    /// Whether a square root in the divisor is part of the operation, or else an input.
    includes_sqrt: bool,
    /// The subject's term for each term of the region's source.
    subject_ids: &'c [TermId],
    operands: OperandDefinitions,
}

impl OperationExtractor<'_> {
    /// Copies the source term `output` and its replacement. `root` is the lowered square root of
    /// its divisor, if the replacement computes that.
    fn extract_operation(
        mut self,
        output: TermId,
        root: Option<TermId>,
    ) -> Option<MeasuredOperation> {
        let (source, new) = (
            self.copy_source(output)?,
            self.replacements[usize::from(output)]?,
        );
        let operands: Vec<TermId> = self.copies.keys().copied().collect();
        let is_by_rules = self.is_by_rules(new, &operands);
        let replacement = self.copy_replacement(self.lowered[usize::from(new)]);
        let root = root.map(|root| self.copy_replacement(root));
        let replacement = rewrite_terms(&mut self.terms, &[replacement], |terms, _, node| {
            (node.op == Op::DivApprox).then(|| expand_div_approx(terms, node))
        });
        let claim = Claim {
            terms: self.terms,
            conditions: Vec::new(),
            source: vec![source],
            replacement,
            names: [self.names.clone(), self.names],
            inputs_are_free: true,
        };
        Some(MeasuredOperation {
            claim,
            is_by_rules,
            parts: Vec::new(),
            square_root: root,
            operands: self.operands,
        })
    }

    /// Whether the optimized term `new` reaches `operands` with no division left for the compiler.
    fn is_by_rules(&self, new: TermId, operands: &[TermId]) -> bool {
        let (mut stack, mut seen) = (vec![new], Vec::new());
        while let Some(id) = stack.pop() {
            if !seen.contains(&id) && !operands.contains(&self.lowered[usize::from(id)]) {
                seen.push(id);
                stack.extend(self.region_terms[id].args());
            }
        }
        seen.iter()
            .all(|&id| !self.region_terms[id].op.is_division())
    }

    fn copy_node(
        &mut self,
        id: TermId,
        mut operand: impl FnMut(&mut Self, usize, TermId) -> Option<TermId>,
    ) -> Option<TermId> {
        let node = self.region_terms[id];
        let args = node
            .args()
            .iter()
            .enumerate()
            .map(|(index, &arg)| operand(self, index, arg));
        let args: SmallVec<[TermId; 3]> = args.collect::<Option<_>>()?;
        Some(self.terms.add(node.with_args(&args)))
    }

    /// Copies the source from `id`, through sign modifiers and `select`, down to its divisions.
    fn copy_source(&mut self, id: TermId) -> Option<TermId> {
        let over_root = self.includes_sqrt && find_sqrt_divisor(self.region_terms, id).is_some();
        match self.region_terms[id].op {
            Op::Neg | Op::Abs => self.copy_node(id, |extractor, _, arg| extractor.copy_source(arg)),
            Op::Select => self.copy_node(id, |extractor, index, arg| {
                if index == 0 {
                    extractor.copy_operand(arg)
                } else {
                    extractor.copy_source(arg)
                }
            }),
            Op::Div | Op::Sqrt => self.copy_node(id, |extractor, index, arg| {
                if index == 1 && over_root {
                    extractor.copy_source(arg)
                } else {
                    extractor.copy_operand(arg)
                }
            }),
            _ => None,
        }
    }

    /// Copies the operand `id` as an input. Constants, sign changes and integer conversions are
    /// copied as operations instead, since a rule may match them together with the division.
    fn copy_operand(&mut self, id: TermId) -> Option<TermId> {
        let (node, new) = (self.region_terms[id], self.replacements[usize::from(id)]);
        let is_negation = node.op == Op::Sub
            && self.region_terms[node.args()[0]].as_constant()
                == node.format().map(|format| format.sign_bit());
        if node.as_constant().is_some()
            || node.op.is_source_modifier()
            || is_negation
            || matches!(node.op, Op::FromSigned | Op::FromUnsigned)
        {
            return self.copy_node(id, |extractor, _, arg| extractor.copy_operand(arg));
        }
        let new = new.or(self.region_terms.get_input(id).map(|_| id))?;
        Some(self.get_or_add_input(self.lowered[usize::from(new)], id))
    }

    /// Returns the input that stands for the lowered term `new`, which computes the source term
    /// `old`.
    fn get_or_add_input(&mut self, new: TermId, old: TermId) -> TermId {
        *self.copies.entry(new).or_insert_with(|| {
            let input = Input::new_argument(Some(self.region_terms.get_range(old)));
            let id = self.terms.add_input(self.region_terms[old].ty, input);
            self.operands
                .inputs
                .push((id, self.subject_ids[usize::from(old)]));
            let text = format_expression(self.region_terms, old, self.region_names);
            self.names.insert(
                id,
                if self.region_terms[old].op.is_leaf() {
                    text
                } else {
                    format!("({text})")
                },
            );
            id
        })
    }

    /// Copies the lowered term `id`, down to the operands.
    fn copy_replacement(&mut self, id: TermId) -> TermId {
        if let Some(&known) = self.copies.get(&id) {
            return known;
        } else if self.region_terms.get_input(id).is_some() {
            return self.get_or_add_input(id, id);
        }
        let node = self.region_terms[id];
        let args: SmallVec<[TermId; 3]> = node
            .args()
            .iter()
            .map(|&arg| self.copy_replacement(arg))
            .collect();
        // Drop the flags: the node is one machine instruction, whatever else they would permit.
        let plain = Node::new(node.op, node.ty, &args).with_source_type(node.source_type);
        let copy = self.terms.add(plain);
        self.copies.insert(id, copy);
        copy
    }
}

/// Models PTX's `div.approx` as documented: within 2 ulp for a divisor of magnitude 2^-126 to
/// 2^126. For a larger or a denormal divisor it is modeled as `a * rcp(b)`, which has no bound.
fn expand_div_approx(terms: &mut Terms, node: Node) -> TermId {
    let (&[a, b], ty) = (node.args(), node.ty) else {
        return terms.add(node);
    };
    let mut bounded = Node::new(Op::Div, ty, &[a, b]);
    bounded.ulps = Ulps::new_unchecked(2.0);
    let magnitude = terms.add(Node::new(Op::Abs, ty, &[b]));
    let max_divisor = terms.add(Node::constant(ty, 2.0_f32.powi(126).to_bits().into()));
    let tests = [
        Node::new(
            Op::Compare(Relation::GREATER),
            Type::BOOL,
            &[magnitude, max_divisor],
        ),
        Node::new(Op::Class(Classes::SUBNORMAL), Type::BOOL, &[b]),
    ];
    let tests = tests.map(|test| terms.add(test.with_source_type(ty)));
    let outside = terms.add(Node::new(Op::Or, Type::BOOL, &tests));
    let reciprocal = terms.add(Node::new(Op::Rcp, ty, &[b]));
    let arms = [
        outside,
        terms.add(Node::new(Op::Mul, ty, &[a, reciprocal])),
        terms.add(bounded),
    ];
    terms.add(Node::new(Op::Select, ty, &arms))
}
