//! Checks one application of a rewrite rule: that it is an instance of a theorem.
//!
//! ```text
//! rule:      a / b => a * rcp(b)  if ulp >= 2.5, flush, magnitude(b) <= 2^125
//! bindings:  a = %x,  b = %y,  root = fdiv %x, %y, !fpmath 2.5
//! ```
//!
//! Nothing is searched for. The bindings name a term for each step of the rule's source, and
//! [`check_application`] tests that those terms have the source's shape and flags, evaluates the
//! guard on them, and builds the replacement itself.
//!
//! A shipped rule is an axiom, which the test suite proves for every shipped chip. Any other rule,
//! and any rule with the guard `verified`, is proved here for the instance at hand.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{Rejection, require};
use crate::backend::Target;
use crate::float::{Classes, Real, ValueRange};
use crate::ir::{Flags, Marks, Node, Op, PatternId, TermId, Terms};
use crate::prove::{Prover, is_verified};
use crate::rules::syntax::{Quantity, Step};
use crate::rules::{GuardContext, Rule, RuleInstance, Rules, Substitution, build_steps};
use crate::semantics::{Isa, Machine};

/// The term that one step of a rule's source stands for.
#[derive(Clone, Debug)]
pub struct Binding {
    pub term: TermId,
    /// The flags that the rule is applied with. They may be fewer than the term has.
    pub flags: Flags,
    /// The marks that the rule is applied with. They affect no result, so any are accepted.
    pub marks: Marks,
    /// The indices of earlier rewrites that lead from the user's operand to `term`. To fuse
    /// `a / b + c`, the step `x * y` of `x * y + z` is reached through `a / b => a * rcp(b)`.
    pub path: Vec<usize>,
}

/// A rule, with a binding for each step of its source.
#[derive(Clone, Debug)]
pub struct RuleApplication<'r> {
    pub rule: &'r Rule,
    pub bindings: Vec<Binding>,
}

/// What a valid application establishes: `replacement` refines `root`, under two conditions that
/// involve other applications.
pub(super) struct Rewrite<'r> {
    pub rule: &'r Rule,
    pub root: TermId,
    pub replacement: TermId,
    pub is_axiom: bool,
    /// The matched operations, including `root`.
    pub operations: Vec<TermId>,
    /// First condition: the terms of each pair are equal. They are the links of the paths.
    pub links: Vec<(TermId, TermId)>,
    /// Second condition: nothing else observes these inner operations, for which the rule picks one
    /// of several results. The flag says that all applications of the rule pick the same (`joint`).
    pub absorbed: Vec<(TermId, bool)>,
}

