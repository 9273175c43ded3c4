//! Expands the symbols of grammar.txt into the text of a random claim.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fastrand::Rng;

/// The alternatives of each symbol.
static SYMBOLS: LazyLock<BTreeMap<&str, Vec<&str>>> = LazyLock::new(|| {
    let mut symbols: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let mut current_symbol = "";
    let lines = include_str!("grammar.txt").lines();
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match line.strip_prefix("    ") {
            Some(alternative) => symbols.entry(current_symbol).or_default().push(alternative),
            None => current_symbol = line.trim_end_matches(':'),
        }
    }
    symbols
});

/// Generates `source => replacement` or `source => replacement if conditions` from the symbol
/// `kind`, with the same random context around both sides.
pub fn generate_claim_text(random: &mut Rng, kind: &str) -> String {
    let mut bindings = BTreeMap::new();
    let claim = expand_symbols(random, &format!("{{{kind}}}"), &mut bindings);
    let context = expand_symbols(random, "{context}", &mut bindings);
    let (rewrite, conditions) = claim.split_at(claim.find(" if ").unwrap_or(claim.len()));
    let (source, replacement) = rewrite.split_once(" => ").unwrap();
    let [source, replacement] = [source, replacement].map(|side| context.replace('_', side));
    format!("{source} => {replacement}{conditions}")
}

/// Replaces each `{symbol}` in `template`. `bindings` has the text of each capitalized symbol.
fn expand_symbols(
    random: &mut Rng,
    template: &str,
    bindings: &mut BTreeMap<String, String>,
) -> String {
    let Some((prefix, rest)) = template.split_once('{') else {
        return template.to_owned();
    };
    let (name, suffix) = rest.split_once('}').unwrap();
    let text = bindings.get(name).cloned().unwrap_or_else(|| {
        let symbol = name.trim_end_matches('2').to_lowercase();
        let alternative = random.choice(&SYMBOLS[symbol.as_str()]).unwrap();
        expand_symbols(random, alternative, bindings)
    });
    if name.starts_with(char::is_uppercase) {
        bindings.insert(name.to_owned(), text.clone());
    }
    format!("{prefix}{text}{}", expand_symbols(random, suffix, bindings))
}
