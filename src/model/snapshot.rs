//! The one value that the console, `ls`, `export` and the API all show.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{BoxRow, Event, LockRow, ReminderRow, SessionRow, SessionState, SourceRow, Timestamp, WatcherRow};

/// The version of the snapshot format. Adding a field does not raise it.
pub(crate) const SCHEMA: u32 = 1;
/// The name and the kind of the source that is our own engine.
pub(crate) const LOCAL: &str = "local";

/// Everything that is known at one moment.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Snapshot {
    /// The version of this format.
    pub schema: u32,
    /// When it was taken. Ages in its rows are as of this time.
    pub taken_at: Timestamp,
    /// The box that it was taken on.
    pub host: String,
    /// Sessions by state.
    #[serde(default)]
    pub counts: Counts,
    /// Every session.
    pub sessions: Vec<SessionRow>,
    /// Every reminder.
    #[serde(default)]
    pub reminders: Vec<ReminderRow>,
    /// Every lock that is not free.
    #[serde(default)]
    pub locks: Vec<LockRow>,
    /// Every watcher, and every backlog that has none.
    #[serde(default)]
    pub watchers: Vec<WatcherRow>,
    /// Where the rows came from.
    #[serde(default)]
    pub sources: Vec<SourceRow>,
    /// The latest events, oldest first.
    #[serde(default)]
    pub events: Vec<Event>,
    /// The boxes of each fleet that is a source.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub boxes: Vec<BoxRow>,
}

/// How many sessions are in each state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each field is a state")]
pub struct Counts {
    pub live: usize,
    pub stuck: usize,
    pub cold: usize,
    pub archived: usize,
}

impl FromIterator<SessionState> for Counts {
    fn from_iter<I: IntoIterator<Item = SessionState>>(states: I) -> Self {
        let mut counts = Self::default();
        for state in states {
            match state {
                SessionState::Live => counts.live += 1,
                SessionState::Stuck => counts.stuck += 1,
                SessionState::Cold => counts.cold += 1,
                SessionState::Archived => counts.archived += 1,
                SessionState::Unknown => {}
            }
        }
        counts
    }
}

impl Snapshot {
    pub(crate) fn new(host: String, taken_at: Timestamp) -> Self {
        Self { schema: SCHEMA, taken_at, host, ..Self::default() }
    }

    /// Adds the rows of another source. Call `sort_and_count` after the last.
    pub(crate) fn merge(&mut self, mut other: Self) {
        if self.sessions.is_empty() {
            // Often the only list, and it may be long.
            std::mem::swap(&mut self.sessions, &mut other.sessions);
        }
        self.sessions.append(&mut other.sessions);
        self.reminders.append(&mut other.reminders);
        self.locks.append(&mut other.locks);
        self.watchers.append(&mut other.watchers);
        self.sources.append(&mut other.sources);
        self.events.append(&mut other.events);
        self.boxes.append(&mut other.boxes);
    }

    /// Keeps only the rows of `source`, plus any `SourceRow` for which `also` returns true.
    pub(crate) fn retain_source(&mut self, source: &str, also: impl Fn(&SourceRow) -> bool) {
        self.sessions.retain(|row| row.source == source);
        self.reminders.retain(|row| row.source == source || row.source_of_session() == source);
        self.locks.retain(|row| row.source == source || row.source_of_session() == source);
        self.watchers.retain(|row| row.source == source);
        self.events.retain(|row| row.source == source);
        self.boxes.retain(|row| row.source == source);
        self.sources.retain(|row| row.name == source || also(row));
        self.sort_and_count();
    }

    /// Redacts the sessions of every private source.
    pub(crate) fn redact(&mut self) {
        for source in self.sources.iter().filter(|source| source.private) {
            self.sessions.iter_mut().filter(|row| row.source == source.name).for_each(SessionRow::redact);
        }
    }

    /// Recomputes `counts`, and sorts each list so that the rows that need attention come first.
    pub(crate) fn sort_and_count(&mut self) {
        self.counts = self.sessions.iter().map(|row| row.state).collect();
        sort_sessions(&mut self.sessions);
        self.reminders.sort_by(|a, b| (b.skip_streak, b.overdue, &a.name).cmp(&(a.skip_streak, a.overdue, &b.name)));
        self.locks.sort_by(|a, b| (a.state, &a.name).cmp(&(b.state, &b.name)));
        self.watchers.sort_by(|a, b| (a.state, &a.session).cmp(&(b.state, &b.session)));
        self.events.sort_by_key(|event| event.at);
        self.boxes.sort_by(|a, b| (a.state, &a.name).cmp(&(b.state, &b.name)));
    }
}

/// Sorts on copies of the names in one contiguous buffer, since a long list's scattered strings miss the CPU cache.
fn sort_sessions(rows: &mut Vec<SessionRow>) {
    let urgency = |row: &SessionRow| (row.state, row.certainty(), row.reason, !row.needs_person());
    if rows.iter().map(|row| (urgency(row), &row.name, &row.source)).is_sorted() {
        return;
    }
    let names: String = rows.iter().map(|row| row.name.as_str()).collect();
    let mut order = Vec::with_capacity(rows.len());
    let mut rest = names.as_str();
    for (index, row) in rows.iter().enumerate() {
        let name;
        (name, rest) = rest.split_at(row.name.len());
        order.push(((urgency(row), name), index));
    }
    order.sort_unstable_by(|(a, one), (b, other)| a.cmp(b).then_with(|| rows[*one].source.cmp(&rows[*other].source)));
    *rows = order.into_iter().map(|(_, index)| std::mem::take(&mut rows[index])).collect();
}
