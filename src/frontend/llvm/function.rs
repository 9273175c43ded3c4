//! Splits the body of a function into basic blocks and statements, and resolves every local name.
//!
//! Parameters, instructions and debug records are all `Statement`s, identified by their index in
//! textual order. Each records its span and the statements that it uses, whether or not its opcode
//! is modelled, so that opaque statements take part in liveness and can be copied unchanged.

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::attributes::read_excluded_classes;
use super::constant::ValueType;
use super::hint;
use super::hint::Hint;
use super::instruction;
use super::instruction::Instruction;
use super::operand::read_leading_type;
use super::spelling::INSTRUCTIONS;
use super::token::{Cursor, Token, TokenKind, tokenize};
use super::{Definition, Dialect, Module};
use crate::error::{Result, Source};
use crate::float::Classes;
use crate::ir::Flags;

const TERMINATORS: [&str; 11] = [
    "ret",
    "br",
    "switch",
    "indirectbr",
    "invoke",
    "callbr",
    "resume",
    "catchswitch",
    "catchret",
    "cleanupret",
    "unreachable",
];
/// Keywords other than terminators that always start a statement. Only the calls can have a result.
const VOID_OPCODES: [&str; 7] = [
    "store",
    "fence",
    "call",
    "tail",
    "musttail",
    "notail",
    "uselistorder",
];
/// The value-producing opcodes that `INSTRUCTIONS` does not list. They are needed to find the start
/// of an instruction whose result is unnamed.
const OPAQUE_OPCODES: [&str; 23] = [
    "alloca",
    "load",
    "atomicrmw",
    "cmpxchg",
    "getelementptr",
    "icmp",
    "fcmp",
    "phi",
    "freeze",
    "va_arg",
    "udiv",
    "sdiv",
    "urem",
    "srem",
    "ptrtoint",
    "inttoptr",
    "addrspacecast",
    "extractelement",
    "insertelement",
    "shufflevector",
    "extractvalue",
    "insertvalue",
    "landingpad",
];

/// A parameter, an instruction or a debug record.
#[derive(Clone, Debug)]
pub struct Statement<'a> {
    /// Its byte range in the source; empty for a parameter.
    pub span: Range<usize>,
    /// The name of its result, including the `%`.
    pub name: Option<Cow<'a, str>>,
    /// The index of its block, in textual order.
    pub block: usize,
    /// The parsed instruction; `None` if the statement is opaque.
    pub instruction: Option<Instruction<'a>>,
    /// The indices of the statements whose results it uses.
    pub uses: SmallVec<[usize; 2]>,
    /// The `!dbg` node.
    pub debug_location: Option<&'a str>,
    pub kind: StatementKind,
    /// The type of a parameter, if it is a modelled one.
    pub value_type: Option<ValueType>,
    /// The classes that fast-math flags or `nofpclass` exclude from its result.
    pub excluded_classes: Classes,
    /// What an opaque statement implies for the range analysis.
    pub hint: Option<Box<Hint<'a>>>,
    /// Its range in `Function::tokens`.
    tokens: Range<usize>,
}

/// The kinds of statement that need special handling, whether modelled or opaque.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatementKind {
    Other,
    /// A debug record or `llvm.dbg.*` call. Its operands are not uses, so `-g` changes no code.
    Debug,
    /// A `uselistorder` directive, which is invalid once the value's uses change.
    UseListOrder,
    /// A division or square root, with the name that remarks give the operation.
    Division(&'static str),
    /// An intrinsic call with a result, which can negate its operands at no cost.
    Arithmetic,
}

/// A parsed function definition.
pub struct Function<'a> {
    pub source: Source<'a>,
    pub statements: Vec<Statement<'a>>,
    /// The successors of each block. Blocks are indexed in textual order.
    pub successors: Vec<Vec<usize>>,
    /// Whether it is an entry point, which is never inlined.
    pub(super) is_kernel: bool,
    /// Whether later inlining may reveal that a parameter or a call's result has fast-math flags.
    pub(super) may_inline_fast_math: bool,
    /// Whether one of its values has the name of one of the module's types.
    pub(super) shadows_type: bool,
    /// The statement index of each value, by name.
    pub(super) values: FxHashMap<Cow<'a, str>, usize>,
    /// The block index of each label, by name.
    pub(super) labels: FxHashMap<Cow<'a, str>, usize>,
    tokens: Vec<Token<'a>>,
    /// The number of the next unnamed value or block.
    next_number: u32,
}

