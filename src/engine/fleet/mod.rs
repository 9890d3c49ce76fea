//! The engine's side of the fleet. What it asks for follows from its records, and answers come in as reports.
//!
//! No answer ends a run that has started, and the lack of one frees nothing.

mod asks;
mod locks;
mod reminders;
mod slots;

use std::collections::VecDeque;

use super::Engine;
use super::runs::ending::StopRequest;
use super::state::journal::entry;
use crate::model::{
    Answer, AskId, ClaimId, Error, EventKind, FleetReport, LimitsPatch, Name, Outcome, Phase, Result, RevokeCause,
    Revoked, RunId, describe_hold, is_fleet_lock,
};

/// What the engine knows of its fleet. None of it is stored.
#[derive(Debug, Default)]
pub(super) struct Membership {
    /// `None` if the config has no `[fleet]`.
    pub box_name: Option<Name>,
    /// Why nothing can be granted at the moment.
    obstacle: Option<String>,
    /// The asks for slots that the latest answer called early.
    early: Vec<AskId>,
    /// Why the latest waits for fleet locks were given up, so that each waiter can be told.
    given_up: VecDeque<(ClaimId, String)>,
}

impl Engine {
    pub fn is_in_fleet(&self) -> bool {
        self.fleet.box_name.is_some()
    }

    pub(super) fn set_fleet(&mut self, box_name: Option<Name>) {
        if self.fleet.box_name != box_name {
            self.fleet.box_name = box_name;
            self.mark_shared_rows_dirty();
        }
    }

    pub(super) fn require_fleet(&self, what: &str) -> Result<()> {
        let refusal =
            || Error::refused(format!("{what} needs a fleet, and config.toml has no [fleet] that can be used"));
        self.is_in_fleet().then_some(()).ok_or_else(refusal)
    }

    /// A fleet lock is never made local.
    pub(super) fn refuse_fleet_locks_without_fleet(&self, limits: &LimitsPatch) -> Result<()> {
        let locks = limits.locks.as_ref().or(self.defaults.locks.as_ref());
        let shared = locks.into_iter().flatten().find(|lock| is_fleet_lock(lock));
        shared.map_or(Ok(()), |lock| self.require_fleet(&format!("lock {lock}")))
    }

    pub(super) fn fleet_obstacle(&self) -> Option<&str> {
        let has_none = !self.is_in_fleet() && !self.read_only;
        has_none.then_some("config.toml has no [fleet]").or(self.fleet.obstacle.as_deref())
    }

    pub(super) fn apply_fleet_report(&mut self, report: FleetReport) {
        let obstacle = match &report {
            FleetReport::Answered(answer) => {
                answer.is_quiet.then(|| "the fleet's database has just come back".to_owned())
            }
            FleetReport::Failed(cause) => Some(format!("the fleet's database can't be used: {cause}")),
        };
        if self.fleet.obstacle != obstacle {
            self.fleet.obstacle = obstacle;
            self.mark_shared_rows_dirty();
        }
        match report {
            FleetReport::Answered(answer) => self.apply_answer(&answer),
            // A waiter that may be gone by now must not get a holder ended.
            FleetReport::Failed(_) => self.count_waiters_elsewhere(&[]),
        }
    }

    fn apply_answer(&mut self, answer: &Answer) {
        answer.revoked.iter().for_each(|revoked| self.revoke(revoked));
        self.apply_lock_answers(answer);
        self.apply_slot_answers(answer);
    }

    pub(super) fn mark_shared_rows_dirty(&mut self) {
        for id in self.state.reminders.ids_where(|reminder| reminder.fleet.is_some()) {
            self.state.reminders.mark_dirty(id);
        }
        for token in self.state.leases.ids_where(|lease| lease.fleet.is_some()) {
            let run = self.state.leases.edit_in_memory(token).and_then(|lease| lease.holder.run);
            run.into_iter().for_each(|run| self.state.runs.mark_dirty(run));
        }
    }

    /// The holder is flagged, and left running.
    fn revoke(&mut self, Revoked { name, token, cause }: &Revoked) {
        let why = match cause {
            RevokeCause::Takeover => "it was taken over while this box was silent",
            RevokeCause::Operator => "an operator revoked it while this box was silent",
            RevokeCause::Conflict => "the database gave it to another box too, whose token is higher",
        };
        let warning = format!("{} is revoked, so another may run: {why}", describe_hold(name));
        if let Some(lease) = self.state.leases.get(*token).filter(|lease| lease.fleet.is_some()) {
            lease.holder.run.into_iter().for_each(|run| self.flag_as_revoked(run, &warning));
            self.free_lease(*token, EventKind::LockRevoked, why);
        }
        for id in self.state.runs.ids_where(|run| run.origin.fleet_guard().is_some_and(|guard| guard.token == *token)) {
            self.state.runs.update(id, |run| run.origin.fleet.iter_mut().for_each(|guard| guard.is_revoked = true));
            self.flag_as_revoked(id, &warning);
            self.record(entry(EventKind::LockRevoked, &warning).run(id));
            // A retry that has not started is no work yet, and must not start without the guard.
            if self.state.runs.get(id).is_some_and(|run| run.phase == Phase::Queued) {
                self.stop_run(
                    id,
                    StopRequest::new(Outcome::Terminated, "revoked", "its guard was revoked before it started"),
                );
            }
        }
    }

    fn flag_as_revoked(&mut self, id: RunId, warning: &str) {
        self.state.runs.update(id, |run| run.revoked = Some(warning.to_owned()));
    }
}
