//! Keeps a shared reminder's record in step with the fleet's, and shows both in its row.

use crate::engine::Engine;
use crate::engine::state::fleet_records::{GuardElsewhere, SharedView};
use crate::engine::state::records::{Reminder, Run};
use crate::model::{
    Error, Hold, Millis, Overlap, ReminderId, ReminderRow, Result, Schedule, SharedReminder, SlotEnd, SlotResult,
    Timestamp,
};

impl Engine {
    /// Refuses what a shared reminder can't have.
    pub(in crate::engine) fn check_shared(
        has_session: bool,
        has_message: bool,
        overlap: Option<Overlap>,
    ) -> Result<()> {
        let refused = [
            (has_session, "a session of another name"),
            (has_message, "a message"),
            (overlap.is_some_and(|overlap| overlap != Overlap::Skip), "an overlap other than skip"),
        ];
        match refused.into_iter().find(|(is_given, _)| *is_given) {
            Some((_, what)) => Err(Error::invalid(format!("a fleet reminder can't have {what}"))),
            None => Ok(()),
        }
    }

    pub fn is_shared(&self, given_name: &str) -> Result<bool> {
        Ok(self.reminder(self.find_reminder(given_name)?)?.fleet.is_some())
    }

    /// Takes in what the fleet has of a reminder. Nothing is stored or published unless it has changed.
    pub(super) fn adopt_shared(&mut self, id: ReminderId, fleet: &SharedReminder) {
        let Some(Reminder { fleet: Some(own), schedule, .. }) = self.state.reminders.get(id) else { return };
        let elsewhere = |hold: &Hold| GuardElsewhere {
            box_name: hold.box_name.clone(),
            holder: hold.describe_holder(),
            takeover_in: hold.takeover_in_ms,
        };
        let is_own = |hold: &Hold| self.fleet.box_name.as_ref().is_some_and(|name| name.as_str() == hold.box_name);
        let view = SharedView {
            other_schedule: Some(&fleet.schedule)
                .filter(|other| Some(*other) != schedule.as_ref())
                .map(Schedule::to_string),
            has_no_runner: !fleet.has_runner,
            guard: fleet.guard.as_ref().filter(|hold| !is_own(hold)).map(elsewhere),
        };
        let has_new_slot = fleet.last_slot > own.history.last_taken;
        let has_new_pause = fleet.paused_at > own.history.paused_at;
        if view != own.view
            && let Some(own) = self.state.reminders.edit_in_memory(id).and_then(|reminder| reminder.fleet.as_mut())
        {
            own.view = view;
        }
        if has_new_pause {
            let _ = self.set_paused(id, fleet.paused);
        }
        if (has_new_slot || has_new_pause)
            && let Some(own) = self.state.reminders.edit(id).and_then(|reminder| reminder.fleet.as_mut())
        {
            own.history.last_taken = own.history.last_taken.max(fleet.last_slot);
            if has_new_pause {
                own.history.paused_at = fleet.paused_at;
            }
        }
    }

    /// Adds what the fleet has to the row of a shared reminder. The counts stay this box's own.
    pub(in crate::engine) fn with_shared_facts(&self, row: ReminderRow, reminder: &Reminder) -> ReminderRow {
        let Some(shared) = &reminder.fleet else { return row };
        let SharedView { other_schedule, has_no_runner, guard } = &shared.view;
        let fires_nowhere = *has_no_runner && !reminder.paused && self.fleet_obstacle().is_none();
        let own_box = self.fleet.box_name.as_ref().filter(|_| reminder.guard.is_some()).map(ToString::to_string);
        let warnings = [
            row.warning.filter(|_| reminder.pending.is_none()),
            self.fleet_obstacle().map(|obstacle| format!("its slots wait: {obstacle}")),
            other_schedule.as_ref().map(|other| format!("this box sits out, since the fleet's schedule is {other}")),
            fires_nowhere.then(|| "no box with that schedule is up, so it fires nowhere".to_owned()),
            guard.as_ref().map(|guard| format!("its guard is held by {}", guard.holder)),
        ];
        ReminderRow {
            fleet: true,
            overdue: row.overdue || fires_nowhere,
            box_name: guard.as_ref().map(|guard| guard.box_name.clone()).or(own_box),
            takeover_in_ms: guard.as_ref().and_then(|guard| guard.takeover_in),
            warning: warnings.into_iter().flatten().reduce(|one, other| format!("{one}; {other}")),
            ..row
        }
    }
}

impl Reminder {
    pub(in crate::engine) fn note_slot_end(&mut self, run: &Run, result: SlotResult) {
        if let Some((shared, guard)) = self.fleet.as_mut().zip(run.origin.fleet.as_ref()) {
            shared.history.last_end = Some(SlotEnd { token: guard.token, result });
        }
    }

    /// Notes a change that must win over what the other boxes have, even if this box's clock is behind theirs.
    pub(in crate::engine) fn note_pause(&mut self, now: Timestamp) {
        if let Some(shared) = &mut self.fleet {
            shared.history.paused_at = Some(shared.history.paused_at.map_or(now, |last| now.max(last + Millis(1))));
        }
    }

    pub(in crate::engine) fn note_schedule(&mut self, now: Timestamp) {
        let Some(shared) = &mut self.fleet else { return };
        shared.history.schedule_at = now.max(shared.history.schedule_at + Millis(1));
        shared.view.other_schedule = None;
        shared.view.has_no_runner = false;
        let from = self.last_slot.map_or(now, |last| last.max(now));
        self.next_at = self.schedule.as_ref().and_then(|schedule| schedule.shared_after(from));
    }
}
