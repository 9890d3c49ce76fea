//! Parses the output and transcripts of agent CLIs into common events. To add a CLI, add a file in `clis` and list it
//! in `CLIS`.

mod cli;
mod clis;
mod command;
mod errors;
mod event;
mod files;
mod json;
mod log;
pub(crate) mod logfmt;
mod resume;
mod usage_limit;

use std::path::Path;

pub(crate) use cli::{AgentProcess, Cli, Sessions};
pub(crate) use clis::{CLAUDE, CLIS, CODEX, GEMINI, OPENCODE, codex, named, read_stream};
pub(crate) use command::{cli_of, cost_warning, is_agent, names_an_agent};
pub(crate) use errors::is_passing_error;
pub(crate) use event::{Call, Delay, Event, Line, Outcome, Tokens, WaitEnd, WaitKind};
pub(crate) use json::Json;
pub(crate) use log::LogRenderer;
pub(crate) use resume::{CONTINUE, conversation_in, holder_of, is_session_id, resume_command, terminal_command};
pub(crate) use usage_limit::{is_limit_notice, reset_time};

/// Summarizes a line of an agent's stream as one line of sanitized text. `None` if it is not from a stream, and empty
/// if it is not worth showing.
pub(crate) fn summarize_line(line: &str) -> Option<String> {
    let json = Json::object(line)?;
    let (_, line) = read_stream(&json, None)?;
    let summary: Vec<String> = line.events.iter().filter_map(Event::summary).collect();
    Some(crate::model::text::sanitize(&summary.join("; ")).into_owned())
}

/// Whether this is a line of an agent's stream that is only a heartbeat or a retry.
pub(crate) fn is_only_sign_of_life(line: &str) -> bool {
    let Some(json) = Json::object(line) else { return false };
    let is_sign = |event: &Event| matches!(event, Event::Ping | Event::Retry { .. } | Event::ToolHeartbeat { .. });
    read_stream(&json, None).is_some_and(|(_, line)| line.events.iter().any(is_sign))
}

/// Whether this is an agent CLI's own bookkeeping, log, transcript or database. Its tools' output is not.
pub(crate) fn is_own_file(path: &Path) -> bool {
    let path = path.to_string_lossy();
    CLIS.iter().flat_map(|cli| cli.own_paths()).any(|part| path.contains(part)) && !path.contains("/worktrees/")
}
