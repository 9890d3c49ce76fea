//! One row together with its session's other rows, with current ages. Drawing and actions work on this.

use super::ranking::TableRow;
use super::table::RowTable;
use super::{Key, Rows, View};
use crate::export;
use crate::model::{
    BoxRow, Event, FLEET, LOCAL, LockRow, Millis, Now, ReminderRow, RunRow, SessionRow, SessionState, SourceRow,
    WatcherRow, WatcherState,
};
use crate::sources::REMOTE;

#[derive(Clone)]
pub(in crate::ui::console) enum AnyRow {
    Session(SessionRow),
    Reminder(ReminderRow),
    Lock(LockRow),
    Watcher(WatcherRow),
    Event(Event),
    Source(SourceRow),
    Box(BoxRow),
}

#[derive(Clone)]
pub(in crate::ui::console) struct RowInContext {
    pub row: AnyRow,
    pub source: SourceRow,
    /// The source of its session, if that is another, as for what a fleet shares.
    pub session_source: Option<SourceRow>,
    pub session: Option<SessionRow>,
    /// The session's reminders, locks and watchers, each the worst first.
    pub reminders: Vec<ReminderRow>,
    pub locks: Vec<LockRow>,
    pub watchers: Vec<WatcherRow>,
    /// The reminders of other sessions that wait behind its stuck run, which happens only in other systems.
    blocked_elsewhere: Vec<ReminderRow>,
}

impl Rows {
    pub fn row_in_context(&self, view: View, key: &Key, now: Now) -> Option<RowInContext> {
        let unlisted = || SourceRow { name: key.source.clone(), ok: true, ..SourceRow::default() };
        let source =
            self.sources.get(&Key::new(&key.source, &key.source)).map_or_else(unlisted, |(row, _)| row.clone());
        let ager = RowAger { now, source: &source };
        let (row, session_key) = match view {
            View::Sessions => (AnyRow::Session(ager.row(&self.sessions, key)?.0.row), Some(key.clone())),
            View::Reminders => {
                ager.row(&self.reminders, key).map(|(row, session_key)| (AnyRow::Reminder(row), session_key))?
            }
            View::Locks => ager.row(&self.locks, key).map(|(row, session_key)| (AnyRow::Lock(row), session_key))?,
            View::Watchers => {
                ager.row(&self.watchers, key).map(|(row, session_key)| (AnyRow::Watcher(row), session_key))?
            }
            View::Events => ager.row(&self.events, key).map(|(row, session_key)| (AnyRow::Event(row), session_key))?,
            View::Sources => (AnyRow::Source(source.clone()), None),
            View::Boxes => (AnyRow::Box(self.boxes.get(key)?.0.clone()), None),
        };
        let session_key = session_key.as_ref();
        let elsewhere = session_key.filter(|session| session.source != key.source);
        let session_source =
            elsewhere.and_then(|key| self.sources.get(&Key::new(&key.source, &key.source))).map(|(row, _)| row);
        let session_ager = RowAger { now, source: session_source.unwrap_or(&source) };
        let session = session_key.and_then(|key| session_ager.row(&self.sessions, key)).map(|(linked, _)| linked.row);
        let stuck = session.iter().filter(|row| row.reason.is_some() && row.source != LOCAL);
        let blocked_elsewhere = stuck.flat_map(|session| {
            self.reminders.all().filter(|row| row.is_behind(session) && row.session.as_ref() != Some(&session.name))
        });
        Some(RowInContext {
            row,
            blocked_elsewhere: blocked_elsewhere.cloned().collect(),
            session,
            reminders: ager.rows_of(&self.reminders, session_key),
            locks: ager.rows_of(&self.locks, session_key),
            watchers: ager.rows_of(&self.watchers, session_key),
            session_source: session_source.cloned(),
            source,
        })
    }

    /// Newest first.
    pub fn events_of(&self, session: &Key) -> Vec<&Event> {
        let mut events: Vec<_> = self.events.of_session(session).map(|(event, _)| event).collect();
        events.sort_by_key(|event| std::cmp::Reverse((event.at, event.seq)));
        events
    }
}

struct RowAger<'a> {
    now: Now,
    source: &'a SourceRow,
}

