//! What the output of agent CLIs means: the JSON streams of `claude -p` and `codex exec`.

mod claude;
mod codex;
mod flags;
mod line;
mod stream;
#[cfg(test)]
mod tests;
mod transcripts;

pub(crate) use flags::{converses, is_agent, silence_warning};
pub(crate) use stream::{Meaning, Stream};
pub(crate) use transcripts::Transcripts;

/// A line of an agent's stream as one inert line of words. `None` if it is no such line, and empty if it is
/// one that is not worth showing.
pub(crate) fn in_words(line: &str) -> Option<String> {
    line::Line::parse(line, None).map(|line| line.event.words())
}
