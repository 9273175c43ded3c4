//! Relaxations: the combinations of fast-math flags, `!fpmath` bounds and denormal flushing under
//! which the subject is optimized.
//!
//! This file enumerates them, applies one to the subject's nodes, and tells the user how to request
//! it. For example, 2.5 ulp on division is `!fpmath 2.5` in IR, `--ulp 2.5` for `opt -e`, and
//! `-fno-hip-fp32-correctly-rounded-divide-sqrt` for clang compiling HIP.

use std::collections::BTreeMap;

use super::Requirements;
use crate::ir::{Flags, Node, Op, Ulps};
use crate::rules::syntax::{Number, Quantity};
use crate::rules::{Atom, Rules};
use crate::semantics::Isa;

/// The fast-math flags that permit a different finite result. Every subset of them is tried.
const REWRITE_FLAGS: [Flags; 4] = [Flags::ARCP, Flags::CONTRACT, Flags::AFN, Flags::REASSOC];
const FINITE_MATH_FLAGS: Flags = Flags::NNAN.union(Flags::NINF);
/// OpenCL's error bounds for f32 division and square root.
const OPENCL_ULPS: [Ulps; 2] = [Ulps::new_unchecked(2.5), Ulps::new_unchecked(3.0)];

/// The flags, accuracy and denormal mode applied to every operation of a subject.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Relaxation {
    pub flags: Flags,
    /// The `!fpmath` bounds of `fdiv` and of `sqrt`.
    pub ulps: [Ulps; 2],
    /// Whether f32 denormals are flushed although the source preserves them.
    pub flush: bool,
    /// Whether it adds to the source's own flags and bounds, or replaces them.
    pub extends_source: bool,
}

/// The properties of a subject that determine which relaxations are relevant.
#[derive(Clone, Copy, Debug)]
pub struct DivisionSummary {
    /// Whether it has a division, and whether it has a square root.
    pub has_operation: [bool; 2],
    /// Whether all of those operations are f32.
    pub is_all_f32: bool,
    /// Whether it has an f32 one whose mode is IEEE and not fixed by an option.
    pub can_flush: bool,
}

/// Returns, sorted, the common error bounds and each bound that a guard in `rules` compares with
/// `ulp`. Those are the accuracies at which the optimizer's result can change.
pub fn collect_ulp_thresholds(rules: &Rules) -> Vec<Ulps> {
    let atoms = rules.iter().flat_map(|rule| rule.guard.collect_atoms());
    let stated = atoms.filter_map(|atom| match atom {
        Atom::Compare(Number::Quantity(Quantity::Ulps(_)), _, Number::Literal(bound))
        | Atom::Compare(Number::Literal(bound), _, Number::Quantity(Quantity::Ulps(_))) => {
            Ulps::new(bound.round(crate::float::Format::F32) as f32).filter(|ulps| ulps.get() > 0.5)
        }
        _ => None,
    });
    let mut all: Vec<Ulps> = stated
        .chain([1.0, 1.5, 2.0, 2.5, 3.0].map(Ulps::new_unchecked))
        .collect();
    all.sort_unstable();
    all.dedup();
    all
}

impl Relaxation {
    /// The relaxation that leaves the source unchanged.
    pub const AS_WRITTEN: Relaxation = Relaxation {
        flags: Flags::empty(),
        ulps: [Ulps::ROUNDED; 2],
        flush: false,
        extends_source: true,
    };

