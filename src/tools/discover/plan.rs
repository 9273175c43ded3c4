//! Specializes each sketch to one problem and target, giving the [`SearchPlan`] that the search
//! runs.
//!
//! Planning resolves everything that is independent of the skeleton: it drops the instruction forms
//! that the target lacks, prices the others, and evaluates the constant pools. For
//! `div_fixup(hole(x, arithmetic), C, x)`, the plan's steps are the operand `x`, the constant `C`,
//! the hole and the `div_fixup`, and the hole has one [`InstructionChoice`] per group of forms.

use std::ops::Range;

use super::batch::PreparedOperation;
use super::constants::{ConstantEvaluator, PoolConstant, add_unconstrained_input};
use super::degree::Degree;
use super::form_pattern::{find_commuting_value, is_solvable, type_form};
use super::problem::Problem;
use super::sketches::{EntryKind, SketchCatalog, SketchEntry, get_pool_letter};
use super::typed_sketch::{HoleDeclaration, MAX_STEPS, Proximity, TypedSketch, applies_to_format};
use crate::backend::{Cycles, Target};
use crate::error::Result;
use crate::float::Format;
use crate::ir::{Node, Op, PatternId, TermId, Terms, Type};
use crate::rules::syntax::{Pattern, Step};
use crate::semantics::Machine;

/// The number of leading constants of a long pool that a report lists.
const MAX_LISTED_CONSTANTS: usize = 12;

/// One step of a sketch or of an instruction form. Operands are indices of earlier steps.
#[derive(Clone, Debug)]
pub enum PlanStep {
    /// One of the problem's operands.
    Operand(usize),
    /// Any constant in `pool_range` of `SearchPlan::constants`. If `is_solvable`, also a value
    /// solved from the examples.
    Constant {
        pool_range: Range<usize>,
        is_solvable: bool,
    },
    /// Any value of the hole that can be read as `ty`. If it commutes with the step
    /// `commutes_with`, only one order of the two is enumerated.
    Value {
        ty: Type,
        commutes_with: Option<usize>,
    },
    Apply(PreparedOperation),
    /// An index into `SearchPlan::holes`.
    Hole(usize),
}

/// One operand pattern of an instruction, such as `fma(-u, v, w)`. Its last step is its result.
pub struct InstructionForm {
    pub steps: Vec<PlanStep>,
    /// The number of `PlanStep::Value` steps.
    pub arity: usize,
    pub text: String,
}

/// The forms of one `instruction` entry that have the same cycles and result type.
pub struct InstructionChoice {
    pub forms: Vec<InstructionForm>,
    pub cycles: Cycles,
    pub ty: Type,
}

/// The operands, instructions and constants available to one hole of a sketch.
pub struct Hole {
    pub ty: Type,
    pub proximity: Proximity,
    /// The sketch steps that it may use. Each has a flag that is set if the step has no other user,
    /// so that this hole must use it. Index `MAX_STEPS + i` is operand `i` of the problem.
    pub values: Vec<(usize, bool)>,
    pub choices: Vec<InstructionChoice>,
    /// The range of `SearchPlan::constants` that its result may be if it has no instruction.
    pub constants: Range<usize>,
    /// Its constant pools as reports print them, such as `K = 1, -1`.
    pub pool_descriptions: Vec<String>,
    /// Whether its result is the sketch's, up to a final conversion, flush or `div_fixup`.
    pub is_result: bool,
}

/// A sketch specialized to one problem and target.
pub struct SearchPlan {
    pub name: String,
    pub steps: Vec<PlanStep>,
    pub result: usize,
    pub holes: Vec<Hole>,
    pub constants: Vec<PoolConstant>,
    /// The cycles of the steps outside the holes, including those that compute the operands.
    pub cycles: Cycles,
    /// The degree that the result must have, if the sketch is `homogeneous`.
    pub degree: Option<Degree>,
    pub exhaustive: bool,
}

/// Whether a register of type `ty` can be read as `as_type` without an instruction.
pub fn is_reinterpretable(ty: Type, as_type: Type) -> bool {
    ty == as_type || [ty, as_type].iter().all(|ty| ty.width() == 32)
}

