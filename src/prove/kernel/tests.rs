//! Gives each inference rule a step that violates a side condition, next to one that does not.

use super::*;
use crate::float::{DenormalModes, Format, Mode, ValueRange};
use crate::ir::{Flags, Input, Relation, Type, Ulps};
use crate::prove::claim::add_constant;
use crate::prove::procedures::cases::Failure;
use crate::prove::{Decision, Prover, Verdict};
use crate::semantics::{Isa, Machine};

/// A graph over the `half` inputs `x`, `y` and `z`.
struct Fixture {
    terms: Terms,
    x: TermId,
    y: TermId,
    z: TermId,
}

impl Fixture {
    fn new(mode: Mode) -> Fixture {
        let mut terms = Terms::new(Machine {
            isa: Isa::Amdgpu,
            generation: 9,
            modes: DenormalModes {
                f32: mode,
                other: mode,
            },
        });
        let [x, y, z] = [(); 3].map(|()| terms.add_input(Type::F16, Input::new_argument(None)));
        Fixture { terms, x, y, z }
    }

    fn add(&mut self, op: Op, operands: &[TermId]) -> TermId {
        self.add_flagged(op, operands, Flags::empty())
    }

    fn add_flagged(&mut self, op: Op, operands: &[TermId], flags: Flags) -> TermId {
        let mut node = Node::new(op, Type::F16, operands);
        node.flags = flags;
        self.terms.add(node)
    }

    /// Adds a 2.5-ulp division.
    fn add_approximate_quotient(&mut self, numerator: TermId, divisor: TermId) -> TermId {
        let mut node = Node::new(Op::Div, Type::F16, &[numerator, divisor]);
        node.ulps = Ulps::new(2.5).unwrap();
        self.terms.add(node)
    }

    fn add_number(&mut self, value: f64) -> TermId {
        add_constant(&mut self.terms, Type::F16, value)
    }

    fn add_comparison_with_zero(&mut self, value: TermId, relation: Relation) -> TermId {
        let operands = [value, self.add_number(0.0)];
        let node = Node::new(Op::Compare(relation), Type::BOOL, &operands);
        self.terms.add(node.with_source_type(Type::F16))
    }

    fn create_claim(&self, source: &[TermId], replacement: &[TermId]) -> Claim {
        Claim {
            terms: self.terms.clone(),
            conditions: Vec::new(),
            source: source.to_vec(),
            replacement: replacement.to_vec(),
            names: Default::default(),
            inputs_are_free: true,
        }
    }

    /// Calls `action` with a kernel over the graph.
    fn run<T>(&self, action: impl FnOnce(&mut Kernel<'_>) -> T) -> T {
        let claim = self.create_claim(&[self.x], &[self.x]);
        action(&mut Kernel::new(
            &claim,
            &Resources::default(),
            &ProofCache::default(),
        ))
    }

    fn check_congruence(&self, source: TermId, replacement: TermId) -> Option<Rejection> {
        let goal = as_written(&[source], &[replacement]);
        self.run(|kernel| kernel.apply_congruence(&goal, OperandOrder::Same).err())
    }

    fn check_choice(&self, source: &[TermId], term: TermId, witness: TermId) -> Option<Rejection> {
        self.run(|kernel| kernel.propose_choice(source, term, witness).err())
    }
}

fn as_written(source: &[TermId], replacement: &[TermId]) -> Refinement {
    Refinement::new(source, replacement, Scope::AsWritten)
}

fn all_forms(source: &[TermId], replacement: &[TermId]) -> Refinement {
    Refinement::new(source, replacement, Scope::AllForms)
}

fn contains_term(
    kernel: &Kernel<'_>,
    roots: &[TermId],
    predicate: impl Fn(TermId) -> bool,
) -> bool {
    let reachable = crate::prove::collect_reachable_terms(kernel.terms(), roots);
    reachable.into_iter().any(predicate)
}

#[test]
fn proved_verdict_requires_a_theorem_of_the_claim_itself() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y) = (graph.x, graph.y);
    let source = graph.add_flagged(Op::Add, &[x, y], Flags::NNAN);
    let replacement = graph.add(Op::Add, &[x, y]);
    let claim = graph.create_claim(&[source], &[replacement]);
    let prover = Prover::default();
    let mut search = prover.start_search(&claim);
    let goal = search.kernel.get_goal();
    let theorem = search.prove_goal(&goal).unwrap();
    let unfolded = search
        .prove_goal(&goal.with_scope(Scope::AllForms))
        .unwrap();
    let unrelated = search.kernel.apply_reflexivity(&[source]);
    let decide = |claim: &Claim, theorem: &Theorem| {
        Decision::proved(claim, &search.kernel, theorem).map(|decision| decision.verdict())
    };
    assert_eq!(decide(&claim, &theorem), Ok(Verdict::Proved));
    assert_eq!(decide(&claim, &unfolded), Err(Rejection::PremiseMismatch));
    assert_eq!(decide(&claim, &unrelated), Err(Rejection::PremiseMismatch));
    assert_eq!(
        decide(&claim.to_reversed(), &theorem),
        Err(Rejection::OtherKernel)
    );
}

