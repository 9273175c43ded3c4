//! Any text is refused or read as rules, and those are printed in a form that is read again.
#![no_main]

use ulpwise::{Rules, Source};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut rules = Rules::default();
    if rules.add(Source::new("input", text)).is_ok() {
        let printed: String = rules.summaries().map(|rule| format!("{rule}\n")).collect();
        Rules::default().add(Source::new("output", &printed)).unwrap();
    }
});
