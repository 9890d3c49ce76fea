//! Warns when OpenClaw's own cleanup would delete the row of work that is still running.

use super::Observation;
use crate::model::Millis;
use crate::sources::openclaw::keys;
use crate::sources::openclaw::state::{Entry, Generation, Job};

const MAINTENANCE_RETENTION: Millis = Millis::secs(7 * 86_400);

/// Only a row that is live, or that belongs to a running job, can get a warning.
pub(super) fn warning(observation: &Observation, entry: &Entry, is_live: bool) -> Option<String> {
    let state = &observation.state;
    let (key_form, is_descendant) = keys::cleanup_job_segment(&entry.key)?;
    let job = observation.job_of(&entry.key).filter(|job| observation.run_of(job).is_some());
    if !is_live && job.is_none() {
        return None;
    }
    let age = observation.now.since(entry.updated_at?);
    let is_json = state.generation() == Some(Generation::Json);
    let mut running = state.shared.jobs.iter().filter(|job| job.state.running_at.is_some());
    let is_exempt = (is_descendant && is_json) || running.any(|job| is_known_as(observation, job, key_form));
    if age > MAINTENANCE_RETENTION && !is_exempt {
        let cause = job.map(|job| format!(": it does not know \"{key_form}\" as the running job \"{}\"", job.id));
        return Some(format!("`openclaw tasks maintenance --apply` would prune this row{}", cause.unwrap_or_default()));
    }
    let retention = state.settings.run_retention;
    (is_live && is_json && retention.finite().is_some_and(|limit| age > limit))
        .then(|| format!("OpenClaw would prune this live row: it is past cron.sessionRetention ({retention})"))
}

/// Whether `tasks maintenance` recognizes `key_form` as this job. That depends on the version, and no version
/// recognizes `sessionTarget`.
fn is_known_as(observation: &Observation, job: &Job, key_form: &str) -> bool {
    let state = &observation.state;
    let is_json = state.generation() == Some(Generation::Json);
    let by_id_only = is_json && (state.version().is_none() || state.is_before(7));
    let by_key = job.session_key.as_ref().filter(|_| !job.targets_main()).is_some_and(|key| {
        keys::split(&keys::stored("", key)).and_then(|(_, rest)| rest.strip_prefix("cron:")) == Some(key_form)
    });
    job.id.to_lowercase() == key_form || (!by_id_only && (by_key || (is_json && keys::slug(&job.id) == key_form)))
}
