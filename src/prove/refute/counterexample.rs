//! Minimizes a failing input, and formats it with every intermediate value of both sides.
//!
//! The input is first replayed on the reference evaluator, so a fault in a faster method cannot
//! produce a false refutation. Each input value is then greedily replaced by a simpler one (a small
//! integer, fewer significand bits, an exponent nearer zero) for as long as the claim still fails.

use std::fmt;

use serde::Serialize;

use crate::float::{Format, format_hexadecimal, frexp};
use crate::ir::{Op, TermId, Type};
use crate::prove::Claim;
use crate::prove::procedures::reference::{
    InputOutcome, ReferenceEvaluator, Side, Value, is_same_value,
};
use crate::semantics::ExactResult;

/// The number of evaluated terms after which a counterexample is not minimized further.
const MAX_MINIMIZATION_WORK: u64 = 20_000_000;

/// An input on which the replacement gives a result that the source does not allow.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Counterexample {
    /// The instruction set and the denormal mode at run time, and for a rule its type and flags.
    pub setting: String,
    /// The inputs.
    pub inputs: Vec<FormattedValue>,
    /// The source's values, where each is correctly rounded.
    pub source: Vec<FormattedValue>,
    /// The replacement's values.
    pub target: Vec<FormattedValue>,
    /// The replacement's result that the source does not allow.
    pub result: FormattedValue,
    /// Results that the source allows for that output, at most twelve.
    pub allowed: Vec<FormattedValue>,
    /// How far the result is from the real one, if that is finite.
    pub error_ulps: Option<f64>,
}

/// A named value, formatted in hexadecimal, in decimal and as bits.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FormattedValue {
    /// Its name, or how it is computed.
    pub name: String,
    /// Its exact value in hexadecimal, or `poison`.
    pub hex: String,
    /// Its value in decimal.
    pub decimal: String,
    /// Its encoding.
    pub bits: Option<String>,
}

impl FormattedValue {
    pub(crate) fn new(name: String, ty: Type, value: Value) -> FormattedValue {
        let (hex, decimal) = match (value, ty) {
            (None, _) => ("poison".to_owned(), "poison".to_owned()),
            (Some(bits), Type::Int(1)) => (format!("{bits:#x}"), (bits == 1).to_string()),
            (Some(bits), Type::Int(_)) => (format!("{bits:#x}"), ty.sign_extend(bits).to_string()),
            (Some(bits), Type::F64) => (
                format_hexadecimal(f64::from_bits(bits)),
                format!("{:?}", f64::from_bits(bits)),
            ),
            (Some(bits), Type::Float(format)) => (
                format_hexadecimal(format.decode(bits)),
                format!("{:?}", format.decode(bits) as f32),
            ),
        };
        FormattedValue {
            name,
            hex,
            decimal,
            bits: value.map(|bits| {
                format!(
                    "{bits:#0width$x}",
                    width = 2 + usize::from(ty.width().div_ceil(4))
                )
            }),
        }
    }
}

/// The distance in ulps from `result` to the real value of the source's operation `output`, whose
/// operands have the values in `nearest`.
pub fn compute_error_ulps(
    reference: &ReferenceEvaluator<'_>,
    nearest: &[Value],
    mut output: TermId,
    mut result: u64,
) -> Option<f64> {
    let (terms, format) = (reference.terms, reference.terms[output].ty.format()?);
    while terms[output].op == Op::Neg {
        (output, result) = (terms[output].args()[0], result ^ format.sign_bit());
    }
    let (node, rounded) = (&terms[output], format.decode(nearest[usize::from(output)]?));
    let mut values = [0.0; 3];
    for (value, &arg) in values.iter_mut().zip(node.args()) {
        let bits = nearest[usize::from(arg)]?;
        *value = terms[arg]
            .ty
            .format()
            .map_or(terms[arg].ty.sign_extend(bits) as f64, |format| {
                format.decode(bits)
            });
    }
    let exact = ExactResult::from_operation(node.op, format, values)
        .filter(|exact| exact.measure_ulp_error(rounded, format) <= 0.5);
    let ulps = exact
        .or(ExactResult::from_operation(
            Op::Convert,
            format,
            [rounded; 3],
        ))?
        .measure_ulp_error(format.decode(result), format);
    ulps.is_finite().then_some(ulps)
}