#[test]
fn conclusion_requires_each_premise_from_the_same_kernel() {
    let graph = Fixture::new(Mode::IEEE);
    let (x, y) = (graph.x, graph.y);
    let foreign = graph.run(|kernel| kernel.apply_reflexivity(&[y]));
    graph.run(|kernel| {
        let [first, second] = [x, y].map(|id| kernel.apply_reflexivity(&[id]));
        let mut conclude = |theorems: &[&Theorem]| {
            let inference = kernel.split_outputs(&as_written(&[x, y], &[x, y])).unwrap();
            let theorems: Vec<Theorem> = theorems.iter().copied().cloned().collect();
            kernel.conclude(inference, &theorems).err()
        };
        assert_eq!(conclude(&[&first, &second]), None);
        assert_eq!(conclude(&[&first]), Some(Rejection::PremiseMismatch));
        assert_eq!(
            conclude(&[&first, &first]),
            Some(Rejection::PremiseMismatch)
        );
        assert_eq!(conclude(&[&first, &foreign]), Some(Rejection::OtherKernel));
    });
}

#[test]
fn transitivity_requires_all_forms_of_the_middle_term() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y) = (graph.x, graph.y);
    let source = graph.add_flagged(Op::Add, &[x, y], Flags::NNAN);
    let middle = graph.add(Op::Add, &[x, y]);
    graph.run(|kernel| {
        let mut chain = |first: Refinement, second: TermId| {
            let first = kernel.prove_by_structure(&first).unwrap();
            kernel.apply_transitivity(&first, &kernel.apply_reflexivity(&[second]))
        };
        let theorem = chain(all_forms(&[source], &[middle]), middle).unwrap();
        assert_eq!(*theorem.refinement(), all_forms(&[source], &[middle]));
        let mismatch = Some(Rejection::PremiseMismatch);
        assert_eq!(
            chain(as_written(&[source], &[middle]), middle).err(),
            mismatch
        );
        assert_eq!(chain(all_forms(&[source], &[middle]), x).err(), mismatch);
    });
}

#[test]
fn rules_reject_a_scope_that_they_do_not_cover_and_unequal_outputs() {
    let graph = Fixture::new(Mode::IEEE);
    let x = graph.x;
    graph.run(|kernel| {
        let (goal, claim) = (all_forms(&[x], &[x]), kernel.get_goal());
        let rejections = [
            kernel.split_outputs(&goal).err(),
            kernel.apply_congruence(&goal, OperandOrder::Same).err(),
            kernel.generalize_terms(&goal, &[x]).err(),
            kernel.forget_input_ranges(&goal).err(),
            kernel.split_modes(&goal, Effort::Full).err(),
            kernel.expand_replacement_forms(&claim).err(),
            kernel.prove_by_structure(&claim).err(),
            kernel.prove_by_algebra(&claim).err(),
        ];
        assert_eq!(rejections, [Some(Rejection::ScopeTooWide); 8]);
        let unequal = kernel.prove_by_structure(&all_forms(&[x], &[x, graph.y]));
        assert_eq!(unequal.err(), Some(Rejection::TypeMismatch));
    });
}

