//! What counts as wrong, and what counts as over. Alerts and `check` both ask here.

use serde::{Deserialize, Serialize};

use super::rows::Rows;
use super::subject::{Kind, Subject};
use crate::config::AlertSettings;
use crate::model::{
    LOCAL, LockState, Millis, Outcome, Phase, ReminderRow, RunRow, SessionRow, SessionState, Span, StuckReason,
    Timestamp, WatcherState,
};

/// What mends itself within this is not worth a notice: leftovers being ended, a lock changing hands.
const SELF_RECOVERY_TIME: Span = Span::secs(30);
/// A reminder is late for a moment whenever its engine starts.
const STARTING: Span = Span::secs(3);
/// A reminder that fires again within this must show a good run before its trouble is over.
const NEXT_FIRE_WINDOW: Millis = Millis::secs(900);
/// No later fire ends the streak of a one-off that was skipped, so it counts for this long.
const LOST_ONE_OFF_COUNTS: Millis = Millis::secs(86_400);

/// A condition that holds now.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Condition {
    pub session: Option<String>,
    pub run: Option<String>,
    /// The reminder that would start another such run.
    pub reminder: Option<String>,
    /// The source's own count of skips or failures in a row.
    pub streak: Option<u64>,
    /// How many warnings its source had. In another system, one more may mean that a row is unreadable, not gone.
    pub warnings: usize,
}

/// Why a condition no longer shows.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Absence {
    /// Its source can't say.
    Unknown,
    /// The run was ended, and the next has yet to do better. It will have by the time given, if any.
    Unproven(Option<Timestamp>),
    Over(String),
}

impl Rows {
    /// The subject's condition if it holds, and how long it must last to be an incident.
    pub fn observe(&self, subject: &Subject, settings: &AlertSettings, now: Timestamp) -> Option<(Condition, Span)> {
        let Subject { kind, source, name } = subject;
        let rows = self.source(source)?;
        let in_session = |session: Option<&String>, run: Option<&String>, streak| Condition {
            session: session.cloned(),
            run: run.cloned(),
            reminder: session.and_then(|name| rows.session(name)?.run.as_ref()?.reminder.clone()),
            streak,
            warnings: rows.warnings(),
        };
        let reminder = || rows.reminders.get(name).map(|held| &held.row).filter(|row| rows.is_active(row));
        match kind {
            Kind::KillFailed | Kind::Stuck => {
                let row = rows.session(name).filter(|row| stuck_kind(row) == Some(*kind))?;
                let delay = if row.reason == Some(StuckReason::Finished) { SELF_RECOVERY_TIME } else { Span::ZERO };
                Some((in_session(Some(name), row.run.as_ref().map(|run| &run.id), None), delay))
            }
            // It had one slot, so it needs no streak, and ending the run in its way would not bring that back.
            Kind::SkipStreak if reminder().is_some_and(is_lost_one_off) => {
                let row = reminder()
                    .filter(|row| row.recent.last().is_some_and(|slot| now.since(slot.at) < LOST_ONE_OFF_COUNTS))?;
                Some((in_session(row.session.as_ref(), None, row.skip_streak), Span::ZERO))
            }
            Kind::SkipStreak => {
                let row = reminder().filter(|row| row.skip_streak >= Some(settings.skip_streak))?;
                let seen = in_session(row.session.as_ref(), row.blocked_by.as_ref(), row.skip_streak);
                Some((Condition { reminder: Some(name.clone()), ..seen }, Span::ZERO))
            }
            Kind::ReminderFailing => {
                let row = reminder().filter(|row| row.failure_streak > Some(0))?;
                let last = row.session.as_ref().and_then(|name| rows.session(name)?.last_run.as_ref());
                Some((in_session(row.session.as_ref(), last.map(|last| &last.id), row.failure_streak), Span::ZERO))
            }
            Kind::ReminderOverdue => {
                Some((in_session(reminder().filter(|row| row.overdue)?.session.as_ref(), None, None), STARTING))
            }
            Kind::LockOverdue => {
                let row = &rows.locks.get(name)?.row;
                let delay = match row.state {
                    LockState::Overdue => Span::ZERO,
                    LockState::Orphaned => SELF_RECOVERY_TIME,
                    _ => return None,
                };
                Some((in_session(row.session.as_ref(), row.run.as_ref(), None), delay))
            }
            Kind::UnwatchedBacklog => {
                let watchers = rows.watchers.get(name).filter(|_| !rows.is_archived(name))?;
                let served =
                    watchers.iter().any(|row| matches!(row.state, WatcherState::Armed | WatcherState::Duplicate));
                let waiting = watchers.iter().any(|row| row.backlog > Some(0));
                (waiting && !served).then(|| (in_session(Some(name), None, None), settings.backlog_after))
            }
        }
    }

