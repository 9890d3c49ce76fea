//! An operator's actions. Each is first aimed, which checks it and changes nothing, then done.

use serde::{Deserialize, Serialize};

use super::Engine;
use super::firing::Occasion;
use super::journal::entry;
use super::records::{Again, Origin};
use super::runs::Order;
use crate::model::{
    Action, Done, Error, EventKind, LimitsPatch, Millis, Outcome, Phase, ReminderId, Result, RunId, SessionId, Span,
    Token, UnlockMode, WatcherId,
};

/// An action that has been taken, and what must still be seen before it counts as done.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Acted {
    pub done: Done,
    pub awaited: Option<Awaited>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Awaited {
    Started(RunId),
    Ended(RunId),
    /// Like `Ended`, but a failure only warns.
    Retired(RunId),
    /// It ends, and the run in its place starts.
    Replaced(RunId),
    Freed(Token),
}

/// An action with its target found and checked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Aimed {
    Kill(RunId),
    Unlock(Token, UnlockMode),
    Archive(SessionId),
    Unarchive(SessionId),
    Again { session: SessionId, again: Again, ending: Option<RunId> },
    Pause(ReminderId, bool),
    Extend(RunId, Span),
    SetLimits(SessionId, Box<LimitsPatch>),
    MarkSeen(SessionId),
    StopWatcher(WatcherId),
    Delete(SessionId),
}

impl Engine {
    pub(super) fn aim(&self, action: &Action) -> Result<Aimed> {
        Ok(match action {
            Action::Kill { session, run } => Aimed::Kill(self.current_run(session, run.as_deref())?),
            Action::Unlock { lock, lease, mode } => Aimed::Unlock(self.current_lease(lock, lease.as_deref())?, *mode),
            Action::Archive { session, run } => Aimed::Archive(self.unreplaced(session, run.as_deref())?),
            Action::Unarchive { session } => Aimed::Unarchive(self.find_session(session)?),
            Action::Retry { session, run } => {
                let session = self.unreplaced(session, run.as_deref())?;
                self.aim_again(session, self.what_a_retry_runs(session))?
            }
            Action::Fire { reminder } => {
                let id = self.find_reminder(reminder)?;
                let reminder = self.reminder(id)?;
                let again =
                    reminder.schedule.as_ref().map(|_| Again::Reminder(id)).ok_or_else(|| self.kept_elsewhere(id));
                self.aim_again(reminder.session, again)?
            }
            Action::Pause { reminder } => Aimed::Pause(self.find_reminder(reminder)?, true),
            Action::Resume { reminder } => Aimed::Pause(self.find_reminder(reminder)?, false),
            Action::Extend { session, run, by } => {
                let id = self.current_run(session, run.as_deref())?;
                if self.run(id)?.stop.is_some() {
                    return Err(Error::refused(format!("run {id} is already being ended")));
                }
                Aimed::Extend(id, *by)
            }
            Action::SetLimits { session, limits } => {
                limits.check()?;
                Aimed::SetLimits(self.find_session(session)?, limits.clone())
            }
            Action::MarkSeen { session } => Aimed::MarkSeen(self.find_session(session)?),
            Action::StopWatcher { session, pid } => Aimed::StopWatcher(self.current_watcher(session, *pid)?),
            Action::Delete { session } => {
                let id = self.find_session(session)?;
                self.refuse_busy(id).and(self.refuse_declared(id)).map(|()| Aimed::Delete(id))?
            }
        })
    }

    /// The session, unless it has a run other than the one that the operator saw.
    fn unreplaced(&self, typed: &str, seen: Option<&str>) -> Result<SessionId> {
        let id = self.find_session(typed)?;
        let seen: Option<RunId> = seen.map(str::parse).transpose()?;
        match (seen, self.session(id)?.run) {
            (Some(RunId::NONE), Some(current)) => {
                Err(Error::refused(format!("{typed} has started run {current} since you looked, and was left alone")))
            }
            (Some(seen), Some(current)) if seen != current => Err(Error::refused(format!(
                "run {seen} is not the current run of {typed}; {current} is, and was left alone"
            ))),
            _ => Ok(id),
        }
    }

    fn current_run(&self, typed: &str, seen: Option<&str>) -> Result<RunId> {
        let session = self.session(self.unreplaced(typed, seen)?)?;
        session.run.ok_or_else(|| match seen {
            Some(seen) => Error::refused(format!("session {} has no run: {seen} has ended", session.name)),
            None => Error::refused(format!("session {} has no run", session.name)),
        })
    }

    fn current_lease(&self, typed: &str, seen: Option<&str>) -> Result<Token> {
        let token = self.index.leases.find("held lock", typed)?;
        match seen {
            Some(seen) if seen != token.to_string() => {
                Err(Error::refused(format!("lock {typed} has a new holder: its token is {token}, not {seen}")))
            }
            _ => Ok(token),
        }
    }

