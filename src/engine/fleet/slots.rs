//! Shared reminders: every box asks for each slot, and the one that gets the guard fires it.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::engine::reminders::firing::Trigger;
use crate::engine::state::fleet_records::FleetGuard;
use crate::engine::state::journal::entry;
use crate::engine::state::records::{Pending, PendingUntil, Reminder, RetryTarget, Run, next};
use crate::engine::{Engine, Topic};
use crate::model::{
    Answer, AskId, Error, EventKind, Hold, Millis, PassCause, ReminderId, Result, RunId, Timestamp, guard_name,
};

/// Spreads the boxes' calls over this long, and with them the wins.
const MAX_PAUSE: Millis = Millis::secs(1);

impl Engine {
    /// When the reminder's next slot is handled.
    pub(in crate::engine) fn slot_timer(&self, id: ReminderId) -> Option<Timestamp> {
        let slot = self.next_slot(id)?;
        let reminder = self.state.reminders.get(id)?;
        if reminder.fleet.is_none() {
            return Some(slot);
        }
        let gap = reminder.schedule.as_ref()?.after(slot).map_or(MAX_PAUSE, |next| Millis(next.since(slot).0 / 2));
        let mut hasher = DefaultHasher::new();
        (&self.fleet.box_name, &reminder.name, slot).hash(&mut hasher);
        Some(slot + Millis(hasher.finish() % gap.min(MAX_PAUSE).0.max(1)))
    }

    pub(in crate::engine) fn ask_for_slot(&mut self, id: ReminderId, slot: Timestamp, trigger: Trigger) {
        let Some(reminder) = self.state.reminders.get(id) else { return };
        if reminder.fleet.as_ref().is_some_and(|shared| shared.view.other_schedule.is_some())
            && trigger != Trigger::Operator
        {
            return;
        }
        // A box that could not start a run must not win. Behind the fleet's guard, the database counts the skip.
        let is_guarded = |run: &RunId| self.state.runs.get(*run).is_some_and(|run| run.origin.fleet_guard().is_some());
        if let Some(blocker) = self.blocker(reminder).filter(|run| !is_guarded(run)) {
            return self.count_skip(id, slot, blocker);
        }
        let why = match self.pending_ask(id) {
            Some(ask) if self.fleet.early.contains(&ask) => "this box's clock is ahead of the fleet's database's",
            _ => "the fleet's database did not answer",
        };
        let why = self.fleet_obstacle().unwrap_or(why).to_owned();
        self.drop_pending(id, &why);
        let ask = AskId(next(&mut self.state.counters.other));
        let until = PendingUntil::FleetAnswers { ask, by_operator: trigger == Trigger::Operator };
        self.state.reminders.update(id, |reminder| reminder.pending = Some(Pending { slot, until }));
    }

    pub(super) fn apply_slot_answers(&mut self, answer: &Answer) {
        let early = answer.passed.iter().filter(|passed| passed.why == PassCause::Early);
        self.fleet.early = early.map(|passed| passed.ask).collect();
        for shared in &answer.reminders {
            let Some(id) = self.index.reminders.exact(&shared.name) else { continue };
            self.adopt_shared(id, shared);
            let pending = self.state.reminders.get(id).and_then(|reminder| reminder.pending);
            let Some(Pending { slot, until: PendingUntil::FleetAnswers { ask, by_operator } }) = pending else {
                continue;
            };
            let name = guard_name(&shared.name);
            if let Some(hold) = answer.holds.iter().find(|hold| hold.ask == ask && hold.name == name) {
                self.fire_won_slot(id, slot, by_operator, hold);
            } else if let Some(passed) = answer.passed.iter().find(|passed| passed.ask == ask) {
                self.pass_slot(id, slot, passed.why, shared.guard.as_ref());
            }
        }
    }

