//! The stream of `codex exec --json`.

use serde_json::Value;

use super::line::{Cli, Event, Line, Tokens, string};

pub(super) fn parse(json: &Value, known: bool) -> Option<Line> {
    let (item, usage) = (&json["item"], &json["usage"]);
    let tokens = usage["input_tokens"]
        .as_u64()
        .map(|input| Tokens { input, output: usage["output_tokens"].as_u64().unwrap_or(0) });
    let is_bare = json.as_object()?.len() <= 2;
    let mut sessions: Vec<String> = list(&item["receiver_thread_ids"]).filter_map(string).collect();
    let event = match json["type"].as_str()? {
        "thread.started" => {
            sessions.push(string(&json["thread_id"])?);
            Event::Started { model: None }
        }
        "turn.started" if known || is_bare => Event::Thinking,
        "turn.completed" if known || tokens.is_some() => Event::Result { ok: true, text: None, cost_usd: None },
        "turn.failed" if known || (is_bare && json["error"]["message"].is_string()) => {
            Event::Result { ok: false, text: string(&json["error"]["message"]), cost_usd: None }
        }
        // It reports each lost connection so, and ends the turn itself when it gives up.
        "error" => Event::Retry(string(&json["message"]).filter(|why| known || why.starts_with("Reconnecting"))?),
        "item.started" if item["type"].is_string() => started(item),
        "item.completed" if item["type"].is_string() => completed(item),
        "item.updated" if item["type"].is_string() => Event::Step,
        other if known && other.starts_with("item.") => Event::Step,
        _ => return None,
    };
    Some(Line { cli: Cli::Codex, event, sessions, message: None, tokens })
}

fn list(json: &Value) -> impl Iterator<Item = &Value> {
    json.as_array().into_iter().flatten()
}

fn field(item: &Value, name: &str) -> String {
    string(&item[name]).unwrap_or_default()
}

fn started(item: &Value) -> Event {
    let (tool, detail) = match item["type"].as_str() {
        Some("command_execution") => ("shell".to_owned(), field(item, "command")),
        Some("mcp_tool_call") => (format!("{}.{}", field(item, "server"), field(item, "tool")), String::new()),
        Some("collab_tool_call") => (field(item, "tool"), field(item, "prompt")),
        Some("web_search") => ("web search".to_owned(), field(item, "query")),
        _ => return Event::Step,
    };
    Event::ToolCall { tool, detail }
}

fn completed(item: &Value) -> Event {
    let failed = item["status"] == "failed" || item["status"] == "declined";
    match item["type"].as_str() {
        Some("agent_message") => Event::Said(field(item, "text")),
        Some("reasoning") => Event::Thinking,
        Some("error") => Event::Retry(field(item, "message")),
        Some("file_change") if !failed => {
            let paths: Vec<&str> = list(&item["changes"]).filter_map(|change| change["path"].as_str()).collect();
            Event::Said(format!("changed {}", paths.join(", ")))
        }
        Some("command_execution" | "mcp_tool_call" | "collab_tool_call" | "web_search" | "file_change") => {
            let code = item["exit_code"].as_i64().map(|code| format!("exit code {code}"));
            Event::ToolReturned {
                error: failed.then(|| string(&item["error"]["message"]).or(code).unwrap_or_default()),
            }
        }
        _ => Event::Step,
    }
}
