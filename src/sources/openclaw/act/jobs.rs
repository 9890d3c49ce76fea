//! The gateway's calls for cron jobs: run one, pause or resume it, and cancel its run.

use serde_json::{Value, json};

use super::executor::{CLEANUP_TIMEOUT, CONFIRM_TIMEOUT, Executor, is_over};
use crate::model::{Done, Error, Result};
use crate::sources::openclaw::analysis::{Observation, Run};
use crate::sources::openclaw::state::{CANCEL_REASON, Job};

impl Executor<'_> {
    pub fn fire(&mut self, job: &Job) -> Result<Done> {
        let id = &job.id;
        let name = job.title();
        let latest = |observation: &Observation| {
            observation.state.shared.job(id).and_then(|job| job.state.running_at.max(job.state.last_at))
        };
        // A job stays marked as running for a moment after its run is ended.
        let is_free = |now: &Observation| now.state.shared.job(id).is_none_or(|job| job.state.running_at.is_none());
        let before = latest(&self.wait_until(CLEANUP_TIMEOUT, is_free).unwrap_or_else(|marked| *marked));
        let reply = self.client.call("cron.run", json!({"id": id, "mode": "force"}))?;
        if reply["enqueued"] != true && reply["ran"] != true {
            let why = self.client.reason_in(&reply).unwrap_or_else(|| "no reason given".to_owned());
            return Err(Error::refused(format!("the gateway did not run job {name}: {why}")));
        }
        let started = self.wait_until(CONFIRM_TIMEOUT, |after| latest(after) > before);
        let Some((after, job)) = started.as_ref().ok().and_then(|after| Some((after, after.state.shared.job(id)?)))
        else {
            let warnings = vec![format!("it was not seen to start within {}s", CONFIRM_TIMEOUT.as_secs())];
            return Ok(Done { warnings, ..Done::with_message(format!("the gateway queued job {name}")) });
        };
        let message = match (job.state.running_at, job.state.last_run_status.as_deref()) {
            (Some(_), _) => format!("job {name} is running"),
            (None, Some("ok")) => format!("job {name} ran and succeeded"),
            (None, status) => {
                let why = after.state.settings.redact(job.state.last_error.as_deref().or(status).unwrap_or_default());
                return Err(Error::failed(format!("job {name} started, and did not succeed: {why}")));
            }
        };
        Ok(Done { run: latest(after).map(|start| job.run_id(start)), ..Done::with_message(message) })
    }

    pub fn set_paused(&mut self, job: &Job, paused: bool, ends: Option<&Run>) -> Result<Done> {
        let name = job.title();
        let state_name = if paused { "paused" } else { "resumed" };
        self.client.call("cron.update", json!({"id": job.id, "patch": {"enabled": !paused}}))?;
        let is_done = |after: &Observation| after.state.shared.job(&job.id).is_some_and(|it| it.is_paused() == paused);
        self.wait_until(CONFIRM_TIMEOUT, is_done).map_err(|_| {
            Error::failed(format!("the gateway agreed, but its files do not show job {name} as {state_name}"))
        })?;
        let mut done = Done::with_message(format!("{state_name} job {name}"));
        if let Some(run) = ends {
            match self.wait_until(CLEANUP_TIMEOUT, |after| is_over(after, run)) {
                Ok(_) => done.message += &format!("; run {} has ended", run.id),
                Err(_) => done.warnings.push(format!("run {} goes on", run.id)),
            }
        }
        Ok(done)
    }

    /// `None` if the gateway did it; else why not.
    pub fn cancel(&mut self, run: &Run, job: &str, task: Option<String>) -> Result<Option<String>> {
        let task = match task {
            Some(task) => Value::from(task),
            None => {
                let Some(listed) = self.client.call_if_known("tasks.list", json!({"status": "running"}))? else {
                    return self.cancel_without_tasks(run, job);
                };
                let started = run.started_at.unwrap_or_default().unix_ms();
                let matches_run =
                    |task: &&Value| task["sourceId"] == job && task["startedAt"].as_i64() >= Some(started);
                match listed["tasks"].as_array().into_iter().flatten().find(matches_run) {
                    Some(task) => task["taskId"].clone(),
                    None => return Ok(Some("the gateway has no task for it; restart the gateway".to_owned())),
                }
            }
        };
        let Some(reply) =
            self.client.call_if_known("tasks.cancel", json!({"taskId": task, "reason": CANCEL_REASON}))?
        else {
            return self.cancel_without_tasks(run, job);
        };
        let why = self.client.reason_in(&reply).unwrap_or_else(|| "it has no such task".to_owned());
        Ok((reply["cancelled"] != true).then(|| format!("the gateway says: {why}")))
    }

    /// Releases without `tasks.*` calls can abort the run's own session. A job's shared session is left alone, since a
    /// chat may be running in it.
    fn cancel_without_tasks(&mut self, run: &Run, job: &str) -> Result<Option<String>> {
        let is_for_jobs = run.session.contains(":cron:");
        for key in run.merged_key.iter().chain(is_for_jobs.then_some(&run.session)) {
            if self.abort_session(key, None)? {
                return Ok(None);
            }
        }
        Ok(Some(format!("this OpenClaw can't cancel it directly; pause job {job}, which ends its run, and resume it")))
    }
}
