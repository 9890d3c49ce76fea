//! Makes outside text safe to show, and turns the bytes of a file into text.

use std::borrow::Cow;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::{Error, Result};

/// Adds the `String` conversions with which serde stores a type through its `Display` and `FromStr`.
macro_rules! stored_as_text {
    ($($kind:ty),+) => {$(
        impl TryFrom<String> for $kind {
            type Error = $crate::model::Error;
            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl From<$kind> for String {
            fn from(value: $kind) -> Self {
                value.to_string()
            }
        }
    )+};
}
pub(crate) use stored_as_text;

/// Whether a terminal would act on the character, or reorder text by it, instead of drawing it.
pub(crate) fn is_terminal_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Makes the text one line that is safe to print: white-space controls become a space, and other controls `�`.
pub(crate) fn sanitize(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_terminal_control) {
        return Cow::Borrowed(text);
    }
    let replace = |c: char| match c {
        _ if !is_terminal_control(c) => c,
        _ if c.is_whitespace() => ' ',
        _ => char::REPLACEMENT_CHARACTER,
    };
    Cow::Owned(text.chars().map(replace).collect())
}

/// JSON allows some characters that a terminal acts on, so those are written as escapes too.
pub(crate) fn sanitize_json(json: String) -> String {
    if json.is_ascii() && !json.contains('\x7f') {
        return json;
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            _ if c != '\n' && is_terminal_control(c) => safe += &format!("\\u{:04x}", u32::from(c)),
            _ => safe.push(c),
        }
    }
    safe
}

/// Cuts to at most `width` columns, between characters, ending in `…` when something was cut.
pub(crate) fn fit(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return Cow::Borrowed(text);
    }
    let Some(mut room) = width.checked_sub(1) else {
        return Cow::Borrowed("");
    };
    let mut prefix = String::new();
    for grapheme in text.graphemes(true) {
        let Some(left) = room.checked_sub(grapheme.width()) else { break };
        room = left;
        prefix.push_str(grapheme);
    }
    Cow::Owned(prefix + "…")
}

/// `1 lock`, `2 locks`.
pub(crate) fn count<N: std::fmt::Display>(number: N, noun: &str) -> String {
    let number = number.to_string();
    let ending = if number == "1" { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// `98%`.
pub(crate) fn percent(percent: f64) -> String {
    format!("{}%", percent.round() as u32)
}

/// The text of a file in UTF-8, or in the encoding that its byte order mark names. Its lines end in `\n`.
pub(crate) fn decode(bytes: &[u8]) -> Result<String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if is_malformed {
        let line = text.split('\n').take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        return Err(Error::invalid(format!("line {line} is not valid {}; save the file as UTF-8", encoding.name())));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_sequences_are_replaced() {
        assert_eq!(sanitize("a\x1b[2J\tb\u{202e}\u{9b}"), "a\u{fffd}[2J b\u{fffd}\u{fffd}");
    }

    #[test]
    fn a_cut_never_splits_a_character_or_overflows() {
        let text = String::from_utf8_lossy(
            b"\xe6\x97\xa5\xe6\x8a\xa5 \xff \xf0\x9f\x91\xa9\xe2\x80\x8d\xf0\x9f\x92\xbb e\xcc\x81",
        )
        .repeat(12);
        for width in 0..=80 {
            let cut = fit(&text, width);
            assert!(cut.width() <= width && cut.width() + 1 >= width, "{width}: {cut}");
            assert!(text.starts_with(cut.trim_end_matches('…')));
        }
    }

    #[test]
    fn a_byte_order_mark_names_the_encoding() {
        let units = || "\u{feff}a = 日\r\nb\r\n".encode_utf16();
        let little: Vec<u8> = units().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = units().flat_map(u16::to_be_bytes).collect();
        for bytes in [little, big, "\u{feff}a = 日\rb\r".into()] {
            assert_eq!(decode(&bytes).unwrap(), "a = 日\nb\n");
        }
        assert!(decode(b"ok\ncaf\xe9").unwrap_err().message.contains("line 2"));
    }
}
