//! A session's own log, which shows the call that its turn is in and its latest error.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::line::{Line, field};
use crate::model::{Result, Timestamp};
use crate::sources::support::files;
use crate::sources::support::strings::{digest, one_line};

const TAIL_BYTES: u64 = 32 << 10;

/// Finds the session's log in either folder layout. The catalog's path is not used, since the home may have moved.
pub(super) fn find(home: &Path, session: &str) -> Option<PathBuf> {
    let plain: String = session.chars().map(|c| if c.is_alphanumeric() || c == '-' { c } else { '_' }).collect();
    let hash = digest(session, 8);
    let paths = [format!("sessions/{plain:.80}-{hash}/logs/session.log"), format!("logs/sessions/{plain}/session.log")];
    paths.into_iter().map(|path| home.join(path)).find(|path| path.exists())
}

pub(super) fn last_lines(path: &Path) -> Result<Vec<String>> {
    files::last_lines(path, TAIL_BYTES)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Call {
    id: String,
    /// As in `shell_execute: make test`.
    pub what: String,
    pub at: Timestamp,
}

/// What the end of the log says of the latest turn.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct LatestTurn {
    /// The calls that have no result yet, oldest first.
    pub calls: Vec<Call>,
    pub awaits_model: bool,
    pub error: Option<String>,
    pub last_line: Option<String>,
}

impl LatestTurn {
    pub fn read(path: &Path) -> Result<Self> {
        let mut turn = Self::default();
        for text in last_lines(path)? {
            if let Some((at, entry)) = transcript_entry(&text) {
                turn.apply_entry(at, entry);
            } else if let Some(line) = Line::parse(&text) {
                turn.apply_line(&line);
            }
        }
        Ok(turn)
    }

    fn apply_line(&mut self, line: &Line) {
        if line.message.starts_with("turn_llm_call_start") {
            self.awaits_model = true;
        }
        self.last_line = Some(one_line(line.message));
        if matches!(line.level, "WRN" | "ERR" | "CRT") {
            self.error.clone_from(&self.last_line);
        }
    }

    fn apply_entry(&mut self, at: Timestamp, entry: &str) {
        let id = || field(entry, " (call=", &[")"]).unwrap_or_default();
        let mut shown = entry;
        if let Some(call) = entry.strip_prefix("Tool call: ") {
            self.awaits_model = false;
            self.calls.push(Call { id: id().to_owned(), what: describe_call(call), at });
            shown = entry.split(" (call=").next().unwrap_or(entry);
        } else if entry.starts_with("Tool result: ") {
            self.calls.retain(|call| call.id != id());
            let failure = entry.split_once(" → ").map(|(_, result)| result).filter(|it| it.starts_with("Error"));
            self.error = failure.map(one_line).or(self.error.take());
            shown = entry.split(" (call=").next().unwrap_or(entry);
        } else if entry.starts_with("Error [") {
            self.awaits_model = false;
            self.error = Some(one_line(entry.split_once("): ").map_or(entry, |(_, message)| message)));
        } else if entry.starts_with("Turn ") {
            *self = Self::default();
        }
        self.last_line = Some(one_line(shown));
    }
}

/// The time and the text of `[2026-10-20T01:05:00.0000000+00:00] text`.
fn transcript_entry(text: &str) -> Option<(Timestamp, &str)> {
    let (time, entry) = text.strip_prefix('[')?.split_once("] ")?;
    Some((time.parse().ok()?, entry))
}

/// The tool of `name (call=ID) args=JSON`, with its command. Other arguments are left out, since they may be secrets.
fn describe_call(call: &str) -> String {
    let name = call.split(" (call=").next().unwrap_or(call);
    let arguments: Value =
        field(call, " args=", &[]).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    match arguments["Command"].as_str().or(arguments["command"].as_str()) {
        Some(command) => one_line(&format!("{name}: {command}")),
        None => one_line(name),
    }
}
