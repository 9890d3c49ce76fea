//! The runs of cron jobs, each with its session or its script.

use super::commands::Children;
use super::{Cron, Run, Signs, Step, chats};
use crate::model::{Liveness, Millis, Outcome, ProcessId, Timestamp};
use crate::sources::hermes::state::State;
use crate::sources::hermes::state::executions::Execution;
use crate::sources::hermes::state::sessions::{Session, Sessions};
use crate::sources::support::system::{expand, user_home};

const ROW_PREFIX: &str = "cron:";
/// The kernel's start time of a process is this exact, at worst.
const SLACK: Millis = Millis::secs(2);

/// All the runs of a job share one row, though Hermes gives each a session of its own.
pub fn row_name(job: &str) -> String {
    format!("{ROW_PREFIX}{job}")
}

pub fn job_of_row(row: &str) -> Option<&str> {
    row.strip_prefix(ROW_PREFIX)
}

/// `None` while it is in flight.
pub fn outcome(state: &State, execution: &Execution) -> Option<Outcome> {
    execution.outcome.or_else(|| (host(state, execution) == Err(Liveness::Dead)).then_some(Outcome::Lost))
}

fn host(state: &State, execution: &Execution) -> Result<ProcessId, Liveness> {
    let gateway = &state.gateway;
    match execution.owner {
        owner if owner == gateway.recorded && gateway.running == Some(true) => {
            gateway.process.clone().ok_or(Liveness::Unknown)
        }
        Some(owner) => owner.find(),
        None => Err(Liveness::Dead),
    }
}

/// Oldest first.
pub(super) fn runs<'a>(state: &'a State, children: &mut Children) -> Vec<Run<'a>> {
    let mut runs: Vec<Run> = Vec::new();
    for (job_id, executions) in &state.executions.0 {
        for execution in executions.iter().filter(|execution| outcome(state, execution).is_none()) {
            let cron = Cron { job_id, job: state.jobs.get(job_id), execution };
            let session = state.sessions.as_deref().and_then(|sessions| session_of(sessions, cron, &runs));
            let host = host(state, execution).ok();
            let started_at = execution.started_at.unwrap_or(execution.claimed_at);
            let (step, signs) = match state.sessions.as_deref().zip(session) {
                Some((sessions, session)) => chats::step(state, sessions, session, started_at),
                None => (step_without_session(state, cron, host.as_ref(), children), Signs::since(started_at)),
            };
            runs.push(Run {
                id: execution.id.clone(),
                row: row_name(job_id),
                cron: Some(cron),
                session,
                pid: execution.owner.map(|owner| owner.pid),
                host,
                started_at: execution.claimed_at,
                step,
                signs,
                behind: None,
                verdict: None,
                processes: Vec::new(),
            });
        }
    }
    // With the sessions unreadable, an agent's progress is too.
    if state.sessions.is_none() {
        let agents = runs.iter_mut().filter(|run| !matches!(run.step, Step::Script { .. }));
        agents.for_each(|run| run.signs.excused_until = state.now);
    }
    runs.sort_by_key(|run| run.started_at);
    mark_shared_scripts(&mut runs);
    runs
}

/// No column joins the two. It is the job's first session since the run began that no other run has, and one that is
/// still open comes first.
fn session_of<'a>(sessions: &'a Sessions, cron: Cron, earlier: &[Run]) -> Option<&'a Session> {
    let first = sessions.all.partition_point(|session| session.started_at < cron.execution.claimed_at);
    let is_free = |session: &Session| !earlier.iter().any(|run| run.session.is_some_and(|it| it.id == session.id));
    let since = sessions.all.get(first..).filter(|_| cron.execution.started_at.is_some())?.iter();
    since
        .filter(|session| !session.is_continued && sessions.job_of(session) == Some(cron.job_id) && is_free(session))
        .min_by_key(|session| session.ended_at.is_some())
}

fn step_without_session(state: &State, cron: Cron, host: Option<&ProcessId>, children: &mut Children) -> Step {
    let Some(started_at) = cron.execution.started_at else { return Step::Starting };
    let Some(job) = cron.job else { return Step::Unknown };
    let roots =
        job.script.as_deref().zip(host).map(|(script, host)| scripts(state, script, started_at, host, children));
    match roots.unwrap_or_default() {
        roots if job.is_script_only() || !roots.is_empty() => Step::Script { is_shared: roots.len() > 1, roots },
        _ if state.sessions.is_none() => Step::Unknown,
        _ => Step::Starting,
    }
}

/// The children of `host` that run this script, and began no earlier than the run.
fn scripts(state: &State, script: &str, since: Timestamp, host: &ProcessId, children: &mut Children) -> Vec<ProcessId> {
    let home = user_home(&|key| std::env::var(key).ok());
    let Ok(path) = state.spec.path.join("scripts").join(expand(script, home.as_deref())).canonicalize() else {
        return Vec::new();
    };
    let runs_it = |argv: &[String]| matches!(argv, [_, file] if path == std::path::Path::new(file));
    let children = children.of(host).iter().filter(|child| child.started_at + SLACK >= since && runs_it(&child.argv));
    children.map(|child| child.id.clone()).collect()
}

/// Two jobs may run one script, and nothing in a process says which job it belongs to.
fn mark_shared_scripts(runs: &mut [Run]) {
    let roots_of = |run: &Run| if let Step::Script { roots, .. } = &run.step { roots.clone() } else { Vec::new() };
    let all: Vec<ProcessId> = runs.iter().flat_map(roots_of).collect();
    for run in runs {
        if let Step::Script { roots, is_shared } = &mut run.step {
            *is_shared |= roots.iter().any(|root| all.iter().filter(|other| *other == root).count() > 1);
        }
    }
}
