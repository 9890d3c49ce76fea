//! Makes outside text safe to show, and reads text files whatever their encoding.

use std::borrow::Cow;
use std::io::{self, Read};

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::{Error, Result};

/// Lets serde keep a type as the text that it prints and parses.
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
pub(crate) fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line that a terminal only draws: white space becomes a space, other controls `�`.
pub(crate) fn sanitize(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_active) {
        return Cow::Borrowed(text);
    }
    let defuse = |c: char| match c {
        _ if !is_active(c) => c,
        _ if c.is_whitespace() => ' ',
        _ => char::REPLACEMENT_CHARACTER,
    };
    Cow::Owned(text.chars().map(defuse).collect())
}

/// JSON allows some characters that a terminal acts on, so those are written as escapes too.
pub(crate) fn sanitize_json(json: String) -> String {
    if json.is_ascii() && !json.contains('\x7f') {
        return json;
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            _ if c != '\n' && is_active(c) => safe += &format!("\\u{:04x}", u32::from(c)),
            _ => safe.push(c),
        }
    }
    safe
}

/// Checks the encoding once for the whole, which is much quicker than the parser's check of each string.
pub(crate) fn from_json<T: serde::de::DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    str::from_utf8(json).map_or_else(|_| serde_json::from_slice(json), serde_json::from_str)
}

/// Cuts to at most `width` columns, between characters, ending in `…` when something was cut.
pub(crate) fn fit(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return Cow::Borrowed(text);
    }
    let Some(mut room) = width.checked_sub(1) else {
        return Cow::Borrowed("");
    };
    let mut kept = String::new();
    for grapheme in text.graphemes(true) {
        let Some(left) = room.checked_sub(grapheme.width()) else { break };
        room = left;
        kept.push_str(grapheme);
    }
    Cow::Owned(kept + "…")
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

/// All of the input, or `None` as soon as it turns out to have more than `most` bytes.
pub(crate) fn read_at_most(input: impl Read, most: u64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let length = input.take(most + 1).read_to_end(&mut bytes)?;
    Ok((length as u64 <= most).then_some(bytes))
}

/// Reads a text file that may have been through Windows or an editor: UTF-8 or UTF-16, with or
/// without a BOM, with any line ending. Lines of the result end in `\n`.
pub(crate) fn decode(bytes: &[u8]) -> Result<String> {
    use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
    let (encoding, bom) = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            return Err(Error::invalid("it is UTF-32; save it as UTF-8"));
        }
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [b'P', b'K', 3, 4, ..] => {
            return Err(Error::invalid("it is compressed; unpack it first"));
        }
        [1..=0x7f, 0, ..] => (UTF_16LE, 0),
        [0, 1..=0x7f, ..] => (UTF_16BE, 0),
        _ => Encoding::for_bom(bytes).unwrap_or((UTF_8, 0)),
    };
    let (text, malformed) = encoding.decode_without_bom_handling(&bytes[bom..]);
    let line_of = |bad: char| text.chars().take_while(|&c| c != bad).filter(|&c| c == '\n').count() + 1;
    if malformed {
        let line = line_of(char::REPLACEMENT_CHARACTER);
        let name = encoding.name();
        return Err(Error::invalid(format!("line {line} is not valid {name}; save the file as UTF-8")));
    }
    if text.contains('\0') {
        return Err(Error::invalid(format!("line {} has a NUL byte, so it is not a text file", line_of('\0'))));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_sequences_become_inert() {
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
    fn every_encoding_reads_the_same() {
        let units = || "a = 日\r\nb\r\n".encode_utf16();
        let little: Vec<u8> = units().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = units().flat_map(u16::to_be_bytes).collect();
        let with_bom = [&[0xff, 0xfe], &little[..]].concat();
        for bytes in [little, big, with_bom, "\u{feff}a = 日\rb\r".into()] {
            assert_eq!(decode(&bytes).unwrap(), "a = 日\nb\n");
        }
        assert!(decode(b"ok\ncaf\xe9").unwrap_err().message.contains("line 2"));
    }
}
