//! [`Machine`], the environment in which terms are evaluated.
//!
//! The results of a node depend on more than the node: `rcp` has a different error bound on each
//! instruction set, and `fmul` flushes denormals only if the function's mode says so. The queries
//! that combine a machine with a node are in `semantics/accuracy.rs`.

use std::fmt;

use crate::float::DenormalModes;

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isa {
    /// AMD's GCN, CDNA and RDNA.
    Amdgpu,
    /// NVIDIA's PTX.
    Nvptx,
    /// Intel's Gen.
    Gen,
}

impl Isa {
    pub(crate) const ALL: [Isa; 3] = [Isa::Amdgpu, Isa::Nvptx, Isa::Gen];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Isa::Amdgpu => "amdgpu",
            Isa::Nvptx => "nvptx",
            Isa::Gen => "gen",
        }
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The number of lanes in an AMDGPU wavefront, which is the width of a lane mask.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WaveSize {
    /// 32 on RDNA, and 64 before.
    #[default]
    Native,
    Wave64,
}

/// The environment in which a node is evaluated: the chip and the function's denormal modes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Machine {
    pub isa: Isa,
    /// The chip's generation, as its vendor numbers them.
    pub generation: u8,
    pub modes: DenormalModes,
}
