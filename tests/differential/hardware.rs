//! The results that each approximate instruction may return, according to the vendors' manuals.

use crate::number::{Real, Ty, is_finite_nonzero};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Reciprocal,
    ReciprocalRoot,
    Root,
}

/// The vendor and the run-time denormal mode of the simulated GPU.
#[derive(Clone, Copy, Debug)]
pub struct Chip {
    pub nvidia: bool,
    /// Whether denormal operands are read as zero.
    pub flushes_operands: bool,
    pub flushes_results: bool,
}

impl Chip {
    /// Returns the allowed results of the hardware instruction for `function`. In f32 it flushes
    /// denormals if `ftz` is set, which it is for all but the PTX forms without `.ftz`.
    pub fn get_instruction_results(
        self,
        function: Function,
        ty: Ty,
        x: f64,
        ftz: bool,
    ) -> Vec<f64> {
        let always_flushes = ty == Ty::Float && ftz;
        let x = if always_flushes || ty != Ty::Float && self.flushes_operands {
            ty.flush(x)
        } else {
            x
        };
        let host_result = match function {
            Function::Reciprocal => 1.0 / x,
            Function::ReciprocalRoot => 1.0 / x.sqrt(),
            Function::Root => x.sqrt(),
        };
        if !is_finite_nonzero(x) || host_result.is_nan() {
            return vec![host_result];
        }
        let (real, relative) = match function {
            Function::Reciprocal => (Real::from_quotient(1.0, x), 0.0),
            Function::ReciprocalRoot => {
                (Real::from_square_root(x).reciprocal(), (-22.9_f64).exp2())
            }
            Function::Root => (Real::from_square_root(x), (-23.0_f64).exp2()),
        };
        let is_all_ones =
            ty == Ty::Float && (x as f32).is_normal() && !(x as f32).to_bits() & 0x7f_ffff == 0;
        let results = if function == Function::Reciprocal && is_all_ones {
            vec![ty.round(host_result)]
        } else if ty == Ty::Double {
            [1.0, 1.0 - 5.9e-8, 1.0 + 5.9e-8]
                .map(|factor| host_result * factor)
                .into()
        } else if self.nvidia && relative > 0.0 {
            ty.list_floats_within(real, 0.0, relative)
        } else {
            ty.list_floats_within(real, 1.0, 0.0)
        };
        results
            .into_iter()
            .map(|result| {
                if always_flushes {
                    ty.flush(result)
                } else {
                    result
                }
            })
            .collect()
    }
}
