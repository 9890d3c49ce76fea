//! A subscriber, which knows only a first snapshot and the changes since.

use std::collections::BTreeMap;

use crate::model::{Change, LockRow, LockState, ReminderRow, RowKind, SessionRow, Snapshot, WatcherRow};

/// The rows, without the fields that change with time alone, which a subscriber computes for itself.
#[derive(Debug, Default)]
pub struct Subscriber {
    sessions: BTreeMap<String, SessionRow>,
    reminders: BTreeMap<String, ReminderRow>,
    locks: BTreeMap<String, LockRow>,
    watchers: BTreeMap<String, WatcherRow>,
}

impl Subscriber {
    pub fn of(rows: Snapshot) -> Self {
        let watchers = rows.watchers.into_iter().map(|row| (row.session.clone(), row)).collect();
        let mut subscriber = Self { watchers, ..Self::default() };
        subscriber.apply(rows.sessions.into_iter().map(Change::Session));
        subscriber.apply(rows.reminders.into_iter().map(Change::Reminder));
        subscriber.apply(rows.locks.into_iter().map(Change::Lock));
        subscriber
    }

    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>) {
        for change in changes {
            match change {
                Change::Session(mut row) => {
                    if let Some(run) = &mut row.run {
                        run.age_ms = None;
                        run.quiet_ms = None;
                        run.value_ms = None;
                        run.ends_in_ms = None;
                    }
                    self.sessions.insert(row.name.clone(), row);
                }
                Change::Reminder(row) => {
                    let row = ReminderRow { guard_age_ms: None, late_ms: None, overdue: false, ..row };
                    self.reminders.insert(row.name.clone(), row);
                }
                Change::Lock(row) => {
                    self.locks.insert(row.name.clone(), LockRow { age_ms: None, state: LockState::Held, ..row });
                }
                Change::Watchers { session, rows, .. } => {
                    self.watchers.remove(&session);
                    self.watchers.extend(rows.into_iter().map(|row| (session.clone(), row)));
                }
                Change::Renamed { from: name, .. } | Change::Removed { kind: RowKind::Session, name, .. } => {
                    self.sessions.remove(&name);
                }
                Change::Removed { kind: RowKind::Reminder, name, .. } => drop(self.reminders.remove(&name)),
                Change::Removed { kind: RowKind::Lock, name, .. } => drop(self.locks.remove(&name)),
                Change::Source(_) | Change::Event(_) | Change::Boxes { .. } => {}
            }
        }
    }

    pub fn assert_agrees_with(&self, rows: Snapshot) {
        let actual = Self::of(rows);
        assert_eq!(self.sessions, actual.sessions, "the changes don't add up to the sessions");
        assert_eq!(self.reminders, actual.reminders, "the changes don't add up to the reminders");
        assert_eq!(self.locks, actual.locks, "the changes don't add up to the locks");
        assert_eq!(self.watchers, actual.watchers, "the changes don't add up to the watchers");
    }
}
