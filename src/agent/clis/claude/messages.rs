//! The messages of the model and of its tools, which Claude Code's stream and transcript have in common.

use std::borrow::Cow;

use crate::agent::event::{Call, Event, Outcome, Tokens, WaitEnd, WaitKind};
use crate::agent::json::Json;
use crate::model::{Millis, Timestamp};

/// The model named in a message that Claude Code wrote itself.
const NO_MODEL: &str = "<synthetic>";

pub(super) fn tokens(usage: &Json) -> Option<Tokens> {
    Tokens::of(usage, &["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"], &["output_tokens"])
}

/// Content is either text or a list of blocks.
pub(super) fn text_of<'a>(content: &'a Json) -> Cow<'a, str> {
    let text = |block: &'a Json| block["text"].text().map_or_else(|| block.to_text(), Cow::Borrowed);
    match content.items() {
        [] => content.text_or_empty().into(),
        [block] => text(block),
        blocks => blocks.iter().map(text).collect::<Vec<_>>().join(" ").into(),
    }
}

pub(super) fn assistant<'a>(json: &'a Json) -> Vec<Event<'a>> {
    let message = &json["message"];
    if json["error"].text().is_some() {
        return vec![Event::ApiError];
    }
    if message["model"].is(NO_MODEL) {
        return vec![Event::Housekeeping];
    }
    let mut events = Vec::new();
    for block in message["content"].items() {
        let id = block["id"].text_or_empty();
        if block["type"].is("tool_use") {
            events.push(Event::CallStarted { id, call: Call::new(&block["name"], &block["input"]) });
            events.extend(wake_up(id, block));
        } else if let Some(text) = block["text"].text().filter(|text| !text.trim().is_empty()) {
            events.push(Event::Text(text.into()));
        }
    }
    if events.is_empty() {
        events.push(message["content"].text().map_or(Event::Thinking, |text| Event::Text(text.into())));
    }
    let id = message["id"].text_or_empty();
    events.extend(tokens(&message["usage"]).map(|tokens| Event::MessageUsage { id, tokens, cost_usd: None }));
    events
}

fn wake_up<'a>(id: &'a str, call: &Json) -> Option<Event<'a>> {
    let input = call["name"].is("ScheduleWakeup").then_some(&call["input"])?;
    if input["stop"].is_true() {
        return Some(Event::WakeUpCancelled);
    }
    let delay = Millis(input["delaySeconds"].count()?.saturating_mul(1000));
    Some(Event::Wait { kind: WaitKind::WakeUp, id, end: WaitEnd::After(delay) })
}

/// `details` is the tool's structured result, which comes with its text.
pub(super) fn user<'a>(json: &'a Json, details: &Json) -> Vec<Event<'a>> {
    let mut events = Vec::new();
    for block in json["message"]["content"].items().iter().filter(|block| block["type"].is("tool_result")) {
        let id = block["tool_use_id"].text_or_empty();
        let outcome = Outcome { text: text_of(&block["content"]), is_error: block["is_error"].is_true() };
        events.push(Event::CallEnded { id, call: None, outcome });
        // A wake-up comes later than it was asked for: at the next whole minute.
        if let Some(at) = details["scheduledFor"].amount().filter(|at| *at > 0.0) {
            let end = WaitEnd::At(Timestamp::from_unix_ms(at as i64));
            events.push(Event::Wait { kind: WaitKind::WakeUp, id, end });
        }
    }
    if events.is_empty() {
        events.push(Event::Prompted);
    }
    events
}
