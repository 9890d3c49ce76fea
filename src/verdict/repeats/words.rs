//! Splits a line of output into words and classifies the keywords. Only English is recognized.

/// No listed word is longer.
const MAX_WORD_BYTES: usize = 16;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum WordClass {
    Error,
    /// An error word that also announces another attempt.
    Retry,
    /// The number after it counts attempts.
    Attempt,
    /// In a heading, the number after it counts the rounds of a script.
    Round,
    /// An HTTP error status. It is no error by itself, since a counter passes through these numbers too.
    ErrorStatus,
    Http,
    /// What an account can run out of.
    Quota,
    Exhausted,
    /// With one of these, a line that mentions errors is more likely a summary of counts.
    Success,
    /// Cancels an adjacent error word, as in `0 failed` or `"error": null`.
    ZeroOrNull,
    Negation,
    /// The number after it names an item or counts work done.
    Item,
    /// The number before it counts work done.
    Items,
    /// What a script says around an attempt: that it starts, ends or pauses.
    Announcement,
    /// What follows it is an id.
    IdLabel,
    /// The name of a day, a month or a time zone.
    Date,
    TimeUnit,
    Number,
    #[default]
    Other,
}

pub(super) fn word_class(word: &str) -> WordClass {
    let mut buffer = [0; MAX_WORD_BYTES];
    // The end of a long word is enough to recognize `ConnectionResetError`.
    let end = &word.as_bytes()[word.len().saturating_sub(MAX_WORD_BYTES)..];
    let lower = &mut buffer[..end.len()];
    lower.copy_from_slice(end);
    lower.make_ascii_lowercase();
    match &*lower {
        b"cannot" | b"couldn" | b"denied" | b"eacces" | b"econnrefused" | b"econnreset" | b"enoent" | b"enospc"
        | b"enotfound" | b"epipe" | b"err" | b"errno" | b"etimedout" | b"expired" | b"fail" | b"failed"
        | b"failure" | b"fatal" | b"forbidden" | b"invalid" | b"overloaded" | b"panic" | b"panicked"
        | b"ratelimited" | b"refused" | b"throttled" | b"timeout" | b"traceback" | b"unable" | b"unauthorized"
        | b"unavailable" | b"unreachable" => WordClass::Error,
        b"reconnecting" | b"retry" | b"retrying" => WordClass::Retry,
        b"attempt" | b"attempts" | b"restart" | b"retries" | b"tries" | b"try" => WordClass::Attempt,
        b"cycle" | b"iteration" | b"loop" | b"round" | b"run" => WordClass::Round,
        b"400" | b"401" | b"402" | b"403" | b"404" | b"429" | b"500" | b"502" | b"503" | b"504" | b"529" => {
            WordClass::ErrorStatus
        }
        b"http" | b"status" => WordClass::Http,
        b"balance" | b"budget" | b"credit" | b"credits" | b"limit" | b"limits" | b"quota" | b"resource" | b"usage" => {
            WordClass::Quota
        }
        b"depleted" | b"exceeded" | b"exhausted" | b"hit" | b"insufficient" | b"reached" => WordClass::Exhausted,
        b"epoch" | b"iter" | b"loss" | b"ok" | b"passed" | b"processed" | b"residual" | b"succeeded" | b"success"
        | b"successfully" => WordClass::Success,
        b"0" | b"false" | b"none" | b"null" => WordClass::ZeroOrNull,
        b"no" | b"not" | b"without" => WordClass::Negation,
        b"batch" | b"chunk" | b"completed" | b"copied" | b"document" | b"done" | b"downloaded" | b"entry"
        | b"fetched" | b"file" | b"frame" | b"image" | b"imported" | b"indexed" | b"issue" | b"item" | b"line"
        | b"migrated" | b"offset" | b"order" | b"page" | b"record" | b"row" | b"saved" | b"scanned" | b"shard"
        | b"step" | b"synced" | b"test" | b"ticket" | b"uploaded" | b"user" | b"wrote" => WordClass::Item,
        b"documents" | b"entries" | b"files" | b"items" | b"pages" | b"records" | b"rows" => WordClass::Items,
        b"again" | b"backing" | b"backoff" | b"calling" | b"checking" | b"connecting" | b"crashed" | b"exit"
        | b"exited" | b"hint" | b"invoking" | b"launching" | b"pausing" | b"please" | b"respawning" | b"reset"
        | b"resets" | b"restarting" | b"resuming" | b"running" | b"sleep" | b"sleeping" | b"start" | b"started"
        | b"starting" | b"trying" | b"wait" | b"waiting" => WordClass::Announcement,
        b"id" | b"pid" | b"ray" | b"req" | b"requestid" | b"traceid" | b"uuid" => WordClass::IdLabel,
        b"mon" | b"monday" | b"tue" | b"tuesday" | b"wed" | b"wednesday" | b"thu" | b"thursday" | b"fri"
        | b"friday" | b"sat" | b"saturday" | b"sun" | b"sunday" | b"jan" | b"january" | b"feb" | b"february"
        | b"mar" | b"march" | b"apr" | b"april" | b"may" | b"jun" | b"june" | b"jul" | b"july" | b"aug" | b"august"
        | b"sep" | b"september" | b"oct" | b"october" | b"nov" | b"november" | b"dec" | b"december" | b"am" | b"pm"
        | b"gmt" | b"utc" => WordClass::Date,
        b"h" | b"hour" | b"hours" | b"m" | b"min" | b"mins" | b"minute" | b"minutes" | b"ms" | b"s" | b"sec"
        | b"second" | b"seconds" | b"secs" => WordClass::TimeUnit,
        [first, ..] if first.is_ascii_digit() => WordClass::Number,
        other if other.ends_with(b"error") || other.ends_with(b"exception") => WordClass::Error,
        _ => WordClass::Other,
    }
}

