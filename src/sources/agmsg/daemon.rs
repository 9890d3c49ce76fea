//! The state of `agmsgd`, the optional daemon that tells Codex sessions of their messages.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension};

use super::read_short_text;
use crate::model::{Liveness, Millis, Outage, OutageKind, Result, Timestamp};
use crate::sources::support::files::Cache;
use crate::sources::support::shared_host::{has_run_lately, is_stopped, process_since};
use crate::sources::support::sqlite;

/// For this long after an update began, agmsg expects the daemon to be away.
const UPDATE_TIME: Millis = Millis::secs(120);
/// A clean stop sets the state to `none`, and `agmsg daemon stop` turns the intent off.
const EXPECTED_PROCESS: &str = "SELECT executor_pid, executor_started_at FROM daemon_owner, daemon_intent
    WHERE desired = 'on' AND state IN ('starting', 'ready') AND executor_pid > 1";

#[derive(Default)]
pub(super) struct DaemonStatus {
    /// `None` if the install is not meant to have a daemon running.
    pub running: Option<bool>,
    pub outage: Option<Outage>,
}

#[derive(Default)]
pub(super) struct Daemon {
    record: Cache<Option<(u32, Option<Timestamp>)>, sqlite::Stamp>,
    seen_alive_at: Option<Timestamp>,
}

impl Daemon {
    /// `db` is the folder of the message stores.
    pub fn check(&mut self, home: &Path, db: &Path, now: Timestamp) -> Result<DaemonStatus> {
        let path = home.join("run/install.db");
        let Some(stamp) = sqlite::Stamp::of(&path)? else { return Ok(DaemonStatus::default()) };
        let recorded_at = stamp.modified();
        let Some((pid, started_at)) = *self.record.get_at(&path, stamp, |path| sqlite::read(path, select))? else {
            return Ok(DaemonStatus::default());
        };
        let outage = |kind, detail| Outage { kind, pid: Some(pid), detail };
        Ok(match process_since(pid, started_at, "agmsgd") {
            Ok(process) => {
                self.seen_alive_at = Some(now);
                let wedged = || outage(OutageKind::Wedged, format!("a signal has stopped agmsgd, pid {pid}"));
                DaemonStatus { running: Some(true), outage: is_stopped(&process).then(wedged) }
            }
            Err(Liveness::Dead) => {
                // The daemon records nothing while it runs, so any use of the install shows that it is still wanted.
                let used_at = sqlite::Stamp::of(&db.join("messages.db")).ok().flatten().map(|it| it.modified());
                let is_wanted = has_run_lately(used_at.max(Some(recorded_at)).max(self.seen_alive_at), now);
                let detail = format!("agmsgd is enabled, and its pid {pid} is gone; run `agmsg daemon start`");
                let outage = (is_wanted && !is_updating(home, now)).then(|| outage(OutageKind::Down, detail));
                DaemonStatus { running: Some(false), outage }
            }
            Err(_) => DaemonStatus::default(),
        })
    }
}

fn select(connection: &Connection) -> rusqlite::Result<Option<(u32, Option<Timestamp>)>> {
    if sqlite::columns(connection, "daemon_owner")?.is_empty() {
        return Ok(None);
    }
    let parse = |time: Option<String>| time?.parse().ok();
    connection.query_row(EXPECTED_PROCESS, [], |row| Ok((row.get(0)?, parse(row.get(1)?)))).optional()
}

fn is_updating(home: &Path, now: Timestamp) -> bool {
    let seconds = read_short_text(&home.join("run/agmsgd-updating")).ok().and_then(|text| text.parse::<i64>().ok());
    let began = seconds.map(|seconds| Timestamp::from_unix_ms(seconds.saturating_mul(1000)));
    began.is_some_and(|began| began <= now && now.since(began) < UPDATE_TIME)
}
