//! Finds and checks the target of an operator's action. Nothing here changes anything.

use crate::engine::Engine;
use crate::engine::state::records::RetryTarget;
use crate::model::{
    Action, Error, LOCAL, LimitsPatch, ReminderId, Result, RunId, SessionId, SourceEvent, Span, Token, UnlockMode,
    WatcherId,
};

/// An action with its target found and checked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::engine) enum ResolvedAction {
    Kill(RunId),
    Unlock(Token, UnlockMode),
    Archive(SessionId),
    Unarchive(SessionId),
    /// `ending` is a stuck run that must be ended first.
    Retry {
        session: SessionId,
        target: RetryTarget,
        ending: Option<RunId>,
    },
    Pause(ReminderId, bool),
    Extend(RunId, Span),
    SetLimits(SessionId, Box<LimitsPatch>),
    MarkSeen(SessionId),
    StopWatcher(WatcherId),
    Delete(SessionId),
    Mute(SourceEvent),
}

impl Engine {
    pub(super) fn resolve(&self, action: &Action) -> Result<ResolvedAction> {
        Ok(match action {
            Action::Kill { session, run } | Action::Close { session, run } => {
                ResolvedAction::Kill(self.current_run(session, run.as_deref())?)
            }
            Action::KillIfStuck { session, run } => match self.current_run(session, run.as_deref())? {
                id if self.is_stuck(id) => ResolvedAction::Kill(id),
                id => {
                    return Err(Error::refused(format!("{} is not stuck, and was left alone", self.describe_run(id)?)));
                }
            },
            Action::Mute { name, by } => {
                let name = name.as_deref().map(|name| self.name_of_any_row(name)).transpose()?;
                ResolvedAction::Mute(SourceEvent::mute(LOCAL, name.as_deref(), *by)?)
            }
            Action::Unlock { lock, lease, mode } => {
                ResolvedAction::Unlock(self.current_lease(lock, lease.as_deref())?, *mode)
            }
            Action::Archive { session, run } => {
                ResolvedAction::Archive(self.find_session_expecting_run(session, run.as_deref())?)
            }
            Action::Unarchive { session } => ResolvedAction::Unarchive(self.find_session(session)?),
            Action::Retry { session, run } => {
                let session = self.find_session_expecting_run(session, run.as_deref())?;
                self.resolve_retry(session, self.retry_target(session))?
            }
            Action::Fire { reminder, run: expected } => {
                let id = self.find_reminder(reminder)?;
                let reminder = self.reminder(id)?;
                let target = reminder
                    .schedule
                    .as_ref()
                    .map(|_| RetryTarget::Reminder(id))
                    .ok_or_else(|| self.external_schedule_error(id));
                let expected: Option<RunId> = expected.as_deref().map(str::parse).transpose()?;
                match self.resolve_retry(reminder.session, target)? {
                    ResolvedAction::Retry { ending: Some(run), .. }
                        if expected.is_some_and(|expected| expected != run) =>
                    {
                        return Err(Error::refused(format!(
                            "run {run} has come in the way of {} since you looked, and was left alone",
                            reminder.name
                        )));
                    }
                    resolved => resolved,
                }
            }
            Action::Pause { reminder } => ResolvedAction::Pause(self.find_reminder(reminder)?, true),
            Action::Resume { reminder } => ResolvedAction::Pause(self.find_reminder(reminder)?, false),
            Action::Extend { session, run, by } => {
                let id = self.current_run(session, run.as_deref())?;
                if self.run(id)?.stop.is_some() {
                    return Err(Error::refused(format!("run {id} is already being ended")));
                }
                ResolvedAction::Extend(id, *by)
            }
            Action::SetLimits { session, limits } => {
                limits.check()?;
                self.refuse_fleet_locks_without_fleet(limits)?;
                ResolvedAction::SetLimits(self.find_session(session)?, limits.clone())
            }
            Action::MarkSeen { session } => ResolvedAction::MarkSeen(self.find_session(session)?),
            Action::StopWatcher { session, pid } => ResolvedAction::StopWatcher(self.current_watcher(session, *pid)?),
            Action::Delete { session } => {
                let id = self.find_session(session)?;
                self.refuse_busy(id)?;
                self.refuse_declared(id)?;
                ResolvedAction::Delete(id)
            }
        })
    }

