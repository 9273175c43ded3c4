//! The proof kernel: the only code that can construct a [`Theorem`].
//!
//! As in an LCF prover, proof search proposes steps and the kernel checks their side conditions,
//! so a fault in the search loses a proof but cannot produce a false one. A theorem states a
//! [`Refinement`]: for every input that satisfies the claim's conditions, and in every denormal
//! mode that the code may run in, each tuple of results of the replacement is one that the source
//! allows.
//!
//! Most rules are applied backwards. They take the goal, check their side conditions, and return
//! an [`Inference`] that lists the premises; [`Kernel::conclude`] exchanges it and a theorem for
//! each premise for a theorem of the goal.
//!
//! ```text
//! let inference = kernel.apply_congruence(&goal, OperandOrder::Same)?;   // x / 2 + y => x * 0.5 + y
//! let premise = search(&inference.premises()[0])?;                       // x / 2 => x * 0.5
//! let theorem = kernel.conclude(inference, &[premise])?;
//! ```
//!
//! | File | Inference rules |
//! |---|---|
//! | `mod.rs` | reflexivity and transitivity |
//! | `flags.rs` | the forms that fast-math flags allow on either side; folding of `x * 1` |
//! | `decompose.rs` | splitting by output, by operand (congruence) and on a condition |
//! | `choices.rs` | fixing one of the source's choices for all its uses |
//! | `abstraction.rs` | replacing terms by inputs |
//! | `decide.rs` | the decision procedures, and the split on the denormal mode |
//! | `derivation.rs`, `instance.rs` | replaying the optimizer's chain of rule instances |
//! | `cache.rs` | reusing a theorem of the numerical procedures in another claim |
//!
//! `rejection.rs` lists the side conditions that an application of a rule can violate.

mod abstraction;
mod cache;
mod choices;
mod decide;
mod decompose;
mod derivation;
mod flags;
mod instance;
mod rejection;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashSet;

pub use cache::{ClaimKey, ProofCache};
pub use choices::collect_shared_choices;
pub use decide::{Effort, ModeSplit, find_unsupported_op};
pub use decompose::OperandOrder;
pub use derivation::{Definition, Derivation};
pub use instance::{Binding, RuleApplication};
pub use rejection::Rejection;

use super::procedures::Resources;
use super::{Claim, Method};
use crate::ir::{Node, Op, TermId, Terms};

/// Which behaviors of the replacement a refinement covers. Each scope includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    /// Its instructions as written, each with every result that its own flags and accuracy allow.
    AsWritten,
    /// Also every form into which its flags let the compiler restructure it.
    AllForms,
    /// Also what remains after LLVM folds identities such as `x * 1`. A claim has this scope.
    AfterFolding,
}

/// The statement that `replacement` refines `source`. Both list the same number of outputs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Refinement {
    pub source: Vec<TermId>,
    pub replacement: Vec<TermId>,
    pub scope: Scope,
}

impl Refinement {
    pub fn new(source: &[TermId], replacement: &[TermId], scope: Scope) -> Refinement {
        Refinement {
            source: source.to_vec(),
            replacement: replacement.to_vec(),
            scope,
        }
    }

    pub fn with_scope(&self, scope: Scope) -> Refinement {
        Refinement::new(&self.source, &self.replacement, scope)
    }

    /// The outputs of both sides.
    pub fn collect_roots(&self) -> Vec<TermId> {
        [self.source.as_slice(), &self.replacement].concat()
    }
}

/// Identifies a [`Kernel`] by the address of an allocation. Term ids and hypotheses differ between
/// kernels, so each accepts only its own theorems.
#[derive(Clone, Debug, Default)]
struct KernelId(Arc<()>);

/// A refinement that has been proved.
#[derive(Clone, Debug)]
pub struct Theorem {
    kernel_id: KernelId,
    refinement: Refinement,
    methods: BTreeSet<Method>,
}

impl Theorem {
    pub fn refinement(&self) -> &Refinement {
        &self.refinement
    }

    /// The decision procedures that its proof uses.
    pub fn methods(&self) -> &BTreeSet<Method> {
        &self.methods
    }
}

/// An application of an inference rule whose side conditions hold, and whose premises are not yet
/// proved.
#[derive(Debug)]
pub struct Inference {
    kernel_id: KernelId,
    premises: Vec<Refinement>,
    conclusion: Refinement,
    /// The only procedure that may prove the premises, if the rule is unsound with others.
    required_method: Option<Method>,
}

impl Inference {
    pub fn premises(&self) -> &[Refinement] {
        &self.premises
    }
}

/// The trusted state of the proof of one claim, whose conditions are hypotheses of every theorem.
pub struct Kernel<'c> {
    id: KernelId,
    claim: &'c Claim,
    /// The claim's terms, and those added since. The rules trust the value ranges stored here, so
    /// no mutable reference leaves the kernel.
    terms: Terms,
    resources: &'c Resources,
    cache: &'c ProofCache,
    /// The cached proofs that `procedure_work` already includes.
    charged_keys: FxHashSet<(ClaimKey, Effort)>,
    procedure_work: u64,
}

