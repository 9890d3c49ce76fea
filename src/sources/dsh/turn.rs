//! The turn that is open in a session's log, and what it waits for.

use std::collections::BTreeMap;

use serde_json::Value;

use super::transcript;
use crate::model::{Millis, Timestamp};
use crate::sources::support::strings::one_line;

/// The tools that only wait for a person, and what they ask of one.
const QUESTIONS: [(&str, &str); 2] = [("ask_user_question", "answer a question"), ("exit_plan_mode", "review a plan")];

#[derive(Default)]
pub(super) struct Turn {
    pub number: u64,
    pub started_at: Timestamp,
    /// Approvals and questions that a person has not answered, by id.
    pub open_questions: BTreeMap<String, String>,
    /// The id and the description of each call that has no result, oldest first.
    pub calls: Vec<(String, String)>,
    pub awaits_model: bool,
    /// It has asked the model for a summary, whose pieces are not logged.
    pub is_compacting: bool,
    pub retry: Option<LoggedRetry>,
    pub last_line: Option<String>,
}

pub(super) struct LoggedRetry {
    pub at: Timestamp,
    pub delay: Millis,
    pub error: String,
}

impl Turn {
    /// `data` parses the event's data, which most events don't need.
    pub fn apply(&mut self, kind: &str, at: Timestamp, data: impl FnOnce() -> Value) {
        match kind {
            "step/start" => self.awaits_model = true,
            "step/end" => {
                self.awaits_model = false;
                self.calls.clear();
            }
            "compaction/start" | "compaction/end" => self.is_compacting = kind == "compaction/start",
            "hook/invoked" => self.calls.push(("hook".to_owned(), "a hook".to_owned())),
            "hook/result" => self.end_call("hook"),
            "assistant/message" | "llm/retry" => self.apply_data(kind, at, &data()),
            _ if kind.starts_with("tool/") || kind.starts_with("approval/") => self.apply_data(kind, at, &data()),
            _ => {}
        }
    }

    fn apply_data(&mut self, kind: &str, at: Timestamp, data: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        match kind {
            "assistant/message" => {
                self.awaits_model = false;
                self.retry = None;
            }
            "llm/retry" => {
                let delay = Millis(data["delayMs"].as_f64().unwrap_or_default() as u64);
                self.retry = Some(LoggedRetry { at, delay, error: one_line(&text(&data["failure"]["message"])) });
            }
            "approval/asked" => {
                let question = one_line(&format!("approve {}", text(&data["toolName"])));
                self.open_questions.insert(text(&data["id"]), question);
            }
            "approval/decided" => drop(self.open_questions.remove(&text(&data["id"]))),
            "tool/call" => self.begin_call(text(&data["callId"]), data),
            "tool/result" => {
                let message = &data["message"];
                self.end_call(
                    message["source"]["callId"].as_str().or(message["toolCallId"].as_str()).unwrap_or_default(),
                );
            }
            // The calls that a `run_code` program makes.
            "tool/code-dispatch-start" => self.begin_call(text(&data["subCallId"]), data),
            "tool/code-dispatch" => self.end_call(&text(&data["subCallId"])),
            _ => {}
        }
        self.last_line = transcript::describe_event(kind, data).or(self.last_line.take());
    }

    fn begin_call(&mut self, id: String, data: &Value) {
        let name = data["name"].as_str().unwrap_or("a tool");
        if let Some((_, question)) = QUESTIONS.iter().find(|(tool, _)| *tool == name) {
            self.open_questions.insert(id.clone(), (*question).to_owned());
        }
        let parsed: Option<Value> = data["arguments"].as_str().and_then(|json| serde_json::from_str(json).ok());
        // Other arguments are left out, since they may be secrets.
        let what = match parsed.as_ref().unwrap_or(&data["arguments"])["command"].as_str() {
            Some(command) => format!("{name}: {command}"),
            None => name.to_owned(),
        };
        self.calls.push((id, one_line(&what)));
    }

    fn end_call(&mut self, id: &str) {
        self.open_questions.remove(id);
        if let Some(index) = self.calls.iter().position(|(open, _)| open == id) {
            self.calls.remove(index);
        }
    }
}
