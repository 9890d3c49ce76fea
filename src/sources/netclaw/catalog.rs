//! Sessions: the catalog in `netclaw.db`, and each session's own log.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::Connection;

use super::log::{self, Run};
use crate::model::{Result, Timestamp};
use crate::sources::support::files::{self, Cache, Stamp};
use crate::sources::support::sqlite;
use crate::sources::support::strings::{digest, one_line};
use crate::sources::support::warnings::Warnings;

const LOG_TAIL_BYTES: u64 = 32 << 10;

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
    logs: Cache<Vec<String>>,
}

impl Catalog {
    pub fn entries(&mut self, home: &Path) -> Result<Arc<Vec<Entry>>> {
        let path = home.join("netclaw.db");
        match sqlite::Stamp::of(&path)? {
            Some(stamp) => self.entries.get_at(&path, stamp, |path| sqlite::read(path, select)),
            None => Ok(Arc::default()),
        }
    }

    /// Fills in the run's last activity time, last error and last log line.
    pub fn add_activity(&mut self, home: &Path, run: &mut Run, entries: &[Entry], warnings: &mut Warnings) {
        let Some(session) = &run.session else { return };
        let listed = entries.iter().find(|entry| entry.id == *session);
        run.active_at = run.started_at.max(listed.map(|entry| entry.active_at));
        let Some(path) = session_log(home, session) else { return };
        run.active_at = run.active_at.max(Stamp::of(&path).ok().flatten().map(Stamp::modified));
        let Some(lines) = warnings.ok_or_warn(self.logs.get(&path, last_lines)).flatten() else { return };
        let mut entries = lines.iter().rev().filter_map(|text| log::split(text));
        let error = entries.find(|(_, level, _)| matches!(*level, "WRN" | "ERR" | "CRT"));
        run.error = error.map(|(.., message)| one_line(message)).or(run.error.take());
        run.last_line = lines.last().map(|text| one_line(text));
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

/// Finds the session's log in either folder layout. The catalog's path is not used, since the home may have moved.
pub(super) fn session_log(home: &Path, session: &str) -> Option<PathBuf> {
    let plain: String = session.chars().map(|c| if c.is_alphanumeric() || c == '-' { c } else { '_' }).collect();
    let hash = digest(session, 8);
    let paths = [format!("sessions/{plain:.80}-{hash}/logs/session.log"), format!("logs/sessions/{plain}/session.log")];
    paths.into_iter().map(|path| home.join(path)).find(|path| path.exists())
}

pub(super) fn last_lines(path: &Path) -> Result<Vec<String>> {
    files::last_lines(path, LOG_TAIL_BYTES)
}
