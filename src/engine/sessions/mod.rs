//! Sessions: finding, creating, running, archiving, renaming and deleting them.

pub(super) mod declare;
pub(super) mod inbox;

use super::runs::ending::StopRequest;
use super::runs::history::History;
use super::state::journal::entry;
use super::state::records::{Holder, Origin, Requester, Run, Session, next};
use super::{Engine, Write};
use crate::model::{
    Change, Done, Error, EventKind, LOCAL, Launch, LaunchId, Limits, LimitsPatch, Name, Outcome, ProcessId, Result,
    RowKind, RunId, SessionId, SessionSpec, Timestamp, text,
};

const REMEMBERED_NAMES: usize = 8;

impl Engine {
    pub fn find_session(&self, given_name: &str) -> Result<SessionId> {
        self.index.sessions.find("session", given_name)
    }

    pub(super) fn session(&self, id: SessionId) -> Result<&Session> {
        self.state.sessions.get(id).ok_or_else(|| Error::not_found("the session has been deleted"))
    }

    pub(super) fn run(&self, id: RunId) -> Result<&Run> {
        match self.state.runs.get(id) {
            Some(run) => Ok(run),
            None if self.has_ended(id) => Err(Error::refused(format!("run {id} has ended"))),
            None => Err(Error::not_found(format!("there is no run {id}"))),
        }
    }

    pub(super) fn has_ended(&self, id: RunId) -> bool {
        (1..=self.state.counters.run).contains(&id.0) && self.state.runs.get(id).is_none()
    }

    /// Marks the session's reminders as changed, since their rows show the session's name and the run that blocks them.
    pub(super) fn mark_reminders_dirty(&mut self, session: SessionId) {
        for reminder in self.index.reminders_of.of(&session) {
            self.state.reminders.mark_dirty(reminder);
        }
    }

    /// The session of exactly this name, created if there is none.
    pub(super) fn ensure_session(&mut self, name: &Name) -> SessionId {
        if let Some(id) = self.index.sessions.exact(name.as_str()) {
            return id;
        }
        let id = SessionId(next(&mut self.state.counters.other));
        let session = Session {
            name: name.clone(),
            launch: None,
            limits: LimitsPatch::default(),
            declared: false,
            archived: false,
            unseen: false,
            wake_budget: None,
            wakes: Vec::new(),
            run: None,
            last_run: None,
            last_agent: None,
            last_reminder: None,
            active_at: self.now.wall,
            sent: 0,
            cursor: 0,
            watcher: None,
            history: History::default(),
        };
        self.state.sessions.insert(id, session);
        self.index.sessions.insert(name, id);
        self.record(entry(EventKind::SessionCreated, format!("session {name} created")).session(id));
        id
    }

    pub(super) fn store_launch(&mut self, launch: Launch) -> LaunchId {
        let id = LaunchId(next(&mut self.state.counters.other));
        self.out.writes.push(Write::Launch(id, launch));
        id
    }

    #[cfg(test)]
    pub fn start_run(&mut self, spec: SessionSpec) -> Result<(RunId, Limits)> {
        self.start_awaited_run(spec, None)
    }

    /// Creates or updates the session and starts a run. With a new command, the limits are replaced rather than merged.
    /// `awaiting` is the process that the spec's `awaited_by` names.
    pub fn start_awaited_run(&mut self, spec: SessionSpec, awaiting: Option<ProcessId>) -> Result<(RunId, Limits)> {
        spec.limits.check()?;
        self.refuse_fleet_locks_without_fleet(&spec.limits)?;
        spec.launch.as_ref().map(Launch::check).transpose()?;
        let known = match spec.launch {
            Some(_) => self.index.sessions.exact(spec.name.as_str()),
            None => Some(self.find_session(spec.name.as_str())?),
        };
        if let Some(id) = known {
            self.refuse_archived(id)?;
            self.refuse_busy(id)?;
        }
        let awaited_by = spec.awaited_by.as_ref().zip(awaiting).map(|(awaiter, process)| Requester {
            holder: Holder { run: awaiter.run, process: Some(process) },
            within: awaiter.within.clone(),
        });
        if let Some(Requester { holder, within }) = &awaited_by {
            let keeps_limits = |id: &SessionId| spec.launch.is_none() || self.session(*id).is_ok_and(|it| it.declared);
            let limits = match known.filter(keeps_limits) {
                Some(id) => self.limits_for(id, None, &spec.limits),
                None => spec.limits.or(&self.defaults).resolve(false),
            };
            self.refuse_deadlock(&limits.locks, holder, within)?;
        }
        let (launch, is_new) = match (spec.launch, known) {
            (Some(launch), _) => (self.store_launch(launch), true),
            (None, known) => (self.command_of(known.unwrap_or_default())?, false),
        };
        let id = known.unwrap_or_else(|| self.ensure_session(&spec.name));
        if let Some(session) = self.state.sessions.edit(id) {
            session.last_reminder = None;
            if !session.declared {
                session.limits = if is_new { spec.limits.clone() } else { spec.limits.or(&session.limits) };
                session.launch = Some(launch);
                session.set_wake_budget(spec.wake_budget);
            }
        }
        let limits = self.limits_for(id, None, &spec.limits);
        let origin = Origin { launch: Some(launch), awaited_by, ..Origin::default() };
        Ok((self.begin_run(id, origin, limits.clone(), None), limits))
    }

    pub(super) fn command_of(&self, id: SessionId) -> Result<LaunchId> {
        let session = self.session(id)?;
        session.launch.ok_or_else(|| Error::refused(format!("session {} has no command to run", session.name)))
    }

