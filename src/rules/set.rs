//! Ordered sets of rules: the shipped rules, a user's additions, and the compilers' lowerings.
//!
//! A set holds one [`Rule`] for each float format of each written rule. These variants share a name
//! and are adjacent. Names are unique, ignoring case.

use std::fmt;
use std::sync::{Arc, LazyLock};

use include_dir::{Dir, include_dir};
use rustc_hash::FxHashSet;

use super::Rule;
use crate::error::{Error, ErrorKind, Result, Source, format_unknown_name};
use crate::rules::syntax::parse_rules;
use crate::semantics::Isa;

static SHIPPED_RULE_FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/rules");

/// A set of rewrite rules. The default is empty.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    rules: Vec<Arc<Rule>>,
}

/// The text of a rule, in parts.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct RuleSummary {
    /// The rule's name.
    pub name: String,
    /// The source and the replacement, as in `x / 2 = x * 0.5`.
    pub statement: String,
    /// The float types that the rule applies to.
    pub types: Vec<String>,
    /// The conditions that must all hold.
    pub guard: Vec<String>,
    /// The fast-math flags that the replacement inherits from the source.
    pub keeping: Vec<String>,
}

/// Formats the rule in the syntax of a rule file.
impl fmt::Display for RuleSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {}\n    for {}",
            self.name,
            self.statement,
            self.types.join(", ")
        )?;
        for (word, items) in [("if", &self.guard), ("keeping", &self.keeping)] {
            if !items.is_empty() {
                write!(f, " {word} {}", items.join(", "))?;
            }
        }
        Ok(())
    }
}

impl Rules {
    /// The rules that ship with ulpwise.
    pub fn builtin() -> Rules {
        static RULES: LazyLock<Rules> = LazyLock::new(|| {
            let mut files: Vec<_> = SHIPPED_RULE_FILES.files().collect();
            files.sort_by_key(|file| file.path());
            let mut rules = Rules::default();
            for file in files {
                rules.add_embedded(
                    &file.path().to_string_lossy(),
                    file.contents_utf8().unwrap_or_default(),
                );
            }
            rules
        });
        RULES.clone()
    }

    /// Returns the rules that model how the compiler for `isa` lowers each operation. The first
    /// rule that matches is the one that applies.
    pub(crate) fn get_lowerings(isa: Isa) -> &'static Rules {
        fn load(isa: Isa) -> Rules {
            let mut rules = Rules::default();
            rules.add_embedded(isa.name(), crate::backend::get_lowerings_text(isa));
            rules
        }
        static RULES: [LazyLock<Rules>; 3] = [
            LazyLock::new(|| load(Isa::Amdgpu)),
            LazyLock::new(|| load(Isa::Nvptx)),
            LazyLock::new(|| load(Isa::Gen)),
        ];
        &RULES[isa as usize]
    }

    fn add_embedded(&mut self, name: &str, text: &str) {
        if let Err(error) = self.parse_and_add(Source::new(name, text), true) {
            unreachable!("the tests load every embedded rule: {error}");
        }
    }

    /// Adds the rules in `source` without proving them; [`Check::rules`](crate::Check::rules) does
    /// that. On an error the set is unchanged.
    pub fn add(&mut self, source: Source<'_>) -> Result<()> {
        self.parse_and_add(source, false)
    }

    fn parse_and_add(&mut self, source: Source<'_>, is_shipped: bool) -> Result<()> {
        let mut names: FxHashSet<String> = self.names().map(str::to_lowercase).collect();
        let mut added = Vec::new();
        for text in parse_rules(source)? {
            if !names.insert(text.name.to_lowercase()) {
                return Err(source.make_error(
                    text.offset,
                    format!("there is already a rule named `{}`", text.name),
                ));
            }
            for mut rule in Rule::build_variants(source, &text)? {
                // These two exempt an inner node from the check that all its users see one result.
                // The rule's proof does not justify that, so only reviewed rules get the exemption.
                rule.flag_permitted_steps.retain(|_| is_shipped);
                rule.joint_steps.retain(|_| is_shipped);
                added.push(Arc::new(rule));
            }
        }
        self.rules.extend(added);
        Ok(())
    }

    /// Removes the rules called `names`. If a name is unknown, fails and leaves the set unchanged.
    pub fn disable(&mut self, names: &[impl AsRef<str>]) -> Result<()> {
        let names = names.iter().map(AsRef::as_ref);
        if let Some(name) = names
            .clone()
            .find(|name| !self.names().any(|known| known.eq_ignore_ascii_case(name)))
        {
            return Err(Error::new(
                ErrorKind::InvalidArgument,
                format_unknown_name("rule", name, self.names()),
            ));
        }
        self.rules.retain(|rule| {
            !names
                .clone()
                .any(|name| rule.name.eq_ignore_ascii_case(name))
        });
        Ok(())
    }

    /// The rules' names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.rules
            .chunk_by(|a, b| a.name == b.name)
            .map(|variants| &*variants[0].name)
    }

    /// Returns the text of each rule, in order.
    pub fn summaries(&self) -> impl Iterator<Item = RuleSummary> {
        self.rules
            .chunk_by(|a, b| a.name == b.name)
            .map(|variants| RuleSummary {
                name: variants[0].name.to_string(),
                statement: variants[0].statement.clone(),
                types: variants
                    .iter()
                    .map(|rule| rule.format.to_string())
                    .collect(),
                guard: variants[0].conditions.clone(),
                keeping: variants[0]
                    .kept_flags
                    .to_string()
                    .split_whitespace()
                    .map(str::to_owned)
                    .collect(),
            })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().map(|rule| &**rule)
    }
}
