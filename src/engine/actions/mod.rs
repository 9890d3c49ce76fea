//! Carries out an operator's action, once `resolve` has found its target.

pub(super) mod preview;
pub(super) mod resolve;

use serde::{Deserialize, Serialize};

use super::Engine;
use super::actions::resolve::ResolvedAction;
use super::reminders::firing::Trigger;
use super::runs::ending::StopRequest;
use super::state::records::{Origin, RetryTarget};
use crate::model::{
    Action, AskId, Done, Error, EventKind, LimitsPatch, Outcome, ReminderId, Result, RunId, SessionId, Span, Token,
    UnlockMode,
};

/// An action that has been applied, and what must still happen before it counts as done.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Acted {
    pub done: Done,
    pub awaited: Option<Awaited>,
}

/// What must happen to a run or a lock before an action counts as done.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Awaited {
    Started(RunId),
    Ended(RunId),
    /// Like `Ended`, but a failure only warns.
    Retired(RunId),
    /// This run ends, and its replacement starts.
    Replaced(RunId),
    Freed(Token),
    /// The fleet answers the fire of a shared reminder. Runs up to `after` are older than the fire.
    Answered {
        reminder: ReminderId,
        ask: AskId,
        after: RunId,
    },
}

impl Engine {
    pub fn act(&mut self, action: &Action) -> Result<Acted> {
        let by_operator =
            |verb: &str, actor: &str| StopRequest::new(Outcome::Terminated, "operator", format!("{verb} by {actor}"));
        let (done, awaited) = match self.resolve(action)? {
            ResolvedAction::Kill(run) => {
                let message = format!("ended {}", self.describe_run(run)?);
                self.stop_run(run, by_operator("killed", &self.actor));
                (Done::with_message(message), Some(Awaited::Ended(run)))
            }
            ResolvedAction::Unlock(token, mode) => {
                self.unlock(token, mode, by_operator("stopped to free a lock", &self.actor))?
            }
            ResolvedAction::Archive(id) => {
                let session = self.session(id)?.clone();
                if !session.archived {
                    self.archive(id);
                }
                (Done::with_message(format!("archived {}", session.name)), session.run.map(Awaited::Retired))
            }
            ResolvedAction::Unarchive(id) => {
                let session = self.session(id)?.clone();
                if !session.archived {
                    return Err(Error::refused(format!("session {} is not archived", session.name)));
                }
                self.unarchive(id);
                (Done::with_message(format!("unarchived {}", session.name)), None)
            }
            ResolvedAction::Retry { target, ending: Some(run), .. } => {
                let message = format!("ended {}", self.describe_run(run)?);
                self.stop_run(run, by_operator("retried", &self.actor).only_if_committed());
                self.run_after(run, target);
                (Done::with_message(message), Some(Awaited::Replaced(run)))
            }
            ResolvedAction::Retry { session, target, ending: None } => match self.run_again(session, target)? {
                Some(run) => {
                    (Done::with_message(format!("started {}", self.describe_run(run)?)), Some(Awaited::Started(run)))
                }
                None => self.describe_fire_without_run(session, target)?,
            },
            ResolvedAction::Pause(id, paused) => (self.set_paused(id, paused)?, None),
            ResolvedAction::Extend(run, by) => (self.extend(run, by)?, None),
            ResolvedAction::SetLimits(id, limits) => (self.set_limits(id, &limits)?, None),
            ResolvedAction::MarkSeen(id) => {
                self.state.sessions.update(id, |session| session.unseen = false);
                (Done::with_message(format!("{} is marked as seen", self.session(id)?.name)), None)
            }
            ResolvedAction::StopWatcher(id) => {
                self.retire_watcher(id, &format!("stopped by {}", self.actor));
                (Done::with_message("retired the watcher; its messages will wait"), None)
            }
            ResolvedAction::Delete(id) => (self.delete(id)?, None),
            ResolvedAction::Mute(mute) => {
                let done = mute.done();
                self.record_source_event(mute);
                (done, None)
            }
        };
        Ok(Acted { done, awaited })
    }

    /// If the action only ends a command that has started: its run, and that run's grace.
    pub fn run_to_kill(&self, action: &Action) -> Option<(RunId, Span)> {
        let Ok(ResolvedAction::Kill(id)) = self.resolve(action) else { return None };
        let run = self.run(id).ok().filter(|run| !run.is_registered() && run.process.is_some())?;
        Some((id, run.limits.term_grace))
    }

    fn describe_fire_without_run(&self, session: SessionId, target: RetryTarget) -> Result<(Done, Option<Awaited>)> {
        let name = &self.session(session)?.name;
        if let RetryTarget::Reminder(reminder) = target
            && let Some(ask) = self.pending_ask(reminder)
        {
            let awaited = Awaited::Answered { reminder, ask, after: RunId(self.state.counters.run) };
            return Ok((Done::with_message(format!("asked the fleet to let {name} run here")), Some(awaited)));
        }
        Ok((Done::with_message(format!("delivered the message to {name}")), None))
    }

    pub(super) fn describe_run(&self, id: RunId) -> Result<String> {
        Ok(format!("run {id} of {}", self.session(self.run(id)?.session)?.name))
    }

    /// Returns the run that it started; a message may start none.
    pub(super) fn run_again(&mut self, session: SessionId, target: RetryTarget) -> Result<Option<RunId>> {
        self.refuse_archived(session)?;
        Ok(match target {
            RetryTarget::Command => {
                let resume = self.conversation_to_continue(session, target);
                let origin = Origin { launch: Some(self.command_of(session)?), resume, ..Origin::default() };
                Some(self.begin_run(session, origin, self.limits_for(session, None, &LimitsPatch::default()), None))
            }
            RetryTarget::Reminder(id) => {
                self.refuse_archived(self.reminder(id)?.session)?;
                let slot = self.take_pending(id).map_or(self.now.wall, |pending| pending.slot);
                self.fire(id, slot, Trigger::Operator)
            }
        })
    }

    fn unlock(&mut self, token: Token, mode: UnlockMode, request: StopRequest) -> Result<(Done, Option<Awaited>)> {
        let lease = self.lease(token)?;
        let lock = lease.lock.clone();
        let run = lease.holder.run;
        let holder = self.describe_holder(&lease.holder);
        let stopped = Done::with_message(format!("stopped {holder} and freed lock {lock}"));
        match (mode, run) {
            (UnlockMode::IfDead, _) => Err(Error::refused(format!(
                "lock {lock} is held by {holder}, which is alive; --force stops the holder and then releases, \
                 --revoke only revokes"
            ))),
            (UnlockMode::Revoke, _) => {
                self.free_lease(token, EventKind::LockRevoked, &format!("{} revoked token {token}", self.actor));
                Ok((Done::with_message(format!("revoked lock {lock}; {holder} was left running")), None))
            }
            (UnlockMode::Force, Some(run)) => {
                self.stop_run(run, request);
                Ok((stopped, Some(Awaited::Ended(run))))
            }
            (UnlockMode::Force, None) => {
                self.stop_holding_process(token, request.rule);
                Ok((stopped, Some(Awaited::Freed(token))))
            }
        }
    }
}
