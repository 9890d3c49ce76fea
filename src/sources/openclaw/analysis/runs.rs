//! Finds the runs that are in flight. A `running` status in a file is not enough, since it survives a crash.

use super::{JobKeys, batch};
use crate::model::{Liveness, Millis, Timestamp};
use crate::sources::openclaw::keys;
use crate::sources::openclaw::state::{Agent, Entry, Generation, Job, State};
use crate::sources::openclaw::watch::Verdict;
use crate::sources::support::files::Stamp;
use crate::sources::support::strings::digest;

/// A job and its session are in two databases, which disagree for a moment as a run starts and ends.
const STORE_LAG: Millis = Millis::secs(30);
/// An incoming message updates the row within this time even if the run is stuck, so that update is not activity.
const MESSAGE_WRITE_LAG: Millis = Millis::secs(5);

#[derive(Debug, Clone)]
pub(crate) struct Run {
    pub id: String,
    /// The key of the row that shows it.
    pub session: String,
    /// The key of a cron run's own row, which is hidden and merged into its job's row.
    pub merged_key: Option<String>,
    pub job: Option<String>,
    pub started_at: Option<Timestamp>,
    /// Its latest sign of life in the files.
    pub active_at: Timestamp,
    pub stop: StopMethod,
    pub verdict: Verdict,
}

impl Run {
    pub fn is_stuck(&self) -> bool {
        self.verdict.reason.is_some()
    }
}

/// How the gateway ends a run. Aborting the session of a cron run does nothing.
#[derive(Debug, Clone)]
pub(crate) enum StopMethod {
    Abort { run: Option<String> },
    Cancel { job: String, task: Option<String> },
}

/// OpenClaw's own id stays the same when it retries a run, while the start time does not. The JSON generation keeps no
/// id.
pub(super) fn chat_run_id(entry: &Entry) -> String {
    let session: String = entry.session_id.as_deref().unwrap_or("run").chars().take(8).collect();
    match entry.lifecycle_run_id.as_ref().or(entry.last_run_id.as_ref().filter(|_| !entry.is_running())) {
        Some(id) => format!("{session}:{}", digest(id, 4)),
        None => format!("{session}:{}", entry.started_at.unwrap_or_default().unix_ms()),
    }
}

pub(super) fn in_flight(state: &State, job_keys: &JobKeys, now: Timestamp) -> Vec<Run> {
    let mut runs: Vec<Run> = state.shared.jobs.iter().filter_map(|job| of_job(state, job, now)).collect();
    for agent in &state.agents {
        for entry in agent.registry.iter().flat_map(|registry| &registry.entries).filter(|entry| entry.is_running()) {
            let active_at = last_activity(agent, entry);
            let is_its_row = |run: &&mut Run| run.session == entry.key || run.merged_key.as_ref() == Some(&entry.key);
            if let Some(run) = runs.iter_mut().find(is_its_row) {
                run.active_at = run.active_at.max(active_at);
                continue;
            }
            let job = keys::own_base_of_run(&entry.key).and_then(|_| job_keys.job_of(state, &entry.key));
            let left_over = job.is_some_and(|job| is_left_over(state, job, entry, active_at, now));
            if !left_over && (gateway_alive_since(state, active_at) || is_locked(state, agent, entry)) {
                runs.push(Run {
                    id: chat_run_id(entry),
                    session: entry.key.clone(),
                    merged_key: None,
                    job: job.map(|job| job.id.clone()),
                    started_at: entry.started_at,
                    active_at,
                    stop: StopMethod::Abort { run: entry.lifecycle_run_id.clone() },
                    verdict: Verdict::default(),
                });
            }
        }
    }
    runs
}

/// Whether the gateway that was running at `time` may still be running.
fn gateway_alive_since(state: &State, time: Timestamp) -> bool {
    state.gateway.liveness != Liveness::Dead && state.gateway.started_at <= Some(time)
}

fn is_locked(state: &State, agent: &Agent, entry: &Entry) -> bool {
    let locks = state.locks.iter().filter(|lock| lock.agent == agent.id && entry.writes_to(&lock.transcript));
    locks.filter_map(|lock| lock.holder.as_ref().ok()).any(|holder| holder.liveness() == Liveness::Alive)
}

/// In the SQLite generation, the row of an interrupted cron run stays `running` forever.
fn is_left_over(state: &State, job: &Job, entry: &Entry, active_at: Timestamp, now: Timestamp) -> bool {
    let has_ended = entry.started_at.is_some() && entry.started_at <= job.last_end();
    let is_past = job.state.running_at.map_or(has_ended || now.since(active_at) > STORE_LAG, |start| active_at < start);
    state.generation() == Some(Generation::Sqlite) && is_past
}

fn of_job(state: &State, job: &Job, now: Timestamp) -> Option<Run> {
    let started_at = job
        .state
        .running_at
        .filter(|start| gateway_alive_since(state, *start) && !batch::is_held_back(state, job, now))?;
    let task =
        state.shared.current_task(job).or_else(|| state.shared.tasks_of(job).find(|task| task.status == "running"));
    let began = task.and_then(|task| task.started_at).map_or(started_at, |began| began.max(started_at));
    let session = job.session_of_run(&state.settings, state.generation(), began);
    let base = state.find(&session);
    let named = task.and_then(|task| task.session_key.clone()).filter(|key| keys::base_of_run(key).is_some());
    let implied = base.and_then(|(_, base)| Some(format!("{session}:run:{}", base.session_id.as_ref()?)));
    let own = named.or(implied).and_then(|key| state.entry(&key)).filter(|own| own.is_running() && own.key != session);
    Some(Run {
        // The JSON generation records the task's start, and not the mark, as the time of an ended run.
        id: job.run_id(began),
        merged_key: own.map(|own| own.key.clone()),
        job: Some(job.id.clone()),
        started_at: Some(started_at),
        active_at: base.map_or(began, |(agent, base)| last_activity(agent, base).max(began)),
        stop: StopMethod::Cancel { job: job.id.clone(), task: task.map(|task| task.id.clone()) },
        verdict: Verdict::default(),
        session,
    })
}

fn last_activity(agent: &Agent, entry: &Entry) -> Timestamp {
    let file = entry.transcript().and_then(|name| Stamp::of(&agent.folder.join(name)).ok()?);
    let message = entry.last_interaction_at.filter(|at| entry.started_at.is_some_and(|start| start < *at));
    let updated = entry.updated_at.filter(|at| message.is_none_or(|message| at.since(message) > MESSAGE_WRITE_LAG));
    [entry.started_at, updated, entry.written_at, file.map(Stamp::modified)]
        .into_iter()
        .max()
        .flatten()
        .unwrap_or_default()
}
