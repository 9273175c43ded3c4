//! A quotient with no flags keeps an allowed value, whatever flags its neighbors have.

use rand::prelude::*;

use super::random_ir::{DIVISORS, FLOAT_PARAMETER_COUNT, Shape, create_generator};
use super::{
    MachineCode, compute_fma, find_definition, has_same_bits, rewrite_ir, run_llvm_optimizer,
};
use crate::number::{Real, Ty, is_finite_nonzero};

const FUNCTION_COUNT: usize = 240;
const CALL_COUNT: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operand {
    Parameter(usize),
    Constant(f64),
    /// The low ten bits of the integer parameter, converted.
    Integer,
    /// A parameter plus one, with `ninf`.
    Incremented(usize),
}

/// The instruction that uses the rewritten value.
#[derive(Clone, Copy, Debug, PartialEq)]
enum User {
    Add(Operand),
    SubtractFrom(Operand),
    Multiply(Operand),
    /// `value * 0.3 + x2`.
    Fma,
    Narrow,
}

/// How the value reaches its user.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Path {
    Direct,
    Freeze,
    Memory,
    /// The user is in a function that is inlined later.
    Callee,
    /// The user is in a caller that is linked in later.
    Caller,
}

#[derive(Debug)]
struct Case {
    name: String,
    shape: Shape,
    denormal_mode: &'static str,
    numerator: Operand,
    divisor: Operand,
    ulps: f64,
    /// Whether the user takes the converted integer and not the quotient.
    uses_conversion: bool,
    path: Path,
    user: User,
    user_flags: String,
}

impl Case {
    fn choose(random: &mut impl Rng, name: String) -> Case {
        use Operand::*;
        let shape = Shape::choose(random);
        let constant = Constant(*DIVISORS.choose(random).unwrap());
        let operand_pairs = [
            [Parameter(0), constant],
            [Integer, constant],
            [Parameter(0), Parameter(1)],
            [Parameter(0), Integer],
            [constant, Integer],
            [Incremented(0), constant],
        ];
        let [numerator, divisor] = *operand_pairs.choose(random).unwrap();
        let other = *[Parameter(2), Parameter(0), Constant(0.3), Constant(-0.5)]
            .choose(random)
            .unwrap();
        let users = [
            User::Add(other),
            User::Add(other),
            User::SubtractFrom(other),
            User::Multiply(other),
            User::Fma,
            User::Narrow,
        ];
        let user = *users[..users.len() - usize::from(shape.ty == Ty::Half)]
            .choose(random)
            .unwrap();
        let flags = ["reassoc", "contract", "nsz", "nnan", "ninf"].into_iter();
        let is_flushing = shape.ty == Ty::Float && random.random_bool(0.3);
        Case {
            name,
            shape,
            denormal_mode: if is_flushing { "preserve-sign" } else { "ieee" },
            numerator,
            divisor,
            ulps: *[0.0, 2.5].choose(random).unwrap(),
            uses_conversion: [numerator, divisor].contains(&Integer) && random.random_bool(0.3),
            path: *[
                Path::Direct,
                Path::Direct,
                Path::Freeze,
                Path::Memory,
                Path::Callee,
                Path::Caller,
            ]
            .choose(random)
            .unwrap(),
            user,
            // `contract` on a conversion is no licence by itself, and LLVM 22 ignores the rest there.
            user_flags: flags
                .filter(|_| user != User::Narrow && random.random_bool(0.7))
                .collect::<Vec<_>>()
                .join(" "),
        }
    }

    fn get_result_type(&self) -> Ty {
        if self.user == User::Narrow {
            Ty::Half
        } else {
            self.shape.ty
        }
    }

    fn format_operand(&self, operand: Operand) -> String {
        match operand {
            Operand::Parameter(index) => format!("%x{index}"),
            Operand::Constant(value) => self.shape.format_constant(value),
            Operand::Integer => "%converted".to_owned(),
            Operand::Incremented(_) => "%incremented".to_owned(),
        }
    }

