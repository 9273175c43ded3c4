//! The vector interpreter: evaluates one instruction on many inputs at once.
//!
//! Exhaustive sweeps and the search in `discover` run billions of inputs, for which the result-set
//! interpreter is too slow. Here a program is a list of [`Instruction`]s, of which instruction `i`
//! writes register `i` of a [`RegisterFile`] in one loop that the compiler vectorizes.
//!
//! A lane holds only one result. Where the operation allows others, or the lane cannot represent
//! the result (the payload of a NaN), the lane is *flagged*, and the caller must evaluate that
//! input again with the result-set interpreter. `x / 3` on flushing hardware becomes:
//!
//! ```text
//! r0 = Input(0)   r1 = Constant(3.0)   r2 = Flush r0   r3 = Apply div r2, r1   FlagUnderflow r3
//! ```
//!
//! This file has the registers and the kernels that flag lanes. `apply.rs` has the operations.
//! Everything is `#[inline(always)]`, so that it is compiled for the caller's vector extensions.

mod apply;

use num_traits::{Float, PrimInt, WrappingSub};

pub use apply::is_supported;

use super::evaluate::evaluate_function;
use crate::float::{Denormals, Format};
use crate::ir::{Node, RealFunction, Type};

/// One value per lane. A `u32` lane holds an f32, an f16 extended to f32, or an integer of up to
/// 32 bits. A `u64` lane holds an f64.
#[derive(Clone)]
#[repr(align(64))]
pub struct Register<T, const LANES: usize>(pub [T; LANES]);

/// What an instruction does in each lane.
#[derive(Clone, Copy)]
pub enum Kernel {
    /// The input with this index. The caller loads it.
    Input(usize),
    /// This bit pattern. The caller loads it.
    Constant(u64),
    /// The correctly rounded result of the node, with denormals kept.
    Apply,
    /// The operand, flushed if it is denormal.
    Flush(Denormals),
    /// Another result of an approximate instruction, up to this many floats from the correctly
    /// rounded one. The caller chooses the offset, and calls [`RegisterFile::perturb`].
    Perturb(i32),
    /// Flags a result that may be flushed: its magnitude is between `from` and the smallest normal.
    FlagUnderflow { from: f64 },
    /// Flags a NaN, since the registers do not track its sign and payload.
    FlagNan,
    /// Flags an operand for which `frexp` has several results: a denormal if the mode `flushes`,
    /// and an infinity or NaN if the result is the exponent.
    FlagFrexp { flushes: bool, of_exponent: bool },
}

#[derive(Clone, Copy)]
pub struct Instruction {
    pub kernel: Kernel,
    /// The operation for [`Kernel::Apply`]. For the other kernels, the node of the operand.
    pub node: Node,
    /// The indices of the operand registers, which precede the instruction's own.
    pub args: [usize; 3],
}

/// The registers of a program. Register `i` is `wide[i]` if it holds an f64, and else `narrow[i]`.
pub struct RegisterFile<const LANES: usize> {
    pub narrow: Vec<Register<u32, LANES>>,
    pub wide: Vec<Register<u64, LANES>>,
    /// Non-zero in each flagged lane.
    pub flagged: Register<u32, LANES>,
}

/// The bit pattern of a host float.
trait Lane: PrimInt + WrappingSub {
    type Float: Float;
    const FORMAT: Format;
    const SIGN: Self;
    fn to_float(self) -> Self::Float;
    fn from_float(value: Self::Float) -> Self;
    fn decode(self) -> f64;
    fn encode(value: f64) -> Self;
}

macro_rules! implement_lane {
    ($bits:ty, $float:ty, $format:expr) => {
        impl Lane for $bits {
            type Float = $float;
            const FORMAT: Format = $format;
            const SIGN: Self = 1 << (Self::BITS - 1);

            #[inline(always)]
            fn to_float(self) -> $float {
                <$float>::from_bits(self)
            }

            #[inline(always)]
            fn from_float(value: $float) -> Self {
                value.to_bits()
            }

            #[inline(always)]
            fn decode(self) -> f64 {
                <$float>::from_bits(self).into()
            }

            #[inline(always)]
            fn encode(value: f64) -> Self {
                (value as $float).to_bits()
            }
        }
    };
}
implement_lane!(u32, f32, Format::F32);
implement_lane!(u64, f64, Format::F64);

/// The three operand registers of an instruction. Unused operands are any earlier register.
type Operands<'r, T, const LANES: usize> = [&'r Register<T, LANES>; 3];

#[inline(always)]
fn map_lanes<A: Copy, B, const LANES: usize>(
    result: &mut Register<B, LANES>,
    [a, b, c]: Operands<'_, A, LANES>,
    function: impl Fn([A; 3]) -> B,
) {
    for lane in 0..LANES {
        result.0[lane] = function([a.0[lane], b.0[lane], c.0[lane]]);
    }
}

