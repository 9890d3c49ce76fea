//! What is fetched for one session on demand: its settings, its past runs and its output.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Agent, Limits, Millis, Outcome, ProcessState, RunId, Timestamp};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(crate) struct Detail {
    pub command: Option<Vec<String>>,
    pub cwd: Option<String>,
    /// The limits of its current run, or else of the next one.
    pub limits: Option<Limits>,
    /// Newest first.
    pub runs: Vec<PastRun>,
    /// The last lines of output, with an agent's event stream rendered as text. They may hold control sequences.
    pub output: Vec<String>,
    /// The process tree of its run in flight. A parent comes before its children.
    pub processes: Vec<ProcessRow>,
    /// The median duration of its recent successful runs.
    pub usual_duration_ms: Option<Millis>,
    /// The longest time without progress in those runs.
    pub longest_silence_ms: Option<Millis>,
    /// The tmux pane that shows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pane: Option<Pane>,
    /// A shell command that opens its conversation in a terminal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resume_command: Option<String>,
}

impl Detail {
    /// How its recent successful runs went: `usually takes 4m; longest silence 40s`.
    pub fn history(&self) -> Option<String> {
        let duration = self.usual_duration_ms.map(|duration| format!("usually takes {duration}"));
        let silence = self.longest_silence_ms.map(|silence| format!("longest silence {silence}"));
        duration.into_iter().chain(silence).reduce(|duration, silence| format!("{duration}; {silence}"))
    }

    /// The latest run that has a saved process tree. A tree is saved when a limit ends a run.
    pub fn run_with_saved_tree(&self) -> Option<&PastRun> {
        self.runs.iter().find(|run| !run.processes.is_empty())
    }
}

/// A pane of tmux.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Pane {
    /// The path of its server's socket.
    pub socket: String,
    /// Such as `%3`.
    pub id: String,
}

/// One process of a run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub(crate) struct ProcessRow {
    pub pid: u32,
    pub parent: u32,
    /// Its arguments as one line of text, cut short.
    pub command: String,
    pub state: ProcessState,
    pub memory_bytes: Option<u64>,
    /// As a percentage of one core.
    pub cpu_percent: Option<f64>,
    /// What it is blocked on, such as `lock on feed.db, held by pid 4242`.
    pub waits_for: Option<String>,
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
    /// A reason to doubt that it did its job.
    pub warning: Option<String>,
    /// Its process tree at the moment when a limit ended it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) processes: Vec<ProcessRow>,
}

/// A position in one run's output.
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
    /// How many bytes of this piece were not kept. `text` has a line in their place.
    #[serde(default)]
    pub dropped: u64,
    /// The exact bytes in Base64, if they are not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
}

impl LogChunk {
    pub fn new(text: String, next: LogCursor) -> Self {
        Self { text, next, ended: false, dropped: 0, base64: None }
    }

    pub fn of_bytes(bytes: &[u8], next: LogCursor) -> Self {
        let base64 = str::from_utf8(bytes).is_err().then(|| BASE64_STANDARD.encode(bytes));
        Self { base64, ..Self::new(String::from_utf8_lossy(bytes).into_owned(), next) }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let exact = self.base64.as_ref().and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
        exact.unwrap_or_else(|| self.text.clone().into_bytes())
    }
}
