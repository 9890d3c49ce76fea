//! Runs inside a gateway, which is never signalled.

use super::bench::*;
use crate::engine::{Effect, Engine};
use crate::model::{Admission, Outcome, Registration, Report, Result, RunId, RunMessage, SessionState, StuckReason};

const GATEWAY: u32 = 50;

fn admit(bench: &mut Bench, asked: &Registration) -> Result<Admission> {
    bench.step(|engine| engine.register(asked, Some(process(GATEWAY))))
}

fn register(bench: &mut Bench, session: &str, with: &str) -> RunId {
    admit(bench, &Registration { limits: limits(with), ..Registration::new(session) }).unwrap().run.unwrap()
}

/// Returns whether it is told to stop.
fn beat(bench: &mut Bench, run: RunId) -> bool {
    bench.step(|engine| engine.handle_message(run, RunMessage::Beat(None))).unwrap()
}

#[test]
fn a_run_that_aborts_frees_its_lock_while_the_gateway_and_its_other_runs_go_on() {
    let mut bench = Bench::new();
    let aborts = register(&mut bench, "a", "locks=db");
    let waits = register(&mut bench, "b", "locks=db");
    for _ in 0..2 {
        bench.step(|engine| engine.end_registered(aborts, false, None)).unwrap();
    }
    bench.assert_retired(aborts, Outcome::Failed);
    assert_eq!(bench.lock("db").unwrap().run, Some(waits.to_string()));
    bench.report(Report::ProcessDied(process(GATEWAY)));
    bench.assert_retired(waits, Outcome::Lost);
}

#[test]
fn a_run_that_is_killed_hears_stop_and_is_revoked_after_the_grace() {
    let mut bench = Bench::new();
    let run = register(&mut bench, "a", "locks=db");
    assert!(!beat(&mut bench, run));
    bench.act(kill("a")).unwrap();
    bench.pass("4s");
    assert!(beat(&mut bench, run) && bench.lock("db").is_some());
    bench.pass("1s");
    bench.assert_retired(run, Outcome::Terminated);
    assert!(bench.effects.iter().all(|effect| matches!(effect, Effect::Watch(_) | Effect::Unwatch(_))));
}

#[test]
fn a_gateway_asks_the_guard_and_gets_each_slot_once() {
    let mut bench = Bench::new();
    let first =
        Registration { reminder: Some("sync".to_owned()), slot: Some(bench.now.wall), ..Registration::new("a") };
    let run = admit(&mut bench, &first).unwrap().run;
    assert_refused(admit(&mut bench, &first), "already come");
    let second = Registration { slot: Some(bench.now.wall + time("1m")), session: "b".to_owned(), ..first };
    assert_eq!(admit(&mut bench, &second), Ok(Admission { run: None, blocked_by: run }));
    assert_eq!(bench.tally("sync"), (1, 1, 0));
}

#[test]
fn beats_that_a_restart_forgot_are_not_held_against_a_run() {
    for with in ["", "locks=db max_hold=1m"] {
        let mut bench = Bench::new();
        let run = register(&mut bench, "a", with);
        for _ in 0..60 {
            bench.pass("1m");
            beat(&mut bench, run);
        }
        bench.restart();
        bench.pass("9m");
        assert!(bench.is_in_flight(run), "{with}");
        assert_ne!(bench.session("a").reason, Some(StuckReason::Silent));
    }
}

#[test]
fn a_flagged_run_gets_the_time_to_speak_to_a_new_engine() {
    let mut bench = Bench::new();
    let recovered = register(&mut bench, "a", "");
    let dead = register(&mut bench, "b", "");
    bench.pass("11m");
    bench.skip("1h");
    bench.restart();
    bench.pass("5m");
    beat(&mut bench, recovered);
    bench.pass("5m5s");
    assert_eq!(bench.session("a").state, SessionState::Live);
    bench.assert_retired(dead, Outcome::TimedOut);
}

#[test]
fn beats_that_waited_while_the_engine_stood_still_are_read_before_a_verdict() {
    let mut bench = Bench::new();
    let run = register(&mut bench, "a", "");
    bench.skip("1h");
    bench.step(Engine::tick);
    bench.pass("1s");
    assert!(!beat(&mut bench, run));
}

#[test]
fn beating_does_not_put_off_a_deadline_that_has_passed() {
    let mut bench = Bench::new();
    let run = register(&mut bench, "a", "timeout=1m");
    bench.skip("2m");
    bench.restart();
    beat(&mut bench, run);
    bench.pass("1s");
    assert!(beat(&mut bench, run));
}