impl RowAger<'_> {
    /// A copy of the row with current ages. They stop at a stale source's last read: nothing later is known.
    fn aged<R: TableRow>(&self, (row, arrived): &(R, Now)) -> R {
        let mut row = row.clone();
        row.advance_ages(match self.source.read_at {
            _ if !self.source.stale => self.now.awake.since(arrived.awake),
            Some(read_at) => read_at.since(arrived.wall),
            None => Millis(0),
        });
        row
    }

    fn row<R: TableRow>(&self, table: &RowTable<R>, key: &Key) -> Option<(R, Option<Key>)> {
        table.get(key).map(|stored| (self.aged(stored), stored.0.session_key()))
    }

    fn rows_of<R: TableRow>(&self, table: &RowTable<R>, session: Option<&Key>) -> Vec<R> {
        let mut rows: Vec<_> =
            session.into_iter().flat_map(|key| table.of_session(key)).map(|stored| self.aged(stored)).collect();
        rows.sort_by_cached_key(|row| (row.ranks(self.now.awake).first().copied(), row.key()));
        rows
    }
}

impl RowInContext {
    pub fn name(&self) -> &str {
        match &self.row {
            AnyRow::Session(row) => &row.name,
            AnyRow::Reminder(row) => &row.name,
            AnyRow::Lock(row) => &row.name,
            AnyRow::Watcher(row) => &row.session,
            AnyRow::Event(row) => row.session.as_deref().unwrap_or(row.kind.as_str()),
            AnyRow::Source(row) => &row.name,
            AnyRow::Box(row) => &row.name,
        }
    }

    /// What a person would know the row by.
    pub fn label(&self) -> &str {
        match &self.row {
            AnyRow::Session(SessionRow { title: Some(title), .. })
            | AnyRow::Reminder(ReminderRow { title: Some(title), .. }) => title,
            _ => self.name(),
        }
    }

    pub fn session_key(&self) -> Option<Key> {
        self.session.as_ref().map(|row| Key::new(&row.source, &row.name))
    }

    pub fn run(&self) -> Option<&RunRow> {
        self.session.as_ref()?.run.as_deref()
    }

    /// The run that the row refers to. For a lock or an event it may not be the session's current run.
    pub fn run_id(&self) -> Option<String> {
        let named = match &self.row {
            AnyRow::Reminder(row) => row.blocked_by.as_ref(),
            AnyRow::Lock(row) => row.run.as_ref(),
            AnyRow::Event(row) => row.run.as_ref(),
            _ => None,
        };
        named.or(self.run().map(|run| &run.id)).filter(|id| !id.is_empty()).cloned()
    }

    pub fn chain(&self) -> Option<String> {
        let reminders: Vec<_> = self.reminders.iter().chain(&self.blocked_elsewhere).collect();
        let locks: Vec<_> = self.locks.iter().collect();
        export::chain(self.session.as_ref()?, &reminders, &locks)
    }

    /// It comes from another agent system, not from one of our engines.
    pub fn is_foreign(&self) -> bool {
        ![LOCAL, REMOTE, FLEET, ""].contains(&self.source.kind.as_str())
    }

    /// Whether its session is stuck, or it is a lock or a watcher that needs attention.
    pub fn has_problem(&self) -> bool {
        match &self.row {
            AnyRow::Lock(row) if row.needs_attention() => true,
            AnyRow::Watcher(row) => row.state != WatcherState::Armed,
            _ => self.session.as_ref().is_some_and(|row| row.state == SessionState::Stuck),
        }
    }

    /// The row's condition in one phrase.
    pub fn why(&self) -> Option<String> {
        match &self.row {
            AnyRow::Session(row) => row.why(),
            AnyRow::Reminder(row) => reminder_why(row),
            AnyRow::Lock(row) => row.note.clone().or_else(|| match (row.age_ms?, row.max_hold_ms?) {
                (age, max) if age > max => Some(format!("{} past maxHold", age - max)),
                _ => None,
            }),
            AnyRow::Watcher(row) => row.note.clone(),
            AnyRow::Event(row) => Some(row.message.clone()),
            AnyRow::Source(row) => Some(row.problems()).filter(|problems| !problems.is_empty()),
            AnyRow::Box(row) => Some(format!("{}, and holds {}", row.state, row.describe_holds())),
        }
    }
}

fn reminder_why(row: &ReminderRow) -> Option<String> {
    let blocker = row
        .blocked_by
        .as_ref()
        .map(|run| row.box_name.iter().fold(run.clone(), |run, name| format!("{run} on {name}")))
        .map(|run| match (row.skip_streak, row.guard_age_ms) {
            (Some(streak @ 1..), _) => format!("{streak} in a row, behind {run}"),
            (_, Some(age)) => format!("run {run} for {age}"),
            _ => format!("run {run}"),
        });
    let late = row.late_ms.filter(|_| row.overdue).map(|late| format!("{late} late"));
    let parts: Vec<_> = [late, blocker, row.warning.clone(), row.last_error.clone()].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join("; "))
}
