//! Reads the data that the engine does not hold in memory: launches, past runs, events, messages and answers.

use rusqlite::{OptionalExtension, params};
use serde::de::DeserializeOwned;

use super::load::parse;
use super::{Result, Store, key};
use crate::model::{Event, Launch, LaunchId, Message, PastRun, RunId, SessionId};

const MESSAGES_AT_ONCE: u32 = 100;

impl Store {
    pub fn launch(&self, id: LaunchId) -> Result<Option<Launch>> {
        Ok(self.select("SELECT data FROM launches WHERE id = ?", [key(id.0)])?.pop())
    }

    pub fn past_run(&self, id: RunId) -> Result<Option<PastRun>> {
        Ok(self.select("SELECT data FROM history WHERE id = ?", [key(id.0)])?.pop())
    }

    pub fn session_of(&self, run: RunId) -> Result<Option<SessionId>> {
        let sql = "SELECT CAST(session AS TEXT) FROM history WHERE id = ?1 \
                   UNION SELECT data -> 'session' FROM runs WHERE id = ?1";
        Ok(self.select(sql, [key(run.0)])?.pop())
    }

    /// Newest first.
    pub fn past_runs(&self, session: SessionId, limit: u32) -> Result<Vec<PastRun>> {
        self.select(
            "SELECT data FROM history WHERE session = ? ORDER BY id DESC LIMIT ?",
            params![key(session.0), limit],
        )
    }

    /// Oldest first: the first `limit` events after `after`, or with no `after`, the latest `limit`.
    pub fn events(&self, session: Option<SessionId>, after: Option<u64>, limit: u32) -> Result<Vec<Event>> {
        let of_session = if session.is_some() { "session = ?1" } else { "?1 IS NULL" };
        let order = if after.is_some() { "ASC" } else { "DESC" };
        let sql = format!("SELECT data FROM events WHERE {of_session} AND id > ?2 ORDER BY id {order} LIMIT ?3");
        let mut events: Vec<Event> =
            self.select(&sql, params![session.map(|id| key(id.0)), key(after.unwrap_or(0)), limit])?;
        events.sort_by_key(|event| event.seq);
        Ok(events)
    }

    /// The latest events before `before` that concern no session of ours, oldest first.
    pub fn events_without_session(&self, before: u64, limit: u32) -> Result<Vec<Event>> {
        let sql = "SELECT data FROM events WHERE session IS NULL AND id < ? ORDER BY id DESC LIMIT ?";
        let mut events: Vec<Event> = self.select(sql, params![key(before), limit])?;
        events.reverse();
        Ok(events)
    }

    pub fn messages(&self, session: SessionId, after: u64) -> Result<Vec<Message>> {
        let sql = "SELECT data FROM messages WHERE session = ? AND seq > ? ORDER BY seq LIMIT ?";
        self.select(sql, params![key(session.0), key(after), MESSAGES_AT_ONCE])
    }

    pub fn answer(&self, request: &str) -> Result<Option<String>> {
        let mut select = self.db.prepare_cached("SELECT data FROM requests WHERE name = ?")?;
        Ok(select.query_row([request], |row| row.get(0)).optional()?)
    }

    fn select<Record: DeserializeOwned>(&self, sql: &str, values: impl rusqlite::Params) -> Result<Vec<Record>> {
        self.db.prepare_cached(sql)?.query_and_then(values, |row| parse(row, 0))?.collect()
    }
}
