//! Finds waits that could never end. Someone waits for a lock, or for a run that waits for one.

use std::collections::BTreeSet;

use super::holds;
use crate::engine::Engine;
use crate::engine::state::records::{Claim, Holder, Lease};
use crate::model::{Error, Name, ProcessId, Result, Token};

impl Engine {
    /// Walks the wait-for graph from `locks`. Reaching a lock that the requester keeps held means a deadlock.
    pub(in crate::engine) fn refuse_deadlock(
        &self,
        locks: &[Name],
        requester: &Holder,
        within: &[Token],
    ) -> Result<()> {
        let mut wanted = locks.to_vec();
        let mut seen = BTreeSet::new();
        while let Some(lock) = wanted.pop() {
            let Some((token, lease)) = self.lease_on(&lock).filter(|(token, _)| seen.insert(*token)) else { continue };
            if self.keeps_held(requester, within, token, lease) {
                let how = match holds(requester, within, token, lease) {
                    true => "which you hold".to_owned(),
                    false => format!("which {} holds while it waits for this run", self.describe_holder(&lease.holder)),
                };
                return Err(Error::refused(format!("that wait would deadlock: it needs lock {lock}, {how}")));
            }
            let claims = self.state.claims.iter().map(|(_, claim)| claim);
            let its_waits = claims.filter(|claim| self.keeps_held(&claim.holder, &claim.within, token, lease));
            wanted.extend(its_waits.flat_map(|claim| claim.locks.clone()));
        }
        Ok(())
    }

    /// A grant can create a deadlock too, if its holder waits for other locks. This cancels each wait that would.
    pub(super) fn end_deadlocked_waits(&mut self, granted_to: &Holder) {
        let its_waits = match granted_to.run {
            Some(run) => self.index.claims_of.of(&run),
            None => self.state.claims.ids_where(|claim| claim.holder == *granted_to),
        };
        for id in its_waits {
            let closes_cycle =
                |claim: &Claim| self.refuse_deadlock(&claim.locks, &claim.holder, &claim.within).is_err();
            if self.state.claims.get(id).is_some_and(closes_cycle) {
                self.dequeue(id);
            }
            self.mark_as_try_if_it_may_not_wait(id);
        }
    }

    /// Whether any lock stays held for as long as this claim waits.
    pub(in crate::engine) fn holds_any(&self, claim: &Claim) -> bool {
        self.with_awaiters(&claim.holder, &claim.within).any(|(holder, within)| {
            let own = |token| self.state.leases.get(token).is_some_and(|lease| holds(holder, within, token, lease));
            match holder.run {
                Some(run) => self.index.leases_of.of(&run).into_iter().chain(within.iter().copied()).any(own),
                None => self.state.leases.iter().any(|(token, _)| own(token)),
            }
        })
    }

    fn keeps_held(&self, requester: &Holder, within: &[Token], token: Token, lease: &Lease) -> bool {
        self.with_awaiters(requester, within).any(|(holder, within)| holds(holder, within, token, lease))
    }

    /// The requester, whoever waits for its run, and so on.
    fn with_awaiters<'a>(
        &'a self,
        requester: &'a Holder,
        within: &'a [Token],
    ) -> impl Iterator<Item = (&'a Holder, &'a [Token])> {
        std::iter::successors(Some((requester, within)), |(holder, _)| {
            let awaiter = self.state.runs.get(holder.run?)?.origin.awaited_by.as_ref()?;
            // A run is newer than the one that waits for it. A client that says otherwise must not cause a cycle.
            (awaiter.holder.run < holder.run).then_some((&awaiter.holder, &awaiter.within[..]))
        })
    }

    pub(in crate::engine) fn end_waits_for_runs_by(&mut self, dead: &ProcessId) {
        for id in self.state.runs.ids_where(|run| run.awaiting_process() == Some(dead)) {
            self.state.runs.update(id, |run| run.origin.awaited_by = None);
            self.unwatch_process(Some(dead));
        }
    }
}
