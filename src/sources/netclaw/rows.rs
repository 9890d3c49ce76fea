//! Builds the reminders' rows, and the list of their past runs.

use super::Observation;
use super::reminders::Reminder;
use crate::model::{Millis, Outcome, PastRun, ReminderRow, Schedule, Slot, SlotResult, Timestamp};

const RECENT_SLOTS: usize = 24;
const PAST_RUNS: usize = 20;
/// A slot is given this long to show in the log before it is called overdue.
const OVERDUE_GRACE: Millis = Millis::secs(60);

impl Observation {
    pub fn reminder_row(&self, source: &str, reminder: &Reminder) -> ReminderRow {
        let Reminder { definition, history, reminder_log, status, guard, lost, .. } = reminder;
        let schedule = definition.schedule.schedule().ok();
        let latest = history.runs.last();
        let is_armed = definition.enabled && reminder.never_fires.is_none();
        let next_at = is_armed.then(|| next_slot(reminder, schedule.as_ref())).flatten();
        let can_fire = guard.is_none() && self.is_working();
        let late_ms = next_at.map(|due| self.now.since(due)).filter(|late| *late > OVERDUE_GRACE && can_fire);
        let unended = guard.as_ref().or(lost.as_ref());
        let failure = match latest {
            Some(run) => run.error(),
            None => reminder_log.failure.clone(),
        };
        let failures = history.runs.iter().rev().take_while(|run| run.outcome() != Outcome::Succeeded).count() as u64;
        let reported = status.as_ref().and_then(|status| status.consecutive_failures);
        ReminderRow {
            source: source.to_owned(),
            name: definition.id.clone(),
            title: reminder.title(),
            session: unended
                .map(|run| reminder.session_name(run))
                .or_else(|| definition.chat_session().map(str::to_owned))
                .or_else(|| latest?.session_id.clone()),
            schedule: definition.schedule.describe(),
            paused: !definition.enabled,
            fired: Some(reminder_log.dispatched.max(history.runs.len() as u64 + u64::from(unended.is_some()))),
            next_at,
            skipped_duplicates: Some(skipped(reminder)),
            // Once the blocking run has ended, nothing is being skipped.
            skip_streak: Some(if guard.is_some() { streak(reminder) } else { 0 }),
            missed: (reminder_log.missed > 0).then_some(reminder_log.missed),
            failure_streak: reported.or(definition.consecutive_failures).or(Some(failures)),
            blocked_by: guard.as_ref().map(|run| reminder.run_id(run)),
            guard_age_ms: guard.as_ref().and_then(|run| run.started_at).map(|start| self.now.since(start)),
            overdue: late_ms.is_some(),
            late_ms,
            last_error: unended.and_then(|run| run.error.clone()).or(failure),
            warning: self.warning(reminder),
            recent: recent(reminder),
            ..ReminderRow::default()
        }
    }

    fn warning(&self, reminder: &Reminder) -> Option<String> {
        let definition = &reminder.definition;
        match &reminder.lost {
            _ if reminder.never_fires.is_some() => reminder.never_fires.clone(),
            _ if !definition.enabled => (definition.terminal_outcome.as_deref() == Some("Failed"))
                .then(|| "Netclaw disabled it after its runs failed".to_owned()),
            Some(run) => {
                Some(format!("the daemon is not running; run {} held the guard when it stopped", reminder.run_id(run)))
            }
            None if self.daemon_status.running == Some(false) => Some("the daemon is not running".to_owned()),
            None => (!self.is_working()).then(|| "the daemon does not answer".to_owned()),
        }
    }

    /// The runs of the reminders that fire in the session, newest first.
    pub fn past_runs(&self, session: &str) -> Vec<PastRun> {
        let reminders = self.reminders.iter().filter(|reminder| reminder.fires_in(session));
        let runs =
            reminders.flat_map(|reminder| reminder.history.runs.iter().enumerate().map(move |run| (reminder, run)));
        let mut runs: Vec<_> = runs.collect();
        runs.sort_by_key(|(_, (_, run))| std::cmp::Reverse(run.fired_at));
        let past = runs.into_iter().take(PAST_RUNS).map(|(reminder, (index, run))| PastRun {
            id: reminder.finished_run_id(index),
            outcome: run.outcome(),
            exit_code: None,
            signal: None,
            started_at: Some(run.fired_at),
            ended_at: Some(run.ended_at()),
            duration_ms: run.duration_ms,
            reminder: Some(reminder.definition.id.clone()),
            why: run.error(),
            agent: None,
            next: None,
            warning: None,
            processes: Vec::new(),
        });
        past.collect()
    }
}

/// The log can lose lines and the daemon's counter can reset to 0, so use the larger count.
pub(super) fn skipped(reminder: &Reminder) -> u64 {
    let reported = reminder.status.as_ref().and_then(|status| status.skipped_duplicates).unwrap_or(0);
    reminder
        .reminder_log
        .duplicates
        .max(reported.max(reminder.reminder_log.counter).saturating_sub(reminder.reminder_log.missed))
}

fn streak(reminder: &Reminder) -> u64 {
    let is_first_run =
        reminder.history.runs.is_empty() && reminder.reminder_log.streak == reminder.reminder_log.duplicates;
    if is_first_run { skipped(reminder) } else { reminder.reminder_log.streak }
}

/// The next fire time from the daemon, or else the first slot after the reminder was last fired or scheduled.
fn next_slot(reminder: &Reminder, schedule: Option<&Schedule>) -> Option<Timestamp> {
    let Reminder { definition, history, reminder_log, status, .. } = reminder;
    if let Some(next) = status.as_ref().and_then(|status| status.next_at()) {
        return Some(next);
    }
    let fired_at = reminder_log.fired_at.max(history.runs.last().map(|run| run.fired_at));
    let since = fired_at.max(reminder_log.restarted_at).max(definition.updated_at_ms.map(Timestamp::from_unix_ms));
    let first = definition.schedule.fire_at_ms.map(Timestamp::from_unix_ms);
    let next = match schedule? {
        Schedule::At(at) => (fired_at < Some(*at)).then_some(*at),
        _ if first > since => first,
        repeating => repeating.after(since?),
    };
    next.filter(|next| definition.expires_at_ms.is_none_or(|expiry| next.unix_ms() <= expiry))
}

fn recent(reminder: &Reminder) -> Vec<Slot> {
    let one = |at, result| Slot { at, result, count: 1 };
    let finished = reminder.history.runs.iter().rev().take(RECENT_SLOTS);
    let mut slots: Vec<_> = finished
        .map(|run| {
            one(
                run.fired_at,
                if run.outcome() == Outcome::Succeeded { SlotResult::Succeeded } else { SlotResult::Failed },
            )
        })
        .chain(reminder.guard.iter().filter_map(|run| Some(one(run.started_at?, SlotResult::Running))))
        .chain(reminder.lost.iter().filter_map(|run| Some(one(run.started_at?, SlotResult::Failed))))
        .chain(reminder.reminder_log.skips.iter().copied())
        .collect();
    slots.sort_by_key(|slot| slot.at);
    slots.split_off(slots.len().saturating_sub(RECENT_SLOTS))
}
