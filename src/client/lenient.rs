//! Reads rows from an engine that may be of a later version: what can't be read is left out, and said.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::text;
use crate::model::{Change, Error, Result, Snapshot, Update};

/// An update of a kind that we don't know changes nothing.
pub(crate) fn update(json: &[u8]) -> Result<Update> {
    serde_json::from_slice(json).or_else(|_| {
        let mut update = parse(json)?;
        match update.get_mut("snapshot") {
            Some(snapshot) => parse_valid_rows(snapshot).map(|snapshot| Update::Snapshot(Box::new(snapshot))),
            None => Ok(Update::Changes(readable::<Change>(&mut update, "changes", &mut 0))),
        }
    })
}

pub(crate) fn snapshot(json: &[u8]) -> Result<Snapshot> {
    serde_json::from_slice(json).or_else(|_| parse_valid_rows(&mut parse(json)?))
}

fn parse(json: &[u8]) -> Result<Value> {
    serde_json::from_slice(json).map_err(Error::doing("can't read the engine's rows"))
}

fn parse_valid_rows(whole: &mut Value) -> Result<Snapshot> {
    let lost = &mut 0;
    let mut snapshot = Snapshot {
        sessions: readable(whole, "sessions", lost),
        reminders: readable(whole, "reminders", lost),
        locks: readable(whole, "locks", lost),
        watchers: readable(whole, "watchers", lost),
        sources: readable(whole, "sources", lost),
        events: readable(whole, "events", lost),
        ..Snapshot::deserialize(&*whole).map_err(Error::doing("can't read the engine's rows"))?
    };
    if let Some(source) = snapshot.sources.first_mut() {
        source.warnings.push(format!("this version can't read {} of it; upgrade here", text::count(lost, "row")));
    }
    Ok(snapshot)
}

/// Takes the list out of `whole`.
fn readable<Row: DeserializeOwned>(whole: &mut Value, list: &str, lost: &mut usize) -> Vec<Row> {
    let rows = whole.get_mut(list).and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
    rows.into_iter().filter_map(|row| serde_json::from_value(row).map_err(|_| *lost += 1).ok()).collect()
}
