//! The shape of a line is what is left once its ids, times and incidental numbers are masked.

use super::classify::LineKind;
use super::words::{Token, WordClass, tokens, word_class, words};

/// Replaces a masked value. It is a digit so that a value which is sometimes 0 has one shape.
pub(super) const MASK: char = '0';
/// A field with a random-looking word at least this long is masked whole: `req_011CSHoEeqs5C35K2UUqR7Fy`.
const MIN_LONG_ID_BYTES: usize = 8;

/// Replaces `shape` with the shape of `line`.
pub(super) fn write_shape(line: &str, kind: LineKind, shape: &mut String) {
    shape.clear();
    let mut fields = tokens(line, |byte| byte.is_ascii_alphanumeric() || b"_-./%+".contains(&byte)).peekable();
    let mut context = Context::default();
    while let Some(field) = fields.next() {
        let next = fields.peek().copied().unwrap_or_default();
        // Collapse spaces, since the padding of a column varies with the width of its number.
        for c in field.gap.chars() {
            if c != ' ' || !shape.ends_with(' ') {
                shape.push(c);
            }
        }
        if context.identifies_work(&field, &next) {
            shape.push_str(field.text);
        } else if context.label == WordClass::IdLabel || is_long_id(field.text) {
            shape.extend((!field.text.is_empty()).then_some(MASK));
        } else if kind == LineKind::Error || context.is_incidental(&field, &next) {
            write_masked(field.text, shape);
        } else {
            shape.push_str(field.text);
        }
        context.advance(&field);
    }
}

/// What the fields so far say about the next one.
#[derive(Default)]
struct Context {
    /// The class of the preceding word.
    label: WordClass,
    follows_number: bool,
    /// A fraction after a word such as `attempt` counts attempts, not work.
    is_retrying: bool,
    has_clock: bool,
}

impl Context {
    fn advance(&mut self, field: &Token<'_>) {
        let last = words(field.text).filter(|word| !word.text.is_empty()).last().unwrap_or_default();
        // The id in `user id 17` names an item.
        if self.label != WordClass::Item || last.class != WordClass::IdLabel {
            self.label = last.class;
        }
        self.is_retrying |= matches!(last.class, WordClass::Retry | WordClass::Attempt);
        self.has_clock |= self.follows_number && field.gap == ":";
        self.follows_number = field.is_number();
    }

    /// Whether the field names a file, an address or an item, or counts the work done.
    fn identifies_work(&self, field: &Token<'_>, next: &Token<'_>) -> bool {
        let is_count = field.text.bytes().all(|byte| byte.is_ascii_digit());
        let is_proportion = field.text.ends_with('%') || is_fraction(field.text) || (is_count && next.text == "of");
        let is_time = next.gap == ":" && next.is_number() || next.class == WordClass::TimeUnit;
        let is_labelled = self.label == WordClass::Item && !field.gap.contains(',') && !is_time;
        let is_numbered_item = words(field.text).next().is_some_and(|word| {
            word_class(word.text.trim_end_matches(|c: char| c.is_ascii_digit())) == WordClass::Item
        });
        is_labelled
            || is_numbered_item
            || (is_count && next.class == WordClass::Items)
            || (is_proportion && !self.is_retrying)
            || is_path(field.text)
    }

    /// Whether the field is a time, a duration or a count of attempts.
    /// In a companion line, other numbers show progress.
    fn is_incidental(&self, field: &Token<'_>, next: &Token<'_>) -> bool {
        let is_label = matches!(self.label, WordClass::Announcement | WordClass::Attempt | WordClass::Date);
        // The number in `waiting for 3 workers` counts something else.
        let is_labelled = is_label && field.is_number() && (self.label == WordClass::Date || next.gap != " ");
        let is_round = self.label == WordClass::Round && field.is_number();
        let is_clock = (field.gap == ":" && self.follows_number) || (next.gap == ":" && next.is_number());
        let is_year = self.has_clock && field.text.len() == 4 && field.text.starts_with("20");
        let is_date =
            field.class == WordClass::Date || field.text.matches(['-', '/']).count() == 2 && field.is_number();
        let unit = field.text.trim_end_matches('.').trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let has_unit =
            word_class(unit) == WordClass::TimeUnit || matches!(next.class, WordClass::TimeUnit | WordClass::Date);
        let is_pid = field.gap == "[" && next.gap.starts_with("]:");
        let counts_attempts = is_round || (self.is_retrying && field.is_number());
        is_labelled || is_clock || is_year || is_date || has_unit || is_pid || counts_attempts
    }
}

fn write_masked(field: &str, shape: &mut String) {
    for word in words(field) {
        shape.push_str(word.gap);
        if word.class == WordClass::Date || is_id(word.text) {
            shape.push(MASK);
            continue;
        }
        for c in word.text.chars() {
            if !c.is_ascii_digit() {
                shape.push(c);
            } else if !shape.ends_with(MASK) {
                shape.push(MASK);
            }
        }
    }
}

fn is_fraction(field: &str) -> bool {
    let is_count = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    field.trim_end_matches('.').split_once('/').is_some_and(|(done, total)| is_count(done) && is_count(total))
}

/// Whether it is a path, the rest of a URL or a file name. A temporary file is not, since it is new at each attempt.
fn is_path(field: &str) -> bool {
    let is_name = |word: &str| word.len() > 1 && word.starts_with(|c: char| c.is_ascii_alphabetic());
    let has_name = || words(field).any(|word| is_name(word.text) && word.class != WordClass::Date);
    let extension = field.trim_end_matches('.').rsplit_once('.').map(|(_, extension)| extension);
    let has_extension = extension.is_some_and(|it| it.len() <= 7 && it.starts_with(|c: char| c.is_ascii_alphabetic()));
    let is_temporary = field.starts_with("/tmp/tmp") || field.starts_with("/proc/");
    !is_temporary && (has_extension || (field.contains('/') && has_name()))
}

fn is_long_id(field: &str) -> bool {
    let is_random = |word: Token<'_>| word.text.len() >= MIN_LONG_ID_BYTES && is_id(word.text);
    field.starts_with("req_") || words(field).any(is_random)
}

/// Whether a word is hexadecimal, or mixes digits or capitals with its letters in a way that looks random.
fn is_id(word: &str) -> bool {
    let bytes = word.as_bytes();
    let count = |is_wanted: fn(&u8) -> bool| bytes.iter().filter(|byte| is_wanted(byte)).count();
    let is_hex = count(u8::is_ascii_hexdigit) == bytes.len() && (bytes.len() >= 4 || count(u8::is_ascii_digit) > 0);
    let switches = bytes.windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit()).count();
    let has_random_case = bytes.len() >= MIN_LONG_ID_BYTES
        && count(u8::is_ascii_lowercase) > 0
        && count(u8::is_ascii_uppercase) * 4 > bytes.len();
    is_hex || switches >= 2 || has_random_case || (switches == 1 && bytes.len() >= 2 * MIN_LONG_ID_BYTES)
}
