//! The last known rows of a box, so that an export during an outage holds what the screen shows.

use std::collections::VecDeque;

use crate::model::{Change, Event, LockRow, ReminderRow, SessionRow, Snapshot, SourceRow, Timestamp, Update};
use crate::os;
use crate::sources::Replica;

const MAX_EVENTS: usize = 1000;

#[derive(Default)]
pub(super) struct Mirror {
    rows: Replica,
    events: VecDeque<Event>,
    pub updated_at: Option<Timestamp>,
}

impl Mirror {
    pub fn apply(&mut self, update: Update) {
        let now = *self.updated_at.insert(os::wall());
        match update {
            Update::Snapshot(snapshot) => {
                for source in &snapshot.sources {
                    self.rows.remove_source(&source.name);
                    self.events.retain(|event| event.source != source.name);
                }
                snapshot.into_changes().for_each(|change| self.change(change, now));
            }
            Update::Changes(changes) => changes.into_iter().for_each(|change| self.change(change, now)),
        }
    }

    fn change(&mut self, change: Change, now: Timestamp) {
        let Change::Event(event) = change else { return self.rows.apply(change, now) };
        self.events.push_back(event);
        self.events.drain(..self.events.len().saturating_sub(MAX_EVENTS));
    }

    pub fn sources(&self) -> impl Iterator<Item = &SourceRow> {
        self.rows.sources().filter_map(|rows| rows.about.as_ref())
    }

    /// The source rows, marked as stale, to show while the box is unreachable.
    pub fn stale_sources(&self, why: &str) -> Vec<SourceRow> {
        let stale = |row: &SourceRow| SourceRow {
            ok: false,
            stale: true,
            error: Some(why.to_owned()),
            running: None,
            read_at: if row.ok && !row.stale { self.updated_at } else { row.read_at },
            ..row.clone()
        };
        self.sources().map(stale).collect()
    }

    /// For a lost connection: updates may be missed, so each source is stale until the box sends it again.
    pub fn mark_stale(&mut self) {
        for row in self.stale_sources("the box has not reported it since it came back") {
            self.rows.apply(Change::Source(row), os::wall());
        }
    }

    /// The last known rows, with their ages at the time of the last update. `None` if there has been no update.
    pub fn stale_snapshot(&self, why: &str) -> Option<Snapshot> {
        let updated_at = self.updated_at.filter(|_| self.sources().next().is_some())?;
        let mut snapshot = Snapshot {
            events: self.events.iter().cloned().collect(),
            sources: self.stale_sources(why),
            ..Snapshot::new(os::hostname(), os::wall())
        };
        for rows in self.rows.sources() {
            snapshot
                .sessions
                .extend(rows.sessions.values().map(|stored| stored.advanced_to(updated_at, SessionRow::advance)));
            snapshot
                .reminders
                .extend(rows.reminders.values().map(|stored| stored.advanced_to(updated_at, ReminderRow::advance)));
            snapshot.locks.extend(rows.locks.values().map(|stored| stored.advanced_to(updated_at, LockRow::advance)));
            snapshot.watchers.extend(rows.watchers.values().flatten().cloned());
        }
        Some(snapshot)
    }
}
