//! Cuts output into lines, in bounded memory however long they are.

use std::borrow::Cow;

use crate::model::text;
use crate::verdict::MAX_TEXT_BYTES;

/// A longer line of JSON has each of its strings cut to `MAX_STRING_BYTES`, and is then cut off at this length.
const MAX_JSON_BYTES: usize = 512 << 10;
const MAX_STRING_BYTES: usize = 1024;
const SHOWN_COLUMNS: usize = 300;
/// A limit in bytes too, since zero-width characters could make a narrow line any length.
const MAX_SHOWN_BYTES: usize = SHOWN_COLUMNS * 8;

#[derive(Default)]
pub(super) struct Lines {
    line: Vec<u8>,
    /// The line is JSON and has grown too long, so its strings are being cut.
    is_cutting: bool,
    /// Where we are in a string of such a line.
    string: Option<JsonString>,
    /// The previous line has already been emitted, so a line feed that comes next does not start an empty one.
    skip_line_feed: bool,
}

#[derive(Default)]
struct JsonString {
    kept_bytes: usize,
    after_backslash: bool,
    hex_digits_left: u8,
    /// A hash of what has been cut off, so that two strings that differ only there still differ.
    cut: Option<u64>,
}

impl Lines {
    /// A carriage return ends a line too, since a progress bar prints nothing else.
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(&str)) {
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', bytes) {
            let body = &bytes[std::mem::replace(&mut start, end + 1)..end];
            if self.line.is_empty() && body.len() <= max_length(body) {
                if !(self.skip_line_feed && body.is_empty() && bytes[end] == b'\n') {
                    each(&decode(body));
                }
            } else {
                self.extend(body);
                each(&self.unfinished());
                self.take_as_finished();
            }
            self.skip_line_feed = bytes[end] == b'\r';
        }
        self.extend(&bytes[start..]);
    }

    pub fn unfinished(&self) -> Cow<'_, str> {
        decode(&self.line)
    }

    /// The first `MAX_TEXT_BYTES` of the unfinished line.
    pub fn unfinished_start(&self) -> Cow<'_, str> {
        decode(&self.line[..self.line.len().min(MAX_TEXT_BYTES)])
    }

    pub fn is_json(&self) -> bool {
        self.line.first() == Some(&b'{')
    }

    pub fn may_be_whole_json(&self) -> bool {
        self.is_json() && self.line.last() == Some(&b'}') && self.line.len() < MAX_JSON_BYTES
    }

    pub fn take_as_finished(&mut self) {
        self.line.clear();
        self.line.shrink_to(MAX_TEXT_BYTES);
        self.is_cutting = false;
        self.string = None;
        self.skip_line_feed = true;
    }

    fn extend(&mut self, bytes: &[u8]) {
        let room = max_length(if self.line.is_empty() { bytes } else { &self.line }).saturating_sub(self.line.len());
        self.line.extend_from_slice(if self.is_cutting { &[] } else { &bytes[..bytes.len().min(room)] });
        if self.is_cutting {
            self.cut_strings(bytes);
        } else if bytes.len() > room && self.is_json() {
            self.is_cutting = true;
            let whole = std::mem::take(&mut self.line);
            self.cut_strings(&whole);
            self.cut_strings(&bytes[room..]);
        }
    }

    /// An agent's line can hold whole files. With its strings cut short it is small, and still valid.
    fn cut_strings(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.line.len() >= MAX_JSON_BYTES {
                return;
            }
            match &mut self.string {
                None => self.string = (byte == b'"').then(JsonString::default),
                Some(string) if byte == b'"' && !string.after_backslash => {
                    self.line.extend(string.cut.map(in_letters).into_iter().flatten());
                    self.string = None;
                }
                Some(string) => {
                    if !string.keeps(byte, &self.line) {
                        continue;
                    }
                }
            }
            self.line.push(byte);
        }
    }
}

fn max_length(line: &[u8]) -> usize {
    if line.first() == Some(&b'{') { MAX_JSON_BYTES } else { MAX_TEXT_BYTES }
}

/// Tries `from_utf8` first, which is much faster than the lossy conversion.
fn decode(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// Writes a hash in letters, because the detection of repeats ignores digits.
fn in_letters(hash: u64) -> [u8; 8] {
    hash.to_le_bytes().map(|byte| b'a' + byte % 26)
}

impl JsonString {
    /// Whether to keep this byte of the string. It is never cut inside an escape or a surrogate pair.
    fn keeps(&mut self, byte: u8, line: &[u8]) -> bool {
        let is_escaped = self.after_backslash;
        self.after_backslash = byte == b'\\' && !is_escaped;
        if let Some(hash) = &mut self.cut {
            *hash = hash.wrapping_mul(33) ^ u64::from(byte);
            return false;
        }
        let in_escape = is_escaped || self.hex_digits_left > 0;
        let in_pair = matches!(line, [.., b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', _, _]);
        self.cut = (self.kept_bytes >= MAX_STRING_BYTES && !in_escape && !in_pair).then_some(byte.into());
        self.hex_digits_left = if is_escaped && byte == b'u' { 4 } else { self.hex_digits_left.saturating_sub(1) };
        self.kept_bytes += 1;
        self.cut.is_none()
    }
}

/// The first `MAX_SHOWN_BYTES` of a text.
pub(super) fn bounded(line: &str) -> &str {
    &line[..line.floor_char_boundary(MAX_SHOWN_BYTES)]
}

/// Sanitizes a text for display, and cuts it to one short line.
pub(crate) fn shorten(line: &str) -> String {
    text::fit(&sanitize_line(bounded(line)), SHOWN_COLUMNS).into_owned()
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

/// A line of output with its escape sequences and control characters made harmless.
pub(crate) fn sanitize_line(line: &str) -> String {
    text::sanitize(without_escapes(line).trim_end()).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn lines_of(bytes: &[u8], chunk: usize) -> Vec<String> {
        let mut lines = Lines::default();
        let mut found = Vec::new();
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
            lines.feed(&vec![b'y'; 2 * MAX_JSON_BYTES], |_| {});
            assert!(lines.line.len() <= MAX_JSON_BYTES);
        }
    }

    #[test]
    fn colours_are_dropped_and_other_controls_replaced() {
        assert_eq!(sanitize_line("\x1b[1;31mError\x1b[0m:\tx\x1b]0;t\x07 \x1b[?25h"), "Error: x\u{fffd}]0;t\u{fffd}");
    }

    #[test]
    fn lines_that_differ_only_in_what_is_cut_off_still_differ() {
        let line = |end| format!("{{\"a\":\"{}{end}\"}}\n", "x".repeat(MAX_JSON_BYTES));
        assert_ne!(lines_of(line("passed").as_bytes(), 4096), lines_of(line("failed").as_bytes(), 4096));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]
        #[test]
        fn json_stays_valid_when_its_strings_are_cut(
            lead in 1000..1030_usize,
            units in prop::collection::vec(
                prop::sample::select(vec!["a", "日", r"\\", r#"\""#, r"\n", r"\u00e9", r"\ud83d\ude00", "u"]), 0..40),
            chunk in 500..70_000_usize,
        ) {
            let text = "x".repeat(lead) + &units.concat().repeat(3) + &"y".repeat(MAX_JSON_BYTES);
            let found = lines_of(format!("{{\"a\":\"{text}\",\"z\":7}}\n").as_bytes(), chunk);
            prop_assert!(found[0].len() < MAX_STRING_BYTES + 40);
            prop_assert_eq!(&serde_json::from_str::<serde_json::Value>(&found[0]).unwrap()["z"], 7);
        }
    }
}
