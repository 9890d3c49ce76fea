//! The filter's language, and the text of a row that it is matched against.

use memchr::memmem::Finder;

/// In a row's search text, a marker byte precedes each field's value. So `state:st` is a substring search for the state
/// marker followed by `st`.
#[derive(Debug, Clone, Copy)]
pub(super) enum Field {
    State = 1,
    Source,
    Reason,
    Session,
    Kind,
    /// Matched by plain words only.
    Other,
}

const FIELDS: [(&str, Field); 5] = [
    ("state:", Field::State),
    ("source:", Field::Source),
    ("reason:", Field::Reason),
    ("session:", Field::Session),
    ("kind:", Field::Kind),
];

const USUAL_TEXT_BYTES: usize = 128;

impl Field {
    fn marker(self) -> char {
        char::from(self as u8)
    }
}

/// Builds a row's search text. It starts with the name and the source, so sorting by it sorts by name.
pub(super) fn search_text(name: &str, source: &str, fields: &[(Field, Option<&str>)]) -> Box<str> {
    let mut text = String::with_capacity(USUAL_TEXT_BYTES);
    text += name;
    for (field, value) in [(Field::Source, Some(source))].iter().chain(fields) {
        if let Some(value) = value {
            text.push(field.marker());
            text += &crate::model::text::sanitize(value);
        }
    }
    text.to_lowercase().into()
}

/// Words that must all match, ignoring case. A word that starts with `!` must not match.
#[derive(Debug, Default)]
pub(crate) struct Filter {
    pub typed: String,
    terms: Vec<(Finder<'static>, bool)>,
}

impl Filter {
    pub fn new(typed: &str) -> Self {
        let finder = |text: &str| Finder::new(text).into_owned();
        let term = |word: &str| {
            let (word, wanted) = word.strip_prefix('!').map_or((word, true), |rest| (rest, false));
            let in_field = FIELDS.iter().find_map(|(prefix, field)| Some((field.marker(), word.strip_prefix(prefix)?)));
            match in_field {
                // A field with no value yet filters nothing out.
                Some((_, "")) => None,
                Some((marker, value)) => Some((finder(&format!("{marker}{value}")), wanted)),
                None => (!word.is_empty()).then(|| (finder(word), wanted)),
            }
        };
        Self {
            typed: typed.trim().to_owned(),
            terms: typed.to_lowercase().split_whitespace().filter_map(term).collect(),
        }
    }

    pub fn matches(&self, text: &str) -> bool {
        self.terms.iter().all(|(term, wanted)| term.find(text.as_bytes()).is_some() == *wanted)
    }
}
