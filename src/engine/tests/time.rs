//! Which time counts against a run: extensions, waits, suspends and a wall clock that steps.

use super::bench::*;
use crate::model::{Action, Outcome, Registration, Report, SessionState, Waiting};

fn extend(by: &str) -> Action {
    Action::Extend { session: "job".to_owned(), run: None, by: span(by) }
}

#[test]
fn extend_puts_off_every_end_and_survives_a_restart() {
    let mut bench = Bench::new();
    let run = bench.run_healthy("job", "timeout=1h");
    bench.pass("50m");
    let message = bench.act(extend("30m")).unwrap().done.message;
    assert!(message.contains("ended in 40m"), "{message}");
    bench.restart();
    bench.pass("39m59s");
    assert!(bench.is_in_flight(run));
    bench.pass("1s");
    bench.assert_retired(run, Outcome::TimedOut);
}

#[test]
fn extend_by_never_spares_a_stuck_run_for_good() {
    let mut bench = Bench::new();
    let run = bench.run("job", "timeout=1h");
    bench.pass("15m");
    bench.act(extend("never")).unwrap();
    bench.restart();
    bench.pass("30d");
    assert!(bench.is_in_flight(run));
}

#[test]
fn a_changed_limit_applies_to_the_run_in_flight() {
    let mut bench = Bench::new();
    let run = bench.run("job", "");
    bench.pass("15m");
    bench.act(Action::SetLimits { session: "job".to_owned(), limits: Box::new(limits("stall=1h")) }).unwrap();
    assert_eq!(bench.session("job").state, SessionState::Live);
    bench.pass("55m");
    bench.assert_retired(run, Outcome::TimedOut);
}

#[test]
fn a_changed_limit_applies_to_a_run_that_is_queued_for_its_locks() {
    let mut bench = Bench::new();
    bench.lock_as(7, "db").unwrap();
    let run = bench.run("job", "locks=db max_wait=1m max_hold=1m");
    let relaxed = Box::new(limits("max_wait=1h max_hold=1h"));
    bench.act(Action::SetLimits { session: "job".to_owned(), limits: relaxed }).unwrap();
    bench.pass("59m");
    assert!(bench.is_in_flight(run));
    bench.report(Report::ProcessDied(process(7)));
    assert_eq!(bench.lock("db").unwrap().max_hold_ms, Some(time("1h")));
}

#[test]
fn extend_during_a_back_off_puts_off_the_end_of_the_wait_that_follows() {
    let mut bench = Bench::new();
    let first = bench.run("job", "locks=db max_wait=1m retries=1");
    bench.lock_as(7, "db").unwrap();
    bench.exit(first, 1);
    let second = bench.run_of("job").unwrap();
    bench.act(extend("1h")).unwrap();
    bench.pass("1h");
    assert!(bench.is_in_flight(second));
}

#[test]
fn a_wait_for_a_person_has_only_its_own_limit() {
    let mut bench = Bench::new();
    let run = bench.run("job", "timeout=1h");
    bench.observe(run, |evidence, since| evidence.waiting = Some(Waiting { since, note: None }));
    bench.pass("23h59m");
    let row = bench.session("job");
    assert!(row.state == SessionState::Live && row.run.unwrap().needs_person);
    bench.pass("1m");
    bench.assert_retired(run, Outcome::TimedOut);
}

#[test]
fn a_wait_that_is_over_stays_out_of_the_timeout_even_with_no_word_from_the_keeper() {
    let mut bench = Bench::new();
    let run = bench.run_healthy("job", "timeout=1h");
    bench.observe(run, |evidence, since| evidence.waiting = Some(Waiting { since, note: None }));
    bench.pass("5h");
    bench.observe(run, |evidence, _| (evidence.waiting, evidence.waited) = (None, time("5h")));
    bench.keeper(run).is_frozen = true;
    bench.restart();
    bench.pass("59m");
    assert!(bench.is_in_flight(run));
    bench.pass("2m");
    bench.assert_retired(run, Outcome::TimedOut);
}

#[test]
fn a_wait_for_a_lock_counts_toward_neither_silence_nor_the_timeout() {
    let mut bench = Bench::new();
    bench.lock_as(7, "db").unwrap();
    let run = bench.run("job", "timeout=15m");
    bench.lock_in(run, "db").unwrap();
    bench.pass("5h");
    assert_eq!(bench.session("job").run.unwrap().waiting_for.as_deref(), Some("lock db"));
    bench.report(Report::ProcessDied(process(7)));
    bench.pass("9m");
    assert_eq!(bench.session("job").state, SessionState::Live);
    bench.pass("6m");
    bench.assert_retired(run, Outcome::TimedOut);
}

#[test]
fn a_suspend_counts_against_no_limit_and_brings_a_grace() {
    let mut bench = Bench::new();
    let young = bench.run("young", "locks=db timeout=1h");
    let doomed = bench.run("doomed", "timeout=1m");
    bench.pass("59s");
    bench.now.wall = bench.now.wall + time("8h");
    bench.step(|_| ());
    bench.pass("29s");
    assert!(bench.is_in_flight(doomed));
    bench.pass("1s");
    bench.assert_retired(doomed, Outcome::TimedOut);
    assert!(bench.is_in_flight(young));
    assert_eq!(bench.session("young").state, SessionState::Live);
    assert_eq!(bench.lock("db").unwrap().age_ms, Some(time("89s")));
}

#[test]
fn a_clock_that_steps_back_moves_no_timer_and_repeats_no_slot() {
    let mut bench = Bench::new();
    bench.remind(reminder("job", "10m"));
    bench.pass("10m");
    let run = bench.run_of("job").unwrap();
    bench.now.wall = bench.now.wall - time("1h");
    bench.pass("20m");
    bench.assert_retired(run, Outcome::TimedOut);
    bench.pass("49m");
    assert_eq!(bench.tally("job"), (1, 0, 0));
    bench.pass("1m");
    assert_eq!(bench.tally("job"), (2, 0, 0));
}

#[test]
fn a_clock_that_steps_back_during_a_grace_moves_neither_its_end_nor_an_age() {
    let mut bench = Bench::new();
    let run = bench.step(|engine| engine.register(&Registration::new("job"), None)).unwrap().run.unwrap();
    bench.act(kill("job")).unwrap();
    bench.pass("2s");
    bench.now.wall = bench.now.wall - time("1h");
    bench.pass("2999ms");
    assert_eq!(bench.session("job").run.unwrap().age_ms, Some(time("4999ms")));
    bench.pass("1ms");
    bench.assert_retired(run, Outcome::Terminated);
    assert_eq!(bench.disk.history[&run].duration_ms, Some(time("5s")));
}

#[test]
fn slots_that_come_on_time_after_the_clock_stepped_back_are_no_catch_ups() {
    let mut bench = Bench::new();
    bench.now.wall = bench.now.wall - time("1h");
    (0..10).for_each(|number| bench.remind(reminder(&format!("job {number}"), "1m")));
    bench.pass("1m");
    assert_eq!(bench.disk.runs.len(), 10);
}