/// Type-checks every entry in every format, so that errors are reported whatever the problem is.
pub fn validate_catalog(catalog: &SketchCatalog<'_>) -> Result<()> {
    let machine = Target::named(Target::names()[0])?.resolve_machine(None, None)?;
    for (entry, format) in (catalog.entries.iter()).flat_map(|e| Format::ALL.map(|f| (e, f))) {
        let evaluator = ConstantEvaluator {
            machine,
            format,
            constant: None,
        };
        match entry.kind {
            _ if !applies_to_format(entry, format)? => {}
            EntryKind::Sketch => drop(TypedSketch::new(catalog, entry, format)?),
            _ if !entry.text.guards.is_empty() => {
                return Err(
                    (entry.source).make_error(entry.text.offset, "only a sketch may have a guard")
                );
            }
            EntryKind::Constants(_) => drop(evaluator.evaluate_pool(entry, Type::Float(format))?),
            EntryKind::Instruction => (entry.list_items().into_iter())
                .try_for_each(|(item, _)| type_form(entry, item, format).map(drop))?,
            EntryKind::Set => (entry.list_items().into_iter()).try_for_each(|(item, _)| {
                catalog.expand_entry(entry.source, item, &mut Vec::new())
            })?,
        }
    }
    Ok(())
}

/// Builds a plan for each sketch that matches `problem` and whose fixed steps the target supports.
pub fn build_plans(
    catalog: &SketchCatalog<'_>,
    problem: &Problem<'_>,
    machine: Machine,
) -> Result<Vec<SearchPlan>> {
    let mut plans = Vec::new();
    for entry in &catalog.entries {
        if entry.kind != EntryKind::Sketch || !applies_to_format(entry, problem.format)? {
            continue;
        }
        let sketch = TypedSketch::new(catalog, entry, problem.format)?;
        if let Some(bindings) = sketch.match_problem(problem) {
            let planner = Planner {
                catalog,
                problem,
                machine,
                constants: Vec::new(),
            };
            plans.extend(planner.build_plan(entry.text.name, &sketch, &bindings)?);
        }
    }
    Ok(plans)
}

struct Planner<'p> {
    catalog: &'p SketchCatalog<'p>,
    problem: &'p Problem<'p>,
    /// The machine on which the examples are evaluated.
    machine: Machine,
    constants: Vec<PoolConstant>,
}

/// The evaluated pools of one hole: letter, type, and range in `Planner::constants`.
type PoolCache = Vec<(String, Type, Range<usize>)>;

