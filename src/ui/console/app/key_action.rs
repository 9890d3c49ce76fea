//! Maps a key and a row to an action, or to the reason that there is none.

use super::App;
use super::limits::parse_limits;
use crate::model::{Action, Error, LimitsPatch, Presence, Result, SessionState, Span, UnlockMode, Verb};
use crate::ui::console::calls::SourceAction;
use crate::ui::console::commands::ActionKey;
use crate::ui::console::rows::{AnyRow, RowInContext};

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
    pub hint: &'static str,
    /// Show the row's current limits instead of `hint`, once they are known.
    pub shows_limits: bool,
    pub parse: fn(&str) -> Result<ActionValue>,
}

impl ActionKey {
    pub(in crate::ui::console) fn value_prompt(self) -> Option<&'static ValuePrompt> {
        match self {
            Self::Extend => Some(&ValuePrompt {
                label: ("extend ", " by"),
                hint: "a duration, such as 30m or 1h30m",
                shows_limits: false,
                parse: |typed| typed.parse().map(ActionValue::Time),
            }),
            Self::Mute => Some(&ValuePrompt {
                label: ("mute ", " for"),
                hint: "a duration, such as 8h, or 0 to end a mute",
                shows_limits: false,
                parse: |typed| typed.parse().map(ActionValue::Time),
            }),
            Self::Limit => Some(&ValuePrompt {
                label: ("new limit for ", ""),
                hint: "such as: stall 20m auto-kill never",
                shows_limits: true,
                parse: |typed| parse_limits(typed).map(|limits| ActionValue::Limits(limits.into())),
            }),
            _ => None,
        }
    }
}

impl App {
    /// The key's label on this row, if it differs from the default, and whether the key is enabled.
    pub fn action_hint(&self, action_key: ActionKey, target: Option<&RowInContext>) -> (Option<&'static str>, bool) {
        let Some(target) = target else { return (None, false) };
        let is_found = target.session.as_ref().is_some_and(|row| row.presence.is_some());
        let label = match verb(action_key, target) {
            Verb::StopWatcher => Some("stop"),
            Verb::Kill if is_found => Some(if target.run().is_some() { "interrupt" } else { "close" }),
            Verb::Retry if is_found => Some("continue"),
            label @ (Verb::Fire | Verb::Pause | Verb::Resume) => Some(label.as_str()),
            _ => None,
        };
        let can_undo = action_key == ActionKey::Unarchive && !self.undo.is_empty();
        (label, !self.options.read_only && (can_undo || action_for(action_key, target, &ActionValue::None).is_ok()))
    }
}

fn verb(action_key: ActionKey, target: &RowInContext) -> Verb {
    let pause_or_resume = |paused| if paused { Verb::Resume } else { Verb::Pause };
    match (action_key, &target.row) {
        (ActionKey::Terminate, AnyRow::Watcher(_)) => Verb::StopWatcher,
        (ActionKey::Terminate, _) => Verb::Kill,
        (ActionKey::Unlock, _) => Verb::Unlock,
        (ActionKey::Archive, AnyRow::Reminder(_)) if target.is_foreign() => Verb::Pause,
        (ActionKey::Archive, _) => Verb::Archive,
        (ActionKey::Retry, AnyRow::Reminder(_)) => Verb::Fire,
        (ActionKey::Retry, _) => Verb::Retry,
        (ActionKey::Extend, _) => Verb::Extend,
        (ActionKey::Limit, _) => Verb::SetLimits,
        (ActionKey::Mute, _) => Verb::Mute,
        (ActionKey::Pause, AnyRow::Reminder(row)) => pause_or_resume(row.paused),
        (ActionKey::Pause, _) => pause_or_resume(target.reminders.first().is_some_and(|row| row.paused)),
        (ActionKey::Unarchive, _) => Verb::Unarchive,
        (ActionKey::Delete, _) => Verb::Delete,
    }
}

