//! Builds rows from one read of the logs and the host.

use std::collections::HashMap;

use super::host::HostStatus;
use super::logs::{Log, Logs};
use super::schedule::{Pending, Task};
use super::session::Session;
use super::storage::Archive;
use crate::model::{LastRun, Millis, Outcome, ReminderRow, RunRow, SessionRow, SessionState, Span, Timestamp};
use crate::sources::support::stall::attach_run;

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
            HostStatus::Unusable(_) => None,
        }
    }

    /// The run id of the session's current turn.
    pub fn run_of(&self, session: &Session) -> Option<String> {
        let running = match self.host_status {
            HostStatus::Answering(session_list) => session_list.running.contains(&session.id),
            HostStatus::Absent(_) | HostStatus::Foreign(_) => false,
            HostStatus::Unusable(_) => session.turn.is_some(),
        };
        // The log lags, so a turn that has just begun may not be in it.
        let next = || session.ended.back().map_or(1, |turn| turn.number.saturating_add(1));
        running.then(|| session.run_id(session.turn.as_ref().map_or_else(next, |turn| turn.number)))
    }

    pub fn session_rows(&self, reminders: &[ReminderRow]) -> Vec<SessionRow> {
        let mut reminder_warnings = HashMap::new();
        for row in reminders.iter().rev().filter(|row| row.blocked_by.is_none()) {
            reminder_warnings.extend(row.session.as_ref().zip(row.warning.as_ref()));
        }
        let row = |log: &Log| {
            let row = self.session_row(log);
            let error = log.error.as_ref().map(|error| error.message.clone());
            SessionRow { warning: reminder_warnings.get(&row.name).copied().cloned().or(row.warning).or(error), ..row }
        };
        self.logs.iter().map(row).collect()
    }

    fn session_row(&self, Log { session, .. }: &Log) -> SessionRow {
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
            attach_run(&mut row, self.run_row(id, session), self.stall);
            row.warning = match self.host_status {
                HostStatus::Unusable(_) => Some("its turn is open in the log, but the host can't be asked".to_owned()),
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

    fn run_row(&self, id: String, session: &Session) -> RunRow {
        let Some(turn) = &session.turn else { return RunRow { id, registered: true, ..RunRow::default() } };
        let sessions = self.with_subagents(session);
        let in_flight = sessions.iter().filter(|member| self.run_of(member).is_some());
        let question = in_flight.filter_map(|member| member.turn.as_ref()?.open_questions.values().next()).next();
        RunRow {
            id,
            registered: true,
            age_ms: Some(self.now.since(turn.started_at)),
            quiet_ms: sessions.iter().filter_map(|member| member.written_at).max().map(|at| self.now.since(at)),
            waiting_for: question.map(|_| "a person".to_owned()),
            needs_person: question.is_some(),
            note: question.cloned(),
            last_line: turn.last_line.clone(),
            ..RunRow::default()
        }
    }

    /// A session writes nothing while it waits for its subagents, so their work counts as its own.
    fn with_subagents<'s>(&'s self, session: &'s Session) -> Vec<&'s Session> {
        let mut sessions = vec![session];
        let mut next = 0;
        while let Some(&member) = sessions.get(next) {
            for Log { session: other, .. } in self.logs.iter() {
                if other.delegating_parent() == Some(&member.id) && sessions.iter().all(|known| known.id != other.id) {
                    sessions.push(other);
                }
            }
            next += 1;
        }
        sessions
    }

    pub fn reminder_rows(&self) -> Vec<ReminderRow> {
        let mut rows: Vec<_> = self.tasks.into_iter().flatten().map(|task| self.task_row(task)).collect();
        for Log { session, .. } in self.logs.iter() {
            rows.extend(session.reminders.pending.iter().map(|pending| self.logged_row(session, pending)));
        }
        rows
    }

    fn pending_row(&self, pending: &Pending, armed: bool) -> ReminderRow {
        let late_ms = Some(self.now.since(pending.due)).filter(|late| armed && *late > OVERDUE_GRACE);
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
            // A reminder waits for its session to be idle.
            blocked_by: self.run_of(session).filter(|_| row.overdue),
            warning: warning.map(str::to_owned),
            recent: pending.recent.clone(),
            ..row
        }
    }
}
