//! Fires a reminder: a run, a message, or the waking of a cold session. A slot that can't fire yet waits here.

use crate::engine::Engine;
use crate::engine::state::fleet_records::FleetGuard;
use crate::engine::state::journal::entry;
use crate::engine::state::records::{Origin, Pending, PendingUntil, Reminder, RetryTarget};
use crate::model::{EventKind, LimitsPatch, Millis, ReminderId, RunId, SessionId, Timestamp, WhenCold};

const DAY: Millis = Millis::secs(86_400);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::engine) enum Trigger {
    OnTime,
    CatchUp,
    /// An operator asked for it, so `when_cold = hold` and the wake budget do not apply.
    Operator,
}

impl Trigger {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::OnTime => "schedule",
            Self::CatchUp => "catch_up",
            Self::Operator => "operator",
        }
    }
}

impl Engine {
    pub(super) fn wakes_with_message(&self, reminder: &Reminder) -> bool {
        !reminder.owns_session && self.command_of(reminder.session).is_ok()
    }

    /// Returns the run that it started, if it started one.
    pub(in crate::engine) fn fire(&mut self, id: ReminderId, slot: Timestamp, trigger: Trigger) -> Option<RunId> {
        if self.state.reminders.get(id)?.fleet.is_some() {
            self.ask_for_slot(id, slot, trigger);
            return None;
        }
        self.fire_here(id, slot, trigger, None)
    }

    /// Fires a slot that is this box's. `fleet` is the guard that a shared reminder's slot came with.
    pub(in crate::engine) fn fire_here(
        &mut self,
        id: ReminderId,
        slot: Timestamp,
        trigger: Trigger,
        fleet: Option<FleetGuard>,
    ) -> Option<RunId> {
        let reminder = self.state.reminders.get(id)?;
        let session = reminder.session;
        let message = reminder.message.clone();
        let blocker = self.blocker(reminder);
        if let (Some(blocker), None) = (blocker, &message) {
            self.apply_overlap_policy(id, slot, blocker);
            return None;
        }
        if message.is_some() && self.session(session).ok()?.inbox_is_full() {
            self.count_missed(id, slot, 1, "its session's inbox is full");
            return None;
        }
        let is_cold = blocker.is_none() && !reminder.owns_session;
        let launch = reminder.launch.or(self.command_of(session).ok()).filter(|_| message.is_none() || is_cold);
        let wakes = is_cold && launch.is_some();
        let is_unattended = trigger != Trigger::Operator;
        if is_unattended && is_cold && reminder.when_cold == WhenCold::Hold {
            self.defer(id, slot, PendingUntil::Retried);
            return None;
        }
        if is_unattended && wakes && !self.use_wake_budget(session) {
            self.defer(id, slot, PendingUntil::BudgetOrRetry);
            return None;
        }

        self.drop_pending(id, "a later slot fired first");
        if let Some(text) = message {
            self.deliver(session, format!("reminder {}", self.state.reminders.get(id)?.name), text);
        }
        let catch_up = trigger == Trigger::CatchUp;
        let resume = self.conversation_to_continue(session, RetryTarget::Reminder(id));
        let resume = resume.filter(|_| trigger == Trigger::Operator);
        let origin = Origin {
            launch,
            reminder: Some(id),
            slot: Some(slot),
            woke: wakes,
            catch_up,
            resume,
            fleet,
            ..Origin::default()
        };
        let limits = self.limits_for(session, Some(id), &LimitsPatch::default());
        let run = launch.is_some().then(|| self.begin_run(session, origin, limits, None));
        if let Some(run) = run {
            self.take_guard(id, run);
        }
        self.count_fire(id, slot, run, trigger);
        if is_unattended && wakes {
            self.state.sessions.edit(session)?.unseen = true;
            self.record(entry(EventKind::SessionWoken, "a reminder woke this cold session").reminder(id).run(run));
        }
        run
    }

    fn use_wake_budget(&mut self, session: SessionId) -> bool {
        let now = self.now.wall;
        let Some(session) = self.state.sessions.edit(session) else { return false };
        let Some(budget) = session.wake_budget else { return true };
        session.wakes.retain(|&woken| now.since(woken) < DAY);
        let allowed = session.wakes.len() < budget as usize;
        session.wakes.extend(allowed.then_some(now));
        allowed
    }

    /// Makes `slot` the reminder's one pending slot.
    /// A slot that is already held is kept instead, so its lateness keeps growing.
    pub(super) fn defer(&mut self, id: ReminderId, slot: Timestamp, until: PendingUntil) {
        let Some(reminder) = self.state.reminders.get(id) else { return };
        if reminder.pending.is_some_and(|pending| pending.until == until && until != PendingUntil::CatchUpHasRoom) {
            return self.count_missed(id, slot, 1, "an earlier slot is still held");
        }
        self.drop_pending(id, "a later slot took its place");
        let Some(reminder) = self.state.reminders.edit(id) else { return };
        reminder.pending = Some(Pending { slot, until });
        let message = format!("reminder {} {}", reminder.name, until.describe());
        if until == PendingUntil::CatchUpHasRoom {
            self.index.awaiting_catch_up.insert(id);
        }
        let kind = if until.is_held() { EventKind::ReminderHeld } else { EventKind::ReminderQueued };
        self.record(entry(kind, message).reminder(id).slot(slot));
    }

    pub(in crate::engine) fn take_pending(&mut self, id: ReminderId) -> Option<Pending> {
        self.index.awaiting_catch_up.remove(&id);
        let pending = self.state.reminders.edit(id)?.pending.take()?;
        self.wake_fire_waiters(pending);
        Some(pending)
    }

    pub(in crate::engine) fn drop_pending(&mut self, id: ReminderId, why: &str) {
        if let Some(pending) = self.take_pending(id) {
            self.count_missed(id, pending.slot, 1, why);
        }
    }
}

impl PendingUntil {
    /// Whether the slot fires only on an operator's retry, or once the wake budget has room again.
    pub(in crate::engine) fn is_held(self) -> bool {
        matches!(self, Self::Retried | Self::BudgetOrRetry)
    }

    pub(in crate::engine) fn describe(self) -> &'static str {
        match self {
            Self::SessionIsFree => "is queued behind its session's run",
            Self::CatchUpHasRoom => "waits its turn to catch up",
            Self::FleetAnswers { .. } => "waits for the fleet",
            Self::Retried => "is held until a retry, since its session is cold",
            Self::BudgetOrRetry => "is held until a retry, since its session has used its wake budget",
        }
    }
}
