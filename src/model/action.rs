//! What an operator can do to a row of any source.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{LimitsPatch, Span, text};

/// An operator's action. If it names a `run` or a `lease` that is no longer the current one, it is refused.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::EnumDiscriminants)]
#[strum_discriminants(name(Verb), vis(pub(crate)), doc = "The kind of an [`Action`], without its target.")]
#[strum_discriminants(
    derive(strum::Display, strum::IntoStaticStr, strum::VariantArray),
    strum(serialize_all = "snake_case")
)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are the names of rows")]
pub enum Action {
    /// End the session's run.
    Kill { session: String, run: Option<String> },
    /// End the process of an agent CLI's session that we did not start. `Kill` only interrupts its turn.
    Close { session: String, run: Option<String> },
    /// Free a lock.
    Unlock {
        lock: String,
        lease: Option<String>,
        #[serde(default)]
        mode: UnlockMode,
    },
    /// Archive the session, ending its run.
    Archive { session: String, run: Option<String> },
    /// Unarchive the session.
    Unarchive { session: String },
    /// Run the session now, ending a stuck run first.
    Retry { session: String, run: Option<String> },
    /// Fire a reminder now, first ending a stuck run that blocks it.
    Fire { reminder: String, run: Option<String> },
    /// Stop a reminder from firing.
    Pause { reminder: String },
    /// Let a paused reminder fire again.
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

impl Verb {
    pub(crate) const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    /// Its name in JSON.
    pub(crate) fn as_str(self) -> &'static str {
        self.into()
    }
}

impl Action {
    pub(crate) fn verb(&self) -> Verb {
        self.into()
    }
}

/// What an action would do. A preview changes nothing, and fails if the action can't be done.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Preview {
    /// The target, as in `Terminate run r812 of feed-sync`.
    pub title: String,
    /// The first is the one that `y` confirms. `unlock` has a second, and so has `kill` on a found session.
    pub choices: Vec<Choice>,
    /// Whether the action ends something or spends money.
    pub needs_confirmation: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Choice {
    /// A few words, as in `stop the holder, then release`.
    pub label: String,
    /// One line for each thing that would happen.
    pub effects: Vec<String>,
    /// The action to send if this is chosen. It names the run or lease that the effects describe.
    pub action: Action,
}

impl Preview {
    /// The usual preview: one choice, to be confirmed.
    pub fn of(action: Action, title: String, effects: Vec<String>) -> Self {
        let label = "confirm".to_owned();
        Self { title, choices: vec![Choice { label, effects, action }], needs_confirmation: true }
    }
}

/// The result of an action.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Done {
    /// What happened, in a sentence.
    pub message: String,
    /// The run that was ended or started.
    pub run: Option<String>,
    /// Problems that did not make the action fail.
    pub warnings: Vec<String>,
}

impl Done {
    pub(crate) fn with_message(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }
}

/// The result of an action on another system, to be recorded as an event.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ActionRecord {
    pub source: String,
    /// What happened, in a sentence.
    pub message: String,
}

impl ActionRecord {
    /// The message of its event: one line of bounded length.
    pub fn line(&self) -> String {
        const MAX_COLUMNS: usize = 2000;
        text::fit(&text::sanitize(&format!("{}: {}", self.source, self.message)), MAX_COLUMNS).into_owned()
    }
}
