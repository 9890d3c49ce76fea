//! Computes the changes between two snapshots of a source.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::model::{Change, RowKind, Snapshot, WatcherRow};

pub(super) fn changes(old: &Snapshot, new: &Snapshot) -> Vec<Change> {
    let mut changes: Vec<_> = new.sources.iter().cloned().map(Change::Source).collect();
    changes.extend(rows(
        RowKind::Session,
        &old.sessions,
        &new.sessions,
        |row| (&row.source, &row.name),
        Change::Session,
    ));
    changes.extend(rows(
        RowKind::Reminder,
        &old.reminders,
        &new.reminders,
        |row| (&row.source, &row.name),
        Change::Reminder,
    ));
    changes.extend(rows(RowKind::Lock, &old.locks, &new.locks, |row| (&row.source, &row.name), Change::Lock));

    let mut watchers: BTreeMap<_, (Vec<&WatcherRow>, Vec<&WatcherRow>)> = BTreeMap::new();
    old.watchers.iter().for_each(|row| watchers.entry((&row.source, &row.session)).or_default().0.push(row));
    new.watchers.iter().for_each(|row| watchers.entry((&row.source, &row.session)).or_default().1.push(row));
    for ((source, session), (_, rows)) in watchers.into_iter().filter(|(_, (old, new))| old != new) {
        changes.push(Change::Watchers {
            source: source.clone(),
            session: session.clone(),
            rows: rows.into_iter().cloned().collect(),
        });
    }

    let seen: HashSet<_> = old.events.iter().map(|event| (event.at, &event.message)).collect();
    changes.extend(
        new.events.iter().filter(|event| !seen.contains(&(event.at, &event.message))).cloned().map(Change::Event),
    );
    changes
}

fn rows<Row: Clone + PartialEq>(
    kind: RowKind,
    old: &[Row],
    new: &[Row],
    key: fn(&Row) -> (&String, &String),
    changed: fn(Row) -> Change,
) -> Vec<Change> {
    let mut before: HashMap<_, _> = old.iter().map(|row| (key(row), row)).collect();
    let mut changes: Vec<_> =
        new.iter().filter(|row| before.remove(&key(row)) != Some(row)).cloned().map(changed).collect();
    changes.extend(before.into_keys().map(|(source, name)| Change::Removed {
        kind,
        source: source.clone(),
        name: name.clone(),
    }));
    changes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{SessionRow, SessionState};

    #[test]
    fn only_what_differs_is_sent() {
        let row = |name: &str, state| SessionRow { name: name.to_owned(), state, ..SessionRow::default() };
        let reading = |sessions| Snapshot { sessions, ..Snapshot::default() };
        let old = reading(vec![
            row("same", SessionState::Cold),
            row("woke", SessionState::Cold),
            row("gone", SessionState::Cold),
        ]);
        let new = reading(vec![row("woke", SessionState::Live), row("same", SessionState::Cold)]);
        let removed = Change::Removed { kind: RowKind::Session, source: String::new(), name: "gone".to_owned() };
        assert_eq!(changes(&old, &new), [Change::Session(row("woke", SessionState::Live)), removed]);
    }
}
