//! Optimizes an expression, and prints its terms as a C function definition. This file handles the
//! types, the signature and the operands, and `statement` prints each operation.
//!
//! The body is in SSA form, with one variable per operation (`t1`, `t2`, ...). Integer variables
//! are unsigned, so that arithmetic wraps as it does in the IR, and a signed operation casts its
//! operands.

use std::fmt::Write;

use super::Language;
use crate::backend::Cycles;
use crate::error::{Error, ErrorKind, Result};
use crate::float::{Format, format_hexadecimal};
use crate::frontend::expression::Expression;
use crate::frontend::llvm::{AMDGPU_FENCE, Dialect, NEWEST_VERSION};
use crate::ir::{Flags, Node, Op, TermId, Terms, Type};
use crate::optimize::driver::{Emit, Options, optimize_expression};
use crate::optimize::{add_fence, add_zero_addend, get_applicable_hazards, is_ptx_reciprocal};
use crate::prove::{collect_reachable_terms, rewrite_terms};
use crate::rules::LoweringPurpose;
use crate::semantics::Isa;

/// A straight-line function to be printed in `language`: its terms, its named parameters and the
/// terms that it returns.
pub struct CFunction {
    pub terms: Terms,
    inputs: Vec<(String, TermId)>,
    pub results: Vec<TermId>,
    pub language: Language,
}

/// Matches `n * C + D` on AMDGPU, where `n` and the constant `C` fit in 24 signed bits, and returns
/// the equivalent `Mad24`, which is one instruction. Otherwise clang's optimizer would turn the
/// product into a shift and a mask, which cost one instruction more.
fn match_mad24(terms: &Terms, node: Node) -> Option<Node> {
    let fits_24_bits = |&id: &TermId| {
        terms
            .get_range(id)
            .get_bounds()
            .is_some_and(|(low, high)| low >= -8_388_608.0 && high < 8_388_608.0)
    };
    let is_sum = terms.machine.isa == Isa::Amdgpu && (node.op, node.ty) == (Op::IntAdd, Type::I32);
    let product_index = node.args().iter().position(|&arg| {
        is_sum && terms[arg].op == Op::IntMul && terms[arg].args().iter().all(fits_24_bits)
    })?;
    let factors = terms[node.args()[product_index]].args();
    let constant_index = factors
        .iter()
        .position(|&id| terms[id].as_constant().is_some())?;
    let operands = [
        factors[1 - constant_index],
        factors[constant_index],
        node.args()[1 - product_index],
    ];
    Some(Node::new(Op::Mad24, node.ty, &operands))
}

impl CFunction {
    /// Returns `expression` as written and as optimized, and the cycles of each on the target. The
    /// cycles of the first are those of the vendor's compiler.
    pub fn build_source_and_replacement(
        expression: &Expression,
        language: Language,
        options: &Options,
    ) -> Result<([CFunction; 2], [Cycles; 2])> {
        // Run for its error only, which names any operation that the target has no sequence for.
        optimize_expression(
            expression,
            &Options {
                emit: Some(Emit::Assembly),
                verify: false,
                ..options.clone()
            },
        )?;
        let target = options.require_target()?;
        let machine = target.resolve_machine(options.denormals_f32, options.denormals)?;
        let engine = options
            .create_engine(target, Dialect::new(machine, NEWEST_VERSION))
            .with_assembly_output();
        let (mut body, inputs) = expression.build_body(machine)?;
        body.expose_results();
        let improved = engine.optimize_body(&mut body);
        let [source, replacement] = [&body.roots, &improved.roots]
            .map(|roots| roots.iter().map(|root| root.term).collect::<Vec<TermId>>());
        let (expanded, _) = engine.expand_divisions(&mut body.terms, &replacement);
        let replacement: Vec<TermId> = replacement
            .iter()
            .map(|&id| expanded[usize::from(id)])
            .collect();
        let replacement = rewrite_terms(&mut body.terms, &replacement, |terms, _, node| {
            let op = if node.op == Op::MulAdd {
                Op::Fma
            } else {
                node.op
            };
            Some(terms.add(Node::new(op, node.ty, node.args()).with_source_type(node.source_type)))
        });
        let replacement = rewrite_terms(&mut body.terms, &replacement, |terms, _, node| {
            match_mad24(terms, node).map(|node| terms.add(node))
        });
        // After inlining, the caller's fast-math flags and conversions must not combine with the
        // last operation. LLVM cannot see into inline PTX, so NVIDIA needs a workaround only for
        // `ptxas`, which folds the reciprocal of a reciprocal.
        let (mut replacement, is_approximate) =
            (replacement, expression.flags.contains(Flags::AFN));
        for result in &mut replacement {
            let hazards = get_applicable_hazards(&body.terms, *result);
            if machine.isa == Isa::Amdgpu && !hazards.is_empty() {
                *result = add_fence(&mut body.terms, *result);
            } else if is_ptx_reciprocal(&body.terms, *result) && !is_approximate {
                *result = add_zero_addend(&mut body.terms, *result);
            }
        }
        let (_, cycles) =
            engine.lower_sequence(LoweringPurpose::Pricing, &mut body.terms, &replacement);
        let function = |results: Vec<TermId>| CFunction {
            terms: body.terms.clone(),
            inputs: inputs.clone(),
            results,
            language,
        };
        Ok((
            [function(source), function(replacement)],
            [improved.cycles_before, cycles],
        ))
    }

