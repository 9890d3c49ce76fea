//! The interface for reading a source's rows and running actions on it.

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

use crate::model::{
    Action, Caller, Detail, Done, LogChunk, LogCursor, Preview, Result, SessionSpec, Snapshot, SourceEvent, SourceRow,
    Update,
};

/// Supplies the rows of one source, or of all the sources of another box.
///
/// Every `source` argument is the `source` field of the row that the call is about.
pub(crate) trait Provider: Send + Sync {
    /// Whether rows of this source come from here.
    fn owns(&self, source: &str) -> bool;

    /// The rows as they are now. A failure shows in the source's own row.
    fn snapshot(&self) -> BoxFuture<'_, Snapshot>;

    /// Sends a snapshot and then changes until the receiver is dropped. An outage does not end the stream.
    fn follow(&self, updates: mpsc::Sender<Update>) -> BoxFuture<'_, ()>;

    fn preview<'a>(&'a self, source: &'a str, action: Action) -> BoxFuture<'a, Result<Preview>>;

    /// Runs an action; the console, the command line and the API all call this. Returns once the effect is confirmed,
    /// and records an event.
    fn act<'a>(&'a self, source: &'a str, action: Action, caller: &'a Caller) -> BoxFuture<'a, Result<Done>>;

    fn detail<'a>(&'a self, source: &'a str, session: &'a str) -> BoxFuture<'a, Result<Detail>>;

    /// The output after `from`. Without a cursor, the output of the session's latest run from its start.
    fn log<'a>(&'a self, source: &'a str, session: &'a str, from: Option<LogCursor>)
    -> BoxFuture<'a, Result<LogChunk>>;
}

/// What other sources need of this box's own engine.
pub(crate) trait LocalEngine: Send + Sync {
    /// Adds an event to this box's history.
    fn record<'a>(&'a self, event: SourceEvent, actor: &'a str) -> BoxFuture<'a, Result<()>>;

    /// Whether it answers, and its store takes a write.
    fn is_working(&self) -> BoxFuture<'_, bool> {
        Box::pin(std::future::ready(true))
    }

    fn start<'a>(&'a self, run: SessionSpec, actor: &'a str) -> BoxFuture<'a, Result<Done>>;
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
