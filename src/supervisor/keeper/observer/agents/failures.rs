//! Notices that an agent fails over and over, whether it retries by itself or a script starts it again.

use std::hash::{DefaultHasher, Hasher};

use crate::model::Timestamp;

const MAX_LINES: usize = 512;

/// The failures since the model last answered.
#[derive(Default)]
pub(super) struct Failures {
    latest_at: Option<Timestamp>,
    has_ended_a_turn: bool,
    /// Hashes of the plain-text lines between the last two failures. Each is removed when it is printed again.
    earlier_lines: Vec<u64>,
    lines: Vec<u64>,
}

impl Failures {
    pub fn is_failing(&self) -> bool {
        self.latest_at.is_some()
    }

    pub fn retry(&mut self, at: Timestamp) {
        self.latest_at = self.latest_at.max(Some(at));
        if !self.lines.is_empty() {
            self.earlier_lines = std::mem::take(&mut self.lines);
        }
    }

    /// Returns whether a turn has failed before.
    pub fn fail_turn(&mut self, at: Timestamp) -> bool {
        self.retry(at);
        std::mem::replace(&mut self.has_ended_a_turn, true)
    }

    /// Clears the failures, unless the answer is older than them. It can be, since transcripts are read with a delay.
    pub fn answer(&mut self, at: Timestamp) {
        if self.latest_at.is_some_and(|failed_at| at >= failed_at) {
            *self = Self::default();
        }
    }

    /// Whether a plain line also came with the last failure, as a stack trace or a start-up banner does.
    pub fn is_repeat(&mut self, line: &str) -> bool {
        if !self.is_failing() {
            return false;
        }
        let mut hasher = DefaultHasher::new();
        let words = line.split_whitespace().filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
        words.for_each(|word| hasher.write(word.as_bytes()));
        let shape = hasher.finish();
        if self.lines.len() < MAX_LINES {
            self.lines.push(shape);
        }
        let earlier = self.earlier_lines.iter().position(|other| *other == shape);
        earlier.map(|at| self.earlier_lines.swap_remove(at)).is_some()
    }
}
