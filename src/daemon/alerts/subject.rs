//! What an incident is about.

use serde::{Deserialize, Serialize};

/// The kinds of incident, the worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    KillFailed,
    Stuck,
    SkipStreak,
    LockOverdue,
    ReminderFailing,
    ReminderOverdue,
    UnwatchedBacklog,
    Waiting,
}

/// One kind of trouble with one session, reminder or lock.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Subject {
    pub kind: Kind,
    pub source: String,
    pub name: String,
}
