//! The stream of `codex exec --json`.

use crate::agent::event::{Call, Delay, Event, Line, Outcome, Tokens};
use crate::agent::json::Json;
use crate::model::Millis;

pub(super) const RECONNECTING: &str = "Reconnecting...";

pub(super) fn read<'a>(json: &'a Json, is_known: bool) -> Option<Line<'a>> {
    let item = &json["item"];
    let has_item = item["type"].text().is_some();
    let tokens = tokens(&json["usage"]);
    let is_bare = json.fields().len() <= 2;
    let error = json["error"]["message"].text();
    let mut session = None;
    let mut events = match json["type"].text()? {
        "thread.started" => {
            session = Some(json["thread_id"].text()?);
            vec![Event::Started { model: None }]
        }
        "turn.started" if is_known || is_bare => vec![Event::Prompted],
        "turn.completed" if is_known || tokens.is_some() => {
            let result = Event::Result { ok: true, text: None, cost_usd: None };
            tokens.map(Event::SessionUsage).into_iter().chain([result]).collect()
        }
        "turn.failed" if is_known || (is_bare && error.is_some()) => {
            vec![Event::ApiError, Event::Result { ok: false, text: error.map(Into::into), cost_usd: None }]
        }
        // Codex reports each lost connection as an `error`. When it gives up, it ends the turn with a separate event.
        "error" => {
            let is_own = |why: &&str| (is_known && is_bare) || why.starts_with(RECONNECTING);
            vec![retry(json["message"].text().filter(is_own)?)]
        }
        "item.started" if has_item => {
            vec![call(item).map_or(Event::Step, |call| Event::CallStarted { id: item["id"].text_or_empty(), call })]
        }
        "item.completed" if has_item => completed(item),
        "item.updated" if has_item => vec![Event::Step],
        other if is_known && other.starts_with("item.") => vec![Event::Step],
        _ => return None,
    };
    events.extend(item["receiver_thread_ids"].items().iter().filter_map(Json::text).map(Event::OtherSession));
    Some(Line { session, events, ..Line::default() })
}

pub(super) fn tokens(usage: &Json) -> Option<Tokens> {
    Tokens::of(usage, &["input_tokens"], &["output_tokens"])
}

/// Without a network, Codex retries for ever, at growing intervals that it does not report.
pub(super) fn retry(why: &str) -> Event<'static> {
    let delay = if why.contains("waiting for network") { Delay::Unknown } else { Delay::Of(Millis(0)) };
    Event::Retry { why: why.to_owned(), delay }
}

fn call<'a>(item: &'a Json) -> Option<Call<'a>> {
    Some(match item["type"].text()? {
        "command_execution" => Call::with_text("shell", item["command"].text_or_empty()),
        "mcp_tool_call" => mcp_call(item),
        "collab_tool_call" => Call::with_text(item["tool"].text_or_empty(), item["prompt"].text_or_empty()),
        "web_search" => Call::with_text("web search", item["query"].text_or_empty()),
        "file_change" => {
            let paths: Vec<&str> = item["changes"].items().iter().filter_map(|change| change["path"].text()).collect();
            Call::with_text("edit", paths.join(", "))
        }
        _ => return None,
    })
}

pub(super) fn mcp_call<'a>(item: &'a Json) -> Call<'a> {
    let tool = format!("{}.{}", item["server"].text_or_empty(), item["tool"].text_or_empty());
    Call { tool: tool.into(), ..Call::new(&item["tool"], &item["arguments"]) }
}

pub(super) fn outcome<'a>(item: &'a Json) -> Outcome<'a> {
    let is_error = item["status"].is("failed") || item["status"].is("declined");
    let texts = [&item["error"]["message"], &item["aggregated_output"], &item["result"], &item["receiver_thread_ids"]];
    let text = texts.into_iter().map(Json::to_text).find(|text| !text.is_empty());
    let exit_code = || item["exit_code"].count().filter(|_| is_error).map(|code| format!("exit code {code}").into());
    Outcome { text: text.or_else(exit_code).unwrap_or_default(), is_error }
}

fn completed<'a>(item: &'a Json) -> Vec<Event<'a>> {
    let id = item["id"].text_or_empty();
    let Some(mut call) = call(item) else {
        return vec![match item["type"].text() {
            Some("agent_message") => Event::Text(item["text"].text_or_empty().into()),
            Some("reasoning") => Event::Thinking,
            // This is a warning, such as of an old setting. The turn goes on.
            Some("error") => Event::Housekeeping,
            _ => Event::Step,
        }];
    };
    let outcome = outcome(item);
    let mut events = Vec::new();
    if item["status"].is("declined") {
        events.push(Event::Denied { id, tool: "" });
    }
    let changed = (item["type"].is("file_change") && !outcome.is_error).then(|| format!("changed {}", call.detail));
    if changed.is_some() {
        // The stream leaves out the patch, so the item's id is used to keep different edits from looking like a loop.
        call.arguments = id.chars().map(letter_for_digit).collect::<String>().into();
    }
    events.push(Event::CallEnded { id, call: Some(call), outcome });
    events.extend(changed.map(|phrase| Event::Text(phrase.into())));
    events
}

/// Loop detection ignores digits, so they are turned into letters.
fn letter_for_digit(c: char) -> char {
    c.to_digit(10).and_then(|digit| char::from_digit(digit + 10, 36)).unwrap_or(c)
}
