//! What a fleet shares, as rows: its reminders and its locks.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::{
    BoxRow, BoxState, Conflict, Hold, LockRow, LockState, Millis, ReminderRow, Schedule, Slot, SlotResult, Timestamp,
    Token, guard_name, guarded_reminder,
};

/// The edition of a box's rows, and their rev.
pub(super) type Published = (u64, u64);

#[derive(Default, Deserialize)]
pub(super) struct Overview {
    /// By the server's clock.
    pub now: Timestamp,
    pub may_act: bool,
    pub is_quiet: bool,
    pub conflicts: Vec<Conflict>,
    pub boxes: Vec<BoxRow>,
    pub published: BTreeMap<String, Published>,
    pub holds: Vec<Hold>,
    pub reminders: Vec<StoredReminder>,
}

#[derive(Deserialize)]
pub(super) struct StoredReminder {
    pub name: String,
    schedule: Schedule,
    paused: bool,
    last_slot: Option<Timestamp>,
    fired: u64,
    skipped: u64,
    skip_streak: u64,
    failure_streak: u64,
    /// For each box that declares it, whether its schedule is the one that counts.
    pub declared_by: BTreeMap<String, bool>,
    recent: Vec<StoredSlot>,
}

#[derive(Deserialize)]
struct StoredSlot {
    #[serde(flatten)]
    slot: Slot,
    token: Option<Token>,
}

impl Overview {
    pub fn find_box(&self, name: &str) -> Option<&BoxRow> {
        self.boxes.iter().find(|row| row.name == name)
    }

    pub fn hold(&self, name: &str) -> Option<&Hold> {
        self.holds.iter().find(|hold| hold.name == name)
    }

    /// The boxes that are up and would ask for the reminder's slots.
    pub fn runners<'a>(&'a self, reminder: &'a StoredReminder) -> impl Iterator<Item = &'a BoxRow> {
        self.boxes.iter().filter(|row| row.state == BoxState::Up && reminder.declared_by.get(&row.name) == Some(&true))
    }

    pub fn reminder_rows(&self, source: &str) -> Vec<ReminderRow> {
        self.reminders.iter().map(|reminder| self.reminder_row(reminder, source)).collect()
    }

    fn reminder_row(&self, reminder: &StoredReminder, source: &str) -> ReminderRow {
        let guard = self.hold(&guard_name(&reminder.name));
        let next_at = reminder.schedule.shared_after(self.now);
        let is_spent = next_at.is_none() && reminder.last_slot.is_some();
        let has_no_runner = !reminder.paused && !is_spent && self.runners(reminder).next().is_none();
        let others = reminder.declared_by.iter().filter(|(_, agrees)| !**agrees);
        let warnings = (guard.filter(|guard| guard.is_silent).map(silence).into_iter())
            .chain(has_no_runner.then(|| "no box that declares it is up".to_owned()))
            .chain(others.map(|(name, _)| format!("box {name} has another schedule, and sits out")));
        // The end of a run whose guard was taken from it is never told.
        let slot = |stored: &StoredSlot| match stored.slot {
            slot if slot.result == SlotResult::Running && stored.token != guard.map(|guard| guard.token) => {
                Slot { result: SlotResult::Unknown, ..slot }
            }
            slot => slot,
        };
        ReminderRow {
            source: source.to_owned(),
            name: reminder.name.clone(),
            session: guard.and_then(|guard| guard.holder.session.clone()),
            schedule: Some(reminder.schedule.to_string()),
            paused: reminder.paused,
            fired: Some(reminder.fired),
            next_at: next_at.filter(|_| !reminder.paused),
            skipped_duplicates: Some(reminder.skipped),
            skip_streak: Some(reminder.skip_streak),
            failure_streak: Some(reminder.failure_streak),
            blocked_by: guard.and_then(|guard| guard.holder.run.clone()),
            guard_age_ms: guard.map(|guard| guard.age_ms),
            overdue: has_no_runner,
            warning: warnings.reduce(|one, other| format!("{one}; {other}")),
            recent: reminder.recent.iter().map(slot).collect(),
            fleet: true,
            box_name: guard.map(|guard| guard.box_name.clone()),
            takeover_in_ms: guard.and_then(|guard| guard.takeover_in_ms),
            session_source: guard.map(|guard| source_of_box(source, &guard.box_name)),
            ..ReminderRow::default()
        }
    }

    /// A guard has a row here only while its box is silent, so that it can be revoked.
    pub fn lock_rows(&self, source: &str) -> Vec<LockRow> {
        let shown = self.holds.iter().filter(|hold| hold.is_silent || guarded_reminder(&hold.name).is_none());
        shown.map(|hold| lock_row(hold, source)).collect()
    }
}

pub(super) fn source_of_box(fleet: &str, name: &str) -> String {
    format!("{fleet}/{name}")
}

fn lock_row(hold: &Hold, source: &str) -> LockRow {
    let state = match hold.holder.max_hold_ms {
        _ if hold.is_silent => LockState::Unreachable,
        Some(max_hold) if hold.age_ms >= max_hold => LockState::Overdue,
        _ => LockState::Held,
    };
    LockRow {
        source: source.to_owned(),
        name: hold.name.clone(),
        session: hold.holder.session.clone(),
        run: hold.holder.run.clone(),
        pid: hold.holder.pid,
        state,
        age_ms: Some(hold.age_ms),
        max_hold_ms: hold.holder.max_hold_ms,
        token: Some(hold.token.0),
        lease: Some(hold.token.to_string()),
        waiters: Some(hold.waiters_here.saturating_add(hold.waiters_elsewhere)),
        note: hold.is_silent.then(|| silence(hold)),
        box_name: Some(hold.box_name.clone()),
        takeover_in_ms: hold.takeover_in_ms,
        session_source: Some(source_of_box(source, &hold.box_name)),
    }
}

fn silence(hold: &Hold) -> String {
    let until = |left: Millis| format!("taken over in {left}");
    let until = hold.takeover_in_ms.map_or_else(|| "held until it is back, forgotten or revoked".to_owned(), until);
    format!("box {} is silent; {until}", hold.box_name)
}
