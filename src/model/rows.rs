//! The rows that every source is turned into. What is not known is `None`, never 0.
//!
//! Ages are as of the moment that a row was made; `advance` brings a copy up to date.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Agent, FLEET, FleetStatus, LockState, Millis, OutageKind, Outcome, Phase, Presence, SessionState, SlotResult,
    StuckCause, StuckReason, Timestamp, WatcherState,
};

/// One session.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SessionRow {
    /// The source that it comes from.
    pub source: String,
    /// Its name, or another system's own key for it.
    pub name: String,
    /// A friendlier name, where `name` is a key.
    pub title: Option<String>,
    /// What it is doing.
    pub state: SessionState,
    /// Why it is stuck.
    pub reason: Option<StuckReason>,
    /// Whether a reminder woke it and no operator has looked at it since.
    #[serde(default)]
    pub unseen: bool,
    /// Its run in flight.
    pub run: Option<Box<RunRow>>,
    /// Its latest run that has ended.
    pub last_run: Option<LastRun>,
    /// Something wrong that does not make it stuck.
    pub warning: Option<String>,
    /// The agent of `last_run`, with what it spent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_agent: Option<Box<Agent>>,
    /// Set for a session of an agent CLI that we did not start: whether a process has it open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub presence: Option<Presence>,
}

/// A run in flight.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct RunRow {
    /// Its id. An action can name it so as not to affect a later run.
    pub id: String,
    /// The command's own process, or the program that hosts the run.
    pub pid: Option<u32>,
    /// Its lifecycle phase.
    pub phase: Phase,
    /// Whether another program runs it and reports on it.
    pub registered: bool,
    /// The reminder that started it.
    pub reminder: Option<String>,
    /// Time since it started.
    pub age_ms: Option<Millis>,
    /// Time since its latest sign of life.
    pub quiet_ms: Option<Millis>,
    /// For a stuck run: what was measured for the reason shown. It grows with time.
    pub value_ms: Option<Millis>,
    /// For a stuck run: the limit that `value_ms` has passed.
    pub limit_ms: Option<Millis>,
    /// For a `silent` or `looping` run: what it does instead of making progress. `None` if that can't be told.
    pub cause: Option<StuckCause>,
    /// For a stuck run: the tool, error or network peer that explains the verdict.
    pub detail: Option<String>,
    /// Time until it is ended, if nothing changes.
    pub ends_in_ms: Option<Millis>,
    /// For a stuck run that is left running: a description of what would end it.
    pub left_running: Option<String>,
    /// When the sleep, usage limit or back-off that it waits for is over.
    pub waiting_until: Option<Timestamp>,
    /// The memory that its process tree holds.
    pub memory_bytes: Option<u64>,
    /// The CPU time that its process tree uses, as a percentage of one core.
    pub cpu_percent: Option<f64>,
    /// What it waits for, such as `a person`, `lock feed.db` or `retry 2 of 3`.
    pub waiting_for: Option<String>,
    /// Whether it waits for a person.
    pub needs_person: bool,
    /// The note of its latest beat, or of its wait.
    pub note: Option<String>,
    /// Its latest line of output, or its latest error.
    pub last_line: Option<String>,
    /// What an agent CLI's stream says.
    pub agent: Option<Agent>,
    /// The actions that its source offers but can't do to this run, each with the reason and what to do instead.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub cannot: BTreeMap<String, String>,
}

/// A run that has ended, in brief.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct LastRun {
    /// Its id.
    pub id: String,
    /// How it ended.
    pub outcome: Outcome,
    /// The command's exit code; `None` if a signal ended it.
    pub exit_code: Option<i32>,
    /// When it ended.
    pub ended_at: Option<Timestamp>,
    /// A reason to doubt that it did its job.
    pub warning: Option<String>,
}

/// One reminder.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ReminderRow {
    /// The source that it comes from.
    pub source: String,
    /// Its name, or another system's own id for it.
    pub name: String,
    /// A friendlier name, where `name` is an id.
    pub title: Option<String>,
    /// The session that it fires in.
    pub session: Option<String>,
    /// Its schedule as text.
    pub schedule: Option<String>,
    /// Whether it is paused or disabled.
    #[serde(default)]
    pub paused: bool,
    /// Fires that started a run or delivered a message.
    pub fired: Option<u64>,
    /// Its next slot.
    pub next_at: Option<Timestamp>,
    /// Fires that were skipped because a run blocked them.
    pub skipped_duplicates: Option<u64>,
    /// Skips since it last fired.
    pub skip_streak: Option<u64>,
    /// Whether the skip count was worked out from the schedule, because the source keeps none.
    #[serde(default)]
    pub skips_derived: bool,
    /// Slots that could not be fired in time.
    pub missed: Option<u64>,
    /// Runs in a row that did not succeed.
    pub failure_streak: Option<u64>,
    /// The run that holds its guard or otherwise blocks it.
    pub blocked_by: Option<String>,
    /// How long its guard has been held.
    pub guard_age_ms: Option<Millis>,
    /// Whether a slot is past due and has not fired.
    #[serde(default)]
    pub overdue: bool,
    /// How long ago that slot was due.
    pub late_ms: Option<Millis>,
    /// Why its latest run did not succeed.
    pub last_error: Option<String>,
    /// Something else that an operator should know, such as why it is overdue.
    pub warning: Option<String>,
    /// Its latest slots, oldest first.
    #[serde(default)]
    pub recent: Vec<Slot>,
    /// Whether the boxes of a fleet share it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fleet: bool,
    /// In a fleet: the box that holds its guard.
    #[serde(rename = "box", default, skip_serializing_if = "Option::is_none")]
    pub box_name: Option<String>,
    /// While that box is silent: the time until another may take over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub takeover_in_ms: Option<Millis>,
    /// The source of its session, if that is another: a fleet shows what it shares apart from its boxes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) session_source: Option<String>,
}

