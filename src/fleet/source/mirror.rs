//! A console's copy of a fleet's rows, and the updates that each read of the database makes of it.

use std::collections::{BTreeMap, BTreeSet};

use super::overview::{Overview, Published, source_of_box};
use crate::fleet::database::SCHEMA_VERSION;
use crate::fleet::relayed::refusal;
use crate::model::{
    BoxRow, BoxState, Change, Error, Event, FLEET, FleetStatus, LockRow, Millis, ReminderRow, SessionRow, Snapshot,
    SourceRow, Timestamp, Update, Verb,
};
use crate::os;
use crate::sources::{self, Replica};

const MAX_EVENTS_PER_BOX: usize = 50;
pub(super) const MAY_ONLY_READ: &str = "this user may only read; acting needs the role unstuck_operator";

/// What one read of the database returned.
pub(super) struct Reading {
    pub overview: Overview,
    /// For each box, its rows that changed, with how long ago.
    pub rows: BTreeMap<String, Vec<(Change, Millis)>>,
    /// The boxes with a row that this version can't read.
    pub unreadable: BTreeSet<String>,
    pub location: Option<String>,
}

#[derive(Default)]
struct KnownBox {
    published: Option<Published>,
    events: Vec<Event>,
    has_unreadable_rows: bool,
    /// Its source row, as it was last shown.
    about: SourceRow,
}

#[derive(Default)]
pub(super) struct Mirror {
    source: String,
    /// This box, whose rows the console has from its own engine.
    hidden: Option<String>,
    boxes: BTreeMap<String, KnownBox>,
    rows: Replica,
    shared: Option<Snapshot>,
    is_out_of_date: bool,
}

impl Mirror {
    pub fn new(source: &str, hidden: Option<String>) -> Self {
        Self { source: source.to_owned(), hidden, ..Self::default() }
    }

    pub fn known(&self) -> BTreeMap<String, Published> {
        self.boxes.iter().filter_map(|(name, known)| Some((name.clone(), known.published?))).collect()
    }

    pub fn apply(&mut self, mut reading: Reading) -> Vec<Update> {
        let now = os::wall();
        let mut replaced = Snapshot::new(os::hostname(), now);
        let mut changes = Vec::new();
        let was_out_of_date = std::mem::take(&mut self.is_out_of_date);
        let mut earlier = std::mem::take(&mut self.boxes);
        for row in &reading.overview.boxes {
            let mut known = earlier.remove(&row.name).unwrap_or_default();
            let before = std::mem::replace(&mut known.published, reading.overview.published.get(&row.name).copied());
            if self.hidden.as_ref() != Some(&row.name) {
                let source = source_of_box(&self.source, &row.name);
                let is_continued =
                    before.zip(known.published).is_some_and(|(old, new)| old.0 == new.0 && old.1 <= new.1);
                // If the database has lost the rows of a box that is silent, ours are the best that there is.
                let starts_again = !is_continued && known.published.is_some();
                if starts_again {
                    self.rows.remove_source(&source);
                    known = KnownBox { published: known.published, ..KnownBox::default() };
                }
                known.has_unreadable_rows |= reading.unreadable.contains(&row.name);
                let is_new = known.about.name.is_empty();
                let is_whole = is_new || was_out_of_date || (known.about.stale && row.state != BoxState::Silent);
                for (mut change, age) in reading.rows.remove(&row.name).unwrap_or_default() {
                    change.rename_sources(|named| source.clone_into(named));
                    if !is_whole && !matches!(change, Change::Source(_)) {
                        changes.push(change.clone().aged(age));
                    }
                    self.store(&mut known, change, now - age);
                }
                let about = self.box_source(&source, row, &known, reading.overview.may_act);
                let has_changed = SourceRow { read_at: known.about.read_at, ..about.clone() } != known.about;
                known.about = about;
                if is_whole {
                    self.add_rows_of(&known, &mut replaced);
                } else if has_changed {
                    changes.push(Change::Source(known.about.clone()));
                }
            }
            self.boxes.insert(row.name.clone(), known);
        }
        for forgotten in earlier.into_values().map(|known| known.about.name).filter(|source| !source.is_empty()) {
            self.rows.remove_source(&forgotten);
            let location = Some("forgotten".to_owned());
            replaced.sources.push(SourceRow {
                name: forgotten,
                kind: FLEET.to_owned(),
                ok: true,
                location,
                ..SourceRow::default()
            });
        }
        let shared = self.shared_rows(reading, now);
        match self.shared.replace(shared.clone()) {
            Some(before) => changes.extend(sources::changes(&before, &shared)),
            None => replaced.merge(shared),
        }
        let replaced = (!replaced.sources.is_empty()).then(|| Update::Snapshot(Box::new(replaced)));
        replaced.into_iter().chain((!changes.is_empty()).then_some(Update::Changes(changes))).collect()
    }

    fn store(&mut self, known: &mut KnownBox, change: Change, since: Timestamp) {
        let Change::Event(event) = change else { return self.rows.apply(change, since) };
        known.events.insert(known.events.partition_point(|earlier| earlier.seq < event.seq), event);
        known.events.drain(..known.events.len().saturating_sub(MAX_EVENTS_PER_BOX));
    }

