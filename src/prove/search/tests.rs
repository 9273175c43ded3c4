//! Large claims get a verdict within the budget, and the budget and cancellation stop the search.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::float::DenormalModes;
use crate::ir::{Flags, Input, Node, Op, Terms, Type};
use crate::prove::claim::add_constant;
use crate::prove::{Claim, Decision, Prover, Verdict};
use crate::semantics::{Isa, Machine};

/// The claim `a / 2 => a * factor`, under `length` additions of `b` with `flags`.
fn create_chain_claim(factor: f64, length: usize, flags: Flags) -> Claim {
    let mut terms = Terms::new(Machine {
        isa: Isa::Amdgpu,
        generation: 9,
        modes: DenormalModes::default(),
    });
    let [a, b] = [(); 2].map(|()| terms.add_input(Type::F32, Input::new_argument(None)));
    let [source, replacement] = [(Op::Div, 2.0), (Op::Mul, factor)].map(|(op, value)| {
        let constant = add_constant(&mut terms, Type::F32, value);
        let mut add_operation = |op, (first, second)| {
            let mut node = Node::new(op, Type::F32, &[first, second]);
            node.flags = flags;
            terms.add(node)
        };
        let first = add_operation(op, (a, constant));
        vec![(0..length).fold(first, |sum, _| add_operation(Op::Add, (sum, b)))]
    });
    Claim {
        terms,
        conditions: Vec::new(),
        source,
        replacement,
        names: Default::default(),
        inputs_are_free: true,
    }
}

fn decide(prover: &Prover, claim: &Claim) -> Decision {
    prover.decide_claim(claim).unwrap()
}

#[test]
fn difference_under_a_long_chain_is_proved_or_refuted() {
    for flags in [Flags::empty(), Flags::FAST] {
        let decision = decide(&Prover::default(), &create_chain_claim(0.5, 50_000, flags));
        assert_eq!(decision.verdict(), Verdict::Proved, "{decision:?}");
    }
    let wrong = create_chain_claim(0.25, 50_000, Flags::empty());
    assert_eq!(
        decide(&Prover::default(), &wrong).verdict(),
        Verdict::Refuted
    );
}

#[test]
fn work_limit_applies_whether_or_not_the_proof_is_cached() {
    let (prover, claim) = (
        Prover::default(),
        create_chain_claim(0.5, 100, Flags::empty()),
    );
    for _ in 0..2 {
        let decision = decide(&prover.clone().with_work_limit(100), &claim);
        assert_eq!(decision.verdict(), Verdict::Tested);
        assert!(decision.reason.unwrap().contains("work limit"));
        assert_eq!(decide(&prover, &claim).verdict(), Verdict::Proved);
    }
}

#[test]
fn cancelled_prover_leaves_a_valid_claim_tested() {
    let prover = Prover::default().with_cancellation(Arc::new(AtomicBool::new(true)));
    let decision = decide(&prover, &create_chain_claim(0.5, 1, Flags::empty()));
    assert_eq!(
        (decision.verdict(), decision.probe_count),
        (Verdict::Tested, 0)
    );
    assert!(decision.reason.unwrap().contains("cancelled"));
}
