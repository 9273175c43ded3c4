//! Cells of the input space, and the splits that refine them.
//!
//! A cell gives each input an [`InputKind`]. A normal input also has one integer variable, which
//! determines its exponent. The cell bounds each variable and some linear sums of them:
//!
//! ```text
//! a = +m0 * 2^v0,  b = -m1 * 2^v1,  -126 <= v0, v1 <= 127,  v0 - v1 >= 129
//! ```
//!
//! is a cell in which the f32 quotient `a / b` always overflows.
//!
//! Soundness needs two properties. The subcells of every [`Interruption::Split`] cover their
//! parent (they may overlap or be empty). And [`Cell::bound_form`] never excludes a value that the
//! form has in the cell (it may include others).

use std::ops::{Add, Neg, Sub};

use smallvec::SmallVec;

use crate::float::Format;
use crate::ir::{TermId, Terms, Type};

/// The maximum number of inputs of a cell.
pub const MAX_INPUTS: usize = 4;

/// `constant + sum(coefficients[i] * v[i])`, where `v[i]` is the variable of input `i`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LinearForm {
    pub constant: i32,
    pub coefficients: [i32; MAX_INPUTS],
}

impl LinearForm {
    pub fn from_constant(constant: i32) -> LinearForm {
        LinearForm {
            constant,
            coefficients: [0; MAX_INPUTS],
        }
    }
}

impl Add for LinearForm {
    type Output = LinearForm;

    fn add(self, other: LinearForm) -> LinearForm {
        LinearForm {
            constant: self.constant + other.constant,
            coefficients: std::array::from_fn(|index| {
                self.coefficients[index] + other.coefficients[index]
            }),
        }
    }
}

impl Neg for LinearForm {
    type Output = LinearForm;

    fn neg(self) -> LinearForm {
        LinearForm {
            constant: -self.constant,
            coefficients: self.coefficients.map(Neg::neg),
        }
    }
}

impl Sub for LinearForm {
    type Output = LinearForm;

    fn sub(self, other: LinearForm) -> LinearForm {
        self + -other
    }
}

/// The integers from `first` to `last`, inclusive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub first: u64,
    pub last: u64,
}

impl Span {
    /// Returns the size of the Cartesian product of `spans`, saturating.
    pub fn count_combinations(spans: &[Span]) -> u128 {
        spans
            .iter()
            .map(|span| span.count())
            .fold(1, u128::saturating_mul)
    }

    pub fn count(self) -> u128 {
        u128::from(self.last - self.first) + 1
    }
}

/// The set of values that one input has in a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InputKind {
    /// Any value. The cell is split when the input is first read.
    Unconstrained,
    /// These bit patterns: a zero, an infinity, the NaNs of one sign, or integers.
    Bits(Span),
    /// `±n * 2^(exponent - point)` for `n` in `span`, which lies within `2^point..2^(point + 1)`.
    /// `point` is `precision - 1` for normal values and smaller for denormals.
    Finite {
        negative: bool,
        point: u8,
        span: Span,
        exponent: LinearForm,
    },
}

/// A set of input combinations, together with the branches taken so far on it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cell {
    pub kinds: [InputKind; MAX_INPUTS],
    /// The inclusive bounds of each input's variable.
    variable_bounds: [[i32; 2]; MAX_INPUTS],
    /// Coefficients and inclusive bounds of sums of two or more variables.
    constraints: SmallVec<[([i32; MAX_INPUTS], [i32; 2]); 2]>,
    /// The option taken at each branch on a significand or on a nondeterministic choice.
    pub branches: SmallVec<[u8; 8]>,
}

/// The reason why the symbolic execution of a cell stopped early.
pub enum Interruption {
    /// These subcells, which cover the cell, must be executed instead.
    Split(Vec<Cell>),
    /// The executor cannot represent some value, so the cell must be swept at every exponent.
    Unsupported,
}

/// The result of one step of symbolic execution, or the reason why the execution stops.
pub type StepResult<T> = Result<T, Interruption>;

