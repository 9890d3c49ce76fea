//! Renders an agent's stream or transcript as a log that a person can read.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::cli::Cli;
use super::clis::read_stream;
use super::event::{Call, Event, Line, Outcome};
use super::json::Json;
use crate::model::{Timestamp, Zone, text};

const OUTPUT_LINES: usize = 3;
const COMMAND_LINES: usize = 8;
const MAX_TOOL_LINE_BYTES: usize = 400;
const MAX_REMEMBERED: usize = 256;
const NO_TIME: &str = "        ";

/// Its lines are sanitized.
pub(crate) struct LogRenderer {
    zone: Zone,
    streaming: Option<&'static dyn Cli>,
    /// The time of the line that is being rendered.
    at: Option<Timestamp>,
    /// Some line had a time, so all are indented to match.
    has_times: bool,
    /// Hashes of what was shown. Some CLIs write a message again whenever a part of it changes.
    shown: VecDeque<u64>,
    last_call: String,
    last_answer: String,
    /// The last line of a streamed answer, until it is complete.
    unfinished: String,
    lines: Vec<String>,
}

impl Default for LogRenderer {
    fn default() -> Self {
        Self::new(Zone::UTC)
    }
}

impl LogRenderer {
    pub fn new(zone: Zone) -> Self {
        Self {
            zone,
            streaming: None,
            at: None,
            has_times: false,
            shown: VecDeque::new(),
            last_call: String::new(),
            last_answer: String::new(),
            unfinished: String::new(),
            lines: Vec::new(),
        }
    }

    /// `None` if the text is not a line of an agent's stream.
    pub fn stream_line(&mut self, text: &str) -> Option<Vec<String>> {
        let json = Json::object(text)?;
        let (cli, line) = read_stream(&json, self.streaming)?;
        self.streaming = line.session.map(|_| cli).or(self.streaming);
        Some(self.line(&Line { written_at: json["timestamp"].time(), ..line }))
    }

    pub fn line(&mut self, line: &Line) -> Vec<String> {
        self.at = line.written_at;
        self.has_times |= self.at.is_some();
        line.events.iter().for_each(|event| self.event(event));
        std::mem::take(&mut self.lines)
    }

    /// What has arrived of a streamed answer's last line.
    pub fn finish(&mut self) -> Vec<String> {
        self.end_streamed_line();
        std::mem::take(&mut self.lines)
    }

    fn event(&mut self, event: &Event) {
        if !matches!(event, Event::TextDelta { .. }) {
            self.end_streamed_line();
        }
        match event {
            Event::Prompt(prompt) => self.add("> ", prompt.trim().lines()),
            Event::Text(answer) => self.answer(answer.trim()),
            Event::TextDelta { text, .. } => {
                self.unfinished += text;
                if let Some(end) = self.unfinished.rfind('\n') {
                    let whole: String = self.unfinished.drain(..=end).collect();
                    self.add("", whole.lines());
                }
            }
            Event::CallStarted { id, call } | Event::TranscriptCallStarted { id, call } => {
                if self.is_new(("call", id, &call.detail)) {
                    self.call(call);
                }
            }
            Event::CallEnded { id, call, outcome } => self.call_ended(id, call.as_ref(), outcome),
            Event::Result { ok, text, cost_usd } => {
                // A result repeats the answer before it, unless the stream has nothing but the result.
                let text = text.as_deref().map(str::trim).filter(|text| *text != self.last_answer);
                self.add("", text.filter(|_| *ok).into_iter().flat_map(str::lines));
                let end = Event::Result { ok: *ok, text: text.filter(|_| !ok).map(Into::into), cost_usd: *cost_usd };
                self.add("", end.summary().iter().map(String::as_str));
            }
            _ => {
                if matches!(event, Event::Started { .. }) {
                    self.shown.clear();
                }
                self.add("", event.summary().iter().map(String::as_str));
            }
        }
    }

    fn answer(&mut self, answer: &str) {
        if self.at.is_none() || self.is_new((self.at, answer)) {
            self.add("", answer.lines());
            answer.clone_into(&mut self.last_answer);
        }
    }

    fn call(&mut self, call: &Call) {
        self.last_call = call.summary();
        let mut lines = first_lines(&call.detail, COMMAND_LINES).into_iter();
        let first = lines.next().map_or_else(|| call.tool.to_string(), |line| format!("{}: {line}", call.tool));
        self.add("", [first.as_str()]);
        self.add_untimed("  ", lines);
    }

