//! A conservative call graph of a module, built from the global names in each function's body.

use rustc_hash::FxHashMap;

use super::Module;
use super::token::{TokenKind, tokenize};

/// Functions are indices into the module's definitions. A function may call each one that its body
/// names, and each one whose address is in a global variable.
pub struct CallGraph {
    callees: Vec<Vec<usize>>,
    callers: Vec<Vec<usize>>,
}

impl CallGraph {
    pub fn new(module: &Module<'_>) -> CallGraph {
        let (source, definitions) = (module.source, &module.definitions);
        let indices: FxHashMap<&str, usize> = (definitions.iter().enumerate())
            .map(|(index, definition)| (definition.name.name(), index))
            .collect();
        let find_references = |span: std::ops::Range<usize>| {
            let names = tokenize(source, span).flatten();
            names
                .filter(|token| token.kind == TokenKind::Global)
                .filter_map(|token| indices.get(token.name()).copied())
        };
        // The last node stands for the global variables.
        let globals = definitions.len();
        let mut callees: Vec<Vec<usize>> = definitions
            .iter()
            .map(|definition| {
                find_references(definition.body.clone())
                    .chain([globals])
                    .collect()
            })
            .collect();
        let initializers = module.initializers.iter().cloned();
        callees.push(initializers.flat_map(find_references).collect());
        let mut callers = vec![Vec::new(); callees.len()];
        for (caller, callees) in callees.iter().enumerate() {
            for &callee in callees {
                callers[callee].push(caller);
            }
        }
        CallGraph { callees, callers }
    }

    /// `functions`, and all that they call directly or indirectly.
    pub fn collect_callees(&self, functions: Vec<usize>) -> Vec<usize> {
        collect_reachable(&self.callees, functions)
    }

    /// `functions`, and all that call them directly or indirectly.
    pub fn collect_callers(&self, functions: Vec<usize>) -> Vec<usize> {
        collect_reachable(&self.callers, functions)
    }
}

fn collect_reachable(edges: &[Vec<usize>], mut worklist: Vec<usize>) -> Vec<usize> {
    let mut is_reached = vec![false; edges.len()];
    while let Some(node) = worklist.pop() {
        if !std::mem::replace(&mut is_reached[node], true) {
            worklist.extend(&edges[node]);
        }
    }
    let functions = 0..edges.len() - 1;
    functions.filter(|&index| is_reached[index]).collect()
}