/// The position of a linear form relative to the thresholds of [`Cell::locate_form`].
pub enum RangePosition {
    Below,
    At(i32),
    Above,
}

/// Returns the bit patterns that the integer `input` can have according to its value range.
pub fn get_integer_spans(terms: &Terms, input: TermId) -> Vec<Span> {
    let mask = terms[input].ty.mask();
    let Some((low, high)) = terms
        .get_range(input)
        .get_bounds()
        .filter(|_| mask <= u32::MAX.into())
    else {
        return vec![Span {
            first: 0,
            last: mask,
        }];
    };
    let (low, high) = (low as i64, high as i64);
    let signed_ranges = [(low.max(0), high), (low, high.min(-1))]
        .into_iter()
        .filter(|(first, last)| first <= last);
    signed_ranges
        .map(|(first, last)| Span {
            first: first as u64 & mask,
            last: last as u64 & mask,
        })
        .collect()
}

impl Cell {
    pub fn unconstrained() -> Cell {
        Cell {
            kinds: [InputKind::Unconstrained; MAX_INPUTS],
            variable_bounds: [[0; 2]; MAX_INPUTS],
            constraints: SmallVec::new(),
            branches: SmallVec::new(),
        }
    }

    /// A subcell may reach its branches in another order, so it starts with none taken.
    fn clone_without_branches(&self) -> Cell {
        Cell {
            branches: SmallVec::new(),
            ..self.clone()
        }
    }

    pub fn with_kind(&self, index: usize, kind: InputKind) -> Cell {
        let mut cell = self.clone_without_branches();
        cell.kinds[index] = kind;
        cell
    }

    /// Splits the cell by the kind of input `index`: for each sign, zero, infinity, NaN, each
    /// binade of denormals, and the normal values.
    pub fn split_by_kind(&self, index: usize, terms: &Terms, input: TermId) -> Interruption {
        let ty = terms[input].ty;
        let bits =
            |first: u64, last: u64| self.with_kind(index, InputKind::Bits(Span { first, last }));
        let Type::Float(format) = ty else {
            return Interruption::Split(if ty == Type::BOOL {
                vec![bits(0, 0), bits(1, 1)]
            } else {
                get_integer_spans(terms, input)
                    .into_iter()
                    .map(|span| bits(span.first, span.last))
                    .collect()
            });
        };
        let (fraction, infinity) = (format.precision() as u8 - 1, format.encode(f64::INFINITY));
        let mut cells = Vec::new();
        for (negative, sign) in [(true, format.sign_bit()), (false, 0)] {
            cells.extend([
                bits(sign, sign),
                bits(sign | infinity, sign | infinity),
                bits((sign | infinity) + 1, sign | (format.sign_bit() - 1)),
            ]);
            for point in 0..=fraction {
                let mut exponent = LinearForm::from_constant(if point < fraction {
                    format.emin() - i32::from(fraction - point)
                } else {
                    0
                });
                exponent.coefficients[index] = i32::from(point == fraction);
                let span = Span {
                    first: 1 << point,
                    last: (2 << point) - 1,
                };
                let mut cell = self.with_kind(
                    index,
                    InputKind::Finite {
                        negative,
                        point,
                        span,
                        exponent,
                    },
                );
                cell.variable_bounds[index] = if point == fraction {
                    [format.emin(), format.emax()]
                } else {
                    [0; 2]
                };
                cells.push(cell);
            }
        }
        Interruption::Split(cells)
    }

    /// Bounds `sum(coefficients[i] * v[i])` from the bounds of the individual variables.
    fn bound_linear_sum(&self, coefficients: [i32; MAX_INPUTS]) -> [i32; 2] {
        let end = |side: usize| {
            coefficients
                .iter()
                .zip(&self.variable_bounds)
                .map(|(&coefficient, bounds)| {
                    coefficient * bounds[side ^ usize::from(coefficient < 0)]
                })
                .sum()
        };
        [end(0), end(1)]
    }