/// Checks `application`, whose paths index `earlier`, and adds its replacement to `terms`.
pub(super) fn check_application<'r>(
    terms: &mut Terms,
    prover: &Prover,
    earlier: &[Rewrite<'r>],
    application: &RuleApplication<'r>,
) -> Result<Rewrite<'r>, Rejection> {
    let RuleApplication { rule, bindings } = application;
    let steps = &rule.pattern.steps[..=usize::from(rule.source_root)];
    require(bindings.len() == steps.len(), Rejection::PatternMismatch)?;
    let is_shipped = is_shipped(rule);
    let is_axiom =
        is_shipped && rule.instance_cache.is_none() && is_proved_for(rule, terms.machine.isa);
    let (mut operations, mut links, mut absorbed) = (Vec::new(), Vec::new(), Vec::new());
    // For each step: the term that its user has as an operand, and the bound term with the flags
    // that the rule is applied with.
    let (mut values, mut substitution) = (SmallVec::<[TermId; 24]>::new(), Vec::new());

    for (index, (step, binding)) in steps.iter().zip(bindings).enumerate() {
        let (step_id, mut node) = (PatternId::from(index), terms[binding.term]);
        require(
            matches_step(step, &node, &values),
            Rejection::PatternMismatch,
        )?;
        // `arcp`, `contract` and `reassoc` permit rewriting one use of a value alone.
        let is_per_use = is_shipped && rule.flag_permitted_steps.contains(&step_id);
        require(
            binding.path.is_empty() || is_per_use,
            Rejection::SplitChoice,
        )?;
        let path: Option<Vec<&Rewrite<'_>>> =
            (binding.path.iter().map(|&index| earlier.get(index))).collect();
        let path = path.ok_or(Rejection::UndefinedValue)?;
        let mut roots = (path.iter().map(|rewrite| rewrite.root)).chain([binding.term]);
        values.extend(roots.next());
        links.extend(path.iter().map(|rewrite| rewrite.replacement).zip(roots));

        if matches!(step, Step::Node(_)) && !node.op.is_leaf() {
            let usable_flags = get_usable_flags(terms, &node, &path);
            require(usable_flags.contains(binding.flags), Rejection::GainedFlag)?;
            node.clear_implicit_state();
            (node.flags, node.marks) = (binding.flags, binding.marks);
            operations.push(binding.term);
            // The proof of a user's rule may also have picked the bits of a NaN, or a zero's sign.
            let picks_result = !is_shipped || is_choice(terms, binding.term);
            if step_id != rule.source_root && !is_per_use && picks_result {
                absorbed.push((
                    binding.term,
                    is_axiom && rule.joint_steps.contains(&step_id),
                ));
            }
        }
        substitution.push(terms.add(node));
    }

    let context = InstanceContext {
        rule,
        substitution: Substitution {
            terms,
            bindings: &substitution,
        },
    };
    require(
        rule.guard.evaluate(&context) == Some(true),
        Rejection::GuardNotSatisfied,
    )?;
    let has_theorem = is_axiom || is_verified(rule, context.to_instance(), prover);
    require(has_theorem, Rejection::UnprovedRule)?;
    let replacement = build_replacement(terms, rule, &substitution, values)?;
    Ok(Rewrite {
        rule,
        root: bindings[steps.len() - 1].term,
        replacement,
        is_axiom,
        operations,
        links,
        absorbed,
    })
}

/// What the guard of `rule` may rely on under `substitution`.
struct InstanceContext<'a> {
    rule: &'a Rule,
    substitution: Substitution<'a>,
}

impl InstanceContext<'_> {
    /// The range of `step`, if it is a variable. A proof covers poison only in variables, and the
    /// range of a term says nothing about the inputs for which it is poison.
    fn get_variable_range(&self, step: PatternId) -> Option<ValueRange> {
        let is_variable = matches!(self.rule.pattern[step], Step::Variable { .. });
        is_variable.then(|| self.substitution.get_range(step))?
    }

    fn to_instance(&self) -> RuleInstance {
        let Substitution { terms, bindings } = self.substitution;
        let steps = || (0..bindings.len()).map(PatternId::from);
        let get_node = |step: PatternId| terms[bindings[usize::from(step)]];
        let get_attributes = |step: PatternId| match self.rule.pattern[step] {
            Step::Node(_) => (get_node(step).flags, get_node(step).ulps),
            _ => Default::default(),
        };
        RuleInstance {
            machine: terms.machine,
            attributes: steps().map(get_attributes).collect(),
            constants: steps().map(|step| get_node(step).as_constant()).collect(),
            ranges: steps().map(|step| self.get_variable_range(step)).collect(),
        }
    }
}

impl GuardContext for InstanceContext<'_> {
    fn get_machine(&self) -> Machine {
        self.substitution.get_machine()
    }

    fn get_flags(&self, step: PatternId) -> Option<Flags> {
        self.substitution.get_flags(step)
    }

    fn has_mark(&self, step: PatternId, mark: Marks) -> Option<bool> {
        self.substitution.has_mark(step, mark)
    }

    fn get_quantity(&self, quantity: Quantity) -> Option<Real> {
        self.substitution.get_quantity(quantity)
    }

    /// Excludes the values of an operand for which `nnan` or `ninf` makes the root poison.
    fn get_range(&self, step: PatternId) -> Option<ValueRange> {
        let Substitution { terms, bindings } = self.substitution;
        let (range, root) = (self.get_variable_range(step)?, &terms[*bindings.last()?]);
        match root.op.is_arithmetic() && root.args().contains(&bindings[usize::from(step)]) {
            true => Some(range.without(root.flags.get_poison_classes())),
            false => Some(range),
        }
    }
}

