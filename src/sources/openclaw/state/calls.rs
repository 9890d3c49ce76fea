//! The tool call that a session's transcript leaves open.

use std::collections::HashMap;

use serde_json::Value;

use super::{Agent, Entry, Generation, transcript};
use crate::model::Timestamp;
use crate::sources::support::files::Stamp;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Call {
    pub at: Timestamp,
    pub name: String,
    /// What a shell tool runs.
    pub command: Option<String>,
}

impl Call {
    /// As in `exec: make test`.
    pub fn describe(&self) -> String {
        self.command.as_ref().map_or_else(|| self.name.clone(), |command| format!("{}: {command}", self.name))
    }
}

/// A transcript's file, or else its time in the database. One of them changes whenever it grows.
type Version = (Option<Stamp>, Option<Timestamp>);

/// Reads a transcript again only after it has grown.
#[derive(Default)]
pub(crate) struct OpenCalls {
    known: HashMap<String, (Version, Option<Call>)>,
    used: Vec<String>,
}

impl OpenCalls {
    /// `file` names the transcript where the entry does not.
    pub fn of(&mut self, agent: &Agent, entry: &Entry, file: Option<String>) -> Option<Call> {
        let file = file.or_else(|| entry.transcript())?;
        let is_file = agent.registry.as_ref()?.generation != Some(Generation::Sqlite);
        let version = (is_file.then(|| Stamp::of(&agent.folder.join(&file)).ok()?).flatten(), entry.written_at);
        self.used.push(file.clone());
        if let Some((_, call)) = self.known.get(&file).filter(|(known, _)| *known == version) {
            return call.clone();
        }
        let call = open_call(&transcript::last_events(agent, entry.session_id.as_deref(), &file).ok()?);
        self.known.insert(file, (version, call.clone()));
        call
    }

    /// Forgets the transcripts that were not asked for since the last sweep.
    pub fn sweep(&mut self) {
        let used = std::mem::take(&mut self.used);
        self.known.retain(|file, _| used.contains(file));
    }
}

/// The first call of the model's last message that has no result yet.
fn open_call(events: &[Value]) -> Option<Call> {
    let position = events.iter().rposition(|event| event["message"]["role"] == "assistant")?;
    let (event, later) = events.get(position..)?.split_first()?;
    let has_result = |call: &Value| later.iter().any(|event| event["message"]["toolCallId"] == call["id"]);
    let mut parts = event["message"]["content"].as_array()?.iter();
    let call = parts.find(|part| part["type"] == "toolCall" && !has_result(part))?;
    Some(Call {
        at: event["timestamp"].as_str()?.parse().ok()?,
        name: call["name"].as_str()?.to_owned(),
        command: call["arguments"]["command"].as_str().map(str::to_owned),
    })
}