/// Values that are simpler than `bits`, simplest first.
fn collect_simpler_values(ty: Type, bits: u64) -> Vec<u64> {
    let Type::Float(format) = ty else {
        let cleared = (0..ty.width()).map(|bit| bits & !(1 << bit));
        return [0, 1, 2]
            .into_iter()
            .chain(cleared)
            .filter(|&other| other < bits)
            .collect();
    };
    let (value, fraction) = (format.decode(bits), format.precision() - 1);
    let small = (1..=9).map(|integer| format.encode(integer.into()));
    let shorter = (1..=fraction)
        .rev()
        .flat_map(|cut| [bits >> cut << cut, ((bits >> cut) + 1) << cut & ty.mask()]);
    let exponent = if value.is_finite() && value != 0.0 {
        libm::ilogb(value)
    } else {
        0
    };
    let nearer = [exponent, exponent / 2, exponent / 8, exponent.signum()]
        .map(|shift| format.encode(libm::scalbn(value, -shift)));
    let candidates = small
        .chain([bits & !format.sign_bit()])
        .chain(nearer)
        .chain(shorter);
    candidates
        .filter(|&other| compute_complexity(format, other) < compute_complexity(format, bits))
        .collect()
}

/// A sort key for minimization: significand digits weigh most, then the exponent, then the sign.
fn compute_complexity(format: Format, bits: u64) -> (i32, bool) {
    let value = format.decode(bits);
    let ordinary = value.is_finite() && value != 0.0;
    let digits = 52 - (frexp(value).0.to_bits().trailing_zeros() as i32).min(52);
    (
        if ordinary {
            16 * digits + libm::ilogb(value).abs()
        } else {
            40
        },
        value.is_sign_negative(),
    )
}

impl Counterexample {
    /// Replays and minimizes `inputs`. Returns `None` if the claim does not fail on them.
    pub(crate) fn new(
        claim: &Claim,
        reference: &ReferenceEvaluator<'_>,
        mut inputs: Vec<u64>,
    ) -> Option<Counterexample> {
        let terms = reference.terms;
        let InputOutcome::Fails(mut replacement, mut values) = reference.check_input(&inputs)
        else {
            return None;
        };
        let (mut improved, mut work) = (true, 0);
        while std::mem::take(&mut improved) {
            for index in 0..inputs.len() {
                for candidate in
                    collect_simpler_values(terms[reference.inputs[index]].ty, inputs[index])
                {
                    if work > MAX_MINIMIZATION_WORK {
                        break;
                    }
                    let before = std::mem::replace(&mut inputs[index], candidate);
                    if let InputOutcome::Fails(new_index, new_values) =
                        reference.check_input_counting_work(&inputs, &mut work)
                    {
                        (replacement, values, improved) = (new_index, new_values, true);
                        break;
                    }
                    inputs[index] = before;
                }
            }
        }

        let (source, replacement) = (&reference.sources[0], &reference.replacements[replacement]);
        let nearest = reference.evaluate_nearest(source, &inputs);
        let allowed: Vec<Vec<Value>> = (0..source.outputs.len())
            .map(|output| collect_allowed_results(reference, &inputs, output))
            .collect();
        let is_wrong = |&output: &usize| {
            let (id, results) = (replacement.outputs[output], &allowed[output]);
            !results.iter().any(|result| {
                result.is_none_or(|bits| {
                    values[usize::from(id)]
                        .is_some_and(|actual| is_same_value(terms[id].ty, bits, actual))
                })
            })
        };
        let output = (0..source.outputs.len())
            .find(is_wrong)
            .or_else(|| reference.find_nan_mismatch((source, &nearest), (replacement, &values)));
        // Where the replacement may give any NaN, show one that the source does not give.
        if let Some(index) = output
            && let Some((bits, arbitrary_bits)) = replacement.get_nan_bits(terms, index, &values)
            && allowed[index].contains(&Some(bits))
        {
            let id = replacement.outputs[index];
            let sign_bit = 1 << (terms[id].ty.width() - 1);
            values[usize::from(id)] = Some(bits ^ (arbitrary_bits & (sign_bit | 1)));
        }
        let name = match output {
            None => "the results, each allowed alone but not together; the first".to_owned(),
            Some(_) if source.outputs.len() == 1 => "the result".to_owned(),
            Some(output) => format!("result {}", output + 1),
        };
        let output = output.unwrap_or(0);
        let (ty, result) = (
            terms[replacement.outputs[output]].ty,
            values[usize::from(replacement.outputs[output])],
        );
        let modes = reference.machine.modes;
        let format = ty
            .format()
            .or(reference
                .inputs
                .iter()
                .find_map(|&id| terms[id].ty.format()))
            .unwrap_or(Format::F32);
        let format_input = |&id: &TermId| {
            FormattedValue::new(
                claim
                    .names
                    .iter()
                    .find_map(|names| names.get(&id))
                    .cloned()
                    .unwrap_or_default(),
                terms[id].ty,
                nearest[usize::from(id)],
            )
        };
        Some(Counterexample {
            setting: format!(
                "{}, denormals {}",
                reference.machine.isa,
                modes.get_mode(format)
            ),
            inputs: reference.inputs.iter().map(format_input).collect(),
            source: format_side_values(claim, reference, 0, source, &nearest),
            target: format_side_values(claim, reference, 1, replacement, &values),
            error_ulps: result.and_then(|result| {
                compute_error_ulps(reference, &nearest, source.outputs[output], result)
            }),
            result: FormattedValue::new(name, ty, result),
            allowed: allowed[output]
                .iter()
                .take(12)
                .map(|&value| FormattedValue::new(String::new(), ty, value))
                .collect(),
        })
    }
}

