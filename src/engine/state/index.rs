//! Look-ups that are rebuilt from the records, so that no input costs a scan of every session.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::records::{Claim, PendingUntil, Saved};
use crate::engine::{Effect, Engine};
use crate::model::{ClaimId, Name, NameIndex, ProcessId, ReminderId, RunId, SessionId, Token, WatcherId};

/// For each key, a set of values.
#[derive(Debug)]
pub(in crate::engine) struct Groups<Key, Value>(BTreeMap<Key, BTreeSet<Value>>);

impl<Key, Value> Default for Groups<Key, Value> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Key: Ord, Value: Copy + Ord> Groups<Key, Value> {
    pub fn add(&mut self, key: Key, value: Value) {
        self.0.entry(key).or_default().insert(value);
    }

    pub fn remove(&mut self, key: &Key, value: Value) {
        if self.0.get_mut(key).is_some_and(|group| group.remove(&value) && group.is_empty()) {
            self.0.remove(key);
        }
    }

    pub fn of(&self, key: &Key) -> Vec<Value> {
        self.0.get(key).into_iter().flatten().copied().collect()
    }

    pub fn count(&self, key: &Key) -> usize {
        self.0.get(key).map_or(0, BTreeSet::len)
    }
}

#[derive(Debug, Default)]
pub(in crate::engine) struct Index {
    pub sessions: NameIndex<SessionId>,
    pub reminders: NameIndex<ReminderId>,
    pub leases: NameIndex<Token>,
    pub reminders_of: Groups<SessionId, ReminderId>,
    pub leases_of: Groups<RunId, Token>,
    pub claims_of: Groups<RunId, ClaimId>,
    pub claims_on: Groups<Name, ClaimId>,
    /// Set when a change may allow a queued claim to be granted.
    pub must_check_queue: bool,
    pub awaiting_catch_up: BTreeSet<ReminderId>,
    pub catch_up_runs: BTreeSet<RunId>,
    /// For each watched process, how many records need to know when it dies.
    pub watched_processes: BTreeMap<ProcessId, usize>,
    /// Why the latest watchers were retired, so that each can be told the reason.
    pub retired: VecDeque<(WatcherId, String)>,
}

impl Index {
    pub fn of(state: &Saved) -> Self {
        let mut index = Self {
            sessions: state.sessions.iter().map(|(id, session)| (session.name.to_string(), id)).collect(),
            reminders: state.reminders.iter().map(|(id, reminder)| (reminder.name.to_string(), id)).collect(),
            leases: state.leases.iter().map(|(token, lease)| (lease.lock.to_string(), token)).collect(),
            catch_up_runs: state.runs.ids_where(|run| run.origin.catch_up).into_iter().collect(),
            ..Self::default()
        };
        for (id, reminder) in state.reminders.iter() {
            index.reminders_of.add(reminder.session, id);
            if reminder.pending.is_some_and(|pending| pending.until == PendingUntil::CatchUpHasRoom) {
                index.awaiting_catch_up.insert(id);
            }
        }
        for (token, lease) in state.leases.iter() {
            if let Some(run) = lease.holder.run {
                index.leases_of.add(run, token);
            }
        }
        for (id, claim) in state.claims.iter() {
            index.add_claim(id, claim);
        }
        index
    }

    pub fn add_claim(&mut self, id: ClaimId, claim: &Claim) {
        if let Some(run) = claim.holder.run {
            self.claims_of.add(run, id);
        }
        claim.locks.iter().for_each(|lock| self.claims_on.add(lock.clone(), id));
    }

    pub fn remove_claim(&mut self, id: ClaimId, claim: &Claim) {
        if let Some(run) = claim.holder.run {
            self.claims_of.remove(&run, id);
        }
        claim.locks.iter().for_each(|lock| self.claims_on.remove(lock, id));
    }
}

impl Engine {
    /// Asks for a report when the process dies, until a matching `unwatch_process`.
    pub(in crate::engine) fn watch_process(&mut self, process: Option<&ProcessId>) {
        let Some(process) = process else { return };
        *self.index.watched_processes.entry(process.clone()).or_default() += 1;
        self.out.effects.push(Effect::Watch(process.clone()));
    }

    pub(in crate::engine) fn unwatch_process(&mut self, process: Option<&ProcessId>) {
        let Some(process) = process else { return };
        let Some(count) = self.index.watched_processes.get_mut(process) else { return };
        *count -= 1;
        if *count == 0 {
            self.index.watched_processes.remove(process);
            self.out.effects.push(Effect::Unwatch(process.clone()));
        }
    }
}
