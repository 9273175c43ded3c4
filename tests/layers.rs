//! Checks the dependencies between the directories of `src`, as docs/architecture.md states them.

use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

/// A layer may import itself and those before it.
const LAYERS: [&str; 12] = [
    "error",
    "float",
    "ir",
    "semantics",
    "analysis",
    "backend",
    "rules",
    "frontend",
    "prove",
    "optimize",
    "tools",
    "cli",
];

/// Returns the paths in `code`, the file `src/<path>`, that do not name a permitted layer. A
/// re-export of the crate's root is among them, since it hides the layer that it comes from.
fn find_forbidden_imports(path: &Path, code: &str) -> Vec<String> {
    let module = path.with_extension("");
    let layer = module.iter().next().unwrap();
    let layer_index = LAYERS.iter().position(|name| layer == *name);
    let permitted = &LAYERS[..=layer_index.expect("every directory is in LAYERS")];
    let depth = module.iter().filter(|&name| name != "mod").count();
    let import = Regex::new(r"\b(?:crate::|((?:super::)+))(\w+|\{|\*)").unwrap();
    let (mut forbidden, mut inline_depth) = (Vec::new(), 0);
    for line in code.lines().filter(|line| !line.trim().starts_with("//")) {
        inline_depth += usize::from(line == "mod tests {");
        for found in import.captures_iter(line) {
            let starts_at_root = found.get(1).is_none_or(|parents| {
                parents.as_str().matches("super").count() >= depth + inline_depth
            });
            if starts_at_root && !permitted.contains(&&found[2]) {
                forbidden.push(format!("{}: {}", path.display(), &found[0]));
            }
        }
    }
    forbidden
}

#[test]
fn a_directory_imports_only_the_layers_before_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut forbidden = Vec::new();
    for entry in WalkDir::new(&root) {
        let file = entry.unwrap().into_path();
        let path = file.strip_prefix(&root).unwrap();
        let is_crate_root = path == Path::new("lib.rs") || path == Path::new("main.rs");
        if path.extension().is_some_and(|extension| extension == "rs") && !is_crate_root {
            let code = std::fs::read_to_string(&file).unwrap();
            forbidden.extend(find_forbidden_imports(path, &code));
        }
    }
    assert_eq!(forbidden, Vec::<String>::new());
}

#[test]
fn each_spelling_of_a_forbidden_import_is_found() {
    for (path, code, expected_count) in [
        ("ir/node.rs", "use crate::float::Format;", 0),
        ("ir/node.rs", "use super::Op;", 0),
        ("ir/node.rs", "use crate::prove::Claim;", 1),
        ("ir/node.rs", "let check = crate::Check::new();", 1),
        ("ir/node.rs", "use crate::{float, prove};", 1),
        ("ir/node.rs", "use super::super::prove::Claim;", 1),
        ("ir/mod.rs", "use super::prove::Claim;", 1),
    ] {
        let forbidden = find_forbidden_imports(Path::new(path), code);
        assert_eq!(forbidden.len(), expected_count, "{code}");
    }
}