    fn name_of_any_row(&self, given_name: &str) -> Result<String> {
        let session = self.find_session(given_name).and_then(|id| Ok(self.session(id)?.name.to_string()));
        let reminder = self.find_reminder(given_name).and_then(|id| Ok(self.reminder(id)?.name.to_string()));
        let lock = self.current_lease(given_name, None).and_then(|token| Ok(self.lease(token)?.lock.to_string()));
        let found: Vec<_> = [session, reminder, lock].into_iter().flatten().collect();
        let name = found.iter().find(|name| *name == given_name).or(found.first()).cloned();
        name.ok_or_else(|| Error::not_found(format!("no session, reminder or held lock is named {given_name:?}")))
    }

    /// Finds the session. Fails if it has a run other than `expected`, the one that the operator saw.
    fn find_session_expecting_run(&self, given_name: &str, expected: Option<&str>) -> Result<SessionId> {
        let expected: Option<RunId> = expected.map(str::parse).transpose()?;
        // The session may have been renamed since that run was seen.
        if let Some(run) = expected.and_then(|expected| self.state.runs.get(expected))
            && run.former_names.iter().any(|name| name.as_str() == given_name)
        {
            return Ok(run.session);
        }
        let id = self.find_session(given_name)?;
        match (expected, self.session(id)?.run) {
            (Some(RunId::NONE), Some(current)) => Err(Error::refused(format!(
                "{given_name} has started run {current} since you looked, and was left alone"
            ))),
            (Some(seen), Some(current)) if seen != current => Err(Error::refused(format!(
                "run {seen} is not the current run of {given_name}; {current} is, and was left alone"
            ))),
            _ => Ok(id),
        }
    }

    fn current_run(&self, given_name: &str, expected: Option<&str>) -> Result<RunId> {
        let session = self.session(self.find_session_expecting_run(given_name, expected)?)?;
        session.run.ok_or_else(|| match expected {
            Some(expected) => Error::refused(format!("session {} has no run: {expected} has ended", session.name)),
            None => Error::refused(format!("session {} has no run", session.name)),
        })
    }

    fn current_lease(&self, given_name: &str, expected: Option<&str>) -> Result<Token> {
        let token = self.index.leases.find("held lock", given_name)?;
        match expected {
            Some(expected) if expected != token.to_string() => {
                Err(Error::refused(format!("lock {given_name} has a new holder: its token is {token}, not {expected}")))
            }
            _ => Ok(token),
        }
    }

    fn current_watcher(&self, given_name: &str, expected: Option<u32>) -> Result<WatcherId> {
        let id = self.session(self.find_session(given_name)?)?.watcher;
        match id.and_then(|id| Some((id, self.state.watchers.get(id)?.process.pid))) {
            Some((id, pid)) if expected.is_none_or(|expected| expected == pid) => Ok(id),
            Some((_, pid)) => {
                Err(Error::refused(format!("the watcher of {given_name} has been replaced by pid {pid}")))
            }
            None => Err(Error::refused(format!("session {given_name} has no watcher"))),
        }
    }

    /// What a retry of the session runs: a held reminder if there is one, else whatever ran last.
    pub(in crate::engine) fn retry_target(&self, id: SessionId) -> Result<RetryTarget> {
        let session = self.session(id)?;
        let held = self
            .reminders_in(id)
            .filter_map(|(id, reminder)| Some((reminder.pending.filter(|held| held.until.is_held())?.slot, id)));
        let last =
            session.last_reminder.filter(|last| self.state.reminders.get(*last).is_some_and(|last| last.session == id));
        match held.min().map(|(_, id)| id).or(last) {
            Some(reminder) => Ok(RetryTarget::Reminder(reminder)),
            None => self.command_of(id).map(|_| RetryTarget::Command),
        }
    }

    fn resolve_retry(&self, session: SessionId, target: Result<RetryTarget>) -> Result<ResolvedAction> {
        self.refuse_archived(session)?;
        let target = target?;
        let blocker = match target {
            RetryTarget::Reminder(id) if self.reminder(id)?.message.is_some() => {
                self.refuse_full_inbox(session)?;
                self.session(session)?.run.filter(|run| self.is_stuck(*run))
            }
            RetryTarget::Reminder(id) => self.blocker(self.reminder(id)?),
            RetryTarget::Command => self.session(session)?.run,
        };
        match blocker {
            Some(run) if !self.is_stuck(run) => {
                let name = &self.session(session)?.name;
                Err(Error::refused(format!("session {name} is live, with run {run}; kill it first to start again")))
            }
            ending => Ok(ResolvedAction::Retry { session, target, ending }),
        }
    }

    fn is_stuck(&self, run: RunId) -> bool {
        self.state.runs.get(run).is_some_and(|run| run.reason.is_some())
    }
}
