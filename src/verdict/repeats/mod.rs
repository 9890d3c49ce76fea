//! Tells a repeated error from progress. When in doubt, it is progress.

mod classify;
mod shape;
#[cfg(test)]
mod tests;
mod words;

use std::collections::BTreeSet;
use std::ops::Bound;

use self::classify::{LineKind, classify};
use self::shape::{MASK, write_shape};

/// A line of text is cut off at this length.
pub(crate) const MAX_TEXT_BYTES: usize = 2048;
/// Past this size the set of seen lines is cleared, which at worst makes a repeat look new.
const MAX_REMEMBERED_BYTES: usize = 64 << 10;
/// Companion lines beyond this many since the latest error count as ordinary output.
const MAX_COMPANIONS: usize = 256;
const MAX_ID_BYTES: usize = 64;

#[derive(Default)]
pub(crate) struct Repeats {
    /// The shapes of error lines and their companions. A shape is a line with its ids and times masked.
    seen: BTreeSet<String>,
    seen_bytes: usize,
    /// Set from an error until the next ordinary line.
    errors: Option<ErrorStreak>,
    /// The shape of the latest line, kept to reuse its memory.
    shape: String,
}

#[derive(Default)]
struct ErrorStreak {
    /// Companion lines since the latest error.
    companions: usize,
    /// The most companion lines seen between two errors. Any more means that the error has stopped repeating.
    usual_companions: usize,
}

impl Repeats {
    /// Whether the line states an error, rather than only accompanying one.
    pub fn is_error(line: &str) -> bool {
        matches!(classify(line), LineKind::Error)
    }

    pub fn is_repeat(&mut self, line: &str) -> bool {
        // A line that was cut off may differ in the part that is missing.
        let kind = if line.len() >= MAX_TEXT_BYTES { LineKind::Ordinary } else { classify(line) };
        match (kind, &mut self.errors) {
            (LineKind::Error, errors) => {
                let errors = errors.get_or_insert_default();
                errors.usual_companions = errors.usual_companions.max(errors.companions);
                errors.companions = 0;
                !self.remember(line, kind)
            }
            (LineKind::Companion, Some(errors)) if errors.companions < MAX_COMPANIONS => {
                errors.companions += 1;
                let is_expected = errors.companions <= errors.usual_companions;
                !self.remember(line, kind) && is_expected
            }
            _ => {
                self.errors = None;
                false
            }
        }
    }

    /// Whether an incomplete line that begins with `start` may still turn out to be a repeat.
    pub fn could_become_repeat(&self, start: &str) -> bool {
        if self.errors.is_none() {
            return false;
        }
        // The last word may be the start of an id, which does not look like one yet.
        let before_last_word = start.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
        let may_end_in_id = !before_last_word.is_empty() && start.len() - before_last_word.len() <= MAX_ID_BYTES;
        let mut shape = String::new();
        [LineKind::Error, LineKind::Companion].into_iter().any(|kind| {
            write_shape(start, kind, &mut shape);
            if self.has_seen_start(&shape) {
                return true;
            }
            write_shape(before_last_word, kind, &mut shape);
            shape.push(MASK);
            may_end_in_id && self.has_seen_start(&shape)
        })
    }

    fn has_seen_start(&self, start: &str) -> bool {
        let mut from_there = self.seen.range::<str, _>((Bound::Included(start), Bound::Unbounded));
        from_there.next().is_some_and(|shape| shape.starts_with(start))
    }

    /// Returns whether the line's shape is new.
    fn remember(&mut self, line: &str, kind: LineKind) -> bool {
        write_shape(line, kind, &mut self.shape);
        if self.seen.contains(&self.shape) {
            return false;
        }
        if self.seen_bytes > MAX_REMEMBERED_BYTES {
            self.seen.clear();
            self.seen_bytes = 0;
        }
        self.seen_bytes += self.shape.len() + size_of::<String>();
        self.seen.insert(self.shape.clone())
    }
}
