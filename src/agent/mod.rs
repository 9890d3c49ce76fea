//! What the output of agent CLIs means: the JSON streams of `claude -p` and `codex exec`.

mod claude;
mod codex;
mod flags;
mod line;
mod stream;
#[cfg(test)]
mod tests;
mod transcripts;

pub(crate) use flags::{converses, cost_warning, is_agent, silence_warning};
pub(crate) use stream::{Meaning, Stream};
pub(crate) use transcripts::Transcripts;

/// A line of an agent's stream as one inert line of words. `None` if it is no such line, and empty if it is
/// one that is not worth showing.
pub(crate) fn in_words(line: &str) -> Option<String> {
    line::Line::parse(line, None).map(|line| line.event.words())
}

/// Whether this is a line of an agent's stream that is only a heartbeat or a retry.
pub(crate) fn is_only_sign_of_life(line: &str) -> bool {
    use line::Event::{Pulse, Retry, ToolBeat};
    line::Line::parse(line, None).is_some_and(|line| matches!(line.event, Pulse | Retry(_) | ToolBeat { .. }))
}

/// Whether this is an agent CLI's own bookkeeping, log, transcript or database. Its tools' output is not.
pub(crate) fn is_own_file(path: &std::path::Path) -> bool {
    let path = path.to_string_lossy();
    ["/.claude/", "/.claude.json", "/.codex/", "/.gemini/", "/share/opencode/"].iter().any(|part| path.contains(part))
        && !path.contains("/worktrees/")
}
