//! Counts what became of each slot of a reminder.

use super::firing::Trigger;
use crate::engine::Engine;
use crate::engine::state::journal::entry;
use crate::engine::state::records::ReminderStats;
use crate::model::{EventKind, ReminderId, RunId, Slot, SlotResult, Timestamp, text};

const RECENT_SLOTS: usize = 32;

impl Engine {
    pub(in crate::engine) fn count_fire(
        &mut self,
        id: ReminderId,
        slot: Timestamp,
        run: Option<RunId>,
        trigger: Trigger,
    ) {
        let Some(reminder) = self.state.reminders.edit(id) else { return };
        let stats = &mut reminder.tally;
        stats.fired += 1;
        stats.skip_streak = 0;
        stats.add_recent(slot, if run.is_some() { SlotResult::Running } else { SlotResult::Succeeded }, 1);
        let message = format!("reminder {} fired", reminder.name);
        self.record(entry(EventKind::ReminderFired, message).reminder(id).run(run).slot(slot).cause(trigger.as_str()));
    }

    pub(in crate::engine) fn count_skip(&mut self, id: ReminderId, slot: Timestamp, blocker: RunId) {
        let Some(reminder) = self.state.reminders.edit(id) else { return };
        let stats = &mut reminder.tally;
        stats.count_skip(slot);
        let cause = if reminder.guard.is_some() { "guard_held" } else { "session_busy" };
        let message = format!("reminder {} skipped, {} in a row, behind {blocker}", reminder.name, stats.skip_streak);
        self.record(entry(EventKind::ReminderSkipped, message).reminder(id).run(blocker).slot(slot).cause(cause));
    }

    pub(in crate::engine) fn count_missed(&mut self, id: ReminderId, slot: Timestamp, count: u64, why: &str) {
        let Some(reminder) = self.state.reminders.edit(id) else { return };
        reminder.tally.missed += count;
        reminder.tally.add_recent(slot, SlotResult::Missed, count);
        let message = format!("reminder {} missed {}: {why}", reminder.name, text::count(count, "slot"));
        self.record(entry(EventKind::ReminderMissed, message).reminder(id).slot(slot));
    }
}

impl ReminderStats {
    pub(in crate::engine) fn count_skip(&mut self, slot: Timestamp) {
        self.skipped += 1;
        self.skip_streak += 1;
        self.add_recent(slot, SlotResult::Skipped, 1);
    }

    /// Records the outcome of the running slot, once its last attempt has ended.
    pub(super) fn count_end(&mut self, result: SlotResult, error: String) {
        if result != SlotResult::Terminated {
            let has_failed = result == SlotResult::Failed;
            self.failure_streak = if has_failed { self.failure_streak + 1 } else { 0 };
            self.last_error = has_failed.then_some(error);
        }
        if let Some(slot) = self.recent.iter_mut().rfind(|slot| slot.result == SlotResult::Running) {
            slot.result = result;
        }
    }

    fn add_recent(&mut self, at: Timestamp, result: SlotResult, count: u64) {
        match self.recent.last_mut() {
            Some(last) if last.result == result && matches!(result, SlotResult::Skipped | SlotResult::Missed) => {
                last.at = at;
                last.count += count;
            }
            _ => self.recent.push(Slot { at, result, count }),
        }
        if self.recent.len() > RECENT_SLOTS {
            self.recent.remove(0);
        }
    }
}
