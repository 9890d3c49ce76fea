//! Sessions: the catalog in `netclaw.db`, and each session's own log.

use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;

use super::log::Run;
use super::run_ids::START_SLACK;
use super::session_log::{self, LatestTurn};
use crate::model::{Result, Timestamp};
use crate::sources::support::files::{Cache, Stamp};
use crate::sources::support::sqlite;
use crate::sources::support::strings::one_line;
use crate::sources::support::warnings::Warnings;

pub(super) struct Entry {
    pub id: String,
    pub title: Option<String>,
    /// The session is loaded in the daemon's memory. It may still be idle.
    pub active: bool,
    pub created_at: Timestamp,
    pub active_at: Timestamp,
}

#[derive(Default)]
pub(super) struct Catalog {
    entries: Cache<Vec<Entry>, sqlite::Stamp>,
    logs: Cache<LatestTurn>,
}

impl Catalog {
    pub fn entries(&mut self, home: &Path) -> Result<Arc<Vec<Entry>>> {
        let path = home.join("netclaw.db");
        match sqlite::Stamp::of(&path)? {
            Some(stamp) => self.entries.get_at(&path, stamp, |path| sqlite::read(path, select)),
            None => Ok(Arc::default()),
        }
    }

    /// Fills in the run's last activity time, and what its session's log says.
    pub fn add_activity(&mut self, home: &Path, run: &mut Run, entries: &[Entry], warnings: &mut Warnings) {
        let Some(session) = &run.session else { return };
        let listed = entries.iter().find(|entry| entry.id == *session);
        run.active_at = run.started_at.max(listed.map(|entry| entry.active_at));
        let Some(path) = session_log::find(home, session) else { return };
        run.active_at = run.active_at.max(Stamp::of(&path).ok().flatten().map(Stamp::modified));
        let Some(turn) = warnings.ok_or_warn(self.logs.get(&path, LatestTurn::read)).flatten() else { return };
        run.turn = LatestTurn::clone(&turn);
        // A chat's log can end in the calls of an earlier turn that was cut short.
        run.turn.calls.retain(|call| Some(call.at + START_SLACK) >= run.started_at);
        run.error = turn.error.clone().or(run.error.take());
    }

    pub fn sweep(&mut self) {
        self.logs.sweep();
    }
}

fn select(connection: &Connection) -> rusqlite::Result<Vec<Entry>> {
    let mut query =
        connection.prepare("SELECT persistence_id, title, status, created_at, last_activity FROM sessions")?;
    let rows = query.query_map([], |row| {
        let key: String = row.get(0)?;
        Ok(Entry {
            id: key.strip_prefix("session-").unwrap_or(&key).to_owned(),
            title: row.get::<_, Option<String>>(1)?.as_deref().map(one_line),
            active: row.get::<_, String>(2)? == "active",
            created_at: Timestamp::from_unix_ms(row.get(3)?),
            active_at: Timestamp::from_unix_ms(row.get(4)?),
        })
    })?;
    rows.collect()
}
