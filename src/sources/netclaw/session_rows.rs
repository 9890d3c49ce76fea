//! Builds the sessions' rows. Each run of a reminder has a session of its own, and only the latest are shown.

use std::collections::{BTreeMap, HashMap};

use super::Observation;
use super::catalog::Entry;
use super::log::Run;
use super::reminders::{self, Reminder};
use crate::model::{LastRun, Millis, Outcome, RunRow, SessionRow, SessionState, Span, Timestamp};
use crate::os;
use crate::sources::support::shared_host::{Turn, Turns, Wait};

/// Nothing marks the daemon's children by session, so one that starts this close to a call is taken as the call's.
const CALL_START: Millis = Millis::secs(10);

impl Observation {
    pub fn session_rows(&self, source: &str, stall: Span, turns: &mut Turns) -> Vec<SessionRow> {
        let blank = |name: &str| SessionRow { source: source.to_owned(), name: name.to_owned(), ..Default::default() };
        let mut rows = BTreeMap::new();
        for entry in self.shown_sessions() {
            let mut row = SessionRow { title: entry.title.clone(), ..blank(&entry.id) };
            if let Some(run) = self.chat_run(entry, stall) {
                row.state = SessionState::Live;
                row.run = Some(Box::new(run));
            }
            rows.insert(entry.id.clone(), row);
        }
        for reminder in &self.reminders {
            for (index, run) in reminder.history.runs.iter().enumerate() {
                let Some(row) = run.session_id.as_ref().and_then(|session| rows.get_mut(session)) else { continue };
                let id = reminder.finished_run_id(index);
                let ended_at = Some(run.ended_at());
                let warning = run.error().filter(|_| run.tool_denied);
                row.last_run = Some(LastRun { id, outcome: run.outcome(), exit_code: None, ended_at, warning });
            }
            if let Some(run) = reminder.guard.as_ref().or(reminder.lost.as_ref()) {
                let name = reminder.session_name(run);
                let row = rows.entry(name.clone()).or_insert_with(|| blank(&name));
                self.attach_run(row, reminder, run, stall, turns);
            }
        }
        for row in rows.values_mut() {
            let own = self.reminders.iter().find(|reminder| reminder.created_session(&row.name));
            let any = || self.reminders.iter().find(|reminder| reminder.fires_in(&row.name));
            row.title = own.and_then(Reminder::title).or(row.title.take()).or_else(|| any()?.title());
        }
        rows.into_values().collect()
    }

    /// Every chat, and of each reminder's sessions the one with its run in flight and the latest other one.
    fn shown_sessions(&self) -> Vec<&Entry> {
        let unended = self.reminders.iter().filter_map(|it| it.guard.as_ref().or(it.lost.as_ref())?.session.as_ref());
        let unended: Vec<_> = unended.collect();
        let mut shown = Vec::new();
        let mut latest = HashMap::<&str, &Entry>::new();
        for entry in self.sessions.iter() {
            match reminders::reminder_id_in(&entry.id).filter(|_| !unended.contains(&&entry.id)) {
                Some(id) if latest.get(id).is_some_and(|known| known.created_at > entry.created_at) => {}
                Some(id) => drop(latest.insert(id, entry)),
                None => shown.push(entry),
            }
        }
        shown.extend(latest.into_values());
        shown
    }

    /// The catalog does not record a chat's turns, so a quiet chat is assumed to be idle.
    fn chat_run(&self, entry: &Entry, stall: Span) -> Option<RunRow> {
        let quiet = self.now.since(entry.active_at);
        let is_chat = reminders::reminder_id_in(&entry.id).is_none();
        let is_recent = Span::millis(quiet.0) < stall.min(super::DEFAULT_STALL);
        (entry.active && is_chat && is_recent && self.daemon_status.running == Some(true)).then(|| RunRow {
            id: entry.id.clone(),
            pid: self.daemon_status.pid,
            registered: true,
            quiet_ms: Some(quiet),
            ..RunRow::default()
        })
    }

    fn attach_run(&self, row: &mut SessionRow, reminder: &Reminder, run: &Run, stall: Span, turns: &mut Turns) {
        let id = reminder.run_id(run);
        if reminder.guard.is_none() {
            row.last_run = Some(LastRun { id, outcome: Outcome::Lost, exit_code: None, ended_at: None, warning: None });
            row.warning = Some("the daemon stopped before this run reported an end".to_owned());
            return;
        }
        let run_row = RunRow {
            id,
            pid: self.daemon_status.pid,
            registered: true,
            reminder: Some(reminder.definition.id.clone()),
            age_ms: run.started_at.map(|start| self.now.since(start)),
            quiet_ms: run.active_at.map(|at| self.now.since(at)),
            last_line: run.error.clone().or_else(|| run.turn.last_line.clone()),
            ..RunRow::default()
        };
        let wait = match run.turn.calls.first() {
            Some(call) => Wait::Tool(&call.what),
            None if run.turn.awaits_model => Wait::UnloggedReply,
            None => Wait::Unknown,
        };
        let is_near_call = |start: Timestamp| {
            run.turn.calls.iter().any(|call| start.since(call.at).max(call.at.since(start)) < CALL_START)
        };
        let owns_child = |pid| os::identify(pid).ok().and_then(|it| os::started_at(&it)).is_some_and(is_near_call);
        let turn = Turn { wait, retry: None, host: &|| self.daemon_status.process.clone(), owns_child: &owns_child };
        turns.attach(row, run_row, &turn, if self.is_working() { stall } else { Span::NEVER });
        row.warning = (!self.is_working()).then(|| "its daemon does not answer".to_owned());
    }
}
