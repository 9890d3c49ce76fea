//! For each kind of row: its key, its search text, and its sort key in each column.

use super::Key;
use super::filter::{Field, search_text};
use super::listing::Rank;
use crate::model::{
    Agent, Awake, BoxRow, BoxState, Dollars, Event, LockRow, Millis, Outcome, Phase, Presence, ReminderRow, SessionRow,
    SessionState, SourceRow, Timestamp, WatcherRow,
};

/// Rows of equal rank are in the order of their names.
const BY_NAME: Rank = 0;

pub(super) trait TableRow: Clone {
    fn source(&self) -> &str;
    fn key(&self) -> Key;
    fn search_text(&self) -> Box<str>;
    /// One for each of the view's columns. The first is the default: what needs attention comes first.
    fn ranks(&self, arrived: Awake) -> Vec<Rank>;
    /// The session whose page lists it.
    fn session_key(&self) -> Option<Key> {
        None
    }
    fn advance_ages(&mut self, _by: Millis) {}
}

/// A session, with the data from its reminders and locks that affects its sort order.
#[derive(Clone)]
pub(super) struct LinkedSession {
    pub row: SessionRow,
    pub links: Links,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Links {
    pub oldest_lock: Option<Rank>,
    pub skips: Option<u64>,
    /// A reminder or another run waits for it.
    pub blocks: bool,
    pub bad_lock: bool,
}

/// Ranks by the first 16 bytes, which is enough for nearly any text that fits in a column.
fn alphabetical(text: Option<&str>) -> Rank {
    let Some(text) = text else { return Rank::MAX };
    let mut start = [0; 16];
    start.iter_mut().zip(text.bytes()).for_each(|(to, byte)| *to = byte.to_ascii_lowercase());
    Rank::from_be_bytes(start)
}

fn descending(number: Option<impl Into<u64>>) -> Rank {
    number.map_or(Rank::from(u64::MAX) + 1, |number| Rank::from(u64::MAX - number.into()))
}

/// Ranks the oldest first. It uses the start time, not the age, so that the rank stays valid as time passes.
pub(super) fn oldest(age: Option<Millis>, arrived: Awake) -> Rank {
    age.map_or(1 << 66, |age| descending(Some(age.0)) + Rank::from(arrived.0))
}

fn newest(time: Option<Timestamp>) -> Rank {
    descending(time.map(|time| time.unix_ms().unsigned_abs()))
}

/// Orders by the classes, then by `within`.
fn by_class<const N: usize>(classes: [u8; N], within: Rank) -> Rank {
    (classes.into_iter().fold(0, |rank, class| (rank << 8) | Rank::from(class)) << 72) | within
}

fn index_in(word: &str, words: &[&str]) -> u8 {
    words.iter().take_while(|&&other| other != word).count() as u8
}

impl LinkedSession {
    fn urgency(&self, arrived: Awake) -> Rank {
        let row = &self.row;
        let run = self.row.run.as_deref();
        let failed =
            row.last_run.as_ref().is_some_and(|last| last.outcome != Outcome::Succeeded || last.warning.is_some());
        let class = match row.state {
            SessionState::Stuck => {
                // A run that is already being ended sorts after the other stuck runs.
                let ending = run.is_some_and(|run| run.phase == Phase::Stopping);
                let reason = row.reason.map_or(u8::MAX, |reason| reason as u8);
                let certainty = row.certainty().map_or(u8::MAX, |certainty| certainty as u8);
                let classes = [0, ending.into(), certainty, (!self.links.blocks).into(), reason];
                return by_class(classes, oldest(run.and_then(|run| run.value_ms), arrived));
            }
            _ if row.needs_person() => 1,
            _ if row.warning.is_some() || self.links.bad_lock => 2,
            SessionState::Cold if self.links.blocks => 2,
            SessionState::Live => 3,
            SessionState::Cold if row.unseen => 4,
            SessionState::Cold if row.presence.is_some_and(|presence| presence != Presence::Closed) => 5,
            SessionState::Cold if failed => 6,
            SessionState::Cold => 7,
            SessionState::Archived | SessionState::Unknown => 8,
        };
        by_class([class, 0, 0, 0, 0], 0)
    }
}

impl TableRow for LinkedSession {
    fn source(&self) -> &str {
        &self.row.source
    }

    fn key(&self) -> Key {
        Key::new(&self.row.source, &self.row.name)
    }

