//! Netclaw: reminders, their duplicate guards and their sessions, from its files and its API.

mod actions;
mod catalog;
mod cron;
mod daemon;
mod health;
mod lifecycle;
mod line;
mod log;
mod reminders;
mod rows;
mod run_ids;
mod session_log;
mod session_rows;
mod stored;
#[cfg(test)]
mod tests;
mod warnings;

use std::path::PathBuf;
use std::sync::Arc;

use self::catalog::{Catalog, Entry};
use self::daemon::Daemon;
use self::health::{DaemonStatus, Health};
use self::log::DaemonLog;
use self::reminders::{Reminder, ReminderFiles};
use super::support::shared_host::Turns;
use super::support::system::{System, SystemInfo};
use super::support::versions::warn_if_newer;
use super::support::warnings::Warnings;
use super::{Env, Source, SourceSpec};
use crate::model::{Action, Detail, Done, Error, Preview, Result, Snapshot, Span, Timestamp, Verb};
use crate::os;

/// Matches Netclaw's own silence limit, in the builds that have one.
const DEFAULT_STALL: Span = Span::secs(20 * 60);
/// The newest series whose source code was read.
const NEWEST_KNOWN: (u32, u32) = (0, 26);

const NETCLAW: System = System {
    kind: "netclaw",
    markers: &["netclaw.db", "netclaw.pid", "netclaw.lock", "config/netclaw.json", "schedules/reminders"],
    unsupported: &[
        (
            &[Verb::Kill, Verb::Unlock],
            "Netclaw has no way to terminate a run or free its guard. From 0.24.3 it ends a run that is silent for \
             20m; otherwise restart its daemon, which interrupts every session",
        ),
        (&[Verb::Retry, Verb::Fire], "Netclaw can't run a reminder now: wait for its next slot"),
        (&[Verb::Unarchive], "Netclaw has no archive: resume the session's reminder instead"),
        (
            &[Verb::Extend, Verb::SetLimits],
            "Netclaw's limits are fixed; this source's stall sets when a run is flagged",
        ),
        (&[Verb::Delete], "Netclaw can't delete a session; remove a reminder with its own command line"),
        (&[Verb::Close], "its sessions share one daemon: stop that with `netclaw daemon stop`"),
        (&[Verb::MarkSeen], "Netclaw does not mark sessions as unseen"),
        (&[Verb::StopWatcher], "Netclaw has no watchers"),
    ],
};

pub(super) fn discover(env: Env) -> Vec<(String, PathBuf)> {
    NETCLAW.discover(env, "NETCLAW_HOME", ".netclaw")
}

pub(super) fn open(spec: SourceSpec) -> Box<dyn Source> {
    Box::new(Netclaw {
        spec,
        files: ReminderFiles::default(),
        log: DaemonLog::default(),
        catalog: Catalog::default(),
        daemon: Daemon::default(),
        health: Health::default(),
        turns: Turns::default(),
    })
}

struct Netclaw {
    spec: SourceSpec,
    files: ReminderFiles,
    log: DaemonLog,
    catalog: Catalog,
    daemon: Daemon,
    health: Health,
    turns: Turns,
}

/// The result of one read of the installation.
struct Observation {
    now: Timestamp,
    daemon_status: DaemonStatus,
    reminders: Vec<Reminder>,
    sessions: Arc<Vec<Entry>>,
}

impl Observation {
    /// Whether the daemon can be expected to fire reminders and to move runs along.
    fn is_working(&self) -> bool {
        self.daemon_status.running != Some(false) && self.daemon_status.outage.is_none()
    }
}

