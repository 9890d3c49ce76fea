//! The lines of `sessions/YEAR/MONTH/DAY/rollout-TIME-THREAD.jsonl`.

use super::stream;
use crate::agent::event::{Call, Event, Line, WaitEnd, WaitKind};
use crate::agent::json::Json;
use crate::model::Millis;

/// How the output of a script says that one of its commands was not approved.
const REJECTIONS: [&str; 2] = [r#"Rejected(\"approval"#, r#"Rejected(\"rejected by user"#];

pub(super) fn read<'a>(json: &'a Json, thread: &str) -> Line<'a> {
    let payload = &json["payload"];
    let events = match json["type"].text() {
        // A fork starts with a copy of its parent's lines.
        _ if payload["thread_id"].text().is_some_and(|other| other != thread) => Vec::new(),
        Some("session_meta") if payload["id"].is(thread) => header(payload),
        Some("response_item") => response(payload),
        Some("event_msg") => event(payload),
        Some("token_usage_record") => {
            let id = payload["response_id"].text_or_empty();
            let usage = |tokens| Event::MessageUsage { id, tokens, cost_usd: None };
            Vec::from_iter(stream::tokens(&payload["usage"]).map(usage))
        }
        Some("compacted") => vec![Event::Step],
        Some(_) => Vec::new(),
        // A line in an unknown format may record work, so it counts as a step.
        None => vec![Event::Step],
    };
    Line { written_at: json["timestamp"].time(), events, ..Line::default() }
}

fn header<'a>(header: &'a Json) -> Vec<Event<'a>> {
    let is_subagent = !header["source"]["subagent"].is_null() || header["parent_thread_id"].text().is_some();
    header["cwd"].text().map(Event::Directory).into_iter().chain(is_subagent.then_some(Event::SubagentHeader)).collect()
}

fn response<'a>(item: &'a Json) -> Vec<Event<'a>> {
    let id = item["call_id"].text_or_empty();
    let tool = item["name"].text().unwrap_or("a tool");
    match item["type"].text_or_empty() {
        "message" if item["role"].is("assistant") => {
            let text = item["content"].items().iter().find_map(|part| part["text"].text());
            vec![text.map_or(Event::Step, |text| Event::Text(text.into()))]
        }
        "message" | "additional_tools" => Vec::new(),
        "reasoning" => vec![Event::Thinking],
        "function_call" => {
            let arguments = item["arguments"].text_or_empty();
            let sleep = Json::object(arguments).filter(|_| tool == "sleep").and_then(|it| it["duration_ms"].count());
            let wait = sleep.map(|ms| Event::Wait { kind: WaitKind::Sleep, id, end: WaitEnd::After(Millis(ms)) });
            std::iter::once(call_started(id, tool, arguments)).chain(wait).collect()
        }
        "custom_tool_call" => vec![call_started(id, tool, item["input"].text_or_empty())],
        "function_call_output" | "custom_tool_call_output" => {
            let mut texts = item["output"].items().iter().map(|part| &part["text"]).chain([&item["output"]]);
            let is_denied = texts.any(|text| REJECTIONS.iter().any(|phrase| text.text_or_empty().contains(phrase)));
            let denied = is_denied.then_some(Event::Denied { id, tool: "shell" });
            denied.into_iter().chain([Event::TranscriptCallEnded { id }]).collect()
        }
        _ => vec![Event::Step],
    }
}

/// Most calls are scripts, which are best named by the first command that they run.
fn call_started<'a>(id: &'a str, tool: &'a str, input: &str) -> Event<'a> {
    let command = ["\"cmd\":", "cmd:"].iter().find_map(|key| {
        let mut values = serde_json::Deserializer::from_str(input.split_once(key)?.1).into_iter::<String>();
        values.next()?.ok()
    });
    let call = command.map_or_else(|| Call::with_text(tool, ""), |command| Call::with_text("shell", command));
    Event::TranscriptCallStarted { id, call }
}

fn event<'a>(event: &'a Json) -> Vec<Event<'a>> {
    match event["type"].text_or_empty() {
        "task_started" => vec![Event::Prompted],
        "user_message" => vec![Event::Prompt(event["message"].text_or_empty().into())],
        "task_complete" => match event["error"]["message"].text() {
            Some(error) => vec![Event::ApiError, Event::Result { ok: false, text: Some(error.into()), cost_usd: None }],
            None => vec![Event::Result { ok: true, text: None, cost_usd: None }],
        },
        "turn_aborted" => vec![Event::interrupted()],
        // Codex writes this after every request. `info` is null as long as no request has been answered.
        "token_count" if event["info"].is_null() => vec![Event::resent()],
        "token_count" => vec![Event::Request],
        "item_completed" => Vec::from_iter(completed(&event["item"])),
        _ => Vec::new(),
    }
}

fn completed<'a>(item: &'a Json) -> Option<Event<'a>> {
    let call = match item["type"].text()? {
        "UserMessage" => {
            let text = item["content"].items().iter().find_map(|part| part["text"].text());
            return Some(Event::Prompt(text.unwrap_or_default().into()));
        }
        "SubAgentActivity" => return item["agent_thread_id"].text().map(Event::OtherSession),
        "CommandExecution" => Call::with_text("shell", item["command"].items().last()?.text()?),
        "McpToolCall" => stream::mcp_call(item),
        "FileChange" => Call { arguments: item["changes"].to_text(), ..Call::with_text("edit", "") },
        _ => return None,
    };
    Some(Event::CallEnded { id: item["id"].text_or_empty(), call: Some(call), outcome: stream::outcome(item) })
}
