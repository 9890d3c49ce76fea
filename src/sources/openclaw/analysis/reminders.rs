//! A cron job as a reminder. OpenClaw counts no skips, so they are derived from the schedule.

use super::Observation;
use crate::model::{Liveness, Millis, Outcome, ReminderRow, Slot, SlotResult};
use crate::sources::openclaw::state::{Generation, Job};

/// OpenClaw's timer wakes at least once a minute.
const LATE_AFTER: Millis = Millis::secs(90);
const RECENT_RUNS: usize = 20;

pub(super) fn row(observation: &Observation, job: &Job, source: &str) -> ReminderRow {
    let state = &observation.state;
    let now = observation.now;
    let run = observation.run_of(job);
    let schedule = job.schedule();
    let paused = job.enabled == Some(false);
    let batch_run = observation.blocking_run_in_batch(job);
    let is_abandoned = observation.is_abandoned(job);
    let started_at = job.state.running_at.filter(|_| !is_abandoned);
    let skipped = started_at.zip(schedule.as_ref()).map(|(start, schedule)| {
        let first = job.slot_after(schedule, start).filter(|slot| *slot <= now && !paused);
        first.map(|first| schedule.passed(first, now))
    });
    let skips = skipped.as_ref().map(|passed| passed.as_ref().map_or(0, |passed| passed.count));
    let next_at = job.state.next_at.filter(|_| !paused);
    let late = next_at.map(|next| now.since(next)).filter(|late| *late > LATE_AFTER && started_at.is_none());

    let mut recent = ended_runs(observation, job);
    recent.extend(run.and(started_at).map(|at| Slot { at, result: SlotResult::Running, count: 1 }));
    let slots = skipped.flatten();
    recent.extend(slots.map(|slots| Slot { at: slots.latest, result: SlotResult::Skipped, count: slots.count }));

    let warning = match batch_run.and_then(|run| run.job.as_ref()) {
        Some(other) => Some(format!("held back until job {other}, which came due with it, has ended")),
        None if is_abandoned => Some("marked as running, but the gateway that ran it is gone".to_owned()),
        None => late.and_then(|_| why_late(observation)),
    };
    ReminderRow {
        source: source.to_owned(),
        name: job.id.clone(),
        title: job.name.clone().filter(|name| *name != job.id),
        session: Some(run.map_or_else(|| job.session(&state.settings), |run| run.session.clone())),
        schedule: schedule.map(|schedule| schedule.to_string()).or(job.schedule_kind().map(str::to_owned)),
        paused,
        next_at,
        skipped_duplicates: skips,
        skip_streak: skips,
        skips_derived: skips.is_some(),
        failure_streak: job.state.consecutive_errors,
        blocked_by: run.or(batch_run).map(|run| run.id.clone()),
        guard_age_ms: started_at.map(|start| now.since(start)),
        overdue: late.is_some(),
        late_ms: late,
        last_error: job.state.last_error.as_ref().map(|error| state.settings.redact(error)),
        warning,
        recent,
        ..ReminderRow::default()
    }
}

fn why_late(observation: &Observation) -> Option<String> {
    if observation.state.gateway.liveness == Liveness::Dead {
        return Some("its gateway is not running".to_owned());
    }
    let runs = observation.state.shared.jobs.iter().filter_map(|job| observation.run_of(job));
    let oldest =
        runs.min_by_key(|run| run.started_at).filter(|_| observation.state.generation() == Some(Generation::Json))?;
    Some(format!("this OpenClaw fires nothing while a scheduled job runs, and {} is running", oldest.session))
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