    fn current_watcher(&self, typed: &str, seen: Option<u32>) -> Result<WatcherId> {
        let id = self.session(self.find_session(typed)?)?.watcher;
        match id.and_then(|id| Some((id, self.state.watchers.get(id)?.process.pid))) {
            Some((id, pid)) if seen.is_none_or(|seen| seen == pid) => Ok(id),
            Some((_, pid)) => Err(Error::refused(format!("the watcher of {typed} has been replaced by pid {pid}"))),
            None => Err(Error::refused(format!("session {typed} has no watcher"))),
        }
    }

    /// A reminder that is held, else whatever ran last.
    pub(super) fn what_a_retry_runs(&self, id: SessionId) -> Result<Again> {
        let session = self.session(id)?;
        let held = self
            .reminders_in(id)
            .filter_map(|(id, reminder)| Some((reminder.pending.filter(|held| held.until.is_held())?.slot, id)));
        let last =
            session.last_reminder.filter(|last| self.state.reminders.get(*last).is_some_and(|last| last.session == id));
        match held.min().map(|(_, id)| id).or(last) {
            Some(reminder) => Ok(Again::Reminder(reminder)),
            None => self.command_of(id).map(|_| Again::Command),
        }
    }

    fn aim_again(&self, session: SessionId, again: Result<Again>) -> Result<Aimed> {
        self.refuse_archived(session)?;
        let again = again?;
        let in_the_way = match again {
            Again::Reminder(id) if self.reminder(id)?.message.is_some() => {
                self.session(session)?.run.filter(|run| self.is_stuck(*run))
            }
            Again::Reminder(id) => self.blocker(self.reminder(id)?),
            Again::Command => self.session(session)?.run,
        };
        match in_the_way {
            Some(run) if !self.is_stuck(run) => {
                let name = &self.session(session)?.name;
                Err(Error::refused(format!("session {name} is live, with run {run}; kill it first to start again")))
            }
            ending => Ok(Aimed::Again { session, again, ending }),
        }
    }

    fn is_stuck(&self, run: RunId) -> bool {
        self.state.runs.get(run).is_some_and(|run| run.reason.is_some())
    }

    pub fn act(&mut self, action: &Action) -> Result<Acted> {
        let by_operator =
            |verb: &str, actor: &str| Order::new(Outcome::Terminated, "operator", format!("{verb} by {actor}"));
        let (done, awaited) = match self.aim(action)? {
            Aimed::Kill(run) => {
                let message = format!("ended {}", self.describe_run(run)?);
                self.stop_run(run, by_operator("killed", &self.actor));
                (Done::saying(message), Some(Awaited::Ended(run)))
            }
            Aimed::Unlock(token, mode) => {
                self.unlock(token, mode, by_operator("stopped to free a lock", &self.actor))?
            }
            Aimed::Archive(id) => {
                let session = self.session(id)?.clone();
                if !session.archived {
                    self.archive(id);
                }
                (Done::saying(format!("archived {}", session.name)), session.run.map(Awaited::Retired))
            }
            Aimed::Unarchive(id) => {
                let session = self.session(id)?.clone();
                if !session.archived {
                    return Err(Error::refused(format!("session {} is not archived", session.name)));
                }
                self.unarchive(id);
                (Done::saying(format!("unarchived {}", session.name)), None)
            }
            Aimed::Again { again, ending: Some(run), .. } => {
                let message = format!("ended {}", self.describe_run(run)?);
                self.stop_run(run, by_operator("retried", &self.actor));
                self.run_after(run, again);
                (Done::saying(message), Some(Awaited::Replaced(run)))
            }
            Aimed::Again { session, again, ending: None } => match self.run_again(session, again)? {
                Some(run) => {
                    (Done::saying(format!("started {}", self.describe_run(run)?)), Some(Awaited::Started(run)))
                }
                None => (Done::saying(format!("delivered the message to {}", self.session(session)?.name)), None),
            },
            Aimed::Pause(id, paused) => (self.set_paused(id, paused)?, None),
            Aimed::Extend(run, by) => (self.extend(run, by)?, None),
            Aimed::SetLimits(id, limits) => (self.set_limits(id, &limits)?, None),
            Aimed::MarkSeen(id) => {
                self.state.sessions.edit(id).into_iter().for_each(|session| session.unseen = false);
                (Done::saying(format!("{} is marked as seen", self.session(id)?.name)), None)
            }
            Aimed::StopWatcher(id) => {
                self.retire_watcher(id, &format!("stopped by {}", self.actor));
                (Done::saying("retired the watcher; its messages will wait"), None)
            }
            Aimed::Delete(id) => (self.delete(id)?, None),
        };
        Ok(Acted { done, awaited })
    }

