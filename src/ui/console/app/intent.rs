//! Which action a key means on a row, or why it means none.

use super::App;
use super::limits::parse_limits;
use crate::model::{Action, Error, LimitsPatch, Result, SessionState, Span, UnlockMode, Verb};
use crate::ui::console::calls::SourceAction;
use crate::ui::console::commands::ActionKey;
use crate::ui::console::rows::{Focus, RowInContext};

/// What the operator typed for an action that takes a value.
pub(in crate::ui::console) enum ActionValue {
    None,
    Time(Span),
    Limits(Box<LimitsPatch>),
}

/// How to ask for the value of an action that takes one.
pub(in crate::ui::console) struct ValuePrompt {
    /// The words before and after the names of the rows.
    pub label: (&'static str, &'static str),
    pub advice: &'static str,
    /// The row's present limits take the place of the advice, once they are known.
    pub shows_limits: bool,
    pub parse: fn(&str) -> Result<ActionValue>,
}

impl ActionKey {
    pub(in crate::ui::console) fn value_prompt(self) -> Option<&'static ValuePrompt> {
        match self {
            Self::Extend => Some(&ValuePrompt {
                label: ("extend ", " by"),
                advice: "a duration, such as 30m or 1h30m",
                shows_limits: false,
                parse: |typed| typed.parse().map(ActionValue::Time),
            }),
            Self::Limit => Some(&ValuePrompt {
                label: ("new limit for ", ""),
                advice: "such as: stall 20m auto-kill never",
                shows_limits: true,
                parse: |typed| parse_limits(typed).map(|limits| ActionValue::Limits(limits.into())),
            }),
            _ => None,
        }
    }
}

impl App {
    /// The word for what the key would do to the row, and whether it can.
    pub fn hint(&self, action_key: ActionKey, subject: Option<&RowInContext>) -> (Option<&'static str>, bool) {
        let Some(subject) = subject else { return (None, false) };
        let word = match verb(action_key, subject) {
            Verb::StopWatcher => Some("stop"),
            word @ (Verb::Fire | Verb::Pause | Verb::Resume) => Some(word.as_str()),
            _ => None,
        };
        let can_undo = action_key == ActionKey::Unarchive && !self.undo.is_empty();
        (word, !self.options.read_only && (can_undo || action_for(action_key, subject, &ActionValue::None).is_ok()))
    }
}

fn verb(action_key: ActionKey, subject: &RowInContext) -> Verb {
    let pause_or_resume = |paused| if paused { Verb::Resume } else { Verb::Pause };
    match (action_key, &subject.focus) {
        (ActionKey::Terminate, Focus::Watcher(_)) => Verb::StopWatcher,
        (ActionKey::Terminate, _) => Verb::Kill,
        (ActionKey::Unlock, _) => Verb::Unlock,
        (ActionKey::Archive, Focus::Reminder(_)) if subject.is_foreign() => Verb::Pause,
        (ActionKey::Archive, _) => Verb::Archive,
        (ActionKey::Retry, Focus::Reminder(_)) => Verb::Fire,
        (ActionKey::Retry, _) => Verb::Retry,
        (ActionKey::Extend, _) => Verb::Extend,
        (ActionKey::Limit, _) => Verb::SetLimits,
        (ActionKey::Pause, Focus::Reminder(row)) => pause_or_resume(row.paused),
        (ActionKey::Pause, _) => pause_or_resume(subject.reminders.first().is_some_and(|row| row.paused)),
        (ActionKey::Unarchive, _) => Verb::Unarchive,
        (ActionKey::Delete, _) => Verb::Delete,
    }
}

