//! What Netclaw stores of a reminder: its definition, and the runs that have ended.

use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::cron;
use crate::model::{Error, Millis, Outcome, Result, Schedule, Span, Timestamp};
use crate::sources::support::files;
use crate::sources::support::strings::one_line;

pub(super) const MAX_FILE_BYTES: u64 = 16 << 20;
const TICKS_PER_MILLI: u64 = 10_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Definition {
    pub id: String,
    pub title: Option<String>,
    pub enabled: bool,
    pub schedule: Timing,
    pub delivery: Option<Delivery>,
    pub consecutive_failures: Option<u64>,
    pub terminal_outcome: Option<String>,
    pub updated_at_ms: Option<i64>,
    pub expires_at_ms: Option<i64>,
    audience: Option<IgnoredAny>,
    boundary: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Timing {
    pub fire_at_ms: Option<i64>,
    interval_ticks: Option<u64>,
    cron_expression: Option<String>,
    original_expression: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Delivery {
    kind: Option<String>,
    session_id: Option<String>,
}

impl Timing {
    pub fn schedule(&self) -> Result<Schedule> {
        match (self.interval_ticks, &self.cron_expression, self.fire_at_ms) {
            (Some(ticks), ..) => Ok(Schedule::Every(Span::millis(ticks / TICKS_PER_MILLI))),
            (None, Some(line), _) => cron::parse(line),
            (None, None, Some(at)) => Ok(Schedule::At(Timestamp::from_unix_ms(at))),
            (None, None, None) => Err(Error::invalid("its schedule is of an unknown kind")),
        }
    }

    /// A cron line is shown as Netclaw has it.
    pub fn describe(&self) -> Option<String> {
        match (self.schedule(), &self.cron_expression) {
            (Ok(Schedule::Cron { .. }) | Err(_), Some(text)) => {
                let (zone, line) = cron::split_zone(text);
                Some(one_line(&format!("cron {line} {zone}")))
            }
            (Ok(schedule), _) => Some(schedule.to_string()),
            (Err(_), None) => self.original_expression.as_deref().map(one_line),
        }
    }
}

impl Definition {
    pub fn has_trust_fields(&self) -> bool {
        self.audience.is_some() && self.boundary.is_some()
    }

    /// The chat session that it runs in, or `None` if each run gets its own session.
    pub fn chat_session(&self) -> Option<&str> {
        let delivery = self.delivery.as_ref().filter(|delivery| delivery.kind.as_deref() == Some("CurrentSession"));
        delivery?.session_id.as_deref()
    }
}

/// A run that has ended.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FinishedRun {
    pub fired_at: Timestamp,
    success: bool,
    pub duration_ms: Option<Millis>,
    pub session_id: Option<String>,
    error_message: Option<String>,
    /// It finished, but was denied a tool. Netclaw does not count that as a failure.
    #[serde(default)]
    pub tool_denied: bool,
}

impl FinishedRun {
    pub fn ended_at(&self) -> Timestamp {
        self.fired_at + self.duration_ms.unwrap_or_default()
    }

    pub fn error(&self) -> Option<String> {
        self.error_message.as_deref().map(one_line)
    }

    pub fn outcome(&self) -> Outcome {
        let limits = ["Reminder execution stalled", "Reminder execution exceeded"];
        match &self.error_message {
            _ if self.success || self.tool_denied => Outcome::Succeeded,
            Some(error) if limits.iter().any(|limit| error.starts_with(limit)) => Outcome::TimedOut,
            _ => Outcome::Failed,
        }
    }
}

#[derive(Default)]
pub(super) struct History {
    /// Oldest first.
    pub runs: Vec<FinishedRun>,
    pub bad_lines: usize,
}

impl History {
    pub fn parse(path: &Path) -> Result<Self> {
        let mut history = Self::default();
        for line in files::read(path, MAX_FILE_BYTES)?.split(|&byte| byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(run) => history.runs.push(run),
                Err(_) => history.bad_lines += usize::from(!line.trim_ascii().is_empty()),
            }
        }
        Ok(history)
    }
}
