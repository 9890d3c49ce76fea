//! Reads `sessions.json` an entry at a time, since it can be hundreds of megabytes.
//!
//! Parsing from a slice is several times faster than from a reader, so a window slides over the file.

use std::io::Read;
use std::path::Path;

use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Entry, Generation, Registry};
use crate::model::Result;
use crate::sources::support::files::{self, unreadable};

const MAX_FILE_BYTES: u64 = 4 << 30;
const MAX_ENTRY_BYTES: usize = 64 << 20;
const STEP_BYTES: usize = 512 << 10;

pub(super) fn read(path: &Path, agent: &str) -> Result<Registry> {
    let window = Window::over(files::stream(path, MAX_FILE_BYTES)?, STEP_BYTES);
    match entries(window).map_err(|error| unreadable(path, error))? {
        (entries, 1..) if entries.is_empty() => Err(unreadable(path, ParseError::Shape)),
        (entries, bad) => Ok(Registry::new(path, Generation::Json, agent, entries, bad)),
    }
}

#[derive(Debug, thiserror::Error)]
enum ParseError {
    #[error("it is cut short")]
    Truncated,
    #[error("it is not valid JSON, in the value at byte {0}")]
    Syntax(usize),
    #[error("it does not map keys to sessions, so it may be from a newer version")]
    Shape,
    #[error("it has an entry of over {MAX_ENTRY_BYTES} bytes")]
    EntryTooLarge,
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// The entries, and how many others were not understood.
fn entries(mut window: Window<impl Read>) -> Result<(Vec<Entry>, usize), ParseError> {
    let mut entries = Vec::new();
    let mut bad = 0;
    if !window.skip(b'{')? {
        return Err(window.value::<IgnoredAny>().err().unwrap_or(ParseError::Shape));
    }
    while !window.skip(b'}')? {
        if entries.len() + bad > 0 {
            window.expect(b',')?;
        }
        let key = window.value()?;
        window.expect(b':')?;
        match window.value::<Entry>() {
            Ok(entry) if entry.updated_at.is_none() && entry.session_id.is_none() => bad += 1,
            Ok(entry) => {
                let name = entry.session_file.as_deref().and_then(|path| path.rsplit(['/', '\\']).next());
                entries.push(Entry { key, session_file: name.map(str::to_owned), ..entry });
            }
            Err(ParseError::Shape) => bad += window.value::<IgnoredAny>().map(|_| 1)?,
            Err(error) => return Err(error),
        }
    }
    match window.peek()? {
        None => Ok((entries, bad)),
        Some(_) => Err(window.syntax_error()),
    }
}

struct Window<R> {
    source: R,
    step: usize,
    bytes: Vec<u8>,
    /// How many of `bytes` have been consumed.
    consumed: usize,
    /// The offset of `bytes` in the file.
    offset: usize,
}

impl<R: Read> Window<R> {
    fn over(source: R, step: usize) -> Self {
        Self { source, step, bytes: Vec::new(), consumed: 0, offset: 0 }
    }

    /// Drops the consumed bytes and reads more. `false` at the end of the file.
    fn slide(&mut self) -> Result<bool, ParseError> {
        self.bytes.drain(..self.consumed);
        self.offset += std::mem::take(&mut self.consumed);
        if self.bytes.len() > MAX_ENTRY_BYTES {
            return Err(ParseError::EntryTooLarge);
        }
        let wanted = self.step.max(self.bytes.len());
        Ok(self.source.by_ref().take(wanted as u64).read_to_end(&mut self.bytes)? > 0)
    }

    fn peek(&mut self) -> Result<Option<u8>, ParseError> {
        loop {
            self.consumed = self.bytes.len() - self.bytes[self.consumed..].trim_ascii_start().len();
            if self.consumed < self.bytes.len() || !self.slide()? {
                return Ok(self.bytes.get(self.consumed).copied());
            }
        }
    }

    fn skip(&mut self, byte: u8) -> Result<bool, ParseError> {
        let found = self.peek()?.ok_or(ParseError::Truncated)? == byte;
        self.consumed += usize::from(found);
        Ok(found)
    }

    fn expect(&mut self, byte: u8) -> Result<(), ParseError> {
        if self.skip(byte)? { Ok(()) } else { Err(self.syntax_error()) }
    }

    fn syntax_error(&self) -> ParseError {
        ParseError::Syntax(self.offset + self.consumed)
    }

    fn value<T: DeserializeOwned>(&mut self) -> Result<T, ParseError> {
        let mut last_error = None;
        loop {
            let rest = &self.bytes[self.consumed..];
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter();
            let error = match values.next() {
                // A number that ends at the window's edge may continue beyond it.
                Some(Ok(value)) if values.byte_offset() < rest.len() => {
                    self.consumed += values.byte_offset();
                    return Ok(value);
                }
                Some(Err(cause)) if cause.is_data() => return Err(ParseError::Shape),
                Some(Err(cause)) if !cause.is_eof() => Some((cause.line(), cause.column())),
                _ => None,
            };
            // A number cut by the window's edge can look invalid, so report an error only if it repeats after a slide.
            if (error.is_some() && error == last_error) || !self.slide()? {
                return Err(if error.is_some() { self.syntax_error() } else { ParseError::Truncated });
            }
            last_error = error;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r#" { "a\"日" : {"x": [-1.5e-3, "}\\", null], "updatedAt": 12.5, "sessionFile": "/a/b.jsonl"},
        "odd": 1234, "worse": {"updatedAt": "soon"}, "b": {"sessionId": "s", "status": "paused"} } "#;

    #[test]
    fn the_result_is_the_same_wherever_the_window_ends() {
        for step in 1..=FILE.len() {
            let (read, bad) = entries(Window::over(FILE.as_bytes(), step)).unwrap();
            let found: Vec<_> = read.iter().map(|entry| (entry.key.as_str(), entry.transcript().unwrap())).collect();
            assert_eq!((found, bad), (vec![("a\"日", "b.jsonl".to_owned()), ("b", "s.jsonl".to_owned())], 2), "{step}");
        }
    }

    #[test]
    fn a_file_that_is_cut_anywhere_or_malformed_is_refused() {
        let whole = FILE.trim_end().as_bytes();
        let cuts = (0..whole.len()).map(|end| &whole[..end]);
        for text in cuts.chain([&b"[] "[..], b"{}{}", b"{\"a\":{},}", b"{\"a\":{x}}", b"\0\0\0"]) {
            assert!(entries(Window::over(text, 16)).is_err(), "{}", String::from_utf8_lossy(text));
        }
    }
}