/// It names the run or the lease that the row shows, so that it can reach no other.
pub(super) fn action_for(action_key: ActionKey, subject: &RowInContext, value: &ActionValue) -> Result<SourceAction> {
    let verb = verb(action_key, subject);
    if let Some(why) = subject.source.cannot.get(verb.as_str()) {
        return Err(Error::refused(format!("{}: {why}", subject.source.name)));
    }
    let action = match (verb, &subject.focus) {
        (_, Focus::Source(_)) => return Err(Error::refused("select a session, a reminder, a lock or a watcher")),
        (_, Focus::Watcher(row)) if verb == Verb::StopWatcher => {
            let pid = row.pid.ok_or_else(|| lacks(subject, "watcher to stop"))?;
            Action::StopWatcher { session: row.session.clone(), pid: Some(pid) }
        }
        (Verb::Unlock, focus) => {
            let lock = if let Focus::Lock(row) = focus { Some(row) } else { subject.locks.first() };
            let lock = lock.ok_or_else(|| lacks(subject, "lock"))?;
            Action::Unlock { lock: lock.name.clone(), lease: lock.lease.clone(), mode: UnlockMode::IfDead }
        }
        (Verb::Fire, _) => Action::Fire { reminder: reminder(subject)?, run: present_run(subject) },
        (Verb::Pause, _) => Action::Pause { reminder: reminder(subject)? },
        (Verb::Resume, _) => Action::Resume { reminder: reminder(subject)? },
        _ => on_session(verb, subject, value)?,
    };
    Ok(SourceAction { source: subject.source.name.clone(), action })
}

fn on_session(verb: Verb, subject: &RowInContext, value: &ActionValue) -> Result<Action> {
    // A reminder of another system can name a session that has no row.
    let unlisted = if let Focus::Reminder(row) = &subject.focus { row.session.as_ref() } else { None };
    let session = subject.session.as_ref().map(|row| &row.name).or(unlisted);
    let session = session.ok_or_else(|| lacks(subject, "session"))?.clone();
    let state = subject.session.as_ref().map(|row| row.state);
    let run = subject.run_id();
    let is_archived = state == Some(SessionState::Archived);
    let is_past = matches!(subject.focus, Focus::Event(_));
    let is_running = (run.is_some() && !is_past) || matches!(state, Some(SessionState::Live | SessionState::Stuck));
    // Archive and retry are about the session, so they name its present run, whatever the row's was.
    let present = present_run(subject);
    Ok(match (verb, value) {
        (Verb::Kill | Verb::Extend, _) if !is_running => return Err(Error::refused(format!("{session} has no run"))),
        (Verb::Archive, _) if is_archived => return Err(Error::refused(format!("{session} is archived already"))),
        (Verb::Unarchive, _) if !is_archived => return Err(Error::refused(format!("{session} is not archived"))),
        (Verb::Kill, _) => Action::Kill { session, run },
        (Verb::Archive, _) => Action::Archive { session, run: present },
        (Verb::Retry, _) => Action::Retry { session, run: present },
        (Verb::Unarchive, _) => Action::Unarchive { session },
        (Verb::Delete, _) => Action::Delete { session },
        (Verb::Extend, ActionValue::Time(by)) => Action::Extend { session, run, by: *by },
        (_, ActionValue::Limits(limits)) => Action::SetLimits { session, limits: limits.clone() },
        // Before the value is typed, only whether it could be done is of interest.
        _ => Action::SetLimits { session, limits: Box::default() },
    })
}

fn present_run(subject: &RowInContext) -> Option<String> {
    subject.run().map(|run| run.id.clone()).filter(|id| !id.is_empty())
}

fn reminder(subject: &RowInContext) -> Result<String> {
    match (&subject.focus, subject.reminders.as_slice()) {
        (Focus::Reminder(row), _) | (_, [row]) => Ok(row.name.clone()),
        (_, []) => Err(lacks(subject, "reminder")),
        (_, all) => Err(Error::refused(format!(
            "{} has {} reminders; pick one in the Reminders view",
            subject.name(),
            all.len()
        ))),
    }
}

fn lacks(subject: &RowInContext, what: &str) -> Error {
    Error::refused(format!("{} has no {what}", subject.name()))
}
