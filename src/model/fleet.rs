//! The fleet as a user sees it: its boxes, its trouble, and the names of what it shares.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::states::string_enum;
use super::{Span, Timestamp};

/// The kind of the source that shows a fleet, and of each box in it.
pub(crate) const FLEET: &str = "fleet";
const LOCK_PREFIX: &str = "fleet:";
const GUARD_PREFIX: &str = "guard:";

pub(crate) fn is_fleet_lock(name: &str) -> bool {
    name.starts_with(LOCK_PREFIX)
}

/// The name under which the fleet holds a reminder's guard.
pub(crate) fn guard_name(reminder: &str) -> String {
    format!("{GUARD_PREFIX}{reminder}")
}

pub(crate) fn guarded_reminder(hold: &str) -> Option<&str> {
    hold.strip_prefix(GUARD_PREFIX)
}

/// As in `lock fleet:db` or `the guard of nightly`.
pub(crate) fn describe_hold(name: &str) -> String {
    guarded_reminder(name).map_or_else(|| format!("lock {name}"), |reminder| format!("the guard of {reminder}"))
}

/// What `--takeover` means for whoever sets it, or leaves it out.
pub(crate) fn describe_takeover(takeover: Option<Span>) -> String {
    match takeover {
        Some(after) => format!("once this box is silent for {after}, another takes over, so two may run"),
        None => "if this box goes silent, no other takes over until it is back or forgotten".to_owned(),
    }
}

string_enum! {
    /// What the fleet knows of a box. The state that needs attention sorts first.
    #[derive(Default)]
    pub enum BoxState {
        /// It has stopped calling. It may be dead, or only cut off.
        Silent = "silent",
        /// It calls.
        #[default]
        Up = "up",
        /// Its engine was stopped, and it holds nothing.
        Left = "left",
        /// A value from a later version.
        #[serde(other)]
        Unknown = "unknown",
    }
}

/// One box of a fleet.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct BoxRow {
    /// The source that shows its fleet.
    pub source: String,
    /// Its name.
    pub name: String,
    /// Its state.
    pub state: BoxState,
    /// When it last called.
    pub seen_at: Timestamp,
    /// Its version of unstuck.
    pub version: Option<String>,
    /// Its locks, as `fleet:NAME`, and its guards, as `guard:REMINDER`.
    pub holds: Vec<String>,
    /// Whether it takes actions from the fleet.
    pub actions: bool,
}

impl BoxRow {
    /// As in `the guard of nightly, lock fleet:db`, or `nothing`.
    pub(crate) fn describe_holds(&self) -> String {
        let holds = self.holds.iter().map(|name| describe_hold(name));
        holds.reduce(|one, other| format!("{one}, {other}")).unwrap_or_else(|| "nothing".to_owned())
    }

    /// As in `has been silent for 45s, and holds lock fleet:db`.
    pub(crate) fn describe_silence(&self, now: Timestamp) -> String {
        format!("has been silent for {}, and holds {}", now.since(self.seen_at), self.describe_holds())
    }
}

/// What is wrong in a fleet, as one of its boxes or a console knows it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(crate) struct FleetStatus {
    /// Why this box can't use the database. The lists are then out of date.
    pub error: Option<String>,
    /// Whether the database last named this box to send the fleet's alerts.
    pub sends_alerts: bool,
    pub silent: Vec<BoxRow>,
    pub conflicts: Vec<Conflict>,
}

impl FleetStatus {
    pub fn warning(&self) -> Option<String> {
        self.error
            .as_ref()
            .map(|error| format!("the fleet's database can't be used, so its slots and locks wait: {error}"))
    }
}

/// A hold or a slot that was given twice in the last hour.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Conflict {
    /// The name of the hold.
    pub name: String,
    pub message: String,
}