/// One slot of a reminder's schedule, or several in a row with the same result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Slot {
    /// When the latest of them was due.
    pub at: Timestamp,
    /// What became of them.
    pub result: SlotResult,
    /// How many slots this stands for.
    pub count: u64,
}

/// One lock that is not free.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct LockRow {
    /// The source that it comes from.
    pub source: String,
    /// Its name.
    pub name: String,
    /// The session that holds it.
    pub session: Option<String>,
    /// The run that holds it.
    pub run: Option<String>,
    /// The process that holds it.
    pub pid: Option<u32>,
    /// Its state.
    pub state: LockState,
    /// How long it has been held.
    pub age_ms: Option<Millis>,
    /// How long it may be held.
    pub max_hold_ms: Option<Millis>,
    /// Rises with each grant.
    pub token: Option<u64>,
    /// The token, or a fingerprint of a lock file. `unlock` can name it so as not to affect a later holder.
    pub lease: Option<String>,
    /// How many wait for it.
    pub waiters: Option<u32>,
    /// Why it is unreadable or orphaned.
    pub note: Option<String>,
    /// In a fleet: the box that holds it.
    #[serde(rename = "box", default, skip_serializing_if = "Option::is_none")]
    pub box_name: Option<String>,
    /// While that box is silent: the time until another may take over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub takeover_in_ms: Option<Millis>,
    /// The source of its session, if that is another: a fleet shows what it shares apart from its boxes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) session_source: Option<String>,
}

/// One watcher, or the lack of one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct WatcherRow {
    /// The source that it comes from.
    pub source: String,
    /// The session whose inbox it streams.
    pub session: String,
    /// Its state.
    pub state: WatcherState,
    /// Its process.
    pub pid: Option<u32>,
    /// The number of undelivered messages.
    pub backlog: Option<u64>,
    /// What is wrong, and what to do.
    pub note: Option<String>,
}

/// One source.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SourceRow {
    /// The value of `source` in its rows.
    pub name: String,
    /// `local`, `remote`, or the name of an agent CLI or of another system.
    pub kind: String,
    /// Whether it could be read and its rows are current.
    pub ok: bool,
    /// Why it could not be read.
    pub error: Option<String>,
    /// Its folder or address, without credentials.
    pub location: Option<String>,
    /// Its version or the generation of its format.
    pub version: Option<String>,
    /// Whether that format was checked against the real system.
    pub verified: Option<bool>,
    /// Whether its engine, gateway or daemon is running.
    pub running: Option<bool>,
    /// When it was last read with success.
    pub read_at: Option<Timestamp>,
    /// Whether it stopped answering. If so, its rows date from `read_at`.
    #[serde(default)]
    pub stale: bool,
    /// Parts that could not be read, and other things that are wrong.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// The actions that it can't do, by name, each with the reason and what to do instead.
    #[serde(default)]
    pub cannot: BTreeMap<String, String>,
    /// Whether the titles and last lines of its sessions are kept out of alerts and exports.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub private: bool,
    /// Set while its gateway has failed. One that was stopped cleanly, or has not run for days, has no outage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outage: Option<Outage>,
    /// What is wrong in the fleet that it is in, or that it shows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) fleet: Option<Box<FleetStatus>>,
}

/// A failure of another system's gateway.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Outage {
    /// How it has failed.
    pub kind: OutageKind,
    /// The gateway's process, or the one that it last had.
    pub pid: Option<u32>,
    /// The evidence, as in `pid 4242 is gone, and left its lock file`.
    pub detail: String,
}

fn add_to_age(age: &mut Option<Millis>, by: Millis) {
    *age = age.map(|age| age + by);
}

/// The title that a person would know a row by, and the name that is its id.
pub(crate) fn titled(name: &str, title: Option<&str>) -> String {
    title.filter(|title| *title != name).map_or_else(|| name.to_owned(), |title| format!("{title} ({name})"))
}

