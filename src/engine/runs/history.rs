//! Statistics of a session's recent successful runs. They can loosen a limit, but never tighten one.

use serde::{Deserialize, Serialize};

use crate::model::{Limits, Millis, Span};

const MAX_RUNS: usize = 10;
const MINUTE_MS: u64 = 60_000;

/// The duration and the longest silence of each run, oldest first.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct History(Vec<(Millis, Millis)>);

impl History {
    pub(in crate::engine) fn add(&mut self, duration: Millis, longest_silence: Millis) {
        if self.0.len() >= MAX_RUNS {
            self.0.remove(0);
        }
        self.0.push((duration, longest_silence));
    }

    /// The median.
    pub fn usual_duration(&self) -> Option<Millis> {
        let mut durations: Vec<Millis> = self.0.iter().map(|(duration, _)| *duration).collect();
        durations.sort();
        durations.get(durations.len() / 2).copied()
    }

    pub fn longest_silence(&self) -> Option<Millis> {
        self.0.iter().map(|(_, silence)| *silence).max()
    }

    /// Raises a default `stall` to twice the longest silence, rounded up to whole minutes.
    pub(super) fn extend_stall_from_history(&self, limits: &mut Limits) {
        if let Some(silence) = self.longest_silence().filter(|_| limits.stall_is_default) {
            let minutes = silence.0.saturating_mul(2).div_ceil(MINUTE_MS);
            limits.stall = limits.stall.max(Span::millis(minutes.saturating_mul(MINUTE_MS)));
        }
    }
}
