//! Reads the sessions in an agent's database.
//!
//! In each row, the columns that we need come after about 14 KB of `entry_json`, so selecting them together reads the
//! whole file. Each has an index, though, so a query for a single column reads only that index.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use rusqlite::{Connection, Row};
use serde::Deserialize;
use serde::de::value::{Error as ValueError, StrDeserializer};

use super::{Entry, Generation, NEWEST_AGENT_SCHEMA, Registry, Status, schema_of, time_in};
use crate::model::Result;
use crate::sources::support::{files, sqlite};

/// How many sessions get their display name and run id, which no index has.
const LATEST: usize = 200;

type Entries = HashMap<i64, Entry>;

/// `None` for a database of the JSON generation, which holds no sessions.
pub(super) fn read(path: &Path, agent: &str) -> Result<Option<Arc<Registry>>> {
    let (schema, entries, has_transcripts) = sqlite::read(path, |connection| {
        let columns = sqlite::columns(connection, "session_nodes")?;
        let entries = if columns.is_empty() { None } else { Some(entries(connection, &columns)?) };
        Ok((schema_of(connection)?, entries, !sqlite::columns(connection, "transcript_events")?.is_empty()))
    })?;
    match entries {
        Some(entries) => {
            Ok(Some(Registry { schema, ..Registry::new(path, Generation::Sqlite, agent, entries, 0) }.into()))
        }
        None if has_transcripts || schema >= NEWEST_AGENT_SCHEMA => {
            Err(files::unreadable(path, format!("its schema {schema} is of an unknown version, without session_nodes")))
        }
        None => Ok(None),
    }
}

fn entries(connection: &Connection, columns: &[String]) -> rusqlite::Result<Vec<Entry>> {
    let has = |name: &str| columns.iter().any(|column| column == name);
    let mut entries = Entries::new();
    for_each_row(connection, "SELECT rowid, session_key, updated_at FROM session_nodes", |row| {
        entries.insert(row.get(0)?, Entry { key: row.get(1)?, updated_at: time_in(row, 2)?, ..Entry::default() });
        Ok(())
    })?;
    if has("entry_valid") {
        // Placeholder rows remain where a session was deleted and its history kept.
        let placeholders = "SELECT rowid FROM session_nodes WHERE entry_valid != 1 AND entry_valid = -1";
        for_each_row(connection, placeholders, |row| row.get(0).map(|id| drop(entries.remove(&id))))?;
    }
    fill_column(connection, &mut entries, "current_session_id", |entry, row| {
        row.get(1).map(|id| entry.session_id = id)
    })?;
    fill_column(connection, &mut entries, "archived_at", |entry, row| {
        time_in(row, 1).map(|at| entry.archived_at = at)
    })?;
    fill_column(connection, &mut entries, "status", |entry, row| {
        entry.status = Status::deserialize(StrDeserializer::<ValueError>::new(row.get_ref(1)?.as_str()?)).ok();
        Ok(())
    })?;
    if has("label") {
        fill_column(connection, &mut entries, "label", |entry, row| row.get(1).map(|label| entry.label = label))?;
    }
    add_windows(connection, &mut entries)?;
    add_details(connection, &mut entries)?;
    Ok(entries.into_values().collect())
}

/// Adds what only `entry_json` has, for the sessions that may be running and for the latest few.
fn add_details(connection: &Connection, entries: &mut Entries) -> rusqlite::Result<()> {
    let mut times: Vec<_> = entries.values().map(|entry| Reverse(entry.updated_at)).collect();
    let too_old = (times.len() > LATEST).then(|| times.select_nth_unstable(LATEST).1.0);
    let mut query = connection.prepare("SELECT entry_json FROM session_nodes WHERE rowid = ?1")?;
    for (id, entry) in entries {
        let may_run = entry.status.map_or(!entry.has_ended(), |status| status == Status::Running);
        if !may_run && too_old.is_some_and(|time| entry.updated_at <= time) {
            continue;
        }
        let parse = |row: &Row| Ok(serde_json::from_slice::<Entry>(row.get_ref(0)?.as_bytes()?).ok());
        let Some(full) = query.query_row([id], parse)? else { continue };
        if full.started_at.is_some() {
            (entry.started_at, entry.ended_at) = (full.started_at, full.ended_at);
        }
        // The column has `failed` for an interrupted run.
        entry.status = full.status.or(entry.status);
        entry.display_name = full.display_name;
        entry.lifecycle_run_id = full.lifecycle_run_id;
        entry.last_run_id = full.last_run_id;
        entry.last_interaction_at = full.last_interaction_at;
    }
    Ok(())
}

fn fill_column(
    connection: &Connection,
    entries: &mut Entries,
    column: &str,
    set: impl Fn(&mut Entry, &Row) -> rusqlite::Result<()>,
) -> rusqlite::Result<()> {
    for_each_row(connection, &format!("SELECT rowid, {column} FROM session_nodes WHERE {column} IS NOT NULL"), |row| {
        entries.get_mut(&row.get(0)?).map_or(Ok(()), |entry| set(entry, row))
    })
}

/// A window is one transcript. It has the times of the session's latest run.
fn add_windows(connection: &Connection, entries: &mut Entries) -> rusqlite::Result<()> {
    let mut windows = HashMap::new();
    for_each_row(
        connection,
        "SELECT session_id, started_at, ended_at, transcript_updated_at FROM session_windows",
        |row| {
            windows.insert(row.get::<_, String>(0)?, (time_in(row, 1)?, time_in(row, 2)?, time_in(row, 3)?));
            Ok(())
        },
    )?;
    for entry in entries.values_mut() {
        if let Some(&times) = entry.session_id.as_ref().and_then(|id| windows.get(id)) {
            (entry.started_at, entry.ended_at, entry.written_at) = times;
        }
    }
    Ok(())
}

fn for_each_row(
    connection: &Connection,
    query: &str,
    visit: impl FnMut(&Row) -> rusqlite::Result<()>,
) -> rusqlite::Result<()> {
    connection.prepare(query)?.query_map([], visit)?.collect()
}
