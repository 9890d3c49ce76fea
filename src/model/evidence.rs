//! What can be observed of a run from outside. The keeper collects it and the engine judges it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Awake, Millis, Timestamp};

/// Everything observed of a run up to `as_of`. Each `Evidence` replaces the previous one in full.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Evidence {
    /// All output, beats and changes to watched files up to this time have been read.
    pub as_of: Awake,
    /// The time of the latest sign of life, even a repeated error. Initially the run's start.
    pub alive_at: Awake,
    /// The time of the latest sign of life that was not a repeated error or a retry. Initially the run's start.
    pub progress_at: Awake,
    /// Set from the run's `waiting` message until its next beat or progress.
    pub waiting: Option<Waiting>,
    /// The agent's latest wait with a known end time. It may still be set after that time.
    pub timed_wait: Option<TimedWait>,
    /// Total time in earlier waits, timed or for a person. It leaves out `waiting` and `timed_wait`.
    pub waited: Millis,
    /// Set by the run's `done` message, or when an agent prints its result, stays alive and has nothing pending.
    pub reported: Option<Reported>,
    /// Whether `reported` came from a `done` message. That result is final, whatever the run does afterwards.
    pub said_done: bool,
    /// The latest sign of life that was only a repeat. Progress clears it.
    pub repetition: Option<Repetition>,
    /// Set while the agent keeps repeating tool calls.
    pub call_loop: Option<CallLoop>,
    /// The tool call, background task or subagent in progress, such as `Bash: make test`.
    pub inside: Option<String>,
    /// Set while an agent whose turn ended in an API error waits for another message.
    pub gave_up: Option<GaveUp>,
    /// Reasons to doubt a success, such as `1 tool call was denied (Bash)`.
    pub warnings: Vec<String>,
    /// The note of the latest beat.
    pub note: Option<String>,
    /// The latest line of output as readable text, with control characters replaced, and truncated.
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
    /// `until` on the wall clock. It is used for display, and to time a retry across a reboot.
    pub until_wall: Timestamp,
    /// What it waits for, such as `a wake-up` or `the usage limit's reset`.
    pub what: String,
    /// Whether it waits for a usage limit, so that a retry of the run before `until` would fail.
    pub is_usage_limit: bool,
}

/// A sign of life that only repeats an earlier one, and so is not progress.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Repetition {
    pub kind: RepetitionKind,
    pub at: Awake,
    /// When the next attempt is due. `at` if no delay was announced, and `NEVER` for a delay of unknown length.
    pub next_at: Awake,
    /// A description of the error.
    pub what: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RepetitionKind {
    /// Retries of the model's API, or the same request sent again.
    ApiRetries,
    /// Errors that were printed before.
    SameErrors,
    /// Pings, or the heartbeats that an agent sends during a tool call.
    #[serde(other)]
    Heartbeats,
}

/// A loop of repeated tool calls.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CallLoop {
    pub since: Awake,
    /// The most repeated call, such as `Bash: pip install widget`.
    pub call: String,
    /// How often that call has been made.
    pub times: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct GaveUp {
    pub at: Awake,
    pub error: String,
}

/// The result that a run reported for itself.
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
    /// Its exit was not recorded, for this reason.
    Lost(String),
}

/// What an agent CLI's own stream or transcript says about a run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Agent {
    /// `claude`, `codex`, `gemini` or `opencode`.
    pub kind: String,
    /// The CLI's own id for the conversation, once the CLI has saved it.
    pub conversation: Option<String>,
    /// The directory that it works in.
    pub directory: Option<String>,
    /// A description of what it is doing.
    pub activity: Option<String>,
    /// The tool that it is running.
    pub tool: Option<String>,
    /// Retries of the model's API since it last made progress.
    pub retries: u32,
    /// Tokens sent, if the stream reports them.
    pub input_tokens: Option<u64>,
    /// Tokens received, if the stream reports them.
    pub output_tokens: Option<u64>,
    /// The cost in US dollars, if the stream reports it.
    pub cost_usd: Option<f64>,
    /// Its result, cut short.
    pub result: Option<String>,
    /// Whether that result is an error.
    pub is_error: Option<bool>,
}

impl Agent {
    /// Tokens sent and received.
    pub(crate) fn tokens(&self) -> Option<u64> {
        self.input_tokens.into_iter().chain(self.output_tokens).reduce(u64::saturating_add)
    }

    pub(crate) fn saved_conversation(&self) -> Option<Conversation> {
        Some(Conversation { cli: self.kind.clone(), id: self.conversation.clone()? })
    }

    /// What is still true once it has stopped working.
    pub(crate) fn at_rest(&self) -> Self {
        Self { activity: None, tool: None, retries: 0, result: None, is_error: None, ..self.clone() }
    }

    pub(crate) fn summary(&self) -> String {
        let tokens = |count: u64| if count < 10_000 { count.to_string() } else { format!("{}k", count / 1000) };
        let parts = [
            Some(self.kind.clone()),
            self.activity.clone(),
            self.tool.clone().filter(|tool| self.activity.as_ref().is_none_or(|activity| !activity.contains(tool))),
            (self.retries > 0).then(|| format!("retry {}", self.retries)),
            self.input_tokens.map(|count| format!("{} tokens in", tokens(count))),
            self.output_tokens.map(|count| format!("{} out", tokens(count))),
            self.cost_usd.map(|cost| format!("${cost:.2}")),
        ];
        parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
    }
}

/// A conversation that an agent CLI has saved, and can continue.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Conversation {
    pub cli: String,
    pub id: String,
}

impl std::fmt::Display for Conversation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} conversation {}", self.cli, self.id)
    }
}