    fn search_text(&self) -> Box<str> {
        let row = &self.row;
        let run = self.row.run.as_deref();
        let why = self.row.why();
        let fields = [
            (Field::Session, Some(row.name.as_str())),
            (Field::State, Some(row.state.as_str())),
            (Field::State, row.unseen.then_some("unseen")),
            (Field::State, run.and_then(|run| run.waiting_for.as_ref()).map(|_| "waiting")),
            (Field::Reason, row.reason.map(|reason| reason.as_str())),
            (Field::Reason, run.and_then(|run| run.cause).map(|cause| cause.as_str())),
            (Field::Other, run.map(|run| run.id.as_str())),
            (Field::Kind, row.agent().map(|agent| agent.kind.as_str())),
            (Field::Other, row.agent().and_then(|agent| agent.directory.as_deref())),
            (Field::Other, why.as_deref()),
        ];
        search_text(row.title.as_ref().unwrap_or(&row.name), &row.source, &fields)
    }

    fn ranks(&self, arrived: Awake) -> Vec<Rank> {
        let run = self.row.run.as_deref();
        let agent = self.row.agent();
        vec![
            self.urgency(arrived),
            BY_NAME,
            alphabetical(Some(&self.row.source)),
            alphabetical(agent.map(|agent| agent.kind.as_str())),
            alphabetical(agent.and_then(|agent| agent.directory.as_ref()?.rsplit('/').next())),
            oldest(run.and_then(|run| run.age_ms), arrived),
            oldest(run.and_then(|run| run.quiet_ms), arrived),
            self.links.oldest_lock.unwrap_or(Rank::MAX),
            descending(self.links.skips),
            descending(agent.and_then(Agent::tokens)),
            descending(agent.and_then(|agent| Some(Dollars::from_usd(agent.cost_usd?).0))),
            descending(run.and_then(|run| run.memory_bytes)),
            descending(run.and_then(|run| run.cpu_percent).map(|percent| percent.round() as u64)),
            alphabetical(self.row.why().as_deref()),
        ]
    }

    fn advance_ages(&mut self, by: Millis) {
        self.row.advance(by);
    }
}

impl TableRow for ReminderRow {
    fn source(&self) -> &str {
        &self.source
    }

    fn key(&self) -> Key {
        Key::new(&self.source, &self.name)
    }

    fn search_text(&self) -> Box<str> {
        let fields = [
            (Field::State, Some(self.state())),
            (Field::Session, self.session.as_deref()),
            (Field::Other, Some(self.name.as_str())),
            (Field::Other, self.schedule.as_deref()),
            (Field::Other, self.blocked_by.as_deref()),
            (Field::Other, self.warning.as_deref()),
            (Field::Other, self.last_error.as_deref()),
        ];
        search_text(self.title.as_ref().unwrap_or(&self.name), &self.source, &fields)
    }

    fn ranks(&self, _: Awake) -> Vec<Rank> {
        // A healthy reminder keeps its place as it starts and ends runs.
        let state = if self.state() == "running" { "armed" } else { self.state() };
        let class = index_in(state, &["skipping", "overdue", "failing", "armed", "idle"]);
        vec![
            by_class([class], descending(Some(self.skip_streak.unwrap_or(0)))),
            BY_NAME,
            alphabetical(Some(&self.source)),
            alphabetical(self.schedule.as_deref()),
            self.next_at.map_or(Rank::MAX, |next| next.unix_ms().unsigned_abs().into()),
            descending(self.fired),
            descending(self.skipped_duplicates),
            newest(self.recent.last().map(|slot| slot.at)),
            alphabetical(self.blocked_by.as_deref().or(self.warning.as_deref()).or(self.last_error.as_deref())),
        ]
    }

    fn session_key(&self) -> Option<Key> {
        Some(Key::new(self.source_of_session(), self.session.as_ref()?))
    }

    fn advance_ages(&mut self, by: Millis) {
        self.advance(by);
    }
}

impl TableRow for LockRow {
    fn source(&self) -> &str {
        &self.source
    }

    fn key(&self) -> Key {
        Key::new(&self.source, &self.name)
    }

    fn search_text(&self) -> Box<str> {
        let fields = [
            (Field::State, Some(self.state.as_str())),
            (Field::Session, self.session.as_deref()),
            (Field::Other, self.run.as_deref()),
            (Field::Other, self.note.as_deref()),
        ];
        search_text(&self.name, &self.source, &fields)
    }

    fn ranks(&self, arrived: Awake) -> Vec<Rank> {
        vec![
            by_class([self.state as u8], oldest(self.age_ms, arrived)),
            BY_NAME,
            alphabetical(Some(&self.source)),
            alphabetical(self.session.as_deref()),
            oldest(self.age_ms, arrived),
            descending(self.token),
            descending(self.waiters),
            alphabetical(self.note.as_deref()),
        ]
    }

