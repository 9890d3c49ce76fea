//! One agent's sessions, in the form that both generations are read into.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::unix_ms;
use crate::model::{Timestamp, text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Generation {
    Json,
    Sqlite,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Running,
    Done,
    Failed,
    Killed,
    Timeout,
    Interrupted,
    #[serde(other)]
    Other,
}

/// The fields that we use from a session's entry, under OpenClaw's names.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Entry {
    #[serde(skip)]
    pub key: String,
    pub session_id: Option<String>,
    /// The transcript's file. Only its name is kept, since a copied folder has the old path.
    pub session_file: Option<String>,
    pub label: Option<String>,
    /// The name of its chat, or the start of its first message.
    pub display_name: Option<String>,
    pub status: Option<Status>,
    /// The id of its run in flight, which becomes `last_run_id` at the end.
    pub lifecycle_run_id: Option<String>,
    pub last_run_id: Option<String>,
    #[serde(deserialize_with = "unix_ms")]
    pub updated_at: Option<Timestamp>,
    #[serde(deserialize_with = "unix_ms")]
    pub started_at: Option<Timestamp>,
    #[serde(deserialize_with = "unix_ms")]
    pub ended_at: Option<Timestamp>,
    #[serde(deserialize_with = "unix_ms")]
    pub archived_at: Option<Timestamp>,
    #[serde(deserialize_with = "unix_ms")]
    pub last_interaction_at: Option<Timestamp>,
    /// When its transcript last grew, where the registry records that.
    #[serde(skip)]
    pub written_at: Option<Timestamp>,
}

impl Entry {
    /// Newer releases store no status while a run is in flight, only its id. A run that has handed over to its
    /// subagents has an end, and yet keeps its mark.
    pub fn is_running(&self) -> bool {
        let is_marked = self.status.map_or(self.lifecycle_run_id.is_some(), |status| status == Status::Running);
        is_marked && !self.has_ended()
    }

    pub fn has_ended(&self) -> bool {
        self.ended_at.is_some() && self.ended_at >= self.started_at
    }

    /// The name of its transcript's file in the JSON generation.
    pub fn transcript(&self) -> Option<String> {
        self.session_file.clone().or_else(|| Some(format!("{}.jsonl", self.session_id.as_ref()?)))
    }

    pub fn writes_to(&self, transcript: &str) -> bool {
        self.session_file.as_deref() == Some(transcript)
            || (self.session_id.is_some() && self.session_id.as_deref() == transcript.strip_suffix(".jsonl"))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Registry {
    pub path: PathBuf,
    /// `None` for an agent that has no registry yet.
    pub generation: Option<Generation>,
    pub schema: u32,
    /// Sorted by key.
    pub entries: Vec<Entry>,
    /// A warning that says how many entries were skipped.
    pub problem: Option<String>,
}

impl Registry {
    pub(super) fn new(path: &Path, generation: Generation, agent: &str, mut entries: Vec<Entry>, bad: usize) -> Self {
        for entry in &mut entries {
            // Unprefixed keys such as `global` can occur in every agent, so add the agent to make them unique.
            if agent != "main" && !entry.key.starts_with("agent:") {
                entry.key = format!("agent:{agent}:{}", entry.key);
            }
        }
        entries.sort_unstable_by(|one, other| one.key.cmp(&other.key));
        let problem = (bad > 0)
            .then(|| format!("{} has {} of an unknown shape, left out", path.display(), text::count(bad, "session")));
        Self { path: path.to_owned(), generation: Some(generation), schema: 0, entries, problem }
    }

    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.entries.get(self.entries.binary_search_by(|entry| entry.key.as_str().cmp(key)).ok()?)
    }
}
