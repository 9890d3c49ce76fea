//! The start and the end of a transcript, from a file or from a database.

use std::io::Read;
use std::path::Path;

use serde_json::Value;

use super::{Agent, Generation};
use crate::model::{ErrorKind, Result};
use crate::sources::support::{files, sqlite};

const READ_BYTES: u64 = 256 << 10;
const TAIL_EVENTS: u32 = 60;
const MAX_TAG_CHARS: usize = 1024;

/// A cron run's first prompt opens with `[cron:<id> <name>]`. This is what follows the colon.
pub(super) fn cron_tag(path: &Path) -> Option<String> {
    let mut start = Vec::new();
    files::open(path).ok()?.take(READ_BYTES).read_to_end(&mut start).ok()?;
    let prompt = events(&start).find(|event| event["message"]["role"] == "user")?;
    Some(content_text(&prompt["message"]["content"]).strip_prefix("[cron:")?.chars().take(MAX_TAG_CHARS).collect())
}

/// Whether its last message is a reply that calls no tool.
pub(super) fn ends_in_answer(path: &Path) -> Result<bool> {
    let last = events(&end_of_file(path)?).filter(|event| event["message"].is_object()).last();
    Ok(last.is_some_and(|event| event["message"]["stopReason"] == "stop"))
}

/// The last messages of a session, as readable lines. `file` is its transcript's name in the JSON generation.
pub(crate) fn tail(agent: &Agent, session_id: Option<&str>, file: &str) -> Result<Vec<String>> {
    Ok(last_events(agent, session_id, file)?.iter().filter_map(|event| format_message(&event["message"])).collect())
}

pub(super) fn last_events(agent: &Agent, session_id: Option<&str>, file: &str) -> Result<Vec<Value>> {
    let bytes = match agent.registry.as_ref().filter(|registry| registry.generation == Some(Generation::Sqlite)) {
        Some(registry) => end_of_table(&registry.path, session_id)?,
        None => match end_of_file(&agent.folder.join(file)) {
            Err(error) if error.kind == ErrorKind::NotFound => Vec::new(),
            bytes => bytes?,
        },
    };
    Ok(events(&bytes).collect())
}

fn end_of_file(path: &Path) -> Result<Vec<u8>> {
    Ok(files::last_lines(path, READ_BYTES)?.join("\n").into_bytes())
}

fn end_of_table(path: &Path, session_id: Option<&str>) -> Result<Vec<u8>> {
    sqlite::read(path, |connection| {
        let columns = sqlite::columns(connection, "transcript_events")?;
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        let compressed = if columns.iter().any(|column| column == "event_zstd") { "event_zstd" } else { "NULL" };
        let query = format!(
            "SELECT event_json, {compressed} FROM transcript_events WHERE session_id = ?1 ORDER BY seq DESC LIMIT ?2"
        );
        let mut lines: Vec<Vec<u8>> = connection
            .prepare(&query)?
            .query_map((session_id, TAIL_EVENTS), |row| {
                let (plain, compressed): (Option<String>, Option<Vec<u8>>) = row.try_into()?;
                Ok(plain.map(String::into_bytes).or_else(|| decompress(&compressed?)).unwrap_or_default())
            })?
            .collect::<rusqlite::Result<_>>()?;
        lines.reverse();
        Ok(lines.join(&b'\n'))
    })
}

#[cfg(feature = "zstd")]
fn decompress(compressed: &[u8]) -> Option<Vec<u8>> {
    zstd::bulk::decompress(compressed, READ_BYTES as usize).ok()
}

#[cfg(not(feature = "zstd"))]
fn decompress(_: &[u8]) -> Option<Vec<u8>> {
    None
}

/// A line that is cut, at either end of what was read, is left out.
fn events(lines: &[u8]) -> impl Iterator<Item = Value> {
    lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
}

fn format_message(message: &Value) -> Option<String> {
    let error = message["errorMessage"].as_str().map(|error| format!(" (error: {error})")).unwrap_or_default();
    Some(format!("{}: {}{error}", message["role"].as_str()?, content_text(&message["content"])))
}

fn content_text(content: &Value) -> String {
    let Some(parts) = content.as_array() else { return content.as_str().unwrap_or_default().to_owned() };
    let part_text = |part: &Value| match part["type"].as_str()? {
        "toolCall" => {
            let command = part["arguments"]["command"].as_str().map(|command| format!(": {command}"));
            Some(format!("calls {}{}", part["name"].as_str()?, command.unwrap_or_default()))
        }
        _ => part["text"].as_str().map(str::to_owned),
    };
    parts.iter().filter_map(part_text).collect::<Vec<_>>().join(" ")
}
