//! The parts of the records that only a box in a fleet has. Fields that are skipped come with each answer.

use serde::{Deserialize, Serialize};

use crate::model::{AskId, Millis, Name, SharedHistory, Span, Token};

/// What a reminder has if boxes share it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Shared {
    pub history: SharedHistory,
    /// Who had the guard, if its latest slot was skipped behind another box.
    pub skipped_behind: Option<String>,
    #[serde(skip)]
    pub view: SharedView,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct SharedView {
    /// The schedule that counts, if it is not this box's.
    pub other_schedule: Option<String>,
    /// Whether no box that has that schedule is up, so that none fires.
    pub has_no_runner: bool,
    pub guard: Option<GuardElsewhere>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct GuardElsewhere {
    pub box_name: String,
    pub holder: String,
    pub takeover_in: Option<Millis>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FleetGuard {
    pub reminder: Name,
    pub ask: AskId,
    pub token: Token,
    pub is_revoked: bool,
}

/// The lease's own token is the fleet's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FleetLease {
    pub ask: AskId,
    pub takeover: Option<Span>,
    #[serde(skip)]
    pub waiters_elsewhere: u32,
}

/// The claim's own id is that of its ask.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FleetClaim {
    pub takeover: Option<Span>,
    /// It waits only for the database's answer, so it is no waiter.
    pub is_try: bool,
    /// What is in its way. `None` until the database has answered.
    #[serde(skip)]
    pub obstacle: Option<String>,
}
