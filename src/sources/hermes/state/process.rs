//! A process as Hermes records it.

use serde::Deserialize;

use crate::model::{Liveness, ProcessId};
use crate::os;

/// Outside Linux, two readings of one start time can differ by this much.
const START_DRIFT_MS: u64 = 2000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub struct Recorded {
    pub pid: u32,
    /// Clock ticks since boot on Linux, and hundredths of a second since 1970 elsewhere.
    pub start_time: Option<u64>,
}

impl Recorded {
    /// The process, unless its pid has gone to another.
    pub fn find(self) -> Result<ProcessId, Liveness> {
        let process = os::identify(self.pid)?;
        let is_same = |start: u64| {
            let is_near = |ms: i64| ms.unsigned_abs().abs_diff(start.saturating_mul(10)) <= START_DRIFT_MS;
            start == process.start || os::started_at(&process).is_some_and(|at| is_near(at.unix_ms()))
        };
        if self.start_time.is_none_or(is_same) { Ok(process) } else { Err(Liveness::Dead) }
    }
}
