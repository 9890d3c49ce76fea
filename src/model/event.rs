//! Events: the record of what happened and who caused it.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Timestamp;
use super::states::string_enum;

/// One thing that happened.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Event {
    /// The source that recorded it.
    pub source: String,
    /// Its sequence number within its source.
    pub seq: u64,
    /// When it happened.
    pub at: Timestamp,
    /// What happened.
    pub kind: EventKind,
    /// Who did it: `engine`, or the operator.
    pub actor: String,
    /// The session's name at the time.
    pub session: Option<String>,
    /// For `session_renamed`, the name that it had before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<String>,
    /// The run concerned. For a skipped slot, the run that blocked it.
    pub run: Option<String>,
    /// The id of the conversation of that run's agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    /// The reminder concerned.
    pub reminder: Option<String>,
    /// The lock concerned.
    pub lock: Option<String>,
    /// For a mute, an alert, a repair, or an event about another system: the source concerned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_source: Option<String>,
    /// The session, reminder or lock of that source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The slot of the reminder's schedule.
    pub slot: Option<Timestamp>,
    /// The rule behind a verdict or a kill, the cause of a skip, or a run's outcome.
    pub cause: Option<String>,
    /// What was measured for that rule.
    pub value_ms: Option<super::Millis>,
    /// The limit that it was measured against.
    pub limit_ms: Option<super::Millis>,
    /// The whole event as a sentence.
    pub message: String,
}

string_enum! {
    /// The kinds of [`Event`].
    #[derive(Default)]
    #[allow(missing_docs, reason = "each name says what it is")]
    pub enum EventKind {
        EngineStarted = "engine_started",
        /// The engine before this one ended without being stopped.
        EngineCrashed = "engine_crashed",
        /// The store was damaged, and was replaced.
        StoreRestored = "store_restored",
        ConfigLoaded = "config_loaded",
        SessionCreated = "session_created",
        SessionChanged = "session_changed",
        SessionWoken = "session_woken",
        SessionArchived = "session_archived",
        SessionUnarchived = "session_unarchived",
        SessionRenamed = "session_renamed",
        SessionDeleted = "session_deleted",
        RunQueued = "run_queued",
        RunStarted = "run_started",
        RunStuck = "run_stuck",
        RunRecovered = "run_recovered",
        RunExtended = "run_extended",
        RunStopping = "run_stopping",
        KillFailed = "kill_failed",
        RunEnded = "run_ended",
        RetriesStopped = "retries_stopped",
        ReminderAdded = "reminder_added",
        ReminderChanged = "reminder_changed",
        ReminderRemoved = "reminder_removed",
        ReminderFired = "reminder_fired",
        ReminderQueued = "reminder_queued",
        ReminderHeld = "reminder_held",
        ReminderSkipped = "reminder_skipped_duplicate_execution",
        ReminderMissed = "reminder_missed",
        LockGranted = "lock_granted",
        LockOverdue = "lock_overdue",
        LockReleased = "lock_released",
        LockRevoked = "lock_revoked",
        MessageQueued = "message_queued",
        WatcherArmed = "watcher_armed",
        WatcherRetired = "watcher_retired",
        /// An operator or a repair acted on another system through this engine.
        SourceAction = "source_action",
        /// A run of another system turned stuck, or its gateway failed.
        SourceStuck = "source_stuck",
        SourceRecovered = "source_recovered",
        /// A notice was queued for its destinations.
        Alert = "alert",
        Muted = "muted",
        RepairStarted = "repair_started",
        RepairDryRun = "repair_dry_run",
        /// Its target had recovered, or the source refused.
        RepairCancelled = "repair_cancelled",
        RepairFailed = "repair_failed",
        /// A source has had its `repairs_per_hour`.
        RepairsStopped = "repairs_stopped",
        Pruned = "pruned",
        /// A value from a later version.
        #[default]
        #[serde(other)]
        Unknown = "unknown",
    }
}
