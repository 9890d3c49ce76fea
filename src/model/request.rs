//! Requests to the engine and its replies, other than operator actions.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{LimitsPatch, Name, PastRun, Phase, RunId, Span, Timestamp, Token};

/// Registers a run that another program executes and reports on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Registration {
    /// The session, which is created if need be.
    pub session: String,
    /// The program that hosts the run. It is never signalled. If it dies, the run ends as lost.
    #[serde(default)]
    pub pid: Option<u32>,
    /// A reminder that the program schedules itself. The run takes its guard, or is skipped.
    #[serde(default)]
    pub reminder: Option<String>,
    /// The slot that is being fired. One that is not later than the last is refused.
    #[serde(default)]
    pub slot: Option<Timestamp>,
    /// Its limits.
    #[serde(default)]
    pub limits: LimitsPatch,
}

/// The reply to a `Registration`. Exactly one of the two fields is set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Admission {
    /// The new run.
    pub run: Option<RunId>,
    /// The run that blocks it. The skip has been counted.
    pub blocked_by: Option<RunId>,
}

/// A status message that a run sends about itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RunMessage {
    Beat(Option<String>),
    Waiting(Option<String>),
    Done { ok: bool },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct RunStatus {
    pub id: RunId,
    /// Its session's present name, until it ends.
    pub session: Option<String>,
    pub phase: Phase,
    /// The run should stop, or has ended.
    pub stop: bool,
    /// The pids that survived KILL.
    pub survivors: Vec<u32>,
    /// What it waits for before it can start.
    pub waiting_for: Option<String>,
    pub pid: Option<u32>,
    /// Set once it has ended.
    pub ended: Option<PastRun>,
}

/// Asks for a lock on behalf of a run, a process, or a process inside a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LockRequest {
    pub lock: Name,
    #[serde(default)]
    pub run: Option<RunId>,
    #[serde(default)]
    pub pid: Option<u32>,
    #[serde(default)]
    pub max_hold: Option<Span>,
    /// How long to wait for it; 24h if not given.
    #[serde(default)]
    pub wait_for: Option<Span>,
    /// Tokens of the locks that the requester's ancestor processes hold on its behalf.
    #[serde(default)]
    pub within: Vec<Token>,
    /// For a fleet lock: how long this box may be silent before another can take it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub takeover: Option<Span>,
}

/// Which events to list.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct EventQuery {
    /// Only those of this session.
    pub session: Option<String>,
    /// Only those after this `seq`. If not given, the latest events.
    pub after: Option<u64>,
    /// At most this many: 100 if not given, and never more than 1000.
    pub limit: Option<u32>,
    /// Wait until there is at least one.
    pub wait: bool,
}

/// The oldest messages that wait in a session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Inbox {
    pub messages: Vec<super::Message>,
    /// The total number of undelivered messages.
    pub backlog: u64,
    /// Whether a watcher is armed. If so, only the watcher can mark messages as delivered.
    pub watched: bool,
}

/// What `prune` removed, or would remove.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Pruned {
    pub applied: bool,
    pub sessions: Vec<String>,
    pub runs: u64,
    pub events: u64,
    pub messages: u64,
}

/// Information about the running engine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct EngineInfo {
    pub version: String,
    pub pid: u32,
    /// Whether it runs inside a console or another program, rather than in `serve`.
    pub embedded: bool,
    pub started_at: Timestamp,
    /// The URL of its TCP port, if one is open.
    #[serde(default)]
    pub listening: Option<String>,
    /// What is wrong with its store or its config.
    #[serde(default)]
    pub warnings: Vec<String>,
}

impl std::fmt::Display for Pruned {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let count = super::text::count;
        let runs = count(self.runs, "past run");
        let events = count(self.events, "event");
        let messages = count(self.messages, "delivered message");
        write!(f, "{runs}, {events}, {messages} and {}", count(self.sessions.len() as u64, "idle session"))
    }
}

/// Who made a request.
#[derive(Debug, Clone, Default)]
pub(crate) struct Caller {
    pub actor: String,
    /// An idempotency key: a request that is repeated with the same key gets the first one's answer.
    pub request: Option<String>,
}

impl Caller {
    pub fn named(actor: &str) -> Self {
        Self { actor: actor.to_owned(), request: None }
    }
}
