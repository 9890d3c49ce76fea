//! What happens when a reminder's slot comes: catch-up, the duplicate guard, and cold sessions.

use super::Engine;
use super::journal::entry;
use super::records::{Guard, Origin, Pending, Reminder, Run, Tally, Until};
use super::runs::Order;
use crate::model::{
    Error, EventKind, LimitsPatch, Millis, Name, Outcome, Overlap, ReminderId, Result, RunId, Schedule, SessionId,
    Slot, SlotResult, Timestamp, WhenCold, text,
};

/// A slot that is handled later than this was slept through.
const ON_TIME: Millis = Millis::secs(5);
const MAX_CATCH_UP_RUNS: usize = 4;
const RECENT_SLOTS: usize = 32;
const DAY: Millis = Millis::secs(86_400);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    OnTime,
    CatchUp,
    /// An operator asks, so a cold session is neither held nor charged.
    Operator,
}

impl Engine {
    /// A paused reminder, and one in an archived session, has no timer at all.
    pub(super) fn next_slot(&self, id: ReminderId) -> Option<Timestamp> {
        let reminder = self.state.reminders.get(id)?;
        let archived = self.state.sessions.get(reminder.session)?.archived;
        reminder.next_at.filter(|_| !reminder.paused && !archived)
    }

    pub(super) fn slot_due(&mut self, id: ReminderId, due: Timestamp) {
        // The timer may be from before an earlier input of this same tick.
        if self.next_slot(id) != Some(due) {
            return;
        }
        let Some((slot, count)) = self.spend_slots(id) else { return };
        if count > 1 {
            self.count_missed(id, slot, count - 1, "the engine was not running, or the machine slept");
        }
        if count == 1 && due >= self.began_at && self.now.wall.since(due) <= ON_TIME {
            self.fire(id, slot, Occasion::OnTime);
        } else {
            self.catch_up(id, slot);
        }
    }

    /// Moves past every slot up to now. Returns the latest and how many there were.
    fn spend_slots(&mut self, id: ReminderId) -> Option<(Timestamp, u64)> {
        let now = self.now.wall;
        let reminder = self.state.reminders.edit(id)?;
        let (schedule, due) = (reminder.schedule.as_ref()?, reminder.next_at.filter(|due| *due <= now)?);
        let passed = schedule.passed(due, now);
        (reminder.next_at, reminder.last_slot) = (schedule.after(passed.latest), Some(passed.latest));
        Some((passed.latest, passed.count))
    }

    /// Slots that came while it was paused or archived are never replayed.
    pub(super) fn pass_over_dormant_slots(&mut self, id: ReminderId) {
        self.state.reminders.touch(id);
        if self.next_slot(id).is_some()
            && let Some((slot, _)) = self.spend_slots(id)
            && self.next_slot(id).is_none()
        {
            self.count_missed(id, slot, 1, "its time passed while it was paused or archived");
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
            self.defer(id, slot, Until::CatchUpHasRoom);
        } else {
            self.fire(id, slot, Occasion::CatchUp);
        }
    }

    pub(super) fn start_catch_ups(&mut self) {
        while self.index.catch_up_runs.len() < MAX_CATCH_UP_RUNS {
            let Some(id) = self.index.awaiting_catch_up.pop_first() else { return };
            if let Some(pending) = self.take_pending(id) {
                self.catch_up(id, pending.slot);
            }
        }
    }

    /// The session has become free: the fire that has waited longest goes.
    pub(super) fn fire_queued(&mut self, session: SessionId) {
        let mut queued = Vec::new();
        for id in self.index.reminders_of.of(&session) {
            // Each of their rows may have named the run that just ended.
            let pending = self.state.reminders.touch(id).and_then(|reminder| reminder.pending);
            queued.extend(
                pending.filter(|pending| pending.until == Until::SessionIsFree).map(|pending| (pending.slot, id)),
            );
        }
        queued.sort();
        for (slot, id) in queued {
            if self.state.reminders.get(id).is_some_and(|reminder| self.blocker(reminder).is_none()) {
                self.take_pending(id);
                self.fire(id, slot, Occasion::OnTime);
            }
        }
    }

    /// The run that holds the reminder's guard, or else that keeps its session busy.
    pub(super) fn blocker(&self, reminder: &Reminder) -> Option<RunId> {
        reminder.guard.map(|guard| guard.run).or_else(|| self.state.sessions.get(reminder.session)?.run)
    }

    pub(super) fn wakes_with_message(&self, reminder: &Reminder) -> bool {
        !reminder.owns_session && self.command_of(reminder.session).is_ok()
    }

