//! Decides which rows are in trouble, and when the trouble is over. Alerts and `check` both use it.

use serde::{Deserialize, Serialize};

use super::rows::{Rows, SourceRows};
use super::subject::{Kind, Subject};
use crate::config::AlertSettings;
use crate::model::{
    LOCAL, LockState, Millis, Outcome, Phase, ReminderRow, RunRow, SessionRow, SessionState, Span, StuckReason,
    Timestamp, WatcherState,
};

/// Trouble that clears within this time gets no notice, such as leftovers being ended or a lock changing holder.
const SELF_RECOVERY_TIME: Span = Span::secs(30);
/// A reminder is briefly overdue whenever its engine starts, so this much is ignored.
const STARTUP_DELAY: Span = Span::secs(3);
/// If a reminder fires again within this time, its incident stays open until that run has gone well.
const NEXT_FIRE_WINDOW: Millis = Millis::secs(900);
/// A skipped one-off reminder never fires again to reset its streak, so its condition expires after this long.
const LOST_ONE_OFF_EXPIRY: Millis = Millis::secs(86_400);

/// A condition that holds now.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Condition {
    pub session: Option<String>,
    pub run: Option<String>,
    /// The run that holds a lock for which `run` waits.
    pub lock_holder: Option<String>,
    /// The reminder that would start another such run.
    pub reminder: Option<String>,
    /// The source's own count of skips or failures in a row.
    pub streak: Option<u64>,
    /// How many warnings its source had. If an external source has more later, a missing row may only be unreadable.
    pub warnings: usize,
}

