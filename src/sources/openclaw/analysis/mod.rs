//! Works out from OpenClaw's files which runs are really in flight, and who holds each lock.

mod batch;
mod history;
mod job_keys;
mod locks;
mod reminders;
mod retention;
mod rows;
mod runs;

pub(super) use locks::{Owner, ResolvedLock};
pub(super) use runs::{Run, StopMethod};

use super::state::{Job, State};
use super::watch::{Health, Verdict};
use crate::model::{LockState, Millis, NameIndex, Result, Span, Timestamp};
use job_keys::JobKeys;

/// The gateway first reports on a run after 2 to 2.5 minutes. It drops a hung run's lock after 5 minutes and may abort
/// the run after 6, so flag the run in between.
const DEFAULT_STALL: Span = Span::secs(180);

/// OpenClaw creates a lock file first, and then writes it.
const LOCK_WRITE_TIME: Millis = Millis::secs(10);

/// An installation at one moment.
pub(super) struct Observation {
    pub state: State,
    pub health: Health,
    pub now: Timestamp,
    pub runs: Vec<Run>,
    pub locks: Vec<ResolvedLock>,
    pub stall: Span,
    job_keys: JobKeys,
}

impl Observation {
    pub fn of(state: State, health: Health, stall: Option<Span>, now: Timestamp) -> Self {
        let stall = stall.unwrap_or(DEFAULT_STALL.max(state.settings.warn_after.unwrap_or(Span::ZERO)));
        let job_keys = JobKeys::of(&state);
        let mut runs = runs::in_flight(&state, &job_keys, now);
        let locks = locks::resolve_owners(&state, &mut runs, now);
        Self { state, health, now, runs, locks, stall, job_keys }
    }

    /// `verdicts` are in the order of `runs`.
    pub fn with_verdicts(mut self, verdicts: Vec<Verdict>) -> Self {
        self.runs.iter_mut().zip(verdicts).for_each(|(run, verdict)| run.verdict = verdict);
        self
    }

    /// A lock past its limit is no trouble while its run works, and is not to blame while the gateway does not.
    pub fn lock_state(&self, lock: &ResolvedLock) -> LockState {
        let is_working = self.runs.iter().any(|run| lock.run() == Some(&run.id) && !run.is_stuck());
        match lock.state(self.now) {
            LockState::Overdue if is_working || self.health.outage.is_some() => LockState::Held,
            LockState::Unreadable if self.now.since(lock.file.taken_at) < LOCK_WRITE_TIME => LockState::Held,
            state => state,
        }
    }

    pub fn run_in(&self, key: &str) -> Option<&Run> {
        self.runs.iter().find(|run| run.session == key)
    }

    /// A job's own run.
    pub fn run_of(&self, job: &Job) -> Option<&Run> {
        self.runs.iter().find(|run| matches!(&run.stop, StopMethod::Cancel { job: id, .. } if *id == job.id))
    }

    /// For a job with no run of its own, the run of a job in its batch, which keeps it marked as running.
    pub fn blocking_run_in_batch(&self, job: &Job) -> Option<&Run> {
        let held_back = batch::is_held_back(&self.state, job, self.now);
        self.state
            .batch_of(job)
            .filter(|_| held_back)
            .filter_map(|other| self.run_of(other))
            .min_by_key(|run| run.active_at)
    }

    /// The job is marked as running by a gateway that is gone.
    pub fn is_abandoned(&self, job: &Job) -> bool {
        job.state.running_at.is_some() && self.run_of(job).is_none() && !batch::is_held_back(&self.state, job, self.now)
    }

    /// The job that a session belongs to.
    pub fn job_of(&self, key: &str) -> Option<&Job> {
        self.job_keys.job_of(&self.state, key)
    }

    /// Resolves a name that the user typed to a session key. The key of a running cron run resolves to its job's row.
    pub fn session_named(&self, typed: &str) -> Result<String> {
        if let Some(run) = self.runs.iter().find(|run| run.merged_key.as_deref() == Some(typed)) {
            return Ok(run.session.clone());
        }
        let keys = self.state.entries().map(|entry| &entry.key).chain(self.runs.iter().map(|run| &run.session));
        let found = keys.map(|key| (key.clone(), key)).collect::<NameIndex<_>>().find("session", typed);
        found.cloned().map_err(|error| self.state.failure.clone().unwrap_or(error))
    }

    pub fn job_named(&self, typed: &str) -> Result<&Job> {
        self.state.shared.jobs.iter().map(|job| (job.id.clone(), job)).collect::<NameIndex<_>>().find("job", typed)
    }

    /// A lock by its name, or by that of its file.
    pub fn lock_named(&self, typed: &str) -> Result<&ResolvedLock> {
        let by_file = self.locks.iter().find(|lock| typed.strip_suffix(".lock") == Some(&lock.file.transcript));
        let by_name = self.locks.iter().map(|lock| (lock.file.name(), lock)).collect::<NameIndex<_>>();
        by_file.map_or_else(|| by_name.find("lock", typed), Ok)
    }
}