impl SessionRow {
    /// The agent of its run, or else of its last run.
    pub(crate) fn agent(&self) -> Option<&Agent> {
        self.run.as_ref().map_or(self.last_agent.as_deref(), |run| run.agent.as_ref())
    }

    pub(crate) fn needs_person(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.needs_person)
    }

    /// Removes all that comes from a conversation: its title, its last line, and the call or error that it is at.
    pub(crate) fn redact(&mut self) {
        self.title = None;
        if let Some(run) = &mut self.run {
            run.last_line = None;
            run.note = None;
            run.detail = None;
            run.agent = run.agent.as_ref().map(Agent::at_rest);
        }
        self.last_agent = self.last_agent.as_ref().map(|agent| Box::new(agent.at_rest()));
    }

    pub(crate) fn advance(&mut self, by: Millis) {
        if let Some(run) = &mut self.run {
            for age in [&mut run.age_ms, &mut run.quiet_ms, &mut run.value_ms] {
                add_to_age(age, by);
            }
            run.ends_in_ms = run.ends_in_ms.map(|left| left - by);
        }
    }
}

impl RunRow {
    /// The locks that `waiting_for` names, as in `lock feed.db, repo`.
    pub(crate) fn awaited_locks(&self) -> impl Iterator<Item = &str> {
        self.waiting_for.iter().filter_map(|what| what.strip_prefix("lock ")).flat_map(|names| names.split(", "))
    }
}

impl LastRun {
    /// `failed (exit 7)`.
    pub(crate) fn summary(&self) -> String {
        match self.exit_code {
            Some(code) if code != 0 && self.outcome == Outcome::Failed => format!("failed (exit {code})"),
            _ => self.outcome.to_string(),
        }
    }
}

impl ReminderRow {
    pub(crate) fn source_of_session(&self) -> &String {
        self.session_source.as_ref().unwrap_or(&self.source)
    }

    pub(crate) fn advance(&mut self, by: Millis) {
        add_to_age(&mut self.guard_age_ms, by);
        add_to_age(&mut self.late_ms, by);
        self.takeover_in_ms = self.takeover_in_ms.map(|left| left - by);
    }

    /// Its condition in one word.
    pub(crate) fn state(&self) -> &'static str {
        match self {
            Self { paused: true, .. } => "paused",
            Self { skip_streak: Some(1..), .. } => "skipping",
            Self { overdue: true, .. } => "overdue",
            Self { blocked_by: Some(_), .. } => "running",
            Self { failure_streak: Some(1..), .. } => "failing",
            Self { next_at: None, .. } => "idle",
            _ => "armed",
        }
    }

    /// Whether the session's run blocks it.
    pub(crate) fn is_behind(&self, session: &SessionRow) -> bool {
        *self.source_of_session() == session.source
            && session.run.as_ref().is_some_and(|run| self.blocked_by.as_ref() == Some(&run.id))
    }

    /// Whether it should be firing and is not.
    pub(crate) fn needs_attention(&self) -> bool {
        !self.paused && (self.overdue || self.skip_streak > Some(0))
    }
}

impl LockRow {
    pub(crate) fn source_of_session(&self) -> &String {
        self.session_source.as_ref().unwrap_or(&self.source)
    }

    pub(crate) fn advance(&mut self, by: Millis) {
        add_to_age(&mut self.age_ms, by);
        self.takeover_in_ms = self.takeover_in_ms.map(|left| left - by);
    }

    pub(crate) fn needs_attention(&self) -> bool {
        self.state < LockState::Held
    }
}

impl SourceRow {
    /// Its condition in one word.
    pub(crate) fn state(&self) -> &'static str {
        match self {
            Self { stale: true, .. } => "stale",
            Self { outage: Some(outage), .. } if outage.kind != OutageKind::Unknown => outage.kind.as_str(),
            Self { outage: Some(_), .. } => "failed",
            Self { ok: false, .. } => "failed",
            _ if !self.warnings.is_empty() => "warning",
            _ => "ok",
        }
    }

    /// Whether it is a box of a fleet that is silent, or whose fleet can't be read. Either is told by the fleet's row.
    pub(crate) fn is_stale_box(&self) -> bool {
        self.kind == FLEET && self.stale && self.fleet.is_none()
    }

    /// Its outage, its error and its warnings.
    pub(crate) fn each_problem(&self) -> impl Iterator<Item = String> {
        let outage = self.outage.iter().map(|outage| format!("its gateway {}", outage.describe()));
        outage.chain(self.error.iter().chain(&self.warnings).cloned())
    }

    /// The same in one line, which is empty if it has none.
    pub(crate) fn problems(&self) -> String {
        self.each_problem().collect::<Vec<_>>().join("; ")
    }
}

impl Outage {
    /// As in `is down: pid 4242 is gone`.
    pub(crate) fn describe(&self) -> String {
        let kind = if self.kind == OutageKind::Unknown { "failing" } else { self.kind.as_str() };
        format!("is {kind}: {}", self.detail)
    }
}
