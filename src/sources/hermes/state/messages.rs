//! What the last messages of a session say about its turn.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use rusqlite::Connection;
use serde_json::Value;

use super::columns::{Columns, number, text, time};
use crate::model::{Millis, Result, Timestamp};
use crate::sources::support::sqlite;
use crate::sources::support::strings::one_line;

/// A session with none of this many newest messages is in a turn only if the log says so.
const RECENT_MESSAGES: usize = 1000;
const SHOWN_MESSAGES: usize = 40;
const MAX_CALLS_BYTES: usize = 1 << 20;

/// The end of a conversation.
pub struct Latest {
    pub at: Timestamp,
    pub prompt_at: Option<Timestamp>,
    pub next: Next,
}

pub enum Next {
    /// The agent has answered.
    Nothing,
    /// The model has the word. `size` is that of the conversation in bytes, and so roughly that of the request.
    Model { size: u64 },
    /// These calls have no result yet.
    Tools(Vec<Call>),
}

#[derive(Clone)]
pub struct Call {
    id: Option<String>,
    pub tool: String,
    /// For the shell tool.
    pub command: Option<String>,
    /// The time after which Hermes ends it, if the call names one.
    pub timeout: Option<Millis>,
}

impl Call {
    /// As in `terminal: make test`.
    pub fn describe(&self) -> String {
        one_line(&self.command.as_ref().map_or(self.tool.clone(), |command| format!("{}: {command}", self.tool)))
    }

    fn parse_all(json: Option<&str>) -> Vec<Self> {
        let parse = |call: &Value| {
            let function = &call["function"];
            let arguments: Value =
                serde_json::from_str(function["arguments"].as_str().unwrap_or("")).unwrap_or_default();
            Self {
                id: call["id"].as_str().map(str::to_owned),
                tool: function["name"].as_str().or(call["name"].as_str()).unwrap_or("a tool").to_owned(),
                command: arguments["command"].as_str().map(str::to_owned),
                timeout: arguments["timeout"].as_u64().map(Millis::secs),
            }
        };
        // Calls that are too long to read, or damaged, are still calls.
        let calls = json.map(|json| serde_json::from_str(json).unwrap_or(vec![Value::Null])).unwrap_or_default();
        calls.iter().map(parse).collect()
    }
}

pub(super) fn recently_active(connection: &Connection) -> rusqlite::Result<HashSet<String>> {
    let mut query =
        connection.prepare(&format!("SELECT session_id FROM messages ORDER BY id DESC LIMIT {RECENT_MESSAGES}"))?;
    query.query_map([], |row| Ok(text(row, 0).unwrap_or_default()))?.collect()
}

pub(super) fn latest<'a>(
    connection: &Connection,
    sessions: impl Iterator<Item = &'a str>,
) -> rusqlite::Result<HashMap<String, Latest>> {
    let columns = Columns::of(connection, "messages")?;
    // An observed message is talk in a group that the agent was not asked to answer.
    let is_current = format!("{} IS NOT 0 AND {} IS NOT 1", columns.or_null("active"), columns.or_null("observed"));
    // A prompt has the time at which it was sent, so only ids give the order.
    let mut newest_first = connection.prepare(&format!(
        "SELECT role, timestamp, tool_call_id, substr(tool_calls, 1, {MAX_CALLS_BYTES}) FROM messages
         WHERE id IN (SELECT id FROM messages WHERE session_id = ?1) AND {is_current} ORDER BY id DESC"
    ))?;
    let mut size = connection.prepare(&format!(
        "SELECT CAST(total(octet_length(content)) + total(octet_length(tool_calls))
                     + (SELECT total(octet_length({})) FROM sessions WHERE id = ?1) AS INTEGER)
         FROM messages WHERE session_id = ?1 AND {is_current}",
        Columns::of(connection, "sessions")?.or_null("system_prompt")
    ))?;
    let mut all = HashMap::new();
    for session in sessions {
        let Some(mut latest) = read_turn(newest_first.query([session])?)? else { continue };
        if let Next::Model { size: bytes } = &mut latest.next {
            *bytes = size.query_row([session], |row| Ok(number(row, 0)))?.unwrap_or(0);
        }
        all.insert(session.to_owned(), latest);
    }
    Ok(all)
}

/// Reads back as far as the latest prompt.
fn read_turn(mut newest_first: rusqlite::Rows) -> rusqlite::Result<Option<Latest>> {
    let mut latest_at = None;
    let mut prompt_at = None;
    let mut next = None;
    let mut results = HashSet::new();
    while let Some(row) = newest_first.next()? {
        let at = time(row, 1);
        match text(row, 0).as_deref() {
            Some("user") => prompt_at = at.or(Some(Timestamp::default())),
            Some("tool") => results.extend(text(row, 2)),
            Some("assistant") if next.is_none() => {
                let mut calls = Call::parse_all(text(row, 3).as_deref());
                let has_answered = calls.is_empty();
                calls.retain(|call| call.id.as_ref().map_or(results.is_empty(), |id| !results.contains(id)));
                next = Some(match () {
                    () if has_answered => Next::Nothing,
                    () if calls.is_empty() => Next::Model { size: 0 },
                    () => Next::Tools(calls),
                });
            }
            _ => continue,
        }
        latest_at = latest_at.max(at);
        if prompt_at.is_some() {
            break;
        }
    }
    Ok(latest_at.map(|at| Latest { at, prompt_at, next: next.unwrap_or(Next::Model { size: 0 }) }))
}

/// The end of a session's conversation as lines of text.
pub fn transcript(database: &Path, session: &str) -> Result<Vec<String>> {
    sqlite::read(database, |connection| {
        let mut query = connection.prepare(&format!(
            "SELECT role, substr(content, 1, 2000), substr(tool_calls, 1, {MAX_CALLS_BYTES}) FROM messages
             WHERE id IN (SELECT id FROM messages WHERE session_id = ?1 ORDER BY id DESC LIMIT {SHOWN_MESSAGES})
             ORDER BY id"
        ))?;
        let mut lines = Vec::new();
        let mut rows = query.query([session])?;
        while let Some(row) = rows.next()? {
            let role = text(row, 0).unwrap_or_default();
            let calls = Call::parse_all(text(row, 2).as_deref());
            let parts = text(row, 1).into_iter().chain(calls.iter().map(Call::describe));
            lines.extend(parts.map(|part| one_line(&format!("{role}: {}", part.replace('\n', " ")))));
        }
        Ok(lines)
    })
}
