//! The guard against duplicate runs of a reminder, and what a fire does when a run blocks it.

use std::collections::BTreeSet;

use super::firing::Trigger;
use crate::engine::Engine;
use crate::engine::runs::ending::StopRequest;
use crate::engine::state::records::{Guard, PendingUntil, Reminder, Run};
use crate::model::{Outcome, Overlap, ReminderId, RunId, SlotResult, Timestamp};

const REPLACE_RULE: &str = "replace";

impl Engine {
    /// The run that holds the reminder's guard, or else that keeps its session busy.
    pub(in crate::engine) fn blocker(&self, reminder: &Reminder) -> Option<RunId> {
        reminder.guard.map(|guard| guard.run).or_else(|| self.state.sessions.get(reminder.session)?.run)
    }

    pub(in crate::engine) fn take_guard(&mut self, id: ReminderId, run: RunId) {
        let Some(reminder) = self.state.reminders.edit(id) else { return };
        reminder.guard = Some(Guard { run, taken: self.now.awake });
        if reminder.message.is_none() && reminder.schedule.is_some() {
            self.state.sessions.update(reminder.session, |session| session.last_reminder = Some(id));
        }
    }

    /// A run has ended: its guard passes to its retry, or is freed.
    pub(in crate::engine) fn transfer_or_free_guard(
        &mut self,
        run: &Run,
        retry: Option<RunId>,
        outcome: Outcome,
        error: String,
    ) {
        let Some(reminder) = run.origin.reminder.and_then(|id| self.state.reminders.edit(id)) else { return };
        reminder.guard = reminder.guard.zip(retry).map(|(guard, run)| Guard { run, ..guard });
        // A job that is replaced at every fire never finishes, which is a failure.
        let was_replaced = run.stop.as_ref().is_some_and(|stop| stop.rule == REPLACE_RULE);
        let result = match outcome {
            Outcome::Succeeded => SlotResult::Succeeded,
            Outcome::Terminated if !was_replaced => SlotResult::Terminated,
            _ => SlotResult::Failed,
        };
        if retry.is_none() {
            reminder.tally.count_end(result, error);
            reminder.note_slot_end(run, result);
        }
    }

    pub(in crate::engine) fn apply_overlap_policy(&mut self, id: ReminderId, slot: Timestamp, blocker: RunId) {
        let Some(reminder) = self.state.reminders.get(id) else { return };
        let already_queued = reminder.pending.is_some_and(|pending| pending.until == PendingUntil::SessionIsFree);
        if reminder.overlap == Overlap::Skip || already_queued {
            return self.count_skip(id, slot, blocker);
        }
        let replace =
            (reminder.overlap == Overlap::Replace).then(|| format!("replaced by a fire of reminder {}", reminder.name));
        self.defer(id, slot, PendingUntil::SessionIsFree);
        if let Some(why) = replace {
            self.stop_run(blocker, StopRequest::new(Outcome::Terminated, REPLACE_RULE, why).only_if_committed());
        }
    }

    /// A run has ended: fires the slots that were queued behind it, oldest first, if nothing else blocks them.
    pub(in crate::engine) fn fire_queued(&mut self, ended: &Run) {
        // The config may have moved the run's own reminder to another session.
        let affected = self.index.reminders_of.of(&ended.session).into_iter().chain(ended.origin.reminder);
        let queued_slot = |id| {
            let pending = self.state.reminders.get(id)?.pending?;
            (pending.until == PendingUntil::SessionIsFree).then_some((pending.slot, id))
        };
        for (slot, id) in affected.filter_map(queued_slot).collect::<BTreeSet<_>>() {
            if self.state.reminders.get(id).is_some_and(|reminder| self.blocker(reminder).is_none()) {
                self.take_pending(id);
                self.fire(id, slot, Trigger::OnTime);
            }
        }
    }
}
