//! Cron jobs and their runs, as OpenClaw stores them.

use serde::Deserialize;
use serde_json::Value;

use super::{Generation, Settings, unix_ms};
use crate::model::{Millis, Outcome, Schedule, Span, Timestamp};
use crate::os;
use crate::sources::openclaw::keys;

/// The reason that we give the gateway for cancelling a run.
pub(crate) const CANCEL_REASON: &str = "terminated from unstuck";
/// OpenClaw disables a job after this many failures to work out its next slot.
const MAX_SCHEDULE_ERRORS: u64 = 3;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Job {
    pub id: String,
    pub name: Option<String>,
    pub enabled: Option<bool>,
    pub session_key: Option<String>,
    agent_id: Option<String>,
    session_target: Option<String>,
    #[serde(default)]
    schedule: Value,
    #[serde(default)]
    pub state: JobState,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct JobState {
    #[serde(rename = "runningAtMs", deserialize_with = "unix_ms")]
    pub running_at: Option<Timestamp>,
    #[serde(rename = "queuedAtMs", deserialize_with = "unix_ms")]
    pub queued_at: Option<Timestamp>,
    #[serde(rename = "nextRunAtMs", deserialize_with = "unix_ms")]
    pub next_at: Option<Timestamp>,
    #[serde(rename = "lastRunAtMs", deserialize_with = "unix_ms")]
    pub last_at: Option<Timestamp>,
    pub last_duration_ms: Option<u64>,
    pub last_run_status: Option<String>,
    pub last_error: Option<String>,
    /// What the failed run itself said, where `last_error` has only its exit code.
    pub last_diagnostic_summary: Option<String>,
    pub consecutive_errors: Option<u64>,
    schedule_error_count: Option<u64>,
    /// Set if OpenClaw itself disabled the job.
    auto_disabled: Value,
}

/// One run of a job.
#[derive(Debug)]
pub(crate) struct Task {
    pub id: String,
    pub job: String,
    pub status: String,
    pub session_key: Option<String>,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    pub error: Option<String>,
}

impl Task {
    /// `None` until it has ended.
    pub fn outcome(&self) -> Option<Outcome> {
        Some(match self.status.as_str() {
            "queued" | "running" => return None,
            "succeeded" => Outcome::Succeeded,
            "failed" if self.error.as_deref().is_some_and(is_cancellation) => Outcome::Terminated,
            "failed" => Outcome::Failed,
            "cancelled" => Outcome::Terminated,
            "timed_out" => Outcome::TimedOut,
            "lost" => Outcome::Lost,
            _ => Outcome::Unknown,
        })
    }
}

/// Whether an error only says that an operator ended the run. OpenClaw counts that as a failure.
pub(crate) fn is_cancellation(error: &str) -> bool {
    [CANCEL_REASON, "by operator", "OPENCLAW_DIRECT_ABORT"].iter().any(|words| error.contains(words))
}

impl Job {
    /// Its name, or else its id.
    pub fn title(&self) -> &str {
        self.name.as_ref().filter(|name| !name.trim().is_empty()).unwrap_or(&self.id)
    }

    /// When its latest finished run ended.
    pub fn last_end(&self) -> Option<Timestamp> {
        Some(self.state.last_at? + Millis(self.state.last_duration_ms.unwrap_or(0)))
    }

    pub fn is_paused(&self) -> bool {
        self.enabled == Some(false)
    }

    /// Why it will not fire until someone mends it. A job that an operator paused has no such reason.
    pub fn why_never_fires(&self) -> Option<String> {
        let state = &self.state;
        let error = state.last_error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
        let schedule_errors = state.schedule_error_count.unwrap_or(0);
        let is_timed = matches!(self.schedule_kind(), None | Some("at" | "every" | "cron"));
        let is_waiting = !self.is_paused() && state.next_at.is_none() && state.running_at.is_none();
        if self.is_paused() && (state.auto_disabled.is_object() || schedule_errors >= MAX_SCHEDULE_ERRORS) {
            Some(format!("OpenClaw disabled it after repeated errors{error}"))
        } else if is_waiting && schedule_errors > 0 {
            Some(format!("OpenClaw can't work out its schedule{error}"))
        } else {
            (is_waiting && is_timed && self.schedule().is_none()).then(|| "it has no valid schedule".to_owned())
        }
    }

    /// The id of its run that started at `at`.
    pub fn run_id(&self, at: Timestamp) -> String {
        format!("cron:{}:{}", self.id, at.unix_ms())
    }

    pub fn targets_main(&self) -> bool {
        self.session_target.as_deref() == Some("main")
    }

    fn key(&self, settings: &Settings, rest: &str) -> String {
        keys::stored(self.agent_id.as_deref().unwrap_or(&settings.default_agent), rest)
    }

    /// The session that it fires in.
    pub fn session(&self, settings: &Settings) -> String {
        match self.session_target.as_deref() {
            Some("main" | "session:main") => self.key(settings, &settings.main_key),
            target => match target.and_then(|target| target.strip_prefix("session:")) {
                Some(named) => self.key(settings, named),
                None => self.key(settings, &format!("cron:{}", self.id)),
            },
        }
    }

    /// The session of its run that started at `at`. In the JSON generation, each run of a `main` job has its own.
    pub fn session_of_run(&self, settings: &Settings, generation: Option<Generation>, at: Timestamp) -> String {
        if self.targets_main() && generation != Some(Generation::Sqlite) {
            return self.key(settings, &format!("cron:{}:run:{}", keys::slug(&self.id), at.unix_ms()));
        }
        self.session(settings)
    }

    /// The possible base keys of its runs' sessions, most reliable first: by target, raw id, `sessionKey` and slug.
    pub fn key_forms(&self, settings: &Settings) -> [Option<String>; 4] {
        [
            (!self.targets_main()).then(|| self.session(settings)),
            Some(self.key(settings, &format!("cron:{}", self.id))),
            self.session_key.as_ref().map(|key| self.key(settings, key)),
            Some(self.key(settings, &format!("cron:{}", keys::slug(&self.id)))),
        ]
    }

    /// `None` for a kind that has no slots, or that is not understood.
    pub fn schedule(&self) -> Option<Schedule> {
        let field = |name: &str| self.schedule[name].as_str();
        match field("kind")? {
            "at" => field("at")?.parse().ok().map(Schedule::At),
            "every" => self.schedule["everyMs"].as_u64().filter(|ms| *ms > 0).map(Span::millis).map(Schedule::Every),
            "cron" => {
                let zone = field("tz").map_or_else(|| Some(os::local_zone()), |name| name.parse().ok())?;
                Some(Schedule::Cron { line: field("expr")?.parse().ok()?, zone })
            }
            _ => None,
        }
    }

    pub fn schedule_kind(&self) -> Option<&str> {
        self.schedule["kind"].as_str()
    }

    /// Its first slot after `time`.
    pub fn slot_after(&self, schedule: &Schedule, time: Timestamp) -> Option<Timestamp> {
        match (schedule, self.schedule["anchorMs"].as_i64().map(Timestamp::from_unix_ms)) {
            (Schedule::Every(_), Some(anchor)) if anchor > time => Some(anchor),
            (Schedule::Every(_), Some(anchor)) => schedule.after(schedule.passed(anchor, time).latest),
            _ => schedule.after(time),
        }
    }
}
