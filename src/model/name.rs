//! Names of sessions, reminders and locks, and their lookup from what a user typed.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Error, Result, text};

const MAX_NAME_BYTES: usize = 1024;

/// Any printable text that is not blank.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub(crate) struct Name(String);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = Error;
    fn from_str(name: &str) -> Result<Self> {
        if name.trim().is_empty() {
            Err(Error::invalid("a name can't be empty"))
        } else if name.len() > MAX_NAME_BYTES {
            Err(Error::invalid(format!(
                "the name is too long: {} bytes, and the limit is {MAX_NAME_BYTES}",
                name.len()
            )))
        } else if name.chars().any(text::is_terminal_control) {
            Err(Error::invalid(format!("the name {name:?} has a control character")))
        } else {
            Ok(Self(name.to_owned()))
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

text::stored_as_text!(Name);

/// The name in lower case, with one dash for each sequence of characters that are not Unicode letters or digits.
pub(crate) fn slug(name: &str) -> String {
    let lower = name.to_lowercase();
    let words: Vec<_> = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("-")
}

/// Maps names to ids. `find` tries an exact match, then one that ignores case, then one by slug.
#[derive(Debug, Clone)]
pub(crate) struct NameIndex<Id>(BTreeMap<String, Id>);

impl<Id> Default for NameIndex<Id> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Id> FromIterator<(String, Id)> for NameIndex<Id> {
    fn from_iter<I: IntoIterator<Item = (String, Id)>>(names: I) -> Self {
        Self(names.into_iter().collect())
    }
}

impl<Id: Clone> NameIndex<Id> {
    pub fn insert(&mut self, name: &Name, id: Id) {
        self.0.insert(name.to_string(), id);
    }

    pub fn remove(&mut self, name: &Name) {
        self.0.remove(name.as_str());
    }

    pub fn exact(&self, name: &str) -> Option<Id> {
        self.0.get(name).cloned()
    }

    /// `noun` names the kind of thing in an error.
    pub fn find(&self, noun: &str, input: &str) -> Result<Id> {
        if let Some(id) = self.exact(input) {
            return Ok(id);
        }
        // A slug drops symbols, so input with symbols is not matched by slug: `C++` must not find `C#`.
        let is_plain = input.chars().all(|c| c.is_alphanumeric() || " -_.:/".contains(c));
        for normalize in
            [str::to_lowercase as fn(&str) -> String].into_iter().chain(is_plain.then_some(slug as fn(&str) -> String))
        {
            let wanted = normalize(input);
            let mut matches = self.0.iter().filter(|(name, _)| !wanted.is_empty() && normalize(name) == wanted);
            match (matches.next(), matches.next()) {
                (Some((_, id)), None) => return Ok(id.clone()),
                (Some((one, _)), Some((other, _))) => {
                    return Err(Error::refused(format!(
                        "{input:?} matches both {one:?} and {other:?}; type the {noun}'s exact name"
                    )));
                }
                (None, _) => {}
            }
        }
        Err(Error::not_found(format!("no {noun} is named {input:?}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index(names: &[&str]) -> NameIndex<usize> {
        names.iter().enumerate().map(|(id, name)| (name.to_string(), id)).collect()
    }

    #[test]
    fn exact_beats_case_and_case_beats_slug() {
        let names = index(&["Daily Report", "daily-report", "日报", "周报", "!!", "C#"]);
        assert_eq!(names.find("session", "daily-report"), Ok(1));
        assert_eq!(names.find("session", "daily report"), Ok(0));
        assert_eq!(names.find("session", "日报-"), Ok(2));
        assert!(names.find("session", "C++").is_err());
        assert!(names.find("session", "??").is_err());
    }

    #[test]
    fn two_matches_are_both_named() {
        let message = index(&["Daily Report", "daily-report"]).find("session", "daily_report").unwrap_err().message;
        assert!(message.contains("\"Daily Report\" and \"daily-report\""), "{message}");
    }
}
