//! What was wrong with a row when the operator chose to act on it, and whether it has recovered since.

use super::ranking::TableRow;
use super::{AnyRow, Key, RowInContext, Rows};
use crate::model::{Action, Certainty, LockState, SessionState, WatcherState};

pub(in crate::ui::console) enum Problem {
    StuckSession(Key),
    /// A stuck session whose run showed no activity at all.
    HungSession(Key),
    BadLock(Key),
    BadWatcher(Key),
}

impl RowInContext {
    /// The problems that are the reason for this action. Empty for an action that ends nothing.
    pub fn problems_behind(&self, action: &Action) -> Vec<Problem> {
        let own_lock = if let AnyRow::Lock(row) = &self.row { Some(row) } else { None };
        let lock = match (action, &self.row) {
            (Action::StopWatcher { .. }, AnyRow::Watcher(row)) if row.state != WatcherState::Armed => {
                return vec![Problem::BadWatcher(row.key())];
            }
            (Action::Unlock { .. }, _) => own_lock.or(self.locks.first()),
            (
                Action::Kill { .. }
                | Action::Close { .. }
                | Action::Archive { .. }
                | Action::Retry { .. }
                | Action::Fire { .. },
                _,
            ) => own_lock,
            _ => return Vec::new(),
        };
        let is_stuck = self.session.as_ref().is_some_and(|row| row.state == SessionState::Stuck);
        let session = self.session_key().filter(|_| is_stuck).map(Problem::StuckSession);
        let is_hung = self.session.as_ref().is_some_and(|row| row.certainty() == Some(Certainty::Hung));
        let hang = self.session_key().filter(|_| is_hung).map(Problem::HungSession);
        let lock = lock.filter(|row| row.needs_attention()).map(|row| Problem::BadLock(row.key()));
        session.into_iter().chain(hang).chain(lock).collect()
    }
}

impl Rows {
    /// A message if the row has recovered. A row that has ended or gone has not: the action can't harm it.
    pub fn recovery(&self, problem: &Problem) -> Option<String> {
        match problem {
            Problem::StuckSession(key) => {
                let row = &self.sessions.get(key)?.0.row;
                (row.state == SessionState::Live).then(|| format!("{} is live again", row.name))
            }
            Problem::HungSession(key) => {
                let row = &self.sessions.get(key)?.0.row;
                (row.certainty() >= Some(Certainty::InTool)).then(|| format!("{} may be working after all", row.name))
            }
            Problem::BadLock(key) => {
                let (row, _) = self.locks.get(key)?;
                (row.state == LockState::Held).then(|| format!("lock {} is held within its maxHold again", row.name))
            }
            Problem::BadWatcher(key) => {
                let (row, _) = self.watchers.get(key)?;
                (row.state == WatcherState::Armed).then(|| format!("the watcher of {} is armed again", row.session))
            }
        }
    }
}