#[test]
fn fused_form_requires_contract_on_both_operations() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y, z) = (graph.x, graph.y, graph.z);
    for (product_flags, expected_count) in [(Flags::CONTRACT, 2), (Flags::empty(), 1)] {
        let product = graph.add_flagged(Op::Mul, &[x, y], product_flags);
        let sum = graph.add_flagged(Op::Add, &[product, z], Flags::CONTRACT);
        graph.run(|kernel| {
            assert_eq!(kernel.list_source_forms(&[sum]).len(), expected_count);
            let inference = kernel.expand_replacement_forms(&all_forms(&[x], &[sum]));
            assert_eq!(inference.unwrap().premises().len(), expected_count);
        });
    }
}

#[test]
fn replacement_forms_that_cannot_be_listed_are_rejected() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y, z) = (graph.x, graph.y, graph.z);
    let inner = graph.add_flagged(Op::Add, &[x, y], Flags::REASSOC);
    let reassociable = graph.add_flagged(Op::Add, &[inner, z], Flags::REASSOC);
    let quotient = graph.add_flagged(Op::Div, &[x, y], Flags::ARCP);
    let used_twice = graph.add(Op::Sub, &[quotient, quotient]);
    for replacement in [reassociable, used_twice] {
        let goal = all_forms(&[x], &[replacement]);
        let rejection = graph.run(|kernel| kernel.expand_replacement_forms(&goal).err());
        assert_eq!(rejection, Some(Rejection::GainedFlag));
    }
}

#[test]
fn foldable_identity_adds_a_premise_without_it() {
    let mut graph = Fixture::new(Mode::FLUSH);
    let (x, one) = (graph.x, graph.add_number(1.0));
    let source = graph.add(Op::Canonicalize, &[x]);
    let replacement = graph.add(Op::Mul, &[x, one]);
    let goal = Refinement::new(&[source], &[replacement], Scope::AfterFolding);
    let expected = [
        Refinement::new(&[source], &[x], Scope::AfterFolding),
        goal.with_scope(Scope::AllForms),
    ];
    graph.run(|kernel| assert_eq!(kernel.fold_identities(&goal).unwrap().premises(), expected));
}

#[test]
fn congruence_rejects_a_gained_flag_or_error_bound() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y) = (graph.x, graph.y);
    let strict = graph.add(Op::Div, &[x, y]);
    let mut relaxed = vec![graph.add_approximate_quotient(x, y)];
    for flags in [Flags::NNAN, Flags::NSZ, Flags::ARCP, Flags::AFN] {
        relaxed.push(graph.add_flagged(Op::Div, &[x, y], flags));
    }
    for relaxed in relaxed {
        assert_eq!(graph.check_congruence(relaxed, strict), None);
        assert_eq!(
            graph.check_congruence(strict, relaxed),
            Some(Rejection::GainedFlag)
        );
    }
}

#[test]
fn congruence_swaps_only_commutative_operands_of_one_operation() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y) = (graph.x, graph.y);
    let [sum, difference] = [Op::Add, Op::Sub].map(|op| graph.add(op, &[x, y]));
    let check_swap = |id: TermId| {
        let goal = as_written(&[id], &[id]);
        graph.run(|kernel| kernel.apply_congruence(&goal, OperandOrder::Swapped).err())
    };
    assert_eq!(check_swap(sum), None);
    assert_eq!(check_swap(difference), Some(Rejection::NotApplicable));
    assert_eq!(
        graph.check_congruence(sum, difference),
        Some(Rejection::NotApplicable)
    );
}

#[test]
fn shared_choice_may_not_be_split_by_operand_or_output() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y) = (graph.x, graph.y);
    let choice = graph.add_approximate_quotient(x, y);
    let rounded = graph.add(Op::Div, &[x, y]);
    let source = graph.add(Op::Sub, &[choice, choice]);
    let replacement = graph.add(Op::Sub, &[choice, rounded]);
    assert_eq!(
        graph.check_congruence(source, replacement),
        Some(Rejection::SplitChoice)
    );
    let goal = as_written(&[choice, choice], &[choice, rounded]);
    let rejection = graph.run(|kernel| kernel.split_outputs(&goal).err());
    assert_eq!(rejection, Some(Rejection::SplitChoice));
}

