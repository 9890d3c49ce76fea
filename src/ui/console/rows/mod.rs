//! The console's copy of every row, kept current by the provider's updates.

mod filter;
mod listing;
mod problem;
mod ranking;
mod row_context;
mod table;
mod view;

pub(crate) use filter::Filter;
pub(super) use listing::Listing;
pub(super) use problem::Problem;
pub(super) use row_context::{AnyRow, RowInContext};
pub(super) use view::{Column, View};

use crate::model::{
    BoxRow, BoxState, Change, Counts, Event, LockRow, LockState, Now, ReminderRow, RowKind, SessionRow, SessionState,
    Snapshot, SourceRow, TotalSpend, Update, WatcherRow, WatcherState,
};
use ranking::{LinkedSession, Links, TableRow};
use table::RowTable;

const MAX_EVENTS: usize = 5000;

/// Names a row within its view.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key {
    pub source: String,
    pub name: String,
}

impl Key {
    pub fn new(source: &str, name: &str) -> Self {
        Self { source: source.to_owned(), name: name.to_owned() }
    }
}

/// What the header counts.
#[derive(Default)]
pub(super) struct Totals {
    pub sessions: Counts,
    pub spend: TotalSpend,
    pub waiting: usize,
    pub unseen: usize,
    pub skipped: u64,
    pub skipping: usize,
    pub overdue_reminders: usize,
    pub bad_locks: [(LockState, usize); 4],
    pub bad_watchers: usize,
}

#[derive(Default)]
pub(super) struct Rows {
    sessions: RowTable<LinkedSession>,
    reminders: RowTable<ReminderRow>,
    locks: RowTable<LockRow>,
    watchers: RowTable<WatcherRow>,
    events: RowTable<Event>,
    sources: RowTable<SourceRow>,
    boxes: RowTable<BoxRow>,
    pub totals: Totals,
    /// A first snapshot has arrived.
    pub loaded: bool,
}

impl Rows {
    pub fn listing(&self, view: View) -> &Listing {
        match view {
            View::Sessions => &self.sessions.listing,
            View::Reminders => &self.reminders.listing,
            View::Locks => &self.locks.listing,
            View::Watchers => &self.watchers.listing,
            View::Events => &self.events.listing,
            View::Sources => &self.sources.listing,
            View::Boxes => &self.boxes.listing,
        }
    }

