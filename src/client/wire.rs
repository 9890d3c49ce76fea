//! The paths, headers and small bodies that the server and the client agree on.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::model::{LogCursor, Name, ReminderPatch, RunId, Span, Token, WatcherId};

/// How often an idle update stream sends an empty update, if the subscriber asked for heartbeats.
pub(crate) const HEARTBEAT_INTERVAL: std::time::Duration = std::time::Duration::from_secs(2);

pub(crate) const ENGINE: &str = "/v1/engine";
pub(crate) const STOP: &str = "/v1/engine/stop";
pub(crate) const SNAPSHOT: &str = "/v1/snapshot";
pub(crate) const UPDATES: &str = "/v1/updates";
pub(crate) const EVENTS: &str = "/v1/events";
pub(crate) const SESSION: &str = "/v1/session";
pub(crate) const LOG: &str = "/v1/session/log";
pub(crate) const RENAME: &str = "/v1/session/rename";
pub(crate) const PREVIEW: &str = "/v1/actions/preview";
pub(crate) const ACTIONS: &str = "/v1/actions";
pub(crate) const SOURCE_ACTIONS: &str = "/v1/source-actions";
pub(crate) const PRUNE: &str = "/v1/prune";
pub(crate) const RUNS: &str = "/v1/runs";
pub(crate) const REGISTER: &str = "/v1/runs/register";
pub(crate) const REMINDERS: &str = "/v1/reminders";
pub(crate) const EDIT_REMINDER: &str = "/v1/reminders/edit";
pub(crate) const REMOVE_REMINDER: &str = "/v1/reminders/remove";
pub(crate) const ACQUIRE: &str = "/v1/locks/acquire";
pub(crate) const RELEASE: &str = "/v1/locks/release";
pub(crate) const CHECK_LOCK: &str = "/v1/locks/check";
pub(crate) const MESSAGES: &str = "/v1/messages";
pub(crate) const ACKNOWLEDGE: &str = "/v1/messages/ack";
pub(crate) const WATCHERS: &str = "/v1/watchers";

/// The path of a run, or of one of its endpoints if `endpoint` is not empty.
pub(crate) fn run(id: RunId, endpoint: &str) -> String {
    format!("{RUNS}/{id}/{endpoint}").trim_end_matches('/').to_owned()
}

/// The name of the caller, percent-encoded.
pub(crate) const ACTOR_HEADER: &str = "unstuck-actor";
/// Asks an update stream to send an empty update after each `HEARTBEAT_INTERVAL` of silence.
pub(crate) const HEARTBEAT_HEADER: &str = "unstuck-pulse";
/// A request that is repeated with the same value acts once.
pub(crate) const REQUEST_HEADER: &str = "idempotency-key";

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct SourceQuery {
    /// One source. Rows come from all if it is not given; anything else goes to `local`.
    pub source: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct SessionQuery {
    pub session: String,
    /// `local` if not given.
    pub source: Option<String>,
    /// For the log: the run, if not the latest.
    pub run: Option<String>,
    /// For the log: where to start in that run's output.
    pub offset: Option<u64>,
}

impl SessionQuery {
    pub fn named(session: &str) -> Self {
        Self { session: session.to_owned(), ..Self::default() }
    }

    pub fn at(self, cursor: Option<LogCursor>) -> Self {
        let (run, offset) = cursor.map(|cursor| (cursor.run, cursor.offset)).unzip();
        Self { run, offset, ..self }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rename {
    pub session: String,
    pub to: Name,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Prune {
    /// The config's `retention.history` if not given.
    #[serde(default)]
    pub older_than: Option<Span>,
    /// Without it, nothing is removed.
    #[serde(default)]
    pub apply: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Note {
    pub note: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RunResult {
    pub failed: bool,
    /// What went wrong.
    pub why: Option<String>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub(crate) struct Heard {
    /// Someone wants the run ended. Stop its work, then end it.
    pub stop: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EditReminder {
    pub name: String,
    pub change: ReminderPatch,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RemoveReminder {
    pub name: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Grant {
    pub lock: Name,
    pub token: Token,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewMessage {
    pub session: String,
    pub text: String,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub(crate) struct Sent {
    pub seq: u64,
    /// A watcher is armed.
    pub watched: bool,
}

/// Every message up to `seq` has been written out, by a watcher or else by a pull from a session.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Delivered {
    #[serde(default)]
    pub watcher: Option<WatcherId>,
    #[serde(default)]
    pub session: Option<String>,
    pub seq: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewWatcher {
    pub session: String,
    pub pid: u32,
    /// The watcher is retired when this process dies.
    #[serde(default)]
    pub owner: Option<u32>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub(crate) struct Watching {
    pub watcher: WatcherId,
}

/// The body of an answer that has nothing to add.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub(crate) struct Empty {}
