//! A rule, typed for one float format.
//!
//! `halve: x / 2 = x * 0.5` becomes three [`Rule`]s, its variants for f16, f32 and f64. The source
//! and the replacement share one [`Pattern`], so the replacement refers to matched values by index:
//!
//! ```text
//! 0: x    1: 2      2: step 0 / step 1    (source_root)
//!         3: 0.5    4: step 0 * step 3    (replacement_root)
//! ```

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::{Atom, Guard};
use crate::error::{Result, Source};
use crate::float::{Format, ValueRange};
use crate::ir::{Flags, Node, Op, PatternId, TermId, Terms, Ulps};
use crate::rules::syntax::{
    Expr, Pattern, RuleSyntax, Step, TypeChecker, TypingContext, normalize_to_one_line, parse_list,
};
use crate::semantics::{Machine, specifies_nan_bits};

/// A user and its operand in the source of a rule: the opcode and the required flags of each.
pub type OperandPair = [(Op, Flags); 2];

/// Everything about one match that a guard or a proof can depend on. Each vector has one element
/// for each step of the rule's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RuleInstance {
    pub machine: Machine,
    /// The flags and the `!fpmath` bound of each operation.
    pub attributes: Vec<(Flags, Ulps)>,
    /// The bit pattern of each step that matched a constant.
    pub constants: Vec<Option<u64>>,
    /// The range of each variable.
    pub ranges: Vec<Option<ValueRange>>,
}

/// One rule at one format. The steps of `pattern` up to `source_root` are matched, and the later
/// ones are built.
#[derive(Clone, Debug)]
pub struct Rule {
    pub name: Arc<str>,
    pub format: Format,
    pub pattern: Pattern,
    pub source_root: PatternId,
    pub replacement_root: PatternId,
    /// Whether the two sides are bit-identical (`=`). Otherwise the replacement refines the source.
    pub is_equality: bool,
    pub guard: Guard,
    /// The text of the source and the replacement.
    pub statement: String,
    /// The text of each comma-separated condition of the guard.
    pub conditions: Vec<String>,
    /// The flags after `keeping`: new arithmetic gets each that all matched arithmetic has.
    pub kept_flags: Flags,
    /// Whether a created division is unmoved if all matched arithmetic is.
    pub keeps_marks: bool,
    /// The fast-math flags that the root must have.
    pub required_root_flags: Flags,
    /// The inner steps on which the guard requires `arcp`, `contract` or `reassoc`. Such a flag
    /// permits rewriting one use of the value independently of its other uses.
    pub flag_permitted_steps: Vec<PatternId>,
    /// The inner steps that the guard names in `joint(...)`.
    pub joint_steps: Vec<PatternId>,

    /// Present if the guard has `verified`: whether each instance seen so far was proved.
    pub instance_cache: Option<Arc<Mutex<FxHashMap<RuleInstance, bool>>>>,
}

fn get_identifier(expr: &Expr<'_>) -> String {
    expr.as_application()
        .map(|(name, _)| name)
        .unwrap_or_default()
}

