//! Incidents on a made-up clock, and delivery to real servers and commands.

mod causes;
mod delivery;
mod incidents;
mod outbox;
mod receiver;
mod world;

use crate::model::{
    Change, LOCAL, LastRun, Millis, Outcome, ReminderRow, RunRow, SessionRow, SessionState, SourceRow, StuckReason,
};

fn source(ok: bool) -> SourceRow {
    SourceRow { name: LOCAL.into(), kind: LOCAL.into(), ok, ..SourceRow::default() }
}

fn cold(name: &str, run: &str, outcome: Outcome) -> SessionRow {
    let last_run = Some(LastRun { id: run.into(), outcome, exit_code: None, ended_at: None, warning: None });
    SessionRow { source: LOCAL.into(), name: name.into(), last_run, ..SessionRow::default() }
}

/// A run that has just started, after one that timed out.
fn live(name: &str, run: &str) -> SessionRow {
    let run = RunRow { id: run.into(), reminder: Some(name.into()), age_ms: Some(Millis(0)), ..RunRow::default() };
    SessionRow { state: SessionState::Live, run: Some(Box::new(run)), ..cold(name, "r0", Outcome::TimedOut) }
}

/// Silent for ten minutes, and ended in ten more.
fn stuck(name: &str, run: &str) -> SessionRow {
    let mut row = SessionRow { state: SessionState::Stuck, reason: Some(StuckReason::Silent), ..live(name, run) };
    let run = row.run.as_mut().unwrap();
    let ten = Some(Millis::secs(600));
    run.age_ms = ten;
    run.value_ms = ten;
    run.limit_ms = ten;
    run.ends_in_ms = ten;
    row
}

fn reminder(name: &str) -> ReminderRow {
    let source = LOCAL.into();
    let session = Some(name.into());
    ReminderRow {
        source,
        name: name.into(),
        session,
        skip_streak: Some(0),
        failure_streak: Some(0),
        ..Default::default()
    }
}

fn failing(streak: u64) -> Change {
    Change::Reminder(ReminderRow { failure_streak: Some(streak), ..reminder("job") })
}
