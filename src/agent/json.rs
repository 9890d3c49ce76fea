//! A JSON value that borrows its text. A stream is read several times faster with it than with owned maps.

use std::borrow::Cow;
use std::fmt;
use std::ops::Index;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

use crate::model::Timestamp;

/// Enough for most objects of a stream, so that few have to grow.
const USUAL_FIELDS: usize = 12;

#[derive(Debug)]
pub(crate) enum Json<'a> {
    Null,
    Bool(bool),
    Number(f64),
    Text(Cow<'a, str>),
    List(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

impl<'a> Json<'a> {
    /// `None` unless the whole line is one object.
    pub fn object(line: &'a str) -> Option<Self> {
        line.starts_with('{').then(|| serde_json::from_str(line).ok())?
    }

    pub(super) fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(super) fn text_or_empty(&self) -> &str {
        self.text().unwrap_or_default()
    }

    pub(super) fn is(&self, text: &str) -> bool {
        self.text() == Some(text)
    }

    pub(super) fn flag(&self) -> Option<bool> {
        if let Self::Bool(flag) = self { Some(*flag) } else { None }
    }

    pub(super) fn is_true(&self) -> bool {
        self.flag() == Some(true)
    }

    /// A number that is not negative.
    pub(super) fn amount(&self) -> Option<f64> {
        if let Self::Number(number @ 0.0..) = self { Some(*number) } else { None }
    }

    pub(super) fn count(&self) -> Option<u64> {
        self.amount().map(|amount| amount as u64)
    }

    /// A time, as text or in milliseconds since 1970.
    pub(super) fn time(&self) -> Option<Timestamp> {
        match self.text() {
            Some(text) => text.parse::<chrono::DateTime<chrono::Utc>>().ok().map(Timestamp::from),
            None => Some(Timestamp::from_unix_ms(self.amount()? as i64)),
        }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(super) fn is_list(&self) -> bool {
        matches!(self, Self::List(_))
    }

    pub(super) fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub(super) fn fields(&self) -> &[(Cow<'a, str>, Self)] {
        if let Self::Object(fields) = self { fields } else { &[] }
    }

    /// A string as it is, and any other value as JSON.
    pub(super) fn to_text(&self) -> Cow<'_, str> {
        match self {
            Self::Null => Cow::Borrowed(""),
            Self::Text(text) => Cow::Borrowed(text),
            _ => Cow::Owned(serde_json::to_string(self).unwrap_or_default()),
        }
    }

    /// An object as JSON, with one field left out.
    pub(super) fn to_text_without(&self, left_out: &str) -> String {
        let kept = self.fields().iter().filter(|(name, _)| name != left_out).map(|(name, value)| (name, value));
        let mut serializer = serde_json::Serializer::new(Vec::new());
        let bytes = serializer.collect_map(kept).map(|()| serializer.into_inner()).unwrap_or_default();
        String::from_utf8(bytes).unwrap_or_default()
    }
}

/// A field that is missing is null.
impl<'a> Index<&str> for Json<'a> {
    type Output = Json<'a>;
    fn index(&self, name: &str) -> &Self {
        static NULL: Json<'static> = Json::Null;
        self.fields().iter().find(|(key, _)| key == name).map_or(&NULL, |(_, value)| value)
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(flag) => serializer.serialize_bool(*flag),
            Self::Number(number) if (*number as i64) as f64 == *number => serializer.serialize_i64(*number as i64),
            Self::Number(number) => serializer.serialize_f64(*number),
            Self::Text(text) => serializer.serialize_str(text),
            Self::List(items) => serializer.collect_seq(items),
            Self::Object(fields) => serializer.collect_map(fields.iter().map(|(name, value)| (name, value))),
        }
    }
}

impl<'a> Deserialize<'a> for Json<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct AnyValue;

impl<'a> Visitor<'a> for AnyValue {
    type Value = Json<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Json<'a>, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Json<'a>, E> {
        Ok(Json::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Json<'a>, E> {
        Ok(Json::Number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Json<'a>, E> {
        Ok(Json::Number(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Json<'a>, E> {
        Ok(Json::Number(number))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Json<'a>, E> {
        Ok(Json::Text(Cow::Borrowed(text)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json<'a>, E> {
        Ok(Json::Text(Cow::Owned(text.to_owned())))
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut list: S) -> Result<Json<'a>, S::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        Ok(Json::List(items))
    }

    fn visit_map<M: MapAccess<'a>>(self, mut object: M) -> Result<Json<'a>, M::Error> {
        let mut fields = Vec::with_capacity(USUAL_FIELDS);
        while let Some((Key(name), value)) = object.next_entry()? {
            fields.push((name, value));
        }
        Ok(Json::Object(fields))
    }
}
