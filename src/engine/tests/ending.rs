//! How a run ends, and whether another follows it.

use super::harness::*;
use crate::engine::{ENGINE, Engine};
use crate::model::{Action, EventKind, Exit, Outcome, Phase, ReminderSpec, Report, Reported, RunId, TreeEvidence};

#[test]
fn the_exit_decides_the_outcome_unless_a_failure_was_reported() {
    let cases = [
        (Exit::Code(0), None, Outcome::Succeeded),
        (Exit::Code(0), Some(false), Outcome::Failed),
        (Exit::Code(7), None, Outcome::Failed),
        (Exit::Signal(9), None, Outcome::Failed),
        (Exit::Lost("its keeper died".to_owned()), None, Outcome::Lost),
    ];
    for (exit, reported, outcome) in cases {
        let mut harness = Harness::new();
        let run = harness.run("job", "locks=db");
        harness.observe(run, |evidence, at| evidence.reported = reported.map(|ok| Reported { at, ok }));
        let gone = harness.end_unreported(run, exit);
        harness.report(gone.clone());
        harness.report(gone);
        harness.assert_ended(run, outcome);
        assert_eq!(harness.events(EventKind::RunEnded).len(), 1);
    }
}

#[test]
fn an_exit_that_races_the_verdict_wins() {
    let mut harness = Harness::new();
    let run = harness.run("job", "stall=1s auto_kill=0s retries=1");
    harness.advance("999ms");
    harness.advance_without_ticks("1ms");
    harness.engine.step(harness.now, ENGINE, Engine::tick);
    harness.end_unreported(run, Exit::Code(0));
    let tree = TreeEvidence { as_of: harness.now.awake, ..harness.keeper(run).tree.clone() };
    harness.engine.step(harness.now, ENGINE, |engine| engine.report(Report::Tree { run, tree }));
    let mut evidence = harness.keeper(run).evidence.clone();
    evidence.as_of = harness.now.awake;
    harness.report(Report::Evidence { run, evidence });
    assert_eq!(harness.events(EventKind::RunStopping).len(), 1);
    harness.assert_ended(run, Outcome::Succeeded);
    assert_eq!(harness.run_of("job"), None);
}

#[test]
fn a_result_given_only_in_answer_to_the_stop_is_not_the_outcome() {
    let mut harness = Harness::new();
    let run = harness.run("job", "");
    harness.keeper(run).survives_stops = true;
    harness.act(kill("job")).unwrap();
    harness.advance_without_ticks("1s");
    harness.observe(run, |evidence, at| evidence.reported = Some(Reported { at, ok: true }));
    harness.exit(run, 0);
    harness.assert_ended(run, Outcome::Terminated);
}

#[test]
fn an_action_aimed_at_a_replaced_run_is_refused() {
    let mut harness = Harness::new();
    let first = harness.run("job", "");
    let preview = harness.engine.preview(&kill("job")).unwrap();
    harness.exit(first, 0);
    let archive_of_cold = harness.engine.preview(&archive("job")).unwrap();
    let second = harness.run("job", "");
    assert_refused(harness.act(preview.choices[0].action.clone()), "left alone");
    assert_refused(harness.act(archive_of_cold.choices[0].action.clone()), "left alone");
    assert!(harness.is_in_flight(second));
}

#[test]
fn a_fire_ends_only_the_stuck_run_that_its_preview_showed() {
    let mut harness = Harness::new();
    harness.remind(ReminderSpec { limits: limits("stall=1m auto_kill=never"), ..reminder("job", "1d") });
    let fire = Action::Fire { reminder: "job".to_owned(), run: None };
    let confirmed = |harness: &Harness| harness.engine.preview(&fire).unwrap().choices.remove(0).action;
    let of_nothing = confirmed(&harness);
    harness.act(of_nothing.clone()).unwrap();
    harness.advance("2m");
    let first = harness.run_of("job").unwrap();
    let of_first = confirmed(&harness);
    assert_refused(harness.act(of_nothing), "left alone");
    harness.act(of_first.clone()).unwrap();
    harness.advance("2m");
    let second = harness.run_of("job").filter(|run| *run != first).unwrap();
    assert_refused(harness.act(of_first), "left alone");
    assert!(harness.is_in_flight(second));
}

#[test]
fn an_action_that_names_its_run_follows_a_rename() {
    let mut harness = Harness::new();
    let run = harness.run("job", "");
    let other = harness.run("other", "");
    let preview = harness.engine.preview(&kill("job")).unwrap();
    harness.step(|engine| engine.rename("job", "renamed".parse().unwrap())).unwrap();
    let namesake = harness.run("job", "");
    harness.restart();
    let mistaken = Action::Kill { session: "other".to_owned(), run: Some(run.to_string()) };
    assert_refused(harness.act(mistaken), "left alone");
    harness.act(preview.choices[0].action.clone()).unwrap();
    harness.assert_ended(run, Outcome::Terminated);
    assert!(harness.is_in_flight(other) && harness.is_in_flight(namesake));
}

#[test]
fn retries_back_off_under_one_guard_and_then_stop() {
    let mut harness = Harness::new();
    harness.remind(ReminderSpec { limits: limits("retries=2"), ..reminder("job", "1h") });
    harness.advance("1h");
    for (attempt, back_off) in [(1, "999ms"), (2, "1999ms")] {
        harness.exit(RunId(attempt), 1);
        assert_eq!(harness.reminder("job").blocked_by, Some(format!("r{}", attempt + 1)));
        harness.advance(back_off);
        assert_eq!(harness.session("job").run.unwrap().phase, Phase::Queued);
        harness.advance("1ms");
    }
    harness.exit(RunId(3), 1);
    harness.assert_ended(RunId(3), Outcome::Failed);
    assert_eq!((harness.run_of("job"), harness.reminder("job").failure_streak), (None, Some(1)));
}

#[test]
fn a_run_that_an_operator_ended_is_never_retried() {
    let mut harness = Harness::new();
    let run = harness.run("job", "retries=3 timeout=1m");
    harness.keeper(run).survives_stops = true;
    harness.advance("1m");
    harness.act(kill("job")).unwrap();
    harness.exit(run, 1);
    harness.assert_ended(run, Outcome::TimedOut);
    assert_eq!(harness.run_of("job"), None);
}

#[test]
fn a_run_that_always_stalls_at_the_same_step_gets_three_attempts() {
    let mut harness = Harness::new();
    harness.run("job", "retries=50");
    harness.advance("1d");
    assert_eq!((harness.disk.history.len(), harness.events(EventKind::RetriesStopped).len()), (3, 1));
}

#[test]
fn retry_refuses_a_live_run_and_replaces_a_stuck_one_once_it_is_gone() {
    let mut harness = Harness::new();
    let run = harness.run("job", "");
    assert_refused(harness.act(retry("job")), "is live");
    assert_refused(harness.step(|engine| engine.start_run(session("job"))), "has a run");
    harness.keeper(run).survives_stops = true;
    harness.advance("10m");
    harness.act(retry("job")).unwrap();
    assert_eq!(harness.run_of("job"), Some(run));
    harness.exit(run, 143);
    harness.assert_ended(run, Outcome::Terminated);
    assert_eq!(harness.disk.history[&run].next, harness.run_of("job"));
    assert_refused(harness.act(Action::Delete { session: "job".to_owned() }), "has a run");
}
