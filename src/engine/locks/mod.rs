//! Grants and frees locks, and handles holders that exceed maxHold. A lease is one grant; a lock has at most one.

pub(super) mod claims;
mod deadlock;

use super::state::fleet_records::FleetLease;
use super::state::journal::entry;
use super::state::records::{Claim, Holder, Lease, next};
use super::{Effect, Engine, Topic};
use crate::model::{Awake, Error, EventKind, Name, ProcessId, Result, RowKind, RunId, Span, Token};
use crate::verdict::Rule;

/// Whether the lease is the requester's own, its run's, or one that an ancestor process holds on its behalf.
pub(super) fn holds(requester: &Holder, within: &[Token], token: Token, lease: &Lease) -> bool {
    let by_its_run = lease.holder.process.is_none() && lease.holder.run == requester.run;
    lease.holder == *requester || by_its_run || within.contains(&token)
}

impl Engine {
    pub(super) fn lease(&self, token: Token) -> Result<&Lease> {
        self.state.leases.get(token).ok_or_else(|| Error::not_found("the lock is free"))
    }

    pub(super) fn leases_of(&self, run: RunId) -> impl Iterator<Item = &Lease> {
        self.index.leases_of.of(&run).into_iter().filter_map(|token| self.state.leases.get(token))
    }

    pub(super) fn lease_on(&self, lock: &Name) -> Option<(Token, &Lease)> {
        let token = self.index.leases.exact(lock.as_str())?;
        Some((token, self.state.leases.get(token)?))
    }

    pub(super) fn held_by(&self, lock: &Name, requester: &Holder, within: &[Token]) -> Option<Token> {
        self.lease_on(lock).filter(|(token, lease)| holds(requester, within, *token, lease)).map(|(token, _)| token)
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

    /// Whether the lease exists and its holder is not known to have died.
    pub fn has_holder(&self, token: Token) -> bool {
        self.state.leases.get(token).is_some() && !self.uncommitted.orphaned_leases.contains(&token)
    }

    /// The time between TERM and KILL for a holder outside any run.
    pub fn holder_grace(&self) -> Span {
        self.defaults.resolve(false).term_grace
    }

    pub(super) fn grant(&mut self, claim: &Claim) {
        let tokens = claim.locks.iter().map(|_| Token(next(&mut self.state.counters.token))).collect();
        self.grant_tokens(claim, tokens, None);
    }

    /// Makes a lease for each of the claim's locks, with the token at the same place.
    pub(super) fn grant_tokens(&mut self, claim: &Claim, tokens: Vec<Token>, fleet: Option<FleetLease>) {
        let Claim { holder, max_hold, max_hold_is_set, .. } = claim;
        for (lock, token) in claim.locks.iter().zip(tokens) {
            let lease = Lease {
                lock: lock.clone(),
                holder: holder.clone(),
                granted: self.now.awake,
                max_hold: *max_hold,
                max_hold_is_set: *max_hold_is_set,
                overdue: false,
                stopping: false,
                fleet,
            };
            self.state.leases.insert(token, lease);
            self.index.leases.insert(lock, token);
            self.watch_process(holder.process.as_ref());
            if let Some(run) = holder.run {
                self.index.leases_of.add(run, token);
                self.state.runs.mark_dirty(run);
            }
            let message = format!("lock {lock} granted to {} with token {token}", self.describe_holder(holder));
            self.record(entry(EventKind::LockGranted, message).lock(lock).run(holder.run));
        }
        self.end_deadlocked_waits(holder);
        // Now that it holds a lock, its other claims may overtake earlier waiters.
        self.index.must_check_queue |= holder.run.is_none_or(|run| self.index.claims_of.count(&run) > 0);
        if let Some(run) = holder.run.filter(|_| claim.starts_run) {
            self.launch_run(run);
        }
    }

    pub(super) fn free_lease(&mut self, token: Token, kind: EventKind, why: &str) {
        let Some(Lease { lock, holder, .. }) = self.state.leases.remove(token) else { return };
        self.index.leases.remove(&lock);
        self.index.must_check_queue |= self.is_wanted(&lock);
        self.unwatch_process(holder.process.as_ref());
        if let Some(run) = holder.run {
            self.index.leases_of.remove(&run, token);
            self.state.runs.mark_dirty(run);
        }
        self.remove_row(RowKind::Lock, &lock);
        self.out.topics.insert(Topic::Lease(token));
        self.record(entry(kind, format!("lock {lock} is free: {why}")).lock(&lock).run(holder.run));
    }

    /// Marks the rows of the run's locks as changed, since they show the run's pid and session.
    pub(super) fn mark_leases_dirty(&mut self, run: RunId) {
        for token in self.index.leases_of.of(&run) {
            self.state.leases.mark_dirty(token);
        }
    }

    pub(super) fn free_locks_of_run(&mut self, run: RunId) {
        for token in self.index.leases_of.of(&run) {
            self.free_lease(token, EventKind::LockReleased, "its run ended");
        }
    }

    pub(super) fn free_locks_of_process(&mut self, process: &ProcessId) {
        let is_that_process = |holder: &Holder| holder.process.as_ref() == Some(process);
        for claim in self.state.claims.ids_where(|claim| is_that_process(&claim.holder)) {
            self.dequeue(claim);
        }
        // In a run that is being stopped, the process's children may still be at work.
        let run_is_stopping =
            |holder: &Holder| holder.run.and_then(|run| self.state.runs.get(run)).is_some_and(|run| run.stop.is_some());
        for token in
            self.state.leases.ids_where(|lease| is_that_process(&lease.holder) && !run_is_stopping(&lease.holder))
        {
            self.free_lease(token, EventKind::LockReleased, "its process is gone");
            self.out.orphaned_leases.push(token);
        }
    }

    /// When the lease becomes overdue or its holder is to be stopped. A holder inside a run is left to that run's
    /// watchdog, which reads its evidence first.
    pub(super) fn lease_deadline(&self, token: Token) -> Option<Awake> {
        let lease = self.state.leases.get(token)?;
        let due = lease.granted + lease.max_hold;
        if !lease.overdue {
            return Some(due);
        }
        let may_stop =
            lease.holder.run.is_none() && lease.max_hold_is_set && self.defaults.auto_kill != Some(Span::NEVER);
        (self.is_wanted(&lease.lock) && may_stop && !lease.stopping).then_some(due.max(self.no_kills_before))
    }

    pub(super) fn lease_timer(&mut self, token: Token) {
        let is_due = self.lease_deadline(token).is_some_and(|due| due <= self.now.awake);
        let Some(lease) = self.state.leases.edit(token).filter(|_| is_due) else { return };
        let lock = lease.lock.clone();
        let run = lease.holder.run;
        let age = self.now.awake.since(lease.granted);
        let max_hold = lease.max_hold;
        if std::mem::replace(&mut lease.overdue, true) {
            return self.stop_holding_process(token, Rule::LockOverdue.as_str());
        }
        let message = format!("lock {lock} is held past its maxHold of {max_hold}");
        self.record(entry(EventKind::LockOverdue, message).lock(&lock).run(run).measured(age, max_hold));
    }

    pub(super) fn stop_holding_process(&mut self, token: Token, rule: &str) {
        let grace = self.holder_grace();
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
