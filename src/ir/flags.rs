//! LLVM's instruction flags ([`Flags`]) and the `!fpmath` error bound ([`Ulps`]).
//!
//! `docs/contract.md` defines what each one allows. `nnan`, `ninf` and the integer flags create
//! poison; `nsz`, `afn` and `!fpmath` enlarge one instruction's set of results; `arcp`, `contract`
//! and `reassoc`, the rewrite flags, permit replacing a group of instructions.

use std::fmt;
use std::str::FromStr;

use ordered_float::OrderedFloat;

use crate::error::{Error, ErrorKind, parse_keyword};
use crate::float::Classes;

bitflags::bitflags! {
    /// LLVM's instruction flags. Parses from a list such as `arcp,contract` or `fast`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub struct Flags: u16 {
        /// Any identity of real algebra may be used.
        const REASSOC = 1;
        /// A NaN operand or result is poison.
        const NNAN = 1 << 1;
        /// An infinite operand or result is poison.
        const NINF = 1 << 2;
        /// The sign of a zero does not matter.
        const NSZ = 1 << 3;
        /// A division may be a multiplication by the reciprocal.
        const ARCP = 1 << 4;
        /// Operations may be fused.
        const CONTRACT = 1 << 5;
        /// Division and square root may be approximate.
        const AFN = 1 << 6;
        /// Every fast-math flag.
        const FAST = 0x7f;

        #[doc(hidden)]
        const NUW = 1 << 7;
        #[doc(hidden)]
        const NSW = 1 << 8;
        /// LLVM's `exact` on a shift. On a float operation it is an internal flag: the operation
        /// ignores the denormal mode, as the comparisons in a rule's guard do.
#[doc(hidden)]
const EXACT = 1 << 9;
        #[doc(hidden)]
        const DISJOINT = 1 << 10;
        #[doc(hidden)]
        const NNEG = 1 << 11;
        #[doc(hidden)]
        const SAMESIGN = 1 << 12;
    }
}

/// LLVM's spellings. The first eight are the fast-math flags, which are all that `from_str` takes.
const NAMES: [(&str, Flags); 14] = [
    ("reassoc", Flags::REASSOC),
    ("nnan", Flags::NNAN),
    ("ninf", Flags::NINF),
    ("nsz", Flags::NSZ),
    ("arcp", Flags::ARCP),
    ("contract", Flags::CONTRACT),
    ("afn", Flags::AFN),
    ("fast", Flags::FAST),
    ("nuw", Flags::NUW),
    ("nsw", Flags::NSW),
    ("exact", Flags::EXACT),
    ("disjoint", Flags::DISJOINT),
    ("nneg", Flags::NNEG),
    ("samesign", Flags::SAMESIGN),
];

impl Flags {
    /// The flags that permit a rewrite of several instructions at once.
    pub(crate) const REWRITE_FLAGS: Flags =
        Flags::ARCP.union(Flags::CONTRACT).union(Flags::REASSOC);
    /// What `"unsafe-fp-math"="true"` means on every instruction.
    pub(crate) const UNSAFE: Flags = Flags::REWRITE_FLAGS.union(Flags::NSZ).union(Flags::AFN);

    /// The flag that LLVM IR spells `name`.
    pub(crate) fn from_llvm_name(name: &str) -> Option<Flags> {
        NAMES
            .iter()
            .find(|(spelling, _)| *spelling == name)
            .map(|&(_, flag)| flag)
    }

    /// The classes that `nnan` and `ninf` turn into poison, if they are set.
    pub(crate) fn get_poison_classes(self) -> Classes {
        let mut classes = Classes::empty();
        classes.set(Classes::NAN, self.contains(Flags::NNAN));
        classes.set(Classes::INF, self.contains(Flags::NINF));
        classes
    }
}

impl FromStr for Flags {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self, Error> {
        let names = list.split([',', ' ']).filter(|name| !name.is_empty());
        names
            .map(|name| parse_keyword("flag", name, &NAMES[..8]))
            .collect()
    }
}

impl fmt::Display for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let set = NAMES
            .iter()
            .filter(|(_, flag)| *flag != Flags::FAST && self.contains(*flag));
        f.write_str(&set.map(|(name, _)| *name).collect::<Vec<_>>().join(" "))
    }
}

/// An error bound in units in the last place, as `!fpmath` states it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ulps(OrderedFloat<f32>);

impl Ulps {
    /// No bound is given: only the correctly rounded result is allowed.
    pub const ROUNDED: Ulps = Ulps(OrderedFloat(0.0));

    /// Returns `None` unless `ulps` is finite and not negative.
    pub fn new(ulps: f32) -> Option<Ulps> {
        (ulps.is_finite() && ulps >= 0.0).then_some(Ulps(OrderedFloat(ulps.abs())))
    }

    /// The bound, or 0 for [`Ulps::ROUNDED`].
    pub fn get(self) -> f64 {
        self.0.0.into()
    }

    /// For constants. `ulps` must be finite and not negative.
    pub(crate) const fn new_unchecked(ulps: f32) -> Ulps {
        Ulps(OrderedFloat(ulps))
    }
}

impl FromStr for Ulps {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let ulps = text.trim().parse().ok().and_then(Ulps::new);
        ulps.ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidArgument,
                format!("`{text}` is not a number of ulps, such as 2.5"),
            )
        })
    }
}
