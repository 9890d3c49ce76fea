//! Reads a config that may have comments and trailing commas.

use std::fmt;
use std::path::Path;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::files::{self, unreadable};
use crate::model::Result;

/// The parser recurses without a limit, and a stack that overflows ends the whole process.
const MAX_DEPTH: usize = 64;

pub fn read(path: &Path, max_bytes: u64) -> Result<Value> {
    let text = files::read_text(path, max_bytes)?;
    json5::from_str::<Shallow>(&text).and_then(|Shallow| json5::from_str(&text)).map_err(|cause| {
        // The parser's own message could quote a secret.
        let location = cause.position().map(|location| format!(", at line {}", location.line + 1)).unwrap_or_default();
        unreadable(path, format!("it is not valid JSON5{location}"))
    })
}

/// Any value that is nested no deeper than `MAX_DEPTH`.
struct Shallow;

impl<'de> Deserialize<'de> for Shallow {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        LevelsLeft(MAX_DEPTH).deserialize(from).map(|()| Self)
    }
}

#[derive(Clone, Copy)]
struct LevelsLeft(usize);

impl<'de> DeserializeSeed<'de> for LevelsLeft {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        let inside = self.0.checked_sub(1).ok_or_else(|| Error::custom("it is nested too deeply"))?;
        from.deserialize_any(Self(inside))
    }
}

macro_rules! accept {
    ($($visit:ident($($scalar:ty)?)),+) => {$(
        fn $visit<E>(self $(, _: $scalar)?) -> Result<(), E> {
            Ok(())
        }
    )+};
}

impl<'de> Visitor<'de> for LevelsLeft {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while fields.next_key::<IgnoredAny>()?.is_some() {
            fields.next_value_seed(self)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_value_is_read_and_endless_nesting_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |text: &str| std::fs::write(&file, text).map(|()| read(file.path(), 1 << 20)).unwrap();
        let expected = serde_json::json!({"a": [null, true, -1, 2, 0.5, "[\n"], "b c": {}});
        assert_eq!(read("// note\n{a: [null, true, -1, 0x2, .5, '[\\n',], 'b c': {},}"), Ok(expected));
        for opening in ["[", "{a:", "[']',"] {
            assert!(read(&opening.repeat(100_000)).unwrap_err().message.contains("not valid JSON5"));
        }
    }
}
