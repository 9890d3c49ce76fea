//! Which time counts against a run: extensions, waits, suspends and a wall clock that steps.

use super::harness::*;
use crate::model::{Action, Outcome, Registration, Report, SessionState, Waiting};

fn extend(by: &str) -> Action {
    Action::Extend { session: "job".to_owned(), run: None, by: span(by) }
}

#[test]
fn extend_puts_off_every_end_and_survives_a_restart() {
    let mut harness = Harness::new();
    let run = harness.run_healthy("job", "timeout=1h");
    harness.advance("50m");
    let message = harness.act(extend("30m")).unwrap().done.message;
    assert!(message.contains("ended in 40m"), "{message}");
    harness.restart();
    harness.advance("39m59s");
    assert!(harness.is_in_flight(run));
    harness.advance("1s");
    harness.assert_ended(run, Outcome::TimedOut);
}

#[test]
fn extend_by_never_spares_a_stuck_run_for_good() {
    let mut harness = Harness::new();
    let run = harness.run("job", "timeout=1h");
    harness.advance("15m");
    harness.act(extend("never")).unwrap();
    harness.restart();
    harness.advance("30d");
    assert!(harness.is_in_flight(run));
}

#[test]
fn a_changed_limit_applies_to_the_run_in_flight() {
    let mut harness = Harness::new();
    let run = harness.run("job", "");
    harness.advance("15m");
    harness.act(Action::SetLimits { session: "job".to_owned(), limits: Box::new(limits("stall=1h")) }).unwrap();
    assert_eq!(harness.session("job").state, SessionState::Live);
    harness.advance("55m");
    harness.assert_ended(run, Outcome::TimedOut);
}

#[test]
fn a_changed_limit_applies_to_a_run_that_is_queued_for_its_locks() {
    let mut harness = Harness::new();
    harness.lock_as(7, "db").unwrap();
    let run = harness.run("job", "locks=db max_wait=1m max_hold=1m");
    let relaxed = Box::new(limits("max_wait=1h max_hold=1h"));
    harness.act(Action::SetLimits { session: "job".to_owned(), limits: relaxed }).unwrap();
    harness.advance("59m");
    assert!(harness.is_in_flight(run));
    harness.report(Report::ProcessDied(process(7)));
    assert_eq!(harness.lock("db").unwrap().max_hold_ms, Some(time("1h")));
}

#[test]
fn extend_during_a_back_off_puts_off_the_end_of_the_wait_that_follows() {
    let mut harness = Harness::new();
    let first = harness.run("job", "locks=db max_wait=1m retries=1");
    harness.lock_as(7, "db").unwrap();
    harness.exit(first, 1);
    let second = harness.run_of("job").unwrap();
    harness.act(extend("1h")).unwrap();
    harness.advance("1h");
    assert!(harness.is_in_flight(second));
}

#[test]
fn a_wait_for_a_person_has_only_its_own_limit() {
    let mut harness = Harness::new();
    let run = harness.run("job", "timeout=1h");
    harness.observe(run, |evidence, since| evidence.waiting = Some(Waiting { since, note: None }));
    harness.advance("23h59m");
    let row = harness.session("job");
    assert!(row.state == SessionState::Live && row.run.unwrap().needs_person);
    harness.advance("1m");
    harness.assert_ended(run, Outcome::TimedOut);
}

#[test]
fn a_past_wait_does_not_count_toward_the_timeout_even_if_the_keeper_is_frozen() {
    let mut harness = Harness::new();
    let run = harness.run_healthy("job", "timeout=1h");
    harness.observe(run, |evidence, since| evidence.waiting = Some(Waiting { since, note: None }));
    harness.advance("5h");
    harness.observe(run, |evidence, _| {
        evidence.waiting = None;
        evidence.waited = time("5h");
    });
    harness.keeper(run).is_frozen = true;
    harness.restart();
    harness.advance("59m");
    assert!(harness.is_in_flight(run));
    harness.advance("2m");
    harness.assert_ended(run, Outcome::TimedOut);
}

#[test]
fn a_wait_for_a_lock_counts_toward_neither_silence_nor_the_timeout() {
    let mut harness = Harness::new();
    harness.lock_as(7, "db").unwrap();
    let run = harness.run("job", "timeout=15m");
    harness.lock_in(run, "db").unwrap();
    harness.advance("5h");
    assert_eq!(harness.session("job").run.unwrap().waiting_for.as_deref(), Some("lock db"));
    harness.report(Report::ProcessDied(process(7)));
    harness.advance("9m");
    assert_eq!(harness.session("job").state, SessionState::Live);
    harness.advance("6m");
    harness.assert_ended(run, Outcome::TimedOut);
}

#[test]
fn a_suspend_counts_toward_no_limit_and_is_followed_by_a_grace_period() {
    let mut harness = Harness::new();
    let young = harness.run("young", "locks=db timeout=1h");
    let doomed = harness.run("doomed", "timeout=1m");
    harness.advance("59s");
    harness.now.wall = harness.now.wall + time("8h");
    harness.step(|_| ());
    harness.advance("29s");
    assert!(harness.is_in_flight(doomed));
    harness.advance("1s");
    harness.assert_ended(doomed, Outcome::TimedOut);
    assert!(harness.is_in_flight(young));
    assert_eq!(harness.session("young").state, SessionState::Live);
    assert_eq!(harness.lock("db").unwrap().age_ms, Some(time("89s")));
}

#[test]
fn a_clock_that_steps_back_moves_no_timer_and_repeats_no_slot() {
    let mut harness = Harness::new();
    harness.remind(reminder("job", "10m"));
    harness.advance("10m");
    let run = harness.run_of("job").unwrap();
    harness.now.wall = harness.now.wall - time("1h");
    harness.advance("20m");
    harness.assert_ended(run, Outcome::TimedOut);
    harness.advance("49m");
    assert_eq!(harness.slot_counts("job"), (1, 0, 0));
    harness.advance("1m");
    assert_eq!(harness.slot_counts("job"), (2, 0, 0));
}

#[test]
fn a_clock_that_steps_back_during_a_grace_moves_neither_its_end_nor_an_age() {
    let mut harness = Harness::new();
    let run = harness.step(|engine| engine.register(&Registration::new("job"), None)).unwrap().run.unwrap();
    harness.act(kill("job")).unwrap();
    harness.advance("2s");
    harness.now.wall = harness.now.wall - time("1h");
    harness.advance("2999ms");
    assert_eq!(harness.session("job").run.unwrap().age_ms, Some(time("4999ms")));
    harness.advance("1ms");
    harness.assert_ended(run, Outcome::Terminated);
    assert_eq!(harness.disk.history[&run].duration_ms, Some(time("5s")));
}

#[test]
fn slots_that_come_on_time_after_the_clock_stepped_back_are_no_catch_ups() {
    let mut harness = Harness::new();
    harness.now.wall = harness.now.wall - time("1h");
    (0..10).for_each(|number| harness.remind(reminder(&format!("job {number}"), "1m")));
    harness.advance("1m");
    assert_eq!(harness.disk.runs.len(), 10);
}
