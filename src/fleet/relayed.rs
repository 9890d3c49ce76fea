//! An action on its way through the database, and which actions may take that way.

use serde::{Deserialize, Serialize};

use crate::model::{Action, Done, Preview, Result, Verb};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct RelayedAction {
    pub action: Action,
    pub actor: String,
    /// Whether the box is only to say what it would do.
    pub is_preview: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RelayedResult {
    Preview(Preview),
    Done(Done),
}

pub(super) type RelayedOutcome = Result<RelayedResult>;

/// Why an action is not taken through the database, if it is not. Whoever can write there may end or rerun what a
/// box already has, and no more.
pub(super) fn refusal(verb: Verb, takes_actions: bool) -> Option<&'static str> {
    match verb {
        Verb::SetLimits | Verb::Delete => {
            Some("this never travels through the fleet; do it on the box, or add it as a remote")
        }
        _ if !takes_actions => Some("the box takes no actions from the fleet; set actions = true under its [fleet]"),
        Verb::Kill
        | Verb::KillIfStuck
        | Verb::Close
        | Verb::Unlock
        | Verb::Archive
        | Verb::Unarchive
        | Verb::Retry
        | Verb::Fire
        | Verb::Pause
        | Verb::Resume
        | Verb::Extend
        | Verb::MarkSeen
        | Verb::StopWatcher
        | Verb::Mute => None,
    }
}