    /// Returns the run that it started, if it started one.
    pub(super) fn fire(&mut self, id: ReminderId, slot: Timestamp, occasion: Occasion) -> Option<RunId> {
        let reminder = self.state.reminders.get(id)?;
        let (session, message) = (reminder.session, reminder.message.clone());
        let blocker = self.blocker(reminder);
        if let (Some(blocker), None) = (blocker, &message) {
            self.overlap(id, slot, blocker);
            return None;
        }
        let is_cold = blocker.is_none() && !reminder.owns_session;
        let launch = reminder.launch.or(self.command_of(session).ok()).filter(|_| message.is_none() || is_cold);
        let wakes = is_cold && launch.is_some();
        if occasion != Occasion::Operator && is_cold {
            if reminder.when_cold == WhenCold::Hold {
                self.defer(id, slot, Until::Retried);
                return None;
            }
            if wakes && !self.spend_wake(session) {
                self.defer(id, slot, Until::BudgetOrRetry);
                return None;
            }
        }
        self.drop_pending(id, "a later slot fired first");
        if let Some(text) = message {
            self.deliver(session, format!("reminder {}", self.state.reminders.get(id)?.name), text);
        }
        let run = launch.map(|launch| {
            let catch_up = occasion == Occasion::CatchUp;
            let origin = Origin {
                launch: Some(launch),
                reminder: Some(id),
                slot: Some(slot),
                woke: wakes,
                catch_up,
                ..Origin::default()
            };
            self.begin_run(session, origin, self.limits_for(session, Some(id), &LimitsPatch::default()), None)
        });
        self.count_fire(id, slot, run);
        if wakes && occasion != Occasion::Operator {
            self.state.sessions.edit(session)?.unseen = true;
            self.record(entry(EventKind::SessionWoken, "a reminder woke this cold session").reminder(id).run(run));
        }
        run
    }

    fn spend_wake(&mut self, session: SessionId) -> bool {
        let now = self.now.wall;
        let Some(session) = self.state.sessions.edit(session) else { return false };
        let Some(budget) = session.wake_budget else { return true };
        session.wakes.retain(|&woken| now.since(woken) < DAY);
        let allowed = session.wakes.len() < budget as usize;
        session.wakes.extend(allowed.then_some(now));
        allowed
    }

    fn overlap(&mut self, id: ReminderId, slot: Timestamp, blocker: RunId) {
        let Some(reminder) = self.state.reminders.get(id) else { return };
        let already_queued = reminder.pending.is_some_and(|pending| pending.until == Until::SessionIsFree);
        if reminder.overlap == Overlap::Skip || already_queued {
            return self.count_skip(id, slot, blocker);
        }
        let replace =
            (reminder.overlap == Overlap::Replace).then(|| format!("replaced by a fire of reminder {}", reminder.name));
        self.drop_pending(id, "a later slot took its place");
        self.defer(id, slot, Until::SessionIsFree);
        if let Some(why) = replace {
            self.stop_run(blocker, Order::new(Outcome::Terminated, "replace", why));
        }
    }

    /// Keeps one slot waiting. A held one stays, so that its lateness keeps counting.
    fn defer(&mut self, id: ReminderId, slot: Timestamp, until: Until) {
        let Some(reminder) = self.state.reminders.get(id) else { return };
        if reminder.pending.is_some_and(|pending| pending.until == until && until != Until::CatchUpHasRoom) {
            return self.count_missed(id, slot, 1, "an earlier slot is still held");
        }
        self.drop_pending(id, "a later slot took its place");
        let Some(reminder) = self.state.reminders.edit(id) else { return };
        reminder.pending = Some(Pending { slot, until });
        let message = format!("reminder {} {}", reminder.name, until.describe());
        if until == Until::CatchUpHasRoom {
            self.index.awaiting_catch_up.insert(id);
        }
        let kind = if until.is_held() { EventKind::ReminderHeld } else { EventKind::ReminderQueued };
        self.record(entry(kind, message).reminder(id).slot(slot));
    }

    pub(super) fn take_pending(&mut self, id: ReminderId) -> Option<Pending> {
        self.index.awaiting_catch_up.remove(&id);
        self.state.reminders.edit(id)?.pending.take()
    }

    pub(super) fn drop_pending(&mut self, id: ReminderId, why: &str) {
        if let Some(pending) = self.take_pending(id) {
            self.count_missed(id, pending.slot, 1, why);
        }
    }

    pub(super) fn add_outside_reminder(&mut self, name: Name, session: SessionId) -> ReminderId {
        let message = format!("another program began to ask the guard of reminder {name}");
        let id = self.insert_reminder(name, session);
        self.record(entry(EventKind::ReminderAdded, message).reminder(id));
        id
    }

    pub(super) fn check_outside_fire(&self, id: ReminderId, slot: Option<Timestamp>) -> Result<()> {
        let Reminder { name, schedule, paused, last_slot, session, .. } = self.reminder(id)?;
        self.refuse_archived(*session)?;
        match slot {
            _ if schedule.is_some() => {
                Err(Error::refused(format!("reminder {name} is scheduled by the engine; use another name")))
            }
            _ if *paused => Err(Error::refused(format!("reminder {name} is paused"))),
            Some(slot) if Some(slot) <= *last_slot => {
                Err(Error::refused(format!("slot {slot} of reminder {name} has already come")))
            }
            _ => Ok(()),
        }
    }