    pub fn listing_mut(&mut self, view: View) -> &mut Listing {
        match view {
            View::Sessions => &mut self.sessions.listing,
            View::Reminders => &mut self.reminders.listing,
            View::Locks => &mut self.locks.listing,
            View::Watchers => &mut self.watchers.listing,
            View::Events => &mut self.events.listing,
            View::Sources => &mut self.sources.listing,
            View::Boxes => &mut self.boxes.listing,
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = &SourceRow> {
        self.sources.all()
    }

    pub fn silent_boxes(&self) -> impl Iterator<Item = &BoxRow> {
        self.boxes.all().filter(|row| row.state == BoxState::Silent)
    }

    /// The views that have a tab.
    pub fn views(&self) -> impl DoubleEndedIterator<Item = View> + Clone + use<> {
        let has_boxes = self.boxes.listing.total() > 0;
        View::ALL.into_iter().filter(move |view| has_boxes || *view != View::Boxes)
    }

    pub fn view_after(&self, view: View) -> View {
        self.views().find(|other| *other as usize > view as usize).unwrap_or_default()
    }

    pub fn view_before(&self, view: View) -> View {
        self.views().rfind(|other| (*other as usize) < view as usize).or(self.views().next_back()).unwrap_or_default()
    }

    /// Returns whether a session turned stuck or began to wait for a person. Call `refresh` before reading.
    pub fn apply(&mut self, update: Update, now: Now) -> bool {
        match update {
            Update::Snapshot(snapshot) => self.replace(*snapshot, now),
            Update::Changes(changes) => {
                changes.into_iter().fold(false, |should_ring, change| self.change(change, now) | should_ring)
            }
        }
    }

    fn replace(&mut self, snapshot: Snapshot, now: Now) -> bool {
        let is_known = |source: &str| self.sources.get(&Key::new(source, source)).is_some();
        let should_ring = snapshot.sessions.iter().any(|row| self.newly_needs_attention(row) && is_known(&row.source));
        let sources: Vec<_> = snapshot.sources.iter().map(|row| row.name.clone()).collect();
        self.sources.replace(&sources, snapshot.sources, now);
        self.reminders.replace(&sources, snapshot.reminders, now);
        self.locks.replace(&sources, snapshot.locks, now);
        self.watchers.replace(&sources, snapshot.watchers, now);
        self.events.replace(&sources, snapshot.events, now);
        self.boxes.replace(&sources, snapshot.boxes, now);
        let sessions: Vec<_> = snapshot.sessions.into_iter().map(|row| self.linked(row)).collect();
        self.sessions.replace(&sources, sessions, now);
        self.loaded = true;
        should_ring
    }

    fn change(&mut self, change: Change, now: Now) -> bool {
        let mut affected = [None, None];
        match change {
            Change::Session(row) => {
                let should_ring = self.newly_needs_attention(&row);
                self.sessions.put(self.linked(row), now);
                return should_ring;
            }
            Change::Reminder(row) => {
                affected = [row.session_key(), self.reminders.put(row, now).and_then(|old| old.session_key())]
            }
            Change::Lock(row) => {
                affected = [row.session_key(), self.locks.put(row, now).and_then(|old| old.session_key())]
            }
            Change::Watchers { source, session, rows } => self.set_watchers(&Key { source, name: session }, rows, now),
            Change::Source(row) => drop(self.sources.put(row, now)),
            Change::Boxes { source, rows } => self.boxes.replace(&[source], rows, now),
            Change::Event(event) => drop(self.events.put(event, now)),
            Change::Renamed { source, from, to } => self.rename(&Key::new(&source, &from), &Key { source, name: to }),
            Change::Removed { kind, source, name } => {
                let key = Key { source, name };
                affected[0] = match kind {
                    RowKind::Session => self.sessions.remove(&key).and(None),
                    RowKind::Reminder => self.reminders.remove(&key).and_then(|old| old.session_key()),
                    RowKind::Lock => self.locks.remove(&key).and_then(|old| old.session_key()),
                };
            }
        }
        affected.iter().flatten().for_each(|session| self.relink(session));
        false
    }

    fn newly_needs_attention(&self, row: &SessionRow) -> bool {
        let attention_flags = |row: &SessionRow| (row.state == SessionState::Stuck, row.needs_person());
        let (stuck, needs_person) = attention_flags(row);
        (stuck || needs_person) && {
            let before = self.sessions.get(&Key::new(&row.source, &row.name));
            before.is_none_or(|(before, _)| attention_flags(&before.row) != (stuck, needs_person))
        }
    }

    fn set_watchers(&mut self, session: &Key, rows: Vec<WatcherRow>, now: Now) {
        let before: Vec<_> = self.watchers.of_session(session).map(|(row, _)| row.key()).collect();
        for gone in before.iter().filter(|&key| rows.iter().all(|row| row.key() != *key)) {
            self.watchers.remove(gone);
        }
        for row in rows {
            self.watchers.put(row, now);
        }
    }

    fn rename(&mut self, from: &Key, to: &Key) {
        if let Some((mut session, arrived)) = self.sessions.get(from).cloned() {
            self.sessions.listing.move_selection(from, to);
            self.sessions.remove(from);
            session.row.name.clone_from(&to.name);
            self.sessions.put(session, arrived);
        }
    }

    fn linked(&self, row: SessionRow) -> LinkedSession {
        LinkedSession { links: self.links(&Key::new(&row.source, &row.name)), row }
    }

    fn links(&self, session: &Key) -> Links {
        let reminders = || self.reminders.of_session(session).map(|(row, _)| row);
        let locks = || self.locks.of_session(session);
        Links {
            oldest_lock: locks().map(|(row, arrived)| ranking::oldest(row.age_ms, arrived.awake)).min(),
            skips: reminders().filter_map(|row| row.skipped_duplicates).reduce(u64::saturating_add),
            blocks: reminders().any(ReminderRow::needs_attention) || locks().any(|(row, _)| row.waiters > Some(0)),
            bad_lock: locks().any(|(row, _)| row.needs_attention()),
        }
    }

    fn relink(&mut self, session: &Key) {
        let links = self.links(session);
        if let Some((known, arrived)) = self.sessions.get(session).filter(|(known, _)| known.links != links) {
            self.sessions.put(LinkedSession { row: known.row.clone(), links }, *arrived);
        }
    }

    /// Drops old events, and brings the sort orders and the totals up to date.
    pub fn refresh(&mut self) {
        if self.events.listing.total() > MAX_EVENTS + MAX_EVENTS / 10 {
            let age = |event: &Event| std::cmp::Reverse((event.at, event.seq));
            let mut ages: Vec<_> = self.events.all().map(age).collect();
            let first_dropped = *ages.select_nth_unstable(MAX_EVENTS).1;
            self.events.remove_where(|event| age(event) >= first_dropped);
        }
        self.events.listing.refresh();
        self.sources.listing.refresh();
        self.boxes.listing.refresh();
        self.refresh_totals();
    }

    fn refresh_totals(&mut self) {
        let totals = &mut self.totals;
        if self.sessions.listing.refresh() {
            totals.waiting = 0;
            totals.unseen = 0;
            let state = |LinkedSession { row, .. }: &LinkedSession| {
                totals.waiting += usize::from(row.needs_person());
                totals.unseen += usize::from(row.unseen);
                row.state
            };
            totals.sessions = self.sessions.all().map(state).collect();
            totals.spend = self.sessions.all().map(|linked| &linked.row).collect();
        }
        if self.reminders.listing.refresh() {
            totals.skipped = 0;
            totals.skipping = 0;
            totals.overdue_reminders = 0;
            for row in self.reminders.all() {
                totals.skipped = totals.skipped.saturating_add(row.skipped_duplicates.unwrap_or(0));
                totals.skipping += usize::from(!row.paused && row.skip_streak > Some(0));
                totals.overdue_reminders += usize::from(!row.paused && row.overdue);
            }
        }
        if self.locks.listing.refresh() {
            let count = |state| (state, self.locks.all().filter(|row| row.state == state).count());
            totals.bad_locks =
                [LockState::Overdue, LockState::Orphaned, LockState::Unreadable, LockState::Unreachable].map(count);
        }
        if self.watchers.listing.refresh() {
            totals.bad_watchers = self.watchers.all().filter(|row| row.state != WatcherState::Armed).count();
        }
    }
}
