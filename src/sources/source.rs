//! What an adapter for another agent system implements.

use std::path::PathBuf;

use crate::model::{
    Action, Detail, Done, LogChunk, LogCursor, Preview, Result, SessionSpec, Snapshot, Span, Timestamp,
};
use crate::os::Home;

/// One installation of another system, however it was found.
#[derive(Debug, Clone)]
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
    pub home: Home,
    /// The value of `hide_agent_text` in the config.
    pub hides_agent_text: bool,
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

    /// The run of our own engine that carries out the action, if it takes one. `act` is then not called.
    fn run_to_start(&mut self, _action: &Action) -> Result<Option<SessionSpec>> {
        Ok(None)
    }

    /// Unless the adapter can follow a session's output, the log is the output from `detail`, as a single chunk.
    fn log(&mut self, session: &str, from: Option<LogCursor>) -> Result<LogChunk> {
        let lines = if from.is_none() { self.detail(session)?.output } else { Vec::new() };
        let text: String = lines.into_iter().map(|line| line + "\n").collect();
        Ok(LogChunk { ended: text.is_empty(), ..LogChunk::new(text, LogCursor { run: String::new(), offset: 0 }) })
    }
}
