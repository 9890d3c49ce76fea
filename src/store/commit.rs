//! Writes the engine's output as one transaction.

use std::collections::BTreeSet;

use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;
use serde_json::to_string as json;

use super::{Result, Store, key, retention};
use crate::engine::Write;
use crate::model::{LaunchId, RunId, Timestamp};

/// The answer to a request that carried an id.
#[derive(Debug, Clone)]
pub(crate) struct Answered {
    pub request: String,
    pub at: Timestamp,
    pub answer: String,
}

impl Store {
    /// Returns the past runs that went from the history, whose logs can now go too.
    pub fn commit(&mut self, writes: &[Write], answers: &[Answered], runs_per_session: u32) -> Result<Vec<RunId>> {
        if writes.is_empty() && answers.is_empty() {
            return Ok(Vec::new());
        }
        let transaction = self.db.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
        let mut batch =
            Batch { db: &transaction, loose_launches: BTreeSet::new(), forgotten: Vec::new(), runs_per_session };
        writes.iter().try_for_each(|write| batch.write(write))?;
        let forgotten = batch.finish()?;
        for Answered { request, at, answer } in answers {
            let sql = "INSERT OR REPLACE INTO requests (name, at, data) VALUES (?, ?, ?)";
            transaction.prepare_cached(sql)?.execute(params![request, at.unix_ms(), answer])?;
        }
        transaction.commit()?;
        Ok(forgotten)
    }
}

struct Batch<'a> {
    db: &'a Connection,
    /// Launches that may have lost the last record that names them.
    loose_launches: BTreeSet<i64>,
    forgotten: Vec<RunId>,
    runs_per_session: u32,
}

impl Batch<'_> {
    fn write(&mut self, write: &Write) -> Result<()> {
        match write {
            Write::Counters(counters) => self.put("counters", 1, Some(counters), None),
            Write::Session(id, None) => {
                self.forgotten.extend(retention::forget_session(self.db, *id)?);
                self.put("sessions", id.0, None::<&()>, None)
            }
            Write::Session(id, Some(session)) => self.put("sessions", id.0, Some(session), session.launch),
            Write::Reminder(id, record) => {
                self.put("reminders", id.0, record.as_ref(), record.as_ref().and_then(|it| it.launch))
            }
            Write::Run(id, record) => {
                self.put("runs", id.0, record.as_ref(), record.as_ref().and_then(|it| it.origin.launch))
            }
            Write::Lease(id, record) => self.put("leases", id.0, record.as_ref(), None),
            Write::Claim(id, record) => self.put("claims", id.0, record.as_ref(), None),
            Write::Watcher(id, record) => self.put("watchers", id.0, record.as_ref(), None),
            Write::Launch(id, launch) => {
                self.loose_launches.insert(key(id.0));
                self.run("INSERT INTO launches VALUES (?, ?)", params![key(id.0), json(launch)?])
            }
            Write::Message(session, message) => self.run(
                "INSERT INTO messages (session, seq, at, data) VALUES (?, ?, ?, ?)",
                params![key(session.0), key(message.seq), message.at.unix_ms(), json(message)?],
            ),
            Write::Event { session, run, event } => self.run(
                "INSERT INTO events VALUES (?, ?, ?, ?, ?)",
                params![
                    key(event.seq),
                    session.map(|id| key(id.0)),
                    run.map(|id| key(id.0)),
                    event.at.unix_ms(),
                    json(event)?
                ],
            ),
            Write::Finished(finished) => {
                let session = finished.session;
                let ended_at = finished.run.ended_at.unwrap_or_default();
                let values = params![key(finished.id.0), key(session.0), ended_at.unix_ms(), json(&finished.run)?];
                self.run("INSERT INTO history VALUES (?, ?, ?, ?)", values)?;
                self.forgotten.extend(retention::trim_session(self.db, session, self.runs_per_session)?);
                Ok(())
            }
        }
    }

    fn put(&mut self, table: &str, id: u64, record: Option<&impl Serialize>, launch: Option<LaunchId>) -> Result<()> {
        let launch = launch.map(|launch| key(launch.0));
        let mut select = self.db.prepare_cached(&format!("SELECT launch FROM {table} WHERE id = ?"))?;
        let before: Option<Option<i64>> = select.query_row([key(id)], |row| row.get(0)).optional()?;
        self.loose_launches.extend(before.flatten().filter(|before| Some(*before) != launch));
        match record {
            None => self.run(&format!("DELETE FROM {table} WHERE id = ?"), params![key(id)]),
            // Leaving the indexed column out keeps its index page out of the commit.
            Some(record) if before == Some(launch) => {
                self.run(&format!("UPDATE {table} SET data = ? WHERE id = ?"), params![json(record)?, key(id)])
            }
            Some(record) => {
                self.run(&format!("REPLACE INTO {table} VALUES (?, ?, ?)"), params![key(id), launch, json(record)?])
            }
        }
    }

    fn finish(self) -> Result<Vec<RunId>> {
        let sql = "DELETE FROM launches WHERE id = ?1
            AND NOT EXISTS (SELECT 1 FROM sessions WHERE launch = ?1)
            AND NOT EXISTS (SELECT 1 FROM reminders WHERE launch = ?1)
            AND NOT EXISTS (SELECT 1 FROM runs WHERE launch = ?1)";
        self.loose_launches.iter().try_for_each(|launch| self.run(sql, params![launch]))?;
        Ok(self.forgotten)
    }

    fn run(&self, sql: &str, values: impl rusqlite::Params) -> Result<()> {
        self.db.prepare_cached(sql)?.execute(values)?;
        Ok(())
    }
}
