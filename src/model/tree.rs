//! What samples of a run's process tree show.

use serde::{Deserialize, Serialize};

use super::{Awake, ByteSize, Millis, ProcessRow, Repetition};

/// What the samples up to `as_of` have shown. The engine samples, not the keeper, so any keeper version works.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TreeEvidence {
    pub as_of: Awake,
    /// The start of continuous observation: any activity since then would have been seen.
    /// `None` if the tree can't be read.
    pub observed_since: Option<Awake>,
    /// When it last wrote something new to a file, or printed inside a tool call.
    pub progress_at: Awake,
    pub activity: Option<Activity>,
    /// The latest write to a file that only repeated earlier content.
    pub repetition: Option<Repetition>,
    /// The command of a tool that an agent is running.
    pub tool: Option<String>,
    /// Whether a signal has stopped the processes that would do the work.
    pub is_stopped: bool,
    /// The most informative of the things that its processes are blocked on.
    pub waits_for: Option<String>,
    pub memory: Option<ByteSize>,
    /// The latest traffic on its agent's own connections, by the kernel's clock. `None` if it has none that can be read.
    #[serde(skip)]
    pub agent_traffic: Option<Activity>,
    /// When the command in `tool` started.
    #[serde(skip)]
    pub tool_started_at: Option<Awake>,
    #[serde(skip)]
    pub processes: Vec<ProcessRow>,
}

/// The latest activity in a process tree.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Activity {
    pub at: Awake,
    /// A description, such as `98% CPU`.
    pub what: String,
}

impl TreeEvidence {
    pub fn unreadable(as_of: Awake) -> Self {
        Self { as_of, ..Self::default() }
    }

    pub fn active_at(&self) -> Awake {
        self.activity.as_ref().map_or(Awake(0), |activity| activity.at)
    }

    /// Merges another sample. The newer sample wins, except that the latest progress and activity of either are kept.
    pub fn merge(&mut self, mut other: Self) {
        if other.as_of >= self.as_of {
            std::mem::swap(self, &mut other);
        }
        self.progress_at = self.progress_at.max(other.progress_at);
        if other.active_at() > self.active_at() {
            self.activity = other.activity;
        }
        self.repetition = self.repetition.take().or(other.repetition);
    }
}

/// What the engine knows of a run that is needed to interpret the next sample.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct SampleContext {
    /// The latest progress that the keeper saw.
    /// Activity around that progress does not show that the run is still active.
    pub progress_at: Awake,
    /// The shortest time over which a rate is worked out.
    pub window: Millis,
    /// Whether an agent's stream shows a tool call in progress.
    pub is_in_tool: bool,
    /// Whether the latest output was only a repeat.
    pub is_repeating: bool,
    pub max_memory: Option<ByteSize>,
}

/// The memory and CPU use of a process tree, for display.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct ResourceUsage {
    pub memory: ByteSize,
    /// As a percentage of one core.
    pub cpu_percent: f64,
}