/// The values that any form of the source allows for the output with index `output`.
fn collect_allowed_results(
    reference: &ReferenceEvaluator<'_>,
    inputs: &[u64],
    output: usize,
) -> Vec<Value> {
    let mut results = Vec::new();
    for source in &reference.sources {
        reference.enumerate_executions(
            source,
            0,
            &mut reference.start_execution(inputs),
            None,
            &mut |run| {
                results.push(run.values[usize::from(source.outputs[output])]);
                false
            },
        );
    }
    results.sort_unstable();
    results.dedup();
    results
}

/// Formats each operation of `side` as `name = op(operands)` with its value. `side_index` is 0 for
/// the source and 1 for the replacement.
fn format_side_values(
    claim: &Claim,
    reference: &ReferenceEvaluator<'_>,
    side_index: usize,
    side: &Side,
    values: &[Value],
) -> Vec<FormattedValue> {
    let terms = reference.terms;
    let computed: Vec<TermId> = side
        .order
        .iter()
        .copied()
        .filter(|&id| !terms[id].op.is_leaf())
        .collect();
    let name = |id: TermId| match (
        terms[id].as_constant(),
        claim.names[side_index].get(&id).or(claim.names[0].get(&id)),
    ) {
        (Some(bits), _) => FormattedValue::new(String::new(), terms[id].ty, Some(bits)).decimal,
        (_, Some(name)) => name.clone(),
        _ => format!(
            "{}{}",
            ["s", "t"][side_index],
            computed.partition_point(|&other| other <= id)
        ),
    };
    let step = |&id: &TermId| {
        let args: Vec<String> = terms[id].args().iter().map(|&arg| name(arg)).collect();
        FormattedValue::new(
            format!(
                "{} = {}({})",
                name(id),
                terms[id].op.name(),
                args.join(", ")
            ),
            terms[id].ty,
            values[usize::from(id)],
        )
    };
    computed.iter().map(step).collect()
}

impl fmt::Display for FormattedValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.hex.as_str(), &self.bits) {
            ("nan", Some(bits)) => write!(f, "nan ({bits})"),
            ("poison" | "inf" | "-inf", _) => f.write_str(&self.hex),
            _ => write!(f, "{} ({})", self.hex, self.decimal),
        }
    }
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "with {}", self.setting)?;
        for (heading, values) in [
            ("input", &self.inputs),
            ("source", &self.source),
            ("target", &self.target),
        ] {
            values
                .iter()
                .try_for_each(|value| writeln!(f, "{heading:7} {} = {value}", value.name))?;
        }
        let error_text = self.error_ulps.map(|ulps| {
            if ulps < 1e4 {
                format!(", {ulps:.2} ulp off")
            } else {
                format!(", {ulps:.1e} ulp off")
            }
        });
        writeln!(
            f,
            "{} is {}{}",
            self.result.name,
            self.result,
            error_text.unwrap_or_default()
        )?;
        write!(
            f,
            "allowed: {}",
            self.allowed
                .iter()
                .map(FormattedValue::to_string)
                .collect::<Vec<_>>()
                .join(", ")
        )
    }
}
