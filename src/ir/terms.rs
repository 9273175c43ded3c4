//! [`Terms`], a hash-consed DAG of [`Node`]s.
//!
//! Adding a node that is already present returns the existing id, so common subexpressions are
//! shared. Operands have lower ids than their users: iterating over [`Terms::ids`] is a topological
//! traversal, and needs no recursion.
//!
//! ```text
//! (a / b) + (a / b)      0: input a    1: input b    2: div 0, 1    3: add 2, 2
//! ```

use std::ops::Index;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::{Block, Machine, Node, Op, TermId, Type};
use crate::float::ValueRange;

/// A leaf that stands for a value defined outside the terms: an argument, a load, a phi, a call,
/// or a term of another block.
#[derive(Clone, Copy, Debug)]
pub struct Input {
    /// The block that defines it.
    pub block: Block,
    /// The range that its attributes or metadata declare.
    pub range: Option<ValueRange>,
    /// If the value is a term of `block` that another block uses, that term.
    pub carried_term: Option<TermId>,
}

impl Input {
    /// An input that is available in the entry block and that no term computes.
    pub fn new_argument(range: Option<ValueRange>) -> Input {
        Input {
            block: 0,
            range,
            carried_term: None,
        }
    }
}

/// A DAG of terms. It also holds the cache of `Terms::get_range`, which the range analysis defines.
#[derive(Clone, Debug)]
pub struct Terms {
    pub machine: Machine,
    nodes: Vec<Node>,
    ids: FxHashMap<Node, TermId>,
    inputs: Vec<Input>,
    available_blocks: Vec<Block>,
    ranges: Vec<OnceLock<Box<ValueRange>>>,
}

impl Terms {
    pub fn new(machine: Machine) -> Terms {
        Terms {
            machine,
            nodes: Vec::new(),
            ids: FxHashMap::default(),
            inputs: Vec::new(),
            available_blocks: Vec::new(),
            ranges: Vec::new(),
        }
    }

    /// Replaces the machine, and clears the cached ranges, which depend on it.
    pub fn with_machine(mut self, machine: Machine) -> Terms {
        self.machine = machine;
        self.ranges.fill(OnceLock::new());
        self
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = TermId> + use<> {
        (0..self.len()).map(TermId::from)
    }

    /// Returns the id of `node`, adding it if it is new.
    pub fn add(&mut self, node: Node) -> TermId {
        let node = node.canonicalize();
        *self.ids.entry(node).or_insert_with(|| {
            self.available_blocks.push(match node.op {
                Op::Input(index) => self.inputs[index as usize].block,
                _ => node
                    .args()
                    .iter()
                    .map(|&arg| self.available_blocks[usize::from(arg)])
                    .max()
                    .unwrap_or(0),
            });
            self.nodes.push(node);
            self.ranges.push(OnceLock::new());
            TermId::from(self.nodes.len() - 1)
        })
    }

    pub fn contains(&self, node: Node) -> bool {
        self.ids.contains_key(&node.canonicalize())
    }

    /// Adds a new input, distinct from all others.
    pub fn add_input(&mut self, ty: Type, input: Input) -> TermId {
        self.inputs.push(input);
        self.add(Node::new(Op::Input(self.inputs.len() as u32 - 1), ty, &[]))
    }

    pub fn get_input(&self, id: TermId) -> Option<&Input> {
        match self[id].op {
            Op::Input(index) => Some(&self.inputs[index as usize]),
            _ => None,
        }
    }

    /// The earliest block in which the term can be computed: the last one that defines any of the
    /// inputs that it depends on.
    pub fn get_available_block(&self, id: TermId) -> Block {
        self.available_blocks[usize::from(id)]
    }

    /// The operands of a term or, for an input, its [`Input::carried_term`].
    pub fn get_dependencies(&self, id: TermId) -> &[TermId] {
        self.get_input(id)
            .map_or(self[id].args(), |input| input.carried_term.as_slice())
    }

    /// Returns, indexed by term, whether it is a transitive operand of `roots` or one of them.
    /// Stops at inputs.
    pub fn mark_reachable(&self, roots: impl IntoIterator<Item = TermId>) -> Vec<bool> {
        self.mark_transitively(roots, |id| self[id].args())
    }

    /// Like [`Terms::mark_reachable`], but continues from an input to its carried term.
    pub fn mark_reachable_across_blocks(
        &self,
        roots: impl IntoIterator<Item = TermId>,
    ) -> Vec<bool> {
        self.mark_transitively(roots, |id| self.get_dependencies(id))
    }

    fn mark_transitively<'t>(
        &'t self,
        roots: impl IntoIterator<Item = TermId>,
        get_successors: impl Fn(TermId) -> &'t [TermId],
    ) -> Vec<bool> {
        let mut live = vec![false; self.len()];
        roots
            .into_iter()
            .for_each(|root| live[usize::from(root)] = true);
        for id in self.ids().rev() {
            if live[usize::from(id)] {
                get_successors(id)
                    .iter()
                    .for_each(|&arg| live[usize::from(arg)] = true);
            }
        }
        live
    }

    /// Replaces the cached range of `id` by `range`, which the caller must have proved.
    pub fn set_cached_range(&mut self, id: TermId, range: ValueRange) {
        self.ranges[usize::from(id)] = OnceLock::from(Box::new(range));
    }

    /// Replaces the declared range of the input `id`, and clears all cached ranges.
    pub fn set_input_range(&mut self, id: TermId, range: ValueRange) {
        if let Op::Input(index) = self[id].op {
            self.inputs[index as usize].range = Some(range);
            self.ranges.fill(OnceLock::new());
        }
    }

    /// The cell in which the range analysis caches the range of `id`.
    pub fn get_range_cell(&self, id: TermId) -> &OnceLock<Box<ValueRange>> {
        &self.ranges[usize::from(id)]
    }
}

impl Index<TermId> for Terms {
    type Output = Node;

    fn index(&self, id: TermId) -> &Node {
        &self.nodes[usize::from(id)]
    }
}
