//! Keyword heuristics for a tool call: whether it waits, asks for a status, or only reports success.

use super::ToolCall;

/// A longer result is content, in which any word may occur.
const MAX_STATUS_BYTES: usize = 1024;

/// Tools that wait on a background process or task under a name that does not say so.
const WAIT_TOOLS: &[&str] = &["AgentOutputTool", "BashOutput", "TaskOutput", "process", "write_stdin"];
/// In a tool's name: `wait_agent`, `clock.sleep`, `ScheduleWakeup`, `mcp__ci__poll_build`.
const WAIT_TOOL_WORDS: &[&str] = &["await", "monitor", "poll", "sleep", "wait", "wakeup", "watch"];
/// In a command: `sleep 30`, `kubectl wait`, `gh run watch`, `gh pr checks --watch`.
const WAIT_COMMANDS: &[&str] = &["--wait", "--watch", "start-sleep", "sleep", "wait", "watch"];
/// These take a pattern or a text, in which a word such as `sleep` is not a command.
const TEXT_COMMANDS: &[&str] = &["echo", "grep", "rg"];
const STATUS_WORDS: &[&str] = &["checks", "curl", "jobs", "log", "logs", "progress", "ps", "squeue", "status", "tail"];
const PENDING_PHRASES: &[&str] =
    &["in progress", "in_progress", "not ready", "pending", "queued", "still running", "waiting"];
const ACKNOWLEDGEMENTS: &[&str] = &[
    "changes",
    "complete",
    "completed",
    "created",
    "deleted",
    "done",
    "finished",
    "ok",
    "passed",
    "processed",
    "saved",
    "sent",
    "skipped",
    "success",
    "successfully",
    "true",
    "updated",
    "valid",
    "written",
    "wrote",
];

pub(super) fn is_wait(call: &ToolCall<'_>) -> bool {
    let command = call.words.split_once(": ").map_or(call.words, |(_, command)| command);
    WAIT_TOOLS.contains(&call.tool)
        || name_parts(call.tool).any(|part| is_among(part, WAIT_TOOL_WORDS))
        || command.split([';', '&', '|', '\n']).any(command_waits)
}

pub(super) fn asks_for_status(call: &ToolCall<'_>) -> bool {
    name_parts(call.tool).chain(words(call.words)).any(|word| is_among(word, STATUS_WORDS))
}

/// Whether the result says that something else has yet to finish.
pub(super) fn is_pending(result: &str) -> bool {
    if result.len() > MAX_STATUS_BYTES {
        return false;
    }
    let result = result.to_ascii_lowercase();
    let starts_a_word = |at: usize| !result[..at].ends_with(|c: char| c.is_ascii_alphabetic());
    let says = |phrase: &&str| result.match_indices(phrase).any(|(at, _)| starts_a_word(at));
    let has_given_up = ["timed out", "timeout"].iter().any(says);
    let is_running = says(&"running") && ["state", "status"].iter().any(says);
    is_running || (PENDING_PHRASES.iter().any(says) && !has_given_up)
}

/// Whether the result says only that the work was done, which is the same for every item of a list.
pub(super) fn is_acknowledged(call: &ToolCall<'_>) -> bool {
    let says_done = || words(call.result).next().is_none() || words(call.result).any(|w| is_among(w, ACKNOWLEDGEMENTS));
    !call.is_error && call.result.len() <= MAX_STATUS_BYTES && says_done()
}

fn command_waits(command: &str) -> bool {
    let parts = command.split([' ', '\t', '\'', '"', '(']);
    parts.take_while(|part| !is_among(part, TEXT_COMMANDS)).any(|part| is_among(part, WAIT_COMMANDS))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

/// Splits `snake_case` and `CamelCase` alike.
fn name_parts(name: &str) -> impl Iterator<Item = &str> {
    words(name).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let next_capital = rest.char_indices().skip(1).find(|(_, c)| c.is_uppercase());
            let (part, after) = rest.split_at(next_capital.map_or(rest.len(), |(at, _)| at));
            rest = after;
            (!part.is_empty()).then_some(part)
        })
    })
}

fn is_among(word: &str, list: &[&str]) -> bool {
    list.iter().any(|known| known.eq_ignore_ascii_case(word))
}
