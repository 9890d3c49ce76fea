//! Reads each reminder's definition and history, and works out which run holds its guard.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::catalog::Entry;
use super::daemon::Status;
use super::log::{ReminderLog, Run};
use crate::model::{Millis, Result, Schedule, Span, Timestamp, Zone, text};
use crate::sources::support::files::{self, Cache, unreadable};
use crate::sources::support::warnings::Warnings;

const MAX_FILE_BYTES: u64 = 16 << 20;
const TICKS_PER_MILLI: u64 = 10_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Definition {
    pub id: String,
    pub title: Option<String>,
    pub enabled: bool,
    pub schedule: Timing,
    pub delivery: Option<Delivery>,
    pub consecutive_failures: Option<u64>,
    pub terminal_outcome: Option<String>,
    pub updated_at_ms: Option<i64>,
    pub expires_at_ms: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Timing {
    pub fire_at_ms: Option<i64>,
    interval_ticks: Option<u64>,
    cron_expression: Option<String>,
    pub original_expression: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Delivery {
    kind: Option<String>,
    session_id: Option<String>,
}

impl Timing {
    pub fn schedule(&self) -> Option<Schedule> {
        match (self.interval_ticks, &self.cron_expression) {
            (Some(ticks), _) => Some(Schedule::Every(Span::millis(ticks / TICKS_PER_MILLI))),
            (None, Some(line)) => Some(Schedule::Cron { line: line.parse().ok()?, zone: Zone::UTC }),
            (None, None) => Some(Schedule::At(Timestamp::from_unix_ms(self.fire_at_ms?))),
        }
    }
}

impl Definition {
    /// The chat session that it runs in, or `None` if each run gets its own session.
    pub fn chat_session(&self) -> Option<&str> {
        let delivery = self.delivery.as_ref().filter(|delivery| delivery.kind.as_deref() == Some("CurrentSession"));
        delivery?.session_id.as_deref()
    }
}

/// A run that has ended.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FinishedRun {
    pub fired_at: Timestamp,
    pub success: bool,
    pub duration_ms: Option<Millis>,
    pub session_id: Option<String>,
    pub error_message: Option<String>,
}

impl FinishedRun {
    pub fn ended_at(&self) -> Timestamp {
        self.fired_at + self.duration_ms.unwrap_or_default()
    }
}

#[derive(Default)]
pub(super) struct History {
    /// Oldest first.
    pub runs: Vec<FinishedRun>,
    bad_lines: usize,
}

impl History {
    fn parse(path: &Path) -> Result<Self> {
        let mut history = Self::default();
        for line in files::read(path, MAX_FILE_BYTES)?.split(|&byte| byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(run) => history.runs.push(run),
                Err(_) => history.bad_lines += usize::from(!line.trim_ascii().is_empty()),
            }
        }
        Ok(history)
    }
}

pub(super) struct Reminder {
    pub definition: Arc<Definition>,
    pub history: Arc<History>,
    pub reminder_log: ReminderLog,
    /// The status from the daemon's API, if that is reachable.
    pub status: Option<Status>,
    /// The run that holds its guard.
    pub guard: Option<Run>,
    /// The run that held its guard when the daemon stopped.
    pub lost: Option<Run>,
}

impl Reminder {
    /// Sets `guard` and `lost`. The daemon's status takes precedence. Without it, a guard counts as held until the log
    /// or the history shows that the run ended.
    pub fn resolve_guard(&mut self, daemon_running: Option<bool>, sessions: &[Entry]) {
        // Log lines can be dropped, so the history may know of an end that the log lacks.
        let ended_at = self.history.runs.last().map(FinishedRun::ended_at);
        let open = self.reminder_log.open.clone().filter(|run| ended_at <= Some(run.held_at));
        let run = match &self.status {
            Some(status) => status.executing.then(|| open.unwrap_or_default()),
            None => open,
        };
        let run = run.map(|run| self.with_session(run, sessions));
        (self.guard, self.lost) = if daemon_running == Some(false) { (None, run) } else { (run, None) };
    }

    fn with_session(&self, mut run: Run, sessions: &[Entry]) -> Run {
        if run.session.is_none() {
            let own = sessions.iter().filter(|entry| entry.active && self.created_session(&entry.id));
            let newest = own.max_by_key(|entry| entry.created_at);
            run.started_at = run.started_at.or(newest.map(|entry| entry.created_at));
            run.session = self.definition.chat_session().map(str::to_owned).or(newest.map(|entry| entry.id.clone()));
        }
        run
    }

    /// Whether the session was made for one of its runs.
    fn created_session(&self, session: &str) -> bool {
        reminder_id_in(session) == Some(&self.definition.id)
    }

    pub fn fires_in(&self, session: &str) -> bool {
        self.created_session(session) || self.definition.chat_session() == Some(session)
    }

    /// A run's id is its session's id, since the history stores no other.
    pub fn run_id(&self, session: Option<&String>) -> String {
        session.cloned().unwrap_or_else(|| format!("reminder/{}", self.definition.id))
    }
}

/// The reminder's id in a session id of the form `reminder/<id>/<unix ms>`.
pub(super) fn reminder_id_in(session: &str) -> Option<&str> {
    let rest = session.strip_prefix("reminder/")?;
    Some(rest.rsplit_once('/').map_or(rest, |(id, _)| id))
}

#[derive(Default)]
pub(super) struct ReminderFiles {
    definitions: Cache<Definition>,
    histories: Cache<History>,
}

impl ReminderFiles {
    pub fn read(&mut self, home: &Path, warnings: &mut Warnings) -> Vec<Reminder> {
        let paths = warnings.ok_or_warn(files::list(&home.join("schedules/reminders"))).unwrap_or_default();
        let mut reminders = Vec::new();
        for path in paths.iter().filter(|path| path.extension().is_some_and(|extension| extension == "json")) {
            let definition = self.definitions.get(path, |path| files::json(path, MAX_FILE_BYTES));
            let Some(definition) = warnings.ok_or_warn(definition).flatten() else { continue };
            let path = path.with_extension("history.jsonl");
            let history = warnings.ok_or_warn(self.histories.get(&path, History::parse)).flatten().unwrap_or_default();
            if history.bad_lines > 0 {
                let lines = text::count(history.bad_lines, "line");
                warnings.add(unreadable(&path, format!("{lines} torn or of an unknown shape; the others are shown")));
            }
            reminders.push(Reminder {
                definition,
                history,
                reminder_log: ReminderLog::default(),
                status: None,
                guard: None,
                lost: None,
            });
        }
        self.definitions.sweep();
        self.histories.sweep();
        reminders
    }
}
