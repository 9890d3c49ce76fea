//! One row with all that belongs to its session, with ages as of now: what is drawn and acted on.

use super::ranking::Listed;
use super::table::RowTable;
use super::{Key, Rows, View};
use crate::export;
use crate::model::{
    Event, LOCAL, LockRow, Millis, Now, ReminderRow, RunRow, SessionRow, SessionState, SourceRow, WatcherRow,
    WatcherState,
};
use crate::sources::REMOTE;

#[derive(Clone)]
pub(in crate::ui::console) enum Focus {
    Session(SessionRow),
    Reminder(ReminderRow),
    Lock(LockRow),
    Watcher(WatcherRow),
    Event(Event),
    Source(SourceRow),
}

#[derive(Clone)]
pub(in crate::ui::console) struct RowInContext {
    pub focus: Focus,
    pub source: SourceRow,
    pub session: Option<SessionRow>,
    /// Those of the session, the worst first.
    pub reminders: Vec<ReminderRow>,
    pub locks: Vec<LockRow>,
    pub watchers: Vec<WatcherRow>,
}

impl Rows {
    pub fn subject(&self, view: View, key: &Key, now: Now) -> Option<RowInContext> {
        let unlisted = || SourceRow { name: key.source.clone(), ok: true, ..SourceRow::default() };
        let source =
            self.sources.get(&Key::new(&key.source, &key.source)).map_or_else(unlisted, |(row, _)| row.clone());
        let clock = Clock { now, source: &source };
        let (focus, owner) = match view {
            View::Sessions => (Focus::Session(clock.row(&self.sessions, key)?.0.row), Some(key.clone())),
            View::Reminders => clock.row(&self.reminders, key).map(|(row, owner)| (Focus::Reminder(row), owner))?,
            View::Locks => clock.row(&self.locks, key).map(|(row, owner)| (Focus::Lock(row), owner))?,
            View::Watchers => clock.row(&self.watchers, key).map(|(row, owner)| (Focus::Watcher(row), owner))?,
            View::Events => clock.row(&self.events, key).map(|(row, owner)| (Focus::Event(row), owner))?,
            View::Sources => (Focus::Source(source.clone()), None),
        };
        let owner = owner.as_ref();
        Some(RowInContext {
            focus,
            session: owner.and_then(|key| clock.row(&self.sessions, key)).map(|(linked, _)| linked.row),
            reminders: clock.rows_of(&self.reminders, owner),
            locks: clock.rows_of(&self.locks, owner),
            watchers: clock.rows_of(&self.watchers, owner),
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

struct Clock<'a> {
    now: Now,
    source: &'a SourceRow,
}

impl Clock<'_> {
    /// Ages stop where a source stopped answering, since nothing is known of the time after.
    fn aged<R: Listed>(&self, (row, arrived): &(R, Now)) -> R {
        let mut row = row.clone();
        row.age(match self.source.read_at {
            _ if !self.source.stale => self.now.awake.since(arrived.awake),
            Some(read_at) => read_at.since(arrived.wall),
            None => Millis(0),
        });
        row
    }

    fn row<R: Listed>(&self, table: &RowTable<R>, key: &Key) -> Option<(R, Option<Key>)> {
        table.get(key).map(|held| (self.aged(held), held.0.owner()))
    }

    fn rows_of<R: Listed>(&self, table: &RowTable<R>, session: Option<&Key>) -> Vec<R> {
        let mut rows: Vec<_> =
            session.into_iter().flat_map(|key| table.of_session(key)).map(|held| self.aged(held)).collect();
        rows.sort_by_cached_key(|row| (row.ranks(self.now.awake).first().copied(), row.key()));
        rows
    }
}

impl RowInContext {
    pub fn name(&self) -> &str {
        match &self.focus {
            Focus::Session(row) => &row.name,
            Focus::Reminder(row) => &row.name,
            Focus::Lock(row) => &row.name,
            Focus::Watcher(row) => &row.session,
            Focus::Event(row) => row.session.as_deref().unwrap_or(row.kind.as_str()),
            Focus::Source(row) => &row.name,
        }
    }

    pub fn session_key(&self) -> Option<Key> {
        self.session.as_ref().map(|row| Key::new(&row.source, &row.name))
    }

    pub fn run(&self) -> Option<&RunRow> {
        self.session.as_ref()?.run.as_deref()
    }

    /// The run that the row speaks of. For a lock or an event it may not be the session's present one.
    pub fn run_id(&self) -> Option<String> {
        let named = match &self.focus {
            Focus::Reminder(row) => row.blocked_by.as_ref(),
            Focus::Lock(row) => row.run.as_ref(),
            Focus::Event(row) => row.run.as_ref(),
            _ => None,
        };
        named.or(self.run().map(|run| &run.id)).filter(|id| !id.is_empty()).cloned()
    }

    pub fn chain(&self) -> Option<String> {
        let (reminders, locks): (Vec<_>, Vec<_>) = (self.reminders.iter().collect(), self.locks.iter().collect());
        export::chain(self.session.as_ref()?, &reminders, &locks)
    }

    /// It comes from another agent system, not from one of our engines.
    pub fn is_foreign(&self) -> bool {
        ![LOCAL, REMOTE, ""].contains(&self.source.kind.as_str())
    }

    /// Something is plainly wrong with it.
    pub fn is_troubled(&self) -> bool {
        match &self.focus {
            Focus::Lock(row) if row.needs_attention() => true,
            Focus::Watcher(row) => row.state != WatcherState::Armed,
            _ => self.session.as_ref().is_some_and(|row| row.state == SessionState::Stuck),
        }
    }

    /// The row's condition in one phrase.
    pub fn why(&self) -> Option<String> {
        match &self.focus {
            Focus::Session(row) => row.why(),
            Focus::Reminder(row) => reminder_why(row),
            Focus::Lock(row) => row.note.clone().or_else(|| match (row.age_ms?, row.max_hold_ms?) {
                (age, max) if age > max => Some(format!("{} past maxHold", age - max)),
                _ => None,
            }),
            Focus::Watcher(row) => row.note.clone(),
            Focus::Event(row) => Some(row.message.clone()),
            Focus::Source(row) => Some(row.problems()).filter(|problems| !problems.is_empty()),
        }
    }
}

fn reminder_why(row: &ReminderRow) -> Option<String> {
    let in_the_way = row.blocked_by.as_ref().map(|run| match (row.skip_streak, row.guard_age_ms) {
        (Some(streak @ 1..), _) => format!("{streak} in a row, behind {run}"),
        (_, Some(age)) => format!("run {run} for {age}"),
        _ => format!("run {run}"),
    });
    let late = row.late_ms.filter(|_| row.overdue).map(|late| format!("{late} late"));
    let parts: Vec<_> = [late, in_the_way, row.warning.clone(), row.last_error.clone()].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join("; "))
}