    /// The IR that `opt` is given, and the IR that is linked to its output. The function `name`
    /// returns the user's result and the quotient; `name.divide` or `name` holds the division.
    fn format_ir(&self) -> [String; 2] {
        let Case {
            name,
            shape,
            user_flags: flags,
            ..
        } = self;
        let [ty, integer_type, result_type] =
            [shape.ty.name(), "i32", self.get_result_type().name()]
                .map(|element| shape.format_type(element));
        let attributes = format!("\"denormal-fp-math-f32\"=\"{}\"", self.denormal_mode);
        let accuracy = if self.ulps > 0.0 {
            ", !fpmath !{float 2.5}"
        } else {
            ""
        };
        let division = format!(
            "%masked = and {integer_type} %x3, {}\n%converted = uitofp {integer_type} %masked to {ty}\n\
             %incremented = fadd ninf {ty} %x0, {}\n%quotient = fdiv {ty} {}, {}{accuracy}\n",
            shape.format_splat("i32", "1023"),
            shape.format_constant(1.0),
            self.format_operand(self.numerator),
            self.format_operand(self.divisor),
        );
        let user = match self.user {
            User::Add(other) => format!("fadd {flags} {ty} %value, {}", self.format_operand(other)),
            User::SubtractFrom(other) => {
                format!("fsub {flags} {ty} {}, %value", self.format_operand(other))
            }
            User::Multiply(other) => {
                format!("fmul {flags} {ty} %value, {}", self.format_operand(other))
            }
            User::Fma => format!(
                "call {flags} {ty} @llvm.fma({ty} %value, {ty} {}, {ty} %x2)",
                shape.format_constant(0.3)
            ),
            User::Narrow => format!("fptrunc {ty} %value to {result_type}"),
        };
        let user = format!("%used = {user}\n");
        let value = if self.uses_conversion {
            "%converted"
        } else {
            "%quotient"
        };
        let parameters = format!("{ty} %x0, {ty} %x1, {ty} %x2, {integer_type} %x3");
        let mut results = vec![("%used".to_owned(), self.get_result_type())];
        // A second use of the quotient would keep the folds that need a single use from firing.
        if self.uses_conversion {
            results.push(("%quotient".to_owned(), shape.ty));
        }
        let format_main = |body: &str| shape.format_function(name, &attributes, body, &results);
        let given = match self.path {
            Path::Direct => format_main(&format!("{division}{}", user.replace("%value", value))),
            Path::Freeze => format_main(&format!("{division}%value = freeze {ty} {value}\n{user}")),
            Path::Memory => format_main(&format!(
                "{division}%slot = alloca {ty}, addrspace(5)\nstore {ty} {value}, ptr addrspace(5) %slot\n\
                 %value = load {ty}, ptr addrspace(5) %slot\n{user}"
            )),
            Path::Callee => {
                format_main(&format!(
                    "{division}%used = call {result_type} @{name}.use({ty} {value}, {parameters})\n"
                )) + &format!(
                    "define internal {result_type} @{name}.use({ty} %value, {parameters}) alwaysinline {attributes} {{\n{user}ret {result_type} %used\n}}\n"
                )
            }
            Path::Caller => {
                let pair = format!("{{ {ty}, {ty} }}");
                let callee = format!(
                    "define {pair} @{name}.divide({parameters}) alwaysinline {attributes} {{\n{division}\
                     %first = insertvalue {pair} poison, {ty} {value}, 0\n\
                     %both = insertvalue {pair} %first, {ty} %quotient, 1\nret {pair} %both\n}}\n"
                );
                let caller = format_main(&format!(
                    "%both = call {pair} @{name}.divide({parameters})\n%value = extractvalue {pair} %both, 0\n\
                     %quotient = extractvalue {pair} %both, 1\n{user}"
                ));
                return [callee, caller];
            }
        };
        [given, String::new()]
    }