    fn session_key(&self) -> Option<Key> {
        Some(Key::new(self.source_of_session(), self.session.as_ref()?))
    }

    fn advance_ages(&mut self, by: Millis) {
        self.advance(by);
    }
}

impl TableRow for WatcherRow {
    fn source(&self) -> &str {
        &self.source
    }

    fn key(&self) -> Key {
        Key::new(&self.source, &format!("{}\0{}", self.session, self.pid.unwrap_or(0)))
    }

    fn search_text(&self) -> Box<str> {
        let pid = self.pid.map(|pid| pid.to_string());
        let fields = [
            (Field::State, Some(self.state.as_str())),
            (Field::Session, Some(self.session.as_str())),
            (Field::Other, pid.as_deref()),
            (Field::Other, self.note.as_deref()),
        ];
        search_text(&self.session, &self.source, &fields)
    }

    fn ranks(&self, _: Awake) -> Vec<Rank> {
        let source = alphabetical(Some(&self.source));
        let note = alphabetical(self.note.as_deref());
        vec![self.state as Rank, BY_NAME, source, descending(self.pid), descending(self.backlog), note]
    }

    fn session_key(&self) -> Option<Key> {
        Some(Key::new(&self.source, &self.session))
    }
}

impl TableRow for Event {
    fn source(&self) -> &str {
        &self.source
    }

    fn key(&self) -> Key {
        Key::new(&self.source, &format!("{} {}", self.seq, self.at.unix_ms()))
    }

    fn search_text(&self) -> Box<str> {
        let fields = [
            (Field::Kind, Some(self.kind.as_str())),
            (Field::Session, self.session.as_deref()),
            (Field::Reason, self.cause.as_deref()),
            (Field::Other, self.run.as_deref()),
            (Field::Other, Some(self.actor.as_str())),
            (Field::Other, Some(self.message.as_str())),
        ];
        search_text(self.session.as_deref().unwrap_or_default(), &self.source, &fields)
    }

    fn ranks(&self, _: Awake) -> Vec<Rank> {
        vec![
            (newest(Some(self.at)) << 64) | descending(Some(self.seq)),
            alphabetical(Some(self.kind.as_str())),
            BY_NAME,
            alphabetical(Some(&self.source)),
            alphabetical(Some(&self.actor)),
            alphabetical(Some(&self.message)),
        ]
    }

    fn session_key(&self) -> Option<Key> {
        Some(Key::new(&self.source, self.session.as_ref()?))
    }
}

impl TableRow for SourceRow {
    fn source(&self) -> &str {
        &self.name
    }

    fn key(&self) -> Key {
        Key::new(&self.name, &self.name)
    }

    fn search_text(&self) -> Box<str> {
        let problems = self.problems();
        let fields = [
            (Field::State, Some(self.state())),
            (Field::Kind, Some(self.kind.as_str())),
            (Field::Other, self.location.as_deref()),
            (Field::Other, Some(problems.as_str())),
        ];
        search_text(&self.name, &self.name, &fields)
    }

    fn ranks(&self, _: Awake) -> Vec<Rank> {
        vec![
            index_in(self.state(), &["failed", "stale", "warning"]).into(),
            BY_NAME,
            alphabetical(Some(&self.kind)),
            alphabetical(self.version.as_deref()),
            descending(self.running),
            newest(self.read_at),
            alphabetical(self.location.as_deref()),
            alphabetical(Some(&self.problems())),
        ]
    }
}

impl TableRow for BoxRow {
    fn source(&self) -> &str {
        &self.source
    }

    fn key(&self) -> Key {
        Key::new(&self.source, &self.name)
    }

    fn search_text(&self) -> Box<str> {
        let holds = self.describe_holds();
        let fields = [
            (Field::State, Some(self.state.as_str())),
            (Field::Other, self.version.as_deref()),
            (Field::Other, Some(holds.as_str())),
        ];
        search_text(&self.name, &self.source, &fields)
    }

    fn ranks(&self, _: Awake) -> Vec<Rank> {
        let holds = descending(Some(self.holds.len() as u64));
        let is_blocking = self.state == BoxState::Silent && !self.holds.is_empty();
        vec![
            by_class([self.state as u8, (!is_blocking).into()], 0),
            BY_NAME,
            self.seen_at.unix_ms().unsigned_abs().into(),
            alphabetical(self.version.as_deref()),
            descending(Some(self.actions)),
            holds,
        ]
    }
}