#[test]
fn shared_choice_is_an_input_in_each_premise() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y, z) = (graph.x, graph.y, graph.z);
    let choice = graph.add_approximate_quotient(x, y);
    let term = graph.add_approximate_quotient(choice, z);
    let witness = graph.add(Op::Div, &[choice, z]);
    graph.run(|kernel| {
        let goal = as_written(&[choice, term], &[choice, witness]);
        let by_output = kernel.split_outputs(&goal).unwrap().premises()[1].clone();
        let shared = kernel.propose_choice(&goal.source, term, witness).unwrap();
        let unshared = kernel.propose_choice(&[term], term, witness).unwrap();
        let uses_choice = |premise: &Refinement| {
            contains_term(kernel, &premise.collect_roots(), |id| id == choice)
        };
        assert!(!uses_choice(&by_output) && !uses_choice(shared.premise()));
        assert!(uses_choice(unshared.premise()));
    });
}

#[test]
fn signalling_nan_may_not_replace_a_computed_one_under_minnum() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y, one) = (graph.x, graph.y, graph.add_number(1.0));
    let quieted = graph.add(Op::Mul, &[x, one]);
    for (op, expected) in [(Op::Min, Some(Rejection::SignallingNan)), (Op::Sub, None)] {
        let [source, replacement] = [quieted, x].map(|operand| graph.add(op, &[operand, y]));
        assert_eq!(graph.check_congruence(source, replacement), expected);
        assert_eq!(graph.check_choice(&[source], quieted, x), expected);
    }
}

#[test]
fn fixed_choice_replaces_every_use_and_requires_its_premise() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y) = (graph.x, graph.y);
    let term = graph.add_approximate_quotient(x, y);
    let witness = graph.add(Op::Div, &[x, y]);
    let [source, expected] = [term, witness].map(|id| [graph.add(Op::Sub, &[id, id]), id]);
    graph.run(|kernel| {
        let mut fix = |premise: Refinement| {
            let premise = kernel.prove_by_structure(&premise).unwrap();
            let choice = kernel.propose_choice(&source, term, witness).unwrap();
            kernel.fix_choice(choice, &premise)
        };
        let theorem = fix(all_forms(&[term], &[witness])).unwrap();
        assert_eq!(*theorem.refinement(), all_forms(&source, &expected));
        for premise in [all_forms(&[term], &[term]), as_written(&[term], &[witness])] {
            assert_eq!(fix(premise).err(), Some(Rejection::PremiseMismatch));
        }
    });
}

#[test]
fn witness_may_not_gain_a_flag_that_its_user_has() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y, z) = (graph.x, graph.y, graph.z);
    let term = graph.add(Op::Mul, &[x, y]);
    let witness = graph.add_flagged(Op::Mul, &[x, y], Flags::CONTRACT);
    for (user_flags, expected) in [
        (Flags::CONTRACT, Some(Rejection::GainedFlag)),
        (Flags::empty(), None),
    ] {
        let source = graph.add_flagged(Op::Add, &[term, z], user_flags);
        assert_eq!(graph.check_choice(&[source], term, witness), expected);
    }
}

#[test]
fn witness_with_another_unrounded_result_does_not_inherit_contract() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y, z, one) = (graph.x, graph.y, graph.z, graph.add_number(1.0));
    let product = graph.add_flagged(Op::Mul, &[x, y], Flags::CONTRACT);
    let term = graph.add_flagged(Op::Mul, &[product, one], Flags::CONTRACT);
    let source = graph.add_flagged(Op::Add, &[term, z], Flags::CONTRACT);
    assert_eq!(graph.check_choice(&[source], term, term), None);
    assert_eq!(
        graph.check_choice(&[source], term, product),
        Some(Rejection::GainedFlag)
    );
}

#[test]
fn witness_with_several_uses_may_not_gain_arcp() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y) = (graph.x, graph.y);
    let term = graph.add_approximate_quotient(x, y);
    let witness = graph.add_flagged(Op::Div, &[x, y], Flags::ARCP);
    assert_eq!(graph.check_choice(&[term], term, witness), None);
    assert_eq!(
        graph.check_choice(&[term, term], term, witness),
        Some(Rejection::GainedFlag)
    );
}