impl Rule {
    /// Type-checks `text` once for each format in its `for` clause, or for every format.
    pub fn build_variants<'a>(source: Source<'a>, text: &RuleSyntax<'a>) -> Result<Vec<Rule>> {
        let format = |expr: &Expr<'_>| {
            get_identifier(expr)
                .parse()
                .map_err(|error: crate::error::Error| source.make_error(expr.offset, error.message))
        };
        let mut formats: Vec<Format> = text.types.iter().map(format).collect::<Result<_>>()?;
        if formats.is_empty() {
            formats = Format::ALL.to_vec();
        }
        formats
            .into_iter()
            .map(|format| Rule::with_assumptions(source, text, format, &[]))
            .collect()
    }

    /// Type-checks `text` for `format`, and adds the conditions in `assumptions` to its guard.
    pub fn with_assumptions<'a>(
        source: Source<'a>,
        text: &RuleSyntax<'a>,
        format: Format,
        assumptions: &[Source<'a>],
    ) -> Result<Rule> {
        let parse_kept_flag = |expr: &Expr<'_>| match get_identifier(expr).as_str() {
            "licences" | "licenses" => Ok(Flags::REWRITE_FLAGS),
            name => Flags::from_llvm_name(name)
                .filter(|&flag| Flags::REWRITE_FLAGS.contains(flag))
                .ok_or_else(|| {
                    source.make_error(
                        expr.offset,
                        "a rule can keep `arcp`, `contract`, `reassoc`, or all `licences`",
                    )
                }),
        };
        let kept_flags = text
            .kept_flags
            .iter()
            .map(parse_kept_flag)
            .collect::<Result<_>>()?;

        let mut checker = TypeChecker::new(source, format, TypingContext::Source);
        let source_root = checker.infer_term(&text.source)?;
        if !matches!(&checker.pattern[source_root], Step::Node(node) if !node.op.is_leaf()) {
            return Err(checker.make_error(&text.source, "the left side must be an operation"));
        }
        checker.context = TypingContext::Replacement(source_root);
        let mut guard = Guard::from_conditions(&checker, &text.guards)?;
        for &assumption in assumptions {
            checker.source = assumption;
            guard = Guard::All(vec![
                guard,
                Guard::from_conditions(&checker, &parse_list(assumption)?)?,
            ]);
        }
        checker.source = source;
        let count_deferred = |atoms: Vec<&Atom>| {
            atoms
                .iter()
                .filter(|atom| matches!(atom, Atom::Joint(_) | Atom::Verified))
                .count()
        };
        if count_deferred(guard.collect_atoms()) != count_deferred(guard.collect_required_atoms()) {
            return Err(source.make_error(
                text.offset,
                "`joint` and `verified` cannot be used under `or` or `not`",
            ));
        }
        let replacement_root =
            checker.check_term(&text.replacement, checker.pattern[source_root].ty())?;
        if replacement_root == source_root {
            return Err(
                checker.make_error(&text.replacement, "the right side is the left side itself")
            );
        }
        let (mut flag_permitted_steps, mut joint_steps, mut required_root_flags) =
            (Vec::new(), Vec::new(), Flags::empty());
        for atom in guard.collect_required_atoms() {
            match *atom {
                Atom::Flag(flag, node) if node == source_root => required_root_flags |= flag,
                Atom::Flag(flag, node) if Flags::REWRITE_FLAGS.intersects(flag) => {
                    flag_permitted_steps.push(node)
                }
                Atom::Joint(node) => joint_steps.push(node),
                _ => {}
            }
        }
        let instance_cache = guard
            .collect_required_atoms()
            .iter()
            .any(|atom| matches!(atom, Atom::Verified))
            .then(Arc::default);
        // An `=` may be applied in both directions. A NaN with specified bits refines an arbitrary
        // NaN, but not the reverse, so `-0 - x = -x` is treated as `=>`. A replacement that is a
        // variable is exempt: extraction never replaces a variable by a term that uses it.
        let specifies_nan = |root: PatternId| {
            specifies_nan_bits(root, |step| match &checker.pattern[step] {
                Step::Node(node) => Some(*node),
                Step::Computed(_, ty) => Some(Node::constant(*ty, 0)),
                Step::Variable { .. } => None,
            })
        };
        let is_variable = matches!(checker.pattern[replacement_root], Step::Variable { .. });
        let is_equality = text.is_equality
            && (is_variable || specifies_nan(source_root) || !specifies_nan(replacement_root));
        Ok(Rule {
            name: text.name.into(),
            format,
            pattern: checker.pattern,
            source_root,
            replacement_root,
            is_equality,
            guard,
            statement: normalize_to_one_line(text.statement),
            conditions: text
                .guard_texts
                .iter()
                .copied()
                .map(normalize_to_one_line)
                .collect(),
            kept_flags,
            keeps_marks: text
                .kept_flags
                .iter()
                .any(|expr| Flags::from_llvm_name(&get_identifier(expr)).is_none()),
            required_root_flags,
            flag_permitted_steps,
            joint_steps,

            instance_cache,
        })
    }

    /// Builds the unguarded rule that replaces the term `from` by the term `to`. The inputs are
    /// named `x`, `x1`, `x2` and so on.
    pub fn from_terms(
        name: Arc<str>,
        statement: String,
        terms: &Terms,
        [from, to]: [TermId; 2],
    ) -> Rule {
        let (mut pattern, mut positions) = (
            Pattern::default(),
            FxHashMap::<TermId, PatternId>::default(),
        );
        for root in [from, to] {
            let live = terms.mark_reachable([root]);
            for id in terms.ids().filter(|&id| live[usize::from(id)]) {
                let node = terms[id];
                if positions.contains_key(&id) {
                    continue;
                }
                pattern.steps.push(match node.op {
                    Op::Input(index) => Step::Variable {
                        name: if index == 0 {
                            "x".to_owned()
                        } else {
                            format!("x{index}")
                        },
                        ty: node.ty,
                        constant: false,
                    },
                    _ => Step::Node(
                        node.with_args(
                            &node
                                .args()
                                .iter()
                                .map(|arg| positions[arg])
                                .collect::<Vec<_>>(),
                        ),
                    ),
                });
                positions.insert(id, (pattern.steps.len() - 1).into());
            }
        }
        Rule {
            name,
            format: terms[from].format().unwrap_or(Format::F32),
            pattern,
            source_root: positions[&from],
            replacement_root: positions[&to],
            is_equality: false,
            guard: Guard::All(Vec::new()),
            statement,
            conditions: Vec::new(),
            kept_flags: Flags::empty(),
            keeps_marks: false,
            required_root_flags: Flags::empty(),
            flag_permitted_steps: Vec::new(),
            joint_steps: Vec::new(),
            instance_cache: None,
        }
    }

    fn filter_operations(steps: &[Step]) -> impl DoubleEndedIterator<Item = &Node<PatternId>> {
        steps.iter().filter_map(|step| match step {
            Step::Node(node) if !node.op.is_leaf() => Some(node),
            _ => None,
        })
    }

    /// Returns the operations of the source, with the root last.
    pub fn get_source_operations(&self) -> impl DoubleEndedIterator<Item = &Node<PatternId>> {
        Rule::filter_operations(&self.pattern.steps[..=usize::from(self.source_root)])
    }

    /// Returns each operation of the source paired with each of its operands that is an operation.
    pub fn collect_operand_pairs(&self) -> Vec<OperandPair> {
        let atoms = self.guard.collect_required_atoms();
        let get_operation = |step: PatternId| match &self.pattern[step] {
            Step::Node(node) if !node.op.is_leaf() => {
                let required_flags = atoms.iter().filter_map(|atom| match atom {
                    Atom::Flag(flag, node) if *node == step => Some(*flag),
                    _ => None,
                });
                Some((*node, required_flags.collect::<Flags>()))
            }
            _ => None,
        };
        let mut pairs = Vec::new();
        for (user, user_flags) in
            (0..=usize::from(self.source_root)).filter_map(|step| get_operation(step.into()))
        {
            for (operand, flags) in user.args().iter().filter_map(|&step| get_operation(step)) {
                pairs.push([(user.op, user_flags), (operand.op, flags)]);
                // The matcher can reach a product through the edge from a division that it
                // replaces.
                pairs.extend(
                    (operand.op == Op::Mul).then_some([(user.op, user_flags), (Op::Div, flags)]),
                );
            }
        }
        pairs
    }

    /// Returns the replacement's operations that depend on the root's first operand, if that is a
    /// variable. Divisions by one divisor cannot share these.
    pub fn collect_numerator_dependent_operations(&self) -> Vec<&Node<PatternId>> {
        let mut depends = vec![false; self.pattern.steps.len()];
        let Some(&first) = self
            .get_source_operations()
            .next_back()
            .and_then(|root| root.args().first())
        else {
            return Vec::new();
        };
        depends[usize::from(first)] = matches!(self.pattern[first], Step::Variable { .. });
        let mut nodes = Vec::new();
        for (index, step) in self
            .pattern
            .steps
            .iter()
            .enumerate()
            .skip(usize::from(self.source_root) + 1)
        {
            if let Step::Node(node) = step
                && node.args().iter().any(|&arg| depends[usize::from(arg)])
            {
                depends[index] = true;
                nodes.push(node);
            }
        }
        nodes
    }

    /// Returns the operations of the source that the replacement uses as operands or as its result.
    pub fn collect_reused_steps(&self) -> Vec<PatternId> {
        let operands = self
            .get_replacement_operations()
            .flat_map(|node| node.args().iter().copied());
        let mut steps: Vec<PatternId> = operands.chain([self.replacement_root]).collect();
        steps.retain(|&step| {
            step <= self.source_root
                && matches!(&self.pattern[step], Step::Node(node) if !node.op.is_leaf())
        });
        steps
    }

    /// Returns this rule with `guard` as an additional condition.
    pub fn with_guard(&self, guard: Guard) -> Rule {
        Rule {
            guard: Guard::All(vec![self.guard.clone(), guard]),
            ..self.clone()
        }
    }

    /// Parses `source` as conditions on this rule's variables.
    pub fn parse_guard(&self, source: Source<'_>) -> Result<Guard> {
        let checker =
            TypeChecker::with_pattern(source, self.format, &self.pattern, self.source_root);
        Guard::from_conditions(&checker, &parse_list(source)?)
    }

    /// Returns the operations that the replacement creates.
    pub fn get_replacement_operations(&self) -> impl Iterator<Item = &Node<PatternId>> {
        Rule::filter_operations(&self.pattern.steps[usize::from(self.source_root) + 1..])
    }
}
