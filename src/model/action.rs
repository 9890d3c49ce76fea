//! What an operator can do to a row of any source.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{LimitsPatch, Span};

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
    /// Like `Kill`, but refused unless the run is stuck at that moment.
    KillIfStuck { session: String, run: Option<String> },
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
    /// Send no alerts for a while about a session, a reminder or a lock, or with no `name`, about the whole source.
    Mute { name: Option<String>, by: Span },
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

    /// The session, reminder or lock that it names.
    pub(crate) fn target(&self) -> Option<&str> {
        match self {
            Self::Kill { session, .. }
            | Self::KillIfStuck { session, .. }
            | Self::Close { session, .. }
            | Self::Archive { session, .. }
            | Self::Unarchive { session }
            | Self::Retry { session, .. }
            | Self::Extend { session, .. }
            | Self::SetLimits { session, .. }
            | Self::MarkSeen { session }
            | Self::StopWatcher { session, .. }
            | Self::Delete { session } => Some(session),
            Self::Fire { reminder, .. } | Self::Pause { reminder } | Self::Resume { reminder } => Some(reminder),
            Self::Unlock { lock, .. } => Some(lock),
            Self::Mute { name, .. } => name.as_deref(),
        }
    }

    /// A `Kill` as `KillIfStuck`. Any other action is unchanged.
    pub(crate) fn only_if_stuck(self) -> Self {
        match self {
            Self::Kill { session, run } => Self::KillIfStuck { session, run },
            other => other,
        }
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

    pub fn without_confirmation(action: Action, title: &str) -> Self {
        Self { needs_confirmation: false, ..Self::of(action, title.to_owned(), Vec::new()) }
    }

    pub fn only_if_stuck(mut self) -> Self {
        self.choices.iter_mut().for_each(|choice| choice.action = choice.action.clone().only_if_stuck());
        self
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
