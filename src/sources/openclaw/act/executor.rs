//! Executes a plan through the gateway. A reply does not prove success, so each step is confirmed in the files.

use std::time::{Duration, Instant};

use serde_json::json;

use super::client::Client;
use super::plan::{Plan, is_archived};
use crate::model::{Done, Error, Result};
use crate::sources::openclaw::OpenClaw;
use crate::sources::openclaw::analysis::{Observation, ResolvedLock, Run, StopMethod};
use crate::sources::openclaw::state::Generation;

/// How long the files may take to show what the gateway said it did.
pub(super) const CONFIRM_TIMEOUT: Duration = Duration::from_secs(20);
/// How long to wait for the gateway to clean up after a run ends, or after it replies that there is no such run.
pub(super) const CLEANUP_TIMEOUT: Duration = Duration::from_secs(5);
const REACQUIRE_WINDOW: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Executor<'a> {
    pub source: &'a mut OpenClaw,
    pub client: Client,
}

impl Executor<'_> {
    pub fn execute(&mut self, observation: &Observation, plan: Plan) -> Result<Done> {
        match plan {
            Plan::Kill(run) => self.kill(observation, run),
            Plan::Archive { key, run } => self.archive(observation, &key, run),
            Plan::Unarchive { key } => self.set_archived(observation, &key, false),
            Plan::SetPaused { job, paused, ends } => self.set_paused(job, paused, ends),
            Plan::Fire { job, stuck: None } => self.fire(job),
            Plan::Fire { job, stuck: Some(run) } => {
                let ended = self.kill(observation, run)?;
                let fired = self.fire(job).map_err(Error::context(format!("{}, but", ended.message)))?;
                let warnings = [ended.warnings, fired.warnings].concat();
                Ok(Done { message: format!("{}; {}", ended.message, fired.message), run: fired.run, warnings })
            }
        }
    }

    /// Polls until `condition` is true and returns that observation. On a time-out, the error is the last one.
    pub fn wait_until(
        &mut self,
        timeout: Duration,
        condition: impl Fn(&Observation) -> bool,
    ) -> Result<Observation, Box<Observation>> {
        let deadline = Instant::now() + timeout;
        loop {
            match self.source.observe() {
                // A failed read has no rows, which does not prove that something is gone.
                observation if observation.state.failure.is_none() && condition(&observation) => {
                    return Ok(observation);
                }
                observation if Instant::now() >= deadline => return Err(observation.into()),
                _ => std::thread::sleep(POLL_INTERVAL),
            }
        }
    }

    fn kill(&mut self, observation: &Observation, run: &Run) -> Result<Done> {
        let mut done = self.stop(run)?;
        for lock in observation.locks.iter().filter(|lock| lock.run() == Some(&run.id)) {
            match self.wait_for_release(lock) {
                None => done.message += "; its lock is released",
                // The next run holds the lock, and `stop` has already warned about that run.
                Some(later) if later.run().is_some() => {}
                Some(_) => {
                    done.warnings.push(format!("its lock {} is still there; unlock it if it stays", lock.file.name()))
                }
            }
        }
        Ok(done)
    }

    /// Waits for the gateway to release the lock. Returns the lock that is still at its path, if any.
    pub fn wait_for_release(&mut self, lock: &ResolvedLock) -> Option<ResolvedLock> {
        let find = |after: &Observation| after.locks.iter().find(|other| other.file.path == lock.file.path).cloned();
        for _ in 0..2 {
            if let Err(after) = self.wait_until(CLEANUP_TIMEOUT, |after| find(after).is_none()) {
                return find(&after);
            }
            // An aborted run drops its lock, and takes it once more to write its last lines.
            if self.wait_until(REACQUIRE_WINDOW, |after| find(after).is_some()).is_err() {
                return None;
            }
        }
        find(&self.source.observe())
    }

    /// Ends a run, and returns once the files show that it is over.
    pub fn stop(&mut self, run: &Run) -> Result<Done> {
        let refusal = match &run.stop {
            StopMethod::Abort { run: id } => self.abort(run, id.as_deref())?,
            StopMethod::Cancel { job, task } => self.cancel(run, job, task.clone())?,
        };
        let timeout = if refusal.is_some() { CLEANUP_TIMEOUT } else { CONFIRM_TIMEOUT };
        let id = &run.id;
        let session = &run.session;
        let (after, mut done) = match (self.wait_until(timeout, |after| is_over(after, run)), refusal) {
            (Ok(after), None) => (after, Done::with_message(format!("terminated run {id} of {session}"))),
            (Ok(after), Some(_)) => (after, Done::with_message(format!("run {id} of {session} had ended by itself"))),
            (Err(_), Some(why)) => return Err(Error::failed(format!("run {id} was not stopped: {why}"))),
            (Err(_), None) => {
                let waited = timeout.as_secs();
                return Err(Error::failed(format!(
                    "the gateway agreed to stop run {id}, but it is still running after {waited}s"
                )));
            }
        };
        done.run = Some(id.clone());
        done.warnings.extend(after.run_in(session).map(|next| format!("{session} now has run {}", next.id)));
        Ok(done)
    }

    /// `None` if the gateway did it; else why not.
    fn abort(&mut self, run: &Run, id: Option<&str>) -> Result<Option<String>> {
        // The gateway can't always abort by the run id in the row, so fall back to the session key.
        let aborted = (id.is_some() && self.abort_session(&run.session, id)?)
            || ((id.is_none() || !is_over(&self.source.observe(), run)) && self.abort_session(&run.session, None)?);
        let why = "the gateway has no such run that it can abort; send /stop in that chat, or restart the gateway";
        Ok((!aborted).then(|| why.to_owned()))
    }

    /// Whether there was a run to abort.
    pub fn abort_session(&mut self, key: &str, run: Option<&str>) -> Result<bool> {
        let params = run.map_or_else(|| json!({"key": key}), |run| json!({"key": key, "runId": run}));
        Ok(self.client.call("sessions.abort", params)?["status"] == "aborted")
    }

    fn archive(&mut self, observation: &Observation, key: &str, run: Option<&Run>) -> Result<Done> {
        let mut done = self.set_archived(observation, key, true)?;
        let Some(run) = run else { return Ok(done) };
        // Archiving aborts a chat's run, but may leave a job's.
        let ended = self
            .wait_until(CLEANUP_TIMEOUT, |after| is_over(after, run))
            .map(drop)
            .or_else(|_| self.stop(run).map(drop));
        match ended {
            Ok(()) => done.message += &format!("; run {} has ended", run.id),
            Err(error) => done.warnings.push(error.message),
        }
        Ok(Done { run: Some(run.id.clone()), ..done })
    }

    fn set_archived(&mut self, observation: &Observation, key: &str, archived: bool) -> Result<Done> {
        let mut params = json!({"key": key, "archived": archived});
        if observation.state.generation() == Some(Generation::Sqlite) {
            let id = observation.state.entry(key).and_then(|entry| entry.session_id.clone());
            params["expectedSessionId"] = id.ok_or_else(|| Error::refused(format!("{key} has no session yet")))?.into();
        }
        self.client.call("sessions.patch", params)?;
        let state_name = if archived { "archived" } else { "unarchived" };
        self.wait_until(CONFIRM_TIMEOUT, |after| {
            after.state.entry(key).is_some() && is_archived(after, key) == archived
        })
        .map(|_| Done::with_message(format!("{state_name} {key}")))
        .map_err(|_| Error::failed(format!("the gateway agreed, but its files do not show {key} as {state_name}")))
    }
}

/// Whether the run has ended. `false` if the files that would list it could not be read.
pub(super) fn is_over(observation: &Observation, run: &Run) -> bool {
    let is_known = match &run.stop {
        StopMethod::Abort { .. } => {
            observation.state.entry(&run.session).is_some()
                || observation.state.agents.iter().all(|agent| agent.registry.is_some())
        }
        StopMethod::Cancel { job, .. } => observation.state.jobs_known || observation.state.shared.job(job).is_some(),
    };
    is_known && observation.runs.iter().all(|other| other.id != run.id)
}
