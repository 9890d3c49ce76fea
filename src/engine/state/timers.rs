//! Deadlines in order, at most one for each key.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Awake, ClaimId, RunId, Timestamp, Token, WatcherId};

/// Each kind of deadline on the awake clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::engine) enum Timer {
    /// A lease reaches its maxHold, or its overdue holder is to be stopped.
    Lease(Token),
    /// A run's back-off is over, or one of its limits may have been reached.
    Run(RunId),
    /// A wait for a lock times out.
    Claim(ClaimId),
    /// A watcher has delivered nothing for too long.
    Watcher(WatcherId),
}

pub(in crate::engine) trait Instant: Copy + Ord {
    fn is_finite(self) -> bool {
        true
    }
}

impl Instant for Timestamp {}

impl Instant for Awake {
    fn is_finite(self) -> bool {
        self != Self::NEVER
    }
}

pub(in crate::engine) struct TimerQueue<Key, Time> {
    by_time: BTreeSet<(Time, Key)>,
    by_key: BTreeMap<Key, Time>,
}

impl<Key: Copy + Ord, Time: Instant> TimerQueue<Key, Time> {
    pub fn new() -> Self {
        Self { by_time: BTreeSet::new(), by_key: BTreeMap::new() }
    }

    pub fn set(&mut self, key: Key, time: Option<Time>) {
        if let Some(old) = self.by_key.remove(&key) {
            self.by_time.remove(&(old, key));
        }
        if let Some(time) = time.filter(|time| time.is_finite()) {
            self.by_key.insert(key, time);
            self.by_time.insert((time, key));
        }
    }

    pub fn next(&self) -> Option<Time> {
        self.by_time.first().map(|&(time, _)| time)
    }

    /// Removes and returns what is due by `now`, earliest first.
    pub fn take_due(&mut self, now: Time) -> Vec<(Key, Time)> {
        let due: Vec<_> =
            self.by_time.iter().take_while(|(time, _)| *time <= now).map(|&(time, key)| (key, time)).collect();
        for &(key, _) in &due {
            self.set(key, None);
        }
        due
    }
}
