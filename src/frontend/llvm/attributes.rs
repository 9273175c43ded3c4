//! Reads the function attributes that affect floating-point semantics or code generation: the
//! target chip, the denormal modes, function-wide fast-math options, `strictfp` and `optnone`.
//! Attributes come from the function's header and from the groups (`#0`) that it names.

use super::token::{Cursor, Token, TokenKind};
use super::{Definition, Dialect, Module};
use crate::error::{Result, Source};
use crate::float::{Classes, DenormalModes, Mode};
use crate::frontend::StatedModes;
use crate::ir::Flags;
use crate::semantics::{Machine, WaveSize};

/// The first LLVM version that ignores `"unsafe-fp-math"`. Its inliner no longer clears the
/// attribute from a caller when it inlines a callee without it, so the attribute is unreliable.
const FIRST_VERSION_WITHOUT_UNSAFE_MATH: u32 = 22;

/// The attributes of one function that the optimizer and the prover depend on.
#[derive(Clone, Debug, Default)]
pub struct FunctionAttributes<'a> {
    /// The value of `"target-cpu"`, unless it is empty or generic.
    pub chip: Option<&'a str>,
    /// The denormal mode of all types, from `"denormal-fp-math"` or `denormal_fpenv`.
    pub mode: Option<Mode>,
    /// The denormal mode of f32, which overrides `mode`.
    pub mode_f32: Option<Mode>,
    /// The f32 mode that `"nvptx-f32ftz"` states. Current LLVM ignores that attribute.
    pub nvptx_ftz_mode: Option<Mode>,
    /// Whether `"unsafe-fp-math"` is true and in effect.
    unsafe_math: bool,
    /// Whether `"no-nans-fp-math"` is true.
    pub no_nans: bool,
    /// Whether `"amdgpu-dx10-clamp"` is false.
    pub disables_dx10_clamp: bool,
    pub wave_size: WaveSize,
    /// The attribute that forbids rewriting the function: `strictfp` or `optnone`.
    pub blocking_attribute: Option<&'a str>,
}

impl<'a> Definition<'a> {
    /// Returns the offset in `source` at which a function attribute can be inserted: after the
    /// parameter list, `unnamed_addr` and `addrspace(...)`.
    pub(super) fn find_attribute_offset(&self, source: Source<'a>) -> usize {
        let header = self.read_header(source);
        let (_, mut cursor) = header.split_parameters();
        while ["unnamed_addr", "local_unnamed_addr", "addrspace"]
            .iter()
            .any(|word| cursor.eat(word))
        {
            cursor.eat_group();
        }
        header.after[header.after.len() - cursor.remaining.len() - 1].end()
    }
}

