//! Builds rows from one read of the logs and the host.

use std::collections::HashMap;

use super::host_status::HostStatus;
use super::logs::{Log, Logs};
use super::process::HostProcess;
use super::schedule::{Pending, Task};
use super::session::Session;
use super::storage::Archive;
use crate::model::{LastRun, Millis, Outcome, ReminderRow, SessionRow, SessionState, Span, Timestamp};
use crate::sources::support::shared_host::{Turns, has_run_lately};

/// A fire is given this long to reach the log before it is called overdue.
const OVERDUE_GRACE: Millis = Millis::secs(2);

pub(super) struct Observation<'a> {
    pub source: &'a str,
    pub stall: Span,
    pub now: Timestamp,
    pub logs: &'a Logs,
    pub archive: &'a Archive,
    pub tasks: Option<&'a [Task]>,
    pub host_status: &'a HostStatus,
    pub process: &'a HostProcess,
    pub recovered_at: Option<Timestamp>,
    /// Whether its host is expected to fire reminders.
    pub is_in_use: bool,
}

/// A host that is gone may have crashed, so its reminders are overdue, until it has been out of use for days.
pub(super) fn is_in_use(host: &HostStatus, logs: &Logs, now: Timestamp) -> bool {
    match host {
        HostStatus::Answering(_) | HostStatus::Unusable(_) => true,
        HostStatus::Silent { .. } => false,
        HostStatus::Absent(_) | HostStatus::Foreign(_) => has_run_lately(logs.written_at(), now),
    }
}

