//! What leaves the engine: writes to commit, effects to carry out, and rows to show.

use std::collections::BTreeSet;

use super::records::{Claim, Counters, Lease, Reminder, Run, Session, Stop, Watcher};
use crate::engine::Engine;
use crate::model::{
    Change, ClaimId, Event, Launch, LaunchId, Leftovers, Message, PastRun, ProcessId, ReminderId, RunId, SampleContext,
    SessionId, Span, Token, WatcherId,
};

#[derive(Debug, Default)]
pub(crate) struct Output {
    /// One transaction.
    pub writes: Vec<Write>,
    pub effects: Vec<Effect>,
    /// For subscribers.
    pub changes: Vec<Change>,
    /// For requests that wait.
    pub topics: BTreeSet<Topic>,
    /// The stops that stand even if the commit fails.
    pub(in crate::engine) kills: Vec<(RunId, Stop)>,
    /// The leases whose process was seen to be gone, which it is even if the commit fails.
    pub(in crate::engine) vacated: Vec<Token>,
}

/// A record of `None` is a removal.
#[derive(Debug, Clone)]
#[allow(clippy::large_enum_variant, reason = "a write lives only until its commit")]
pub(crate) enum Write {
    Counters(Counters),
    Session(SessionId, Option<Session>),
    Reminder(ReminderId, Option<Reminder>),
    Run(RunId, Option<Run>),
    Lease(Token, Option<Lease>),
    Claim(ClaimId, Option<Claim>),
    Watcher(WatcherId, Option<Watcher>),
    Launch(LaunchId, Launch),
    Message(SessionId, Message),
    Finished(Finished),
    Event { session: Option<SessionId>, run: Option<RunId>, event: Event },
}

#[derive(Debug, Clone)]
pub(crate) struct Finished {
    pub id: RunId,
    pub session: SessionId,
    pub run: PastRun,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Effect {
    Start(Start),
    /// Follow a run of an earlier engine. If it never began, start it or, with `None`, lose it.
    Adopt(RunId, Option<Start>),
    /// Ask for fresh evidence.
    Probe(RunId),
    /// Ask for a sample of its process tree.
    Sample(RunId, SampleContext),
    Stop {
        run: RunId,
        grace: Span,
    },
    /// Its end is recorded, so its keeper's files can go.
    Release(RunId),
    Watch(ProcessId),
    Unwatch(ProcessId),
    StopProcess {
        process: ProcessId,
        grace: Span,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Start {
    pub run: RunId,
    pub session: String,
    pub launch: LaunchId,
    pub env: Vec<(String, String)>,
    pub term_grace: Span,
    pub watch_files: Vec<String>,
    pub env_file: Option<String>,
    pub tty: bool,
    pub leftovers: Leftovers,
}

/// Something that a request can wait on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Topic {
    /// Its phase changed, or its kill failed.
    Run(RunId),
    Claim(ClaimId),
    Lease(Token),
    /// A message came for it, or it was retired.
    Watcher(WatcherId),
    Events,
}

impl Engine {
    /// Everything since the last call. Rows are built only if someone will see them.
    pub fn take_output(&mut self, with_rows: bool) -> Output {
        let mut out = std::mem::take(&mut self.out);
        let state = &mut self.state;
        out.writes.extend(state.sessions.take_unsaved().map(|(id, record)| Write::Session(id, record)));
        out.writes.extend(state.reminders.take_unsaved().map(|(id, record)| Write::Reminder(id, record)));
        out.writes.extend(state.runs.take_unsaved().map(|(id, record)| Write::Run(id, record)));
        out.writes.extend(state.leases.take_unsaved().map(|(id, record)| Write::Lease(id, record)));
        out.writes.extend(state.claims.take_unsaved().map(|(id, record)| Write::Claim(id, record)));
        out.writes.extend(state.watchers.take_unsaved().map(|(id, record)| Write::Watcher(id, record)));
        if !out.writes.is_empty() {
            out.writes.push(Write::Counters(state.counters.clone()));
        }
        // These have no rows, or no timers, of their own.
        drop((state.claims.take_unshown(), state.watchers.take_unshown()));
        drop((state.sessions.take_unsettled(), state.watchers.take_unsettled()));

        let mut sessions = state.sessions.take_unshown();
        let runs = state.runs.take_unshown();
        let reminders = state.reminders.take_unshown();
        let leases = state.leases.take_unshown();
        if !with_rows {
            out.changes.clear();
            return out;
        }
        out.changes.extend(sessions.iter().filter_map(|&id| self.watchers_change(id)));
        sessions.extend(runs.into_iter().filter_map(|run| Some(self.state.runs.get(run)?.session)));
        let sessions = sessions.into_iter().filter_map(|id| self.state.sessions.get(id));
        out.changes.extend(sessions.map(|session| Change::Session(self.session_row(session, self.now))));
        out.changes
            .extend(reminders.into_iter().filter_map(|id| self.reminder_row(id, self.now)).map(Change::Reminder));
        out.changes.extend(leases.into_iter().filter_map(|token| self.lock_row(token, self.now)).map(Change::Lock));
        out
    }
}
