//! A row for each chat and for each job that has run.

use std::collections::{BTreeMap, HashMap};

use crate::model::{LastRun, RunRow, SessionRow, SessionState, Verb};
use crate::sources::hermes::act;
use crate::sources::hermes::runs::chats::{self, Turn};
use crate::sources::hermes::runs::{Run, Step, cron};
use crate::sources::hermes::state::State;
use crate::sources::hermes::state::sessions::{Session, Sessions};
use crate::sources::support::strings::one_line;

pub(super) fn rows(state: &State, runs: &[Run]) -> Vec<SessionRow> {
    let mut by_row = HashMap::<&str, &Run>::new();
    for run in runs {
        // `hermes cron run` can start a second run beside the first. A stuck one is shown, and else the older.
        let shown = by_row.entry(&run.row).or_insert(run);
        if shown.verdict.is_none() && run.verdict.is_some() {
            *shown = run;
        }
    }
    let mut rows = Vec::new();
    let mut jobs: BTreeMap<&str, Option<&Session>> =
        state.executions.0.keys().map(|job| (job.as_str(), None)).collect();
    if let Some(sessions) = state.sessions.as_deref() {
        for session in sessions.all.iter().filter(|session| !session.is_continued) {
            match sessions.job_of(session) {
                Some(job) => drop(jobs.insert(job, Some(session))),
                None => rows.push(chat_row(state, sessions, session)),
            }
        }
    }
    rows.extend(jobs.into_iter().map(|(job, latest)| job_row(state, job, latest)));
    for row in &mut rows {
        if let Some(run) = by_row.get(row.name.as_str()) {
            row.reason = run.verdict.as_ref().and_then(|limit| limit.reason());
            // Hermes's archive only hides a session, so a run in one still counts.
            row.state = if row.reason.is_some() { SessionState::Stuck } else { SessionState::Live };
            row.run = Some(Box::new(run_row(state, run, runs)));
            row.warning = None;
        }
    }
    rows
}

fn chat_row(state: &State, sessions: &Sessions, session: &Session) -> SessionRow {
    let name = sessions.row_name(session);
    let chat_name = session.chat_name.as_ref().filter(|_| session.key.as_deref() == Some(name));
    let title = sessions.lineage(session).find_map(|part| part.title.as_ref()).or(chat_name);
    let mut row = SessionRow {
        source: state.spec.name.clone(),
        name: name.to_owned(),
        title: title.map(|title| one_line(title)),
        state: if session.is_archived { SessionState::Archived } else { SessionState::Cold },
        ..SessionRow::default()
    };
    match chats::latest_turn(state, sessions, session) {
        Some(Turn::Ended(last)) => row.last_run = Some(last),
        Some(Turn::Open { .. }) => {
            row.warning = Some("its last turn has no end on record: it hangs, or was cut off".into())
        }
        None => {}
    }
    row
}

fn job_row(state: &State, job: &str, latest: Option<&Session>) -> SessionRow {
    // A job that was removed leaves its name in the titles of its sessions, as in `Feed sync · Jan 02 03:04`.
    let past_title = || Some(one_line(latest?.title.as_ref()?.rsplit_once(" · ")?.0));
    let last_run = state.executions.of(job).iter().rev().find_map(|execution| {
        let outcome = cron::outcome(state, execution)?;
        Some(LastRun {
            id: execution.id.clone(),
            outcome,
            exit_code: None,
            ended_at: execution.ended_at,
            warning: None,
        })
    });
    SessionRow {
        source: state.spec.name.clone(),
        name: cron::row_name(job),
        title: state.jobs.get(job).and_then(|job| job.title()).or_else(past_title),
        last_run,
        ..SessionRow::default()
    }
}

fn run_row(state: &State, run: &Run, runs: &[Run]) -> RunRow {
    let quiet = state.now.since(run.signs.progress_at);
    let verdict = run.verdict.as_ref();
    let holder = run.behind.and_then(|position| runs.get(position));
    let needs_person = run.needs_person();
    let why_unkillable = act::script_to_end(run, runs).err().map(|error| error.message);
    RunRow {
        id: run.id.clone(),
        pid: match &run.step {
            Step::Script { roots, is_shared: false } => roots.first().map(|root| root.pid).or(run.pid),
            _ => run.pid,
        },
        registered: true,
        reminder: run.cron.map(|cron| cron.job_id.to_owned()),
        age_ms: Some(state.now.since(run.started_at)),
        quiet_ms: Some(quiet),
        value_ms: verdict.map(|_| quiet),
        limit_ms: verdict.and_then(|limit| limit.allowed.finite()),
        cause: verdict.and_then(|limit| limit.cause),
        detail: verdict.and_then(|limit| limit.detail.clone()),
        left_running: why_unkillable.clone().filter(|_| verdict.is_some()),
        waiting_for: match holder {
            Some(holder) => Some(format!("{}'s run to end", holder.label())),
            None => needs_person.then(|| "a person".to_owned()),
        },
        needs_person,
        note: activity(run),
        last_line: run.signs.retry.as_ref().map(|(_, error)| error.clone()).or_else(|| activity(run)),
        cannot: why_unkillable.map(|why| (Verb::Kill.to_string(), why)).into_iter().collect(),
        ..RunRow::default()
    }
}

fn activity(run: &Run) -> Option<String> {
    match &run.step {
        Step::Model { .. } => Some("asking the model".to_owned()),
        Step::Tools(_) => run.signs.inside.clone(),
        Step::Script { .. } => Some(one_line(&format!("script {}", run.cron?.job?.script.as_ref()?))),
        Step::Starting | Step::Unknown => None,
    }
}
