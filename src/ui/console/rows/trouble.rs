//! What was wrong with a row when the operator chose to act on it, and whether it has mended since.

use super::ranking::Listed;
use super::{Focus, Key, RowInContext, Rows};
use crate::model::{Action, Certainty, LockState, SessionState, WatcherState};

pub(in crate::ui::console) enum Trouble {
    StuckSession(Key),
    /// Nothing in its run moved.
    HungSession(Key),
    BadLock(Key),
    BadWatcher(Key),
}

impl RowInContext {
    /// The troubles that are the operator's grounds for this action. One that ends nothing needs none.
    pub fn troubles_behind(&self, action: &Action) -> Vec<Trouble> {
        let own_lock = if let Focus::Lock(row) = &self.focus { Some(row) } else { None };
        let lock = match (action, &self.focus) {
            (Action::StopWatcher { .. }, Focus::Watcher(row)) if row.state != WatcherState::Armed => {
                return vec![Trouble::BadWatcher(row.key())];
            }
            (Action::Unlock { .. }, _) => own_lock.or(self.locks.first()),
            (Action::Kill { .. } | Action::Archive { .. } | Action::Retry { .. } | Action::Fire { .. }, _) => own_lock,
            _ => return Vec::new(),
        };
        let is_stuck = self.session.as_ref().is_some_and(|row| row.state == SessionState::Stuck);
        let session = self.session_key().filter(|_| is_stuck).map(Trouble::StuckSession);
        let is_hung = self.session.as_ref().is_some_and(|row| row.certainty() == Some(Certainty::Hung));
        let hang = self.session_key().filter(|_| is_hung).map(Trouble::HungSession);
        let lock = lock.filter(|row| row.needs_attention()).map(|row| Trouble::BadLock(row.key()));
        session.into_iter().chain(hang).chain(lock).collect()
    }
}

impl Rows {
    /// In words, if the row is healthy now. One that has ended or gone is not: nothing of it is left to harm.
    pub fn recovery(&self, trouble: &Trouble) -> Option<String> {
        match trouble {
            Trouble::StuckSession(key) => {
                let row = &self.sessions.get(key)?.0.row;
                (row.state == SessionState::Live).then(|| format!("{} is live again", row.name))
            }
            Trouble::HungSession(key) => {
                let row = &self.sessions.get(key)?.0.row;
                (row.certainty() >= Some(Certainty::InTool)).then(|| format!("{} may be working after all", row.name))
            }
            Trouble::BadLock(key) => {
                let (row, _) = self.locks.get(key)?;
                (row.state == LockState::Held).then(|| format!("lock {} is held within its maxHold again", row.name))
            }
            Trouble::BadWatcher(key) => {
                let (row, _) = self.watchers.get(key)?;
                (row.state == WatcherState::Armed).then(|| format!("the watcher of {} is armed again", row.session))
            }
        }
    }
}
