//! Inference rules that call a decision procedure. Each procedure is trusted, and its derivation is
//! in its own module under `prove::procedures`.
//!
//! Structure and algebra compare the two term graphs, and hold in every denormal mode. The
//! numerical procedures evaluate the terms in one mode, so a [`ModeSplit`] tracks which modes have
//! been proved.

use std::collections::BTreeSet;

use super::{Kernel, KernelId, Refinement, Rejection, Scope, Theorem, require};
use crate::ir::{Op, Rounding, TermId, Terms};
use crate::prove::Method;
use crate::prove::claim::{
    Goal, add_input_conditions, collect_reachable_terms, collect_run_time_machines,
};
use crate::prove::forms::{enumerate_forms, gains_reassoc};
use crate::prove::procedures::cases::{CaseProver, Failure};
use crate::prove::procedures::{algebra, enclosure, structure};

/// The work that one run of the enclosure procedure counts as. It is a constant because the actual
/// work depends on what earlier claims left in that procedure's cache.
const ENCLOSURE_WORK: u64 = 1_000_000;

/// How much the numerical procedures may use and spend on a goal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effort {
    Full,
    /// Case analysis gives up within some tens of milliseconds.
    Reduced,
    /// The source is taken only as written, and no condition is assumed. Both make the goal
    /// stronger, and cheaper to evaluate.
    Unconditional,
}

/// A case split on the run-time denormal mode, whose cases are proved in order.
pub struct ModeSplit {
    kernel_id: KernelId,
    conclusion: Refinement,
    effort: Effort,
    /// The goal in each mode that is not yet proved; the next one is last.
    pending_goals: Vec<Goal>,
    /// The source with no flag and no error bound, if the enclosure procedure applies.
    strict_source: Option<TermId>,
    /// Keeps the outcome of each case from one mode to the next.
    case_prover: CaseProver,
    methods: BTreeSet<Method>,
    work: u64,
}

impl ModeSplit {
    /// The goal in the next mode to prove.
    pub fn get_pending_goal(&self) -> Option<&Goal> {
        self.pending_goals.last()
    }

    pub fn suits_enclosure(&self) -> bool {
        self.strict_source.is_some()
    }
}

