//! Formats a session's events as readable lines.

use std::collections::VecDeque;
use std::path::Path;

use serde_json::Value;

use super::session::Event;
use crate::sources::support::files::Stamp;
use crate::sources::support::strings::one_line;
use crate::sources::support::tail::Tail;

const MAX_LINES: usize = 200;

/// One line for an event, or `None` if it is not worth showing. A tool's arguments and results are left out, since they
/// may hold secrets.
pub(super) fn describe_event(kind: &str, data: &Value) -> Option<String> {
    let text_of = |content: &Value| {
        let blocks = content.as_array()?.iter().filter(|block| block["type"] == "text");
        Some(blocks.filter_map(|block| block["text"].as_str()).collect::<String>()).filter(|text| !text.is_empty())
    };
    let text = match kind {
        "user/message" if data["source"]["kind"] == "user" => format!("user: {}", text_of(&data["content"])?),
        "user/message" if data["source"]["plugin"] == "schedule" => "a reminder fired".to_owned(),
        "assistant/message" => format!("agent: {}", text_of(&data["message"]["content"])?),
        "tool/call" => format!("calls {}", data["name"].as_str()?),
        "approval/asked" => format!("asks to use {}", data["toolName"].as_str()?),
        "llm/retry" => format!("retries the model: {}", data["failure"]["message"].as_str()?),
        "turn/end" => format!("turn {} ended: {}", data["turn"], data["reason"]["kind"].as_str()?),
        _ => return None,
    };
    Some(one_line(&text))
}

pub(super) fn last_lines(path: &Path) -> Vec<String> {
    let Ok(Some(stamp)) = Stamp::of(path) else { return Vec::new() };
    let mut lines = VecDeque::new();
    let read = Tail::default().read(path, stamp, |text| {
        let Ok(event) = serde_json::from_slice::<Event>(text) else { return };
        if !event.kind.contains("chunk")
            && let Some((at, description)) = event.at().zip(describe_event(&event.kind, &event.data()))
        {
            lines.push_back(format!("{} {description}", at.utc().format("%H:%M:%SZ")));
            lines.drain(..lines.len().saturating_sub(MAX_LINES));
        }
    });
    lines.into_iter().chain(read.err().map(|error| error.message)).collect()
}
