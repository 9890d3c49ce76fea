//! A copy of every source's rows, which knows the few that may be in trouble.

use std::collections::{BTreeMap, BTreeSet};

use super::conditions::{Kind, Subject};
use crate::model::{
    Change, Counts, LOCAL, LockRow, ReminderRow, RowKind, SessionRow, SessionState, Snapshot, SourceRow, Timestamp,
    WatcherRow,
};

#[derive(Default)]
pub(super) struct Rows {
    sources: BTreeMap<String, SourceRows>,
    /// A step looks at these alone, so its cost does not grow with the healthy rows.
    suspects: BTreeSet<Subject>,
}

#[derive(Default)]
pub(super) struct SourceRows {
    pub about: Option<SourceRow>,
    pub sessions: BTreeMap<String, Held<SessionRow>>,
    pub reminders: BTreeMap<String, Held<ReminderRow>>,
    pub locks: BTreeMap<String, Held<LockRow>>,
    pub watchers: BTreeMap<String, Vec<WatcherRow>>,
}

/// A row, and the moment that its ages count up to.
pub(super) struct Held<Row> {
    pub row: Row,
    pub since: Timestamp,
}

impl Held<SessionRow> {
    pub fn at(&self, now: Timestamp) -> SessionRow {
        let mut row = self.row.clone();
        row.advance(now.since(self.since));
        row
    }
}

impl SourceRows {
    pub fn session(&self, name: &str) -> Option<&SessionRow> {
        self.sessions.get(name).map(|held| &held.row)
    }

    /// Our own engine's rows are current even while its store is failing, which is no time to fall silent.
    pub fn is_current(&self) -> bool {
        let is_ours = |about: &SourceRow| about.name == LOCAL && about.running == Some(true);
        self.about.as_ref().is_some_and(|about| (about.ok || is_ours(about)) && !about.stale)
    }

    pub fn warnings(&self) -> usize {
        self.about.as_ref().map_or(0, |about| about.warnings.len())
    }

    pub fn is_archived(&self, session: &str) -> bool {
        self.session(session).is_some_and(|row| row.state == SessionState::Archived)
    }

    /// Whether the reminder is meant to fire.
    pub fn is_active(&self, reminder: &ReminderRow) -> bool {
        !reminder.paused && !reminder.session.as_ref().is_some_and(|session| self.is_archived(session))
    }
}

impl Rows {
    pub fn source(&self, name: &str) -> Option<&SourceRows> {
        self.sources.get(name)
    }

    pub fn sources(&self) -> impl Iterator<Item = &SourceRows> {
        self.sources.values()
    }

    pub fn suspects(&self) -> &BTreeSet<Subject> {
        &self.suspects
    }

    pub fn counts(&self) -> Counts {
        self.sources().flat_map(|rows| rows.sessions.values()).map(|held| held.row.state).collect()
    }

    pub fn replace(&mut self, snapshot: Snapshot, now: Timestamp) {
        for source in &snapshot.sources {
            self.sources.remove(&source.name);
        }
        self.suspects.retain(|subject| self.sources.contains_key(&subject.source));
        let mut watchers: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for row in snapshot.watchers {
            watchers.entry((row.source.clone(), row.session.clone())).or_default().push(row);
        }
        let changes = (snapshot.sources.into_iter().map(Change::Source))
            .chain(snapshot.sessions.into_iter().map(Change::Session))
            .chain(snapshot.reminders.into_iter().map(Change::Reminder))
            .chain(snapshot.locks.into_iter().map(Change::Lock))
            .chain(watchers.into_iter().map(|((source, session), rows)| Change::Watchers { source, session, rows }));
        for change in changes {
            self.apply(change, now);
        }
    }

    /// Returns whether the change brought a new suspect.
    pub fn apply(&mut self, change: Change, since: Timestamp) -> bool {
        match change {
            Change::Session(row) => {
                let stuck = row.state == SessionState::Stuck || row.reason.is_some();
                let new = self.suspect(&row.source, &row.name, &[(Kind::Stuck, stuck), (Kind::KillFailed, stuck)]);
                self.of(&row.source).sessions.insert(row.name.clone(), Held { row, since });
                return new;
            }
            Change::Reminder(row) => {
                let signs = [
                    (Kind::SkipStreak, row.skip_streak > Some(0)),
                    (Kind::ReminderFailing, row.failure_streak > Some(0)),
                    (Kind::ReminderOverdue, row.overdue),
                ];
                let new = self.suspect(&row.source, &row.name, &signs);
                self.of(&row.source).reminders.insert(row.name.clone(), Held { row, since });
                return new;
            }
            Change::Lock(row) => {
                let new = self.suspect(&row.source, &row.name, &[(Kind::LockOverdue, row.needs_attention())]);
                self.of(&row.source).locks.insert(row.name.clone(), Held { row, since });
                return new;
            }
            Change::Watchers { source, session, rows } => self.set_watchers(&source, session, rows),
            Change::Source(row) => self.of(&row.name).about = Some(row.clone()),
            Change::Renamed { source, from, to } => self.rename(source, from, to),
            Change::Removed { kind, source, name } => self.remove(kind, &source, &name),
            Change::Event(_) => {}
        }
        false
    }

    fn set_watchers(&mut self, source: &str, session: String, rows: Vec<WatcherRow>) {
        self.suspect(source, &session, &[(Kind::UnwatchedBacklog, rows.iter().any(|row| row.backlog > Some(0)))]);
        if rows.is_empty() {
            self.of(source).watchers.remove(&session);
        } else {
            self.of(source).watchers.insert(session, rows);
        }
    }

    fn rename(&mut self, source: String, from: String, to: String) {
        let rows = self.of(&source);
        let (session, watchers) = (rows.sessions.remove(&from), rows.watchers.remove(&from));
        self.remove(RowKind::Session, &source, &from);
        self.set_watchers(&source, to.clone(), watchers.unwrap_or_default());
        if let Some(Held { row, since }) = session {
            self.apply(Change::Session(SessionRow { name: to, ..row }), since);
        }
    }

    fn remove(&mut self, kind: RowKind, source: &str, name: &str) {
        let rows = self.of(source);
        match kind {
            RowKind::Session => drop((rows.sessions.remove(name), rows.watchers.remove(name))),
            RowKind::Reminder => drop(rows.reminders.remove(name)),
            RowKind::Lock => drop(rows.locks.remove(name)),
        }
        self.suspects.retain(|subject| !subject.is_about(kind, source, name));
    }

    fn of(&mut self, source: &str) -> &mut SourceRows {
        self.sources.entry(source.to_owned()).or_default()
    }

    fn suspect(&mut self, source: &str, name: &str, signs: &[(Kind, bool)]) -> bool {
        let mut new = false;
        for &(kind, shows) in signs {
            let subject = Subject { kind, source: source.to_owned(), name: name.to_owned() };
            if shows {
                new |= self.suspects.insert(subject);
            } else {
                self.suspects.remove(&subject);
            }
        }
        new
    }
}

impl Subject {
    /// The kind of row that it names.
    pub fn row_kind(&self) -> RowKind {
        match self.kind {
            Kind::KillFailed | Kind::Stuck | Kind::UnwatchedBacklog => RowKind::Session,
            Kind::SkipStreak | Kind::ReminderFailing | Kind::ReminderOverdue => RowKind::Reminder,
            Kind::LockOverdue => RowKind::Lock,
        }
    }

    pub fn is_about(&self, kind: RowKind, source: &str, name: &str) -> bool {
        self.row_kind() == kind && self.source == source && self.name == name
    }
}
