//! How one cron run holds up the others.
//!
//! The agent runs of a gateway share a lock. A job with a `workdir` needs it alone, so it waits for every run before
//! it, and every later run waits behind that one. Hermes calls them all `running`, but one that waits has no session.

use super::{Run, Step};
use crate::sources::hermes::state::State;

/// Sets what each waiting run is behind. A run that waits is not stuck, however long that takes.
pub(super) fn link(runs: &mut [Run]) {
    let links: Vec<_> = runs.iter().map(|run| holder(run, runs)).collect();
    for (run, behind) in runs.iter_mut().zip(links).filter(|(_, behind)| behind.is_some()) {
        run.behind = behind;
        run.verdict = None;
    }
}

/// A run whose wait has just ended needs a moment to make its session, so its silence counts from that end.
pub(super) fn credit_past_waits(state: &State, runs: &mut [Run]) {
    for run in runs.iter_mut().filter(|run| matches!(run.step, Step::Starting)) {
        let before = state.executions.0.values().flatten().filter(|other| other.claimed_at <= run.signs.progress_at);
        run.signs.excused_until = before.filter_map(|other| other.ended_at).fold(run.signs.excused_until, Ord::max);
    }
}

/// The run at the head of the queue. Of several, a stuck one is to blame, and else the oldest.
fn holder(run: &Run, runs: &[Run]) -> Option<usize> {
    let has_thread = run.cron?.execution.started_at.is_some();
    let beside = || runs.iter().enumerate().filter(|(_, other)| other.cron.is_some() && other.pid == run.pid);
    let has_workdir = |run: &Run| run.cron.and_then(|cron| cron.job).is_some_and(|job| job.workdir.is_some());
    let is_queued = !has_thread || beside().any(|(_, other)| has_workdir(other));
    if !matches!(run.step, Step::Starting) || !is_queued {
        return None;
    }
    // A script takes no lock, but it does take a thread, and jobs with a `workdir` have one between them.
    let takes_thread = |other: &Run| !has_thread && has_workdir(other) == has_workdir(run);
    let holds_up =
        |other: &Run| other.session.is_some() || (takes_thread(other) && !matches!(other.step, Step::Starting));
    let holders = beside().filter(|(_, other)| holds_up(other));
    holders.min_by_key(|(_, other)| (other.verdict.is_none(), other.started_at)).map(|(position, _)| position)
}
