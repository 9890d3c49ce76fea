//! What identifies a process, and what can be known of it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Tells one boot of the machine from every other.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub(crate) struct BootId(pub String);

/// One process, which a later one with the same pid never equals.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub(crate) struct ProcessId {
    pub pid: u32,
    /// In the platform's own unit; on Linux, clock ticks since boot.
    pub start: u64,
    pub boot: BootId,
    /// The pid namespace in which `pid` means this process, where the platform has them.
    #[serde(default)]
    pub namespace: Option<u64>,
}

/// Starts the name of a variable that everything started by a lock's holder inherits.
pub(crate) const HOLDER_MARK: &str = "UNSTUCK_HOLDER_";

impl ProcessId {
    /// The variable, set to `1`, by which this holder's descendants are known once they have lost their parent.
    pub fn holder_mark(&self) -> String {
        format!("{HOLDER_MARK}{}_{}", self.pid, self.start)
    }
}

/// `Unknown` never triggers a clean-up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Liveness {
    Alive,
    Dead,
    Unknown,
}
