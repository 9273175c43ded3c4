//! Infers the guards under which a failing rule or pair would hold, for `check --infer-guard`.
//!
//! Four kinds of assumption are tried independently: fast-math flags, an error bound, a denormal
//! mode, and ranges of the inputs. For `x / y => x * (1 / y)` one answer is `arcp`. Each guard is
//! proved in the form in which the user would write it before it is reported.

use crate::error::Source;
use crate::float::{DenormalModes, Mode, Real};
use crate::ir::{Flags, Node, Op, PatternId, Relation, Ulps};
use crate::prove::claim::{collect_reachable_terms, rewrite_terms};
use crate::prove::{
    Claim, InputRanges, Prover, RuleScope, Verdict, collect_variant_claims, decide_rule_claims,
};
use crate::rules::syntax::{Number, Quantity, Step};
use crate::rules::{Atom, Guard, Rule};
use crate::semantics::Machine;

/// An assumption that is added to the source.
#[derive(Clone, Copy)]
enum Assumption<'t> {
    /// These flags are on each arithmetic operation.
    Flags(Flags),
    /// Each division and square root allows this error.
    Ulps(Ulps),
    Mode(Mode),
    /// Ranges of the inputs, and their text in a guard.
    Ranges(&'t InputRanges, &'t str),
}

/// Whether every claim is proved, and at least one has satisfiable conditions.
fn are_all_proved(claims: impl Iterator<Item = Claim>, prover: &Prover) -> bool {
    let mut verdicts = claims
        .filter_map(|claim| prover.decide_claim(&claim))
        .map(|finding| finding.verdict())
        .peekable();
    verdicts.peek().is_some() && verdicts.all(|verdict| verdict == Verdict::Proved)
}

/// `claim` with `change` applied to each arithmetic node of its source.
fn relax_source(claim: &Claim, change: impl Fn(&mut Node)) -> Claim {
    let mut claim = claim.clone();
    claim.source = rewrite_terms(&mut claim.terms, &claim.source, |terms, _, mut node| {
        node.op.is_arithmetic().then(|| {
            change(&mut node);
            terms.add(node)
        })
    });
    claim
}

fn create_uniform_modes(mode: Mode) -> DenormalModes {
    DenormalModes {
        f32: mode,
        other: mode,
    }
}

/// `claim` with `assumption` added to its source, and the same replacement.
fn apply_to_source(claim: &Claim, assumption: Assumption<'_>) -> Claim {
    match assumption {
        Assumption::Flags(flags) => relax_source(claim, |node| node.flags |= flags),
        Assumption::Ulps(ulps) => relax_source(claim, |node| {
            if node.op.is_division() {
                node.ulps = node.ulps.max(ulps);
            }
        }),
        Assumption::Mode(mode) => Claim {
            terms: claim.terms.clone().with_machine(Machine {
                modes: create_uniform_modes(mode),
                ..claim.terms.machine
            }),
            ..claim.clone()
        },
        Assumption::Ranges(ranges, _) => ranges.apply_to_claim(claim),
    }
}

/// The guards under which a pair of functions is proved. They change the source alone.
pub fn infer_claim_guards(claim: &Claim, prover: &Prover) -> Vec<String> {
    infer_guards(std::slice::from_ref(claim), true, prover, &|_| true)
}

/// The guards under which a rule is proved at each of its types. The rule's claims are built again
/// with each guard, since its right side may inherit the flags that the left side gains.
pub fn infer_rule_guards(variants: &[Rule], setting: &RuleScope, prover: &Prover) -> Vec<String> {
    let instances = collect_variant_claims(variants, setting).unwrap_or_default();
    let claims: Vec<Claim> = instances
        .into_iter()
        .map(|instance| instance.claim)
        .collect();
    let mut targets = setting.targets.iter();
    let keeps_denormals =
        targets.any(|target| target.resolve_machine(Some(Mode::IEEE), None).is_ok());
    infer_guards(&claims, keeps_denormals, prover, &|assumption| {
        let mut setting = setting.clone();
        let variants = match (
            assumption,
            &mut setting.fixed_attributes,
            &mut setting.modes,
        ) {
            (Assumption::Flags(added), Some((flags, _)), _) => {
                *flags |= added;
                Some(variants.to_vec())
            }
            (Assumption::Ulps(min_ulps), Some((_, ulps)), _) => {
                *ulps = min_ulps.max(*ulps);
                Some(variants.to_vec())
            }
            (Assumption::Mode(mode), _, Some(modes)) => {
                *modes = create_uniform_modes(mode);
                Some(variants.to_vec())
            }
            _ => variants
                .iter()
                .map(|rule| Some(rule.with_guard(create_guard(rule, assumption)?)))
                .collect(),
        };
        variants
            .and_then(|variants| collect_variant_claims(&variants, &setting).ok())
            .and_then(|instances| decide_rule_claims(&instances, prover))
            .is_some_and(|finding| finding.verdict() == Verdict::Proved)
    })
}

