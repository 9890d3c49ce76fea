//! Describes a condition as text, and suggests the actions that deal with it.

use super::causes::Cause;
use super::conditions::{Condition, is_lost_one_off};
use super::rows::{Rows, SourceRows};
use super::subject::{Kind, Subject};
use crate::config::Repairs;
use crate::model::text::{count, fit, sanitize};
use crate::model::{
    Action, LOCAL, LockRow, LockState, Millis, RowKind, SessionRow, SessionState, Span, StuckCause, StuckReason,
    Timestamp, UnlockMode, Verb, WatcherState, describe_hold, titled,
};

const SUGGESTED_EXTENSION: Span = Span::secs(1800);
const SUGGESTED_MUTE: Span = Span::secs(8 * 3600);
const MAX_EFFECTS_LISTED: usize = 20;
const MAX_ERROR_COLUMNS: usize = 300;

#[derive(Default)]
pub(super) struct Description {
    /// One line, fit for a terminal.
    pub message: String,
    pub reason: Option<StuckReason>,
    pub cause: Option<StuckCause>,
    /// When the run concerned is ended, if nothing changes.
    pub ends_at: Option<Timestamp>,
    /// A sentence about the repair that may follow.
    pub repair: Option<String>,
    /// A sentence for each condition that follows from this one.
    pub includes: Vec<String>,
    pub actions: Vec<Action>,
}

impl Rows {
    pub fn describe(&self, subject: &Subject, condition: &Condition, now: Timestamp) -> Description {
        let Some(rows) = self.source(&subject.source) else { return Description::default() };
        let session = condition.session.as_ref().and_then(|name| Some(rows.sessions.get(name)?.at(now)));
        let session = session.filter(|row| row.run.as_ref().is_some_and(|run| Some(&run.id) == condition.run.as_ref()));
        let predicate = predicate(rows, subject, condition, session.as_ref(), now).unwrap_or_default();
        Description {
            message: self.sentence(subject, &predicate),
            reason: session.as_ref().and_then(|row| row.reason),
            cause: session.as_ref().and_then(|row| row.run.as_ref()?.cause),
            ends_at: session.as_ref().and_then(|row| Some(now + row.run.as_ref()?.ends_in_ms?)),
            repair: None,
            includes: Vec::new(),
            actions: actions(rows, subject, session.as_ref()),
        }
    }

    /// Like `describe`, with the effects that the condition has.
    pub fn describe_incident(&self, subject: &Subject, condition: &Condition, now: Timestamp) -> Description {
        let mut description = self.describe(subject, condition, now);
        let cause = Cause { subject: subject.clone(), condition: condition.clone(), until: now, has_resumed: false };
        let effects = if subject.kind.is_cause() { self.effects_of(&cause, now) } else { Vec::new() };
        for (subject, condition) in effects.iter().take(MAX_EFFECTS_LISTED) {
            // Without its session, so that the verdict is not repeated.
            let effect = self.describe(subject, &Condition { session: None, ..condition.clone() }, now);
            description.includes.push(effect.message);
            description
                .actions
                .extend(effect.actions.into_iter().filter(|action| matches!(action, Action::Unlock { .. })));
        }
        if let unlisted @ 1.. = effects.len().saturating_sub(MAX_EFFECTS_LISTED) {
            description.includes.push(format!("and {unlisted} more"));
        }
        description
    }

    /// The subject, as in `reminder feed-sync on edge`, followed by `predicate`.
    pub fn sentence(&self, subject: &Subject, predicate: &str) -> String {
        let rows = self.source(&subject.source);
        let Subject { source, name, .. } = subject;
        let (noun, title) = match subject.row_kind() {
            Some(RowKind::Session) => ("session", rows.and_then(|rows| rows.session(name)?.title.as_deref())),
            Some(RowKind::Reminder) => {
                ("reminder", rows.and_then(|rows| rows.reminders.get(name)?.row.title.as_deref()))
            }
            Some(RowKind::Lock) => ("lock", None),
            None => {
                let noun = match subject.kind {
                    Kind::BoxSilent => format!("box {name}"),
                    Kind::FleetConflict => describe_hold(name),
                    Kind::FleetUnreachable => "the fleet's database".to_owned(),
                    _ if source == LOCAL => "the engine".to_owned(),
                    _ => format!("the gateway of {source}"),
                };
                return sanitize(&format!("{noun} {predicate}")).into_owned();
            }
        };
        let place = if source == LOCAL { String::new() } else { format!(" on {source}") };
        sanitize(&format!("{noun} {}{place} {predicate}", titled(name, title))).into_owned()
    }
}

/// It is not a promise, since the evidence may stay unclear and the budget may be spent.
pub(super) fn possible_repair(kind: Kind, repairs: &Repairs) -> Option<String> {
    match kind {
        _ if repairs.dry_run => None,
        Kind::Stuck if repairs.auto_kill != Span::NEVER => {
            Some(format!("auto_kill may end the run, once it has been clearly stuck for {}.", repairs.auto_kill))
        }
        Kind::Outage if repairs.restart.is_some() => {
            Some(format!("The restart command may be run, once this has lasted {}.", repairs.restart_after))
        }
        _ => None,
    }
}

