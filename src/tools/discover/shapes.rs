//! Groups the divisions and square roots of an IR module into *shapes*, to be searched one by one.
//!
//! A shape is a standalone expression with flags, accuracy and assumptions. For example, every
//! `fdiv float (uitofp i8 %n), 255.0` without flags has the shape `u8(a) / 255`.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::condition::GuardCondition;
use super::problem::Problem;
use crate::backend::Cycles;
use crate::error::{Result, Source};
use crate::float::{ValueRange, power_of_two};
use crate::frontend::expression::{Expression, format_heading};
use crate::frontend::llvm::ModuleReader;
use crate::frontend::{ParsedFunction, Reader};
use crate::ir::{Flags, Op, TermId, Terms, Type};
use crate::optimize::driver::{Options, create_jobs};
use crate::rules::syntax::printer::format_float;

/// Magnitude bounds are widened to exponents that are multiples of this, so that operations with
/// similar ranges share a shape.
const EXPONENT_GRANULARITY: i32 = 8;

/// The operations that agree in opcode, type, flags, accuracy, denormal mode, constants and ranges.
pub struct ShapeGroup {
    pub expression: Expression,
    pub options: Options,
    pub count: u32,
    /// The cycles of one such operation after `opt`, or `None` if the target has no sequence.
    pub cycles: Option<Cycles>,
}

impl ShapeGroup {
    pub fn get_total_cycles(&self) -> f64 {
        f64::from(self.count) * self.cycles.map_or(0.0, Cycles::get)
    }
}

/// Returns the shapes of the module `source`, in decreasing order of total cycles.
pub fn collect_shape_groups(source: Source<'_>, options: &Options) -> Result<Vec<ShapeGroup>> {
    let mut groups = BTreeMap::new();
    let reader = ModuleReader::new(source, options.llvm_version)?;
    for job in create_jobs(&reader, options)? {
        if job.header.frozen_reason.is_some() || job.skip_reason.is_some() {
            continue;
        }
        let function = reader.read_function(job.index, job.dialect)?;
        let (target, terms) = (&*job.target, &function.body().terms);
        let values = function.find_division_sites().filter_map(|site| site.value);
        let divisions = values.flat_map(|(_, lanes)| lanes);
        for expression in divisions.filter_map(|&id| build_shape_expression(terms, id)) {
            let modes = terms.machine.modes;
            let key = (
                format_heading(&expression),
                target.name().to_owned(),
                format!("{modes:?}"),
            );
            let group = groups.entry(key).or_insert_with(|| ShapeGroup {
                expression,
                options: Options {
                    target: Some(target.clone()),
                    denormals: Some(modes.other),
                    denormals_f32: Some(modes.f32),
                    ..options.clone()
                },
                count: 0,
                cycles: None,
            });
            group.count += 1;
        }
    }
    let priced = groups
        .into_values()
        .collect::<Vec<_>>()
        .into_par_iter()
        .filter_map(|group| {
            let problem = Problem::new(&group.expression, &group.options).ok()?;
            let cycles = problem.create_optimization_task(options.rules.clone())().if_feasible();
            Some(ShapeGroup { cycles, ..group })
        });
    let mut groups: Vec<ShapeGroup> = priced.collect();
    groups.sort_by(|a, b| b.get_total_cycles().total_cmp(&a.get_total_cycles()));
    Ok(groups)
}

/// Returns the shape of the division or square root `id`, or `None` if it has no such expression.
fn build_shape_expression(terms: &Terms, id: TermId) -> Option<Expression> {
    let node = terms[id];
    let (format, mut assumptions) = (node.ty.format()?, Vec::new());
    let mut operand = |index: usize, name: &str| {
        let id = node.args()[index];
        match (terms[id].op, terms[id].source_type) {
            (Op::Const(bits), _) => Some(format.decode(bits))
                .filter(|value| value.is_finite())
                .map(format_float),
            // Keep a conversion from a narrow integer in the shape: a sequence may be correct for
            // those few values and wrong for the floats between them.
            (Op::FromUnsigned, Type::Int(width @ ..=16)) => Some(format!("u{width}({name})")),
            (Op::FromSigned, Type::Int(width @ ..=16)) => Some(format!("i{width}({name})")),
            _ => {
                let conditions = widen_range(terms.get_range(id))
                    .map(|range| GuardCondition::from_range(name, range));
                assumptions.extend(conditions.iter().flatten().map(ToString::to_string));
                Some(name.to_owned())
            }
        }
    };
    let text = match node.op {
        Op::Div => format!("{} / {}", operand(0, "a")?, operand(1, "b")?),
        Op::Sqrt => format!("sqrt({})", operand(0, "x")?),
        _ => return None,
    };
    Some(Expression {
        text,
        format,
        flags: node.all_flags() & Flags::FAST,
        ulps: node.ulps,
        assumptions: (!assumptions.is_empty())
            .then(|| assumptions.join(", "))
            .into_iter()
            .collect(),
    })
}

/// Widens the magnitude bounds of `range` to `EXPONENT_GRANULARITY`. Returns `None` if neither
/// bound remains within the normal range.
fn widen_range(range: ValueRange) -> Option<ValueRange> {
    let (format, (low, high)) = (range.format(), range.get_magnitude_bounds()?);
    let round_down =
        |exponent: i32| exponent.div_euclid(EXPONENT_GRANULARITY) * EXPONENT_GRANULARITY;
    let low =
        Some(power_of_two(round_down(libm::ilogb(low)))).filter(|&low| low >= format.min_normal());
    let high = Some(power_of_two(round_down(
        libm::ilogb(high.next_down()) + EXPONENT_GRANULARITY,
    )))
    .filter(|&high| high <= format.max_finite());
    let wide =
        ValueRange::full(format).with_magnitudes(low.unwrap_or(0.0), high.unwrap_or(f64::MAX));
    low.or(high).map(|_| {
        wide.without(
            !range.get_classes() - crate::float::Classes::NORMAL - crate::float::Classes::SUBNORMAL,
        )
    })
}