    /// Returns the distinct pairs of bounds for `fdiv` and `sqrt`. An absent operation gets none.
    fn list_accuracies(divisions: DivisionSummary, thresholds: &[Ulps]) -> Vec<[Ulps; 2]> {
        let present = |pair: [Ulps; 2]| {
            [0, 1].map(|kind| {
                if divisions.has_operation[kind] {
                    pair[kind]
                } else {
                    Ulps::ROUNDED
                }
            })
        };
        let mut all: Vec<[Ulps; 2]> = thresholds
            .iter()
            .map(|&ulps| [ulps; 2])
            .chain([OPENCL_ULPS])
            .map(present)
            .collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    /// Returns every relaxation to try for the front, with weaker ones before stronger ones.
    pub fn list_all(divisions: DivisionSummary, thresholds: &[Ulps]) -> Vec<Relaxation> {
        let mut sets: Vec<Flags> = vec![Flags::empty()];
        for flag in REWRITE_FLAGS {
            sets.extend(sets.clone().into_iter().map(|set| set | flag));
        }

        let accuracies = Relaxation::list_accuracies(divisions, thresholds);
        let mut all = Vec::new();
        for flush in [false, true]
            .into_iter()
            .take(1 + usize::from(divisions.can_flush))
        {
            for &flags in &sets {
                // `afn` subsumes the common `!fpmath` bounds, so it is not combined with them.
                let inexact = accuracies
                    .iter()
                    .copied()
                    .filter(|_| !flags.contains(Flags::AFN));
                let bounds = [[Ulps::ROUNDED; 2]].into_iter().chain(inexact);
                all.extend(bounds.map(|ulps| Relaxation {
                    flags,
                    ulps,
                    flush,
                    extends_source: false,
                }));
            }
        }
        all.sort_by_key(|relaxation| {
            (
                relaxation.flush,
                relaxation.flags.bits().count_ones()
                    + u32::from(relaxation.ulps != [Ulps::ROUNDED; 2]),
            )
        });
        all
    }

    /// Returns the relaxations that add one bound, one flag (or `nnan ninf`, or `fast`), or
    /// flushing to the source.
    pub fn list_single_additions(
        divisions: DivisionSummary,
        thresholds: &[Ulps],
    ) -> Vec<Relaxation> {
        let written = Relaxation::AS_WRITTEN;
        let accuracies = Relaxation::list_accuracies(divisions, thresholds)
            .into_iter()
            .map(|ulps| Relaxation { ulps, ..written });
        let flags = REWRITE_FLAGS
            .into_iter()
            .chain([FINITE_MATH_FLAGS, Flags::FAST])
            .map(|flags| Relaxation { flags, ..written });
        let flush = divisions.can_flush.then_some(Relaxation {
            flush: true,
            ..written
        });
        accuracies.chain(flags).chain(flush).collect()
    }

    /// Returns `node` with this relaxation's flags and bound. Arithmetic other than division and
    /// square root keeps its `contract` flag, so that it fuses as in the source.
    pub fn apply_to_node(self, mut node: Node) -> Node {
        if !node.op.is_arithmetic() {
            return node;
        }
        if !self.extends_source {
            let kept = if node.op.is_division() {
                Flags::empty()
            } else {
                Flags::CONTRACT
            };
            let removed = REWRITE_FLAGS.into_iter().collect::<Flags>() - kept;
            (node.flags, node.implied_flags, node.ulps) = (
                node.flags - removed,
                node.implied_flags - removed,
                Ulps::ROUNDED,
            );
        }
        if node.op.is_division() {
            node.ulps = node.ulps.max(self.ulps[usize::from(node.op == Op::Sqrt)]);
        }
        node.flags |= self.flags;
        node.with_function_flags(node.implied_flags)
    }

    /// Returns the flags, metadata and attribute that express the relaxation in LLVM IR.
    pub fn format_as_ir(self) -> Vec<String> {
        let flags = if self.flags == Flags::FAST {
            "fast".to_owned()
        } else {
            self.flags.to_string()
        };
        let bounds = ["fdiv", "sqrt"]
            .into_iter()
            .zip(self.ulps)
            .filter(|(_, ulps)| *ulps != Ulps::ROUNDED);
        let bounds =
            bounds.map(|(operation, ulps)| format!("!fpmath {:?} on {operation}", ulps.get()));
        let mode = self
            .flush
            .then(|| r#""denormal-fp-math-f32"="preserve-sign""#.to_owned());
        Some(flags)
            .filter(|flags| !flags.is_empty())
            .into_iter()
            .chain(bounds)
            .chain(mode)
            .collect()
    }

    /// Returns how to request the relaxation in IR, from clang for `isa`, and from `opt -e`.
    pub fn build_requirements(self, isa: Isa, divisions: DivisionSummary) -> Requirements {
        if self.extends_source {
            return Requirements {
                ir: vec!["the source as written".to_owned()],
                clang: BTreeMap::new(),
                options: String::new(),
            };
        }
        let languages: &[&str] = match isa {
            Isa::Amdgpu => &["hip", "opencl"],
            Isa::Nvptx => &["cuda", "opencl"],
            Isa::Gen => &["opencl"],
        };
        let ulps = self.ulps[0].max(self.ulps[1]);
        let options = [
            (ulps != Ulps::ROUNDED).then(|| format!("--ulp {}", ulps.get())),
            (!self.flags.is_empty())
                .then(|| format!("--flags {}", self.flags.to_string().replace(' ', ","))),
            self.flush
                .then(|| "--denormal-fp-math-f32 preserve-sign".to_owned()),
        ];
        Requirements {
            ir: self.format_as_ir(),
            clang: languages
                .iter()
                .map(|&language| {
                    (
                        language,
                        self.get_clang_options(isa, language, divisions.is_all_f32),
                    )
                })
                .collect(),
            options: options.into_iter().flatten().collect::<Vec<_>>().join(" "),
        }
    }

    /// Returns the clang options that grant at least this relaxation in `language`, if there are
    /// any. clang emits either OpenCL's `!fpmath` bounds or none, only on f32 and never for CUDA;
    /// the other cases need `-fapprox-func`.
    fn get_clang_options(
        self,
        isa: Isa,
        language: &str,
        is_all_f32: bool,
    ) -> Option<Vec<&'static str>> {
        let has_ulp_bound = self.ulps != [Ulps::ROUNDED; 2];
        if self.ulps[0] > OPENCL_ULPS[0] || self.ulps[1] > OPENCL_ULPS[1] {
            return None;
        }
        // When LLVM reassociates a division, it keeps the flags but drops `!fpmath`.
        let lacks_bound = language == "cuda" || !is_all_f32 || self.flags.contains(Flags::REASSOC);
        let approximate = self.flags.contains(Flags::AFN) || has_ulp_bound && lacks_bound;
        // For NVPTX, clang accepts `-cl-denorms-are-zero` but ignores it.
        let ignores_flush = language == "opencl" && isa == Isa::Nvptx;
        let options = [
            (
                language == "opencl" && !has_ulp_bound && !approximate && is_all_f32,
                "-cl-fp32-correctly-rounded-divide-sqrt",
            ),
            (
                language == "hip" && has_ulp_bound && !approximate,
                "-fno-hip-fp32-correctly-rounded-divide-sqrt",
            ),
            (approximate, "-fapprox-func"),
            (self.flags.contains(Flags::ARCP), "-freciprocal-math"),
            (
                language == "opencl" && self.flags.contains(Flags::CONTRACT),
                "-ffp-contract=fast",
            ),
            (self.flags.contains(Flags::REASSOC), "-fassociative-math"),
            (self.flags.contains(Flags::REASSOC), "-fno-signed-zeros"),
            (
                self.flush && language != "opencl",
                "-fgpu-flush-denormals-to-zero",
            ),
            (
                self.flush && language == "opencl" && !ignores_flush,
                "-cl-denorms-are-zero",
            ),
            (
                self.flush && ignores_flush,
                "-Xclang=-fdenormal-fp-math-f32=preserve-sign",
            ),
        ];
        Some(
            options
                .into_iter()
                .filter_map(|(is_needed, option)| is_needed.then_some(option))
                .collect(),
        )
    }
}
