//! Executes terms on a cell. Each value encloses every result that the term may have there.
//!
//! A function that returns `None` has no enclosure, and the term becomes [`Value::Unknown`]. That
//! is always sound, since no cell is proved from an unknown result of the replacement.

use smallvec::SmallVec;

use super::number::{Domain, Number};
use super::polynomial::Polynomial;
use super::rounding::ExactResult;
use crate::float::Direction::Down;
use crate::float::{Classes, Format};
use crate::ir::{BitFunction, Node, Op, RealFunction, Relation, Semantics, TermId, Terms, Type};
use crate::prove::procedures::cases::integers::{KnownBits, compute_known_bits};
use crate::semantics::{Machine, compute_allowed_results};

#[derive(Clone, Debug)]
pub enum Value {
    /// Any value except poison.
    Unknown,
    /// A zero, an infinity or a quiet NaN.
    Special(f64),
    /// A NaN that may be signalling.
    AnyNan,
    Number(Number),
    /// An integer's bit pattern, and the mask of its bits that are known.
    Bits(u64, u64),
}

/// The state of one execution of a cell.
pub struct Executor<'t> {
    pub terms: &'t Terms,
    pub machine: Machine,
    pub domain: Domain,
    /// The value of each term evaluated so far and, for an input, its known bits.
    pub values: Vec<(TermId, Value, Option<KnownBits>)>,
    /// The source's exact result, if roundings of values near it are to be recognized.
    pub exact_result: Option<ExactResult>,
    /// The results of `min` and `max` with a constant, each with its value before any clamping.
    pub clamped_values: Vec<(TermId, Number)>,
}

fn make_boolean(holds: bool) -> Value {
    Value::Bits(holds.into(), 1)
}

impl Value {
    pub fn is_nan(&self) -> bool {
        matches!(self, Value::AnyNan) || matches!(self, Value::Special(value) if value.is_nan())
    }

    pub fn negated(self) -> Value {
        match self {
            Value::Special(value) => Value::Special(-value),
            Value::Number(number) => Value::Number(number.negated()),
            other => other,
        }
    }

    fn forget_if_opaque(self) -> Value {
        match self {
            Value::Number(number) if number.is_opaque => Value::Unknown,
            other => other,
        }
    }

    /// Returns the bit pattern, if there is only one. All NaNs count as one pattern.
    pub fn as_bit_pattern(&self, ty: Type) -> Option<u64> {
        match (self, ty.format()) {
            (Value::Special(value), Some(format)) => Some(format.encode(*value)),
            (Value::Number(number), Some(format)) if !number.is_opaque => {
                Some(format.encode(number.as_constant()?))
            }
            (&Value::Bits(bits, known), None) if known == ty.mask() => Some(bits),
            _ => None,
        }
    }
}

