//! Named leases and the queue for them. There are never two holders.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::journal::entry;
use super::records::{Claim, Holder, Lease, next};
use super::runs::Order;
use super::verdict::Rule;
use super::{Effect, Engine, Topic};
use crate::model::{
    Awake, ClaimId, Error, EventKind, LockRequest, Name, Outcome, Phase, ProcessId, Result, RowKind, RunId, Span, Token,
};

const MAX_WAITERS: usize = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Claimed {
    Granted(Token),
    Queued(ClaimId),
}

/// Whether the lease is the asker's own, its run's, or one that an ancestor holds for it.
fn holds(asker: &Holder, within: &[Token], token: Token, lease: &Lease) -> bool {
    let by_its_run = lease.holder.process.is_none() && lease.holder.run == asker.run;
    lease.holder == *asker || by_its_run || within.contains(&token)
}

impl Engine {
    pub fn acquire(&mut self, asked: &LockRequest, process: Option<ProcessId>) -> Result<Claimed> {
        let holder = Holder { run: asked.run, process };
        let limits = match holder.run {
            Some(id) if self.run(id)?.phase == Phase::Queued || self.run(id)?.stop.is_some() => {
                return Err(Error::refused(format!("run {id} is not running, so it gets no lock")));
            }
            Some(id) => self.run(id)?.limits.clone(),
            None if holder.process.is_some() => self.defaults.resolve(false),
            None => return Err(Error::invalid("a lock needs a holder: give a run, a pid or both")),
        };
        if asked.max_hold == Some(Span::ZERO) {
            return Err(Error::invalid("max-hold must be more than 0; write never for no limit"));
        }
        if let Some(token) = self.held_by(&asked.lock, &holder, &asked.within) {
            return Ok(Claimed::Granted(token));
        }
        // A client that asks again after losing its connection keeps its place.
        let own = |id: &ClaimId| self.state.claims.get(*id).is_some_and(|claim| claim.holder == holder);
        if let Some(id) = self.index.claims_on.of(&asked.lock).into_iter().find(own) {
            return Ok(Claimed::Queued(id));
        }
        if self.index.claims_on.count(&asked.lock) >= MAX_WAITERS {
            return Err(Error::too_large(format!("{MAX_WAITERS} already wait for lock {}", asked.lock)));
        }
        let claim = Claim {
            locks: vec![asked.lock.clone()],
            holder: holder.clone(),
            within: asked.within.clone(),
            max_hold: asked.max_hold.unwrap_or(limits.max_hold),
            max_hold_is_set: asked.max_hold.is_some() || limits.max_hold_is_set,
            until: self.now.awake + asked.wait_for.unwrap_or(limits.max_wait),
            starts_run: false,
        };
        self.refuse_deadlock(&claim)?;
        let gives_up_at_once = claim.until <= self.now.awake;
        let id = self.enqueue(claim);
        match self.held_by(&asked.lock, &holder, &asked.within) {
            Some(token) => Ok(Claimed::Granted(token)),
            None if gives_up_at_once => {
                self.dequeue(id);
                Err(self.still_held(&asked.lock))
            }
            None => Ok(Claimed::Queued(id)),
        }
    }