    pub(super) fn refuse_archived(&self, id: SessionId) -> Result<()> {
        match self.session(id)? {
            Session { archived: true, name, .. } => {
                Err(Error::refused(format!("session {name} is archived; unarchive it first")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn refuse_busy(&self, id: SessionId) -> Result<()> {
        match self.session(id)? {
            Session { run: Some(run), name, .. } => {
                Err(Error::refused(format!("session {name} has a run, {run}; wait for it or kill it")))
            }
            _ => Ok(()),
        }
    }

    /// Refuses to rename or delete a session that the config declares, since the next reload would recreate it.
    pub(super) fn refuse_declared(&self, id: SessionId) -> Result<()> {
        let session = self.session(id)?;
        let by_reminder = self.reminders_in(id).any(|(_, reminder)| reminder.declared_paused.is_some());
        if session.declared || by_reminder {
            return Err(Error::refused(format!(
                "config.toml declares session {} or a reminder in it; change it there",
                session.name
            )));
        }
        Ok(())
    }

    /// `archived` is committed together with the stop, so the session stays archived even if the run can't be ended.
    pub(super) fn archive(&mut self, id: SessionId) {
        let Some(session) = self.state.sessions.edit(id) else { return };
        session.archived = true;
        session.unseen = false;
        session.active_at = self.now.wall;
        let run = session.run;
        let watcher = session.watcher;
        let message = format!("session {} archived", session.name);
        self.record(entry(EventKind::SessionArchived, message).session(id));
        for reminder in self.index.reminders_of.of(&id) {
            self.drop_pending(reminder, "its session was archived");
        }
        if let Some(watcher) = watcher {
            self.retire_watcher(watcher, "its session was archived");
        }
        if let Some(run) = run {
            let order = StopRequest::new(Outcome::Terminated, "archive", format!("archived by {}", self.actor));
            self.stop_run(run, order.only_if_committed());
        }
    }

    pub(super) fn unarchive(&mut self, id: SessionId) {
        let Some(session) = self.state.sessions.edit(id) else { return };
        session.archived = false;
        session.active_at = self.now.wall;
        let message = format!("session {} unarchived", session.name);
        self.record(entry(EventKind::SessionUnarchived, message).session(id));
        for reminder in self.index.reminders_of.of(&id) {
            self.discard_past_slots(reminder);
        }
    }

    pub fn rename(&mut self, given_name: &str, to: Name) -> Result<Done> {
        let id = self.find_session(given_name)?;
        self.refuse_declared(id)?;
        if self.index.sessions.exact(to.as_str()).is_some() {
            return Err(Error::refused(format!("a session named {to} already exists")));
        }
        let from = self.session(id)?.name.clone();
        self.index.sessions.remove(&from);
        self.index.sessions.insert(&to, id);
        let run = self.state.sessions.edit(id).and_then(|session| {
            session.name = to.clone();
            session.run
        });
        self.remove_watcher_rows(&from);
        self.out.changes.push(Change::Renamed { source: LOCAL.to_owned(), from: from.to_string(), to: to.to_string() });
        self.mark_reminders_dirty(id);
        if let Some(run) = run {
            self.mark_leases_dirty(run);
            self.state.runs.update(run, |run| {
                run.former_names.insert(0, from.clone());
                run.former_names.truncate(REMEMBERED_NAMES);
            });
        }
        let message = format!("renamed {from} to {to}");
        self.record(entry(EventKind::SessionRenamed, &message).session(id).renamed_from(&from));
        Ok(Done::with_message(message))
    }

    /// Removes the session with its reminders, messages and history.
    pub(super) fn delete(&mut self, id: SessionId) -> Result<Done> {
        self.refuse_busy(id)?;
        self.refuse_declared(id)?;
        let session = self.session(id)?.clone();
        let reminders = self.index.reminders_of.of(&id);
        let mut message = format!("deleted {}", session.name);
        for (number, noun) in [(reminders.len() as u64, "reminder"), (session.backlog(), "waiting message")] {
            if number > 0 {
                message += &format!(", and its {}", text::count(number, noun));
            }
        }
        reminders.into_iter().for_each(|reminder| self.drop_reminder(reminder));
        if let Some(watcher) = session.watcher {
            self.retire_watcher(watcher, "its session was deleted");
        }
        self.record(entry(EventKind::SessionDeleted, &message).session(id));
        self.state.sessions.remove(id);
        self.index.sessions.remove(&session.name);
        self.remove_row(RowKind::Session, &session.name);
        self.remove_watcher_rows(&session.name);
        Ok(Done::with_message(message))
    }

    /// Sessions idle since `before`, with no run, reminder, watcher or waiting message.
    pub fn idle_sessions(&self, before: Timestamp) -> Vec<(SessionId, String)> {
        let is_idle = |(id, session): &(SessionId, &Session)| {
            let in_use =
                session.run.is_some() || session.watcher.is_some() || session.backlog() > 0 || session.declared;
            session.active_at <= before && !in_use && self.index.reminders_of.count(id) == 0
        };
        self.state.sessions.iter().filter(is_idle).map(|(id, session)| (id, session.name.to_string())).collect()
    }

    /// Deletes the idle sessions, and returns their names.
    pub fn prune_sessions(&mut self, before: Timestamp) -> Vec<String> {
        self.idle_sessions(before)
            .into_iter()
            .filter(|(id, _)| self.delete(*id).is_ok())
            .map(|(_, name)| name)
            .collect()
    }
}
