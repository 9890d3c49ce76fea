//! What is known of a run from the outside. The keeper gathers it and the engine judges it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Awake, Millis, Timestamp};

/// Everything observed of a run up to `as_of`. Each value replaces the one before it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Evidence {
    /// Output, beats and watched files that were waiting at this moment have all been read.
    pub as_of: Awake,
    /// The latest sign of life of any kind, a repeated error too. At first, the start.
    pub alive_at: Awake,
    /// The latest sign of life that was not a repeated error or a retry. At first, the start.
    pub progress_at: Awake,
    /// Set from `waiting` until the run's next `beat` or progress.
    pub waiting: Option<Waiting>,
    /// The agent's latest wait that has a known end. It may stay here after that end has passed.
    pub timed_wait: Option<TimedWait>,
    /// Time spent in earlier waits, for a person or for a time: all but `waiting` and `timed_wait`.
    pub waited: Millis,
    /// Set by `done`, or by the result of an agent that is still there and has nothing pending.
    pub reported: Option<Reported>,
    /// `reported` comes from `done`, which holds whatever the run does afterwards.
    pub said_done: bool,
    /// The latest sign of life that brought nothing new. Progress clears it.
    pub repetition: Option<Repetition>,
    /// Set while the agent's tool calls bring nothing new.
    pub call_loop: Option<CallLoop>,
    /// The open tool call, background task or subagent, in words: `Bash: make test`.
    pub inside: Option<String>,
    /// Set while an agent whose turn ended in an API error waits for another message.
    pub gave_up: Option<GaveUp>,
    /// Reasons to doubt a success, in words: `1 tool call was denied (Bash)`.
    pub warnings: Vec<String>,
    /// The note of the latest beat.
    pub note: Option<String>,
    /// The latest line of output, in words, inert and cut short.
    pub last_line: Option<String>,
    pub agent: Option<Agent>,
}

impl Evidence {
    pub fn starting_at(start: Awake) -> Self {
        Self { as_of: start, alive_at: start, progress_at: start, ..Self::default() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Waiting {
    pub since: Awake,
    pub note: Option<String>,
}

/// A sleep, a scheduled wake-up or a usage limit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TimedWait {
    pub since: Awake,
    pub until: Awake,
    /// The same moment as `until`, to show, and for a retry that outlasts a restart of the machine.
    pub until_wall: Timestamp,
    /// What it waits for, in words: `a wake-up`, `the usage limit's reset`.
    pub what: String,
    /// A retry of the run would fail before `until`.
    pub is_usage_limit: bool,
}

/// A sign of life that brought nothing new.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Repetition {
    pub kind: RepetitionKind,
    pub at: Awake,
    /// When the next attempt is due. `at` if no delay was announced, and `NEVER` for a delay of unknown length.
    pub next_at: Awake,
    /// The error, in words.
    pub what: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RepetitionKind {
    /// Retries of the model's API, or the same request sent again.
    ApiRetries,
    /// Errors that were printed before.
    SameErrors,
    /// Pings, or an agent's beats from inside a tool.
    #[serde(other)]
    Heartbeats,
}

/// Tool calls that bring nothing new.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CallLoop {
    pub since: Awake,
    /// The call that is repeated most, in words: `Bash: pip install widget`.
    pub call: String,
    /// How often that call has been made.
    pub times: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct GaveUp {
    pub at: Awake,
    pub error: String,
}

/// A run's own word on how it went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Reported {
    pub at: Awake,
    pub ok: bool,
}

/// How a run's command ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Exit {
    Code(i32),
    Signal(i32),
    /// It could not be started, for this reason.
    NotStarted(String),
    /// Nothing recorded how, for this reason.
    Lost(String),
}

/// What an agent CLI's own stream says about a run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Agent {
    /// `claude`, `codex`, `gemini` or `opencode`.
    pub kind: String,
    /// What it is doing, in words.
    pub activity: Option<String>,
    /// The tool that it is in.
    pub tool: Option<String>,
    /// Retries of the model's API since it last made progress.
    pub retries: u32,
    /// Tokens sent, where the stream says.
    pub input_tokens: Option<u64>,
    /// Tokens received, where the stream says.
    pub output_tokens: Option<u64>,
    /// The cost in US dollars, where the stream says.
    pub cost_usd: Option<f64>,
    /// Its result, cut short.
    pub result: Option<String>,
    /// Whether that result is an error.
    pub is_error: Option<bool>,
}

impl Agent {
    pub(crate) fn in_words(&self) -> String {
        let tokens = |count: u64| if count < 10_000 { count.to_string() } else { format!("{}k", count / 1000) };
        let parts = [
            Some(self.kind.clone()),
            self.activity.clone(),
            self.tool.clone().filter(|tool| self.activity.as_ref().is_none_or(|said| !said.contains(tool))),
            (self.retries > 0).then(|| format!("retry {}", self.retries)),
            self.input_tokens.map(|count| format!("{} tokens in", tokens(count))),
            self.output_tokens.map(|count| format!("{} out", tokens(count))),
            self.cost_usd.map(|cost| format!("${cost:.2}")),
        ];
        parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
    }
}
