//! Finds the functions that may run in another floating-point mode than their attributes state.
//!
//! A sequence is proved for rounding to nearest and for the function's own denormal mode. On AMDGPU
//! both are fields of one register, which a kernel initializes and which calls leave as it is.

use super::Module;
use super::call_graph::CallGraph;
use crate::float::{DenormalModes, Denormals, Mode};
use crate::semantics::{Isa, Machine};

/// The intrinsics and the inline assembly that write the mode.
const MODE_SETTERS: [&str; 7] = [
    "llvm.set.rounding",
    "llvm.set.fpenv",
    "llvm.set.fpmode",
    "llvm.amdgcn.s.setreg",
    "s_setreg",
    "s_round_mode",
    "s_denorm_mode",
];

/// Returns the index of each definition of `module` that may run in another mode than that of its
/// entry in `machines`, with the reason. An index is repeated if there are several reasons.
pub fn find_mode_mismatches(
    module: &Module<'_>,
    machines: &[Machine],
) -> Vec<(usize, &'static str)> {
    let call_graph = std::cell::LazyCell::new(|| CallGraph::new(module));
    let mut mismatches = Vec::new();

    let sets_mode = |index: &usize| {
        let body = &module.source.text[module.definitions[*index].body.clone()];
        (MODE_SETTERS.iter())
            .any(|name| memchr::memmem::find(body.as_bytes(), name.as_bytes()).is_some())
    };
    let setters: Vec<usize> = (0..machines.len()).filter(sets_mode).collect();
    if !setters.is_empty() {
        // The mode persists after the setter returns, so it affects its callers and their callees.
        for index in call_graph.collect_callees(call_graph.collect_callers(setters)) {
            mismatches.push((index, "reached by a change of the floating-point mode"));
        }
    }

    // A pixel shader or `llvm.amdgcn.wqm` enables helper lanes, and the fence would keep them enabled
    // for all that its operand depends on, which changes the result of a ballot.
    let has_helper_lanes = |index: &usize| {
        let definition = &module.definitions[*index];
        let body = &module.source.text[definition.body.clone()];
        definition.is_pixel_shader(module.source)
            || memchr::memmem::find(body.as_bytes(), b"llvm.amdgcn.wqm").is_some()
    };
    let shaders: Vec<usize> = (0..machines.len()).filter(has_helper_lanes).collect();
    if !shaders.is_empty() {
        for index in call_graph.collect_callees(call_graph.collect_callers(shaders)) {
            mismatches.push((index, "may run in whole quad mode"));
        }
    }

    let mut distinct_modes: Vec<DenormalModes> = Vec::new();
    for modes in machines.iter().map(|machine| machine.modes) {
        distinct_modes.extend((!distinct_modes.contains(&modes)).then_some(modes));
    }
    if distinct_modes.len() < 2 {
        return mismatches;
    }
    let is_kernel = |index: usize| module.definitions[index].is_kernel(module.source);
    for kernel_modes in distinct_modes {
        let kernels = (0..machines.len()).filter(|&index| {
            let machine = machines[index];
            machine.isa == Isa::Amdgpu && machine.modes == kernel_modes && is_kernel(index)
        });
        let kernels: Vec<usize> = kernels.collect();
        if kernels.is_empty() {
            continue;
        }
        for index in call_graph.collect_callees(kernels) {
            let modes = machines[index].modes;
            let is_compatible = covers_mode(modes.f32, kernel_modes.f32)
                && covers_mode(modes.other, kernel_modes.other);
            if !is_compatible && !is_kernel(index) {
                mismatches.push((index, "called by a kernel with another denormal mode"));
            }
        }
    }
    mismatches
}

/// Whether code that is correct in the mode `stated` is also correct in the mode `actual`.
fn covers_mode(stated: Mode, actual: Mode) -> bool {
    stated == actual || [stated.input, stated.output] == [Denormals::Dynamic; 2]
}
