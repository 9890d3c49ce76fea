//! Reads each reminder's definition and history, and works out which run holds its guard.

use std::path::Path;
use std::sync::Arc;

use super::catalog::Entry;
use super::daemon::Status;
use super::log::{ReminderLog, Run};
use super::run_ids::START_SLACK;
use super::stored::{Definition, FinishedRun, History, MAX_FILE_BYTES};
use crate::model::{Timestamp, text};
use crate::sources::support::files::{self, Cache, unreadable};
use crate::sources::support::strings::one_line;
use crate::sources::support::warnings::Warnings;

pub(super) struct Reminder {
    pub file_name: String,
    pub definition: Arc<Definition>,
    pub history: Arc<History>,
    pub reminder_log: ReminderLog,
    /// The status from the daemon's API, if that is reachable.
    pub status: Option<Status>,
    /// The run that holds its guard.
    pub guard: Option<Run>,
    /// The run that held its guard when the daemon stopped.
    pub lost: Option<Run>,
    /// Why it can never fire.
    pub never_fires: Option<String>,
}

impl Reminder {
    /// Sets `guard` and `lost`. The daemon's status takes precedence. Without it, a guard counts as held until the log
    /// or the history shows that the run ended.
    pub fn resolve_guard(&mut self, daemon_running: Option<bool>, sessions: &[Entry], now: Timestamp) {
        // Log lines can be dropped, so the history may know of an end that the log lacks.
        let ended_at = self.history.runs.last().map(FinishedRun::ended_at);
        let open = self.reminder_log.open.clone().filter(|run| ended_at <= Some(run.held_at));
        let run = match &self.status {
            Some(status) => status.executing.then(|| open.unwrap_or_default()),
            None => open,
        };
        // The line that names a run's session follows its start at once. Until then the run has no lasting id.
        let is_named = |run: &Run| run.session.is_some() || run.started_at.is_none_or(|at| now.since(at) > START_SLACK);
        let run = run.map(|run| self.with_session(run, sessions)).filter(is_named);
        (self.guard, self.lost) = if daemon_running == Some(false) { (None, run) } else { (run, None) };
    }

    fn with_session(&self, mut run: Run, sessions: &[Entry]) -> Run {
        if run.session.is_none() {
            let has_ended = |id: &String| self.history.runs.iter().any(|run| run.session_id.as_ref() == Some(id));
            let is_new =
                |entry: &Entry| Some(entry.created_at + START_SLACK) >= run.started_at && !has_ended(&entry.id);
            let own = sessions.iter().filter(|entry| entry.active && self.created_session(&entry.id) && is_new(entry));
            let newest = own.max_by_key(|entry| entry.created_at);
            run.started_at = run.started_at.or(newest.map(|entry| entry.created_at));
            run.session = self.definition.chat_session().map(str::to_owned).or(newest.map(|entry| entry.id.clone()));
        }
        run
    }

    /// Whether the session was made for one of its runs.
    pub fn created_session(&self, session: &str) -> bool {
        reminder_id_in(session) == Some(&self.definition.id)
    }

    pub fn fires_in(&self, session: &str) -> bool {
        self.created_session(session) || self.definition.chat_session() == Some(session)
    }

    pub fn title(&self) -> Option<String> {
        self.definition.title.as_deref().map(one_line)
    }

    /// Its id, with its title if it has one.
    pub fn label(&self) -> String {
        let id = one_line(&self.definition.id);
        self.title().map_or_else(|| id.clone(), |title| format!("\"{title}\" ({id})"))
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
            let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let path = path.with_extension("history.jsonl");
            let history = warnings.ok_or_warn(self.histories.get(&path, History::parse)).flatten().unwrap_or_default();
            if history.bad_lines > 0 {
                let lines = text::count(history.bad_lines, "line");
                warnings.add(unreadable(&path, format!("{lines} torn or of an unknown shape; the others are shown")));
            }
            reminders.push(Reminder {
                file_name,
                definition,
                history,
                reminder_log: ReminderLog::default(),
                status: None,
                guard: None,
                lost: None,
                never_fires: None,
            });
        }
        self.definitions.sweep();
        self.histories.sweep();
        reminders
    }
}