#[test]
fn witness_may_not_absorb_a_shared_choice() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y, half) = (graph.x, graph.y, graph.add_number(0.5));
    let product = graph.add_flagged(Op::Mul, &[x, y], Flags::CONTRACT);
    let term = graph.add_flagged(Op::Div, &[product, half], Flags::CONTRACT);
    let fusable = graph.add_flagged(Op::Add, &[product, product], Flags::CONTRACT);
    for (inner, expected) in [
        (fusable, Some(Rejection::GainedFlag)),
        (graph.add(Op::Add, &[product, product]), None),
    ] {
        let witness = graph.add(Op::Canonicalize, &[inner]);
        assert_eq!(
            graph.check_choice(&[term, product], term, witness),
            expected
        );
    }
}

#[test]
fn witness_may_not_use_an_input_of_another_goal() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y) = (graph.x, graph.y);
    let sum = graph.add(Op::Add, &[x, y]);
    graph.run(|kernel| {
        let inference = kernel.generalize_terms(&as_written(&[sum], &[x]), &[sum]);
        let input = inference.unwrap().premises()[0].source[0];
        let rejection = kernel.propose_choice(&[sum], sum, input).err();
        assert_eq!(rejection, Some(Rejection::ForeignInput));
    });
}

#[test]
fn generalized_term_may_be_poison_where_the_source_drops_it() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y) = (graph.x, graph.y);
    let term = graph.add_flagged(Op::Add, &[x, y], Flags::NNAN);
    let condition = graph.add_comparison_with_zero(x, Relation::LESS);
    let dropping = graph.add(Op::Select, &[condition, term, y]);
    let propagating = graph.add(Op::Mul, &[term, y]);
    let replacement = graph.add(Op::Sub, &[term, y]);
    for (source, expected) in [(dropping, true), (propagating, false)] {
        graph.run(|kernel| {
            let inference =
                kernel.generalize_terms(&as_written(&[source], &[replacement]), &[term]);
            let outputs = inference.unwrap().premises()[0].replacement.clone();
            let is_poison = |id| kernel.terms()[id].op == Op::Poison;
            assert_eq!(contains_term(kernel, &outputs, is_poison), expected);
        });
    }
}

#[test]
fn condition_that_may_be_poison_or_vary_is_not_split() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y) = (graph.x, graph.y);
    let unstable = Some(Rejection::UnstableCondition);
    let mut copy = Node::new(Op::Mul, Type::F16, &[x, y]);
    copy.copy_index = 1;
    let (product, copy) = (graph.add(Op::Mul, &[x, y]), graph.terms.add(copy));
    for (operand, expected) in [
        (graph.add(Op::Add, &[x, y]), None),
        (graph.add_flagged(Op::Add, &[x, y], Flags::NNAN), unstable),
        (graph.add_approximate_quotient(x, y), unstable),
        (graph.add(Op::Min, &[x, y]), unstable),
        (product, unstable),
    ] {
        let condition = graph.add_comparison_with_zero(operand, Relation::LESS);
        let source = graph.add(Op::Select, &[condition, copy, y]);
        let goal = all_forms(&[source], &[y]);
        let rejection = graph.run(|kernel| kernel.split_condition(&goal, condition).err());
        assert_eq!(rejection, expected);
    }
}

#[test]
fn cases_of_a_condition_on_a_choice_must_be_proved_by_structure() {
    for (mode, expected) in [
        (Mode::IEEE, None),
        (Mode::FLUSH, Some(Rejection::SplitChoice)),
    ] {
        let mut graph = Fixture::new(mode);
        let (x, y) = (graph.x, graph.y);
        let product = graph.add(Op::Mul, &[x, y]);
        let condition = graph.add_comparison_with_zero(product, Relation::EQUAL);
        let source = graph.add(Op::Select, &[condition, y, y]);
        graph.run(|kernel| {
            let inference = kernel
                .split_condition(&as_written(&[source], &[y]), condition)
                .unwrap();
            let theorems: Vec<Theorem> = (inference.premises().iter())
                .map(|premise| prove_by_cases(kernel, premise).unwrap())
                .collect();
            assert_eq!(kernel.conclude(inference, &theorems).err(), expected);
        });
    }
}

fn prove_by_cases(kernel: &mut Kernel<'_>, goal: &Refinement) -> Result<Theorem, Failure> {
    let mut split = kernel.split_modes(goal, Effort::Full)?;
    while split.get_pending_goal().is_some() {
        kernel.prove_mode_by_cases(&mut split)?;
    }
    Ok(kernel.join_modes(split)?)
}