impl Observation<'_> {
    pub fn is_first_generation(&self) -> bool {
        let second_generation_host =
            matches!(self.host_status, HostStatus::Answering(session_list) if !session_list.first_generation);
        !second_generation_host && self.tasks.is_none() && self.logs.iter().all(|log| log.session.header.version == 0)
    }

    /// Whether the host has the session in memory, which means that its timers run. `None` if unknown.
    pub fn is_resident(&self, session: &str) -> Option<bool> {
        match self.host_status {
            HostStatus::Answering(session_list) if session_list.running.contains(session) => Some(true),
            HostStatus::Answering(session_list) => Some(session_list.resident.as_ref()?.contains(session)),
            HostStatus::Absent(_) | HostStatus::Foreign(_) => Some(false),
            HostStatus::Silent { .. } | HostStatus::Unusable(_) => None,
        }
    }

    /// The run id of the session's current turn.
    pub fn run_of(&self, session: &Session) -> Option<String> {
        let running = match self.host_status {
            HostStatus::Answering(session_list) => session_list.running.contains(&session.id),
            HostStatus::Absent(_) | HostStatus::Foreign(_) => false,
            HostStatus::Silent { .. } | HostStatus::Unusable(_) => session.turn.is_some(),
        };
        // The log lags, so a turn that has just begun may not be in it.
        let next = || session.last_turn.saturating_add(1);
        running.then(|| session.run_id(session.turn.as_ref().map_or_else(next, |turn| turn.number)))
    }

    pub fn session_rows(&self, reminders: &[ReminderRow], turns: &mut Turns) -> Vec<SessionRow> {
        let mut reminder_warnings = HashMap::new();
        for row in reminders.iter().rev().filter(|row| row.blocked_by.is_none()) {
            reminder_warnings.extend(row.session.as_ref().zip(row.warning.as_ref()));
        }
        let row = |log: &Log| {
            let row = self.session_row(log, turns);
            let error = log.error.as_ref().map(|error| error.message.clone());
            let error = error.or_else(|| log.is_torn.then(|| "its log's end is torn".to_owned()));
            SessionRow { warning: reminder_warnings.get(&row.name).copied().cloned().or(row.warning).or(error), ..row }
        };
        self.logs.iter().map(row).collect()
    }

    fn session_row(&self, log: &Log, turns: &mut Turns) -> SessionRow {
        let session = &log.session;
        let archived = self.archive.contains(&session.id);
        let ended = |number, outcome, ended_at| LastRun {
            id: session.run_id(number),
            outcome,
            exit_code: None,
            ended_at,
            warning: None,
        };
        let mut row = SessionRow {
            source: self.source.to_owned(),
            name: session.id.clone(),
            title: session.title.clone(),
            state: if archived { SessionState::Archived } else { SessionState::Cold },
            last_run: session.ended.back().map(|turn| ended(turn.number, turn.outcome, Some(turn.ended_at))),
            ..SessionRow::default()
        };
        if let Some(id) = self.run_of(session) {
            self.attach_run(&mut row, id, log, turns);
            row.warning = match self.host_status {
                HostStatus::Silent { .. } | HostStatus::Unusable(_) => {
                    Some("its turn is open in the log, but the host can't be asked".to_owned())
                }
                _ => archived.then(|| "archived but still running".to_owned()),
            };
        } else if let Some(turn) = &session.turn {
            let answering = matches!(self.host_status, HostStatus::Answering(_));
            // The host ends a turn a moment before the log does.
            if !answering || session.written_at.is_none_or(|at| self.now.since(at) > OVERDUE_GRACE) {
                let elsewhere = if answering { "" } else { ", unless its host is at another URL" };
                row.last_run = Some(ended(turn.number, Outcome::Lost, None));
                row.warning = (!archived).then(|| format!("turn {} was interrupted{elsewhere}", turn.number));
            }
        }
        row
    }

    pub fn reminder_rows(&self) -> Vec<ReminderRow> {
        let mut rows: Vec<_> = self.tasks.into_iter().flatten().map(|task| self.task_row(task)).collect();
        for Log { session, .. } in self.logs.iter() {
            rows.extend(session.reminders.pending.iter().map(|pending| self.logged_row(session, pending)));
        }
        rows
    }

    fn pending_row(&self, pending: &Pending, armed: bool) -> ReminderRow {
        let late_ms = Some(self.now.since(pending.due)).filter(|late| armed && self.is_in_use && *late > OVERDUE_GRACE);
        ReminderRow {
            source: self.source.to_owned(),
            name: pending.id.clone(),
            title: pending.prompt.clone(),
            schedule: Some(pending.schedule()),
            paused: !armed,
            next_at: armed.then_some(pending.due),
            overdue: late_ms.is_some(),
            late_ms,
            ..ReminderRow::default()
        }
    }

    fn task_row(&self, task: &Task) -> ReminderRow {
        let row = self.pending_row(&task.pending, !task.paused);
        let hostless = row.overdue && matches!(self.host_status, HostStatus::Absent(_) | HostStatus::Foreign(_));
        let warning = hostless.then(|| "cold and overdue: no host is running to fire its reminder".to_owned());
        ReminderRow { session: task.session.clone(), warning, ..row }
    }

    fn logged_row(&self, session: &Session, pending: &Pending) -> ReminderRow {
        let row = self.pending_row(pending, self.tasks.is_none());
        let warning = match (self.archive.contains(&session.id), self.is_resident(&session.id)) {
            _ if row.paused => Some("a reminder of an earlier version never fires: ask the agent to set it again"),
            (true, Some(false)) => Some("archived but still armed: its reminder fires if anything wakes it"),
            (true, _) => Some("archived but still armed: its reminder fires unless the host restarts first"),
            (false, Some(false)) if row.overdue => Some("cold and overdue: its reminder fires only once it is woken"),
            (false, _) => None,
        };
        ReminderRow {
            name: format!("{}/{}", session.id, pending.id),
            session: Some(session.id.clone()),
            fired: Some(pending.fired),
            missed: Some(pending.missed),
            failure_streak: Some(pending.failure_streak),
            last_error: pending.last_error.clone(),
            // A reminder waits for its session to be idle.
            blocked_by: self.run_of(session).filter(|_| row.overdue),
            warning: warning.map(str::to_owned),
            recent: pending.recent.clone(),
            ..row
        }
    }
}