/// Whether `node` is an instance of `step`, where `values` has the terms of the earlier steps.
fn matches_step(step: &Step, node: &Node, values: &[TermId]) -> bool {
    match step {
        Step::Variable { ty, constant, .. } => {
            node.ty == *ty && (!constant || node.as_constant().is_some())
        }
        Step::Node(pattern) => {
            let operands: SmallVec<[TermId; 3]> = (pattern
                .args()
                .iter()
                .map(|&operand| values[usize::from(operand)]))
            .collect();
            (pattern.op, pattern.ty, pattern.source_type) == (node.op, node.ty, node.source_type)
                && node.with_args(&operands).canonicalize() == *node
        }
        Step::Computed(..) => false,
    }
}

/// The flags that a rule may rely on at `node`, which the rewrites of `path` lead to.
///
/// A flag must be on every operation along the path, except `afn`, which bounds the error of its
/// own operation. The new product that replaces a `contract` division may be fused too.
fn get_usable_flags(terms: &Terms, node: &Node, path: &[&Rewrite<'_>]) -> Flags {
    let replaces_division = path.last().is_some_and(|last| {
        terms[last.root].op == Op::Div && last.rule.replacement_root > last.rule.source_root
    });
    let mut flags = node.all_flags();
    if node.op == Op::Mul && replaces_division {
        flags |= Flags::CONTRACT;
    }
    (path.iter()).fold(flags, |flags, rewrite| {
        flags & (terms[rewrite.root].all_flags() | Flags::AFN)
    })
}

/// Whether the operation `id` may have several results for the same operands, poison aside.
fn is_choice(terms: &Terms, id: TermId) -> bool {
    let (node, machine) = (&terms[id], terms.machine);
    if node.op.is_bitwise() {
        return node.all_flags().contains(Flags::NSZ);
    }
    let may_flush_result = node.ty.is_float()
        && machine.may_flush(node)
        && terms.get_range(id).may_be(Classes::SUBNORMAL);
    node.all_flags().intersects(Flags::UNSAFE)
        || machine.get_error_bound(node).is_some()
        || may_flush_result
        || node.op.has_several_results()
}

/// Builds the replacement of `rule` over `values`. It inherits flags from `substitution`, and
/// computes its constants from it.
fn build_replacement(
    terms: &mut Terms,
    rule: &Rule,
    substitution: &[TermId],
    mut values: SmallVec<[TermId; 24]>,
) -> Result<TermId, Rejection> {
    let operations: Vec<Node> = (substitution.iter().zip(&rule.pattern.steps))
        .filter(|(_, step)| matches!(step, Step::Node(node) if !node.op.is_leaf()))
        .map(|(&term, _)| terms[term])
        .collect();
    let inherit_flags = |node| rule.inherit_flags(&operations, node);
    let build_constant = |terms: &mut Terms, step: &Step| {
        let Step::Computed(number, ty) = step else {
            return None;
        };
        let value = Substitution {
            terms,
            bindings: substitution,
        }
        .evaluate_number(number)?;
        Some(terms.add(Step::round_to_constant(&value, *ty)?))
    };
    build_steps(
        terms,
        &rule.pattern,
        &mut values,
        inherit_flags,
        build_constant,
    )
    .ok_or(Rejection::UndefinedValue)?;
    Ok(values[usize::from(rule.replacement_root)])
}

/// Whether `rule` is one of the embedded rules. They are identified by address, so that a modified
/// copy or another rule with the same name is not.
fn is_shipped(rule: &Rule) -> bool {
    static ADDRESSES: LazyLock<FxHashSet<usize>> =
        LazyLock::new(|| Rules::builtin().iter().map(get_address).collect());
    ADDRESSES.contains(&get_address(rule))
}

fn get_address(rule: &Rule) -> usize {
    std::ptr::from_ref(rule).addr()
}

/// Whether the test suite proves the shipped `rule` for `isa`. It does if a shipped chip has all
/// the replacement's instructions; a user's cost model may add others.
fn is_proved_for(rule: &Rule, isa: Isa) -> bool {
    static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(|| {
        Target::names()
            .into_iter()
            .flat_map(Target::named)
            .collect()
    });
    TARGETS.iter().any(|target| {
        target.isa() == isa
            && (rule.get_replacement_operations()).all(|node| target.supports_node(node))
    })
}
