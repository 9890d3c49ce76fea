//! Derives all that the box holds or wants from the records.

use crate::engine::Engine;
use crate::engine::reminders::slots::{MAX_CATCH_UP_RUNS, ON_TIME};
use crate::engine::state::records::{Holder, Pending, PendingUntil, Reminder};
use crate::model::{
    AskId, Asks, Declaration, HolderFacts, LimitsPatch, ListedHold, LockAsk, ReminderId, Schedule, SlotAsk, Span,
    Terms, Timestamp, guard_name,
};

impl Engine {
    /// The driver passes this on only after a commit, so the fleet never learns of what a crash could undo.
    pub fn asks(&self) -> Asks {
        let state = &self.state;
        let guards = state.runs.iter().filter_map(|(id, run)| {
            let guard = run.origin.fleet_guard()?;
            let holder = Holder { run: Some(id), process: None };
            let terms = self.terms(guard.ask, run.limits.takeover, &holder, Span::NEVER);
            Some(ListedHold { name: guard_name(guard.reminder.as_str()), token: guard.token, terms })
        });
        let leases = state.leases.iter().filter_map(|(token, lease)| {
            let fleet = lease.fleet?;
            let terms = self.terms(fleet.ask, fleet.takeover, &lease.holder, lease.max_hold);
            Some(ListedHold { name: lease.lock.to_string(), token, terms })
        });
        let locks = state.claims.iter().filter_map(|(id, claim)| {
            let fleet = claim.fleet.as_ref()?;
            let terms = self.terms(id.into(), fleet.takeover, &claim.holder, claim.max_hold);
            Some(LockAsk { names: claim.locks.iter().map(ToString::to_string).collect(), is_try: fleet.is_try, terms })
        });
        Asks {
            reminders: state.reminders.iter().filter_map(|(_, reminder)| self.declaration(reminder)).collect(),
            holds: guards.chain(leases).collect(),
            slots: self.slot_asks(),
            locks: locks.collect(),
            withdrawn: Vec::new(),
            keeps_before: state.runs.iter().filter_map(|(_, run)| run.origin.recovered_at).max(),
        }
    }

    fn terms(&self, ask: AskId, takeover: Option<Span>, holder: &Holder, max_hold: Span) -> Terms {
        let run = holder.run.and_then(|run| self.state.runs.get(run));
        let holder = HolderFacts {
            session: run.and_then(|run| self.state.sessions.get(run.session)).map(|session| session.name.to_string()),
            run: holder.run.map(|run| run.to_string()),
            pid: holder.process.as_ref().map(|process| process.pid),
            max_hold_ms: max_hold.finite(),
        };
        Terms { ask, takeover_ms: takeover.and_then(Span::finite), holder }
    }

    /// A box that has archived the session takes no part.
    fn declaration(&self, reminder: &Reminder) -> Option<Declaration> {
        let shared = reminder.fleet.as_ref()?;
        self.state.sessions.get(reminder.session).filter(|session| !session.archived)?;
        Some(Declaration {
            name: reminder.name.to_string(),
            schedule: reminder.schedule.clone()?,
            paused: reminder.paused,
            history: shared.history.clone(),
        })
    }

    /// After an outage, only as many late slots are asked for as may catch up at once.
    fn slot_asks(&self) -> Vec<SlotAsk> {
        let all = self.state.reminders.iter().filter_map(|(id, reminder)| self.slot_ask(id, reminder));
        let (late, on_time): (Vec<_>, Vec<_>) = all.partition(|ask| !ask.by_operator && self.is_late(ask.at));
        let room = MAX_CATCH_UP_RUNS.saturating_sub(self.index.catch_up_runs.len());
        on_time.into_iter().chain(late.into_iter().take(room)).collect()
    }

    pub(super) fn is_late(&self, slot: Timestamp) -> bool {
        self.now.wall.since(slot) > ON_TIME
    }

    fn slot_ask(&self, id: ReminderId, reminder: &Reminder) -> Option<SlotAsk> {
        let Pending { slot, until: PendingUntil::FleetAnswers { ask, by_operator } } = reminder.pending? else {
            return None;
        };
        let can_expire = !by_operator && !matches!(reminder.schedule, Some(Schedule::At(_)));
        let takeover = self.limits_for(reminder.session, Some(id), &LimitsPatch::default()).takeover;
        Some(SlotAsk {
            reminder: reminder.name.to_string(),
            at: slot,
            by_operator,
            expires_at: reminder.catch_up.finite().filter(|_| can_expire).map(|limit| slot + limit.max(ON_TIME)),
            terms: self.terms(ask, takeover, &Holder { run: None, process: None }, Span::NEVER),
        })
    }
}
