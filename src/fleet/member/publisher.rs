//! Keeps track of which of the box's rows the database has, and which it must be sent.

use std::collections::BTreeMap;

use serde::Serialize;

use super::sharing::shareable;
use crate::model::{Awake, Change, LOCAL, Millis, RowKind, Update};

/// Keeps a call short, so that no grant waits long behind rows.
const ROWS_PER_CALL: usize = 500;
const EVENTS_KEPT: u64 = 50;
/// A removal is stored as a row, for consoles to read. After this many more than there are rows, all is sent anew.
const SPARE_REMOVALS: usize = 1000;

#[derive(Serialize)]
pub(super) struct Batch {
    edition: u64,
    /// The rev that the database last confirmed.
    after: u64,
    rows: Vec<BatchRow>,
}

#[derive(Serialize)]
struct BatchRow {
    key: String,
    age_ms: Millis,
    /// A `Change`, as JSON.
    body: String,
}

struct Entry {
    change: Change,
    /// When its ages were measured.
    at: Awake,
    /// Tells whether it changed again while a call was under way.
    serial: u64,
}

pub(super) struct Publisher {
    share_output: bool,
    entries: BTreeMap<String, Entry>,
    /// The keys that the database lacks, by the serial of their latest change.
    unsent: BTreeMap<u64, String>,
    serial: u64,
    /// The highest serial in the latest batch.
    sent_up_to: u64,
    removals: usize,
    edition: Option<u64>,
    rev: u64,
}

fn key(change: &Change) -> Option<String> {
    let named = |kind: RowKind, name: &str| format!("{kind:?} {name}");
    Some(match change {
        Change::Session(row) => named(RowKind::Session, &row.name),
        Change::Reminder(row) => named(RowKind::Reminder, &row.name),
        Change::Lock(row) => named(RowKind::Lock, &row.name),
        Change::Removed { kind, name, .. } => named(*kind, name),
        Change::Watchers { session, .. } => format!("Watchers {session}"),
        Change::Event(event) => format!("Event {}", event.seq % EVENTS_KEPT),
        Change::Source(_) => "Source".to_owned(),
        Change::Renamed { .. } | Change::Boxes { .. } => return None,
    })
}

fn is_removal(change: &Change) -> bool {
    matches!(change, Change::Removed { .. }) || matches!(change, Change::Watchers { rows, .. } if rows.is_empty())
}

impl Publisher {
    pub fn new(share_output: bool) -> Self {
        Self {
            share_output,
            entries: BTreeMap::new(),
            unsent: BTreeMap::new(),
            serial: 0,
            sent_up_to: 0,
            removals: 0,
            edition: None,
            rev: 0,
        }
    }

    pub fn apply(&mut self, update: Update, now: Awake) {
        match update {
            Update::Snapshot(snapshot) => {
                self.entries.clear();
                self.start_again();
                snapshot.into_changes().for_each(|change| self.put(change, now));
            }
            Update::Changes(changes) => changes.into_iter().for_each(|change| self.put(change, now)),
        }
        if self.removals > self.entries.len() / 2 + SPARE_REMOVALS {
            self.start_again();
        }
    }

    fn put(&mut self, change: Change, at: Awake) {
        let change = match change {
            Change::Renamed { from, .. } => {
                Change::Removed { kind: RowKind::Session, source: LOCAL.to_owned(), name: from }
            }
            // A reminder that has become shared must not stay behind as the box's own.
            Change::Reminder(row) if row.fleet => {
                Change::Removed { kind: RowKind::Reminder, source: row.source, name: row.name }
            }
            other => other,
        };
        let Some((key, change)) = key(&change).zip(shareable(change, self.share_output)) else { return };
        if is_removal(&change) {
            if self.entries.get(&key).is_none_or(|entry| is_removal(&entry.change)) {
                return;
            }
            self.removals += 1;
        }
        self.serial += 1;
        self.unsent.insert(self.serial, key.clone());
        if let Some(replaced) = self.entries.insert(key, Entry { change, at, serial: self.serial }) {
            self.unsent.remove(&replaced.serial);
        }
    }

    fn start_again(&mut self) {
        self.entries.retain(|_, entry| !is_removal(&entry.change));
        self.unsent = self.entries.iter().map(|(key, entry)| (entry.serial, key.clone())).collect();
        self.removals = 0;
        self.edition = None;
        self.rev = 0;
    }

    /// `unused` is a number that no earlier edition of this box's rows has had.
    pub fn batch(&mut self, now: Awake, unused: u64) -> Batch {
        self.sent_up_to = self.unsent.keys().take(ROWS_PER_CALL).next_back().copied().unwrap_or(0);
        let row = |key: &String| {
            let entry = self.entries.get(key)?;
            Some(BatchRow {
                key: key.clone(),
                age_ms: now.since(entry.at),
                body: serde_json::to_string(&entry.change).ok()?,
            })
        };
        let rows = self.unsent.values().take(ROWS_PER_CALL).filter_map(row).collect();
        Batch { edition: *self.edition.get_or_insert(unused), after: self.rev, rows }
    }

    /// Takes the answer to the latest batch: the new rev, or `None` if the database has lost the rows.
    pub fn confirm(&mut self, rev: Option<u64>) {
        match rev {
            // It started again while the call was under way.
            _ if self.edition.is_none() => {}
            None => self.start_again(),
            Some(rev) => {
                self.rev = rev;
                self.unsent = self.unsent.split_off(&(self.sent_up_to + 1));
            }
        }
    }

    /// Whether so much is left that the next call should not wait.
    pub fn is_behind(&self) -> bool {
        !self.unsent.is_empty() && (self.rev == 0 || self.unsent.len() >= ROWS_PER_CALL)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SessionRow;

    fn session(name: &str) -> Change {
        Change::Session(SessionRow { name: name.to_owned(), ..SessionRow::default() })
    }

    fn keys(publisher: &mut Publisher) -> Vec<String> {
        publisher.batch(Awake(0), 1).rows.into_iter().map(|row| row.key).collect()
    }

    #[test]
    fn a_row_is_sent_until_it_is_confirmed_and_again_once_it_is_lost() {
        let mut publisher = Publisher::new(false);
        publisher.apply(Update::Changes(vec![session("a"), session("b")]), Awake(0));
        assert_eq!(keys(&mut publisher), ["Session a", "Session b"]);
        assert_eq!(keys(&mut publisher).len(), 2);
        let renamed = Change::Renamed { source: LOCAL.to_owned(), from: "a".to_owned(), to: "c".to_owned() };
        publisher.apply(Update::Changes(vec![renamed, session("c")]), Awake(0));
        publisher.confirm(Some(1));
        assert_eq!(keys(&mut publisher), ["Session a", "Session c"]);
        publisher.confirm(None);
        assert_eq!(keys(&mut publisher), ["Session b", "Session c"]);
    }

    #[test]
    fn removals_do_not_pile_up() {
        let mut publisher = Publisher::new(false);
        for name in (0..10 * SPARE_REMOVALS).map(|number| number.to_string()) {
            let removed = Change::Removed { kind: RowKind::Session, source: LOCAL.to_owned(), name: name.clone() };
            publisher.apply(Update::Changes(vec![session(&name), removed]), Awake(0));
            assert!(publisher.entries.len() <= 2 * SPARE_REMOVALS + 2);
        }
    }
}
