//! Any text is refused or optimized, and what comes out is read again.
#![no_main]

use std::sync::LazyLock;

use ulpwise::{Options, Source, Target, optimize_ir};

static OPTIONS: LazyLock<[Options; 2]> = LazyLock::new(|| {
    ["gfx900", "sm_80"].map(|chip| {
        let mut options = Options::default();
        options.target = Target::named(chip).ok();
        options
    })
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let options = &OPTIONS[text.len() % 2];
    if let Ok(optimized) = optimize_ir(Source::new("input", text), options)
        && optimized.text != text
    {
        optimize_ir(Source::new("output", &optimized.text), options).unwrap();
    }
});