#[test]
fn every_run_time_mode_must_be_proved() {
    let mut graph = Fixture::new(Mode::DYNAMIC);
    let (x, one) = (graph.x, graph.add_number(1.0));
    let source = graph.add(Op::Mul, &[x, one]);
    graph.run(|kernel| {
        let goal = as_written(&[source], &[x]);
        let mut split = kernel.split_modes(&goal, Effort::Full).unwrap();
        // It holds in the first mode, `ieee`, and fails where the product flushes its operand.
        assert!(kernel.prove_mode_by_cases(&mut split).is_ok());
        assert!(kernel.prove_mode_by_cases(&mut split).is_err());
        assert_eq!(
            kernel.join_modes(split).err(),
            Some(Rejection::UncoveredMode)
        );
        assert!(kernel.recall_theorem(&goal, Effort::Full).is_none());
    });
}

#[test]
fn numerical_procedures_reject_gained_reassoc_and_unsupported_operations() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y) = (graph.x, graph.y);
    let source = graph.add(Op::Add, &[x, y]);
    for (replacement, expected) in [
        (
            graph.add_flagged(Op::Add, &[x, y], Flags::REASSOC),
            Rejection::GainedFlag,
        ),
        (graph.add(Op::NativeDiv, &[x, y]), Rejection::UnsupportedOp),
    ] {
        let goal = as_written(&[source], &[replacement]);
        let rejection = graph.run(|kernel| kernel.split_modes(&goal, Effort::Full).err());
        assert_eq!(rejection, Some(expected));
    }
}

#[test]
fn structure_and_algebra_reject_a_flag_that_the_source_lacks() {
    let mut graph = Fixture::new(Mode::IEEE);
    let (x, y, z) = (graph.x, graph.y, graph.z);
    let mut add_sum = |[a, b, c]: [TermId; 3], flags: Flags| {
        let inner = graph.add_flagged(Op::Add, &[a, b], flags);
        graph.add_flagged(Op::Add, &[inner, c], flags)
    };
    let [strict, reassociable] =
        [Flags::empty(), Flags::REASSOC].map(|flags| add_sum([x, y, z], flags));
    let [reordered, poisoning] =
        [Flags::empty(), Flags::NNAN].map(|flags| add_sum([y, z, x], flags));
    graph.run(|kernel| {
        assert!(
            kernel
                .prove_by_structure(&all_forms(&[reassociable], &[strict]))
                .is_ok()
        );
        assert!(
            kernel
                .prove_by_structure(&all_forms(&[strict], &[reassociable]))
                .is_err()
        );
        assert!(
            kernel
                .prove_by_algebra(&all_forms(&[reassociable], &[reordered]))
                .is_ok()
        );
        assert!(
            kernel
                .prove_by_algebra(&all_forms(&[reassociable], &[poisoning]))
                .is_err()
        );
        assert!(
            kernel
                .prove_by_algebra(&all_forms(&[strict], &[reordered]))
                .is_err()
        );
    });
}

#[test]
fn cached_theorem_applies_only_to_the_same_input_range_and_costs_the_same_work() {
    let mut graph = Fixture::new(Mode::IEEE);
    let range = Some(ValueRange::from_bounds(Format::F16, 1.0, 2.0));
    let [first, second] =
        [(); 2].map(|()| graph.terms.add_input(Type::F16, Input::new_argument(range)));
    let [proved, same_range, unbounded] =
        [first, second, graph.x].map(|input| as_written(&[graph.add(Op::Abs, &[input])], &[input]));
    let claim = graph.create_claim(&proved.source, &proved.replacement);
    let (resources, cache) = (Resources::default(), ProofCache::default());
    let [mut proving, mut recalling] = [(); 2].map(|()| Kernel::new(&claim, &resources, &cache));
    prove_by_cases(&mut proving, &proved).unwrap();
    assert!(
        recalling
            .recall_theorem(&same_range, Effort::Full)
            .is_some()
    );
    assert!(recalling.recall_theorem(&unbounded, Effort::Full).is_none());
    assert!(proving.procedure_work() > 0);
    assert_eq!(recalling.procedure_work(), proving.procedure_work());
    // The premise without ranges is the unbounded goal, which is false.
    let inference = proving.forget_input_ranges(&proved).unwrap();
    assert!(prove_by_cases(&mut proving, &inference.premises()[0]).is_err());
}
