//! Carries out a plan over the gateway. A reply is not proof, so each step then watches the files.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::client::Client;
use super::plan::{Plan, is_archived};
use crate::model::{Done, Error, Result};
use crate::sources::openclaw::OpenClaw;
use crate::sources::openclaw::judge::{JudgedLock, Picture, Run, Stop};
use crate::sources::openclaw::state::{Generation, Job};

/// How long the files may take to show what the gateway said it did.
const SHOWS_IN: Duration = Duration::from_secs(20);
/// How long a run that has ended, or an answer of "no such run", may take to be followed by the rest.
const WINDS_UP_IN: Duration = Duration::from_secs(5);
const RETAKEN_IN: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub(super) struct Operator<'a> {
    pub source: &'a mut OpenClaw,
    pub client: Client,
}

impl Operator<'_> {
    pub fn carry_out(&mut self, picture: &Picture, plan: Plan) -> Result<Done> {
        match plan {
            Plan::Kill(run) => self.kill(picture, run),
            Plan::Archive { key, run } => self.archive(picture, &key, run),
            Plan::Unarchive { key } => self.set_archived(picture, &key, false),
            Plan::Fire { job, stuck: None } => self.fire(job),
            Plan::Fire { job, stuck: Some(run) } => {
                let ended = self.kill(picture, run)?;
                let fired = self.fire(job).map_err(Error::doing(format!("{}, but", ended.message)))?;
                let warnings = [ended.warnings, fired.warnings].concat();
                Ok(Done { message: format!("{}; {}", ended.message, fired.message), run: fired.run, warnings })
            }
        }
    }

    /// The first picture of which `holds` is true, or else the last one.
    fn watch(&mut self, patience: Duration, holds: impl Fn(&Picture) -> bool) -> Result<Picture, Box<Picture>> {
        let deadline = Instant::now() + patience;
        loop {
            match self.source.look() {
                // What can't be read shows nothing, not that something is gone.
                picture if picture.state.failure.is_none() && holds(&picture) => return Ok(picture),
                picture if Instant::now() >= deadline => return Err(picture.into()),
                _ => std::thread::sleep(LOOK_EVERY),
            }
        }
    }

    fn kill(&mut self, picture: &Picture, run: &Run) -> Result<Done> {
        let mut done = self.stop(run)?;
        for lock in picture.locks.iter().filter(|lock| lock.run() == Some(&run.id)) {
            match self.lock_after(lock) {
                None => done.message += "; its lock is released",
                // The next run's, of which `stop` has told.
                Some(later) if later.run().is_some() => {}
                Some(_) => {
                    done.warnings.push(format!("its lock {} is still there; unlock it if it stays", lock.file.name()))
                }
            }
        }
        Ok(done)
    }

    /// What is at a lock's path once the gateway has had time to release it.
    pub fn lock_after(&mut self, lock: &JudgedLock) -> Option<JudgedLock> {
        let find = |after: &Picture| after.locks.iter().find(|other| other.file.path == lock.file.path).cloned();
        for _ in 0..2 {
            if let Err(after) = self.watch(WINDS_UP_IN, |after| find(after).is_none()) {
                return find(&after);
            }
            // An aborted run drops its lock, and takes it once more to write its last lines.
            if self.watch(RETAKEN_IN, |after| find(after).is_some()).is_err() {
                return None;
            }
        }
        find(&self.source.look())
    }

    /// Ends a run, and returns once the files show that it is over.
    pub fn stop(&mut self, run: &Run) -> Result<Done> {
        let refusal = match &run.stop {
            Stop::Abort { run: id } => self.abort(run, id.as_deref())?,
            Stop::Cancel { job, task } => self.cancel(run, job, task.clone())?,
        };
        let patience = if refusal.is_some() { WINDS_UP_IN } else { SHOWS_IN };
        let (id, session) = (&run.id, &run.session);
        let (after, mut done) = match (self.watch(patience, |after| is_over(after, run)), refusal) {
            (Ok(after), None) => (after, Done::saying(format!("terminated run {id} of {session}"))),
            (Ok(after), Some(_)) => (after, Done::saying(format!("run {id} of {session} had ended by itself"))),
            (Err(_), Some(why)) => return Err(Error::failed(format!("run {id} was not stopped: {why}"))),
            (Err(_), None) => {
                let waited = patience.as_secs();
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
        // The id in the row is not always one that the gateway can abort by, so the session's key comes second.
        let aborted = (id.is_some() && self.abort_session(&run.session, id)?)
            || ((id.is_none() || !is_over(&self.source.look(), run)) && self.abort_session(&run.session, None)?);
        let why = "the gateway has no such run that it can abort; send /stop in that chat, or restart the gateway";
        Ok((!aborted).then(|| why.to_owned()))
    }

    /// Whether there was a run to abort.
    pub fn abort_session(&mut self, key: &str, run: Option<&str>) -> Result<bool> {
        let params = run.map_or_else(|| json!({"key": key}), |run| json!({"key": key, "runId": run}));
        Ok(self.client.call("sessions.abort", params)?["status"] == "aborted")
    }

    /// `None` if the gateway did it; else why not.
    fn cancel(&mut self, run: &Run, job: &str, task: Option<String>) -> Result<Option<String>> {
        let task = match task {
            Some(task) => Value::from(task),
            None => {
                let listed = self.client.call("tasks.list", json!({"status": "running"}))?;
                let started = run.started_at.unwrap_or_default().unix_ms();
                let is_it = |task: &&Value| task["sourceId"] == job && task["startedAt"].as_i64() >= Some(started);
                match listed["tasks"].as_array().into_iter().flatten().find(is_it) {
                    Some(task) => task["taskId"].clone(),
                    None => return Ok(Some("the gateway has no task for it; restart the gateway".to_owned())),
                }
            }
        };
        let reply = self.client.call("tasks.cancel", json!({"taskId": task, "reason": "terminated from unstuck"}))?;
        let why = self.client.reason_in(&reply).unwrap_or_else(|| "it has no such task".to_owned());
        Ok((reply["cancelled"] != true).then(|| format!("the gateway says: {why}")))
    }

    fn archive(&mut self, picture: &Picture, key: &str, run: Option<&Run>) -> Result<Done> {
        let mut done = self.set_archived(picture, key, true)?;
        let Some(run) = run else { return Ok(done) };
        // Archiving aborts a chat's run, but may leave a job's.
        let ended =
            self.watch(WINDS_UP_IN, |after| is_over(after, run)).map(drop).or_else(|_| self.stop(run).map(drop));
        match ended {
            Ok(()) => done.message += &format!("; run {} has ended", run.id),
            Err(error) => done.warnings.push(error.message),
        }
        Ok(Done { run: Some(run.id.clone()), ..done })
    }

    fn set_archived(&mut self, picture: &Picture, key: &str, archived: bool) -> Result<Done> {
        let mut params = json!({"key": key, "archived": archived});
        if picture.state.generation() == Some(Generation::Sqlite) {
            let id = picture.state.entry(key).and_then(|entry| entry.session_id.clone());
            params["expectedSessionId"] = id.ok_or_else(|| Error::refused(format!("{key} has no session yet")))?.into();
        }
        self.client.call("sessions.patch", params)?;
        let word = if archived { "archived" } else { "unarchived" };
        self.watch(SHOWS_IN, |after| after.state.entry(key).is_some() && is_archived(after, key) == archived)
            .map(|_| Done::saying(format!("{word} {key}")))
            .map_err(|_| Error::failed(format!("the gateway agreed, but its files do not show {key} as {word}")))
    }

    fn fire(&mut self, job: &Job) -> Result<Done> {
        let id = &job.id;
        let latest = |picture: &Picture| {
            picture.state.shared.job(id).and_then(|job| job.state.running_at.max(job.state.last_at))
        };
        // The mark of a run that was just ended goes a moment later.
        let is_free = |now: &Picture| now.state.shared.job(id).is_none_or(|job| job.state.running_at.is_none());
        let before = latest(&self.watch(WINDS_UP_IN, is_free).unwrap_or_else(|marked| *marked));
        let reply = self.client.call("cron.run", json!({"id": id, "mode": "force"}))?;
        if reply["enqueued"] != true && reply["ran"] != true {
            let why = self.client.reason_in(&reply).unwrap_or_else(|| "no reason given".to_owned());
            return Err(Error::refused(format!("the gateway did not run job {id}: {why}")));
        }
        let seen = self.watch(SHOWS_IN, |after| latest(after) > before);
        let Some((after, job)) = seen.as_ref().ok().and_then(|after| Some((after, after.state.shared.job(id)?))) else {
            let warnings = vec![format!("it was not seen to start within {}s", SHOWS_IN.as_secs())];
            return Ok(Done { warnings, ..Done::saying(format!("the gateway queued job {id}")) });
        };
        let message = match (job.state.running_at, job.state.last_run_status.as_deref()) {
            (Some(_), _) => format!("job {id} is running"),
            (None, Some("ok")) => format!("job {id} ran and succeeded"),
            (None, status) => {
                let why = after.state.settings.scrub(job.state.last_error.as_deref().or(status).unwrap_or_default());
                return Err(Error::failed(format!("job {id} started, and did not succeed: {why}")));
            }
        };
        Ok(Done { run: latest(after).map(|start| job.run_id(start)), ..Done::saying(message) })
    }
}

/// Only what could be read counts.
fn is_over(picture: &Picture, run: &Run) -> bool {
    let is_known = match &run.stop {
        Stop::Abort { .. } => {
            picture.state.entry(&run.session).is_some()
                || picture.state.agents.iter().all(|agent| agent.registry.is_some())
        }
        Stop::Cancel { job, .. } => picture.state.jobs_known || picture.state.shared.job(job).is_some(),
    };
    is_known && picture.runs.iter().all(|other| other.id != run.id)
}