    fn box_source(&self, source: &str, row: &BoxRow, known: &KnownBox, may_act: bool) -> SourceRow {
        let rows = self.rows.source(source);
        let own = rows.and_then(|rows| rows.about.as_ref());
        let is_silent = row.state == BoxState::Silent;
        let has_runs = || rows.is_some_and(|rows| rows.sessions.values().any(|stored| stored.row.run.is_some()));
        let notes = [
            (known.has_unreadable_rows, "this version can't read some of its rows; upgrade here"),
            (row.state == BoxState::Left && has_runs(), "its engine is stopped, so nothing is known of its runs"),
        ];
        let notes = notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned());
        let error =
            if is_silent { Some("the box is silent".to_owned()) } else { own.and_then(|own| own.error.clone()) };
        let cannot = |verb: &Verb| {
            let absent = (row.state != BoxState::Up).then(|| format!("the box is {}, and takes no action", row.state));
            let refused = (!may_act).then_some(MAY_ONLY_READ).or(refusal(*verb, row.actions));
            Some((verb.to_string(), absent.or(refused.map(str::to_owned))?))
        };
        SourceRow {
            name: source.to_owned(),
            kind: FLEET.to_owned(),
            ok: error.is_none(),
            error,
            version: row.version.clone(),
            running: (!is_silent).then_some(row.state == BoxState::Up),
            read_at: Some(row.seen_at),
            stale: is_silent,
            warnings: own.iter().flat_map(|own| own.warnings.clone()).chain(notes).collect(),
            cannot: Verb::ALL.iter().filter_map(cannot).collect(),
            ..SourceRow::default()
        }
    }

    /// Nothing is known of a stale box after it was last seen, so its ages stop there.
    fn add_rows_of(&self, known: &KnownBox, to: &mut Snapshot) {
        to.sources.push(known.about.clone());
        to.events.extend(known.events.iter().cloned());
        let Some(rows) = self.rows.source(&known.about.name) else { return };
        let until = known.about.read_at.filter(|_| known.about.stale).unwrap_or(to.taken_at);
        to.sessions.extend(rows.sessions.values().map(|stored| stored.advanced_to(until, SessionRow::advance)));
        to.reminders.extend(rows.reminders.values().map(|stored| stored.advanced_to(until, ReminderRow::advance)));
        to.locks.extend(rows.locks.values().map(|stored| stored.advanced_to(until, LockRow::advance)));
        to.watchers.extend(rows.watchers.values().flatten().cloned());
    }

    fn shared_rows(&self, Reading { overview, location, .. }: Reading, now: Timestamp) -> Snapshot {
        let reminders = overview.reminder_rows(&self.source);
        let locks = overview.lock_rows(&self.source);
        let silent = overview.boxes.iter().filter(|row| row.state == BoxState::Silent).cloned().collect();
        let is_paused = overview.is_quiet && overview.boxes.iter().any(|row| row.state == BoxState::Up);
        let cannot = |verb: &Verb| {
            let why = (!overview.may_act).then_some(MAY_ONLY_READ).or(refusal(*verb, true))?;
            Some((verb.to_string(), why.to_owned()))
        };
        let about = SourceRow {
            name: self.source.clone(),
            kind: FLEET.to_owned(),
            ok: true,
            location,
            version: Some(format!("schema {SCHEMA_VERSION}")),
            running: Some(true),
            read_at: Some(now),
            warnings: Vec::from_iter(
                is_paused.then(|| "it has just come back, and grants nothing for a few seconds".to_owned()),
            ),
            cannot: Verb::ALL.iter().filter_map(cannot).collect(),
            fleet: Some(Box::new(FleetStatus { silent, conflicts: overview.conflicts, ..FleetStatus::default() })),
            ..SourceRow::default()
        };
        Snapshot { reminders, locks, boxes: overview.boxes, sources: vec![about], ..Snapshot::new(os::hostname(), now) }
    }

    /// Marks all rows as stale, since the database can't be read.
    pub fn fail(&mut self, error: &Error) -> Update {
        self.is_out_of_date = true;
        let Some(shared) = &mut self.shared else { return Update::Snapshot(Box::new(self.snapshot(error))) };
        let shown = self.boxes.values_mut().map(|known| &mut known.about).filter(|about| !about.name.is_empty());
        let stale = |about: &mut SourceRow| {
            about.ok = false;
            about.stale = true;
            about.running = None;
            about.error = Some(error.message.clone());
            Change::Source(about.clone())
        };
        Update::Changes(shared.sources.iter_mut().chain(shown).map(stale).collect())
    }

    /// The rows as they were last read, for an export during an outage.
    pub fn snapshot(&self, error: &Error) -> Snapshot {
        let Some(mut rows) = self.shared.clone().filter(|_| self.is_out_of_date) else {
            return sources::unreadable(&self.source, FLEET, error);
        };
        let shown = self.boxes.values().filter(|known| !known.about.name.is_empty());
        shown.for_each(|known| self.add_rows_of(known, &mut rows));
        rows
    }
}