    /// `last` is the latest sighting, and `onset` the age at which its run went wrong.
    pub fn absence(&self, subject: &Subject, last: &Condition, onset: Millis, now: Timestamp) -> Absence {
        let Some(rows) = self.source(&subject.source).filter(|rows| rows.is_current()) else { return Absence::Unknown };
        if subject.source != LOCAL && rows.warnings() > last.warnings {
            return Absence::Unknown;
        }
        let over = |words: &str| Absence::Over(words.to_owned());
        let unless_relapsing =
            |words: &str| self.recurrence(&subject.source, last, onset, now).unwrap_or_else(|| over(words));
        let reminder = rows.reminders.get(&subject.name).map(|held| &held.row);
        match (subject.kind, reminder) {
            (Kind::Stuck | Kind::KillFailed, _) => match rows.session(&subject.name) {
                Some(row) if row.state == SessionState::Unknown => Absence::Unknown,
                row if subject.kind == Kind::Stuck => unless_relapsing(&after_stuck(row, last)),
                _ => over("no longer has the run that outlived KILL"),
            },
            (Kind::LockOverdue, _) => match rows.locks.get(&subject.name).map(|held| held.row.state) {
                Some(LockState::Held) => unless_relapsing("is held within its maxHold again"),
                Some(_) => Absence::Unknown,
                None => unless_relapsing("is free"),
            },
            (Kind::UnwatchedBacklog, _) => over("no longer has an unwatched backlog"),
            (_, None) => over("was removed"),
            (_, Some(row)) if !rows.is_active(row) => over("is paused, or its session is archived"),
            (Kind::SkipStreak, Some(row)) if is_lost_one_off(row) => {
                over("never ran, and after a day no longer counts")
            }
            (Kind::SkipStreak, Some(row)) if row.skip_streak.is_some() => unless_relapsing("fires again"),
            (Kind::ReminderFailing, Some(row)) if row.failure_streak.is_some() => over("succeeds again"),
            (Kind::ReminderOverdue, _) => over("is no longer overdue"),
            (Kind::SkipStreak | Kind::ReminderFailing, _) => Absence::Unknown,
        }
    }

    /// A job that is stuck, killed and stuck again is one incident, so the gaps between its runs end nothing.
    fn recurrence(&self, source: &str, last: &Condition, onset: Millis, now: Timestamp) -> Option<Absence> {
        let rows = self.source(source)?;
        let row = rows.sessions.get(last.session.as_ref()?)?.at(now);
        let succeeded = row.last_run.as_ref().is_some_and(|run| run.outcome == Outcome::Succeeded);
        match (row.state, row.run.as_deref()) {
            (SessionState::Archived, _) => None,
            (SessionState::Stuck, _) => Some(Absence::Unproven(None)),
            (_, Some(run)) if last.run.as_ref() == Some(&run.id) => {
                (run.phase != Phase::Active).then_some(Absence::Unproven(None))
            }
            _ if succeeded => None,
            (_, Some(RunRow { phase: Phase::Active, age_ms, .. })) => {
                let left = (onset + onset).max(Millis::secs(1)) - (*age_ms)?;
                (left > Millis(0)).then(|| Absence::Unproven(Some(now + left)))
            }
            (_, Some(_)) => Some(Absence::Unproven(None)),
            (_, None) => {
                let reminder = &rows.reminders.get(last.reminder.as_ref()?)?.row;
                (!reminder.paused && reminder.next_at? <= now + NEXT_FIRE_WINDOW).then_some(Absence::Unproven(None))
            }
        }
    }
}

/// Whether its only slot was skipped, with no other to come, none queued and no run of its own.
pub(super) fn is_lost_one_off(row: &ReminderRow) -> bool {
    let is_one_off = row.schedule.as_ref().is_some_and(|schedule| schedule.starts_with("at "));
    let is_spent = row.next_at.is_none() && row.late_ms.is_none() && row.guard_age_ms.is_none();
    is_one_off && is_spent && row.skip_streak > Some(0)
}

fn stuck_kind(row: &SessionRow) -> Option<Kind> {
    match row.reason {
        // An archived session can have one too.
        Some(StuckReason::Unkillable) => Some(Kind::KillFailed),
        _ => (row.state == SessionState::Stuck).then_some(Kind::Stuck),
    }
}

fn after_stuck(row: Option<&SessionRow>, last: &Condition) -> String {
    match row {
        None => "is gone".to_owned(),
        Some(SessionRow { state: SessionState::Archived, .. }) => "was archived".to_owned(),
        Some(SessionRow { run: Some(run), .. }) if last.run.as_ref() == Some(&run.id) => {
            format!("is live again: run {} makes progress", run.id)
        }
        Some(SessionRow { run: Some(run), .. }) => format!("is live again with run {}", run.id),
        Some(SessionRow { last_run: Some(run), .. }) => {
            format!("is no longer stuck: run {} ended as {}", run.id, run.summary())
        }
        Some(_) => "is no longer stuck".to_owned(),
    }
}
