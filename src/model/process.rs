//! What identifies a process, and what can be known of it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Identifies one boot of the machine.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub(crate) struct BootId(pub String);

/// Identifies one process. A later process that reuses the pid has a different id.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub(crate) struct ProcessId {
    pub pid: u32,
    /// Its start time in the platform's own unit; on Linux, clock ticks since boot.
    pub start: u64,
    pub boot: BootId,
    /// The pid namespace that `pid` belongs to, on platforms that have them.
    #[serde(default)]
    pub namespace: Option<u64>,
}

/// The prefix of an environment variable that every process started by a lock's holder inherits.
pub(crate) const HOLDER_ENV_PREFIX: &str = "UNSTUCK_HOLDER_";

impl ProcessId {
    /// The name of the environment variable, set to `1`, that identifies this holder's descendants even once orphaned.
    pub fn holder_env_var(&self) -> String {
        format!("{HOLDER_ENV_PREFIX}{}_{}", self.pid, self.start)
    }
}

/// Whether a process is alive. `Unknown` never triggers a clean-up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Liveness {
    Alive,
    Dead,
    Unknown,
}