    /// Spends a slot of a reminder that another program fires. Returns the run in its way, if any.
    pub(super) fn ask_guard(&mut self, id: ReminderId, session: SessionId, slot: Option<Timestamp>) -> Option<RunId> {
        let reminder = self.state.reminders.edit(id)?;
        reminder.last_slot = reminder.last_slot.max(slot);
        let blocker = reminder.guard.map(|guard| guard.run).or(self.state.sessions.get(session)?.run)?;
        self.count_skip(id, slot.unwrap_or(self.now.wall), blocker);
        Some(blocker)
    }

    pub(super) fn count_fire(&mut self, id: ReminderId, slot: Timestamp, run: Option<RunId>) {
        let Some(reminder) = self.state.reminders.edit(id) else { return };
        (reminder.tally.fired, reminder.tally.skip_streak) = (reminder.tally.fired + 1, 0);
        reminder.tally.mark(slot, if run.is_some() { SlotResult::Running } else { SlotResult::Succeeded }, 1);
        let message = format!("reminder {} fired", reminder.name);
        if let Some(run) = run {
            reminder.guard = Some(Guard { run, taken: self.now.awake });
            let runs_command = reminder.message.is_none() && reminder.schedule.is_some();
            if let Some(session) = self.state.sessions.edit(reminder.session).filter(|_| runs_command) {
                session.last_reminder = Some(id);
            }
        }
        self.record(entry(EventKind::ReminderFired, message).reminder(id).run(run).slot(slot));
    }

    fn count_skip(&mut self, id: ReminderId, slot: Timestamp, blocker: RunId) {
        let Some(reminder) = self.state.reminders.edit(id) else { return };
        let tally = &mut reminder.tally;
        (tally.skipped, tally.skip_streak) = (tally.skipped + 1, tally.skip_streak + 1);
        tally.mark(slot, SlotResult::Skipped, 1);
        let cause = if reminder.guard.is_some() { "guard_held" } else { "session_busy" };
        let message = format!("reminder {} skipped, {} in a row, behind {blocker}", reminder.name, tally.skip_streak);
        self.record(entry(EventKind::ReminderSkipped, message).reminder(id).run(blocker).slot(slot).cause(cause));
    }

    fn count_missed(&mut self, id: ReminderId, slot: Timestamp, count: u64, why: &str) {
        let Some(reminder) = self.state.reminders.edit(id) else { return };
        reminder.tally.missed += count;
        reminder.tally.mark(slot, SlotResult::Missed, count);
        let message = format!("reminder {} missed {}: {why}", reminder.name, text::count(count, "slot"));
        self.record(entry(EventKind::ReminderMissed, message).reminder(id).slot(slot));
    }

    /// A run has ended: its guard passes to its retry, or is freed.
    pub(super) fn hand_on_guard(
        &mut self,
        id: RunId,
        run: &Run,
        retry: Option<RunId>,
        (outcome, error): (Outcome, String),
    ) {
        let Some(reminder) = run.origin.reminder.and_then(|reminder| self.state.reminders.edit(reminder)) else {
            return;
        };
        let Some(guard) = reminder.guard.filter(|guard| guard.run == id) else { return };
        reminder.guard = retry.map(|run| Guard { run, ..guard });
        if retry.is_some() {
            return;
        }
        let tally = &mut reminder.tally;
        match outcome {
            Outcome::Succeeded => (tally.failure_streak, tally.last_error) = (0, None),
            _ => (tally.failure_streak, tally.last_error) = (tally.failure_streak + 1, Some(error)),
        }
        if let Some(slot) = tally.recent.iter_mut().rfind(|slot| slot.result == SlotResult::Running) {
            slot.result = if outcome == Outcome::Succeeded { SlotResult::Succeeded } else { SlotResult::Failed };
        }
    }
}

impl Until {
    /// Nothing but a person, or a later day, will let it go.
    pub(super) fn is_held(self) -> bool {
        matches!(self, Self::Retried | Self::BudgetOrRetry)
    }

    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::SessionIsFree => "is queued behind its session's run",
            Self::CatchUpHasRoom => "waits its turn to catch up",
            Self::Retried => "is held until a retry, since its session is cold",
            Self::BudgetOrRetry => "is held until a retry, since its session has used its wake budget",
        }
    }
}

impl Tally {
    fn mark(&mut self, at: Timestamp, result: SlotResult, count: u64) {
        match self.recent.last_mut() {
            Some(last) if last.result == result && matches!(result, SlotResult::Skipped | SlotResult::Missed) => {
                (last.at, last.count) = (at, last.count + count);
            }
            _ => self.recent.push(Slot { at, result, count }),
        }
        if self.recent.len() > RECENT_SLOTS {
            self.recent.remove(0);
        }
    }
}
