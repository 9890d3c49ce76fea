//! The five stuck reasons, and what happens to each when no operator acts.

use super::harness::*;
use crate::model::{EventKind, Exit, Outcome, ReminderSpec, Report, Reported, SessionState, StuckReason};

#[test]
fn a_silent_run_is_flagged_then_ended_with_the_value_and_the_limit() {
    let mut harness = Harness::new();
    let run = harness.run("job", "");
    harness.observe(run, |evidence, _| evidence.last_line = Some("starting".to_owned()));
    harness.advance("9m59s");
    assert_eq!(harness.session("job").state, SessionState::Live);
    harness.advance("1s");
    let row = harness.session("job");
    assert_eq!((row.state, row.reason), (SessionState::Stuck, Some(StuckReason::Silent)));
    assert_eq!(row.run.unwrap().ends_in_ms, Some(time("10m")));
    harness.advance("9m59s");
    assert!(harness.is_in_flight(run));
    harness.advance("1s");
    harness.assert_ended(run, Outcome::TimedOut);
    let verdict = harness.events(EventKind::RunStopping)[0];
    assert_eq!((verdict.actor.as_str(), verdict.cause.as_deref()), ("engine", Some("silent")));
    assert_eq!((verdict.value_ms, verdict.limit_ms), (Some(time("20m")), Some(time("20m"))));
    let why = harness.disk.history[&run].why.as_deref();
    assert_eq!(why, Some("silent for 20m, limit 20m (stall 10m + auto-kill 10m)"));
    assert_eq!(harness.events(EventKind::RunStuck)[0].limit_ms, Some(time("10m")));
}

#[test]
fn long_work_is_left_alone_since_evidence_is_read_before_a_verdict() {
    let mut harness = Harness::new();
    let run = harness.run_healthy("job", "stall=2s auto_kill=0s");
    harness.advance("5m");
    assert!(harness.is_in_flight(run) && harness.events(EventKind::RunStuck).is_empty());
}

#[test]
fn a_silent_run_that_makes_progress_is_live_again() {
    let mut harness = Harness::new();
    let run = harness.run("job", "");
    harness.advance("19m");
    harness.observe(run, |evidence, now| {
        evidence.alive_at = now;
        evidence.progress_at = now;
    });
    assert_eq!(harness.session("job").state, SessionState::Live);
    harness.advance("19m");
    assert!(harness.is_in_flight(run));
    assert_eq!(harness.events(EventKind::RunRecovered).len(), 1);
}

#[test]
fn auto_kill_never_leaves_a_silent_run_to_the_operator() {
    let mut harness = Harness::new();
    let run = harness.run("job", "auto_kill=never");
    harness.advance("1d");
    assert_eq!(harness.session("job").reason, Some(StuckReason::Silent));
    harness.act(kill("job")).unwrap();
    harness.assert_ended(run, Outcome::Terminated);
}

#[test]
fn a_run_with_no_limits_sets_no_deadline() {
    let mut harness = Harness::new();
    harness.run("job", "stall=never");
    assert_eq!(harness.engine.deadline().awake, None);
}

#[test]
fn a_looping_run_is_flagged_and_only_its_timeout_ends_it() {
    let mut harness = Harness::new();
    let run = harness.run("job", "timeout=2h");
    harness.keeper(run).repeats_errors = true;
    harness.advance("1h");
    let row = harness.session("job");
    assert_eq!((row.reason, row.run.unwrap().ends_in_ms), (Some(StuckReason::Looping), Some(time("1h"))));
    harness.advance("1h");
    harness.assert_ended(run, Outcome::TimedOut);
    assert_eq!(harness.events(EventKind::RunStopping)[0].cause.as_deref(), Some("timeout"));
}

#[test]
fn a_finished_run_that_lingers_is_ended_as_what_it_reported() {
    for (ok, retries, outcome) in [(true, "retries=3", Outcome::Succeeded), (false, "", Outcome::Failed)] {
        let mut harness = Harness::new();
        let run = harness.run("job", retries);
        harness.observe(run, |evidence, at| evidence.reported = Some(Reported { at, ok }));
        harness.advance("4s");
        assert!(harness.is_in_flight(run));
        harness.advance("1s");
        harness.assert_ended(run, outcome);
        assert_eq!(harness.events(EventKind::RunStuck)[0].cause.as_deref(), Some("finished"));
        assert_eq!(harness.run_of("job"), None);
    }
}

#[test]
fn an_unkillable_run_keeps_its_lock_and_guard_until_it_is_gone() {
    let mut harness = Harness::new();
    harness.remind(ReminderSpec { limits: limits("locks=db"), ..reminder("job", "1m") });
    harness.advance("1m");
    let run = harness.run_of("job").unwrap();
    harness.keeper(run).survives_stops = true;
    harness.act(kill("job")).unwrap();
    harness.report(Report::Unkillable { run, pids: vec![7] });
    harness.report(Report::Unkillable { run, pids: vec![7] });
    harness.advance("3m");
    assert_eq!(harness.session("job").reason, Some(StuckReason::Unkillable));
    assert_eq!((harness.events(EventKind::KillFailed).len(), harness.slot_counts("job")), (1, (1, 3, 0)));
    assert!(harness.lock("db").is_some());
    let gone = harness.end_unreported(run, Exit::Signal(9));
    harness.report(gone);
    harness.assert_ended(run, Outcome::Terminated);
}

#[test]
fn the_first_reason_is_shown_and_each_keeps_its_own_deadline() {
    let mut harness = Harness::new();
    let run = harness.run("job", "locks=db max_hold=1m stall=2m");
    harness.advance("1m");
    assert_eq!(harness.session("job").reason, Some(StuckReason::LockOverdue));
    harness.advance("1m");
    assert_eq!(harness.session("job").reason, Some(StuckReason::Silent));
    harness.lock_as(7, "db").unwrap();
    harness.advance("0s");
    harness.assert_ended(run, Outcome::TimedOut);
    assert_eq!(harness.events(EventKind::RunStopping)[0].cause.as_deref(), Some("lock_overdue"));
}

#[test]
fn silence_does_not_end_a_run_whose_keeper_does_not_answer() {
    let mut harness = Harness::new();
    let run = harness.run("job", "stall=10s auto_kill=10s timeout=5m");
    harness.keeper(run).is_frozen = true;
    harness.advance("4m");
    assert!(harness.is_in_flight(run));
    assert_eq!(harness.session("job").state, SessionState::Stuck);
    harness.advance("1m5s");
    harness.assert_ended(run, Outcome::TimedOut);
}
