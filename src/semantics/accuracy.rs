//! The error bound and the denormal mode of a node on a [`Machine`].
//!
//! Both come from the node's entry in the table of operations. `v_rcp_f32`, for example, is within
//! 1 ulp and flushes denormals whatever the function's mode is, while `fdiv` is as accurate as its
//! `!fpmath` and `afn` require and follows the mode.

use crate::float::{Format, Mode};
use crate::ir::{ErrorBound, Flags, FlushRule, Isa, Machine, Node, NodeId, Op, Rounding};

/// Whether an operation flushes denormal operands and results, on one instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flushing {
    Always,
    /// As the function's denormal mode says.
    ByMode,
    Never,
}

impl Isa {
    /// The documented error of `op`, if it is an approximate instruction that exists for `format`:
    /// the largest over all chips of the instruction set.
    pub(crate) fn get_error_bound(self, op: Op, format: Format) -> Option<ErrorBound> {
        let Rounding::Approximate(bounds) = op.as_float()?.rounding else {
            return None;
        };
        // The small formats that tests enumerate stand in for f32.
        let format = match Format::ALL.contains(&format) {
            true => format,
            false => Format::F32,
        };
        let entry = bounds
            .iter()
            .find(|entry| (entry.0, entry.1) == (self, format));
        entry.map(|&(_, _, bound)| bound)
    }

    /// [`Isa::get_error_bound`] in ulps.
    pub(crate) fn get_max_ulp_error(self, op: Op, format: Format) -> Option<f64> {
        self.get_error_bound(op, format).map(|bound| match bound {
            ErrorBound::Ulps(ulps) => ulps,
            ErrorBound::Relative(error) => libm::scalbn(error, format.precision()),
        })
    }

    pub(crate) fn get_flushing(self, op: Op, format: Format) -> Flushing {
        match op.get_flush_rule() {
            FlushRule::Never => Flushing::Never,
            FlushRule::AlwaysInF32 if self != Isa::Gen && format == Format::F32 => Flushing::Always,
            FlushRule::AlwaysInF32 | FlushRule::ByMode | FlushRule::Optional => Flushing::ByMode,
        }
    }
}

impl Machine {
    /// The denormal mode that `node` applies to operands and results of `format`.
    pub fn get_denormal_mode(self, node: &Node<impl NodeId>, format: Format) -> Mode {
        match self.isa.get_flushing(node.op, format) {
            _ if node.flags.contains(Flags::EXACT) => Mode::IEEE,
            Flushing::Always => Mode::FLUSH,
            Flushing::ByMode => self.modes.get_mode(format),
            Flushing::Never => Mode::IEEE,
        }
    }

    /// Whether the function's mode for the format of `node` differs from `ieee`.
    pub fn may_flush(self, node: &Node<impl NodeId>) -> bool {
        node.format()
            .is_some_and(|format| self.modes.get_mode(format) != Mode::IEEE)
    }

    /// The error bound of `node`, from the hardware's documentation or from `!fpmath` and `afn`.
    /// `None` means that it is correctly rounded.
    pub fn get_error_bound(self, node: &Node<impl NodeId>) -> Option<ErrorBound> {
        let stated =
            (node.get_allowed_error().get() > 0.0 && node.ty.is_float() && !node.op.is_bitwise())
                .then(|| ErrorBound::Ulps(node.get_allowed_error().get()));
        self.isa.get_error_bound(node.op, node.format()?).or(stated)
    }

    /// The largest error of `node` in ulps, or 0 if it is correctly rounded.
    pub fn get_max_ulp_error(self, node: &Node<impl NodeId>) -> f64 {
        let hardware = node
            .format()
            .and_then(|format| self.isa.get_max_ulp_error(node.op, format));
        hardware.unwrap_or(node.get_allowed_error().get())
    }
}
