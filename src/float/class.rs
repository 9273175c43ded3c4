//! The classes of floating-point values, numbered as in `llvm.is.fpclass`.

bitflags::bitflags! {
    /// A set of floating-point classes, like LLVM's `FPClassTest`. `NEGATIVE` and `POSITIVE`
    /// exclude NaN.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub struct Classes: u16 {
        const SIGNALLING_NAN = 1;
        const QUIET_NAN = 1 << 1;
        const NEGATIVE_INF = 1 << 2;
        const NEGATIVE_NORMAL = 1 << 3;
        const NEGATIVE_SUBNORMAL = 1 << 4;
        const NEGATIVE_ZERO = 1 << 5;
        const POSITIVE_ZERO = 1 << 6;
        const POSITIVE_SUBNORMAL = 1 << 7;
        const POSITIVE_NORMAL = 1 << 8;
        const POSITIVE_INF = 1 << 9;

        const NAN = 0b00_0000_0011;
        const INF = 0b10_0000_0100;
        const NORMAL = 0b01_0000_1000;
        const SUBNORMAL = 0b00_1001_0000;
        const ZERO = 0b00_0110_0000;
        const NEGATIVE = 0b00_0011_1100;
        const POSITIVE = 0b11_1100_0000;
        const FINITE = 0b01_1111_1000;
    }
}

impl Classes {
    /// All classes of the given sign, NaN excluded.
    pub fn from_sign(negative: bool) -> Classes {
        if negative {
            Classes::NEGATIVE
        } else {
            Classes::POSITIVE
        }
    }
}
