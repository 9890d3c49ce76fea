//! Applies our own stall check to another system's run.

use crate::model::{Awake, Evidence, RunRow, SessionRow, SessionState, Span, TreeEvidence};
use crate::verdict::{LifeSigns, stall_limit};

/// Sets the session's run and state: stuck if the run has been silent for `stall` and is not waiting for a person, and
/// live otherwise.
pub fn attach_run(row: &mut SessionRow, mut run: RunRow, stall: Span) {
    row.state = SessionState::Live;
    if let Some(quiet) = run.quiet_ms.filter(|_| !run.needs_person) {
        // Time zero is the run's last activity. We don't inspect another system's processes, so the cause is unknown.
        let now = Awake(0) + quiet;
        let tree = TreeEvidence::unreadable(now);
        let signs = LifeSigns { evidence: &Evidence::default(), tree: Some(&tree), resumed_at: Awake(0) };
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
