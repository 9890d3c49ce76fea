//! Describes what an action would do. The returned action names the run or lease described, so it can't hit another.

use super::resolve::ResolvedAction;
use crate::engine::Engine;
use crate::engine::state::records::RetryTarget;
use crate::model::{Action, Choice, Preview, Result, RunId, SessionId, Token, UnlockMode, Verb, text};

impl Engine {
    pub fn preview(&self, action: &Action) -> Result<Preview> {
        let without_confirmation = |title| Preview::without_confirmation(action.clone(), title);
        Ok(match self.resolve(action)? {
            ResolvedAction::Kill(run) => {
                let session = self.session(self.run(run)?.session)?.name.to_string();
                let pinned = Action::Kill { session, run: Some(run.to_string()) };
                let pinned = if action.verb() == Verb::KillIfStuck { pinned.only_if_stuck() } else { pinned };
                Preview::of(pinned, format!("Terminate {}", self.describe_run(run)?), self.effects_of_ending(run)?)
            }
            ResolvedAction::Unlock(token, _) => self.preview_unlock(token)?,
            ResolvedAction::Archive(id) => self.preview_archive(id)?,
            ResolvedAction::Retry { session, target, ending } => self.preview_retry(action, session, target, ending)?,
            ResolvedAction::StopWatcher(_) => {
                let effects = vec!["the watcher exits, and messages wait until another is armed".to_owned()];
                Preview::of(action.clone(), "Stop the watcher".to_owned(), effects)
            }
            ResolvedAction::Delete(id) => {
                let effects = vec!["its reminders, messages, past runs and logs are removed for good".to_owned()];
                Preview::of(action.clone(), format!("Delete {}", self.session(id)?.name), effects)
            }
            ResolvedAction::Unarchive(_) => without_confirmation("Unarchive"),
            ResolvedAction::Pause(_, paused) => without_confirmation(if paused { "Pause" } else { "Resume" }),
            ResolvedAction::Extend(..) => without_confirmation("Give more time"),
            ResolvedAction::SetLimits(id, limits) => match self.earlier_end(id, &limits) {
                Some((run, left)) => {
                    let when =
                        if left.0 < 1000 { "at once".to_owned() } else { format!("within {left}, if nothing changes") };
                    Preview::of(
                        action.clone(),
                        format!("Tighten the limits of {}", self.describe_run(run)?),
                        vec![format!("{run} is then ended {when}")],
                    )
                }
                None => without_confirmation("Change limits"),
            },
            ResolvedAction::MarkSeen(_) => without_confirmation("Mark as seen"),
            ResolvedAction::Mute(_) => without_confirmation("Mute"),
        })
    }

    fn effects_of_ending(&self, id: RunId) -> Result<Vec<String>> {
        let run = self.run(id)?;
        let grace = run.limits.term_grace;
        let mut effects = vec![match (&run.process, run.is_registered()) {
            (_, true) => format!(
                "its program is told to stop {id}, which is revoked after {grace}; the program is not signalled"
            ),
            (Some(process), false) => {
                format!("TERM to pid {} and all its descendants, KILL after {grace}", process.pid)
            }
            (None, false) => format!("{id} has not started, and will not"),
        }];
        if run.reason.is_none() {
            effects.insert(0, format!("{id} is NOT stuck: it looks healthy"));
        }
        effects.extend(self.leases_of(id).map(|lease| match self.waiters(&lease.lock) {
            0 => format!("frees lock {}", lease.lock),
            waiters => format!("frees lock {}, with {}", lease.lock, text::count(waiters, "waiter")),
        }));
        let blocked = self
            .reminders_in(run.session)
            .filter(|(_, reminder)| self.blocker(reminder) == Some(id) && reminder.message.is_none());
        effects.extend(blocked.map(|(_, reminder)| match reminder.tally.skip_streak {
            0 => format!("unblocks reminder {}", reminder.name),
            streak => format!("unblocks reminder {}, skipped {streak} in a row", reminder.name),
        }));
        Ok(effects)
    }

    fn preview_unlock(&self, token: Token) -> Result<Preview> {
        let lease = self.lease(token)?;
        let holder = self.describe_holder(&lease.holder);
        let choice = |label: &str, mode, effects| Choice {
            label: label.to_owned(),
            effects,
            action: Action::Unlock { lock: lease.lock.to_string(), lease: Some(token.to_string()), mode },
        };
        let stopping = match lease.holder.run {
            Some(run) => self.effects_of_ending(run)?,
            None => {
                vec![format!("TERM, then KILL, to {holder} and its descendants"), format!("frees lock {}", lease.lock)]
            }
        };
        let revoking = vec![
            format!("token {token} is refused from now on"),
            "the holder keeps running, and may still write".to_owned(),
        ];
        Ok(Preview {
            title: format!("Unlock {}: its holder, {holder}, is alive", lease.lock),
            choices: vec![
                choice("stop the holder, then release", UnlockMode::Force, stopping),
                choice("revoke only", UnlockMode::Revoke, revoking),
            ],
            needs_confirmation: true,
        })
    }

    fn preview_archive(&self, id: SessionId) -> Result<Preview> {
        self.refuse_archived(id)?;
        let session = self.session(id)?;
        let mut effects = session.run.map(|run| self.effects_of_ending(run)).transpose()?.unwrap_or_default();
        effects.retain(|effect| !effect.starts_with("unblocks"));
        effects.extend(session.watcher.map(|_| "its watcher exits".to_owned()));
        effects.extend(self.reminders_in(id).map(|(_, reminder)| format!("reminder {} stops firing", reminder.name)));
        effects.push("its history is kept, and it can be unarchived".to_owned());
        // `RunId::NONE` makes the archive fail if a run starts between the preview and its confirmation.
        let expected = session.run.unwrap_or(RunId::NONE).to_string();
        let pinned = Action::Archive { session: session.name.to_string(), run: Some(expected) };
        Ok(Preview::of(pinned, format!("Archive {}", session.name), effects))
    }

    fn preview_retry(
        &self,
        action: &Action,
        id: SessionId,
        target: RetryTarget,
        ending: Option<RunId>,
    ) -> Result<Preview> {
        let name = self.session(id)?.name.to_string();
        let mut effects = ending.map(|run| self.effects_of_ending(run)).transpose()?.unwrap_or_default();
        effects.push(match target {
            RetryTarget::Reminder(reminder) => {
                format!("fires reminder {} now, which may spend money", self.reminder(reminder)?.name)
            }
            RetryTarget::Command => "runs its command now, which may spend money".to_owned(),
        });
        let current = self.session(id)?.run.and_then(|run| self.state.runs.get(run));
        let had_agent = current.map_or(self.session(id)?.last_agent.is_some(), |run| run.evidence.agent.is_some());
        effects.extend(match self.conversation_to_continue(id, target) {
            Some(conversation) => {
                Some(format!("continues {conversation}; a script is run unchanged, and must use UNSTUCK_RESUME"))
            }
            None => {
                had_agent.then(|| "starts a new conversation, so the agent begins again from its prompt".to_owned())
            }
        });
        let pinned = match action {
            Action::Retry { .. } => Action::Retry {
                session: name.clone(),
                run: Some(ending.or(self.session(id)?.run).unwrap_or(RunId::NONE).to_string()),
            },
            Action::Fire { reminder, .. } => {
                Action::Fire { reminder: reminder.clone(), run: Some(ending.unwrap_or(RunId::NONE).to_string()) }
            }
            other => other.clone(),
        };
        Ok(Preview::of(pinned, format!("Retry {name}"), effects))
    }
}
