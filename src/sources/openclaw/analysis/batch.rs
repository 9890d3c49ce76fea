//! Jobs that came due together. The JSON generation marks them all as running at once, and clears
//! the marks only when the last has ended, so one hung job makes its healthy neighbours look hung.

use crate::model::{Liveness, Millis, Timestamp};
use crate::sources::openclaw::state::{Generation, Job, State};

/// The JSON generation marks a job a moment before it creates the task that gives the run its id.
const TASK_LAG: Millis = Millis::secs(10);

/// Whether a job is marked as running although its own run has ended or has not started yet.
pub(super) fn is_held_back(state: &State, job: &Job, now: Timestamp) -> bool {
    if state.gateway.liveness == Liveness::Dead || state.gateway.started_at > job.state.running_at {
        return false;
    }
    let is_just_marked = job.state.running_at.is_some_and(|at| now.since(at) < TASK_LAG);
    if is_just_marked && state.generation() != Some(Generation::Sqlite) && state.shared.current_task(job).is_none() {
        return true;
    }
    let batch_jobs: Vec<_> = state.batch_of(job).collect();
    if batch_jobs.is_empty() {
        return false;
    }
    let has_row = |job: &Job| state.entry(&job.session(&state.settings)).is_some();
    let Some(task) = state.shared.current_task(job) else {
        return batch_jobs.iter().any(|other| state.shared.current_task(other).is_some());
    };
    // A one-off deletes its session when it succeeds.
    let is_deleted = !has_row(job) && batch_jobs.iter().any(|other| !other.targets_main() && has_row(other));
    // A `main` job only sends an event. The resulting work has its own row.
    task.outcome().is_some() || job.targets_main() || is_deleted || state.answered_jobs.contains(&job.id)
}