impl Netclaw {
    fn observe(&mut self, now: Timestamp, warnings: &mut Warnings) -> Result<Observation> {
        let home = &self.spec.path;
        NETCLAW.check(home)?;
        self.log.read(home, warnings);
        let daemon_status = self.health.check(&self.spec, &mut self.daemon, &self.log, now, warnings);
        let sessions = warnings.ok_or_warn(self.catalog.entries(home)).unwrap_or_default();
        let mut reminders = self.files.read(home, warnings);
        for reminder in &mut reminders {
            reminder.reminder_log = self.log.reminder_log(&reminder.definition.id);
            reminder.status = self.daemon.status(reminder, now, warnings);
            reminder.resolve_guard(daemon_status.running, &sessions, now);
            reminder.never_fires = warnings::never_fires(reminder, self.log.lifecycle(), now);
            if let Some(run) = &mut reminder.guard {
                self.catalog.add_activity(home, run, &sessions, warnings);
            }
        }
        self.catalog.sweep();
        Ok(Observation { now, daemon_status, reminders, sessions })
    }

    fn observe_uncached(&mut self) -> Result<Observation> {
        self.daemon.clear_cache();
        self.observe(os::wall(), &mut Warnings::default())
    }
}

impl Source for Netclaw {
    fn read(&mut self, now: Timestamp) -> Snapshot {
        let mut warnings = Warnings::default();
        let observation = match self.observe(now, &mut warnings) {
            Ok(observation) => observation,
            Err(error) => return NETCLAW.snapshot(&self.spec, now, Err(error)),
        };
        let DaemonStatus { version, running, outage, .. } = observation.daemon_status.clone();
        let newer = warn_if_newer(version.as_deref(), NEWEST_KNOWN);
        newer.into_iter().chain(observation.warnings(self.log.begins_at())).for_each(|warning| warnings.add(warning));
        let mut snapshot =
            NETCLAW.snapshot(&self.spec, now, Ok(SystemInfo { version, verified: false, running, warnings }));
        for row in &mut snapshot.sources {
            row.outage.clone_from(&outage);
            if let Err(error) = self.daemon.api() {
                let why = format!("{error}; start its daemon, or give this source its URL");
                row.cannot
                    .extend([Verb::Pause, Verb::Resume, Verb::Archive].map(|verb| (verb.to_string(), why.clone())));
            }
        }
        let source = &self.spec.name;
        snapshot.sessions = observation.session_rows(source, self.spec.stall.unwrap_or(DEFAULT_STALL), &mut self.turns);
        snapshot.reminders = observation.reminders.iter().map(|it| observation.reminder_row(source, it)).collect();
        self.turns.sweep();
        snapshot
    }

    fn preview(&mut self, action: Action) -> Result<Preview> {
        match action {
            Action::Pause { reminder } => self.preview_set_enabled(&reminder, false),
            Action::Resume { reminder } => self.preview_set_enabled(&reminder, true),
            Action::Archive { session, .. } => self.offer_pause(&session),
            other => Err(NETCLAW.refuse(other.verb())),
        }
    }

    fn act(&mut self, action: Action) -> Result<Done> {
        match action {
            Action::Pause { reminder } => self.set_enabled(&reminder, false),
            Action::Resume { reminder } => self.set_enabled(&reminder, true),
            Action::Archive { session, .. } => {
                let id = self.reminder_of(&session)?;
                Err(Error::refused(format!("Netclaw has no archive; the nearest is `unstuck remind pause {id}`")))
            }
            other => Err(NETCLAW.refuse(other.verb())),
        }
    }

    fn detail(&mut self, session: &str) -> Result<Detail> {
        let observation = self.observe(os::wall(), &mut Warnings::default())?;
        let rows = observation.session_rows(&self.spec.name, Span::NEVER, &mut Turns::default());
        if !rows.iter().any(|row| row.name == session) && !observation.sessions.iter().any(|it| it.id == session) {
            return Err(Error::not_found(format!("{} has no session {session:?}", self.spec.name)));
        }
        let output = match session_log::find(&self.spec.path, session) {
            Some(path) => session_log::last_lines(&path).unwrap_or_else(|error| vec![error.message]),
            None => Vec::new(),
        };
        Ok(Detail { runs: observation.past_runs(session), output, ..Detail::default() })
    }
}