/// Whether two words in a row name an error, though neither does alone.
pub(super) fn is_error_phrase(first: &str, second: &str) -> bool {
    const PHRASES: &[[&str; 2]] = &[
        ["authentication", "required"],
        ["bad", "gateway"],
        ["broken", "pipe"],
        ["can", "t"],
        ["caused", "by"],
        ["connection", "closed"],
        ["connection", "lost"],
        ["connection", "reset"],
        ["could", "not"],
        ["lost", "connection"],
        ["many", "requests"],
        ["no", "space"],
        ["no", "such"],
        ["not", "found"],
        ["not", "logged"],
        ["not", "permitted"],
        ["payment", "required"],
        ["rate", "limit"],
        ["rate", "limited"],
        ["segmentation", "fault"],
        ["timed", "out"],
    ];
    PHRASES.iter().any(|[one, two]| one.eq_ignore_ascii_case(first) && two.eq_ignore_ascii_case(second))
}

/// Whether two words in a row say that something has run out.
pub(super) fn is_exhausted_phrase(first: &str, second: &str) -> bool {
    let phrases = [["out", "of"], ["too", "low"], ["used", "up"]];
    phrases.iter().any(|[one, two]| one.eq_ignore_ascii_case(first) && two.eq_ignore_ascii_case(second))
}

/// A piece of a line, with the text between it and the piece before.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Token<'a> {
    pub gap: &'a str,
    pub text: &'a str,
    pub class: WordClass,
}

impl Token<'_> {
    pub fn is_number(&self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_digit())
    }
}

/// Yields each run of bytes that `is_part` accepts, and last an empty token with the rest of the line as its gap.
/// `is_part` must treat all bytes beyond ASCII alike.
pub(super) fn tokens(line: &str, is_part: impl Fn(u8) -> bool) -> impl Iterator<Item = Token<'_>> {
    let mut rest = Some(line);
    std::iter::from_fn(move || {
        let line = rest?;
        let (gap, from_token) = line.split_at(line.bytes().position(&is_part).unwrap_or(line.len()));
        let length = from_token.bytes().position(|byte| !is_part(byte)).unwrap_or(from_token.len());
        let (text, after) = from_token.split_at(length);
        rest = (!text.is_empty()).then_some(after);
        Some(Token { gap, text, class: word_class(text) })
    })
}

pub(super) fn words(line: &str) -> impl Iterator<Item = Token<'_>> {
    tokens(line, |byte| byte.is_ascii_alphanumeric())
}
