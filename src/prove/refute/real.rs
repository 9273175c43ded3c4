//! Refutes, in real arithmetic, the claim that a replacement refines a source.
//!
//! A *form* is a computation into which fast-math flags let the compiler restructure the source.
//! Under `reassoc` there are infinitely many, so a result that none of the enumerated forms gives
//! is no counterexample. But every form equals the source over the reals. If the sides differ by
//! more than 10% on an input where nothing cancels, overflows or underflows, no flag relates them.
//! For example, `(a / b) / c => a / (b / c)` is refuted by `a = b = c = 2`: 0.5 against 2.

use super::probe::ProbeGenerator;
use crate::float::Format;
use crate::ir::{Op, TermId};
use crate::prove::procedures::reference::ReferenceEvaluator;
use crate::semantics::evaluate_real;

/// The number of inputs that are tried.
const SAMPLE_COUNT: usize = 300;

/// An input on which every term has a magnitude from 0.001 to 1000, no sum loses more than two bits
/// by cancellation, and the sides differ by more than 10% when evaluated in `f64`. The result has
/// the bits of each of `reference.inputs`. It is `None` if no sampled input qualifies.
pub fn find_real_counterexample(reference: &ReferenceEvaluator<'_>) -> Option<Vec<u64>> {
    let (terms, mut probes) = (reference.terms, ProbeGenerator::new(reference, 0));
    let evaluate_side = |order: &[TermId], inputs: &[u64]| {
        let mut values = vec![0.0_f64; terms.len()];
        for &id in order {
            let (node, format) = (&terms[id], terms[id].ty.format()?);
            let args: [f64; 3] = std::array::from_fn(|index| {
                node.args()
                    .get(index)
                    .map_or(0.0, |&arg| values[usize::from(arg)])
            });
            let value = match node.op {
                Op::Input(_) => {
                    format.decode(inputs[reference.inputs.iter().position(|&input| input == id)?])
                }
                Op::Const(bits) => format.decode(bits),
                Op::Neg => -args[0],
                Op::Abs => args[0].abs(),
                op if op.is_arithmetic() || matches!(op, Op::Rcp | Op::Rsq | Op::NativeSqrt) => {
                    evaluate_real(op, Format::F64, args)?
                }
                _ => return None,
            };
            let cancels = matches!(node.op, Op::Add | Op::Sub | Op::Fma | Op::MulAdd)
                && args.iter().any(|arg| value.abs() < arg.abs() / 4.0);
            values[usize::from(id)] =
                Some(value).filter(|value| !cancels && (1e-3..1e3).contains(&value.abs()))?;
        }
        Some(values)
    };
    let (source, replacement) = (&reference.sources[0], &reference.replacements[0]);
    (0..SAMPLE_COUNT)
        .map(|_| probes.generate_input())
        .find(|inputs| {
            let both =
                evaluate_side(&source.order, inputs).zip(evaluate_side(&replacement.order, inputs));
            let is_far = |expected: &[f64], actual: &[f64], (&a, &b): (&TermId, &TermId)| {
                (actual[usize::from(b)] / expected[usize::from(a)] - 1.0).abs() > 0.1
            };
            both.is_some_and(|(expected, actual)| {
                source
                    .outputs
                    .iter()
                    .zip(&replacement.outputs)
                    .any(|pair| is_far(&expected, &actual, pair))
            })
        })
}