/// The action names the run or the lease that the row shows, so that it can't affect any other.
pub(super) fn action_for(action_key: ActionKey, target: &RowInContext, value: &ActionValue) -> Result<SourceAction> {
    let verb = verb(action_key, target);
    let not_to_this_run = target.run().and_then(|run| run.cannot.get(verb.as_str()));
    // What a fleet shares belongs to another source than the session that holds it.
    let shared_lock = target.locks.first().filter(|lock| verb == Verb::Unlock && lock.source != target.source.name);
    let is_for_session = !matches!(verb, Verb::Unlock | Verb::Fire | Verb::Pause | Verb::Resume);
    let source = target.session_source.as_ref().filter(|_| is_for_session).unwrap_or(&target.source);
    let shared_lock = shared_lock.filter(|_| !matches!(target.row, AnyRow::Lock(_)));
    if let Some(why) = source.cannot.get(verb.as_str()).or(not_to_this_run).filter(|_| shared_lock.is_none()) {
        return Err(Error::refused(format!("{}: {why}", source.name)));
    }
    let action = match (verb, &target.row) {
        (_, AnyRow::Box(row)) => {
            return Err(Error::refused(format!(
                "no key acts on a box; if it is dead, run `unstuck fleet forget {}`",
                row.name
            )));
        }
        (Verb::Mute, AnyRow::Event(_)) => {
            return Err(Error::refused("select a session, a reminder, a lock or a source"));
        }
        (Verb::Mute, row) => Action::Mute {
            name: (!matches!(row, AnyRow::Source(_))).then(|| target.name().to_owned()),
            by: if let ActionValue::Time(by) = value { *by } else { Span::ZERO },
        },
        (_, AnyRow::Source(_)) => return Err(Error::refused("select a session, a reminder, a lock or a watcher")),
        (_, AnyRow::Watcher(row)) if verb == Verb::StopWatcher => {
            let pid = row.pid.ok_or_else(|| missing(target, "watcher to stop"))?;
            Action::StopWatcher { session: row.session.clone(), pid: Some(pid) }
        }
        (Verb::Unlock, row) => {
            let lock = if let AnyRow::Lock(row) = row { Some(row) } else { target.locks.first() };
            let lock = lock.ok_or_else(|| missing(target, "lock"))?;
            Action::Unlock { lock: lock.name.clone(), lease: lock.lease.clone(), mode: UnlockMode::IfDead }
        }
        (Verb::Fire, _) => Action::Fire { reminder: reminder(target)?, run: current_run(target) },
        (Verb::Pause, _) => Action::Pause { reminder: reminder(target)? },
        (Verb::Resume, _) => Action::Resume { reminder: reminder(target)? },
        _ => on_session(verb, target, value)?,
    };
    Ok(SourceAction { source: shared_lock.map_or(&source.name, |lock| &lock.source).clone(), action })
}

fn on_session(verb: Verb, target: &RowInContext, value: &ActionValue) -> Result<Action> {
    // A reminder of another system can name a session that has no row.
    let unlisted = if let AnyRow::Reminder(row) = &target.row { row.session.as_ref() } else { None };
    let session = target.session.as_ref().map(|row| &row.name).or(unlisted);
    let session = session.ok_or_else(|| missing(target, "session"))?.clone();
    let state = target.session.as_ref().map(|row| row.state);
    let run = target.run_id();
    let is_archived = state == Some(SessionState::Archived);
    let is_past = matches!(target.row, AnyRow::Event(_));
    let is_running = (run.is_some() && !is_past) || matches!(state, Some(SessionState::Live | SessionState::Stuck));
    // Archive and retry apply to the session, so they name its current run, even if the row names an older one.
    let current = current_run(target);
    let presence = target.session.as_ref().and_then(|row| row.presence);
    Ok(match (verb, value) {
        // An agent that is idle has no turn to end, but it has a process.
        (Verb::Kill, _) if !is_running && presence.is_some_and(|it| it != Presence::Closed) => {
            Action::Close { session, run }
        }
        (Verb::Kill | Verb::Extend, _) if !is_running => return Err(Error::refused(format!("{session} has no run"))),
        (Verb::Archive, _) if is_archived => return Err(Error::refused(format!("{session} is archived already"))),
        (Verb::Unarchive, _) if !is_archived => return Err(Error::refused(format!("{session} is not archived"))),
        (Verb::Kill, _) => Action::Kill { session, run },
        (Verb::Archive, _) => Action::Archive { session, run: current },
        (Verb::Retry, _) => Action::Retry { session, run: current },
        (Verb::Unarchive, _) => Action::Unarchive { session },
        (Verb::Delete, _) => Action::Delete { session },
        (Verb::Extend, ActionValue::Time(by)) => Action::Extend { session, run, by: *by },
        (_, ActionValue::Limits(limits)) => Action::SetLimits { session, limits: limits.clone() },
        // A placeholder: before the value is typed, the caller only checks that the action is possible.
        _ => Action::SetLimits { session, limits: Box::default() },
    })
}

fn current_run(target: &RowInContext) -> Option<String> {
    target.run().map(|run| run.id.clone()).filter(|id| !id.is_empty())
}

fn reminder(target: &RowInContext) -> Result<String> {
    match (&target.row, target.reminders.as_slice()) {
        (AnyRow::Reminder(row), _) | (_, [row]) => Ok(row.name.clone()),
        (_, []) => Err(missing(target, "reminder")),
        (_, all) => Err(Error::refused(format!(
            "{} has {} reminders; pick one in the Reminders view",
            target.name(),
            all.len()
        ))),
    }
}

fn missing(target: &RowInContext, what: &str) -> Error {
    Error::refused(format!("{} has no {what}", target.name()))
}
