//! Cycle counts, and the objective by which sequences are compared.
//!
//! Counts are fixed-point, so that a sum does not depend on the order of its terms and the same
//! input selects the same sequence on every machine.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Neg, Sub};
use std::str::FromStr;

use crate::error::{Error, parse_keyword};

/// The cost that the optimizer minimizes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Objective {
    /// Issue cycles, which bound a kernel that has enough threads.
    #[default]
    Throughput,
    /// The critical path, among sequences that take no more issue cycles than the source.
    Latency,
}

impl FromStr for Objective {
    type Err = Error;

    fn from_str(name: &str) -> Result<Objective, Error> {
        parse_keyword(
            "objective",
            name,
            &[
                ("throughput", Objective::Throughput),
                ("latency", Objective::Latency),
            ],
        )
    }
}

/// The throughput and latency costs of a sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Timing {
    /// Its issue cycles.
    pub cycles: Cycles,
    /// The cycles along its longest chain of dependent instructions.
    pub latency: Cycles,
}

impl Objective {
    /// Returns the cost that this objective minimizes, and the other one as a tie-breaker.
    pub(crate) fn get_sort_key(self, timing: Timing) -> (Cycles, Cycles) {
        match self {
            Objective::Throughput => (timing.cycles, timing.latency),
            Objective::Latency => (timing.latency, timing.cycles),
        }
    }
}

/// A number of cycles, in hundredths. Sums are exact, so equal costs compare equal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cycles(pub(crate) i64);

impl Cycles {
    /// No cycles.
    pub const ZERO: Cycles = Cycles(0);
    /// The cost of an operation that the target cannot execute. It exceeds any feasible total.
    pub(crate) const INFEASIBLE: Cycles = Cycles(1 << 40);

    pub(crate) fn new(cycles: f64) -> Cycles {
        Cycles((cycles * 100.0).round() as i64)
    }

    /// The count as a number.
    pub fn get(self) -> f64 {
        self.0 as f64 / 100.0
    }

    /// Returns the count, unless it includes the cost of an infeasible operation.
    pub(crate) fn if_feasible(self) -> Option<Cycles> {
        (self.0.abs() < Cycles::INFEASIBLE.0 / 2).then_some(self)
    }
}

impl Add for Cycles {
    type Output = Cycles;

    fn add(self, other: Cycles) -> Cycles {
        Cycles(self.0 + other.0)
    }
}

impl AddAssign for Cycles {
    fn add_assign(&mut self, other: Cycles) {
        self.0 += other.0;
    }
}

impl Neg for Cycles {
    type Output = Cycles;

    fn neg(self) -> Cycles {
        Cycles(-self.0)
    }
}

impl Sub for Cycles {
    type Output = Cycles;

    fn sub(self, other: Cycles) -> Cycles {
        Cycles(self.0 - other.0)
    }
}

impl Sum for Cycles {
    fn sum<I: Iterator<Item = Cycles>>(counts: I) -> Cycles {
        counts.fold(Cycles::ZERO, Add::add)
    }
}

impl fmt::Display for Cycles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

impl serde::Serialize for Cycles {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 % 100 {
            0 => serializer.serialize_i64(self.0 / 100),
            _ => serializer.serialize_f64(self.get()),
        }
    }
}
