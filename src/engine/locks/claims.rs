//! The queue for locks: who waits, in which order they are served, and which waits are refused.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::engine::runs::ending::StopRequest;
use crate::engine::state::fleet_records::FleetClaim;
use crate::engine::state::records::{Claim, Holder, Run, next};
use crate::engine::{Engine, Topic};
use crate::model::{
    ClaimId, Error, LimitsPatch, LockRequest, Name, Outcome, Phase, ProcessId, Result, RunId, Span, Token,
};
use crate::verdict::Rule;

const MAX_WAITERS: usize = 10_000;
const MAX_NESTING: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ClaimStatus {
    Granted(Token),
    Queued(ClaimId),
}

impl Engine {
    pub fn acquire(&mut self, request: &LockRequest, process: Option<ProcessId>) -> Result<ClaimStatus> {
        let holder = Holder { run: request.run, process };
        let limits = match holder.run {
            Some(id) if self.run(id)?.phase == Phase::Queued || self.run(id)?.stop.is_some() => {
                return Err(Error::refused(format!("run {id} is not running, so it gets no lock")));
            }
            Some(id) => self.run(id)?.limits.clone(),
            None if holder.process.is_some() => self.defaults.resolve(false),
            None => return Err(Error::invalid("a lock needs a holder: give a run, a pid or both")),
        };
        if request.max_hold == Some(Span::ZERO) {
            return Err(Error::invalid("max-hold must be more than 0; write \"never\" for no limit"));
        }
        if request.within.len() > MAX_NESTING {
            return Err(Error::too_large(format!("locks can be nested at most {MAX_NESTING} deep")));
        }
        let asked = LimitsPatch {
            locks: Some(vec![request.lock.to_string()]),
            takeover: request.takeover,
            ..LimitsPatch::default()
        };
        asked.check().and_then(|()| self.refuse_fleet_locks_without_fleet(&asked))?;
        if let Some(token) = self.held_by(&request.lock, &holder, &request.within) {
            return Ok(ClaimStatus::Granted(token));
        }
        // A client that asks again after losing its connection keeps its place.
        let own = |id: &ClaimId| self.state.claims.get(*id).is_some_and(|claim| claim.holder == holder);
        if let Some(id) = self.index.claims_on.of(&request.lock).into_iter().find(own) {
            return Ok(ClaimStatus::Queued(id));
        }
        if self.index.claims_on.count(&request.lock) >= MAX_WAITERS {
            return Err(Error::too_large(format!("{MAX_WAITERS} already wait for lock {}", request.lock)));
        }
        let claim = Claim {
            locks: vec![request.lock.clone()],
            holder,
            within: request.within.clone(),
            max_hold: request.max_hold.unwrap_or(limits.max_hold),
            max_hold_is_set: request.max_hold.is_some() || limits.max_hold_is_set,
            until: self.now.awake + request.wait_for.unwrap_or(limits.max_wait),
            starts_run: false,
            fleet: FleetClaim::of(std::slice::from_ref(&request.lock), request.takeover.or(limits.takeover)),
        };
        if self.holds_any(&claim) {
            self.refuse_deadlock(&claim.locks, &claim.holder, &claim.within)?;
        }
        if self.can_grant(&claim, |lock| self.is_wanted(lock)) {
            self.grant(&claim);
            Ok(ClaimStatus::Granted(Token(self.state.counters.token)))
        } else if claim.deadline() <= self.now.awake {
            Err(self.still_held(&request.lock))
        } else {
            Ok(ClaimStatus::Queued(self.enqueue(claim)))
        }
    }

    /// The result of a queued claim, or `None` while it is still queued.
    pub fn claim_result(&self, id: ClaimId, lock: &Name, holder: &Holder) -> Option<Result<Token>> {
        if self.state.claims.get(id).is_some() {
            return None;
        }
        Some(self.held_by(lock, holder, &[]).ok_or_else(|| {
            let ended = holder.run.and_then(|run| self.run(run).err());
            let deadlock = || self.refuse_deadlock(std::slice::from_ref(lock), holder, &[]).err();
            ended.or_else(|| self.why_given_up(id)).or_else(deadlock).unwrap_or_else(|| self.still_held(lock))
        }))
    }

    fn still_held(&self, lock: &Name) -> Error {
        match self.lease_on(lock) {
            Some((_, lease)) => Error::refused(format!(
                "gave up waiting: lock {lock} is held by {}",
                self.describe_holder(&lease.holder)
            )),
            None => Error::refused(format!("gave up waiting for lock {lock}, which others asked for first")),
        }
    }

