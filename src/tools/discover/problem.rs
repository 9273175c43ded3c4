//! The specification of one search: an expression with its flags, accuracy and assumptions, on one
//! target.
//!
//! [`Problem`] splits the expression into the part to synthesize and its operands. In
//! `(x + 1) / 3`, `x` is an input, `x + 1` is the only operand, and 3 is the constant `C`. It is
//! also the search's interface to the cost model, the optimizer, the printer and the prover.

use super::condition::GuardCondition;
use crate::backend::{AssemblyWriter, Cycles, Target};
use crate::error::{Error, ErrorKind, Result};
use crate::float::{Format, Mode};
use crate::frontend::expression::Expression;
use crate::frontend::llvm::{Dialect, NEWEST_VERSION};
use crate::ir::{Body, Flags, Node, Op, PatternId, TermId, Terms, Type, Ulps};
use crate::optimize::Engine;
use crate::optimize::driver::{LoweredSequence, Options};
use crate::prove::{Claim, Prover};
use crate::rules::syntax::printer::{TermNames, format_float, format_inline};
use crate::rules::{LoweringPurpose, Rules};
use crate::semantics::Machine;

/// The maximum number of inputs, and of operands. The prover splits at most four inputs into cases.
const MAX_OPERANDS: usize = 4;
/// The maximum size of the expression as a tree.
const MAX_TERMS: usize = 64;

/// An expression for which a cheaper sequence is sought.
pub struct Problem<'a> {
    pub target: &'a Target,
    pub prover: &'a Prover,
    pub format: Format,
    pub body: Body,
    pub root: TermId,
    pub inputs: Vec<TermId>,
    /// The values that a sequence starts from: the maximal non-constant subterms that contain no
    /// division or square root.
    pub operands: Vec<TermId>,
    /// The constant that `C` stands for.
    pub constant: Option<TermId>,
    /// The names of the inputs and operands in the discovered rule.
    pub names: TermNames,
    dialect: Dialect,
    /// An optimizer engine with no rules, used only for its cost model.
    cost_engine: Engine<'a>,
}

/// A sequence that may compute a problem's expression. `terms` extends the problem's terms, so the
/// problem's ids are valid in it.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub terms: Terms,
    pub result: TermId,
    pub names: TermNames,
}