/// Why a condition is no longer observed.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Absence {
    /// The source's rows are stale or incomplete, so it may still hold.
    Unknown,
    /// The run was ended, but the next one may go wrong too. The time, if any, is when that run counts as healthy.
    Unconfirmed(Option<Timestamp>),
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
            lock_holder: session.and_then(|name| rows.lock_holder_before(name)),
            reminder: session.and_then(|name| rows.session(name)?.run.as_ref()?.reminder.clone()),
            streak,
            warnings: rows.warnings(),
        };
        let reminder = || rows.reminders.get(name).map(|entry| &entry.row).filter(|row| rows.is_active(row));
        match kind {
            Kind::Outage => rows.outage().map(|_| (in_session(None, None, None), Span::ZERO)),
            Kind::StoreFailing => rows.store_failure().map(|_| (in_session(None, None, None), Span::ZERO)),
            Kind::RepairFailed | Kind::RepairsStopped | Kind::EngineCrashed | Kind::StoreRestored => None,
            Kind::BoxSilent | Kind::FleetConflict | Kind::FleetUnreachable => {
                rows.observe_fleet(subject).map(|delay| (Condition::default(), delay))
            }
            Kind::KillFailed | Kind::Stuck => {
                let row = rows.session(name).filter(|row| stuck_kind(row) == Some(*kind))?;
                let delay = if row.reason == Some(StuckReason::Finished) { SELF_RECOVERY_TIME } else { Span::ZERO };
                Some((in_session(Some(name), row.run.as_ref().map(|run| &run.id), None), delay))
            }
            Kind::Waiting => {
                let run = rows
                    .session(name)
                    .filter(|row| row.state == SessionState::Live && row.needs_person())?
                    .run
                    .as_ref();
                Some((in_session(Some(name), run.map(|run| &run.id), None), settings.waiting_after))
            }
            // Every box of a fleet counts the skips. The one that has the run tells of them.
            Kind::SkipStreak if reminder().is_some_and(is_behind_another_box) => None,
            // A one-off has a single slot, so one skip is enough. No run is named, since killing it would not bring the
            // slot back.
            Kind::SkipStreak if reminder().is_some_and(is_lost_one_off) => {
                let row = reminder()
                    .filter(|row| row.recent.last().is_some_and(|slot| now.since(slot.at) < LOST_ONE_OFF_EXPIRY))?;
                Some((in_session(row.session.as_ref(), None, row.skip_streak), Span::ZERO))
            }
            Kind::SkipStreak => {
                let row = reminder().filter(|row| row.skip_streak >= Some(settings.skip_streak))?;
                let condition = in_session(row.session.as_ref(), row.blocked_by.as_ref(), row.skip_streak);
                Some((Condition { reminder: Some(name.clone()), ..condition }, Span::ZERO))
            }
            Kind::ReminderFailing => {
                let row = reminder().filter(|row| row.failure_streak > Some(0))?;
                let last = row.session.as_ref().and_then(|name| rows.session(name)?.last_run.as_ref());
                Some((in_session(row.session.as_ref(), last.map(|last| &last.id), row.failure_streak), Span::ZERO))
            }
            Kind::ReminderOverdue => {
                let row = reminder().filter(|row| row.overdue)?;
                Some((in_session(row.session.as_ref(), row.blocked_by.as_ref(), None), STARTUP_DELAY))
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

    /// Like `observe`, but `None` while the rows are out of date, so that they neither open nor repeat an incident.
    pub fn observe_current(
        &self,
        subject: &Subject,
        settings: &AlertSettings,
        now: Timestamp,
    ) -> Option<(Condition, Span)> {
        self.source(&subject.source).filter(|rows| rows.is_current() || subject.kind == Kind::Outage)?;
        self.observe(subject, settings, now)
    }

    /// What became of an outage, or of a session that was stuck in `run`. `None` if that can't be seen.
    pub fn describe_end(&self, subject: &Subject, run: Option<&String>) -> Option<String> {
        let rows = self.source(&subject.source).filter(|rows| rows.is_current())?;
        let predicate = match subject.kind {
            Kind::Outage => after_outage(rows)?,
            _ => after_stuck(rows.session(&subject.name), run),
        };
        Some(self.sentence(subject, &predicate))
    }

    /// `last` is the condition as it was last observed, and `onset` is how old its run was when it went wrong.
    pub fn absence(&self, subject: &Subject, last: &Condition, onset: Millis, now: Timestamp) -> Absence {
        let Some(rows) = self.source(&subject.source).filter(|rows| rows.is_current()) else { return Absence::Unknown };
        if subject.kind == Kind::Outage {
            return after_outage(rows).map_or(Absence::Unknown, Absence::Over);
        }
        if subject.kind.is_about_fleet() {
            return rows.after_fleet_trouble(subject).map_or(Absence::Unknown, |text| Absence::Over(text.to_owned()));
        }
        if subject.source != LOCAL && rows.warnings() > last.warnings {
            return Absence::Unknown;
        }
        let over = |text: &str| Absence::Over(text.to_owned());
        let over_unless_recurring =
            |text: &str| self.recurrence(&subject.source, last, onset, now).unwrap_or_else(|| over(text));
        let reminder = rows.reminders.get(&subject.name).map(|entry| &entry.row);
        match (subject.kind, reminder) {
            (Kind::Stuck | Kind::KillFailed, _) => match rows.session(&subject.name) {
                Some(row) if row.state == SessionState::Unknown => Absence::Unknown,
                row if subject.kind == Kind::Stuck => over_unless_recurring(&after_stuck(row, last.run.as_ref())),
                _ => over("no longer has the run that outlived KILL"),
            },
            (Kind::LockOverdue, _) => match rows.locks.get(&subject.name).map(|entry| entry.row.state) {
                Some(LockState::Held) => over_unless_recurring("is held within its maxHold again"),
                Some(_) => Absence::Unknown,
                None => over_unless_recurring("is free"),
            },
            (Kind::StoreFailing, _) => over("records changes again"),
            (Kind::Waiting, _) => over("no longer waits for a person"),
            (Kind::UnwatchedBacklog, _) => over("no longer has an unwatched backlog"),
            (_, None) => over("was removed"),
            (_, Some(row)) if !rows.is_active(row) => over("is paused, or its session is archived"),
            (Kind::SkipStreak, Some(row)) if is_lost_one_off(row) => {
                over("never ran, and after a day no longer counts")
            }
            (Kind::SkipStreak, Some(row)) if row.skip_streak.is_some() => over_unless_recurring("fires again"),
            (Kind::ReminderFailing, Some(row)) if row.failure_streak.is_some() => over("succeeds again"),
            (Kind::ReminderOverdue, _) => over("is no longer overdue"),
            _ => Absence::Unknown,
        }
    }

    /// `Some` while the trouble may come back. A job that is stuck, killed and stuck again has not recovered in the gaps
    /// between its runs.
    fn recurrence(&self, source: &str, last: &Condition, onset: Millis, now: Timestamp) -> Option<Absence> {
        let rows = self.source(source)?;
        let row = rows.sessions.get(last.session.as_ref()?)?.at(now);
        let succeeded = row.last_run.as_ref().is_some_and(|run| run.outcome == Outcome::Succeeded);
        match (row.state, row.run.as_deref()) {
            (SessionState::Archived, _) => None,
            (SessionState::Stuck, _) => Some(Absence::Unconfirmed(None)),
            (_, Some(run)) if last.run.as_ref() == Some(&run.id) => {
                (run.phase != Phase::Active).then_some(Absence::Unconfirmed(None))
            }
            _ if succeeded => None,
            (_, Some(RunRow { phase: Phase::Active, age_ms, .. })) => {
                let left = (onset + onset).max(Millis::secs(1)) - (*age_ms)?;
                (left > Millis(0)).then(|| Absence::Unconfirmed(Some(now + left)))
            }
            (_, Some(_)) => Some(Absence::Unconfirmed(None)),
            (_, None) => {
                let reminder = &rows.reminders.get(last.reminder.as_ref()?)?.row;
                (!reminder.paused && reminder.next_at? <= now + NEXT_FIRE_WINDOW).then_some(Absence::Unconfirmed(None))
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

fn is_behind_another_box(row: &ReminderRow) -> bool {
    row.fleet && row.source == LOCAL && row.blocked_by.is_none()
}

fn stuck_kind(row: &SessionRow) -> Option<Kind> {
    match row.reason {
        // Even an archived session can have an unkillable run.
        Some(StuckReason::Unkillable) => Some(Kind::KillFailed),
        _ => (row.state == SessionState::Stuck).then_some(Kind::Stuck),
    }
}

/// `None` if it is not known whether the gateway runs.
fn after_outage(rows: &SourceRows) -> Option<String> {
    Some(if rows.about.as_ref()?.running? { "is back" } else { "is stopped" }.to_owned())
}

fn after_stuck(row: Option<&SessionRow>, stuck_run: Option<&String>) -> String {
    match row {
        None => "is gone".to_owned(),
        Some(SessionRow { state: SessionState::Archived, .. }) => "was archived".to_owned(),
        Some(SessionRow { run: Some(run), .. }) if stuck_run == Some(&run.id) => {
            format!("is live again: run {} makes progress", run.id)
        }
        Some(SessionRow { run: Some(run), .. }) => format!("is live again with run {}", run.id),
        Some(SessionRow { last_run: Some(run), .. }) => {
            format!("is no longer stuck: run {} ended as {}", run.id, run.summary())
        }
        Some(_) => "is no longer stuck".to_owned(),
    }
}
