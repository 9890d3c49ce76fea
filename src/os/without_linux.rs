//! The fallbacks that macOS and Windows share for features that only Linux has.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::model::{ProcessDetails, ProcessId, ProcessUsage, Timestamp};

/// The allocator has no setting worth making.
pub(crate) const SMALL_HEAP_ENV: [(&str, &str); 0] = [];

/// Does nothing: the allocator returns free memory by itself.
pub(crate) fn return_free_memory() {}

/// Pid 1 is always the system's own.
pub(crate) fn init_if_pid_one() -> Option<ExitCode> {
    None
}

/// There are no pid namespaces.
pub(crate) fn own_namespace() -> Option<u64> {
    None
}

/// There is no wall-clock timer, so this fails and the caller polls the clock every second.
pub(super) async fn alarm(_: Timestamp) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The path of this program. Once its file is replaced, that runs the new one.
pub(crate) fn own_executable() -> PathBuf {
    std::env::current_exe().unwrap_or_else(|_| env!("CARGO_PKG_NAME").into())
}

/// A tree is not sampled here, so what it uses is unknown.
pub(crate) fn tree_usage(_: &ProcessId) -> Option<Vec<ProcessUsage>> {
    None
}

/// Unknown, as for `tree_usage`.
pub(crate) fn tree_details(_: &ProcessId) -> Option<Vec<ProcessDetails>> {
    None
}

/// Unknown, as for `tree_usage`.
pub(crate) fn tcp_exchanges(_: &ProcessId) -> Vec<super::Exchange> {
    Vec::new()
}

/// Unknown, as for `tree_usage`.
pub(crate) fn proportional_memory(_: &ProcessId) -> Option<u64> {
    None
}

/// Unknown, as for `tree_usage`.
pub(crate) fn working_directory(_: u32) -> Option<PathBuf> {
    None
}

/// Unknown, as for `tree_usage`.
pub(crate) fn environment_variable(_: u32, _: &str) -> Option<String> {
    None
}

/// Unknown, as for `tree_usage`.
pub(crate) fn foreground_terminal(_: u32) -> Option<PathBuf> {
    None
}

/// Only a sample of a tree needs them, and there are none here.
pub(crate) fn listening_ports(_: &[u32]) -> Vec<u16> {
    Vec::new()
}

pub(crate) fn listener_on(_: u16) -> Option<u32> {
    None
}

pub(crate) fn accepted_sockets(_: u32) -> Vec<u64> {
    Vec::new()
}
