//! Names a reminder's runs, so that a run has the same id while it is in flight and in the history.
//!
//! A run is named after the session that was made for it. A retry shares that session, and gets `/try-N` added. A run
//! in a chat is named by its start.

use super::log::Run;
use super::reminders::Reminder;
use super::stored::FinishedRun;
use crate::model::{Millis, Timestamp};

/// The log and the history give a run's start times that differ by less than this.
pub(super) const START_SLACK: Millis = Millis::secs(5);

impl Reminder {
    /// The id of a run that has not ended.
    pub fn run_id(&self, run: &Run) -> String {
        let is_earlier = |earlier: &&FinishedRun| run.started_at.is_none_or(|at| earlier.ended_at() <= at);
        self.id_of(run.session.as_deref(), run.started_at, self.history.runs.iter().filter(is_earlier))
    }

    /// The id of the run at `index` in the history.
    pub fn finished_run_id(&self, index: usize) -> String {
        let (earlier, rest) = self.history.runs.split_at(index.min(self.history.runs.len()));
        let Some(run) = rest.first() else { return self.id_of(None, None, earlier.iter()) };
        let distance = |at: &Timestamp| at.since(run.fired_at).max(run.fired_at.since(*at));
        let logged = self.reminder_log.starts.iter().copied().min_by_key(distance);
        let started_at = logged.filter(|at| distance(at) < START_SLACK).unwrap_or(run.fired_at);
        self.id_of(run.session_id.as_deref(), Some(started_at), earlier.iter())
    }

    /// The name of the run's row, even if the log has lost the line that gives its session.
    pub fn session_name(&self, run: &Run) -> String {
        run.session.clone().unwrap_or_else(|| format!("reminder/{}", self.definition.id))
    }

    fn id_of<'a>(
        &self,
        session: Option<&str>,
        started_at: Option<Timestamp>,
        earlier: impl Iterator<Item = &'a FinishedRun>,
    ) -> String {
        let id = &self.definition.id;
        let is_own = |session: &&str| self.created_session(session) && self.definition.chat_session() != Some(session);
        match (session.filter(is_own), started_at) {
            (Some(session), _) => match earlier.filter(|run| run.session_id.as_deref() == Some(session)).count() {
                0 => session.to_owned(),
                tries => format!("{session}/try-{}", tries + 1),
            },
            (None, Some(at)) => format!("reminder/{id}/{}", at.unix_ms()),
            (None, None) => format!("reminder/{id}"),
        }
    }
}