    pub(super) fn describe_run(&self, id: RunId) -> Result<String> {
        Ok(format!("run {id} of {}", self.session(self.run(id)?.session)?.name))
    }

    /// Returns the run that it started; a message may start none.
    pub(super) fn run_again(&mut self, session: SessionId, again: Again) -> Result<Option<RunId>> {
        self.refuse_archived(session)?;
        Ok(match again {
            Again::Command => {
                let origin = Origin { launch: Some(self.command_of(session)?), ..Origin::default() };
                Some(self.begin_run(session, origin, self.limits_for(session, None, &LimitsPatch::default()), None))
            }
            Again::Reminder(id) => {
                self.refuse_archived(self.reminder(id)?.session)?;
                let slot = self.take_pending(id).map_or(self.now.wall, |pending| pending.slot);
                self.fire(id, slot, Occasion::Operator)
            }
        })
    }

    fn unlock(&mut self, token: Token, mode: UnlockMode, order: Order) -> Result<(Done, Option<Awaited>)> {
        let lease = self.state.leases.get(token).ok_or_else(|| Error::not_found("the lock is free"))?;
        let (lock, run, holder) = (lease.lock.clone(), lease.holder.run, self.describe_holder(&lease.holder));
        let stopped = Done::saying(format!("stopped {holder} and freed lock {lock}"));
        match (mode, run) {
            (UnlockMode::IfDead, _) => Err(Error::refused(format!(
                "lock {lock} is held by {holder}, which is alive; --force stops the holder and then releases, --revoke only revokes"
            ))),
            (UnlockMode::Revoke, _) => {
                self.free_lease(token, EventKind::LockRevoked, &format!("{} revoked token {token}", self.actor));
                Ok((Done::saying(format!("revoked lock {lock}; {holder} was left running")), None))
            }
            (UnlockMode::Force, Some(run)) => {
                self.stop_run(run, order);
                Ok((stopped, Some(Awaited::Ended(run))))
            }
            (UnlockMode::Force, None) => {
                self.stop_holding_process(token, order.rule);
                Ok((stopped, Some(Awaited::Freed(token))))
            }
        }
    }

    fn extend(&mut self, id: RunId, by: Span) -> Result<Done> {
        let now = self.now.awake;
        if let Some(run) = self.state.runs.edit(id) {
            run.extension += by.finite().unwrap_or(Millis(u64::MAX));
            run.spared_until = run.spared_until.max(now) + by;
        }
        for claim in self.index.claims_of.of(&id) {
            self.state.claims.edit(claim).into_iter().for_each(|claim| claim.until = claim.until + by);
        }
        let message = match (by.finite(), self.ends_in(id, now)) {
            (Some(_), Some(left)) => {
                format!("gave {} {by} more; if nothing changes it is ended in {left}", self.describe_run(id)?)
            }
            (Some(_), None) => format!("gave {} {by} more", self.describe_run(id)?),
            (None, _) => format!("{} will not be ended automatically", self.describe_run(id)?),
        };
        self.record(entry(EventKind::RunExtended, &message).run(id));
        Ok(Done::saying(message))
    }

    /// Changes the session's limits, those of the reminder that it exists for, and its run's.
    fn set_limits(&mut self, id: SessionId, patch: &LimitsPatch) -> Result<Done> {
        let run = self.session(id)?.run;
        let running_for = run.and_then(|run| self.state.runs.get(run)?.origin.reminder);
        let concerned =
            self.reminders_in(id).filter(|(id, reminder)| reminder.owns_session || Some(*id) == running_for);
        for id in concerned.map(|(id, _)| id).collect::<Vec<_>>() {
            self.state
                .reminders
                .edit(id)
                .into_iter()
                .for_each(|reminder| reminder.limits = patch.over(&reminder.limits));
        }
        self.state.sessions.edit(id).into_iter().for_each(|session| session.limits = patch.over(&session.limits));
        if let Some(record) = run.and_then(|run| self.state.runs.edit(run)).filter(|run| run.phase != Phase::Stopping) {
            record.limits.adjust(patch);
        }
        for token in run.map(|run| self.index.leases_of.of(&run)).unwrap_or_default() {
            if let Some((lease, max_hold)) = self.state.leases.edit(token).zip(patch.max_hold) {
                (lease.max_hold, lease.max_hold_is_set, lease.overdue) = (max_hold, true, false);
            }
        }
        let (limits, _) = self.settings(id)?;
        let message = format!("changed the limits of {}; a run is {}", self.session(id)?.name, limits.ending());
        self.record(entry(EventKind::SessionChanged, &message).session(id));
        Ok(Done::saying(message))
    }
}
