//! Renders the Jinja templates of generated files: C++ source, Markdown reports and HTML pages.
//! Each template is stored beside the module that uses it, and embedded with `include_str!`.

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde::Serialize;

/// Renders `template` with the fields of `values` as its variables. If `name` ends in `.html`,
/// every substituted value is HTML-escaped.
///
/// Panics if the template has a syntax error or prints an undefined variable. Templates are
/// compiled in, so that is a bug in this crate and never the user's input.
pub fn render_template(
    name: &'static str,
    template: &'static str,
    values: impl Serialize,
) -> String {
    let mut environment = Environment::new();
    environment.set_auto_escape_callback(|name| {
        if name.ends_with(".html") {
            AutoEscape::Html
        } else {
            AutoEscape::None
        }
    });
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    let syntax = SyntaxConfig::builder()
        .trim_blocks(true)
        .lstrip_blocks(true)
        .keep_trailing_newline(true)
        .build();
    let rendered = syntax.and_then(|syntax| {
        environment.set_syntax(syntax);
        environment.render_named_str(name, template, minijinja::value::Serde(values))
    });
    rendered.unwrap_or_else(|error| unreachable!("the tests render every template: {error:#}"))
}
