//! The one verdict that is passed on another system's run.

use crate::model::{RunRow, SessionRow, SessionState, Span, StuckReason};

/// Gives the session its run: live, or stuck once it is silent past `stall` and waits for nobody.
pub(super) fn judge(row: &mut SessionRow, mut run: RunRow, stall: Span) {
    let passed = stall.finite().filter(|&limit| !run.needs_person && run.quiet_ms > Some(limit));
    row.state = SessionState::Live;
    if passed.is_some() {
        (row.state, row.reason) = (SessionState::Stuck, Some(StuckReason::Silent));
        (run.value_ms, run.limit_ms) = (run.quiet_ms, passed);
    }
    row.run = Some(Box::new(run));
}
