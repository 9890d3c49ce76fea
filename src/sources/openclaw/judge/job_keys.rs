//! Maps session keys to cron jobs, by every form that a job can have in a key.

use std::collections::HashMap;

use crate::sources::openclaw::keys;
use crate::sources::openclaw::state::{Job, State};

/// Maps each base key to the index of its job.
pub(super) struct JobKeys(HashMap<String, usize>);

impl JobKeys {
    pub fn of(state: &State) -> Self {
        let mut claims = Vec::new();
        for (place, job) in state.shared.jobs.iter().enumerate() {
            let spellings = job.spellings(&state.settings).into_iter().enumerate();
            let idle = job.state.running_at.is_none();
            claims.extend(spellings.filter_map(|(doubt, key)| Some(((doubt, idle), key?, place))));
        }
        // If two jobs share a key, the last entry wins: the more reliable form, and then the job that is running.
        claims.sort_by_key(|(rank, ..)| std::cmp::Reverse(*rank));
        Self(claims.into_iter().map(|(_, key, place)| (key, place)).collect())
    }

    pub fn job_of<'a>(&self, state: &'a State, key: &str) -> Option<&'a Job> {
        let place = self.0.get(key).or_else(|| self.0.get(keys::base_of_run(key)?))?;
        state.shared.jobs.get(*place)
    }
}