    /// The results that the contract allows the user for one lane's arguments, unless they may be poison.
    fn compute_allowed_results(&self, arguments: &[u32]) -> Option<Vec<f64>> {
        let ty = self.shape.ty;
        let evaluate = |operand: Operand| match operand {
            Operand::Parameter(index) => ty.decode(arguments[index].into()),
            Operand::Constant(value) => ty.round(value),
            Operand::Integer => arguments[FLOAT_PARAMETER_COUNT].into(),
            Operand::Incremented(index) => ty.round(ty.decode(arguments[index].into()) + 1.0),
        };
        let [a, b] = [self.numerator, self.divisor].map(evaluate);
        let values = match is_finite_nonzero(a) && is_finite_nonzero(b) && self.ulps > 0.0 {
            _ if self.uses_conversion => vec![evaluate(Operand::Integer)],
            true => ty.list_floats_within(Real::from_quotient(a, b), self.ulps, 0.0),
            false => vec![ty.round(a / b)],
        };
        let apply_user = |value: f64| {
            self.get_result_type().round(match self.user {
                User::Add(other) => value + evaluate(other),
                User::SubtractFrom(other) => evaluate(other) - value,
                User::Multiply(other) => value * evaluate(other),
                User::Fma => compute_fma(ty, value, ty.round(0.3), evaluate(Operand::Parameter(2))),
                User::Narrow => value,
            })
        };
        let mut results: Vec<f64> = values.into_iter().map(apply_user).collect();
        if self.user_flags.contains("nsz") && results.contains(&0.0) {
            results.extend([0.0, -0.0]);
        }
        results
            .iter()
            .all(|result| result.is_finite())
            .then_some(results)
    }
}

fn check_random_neighbors(target: &str, salt: u64) {
    let mut random = create_generator(salt);
    let cases: Vec<Case> = (0..FUNCTION_COUNT)
        .map(|index| Case::choose(&mut random, format!("f{index}")))
        .collect();
    let (source, callers): (String, String) = cases
        .iter()
        .map(|case| case.format_ir().into())
        .unzip::<String, String, _, _>();
    let rewritten = rewrite_ir(&source, target);
    let code = MachineCode::compile(
        &run_llvm_optimizer(&(rewritten.clone() + &callers), target),
        target,
        &[],
    );
    let (mut rewritten_count, mut failures) = (0, Vec::new());
    for case in &cases {
        let suffix = if case.path == Path::Caller {
            ".divide"
        } else {
            ""
        };
        let definition = find_definition(&rewritten, &format!("{}{suffix}", case.name));
        // A division that is left to LLVM keeps LLVM's own faults.
        if definition.contains("fdiv") {
            continue;
        }
        rewritten_count += 1;
        let calls: Vec<Vec<u32>> = (0..CALL_COUNT)
            .map(|_| case.shape.choose_arguments(&mut random))
            .collect();
        let result_types = vec![case.get_result_type(); case.shape.lane_count];
        let results = code.call_each(&case.name, &calls, &result_types);
        let lanes = calls
            .iter()
            .flat_map(|call| call.chunks(FLOAT_PARAMETER_COUNT + 1));
        failures.extend(lanes.zip(results.concat()).find_map(|(arguments, actual)| {
            let expected = case.compute_allowed_results(arguments)?;
            (!expected.iter().any(|&allowed| has_same_bits(allowed, actual))).then(|| {
                let assembly = &code.functions[&case.name];
                format!("{case:?}\n{arguments:x?} gives {actual:?}, expected one of {expected:?}\n{definition}\n{assembly}")
            })
        }));
    }
    assert!(
        failures.is_empty(),
        "{target}: {} functions are wrong, such as {}",
        failures.len(),
        failures[0]
    );
    assert!(
        rewritten_count > FUNCTION_COUNT / 2,
        "{target}: only {rewritten_count} functions were rewritten"
    );
}

#[test]
fn flags_of_neighbors_stay_out_on_gfx900() {
    check_random_neighbors("gfx900", 1);
}

#[test]
fn flags_of_neighbors_stay_out_on_gfx90a() {
    check_random_neighbors("gfx90a", 2);
}

#[test]
fn flags_of_neighbors_stay_out_on_sm_80() {
    check_random_neighbors("sm_80", 3);
}