impl Executor<'_> {
    pub fn decode_constant(&mut self, ty: Type, bits: u64) -> Value {
        let Type::Float(format) = ty else {
            return Value::Bits(bits, ty.mask());
        };
        match format.decode(bits) {
            _ if format.classify(bits) == Classes::SIGNALLING_NAN => Value::AnyNan,
            value if !value.is_finite() || value == 0.0 => Value::Special(value),
            value => Value::Number(Number {
                denormal: Some(format.is_subnormal(value)),
                ..self.domain.make_constant(value)
            }),
        }
    }

    pub fn evaluate_term(&mut self, id: TermId) -> Value {
        if let Some((_, value, _)) = self.values.iter().find(|(known, ..)| *known == id) {
            return value.clone();
        }
        let value = self.apply_operation(id).unwrap_or(Value::Unknown);
        self.values.push((id, value.clone(), None));
        value
    }

    /// Returns operand `index` as `node` reads it, after any flushing.
    pub fn read_operand(&mut self, node: &Node, index: usize) -> Value {
        match (
            self.evaluate_term(node.args()[index]),
            node.operand_type(index),
        ) {
            (Value::Number(number), Type::Float(format)) => self.flush_operand(
                number,
                format,
                self.machine.get_denormal_mode(node, format).input,
            ),
            (other, _) => other,
        }
    }

    /// Returns a float with the same sign and class (zero, finite, infinite or NaN), if known.
    pub fn get_class_representative(&self, value: &Value) -> Option<f64> {
        match value {
            Value::Special(special) => Some(*special),
            Value::AnyNan => Some(f64::NAN),
            Value::Number(number) if self.domain.is_signed_nonzero(number) => {
                Some(if number.negative { -1.0 } else { 1.0 })
            }
            _ => None,
        }
    }

    fn apply_operation(&mut self, id: TermId) -> Option<Value> {
        let node = &self.terms[id];
        match node.op.semantics() {
            Semantics::Constant(bits) => Some(self.decode_constant(node.ty, bits)),
            Semantics::Bits(function) => self.apply_bit_function(node, function),
            Semantics::Float(float) => self.apply_real_function(id, float.function),
            Semantics::Compare(relation) => {
                let args = self.read_finite_operands(node);
                let is_self_comparison =
                    node.args()[0] == node.args()[1] && matches!(args[0], Value::Number(_));
                let outcomes = if is_self_comparison {
                    Relation::EQUAL
                } else {
                    self.get_possible_relations(&args[0], &args[1])?
                };
                (relation.contains(outcomes) || !relation.intersects(outcomes))
                    .then(|| make_boolean(relation.contains(outcomes)))
            }
            Semantics::Exponent => {
                let args = self.read_finite_operands(node);
                self.apply_frexp(node, &args[0])
            }
            Semantics::Integer(_) | Semantics::FromInteger(_) | Semantics::ToInteger(_) => {
                let args = self.read_finite_operands(node);
                let [a, b] = &args[..] else {
                    return self.fold_constants(node, &args);
                };
                let [a, b] = [a, b].map(|value| match value {
                    &Value::Bits(bits, known) => (bits, known),
                    _ => (0, 0),
                });
                compute_known_bits(node, a, b)?.map(|(bits, known)| Value::Bits(bits, known))
            }
            // `create_executor` gives each input its value.
            Semantics::Input | Semantics::Poison | Semantics::LoweringOnly => None,
        }
    }

    fn read_operands(&mut self, node: &Node) -> SmallVec<[Value; 3]> {
        (0..node.args().len())
            .map(|index| self.read_operand(node, index))
            .collect()
    }

    /// Like `read_operands`, but an operand that may have overflowed is unknown.
    fn read_finite_operands(&mut self, node: &Node) -> SmallVec<[Value; 3]> {
        let args = self.read_operands(node);
        args.into_iter().map(Value::forget_if_opaque).collect()
    }

    fn apply_bit_function(&mut self, node: &Node, function: BitFunction) -> Option<Value> {
        let first = node.args()[0];
        match function {
            BitFunction::Copy => Some(self.evaluate_term(first)),
            BitFunction::FlipSign => Some(self.evaluate_term(first).negated()),
            BitFunction::ClearSign => match self.evaluate_term(first) {
                Value::Special(value) => Some(Value::Special(value.abs())),
                Value::Number(number) => number.has_known_sign.then_some(Value::Number(Number {
                    negative: false,
                    ..number
                })),
                other => Some(other),
            },
            BitFunction::Choose => {
                let holds = self.evaluate_term(first).as_bit_pattern(Type::BOOL)? == 1;
                Some(self.evaluate_term(node.args()[if holds { 1 } else { 2 }]))
            }
            BitFunction::Reinterpret => self.apply_bitcast(node, first),
            BitFunction::TestClass(classes) => {
                let args = self.read_finite_operands(node);
                self.test_class(&args[0], node.source_type.format()?, classes)
            }
            BitFunction::CopySign => None,
        }
    }

    fn apply_real_function(&mut self, id: TermId, function: RealFunction) -> Option<Value> {
        let node = &self.terms[id];
        let mut args = self.read_operands(node);
        // These two may pass on the source's result even if it has overflowed.
        if matches!(function, RealFunction::DivFixup) {
            return self.apply_div_fixup(node, &args);
        } else if node.op == Op::Canonicalize
            && matches!(&args[0], Value::Number(x) if x.denormal == Some(false))
        {
            return args.pop();
        }
        let args: SmallVec<[Value; 3]> = args.into_iter().map(Value::forget_if_opaque).collect();
        if matches!(function, RealFunction::Significand) {
            return self.apply_frexp(node, &args[0]);
        }
        self.fold_constants(node, &args).or_else(|| {
            let real = self.compute_exact_result(id, &args)?;
            self.round_value(node, real)
        })
    }

    /// Returns the result of an operation on constants, if it allows exactly one.
    fn fold_constants(&mut self, node: &Node, args: &[Value]) -> Option<Value> {
        let patterns = args
            .iter()
            .enumerate()
            .map(|(index, arg)| arg.as_bit_pattern(node.operand_type(index)));
        let patterns: SmallVec<[u64; 3]> = patterns.collect::<Option<_>>()?;
        let set = compute_allowed_results(node, &patterns, self.machine);
        match set.enumerate() {
            (results, true) if results.len() == 1 && !set.uncertain && !set.poison => {
                Some(self.decode_constant(node.ty, results[0]))
            }
            _ => None,
        }
    }

    /// Returns the possible outcomes of comparing `a` with `b`.
    pub fn get_possible_relations(&self, a: &Value, b: &Value) -> Option<Relation> {
        if a.is_nan() || b.is_nan() {
            return Some(Relation::UNORDERED);
        }
        let unit = [b, a].into_iter().find_map(|value| match value {
            Value::Number(number) => Some(self.domain.bound_scale(number, Down).1),
            _ => None,
        });
        let interval = |value: &Value| match value {
            Value::Special(special) => Some([*special; 2]),
            Value::Number(number) => {
                // Keep finite values distinct from infinity, and nonzero values from zero.
                let [low, high] = self.domain.bound_magnitudes_relative_to(number, unit?);
                let low = if self.domain.is_signed_nonzero(number) {
                    low.max(f64::MIN_POSITIVE)
                } else {
                    low
                };
                let high = high.min(f64::MAX);
                Some(match (number.has_known_sign, number.negative) {
                    (false, _) => [-high, high],
                    (true, false) => [low, high],
                    (true, true) => [-high, -low],
                })
            }
            _ => None,
        };
        let ([low, high], [other_low, other_high]) = (interval(a)?, interval(b)?);
        let mut outcomes = Relation::empty();
        outcomes.set(Relation::LESS, low < other_high);
        outcomes.set(Relation::EQUAL, low <= other_high && other_low <= high);
        outcomes.set(Relation::GREATER, high > other_low);
        Some(outcomes)
    }

    fn test_class(&self, x: &Value, format: Format, classes: Classes) -> Option<Value> {
        let possible = match x {
            _ if x.is_nan() => Classes::NAN,
            Value::Special(special) => format.classify(format.encode(*special)),
            Value::Number(number) if self.domain.is_signed_nonzero(number) => {
                let sizes = [Classes::NORMAL, Classes::SUBNORMAL];
                Classes::from_sign(number.negative)
                    & number.denormal.map_or(sizes[0] | sizes[1], |is_denormal| {
                        sizes[usize::from(is_denormal)]
                    })
            }
            _ => return None,
        };
        (classes.contains(possible) || !classes.intersects(possible))
            .then(|| make_boolean(classes.contains(possible)))
    }

    fn apply_bitcast(&mut self, node: &Node, x: TermId) -> Option<Value> {
        let value = self.evaluate_term(x);
        let shared = self
            .values
            .iter()
            .find_map(|&(id, _, bits)| bits.filter(|_| id == x));
        match shared {
            Some((bits, known)) => Some(Value::Bits(bits, known)),
            None if value.is_nan() => None,
            None => value
                .as_bit_pattern(node.source_type)
                .map(|bits| self.decode_constant(node.ty, bits)),
        }
    }

    /// Applies `frexp`, whose operand after flushing is `read`. It may or may not flush, and the
    /// exponent of an infinity or a NaN is arbitrary.
    fn apply_frexp(&mut self, node: &Node, read: &Value) -> Option<Value> {
        let is_exponent = node.op == Op::Exponent;
        match (self.evaluate_term(node.args()[0]), read) {
            (Value::Special(0.0), _) if is_exponent => Some(Value::Bits(0, node.ty.mask())),
            (_, nan) if nan.is_nan() && !is_exponent => Some(Value::Special(f64::NAN)),
            (special @ Value::Special(_), _) if !is_exponent => Some(special),
            (Value::Number(x), Value::Special(zero))
                if !is_exponent && x.has_known_sign && x.negative == zero.is_sign_negative() =>
            {
                self.domain.is_scale_invariant = false;
                let factor =
                    Polynomial::constant(0.5).with_error(self.domain.allocate_symbol(), 0.5);
                let precision = node.format()?.precision();
                Some(Value::Number(Number {
                    negative: x.negative,
                    factor,
                    quantum: -precision,
                    bits: precision,
                    denormal: Some(false),
                    step: usize::MAX,
                    ..self.domain.make_constant(1.0)
                }))
            }
            (_, Value::Number(x)) if self.domain.is_signed_nonzero(x) => {
                let (low, unit) = self.domain.bound_magnitudes(x)[0];
                let exponent = unit + libm::ilogb(low) + 1;
                (self.domain.bound_magnitudes_relative_to(x, exponent)[1] < 1.0).then(|| {
                    match is_exponent {
                        true => Value::Bits(exponent as u64 & node.ty.mask(), node.ty.mask()),
                        false => Value::Number(Number {
                            denormal: Some(false),
                            ..x.shifted(-exponent)
                        }),
                    }
                })
            }
            _ => None,
        }
    }
}
