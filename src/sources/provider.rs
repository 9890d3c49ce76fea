//! The one interface through which rows arrive and actions leave.

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

use crate::model::{Action, Detail, Done, LogChunk, LogCursor, Preview, Result, Snapshot, SourceRow, Update};

/// Supplies the rows of one source, or of all the sources of another box.
///
/// Every `source` argument is the `source` field of the row that the call is about.
pub(crate) trait Provider: Send + Sync {
    /// Whether rows of this source come from here.
    fn owns(&self, source: &str) -> bool;

    /// The rows as they are now. A failure shows in the source's own row.
    fn snapshot(&self) -> BoxFuture<'_, Snapshot>;

    /// Sends a snapshot and then changes, through any outage, until the receiver is dropped.
    fn follow(&self, updates: mpsc::Sender<Update>) -> BoxFuture<'_, ()>;

    fn preview<'a>(&'a self, source: &'a str, action: Action) -> BoxFuture<'a, Result<Preview>>;

    /// Returns once the effect was seen. `actor` is recorded where the source keeps a record.
    fn act<'a>(&'a self, source: &'a str, action: Action, actor: &'a str) -> BoxFuture<'a, Result<Done>>;

    fn detail<'a>(&'a self, source: &'a str, session: &'a str) -> BoxFuture<'a, Result<Detail>>;

    /// Output after `from`; with no cursor, that of the session's latest run from its start.
    fn log<'a>(&'a self, source: &'a str, session: &'a str, from: Option<LogCursor>)
    -> BoxFuture<'a, Result<LogChunk>>;
}

/// The snapshot of a source that could not be read at all.
pub(crate) fn unreadable(name: &str, kind: &str, why: &impl ToString) -> Snapshot {
    let source = SourceRow {
        name: name.to_owned(),
        kind: kind.to_owned(),
        error: Some(why.to_string()),
        ..SourceRow::default()
    };
    Snapshot { sources: vec![source], ..Snapshot::new(crate::os::hostname(), crate::os::wall()) }
}
