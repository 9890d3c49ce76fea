//! A subscriber's copy of the rows, kept current by changes.
//!
//! The console keeps a separate copy in `console::rows`, where a row's index is also its index in the sorted columns.

use std::collections::BTreeMap;

use crate::model::{Change, LockRow, Millis, ReminderRow, RowKind, SessionRow, SourceRow, Timestamp, WatcherRow};

/// The rows of each source, by source name. Events are not stored.
#[derive(Default)]
pub(crate) struct Replica(BTreeMap<String, SourceRows>);

/// The rows of one source, by name.
#[derive(Default)]
pub(crate) struct SourceRows {
    pub about: Option<SourceRow>,
    pub sessions: BTreeMap<String, Timestamped<SessionRow>>,
    pub reminders: BTreeMap<String, Timestamped<ReminderRow>>,
    pub locks: BTreeMap<String, Timestamped<LockRow>>,
    pub watchers: BTreeMap<String, Vec<WatcherRow>>,
}

/// A row, and the time at which its ages were measured.
pub(crate) struct Timestamped<Row> {
    pub row: Row,
    pub since: Timestamp,
}

impl<Row: Clone> Timestamped<Row> {
    pub fn advanced_to(&self, until: Timestamp, advance: fn(&mut Row, Millis)) -> Row {
        let mut row = self.row.clone();
        advance(&mut row, until.since(self.since));
        row
    }
}

impl Replica {
    pub fn source(&self, name: &str) -> Option<&SourceRows> {
        self.0.get(name)
    }

    pub fn sources(&self) -> impl Iterator<Item = &SourceRows> {
        self.0.values()
    }

    /// Removes a source's rows. To load a snapshot, call this for each of its sources and then apply it as changes.
    pub fn remove_source(&mut self, source: &str) {
        self.0.remove(source);
    }

    pub fn apply(&mut self, change: Change, since: Timestamp) {
        match change {
            Change::Source(row) => drop(self.rows_mut(&row.name).about.replace(row)),
            Change::Session(row) => {
                drop(self.rows_mut(&row.source).sessions.insert(row.name.clone(), Timestamped { row, since }))
            }
            Change::Reminder(row) => {
                drop(self.rows_mut(&row.source).reminders.insert(row.name.clone(), Timestamped { row, since }))
            }
            Change::Lock(row) => {
                drop(self.rows_mut(&row.source).locks.insert(row.name.clone(), Timestamped { row, since }))
            }
            Change::Watchers { source, session, rows } if rows.is_empty() => {
                drop(self.rows_mut(&source).watchers.remove(&session))
            }
            Change::Watchers { source, session, rows } => drop(self.rows_mut(&source).watchers.insert(session, rows)),
            Change::Renamed { source, from, to } => {
                let sessions = &mut self.rows_mut(&source).sessions;
                if let Some(mut entry) = sessions.remove(&from) {
                    entry.row.name.clone_from(&to);
                    sessions.insert(to, entry);
                }
            }
            Change::Removed { kind, source, name } => match kind {
                RowKind::Session => drop(self.rows_mut(&source).sessions.remove(&name)),
                RowKind::Reminder => drop(self.rows_mut(&source).reminders.remove(&name)),
                RowKind::Lock => drop(self.rows_mut(&source).locks.remove(&name)),
            },
            Change::Event(_) | Change::Boxes { .. } => {}
        }
    }

    fn rows_mut(&mut self, source: &str) -> &mut SourceRows {
        self.0.entry(source.to_owned()).or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::export::tests::incident;
    use crate::model::LOCAL;

    #[test]
    fn watchers_change_only_by_changes_of_their_own() {
        let mut replica = Replica::default();
        let now = Timestamp::default();
        let removed = Change::Removed { kind: RowKind::Session, source: LOCAL.into(), name: "triage".into() };
        incident().into_changes().chain([removed]).for_each(|change| replica.apply(change, now));
        let has_triage = |replica: &Replica| {
            let rows = replica.source(LOCAL).unwrap();
            (rows.sessions.contains_key("triage"), rows.watchers.contains_key("triage"))
        };
        assert_eq!(has_triage(&replica), (false, true));
        replica.apply(Change::Watchers { source: LOCAL.into(), session: "triage".into(), rows: Vec::new() }, now);
        assert_eq!(has_triage(&replica), (false, false));
    }
}