impl<'a> Problem<'a> {
    pub fn new(expression: &Expression, options: &'a Options) -> Result<Problem<'a>> {
        static NO_RULES: std::sync::LazyLock<Rules> = std::sync::LazyLock::new(Rules::default);
        let target = options.require_target()?;
        let machine = target.resolve_machine(options.denormals_f32, options.denormals)?;
        // `reassoc` allows any identity of real algebra, which testing on examples cannot check.
        let mut expression = expression.clone();
        expression.flags -= Flags::REASSOC;
        let (body, _) = expression.build_body(machine)?;
        let terms = &body.terms;
        let [root] = body.roots[..] else {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "discover takes one expression at a time",
            ));
        };
        let live = terms.mark_reachable([root.term]);
        let live = || terms.ids().filter(|&id| live[usize::from(id)]);
        let (mut divides, mut tree_sizes) = (vec![false; terms.len()], vec![1_usize; terms.len()]);
        for id in live() {
            // A rule's left side is printed as a tree, so a shared subterm counts once per use.
            let operand_sizes = terms[id]
                .args()
                .iter()
                .map(|&arg| tree_sizes[usize::from(arg)]);
            tree_sizes[usize::from(id)] = operand_sizes.fold(1, usize::saturating_add);
            let operand_divides = terms[id]
                .args()
                .iter()
                .any(|&arg| divides[usize::from(arg)]);
            divides[usize::from(id)] = operand_divides || terms[id].op.is_division();
        }
        if !divides[usize::from(root.term)] || !terms[root.term].ty.is_float() {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "the expression must have a floating-point result, and \
                 divide or take the square root of an input",
            ));
        }
        let mut leaves: Vec<TermId> = (live().filter(|&id| divides[usize::from(id)]))
            .flat_map(|id| terms[id].args().iter().copied())
            .filter(|&arg| !divides[usize::from(arg)])
            .collect();
        leaves.sort_unstable();
        leaves.dedup();
        let (constants, operands): (Vec<TermId>, Vec<TermId>) = leaves
            .iter()
            .partition(|&&id| terms[id].as_constant().is_some());
        let inputs: Vec<TermId> = live().filter(|&id| terms.get_input(id).is_some()).collect();
        if inputs.len().max(operands.len()) > MAX_OPERANDS
            || tree_sizes[usize::from(root.term)] > MAX_TERMS
        {
            return Err(Error::new(
                ErrorKind::LimitExceeded,
                format!(
                    "discover takes at most {MAX_OPERANDS} inputs and {MAX_TERMS} nodes; \
                     search for each division separately"
                ),
            ));
        }
        let is_symbolic = |&id: &TermId| {
            let value = terms[id].ty.format().zip(terms[id].as_constant());
            value.is_some_and(|(format, bits)| {
                let value = format.decode(bits);
                format == expression.format && value.is_finite() && value != 1.0
            })
        };
        let dialect = Dialect::new(machine, options.llvm_version.unwrap_or(NEWEST_VERSION));
        Ok(Problem {
            target,
            prover: &options.prover,
            format: expression.format,
            root: root.term,
            constant: constants.into_iter().find(is_symbolic),
            names: assign_names(terms, &inputs, &operands),
            inputs,
            operands,
            dialect,
            cost_engine: Engine::new(target, machine, &NO_RULES, &options.prover, |_| false),
            body,
        })
    }

    pub fn terms(&self) -> &Terms {
        &self.body.terms
    }

    pub fn machine(&self) -> Machine {
        self.dialect.machine
    }

    /// Whether the target has `node`, the IR writer can emit it, and the batch evaluator supports
    /// its types.
    pub fn can_create(&self, node: &Node<PatternId>) -> bool {
        let fits_lanes = |ty: Type| ty.is_float() || ty.width() <= 32;
        fits_lanes(node.ty)
            && fits_lanes(node.source_type)
            && self.target.supports_node(node)
            && self.dialect.can_write(node)
    }

    /// Returns the cycles of `results` as the target's compiler lowers them.
    pub fn compute_cycles(&self, terms: &Terms, results: &[TermId]) -> Cycles {
        (self.cost_engine)
            .lower_sequence(LoweringPurpose::Pricing, &mut terms.clone(), results)
            .1
    }

    /// Returns a closure that optimizes the expression with `rules` and returns its cycles. The
    /// closure owns its data, so it can run on another thread.
    pub fn create_optimization_task(&self, rules: Rules) -> impl FnOnce() -> Cycles + Send + use<> {
        let (target, dialect, mut body) = (self.target.clone(), self.dialect, self.body.clone());
        let prover = self.prover.clone();
        move || {
            let engine = Engine::new(&target, dialect.machine, &rules, &prover, |node| {
                dialect.can_write(node)
            });
            engine.optimize_body(&mut body).cycles_after
        }
    }

    /// Prints `candidate` in the target's assembly, or returns `None` if an instruction has no
    /// syntax.
    pub fn print_assembly(&self, candidate: &Candidate) -> Option<String> {
        let inputs = self
            .inputs
            .iter()
            .map(|id| (self.names[id].clone(), *id))
            .collect();
        let outputs = vec![("result".to_owned(), candidate.result)];
        let (terms, before) = (
            candidate.terms.clone(),
            self.compute_cycles(self.terms(), &[self.root]),
        );
        let printable = LoweredSequence::new(&self.cost_engine, terms, inputs, outputs, before);
        let mut assembly = AssemblyWriter::new(self.machine());
        (printable.print_with_heading(
            &mut assembly,
            self.target,
            "found",
            self.build_left_side(false).0,
        ))
        .ok()?;
        Some(assembly.finish())
    }

    /// Returns the expression itself as a candidate.
    pub fn create_identity_candidate(&self) -> Candidate {
        Candidate {
            terms: self.terms().clone(),
            result: self.root,
            names: self.names.clone(),
        }
    }

    /// Builds the claim that `candidate` refines the expression.
    pub fn build_claim(&self, candidate: &Candidate) -> Claim {
        Claim {
            terms: candidate.terms.clone(),
            conditions: Vec::new(),
            source: vec![self.root],
            replacement: vec![candidate.result],
            names: [self.names.clone(), self.names.clone()],
            inputs_are_free: true,
        }
    }

    /// Returns the left side of a rule for the expression, and the conditions that describe its
    /// ranges, flags, accuracy and denormal mode. If `symbolic`, the constant is printed as `C`.
    pub fn build_left_side(&self, symbolic: bool) -> (String, Vec<GuardCondition>) {
        let terms = self.terms();
        let mut spellings: TermNames = (self.inputs.iter())
            .map(|id| (*id, self.names[id].clone()))
            .chain((self.constant.filter(|_| symbolic)).map(|id| (id, "C".to_owned())))
            .collect();
        let mut conditions: Vec<GuardCondition> = (self.inputs.iter())
            .filter(|&&id| terms[id].ty.is_float())
            .flat_map(|&id| GuardCondition::from_range(&self.names[&id], terms.get_range(id)))
            .collect();
        let (live, mut named) = (terms.mark_reachable([self.root]), Vec::new());
        for id in terms.ids().filter(|&id| live[usize::from(id)]) {
            let node = terms[id];
            let name = (self.names.get(&id).cloned())
                .or_else(|| {
                    node.has_relaxed_semantics()
                        .then(|| format!("s{}", usize::from(id)))
                })
                .filter(|_| id != self.root && !node.op.is_leaf());
            if let Some(name) = &name {
                spellings.insert(
                    id,
                    format!("({name}: {})", format_inline(terms, id, &spellings)),
                );
                named.push((id, name.clone()));
            }
            let argument = name.map(|name| format!("({name})")).unwrap_or_default();
            let flags = node.flags.to_string();
            conditions.extend(
                (flags.split_whitespace())
                    .map(|flag| GuardCondition::Verbatim(format!("{flag}{argument}"))),
            );
            conditions.extend(
                (node.ulps != Ulps::ROUNDED)
                    .then(|| GuardCondition::Accuracy(format!("ulp{argument}"), node.ulps)),
            );
        }
        let mode = match self.machine().modes.get_mode(self.format) {
            Mode::IEEE => Some("ieee"),
            Mode::FLUSH => Some("flush"),
            _ => None,
        };
        conditions.extend(mode.map(|mode| GuardCondition::Verbatim(mode.to_owned())));
        // Keep the first `(name: expression)` of each named node, and reduce the others to `name`.
        let mut left = format_inline(terms, self.root, &spellings);
        for (id, name) in named.iter().rev() {
            let (first, rest) =
                left.split_at(left.find(&spellings[id]).map_or(0, |start| start + 1));
            left = format!("{first}{}", rest.replace(&spellings[id], name));
        }
        (left, conditions)
    }

    /// Returns the value of `C` as a literal of the rule language.
    pub fn format_constant(&self) -> Option<String> {
        Some(format_float(
            self.format
                .decode(self.terms()[self.constant?].as_constant()?),
        ))
    }
}

/// Names the inputs and operands in lower case. The user's names are not kept, since a rule would
/// read an upper-case name as a constant.
fn assign_names(terms: &Terms, inputs: &[TermId], operands: &[TermId]) -> TermNames {
    let letters = match inputs {
        [only] if terms[*only].ty.is_float() => "x",
        [_] => "n",
        _ => "abcd",
    };
    let computed = operands
        .iter()
        .filter(|&&id| !matches!(terms[id].op, Op::Input(_)));
    (inputs.iter().zip(letters.chars()))
        .chain(computed.zip("uvwz".chars()))
        .map(|(&id, letter)| (id, letter.to_string()))
        .collect()
}
