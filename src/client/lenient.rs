//! Parses rows from an engine that may be newer. Rows that don't parse are dropped, and a snapshot warns of them.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::text;
use crate::model::{Change, Error, Result, Snapshot, Update};

/// An update of an unknown kind is parsed as an empty one.
pub(crate) fn update(json: &[u8]) -> Result<Update> {
    serde_json::from_slice(json).or_else(|_| {
        let mut update = parse(json)?;
        match update.get_mut("snapshot") {
            Some(snapshot) => parse_valid_rows(snapshot).map(|snapshot| Update::Snapshot(Box::new(snapshot))),
            None => Ok(Update::Changes(take_valid_rows::<Change>(&mut update, "changes", &mut 0))),
        }
    })
}

pub(crate) fn snapshot(json: &[u8]) -> Result<Snapshot> {
    serde_json::from_slice(json).or_else(|_| parse_valid_rows(&mut parse(json)?))
}

fn parse(json: &[u8]) -> Result<Value> {
    serde_json::from_slice(json).map_err(Error::context("can't read the engine's rows"))
}

fn parse_valid_rows(object: &mut Value) -> Result<Snapshot> {
    let dropped = &mut 0;
    let mut snapshot = Snapshot {
        sessions: take_valid_rows(object, "sessions", dropped),
        reminders: take_valid_rows(object, "reminders", dropped),
        locks: take_valid_rows(object, "locks", dropped),
        watchers: take_valid_rows(object, "watchers", dropped),
        sources: take_valid_rows(object, "sources", dropped),
        events: take_valid_rows(object, "events", dropped),
        boxes: take_valid_rows(object, "boxes", dropped),
        ..Snapshot::deserialize(&*object).map_err(Error::context("can't read the engine's rows"))?
    };
    if let Some(source) = snapshot.sources.first_mut() {
        source.warnings.push(format!("this version can't read {} of it; upgrade here", text::count(dropped, "row")));
    }
    Ok(snapshot)
}

/// Takes the array named `list` out of `object` and parses its rows. Those that fail are counted in `dropped`.
fn take_valid_rows<Row: DeserializeOwned>(object: &mut Value, list: &str, dropped: &mut usize) -> Vec<Row> {
    let rows = object.get_mut(list).and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
    rows.into_iter().filter_map(|row| serde_json::from_value(row).map_err(|_| *dropped += 1).ok()).collect()
}
