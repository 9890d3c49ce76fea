//! Reads an installation's files, without interpreting them or contacting the gateway.

mod cron;
mod gateway;
mod json_registry;
mod locks;
mod registry;
mod settings;
mod shared;
mod sqlite_registry;
mod transcript;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) use cron::{Job, Task};
pub(super) use gateway::Gateway;
pub(super) use locks::{Holder, Lock};
pub(super) use registry::{Entry, Generation, Registry, Status};
pub(super) use settings::{Credential, Settings};
pub(super) use shared::Shared;
pub(super) use transcript::tail;

use super::SYSTEM;
use super::discover::Install;
use crate::model::{Error, Result, Timestamp};
use crate::sources::support::files::{self, Cache};
use crate::sources::support::sqlite;
use crate::sources::support::system::expand;
use crate::sources::support::warnings::Warnings;

/// The newest schemas that were checked against the real system.
const NEWEST_AGENT_SCHEMA: u32 = 23;
const NEWEST_SHARED_SCHEMA: u32 = 18;

/// One reading of an installation.
pub(super) struct State {
    pub settings: Arc<Settings>,
    pub gateway: Gateway,
    pub agents: Vec<Agent>,
    pub locks: Vec<Lock>,
    pub shared: Arc<Shared>,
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
        messages.extend(
            self.has_newer_schema.then(|| "its databases are from a newer version, so rows may be wrong".to_owned()),
        );
        messages.into_iter().for_each(|message| self.problems.add(message));
    }
}

/// Reads an installation repeatedly, and parses only what changed.
pub(super) struct Reader {
    install: Install,
    settings: Cache<Settings>,
    /// The stamp of `.env`. The settings include its values, so they are reread when it changes.
    env_file: Option<files::Stamp>,
    shared: shared::Reader,
    files: Cache<Registry>,
    databases: Cache<Option<Arc<Registry>>, sqlite::Stamp>,
    final_answers: Cache<bool>,
    locks: locks::Reader,
    gateway: gateway::Finder,
}

impl Reader {
    pub fn new(install: Install) -> Self {
        Self {
            install,
            settings: Cache::default(),
            env_file: None,
            shared: shared::Reader::default(),
            files: Cache::default(),
            databases: Cache::default(),
            final_answers: Cache::default(),
            locks: locks::Reader::default(),
            gateway: gateway::Finder::default(),
        }
    }

    pub fn read(&mut self, now: Timestamp) -> State {
        let mut problems = Warnings::default();
        let env_file = files::Stamp::of(&self.install.env_file()).ok().flatten();
        if self.env_file != env_file {
            self.env_file = env_file;
            self.settings = Cache::default();
        }
        let settings = self.settings.get(&self.install.config(), |path| Settings::read(path, &self.install));
        let settings =
            problems.ok_or_warn(settings).flatten().unwrap_or_else(|| Settings::without_config(&self.install).into());
        let shared = problems.ok_or_warn(self.shared.read(&self.install));
        let jobs_known = shared.as_ref().is_some_and(|shared| shared.problem.is_none());
        let shared = shared.unwrap_or_default();

        let mut agents = Vec::new();
        let mut locks = Vec::new();
        let mut read_errors = Vec::new();
        let databases = SYSTEM.check(&self.install.root).and_then(|()| self.agent_databases(&shared));
        for (id, database) in databases.map_err(|error| read_errors.push(error)).unwrap_or_default() {
            let file = self.registry_file(&id, &settings);
            let folder = file.parent().map(Path::to_owned).unwrap_or_default();
            // Read locks first. A run that starts in between then appears without a lock, instead of a lock without a
            // run.
            locks.extend(problems.ok_or_warn(self.locks.read(&id, &folder)).unwrap_or_default());
            let registry =
                self.registry(&id, &database, &file, &mut problems).map_err(|error| read_errors.push(error)).ok();
            agents.push(Agent { id, folder, registry });
        }
        self.files.sweep();
        self.databases.sweep();
        self.locks.sweep();

        let gateway = self.gateway.find(&self.install, &settings, shared.lease.as_ref(), &locks, now);
        let mut state = State {
            settings,
            gateway,
            agents,
            locks,
            shared,
            jobs_known,
            answered_jobs: Vec::new(),
            has_newer_schema: false,
            failure: None,
            problems,
        };
        state.record_problems(read_errors);
        let answered_jobs = state.shared.jobs.iter().filter(|job| self.has_answered(&state, job) == Some(true));
        state.answered_jobs = answered_jobs.map(|job| job.id.clone()).collect();
        self.final_answers.sweep();
        state
    }

    fn has_answered(&mut self, state: &State, job: &Job) -> Option<bool> {
        state.batch_of(job).next()?;
        let (agent, entry) = state.find(&job.session(&state.settings))?;
        let path = agent.folder.join(entry.transcript()?);
        let is_fresh = Some(files::Stamp::of(&path).ok()??.modified()) >= job.state.running_at;
        let is_locked = state.locks.iter().any(|lock| entry.writes_to(&lock.transcript));
        Some(is_fresh && !is_locked && *self.final_answers.get(&path, transcript::ends_in_answer).ok()??)
    }

    fn agent_databases(&self, shared: &Shared) -> Result<BTreeMap<String, PathBuf>> {
        let folders = files::list(&self.install.root.join("agents"))?.into_iter().filter(|folder| folder.is_dir());
        let default_paths = folders.filter_map(|folder| {
            Some((folder.file_name()?.to_str()?.to_owned(), folder.join("agent").join("openclaw-agent.sqlite")))
        });
        let listed = shared.agent_databases.iter().map(|(id, path)| (id.clone(), self.install.root.join(path)));
        let mut databases: BTreeMap<_, _> = default_paths.collect();
        for (id, path) in listed.filter(|(_, path)| path.exists()) {
            if !databases.get(&id).is_some_and(|default_path| default_path.exists()) {
                databases.insert(id, path);
            }
        }
        Ok(databases)
    }

    fn registry_file(&self, agent: &str, settings: &Settings) -> PathBuf {
        let default_path = || self.install.root.join("agents").join(agent).join("sessions").join("sessions.json");
        let custom_path = settings.store.as_ref().map(|store| store.replace("{agentId}", agent));
        // A store that all agents share is read once, as the default agent's.
        let custom_path =
            custom_path.filter(|path| Some(path) != settings.store.as_ref() || agent == settings.default_agent);
        custom_path.map_or_else(default_path, |path| expand(&path, self.install.home.as_deref()))
    }

    /// Reads the database if it holds sessions, and otherwise the JSON file. The JSON generation also has a database,
    /// but without sessions.
    fn registry(&mut self, id: &str, database: &Path, file: &Path, problems: &mut Warnings) -> Result<Arc<Registry>> {
        let from_database = sqlite::Stamp::of(database).and_then(|stamp| match stamp {
            Some(stamp) => self.databases.get_at(database, stamp, |path| sqlite_registry::read(path, id)),
            None => Ok(Arc::new(None)),
        });
        if let Ok(Some(registry)) = from_database.as_deref() {
            return Ok(registry.clone());
        }
        match self.files.get(file, |path| json_registry::read(path, id))? {
            Some(registry) => {
                problems.ok_or_warn(from_database);
                Ok(registry)
            }
            None => from_database.map(|_| Arc::default()),
        }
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
