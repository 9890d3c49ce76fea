//! The one interface through which rows arrive and actions leave.

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

use crate::model::{
    Action, ActionRecord, Caller, Detail, Done, LogChunk, LogCursor, Preview, Result, Snapshot, SourceRow, Update,
};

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

    /// The one way to act, from a key, a command or a route. Returns once the effect was seen, and leaves an event.
    fn act<'a>(&'a self, source: &'a str, action: Action, caller: &'a Caller) -> BoxFuture<'a, Result<Done>>;

    fn detail<'a>(&'a self, source: &'a str, session: &'a str) -> BoxFuture<'a, Result<Detail>>;

    /// Output after `from`; with no cursor, that of the session's latest run from its start.
    fn log<'a>(&'a self, source: &'a str, session: &'a str, from: Option<LogCursor>)
    -> BoxFuture<'a, Result<LogChunk>>;
}

/// Where actions on other systems are recorded: this box's own history of events.
pub(crate) trait ActionLog: Send + Sync {
    fn record<'a>(&'a self, action: ActionRecord, actor: &'a str) -> BoxFuture<'a, Result<()>>;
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