    /// Returns the C type for `ty`. `signed` affects integer types only.
    pub fn get_type_name(&self, ty: Type, signed: bool) -> &'static str {
        let is_opencl = self.language == Language::OpenCl;
        match ty {
            Type::F16 if is_opencl => "half",
            Type::F16 => "_Float16",
            Type::F64 => "double",
            Type::Float(_) => "float",
            Type::BOOL => "bool",
            Type::Int(..=8) => ["unsigned char", "signed char"][usize::from(signed)],
            Type::Int(..=16) => ["unsigned short", "short"][usize::from(signed)],
            Type::Int(..=32) => ["unsigned", "int"][usize::from(signed)],
            Type::Int(_) if is_opencl => ["unsigned long", "long"][usize::from(signed)],
            Type::Int(_) => ["unsigned long long", "long long"][usize::from(signed)],
        }
    }

    /// Returns the terms that need a statement, in topological order.
    pub fn list_operations(&self) -> Vec<TermId> {
        let mut steps = collect_reachable_terms(&self.terms, &self.results);
        steps.retain(|&id| !self.terms[id].op.is_leaf());
        steps
    }

    /// Whether the integer parameter `input` is declared signed, which it is if `sitofp` reads it.
    fn is_signed(&self, input: TermId) -> bool {
        self.terms.get_input(input).is_some()
            && self
                .terms
                .ids()
                .any(|id| self.terms[id].op == Op::FromSigned && self.terms[id].args() == [input])
    }

    /// Adds a prefix to a `name` of several letters, which could be a C keyword or macro.
    fn get_parameter_name(name: &str) -> String {
        if name.len() == 1 {
            name.to_owned()
        } else {
            format!("in_{name}")
        }
    }

    /// Formats `id` as a literal, a parameter or a variable. `steps` is the result of
    /// `list_operations`, whose order numbers the variables.
    fn format_operand(&self, id: TermId, steps: &[TermId]) -> String {
        let node = self.terms[id];
        match (node.as_constant(), node.ty) {
            (Some(bits), Type::Float(format)) => {
                let value = format.decode(bits);
                let sign = if value.is_sign_negative() { "-" } else { "" };
                let text = match value {
                    _ if value.is_nan() => "__builtin_nanf(\"\")".to_owned(),
                    _ if value.is_infinite() => format!("{sign}__builtin_inff()"),
                    _ if value.abs() < 1e6 && (value * 16.0).fract() == 0.0 => {
                        format!("{value:?}{}", if format == Format::F64 { "" } else { "f" })
                    }
                    _ => format!(
                        "{}{}",
                        format_hexadecimal(value),
                        if format == Format::F64 { "" } else { "f" }
                    ),
                };
                match format == Format::F16 || format == Format::F64 && !value.is_finite() {
                    true => format!("({}){text}", self.get_type_name(node.ty, false)),
                    false => text,
                }
            }
            (Some(bits), _) if bits < 1024 => format!("{bits}u"),
            (Some(bits), _) => format!("{bits:#x}u"),
            _ => match self.inputs.iter().find(|(_, input)| *input == id) {
                Some((name, _)) if self.is_signed(id) => format!(
                    "({}){}",
                    self.get_type_name(node.ty, false),
                    CFunction::get_parameter_name(name)
                ),
                Some((name, _)) => CFunction::get_parameter_name(name),
                None => format!("t{}", steps.partition_point(|&step| step <= id)),
            },
        }
    }

    /// Returns the (C type, name) of each input.
    pub fn list_parameters(&self) -> impl Iterator<Item = (&'static str, String)> {
        let inputs = self.inputs.iter();
        inputs.map(|(name, id)| {
            (
                self.get_type_name(self.terms[*id].ty, self.is_signed(*id)),
                CFunction::get_parameter_name(name),
            )
        })
    }

    /// Formats the definition of the function `name`. A single result is returned, and several are
    /// stored through pointer parameters. `is_strict` adds the pragma that disables contraction.
    pub fn format_definition(&self, name: &str, is_strict: bool) -> Result<String> {
        let (steps, is_opencl) = (self.list_operations(), self.language == Language::OpenCl);
        let result_type = |&id: &TermId| self.get_type_name(self.terms[id].ty, false);
        let mut parameters: Vec<String> = self
            .list_parameters()
            .map(|(ty, name)| format!("{ty} {name}"))
            .collect();
        let return_type = match &self.results[..] {
            [only] => result_type(only),
            several => {
                parameters.extend(
                    several
                        .iter()
                        .enumerate()
                        .map(|(index, id)| format!("{} *result{}", result_type(id), index + 1)),
                );
                "void"
            }
        };
        let device = if is_opencl {
            ""
        } else {
            "__attribute__((device)) "
        };
        let mut text = String::new();
        for ty in [Type::F16, Type::F32, Type::F64] {
            let is_fence = |&id: &TermId| (self.terms[id].op, self.terms[id].ty) == (Op::Fence, ty);
            if self.terms.machine.isa == Isa::Amdgpu && steps.iter().any(is_fence) {
                // Clang has no builtin for the intrinsic, but an assembler label can name it.
                let c_type = self.get_type_name(ty, false);
                let linkage = if is_opencl { "" } else { "extern \"C\" " };
                let _ = writeln!(
                    text,
                    "{linkage}{device}{c_type} ulpwise_fence_{ty}({c_type}) __asm__(\"{AMDGPU_FENCE}.{ty}\");"
                );
            }
        }
        text += &format!(
            "static inline {device}{return_type} {name}({}) {{\n",
            parameters.join(", ")
        );
        if is_strict && self.terms.machine.isa != Isa::Nvptx {
            text += if is_opencl {
                "#pragma OPENCL FP_CONTRACT OFF\n"
            } else {
                "#pragma clang fp contract(off) reassociate(off)\n"
            };
        }
        for &id in &steps {
            let node = &self.terms[id];
            let args: Vec<String> = node
                .args()
                .iter()
                .map(|&arg| self.format_operand(arg, &steps))
                .collect();
            let statement = self.format_statement(node, &self.format_operand(id, &steps), &args);
            let _ = writeln!(
                text,
                "    {}",
                statement.ok_or_else(|| Error::new(
                    ErrorKind::Unsupported,
                    format!(
                        "`{}` on {} cannot be written in C for {}",
                        node.op.name(),
                        node.ty,
                        self.terms.machine.isa
                    )
                ))?
            );
        }
        for (index, &id) in self.results.iter().enumerate() {
            let destination = if self.results.len() == 1 {
                "return".to_owned()
            } else {
                format!("*result{} =", index + 1)
            };
            let _ = writeln!(
                text,
                "    {destination} {};",
                self.format_operand(id, &steps)
            );
        }
        Ok(text + "}\n")
    }

    /// Formats the pragmas that OpenCL C needs before it accepts `half` and `double`.
    pub fn format_extension_pragmas(&self) -> String {
        let has = |ty: Type| {
            self.language == Language::OpenCl
                && collect_reachable_terms(&self.terms, &self.results)
                    .iter()
                    .any(|&id| self.terms[id].ty == ty)
        };
        let needed = [(Type::F16, "fp16"), (Type::F64, "fp64")]
            .into_iter()
            .filter(|&(ty, _)| has(ty));
        needed
            .map(|(_, name)| format!("#pragma OPENCL EXTENSION cl_khr_{name} : enable\n"))
            .collect()
    }
}
