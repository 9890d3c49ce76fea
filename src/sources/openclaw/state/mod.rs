//! Reads an installation's files, without interpreting them or contacting the gateway.

mod calls;
mod cron;
mod gateway;
mod json_registry;
mod locks;
mod log;
mod reader;
mod registry;
mod settings;
mod shared;
mod sqlite_registry;
mod transcript;

use std::path::PathBuf;
use std::sync::Arc;

pub(super) use calls::{Call, OpenCalls};
pub(super) use cron::{CANCEL_REASON, Job, Task, is_cancellation};
pub(super) use gateway::Gateway;
pub(super) use locks::{Holder, Lock};
pub(super) use log::{Report, Reports};
pub(super) use reader::Reader;
pub(super) use registry::{Entry, Generation, Registry, Status};
pub(super) use settings::{Credential, Settings};
pub(super) use shared::Shared;
pub(super) use transcript::tail;

use crate::model::{Error, Result, Timestamp};
use crate::sources::support::files;
use crate::sources::support::warnings::Warnings;

/// The newest schemas that were checked against the real system.
const NEWEST_AGENT_SCHEMA: u32 = 23;
const NEWEST_SHARED_SCHEMA: u32 = 18;
const DEFAULT_PORT: u16 = 18789;

/// One reading of an installation.
pub(super) struct State {
    pub settings: Arc<Settings>,
    pub gateway: Gateway,
    pub agents: Vec<Agent>,
    pub locks: Vec<Lock>,
    pub shared: Arc<Shared>,
    /// The gateway's log, if one was found.
    pub log: Option<(PathBuf, files::Stamp)>,
    /// When the gateway last wrote to its log or about a session or a job.
    pub written_at: Option<Timestamp>,
    /// The jobs could be read, so one that is not marked as running is not running.
    pub jobs_known: bool,
    /// The ids of the jobs in a batch that have written a final answer to their transcripts since the batch began.
    pub answered_jobs: Vec<String>,
    /// A database schema is newer than any that was tested.
    pub has_newer_schema: bool,
    /// Why no session could be read.
    pub failure: Option<Error>,
    /// The other parts that could not be read.
    pub problems: Warnings,
}

pub(super) struct Agent {
    pub id: String,
    /// Where its transcripts and their locks are, in the JSON generation.
    pub folder: PathBuf,
    /// `None` if it is unreadable.
    pub registry: Option<Arc<Registry>>,
}

impl State {
    pub fn registries(&self) -> impl Iterator<Item = &Registry> {
        self.agents.iter().filter_map(|agent| agent.registry.as_deref())
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.registries().flat_map(|registry| &registry.entries)
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.find(key).map(|(_, entry)| entry)
    }

    pub fn find(&self, key: &str) -> Option<(&Agent, &Entry)> {
        self.agents.iter().find_map(|agent| Some((agent, agent.registry.as_ref()?.get(key)?)))
    }

    pub fn generation(&self) -> Option<Generation> {
        self.registries().filter_map(|registry| registry.generation).max()
    }

    /// The other jobs that the JSON generation marked as running at the same moment as this one.
    pub fn batch_of<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a Job> {
        let start = job.state.running_at.filter(|_| self.generation() != Some(Generation::Sqlite));
        self.shared
            .jobs
            .iter()
            .filter(move |other| start.is_some() && other.state.running_at == start && other.id != job.id)
    }

    /// The port that its files name for the gateway, or else OpenClaw's default.
    pub fn port(&self) -> u16 {
        self.named_port().unwrap_or(DEFAULT_PORT)
    }

    pub fn named_port(&self) -> Option<u16> {
        self.gateway.port.or(self.settings.port)
    }

    /// All installations of a user share the default log, so that says nothing of when a dead gateway last ran.
    fn last_write(&self) -> Option<Timestamp> {
        let is_own = self.settings.log_file.is_some() || self.gateway.pid.is_some();
        let log = self.log.as_ref().filter(|_| is_own).map(|(_, stamp)| stamp.modified());
        let jobs = self.shared.jobs.iter().map(|job| job.state.running_at.max(job.state.last_at));
        self.entries().map(|entry| entry.updated_at.max(entry.written_at)).chain(jobs).chain([log]).max()?
    }

    pub fn version(&self) -> Option<&str> {
        self.shared.version.as_deref().or(self.settings.version.as_deref())
    }

    /// Whether its version, if known, is from before this month of 2026.
    pub fn is_before(&self, month: u32) -> bool {
        let mut numbers = self.version().unwrap_or_default().split('.').map(|number| number.parse::<u32>().ok());
        numbers.next().flatten().zip(numbers.next().flatten()).is_some_and(|release| release < (2026, month))
    }

    /// Sets `has_newer_schema`, `failure` and `problems`. `read_errors` are those of the unreadable registries.
    fn record_problems(&mut self, read_errors: Vec<Error>) {
        self.has_newer_schema = self.shared.schema > NEWEST_SHARED_SCHEMA
            || self.registries().any(|registry| registry.schema > NEWEST_AGENT_SCHEMA);
        let mut messages: Vec<_> = read_errors.into_iter().map(|error| error.message).collect();
        if !messages.is_empty() && self.generation().is_none() {
            self.failure = Some(Error::unavailable(messages.join("; ")));
        }
        messages.extend(self.registries().filter_map(|registry| registry.problem.clone()));
        messages.extend(self.shared.problem.clone());
        messages.extend(self.shared.jobs.iter().filter_map(|job| {
            Some(self.settings.redact(&format!("job {} never fires: {}", job.title(), job.why_never_fires()?)))
        }));
        messages.extend(
            self.has_newer_schema.then(|| "its databases are from a newer version, so rows may be wrong".to_owned()),
        );
        messages.into_iter().for_each(|message| self.problems.add(message));
    }
}

/// For serde: a time in milliseconds, which JavaScript may write with a fraction.
fn unix_ms<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Timestamp>, D::Error> {
    let millis: Option<f64> = serde::Deserialize::deserialize(from)?;
    Ok(millis.map(|millis| Timestamp::from_unix_ms(millis as i64)))
}

fn time_in(row: &rusqlite::Row, column: usize) -> rusqlite::Result<Option<Timestamp>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(Timestamp::from_unix_ms))
}

fn schema_of(connection: &rusqlite::Connection) -> rusqlite::Result<u32> {
    connection.query_row("PRAGMA user_version", [], |row| row.get(0))
}
