//! Fleet locks: a claim waits for the database's answer, and its lease has the database's token.

use crate::engine::Engine;
use crate::engine::state::fleet_records::{FleetClaim, FleetLease};
use crate::engine::state::records::Claim;
use crate::model::{Answer, AskId, Awake, Blocked, ClaimId, Error, Hold, Name, Span, is_fleet_lock};

/// Even a claim that is not to wait gets this long for the database's first answer.
const ANSWER_TIME: Span = Span::secs(4);
const REMEMBERED_REFUSALS: usize = 256;

impl FleetClaim {
    pub(in crate::engine) fn of(locks: &[Name], takeover: Option<Span>) -> Option<Self> {
        let takeover = takeover.filter(|after| *after != Span::NEVER);
        locks.iter().any(|lock| is_fleet_lock(lock.as_str())).then_some(Self {
            takeover,
            is_try: false,
            obstacle: None,
        })
    }
}

impl Claim {
    pub(in crate::engine) fn deadline(&self) -> Awake {
        match &self.fleet {
            Some(FleetClaim { obstacle: None, .. }) => self.until + ANSWER_TIME,
            _ => self.until,
        }
    }
}

impl Engine {
    pub(super) fn apply_lock_answers(&mut self, answer: &Answer) {
        for id in self.state.claims.ids_where(|claim| claim.fleet.is_some()) {
            self.grant_if_held(id, &answer.holds);
        }
        answer.blocked.iter().for_each(|blocked| self.note_obstacle(blocked));
        self.count_waiters_elsewhere(&answer.holds);
    }

    fn grant_if_held(&mut self, id: ClaimId, holds: &[Hold]) {
        let ask = AskId::from(id);
        let token = |lock: &Name| {
            let hold = holds.iter().find(|hold| hold.ask == ask && hold.name == lock.as_str())?;
            (self.lease_on(lock).is_none() && self.state.leases.get(hold.token).is_none()).then_some(hold.token)
        };
        let tokens =
            self.state.claims.get(id).and_then(|claim| claim.locks.iter().map(token).collect::<Option<Vec<_>>>());
        if let Some(tokens) = tokens
            && let Some(claim) = self.dequeue(id)
        {
            let takeover = claim.fleet.as_ref().and_then(|fleet| fleet.takeover);
            self.grant_tokens(&claim, tokens, Some(FleetLease { ask, takeover, waiters_elsewhere: 0 }));
        }
    }

    fn note_obstacle(&mut self, Blocked { ask, behind }: &Blocked) {
        let obstacle = match behind {
            Some(hold) => format!("lock {} is held by {}", hold.name, hold.describe_holder()),
            None => self.fleet_obstacle().unwrap_or("others asked first").to_owned(),
        };
        if let Some(fleet) = self.state.claims.edit_in_memory(ClaimId(ask.0)).and_then(|claim| claim.fleet.as_mut()) {
            fleet.obstacle = Some(obstacle);
        }
    }

    pub(super) fn count_waiters_elsewhere(&mut self, holds: &[Hold]) {
        let changed = self.state.leases.iter().filter_map(|(token, lease)| {
            let before = lease.fleet?.waiters_elsewhere;
            let count = holds.iter().find(|hold| hold.token == token).map_or(0, |hold| hold.waiters_elsewhere);
            (count != before).then_some((token, count))
        });
        for (token, count) in changed.collect::<Vec<_>>() {
            let Some(lease) = self.state.leases.edit_in_memory(token) else { continue };
            lease.fleet.iter_mut().for_each(|fleet| fleet.waiters_elsewhere = count);
            lease.holder.run.into_iter().for_each(|run| self.state.runs.mark_dirty(run));
        }
    }

    /// A claim may not wait if it has no time left, or if its claimant holds a lock.
    /// No box sees the waits of all, so none could find a cycle among them. There is none if no holder waits.
    pub(in crate::engine) fn mark_as_try_if_it_may_not_wait(&mut self, id: ClaimId) {
        let now = self.now.awake;
        let may_not_wait = |claim: &Claim| claim.fleet.is_some() && (claim.until <= now || self.holds_any(claim));
        if self.state.claims.get(id).is_some_and(may_not_wait) {
            self.state.claims.update(id, |claim| {
                claim.until = claim.until.min(now);
                claim.fleet.iter_mut().for_each(|fleet| fleet.is_try = true);
            });
        }
    }

    /// Whether it has a waiter, and the database can grant it. Only then may an overdue holder be ended.
    pub(in crate::engine) fn is_wanted_in_fleet(&self, lock: &Name, lease: &FleetLease) -> bool {
        let waits =
            |id: ClaimId| self.state.claims.get(id).and_then(|it| it.fleet.as_ref()).is_some_and(|it| !it.is_try);
        self.fleet_obstacle().is_none()
            && (lease.waiters_elsewhere > 0 || self.index.claims_on.of(lock).into_iter().any(waits))
    }

    pub(in crate::engine) fn remember_why_given_up(&mut self, id: ClaimId) {
        let Some(claim @ Claim { fleet: Some(fleet), .. }) = self.state.claims.get(id) else { return };
        let obstacle =
            self.fleet_obstacle().or(fleet.obstacle.as_deref()).unwrap_or("the fleet's database did not answer");
        let rule =
            if self.holds_any(claim) { "; whoever holds a lock may try a fleet lock, but not wait for it" } else { "" };
        let why = format!("gave up waiting: {obstacle}{rule}");
        self.fleet.given_up.push_front((id, why));
        self.fleet.given_up.truncate(REMEMBERED_REFUSALS);
    }

    pub(in crate::engine) fn why_given_up(&self, id: ClaimId) -> Option<Error> {
        self.fleet.given_up.iter().find(|(claim, _)| *claim == id).map(|(_, why)| Error::refused(why))
    }
}
