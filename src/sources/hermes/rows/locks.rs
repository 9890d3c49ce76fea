//! Rows for the claims on jobs, the locks on sessions, and the lock that cron runs queue for.

use serde_json::Value;

use crate::model::{Liveness, LockRow, LockState, Millis, Timestamp};
use crate::os;
use crate::sources::hermes::runs::{Run, cron};
use crate::sources::hermes::state::jobs::Job;
use crate::sources::hermes::state::{State, from_iso};
use crate::sources::support::strings::{digest, one_line};

const FIRE_CLAIM_LAPSES: Millis = Millis::secs(300);
const RUN_CLAIM_LAPSES: Millis = Millis::secs(1800);

/// A claim that has lapsed blocks nothing, so it has no row.
pub(super) fn rows(state: &State, runs: &[Run]) -> Vec<LockRow> {
    let claims = state.jobs.all.iter().flat_map(|job| {
        let claims = [("fire", &job.fire_claim, FIRE_CLAIM_LAPSES), ("run", &job.run_claim, RUN_CLAIM_LAPSES)];
        claims.into_iter().filter_map(move |(kind, claim, lapses)| job_claim(job, kind, claim, lapses, state, runs))
    });
    claims.chain(session_locks(state, runs)).chain(queue(state, runs)).collect()
}

fn job_claim(job: &Job, kind: &str, claim: &Value, lapses: Millis, state: &State, runs: &[Run]) -> Option<LockRow> {
    let taken_at = from_iso(claim["at"].as_str()?)?;
    let holder = claim["by"].as_str().unwrap_or_default();
    // As in `host:4242`. A pid on another host says nothing here.
    let pid = holder.strip_prefix(&format!("{}:", os::hostname())).and_then(|pid| pid.split(':').next()?.parse().ok());
    let row = cron::row_name(&job.id);
    let run = runs.iter().find(|run| run.row == row && (pid.is_none() || run.pid == pid));
    let lock = lock(format!("{kind}-claim:{}", job.id), holder, pid, run, (taken_at, taken_at + lapses), state)?;
    Some(LockRow { session: (!state.executions.of(&job.id).is_empty()).then_some(row), ..lock })
}

fn session_locks<'a>(state: &'a State, runs: &'a [Run]) -> impl Iterator<Item = LockRow> {
    state.sessions.iter().flat_map(move |sessions| {
        sessions.locks.iter().filter_map(move |held| {
            let session = sessions.get(&held.session);
            let row =
                session.map(|it| sessions.job_of(it).map_or_else(|| sessions.row_name(it).into(), cron::row_name));
            let run = runs.iter().find(|run| Some(&run.row) == row.as_ref());
            // As in `pid=4242:tid=…`.
            let pid = held.holder.strip_prefix("pid=").and_then(|rest| rest.split(':').next()?.parse().ok());
            let name = one_line(&format!("{}:{}", held.kind, held.session));
            Some(LockRow {
                session: row,
                ..lock(name, &held.holder, pid, run, (held.taken_at, held.lapses_at), state)?
            })
        })
    })
}

fn lock(
    name: String,
    holder: &str,
    pid: Option<u32>,
    run: Option<&Run>,
    (taken_at, lapses_at): (Timestamp, Timestamp),
    state: &State,
) -> Option<LockRow> {
    let gateway = &state.gateway;
    // The pids of a gateway in a container are not ours, and a gateway that is not up explains what it left behind.
    let is_judged = run.is_none() && gateway.is_up() && gateway.process.is_some();
    let is_orphaned = is_judged && pid.is_some_and(|pid| os::identify(pid) == Err(Liveness::Dead));
    (lapses_at > state.now).then(|| LockRow {
        source: state.spec.name.clone(),
        name,
        run: run.map(|run| run.id.clone()),
        pid,
        state: if is_orphaned { LockState::Orphaned } else { LockState::Held },
        age_ms: Some(state.now.since(taken_at)),
        max_hold_ms: Some(lapses_at.since(taken_at)),
        lease: Some(digest(holder, 6)),
        note: is_orphaned.then(|| format!("its holder is gone; it lapses by itself at {lapses_at}")),
        ..LockRow::default()
    })
}

/// The lock is in the gateway's memory, and shows only while runs wait for it.
fn queue(state: &State, runs: &[Run]) -> Option<LockRow> {
    let holder = runs.get(runs.iter().find_map(|run| run.behind)?)?;
    Some(LockRow {
        source: state.spec.name.clone(),
        name: "cron-queue".to_owned(),
        session: Some(holder.row.clone()),
        run: Some(holder.id.clone()),
        pid: holder.pid,
        age_ms: Some(state.now.since(holder.started_at)),
        waiters: u32::try_from(runs.iter().filter(|run| run.behind.is_some()).count()).ok(),
        ..LockRow::default()
    })
}