impl<'c> Kernel<'c> {
    pub fn new(claim: &'c Claim, resources: &'c Resources, cache: &'c ProofCache) -> Kernel<'c> {
        Kernel {
            id: KernelId::default(),
            claim,
            terms: claim.terms.clone(),
            resources,
            cache,
            charged_keys: FxHashSet::default(),
            procedure_work: 0,
        }
    }

    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    /// The work that the numerical procedures have done for this claim. A cached proof counts as
    /// if it had been found here, so the total does not depend on which claims came earlier.
    pub fn procedure_work(&self) -> u64 {
        self.procedure_work
    }

    /// Adds a term for use in a witness. Panics if `node` is an input or its operand types differ
    /// from those of its operation.
    pub fn add_term(&mut self, node: Node) -> TermId {
        let is_well_typed = (node.args().iter().enumerate())
            .all(|(index, &operand)| self.terms[operand].ty == node.operand_type(index));
        assert!(
            is_well_typed && !matches!(node.op, Op::Input(_)),
            "proof search proposed the malformed term {node:?}"
        );
        self.terms.add(node)
    }

    /// The refinement that proves the claim.
    pub fn get_goal(&self) -> Refinement {
        Refinement::new(
            &self.claim.source,
            &self.claim.replacement,
            Scope::AfterFolding,
        )
    }

    /// Checks that `theorem` is a proof of exactly `claim`.
    pub fn check_proof(&self, claim: &Claim, theorem: &Theorem) -> Result<(), Rejection> {
        require(std::ptr::eq(self.claim, claim), Rejection::OtherKernel)?;
        self.check_theorem(theorem, &self.get_goal())
    }

    /// Completes `inference`, given a theorem for each of its premises, in order.
    pub fn conclude(
        &self,
        inference: Inference,
        theorems: &[Theorem],
    ) -> Result<Theorem, Rejection> {
        self.check_id(&inference.kernel_id)?;
        require(
            theorems.len() == inference.premises.len(),
            Rejection::PremiseMismatch,
        )?;
        let mut methods = BTreeSet::new();
        for (theorem, premise) in theorems.iter().zip(&inference.premises) {
            self.check_theorem(theorem, premise)?;
            methods.extend(&theorem.methods);
        }
        if let Some(required) = inference.required_method {
            let is_allowed = methods.iter().all(|&method| method == required);
            require(is_allowed, Rejection::SplitChoice)?;
        }
        Ok(self.create_theorem(inference.conclusion, methods))
    }

    /// Reflexivity: `outputs` refines itself. Both sides have the same forms and fold alike, so
    /// this holds in every scope.
    pub fn apply_reflexivity(&self, outputs: &[TermId]) -> Theorem {
        let refinement = Refinement::new(outputs, outputs, Scope::AfterFolding);
        self.create_theorem(refinement, BTreeSet::new())
    }

    /// Transitivity: from `a => b` and `b => c`, concludes `a => c`.
    ///
    /// Refinement is inclusion of result sets. As the source of `second`, `b` allows the results
    /// of all its forms, so `first` must cover all of them. The conclusion says nothing of
    /// folding, which would relate the folded `b` to the folded `a`.
    pub fn apply_transitivity(
        &self,
        first: &Theorem,
        second: &Theorem,
    ) -> Result<Theorem, Rejection> {
        self.check_id(&second.kernel_id)?;
        let source = &first.refinement.source;
        let link = Refinement::new(source, &second.refinement.source, Scope::AllForms);
        self.check_theorem(first, &link)?;
        let scope = second.refinement.scope.min(Scope::AllForms);
        let conclusion = Refinement::new(source, &second.refinement.replacement, scope);
        Ok(self.create_theorem(conclusion, &first.methods | &second.methods))
    }

    fn check_id(&self, id: &KernelId) -> Result<(), Rejection> {
        require(Arc::ptr_eq(&self.id.0, &id.0), Rejection::OtherKernel)
    }

    /// Checks that `theorem` states `expected`, in its scope or a wider one.
    fn check_theorem(&self, theorem: &Theorem, expected: &Refinement) -> Result<(), Rejection> {
        self.check_id(&theorem.kernel_id)?;
        let actual = &theorem.refinement;
        require(
            actual.source == expected.source
                && actual.replacement == expected.replacement
                && actual.scope >= expected.scope,
            Rejection::PremiseMismatch,
        )
    }

    /// Checks that the outputs of `goal` agree in number and type, and that its scope is at most
    /// `max_scope`, the widest that the calling rule establishes.
    fn check_goal(&self, goal: &Refinement, max_scope: Scope) -> Result<(), Rejection> {
        let get_type = |&id: &TermId| self.terms[id].ty;
        let source_types = goal.source.iter().map(get_type);
        require(
            source_types.eq(goal.replacement.iter().map(get_type)),
            Rejection::TypeMismatch,
        )?;
        require(goal.scope <= max_scope, Rejection::ScopeTooWide)
    }

    fn create_theorem(&self, refinement: Refinement, methods: BTreeSet<Method>) -> Theorem {
        Theorem {
            kernel_id: self.id.clone(),
            refinement,
            methods,
        }
    }

    fn create_inference(&self, conclusion: &Refinement, premises: Vec<Refinement>) -> Inference {
        Inference {
            kernel_id: self.id.clone(),
            premises,
            conclusion: conclusion.clone(),
            required_method: None,
        }
    }
}

/// Returns `rejection` unless the side condition `holds`.
fn require(holds: bool, rejection: Rejection) -> Result<(), Rejection> {
    if holds { Ok(()) } else { Err(rejection) }
}
