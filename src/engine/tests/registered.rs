//! Runs inside a gateway, which is never signalled.

use super::harness::*;
use crate::engine::{Effect, Engine};
use crate::model::{Admission, Outcome, Registration, Report, Result, RunId, RunMessage, SessionState, StuckReason};

const GATEWAY: u32 = 50;

fn admit(harness: &mut Harness, request: &Registration) -> Result<Admission> {
    harness.step(|engine| engine.register(request, Some(process(GATEWAY))))
}

fn register(harness: &mut Harness, session: &str, limit_text: &str) -> RunId {
    admit(harness, &Registration { limits: limits(limit_text), ..Registration::new(session) }).unwrap().run.unwrap()
}

/// Returns whether it is told to stop.
fn beat(harness: &mut Harness, run: RunId) -> bool {
    harness.step(|engine| engine.handle_message(run, RunMessage::Beat(None))).unwrap()
}

#[test]
fn a_run_that_aborts_frees_its_lock_while_the_gateway_and_its_other_runs_go_on() {
    let mut harness = Harness::new();
    let aborts = register(&mut harness, "a", "locks=db");
    let waits = register(&mut harness, "b", "locks=db");
    for _ in 0..2 {
        harness.step(|engine| engine.end_registered(aborts, false, None)).unwrap();
    }
    harness.assert_ended(aborts, Outcome::Failed);
    assert_eq!(harness.lock("db").unwrap().run, Some(waits.to_string()));
    harness.report(Report::ProcessDied(process(GATEWAY)));
    harness.assert_ended(waits, Outcome::Lost);
}

#[test]
fn a_killed_run_is_told_to_stop_and_is_revoked_after_the_grace() {
    let mut harness = Harness::new();
    let run = register(&mut harness, "a", "locks=db");
    assert!(!beat(&mut harness, run));
    harness.act(kill("a")).unwrap();
    harness.advance("4s");
    assert!(beat(&mut harness, run) && harness.lock("db").is_some());
    harness.advance("1s");
    harness.assert_ended(run, Outcome::Terminated);
    assert!(harness.effects.iter().all(|effect| matches!(effect, Effect::Watch(_) | Effect::Unwatch(_))));
}

#[test]
fn a_gateway_asks_the_guard_and_gets_each_slot_once() {
    let mut harness = Harness::new();
    let first =
        Registration { reminder: Some("sync".to_owned()), slot: Some(harness.now.wall), ..Registration::new("a") };
    let run = admit(&mut harness, &first).unwrap().run;
    assert_refused(admit(&mut harness, &first), "already come");
    let second = Registration { slot: Some(harness.now.wall + time("1m")), session: "b".to_owned(), ..first };
    assert_eq!(admit(&mut harness, &second), Ok(Admission { run: None, blocked_by: run }));
    assert_eq!(harness.slot_counts("sync"), (1, 1, 0));
}

#[test]
fn beats_lost_in_a_restart_do_not_make_a_run_silent() {
    for limit_text in ["", "locks=db max_hold=1m"] {
        let mut harness = Harness::new();
        let run = register(&mut harness, "a", limit_text);
        for _ in 0..60 {
            harness.advance("1m");
            beat(&mut harness, run);
        }
        harness.restart();
        harness.advance("9m");
        assert!(harness.is_in_flight(run), "{limit_text}");
        assert_ne!(harness.session("a").reason, Some(StuckReason::Silent));
    }
}

#[test]
fn a_flagged_run_gets_time_to_beat_after_an_engine_restart() {
    let mut harness = Harness::new();
    let recovered = register(&mut harness, "a", "");
    let dead = register(&mut harness, "b", "");
    harness.advance("11m");
    harness.advance_without_ticks("1h");
    harness.restart();
    harness.advance("5m");
    beat(&mut harness, recovered);
    harness.advance("5m5s");
    assert_eq!(harness.session("a").state, SessionState::Live);
    harness.assert_ended(dead, Outcome::TimedOut);
}

#[test]
fn beats_sent_while_the_engine_was_paused_are_read_before_a_verdict() {
    let mut harness = Harness::new();
    let run = register(&mut harness, "a", "");
    harness.advance_without_ticks("1h");
    harness.step(Engine::tick);
    harness.advance("1s");
    assert!(!beat(&mut harness, run));
}

#[test]
fn beating_does_not_put_off_a_deadline_that_has_passed() {
    let mut harness = Harness::new();
    let run = register(&mut harness, "a", "timeout=1m");
    harness.advance_without_ticks("2m");
    harness.restart();
    beat(&mut harness, run);
    harness.advance("1s");
    assert!(beat(&mut harness, run));
}
