//! Feeds damaged input to each parser of ours. None may panic or hang, and some must keep a property too.
//!
//! The tests here damage examples at random; `PROPTEST_CASES` sets how many inputs each gets. `tests/fuzz` gives the
//! same `checks` to cargo-fuzz, through `targets`.

#[cfg(test)]
mod cases;
#[cfg(feature = "ui")]
mod checks;
#[cfg(test)]
mod damage;
#[cfg(test)]
mod home;
#[cfg(all(test, feature = "ui"))]
mod parsers;
#[cfg(all(test, feature = "ui"))]
mod streams;
#[cfg(fuzzing)]
pub mod targets;

#[cfg(test)]
use cases::{mutations_of, text_mutations_of};
#[cfg(test)]
pub(crate) use {cases::for_any, damage::damage};

fn is_sanitized(line: &str) -> bool {
    !line.contains(crate::model::text::is_terminal_control)
}
