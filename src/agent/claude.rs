//! The stream of `claude -p --output-format stream-json --verbose`.

use serde_json::Value;

use super::line::{Cli, Event, Line, Tokens, string};

/// The arguments that best say what a call of a tool is about.
const TELLING_INPUTS: [&str; 7] = ["command", "file_path", "pattern", "url", "query", "description", "path"];

pub(super) fn parse(json: &Value, known: bool) -> Option<Line> {
    let session = string(&json["session_id"]);
    let vouched = known || session.is_some();
    let message = &json["message"];
    let has_content = message["content"].is_array() || (vouched && message["content"].is_string());
    let event = match json["type"].as_str()? {
        "system" => system(json, vouched)?,
        "assistant" if has_content => assistant(&message["content"]),
        "user" if has_content => user(&message["content"]),
        "stream_event" if json["event"]["type"] == "ping" => Event::Pulse,
        "stream_event" if json["event"].is_object() => Event::Step,
        "tool_progress" => Event::ToolBeat {
            tool: string(&json["tool_name"]).or_else(|| vouched.then(|| "a tool".to_owned()))?,
            seconds: json["elapsed_time_seconds"].as_f64().map(|seconds| seconds as u64),
        },
        "result" => result(json, known)?,
        "rate_limit_event" | "keep_alive" if vouched => Event::Pulse,
        "tool_use_summary" | "prompt_suggestion" | "auth_status" if vouched => Event::Aside,
        _ if known && session.is_some() => Event::Aside,
        _ => return None,
    };
    let usage = if matches!(event, Event::Result { .. }) { &json["usage"] } else { &message["usage"] };
    let sessions = session.into_iter().collect();
    Some(Line { cli: Cli::Claude, event, sessions, message: string(&message["id"]), tokens: tokens(usage) })
}

fn system(json: &Value, vouched: bool) -> Option<Event> {
    let task = || string(&json["task_id"]).unwrap_or_default();
    // A background shell, such as a server, is not waited for; an agent is.
    let is_subagent =
        json["task_type"].as_str().is_some_and(|kind| kind.contains("agent") || kind.contains("workflow"));
    Some(match json["subtype"].as_str()? {
        "api_retry" => Event::Retry(retry(json)),
        "init" if vouched || json["model"].is_string() => Event::Started { model: string(&json["model"]) },
        _ if !vouched => return None,
        "task_started" if is_subagent => Event::SubagentStarted(task()),
        "task_notification" => Event::SubagentEnded(task()),
        "task_progress" => Event::Step,
        _ => Event::Aside,
    })
}

/// As in `429 rate_limit, attempt 2 of 10`.
fn retry(json: &Value) -> String {
    let cause = [json["error_status"].as_u64().map(|status| status.to_string()), string(&json["error"])];
    let cause = cause.into_iter().flatten().collect::<Vec<_>>().join(" ");
    let count = match (json["attempt"].as_u64(), json["max_retries"].as_u64()) {
        (Some(attempt), Some(most)) => format!("attempt {attempt} of {most}"),
        (Some(attempt), None) => format!("attempt {attempt}"),
        (None, _) => String::new(),
    };
    [cause, count].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
}

fn blocks<'a>(content: &'a Value, kind: &'a str) -> impl DoubleEndedIterator<Item = &'a Value> {
    content.as_array().into_iter().flatten().filter(move |block| block["type"] == kind)
}

/// Content is either text or a list of blocks.
fn text_of(content: &Value) -> String {
    let joined = || blocks(content, "text").filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join(" ");
    string(content).unwrap_or_else(joined)
}

fn assistant(content: &Value) -> Event {
    if let Some(call) = blocks(content, "tool_use").next_back() {
        let detail = TELLING_INPUTS.iter().find_map(|&name| string(&call["input"][name])).unwrap_or_default();
        return Event::ToolCall { tool: string(&call["name"]).unwrap_or_else(|| "a tool".to_owned()), detail };
    }
    Some(text_of(content)).filter(|text| !text.trim().is_empty()).map_or(Event::Thinking, Event::Said)
}

fn user(content: &Value) -> Event {
    match blocks(content, "tool_result").next_back() {
        Some(result) => {
            Event::ToolReturned { error: (result["is_error"] == true).then(|| text_of(&result["content"])) }
        }
        None => Event::Step,
    }
}

fn result(json: &Value, known: bool) -> Option<Event> {
    let subtype = json["subtype"].as_str().filter(|subtype| *subtype == "success" || subtype.starts_with("error"));
    let is_error = json["is_error"].as_bool();
    let marks = [subtype.is_some(), is_error.is_some(), known || json["session_id"].is_string()];
    if marks.into_iter().filter(|&mark| mark).count() < 2 {
        return None;
    }
    // A failed call of the API ends as `success` with the error flag set.
    let failed_as = subtype.filter(|subtype| *subtype != "success");
    let text =
        string(&json["result"]).or_else(|| string(&json["errors"][0])).or(failed_as.map(|it| it.replace('_', " ")));
    let cost_usd = json["total_cost_usd"].as_f64();
    Some(Event::Result { ok: is_error != Some(true) && failed_as.is_none(), text, cost_usd })
}

/// Tokens read from the cache, or written to it, were sent too.
fn tokens(usage: &Value) -> Option<Tokens> {
    let inputs = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
    let input = inputs.iter().filter_map(|&name| usage[name].as_u64()).reduce(u64::saturating_add)?;
    Some(Tokens { input, output: usage["output_tokens"].as_u64().unwrap_or(0) })
}
