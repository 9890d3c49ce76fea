//! One session's past runs and the end of its transcript.

use super::analysis::Observation;
use super::state::{self, Entry};
use crate::model::{Detail, LastRun, PastRun, Result, Timestamp};

const MAX_RUNS: usize = 20;

pub(super) fn of(observation: &Observation, session: &str) -> Result<Detail> {
    let key = observation.session_named(session)?;
    Ok(Detail { runs: past_runs(observation, &key), output: output(observation, &key)?, ..Detail::default() })
}

fn output(observation: &Observation, key: &str) -> Result<Vec<String>> {
    let state = &observation.state;
    let Some((agent, entry)) = state.find(key) else { return Ok(Vec::new()) };
    // The row of a cron run in the JSON generation names no transcript, but its lock does.
    let locked = observation.locks.iter().find(|lock| lock.session.as_deref() == Some(key));
    let Some(file) = entry.transcript().or_else(|| locked.map(|lock| lock.file.transcript.clone())) else {
        return Ok(Vec::new());
    };
    let messages = state::tail(agent, entry.session_id.as_deref(), &file)?;
    Ok(messages.iter().map(|message| state.settings.redact(message)).collect())
}

fn past_runs(observation: &Observation, key: &str) -> Vec<PastRun> {
    let state = &observation.state;
    let jobs = state.shared.jobs.iter().filter(|job| job.session(&state.settings) == key);
    let of_jobs =
        jobs.flat_map(|job| state.shared.tasks_of(job).map(move |task| (job, task))).filter_map(|(job, task)| {
            let id = job.run_id(task.started_at?);
            let last =
                LastRun { id, outcome: task.outcome()?, exit_code: None, ended_at: task.ended_at, warning: None };
            let why = task.error.as_ref().map(|error| state.settings.redact(error));
            Some(PastRun { reminder: Some(job.id.clone()), why, ..to_past_run(last, task.started_at) })
        });
    let mut runs: Vec<_> = of_jobs.collect();
    if runs.is_empty() {
        let own = |entry: &Entry| Some(to_past_run(observation.last_run(entry)?, entry.started_at));
        runs.extend(state.entry(key).and_then(own));
    }
    runs.sort_by_key(|run| std::cmp::Reverse(run.started_at));
    runs.truncate(MAX_RUNS);
    runs
}

fn to_past_run(last: LastRun, started_at: Option<Timestamp>) -> PastRun {
    PastRun {
        id: last.id,
        outcome: last.outcome,
        exit_code: None,
        signal: None,
        started_at,
        ended_at: last.ended_at,
        duration_ms: last.ended_at.zip(started_at).map(|(end, start)| end.since(start)),
        reminder: None,
        why: None,
        agent: None,
        next: None,
        warning: None,
        processes: Vec::new(),
    }
}