/// `session` is `Some` only while it still has the condition's run. Those that the source can't do are left out.
fn actions(rows: &SourceRows, subject: &Subject, session: Option<&SessionRow>) -> Vec<Action> {
    let mut actions = Vec::new();
    if let Some(SessionRow { name, state, run: Some(run), .. }) = session {
        let (session, id) = (name.clone(), Some(run.id.clone()));
        actions.extend(run.ends_in_ms.map(|_| Action::Extend {
            session: name.clone(),
            run: None,
            by: SUGGESTED_EXTENSION,
        }));
        actions.push(match run.cause {
            Some(StuckCause::GaveUp) => Action::Retry { session, run: id },
            // A command may be pasted long after the run has recovered.
            _ if *state == SessionState::Stuck => Action::KillIfStuck { session, run: id },
            _ => Action::Kill { session, run: id },
        });
    }
    match subject.kind {
        Kind::LockOverdue => actions.extend(rows.locks.get(&subject.name).map(|entry| {
            let mode = if entry.row.state == LockState::Overdue { UnlockMode::Force } else { UnlockMode::IfDead };
            Action::Unlock { lock: subject.name.clone(), lease: entry.row.lease.clone(), mode }
        })),
        Kind::ReminderFailing | Kind::ReminderOverdue => {
            actions.push(Action::Fire { reminder: subject.name.clone(), run: None })
        }
        _ => {}
    }
    actions.push(Action::Mute { name: subject.row_name().map(str::to_owned), by: SUGGESTED_MUTE });
    let refusals =
        [rows.about.as_ref().map(|about| &about.cannot), session.and_then(|row| Some(&row.run.as_ref()?.cannot))];
    let is_refused = |verb: Verb| refusals.iter().flatten().any(|cannot| cannot.contains_key(verb.as_str()));
    actions.retain(|action| !is_refused(if action.verb() == Verb::KillIfStuck { Verb::Kill } else { action.verb() }));
    actions
}

/// The part of the sentence after the subject. `session` is `Some` only while it still has the condition's run.
fn predicate(
    rows: &SourceRows,
    subject: &Subject,
    condition: &Condition,
    session: Option<&SessionRow>,
    now: Timestamp,
) -> Option<String> {
    let reminder = rows.reminders.get(&subject.name);
    let run = |lead: &str| clause(lead, condition.run.as_deref());
    let why = clause(": ", session.filter(|row| row.reason.is_some()).and_then(SessionRow::why).as_deref());
    Some(match subject.kind {
        Kind::Outage => rows.outage()?.describe(),
        Kind::StoreFailing => format!("is failing: {}", rows.store_failure()?),
        Kind::RepairFailed | Kind::RepairsStopped | Kind::EngineCrashed | Kind::StoreRestored => return None,
        Kind::BoxSilent | Kind::FleetConflict | Kind::FleetUnreachable => rows.fleet_predicate(subject, now)?,
        Kind::Stuck | Kind::KillFailed => {
            let last_line = session.and_then(|row| row.run.as_ref()?.last_line.as_deref());
            let last_line = last_line.filter(|line| !why.contains(line)).map(|line| fit(line, MAX_ERROR_COLUMNS));
            format!("is stuck{}{why}{}", run(" in run "), clause("; its last line: ", last_line.as_deref()))
        }
        Kind::Waiting => {
            let note = session.and_then(|row| row.run.as_ref()?.note.as_deref());
            format!("waits for a person{}{}", run(" in run "), clause(": ", note))
        }
        Kind::SkipStreak if is_lost_one_off(&reminder?.row) => {
            "skipped its only fire; `unstuck remind fire` runs it now".to_owned()
        }
        Kind::SkipStreak => {
            format!("skipped {} in a row{}{why}", count(condition.streak?, "fire"), run(" behind run "))
        }
        Kind::ReminderFailing => {
            let error = reminder?.row.last_error.as_deref().map(|error| fit(error, MAX_ERROR_COLUMNS));
            format!("had {} in a row{}", count(condition.streak?, "unsuccessful run"), clause(": ", error.as_deref()))
        }
        Kind::ReminderOverdue => {
            let entry = reminder?;
            let late = entry.row.late_ms.map(|late| (late + now.since(entry.since)).to_string());
            format!(
                "is overdue{}{}{}",
                clause(" by ", late.as_deref()),
                run(" behind run "),
                clause(": ", entry.row.warning.as_deref())
            )
        }
        Kind::LockOverdue => {
            let entry = rows.locks.get(&subject.name)?;
            lock_predicate(&entry.row, now.since(entry.since))
        }
        Kind::UnwatchedBacklog => {
            let watchers = rows.watchers.get(&subject.name)?;
            let backlog = watchers.iter().filter_map(|row| row.backlog).max()?;
            let is_blocked = watchers.iter().any(|row| row.state == WatcherState::Blocked);
            format!(
                "has {} waiting and {} watcher",
                count(backlog, "message"),
                if is_blocked { "a blocked" } else { "no" }
            )
        }
    })
}

fn lock_predicate(row: &LockRow, elapsed: Millis) -> String {
    let state = if row.state == LockState::Overdue { "past its maxHold" } else { row.state.as_str() };
    let facts = [
        row.age_ms.map(|age| format!("held {}", age + elapsed)),
        row.max_hold_ms.map(|limit| format!("limit {}", Span::millis(limit.0))),
        row.session.as_ref().map(|session| format!("by {session}{}", clause(" in run ", row.run.as_deref()))),
        row.waiters.filter(|waiters| *waiters > 0).map(|waiters| count(waiters, "waiter")),
        row.note.clone(),
    ];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    format!("is {state}{}", clause(": ", Some(&facts.join(", "))))
}

/// `lead` followed by `text`, or an empty string if there is no text.
pub(super) fn clause(lead: &str, text: Option<&str>) -> String {
    text.filter(|text| !text.is_empty()).map(|text| format!("{lead}{text}")).unwrap_or_default()
}
