//! A box's rows as they were last heard, so that an export during an outage holds what the screen shows.

use std::collections::{BTreeMap, VecDeque};

use crate::model::{
    Change, Event, LockRow, Millis, ReminderRow, RowKind, SessionRow, Snapshot, SourceRow, Timestamp, Update,
    WatcherRow,
};
use crate::os;

const EVENTS_KEPT: usize = 1000;

/// By source and name, each with the moment that its ages count from.
type Table<Row> = BTreeMap<(String, String), (Row, Timestamp)>;

#[derive(Default)]
pub(super) struct Mirror {
    sessions: Table<SessionRow>,
    reminders: Table<ReminderRow>,
    locks: Table<LockRow>,
    watchers: BTreeMap<(String, String), Vec<WatcherRow>>,
    events: VecDeque<Event>,
    pub sources: BTreeMap<String, SourceRow>,
    pub heard_at: Option<Timestamp>,
}

impl Mirror {
    pub fn apply(&mut self, update: Update) {
        let now = *self.heard_at.insert(os::wall());
        match update {
            Update::Snapshot(rows) => self.replace(*rows, now),
            Update::Changes(changes) => changes.into_iter().for_each(|change| self.change(change, now)),
        }
    }

    fn replace(&mut self, rows: Snapshot, now: Timestamp) {
        let stays = |source: &String| rows.sources.iter().all(|row| row.name != *source);
        self.sessions.retain(|(source, _), _| stays(source));
        self.reminders.retain(|(source, _), _| stays(source));
        self.locks.retain(|(source, _), _| stays(source));
        self.watchers.retain(|(source, _), _| stays(source));
        self.events.retain(|event| stays(&event.source));
        for row in rows.watchers {
            self.watchers.entry((row.source.clone(), row.session.clone())).or_default().push(row);
        }
        (rows.sources.into_iter().map(Change::Source))
            .chain(rows.sessions.into_iter().map(Change::Session))
            .chain(rows.reminders.into_iter().map(Change::Reminder))
            .chain(rows.locks.into_iter().map(Change::Lock))
            .chain(rows.events.into_iter().map(Change::Event))
            .for_each(|change| self.change(change, now));
    }

    fn change(&mut self, change: Change, now: Timestamp) {
        match change {
            Change::Source(row) => drop(self.sources.insert(row.name.clone(), row)),
            Change::Session(row) => drop(self.sessions.insert((row.source.clone(), row.name.clone()), (row, now))),
            Change::Reminder(row) => drop(self.reminders.insert((row.source.clone(), row.name.clone()), (row, now))),
            Change::Lock(row) => drop(self.locks.insert((row.source.clone(), row.name.clone()), (row, now))),
            Change::Watchers { source, session, rows } if rows.is_empty() => {
                drop(self.watchers.remove(&(source, session)))
            }
            Change::Watchers { source, session, rows } => drop(self.watchers.insert((source, session), rows)),
            Change::Renamed { source, from: name, .. } | Change::Removed { kind: RowKind::Session, source, name } => {
                self.sessions.remove(&(source, name));
            }
            Change::Removed { kind: RowKind::Reminder, source, name } => drop(self.reminders.remove(&(source, name))),
            Change::Removed { kind: RowKind::Lock, source, name } => drop(self.locks.remove(&(source, name))),
            Change::Event(event) => {
                self.events.push_back(event);
                self.events.drain(..self.events.len().saturating_sub(EVENTS_KEPT));
            }
        }
    }

    /// The source rows as they show while the box is away.
    pub fn stale_sources(&self, why: &str) -> Vec<SourceRow> {
        let stale = |row: &SourceRow| SourceRow {
            ok: false,
            stale: true,
            error: Some(why.to_owned()),
            running: None,
            read_at: if row.ok && !row.stale { self.heard_at } else { row.read_at },
            ..row.clone()
        };
        self.sources.values().map(stale).collect()
    }

    /// What the rows miss from here on is unknown, so each source stays stale until it is sent anew.
    pub fn expire(&mut self) {
        let rows = self.stale_sources("the box has not reported it since it came back");
        self.sources = rows.into_iter().map(|row| (row.name.clone(), row)).collect();
    }

    /// With ages as of the last word from the box. `None` if there has been none.
    pub fn stale_snapshot(&self, why: &str) -> Option<Snapshot> {
        let heard_at = self.heard_at.filter(|_| !self.sources.is_empty())?;
        Some(Snapshot {
            sessions: aged(&self.sessions, heard_at, SessionRow::advance),
            reminders: aged(&self.reminders, heard_at, ReminderRow::advance),
            locks: aged(&self.locks, heard_at, LockRow::advance),
            watchers: self.watchers.values().flatten().cloned().collect(),
            events: self.events.iter().cloned().collect(),
            sources: self.stale_sources(why),
            ..Snapshot::new(os::hostname(), os::wall())
        })
    }
}

fn aged<Row: Clone>(table: &Table<Row>, until: Timestamp, advance: fn(&mut Row, Millis)) -> Vec<Row> {
    let age = |(mut row, arrived): (Row, Timestamp)| {
        advance(&mut row, until.since(arrived));
        row
    };
    table.values().cloned().map(age).collect()
}
