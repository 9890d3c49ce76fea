//! Writes events. Each one shares a transaction with the change that it describes.

use super::records::next;
use crate::engine::{Engine, Topic, Write};
use crate::model::{
    Change, Conversation, Event, EventKind, LOCAL, Millis, Name, ReminderId, RowKind, RunId, SessionId, SourceEvent,
    Span, Timestamp,
};

/// A builder for an event.
#[must_use]
pub(in crate::engine) struct Entry {
    event: Event,
    session: Option<SessionId>,
    run: Option<RunId>,
    reminder: Option<ReminderId>,
}

pub(in crate::engine) fn entry(kind: EventKind, message: impl Into<String>) -> Entry {
    Entry {
        event: Event { kind, message: message.into(), ..Event::default() },
        session: None,
        run: None,
        reminder: None,
    }
}

impl Entry {
    pub fn session(self, session: SessionId) -> Self {
        Self { session: Some(session), ..self }
    }

    /// Sets the run. The event's session and reminder default to the run's.
    pub fn run(self, run: impl Into<Option<RunId>>) -> Self {
        Self { run: run.into(), ..self }
    }

    pub fn reminder(self, reminder: impl Into<Option<ReminderId>>) -> Self {
        Self { reminder: reminder.into(), ..self }
    }

    /// For a run that has ended. For one in flight it is filled in.
    pub fn conversation(mut self, conversation: Option<Conversation>) -> Self {
        self.event.conversation = conversation.map(|conversation| conversation.id);
        self
    }

    pub fn lock(mut self, lock: &Name) -> Self {
        self.event.lock = Some(lock.to_string());
        self
    }

    pub fn renamed_from(mut self, name: &Name) -> Self {
        self.event.renamed_from = Some(name.to_string());
        self
    }

    pub fn slot(mut self, slot: impl Into<Option<Timestamp>>) -> Self {
        self.event.slot = slot.into();
        self
    }

    pub fn cause(mut self, cause: &str) -> Self {
        self.event.cause = Some(cause.to_owned());
        self
    }

    pub fn measured(mut self, value: Millis, limit: Span) -> Self {
        self.event.value_ms = Some(value);
        self.event.limit_ms = limit.finite();
        self
    }
}

impl Engine {
    pub(in crate::engine) fn record(&mut self, entry: Entry) {
        let run = entry.run.and_then(|run| self.state.runs.get(run));
        let reminder = entry.reminder.or_else(|| run?.origin.reminder).and_then(|id| self.state.reminders.get(id));
        let session = entry.session.or(run.map(|run| run.session)).or(reminder.map(|reminder| reminder.session));
        let event = Event {
            source: LOCAL.to_owned(),
            seq: next(&mut self.state.counters.event),
            at: self.now.wall,
            actor: self.actor.clone(),
            session: session.and_then(|id| self.state.sessions.get(id)).map(|session| session.name.to_string()),
            run: entry.run.map(|run| run.to_string()),
            reminder: reminder.map(|reminder| reminder.name.to_string()),
            conversation: entry.event.conversation.or_else(|| Some(run?.conversation()?.id)),
            ..entry.event
        };
        self.out.changes.push(Change::Event(event.clone()));
        self.out.writes.push(Write::Event { session, run: entry.run, event });
        self.out.topics.insert(Topic::Events);
    }

    /// Records an event that concerns no session, run, reminder or lock.
    pub fn record_event(&mut self, kind: EventKind, message: String) {
        self.record(entry(kind, message));
    }

    pub fn record_source_event(&mut self, event: SourceEvent) {
        self.record(Entry { event: event.into_event(), session: None, run: None, reminder: None });
    }

    pub(in crate::engine) fn remove_watcher_rows(&mut self, session: &Name) {
        self.out.changes.push(Change::Watchers {
            source: LOCAL.to_owned(),
            session: session.to_string(),
            rows: vec![],
        });
    }

    pub(in crate::engine) fn remove_row(&mut self, kind: RowKind, name: &Name) {
        self.out.changes.push(Change::Removed { kind, source: LOCAL.to_owned(), name: name.to_string() });
    }
}