    fn call_ended(&mut self, id: &str, call: Option<&Call>, outcome: &Outcome) {
        if !self.is_new(("result", id, &outcome.text)) {
            return;
        }
        if let Some(call) = call.filter(|call| call.summary() != self.last_call) {
            self.call(call);
        }
        let mut lines = first_lines(&outcome.text, OUTPUT_LINES);
        if outcome.is_error {
            let first = if lines.is_empty() { String::new() } else { format!(": {}", lines.remove(0)) };
            lines.insert(0, format!("tool failed{first}"));
        }
        self.add_untimed("  | ", lines);
    }

    fn end_streamed_line(&mut self) {
        let line = std::mem::take(&mut self.unfinished);
        self.add("", line.lines());
    }

    fn is_new(&mut self, what: impl Hash) -> bool {
        let mut hasher = DefaultHasher::new();
        what.hash(&mut hasher);
        let is_new = !self.shown.contains(&hasher.finish());
        if is_new {
            self.shown.push_front(hasher.finish());
            self.shown.truncate(MAX_REMEMBERED);
        }
        is_new
    }

    /// Only the first of the lines gets the time.
    fn add<'a>(&mut self, prefix: &str, lines: impl IntoIterator<Item = &'a str>) {
        let mut lines = lines.into_iter();
        if let Some(at) = self.at
            && let Some(first) = lines.next()
        {
            let time = self.zone.local(at).format("%H:%M:%S");
            self.lines.push(format!("{time} {prefix}{}", text::sanitize(first)));
        }
        self.add_untimed(prefix, lines);
    }

    fn add_untimed(&mut self, prefix: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        let indent = if self.has_times { format!("{NO_TIME} ") } else { String::new() };
        self.lines.extend(lines.into_iter().map(|line| format!("{indent}{prefix}{}", text::sanitize(line.as_ref()))));
    }
}

/// The first lines of a text, each cut short, and then how many were left out.
fn first_lines(whole: &str, count: usize) -> Vec<String> {
    let cut = |line: &str| match line.floor_char_boundary(MAX_TOOL_LINE_BYTES) {
        end if end < line.len() => format!("{}…", &line[..end]),
        _ => line.to_owned(),
    };
    let mut lines = whole.lines().filter(|line| !line.trim().is_empty());
    let mut first: Vec<String> = lines.by_ref().take(count).map(cut).collect();
    if let more @ 1.. = lines.count() {
        first.push(format!("… {}", text::count(more, "more line")));
    }
    first
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn rendered(stream: &[Value]) -> Vec<String> {
        let mut renderer = LogRenderer::new(Zone::UTC);
        let mut lines: Vec<_> =
            stream.iter().flat_map(|line| renderer.stream_line(&line.to_string()).unwrap()).collect();
        lines.extend(renderer.finish());
        lines
    }

    #[test]
    fn a_log_has_times_commands_the_start_of_their_output_and_the_answer_once() {
        let message = |role, block| json!({ "type": role, "session_id": "s", "timestamp": "2026-03-02T09:30:05Z", "message": { "content": [block] } });
        let lines = rendered(&[
            message(
                "assistant",
                json!({ "type": "tool_use", "id": "1", "name": "Bash", "input": { "command": "seq 5" } }),
            ),
            message("user", json!({ "type": "tool_result", "tool_use_id": "1", "content": "1\n2\n3\n4\n5\n" })),
            message("assistant", json!({ "type": "text", "text": "Done:\n- five" })),
            json!({ "type": "result", "subtype": "success", "session_id": "s", "result": "Done:\n- five" }),
        ]);
        let expected = [
            "09:30:05 Bash: seq 5",
            "           | 1",
            "           | 2",
            "           | 3",
            "           | … 2 more lines",
            "09:30:05 Done:",
            "         - five",
            "         finished",
        ];
        assert_eq!(lines, expected);
    }

    #[test]
    fn the_pieces_of_a_streamed_answer_are_joined() {
        let piece =
            |text| json!({ "type": "message", "timestamp": "", "role": "assistant", "delta": true, "content": text });
        assert_eq!(rendered(&[piece("All "), piece("done.\nBye"), piece(" now")]), ["All done.", "Bye now"]);
    }
}
