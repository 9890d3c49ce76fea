//! Puts another system's run before the judge of our own.

use crate::model::{Awake, Evidence, RunRow, SessionRow, SessionState, Span, TreeEvidence};
use crate::verdict::{Signs, stall_limit};

/// Gives the session its run: live, or stuck once it is silent for `stall` and waits for nobody.
pub fn judge(row: &mut SessionRow, mut run: RunRow, stall: Span) {
    row.state = SessionState::Live;
    if let Some(quiet) = run.quiet_ms.filter(|_| !run.needs_person) {
        // Time counts from its last sign of life. Its processes are not ours to look at, so no cause can be told.
        let now = Awake(0) + quiet;
        let tree = TreeEvidence::unreadable(now);
        let signs = Signs { evidence: &Evidence::default(), tree: Some(&tree), resumed_at: Awake(0) };
        let limit = stall_limit(&signs, stall, Span::NEVER, now);
        if limit.has_flagged(now) {
            row.state = SessionState::Stuck;
            row.reason = limit.reason();
            run.cause = limit.cause;
            run.value_ms = Some(limit.value(now));
            run.limit_ms = limit.allowed.finite();
        }
    }
    row.run = Some(Box::new(run));
}
