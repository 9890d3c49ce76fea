//! Read-only queries on the engine and its store. They work whether or not an engine is running.

use std::collections::BTreeMap;

use super::pending::{PendingDetail, PendingLog};
use crate::agent;
use crate::config;
use crate::engine::{Engine, Saved, Subscription};
use crate::model::{
    Detail, Error, Event, EventQuery, FleetStatus, Inbox, LOCAL, Liveness, LogCursor, PastRun, Phase, Result, RunId,
    RunStatus, Snapshot, SourceRow, VERSION,
};
use crate::os;
use crate::os::Home;
use crate::store::{Store, StoreError};
use crate::supervisor::runner;

const EVENTS_IN_A_SNAPSHOT: u32 = 200;
const DEFAULT_EVENTS: u32 = 100;
const MAX_EVENTS: u32 = 1000;
const PAST_RUNS_SHOWN: u32 = 50;

/// What is wrong with the engine itself.
#[derive(Debug, Default)]
pub(crate) struct Warnings {
    pub store: Option<String>,
    pub copy: Option<String>,
    pub set_aside: Option<String>,
    pub config: Vec<String>,
    pub port: Option<String>,
    pub fleet: Option<FleetStatus>,
}

pub(crate) struct View<'a> {
    pub engine: &'a Engine,
    /// `None` in a home that has never had an engine.
    pub store: Option<&'a Store>,
    pub unrecorded: &'a BTreeMap<RunId, PastRun>,
    /// `None` when no engine is running.
    pub warnings: Option<&'a Warnings>,
    pub home: &'a Home,
}

/// Runs `read` on a view built from the store and the keepers, for when no engine is running. It changes nothing.
pub(crate) fn read_store<T>(home: &Home, read: impl FnOnce(&View) -> Result<T>) -> Result<T> {
    let unreadable = |cause: StoreError| {
        Error::failed(format!("can't read the store {}: {}", home.store().display(), cause.with_advice()))
    };
    let store = Store::open_to_read(&home.store()).map_err(unreadable)?;
    let saved = store.as_ref().map_or_else(|| Ok(Saved::default()), Store::load).map_err(unreadable)?;
    let is_dead = |process: &_| os::liveness(process) == Liveness::Dead;
    let defaults = config::load(home, &super::KINDS).declared.defaults;
    let inspect = |run| runner::read_offline(home, run);
    let engine = Engine::read_only(saved, defaults, os::boot(), os::now(), inspect, is_dead);
    read(&View { engine: &engine, store: store.as_ref(), unrecorded: &engine.ended_runs(), warnings: None, home })
}

