//! A copy of every source's rows, with an index of those that may be in trouble.

use std::collections::BTreeSet;

use super::subject::{Kind, Subject};
use crate::model::{
    Change, Counts, LOCAL, Outage, ReminderRow, RowKind, SessionRow, SessionState, Snapshot, SourceRow, Timestamp,
    TotalSpend,
};
pub(super) use crate::sources::SourceRows;
use crate::sources::{Replica, Timestamped};

#[derive(Default)]
pub(super) struct Rows {
    replica: Replica,
    /// The subjects that may be in trouble. A step checks only these, so healthy rows cost nothing.
    candidates: BTreeSet<Subject>,
}

impl Timestamped<SessionRow> {
    pub(super) fn at(&self, now: Timestamp) -> SessionRow {
        self.advanced_to(now, SessionRow::advance)
    }
}

impl SourceRows {
    pub(super) fn session(&self, name: &str) -> Option<&SessionRow> {
        self.sessions.get(name).map(|entry| &entry.row)
    }

    /// Whether the rows are up to date. The local engine's are even while its store is failing, when alerts matter
    /// most. Those of a failed gateway are not.
    pub(super) fn is_current(&self) -> bool {
        let is_ours = |about: &SourceRow| about.name == LOCAL && about.running == Some(true);
        self.about.as_ref().is_some_and(|about| (about.ok || is_ours(about)) && !about.stale && about.outage.is_none())
    }

    pub(super) fn outage(&self) -> Option<&Outage> {
        self.about.as_ref().filter(|about| !about.stale)?.outage.as_ref()
    }

    pub(super) fn store_failure(&self) -> Option<&str> {
        self.about.as_ref().filter(|about| about.name == LOCAL && about.running == Some(true))?.error.as_deref()
    }

    pub(super) fn warnings(&self) -> usize {
        self.about.as_ref().map_or(0, |about| about.warnings.len())
    }

    /// The run that holds a lock for which the session's run waits.
    pub(super) fn lock_holder_before(&self, session: &str) -> Option<String> {
        let mut awaited = self.session(session)?.run.as_ref()?.awaited_locks();
        awaited.find_map(|name| self.locks.get(name)?.row.run.clone())
    }

    pub(super) fn is_archived(&self, session: &str) -> bool {
        self.session(session).is_some_and(|row| row.state == SessionState::Archived)
    }

    /// Whether the reminder is meant to fire.
    pub(super) fn is_active(&self, reminder: &ReminderRow) -> bool {
        !reminder.paused && !reminder.session.as_ref().is_some_and(|session| self.is_archived(session))
    }
}

impl Rows {
    pub fn source(&self, name: &str) -> Option<&SourceRows> {
        self.replica.source(name)
    }

    pub fn sources(&self) -> impl Iterator<Item = &SourceRows> {
        self.replica.sources()
    }

    pub fn candidates(&self) -> &BTreeSet<Subject> {
        &self.candidates
    }

    pub fn counts(&self) -> Counts {
        self.sources().flat_map(|rows| rows.sessions.values()).map(|entry| entry.row.state).collect()
    }

    pub fn spend(&self) -> TotalSpend {
        self.sources().flat_map(|rows| rows.sessions.values()).map(|entry| &entry.row).collect()
    }

    pub fn replace(&mut self, mut snapshot: Snapshot, now: Timestamp) {
        snapshot.redact();
        snapshot.sources.iter().for_each(|source| self.replica.remove_source(&source.name));
        self.candidates.retain(|subject| self.replica.source(&subject.source).is_some());
        for change in snapshot.into_changes() {
            self.apply(change, now);
        }
    }

    /// Returns whether the change added a candidate that may be gone again by the next step.
    pub fn apply(&mut self, mut change: Change, since: Timestamp) -> bool {
        if let Change::Session(row) = &mut change
            && self.source(&row.source).and_then(|rows| rows.about.as_ref()).is_some_and(|about| about.private)
        {
            row.redact();
        }
        let has_new_candidate = self.index_change(&change);
        self.replica.apply(change, since);
        has_new_candidate
    }

    fn index_change(&mut self, change: &Change) -> bool {
        match change {
            Change::Session(row) => return self.update_candidates(&row.source, &row.name, &session_flags(Some(row))),
            Change::Reminder(row) => return self.update_candidates(&row.source, &row.name, &reminder_flags(Some(row))),
            Change::Lock(row) => {
                return self.update_candidates(&row.source, &row.name, &[(Kind::LockOverdue, row.needs_attention())]);
            }
            Change::Watchers { source, session, rows } => {
                let has_backlog = rows.iter().any(|row| row.backlog > Some(0));
                self.update_candidates(source, session, &[(Kind::UnwatchedBacklog, has_backlog)]);
            }
            Change::Renamed { source, from, to } => {
                let flags = session_flags(self.source(source).and_then(|rows| rows.session(from)));
                self.update_candidates(source, from, &session_flags(None));
                self.update_candidates(source, to, &flags);
            }
            Change::Removed { kind, source, name } => {
                match kind {
                    RowKind::Session => self.update_candidates(source, name, &session_flags(None)),
                    RowKind::Reminder => self.update_candidates(source, name, &reminder_flags(None)),
                    RowKind::Lock => self.update_candidates(source, name, &[(Kind::LockOverdue, false)]),
                };
            }
            Change::Source(row) => {
                // Only a source that is in a fleet pays for the scan.
                if self.source(&row.name).is_some_and(|rows| rows.fleet().is_some()) {
                    self.candidates.retain(|subject| !subject.kind.is_about_fleet() || subject.source != row.name);
                }
                self.candidates.extend(row.fleet.iter().flat_map(|status| status.subjects(&row.name)));
                let flags = [(Kind::Outage, row.outage.is_some()), (Kind::StoreFailing, row.name == LOCAL && !row.ok)];
                return self.update_candidates(&row.name, &row.name, &flags);
            }
            Change::Event(_) | Change::Boxes { .. } => {}
        }
        false
    }

    fn update_candidates(&mut self, source: &str, name: &str, flags: &[(Kind, bool)]) -> bool {
        let mut new = false;
        for &(kind, is_set) in flags {
            let subject = Subject::new(kind, source, name);
            if is_set {
                new |= self.candidates.insert(subject);
            } else {
                self.candidates.remove(&subject);
            }
        }
        new
    }
}

fn session_flags(row: Option<&SessionRow>) -> [(Kind, bool); 3] {
    let is_stuck = row.is_some_and(|row| row.state == SessionState::Stuck || row.reason.is_some());
    [(Kind::Stuck, is_stuck), (Kind::KillFailed, is_stuck), (Kind::Waiting, row.is_some_and(SessionRow::needs_person))]
}

fn reminder_flags(row: Option<&ReminderRow>) -> [(Kind, bool); 3] {
    [
        (Kind::SkipStreak, row.is_some_and(|row| row.skip_streak > Some(0))),
        (Kind::ReminderFailing, row.is_some_and(|row| row.failure_streak > Some(0))),
        (Kind::ReminderOverdue, row.is_some_and(|row| row.overdue)),
    ]
}
