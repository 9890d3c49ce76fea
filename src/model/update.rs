//! How a subscriber follows the rows: a snapshot, then changes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{BoxRow, Event, LockRow, Millis, ReminderRow, SessionRow, Snapshot, SourceRow, Verb, WatcherRow};

/// One message to a subscriber. Ages in its rows are as of the moment that it arrives.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Update {
    /// Replaces every row and event of each source that `sources` names.
    Snapshot(Box<Snapshot>),
    Changes(Vec<Change>),
}

impl Update {
    /// Marks every action as unavailable on each source in this update, giving `why` as the reason.
    pub fn forbid_all(&mut self, why: &str) {
        let forbid =
            |row: &mut SourceRow| row.cannot.extend(Verb::ALL.iter().map(|verb| (verb.to_string(), why.to_owned())));
        match self {
            Self::Snapshot(snapshot) => snapshot.sources.iter_mut().for_each(forbid),
            Self::Changes(changes) => changes
                .iter_mut()
                .filter_map(|change| if let Change::Source(row) = change { Some(row) } else { None })
                .for_each(forbid),
        }
    }
}

impl Snapshot {
    /// The changes that would build this snapshot from an empty one, less its boxes.
    pub(crate) fn into_changes(self) -> impl Iterator<Item = Change> {
        let mut watchers: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for row in self.watchers {
            watchers.entry((row.source.clone(), row.session.clone())).or_default().push(row);
        }
        (self.sources.into_iter().map(Change::Source))
            .chain(self.sessions.into_iter().map(Change::Session))
            .chain(self.reminders.into_iter().map(Change::Reminder))
            .chain(self.locks.into_iter().map(Change::Lock))
            .chain(watchers.into_iter().map(|((source, session), rows)| Change::Watchers { source, session, rows }))
            .chain(self.events.into_iter().map(Change::Event))
    }
}

/// A row replaces the one of the same source and name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    Session(SessionRow),
    Reminder(ReminderRow),
    Lock(LockRow),
    /// All watcher rows of one session, since another system can have several. An empty list removes them.
    Watchers {
        source: String,
        session: String,
        rows: Vec<WatcherRow>,
    },
    Source(SourceRow),
    /// All boxes of one fleet.
    Boxes {
        source: String,
        rows: Vec<BoxRow>,
    },
    Event(Event),
    /// A session was renamed. A `Session` change under the new name follows.
    Renamed {
        source: String,
        from: String,
        to: String,
    },
    Removed {
        kind: RowKind,
        source: String,
        name: String,
    },
}

impl Change {
    /// Applies `rename` to each source that it names.
    pub fn rename_sources(&mut self, rename: impl Fn(&mut String)) {
        match self {
            Self::Source(row) => rename(&mut row.name),
            Self::Session(row) => rename(&mut row.source),
            Self::Reminder(ReminderRow { source, session_source, .. })
            | Self::Lock(LockRow { source, session_source, .. }) => {
                rename(source);
                session_source.iter_mut().for_each(rename);
            }
            Self::Event(event) => rename(&mut event.source),
            Self::Renamed { source, .. } | Self::Removed { source, .. } => rename(source),
            Self::Watchers { source, rows, .. } => {
                rename(source);
                rows.iter_mut().for_each(|row| rename(&mut row.source));
            }
            Self::Boxes { source, rows } => {
                rename(source);
                rows.iter_mut().for_each(|row| rename(&mut row.source));
            }
        }
    }

    /// The same change, once `by` has passed.
    pub fn aged(mut self, by: Millis) -> Self {
        match &mut self {
            Self::Session(row) => row.advance(by),
            Self::Reminder(row) => row.advance(by),
            Self::Lock(row) => row.advance(by),
            _ => {}
        }
        self
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RowKind {
    Session,
    Reminder,
    Lock,
}
