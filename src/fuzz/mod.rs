//! Feeds damaged input to each parser of ours. None may panic or hang, and some must keep a property too.
//! `PROPTEST_CASES` sets how many inputs each gets.

mod damage;
mod home;
#[cfg(feature = "ui")]
mod parsers;
#[cfg(feature = "ui")]
mod streams;

use std::cell::RefCell;

pub(crate) use damage::damage;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

/// Runs `test` on many values, the same ones each time, and shrinks one that makes it panic. The number of cases is
/// divided by `cost`, so that slow tests run fewer.
pub(crate) fn for_any<S: Strategy>(cost: u32, values: S, test: impl FnMut(S::Value)) {
    let default = Config::default();
    let config = Config { cases: default.cases.div_ceil(cost), failure_persistence: None, ..default };
    let test = RefCell::new(test);
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::default()));
    let result = runner.run(&values, |value| {
        test.borrow_mut()(value);
        Ok(())
    });
    result.unwrap();
}

fn mutations_of(seeds: &[&str], mut parse: impl FnMut(&[u8])) {
    for_any(1, (0..seeds.len(), damage()), |(seed, damage)| parse(&damage.apply(seeds[seed].as_bytes())));
}

/// As `mutations_of`, for a parser of text.
fn text_mutations_of(seeds: &[&str], mut parse: impl FnMut(&str)) {
    mutations_of(seeds, |bytes| parse(&String::from_utf8_lossy(bytes)));
}

fn is_sanitized(line: &str) -> bool {
    !line.contains(crate::model::text::is_terminal_control)
}