impl Planner<'_> {
    /// Returns `Ok(None)` if the target lacks one of the fixed steps of `sketch`.
    fn build_plan(
        mut self,
        name: &str,
        sketch: &TypedSketch,
        bindings: &[TermId],
    ) -> Result<Option<SearchPlan>> {
        let (problem, steps) = (self.problem, &sketch.pattern.steps);
        let (mut plan_steps, mut holes) = (Vec::new(), Vec::new());
        // To price the fixed steps, each hole is replaced by an input, and the values that it may
        // use are kept live.
        let (mut terms, mut step_terms) = (problem.terms().clone(), Vec::<TermId>::new());
        let mut live_terms = problem.operands.clone();
        for (position, step) in steps.iter().enumerate() {
            let (next, term) = match (bindings.get(position), step) {
                (Some(&id), _) => (self.plan_matched_term(id), id),
                (None, Step::Node(node)) if node.op == Op::Fence => {
                    let declaration = &sketch.holes[holes.len()];
                    live_terms.extend(
                        declaration
                            .values
                            .iter()
                            .map(|&step| step_terms[usize::from(step)]),
                    );
                    holes.push(self.plan_hole(sketch, declaration, position)?);
                    let input = add_unconstrained_input(&mut terms, node.ty);
                    (PlanStep::Hole(holes.len() - 1), input)
                }
                (None, Step::Node(node)) if node.op.is_leaf() || problem.can_create(node) => (
                    self.plan_fixed_node(node),
                    add_pattern_node(&mut terms, node, &step_terms),
                ),
                _ => return Ok(None),
            };
            plan_steps.push(next);
            step_terms.push(term);
        }
        live_terms.retain(|&id| id != problem.root);
        live_terms.push(step_terms[usize::from(sketch.right)]);
        Ok(Some(SearchPlan {
            name: name.to_owned(),
            result: sketch.right.into(),
            steps: plan_steps,
            holes,
            cycles: problem.compute_cycles(&terms, &live_terms),
            degree: sketch.homogeneous.then(|| Degree::of_problem(problem)),
            exhaustive: sketch.exhaustive,
            constants: self.constants,
        }))
    }

    /// Returns the step for the problem's term `id`, which the left side matched. An inner node
    /// maps to operand 0, a placeholder that is never used.
    fn plan_matched_term(&mut self, id: TermId) -> PlanStep {
        let (problem, node) = (self.problem, self.problem.terms()[id]);
        match node.as_constant() {
            Some(bits) if Some(id) == problem.constant => self.plan_constant(PoolConstant {
                ty: node.ty,
                bits,
                text: "C".to_owned(),
                degree: Degree::of_constant(1),
            }),
            Some(bits) => self.plan_constant(PoolConstant::from_literal(node.ty, bits)),
            None => PlanStep::Operand(
                problem
                    .operands
                    .iter()
                    .position(|&operand| operand == id)
                    .unwrap_or(0),
            ),
        }
    }

    fn plan_fixed_node(&mut self, node: &Node<PatternId>) -> PlanStep {
        match node.as_constant() {
            Some(bits) => self.plan_constant(PoolConstant::from_literal(node.ty, bits)),
            None => PlanStep::Apply(PreparedOperation::new(*node, self.machine)),
        }
    }

    fn plan_constant(&mut self, constant: PoolConstant) -> PlanStep {
        self.constants.push(constant);
        PlanStep::Constant {
            pool_range: self.constants.len() - 1..self.constants.len(),
            is_solvable: false,
        }
    }

    /// Builds the hole that `declaration` describes, at step `position` of `sketch`.
    fn plan_hole(
        &mut self,
        sketch: &TypedSketch,
        declaration: &HoleDeclaration,
        position: usize,
    ) -> Result<Hole> {
        let steps = &sketch.pattern.steps;
        let ty = steps[position].ty();
        let format = ty.format().unwrap_or(self.problem.format);
        let mut entries = Vec::new();
        for entry in declaration
            .entries
            .iter()
            .map(|&entry_index| &self.catalog.entries[entry_index])
        {
            entries.extend(applies_to_format(entry, format)?.then_some(entry));
        }
        let (mut pools, mut choices) = (PoolCache::new(), Vec::<InstructionChoice>::new());
        for entry in entries
            .iter()
            .filter(|entry| entry.kind == EntryKind::Instruction)
        {
            let first = choices.len();
            for (item, text) in entry.list_items() {
                let pattern = type_form(entry, item, format)?;
                let Some(form) = self.plan_form(&pattern, text, &entries, &mut pools)? else {
                    continue;
                };
                let cycles = self.compute_form_cycles(&form);
                let ty = pattern.steps[pattern.steps.len() - 1].ty();
                let mut same_entry_choices = choices[first..].iter_mut();
                match same_entry_choices.find(|choice| (choice.cycles, choice.ty) == (cycles, ty)) {
                    Some(choice) => choice.forms.push(form),
                    None => choices.push(InstructionChoice {
                        forms: vec![form],
                        cycles,
                        ty,
                    }),
                }
            }
        }
        let has_one_user = |value: &PatternId| {
            let visible = sketch
                .holes
                .iter()
                .filter(|hole| hole.values.contains(value));
            let uses = |step: &Step| matches!(step, Step::Node(node) if node.op != Op::Fence && node.args().contains(value));
            visible.count() == 1 && !steps[usize::from(sketch.left) + 1..].iter().any(uses)
        };
        let operands = MAX_STEPS..MAX_STEPS + self.problem.operands.len();
        let visible = |value: &PatternId| {
            let is_all = sketch.matches_any_expression() && *value == sketch.left;
            let (step, is_only_user) = (usize::from(*value), has_one_user(value));
            (if is_all {
                operands.clone()
            } else {
                step..step + 1
            })
            .map(move |step| (step, is_only_user))
        };
        let mut last = sketch.right;
        while let Step::Node(node) = &sketch.pattern[last]
            && matches!(node.op, Op::Convert | Op::Canonicalize | Op::DivFixup)
        {
            last = node.args()[0];
        }
        let constants = self.get_pool_range("K", ty, &entries, &mut pools)?;
        let used = pools
            .iter()
            .filter(|(.., pool_range)| !pool_range.is_empty());
        let describe = |(letter, _, pool_range): &(String, Type, Range<usize>)| {
            let all = &self.constants[pool_range.clone()];
            let mut texts: Vec<&str> = all.iter().map(|constant| constant.text.as_str()).collect();
            let more = format!(
                "{} more up to",
                texts.len().saturating_sub(MAX_LISTED_CONSTANTS + 1)
            );
            if texts.len() > MAX_LISTED_CONSTANTS + 2 {
                texts.splice(MAX_LISTED_CONSTANTS..texts.len() - 1, [more.as_str()]);
            }
            format!("{letter} = {}", texts.join(", ").replace(" to,", " to"))
        };
        Ok(Hole {
            ty,
            proximity: declaration.proximity,
            values: declaration.values.iter().flat_map(visible).collect(),
            choices,
            constants,
            pool_descriptions: used.map(describe).collect(),
            is_result: usize::from(last) == position,
        })
    }

    /// Returns the range of `self.constants` that holds the distinct constants of type `ty` in the
    /// `letter` pools among `entries`, evaluating them on first use.
    fn get_pool_range(
        &mut self,
        letter: &str,
        ty: Type,
        entries: &[&SketchEntry<'_>],
        pools: &mut PoolCache,
    ) -> Result<Range<usize>> {
        if let Some((.., known)) = pools.iter().find(|pool| pool.0 == letter && pool.1 == ty) {
            return Ok(known.clone());
        }
        let problem = self.problem;
        let evaluator = ConstantEvaluator {
            machine: problem.machine(),
            format: problem.format,
            constant: problem
                .constant
                .and_then(|id| problem.terms()[id].as_constant()),
        };
        let start = self.constants.len();
        for entry in entries
            .iter()
            .filter(|entry| entry.kind == EntryKind::Constants(letter))
        {
            for constant in evaluator.evaluate_pool(entry, ty)? {
                let is_new = self.constants[start..]
                    .iter()
                    .all(|known| known.bits != constant.bits);
                self.constants.extend(is_new.then_some(constant));
            }
        }
        pools.push((letter.to_owned(), ty, start..self.constants.len()));
        Ok(start..self.constants.len())
    }

    /// Converts `pattern` to a form. Returns `Ok(None)` if the target lacks one of its operations
    /// or one of its pools is empty.
    fn plan_form(
        &mut self,
        pattern: &Pattern,
        text: String,
        entries: &[&SketchEntry<'_>],
        pools: &mut PoolCache,
    ) -> Result<Option<InstructionForm>> {
        let mut plan_steps = Vec::new();
        for (position, step) in pattern.steps.iter().enumerate() {
            plan_steps.push(match step {
                Step::Variable { name, ty, .. } if let Some(letter) = get_pool_letter(name) => {
                    let pool_range = self.get_pool_range(letter, *ty, entries, pools)?;
                    if pool_range.is_empty() {
                        return Ok(None);
                    }
                    PlanStep::Constant {
                        pool_range,
                        is_solvable: is_solvable(pattern, position),
                    }
                }
                Step::Variable { ty, .. } => PlanStep::Value {
                    ty: *ty,
                    commutes_with: find_commuting_value(pattern, position),
                },
                Step::Node(node) if node.op.is_leaf() || self.problem.can_create(node) => {
                    self.plan_fixed_node(node)
                }
                _ => return Ok(None),
            });
        }
        let values = plan_steps
            .iter()
            .filter(|step| matches!(step, PlanStep::Value { .. }));
        Ok(Some(InstructionForm {
            arity: values.count(),
            steps: plan_steps,
            text,
        }))
    }

    /// Prices `form` in isolation. An integer constant is the first of its pool, since a lowering
    /// may require particular integers. A float from a pool of several is priced as an unknown
    /// value, since a 1.0 would fold a multiply away.
    fn compute_form_cycles(&self, form: &InstructionForm) -> Cycles {
        let (mut terms, mut values) = (Terms::new(self.problem.machine()), Vec::new());
        for step in &form.steps {
            let term = match step {
                PlanStep::Constant { pool_range, .. } => match &self.constants[pool_range.start] {
                    constant if constant.ty.is_float() && pool_range.len() > 1 => {
                        add_unconstrained_input(&mut terms, constant.ty)
                    }
                    constant => terms.add(constant.to_node()),
                },
                // The cost model counts integer instructions only if they derive from a float.
                PlanStep::Value { ty: Type::I32, .. } => {
                    let float = add_unconstrained_input(&mut terms, Type::F32);
                    terms.add(
                        Node::new(Op::Bitcast, Type::I32, &[float]).with_source_type(Type::F32),
                    )
                }
                PlanStep::Value { ty, .. } => add_unconstrained_input(&mut terms, *ty),
                PlanStep::Apply(operation) => {
                    add_pattern_node(&mut terms, &operation.node, &values)
                }
                PlanStep::Operand(_) | PlanStep::Hole(_) => continue,
            };
            values.push(term);
        }
        self.problem
            .compute_cycles(&terms, &values[values.len() - 1..])
    }
}

/// Adds the pattern node `node` to `terms`, mapping its operands through `values`.
fn add_pattern_node(terms: &mut Terms, node: &Node<PatternId>, values: &[TermId]) -> TermId {
    let args: Vec<TermId> = node
        .args()
        .iter()
        .map(|&arg| values[usize::from(arg)])
        .collect();
    terms.add(node.with_args(&args))
}