/// Flags each lane in which `operand` satisfies `predicate`.
#[inline(always)]
fn flag_lanes<A: Copy, const LANES: usize>(
    flagged: &mut Register<u32, LANES>,
    operand: &Register<A, LANES>,
    predicate: impl Fn(A) -> bool,
) {
    for lane in 0..LANES {
        flagged.0[lane] |= u32::from(predicate(operand.0[lane]));
    }
}

/// Borrows register `index` for writing, and the earlier registers `args` for reading.
#[inline(always)]
fn split_registers<T, const LANES: usize>(
    registers: &mut [Register<T, LANES>],
    index: usize,
    args: [usize; 3],
) -> (&mut Register<T, LANES>, Operands<'_, T, LANES>) {
    let (earlier, rest) = registers.split_at_mut(index);
    (
        &mut rest[0],
        [&earlier[args[0]], &earlier[args[1]], &earlier[args[2]]],
    )
}

/// Executes a kernel that flushes or flags the floats in `registers`.
#[inline(always)]
fn execute_check<L: Lane, const LANES: usize>(
    registers: &mut [Register<L, LANES>],
    flagged: &mut Register<u32, LANES>,
    index: usize,
    instruction: &Instruction,
) {
    // Magnitudes are ordered like their bit patterns.
    let min_normal = L::encode(instruction.node.format().map_or(0.0, Format::min_normal));
    let (result, args) = split_registers(registers, index, instruction.args);
    match instruction.kernel {
        Kernel::Flush(mode) => {
            let kept_bits = match mode == Denormals::PreserveSign {
                true => L::SIGN,
                false => L::zero(),
            };
            map_lanes(result, args, |[x, ..]| {
                let is_denormal = (x & !L::SIGN).wrapping_sub(&L::one()) < min_normal - L::one();
                if is_denormal { x & kept_bits } else { x }
            });
        }
        Kernel::FlagUnderflow { from } => {
            let magnitudes = L::encode(from)..=min_normal;
            flag_lanes(flagged, args[0], |x| magnitudes.contains(&(x & !L::SIGN)));
        }
        Kernel::FlagNan => flag_lanes(flagged, args[0], |x| x.to_float().is_nan()),
        Kernel::FlagFrexp {
            flushes,
            of_exponent,
        } => flag_lanes(flagged, args[0], |x| {
            flushes & (x & !L::SIGN < min_normal) | of_exponent & !x.to_float().is_finite()
        }),
        Kernel::Input(_) | Kernel::Constant(_) | Kernel::Apply | Kernel::Perturb(_) => {}
    }
}

impl<const LANES: usize> RegisterFile<LANES> {
    /// Allocates `count` registers, which can hold f64 values only if `has_wide`.
    pub fn new(count: usize, has_wide: bool) -> Self {
        RegisterFile {
            narrow: vec![Register([0; LANES]); count],
            wide: vec![Register([0; LANES]); if has_wide { count } else { 0 }],
            flagged: Register([0; LANES]),
        }
    }

    /// Loads `patterns` of type `ty` into register `index`. Any remaining lanes get the first.
    #[inline(always)]
    pub fn load_patterns(&mut self, index: usize, ty: Type, patterns: &[u64]) {
        if patterns.len() < LANES {
            self.load_sequence(index, ty, patterns[0], 0);
        }
        let lanes = self.narrow[index].0.iter_mut().zip(patterns);
        if ty == Type::F64 {
            let lanes = self.wide[index].0.iter_mut().zip(patterns);
            lanes.for_each(|(lane, &bits)| *lane = bits);
        } else if ty == Type::F16 {
            lanes.for_each(|(lane, &bits)| *lane = u32::encode(Format::F16.decode(bits)));
        } else {
            lanes.for_each(|(lane, &bits)| *lane = bits as u32);
        }
    }

    /// Loads the bit patterns `first`, `first + step`, ... of type `ty` into register `index`.
    #[inline(always)]
    pub fn load_sequence(&mut self, index: usize, ty: Type, first: u64, step: u32) {
        let lanes = self.narrow[index].0.iter_mut().zip(0_u32..);
        if ty == Type::F64 {
            let lanes = self.wide[index].0.iter_mut().zip(0_u64..);
            lanes.for_each(|(lane, offset)| *lane = first.wrapping_add(offset * u64::from(step)));
        } else if ty == Type::F16 {
            lanes.for_each(|(lane, offset)| {
                let bits = (first + u64::from(offset * step)) & 0xffff;
                *lane = u32::encode(Format::F16.decode(bits));
            });
        } else {
            lanes.for_each(|(lane, offset)| *lane = (first as u32).wrapping_add(offset * step));
        }
    }