    pub(in crate::engine) fn is_wanted(&self, lock: &Name) -> bool {
        match self.lease_on(lock).and_then(|(_, lease)| lease.fleet) {
            Some(lease) => self.is_wanted_in_fleet(lock, &lease),
            None => self.waiters(lock) > 0,
        }
    }

    pub(in crate::engine) fn waiters(&self, lock: &Name) -> usize {
        let elsewhere =
            self.lease_on(lock).and_then(|(_, lease)| lease.fleet).map_or(0, |fleet| fleet.waiters_elsewhere);
        self.index.claims_on.count(lock) + elsewhere as usize
    }

    /// Whether all the claim's locks are free and no earlier waiter has reserved any. A claimant that already holds a
    /// lock ignores reservations, since the earlier waiter may be waiting for that very lock.
    fn can_grant(&self, claim: &Claim, is_reserved: impl Fn(&Name) -> bool) -> bool {
        let all_are_free = claim.locks.iter().all(|lock| self.lease_on(lock).is_none());
        claim.fleet.is_none() && all_are_free && (!claim.locks.iter().any(is_reserved) || self.holds_any(claim))
    }

    pub(in crate::engine) fn claim_for_run(&mut self, id: RunId) {
        let Some(run @ Run { limits, .. }) = self.state.runs.get(id) else { return };
        let claim = Claim {
            locks: limits.locks.clone(),
            holder: Holder { run: Some(id), process: None },
            within: Vec::new(),
            max_hold: limits.max_hold,
            max_hold_is_set: limits.max_hold_is_set,
            until: run.queued_until(self.now.awake),
            starts_run: true,
            fleet: FleetClaim::of(&limits.locks, limits.takeover),
        };
        if self.can_grant(&claim, |lock| self.is_wanted(lock)) {
            self.grant(&claim);
        } else {
            self.enqueue(claim);
        }
    }

    fn enqueue(&mut self, claim: Claim) -> ClaimId {
        let id = ClaimId(next(&mut self.state.counters.other));
        self.watch_process(claim.holder.process.as_ref());
        self.index.add_claim(id, &claim);
        self.on_queue_change(&claim, 1);
        self.state.claims.insert(id, claim);
        self.mark_as_try_if_it_may_not_wait(id);
        id
    }

    pub(in crate::engine) fn dequeue(&mut self, id: ClaimId) -> Option<Claim> {
        let claim = self.state.claims.remove(id)?;
        self.unwatch_process(claim.holder.process.as_ref());
        self.index.remove_claim(id, &claim);
        self.index.must_check_queue = true;
        self.on_queue_change(&claim, -1);
        self.out.topics.insert(Topic::Claim(id));
        Some(claim)
    }

    /// Marks the affected records: a wait pauses its run's limits, and may cause an overdue holder to be ended.
    fn on_queue_change(&mut self, claim: &Claim, delta: i32) {
        for token in claim.locks.iter().filter_map(|lock| self.index.leases.exact(lock.as_str())) {
            if let Some(holder) = self.state.leases.edit_in_memory(token).and_then(|lease| lease.holder.run) {
                self.state.runs.mark_dirty(holder);
            }
        }
        if let Some(run) = claim.holder.run.and_then(|run| self.state.runs.edit(run))
            && !claim.starts_run
        {
            run.lock_waits.count(delta, self.now.awake);
        }
    }

    /// Grants queued claims in order, until none can be granted.
    pub(in crate::engine) fn serve_claims(&mut self) {
        while std::mem::take(&mut self.index.must_check_queue) {
            let mut reserved = BTreeSet::new();
            let mut taken = BTreeSet::new();
            let mut served = Vec::new();
            for (id, claim) in self.state.claims.iter() {
                let is_too_late = claim.locks.iter().any(|lock| taken.contains(lock));
                if !is_too_late && self.can_grant(claim, |lock| reserved.contains(lock)) {
                    taken.extend(&claim.locks);
                    served.push(id);
                } else {
                    reserved.extend(&claim.locks);
                }
            }
            for id in served {
                if let Some(claim) = self.dequeue(id) {
                    self.grant(&claim);
                }
            }
        }
    }

    pub(in crate::engine) fn drop_claims_of(&mut self, run: RunId) {
        for claim in self.index.claims_of.of(&run) {
            self.dequeue(claim);
        }
    }

    pub(in crate::engine) fn give_up_claim(&mut self, id: ClaimId) {
        self.remember_why_given_up(id);
        let Some(Claim { holder: Holder { run: Some(run), .. }, starts_run: true, .. }) = self.dequeue(id) else {
            return;
        };
        self.stop_run(
            run,
            StopRequest::new(Outcome::TimedOut, Rule::MaxWait.as_str(), "it waited too long for its locks"),
        );
    }
}
