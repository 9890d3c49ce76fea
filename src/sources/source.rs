//! What an adapter for another agent system implements.

use std::path::PathBuf;

use crate::model::{Action, Detail, Done, Preview, Result, Snapshot, Span, Timestamp};

/// One installation of another system, however it was found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct SourceSpec {
    /// The value of the `source` field in its rows.
    pub name: String,
    /// Its state folder.
    pub path: PathBuf,
    /// The URL of its gateway or daemon. It overrides the address in the system's own files.
    pub url: Option<String>,
    /// Silence after which one of its runs is stuck; `None` for the adapter's default.
    pub stall: Option<Span>,
    /// A folder in our home for the adapter's own files, such as a device key. It is created on demand.
    pub data_dir: PathBuf,
}

/// An adapter runs on a thread of its own, so it may block, but every wait has a time-out.
pub(crate) trait Source: Send {
    /// The rows at `now`, with exactly one source row. Adapters cache between calls and reread only what changed.
    /// Anything unreadable is reported in the source row, and the other rows are still returned.
    fn read(&mut self, now: Timestamp) -> Snapshot;

    /// Describes what the action would do, and pins it to the current run, lock or process. If the action is not
    /// possible, the error says why and what to do instead.
    fn preview(&mut self, action: Action) -> Result<Preview>;

    /// Checks the target again, runs the action, and reports the observed result.
    fn act(&mut self, action: Action) -> Result<Done>;

    fn detail(&mut self, session: &str) -> Result<Detail>;
}
