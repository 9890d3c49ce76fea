//! Writes the engine's output as one transaction.

use std::collections::BTreeSet;

use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;
use serde_json::to_string as json;

use super::{Result, Store, key, retention};
use crate::engine::Write;
use crate::model::{EventKind, LaunchId, RunId, Timestamp};

const TEST_WRITE_BYTES: u32 = 64 << 10;

/// The answer to a request that carried an idempotency key.
#[derive(Debug, Clone)]
pub(crate) struct StoredAnswer {
    pub request: String,
    pub at: Timestamp,
    pub answer: String,
}

impl Store {
    /// Returns the past runs that were deleted from the history, so that their logs can be deleted too.
    pub fn commit(&mut self, writes: &[Write], answers: &[StoredAnswer], runs_per_session: u32) -> Result<Vec<RunId>> {
        if writes.is_empty() && answers.is_empty() {
            return Ok(Vec::new());
        }
        let is_synced = !answers.is_empty() || !only_reports_starts(writes);
        if !is_synced {
            self.db.pragma_update(None, "synchronous", "NORMAL")?;
        }
        let committed = write_all(&mut self.db, writes, answers, runs_per_session);
        if !is_synced {
            self.db.pragma_update(None, "synchronous", "FULL")?;
        }
        committed.inspect(|_| self.write_to_copy(writes))
    }

    /// Fails unless there is room for an ordinary commit. It leaves nothing behind.
    pub fn test_write(&self) -> Result<()> {
        self.db.execute("REPLACE INTO requests (name, at, data) VALUES ('', 0, zeroblob(?))", [TEST_WRITE_BYTES])?;
        self.db.execute("DELETE FROM requests WHERE name = ''", [])?;
        Ok(())
    }
}

pub(super) fn write_all<'a>(
    db: &mut Connection,
    writes: impl IntoIterator<Item = &'a Write>,
    answers: &[StoredAnswer],
    runs_per_session: u32,
) -> Result<Vec<RunId>> {
    let transaction = db.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
    let mut batch =
        Batch { db: &transaction, maybe_unused_launches: BTreeSet::new(), deleted_runs: Vec::new(), runs_per_session };
    writes.into_iter().try_for_each(|write| batch.write(write))?;
    let deleted_runs = batch.finish()?;
    for StoredAnswer { request, at, answer } in answers {
        let sql = "INSERT OR REPLACE INTO requests (name, at, data) VALUES (?, ?, ?)";
        transaction.prepare_cached(sql)?.execute(params![request, at.unix_ms(), answer])?;
    }
    transaction.commit()?;
    Ok(deleted_runs)
}

/// Whether the writes only record the pids of runs that are already stored. They are not synced to the disk: only a
/// power cut can lose them, which ends those processes too, and a run that was starting is never started again after it.
pub(super) fn only_reports_starts(writes: &[Write]) -> bool {
    let is_start = |write: &Write| matches!(write, Write::Event { event, .. } if event.kind == EventKind::RunStarted);
    let is_part_of_start = |write: &Write| match write {
        Write::Run(id, Some(run)) => {
            run.origin.launch.is_some()
                && run.stop.is_none()
                && writes
                    .iter()
                    .any(|other| is_start(other) && matches!(other, Write::Event { run, .. } if *run == Some(*id)))
        }
        Write::Counters(_) => true,
        _ => is_start(write),
    };
    writes.iter().all(is_part_of_start)
}

struct Batch<'a> {
    db: &'a Connection,
    /// Launches that may no longer be referenced by any record.
    maybe_unused_launches: BTreeSet<i64>,
    deleted_runs: Vec<RunId>,
    runs_per_session: u32,
}

impl Batch<'_> {
    fn write(&mut self, write: &Write) -> Result<()> {
        match write {
            Write::Counters(counters) => self.put("counters", 1, Some(counters), None),
            Write::Session(id, None) => {
                self.deleted_runs.extend(retention::delete_session_history(self.db, *id)?);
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
                self.maybe_unused_launches.insert(key(id.0));
                self.execute("INSERT INTO launches VALUES (?, ?)", params![key(id.0), json(launch)?])
            }
            Write::Message(session, message) => self.execute(
                "INSERT INTO messages (session, seq, at, data) VALUES (?, ?, ?, ?)",
                params![key(session.0), key(message.seq), message.at.unix_ms(), json(message)?],
            ),
            Write::Event { session, run, event } => self.execute(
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
                self.execute("INSERT INTO history VALUES (?, ?, ?, ?)", values)?;
                self.deleted_runs.extend(retention::trim_session(self.db, session, self.runs_per_session)?);
                Ok(())
            }
        }
    }

    fn put(&mut self, table: &str, id: u64, record: Option<&impl Serialize>, launch: Option<LaunchId>) -> Result<()> {
        let launch = launch.map(|launch| key(launch.0));
        let mut select = self.db.prepare_cached(&format!("SELECT launch FROM {table} WHERE id = ?"))?;
        let before: Option<Option<i64>> = select.query_row([key(id)], |row| row.get(0)).optional()?;
        self.maybe_unused_launches.extend(before.flatten().filter(|before| Some(*before) != launch));
        match record {
            None => self.execute(&format!("DELETE FROM {table} WHERE id = ?"), params![key(id)]),
            // `launch` is unchanged, and not writing it saves rewriting a page of its index.
            Some(record) if before == Some(launch) => {
                self.execute(&format!("UPDATE {table} SET data = ? WHERE id = ?"), params![json(record)?, key(id)])
            }
            Some(record) => {
                self.execute(&format!("REPLACE INTO {table} VALUES (?, ?, ?)"), params![key(id), launch, json(record)?])
            }
        }
    }

    fn finish(self) -> Result<Vec<RunId>> {
        let sql = "DELETE FROM launches WHERE id = ?1
            AND NOT EXISTS (SELECT 1 FROM sessions WHERE launch = ?1)
            AND NOT EXISTS (SELECT 1 FROM reminders WHERE launch = ?1)
            AND NOT EXISTS (SELECT 1 FROM runs WHERE launch = ?1)";
        self.maybe_unused_launches.iter().try_for_each(|launch| self.execute(sql, params![launch]))?;
        Ok(self.deleted_runs)
    }

    fn execute(&self, sql: &str, values: impl rusqlite::Params) -> Result<()> {
        self.db.prepare_cached(sql)?.execute(values)?;
        Ok(())
    }
}
