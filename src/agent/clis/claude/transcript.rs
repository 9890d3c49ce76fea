//! The lines of `projects/DIRECTORY/SESSION.jsonl`, and of the subagents' files.

use super::messages;
use crate::agent::event::{Event, Line};
use crate::agent::json::Json;

const NOTE_TAGS: [&str; 5] = ["<command-", "<local-command-", "<bash-", "<task-notification>", "<system-reminder>"];

pub(super) fn read<'a>(json: &'a Json) -> Line<'a> {
    let events = match json["type"].text() {
        Some("assistant") => assistant(json),
        Some("user") => user(json),
        Some("queue-operation") => Vec::from_iter(ended_task(json["content"].text_or_empty())),
        Some("api-request") if json["tail"].is_list() => request(json),
        Some("cost-state") => Vec::from_iter(json["totalCostUSD"].amount().map(Event::SessionCost)),
        Some("custom-title") => Vec::from_iter(json["customTitle"].text().map(Event::Title)),
        Some("progress") => vec![Event::Step],
        Some(_) => Vec::new(),
        // A line in an unknown format may record work, so it counts as a step.
        None => vec![Event::Step],
    };
    let written_at = json["timestamp"].time();
    Line { session: None, subagent: json["agentId"].text(), written_at, events }
}

fn assistant<'a>(json: &'a Json) -> Vec<Event<'a>> {
    let mut events = messages::assistant(json);
    if json["error"].text().is_some() {
        let text = Some(messages::text_of(&json["message"]["content"]));
        events.push(Event::Result { ok: false, text, cost_usd: None });
    } else if json["message"]["stop_reason"].is("end_turn") {
        events.push(Event::Result { ok: true, text: None, cost_usd: None });
    }
    events
}

fn user<'a>(json: &'a Json) -> Vec<Event<'a>> {
    let details = &json["toolUseResult"];
    let mut events = messages::user(json, details);
    if events == [Event::Prompted] {
        return message(json);
    }
    let started = [
        details["backgroundTaskId"].text().zip(Some("a shell")),
        details["taskId"].text().zip(details["persistent"].flag().map(|_| "a monitor")),
        details["agentId"].text().zip(details["isAsync"].is_true().then(|| details["description"].text_or_empty())),
    ];
    events.extend(started.into_iter().flatten().map(|(id, what)| Event::TaskStarted { id, what }));
    // This is the answer to a call that stops a task.
    events.extend(details["task_id"].text().map(|id| Event::TaskEnded { id }));
    if let (Some(Event::CallEnded { id, .. }), true) = (events.first(), json["toolDenialKind"].text().is_some()) {
        events.insert(0, Event::Denied { id, tool: "" });
    }
    events
}

/// A message that is no tool's result. Claude Code writes its own notes as such messages too, most of them in tags.
fn message<'a>(json: &'a Json) -> Vec<Event<'a>> {
    let content = &json["message"]["content"];
    let text = content.text().or_else(|| content.items().iter().rev().find_map(|block| block["text"].text()));
    let text = text.unwrap_or_default();
    if text.starts_with("[Request interrupted by user") {
        return vec![Event::interrupted()];
    }
    let is_note = json["isMeta"].is_true()
        || json["isCompactSummary"].is_true()
        || NOTE_TAGS.iter().any(|tag| text.starts_with(tag));
    let prompt = (!is_note).then(|| Event::Prompt(text.into()));
    [json["cwd"].text().map(Event::Directory), prompt, Some(Event::Prompted)].into_iter().flatten().collect()
}

/// A request that adds no message to the previous one is a resend.
fn request(json: &Json) -> Vec<Event<'static>> {
    let is_resent = !json["base"].is_null() && json["tail"].items().is_empty();
    if is_resent { vec![Event::resent()] } else { Vec::new() }
}

/// The task that a notification ends. A monitor also sends notifications while it runs, but those have no status.
fn ended_task(notification: &str) -> Option<Event<'_>> {
    let (id, rest) = notification.strip_prefix("<task-notification>")?.split_once("<task-id>")?.1.split_once('<')?;
    rest.contains("<status>").then_some(Event::TaskEnded { id })
}
