//! What is fetched for one session on demand: its settings, its past runs and its output.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Agent, Limits, Millis, Outcome, RunId, Timestamp};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(crate) struct Detail {
    pub command: Option<Vec<String>>,
    pub cwd: Option<String>,
    /// Those of its run, or of the next one.
    pub limits: Option<Limits>,
    /// Newest first.
    pub runs: Vec<PastRun>,
    /// The last lines of output, an agent's stream put in words. They may hold control sequences.
    pub output: Vec<String>,
}

/// A run that has ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct PastRun {
    /// Its id.
    pub id: String,
    /// How it ended.
    pub outcome: Outcome,
    /// The command's exit code; `None` if a signal ended it.
    pub exit_code: Option<i32>,
    /// The signal that ended the command.
    pub signal: Option<i32>,
    /// When it started.
    pub started_at: Option<Timestamp>,
    /// When it ended.
    pub ended_at: Option<Timestamp>,
    /// How long it ran.
    pub duration_ms: Option<Millis>,
    /// The reminder that started it.
    pub reminder: Option<String>,
    /// Who ended it and by which rule, or what went wrong.
    pub why: Option<String>,
    /// What an agent CLI's stream said.
    pub agent: Option<Agent>,
    /// The run that was started in its place.
    pub next: Option<RunId>,
}

/// A place in one run's output.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct LogCursor {
    pub run: String,
    /// Bytes that the run had written, dropped ones included.
    pub offset: u64,
}

/// A piece of one run's output.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct LogChunk {
    /// As written, so it may hold control sequences and end in mid-line.
    pub text: String,
    /// Where the next piece starts.
    pub next: LogCursor,
    /// The run has ended and nothing follows.
    pub ended: bool,
}
