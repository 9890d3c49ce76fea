//! Reads typed values out of a TOML table, and names each mistake with its line.
//!
//! A key is valid if the code asks for it, so there is no separate list of valid keys.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::user_home;
use crate::model::{Error, Result, Span};

/// Below this similarity, one key is not taken for a typo of the other.
const MIN_SIMILARITY: f64 = 0.7;
/// Further mistakes have their effect, but are not listed.
pub(super) const MAX_MISTAKES: usize = 1000;
/// No system takes a longer one, and each path that starts from it holds a copy.
const MAX_PATH_BYTES: usize = 4096;

/// Something wrong, at a byte offset of the file.
pub(super) struct ConfigError {
    pub at: usize,
    pub message: String,
}

pub(super) struct Table<'a> {
    entries: Vec<Entry<'a>>,
    at: usize,
    known_keys: Vec<&'static str>,
    mistakes: Vec<ConfigError>,
}

struct Entry<'a> {
    key: &'a str,
    at: usize,
    value: &'a Spanned<DeValue<'a>>,
    taken: bool,
}

impl<'a> Table<'a> {
    pub fn new(table: &'a DeTable<'a>, at: usize) -> Self {
        let mut entries: Vec<_> = table
            .iter()
            .map(|(key, value)| Entry { key: key.get_ref(), at: key.span().start, value, taken: false })
            .collect();
        entries.sort_by_key(|entry| entry.at);
        Self { entries, at, known_keys: Vec::new(), mistakes: Vec::new() }
    }

    /// The byte offset of the key, or of the table if the key is absent.
    pub fn position(&self, key: &str) -> usize {
        self.entries.iter().find(|entry| same_key(entry.key, key)).map_or(self.at, |entry| entry.at)
    }

    pub fn has(&self, key: &str) -> bool {
        self.entries.iter().any(|entry| same_key(entry.key, key))
    }

    /// The string value of a key, without marking the key as read or reporting errors.
    pub fn peek(&self, key: &str) -> Option<&'a str> {
        self.entries.iter().find(|entry| same_key(entry.key, key))?.value.get_ref().as_str()
    }

    pub fn report(&mut self, key: &str, message: impl Display) {
        if self.mistakes.len() < MAX_MISTAKES {
            self.mistakes.push(ConfigError { at: self.position(key), message: message.to_string() });
        }
    }

    /// Reports that something is missing, unless another mistake or an unknown key may explain it.
    pub fn report_missing(&mut self, message: impl Display) {
        if self.mistakes.is_empty() && self.entries.iter().all(|entry| entry.taken) {
            self.mistakes.push(ConfigError { at: self.at, message: message.to_string() });
        }
    }

    fn take(&mut self, key: &'static str) -> Vec<&'a Spanned<DeValue<'a>>> {
        self.known_keys.push(key);
        let matching = self.entries.iter_mut().filter(|entry| same_key(entry.key, key));
        matching
            .map(|entry| {
                entry.taken = true;
                entry.value
            })
            .collect()
    }

    /// The value of a key; `None` if it is absent or wrong.
    pub fn get<T>(&mut self, key: &'static str, read: impl FnOnce(&'a DeValue<'a>) -> Result<T>) -> Option<T> {
        let result = match self.take(key)[..] {
            [] => return None,
            [value] => read(value.get_ref()),
            _ => Err(Error::invalid("it is given twice, under two spellings")),
        };
        result.map_err(|cause| self.report(key, format!("{key}: {cause}"))).ok()
    }

    /// The table `[key]`.
    pub fn table(&mut self, key: &'static str) -> Option<Self> {
        let at = self.position(key);
        self.get(key, |value| match value {
            DeValue::Table(table) => Ok(Self::new(table, at)),
            other => Err(expected(&format!("one table, written [{key}]"), other)),
        })
    }

    /// Each `[[key]]`. A lone `[key]` counts as one.
    pub fn tables(&mut self, key: &'static str) -> Vec<Self> {
        let mut tables = Vec::new();
        for value in self.take(key).into_iter().flat_map(items) {
            match value.get_ref() {
                DeValue::Table(table) => tables.push(Self::new(table, value.span().start)),
                other => self.report(key, format!("{key}: {}", expected(&format!("[[{key}]] tables"), other))),
            }
        }
        tables
    }

    /// The keys that nothing has asked for, with their values.
    pub fn unknown(&self) -> impl Iterator<Item = (&'a str, &'a Spanned<DeValue<'a>>)> {
        self.entries.iter().filter(|entry| !entry.taken).map(|entry| (entry.key, entry.value))
    }

    /// The valid key that an unknown one most likely stands for.
    pub fn closest_key(&self, key: &str) -> Option<&'static str> {
        nearest(key, &self.known_keys)
    }

    /// Every mistake, unknown keys included.
    pub fn finish(mut self) -> Vec<ConfigError> {
        for entry in self.entries.iter().filter(|entry| !entry.taken).take(MAX_MISTAKES) {
            let message = format!("unknown key {:?}; {}", entry.key, suggest(entry.key, &self.known_keys));
            self.mistakes.push(ConfigError { at: entry.at, message });
        }
        self.mistakes
    }
}

