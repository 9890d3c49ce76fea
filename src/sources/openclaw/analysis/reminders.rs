//! A cron job as a reminder. OpenClaw counts no skips, so they are derived from the schedule.

use super::{Observation, Run};
use crate::model::{Liveness, Millis, Outcome, ReminderRow, Slot, SlotResult, Timestamp};
use crate::sources::openclaw::state::{Generation, Job, State};

/// OpenClaw's timer wakes at least once a minute.
const LATE_AFTER: Millis = Millis::secs(90);
const RECENT_RUNS: usize = 20;

pub(super) fn row(observation: &Observation, job: &Job, source: &str) -> ReminderRow {
    let state = &observation.state;
    let now = observation.now;
    let run = observation.run_of(job);
    let schedule = job.schedule();
    let paused = job.is_paused();
    let batch_run = observation.blocking_run_in_batch(job);
    let is_abandoned = observation.is_abandoned(job);
    let started_at = job.state.running_at.filter(|_| !is_abandoned);
    // Slots that pass while the gateway can't work are not the job's fault.
    let why_idle = why_nothing_fires(observation);
    let run_ahead = run_ahead(observation, job);
    // A job that waited for another is not late again the moment that one ends.
    let ends = state.shared.jobs.iter().filter(|_| run_ahead.is_none() && waits_for_others(state, job));
    let free_since = ends.filter_map(Job::last_end).fold(observation.health.working_since, Timestamp::max);
    let skipped = started_at.zip(schedule.as_ref()).filter(|_| why_idle.is_none()).map(|(start, schedule)| {
        let first = job.slot_after(schedule, start).filter(|slot| *slot <= now && !paused);
        first.map(|first| schedule.passed(first, now))
    });
    let skips = skipped.as_ref().map(|passed| passed.as_ref().map_or(0, |passed| passed.count));
    let next_at = job.state.next_at.filter(|_| !paused);
    let is_due = |since: Timestamp| now.since(since) > LATE_AFTER && started_at.is_none();
    let late = next_at.filter(|next| why_idle.is_none() && is_due(free_since.max(*next))).map(|next| now.since(next));
    let run_ahead = run_ahead.filter(|_| late.is_some());
    let (failure_streak, last_error) = observation.failures(job);

    let mut recent = ended_runs(observation, job);
    recent.extend(run.and(started_at).map(|at| Slot { at, result: SlotResult::Running, count: 1 }));
    let slots = skipped.flatten();
    recent.extend(slots.map(|slots| Slot { at: slots.latest, result: SlotResult::Skipped, count: slots.count }));

    let title_of = |run: &Run| Some(state.shared.job(run.job.as_ref()?)?.title());
    let warning = match (batch_run.and_then(title_of), run_ahead.and_then(title_of)) {
        (Some(other), _) => Some(format!("held back until job {other}, which came due with it, has ended")),
        _ if is_abandoned => Some("marked as running, but the gateway that ran it is gone".to_owned()),
        (_, Some(other)) => Some(format!("OpenClaw starts it only once job {other} has ended")),
        _ => job.why_never_fires().or(why_idle.filter(|_| next_at.is_some_and(is_due))),
    };
    ReminderRow {
        source: source.to_owned(),
        name: job.id.clone(),
        title: job.name.as_ref().filter(|name| **name != job.id).map(|name| state.settings.redact(name)),
        session: Some(run.map_or_else(|| job.session(&state.settings), |run| run.session.clone())),
        schedule: schedule.map(|schedule| schedule.to_string()).or(job.schedule_kind().map(str::to_owned)),
        paused,
        next_at,
        skipped_duplicates: skips,
        skip_streak: skips,
        skips_derived: skips.is_some(),
        failure_streak,
        blocked_by: run.or(batch_run).or(run_ahead).map(|run| run.id.clone()),
        guard_age_ms: started_at.map(|start| now.since(start)),
        overdue: late.is_some(),
        late_ms: late,
        last_error,
        warning: warning.map(|warning| state.settings.redact(&warning)),
        recent,
        ..ReminderRow::default()
    }
}

fn why_nothing_fires(observation: &Observation) -> Option<String> {
    match &observation.health.outage {
        Some(outage) => Some(format!("its gateway is {}", outage.kind)),
        None if observation.state.gateway.liveness == Liveness::Dead => Some("its gateway is not running".to_owned()),
        None => (!observation.state.settings.runs_jobs).then(|| "cron.enabled is false in its config".to_owned()),
    }
}

/// The JSON generation fires nothing while a scheduled job runs, and the SQLite generation queues a job while too many
/// others run.
fn waits_for_others(state: &State, job: &Job) -> bool {
    state.generation() == Some(Generation::Json) || job.state.queued_at.is_some()
}

/// The run that the job waits for once it is due.
fn run_ahead<'a>(observation: &'a Observation, job: &Job) -> Option<&'a Run> {
    let runs = observation.state.shared.jobs.iter().filter_map(|job| observation.run_of(job));
    runs.min_by_key(|run| (!run.is_stuck(), run.started_at)).filter(|_| waits_for_others(&observation.state, job))
}

fn ended_runs(observation: &Observation, job: &Job) -> Vec<Slot> {
    let slots = observation.state.shared.tasks_of(job).filter_map(|task| {
        let result = if task.outcome()? == Outcome::Succeeded { SlotResult::Succeeded } else { SlotResult::Failed };
        Some(Slot { at: task.started_at?, result, count: 1 })
    });
    let mut slots: Vec<_> = slots.take(RECENT_RUNS).collect();
    slots.reverse();
    slots
}
