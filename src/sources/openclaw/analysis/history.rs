//! How the ended runs of a session or a job went, and which of them keep a row.

use std::collections::HashMap;

use super::{Observation, retention, runs};
use crate::model::{LastRun, Millis, Outcome};
use crate::sources::openclaw::keys;
use crate::sources::openclaw::state::{Entry, Job, Status, Task, is_cancellation};

impl Observation {
    pub fn last_run(&self, entry: &Entry) -> Option<LastRun> {
        let outcome = match entry.status {
            _ if entry.is_running() && self.run_in(&entry.key).is_some() => return None,
            _ if entry.is_running() => Outcome::Lost,
            None => return self.last_run_of_job(&entry.key),
            // It has handed over to its subagents.
            Some(Status::Running) => return None,
            Some(Status::Interrupted) => Outcome::Lost,
            Some(Status::Done) => Outcome::Succeeded,
            Some(Status::Failed) => Outcome::Failed,
            Some(Status::Killed) => Outcome::Terminated,
            Some(Status::Timeout) => Outcome::TimedOut,
            Some(Status::Other) => Outcome::Unknown,
        };
        let ended_at = entry.ended_at.filter(|_| outcome != Outcome::Lost);
        let id = self.id_of_job_run(entry).unwrap_or_else(|| runs::chat_run_id(entry));
        Some(LastRun { id, outcome, exit_code: None, ended_at, warning: None })
    }

    /// The id that a session's latest run had in flight, if it was a job's.
    fn id_of_job_run(&self, entry: &Entry) -> Option<String> {
        let job = self.job_of(&entry.key)?;
        let start = entry.started_at?;
        let task = self.state.shared.tasks_of(job).find(|task| task.started_at.is_some_and(|at| at <= start))?;
        task.ended_at.is_none_or(|end| start <= end).then_some(job.run_id(task.started_at?))
    }

    /// A job's own row has no status, so its last run comes from the job's state and tasks.
    fn last_run_of_job(&self, key: &str) -> Option<LastRun> {
        let job = self.job_of(key).filter(|job| job.session(&self.state.settings) == key)?;
        self.marked_run_of(job).or_else(|| self.recorded_run_of(job))
    }

    /// A run that is over, although its job is still marked as running.
    fn marked_run_of(&self, job: &Job) -> Option<LastRun> {
        let marked_at = job.state.running_at.filter(|_| self.run_of(job).is_none())?;
        let task = self.state.shared.current_task(job);
        let answered = self.state.answered_jobs.contains(&job.id).then_some(Outcome::Succeeded);
        let lost = self.is_abandoned(job).then_some(Outcome::Lost);
        let outcome = task.and_then(|task| task.outcome()).or(answered).or(lost)?;
        let id = job.run_id(task.and_then(|task| task.started_at).unwrap_or(marked_at));
        Some(LastRun { id, outcome, exit_code: None, ended_at: task.and_then(|task| task.ended_at), warning: None })
    }

    fn recorded_run_of(&self, job: &Job) -> Option<LastRun> {
        let start = job.state.last_at?;
        let task =
            self.state.shared.tasks_of(job).find(|task| (Some(start)..=job.last_end()).contains(&task.started_at));
        let outcome = task.and_then(|task| task.outcome()).or(match job.state.last_run_status.as_deref() {
            Some("ok") => Some(Outcome::Succeeded),
            Some("error") if job.state.last_error.as_deref().is_some_and(is_cancellation) => Some(Outcome::Terminated),
            Some("error") => Some(Outcome::Failed),
            _ => None,
        })?;
        let ended_at = job.state.last_duration_ms.map(|took| start + Millis(took));
        Some(LastRun { id: job.run_id(start), outcome, exit_code: None, ended_at, warning: None })
    }

    /// The entries that get a row. A job's row stands for all its runs, and without one its latest run does.
    pub(super) fn listed_entries(&self) -> impl Iterator<Item = &Entry> {
        let mut latest = HashMap::<&str, &Entry>::new();
        for (base, entry) in self.state.entries().filter_map(|it| Some((keys::own_base_of_run(&it.key)?, it))) {
            let known = latest.entry(base).or_insert(entry);
            if entry.updated_at > known.updated_at {
                *known = entry;
            }
        }
        latest.retain(|base, _| self.state.entry(base).is_none() && self.run_in(base).is_none());
        self.state.entries().filter(move |entry| {
            let Some(base) = keys::own_base_of_run(&entry.key) else { return true };
            let needs_row = self.run_in(&entry.key).is_some()
                || latest.get(base).is_some_and(|latest| latest.key == entry.key)
                || self.locks.iter().any(|lock| lock.session.as_ref() == Some(&entry.key))
                || retention::warning(self, entry, false).is_some();
            needs_row && self.runs.iter().all(|run| run.merged_key.as_ref() != Some(&entry.key))
        })
    }

    /// A job's failures in a row, and the cause of the latest. Runs that an operator ended are left out.
    pub(super) fn failures(&self, job: &Job) -> (Option<u64>, Option<String>) {
        let state = &job.state;
        let counted = usize::try_from(state.consecutive_errors.unwrap_or(0)).unwrap_or(usize::MAX);
        // A task ends before its job's state counts it.
        let is_counted = |task: &&Task| task.outcome().is_some() && task.started_at <= job.last_end();
        let tasks: Vec<_> = self.state.shared.tasks_of(job).filter(is_counted).take(counted).collect();
        let is_cancelled = |task: &&Task| task.outcome() == Some(Outcome::Terminated);
        let latest_is_cancelled =
            tasks.first().is_some_and(is_cancelled) || state.last_error.as_deref().is_some_and(is_cancellation);
        let cancelled = tasks.iter().copied().filter(is_cancelled).count().max(latest_is_cancelled.into());
        // The SQLite generation clears the error when the next run starts.
        let error = if latest_is_cancelled || state.last_error.is_none() {
            tasks
                .iter()
                .skip(latest_is_cancelled.into())
                .find(|task| !is_cancelled(task))
                .and_then(|task| task.error.clone())
        } else {
            state.last_error.as_ref().map(|error| match &state.last_diagnostic_summary {
                Some(said) if said.contains(error) => said.clone(),
                Some(said) if !error.contains(said) => format!("{said} ({error})"),
                _ => error.clone(),
            })
        };
        let streak = state.consecutive_errors.map(|errors| errors.saturating_sub(cancelled as u64));
        (streak, error.map(|error| self.state.settings.redact(&error)))
    }
}
