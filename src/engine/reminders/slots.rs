//! When a reminder's slots are due, and which of them still fire after downtime.

use super::firing::Trigger;
use crate::engine::Engine;
use crate::engine::state::records::PendingUntil;
use crate::model::{Millis, ReminderId, Schedule, Timestamp};

/// A slot that is handled later than this is a catch-up.
pub(in crate::engine) const ON_TIME: Millis = Millis::secs(5);
pub(in crate::engine) const MAX_CATCH_UP_RUNS: usize = 4;

impl Engine {
    /// A paused reminder, and one in an archived session, has no timer at all.
    pub(in crate::engine) fn next_slot(&self, id: ReminderId) -> Option<Timestamp> {
        let reminder = self.state.reminders.get(id)?;
        let archived = self.state.sessions.get(reminder.session)?.archived;
        reminder.next_at.filter(|_| !reminder.paused && !archived)
    }

    pub(in crate::engine) fn slot_due(&mut self, id: ReminderId, due: Timestamp) {
        // Something earlier in this tick may have changed the reminder since the timer was set.
        if self.slot_timer(id) != Some(due) {
            return;
        }
        let Some((slot, count)) = self.consume_slots(id) else { return };
        if count > 1 {
            self.count_missed(id, slot, count - 1, "the engine was not running, or the machine slept");
        }
        if count == 1 && due >= self.running_since && self.now.wall.since(due) <= ON_TIME {
            self.fire(id, slot, Trigger::OnTime);
        } else {
            self.catch_up(id, slot);
        }
    }

    /// Advances the schedule past now. Returns the latest slot that was passed and how many there were.
    fn consume_slots(&mut self, id: ReminderId) -> Option<(Timestamp, u64)> {
        let now = self.now.wall;
        let reminder = self.state.reminders.edit(id)?;
        let schedule = reminder.schedule.as_ref()?;
        let due = reminder.next_at.filter(|due| *due <= now)?;
        let passed = schedule.passed(due, now);
        reminder.next_at = schedule.after(passed.latest);
        reminder.last_slot = Some(passed.latest);
        Some((passed.latest, passed.count))
    }

    /// Slots that came while it was paused or archived are never replayed.
    pub(in crate::engine) fn discard_past_slots(&mut self, id: ReminderId) {
        self.state.reminders.mark_dirty(id);
        if self.next_slot(id).is_some()
            && let Some((slot, _)) = self.consume_slots(id)
            && self.next_slot(id).is_none()
        {
            self.count_missed(id, slot, 1, "its time passed while it was paused or archived");
        }
    }

    /// Counts every slot that is due or waiting as missed.
    pub(in crate::engine) fn skip_due_slots(&mut self, id: ReminderId, why: &str) {
        self.drop_pending(id, why);
        if self.next_slot(id).is_some()
            && let Some((slot, count)) = self.consume_slots(id)
        {
            self.count_missed(id, slot, count, why);
        }
    }

    fn catch_up(&mut self, id: ReminderId, slot: Timestamp) {
        let Some(reminder) = self.state.reminders.get(id) else { return };
        let one_off = matches!(reminder.schedule, Some(Schedule::At(_)));
        let too_late = reminder.catch_up.finite().is_some_and(|limit| self.now.wall.since(slot) > limit);
        let starts_run =
            self.blocker(reminder).is_none() && (reminder.message.is_none() || self.wakes_with_message(reminder));
        if too_late && !one_off {
            self.count_missed(id, slot, 1, "it is too late to catch up");
        } else if starts_run && self.index.catch_up_runs.len() >= MAX_CATCH_UP_RUNS {
            self.defer(id, slot, PendingUntil::CatchUpHasRoom);
        } else {
            self.fire(id, slot, Trigger::CatchUp);
        }
    }

    pub(in crate::engine) fn start_catch_ups(&mut self) {
        while self.index.catch_up_runs.len() < MAX_CATCH_UP_RUNS {
            let Some(id) = self.index.awaiting_catch_up.pop_first() else { return };
            if let Some(pending) = self.take_pending(id) {
                self.catch_up(id, pending.slot);
            }
        }
    }
}