impl Kernel<'_> {
    /// Proves a goal whose sides are the same graph up to signs, weaker flags and decided selects.
    /// The replacement then has no flag that the source lacks, so all its forms are covered.
    pub fn prove_by_structure(&mut self, goal: &Refinement) -> Result<Theorem, Rejection> {
        self.check_goal(goal, Scope::AllForms)?;
        let holds = structure::refines(&mut self.terms, &goal.source, &goal.replacement);
        require(holds, Rejection::NotApplicable)?;
        Ok(self.create_theorem(goal.clone(), [Method::Structure].into()))
    }

    /// Proves a goal whose sides are the same rational function under `reassoc`. The replacement
    /// then has only flags that the whole source has, so all its forms are covered.
    pub fn prove_by_algebra(&self, goal: &Refinement) -> Result<Theorem, Rejection> {
        self.check_goal(goal, Scope::AllForms)?;
        let holds = algebra::is_identity(&self.terms, &goal.source, &goal.replacement);
        require(holds, Rejection::NotApplicable)?;
        Ok(self.create_theorem(goal.clone(), [Method::Algebra].into()))
    }

    /// Starts a proof by the numerical procedures, with one case for each run-time denormal mode.
    ///
    /// They evaluate the replacement as written and ignore `reassoc`, which allows other results
    /// even on a single operation, so the replacement may not gain that flag. They assume the
    /// claim's conditions and the declared ranges of the inputs.
    pub fn split_modes(
        &mut self,
        goal: &Refinement,
        effort: Effort,
    ) -> Result<ModeSplit, Rejection> {
        self.check_goal(goal, Scope::AsWritten)?;
        let (terms, roots) = (&mut self.terms, goal.collect_roots());
        require(
            !gains_reassoc(terms, &goal.source, &goal.replacement),
            Rejection::GainedFlag,
        )?;
        let (mut conditions, mut sources) = (Vec::new(), vec![goal.source.clone()]);
        if effort != Effort::Unconditional {
            conditions = filter_conditions(terms, &self.claim.conditions, &roots);
            conditions.extend(add_input_conditions(terms, &roots));
            sources = enumerate_forms(terms, &goal.source).outputs;
        }
        require(
            find_unsupported_op(terms, &[roots.as_slice(), &conditions].concat()).is_none(),
            Rejection::UnsupportedOp,
        )?;
        let machines = collect_run_time_machines(terms, &roots).into_iter().rev();
        let pending_goals = machines.map(|machine| Goal {
            machine,
            conditions: conditions.clone(),
            sources: sources.clone(),
            replacements: vec![goal.replacement.clone()],
        });
        let case_prover = match effort {
            Effort::Full | Effort::Unconditional => CaseProver::default(),
            Effort::Reduced => CaseProver::with_reduced_budget(),
        };
        Ok(ModeSplit {
            kernel_id: self.id.clone(),
            conclusion: goal.clone(),
            effort,
            pending_goals: pending_goals.collect(),
            strict_source: enclosure::build_strict_source(terms, &goal.source, &goal.replacement),
            case_prover: case_prover.with_cancellation(self.resources.cancellation.clone()),
            methods: BTreeSet::new(),
            work: 0,
        })
    }

    /// Proves the pending mode of `split` by case analysis, error bounds and sweeps.
    pub fn prove_mode_by_cases(&mut self, split: &mut ModeSplit) -> Result<(), Failure> {
        self.check_id(&split.kernel_id)?;
        let goal = split.pending_goals.last().ok_or(Rejection::NotApplicable)?;
        let earlier_work = split.case_prover.count_work();
        let outcome = split.case_prover.prove(&self.terms, goal);
        let work = split.case_prover.count_work() - earlier_work;
        self.charge_mode_work(split, work);
        outcome?;
        split.methods.extend(&split.case_prover.methods);
        split.pending_goals.pop();
        Ok(())
    }

    /// Proves the pending mode of `split` by enclosing its errors and testing the hard cases.
    pub fn prove_mode_by_enclosure(&mut self, split: &mut ModeSplit) -> Result<(), Failure> {
        self.check_id(&split.kernel_id)?;
        let (goal, strict_source) = (split.pending_goals.last())
            .zip(split.strict_source)
            .ok_or(Rejection::NotApplicable)?;
        let methods =
            enclosure::prove_by_enclosure(&self.terms, strict_source, goal, self.resources);
        self.charge_mode_work(split, ENCLOSURE_WORK);
        split.methods.extend(methods?);
        split.pending_goals.pop();
        Ok(())
    }

    /// Counts `work` as part of the proof of `split`, so that recalling that proof costs it too.
    pub fn charge_mode_work(&mut self, split: &mut ModeSplit, work: u64) {
        self.procedure_work += work;
        split.work += work;
    }

    /// Concludes the goal of `split` once every mode is proved, and caches the theorem.
    pub fn join_modes(&mut self, split: ModeSplit) -> Result<Theorem, Rejection> {
        self.check_id(&split.kernel_id)?;
        require(split.pending_goals.is_empty(), Rejection::UncoveredMode)?;
        let theorem = self.create_theorem(split.conclusion, split.methods);
        if split.effort != Effort::Reduced {
            self.store_theorem(&theorem, split.effort, split.work);
        }
        Ok(theorem)
    }
}

/// The `conditions` whose inputs all occur under `roots`. Dropping the others makes the goal
/// stronger, and spares the procedures their inputs.
fn filter_conditions(terms: &Terms, conditions: &[TermId], roots: &[TermId]) -> Vec<TermId> {
    let used = collect_reachable_terms(terms, roots);
    let is_relevant = |&condition: &TermId| {
        (collect_reachable_terms(terms, &[condition]).iter())
            .all(|id| terms.get_input(*id).is_none() || used.binary_search(id).is_ok())
    };
    conditions.iter().copied().filter(is_relevant).collect()
}

/// The first operation under `roots` that the numerical procedures cannot evaluate: an approximate
/// instruction with no documented error on the target, or one that exists only for pricing.
pub fn find_unsupported_op(terms: &Terms, roots: &[TermId]) -> Option<Op> {
    collect_reachable_terms(terms, roots)
        .into_iter()
        .find_map(|id| {
            let (op, format) = (terms[id].op, terms[id].format());
            let is_approximate = op
                .as_float()
                .is_some_and(|float| matches!(float.rounding, Rounding::Approximate(_)));
            let has_bound = format
                .is_some_and(|format| terms.machine.isa.get_error_bound(op, format).is_some());
            (is_approximate && !has_bound || op == Op::DivApprox || op.is_lowering_only())
                .then_some(op)
        })
}
