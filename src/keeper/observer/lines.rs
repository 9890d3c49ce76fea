//! Cuts output into lines, in bounded memory however long they are.

use crate::verdict::MOST_TEXT_BYTES;
use std::borrow::Cow;

use crate::model::text;

/// For a line of JSON, after each of its strings has been cut to `MOST_STRING_BYTES`.
const MOST_JSON_BYTES: usize = 512 << 10;
const MOST_STRING_BYTES: usize = 1024;

#[derive(Default)]
pub(super) struct Lines {
    line: Vec<u8>,
    /// Where we are in a string of a JSON line.
    string: Option<JsonString>,
    /// The last line is already over, so a line feed that comes next belongs to it.
    owed_line_feed: bool,
}

#[derive(Default)]
struct JsonString {
    kept: usize,
    after_backslash: bool,
    hex_digits_left: u8,
    cut: bool,
}

impl Lines {
    /// A carriage return ends a line too, since a progress bar prints nothing else.
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(&str)) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n' || byte == b'\r') {
            match (std::mem::take(&mut self.owed_line_feed), piece) {
                (true, b"\n") => {}
                (_, [body @ .., end @ (b'\n' | b'\r')]) => {
                    self.extend(body);
                    each(&self.unfinished());
                    self.take_as_finished();
                    self.owed_line_feed = *end == b'\r';
                }
                _ => self.extend(piece),
            }
        }
    }

    pub fn unfinished(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.line)
    }

    pub fn is_json(&self) -> bool {
        self.line.first() == Some(&b'{')
    }

    pub fn take_as_finished(&mut self) {
        self.line.clear();
        self.line.shrink_to(MOST_TEXT_BYTES);
        (self.string, self.owed_line_feed) = (None, true);
    }

    fn extend(&mut self, bytes: &[u8]) {
        if self.line.first().or(bytes.first()) == Some(&b'{') {
            bytes.iter().for_each(|&byte| self.push_json(byte));
        } else {
            self.line.extend_from_slice(&bytes[..bytes.len().min(MOST_TEXT_BYTES - self.line.len())]);
        }
    }

    /// An agent's line can hold whole files. With its strings cut short it is small, and still valid.
    fn push_json(&mut self, byte: u8) {
        match &mut self.string {
            None => self.string = (byte == b'"').then(JsonString::default),
            Some(string) if byte == b'"' && !string.after_backslash => self.string = None,
            Some(string) => {
                if !string.keeps(byte, &self.line) {
                    return;
                }
            }
        }
        if self.line.len() < MOST_JSON_BYTES {
            self.line.push(byte);
        }
    }
}

impl JsonString {
    /// The cut falls neither inside an escape nor between the halves of a surrogate pair.
    fn keeps(&mut self, byte: u8, line: &[u8]) -> bool {
        let in_escape = self.after_backslash || self.hex_digits_left > 0;
        let in_pair = matches!(line, [.., b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', _, _]);
        self.cut |= self.kept >= MOST_STRING_BYTES && !in_escape && !in_pair;
        self.hex_digits_left =
            if self.after_backslash && byte == b'u' { 4 } else { self.hex_digits_left.saturating_sub(1) };
        self.after_backslash = byte == b'\\' && !self.after_backslash;
        self.kept += usize::from(!self.cut);
        !self.cut
    }
}

/// Drops colours and cursor movements.
pub(super) fn without_escapes(line: &str) -> Cow<'_, str> {
    const START: &str = "\x1b[";
    if !line.contains('\x1b') {
        return Cow::Borrowed(line);
    }
    let mut parts = line.split(START);
    let first = parts.next().unwrap_or_default();
    let after_sequence = |part| str::split_once(part, |c| matches!(c, '@'..='~')).map_or("", |(_, rest)| rest);
    Cow::Owned(std::iter::once(first).chain(parts.map(after_sequence)).collect())
}

/// A line of output as plain text that a terminal only draws.
pub(crate) fn displayable(line: &str) -> String {
    text::inert(without_escapes(line).trim_end()).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn lines_of(bytes: &[u8], chunk: usize) -> Vec<String> {
        let (mut lines, mut found) = (Lines::default(), Vec::new());
        bytes.chunks(chunk).for_each(|chunk| lines.feed(chunk, |line| found.push(line.to_owned())));
        found
    }

    #[test]
    fn every_line_ending_ends_one_line_wherever_the_reads_fall() {
        for chunk in 1..8 {
            assert_eq!(lines_of("a\r\n\n日\r50%\rb\nrest".as_bytes(), chunk), ["a", "", "日", "50%", "b"]);
        }
    }

    #[test]
    fn a_line_without_end_takes_bounded_memory() {
        for start in ["x", "{", "{\""] {
            let mut lines = Lines::default();
            lines.feed(start.as_bytes(), |_| {});
            lines.feed(&vec![b'y'; 2 * MOST_JSON_BYTES], |_| {});
            assert!(lines.line.len() <= MOST_JSON_BYTES);
        }
    }

    #[test]
    fn colours_are_dropped_and_other_controls_defused() {
        assert_eq!(displayable("\x1b[1;31mError\x1b[0m:\tx\x1b]0;t\x07 \x1b[?25h"), "Error: x\u{fffd}]0;t\u{fffd}");
    }

    proptest! {
        #[test]
        fn json_stays_valid_when_its_strings_are_cut(
            lead in 1000..1030_usize,
            units in prop::collection::vec(
                prop::sample::select(vec!["a", "日", r"\\", r#"\""#, r"\n", r"\u00e9", r"\ud83d\ude00", "u"]), 0..40),
            chunk in 1..50_usize,
        ) {
            let line = format!("{{\"a\":\"{}{}\",\"z\":7}}\n", "x".repeat(lead), units.concat().repeat(3));
            let found = lines_of(line.as_bytes(), chunk);
            prop_assert!(found[0].len() < MOST_STRING_BYTES + 40);
            prop_assert_eq!(&serde_json::from_str::<serde_json::Value>(&found[0]).unwrap()["z"], 7);
        }
    }
}