    /// How a wait came out, or `None` while it goes on.
    pub fn claim_result(&self, id: ClaimId, lock: &Name, holder: &Holder) -> Option<Result<Token>> {
        if self.state.claims.get(id).is_some() {
            return None;
        }
        let ended = holder.run.and_then(|run| self.run(run).err());
        Some(self.held_by(lock, holder, &[]).ok_or_else(|| ended.unwrap_or_else(|| self.still_held(lock))))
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

    fn lease_on(&self, lock: &Name) -> Option<(Token, &Lease)> {
        let token = self.index.leases.exact(lock.as_str())?;
        Some((token, self.state.leases.get(token)?))
    }

    fn held_by(&self, lock: &Name, asker: &Holder, within: &[Token]) -> Option<Token> {
        self.lease_on(lock).filter(|(token, lease)| holds(asker, within, *token, lease)).map(|(token, _)| token)
    }

    /// Succeeds only for the lock's current token.
    pub fn check_token(&self, lock: &Name, token: Token) -> Result<()> {
        match self.lease_on(lock) {
            Some((current, _)) if current == token => Ok(()),
            _ => Err(Error::refused(format!("token {token} does not hold lock {lock}: it was released or revoked"))),
        }
    }

    pub fn release(&mut self, lock: &Name, token: Token) -> Result<()> {
        self.check_token(lock, token)?;
        self.free_lease(token, EventKind::LockReleased, "its holder released it");
        Ok(())
    }

    pub fn is_leased(&self, token: Token) -> bool {
        self.state.leases.get(token).is_some()
    }

    /// Follows who waits for whom, from the wanted lock. Reaching one of the asker's own is a cycle.
    fn refuse_deadlock(&self, asker: &Claim) -> Result<()> {
        if !self.holds_any(asker) {
            return Ok(());
        }
        let (mut wanted, mut seen) = (asker.locks.clone(), BTreeSet::new());
        while let Some(lock) = wanted.pop() {
            let Some((token, lease)) = self.lease_on(&lock).filter(|(token, _)| seen.insert(*token)) else { continue };
            if holds(&asker.holder, &asker.within, token, lease) {
                return Err(Error::refused(format!(
                    "that wait would deadlock: the holder waits for lock {lock}, which you hold"
                )));
            }
            let its_waits =
                self.state.claims.iter().filter(|(_, claim)| holds(&claim.holder, &claim.within, token, lease));
            wanted.extend(its_waits.flat_map(|(_, claim)| claim.locks.clone()));
        }
        Ok(())
    }

    fn holds_any(&self, claim: &Claim) -> bool {
        let own = |token: Token| {
            self.state.leases.get(token).is_some_and(|lease| holds(&claim.holder, &claim.within, token, lease))
        };
        match claim.holder.run {
            Some(run) => self.index.leases_of.of(&run).into_iter().chain(claim.within.iter().copied()).any(own),
            None => self.state.leases.iter().any(|(token, _)| own(token)),
        }
    }

    pub(super) fn claim_for_run(&mut self, id: RunId) {
        let Some(limits) = self.state.runs.get(id).map(|run| &run.limits) else { return };
        self.enqueue(Claim {
            locks: limits.locks.clone(),
            holder: Holder { run: Some(id), process: None },
            within: Vec::new(),
            max_hold: limits.max_hold,
            max_hold_is_set: limits.max_hold_is_set,
            until: self.now.awake + limits.max_wait,
            starts_run: true,
        });
    }

    fn enqueue(&mut self, claim: Claim) -> ClaimId {
        let id = ClaimId(next(&mut self.state.counters.other));
        let uncontested = |lock: &Name| self.lease_on(lock).is_none() && self.index.claims_on.count(lock) == 0;
        if claim.locks.iter().all(uncontested) {
            self.grant(&claim);
            return id;
        }
        self.follow(claim.holder.process.as_ref());
        claim.holder.run.into_iter().for_each(|run| self.index.claims_of.add(run, id));
        claim.locks.iter().for_each(|lock| self.index.claims_on.add(lock.clone(), id));
        self.queue_changed(&claim, 1);
        self.state.claims.insert(id, claim);
        self.serve_claims();
        id
    }

    fn dequeue(&mut self, id: ClaimId) -> Option<Claim> {
        let claim = self.state.claims.remove(id)?;
        self.unfollow(claim.holder.process.as_ref());
        claim.holder.run.iter().for_each(|run| self.index.claims_of.remove(run, id));
        claim.locks.iter().for_each(|lock| self.index.claims_on.remove(lock, id));
        self.queue_changed(&claim, -1);
        self.out.topics.insert(Topic::Claim(id));
        Some(claim)
    }

    /// A wait stops its run's clocks, and may bring the end of an overdue holder nearer.
    fn queue_changed(&mut self, claim: &Claim, by: i32) {
        self.index.queue_moved = true;
        for token in claim.locks.iter().filter_map(|lock| self.index.leases.exact(lock.as_str())) {
            let holder = self.state.leases.touch(token).and_then(|lease| lease.holder.run);
            holder.and_then(|run| self.state.runs.touch(run));
        }
        let Some(run) = claim.holder.run.and_then(|run| self.state.runs.edit(run)).filter(|_| !claim.starts_run) else {
            return;
        };
        let (waits, now) = (&mut run.lock_waits, self.now.awake);
        let was_open = waits.open > 0;
        waits.open = waits.open.saturating_add_signed(by);
        if was_open && waits.open == 0 {
            waits.total += now.since(waits.edge);
        }
        if was_open != (waits.open > 0) {
            waits.edge = now;
        }
    }

    /// Grants in order. Only a waiter that holds a lock may pass one that is blocked elsewhere,
    /// since that one may be waiting for the very lock that it holds.
    pub(super) fn serve_claims(&mut self) {
        if !self.index.queue_moved {
            return;
        }
        let (mut reserved, mut taken, mut served) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for (id, claim) in self.state.claims.iter() {
            let free = claim.locks.iter().all(|lock| self.lease_on(lock).is_none() && !taken.contains(lock));
            if free && (!claim.locks.iter().any(|lock| reserved.contains(lock)) || self.holds_any(claim)) {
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
        self.index.queue_moved = false;
    }

    fn grant(&mut self, claim: &Claim) {
        let Claim { holder, max_hold, max_hold_is_set, .. } = claim;
        for lock in &claim.locks {
            let token = Token(next(&mut self.state.counters.token));
            let lease = Lease {
                lock: lock.clone(),
                holder: holder.clone(),
                granted: self.now.awake,
                max_hold: *max_hold,
                max_hold_is_set: *max_hold_is_set,
                overdue: false,
                stopping: false,
            };
            self.state.leases.insert(token, lease);
            self.index.leases.insert(lock, token);
            self.follow(holder.process.as_ref());
            if let Some(run) = holder.run {
                self.index.leases_of.add(run, token);
                self.state.runs.touch(run);
            }
            let message = format!("lock {lock} granted to {} with token {token}", self.describe_holder(holder));
            self.record(entry(EventKind::LockGranted, message).lock(lock).run(holder.run));
        }
        if let Some(run) = holder.run.filter(|_| claim.starts_run) {
            self.launch_run(run);
        }
    }

    pub(super) fn free_lease(&mut self, token: Token, kind: EventKind, why: &str) {
        let Some(Lease { lock, holder, .. }) = self.state.leases.remove(token) else { return };
        self.index.leases.remove(&lock);
        self.index.queue_moved |= self.index.claims_on.count(&lock) > 0;
        self.unfollow(holder.process.as_ref());
        if let Some(run) = holder.run {
            self.index.leases_of.remove(&run, token);
            self.state.runs.touch(run);
        }
        self.remove_row(RowKind::Lock, &lock);
        self.out.topics.insert(Topic::Lease(token));
        self.record(entry(kind, format!("lock {lock} is free: {why}")).lock(&lock).run(holder.run));
    }

    pub(super) fn free_locks_of_run(&mut self, run: RunId) {
        for token in self.index.leases_of.of(&run) {
            self.free_lease(token, EventKind::LockReleased, "its run ended");
        }
    }

    pub(super) fn drop_claims_of(&mut self, run: RunId) {
        for claim in self.index.claims_of.of(&run) {
            self.dequeue(claim);
        }
    }

    pub(super) fn free_locks_of_process(&mut self, process: &ProcessId) {
        let is_it = |holder: &Holder| holder.process.as_ref() == Some(process);
        for claim in self.state.claims.ids_where(|claim| is_it(&claim.holder)) {
            self.dequeue(claim);
        }
        // In a run that is being stopped, the process's children may still be at work.
        let outlives_it =
            |holder: &Holder| holder.run.and_then(|run| self.state.runs.get(run)).is_some_and(|run| run.stop.is_some());
        for token in self.state.leases.ids_where(|lease| is_it(&lease.holder) && !outlives_it(&lease.holder)) {
            self.free_lease(token, EventKind::LockReleased, "its process is gone");
        }
    }

    pub(super) fn give_up_claim(&mut self, id: ClaimId) {
        let Some(Claim { holder: Holder { run: Some(run), .. }, starts_run: true, .. }) = self.dequeue(id) else {
            return;
        };
        self.stop_run(run, Order::new(Outcome::TimedOut, Rule::WaitLimit.word(), "it waited too long for its locks"));
    }

    /// A holder inside a run is ended by that run's watchdog, which reads its evidence first.
    pub(super) fn lease_deadline(&self, token: Token) -> Option<Awake> {
        let lease = self.state.leases.get(token)?;
        let due = lease.granted + lease.max_hold;
        if !lease.overdue {
            return Some(due);
        }
        let is_wanted = self.index.claims_on.count(&lease.lock) > 0;
        let may_stop =
            lease.holder.run.is_none() && lease.max_hold_is_set && self.defaults.auto_kill != Some(Span::NEVER);
        (is_wanted && may_stop && !lease.stopping).then_some(due.max(self.no_ends_before))
    }

    pub(super) fn lease_timer(&mut self, token: Token) {
        let is_due = self.lease_deadline(token).is_some_and(|due| due <= self.now.awake);
        let Some(lease) = self.state.leases.edit(token).filter(|_| is_due) else { return };
        let (lock, run, age, max_hold) =
            (lease.lock.clone(), lease.holder.run, self.now.awake.since(lease.granted), lease.max_hold);
        if std::mem::replace(&mut lease.overdue, true) {
            return self.stop_holding_process(token, Rule::LockOverdue.word());
        }
        let message = format!("lock {lock} is held past its maxHold of {max_hold}");
        self.record(entry(EventKind::LockOverdue, message).lock(&lock).run(run).measured(age, max_hold));
    }

    pub(super) fn stop_holding_process(&mut self, token: Token, rule: &str) {
        let grace = self.defaults.resolve(false).term_grace;
        let Some(lease) = self.state.leases.edit(token) else { return };
        let Some(process) = lease.holder.process.clone() else { return };
        lease.stopping = true;
        let event =
            entry(EventKind::RunStopping, format!("ending pid {}, which holds lock {}", process.pid, lease.lock));
        let event = event.lock(&lease.lock).cause(rule).measured(self.now.awake.since(lease.granted), lease.max_hold);
        self.record(event);
        self.out.effects.push(Effect::StopProcess { process, grace });
    }

    pub(super) fn describe_holder(&self, holder: &Holder) -> String {
        let session = holder.run.and_then(|run| self.state.sessions.get(self.state.runs.get(run)?.session));
        match (holder.run.zip(session), &holder.process) {
            (Some((run, session)), _) => format!("run {run} of {}", session.name),
            (None, Some(process)) => format!("pid {}", process.pid),
            (None, None) => "nobody".to_owned(),
        }
    }
}
