//! The macro behind the table of operations, and the queries that are derived from its entries.

use super::{
    FloatSemantics, FlushRule, NanRule, Op, Properties, RealFunction, Rounding, Semantics,
};

/// Where the type of an operand comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandType {
    /// The type of the result.
    Same,
    /// The node's `source_type`.
    From,
    Bool,
    I32,
    F32,
    F64,
}

/// What negating one operand does to the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parity {
    /// The result is negated.
    Odd,
    /// The result is unchanged.
    Even,
}

/// Defines [`Op`] and its accessors from entries of the form
/// `Variant "name" [operand types] => semantics, PROPERTY | PROPERTY;`.
macro_rules! define_operations {
    (
        unnamed { $($(#[$unnamed_doc:meta])* $unnamed:ident $(($field:tt: $ty:ty))? $label:literal
            $unnamed_operands:tt => $unnamed_semantics:expr $(, $($unnamed_property:ident)|+)?;)* }
        named { $($(#[$doc:meta])* $named:ident $name:literal
            $operands:tt => $semantics:expr $(, $($property:ident)|+)?;)* }
    ) => {
        /// An opcode.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Op {
            $($(#[$unnamed_doc])* $unnamed $(($ty))?,)*
            $($(#[$doc])* $named,)*
        }

        impl Op {
            /// Every operation that its name alone identifies.
            pub const NAMED: &[Op] = &[$(Op::$named),*];

            /// The name in expressions, rules, cost models and messages.
            pub fn name(self) -> &'static str {
                match self {
                    $(Op::$unnamed { .. } => $label,)*
                    $(Op::$named => $name,)*
                }
            }

            /// The type of each operand.
            #[inline]
            pub fn operands(self) -> &'static [OperandType] {
                use OperandType::*;
                match self {
                    $(Op::$unnamed { .. } => &$unnamed_operands,)*
                    $(Op::$named => &$operands,)*
                }
            }

            /// Always inlined, so that this `match` and the caller's compile to one jump table.
            #[inline(always)]
            pub fn semantics(self) -> Semantics {
                match self {
                    $(Op::$unnamed $(($field))? => $unnamed_semantics,)*
                    $(Op::$named => const { $semantics },)*
                }
            }

            #[inline]
            pub fn properties(self) -> Properties {
                match self {
                    $(Op::$unnamed { .. } => const {
                        Properties::empty()$($(.union(Properties::$unnamed_property))+)?
                    },)*
                    $(Op::$named => const {
                        Properties::empty()$($(.union(Properties::$property))+)?
                    },)*
                }
            }
        }
    };
}
pub(super) use define_operations;

impl Op {
    pub fn from_name(name: &str) -> Option<Op> {
        Op::NAMED.iter().copied().find(|op| op.name() == name)
    }

    /// Whether the table gives the operation all of `properties`.
    #[inline]
    pub fn has(self, properties: Properties) -> bool {
        self.properties().contains(properties)
    }

    /// The semantics, if the operation rounds a real function.
    #[inline(always)]
    pub fn as_float(self) -> Option<FloatSemantics> {
        if let Semantics::Float(float) = self.semantics() {
            Some(float)
        } else {
            None
        }
    }

    /// The real function that the operation rounds, if there is one.
    #[inline(always)]
    pub fn as_real_function(self) -> Option<RealFunction> {
        self.as_float().map(|float| float.function)
    }

    /// When the operation flushes its float operands and results.
    #[inline]
    pub fn get_flush_rule(self) -> FlushRule {
        match self.semantics() {
            Semantics::Float(float) => float.flush,
            Semantics::Bits(_) => FlushRule::Never,
            Semantics::Exponent => FlushRule::Optional,
            Semantics::Constant(_)
            | Semantics::Poison
            | Semantics::Input
            | Semantics::Compare(_)
            | Semantics::FromInteger(_)
            | Semantics::ToInteger(_)
            | Semantics::Integer(_)
            | Semantics::LoweringOnly => FlushRule::ByMode,
        }
    }

    pub fn is_leaf(self) -> bool {
        self.operands().is_empty()
    }

    /// See [`Semantics::LoweringOnly`].
    #[inline]
    pub fn is_lowering_only(self) -> bool {
        matches!(self.semantics(), Semantics::LoweringOnly)
    }

    /// Whether the result and the operands are all integers.
    #[inline]
    pub fn is_integer(self) -> bool {
        matches!(self.semantics(), Semantics::Integer(_))
    }

    /// See [`Semantics::Bits`].
    #[inline]
    pub fn is_bitwise(self) -> bool {
        matches!(self.semantics(), Semantics::Bits(_))
    }

    /// Whether the compiler may choose between several results even if the node has no flags, so
    /// that two identical instructions may differ. An approximate hardware instruction does not
    /// count: it returns the same result for the same operands.
    pub fn has_several_results(self) -> bool {
        self.as_float().is_some_and(|float| {
            matches!(float.rounding, Rounding::OptionallyFused)
                || float.function.get_nan_rule() == Some(NanRule::IgnoreQuiet)
        })
    }

    /// The symmetry of the operation in the operand `index`, if the table states one.
    pub fn get_parity(self, index: usize) -> Option<Parity> {
        match index {
            0 if self.has(Properties::ODD_IN_FIRST) => Some(Parity::Odd),
            1 if self.has(Properties::ODD_IN_SECOND) => Some(Parity::Odd),
            1 if self.has(Properties::EVEN_IN_SECOND) => Some(Parity::Even),
            _ => None,
        }
    }

    #[inline]
    pub fn is_commutative(self) -> bool {
        self.has(Properties::COMMUTATIVE)
    }

    /// See [`Properties::SOURCE_MODIFIER`].
    #[inline]
    pub fn is_source_modifier(self) -> bool {
        self.has(Properties::SOURCE_MODIFIER)
    }

    /// See [`Properties::DIVISION`].
    #[inline]
    pub fn is_division(self) -> bool {
        self.has(Properties::DIVISION)
    }

    /// See [`Properties::ARITHMETIC`].
    #[inline]
    pub fn is_arithmetic(self) -> bool {
        self.has(Properties::ARITHMETIC)
    }
}

impl RealFunction {
    /// The treatment of NaN, if the function is a minimum or a maximum.
    #[inline]
    pub fn get_nan_rule(self) -> Option<NanRule> {
        if let RealFunction::Minimum(rule) | RealFunction::Maximum(rule) = self {
            Some(rule)
        } else {
            None
        }
    }
}
