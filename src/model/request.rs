//! What programs ask of the engine, and what it answers, beyond an operator's actions.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{LimitsPatch, Name, PastRun, Phase, RunId, Span, Timestamp, Token};

/// A run inside another program, which reports on it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Registration {
    /// The session, which is created if need be.
    pub session: String,
    /// The program that hosts the run. The run is lost when it dies; it is never signalled.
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

impl Registration {
    /// A run in `session`, hosted by this process.
    pub fn new(session: impl Into<String>) -> Self {
        Self { session: session.into(), pid: Some(std::process::id()), ..Self::default() }
    }
}

/// Exactly one of the two is set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Admission {
    /// The new run.
    pub run: Option<RunId>,
    /// The run in the way. The skip has been counted.
    pub blocked_by: Option<RunId>,
}

/// What a run says of itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Say {
    Beat(Option<String>),
    Waiting(Option<String>),
    Done { ok: bool },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct RunStatus {
    pub id: RunId,
    pub phase: Phase,
    /// The run should stop, or has ended.
    pub stop: bool,
    /// These were sent KILL and are still there.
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
    /// Tokens of locks that the asker's ancestors hold for it.
    #[serde(default)]
    pub within: Vec<Token>,
}
