//! What is known of a run from the outside. The keeper gathers it and the engine judges it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Awake, Millis};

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
    /// Time spent in waits for a person that are over.
    pub waited: Millis,
    /// Set by `done`, or by the result line of an agent's stream.
    pub reported: Option<Reported>,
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
    /// `claude` or `codex`.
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
