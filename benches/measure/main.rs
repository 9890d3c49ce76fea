//! Measures the real programs in scratch homes. `cargo bench --bench measure -- NAME...` picks measures.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a measure that can't be taken must fail")]

mod agents;
mod console;
mod engine;
mod fleet;
mod peers;
mod rig;
mod sampling;
mod scale;
mod soak;
mod streams;
#[allow(dead_code, unused_imports, reason = "the end-to-end tests use the rest")]
#[path = "../../tests/e2e/support/mod.rs"]
mod support;

use std::process::ExitCode;

const MEASURES: [(&str, fn()); 9] = [
    ("agents", agents::measure),
    ("console", console::measure),
    ("engine", engine::measure),
    ("fleet", fleet::measure),
    ("peers", peers::measure),
    ("sampling", sampling::measure),
    ("scale", scale::measure),
    ("soak", soak::measure),
    ("streams", streams::measure),
];

fn main() -> ExitCode {
    let (flags, names): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // `cargo test --all-targets` runs this program too, without the flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return ExitCode::SUCCESS;
    }
    let known = MEASURES.map(|(name, _)| name);
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        eprintln!("there is no measure {unknown:?}; choose from {}", known.join(", "));
        return ExitCode::from(2);
    }
    for (name, measure) in MEASURES {
        if names.is_empty() || names.iter().any(|wanted| wanted == name) {
            rig::report::heading(name);
            measure();
        }
    }
    ExitCode::SUCCESS
}