    fn fire_won_slot(&mut self, id: ReminderId, slot: Timestamp, by_operator: bool, hold: &Hold) {
        self.take_pending(id);
        let Some(Reminder { name, fleet: Some(shared), .. }) = self.state.reminders.edit(id) else { return };
        shared.skipped_behind = None;
        if !by_operator {
            shared.history.last_won = Some(slot);
        }
        let guard = FleetGuard { reminder: name.clone(), ask: hold.ask, token: hold.token, is_revoked: false };
        let trigger = match by_operator {
            true => Trigger::Operator,
            false if self.is_late(slot) => Trigger::CatchUp,
            false => Trigger::OnTime,
        };
        self.fire_here(id, slot, trigger, Some(guard));
    }

    fn pass_slot(&mut self, id: ReminderId, slot: Timestamp, why: PassCause, guard: Option<&Hold>) {
        if why == PassCause::Early {
            return;
        }
        self.take_pending(id);
        let own_run = self.state.reminders.get(id).and_then(|reminder| reminder.guard).map(|guard| guard.run);
        let Some(Reminder { name, tally, fleet: Some(shared), .. }) = self.state.reminders.edit(id) else { return };
        match (why, own_run) {
            (PassCause::SitsOut | PassCause::Early, _) => {}
            (PassCause::Late, _) => self.count_missed(id, slot, 1, "it is too late to catch up"),
            (PassCause::Taken, _) => {
                tally.skip_streak = 0;
                shared.skipped_behind = None;
            }
            (PassCause::Skipped, Some(run)) => {
                shared.skipped_behind = None;
                self.count_skip(id, slot, run);
            }
            (PassCause::Skipped, None) => {
                tally.count_skip(slot);
                let behind = guard.map_or_else(|| "a run that has ended since".to_owned(), Hold::describe_holder);
                shared.skipped_behind = Some(behind.clone());
                let message = format!("reminder {name} skipped, {} in a row, behind {behind}", tally.skip_streak);
                self.record(entry(EventKind::ReminderSkipped, message).reminder(id).slot(slot).cause("guard_held"));
            }
        }
    }

    /// Starts what an operator's retry asked for. A run that replaces one of the same reminder keeps its guard.
    pub(in crate::engine) fn replace_run(&mut self, ended: &Run, target: RetryTarget) -> Option<RunId> {
        match (target, ended.origin.fleet_guard()) {
            (RetryTarget::Reminder(id), Some(guard)) if ended.origin.reminder == Some(id) => {
                self.refuse_archived(self.state.reminders.get(id)?.session).ok()?;
                self.fire_here(id, self.now.wall, Trigger::Operator, Some(guard.clone()))
            }
            _ => self.run_again(ended.session, target).ok().flatten(),
        }
    }

    /// The ask of a slot or an operator's fire that waits for the fleet.
    pub(in crate::engine) fn pending_ask(&self, id: ReminderId) -> Option<AskId> {
        match self.state.reminders.get(id)?.pending?.until {
            PendingUntil::FleetAnswers { ask, .. } => Some(ask),
            _ => None,
        }
    }

    /// What came of an operator's fire, or `None` while it waits. Runs up to `after` are older than the fire.
    pub fn fire_result(&self, id: ReminderId, ask: AskId, after: RunId) -> Option<Result<RunId>> {
        if self.pending_ask(id) == Some(ask) {
            return None;
        }
        Some(self.reminder(id).and_then(|reminder| {
            let behind = reminder.fleet.as_ref().and_then(|shared| shared.skipped_behind.as_ref());
            let why =
                behind.map_or_else(|| "see its events".to_owned(), |holder| format!("its guard is held by {holder}"));
            let refusal = || Error::refused(format!("reminder {} did not fire: {why}", reminder.name));
            self.latest_run(reminder.session).filter(|run| *run > after).ok_or_else(refusal)
        }))
    }

    pub(in crate::engine) fn wake_fire_waiters(&mut self, pending: Pending) {
        if let PendingUntil::FleetAnswers { ask, by_operator: true } = pending.until {
            self.out.topics.insert(Topic::Ask(ask));
        }
    }
}
