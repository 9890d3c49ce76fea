//! Ways to reach an engine from outside it: the library's client, and this box's engine as a source.

mod connection;
mod engine_record;
mod launcher;
pub(crate) mod lenient;
mod library;
mod local;
mod remote;
mod restarter;
mod run_handle;
mod updates;
pub(crate) mod wire;

pub(crate) use connection::Connection;
pub(crate) use engine_record::EngineRecord;
pub(crate) use launcher::{
    Started, await_engine, check_can_start, ensure_engine, ensure_engine_with, running_engine, stop_engine,
};
pub use library::Client;
pub(crate) use local::Local;
pub(crate) use remote::{Bridge, Remote};
pub(crate) use restarter::{Restarter, restart_after_crash};
pub use run_handle::RunHandle;
pub(crate) use updates::{MAX_UPDATE_BYTES, Updates};

use crate::model::{Span, VERSION};

/// How long a request that changes something waits for an engine that is being restarted.
pub(crate) const RESTART_TIMEOUT: Span = Span::secs(15);

/// A warning if the engine's version differs from this binary's.
pub(crate) fn version_notice(version: &str) -> Option<String> {
    (version != VERSION)
        .then(|| format!("the engine is version {version} and this is {VERSION}; `unstuck restart` hands over"))
}
