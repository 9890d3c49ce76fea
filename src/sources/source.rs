//! What an adapter for another agent system implements.

use std::path::PathBuf;

use crate::model::{Action, Detail, Done, Preview, Result, Snapshot, Span, Timestamp};

/// One installation of another system, however it was found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct SourceSpec {
    /// What its rows carry as `source`.
    pub name: String,
    /// Its state folder.
    pub path: PathBuf,
    /// Where its gateway or daemon listens, if not where its own files say.
    pub url: Option<String>,
    /// Silence after which one of its runs is stuck; `None` for the adapter's default.
    pub stall: Option<Span>,
    /// A folder of ours, made on demand, for what an adapter must keep, such as a device key.
    pub keep_in: PathBuf,
}

/// An adapter runs on a thread of its own, so it may block, but every wait has a time-out.
pub(crate) trait Source: Send {
    /// Its rows at `now`, with exactly one source row. It keeps what it needs to read only what
    /// changed the next time. What can't be read is named in the source row; the rest still shows.
    fn read(&mut self, now: Timestamp) -> Snapshot;

    /// What the action would do, with its target pinned; or why it can't, and what to do instead.
    fn preview(&mut self, action: Action) -> Result<Preview>;

    /// Checks the target again, acts, and reports what it then saw.
    fn act(&mut self, action: Action) -> Result<Done>;

    fn detail(&mut self, session: &str) -> Result<Detail>;
}