    /// Returns inclusive bounds on `form`, which need not be tight.
    ///
    /// For any constraint `c` and multiple `k`, `form = k * c + (form - k * c)`, so the sum of the
    /// bounds of the two parts is a bound. The choice of multiples affects only the tightness.
    pub fn bound_form(&self, form: LinearForm) -> [i32; 2] {
        let [mut low, mut high] = self.bound_linear_sum(form.coefficients);
        for (coefficients, [lower_bound, upper_bound]) in &self.constraints {
            for multiple in [1, -1, 2, -2] {
                let [rest_low, rest_high] = self.bound_linear_sum(std::array::from_fn(|index| {
                    form.coefficients[index] - multiple * coefficients[index]
                }));
                let (a, b) = (multiple * lower_bound, multiple * upper_bound);
                (low, high) = (low.max(a.min(b) + rest_low), high.min(a.max(b) + rest_high));
            }
        }
        [low + form.constant, high + form.constant]
    }

    /// Returns the subcell in which `low <= form <= high`, or `None` if two rounds of bound
    /// propagation show it to be empty. A constraint on one variable is absorbed in its bounds.
    fn restrict_form(&self, form: LinearForm, low: i32, high: i32) -> Option<Cell> {
        let mut cell = self.clone_without_branches();
        let ends = [low - form.constant, high - form.constant];
        match cell
            .constraints
            .iter_mut()
            .find(|(coefficients, _)| *coefficients == form.coefficients)
        {
            Some((_, existing_bounds)) => {
                *existing_bounds = [
                    existing_bounds[0].max(ends[0]),
                    existing_bounds[1].min(ends[1]),
                ]
            }
            None => cell.constraints.push((form.coefficients, ends)),
        }
        for _ in 0..2 {
            for (coefficients, [lower_bound, upper_bound]) in cell.constraints.clone() {
                for index in (0..MAX_INPUTS).filter(|&index| coefficients[index] != 0) {
                    let mut others = coefficients;
                    let coefficient = std::mem::take(&mut others[index]);
                    let [rest_low, rest_high] = cell.bound_linear_sum(others);
                    let (low, high) = if coefficient > 0 {
                        (lower_bound - rest_high, upper_bound - rest_low)
                    } else {
                        (rest_low - upper_bound, rest_high - lower_bound)
                    };
                    let bounds = &mut cell.variable_bounds[index];
                    *bounds = [
                        bounds[0].max(-(-low).div_euclid(coefficient.abs())),
                        bounds[1].min(high.div_euclid(coefficient.abs())),
                    ];
                    if bounds[0] > bounds[1] || lower_bound > upper_bound {
                        return None;
                    }
                }
            }
        }
        cell.constraints.retain(|(coefficients, _)| {
            coefficients
                .iter()
                .filter(|&&coefficient| coefficient != 0)
                .count()
                > 1
        });
        Some(cell)
    }

    /// Returns whether `form` is at most `below`, at least `above`, or equal to one value between
    /// them. Requests a split if that differs within the cell.
    pub fn locate_form(
        &self,
        form: LinearForm,
        below: i32,
        above: i32,
    ) -> StepResult<RangePosition> {
        let [low, high] = self.bound_form(form);
        if low > high {
            return Err(Interruption::Split(Vec::new()));
        } else if high <= below {
            return Ok(RangePosition::Below);
        } else if low >= above {
            return Ok(RangePosition::Above);
        } else if low == high {
            return Ok(RangePosition::At(low));
        }
        let points = (low.max(below + 1)..=high.min(above - 1)).map(|value| (value, value));
        let parts = [(low, below), (above.max(below + 1), high)]
            .into_iter()
            .chain(points)
            .filter(|(low, high)| low <= high);
        Err(Interruption::Split(
            parts
                .filter_map(|(low, high)| self.restrict_form(form, low, high))
                .collect(),
        ))
    }

