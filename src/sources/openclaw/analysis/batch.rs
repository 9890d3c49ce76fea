//! Jobs that came due together. The JSON generation marks them all as running at once, and clears
//! the marks only when the last has ended, so one hung job makes its healthy neighbours look hung.

use crate::model::Liveness;
use crate::sources::openclaw::state::{Job, State};

/// Whether a job is marked as running only because of its batch: its own run has ended or has not started yet.
pub(super) fn is_held_back(state: &State, job: &Job) -> bool {
    if state.gateway.liveness == Liveness::Dead || state.gateway.started_at > job.state.running_at {
        return false;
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
