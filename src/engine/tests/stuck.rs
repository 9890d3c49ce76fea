//! The five stuck reasons, and what becomes of each unattended.

use super::bench::*;
use crate::model::{EventKind, Exit, Outcome, ReminderSpec, Report, Reported, SessionState, StuckReason};

#[test]
fn a_silent_run_is_flagged_then_ended_with_the_value_and_the_limit() {
    let mut bench = Bench::new();
    let run = bench.run("job", "");
    bench.observe(run, |evidence, _| evidence.last_line = Some("starting".to_owned()));
    bench.pass("9m59s");
    assert_eq!(bench.session("job").state, SessionState::Live);
    bench.pass("1s");
    let row = bench.session("job");
    assert_eq!((row.state, row.reason), (SessionState::Stuck, Some(StuckReason::Silent)));
    assert_eq!(row.run.unwrap().ends_in_ms, Some(time("10m")));
    bench.pass("9m59s");
    assert!(bench.is_in_flight(run));
    bench.pass("1s");
    bench.assert_retired(run, Outcome::TimedOut);
    let verdict = bench.events(EventKind::RunStopping)[0];
    assert_eq!((verdict.actor.as_str(), verdict.cause.as_deref()), ("engine", Some("silent")));
    assert_eq!((verdict.value_ms, verdict.limit_ms), (Some(time("20m")), Some(time("20m"))));
    let why = bench.disk.history[&run].why.as_deref();
    assert_eq!(why, Some("silent for 20m, limit 20m (stall 10m + auto-kill 10m)"));
    assert_eq!(bench.events(EventKind::RunStuck)[0].limit_ms, Some(time("10m")));
}

#[test]
fn long_work_is_left_alone_since_evidence_is_read_before_a_verdict() {
    let mut bench = Bench::new();
    let run = bench.run_healthy("job", "stall=2s auto_kill=0s");
    bench.pass("5m");
    assert!(bench.is_in_flight(run) && bench.events(EventKind::RunStuck).is_empty());
}

#[test]
fn a_silent_run_that_makes_progress_is_live_again() {
    let mut bench = Bench::new();
    let run = bench.run("job", "");
    bench.pass("19m");
    bench.observe(run, |evidence, now| (evidence.alive_at, evidence.progress_at) = (now, now));
    assert_eq!(bench.session("job").state, SessionState::Live);
    bench.pass("19m");
    assert!(bench.is_in_flight(run));
    assert_eq!(bench.events(EventKind::RunRecovered).len(), 1);
}

#[test]
fn auto_kill_never_leaves_a_silent_run_to_the_operator() {
    let mut bench = Bench::new();
    let run = bench.run("job", "auto_kill=never");
    bench.pass("1d");
    assert_eq!(bench.session("job").reason, Some(StuckReason::Silent));
    bench.act(kill("job")).unwrap();
    bench.assert_retired(run, Outcome::Terminated);
}

#[test]
fn an_engine_with_no_verdict_to_give_never_wakes() {
    let mut bench = Bench::new();
    bench.run("job", "stall=never");
    assert_eq!(bench.engine.deadline().awake, None);
}

#[test]
fn a_looping_run_is_flagged_and_only_its_timeout_ends_it() {
    let mut bench = Bench::new();
    let run = bench.run("job", "timeout=2h");
    bench.keeper(run).repeats_errors = true;
    bench.pass("1h");
    let row = bench.session("job");
    assert_eq!((row.reason, row.run.unwrap().ends_in_ms), (Some(StuckReason::Looping), Some(time("1h"))));
    bench.pass("1h");
    bench.assert_retired(run, Outcome::TimedOut);
    assert_eq!(bench.events(EventKind::RunStopping)[0].cause.as_deref(), Some("timeout"));
}

#[test]
fn a_finished_run_that_lingers_is_ended_as_what_it_reported() {
    for (ok, retries, outcome) in [(true, "retries=3", Outcome::Succeeded), (false, "", Outcome::Failed)] {
        let mut bench = Bench::new();
        let run = bench.run("job", retries);
        bench.observe(run, |evidence, at| evidence.reported = Some(Reported { at, ok }));
        bench.pass("4s");
        assert!(bench.is_in_flight(run));
        bench.pass("1s");
        bench.assert_retired(run, outcome);
        assert_eq!(bench.events(EventKind::RunStuck)[0].cause.as_deref(), Some("finished"));
        assert_eq!(bench.run_of("job"), None);
    }
}

#[test]
fn an_unkillable_run_keeps_its_lock_and_guard_until_it_is_gone() {
    let mut bench = Bench::new();
    bench.remind(ReminderSpec { limits: limits("locks=db"), ..reminder("job", "1m") });
    bench.pass("1m");
    let run = bench.run_of("job").unwrap();
    bench.keeper(run).survives_stops = true;
    bench.act(kill("job")).unwrap();
    bench.report(Report::Unkillable { run, pids: vec![7] });
    bench.report(Report::Unkillable { run, pids: vec![7] });
    bench.pass("3m");
    assert_eq!(bench.session("job").reason, Some(StuckReason::Unkillable));
    assert_eq!((bench.events(EventKind::KillFailed).len(), bench.tally("job")), (1, (1, 3, 0)));
    assert!(bench.lock("db").is_some());
    let gone = bench.end_unseen(run, Exit::Signal(9));
    bench.report(gone);
    bench.assert_retired(run, Outcome::Terminated);
}

#[test]
fn the_first_reason_is_shown_and_each_keeps_its_own_deadline() {
    let mut bench = Bench::new();
    let run = bench.run("job", "locks=db max_hold=1m stall=2m");
    bench.pass("1m");
    assert_eq!(bench.session("job").reason, Some(StuckReason::LockOverdue));
    bench.pass("1m");
    assert_eq!(bench.session("job").reason, Some(StuckReason::Silent));
    bench.lock_as(7, "db").unwrap();
    bench.pass("0s");
    bench.assert_retired(run, Outcome::TimedOut);
    assert_eq!(bench.events(EventKind::RunStopping)[0].cause.as_deref(), Some("lock_overdue"));
}

#[test]
fn silence_is_not_held_against_a_run_whose_keeper_does_not_answer() {
    let mut bench = Bench::new();
    let run = bench.run("job", "stall=10s auto_kill=10s timeout=5m");
    bench.keeper(run).is_frozen = true;
    bench.pass("4m");
    assert!(bench.is_in_flight(run));
    assert_eq!(bench.session("job").state, SessionState::Stuck);
    bench.pass("1m5s");
    bench.assert_retired(run, Outcome::TimedOut);
}
