//! Routine beats, answered without waking the engine: a wake costs more than the beat itself.
//!
//! The engine takes them in before it does anything else, so no verdict and no reader misses one.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use crate::model::RunId;

#[derive(Default)]
pub(super) struct Beats {
    shared: Mutex<Shared>,
    /// Notified when a first beat waits.
    pub arrived: Notify,
}

#[derive(Default)]
struct Shared {
    /// Registered runs that were last heard to beat, and that nobody has asked to stop since.
    routine: HashSet<RunId>,
    /// The latest note of each run that has beaten.
    waiting: HashMap<RunId, Option<String>>,
}

/// A longer note goes the long way, where it is cut at once.
const MAX_NOTE_BYTES: usize = 1024;

impl Beats {
    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns whether the beat was taken. If not, the engine itself must answer it.
    pub fn offer(&self, run: RunId, note: Option<&str>) -> bool {
        let mut shared = self.shared();
        if !shared.routine.contains(&run) || note.is_some_and(|note| note.len() > MAX_NOTE_BYTES) {
            return false;
        }
        if shared.waiting.is_empty() {
            self.arrived.notify_one();
        }
        let latest = shared.waiting.entry(run).or_default();
        *latest = note.map(str::to_owned).or(latest.take());
        true
    }

    pub fn take(&self) -> HashMap<RunId, Option<String>> {
        std::mem::take(&mut self.shared().waiting)
    }

    pub fn set_routine(&self, run: RunId, is_routine: bool) {
        let routine = &mut self.shared().routine;
        if is_routine {
            routine.insert(run)
        } else {
            routine.remove(&run)
        };
    }

    pub fn forget_routines(&self) {
        self.shared().routine.clear();
    }
}