impl View<'_> {
    /// The rows are unsorted, and `counts` is not filled in.
    pub fn snapshot(&self) -> Snapshot {
        let events = self.snapshot_events();
        let mut source = self.source_row();
        source.warnings.extend(events.as_ref().err().map(Error::to_string));
        Snapshot {
            host: os::hostname(),
            sources: vec![source],
            events: events.unwrap_or_default(),
            ..self.engine.rows(os::now())
        }
    }

    /// The latest events, and before them earlier alerts, repairs and mutes, which a busy reminder would crowd out.
    fn snapshot_events(&self) -> Result<Vec<Event>> {
        let latest = self.events(&EventQuery { limit: Some(EVENTS_IN_A_SNAPSHOT), ..EventQuery::default() })?;
        let oldest = latest.first().map_or(0, |event| event.seq);
        let earlier = self.stored(|store| store.events_without_session(oldest, EVENTS_IN_A_SNAPSHOT))?;
        Ok(earlier.into_iter().filter(|event| event.target_source.is_some()).chain(latest).collect())
    }

    pub fn source_row(&self) -> SourceRow {
        let error = self.warnings.and_then(|warnings| warnings.store.clone());
        let warnings = match self.warnings {
            Some(warnings) => warnings
                .set_aside
                .iter()
                .chain(&warnings.copy)
                .chain(&warnings.config)
                .chain(&warnings.port)
                .cloned()
                .chain(warnings.fleet.as_ref().and_then(FleetStatus::warning))
                .collect(),
            None if self.engine.has_work() => {
                vec!["no engine is running: nothing fires, and no limit is enforced".to_owned()]
            }
            None => Vec::new(),
        };
        SourceRow {
            name: LOCAL.to_owned(),
            kind: LOCAL.to_owned(),
            ok: error.is_none(),
            error,
            location: Some(self.home.path().display().to_string()),
            version: Some(VERSION.to_owned()),
            verified: Some(true),
            running: Some(self.warnings.is_some()),
            read_at: Some(os::wall()),
            warnings,
            fleet: self.warnings.and_then(|warnings| warnings.fleet.clone()).map(Box::new),
            ..SourceRow::default()
        }
    }

    pub fn stored<T: Default, E: Into<Error>>(&self, read: impl FnOnce(&Store) -> Result<T, E>) -> Result<T> {
        self.store.map_or_else(|| Ok(T::default()), |store| read(store).map_err(Into::into))
    }

    pub fn events(&self, query: &EventQuery) -> Result<Vec<Event>> {
        let session = query.session.as_deref().map(|name| self.engine.find_session(name)).transpose()?;
        self.stored(|store| store.events(session, query.after, query.limit.unwrap_or(DEFAULT_EVENTS).min(MAX_EVENTS)))
    }

    pub fn detail(&self, name: &str) -> Result<PendingDetail> {
        let session = self.engine.find_session(name)?;
        let (limits, launch) = self.engine.settings(session)?;
        let launch = launch.map(|id| self.stored(|store| store.launch(id))).transpose()?.flatten();
        let (command, cwd) = launch.map(|launch| (launch.command, launch.cwd)).unzip();
        let history = self.engine.history(session)?;
        let detail = Detail {
            command,
            cwd,
            limits: Some(limits),
            runs: self.stored(|store| store.past_runs(session, PAST_RUNS_SHOWN))?,
            output: Vec::new(),
            processes: Vec::new(),
            usual_duration_ms: history.usual_duration(),
            pane: None,
            resume_command: self.engine.last_agent(session).as_ref().and_then(agent::terminal_command),
            longest_silence_ms: history.longest_silence(),
        };
        let run = self.engine.latest_run(session);
        let has_processes = run.is_some_and(|run| self.engine.has_process(run));
        Ok(PendingDetail { detail, home: self.home.clone(), run, has_processes })
    }

    pub fn log(&self, name: &str, from: Option<&LogCursor>) -> Result<PendingLog> {
        let (run, offset) = match from {
            Some(cursor) => (cursor.run.parse()?, cursor.offset),
            None => {
                let latest = self.engine.latest_run(self.engine.find_session(name)?);
                (latest.ok_or_else(|| Error::not_found(format!("session {name} has not run yet")))?, 0)
            }
        };
        // Check that the run belongs to the session only on the first read, since the session may be renamed while its
        // output is followed.
        if let (0, Ok(session)) = (offset, self.engine.find_session(name))
            && self.engine.latest_run(session) != Some(run)
            && self.stored(|store| store.session_of(run))?.is_some_and(|owner| owner != session)
        {
            return Err(Error::not_found(format!("{run} is not a run of {name}")));
        }
        let has_ended = self.run(run).map_or_else(
            |gone| if from.is_some() && offset == 0 { Err(gone) } else { Ok(true) },
            |run| Ok(run.ended.is_some()),
        )?;
        Ok(PendingLog { home: self.home.clone(), run, offset, has_ended })
    }

    pub fn run(&self, id: RunId) -> Result<RunStatus> {
        let past = match (self.unrecorded.get(&id), self.engine.run_status(id)) {
            (Some(past), _) => Some(past.clone()),
            (None, Some(status)) => return Ok(status),
            (None, None) => self.stored(|store| store.past_run(id))?,
        };
        let past = past.ok_or_else(|| Error::not_found(format!("there is no run {id}, or it has been pruned")))?;
        Ok(RunStatus {
            id,
            session: None,
            phase: Phase::Ended,
            stop: true,
            survivors: Vec::new(),
            waiting_for: None,
            pid: None,
            ended: Some(past),
        })
    }

    pub fn inbox(&self, name: &str) -> Result<Inbox> {
        self.inbox_of(self.engine.inbox(self.engine.find_session(name)?)?)
    }

    pub fn inbox_of(&self, at: Subscription) -> Result<Inbox> {
        let messages = self.stored(|store| store.messages(at.session, at.cursor))?;
        Ok(Inbox { messages, backlog: at.backlog, watched: at.watched })
    }
}