    /// Executes `instruction` into register `index`. The node of a [`Kernel::Apply`] must satisfy
    /// [`is_supported`].
    #[inline(always)]
    pub fn execute(&mut self, index: usize, instruction: &Instruction) {
        if matches!(instruction.kernel, Kernel::Apply) {
            self.apply(index, instruction);
        } else if instruction.node.ty == Type::F64 {
            execute_check(&mut self.wide, &mut self.flagged, index, instruction);
        } else {
            execute_check(&mut self.narrow, &mut self.flagged, index, instruction);
        }
    }

    /// Executes [`Kernel::Perturb`]: moves an f32 result by `steps` floats, unless an operand is
    /// zero, infinite or NaN. The `args` are the rounded result and the first and last operand.
    ///
    /// The offsets up to `max_steps` cover the error bound only where the spacing of the floats is
    /// uniform, so results near a power of two or outside the normal range are flagged.
    #[inline(always)]
    pub fn perturb(&mut self, index: usize, instruction: &Instruction, max_steps: i32, steps: i32) {
        let (result, [nearest, a, b]) = split_registers(&mut self.narrow, index, instruction.args);
        let is_finite_nonzero = |bits: u32| (bits & 0x7fff_ffff).wrapping_sub(1) < 0x7f7f_ffff;
        for lane in 0..LANES {
            let nearest = nearest.0[lane];
            let moves = is_finite_nonzero(a.0[lane])
                & is_finite_nonzero(b.0[lane])
                & !nearest.to_float().is_nan();
            result.0[lane] = nearest.wrapping_add_signed(if moves { steps } else { 0 });
            self.flagged.0[lane] |=
                u32::from(moves & !is_binade_interior(nearest, 2 * max_steps as u32 + 2));
        }
    }

    /// Whether the f32 `product`, a multiplication or an `fma`, has the same bits in every lane as
    /// the quotient of the registers `quotient`. One loop computes both and stores neither, so that
    /// the multiplier works while the divider is busy.
    #[inline(always)]
    pub fn matches_quotient(&self, product: &Instruction, quotient: [usize; 3]) -> bool {
        match product.node.op.as_real_function() {
            Some(RealFunction::Multiply) => {
                self.matches_quotient_by(RealFunction::Multiply, product.args, quotient)
            }
            Some(RealFunction::MultiplyAdd) => {
                self.matches_quotient_by(RealFunction::MultiplyAdd, product.args, quotient)
            }
            _ => false,
        }
    }

    #[inline(always)]
    fn matches_quotient_by(
        &self,
        function: RealFunction,
        [a, b, c]: [usize; 3],
        [numerator, divisor, _]: [usize; 3],
    ) -> bool {
        let [a, b, c, numerator, divisor] =
            [a, b, c, numerator, divisor].map(|index| &self.narrow[index].0);
        let mut differences = 0;
        for lane in 0..LANES {
            let operands = [a[lane].to_float(), b[lane].to_float(), c[lane].to_float()];
            let actual = evaluate_function(function, Format::F32, operands);
            let expected = numerator[lane].to_float() / divisor[lane].to_float();
            differences |= actual.to_bits() ^ expected.to_bits();
        }
        differences == 0
    }

    /// Flags the lanes in which the registers `expected` and `actual` differ, other than as two
    /// NaNs or, in f32, by at most `steps` floats. Returns false only if it flagged no lane.
    #[inline(always)]
    pub fn compare_registers(
        &mut self,
        ty: Type,
        expected: usize,
        actual: usize,
        steps: u32,
    ) -> bool {
        if ty == Type::F64 {
            let pairs = self.wide[expected].0.iter().zip(&self.wide[actual].0);
            for (flagged, (&a, &b)) in self.flagged.0.iter_mut().zip(pairs) {
                *flagged |= u32::from((a != b) & !(a.to_float().is_nan() & b.to_float().is_nan()));
            }
            return true;
        }
        let (a, b) = (&self.narrow[expected].0, &self.narrow[actual].0);
        if a.iter().zip(b).fold(0, |any, (a, b)| any | (a ^ b)) == 0 {
            return false;
        }
        for (flagged, (&a, &b)) in self.flagged.0.iter_mut().zip(a.iter().zip(b)) {
            let both_nan = ty.is_float() & a.to_float().is_nan() & b.to_float().is_nan();
            let is_close = (a.abs_diff(b) <= steps) & is_binade_interior(a, steps + 1);
            *flagged |= u32::from((a != b) & !both_nan & !is_close);
        }
        true
    }
}

/// Whether an f32 is normal, and more than `margin` floats from a power of two.
#[inline(always)]
fn is_binade_interior(bits: u32, margin: u32) -> bool {
    let (exponent, fraction) = (bits >> 23 & 0xff, bits & 0x7f_ffff);
    (exponent.wrapping_sub(1) < 254) & (fraction > margin) & (fraction < 0x7f_ffff - margin)
}
