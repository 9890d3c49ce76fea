//! What an operator can do to a row of any source.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::states::words;
use super::{LimitsPatch, Span};

/// An operator's action. One that names a `run` or a `lease` is refused if that has been replaced.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are the names of rows")]
pub enum Action {
    /// End the session's run.
    Kill { session: String, run: Option<String> },
    /// Free a lock.
    Unlock {
        lock: String,
        lease: Option<String>,
        #[serde(default)]
        mode: UnlockMode,
    },
    /// Put the session away, ending its run.
    Archive { session: String, run: Option<String> },
    /// Bring it back.
    Unarchive { session: String },
    /// Run the session now, ending a stuck run first.
    Retry { session: String, run: Option<String> },
    /// Fire a reminder now, ending a stuck run in its way first.
    Fire { reminder: String, run: Option<String> },
    /// Stop a reminder from firing.
    Pause { reminder: String },
    /// Let it fire again.
    Resume { reminder: String },
    /// Give the session's run more time.
    Extend { session: String, run: Option<String>, by: Span },
    /// Change limits, for the run in flight and for later ones.
    SetLimits { session: String, limits: Box<LimitsPatch> },
    /// Clear the session's `unseen` mark.
    MarkSeen { session: String },
    /// Stop one of the session's watchers.
    StopWatcher { session: String, pid: Option<u32> },
    /// Remove a session that has no run, with its history.
    Delete { session: String },
}

/// What `unlock` does about a holder that is alive.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum UnlockMode {
    /// Refuse.
    #[default]
    IfDead,
    /// Stop the holder, then release.
    Force,
    /// Revoke its token and leave it running.
    Revoke,
}

words! {
    /// The kind of an [`Action`], without its target.
    #[allow(missing_docs, reason = "one for each action")]
    pub enum Verb {
        Kill = "kill",
        Unlock = "unlock",
        Archive = "archive",
        Unarchive = "unarchive",
        Retry = "retry",
        Fire = "fire",
        Pause = "pause",
        Resume = "resume",
        Extend = "extend",
        SetLimits = "set_limits",
        MarkSeen = "mark_seen",
        StopWatcher = "stop_watcher",
        Delete = "delete",
    }
}

impl Verb {
    pub(crate) const ALL: [Self; 13] = [
        Self::Kill,
        Self::Unlock,
        Self::Archive,
        Self::Unarchive,
        Self::Retry,
        Self::Fire,
        Self::Pause,
        Self::Resume,
        Self::Extend,
        Self::SetLimits,
        Self::MarkSeen,
        Self::StopWatcher,
        Self::Delete,
    ];
}

impl Action {
    pub(crate) fn verb(&self) -> Verb {
        match self {
            Self::Kill { .. } => Verb::Kill,
            Self::Unlock { .. } => Verb::Unlock,
            Self::Archive { .. } => Verb::Archive,
            Self::Unarchive { .. } => Verb::Unarchive,
            Self::Retry { .. } => Verb::Retry,
            Self::Fire { .. } => Verb::Fire,
            Self::Pause { .. } => Verb::Pause,
            Self::Resume { .. } => Verb::Resume,
            Self::Extend { .. } => Verb::Extend,
            Self::SetLimits { .. } => Verb::SetLimits,
            Self::MarkSeen { .. } => Verb::MarkSeen,
            Self::StopWatcher { .. } => Verb::StopWatcher,
            Self::Delete { .. } => Verb::Delete,
        }
    }
}

/// What an action would do. Asking changes nothing; an action that can't be done is an error.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Preview {
    /// The target, as in `Terminate run r812 of feed-sync`.
    pub title: String,
    /// The first is the one that `y` confirms. Only `unlock` has a second.
    pub choices: Vec<Choice>,
    /// It ends something or spends money.
    pub needs_confirmation: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Choice {
    /// A few words, as in `stop the holder, then release`.
    pub label: String,
    /// One line for each thing that would happen.
    pub effects: Vec<String>,
    /// What to send. It names the run or lease that the effects describe.
    pub action: Action,
}

impl Preview {
    /// The usual preview: one choice, to be confirmed.
    pub fn of(action: Action, title: String, effects: Vec<String>) -> Self {
        let label = "confirm".to_owned();
        Self { title, choices: vec![Choice { label, effects, action }], needs_confirmation: true }
    }
}

/// What was seen after an action.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Done {
    /// In a sentence.
    pub message: String,
    /// The run that was ended or started.
    pub run: Option<String>,
    /// What did not go as it should, though the action stands.
    pub warnings: Vec<String>,
}

impl Done {
    pub(crate) fn with_message(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }
}