/// Case, dashes for underscores and a plural `s` make no difference.
fn same_key(typed: &str, key: &str) -> bool {
    let fold = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    let typed = typed.strip_suffix(['s', 'S']).unwrap_or(typed);
    typed.bytes().map(fold).eq(key.strip_suffix('s').unwrap_or(key).bytes())
}

fn nearest<'w>(typed: &str, words: &[&'w str]) -> Option<&'w str> {
    let typed = typed.to_lowercase();
    let scored = words.iter().map(|word| (strsim::jaro_winkler(&typed, word), *word));
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(score, _)| *score >= MIN_SIMILARITY).map(|(_, word)| word)
}

fn suggest(typed: &str, words: &[&str]) -> String {
    match nearest(typed, words) {
        Some(word) => format!("did you mean {word:?}?"),
        None => format!("write one of {}", words.join(", ")),
    }
}

/// The items of an array, or the value alone.
pub(super) fn items<'a>(value: &'a Spanned<DeValue<'a>>) -> &'a [Spanned<DeValue<'a>>] {
    value.get_ref().as_array().map_or(std::slice::from_ref(value), |array| array)
}

/// Names the type that was found and never the value, which may be a secret.
pub(super) fn expected(what: &str, found: &DeValue<'_>) -> Error {
    Error::invalid(format!("expected {what}, found {}", found.type_str()))
}

pub(super) fn string(value: &DeValue<'_>) -> Result<String> {
    value.as_str().map(str::to_owned).ok_or_else(|| expected("text in quotes", value))
}

/// A list of strings, or one alone.
pub(super) fn strings(value: &DeValue<'_>) -> Result<Vec<String>> {
    match value {
        DeValue::Array(array) => array.iter().map(|item| string(item.get_ref())).collect(),
        one => Ok(vec![string(one)?]),
    }
}

pub(super) fn flag(value: &DeValue<'_>) -> Result<bool> {
    value.as_bool().ok_or_else(|| expected("true or false without quotes", value))
}

pub(super) fn number<N: TryFrom<u64>>(value: &DeValue<'_>) -> Result<N> {
    let wide = match value {
        DeValue::Integer(integer) => u64::from_str_radix(integer.as_str(), integer.radix()),
        DeValue::String(quoted) => quoted.trim().parse(),
        other => return Err(expected("a whole number", other)),
    };
    wide.ok()
        .and_then(|wide| wide.try_into().ok())
        .ok_or_else(|| Error::invalid("it is out of range, or no whole number"))
}

/// An amount of tokens, dollars or bytes: a number, or text that may have a unit.
pub(super) fn amount<T: FromStr<Err = Error>>(value: &DeValue<'_>) -> Result<T> {
    match value {
        DeValue::String(text) => text.parse(),
        DeValue::Integer(_) => number::<u64>(value)?.to_string().parse(),
        DeValue::Float(float) => float.as_str().parse(),
        other => Err(expected("a number, or an amount in quotes", other)),
    }
}

pub(super) fn span(value: &DeValue<'_>) -> Result<Span> {
    value.as_str().ok_or_else(|| expected("a duration in quotes with its unit, such as \"90s\"", value))?.parse()
}

pub(super) fn positive_span(value: &DeValue<'_>) -> Result<Span> {
    Some(span(value)?).filter(|span| *span > Span::ZERO).ok_or_else(|| Error::invalid("it must be more than 0"))
}

/// A time, as a string or as a TOML datetime.
pub(super) fn time_text(value: &DeValue<'_>) -> Result<String> {
    value.as_datetime().map_or_else(|| string(value), |time| Ok(time.to_string()))
}

/// The choice whose name matches the value, ignoring case.
pub(super) fn one_of<T: Display + Copy>(value: &DeValue<'_>, choices: &[T]) -> Result<T> {
    let typed = string(value)?;
    let words: Vec<_> = choices.iter().map(T::to_string).collect();
    let found = words.iter().zip(choices).find(|(word, _)| word.eq_ignore_ascii_case(typed.trim()));
    found.map(|(_, choice)| *choice).ok_or_else(|| {
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        Error::invalid(format!("{typed:?} is not known; {}", suggest(&typed, &words)))
    })
}

pub(super) fn path(value: &DeValue<'_>, base: &Path) -> Result<PathBuf> {
    match string(value)? {
        path if path.len() > MAX_PATH_BYTES => Err(Error::too_large(format!("it is over {MAX_PATH_BYTES} bytes long"))),
        path => Ok(resolve(&path, base)),
    }
}

/// `~` is the user's home, and a relative path starts at `base`.
pub(super) fn resolve(path: &str, base: &Path) -> PathBuf {
    let whole = Path::new(path).strip_prefix("~").map_or_else(|_| base.join(path), |rest| user_home().join(rest));
    whole.components().collect()
}
