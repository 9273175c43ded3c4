//! Folds by which LLVM combines an instruction with its users, ignoring that instruction's flags.
//!
//! A proved sequence can still be miscompiled: a `reassoc` user lets `llc` regroup the `fma` chain
//! that feeds it. The front end records which such users each term may reach, and the optimizer
//! protects its replacement with a fence.

bitflags::bitflags! {
    /// The kinds of user that a value may reach, now or after later inlining and optimization.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Hazards: u8 {
        /// An instruction with `reassoc`. The DAG combiner and InstCombine reassociate the sums,
        /// products and `fma` chains that feed it without reading their flags.
        const REASSOCIATION = 1;
        /// A conversion to a 16-bit float. AMDGPU merges it with an f32 product or `fma` into
        /// `v_fma_mixlo_f16`, which rounds once and gives a product the addend +0.
        const NARROWING = 1 << 1;
        /// A sum. Under `-ffp-contract=fast`, CUDA's default, it is fused with any product.
        const FUSION = 1 << 2;
        /// A division. NVPTX turns any `1 / sqrt.approx(x)` into `rsqrt.approx(x)`, and ptxas
        /// replaces the reciprocal of `rcp.approx.ftz(x)` by `x`.
        const DIVISION = 1 << 3;
    }
}
