//! Which limits a run gets, and how an operator changes them.

use super::watchdog::{exceeded_cap_of, expected_end};
use crate::engine::Engine;
use crate::engine::state::journal::entry;
use crate::engine::state::records::{Lease, Reminder, Session};
use crate::model::{Done, EventKind, Limits, LimitsPatch, Millis, Phase, ReminderId, Result, RunId, SessionId, Span};

impl Engine {
    /// What is `given` wins over the reminder's limits, then the session's, then the defaults.
    pub(in crate::engine) fn limits_for(
        &self,
        session: SessionId,
        reminder: Option<ReminderId>,
        given: &LimitsPatch,
    ) -> Limits {
        let reminder = reminder.and_then(|id| self.state.reminders.get(id));
        let mut limits = reminder.map_or_else(|| given.clone(), |reminder| given.or(&reminder.limits));
        // A one-off `run` in a reminder's own session must not change how the reminder's runs end.
        let inherits = |session: &&Session| session.declared || reminder.is_none_or(|reminder| !reminder.owns_session);
        if let Some(session) = self.state.sessions.get(session).filter(inherits) {
            limits = limits.or(&session.limits);
        }
        // If the session got its command from a reminder, that reminder's locks and limits apply, whoever starts it.
        if let Some(supplier) =
            self.reminder_supplying_command(session).filter(|_| reminder.is_none_or(|own| own.launch.is_none()))
        {
            limits = limits.or(&supplier.limits);
        }
        let mut limits = limits.or(&self.defaults).resolve(reminder.is_some());
        if let Some(session) = self.state.sessions.get(session) {
            session.history.extend_stall_from_history(&mut limits);
        }
        limits
    }

    /// The reminder whose command the session runs as its own.
    pub(super) fn reminder_supplying_command(&self, session: SessionId) -> Option<&Reminder> {
        let launch = self.state.sessions.get(session)?.launch?;
        self.reminders_in(session).map(|(_, reminder)| reminder).find(|reminder| reminder.launch == Some(launch))
    }

    /// The time until the session's run would be ended under `patch`, if that is sooner than under its current limits.
    pub(in crate::engine) fn earlier_end(&self, id: SessionId, patch: &LimitsPatch) -> Option<(RunId, Millis)> {
        let id = self.state.sessions.get(id)?.run?;
        let mut run = self.state.runs.get(id).filter(|run| run.phase == Phase::Active)?.clone();
        run.limits.adjust(patch);
        let leases: Vec<_> = self
            .leases_of(id)
            .map(|lease| Lease {
                max_hold: patch.max_hold.unwrap_or(lease.max_hold),
                max_hold_is_set: lease.max_hold_is_set || patch.max_hold.is_some(),
                ..lease.clone()
            })
            .collect();
        let wanted = leases.iter().map(|lease| (lease, self.is_wanted(&lease.lock)));
        let is_over_cap = exceeded_cap_of(&run).is_some();
        let ends_at =
            if is_over_cap { self.now.awake } else { expected_end(&run.facts(wanted).limits(), run.judged_at)? };
        let left = ends_at.since(self.now.awake);
        self.ends_in(id, self.now.awake).is_none_or(|before| left < before).then_some((id, left))
    }

    pub(in crate::engine) fn extend(&mut self, id: RunId, by: Span) -> Result<Done> {
        let now = self.now.awake;
        if let Some(run) = self.state.runs.edit(id) {
            run.extension += by.finite().unwrap_or(Millis(u64::MAX));
            run.spared_until = run.spared_until.max(now) + by;
        }
        for claim in self.index.claims_of.of(&id) {
            self.state.claims.update(claim, |claim| claim.until = claim.until + by);
            self.mark_as_try_if_it_may_not_wait(claim);
        }
        let message = match (by.finite(), self.ends_in(id, now)) {
            (Some(_), Some(left)) => {
                format!("gave {} {by} more; if nothing changes it is ended in {left}", self.describe_run(id)?)
            }
            (Some(_), None) => format!("gave {} {by} more", self.describe_run(id)?),
            (None, _) => format!("{} will not be ended automatically", self.describe_run(id)?),
        };
        self.record(entry(EventKind::RunExtended, &message).run(id));
        Ok(Done::with_message(message))
    }

    /// Changes the limits of the session, of its run, and of any reminder that owns the session or started that run.
    pub(in crate::engine) fn set_limits(&mut self, id: SessionId, patch: &LimitsPatch) -> Result<Done> {
        let run = self.session(id)?.run;
        let running_for = run.and_then(|run| self.state.runs.get(run)?.origin.reminder);
        let affected = self.reminders_in(id).filter(|(id, reminder)| reminder.owns_session || Some(*id) == running_for);
        for id in affected.map(|(id, _)| id).collect::<Vec<_>>() {
            self.state.reminders.update(id, |reminder| reminder.limits = patch.or(&reminder.limits));
        }
        self.state.sessions.update(id, |session| session.limits = patch.or(&session.limits));
        if let Some(record) = run.and_then(|run| self.state.runs.edit(run)).filter(|run| run.phase != Phase::Stopping) {
            record.limits.adjust(patch);
        }
        if let Some(run) = run {
            self.adjust_locks_of(run, patch);
        }
        let (limits, _) = self.settings(id)?;
        let message = format!("changed the limits of {}; a run is {}", self.session(id)?.name, limits.ending());
        self.record(entry(EventKind::SessionChanged, &message).session(id));
        Ok(Done::with_message(message))
    }

    /// Updates the copies of the run's limits in its leases and claims. A queued run's new `max_wait` counts from now.
    fn adjust_locks_of(&mut self, run: RunId, patch: &LimitsPatch) {
        for token in self.index.leases_of.of(&run) {
            if let Some((lease, max_hold)) = self.state.leases.edit(token).zip(patch.max_hold) {
                lease.max_hold = max_hold;
                lease.max_hold_is_set = true;
                lease.overdue = false;
            }
            if let Some((lease, after)) =
                self.state.leases.edit(token).and_then(|lease| lease.fleet.as_mut()).zip(patch.takeover)
            {
                lease.takeover = Some(after);
            }
        }
        let until = patch.max_wait.and(self.state.runs.get(run)).map(|run| run.queued_until(self.now.awake));
        for id in self.index.claims_of.of(&run) {
            self.state.claims.update(id, |claim| {
                claim.max_hold = patch.max_hold.unwrap_or(claim.max_hold);
                claim.max_hold_is_set |= patch.max_hold.is_some();
                claim.fleet.iter_mut().for_each(|fleet| fleet.takeover = patch.takeover.or(fleet.takeover));
                claim.until = until.filter(|_| claim.starts_run).unwrap_or(claim.until);
            });
        }
    }
}
