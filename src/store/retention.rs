//! Removes old history. A session that has a run keeps all of its history, which is matched by id and not by name.

use rusqlite::{Connection, params};

use super::{Result, Store, key};
use crate::model::{RunId, SessionId, Timestamp};

/// The most rows to remove in one transaction, so that a sweep does not delay the engine's deadlines for long.
const CHUNK: u32 = 1000;
const NOT_RUNNING: &str = "(session IS NULL OR session NOT IN (SELECT data ->> 'session' FROM runs))";

/// A kind of row to remove because of its age or number.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Sweep {
    RunsBefore(Timestamp),
    EventsBefore(Timestamp),
    EventsBeyond(u64),
    DeliveredBefore(Timestamp),
    AnswersBefore(Timestamp),
}

impl Sweep {
    /// The table, a `WHERE` condition with one parameter, and that parameter's value.
    fn query_parts(self) -> (&'static str, String, i64) {
        match self {
            Self::RunsBefore(at) => ("history", format!("at < ?1 AND {NOT_RUNNING}"), at.unix_ms()),
            Self::EventsBefore(at) => ("events", format!("at < ?1 AND {NOT_RUNNING}"), at.unix_ms()),
            Self::EventsBeyond(limit) => {
                ("events", format!("id <= (SELECT max(id) FROM events) - ?1 AND {NOT_RUNNING}"), key(limit))
            }
            Self::DeliveredBefore(at) => {
                let delivered = "seq <= (SELECT data ->> 'cursor' FROM sessions WHERE sessions.id = session)";
                ("messages", format!("at < ?1 AND {delivered} AND {NOT_RUNNING}"), at.unix_ms())
            }
            Self::AnswersBefore(at) => ("requests", "at < ?1".to_owned(), at.unix_ms()),
        }
    }
}

impl Store {
    pub fn count(&self, sweep: Sweep) -> Result<u64> {
        let (table, condition, value) = sweep.query_parts();
        let count: i64 =
            self.db.query_row(&format!("SELECT count(*) FROM {table} WHERE {condition}"), [value], |row| row.get(0))?;
        Ok(count.unsigned_abs())
    }

    /// Removes up to `CHUNK` rows, and returns their ids. An empty list means that the sweep is over.
    pub fn sweep(&self, sweep: Sweep) -> Result<Vec<u64>> {
        let (table, condition, value) = sweep.query_parts();
        let chunk = format!("SELECT id FROM {table} WHERE {condition} LIMIT {CHUNK}");
        ids(&self.db, &format!("DELETE FROM {table} WHERE id IN ({chunk}) RETURNING id"), [value])
    }

    /// Whether the run is in flight, or is history of a session that has a run.
    pub fn is_protected(&self, run: RunId) -> Result<bool> {
        let sql = format!(
            "SELECT id FROM runs WHERE id = ?1 UNION SELECT id FROM history WHERE id = ?1 AND NOT {NOT_RUNNING}"
        );
        Ok(!ids(&self.db, &sql, [key(run.0)])?.is_empty())
    }
}

/// Deletes all but the session's latest `limit` runs.
/// It is called as each run ends, since sweeps skip a session that has a run.
pub(super) fn trim_session(db: &Connection, session: SessionId, limit: u32) -> Result<Vec<RunId>> {
    let extra = format!("SELECT id FROM history WHERE session = ?1 ORDER BY id DESC LIMIT {CHUNK} OFFSET ?2");
    let deleted = ids(
        db,
        &format!("DELETE FROM history WHERE id IN ({extra}) RETURNING id"),
        params![key(session.0), limit.max(1)],
    )?;
    if let Some(newest) = deleted.iter().max() {
        db.prepare_cached("DELETE FROM events WHERE session = ? AND run <= ?")?
            .execute([key(session.0), key(*newest)])?;
    }
    Ok(deleted.into_iter().map(RunId).collect())
}

/// Deletes the session's messages and past runs. Its events stay, as the record of what was done.
pub(super) fn delete_session_history(db: &Connection, session: SessionId) -> Result<Vec<RunId>> {
    db.prepare_cached("DELETE FROM messages WHERE session = ?")?.execute([key(session.0)])?;
    Ok(ids(db, "DELETE FROM history WHERE session = ? RETURNING id", [key(session.0)])?
        .into_iter()
        .map(RunId)
        .collect())
}

fn ids(db: &Connection, sql: &str, values: impl rusqlite::Params) -> Result<Vec<u64>> {
    db.prepare_cached(sql)?.query_and_then(values, |row| Ok(row.get::<_, i64>(0)?.unsigned_abs()))?.collect()
}
