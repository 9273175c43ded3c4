//! What the random functions share: scalar parameters and results around a body on vectors.

use std::fmt::Write;

use rand::prelude::*;
use rand_chacha::ChaCha8Rng;

use crate::number::Ty;

/// The float parameters of each lane. An integer parameter follows them.
pub const FLOAT_PARAMETER_COUNT: usize = 3;
/// Divisors that are not powers of two, so that LLVM itself keeps the division.
pub const DIVISORS: [f64; 6] = [3.0, 7.0, 10.0, 14.0, 255.0, -5.0];

/// `ULPWISE_SEED` tries other functions.
pub fn create_generator(salt: u64) -> ChaCha8Rng {
    let seed: u64 = std::env::var("ULPWISE_SEED").map_or(0, |seed| seed.parse().unwrap());
    ChaCha8Rng::seed_from_u64(seed << 8 | salt)
}

/// The element type and the lane count of a function's values.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub ty: Ty,
    pub lane_count: usize,
}

impl Shape {
    pub fn choose(random: &mut impl Rng) -> Shape {
        Shape {
            ty: *[Ty::Half, Ty::Float, Ty::Float, Ty::Float]
                .choose(random)
                .unwrap(),
            lane_count: *[1, 1, 1, 1, 1, 1, 2, 3, 5, 7].choose(random).unwrap(),
        }
    }

    pub fn format_type(self, element: &str) -> String {
        match self.lane_count {
            1 => element.to_owned(),
            count => format!("<{count} x {element}>"),
        }
    }

    pub fn format_splat(self, element: &str, scalar: &str) -> String {
        match self.lane_count {
            1 => scalar.to_owned(),
            _ => format!("splat ({element} {scalar})"),
        }
    }

    pub fn format_constant(self, value: f64) -> String {
        let bits = self.ty.round(value).to_bits();
        self.format_splat(self.ty.name(), &format!("0x{bits:016X}"))
    }

    /// A function that gives `body` the vectors `%x0`, `%x1`, `%x2` and `%x3`, the last of integers,
    /// and returns every lane of each of `results`. Its parameters go lane by lane.
    pub fn format_function(
        self,
        name: &str,
        attributes: &str,
        body: &str,
        results: &[(String, Ty)],
    ) -> String {
        let (mut parameters, mut text) = (Vec::new(), String::new());
        for lane in 0..self.lane_count {
            for index in 0..=FLOAT_PARAMETER_COUNT {
                let element = if index < FLOAT_PARAMETER_COUNT {
                    self.ty.name()
                } else {
                    "i32"
                };
                let get_name = |lane: usize| match lane + 1 == self.lane_count {
                    true => format!("%x{index}"),
                    false => format!("%x{index}.{lane}"),
                };
                if self.lane_count == 1 {
                    parameters.push(format!("{element} {}", get_name(0)));
                    continue;
                }
                parameters.push(format!("{element} %p{index}.{lane}"));
                let previous = lane.checked_sub(1).map_or("poison".to_owned(), get_name);
                let vector = self.format_type(element);
                writeln!(text, "{} = insertelement {vector} {previous}, {element} %p{index}.{lane}, i32 {lane}", get_name(lane)).unwrap();
            }
        }
        text += body;
        let lanes = results
            .iter()
            .flat_map(|result| (0..self.lane_count).map(move |lane| (result, lane)));
        let fields: Vec<&str> = lanes.clone().map(|((_, ty), _)| ty.name()).collect();
        let (structure, mut aggregate) =
            (format!("{{ {} }}", fields.join(", ")), "poison".to_owned());
        for (field, ((value, ty), lane)) in lanes.enumerate() {
            let mut scalar = value.clone();
            if self.lane_count > 1 {
                scalar = format!("%lane{field}");
                writeln!(
                    text,
                    "{scalar} = extractelement {} {value}, i32 {lane}",
                    self.format_type(ty.name())
                )
                .unwrap();
            }
            writeln!(
                text,
                "%result{field} = insertvalue {structure} {aggregate}, {} {scalar}, {field}",
                ty.name()
            )
            .unwrap();
            aggregate = format!("%result{field}");
        }
        format!(
            "define {structure} @{name}({}) {attributes} {{\n{text}ret {structure} {aggregate}\n}}\n",
            parameters.join(", ")
        )
    }

    /// Arguments of moderate magnitude, zeros and small integers; in f16 also denormals.
    pub fn choose_arguments(self, random: &mut impl Rng) -> Vec<u32> {
        let mut arguments = Vec::new();
        for _ in 0..self.lane_count {
            for _ in 0..FLOAT_PARAMETER_COUNT {
                let magnitude = match random.random_range(0..10) {
                    0 => 0.0,
                    1 | 2 => f64::from(random.random_range(1..16)),
                    3..6 if self.ty == Ty::Half => self.ty.decode(random.random_range(1..128)),
                    _ => libm::scalbn(random.random_range(1.0..2.0), random.random_range(-3..4)),
                };
                let value = if random.random_bool(0.4) {
                    -magnitude
                } else {
                    magnitude
                };
                arguments.push(self.ty.encode(value) as u32);
            }
            arguments.push(random.random_range(0..1024));
        }
        arguments
    }
}
