//! What a line of a stream or a transcript says, whichever CLI wrote it.

use std::borrow::Cow;

use super::json::Json;
use crate::model::{Millis, Timestamp, text};

const DETAIL_COLUMNS: usize = 200;
/// Only this many bytes are examined when a detail is truncated.
const MAX_DETAIL_BYTES: usize = 4 * DETAIL_COLUMNS;
/// The arguments that best say what a call of a tool is about.
const SUMMARY_ARGUMENTS: [&str; 9] =
    ["command", "file_path", "filePath", "pattern", "url", "query", "description", "path", "dir_path"];

#[derive(Debug, Default)]
pub(crate) struct Line<'a> {
    /// `None` where the CLI names its session only at the start.
    pub session: Option<&'a str>,
    /// The subagent that it is from, where subagents share their parent's session.
    pub subagent: Option<&'a str>,
    /// When a line of a transcript was written.
    pub written_at: Option<Timestamp>,
    /// Empty for bookkeeping.
    pub events: Vec<Event<'a>>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Event<'a> {
    Started {
        model: Option<&'a str>,
    },
    /// It was given a message, or has begun a turn. An agent that is about to fail does this too.
    Prompted,
    /// What a person or a script asked for, as a transcript has it.
    Prompt(Cow<'a, str>),
    /// The name that the conversation was given.
    Title(&'a str),
    Directory(&'a str),
    /// The transcript is that of another conversation's subagent.
    SubagentHeader,
    /// It asked the model. A second request with no answer in between is the same one, sent again.
    Request,
    Thinking,
    Text(Cow<'a, str>),
    /// A streamed piece of an answer. A pause of `timeout` or more before it means that the request was sent again.
    TextDelta {
        text: &'a str,
        timeout: Millis,
    },
    /// Work with no text to show.
    Step,
    /// Activity that is not work on the task, and can also come after the result.
    Housekeeping,
    /// Shows only that the process is alive.
    Ping,
    CallStarted {
        id: &'a str,
        call: Call<'a>,
    },
    ToolHeartbeat {
        tool: &'a str,
        seconds: Option<u64>,
    },
    /// `call` is set by CLIs that may not have sent `CallStarted` for it.
    CallEnded {
        id: &'a str,
        call: Option<Call<'a>>,
        outcome: Outcome<'a>,
    },
    /// The start of a call that appears only in the transcript. Its results can't be compared, so loop detection
    /// ignores it.
    TranscriptCallStarted {
        id: &'a str,
        call: Call<'a>,
    },
    TranscriptCallEnded {
        id: &'a str,
    },
    Denied {
        id: &'a str,
        tool: &'a str,
    },
    /// A background shell, monitor or subagent, which the agent waits for even after its result.
    TaskStarted {
        id: &'a str,
        what: &'a str,
    },
    TaskEnded {
        id: &'a str,
    },
    /// The ids and descriptions of all the tasks that are pending.
    Tasks(Vec<(&'a str, &'a str)>),
    /// Another session belongs to the run, such as that of a subagent.
    OtherSession(&'a str),
    Retry {
        why: String,
        delay: Delay,
    },
    /// `id` is that of the call which asked for it.
    Wait {
        kind: WaitKind,
        id: &'a str,
        end: WaitEnd,
    },
    WakeUpCancelled,
    /// A reason to doubt its success.
    Warning(&'a str),
    /// The usage of one answer of the model. A later figure for the same message replaces an earlier one.
    MessageUsage {
        id: &'a str,
        tokens: Tokens,
        cost_usd: Option<f64>,
    },
    /// The usage of all answers since the previous `TurnUsage`.
    TurnUsage(Tokens),
    /// A running total, which includes the time before the session was resumed.
    SessionUsage(Tokens),
    /// A running total, as `SessionUsage` is.
    SessionCost(f64),
    /// The turn is over.
    Result {
        ok: bool,
        text: Option<Cow<'a, str>>,
        cost_usd: Option<f64>,
    },
    /// The next `Result` is caused by an error of the model's API.
    ApiError,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Call<'a> {
    pub tool: Cow<'a, str>,
    /// The argument that best describes the call.
    pub detail: Cow<'a, str>,
    pub arguments: Cow<'a, str>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Outcome<'a> {
    pub text: Cow<'a, str>,
    pub is_error: bool,
}

/// The time until the next try.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Delay {
    Of(Millis),
    /// It is not announced, and may be hours.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WaitKind {
    Sleep,
    WakeUp,
    UsageLimit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WaitEnd {
    At(Timestamp),
    After(Millis),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Tokens {
    /// Includes the tokens that were read from or written to a cache.
    pub input: u64,
    pub output: u64,
}

impl Tokens {
    /// Adds up the named fields. `None` if none of the inputs is there.
    pub(super) fn of(usage: &Json, inputs: &[&str], outputs: &[&str]) -> Option<Self> {
        let sum = |names: &[&str]| names.iter().filter_map(|&name| usage[name].count()).reduce(u64::saturating_add);
        Some(Self { input: sum(inputs)?, output: sum(outputs).unwrap_or(0) })
    }
}

impl std::ops::Add for Tokens {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { input: self.input.saturating_add(other.input), output: self.output.saturating_add(other.output) }
    }
}

impl<'a> Call<'a> {
    pub(super) fn new(tool: &'a Json, arguments: &'a Json) -> Self {
        let detail = SUMMARY_ARGUMENTS.iter().find_map(|&name| arguments[name].text());
        let question = || arguments["questions"].items().first()?["question"].text();
        let detail = detail.or_else(question).unwrap_or_default();
        // A model describes the same command differently each time, which would hide a loop.
        let is_command = arguments["command"].text().is_some();
        let arguments = if is_command { arguments.to_text_without("description").into() } else { arguments.to_text() };
        Self { tool: tool.text().unwrap_or("a tool").into(), detail: detail.into(), arguments }
    }

    /// A call whose one argument is also its detail.
    pub(super) fn with_text(tool: impl Into<Cow<'a, str>>, argument: impl Into<Cow<'a, str>>) -> Self {
        let detail = argument.into();
        Self { tool: tool.into(), arguments: detail.clone(), detail }
    }

    /// As in `Bash: make test`. The text is not sanitized.
    pub fn summary(&self) -> String {
        labelled(&self.tool, &cut(&self.detail))
    }
}

impl Event<'_> {
    /// The reason of a retry for which the CLI gives none.
    pub const RESENT: &'static str = "the request was sent again";

    pub fn resent() -> Self {
        Self::Retry { why: Self::RESENT.to_owned(), delay: Delay::Of(Millis(0)) }
    }

    /// The end of a turn that a person stopped.
    pub fn interrupted() -> Self {
        Self::Result { ok: false, text: Some("interrupted".into()), cost_usd: None }
    }

    /// Whether the event shows that the model has answered, or that a tool has.
    pub fn is_answer(&self) -> bool {
        matches!(
            self,
            Self::Thinking
                | Self::Text(_)
                | Self::TextDelta { .. }
                | Self::Step
                | Self::CallStarted { .. }
                | Self::CallEnded { .. }
                | Self::TranscriptCallStarted { .. }
                | Self::TranscriptCallEnded { .. }
        )
    }

    /// `None` if there is nothing worth showing. The text is not sanitized.
    pub fn summary(&self) -> Option<String> {
        Some(match self {
            Self::Started { model: Some(model) } => format!("started with {model}"),
            Self::Started { model: None } => "started".to_owned(),
            Self::Text(text) => text.trim().to_owned(),
            Self::TextDelta { text, .. } | Self::Warning(text) => text.trim().to_owned(),
            Self::CallStarted { call, .. } | Self::TranscriptCallStarted { call, .. } => call.summary(),
            Self::CallEnded { outcome, .. } if outcome.is_error => labelled("tool failed", &cut(&outcome.text)),
            Self::Retry { why, .. } => labelled("retrying", why),
            Self::Result { ok, text, cost_usd } => {
                let verb = if *ok { "finished" } else { "failed" };
                let cost = cost_usd.map(|cost| format!(" (${cost:.2})")).unwrap_or_default();
                labelled(&format!("{verb}{cost}"), text.as_deref().unwrap_or_default())
            }
            _ => return None,
        })
    }
}

fn labelled(label: &str, detail: &str) -> String {
    match detail.trim() {
        "" => label.to_owned(),
        detail => [label, detail].join(": "),
    }
}

fn cut(detail: &str) -> Cow<'_, str> {
    match detail.len() {
        ..=DETAIL_COLUMNS => Cow::Borrowed(detail),
        _ if detail.as_bytes()[..DETAIL_COLUMNS].is_ascii() => format!("{}…", &detail[..DETAIL_COLUMNS - 1]).into(),
        _ => text::fit(&detail[..detail.floor_char_boundary(MAX_DETAIL_BYTES)], DETAIL_COLUMNS),
    }
}
