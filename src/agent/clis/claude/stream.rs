//! The stream of `claude -p --output-format stream-json --verbose`.

use std::borrow::Cow;

use super::messages;
use crate::agent::event::{Delay, Event, Line, Tokens, WaitEnd, WaitKind};
use crate::agent::json::Json;
use crate::model::{Millis, Timestamp};

pub(super) fn read<'a>(json: &'a Json, is_known: bool) -> Option<Line<'a>> {
    let session = json["session_id"].text();
    let is_recognised = is_known || session.is_some();
    let content = &json["message"]["content"];
    let has_content = content.is_list() || (is_recognised && content.text().is_some());
    let events = match json["type"].text()? {
        "system" => system(json, is_recognised)?,
        "assistant" if has_content => messages::assistant(json),
        "user" if has_content => messages::user(json, &json["tool_use_result"]),
        "stream_event" if json["event"]["type"].is("ping") => vec![Event::Ping],
        "stream_event" if !json["event"].fields().is_empty() => vec![Event::Step],
        "tool_progress" => {
            let tool = json["tool_name"].text().or(is_recognised.then_some("a tool"))?;
            // Its `parent_tool_use_id` names the call itself, and no subagent.
            let beat = Event::ToolHeartbeat { tool, seconds: json["elapsed_time_seconds"].count() };
            return Some(Line { session, events: vec![beat], ..Line::default() });
        }
        "result" => result(json, is_known)?,
        "rate_limit_event" if is_recognised => vec![rate_limit(&json["rate_limit_info"]).unwrap_or(Event::Ping)],
        "keep_alive" if is_recognised => vec![Event::Ping],
        "tool_use_summary" | "prompt_suggestion" | "auth_status" | "command_lifecycle" if is_recognised => {
            vec![Event::Housekeeping]
        }
        _ if is_known && session.is_some() => vec![Event::Housekeeping],
        _ => return None,
    };
    let subagent = json["agent_id"].text().or_else(|| json["parent_tool_use_id"].text());
    Some(Line { session, subagent, written_at: None, events })
}

fn system<'a>(json: &'a Json, is_recognised: bool) -> Option<Vec<Event<'a>>> {
    let task = |json: &'a Json| (json["task_id"].text_or_empty(), json["description"].text_or_empty());
    let (id, what) = task(json);
    Some(vec![match json["subtype"].text()? {
        "api_retry" => return Some(retry(json)),
        "init" if is_recognised || json["model"].text().is_some() => Event::Started { model: json["model"].text() },
        _ if !is_recognised => return None,
        "thinking_tokens" => Event::Thinking,
        "background_tasks_changed" => Event::Tasks(json["tasks"].items().iter().map(task).collect()),
        "task_started" if json["is_backgrounded"].flag() != Some(false) => Event::TaskStarted { id, what },
        "task_notification" => Event::TaskEnded { id },
        "task_progress" => Event::Step,
        "permission_denied" => denied(json),
        "status" if json["status"].is("requesting") => Event::Ping,
        _ => Event::Housekeeping,
    }])
}

fn denied<'a>(json: &'a Json) -> Event<'a> {
    Event::Denied { id: json["tool_use_id"].text_or_empty(), tool: json["tool_name"].text_or_empty() }
}

/// The reason reads as in `429 rate_limit, attempt 2 of 10`.
fn retry(json: &Json) -> Vec<Event<'static>> {
    let cause = format!("{} {}", json["error_status"].to_text(), json["error"].text_or_empty());
    let count = match (json["attempt"].count(), json["max_retries"].count()) {
        (Some(attempt), Some(max)) => format!("attempt {attempt} of {max}"),
        (Some(attempt), None) => format!("attempt {attempt}"),
        (None, _) => String::new(),
    };
    let parts: Vec<&str> = [cause.trim(), &count].into_iter().filter(|part| !part.is_empty()).collect();
    let delay = Delay::Of(Millis(json["retry_delay_ms"].count().unwrap_or(0)));
    let retry = Event::Retry { why: parts.join(", "), delay };
    std::iter::once(retry).chain(usage_limit(&json["usage_limit"]["resets_at"])).collect()
}

/// The wait for a usage limit. There is none if the account has extra usage, which lets the CLI continue.
fn rate_limit(info: &Json) -> Option<Event<'static>> {
    let is_refused = info["status"].is("rejected") && !info["isUsingOverage"].is_true();
    usage_limit(&info["resetsAt"]).filter(|_| is_refused)
}

fn usage_limit(seconds: &Json) -> Option<Event<'static>> {
    let end = WaitEnd::At(Timestamp::from_unix_ms((seconds.amount()? * 1000.0) as i64));
    Some(Event::Wait { kind: WaitKind::UsageLimit, id: "", end })
}

fn result<'a>(json: &'a Json, is_known: bool) -> Option<Vec<Event<'a>>> {
    let subtype = json["subtype"].text().filter(|subtype| *subtype == "success" || subtype.starts_with("error"));
    let is_error = json["is_error"].flag();
    let marks = [subtype.is_some(), is_error.is_some(), is_known || json["session_id"].text().is_some()];
    if marks.into_iter().filter(|&mark| mark).count() < 2 {
        return None;
    }
    let failed_as = subtype.filter(|subtype| *subtype != "success");
    let text = json["result"].text().or_else(|| json["errors"].items().first()?.text()).map(Cow::Borrowed);
    let text = text.or_else(|| Some(failed_as?.replace('_', " ").into()));
    let cost_usd = json["total_cost_usd"].amount();
    let mut events: Vec<Event> = json["permission_denials"].items().iter().map(denied).collect();
    events.extend(turn_tokens(json).map(Event::TurnUsage));
    events.extend(cost_usd.map(Event::SessionCost));
    // A failed call of the API ends as `success` with the error flag set.
    if is_error == Some(true) && failed_as.is_none() {
        events.push(Event::ApiError);
    }
    events.push(Event::Result { ok: is_error != Some(true) && failed_as.is_none(), text, cost_usd });
    Some(events)
}

/// `usage` leaves out subagents, but is all that older versions give.
fn turn_tokens(result: &Json) -> Option<Tokens> {
    let by_model = &result["model_usage_since_last_result"];
    if by_model.is_null() {
        return messages::tokens(&result["usage"]);
    }
    let inputs = ["inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens"];
    let tokens = by_model.fields().iter().filter_map(|(_, usage)| Tokens::of(usage, &inputs, &["outputTokens"]));
    Some(tokens.fold(Tokens::default(), |total, tokens| total + tokens))
}
