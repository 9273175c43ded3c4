//! The test oracle: decides whether a program allows some observed results, by a depth-first search
//! over the allowed results of each instruction. It follows docs/contract.md and shares no code
//! with the library.

use crate::hardware::{Chip, Function};
use crate::number::{Real, Ty, is_finite_nonzero};
use crate::program::{Instruction, Op, Program};

pub struct Contract<'p> {
    pub program: &'p Program,
    pub chip: Chip,
}

fn is_same_float(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

impl Contract<'_> {
    /// Returns whether a single execution of the program on `inputs` can give all of `results`.
    pub fn allows(&self, inputs: &[u64], results: &[f64]) -> bool {
        match self
            .program
            .code
            .iter()
            .any(|instruction| instruction.has_flag("reassoc"))
        {
            true => self.is_near_real(inputs, results),
            false => self.search_execution(inputs, results, &mut Vec::new()),
        }
    }

    /// Extends `values`, the results chosen so far (`None` is poison), to a complete execution.
    fn search_execution(
        &self,
        inputs: &[u64],
        results: &[f64],
        values: &mut Vec<Option<f64>>,
    ) -> bool {
        let Some(instruction) = self.program.code.get(values.len()) else {
            return true;
        };
        let observed = self
            .program
            .results
            .iter()
            .position(|&result| result == values.len())
            .map(|slot| results[slot]);
        let mut candidates = self.list_candidates(instruction, inputs, values);
        if let Some(observed) = observed {
            candidates.extend(
                self.may_fuse_to(instruction, values, observed)
                    .then_some(Some(observed)),
            );
            candidates
                .retain(|candidate| candidate.is_none_or(|value| is_same_float(value, observed)));
        }
        candidates.into_iter().any(|candidate| {
            values.push(candidate);
            let found = self.search_execution(inputs, results, values);
            values.pop();
            found
        })
    }

    fn flush_operand(&self, x: f64) -> f64 {
        if self.chip.flushes_operands {
            self.program.ty.flush(x)
        } else {
            x
        }
    }

    /// Adds a zero to `results` if one of them may be flushed.
    fn add_flushed_zero(&self, mut results: Vec<f64>, real_is_tiny: bool) -> Vec<f64> {
        let ty = self.program.ty;
        let tiny = results
            .iter()
            .find(|&&result| real_is_tiny || ty.is_denormal(result));
        let zero = tiny
            .filter(|_| self.chip.flushes_results)
            .map(|&result| 0.0_f64.copysign(result));
        results.extend(zero);
        results
    }

    fn get_rounded_results(&self, real: f64, rounded: f64) -> Vec<f64> {
        let ty = self.program.ty;
        self.add_flushed_zero(
            vec![rounded],
            real != 0.0
                && real.abs() <= ty.min_normal()
                && (ty == Ty::Double || real.abs() < ty.min_normal()),
        )
    }

    fn get_product_results(&self, a: f64, b: f64) -> Vec<f64> {
        let real = self.flush_operand(a) * self.flush_operand(b);
        self.get_rounded_results(real, self.program.ty.round(real))
    }

    fn get_results_within(&self, real: Real, ulps: f64) -> Vec<f64> {
        let ty = self.program.ty;
        self.add_flushed_zero(
            ty.list_floats_within(real, ulps, 0.0),
            real.is_below(1 - ty.emax()),
        )
    }

    /// Returns the results of the hardware instruction that `afn` permits, if the chip has one.
    fn get_instruction_results(&self, function: Function, x: f64) -> Vec<f64> {
        let (ty, chip) = (self.program.ty, self.chip);
        let exists = ty == Ty::Float || ty == Ty::Half && !chip.nvidia;
        if exists {
            chip.get_instruction_results(
                function,
                ty,
                x,
                !chip.nvidia || self.program.mode == "preserve-sign",
            )
        } else {
            Vec::new()
        }
    }

    /// Returns the results of `a / b` with the accuracy of `division`, ignoring its rewrite flags.
    pub fn get_quotient_results(&self, a: f64, b: f64, division: &Instruction) -> Vec<f64> {
        let (x, y, afn) = (
            self.flush_operand(a),
            self.flush_operand(b),
            division.has_flag("afn"),
        );
        let ulps = division.ulps.max(if afn { 2.5 } else { 0.0 });
        let mut results = if is_finite_nonzero(x) && is_finite_nonzero(y) {
            self.get_results_within(Real::from_quotient(x, y), ulps)
        } else {
            vec![x / y]
        };
        // The double-word quotient can round twice where it is denormal.
        results[0] = self.program.ty.round(x / y);
        if afn {
            results.extend(
                self.get_instruction_results(Function::Reciprocal, b)
                    .into_iter()
                    .flat_map(|reciprocal| self.get_product_results(a, reciprocal)),
            );
        }
        results
    }

    pub fn get_sqrt_results(&self, x: f64, sqrt: &Instruction) -> Vec<f64> {
        let (read, afn) = (self.flush_operand(x), sqrt.has_flag("afn"));
        let ulps = sqrt.ulps.max(if afn { 3.0 } else { 0.0 });
        let mut results = if is_finite_nonzero(read) && read > 0.0 {
            self.get_results_within(Real::from_square_root(read), ulps)
        } else {
            vec![read.sqrt()]
        };
        results.extend(if afn {
            self.get_instruction_results(Function::Root, x)
        } else {
            Vec::new()
        });
        results
    }

    /// Returns the instruction under any negations of `value`, and their combined sign. A negation
    /// moves exactly onto another operand, so it does not prevent a rewrite that a flag permits.
    fn strip_negations(&self, value: usize) -> (&Instruction, f64) {
        let instruction = &self.program.code[value];
        let from_zero = instruction.op == Op::Sub
            && self.program.code[instruction.args[0]].op == Op::Constant(0.0);
        match instruction
            .args
            .last()
            .filter(|_| instruction.op == Op::Neg || from_zero)
        {
            Some(&negated) => (
                self.strip_negations(negated).0,
                -self.strip_negations(negated).1,
            ),
            None => (instruction, 1.0),
        }
    }

    /// Returns the instruction for operand `index` of `user` and its operands' values, if it is an
    /// `op` and both instructions have `flag`.
    fn match_flagged_operand(
        &self,
        user: &Instruction,
        index: usize,
        op: Op,
        flag: &str,
        values: &[Option<f64>],
    ) -> Option<(&Instruction, Vec<f64>)> {
        let (inner, _) = self.strip_negations(user.args[index]);
        let args = inner
            .args
            .iter()
            .map(|&arg| values[arg])
            .collect::<Option<_>>()?;
        (inner.op == op && inner.has_flag(flag) && user.has_flag(flag)).then_some((inner, args))
    }

    fn get_division_results(
        &self,
        division: &Instruction,
        a: f64,
        b: f64,
        values: &[Option<f64>],
    ) -> Vec<f64> {
        let mut results = self.get_quotient_results(a, b, division);
        let (mut reciprocals, a) = (Vec::new(), a * self.strip_negations(division.args[1]).1);
        let b = b * self.strip_negations(division.args[1]).1;
        if let Some((sqrt, args)) =
            self.match_flagged_operand(division, 1, Op::Sqrt, "contract", values)
        {
            let (x, ulps) = (
                self.flush_operand(args[0]),
                division
                    .ulps
                    .max(if division.has_flag("afn") { 2.5 } else { 0.0 }),
            );
            reciprocals = if is_finite_nonzero(x) && x > 0.0 {
                self.get_results_within(Real::from_square_root(x).reciprocal(), ulps)
            } else {
                vec![1.0 / x.sqrt()]
            };
            reciprocals.extend(if sqrt.has_flag("afn") && division.has_flag("afn") {
                self.get_instruction_results(Function::ReciprocalRoot, args[0])
            } else {
                Vec::new()
            });
            results.extend(
                reciprocals
                    .iter()
                    .filter(|_| a.abs() == 1.0)
                    .map(|reciprocal| a * reciprocal),
            );
        }
        if division.has_flag("arcp") {
            reciprocals.extend(self.get_quotient_results(1.0, b, division));
            if let Some((_, args)) =
                self.match_flagged_operand(division, 1, Op::Div, "arcp", values)
            {
                reciprocals.extend(self.get_quotient_results(args[1], args[0], division));
            }
            results.extend(
                reciprocals
                    .into_iter()
                    .flat_map(|reciprocal| self.get_product_results(a, reciprocal)),
            );
        }
        results
    }

    /// Returns whether a `contract` addition can give `observed` by fusing with a multiplication,
    /// or with one that replaces a division.
    fn may_fuse_to(&self, sum: &Instruction, values: &[Option<f64>], observed: f64) -> bool {
        let ty = self.program.ty;
        let fuses = |side: usize| {
            let signs = if sum.op == Op::Add {
                [1.0, 1.0]
            } else {
                [1.0, -1.0]
            };
            let (sign, addend) = (
                signs[side] * self.strip_negations(sum.args[side]).1,
                signs[1 - side] * self.flush_operand(values[sum.args[1 - side]]?),
            );
            if let Some((_, args)) =
                self.match_flagged_operand(sum, side, Op::Mul, "contract", values)
            {
                let (a, b) = (
                    sign * self.flush_operand(args[0]),
                    self.flush_operand(args[1]),
                );
                return Some(
                    self.get_rounded_results(a.mul_add(b, addend), ty.fma(a, b, addend))
                        .into_iter()
                        .any(|result| is_same_float(result, observed)),
                );
            }
            let (division, args) =
                self.match_flagged_operand(sum, side, Op::Div, "contract", values)?;
            // The product is any real number that rounds to an allowed quotient.
            Some(
                self.get_division_results(division, args[0], args[1], values)
                    .into_iter()
                    .any(|quotient| {
                        let step = |by: i64| {
                            ty.decode(
                                ty.encode(quotient.abs())
                                    .saturating_add_signed(by)
                                    .min(ty.encode(f64::INFINITY)),
                            )
                        };
                        let top = if quotient == 0.0 && self.chip.flushes_results {
                            ty.min_normal()
                        } else {
                            step(1)
                        };
                        let [a, b] = [step(-1), top]
                            .map(|end| ty.round(sign * end.copysign(quotient) + addend));
                        let near = |x: f64| a.min(b) <= x && x <= a.max(b);
                        near(observed)
                            || observed == 0.0
                                && self.chip.flushes_results
                                && [a, b].into_iter().any(|end| ty.is_denormal(end))
                    }),
            )
        };
        matches!(sum.op, Op::Add | Op::Sub) && (0..2).any(|side| fuses(side) == Some(true))
    }

    fn evaluate_leaf(&self, op: Op, inputs: &[u64]) -> f64 {
        let ty = self.program.ty;
        match op {
            Op::Argument(number) => ty.decode(inputs[number]),
            Op::Integer(number, width, true) => {
                ty.round(((inputs[number] << (64 - width)) as i64 >> (64 - width)) as f64)
            }
            Op::Integer(number, width, false) => {
                ty.round((inputs[number] & ((1 << width) - 1)) as f64)
            }
            Op::Constant(value) => value,
            _ => unreachable!(),
        }
    }

    fn list_candidates(
        &self,
        instruction: &Instruction,
        inputs: &[u64],
        values: &[Option<f64>],
    ) -> Vec<Option<f64>> {
        let args: Vec<Option<f64>> = instruction.args.iter().map(|&arg| values[arg]).collect();
        if instruction.op == Op::Select {
            return vec![args[0].and_then(|x| args[if x < 1.0 { 1 } else { 2 }])];
        }
        let poisons = |x: f64| {
            x.is_nan() && instruction.has_flag("nnan")
                || x.is_infinite() && instruction.has_flag("ninf")
        };
        let Some(args) = args
            .into_iter()
            .map(|arg| arg.filter(|&x| !poisons(x)))
            .collect::<Option<Vec<f64>>>()
        else {
            return vec![None];
        };
        let mut results = self.get_operation_results(instruction, &args, inputs, values);
        if instruction.has_flag("nsz") {
            for index in (0..args.len()).filter(|&index| self.flush_operand(args[index]) == 0.0) {
                let mut flipped = args.clone();
                flipped[index] *= -1.0;
                results.extend(self.get_operation_results(instruction, &flipped, inputs, values));
            }
            results.extend(if results.contains(&0.0) {
                vec![0.0, -0.0]
            } else {
                Vec::new()
            });
        }
        let mut distinct: Vec<Option<f64>> = Vec::new();
        for result in results {
            if poisons(result) {
                return vec![None];
            } else if !distinct
                .iter()
                .flatten()
                .any(|&existing| is_same_float(existing, result))
            {
                distinct.push(Some(result));
            }
        }
        distinct
    }

    fn get_operation_results(
        &self,
        instruction: &Instruction,
        args: &[f64],
        inputs: &[u64],
        values: &[Option<f64>],
    ) -> Vec<f64> {
        let ty = self.program.ty;
        let x = |index: usize| self.flush_operand(args[index]);
        match instruction.op {
            Op::Add => self.get_rounded_results(x(0) + x(1), ty.round(x(0) + x(1))),
            Op::Sub => self.get_rounded_results(x(0) - x(1), ty.round(x(0) - x(1))),
            Op::Mul => self.get_product_results(args[0], args[1]),
            Op::Fma => self.get_rounded_results(x(0).mul_add(x(1), x(2)), ty.fma(x(0), x(1), x(2))),
            Op::Div => self.get_division_results(instruction, args[0], args[1], values),
            Op::Sqrt => self.get_sqrt_results(args[0], instruction),
            Op::Neg => vec![-args[0]],
            Op::Abs => vec![args[0].abs()],
            Op::Min | Op::Max => {
                let best = if instruction.op == Op::Min {
                    x(0).min(x(1))
                } else {
                    x(0).max(x(1))
                };
                let chosen = (0..2).filter(|&index| x(index) == best || x(index).is_nan());
                self.add_flushed_zero(
                    chosen.flat_map(|index| [x(index), args[index]]).collect(),
                    false,
                )
            }
            leaf => vec![self.evaluate_leaf(leaf, inputs)],
        }
    }

    /// Checks a program with `reassoc`, which permits any regrouping. `results` must be within a
    /// running error bound of the real values. Inputs for which a regrouping could overflow or
    /// cancel are accepted unchecked.
    fn is_near_real(&self, inputs: &[u64], results: &[f64]) -> bool {
        let ty = self.program.ty;
        let (step, limit) = (
            libm::scalbn(4.0, 1 - ty.precision()),
            libm::scalbn(1.0, ty.emax().min(127) / 6),
        );
        let mut values: Vec<(f64, f64)> = Vec::new();
        for instruction in &self.program.code {
            let arg = |index: usize| values[instruction.args[index]];
            let sum = |(a, e): (f64, f64), (b, f): (f64, f64)| {
                (
                    a + b,
                    (a.abs() * (e + step) + b.abs() * (f + step)) / (a + b).abs(),
                )
            };
            let product = || (arg(0).0 * arg(1).0, arg(0).1 + arg(1).1 + step);
            let (value, error) = match instruction.op {
                Op::Add => sum(arg(0), arg(1)),
                Op::Sub => sum(arg(0), (-arg(1).0, arg(1).1)),
                Op::Mul => product(),
                Op::Fma => sum(product(), arg(2)),
                Op::Div => (arg(0).0 / arg(1).0, arg(0).1 + arg(1).1 + step),
                Op::Sqrt => (arg(0).0.sqrt(), arg(0).1 + step),
                Op::Neg => (-arg(0).0, arg(0).1),
                Op::Abs => (arg(0).0.abs(), arg(0).1),
                Op::Min => (arg(0).0.min(arg(1).0), arg(0).1.max(arg(1).1)),
                Op::Max => (arg(0).0.max(arg(1).0), arg(0).1.max(arg(1).1)),
                Op::Select => arg(if arg(0).0 < 1.0 { 1 } else { 2 }),
                leaf => (self.evaluate_leaf(leaf, inputs), 0.0),
            };
            let is_used = self
                .program
                .code
                .iter()
                .any(|user| user.args.contains(&values.len()))
                || self.program.results.contains(&values.len());
            let is_well_conditioned = (1.0 / limit..=limit).contains(&value.abs()) && error < 0.05;
            if is_used && !is_well_conditioned && instruction.op != Op::Constant(0.0) {
                return true;
            }
            values.push((value, error));
        }
        let is_near = |(&index, result): (&usize, &f64)| {
            (result - values[index].0).abs() <= 2.0 * values[index].1 * values[index].0.abs()
        };
        self.program.results.iter().zip(results).all(is_near)
    }
}
