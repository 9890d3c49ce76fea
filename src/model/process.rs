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

/// `Unknown` never triggers a clean-up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Liveness {
    Alive,
    Dead,
    Unknown,
}
