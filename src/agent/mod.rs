//! What the agent CLIs print and keep, in terms that they all share. A new CLI is a file in `clis` and a line in its list.

mod cli;
mod clis;
mod command;
mod event;
mod files;
mod json;
mod usage_limit;

use std::path::Path;

pub(crate) use cli::{AgentProcess, Cli, Sessions};
pub(crate) use clis::{CLIS, read_stream};
pub(crate) use command::{cli_of, cost_warning, is_agent, names_an_agent};
pub(crate) use event::{Call, Delay, Event, Line, Outcome, Tokens, WaitEnd, WaitKind};
pub(crate) use json::Json;
pub(crate) use usage_limit::{is_limit_notice, reset_time};

/// A line of an agent's stream as one inert line of words. `None` if it is no such line, and empty if it is
/// one that is not worth showing.
pub(crate) fn in_words(line: &str) -> Option<String> {
    let json = Json::object(line)?;
    let (_, line) = read_stream(&json, None)?;
    let words: Vec<String> = line.events.iter().filter_map(Event::words).collect();
    Some(crate::model::text::sanitize(&words.join("; ")).into_owned())
}

/// Whether this is a line of an agent's stream that is only a heartbeat or a retry.
pub(crate) fn is_only_sign_of_life(line: &str) -> bool {
    let Some(json) = Json::object(line) else { return false };
    let is_sign = |event: &Event| matches!(event, Event::Ping | Event::Retry { .. } | Event::ToolBeat { .. });
    read_stream(&json, None).is_some_and(|(_, line)| line.events.iter().any(is_sign))
}

/// Whether this is an agent CLI's own bookkeeping, log, transcript or database. Its tools' output is not.
pub(crate) fn is_own_file(path: &Path) -> bool {
    let path = path.to_string_lossy();
    CLIS.iter().flat_map(|cli| cli.own_paths()).any(|part| path.contains(part)) && !path.contains("/worktrees/")
}
