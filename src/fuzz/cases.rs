//! Runs a check on many inputs.

use std::cell::RefCell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::damage;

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

pub(super) fn mutations_of(seeds: &[&str], mut parse: impl FnMut(&[u8])) {
    for_any(1, (0..seeds.len(), damage()), |(seed, damage)| parse(&damage.apply(seeds[seed].as_bytes())));
}

/// As `mutations_of`, for a parser of text.
pub(super) fn text_mutations_of(seeds: &[&str], mut parse: impl FnMut(&str)) {
    mutations_of(seeds, |bytes| parse(&String::from_utf8_lossy(bytes)));
}
