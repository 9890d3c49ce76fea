//! A reminder's row for each cron job.

use crate::model::{Millis, Outcome, ReminderRow, Slot, SlotResult, Timestamp};
use crate::sources::hermes::runs::{Run, cron};
use crate::sources::hermes::state::State;
use crate::sources::hermes::state::executions::{self, Execution};
use crate::sources::hermes::state::jobs::Job;
use crate::sources::support::strings::one_line;

const RECENT_SLOTS: usize = 24;
/// The scheduler wakes once a minute, so a healthy fire can be that late.
const TICK: Millis = Millis::secs(60);
const OVERDUE_AFTER: Millis = Millis::secs(150);

pub(super) fn row(job: &Job, state: &State, runs: &[Run]) -> ReminderRow {
    let executions = state.executions.of(&job.id);
    let holds_guard = |run: &&Run| run.cron.is_some_and(|it| it.job_id == job.id && !it.execution.is_direct);
    let guard = runs.iter().find(holds_guard);
    let blocker = guard.map(|run| run.behind.and_then(|position| runs.get(position)).unwrap_or(run));
    let skips = Skips::of(job, state, guard);
    let late_ms = lateness(job, state).filter(|_| guard.is_none());
    let (failures, last_error) = failures(job, state);
    ReminderRow {
        source: state.spec.name.clone(),
        name: job.id.clone(),
        title: job.title(),
        session: (!executions.is_empty()).then(|| cron::row_name(&job.id)),
        schedule: job.schedule_text(),
        paused: job.is_paused(),
        fired: job.completed_runs().map(|completed| completed.saturating_add(guard.is_some().into())),
        next_at: job.next_at(),
        skipped_duplicates: Some(skips.total),
        skip_streak: Some(if state.gateway.is_up() { skips.streak } else { 0 }),
        skips_derived: skips.is_derived,
        // With the gateway stopped on purpose, a failure from before is no longer news.
        failure_streak: (state.gateway.running != Some(false) || state.gateway.outage.is_some()).then_some(failures),
        blocked_by: blocker.map(|run| run.id.clone()),
        guard_age_ms: guard.map(|run| state.now.since(run.started_at)),
        overdue: late_ms.is_some(),
        late_ms,
        last_error,
        warning: warning(job, state, guard.and_then(|run| runs.get(run.behind?)), late_ms.is_some()),
        recent: recent(state, executions, skips.logged),
        ..ReminderRow::default()
    }
}

/// Hermes keeps no count of skipped fires.
struct Skips<'a> {
    logged: &'a [Timestamp],
    total: u64,
    streak: u64,
    is_derived: bool,
}

impl<'a> Skips<'a> {
    fn of(job: &Job, state: &'a State, guard: Option<&Run>) -> Self {
        // The log's line has only the job's name.
        let is_namesake = |other: &Job| other.id != job.id && other.name == job.name;
        let has_own_name = !state.jobs.all.iter().any(is_namesake);
        let logged = state.log.skips.get(job.name.as_ref().unwrap_or(&job.id)).filter(|_| has_own_name);
        let logged = logged.map_or(&[][..], Vec::as_slice);
        let Some(since) = guard.map(|run| run.started_at) else {
            return Self { logged, total: logged.len() as u64, streak: 0, is_derived: false };
        };
        let earlier = logged.iter().filter(|at| **at <= since).count() as u64;
        let in_log = logged.len() as u64 - earlier;
        let is_derived = !has_own_name || (!state.log.covers(since) && !job.is_paused());
        let streak = if is_derived { in_log.max(slots_since(job, since, state.now)) } else { in_log };
        Self { logged, total: earlier + streak, streak, is_derived }
    }
}

/// The slots after `since` that the scheduler has had time to see.
fn slots_since(job: &Job, since: Timestamp, now: Timestamp) -> u64 {
    let seen_until = now - TICK;
    let Some(schedule) = job.schedule() else { return 0 };
    schedule
        .after(since)
        .filter(|first| *first <= seen_until)
        .map_or(0, |first| schedule.passed(first, seen_until).count)
}

/// A job is overdue only if a gateway that works has had time to fire it.
fn lateness(job: &Job, state: &State) -> Option<Millis> {
    let due = job.next_at().filter(|_| state.gateway.is_up())?;
    let could_fire_from = due.max(state.gateway.started_at.unwrap_or_default());
    (state.now.since(could_fire_from) - state.gateway.lateness > OVERDUE_AFTER).then(|| state.now.since(due))
}

/// How many runs in a row have failed, and the latest cause. A run that was stopped, or that went down with its
/// gateway, is passed over.
fn failures(job: &Job, state: &State) -> (u64, Option<String>) {
    let has_failed = |run: &&Execution| matches!(run.outcome, Some(Outcome::Failed | Outcome::TimedOut));
    let executions = state.executions.of(&job.id);
    let since_success = || executions.iter().rev().take_while(|run| run.outcome != Some(Outcome::Succeeded));
    if executions.iter().any(|run| run.outcome.is_some()) {
        let latest = since_success().find(has_failed);
        return (since_success().filter(has_failed).count() as u64, latest.and_then(|run| run.error.clone()));
    }
    // Hermes keeps few runs, so those of a job that seldom fires may be gone.
    let error = job.last_error.as_deref().filter(|error| !executions::was_stopped(error));
    match error.filter(|_| job.last_status.as_deref() == Some("error")) {
        Some(error) => (1, Some(executions::cause(error))),
        None => (0, None),
    }
}

fn warning(job: &Job, state: &State, holder: Option<&Run>, is_overdue: bool) -> Option<String> {
    match (&state.gateway.outage, holder) {
        _ if job.is_paused() || job.is_finished() => None,
        (Some(outage), _) => Some(format!("its gateway is {}", outage.kind)),
        (None, Some(holder)) => Some(format!("its run waits for {}'s to end", holder.label())),
        _ if is_overdue => Some("its gateway is up, but the scheduler has not fired it".to_owned()),
        _ if state.gateway.running != Some(true) => Some("its gateway is not running".to_owned()),
        _ => job.why_never().map(|why| format!("it can never fire: {why}")).or_else(|| {
            Some(one_line(&format!("its last result was not delivered: {}", job.last_delivery_error.as_ref()?)))
        }),
    }
}

fn recent(state: &State, executions: &[Execution], skips: &[Timestamp]) -> Vec<Slot> {
    let fired = executions.iter().rev().take(RECENT_SLOTS).map(|run| {
        let result = match cron::outcome(state, run) {
            None => SlotResult::Running,
            Some(Outcome::Succeeded) => SlotResult::Succeeded,
            Some(_) => SlotResult::Failed,
        };
        Slot { at: run.claimed_at, result, count: 1 }
    });
    let skipped = skips.iter().map(|at| Slot { at: *at, result: SlotResult::Skipped, count: 1 });
    let mut slots: Vec<_> = fired.chain(skipped).collect();
    slots.sort_by_key(|slot| slot.at);
    slots.dedup_by(|next, kept| {
        let is_streak = next.result == SlotResult::Skipped && kept.result == SlotResult::Skipped;
        if is_streak {
            *kept = Slot { count: kept.count + 1, ..*next };
        }
        is_streak
    });
    slots.split_off(slots.len().saturating_sub(RECENT_SLOTS))
}
