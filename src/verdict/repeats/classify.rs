//! Classifies a line as an error, a line that may accompany one, or ordinary output. It allocates nothing.

use super::words::{Token, WordClass, is_error_phrase, is_exhausted_phrase, words};

/// The longest time zone abbreviation, as in `AKST`.
const MAX_ZONE_BYTES: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum LineKind {
    Error,
    /// A line that may accompany an error and means nothing alone: a stack frame, a blank line, a date, `Sleeping 5s`.
    Companion,
    Ordinary,
}

/// The word classes that occur in a line, as a bit set.
#[derive(Default)]
struct WordClasses(u32);

impl WordClasses {
    fn add(&mut self, class: WordClass) {
        self.0 |= 1 << class as u32;
    }

    fn has(&self, class: WordClass) -> bool {
        self.0 & (1 << class as u32) != 0
    }
}

pub(super) fn classify(line: &str) -> LineKind {
    let mut found = WordClasses::default();
    let mut has_clock = false;
    let mut is_only_a_date = true;
    let mut previous = Token::default();
    let mut rest = words(line);
    let mut word = rest.next().unwrap_or_default();
    let opens_with_error = ["error", "fatal"].iter().any(|known| known.eq_ignore_ascii_case(word.text));
    for next in rest {
        let class = class_in_context(&previous, &word, &next);
        found.add(class);
        has_clock |= word.gap == ":" && previous.is_number() && word.is_number();
        is_only_a_date &= could_be_part_of_date(&word);
        previous = word;
        word = next;
    }
    let mentions_error = found.has(WordClass::Error)
        || found.has(WordClass::Retry)
        || (found.has(WordClass::ErrorStatus) && (found.has(WordClass::Http) || found.has(WordClass::Attempt)))
        || (found.has(WordClass::Quota) && found.has(WordClass::Exhausted));
    let is_healthy = found.has(WordClass::Success);
    let is_date = has_clock && is_only_a_date;
    let is_announcement = found.has(WordClass::Announcement)
        || found.has(WordClass::Attempt)
        || (found.has(WordClass::Round) && is_heading(line));
    if (opens_with_error && line.contains(": ")) || (mentions_error && !is_healthy) {
        LineKind::Error
    } else if continues_an_error(line) || ((is_date || is_announcement) && !is_healthy) {
        LineKind::Companion
    } else {
        LineKind::Ordinary
    }
}

fn could_be_part_of_date(word: &Token<'_>) -> bool {
    let could_be_zone = word.text.len() <= MAX_ZONE_BYTES && word.text.bytes().all(|byte| byte.is_ascii_uppercase());
    word.is_number() || word.class == WordClass::Date || (could_be_zone && word.class == WordClass::Other)
}

fn class_in_context(previous: &Token<'_>, word: &Token<'_>, next: &Token<'_>) -> WordClass {
    let class = match word.class {
        _ if is_error_phrase(word.text, next.text) => WordClass::Error,
        _ if is_exhausted_phrase(word.text, next.text) => WordClass::Exhausted,
        class => class,
    };
    match class {
        WordClass::Error | WordClass::Retry
            if is_negated(previous, word, next) || labels_a_count(previous, word, next) =>
        {
            WordClass::Other
        }
        WordClass::Success if previous.class == WordClass::Negation || next.text == "false" => WordClass::Other,
        class => class,
    }
}

/// As in `no error` or `"error": null`. A comma puts the neighbour in another clause.
fn is_negated(previous: &Token<'_>, word: &Token<'_>, next: &Token<'_>) -> bool {
    (matches!(previous.class, WordClass::Negation | WordClass::ZeroOrNull) && word.gap == " ")
        || (next.class == WordClass::ZeroOrNull && !next.gap.contains(','))
}

/// Whether an error word only labels a count, as in `12 sent, 3 timed out` or `failed=3`.
fn labels_a_count(previous: &Token<'_>, word: &Token<'_>, next: &Token<'_>) -> bool {
    let starts_a_clause = |token: &Token<'_>| token.gap.contains([',', ';', '(', '|']);
    let is_count = |token: &Token<'_>| token.is_number() && token.class != WordClass::ErrorStatus;
    let follows_count = is_count(previous) && word.gap == " " && starts_a_clause(previous) && previous.gap != ",";
    let is_list_label = starts_a_clause(word) || (previous.is_number() && previous.gap.contains([':', '=']));
    let precedes_count = is_count(next) && (next.gap == "=" || (next.gap.contains(':') && is_list_label));
    // The number after any other error word is a code or a duration.
    follows_count || (precedes_count && word.text.eq_ignore_ascii_case("failed"))
}

fn is_heading(line: &str) -> bool {
    ["==", "--", "##", "**"].iter().any(|rule| line.starts_with(rule))
}

/// Whether the line is indented, blank, a horizontal rule or only brackets.
fn continues_an_error(line: &str) -> bool {
    line.starts_with([' ', '\t']) || line.chars().all(|c| "-=*^~{}[]() ".contains(c))
}
