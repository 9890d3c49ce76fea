//! Reads a line of a log that is a list of `name=value`.

use crate::model::Timestamp;

pub(crate) fn written_at(line: &str) -> Option<Timestamp> {
    line.strip_prefix("timestamp=")?.split(' ').next()?.parse().ok()
}

/// A value that has spaces is in quotes.
pub(crate) fn field<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let mut starts = line.match_indices(name).filter(|(at, _)| line[..*at].ends_with(' '));
    let value = starts.find_map(|(at, _)| line[at + name.len()..].strip_prefix('='))?;
    value.strip_prefix('"').map_or_else(|| value.split(' ').next(), |quoted| quoted.split('"').next())
}