/// The condition that states `assumption` in the guard of `rule`.
fn create_guard(rule: &Rule, assumption: Assumption<'_>) -> Option<Guard> {
    let require_each = |is_selected: fn(Op) -> bool, create: &dyn Fn(PatternId) -> Atom| {
        let steps = (0..=usize::from(rule.source_root))
            .map(PatternId::from)
            .filter(
                |&step| matches!(&rule.pattern[step], Step::Node(node) if is_selected(node.op)),
            );
        Guard::All(steps.map(create).map(Guard::Atom).collect())
    };
    Some(match assumption {
        Assumption::Flags(flags) => {
            require_each(Op::is_arithmetic, &|step| Atom::Flag(flags, step))
        }
        Assumption::Ulps(ulps) => require_each(Op::is_division, &|step| {
            Atom::Compare(
                Number::Quantity(Quantity::Ulps(step)),
                Relation::GREATER | Relation::EQUAL,
                Number::Literal(Real::Float(ulps.get())),
            )
        }),
        Assumption::Mode(mode) => Atom::Mode(rule.format, mode).into(),
        Assumption::Ranges(_, text) => rule.parse_guard(Source::new("<guard>", text)).ok()?,
    })
}

/// The weakest guard of each kind: a flag, an accuracy, a mode, or ranges of the inputs. Any one
/// suffices. The search changes only the sources of `claims`, and `confirm` must accept each
/// result.
fn infer_guards(
    claims: &[Claim],
    keeps_denormals: bool,
    prover: &Prover,
    confirm: &dyn Fn(Assumption<'_>) -> bool,
) -> Vec<String> {
    let is_proved = |assumption: Assumption<'_>| {
        are_all_proved(
            claims
                .iter()
                .map(|claim| apply_to_source(claim, assumption)),
            prover,
        )
    };
    let with_flags = |flags: Flags| is_proved(Assumption::Flags(flags));
    let single_flags = [
        Flags::NNAN,
        Flags::NINF,
        Flags::NSZ,
        Flags::ARCP,
        Flags::CONTRACT,
        Flags::AFN,
        Flags::REASSOC,
    ];
    let mut flag_sets: Vec<Flags> = single_flags
        .into_iter()
        .filter(|&flag| with_flags(flag))
        .collect();
    if flag_sets.is_empty() && with_flags(Flags::FAST) {
        flag_sets.push(
            single_flags
                .into_iter()
                .rev()
                .fold(Flags::FAST, |set, flag| {
                    if with_flags(set - flag) {
                        set - flag
                    } else {
                        set
                    }
                }),
        );
    }
    flag_sets.retain(|&flags| confirm(Assumption::Flags(flags)));
    let mut guards: Vec<String> = flag_sets
        .iter()
        .map(|flags| flags.to_string().replace(' ', ", "))
        .collect();

    let with_ulps = |ulps: &f32| is_proved(Assumption::Ulps(Ulps::new_unchecked(*ulps)));
    let ulps = [0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 5.0, 8.0, 16.0];
    guards.extend(
        ulps.get(ulps.partition_point(|ulps| !with_ulps(ulps)))
            .filter(|&ulps| {
                with_ulps(ulps) && confirm(Assumption::Ulps(Ulps::new_unchecked(*ulps)))
            })
            .map(|ulps| format!("ulp >= {ulps}")),
    );
    // In a guard, a flag or an accuracy with no argument applies to the root operation only.
    let is_compound = |claim: &Claim| {
        collect_reachable_terms(&claim.terms, &claim.source)
            .into_iter()
            .any(|id| claim.terms[id].op.is_arithmetic() && !claim.source.contains(&id))
    };
    if claims.iter().any(is_compound) {
        guards
            .iter_mut()
            .for_each(|guard| *guard += " on every operation");
    }
    for (name, mode) in [("ieee", Mode::IEEE), ("flush", Mode::FLUSH)]
        .into_iter()
        .skip(usize::from(!keeps_denormals))
    {
        let assumption = Assumption::Mode(mode);
        guards.extend((is_proved(assumption) && confirm(assumption)).then(|| name.to_owned()));
    }
    if let Some(ranges) = infer_input_ranges(claims, prover) {
        let text = ranges.format_conditions(&claims[0]).join(", ");
        guards.extend(confirm(Assumption::Ranges(&ranges, &text)).then_some(text));
    }
    guards
}

/// The widest ranges of the inputs in which all the claims hold.
fn infer_input_ranges(claims: &[Claim], prover: &Prover) -> Option<InputRanges> {
    let first = claims.first()?;
    let types = |claim: &Claim| {
        claim
            .source
            .iter()
            .map(|&id| claim.terms[id].ty)
            .collect::<Vec<_>>()
    };
    if claims.iter().any(|claim| types(claim) != types(first)) {
        return None;
    }
    let holds = |ranges: &InputRanges| {
        are_all_proved(
            claims.iter().map(|claim| ranges.apply_to_claim(claim)),
            prover,
        )
    };
    InputRanges::find_widest(first, false, holds)
}
