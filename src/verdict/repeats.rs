//! Tells a repeated error from progress. When in doubt, it is progress.

use std::collections::BTreeSet;
use std::ops::Bound;

/// A line of text is cut off at this length.
pub(crate) const MOST_TEXT_BYTES: usize = 2048;
/// Past this all is forgotten, which at worst makes a repeat look new.
const MOST_REMEMBERED_BYTES: usize = 64 << 10;

const ERROR_WORDS: &[&str] = &[
    "cannot",
    "couldn",
    "denied",
    "eacces",
    "econnrefused",
    "econnreset",
    "enoent",
    "enotfound",
    "err",
    "errno",
    "etimedout",
    "fail",
    "failed",
    "failure",
    "fatal",
    "forbidden",
    "overloaded",
    "panic",
    "panicked",
    "reconnecting",
    "refused",
    "retry",
    "retrying",
    "timeout",
    "traceback",
    "unable",
    "unauthorized",
    "unavailable",
    "unreachable",
];
const ERROR_PAIRS: &[[&str; 2]] = &[
    ["bad", "gateway"],
    ["can", "t"],
    ["caused", "by"],
    ["could", "not"],
    ["many", "requests"],
    ["no", "such"],
    ["not", "found"],
    ["not", "permitted"],
    ["rate", "limit"],
    ["rate", "limited"],
    ["timed", "out"],
];
/// A status counts only beside one of `STATUS_CONTEXT`, since a counter passes through these numbers too.
const ERROR_STATUSES: &[&str] = &["401", "403", "429", "500", "502", "503", "504", "529"];
const STATUS_CONTEXT: &[&str] = &["attempt", "http", "status"];
/// With one of these, a line that mentions errors is more likely a tally.
const HEALTHY_WORDS: &[&str] = &["epoch", "ok", "passed", "processed", "succeeded", "success", "successfully"];
/// Beside an error word, as in `0 failed` or `"error": null`.
const NONE_WORDS: &[&str] = &["0", "false", "no", "none", "null", "without"];

#[derive(Default)]
pub(crate) struct Repeats {
    /// Error lines with their digits aside, and the lines that went with them as they were.
    seen: BTreeSet<String>,
    seen_bytes: usize,
    in_error: bool,
}

impl Repeats {
    pub fn is_repeat(&mut self, line: &str) -> bool {
        let key = if line.len() >= MOST_TEXT_BYTES {
            // It may differ in the part that was cut off.
            None
        } else if is_error(line) {
            Some(digits_aside(line))
        } else {
            // A traceback's frames repeat to the digit; a counter that happens to follow an error does not.
            (self.in_error && continues_an_error(line)).then(|| line.to_owned())
        };
        self.in_error = key.is_some();
        key.is_some_and(|key| !self.remember(key))
    }

    /// Whether a line that starts so may yet turn out to be a repeat.
    pub fn could_become_repeat(&self, start: &str) -> bool {
        let begins_one = |start: &str| {
            let mut from_there = self.seen.range::<str, _>((Bound::Included(start), Bound::Unbounded));
            from_there.next().is_some_and(|line| line.starts_with(start))
        };
        self.in_error && (begins_one(start) || begins_one(&digits_aside(start)))
    }

    /// Returns whether it is new.
    fn remember(&mut self, key: String) -> bool {
        if self.seen.contains(&key) {
            return false;
        }
        if self.seen_bytes > MOST_REMEMBERED_BYTES {
            (self.seen, self.seen_bytes) = Default::default();
        }
        self.seen_bytes += key.len() + size_of::<String>();
        self.seen.insert(key)
    }
}

fn digits_aside(line: &str) -> String {
    let mut shape = String::with_capacity(line.len());
    for c in line.chars().map(|c| if c.is_ascii_digit() { '0' } else { c }) {
        if c != '0' || !shape.ends_with('0') {
            shape.push(c);
        }
    }
    shape
}

fn continues_an_error(line: &str) -> bool {
    line.starts_with([' ', '\t']) || line.chars().all(|c| matches!(c, '^' | '~' | '}' | ']' | ')'))
}

fn is_error(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    let words: Vec<&str> = line.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let any_of = |list: &[&str]| words.iter().any(|word| list.contains(word));
    let is_none = |at: Option<usize>| at.and_then(|at| words.get(at)).is_some_and(|word| NONE_WORDS.contains(word));
    let names_error = |at: usize| {
        let word = words[at];
        let named = word.ends_with("error") || word.ends_with("exception") || ERROR_WORDS.contains(&word);
        named && !is_none(at.checked_sub(1)) && !is_none(Some(at + 1))
    };
    let opens_with_error = words.first().is_some_and(|word| *word == "error" || *word == "fatal");
    let mentions_error = (0..words.len()).any(names_error)
        || words.windows(2).any(|pair| ERROR_PAIRS.iter().any(|known| known == pair))
        || (any_of(ERROR_STATUSES) && any_of(STATUS_CONTEXT));
    (opens_with_error && line.contains(": ")) || (mentions_error && !any_of(HEALTHY_WORDS))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the output, with `#` counting up, is nothing but repeats after its first round.
    fn loops(output: &str) -> bool {
        let mut repeats = Repeats::default();
        let mut round = |number: u32| {
            let output = output.replace('#', &number.to_string());
            output.split('\n').map(|line| repeats.is_repeat(line)).collect::<Vec<_>>()
        };
        assert!(!round(1)[0], "the first sight of {output:?} is progress");
        (2..12).all(|number| round(number).iter().all(|&repeat| repeat))
    }

    #[test]
    fn errors_that_differ_only_in_digits_are_repeats() {
        for output in [
            "429, attempt #",
            "Error: access denied",
            "Error: no route to host",
            "2026-01-01T00:00:# ERROR request # failed",
            "curl: (28) Connection timed out after # milliseconds",
            "Rate limited, sleeping #s",
            r#"{"level":"error","msg":"upstream","try":#}"#,
            "Error: a\nError: b",
            "Traceback (most recent call last):\n  File \"a.py\", line 3, in go\n    go()\n    ^^^^\nKeyError: #\n",
            "TypeError: x is undefined\n    at go (a.js:3:1) {\n  code: 'E'\n}",
        ] {
            assert!(loops(output), "{output}");
        }
    }

    #[test]
    fn healthy_counters_and_tallies_are_progress() {
        for output in [
            "step #",
            "tick",
            ".",
            "#",
            "batch #: 0 errors",
            "batch #, failed=0",
            "# passed, 2 failed",
            "epoch # error 1.#",
            r#"{"item":#,"error":null}"#,
            "attempt # of the search",
            "Error: cache miss\nsynced",
            "Error: cache miss\n  item # copied",
        ] {
            assert!(!loops(output), "{output}");
        }
    }

    #[test]
    fn memory_is_bounded() {
        let mut repeats = Repeats::default();
        repeats.is_repeat("Error: once");
        assert!((0..50_000).all(|number| !repeats.is_repeat(&format!("  row {number}"))));
        assert!(repeats.seen.len() < MOST_REMEMBERED_BYTES / size_of::<String>());
    }
}
