//! The page of one session: its messages, its processes and its past runs.

use std::path::Path;

use super::runs::{Run, cron};
use super::state::State;
use super::state::executions::Execution;
use super::state::messages;
use crate::model::{Detail, Error, PastRun, Result};
use crate::sources::support::files;

const PAST_RUNS: usize = 20;
const OUTPUT_BYTES: u64 = 16 << 10;

pub(super) fn of(row: &str, state: &State, runs: &[Run]) -> Result<Detail> {
    let job = cron::job_of_row(row);
    let run = runs.iter().find(|run| run.row == row);
    let latest = state.sessions.as_deref().and_then(|sessions| {
        let mut newest_first = sessions.all.iter().rev();
        newest_first.find(|it| if job.is_some() { sessions.job_of(it) == job } else { sessions.row_name(it) == row })
    });
    let executions = job.map(|job| state.executions.of(job)).unwrap_or_default();
    if latest.is_none() && executions.is_empty() {
        return Err(Error::not_found(format!("{} has no session {row:?}", state.spec.name)));
    }
    let output = match (run.map_or(latest, |run| run.session), job) {
        (Some(session), _) => messages::transcript(&state.spec.path.join("state.db"), &session.id),
        (None, Some(job)) if run.is_none() => saved_output(&state.spec.path, job),
        (None, _) => Ok(Vec::new()),
    };
    Ok(Detail {
        cwd: job.and_then(|job| state.jobs.get(job)?.workdir.clone()),
        runs: executions
            .iter()
            .rev()
            .filter_map(|execution| past_run(state, job?, execution))
            .take(PAST_RUNS)
            .collect(),
        output: output.unwrap_or_else(|error| vec![error.message]),
        processes: run.map(|run| run.processes.clone()).unwrap_or_default(),
        ..Detail::default()
    })
}

/// The end of what the job's latest run printed. Hermes saves it when the run ends, in a file named by the time.
fn saved_output(home: &Path, job: &str) -> Result<Vec<String>> {
    let folder = files::list(&home.join("cron/output"))?.into_iter().find(|it| it.file_name() == Some(job.as_ref()));
    let latest = folder.map(|folder| files::list(&folder)).transpose()?.and_then(|mut files| files.pop());
    latest.map_or(Ok(Vec::new()), |path| files::last_lines(&path, OUTPUT_BYTES))
}

fn past_run(state: &State, job: &str, execution: &Execution) -> Option<PastRun> {
    Some(PastRun {
        id: execution.id.clone(),
        outcome: cron::outcome(state, execution)?,
        exit_code: None,
        signal: None,
        started_at: Some(execution.claimed_at),
        ended_at: execution.ended_at,
        duration_ms: execution.ended_at.map(|end| end.since(execution.claimed_at)),
        reminder: Some(job.to_owned()),
        why: execution.error.clone(),
        agent: None,
        next: None,
        warning: None,
        processes: Vec::new(),
    })
}
