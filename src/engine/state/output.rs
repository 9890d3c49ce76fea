//! What leaves the engine: writes to commit, effects to carry out, and rows to show.

use std::collections::BTreeSet;

use super::records::{Claim, Counters, Lease, Reminder, Run, Session, Stop, Watcher};
use crate::engine::Engine;
use crate::model::{
    AskId, Change, ClaimId, Conversation, Event, Launch, LaunchId, Leftovers, Message, PastRun, ProcessId, ReminderId,
    RunId, SampleContext, SessionId, Span, Token, WatcherId,
};

#[derive(Debug, Default)]
pub(crate) struct Output {
    /// To be committed as one transaction.
    pub writes: Vec<Write>,
    pub effects: Vec<Effect>,
    /// Row changes to send to subscribers.
    pub changes: Vec<Change>,
    /// The topics that changed. Requests that wait on one must be checked again.
    pub topics: BTreeSet<Topic>,
    /// The stops that go ahead even if the commit fails.
    pub(in crate::engine) kills: Vec<(RunId, Stop)>,
    /// The leases whose process has died. That stays true even if the commit fails.
    pub orphaned_leases: Vec<Token>,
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
    /// Take over a run of an earlier engine. If it never began, start it or, with `None`, report it as lost.
    Adopt(RunId, Option<Start>),
    /// Ask for fresh evidence.
    Probe(RunId),
    /// Ask for a sample of its process tree.
    Sample(RunId, SampleContext),
    Stop {
        run: RunId,
        grace: Span,
    },
    /// The run's end is stored, so its keeper's files can be removed.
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
    pub is_resumable: bool,
    pub resume: Option<Conversation>,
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
    /// The fleet has answered an operator's fire.
    Ask(AskId),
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
        // Claims and watchers have no rows of their own, and sessions have no timers.
        state.claims.take_stale_rows();
        state.watchers.take_stale_rows();
        state.sessions.take_stale_timers();

        let mut sessions = state.sessions.take_stale_rows();
        let runs = state.runs.take_stale_rows();
        let reminders = state.reminders.take_stale_rows();
        let leases = state.leases.take_stale_rows();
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
