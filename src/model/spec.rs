//! Sessions and reminders as a user asks for them, on the command line or in the config.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Launch, LimitsPatch, Name, Overlap, RunId, Schedule, Span, Token, WhenCold};

/// As a `wake_budget`, it removes the session's budget.
pub(crate) const NO_WAKE_BUDGET: u32 = u32::MAX;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SessionSpec {
    pub name: Name,
    /// `None` keeps the command that the session has, if any.
    #[serde(default)]
    pub launch: Option<Launch>,
    #[serde(default)]
    pub limits: LimitsPatch,
    /// How often in 24 hours a reminder may wake it. 4294967295 removes the budget.
    #[serde(default)]
    pub wake_budget: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaited_by: Option<Awaiter>,
}

/// A process that waits for a run to end. The locks that are held for it stay held until then, so the run is refused any
/// wait that leads back to them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Awaiter {
    pub pid: u32,
    /// The run that it is a part of.
    #[serde(default)]
    pub run: Option<RunId>,
    /// Tokens of the locks that its ancestor processes hold on its behalf.
    #[serde(default)]
    pub within: Vec<Token>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReminderSpec {
    pub name: Name,
    pub schedule: Schedule,
    /// The session that it targets. `None` means a session with the reminder's name.
    #[serde(default)]
    pub session: Option<String>,
    /// The command to run. With neither this nor a message, it runs the session's command.
    #[serde(default)]
    pub launch: Option<Launch>,
    /// The text to put in the session's inbox.
    #[serde(default)]
    pub message: Option<String>,
    #[serde(default)]
    pub limits: LimitsPatch,
    #[serde(default)]
    pub overlap: Option<Overlap>,
    #[serde(default)]
    pub when_cold: Option<WhenCold>,
    /// How late a slot may still be run after downtime.
    #[serde(default)]
    pub catch_up: Option<Span>,
    /// Sets the wake budget of the session that it targets.
    #[serde(default)]
    pub wake_budget: Option<u32>,
    #[serde(default)]
    pub paused: bool,
    /// Whether each slot fires on only one of the boxes of the fleet that have this reminder.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fleet: bool,
}

/// Changes only the fields that are given.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ReminderPatch {
    pub schedule: Option<Schedule>,
    pub launch: Option<Launch>,
    pub message: Option<String>,
    pub limits: LimitsPatch,
    pub overlap: Option<Overlap>,
    pub when_cold: Option<WhenCold>,
    pub catch_up: Option<Span>,
    pub wake_budget: Option<u32>,
}

/// What the config declares to the engine.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Declared {
    pub defaults: LimitsPatch,
    pub sessions: Vec<SessionSpec>,
    pub reminders: Vec<ReminderSpec>,
    /// The names of reminders whose config entry is invalid. If the engine already has one, it is left unchanged.
    pub set_aside: Vec<String>,
    /// This box's name in its fleet, if it is in one.
    pub box_name: Option<Name>,
}
