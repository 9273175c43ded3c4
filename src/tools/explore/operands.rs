//! Expresses the operands of a measured operation in terms of the subject's inputs.
//!
//! Bounds are proved with the operands as independent inputs, which is conservative. A witness or
//! counterexample that is shown to the user must be able to occur, however: in `x / (1 + abs(x))`
//! the divisor is determined by `x`, so only `x` is sampled.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::ir::{Input, Node, TermId, Terms};
use crate::prove::{Claim, add_input_conditions, rewrite_terms};
use crate::rules::syntax::printer::TermNames;

/// Operands that share no input are traced back only if they have at most this many terms.
const MAX_INDEPENDENT_TERMS: usize = 16;

/// The terms of the whole subject, and their names.
#[derive(Debug)]
pub struct NamedTerms {
    pub terms: Terms,
    pub names: TermNames,
}

/// The link from the inputs of an operation's claim to the subject's terms that compute them.
#[derive(Clone, Debug)]
pub struct OperandDefinitions {
    pub subject: Arc<NamedTerms>,
    /// Each input of the operation's claim, with the subject's term that it stands for.
    pub inputs: Vec<(TermId, TermId)>,
}

impl OperandDefinitions {
    /// Adds to `claim` the terms that compute its inputs, and returns the term for each input.
    /// Returns `None` if the operands are independent, and are either inputs or too large to trace.
    pub fn add_definitions(&self, claim: &mut Claim) -> Option<FxHashMap<TermId, TermId>> {
        let NamedTerms { terms, names } = &*self.subject;
        let reachable: Vec<Vec<bool>> = self
            .inputs
            .iter()
            .map(|&(_, operand)| terms.mark_reachable_across_blocks([operand]))
            .collect();
        let count_users = |id: TermId| reachable.iter().filter(|set| set[usize::from(id)]).count();
        let needed: Vec<TermId> = terms.ids().filter(|&id| count_users(id) > 0).collect();
        let are_dependent = needed
            .iter()
            .any(|&id| terms.get_input(id).is_some() && count_users(id) > 1);
        let are_computed = needed.iter().any(|&id| !terms[id].op.is_leaf());
        if !(are_dependent || are_computed && needed.len() <= MAX_INDEPENDENT_TERMS) {
            return None;
        }
        let mut copies: FxHashMap<TermId, TermId> = FxHashMap::default();
        for id in needed {
            let node = &terms[id];
            let args: Vec<TermId> = terms
                .get_dependencies(id)
                .iter()
                .map(|arg| copies[arg])
                .collect();
            let copy = match (terms.get_input(id), args.first()) {
                (Some(_), Some(&carried)) => carried,
                (Some(_), None) => {
                    let input = claim
                        .terms
                        .add_input(node.ty, Input::new_argument(Some(terms.get_range(id))));
                    let name = names.get(&id).map_or("undef", String::as_str);
                    claim.names[0].insert(input, name.to_owned());
                    input
                }
                // The correctly rounded result is allowed whatever the flags are.
                (None, _) => claim
                    .terms
                    .add(Node::new(node.op, node.ty, &args).with_source_type(node.source_type)),
            };
            copies.insert(id, copy);
        }
        let definitions = self.inputs.iter();
        Some(
            definitions
                .map(|(input, operand)| (*input, copies[operand]))
                .collect(),
        )
    }

    /// Returns `claim` with its inputs replaced by the terms that compute them.
    pub fn substitute_definitions(&self, mut claim: Claim) -> Claim {
        let Some(definitions) = self.add_definitions(&mut claim) else {
            return claim;
        };
        let roots = [&claim.source[..], &claim.replacement].concat();
        claim
            .conditions
            .extend(add_input_conditions(&mut claim.terms, &roots));
        for ids in [
            &mut claim.conditions,
            &mut claim.source,
            &mut claim.replacement,
        ] {
            *ids = rewrite_terms(&mut claim.terms, ids, |_, id, _| {
                definitions.get(&id).copied()
            });
        }
        claim
    }
}
