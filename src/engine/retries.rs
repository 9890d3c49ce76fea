//! Whether a run that has ended gets another attempt, and how soon.

use super::Engine;
use super::journal::entry;
use super::records::{Origin, Run};
use super::verdict::Rule;
use crate::model::{EventKind, Millis, Outcome, RunId};

const FIRST_BACK_OFF: Millis = Millis::secs(1);
const LONGEST_BACK_OFF: Millis = Millis::secs(600);
/// A run that goes silent after the same line this many times in a row is not tried again.
const MAX_SAME_STALLS: u32 = 3;

impl Engine {
    /// Queues the next attempt, if the run has earned one.
    pub(super) fn retry(&mut self, id: RunId, run: &Run, outcome: Outcome) -> Option<RunId> {
        let failed = matches!(outcome, Outcome::Failed | Outcome::TimedOut);
        let wanted_over = run.stop.as_ref().is_some_and(|stop| stop.wanted);
        if !failed || wanted_over || run.is_registered() || run.origin.retry >= run.limits.retries || self.looking {
            return None;
        }
        let went_silent = run.stop.as_ref().is_some_and(|stop| stop.rule == Rule::Silent.word());
        let line = &run.evidence.last_line;
        let before = run.origin.stalls.as_ref().filter(|(_, earlier)| earlier == line).map_or(0, |(times, _)| *times);
        if went_silent && before + 1 >= MAX_SAME_STALLS {
            let message =
                format!("{id} is not retried: {MAX_SAME_STALLS} attempts in a row went silent at the same step");
            self.record(entry(EventKind::RetriesStopped, message).run(id).session(run.session));
            return None;
        }
        let stalls = went_silent.then(|| (before + 1, line.clone()));
        let back_off = Millis(FIRST_BACK_OFF.0 << run.origin.retry.min(16)).min(LONGEST_BACK_OFF);
        let origin = Origin { retry: run.origin.retry + 1, stalls, ..run.origin.clone() };
        Some(self.begin_run(run.session, origin, run.limits.clone(), Some(back_off)))
    }
}
