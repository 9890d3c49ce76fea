//! One line of a stream, in terms that both CLIs share.

use serde_json::Value;

use super::{claude, codex};
use crate::model::text;

const DETAIL_COLUMNS: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cli {
    Claude,
    Codex,
}

impl Cli {
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
        }
    }
}

#[derive(Debug)]
pub(super) struct Line {
    pub cli: Cli,
    pub event: Event,
    /// The sessions that it names, whose transcripts show the run's progress.
    pub sessions: Vec<String>,
    /// The id of the model's message, which can span lines that each repeat its tokens.
    pub message: Option<String>,
    pub tokens: Option<Tokens>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Tokens {
    pub input: u64,
    pub output: u64,
}

impl std::ops::Add for Tokens {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { input: self.input.saturating_add(other.input), output: self.output.saturating_add(other.output) }
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Event {
    Started {
        model: Option<String>,
    },
    Thinking,
    Said(String),
    ToolCall {
        tool: String,
        detail: String,
    },
    /// The tool has not returned yet.
    ToolBeat {
        tool: String,
        seconds: Option<u64>,
    },
    ToolReturned {
        error: Option<String>,
    },
    Retry(String),
    SubagentStarted(String),
    SubagentEnded(String),
    /// Work that has no words of its own.
    Step,
    /// Housekeeping, which can also come after the result.
    Aside,
    /// It shows that the process is there, and no more.
    Pulse,
    Result {
        ok: bool,
        text: Option<String>,
        cost_usd: Option<f64>,
    },
}

impl Line {
    /// `known` is the CLI that has already named its session in this output. Without one, a line has to have
    /// more of its documented shape, so that no other program's JSON is taken for it.
    pub fn parse(line: &str, known: Option<Cli>) -> Option<Self> {
        if !line.starts_with('{') || !line.contains("\"type\"") {
            return None;
        }
        let json: Value = serde_json::from_str(line).ok()?;
        claude::parse(&json, known == Some(Cli::Claude)).or_else(|| codex::parse(&json, known == Some(Cli::Codex)))
    }
}

impl Event {
    /// One inert line; empty if there is nothing worth showing.
    pub fn words(&self) -> String {
        let with = |label: &str, detail: &str| match detail.trim() {
            "" => label.to_owned(),
            detail => format!("{label}: {detail}"),
        };
        let words = match self {
            Self::Started { model: Some(model) } => format!("started with {model}"),
            Self::Started { model: None } => "started".to_owned(),
            Self::Said(text) => text.trim().to_owned(),
            Self::ToolCall { tool, detail } => with(tool, &text::fit(detail, DETAIL_COLUMNS)),
            Self::ToolReturned { error: Some(error) } => with("tool failed", &text::fit(error, DETAIL_COLUMNS)),
            Self::Retry(why) => with("retrying", why),
            Self::Result { ok, text, cost_usd } => {
                let cost = cost_usd.map(|cost| format!(" (${cost:.2})")).unwrap_or_default();
                with(&format!("{}{cost}", if *ok { "finished" } else { "failed" }), text.as_deref().unwrap_or_default())
            }
            Self::Thinking
            | Self::ToolBeat { .. }
            | Self::ToolReturned { error: None }
            | Self::SubagentStarted(_)
            | Self::SubagentEnded(_)
            | Self::Step
            | Self::Aside
            | Self::Pulse => String::new(),
        };
        text::inert(&words).into_owned()
    }
}

pub(super) fn string(json: &Value) -> Option<String> {
    json.as_str().map(str::to_owned)
}