impl<'a> Function<'a> {
    /// Parses `definition`, which lies in `source`. Named types and metadata are looked up in
    /// `module`.
    pub fn read(
        source: Source<'a>,
        definition: &Definition<'a>,
        module: &Module<'_>,
        dialect: Dialect,
    ) -> Result<Function<'a>> {
        let mut function = Function {
            source,
            statements: Vec::new(),
            successors: Vec::new(),
            is_kernel: definition.is_kernel(source),
            may_inline_fast_math: false,
            shadows_type: false,
            values: FxHashMap::default(),
            labels: FxHashMap::default(),
            tokens: Vec::new(),
            next_number: 0,
        };
        let header = definition.read_header(source);
        let parameters = header
            .split_parameters()
            .0
            .split(|token| token.text == "," && token.depth == 1);
        for parameter in parameters
            .filter(|parameter| parameter.first().is_some_and(|first| first.text != "..."))
        {
            let name = parameter[1..]
                .last()
                .filter(|last| last.kind == TokenKind::Local);
            let mut statement =
                function.create_statement(0..0, parameter[0].start..parameter[0].start);
            statement.value_type =
                read_leading_type(Cursor::new(source, parameter), module, dialect);
            statement.excluded_classes = read_excluded_classes(source, parameter);
            statement.hint =
                hint::read_range_attribute(Cursor::new(source, parameter)).map(Box::new);
            function.push_statement(statement, name.copied(), true)?;
        }
        let body: Vec<Token<'a>> =
            tokenize(source, definition.body.clone()).collect::<Result<_>>()?;
        function.may_inline_fast_math = (body.iter().chain([&definition.name])).any(|token| {
            let is_assembly_reciprocal =
                token.text.starts_with('"') && token.text.contains("rcp.approx");
            is_assembly_reciprocal
                || token.kind == TokenKind::Global
                    && module.fast_math_callees.contains(token.name())
        });
        let (mut start, mut is_block_open) = (0, false);
        while start < body.len() {
            let label = Some(body[start]).filter(|token| token.kind == TokenKind::Label);
            if label.is_some() && is_block_open {
                return Err(source.make_error(
                    body[start].start,
                    "the block before this label does not end in a terminator such as `br`",
                ));
            } else if !is_block_open && body[start].text != "uselistorder" {
                function.start_block(label)?;
            }
            let end = (start + 1..body.len())
                .find(|&index| label.is_some() || starts_statement(source, &body, index))
                .unwrap_or(body.len());
            is_block_open =
                label.is_some() || function.read_statement(&body, start..end, module, dialect)?;
            start = end;
        }
        if is_block_open || body.is_empty() {
            return Err(source.make_error(
                definition.body.end,
                "the function's last block does not end in a terminator such as `ret`",
            ));
        }
        function.tokens = body;
        function.resolve_names(module)?;
        Ok(function)
    }

    /// Returns the tokens of `statement`; none for a parameter.
    pub fn get_tokens(&self, statement: &Statement<'_>) -> &[Token<'a>] {
        &self.tokens[statement.tokens.clone()]
    }

    fn create_statement(&self, tokens: Range<usize>, span: Range<usize>) -> Statement<'a> {
        Statement {
            span,
            name: None,
            block: self.successors.len().saturating_sub(1),
            instruction: None,
            uses: SmallVec::new(),
            debug_location: None,
            kind: StatementKind::Other,
            value_type: None,
            excluded_classes: Classes::empty(),
            hint: None,
            tokens,
        }
    }

    /// Returns the lookup key of a new value or block: its `name`, or the next number if it is
    /// unnamed. Fails if `name` is already defined.
    fn assign_key(&mut self, name: Option<Token<'a>>) -> Result<Cow<'a, str>> {
        let key = name.map_or_else(|| self.next_number.to_string().into(), |name| name.to_key());
        if let Ok(number) = key.parse::<u32>() {
            self.next_number = number.saturating_add(1);
        }
        match name.filter(|_| self.values.contains_key(&key) || self.labels.contains_key(&key)) {
            Some(name) => Err(self
                .source
                .make_error(name.start, format!("`%{key}` is defined twice"))),
            None => Ok(key),
        }
    }

    fn start_block(&mut self, label: Option<Token<'a>>) -> Result<()> {
        let key = self.assign_key(label)?;
        self.labels.insert(key, self.successors.len());
        self.successors.push(Vec::new());
        Ok(())
    }

    /// Appends `statement`, and registers its result under `name` if it `has_value`.
    fn push_statement(
        &mut self,
        mut statement: Statement<'a>,
        name: Option<Token<'a>>,
        has_value: bool,
    ) -> Result<()> {
        if has_value {
            let key = self.assign_key(name)?;
            statement.name =
                Some(name.map_or_else(|| format!("%{key}").into(), |name| name.text.into()));
            self.values.insert(key, self.statements.len());
        }
        self.statements.push(statement);
        Ok(())
    }

    /// Parses `body[range]` as a statement and appends it. Returns whether its block continues.
    fn read_statement(
        &mut self,
        body: &[Token<'a>],
        range: Range<usize>,
        module: &Module<'_>,
        dialect: Dialect,
    ) -> Result<bool> {
        let tokens = &body[range.clone()];
        let mut statement =
            self.create_statement(range, tokens[0].start..tokens[tokens.len() - 1].end());
        let mut cursor = Cursor::new(self.source, tokens);
        let name = (tokens[0].kind == TokenKind::Local).then(|| cursor.advance());
        if name.is_some() {
            cursor.expect("=")?;
        }
        let opcode = cursor.peek();
        if !matches!(opcode.kind, TokenKind::Word | TokenKind::Hash) {
            return Err(cursor.create_expected_error("an instruction"));
        }
        let outer_tokens = || cursor.remaining.iter().filter(|token| token.depth == 0);
        let is_call = outer_tokens()
            .take(2)
            .any(|token| ["call", "invoke", "callbr"].contains(&token.text));
        let callee = outer_tokens()
            .find(|token| is_call && token.kind == TokenKind::Global)
            .map_or("", Token::name);
        statement.kind = match opcode.text {
            _ if opcode.kind == TokenKind::Hash || callee.starts_with("llvm.dbg.") => {
                StatementKind::Debug
            }
            "uselistorder" => StatementKind::UseListOrder,
            "fdiv" => StatementKind::Division("fdiv"),
            _ if callee.starts_with("llvm.sqrt") => StatementKind::Division("sqrt"),

            _ if callee.starts_with("llvm.") && name.is_some() => StatementKind::Arithmetic,
            _ => StatementKind::Other,
        };
        statement.instruction = instruction::read_instruction(cursor, module, dialect)?;
        if statement.instruction.is_none() {
            statement.hint = hint::read_hint(cursor, module, dialect).map(Box::new);
        }
        statement.debug_location = tokens
            .windows(2)
            .find(|pair| pair[0].text == "!dbg" && pair[1].text[1..].parse::<u32>().is_ok())
            .map(|pair| pair[1].text);
        let flags: Flags = outer_tokens()
            .take_while(|token| token.kind == TokenKind::Word)
            .filter_map(|token| Flags::from_llvm_name(token.text))
            .collect();
        statement.excluded_classes =
            flags.get_poison_classes() | read_excluded_classes(self.source, cursor.remaining);

        let is_void = match is_call {
            true => outer_tokens()
                .take_while(|token| !matches!(token.kind, TokenKind::Global | TokenKind::Local))
                .any(|token| token.text == "void"),
            false => {
                opcode.kind == TokenKind::Hash
                    || VOID_OPCODES.contains(&opcode.text)
                    || TERMINATORS.contains(&opcode.text)
            }
        };
        let stays_open =
            !TERMINATORS.contains(&opcode.text) && statement.kind != StatementKind::UseListOrder;
        self.push_statement(statement, name, name.is_some() || !is_void)?;
        Ok(stays_open)
    }

    /// Fills in each statement's `uses` and each block's successors. Fails on an undefined name.
    fn resolve_names(&mut self, module: &Module<'_>) -> Result<()> {
        for statement in &mut self.statements {
            let tokens = &self.tokens[statement.tokens.clone()];
            for (index, token) in tokens
                .iter()
                .enumerate()
                .skip(1)
                .filter(|(_, token)| token.kind == TokenKind::Local)
            {
                let name = &*token.to_key();
                let in_block_address = index >= 4 && tokens[index - 4].text == "blockaddress";
                if tokens[index - 1].text == "label" {
                    let successor = self.labels.get(name).ok_or_else(|| {
                        self.source
                            .make_error(token.start, format!("there is no block `{}`", token.text))
                    })?;
                    self.successors[statement.block].extend(
                        (statement.kind != StatementKind::UseListOrder).then_some(*successor),
                    );
                } else if let Some(&value) = self.values.get(name) {
                    statement.uses.push(value);
                    self.shadows_type |= module.types.contains(token.name());
                } else if !module.types.contains(token.name())
                    && !self.labels.contains_key(name)
                    && !in_block_address
                {
                    return Err(self
                        .source
                        .make_error(token.start, format!("`{}` is not defined", token.text)));
                }
            }
        }
        Ok(())
    }
}

/// Whether `body[index]` is the first token of a statement. IR has no statement separator. A
/// statement starts at a label, at `%name =`, at a keyword that only starts statements, or at an
/// opcode that begins a line or follows an operand and is not part of a constant expression.
fn starts_statement(source: Source<'_>, body: &[Token<'_>], index: usize) -> bool {
    let (token, previous) = (body[index], body[index - 1]);
    if token.depth > 0 {
        return false;
    }
    match token.kind {
        TokenKind::Label => true,
        TokenKind::Local => body.get(index + 1).is_some_and(|next| next.text == "="),
        TokenKind::Hash => token.text.starts_with("#dbg_"),
        TokenKind::Word if ["=", "tail", "musttail", "notail"].contains(&previous.text) => false,
        TokenKind::Word
            if TERMINATORS.contains(&token.text) || VOID_OPCODES.contains(&token.text) =>
        {
            true
        }
        TokenKind::Word => {
            let after_operand = matches!(previous.kind, TokenKind::Local | TokenKind::Metadata)
                || previous.text.starts_with(|c: char| c.is_ascii_digit());
            let begins_line =
                || after_operand || source.text[previous.end()..token.start].contains('\n');
            let is_opcode = || {
                OPAQUE_OPCODES.contains(&token.text)
                    || INSTRUCTIONS.iter().any(|(opcode, _)| *opcode == token.text)
            };
            begins_line() && is_opcode() && body.get(index + 1).is_some_and(|next| next.text != "(")
        }
        _ => false,
    }
}
