//! Computes the changes between two snapshots of a source.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::model::{Change, Millis, RowKind, SessionRow, Snapshot, WatcherRow};

/// A row's ages are not all measured at the moment of its snapshot.
const AGE_TOLERANCE: Millis = Millis(100);

pub(crate) fn changes(old: &Snapshot, new: &Snapshot) -> Vec<Change> {
    let mut changes: Vec<_> = new.sources.iter().cloned().map(Change::Source).collect();
    let elapsed = new.taken_at.since(old.taken_at);
    let mut sessions =
        rows(RowKind::Session, &old.sessions, &new.sessions, |row| (&row.source, &row.name), Change::Session);
    let before: HashMap<_, _> =
        old.sessions.iter().filter(|row| row.run.is_some()).map(|row| (&row.name, row)).collect();
    sessions.retain(|change| match change {
        Change::Session(row) => !before.get(&row.name).is_some_and(|old| has_only_aged(old, row, elapsed)),
        _ => true,
    });
    changes.extend(sessions);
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

    if let Some(source) = new.sources.first().filter(|_| old.boxes != new.boxes) {
        changes.push(Change::Boxes { source: source.name.clone(), rows: new.boxes.clone() });
    }

    let seen: HashSet<_> = old.events.iter().map(|event| (event.at, &event.message)).collect();
    changes.extend(
        new.events.iter().filter(|event| !seen.contains(&(event.at, &event.message))).cloned().map(Change::Event),
    );
    changes
}

/// Whoever follows a row brings its ages up to date, so such a change need not be sent.
fn has_only_aged(old: &SessionRow, new: &SessionRow, elapsed: Millis) -> bool {
    let mut expected = old.clone();
    expected.advance(elapsed);
    if let Some((expected, new)) = expected.run.as_mut().zip(new.run.as_ref()) {
        let ages = [
            (&mut expected.age_ms, new.age_ms),
            (&mut expected.quiet_ms, new.quiet_ms),
            (&mut expected.value_ms, new.value_ms),
        ];
        for (expected, new) in ages {
            if expected.zip(new).is_some_and(|(expected, new)| expected.0.abs_diff(new.0) <= AGE_TOLERANCE.0) {
                *expected = new;
            }
        }
    }
    expected == *new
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
    use crate::model::{RunRow, SessionState};

    #[test]
    fn a_row_is_sent_for_new_progress_and_not_for_the_passing_of_time() {
        let reading = |at: u64, quiet: u64| {
            let run = RunRow { age_ms: Some(Millis(at)), quiet_ms: Some(Millis(quiet)), ..RunRow::default() };
            let sessions = vec![SessionRow { run: Some(run.into()), ..SessionRow::default() }];
            Snapshot { sessions, ..Snapshot::new(String::new(), crate::model::Timestamp::default() + Millis(at)) }
        };
        assert_eq!(changes(&reading(5000, 300), &reading(6000, 1302)), []);
        assert_eq!(changes(&reading(5000, 300), &reading(6000, 300)).len(), 1);
    }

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
