//! Maps session keys to cron jobs, by every form that a job can have in a key.

use std::collections::HashMap;

use crate::sources::openclaw::keys;
use crate::sources::openclaw::state::{Job, State};

/// Maps each base key to the index of its job.
pub(super) struct JobKeys(HashMap<String, usize>);

impl JobKeys {
    pub fn of(state: &State) -> Self {
        let mut candidates = Vec::new();
        for (index, job) in state.shared.jobs.iter().enumerate() {
            let key_forms = job.key_forms(&state.settings).into_iter().enumerate();
            let idle = job.state.running_at.is_none();
            candidates.extend(key_forms.filter_map(|(form_rank, key)| Some(((form_rank, idle), key?, index))));
        }
        // If two jobs share a key, the last entry wins: the more reliable form, and then the job that is running.
        candidates.sort_by_key(|(rank, ..)| std::cmp::Reverse(*rank));
        Self(candidates.into_iter().map(|(_, key, index)| (key, index)).collect())
    }

    pub fn job_of<'a>(&self, state: &'a State, key: &str) -> Option<&'a Job> {
        let index = self.0.get(key).or_else(|| self.0.get(keys::base_of_run(key)?))?;
        state.shared.jobs.get(*index)
    }
}
