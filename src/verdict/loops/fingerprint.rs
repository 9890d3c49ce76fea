//! Reduces a tool call to hashes, so that no text has to be kept.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::ToolCall;

/// Digits are not masked in longer arguments, which are a file's content rather than a command.
const MAX_COMMAND_BYTES: usize = 4096;
/// Timings are masked only this close to each end of a result, where tools print them. That keeps hashing fast.
const EDGE_BYTES: usize = 512;

pub(super) struct Fingerprint {
    pub call: u64,
    pub call_without_digits: u64,
    /// The hash of the result without its timings, which differ even when nothing else does.
    pub result: u64,
}

impl Fingerprint {
    pub fn of(call: &ToolCall<'_>) -> Self {
        let exact = hash(|hasher| (call.tool, call.arguments).hash(hasher));
        let call_without_digits = if call.arguments.len() > MAX_COMMAND_BYTES {
            exact
        } else {
            hash(|hasher| {
                call.tool.hash(hasher);
                call.arguments.as_bytes().split(u8::is_ascii_digit).for_each(|part| hasher.write(part));
            })
        };
        let result = hash(|hasher| {
            let (head, rest) = call.result.as_bytes().split_at(head_length(call.result.as_bytes()));
            let (middle, tail) = rest.split_at(tail_start(rest));
            call.is_error.hash(hasher);
            write_without_timings(head, hasher);
            hasher.write(middle);
            write_without_timings(tail, hasher);
        });
        Self { call: exact, call_without_digits, result }
    }
}

fn hash(write: impl FnOnce(&mut DefaultHasher)) -> u64 {
    let mut hasher = DefaultHasher::new();
    write(&mut hasher);
    hasher.finish()
}

/// The head and the tail are whole lines, so that no timing is cut in two.
fn head_length(text: &[u8]) -> usize {
    match text.get(..EDGE_BYTES) {
        Some(edge) => memchr::memrchr(b'\n', edge).unwrap_or(0),
        None => text.len(),
    }
}

fn tail_start(text: &[u8]) -> usize {
    let Some(edge) = text.len().checked_sub(EDGE_BYTES) else { return 0 };
    memchr::memchr(b'\n', &text[edge..]).map_or(text.len(), |at| edge + at)
}

/// Skips the numbers in `0.12s`, `0.12 seconds` and `35ms`. Whole seconds stay, since in a poll they show progress.
fn write_without_timings(mut text: &[u8], hasher: &mut DefaultHasher) {
    while let Some(start) = text.iter().position(u8::is_ascii_digit) {
        let length = text[start..].iter().take_while(|&&byte| byte.is_ascii_digit() || byte == b'.').count();
        let (through_number, rest) = text.split_at(start + length);
        let after = rest.strip_prefix(b" ").unwrap_or(rest);
        let unit = &after[..after.iter().take_while(|byte| byte.is_ascii_alphabetic()).count()];
        let has_fraction = through_number[start..].contains(&b'.');
        let is_timing = unit == b"ms" || (has_fraction && matches!(unit, b"s" | b"sec" | b"secs" | b"seconds"));
        hasher.write(if is_timing { &text[..start] } else { through_number });
        text = rest;
    }
    hasher.write(text);
}