    /// Returns the value of `form`, and requests a split if it has several.
    pub fn require_constant(&self, form: LinearForm) -> StepResult<i32> {
        match self.locate_form(form, i32::MIN / 4, i32::MAX / 4)? {
            RangePosition::At(value) => Ok(value),
            _ => Err(Interruption::Unsupported),
        }
    }

    /// Returns `floor(form / 2)` and whether `form` is odd. Requests a split by the parity of each
    /// variable that has an odd coefficient.
    pub fn halve_form(&self, mut form: LinearForm) -> StepResult<(LinearForm, bool)> {
        for index in 0..MAX_INPUTS {
            let [low, high] = self.variable_bounds[index];
            if form.coefficients[index] % 2 != 0 && low == high {
                form.constant += std::mem::take(&mut form.coefficients[index]) * low;
            } else if form.coefficients[index] % 2 != 0 {
                return Err(Interruption::Split(
                    [0, 1].map(|odd| self.with_parity(index, odd)).into(),
                ));
            }
        }
        Ok((
            LinearForm {
                constant: form.constant.div_euclid(2),
                coefficients: form.coefficients.map(|coefficient| coefficient / 2),
            },
            form.constant % 2 != 0,
        ))
    }

    /// Substitutes `2 * v + odd` for variable `index`.
    fn with_parity(&self, index: usize, odd: i32) -> Cell {
        let mut cell = self.clone_without_branches();
        let [low, high] = self.variable_bounds[index];
        cell.variable_bounds[index] = [-(odd - low).div_euclid(2), (high - odd).div_euclid(2)];
        for (coefficients, ends) in &mut cell.constraints {
            *ends = ends.map(|end| end - coefficients[index] * odd);
            coefficients[index] *= 2;
        }
        if let InputKind::Finite { exponent, .. } = &mut cell.kinds[index] {
            exponent.constant += exponent.coefficients[index] * odd;
            exponent.coefficients[index] *= 2;
        }
        cell
    }

    /// Returns a subcell with one value for each variable. The search is exhaustive, so `None`
    /// means that the cell is empty.
    pub fn find_representative(&self) -> Option<Cell> {
        let Some(index) = (0..MAX_INPUTS)
            .find(|&index| self.variable_bounds[index][0] < self.variable_bounds[index][1])
        else {
            let holds =
                |(coefficients, [lower_bound, upper_bound]): &([i32; MAX_INPUTS], [i32; 2])| {
                    (*lower_bound..=*upper_bound).contains(&self.bound_linear_sum(*coefficients)[0])
                };
            return self.constraints.iter().all(holds).then(|| self.clone());
        };
        let mut variable = LinearForm::from_constant(0);
        variable.coefficients[index] = 1;
        let [low, high] = self.variable_bounds[index];
        let start = 0.clamp(low, high);
        (start..=high).chain(low..start).find_map(|value| {
            self.restrict_form(variable, value, value)?
                .find_representative()
        })
    }

    /// Returns the bit patterns of input `index` for the significands in `span`. Every variable of
    /// the cell must be fixed.
    pub fn get_bit_patterns(&self, index: usize, format: Option<Format>, span: Span) -> Span {
        match (self.kinds[index], format) {
            (
                InputKind::Finite {
                    negative, exponent, ..
                },
                Some(format),
            ) => {
                let binade = (self.bound_form(exponent)[0] - format.emin()).max(0) as u64;
                let base = (binade << (format.precision() - 1))
                    + if negative { format.sign_bit() } else { 0 };
                Span {
                    first: base + span.first,
                    last: base + span.last,
                }
            }
            _ => span,
        }
    }

    /// Returns each input's integer significands, or its bit patterns if it is not `Finite`.
    pub fn get_spans(&self) -> [Span; MAX_INPUTS] {
        self.kinds.map(|kind| match kind {
            InputKind::Unconstrained => Span::default(),
            InputKind::Bits(span) | InputKind::Finite { span, .. } => span,
        })
    }
}
