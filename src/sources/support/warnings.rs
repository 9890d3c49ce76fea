//! Collects the non-fatal errors of one read of a source.

use std::fmt::Display;

use crate::model::{Result, text};

const MAX_WARNINGS: usize = 20;

#[derive(Default)]
pub struct Warnings(Vec<String>);

impl Warnings {
    pub fn add(&mut self, warning: impl Display) {
        self.0.push(text::sanitize(&warning.to_string()).into_owned());
    }

    /// Like `Result::ok`, but records the error as a warning.
    pub fn ok_or_warn<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.add(error)).ok()
    }

    pub fn into_lines(mut self) -> Vec<String> {
        if self.0.len() > MAX_WARNINGS {
            let more = self.0.split_off(MAX_WARNINGS).len();
            self.0.push(format!("and {more} more"));
        }
        self.0
    }
}
