//! Reads an installation repeatedly, and parses only what changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{
    Agent, Job, Registry, Settings, Shared, State, gateway, json_registry, locks, log, shared, sqlite_registry,
    transcript,
};
use crate::model::{Result, Timestamp};
use crate::sources::openclaw::SYSTEM;
use crate::sources::openclaw::discover::Install;
use crate::sources::support::files::{self, Cache};
use crate::sources::support::sqlite;
use crate::sources::support::system::expand;
use crate::sources::support::warnings::Warnings;

pub(crate) struct Reader {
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
        if let Some(left_out) = shared.as_ref().and_then(|shared| self.shared.not_imported(&self.install, shared)) {
            problems.add(settings.redact(&left_out));
        }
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
            log: log::find(&self.install, &settings),
            written_at: None,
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
        state.written_at = state.last_write();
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
