//! Replies that still need a run's files or processes to be read. Reading blocks, so the engine's thread leaves it to
//! the caller.

use crate::model::{Detail, LogChunk, LogCursor, Result, RunId};
use crate::os::Home;
use crate::supervisor::runner;

const OUTPUT_LINES: usize = 40;

pub(crate) struct PendingDetail {
    /// `output` and `processes` are empty until they are read.
    pub detail: Detail,
    pub(super) home: Home,
    pub(super) run: Option<RunId>,
    pub(super) has_processes: bool,
}

impl PendingDetail {
    pub fn with_output(mut self) -> Self {
        self.detail.output = self.run.map(|run| runner::tail(&self.home, run, OUTPUT_LINES)).unwrap_or_default();
        self
    }

    pub fn with_processes(self) -> Detail {
        let processes = self.run.filter(|_| self.has_processes).map(|run| runner::processes(&self.home, run));
        Detail { processes: processes.unwrap_or_default(), ..self.detail }
    }
}

pub(crate) struct PendingLog {
    pub(super) home: Home,
    pub(super) run: RunId,
    pub(super) offset: u64,
    pub(super) has_ended: bool,
}

impl PendingLog {
    pub fn read(self) -> Result<LogChunk> {
        let output = runner::read_log(&self.home, self.run, self.offset, self.has_ended)?;
        let next = LogCursor { run: self.run.to_string(), offset: output.next };
        let ended = self.has_ended && output.bytes.is_empty();
        Ok(LogChunk { ended, dropped: output.dropped, ..LogChunk::of_bytes(&output.bytes, next) })
    }
}