impl<'a> FunctionAttributes<'a> {
    /// Drops the attributes that LLVM `version` ignores. `None` keeps them all.
    pub fn for_version(mut self, version: Option<u32>) -> FunctionAttributes<'a> {
        self.unsafe_math &=
            version.is_none_or(|version| version < FIRST_VERSION_WITHOUT_UNSAFE_MATH);
        self
    }

    /// Returns the fast-math flags that the attributes imply on every instruction of the function.
    pub fn get_implied_flags(&self) -> Flags {
        if self.unsafe_math {
            Flags::UNSAFE
        } else {
            Flags::empty()
        }
    }

    /// Returns the denormal modes that the attributes state. The general mode includes f32.
    pub fn get_stated_modes(&self) -> StatedModes {
        StatedModes {
            f32: self.mode_f32.or(self.nvptx_ftz_mode).or(self.mode),
            other: self.mode,
        }
    }

    /// Returns the function's dialect on `machine`, for output that LLVM `version` will read.
    pub fn create_dialect(&self, machine: Machine, version: u32) -> Dialect {
        Dialect {
            machine,
            version,
            assumes_no_nan: self.no_nans,
            has_dx10_clamp: !self.disables_dx10_clamp,
        }
    }

    /// Returns the attributes to add to the header so that LLVM compiles the function in the
    /// denormal modes of `machine`. A `strictfp` function gets none.
    pub(super) fn format_missing_modes(&self, machine: Machine) -> String {
        let mut text = String::new();
        if self.blocking_attribute == Some("strictfp") {
            return text;
        }
        let DenormalModes { f32, other } = machine.modes;
        if self.mode.unwrap_or_default() != other {
            text += &format!(" \"denormal-fp-math\"=\"{other}\"");
        }
        if self.mode_f32.unwrap_or(other) != f32 {
            text += &format!(" \"denormal-fp-math-f32\"=\"{f32}\"");
        }
        text
    }

    /// Reads the attributes of `definition`. Fails on an unknown denormal mode.
    pub fn read(
        module: &Module<'a>,
        definition: &Definition<'a>,
    ) -> Result<FunctionAttributes<'a>> {
        let mut attributes = FunctionAttributes::default();
        let header = definition.read_header(module.source);
        let (_, inline_attributes) = header.split_parameters();
        let groups = inline_attributes
            .remaining
            .iter()
            .filter(|token| token.kind == TokenKind::Hash)
            .map(|token| module.get_attribute_group(token.text));
        for tokens in [inline_attributes.remaining].into_iter().chain(groups) {
            attributes.read_attribute_list(Cursor::new(module.source, tokens))?;
        }
        if attributes.unsafe_math {
            attributes = attributes.for_version(module.find_llvm_version());
        }
        Ok(attributes)
    }

    /// Applies each attribute at `cursor`. A later attribute overrides an earlier one.
    fn read_attribute_list(&mut self, mut cursor: Cursor<'_, 'a>) -> Result<()> {
        let source = cursor.source;
        let parse_mode = |text: &str, error_token: Token<'_>| {
            text.parse::<Mode>()
                .map_err(|error| source.make_error(error_token.start, error.message))
        };
        while !cursor.remaining.is_empty() {
            let key = cursor.advance();
            let value = if cursor.eat("=") {
                cursor.advance()
            } else {
                Token {
                    text: "",
                    kind: TokenKind::End,
                    ..key
                }
            };
            match (key.text, value.name()) {
                ("strictfp", _) => self.blocking_attribute = Some(key.text),
                ("optnone", _) => {
                    self.blocking_attribute = self.blocking_attribute.or(Some(key.text))
                }
                ("\"target-cpu\"", chip) => {
                    self.chip =
                        Some(chip).filter(|chip| !chip.is_empty() && !chip.starts_with("generic"))
                }
                ("\"denormal-fp-math\"" | "\"denormal-fp-math-f32\"", "") => {}
                ("\"denormal-fp-math\"", text) => self.mode = Some(parse_mode(text, value)?),
                ("\"denormal-fp-math-f32\"", text) => {
                    self.mode_f32 = Some(parse_mode(text, value)?)
                }
                ("\"nvptx-f32ftz\"", text) => {
                    self.nvptx_ftz_mode = Some(if text == "true" {
                        Mode::FLUSH
                    } else {
                        Mode::IEEE
                    })
                }
                ("\"unsafe-fp-math\"", text) => self.unsafe_math = text == "true",
                ("\"no-nans-fp-math\"", text) => self.no_nans = text == "true",
                ("\"amdgpu-dx10-clamp\"", text) => {
                    self.disables_dx10_clamp = !["", "true"].contains(&text)
                }
                ("\"target-features\"", features) if features.contains("+wavefrontsize64") => {
                    self.wave_size = WaveSize::Wave64
                }
                ("denormal_fpenv", _) => {
                    for part in cursor.eat_group().split(|token| token.text == ",") {
                        let names = part
                            .iter()
                            .filter(|token| token.kind == TokenKind::Word && token.text != "float");
                        let names: Vec<String> = names
                            .map(|token| {
                                token
                                    .text
                                    .replace("esign", "e-sign")
                                    .replace("ezero", "e-zero")
                            })
                            .collect();
                        let for_f32 = part.first().is_some_and(|token| token.name() == "float");
                        *(if for_f32 {
                            &mut self.mode_f32
                        } else {
                            &mut self.mode
                        }) = Some(parse_mode(&names.join(","), key)?);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Returns the classes that the `nofpclass` attributes in `tokens` exclude. Attributes nested in
/// brackets, such as those of a call's arguments, are skipped.
pub fn read_excluded_classes(source: Source<'_>, tokens: &[Token<'_>]) -> Classes {
    let depth = tokens.first().map_or(0, |token| token.depth);
    let attributes = (0..tokens.len())
        .filter(|&index| tokens[index].depth == depth && tokens[index].text == "nofpclass");
    let names = attributes.flat_map(|index| Cursor::new(source, &tokens[index + 1..]).eat_group());
    let classes = names.map(|token| match token.text {
        "all" => Classes::all(),
        "nan" => Classes::NAN,
        "snan" => Classes::SIGNALLING_NAN,
        "qnan" => Classes::QUIET_NAN,
        name => {
            let kinds = [
                ("inf", Classes::INF),
                ("norm", Classes::NORMAL),
                ("sub", Classes::SUBNORMAL),
                ("zero", Classes::ZERO),
            ];
            let named_classes =
                kinds
                    .into_iter()
                    .find_map(|(kind, classes)| match name.strip_suffix(kind)? {
                        "" => Some(classes),
                        sign @ ("n" | "p") => Some(classes & Classes::from_sign(sign == "n")),
                        _ => None,
                    });
            named_classes.unwrap_or_else(|| Classes::from_bits_truncate(name.parse().unwrap_or(0)))
        }
    });
    classes.collect()
}
